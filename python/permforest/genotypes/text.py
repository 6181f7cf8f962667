"""Splitting bim, fam, psam and sample files, whose fields are separated by any whitespace."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from permforest.io.number_parsing import normalize_figures
from permforest.io.table import format_cell
from permforest.io.text_files import read_text

_FLOAT = re.compile(r"[0-9]+\.0*|[0-9](\.[0-9]*)?[eE]\+?[0-9]{1,2}")


@dataclass(frozen=True, eq=False)
class Fields:
    """The fields of the lines that are not blank."""

    lines: pa.ListArray
    line_numbers: NDArray[np.intp]
    n_fields: int

    def get_column(self, index: int) -> pd.Series:
        """A negative `index` counts from the last field."""
        return pc.list_element(self.lines, index % self.n_fields).to_pandas()

    def get_code_column(self, index: int) -> pd.Series:
        """Return a column of few distinct labels, in which a number such as 23.0 is spelled 23."""
        codes, labels = pd.factorize(self.get_column(index))
        texts = [normalize_figures(label) for label in labels]
        integer_texts = [format_cell(float(text)) if _FLOAT.fullmatch(text) else text for text in texts]
        return pd.Series(pd.array(integer_texts, "str").take(codes))


def read_fields(
    path: Path, row_name: str, field_counts: range, field_names: str, comment_prefix: str | None = None
) -> Fields:
    """Read a file whose lines all have the same field count, one of `field_counts`. The names are for errors."""
    # Quotes and accents are treated as in a trait file, so that the IDs match.
    text = unicodedata.normalize("NFC", read_text(path)).replace('"', "").replace("\r\n", "\n").replace("\r", "\n")
    lines = pc.ascii_trim_whitespace(pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten())
    has_text = pc.not_equal(lines, "")
    if comment_prefix:
        has_text = pc.and_not(has_text, pc.starts_with(lines, comment_prefix))
    line_numbers = np.flatnonzero(has_text) + 1
    if not line_numbers.size:
        raise ValueError(f"{path} lists no {row_name}")
    fields = pc.ascii_split_whitespace(lines.filter(has_text))
    counts = pc.list_value_length(fields).to_numpy()
    expected_count = int(counts[0]) if int(counts[0]) in field_counts else field_counts.start
    if (is_ragged := counts != expected_count).any():
        row = is_ragged.argmax()
        location = f"{path}, line {line_numbers[row]}"
        raise ValueError(f"{location}: found {counts[row]} fields and expected {expected_count} ({field_names})")
    return Fields(fields, line_numbers, expected_count)
