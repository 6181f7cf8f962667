"""Tables of traits, covariates and sample IDs, and their join to the fam file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from os import PathLike
from pathlib import Path

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from permforest.genotypes.file_sets import NO_FAMILY_ID
from permforest.genotypes.sample_files import SAMPLE_FILE_SUFFIXES, SampleFile, read_sample_file
from permforest.gwas.log import format_examples
from permforest.io.errors import TableError
from permforest.io.number_parsing import is_number
from permforest.io.table import (
    DEFAULT_NA_VALUES,
    Column,
    ReadOptions,
    Table,
    ValueFormat,
    format_cell,
    get_name_key,
    normalize_text,
)
from permforest.io.table_reader import read_table

type TableLike = str | PathLike[str] | pd.DataFrame | np.ndarray

_ID_NAMES = ("FID", "IID")
# PLINK reads NA and NaN in any letter case as missing, and NONE as a missing category.
_ANY_CASE_NA_VALUES = {
    "".join(letters)
    for word in ("na", "nan", "n/a", "null")
    for letters in product(*zip(word, word.upper(), strict=True))
}
VALUE_FORMAT = ValueFormat(na_values=DEFAULT_NA_VALUES | _ANY_CASE_NA_VALUES | {"NONE"})


@dataclass(frozen=True, eq=False)
class SampleTable:
    """Unconverted columns. `rows` holds the table's row for each sample of the fam file, or -1."""

    source: str
    columns: dict[str, Column]
    rows: NDArray[np.intp]
    value_format: ValueFormat = VALUE_FORMAT
    notes: tuple[str, ...] = ()
    trait_names: list[str] | None = None  # the columns that are traits, if the file's format tells
    family_ids: pd.Series | None = None  # for each sample, if only this table has them


@contextmanager
def prefix_errors(source: str) -> Iterator[None]:
    try:
        yield
    except TableError as error:
        raise ValueError(f"{source}: {error}") from error


def get_sample_labels(ids: pd.DataFrame) -> pd.Series:
    return ids["FID"] + " " + ids["IID"] if "FID" in ids else ids["IID"]


def load_sample_table(given: TableLike, parameter: str, samples: pd.DataFrame, fam_path: Path) -> SampleTable:
    """Read the argument of `parameter`, and join it to `samples`. Unnamed columns are numbered, as in PHENO1."""
    is_list = parameter in ("keep", "remove")
    if isinstance(given, np.ndarray) and not is_list:
        if given.ndim not in (1, 2) or len(given) != len(samples):
            raise ValueError(f"`{parameter}` has shape {given.shape}, expected {len(samples)} rows, one per sample")
        table = _convert_frame(pd.DataFrame(given).rename(columns=lambda index: f"{parameter.upper()}{index + 1}"))
        return SampleTable(parameter, {column.name: column for column in table}, np.arange(len(samples)))
    if isinstance(given, pd.DataFrame):
        with prefix_errors(parameter):
            return _join_table(_convert_frame(given), parameter, samples, fam_path)
    if not isinstance(given, str | PathLike):
        alternative = "" if is_list else ", or an array in the samples' order"
        raise TypeError(
            f"`{parameter}` must be a path or a DataFrame with an IID column{alternative}, got {type(given).__name__}"
        )
    with prefix_errors(str(given)):
        if (path := Path(given)).suffix in SAMPLE_FILE_SUFFIXES or (path == fam_path and path.suffix != ".fam"):
            file = read_sample_file(path, is_oxford=path.suffix != ".psam")
            return replace(
                _join_table(_convert_sample_file(file), str(given), samples, fam_path), trait_names=file.trait_names
            )
        options = ReadOptions(value_format=VALUE_FORMAT)
        table = read_table(path, "IID", options, [*_ID_NAMES, "1", "2"], requires_header=False)
        if not table.has_header:
            _reject_unrecognized_header(table, samples)
            table = _name_columns(table, parameter.upper(), is_list)
        return _join_table(table, str(given), samples, fam_path)


def select_columns(available: list[str], requested: str | Sequence[str] | None, source: str) -> list[str]:
    """Resolve names and ranges, such as ``SEX,PC1-PC10``, in the order of `available`. None selects every column."""
    if requested is None:
        return available
    texts = [requested] if isinstance(requested, str) else requested
    # Letter case counts only if it distinguishes columns.
    key_counts = Counter(map(get_name_key, available))
    indices = {get_name_key(name): index for index, name in enumerate(available) if key_counts[get_name_key(name)] == 1}
    indices |= {name: index for index, name in enumerate(available)}

    def find_index(name: str) -> int | None:
        return indices.get(normalize_text(name), indices.get(get_name_key(name)))

    selected: set[int] = set()
    for text in texts:
        for term in [text] if find_index(text) is not None else text.replace(",", " ").split():
            splits = [(term[:index], term[index + 1 :]) for index, character in enumerate(term) if character == "-"]
            for first, last in (map(find_index, ends) for ends in [(term, term), *splits]):
                if first is not None and last is not None and first <= last:
                    selected.update(range(first, last + 1))
                    break
            else:
                raise ValueError(
                    f"{source} has no column or range {term}: its columns are {format_examples(available, 30)}"
                )
    return [available[index] for index in sorted(selected)]


