"""Permutation importance in CART forests that keep correlated predictors out of the same tree."""

from itertools import product

import numpy as np
import pandas as pd

from permforest._typing import FloatArray, NamedArrays
from permforest.engine.methods import PermutationMethod
from permforest.runtime.executor import Executor
from permforest.study.correlation.simulation import Simulation
from permforest.study.design import HYPOTHESES, Design
from permforest.study.long_table import build_long_table

MAX_CORRELATION = 0.5
MAX_TREE_COUNT = 100


def tabulate_restricted_forests(design: Design, replicate_arrays: NamedArrays, executor: Executor) -> pd.DataFrame:
    """Return the median importance in the study's CART forests, and in restricted ones under both averages.

    The forests are small, so they have no checkpoints: each replicate's data is drawn again.
    """
    results = executor.map_tasks(_score_replicate, Simulation(design), range(design.replicates), "Restricted forests")
    over_all_trees, over_using_trees = np.median(list(results), axis=0)
    return build_long_table(
        {"hypothesis": HYPOTHESES, "mtry": design.mtry, "variable": design.names},
        unrestricted=[np.median(replicate_arrays[f"{name}/cart/permutation"], axis=0) for name in HYPOTHESES],
        restricted=over_all_trees,
        restricted_used=over_using_trees,
    )


def _score_replicate(simulation: Simulation, replicate: int, threads: int) -> FloatArray:
    """Return the means over all trees, and over those that use a predictor, with a row per hypothesis and mtry."""
    design, values = simulation.design, []
    data = {hypothesis: simulation.draw_data(hypothesis, replicate) for hypothesis in HYPOTHESES}
    for (X, y, generator), mtry in product(data.values(), design.mtry):
        estimator = design.create_estimator("cart", max_features=mtry, random_state=int(generator.integers(2**32)))
        estimator.set_params(n_estimators=min(design.trees, MAX_TREE_COUNT), max_correlation=MAX_CORRELATION)
        training = estimator._encode_training_data(X, y)
        _, scores = PermutationMethod().fit_and_score_forest(training.params, training, threads)
        values.append([scores.values, scores.exclude_unused_trees().values])
    return np.swapaxes(values, 0, 1)
