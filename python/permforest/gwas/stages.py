"""Running the planned screens: the association scan, the forest, the regions, the permutations and the output."""

from dataclasses import replace

import numpy as np
import pandas as pd

from permforest.engine.data import LazyTable
from permforest.genotypes.bed import FilledCalls
from permforest.gwas import summary
from permforest.gwas.association import AssociationScan, PreparedGenotypes, prepare_genotypes, scan_trait
from permforest.gwas.association.stages import compute_digest
from permforest.gwas.forest import ScreenForest, ScreenInputs, fit_screen_forest
from permforest.gwas.planning import ScreenPlan
from permforest.gwas.regions import build_regions
from permforest.gwas.result_tables import StageResults, build_screen, join_to_variants
from permforest.gwas.results import Screen
from permforest.gwas.significance import PermutationTest, iterate_null_importances
from permforest.runtime.checkpoints import Checkpoints
from permforest.runtime.executor import Executor


def run_screens(plans: list[ScreenPlan], executor: Executor) -> dict[str, Screen]:
    """Return the result of each trait. Traits with the same samples and variants share the loaded genotypes."""
    groups: dict[tuple[object, object], list[ScreenPlan]] = {}
    for plan in plans:
        groups.setdefault((plan.job["samples"], plan.job["variants"]), []).append(plan)
    screens = {screen.trait: screen for group in groups.values() for screen in _run_group(group, executor)}
    for plan in plans:
        if plan.output:
            plan.output.remove_checkpoints()
    return {plan.cohort.trait_name: screens[plan.cohort.trait_name] for plan in plans}


def _run_group(plans: list[ScreenPlan], executor: Executor) -> list[Screen]:
    """The scans and the forests pack the calls differently, and only one copy is in memory at a time."""
    variant_set = plans[0].variant_set
    prepared = prepare_genotypes(
        variant_set.tested, summary=variant_set.summary, max_call_bytes=plans[0].memory.call_bytes
    )
    scans = [_run_association_scan(plan, prepared, executor) for plan in plans]
    prepared.release_calls()
    del prepared  # Its cache is large too.
    source = variant_set.create_source()
    predictors = LazyTable(source)
    return [
        _run_forest_stages(plan, scan, _build_forest_inputs(plan, scan, source, predictors), executor)
        for plan, scan in zip(plans, scans, strict=True)
    ]


def _build_forest_inputs(
    plan: ScreenPlan, scan: AssociationScan, source: FilledCalls, predictors: LazyTable
) -> ScreenInputs:
    """`predictors` has all variants. If they do not fit, those with the smallest P replace them."""
    if plan.memory.forest_variant_count == len(source.fills):
        return ScreenInputs(predictors, plan.trait, plan.params, source)
    order = np.lexsort((scan.variants["P_ADDITIVE"], -scan.variants["LOG10_P"]))
    subset = np.sort(order[: plan.memory.forest_variant_count])
    return ScreenInputs(LazyTable(source.select_columns(subset)), plan.trait, plan.params, source, subset)


def _run_association_scan(plan: ScreenPlan, prepared: PreparedGenotypes, executor: Executor) -> AssociationScan:
    cohort = plan.cohort
    scan = scan_trait(
        prepared,
        cohort.survival or cohort.trait,
        cohort.covariates,
        is_binary=cohort.is_binary,
        family_ids=cohort.family_ids,
        variant_sets=plan.set_indices and {name: rows for name, rows in plan.set_indices.items() if len(rows)},
        seed=plan.settings.seed,
        executor=executor,
        checkpoint_directory=plan.output.get_checkpoint_directory("association") if plan.output else None,
    )
    for note in scan.notes:
        plan.log.info(note)
    plan.log.info(summary.describe_mixed_model(cohort.trait_name, scan))
    plan.log.info(summary.describe_significance(scan, plan.p_threshold))
    return scan


def _run_forest_stages(plan: ScreenPlan, scan: AssociationScan, inputs: ScreenInputs, executor: Executor) -> Screen:
    with executor.share_data(inputs):
        forest = _fit_forest(plan, inputs, executor)
        results = StageResults(plan, scan, forest, build_regions(plan, inputs, scan, forest, executor))
        if plan.n_permutations:
            if plan.output and not plan.output.count_reported_permutations():
                _write_results(results)  # The permutations take many times longer than all else.
            results = replace(results, permutation_test=_run_permutation_test(plan, inputs, forest, executor))
    return _write_results(results)


def _fit_forest(plan: ScreenPlan, inputs: ScreenInputs, executor: Executor) -> ScreenForest:
    checkpoints = None
    if plan.output and inputs.subset is None:
        checkpoints = Checkpoints(plan.output.get_checkpoint_directory("forest"), plan.job)
    elif plan.output and inputs.subset is not None:  # A run with another amount of memory has another subset.
        directory = plan.output.get_checkpoint_directory("forest_subsets") / compute_digest(inputs.subset)[:16]
        checkpoints = Checkpoints(directory, plan.job)
    forest = fit_screen_forest(inputs, checkpoints, executor)
    if plan.output:
        ranking = join_to_variants(plan.variant_set, pd.DataFrame({"IMPORTANCE": forest.scores.values}))
        plan.output.require_same_ranking(ranking["IMPORTANCE"], is_subset=inputs.subset is not None)
    plan.log.info(summary.describe_convergence(forest, plan.params.tree_count))
    return forest


def _run_permutation_test(
    plan: ScreenPlan, inputs: ScreenInputs, forest: ScreenForest, executor: Executor
) -> PermutationTest:
    importance = forest.scores.values
    checkpoints = Checkpoints(plan.output.get_path("refits"), plan.job) if plan.output else None
    nulls = iterate_null_importances(inputs, plan.n_permutations, len(importance), checkpoints, executor)
    test = PermutationTest.from_null_importances(importance, plan.variant_set.summary.maf, nulls)
    plan.log.info(summary.describe_permutation_test(importance, test))
    return test


def _write_results(results: StageResults) -> Screen:
    screen = build_screen(results)
    if output := results.plan.output:
        from permforest.gwas.report import write_report  # Matplotlib is slow to import.

        output.write_tables(screen)
        write_report(output.get_path("html"), screen, results)
    return screen
