"""`select_features`: its discoveries, its inputs and its reproducibility."""

import distributed
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats

import permforest as pf
from support.plink_files import random_counts, write_set


def select(X, y, **options):
    return pf.select_features(X, y, **({"n_jobs": 1, "random_state": 0} | options))


def make_frame(row_count=300, names="abcdef", seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.standard_normal((row_count, len(names))), columns=list(names)), rng


def list_significant(result, level=0.01):
    return [name for name, p_value in zip(result.names, result.p_adjusted, strict=True) if p_value <= level]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [("a - b", "ab"), ("a**2", "a"), ("2 * sin(3 * b)", "b"), ("a * c", "ac"), ("2 * a * c * e", "ace")],
)
def test_each_kind_of_effect_is_detected(formula, expected):
    X, rng = make_frame(600)
    assert list_significant(select(X, rng.normal(X.eval(formula)))) == list(expected)


def test_nonlinear_proxies_are_not_selected():
    X, rng = make_frame(1000)
    terms = X.a * X.b, 2.0 * ((X.c > 0) & (X.d < 0.5))
    X["e"], X["f"] = rng.normal(terms, 0.7)
    assert list_significant(select(X, rng.normal(sum(terms)))) == list("abcd")


def test_shared_seasonal_cycle_is_controlled_for():
    X, rng = make_frame(1500, ["day", "a", "b", "c"])
    X["day"] = np.arange(1500)
    season = np.cos(X.day / 50)
    X[["a", "b"]] = rng.normal(season.to_numpy()[:, None], size=(1500, 2))
    assert list_significant(select(X, rng.normal(season + 0.3 * X.c)), 0.05) in (["c"], ["day", "c"])


def test_curve_that_differs_between_groups_is_controlled_for():
    rng = np.random.default_rng(0)
    p_values = []
    for _ in range(60):
        age, sex = rng.uniform(2, 20, 500), rng.integers(2, size=500)
        maturity = np.tanh(0.75 * (age - 11 - 2 * sex))
        X = pd.DataFrame({"age": age, "sex": sex, "marker": rng.normal(maturity, 0.5)})
        p_values.append(select(X, rng.normal(maturity)).p_values[2])
    assert np.mean(np.array(p_values) <= 0.05) <= 0.12


def test_detailed_surface_is_controlled_for_in_a_large_sample():
    X, rng = make_frame(30_000, "ab")
    surface = 2 * np.sin(X.a * X.b)
    X["proxy"] = rng.normal(surface)
    assert select(X, rng.normal(surface), conditioning=["a", "b"]).p_values[0] > 0.01


def test_linear_effects_match_least_squares():
    X, rng = make_frame(3000)
    X["b"] += X.a
    y = rng.normal(0.5 * X.a - 0.3 * X.b + 0.06 * X.c)
    result, fit = select(X, y), sm.OLS(y, sm.add_constant(X)).fit()
    t_values = fit.tvalues.to_numpy()[1:]
    np.testing.assert_allclose(result.partial_r2, t_values**2 / (t_values**2 + fit.df_resid), atol=0.006)
    assert result.direction[:3].tolist() == [1, -1, 1]


def test_marginal_p_values_match_the_t_test_for_two_classes():
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    X = rng.standard_normal((120, 40)) + 0.9 * y[:, None]
    expected = stats.ttest_ind(X[y == 0], X[y == 1]).pvalue
    ratios = np.log(select(X, y, conditioning=[]).p_values) / np.log(expected)
    assert 0.93 < np.median(ratios) < 1.02


def test_marginal_p_values_are_near_those_of_the_correlation_test():
    rng = np.random.default_rng(0)
    y = rng.standard_normal(120)
    X = rng.standard_normal((120, 200)) + 0.4 * y[:, None]
    ratios = np.log(select(X, y, conditioning=[]).p_values) / np.log(stats.pearsonr(X, y[:, None]).pvalue)
    assert 0.85 < np.median(ratios) < 1.02


def test_symmetric_effect_has_a_size_and_no_direction():
    X, rng = make_frame(2000)
    X.loc[1000:] = -X[:1000].to_numpy()
    result = select(X, rng.normal(X.a.abs() * 1.66))  # The effect has variance 1.
    assert result.direction[0] == 0
    assert result.partial_r2[0] == pytest.approx(0.5, abs=0.06)


