"""Running the stages of an analysis in order."""

import math
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from permforest._typing import IndexArray
from permforest.analysis.accuracy import Accuracy, assess_accuracy
from permforest.analysis.correlation import Correlations, find_correlations
from permforest.analysis.linear_model import predict_by_cross_validation
from permforest.analysis.pair_search import PairSearch, search_pairs
from permforest.analysis.result import FOREST_MODEL, LINEAR_MODELS, Analysis, Evidence, Settings, list_selected_columns
from permforest.analysis.terms import build_design, expand_linear
from permforest.estimators.base import FitInputs
from permforest.estimators.base_forest import Forest
from permforest.estimators.forests import FOREST_CLASSES
from permforest.inspection.effects import compute_effects, rank_columns
from permforest.inspection.importance import importance
from permforest.results.effects import Effects
from permforest.results.tuning import Tuning
from permforest.runtime.limits import require_memory
from permforest.runtime.resources import get_thread_count
from permforest.selection.feature_selection import select_features
from permforest.selection.result import FeatureSelection
from permforest.selection.tuning import tune_forest

# Correlations, effects and interactions use a random sample of a longer table.
MAX_SAMPLE_ROWS = 20_000
MAX_CORRELATED_COLUMNS = 100
_MAX_NARROW_COLUMNS = 1000
_MIN_WIDE_COLUMNS = 50
_TREE_COUNT, _WIDE_TREE_COUNT = 500, 2000
_WIDE_MTRY_FRACTION = 0.1
# Larger than the estimators' default, for smoother curves.
_CART_LEAF_SIZE = 5
_MAX_CURVE_COUNT, _MIN_CURVE_COUNT = 12, 3
_MAX_PAIR_COLUMNS, _ROWS_PER_PAIR_COLUMN = 40, 25
# The linear model's terms, and the copies of a fold.
_DESIGN_BYTES_PER_CELL = 40


class Sample(NamedTuple):
    """A table, with its outcome and the weights and groups of its rows."""

    X: pd.DataFrame
    y: Any
    task: str
    weights: pd.Series | None = None
    groups: pd.Series | None = None

    @property
    def fit_arguments(self) -> dict[str, Any]:
        return {"sample_weight": self.weights, "groups": self.groups}

    def remove_unweighted_rows(self) -> Self:
        if self.weights is None or (is_kept := self.weights != 0).all():
            return self
        groups = None if self.groups is None else self.groups[is_kept]
        return self._replace(X=self.X[is_kept], y=self.y[is_kept], weights=self.weights[is_kept], groups=groups)


def analyze_table(sample: Sample, settings: Settings) -> Analysis:
    sample = sample.remove_unweighted_rows()
    X, y, threads = sample.X, sample.y, get_thread_count(settings.n_jobs)
    # No predictor can be tested given all the others, and trees seldom draw the few that matter.
    is_wide = X.shape[1] > min(max(len(X), _MIN_WIDE_COLUMNS), _MAX_NARROW_COLUMNS)
    conditioning = [] if is_wide and settings.conditioning is None else settings.conditioning
    selection = _select_features(sample, settings, conditioning)
    marginal_selection = None if conditioning == [] else _select_features(sample, settings, [])
    forest, tuning = _fit_forest(sample, settings, is_wide)
    inputs = forest._encode_evaluation_data(X, y, held_out=False, **sample.fit_arguments)
    rng = np.random.default_rng(settings.seed)
    rows = np.sort(rng.permutation(len(X))[:MAX_SAMPLE_ROWS])
    accuracy = _assess_models(forest, inputs, is_wide, rng, threads)
    evidence = _judge_evidence(selection, marginal_selection, accuracy)

    ranking = _rank_predictors(forest, selection, is_wide)
    findings = {*list_selected_columns(selection, inputs.names), *chain(*selection.selected_clusters)}
    findings_first = sorted(ranking, key=lambda name: name not in findings)
    effects = pair_search = None
    if evidence == "clear" and (findings or not is_wide):
        shown = [name for name in ranking if name in findings or (not is_wide and name in ranking[:_MIN_CURVE_COUNT])]
        shown = shown[:_MAX_CURVE_COUNT]
        effects = _compute_curves(forest, sample, shown, rows, settings, is_wide)
        searched = [*(conditioning or []), *(shown if is_wide else findings_first)]
        pair_search = _search_pairs(inputs, searched, rows, is_wide, threads)
    return Analysis(
        settings=settings,
        outcome=inputs.outcome,
        is_wide=is_wide,
        forest=forest,
        tuning=tuning,
        accuracy=accuracy,
        correlations=_find_correlations(inputs, findings_first, rows, threads),
        conditional_importance=None if is_wide else importance(forest, X, y, "conditional", **sample.fit_arguments),
        selection=selection,
        marginal_selection=marginal_selection if evidence == "clear" else None,
        evidence=evidence,
        effects=effects,
        pair_search=pair_search,
    )


def _select_features(sample: Sample, settings: Settings, conditioning: list[str] | None) -> FeatureSelection:
    y = sample.y
    if sample.task != "survival":  # The type of y tells the task.
        y = y.astype("category" if sample.task == "classification" else float)
    return select_features(
        sample.X,
        y,
        conditioning=conditioning,
        feature_groups=settings.feature_groups,
        fdr=settings.fdr,
        n_jobs=settings.n_jobs,
        random_state=settings.seed,
        **sample.fit_arguments,
    )


