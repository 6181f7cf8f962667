"""Interaction strengths against known values. benches/effects.py repeats the planted pairs on 100 data sets."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import permforest as pf


def test_strength_is_the_standard_deviation_of_the_pure_interaction():
    X = pd.DataFrame(np.tile(np.indices((2, 2, 2)).reshape(3, -1).T, (10, 1)), columns=["a", "b", "c"])
    y = 4.0 * X["a"] * X["b"] + X["c"]  # 4ab = (2a - 1)(2b - 1) + additive terms
    forest = pf.RandomForestRegressor(
        1, max_features=None, min_samples_split=2, max_samples=1.0, importance=None, random_state=0
    ).fit(X, y)
    result = pf.compute_interactions(forest, X)
    assert list(result.to_frame()) == ["first", "second", "strength", "baseline"]
    assert set(result.pairs[0]) == {"a", "b"}
    np.testing.assert_allclose(result.strengths, [1, 0, 0], atol=1e-12)
    assert [bar.get_width() for bar in result.plot().patches] == list(result.strengths)
    pyplot.close("all")


def test_correlated_additive_predictors_stay_below_a_fifth_of_a_planted_pair():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2000, 12))
    X[:, :4] = np.sqrt(0.9) * rng.standard_normal((2000, 1)) + np.sqrt(0.1) * X[:, :4]
    y = rng.normal(X[:, :7] @ [5, 5, 2, 0, -5, -5, -2] + 5 * X[:, 4] * X[:, 5], 0.5)
    frame = pf.compute_interactions(pf.RandomForestRegressor(30, random_state=0).fit(X, y), X).to_frame()
    assert len(frame) == 45
    assert {frame["first"][0], frame["second"][0]} == {"x4", "x5"}
    correlated = frame[frame[["first", "second"]].isin(["x0", "x1", "x2", "x3"]).all(axis=1)]
    assert len(correlated) == 6
    assert correlated["strength"].max() < frame["strength"][0] / 5


def test_copies_of_a_discrete_column_have_no_interaction():
    x = np.arange(200) % 5
    X = np.column_stack([x, x])
    y = np.random.default_rng(0).normal(x**2)
    assert pf.compute_interactions(pf.RandomForestRegressor(10, random_state=0).fit(X, y), X).strengths[0] < 1e-12


def test_titanic_sex_and_class_interact_most():
    X = pf.datasets.load_titanic()
    y = X.pop("Survived")
    forest = pf.RandomForestClassifier(30, random_state=0).fit(X, y)
    assert set(pf.compute_interactions(forest, X, top=4).pairs[0]) == {"Sex", "Pclass"}
    assert pf.compute_interactions(forest, X, ["Age", "Sex"]).pairs == (("Sex", "Age"),)
    with pytest.raises(ValueError, match="at least 2 columns, got 1"):
        pf.compute_interactions(forest, X, ["Age"])
    with pytest.raises(ValueError, match="top does not apply"):
        pf.compute_interactions(forest, X, ["Age", "Sex"], top=2)


def test_baseline_ranks_a_pair_without_main_effects_above_two_strong_predictors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 12))
    forest = pf.RandomForestRegressor(150, random_state=0).fit(
        X, rng.normal(X[:, 0] * X[:, 1] + X[:, 2] + X[:, 3], 0.5)
    )
    assert set(pf.compute_interactions(forest, X, top=5, baseline=False).pairs[0]) == {"x2", "x3"}
    assert set(pf.compute_interactions(forest, X, top=5).pairs[0]) == {"x0", "x1"}
    with pytest.warns(UserWarning, match="no baseline is subtracted"):
        assert pf.compute_interactions(forest, X[:50], top=2).baselines is None


@pytest.mark.parametrize("task", ["three classes", "survival"])
def test_planted_pair_ranks_first_with_weights_and_groups_on_any_thread_count(task):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": rng.choice(list("abc"), 800), "dose": rng.normal(size=800), "age": rng.normal(size=800)})
    signal = rng.normal(X["age"] + 3 * X["dose"] * (X["site"] == "a"))
    X.loc[::9, "age"] = np.nan
    if task == "survival":
        forest, y = (
            pf.RandomSurvivalForest(30),
            pd.DataFrame({"time": np.exp(-signal), "event": np.arange(800) % 4 > 0}),
        )
    else:
        forest, y = pf.RandomForestClassifier(30), pd.qcut(signal, 3).codes
    weights = np.arange(800) % 5
    forest.set_params(random_state=0).fit(X, y, sample_weight=weights, groups=np.arange(800) // 2)
    first, second = (pf.compute_interactions(forest.set_params(n_jobs=n), X, sample_weight=weights) for n in (1, 3))
    assert set(first.pairs[0]) == {"site", "dose"}
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame(), check_exact=True)
