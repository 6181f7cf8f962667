"""All that the additive test reads from the genotypes. It comes from the dosages if the files have any."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from permforest import _core
from permforest._typing import FloatArray, IndexArray
from permforest.genotypes.decoded import Dosages
from permforest.gwas.association.covariates import CovariateSpace
from permforest.gwas.association.genotypes import PreparedGenotypes
from permforest.gwas.association.mixed_model import MixedModel
from permforest.gwas.association.numerics import dot_rows, sum_products
from permforest.gwas.association.score_tests import center_features

_MIN_RESIDUAL_FRACTION = 1e-4  # as for calls


@dataclass(frozen=True, eq=False)
class AlleleCounts:
    """Sums over each variant's count or dosage of the minor allele, after the covariates."""

    squares: FloatArray  # 0 if the variant cannot be tested
    scores: FloatArray  # a row for each matrix of residuals
    loadings: FloatArray  # on the subspace of `Covariance`; it may have no rows if there is no random effect
    read_features: Callable[[IndexArray], FloatArray]  # variants x samples


def summarize_allele_counts(model: MixedModel, residuals: list[FloatArray]) -> AlleleCounts:
    """Each of `residuals` has a row for each group of variants."""
    genotypes, space, covariance = model.genotypes, model.space, model.covariance
    if not genotypes.has_dosages:
        scores = np.array([model.passes.sum_by_group(rows, (1, 2)) for rows in residuals])
        return AlleleCounts(
            model.squares, scores, covariance.summary["loadings"], partial(_read_calls, genotypes, space)
        )
    # Decoding is slow, so one pass computes all sums.
    basis = covariance.summary["basis"][: None if covariance.kinship_scale or covariance.family_scale else 0]
    sums = model.passes.map_chunks(partial(_sum_dosages, space, residuals, basis), by_group=True, label="dosages")
    squares, scores, loadings = np.split(sums, [1, 1 + len(residuals)])
    return AlleleCounts(squares[0], scores, loadings, partial(_read_dosages, genotypes, space))


def _read_calls(genotypes: PreparedGenotypes, space: CovariateSpace, variants: IndexArray) -> FloatArray:
    return space.compute_residuals(center_features(genotypes.decode_counts(variants)))


def _read_dosages(genotypes: PreparedGenotypes, space: CovariateSpace, variants: IndexArray) -> FloatArray:
    calls = genotypes.calls.select(..., variants)
    batches = calls.map_dosages(lambda dosages: center_features(_core.select_dosages(dosages, calls.rows)))
    return space.compute_residuals(np.vstack(batches)) * np.where(genotypes.is_flipped[variants, None], -1, 1)


def _sum_dosages(
    space: CovariateSpace,
    residuals: list[FloatArray],
    basis: FloatArray,
    genotypes: PreparedGenotypes,
    chunk: slice,
    threads: int,
) -> FloatArray:
    """Return the rows of the squares, the scores and the loadings."""
    calls, group = genotypes.calls.select(..., chunk), genotypes.layout.groups[chunk.start]
    weights = np.array([rows[group] for rows in residuals])

    def sum_batch(dosages: Dosages) -> FloatArray:
        centered = center_features(_core.select_dosages(dosages, calls.rows))
        min_squares, features = (
            _MIN_RESIDUAL_FRACTION * sum_products(centered, centered),
            space.compute_residuals(centered),
        )
        squares = sum_products(features, features)
        products = [dot_rows(rows, features) for rows in (weights, basis) if len(rows)]
        return np.vstack([squares * (squares > min_squares), *products])

    sums = np.hstack(calls.map_dosages(sum_batch, threads))
    sums[1:] *= np.where(genotypes.is_flipped[chunk], -1, 1)
    return sums
