"""The base class of the forests."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from permforest._typing import FloatArray
from permforest.encoding.outcome import expand_class_probabilities
from permforest.encoding.predictors import PredictorsLike, encode_for_evaluation
from permforest.encoding.vectors import check_index_alignment
from permforest.engine.assessment import assess_fit
from permforest.engine.data import LazyTable, Outcome
from permforest.engine.forest import FitResult, ForestParams, fit_forest, require_out_of_bag
from permforest.engine.method_parsing import parse_method
from permforest.engine.methods import PerTreeMethod
from permforest.engine.scores import NO_OUT_OF_BAG_ROWS
from permforest.engine.survival import NO_COMPARABLE_PAIR, compute_concordance
from permforest.estimators.base import Classifier, Estimator, FitInputs
from permforest.estimators.checksums import compute_fingerprints
from permforest.estimators.class_metrics import ClassMetrics
from permforest.estimators.duplicates import HashableTable, RowDigest, open_hashable_table
from permforest.estimators.parameters import RandomStateLike, resolve_mtry, resolve_sample_size
from permforest.results import Importance
from permforest.results.fit_quality import FitQuality
from permforest.tree import Tree


class AttributeUnavailableError(ValueError, AttributeError):
    """The fit did not produce this attribute. It is an `AttributeError`, so that `hasattr` returns False."""


class Forest(Estimator):
    # With metadata routing enabled, scikit-learn passes `groups` without a call of `set_fit_request`.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        *,
        n_estimators: int,
        max_features: float | str | None,
        min_samples_split: int,
        min_samples_leaf: int,
        min_weight_fraction_leaf: float,
        max_depth: int | None,
        replace: bool,
        max_samples: float | None,
        max_correlation: float | None,
        importance: str | None,
        n_jobs: int | None,
        random_state: RandomStateLike,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_depth = max_depth
        self.replace = replace
        self.max_samples = max_samples
        self.max_correlation = max_correlation
        self.importance = importance
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _build_params(self, n_columns: int, n_units: int) -> ForestParams:
        return replace(
            super()._build_params(n_columns, n_units),
            mtry=resolve_mtry(self.max_features, n_columns),
            replace=bool(self.replace),
            sample_size=resolve_sample_size(self.max_samples, self.replace, n_units, self.importance == "permutation"),
            tree_range=(0, int(self.n_estimators)),
            min_weight_fraction=float(self.min_weight_fraction_leaf),
            max_correlation=None if self.max_correlation is None else float(self.max_correlation),
        )

    def _encode_training_data(
        self, X: PredictorsLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> FitInputs:
        return self._merge_copies(super()._encode_training_data(X, y, sample_weight, groups))[0]

    def _merge_copies(self, inputs: FitInputs) -> tuple[FitInputs, RowDigest]:
        """Make all copies of a row one sampling unit, so that none is out of bag while another is in bag."""
        table = open_hashable_table(inputs.predictors, self._get_thread_count())
        row_digest = RowDigest.from_table(table, inputs.outcome)
        outcome = row_digest.merge_copies(table, inputs.outcome)
        unit_count, merged_count = inputs.outcome.core.n_units, outcome.core.n_units
        if merged_count == unit_count:
            return inputs, row_digest
        if merged_count == 1:
            raise ValueError("copied rows connect all groups into 1 sampling unit: drop the duplicates of X and y")
        # The label of a copied row is an identifier too, though it occurs in several rows.
        anonymized = replace(inputs, outcome=outcome).remove_identifiers()
        if anonymized.schema is not inputs.schema:
            return self._merge_copies(replace(anonymized, outcome=inputs.outcome))
        # An integer max_samples keeps its fraction of the table.
        is_count = isinstance(self.max_samples, Integral)
        fraction = inputs.params.sample_size / unit_count if is_count else self.max_samples
        params = replace(inputs.params, sample_size=resolve_sample_size(fraction, self.replace, merged_count))
        return replace(inputs, outcome=outcome, params=params), row_digest

    def fit(
        self, X: PredictorsLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Grow the forest, and score each tree on its out-of-bag rows.

        Parameters
        ----------
        X : array, data frame or Genotypes
            Missing values are allowed.
        y : array
            For survival, a frame with the columns `time` and `event`, or a structured array of an event and a time.
        sample_weight : array, optional
            Weights rows in splits, leaves and losses, but not in sampling. Only the ratios matter.
        groups : array, optional
            Each row's subject or cluster. Trees then sample whole clusters. Copies of a row are always one cluster.
        """
        unmerged_inputs = super()._encode_training_data(X, y, sample_weight, groups)
        inputs, row_digest = self._merge_copies(unmerged_inputs)
        outcome = inputs.outcome
        fit, importance = self._grow_forest(inputs)
        fingerprints = compute_fingerprints(
            inputs.predictors.load_table(self._get_thread_count()), unmerged_inputs.outcome
        )
        inputs.predictors.unload_table()  # Otherwise the statistics below would raise the peak memory.
        if not fit.forest.has_splits:
            causes = "X or y is constant, or min_samples_split, min_samples_leaf or alpha is too strict for these rows"
            warnings.warn(f"no tree has a split, so nothing can be ranked: {causes}", stacklevel=2)
        oob_prediction = (
            expand_class_probabilities(fit.out_of_bag, outcome.n_classes)
            if outcome.is_classification
            else fit.out_of_bag[:, 0]
        )
        oob_score = _compute_oob_score(oob_prediction, outcome)
        fit_quality = assess_fit(fit.forest, inputs.params.mtry, outcome, oob_prediction, oob_score)
        self._fingerprints = fingerprints
        self._importance = importance and replace(importance, fit_quality=fit_quality)
        self._oob_prediction = oob_prediction
        self._oob_score = oob_score
        if outcome.is_classification:
            self._class_metrics = ClassMetrics.from_predictions(oob_prediction, outcome)
        self._fit_quality: FitQuality | None = fit_quality
        self._row_digest = row_digest
        self._has_sample_weight = sample_weight is not None
        self._set_fitted_attributes(inputs, fit.forest)
        return self

    def _grow_forest(self, inputs: FitInputs) -> tuple[FitResult, Importance | None]:
        threads = self._get_thread_count()
        outcome = inputs.outcome
        label = "Growing trees"
        if self.importance is None:
            table = inputs.predictors.load_table(threads)
            return fit_forest(table, outcome, inputs.params, threads, label=label), None
        method = parse_method(inputs.names, outcome.task, self.importance)
        assert isinstance(method, PerTreeMethod)
        if method.requires_out_of_bag:
            require_out_of_bag(inputs.params, outcome)
        fit, scores = method.fit_and_score_forest(inputs.params, inputs, threads, label)
        return fit, method.build_importance(scores, fit.forest, inputs)

    def _check_fit_arguments(self, sample_weight: ArrayLike | None, groups: ArrayLike | None) -> None:
        """Raise if the forest was fitted with `sample_weight` or `groups`, and that argument is now None."""
        if not hasattr(self, "_fingerprints"):
            return
        is_omitted = {
            "groups": groups is None and self._fingerprints["groups"] is not None,
            "sample_weight": sample_weight is None and self._has_sample_weight,
        }
        if names := " and ".join(name for name in is_omitted if is_omitted[name]):
            raise ValueError(f"the forest was fitted with {names}: pass {names} here too, or pass an unfitted forest")

    def _get_fit_quality(self, training_outcome: Outcome | None) -> FitQuality | None:
        """Return the summary of the fit. A model migrated from format 1 has none, and needs `training_outcome`."""
        if self._fit_quality or training_outcome is None:
            return self._fit_quality
        return assess_fit(self._forest, self._params.mtry, training_outcome, self._oob_prediction, self._oob_score)

    def _encode_evaluation_data(
        self, X: PredictorsLike, y: ArrayLike, sample_weight: ArrayLike | None, groups: ArrayLike | None, held_out: bool
    ) -> FitInputs:
        """Encode data as in the fit. It must be the training data or, if `held_out`, disjoint from it."""
        check_index_alignment(X, y=y, sample_weight=sample_weight, groups=groups)
        self._check_is_fitted()
        threads = self._get_thread_count()
        predictors = LazyTable(encode_for_evaluation(self._schema, X, type(self).__name__, threads))
        table = open_hashable_table(predictors, threads)
        outcome, classes = self._encode_outcome(
            y, sample_weight, groups, table.shape[0], getattr(self, "classes_", None)
        )
        fingerprints = compute_fingerprints(predictors.load_table(threads), outcome)
        changed_arguments = [name for name in fingerprints if fingerprints[name] != self._fingerprints[name]]
        if held_out:
            if "X" not in changed_arguments:
                raise ValueError("held_out=True needs rows that the forest has not seen, and X is its training data")
            self._check_held_out_rows(table, outcome)
        elif changed_arguments:
            raise ValueError(
                f"{changed_arguments[0]} differs from the training data: pass the same X, y, sample_weight and "
                "groups in the same order, or held_out=True for a test set"
            )
        else:
            outcome = self._row_digest.merge_copies(table, outcome)
        return FitInputs(predictors, outcome, self._schema, self._params, classes=classes)

    def _check_held_out_rows(self, table: HashableTable, outcome: Outcome) -> None:
        if (unit_count := outcome.core.n_units) < 2:
            raise ValueError(f"held_out=True needs at least 2 rows or groups to permute, not {unit_count}")
        if leaked_count := self._row_digest.count_leaked_rows(table, outcome):
            raise ValueError(
                f"held_out=True needs rows that the forest has not seen, and {leaked_count:,} of the "
                f"{table.shape[0]:,} rows of X and y are in its training data, more than chance explains"
            )

    def apply(self, X: PredictorsLike) -> NDArray[np.int32]:
        """Return each row's leaf index in each tree, as numbered in `tree(i).to_frame()`."""
        return self._create_predictor().find_leaves(X)

    def tree(self, index: int) -> Tree:
        """Return the tree at `index`. A negative index counts from the end."""
        self._check_is_fitted()
        if not -self._forest.n_trees <= index < self._forest.n_trees:
            raise IndexError(f"index {index} is out of range for a forest of {self._forest.n_trees} trees")
        return self._build_tree(index % self._forest.n_trees)

    @property
    def importance_(self) -> Importance:
        """The result of the method that `importance` names, computed during the fit."""
        self._check_is_fitted()
        if self._importance is None:
            raise AttributeUnavailableError(
                "the forest was fitted with importance=None: call permforest.importance(forest, X, y)"
            )
        return self._importance

    @property
    def feature_importances_(self) -> FloatArray:
        """`importance_.values`, clipped at 0 since scikit-learn's selectors take absolute values."""
        return np.maximum(self.importance_.values, 0)

    @property
    def oob_score_(self) -> float:
        """R², accuracy for classes, or Harrell's C for survival, of the out-of-bag predictions."""
        self._check_is_fitted()
        if isinstance(self._oob_score, str):
            raise AttributeUnavailableError(self._oob_score)
        return self._oob_score

    @property
    def oob_prediction_(self) -> FloatArray:
        """Each row's mean, class probabilities or risk score, from the trees for which it is out of bag."""
        self._check_is_fitted()
        is_missing = _find_missing_predictions(self._oob_prediction)
        if is_missing.all():
            raise AttributeUnavailableError(NO_OUT_OF_BAG_ROWS)
        if is_missing.any():
            warnings.warn(f"{is_missing.sum()} rows are NaN: they have weight 0, or are never out of bag", stacklevel=2)
        return self._oob_prediction


