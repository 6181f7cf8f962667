"""The Rust kernels and the numerical helpers, against NumPy, SciPy and statsmodels."""

import numpy as np
import pytest
from scipy import stats

from permforest import _core
from permforest.gwas.association import prepare_genotypes
from permforest.gwas.association.numerics import combine_rows, compute_whitener, dot_rows, orthonormalize_rows
from support.association import simulate_counts, write_genotypes
from support.plink_files import MISSING, random_counts


def load_packed(prepared):
    return prepared.store.load_variants(range(prepared.variant_count)).packed


@pytest.fixture(params=[(5, 3), (301, 130), (4200, 70), (70, 4200)], ids=str)
def packed_and_counts(request, tmp_path):
    """The packed calls of all samples but the first, and their minor allele counts (variants x samples, with NaN)."""
    counts = random_counts(*request.param, missing=0.1)
    prepared = prepare_genotypes(write_genotypes(tmp_path, counts)[1:])
    values = np.where(counts == MISSING, np.nan, counts)[1:].T
    return load_packed(prepared), np.where(prepared.is_flipped[:, None], 2 - values, values)


def test_decoded_codes_are_minor_allele_counts(packed_and_counts):
    packed, counts = packed_and_counts
    assert np.array_equal(packed.decode_variants(np.arange(len(counts), dtype="u4")), np.nan_to_num(counts, nan=3))
    assert (np.nansum(counts - 1, axis=1) <= 0).all()


@pytest.mark.parametrize("row_count", [1, 21, 32])
def test_products_match_dense_products(packed_and_counts, row_count):
    packed, counts = packed_and_counts
    generator, counts = np.random.default_rng(0), counts[1:]
    fills = generator.random(len(counts))
    dense = np.where(np.isnan(counts), fills[:, None], counts)
    by_variant, by_sample = (generator.normal(size=(row_count, length)) for length in counts.shape)
    assert np.allclose(packed.sum_over_variants(1, by_variant, fills, 2), by_variant @ dense, atol=1e-3)
    assert np.allclose(packed.sum_over_samples(1, by_sample, (1, 2), fills, 2), by_sample @ dense.T, atol=1e-3)
    heterozygous = packed.sum_over_samples(1, by_sample, (1, 0), 0 * fills, 2)
    assert np.allclose(heterozygous, by_sample @ (counts == 1).T, atol=1e-3)


def test_pair_products_match_dense_products(packed_and_counts):
    packed, counts = packed_and_counts
    generator = np.random.default_rng(0)
    pairs = generator.integers(len(counts), size=(1500, 2), dtype="u4")
    values, weights = generator.random((len(counts), 4), "f4"), generator.normal(size=counts.shape[1])
    dense = np.take_along_axis(values, np.nan_to_num(counts, nan=3).astype(int), axis=1)
    expected = dense[pairs[:, 0]] * dense[pairs[:, 1]] @ weights
    assert np.allclose(packed.sum_pair_products(pairs, values, weights, 2), expected, atol=1e-3)


def test_level_means_match_a_projection(packed_and_counts):
    packed, counts = packed_and_counts
    levels = np.arange(counts.shape[1], dtype="u4") % 3
    expected = np.square(np.nan_to_num(counts, nan=0.5) @ np.linalg.qr(np.eye(3)[levels])[0]).sum(axis=1)
    assert np.allclose(packed.sum_squared_level_means(0, levels, np.full(len(counts), 0.5), 2), expected)


def test_pair_search_returns_the_best_allowed_partner(tmp_path):
    prepared = prepare_genotypes(write_genotypes(tmp_path, simulate_counts(400, 90)))
    carriers, sample_sets = prepared.decode_codes(range(90)) > 0, [list(range(150)), list(range(200, 400))]
    high, low = (np.cov(carriers[:, samples], bias=True) for samples in sample_sets)
    expected = np.triu(np.abs(high - low) / np.sqrt(high.diagonal() + low.diagonal()), 10)[:70]
    partners, scores = load_packed(prepared).search_pairs(list(range(90)), list(range(10, 80)), sample_sets, 2)
    assert np.array_equal(partners[np.arange(70), scores.argmax(axis=1)], expected.argmax(axis=1))


