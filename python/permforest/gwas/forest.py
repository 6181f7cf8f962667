"""The screen's random forest, fitted in fixed ranges of trees so that any executor gives bitwise identical scores."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from permforest import _core
from permforest._typing import FloatArray, IndexArray, NamedArrays
from permforest._validation import validate_integer
from permforest.engine.data import LazyTable, Outcome, TrainingData
from permforest.engine.forest import ForestParams
from permforest.engine.methods import PermutationMethod
from permforest.engine.scores import ScoreSums
from permforest.genotypes.bed import FilledCalls
from permforest.gwas.adjustment import AdjustedTrait
from permforest.runtime.checkpoints import Checkpoints, add_checkpoints
from permforest.runtime.executor import Executor
from permforest.runtime.limits import MAX_DIMENSION, MAX_TREES, NODE_BYTES

type TreeRange = tuple[int, int]  # start and stop

FULL_TREE_COUNT = 500  # A default forest of fewer trees tries as many candidates in total.
_CALLS_FOR_100_TREES = 2 * 10**8  # A tree's time is proportional to samples x variants.
_TREES_PER_RANGE = 50
_IN_BAG_FRACTION = 0.632
_DEFAULT_MAX_DEPTH = 4
_SCORE_BYTES = 16  # a sum and a sum of squares


@dataclass(frozen=True)
class ForestOptions:
    """The forest's parameters of `screen`. None selects a default that depends on the size of the data."""

    n_estimators: int | None = None
    max_features: int | None = None
    min_samples_split: int | None = None
    max_depth: int | None = None

    def __post_init__(self) -> None:
        for name, minimum, maximum in [
            ("n_estimators", 2, MAX_TREES),
            ("max_features", 1, None),
            ("min_samples_split", 2, None),
            ("max_depth", 1, MAX_DIMENSION),
        ]:
            if (value := getattr(self, name)) is not None:
                validate_integer(name, value, minimum, maximum)

    def resolve_params(self, sample_count: int, variant_count: int, seed: int) -> ForestParams:
        """Many shallow trees find more loci than a few deep ones. With a larger mtry, strong loci take every split."""
        sample_size = round(_IN_BAG_FRACTION * sample_count)
        if self.max_features is not None and self.max_features > variant_count:
            raise ValueError(f"`max_features` is {self.max_features:,}, but only {variant_count:,} variants are tested")
        if self.min_samples_split is not None and self.min_samples_split > sample_size:
            raise ValueError(
                f"`min_samples_split` is {self.min_samples_split:,}, but a tree has only {sample_size:,} samples"
            )
        tree_count = int(
            self.n_estimators or 100 * min(max(_CALLS_FOR_100_TREES // (sample_count * variant_count), 1), 20)
        )
        default_mtry = max(variant_count // 50, round(variant_count**0.5))
        if self.n_estimators is None:
            # A tree's time depends little on mtry, so fewer trees each take more candidates.
            default_mtry = max(default_mtry, variant_count // 50 * FULL_TREE_COUNT // tree_count)
        return ForestParams(
            mtry=int(self.max_features or default_mtry),
            min_split=int(self.min_samples_split or max(6, sample_size // 20)),
            min_leaf=max(1, min(5, sample_count // 50)),
            max_depth=int(self.max_depth or _DEFAULT_MAX_DEPTH),
            conditional_params=None,
            replace=False,
            sample_size=sample_size,
            seed=seed,
            tree_range=(0, tree_count),
        )

    def resolve_subset_params(self, sample_count: int, variant_count: int, seed: int) -> ForestParams:
        """As `resolve_params`, for a subset that may have fewer variants than `max_features`."""
        options = replace(self, max_features=self.max_features and min(self.max_features, variant_count))
        return options.resolve_params(sample_count, variant_count, seed)


@dataclass(frozen=True, eq=False)
class ScreenInputs:
    """The data that all tasks of a screen's forest share."""

    predictors: LazyTable
    trait: AdjustedTrait
    params: ForestParams
    source: FilledCalls  # of all tested variants
    subset: IndexArray | None = None  # the ascending variants in `predictors`, unless it has all

    def find_columns(self, variants: list[int]) -> list[int]:
        """Return the columns of those `variants` that `predictors` has."""
        return variants if self.subset is None else np.flatnonzero(np.isin(self.subset, variants)).tolist()

    def read_calls(self, variants: list[int], threads: int) -> FloatArray:
        """Return the filled calls of any tested `variants`, with a row per sample."""
        if self.subset is None:
            return self.predictors.load_table(threads).read_columns(variants)
        return self.source.select_columns(variants).open(threads).read_columns(list(range(len(variants))))

    @property
    def range_count(self) -> int:
        return _count_ranges(self.params.tree_count)

    def get_tree_range(self, index: int) -> TreeRange:
        tree_count = self.params.tree_count
        return tree_count * index // self.range_count, tree_count * (index + 1) // self.range_count


class SplitHalfScores(NamedTuple):
    """The scores of the first and of the second half of the trees."""

    first: ScoreSums
    second: ScoreSums

    @classmethod
    def from_ranges(cls, range_scores: list[ScoreSums]) -> Self:
        middle = len(range_scores) // 2
        return cls(reduce(add, range_scores[:middle]), reduce(add, range_scores[middle:]))

    def expand_rows(self, indices: IndexArray, row_count: int) -> Self:
        """Move the rows to `indices` among `row_count`. The other rows are NaN."""

        def expand_sums(sums: FloatArray) -> FloatArray:
            expanded = np.full((row_count, 1), np.nan)
            expanded[indices] = sums
            return expanded

        return type(self)(
            *(
                replace(half, sums=expand_sums(half.sums), sums_of_squares=expand_sums(half.sums_of_squares))
                for half in self
            )
        )

    @property
    def values(self) -> FloatArray:
        return (self.first + self.second).values

    @property
    def correlation(self) -> float:
        """NaN if a half gives every variant the same score."""
        first, second = (half.sums[~np.isnan(half.sums)] for half in self)
        return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else np.nan


class ScreenForest(NamedTuple):
    range_forests: list[_core.Forest]
    scores: SplitHalfScores
    split_counts: NDArray[np.uint64]


class _GroupTask(NamedTuple):
    forest: _core.Forest
    groups: list[list[int]]


def estimate_forest_bytes(params: ForestParams, variant_count: int) -> int:
    """Return the memory of the trees, and of the scores of each range of trees."""
    leaf_count = params.sample_size // params.min_split + 1
    if params.max_depth is not None and params.max_depth < leaf_count.bit_length():
        leaf_count = 2**params.max_depth
    score_bytes = _count_ranges(params.tree_count) * variant_count * _SCORE_BYTES
    return params.tree_count * (2 * leaf_count - 1) * NODE_BYTES + score_bytes


def fit_screen_forest(inputs: ScreenInputs, checkpoints: Checkpoints | None, executor: Executor) -> ScreenForest:
    forests, scores = [], []
    tasks = range(inputs.range_count)
    for arrays in add_checkpoints(executor, checkpoints).map_tasks(fit_observed_forest, inputs, tasks, "Forest"):
        forests.append(_core.Forest(arrays.pop("forest").tobytes()))
        scores.append(ScoreSums(outcome_scale=forests[-1].outcome_scale, **arrays))
    split_counts = reduce(add, (forest.count_splits()[0] for forest in forests))
    halves = SplitHalfScores.from_ranges(scores)
    if inputs.subset is None:
        return ScreenForest(forests, halves, split_counts)
    all_counts = np.zeros(len(inputs.source.fills), np.uint64)
    all_counts[inputs.subset] = split_counts
    return ScreenForest(forests, halves.expand_rows(inputs.subset, len(all_counts)), all_counts)


def compute_joint_importance(
    inputs: ScreenInputs, forest: ScreenForest, groups: list[list[int]], executor: Executor
) -> SplitHalfScores:
    """Permute the variants of each group together. A group with none in the forest's subset has NaN."""
    columns = [inputs.find_columns(group) for group in groups]
    tasks = [_GroupTask(range_forest, list(filter(None, columns))) for range_forest in forest.range_forests]
    scores = SplitHalfScores.from_ranges(list(executor.map_tasks(_score_groups, inputs, tasks, "Regions")))
    return scores.expand_rows(np.flatnonzero([len(group) for group in columns]), len(groups))


def fit_null_forest(inputs: ScreenInputs, task_index: int, threads: int) -> NamedArrays:
    """Fit a range of trees to a permuted trait. Return its nonzero contributions to the importance."""
    permutation_index, range_index = divmod(task_index, inputs.range_count)
    outcome = inputs.trait.permute_residuals(inputs.params.seed, permutation_index)
    _, scores = _fit_range(inputs, outcome, range_index, threads)
    variants = np.flatnonzero(scores.values)
    tree_fraction = len(range(*inputs.get_tree_range(range_index))) / inputs.params.tree_count
    return {"variants": variants.astype(np.uint32), "importance": scores.values[variants] * tree_fraction}


def fit_observed_forest(inputs: ScreenInputs, range_index: int, threads: int) -> NamedArrays:
    """Fit a range of trees to the trait. Return the trees and their scores in the form of a checkpoint."""
    forest, scores = _fit_range(inputs, inputs.trait.outcome, range_index, threads)
    forest_bytes = cast("bytes", forest.__reduce__()[1][0])
    score_arrays = {
        name: getattr(scores, name) for name in ("sums", "sums_of_squares", "tree_counts", "permutable_sums")
    }
    return {"forest": np.frombuffer(forest_bytes, np.uint8), **score_arrays}


def _count_ranges(tree_count: int) -> int:
    """Return an even number, so that the forest has two halves."""
    return 2 * -(-tree_count // (2 * _TREES_PER_RANGE))


def _fit_range(
    inputs: ScreenInputs, outcome: Outcome, range_index: int, threads: int
) -> tuple[_core.Forest, ScoreSums]:
    params = replace(inputs.params, tree_range=inputs.get_tree_range(range_index))
    fit, scores = PermutationMethod().fit_and_score_forest(params, TrainingData(inputs.predictors, outcome), threads)
    return fit.forest, scores


def _score_groups(inputs: ScreenInputs, task: _GroupTask, threads: int) -> ScoreSums:
    data = TrainingData(inputs.predictors, inputs.trait.outcome)
    return PermutationMethod(feature_groups=task.groups).score_forest(task.forest, data, threads)
