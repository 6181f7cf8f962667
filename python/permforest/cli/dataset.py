"""From a table and a command's options to predictors, a target and a summary of how they were read."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from permforest.cli.dataset_summary import describe_column, describe_task, summarize_columns
from permforest.cli.events import read_events
from permforest.cli.options import DatasetOptions, Task
from permforest.io.column_types import ColumnType, convert_column, get_column_type, has_mostly_unique_values
from permforest.io.errors import TableError, format_items
from permforest.io.table import (
    DEFAULT_NA_VALUES,
    Column,
    ReadOptions,
    Table,
    ValueFormat,
    find_column,
    get_name_key,
    normalize_text,
)
from permforest.io.table_reader import read_table
from permforest.io.value_checks import (
    reject_missing_codes,
    reject_repeated_header,
    reject_similar_levels,
    reject_summary_label,
    reject_summary_rows,
)

type Role = Literal["weights", "groups", "strata"]

_MAX_CLASS_CODE = 10


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that have a target value, indexed by their row number in the file."""

    X: pd.DataFrame
    target: pd.Series
    task: Task
    roles: dict[Role, pd.Series]
    summary_lines: list[str]
    events: pd.Series | None = None

    @property
    def y(self) -> pd.Series | pd.DataFrame:
        """The target for an estimator. Classes are integers or text: scikit-learn rejects other floats as labels."""
        if self.task == "survival":
            return pd.DataFrame({"time": self.target, "event": self.events})
        if self.task == "regression":
            return self.target
        return self.target.astype("int64" if _has_only_integers(self.target) else str)


@dataclass(frozen=True)
class _Declaration:
    """A column's type, if it is not to be inferred, and the order of its levels."""

    column_type: ColumnType | None = None
    levels: Sequence[str] = ()


def read_dataset(options: DatasetOptions, threads: int = 1, strata: str | None = None) -> Dataset:
    """Read a command's training table. `strata` names a further column that is not a predictor."""
    if options.event and options.task:
        raise ValueError("--task contradicts --event, which makes the outcome survival")
    with _prefix_errors(options.file):
        roles = _get_roles(options, strata)
        table = _read_rows(options.file, options, roles, [*options.categorical, *options.ordered], threads)
        names = dict.fromkeys(column.name for column in table)
        target_name = find_column(options.target, names)
        roles = {role: find_column(name, names) for role, name in roles.items()}
        dropped_names = {find_column(name, names) for name in options.drop}
        event_names = [find_column(options.event, names)] if options.event else []
        other_names = {*dropped_names, *roles.values()}
        if target_name in other_names or target_name in event_names:
            raise TableError(f"{target_name!r} is the target, so it cannot be dropped or have another role")
        if other_names.intersection(event_names):
            raise TableError(f"{event_names[0]!r} is the event, so it cannot be dropped or have another role")
        declarations = _get_declarations(options, list(names))
        if options.task == "regression" or options.event:
            declarations[target_name] = _Declaration("numeric")
        events = read_events(table, target_name, event_names[0]) if options.event else None
        table, target, notes = _select_rows_with_target(table, target_name, declarations.get(target_name))
        _reject_doubtful_values(target, options, target_name in declarations)

        predictors: list[Column] = []
        descriptions = {target_name: f"the target: {describe_column(target)}"}
        descriptions |= dict.fromkeys(dropped_names, "left out by --drop")
        if events is not None:
            descriptions[event_names[0]] = f"the event: {events.sum():,} events, {(~events).sum():,} censored"
        for name in roles.values():
            descriptions[name] = "the " + " and ".join(role for role in roles if roles[role] == name)
        for raw_column in table:
            if raw_column.name in descriptions:
                continue
            is_declared = raw_column.name in declarations
            column = _convert_column(raw_column, table, declarations.get(raw_column.name))
            if not is_declared and _is_identifier(column):
                series = column.to_series()
                counts = f"{series.nunique()} distinct values in {series.count()} cells"
                descriptions[column.name] = f"left out: {counts}, like an identifier (--categorical keeps it)"
            else:
                predictors.append(column)
        if not predictors:
            raise TableError("no column is left to predict from")
        reject_summary_rows([target, *predictors])
        for column in predictors:
            _reject_doubtful_values(column, options, column.name in declarations)

        task: Task = "survival" if options.event else options.task or _infer_task(target)
        summary_lines = [
            f"Read {len(target.values)} rows of {options.file}",
            *summarize_columns(list(names), predictors, descriptions),
            *notes,
            describe_task(task, target, is_inferred=not (options.task or options.event)),
        ]
        role_columns = _convert_roles(table, roles)
        return Dataset(_build_frame(predictors), target.to_series(), task, role_columns, summary_lines, events)


