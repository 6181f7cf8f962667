"""VCF and BCF files, read by cyvcf2. They have no random access, so one pass lists and decodes all variants."""

import mmap
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from permforest.genotypes.decoded import DOSAGE_UNITS, Batch, DecodedFile, Decoder
from permforest.genotypes.file_sets import FileSet, VariantList, build_samples
from permforest.genotypes.files import compute_digest, import_library, read_signature, report_read_errors
from permforest.genotypes.vcf_records import decode_calls, decode_dosages
from permforest.io.text_files import BGZIP_END_BLOCK, BGZIP_HEADER

SUFFIXES = (".vcf", ".vcf.gz", ".vcf.bgz", ".bcf")
_FIXED_FIELD_COUNT = 9
_MISSING_UNITS = np.iinfo(np.uint16).max


@dataclass(frozen=True, kw_only=True)
class VcfFile(DecodedFile):
    """`n_variants` is 0 until `read_variants`."""

    declares_dosages: bool

    @property
    def may_have_dosages(self) -> bool:
        return self.declares_dosages

    def read_variants(self, threads: int) -> tuple[Self, pd.DataFrame]:
        """Decode the whole file to the temporary files. Return it with its variant count, and its variants."""
        variants, start = VariantList(), 0
        with closing(_open_reader(self.path, threads)) as reader:
            for batch in self._iterate_batches(reader, variants):
                indices = start + np.arange(len(batch.calls))
                self.store_calls(indices, batch.calls)
                if self.declares_dosages:
                    units = batch.dosages
                    units *= DOSAGE_UNITS
                    np.fmin(np.rint(units, out=units), _MISSING_UNITS, out=units)
                    self.scratch.dosages.write_rows(indices, units.astype(np.uint16))
                start += len(indices)
        self.verify_unchanged()
        if not start:
            raise ValueError(f"{self.path} lists no variants")
        self.scratch.is_stored = np.ones(start, bool)
        return replace(self, n_variants=start), variants.to_frame()

    def get_stored_mask(self) -> NDArray[np.bool_]:
        with self.scratch.lock:
            if self.scratch.is_stored is None:  # in another process than the one that opened the file
                self.read_variants(1)
            return super().get_stored_mask()

    @contextmanager
    def open_decoder(self) -> Iterator[Decoder]:
        yield self._read_stored_dosages

    def _read_stored_dosages(self, variants: NDArray[np.uint32]) -> Batch:
        if not self.declares_dosages:  # Another file of the same set has them.
            calls = np.empty((len(variants), -(-self.n_samples // 4)), np.uint8)
            self.scratch.calls.read_rows(variants, calls)
            codes = (calls[..., None] >> np.array([0, 2, 4, 6], np.uint8) & 3).reshape(len(variants), -1)
            dosages = np.array([2, -1, 1, 0], np.float32).take(codes[:, : self.n_samples])
            return Batch(dosages, dosages)
        units = np.empty((len(variants), self.n_samples), np.uint16)
        self.scratch.dosages.read_rows(variants, units)
        dosages = units * np.float32(1 / DOSAGE_UNITS)
        dosages[units == _MISSING_UNITS] = np.nan
        return Batch(dosages, dosages)

    def _iterate_batches(self, reader: Any, variants: VariantList) -> Iterator[Batch]:
        """Yield the rows of all ALT alleles, in a reused buffer, and add each to `variants`."""
        dosages, calls = self.create_buffer(), self.create_buffer()
        row, location = 0, "its first record"
        try:
            for record in reader:
                if record.start == record.end == 0:  # A line without a tab. cyvcf2 would crash on its absent alleles.
                    if record.CHROM:
                        raise ValueError("its fields are not separated by tabs")
                    location = "a blank line, which VCF does not allow"  # htslib accepts only one.
                    continue
                chromosome, position, reference = record.CHROM, record.POS, record.REF
                location = f"{chromosome}:{position}"
                if not record.FORMAT:
                    raise ValueError("it has no genotypes")
                for allele, alternative in enumerate(record.ALT or ["."], 1):
                    variants.add_variant(chromosome, position, record.ID or ".", alternative, reference)
                    decode_calls(record, allele, calls[row])
                    if self.declares_dosages:
                        decode_dosages(record, allele, calls[row], dosages[row])
                    if (row := (row + 1) % len(calls)) == 0:
                        yield Batch(dosages, calls)
                location = f"the record after {location}"
        except MemoryError:
            raise
        except ValueError as error:
            raise ValueError(f"{self.path} is invalid at {location}: {error}") from error
        except Exception as error:  # cyvcf2 raises no subclass, and its message holds only an error code.
            raise ValueError(
                f"{self.path} is invalid at {location}: the file is cut or corrupt, or a line does not have "
                f"{_FIXED_FIELD_COUNT + self.n_samples:,} valid fields with only a tab between them"
            ) from error
        if row:
            yield Batch(dosages[:row], calls[:row])


def open_vcf(name: str) -> FileSet:
    """Read only the header. The result has no variants until `VcfFile.read_variants`."""
    path = Path(name).absolute()
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist")
    signature = read_signature(path)
    _check_end_block(path)
    with closing(_open_reader(path, 1)) as reader, report_read_errors(path, "has an invalid header"):
        ids = reader.samples
        fields = {entry["ID"] for entry in reader.header_iter() if entry.type == "FORMAT"}
    if not ids:
        raise ValueError(f"{path} lists no samples")
    _check_last_line(path, len(ids))
    file = VcfFile(path, len(ids), 0, compute_digest(path), signature, declares_dosages=bool(fields & {"DS", "GP"}))
    return FileSet(file, build_samples(ids), VariantList().to_frame())


def _open_reader(path: Path, threads: int) -> Any:
    library = import_library("cyvcf2", "vcf", path)
    with report_read_errors(path, "is not a valid VCF or BCF file"):
        return library.VCF(str(path), gts012=True, strict_gt=True, threads=threads if threads > 1 else None)


def _check_end_block(path: Path) -> None:
    """htslib only warns if a file ends between two compressed blocks."""
    with path.open("rb") as file:
        start = file.read(len(BGZIP_HEADER))
        file.seek(max(0, path.stat().st_size - len(BGZIP_END_BLOCK)))
        end = file.read()
    if start == BGZIP_HEADER and end != BGZIP_END_BLOCK:
        raise ValueError(f"{path} is truncated: it has no end-of-file block")


def _check_last_line(path: Path, n_samples: int) -> None:
    """htslib would report a text file that is cut within a line only after reading all other lines."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        last_line = data[data.rfind(b"\n") + 1 :] if data[:2] == b"##" else b""
    if last_line and last_line.rstrip(b"\t/|:,").count(b"\t") < _FIXED_FIELD_COUNT + n_samples - 1:
        raise ValueError(f"{path} is truncated: its last line has fewer than {n_samples:,} samples")
