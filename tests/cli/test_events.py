"""`--event`, which makes the outcome survival."""

import pandas as pd
import pytest

import permforest as pf
from support.estimators import make_survival_data

OPTIONS = ["--target", "days", "--event", "died", "--trees", 20]


def write_file(path, X, y, **columns):
    X.assign(**{"days": y["time"], "died": y["event"].astype(int), **columns}).to_csv(path, index=False)
    return path


@pytest.mark.parametrize("codes", [("0", "1"), ("FALSE", "TRUE"), ("False", "True"), ("0.0", "1.0")])
def test_command_equals_python(run_importance, tmp_path, codes):
    X, y = make_survival_data()
    X = X[["dose", "site", "noise"]]
    path = write_file(tmp_path / "table.csv", X, y, died=[codes[event] for event in y["event"]])
    output, ranking = run_importance(path, *OPTIONS)
    forest = pf.RandomSurvivalForest(20, random_state=0).fit(X, y)
    pd.testing.assert_frame_equal(ranking, forest.importance_.to_frame().set_index("variable"), check_dtype=False)
    assert f"the event: {y['event'].sum()} events" in output
    assert f"Out-of-bag concordance: {forest.oob_score_:.3f}" in output


def test_held_out_table(run_importance, tmp_path):
    training, test = (write_file(tmp_path / f"{seed}.csv", *make_survival_data(seed=seed)) for seed in (0, 5))
    output, ranking = run_importance(training, *OPTIONS, "--forest", "conditional", "--held-out", test)
    assert float(output.partition("Held-out concordance: ")[2].split()[0]) > 0.68
    assert ranking.index[-1] == "noise"


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"days": [3, -1] * 10}, [], "column 'days' is negative in row 3 (-1)"),
        ({"days": [3, None] * 10}, [], "column 'days', row 3: the time must not be missing"),
        ({"died": [1, None] * 10}, [], "column 'died', row 3: the event must not be missing"),
        ({"died": [1, 2] * 10}, [], "R's coding"),
        ({"died": ["dead", "alive"] * 10}, [], "column 'died', row 2: 'dead' is not an event code"),
        ({"died": 0}, [], "there is no event"),
        ({}, ["--task", "regression"], "--task contradicts --event"),
        ({}, ["--drop", "died"], "'died' is the event"),
        ({}, ["--event", "days"], "'days' is the target"),
    ],
)
def test_bad_input_names_the_row_and_the_cause(get_error_line, tmp_path, columns, options, message):
    path = write_file(tmp_path / "table.csv", *make_survival_data(20), **columns)
    assert message in get_error_line(path, *OPTIONS, *options)
