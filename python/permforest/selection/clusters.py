"""Tests of unselected columns that hide each other, which show that one of them matters."""

from collections.abc import Callable, Iterator
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from permforest.selection.associations import ColumnAssociations
from permforest.selection.result import CorrelatedCluster

_PARTNER_COUNT = 3
_MIN_PARTNER_ASSOCIATION = 0.3
_BLOCK_WIDTH = 1024

# Takes groups of columns, and columns not to condition on. Returns the p-value and the partial R² of each group.
type GroupTester = Callable[[list[list[int]], list[int]], list[tuple[float, float]]]


class SingleColumns(NamedTuple):
    """The columns that are tested by themselves. This module identifies them by their index in `names`."""

    names: list[str]
    associations: ColumnAssociations
    is_selected: NDArray[np.bool_]
    # Whether the column would be selected with linear controls alone.
    has_linear_evidence: NDArray[np.bool_]


class _ClusterTest(NamedTuple):
    p_value: float
    partial_r2: float
    members: tuple[int, ...]


def evaluate_clusters(columns: SingleColumns, run_tests: GroupTester) -> tuple[CorrelatedCluster, ...]:
    """Test the clusters of near-copies that have no selected member, and a pair for each hidden column.

    A column is hidden if it has no near-copy, and only nonlinear controls prevent its selection. The clusters and the
    pairs are a family of their own for the false-discovery rate. The most significant comes first.
    """
    near_copies = columns.associations.find_near_copies()
    is_pairable = ~columns.is_selected
    is_pairable[[index for cluster in near_copies for index in cluster]] = False
    tests = []
    if clusters := [cluster for cluster in near_copies if not columns.is_selected[cluster].any()]:
        results = zip(run_tests(clusters, []), clusters, strict=True)
        tests += [_ClusterTest(*result, tuple(cluster)) for result, cluster in results]
    if columns.has_linear_evidence[is_pairable].any():
        tests += _evaluate_pairs(columns, list(_iterate_pairs(columns, is_pairable)), run_tests)
    tests.sort()
    q_values = stats.false_discovery_control([test.p_value for test in tests]).tolist() if tests else []
    return tuple(
        CorrelatedCluster(tuple(columns.names[index] for index in test.members), test.p_value, q_value, test.partial_r2)
        for test, q_value in zip(tests, q_values, strict=True)
    )


def _evaluate_pairs(columns: SingleColumns, pairs: list[tuple[int, int]], run_tests: GroupTester) -> list[_ClusterTest]:
    """Test each hidden column without conditioning on a partner, and keep its most significant pair.

    If neither of the two matters, the hidden column is null in that test too.
    """
    hidden_by_partner: dict[int, list[int]] = {}
    for index, partner in pairs:
        if columns.has_linear_evidence[index]:
            hidden_by_partner.setdefault(partner, []).append(index)
    best_tests: dict[int, _ClusterTest] = {}
    for partner, indices in hidden_by_partner.items():
        results = run_tests([[index] for index in indices], [partner])
        for index, (p_value, partial_r2) in zip(indices, results, strict=True):
            # y decides which columns are hidden, so the correction counts the untested pairs too.
            test = _ClusterTest(min(p_value * len(pairs), 1.0), partial_r2, tuple(sorted([index, partner])))
            best_tests[index] = min(test, best_tests.get(index, test))
    # Two columns that hide each other give one pair, with the smaller p-value.
    return list({test.members: test for test in sorted(best_tests.values(), reverse=True)}.values())


def _iterate_pairs(columns: SingleColumns, mask: NDArray[np.bool_]) -> Iterator[tuple[int, int]]:
    """Pair each column in `mask` with the unselected ones among the columns that best predict it."""
    for block in batched(np.flatnonzero(mask).tolist(), _BLOCK_WIDTH, strict=False):
        matrix = columns.associations.compute_matrix(range(len(columns.names)), block)
        for index, associations in zip(block, matrix.T, strict=True):
            associations[index] = 0
            for partner in np.argsort(-associations, kind="stable")[:_PARTNER_COUNT].tolist():
                if associations[partner] >= _MIN_PARTNER_ASSOCIATION and not columns.is_selected[partner]:
                    yield index, partner
