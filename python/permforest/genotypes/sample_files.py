"""PLINK 2's psam files and Oxford's sample files, which list samples and can hold traits and covariates."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from permforest.genotypes.file_sets import build_samples
from permforest.genotypes.text import Fields, read_fields

SAMPLE_FILE_SUFFIXES = (".psam", ".sample")
_FAM_NAMES = ["FID", "IID", "PAT", "MAT", "SEX", "PHENO1"]
_OXFORD_TYPES = {"0", "D", "C", "P", "B"}
# The columns that are neither traits nor covariates.
_RESERVED_NAMES = {"FID", "IID", "SID", "PAT", "MAT", "FATHER", "MOTHER", "MISSING"}
_SEX_CODES = {"1": "1", "M": "1", "MALE": "1", "2": "2", "F": "2", "FEMALE": "2"}


@dataclass(frozen=True, eq=False)
class SampleFile:
    samples: pd.DataFrame  # as in `Genotypes`
    values: dict[str, pd.Series]  # the text of the other columns
    types: dict[str, str]  # of an Oxford file: D is discrete, B is 0 or 1, and C and P are continuous
    line_numbers: NDArray[np.intp]

    @property
    def trait_names(self) -> list[str]:
        return [name for name in self.values if self.types.get(name, "P") in "PB" and name.upper() != "SEX"]


def read_sample_file(path: Path, *, is_oxford: bool) -> SampleFile:
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist")
    fields = read_fields(path, "samples", range(1, sys.maxsize), "as in the first line", comment_prefix="##")
    names, types, header_length = _parse_oxford_header(fields, path) if is_oxford else _parse_psam_header(fields, path)
    if len(fields.line_numbers) == header_length:
        raise ValueError(f"{path} lists no samples")
    columns, sample_columns = {}, {}
    for index, name in enumerate(names):
        if name in columns or name.upper() in sample_columns:
            raise ValueError(f"{path} has more than one column named {name}")
        column = fields.get_code_column(index) if name.upper() == "SEX" else fields.get_column(index)
        column = column.iloc[header_length:].reset_index(drop=True)
        if name.upper() in ("FID", "IID"):
            sample_columns[name.upper()] = column
        elif name.upper() not in _RESERVED_NAMES:
            columns[name] = column
        if name.upper() == "SEX":
            sample_columns["SEX"] = column.str.upper().map(_SEX_CODES).fillna("0").astype("str")
    if "IID" not in sample_columns:
        raise ValueError(f"{path} has no column IID: its header is {' '.join(names[:10])}")
    samples = build_samples(sample_columns.pop("IID"), **sample_columns)
    return SampleFile(samples, columns, dict(zip(names, types, strict=False)), fields.line_numbers[header_length:])


def _parse_psam_header(fields: Fields, path: Path) -> tuple[list[str], list[str], int]:
    """Return the column names, their types, and the number of header lines."""
    first, *others = fields.lines[0].as_py()
    if first.removeprefix("#").upper() in ("FID", "IID"):
        return [first.removeprefix("#"), *others], [], 1
    if fields.n_fields not in (5, 6):
        raise ValueError(f"{path} must start with #FID or #IID, or else have the six columns of a fam file")
    return _FAM_NAMES[: fields.n_fields], [], 0


def _parse_oxford_header(fields: Fields, path: Path) -> tuple[list[str], list[str], int]:
    names, *other_lines = fields.lines[:2].to_pylist()
    types = [code.upper() for line in other_lines for code in line]
    if not types or types[0] != "0" or not _OXFORD_TYPES.issuperset(types):
        raise ValueError(f"{path} must have a header, and then a line of column types such as 0 0 0 D P")
    if len(names) == 1 or names[1].upper() != "ID_2":
        return ["IID", *names[1:]], types, 2
    return ["FID", "IID", *names[2:]], types, 2
