"""Reading the time and event columns of a table."""

from functools import partial

import numpy as np
import pandas as pd

from permforest.engine.survival import check_event_codes, check_times
from permforest.io.column_types import convert_column, get_column_type
from permforest.io.errors import TableError
from permforest.io.table import Column, Table

_CODES = {"0": 0.0, "1": 1.0, "false": 0.0, "true": 1.0}


def read_events(table: Table, time_name: str, event_name: str) -> pd.Series:
    """Check both columns, and return whether each row has an event.

    A row without a time is an error and is not left out, since it is often one that never had the event.
    """
    columns = {column.name: column for column in table}
    times = convert_column(columns[time_name], table.value_format, "numeric").to_series()
    codes = _convert_event_codes(convert_column(columns[event_name], table.value_format))
    for role, series in {"time": times, "event": codes}.items():
        if series.hasnans:
            raise TableError(f"column {series.name!r}, row {series.isna().idxmax()}: the {role} must not be missing")
    describe_row = partial(_describe_row, times.index)
    check_times(times.to_numpy(float), f"column {time_name!r}", describe_row)
    check_event_codes(codes.to_numpy(float), f"column {event_name!r}", describe_row)
    return codes == 1


def _describe_row(row_numbers: pd.Index, index: int) -> str:
    return f"row {row_numbers[index]}"


def _convert_event_codes(column: Column) -> pd.Series:
    series = column.to_series()
    if get_column_type(column) == "numeric":
        return series
    codes = series.astype(str).str.lower().map(_CODES)
    if (is_invalid := np.asarray(codes.isna() & series.notna())).any():
        column.raise_cell_error(is_invalid, "is not an event code: write 1 for an event and 0 for a censored time")
    return codes
