import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.base import clone

import permforest as pf


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 12))).add_prefix("x")
    X["x1"] = rng.normal(X["x0"], 0.4)  # a proxy
    return X, rng.normal(100 * X["x0"], 30)


def test_losses_and_importances_are_those_of_separate_fits(table):
    X, y = table
    arguments = {"sample_weight": np.linspace(1, 3, len(X)), "groups": np.arange(len(X)) // 2}
    estimator = pf.RandomForestRegressor(30, n_jobs=1, random_state=0)
    tuning = pf.tune_forest(estimator, X, y, max_features=[1, "sqrt", None], min_samples_leaf=[2, 20], **arguments)
    assert [(trial.max_features, trial.min_samples_leaf) for trial in tuning.trials][:3] == [(1, 2), (1, 20), (3, 2)]
    for trial in tuning.trials:
        forest = clone(estimator).set_params(**trial.params).fit(X, y, **arguments)
        expected = np.average((forest.oob_prediction_ - y) ** 2, weights=arguments["sample_weight"])
        assert trial.oob_loss == pytest.approx(expected)
        np.testing.assert_array_equal(trial.importance.values, forest.importance_.values)
    assert tuning.best_params == {"max_features": 12, "min_samples_leaf": 2}
    assert tuning.best_estimator.get_params() == estimator.get_params() | tuning.best_params
    assert not hasattr(estimator, "n_features_in_")
    assert tuning.to_frame()["standard_error"][0] == 0


def test_importance_of_a_proxy_decreases_with_mtry(table):
    tuning = pickle.loads(pickle.dumps(pf.tune_forest(pf.RandomForestRegressor(30, n_jobs=1, random_state=0), *table)))
    assert list(tuning.importances.columns) == [1, 2, 3, 4, 7, 12]
    assert sorted(set(tuning.to_frame()["min_samples_leaf"])) == [1, 5, 10, 20]
    assert tuning.importances.loc["x1", 12] < tuning.importances.loc["x1", 2] / 5
    np.testing.assert_array_equal(tuning.plot(top=2)[1].lines[1].get_ydata(), tuning.importances.loc["x0"])
    pyplot.close("all")


def test_unseeded_classifier_is_refitted_with_the_seed_of_its_trials(table):
    X, y = table
    tuning = pf.tune_forest(pf.ConditionalForestClassifier(30, n_jobs=1), X, y > 0, min_samples_leaf=[5])
    expected = np.mean((tuning.best_estimator.oob_prediction_[:, 1] - (y > 0)) ** 2)
    assert tuning.to_frame()["oob_loss"][0] == pytest.approx(expected)


def test_survival_loss_is_one_minus_concordance(table):
    X, y = table
    outcome = pd.DataFrame({"time": np.exp(y / 100), "event": np.arange(len(y)) % 3 > 0})
    tuning = pf.tune_forest(pf.RandomSurvivalForest(20, n_jobs=1, random_state=0), X, outcome, max_features=[1, 6])
    assert tuning.to_frame()["oob_loss"][0] == pytest.approx(1 - tuning.best_estimator.oob_score_)
    assert tuning.best_params["max_features"] == 6


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, {"max_features": 3}, "max_features must be a list"),
        ({}, {"max_features": [0]}, "max_features of RandomForestRegressor must be"),
        ({}, {"min_samples_leaf": []}, "min_samples_leaf must be a list"),
        ({"max_samples": 1.0, "importance": None}, {}, "out.of.bag"),
    ],
)
def test_invalid_arguments_are_rejected(table, parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        pf.tune_forest(pf.RandomForestRegressor(5, **parameters), *table, **arguments)
