"""The exhaustive search for pairs of common variants on different chromosomes."""

from dataclasses import dataclass

import numpy as np

from permforest._typing import FloatArray, IndexArray
from permforest.gwas.association.genotypes import PreparedGenotypes
from permforest.gwas.association.mixed_model import MixedModel
from permforest.gwas.association.numerics import divide_or_zero

MAX_SEARCHED_VARIANTS = 20_000
_MIN_MAF, _MIN_ALLELE_COUNT = 0.05, 30
# The search compares the samples beyond this many standard deviations of the residual on either side.
_MIN_DEVIATION, _MIN_SET_FRACTION = 0.75, 0.2
_RESCORED_PARTNERS = 3
_TASK_CALLS = 1 << 40


@dataclass(frozen=True, eq=False)
class SearchedPairs:
    firsts: IndexArray
    seconds: IndexArray
    chi_squares: FloatArray  # approximate
    pair_count: int  # of all that were searched


def search_pairs(model: MixedModel, residual: FloatArray) -> SearchedPairs | None:
    """Return the best partners of each variant, or None if the variants are too many or no pair can be tested."""
    genotypes = model.genotypes
    min_mean = max(2 * _MIN_MAF, _MIN_ALLELE_COUNT / genotypes.sample_count)
    variants = np.flatnonzero((genotypes.means >= min_mean) & (model.squares > 0))
    chromosomes = genotypes.layout.chromosomes[variants]
    starts = np.searchsorted(chromosomes, chromosomes, side="right")
    pair_count = int((len(variants) - starts).sum())
    if pair_count == 0 or len(variants) > MAX_SEARCHED_VARIANTS:
        return None
    sample_sets = _select_extreme_samples(residual)
    size = max(1, _TASK_CALLS // (len(variants) * genotypes.sample_count))
    tasks = [
        (variants[first:], starts[first : first + size] - first, sample_sets) for first in range(0, len(variants), size)
    ]
    partners = np.repeat(np.arange(genotypes.variant_count)[:, None], _RESCORED_PARTNERS, axis=1)
    partners[variants] = np.vstack(list(model.passes.executor.map_tasks(_search_partners, genotypes, tasks, "pairs")))
    firsts, columns = np.nonzero(partners > np.arange(genotypes.variant_count)[:, None])
    deviations = np.sqrt(genotypes.squares / genotypes.sample_count)[:, None]
    standardized = divide_or_zero(np.arange(3) - genotypes.means[:, None], deviations)
    scores = model.passes.sum_pair_products(partners, standardized, residual[None])[firsts, columns]
    return SearchedPairs(firsts, partners[firsts, columns], np.square(scores) / len(residual), pair_count)


def _select_extreme_samples(residual: FloatArray) -> list[list[int]]:
    """Return the samples with high and with low residuals. The side with the longer tail may be small."""
    order = np.argsort(residual * np.sign(residual.max() + residual.min() or 1), kind="stable")
    is_extreme, half = np.abs(residual[order]) > _MIN_DEVIATION, len(order) // 2
    is_high = np.sign(residual[order]) == np.sign(residual[order[-1]])
    high_count = np.clip(np.count_nonzero(is_extreme & is_high), 1, half)
    low_count = np.clip(np.count_nonzero(is_extreme & ~is_high), int(_MIN_SET_FRACTION * len(order)), half)
    return [np.sort(samples).tolist() for samples in (order[-high_count:], order[:low_count])]


def _search_partners(
    genotypes: PreparedGenotypes, task: tuple[IndexArray, IndexArray, list[list[int]]], threads: int
) -> IndexArray:
    """Return the best partners of the first variants of the task. A variant stands in for the partners it lacks."""
    variants, starts, sample_sets = task
    loaded = genotypes.store.load_variants(variants, threads)
    indices, scores = loaded.packed.search_pairs(
        loaded.find_indices(variants).tolist(), starts.tolist(), sample_sets, threads
    )
    partners = np.where(scores > 0, variants[indices], variants[: len(starts), None])
    return np.take_along_axis(partners, np.argsort(-scores, axis=1, kind="stable")[:, :_RESCORED_PARTNERS], axis=1)
