"""Tests that need no variant from another region: single genotypes, windows, and pairs of neighbours."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from permforest._typing import FloatArray, IndexArray, NamedArrays
from permforest.gwas.association.combination import CombinedTest
from permforest.gwas.association.mixed_model import MixedModel
from permforest.gwas.association.numerics import (
    compute_log_p,
    compute_whitener,
    divide_or_zero,
    iterate_batches,
    sum_products,
)
from permforest.gwas.association.passes import GenotypePasses
from permforest.gwas.association.score_tests import center_features

_NEIGHBOUR_COUNT, _WINDOW_RADIUS = 10, 4
_WINDOW_SIZE = 2 * _WINDOW_RADIUS + 1
# A variant adds a degree of freedom to a joint test if those before it leave more than this fraction of its variance.
MIN_JOINT_PIVOT = 0.15
_GENOTYPE_TESTS = np.array(["dominant", "heterozygous", "recessive"], object)  # by the genotype's count of A1


def scan_genotypes(model: MixedModel) -> tuple[FloatArray, FloatArray]:
    """Return the approximate z of each genotype's indicator (variants x 3), and of the allele count."""
    genotypes = model.genotypes
    heterozygous, homozygous = (model.passes.sum_by_group(model.unit_residuals, values) for values in [(1, 0), (0, 1)])
    scores = np.column_stack([-heterozygous - homozygous, heterozygous, homozygous])
    # The covariates are assumed to explain as much of an indicator as of the allele count.
    squares = genotypes.counts * (1 - genotypes.frequencies) * divide_or_zero(model.squares, genotypes.squares)[:, None]
    additive_z = divide_or_zero(heterozygous + 2 * homozygous, np.sqrt(genotypes.squares))
    return divide_or_zero(scores, np.sqrt(squares)), additive_z * (model.squares > 0)


def add_genotype_tests(combined: CombinedTest, model: MixedModel, z: FloatArray) -> None:
    """Test each genotype against the other two. With only two genotypes, that is the additive test."""
    genotypes = model.genotypes
    variants = np.flatnonzero(genotypes.counts.all(axis=1))
    codes = np.abs(z[variants]).argmax(axis=1)

    def verify(indices: IndexArray) -> FloatArray:
        counts = genotypes.decode_counts(variants[indices])
        features = (counts == codes[indices, None]) + 0 * counts
        return compute_log_p(np.square(model.score_test.compute_z(features, model.get_residuals(variants[indices]))))

    tests = _GENOTYPE_TESTS[np.where(genotypes.is_flipped[variants], 2 - codes, codes)]
    log_p = compute_log_p(np.square(z[variants, codes]))
    combined.add_tests("genotypic", variants, log_p, tests, weights=1 / 3, verify=verify)


def add_window_tests(combined: CombinedTest, model: MixedModel, z: FloatArray, additive_z: FloatArray) -> None:
    """Test each window of variants jointly. The member with the largest `additive_z` receives the P value."""
    genotypes, variant_count = model.genotypes, model.genotypes.variant_count
    correlations = np.pad(_get_neighbour_statistics(model.passes)["correlations"], [(_WINDOW_RADIUS,) * 2, (0, 0)])
    offsets = np.arange(_WINDOW_SIZE)
    members = np.arange(variant_count)[:, None] + offsets - _WINDOW_RADIUS
    groups, chromosomes = (
        sliding_window_view(np.pad(codes, _WINDOW_RADIUS, constant_values=-1), _WINDOW_SIZE)
        for codes in (genotypes.layout.groups, genotypes.layout.chromosomes)
    )
    is_member = (groups == groups[:, [_WINDOW_RADIUS]]) & (chromosomes == chromosomes[:, [_WINDOW_RADIUS]])
    members = members.clip(0, variant_count - 1)
    is_member &= model.squares[members] > 0
    chi_squares, df, coefficients = np.empty(variant_count), np.empty(variant_count), np.empty(members.shape)
    for batch in iterate_batches(variant_count, _WINDOW_SIZE * _WINDOW_SIZE):
        firsts = np.arange(variant_count)[batch, None, None] + np.minimum(offsets, offsets[:, None])
        grams = correlations[firsts, np.abs(offsets - offsets[:, None])]
        whiteners = compute_whitener(grams * is_member[batch, None] * is_member[batch, :, None], MIN_JOINT_PIVOT)
        components = sum_products(whiteners, z[members[batch], None].reshape(-1, 1, _WINDOW_SIZE))
        chi_squares[batch], df[batch] = sum_products(components, components), whiteners.any(axis=2).sum(axis=1)
        coefficients[batch] = (whiteners * components[..., None]).sum(axis=1)
    coefficients = divide_or_zero(coefficients, np.sqrt(genotypes.squares[members]))
    centers = np.flatnonzero(df > 1)
    leads = members[centers, (np.abs(additive_z[members]) * is_member + is_member)[centers].argmax(axis=1)]
    log_p = compute_log_p(chi_squares[centers], df[centers])
    order = np.argsort(log_p, kind="stable")
    best = order[np.unique(leads[order], return_index=True)[1]]
    centers, leads, log_p = centers[best], leads[best], log_p[best]

    def verify(indices: IndexArray) -> FloatArray:
        """No combination of the members has a larger chi-square than their joint test."""
        windows, features = centers[indices], np.zeros((len(indices), genotypes.sample_count))
        for offset in offsets:
            counts = center_features(genotypes.decode_counts(members[windows, offset]))
            features += coefficients[windows, offset, None] * counts
        features += 0 * genotypes.decode_counts(leads[indices])
        fitted_z = model.score_test.compute_z(features, model.get_residuals(windows))
        return compute_log_p(np.square(fitted_z), df[windows])

    combined.add_tests("window", leads, log_p, "window", verify=verify)


