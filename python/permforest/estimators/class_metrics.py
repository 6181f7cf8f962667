"""A classifier's AUC, Brier score and confusion matrix. The fit computes them, since a model does not store y."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from permforest._typing import FloatArray
from permforest.engine.data import Outcome


class ClassMetrics(NamedTuple):
    """The metrics of the rows that have a prediction."""

    auc: float | None  # None unless two classes have rows
    brier_score: float
    # The nonzero entries of the confusion matrix, which is large for many classes: flat indices, and row counts.
    confusion_indices: NDArray[np.int64]
    confusion_counts: NDArray[np.int64]

    @classmethod
    def from_predictions(cls, probabilities: FloatArray, outcome: Outcome) -> Self | None:
        """`probabilities` has a column per class, and NaN in a row without a prediction. Return None if all are."""
        if (rows := np.flatnonzero(~np.isnan(probabilities[:, 0]))).size == 0:
            return None
        labels = outcome.values[rows].astype(np.int64)
        weights = np.ones(len(rows)) if outcome.weights is None else outcome.weights[rows]
        aucs = [
            _compute_auc(probabilities[rows, label], labels == label, weights) for label in list_auc_classes(labels)
        ]
        losses = outcome.core.compute_row_losses(convert_to_leaf_values(probabilities, outcome), "brier")[rows]
        cells = labels * outcome.n_classes + probabilities.argmax(axis=1)[rows]
        auc = float(np.mean(aucs)) if aucs else None
        return cls(auc, float(np.average(losses, weights=weights)), *np.unique(cells, return_counts=True))

    def build_confusion_matrix(self, class_count: int) -> NDArray[np.int64]:
        matrix = np.zeros((class_count, class_count), np.int64)
        matrix.flat[self.confusion_indices] = self.confusion_counts
        return matrix


def convert_to_leaf_values(predictions: FloatArray, outcome: Outcome) -> FloatArray:
    """Return public `predictions` as the core takes them: in columns, and of two classes only the second."""
    columns = predictions.reshape(len(predictions), -1)
    return 1 - columns[:, :1] if outcome.n_classes in (1, 2) else np.ascontiguousarray(columns)


def list_auc_classes(labels: NDArray[np.int64]) -> list[int]:
    """Return the classes whose AUCs against the rest are averaged. Two classes have the same, and one has none."""
    classes = np.unique(labels).tolist()
    return classes[1:] if len(classes) <= 2 else classes


def _compute_auc(scores: FloatArray, is_member: NDArray[np.bool_], weights: FloatArray) -> float:
    placements = compute_placements(scores[~is_member], scores[is_member], weights[is_member])
    return float(1 - np.average(placements, weights=weights[~is_member]))


def compute_placements(scores: FloatArray, references: FloatArray, reference_weights: FloatArray) -> FloatArray:
    """Return the weighted fraction of `references` below each of `scores`. A tie counts half."""
    order = np.argsort(references, kind="stable")
    cumulative_weights = np.concatenate([[0], np.cumsum(reference_weights[order])])
    below = cumulative_weights[np.searchsorted(references[order], scores, "left")]
    at_or_below = cumulative_weights[np.searchsorted(references[order], scores, "right")]
    return (below + at_or_below) / (2 * cumulative_weights[-1])
