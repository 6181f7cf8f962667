"""Dividing the memory of a screen between its working data and the genotypes."""

import re
from dataclasses import dataclass
from typing import Self

from permforest.gwas.association import estimate_memory
from permforest.gwas.association.pair_search import MAX_SEARCHED_VARIANTS
from permforest.gwas.association.store import count_packed_bytes
from permforest.gwas.variants import VariantSet
from permforest.runtime.executor import Executor
from permforest.runtime.limits import require_memory
from permforest.runtime.resources import get_available_memory

_DEFAULT_FRACTION = 0.9  # of the available memory
_PROCESS_BYTES = 250_000_000  # the interpreter and the libraries
_BYTES_PER_RESULT_ROW = 600  # Each trait's tables are held until the last trait is done.
_THREAD_BYTES_PER_SAMPLE = 600  # the batches of dosages, or the buffers of a tree
_MIN_FOREST_VARIANTS = 1024
_MIN_SEARCHED_MAF = 0.05
_SIZE = re.compile(r"\s*([0-9]+(?:\.[0-9]*)?)\s*(?:([MGT])(I?)B?)?\s*", re.IGNORECASE)


def parse_memory(memory: object) -> int:
    """Return the bytes in a size such as "16GB". A number without a unit is in MB, as in PLINK."""
    if isinstance(memory, bool) or not (match := _SIZE.fullmatch(str(memory))) or not float(match[1]):
        raise ValueError(f"`memory` must be a size such as 16GB, or a positive number of MB, got {memory!r}")
    exponent = 2 + "MGT".index((match[2] or "M").upper())
    return int(float(match[1]) * (1024 if match[3] else 1000) ** exponent)


@dataclass(frozen=True)
class MemoryPlan:
    call_bytes: int  # for the calls that the scan retains
    forest_variant_count: int
    full_forest_bytes: int  # the limit at which the forest has every variant


@dataclass(frozen=True)
class MemoryBudget:
    limit: int | None  # of a whole process, if the caller gave one
    free_bytes: int  # that the screen may add to this process
    worker_bytes: int | None  # the same for the smallest worker of a cluster
    threads: int
    trait_count: int

    @classmethod
    def from_limit(cls, limit: int | None, executor: Executor, trait_count: int) -> Self:
        free_bytes = int(_DEFAULT_FRACTION * get_available_memory())
        free_bytes = free_bytes if limit is None else min(free_bytes, limit - _PROCESS_BYTES)
        worker_limit = executor.get_worker_memory()
        return cls(limit, free_bytes, worker_limit and worker_limit - _PROCESS_BYTES, executor.threads, trait_count)

    def divide(self, variant_set: VariantSet, tree_bytes: int) -> MemoryPlan:
        """Raise `MemoryError` if the screen cannot run even on streamed genotypes."""
        sample_count, variant_count = variant_set.tested.shape
        thread_bytes = self.threads * _THREAD_BYTES_PER_SAMPLE * sample_count
        result_bytes = (self.trait_count - 1) * _BYTES_PER_RESULT_ROW * len(variant_set.variants)
        working_bytes = estimate_memory(sample_count, variant_count) + thread_bytes + result_bytes + tree_bytes
        # The search for pairs holds all common variants, and half as much again, if they are few enough.
        common_count = int((variant_set.summary.maf >= _MIN_SEARCHED_MAF).sum())
        search_bytes = count_packed_bytes(sample_count, common_count) * (common_count <= MAX_SEARCHED_VARIANTS)
        variant_bytes = count_packed_bytes(sample_count, 1)
        min_forest_count = min(variant_count, _MIN_FOREST_VARIANTS)
        self._require_bytes(
            working_bytes + max(search_bytes * 3 // 2, variant_bytes * min_forest_count),
            f"{sample_count:,} samples x {variant_count:,} variants",
        )
        free_bytes = self.free_bytes - working_bytes
        forest_bytes = free_bytes if self.worker_bytes is None else min(free_bytes, self.worker_bytes - thread_bytes)
        forest_count = max(min_forest_count, forest_bytes // variant_bytes)
        # A power of two rarely changes with the free memory, so a resumed run can use its checkpoints.
        forest_count = variant_count if forest_count >= variant_count else 1 << forest_count.bit_length() - 1
        full_forest_bytes = _PROCESS_BYTES + working_bytes + variant_bytes * variant_count
        return MemoryPlan(max(0, free_bytes - search_bytes * 3 // 2), forest_count, full_forest_bytes)

    def _require_bytes(self, required_bytes: int, description: str) -> None:
        if self.limit is not None and _PROCESS_BYTES + required_bytes > self.limit:
            raise MemoryError(
                f"`memory` is {self.limit / 1e9:,.2f} GB, and {description} need at least "
                f"{(_PROCESS_BYTES + required_bytes) / 1e9 + 0.005:,.2f} GB"
            )
        require_memory(required_bytes, description)
