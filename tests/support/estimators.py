"""Estimators and data that these tests share."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier

import permforest as pf

REGRESSION_FORESTS = [pf.RandomForestRegressor, pf.ConditionalForestRegressor]
CLASSIFICATION_FORESTS = [pf.RandomForestClassifier, pf.ConditionalForestClassifier]
FORESTS = REGRESSION_FORESTS + CLASSIFICATION_FORESTS
TREES = [pf.ConditionalTreeRegressor, pf.ConditionalTreeClassifier]
SURVIVAL_FORESTS = [pf.RandomSurvivalForest, pf.ConditionalSurvivalForest]
SURVIVAL_ESTIMATORS = [*SURVIVAL_FORESTS, pf.ConditionalSurvivalTree]

each_regression_forest = pytest.mark.parametrize("estimator_class", REGRESSION_FORESTS)
each_classification_forest = pytest.mark.parametrize("estimator_class", CLASSIFICATION_FORESTS)
each_forest = pytest.mark.parametrize("estimator_class", FORESTS)
each_estimator = pytest.mark.parametrize("estimator_class", FORESTS + TREES)


def make_estimator(estimator_class=pf.RandomForestRegressor, **settings):
    """Return a small, seeded estimator."""
    size = {"n_estimators": 30, "n_jobs": 1} if estimator_class in FORESTS + SURVIVAL_FORESTS else {}
    return estimator_class(**{"random_state": 0, **size, **settings})


def make_linear_data(n_rows=200, effects=(3, 2, 1, 0), seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, len(effects)))
    return X, X @ effects + random.normal(0, 0.3, n_rows)


def make_mixed_data(n_rows=300, seed=0):
    """Return a frame with a column of each common type, and an outcome that depends on all but `noise`."""
    random = np.random.default_rng(seed)
    dose, noise = random.normal(size=(2, n_rows))
    site, stage, smoker = random.integers([4, 3, 2], size=(n_rows, 3)).T
    X = pd.DataFrame(
        {
            "dose": np.where(random.random(n_rows) < 0.1, np.nan, dose),
            "site": np.array(["east", "north", "south", "west"])[site],
            "stage": pd.Categorical.from_codes(stage, ["low", "middle", "high"], ordered=True),
            "smoker": smoker == 1,
            "noise": noise,
        }
    )
    return X, 2 * dose + 4 * (site % 2) + 2 * stage + 2 * smoker + random.normal(0, 0.3, n_rows)


def make_interaction_data(row_count=1000, seed=0):
    """Return X, y = a + 2 b c + noise, and their random generator."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(row_count, 6)), columns=list("abcdef"))
    return X, X.a + 2 * X.b * X.c + rng.normal(0, 0.5, row_count), rng


def make_survival_data(n_rows=300, seed=0):
    """Return the frame of `make_mixed_data`, and tied times with about a third censored."""
    X, score = make_mixed_data(n_rows, seed)
    random = np.random.default_rng(seed + 1)
    event_times, censoring_times = random.exponential([100 * np.exp((5 - score) / 3), np.full(n_rows, 200)])
    times = np.ceil(np.minimum(event_times, censoring_times))
    return X, pd.DataFrame({"time": times, "event": event_times <= censoring_times})


def make_forest(estimator_class=pf.RandomForestRegressor, **parameters):
    """Return a seeded forest of 100 trees."""
    return make_estimator(estimator_class, **{"n_estimators": 100, **parameters})


def convert_outcome(estimator_class, y, n_classes=2):
    """Return `y` for a regressor, and its quantile bins for a classifier."""
    return pd.qcut(y, n_classes, labels=False) if is_classifier(estimator_class()) else y


def predict_values(model, X):
    if hasattr(model, "event_times_"):
        return np.column_stack([model.predict(X), model.predict_cumulative_hazard_function(X)])
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def assert_same_fit(X, other_X, y, estimator_class=pf.RandomForestRegressor):
    """Assert that two forms of the same table give the same forest."""
    forest, other = make_estimator(estimator_class).fit(X, y), make_estimator(estimator_class).fit(other_X, y)
    assert forest.importance_.values.max() > 0
    np.testing.assert_array_equal(other.importance_.values, forest.importance_.values)
    np.testing.assert_array_equal(predict_values(other, other_X), predict_values(forest, X))