def test_kernels_reject_arguments_of_the_wrong_shape(tmp_path):
    packed = load_packed(prepare_genotypes(write_genotypes(tmp_path, simulate_counts(10, 4))))
    with pytest.raises(ValueError, match="each row of weights must have length 10, got 9"):
        packed.sum_over_samples(0, np.ones((1, 9)), (1, 2), np.ones(4), 1)
    with pytest.raises(ValueError, match="the end of variants must be at most 4, got 5"):
        packed.sum_over_variants(1, np.ones((1, 4)), np.ones(4), 1)
    with pytest.raises(ValueError, match="only indices below 4, got 4"):
        packed.decode_variants(np.array([4], "u4"))


def test_dense_products_match_numpy():
    left, right = np.random.default_rng(0).normal(size=(2, 7, 1031))
    assert np.allclose(dot_rows(left, right[:5]), left @ right[:5].T)
    assert np.allclose(combine_rows(left[:3, :7], right), left[:3, :7] @ right)


def test_whitener_skips_dependent_vectors():
    rows = np.random.default_rng(0).normal(size=(4, 20))
    assert np.allclose(compute_whitener(rows @ rows.T, 0), np.linalg.inv(np.linalg.cholesky(rows @ rows.T)))
    basis = orthonormalize_rows(np.insert(rows, 2, rows[0] - rows[1], axis=0))
    assert np.allclose(basis @ basis.T, np.eye(4)) and np.allclose(rows @ basis.T @ basis, rows)


@pytest.mark.parametrize("case_count", [5, 8, 12])
def test_saddlepoint_p_lies_between_the_binomial_tails(case_count):
    feature, probabilities = 1.0 * (np.arange(50_000) < 50), np.full(50_000, 0.02)
    null = False, probabilities, 0 * probabilities, np.zeros(50_000, "u1")
    log_p = _core.compute_saddlepoint_log_p(feature[None], np.array([case_count - 1.0]), null)[0]
    # A continuous approximation of a discrete sum lies between P(X > k) and P(X >= k).
    assert stats.binom.logsf(case_count, 50, 0.02) < log_p < stats.binom.logsf(case_count - 1, 50, 0.02)


@pytest.mark.parametrize(("event_count", "mean"), [(1, 1e-3), (3, 0.03), (20, 1e-3), (30, 10.0)])
def test_saddlepoint_p_of_early_events_is_the_gamma_tail(event_count, mean):
    """Without censoring, the cumulative hazards of k carriers sum to a gamma variate."""
    feature, means = 1.0 * (np.arange(50_000) < event_count), np.ones(50_000)
    means[:event_count] = mean / event_count
    null = True, means, 0 * means, (means < 1).astype("u1")
    log_p = _core.compute_saddlepoint_log_p(feature[None], np.array([event_count - mean]), null)[0]
    assert log_p == pytest.approx(stats.gamma.logcdf(mean, event_count), abs=0.15)


@pytest.mark.parametrize("table", [(30, 170, 90, 1710), (0, 40, 100, 900), (1, 0, 10, 989), (160, 0, 0, 1700)], ids=str)
def test_firths_log_odds_add_a_half_to_each_cell_of_a_two_by_two_table(table):
    feature, trait = np.repeat([1.0, 1, 0, 0], table), np.repeat([1.0, 0, 1, 0], table)
    null = False, np.full(len(trait), trait.mean()), trait - trait.mean(), np.zeros(len(trait), "u1")
    expected = np.log(np.add(table, 0.5)) @ [1, -1, -1, 1]
    assert _core.estimate_firth_effects(feature[None], null)[0, 0] == pytest.approx(expected, rel=1e-4)
