"""Permuting event times while each row keeps its censoring time.

If censoring depends on a predictor, rows are not exchangeable even though no predictor affects the event. Each row's
unobserved time is then imputed, and only the event times are permuted.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from permforest._typing import FloatArray, IndexArray
from permforest.engine.assessment import assess_fit
from permforest.engine.data import Outcome, TrainingData
from permforest.engine.forest import ForestParams, fit_forest
from permforest.engine.sampling_units import SamplingUnits
from permforest.estimators.parameters import DEFAULT_SAMPLE_FRACTION

_TREE_COUNT = 30
_MIN_LEAF_SIZE = 10
# In place of the infinite hazard at the last of a set of observed times. No exponential draw reaches it.
_MAX_HAZARD = 50.0


@dataclass(frozen=True, eq=False)
class CensoringModel:
    """Sets of rows with a common distribution: of the event time in `strata`, and of censoring in `leaves`."""

    outcome: Outcome
    units: SamplingUnits
    strata: IndexArray
    leaves: NDArray[np.uint32]  # a column per tree

    @classmethod
    def fit(cls, data: TrainingData, strata: IndexArray | None, seed: int, threads: int) -> Self | None:
        """Return None unless a forest predicts the censoring times significantly better than chance."""
        outcome = data.outcome
        if outcome.events is None:
            return None
        table, units = data.predictors.load_table(threads), SamplingUnits.from_outcome(outcome)
        leaf_size = max(_MIN_LEAF_SIZE, math.isqrt(len(units.rows)))
        params = ForestParams(
            mtry=table.shape[1],
            min_split=2 * leaf_size,
            min_leaf=leaf_size,
            max_depth=None,
            conditional_params=None,
            replace=False,
            sample_size=max(1, int(DEFAULT_SAMPLE_FRACTION * len(units.sizes))),
            seed=seed,
            tree_range=(0, _TREE_COUNT),
        )
        censoring = replace(outcome, events=~outcome.events)
        fit = fit_forest(table, censoring, params, threads)
        quality = assess_fit(fit.forest, params.mtry, censoring, fit.out_of_bag, math.nan)
        if quality.is_uninformative or not quality.constant_losses:
            return None
        leaves = np.zeros((table.shape[0], _TREE_COUNT), np.uint32)
        fit.forest.apply(table, leaves, threads)
        return cls(outcome, units, np.zeros(table.shape[0], np.intp) if strata is None else strata, leaves)

    def draw_outcome(self, source_rows: NDArray[np.uint32], generator: np.random.Generator) -> Outcome:
        """Return the outcome in which each row has the event time of its source row."""
        assert self.outcome.events is not None
        leaves = self.leaves[:, generator.integers(_TREE_COUNT)].astype(np.intp)
        event_times = self._impute_times(self.outcome.events, self.strata, generator)[source_rows]
        censoring_times = self._impute_times(~self.outcome.events, leaves, generator)
        censoring_times = np.minimum(censoring_times, self.outcome.values[self.units.rows].max())
        times, events = np.minimum(event_times, censoring_times), event_times <= censoring_times
        return replace(self.outcome, values=times, events=events)

    def _impute_times(
        self, is_observed: NDArray[np.bool_], row_sets: IndexArray, generator: np.random.Generator
    ) -> FloatArray:
        """Draw each unobserved time from the Kaplan-Meier curve of its row's set, beyond the row's own time.

        A draw beyond the end of the curve is infinite. The rows of a sampling unit share their random number.
        """
        outcome, units = self.outcome, self.units
        assert outcome.events is not None
        order = np.lexsort((~outcome.events[units.rows], outcome.values[units.rows], row_sets[units.rows]))
        rows = units.rows[order]
        set_ends = np.searchsorted(row_sets[rows], row_sets[rows], side="right")
        with np.errstate(divide="ignore"):
            increments = np.minimum(-np.log1p(-1 / (set_ends - np.arange(len(rows)))), _MAX_HAZARD)
        hazards = np.cumsum(increments * is_observed[rows])
        draws = generator.exponential(size=len(units.sizes))[units.unit_indices[order]]
        indices = np.searchsorted(hazards, hazards + draws, side="right")
        imputed = np.where(indices < set_ends, outcome.values[rows[np.minimum(indices, len(rows) - 1)]], np.inf)
        times = outcome.values.copy()
        times[rows] = np.where(is_observed[rows], times[rows], imputed)
        if units.is_constant(outcome.row_keys):
            times[units.rows] = times[units.first_rows][units.unit_indices]
        return times
