"""Seeded small runs show the large effects of both sources."""

import numpy as np
import pytest

import permforest as pf
from permforest.study.correlation.simulation import Simulation


@pytest.fixture(scope="module")
def tables():
    return pf.study.run(replicates=12, trees=30, mtry=[3, 8], n_jobs=1)


def get_medians(tables, hypothesis, forest, measure):
    rows = tables["importance"].query("hypothesis == @hypothesis and forest == @forest and measure == @measure")
    return rows.pivot_table("value", "mtry", "variable", "median")


def get_split_shares(tables, hypothesis, splits):
    rows = tables["selection"].query("hypothesis == @hypothesis and splits == @splits")
    return rows.pivot_table("share", ["forest", "mtry"], "variable")


def test_importance_table_has_long_format(tables):
    table = tables["importance"]
    assert list(table) == ["hypothesis", "forest", "measure", "mtry", "rows", "replicate", "variable", "value"]
    assert len(table) == len(table.drop(columns="value").drop_duplicates()) == 2 * 9 * 2 * 12 * 12
    assert (table["rows"] == np.where(table["measure"] == "conditional", 500, 2000)).all()


def test_first_splits_prefer_correlated_predictors_and_all_splits_do_not(tables):
    assert get_split_shares(tables, "HA", "first").eval("x1 > x5 and x4 > x8").all()
    assert get_split_shares(tables, "HA", "all").eval("x5 + x6 > x1 + x2").all()
    assert get_split_shares(tables, "H0", "all").eval("x1 + x2 + x3 + x4 < 1 / 3").all()


def test_the_null_excess_is_near_the_papers_for_cart_and_far_smaller_for_the_conditional_forest(tables):
    cart, conditional = (
        get_medians(tables, "H0", f, "permutation").eval("(x1 + x2 - x8 - x9) / 2") for f in ("cart", "conditional")
    )
    assert cart.between(0.007, 0.028).all()
    assert (conditional.abs() < cart / 10).all()


def test_scaled_importance_is_biased_and_grows(tables):
    assert get_medians(tables, "HA", "cart", "permutation").eval("x1 > x5").all()
    assert get_medians(tables, "HA", "cart", "scaled").eval("x5 > 2 * x1").all()
    assert get_medians(tables, "H0", "cart", "scaled").eval("x1 > x8 + 2").all()
    growth = tables["scaled_growth"].query("hypothesis == 'HA' and variable == 'x5'")
    assert growth.pivot_table("median", "trees", "mtry").pct_change().iloc[-1].between(0.3, 1.7).all()


def test_conditional_importance_puts_uncorrelated_predictors_first(tables):
    for measure in ("conditional", "conditional_global", "conditional_tree"):
        assert get_medians(tables, "HA", "conditional", measure).eval("x5 + x6 > x1 + x2").all()


def test_the_claims_are_computed_from_the_run(tables):
    claims = tables["claims"].set_index(["claim", "case"]).sort_index()
    row = claims.loc["Under HA, permutation importance favours the strong correlated predictors.", "CART, mtry 8"]
    values = tables["importance"].query(
        "hypothesis == 'HA' and forest == 'cart' and measure == 'permutation' and mtry == 8"
    )
    x1_x2, x5_x6 = (values[values["variable"].isin(pair)]["value"].median() for pair in (["x1", "x2"], ["x5", "x6"]))
    assert (row["ours"], row["verdict"]) == (pytest.approx(x1_x2 / x5_x6), "holds")


def test_forest_fitted_in_tree_ranges_matches_estimator(tables):
    X, y, generator = Simulation(pf.study.Design()).draw_data("HA", 0)
    seed = int(generator.integers(2**32))
    forest = pf.RandomForestRegressor(30, max_features=3, min_samples_split=21, n_jobs=1, random_state=seed).fit(X, y)
    actual = tables["importance"].query("hypothesis == 'HA' and forest == 'cart' and mtry == 3 and replicate == 1")
    impurity = pf.importance(forest, X, y, method="impurity")
    expected = [forest.importance_.values, forest.importance_.scaled, impurity.values]
    np.testing.assert_allclose(actual["value"], np.concatenate(expected))


@pytest.mark.parametrize(("left", "right", "after"), [((72, 71), (303, 50), 0.159), ((2, 3), (373, 118), 0.183)])
def test_gini_gain_matches_published_example(left, right, after):
    x, y = np.repeat([0.0, 0, 1, 1], left + right), np.repeat([0, 1, 0, 1], left + right)
    forest = pf.RandomForestClassifier(1, max_samples=1.0, importance="impurity", n_jobs=1).fit(x[:, None], y)
    root = forest.tree(0).to_frame().iloc[0]
    before = np.prod(root["value"])
    assert before == pytest.approx(0.184, abs=5e-4)
    assert before - forest.importance_.values[0] / (2 * len(y)) == pytest.approx(after, abs=5e-4)


def test_only_gini_importance_favours_noise_on_titanic(tmp_path):
    tables = pf.study.run_titanic(tmp_path, replicates=1, trees=40, n_jobs=1)
    noisy = tables["importance"].query("step == 'noise'").pivot_table("value", ["model", "measure"], "variable")
    biased = noisy.index[noisy.eval("Noise > Pclass and PassengerId > Pclass")]
    assert list(biased) == [("cart", "impurity"), ("scikit-learn", "impurity")]
    assert noisy.drop(biased).eval("Noise < Age and PassengerId < Age").all()
    categorical_id = tables["importance"].query("step == 'categorical_id' and variable == 'PassengerId'")
    assert categorical_id.query("model in ['cart', 'conditional']")["value"].tolist() == [0, 0, 0]
    gains = tables["depths"].groupby("variable")["gain"].sum()
    np.testing.assert_allclose(gains, noisy.loc["cart", "impurity"])
    assert (tmp_path / "report.html").read_text("utf-8").count("<img") == 4


def test_select_features_finds_the_weak_cause_and_not_its_null_neighbour(tables):
    rates = tables["feature_selection"].query("hypothesis == 'HA'").pivot_table("selected", "method", "variable")
    assert rates.eval("x3 > 90 and x4 < 30").all()


def test_restricted_forests_give_each_correlated_predictor_the_credit_of_its_block(tables):
    scores = tables["restricted"].query("hypothesis == 'HA' and mtry == 3").set_index("variable")
    # Alone in a tree, x4 stands in for x1 to x3, and far outscores the independent cause x5.
    assert scores["restricted_used"]["x4"] > 3 * scores["restricted_used"]["x5"]
    assert scores["restricted"]["x4"] < 0.4 * scores["restricted_used"]["x4"]
    assert scores["restricted"]["x5"] == scores["restricted_used"]["x5"]
