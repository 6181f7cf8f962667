"""The survival estimators: their predictions, their score, their input, and every importance method."""

import pickle
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from statsmodels.duration.survfunc import SurvfuncRight

import permforest as pf
from support.estimators import (
    SURVIVAL_ESTIMATORS,
    SURVIVAL_FORESTS,
    make_estimator,
    make_survival_data,
    predict_values,
)

each_survival_estimator = pytest.mark.parametrize("estimator_class", SURVIVAL_ESTIMATORS)
each_survival_forest = pytest.mark.parametrize("estimator_class", SURVIVAL_FORESTS)


def compute_naive_concordance(y, risks, weights):
    time, event = y["time"].to_numpy(), y["event"].to_numpy()
    is_comparable = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    return np.average((np.sign(risks[:, None] - risks) + 1) / 2, weights=is_comparable * np.outer(weights, weights))


@each_survival_forest
@pytest.mark.parametrize("is_weighted", [False, True])
def test_scores_are_harrells_concordance(estimator_class, is_weighted):
    X, y = make_survival_data()
    weights = 2.0 ** (np.arange(len(X)) % 3 * is_weighted)
    forest = make_estimator(estimator_class).fit(X, y, sample_weight=weights)
    assert forest.oob_score_ == pytest.approx(compute_naive_concordance(y, forest.oob_prediction_, weights))
    assert forest.oob_score_ > 0.68
    assert not forest.importance_.diagnostics
    X, y = make_survival_data(seed=5)
    assert forest.score(X, y, weights) == pytest.approx(compute_naive_concordance(y, forest.predict(X), weights))


@each_survival_forest
def test_curves_average_the_leaves(estimator_class):
    X, y = make_survival_data()
    forest = make_estimator(estimator_class, n_estimators=4).fit(X, y)
    times = [30, 0, 5, 5, 7.5, np.inf]
    expected = np.zeros((20, len(times)))
    for index, leaves in enumerate(forest.apply(X[:20]).T):
        tree = forest.tree(index)
        for row, leaf in enumerate(leaves):
            curve = tree.compute_survival_curve(leaf)
            expected[row] += np.r_[0, curve["cumulative_hazard"]][np.searchsorted(curve["time"], times, "right")] / 4
    assert_allclose(forest.predict_cumulative_hazard_function(X[:20], times), expected)
    assert_allclose(forest.predict_survival_function(X[:1], times), np.exp(-expected[:1]))
    assert_array_equal(forest.event_times_, np.unique(y["time"][y["event"]]))
    assert_allclose(forest.predict_cumulative_hazard_function(X).sum(axis=1), forest.predict(X))


def test_frequency_weights_equal_repeated_rows():
    X, y = make_survival_data()
    counts = np.arange(len(X)) % 4
    rows = np.repeat(np.arange(len(X)), counts)
    weighted = make_estimator(pf.ConditionalSurvivalTree).fit(X, y, sample_weight=counts)
    repeated = make_estimator(pf.ConditionalSurvivalTree).fit(X.iloc[rows], y.iloc[rows])
    assert_allclose(predict_values(weighted, X), predict_values(repeated, X))
    assert_allclose(weighted.tree_.to_frame()["gain"], repeated.tree_.to_frame()["gain"])
    expected = SurvfuncRight(y["time"].iloc[rows], y["event"].iloc[rows])
    assert_allclose(weighted.tree_.compute_survival_curve(0)["survival"], expected.surv_prob)
    assert weighted.tree_.to_frame()["median_time"][0] == expected.quantile(0.5)


@each_survival_forest
def test_only_the_order_of_times_and_the_ratios_of_weights_matter(estimator_class):
    X, y = make_survival_data()
    weights = np.arange(len(X)) % 3
    expected = make_estimator(estimator_class).fit(X, y, sample_weight=weights)
    # Rows of weight 0 may have any outcome.
    y = y.assign(time=np.where(weights > 0, y["time"] ** 2 / 1e9, np.arange(len(X))), event=y["event"] | (weights == 0))
    actual = make_estimator(estimator_class, n_jobs=2).fit(X, y, sample_weight=weights * 1e-7)
    assert_array_equal(actual.predict(X), expected.predict(X))
    assert_array_equal(actual.importance_.values, expected.importance_.values)


