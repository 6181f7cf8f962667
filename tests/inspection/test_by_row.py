"""Importance divided among the rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import permforest as pf
from support.estimators import convert_outcome, make_estimator, make_mixed_data, make_survival_data


@pytest.mark.parametrize(
    "estimator_class", [pf.RandomForestRegressor, pf.ConditionalForestClassifier, pf.RandomSurvivalForest]
)
@pytest.mark.parametrize(
    "options", [{}, {"method": "conditional"}, {"method": "refit"}, {"feature_groups": {"both": ["dose", "site"]}}]
)
def test_the_mean_over_rows_is_the_importance(estimator_class, options):
    X, y = make_survival_data() if estimator_class is pf.RandomSurvivalForest else make_mixed_data()
    y = convert_outcome(estimator_class, y, 3)
    weights = np.arange(len(X)) % 3
    forest = make_estimator(estimator_class, n_estimators=10).fit(X, y, sample_weight=weights)
    expected = pf.importance(forest, X, y, sample_weight=weights, **options)
    result = pickle.loads(pickle.dumps(pf.importance(forest, X, y, sample_weight=weights, by_row=True, **options)))
    assert expected.by_row is None
    assert result.by_row.shape == (len(X), len(result.names))
    assert_allclose(result.by_row.mean(axis=0), expected.values, atol=1e-12)
    assert_allclose(result.values, expected.values, atol=1e-12)
    assert_array_equal(result.by_row[weights == 0], 0)


def test_a_predictor_matters_in_the_rows_where_it_acts():
    X = np.random.default_rng(0).normal(size=(600, 3))
    is_active = X[:, 0] > 0
    y = 10 * is_active + np.where(is_active, X[:, 1], X[:, 2])
    by_row = pf.importance(make_estimator(max_features=None).fit(X, y), X, y, by_row=True).by_row
    for rows, column, other_column in [(is_active, 1, 2), (~is_active, 2, 1)]:
        expected = np.mean((X[rows, column, None] - X[:, column]) ** 2)
        assert by_row[rows, column].mean() == pytest.approx(expected, rel=0.15)
        assert abs(by_row[rows, other_column].mean()) < 0.05 * expected
