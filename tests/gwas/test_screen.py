"""Whole screens: results, files, resuming and clusters."""

import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import permforest as pf
from permforest.cli import main
from permforest.gwas import forest, significance, stages
from support.plink_files import MISSING, QUICK, random_counts, write_set

COLUMNS = ["CHR", "BP", "SNP", "A1", "A2", "A1_FREQ", "N_MISS", "IMPORTANCE", "N_SPLITS", "RANK", "P"]
COLUMNS += ["BETA", "SE", "P_ADDITIVE", "TEST", "GIVEN", "LOG10_P"]
STORED = Path(__file__).parents[1] / "fixtures" / "screen-checkpoints-format-1"


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("simulated") / "sim"
    return prefix, pf.gwas.simulate(prefix, 1501, 300, n_loci=2, heritability=0.3)


def run_screen(prefix, **options):
    settings = QUICK | {"pheno_name": "HEIGHT", "covar": f"{prefix}.covar", "n_permutations": 19} | options
    return pf.gwas.screen(prefix, f"{prefix}.pheno", **settings)


def assert_results_equal(first, second):
    pd.testing.assert_frame_equal(first.variants, second.variants, check_exact=True)
    pd.testing.assert_frame_equal(first.regions, second.regions, check_exact=True)
    pd.testing.assert_frame_equal(first.pairs, second.pairs, check_exact=True)
    assert first.threshold == second.threshold


@pytest.mark.parametrize("options", [{}, {"pheno_name": "TALL"}, {"pheno_name": "TALL", "covar": None}])
def test_planted_loci_are_the_top_regions(simulated, options):
    prefix, loci = simulated
    result = run_screen(prefix, n_estimators=60, **options)
    top = result.regions.head(2)
    assert set(loci["SNP"]) <= set(",".join(top["MEMBERS"]).split(","))
    assert (top["LEAD_IMPORTANCE"] > result.threshold).all() and (top["P_IMPORTANCE_GENOME"] == 0.05).all()
    assert (top["P"] < 5e-8).all() and set(top["FOREST_LEAD"]) == set(loci["SNP"])
    assert (top["IMPORTANCE"] > top["LEAD_IMPORTANCE"]).all() and result.variants["P_IMPORTANCE"].min() > 0


def test_importance_is_that_of_the_public_forest(tmp_path):
    counts = random_counts(300, 50)
    trait = counts[:, 0] + np.random.default_rng(0).normal(size=300)
    shared = {"n_estimators": 130, "max_features": 9, "max_depth": 3, "min_samples_split": 30, "n_jobs": 1}
    model = pf.RandomForestRegressor(min_samples_leaf=5, max_samples=190, random_state=0, **shared).fit(counts, trait)
    prefix = write_set(tmp_path / "set", counts)
    result = pf.gwas.screen(prefix, trait, n_permutations=0, random_state=model._params.seed, **shared)
    np.testing.assert_allclose(result.variants["IMPORTANCE"], model.importance_.values, atol=1e-12)
    np.testing.assert_array_equal(result.variants["N_SPLITS"], model.importance_.n_splits)


def test_command_writes_sorted_tables_and_escapes_text(tmp_path):
    counts = random_counts(80, 8, missing=0.05)
    counts[:, 1], counts[:, 7] = 0, np.arange(80) == 0
    names = ["<script>$\\x$", "flat", "=1+1", ".", "e", "f", "unlisted", "rare"]
    trait = [str(3.5 + value) for value in counts[:, 0].clip(0)]
    layout = {"chromosome": ["10", "2", "2", "X", "2", "1", "1", "1"], "bp_position": [5, 9, 3, 1, 7, -1, 2, 3]}
    prefix = write_set(tmp_path / "set", counts, sid=names, pheno=trait, **layout)
    (tmp_path / "ids").write_text("\n".join(name for name in names if name != "unlisted"))
    flags = (
        f"gwas --bfile {prefix} --out {prefix} --extract {tmp_path}/ids --exclude {tmp_path}/not --threads 1 --trees 20"
    )
    (tmp_path / "not").write_text("rare unknown")
    outcome = CliRunner().invoke(main, [*flags.split(), "--permutations", "0", "--mtry", "3"])
    assert outcome.exit_code == 0, outcome.output
    table = pd.read_csv(f"{prefix}.variants.tsv", sep="\t", dtype=str, keep_default_na=False)
    assert list(table) == [*COLUMNS, "UNIQUE_ID"]
    assert table["SNP"].tolist() == ["'=1+1", "e", "flat", names[0], "."]
    assert table.loc[2, "IMPORTANCE":"LOG10_P"].tolist() == ["NA"] * 10 and table.loc[3, "RANK"] == "1"
    called = counts[counts[:, 0] >= 0, 0]
    assert (float(table.loc[3, "A1_FREQ"]), int(table.loc[3, "N_MISS"])) == (called.mean() / 2, 80 - len(called))
    log, page = (Path(f"{prefix}.{suffix}").read_text() for suffix in ("log", "html"))
    for line in [
        "8 variants read",
        "1 variants removed: negative",
        "1 variants removed: not in",
        "4 variants screened",
    ]:
        assert line in log
    assert "proxy for sex" in log and "clumping needs unique IDs" in log
    assert "<script>" not in page and "&lt;script&gt;" in page


