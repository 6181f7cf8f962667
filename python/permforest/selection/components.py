"""Running the component tests in the core, and combining them into one p-value per column or group."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

import numpy as np

from permforest import _core
from permforest._typing import FloatArray
from permforest.engine.data import Outcome, TrainingData
from permforest.engine.forest import allocate_resources
from permforest.runtime.executor import Executor, LocalExecutor
from permforest.runtime.resources import get_available_memory

# The weights of the linear, smooth, two-way and three-way tests.
SCREENING_WEIGHTS = np.array([0.85, 0.1, 0.04, 0.01])
_PRIOR_WEIGHTS = np.array([0.5, 0.25, 0.2, 0.05])
# The prior counts as this many tests, of which one has an effect.
_PRIOR_TEST_COUNT = 10
_BETA_SHAPE = 0.25
_EM_ITERATION_COUNT = 10
_EVIDENCE_LEVEL = 0.05
_MAX_CLASS_COUNT = 16
# Each task expands the covariates and fits the outcome again.
_MAX_TASK_COUNT = 32
# The expanded terms of a covariate, with temporary copies, and the candidate terms of one thread.
_BYTES_PER_COVARIATE_CELL, _BYTES_PER_THREAD_ROW = 130, 5000


class TestPlan(NamedTuple):
    """What all tests share. A test conditions on those of `covariate_columns` that it does not test."""

    responses: FloatArray
    is_survival: bool
    covariate_columns: list[int]
    seed: int


@dataclass(frozen=True)
class ComponentTests:
    """Arrays with a row per test and a column per component. A component that does not apply is NaN."""

    p_values: FloatArray
    partial_r2: FloatArray
    # One per test, for its first main effect.
    coefficients: FloatArray
    # One per test: the p-value of its linear component before any nonlinear control of its columns.
    unrefined_p_values: FloatArray
    # No sign-flip test of the sample's independent units has a smaller p-value.
    min_p_value: float

    def combine_p_values(self, weights: FloatArray) -> FloatArray:
        """Return the weighted Simes combination of each row."""
        weights = np.where(np.isnan(self.p_values), 0, weights)
        order = self.p_values.argsort(axis=1)
        cumulative_weights = np.take_along_axis(weights, order, 1).cumsum(axis=1)
        cumulative_weights /= cumulative_weights[:, -1:]
        return np.nanmin(np.sort(self.p_values, axis=1) / cumulative_weights, axis=1).clip(self.min_p_value, 1)

    def estimate_weights(self) -> FloatArray:
        """Weight each test's components by the expected number of other tests whose effect is of that kind.

        The tests are fitted by EM, as a mixture of null tests and of one kind of effect per
        component, in which that component's p-value has a beta distribution.
        """
        p_values = np.nan_to_num(self.p_values, nan=1).clip(min=1e-300)
        likelihood_ratios = _BETA_SHAPE * p_values ** (_BETA_SHAPE - 1)
        counts = _PRIOR_WEIGHTS
        for _ in range(_EM_ITERATION_COUNT):
            proportions = counts / (len(p_values) + _PRIOR_TEST_COUNT)
            odds = likelihood_ratios * proportions / (1 - proportions.sum())
            posteriors = odds / (1 + odds.sum(axis=1, keepdims=True))
            counts = _PRIOR_WEIGHTS + posteriors.sum(axis=0)
        return counts - posteriors

    def compute_effect_sizes(self) -> FloatArray:
        """Return the partial R² of the main effects, plus that of the stronger interaction if it is significant."""
        interactions = np.where(self.p_values[:, 2:] <= _EVIDENCE_LEVEL, self.partial_r2[:, 2:], 0).max(axis=1)
        main_effects = np.where(self.p_values[:, 1] < self.p_values[:, 0], self.partial_r2[:, 1], self.partial_r2[:, 0])
        return 1 - (1 - main_effects) * (1 - interactions)

    def compute_directions(self) -> FloatArray:
        """Return the sign of each coefficient whose linear test is significant, and otherwise 0."""
        return np.where(self.p_values[:, 0] <= _EVIDENCE_LEVEL, np.sign(self.coefficients), 0)


def encode_responses(outcome: Outcome) -> FloatArray:
    """Return as columns the outcome, the indicator of each class but the first, or the times and the events."""
    if outcome.events is not None:
        return np.column_stack([outcome.values, outcome.events])
    if not outcome.is_classification:
        return outcome.values[:, None]
    # Merging classes keeps the null hypothesis true, and bounds the degrees of freedom.
    labels = outcome.values.astype(np.intp) % _MAX_CLASS_COUNT
    return (labels[:, None] == np.arange(1, min(outcome.n_classes, _MAX_CLASS_COUNT))).astype(float)


def run_component_tests(
    data: TrainingData, plan: TestPlan, column_groups: Sequence[list[int]], executor: Executor
) -> ComponentTests:
    is_local = isinstance(executor, LocalExecutor)
    batch_size = len(column_groups) if is_local else -(-len(column_groups) // _MAX_TASK_COUNT)
    tasks = [list(batch) for batch in batched(column_groups, batch_size, strict=False)]
    shared = (TrainingData(data.predictors, data.outcome), plan)
    values = np.vstack(list(executor.map_tasks(_run_task, shared, tasks, None if is_local else "tests")))
    return ComponentTests(
        values[:, :4], values[:, 4:8], values[:, 8], values[:, 9], 2.0 ** (1 - data.outcome.core.n_units)
    )


def _run_task(shared: tuple[TrainingData, TestPlan], column_groups: list[list[int]], threads: int) -> FloatArray:
    data, plan = shared
    table, available_bytes = data.predictors.load_table(threads), get_available_memory()
    row_count, covariate_count = table.shape[0], len(plan.covariate_columns)
    required_bytes = row_count * (_BYTES_PER_COVARIATE_CELL * covariate_count + _BYTES_PER_THREAD_ROW * threads)
    if required_bytes > available_bytes:
        raise MemoryError(
            f"conditioning on {covariate_count:,} columns of {row_count:,} rows would require about "
            f"{required_bytes / 1e9:.1f} GB, and {available_bytes / 1e9:.1f} GB are available: "
            "name fewer columns in conditioning, or reduce n_jobs"
        )
    with allocate_resources(threads, "tests", len(column_groups)) as resources:
        return _core.run_conditional_tests(table, data.outcome.core, plan, column_groups, resources)
