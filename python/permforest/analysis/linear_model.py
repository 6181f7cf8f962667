"""Cross-validated predictions of a ridge regression. Its penalty and its terms are chosen within each training set."""

from collections.abc import Iterator, Sequence

import numpy as np

from permforest._typing import FloatArray, IndexArray
from permforest.analysis.likelihoods import compute_scores, create_likelihood, fit_ridge
from permforest.engine.data import Outcome

FOLD_COUNT = 5
# In a wide table, the numbers of terms to try: those most associated with the outcome.
SCREENED_TERM_COUNTS = (5, 25, 125, 625)
_INNER_FOLD_COUNT = 3
_PENALTIES = (1e4, 1e3, 1e2, 1e1, 1e0)
_MAX_TUNING_ROWS = 5000


def predict_by_cross_validation(
    design: FloatArray, outcome: Outcome, is_wide: bool, rng: np.random.Generator
) -> FloatArray:
    """Return each row's prediction by a model that was fitted without its sampling unit."""
    all_rows, term_count = np.arange(len(design)), design.shape[1]
    term_counts = sorted({min(count, term_count) for count in SCREENED_TERM_COUNTS}) if is_wide else [term_count]
    likelihood = create_likelihood(outcome, all_rows)
    scores = np.zeros((len(design), likelihood.output_count))
    for training_rows, test_rows in _iterate_folds(outcome, all_rows, FOLD_COUNT, rng):
        tuning_rows = rng.permutation(training_rows)[:_MAX_TUNING_ROWS]
        count, penalty = _choose_settings(design, outcome, tuning_rows, term_counts, rng)
        terms = _rank_terms(design, outcome, training_rows)[:count]
        coefficients = fit_ridge(
            design[np.ix_(training_rows, terms)], create_likelihood(outcome, training_rows), penalty
        )
        scores[test_rows] = compute_scores(design[np.ix_(test_rows, terms)], coefficients)
    return likelihood.predict(scores)


def _iterate_folds(
    outcome: Outcome, rows: IndexArray, fold_count: int, rng: np.random.Generator
) -> Iterator[tuple[IndexArray, IndexArray]]:
    """Yield training and test rows. Sampling units stay whole, and are stratified by the outcome of their first row."""
    units = rows if outcome.clusters is None else outcome.clusters[rows]
    _, first_indices, unit_indices = np.unique(units, return_index=True, return_inverse=True)
    strata = outcome.values if outcome.is_classification else outcome.events
    order = rng.permutation(len(first_indices))
    if strata is not None:
        order = order[np.argsort(strata[rows[first_indices[order]]], kind="stable")]
    folds = (np.argsort(order) % fold_count)[unit_indices]
    for fold in np.unique(folds) if len(order) > 1 else []:
        yield rows[folds != fold], rows[folds == fold]


def _rank_terms(design: FloatArray, outcome: Outcome, rows: IndexArray) -> IndexArray:
    """Order the terms by their covariance with the outcome in `rows`."""
    likelihood = create_likelihood(outcome, rows)
    residuals = likelihood.evaluate_scores(np.zeros((len(rows), likelihood.output_count)))[1]
    weighted_residuals = np.zeros((len(design), likelihood.output_count))
    weighted_residuals[rows] = (residuals - np.average(residuals, 0, likelihood.weights)) * likelihood.weights[:, None]
    return np.argsort(-np.sum((design.T @ weighted_residuals) ** 2, axis=1), kind="stable")


def _choose_settings(
    design: FloatArray, outcome: Outcome, rows: IndexArray, term_counts: Sequence[int], rng: np.random.Generator
) -> tuple[int, float]:
    """Return the term count and the penalty with the lowest cross-validated loss in `rows`."""
    losses = {(count, penalty): 0.0 for count in term_counts for penalty in _PENALTIES}
    for training_rows, test_rows in _iterate_folds(outcome, rows, _INNER_FOLD_COUNT, rng):
        training, test = create_likelihood(outcome, training_rows), create_likelihood(outcome, test_rows)
        ranking = _rank_terms(design, outcome, training_rows)
        for count in term_counts:
            training_design, test_design = (
                design[np.ix_(part, ranking[:count])] for part in (training_rows, test_rows)
            )
            coefficients = None
            for penalty in _PENALTIES:
                coefficients = fit_ridge(training_design, training, penalty, coefficients)
                losses[count, penalty] += test.evaluate_scores(compute_scores(test_design, coefficients))[0]
    return min(losses, key=losses.__getitem__)
