"""Cox's proportional hazards model, with Efron's treatment of tied times. No BLAS is used, so sums are reproducible."""

from collections.abc import Callable

import numpy as np

from permforest import _core
from permforest._typing import FloatArray

_MAX_ITERATIONS, _MAX_STEP, _TOLERANCE = 200, 4.0, 1e-7
# Relative hazards are bounded, since a covariate level without events has the log hazard -inf.
_MAX_LOG_HAZARD_RANGE = 60.0
# A sample that is censored before the first event has no expected event, and its working response would be 0 / 0.
_MIN_EXPECTED_EVENTS = 1e-12

type WeightedFit = Callable[[FloatArray, FloatArray], FloatArray]


class CoxModel:
    """Right-censored `times`, with `events` 1 for an event and 0 for censoring.

    The martingale residuals are ``events - compute_expected_events(log_hazards)``.
    """

    def __init__(self, times: FloatArray, events: FloatArray) -> None:
        self.times, self.events = times, np.asarray(events, float)
        self._time_ranks = np.unique(times, return_inverse=True)[1]
        self._event_ranks = np.sort(self._time_ranks[self.events > 0])
        # Before the kth of d tied events, the fraction k / d of each of those samples has left the risk set.
        tie_indices = np.arange(len(self._event_ranks)) - np.searchsorted(self._event_ranks, self._event_ranks)
        self._tie_fractions = tie_indices / np.bincount(self._event_ranks)[self._event_ranks]

    def compute_expected_events(self, log_hazards: FloatArray) -> FloatArray:
        """Return each sample's cumulative hazard at its own time. They sum to the number of events."""
        hazards = _core.compute_exp(np.maximum(log_hazards - log_hazards.max(), -_MAX_LOG_HAZARD_RANGE))
        at_risk = np.cumsum(np.bincount(self._time_ranks, hazards)[::-1])[::-1]
        tied = np.bincount(self._time_ranks, hazards * self.events)
        increments = 1 / (at_risk[self._event_ranks] - self._tie_fractions * tied[self._event_ranks])
        baseline = np.cumsum(np.bincount(self._event_ranks, increments, len(at_risk)))
        tie_corrections = np.bincount(self._event_ranks, self._tie_fractions * increments, len(at_risk))
        expected = hazards * (baseline[self._time_ranks] - self.events * tie_corrections[self._time_ranks])
        return np.maximum(expected, _MIN_EXPECTED_EVENTS)

    def compute_residuals(self) -> FloatArray:
        """Return the martingale residuals without covariates, which are the log-rank scores."""
        return self.events - self.compute_expected_events(np.zeros(len(self.events)))

    def fit_log_hazards(self, fit_least_squares: WeightedFit, offset: FloatArray | None = None) -> FloatArray:
        """Return the log relative hazards that maximize the partial likelihood, including `offset`.

        ``fit_least_squares(response, weights)`` returns the fitted values of a weighted regression on the covariates
        and an intercept. Each iteration is a step of Poisson regression at the current baseline hazard.
        """
        log_hazards = np.zeros(len(self.events)) if offset is None else offset
        for _ in range(_MAX_ITERATIONS):
            expected = self.compute_expected_events(log_hazards)
            step = fit_least_squares(self.events / expected - 1, expected)
            log_hazards = log_hazards + step / max(1, np.abs(step).max() / _MAX_STEP)
            if (expected * step * step).sum() < _TOLERANCE:
                break
        return log_hazards
