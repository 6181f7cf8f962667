"""Linear and logistic regression on the covariates. The largest factor is absorbed, and needs no indicator columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from permforest._typing import FloatArray, IndexArray
from permforest.gwas.association.numerics import (
    combine_rows,
    compute_exp,
    compute_whitener,
    divide_or_zero,
    dot_rows,
    orthonormalize_rows,
    sum_products,
)
from permforest.runtime.limits import require_memory

# A vector with no more than this fraction of its squared norm outside a span is taken to lie in it.
COLLINEARITY_TOLERANCE = 1e-11
_MAX_INDICATOR_LEVELS = 6  # Indicators of so few levels are faster than absorbing the factor.
_MAX_LOGISTIC_ITERATIONS, _MAX_LOGISTIC_STEP, _LOGISTIC_TOLERANCE, _MAX_LOG_ODDS = 30, 4.0, 1e-5, 20.0


class Factor:
    """A partition of the samples into levels."""

    def __init__(self, labels: ArrayLike) -> None:
        self.codes: IndexArray = pd.factorize(pd.Series(labels), use_na_sentinel=False)[0]
        self.sizes = np.bincount(self.codes)

    def sum_within_levels(self, rows: FloatArray) -> FloatArray:
        """Replace each value by the sum over its level. With one level the result has one column."""
        if len(self.sizes) == 1:
            return rows.sum(axis=1, keepdims=True)
        return np.array([np.bincount(self.codes, row)[self.codes] for row in rows]).reshape(rows.shape)

    def center_rows(self, rows: FloatArray, weights: FloatArray | None = None) -> FloatArray:
        """Subtract the weighted mean of each level."""
        if weights is None:
            return rows - self.sum_within_levels(rows) / self.sizes[self.codes if len(self.sizes) > 1 else 0]
        return rows - self.sum_within_levels(rows * weights) / self.sum_within_levels(weights[None])


@dataclass(frozen=True, eq=False)
class CovariateSpace:
    """The span of the indicators of `factor` and of `basis`, whose rows are orthonormal and centered within levels."""

    factor: Factor
    basis: FloatArray

    @classmethod
    def from_intercept(cls, sample_count: int) -> Self:
        return cls(Factor(np.zeros(sample_count, int)), np.empty((0, sample_count)))

    @classmethod
    def from_frame(cls, covariates: pd.DataFrame, sample_count: int) -> Self:
        """Float columns are numeric, and all others are categorical."""
        columns = [column for _, column in covariates.items()]
        rows = [column.to_numpy(float) for column in columns if column.dtype.kind == "f"]
        factors = [Factor(column) for column in columns if column.dtype.kind != "f"]
        factors.sort(key=lambda factor: len(factor.sizes))
        is_absorbed = factors and len(factors[-1].sizes) > _MAX_INDICATOR_LEVELS
        space = cls(factors.pop(), np.empty((0, sample_count))) if is_absorbed else cls.from_intercept(sample_count)
        row_count = len(rows) + sum(len(factor.sizes) - 1 for factor in factors)
        require_memory(4 * 8 * row_count * sample_count, f"{row_count:,} covariate columns")
        rows = [divide_or_zero(row - np.median(row), np.ptp(row)) for row in rows]
        rows += [factor.codes == level for factor in factors for level in range(1, len(factor.sizes))]
        return space.add_rows(np.array(rows, float).reshape(row_count, sample_count))

    @property
    def residual_df(self) -> int:
        return self.basis.shape[1] - len(self.factor.sizes) - len(self.basis)

    def add_rows(self, rows: FloatArray) -> Self:
        residuals = self.compute_residuals(rows)
        is_new = sum_products(residuals, residuals) > COLLINEARITY_TOLERANCE * sum_products(rows, rows)
        added = orthonormalize_rows(residuals[is_new], COLLINEARITY_TOLERANCE)
        return type(self)(self.factor, np.vstack([self.basis, added]))

    def compute_residuals(self, rows: FloatArray) -> FloatArray:
        """Return the least-squares residuals of each row."""
        rows = self.factor.center_rows(rows)
        if len(self.basis):
            rows -= combine_rows(dot_rows(rows, self.basis), self.basis)
        return rows

    def compute_weighted_residuals(self, rows: FloatArray, weights: FloatArray) -> FloatArray:
        rows, basis = self.factor.center_rows(rows, weights), self.factor.center_rows(self.basis, weights)
        if len(basis):
            weighted_basis = basis * weights
            whitener = compute_whitener(dot_rows(weighted_basis, basis), COLLINEARITY_TOLERANCE)
            rows -= combine_rows(combine_rows(dot_rows(dot_rows(rows, weighted_basis), whitener), whitener), basis)
        return rows

    def fit_least_squares(self, response: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the fitted values of a weighted regression."""
        return response - self.compute_weighted_residuals(response[None], weights)[0]

    def fit_logistic(self, trait: FloatArray, offset: FloatArray | None = None) -> FloatArray:
        """Return the fitted log odds of the 0/1 `trait`, by Newton's method."""
        log_odds = np.zeros(len(trait)) if offset is None else offset
        for _ in range(_MAX_LOGISTIC_ITERATIONS):
            probabilities = convert_log_odds(log_odds)
            weights = probabilities * (1 - probabilities)
            step = self.fit_least_squares((trait - probabilities) / weights, weights)
            log_odds = log_odds + step / max(1, np.abs(step).max() / _MAX_LOGISTIC_STEP)
            if sum_products(weights * step, step) < _LOGISTIC_TOLERANCE:
                break
        return log_odds


def convert_log_odds(log_odds: FloatArray) -> FloatArray:
    """Return probabilities, which stay inside (0, 1) if a covariate separates cases from controls."""
    return 1 / (1 + compute_exp(-np.clip(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)))
