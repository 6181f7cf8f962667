"""Detecting copied rows, within the training table and between it and a test set, from hashes of the rows.

Rows of a discrete table also coincide by chance. Chance produces more partial matches than exact ones, whereas copying
produces only exact ones, so the partial matches bound how many exact matches chance can explain.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from scipy.sparse.csgraph import connected_components

from permforest import _core
from permforest._typing import FloatArray
from permforest.engine.data import LazyTable, Outcome
from permforest.genotypes.bed import FilledArray, FilledCalls
from permforest.genotypes.selection import MISSING

type Hashes = NDArray[np.uint64]
type HashableTable = _core.Table | _UnfilledCalls

# A wide table is hashed on evenly spaced columns: the initial count or, if that gives equal hashes, the maximum.
_INITIAL_COLUMN_COUNT = 64
_MAX_COLUMN_COUNT = 4096
_SELECTIVITY_ROW_COUNT = 10_000
_BLOCK_CELL_COUNT = 2**15
# Fewer distinct rows are indistinguishable from the levels of a factor.
_MIN_DISTINCT_ROWS = 10
# Exact matches must exceed each estimate of chance by this factor, since columns are dependent and test sets shifted.
_SAFETY_FACTOR = 4
_COPY_SIGNIFICANCE_LEVEL = 1e-3
_OVERLAP_SIGNIFICANCE_LEVEL = 1e-5


def open_hashable_table(predictors: LazyTable, threads: int) -> HashableTable:
    """Missing calls stay missing here, because each copy of a sample is filled with different random calls."""
    source = predictors.source
    return _UnfilledCalls(source) if isinstance(source, FilledCalls | FilledArray) else predictors.load_table(threads)


@dataclass(frozen=True)
class _UnfilledCalls:
    source: FilledCalls | FilledArray

    @property
    def shape(self) -> tuple[int, int]:
        calls = self.source.calls
        return len(calls if isinstance(calls, np.ndarray) else calls.rows), len(self.source.fills)

    def read_columns(self, columns: list[int]) -> FloatArray:
        calls = self.source.calls
        counts = (
            calls[:, columns] if isinstance(calls, np.ndarray) else calls.select(..., columns).read_counts(MISSING).T
        )
        return np.where(counts == MISSING, np.nan, counts)


@dataclass(frozen=True)
class CoincidenceModel:
    """How often the rows of a table match by chance. Its partitions are y and the two halves of X's columns."""

    # The distinct rows that repeat another on the most selective partition.
    partial_match_count: int
    # The pairs of rows expected to match on every partition, if the partitions are independent.
    expected_match_count: float

    @classmethod
    def from_hashes(cls, distinct_partition_hashes: Hashes, row_count: int) -> Self:
        distinct_count = distinct_partition_hashes.shape[1]
        if distinct_count < _MIN_DISTINCT_ROWS:
            return cls(distinct_count, math.inf)
        frequencies = [_count_hashes(hashes)[1] for hashes in distinct_partition_hashes]
        # Half a pair is added, so that a partition without ties does not have probability 0.
        tied_pair_counts = [np.sum(counts * (counts - 1.0)) / 2 + 0.5 for counts in frequencies]
        probability = math.prod(count / math.comb(distinct_count, 2) for count in tied_pair_counts)
        return cls(distinct_count - max(map(len, frequencies)), float(probability * math.comb(row_count, 2)))

    def explains_matches(self, match_count: int, pair_ratio: float = 1) -> bool:
        """Whether `match_count` distinct rows may recur by chance, in `pair_ratio` times the table's pairs of rows."""
        factor = _SAFETY_FACTOR * pair_ratio
        if match_count <= factor * self.partial_match_count:
            return True
        return bool(special.pdtrc(match_count - 1, factor * self.expected_match_count) > _COPY_SIGNIFICANCE_LEVEL)


