"""The importance of a fitted forest's predictors."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from permforest.encoding.predictors import PredictorsLike
from permforest.engine.forest import require_out_of_bag
from permforest.engine.method_parsing import get_method_class, parse_method
from permforest.estimators.base_forest import Forest
from permforest.results import Importance
from permforest.runtime.executor import create_executor
from permforest.runtime.limits import require_memory

if TYPE_CHECKING:
    from distributed import Client


def importance(
    forest: Forest,
    X: PredictorsLike,
    y: ArrayLike,
    method: str = "permutation",
    *,
    loss: str | None = None,
    conditioning: str | Iterable[Any] = "tree",
    threshold: float = 0.95,
    feature_groups: Mapping[Any, Any] | None = None,
    by_class: bool = False,
    by_row: bool = False,
    average: str = "all",
    held_out: bool = False,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    client: "Client | None" = None,
) -> Importance:
    """Score each predictor of a fitted forest, without modifying it. Randomness comes from the forest's seed.

    Parameters
    ----------
    forest : a fitted permforest forest
    X, y, sample_weight, groups
        The training data, unless `held_out`.
    method : str
        "permutation": the increase in out-of-bag loss when the predictor is permuted.
        "conditional": the same, permuted only among rows that are similar in the predictors associated with it.
        "impurity": the decrease in squared error or Gini, or the log-rank statistic, at its splits. It favours
        predictors with many values.
        "corrected_impurity": that, minus the decrease at a permuted copy, in a forest grown on both.
        "refit": the increase in out-of-bag loss when the forest is refitted without it, with a one-sided test.
        Its forests try every column at each split, whatever `max_features` is.
    loss : "squared" for a continuous outcome; "brier" (the default) or "error" for classes; "concordance" for survival
    conditioning : "tree", "global", list or mapping
        The conditioning set of "conditional": the predictors associated in each tree's own grid, those associated
        in the whole table, those in a list, or those listed under each name.
    threshold : float, default=0.95
        Predictors count as associated if 1 - p exceeds it.
    feature_groups : mapping, optional
        The columns to score together, by feature group name. Other columns are scored individually, after the groups.
    by_class : bool, default=False
        Also score each class's rows alone.
    by_row : bool, default=False
        Also divide each score among the rows, as the result's `by_row`.
    average : "all" or "used"
        Average over all trees, or only over those that split on the predictor, as suits a forest with
        `max_correlation`. For "permutation" and "conditional".
    held_out : bool, default=False
        Score every tree on all of X, a test set. Training rows in it are an error.
    client : dask.distributed.Client, optional
        Distributes the forests of "refit" over a Dask cluster.

    Examples
    --------
    >>> forest = RandomForestRegressor(random_state=0).fit(X, y)
    >>> importance(forest, X, y, method="conditional").plot()
    """
    if not isinstance(forest, Forest):
        raise TypeError(f"forest must be one of permforest's forests, not {type(forest).__name__}")
    if held_out and not get_method_class(method).supports_held_out:
        raise ValueError(f'held_out applies to the methods "permutation" and "conditional", not to {method!r}')
    data = forest._encode_evaluation_data(X, y, sample_weight, groups, held_out)
    parsed_method = parse_method(
        data.names,
        data.outcome.task,
        method,
        loss=loss,
        conditioning=conditioning,
        threshold=threshold,
        feature_groups=feature_groups,
        by_class=by_class,
        by_row=by_row,
        average=average,
    )
    if by_row:
        row_count, name_count = len(data.outcome.values), len(parsed_method.names)
        require_memory(3 * 8 * row_count * name_count, f"by_row=True, with {row_count:,} x {name_count:,} scores")
    if client is not None and not parsed_method.supports_client:
        raise ValueError(f'client applies to method="refit" only, not to {method!r}')
    if parsed_method.requires_out_of_bag and not held_out:
        require_out_of_bag(data.params, data.outcome)
    executor = create_executor(forest.n_jobs, client)
    result = parsed_method.compute_importance(forest._forest, data.params, data, executor, held_out)
    return replace(result, fit_quality=forest._get_fit_quality(None if held_out else data.outcome))
