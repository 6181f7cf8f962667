"""Interacting pairs, tested against a null model in which both members have any effect of their own."""

from dataclasses import dataclass, replace

import numpy as np

from permforest._typing import FloatArray, IndexArray, NamedArrays
from permforest.gwas.association.combination import compute_rank_weights
from permforest.gwas.association.covariates import CovariateSpace
from permforest.gwas.association.interaction_null import InteractionNull
from permforest.gwas.association.mixed_model import MixedModel
from permforest.gwas.association.numerics import (
    compute_log,
    compute_log_p,
    divide_or_zero,
    dot_rows,
    iterate_batches,
    sum_products,
)
from permforest.gwas.association.pair_search import search_pairs
from permforest.gwas.association.score_tests import center_features
from permforest.gwas.association.subgroup_tests import SubgroupScan
from permforest.gwas.association.subgroups import PEAK_RADIUS, Split

# Fractions of the significance level. A split is tested with every variant, and half of its weight goes to the roots.
_COVARIATE_WEIGHT, _ROOT_WEIGHT, _SEARCH_WEIGHT = 0.13, 0.52, 0.35
_MAX_CANDIDATE_FAMILY_P, _MAX_CANDIDATE_COUNT = 10, 400
# Variants above this r2 on one chromosome are one locus. A pair above it is not tested: an untyped variant in LD with
# both members would mimic an interaction.
_MAX_R2 = 0.1
_LD_SAMPLE_COUNT = 2048


@dataclass(frozen=True, eq=False)
class _Pair:
    first: int
    second: int  # -1 for a covariate
    log_weight: float
    log_p: float
    split: Split | None = None  # it represents the second member, in place of the allele count
    inflation: float = 1.0
    z: float = 0.0

    @property
    def log_family_p(self) -> float:
        return self.log_p - self.log_weight


def find_pairs(model: MixedModel, null: InteractionNull, covariates: SubgroupScan, roots: SubgroupScan) -> NamedArrays:
    """Return the pairs of loci with a family-wise P below 1, the smallest first."""
    variant_count = model.genotypes.variant_count
    partner_weights = np.full(variant_count, (0.5 if roots.splits else 1) / variant_count)
    partner_weights[[split[0].path[0] for split in roots.splits]] += 0.5 * compute_rank_weights(len(roots.splits))
    searched = search_pairs(model, null.residuals[0])
    scale = 1 if searched else 1 / (1 - _SEARCH_WEIGHT)
    candidates = _list_split_pairs(covariates, scale * _COVARIATE_WEIGHT * partner_weights)
    candidates += _list_split_pairs(roots, scale * _ROOT_WEIGHT * partner_weights)
    if searched:
        log_weight, log_p = (
            float(compute_log(_SEARCH_WEIGHT / searched.pair_count)),
            compute_log_p(searched.chi_squares),
        )
        # The roots measure how much ancestry and polygenic effects inflate interaction tests.
        inflation = float(np.median(roots.inflations)) if roots.splits else 1.0
        for index in _select_candidates(log_p - log_weight):
            first, second = int(searched.firsts[index]), int(searched.seconds[index])
            candidates.append(_Pair(first, second, log_weight, log_p[index], inflation=inflation))
    candidates = _sort_pairs(candidates)[:_MAX_CANDIDATE_COUNT]
    pairs = []
    for batch in iterate_batches(len(candidates), 8 * len(model.trait)):
        pairs += _test_pairs(model, null, candidates[batch])
    pairs = _keep_distinct_loci(model, [pair for pair in _sort_pairs(pairs) if pair.log_family_p < 0])
    if null.predictors is not None:
        pairs = _sort_pairs([_test_event_pair(model, null.predictors, pair) for pair in pairs])
    pairs = [pair for pair in pairs if pair.log_family_p < 0]
    is_flipped = np.r_[model.genotypes.is_flipped, False]
    return {
        "pair_first": np.array([pair.first for pair in pairs], np.intp),
        "pair_second": np.array([pair.second for pair in pairs], np.intp),
        "pair_covariate": np.array(
            [pair.split[0].label if pair.split and pair.second < 0 else "" for pair in pairs], str
        ),
        "pair_z": np.array([-pair.z if is_flipped[pair.first] ^ is_flipped[pair.second] else pair.z for pair in pairs]),
        "pair_log_p": np.array([pair.log_p for pair in pairs]),
        "pair_log_family_p": np.array([pair.log_family_p for pair in pairs]),
    }


def _sort_pairs(pairs: list[_Pair]) -> list[_Pair]:
    return sorted(pairs, key=lambda pair: pair.log_family_p)


def _select_candidates(log_family_p: FloatArray) -> IndexArray:
    order = np.argsort(log_family_p, kind="stable")[:_MAX_CANDIDATE_COUNT]
    return order[log_family_p[order] < compute_log(_MAX_CANDIDATE_FAMILY_P)]