def read_held_out(path: Path, options: DatasetOptions, training: Dataset, threads: int = 1) -> Dataset:
    """Read a test table, and give each column the type that it has in `training`."""
    with _prefix_errors(path):
        references = {training.target.name: training.target, **dict(training.X.items())}
        label_names = [name for name, series in references.items() if get_column_type(series) != "numeric"]
        roles = _get_roles(options, None)
        table = _read_rows(path, options, roles, label_names, threads)
        names = dict.fromkeys(column.name for column in table)
        target_name = find_column(options.target, names)
        events = read_events(table, target_name, find_column(options.event, names)) if options.event else None
        table, target, notes = _select_rows_with_target(table, target_name, _declare_like(training.target))

        raw_columns = {column.name: column for column in table}
        predictors = [
            _convert_column(raw_columns[find_column(name, names)], table, _declare_like(series))
            for name, series in training.X.items()
        ]
        reject_summary_rows([target, *predictors])
        declared_keys = set(map(get_name_key, options.categorical))
        for column, reference in zip([target, *predictors], references.values(), strict=True):
            is_declared = get_name_key(column.name) in declared_keys
            _reject_doubtful_values(column, options, is_declared, _get_levels(reference))

        role_columns = _convert_roles(table, {role: find_column(name, names) for role, name in roles.items()})
        if "groups" in roles and (shared_groups := set(role_columns["groups"]) & set(training.roles["groups"])):
            raise TableError(
                f"column {roles['groups']!r} has groups that are also in the training table "
                f"({format_items(sorted(shared_groups))}), which would inflate the score: hold out whole groups, or "
                "give different groups different labels"
            )
        X = _build_frame(predictors).set_axis(training.X.columns, axis=1)
        summary_lines = [f"Read {len(X)} held-out rows of {path}", *notes]
        return Dataset(X, target.to_series(), training.task, role_columns, summary_lines, events)


@contextmanager
def _prefix_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        remedy = f"; or {error.option_remedy}" if isinstance(error, TableError) and error.option_remedy else ""
        raise ValueError(f"{path}: {error}{remedy}") from error


def _get_roles(options: DatasetOptions, strata: str | None) -> dict[Role, str]:
    names: dict[Role, str | None] = {"weights": options.weights, "groups": options.groups, "strata": strata}
    return {role: name for role, name in names.items() if name}


def _read_rows(
    path: Path, options: DatasetOptions, roles: Mapping[Role, str], label_names: list[str], threads: int
) -> Table:
    """Labels keep their spelling: subject 01 is not subject 1."""
    pa.set_cpu_count(threads)
    na_values = DEFAULT_NA_VALUES.union(options.missing).difference(options.not_missing)
    value_format = ValueFormat(options.decimal, options.date_order, na_values)
    read_options = ReadOptions(options.separator, options.encoding, options.sheet, value_format, threads > 1)
    text_columns = label_names + [name for role, name in roles.items() if role != "weights"]
    table = read_table(path, options.target, read_options, text_columns)
    reject_repeated_header(table.columns)
    reject_summary_label(table.columns[0])
    return table


