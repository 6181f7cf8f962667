"""BGEN files, read by the library bgen, and their Oxford sample files."""

import logging
import os
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from permforest import _core
from permforest.genotypes.decoded import Batch, DecodedFile, Decoder
from permforest.genotypes.file_sets import FileSet, VariantList, build_samples
from permforest.genotypes.files import compute_digest, import_library, read_signature, report_read_errors
from permforest.genotypes.probabilities import collapse_probabilities
from permforest.genotypes.sample_files import read_sample_file


@dataclass(frozen=True, kw_only=True)
class BgenFile(DecodedFile):
    decodes_in_parallel = False  # The library holds the GIL.
    oxford_path: Path | None
    records: NDArray[np.uint32] = field(compare=False)  # per variant, ascending
    offsets: NDArray[np.int64] = field(compare=False)  # per record, in bytes

    @property
    def sample_path(self) -> Path:
        return self.oxford_path or self.path

    @contextmanager
    def open_decoder(self) -> Iterator[Decoder]:
        """The reader stays open: without a bgi index, it first locates every record."""
        with self.scratch.lock:
            if os.getpid() not in self.scratch.readers:
                self.scratch.readers[os.getpid()] = _open_reader(self.path)
        yield partial(
            self._decode_variants, self.scratch.readers[os.getpid()], Batch(self.create_buffer(), self.create_buffer())
        )

    def _decode_variants(self, reader: Any, buffers: Batch, variants: NDArray[np.uint32]) -> Batch:
        records = self.records[variants]
        alleles = variants - np.searchsorted(self.records, records)
        batch = Batch(*(buffer[: len(variants)] for buffer in buffers))
        with self.scratch.lock, report_read_errors(self.path, "cannot be decoded"):
            for index, allele, dosages, calls in zip(records.tolist(), alleles.tolist(), *batch, strict=True):
                record = reader[index]
                if record.fileoffset != self.offsets[index]:
                    raise ValueError(f"the index {self.path}.bgi belongs to another file")
                _core.convert_probabilities(_read_probabilities(record, allele), dosages, calls)
        return batch


def _read_probabilities(record: Any, allele: int) -> NDArray[np.float32]:
    """Return each sample's probabilities of 2, 1 and 0 copies of `allele`."""
    probabilities, ploidy, allele_count = record.probabilities, record.ploidy, len(record.alleles)
    if ploidy.max() > 2:
        raise ValueError(f"variant {record.rsid} has the ploidy {ploidy.max()}, and at most 2 is supported")
    if allele_count == 2 and not record.is_phased and ploidy.min() == 2 and probabilities.shape[1] == 3:
        return probabilities
    collapsed = collapse_probabilities(probabilities, ploidy < 2, allele_count, allele, record.is_phased)
    collapsed[ploidy == 0] = np.nan
    return collapsed


def open_bgen(name: str, sample_path: Path | None) -> FileSet:
    path = Path(name).absolute()
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist")
    signature = read_signature(path)
    with _open_reader(path) as reader:
        adjacent_path = path.with_suffix(".sample")
        oxford_path = sample_path or (adjacent_path if adjacent_path.exists() else None)
        samples = _read_samples(reader, path, oxford_path, is_explicit=sample_path is not None)
        with report_read_errors(path):
            variants, records, offsets = _list_variants(reader, signature[1])
    if not len(variants):
        raise ValueError(f"{path} lists no variants")
    shape, digest = (len(samples), len(variants)), compute_digest(path)
    file = BgenFile(path, *shape, digest, signature, oxford_path=oxford_path, records=records, offsets=offsets)
    return FileSet(file, samples, variants)


def _open_reader(path: Path) -> Any:
    library = import_library("bgen", "bgen", path)
    # The library calls `logging.debug`, which would configure a root logger that has no handler, and repeat our log.
    logging.root.addHandler(handler := logging.NullHandler())
    try:
        with report_read_errors(path, "is not a valid BGEN file"):
            return library.BgenReader(path, delay_parsing=True)
    finally:
        logging.root.removeHandler(handler)


def _read_samples(reader: Any, path: Path, sample_path: Path | None, *, is_explicit: bool) -> pd.DataFrame:
    if sample_path is None:
        if not reader.header.has_sample_ids:
            raise FileNotFoundError(
                f"{path} holds no sample IDs, and {path.with_suffix('.sample')} does not exist: give `sample`"
            )
        return build_samples(reader.samples)
    samples = read_sample_file(sample_path, is_oxford=True).samples
    if len(samples) != reader.header.nsamples:
        raise ValueError(f"{sample_path} lists {len(samples):,} samples, but {path} holds {reader.header.nsamples:,}")
    if reader.header.has_sample_ids:
        ids = pd.Series(reader.samples, dtype="str")
        # Programs store either ID, or both. A file that the caller names may rename every sample.
        spellings = [samples["IID"], samples["FID"], samples["FID"] + "_" + samples["IID"]]
        is_equal = np.any([ids == spelling for spelling in spellings], axis=0)
        if is_equal.all():
            return samples
        is_renamed = all(set(ids.tolist()).isdisjoint(spelling.tolist()) for spelling in spellings)
        if not (is_renamed and (is_explicit or "anonymous" in ids[0])):
            row = is_equal.argmin()
            raise ValueError(f"sample {row + 1} is {ids[row]} in {path} but {samples['IID'][row]} in {sample_path}")
    return samples


def _list_variants(reader: Any, file_size: int) -> tuple[pd.DataFrame, NDArray[np.uint32], NDArray[np.int64]]:
    """Return the variants, the record of each, and the offset of each record.

    The format has no reference allele. The first of two alleles is counted, or else each allele in turn.
    """
    variants, records, offsets = VariantList(), array("I"), array("q")
    for index, record in enumerate(reader):
        if record.next_variant_offset > file_size:
            raise ValueError(f"it ends within variant {index + 1:,}")
        alleles, name = record.alleles, record.rsid if record.rsid not in ("", ".") else record.varid or "."
        offsets.append(record.fileoffset)
        for allele in range(len(alleles) if len(alleles) > 2 else 1):
            others = ",".join(alleles[:allele] + alleles[allele + 1 :])
            variants.add_variant(record.chrom or "0", record.pos, name, alleles[allele], others)
            records.append(index)
    return variants.to_frame(), np.array(records, np.uint32), np.array(offsets, np.int64)