@dataclass(frozen=True, eq=False)
class RowDigest:
    """The multiset of the hashes of a table's rows of positive weight, without their values or their order."""

    column_count: int  # the number of hashed columns
    hashes: Hashes  # distinct and sorted
    counts: NDArray[np.unsignedinteger]
    coincidences: CoincidenceModel

    @classmethod
    def from_table(cls, table: HashableTable, outcome: Outcome, column_count: int = _INITIAL_COLUMN_COUNT) -> Self:
        partition_hashes = _hash_partitions(table, outcome, _select_columns(table, column_count))
        row_count = partition_hashes.shape[1]
        hashes, counts = _count_hashes(partition_hashes.sum(axis=0, dtype=np.uint64))
        if len(hashes) < row_count:
            if column_count < min(table.shape[1], _MAX_COLUMN_COUNT):
                return cls.from_table(table, outcome, _MAX_COLUMN_COUNT)
            if table.shape[1] <= _INITIAL_COLUMN_COUNT:
                partition_hashes = _hash_partitions(table, outcome, _sort_by_selectivity(table))
            partition_hashes = partition_hashes[:, np.unique(partition_hashes.sum(axis=0), return_index=True)[1]]
        return cls(column_count, hashes, counts, CoincidenceModel.from_hashes(partition_hashes, row_count))

    @property
    def has_copies(self) -> bool:
        return not self.coincidences.explains_matches(int(np.count_nonzero(self.counts > 1)))

    def merge_copies(self, table: HashableTable, outcome: Outcome) -> Outcome:
        """Return the training `outcome` with all copies of a row, and the clusters of those, in one cluster."""
        if not self.has_copies:
            return outcome
        row_count = len(outcome.values)
        clusters = np.arange(row_count) if outcome.clusters is None else outcome.clusters
        # A bipartite graph, with an edge from each row's cluster to its hash.
        hash_nodes = row_count + np.searchsorted(self.hashes, self._hash_rows(table, outcome))
        edges = (clusters[_select_weighted_rows(outcome)], hash_nodes)
        graph = sparse.coo_array((np.ones(len(hash_nodes)), edges), shape=(2 * row_count, 2 * row_count))
        components = connected_components(graph, directed=False)[1]
        return replace(outcome, clusters=np.unique(components[clusters], return_inverse=True)[1].astype(np.uint32))

    def count_leaked_rows(self, table: HashableTable, outcome: Outcome) -> int:
        """Count the rows of a test set that are training rows, or return 0 if chance explains them."""
        hashes, counts = _count_hashes(self._hash_rows(table, outcome))
        _, in_training, in_test = np.intersect1d(self.hashes, hashes, assume_unique=True, return_indices=True)
        if len(in_test) == 0:
            return 0
        training_count, test_count = int(self.counts.sum()), int(counts.sum())
        shared_count = int(np.minimum(self.counts[in_training], counts[in_test]).sum())
        # Good-Turing: a new row matches a training row about as often as a training row matches another.
        singleton_count = int(np.count_nonzero(self.counts == 1))
        matched_count = _SAFETY_FACTOR * (training_count - singleton_count + 2)
        match_probability = matched_count / (matched_count + singleton_count)
        is_leaked = (
            shared_count == training_count == test_count
            or not self.coincidences.explains_matches(len(in_test), max(1, 2 * test_count / training_count))
            or special.bdtrc(shared_count - 1, test_count, match_probability) < _OVERLAP_SIGNIFICANCE_LEVEL
        )
        return int(counts[in_test].sum()) if is_leaked else 0

    def _hash_rows(self, table: HashableTable, outcome: Outcome) -> Hashes:
        return _hash_partitions(table, outcome, _select_columns(table, self.column_count)).sum(axis=0, dtype=np.uint64)


def _count_hashes(hashes: Hashes) -> tuple[Hashes, NDArray[np.unsignedinteger]]:
    """Return the distinct hashes, sorted, and their counts in the smallest type that holds them."""
    distinct, counts = np.unique(hashes, return_counts=True)
    return distinct, counts.astype(np.min_scalar_type(counts.max()))


def _select_weighted_rows(outcome: Outcome) -> slice | NDArray[np.bool_]:
    return slice(None) if outcome.weights is None else outcome.weights > 0


def _select_columns(table: HashableTable, column_count: int) -> NDArray[np.intp]:
    """Return up to `column_count` evenly spaced columns."""
    column_count = min(column_count, table.shape[1])
    return np.arange(column_count) * table.shape[1] // column_count


def _sort_by_selectivity(table: HashableTable) -> NDArray[np.intp]:
    """Return the columns, those with the fewest tied pairs first, so that partitions do not depend on column order."""
    step = math.ceil(table.shape[0] / _SELECTIVITY_ROW_COUNT)
    samples = (table.read_columns([column])[::step] for column in range(table.shape[1]))
    return np.argsort([np.sum(np.unique_counts(np.nan_to_num(x)).counts ** 2) for x in samples], kind="stable")


def _hash_partitions(table: HashableTable, outcome: Outcome, columns: NDArray[np.intp]) -> Hashes:
    """Hash y and each half of `columns`, per row of positive weight. A row's hash is the sum of the 3."""
    row_count, table_column_count = table.shape
    block_width = max(1, _BLOCK_CELL_COUNT // row_count)
    hashes = np.zeros((3, row_count), np.uint64)
    hashes[0] = _hash_cells(outcome.row_keys[:, None], np.array([table_column_count]))
    for partition, half in enumerate(np.array_split(columns, 2), start=1):
        for start in range(0, len(half), block_width):
            block = half[start : start + block_width]
            hashes[partition] += _hash_cells(table.read_columns(block.tolist()), block)
    return hashes[:, _select_weighted_rows(outcome)]


def _hash_cells(values: FloatArray, columns: NDArray[np.intp]) -> Hashes:
    """Sum, per row, a hash of each value and its column index. Stored models depend on this function's output."""
    # Signed zeros and NaN payloads are made canonical.
    bits = np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
    # The SplitMix64 increment and finalizer.
    bits += (columns + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(multiplier)
    return (bits ^ (bits >> np.uint64(31))).sum(axis=1, dtype=np.uint64)