def test_variant_missing_only_in_cases_does_not_rank_high(tmp_path):
    generator, counts = np.random.default_rng(0), random_counts(1000, 300)
    cases = counts[:, :20].sum(axis=1) + generator.normal(size=1000) > counts[:, :20].sum(axis=1).mean()
    counts[cases & (generator.random(1000) < 0.5), 70] = MISSING
    with pytest.warns(UserWarning, match="associated with the trait in 1 variants, led by v70"):
        result = pf.gwas.screen(write_set(tmp_path / "set", counts), cases + 1, **QUICK | {"n_estimators": 200})
    assert result.variants["RANK"][:20].median() < 15 and result.variants["RANK"].isna()[70]


def test_results_are_written_before_the_refits_which_resume(simulated, tmp_path, monkeypatch):
    (prefix, _), out, task_indices, refit = simulated, tmp_path / "out", [], significance.fit_null_forest

    def interrupt_once(inputs, task, threads):
        task_indices.append(task)
        if len(task_indices) == 12:
            raise KeyboardInterrupt
        return refit(inputs, task, threads)

    expected = run_screen(prefix)
    monkeypatch.setattr(significance, "fit_null_forest", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        run_screen(prefix, out=out)
    interim = pd.read_csv(f"{out}.variants.tsv", sep="\t")
    assert list(interim) == COLUMNS
    np.testing.assert_allclose(interim[["IMPORTANCE", "P"]], expected.variants[["IMPORTANCE", "P"]])
    assert_results_equal(run_screen(prefix, out=out, n_jobs=2), expected)
    assert len(task_indices) == 2 * 19 + 1

    written = Path(f"{out}.variants.tsv").read_bytes()
    for change in ({"pheno_name": "TALL"}, {"covar_name": "AGE"}, {"random_state": 1, "n_permutations": 0}):
        with pytest.raises(ValueError, match="another job"):
            run_screen(prefix, out=out, **change)
    assert Path(f"{out}.variants.tsv").read_bytes() == written


def test_interrupted_forest_resumes_and_removes_its_checkpoints(simulated, tmp_path, monkeypatch):
    fitted_ranges, fit_range = [], forest.fit_observed_forest

    def interrupt_third_range(inputs, range_index, threads):
        fitted_ranges.append(range_index)
        if len(fitted_ranges) == 3:
            raise KeyboardInterrupt
        return fit_range(inputs, range_index, threads)

    options = {"n_estimators": 200, "n_permutations": 0}
    expected = run_screen(simulated[0], **options)
    monkeypatch.setattr(forest, "fit_observed_forest", interrupt_third_range)
    with pytest.raises(KeyboardInterrupt):
        run_screen(simulated[0], out=tmp_path / "out", **options)
    with pytest.raises(ValueError, match="another job"):
        run_screen(simulated[0], out=tmp_path / "out", random_state=1, **options)
    assert_results_equal(run_screen(simulated[0], out=tmp_path / "out", **options), expected)
    assert fitted_ranges == [0, 1, 2, 2, 3] and not (tmp_path / "out.checkpoints").exists()


def test_several_traits_share_genotypes_and_equal_separate_screens(simulated, tmp_path, monkeypatch):
    prefix, prepared_shapes, prepare = simulated[0], [], stages.prepare_genotypes

    def record_and_prepare(genotypes, **options):
        prepared_shapes.append(genotypes.shape)
        return prepare(genotypes, **options)

    pheno = pd.read_csv(f"{prefix}.pheno", sep="\t")
    pheno.insert(3, "cm/kg", pheno["HEIGHT"][:1000] / 70)
    names, options = ["HEIGHT", "cm/kg", "TALL"], QUICK | {"extract": [f"snp{index}" for index in range(1, 101)]}
    expected = {name: pf.gwas.screen(prefix, pheno, pheno_name=name, **options) for name in names}
    monkeypatch.setattr(stages, "prepare_genotypes", record_and_prepare)
    options["extract"] = iter(options["extract"])
    actual = pf.gwas.screen(prefix, pheno, pheno_name=["HEIGHT-TALL"], out=tmp_path / "out", **options)
    assert list(actual) == names and prepared_shapes == [(1501, 100), (1000, 100)]
    for name in names:
        assert_results_equal(actual[name], expected[name])
        assert (tmp_path / f"out.{name.replace('/', '_')}.log").read_text("utf-8") == expected[name].log
    with pytest.raises(ValueError, match="would both be written"):
        pf.gwas.screen(prefix, pheno.assign(cm_kg=pheno["HEIGHT"]), pheno_name=["cm/kg", "cm_kg"], out=tmp_path / "x")


def test_log_is_complete_and_goes_to_the_logger(simulated, caplog):
    expected = run_screen(simulated[0], n_permutations=0).log
    assert not caplog.messages
    with caplog.at_level("INFO", "permforest.gwas"):
        run_screen(simulated[0], n_permutations=0)
    assert caplog.messages == expected.splitlines()


def test_stored_refits_resume_and_corruption_is_detected(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(significance, "fit_null_forest", lambda *_: pytest.fail("a stored refit was grown again"))
    params = {"n_estimators": 4, "max_features": 3, "max_depth": 2, "min_samples_split": 6}
    options = {"n_permutations": 2, "n_jobs": 1, "out": tmp_path / "tiny", **params}
    p_values = pf.gwas.screen(tmp_path / "tiny", **options).variants["P_IMPORTANCE"]
    assert p_values[0] == 1 / (2 * 6 + 1)
    task = tmp_path / "tiny.refits" / "000001.task"
    task.write_bytes(task.read_bytes()[:-1])
    with pytest.raises(ValueError, match="damaged"):
        pf.gwas.screen(tmp_path / "tiny", **options)


def test_cluster_result_is_bitwise_identical(simulated):
    distributed = pytest.importorskip("distributed")
    options = {"n_estimators": 110, "n_permutations": 2, "n_regions": 3}
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, distributed.Client(cluster) as client:
        assert_results_equal(run_screen(simulated[0], client=client, **options), run_screen(simulated[0], **options))


def test_invalid_parameters_are_rejected_before_any_output(simulated, tmp_path, monkeypatch):
    prefix, out = simulated[0], tmp_path / "out"
    for options, message in [
        ({"max_features": 301}, "only 300 variants"),
        ({"n_estimators": 1}, "n_estimators must be"),
        ({"n_estimators": 2**31}, "n_estimators must be"),
        ({"n_permutations": 10**12}, "n_permutations must be"),
        ({"random_state": 2**64}, "random_state must be"),
        ({"max_depth": 2**64}, "max_depth must be"),
        ({"n_jobs": 0}, "n_jobs must not be 0"),
        ({"maf": float("nan")}, "maf must be"),
        ({"geno": 2}, "geno must be"),
        ({"mac": 0.5}, "mac must be"),
        ({"pheno_name": "HEIGHT,TALL"}, "selects 2 traits"),
        ({"extract": ["unknown"]}, "no variants of sim.bim are left"),
    ]:
        with pytest.raises(ValueError, match=message):
            run_screen(prefix, out=out, **options)
    with pytest.raises(TypeError, match="`keep` must be"):
        run_screen(prefix, out=out, keep=np.arange(1501) < 500)
    monkeypatch.setattr("permforest.runtime.limits.get_available_memory", lambda: 10**9)
    for options in ({"n_estimators": 2**31 - 1}, {"n_permutations": 2**31 - 1}):
        with pytest.raises(MemoryError, match="2,147,483,647"):
            run_screen(prefix, out=out, **options)
    monkeypatch.setattr("permforest.runtime.limits.get_available_memory", lambda: 1000)
    with pytest.raises(MemoryError, match="1,501 samples x 300 variants"):
        run_screen(prefix, out=out)
    assert not list(tmp_path.iterdir())


def test_inputs_are_never_replaced(simulated, tmp_path):
    covar = shutil.copy(f"{simulated[0]}.covar", tmp_path / "out.log")
    with pytest.raises(ValueError, match="it is an input"):
        run_screen(simulated[0], covar=covar, out=tmp_path / "out")
    with pytest.raises(FileExistsError):
        pf.gwas.simulate(simulated[0])


def test_categorical_covariate_keeps_its_type(tmp_path):
    pf.gwas.simulate(tmp_path / "demo", 600, 40, n_loci=1)
    genotypes, rng = pf.read_bed(tmp_path / "demo"), np.random.default_rng(0)
    sites = rng.integers(1, 4, 600)
    trait = 5.0 * (sites == 2) + rng.normal(size=600)
    numbered, lettered = (
        pf.gwas.screen(genotypes, trait, covar=genotypes.samples[["FID", "IID"]].assign(SITE=column), n_permutations=0)
        for column in (pd.Categorical(sites), np.array(list("_abc"))[sites])
    )
    assert np.allclose(numbered.variants["IMPORTANCE"], lettered.variants["IMPORTANCE"], equal_nan=True)


def test_control_characters_do_not_reach_the_terminal(tmp_path, capsys):
    ids, names = [f"S\x1b[2J{row}" for row in range(40)], [f"v\x1b[2J{column}" for column in range(4)]
    counts = random_counts(40, 4)
    counts[:, 3] = 0
    prefix = write_set(tmp_path / "set", counts, iid=ids, sid=names)
    pheno = pd.DataFrame({"IID": ids, "Y\x07": counts[:, 0] + np.linspace(3, 4, 40)})[1:]
    covar = pd.DataFrame({"IID": ids, "C\x9b": "a\x1b"})
    with pytest.warns(UserWarning, match=r"collinear with others: C\\x9b"):
        log = pf.gwas.screen(prefix, pheno, covar=covar, **QUICK).log
    pf.gwas.screen(prefix, pheno, covar=covar, verbose=True, **QUICK)
    for text in (log, capsys.readouterr().out):
        assert text.replace("\n", "").isprintable()
        assert all(name in text for name in (r"S\x1b[2J0", r"v\x1b[2J3", r"Y\x07"))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_samples": 2**28 + 1}, ValueError, "n_samples must be"),
        ({"n_variants": 10**12}, ValueError, "n_variants must be"),
        ({"n_loci": 1.5}, ValueError, "n_loci must be"),
        ({"random_state": -1}, ValueError, "random_state must be"),
        ({"n_samples": 2**28}, MemoryError, "268,435,456 samples"),
        ({"n_samples": 10**5}, OSError, r"sim\.bed needs 0.12 GB"),
    ],
)
def test_simulate_checks_limits_before_writing(tmp_path, monkeypatch, options, error, message):
    monkeypatch.setattr("permforest.runtime.limits.get_available_memory", lambda: 10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**8))
    with pytest.raises(error, match=message):
        pf.gwas.simulate(tmp_path / "sim", **options)
    assert not list(tmp_path.iterdir())


def test_control_characters_reach_neither_the_repr_nor_the_plot(tmp_path):
    counts = random_counts(100, 2)
    prefix = write_set(tmp_path / "set", counts, sid=["a\x1b[2J", "b"], chromosome=["1\x07"] * 2)
    result = replace(pf.gwas.screen(prefix, counts[:, 0] + np.linspace(0, 1, 100), **QUICK), trait="y\x1b")
    ax = result.plot()
    for text in (repr(result), " ".join(label.get_text() for label in [*ax.texts, *ax.get_xticklabels()])):
        assert r"a\x1b[2J" in text and r"1\x07" in text
        assert text.replace("\n", "").isprintable()
