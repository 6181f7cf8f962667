"""The report's regression models, metrics and tests, against other libraries and known values."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import brier_score_loss, r2_score, roc_auc_score, root_mean_squared_error
from statsmodels.duration.hazard_regression import PHReg

import permforest as pf
from permforest.analysis.accuracy import assess_accuracy
from permforest.analysis.correlation import find_correlations
from permforest.analysis.likelihoods import compute_scores, create_likelihood, fit_ridge
from permforest.analysis.linear_model import predict_by_cross_validation
from permforest.analysis.pair_search import search_pairs
from permforest.engine.data import Outcome

ROWS = np.arange(200)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def predict_by_ridge(X, outcome, penalty):
    likelihood = create_likelihood(outcome, ROWS)
    return likelihood.predict(compute_scores(X, fit_ridge(X, likelihood, penalty)))


def encode_table(X, y):
    return pf.RandomForestRegressor(n_jobs=1, random_state=0)._encode_training_data(X, y)


def test_ridge_fits_match_scikit_learn(rng):
    X, weights = rng.normal(size=(200, 4)), rng.uniform(size=200)
    y, weights = rng.normal(50 + 3 * X[:, 0]), weights / weights.mean()
    expected = Ridge(10).fit(X, y, weights).predict(X)
    np.testing.assert_allclose(predict_by_ridge(X, Outcome(y, weights=weights), 10), expected, atol=0.01)
    labels = pd.qcut(y, 3).codes
    expected = LogisticRegression(alpha=10, tol=1e-8).fit(X, labels, weights).predict_proba(X)
    np.testing.assert_allclose(predict_by_ridge(X, Outcome(labels * 1.0, 3, weights), 10), expected, atol=1e-3)


def test_cox_fit_matches_statsmodels_with_tied_times(rng):
    X, events = rng.normal(size=(200, 3)), rng.uniform(size=200) < 0.7
    times = np.ceil(5 * rng.exponential(np.exp(-X[:, 0])))
    expected = X @ PHReg(times, X, events, ties="breslow").fit().params
    np.testing.assert_allclose(predict_by_ridge(X, Outcome(times, events=events), 1e-6), expected, atol=5e-3)


def test_cross_validation_leaks_through_neither_screening_nor_clusters(rng):
    X, y = rng.normal(size=(40, 700)).repeat(2, axis=0), rng.normal(size=40).repeat(2)
    outcome = Outcome(y, clusters=np.arange(40, dtype=np.uint32).repeat(2))
    assert r2_score(y, predict_by_cross_validation(X, outcome, True, rng)) < 0.05


def test_metrics_match_scikit_learn_and_their_intervals_the_bootstrap(rng):
    scores, weights = rng.normal(size=200), rng.uniform(0.5, 1, 200)
    y = rng.normal(10 * scores, 10)
    probabilities = stats.norm.cdf(scores).round(1)
    predictions = {"first": np.column_stack([1 - probabilities, probabilities]), "second": np.full((200, 2), 0.5)}
    classes = assess_accuracy(predictions, Outcome((y > 0) * 1.0, 2, weights), "brier")
    continuous = assess_accuracy({"first": 10 * scores, "second": scores}, Outcome(y, weights=weights), "squared")
    assert classes.advantage == continuous.advantage == 1
    for accuracy, metric, compute_metric, observed, predicted in [
        (classes, "AUC", roc_auc_score, y > 0, probabilities),
        (classes, "Brier score", brier_score_loss, y > 0, probabilities),
        (continuous, "R²", r2_score, y, 10 * scores),
        (continuous, "RMSE", root_mean_squared_error, y, 10 * scores),
    ]:
        actual = accuracy.metrics.set_index(["model", "metric"]).loc["first", metric]
        assert actual["value"] == pytest.approx(compute_metric(observed, predicted, sample_weight=weights))
        resampled = [
            compute_metric(observed, predicted, sample_weight=weights * rng.poisson(1, 200)) for _ in range(100)
        ]
        assert actual["upper"] - actual["lower"] == pytest.approx(2 * 1.97 * np.std(resampled), rel=0.25)


def test_correlations_cover_factors_and_missing_values(rng):
    X = pd.DataFrame({"a": rng.normal(size=200), "noise": rng.normal(size=200), "empty": np.nan})
    X["b"] = np.exp(rng.normal(-X["a"], 0.3))
    X["band"] = np.array(list("zxy"))[pd.qcut(X["a"], 3).cat.codes]
    inputs = encode_table(X, X["a"])
    result = find_correlations(inputs.predictors.load_table(1).read_columns(list(range(5))), inputs.schema, range(5))
    assert result.clusters == [["a", "b", "band"]]
    assert result.matrix.loc["a", "b"] == pytest.approx(stats.spearmanr(X["a"], X["b"]).statistic)
    ranks = X["a"].rank()
    assert result.matrix.loc["a", "band"] == pytest.approx(
        ranks.groupby(X["band"]).transform("mean").std() / ranks.std()
    )


def test_pair_without_main_effects_is_the_only_significant_one(rng):
    X = rng.normal(size=(500, 5))
    X[:, 1] = rng.normal(X[:, 0], 0.5)
    y = rng.normal(5 * X[:, 0] + 3 * X[:, 1] ** 2 + 4 * (X[:, 2] > 0) + X[:, 3] * X[:, 4], 0.5)
    search = search_pairs(encode_table(X, y), list(range(5)), np.arange(500), 10, 1)
    assert set(search.interactions.pairs[0]) == {"x3", "x4"}
    assert list(search.p_adjusted <= 0.05) == [True] + [False] * 4
