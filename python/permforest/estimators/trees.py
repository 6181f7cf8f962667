"""One conditional inference tree on all rows."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from permforest.encoding.predictors import PredictorsLike
from permforest.engine.forest import fit_forest
from permforest.estimators.base import Classifier, Estimator, Regressor
from permforest.estimators.parameters import RandomStateLike
from permforest.estimators.survival import SurvivalEstimator
from permforest.tree import Tree


class ConditionalTree(Estimator):
    """
    Parameters
    ----------
    alpha : float, default=0.05
        A split requires a p-value below this. 1 accepts every testable predictor.
    adjust : bool, default=True
        Adjust p-values for the number of predictors tested (Šidák).
    min_samples_split : int, default=20
        The minimum number of rows in a node that is split.
    min_samples_leaf : int, default=7
        The minimum number of rows in a child.
    min_child_fraction : float, default=0.01
        The minimum size of a child, as a fraction of its parent.
    max_depth : int, optional
        The root has depth 0.
    random_state : int, optional
        Breaks ties between predictors.
    """

    _weights_are_counts = True

    def __init__(
        self,
        *,
        alpha: float = 0.05,
        adjust: bool = True,
        min_samples_split: int = 20,
        min_samples_leaf: int = 7,
        min_child_fraction: float = 0.01,
        max_depth: int | None = None,
        random_state: RandomStateLike = None,
    ) -> None:
        self.alpha = alpha
        self.adjust = adjust
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_child_fraction = min_child_fraction
        self.max_depth = max_depth
        self.random_state = random_state

    def fit(self, X: PredictorsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the tree. A weight of k counts as k rows, in tests and in size limits.

        Normalized weights, whose sum is below their effective sample size, are first scaled up to that size.
        """
        inputs = self._encode_training_data(X, y, sample_weight)
        threads = self._get_thread_count()
        fit = fit_forest(inputs.predictors.load_table(threads), inputs.outcome, inputs.params, threads)
        self._set_fitted_attributes(inputs, fit.forest)
        return self

    def apply(self, X: PredictorsLike) -> NDArray[np.int32]:
        """Return each row's leaf index, as numbered in `tree_.to_frame()`."""
        return self._create_predictor().find_leaves(X)[:, 0]

    @property
    def tree_(self) -> Tree:
        """The fitted tree."""
        check_is_fitted(self)
        return self._build_tree(0)


class ConditionalTreeRegressor(Regressor, ConditionalTree):
    __doc__ = f"A conditional inference tree for a continuous outcome.\n{ConditionalTree.__doc__}"


class ConditionalTreeClassifier(Classifier, ConditionalTree):
    __doc__ = f"A conditional inference tree for classes.\n{ConditionalTree.__doc__}"


class ConditionalSurvivalTree(SurvivalEstimator, ConditionalTree):
    __doc__ = f"A conditional inference tree for a survival outcome, on log-rank scores.\n{ConditionalTree.__doc__}"

    _uses_kaplan_meier = True
