"""The covariance of the mixed model, V = I + a K + b F, on the residuals of the covariates.

K is the kinship matrix and F is 1 within families. Neither is formed: V is only multiplied by vectors.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from permforest._typing import FloatArray, IndexArray, NamedArrays
from permforest.gwas.association.covariates import CovariateSpace, Factor
from permforest.gwas.association.families import Families
from permforest.gwas.association.numerics import (
    combine_rows,
    compute_log,
    compute_whitener,
    divide_or_zero,
    dot_rows,
    draw_signs,
    iterate_batches,
    orthonormalize_rows,
    sum_products,
)
from permforest.gwas.association.passes import GenotypePasses
from permforest.runtime.resources import create_progress_bar

_POWER_ITERATIONS, _SUBSPACE_FAMILY_WEIGHT = 2, 0.3
# The rank of the subspace is as large as keeps its dense products small beside those with the genotypes.
_MIN_RANK, _MAX_RANK, _VARIANTS_PER_RANK, _MAX_BASIS_VALUES = 64, 192, 48, 1 << 19
_ROWS_PER_PASS = 64
_MAX_SOLVER_ITERATIONS = 500
# Sums over genotypes have single precision. A variant with less variance left after the covariates is untested.
_MIN_RESIDUAL_FRACTION = 1e-4


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """K and F."""

    passes: GenotypePasses
    space: CovariateSpace
    families: Families | None

    @property
    def whole_genome(self) -> int:
        """The value of `excluded_groups` that excludes no group."""
        return self.passes.genotypes.layout.group_count

    def multiply(
        self, vectors: FloatArray, kinship_scale: ArrayLike, family_scale: ArrayLike, excluded_groups: ArrayLike
    ) -> FloatArray:
        """Multiply each row by ``kinship_scale * K + family_scale * F``. The last three are scalars or one per row."""
        product = np.zeros_like(vectors)
        if np.any(kinship_scale):
            groups: IndexArray = np.broadcast_to(excluded_groups, len(vectors))
            product += self.passes.multiply_kinship(vectors, groups) * np.reshape(kinship_scale, (-1, 1))
        if self.families is not None and np.any(family_scale):
            product += self.families.multiply(vectors) * np.reshape(family_scale, (-1, 1))
        return self.space.compute_residuals(product)

    def summarize(self, seed: int) -> NamedArrays:
        """Return what `Covariance` needs and no trait affects: mainly K and F in a subspace of leading eigenvectors."""
        genotypes, space = self.passes.genotypes, self.space
        rank = min(
            _MAX_RANK, genotypes.variant_count // _VARIANTS_PER_RANK, _MAX_BASIS_VALUES // genotypes.sample_count
        )
        shape = min(max(rank, _MIN_RANK), space.residual_df // 2), genotypes.sample_count
        basis = space.compute_residuals(draw_signs(seed, 0, shape))
        with create_progress_bar("principal components", _POWER_ITERATIONS) as bar:
            for _ in range(_POWER_ITERATIONS):
                # The shift keeps the rank, where rounding errors would otherwise supply the last vectors.
                basis = orthonormalize_rows(
                    self.multiply(basis, 1, _SUBSPACE_FAMILY_WEIGHT, self.whole_genome) + basis / 8
                )
                bar.update()
        basis = orthonormalize_rows(space.compute_residuals(basis))
        loadings, squares = self.passes.sum_genotypes(basis), self._compute_residual_squares()
        scaled = loadings * np.sqrt(genotypes.kinship_weights)
        kinship_trace = np.bincount(genotypes.layout.groups, genotypes.kinship_weights * squares)
        return {
            "basis": basis,
            "loadings": loadings,
            "squares": squares,
            "kinship_grams": np.array([dot_rows(*[scaled[:, block]] * 2) for block in genotypes.layout.group_slices]),
            "family_gram": dot_rows(basis, self.multiply(basis, 0, 1, self.whole_genome)),
            "traces": np.array(
                [sum_products(kinship_trace, self.passes.group_weights[-1]), self._compute_family_trace()]
            ),
        }

    def _compute_residual_squares(self) -> FloatArray:
        """Return each variant's residual sum of squares after the covariates, or 0 if they determine it."""
        genotypes, space = self.passes.genotypes, self.space
        squares = genotypes.squares.copy()
        if len(space.factor.sizes) > 1:
            squares += genotypes.sample_count * np.square(genotypes.means)
            squares -= self.passes.sum_squared_level_means(space.factor.codes)
        for start in range(0, len(space.basis), _ROWS_PER_PASS):
            squares -= np.square(self.passes.sum_genotypes(space.basis[start : start + _ROWS_PER_PASS])).sum(axis=0)
        return np.where((squares > _MIN_RESIDUAL_FRACTION * genotypes.squares) & (genotypes.squares > 0), squares, 0)

    def _compute_family_trace(self) -> float:
        if self.families is None:
            return 0.0
        basis, factor = self.space.basis, self.space.factor
        explained = 0.0
        for families, weight in zip(self.families.factors, self.families.weights, strict=True):
            cells = Factor(families.codes * len(factor.sizes) + factor.codes)
            explained += weight * (cells.sizes[cells.codes] / factor.sizes[factor.codes]).sum()
        for batch in iterate_batches(*basis.shape):
            explained += (basis[batch] * self.families.multiply(basis[batch])).sum()
        return max(0.0, basis.shape[1] - explained)


