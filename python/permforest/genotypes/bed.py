"""The calls in bed files, or in the bed layout, described by path so that another process can open them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from types import EllipsisType
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from permforest import _core
from permforest.genotypes.decoded import BatchFunction, DecodedFile
from permforest.genotypes.files import GenotypeFile, Signature, compute_digest, is_digest_sampled, read_signature
from permforest.runtime.resources import get_available_memory

MAGIC_BYTES = b"\x6c\x1b\x01"
# Fill codes, beside the counts 0, 1 and 2.
FILL_FROM_RANDOM_SAMPLE = 3  # A missing call takes the call of a random other sample.
FILL_ALL_WITH_ZERO = 4  # Every call is set to 0, so that no tree can split on the variant.
_SAMPLE_MAJOR = b"\x6c\x1b\x00"
# A file this small can be written twice within the resolution of its timestamps, and is quick to hash.
_ALWAYS_HASHED_BYTES = 1 << 20
BLOCK_VARIANTS = 1 << 14  # the unit of work on a cluster

type Selector = slice | EllipsisType | list[int] | NDArray[np.integer] | NDArray[np.bool_]


class BedVariants(NamedTuple):
    """A file, and the indices of the variants to read from it."""

    path: Path
    variants: NDArray[np.uint32]


@dataclass(frozen=True)
class BedFile(GenotypeFile):
    @classmethod
    def from_path(cls, path: Path, n_samples: int, n_variants: int) -> Self:
        signature = read_signature(path)
        with path.open("rb") as file:
            start = file.read(len(MAGIC_BYTES))
        if start == _SAMPLE_MAJOR:
            raise ValueError(f"{path} has the old sample-major layout: rewrite it with plink --make-bed")
        if start != MAGIC_BYTES:
            raise ValueError(f"{path} is not a PLINK bed file: it does not begin with the bytes {MAGIC_BYTES.hex(' ')}")
        size, expected = path.stat().st_size, len(MAGIC_BYTES) + n_variants * -(-n_samples // 4)
        if size != expected:
            raise ValueError(
                f"{path} has {size:,} bytes, but the {n_samples:,} samples of {path.stem}.fam and the {n_variants:,} "
                f"variants of {path.stem}.bim need {expected:,}: a file is truncated, or they belong to different sets"
            )
        return cls(path.absolute(), n_samples, n_variants, compute_digest(path), signature)

    @property
    def size(self) -> int:
        return len(MAGIC_BYTES) + self.n_variants * -(-self.n_samples // 4)

    @property
    def is_digest_sampled(self) -> bool:
        return is_digest_sampled(self.size)

    @property
    def sample_path(self) -> Path:
        return self.path.with_suffix(".fam")

    @property
    def variant_path(self) -> Path:
        return self.path.with_suffix(".bim")

    def prepare_calls(self, variants: NDArray[np.uint32], threads: int) -> Path:
        return self.path


@dataclass(frozen=True, eq=False)
class Calls:
    """A selection of the rows and columns of files of one format, which are concatenated by column."""

    files: tuple[GenotypeFile, ...]
    rows: NDArray[np.uint32]
    columns: NDArray[np.uint32]
    # Per column. Set by pickling if a digest is sampled, so that another process can verify its copy of the file.
    checksums: NDArray[np.uint64] | None = None

    def select(self, rows: Selector, columns: Selector) -> Self:
        checksums = vars(self).get("_pickled_checksums", self.checksums)  # They take a pass over the files.
        checksums = None if checksums is None else checksums[columns]
        return type(self)(self.files, self.rows[rows], self.columns[columns], checksums)

    @property
    def block_indices(self) -> NDArray[np.intp]:
        """The block of the files for each column, made ascending. Tasks on one block prefer the same worker."""
        return np.maximum.accumulate(self.columns).astype(np.intp) // BLOCK_VARIANTS

    def read_counts(self, missing: int) -> NDArray[np.int8]:
        """Return the counts of A1 with a row per variant, and `missing` for a missing call."""
        counts = np.empty((len(self.columns), len(self.rows)), np.int8)
        with self.open_bed() as bed:
            bed.decode_genotypes(missing, counts)
        return counts

    @contextmanager
    def open_bed(self, threads: int = 1) -> Iterator[_core.BedReader]:
        """Yield a reader, and raise if a file in use changed since it was opened or changes before the block ends."""
        files = {index: self.files[index] for index in np.unique(self._file_indices).tolist()}
        bed_files = {index: file for index, file in files.items() if isinstance(file, BedFile)}
        signatures = {index: read_signature(file.path) for index, file in bed_files.items()}
        for index, file in bed_files.items():
            if not self._is_unchanged(index, file, signatures[index]):
                raise file.create_change_error()
        yield self._create_bed(threads)
        for index, file in bed_files.items():
            if read_signature(file.path) != signatures[index]:
                raise file.create_change_error()

    @property
    def may_have_dosages(self) -> bool:
        return any(isinstance(file, DecodedFile) and file.may_have_dosages for file in self.files)

    def map_dosages[R](self, function: BatchFunction[R], threads: int = 1) -> list[R]:
        """Return ``function(dosages)`` for each batch of columns. The dosages include unselected samples."""
        results: list[R] = []
        for file, variants in self._split_by_file():
            assert isinstance(file, DecodedFile)
            results += file.map_dosages(variants, function, threads)
        return results

    def count_undecoded_bytes(self) -> int:
        """Return the bytes that reading all columns would add to the temporary files."""
        return sum(
            int((~file.get_stored_mask()[variants]).sum()) * -(-file.n_samples // 4)
            for file, variants in self._split_by_file()
            if isinstance(file, DecodedFile)
        )

    def _is_unchanged(self, index: int, file: BedFile, signature: Signature) -> bool:
        if signature == file.signature and file.size > _ALWAYS_HASHED_BYTES:
            return True
        if not file.is_digest_sampled or file.signature is None:
            return compute_digest(file.path) == file.digest
        if self.checksums is None or signature[1] != file.size:
            return False
        selection = self.select(..., self._file_indices == index)
        return np.array_equal(selection._create_bed().compute_checksums(), self.checksums[self._file_indices == index])

    @property
    def _file_starts(self) -> NDArray[np.intp]:
        return np.cumsum([0, *(file.n_variants for file in self.files)])

    @property
    def _file_indices(self) -> NDArray[np.intp]:
        return np.searchsorted(self._file_starts, self.columns, side="right") - 1

    def _split_by_file(self) -> list[tuple[GenotypeFile, NDArray[np.uint32]]]:
        """Return, for each run of columns in one file, the file and the indices in it."""
        file_indices = self._file_indices
        local_columns = (self.columns - self._file_starts[file_indices]).astype(np.uint32)
        bounds = [0, *(np.flatnonzero(np.diff(file_indices)) + 1).tolist(), len(self.columns)]
        runs = [(start, stop) for start, stop in pairwise(bounds) if start < stop]
        return [(self.files[file_indices[start]], local_columns[start:stop]) for start, stop in runs]

    def _create_bed(self, threads: int = 1) -> _core.BedReader:
        runs = self._split_by_file()
        files = [BedVariants(file.prepare_calls(variants, threads), variants) for file, variants in runs]
        return _core.BedReader(files, self.files[0].n_samples, self.rows)

    @cached_property
    def _pickled_checksums(self) -> NDArray[np.uint64] | None:
        needs_checksums = any(
            isinstance(file, BedFile) and file.is_digest_sampled and file.signature for file in self.files
        )
        if self.checksums is not None or not needs_checksums:
            return self.checksums
        with self.open_bed() as bed:
            return bed.compute_checksums()

    def __reduce__(self) -> tuple[type[Calls], tuple[object, ...]]:
        return Calls, (self.files, self.rows, self.columns, self._pickled_checksums)


def split_blocks(block_indices: NDArray[np.intp], starts: Sequence[int] = ()) -> tuple[list[slice], list[int]]:
    """Return the runs of equal `block_indices`, which are also split at `starts`, and the block of each."""
    firsts = sorted({*np.flatnonzero(np.diff(block_indices, prepend=-1)).tolist(), *starts})
    return [slice(*bounds) for bounds in pairwise([*firsts, len(block_indices)])], block_indices[firsts].tolist()


@dataclass(frozen=True, eq=False)
class FilledCalls:
    """Calls, and the count of A1 that replaces a missing call in each variant: an `engine.TableSource`."""

    calls: Calls
    fills: NDArray[np.uint8]

    def select_rows(self, rows: slice) -> Self:
        return type(self)(self.calls.select(rows, ...), self.fills)

    def select_columns(self, columns: Selector) -> Self:
        return type(self)(self.calls.select(..., columns), self.fills[columns])

    def open(self, threads: int) -> _core.Table:
        n_samples, n_variants = len(self.calls.rows), len(self.calls.columns)
        # Beside the table: the read buffer, and each thread's buffers.
        packed_bytes = n_samples * n_variants // 4
        required_bytes = packed_bytes + min(packed_bytes, 256 << 20) + 128 * threads * (n_samples + n_variants)
        available_bytes = get_available_memory()
        if required_bytes > available_bytes:
            raise MemoryError(
                f"{n_samples:,} samples x {n_variants:,} variants of {self.calls.files[0].path} need "
                f"{required_bytes / 1e9:.2f} GB of memory, and {available_bytes / 1e9:.2f} GB are free: "
                "select fewer samples or variants"
            )
        with self.calls.open_bed(threads) as bed:
            return bed.load_table(self.fills, threads)


@dataclass(frozen=True, eq=False)
class FilledArray:
    """As `FilledCalls`, for counts of A1 in memory with a row per sample."""

    calls: NDArray[np.int8]
    fills: NDArray[np.uint8]

    def open(self, threads: int) -> _core.Table:
        return _core.Table.from_calls(self.calls, self.fills, threads)
