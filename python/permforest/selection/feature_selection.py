"""`select_features`: a test of each predictor given the others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from permforest._validation import validate_number
from permforest.encoding.columns import CategoricalEncoder
from permforest.encoding.schema import Schema
from permforest.encoding.survival import is_survival
from permforest.engine.method_parsing import resolve_columns, resolve_groups
from permforest.estimators.base import FitInputs
from permforest.estimators.forests import FOREST_CLASSES
from permforest.runtime.executor import Executor, create_executor
from permforest.selection.associations import ColumnAssociations
from permforest.selection.clusters import SingleColumns, evaluate_clusters
from permforest.selection.components import (
    SCREENING_WEIGHTS,
    ComponentTests,
    TestPlan,
    encode_responses,
    run_component_tests,
)
from permforest.selection.result import CorrelatedCluster, FeatureSelection

if TYPE_CHECKING:
    from distributed import Client

_MAX_INTEGER_CLASS_COUNT = 10
_MIN_UNIT_COUNT = 8


def select_features(
    X: Any,
    y: Any,
    *,
    conditioning: Sequence[Any] | None = None,
    feature_groups: Mapping[Any, Any] | None = None,
    fdr: float = 0.1,
    sample_weight: Any = None,
    groups: Any = None,
    n_jobs: int | None = -1,
    random_state: Any = None,
    client: "Client | None" = None,
) -> FeatureSelection:
    """Test whether the mean of y depends on each predictor given the others, and control the false-discovery rate.

    Parameters
    ----------
    X : array, data frame or Genotypes
        The predictors, as for the forests: numbers, categories and missing values.
    y : array
        The outcome. Text, booleans, categories and integers with at most 10 distinct values are classes. Other
        numbers are continuous. A data frame with the columns ``time`` and ``event``, or a structured array as in
        scikit-survival, is a right-censored time: the test is then of the hazard.
    conditioning : list of column names, optional
        Test each other column given only these. ``[]`` tests each column alone. By default each column is tested
        given all the others.
    feature_groups : dict, optional
        Maps a name to columns that are tested together. Every other column is tested by itself.
    fdr : float, default=0.1
        The limit on the expected fraction of false discoveries among the selected predictors.
    sample_weight : array, optional
        Relative weights of the rows. They are not counts: doubling all of them changes nothing.
    groups : array, optional
        Each row's subject or cluster. Copies of a row are always one cluster.
    n_jobs : int, default=-1
        The number of threads. The result does not depend on it.
    random_state : int, RandomState or Generator, optional
        Seeds the forests among the controls.
    client : distributed.Client, optional
        Run the tests on this Dask cluster, with the same result.

    Returns
    -------
    FeatureSelection
    """
    fdr = validate_number("fdr", fdr, 0, 1)
    executor = create_executor(n_jobs, client)
    inputs = _encode_inputs(X, y, sample_weight, groups, n_jobs, random_state)
    all_columns = list(range(len(inputs.names)))
    covariates = all_columns if conditioning is None else _resolve_conditioning(conditioning, inputs.names)
    tests = _list_tests(inputs.names, feature_groups, [] if conditioning is None else covariates)

    plan = TestPlan(encode_responses(inputs.outcome), is_survival(y), covariates, inputs.params.seed)
    components = run_component_tests(inputs, plan, list(tests.values()), executor)
    weights = components.estimate_weights() if conditioning is None else SCREENING_WEIGHTS
    has_direction = [inputs.outcome.n_classes <= 2 and _is_ordered(inputs.schema, group) for group in tests.values()]
    selection = FeatureSelection(
        names=tuple(tests),
        p_values=components.combine_p_values(weights),
        partial_r2=components.compute_effect_sizes(),
        direction=(components.compute_directions() * has_direction).astype(int),
        fdr=fdr,
        columns=tuple(map(tuple, tests.values())),
        conditioning=None if conditioning is None else tuple(inputs.names[column] for column in covariates),
        classes=None if inputs.classes is None else tuple(inputs.classes.tolist()),
        is_survival=plan.is_survival,
    )
    if conditioning is not None:
        # Columns hide each other only if they are conditioned on each other.
        return selection
    return replace(selection, clusters=_find_clusters(inputs, plan, executor, selection, components))


def _encode_inputs(X: Any, y: Any, sample_weight: Any, groups: Any, n_jobs: int | None, random_state: Any) -> FitInputs:
    task = "survival" if is_survival(y) else "classification" if _has_class_labels(y) else "regression"
    forest = FOREST_CLASSES["cart", task](n_jobs=n_jobs, random_state=random_state)
    inputs = forest._encode_training_data(X, y, sample_weight, groups)
    outcome = inputs.outcome
    if outcome.core.n_units < _MIN_UNIT_COUNT:
        raise ValueError(
            f"select_features needs at least {_MIN_UNIT_COUNT} independent rows or groups, "
            f"got n_samples={outcome.core.n_units}"
        )
    values = outcome.values if outcome.weights is None else outcome.values[outcome.weights > 0]
    if task != "survival" and np.ptp(values) == 0:
        raise ValueError("y must have at least 2 distinct values, got one class or a constant")
    return inputs


def _has_class_labels(y: Any) -> bool:
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        return True
    values = np.asarray(y).ravel()
    kind = pd.api.types.infer_dtype(values)
    if kind == "integer":
        return len(pd.unique(values)) <= _MAX_INTEGER_CLASS_COUNT
    return kind not in ("floating", "mixed-integer-float", "decimal", "datetime64", "timedelta64", "empty")


def _resolve_conditioning(conditioning: Any, names: Sequence[str]) -> list[int]:
    if isinstance(conditioning, Mapping):
        raise ValueError(f"conditioning must be a list of columns, not {conditioning!r}")
    return resolve_columns(conditioning, names, "conditioning")


def _list_tests(names: Sequence[str], feature_groups: Any, confounders: list[int]) -> dict[str, list[int]]:
    """Map the name of each test to its columns. Confounders are not tested."""
    if feature_groups is None:
        tests = {name: [column] for column, name in enumerate(names)}
    else:
        column_groups, group_names = resolve_groups(feature_groups, names)
        tests = dict(zip(group_names, column_groups, strict=True))
    excluded = set(confounders)
    for name in list(tests)[: len(feature_groups or ())]:
        if shared := excluded.intersection(tests[name]):
            raise ValueError(f"column {names[min(shared)]!r} is in both conditioning and feature_groups[{name!r}]")
    tests = {name: columns for name, columns in tests.items() if excluded.isdisjoint(columns)}
    if not tests:
        raise ValueError("conditioning names every column of X, so no column is left to test")
    return tests


def _is_ordered(schema: Schema, columns: list[int]) -> bool:
    """Whether `columns` is one column whose effect has a sign."""
    encoder = schema.get_encoder(columns[0])
    is_nominal = isinstance(encoder, CategoricalEncoder) and not encoder.ordered and len(encoder.levels) > 2
    return len(columns) == 1 and not is_nominal


def _find_clusters(
    inputs: FitInputs, plan: TestPlan, executor: Executor, selection: FeatureSelection, components: ComponentTests
) -> tuple[CorrelatedCluster, ...]:
    """Return the joint tests among the columns that are tested by themselves."""
    tests = enumerate(zip(selection.names, selection.columns, strict=True))
    indices = [index for index, (name, group) in tests if len(group) == 1 and name == inputs.names[group[0]]]
    if len(indices) < 2:
        return ()
    columns = [selection.columns[index][0] for index in indices]
    values, row_weights = inputs.predictors.load_table(executor.threads).read_columns(columns), inputs.outcome.weights
    single_columns = SingleColumns(
        names=[inputs.names[column] for column in columns],
        associations=ColumnAssociations.from_values(
            values if row_weights is None else values[row_weights > 0],
            is_nominal=[not _is_ordered(inputs.schema, [column]) for column in columns],
        ),
        is_selected=selection.q_values[indices] <= selection.fdr,
        has_linear_evidence=stats.false_discovery_control(components.unrefined_p_values)[indices] <= selection.fdr,
    )

    weights = components.estimate_weights().mean(axis=0)

    def run_tests(member_lists: list[list[int]], omitted_members: list[int]) -> list[tuple[float, float]]:
        column_groups = [[columns[member] for member in members] for members in member_lists]
        covariates = sorted(set(plan.covariate_columns) - {columns[member] for member in omitted_members})
        joint = run_component_tests(inputs, plan._replace(covariate_columns=covariates), column_groups, executor)
        return list(zip(joint.combine_p_values(weights).tolist(), joint.compute_effect_sizes().tolist(), strict=True))

    return evaluate_clusters(single_columns, run_tests)
