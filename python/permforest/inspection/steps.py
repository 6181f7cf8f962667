"""The steps between the points of a grid, over which accumulated local effects take differences."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from permforest._typing import FloatArray, IndexArray
from permforest.encoding.columns import CategoricalEncoder
from permforest.inspection.effect_sums import EffectInputs
from permforest.inspection.grids import Grid, sum_by_point

# These bound the cost of finding similar levels in a wide table, or among very many levels.
_MAX_PROFILE_COLUMNS = 20
_MAX_PROFILE_LEVELS = 10
_MAX_REFERENCE_LEVELS = 100


@dataclass(frozen=True, eq=False)
class Steps:
    """A spanning tree of the points of `grid`. Every step starts at the root, or at the end of an earlier step."""

    grid: Grid
    point_pairs: IndexArray  # the start and end of each step, as indices into `grid.points`
    membership: sparse.csr_array  # rows x steps: 1 if the row takes the step

    @classmethod
    def from_grid(cls, inputs: EffectInputs, grid: Grid) -> Self:
        pairs = _link_similar_levels(inputs, grid) if grid.is_unordered else _link_adjacent_points(inputs, grid)
        # A row takes every step that starts or ends at its value.
        incidence = _build_indicators(pairs.ravel(), np.arange(len(pairs)).repeat(2), (len(grid.points), len(pairs)))
        membership = incidence[grid.nearest_points]
        if not grid.has_every_value:
            # Between quantiles, a row takes the one step that is nearest to its value.
            quantiles = grid.points[~np.isnan(grid.points)]
            rows = np.flatnonzero(~np.isnan(grid.values))
            shape = (len(grid.values), len(quantiles) - 1)
            intervals = _build_indicators(rows, np.searchsorted(quantiles[1:-1], grid.values[rows]), shape)
            membership = sparse.hstack([intervals, membership[:, shape[1] :]], format="csr")
        return cls(grid, pairs, membership)

    def to_core_axis(self) -> tuple[Any, ...]:
        row_starts, step_indices = self.membership.indptr.astype(np.uint32), self.membership.indices.astype(np.uint32)
        return self.grid.column, self.grid.points[self.point_pairs].tolist(), row_starts, step_indices

    def accumulate_differences(self, differences: FloatArray, axis: int) -> FloatArray:
        """Convert `axis` from a difference per step to a value per point, which is 0 at the root."""
        differences = np.moveaxis(differences, axis, 0)
        values = np.zeros((len(self.grid.points), *differences.shape[1:]))
        for (start, end), difference in zip(self.point_pairs, differences, strict=True):
            values[end] = values[start] + difference
        return np.moveaxis(values, 0, axis)


def _build_indicators(rows: IndexArray, columns: IndexArray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)


def _link_adjacent_points(inputs: EffectInputs, grid: Grid) -> IndexArray:
    """Link each point to the one before it, and the missing value to the median."""
    ends = np.arange(1, len(grid.points))
    starts = ends - 1
    if len(ends) and np.isnan(grid.points[-1]):
        cumulative_weights = sum_by_point([grid], inputs.weights)[:-1].cumsum()
        starts[-1] = np.searchsorted(cumulative_weights, cumulative_weights[-1] / 2)
    return np.column_stack([starts, ends])


def _link_similar_levels(inputs: EffectInputs, grid: Grid) -> IndexArray:
    """Link each level to the more frequent level whose rows are most similar in the other predictors."""
    level_weights = sum_by_point([grid], inputs.weights)
    profiles = np.zeros((len(level_weights), 1))
    split_counts = inputs.forest.count_splits()[0].astype(np.int64)
    for column in np.argsort(-split_counts, kind="stable")[:_MAX_PROFILE_COLUMNS].tolist():
        if column != grid.column:
            sums = [sum_by_point([grid], scores * inputs.weights) for scores in _score_rows(inputs, column).T]
            profiles = np.column_stack([profiles, *(level_sums / level_weights for level_sums in sums)])
    order = np.argsort(-level_weights, kind="stable")
    pairs = []
    for rank, level in enumerate(order[1:], 1):
        references = order[: min(rank, _MAX_REFERENCE_LEVELS)]
        distances = np.sum((profiles[references] - profiles[level]) ** 2, axis=1)
        pairs.append((references[distances.argmin()], level))
    return np.array(pairs, dtype=np.intp).reshape(-1, 2)


def _score_rows(inputs: EffectInputs, column: int) -> FloatArray:
    """Return columns in [0, 1]: the indicators of a factor's most frequent levels, or else the ranks."""
    values, encoder = pd.Series(inputs.read_column(column)), inputs.schema.get_encoder(column)
    if isinstance(encoder, CategoricalEncoder) and not encoder.ordered:
        levels = values.value_counts().index[:_MAX_PROFILE_LEVELS]
        return np.equal.outer(values.to_numpy(), levels.to_numpy()).astype(float)
    return values.rank(pct=True).fillna(0.5).to_numpy()[:, None]
