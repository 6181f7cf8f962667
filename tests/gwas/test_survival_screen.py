"""Screens of a time-to-event trait, against Cox regression in statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from click.testing import CliRunner
from scipy import stats

import permforest as pf
from permforest.cli import gwas as gwas_command
from permforest.engine.cox import CoxModel
from support.association import run_scan, simulate_counts, write_genotypes

COUNTS, AGE = simulate_counts(1500, 80), np.random.default_rng(1).normal(size=1500)


def simulate_survival(log_hazards, censoring_rate=1.0):
    """Censoring depends on `AGE`."""
    latent = np.random.default_rng(2).exponential([np.exp(-log_hazards), np.exp(AGE / 2) / censoring_rate])
    return latent.min(axis=0), 1.0 * (latent[0] < latent[1])


@pytest.fixture(scope="module")
def genotypes(tmp_path_factory):
    return write_genotypes(tmp_path_factory.mktemp("survival"), COUNTS)


def build_table(genotypes, **columns):
    return genotypes.samples[["FID", "IID"]].assign(**columns)


@pytest.mark.parametrize(("censoring_rate", "decimals"), [(1e-9, 9), (1e-9, 1), (40, 9)], ids=["all", "tied", "rare"])
def test_effects_and_p_match_cox_regression(tmp_path, censoring_rate, decimals):
    times, events = simulate_survival(COUNTS[:, :4] @ [1, -0.4, 0.15, 0] + AGE - 1, censoring_rate)
    times = times.round(decimals)
    genotypes = write_genotypes(tmp_path, COUNTS[:, :4], 1)
    for index, row in run_scan(genotypes, CoxModel(times, events), {"AGE": AGE}).variants.iterrows():
        fit = sm.PHReg(times, np.c_[COUNTS[:, index], AGE], events, ties="efron").fit()
        assert row["BETA"] == pytest.approx(fit.params[0], abs=fit.bse[0] / 3)
        # The scan uses the observed variance of the residuals, which the loci raise above that of Cox's model.
        assert 0.95 < row["SE"] / fit.bse[0] < 1.25
        assert stats.norm.isf(row["P_ADDITIVE"] / 2) == pytest.approx(0.9 * abs(fit.tvalues[0]), rel=0.12, abs=0.1)


def test_rare_variants_are_no_hits_with_few_events(tmp_path):
    generator = np.random.default_rng(0)
    counts = generator.binomial(2, generator.uniform(0.0005, 0.005, 2000), (1500, 2000)).astype("i1")
    model, counts = CoxModel(*simulate_survival(0 * AGE, 50)), counts[:, counts.any(axis=0)]
    assert stats.pearsonr(counts.T, model.compute_residuals(), axis=1).pvalue.min() < 1e-8
    assert run_scan(write_genotypes(tmp_path, counts), model).variants["P"].min() > 1e-5


@pytest.mark.parametrize(("interaction", "expected"), [(0, []), (0.8, [[10, 50]])])
def test_a_pair_is_named_only_if_it_interacts_on_the_log_hazard(genotypes, interaction, expected):
    first, second = (COUNTS - COUNTS.mean(axis=0)).T[[10, 50]]
    model = CoxModel(*simulate_survival(first + second + interaction * first * second + AGE))
    pairs = run_scan(genotypes, model, {"AGE": AGE}).pairs.query("P_FAMILY <= 0.05")
    assert np.sort(pairs[["FIRST", "SECOND"]]).tolist() == expected


def test_the_command_reports_relative_hazards(genotypes, tmp_path):
    times, events = simulate_survival(1.0 * (COUNTS[:, 10] == 2))
    table = build_table(genotypes, DAYS=np.r_[np.nan, times[1:]], DIED=np.r_[events[:-1], -9])
    table.to_csv(tmp_path / "pheno", sep="\t", index=False, na_rep="NA")
    flags = ["--bfile", genotypes.calls.files[0].path.with_suffix(""), "--pheno", tmp_path / "pheno", "--event", "DIED"]
    result = CliRunner().invoke(gwas_command.command, [*map(str, flags), "--trees", "10", "--out", f"{tmp_path}/out"])
    assert "DAYS is time-to-event" in result.output and f"({events[1:-1].sum():.0f} events" in result.output
    top = pd.read_csv(tmp_path / "out.regions.tsv", sep="\t").iloc[0]
    assert (top["LEAD"], top["MODE"]) == ("v10", "recessive")
    assert np.log(top["MEAN_A1A1"] / top["MEAN_A1A2"]) == pytest.approx(1, abs=0.25)
    assert "log hazard ratio" in (tmp_path / "out.html").read_text()


def test_each_time_has_its_own_event_column(genotypes):
    first, second = simulate_survival(1.0 * COUNTS[:, 10]), simulate_survival(1.0 * COUNTS[:, 50])
    table = build_table(genotypes, T1=first[0], E1=first[1], T2=second[0], E2=second[1] == 1)
    screens = pf.gwas.screen(genotypes, table, pheno_name=["T2", "T1"], event=["E2", "E1"], n_estimators=10)
    assert {name: screen.regions["LEAD"][0] for name, screen in screens.items()} == {"T1": "v10", "T2": "v50"}


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"T": np.r_[1, 2, -0.5, AGE[3:] ** 2]}, {}, r"T in .* is negative in sample F2 S2 \(-0.5\)"),
        ({"E": np.r_[0, 3, AGE[2:] > 0]}, {}, "E in .* is 3 in sample F1 S1: write 1 for an event"),
        ({"E": 1 + (AGE > 0)}, {}, "R's .*coding"),
        ({"E": np.where(AGE > 0, "dead", "alive")}, {}, "E in .* is text"),
        ({"E": 0}, {}, "there is no event"),
        ({"T": np.where(AGE > 0, np.nan, AGE**2)}, {}, "no events among"),
        ({"T": 1.0, "E": 1}, {}, "no sample is at risk after an event"),
        ({}, {"event": "T"}, "one other column for each time"),
        ({}, {"trait_type": "quantitative"}, "contradicts"),
    ],
)
def test_invalid_times_and_events_are_rejected(genotypes, columns, options, message):
    table = build_table(genotypes, **{"T": AGE**2, "E": 1 * (AGE > 0)} | columns)
    with pytest.raises(ValueError, match=message):
        pf.gwas.screen(genotypes, table, **{"pheno_name": "T", "event": "E"} | options)