def add_local_pair_tests(combined: CombinedTest, model: MixedModel, additive_z: FloatArray) -> None:
    """Test the product of each variant's centered carrier indicator with those of its next neighbours."""
    genotypes, passes = model.genotypes, model.passes
    partners, is_partner = _list_neighbours(passes, np.arange(1, _NEIGHBOUR_COUNT + 1))
    scores = passes.sum_pair_products(partners, _center_carriers(passes), model.unit_residuals, "local pairs")
    is_partner &= (model.squares[partners] > 0) & (model.squares[:, None] > 0)
    chi_squares = divide_or_zero(np.square(scores), _get_neighbour_statistics(passes)["product_squares"] * is_partner)
    firsts = np.flatnonzero(chi_squares.any(axis=1))
    seconds = partners[firsts, chi_squares[firsts].argmax(axis=1)]

    def verify(indices: IndexArray) -> FloatArray:
        first, second = (np.minimum(genotypes.decode_counts(variants[indices]), 1) for variants in (firsts, seconds))
        features = center_features(first) * center_features(second) + 0 * first * second
        return compute_log_p(np.square(model.score_test.compute_z(features, model.get_residuals(firsts[indices]))))

    is_swapped = np.abs(additive_z[seconds]) > np.abs(additive_z[firsts])
    leads, others = np.where(is_swapped, [seconds, firsts], [firsts, seconds])
    log_p = compute_log_p(chi_squares[firsts].max(axis=1))
    combined.add_tests("local_pair", leads, log_p, "local_pair", genotypes.names[others], 1 / _NEIGHBOUR_COUNT, verify)


def _list_neighbours(passes: GenotypePasses, offsets: IndexArray) -> tuple[IndexArray, np.ndarray]:
    """Return the variant at each of `offsets` after each variant, and whether it is on the same chromosome."""
    chromosomes = passes.genotypes.layout.chromosomes
    indices = np.arange(len(chromosomes))[:, None] + offsets
    partners = np.minimum(indices, len(chromosomes) - 1)
    return partners, (indices == partners) & (chromosomes[partners] == chromosomes[:, None])


def _center_carriers(passes: GenotypePasses) -> FloatArray:
    return [0, 1, 1] - passes.genotypes.frequencies[:, 1:].sum(axis=1, keepdims=True)


def _get_neighbour_statistics(passes: GenotypePasses) -> NamedArrays:
    """Return the correlations of neighbours at offsets from 0, and the sums of squares of their carrier products."""

    def compute_statistics() -> NamedArrays:
        genotypes, ones = passes.genotypes, np.ones((1, passes.genotypes.sample_count))
        standardized = divide_or_zero(np.arange(3) - genotypes.means[:, None], np.sqrt(genotypes.squares[:, None]))
        partners, is_partner = _list_neighbours(passes, np.arange(_WINDOW_SIZE))
        correlations = passes.sum_pair_products(partners, standardized, ones, "linkage disequilibrium") * is_partner
        partners, carriers = _list_neighbours(passes, np.arange(1, _NEIGHBOUR_COUNT + 1))[0], _center_carriers(passes)
        sums, called_counts = passes.sum_pair_products(partners, carriers, ones), genotypes.counts.sum(axis=1)
        # The square of a centered indicator is linear in it, which saves a pass.
        slopes, intercepts = carriers[:, 0] + carriers[:, 1], -carriers[:, 0] * carriers[:, 1] * called_counts
        squares = slopes[:, None] * slopes[partners] * sums
        squares += intercepts[:, None] * intercepts[partners] / genotypes.sample_count
        centered = squares - np.square(sums) / genotypes.sample_count
        return {"correlations": correlations, "product_squares": centered * (centered > 1e-4 * squares)}

    return passes.get_cached("neighbours", "", compute_statistics)
