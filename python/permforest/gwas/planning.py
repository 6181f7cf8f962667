"""The first stage of a screen: adjust the trait, filter the variants, and reject a run that cannot finish."""

import hashlib
import json
from collections.abc import Buffer
from dataclasses import dataclass, replace

import numpy as np

from permforest import _core
from permforest._typing import IndexArray
from permforest.engine.forest import ForestParams
from permforest.gwas.adjustment import AdjustedTrait
from permforest.gwas.association import compute_p_threshold
from permforest.gwas.clumping import ClumpingOptions
from permforest.gwas.forest import FULL_TREE_COUNT, ForestOptions, estimate_forest_bytes
from permforest.gwas.log import ScreenLog, format_examples
from permforest.gwas.memory import MemoryBudget, MemoryPlan
from permforest.gwas.output import FOREST_SUBSET_NOTE, OutputFiles
from permforest.gwas.results import SIGNIFICANCE_LEVEL
from permforest.gwas.samples import Cohort
from permforest.gwas.sex import adjust_trait
from permforest.gwas.summary import describe_forest, describe_trait
from permforest.gwas.variant_lists import SetDefinitions
from permforest.gwas.variants import VariantFilters, VariantSet, select_variants
from permforest.runtime.checkpoints import Checkpoints
from permforest.runtime.executor import Executor
from permforest.runtime.limits import require_memory

type JobRecord = dict[str, object]

_BYTES_PER_PERMUTATION = 48  # its maximum importance, in a list and in two arrays


@dataclass(frozen=True)
class ScreenSettings:
    """The validated parameters of `screen` that apply after the samples are selected."""

    filters: VariantFilters
    sets: SetDefinitions | None
    forest: ForestOptions
    clumping: ClumpingOptions
    n_permutations: int
    seed: int


@dataclass(frozen=True, eq=False)
class ScreenPlan:
    """The checked inputs of one trait's screen."""

    settings: ScreenSettings
    cohort: Cohort
    trait: AdjustedTrait
    variant_set: VariantSet
    set_indices: dict[str, IndexArray] | None  # among the tested variants
    params: ForestParams
    memory: MemoryPlan
    n_permutations: int
    job: JobRecord
    output: OutputFiles | None
    log: ScreenLog

    @property
    def p_threshold(self) -> float:
        return compute_p_threshold(SIGNIFICANCE_LEVEL, self.variant_set.tested.shape[1])


def plan_screen(
    cohort: Cohort,
    settings: ScreenSettings,
    output: OutputFiles | None,
    log: ScreenLog,
    budget: MemoryBudget,
    executor: Executor,
) -> ScreenPlan:
    _log_cohort(cohort, settings.seed, log)
    cohort, trait = adjust_trait(cohort, log)
    log.info(describe_trait(cohort, trait))
    if trait.redundant_covariates:
        log.warning(f"these covariates are constant, or collinear with others: {', '.join(trait.redundant_covariates)}")
    variant_set = select_variants(cohort.genotypes, trait, settings.filters, log, executor)
    set_indices = None if settings.sets is None else _find_set_indices(settings.sets, variant_set, log)
    params = _resolve_forest_params(settings, variant_set, output)
    memory = _divide_memory(budget, variant_set, params, settings.n_permutations)
    job = _build_job_record(cohort, variant_set, params)  # It does not depend on the memory.
    if memory.forest_variant_count < variant_set.tested.shape[1]:
        params = settings.forest.resolve_subset_params(len(cohort.trait), memory.forest_variant_count, settings.seed)
        log.warning(
            f"{FOREST_SUBSET_NOTE} the {memory.forest_variant_count:,} variants with the smallest P: all would need "
            f"{memory.full_forest_bytes / 1e9:,.1f} GB of memory. Their importance is biased upwards; P is not affected"
        )
    log.info(describe_forest(params))
    log.info(settings.clumping.describe())

    screen_id = hashlib.sha256(json.dumps(job, sort_keys=True).encode()).hexdigest()[:16]
    log.info(f"Screen ID: {screen_id}")
    n_permutations = settings.n_permutations
    if output:
        _check_previous_run(output, job, screen_id)
        n_permutations = _resolve_permutation_count(output, n_permutations)
    if n_permutations and memory.forest_variant_count < variant_set.tested.shape[1]:
        raise MemoryError(
            f"`n_permutations` needs a forest on all variants, and so {memory.full_forest_bytes / 1e9:,.2f} GB of "
            "memory in each process: raise `memory`, or select fewer variants"
        )
    return ScreenPlan(
        settings, cohort, trait, variant_set, set_indices, params, memory, n_permutations, job, output, log
    )


