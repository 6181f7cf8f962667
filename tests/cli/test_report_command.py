import base64
import re
import shlex
from html import unescape
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import permforest as pf
from permforest.cli import main

MARKUP_NAME, FORMULA_NAME = "<script>$\\alpha{{7*7}}", "=1+1, 2"


def run_report(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments), "--threads", "1"], catch_exceptions=False)


def write_report(table, directory, *options):
    """Return the page for `table`, whose outcome is y."""
    table.to_csv(directory / "table.csv", index=False)
    result = run_report(directory / "table.csv", "--target", "y", "--out", directory / "report.html", *options)
    assert result.exit_code == 0, result.output
    return (directory / "report.html").read_text("utf-8")


def extract_text(page):
    return " ".join(unescape(re.sub("<[^>]*>", "", page)).split())


def create_table(row_count, column_count):
    rng = np.random.default_rng(1)
    return pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix("x"), rng


def test_titanic_report_has_the_numbers_of_the_python_calls(titanic, tmp_path):
    result = run_report(titanic, "--target", "Survived", "--trees", 50, "--out", tmp_path / "titanic.html")
    assert "the target: numeric" in result.output
    page = (tmp_path / "titanic.html").read_text("utf-8")
    X = pf.datasets.load_titanic()
    y = X.pop("Survived")
    forest = pf.RandomForestClassifier(50, min_samples_leaf=5, random_state=0).fit(X, y)
    tables = {path.stem: pd.read_csv(path) for path in (tmp_path / "titanic_files").glob("*.csv")}
    np.testing.assert_allclose(tables["importance"]["permutation"], forest.importance_.to_frame()["importance"])
    assert tables["accuracy"].query("model == 'Random forest'")["value"].tolist() == pytest.approx(
        [forest.oob_auc_, forest.oob_brier_score_, forest.oob_score_]
    )
    expected = pf.compute_effects(forest, X, "Age").to_frame()["effect"]
    np.testing.assert_allclose(tables["effects"].query("variable == 'Age'")["effect"], expected)
    assert re.search("(Sex and Pclass|Pclass and Sex) interact", page)
    assert str(titanic.parent) not in page
    links = {link for link in re.findall('(?:href|src)="([^"]*)"', page) if not link.startswith("data:")}
    assert links == {str(path.relative_to(tmp_path)) for path in (tmp_path / "titanic_files").iterdir()}


def test_names_stay_text_and_the_printed_command_repeats_the_report(tmp_path, monkeypatch):
    X, rng = create_table(150, 3)
    X.columns = [MARKUP_NAME, FORMULA_NAME, 'drop, "me"']
    X["site"] = rng.choice(["<b>", "@home"], len(X))
    X["y"] = rng.normal(X[MARKUP_NAME] + X[FORMULA_NAME] + 2 * (X["site"] == "<b>"), 0.5)
    X["weight"], X["subject"] = np.arange(len(X)) % 5, np.arange(len(X)) // 2
    options = [
        "--trees",
        30,
        "--weights",
        "weight",
        "--groups",
        "subject",
        "--drop",
        '"drop, ""me"""',
        "--missing",
        "-",
    ]
    page = write_report(X, tmp_path, *options)
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, _attributes: tags.add(tag)
    parser.feed(page)
    assert "script" not in tags and "&lt;b&gt;" in page and MARKUP_NAME in extract_text(page)
    images = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'svg\+xml;base64,([^"]*)', page)]
    assert {MARKUP_NAME, FORMULA_NAME, "<b>"} <= {text for image in images for text in image.itertext()}
    effects = pd.read_csv(tmp_path / "report_files/effects.csv")
    assert {MARKUP_NAME, f"'{FORMULA_NAME}"} <= set(effects["variable"]) and "'@home" in set(effects["value"])

    monkeypatch.chdir(tmp_path)
    assert run_report(*shlex.split(unescape(re.findall("<pre>permforest report(.*)</pre>", page)[0]))).exit_code == 0
    assert (tmp_path / "report.html").read_text("utf-8") == page


def test_pure_noise_has_no_finding_and_no_files_of_an_earlier_report(tmp_path):
    X, rng = create_table(100, 5)
    (tmp_path / "report_files").mkdir()
    for name in ("effects.pdf", "interactions.csv", "notes.txt"):
        (tmp_path / "report_files" / name).touch()
    text = extract_text(write_report(X.assign(y=rng.normal(size=len(X))), tmp_path, "--trees", 30, "--tune"))
    assert "No evidence that any predictor is related to y" in text
    assert "this ranking is no evidence of signal" in text
    stems = {path.stem for path in (tmp_path / "report_files").iterdir()}
    assert stems == {"accuracy", "correlations", "importance", "notes", "selection", "tuning"}


def test_wide_table_is_tested_one_column_at_a_time(tmp_path):
    X, rng = create_table(80, 100)
    y = pd.qcut(rng.normal(X["x7"], 0.3), 3, labels=["low", "mid", "high"])
    text = extract_text(write_report(X.assign(y=y), tmp_path, "--trees", 100, "--fdr", 0.01))
    assert "each tested alone: x7." in text
    assert "conditional" not in pd.read_csv(tmp_path / "report_files/importance.csv")


def test_survival_report_compares_with_cox_regression(tmp_path):
    X, rng = create_table(200, 3)
    table = X.assign(y=rng.exponential(np.exp(-1.5 * X["x0"])), died=rng.binomial(1, 0.7, len(X)))
    text = extract_text(write_report(table, tmp_path, "--event", "died", "--trees", 30, "--fdr", 0.01))
    assert "each tested given all the others: x0." in text
    accuracy = pd.read_csv(tmp_path / "report_files/accuracy.csv").set_index("model")["value"]
    assert accuracy["Constant"] == pytest.approx(0.5) and accuracy["Cox regression"] > 0.75


def test_unwritable_outputs_are_rejected_before_any_work(titanic, tmp_path):
    (tmp_path / "blocked_files").touch()
    (tmp_path / "own_files").mkdir()
    own_input = titanic.copy(tmp_path / "own_files/effects.csv")
    for source, name, message in [
        (titanic, "report.pdf", "--out must end in .html"),
        (titanic, "blocked.html", "it is not a directory"),
        (own_input, "own.html", "it is an input"),
    ]:
        result = run_report(source, "--target", "Survived", "--out", tmp_path / name)
        assert result.exit_code == 1 and message in result.stderr and not result.stdout
