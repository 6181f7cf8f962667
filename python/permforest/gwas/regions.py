"""The stage that clumps the variants by P, and describes each region with the forest and its genotype means."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from permforest.genotypes.selection import MISSING
from permforest.gwas.association import AssociationScan, compute_family_wise_p
from permforest.gwas.clumping import Region, find_regions
from permforest.gwas.conditional import run_conditional_analysis
from permforest.gwas.forest import ScreenForest, ScreenInputs, compute_joint_importance
from permforest.gwas.inheritance import infer_mode, summarize_cells
from permforest.gwas.planning import ScreenPlan
from permforest.runtime.executor import Executor

_CONDITIONED_REGION_COUNT = 20
GENOTYPES = ["A2A2", "A1A2", "A1A1"]
_COUNT_COLUMNS = [f"N_{genotype}" for genotype in GENOTYPES]
_MEAN_COLUMNS = [f"MEAN_{genotype}" for genotype in GENOTYPES]
_CONDITIONAL_COLUMNS = ["GIVEN", "LEAD_CONDITIONAL", "SECOND", "SECOND_CONDITIONAL"]
_COLUMNS = [
    *["RANK", "CHR", "START", "END", "LEAD", "LEAD_BP", "N_VARIANTS", "IMPORTANCE", "FIRST_HALF", "SECOND_HALF"],
    *["LEAD_IMPORTANCE", "P", "P_GENOME", *_CONDITIONAL_COLUMNS, "MEMBERS", "FOREST_LEAD", "A1", "A2", "A1_FREQ"],
    *["BETA", "SE", "P_ADDITIVE", "TEST", "TEST_GIVEN", *_COUNT_COLUMNS, *_MEAN_COLUMNS, "MODE"],
]


@dataclass(frozen=True, eq=False)
class RegionTable:
    regions: list[Region]
    table: pd.DataFrame  # a row for each of `regions`

    @property
    def leads(self) -> list[int]:
        return [region.lead for region in self.regions]


def build_regions(
    plan: ScreenPlan, inputs: ScreenInputs, scan: AssociationScan, forest: ScreenForest, executor: Executor
) -> RegionTable:
    scores, min_significant_score = scan.variants["LOG10_P"].to_numpy(), -np.log10(plan.p_threshold)
    options = plan.settings.clumping
    regions = find_regions(plan.variant_set.tested, scores, min_significant_score, forest.scores.values, options)
    if not regions:
        return RegionTable([], pd.DataFrame(columns=_COLUMNS))
    unassigned_scores = np.delete(scores, [member for region in regions for member in region.members])
    if omitted_count := (unassigned_scores >= min_significant_score).sum():
        plan.log.warning(
            f"{omitted_count:,} significant variants are in none of the {len(regions)} regions that were requested"
        )
    leads = [region.lead for region in regions]
    parts = [
        _describe_members(plan, regions),
        _describe_association(scan, leads),
        _describe_importance(plan, inputs, forest, regions, executor),
        _describe_conditional_signals(plan, inputs, regions[:_CONDITIONED_REGION_COUNT], executor),
        pd.DataFrame(
            [_describe_genotypes(plan, lead) for lead in leads], columns=[*_COUNT_COLUMNS, *_MEAN_COLUMNS, "MODE"]
        ),
    ]
    return RegionTable(regions, pd.concat(parts, axis=1)[_COLUMNS])


def _describe_members(plan: ScreenPlan, regions: list[Region]) -> pd.DataFrame:
    variants = plan.variant_set.variants[plan.variant_set.is_tested]
    ids, positions = variants["UNIQUE_ID"].to_numpy(), variants["BP"].to_numpy()
    leads = variants.iloc[[region.lead for region in regions]].reset_index(drop=True)
    return leads.rename(columns={"UNIQUE_ID": "LEAD", "BP": "LEAD_BP"}).assign(
        RANK=np.arange(1, len(regions) + 1),
        START=[positions[region.members].min() for region in regions],
        END=[positions[region.members].max() for region in regions],
        N_VARIANTS=[len(region.members) for region in regions],
        MEMBERS=[",".join(ids[region.members]) for region in regions],
    )


def _describe_association(scan: AssociationScan, leads: list[int]) -> pd.DataFrame:
    table = scan.variants.iloc[leads].reset_index(drop=True)
    given = table.pop("GIVEN")
    return table.assign(
        P_GENOME=compute_family_wise_p(table["P"], len(scan.variants)), TEST_GIVEN=given.where(given != "")
    )


def _describe_importance(
    plan: ScreenPlan, inputs: ScreenInputs, forest: ScreenForest, regions: list[Region], executor: Executor
) -> pd.DataFrame:
    ids, importance = plan.variant_set.tested.variants["UNIQUE_ID"].to_numpy(), forest.scores.values
    joint = compute_joint_importance(inputs, forest, [region.members for region in regions], executor)
    forest_leads = [region.members[np.nan_to_num(importance[region.members]).argmax()] for region in regions]
    return pd.DataFrame(
        {
            "IMPORTANCE": joint.values,
            "FIRST_HALF": joint.first.values,
            "SECOND_HALF": joint.second.values,
            "LEAD_IMPORTANCE": importance[[region.lead for region in regions]],
            "FOREST_LEAD": [ids[index] if importance[index] > 0 else None for index in forest_leads],
        }
    )


def _describe_conditional_signals(
    plan: ScreenPlan, inputs: ScreenInputs, regions: list[Region], executor: Executor
) -> pd.DataFrame:
    ids = plan.variant_set.tested.variants["UNIQUE_ID"].to_numpy()
    rows = [
        (
            ",".join(ids[signals.given]) or None,
            signals.lead_importance,
            None if signals.second is None else ids[signals.second],
            signals.second_importance,
        )
        for signals in executor.map_tasks(run_conditional_analysis, inputs, regions, "Signals")
    ]
    return pd.DataFrame(rows, columns=_CONDITIONAL_COLUMNS)


def _describe_genotypes(plan: ScreenPlan, variant: int) -> list[object]:
    """Return the count and the mean unadjusted trait of each genotype, and the mode of inheritance."""
    cohort = plan.cohort
    calls = plan.variant_set.tested.calls.select(..., [variant]).read_counts(MISSING)[0]
    counts, means = summarize_cells(calls, cohort, 3)
    if cohort.survival:
        mode = infer_mode(calls, cohort.survival.events, is_binary=True, expected_events=cohort.expected_events)
        return [*counts, *means, mode]
    values = cohort.trait if cohort.is_binary else plan.trait.outcome.values
    return [*counts, *means, infer_mode(calls, values, is_binary=cohort.is_binary)]
