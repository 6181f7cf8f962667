"""A score test of whether the products of two predictors' terms explain a model's residuals."""

import numpy as np
from scipy import special

from permforest._typing import FloatArray, IndexArray
from permforest.analysis.terms import compute_orthonormal_basis

# Smaller residuals, in standard deviations of the outcome, are the error of the solver and not of the model.
_MIN_VARIANCE = 1e-6


class ProductTest:
    """`residuals` are those of a weighted fit of `design` and an intercept. `units` numbers the clusters from 0."""

    def __init__(self, design: FloatArray, residuals: FloatArray, weights: FloatArray, units: IndexArray) -> None:
        self._root_weights = np.sqrt(weights)[:, None]
        self._basis = compute_orthonormal_basis(np.column_stack([np.ones(len(design)), design]) * self._root_weights)
        self._residuals = residuals * self._root_weights
        self._units = units
        # The fit shrinks each residual by its leverage.
        leverages = np.sum(self._basis**2, axis=1, keepdims=True)
        self._inflated_residuals = self._residuals / np.sqrt((1 - leverages).clip(min=1e-6))

    def compute_p_values(self, products: FloatArray) -> list[float]:
        """Return a p-value for each column of the residuals."""
        products = products * self._root_weights
        directions = compute_orthonormal_basis(products - self._basis @ (self._basis.T @ products))
        if directions.shape[1] == 0:
            return [1.0] * self._residuals.shape[1]
        p_values = []
        for residuals, inflated in zip(self._residuals.T, self._inflated_residuals.T, strict=True):
            unit_scores = np.column_stack(
                [np.bincount(self._units, direction * inflated) for direction in directions.T]
            )
            variances, axes = np.linalg.eigh(unit_scores.T @ unit_scores)
            # The robust variance is too small where a class or an event is rare, so the pooled variance bounds it.
            variances = np.maximum(variances, max(np.mean(inflated**2), _MIN_VARIANCE))
            statistic = np.sum((residuals @ directions @ axes) ** 2 / variances)
            p_values.append(float(special.chdtrc(len(variances), statistic)))
        return p_values