def _rank_predictors(forest: Forest, selection: FeatureSelection, is_wide: bool) -> list[str]:
    columns = rank_columns(forest)
    if is_wide:  # The tests rank a wide table more reliably than the forest does.
        tested = chain(*(selection.columns[index] for index in selection.p_values.argsort(kind="stable")))
        columns = list(dict.fromkeys([*tested, *columns]))
    return [forest.importance_.names[column] for column in columns]


def _fit_forest(sample: Sample, settings: Settings, is_wide: bool) -> tuple[Forest, Tuning | None]:
    parameters = {
        "n_estimators": settings.trees or (_WIDE_TREE_COUNT if is_wide else _TREE_COUNT),
        "max_features": settings.mtry or (_WIDE_MTRY_FRACTION if is_wide else None),
        "min_samples_leaf": settings.min_leaf or (_CART_LEAF_SIZE if settings.forest == "cart" else None),
    }
    forest = FOREST_CLASSES[settings.forest, sample.task](
        n_jobs=settings.n_jobs,
        random_state=settings.seed,
        **{name: value for name, value in parameters.items() if value},
    )
    if settings.tune:
        tuning = tune_forest(forest, sample.X, sample.y, **sample.fit_arguments)
        return tuning.best_estimator, tuning
    quality = forest.fit(sample.X, sample.y, **sample.fit_arguments)._fit_quality
    if settings.trees is None and quality and quality.tree_count < quality.required_tree_count:
        # The margin allows for the estimate to change with the added trees.
        forest.set_params(n_estimators=math.ceil(quality.required_tree_count * 1.1 / 100) * 100)
        forest.fit(sample.X, sample.y, **sample.fit_arguments)
    return forest, None


def _assess_models(
    forest: Forest, inputs: FitInputs, is_wide: bool, rng: np.random.Generator, threads: int
) -> Accuracy:
    table, columns = inputs.predictors.load_table(threads), list(range(len(inputs.names)))
    require_memory(_DESIGN_BYTES_PER_CELL * math.prod(table.shape), "the linear model (drop columns or rows)")
    design = build_design(table.read_columns(columns), inputs.schema, columns, expand_linear)
    predictions = {
        FOREST_MODEL: forest._oob_prediction,
        LINEAR_MODELS[inputs.outcome.task]: predict_by_cross_validation(design, inputs.outcome, is_wide, rng),
    }
    return assess_accuracy(predictions, inputs.outcome, str(forest.importance_.loss))


def _judge_evidence(
    selection: FeatureSelection, marginal_selection: FeatureSelection | None, accuracy: Accuracy
) -> Evidence:
    """Under pure noise, the selection is not empty with a probability of up to its `fdr`, so it alone is too little."""
    is_selected = bool(selection.selected or selection.selected_clusters)
    model_p_value = min(accuracy.p_values.values())
    if marginal_selection and marginal_selection.p_adjusted.min() <= 0.001:  # Correlated predictors hide each other.
        return "clear"
    if selection.p_adjusted.min() <= 0.005 or model_p_value <= (0.01 if is_selected else 0.001):
        return "clear"
    return "weak" if is_selected or model_p_value <= 0.025 else "none"


def _find_columns(inputs: FitInputs, names: list[str], max_count: int) -> list[int]:
    return [inputs.names.index(name) for name in list(dict.fromkeys(names))[:max_count]]


def _find_correlations(inputs: FitInputs, names: list[str], rows: IndexArray, threads: int) -> Correlations | None:
    if len(columns := _find_columns(inputs, names, MAX_CORRELATED_COLUMNS)) < 2:
        return None
    return find_correlations(inputs.predictors.load_table(threads).read_columns(columns)[rows], inputs.schema, columns)


def _compute_curves(
    forest: Forest, sample: Sample, names: list[str], rows: IndexArray, settings: Settings, is_wide: bool
) -> Effects:
    X = sample.X
    if is_wide:  # Few trees of a wide forest use any one predictor, which flattens its curve.
        X = X[list(dict.fromkeys([*names, *(settings.conditioning or [])]))]
        forest = clone(forest).set_params(n_estimators=_TREE_COUNT, max_features=1 / 3)
        forest.fit(X, sample.y, **sample.fit_arguments)
    weights = None if sample.weights is None else sample.weights.iloc[rows]
    return compute_effects(forest, X.iloc[rows], names, sample_weight=weights)


def _search_pairs(
    inputs: FitInputs, names: list[str], rows: IndexArray, is_wide: bool, threads: int
) -> PairSearch | None:
    columns = _find_columns(inputs, names, min(_MAX_PAIR_COLUMNS, len(rows) // _ROWS_PER_PAIR_COLUMN))
    if len(columns) < 2:
        return None
    # Interactions raise a predictor's rank in a narrow table, whereas a wide table's tests see only main effects.
    pair_count = math.comb(len(columns) if is_wide else len(inputs.names), 2)
    return search_pairs(inputs, columns, rows, pair_count, threads)
