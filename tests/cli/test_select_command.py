"""`permforest select` gives the numbers of `select_features`."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import permforest as pf
from permforest.cli import main


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 4)), columns=["dose", "proxy", "age", "noise"])
    frame["proxy"] += frame["dose"]
    frame = frame.assign(outcome=frame["dose"] + frame["age"] ** 2 + rng.normal(size=200)).round(4)
    frame.to_csv("table.csv", index=False)
    return frame


def run_select(flags, target="outcome"):
    return CliRunner().invoke(main, ["select", "table.csv", "--target", target, "--threads", "1", *flags.split()])


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        ("", {}),
        ("--condition-on AGE,dose --fdr 0.01", {"conditioning": ["age", "dose"], "fdr": 0.01}),
        ("--marginal", {"conditioning": []}),
        ("--feature-group drug=dose,proxy", {"feature_groups": {"drug": ["dose", "proxy"]}}),
    ],
)
def test_command_matches_select_features(table, flags, arguments):
    result = run_select(f"{flags} --out tests.csv")
    assert result.exit_code == 0, result.output
    expected = pf.select_features(table.drop(columns="outcome"), table["outcome"], random_state=0, **arguments)
    assert repr(expected) in result.output
    assert_allclose(pd.read_csv("tests.csv")["p_value"], expected.to_frame()["p_value"])


def test_command_selects_causes_and_not_their_proxy(table, tmp_path):
    assert run_select("--out tests.csv --plot tests.svg").exit_code == 0
    assert set(pd.read_csv("tests.csv").query("selected")["variable"]) == {"dose", "age"}
    assert "dose" in (tmp_path / "tests.svg").read_text()


@pytest.mark.parametrize(("task", "description"), [("regression", "continuous"), ("classification", "12 classes")])
def test_task_decides_the_outcome_type(table, task, description):
    table.assign(outcome=pd.qcut(table["outcome"], 12, labels=False)).to_csv("table.csv", index=False)
    assert description in run_select(f"--task {task}").output.split("FeatureSelection")[1]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--condition-on weight", "weight"),
        ("--marginal --condition-on age", "contradicts"),
        ("--out table.csv", "input"),
    ],
)
def test_invalid_options_name_the_cause(table, flags, cause):
    result = run_select(flags)
    assert result.exit_code in (1, 2)
    assert cause in result.stderr


def test_event_makes_the_target_a_censored_time(table):
    y = pd.DataFrame({"time": np.exp(-table.pop("outcome")).round(6), "event": np.arange(200) % 3 > 0})
    table.assign(days=y["time"], died=y["event"].astype(int)).to_csv("table.csv", index=False)
    result = run_select("--event died --out tests.csv", target="days")
    assert result.exit_code == 0, result.output
    expected = pf.select_features(table, y, random_state=0).to_frame()
    assert_allclose(pd.read_csv("tests.csv")["p_value"], expected["p_value"])
    assert "for the hazard of an event" in result.output
