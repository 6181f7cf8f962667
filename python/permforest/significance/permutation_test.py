"""The permutation test of importance: the same forest, fitted to permuted outcomes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_random_state, check_scalar

from permforest._typing import FloatArray, IndexArray
from permforest.encoding.predictors import PredictorsLike
from permforest.encoding.vectors import check_index_alignment, validate_vector
from permforest.encoding.weights import validate_sample_weight
from permforest.engine.data import Outcome
from permforest.engine.forest import require_out_of_bag
from permforest.engine.method_parsing import parse_method
from permforest.engine.methods import ImportanceMethod
from permforest.engine.permutations import OutcomePermuter, is_nested
from permforest.engine.survival import NO_COMPARABLE_PAIR, has_comparable_pair
from permforest.estimators.base import FitInputs
from permforest.estimators.base_forest import Forest
from permforest.runtime.executor import create_executor
from permforest.runtime.resources import get_thread_count
from permforest.significance.censoring import CensoringModel
from permforest.significance.result import NullTest

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True, eq=False)
class _PermutationInputs:
    training: FitInputs
    method: ImportanceMethod
    permuter: OutcomePermuter
    fixed_weights: FloatArray | None  # the factor of the weights that stays with its row
    censoring: CensoringModel | None  # if censoring depends on the predictors
    seed: int


def null_test(
    estimator: Forest,
    X: PredictorsLike,
    y: ArrayLike,
    n_permutations: int = 199,
    *,
    method: str = "permutation",
    loss: str | None = None,
    conditioning: str | Iterable[Any] = "tree",
    threshold: float = 0.95,
    feature_groups: Mapping[Any, Any] | None = None,
    average: str = "all",
    strata: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    random_state: int | np.random.RandomState | None = None,
    client: "Client | None" = None,
) -> NullTest:
    """Test which predictors score above noise, by fitting the forest to permuted outcomes.

    The null hypothesis is that the outcome is unrelated to every predictor (within strata, if there are any). A
    predictor that is merely correlated with a cause is therefore significant too. To ask whether it adds to the others,
    use ``importance(method="refit")``.

    Parameters
    ----------
    estimator : forest
        Any of the forests, fitted or not. Only its parameters are used, and it is not modified.
        If it was fitted with `sample_weight` or `groups`, they are required here too.
    X : array-like, data frame or Genotypes
        The predictors.
    y : array-like
        The outcome. If censoring depends on the predictors, only the event times of a survival outcome are permuted.
    n_permutations : int, default=199
        The number of permuted outcomes. No p-value can be below 1 / (n_permutations + 1).
    method, loss, conditioning, threshold, feature_groups, average
        As in `importance`.
    strata : array-like, optional
        A label per row, such as the site or batch. Outcomes are exchanged only within a stratum.
    sample_weight : array-like, optional
        Weights stay with their rows, except that those which come from the classes move with the outcome.
    groups : array-like, optional
        The subject of each row. Whole subjects exchange outcomes: any two if the outcome is constant within
        subjects, and otherwise those of similar size, row by row, after truncation to their first rows. If each
        stratum lies within one subject, as with ``strata=groups``, rows are permuted within it instead.
    random_state : int or RandomState, optional
        Seeds the permutations, and the forest if it has no seed. By default they follow from the forest's seed.
    client : distributed.Client, optional
        A Dask cluster to run the permutations on. The result is the same.

    Returns
    -------
    NullTest

    Examples
    --------
    >>> import numpy as np, permforest as pf
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> forest = pf.RandomForestRegressor(n_estimators=50, random_state=0)
    >>> print(pf.null_test(forest, X, X[:, 0], n_permutations=19).p_adjusted[0])
    0.05
    """
    check_scalar(n_permutations, "n_permutations", Integral, min_val=1)
    if not isinstance(estimator, Forest):
        raise TypeError(f"estimator must be one of permforest's forests, not {type(estimator).__name__}")
    estimator._check_fit_arguments(sample_weight, groups)
    check_index_alignment(X, strata=strata)
    if estimator.random_state is None:
        estimator = clone(estimator).set_params(random_state=random_state)
    training = estimator._encode_training_data(X, y, sample_weight=sample_weight, groups=groups)
    outcome = training.outcome
    parsed_method = parse_method(
        training.names,
        outcome.task,
        method,
        loss=loss,
        conditioning=conditioning,
        threshold=threshold,
        feature_groups=feature_groups,
        average=average,
    )
    if outcome.is_survival and not has_comparable_pair(outcome):
        raise ValueError(NO_COMPARABLE_PAIR)
    if parsed_method.requires_out_of_bag:
        require_out_of_bag(training.params, outcome)
    stratum_codes = None if strata is None else pd.factorize(validate_vector(strata, "strata", len(outcome.values)))[0]
    permuter = OutcomePermuter.from_outcome(outcome, stratum_codes)
    seed = training.params.seed if random_state is None else int(check_random_state(random_state).randint(2**31))
    training = replace(training, outcome=_restrict_to_rows(outcome, permuter.units.rows))
    censoring = CensoringModel.fit(training, stratum_codes, seed, get_thread_count(estimator.n_jobs))
    fixed_weights = _get_fixed_weights(outcome, sample_weight)
    inputs = _PermutationInputs(training, parsed_method, permuter, fixed_weights, censoring, seed)

    indices = range(n_permutations + 1)
    executor = create_executor(estimator.n_jobs, client)
    scores = np.array(list(executor.map_tasks(_score_permutation, inputs, indices, "Permutations")))
    suffix = "" if censoring is None else ", which keep their censoring times"
    return NullTest(method, parsed_method.names, scores[0], scores[1:], permuter.description + suffix)


def _restrict_to_rows(outcome: Outcome, rows: IndexArray) -> Outcome:
    """Return `outcome` with a weight of 0 outside `rows`."""
    if len(rows) == len(outcome.values):
        return outcome
    weights = np.zeros(len(outcome.values))
    weights[rows] = 1 if outcome.weights is None else outcome.weights[rows]
    return replace(outcome, weights=weights)


def _get_fixed_weights(outcome: Outcome, sample_weight: ArrayLike | None) -> FloatArray | None:
    """Return the weights that stay with their rows, or None if `sample_weight` is a function of the class."""
    if sample_weight is None:
        return None
    weights = validate_sample_weight(sample_weight, len(outcome.values))
    has_weight = weights > 0
    if outcome.is_classification and is_nested(outcome.values[has_weight], weights[has_weight]):
        return None
    return np.where(has_weight, weights / weights.max(), 1)


def _score_permutation(inputs: _PermutationInputs, index: int, threads: int) -> FloatArray:
    """Return the importances for permutation `index`, where 0 is the observed outcome. Only the outcome varies."""
    training = inputs.training
    outcome = _permute_outcome(inputs, index) if index else training.outcome
    return inputs.method.fit_and_compute_importance(training.params, replace(training, outcome=outcome), threads).values


def _permute_outcome(inputs: _PermutationInputs, index: int) -> Outcome:
    outcome, fixed_weights = inputs.training.outcome, inputs.fixed_weights
    generator = np.random.default_rng(np.random.SeedSequence(inputs.seed, spawn_key=[index]))
    if inputs.censoring is not None:
        # As in the observed outcome, some event must be outlived.
        while True:
            outcome = inputs.censoring.draw_outcome(inputs.permuter.draw_permutation(generator), generator)
            if has_comparable_pair(outcome):
                return outcome
    source_rows = inputs.permuter.draw_permutation(generator)
    weights = outcome.weights
    if weights is not None and fixed_weights is not None:
        weights = (weights / fixed_weights)[source_rows] * fixed_weights
    elif weights is not None:
        weights = weights[source_rows]
    return replace(outcome.permute_values(source_rows), weights=weights)
