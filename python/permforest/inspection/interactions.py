"""`compute_interactions`: the strength of each pair among the important predictors."""

import warnings
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from permforest._validation import validate_integer
from permforest.encoding.predictors import PredictorsLike
from permforest.engine.method_parsing import resolve_columns
from permforest.estimators.base import Estimator
from permforest.estimators.base_forest import Forest
from permforest.inspection.additive_baseline import fit_additive_baseline
from permforest.inspection.effect_sums import EffectInputs
from permforest.inspection.effects import describe_outputs, evaluate_terms, rank_columns
from permforest.results.effects import Effects
from permforest.results.interactions import Interactions

_DEFAULT_TOP = 10
# The main effects of less important columns count as noise.
_BASELINE_COLUMN_COUNT = 20


def compute_interactions(
    forest: Estimator,
    X: PredictorsLike,
    features: Any = None,
    *,
    top: int | None = None,
    baseline: bool = True,
    grid_size: int = 11,
    sample_weight: ArrayLike | None = None,
) -> Interactions:
    """Measure how far the forest's prediction is from additive in each pair of predictors.

    The strength is the standard deviation, over the rows of X, of the pair's second-order accumulated local effect,
    after removing all that a curve of each predictor can express. It is in the units of the prediction. The forest is
    evaluated only near the rows of X, so that correlation does not count as interaction.

    Parameters
    ----------
    forest : a fitted permforest forest or tree
    X : array, data frame or Genotypes
        The training data or, with `baseline=False`, any rows.
    features : list of names, optional
        The columns whose pairs are measured. By default the `top` most important.
    top : int, default=10
    baseline : bool, default=True
        Subtract each pair's strength in a second forest, which is grown on a simulated outcome with the same main
        effects and noise but no interaction. Without it, pairs of strong predictors rank high in any forest.
    grid_size : int, default=11
        The maximum number of quantiles of a numeric column.
    sample_weight : array, optional
        The weights of the rows in all averages.
    """
    if features is not None and top is not None:
        raise ValueError("top does not apply when features lists the columns")
    top = validate_integer("top", _DEFAULT_TOP if top is None else top, 2)
    grid_size = validate_integer("grid_size", grid_size, 2)
    inputs = EffectInputs.from_estimator(forest, X, sample_weight)
    ranking = rank_columns(forest)
    if features is None:
        columns = ranking[:top]
    else:
        requested_columns = set(resolve_columns(features, inputs.schema.names, "features"))
        columns = [column for column in ranking if column in requested_columns]
    if len(columns) < 2:
        raise ValueError(f"interactions need at least 2 columns, got {len(columns)}")
    pairs = list(combinations(columns, 2))
    surfaces = evaluate_terms(inputs, pairs, "ale", grid_size)
    baselines = np.zeros(len(pairs))
    if baseline := baseline and _check_baseline(forest, inputs):
        main_columns = list(dict.fromkeys([*columns, *ranking[:_BASELINE_COLUMN_COUNT]]))
        class_count = len(getattr(forest, "classes_", ()))
        additive_inputs = fit_additive_baseline(inputs, forest._params, main_columns, class_count)
        baselines[:] = [term.standard_deviation for term in evaluate_terms(additive_inputs, pairs, "ale", grid_size)]
    order = np.argsort(baselines - [surface.standard_deviation for surface in surfaces], kind="stable")
    effects = Effects("ale", tuple(surfaces[index] for index in order), *describe_outputs(forest))
    return Interactions(effects, tuple(baselines[order].tolist()) if baseline else None)


def _check_baseline(forest: Estimator, inputs: EffectInputs) -> bool:
    """Return whether a forest grown on `inputs` would have errors of the same size as `forest`, and warn if not."""
    if isinstance(forest, Forest) and len(inputs.weights) == len(forest._oob_prediction):
        return True
    warnings.warn(
        "baseline=True needs a forest, and as many rows in X as it was fitted on, so no baseline is subtracted and "
        "pairs with large main effects rank too high: pass the training data, or baseline=False",
        stacklevel=3,
    )
    return False
