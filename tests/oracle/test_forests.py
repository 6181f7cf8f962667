"""The importance of whole forests against that of ranger, party and permimp."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import permforest as pf

ORACLE_DIRECTORY = Path(__file__).parent
CASES = json.loads((ORACLE_DIRECTORY / "forests.json").read_text())
SURVIVAL_CASES = json.loads((ORACLE_DIRECTORY / "survival/forests.json").read_text())


def format_case_id(case):
    return "-".join([Path(case["data"]).stem, case["forest"], case["measure"], case["params"].get("conditioning", "")])


@pytest.mark.parametrize("case", CASES, ids=format_case_id)
def test_importance_agrees_with_r(case):
    table = pd.read_csv(ORACLE_DIRECTORY / case["data"])[[case["response"], *case["predictors"]]].dropna()
    X, y = table[case["predictors"]], table[case["response"]]
    settings = dict(case["params"])
    options = {name: settings.pop(name) for name in ("loss", "conditioning", "threshold") if name in settings}
    family = {"cart": "RandomForest", "conditional": "ConditionalForest"}[case["forest"]]
    estimator = getattr(pf, family + ("Classifier" if case["classes"] else "Regressor"))
    forest = estimator(3000, importance=None, n_jobs=1, random_state=0, **settings).fit(X, y)

    result = pf.importance(forest, X, y, case["measure"], **({} if case["measure"] == "impurity" else options))

    assert_same_importance(result, case)


@pytest.mark.parametrize("case", SURVIVAL_CASES, ids=format_case_id)
def test_survival_forest_agrees_with_ranger(case):
    X, y = load_survival_table(case)
    forest = pf.RandomSurvivalForest(1000, n_jobs=1, random_state=0, **case["params"]).fit(X, y)
    assert forest.oob_score_ == pytest.approx(case["oob_concordance"]["mean"], abs=0.01)
    assert_same_importance(forest.importance_, case)


def load_survival_table(case):
    types = {
        column["name"]: pd.CategoricalDtype(column["levels"], ordered=column["type"] == "ordered")
        for column in case["predictors"]
        if "levels" in column
    }
    table = pd.read_csv(ORACLE_DIRECTORY / "survival" / case["data"], dtype=types).dropna()
    return table[[column["name"] for column in case["predictors"]]], table[["time", "event"]]


def assert_same_importance(result, case):
    relative_tolerance = 0.15 if case["measure"] == "conditional" else 0.05
    standard_error = np.hypot(case["standard_error"], result.monte_carlo_error)
    tolerance = 4 * standard_error + relative_tolerance * np.abs(case["mean"])
    np.testing.assert_array_less(np.abs(result.values - case["mean"]), tolerance)
