"""Opening bed, bim and fam files, and checking that they belong together."""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from permforest.genotypes.bed import BedFile
from permforest.genotypes.file_sets import FileSet, join_file_sets
from permforest.genotypes.paths import Prefix, expand_patterns
from permforest.genotypes.selection import Genotypes
from permforest.genotypes.text import read_fields

SUFFIXES = (".bed", ".bim", ".fam")
_FLAGS_BY_SUFFIX = {
    ".pgen": "--pfile",
    ".bgen": "--bgen",
    **dict.fromkeys([".vcf", ".vcf.gz", ".vcf.bgz", ".bcf"], "--vcf"),
}
_POSITION = r"-?[0-9]{1,15}(\.[0-9]*)?|[0-9](\.[0-9]+)?[eE]\+?0?[0-9]"  # pandas writes 1000.0, and R 1e+05


def read_bed(prefix: Prefix | Sequence[Prefix]) -> Genotypes:
    """Open PLINK 1 binary files, without reading their calls.

    Parameters
    ----------
    prefix : path or list of paths
        The name that a bed, a bim and a fam file share, with or without ``.bed``. Several sets, such as one
        per chromosome, are joined; they must list the same samples in the same order. A path may be a pattern,
        as in `read_genotypes`.

    Returns
    -------
    Genotypes
        Counts of A1, the first allele in the bim file. Variants with a negative position are left out.
    """
    names = expand_patterns(prefix, [".bed"])
    if not names:
        raise ValueError("prefix must name at least one file set, got none")
    return join_file_sets(map(open_bed_set, names))


def open_bed_set(name: str) -> FileSet:
    """`name` is one of the files, or their prefix."""
    bed, bim, fam = _resolve_paths(name)
    samples, variants = _read_fam(fam), _read_bim(bim)
    return FileSet(BedFile.from_path(bed, len(samples), len(variants)), samples, variants)


def _resolve_paths(name: str) -> list[Path]:
    stem = name[:-4] if name.endswith(SUFFIXES) and not Path(f"{name}.bed").exists() else name
    paths = [Path(stem + suffix) for suffix in SUFFIXES]
    if not paths[0].exists():
        _reject_other_formats(name)
    for path in paths:
        if not path.is_file():
            raise FileNotFoundError(f"{path} does not exist: a PLINK file set is a bed, a bim and a fam file")
    return paths


def _reject_other_formats(name: str) -> None:
    for suffix, flag in _FLAGS_BY_SUFFIX.items():
        stem = name.removesuffix(suffix)
        if stem != name or Path(stem + suffix).exists():
            raise ValueError(f"{stem}{suffix} is not a bed file: read it with read_genotypes, or with {flag}")


def _read_fam(path: Path) -> pd.DataFrame:
    fields = read_fields(path, "samples", range(6, sys.maxsize), "FID, IID, father, mother, sex, phenotype")
    ids = {"FID": fields.get_column(0), "IID": fields.get_column(1)}
    samples = pd.DataFrame({**ids, "SEX": fields.get_code_column(4), "PHENOTYPE": fields.get_column(5)})
    if samples["IID"][0].upper() == "IID":
        raise ValueError(f"{path}, line {fields.line_numbers[0]}: a fam file must not have a header")
    return samples


def _read_bim(path: Path) -> pd.DataFrame:
    fields = read_fields(path, "variants", range(5, 7), "chromosome, ID, optional cM, position, A1, A2")
    texts = fields.get_column(-3)
    positions = texts.where(texts.str.fullmatch(_POSITION)).astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    if (is_invalid := positions != np.floor(positions)).any():
        row = is_invalid.argmax()
        raise ValueError(f"{path}, line {fields.line_numbers[row]}: the position {texts[row]!r} is not an integer")
    indices = {"SNP": 1, "A1": -2, "A2": -1}
    columns = {name: fields.get_column(index) for name, index in indices.items()}
    return pd.DataFrame({"CHR": fields.get_code_column(0), "BP": positions.astype(np.int64), **columns})
