"""Single trees against those of partykit and ranger, node for node."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import permforest as pf

INCLUDED_CASE_PATHS = sorted(Path(__file__).parent.glob("**/cases/*.json"))
EXTERNAL_CASE_NAMES = [
    "cart_airquality",
    "cart_reading",
    "ctree_airquality",
    "ctree_iris",
    "ctree_reading_score",
    "ctree_reading_speaker",
]
TEST_DATA = os.environ.get("PERMFOREST_TEST_DATA", "")


def list_cases(kind):
    skip = pytest.mark.skipif(not TEST_DATA, reason="needs PERMFOREST_TEST_DATA")
    paths = [(path, ()) for path in INCLUDED_CASE_PATHS] + [
        (Path(TEST_DATA, f"oracle/cases/{name}.json"), skip) for name in EXTERNAL_CASE_NAMES
    ]
    return [pytest.param(path, id=path.stem, marks=marks) for path, marks in paths if path.stem.startswith(kind)]


def load_case(path):
    """Return the case, and its predictors, outcome and weights on the rows that R used."""
    case = json.loads(path.read_text())
    response = case["response"]
    types = {
        column["name"]: float
        if column["type"] == "numeric"
        else pd.CategoricalDtype(column["levels"], ordered=column["type"] == "ordered")
        for column in [response, *case["predictors"]]
        if column["type"] != "survival"
    }
    table = pd.read_csv(path.parents[1] / case["data"], dtype=types)
    table = table[pd.notna(case["leaf_of_row"])]
    X = table[[column["name"] for column in case["predictors"]]]
    if response["type"] == "survival":
        return case, X, table[["time", "event"]], None
    y = table[response["name"]]
    # Codes keep the classes in R's order.
    return case, X, y if y.dtype == float else y.cat.codes, table.get(case["weights"])


def approximate_value(expected, absolute=1e-9):
    return approx(expected, rel=1e-6, abs=absolute)


def assert_same_curves(tree, node, expected, times):
    curve = tree.compute_survival_curve(node["node"])
    steps = np.searchsorted(curve["time"], times, side="right")
    assert node["n_events"] == expected["n_events"]
    assert np.r_[1, curve["survival"]][steps] == approximate_value(expected["kaplan_meier"])
    assert np.r_[0, curve["cumulative_hazard"]][steps] == approximate_value(expected["nelson_aalen"])


def pair_nodes(tree, case):
    """Check that the trees are the same, and return R's node for each node index of `tree`."""
    actual_nodes, expected_nodes = tree.to_frame().to_dict("records"), {node["id"]: node for node in case["nodes"]}
    assert len(actual_nodes) == len(expected_nodes)
    pairs = {0: expected_nodes[1]}
    for node in actual_nodes:
        expected = pairs[node["node"]]
        assert (node["depth"], node["n_rows"]) == (expected["depth"], expected["n_rows"])
        if "n_events" in expected:
            assert_same_curves(tree, node, expected, case["times"])
        else:
            assert np.ravel(node["value"]) == approximate_value(np.ravel(expected["value"]))
            assert node["weight"] == approximate_value(expected["weight"])
        if (split := expected["split"]) is None:
            assert pd.isna(node["left"])
            continue
        assert node["variable"] == split["variable"]
        sides = {"left": "left", "right": "right"}
        if "threshold" in split:
            assert node["threshold"] == approximate_value(split["threshold"])
        else:
            # Which half of an unordered split is called left is only a convention.
            if split["left_levels"][0] in node["right_levels"]:
                sides = {"left": "right", "right": "left"}
            for side, expected_side in sides.items():
                assert set(node[f"{side}_levels"]) == set(split[f"{expected_side}_levels"])
        if "missing" in split:
            assert sides[node["missing"]] == split["missing"]
        pairs |= {node[side]: expected_nodes[expected[expected_side]] for side, expected_side in sides.items()}
    return pairs


def assert_same_leaves(leaves, pairs, case):
    assert [pairs[leaf]["id"] for leaf in leaves] == [leaf for leaf in case["leaf_of_row"] if leaf is not None]


@pytest.mark.parametrize("path", list_cases("ctree"))
def test_conditional_tree_matches_partykit(path):
    case, X, y, weights = load_case(path)
    params = case["params"]
    classes = {"numeric": pf.ConditionalTreeRegressor, "survival": pf.ConditionalSurvivalTree}
    model = classes.get(case["response"]["type"], pf.ConditionalTreeClassifier)(
        alpha=1 - params["mincriterion"],
        adjust=params["testtype"] == "Bonferroni",
        min_samples_split=params["minsplit"],
        min_samples_leaf=params["minbucket"],
        min_child_fraction=params["minprob"],
        max_depth=params["maxdepth"],
        random_state=0,
    ).fit(X, y, sample_weight=weights)
    pairs = pair_nodes(model.tree_, case)
    assert_same_leaves(model.apply(X), pairs, case)
    if "times" in case:
        expected_curves = np.array([pairs[leaf]["kaplan_meier"] for leaf in model.apply(X)])
        assert model.predict_survival_function(X, case["times"]) == approximate_value(expected_curves)
    for node in model.tree_.to_frame().itertuples():
        tests, split = pairs[node.node]["tests"], pairs[node.node]["split"]
        if not tests:
            assert pd.isna(node.tested)
            continue
        eligible = [test for test in tests if split is None or test["variable"] == split["variable"]]
        test = min(eligible, key=lambda test: test["log_p_raw"])
        assert (node.tested, node.df) == (test["variable"], test["df"])
        assert node.statistic == approximate_value(test["statistic"])
        assert node.p_value == approximate_value(test["p_value"], absolute=1e-300)


def fit_single_tree(forest_class, X, y, params):
    return forest_class(
        n_estimators=1,
        max_features=None,
        max_samples=1.0,
        min_samples_split=params["min_node_size"] + 1,
        min_samples_leaf=params["min_bucket"],
        max_depth=params["maxdepth"],
        importance="impurity",
        random_state=0,
    ).fit(X, y)


@pytest.mark.parametrize("path", list_cases("cart"))
def test_cart_tree_matches_ranger(path):
    case, X, y, _ = load_case(path)
    forest_class = pf.RandomForestRegressor if y.dtype == float else pf.RandomForestClassifier
    forest = fit_single_tree(forest_class, X, y, case["params"])
    assert_same_leaves(forest.apply(X)[:, 0], pair_nodes(forest.tree(0), case), case)
    assert dict(zip(X, forest.importance_.values, strict=True)) == approximate_value(case["impurity_importance"])


@pytest.mark.parametrize("path", list_cases("logrank"))
def test_log_rank_tree_matches_ranger(path):
    case, X, y, _ = load_case(path)
    forest = fit_single_tree(pf.RandomSurvivalForest, X, y, case["params"])
    pairs, leaves = pair_nodes(forest.tree(0), case), forest.apply(X)[:, 0]
    assert_same_leaves(leaves, pairs, case)
    nodes = forest.tree(0).to_frame()
    assert list(nodes["gain"]) == approximate_value([pairs[node].get("statistic", 0) ** 2 for node in nodes["node"]])
    gains = nodes.groupby("variable")["gain"].sum().reindex(X.columns, fill_value=0)
    assert forest.importance_.values == approximate_value(gains.to_numpy())
    assert forest.predict(X) == approximate_value([pairs[leaf]["risk"] for leaf in leaves])
    expected_hazards = np.array([pairs[leaf]["nelson_aalen"] for leaf in leaves])
    assert forest.predict_cumulative_hazard_function(X, case["times"]) == approximate_value(expected_hazards)
