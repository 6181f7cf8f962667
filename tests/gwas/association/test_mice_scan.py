"""The additive test on the heterogeneous-stock mice of Valdar et al. (2006)."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import permforest as pf
from permforest.gwas.association import scan as scan_module
from permforest.gwas.association.families import Families
from support.association import run_scan
from support.plink_files import write_set

MICE = Path(os.environ.get("PERMFOREST_TEST_DATA", "absent")) / "data" / "genotypes" / "mice"

pytestmark = pytest.mark.skipif(not MICE.parent.exists(), reason="PERMFOREST_TEST_DATA does not hold the mice")


def test_log_odds_beside_a_mendelian_locus_are_those_of_logistic_regression():
    genotypes = pf.read_bed(MICE)
    trait = pd.read_csv(f"{MICE}.pheno", sep="\t", index_col="IID").loc[genotypes.samples["IID"], "ALBINO"].to_numpy()
    genotypes, trait = genotypes[~np.isnan(trait)], trait[~np.isnan(trait)] - 1
    is_selected = (np.arange(genotypes.shape[1]) % 8 == 0) | (genotypes.variants["CHR"] == "7").to_numpy()
    genotypes = genotypes[:, is_selected & (np.count_nonzero(genotypes.count_genotypes()[:, :3], axis=1) > 1)]
    scan = run_scan(genotypes, trait, genotypes.samples[["SEX"]], is_binary=True, family_ids=genotypes.samples["FID"])
    variants = scan.variants.set_index(genotypes.variants["SNP"])
    assert variants["LOG10_P"].idxmax() == "rs6180537"
    # Around this locus, some variants nearly separate the cases, and have no maximum likelihood estimate.
    strong = np.flatnonzero(variants["P_ADDITIVE"] < 1e-8)
    sex, counts = genotypes.samples["SEX"] == "1", genotypes[:, strong].to_numpy().T
    expected = [fit_firth(np.c_[values, sex, np.ones(len(sex))], trait)[0] for values in counts]
    is_large = np.abs(expected) > 2
    ratios = (variants["BETA"].iloc[strong] / expected)[is_large]
    assert is_large.sum() > 30 and 0.9 < ratios.median() < 1.1 and ratios.between(0.7, 1.3).all()


def fit_firth(design, trait):
    def compute_penalized_deviance(coefficients):
        log_odds = design @ coefficients
        information = design.T * (special.expit(log_odds) * special.expit(-log_odds)) @ design
        return 2 * (np.logaddexp(0, log_odds) - trait * log_odds).sum() - np.linalg.slogdet(information)[1]

    return optimize.minimize(compute_penalized_deviance, np.zeros(design.shape[1])).x


@pytest.mark.skipif(not shutil.which("gemma"), reason="needs gemma")
def test_additive_p_agrees_with_gemma_without_the_chromosome(tmp_path, monkeypatch):
    name, chromosome = "HDL", "1"
    genotypes = pf.read_bed(MICE)
    trait = pd.read_csv(f"{MICE}.pheno", sep="\t", index_col="IID").loc[genotypes.samples["IID"], name].to_numpy()
    genotypes, trait = genotypes[~np.isnan(trait)], trait[~np.isnan(trait)]
    trait = stats.norm.ppf((stats.rankdata(trait) - 0.5) / len(trait))
    genotypes = genotypes[:, np.abs(genotypes.to_numpy().mean(axis=0) - 1) < 0.98]
    counts, is_tested = genotypes.to_numpy(), (genotypes.variants["CHR"] == chromosome).to_numpy()
    standardized = stats.zscore(counts[:, ~is_tested].astype(float))
    np.savetxt(tmp_path / "kinship.txt", standardized @ standardized.T / standardized.shape[1], "%.8f")
    write_set(
        tmp_path / "mice", counts[:, is_tested], pheno=trait.astype(str), chromosome=[chromosome] * is_tested.sum()
    )
    command = ["gemma", "-bfile", "mice", "-k", "kinship.txt", "-lmm", "1", "-maf", "0", "-outdir", ".", "-o", "gemma"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    expected = pd.read_csv(tmp_path / "gemma.assoc.txt", sep="\t")
    default = run_scan(genotypes, trait).variants[is_tested]
    assert np.corrcoef(np.log([default["P_ADDITIVE"], expected["p_wald"]]))[0, 1] > 0.99
    # GEMMA's model has no family environment and no principal components.
    monkeypatch.setattr(Families, "from_labels", lambda *_: None)
    monkeypatch.setattr(scan_module, "is_associated", lambda *_: False)
    actual = run_scan(genotypes, trait).variants[is_tested]
    log_p = -np.log10([actual["P_ADDITIVE"], expected["p_wald"]])
    assert np.corrcoef(log_p)[0, 1] > 0.999 and np.allclose(*log_p, rtol=0.1, atol=0.2)
    assert (np.abs(actual["BETA"].to_numpy() - expected["beta"]) / expected["se"]).max() < 0.5