def _get_declarations(options: DatasetOptions, names: list[str]) -> dict[str, _Declaration]:
    requests = [(name, _Declaration("numeric")) for name in options.numeric]
    requests += [(name, _Declaration("categorical")) for name in options.categorical]
    for name, levels in options.ordered.items():
        if len(set(levels)) < len(levels):
            raise TableError(f"`ordered` names a level of {name!r} twice")
        requests.append((name, _Declaration("ordered", list(map(normalize_text, levels)))))
    declarations: dict[str, _Declaration] = {}
    for name, declaration in requests:
        if (other := declarations.setdefault(find_column(name, names), declaration)) != declaration:
            raise TableError(f"column {name!r} cannot be both {other.column_type} and {declaration.column_type}")
    return declarations


def _declare_like(series: pd.Series) -> _Declaration:
    return _Declaration(get_column_type(series), _get_levels(series))


def _get_levels(series: pd.Series) -> list[str]:
    return list(series.cat.categories) if isinstance(series.dtype, pd.CategoricalDtype) else []


def _convert_column(column: Column, table: Table, declaration: _Declaration | None) -> Column:
    declaration = declaration or _Declaration()
    return convert_column(column, table.value_format, declaration.column_type, declaration.levels)


def _select_rows_with_target(
    table: Table, name: str, declaration: _Declaration | None
) -> tuple[Table, Column, list[str]]:
    """Return the rows that have a target value, the converted target, and the notes on everything skipped."""
    target = _convert_column(next(column for column in table if column.name == name), table, declaration)
    has_value = ~pd.isna(target.values)
    if not has_value.any():
        raise TableError(f"the target {name!r} has no values")
    notes = [] if has_value.all() else [f"Rows left out because they have no {name}: {np.sum(~has_value)}."]
    return table.select_rows(has_value), target.select_rows(has_value), table.notes + notes


def _reject_doubtful_values(
    column: Column, options: DatasetOptions, is_declared: bool, known_levels: Sequence[str] = ()
) -> None:
    reject_missing_codes(column, options.not_missing)
    if not is_declared:
        reject_similar_levels(column, known_levels)


def _is_identifier(column: Column) -> bool:
    if get_column_type(column) != "categorical":
        return False
    series = column.to_series()
    return has_mostly_unique_values(series.nunique(), series.count())


def _has_only_integers(series: pd.Series) -> bool:
    return get_column_type(series) == "numeric" and bool(((series % 1 == 0) & (series.abs() < 2**63)).all())


def _infer_task(target: Column) -> Task:
    column_type, series = get_column_type(target), target.to_series()
    if column_type in ("date", "time"):
        raise TableError(f"the target {target.name!r} is a {column_type}: write it as a number, such as a day count")
    if _is_identifier(target):
        raise TableError(
            f"the target {target.name!r} is text that seldom repeats ({format_items(series.tolist(), 3)}): "
            "give `task=classification` if each value is a class"
        )
    if column_type != "numeric" or (n_values := series.nunique()) == 2:
        return "classification"
    if 2 < n_values <= _MAX_CLASS_CODE and series.abs().max() <= _MAX_CLASS_CODE and _has_only_integers(series):
        raise TableError(
            f"the target {target.name!r} has only {n_values} integer values, {series.min():g} to {series.max():g}: "
            "give `task=classification` if they are codes of classes, or `task=regression` if they are scores or counts"
        )
    return "regression"


def _convert_roles(table: Table, roles: Mapping[Role, str]) -> dict[Role, pd.Series]:
    role_columns = {}
    for role, name in roles.items():
        raw_column = next(column for column in table if column.name == name)
        series = convert_column(
            raw_column, table.value_format, "numeric" if role == "weights" else "categorical"
        ).to_series()
        if series.hasnans:
            raise TableError(f"column {name!r}, row {series.isna().idxmax()}: the {role} must not be missing")
        role_columns[role] = series
    return role_columns


def _build_frame(columns: Sequence[Column]) -> pd.DataFrame:
    return pd.DataFrame({column.name: column.values for column in columns}, columns[0].row_numbers, copy=False)
