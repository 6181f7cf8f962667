"""The independent observations of a table, and means over them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from permforest._typing import FloatArray, IndexArray
from permforest.engine.data import Outcome


@dataclass(frozen=True, eq=False)
class SamplingUnits:
    """The rows of positive weight, grouped into sampling units: clusters, or single rows."""

    n_rows: int  # in the whole table
    rows: IndexArray  # sorted by unit
    unit_indices: IndexArray  # for each of `rows`
    starts: IndexArray  # for each unit, its first index in `rows`
    sizes: IndexArray

    @classmethod
    def from_outcome(cls, outcome: Outcome, *, clustered: bool = True) -> Self:
        n_rows = len(outcome.values)
        rows = np.arange(n_rows) if outcome.weights is None else np.flatnonzero(outcome.weights > 0)
        labels = outcome.clusters[rows] if clustered and outcome.clusters is not None else rows
        order = np.argsort(labels, kind="stable")
        _, starts, indices, sizes = np.unique(labels[order], return_index=True, return_inverse=True, return_counts=True)
        return cls(n_rows, rows[order], indices, starts, sizes)

    @property
    def positions(self) -> IndexArray:
        """For each of `rows`, its index within its unit."""
        return np.arange(len(self.rows)) - self.starts[self.unit_indices]

    @property
    def first_rows(self) -> IndexArray:
        return self.rows[self.starts]

    def is_constant(self, values: NDArray[Any]) -> bool:
        """Whether all rows of each unit have the same value."""
        return bool(np.all(values[self.rows] == values[self.first_rows][self.unit_indices]))

    def encode_sequences(self, values: NDArray[Any]) -> IndexArray:
        """Return a code per unit, shared by the units whose rows have the same values in the same order."""
        codes: dict[bytes, int] = {}
        sequences = np.split(values[self.rows], self.starts[1:])
        return np.array([codes.setdefault(sequence.tobytes(), len(codes)) for sequence in sequences])

    def truncate(self, sizes: IndexArray) -> Self:
        """Keep the first `sizes` rows of each unit."""
        is_kept = self.positions < sizes[self.unit_indices]
        return type(self)(self.n_rows, self.rows[is_kept], self.unit_indices[is_kept], np.cumsum(sizes) - sizes, sizes)

    def build_permutation(self, indices: IndexArray) -> NDArray[np.uint32]:
        """Return each row's source row: `rows[indices]` for `rows`, and itself for any other."""
        source_rows = np.arange(self.n_rows, dtype=np.uint32)
        source_rows[self.rows] = self.rows[indices]
        return source_rows


class ClusteredMean:
    """The weighted mean of per-row values over the rows in `is_included`, with a cluster-robust standard error."""

    def __init__(self, outcome: Outcome, is_included: NDArray[np.bool_]) -> None:
        units = SamplingUnits.from_outcome(outcome)
        is_kept = is_included[units.rows]
        self._outcome = outcome
        self._rows = units.rows[is_kept]
        self._unit_indices = units.unit_indices[is_kept]
        weights = np.ones(len(self._rows)) if outcome.weights is None else outcome.weights[self._rows]
        self._weights = weights / weights.sum()
        unit_weights = np.bincount(self._unit_indices, self._weights)
        self.unit_count = int(np.count_nonzero(unit_weights))
        # Kish's effective sample size: it is below `unit_count` if the units' weights are unequal.
        self.effective_count = max(2.0, 1 / np.sum(unit_weights**2)) if self.unit_count else 0.0

    def compute_mean(self, values: FloatArray) -> Any:
        """Average along the last axis: a scalar for a vector, and a vector for a matrix."""
        return np.sum(values[..., self._rows] * self._weights, axis=-1)

    def compute_row_terms(self, values: FloatArray) -> FloatArray:
        """Return one term per table row, whose unweighted mean is `compute_mean(values)`."""
        terms = np.zeros(len(values))
        terms[self._rows] = len(values) * self._weights * values[self._rows]
        return terms

    def compute_standard_error(self, values: FloatArray) -> float:
        deviations = np.bincount(self._unit_indices, self._weights * (values[self._rows] - self.compute_mean(values)))
        return float(np.sqrt(np.sum(deviations**2) * self.effective_count / (self.effective_count - 1)))

    def compute_class_weights(self, values: FloatArray | None = None) -> FloatArray:
        """Sum the normalized weights, or their products with `values`, within each class."""
        labels = self._outcome.values[self._rows].astype(np.intp)
        terms = self._weights if values is None else self._weights * values[self._rows]
        return np.bincount(labels, terms, self._outcome.n_classes).astype(float)

    def compute_class_means(self, values: FloatArray) -> FloatArray:
        """NaN for a class without rows."""
        with np.errstate(invalid="ignore"):
            return self.compute_class_weights(values) / self.compute_class_weights()
