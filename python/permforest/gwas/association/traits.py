"""The scale on which a trait is tested."""

import numpy as np
from scipy.special import ndtri

from permforest._typing import FloatArray
from permforest.gwas.association.covariates import CovariateSpace
from permforest.gwas.association.events import EventTrait
from permforest.gwas.association.numerics import compute_moment

_MAX_SKEWNESS = 0.25
_MIN_RELATIVE_DEVIATION = 1e-7
_MIN_EVENT_DEVIATION = 1e-3


def normalize_ranks(values: FloatArray) -> FloatArray:
    """Return the normal quantile of each value's rank. Ties have their mean rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ndtri((np.cumsum(counts) - counts / 2) / len(values))[inverse]


def compute_residual(values: FloatArray, space: CovariateSpace) -> FloatArray:
    return space.compute_residuals(values[None])[0]


def is_skewed(trait: FloatArray, space: CovariateSpace) -> bool:
    return abs(compute_moment(compute_residual(trait, space), 3)) > _MAX_SKEWNESS


def transform_trait(trait: FloatArray, space: CovariateSpace, events: EventTrait | None) -> FloatArray:
    """Return logistic, martingale or rank-normalized residuals. A skewed trait is also rank-normalized first."""
    if events:
        residual, min_deviation = events.fit_null(space).residual, _MIN_EVENT_DEVIATION * trait.std()
    else:
        residual, min_deviation = compute_residual(trait, space), _MIN_RELATIVE_DEVIATION * trait.std()
    if residual.std() <= min_deviation:
        raise ValueError("the covariates determine the trait: no variance is left to test")
    if not events:
        residual = normalize_residual(normalize_ranks(trait) if is_skewed(trait, space) else trait, space)
    return compute_residual(residual, space)


def normalize_residual(trait: FloatArray, space: CovariateSpace) -> FloatArray:
    """Rank-normalize the residuals. Rounding first keeps the ties that rounding errors of the fit would break."""
    residual = compute_residual(trait, space)
    return normalize_ranks(np.round(residual / (_MIN_RELATIVE_DEVIATION * 1e-3 * trait.std())))
