"""The importance methods. Each is an immutable object that holds only its own options."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from permforest import _core
from permforest.engine.data import TrainingData
from permforest.engine.forest import FitResult, ForestParams, evaluate_forest, fit_forest
from permforest.engine.permutations import draw_predictor_permutation
from permforest.engine.sampling_units import SamplingUnits
from permforest.engine.scores import ScoreSums
from permforest.results import Importance
from permforest.runtime.executor import Executor

type ColumnSets = list[list[int]]
type Conditioning = Literal["tree", "global"] | ColumnSets


@dataclass(frozen=True)
class ImportanceMethod(ABC):
    name: ClassVar[str]
    requires_out_of_bag: ClassVar[bool] = True
    supports_held_out: ClassVar[bool] = False
    supports_client: ClassVar[bool] = False  # whether it distributes tasks over a Dask client

    names: tuple[str, ...] = ()  # of the results: the columns, or the feature groups

    @abstractmethod
    def compute_importance(
        self, forest: _core.Forest, params: ForestParams, data: TrainingData, executor: Executor, held_out: bool
    ) -> Importance:
        """Score `forest`, which was fitted with `params` and, unless `held_out`, on `data`. Show progress."""

    @abstractmethod
    def fit_and_compute_importance(self, params: ForestParams, data: TrainingData, threads: int) -> Importance:
        """Score a new forest, without showing progress."""

    def count_splits(self, forest: _core.Forest) -> NDArray[np.int64]:
        """Return the splits on each of `names`: a row for all nodes, and one for root nodes."""
        return np.array(forest.count_splits(), dtype=np.int64)


@dataclass(frozen=True)
class LossMethod(ImportanceMethod):
    """A method that measures an increase in loss. Without `feature_groups`, each column is a group of its own."""

    loss: str = "squared"  # or "brier", "error", "concordance"
    feature_groups: ColumnSets | None = None
    by_class: bool = False
    by_row: bool = False

    def list_feature_groups(self, column_count: int) -> ColumnSets:
        return self.feature_groups or [[column] for column in range(column_count)]

    def count_splits(self, forest: _core.Forest) -> NDArray[np.int64]:
        counts = super().count_splits(forest)
        if self.feature_groups is None:
            return counts
        return np.column_stack([counts[:, group].sum(axis=1) for group in self.feature_groups])


class PerTreeMethod(ImportanceMethod):
    """A method whose importance is a mean over trees, so that the sums of several ranges of trees can be added."""

    @abstractmethod
    def score_forest(
        self, forest: _core.Forest, data: TrainingData, threads: int, held_out: bool = False, label: str | None = None
    ) -> ScoreSums: ...

    def fit_and_score_forest(
        self, params: ForestParams, data: TrainingData, threads: int, label: str | None = None
    ) -> tuple[FitResult, ScoreSums]:
        fit = fit_forest(data.predictors.load_table(threads), data.outcome, params, threads, label=label)
        return fit, self.score_forest(fit.forest, data, threads, label=label)

    def compute_importance(
        self, forest: _core.Forest, params: ForestParams, data: TrainingData, executor: Executor, held_out: bool
    ) -> Importance:
        scores = self.score_forest(forest, data, executor.threads, held_out, label="Scoring trees")
        return self.build_importance(scores, forest, data)

    def fit_and_compute_importance(self, params: ForestParams, data: TrainingData, threads: int) -> Importance:
        fit, scores = self.fit_and_score_forest(params, data, threads)
        return self.build_importance(scores, fit.forest, data)

    def build_importance(self, scores: ScoreSums, forest: _core.Forest, data: TrainingData) -> Importance:
        if not np.isfinite(scores.values).all():
            raise ValueError("the importance overflows float64: rescale y")
        all_splits, root_splits = self.count_splits(forest)[:, : len(scores.values)]
        return Importance(self.name, self.names, scores.values, scores.standard_errors, all_splits, root_splits)


class ImpurityMethod(PerTreeMethod):
    name = "impurity"
    requires_out_of_bag = False

    def score_forest(
        self, forest: _core.Forest, data: TrainingData, threads: int, held_out: bool = False, label: str | None = None
    ) -> ScoreSums:
        return ScoreSums.from_core(forest.compute_impurity_importance(has_permuted_copies=False), forest)


class CorrectedImpurityMethod(PerTreeMethod):
    """Grows its own forest, on the columns and a permuted copy of each. That forest cannot predict."""

    name = "corrected_impurity"
    requires_out_of_bag = False

    def score_forest(
        self, forest: _core.Forest, data: TrainingData, threads: int, held_out: bool = False, label: str | None = None
    ) -> ScoreSums:
        return ScoreSums.from_core(forest.compute_impurity_importance(has_permuted_copies=True), forest)

    def fit_and_score_forest(
        self, params: ForestParams, data: TrainingData, threads: int, label: str | None = None
    ) -> tuple[FitResult, ScoreSums]:
        table = data.predictors.load_table(threads)
        column_count = table.shape[1]
        source_columns = np.tile(np.arange(column_count, dtype=np.uint32), 2)
        is_permuted = np.arange(2 * column_count) >= column_count
        units = SamplingUnits.from_outcome(data.outcome)
        source_rows = draw_predictor_permutation(units, np.random.default_rng(params.seed))
        table = table.copy_with_permuted_columns(source_columns, is_permuted, source_rows, threads)
        fit = fit_forest(table, data.outcome, params, threads, label=label)
        return fit, self.score_forest(fit.forest, data, threads)

    def compute_importance(
        self, forest: _core.Forest, params: ForestParams, data: TrainingData, executor: Executor, held_out: bool
    ) -> Importance:
        _, scores = self.fit_and_score_forest(params, data, executor.threads, label="Growing trees")
        return self.build_importance(scores, forest, data)


@dataclass(frozen=True)
class PermutationMethod(PerTreeMethod, LossMethod):
    name = "permutation"
    supports_held_out = True

    average: str = "all"  # or "used"

    def score_forest(
        self, forest: _core.Forest, data: TrainingData, threads: int, held_out: bool = False, label: str | None = None
    ) -> ScoreSums:
        table = data.predictors.load_table(threads)
        evaluator = self._build_evaluator(table)
        return evaluate_forest(forest, table, data.outcome, evaluator, threads, held_out=held_out, label=label)

    def fit_and_score_forest(
        self, params: ForestParams, data: TrainingData, threads: int, label: str | None = None
    ) -> tuple[FitResult, ScoreSums]:
        # Scoring each tree as it is grown saves a second traversal.
        table = data.predictors.load_table(threads)
        fit = fit_forest(table, data.outcome, params, threads, evaluator=self._build_evaluator(table), label=label)
        assert fit.scores is not None
        return fit, fit.scores

    def build_importance(self, scores: ScoreSums, forest: _core.Forest, data: TrainingData) -> Importance:
        if self.average == "used":
            scores = scores.exclude_unused_trees()
        by_class = None
        if self.by_class and data.classes is not None:
            columns = zip(data.classes.tolist(), scores.by_class.T, strict=True)
            by_class = {class_label: values for class_label, values in columns if not np.isnan(values).any()}
        return replace(
            super().build_importance(scores, forest, data),
            by_class=by_class,
            loss=self.loss,
            by_row=scores.by_row if self.by_row else None,
            average=self.average,
        )

    def _select_conditioning(self) -> tuple[float | None, ColumnSets | None]:
        """Return the threshold of each tree's associations, or each feature group's conditioning columns."""
        return None, None

    def _build_evaluator(self, table: _core.Table) -> _core.PermutationEvaluator:
        threshold, conditioning_columns = self._select_conditioning()
        return _core.PermutationEvaluator(
            n_columns=table.shape[1],
            loss=self.loss,
            feature_groups=self.feature_groups,
            by_class=self.by_class,
            by_row=self.by_row,
            threshold=threshold,
            conditioning_columns=conditioning_columns,
        )


@dataclass(frozen=True)
class ConditionalMethod(PermutationMethod):
    name = "conditional"

    conditioning: Conditioning = "tree"
    threshold: float = 0.95

    def score_forest(
        self, forest: _core.Forest, data: TrainingData, threads: int, held_out: bool = False, label: str | None = None
    ) -> ScoreSums:
        if self.conditioning != "global":
            return super().score_forest(forest, data, threads, held_out, label)
        method = replace(self, conditioning=self._find_global_conditioning(forest, data, threads))
        return method.score_forest(forest, data, threads, held_out, label)

    def fit_and_score_forest(
        self, params: ForestParams, data: TrainingData, threads: int, label: str | None = None
    ) -> tuple[FitResult, ScoreSums]:
        if self.conditioning == "global":  # It depends on the columns that the whole forest uses.
            return PerTreeMethod.fit_and_score_forest(self, params, data, threads, label)
        return super().fit_and_score_forest(params, data, threads, label)

    def build_importance(self, scores: ScoreSums, forest: _core.Forest, data: TrainingData) -> Importance:
        return replace(super().build_importance(scores, forest, data), permutable_fraction=scores.permutable_fractions)

    def _find_global_conditioning(self, forest: _core.Forest, data: TrainingData, threads: int) -> ColumnSets:
        table = data.predictors.load_table(threads)
        used_columns = np.flatnonzero(forest.count_splits()[0]).tolist()
        column_sets = table.find_associated_columns(data.outcome.core, used_columns, self.threshold, threads)
        associated = dict(zip(used_columns, column_sets, strict=True))
        return [
            sorted({other for column in group for other in associated.get(column, ())})
            for group in self.list_feature_groups(table.shape[1])
        ]

    def _select_conditioning(self) -> tuple[float | None, ColumnSets | None]:
        if isinstance(self.conditioning, list):
            return None, self.conditioning
        return self.threshold, None
