"""The fitted null model of one trait."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from permforest._typing import FloatArray, IndexArray, NamedArrays
from permforest.gwas.association.covariance import Covariance
from permforest.gwas.association.covariates import CovariateSpace
from permforest.gwas.association.events import EventNull, EventTrait
from permforest.gwas.association.genotypes import PreparedGenotypes
from permforest.gwas.association.numerics import compute_moment, sum_products
from permforest.gwas.association.passes import GenotypePasses
from permforest.gwas.association.score_tests import ScoreTest
from permforest.gwas.association.traits import compute_residual

SOLVER_TOLERANCE = 3e-3
_RAW_TOLERANCE = 5e-3
_MAX_COMPONENT_COUNT, _CASES_PER_COMPONENT = 8, 10
_MAX_NORMAL_KURTOSIS = 3.5


def solve_traits(covariance: Covariance, adjusted: FloatArray, trait: FloatArray | None) -> NamedArrays:
    """Multiply `adjusted`, and a quantitative `trait` on its own scale, by the inverse of V without each group."""
    group_count = covariance.effects.whole_genome
    groups, vectors = np.arange(group_count + 1), np.tile(adjusted, (group_count + 1, 1))
    if trait is None:
        return {"residuals": covariance.solve(vectors, groups, SOLVER_TOLERANCE, "mixed model")}
    # The two scales nearly agree for most traits, so solving for their difference takes few iterations.
    raw = compute_residual(trait, covariance.effects.space)
    slope, norm = sum_products(raw, adjusted) / sum_products(adjusted, adjusted), np.sqrt(sum_products(raw, raw))
    residuals = covariance.solve(vectors, groups, SOLVER_TOLERANCE, "mixed model")
    min_norm = norm * np.sqrt(sum_products(residuals[-1], adjusted) / sum_products(adjusted, adjusted))
    differences = covariance.solve(raw - slope * vectors[1:], groups[:-1], _RAW_TOLERANCE, "effect sizes", min_norm)
    return {"residuals": residuals, "raw_residuals": slope * residuals[:-1] + differences}


@dataclass(frozen=True, eq=False)
class MixedModel:
    covariance: Covariance
    trait: FloatArray
    events: EventTrait | None  # None for a quantitative trait
    adjusted: FloatArray  # the trait as it is tested
    residuals: FloatArray  # `adjusted` times the inverse of V without each group, and last with the whole genome

    @property
    def passes(self) -> GenotypePasses:
        return self.covariance.effects.passes

    @property
    def genotypes(self) -> PreparedGenotypes:
        return self.passes.genotypes

    @property
    def space(self) -> CovariateSpace:
        return self.covariance.effects.space

    @property
    def squares(self) -> FloatArray:
        """Each variant's residual sum of squares after the covariates. It is 0 if the variant cannot be tested."""
        return self.covariance.summary["squares"]

    @cached_property
    def unit_residuals(self) -> FloatArray:
        """The rows of `residuals` for the groups, scaled to variance 1."""
        residuals = self.residuals[:-1]
        return residuals / np.sqrt(sum_products(residuals, residuals) / self.space.residual_df)[:, None]

    @cached_property
    def prevalence_space(self) -> CovariateSpace:
        """The covariates and the leading principal components, which model a prevalence that varies with ancestry."""
        assert self.events
        count = min(_MAX_COMPONENT_COUNT, self.events.effective_count // _CASES_PER_COMPONENT)
        return self.space.add_rows(self.covariance.summary["basis"][: count * self.passes.group_weights.any()])

    @cached_property
    def score_test(self) -> ScoreTest:
        if self.events:
            return ScoreTest(self.space, self.events.fit_null(self.prevalence_space))
        return ScoreTest(self.space, approximate_by_bernoulli(self.adjusted))

    def get_residuals(self, variants: IndexArray) -> FloatArray:
        """Return the row of `residuals` that excludes each of `variants`."""
        return self.residuals[self.genotypes.layout.groups[variants]]


def approximate_by_bernoulli(residual: FloatArray) -> EventNull | None:
    """Ranks cannot normalize a trait with many ties. Return the Bernoulli distribution with its kurtosis, if high."""
    if (kurtosis := compute_moment(residual, 4)) <= _MAX_NORMAL_KURTOSIS:
        return None
    variance = 1 / (kurtosis + 3)
    probability = (1 - np.copysign(np.sqrt(1 - 4 * variance), compute_moment(residual, 3))) / 2
    return EventNull(np.full(len(residual), probability), residual * np.sqrt(variance) / residual.std())
