"""Assessing a fit: its out-of-bag loss against a constant prediction, and whether it has enough trees."""

import math

import numpy as np
from scipy import special

from permforest import _core
from permforest._typing import FloatArray
from permforest.engine.data import Outcome
from permforest.engine.sampling_units import ClusteredMean
from permforest.engine.survival import compute_concordance
from permforest.results.fit_quality import FitQuality

# The one-sided significance level of the improvement over a constant.
_SIGNIFICANCE_LEVEL = 0.025
# With this many draws expected, under 1% of the columns are never a candidate in a root node.
_MIN_ROOT_DRAWS = 5
_METRICS = {"regression": "R²", "classification": "accuracy", "survival": "concordance"}


def assess_fit(
    forest: _core.Forest, mtry: int, outcome: Outcome, predictions: FloatArray, oob_score: float | str
) -> FitQuality:
    """Summarize a fit from its out-of-bag `predictions`. An `oob_score` of type str means that there is none."""
    split_counts = forest.count_splits()[0]
    column_count = len(split_counts)
    # Each column needs draws in root nodes and, on average, one split: an unused column scores exactly 0.
    required_tree_count = _MIN_ROOT_DRAWS * column_count / mtry
    if (splits_per_tree := int(split_counts.sum()) / forest.n_trees) >= 1:
        required_tree_count = max(required_tree_count, column_count / splits_per_tree)
    constant_losses, is_uninformative = _compare_with_constant(outcome, predictions, forest.outcome_scale)
    return FitQuality(
        _METRICS[outcome.task],
        None if isinstance(oob_score, str) else oob_score,
        constant_losses,
        is_uninformative,
        column_count,
        forest.n_trees,
        math.ceil(required_tree_count),
    )


def _compare_with_constant(outcome: Outcome, predictions: FloatArray, scale: float) -> tuple[dict[str, float], bool]:
    """Return the best constant's mean losses, and whether `predictions` improve significantly on none of them."""
    predictions = predictions.reshape(len(predictions), -1)
    mean = ClusteredMean(outcome, ~np.isnan(predictions[:, 0]))
    if mean.unit_count == 0:
        return {}, False
    if outcome.is_classification:
        losses, constant = ["brier", "error"], mean.compute_class_weights()[None, :]
        if outcome.n_classes <= 2:  # The core takes the probability of the second class alone.
            constant, predictions = 1 - constant[:, :1], 1 - predictions[:, :1]
    elif outcome.is_survival:
        if compute_concordance(outcome, predictions) is None:
            return {}, False
        losses, constant = ["concordance"], np.zeros((1, 1))
    else:
        losses, constant = ["squared"], np.full((1, 1), mean.compute_mean(outcome.values))
    critical_value = special.stdtrit(mean.effective_count - 1, 1 - _SIGNIFICANCE_LEVEL)
    constant_losses, is_informative = {}, False
    for loss in losses:
        row_losses = outcome.core.compute_row_losses(constant, loss)
        constant_losses[loss] = float(mean.compute_mean(row_losses)) * scale * scale
        decreases = row_losses - outcome.core.compute_row_losses(predictions, loss)
        if mean.unit_count > 1:
            margin = critical_value * mean.compute_standard_error(decreases)
            is_informative |= bool(mean.compute_mean(decreases) > margin)
    return constant_losses, not is_informative
