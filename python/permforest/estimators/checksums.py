"""Checksums of stored models and of training data. Stored models depend on these functions' output."""

import hashlib
from collections.abc import Buffer

from permforest import _core
from permforest.engine.data import Outcome

type Fingerprints = dict[str, int | bytes | None]


def compute_checksum(data: Buffer) -> bytes:
    return hashlib.blake2b(data, digest_size=16).digest()


def compute_fingerprints(table: _core.Table, outcome: Outcome) -> Fingerprints:
    """Return a checksum of each encoded argument of `fit`, by name. An absent argument has None."""
    vectors = {"y": outcome.row_keys, "sample_weight": outcome.weights, "groups": outcome.clusters}
    checksums = {name: None if vector is None else compute_checksum(vector.data) for name, vector in vectors.items()}
    return {"X": table.compute_fingerprint(), **checksums}
