"""Files that a library decodes. A variant's likeliest calls are decoded once, and kept in a temporary bed file."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from permforest import _core
from permforest.genotypes.files import GenotypeFile, compute_digest, read_signature
from permforest.genotypes.scratch import Scratch

DOSAGE_UNITS = 1 << 14  # per allele: the precision of a pgen file, to which the core rounds every dosage
_BATCH_CALLS = 1 << 19  # A batch stays in the processor's cache.
_MIN_BATCH_VARIANTS = 16
_BATCHES_PER_TASK = 64

type Dosages = NDArray[np.float32]  # variants x stored samples: copies of A1, negative or NaN if missing
type BatchFunction[R] = Callable[[Dosages], R]


class Batch(NamedTuple):
    dosages: Dosages
    calls: Dosages  # the likeliest call is the nearest integer


type Decoder = Callable[[NDArray[np.uint32]], Batch]


def count_batch_variants(n_samples: int) -> int:
    return max(_MIN_BATCH_VARIANTS, _BATCH_CALLS // n_samples)


@dataclass(frozen=True)
class DecodedFile(GenotypeFile):
    """A variant with several alternative alleles counts as several variants, in `n_variants` and in every index."""

    decodes_in_parallel: ClassVar[bool] = True
    scratch: Scratch = field(default_factory=Scratch, kw_only=True, compare=False, repr=False)

    @property
    def may_have_dosages(self) -> bool:
        return True

    def open_decoder(self) -> AbstractContextManager[Decoder]:
        """A decoder serves one thread, and may overwrite its previous batch."""
        raise NotImplementedError

    def create_buffer(self) -> Dosages:
        """Return space for a batch. Reusing it avoids page faults, which cost as much as decoding a pgen file."""
        return np.empty((count_batch_variants(self.n_samples), self.n_samples), np.float32)

    def prepare_calls(self, variants: NDArray[np.uint32], threads: int) -> Path:
        self.verify_unchanged()
        self.map_dosages(variants[~self.get_stored_mask()[variants]], lambda _: None, threads)
        with self.scratch.lock:
            return self.scratch.calls.path

    def get_stored_mask(self) -> NDArray[np.bool_]:
        """Return, per variant, whether the temporary file holds its calls."""
        with self.scratch.lock:
            if self.scratch.is_stored is None:
                self.scratch.is_stored = np.zeros(self.n_variants, bool)
            return self.scratch.is_stored

    def map_dosages[R](self, variants: NDArray[np.uint32], function: BatchFunction[R], threads: int) -> list[R]:
        """Return ``function(dosages)`` for each batch of `variants`."""
        self.verify_unchanged()
        size, is_stored = count_batch_variants(self.n_samples), self.get_stored_mask()
        batches = [variants[start : start + size] for start in range(0, len(variants), size)]

        def process_batch(decode: Decoder, indices: NDArray[np.uint32]) -> R:
            decoded = decode(indices)
            if not is_stored[indices].all():
                self.store_calls(indices, decoded.calls)
                is_stored[indices] = True
            return function(decoded.dosages)

        def run_task(start: int) -> list[R]:
            with self.open_decoder() as decode:
                return [process_batch(decode, batch) for batch in batches[start : start + _BATCHES_PER_TASK]]

        with ThreadPoolExecutor(threads if self.decodes_in_parallel else 1) as pool:
            tasks = pool.map(run_task, range(0, len(batches), _BATCHES_PER_TASK))
            results = [result for task_results in tasks for result in task_results]
        self.verify_unchanged()
        return results

    def store_calls(self, variants: NDArray[np.integer], calls: Dosages) -> None:
        with self.scratch.lock:
            file = self.scratch.calls
        file.write_rows(variants, _core.pack_calls(calls))

    def verify_unchanged(self) -> None:
        """Raise if the file was modified. A copy, such as that of a worker, must have the same digest."""
        signature = read_signature(self.path)
        if signature not in (self.signature, self.scratch.verified_signature):
            was_modified = (
                self.signature is not None and signature[0] == self.signature[0] and signature[2] != self.signature[2]
            )
            if was_modified or compute_digest(self.path) != self.digest:
                raise self.create_change_error()
            self.scratch.verified_signature = signature
