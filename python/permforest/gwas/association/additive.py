"""The additive test of the mixed model, and each variant's effect."""

from collections.abc import Iterator

import numpy as np

from permforest._typing import FloatArray, IndexArray, NamedArrays
from permforest.gwas.association.dosages import AlleleCounts, summarize_allele_counts
from permforest.gwas.association.mixed_model import MixedModel
from permforest.gwas.association.numerics import (
    combine_rows,
    compute_log,
    compute_whitener,
    divide_or_zero,
    dot_rows,
    iterate_batches,
    sum_products,
)
from permforest.gwas.association.traits import compute_residual

_CALIBRATION_VARIANT_COUNT, _SOLVER_TOLERANCE = 32, 0.02
_MIN_REFINED_CHI_SQUARE = 10.8  # P < 0.001
_DECISIVE_CHI_SQUARE = 60
# Exact denominators are solved for if the approximation's relative error is larger, up to a number of calls in all.
_MAX_APPROXIMATION_ERROR, _REFINEMENT_CALLS, _MIN_REFINED_COUNT = 0.01, 1 << 30, 32
# Multiplying a variance by 1 + 8 e^2 keeps the tail near chi-square 30 if the variance has the relative error e.
_ERROR_PENALTY = 8
_MIN_PREDICTOR_PIVOT = 1e-6
_MIN_SADDLEPOINT_Z = 1.5
# Holding the null model fixed attenuates an effect by a fraction of |z| beta^2 var(g) standard errors. Above these
# values of that product and of |z|, the covariates and the baseline hazard are fitted again.
_MIN_REFITTED_BIAS, _MIN_REFITTED_Z = 0.2, 3.3
_MAX_REFITS, _REFIT_TOLERANCE = 10, 0.005


def scan_additive(model: MixedModel, raw_residuals: FloatArray | None) -> NamedArrays:
    """Return each variant's `z`, and the effect `beta` of its minor allele with its standard error `se`."""
    groups, df = model.genotypes.layout.groups, model.space.residual_df
    counts = summarize_allele_counts(model, [rows for rows in (model.residuals, raw_residuals) if rows is not None])
    scores = counts.scores[0]
    totals = sum_products(model.residuals, model.adjusted)[groups] * _compute_missingness_inflation(model)
    denominators = _estimate_denominators(model, counts, np.square(scores) * df / totals)
    explained = np.minimum(divide_or_zero(np.square(scores), denominators * totals), 1 - 1e-12)
    if (event_null := model.score_test.event_null) is None:
        # Wallace's normal deviate of the t test.
        z = np.sign(scores) * np.sqrt(-(df - 1.5) * compute_log(1 - explained))
    else:
        z = np.sign(scores) * np.sqrt(df * explained)
        for variants in _iterate_large_scores(model, z):
            z[variants] = event_null.correct_z(counts.read_features(variants), z[variants])

    inverses = np.where(denominators > 0, divide_or_zero(1, denominators), np.nan)
    if raw_residuals is None:
        beta, se = _convert_to_log_scale(model, counts, scores * inverses, np.sqrt(totals / df * inverses), z)
    else:
        raw_scores = counts.scores[1]
        raw_totals = sum_products(raw_residuals, compute_residual(model.trait, model.space))[groups]
        beta = raw_scores * inverses
        se = np.sqrt(np.maximum(raw_totals - beta * raw_scores, 0) / (df - 1) * inverses)
    return {"z": z, "beta": beta, "se": se}


