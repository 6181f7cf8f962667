"""Importance as the increase in out-of-bag loss when the forest is refitted with a permuted copy of a predictor."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from permforest import _core
from permforest._typing import FloatArray
from permforest.engine.data import Outcome, TrainingData
from permforest.engine.forest import ForestParams, fit_forest
from permforest.engine.methods import LossMethod
from permforest.engine.permutations import draw_predictor_permutation
from permforest.engine.sampling_units import ClusteredMean, SamplingUnits
from permforest.results import Importance
from permforest.runtime.executor import Executor, LocalExecutor

# Trees grow in batches, whose jackknife gives the Monte Carlo error.
_TREES_PER_BATCH = 50
_MAX_BATCHES = 10
# A row's outcome enters twice: in its own loss, and in the predictions for its neighbours. For a null predictor
# the two terms have equal variance, so the mean difference has up to twice its variance under independent rows.
_VARIANCE_FACTOR = 2


class RefitMethod(LossMethod):
    name = "refit"
    supports_client = True

    def compute_importance(
        self, forest: _core.Forest, params: ForestParams, data: TrainingData, executor: Executor, held_out: bool
    ) -> Importance:
        return self._compare_refits(params, data, executor, label="Refitting")

    def fit_and_compute_importance(self, params: ForestParams, data: TrainingData, threads: int) -> Importance:
        return self._compare_refits(params, data, LocalExecutor(threads), label=None)

    def _compare_refits(
        self, params: ForestParams, data: TrainingData, executor: Executor, label: str | None
    ) -> Importance:
        """Compare each row's out-of-bag loss with and without each feature group, and test the mean difference."""
        # Every split chooses among all columns. With fewer, a correlate of a cause improves the forest as a substitute
        # whenever the cause is not a candidate, and the test would flag it.
        column_count = data.predictors.load_table(executor.threads).shape[1]
        units = SamplingUnits.from_outcome(data.outcome)
        source_rows = draw_predictor_permutation(units, np.random.default_rng([params.seed, 1]))
        job = _RefitJob(data, _split_into_batches(replace(params, mtry=column_count)), self, source_rows)

        refits = executor.map_tasks(_refit_forest, job, [[], *self.list_feature_groups(column_count)], label)
        baseline = next(refits)
        mean = ClusteredMean(data.outcome, ~np.isnan(baseline.losses))
        if mean.unit_count < 2:
            raise ValueError(
                f"method='refit' requires at least 2 out-of-bag rows or groups, got {mean.unit_count}: "
                "decrease max_samples, or increase n_estimators"
            )
        summaries, class_means, row_terms = [], [], []
        for refit in refits:
            increases = refit.losses - baseline.losses
            jackknife_means = mean.compute_mean(refit.jackknife_losses - baseline.jackknife_losses)
            jackknife_error = np.sqrt((len(jackknife_means) - 1) * jackknife_means.var())
            summaries.append((mean.compute_mean(increases), mean.compute_standard_error(increases), jackknife_error))
            if self.by_class:
                class_means.append(mean.compute_class_means(increases))
            if self.by_row:
                row_terms.append(mean.compute_row_terms(increases))

        values, sampling_errors, monte_carlo_errors = np.transpose(summaries)
        errors = np.sqrt(_VARIANCE_FACTOR) * sampling_errors
        t_statistics = np.divide(values, errors, out=np.where(values > 0, np.inf, -np.inf), where=errors > 0)
        degrees_of_freedom = mean.effective_count - 1
        interval = values[:, None] + errors[:, None] * special.stdtrit(degrees_of_freedom, [0.025, 0.975])
        by_class = None
        if self.by_class and data.classes is not None:
            columns = zip(data.classes.tolist(), np.transpose(class_means), strict=True)
            by_class = {class_label: column for class_label, column in columns if not np.isnan(column).any()}
        scale = baseline.outcome_scale
        return Importance(
            self.name,
            self.names,
            values * scale * scale,
            monte_carlo_errors * scale * scale,
            baseline.split_counts[0],
            baseline.split_counts[1],
            p_values=special.stdtr(degrees_of_freedom, -t_statistics),
            interval=interval * scale * scale,
            by_class=by_class,
            loss=self.loss,
            by_row=np.column_stack(row_terms) * scale * scale if self.by_row else None,
        )


@dataclass(frozen=True, eq=False)
class _RefitJob:
    data: TrainingData
    batches: list[ForestParams]
    method: RefitMethod
    source_rows: NDArray[np.uint32]


class _RefitResult(NamedTuple):
    """Losses have a column per row of the table, and are in multiples of `outcome_scale` squared."""

    losses: FloatArray
    jackknife_losses: FloatArray  # without each batch in turn
    outcome_scale: float
    split_counts: NDArray[np.int64]


def _split_into_batches(params: ForestParams) -> list[ForestParams]:
    batch_count = min(params.tree_count, int(np.clip(params.tree_count // _TREES_PER_BATCH, 2, _MAX_BATCHES)))
    edges = np.linspace(*params.tree_range, batch_count + 1).astype(int).tolist()
    return [replace(params, tree_range=tree_range) for tree_range in pairwise(edges)]


def _refit_forest(job: _RefitJob, permuted_columns: list[int], threads: int) -> _RefitResult:
    """Every refit has the same seed, and so the same bags: most of the trees' noise cancels in the comparison."""
    table, outcome = job.data.predictors.load_table(threads), job.data.outcome
    if permuted_columns:
        columns = np.arange(table.shape[1], dtype=np.uint32)
        table = table.copy_with_permuted_columns(columns, np.isin(columns, permuted_columns), job.source_rows, threads)
    predictions, split_counts = [], []
    for params in job.batches:
        fit = fit_forest(table, outcome, params, threads)
        predictions.append(fit.out_of_bag)
        split_counts.append(job.method.count_splits(fit.forest))

    losses = _compute_ensemble_losses(predictions, outcome, job.method.loss)
    subsets = [predictions[:index] + predictions[index + 1 :] or predictions for index in range(len(predictions))]
    jackknife_losses = np.stack([_compute_ensemble_losses(subset, outcome, job.method.loss) for subset in subsets])
    jackknife_losses = np.where(np.isnan(jackknife_losses), losses, jackknife_losses)
    return _RefitResult(losses, jackknife_losses, fit.forest.outcome_scale, np.sum(split_counts, axis=0))


def _compute_ensemble_losses(batch_predictions: list[FloatArray], outcome: Outcome, loss: str) -> FloatArray:
    """Return each row's loss under the mean prediction of the batches that have one for it."""
    sums, counts = np.zeros_like(batch_predictions[0]), np.zeros((len(outcome.values), 1))
    for predictions in batch_predictions:
        sums += np.nan_to_num(predictions)
        counts += ~np.isnan(predictions[:, :1])
    with np.errstate(invalid="ignore"):
        return outcome.core.compute_row_losses(sums / counts, loss)
