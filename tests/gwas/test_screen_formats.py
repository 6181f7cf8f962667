"""Screens of pgen, VCF, BCF and BGEN files, against the bed file's results and against `plink2 --glm`."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import permforest as pf
from permforest.cli import gwas as gwas_command
from support.genotype_formats import export_formats, requires_programs, run_plink2, simulate_dosages, write_dosage_vcf
from support.plink_files import QUICK

MICE = Path(os.environ.get("PERMFOREST_TEST_DATA", "absent")) / "data" / "genotypes" / "mice"
SUFFIXES = ["pgen", "vcf.gz", "bcf", "bgen"]

pytestmark = requires_programs


@pytest.mark.skipif(not MICE.parent.exists(), reason="PERMFOREST_TEST_DATA does not hold the mice")
def test_exported_mice_give_the_results_of_the_bed_file(tmp_path):
    genotypes = pf.read_bed(MICE)[:, ::20]
    (tmp_path / "ids").write_text("\n".join(genotypes.names))
    export_formats(tmp_path, f"--bfile {MICE} --extract ids")
    options = QUICK | {"pheno": f"{MICE}.pheno", "pheno_name": "HDL", "covar": f"{MICE}.covar", "covar_name": "SEX"}
    expected = pf.gwas.screen(genotypes, n_regions=5, **options)
    assert expected.regions["P"][0] < 5e-8
    for suffix in SUFFIXES:
        actual = pf.gwas.screen(tmp_path / f"data.{suffix}", n_regions=5, **options)
        for table in ("variants", "regions", "pairs"):
            pd.testing.assert_frame_equal(getattr(actual, table), getattr(expected, table), check_exact=True)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """One small region, so that the screen has no kinship. The likeliest call of the last variant is always 0."""
    directory, generator = tmp_path_factory.mktemp("dosages"), np.random.default_rng(1)
    counts, dosages = simulate_dosages(1000, 40)
    dosages[-1] = (dosages[-1] / 5).round(3)
    write_dosage_vcf(directory / "source.vcf", dosages)
    age, site = generator.normal(size=1000), generator.choice(["north", "south", "west"], 1000)
    liability = 0.4 * counts[3] - 0.3 * counts[-1] + 0.5 * age + (site == "west") + generator.normal(size=1000)
    ids = pd.DataFrame({"#IID": [f"S{index}" for index in range(1000)]})
    traits = ids.assign(Y=liability, CASE=1 + (liability > np.quantile(liability, 0.6)))
    traits.to_csv(directory / "traits.txt", sep="\t", index=False)
    ids.assign(AGE=age, SITE=site).to_csv(directory / "covariates.txt", sep="\t", index=False)
    export_formats(directory, "--vcf source.vcf dosage=DS --pheno traits.txt")
    run_plink2(directory, "--pfile data --covar covariates.txt --glm hide-covar omit-ref cols=+beta,+a1freq --out glm")
    return directory


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_additive_test_of_dosages_agrees_with_plink2(directory, suffix):
    options = {"pheno_name": ["Y", "CASE"], "covar": directory / "covariates.txt", "n_regions": 2, **QUICK}
    screens = pf.gwas.screen(directory / f"data.{suffix}", directory / "traits.txt", **options)
    for name, file_name, tolerance in [("Y", "glm.Y.glm.linear", 1e-3), ("CASE", "glm.CASE.glm.logistic.hybrid", 0.1)]:
        actual, expected = screens[name].variants, pd.read_csv(directory / file_name, sep="\t")
        assert (actual["A1"] == expected["A1"]).all() and (expected["P"][[3, 39]] < 0.01).all()
        np.testing.assert_allclose(actual["A1_FREQ"], expected["A1_FREQ"], atol=1e-5)
        assert ((actual["BETA"] - expected["BETA"]).abs() < 3 * tolerance * expected["SE"]).all()
        np.testing.assert_allclose(actual["SE"], expected["SE"], rtol=tolerance)
        # A quantitative trait's P comes from its ranks.
        np.testing.assert_allclose(np.log10(actual["P_ADDITIVE"]), np.log10(expected["P"]), rtol=0.05, atol=0.15)


def test_mixed_model_of_dosages_equals_that_of_calls_with_the_same_values(tmp_path, monkeypatch):
    """One fractional dosage selects the code for dosages, and must leave the other variants as they were."""
    monkeypatch.setattr("permforest.gwas.association.additive._REFINEMENT_CALLS", 0)
    counts, generator = simulate_dosages(300, 200)[0].astype(float), np.random.default_rng(0)
    trait = counts.T @ generator.normal(size=200) / 8 + counts[9] + generator.normal(size=300)
    counts[generator.random(counts.shape) < 0.01] = np.nan
    counts[0, 0] = 1
    expected = pf.gwas.screen(write_dosage_vcf(tmp_path / "calls.vcf", counts, 4), trait, n_regions=0, **QUICK)
    counts[0, 0] = 1.001
    actual = pf.gwas.screen(write_dosage_vcf(tmp_path / "dosages.vcf", counts, 4), trait, n_regions=0, **QUICK)
    assert expected.heritability > 0.1 and "have dosages" in actual.log and "have dosages" not in expected.log
    columns = ["BETA", "SE", "P_ADDITIVE"]
    np.testing.assert_allclose(actual.variants[columns], expected.variants[columns], rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["data.pgen", "data.bgen"])
def test_sample_file_supplies_the_traits(directory, name):
    options = {"pheno_name": ["Y", "CASE"], "n_regions": 0, **QUICK}
    actual = pf.gwas.screen(directory / name, **options)
    for trait, expected in pf.gwas.screen(directory / name, directory / "traits.txt", **options).items():
        np.testing.assert_allclose(actual[trait].variants["BETA"], expected.variants["BETA"], atol=1e-4)
    assert "(400 cases, 600 controls)" in actual["CASE"].log


def test_column_types_of_a_sample_file_apply(directory, tmp_path):
    lines = [f"F{row} S{row} 0 {row % 3 + 1} {row % 7} {'NA' if row == 0 else row % 2}" for row in range(1000)]
    path = tmp_path / "traits.sample"
    path.write_text("\n".join(["ID_1 ID_2 missing batch age ill", "0 0 0 D C B", *lines]))
    log = pf.gwas.screen(directory / "data.bcf", path, covar=path, covar_name="batch,age", n_regions=0, **QUICK).log
    assert "(500 cases, 499 controls)" in log and "batch is categorical" in log and "age is categorical" not in log
    with pytest.raises(ValueError, match=r"data\.bcf holds no trait: give `pheno`"):
        pf.gwas.screen(directory / "data.bcf")


def test_command_takes_one_format(directory, tmp_path, monkeypatch):
    monkeypatch.chdir(directory)
    runner, shapes = CliRunner(), []

    def record_shape(genotypes, **options):
        shapes.append((genotypes.calls.files[0].sample_path.name, len(genotypes), options["memory"]))
        return {}

    monkeypatch.setattr(pf.gwas, "screen", record_shape)
    for flags in ["--pfile data", "--vcf d*.bcf --memory 2GB", "--bgen data.bgen --sample data.sample"]:
        assert runner.invoke(gwas_command.command, [*flags.split(), "--out", str(tmp_path / "a")]).exit_code == 0
    assert shapes == [("data.psam", 1000, None), ("data.bcf", 1000, "2GB"), ("data.sample", 1000, None)]
    for flags in ["", "--pfile data --vcf data.bcf"]:
        assert "exactly one of" in runner.invoke(gwas_command.command, [*flags.split(), "--out", "a"]).output
