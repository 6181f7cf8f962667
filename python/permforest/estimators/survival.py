"""What the estimators for a time-to-event outcome share: their predictions and their score."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from permforest._typing import FloatArray
from permforest.encoding.predictors import PredictorsLike
from permforest.encoding.survival import encode_survival
from permforest.encoding.vectors import check_index_alignment
from permforest.engine.data import Outcome
from permforest.engine.survival import NO_COMPARABLE_PAIR, compute_concordance
from permforest.estimators.base import Estimator


class SurvivalEstimator(Estimator):
    _uses_kaplan_meier: ClassVar[bool] = False

    def _encode_y(self, y: ArrayLike, n_rows: int, classes: NDArray[Any] | None) -> tuple[Outcome, None]:
        times, events = encode_survival(y, n_rows)
        return Outcome(times, events=events), None

    @property
    def event_times_(self) -> FloatArray:
        """The distinct event times of the training data, ascending."""
        self._check_is_fitted()
        return self._forest.event_times

    def predict(self, X: PredictorsLike) -> FloatArray:
        """Return each row's risk score: the sum of its cumulative hazard over `event_times_`. Higher is worse."""
        return self._create_predictor().compute_leaf_means(X)[:, 0]

    def predict_cumulative_hazard_function(self, X: PredictorsLike, times: ArrayLike | None = None) -> FloatArray:
        """Return the Nelson-Aalen estimate in each row's leaf, averaged over trees.

        The result has a column for each of `times`, which default to `event_times_`.
        """
        return self._predict_hazards(X, times, uses_kaplan_meier=False)

    def predict_survival_function(self, X: PredictorsLike, times: ArrayLike | None = None) -> FloatArray:
        """Return the probability of no event up to and including each of `times`, which default to `event_times_`.

        For a forest this is exp(-cumulative hazard), and for a single tree the leaf's Kaplan-Meier estimate.
        """
        hazards = self._predict_hazards(X, times, self._uses_kaplan_meier)
        return np.exp(np.negative(hazards, out=hazards), out=hazards)

    def _predict_hazards(self, X: PredictorsLike, times: ArrayLike | None, uses_kaplan_meier: bool) -> FloatArray:
        times = self.event_times_ if times is None else _validate_times(times)
        sorted_times, indices = np.unique(times, return_inverse=True)
        hazards = self._create_predictor().compute_cumulative_hazards(X, sorted_times, uses_kaplan_meier)
        return hazards if np.array_equal(sorted_times, times) else hazards[:, indices]

    def score(self, X: PredictorsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return Harrell's C of the risk scores for X. A pair of rows has the product of their weights."""
        check_index_alignment(X, y=y, sample_weight=sample_weight)
        risks = self.predict(X)
        outcome, _ = self._encode_outcome(y, sample_weight, None, len(risks))
        if (concordance := compute_concordance(outcome, risks)) is None:
            raise ValueError(NO_COMPARABLE_PAIR)
        return concordance

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _validate_times(times: ArrayLike) -> FloatArray:
    array = np.atleast_1d(times)
    if array.ndim != 1 or array.size == 0 or array.dtype.kind not in "iuf" or not (array >= 0).all():
        raise ValueError(f"times must be a number or a list of numbers, none negative or missing, not {times!r}")
    return array.astype(float)
