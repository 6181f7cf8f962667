"""Validating and encoding the outcome."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.multiclass import check_classification_targets

from permforest._typing import FloatArray
from permforest.encoding.vectors import validate_numeric_vector, validate_vector

# Importance scales with the square of the outcome, which must neither overflow nor underflow.
MAX_OUTCOME_MAGNITUDE = 1e153
MIN_OUTCOME_RANGE = 1e-150


def reject_survival_outcome(y: ArrayLike) -> None:
    """Raise if y has several fields per row, as a pair of event and time does."""
    array = np.asarray(y)
    has_records = array.dtype == object and array.size > 0 and isinstance(array.flat[0], tuple | list | dict | np.void)
    if array.dtype.names or has_records or array.shape[1:] == (2,):
        raise ValueError(
            "y should be a 1d array of numbers or class labels, and has several fields per row: "
            "a survival outcome (event, time) needs RandomSurvivalForest, and multiple outputs are not supported"
        )


def encode_continuous_outcome(y: ArrayLike, n_rows: int) -> FloatArray:
    reject_survival_outcome(y)
    values = validate_numeric_vector(y, "y", n_rows)
    if (magnitude := np.abs(values).max()) > MAX_OUTCOME_MAGNITUDE:
        raise ValueError(f"the magnitude of y must be at most {MAX_OUTCOME_MAGNITUDE:g}, not {magnitude:g}: rescale y")
    if 0 < (value_range := np.ptp(values)) < MIN_OUTCOME_RANGE:
        raise ValueError(f"the range of y must be at least {MIN_OUTCOME_RANGE:g}, not {value_range:g}: rescale y")
    return values


def encode_class_outcome(y: ArrayLike, n_rows: int, classes: NDArray[Any] | None) -> tuple[FloatArray, NDArray[Any]]:
    """Return each row's index in `classes`, and `classes`, which default to the sorted labels of y."""
    reject_survival_outcome(y)
    array = validate_vector(y, "y", n_rows)
    if array.dtype.kind == "f":
        validate_numeric_vector(array, "y", n_rows)
    codes, labels = pd.factorize(array)
    labels = pd.Series(labels).infer_objects().to_numpy() if array.dtype == object else labels
    if classes is None:
        if len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError(f"y mixes text labels with other types: its labels include {labels[:5].tolist()}")
        if not isinstance(labels[0], pd.Interval):  # the bins of `pandas.cut`, which scikit-learn rejects
            check_classification_targets(np.tile(labels, 3))  # repeated, or it warns that all values differ
        classes = np.sort(labels)
    class_indices = {label: index for index, label in enumerate(classes.tolist())}
    if unseen := [label for label in labels.tolist() if label not in class_indices]:
        raise ValueError(f"y has the class {unseen[0]!r}, which the forest was not fitted on")
    return np.array([class_indices[label] for label in labels.tolist()], dtype=float)[codes], classes


def expand_class_probabilities(means: FloatArray, n_classes: int) -> FloatArray:
    """Return a column for each class. For `n_classes` <= 2, `means` has only the probability of class 1."""
    return np.hstack([1 - means, means])[:, :n_classes] if n_classes <= 2 else means
