"""The null outcomes of a survival test in which censoring depends on a predictor."""

import numpy as np
import pandas as pd
import pytest

import permforest as pf
from permforest.significance.censoring import CensoringModel
from support.estimators import make_estimator


def make_site_data(row_count, late_follow_up):
    """Event times are standard exponential. Follow-up is uniform, up to 4 or, at the late site, `late_follow_up`."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"is_late": rng.random(row_count) < 0.6, "noise": rng.normal(size=row_count)})
    event_times, censoring_times = (
        rng.exponential(size=row_count),
        rng.uniform(0, np.where(X["is_late"], late_follow_up, 4)),
    )
    return X, pd.DataFrame({"time": np.minimum(event_times, censoring_times), "event": event_times <= censoring_times})


def test_null_outcomes_keep_each_sites_follow_up():
    X, y = make_site_data(3000, 0.5)
    model = CensoringModel.fit(make_estimator(pf.RandomSurvivalForest)._encode_training_data(X, y), None, 0, 1)
    rng = np.random.default_rng(1)
    outcomes = [model.draw_outcome(rng.permutation(len(X)), rng) for _ in range(20)]
    times, events = (
        np.array([outcome.values for outcome in outcomes]),
        np.array([outcome.events for outcome in outcomes]),
    )
    for rows, follow_up in [(X["is_late"], 0.5), (~X["is_late"], 4)]:
        assert events[:, rows].mean() == pytest.approx(1 - (1 - np.exp(-follow_up)) / follow_up, abs=0.02)
        assert events[:, rows].sum() / times[:, rows].sum() == pytest.approx(1, abs=0.08)
    assert np.mean(times[:, X["is_late"]] > 0.5) < 0.005


@pytest.mark.parametrize(("late_follow_up", "keeps_censoring"), [(0.5, True), (4, False)])
def test_the_exact_test_is_used_unless_censoring_is_predictable(late_follow_up, keeps_censoring):
    X, y = make_site_data(300, late_follow_up)
    result = pf.null_test(make_estimator(pf.ConditionalSurvivalForest), X, y, 9)
    assert result.null_hypothesis.endswith("keep their censoring times") == keeps_censoring


def test_rows_of_a_subject_keep_one_outcome():
    X, y = make_site_data(200, 0.5)
    subjects = np.repeat(np.arange(200), 2)
    X = X.iloc[subjects].assign(noise=np.random.default_rng(1).normal(size=400))
    data = make_estimator(pf.RandomSurvivalForest)._encode_training_data(X, y.iloc[subjects], groups=subjects)
    outcome = CensoringModel.fit(data, None, 0, 1).draw_outcome(np.arange(400)[::-1], np.random.default_rng(2))
    np.testing.assert_array_equal(outcome.row_keys[::2], outcome.row_keys[1::2])