@each_survival_forest
@pytest.mark.parametrize("method", ["permutation", "conditional", "corrected_impurity", "refit"])
def test_every_method_ranks_noise_below_the_causes(estimator_class, method):
    X, y = make_survival_data(600)
    forest = make_estimator(estimator_class, n_estimators=40).fit(X, y)
    scores = pf.importance(forest, X, y, method).to_frame().set_index("variable")
    assert scores["importance"][["dose", "site", "stage"]].min() > 3 * abs(scores["importance"]["noise"])
    if method == "refit":
        assert scores["p_value"]["dose"] < 0.01 < scores["p_value"]["noise"]


def test_grouped_and_held_out_importance():
    X, y = make_survival_data()
    forest = make_estimator(pf.RandomSurvivalForest).fit(X, y)
    grouped = pf.importance(forest, X, y, feature_groups={"all": list(X)})
    # With every column permuted, a tree's concordance is one half.
    assert 0.1 < grouped.values[0] < forest.oob_score_ - 0.5
    assert pf.importance(forest, *make_survival_data(seed=5), held_out=True).values[:3].min() > 0.01
    with pytest.raises(ValueError, match="y differs from the training data"):
        pf.importance(forest, X, y.assign(event=y["event"].to_numpy()[::-1]))


def test_null_test_permutes_times_with_their_events():
    X, y = make_survival_data()
    result = pf.null_test(make_estimator(pf.RandomSurvivalForest), X, y, 19)
    assert list(result.p_adjusted[:2]) == [0.05, 0.05]
    assert result.p_adjusted[4] > 0.2
    # With equal times, only the events carry the signal.
    result = pf.null_test(make_estimator(pf.RandomSurvivalForest), X, y.assign(time=1, event=X["smoker"]), 19)
    assert result.p_adjusted[3] == 0.05


@each_survival_forest
def test_groups_keep_a_subject_out_of_bag(estimator_class):
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(100), 5)
    X = rng.normal(size=(100, 4))[subjects] + rng.normal(0, 0.01, (500, 4))
    y = pd.DataFrame({"time": rng.exponential(size=100), "event": rng.random(100) < 0.8}).iloc[subjects]
    assert make_estimator(estimator_class).fit(X, y).oob_score_ > 0.75
    assert make_estimator(estimator_class).fit(X, y, groups=subjects).oob_score_ < 0.6


@each_survival_forest
def test_a_noise_factor_of_many_levels_does_not_displace_the_causes(estimator_class):
    X, y = make_survival_data(1000)
    levels = np.random.default_rng(1).integers(100, size=len(X))
    plain = make_estimator(estimator_class, n_estimators=60).fit(X, y)
    noisy = make_estimator(estimator_class, n_estimators=60).fit(X.assign(clinic=pd.Categorical(levels)), y)
    assert noisy.oob_score_ > plain.oob_score_ - 0.01
    y = y.assign(time=y["time"] * np.where(levels % 2, 20, 1))
    real = make_estimator(estimator_class).fit(X.assign(clinic=pd.Categorical(levels)), y)
    assert real.importance_.to_frame()["variable"][0] == "clinic"


@each_survival_forest
def test_genotypes_give_the_trees_of_a_dense_table(estimator_class):
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(400, 6))
    y = pd.DataFrame({"time": rng.exponential(np.exp(-X[:, 2])), "event": rng.random(400) < 0.8})
    packed, dense = (
        make_estimator(estimator_class, max_features=None, min_samples_leaf=20).fit(table, y) for table in (X, X + 0.5)
    )
    assert_allclose(packed.predict(X), dense.predict(X + 0.5))
    assert packed.importance_.values.argmax() == 2


def test_every_form_of_outcome_gives_the_same_forest():
    X, y = make_survival_data()
    expected = make_estimator(pf.RandomSurvivalForest).fit(X, y).predict(X)
    for other_y in (
        y.astype(int)[["event", "time"]],
        y.convert_dtypes(),
        pl.from_pandas(y),
        np.rec.fromarrays([y["event"], y["time"]], names="Status,Survival_in_days"),
        y.astype(float).to_records(index=False),
    ):
        assert_array_equal(make_estimator(pf.RandomSurvivalForest).fit(X, other_y).predict(X), expected)


