"""Forests that keep correlated predictors out of the same tree."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats.contingency import association, crosstab

import permforest as pf
from permforest import _core
from permforest.engine import correlations
from permforest.engine.data import Outcome
from support.estimators import convert_outcome, each_forest, make_estimator, make_linear_data


def make_block_data(row_count=300, seed=0):
    """Return a cause with three proxies, one of them negative, then an independent cause and a noise column."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 6))
    X[:, 1:4] = X[:, :1] * [1, -1, 1] + 0.3 * X[:, 1:4]
    return X, X[:, 0] + X[:, 4] + rng.normal(0, 0.5, row_count)


def list_used_columns(forest):
    return [set(forest.tree(index).to_frame()["variable"].dropna()) for index in range(forest.n_estimators)]


@each_forest
@pytest.mark.parametrize("is_genotypes", [False, True])
def test_no_tree_has_two_correlated_predictors(estimator_class, is_genotypes):
    X, y = make_block_data()
    X = np.digitize(X, [-0.5, 0.5]) if is_genotypes else X
    forest = make_estimator(estimator_class, max_correlation=0.6, max_features=4)
    forest = pickle.loads(pickle.dumps(forest.fit(X, convert_outcome(estimator_class, y))))
    block = {"x0", "x1", "x2", "x3"}
    used_columns = list_used_columns(forest)
    assert all(len(columns & block) == 1 and "x4" in columns for columns in used_columns)
    assert len(block & set.union(*used_columns)) > 1
    assert forest._params.max_correlation == 0.6


def test_a_limit_that_no_pair_exceeds_changes_nothing():
    X, y = make_linear_data()
    X[:, 3] = X[:, 0]
    assert_array_equal(make_estimator(max_correlation=1).fit(X, y).predict(X), make_estimator().fit(X, y).predict(X))


def test_correlations_match_their_definitions(monkeypatch):
    monkeypatch.setattr(correlations, "_BLOCK_CELL_COUNT", 100)
    X, _ = make_block_data()
    X[:, 2], X[:, 3] = np.digitize(X[:, 2], [-1, 0, 1]) * 3 % 4, np.digitize(X[:, 3], [-0.5, 0.5])
    is_factor = np.isin(np.arange(6), [2, 3])
    table = _core.Table(X * np.where(is_factor, 1, 1e200), is_factor, 1)
    for first, second in combinations(range(6), 2):
        a, b = (X[:, column] for column in sorted([first, second], key=lambda column: is_factor[column]))
        if is_factor[first] and is_factor[second]:
            expected = association(crosstab(a.astype(int), b.astype(int)).count)
        elif is_factor[first] or is_factor[second]:
            expected = pd.Series(a).groupby(b).transform("mean").std() / a.std(ddof=1)
        else:
            expected = abs(np.corrcoef(a, b)[0, 1])
        for limit, has_conflict in [(expected, 0), (expected - 1e-6, 1)]:
            bits = correlations.find_column_conflicts(table, Outcome(X[:, 0]), limit)
            conflicts = np.unpackbits(bits, axis=1, bitorder="little")
            assert conflicts[first, second] == conflicts[second, first] == has_conflict


def test_missing_values_do_not_hide_a_correlation():
    X, y = make_block_data()
    X[::2, 1] = np.nan
    forest = make_estimator(max_correlation=0.85).fit(X[:, [0, 1, 4]], y)
    assert not any({"x0", "x1"} <= columns for columns in list_used_columns(forest))


@pytest.mark.parametrize("method", ["permutation", "conditional"])
def test_average_over_the_trees_that_use_a_predictor(method):
    X, y = make_block_data()
    X[:, 5] = 0
    forest = make_estimator(pf.RandomForestClassifier, max_correlation=0.6).fit(X, y > 0)
    overall, used = (
        pf.importance(forest, X, y > 0, method, average=average, by_class=True, by_row=True)
        for average in ("all", "used")
    )
    fractions = np.mean([[name in columns for name in used.names] for columns in list_used_columns(forest)], axis=0)
    assert 0 < fractions[0] < 0.6
    assert_allclose(used.values * fractions, overall.values)
    assert_allclose(used.by_class[True] * fractions, overall.by_class[True])
    assert_allclose(used.by_row.mean(axis=0), used.values)
    assert used.values[5] == 0
    assert "in the trees that use it" in repr(used)


def test_bad_arguments_are_rejected():
    X, y = make_linear_data()
    with pytest.raises(ValueError, match="max_correlation of RandomForestRegressor must be"):
        make_estimator(max_correlation=80).fit(X, y)
    with pytest.raises(ValueError, match="at most 20,000 columns"):
        make_estimator(max_correlation=0.5).fit(np.random.default_rng(0).normal(size=(5, 20_001)), y[:5])
    with pytest.raises(ValueError, match='average="used" applies'):
        pf.importance(make_estimator().fit(X, y), X, y, "impurity", average="used")