def test_conditioning_removes_only_the_named_confounders():
    X, rng = make_frame(600, ["age", "marker", "cause", "proxy"])
    X["marker"] += X.age**2
    X["proxy"] += X.cause
    y = rng.normal(X.age**2 + X.cause)
    result = select(X, y, conditioning=["age"])
    assert (result.names, result.conditioning) == (("marker", "cause", "proxy"), ("age",))
    assert list_significant(result) == ["cause", "proxy"]
    assert list_significant(select(X, y, conditioning=[])) == list(X)
    assert select(X[["age", "marker"]], y, conditioning="age").p_values[0] == result.p_values[0]


@pytest.mark.parametrize("noise", [0, 0.01])
def test_near_copies_are_reported_as_a_cluster(noise):
    X, rng = make_frame()
    X["b"], X["d"] = rng.normal([-X.a, X.c], noise)
    result = select(X, rng.normal(X.a + X.e), fdr=0.01)
    assert (result.selected, result.selected_clusters) == (("e",), (("a", "b"),))
    assert [cluster.names for cluster in result.clusters] == [("a", "b"), ("c", "d")]


@pytest.mark.parametrize(
    "build_copy",
    [
        lambda a, rng: rng.normal(a**2, 0.02),
        lambda a, rng: pd.Categorical(np.take([2, 0, 3, 1], np.digitize(a, [-0.7, 0, 0.7]))),
    ],
    ids=["square", "factor"],
)
def test_nonlinear_near_copies_are_clustered(build_copy):
    X, rng = make_frame(500, "acd")
    X["b"] = build_copy(X.a, rng)
    assert [cluster.names for cluster in select(X, rng.normal(X.c), fdr=0.001).clusters] == [("a", "b")]


def test_relabeled_factor_is_reported_with_its_original():
    X, rng = make_frame(500, "ab")
    levels = rng.integers(6, size=500)
    X["site"], X["region"] = pd.Categorical(levels), pd.Categorical(np.take(list("zxyzxy"), levels))
    result = select(X, rng.normal(levels % 3 == 1), fdr=0.01)
    assert (result.selected, result.selected_clusters) == ((), (("site", "region"),))


def test_factors_with_few_rows_per_level_are_not_near_copies():
    X, rng = make_frame(300, "ab")
    X["first"], X["second"] = (pd.Categorical(rng.integers(400, size=300)) for _ in range(2))
    assert select(X, rng.standard_normal(300)).clusters == ()


def test_titanic_columns_that_the_fare_hides_are_reported():
    # A fare is that of a whole party, so it nearly determines both the class and the size of the family.
    X = pf.datasets.load_titanic()
    result = select(X.drop(columns="Survived"), X["Survived"])
    assert (result.selected, result.selected_clusters) == (("Sex", "Age"), (("Pclass", "Fare"), ("SibSp", "Fare")))


def test_feature_groups_are_tested_jointly():
    X, rng = make_frame()
    X["b"] = X.a
    result = select(X, rng.normal(X.a), feature_groups={"copies": ["a", "b"], "noise": ["c", "d"]})
    assert (result.names, result.columns) == (("copies", "noise", "e", "f"), ((0, 1), (2, 3), (4,), (5,)))
    assert (list_significant(result), result.direction[0], result.clusters) == (["copies"], 0, ())


def test_group_may_have_more_columns_than_rows():
    rng = np.random.default_rng(0)
    factor = rng.standard_normal(80)
    X = np.column_stack([rng.normal(factor[:, None], size=(80, 100)), rng.standard_normal(80)])
    assert list_significant(select(X, rng.normal(2 * factor), feature_groups={"all": range(100)})) == ["all"]


@pytest.mark.parametrize("level_count", [4, 30, 300])
def test_factor_is_both_detected_and_controlled_for(level_count):
    X, rng = make_frame(1500, "abc")
    levels = rng.integers(level_count, size=1500)
    effects = np.resize([1, -1], level_count)[levels]
    X["a"] += effects
    X["site"], X["other"] = pd.Categorical(levels), pd.Categorical(rng.integers(level_count, size=1500))
    result = select(X, rng.normal(effects + X.b))
    assert list_significant(result) == ["b", "site"]
    assert result.direction[3] == 0


def test_missingness_is_part_of_the_column():
    X, rng = make_frame(500)
    X = X.mask(rng.random(X.shape) < 0.3)
    assert list_significant(select(X, rng.normal(X.a.isna() + X.b.fillna(0)))) == ["a", "b"]