def _convert_to_log_scale(
    model: MixedModel, counts: AlleleCounts, slopes: FloatArray, errors: FloatArray, z: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Convert the linear model's `slopes` and their standard `errors` to log odds ratios or log hazard ratios.

    Small effects are converted to first order. The others are Firth's estimates, which assume unrelated samples, moved
    by one Newton step for the difference between the mixed model's score and the observed score.
    """
    assert model.events
    predictors = model.events.fit_predictors(model.space)
    null = model.events.build_null(predictors)
    beta, se = slopes / null.variances.mean(), errors / null.variances.mean()
    for variants in _iterate_large_scores(model, z):
        features, sizes = counts.read_features(variants), np.abs(z[variants])
        effects, information = null.estimate_effects(features)
        biases = sizes * np.square(effects) * counts.squares[variants] / len(predictors)
        for row in np.flatnonzero((biases > _MIN_REFITTED_BIAS) & (sizes > _MIN_REFITTED_Z)):
            effects[row] = _refit_effect(model, predictors, features[row], effects[row])
        score_differences = slopes[variants] * sum_products(features, features) - sum_products(features, null.residual)
        beta[variants] = effects + divide_or_zero(score_differences, information)
        se[variants] = np.abs(beta[variants] / z[variants])
    return beta, se


def _refit_effect(model: MixedModel, predictors: FloatArray, feature: FloatArray, effect: float) -> float:
    """Alternate between fitting the null model's `predictors` and the `effect` of `feature`."""
    assert model.events
    step = effect
    for _ in range(_MAX_REFITS):
        predictors = model.events.fit_predictors(model.space, predictors + step * feature)
        step = model.events.build_null(predictors).estimate_effects(feature[None])[0, 0]
        effect += step
        if abs(step) < _REFIT_TOLERANCE * abs(effect):
            break
    return effect


def _iterate_large_scores(model: MixedModel, z: FloatArray) -> Iterator[IndexArray]:
    variants = np.flatnonzero(np.abs(z) > _MIN_SADDLEPOINT_Z)
    return (variants[batch] for batch in iterate_batches(len(variants), len(model.trait)))


def _compute_missingness_inflation(model: MixedModel) -> FloatArray | float:
    """Return the variance of the residuals among each variant's called samples over that among all, if above 1."""
    called_fractions = model.genotypes.counts.sum(axis=1) / model.genotypes.sample_count
    if (called_fractions == 1).all():
        return 1.0
    squares = np.square(model.residuals[-1])
    return np.maximum(1, divide_or_zero(1 - model.passes.sum_missing(squares / squares.sum()), called_fractions))


def _estimate_denominators(model: MixedModel, counts: AlleleCounts, numerators: FloatArray) -> FloatArray:
    """Return g' V^-1 g for each variant g, whose chi-square is its entry of `numerators` over that.

    It is exact for a small data set. Otherwise some exact values are regressed on what is known of every variant: its
    sums of squares within and outside the subspace of leading eigenvectors, and the same form within that subspace.
    """
    covariance, squares, genotypes = model.covariance, counts.squares, model.genotypes
    if covariance.kinship_scale == covariance.family_scale == 0 or not squares.any():
        return squares
    testable = np.flatnonzero(squares)
    max_count = max(_MIN_REFINED_COUNT, _REFINEMENT_CALLS // (genotypes.sample_count * genotypes.variant_count))
    if len(testable) <= max_count:
        denominators = np.zeros_like(squares)
        denominators[testable] = _solve_denominators(model, counts, testable)
        return denominators

    loadings, whiteners = counts.loadings, covariance.subspace_whiteners
    blocks = zip(whiteners, genotypes.layout.group_slices, strict=False)
    inside = np.hstack(
        [np.square(combine_rows(whitener, loadings[:, block])).sum(axis=0) for whitener, block in blocks]
    )
    outside = np.maximum(squares - np.square(loadings).sum(axis=0), 0)

    sample = np.unique(testable[np.arange(_CALIBRATION_VARIANT_COUNT) * len(testable) // _CALIBRATION_VARIANT_COUNT])
    exact = _solve_denominators(model, counts, sample)
    predictors = np.array([outside, squares - outside, inside])
    denominators = combine_rows(_fit_relative(predictors[:, sample], exact), predictors)[0]
    denominators = np.clip(denominators, inside, squares)  # the bounds hold for the exact values
    squared_error = np.square(exact / denominators[sample] - 1).sum() / (len(sample) - len(predictors))
    denominators *= 1 + _ERROR_PENALTY * squared_error

    if np.sqrt(squared_error) > _MAX_APPROXIMATION_ERROR:
        chi_squares = divide_or_zero(numerators, denominators)
        candidates = np.flatnonzero(chi_squares > _MIN_REFINED_CHI_SQUARE)
        candidates = candidates[np.argsort(-chi_squares[candidates], kind="stable")]
        # After the very best variants come those whose significance could depend on the error.
        is_deferred = (chi_squares[candidates] > _DECISIVE_CHI_SQUARE) & (np.arange(len(candidates)) >= max_count // 4)
        refined = candidates[np.argsort(is_deferred, kind="stable")[:max_count]]
        denominators[refined] = _solve_denominators(model, counts, refined)
    denominators[sample] = exact
    return denominators


def _fit_relative(predictors: FloatArray, values: FloatArray) -> FloatArray:
    """Return a row of coefficients of `predictors`, with the least squared error relative to `values`."""
    scaled = predictors / values
    whitener = compute_whitener(dot_rows(scaled, scaled), _MIN_PREDICTOR_PIVOT)
    return combine_rows(dot_rows(scaled.sum(axis=1)[None], whitener), whitener)


def _solve_denominators(model: MixedModel, counts: AlleleCounts, variants: IndexArray) -> FloatArray:
    denominators, groups = np.empty(len(variants)), model.genotypes.layout.groups[variants]
    for start in range(0, len(variants), 64):
        batch = slice(start, start + 64)
        features = counts.read_features(variants[batch])
        solutions = model.covariance.solve(features, groups[batch], _SOLVER_TOLERANCE, "variances of the scores")
        denominators[batch] = sum_products(features, solutions)
    return denominators
