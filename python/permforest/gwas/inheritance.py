"""The mean trait of each genotype, and the mode of inheritance that those means suggest."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from permforest._typing import FloatArray, IndexArray
from permforest.gwas.samples import Cohort

# For each mode of A1, the contrast of the means of 0, 1 and 2 copies that is 0 under it.
_CONTRASTS = {"additive": (1, -2, 1), "dominant": (0, 1, -1), "recessive": (1, -1, 0), "overdominant": (1, 0, -1)}
_NON_ADDITIVE_PENALTY = 4.0  # in chi-square: another mode must fit two standard errors better than the additive one
_MIN_HETEROGENEITY = 13.8  # the 99.9th percentile of chi-square with 2 degrees of freedom


class CellMeans(NamedTuple):
    counts: IndexArray
    means: FloatArray  # NaN in an empty cell


def compute_cell_means(cells: NDArray[np.integer], values: FloatArray, cell_count: int) -> CellMeans:
    """Samples with a negative cell, such as a missing call, are excluded."""
    is_called = cells >= 0
    counts = np.bincount(cells[is_called], minlength=cell_count)
    with np.errstate(invalid="ignore"):
        return CellMeans(counts, np.bincount(cells[is_called], values[is_called], cell_count) / counts)


def summarize_cells(cells: NDArray[np.integer], cohort: Cohort, cell_count: int) -> CellMeans:
    """The mean of a time-to-event trait is its relative hazard: the observed over the expected events."""
    if not cohort.survival:
        return compute_cell_means(cells, cohort.trait, cell_count)
    counts, observed = compute_cell_means(cells, cohort.survival.events, cell_count)
    return CellMeans(counts, observed / compute_cell_means(cells, cohort.expected_events, cell_count).means)


def infer_mode(
    calls: NDArray[np.int8], trait: FloatArray, *, is_binary: bool, expected_events: FloatArray | None = None
) -> str | None:
    """Return the mode that fits the genotype means best, which are log odds if `is_binary`.

    With `expected_events`, the binary `trait` holds events in time, and the means are log relative hazards.
    Return None if a genotype is absent, or if the means do not differ.
    """
    values = trait if is_binary else trait / np.abs(trait).max()
    counts, means = compute_cell_means(calls, values, 3)
    if not counts.all():
        return None
    if expected_events is not None:
        observed, expected = counts * means + 0.5, counts * compute_cell_means(calls, expected_events, 3).means + 0.5
        means, variances = np.log(observed / expected), 1 / observed
    elif is_binary:
        cases, controls = counts * means + 0.5, counts * (1 - means) + 0.5
        means, variances = np.log(cases / controls), 1 / cases + 1 / controls
    else:
        is_called = calls >= 0
        variances = max(np.var(values[is_called] - means[calls[is_called]]), np.finfo(float).eps ** 2) / counts
    if np.sum((means - np.average(means, weights=1 / variances)) ** 2 / variances) < _MIN_HETEROGENEITY:
        return None
    contrasts = np.array(list(_CONTRASTS.values()))
    chi_squares = (contrasts * means).sum(axis=1) ** 2 / (contrasts**2 * variances).sum(axis=1)
    chi_squares[1:] += _NON_ADDITIVE_PENALTY
    return list(_CONTRASTS)[chi_squares.argmin()]
