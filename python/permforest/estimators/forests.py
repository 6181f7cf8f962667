"""The forests, which differ only in their parameters."""

from collections.abc import Callable
from typing import Any

from sklearn.utils import Tags

from permforest.estimators.base import Regressor
from permforest.estimators.base_forest import Forest, ForestClassifier
from permforest.estimators.parameters import RandomStateLike
from permforest.estimators.survival import SurvivalEstimator

_COMMON_PARAMETERS_DOC = """
    Parameters
    ----------
    n_estimators : int, default=500
    max_features : int, float, "sqrt", "log2" or None
        The candidate predictors per node (mtry): a count, capped at the number of columns; a fraction; a rule; or all.
    min_samples_split : int
        The minimum number of rows in a node that is split. R's `nodesize = 20` is 21.
    min_samples_leaf : int
        The minimum number of rows in a child.
    min_weight_fraction_leaf : float, default=0.0
        The minimum weight of a child, as a fraction of the weight in the tree's sample.
    max_depth : int, optional
        The root has depth 0.
    replace : bool, default=False
        Sample rows with replacement, which favours predictors with many values.
    max_samples : int or float, optional
        The rows, or groups, that each tree draws: by default 63.2% without replacement, and 100% with.
        A count that exceeds the rows, as in a cross-validation fold, gives the default.
    max_correlation : float, optional
        Keeps a predictor out of a tree that already uses one with which its absolute correlation is higher.
    importance : "permutation", "impurity" or None, default="permutation"
        The method of `importance_`, which is computed during the fit.
    n_jobs : int, default=-1
        The number of threads. The result does not depend on it.
    random_state : int, optional"""
_CONDITIONAL_PARAMETERS_DOC = """
    alpha : float, default=1.0
        A split requires a p-value below this. 1 accepts every testable predictor.
    adjust : bool, default=False
        Adjust p-values for the number of predictors tested (Šidák).
    min_child_fraction : float, default=0.01
        The minimum size of a child, as a fraction of its parent."""
_CLASS_WEIGHT_DOC = """
    class_weight : dict or "balanced", optional
        Multiplies the rows' weights."""


class RandomForestRegressor(Regressor, Forest):
    __doc__ = "A forest of CART trees that minimise squared error.\n" + _COMMON_PARAMETERS_DOC

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        max_features: int | float | str | None = 1 / 3,
        min_samples_split: int = 6,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = None,
        replace: bool = False,
        max_samples: int | float | None = None,
        max_correlation: float | None = None,
        importance: str | None = "permutation",
        n_jobs: int | None = -1,
        random_state: RandomStateLike = None,
    ) -> None:
        super().__init__(
            n_estimators=n_estimators,
            max_features=max_features,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=min_weight_fraction_leaf,
            max_depth=max_depth,
            replace=replace,
            max_samples=max_samples,
            max_correlation=max_correlation,
            importance=importance,
            n_jobs=n_jobs,
            random_state=random_state,
        )


class RandomForestClassifier(ForestClassifier):
    __doc__ = "A forest of CART trees that minimise Gini impurity.\n" + _COMMON_PARAMETERS_DOC + _CLASS_WEIGHT_DOC

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        max_features: int | float | str | None = "sqrt",
        min_samples_split: int = 11,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = None,
        replace: bool = False,
        max_samples: int | float | None = None,
        max_correlation: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        importance: str | None = "permutation",
        n_jobs: int | None = -1,
        random_state: RandomStateLike = None,
    ) -> None:
        super().__init__(
            n_estimators=n_estimators,
            max_features=max_features,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=min_weight_fraction_leaf,
            max_depth=max_depth,
            replace=replace,
            max_samples=max_samples,
            max_correlation=max_correlation,
            importance=importance,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.class_weight = class_weight


class RandomSurvivalForest(SurvivalEstimator, Forest):
    __doc__ = "A forest of survival trees that maximise the log-rank statistic.\n" + _COMMON_PARAMETERS_DOC

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        max_features: int | float | str | None = "sqrt",
        min_samples_split: int = 16,
        min_samples_leaf: int = 3,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = None,
        replace: bool = False,
        max_samples: int | float | None = None,
        max_correlation: float | None = None,
        importance: str | None = "permutation",
        n_jobs: int | None = -1,
        random_state: RandomStateLike = None,
    ) -> None:
        super().__init__(
            n_estimators=n_estimators,
            max_features=max_features,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=min_weight_fraction_leaf,
            max_depth=max_depth,
            replace=replace,
            max_samples=max_samples,
            max_correlation=max_correlation,
            importance=importance,
            n_jobs=n_jobs,
            random_state=random_state,
        )


