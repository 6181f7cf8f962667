"""Joining the files of several chromosomes into `Genotypes`."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import pandas as pd

from permforest.genotypes.bed import Calls
from permforest.genotypes.files import GenotypeFile
from permforest.genotypes.selection import Genotypes

NO_FAMILY_ID = "0"  # as in PLINK


class FileSet(NamedTuple):
    """A genotype file, with the tables of `Genotypes` for all that it holds."""

    file: GenotypeFile
    samples: pd.DataFrame
    variants: pd.DataFrame


class VariantList:
    """Collects the rows of a variant table. It converts them in batches, since Python's strings are large."""

    _BATCH_SIZE = 1 << 16

    def __init__(self) -> None:
        self._rows: list[tuple[str, int, str, str, str]] = []
        self._frames: list[pd.DataFrame] = []

    def add_variant(self, chromosome: str, position: int, name: str, counted_allele: str, other_allele: str) -> None:
        self._rows.append((chromosome, position, name, counted_allele, other_allele))
        if len(self._rows) == self._BATCH_SIZE:
            self._convert_rows()

    def to_frame(self) -> pd.DataFrame:
        self._convert_rows()
        return pd.concat(self._frames, ignore_index=True)

    def _convert_rows(self) -> None:
        dtypes = {"CHR": "str", "BP": "int64", "SNP": "str", "A1": "str", "A2": "str"}
        self._frames.append(pd.DataFrame(self._rows, columns=list(dtypes)).astype(dtypes))
        self._rows = []


def build_samples(ids: Sequence[str] | pd.Series, **columns: pd.Series) -> pd.DataFrame:
    """Return a sample table. The `columns` that are not given have PLINK's codes for a missing value."""
    defaults = {"FID": NO_FAMILY_ID, "IID": pd.Series(ids, dtype="str"), "SEX": "0", "PHENOTYPE": "-9"}
    return pd.DataFrame(defaults | columns)


def join_file_sets(file_sets: Iterable[FileSet]) -> Genotypes:
    """Concatenate the variants, and leave out those with a negative position."""
    remaining = iter(file_sets)
    first_file, samples, first_variants = next(remaining)
    files, tables = [first_file], [first_variants]
    for file, other_samples, variants in remaining:
        if any(file.path.samefile(other.path) for other in files):
            raise ValueError(f"{file.path} is given twice")
        _check_same_samples(samples, other_samples, first_file, file)
        files.append(file)
        tables.append(variants)
    variants = pd.concat(tables, ignore_index=True)
    variants["UNIQUE_ID"] = _build_unique_ids(variants)
    rows, columns = (np.arange(len(frame), dtype=np.uint32) for frame in (samples, variants))
    has_position = variants["BP"].to_numpy() >= 0
    return Genotypes(Calls(tuple(files), rows, columns), samples, variants, int((~has_position).sum()))[:, has_position]


def _check_same_samples(
    samples: pd.DataFrame, other_samples: pd.DataFrame, first_file: GenotypeFile, other_file: GenotypeFile
) -> None:
    if samples[["FID", "IID"]].equals(other_samples[["FID", "IID"]]):
        return
    first_labels, other_labels = (frame["FID"] + " " + frame["IID"] for frame in (samples, other_samples))
    for number, (first, other) in enumerate(zip_longest(first_labels, other_labels, fillvalue="absent"), 1):
        if first != other:
            raise ValueError(
                f"sample {number} is {first} in {first_file.sample_path} but {other} in {other_file.sample_path}: "
                "every file set must list the same samples in the same order"
            )


def _build_unique_ids(variants: pd.DataFrame) -> pd.Series:
    """Replace a duplicate or missing ID by CHR:BP:A2:A1, and then number the remaining duplicates."""
    ids = variants["SNP"]
    is_ambiguous = ids.duplicated(keep=False) | (ids == ".")
    if not is_ambiguous.any():
        return ids
    ambiguous_variants = variants[is_ambiguous]
    positions = ambiguous_variants["BP"].astype("int64[pyarrow]").astype("str")
    alleles = ambiguous_variants["A2"] + ":" + ambiguous_variants["A1"]
    ids = ids.mask(is_ambiguous, ambiguous_variants["CHR"] + ":" + positions + ":" + alleles)
    # No ID has a space in it, so these cannot collide with one.
    duplicates = ids[ids.duplicated(keep=False)]
    ids[duplicates.index] = [f"{name} ({row + 1})" for row, name in duplicates.items()]
    return ids
