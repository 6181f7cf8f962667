"""Effects against brute-force predictions, and against known curves."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.inspection import partial_dependence

import permforest as pf


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.normal(size=300), "age": rng.uniform(20, 80, 300), "visits": rng.poisson(1.0, 300)})
    X["site"] = rng.choice(["north", "south", "$x$"], 300)
    X["grade"] = pd.Categorical.from_codes(rng.integers(3, size=300), ["low", "mid", "high"], ordered=True)
    X["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1000, size=300), "D")
    y = rng.normal(X["dose"] * (X["site"] == "north") + X["age"] / 30 + X["visits"])
    X.loc[::7, "age"] = np.nan
    X.loc[::11, "site"] = None
    return X, y


@pytest.fixture(scope="module")
def forest(table):
    return pf.RandomForestRegressor(10, n_jobs=1, random_state=0).fit(*table)


def predict_at(forest, X, **values):
    columns = {name: pd.Series([value] * len(X), X.index) for name, value in values.items()}
    return forest.predict(X.assign(**columns))


@pytest.mark.parametrize("class_count", [0, 2, 3])
@pytest.mark.parametrize("features", [1, (0, 2)])
def test_partial_dependence_equals_scikit_learn(class_count, features):
    rng = np.random.default_rng(1)
    X, weights = rng.normal(size=(200, 4)), rng.uniform(size=200)
    y = rng.normal(X[:, 0] * X[:, 2] + X[:, 1])
    if class_count:
        forest = pf.ConditionalForestClassifier(10, n_jobs=1, random_state=0).fit(X, pd.qcut(y, class_count).codes)
    else:
        forest = pf.RandomForestRegressor(10, n_jobs=1, random_state=0).fit(X, y)
    (term,) = pf.compute_effects(forest, X, features, "partial_dependence", grid_size=6, sample_weight=weights).terms
    grid = {int(axis.name[1:]): np.array(axis.values) for axis in term.axes}
    expected = partial_dependence(forest, X, list(grid), custom_values=grid, sample_weight=weights, method="brute")
    np.testing.assert_allclose(np.moveaxis(term.values, -1, 0), expected["average"], atol=1e-12)


def test_partial_dependence_of_every_column_type_equals_mean_prediction(table, forest):
    X, _ = table
    frame = pf.compute_effects(forest, X, method="partial_dependence", grid_size=4).to_frame()
    assert list(frame) == ["variable", "value", "effect", "n_rows"]
    assert list(frame["variable"].unique()) == list(forest.importance_.to_frame()["variable"])
    assert list(frame.query("variable == 'grade'")["value"]) == ["low", "mid", "high"]
    assert list(frame.loc[frame["value"].isna(), "n_rows"]) == [X["site"].isna().sum(), X["age"].isna().sum()]
    expected = [predict_at(forest, X, **{row.variable: row.value}).mean() for row in frame.itertuples()]
    np.testing.assert_allclose(frame["effect"], expected)


@pytest.mark.parametrize("name", ["dose", "age"])
def test_local_effects_equal_naive_differences(table, forest, name):
    X, _ = table
    weights = np.random.default_rng(0).integers(3, size=len(X))
    frame = pf.compute_effects(forest, X, name, grid_size=8, sample_weight=weights).to_frame().dropna()
    edges = frame["value"].to_numpy()
    bins = pd.cut(X[name], edges, labels=False, include_lowest=True)
    for index, actual in enumerate(np.diff(frame["effect"])):
        lower, upper = (predict_at(forest, X, **{name: edge}) for edge in edges[index : index + 2])
        assert actual == pytest.approx(np.average(upper - lower, weights=weights * (bins == index)))


def test_local_effects_of_adjacent_levels_use_the_rows_of_both(table, forest):
    X, _ = table
    frame = pf.compute_effects(forest, X, "grade").to_frame()
    rows = X[X["grade"] != "low"]
    expected = np.mean(predict_at(forest, rows, grade="high") - predict_at(forest, rows, grade="mid"))
    assert frame["effect"][2] - frame["effect"][1] == pytest.approx(expected)
    assert np.average(frame["effect"], weights=frame["n_rows"]) == pytest.approx(0, abs=1e-12)


def test_local_surface_has_naive_second_differences_and_no_main_effects(table, forest):
    X, _ = table
    (term,) = pf.compute_effects(forest, X, ("dose", "grade"), grid_size=4).terms
    doses, surface = term.axes[0].values, term.values[..., 0]
    rows = X[X["dose"].between(doses[1], doses[2], inclusive="right") & (X["grade"] != "high")]
    corners = [[predict_at(forest, rows, dose=dose, grade=grade) for grade in ("low", "mid")] for dose in doses[1:3]]
    expected = np.diff(np.diff(corners, axis=0), axis=1).mean()
    assert np.diff(np.diff(surface, axis=0), axis=1)[1, 0] == pytest.approx(expected)
    for axis in (0, 1):
        np.testing.assert_allclose((surface * term.n_rows).sum(axis), 0, atol=1e-10)


def test_local_effects_recover_a_curve_under_correlation():
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 3000)
    y = rng.normal(np.sin(2 * X[:, 0]) + X[:, 1] ** 2, 0.3)
    forest = pf.RandomForestRegressor(30, max_features=None, n_jobs=1, random_state=0).fit(X, y)
    frame = pf.compute_effects(forest, X, "x0").to_frame()[1:-1]
    assert np.corrcoef(frame["effect"], np.sin(2 * frame["value"]))[0, 1] > 0.99
    assert np.std(frame["effect"] - np.sin(2 * frame["value"])) < 0.1  # The curve's is 0.7.


def test_levels_and_missing_values_get_their_own_effect_when_confounded():
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=3000)
    X = pd.DataFrame({"site": np.array(list("acbd"))[codes], "age": rng.normal(codes), "dose": rng.uniform(size=3000)})
    is_missing = rng.uniform(size=3000) < 0.2
    y = rng.normal(np.array([0, 2, -1, 1])[codes] + X["age"] + np.where(is_missing, 3, X["dose"]), 0.1)
    X.loc[is_missing, "dose"] = np.nan
    forest = pf.RandomForestRegressor(20, max_features=None, n_jobs=1, random_state=0).fit(X, y)
    site, dose = (term.values[:, 0] for term in pf.compute_effects(forest, X, ["site", "dose"]).terms)
    np.testing.assert_allclose(site - site[0], [0, -1, 2, 1], atol=0.25)
    assert dose[-1] - dose[10] == pytest.approx(2.5, abs=0.15)


@pytest.mark.parametrize("method", ["ale", "partial_dependence"])
def test_effects_are_bitwise_identical_on_any_thread_count(table, forest, method):
    threaded = pickle.loads(pickle.dumps(forest)).set_params(n_jobs=3)
    first, second = (pf.compute_effects(f, table[0], ["age", ("dose", "site")], method) for f in (forest, threaded))
    pd.testing.assert_frame_equal(first.to_frame(), pickle.loads(pickle.dumps(second)).to_frame(), check_exact=True)


@pytest.mark.parametrize("method", ["ale", "partial_dependence"])
def test_constant_and_empty_columns_have_no_effect(method):
    X = pd.DataFrame({"x": np.arange(40.0), "constant": 1.0, "empty": np.nan, "level": "a"})
    tree = pf.ConditionalTreeRegressor().fit(X, X["x"])
    effects = pf.compute_effects(tree, X, ["constant", "empty", "level", ("empty", "level"), ("x", "empty")], method)
    assert [term.standard_deviation for term in effects.terms[:4]] == pytest.approx([0] * 4)
    assert len(effects.plot()) == 5
    pyplot.close("all")


def test_plot_shows_labels_as_text_and_every_class(table):
    X, y = table
    forest = pf.RandomForestClassifier(5, n_jobs=1).fit(X, pd.qcut(y, 3, labels=["_a", "$b$", "c"]).astype(str))
    effects = pf.compute_effects(forest, X, ["site", "age", "date", ("age", "site")])
    assert effects.to_frame()["class"][:3].tolist() == ["$b$", "_a", "c"]
    axes = effects.plot()
    axes[0].figure.canvas.draw()
    assert [label.get_text() for label in axes[0].get_xticklabels()] == [r"\$x\$", "north", "south", "missing"]
    assert [text.get_text() for text in axes[0].figure.legends[0].get_texts()] == [r"\$b\$", "_a", "c"]
    pyplot.close("all")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": "weight"}, "features names 'weight'"),
        ({"features": ("dose", "dose")}, "two different columns"),
        ({"features": ("dose", "age", "site")}, "pass a list"),
        ({"features": []}, "at least one column"),
        ({"method": "pdp"}, "method must be one of"),
        ({"grid_size": 1}, "grid_size must be an integer of at least 2"),
    ],
)
def test_invalid_arguments_are_rejected(table, forest, arguments, message):
    with pytest.raises(ValueError, match=message):
        pf.compute_effects(forest, table[0], **arguments)
