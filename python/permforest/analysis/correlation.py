"""The correlation of predictors of any type, and their clusters."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from permforest._typing import FloatArray
from permforest.analysis.terms import build_indicators, compute_orthonormal_basis, is_unordered
from permforest.encoding.schema import Schema

MIN_CLUSTER_CORRELATION = 0.6
_MAX_LEVEL_COUNT = 10
_MIN_COMPLETE_ROWS = 10


@dataclass(frozen=True, eq=False)
class Correlations:
    """`matrix` is labelled by name, with correlated predictors adjacent. It is NaN where too few rows have both."""

    names: list[str]  # in the order given
    matrix: pd.DataFrame
    clusters: list[list[str]]


def find_correlations(values: FloatArray, schema: Schema, columns: Sequence[int]) -> Correlations:
    """Correlate the ranks of two or more `columns`. With a factor, take the largest canonical correlation."""
    ranks = pd.DataFrame(values).rank(pct=True)
    matrix = ranks.corr(min_periods=_MIN_COMPLETE_ROWS).to_numpy(copy=True)
    factors = {
        index: build_indicators(values[:, index], _MAX_LEVEL_COUNT)
        for index, column in enumerate(columns)
        if is_unordered(schema, column) and ranks[index].nunique() > 2
    }
    is_observed, rank_values = ~np.isnan(values), ranks.to_numpy()
    for pair in combinations(range(len(columns)), 2):
        if not factors.keys().isdisjoint(pair) and not np.isnan(matrix[pair]):
            rows = is_observed[:, pair].all(axis=1)
            blocks = [factors.get(index, rank_values[:, index, None])[rows] for index in pair]
            first, second = (compute_orthonormal_basis(block - block.mean(axis=0)) for block in blocks)
            matrix[pair] = matrix[pair[::-1]] = np.linalg.svdvals(first.T @ second).max(initial=0)

    linkage = hierarchy.average(squareform((1 - np.abs(np.nan_to_num(matrix))).clip(min=0), checks=False))
    labels = hierarchy.fcluster(linkage, 1 - MIN_CLUSTER_CORRELATION, criterion="distance")
    names = pd.Index([schema.names[column] for column in columns])
    clusters = [names[labels == label].tolist() for label in pd.unique(labels) if np.sum(labels == label) > 1]
    order = hierarchy.leaves_list(linkage)
    return Correlations(names.tolist(), pd.DataFrame(matrix, names, names).iloc[order, order], clusters)