@pytest.mark.parametrize(
    ("time", "event", "message"),
    [
        ([1, 2, -3, 4], [1, 0, 1, 0], r"time is negative in row 2 \(-3\)"),
        ([1, np.nan, 3, 4], [1, 0, 1, 0], "time is missing .* row 1"),
        ([1, 2, 3, np.inf], [1, 0, 1, 0], "time has an infinite value .* row 3"),
        ([1, 2, 3, 4], [1, 0, None, 0], "event is missing .* row 2"),
        ([1, 2, 3, 4], [1, 2, 1, 2], "event is 2 in row 1.*R's coding"),
        ([1, 2, 3, 4], [1, 0, 1, 2], "event is 2 in row 3: write 1 for an event and 0 for a censored time$"),
        ([1, 2, 3, 4], ["dead", "alive"] * 2, "event is 'dead' in row 0"),
        ([1, 2, 3, 4], [0, 0, 0, 0], "there is no event"),
        ([1, 2, 3, 4], [0, 0, 0, 1], "no row outlives an event"),
    ],
)
def test_a_bad_outcome_names_the_row_and_the_cause(time, event, message):
    with pytest.raises(ValueError, match=message):
        pf.RandomSurvivalForest().fit(np.arange(4.0)[:, None], pd.DataFrame({"time": time, "event": event}))


def test_other_bad_arguments_are_rejected():
    X, y = make_survival_data()
    for other_y in (y.to_numpy(), y["time"], y.rename(columns={"event": "status"})):
        with pytest.raises(ValueError, match="columns 'time' and 'event'"):
            pf.RandomSurvivalForest().fit(X, other_y)
    with pytest.raises(ValueError, match="zero in every row that has an event"):
        pf.RandomSurvivalForest().fit(X, y, sample_weight=~y["event"])
    with pytest.raises(ValueError, match="needs RandomSurvivalForest"):
        pf.RandomForestRegressor().fit(X, y)
    for times in ([], [1, np.nan], -1, [[1]], ["1"]):
        with pytest.raises(ValueError, match="times must be"):
            make_estimator(pf.ConditionalSurvivalTree).fit(X, y).predict_survival_function(X, times)


@each_survival_estimator
def test_pipeline_grid_search_and_pickle(estimator_class):
    X, y = make_survival_data()
    X = X[["dose", "noise"]]
    pipeline = make_pipeline(SimpleImputer(), make_estimator(estimator_class))
    parameter = f"{pipeline.steps[-1][0]}__min_samples_leaf"
    search = GridSearchCV(pipeline, {parameter: [1000, 10]}, cv=3)
    with (
        pytest.warns(UserWarning, match="no tree has a split") if estimator_class in SURVIVAL_FORESTS else nullcontext()
    ):
        search.fit(X, y)
    assert search.cv_results_["mean_test_score"][0] == 0.5
    assert search.best_params_ == {parameter: 10}
    model = clone(pipeline[-1]).fit(X, y)
    assert_array_equal(predict_values(pickle.loads(pickle.dumps(model)), X), predict_values(model, X))


def test_a_model_grows_with_the_rows():
    sizes = []
    for row_count in (500, 4000):
        X, y = make_survival_data(row_count)
        y = y.assign(time=y["time"] + np.linspace(0, 0.5, row_count))
        sizes.append(len(pickle.dumps(make_estimator(pf.RandomSurvivalForest, n_estimators=10).fit(X, y))))
    assert sizes[1] < 9 * sizes[0]


def test_a_drawn_tree_has_a_curve_for_each_leaf():
    tree = make_estimator(pf.ConditionalSurvivalTree, max_depth=2).fit(*make_survival_data()).tree_
    leaves = tree.to_frame().query("left.isna()")["node"]
    ax = tree.plot()
    pyplot.close(ax.figure)
    for panel, leaf in zip(ax.child_axes, leaves, strict=True):
        assert_array_equal(panel.lines[0].get_ydata()[1:-1], tree.compute_survival_curve(leaf)["survival"])
    assert " events, median " in repr(tree)
