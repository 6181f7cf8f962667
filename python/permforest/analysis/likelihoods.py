"""The likelihood of each outcome type, and its ridge-penalized fit."""

from typing import Protocol

import numpy as np
from scipy import optimize, special

from permforest._typing import FloatArray, IndexArray
from permforest.analysis.terms import standardize_columns
from permforest.engine.data import Outcome

# Keeps the intercept finite for a class without rows.
_INTERCEPT_PENALTY = 1e-4
# Bounds the ratio of two hazards, so that no risk set underflows.
_MAX_LOG_HAZARD_RANGE = 300.0
_MAX_ITERATIONS = 300


class Likelihood(Protocol):
    """The model of some rows of an outcome. `scores` are linear predictors, with `output_count` columns."""

    output_count: int
    weights: FloatArray

    def evaluate_scores(self, scores: FloatArray) -> tuple[float, FloatArray]:
        """Return the weighted negative log-likelihood, and the residuals: observed minus expected values."""

    def predict(self, scores: FloatArray) -> FloatArray:
        """Return means, class probabilities or risk scores."""


class GaussianLikelihood:
    """Linear regression. The scores are in standard deviations of the outcome."""

    output_count = 1

    def __init__(self, outcome: Outcome, rows: IndexArray, weights: FloatArray) -> None:
        self.weights = weights
        self._values = standardize_columns(outcome.values[:, None])[rows]
        value_range = np.ptp(outcome.values)
        self._mean, self.scale = outcome.values.mean(), np.std(outcome.values / value_range) * value_range

    def evaluate_scores(self, scores: FloatArray) -> tuple[float, FloatArray]:
        residuals = self._values - scores
        return float(self.weights @ residuals[:, 0] ** 2 / 2), residuals

    def predict(self, scores: FloatArray) -> FloatArray:
        return self._mean + self.scale * scores[:, 0]


class MultinomialLikelihood:
    """Logistic regression, with a score for each class."""

    def __init__(self, outcome: Outcome, rows: IndexArray, weights: FloatArray) -> None:
        self.weights, self.output_count = weights, outcome.n_classes
        self._indicators = np.equal.outer(outcome.values[rows], np.arange(outcome.n_classes))

    def evaluate_scores(self, scores: FloatArray) -> tuple[float, FloatArray]:
        log_probabilities = special.log_softmax(scores, axis=1)
        return float(-self.weights @ log_probabilities[self._indicators]), self._indicators - np.exp(log_probabilities)

    def predict(self, scores: FloatArray) -> FloatArray:
        return special.softmax(scores, axis=1)


class CoxLikelihood:
    """Cox's partial likelihood, with Breslow's treatment of ties. The residuals are martingale residuals."""

    output_count = 1

    def __init__(self, outcome: Outcome, rows: IndexArray, weights: FloatArray) -> None:
        assert outcome.events is not None
        self.weights, self._events = weights, outcome.events[rows]
        self._time_ranks = np.unique(outcome.values[rows], return_inverse=True)[1]
        self._event_weights = np.bincount(self._time_ranks, weights * self._events)

    def evaluate_scores(self, scores: FloatArray) -> tuple[float, FloatArray]:
        log_hazards = np.maximum(scores[:, 0] - scores.max(), -_MAX_LOG_HAZARD_RANGE)
        hazards = np.exp(log_hazards)
        at_risk = np.cumsum(np.bincount(self._time_ranks, self.weights * hazards)[::-1])[::-1]
        expected_events = hazards * np.cumsum(self._event_weights / at_risk)[self._time_ranks]
        loss = self._event_weights @ np.log(at_risk) - (self.weights * self._events) @ log_hazards
        return float(loss), (self._events - expected_events)[:, None]

    def predict(self, scores: FloatArray) -> FloatArray:
        return scores[:, 0]


def create_likelihood(outcome: Outcome, rows: IndexArray) -> Likelihood:
    """All weights of `outcome` must be positive."""
    weights = np.ones(len(rows)) if outcome.weights is None else outcome.weights[rows] / outcome.weights.mean()
    if outcome.is_survival:
        return CoxLikelihood(outcome, rows, weights)
    return (MultinomialLikelihood if outcome.is_classification else GaussianLikelihood)(outcome, rows, weights)


def fit_ridge(
    design: FloatArray, likelihood: Likelihood, penalty: float, start: FloatArray | None = None
) -> FloatArray:
    """Return the intercepts and then the coefficients that minimize the loss plus `penalty` / 2 times their squares."""
    shape = (1 + design.shape[1], likelihood.output_count)
    penalties = np.concatenate([[_INTERCEPT_PENALTY], np.full(design.shape[1], penalty)])[:, None]
    # Parameters of similar curvature converge in fewer iterations.
    scales = 1 / np.sqrt(penalties + np.concatenate([[len(design)], np.einsum("ij,ij->j", design, design)])[:, None])

    def compute_objective(parameters: FloatArray) -> tuple[float, FloatArray]:
        coefficients = parameters.reshape(shape) * scales
        loss, residuals = likelihood.evaluate_scores(compute_scores(design, coefficients))
        residuals = residuals * likelihood.weights[:, None]
        gradient = penalties * coefficients - np.vstack([residuals.sum(axis=0), design.T @ residuals])
        return loss + np.sum(penalties * coefficients**2) / 2, (gradient * scales).ravel()

    initial = np.zeros(shape) if start is None else start / scales
    options = {"maxiter": _MAX_ITERATIONS, "gtol": 1e-3, "ftol": 0}
    result = optimize.minimize(compute_objective, initial.ravel(), jac=True, method="L-BFGS-B", options=options)
    return result.x.reshape(shape) * scales


def compute_scores(design: FloatArray, coefficients: FloatArray) -> FloatArray:
    return coefficients[0] + design @ coefficients[1:]
