"""PLINK 2's pgen, pvar and psam files, read by pgenlib."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from xopen import xopen

from permforest.genotypes.decoded import Batch, DecodedFile, Decoder, Dosages
from permforest.genotypes.file_sets import FileSet, VariantList
from permforest.genotypes.files import compute_digest, import_library, read_signature, report_read_errors
from permforest.genotypes.ploidy import Haploidy, classify_chromosomes
from permforest.genotypes.sample_files import read_sample_file

SUFFIXES = (".pgen", ".pvar", ".pvar.zst", ".psam")


@dataclass(frozen=True, kw_only=True)
class PgenFile(DecodedFile):
    pvar_path: Path
    allele_counts: NDArray[np.uint8] = field(compare=False)  # per record
    records: NDArray[np.uint32] = field(compare=False)  # per variant, ascending
    haploidy: NDArray[np.uint8] = field(compare=False)  # per variant
    is_male: NDArray[np.bool_] = field(compare=False)

    @property
    def sample_path(self) -> Path:
        return self.path.with_suffix(".psam")

    @property
    def variant_path(self) -> Path:
        return self.pvar_path

    @contextmanager
    def open_decoder(self) -> Iterator[Decoder]:
        offsets = None
        if len(self.allele_counts) < self.n_variants:
            offsets = np.cumulative_sum(self.allele_counts, dtype=np.uintp, include_initial=True)
        with report_read_errors(
            self.path, f"is corrupt, or does not match {self.sample_path.name} and {self.pvar_path.name}"
        ):
            reader = _import_pgenlib(self.path).PgenReader(
                os.fsencode(self.path), self.n_samples, len(self.allele_counts), allele_idx_offsets=offsets
            )
        with reader:
            yield partial(self._decode_variants, reader, self.create_buffer())

    def _decode_variants(self, reader: Any, buffer: Dosages, variants: NDArray[np.uint32]) -> Batch:
        records, dosages = self.records[variants], buffer[: len(variants)]
        alleles = variants - np.searchsorted(self.records, records) + 1
        with report_read_errors(self.path):
            reader.read_dosages_list(records, dosages)
            for row in np.flatnonzero(alleles > 1):
                reader.read_dosages(records[row], dosages[row], alleles[row])
        if not (haploidy := self.haploidy[variants, None]).any():
            return Batch(dosages, dosages)
        # A haploid dosage runs from 0 to 2, and its likeliest call is one of those. An exact 1 is a stored call.
        is_haploid = (haploidy == Haploidy.ALL) | ((haploidy == Haploidy.MALES) & self.is_male)
        return Batch(
            dosages, np.where(is_haploid & (dosages > 0) & (dosages != 1), np.float32(2) * (dosages > 1), dosages)
        )


def open_pgen(name: str) -> FileSet:
    """`name` is one of the files, or their prefix."""
    stem = next((name.removesuffix(suffix) for suffix in SUFFIXES if name.endswith(suffix)), name)
    pgen, pvar, compressed_pvar, psam = (Path(stem + suffix).absolute() for suffix in SUFFIXES)
    pvar = compressed_pvar if compressed_pvar.exists() and not pvar.exists() else pvar
    for path in (pgen, pvar, psam):
        if not path.is_file():
            raise FileNotFoundError(f"{path} does not exist: a PLINK 2 file set is a pgen, a pvar and a psam file")
    library, signature = _import_pgenlib(pgen), read_signature(pgen)
    samples = read_sample_file(psam, is_oxford=False).samples
    variants, allele_counts = _read_pvar(library, pvar)
    file = PgenFile(
        pgen,
        len(samples),
        len(variants),
        compute_digest(pgen),
        signature,
        pvar_path=pvar,
        allele_counts=allele_counts,
        records=np.repeat(np.arange(len(allele_counts), dtype=np.uint32), allele_counts - 1),
        haploidy=classify_chromosomes(variants["CHR"]),
        is_male=(samples["SEX"] == "1").to_numpy(),
    )
    with file.open_decoder() as decode:
        decode(np.array([len(variants) - 1], np.uint32))  # This fails if the file is truncated.
    return FileSet(file, samples, variants)


def _import_pgenlib(path: Path) -> ModuleType:
    return import_library("pgenlib", "pgen", path)


def _read_pvar(library: ModuleType, path: Path) -> tuple[pd.DataFrame, NDArray[np.uint8]]:
    """Return a row for each ALT allele, and the allele count of each record."""
    variants = VariantList()
    with report_read_errors(path, "is not a valid pvar file"), _load_pvar(library, path) as reader:
        allele_counts = np.diff(reader.get_allele_idx_offsets()).astype(np.uint8)
        for index, allele_count in enumerate(allele_counts.tolist()):
            site = reader.get_variant_chrom(index).decode(), reader.get_variant_pos(index)
            name, reference = reader.get_variant_id(index).decode(), reader.get_allele_code(index, 0).decode()
            for allele in range(1, allele_count):
                variants.add_variant(*site, name, reader.get_allele_code(index, allele).decode(), reference)
    return variants.to_frame(), allele_counts


def _load_pvar(library: ModuleType, path: Path) -> Any:
    """pgenlib rejects blank lines and old Macintosh line ends, so it reads a copy without them."""
    with xopen(path, encoding="utf-8-sig", threads=0) as source, NamedTemporaryFile("w", encoding="utf-8") as copy:
        copy.writelines(line for line in source if not line.isspace())
        copy.flush()
        try:
            return library.PvarReader(os.fsencode(copy.name))
        except RuntimeError as error:
            raise ValueError(os.fsdecode(error.args[0]).replace(copy.name, path.name)) from error
