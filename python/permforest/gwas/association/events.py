"""Traits that count events: cases and controls, or events in time. Both have skewed scores, and log-scale effects."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from permforest import _core
from permforest._typing import FloatArray
from permforest.engine.cox import CoxModel
from permforest.gwas.association.covariates import CovariateSpace, convert_log_odds
from permforest.gwas.association.numerics import compute_log, convert_log_p_to_z, divide_or_zero, sum_products

_STRATUM_COUNT, _MIN_STRATUM_WIDTH, _MAX_STRATUM_LOG_ODDS = 16, 0.25, 10
_MIN_CONVERTED_FRACTION = 0.7


@dataclass(frozen=True, eq=False)
class EventNull:
    """Independent counts, Bernoulli or else Poisson for events in time. `residual` is the counts minus `means`."""

    means: FloatArray
    residual: FloatArray
    is_poisson: bool = False

    @cached_property
    def variances(self) -> FloatArray:
        return self.means if self.is_poisson else self.means * (1 - self.means)

    @cached_property
    def _arrays(self) -> tuple[bool, FloatArray, FloatArray, NDArray[np.uint8]]:
        """The model as the kernels take it, with strata of samples whose means are similar."""
        odds = self.means if self.is_poisson else self.means / (1 - self.means)
        log_odds = np.clip(compute_log(odds), -_MAX_STRATUM_LOG_ODDS, _MAX_STRATUM_LOG_ODDS)
        width = max(_MIN_STRATUM_WIDTH, np.ptp(log_odds) / _STRATUM_COUNT)
        return self.is_poisson, self.means, self.residual, ((log_odds - log_odds.min()) / width).astype(np.uint8)

    def correct_z(self, features: FloatArray, z: FloatArray) -> FloatArray:
        """Convert `z` from a linear model of each centered row of `features` to the z of its saddlepoint P value."""
        scores = z * np.sqrt(self.variances.mean() * sum_products(features, features))
        # A mixed model's score can exceed the observed sum, and even the largest possible sum, where the P value drops
        # abruptly. So only a fraction of it is converted, and the result is scaled up for the rest.
        fractions = divide_or_zero(sum_products(features, self.residual) * scores, np.square(scores))
        fractions = np.clip(fractions, _MIN_CONVERTED_FRACTION, 1)
        log_p = _core.compute_saddlepoint_log_p(features, fractions * scores, self._arrays)
        return np.sign(z) * convert_log_p_to_z(log_p) / fractions

    def estimate_effects(self, features: FloatArray) -> FloatArray:
        """Return two rows: Firth's slope on each row of `features` with this model as offset, and its information."""
        return _core.estimate_firth_effects(features, self._arrays).T


@dataclass(frozen=True, eq=False)
class EventTrait:
    """1 for a case or an event, and 0 otherwise. Its model is logistic, or Cox's if the events have times."""

    values: FloatArray
    cox_model: CoxModel | None = None

    @property
    def effective_count(self) -> int:
        """The number of events, or of samples in the smaller class."""
        count = int(self.values.sum())
        return count if self.cox_model else min(count, len(self.values) - count)

    def select_samples(self, mask: NDArray[np.bool_]) -> Self:
        return type(self)(self.values[mask], self.cox_model and CoxModel(self.cox_model.times[mask], self.values[mask]))

    def fit_predictors(self, space: CovariateSpace, offset: FloatArray | None = None) -> FloatArray:
        """Return the fitted log odds or log hazards, including `offset`."""
        if self.cox_model:
            return self.cox_model.fit_log_hazards(space.fit_least_squares, offset)
        return space.fit_logistic(self.values, offset)

    def build_null(self, predictors: FloatArray) -> EventNull:
        means = self.cox_model.compute_expected_events(predictors) if self.cox_model else convert_log_odds(predictors)
        return EventNull(means, self.values - means, is_poisson=self.cox_model is not None)

    def fit_null(self, space: CovariateSpace, offset: FloatArray | None = None) -> EventNull:
        return self.build_null(self.fit_predictors(space, offset))
