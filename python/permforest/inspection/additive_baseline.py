"""The interaction that a forest shows although the outcome has none.

Trees fit a sum of effects, and its noise, with errors that depend on several predictors at once. These are largest for
the predictors with the largest main effects, and can exceed a true interaction that the trees have learned in part. A
second forest, grown on a simulated additive outcome, measures them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from permforest._typing import FloatArray
from permforest.engine.data import Outcome
from permforest.engine.forest import ForestParams, fit_forest
from permforest.inspection.effect_sums import EffectInputs
from permforest.inspection.grids import Grid
from permforest.inspection.local_effects import compute_local_effects
from permforest.runtime.limits import require_memory

_GRID_SIZE = 21
_PILOT_TREE_COUNT = 10
# The noise variance of the pilot forest, as a multiple of the variance between the original trees.
_PILOT_NOISE_FACTOR = 3


def fit_additive_baseline(
    inputs: EffectInputs, params: ForestParams, columns: Sequence[int], class_count: int
) -> EffectInputs:
    """Return `inputs` with a forest of `params`, grown on the main effects of `columns` plus matching noise."""
    rng = np.random.default_rng(params.seed)
    means = _compute_additive_predictions(inputs, columns)
    weights = None if np.ptp(inputs.weights) == 0 else inputs.weights / inputs.weights.max()
    # The original trees may have drawn clusters, which are not known here.
    in_bag_count = inputs.forest.export_tree(0)["counts"][0]
    params = replace(params, sample_size=min(in_bag_count, int(np.count_nonzero(inputs.weights))))

    def grow_forest(values: FloatArray, tree_count: int) -> EffectInputs:
        outcome, tree_range = Outcome(values, class_count, weights), (0, tree_count)
        fit = fit_forest(inputs.table, outcome, replace(params, tree_range=tree_range), inputs.threads)
        return replace(inputs, forest=fit.forest)

    if class_count:
        return grow_forest(_draw_classes(means, rng), params.tree_count)
    # The variance between trees grows about linearly with that of the noise, so two pilot forests calibrate it.
    noise, target = rng.standard_normal(len(means)), _compute_tree_deviation(inputs)
    noise *= np.sqrt(_PILOT_NOISE_FACTOR) * target
    low, high = (
        _compute_tree_deviation(grow_forest(means[:, 0] + scale * noise, _PILOT_TREE_COUNT)) for scale in (0, 1)
    )
    scale = np.sqrt((target - low) / (high - low) * (target + low) / (high + low)) if low < min(target, high) else 0
    return grow_forest(means[:, 0] + scale * noise, params.tree_count)


def _compute_additive_predictions(inputs: EffectInputs, columns: Sequence[int]) -> FloatArray:
    """Return the least-squares fit of the predictions by a multiple of the sum of the curves of `columns`."""
    grids = {column: Grid.from_column(inputs, column, _GRID_SIZE, includes_extremes=True) for column in columns}
    curves = compute_local_effects(inputs, grids, [(column,) for column in grids])
    sums = np.sum([grid.interpolate(curve) for grid, curve in zip(grids.values(), curves, strict=True)], axis=0)
    weights, mean = inputs.weights[:, None], inputs.compute_mean_prediction()
    sums -= np.sum(weights * sums, axis=0)
    if not sums.any():
        return mean + sums
    sums /= np.abs(sums).max()
    return mean + sums * np.sum(weights * sums * (inputs.predict_rows() - mean)) / np.sum(weights * sums**2)


def _draw_classes(means: FloatArray, rng: np.random.Generator) -> FloatArray:
    """A single column of `means` is the probability of the second class."""
    probabilities = (np.hstack([1 - means, means]) if means.shape[1] == 1 else means).clip(min=0)
    cumulative = probabilities.cumsum(axis=1)
    return np.sum(cumulative[:, :-1] < rng.uniform(size=(len(means), 1)) * cumulative[:, -1:], axis=1).astype(float)


def _compute_tree_deviation(inputs: EffectInputs) -> float:
    """Return the root mean variance, between the first trees, of a row's prediction."""
    forest, shape = inputs.forest, (len(inputs.weights), inputs.forest.n_trees)
    require_memory(4 * shape[0] * shape[1], "the baseline of the interactions (pass baseline=False)")
    leaves = np.zeros(shape, np.uint32)
    forest.apply(inputs.table, leaves, inputs.threads)
    tree_indices = range(min(forest.n_trees, _PILOT_TREE_COUNT))
    predictions = np.array([np.ravel(forest.export_tree(index)["values"])[leaves[:, index]] for index in tree_indices])
    return float(np.sqrt(np.sum(inputs.weights * predictions.var(axis=0))))