class ConditionalForestRegressor(Regressor, Forest):
    __doc__ = (
        "A forest of conditional inference trees for a continuous outcome.\n"
        + _COMMON_PARAMETERS_DOC
        + _CONDITIONAL_PARAMETERS_DOC
    )

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        alpha: float = 1.0,
        adjust: bool = False,
        max_features: int | float | str | None = "sqrt",
        min_samples_split: int = 20,
        min_samples_leaf: int = 7,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = None,
        min_child_fraction: float = 0.01,
        replace: bool = False,
        max_samples: int | float | None = None,
        max_correlation: float | None = None,
        importance: str | None = "permutation",
        n_jobs: int | None = -1,
        random_state: RandomStateLike = None,
    ) -> None:
        super().__init__(
            n_estimators=n_estimators,
            max_features=max_features,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=min_weight_fraction_leaf,
            max_depth=max_depth,
            replace=replace,
            max_samples=max_samples,
            max_correlation=max_correlation,
            importance=importance,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.alpha = alpha
        self.adjust = adjust
        self.min_child_fraction = min_child_fraction

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # With alpha < 1, a node whose candidates are all noise becomes a leaf, and that is often the root.
        tags.regressor_tags.poor_score = self.alpha != 1 and self.max_features is not None
        return tags


class ConditionalForestClassifier(ForestClassifier):
    __doc__ = (
        "A forest of conditional inference trees for classes.\n"
        + _COMMON_PARAMETERS_DOC
        + _CONDITIONAL_PARAMETERS_DOC
        + _CLASS_WEIGHT_DOC
    )

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        alpha: float = 1.0,
        adjust: bool = False,
        max_features: int | float | str | None = "sqrt",
        min_samples_split: int = 20,
        min_samples_leaf: int = 7,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = None,
        min_child_fraction: float = 0.01,
        replace: bool = False,
        max_samples: int | float | None = None,
        max_correlation: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        importance: str | None = "permutation",
        n_jobs: int | None = -1,
        random_state: RandomStateLike = None,
    ) -> None:
        super().__init__(
            n_estimators=n_estimators,
            max_features=max_features,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=min_weight_fraction_leaf,
            max_depth=max_depth,
            replace=replace,
            max_samples=max_samples,
            max_correlation=max_correlation,
            importance=importance,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.alpha = alpha
        self.adjust = adjust
        self.min_child_fraction = min_child_fraction
        self.class_weight = class_weight


class ConditionalSurvivalForest(SurvivalEstimator, Forest):
    __doc__ = (
        "A forest of conditional inference trees for a survival outcome, on log-rank scores.\n"
        + _COMMON_PARAMETERS_DOC
        + _CONDITIONAL_PARAMETERS_DOC
    )

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        alpha: float = 1.0,
        adjust: bool = False,
        max_features: int | float | str | None = "sqrt",
        min_samples_split: int = 20,
        min_samples_leaf: int = 7,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = None,
        min_child_fraction: float = 0.01,
        replace: bool = False,
        max_samples: int | float | None = None,
        max_correlation: float | None = None,
        importance: str | None = "permutation",
        n_jobs: int | None = -1,
        random_state: RandomStateLike = None,
    ) -> None:
        super().__init__(
            n_estimators=n_estimators,
            max_features=max_features,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=min_weight_fraction_leaf,
            max_depth=max_depth,
            replace=replace,
            max_samples=max_samples,
            max_correlation=max_correlation,
            importance=importance,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.alpha = alpha
        self.adjust = adjust
        self.min_child_fraction = min_child_fraction


FOREST_CLASSES: dict[tuple[str, str], Callable[..., Forest]] = {
    ("cart", "regression"): RandomForestRegressor,
    ("cart", "classification"): RandomForestClassifier,
    ("cart", "survival"): RandomSurvivalForest,
    ("conditional", "regression"): ConditionalForestRegressor,
    ("conditional", "classification"): ConditionalForestClassifier,
    ("conditional", "survival"): ConditionalSurvivalForest,
}
