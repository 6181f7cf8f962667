"""The HTML report of a screen."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from permforest.genotypes.selection import MISSING
from permforest.gwas import figures, summary
from permforest.gwas.clumping import compute_r2
from permforest.gwas.inheritance import summarize_cells
from permforest.gwas.regions import GENOTYPES
from permforest.gwas.result_tables import StageResults
from permforest.gwas.results import SIGNIFICANCE_LEVEL, Screen
from permforest.reporting.html import render_png, write_page

_MIN_TABLE_ROWS = 10
_MAX_LOCUS_PLOTS = 8
_MAX_PAIR_PLOTS = 30
_MIN_LOCUS_VARIANTS = 21
_MAX_ALLELE_LENGTH = 3
_REGION_COLUMNS = [
    *["RANK", "CHR", "START", "END", "LEAD", "N_VARIANTS", "P", "P_GENOME", "TEST", "TEST_GIVEN", "FOREST_LEAD"],
    "P_IMPORTANCE_GENOME",
]
_EFFECT_COLUMNS = ["RANK", "LEAD", "A1", "A2", "A1_FREQ", "BETA", "SE", "MODE"]
_SIGNAL_COLUMNS = ["RANK", "LEAD", "IMPORTANCE", "GIVEN", "LEAD_CONDITIONAL", "SECOND", "SECOND_CONDITIONAL"]
_STATISTIC_NAMES = {
    "quantitative": {"effect": "effect", "mean": "mean trait"},
    "case/control": {"effect": "log odds ratio", "mean": "fraction of cases"},
    "time-to-event": {"effect": "log hazard ratio", "mean": "ratio of observed to expected events"},
}


class _Plot(NamedTuple):
    png: bytes
    caption: str


def write_report(path: Path, screen: Screen, results: StageResults) -> None:
    assert screen.pairs is not None
    plan, scan, test = results.plan, results.scan, results.permutation_test
    is_significant = screen.regions["P_GENOME"] <= SIGNIFICANCE_LEVEL
    significant, other = screen.regions[is_significant], screen.regions[~is_significant].head(_MIN_TABLE_ROWS)
    top = _select_top_rows(screen.regions)
    pairs = screen.pairs[screen.pairs["P_GENOME"] <= SIGNIFICANCE_LEVEL]
    write_page(
        path,
        "gwas.html",
        screen=screen,
        warnings=plan.log.warnings,
        significance=summary.describe_significance(scan, plan.p_threshold),
        mixed_model=" ".join([summary.describe_mixed_model(screen.trait, scan), *map(_format_sentence, scan.notes)]),
        convergence=summary.describe_convergence(results.forest, plan.params.tree_count),
        permutation_test=test and summary.describe_permutation_test(results.forest.scores.values, test),
        names=_STATISTIC_NAMES[plan.cohort.trait_type],
        significant_regions=_format_table(significant.filter(_REGION_COLUMNS)),
        other_regions=_format_table(other.filter(_REGION_COLUMNS)),
        effects=_format_table(_build_effect_table(top)),
        signals=_format_table(top[_SIGNAL_COLUMNS].dropna(subset="LEAD_CONDITIONAL")),
        pairs=_format_table(pairs),
        sets=None if screen.sets is None else _format_table(_select_top_rows(screen.sets)),
        manhattan=render_png(figures.create_manhattan_figure(screen)),
        importance_manhattan=test and render_png(figures.create_manhattan_figure(screen, shows_importance=True)),
        qq=render_png(figures.create_qq_figure(screen)),
        locus_plots=list(islice(_plot_loci(results, max(1, len(significant))), _MAX_LOCUS_PLOTS)),
        r2_colors=figures.R2_COLORS,
        pair_plots=[_plot_pair(results, index) for index in range(min(len(pairs), _MAX_PAIR_PLOTS))],
        count_tables=[
            pd.DataFrame(counts, columns=[kind.title(), "Count", "Examples"])
            for kind, counts in plan.log.counts.items()
        ],
    )


def _select_top_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Return every significant row of a table that is sorted by P, and at least `_MIN_TABLE_ROWS`."""
    return table.head(max(_MIN_TABLE_ROWS, (table["P_GENOME"] <= SIGNIFICANCE_LEVEL).sum()))


