"""Permutations that respect clusters and strata. Each gives, for every row, the source row of its values."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from permforest._typing import IndexArray
from permforest.engine.data import Outcome
from permforest.engine.sampling_units import SamplingUnits


def permute_within_strata(strata: IndexArray, random_keys: NDArray[Any]) -> IndexArray:
    """Return, for each item, a source item of the same stratum. Independent `random_keys` make it uniform."""
    sources = np.empty(len(strata), np.intp)
    sources[np.argsort(strata, kind="stable")] = np.lexsort((random_keys, strata))
    return sources


def draw_predictor_permutation(units: SamplingUnits, generator: np.random.Generator) -> NDArray[np.uint32]:
    """Map each sampling unit to the rows of another, in random order and repeated as needed.

    A predictor that is constant within a cluster stays constant, and one such as the visit number is permuted too.
    """
    source_units = generator.permutation(len(units.sizes))[units.unit_indices]
    within_units = permute_within_strata(units.unit_indices, generator.random(len(units.rows)))
    indices = units.starts[source_units] + units.positions % units.sizes[source_units]
    return units.build_permutation(within_units[indices])


@dataclass(frozen=True, eq=False)
class OutcomePermuter:
    """Permutes outcomes among exchangeable sampling units. Rows outside `units` must be excluded from the fit."""

    units: SamplingUnits
    blocks: IndexArray  # for each unit; units of the same block are exchangeable
    positions: IndexArray  # for each of the units' rows, the position of its source row within the source unit
    description: str

    @classmethod
    def from_outcome(cls, outcome: Outcome, strata: IndexArray | None) -> Self:
        units = SamplingUnits.from_outcome(outcome)
        suffix = "" if strata is None else " within strata"
        if strata is None:
            strata = np.zeros(units.n_rows, dtype=np.intp)
        description = "whole groups"
        if outcome.clusters is None or is_nested(strata[units.rows], units.unit_indices):
            units = SamplingUnits.from_outcome(outcome, clustered=False)
            description = "rows"

        unit_outcomes: NDArray[Any]
        if units.is_constant(outcome.row_keys) and units.is_constant(strata):
            blocks = strata[units.first_rows]
            positions = np.zeros_like(units.unit_indices)
            unit_outcomes = outcome.row_keys[units.first_rows]
        else:
            row_count = len(units.rows)
            units = units.truncate(match_cluster_sizes(units.sizes, strata[units.first_rows]))
            blocks = units.encode_sequences(strata)
            positions = units.positions
            unit_outcomes = units.encode_sequences(outcome.row_keys)
            description += " of equal size"
            if len(units.rows) < row_count:
                description += f" (larger ones are truncated, which keeps {len(units.rows):,} of {row_count:,} rows)"
        if is_nested(blocks, unit_outcomes):
            raise ValueError(
                f"no permutation can change y: it is exchanged among {description}{suffix}, "
                "and all exchangeable ones have equal y"
            )
        return cls(units, blocks, positions, f"{description}{suffix}")

    def draw_permutation(self, generator: np.random.Generator) -> NDArray[np.uint32]:
        """Return the source row of each row's outcome."""
        source_units = permute_within_strata(self.blocks, generator.random(len(self.blocks)))
        return self.units.build_permutation(self.units.starts[source_units[self.units.unit_indices]] + self.positions)


def match_cluster_sizes(sizes: IndexArray, strata: IndexArray) -> IndexArray:
    """Return the size to truncate each cluster to, so that it has others of that size in its stratum.

    Exchanging whole sequences keeps a test exact under any dependence within clusters, but needs equal sizes.
    """
    matched = np.empty_like(sizes)
    order = np.argsort(strata, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        distinct_sizes, inverse, counts = np.unique(sizes[members], return_inverse=True, return_counts=True)
        matched[members] = _partition_sizes(distinct_sizes, counts)[inverse]
    return matched


def _partition_sizes(sizes: IndexArray, counts: IndexArray) -> IndexArray:
    """Divide the ascending `sizes` into blocks by dynamic programming, and return the minimum of each one's block.

    A block of k clusters truncated to m rows has the value m (k - 2). One cluster, on average, keeps its own outcome
    in a permutation: it adds nothing to the test, and its signal increases the null scores.
    """
    cumulative_counts = np.concatenate([[0], np.cumsum(counts)])
    best_values, block_starts = np.zeros(len(sizes) + 1, np.int64), np.zeros(len(sizes) + 1, np.intp)
    for end in range(1, len(sizes) + 1):
        values = best_values[:end] + sizes[:end] * (cumulative_counts[end] - cumulative_counts[:end] - 2)
        block_starts[end], best_values[end] = values.argmax(), values.max()
    minima, end = np.empty_like(sizes), len(sizes)
    while end:
        start = int(block_starts[end])
        minima[start:end], end = sizes[start], start
    return minima


def is_nested(inner: NDArray[Any], outer: NDArray[Any]) -> bool:
    """Whether equal values of `inner` always come with equal values of `outer`."""
    _, first_indices, inverse = np.unique(inner, return_index=True, return_inverse=True)
    return bool(np.all(outer == outer[first_indices][inverse]))