def _log_cohort(cohort: Cohort, seed: int, log: ScreenLog) -> None:
    log.info(f"permforest {_core.__version__}, NumPy {np.__version__}, seed {seed}")
    log.info(f"Genotypes: {', '.join(str(file.path) for file in cohort.genotypes.calls.files)}")
    for note in cohort.notes:
        log.info(note)
    for count in cohort.counts:
        log.record_count("samples", count.description, count.number, [count.examples])


def _find_set_indices(sets: SetDefinitions, variant_set: VariantSet, log: ScreenLog) -> dict[str, IndexArray]:
    indices = sets.find_indices(variant_set.tested.variants)
    log.info(f"{len(indices):,} sets read from {sets.source}")
    if empty_names := [name for name, rows in indices.items() if not len(rows)]:
        log.info(f"{len(empty_names):,} sets have no tested variant, such as {format_examples(empty_names)}")
    return indices


def _resolve_forest_params(
    settings: ScreenSettings, variant_set: VariantSet, output: OutputFiles | None
) -> ForestParams:
    """A prefix whose forest has the minimum size of version 0.1.0 keeps it, so that its stored refits resume."""
    options, shape = settings.forest, variant_set.tested.shape
    params = options.resolve_params(*shape, settings.seed)
    if output and options.n_estimators is None and params.tree_count < FULL_TREE_COUNT:
        full_params = replace(options, n_estimators=FULL_TREE_COUNT).resolve_params(*shape, settings.seed)
        if describe_forest(full_params) in output.read_logs():
            return full_params
    return params


def _divide_memory(
    budget: MemoryBudget, variant_set: VariantSet, params: ForestParams, n_permutations: int
) -> MemoryPlan:
    budget.divide(variant_set, 0)  # If the data are too large, the error names them and not the trees.
    tree_bytes = estimate_forest_bytes(params, variant_set.tested.shape[1]) + n_permutations * _BYTES_PER_PERMUTATION
    require_memory(tree_bytes, f"{params.tree_count:,} trees and {n_permutations:,} permutations")
    return budget.divide(variant_set, tree_bytes)


def _check_previous_run(output: OutputFiles, job: JobRecord, screen_id: str) -> None:
    """Reject corrupt checkpoints, and the checkpoints or results of another screen."""
    for directory in (output.get_path("refits"), output.get_checkpoint_directory("forest")):
        if directory.exists():
            Checkpoints(directory, job).verify_results()
    output.require_same_id(screen_id)


def _resolve_permutation_count(output: OutputFiles, requested_count: int) -> int:
    """Never downgrade finished permutation P values: reuse their refits if none are requested, or else raise."""
    previous_count = output.count_reported_permutations()
    if requested_count == 0 and output.get_path("refits").exists():
        return previous_count
    if requested_count < previous_count:
        raise ValueError(
            f"the prefix {output.prefix} holds finished permutation P values, which {requested_count} permutations "
            f"would downgrade: set `n_permutations` to at least {previous_count}, or change `out`"
        )
    return requested_count


def _build_job_record(cohort: Cohort, variant_set: VariantSet, params: ForestParams) -> JobRecord:
    """Return all that a null forest depends on. The permutation count is not included, so it can be increased."""
    calls = variant_set.tested.calls
    return {
        "genotypes": [file.digest for file in calls.files],
        "samples": _hash_buffers(calls.rows.data),
        "variants": _hash_buffers(calls.columns.data, variant_set.summary.counts.data),
        "trait": _hash_buffers(cohort.trait.data),
        "covariates": _hash_buffers(*(repr(column.tolist()).encode() for _, column in cohort.covariates.items())),
        **params.to_record(),
    }


def _hash_buffers(*buffers: Buffer) -> str:
    return hashlib.sha256(repr([hashlib.sha256(buffer).hexdigest() for buffer in buffers]).encode()).hexdigest()
