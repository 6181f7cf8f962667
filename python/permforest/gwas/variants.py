"""The variant filters and quality control of a screen."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from permforest._validation import validate_integer, validate_number
from permforest.genotypes import Genotypes
from permforest.genotypes.bed import FILL_FROM_RANDOM_SAMPLE, FilledCalls
from permforest.genotypes.missingness import find_differential_missingness
from permforest.genotypes.summary import VariantSummary, summarize_variants
from permforest.gwas.adjustment import AdjustedTrait
from permforest.gwas.chromosomes import match_chromosomes
from permforest.gwas.log import ScreenLog, format_examples
from permforest.gwas.variant_lists import IdList
from permforest.runtime.executor import Executor


@dataclass(frozen=True)
class VariantFilters:
    chromosomes: list[str] | None = None  # names and ranges
    extract: IdList | None = None
    exclude: IdList | None = None
    geno: float = 1.0
    maf: float = 0.0
    mac: int = 0

    def __post_init__(self) -> None:
        validate_number("geno", self.geno, 0, 1)
        validate_number("maf", self.maf, 0, 0.5)
        validate_integer("mac", self.mac, 0)


@dataclass(frozen=True, eq=False)
class VariantSet:
    """The variants that pass the filters. Those that are polymorphic and have no flag are tested."""

    variants: pd.DataFrame  # as in Genotypes, with A1_FREQ, N_MISS and FLAG
    is_tested: NDArray[np.bool_]
    tested: Genotypes
    summary: VariantSummary  # of the tested variants

    def create_source(self) -> FilledCalls:
        """Fill missing calls at random. The mode would create an association where calls are missing in cases."""
        has_missing_calls = self.summary.counts[:, 3] > 0
        return self.tested.create_source(np.where(has_missing_calls, FILL_FROM_RANDOM_SAMPLE, 0).astype(np.uint8))


def select_variants(
    genotypes: Genotypes, trait: AdjustedTrait, filters: VariantFilters, log: ScreenLog, executor: Executor
) -> VariantSet:
    log.record_count(
        "variants", f"read from {_describe_variant_files(genotypes)}", genotypes.shape[1] + genotypes.n_excluded
    )
    if genotypes.n_excluded:
        log.record_count("variants", "removed: negative position", genotypes.n_excluded)
    if filters.chromosomes is not None:
        is_listed = _match_chromosomes(genotypes, filters.chromosomes, log)
        reason = f"removed: not on chromosome {','.join(filters.chromosomes)}"
        genotypes = _drop_variants(genotypes, ~is_listed, reason, log)
    if filters.extract is not None:
        is_listed = _match_ids(genotypes, filters.extract, log)
        genotypes = _drop_variants(genotypes, ~is_listed, f"removed: not in {filters.extract.source}", log)
    if filters.exclude is not None:
        is_listed = _match_ids(genotypes, filters.exclude, log)
        genotypes = _drop_variants(genotypes, is_listed, f"removed: in {filters.exclude.source}", log)

    summary = summarize_variants(genotypes.calls, executor)
    failures = {
        f"missing call rate above {filters.geno:g}": summary.counts[:, 3] / len(genotypes) > filters.geno,
        f"minor allele frequency below {filters.maf:g}": summary.maf < filters.maf,
        f"minor allele count below {filters.mac:,}": summary.minor_allele_counts < filters.mac,
    }
    is_kept = np.ones(genotypes.shape[1], bool)
    for reason, is_failed in failures.items():
        genotypes = _drop_variants(genotypes, is_failed[is_kept], f"removed: {reason}", log)
        is_kept &= ~is_failed
    return _mark_untested_variants(genotypes, summary[is_kept], trait, log, executor)


def _mark_untested_variants(
    genotypes: Genotypes, summary: VariantSummary, trait: AdjustedTrait, log: ScreenLog, executor: Executor
) -> VariantSet:
    counts, is_polymorphic = summary.counts, summary.is_polymorphic
    tested = _drop_variants(genotypes, ~is_polymorphic, "untested: one genotype, or none, in these samples", log)
    is_flagged = np.zeros_like(is_polymorphic)
    is_flagged[is_polymorphic] = find_differential_missingness(
        tested, counts[is_polymorphic, 3], trait.outcome, trait.strata, executor
    )
    tested = _drop_variants(
        tested, is_flagged[is_polymorphic], "untested: missing calls are associated with the trait", log
    )
    log.record_count("variants", "screened", tested.shape[1])
    flags = pd.Series("DIFFERENTIAL_MISSINGNESS", genotypes.variants.index).where(is_flagged)
    variants = genotypes.variants.assign(A1_FREQ=summary.frequencies, N_MISS=counts[:, 3], FLAG=flags)
    is_tested = is_polymorphic & ~is_flagged
    variant_set = VariantSet(variants, is_tested, tested, summary[is_tested])
    if dosage_count := variant_set.summary.has_dosages.sum():
        log.info(
            f"{dosage_count:,} variants have dosages, which the additive test uses; all else uses the likeliest calls"
        )
    _log_missing_calls(variant_set, log)
    if ambiguous_count := (variants["SNP"] != variants["UNIQUE_ID"]).sum():
        log.warning(
            f"{ambiguous_count:,} variant IDs repeat or are '.': clumping needs unique IDs, so UNIQUE_ID is added"
        )
    return variant_set


def _drop_variants(genotypes: Genotypes, is_dropped: NDArray[np.bool_], reason: str, log: ScreenLog) -> Genotypes:
    if not is_dropped.any():
        return genotypes
    if is_dropped.all():
        raise ValueError(
            f"no variants of {_describe_variant_files(genotypes)} are left: the last {len(is_dropped):,} were {reason}"
        )
    log.record_count("variants", reason, int(is_dropped.sum()), genotypes.variants["UNIQUE_ID"][is_dropped])
    return genotypes[:, ~is_dropped]


def _describe_variant_files(genotypes: Genotypes) -> str:
    first, *others = (file.variant_path.name for file in genotypes.calls.files)
    return f"{first} and {len(others)} more" if others else first


def _match_chromosomes(genotypes: Genotypes, terms: list[str], log: ScreenLog) -> NDArray[np.bool_]:
    available = genotypes.variants["CHR"].unique().tolist()
    matches = {term: match_chromosomes(term, available) for term in terms}
    if unknown := [term for term, names in matches.items() if not names]:
        log.warning(f"no variant is on chromosome {format_examples(unknown, 10)}")
    return genotypes.variants["CHR"].isin([name for names in matches.values() for name in names]).to_numpy()


def _match_ids(genotypes: Genotypes, id_list: IdList, log: ScreenLog) -> NDArray[np.bool_]:
    requested, variants = pd.Series(id_list.ids, dtype=str), genotypes.variants
    unknown = requested[~requested.isin(variants["SNP"]) & ~requested.isin(variants["UNIQUE_ID"])]
    if len(unknown):
        examples = format_examples(unknown)
        log.info(f"{len(unknown):,} IDs in {id_list.source} match no variant and are ignored, such as {examples}")
    return (variants["SNP"].isin(requested) | variants["UNIQUE_ID"].isin(requested)).to_numpy()


def _log_missing_calls(variant_set: VariantSet, log: ScreenLog) -> None:
    if (counts := variant_set.summary.counts[:, 3]).any():
        log.info(f"{counts.sum():,} calls are missing in {(counts > 0).sum():,} variants")
    flagged = variant_set.variants.dropna(subset="FLAG").sort_values("N_MISS", ascending=False, kind="stable")
    if len(flagged):
        log.warning(
            f"missing calls are associated with the trait in {len(flagged):,} variants, led by "
            f"{format_examples(flagged['UNIQUE_ID'], 10)}: they are untested, and marked in the FLAG column"
        )
