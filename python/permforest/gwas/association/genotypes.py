"""The packed genotypes of a scan, with all that depends on them alone."""

import sys
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from permforest._typing import FloatArray, IndexArray, NamedArrays
from permforest.genotypes import Genotypes
from permforest.genotypes.bed import Calls
from permforest.genotypes.summary import VariantSummary, summarize_variants
from permforest.gwas.association.genome import GenomeLayout
from permforest.gwas.association.numerics import divide_or_zero
from permforest.gwas.association.store import CallStore, count_chunk_variants, count_packed_bytes
from permforest.runtime.executor import LocalExecutor

MAX_KINSHIP_VARIANTS = 100_000
# Standardizing rarer variants fully would let a few carriers dominate the kinship matrix.
_MIN_KINSHIP_VARIANCE = 0.02
_BYTES_PER_SAMPLE, _BYTES_PER_VARIANT, _FIXED_BYTES = 5000, 2500, 100 << 20


@dataclass(eq=False)
class PreparedGenotypes:
    """Minor allele counts, with the variants sorted by position. A missing call has its variant's mean."""

    store: CallStore
    kinship_store: CallStore  # of `kinship_variants`; it is `store` if they are all variants
    kinship_variants: IndexArray
    order: IndexArray  # the caller's index of each variant
    names: NDArray[np.object_]
    layout: GenomeLayout
    is_flipped: NDArray[np.bool_]  # whether the minor allele is A2
    counts: NDArray[np.int64]  # variants x 3: the samples with 0, 1 and 2 minor alleles
    means: FloatArray
    squares: FloatArray  # the sum of squares about the mean
    has_dosages: bool  # whether the additive test must read them from the files
    # Results that several traits share. Each name maps to a digest of its inputs, and the latest result.
    cache: dict[str, tuple[str, NamedArrays]] = field(default_factory=dict)

    @property
    def calls(self) -> Calls:
        return self.store.calls

    @property
    def sample_count(self) -> int:
        return len(self.calls.rows)

    @property
    def variant_count(self) -> int:
        return len(self.order)

    @property
    def frequencies(self) -> FloatArray:
        """Variants x 3: the genotype frequencies among the called samples."""
        return divide_or_zero(self.counts, self.counts.sum(axis=1, keepdims=True))

    @cached_property
    def kinship_weights(self) -> FloatArray:
        """The inverse variance of each of `kinship_variants`, and 0 for the other variants."""
        weights, variances = np.zeros(self.variant_count), self.squares[self.kinship_variants] / self.sample_count
        weights[self.kinship_variants] = 1 / np.maximum(variances, _MIN_KINSHIP_VARIANCE)
        return weights

    def release_calls(self) -> None:
        """Free the packed calls. They are read again on demand."""
        self.store.release_calls()
        self.kinship_store.release_calls()

    def decode_codes(self, variants: ArrayLike) -> NDArray[np.uint8]:
        """Return variants x samples: minor allele counts, and 3 for a missing call."""
        loaded = self.store.load_variants(variants)
        return loaded.packed.decode_variants(loaded.find_indices(variants))

    def decode_counts(self, variants: ArrayLike) -> FloatArray:
        """As `decode_codes`, with NaN for a missing call."""
        return np.array([0, 1, 2, np.nan]).take(self.decode_codes(variants))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"cache": {}}


def prepare_genotypes(
    genotypes: Genotypes,
    threads: int = 1,
    *,
    summary: VariantSummary | None = None,
    max_call_bytes: int = sys.maxsize,
) -> PreparedGenotypes:
    """Prepare `genotypes` for any number of calls of `scan_trait`, which retain at most `max_call_bytes` of calls.

    `summary` is the result of `summarize_variants`, if it is known.
    """
    if 0 in genotypes.shape:
        raise ValueError(f"genotypes must have at least one sample and one variant, got shape {genotypes.shape}")
    if len(np.unique(genotypes.calls.rows)) < len(genotypes):
        raise ValueError("genotypes must not select a sample more than once")
    chromosomes, positions = pd.factorize(genotypes.variants["CHR"])[0], genotypes.variants["BP"].to_numpy(np.int64)
    order = np.lexsort((positions, chromosomes))
    summary = summary or summarize_variants(genotypes.calls, LocalExecutor(threads))
    counts = summary.counts[order, :3].astype(np.int64)
    is_flipped = counts[:, 2] > counts[:, 0]
    counts[is_flipped] = counts[is_flipped, ::-1]
    means = divide_or_zero(counts[:, 1] + 2 * counts[:, 2], counts.sum(axis=1))
    squares = (counts * np.square(np.arange(3) - means[:, None])).sum(axis=1)
    kinship_variants = _select_kinship_variants(squares / len(genotypes))
    calls = genotypes.calls.select(..., order)
    store = kinship_store = CallStore(calls, is_flipped, max_call_bytes)
    if len(kinship_variants) < len(order):
        # The kinship variants are read far more often than the others, so they have the first claim on memory.
        kinship_store = CallStore(calls.select(..., kinship_variants), is_flipped[kinship_variants], max_call_bytes)
        store = CallStore(calls, is_flipped, max_call_bytes - count_packed_bytes(len(genotypes), len(kinship_variants)))
    return PreparedGenotypes(
        store=store,
        kinship_store=kinship_store,
        kinship_variants=kinship_variants,
        order=order,
        names=genotypes.variants["UNIQUE_ID"].to_numpy(object)[order],
        layout=GenomeLayout.from_positions(chromosomes[order], positions[order]),
        is_flipped=is_flipped,
        counts=counts,
        means=means,
        squares=squares,
        has_dosages=bool(summary.has_dosages.any()),
    )


def _select_kinship_variants(variances: FloatArray) -> IndexArray:
    """Thin a large set evenly. Rare variants are used only if the common ones are too few."""
    if len(variances) <= MAX_KINSHIP_VARIANTS:
        return np.arange(len(variances))
    min_variance = min(_MIN_KINSHIP_VARIANCE, np.sort(variances)[-MAX_KINSHIP_VARIANTS])
    candidates = np.flatnonzero(variances >= min_variance)
    return candidates[np.arange(MAX_KINSHIP_VARIANTS) * len(candidates) // MAX_KINSHIP_VARIANTS]


def estimate_memory(sample_count: int, variant_count: int) -> int:
    """Return the peak bytes of `prepare_genotypes` and `scan_trait`, without the calls that they retain."""
    chunk_bytes = count_packed_bytes(sample_count, min(variant_count, count_chunk_variants(sample_count)))
    return chunk_bytes + _BYTES_PER_SAMPLE * sample_count + _BYTES_PER_VARIANT * variant_count + _FIXED_BYTES