def _convert_frame(frame: pd.DataFrame) -> Table:
    row_numbers = np.arange(len(frame))
    columns = []
    for name, series in frame.items():
        dtype = nw.from_native(series, series_only=True).dtype
        values = series.astype(object).where(series.notna(), None)
        if dtype in (nw.Categorical, nw.Enum):
            array = pd.Categorical(values.map(format_cell, na_action="ignore"))
        else:
            array = series.to_numpy(float, na_value=np.nan) if dtype.is_float() else values.to_numpy()
        is_text = not isinstance(array, pd.Categorical) and pd.api.types.infer_dtype(values.dropna()) == "string"
        columns.append(Column(str(name), array, row_numbers, is_declared_text=is_text))
    return Table(columns, replace(VALUE_FORMAT, decimal="."))


def _convert_sample_file(file: SampleFile) -> Table:
    columns = []
    for name, texts in ({name: file.samples[name] for name in _ID_NAMES} | file.values).items():
        values, column_type = texts.array, file.types.get(name)
        is_missing = texts.isin(VALUE_FORMAT.na_values | {"-9"})
        if column_type == "D":
            values = pd.Categorical(texts.mask(is_missing))
        elif column_type == "B" and texts[~is_missing].isin(["0", "1"]).all():
            values = texts.map({"0": "false", "1": "true"}).fillna("NA").astype("str").array
        columns.append(Column(name, values, file.line_numbers))
    return Table(columns, VALUE_FORMAT)


def _reject_unrecognized_header(table: Table, samples: pd.DataFrame) -> None:
    """A first row with a word above numbers, or with an unknown ID unlike the others, is a header."""
    id_column = table.columns[:2][-1]
    first_id, *other_ids = id_column.values[:100]
    is_unlike_id = not any(map(str.isdigit, first_id)) and all(any(map(str.isdigit, text)) for text in other_ids)
    is_header = is_unlike_id and normalize_text(first_id) not in samples["IID"].to_numpy()
    for column in table.columns[2:]:
        first_cell, *cells = (normalize_text(format_cell(value)) for value in column.values[:100])
        is_word = not is_number(first_cell) and first_cell not in VALUE_FORMAT.na_values
        is_header |= is_word and first_cell not in cells and any(map(is_number, cells))
    if is_header:
        first_row = " ".join(format_cell(column.values[0]) for column in table.columns[:6])
        raise TableError(
            f"row {id_column.row_numbers[0]} ({first_row!r}) looks like a header, but has no column IID: "
            "name the ID columns FID and IID"
        )


def _name_columns(table: Table, prefix: str, is_list: bool) -> Table:
    """Name the columns of a file without a header, in PLINK's order."""
    n_columns = len(table.columns)
    if n_columns < 3 and not is_list:
        raise TableError(f"expected a header with the column IID, or else FID, IID and values, got {n_columns} fields")
    names = ["IID"] if n_columns == 1 else [*_ID_NAMES, *(f"{prefix}{number}" for number in range(1, n_columns - 1))]
    return replace(table, columns=[replace(column, name=name) for column, name in zip(table, names, strict=True)])


def _join_table(table: Table, source: str, samples: pd.DataFrame, fam_path: Path) -> SampleTable:
    columns = {}
    for column in table:
        key = get_name_key(column.name).upper()
        if (name := key if key in _ID_NAMES else column.name) in columns:
            raise TableError(f"more than one column is named {name!r}")
        columns[name] = column
    if "IID" not in columns:
        raise TableError(f"there is no IID column: the columns are {format_examples(columns, 30)}")
    ids = pd.DataFrame({name: _format_ids(columns.pop(name)) for name in _ID_NAMES if name in columns})
    table_family_ids = None
    if "FID" in ids and _has_family_ids(ids) != _has_family_ids(samples):
        if _has_family_ids(ids):
            table_family_ids, joined_ids = ids["FID"], ids["FID"] + "_" + ids["IID"]
            if not ids["IID"].isin(samples["IID"]).any() and joined_ids.isin(samples["IID"]).any():
                ids["IID"] = joined_ids  # PLINK's default in a VCF or BGEN file
        ids = ids[["IID"]]

    table_labels, fam_labels = get_sample_labels(ids), get_sample_labels(samples[ids.columns])
    if not (duplicates := fam_labels[fam_labels.duplicated()]).empty:
        remedy = "" if "FID" in ids else f": add a FID column to {source}"
        raise ValueError(f"{fam_path} lists the sample {duplicates.iloc[0]} more than once{remedy}")
    if not (duplicates := table_labels[table_labels.duplicated()]).empty:
        raise TableError(f"row {duplicates.index[0]} lists the sample {duplicates.iloc[0]} a second time")
    rows = pd.Index(table_labels).get_indexer(fam_labels)
    if (rows < 0).all():
        raise ValueError(
            f"no sample ID in {source} ({format_examples(table_labels) or 'it has none'}) matches one in {fam_path} "
            f"({format_examples(fam_labels)}). IDs are compared as text, by {' and '.join(ids.columns)}"
        )

    note = f"{(rows >= 0).sum():,} rows of {source} match a sample"
    if not (unmatched := table_labels[~table_labels.isin(fam_labels)]).empty:
        note += f"; {len(unmatched):,} match none and are ignored, such as {format_examples(unmatched)}"
    notes = (*(f"{source}: {table_note}" for table_note in table.notes), note)
    family_ids = None if table_family_ids is None else table_family_ids.iloc[rows].where(rows >= 0, NO_FAMILY_ID)
    return SampleTable(source, columns, rows, table.value_format, notes, family_ids=family_ids)


def _has_family_ids(ids: pd.DataFrame) -> bool:
    return bool((ids["FID"] != NO_FAMILY_ID).any())


def _format_ids(column: Column) -> pd.Series:
    texts = [normalize_text(format_cell(value)) for value in column.values.tolist()]
    return pd.Series(texts, column.row_numbers, "str")
