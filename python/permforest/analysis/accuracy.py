"""The accuracy of predictions for unseen rows, with intervals over the sampling units."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from permforest._typing import FloatArray
from permforest.engine.data import Outcome
from permforest.engine.sampling_units import ClusteredMean
from permforest.estimators.class_metrics import compute_placements, convert_to_leaf_values, list_auc_classes

CONSTANT_MODEL = "Constant"
_RANGES = {"R²": (-np.inf, 1), "RMSE": (0, np.inf)}


@dataclass(frozen=True, eq=False)
class Accuracy:
    """`metrics` has the columns `model`, `metric`, `value`, `lower` and `upper`. The first metric is the main one."""

    metrics: pd.DataFrame
    # By model: the one-sided p-value of its improvement on the constant.
    p_values: dict[str, float]
    # That of the first model over the second: 1 if it is significantly better, -1 if it is worse, and otherwise 0.
    advantage: int


def assess_accuracy(predictions: Mapping[str, FloatArray], outcome: Outcome, loss: str) -> Accuracy:
    """Compare the best constant and two models, on the rows for which both have `predictions`."""
    is_scored = ~np.any([np.isnan(values.reshape(len(values), -1)[:, 0]) for values in predictions.values()], axis=0)
    mean = ClusteredMean(outcome, is_scored)
    if mean.unit_count < 2:
        raise ValueError(f"only {mean.unit_count} rows or groups were ever out of bag: raise `trees`")
    constant = mean.compute_class_weights() if outcome.is_classification else mean.compute_mean(outcome.values)
    all_predictions = {CONSTANT_MODEL: np.full((len(is_scored), *np.shape(constant)), constant), **predictions}
    losses = {}
    for model, values in all_predictions.items():
        leaf_values = np.where(is_scored[:, None], convert_to_leaf_values(values, outcome), np.nan)
        losses[model] = outcome.core.compute_row_losses(leaf_values, loss)

    def compute_p_value(decreases: FloatArray) -> float:
        error = mean.compute_standard_error(decreases)
        return float(special.stdtr(mean.effective_count - 1, -mean.compute_mean(decreases) / error)) if error else 0.5

    rows = []
    for model, values in all_predictions.items():
        for metric, terms in _compute_metric_terms(
            values, losses[model], losses[CONSTANT_MODEL], outcome, mean
        ).items():
            margin = special.stdtrit(mean.effective_count - 1, 0.975) * mean.compute_standard_error(terms)
            estimates = np.clip(mean.compute_mean(terms) + np.array([0, -margin, margin]), *_RANGES.get(metric, (0, 1)))
            rows.append(
                (model, metric, *(np.sqrt(estimates) * np.ptp(outcome.values) if metric == "RMSE" else estimates))
            )
    first, second = predictions
    comparison_p_value = compute_p_value(losses[second] - losses[first])
    return Accuracy(
        pd.DataFrame(rows, columns=["model", "metric", "value", "lower", "upper"]),
        {model: compute_p_value(losses[CONSTANT_MODEL] - losses[model]) for model in predictions},
        int(comparison_p_value < 0.025) - int(comparison_p_value > 0.975),
    )


def _compute_metric_terms(
    predictions: FloatArray, losses: FloatArray, constant_losses: FloatArray, outcome: Outcome, mean: ClusteredMean
) -> dict[str, FloatArray]:
    """Return, by metric, values per row whose mean is the metric, and whose standard error is its standard error."""
    if outcome.is_survival:
        return {"Harrell's C": 1 - losses}
    if outcome.is_classification:
        is_correct = predictions.argmax(axis=1) == outcome.values
        return {"AUC": _compute_auc_terms(predictions, outcome), "Brier score": losses, "Accuracy": is_correct * 1.0}
    constant_loss = mean.compute_mean(constant_losses)
    ratio = mean.compute_mean(losses) / constant_loss
    return {
        "R²": 1 - ratio - (losses - ratio * constant_losses) / constant_loss,
        "RMSE": ((predictions - outcome.values) / np.ptp(outcome.values)) ** 2,  # before its root and scale
    }


def _compute_auc_terms(probabilities: FloatArray, outcome: Outcome) -> FloatArray:
    """Return the AUC plus each row's influence on it, averaged over the classes."""
    rows = np.flatnonzero(~np.isnan(probabilities[:, 0]))
    labels = outcome.values[rows].astype(np.int64)
    weights = np.ones(len(rows)) if outcome.weights is None else outcome.weights[rows]
    terms, classes = np.zeros(len(probabilities)), list_auc_classes(labels)
    for label in classes:
        scores, is_member = probabilities[rows, label], labels == label
        member_placements = compute_placements(scores, scores[~is_member], weights[~is_member])
        other_placements = 1 - compute_placements(scores, scores[is_member], weights[is_member])
        auc = np.average(member_placements, weights=weights * is_member)
        fraction = np.average(is_member, weights=weights)
        influences = np.where(
            is_member, (member_placements - auc) / fraction, (other_placements - auc) / (1 - fraction)
        )
        terms[rows] += (auc + influences) / len(classes)
    return terms
