"""The pickled state of an estimator: its format version, its checksum, and the migration from format 1."""

import io
import math
import pickle
from typing import Any

import numpy as np

from permforest.estimators.checksums import compute_checksum
from permforest.estimators.records import Record, read_model, write_importance, write_model

# When a record changes, increment this, add a migration, and run tests/estimators/write_fixtures.py.
FORMAT_VERSION = 2
# By format version: the keys of the pickled record and of its checksum.
_STATE_KEYS = {1: ("rest", "digest"), 2: ("payload", "checksum")}


def serialize_estimator(estimator: object) -> dict[str, Any]:
    """Return the state to pickle. The core forest is outside the payload, as it has its own version and checksum."""
    attributes = dict(vars(estimator))
    forest = attributes.pop("_forest", None)
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, protocol=5)
    # A metadata request refers back to its estimator, and pickling that reference would recurse infinitely.
    pickler.persistent_id = lambda value: "self" if value is estimator else None  # type: ignore[method-assign]
    pickler.dump(write_model(attributes))
    payload = buffer.getvalue()
    return {"format": FORMAT_VERSION, "payload": payload, "checksum": compute_checksum(payload), "forest": forest}


def deserialize_estimator(state: dict[str, Any], estimator: object) -> dict[str, Any]:
    """Return the attributes in `state`. A stored reference to the estimator itself resolves to `estimator`."""
    payload = io.BytesIO(_verify_payload(state))
    if state["format"] == 1:
        record = _migrate_format_1(_Format1Unpickler(payload).load())
    else:
        unpickler = pickle.Unpickler(payload)
        unpickler.persistent_load = lambda _: estimator  # type: ignore[method-assign]
        record = unpickler.load()
    attributes = read_model(record)
    if "n_estimators" in attributes:  # A forest may have been stored before this parameter existed.
        attributes.setdefault("max_correlation", None)
    if "_oob_score" in attributes and "classes_" in attributes:  # likewise, for a fitted forest of classes
        attributes.setdefault("_class_metrics", None)
    if state["forest"] is not None:
        attributes["_forest"] = state["forest"]
    return attributes


def _verify_payload(state: dict[str, Any]) -> bytes:
    if (version := state.get("format")) not in _STATE_KEYS:
        raise ValueError(f"the stored model has format {version}, and this release reads formats 1 to {FORMAT_VERSION}")
    payload_key, checksum_key = _STATE_KEYS[state["format"]]
    has_expected_keys = state.keys() == {"format", payload_key, checksum_key, "forest"}
    if not has_expected_keys or compute_checksum(state[payload_key]) != state[checksum_key]:
        raise ValueError("the stored model is truncated or altered")
    payload: bytes = state[payload_key]
    return payload


class _Format1Record(dict[str, Any]):
    """The attributes of a pickled instance of one of `_FORMAT_1_CLASSES`."""

    def __setstate__(self, attributes: Record) -> None:
        self.update(attributes)


_FORMAT_1_CLASSES = {
    "permforest.engine.Recipe",
    "permforest.input.schema.Schema",
    "permforest.input.columns.Number",
    "permforest.input.columns.Time",
    "permforest.input.columns.Category",
}


class _Format1Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _Format1Record if f"{module}.{name}" in _FORMAT_1_CLASSES else super().find_class(module, name)


def _migrate_format_1(attributes: dict[str, Any]) -> Record:
    """Move the private fitted `attributes` of a format 1 estimator into a format 2 record."""
    fit: Record = {}
    if "_schema" in attributes:
        fit["schema"] = _migrate_schema(attributes.pop("_schema"))
        fit["params"] = attributes.pop("_recipe")
    if "_fingerprints" in attributes:  # a forest
        fingerprints = attributes.pop("_fingerprints")
        importance = attributes.pop("_importance")
        fit |= {
            "importance": importance and write_importance(importance),
            "fit_quality": None,  # requires the training outcome
            # Without row hashes, no row counts as a copy of another, or as a training row in a test set.
            "row_digest": {
                "column_count": 1,
                "hashes": np.empty(0, np.uint64),
                "counts": np.empty(0, np.uint8),
                "partial_match_count": 0,
                "expected_match_count": math.inf,
            },
            "oob_prediction": attributes.pop("_out_of_bag"),
            "oob_score": attributes.pop("_oob_score"),
            "fingerprints": fingerprints,
            # This fingerprint includes the class weights, so it implies `sample_weight` only without them.
            "has_sample_weight": fingerprints["sample_weight"] is not None and not attributes.get("class_weight"),
        }
    return {"attributes": attributes, "fit": fit}


def _migrate_schema(schema: Record) -> Record:
    return {
        "names": schema["names"],
        "has_feature_names": schema["named"],
        "encoders": {column: _migrate_encoder(encoder) for column, encoder in schema["codings"].items()},
        "is_call_coded": False,
        "fills_missing_calls": False,
        "alleles": schema["alleles"],
        "excluded_columns": (),
        "constant_fills": schema["fills"],
    }


def _migrate_encoder(encoder: Record) -> Record:
    if "levels" in encoder:
        return {"type": "categorical", **encoder}
    if "is_duration" in encoder:
        return {"type": "time", "has_zone": None, **encoder}
    return {"type": "numeric", **encoder}