@dataclass(frozen=True, eq=False)
class Covariance:
    """V in units of the residual variance."""

    effects: RandomEffects
    summary: NamedArrays  # from `effects.summarize`
    kinship_scale: float
    family_scale: float

    @property
    def variance_fractions(self) -> FloatArray:
        """The fractions of the covariate-adjusted variance that K and F explain."""
        variances = self.summary["traces"] * [self.kinship_scale, self.family_scale]
        return variances / (variances.sum() + self.effects.space.residual_df)

    @cached_property
    def subspace_matrices(self) -> FloatArray:
        """V in the subspace, without each group and last with the whole genome."""
        grams = self.summary["kinship_grams"]
        kinships = combine_rows(self.effects.passes.group_weights, grams.reshape(len(grams), -1))
        others = np.eye(grams.shape[1]) + self.family_scale * self.summary["family_gram"]
        return self.kinship_scale * kinships.reshape(-1, *others.shape) + others

    @cached_property
    def subspace_whiteners(self) -> FloatArray:
        return compute_whitener(self.subspace_matrices, 0)

    def solve(
        self, vectors: FloatArray, excluded_groups: ArrayLike, tolerance: ArrayLike, label: str, min_norm: ArrayLike = 0
    ) -> FloatArray:
        """Solve V x = v for each row v of `vectors`, by preconditioned conjugate gradients.

        A row is done when its error in the V norm is below `tolerance` times the larger of its norm and `min_norm`.
        """
        if self.kinship_scale == self.family_scale == 0:
            return vectors
        groups = np.broadcast_to(excluded_groups, len(vectors))
        tolerances, floors = (np.square(np.broadcast_to(value, len(vectors))) for value in (tolerance, min_norm))
        solutions, norms = np.zeros_like(vectors), np.zeros(len(vectors))
        rows, residuals, directions, previous_errors = np.arange(len(vectors)), vectors, solutions.copy(), norms + 1
        with create_progress_bar(label, 100) as bar:
            for _ in range(_MAX_SOLVER_ITERATIONS):
                preconditioned = self._apply_preconditioner(residuals)
                errors = sum_products(residuals, preconditioned)
                relative_errors = divide_or_zero(errors, np.maximum(norms[rows] + errors, floors[rows]))
                if not (is_active := relative_errors > tolerances[rows]).any():
                    return solutions
                directions = (preconditioned + (errors / previous_errors)[:, None] * directions)[is_active]
                rows, residuals, previous_errors = rows[is_active], residuals[is_active], errors[is_active]
                progress = compute_log(relative_errors[is_active]) / compute_log(tolerances[rows])
                bar.update(int(100 * progress.min()) - bar.n)
                products = directions + self.effects.multiply(
                    directions, self.kinship_scale, self.family_scale, groups[rows]
                )
                steps = previous_errors / sum_products(directions, products)
                solutions[rows] += steps[:, None] * directions
                residuals -= steps[:, None] * products
                norms[rows] += steps * previous_errors
        raise ValueError(f"the mixed model did not converge in {_MAX_SOLVER_ITERATIONS} iterations")

    def _apply_preconditioner(self, vectors: FloatArray) -> FloatArray:
        """Multiply by the inverse of V within the subspace, and of its mean eigenvalue outside."""
        basis, whitener, df = self.summary["basis"], self.subspace_whiteners[-1], self.effects.space.residual_df
        trace = df / (1 - self.variance_fractions.sum())
        outside = min(1, (df - len(basis)) / (trace - np.trace(self.subspace_matrices[-1])))
        coordinates = dot_rows(vectors, basis)
        inside = combine_rows(dot_rows(coordinates, whitener), whitener)
        return outside * vectors + combine_rows(inside - outside * coordinates, basis)
