"""A selection of the samples and variants of a file set."""

from dataclasses import dataclass, replace
from typing import NoReturn, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from permforest.genotypes.bed import Calls, FilledCalls, Selector

MISSING = -127


@dataclass(frozen=True, eq=False, repr=False)
class Genotypes:
    """Counts of allele A1, with a row per sample and a column per variant. The calls stay in their files.

    `read_genotypes` makes one, and every forest takes it as `X`. Select with ``genotypes[rows]`` or
    ``genotypes[rows, variants]``, where each is a slice, a list of indices or a mask.

    Attributes
    ----------
    samples : pandas.DataFrame
        `FID`, `IID`, `SEX` and `PHENOTYPE`, as the text in a fam file. Other formats have "0" for an absent
        `FID` or `SEX`, and "-9" for `PHENOTYPE`.
    variants : pandas.DataFrame
        `CHR`, `BP`, `SNP`, `A1` and `A2`, and `UNIQUE_ID`: `SNP`, or ``CHR:BP:A2:A1`` where
        that is ``.`` or repeats.
    n_excluded : int
        The variants that the bim file marks as excluded, by a negative position.
    """

    calls: Calls
    samples: pd.DataFrame
    variants: pd.DataFrame
    n_excluded: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.samples), len(self.variants)

    @property
    def names(self) -> tuple[str, ...]:
        """A unique name for each variant."""
        return tuple(self.variants["UNIQUE_ID"].tolist())

    @property
    def alleles(self) -> NDArray[np.object_]:
        """The allele that is counted in each variant."""
        return self.variants["A1"].to_numpy(dtype=object)

    def count_genotypes(self, threads: int = 1) -> NDArray[np.uint32]:
        """Count, per variant, the samples with 0, 1 and 2 copies of A1, and those with no call."""
        with self.calls.open_bed(threads) as bed:
            return bed.count_genotypes(threads)

    def create_source(self, fills: NDArray[np.uint8]) -> FilledCalls:
        """Describe the filled calls in a form that any process with access to the files can open."""
        return FilledCalls(self.calls, fills)

    def to_numpy(self) -> NDArray[np.int8]:
        """Expand to one byte per call. A missing call is -127."""
        return self.calls.read_counts(MISSING).T

    def copy_variants(self, other: Genotypes) -> Genotypes:
        """Return these samples with the variants of `other`, which comes from the same files."""
        return replace(other, calls=replace(other.calls, rows=self.calls.rows), samples=self.samples)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, key: Selector | tuple[Selector, Selector]) -> Self:
        rows, columns = key if isinstance(key, tuple) else (key, ...)
        rows, columns = np.arange(self.shape[0])[rows], np.arange(self.shape[1])[columns]
        if rows.ndim != 1 or columns.ndim != 1:
            raise IndexError("select genotypes with slices, lists of indices or masks")
        if np.bincount(columns).max(initial=0) > 1:
            raise IndexError("a variant may be selected only once")
        return replace(
            self,
            calls=self.calls.select(rows, columns),
            samples=self.samples.iloc[rows].reset_index(drop=True),
            variants=self.variants.iloc[columns].reset_index(drop=True),
        )

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("Genotypes are not converted to an array implicitly: call to_numpy()")

    def __repr__(self) -> str:
        first, *others = self.calls.files
        file_names = f"{first.path.name} and {len(others)} more" if others else first.path.name
        return f"<Genotypes: {self.shape[0]:,} samples x {self.shape[1]:,} variants in {file_names}>"
