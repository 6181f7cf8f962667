"""Temporary files for decoded genotypes. They have no name, so they disappear even if the process is killed."""

import os
import shutil
import tempfile
import weakref
from functools import cached_property
from pathlib import Path
from threading import RLock
from typing import Any, ClassVar
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

_REMEDY = "set the environment variable TMPDIR to a directory with more space"


class RowFile:
    """A sparse file with a row of fixed size for each variant, after `header_bytes`."""

    def __init__(self, header_bytes: int = 0) -> None:
        self._header_bytes = header_bytes
        file = tempfile.TemporaryFile(prefix="permforest-")  # noqa: SIM115  # It lives as long as this object.
        self._descriptor = file.fileno()
        weakref.finalize(self, file.close)

    @property
    def path(self) -> Path:
        return Path(f"/dev/fd/{self._descriptor}")

    def write_rows(self, indices: NDArray[np.integer], rows: NDArray[Any]) -> None:
        for offset, data in self._split_runs(indices, rows):
            try:
                while data:
                    byte_count = os.pwrite(self._descriptor, data, offset)
                    offset, data = offset + byte_count, data[byte_count:]
            except OSError as error:
                raise OSError(f"cannot write genotypes to {tempfile.gettempdir()} ({error}): {_REMEDY}") from error

    def read_rows(self, indices: NDArray[np.integer], rows: NDArray[Any]) -> None:
        for offset, data in self._split_runs(indices, rows):
            os.preadv(self._descriptor, [data], offset)

    def _split_runs(self, indices: NDArray[np.integer], rows: NDArray[Any]) -> list[tuple[int, memoryview]]:
        """Return the file offset and the bytes of each run of consecutive `indices`."""
        starts = np.flatnonzero(np.diff(indices.astype(np.int64), prepend=-2) != 1).tolist()
        return [
            (self._header_bytes + int(indices[start]) * rows[0].nbytes, rows[start:stop].data.cast("B"))
            for start, stop in zip(starts, [*starts[1:], None], strict=True)
        ]


class Scratch:
    """All that one process has decoded from one genotype file. Pickled copies in a process are the same object."""

    _instances: ClassVar[weakref.WeakValueDictionary[str, Scratch]] = weakref.WeakValueDictionary()
    _instances_lock = RLock()

    def __init__(self, key: str | None = None) -> None:
        self._key = key or uuid4().hex
        self.lock = RLock()
        self.is_stored: NDArray[np.bool_] | None = None  # per variant, whether `calls` holds it
        self.verified_signature: object = None
        self.readers: dict[int, Any] = {}  # by process ID, since a forked child would share the file position
        self._instances[self._key] = self

    @cached_property
    def calls(self) -> RowFile:
        """It has the layout of a bed file. Hold `lock` for the first access."""
        return RowFile(header_bytes=3)

    @cached_property
    def dosages(self) -> RowFile:
        return RowFile()

    @classmethod
    def get_instance(cls, key: str) -> Scratch:
        with cls._instances_lock:
            return cls._instances.get(key) or cls(key)

    def __reduce__(self) -> tuple[Any, ...]:
        return Scratch.get_instance, (self._key,)


def require_scratch_space(required_bytes: int, description: str) -> None:
    directory = tempfile.gettempdir()
    if required_bytes > (free_bytes := shutil.disk_usage(directory).free):
        raise OSError(
            f"{description} need {required_bytes / 1e9:,.2f} GB in {directory}, and {free_bytes / 1e9:,.2f} GB are "
            f"free: {_REMEDY}"
        )
