"""The additive null model against which interactions are tested: the mixed model, plus the strongest loci."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from permforest._typing import FloatArray, IndexArray
from permforest.gwas.association.mixed_model import MixedModel, approximate_by_bernoulli
from permforest.gwas.association.numerics import divide_or_zero, sum_products
from permforest.gwas.association.score_tests import ScoreTest, center_features
from permforest.gwas.association.traits import is_skewed, normalize_ranks, normalize_residual

_SOLVER_TOLERANCE = 0.01
_MAX_LEAD_COUNT, _SAMPLES_PER_LEAD = 48, 40


@dataclass(frozen=True, eq=False)
class InteractionNull:
    # One row per scale of the trait, with variance 1. An interaction must hold on each, and the first is searched.
    residuals: FloatArray
    score_test: ScoreTest
    predictors: FloatArray | None  # the log odds or log hazards of a trait that counts events

    @classmethod
    def from_leads(cls, model: MixedModel, leads: IndexArray) -> Self:
        """`leads` are the significant variants, the strongest first."""
        counts = model.genotypes.decode_counts(
            leads[: min(_MAX_LEAD_COUNT, model.space.residual_df // _SAMPLES_PER_LEAD)]
        )
        indicators = center_features(np.vstack([np.minimum(counts, 1), np.maximum(counts, 1)]))
        predictors, event_null = None, None
        if model.events:
            predictors = model.events.fit_predictors(model.prevalence_space.add_rows(indicators))
            event_null = model.events.build_null(predictors)
            vectors = model.space.compute_residuals(event_null.residual[None])
        else:
            # Loci that add up on one scale interact on another, so a pair is tested on both plausible scales.
            space, normalized = model.space.add_rows(indicators), normalize_ranks(model.trait)
            scales = [normalized] if is_skewed(model.trait, space) else [model.trait, normalized]
            vectors = space.compute_residuals(np.array([normalize_residual(scale, space) for scale in scales]))
            if len(scales) == 1 and len(leads):
                vectors = np.vstack([vectors, space.compute_residuals(normalize_residual(model.trait, space)[None])])
            event_null = approximate_by_bernoulli(vectors[0])
        whole_genome = model.covariance.effects.whole_genome
        residuals = model.covariance.solve(vectors, whole_genome, _SOLVER_TOLERANCE, "interaction residuals")
        deviations = np.sqrt(sum_products(residuals, residuals) / model.space.residual_df)[:, None]
        return cls(divide_or_zero(residuals, deviations), ScoreTest(model.space, event_null), predictors)
