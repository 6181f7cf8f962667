"""Accumulated local effects of one predictor, and the pure interaction of two."""

from collections.abc import Mapping, Sequence

import numpy as np

from permforest import _core
from permforest._typing import FloatArray
from permforest.inspection.effect_sums import EffectInputs, Term
from permforest.inspection.grids import Grid, sum_by_point
from permforest.inspection.steps import Steps


def compute_local_effects(inputs: EffectInputs, grids: Mapping[int, Grid], terms: Sequence[Term]) -> list[FloatArray]:
    """Return an array for each term, with an axis for each of its columns' `grids` and one for the outputs."""
    steps = {column: Steps.from_grid(inputs, grid) for column, grid in grids.items()}
    axes = {column: column_steps.to_core_axis() for column, column_steps in steps.items()}
    term_sums = inputs.sum_terms(_core.sum_local_differences, axes, terms)
    return [
        _accumulate_term(inputs, [steps[column] for column in term], sums)
        for term, sums in zip(terms, term_sums, strict=True)
    ]


def _accumulate_term(inputs: EffectInputs, term_steps: list[Steps], sums: FloatArray) -> FloatArray:
    weighted_membership = term_steps[0].membership.T * inputs.weights
    is_curve = len(term_steps) == 1
    cell_weights = (
        weighted_membership.sum(axis=1) if is_curve else (weighted_membership @ term_steps[1].membership).toarray()
    )
    # A cell without rows has a sum of 0, and so adds no interaction.
    effects = sums.reshape(*cell_weights.shape, inputs.forest.n_outputs)
    effects = effects / np.where(cell_weights > 0, cell_weights, 1)[..., None]
    for axis, steps in enumerate(term_steps):
        effects = steps.accumulate_differences(effects, axis)
    point_weights = sum_by_point([steps.grid for steps in term_steps], inputs.weights)
    if is_curve:
        return effects - np.sum(effects * point_weights[:, None], axis=0)
    return np.where(point_weights[..., None] > 0, _remove_additive_fit(effects, point_weights), np.nan)


def _remove_additive_fit(surface: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the residuals of the weighted least-squares fit of `surface[i, j]` by `a[i] + b[j]`.

    Since `weights` is the joint distribution of the rows, whatever two curves can express there is no interaction.
    """
    if weights.shape[1] > weights.shape[0]:  # The linear system has the size of the second axis.
        return _remove_additive_fit(surface.swapaxes(0, 1), weights.T).swapaxes(0, 1)
    conditional_weights = weights / weights.sum(axis=1, keepdims=True)

    def remove_first_curve(values: FloatArray) -> FloatArray:
        return values - np.einsum("ij,ijk->ik", conditional_weights, values)[:, None]

    normal_matrix = np.diag(weights.sum(axis=0)) - np.einsum("ij,ik->jk", weights, conditional_weights)
    # The matrix is singular, and at most 1 in norm. A relative cutoff would fail where it is all rounding error.
    eigenvalues, eigenvectors = np.linalg.eigh(normal_matrix)
    basis = eigenvectors[:, eigenvalues > 1e-13] / np.sqrt(eigenvalues[eigenvalues > 1e-13])
    second_curve = basis @ (basis.T @ np.einsum("ij,ijk->jk", weights, remove_first_curve(surface)))
    return remove_first_curve(surface - second_curve)
