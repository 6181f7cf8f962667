"""What the files of every format have in common."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

type Signature = tuple[int, int, int, int]  # inode, size, mtime and ctime

_DIGEST_BLOCKS = 1024
_BLOCK_BYTES = 1 << 16


@dataclass(frozen=True)
class GenotypeFile:
    """A file that was valid when it was first opened. It is described by path, so another process can open it."""

    path: Path
    n_samples: int
    n_variants: int
    digest: str
    signature: Signature | None = None  # None in pickles of 0.1.0

    @property
    def sample_path(self) -> Path:
        """The file that lists the samples."""
        return self.path

    @property
    def variant_path(self) -> Path:
        """The file that lists the variants."""
        return self.path

    def prepare_calls(self, variants: NDArray[np.uint32], threads: int) -> Path:
        """Return a file with the layout of a bed file, which holds at least the calls of `variants`."""
        raise NotImplementedError

    def create_change_error(self) -> ValueError:
        return ValueError(f"{self.path} differs from the file that was opened: it changed, or is another copy")


def read_signature(path: Path) -> Signature:
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist on this machine: every worker needs it at this path")
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_digest_sampled(size: int) -> bool:
    return size // _DIGEST_BLOCKS > _BLOCK_BYTES


def compute_digest(path: Path) -> str:
    """Hash the size and up to 64 MB, spread evenly: a second pass over a large file would be too slow."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in range(0, size, max(_BLOCK_BYTES, size // _DIGEST_BLOCKS)):
            file.seek(start)
            digest.update(file.read(_BLOCK_BYTES))
    return digest.hexdigest()


def import_library(name: str, extra: str, path: Path) -> ModuleType:
    """Import the optional library that reads `path`."""
    try:
        return import_module(name)
    except ImportError as error:
        raise ValueError(
            f'{path} needs {name}, which is not installed: run pip install ".[{extra}]" in a clone of permforest'
        ) from error


@contextmanager
def report_read_errors(path: Path, problem: str = "is truncated or corrupt") -> Iterator[None]:
    """Name `path` in a library's error. Each library has its own exception classes, and cyvcf2 raises `Exception`."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        detail = error.args[0] if error.args and isinstance(error.args[0], bytes) else str(error).encode()
        raise ValueError(f"{path} {problem}: {detail.decode(errors='replace').strip()}") from error
