"""`select_features` with a right-censored time as the outcome."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

import permforest as pf


def select(X, y, **options):
    return pf.select_features(X, y, n_jobs=1, random_state=0, **options)


def censor_times(event_times, censoring_times):
    return pd.DataFrame({"time": np.minimum(event_times, censoring_times), "event": event_times <= censoring_times})


@pytest.fixture
def cohort():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((600, 5)), columns=["risk", "protection", "curve", "dropout", "noise"])
    hazards = np.exp(0.7 * X.risk - 0.4 * X.protection + 0.3 * X.curve**2)
    return X, censor_times(rng.exponential(1 / hazards), rng.exponential(2 * np.exp(X.dropout)))


def test_effects_on_the_hazard_are_selected_with_their_direction(cohort):
    result = select(*cohort, fdr=0.01)
    assert result.selected == ("risk", "protection", "curve")
    assert result.direction[:2].tolist() == [1, -1]
    assert (result.is_survival, result.classes) == (True, None)
    assert "for the hazard of an event" in repr(result)


def test_p_values_are_near_those_of_a_cox_model():
    rng = np.random.default_rng(0)
    age, X = rng.standard_normal(2000), rng.standard_normal((2000, 12))
    X += age[:, None]
    y = censor_times(rng.exponential(np.exp(-0.5 * age - 0.1 * X.sum(axis=1))), rng.exponential(2, 2000))
    expected = [PHReg(y.time, np.column_stack([column, age]), status=y.event).fit().pvalues[0] for column in X.T]
    p_values = select(np.column_stack([X, age]), y, conditioning=[12]).p_values
    assert np.median(np.log(p_values) / np.log(expected)) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("hazards_cross", [False, True])
def test_columns_that_only_affect_censoring_are_null(hazards_cross):
    rng = np.random.default_rng(0)
    p_values = []
    for _ in range(40):
        arm, dropout = rng.integers(2, size=800), rng.standard_normal(800)
        event_times = rng.weibull(np.where(arm, 0.6, 3)) if hazards_cross else rng.exponential(np.exp(-2 * arm))
        X = np.column_stack([arm, dropout + arm])
        p_values.append(select(X, censor_times(event_times, np.exp(dropout)), conditioning=[0]).p_values[0])
    assert np.sum(np.array(p_values) <= 0.05) <= stats.binom.isf(0.005, 40, 0.05)


def test_only_the_order_of_the_times_matters(cohort):
    X, y = cohort
    records = np.rec.fromarrays([y.event, np.sqrt(y.time)], names=["status", "days"])
    np.testing.assert_array_equal(select(X, records).p_values, select(X, y).p_values)


def test_rows_of_weight_zero_are_ignored(cohort):
    X, y = cohort
    weights = np.arange(600) % 3
    expected = select(X[weights > 0], y[weights > 0], sample_weight=weights[weights > 0])
    np.testing.assert_array_equal(select(X, y, sample_weight=weights).p_values, expected.p_values)


@pytest.mark.parametrize("event_count", [1, 3])
def test_few_events_select_nothing(cohort, event_count):
    X, y = cohort
    assert select(X, y.assign(event=np.arange(600) < event_count)).selected == ()


def test_selector_keeps_the_columns_that_affect_the_hazard(cohort):
    selector = pf.FeatureSelector(fdr=0.01, n_jobs=1, random_state=0).fit(*cohort)
    assert selector.get_feature_names_out().tolist() == ["risk", "protection", "curve"]


def test_invalid_outcomes_are_rejected(cohort):
    X, y = cohort
    with pytest.raises(ValueError, match="sample_weight is zero in every row that has an event"):
        select(X, y, sample_weight=1.0 * ~y.event)
    with pytest.raises(ValueError, match="reordering"):
        select(X, y[::-1])
    with pytest.raises(ValueError, match="600"):
        select(X, y[:500])
