"""The packed calls of a scan: held in memory if they fit, and otherwise read from the files for each use."""

from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from permforest import _core
from permforest.genotypes.bed import Calls
from permforest.runtime.resources import get_available_memory

# The size of a chunk depends only on the sample count, so results do not depend on the memory.
_CHUNK_CALLS, _MIN_CHUNK_VARIANTS = 1 << 29, 2048


class LoadedVariants(NamedTuple):
    packed: _core.PackedGenotypes
    variants: NDArray[np.uint32]  # the store's index of each variant of `packed`, ascending

    def find_indices(self, variants: ArrayLike) -> NDArray[np.uint32]:
        """Return the index in `packed` of each of the store's `variants`."""
        return np.searchsorted(self.variants, np.asarray(variants, np.uint32)).astype(np.uint32)


def count_packed_bytes(sample_count: int, variant_count: int) -> int:
    return -(-sample_count // 256) * 64 * variant_count


def count_chunk_variants(sample_count: int) -> int:
    """Return the number of variants that a pass reads at a time."""
    return max(_MIN_CHUNK_VARIANTS, _CHUNK_CALLS // sample_count)


class CallStore:
    """Counts A2 where `is_flipped`, and A1 elsewhere. It retains at most `max_bytes` of calls.

    A pickled copy never loads all variants at once, so a worker reads only the chunks of its own tasks.
    """

    def __init__(self, calls: Calls, is_flipped: NDArray[np.bool_], max_bytes: int) -> None:
        self.calls, self._is_flipped, self._max_bytes = calls, is_flipped, max_bytes
        self._loads_all = count_packed_bytes(len(calls.rows), len(calls.columns)) <= max_bytes
        self._lock = Lock()
        self.release_calls()

    def release_calls(self) -> None:
        """Free the retained calls. They are read again on demand."""
        self._all: LoadedVariants | None = None
        self._chunks: dict[tuple[int, int], LoadedVariants] = {}
        self._free_bytes = self._max_bytes

    def load_variants(self, variants: ArrayLike, threads: int = 1) -> LoadedVariants:
        """Return calls that include `variants`."""
        return self._all or self._read_variants(np.unique(np.asarray(variants, np.uint32)), threads)

    def load_chunk(self, chunk: slice, threads: int, *, retain: bool = False) -> LoadedVariants:
        """Return calls that include `chunk`, in a pass over all variants. With `retain`, keep them if they fit.

        The first chunks stay. Evicting the least recently used one would miss at every step of a repeated pass.
        """
        key = chunk.start, chunk.stop
        with self._lock:
            if self._loads_all and self._all is None:
                self._all = self._read_variants(np.arange(len(self._is_flipped), dtype=np.uint32), threads)
            if loaded := self._all or self._chunks.get(key):
                return loaded
        loaded = self._read_variants(np.arange(*key, dtype=np.uint32), threads)
        byte_count = count_packed_bytes(len(self.calls.rows), len(loaded.variants))
        with self._lock:
            if retain and byte_count <= self._free_bytes and key not in self._chunks:
                self._chunks[key] = loaded
                self._free_bytes -= byte_count
        return loaded

    def _read_variants(self, variants: NDArray[np.uint32], threads: int) -> LoadedVariants:
        with self.calls.select(..., variants).open_bed(threads) as bed:
            return LoadedVariants(_core.PackedGenotypes(bed, self._is_flipped[variants].tolist(), threads), variants)

    def __getstate__(self) -> tuple[Any, ...]:
        return self.calls, self._is_flipped, self._max_bytes

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        calls, is_flipped, max_bytes = state
        CallStore.__init__(self, calls, is_flipped, min(max_bytes, get_available_memory() // 2))
        self._loads_all = False
