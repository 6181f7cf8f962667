"""`read_genotypes`: opening files of any supported format."""

from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Literal

from permforest.genotypes import pgen, plink, vcf
from permforest.genotypes.bgen import open_bgen
from permforest.genotypes.file_sets import FileSet, join_file_sets
from permforest.genotypes.paths import Prefix, expand_patterns
from permforest.genotypes.selection import Genotypes
from permforest.runtime.resources import get_thread_count, track_progress

type FileFormat = Literal["bed", "pgen", "vcf", "bgen"]

# The suffixes of the files that hold the genotypes. A name without one is tried with each, in this order.
_MAIN_SUFFIXES: dict[FileFormat, tuple[str, ...]] = {
    "bed": (".bed",),
    "pgen": (".pgen",),
    "bgen": (".bgen",),
    "vcf": vcf.SUFFIXES,
}
_ALL_SUFFIXES = _MAIN_SUFFIXES | {"bed": plink.SUFFIXES, "pgen": pgen.SUFFIXES}


def read_genotypes(
    path: Prefix | Sequence[Prefix], *, sample: Prefix | None = None, n_jobs: int | None = -1
) -> Genotypes:
    """Open bed, pgen, VCF, BCF or BGEN files. The last four need the extras ``pgen``, ``vcf`` and ``bgen``.

    Parameters
    ----------
    path : path or list of paths
        The extension gives the format. Several files of one format, such as one per chromosome, are joined; they
        must list the same samples in the same order. A path may be a pattern, such as ``chr*.bgen`` or
        ``chr{1..22}.bgen``.
    sample : path, optional
        The Oxford sample file of BGEN files. By default it is the one beside each file, if that exists.
    n_jobs : int
        Threads for a VCF or BCF file, which is decoded at once. Other formats are decoded on demand.

    Returns
    -------
    Genotypes
        The likeliest counts of A1: the first allele in a bim or BGEN file, and ALT in the other formats. A site with
        several ALT alleles gives a variant for each. `gwas.screen` also reads the dosages.
    """
    return load_variants(open_genotypes(path, sample), get_thread_count(n_jobs))


def open_genotypes(
    path: Prefix | Sequence[Prefix], sample: Prefix | None = None, file_format: FileFormat | None = None
) -> Genotypes:
    """Check the files and read their samples. VCF files have no variants until `load_variants`, which is slow."""
    patterns = expand_patterns(path, _MAIN_SUFFIXES[file_format] if file_format else sum(_MAIN_SUFFIXES.values(), ()))
    if not patterns:
        raise ValueError("path must name at least one file, got none")
    formats, names = zip(*(_resolve_name(name, file_format) for name in patterns), strict=True)
    if other_names := [name for name, name_format in zip(names, formats, strict=True) if name_format != formats[0]]:
        raise ValueError(f"{names[0]} and {other_names[0]} have different formats, and cannot be joined")
    if sample is not None and formats[0] != "bgen":
        raise ValueError(f"`sample` applies only to BGEN files, and {names[0]} is not one")
    sample_path = None if sample is None else Path(sample).expanduser().absolute()
    openers = {"bed": plink.open_bed_set, "pgen": pgen.open_pgen, "vcf": vcf.open_vcf}
    opener = openers.get(formats[0], lambda name: open_bgen(name, sample_path))
    return join_file_sets(map(opener, names))


def load_variants(genotypes: Genotypes, threads: int) -> Genotypes:
    """Complete the result of `open_genotypes`, or a selection of its samples. Return others unchanged."""
    files = [file for file in genotypes.calls.files if isinstance(file, vcf.VcfFile) and not file.n_variants]
    if not files:
        return genotypes

    def iterate_file_sets() -> Generator[FileSet]:
        for file in files:
            decoded_file, variants = file.read_variants(threads)
            yield FileSet(decoded_file, genotypes.samples, variants)

    return genotypes.copy_variants(join_file_sets(track_progress(iterate_file_sets(), "VCF files", len(files))))


def _resolve_name(name: str, file_format: FileFormat | None) -> tuple[FileFormat, str]:
    """Return the format of a file, or of a prefix of existing files, and the name with its suffix."""
    formats = [file_format] if file_format else list(_MAIN_SUFFIXES)
    for candidate in formats:
        if name.endswith(_ALL_SUFFIXES[candidate]):
            return candidate, name
    for candidate in formats:
        for suffix in _MAIN_SUFFIXES[candidate]:
            if Path(name + suffix).exists():
                return candidate, name + suffix
    if file_format is None and Path(name).is_file():
        raise ValueError(f"{name} has an unknown extension: expected {', '.join(sum(_MAIN_SUFFIXES.values(), ()))}")
    return file_format or "bed", name
