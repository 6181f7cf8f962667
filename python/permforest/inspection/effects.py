"""`compute_effects`: how a forest's prediction depends on one predictor, or on a pair."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from permforest import _core
from permforest._typing import FloatArray
from permforest._validation import validate_integer
from permforest.encoding.predictors import PredictorsLike
from permforest.engine.method_parsing import resolve_columns
from permforest.estimators.base import Estimator, Regressor
from permforest.inspection.effect_sums import EffectInputs, Term
from permforest.inspection.grids import Grid, sum_by_point
from permforest.inspection.local_effects import compute_local_effects
from permforest.results.effects import Effect, Effects
from permforest.runtime.limits import require_memory

# By method and number of columns.
_DEFAULT_GRID_SIZES = {"ale": {1: 21, 2: 11}, "partial_dependence": {1: 100, 2: 21}}
# A term's result and its temporary copies, beside one copy per thread.
_RESULT_COPY_COUNT = 6
# A grid's values, nearest points and steps, in Python and in the core.
_GRID_BYTES_PER_ROW = 48


def compute_effects(
    forest: Estimator,
    X: PredictorsLike,
    features: Any = None,
    method: str = "ale",
    *,
    grid_size: int | None = None,
    sample_weight: ArrayLike | None = None,
) -> Effects:
    """Compute how the prediction changes with each predictor: the mean, the class probabilities or the risk score.

    Parameters
    ----------
    forest : a fitted permforest forest or tree
    X : array, data frame or Genotypes
        The rows to average over: the training data, or any others.
    features : name, tuple of two names, or list of those, optional
        A name gives a curve, and a tuple a surface. By default every column gets a curve, the most important first.
    method : "ale" or "partial_dependence"
        "ale": accumulated local effects, which change a row's value only to its neighbours on the grid. A curve has
        mean 0, and a surface is the pair's interaction alone.
        "partial_dependence": the mean prediction when every row is given the value. It extrapolates if predictors are
        correlated. A surface includes both main effects.
    grid_size : int, optional
        The maximum number of quantiles of a numeric column: by default 21 for "ale" and 100 for "partial_dependence",
        or 11 and 21 in a pair. Every level of a factor is used, and missing values get a point of their own.
    sample_weight : array, optional
        The weights of the rows in all averages.

    Examples
    --------
    >>> forest = RandomForestRegressor(random_state=0).fit(X, y)
    >>> compute_effects(forest, X, ["age", "dose", ("age", "dose")]).plot()
    """
    if method not in tuple(_DEFAULT_GRID_SIZES):
        raise ValueError(f"method must be one of {tuple(_DEFAULT_GRID_SIZES)}, not {method!r}")
    if grid_size is not None:
        grid_size = validate_integer("grid_size", grid_size, 2)
    inputs = EffectInputs.from_estimator(forest, X, sample_weight)
    if features is None:
        terms: list[Term] = [(column,) for column in rank_columns(forest)]
    else:
        terms = _resolve_terms(features, inputs.schema.names)
    return Effects(method, evaluate_terms(inputs, terms, method, grid_size), *describe_outputs(forest))


def rank_columns(estimator: Estimator) -> list[int]:
    """Return all columns, by descending `importance_` or, if there is none, impurity importance."""
    if hasattr(estimator, "importance_"):
        values = estimator.importance_.values
    else:
        values = estimator._forest.compute_impurity_importance(False)["sums"]
    return np.argsort(-values, kind="stable").tolist()


def describe_outputs(estimator: Estimator) -> tuple[str, tuple[Any, ...] | None]:
    """Return what the leaves predict, and the class of each output. Of two classes, only the second is one."""
    if not hasattr(estimator, "classes_"):
        return ("prediction" if isinstance(estimator, Regressor) else "risk score"), None
    classes = tuple(estimator.classes_.tolist())
    return "probability", classes[-1:] if len(classes) <= 2 else classes


def evaluate_terms(
    inputs: EffectInputs, terms: Sequence[Term], method: str, grid_size: int | None
) -> tuple[Effect, ...]:
    """Return the effect of each of `terms`. Curves and surfaces have grids of different sizes."""
    effects = {}
    for column_count, default_size in _DEFAULT_GRID_SIZES[method].items():
        if not (batch := [term for term in terms if len(term) == column_count]):
            continue
        columns = sorted({column for term in batch for column in term})
        require_memory(_GRID_BYTES_PER_ROW * len(columns) * len(inputs.weights), "the grids of features (name fewer)")
        # Trees overfit at the extreme values, and an edge of a coarse surface stands for many rows.
        grids = {
            column: Grid.from_column(inputs, column, grid_size or default_size, includes_extremes=column_count == 1)
            for column in columns
        }
        _require_result_memory(inputs, grids, batch)
        axes = {column: grid.describe_axis(inputs) for column, grid in grids.items()}
        compute_values = compute_local_effects if method == "ale" else _compute_partial_dependence
        for term, values in zip(batch, compute_values(inputs, grids, batch), strict=True):
            term_grids = [grids[column] for column in term]
            row_counts = sum_by_point(term_grids, inputs.weights > 0).astype(np.int64)
            weights = sum_by_point(term_grids, inputs.weights)
            effects[term] = Effect(tuple(axes[column] for column in term), values, row_counts, weights)
    return tuple(effects[term] for term in terms)


def _compute_partial_dependence(
    inputs: EffectInputs, grids: Mapping[int, Grid], terms: Sequence[Term]
) -> list[FloatArray]:
    axes = {column: (column, grid.points.tolist()) for column, grid in grids.items()}
    mean_prediction = inputs.compute_mean_prediction()
    return [
        mean_prediction + changes.reshape(*(len(grids[column].points) for column in term), -1)
        for term, changes in zip(terms, inputs.sum_terms(_core.sum_prediction_changes, axes, terms), strict=True)
    ]


def _require_result_memory(inputs: EffectInputs, grids: Mapping[int, Grid], terms: Sequence[Term]) -> None:
    point_count = sum(np.prod([len(grids[column].points) for column in term]).item() for term in terms)
    required_bytes = 8 * point_count * inputs.forest.n_outputs * (_RESULT_COPY_COUNT + inputs.threads)
    require_memory(required_bytes, f"effects at {point_count:,} grid points (name fewer features, or reduce grid_size)")


def _resolve_terms(features: Any, names: Sequence[str]) -> list[Term]:
    is_list = isinstance(features, Iterable) and not isinstance(features, str | tuple)
    terms = [_resolve_term(feature, names) for feature in (features if is_list else [features])]
    if not terms:
        raise ValueError("features must name at least one column, got an empty list")
    return list(dict.fromkeys(terms))


def _resolve_term(feature: Any, names: Sequence[str]) -> Term:
    # The label of a column in a MultiIndex is a tuple too.
    if not isinstance(feature, tuple | list) or str(feature) in names:
        return tuple(resolve_columns([feature], names, "features"))
    if len(feature) != 2:
        raise ValueError(
            f"a tuple in features is a pair of columns, got {len(feature)} items: pass a list for a curve of each"
        )
    first, second = (resolve_columns([item], names, "features")[0] for item in feature)
    if first == second:
        raise ValueError(f"a pair in features must have two different columns, got {names[first]!r} twice")
    return first, second
