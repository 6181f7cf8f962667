"""The dosages and calls of one VCF record, from its fields GT, DS and GP."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from permforest import _core
from permforest.genotypes.ploidy import get_haploidy
from permforest.genotypes.probabilities import collapse_probabilities

type Row = NDArray[np.float32]

_COUNT_BY_TYPE = np.array([0, 1, 2, np.nan], np.float32)
_MISSING_ALLELE, _ABSENT_ALLELE = -1, -2  # the second allele of a haploid call is absent
_AUTOSOME = re.compile(r"(chr)?(1?[0-9]|2[0-2])", re.IGNORECASE)
_TOLERANCE = 0.03  # for values that were written with two digits


def decode_calls(record: Any, allele: int, calls: Row) -> None:
    """Write the copies of `allele` in GT. A haploid call counts twice, and a partly missing one is missing."""
    if "GT" not in record.FORMAT:
        calls[:] = np.nan
        return
    if len(record.ALT) == 1:
        _COUNT_BY_TYPE.take(record.gt_types, out=calls, mode="clip")
    else:
        first, second = _read_alleles(record)
        second = np.where(second == _ABSENT_ALLELE, first, second)
        calls[:] = np.where(np.minimum(first, second) < 0, np.nan, 1.0 * (first == allele) + (second == allele))
    if record.ploidy > 2:
        raise ValueError(f"its ploidy is {record.ploidy}, and at most 2 is supported")


def decode_dosages(record: Any, allele: int, calls: Row, dosages: Row) -> None:
    """Write the dosages of `allele`. They and `calls`, from `decode_calls`, replace each other's missing values."""
    fields = record.FORMAT
    likeliest_calls = None
    if "DS" in fields and record.ALT:
        likeliest_calls = _decode_ds(record, allele, calls, dosages)
    elif "GP" in fields and record.ALT:
        likeliest_calls = _decode_gp(record, allele, calls, dosages)
    if likeliest_calls is None:
        dosages[:] = calls
    else:
        _replace_missing(calls, likeliest_calls)
        _replace_missing(dosages, calls)


def _replace_missing(values: Row, replacements: Row) -> None:
    indices = np.flatnonzero(np.isnan(values))
    values[indices] = replacements[indices]


def _decode_ds(record: Any, allele: int, calls: Row, dosages: Row) -> Row | None:
    """Return values whose nearest integers are the likeliest calls, or None if DS is missing for every sample."""
    values = record.format("DS")
    if values.dtype.kind != "f" or values.shape[1] != len(record.ALT):
        if values.dtype.kind == "f" and np.isnan(values).all():
            return None
        raise ValueError("DS must be declared as Float, and have one value for each ALT allele")
    dosages[:] = values[:, allele - 1]
    likeliest_calls, is_haploid = dosages, np.zeros(len(calls), bool)
    # Reading the ploidies doubles the time. An autosome needs them only if a call of two copies has half that dosage.
    if not _AUTOSOME.fullmatch(record.CHROM) or ((calls == 2) & (dosages <= 1 + _TOLERANCE)).any():
        is_haploid = _find_haploid_samples(record, calls)
    if is_haploid.any():
        # Most programs write a haploid dosage from 0 to 1, and some from 0 to 2.
        if not (dosages[is_haploid] > 1 + _TOLERANCE).any():
            dosages[is_haploid] *= 2
        likeliest_calls = np.where(is_haploid, 2 * np.round(dosages / 2), dosages)
    if (is_invalid := np.abs(dosages - 1) > 1 + _TOLERANCE).any():
        raise ValueError(f"DS must be between 0 and 2, got {dosages[is_invalid][0]:g}")
    np.clip(dosages, 0, 2, out=dosages)
    return likeliest_calls


def _decode_gp(record: Any, allele: int, calls: Row, dosages: Row) -> Row | None:
    """Return None if the values are not probabilities: before VCF 4.3, GP could be phred-scaled."""
    values, allele_count = record.format("GP"), len(record.ALT) + 1
    is_haploid = _find_haploid_samples(record, calls)
    expected_count = allele_count if is_haploid.all() else allele_count * (allele_count + 1) // 2
    if values.dtype.kind != "f" or values.shape[1] != expected_count or (values > 1 + _TOLERANCE).any():
        return None
    likeliest_calls = np.empty_like(calls)
    probabilities = collapse_probabilities(values, is_haploid, allele_count, allele, is_phased=False)
    _core.convert_probabilities(probabilities, dosages, likeliest_calls)
    return likeliest_calls


def _find_haploid_samples(record: Any, calls: Row) -> NDArray[np.bool_]:
    """A lone "." also stands for a missing diploid call, so it counts only on a chromosome that can be haploid."""
    if "GT" not in record.FORMAT:
        return np.zeros(len(calls), bool)
    first, second = _read_alleles(record)
    is_haploid = second == _ABSENT_ALLELE
    return is_haploid if get_haploidy(record.CHROM) else is_haploid & (first != _MISSING_ALLELE)


def _read_alleles(record: Any) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    alleles = record.genotype.array()  # The last column is the phase.
    return alleles[:, 0], alleles[:, 1] if alleles.shape[1] > 2 else np.full(len(alleles), _ABSENT_ALLELE, np.int16)
