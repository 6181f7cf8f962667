"""The mixed model and its additive test, against dense linear algebra and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import linalg, stats

from permforest.gwas.association import additive
from permforest.gwas.association.covariates import CovariateSpace, convert_log_odds
from support.association import run_scan, simulate_counts, simulate_siblings, write_genotypes
from support.plink_files import MISSING


@pytest.fixture(scope="module")
def siblings(tmp_path_factory):
    """A scan of a polygenic trait with a family effect, and its data in the space of the covariates' residuals."""
    counts, families = simulate_siblings(60, 10, 800)
    generator = np.random.default_rng(2)
    age, genetic = generator.normal(size=600), stats.zscore(counts @ generator.normal(size=800))
    trait = 5 * (0.6 * genetic + 0.5 * generator.normal(size=60)[families] + 0.6 * generator.normal(size=600)) + age
    counts[generator.random(counts.shape) < 0.02] = MISSING
    scan = run_scan(
        write_genotypes(tmp_path_factory.mktemp("siblings"), counts), trait, {"AGE": age}, family_ids=families
    )
    centered = np.ma.masked_equal(counts, MISSING).anom(axis=0).filled(0)
    basis = linalg.null_space(np.vstack([np.ones(600), age]))
    return scan, basis.T @ trait, basis.T @ centered, centered.std(axis=0), basis.T @ np.eye(60)[families]


def build_covariance(standardized, indicators, heritability, family_variance):
    kinship, family = (
        matrix @ matrix.T / np.square(matrix).sum() * len(matrix) for matrix in (standardized, indicators)
    )
    return (
        heritability * kinship + family_variance * family + (1 - heritability - family_variance) * np.eye(len(kinship))
    )


def test_variance_components_nearly_maximize_the_restricted_likelihood(siblings):
    scan, trait, centered, deviations, indicators = siblings

    def compute_deviance(*fractions):
        covariance = build_covariance(centered / deviations, indicators, *fractions)
        return len(trait) * np.log(trait @ np.linalg.solve(covariance, trait)) + np.linalg.slogdet(covariance)[1]

    best = min(compute_deviance(first, second) for first in (0.25, 0.32, 0.4, 0.48) for second in (0.1, 0.2, 0.3))
    assert compute_deviance(scan.heritability, scan.family_variance) < best + 2 < compute_deviance(0.6, 0)


def test_effects_match_generalized_least_squares_without_the_chromosome(siblings):
    scan, trait, centered, deviations, indicators = siblings
    covariance = build_covariance((centered / deviations)[:, 200:], indicators, scan.heritability, scan.family_variance)
    whitened = linalg.solve_triangular(np.linalg.cholesky(covariance), np.c_[trait, centered[:, :200]], lower=True)
    fits = [sm.OLS(whitened[:, 0], column).fit() for column in whitened.T[1:]]
    beta, se, p = np.array([(fit.params[0], fit.bse[0], fit.pvalues[0]) for fit in fits]).T
    variants = scan.variants[:200]
    assert np.abs((variants["BETA"] - beta) / se).max() < 0.15
    assert np.allclose(variants["SE"], se, rtol=0.04)
    assert np.allclose(stats.norm.isf(variants["P_ADDITIVE"] / 2), stats.norm.isf(p / 2), atol=0.2)


def test_standard_errors_are_exact_with_many_more_samples_than_variants(tmp_path, monkeypatch):
    """The subspace then holds a random part of the large eigenvalues, and says little about a variant."""
    monkeypatch.setattr(additive, "_REFINEMENT_CALLS", 0)
    counts, generator = np.repeat(simulate_counts(4000, 100), 4, axis=1), np.random.default_rng(1)
    trait = 2 * stats.zscore(counts[:, 100:] @ generator.normal(size=300)) + generator.normal(size=4000)
    variants = run_scan(write_genotypes(tmp_path, counts), trait).variants[:100:4]
    residuals = sm.OLS(np.c_[trait, counts[:, :100:4]], sm.add_constant(counts[:, 100::4])).fit().resid
    expected = residuals[:, 0].std(ddof=76) / np.linalg.norm(residuals[:, 1:], axis=0)
    assert np.allclose(variants["SE"], expected, rtol=0.02)


