"""The first pass of a screen: each variant's genotype counts, and the moments of its dosages."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from permforest import _core
from permforest._typing import FloatArray
from permforest.genotypes.bed import Calls, split_blocks
from permforest.genotypes.decoded import DOSAGE_UNITS
from permforest.genotypes.scratch import require_scratch_space
from permforest.runtime.executor import Executor, LocalExecutor


@dataclass(frozen=True, eq=False)
class VariantSummary:
    """A row per variant. Without dosages, they equal the calls."""

    counts: NDArray[np.uint32]  # the samples with 0, 1 and 2 copies of A1, and with no call
    # The sum of the dosages in `DOSAGE_UNITS`, the sum of their squares, and the number that are not integers.
    dosage_sums: NDArray[np.uint64]

    def __getitem__(self, variants: NDArray[np.bool_]) -> Self:
        return type(self)(self.counts[variants], self.dosage_sums[variants])

    @property
    def has_dosages(self) -> NDArray[np.bool_]:
        return self.dosage_sums[:, 2] > 0

    @property
    def called_counts(self) -> NDArray[np.uint64]:
        return self.counts[:, :3].sum(axis=1, dtype=np.uint64)

    @property
    def frequencies(self) -> FloatArray:
        """Of A1. It is NaN for a variant with no calls."""
        with np.errstate(invalid="ignore"):
            return self.dosage_sums[:, 0] / (2 * DOSAGE_UNITS) / self.called_counts

    @property
    def minor_allele_counts(self) -> FloatArray:
        allele_counts = self.dosage_sums[:, 0] / DOSAGE_UNITS
        return np.minimum(allele_counts, 2 * self.called_counts - allele_counts)

    @property
    def maf(self) -> FloatArray:
        """It is 0 for a variant with no calls."""
        return self.minor_allele_counts / 2 / np.maximum(self.called_counts, 1)

    @property
    def is_polymorphic(self) -> NDArray[np.bool_]:
        """Only equal values have a sum of squares as low as their sum times their mean, rounded down."""
        sums, squares, _ = self.dosage_sums.T
        return squares > sums * (sums // np.maximum(self.called_counts, 1))


def summarize_variants(calls: Calls, executor: Executor) -> VariantSummary:
    """This pass decodes the files. Workers keep the result while `executor` shares `calls.files`."""
    if isinstance(executor, LocalExecutor) and (byte_count := calls.count_undecoded_bytes()):
        require_scratch_space(byte_count, f"the decoded calls of {calls.files[0].path.name}")
    blocks, affinities = split_blocks(calls.block_indices)
    results = executor.map_tasks(partial(_summarize_block, calls), calls.files, blocks, "Counting", affinities)
    return VariantSummary(*map(np.concatenate, zip(*results, strict=True)))


def _summarize_block(
    calls: Calls, _files: object, block: slice, threads: int
) -> tuple[NDArray[np.uint32], NDArray[np.uint64]]:
    calls = calls.select(..., block)
    # The dosages come first, since reading them also stores the calls.
    batches = calls.may_have_dosages and calls.map_dosages(
        lambda dosages: _core.summarize_dosages(dosages, calls.rows), threads
    )
    with calls.open_bed(threads) as bed:
        counts = bed.count_genotypes(threads)
    if batches:
        return counts, np.vstack(batches)
    weights = np.array([[DOSAGE_UNITS, DOSAGE_UNITS**2, 0], [2 * DOSAGE_UNITS, 4 * DOSAGE_UNITS**2, 0]], np.uint64)
    return counts, counts[:, 1:3] @ weights
