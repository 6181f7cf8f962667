"""Checkpoints of the stages of one scan."""

import hashlib
from collections.abc import Callable
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from permforest._typing import NamedArrays
from permforest.runtime.checkpoints import Checkpoints


def compute_digest(*arrays: ArrayLike) -> str:
    digest = hashlib.sha256()
    for array in map(np.asarray, arrays):
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


class Stages:
    """Runs stages in a fixed order, and loads those that an earlier run of the same `job` saved in `directory`."""

    def __init__(self, directory: Path | None, describe_job: Callable[[], dict[str, object]]) -> None:
        self._checkpoints = None if directory is None else Checkpoints(directory, describe_job())
        self._indices = count()

    def run_stage(self, compute: Callable[[], NamedArrays]) -> NamedArrays:
        index = next(self._indices)
        if self._checkpoints is None:
            return compute()
        if index in self._checkpoints:
            return self._checkpoints.load(index)
        arrays = compute()
        self._checkpoints.save(index, arrays)
        return arrays
