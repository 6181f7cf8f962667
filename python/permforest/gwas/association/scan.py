"""The scan of one trait: its stages in order, and its result tables."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from permforest import _core
from permforest._typing import FloatArray, IndexArray, NamedArrays
from permforest.engine.cox import CoxModel
from permforest.gwas.association.additive import scan_additive
from permforest.gwas.association.ancestry import find_ancestry_components, is_associated
from permforest.gwas.association.covariance import Covariance, RandomEffects
from permforest.gwas.association.covariates import CovariateSpace, Factor
from permforest.gwas.association.events import EventTrait
from permforest.gwas.association.families import Families, group_relatives
from permforest.gwas.association.genotypes import PreparedGenotypes
from permforest.gwas.association.mixed_model import MixedModel, solve_traits
from permforest.gwas.association.nonadditive import combine_tests
from permforest.gwas.association.numerics import compute_exp, compute_log, compute_log_p
from permforest.gwas.association.passes import GenotypePasses
from permforest.gwas.association.results import AssociationScan, compute_family_wise_p
from permforest.gwas.association.sets import compute_set_log_p
from permforest.gwas.association.stages import Stages, compute_digest
from permforest.gwas.association.subgroups import split_covariates
from permforest.gwas.association.traits import is_skewed, transform_trait
from permforest.gwas.association.variance_components import estimate_log_determinants, estimate_scales
from permforest.runtime.executor import Executor
from permforest.runtime.resources import track_progress

_MIN_RESIDUAL_DF = 3
_MIN_P = 1e-300
_MEDIAN_CHI_SQUARE = 0.4549364231195724


def scan_trait(
    prepared: PreparedGenotypes,
    trait: FloatArray | CoxModel,
    covariates: pd.DataFrame,
    *,
    is_binary: bool,
    family_ids: ArrayLike | None = None,
    variant_sets: Mapping[str, IndexArray] | None = None,
    seed: int = 0,
    executor: Executor,
    checkpoint_directory: Path | None = None,
) -> AssociationScan:
    """Test every variant, pair and set for association with `trait`.

    Parameters
    ----------
    prepared : PreparedGenotypes
    trait : array or CoxModel
        One value per sample, not adjusted for the covariates. It is 0 or 1 if `is_binary`.
        A `CoxModel` holds the times and events of a time-to-event trait.
    covariates : pandas.DataFrame
        Float columns are numeric, and all others are categorical. It may have no columns.
    is_binary : bool
    family_ids : array, optional
        Samples with the same ID share a random effect, and so do close relatives.
    variant_sets : mapping, optional
        The variant indices of each named set.
    seed : int
        It selects the random vectors that estimate the variance components.
    executor : Executor
    checkpoint_directory : path, optional
        Finished stages are saved here, and a later call with the same arguments loads them.
    """
    if isinstance(trait, CoxModel):
        events: EventTrait | None = EventTrait(trait.events, trait)
        trait = trait.compute_residuals()
    else:
        trait = np.array(trait, float)
        events = EventTrait(trait) if is_binary else None
    family_codes = Factor(np.arange(len(trait)) if family_ids is None else family_ids).codes
    _validate_inputs(prepared, trait, covariates, events, family_codes, variant_sets or {})
    # Dividing by a power of two is exact, and keeps the sums of any trait within single precision.
    unit = 1.0 if events else float(np.ldexp(1.0, np.frexp(np.ptp(trait))[1]))
    trait = trait if events else (trait - np.median(trait)) / unit
    space = CovariateSpace.from_frame(covariates, len(trait))
    if space.residual_df < _MIN_RESIDUAL_DF:
        raise ValueError(
            f"{len(trait):,} samples leave {space.residual_df} degrees of freedom after the covariates, "
            f"and the tests need at least {_MIN_RESIDUAL_DF}"
        )
    adjusted, splits = transform_trait(trait, space, events), split_covariates(covariates)
    design = compute_digest(space.factor.codes, space.basis, family_codes, str(seed))
    stages = Stages(
        checkpoint_directory, lambda: _describe_job(prepared, trait, covariates, events is not None, design)
    )

    with executor.share_data(prepared):
        passes = GenotypePasses(prepared, executor)

        def run_shared_stage(name: str, compute: Callable[[], NamedArrays]) -> NamedArrays:
            """Later traits of the same design reuse the result."""
            return stages.run_stage(lambda: passes.get_cached(name, design, compute))

        relative_groups = run_shared_stage("relatives", lambda: group_relatives(passes, seed))["labels"]
        effects = RandomEffects(passes, space, Families.from_labels(family_codes, relative_groups))
        summary = run_shared_stage("summary", lambda: effects.summarize(seed))
        components = run_shared_stage("components", lambda: find_ancestry_components(effects, summary))["components"]
        if has_ancestry := is_associated(components, adjusted):
            effects = replace(effects, space=space.add_rows(components))
            adjusted = transform_trait(trait, effects.space, events)
            summary = run_shared_stage("summary after ancestry", lambda: effects.summarize(seed))
        log_determinants = run_shared_stage(
            "determinants" + " after ancestry" * has_ancestry, lambda: estimate_log_determinants(effects, seed)
        )["log_determinants"]
        scales = stages.run_stage(lambda: estimate_scales(effects, adjusted, log_determinants))["scales"]
        covariance = Covariance(effects, summary, *scales)
        solutions = stages.run_stage(lambda: solve_traits(covariance, adjusted, None if events else trait))
        model = MixedModel(covariance, trait, events, adjusted, solutions["residuals"])
        additive = stages.run_stage(lambda: scan_additive(model, solutions.get("raw_residuals")))
        combined = stages.run_stage(lambda: combine_tests(model, splits, additive["z"]))

    chi_squares = np.square(additive["z"][model.squares > 0])
    heritability, family_variance = covariance.variance_fractions.tolist()
    return AssociationScan(
        variants=_build_variant_table(prepared, additive, combined, unit),
        pairs=_build_pair_table(prepared, combined),
        sets=_build_set_table(model, variant_sets or {}, combined["log_p"]),
        heritability=heritability,
        family_variance=family_variance,
        inflation=float(np.median(chi_squares)) / _MEDIAN_CHI_SQUARE if len(chi_squares) else np.nan,
        notes=prepared.layout.notes + _describe_model(model, len(effects.space.basis) - len(space.basis)),
        subgroups={node.label: node.mask for node, _ in splits if node.label in combined["pair_covariate"]},
    )


def _validate_inputs(
    prepared: PreparedGenotypes,
    trait: FloatArray,
    covariates: pd.DataFrame,
    events: EventTrait | None,
    family_codes: IndexArray,
    variant_sets: Mapping[str, IndexArray],
) -> None:
    sample_count, variant_count = prepared.sample_count, prepared.variant_count
    if trait.shape != (sample_count,):
        raise ValueError(f"trait must have shape ({sample_count},), got {trait.shape}")
    if not np.isfinite(trait).all() or np.ptp(trait) == 0:
        raise ValueError("trait must be finite and must not be constant")
    if events and not np.isin(events.values, (0, 1)).all():
        raise ValueError("trait must be 0 or 1 if is_binary is true")
    if covariates.shape[1] and len(covariates) != sample_count:
        raise ValueError(f"covariates must have {sample_count} rows, got {len(covariates)}")
    if len(family_codes) != sample_count:
        raise ValueError(f"family_ids must have length {sample_count}, got {len(family_codes)}")
    for name, column in covariates.items():
        if column.isna().any() or (column.dtype.kind == "f" and np.isinf(column).any()):
            raise ValueError(f"covariate {name} has a missing or infinite value")
    for name, variants in variant_sets.items():
        if len(variants) == 0 or np.min(variants) < 0 or np.max(variants) >= variant_count:
            raise ValueError(f"variant set {name} must have at least one index, and only indices below {variant_count}")


def _describe_job(
    prepared: PreparedGenotypes, trait: FloatArray, covariates: pd.DataFrame, counts_events: bool, design: str
) -> dict[str, object]:
    calls, layout = prepared.calls, prepared.layout
    file_digests = [file.digest for file in calls.files]
    return {
        "version": _core.__version__,
        "genotypes": compute_digest(file_digests, calls.rows, calls.columns, prepared.counts),
        "variants": compute_digest(prepared.names.astype(str), layout.chromosomes, layout.groups),
        "trait": compute_digest(trait, counts_events),
        "covariates": compute_digest(
            *(part for name, column in covariates.items() for part in (str(name), column.tolist()))
        ),
        "covariates, families or seed": design,
    }


def _convert_log_p(log_p: FloatArray) -> FloatArray:
    return np.maximum(compute_exp(log_p), _MIN_P)


def _build_variant_table(
    prepared: PreparedGenotypes, additive: NamedArrays, combined: NamedArrays, unit: float
) -> pd.DataFrame:
    columns = {
        "BETA": np.where(prepared.is_flipped, -unit, unit) * additive["beta"],
        "SE": unit * additive["se"],
        "P_ADDITIVE": _convert_log_p(compute_log_p(np.square(additive["z"]))),
        "P": _convert_log_p(combined["log_p"]),
        "LOG10_P": np.abs(combined["log_p"]) / compute_log(10),
        "TEST": combined["test"],
        "GIVEN": combined["given"],
    }
    indices = np.argsort(prepared.order)
    return pd.DataFrame({name: values[indices] for name, values in columns.items()})


def _build_pair_table(prepared: PreparedGenotypes, combined: NamedArrays) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "FIRST": prepared.order[combined["pair_first"]],
            "SECOND": np.r_[prepared.order, -1][combined["pair_second"]],
            "COVARIATE": combined["pair_covariate"],
            "Z": combined["pair_z"],
            "P": _convert_log_p(combined["pair_log_p"]),
            "P_FAMILY": _convert_log_p(combined["pair_log_family_p"]),
        }
    )


def _build_set_table(model: MixedModel, variant_sets: Mapping[str, IndexArray], log_p: FloatArray) -> pd.DataFrame:
    indices = np.argsort(model.genotypes.order)
    members = [np.unique(indices[variants]) for variants in variant_sets.values()]
    results = (compute_set_log_p(model, variants, log_p) for variants in members)
    p = _convert_log_p(np.fromiter(track_progress(results, "sets", len(members)), float))
    return pd.DataFrame(
        {
            "SET": pd.Series(list(variant_sets), dtype=str),
            "N_VARIANTS": np.array([len(variants) for variants in members], int),
            "P": p,
            "P_FAMILY": compute_family_wise_p(p, len(members)),
        }
    )


def _describe_model(model: MixedModel, component_count: int) -> tuple[str, ...]:
    notes = []
    if component_count:
        notes.append(
            f"the trait depends on ancestry, so the covariates include principal components ({component_count})"
        )
    if not model.events and is_skewed(model.trait, model.space):
        notes.append("the trait is skewed: its P values come from its ranks, and can differ from those of BETA / SE")
    if count := np.count_nonzero(model.squares == 0):
        notes.append(f"the covariates determine {count:,} variants, which have P = 1 and no effect estimate")
    return tuple(notes)
