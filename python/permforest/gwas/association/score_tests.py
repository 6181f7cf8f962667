"""The score test of any feature of the genotypes: a value per sample, or NaN for a sample that does not count.

The passes over all variants approximate these tests. Every small P value is computed again here.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from permforest._typing import FloatArray
from permforest.gwas.association.covariates import CovariateSpace
from permforest.gwas.association.events import EventNull
from permforest.gwas.association.numerics import divide_or_zero, sum_products

_MIN_RESIDUAL_FRACTION = 1e-6


def center_features(features: FloatArray) -> FloatArray:
    """Subtract the mean of each row, and replace NaN by 0."""
    is_missing = np.isnan(features)
    if not is_missing.any():
        return features - features.mean(axis=1, keepdims=True)
    features = np.where(is_missing, 0, features)
    counts = features.shape[1] - np.count_nonzero(is_missing, axis=1, keepdims=True)
    features -= divide_or_zero(features.sum(axis=1, keepdims=True), counts)
    features *= ~is_missing
    return features


@dataclass(frozen=True, eq=False)
class ScoreTest:
    space: CovariateSpace
    event_null: EventNull | None  # None if the residuals are close to normal

    def compute_z(
        self,
        features: FloatArray,
        residuals: FloatArray,
        *,
        is_robust: bool = False,
        inflation: ArrayLike = 1,
        main_effects: Sequence[FloatArray] = (),
    ) -> FloatArray:
        """Test each row of `features` against its row of `residuals`, given the covariates and `main_effects`.

        The variance treats the mixed model's `residuals` as independent. That is conservative for a feature that
        relatives share. `is_robust` allows their variance to depend on the feature, and `inflation` multiplies it.
        """
        is_counted, features = ~np.isnan(features), center_features(features)
        min_squares = _MIN_RESIDUAL_FRACTION * sum_products(features, features)
        features = _remove_row_fits(self.space.compute_residuals(features), main_effects, self.space)
        squares, squared_residuals = sum_products(features, features), np.square(residuals)
        squares[squares <= min_squares] = 0
        scores, counts = sum_products(features, residuals), np.count_nonzero(is_counted, axis=1)
        total, counted_total = squared_residuals.sum(axis=-1), sum_products(squared_residuals, is_counted)
        df_correction = features.shape[1] / max(1, self.space.residual_df - len(main_effects))
        if self.event_null is None:
            variances = squares * divide_or_zero(counted_total, counts)
            if is_robust:
                errors = features * (residuals - divide_or_zero(scores, squares)[:, None] * features)
                variances = np.maximum(variances, sum_products(errors, errors) * (squares > 0))
            return divide_or_zero(scores, np.sqrt(variances * df_correction * inflation))
        expected_fractions = sum_products(self.event_null.variances, is_counted) / self.event_null.variances.sum()
        variances = squares * np.maximum(total, divide_or_zero(counted_total, expected_fractions)) / features.shape[1]
        z = divide_or_zero(scores, np.sqrt(variances * df_correction * inflation))
        return self.event_null.correct_z(features, z)


def _remove_row_fits(features: FloatArray, predictors: Sequence[FloatArray], space: CovariateSpace) -> FloatArray:
    """Regress each row of `features` on the same row of all `predictors`, by Gram-Schmidt."""
    basis: list[FloatArray] = []

    def remove_basis(rows: FloatArray) -> FloatArray:
        for vectors in basis:
            rows = rows - sum_products(rows, vectors)[:, None] * vectors
        return rows

    for rows in map(center_features, predictors):
        residuals = remove_basis(space.compute_residuals(rows))
        squares = sum_products(residuals, residuals)
        is_new = squares > _MIN_RESIDUAL_FRACTION * sum_products(rows, rows)
        basis.append(residuals * divide_or_zero(is_new, np.sqrt(squares))[:, None])
    return remove_basis(features)
