"""How strongly columns determine each other, linearly or not. Such columns hide each other in conditional tests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from math import isqrt
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from permforest._typing import FloatArray

_MIN_NEAR_COPY_ASSOCIATION = 0.8
_MAX_BIN_COUNT = 32
# A factor is represented by the indicators of this many of its most frequent levels.
_MAX_INDICATOR_COUNT = 20
_BLOCK_WIDTH = 32


@dataclass(frozen=True)
class ColumnAssociations:
    """The association of a target with a predictor is the square root of the fraction of the target's variance that the
    predictor explains: by a line, or by the means in its levels or quantile bins, whichever explains more.
    """

    # For each column as a predictor, each row's bin.
    bins: list[NDArray[np.intp]]
    # For each column as a target, its centered values or indicators, with norm 1.
    targets: list[FloatArray]

    @classmethod
    def from_values(cls, values: FloatArray, is_nominal: Sequence[bool]) -> Self:
        bins, targets = [], []
        for column, nominal in zip(np.ascontiguousarray(values.T), is_nominal, strict=True):
            bins.append(_assign_bins(column, nominal))
            targets.append(_normalize_columns(_build_indicators(bins[-1]) if nominal else column[:, None]))
        return cls(bins, targets)

    def compute_matrix(self, predictors: Sequence[int], targets: Sequence[int]) -> FloatArray:
        """Return a row for each of `predictors`, and a column for each of `targets`."""
        return np.vstack(list(self._iterate_blocks(predictors, targets)))

    def find_near_copies(self) -> list[list[int]]:
        """Return the clusters of two or more columns, by average linkage on the stronger association of each pair."""
        # Linkage needs all pairwise distances, so it runs only within the components of the graph of near-copies.
        blocks = self._iterate_blocks(range(len(self.bins)), range(len(self.bins)))
        graph = sparse.vstack([sparse.csr_array(block >= _MIN_NEAR_COPY_ASSOCIATION) for block in blocks])
        components = connected_components(graph, directed=False)[1]
        clusters = []
        for component in np.flatnonzero(np.bincount(components) > 1):
            members = np.flatnonzero(components == component)
            matrix = self.compute_matrix(members.tolist(), members.tolist())
            linkage = hierarchy.average(squareform(1 - np.maximum(matrix, matrix.T), checks=False))
            labels = hierarchy.fcluster(linkage, 1 - _MIN_NEAR_COPY_ASSOCIATION, criterion="distance")
            clusters += [members[labels == label].tolist() for label in np.flatnonzero(np.bincount(labels) > 1)]
        return sorted(clusters)

    def _iterate_blocks(self, predictors: Sequence[int], targets: Sequence[int]) -> Iterator[FloatArray]:
        target_values = np.hstack([self.targets[index] for index in targets])
        target_starts = np.cumsum([0] + [self.targets[index].shape[1] for index in targets[:-1]])
        row_count = len(target_values)
        for block in batched(predictors, _BLOCK_WIDTH, strict=False):
            bins = np.column_stack([self.bins[index] for index in block])
            bin_counts = bins.max(axis=0) + 1
            bin_starts = bin_counts.cumsum() - bin_counts
            # The normalized indicators of all bins of the block, as rows.
            indices = (bins + bin_starts).ravel()
            loadings = 1 / np.sqrt(np.bincount(indices))[indices]
            indicators = sparse.csc_array((loadings, indices, np.arange(0, len(indices) + 1, len(block))))
            squares = np.square(indicators @ target_values)
            binned_r2 = np.array([rows.sum(axis=0) for rows in np.split(squares, bin_starts[1:])])
            unexplained = 1 - np.add.reduceat(binned_r2, target_starts, axis=1)
            # A predictor with a bin for almost every row would otherwise explain any target.
            residual_df = (row_count - bin_counts)[:, None]
            adjusted_r2 = np.where(residual_df > 1, 1 - unexplained * (row_count - 1) / residual_df.clip(min=1), 0)
            correlations = np.array([self.targets[index][:, 0] for index in block]) @ target_values
            linear_r2 = np.add.reduceat(np.square(correlations), target_starts, axis=1)
            yield np.sqrt(np.maximum(adjusted_r2, linear_r2).clip(max=1))


def _assign_bins(column: FloatArray, is_nominal: bool) -> NDArray[np.intp]:
    """Number the levels or the quantile bins of `column` from 0. Missing values have a bin of their own."""
    bin_count = min(isqrt(len(column)), _MAX_BIN_COUNT)
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    if is_nominal or len(counts) <= bin_count:
        return codes
    midranks = counts.cumsum() - counts / 2
    return pd.factorize(np.where(np.isnan(column), -1, (midranks * bin_count // len(column))[codes]))[0]


def _build_indicators(codes: NDArray[np.intp]) -> FloatArray:
    frequent_levels = np.argsort(-np.bincount(codes), kind="stable")[:_MAX_INDICATOR_COUNT]
    return (codes[:, None] == frequent_levels).astype(float)


def _normalize_columns(values: FloatArray) -> FloatArray:
    """Center each column and scale `values` to norm 1. Missing values and constant columns become 0."""
    is_present = ~np.isnan(values)
    shifted = np.where(is_present, values / 2 - np.fmin.reduce(values, axis=0) / 2, 0)
    shifted /= shifted.max().clip(min=np.finfo(float).tiny)
    centered = is_present * (shifted - shifted.sum(axis=0) / is_present.sum(axis=0).clip(min=1))
    return centered / np.linalg.norm(centered).clip(min=np.finfo(float).tiny)