@pytest.mark.parametrize(("class_count", "dtype"), [(2, bool), (3, int), (3, str), (40, "category")])
def test_classes_are_unordered(class_count, dtype):
    X, rng = make_frame(800, "abc")
    # For an odd number of classes, the label's mean does not depend on `a`.
    labels = np.where(X.a > 0, class_count // 2, rng.choice(np.delete(range(class_count), class_count // 2), 800))
    result = select(X, pd.Series(labels).astype(dtype))
    assert (list_significant(result), len(result.classes)) == (["a"], class_count)
    assert result.direction[0] == (class_count == 2)


def test_rows_of_weight_zero_are_ignored():
    X, rng = make_frame()
    y, weights = rng.normal(X.a**2), rng.integers(3, size=300)
    expected = select(X[weights > 0], y[weights > 0], sample_weight=weights[weights > 0])
    np.testing.assert_array_equal(select(X, y, sample_weight=10 * weights).p_values, expected.p_values)


def test_weights_define_the_population():
    X, rng = make_frame(1000)
    is_first = np.arange(1000) < 500
    y = rng.normal(np.where(is_first, X.a, -X.a))
    signs = [select(X, y, sample_weight=np.where(rows, 9, 1)).direction[0] for rows in (is_first, ~is_first)]
    assert signs == [1, -1]


def test_copied_rows_add_no_evidence():
    X, rng = make_frame(200)
    y, rows = rng.normal(0.3 * X.a), np.arange(200).repeat(4)
    expected = select(X, y, conditioning=[]).p_values[0]
    assert select(X.iloc[rows], y[rows], conditioning=[]).p_values[0] == pytest.approx(expected, rel=0.2)


def test_genotypes_give_the_result_of_their_counts(tmp_path):
    counts = random_counts(300, 12)
    y = np.random.default_rng(1).normal(counts[:, 3] - counts[:, 7])
    result = select(pf.read_bed(write_set(tmp_path / "set", counts)), y)
    assert list_significant(result) == ["v3", "v7"]
    np.testing.assert_array_equal(result.p_values, select(counts, y).p_values)


def test_polars_frames_give_the_same_result():
    X, rng = make_frame()
    X["g"], y = rng.choice(["u", "v", "w"], 300), rng.normal(X.a)
    np.testing.assert_array_equal(select(pl.from_pandas(X), y).p_values, select(X, y).p_values)


def test_result_is_independent_of_threads_and_cluster():
    X, rng = make_frame()
    X["b"], y = rng.normal(X.a.abs(), 0.3), rng.normal(np.maximum(X.a, X.c), 0.3)
    settings = {
        "n_workers": 1,
        "processes": False,
        "protocol": "tcp://",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        results = [select(X, y, n_jobs=3), select(X, y, client=client)]
    for result in results:
        pd.testing.assert_frame_equal(result.to_frame(), select(X, y).to_frame(), check_exact=True)


@pytest.mark.parametrize(("scale", "offset"), [(1e-140, 0), (1e140, 0), (1, 1e8)])
def test_units_do_not_matter(scale, offset):
    X, rng = make_frame()
    y = rng.normal(0.3 * X.a)
    actual = select(X * scale**2 + offset, y * scale + offset)
    np.testing.assert_allclose(actual.p_values, select(X, y).p_values, rtol=1e-4)


def test_uninformative_columns_have_p_value_one():
    X, _ = make_frame(names="abc")
    X = X.assign(constant=1.0, empty=np.nan, identifier=[f"row {index}" for index in range(300)])
    result = select(X, X.a + X.b)
    assert (result.selected, result.p_values[2:].tolist()) == (("a", "b"), [1] * 4)


def test_single_column_is_tested():
    X, rng = make_frame(names="a")
    assert select(X, rng.normal(X.a)).selected == ("a",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fdr": 1.5}, "fdr must be between 0 and 1"),
        ({"conditioning": ["z"]}, "conditioning names 'z'"),
        ({"conditioning": {"a": ["b"]}}, "conditioning must be a list"),
        ({"conditioning": list("abcdef")}, "no column is left"),
        ({"conditioning": ["a"], "feature_groups": {"g": ["a", "b"]}}, "'a' is in both"),
        ({"groups": np.arange(300) % 4}, "at least 8 independent rows or groups"),
        ({"y": np.ones(300)}, "y must have at least 2 distinct values"),
        ({"y": np.full(300, np.nan)}, "y is missing"),
    ],
)
def test_invalid_arguments_are_rejected(options, message):
    X, rng = make_frame()
    with pytest.raises(ValueError, match=message):
        select(X, **({"y": rng.standard_normal(300)} | options))


def test_insufficient_memory_is_reported(monkeypatch):
    monkeypatch.setattr("permforest.selection.components.get_available_memory", lambda: 1000)
    X, rng = make_frame()
    with pytest.raises(MemoryError, match="name fewer columns in conditioning"):
        select(X, rng.standard_normal(300))