class ForestClassifier(Classifier, Forest):
    def _get_class_metrics(self) -> ClassMetrics:
        self._check_is_fitted()
        if isinstance(self._oob_score, str):
            raise AttributeUnavailableError(self._oob_score)
        if self._class_metrics is None:
            raise AttributeUnavailableError("the forest was stored before this metric existed: fit it again")
        return self._class_metrics

    @property
    def oob_auc_(self) -> float:
        """The out-of-bag area under the ROC curve. For more than two classes, the mean of each against the rest."""
        if (auc := self._get_class_metrics().auc) is None:
            raise AttributeUnavailableError("the AUC is undefined, because the out-of-bag rows have only one class")
        return auc

    @property
    def oob_brier_score_(self) -> float:
        """Half the squared error of the out-of-bag probabilities, summed over classes, so that it is from 0 to 1."""
        return self._get_class_metrics().brier_score

    @property
    def oob_confusion_matrix_(self) -> NDArray[np.int64]:
        """Unweighted row counts, with a row for each true class and a column for each out-of-bag prediction."""
        return self._get_class_metrics().build_confusion_matrix(len(self.classes_))


def _find_missing_predictions(predictions: FloatArray) -> NDArray[np.bool_]:
    return np.isnan(predictions.reshape(len(predictions), -1)[:, 0])


def _compute_oob_score(predictions: FloatArray, outcome: Outcome) -> float | str:
    """Return the score of the out-of-bag `predictions` or, if it is undefined, an error message."""
    is_scored = ~_find_missing_predictions(predictions)
    if not is_scored.any():
        return NO_OUT_OF_BAG_ROWS
    if outcome.is_survival:
        concordance = compute_concordance(outcome, predictions)
        return NO_COMPARABLE_PAIR if concordance is None else concordance
    y = outcome.values[is_scored]
    weights = None if outcome.weights is None else outcome.weights[is_scored]
    if outcome.is_classification:
        return float(np.average(predictions.argmax(axis=1)[is_scored] == y, weights=weights))
    if (y_range := np.ptp(y)) == 0:
        return "R² is undefined, because y is constant in the out-of-bag rows"
    # Importing scikit-learn's metrics would take longer than fitting a small table.
    y, predictions = y / y_range, predictions[is_scored].ravel() / y_range
    variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    return float(1 - np.average((y - predictions) ** 2, weights=weights) / variance)
