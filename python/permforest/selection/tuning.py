"""`tune_forest`: choosing mtry and the node size by out-of-bag loss."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from permforest.encoding.predictors import PredictorsLike
from permforest.engine.sampling_units import ClusteredMean
from permforest.estimators.base import FitInputs
from permforest.estimators.base_forest import Forest
from permforest.estimators.parameters import resolve_mtry, validate_parameters
from permforest.results.tuning import Trial, Tuning

_MTRY_COUNT = 6
_LEAF_SIZES = (1, 5, 10, 20, 50)
# A larger default leaf size would leave a tree fewer leaves than this.
_MIN_LEAF_COUNT = 4


def tune_forest(
    estimator: Forest,
    X: PredictorsLike,
    y: ArrayLike,
    *,
    max_features: Iterable[float | str | None] | None = None,
    min_samples_leaf: Iterable[int] | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> Tuning:
    """Fit a forest for each mtry and leaf size, and choose the one with the lowest out-of-bag loss.

    The loss is that of permutation importance: squared error, the Brier score, or 1 minus Harrell's C. All forests
    have one seed, and so the same out-of-bag rows. `estimator` is not modified.

    Parameters
    ----------
    estimator : a permforest forest
        Gives every other parameter.
    X, y, sample_weight, groups
        As for `fit`.
    max_features : list, optional
        By default the estimator's own, and up to 6 counts from 1 to all columns in geometric steps.
    min_samples_leaf : list of int, optional
        By default the estimator's own, and those of 1, 5, 10, 20 and 50 that allow a tree 4 leaves.

    Examples
    --------
    >>> tuning = tune_forest(RandomForestRegressor(random_state=0), X, y)
    >>> tuning.best_estimator.predict(X_new)
    >>> tuning.plot()
    """
    if not isinstance(estimator, Forest):
        raise TypeError(f"estimator must be one of permforest's forests, not {type(estimator).__name__}")
    estimator._check_fit_arguments(sample_weight, groups)
    template = clone(estimator)
    inputs = template._encode_training_data(X, y, sample_weight, groups)
    template.set_params(random_state=inputs.params.seed)
    mtrys = _list_mtrys(template, inputs, max_features)
    leaf_sizes = _list_leaf_sizes(template, inputs, min_samples_leaf)

    trials = _run_trials(template, inputs, list(product(mtrys, leaf_sizes)))
    template.set_params(**min(trials, key=lambda trial: trial.oob_loss).params)
    return Tuning(trials, template.fit(X, y, sample_weight=sample_weight, groups=groups))


def _run_trials(template: Forest, inputs: FitInputs, settings: list[tuple[int, int]]) -> tuple[Trial, ...]:
    """Grow a forest for each mtry and leaf size in `settings`, on data that is encoded once."""
    forest = clone(template).set_params(importance="permutation")
    importances, row_losses = [], []
    for mtry, leaf_size in settings:
        params = replace(inputs.params, mtry=mtry, min_leaf=leaf_size)
        fit, importance = forest._grow_forest(replace(inputs, params=params))
        assert importance is not None and importance.loss is not None
        importances.append(importance)
        row_losses.append(inputs.outcome.core.compute_row_losses(fit.out_of_bag, importance.loss))
    mean = ClusteredMean(inputs.outcome, ~np.isnan(fit.out_of_bag[:, 0]))
    best_losses, scale = min(row_losses, key=mean.compute_mean), fit.forest.outcome_scale
    return tuple(
        Trial(
            *setting,
            oob_loss=float(mean.compute_mean(losses)) * scale * scale,
            standard_error=mean.compute_standard_error(losses - best_losses) * scale * scale,
            importance=importance,
        )
        for setting, losses, importance in zip(settings, row_losses, importances, strict=True)
    )


def _list_mtrys(template: Forest, inputs: FitInputs, requested: Any) -> list[int]:
    column_count = len(inputs.names)
    if requested is None:
        return sorted({inputs.params.mtry, *np.geomspace(1, column_count, _MTRY_COUNT).round().astype(int).tolist()})
    return sorted(
        {resolve_mtry(value, column_count) for value in _validate_values(template, "max_features", requested)}
    )


def _list_leaf_sizes(template: Forest, inputs: FitInputs, requested: Any) -> list[int]:
    if requested is None:
        in_bag_count = len(inputs.outcome.values) * inputs.params.sample_size / inputs.outcome.core.n_units
        return sorted(
            {inputs.params.min_leaf, *(size for size in _LEAF_SIZES if size * _MIN_LEAF_COUNT <= in_bag_count)}
        )
    return sorted(set(map(int, _validate_values(template, "min_samples_leaf", requested))))


def _validate_values(template: Forest, name: str, requested: Any) -> list[Any]:
    values = list(requested) if isinstance(requested, Iterable) and not isinstance(requested, str) else []
    if not values:
        raise ValueError(f"{name} must be a list of at least one value to try, not {requested!r}")
    for value in values:
        validate_parameters(clone(template).set_params(**{name: value}))
    return values