def test_a_small_region_gives_least_squares_with_large_factors(tmp_path):
    generator, counts = np.random.default_rng(0), simulate_counts(2200, 6)
    site, batch = np.arange(2200) % 1000, generator.integers(5, size=2200)
    counts[:, 5] = site % 3
    trait = 0.4 * counts[:, 1] + 3 * generator.normal(size=1000)[site] + batch + generator.normal(size=2200)
    scan = run_scan(write_genotypes(tmp_path, counts, 1), trait, {"BATCH": batch, "SITE": site.astype(str)})
    within = (
        pd.DataFrame(np.c_[trait, counts[:, 1], np.eye(5)[batch, 1:]]).groupby(site).transform(lambda x: x - x.mean())
    )
    fit = sm.OLS(within[0], within.loc[:, 1:]).fit()
    assert scan.variants.loc[1, "BETA"] == pytest.approx(fit.params[1], rel=1e-4)
    assert scan.variants.loc[1, "SE"] == pytest.approx(fit.bse[1] * np.sqrt(2195 / 1195), rel=1e-4)
    assert np.isnan(scan.variants.loc[5, "BETA"]) and scan.variants.loc[5, "P"] == 1
    assert scan.heritability == 0 and "one small region" in scan.notes[0]


def test_additive_p_of_a_tiny_cohort_is_the_t_test_of_normal_scores(tmp_path):
    counts, trait = simulate_counts(12, 30), stats.norm.ppf((np.arange(12) + 0.5) / 12)
    scan = run_scan(write_genotypes(tmp_path, counts, 1), trait)
    assert np.allclose(scan.variants["P_ADDITIVE"], stats.pearsonr(counts.T, trait, axis=1).pvalue, rtol=0.03)


def test_log_odds_match_logistic_regression_with_a_covariate(tmp_path):
    generator, counts = np.random.default_rng(0), simulate_counts(4000, 4)
    age = generator.normal(size=4000)
    trait = 1.0 * (generator.random(4000) < convert_log_odds(0.8 * counts[:, 0] - 0.4 * counts[:, 1] + age - 3))
    variants = run_scan(write_genotypes(tmp_path, counts, 1), trait, {"AGE": age}, is_binary=True).variants
    for index, row in variants.iterrows():
        fit = sm.Logit(trait, np.c_[counts[:, index], age, np.ones(4000)]).fit(disp=0)
        assert row["BETA"] == pytest.approx(fit.params[0], abs=fit.bse[0] / 3)
        assert row["SE"] == pytest.approx(fit.bse[0], rel=0.1)


def test_logistic_fit_with_an_absorbed_factor_matches_statsmodels():
    generator = np.random.default_rng(0)
    age, site = generator.normal(size=600), generator.integers(8, size=600)
    trait = 1.0 * (generator.random(600) < convert_log_odds(age + site / 4 - 1))
    space = CovariateSpace.from_frame(pd.DataFrame({"AGE": 1e9 + age, "SITE": site, "CONSTANT": 0.1}), 600)
    expected = sm.Logit(trait, np.c_[age, np.eye(8)[site]]).fit(disp=0).predict()
    assert space.residual_df == 591 and np.allclose(convert_log_odds(space.fit_logistic(trait)), expected, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_p_does_not_depend_on_the_unit_of_the_trait(tmp_path, scale):
    genotypes, trait = write_genotypes(tmp_path, simulate_counts(100, 40)), np.random.default_rng(1).normal(size=100)
    expected, actual = (run_scan(genotypes, factor * trait).variants for factor in (1, scale))
    assert np.allclose(actual["P"], expected["P"]) and np.allclose(actual["BETA"] / scale, expected["BETA"], atol=1e-5)
