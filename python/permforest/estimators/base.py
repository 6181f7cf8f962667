"""The base classes of forests and single trees."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from permforest import _core
from permforest._typing import FloatArray
from permforest.encoding.calls import has_missing_calls
from permforest.encoding.columns import CategoricalEncoder
from permforest.encoding.frames import convert_to_frame
from permforest.encoding.genotypes import encode_call_matrix, encode_genotypes, infer_genotype_schema
from permforest.encoding.matrix import Matrix
from permforest.encoding.outcome import (
    encode_class_outcome,
    encode_continuous_outcome,
    expand_class_probabilities,
    reject_survival_outcome,
)
from permforest.encoding.predictors import PredictorsLike
from permforest.encoding.schema import Schema
from permforest.encoding.vectors import check_index_alignment, encode_clusters
from permforest.encoding.weights import apply_class_weight, normalize_weights, scale_to_counts, validate_sample_weight
from permforest.engine.data import LazyTable, Outcome, TrainingData
from permforest.engine.forest import ConditionalParams, ForestParams
from permforest.estimators.parameters import resolve_seed, validate_parameters
from permforest.estimators.prediction import Predictor
from permforest.estimators.serialization import deserialize_estimator, serialize_estimator
from permforest.genotypes import Genotypes
from permforest.runtime.resources import get_thread_count
from permforest.tree import Tree


@dataclass(frozen=True, eq=False)
class FitInputs(TrainingData):
    """Encoded data, with its schema and the parameters resolved for it."""

    schema: Schema
    params: ForestParams

    @property
    def names(self) -> tuple[str, ...]:
        return self.schema.names

    def remove_identifiers(self) -> Self:
        if not isinstance(source := self.predictors.source, Matrix):
            return self
        schema, matrix = self.schema.remove_identifiers(source, self.outcome.clusters)
        return self if matrix is source else replace(self, schema=schema, predictors=LazyTable(matrix))


def _warn_of_nested_factors(schema: Schema, anonymized_schema: Schema, group_count: int) -> None:
    """Name the identifiers of groups, which the user may have meant as predictors."""
    for column, encoder in anonymized_schema.encoders.items():
        original = schema.encoders[column]
        if encoder is not original and isinstance(original, CategoricalEncoder) and len(original.levels) <= group_count:
            warnings.warn(
                f"column {schema.names[column]!r} identifies the groups, so it cannot predict for a new group and is "
                "not used: to predict within known groups, fit without groups",
                stacklevel=4,
            )


class Estimator(BaseEstimator):
    """Encodes the input and holds the fitted trees. A new private fitted attribute needs an entry in `records.py`."""

    _weights_are_counts: ClassVar[bool] = False

    def _get_thread_count(self) -> int:
        return get_thread_count(getattr(self, "n_jobs", -1))

    def _build_params(self, n_columns: int, n_units: int) -> ForestParams:
        """Return the parameters of one tree on all rows and columns."""
        conditional_params = None
        if hasattr(self, "alpha"):
            conditional_params = ConditionalParams(float(self.alpha), bool(self.adjust), float(self.min_child_fraction))
        return ForestParams(
            mtry=n_columns,
            min_split=int(self.min_samples_split),
            min_leaf=int(self.min_samples_leaf),
            max_depth=self.max_depth and int(self.max_depth),
            conditional_params=conditional_params,
            replace=False,
            sample_size=n_units,
            seed=resolve_seed(self.random_state),
            tree_range=(0, 1),
        )

    def _encode_y(self, y: ArrayLike, n_rows: int, classes: NDArray[Any] | None) -> tuple[Outcome, NDArray[Any] | None]:
        """Return y without weights or clusters, and its classes if it has any."""
        raise NotImplementedError

    def _encode_outcome(
        self,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        n_rows: int,
        classes: NDArray[Any] | None = None,
    ) -> tuple[Outcome, NDArray[Any] | None]:
        outcome, classes = self._encode_y(y, n_rows, classes)
        weights = validate_sample_weight(sample_weight, n_rows)
        if classes is not None and (class_weight := getattr(self, "class_weight", None)):
            weights = apply_class_weight(weights, class_weight, outcome.values, classes)
        weights = scale_to_counts(weights) if self._weights_are_counts else normalize_weights(weights)
        if outcome.events is not None and not weights[outcome.events].any():
            raise ValueError("sample_weight is zero in every row that has an event")
        outcome = replace(
            outcome,
            weights=None if (weights == 1).all() else weights,
            clusters=encode_clusters(groups, n_rows),
            weights_are_counts=self._weights_are_counts,
        )
        return outcome, classes

    def _encode_training_data(
        self, X: PredictorsLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> FitInputs:
        """Validate the parameters and encode the data, without changing the estimator."""
        validate_parameters(self)
        check_index_alignment(X, y=y, sample_weight=sample_weight, groups=groups)
        threads = self._get_thread_count()
        if isinstance(X, Genotypes):
            outcome, classes = self._encode_outcome(y, sample_weight, groups, len(X))
            schema = infer_genotype_schema(X, outcome, threads)
            predictors = LazyTable(encode_genotypes(schema, X, threads))
        else:
            frame = convert_to_frame(X)
            schema = Schema.from_frame(frame)
            matrix = schema.encode_frame(frame)
            del frame  # It may hold a copy of X, and loading the table allocates another.
            outcome, classes = self._encode_outcome(y, sample_weight, groups, len(matrix.values))
            predictors = LazyTable(matrix)
            if schema.is_call_coded and not schema.encoders and has_missing_calls(matrix.values):
                schema, calls = encode_call_matrix(schema, matrix, outcome)
                predictors = LazyTable(calls)
        params = self._build_params(predictors.load_table(threads).shape[1], outcome.core.n_units)
        inputs = FitInputs(predictors, outcome, schema, params, classes=classes).remove_identifiers()
        if groups is not None:
            _warn_of_nested_factors(schema, inputs.schema, outcome.core.n_units)
        return inputs

    def _set_fitted_attributes(self, inputs: FitInputs, forest: _core.Forest) -> None:
        self._forest = forest
        self._schema = inputs.schema
        self._params = inputs.params
        self.n_features_in_ = len(inputs.names)
        self.__dict__.pop("feature_names_in_", None)
        if inputs.schema.has_feature_names:
            self.feature_names_in_ = np.array(inputs.names, dtype=object)
        if inputs.classes is not None:
            self.classes_ = inputs.classes

    def _check_is_fitted(self) -> None:
        if not hasattr(self, "_schema"):
            check_is_fitted(self)  # slow, and called only for its exception

    def _create_predictor(self) -> Predictor:
        self._check_is_fitted()
        return Predictor(self._forest, self._schema, type(self).__name__, self._get_thread_count)

    def _build_tree(self, index: int) -> Tree:
        return Tree(self._forest.export_tree(index), self._schema, getattr(self, "classes_", None))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return serialize_estimator(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(deserialize_estimator(state, self))


class Regressor(RegressorMixin, Estimator):
    def _encode_y(self, y: ArrayLike, n_rows: int, classes: NDArray[Any] | None) -> tuple[Outcome, None]:
        return Outcome(encode_continuous_outcome(y, n_rows)), None

    def predict(self, X: PredictorsLike) -> FloatArray:
        """Return the mean outcome in each row's leaf, averaged over trees."""
        return self._create_predictor().compute_leaf_means(X)[:, 0]

    def score(self, X: PredictorsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the R² of the predictions for X."""
        _check_score_arguments(X, y, sample_weight)
        return float(super().score(X, y, sample_weight))


class Classifier(ClassifierMixin, Estimator):
    def _encode_y(self, y: ArrayLike, n_rows: int, classes: NDArray[Any] | None) -> tuple[Outcome, NDArray[Any]]:
        values, classes = encode_class_outcome(y, n_rows, classes)
        return Outcome(values, len(classes)), classes

    def predict_proba(self, X: PredictorsLike) -> FloatArray:
        """Return the fraction of each of `classes_` in each row's leaf, averaged over trees."""
        return expand_class_probabilities(self._create_predictor().compute_leaf_means(X), len(self.classes_))

    def predict(self, X: PredictorsLike) -> NDArray[Any]:
        """Return each row's most probable class. A tie goes to the first in `classes_`."""
        blocks = self._create_predictor().iterate_leaf_means(X)
        indices = [expand_class_probabilities(means, len(self.classes_)).argmax(axis=1) for means in blocks]
        return self.classes_[np.concatenate(indices)]

    def score(self, X: PredictorsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of the predictions for X."""
        _check_score_arguments(X, y, sample_weight)
        return float(super().score(X, y, sample_weight))


def _check_score_arguments(X: PredictorsLike, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
    check_index_alignment(X, y=y, sample_weight=sample_weight)
    reject_survival_outcome(y)
