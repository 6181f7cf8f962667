"""The rows over which effects are averaged, and the core's sums over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from permforest import _core
from permforest._typing import FloatArray
from permforest.encoding.predictors import PredictorsLike, encode_for_evaluation
from permforest.encoding.schema import Schema
from permforest.encoding.vectors import check_index_alignment
from permforest.encoding.weights import validate_sample_weight
from permforest.engine.forest import allocate_resources
from permforest.estimators.base import Estimator

# The column of a curve, or the two of a surface.
type Term = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class EffectInputs:
    """Fitted trees and encoded rows. The core reads `forest`, `table` and `weights`, which sum to 1."""

    forest: _core.Forest
    table: _core.Table
    weights: FloatArray
    schema: Schema
    threads: int

    @classmethod
    def from_estimator(cls, estimator: Estimator, X: PredictorsLike, sample_weight: ArrayLike | None) -> Self:
        if not isinstance(estimator, Estimator):
            raise TypeError(f"forest must be one of permforest's forests or trees, not {type(estimator).__name__}")
        estimator._check_is_fitted()
        check_index_alignment(X, sample_weight=sample_weight)
        threads = estimator._get_thread_count()
        table = encode_for_evaluation(estimator._schema, X, type(estimator).__name__, threads).open(threads)
        weights = validate_sample_weight(sample_weight, table.shape[0])
        weights = weights / weights.max()
        return cls(estimator._forest, table, weights / weights.sum(), estimator._schema, threads)

    def read_column(self, column: int) -> FloatArray:
        return self.table.read_columns([column])[:, 0]

    def predict_rows(self) -> FloatArray:
        predictions = np.zeros((self.table.shape[0], self.forest.n_outputs))
        self.forest.predict(self.table, predictions, self.threads)
        return predictions

    def compute_mean_prediction(self) -> FloatArray:
        return np.sum(self.predict_rows() * self.weights[:, None], axis=0)

    def sum_terms(
        self, core_function: Callable[..., list[FloatArray]], axes: dict[int, Any], terms: Sequence[Term]
    ) -> list[FloatArray]:
        """Call `core_function` with `axes`, which has the axis of each column in `terms`."""
        axis_indices = {column: index for index, column in enumerate(axes)}
        indexed_terms = [[axis_indices[column] for column in term] for term in terms]
        with allocate_resources(self.threads, "Computing effects", self.forest.n_trees) as resources:
            return core_function(self, list(axes.values()), indexed_terms, resources)