def _list_split_pairs(scan: SubgroupScan, partner_weights: FloatArray) -> list[_Pair]:
    variants = np.flatnonzero(scan.best_splits.chi_squares)
    rows, log_p = scan.best_splits.rows[variants], compute_log_p(scan.best_splits.chi_squares[variants])
    log_weights, pairs = compute_log(scan.split_weights[rows] * partner_weights[variants]), []
    for index in _select_candidates(log_p - log_weights):
        split, inflation = scan.splits[rows[index]], scan.inflations[2 * rows[index]]
        second = split[0].path[0] if split[0].path else -1
        pairs.append(_Pair(int(variants[index]), int(second), log_weights[index], log_p[index], split, inflation))
    return pairs


def _build_features(model: MixedModel, pairs: list[_Pair]) -> tuple[FloatArray, list[FloatArray], FloatArray]:
    """Return each pair's product, the main effects of its members, and their r2."""
    first = model.genotypes.decode_counts([pair.first for pair in pairs])
    counts = model.genotypes.decode_counts([max(pair.second, 0) for pair in pairs])
    second = counts.copy()
    for row, pair in enumerate(pairs):
        if pair.split:
            second[row] = np.where(pair.split[0].mask | pair.split[1].mask, pair.split[0].mask, np.nan)
        if pair.second < 0:
            counts[row] = second[row]
    # Each main effect has the same samples as the product.
    missing = 0 * first * second
    first, second, counts = first + missing, second + missing, counts + missing
    main_effects = [select(values, 1) for values in (first, counts) for select in (np.minimum, np.maximum)]
    first, second = center_features(first), center_features(second)
    r2 = divide_or_zero(
        np.square(sum_products(first, second)), sum_products(first, first) * sum_products(second, second)
    )
    # Without this adjustment, one member's interaction with ancestry would pass for one with the other member.
    first = model.space.compute_residuals(first)
    is_variant = np.array([pair.second >= 0 for pair in pairs])
    second[is_variant] = model.space.compute_residuals(second[is_variant])
    return first * second + missing, main_effects, r2 * is_variant


def _test_pairs(model: MixedModel, null: InteractionNull, pairs: list[_Pair]) -> list[_Pair]:
    features, main_effects, r2 = _build_features(model, pairs)
    inflation = [pair.inflation for pair in pairs]
    z_by_scale = np.array(
        [
            null.score_test.compute_z(
                features, residual, is_robust=True, inflation=inflation, main_effects=main_effects
            )
            for residual in null.residuals
        ]
    )
    signs = np.sign(z_by_scale[0])
    z = signs * (signs * z_by_scale).min(axis=0).clip(0) * (r2 <= _MAX_R2)
    return [
        replace(pair, z=z, log_p=log_p) for pair, z, log_p in zip(pairs, z, compute_log_p(np.square(z)), strict=True)
    ]


def _test_event_pair(model: MixedModel, predictors: FloatArray, pair: _Pair) -> _Pair:
    """Fit both members' effects on the log odds or the log hazard, unlike a linear model. Keep the larger P value."""
    assert model.events
    features, main_effects, _ = _build_features(model, [pair])
    is_called = ~np.isnan(features[0])
    space = CovariateSpace.from_intercept(is_called.sum()).add_rows(np.vstack(main_effects)[:, is_called])
    null = model.events.select_samples(is_called).fit_null(space, predictors[is_called])
    features = space.compute_weighted_residuals(np.ascontiguousarray(features[:, is_called]), null.variances)
    variances = null.variances.mean() * sum_products(features, features)
    z = null.correct_z(features, divide_or_zero(sum_products(features, null.residual), np.sqrt(variances)))
    z = np.sign(pair.z) * np.clip(np.sign(pair.z) * z, 0, abs(pair.z))
    return replace(pair, z=z[0], log_p=compute_log_p(np.square(z))[0])


def _keep_distinct_loci(model: MixedModel, pairs: list[_Pair]) -> list[_Pair]:
    """Keep the first pair of each two loci."""
    genotypes = model.genotypes
    variants = np.unique([member for pair in pairs for member in (pair.first, pair.second) if member >= 0]).astype(int)
    step = -(-genotypes.sample_count // _LD_SAMPLE_COUNT)
    counts = np.empty((len(variants), -(-genotypes.sample_count // step)))
    for batch in iterate_batches(len(variants), genotypes.sample_count):
        counts[batch] = center_features(genotypes.decode_counts(variants[batch])[:, ::step])
    gram, chromosomes = dot_rows(counts, counts), genotypes.layout.chromosomes[variants]
    is_linked = np.square(gram) > _MAX_R2 * np.outer(gram.diagonal(), gram.diagonal())
    is_linked = (is_linked | (np.abs(variants - variants[:, None]) <= PEAK_RADIUS)) & (
        chromosomes == chromosomes[:, None]
    )
    indices = {variant: index for index, variant in enumerate(variants.tolist())}

    def is_same_locus(first: int, second: int) -> bool:
        return bool(is_linked[indices[first], indices[second]])

    def is_repeat(pair: _Pair, other: _Pair) -> bool:
        if min(pair.second, other.second) < 0:
            return pair.split is other.split and is_same_locus(pair.first, other.first)
        orders = (other.first, other.second), (other.second, other.first)
        return any(is_same_locus(pair.first, first) and is_same_locus(pair.second, second) for first, second in orders)

    distinct: list[_Pair] = []
    for pair in pairs:
        if not any(is_repeat(pair, other) for other in distinct):
            distinct.append(pair)
    return distinct