def _format_table(table: pd.DataFrame) -> pd.DataFrame:
    """Drop empty columns, and leave missing cells blank. Positions become floats, which get thousands separators."""
    table = table.dropna(axis=1, how="all")
    table = table.astype(dict.fromkeys(table.columns.intersection(["START", "END", "BP1", "BP2"]), float))
    return table.fillna(dict.fromkeys(table.select_dtypes(exclude="number").columns, ""))


def _build_effect_table(regions: pd.DataFrame) -> pd.DataFrame:
    """Put the mean and the count of each genotype in one cell, so that the table fits the page."""
    table = regions[_EFFECT_COLUMNS]
    for genotype in GENOTYPES:
        cells = zip(regions[f"MEAN_{genotype}"], regions[f"N_{genotype}"], strict=True)
        table[genotype] = [f"{mean:.4g} ({count:,})" if count else "" for mean, count in cells]
    return table


def _format_sentence(note: str) -> str:
    return f"{note[:1].upper()}{note[1:].removesuffix('.')}."


def _plot_loci(results: StageResults, region_count: int) -> Iterator[_Plot]:
    """Plot those of the first `region_count` regions whose lead is the peak of its window."""
    genotypes, scores = results.plan.variant_set.tested, results.scan.variants["LOG10_P"].to_numpy()
    variants = genotypes.variants.assign(LOG10_P=scores, IMPORTANCE=results.forest.scores.values)
    for rank, region in enumerate(results.regions.regions[:region_count], 1):
        lead = variants.iloc[region.lead]
        distances = (variants["BP"] - lead["BP"]).abs()[variants["CHR"] == lead["CHR"]]
        radius = max(2 * distances[region.members].max(), distances.nsmallest(_MIN_LOCUS_VARIANTS).max())
        window = distances.index[distances <= radius].to_numpy()
        if scores[window].max() == scores[region.lead]:
            locus = variants.iloc[window].assign(R2=compute_r2(genotypes, region.lead, window))
            figure = figures.create_locus_figure(locus, lead["UNIQUE_ID"], results.plan.p_threshold)
            yield _Plot(render_png(figure), f"Region {rank}: {lead['UNIQUE_ID']}")


def _plot_pair(results: StageResults, index: int) -> _Plot:
    pair, cohort = results.scan.pairs.iloc[index], results.plan.cohort
    rows, row_codes = _read_pair_variant(results, pair["FIRST"])
    if pair["SECOND"] >= 0:
        columns, column_codes = _read_pair_variant(results, pair["SECOND"])
    else:
        columns = figures.PairAxis(pair["COVARIATE"], ["no", "yes"])
        column_codes = results.scan.subgroups[pair["COVARIATE"]].astype(np.intp)
    # A missing call is negative enough to make the cell negative.
    cells = summarize_cells(row_codes * len(columns.labels) + column_codes, cohort, 3 * len(columns.labels))
    figure = figures.create_pair_figure(rows, columns, cells, 1 if cohort.survival else cohort.trait.mean())
    caption = f"{rows.name} \N{MULTIPLICATION SIGN} {columns.name}: P_GENOME = {pair['P_FAMILY']:.2g}"
    return _Plot(render_png(figure), caption)


def _read_pair_variant(results: StageResults, index: int) -> tuple[figures.PairAxis, NDArray[np.intp]]:
    genotypes = results.plan.variant_set.tested
    variant = genotypes.variants.iloc[index]
    a1, a2 = variant["A1"], variant["A2"]
    if max(len(a1), len(a2)) > _MAX_ALLELE_LENGTH or a1 == a2:
        a1, a2 = "A1", "A2"
    axis = figures.PairAxis(variant["UNIQUE_ID"], [f"{a2}/{a2}", f"{a1}/{a2}", f"{a1}/{a1}"])
    return axis, genotypes.calls.select(..., [index]).read_counts(MISSING)[0].astype(np.intp)
