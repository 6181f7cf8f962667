"""The families whose members share an environment: those of the family IDs, and groups of close relatives."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from permforest._typing import FloatArray, IndexArray, NamedArrays
from permforest.gwas.association.covariates import Factor
from permforest.gwas.association.numerics import compute_log, divide_or_zero, dot_rows, sum_products
from permforest.gwas.association.passes import GenotypePasses

_MIN_RELATIVE_COUNT = 10
# A family ID often names a whole pedigree, whose members share less than siblings do.
_ID_WEIGHT, _RELATIVE_WEIGHT = 1, 2
# Entries of the kinship matrix: 0.5 for full siblings, and 0.25 for half siblings.
_MIN_SEED_KINSHIP, _MIN_MEAN_KINSHIP, _MIN_REMAINING_KINSHIP = 0.35, 0.3, 0.2
# With fewer variants, or a larger median absolute deviation of the entries, unrelated samples would pass for relatives.
_MIN_VARIANT_COUNT, _MAX_KINSHIP_DEVIATION = 200, 0.055
_ROWS_PER_PASS, _REFINEMENT_COUNT = 16, 2
_SIZE_BONUS = 0.03  # per unit of log size, so that the parts of a split family merge
_SEARCH_CALLS, _MIN_SEED_COUNT = 1 << 41, 256


@dataclass(frozen=True, eq=False)
class Families:
    """F, a weighted mean of matrices that are 1 within the levels of each of `factors`."""

    factors: tuple[Factor, ...]
    weights: tuple[float, ...]

    @classmethod
    def from_labels(cls, family_ids: ArrayLike, relative_groups: IndexArray) -> Self | None:
        """Labels are left out if they cannot separate a family effect from the mean or from the residual."""
        weights = {
            factor: weight
            for factor, weight in [(Factor(family_ids), _ID_WEIGHT), (Factor(relative_groups), _RELATIVE_WEIGHT)]
            if 1 < len(factor.sizes) <= len(factor.codes) - _MIN_RELATIVE_COUNT
        }
        total = sum(weights.values())
        return cls(tuple(weights), tuple(weight / total for weight in weights.values())) if weights else None

    def multiply(self, rows: FloatArray) -> FloatArray:
        terms = zip(self.factors, self.weights, strict=True)
        return np.sum([weight * factor.sum_within_levels(rows) for factor, weight in terms], axis=0)


def group_relatives(passes: GenotypePasses, seed: int) -> NamedArrays:
    """Return a label for each sample, which close relatives share. No matrix of samples x samples is formed."""
    genotypes = passes.genotypes
    # The rarest variants have a lower weight, and count as a fraction of one.
    if sum_products(genotypes.kinship_weights, genotypes.squares) < _MIN_VARIANT_COUNT * genotypes.sample_count:
        return {"labels": np.arange(genotypes.sample_count)}
    labels = _collect_relatives(passes, seed)
    for _ in range(_REFINEMENT_COUNT):
        labels = _reassign_samples(passes, labels)
    return {"labels": _dissolve_local_groups(passes, labels)}


def _collect_relatives(passes: GenotypePasses, seed: int) -> IndexArray:
    """Draw samples at random, and give each one's label to its relatives. Stop when a pass finds few of those."""
    sample_count = passes.genotypes.sample_count
    labels, is_free = np.arange(sample_count), np.ones(sample_count, bool)
    order = np.argsort(np.random.PCG64([seed, 2]).random_raw(sample_count), kind="stable")
    max_seed_count = max(_MIN_SEED_COUNT, _SEARCH_CALLS // (sample_count * passes.genotypes.variant_count))
    for _ in range(max_seed_count // _ROWS_PER_PASS):
        seeds, free_count = order[is_free[order]][:_ROWS_PER_PASS], np.count_nonzero(is_free)
        kinships = _multiply_kinship(passes, seeds[:, None] == np.arange(sample_count))
        if np.median(np.abs(kinships - np.median(kinships))) > _MAX_KINSHIP_DEVIATION:
            break
        for sample, row in zip(seeds, kinships, strict=True):
            members = is_free & (row > _MIN_SEED_KINSHIP) & is_free[sample]
            labels[members], is_free[members], is_free[sample] = sample, False, False
        if free_count - np.count_nonzero(is_free) < 2 * _ROWS_PER_PASS or not is_free.any():
            break
    return labels


def _reassign_samples(passes: GenotypePasses, labels: IndexArray) -> IndexArray:
    """Move each sample to the group with which its mean kinship is highest, if that is high enough."""
    sample_count, sizes = len(labels), np.bincount(labels)
    new_labels, best_scores = len(sizes) + np.arange(sample_count), np.zeros(sample_count)
    for batch in _split_groups(sizes):
        is_member = labels == batch[:, None]
        # A sample's kinship with itself is about 1.
        means = divide_or_zero(_multiply_kinship(passes, is_member) - is_member, sizes[batch, None] - is_member)
        scores = (means + _SIZE_BONUS * compute_log(sizes[batch, None])) * (means > _MIN_MEAN_KINSHIP)
        is_better = scores.max(axis=0) > best_scores
        new_labels[is_better] = batch[scores.argmax(axis=0)[is_better]]
        best_scores = np.maximum(best_scores, scores.max(axis=0))
    return new_labels


def _dissolve_local_groups(passes: GenotypePasses, labels: IndexArray) -> IndexArray:
    """Separate samples whose kinship rests on one chromosome. They share a haplotype, whose effect F would absorb."""
    genotypes, sizes = passes.genotypes, np.bincount(labels)
    is_family = np.zeros(len(sizes), bool)
    for batch in _split_groups(sizes):
        squares = np.square(passes.sum_genotypes(1.0 * (labels == batch[:, None]))) * genotypes.kinship_weights
        sums = np.array([np.bincount(genotypes.layout.groups, row) for row in squares])
        min_totals, size = dot_rows(sums, passes.group_weights).min(axis=1), sizes[batch]
        is_family[batch] = min_totals - size > _MIN_REMAINING_KINSHIP * size * (size - 1)
    return np.where(is_family[labels], labels, len(sizes) + np.arange(len(labels)))


def _split_groups(sizes: IndexArray) -> list[IndexArray]:
    """Return the labels that several samples have, in batches for one pass."""
    groups = np.flatnonzero(sizes > 1)
    return [groups[start : start + _ROWS_PER_PASS] for start in range(0, len(groups), _ROWS_PER_PASS)]


def _multiply_kinship(passes: GenotypePasses, masks: np.ndarray) -> FloatArray:
    return passes.multiply_kinship(masks.astype(float), np.full(len(masks), passes.genotypes.layout.group_count))
