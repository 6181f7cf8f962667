"""Design files, the output directory and resuming."""

import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from permforest import study
from permforest.cli import main

ROOT = Path(__file__).parents[2]
DESIGN = """
coefficients = [1, 0, 1, 0]
correlation = [{ predictors = [1, 2], r = 0.8 }]
outcome = "binary"
rows = 300
mtry = [2]
replicates = 30
trees = 5000
seed = 7

[cart]
replace = true
"""


def run_study_command(*arguments):
    return CliRunner().invoke(main, ["study", "--threads", "1", *map(str, arguments)])


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("[!.]*") if path.is_file()}


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    path = tmp_path_factory.mktemp("design") / "design.toml"
    path.write_text(DESIGN)
    return ["--design", str(path), "--trees", "40"]


@pytest.fixture(scope="module")
def finished_directory(tmp_path_factory, arguments):
    out = tmp_path_factory.mktemp("finished")
    result = run_study_command("--out", out, *arguments)
    assert result.exit_code == 0, result.output
    return out


def test_a_design_file_gets_every_table_and_a_self_contained_report(finished_directory):
    page = (finished_directory / "report.html").read_text("utf-8")
    assert "30 replicates of 300 rows and forests of 40 trees" in page
    assert "The seed is 7" in page
    assert page.count("<img") == len(list(finished_directory.glob("figures/*.pdf"))) == 10
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="([^"]*)', page))
    assert len(list(finished_directory.glob("*.csv"))) == 9
    claims = pd.read_csv(finished_directory / "claims.csv")
    assert "Median importance of x1, over that of x3" in set(claims["quantity"])
    assert not claims["source"].isin(["0.014", "11.3"]).any()


def test_a_killed_run_resumes_to_the_same_bytes(finished_directory, arguments, tmp_path):
    with subprocess.Popen([sys.executable, "-m", "permforest.cli", "study", "--out", tmp_path, *arguments]) as process:
        while process.poll() is None and not (tmp_path / "checkpoints" / "000002.task").exists():
            time.sleep(0.005)
        process.kill()
    assert not (tmp_path / "report.html").exists()
    first = (tmp_path / "checkpoints" / "000000.task").stat().st_mtime_ns
    assert run_study_command("--out", tmp_path, *arguments).exit_code == 0
    assert (tmp_path / "checkpoints" / "000000.task").stat().st_mtime_ns == first
    assert read_files(tmp_path) == read_files(finished_directory)


@pytest.mark.parametrize(("change", "key"), [(["--seed", 0], "seed"), (["--replicates", 3], "replicates")])
def test_directory_of_another_design_is_rejected(finished_directory, arguments, change, key):
    before = read_files(finished_directory)
    result = run_study_command("--out", finished_directory, *arguments, *change)
    assert (result.exit_code, f"differs in {key}:" in result.output) == (1, True)
    assert run_study_command("titanic", "--out", finished_directory).exit_code == 1
    assert read_files(finished_directory) == before


def test_foreign_files_are_not_replaced(tmp_path):
    (tmp_path / "importance.csv").write_text("mine")
    assert (
        "importance.csv is not known to come from this study" in run_study_command("--quick", "--out", tmp_path).output
    )
    assert read_files(tmp_path) == {Path("importance.csv"): b"mine"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("noise = 0,5", "not a TOML file.*line 1"),
        ("", "holds no settings"),
        ("nosie = 1", "no setting 'nosie'"),
        ("noise = 0", "noise must be a positive number"),
        ("rows = 12", "rows must be an integer from 22"),
        ("trees = 2.5", "trees must be an integer"),
        ("trees = 2147483648", "trees must be an integer from 1 to 2147483647"),
        ("rows = 268435457", "rows must be an integer from 22 to 268435456"),
        ("replicates = 1000000000000", "replicates must be an integer from 1 to"),
        ("mtry = [13]", "mtry must be an integer from 1 to 12"),
        ("mtry = []", "at least one value"),
        ("outcome = 'count'", "'real' or 'binary'"),
        ("coefficients = [1, nan]", "finite numbers"),
        ("coefficients = [1, 2]", "a predictor in correlation must be an integer from 1 to 2"),
        ("correlation = [[1, 0], [0, 1]]", "2 by 2, but there are 12"),
        ("coefficients = [1, 2]\ncorrelation = [[1, 0.5], [0, 1]]\nmtry = 1", "symmetric"),
        ("correlation = [{predictors = [1, 2, 3], r = -0.9}]", "not positive definite"),
        ("correlation = [{predictors = [1, 2]}]", "needs a list 'predictors' and a number 'r'"),
        ("[cart]\nalpha = 0.1", "cart has no setting 'alpha'"),
        ("[conditional]\nalpha = 2", "alpha of ConditionalForestRegressor"),
        ("[cart]\nmax_samples = 1.0", "out.of.bag"),
    ],
)
def test_invalid_design_is_rejected_before_directory_is_created(tmp_path, text, message):
    (tmp_path / "design.toml").write_text(text)
    result = run_study_command("--design", tmp_path / "design.toml", "--out", tmp_path / "out")
    assert result.exit_code == 1
    assert re.search(message, result.output)
    assert not (tmp_path / "out").exists()


def test_equivalent_designs_compare_equal(tmp_path):
    (tmp_path / "windows.toml").write_text((ROOT / "examples" / "design.toml").read_text(), "utf-8-sig", newline="\r\n")
    matrix = np.eye(12)
    matrix[:4, :4] += 0.9 * (1 - np.eye(4))
    assert study.Design.read(tmp_path / "windows.toml") == study.Design(correlation=matrix, mtry=np.array([8, 1, 3]))
    assert study.Design(trees=10, seed=1).follows_paper
    assert not study.Design(conditional={"alpha": 1}).follows_paper


@pytest.mark.parametrize("coefficients", [[1], [0, 0]])
def test_a_design_without_the_papers_roles_still_runs(coefficients):
    tables = study.run(coefficients=coefficients, correlation=[], mtry=1, rows=15, replicates=2, trees=20, n_jobs=1)
    assert set(tables["claims"]["verdict"]) == {"too few replicates to tell"}
    assert np.isfinite(tables["importance"]["value"]).all()
