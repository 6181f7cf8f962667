"""Fitting and evaluating forests in the core."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from permforest import _core
from permforest._typing import FloatArray
from permforest.engine.correlations import find_column_conflicts
from permforest.engine.data import Outcome
from permforest.engine.scores import NO_OUT_OF_BAG_ROWS, ScoreSums
from permforest.engine.survival import NO_COMPARABLE_PAIR, has_comparable_pair
from permforest.runtime.resources import create_progress_bar, get_available_memory


class ConditionalParams(NamedTuple):
    """The stopping rule of a conditional inference tree."""

    alpha: float
    adjust: bool
    min_child_fraction: float


@dataclass(frozen=True)
class ForestParams:
    """The resolved hyperparameters of the trees in `range(*tree_range)`. A tree is independent of the range."""

    mtry: int
    min_split: int
    min_leaf: int
    max_depth: int | None
    conditional_params: ConditionalParams | None  # None for CART
    replace: bool
    sample_size: int  # in sampling units
    seed: int
    tree_range: tuple[int, int]
    min_weight_fraction: float = 0.0
    max_correlation: float | None = None

    @property
    def tree_count(self) -> int:
        return len(range(*self.tree_range))

    def to_record(self) -> dict[str, Any]:
        """Return built-in types, under the keys that stored models and checkpoints have. The keys never change."""
        return {
            "mtry": self.mtry,
            "min_split": self.min_split,
            "min_leaf": self.min_leaf,
            "max_depth": self.max_depth,
            "test": self.conditional_params and tuple(self.conditional_params),
            "replace": self.replace,
            "sample_size": self.sample_size,
            "seed": self.seed,
            "trees": self.tree_range,
            "min_weight_fraction": self.min_weight_fraction,
        } | ({} if self.max_correlation is None else {"max_correlation": self.max_correlation})

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(
            mtry=record["mtry"],
            min_split=record["min_split"],
            min_leaf=record["min_leaf"],
            max_depth=record["max_depth"],
            conditional_params=record["test"] and ConditionalParams(*record["test"]),
            replace=record["replace"],
            sample_size=record["sample_size"],
            seed=record["seed"],
            tree_range=record["trees"],
            min_weight_fraction=record["min_weight_fraction"],
            max_correlation=record.get("max_correlation"),
        )


class Resources(NamedTuple):
    """The limits and the progress callback of one call into the core."""

    threads: int
    available_bytes: int
    report_progress: Callable[[int], object] | None


class FitResult(NamedTuple):
    forest: _core.Forest
    # Per row: the mean, the risk score, the probability of the second of two classes, or that of every class.
    # NaN if never out of bag.
    out_of_bag: FloatArray
    scores: ScoreSums | None


def fit_forest(
    table: _core.Table,
    outcome: Outcome,
    params: ForestParams,
    threads: int,
    *,
    evaluator: _core.PermutationEvaluator | None = None,
    label: str | None = None,
) -> FitResult:
    """Grow a forest and, given an `evaluator`, evaluate each tree as it is grown. A `label` shows progress."""
    limit = params.max_correlation
    conflicts = None if limit is None else find_column_conflicts(table, outcome, limit)
    with allocate_resources(threads, label, params.tree_count) as resources:
        forest, out_of_bag, sums = _core.fit_forest(table, outcome.core, params, conflicts, evaluator, resources)
    scores = None if sums is None else ScoreSums.from_core(sums, forest)
    return FitResult(forest, out_of_bag.reshape(table.shape[0], -1), scores)


def evaluate_forest(
    forest: _core.Forest,
    table: _core.Table,
    outcome: Outcome,
    evaluator: _core.PermutationEvaluator,
    threads: int,
    *,
    held_out: bool = False,
    label: str | None = None,
) -> ScoreSums:
    """Evaluate each tree on its out-of-bag rows or, if `held_out`, on all rows."""
    with allocate_resources(threads, label, forest.n_trees) as resources:
        return ScoreSums.from_core(forest.evaluate(table, outcome.core, evaluator, held_out, resources), forest)


def require_out_of_bag(params: ForestParams, outcome: Outcome) -> None:
    """Reject, before any tree is grown, a forest that cannot have out-of-bag rows."""
    if outcome.core.n_units == 1:
        raise ValueError("X has only 1 sample or group, so no row can be out of bag")
    if not params.replace and params.sample_size == outcome.core.n_units:
        raise ValueError(NO_OUT_OF_BAG_ROWS)
    if outcome.is_survival and not has_comparable_pair(outcome):
        raise ValueError(NO_COMPARABLE_PAIR)


@contextmanager
def allocate_resources(threads: int, label: str | None, tree_count: int) -> Iterator[Resources]:
    with create_progress_bar(label, tree_count) as bar:
        report_progress = None if bar.disable else lambda finished_count: bar.update(finished_count - bar.n)
        yield Resources(threads, get_available_memory(), report_progress)
