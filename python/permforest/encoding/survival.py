"""Validating and encoding a survival outcome: a time and an event indicator per row."""

from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike, NDArray

from permforest._typing import FloatArray
from permforest.encoding.vectors import validate_numeric_vector, validate_vector
from permforest.engine.survival import check_event_codes, check_times

_FIELD_NAMES = {"time", "event"}


def is_survival(y: object) -> bool:
    """Whether y has a form that `encode_survival` accepts."""
    return _split_fields(y) is not None


def encode_survival(y: object, n_rows: int | None = None) -> tuple[FloatArray, NDArray[np.bool_]]:
    """Return each row's time, and whether it is that of an event and not of censoring."""
    if (fields := _split_fields(y)) is None:
        raise ValueError(
            "y must be a data frame with the columns 'time' and 'event', or a structured array of an event and a "
            f"time field, not {_describe_outcome(y)}"
        )
    n_rows = len(fields[0]) if n_rows is None else n_rows
    times = validate_numeric_vector(fields[0], "time", n_rows)
    check_times(times, "time", "row {}".format)
    codes = _convert_event_codes(fields[1], n_rows)
    check_event_codes(codes, "event", "row {}".format)
    return times, codes == 1


def _split_fields(y: Any) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """Return the times and the event codes."""
    if nw.dependencies.is_into_dataframe(y):
        frame = nw.from_native(y, eager_only=True)
        return (frame["time"].to_numpy(), frame["event"].to_numpy()) if set(frame.columns) >= _FIELD_NAMES else None
    if isinstance(y, np.ndarray) and len(names := list(y.dtype.names or [])) == 2:
        # scikit-survival allows any names, with the event first.
        is_time_first = names[0] == "time" or names[1] == "event" or y.dtype[1].kind == "b"
        return (y[names[0]], y[names[1]]) if is_time_first else (y[names[1]], y[names[0]])
    return None


def _convert_event_codes(values: ArrayLike, n_rows: int) -> FloatArray:
    array = validate_vector(values, "event", n_rows)
    if array.dtype.kind in "OUS":
        for row, value in enumerate(array.tolist()):
            if isinstance(value, str | bytes) and value not in ("0", "1"):
                raise ValueError(f"event is {value!r} in row {row}: write 1 for an event and 0 for a censored time")
    return validate_numeric_vector(array, "event", n_rows)


def _describe_outcome(y: Any) -> str:
    if nw.dependencies.is_into_dataframe(y):
        return f"a frame with the columns {nw.from_native(y, eager_only=True).columns[:5]}"
    return f"an array of shape {y.shape}" if isinstance(y, np.ndarray) else type(y).__name__
