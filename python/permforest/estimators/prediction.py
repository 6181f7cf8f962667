"""Passing new rows through fitted trees, in blocks that bound the memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from permforest import _core
from permforest._typing import FloatArray
from permforest.encoding.predictors import PredictorsLike, encode_for_prediction
from permforest.encoding.schema import Schema
from permforest.genotypes import Genotypes
from permforest.runtime.limits import require_memory

# Below this size, querying the available memory would take longer than the prediction.
MEMORY_CHECK_MIN_BYTES = 10**8
# The number of leaf means in one block of `iterate_leaf_means`.
PREDICTION_BLOCK_SIZE = 2**22


@dataclass
class Predictor:
    """Fitted trees, with the schema that encodes their input."""

    forest: _core.Forest
    schema: Schema
    estimator_name: str
    # Called only when needed, since it takes longer than predicting one row.
    get_thread_count: Callable[[], int]

    def compute_leaf_means(self, X: PredictorsLike) -> FloatArray:
        """Return the values of each row's leaves, averaged over trees."""
        # Fast path: building a table would take longer than traversing the trees.
        if self.schema.is_single_numeric_row(X) and (row := self.forest.predict_row(np.asarray(X))) is not None:
            return row
        return self._collect_outputs(X, self.forest.predict, self.forest.n_outputs, np.float64)

    def iterate_leaf_means(self, X: PredictorsLike) -> Iterator[FloatArray]:
        """Yield the result of `compute_leaf_means` in consecutive blocks of rows."""
        if self.schema.is_single_numeric_row(X):
            yield self.compute_leaf_means(X)
            return
        threads = self.get_thread_count()
        for table in self._iterate_tables(X, threads, max(1, PREDICTION_BLOCK_SIZE // self.forest.n_outputs)):
            means = np.zeros((table.shape[0], self.forest.n_outputs))
            self.forest.predict(table, means, threads)
            yield means

    def compute_cumulative_hazards(self, X: PredictorsLike, times: FloatArray, uses_kaplan_meier: bool) -> FloatArray:
        """Return each row's cumulative hazard at the ascending `times`, averaged over trees."""
        write_hazards = partial(self.forest.predict_cumulative_hazards, times, uses_kaplan_meier)
        return self._collect_outputs(X, write_hazards, len(times), np.float64)

    def find_leaves(self, X: PredictorsLike) -> NDArray[np.int32]:
        """Return each row's leaf index in each tree."""
        return self._collect_outputs(X, self.forest.apply, self.forest.n_trees, np.uint32).view(np.int32)

    def _iterate_tables(
        self, X: PredictorsLike, threads: int, max_row_count: int | None = None
    ) -> Iterator[_core.Table]:
        """Yield consecutive blocks of the rows of X, encoded for prediction."""
        for source in encode_for_prediction(self.schema, X, self.forest, self.estimator_name, threads):
            table = source.open(threads)
            if max_row_count is None or table.shape[0] <= max_row_count:
                yield table
                continue
            for start in range(0, table.shape[0], max_row_count):
                yield source.select_rows(slice(start, start + max_row_count)).open(threads)

    def _collect_outputs[T: np.generic](
        self,
        X: PredictorsLike,
        write_outputs: Callable[[_core.Table, NDArray[T], int], None],
        n_outputs: int,
        dtype: type[T],
    ) -> NDArray[T]:
        """Return the `n_outputs` values that `write_outputs`, a method of `forest`, gives for each row of X."""
        threads = self.get_thread_count()
        outputs, start = np.empty(0, dtype), 0
        for table in self._iterate_tables(X, threads):
            if start == 0:  # Only genotypes come in several tables.
                outputs = _allocate_output(len(X) if isinstance(X, Genotypes) else table.shape[0], n_outputs, dtype)
            write_outputs(table, outputs[start : start + table.shape[0]], threads)
            start += table.shape[0]
        return outputs


def _allocate_output[T: np.generic](n_rows: int, n_outputs: int, dtype: type[T]) -> NDArray[T]:
    """Allocate zeros. Raise `MemoryError` if they exceed the available memory, as overcommit would defer the error."""
    required_bytes = n_rows * n_outputs * np.dtype(dtype).itemsize
    if required_bytes > MEMORY_CHECK_MIN_BYTES:
        require_memory(required_bytes, f"{n_outputs:,} outputs for {n_rows:,} rows of X (pass fewer rows at a time)")
    return np.zeros((n_rows, n_outputs), dtype)
