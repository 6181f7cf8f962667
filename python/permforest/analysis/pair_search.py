"""Interactions in the residuals of an additive model.

A forest of the outcome spends its splits on main effects, so it misses pairs that have none, and its errors in fitting
a sum look like weak interactions. So pairs are tested in a regression, and each is measured by a forest of its own.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from permforest._typing import FloatArray, IndexArray
from permforest.analysis.likelihoods import GaussianLikelihood, compute_scores, create_likelihood, fit_ridge
from permforest.analysis.product_test import ProductTest
from permforest.analysis.terms import (
    build_contrasts,
    build_design,
    compute_orthonormal_basis,
    expand_linear,
    expand_spline,
    is_unordered,
    multiply_terms,
)
from permforest.encoding.matrix import Matrix
from permforest.encoding.schema import Schema
from permforest.engine.data import Outcome
from permforest.engine.forest import fit_forest
from permforest.estimators.base import FitInputs
from permforest.estimators.forests import RandomForestRegressor
from permforest.inspection.effect_sums import EffectInputs
from permforest.inspection.effects import evaluate_terms
from permforest.results.effects import Effect, Effects
from permforest.results.interactions import Interactions

LEVEL = 0.05
TREE_COUNT = 100
# Pairs that are not significant fill the list up to the minimum.
MIN_PAIR_COUNT, MAX_PAIR_COUNT = 5, 10
_MAX_RETESTED_PAIRS = 50
_MAX_CLASS_COUNT = 3
_MAX_KNOT_COUNT = 12
_ROWS_PER_TERM = 8
_MIN_LEAF_SIZE, _MAX_LEAF_COUNT = 10, 100
_PENALTY = 0.01
_QUANTITIES = {"regression": "outcome", "classification": "probability", "survival": "excess events"}

type Pair = tuple[int, int]


@dataclass(frozen=True, eq=False)
class PairSearch:
    """The significant pairs, the strongest first, and then those with the next smallest p-values."""

    interactions: Interactions
    p_adjusted: FloatArray
    column_count: int

    @property
    def significant_count(self) -> int:
        return int(np.sum(self.p_adjusted <= LEVEL))


class _Finding(NamedTuple):
    surface: Effect
    p_adjusted: float


def search_pairs(inputs: FitInputs, columns: list[int], rows: IndexArray, pair_count: int, threads: int) -> PairSearch:
    """Test the pairs of two or more `columns` in `rows`, with a Bonferroni correction for `pair_count` pairs.

    Each significant pair joins the model before the others are tested again, so that its proxies are not reported.
    """
    model = _ResidualModel(inputs, columns, rows, threads)
    test_count = pair_count * len(model.outputs)
    p_values = model.test_pairs(list(combinations(range(len(columns)), 2)))
    findings: list[_Finding] = []
    while p_values and len(findings) < MAX_PAIR_COUNT:
        pair, *remaining_pairs = sorted(p_values, key=p_values.__getitem__)
        p_adjusted = min(1, p_values.pop(pair) * test_count)
        if p_adjusted > LEVEL and len(findings) >= MIN_PAIR_COUNT:
            break
        findings.append(_Finding(model.compute_surface(pair), p_adjusted))
        if p_adjusted <= LEVEL:
            model.add_pair(pair)
            p_values = model.test_pairs(remaining_pairs[:_MAX_RETESTED_PAIRS])
    findings.sort(key=lambda finding: -finding.surface.standard_deviation * (finding.p_adjusted <= LEVEL))
    classes = None if inputs.classes is None else tuple(inputs.classes[model.outputs].tolist())
    surfaces = Effects("ale", tuple(finding.surface for finding in findings), _QUANTITIES[inputs.outcome.task], classes)
    return PairSearch(Interactions(surfaces), np.array([finding.p_adjusted for finding in findings]), len(columns))


class _ResidualModel:
    """A spline of each of `columns`, and the pairs added so far. A pair has indices into `columns`."""

    def __init__(self, inputs: FitInputs, columns: list[int], rows: IndexArray, threads: int) -> None:
        outcome, self._threads, self._seed = inputs.outcome, threads, inputs.params.seed
        self._schema, self._columns = inputs.schema, columns
        self._values = inputs.predictors.load_table(threads).read_columns(columns)[rows]
        self._is_factor = np.array([is_unordered(inputs.schema, column) for column in columns])
        self._contrasts = list(map(build_contrasts, self._values.T, self._is_factor.tolist(), strict=True))
        self._likelihood = create_likelihood(outcome, rows)
        self._units = np.unique(rows if outcome.clusters is None else outcome.clusters[rows], return_inverse=True)[1]
        # The columns of the residuals: one, or those of the most frequent of several classes.
        self.outputs = [max(0, outcome.n_classes - 1)]
        if outcome.n_classes > 2:
            self.outputs = sorted(pd.Series(outcome.values[rows], dtype=int).value_counts().index[:_MAX_CLASS_COUNT])
        knot_count = int(np.clip(len(rows) // (_ROWS_PER_TERM * len(columns)), 3, _MAX_KNOT_COUNT))
        self._fit(build_design(self._values, self._schema, columns, partial(expand_spline, knot_count=knot_count)))

    def _fit(self, design: FloatArray) -> None:
        # A spline's terms are nearly collinear, and the fit converges faster on an orthogonal basis.
        self._design = compute_orthonormal_basis(design) * math.sqrt(len(design))
        scores = compute_scores(self._design, fit_ridge(self._design, self._likelihood, _PENALTY))
        self._residuals = self._likelihood.evaluate_scores(scores)[1][:, self.outputs]

    def add_pair(self, pair: Pair) -> None:
        """Add the products that were tested, and those of the untransformed values."""
        first, second = (self._build_pair_terms(index) for index in pair)
        products = multiply_terms(first, second)
        self._fit(np.hstack([self._design, products - products.mean(axis=0)]))

    def _build_pair_terms(self, index: int) -> FloatArray:
        if self._is_factor[index]:
            return self._contrasts[index]
        linear_terms = build_design(self._values[:, [index]], self._schema, [self._columns[index]], expand_linear)
        return np.hstack([self._contrasts[index], linear_terms])

    def test_pairs(self, pairs: list[Pair]) -> dict[Pair, float]:
        """Return each pair's smallest p-value among the outputs."""
        test = ProductTest(self._design, self._residuals, self._likelihood.weights, self._units)
        return {
            (first, second): min(test.compute_p_values(multiply_terms(self._contrasts[first], self._contrasts[second])))
            for first, second in pairs
        }

    def compute_surface(self, pair: Pair) -> Effect:
        """Grow a forest of each output's residuals on the two predictors alone, and return its local interaction."""
        columns, weights = [self._columns[index] for index in pair], self._likelihood.weights
        encoders = dict(enumerate(map(self._schema.get_encoder, columns)))
        schema = Schema(tuple(self._schema.names[column] for column in columns), True, encoders)
        table = Matrix(self._values[:, pair], self._is_factor[list(pair)], schema.names).open(self._threads)
        leaf_size = max(_MIN_LEAF_SIZE, len(weights) // _MAX_LEAF_COUNT)
        forest = RandomForestRegressor(TREE_COUNT, max_features=2, min_samples_leaf=leaf_size, random_state=self._seed)
        scale = self._likelihood.scale if isinstance(self._likelihood, GaussianLikelihood) else 1
        surfaces: list[Effect] = []
        for residuals in self._residuals.T:
            # `fit` would take the equal residuals of a discrete table for copied rows.
            response = Outcome(scale * residuals, weights=None if (weights == 1).all() else weights)
            fit = fit_forest(table, response, forest._build_params(2, len(weights)), self._threads)
            inputs = EffectInputs(fit.forest, table, weights / weights.sum(), schema, self._threads)
            surfaces += evaluate_terms(inputs, [(0, 1)], "ale", None)
        return replace(surfaces[0], values=np.concatenate([surface.values for surface in surfaces], axis=-1))
