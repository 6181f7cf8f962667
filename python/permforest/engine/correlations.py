"""The pairs of columns that `max_correlation` keeps out of the same tree."""

import numpy as np
from numpy.typing import NDArray

from permforest import _core
from permforest._typing import FloatArray
from permforest.engine.data import Outcome
from permforest.runtime.limits import require_memory

# Every pair is compared, so the cost is quadratic.
MAX_COLUMN_COUNT = 20_000
_BLOCK_CELL_COUNT = 2**22
# A correlation that equals the limit must not exceed it by rounding.
_TOLERANCE = 1e-9


def find_column_conflicts(table: _core.Table, outcome: Outcome, max_correlation: float) -> NDArray[np.uint8]:
    """Return a matrix of packed bits, set for the pairs of columns whose absolute correlation exceeds the limit.

    That is Pearson's r for two ordered columns, the correlation ratio for one and a factor, and Cramér's V for two
    factors. All three are the norm of the mean product of standardized columns, with one such column per level.
    """
    row_count, column_count = table.shape
    if column_count > MAX_COLUMN_COUNT:
        raise ValueError(f"max_correlation supports at most {MAX_COLUMN_COUNT:,} columns, got {column_count:,}")
    rows = slice(None) if outcome.weights is None else outcome.weights > 0
    description = f"the correlations of {column_count:,} columns (max_correlation)"
    require_memory(4 * 8 * row_count * column_count, description)
    columns = table.read_columns(list(range(column_count)))[rows].T
    is_unordered = table.is_unordered
    widths = [
        len(np.unique(column)) if is_factor else 1 for column, is_factor in zip(columns, is_unordered, strict=True)
    ]
    require_memory(2 * 8 * row_count * sum(widths), description)
    bases = [_standardize_column(*arguments) for arguments in zip(columns, is_unordered, strict=True)]
    starts = np.cumsum([0, *map(len, bases)])
    degrees_of_freedom = np.maximum(np.diff(starts) - 1, 1)
    basis = np.concatenate(bases)
    is_present = (~np.isnan(columns)).astype(float) if np.isnan(columns).any() else None

    conflicts = []
    block_size = max(1, _BLOCK_CELL_COUNT // len(basis) // int(np.diff(starts).max()))
    for first in range(0, column_count, block_size):
        block = slice(first, min(first + block_size, column_count))
        squares = (basis[starts[block.start] : starts[block.stop]] @ basis.T) ** 2
        if len(basis) > column_count:
            squares = np.add.reduceat(np.add.reduceat(squares, starts[:-1], axis=1), starts[block] - starts[first])
        pair_counts = columns.shape[1] if is_present is None else is_present[block] @ is_present.T
        limits = ((max_correlation + _TOLERANCE) * pair_counts) ** 2
        limits = limits * np.minimum.outer(degrees_of_freedom[block], degrees_of_freedom)
        conflicts.append(np.packbits((squares > limits) & (max_correlation < 1), axis=1, bitorder="little"))
    return np.concatenate(conflicts)


def _standardize_column(values: FloatArray, is_unordered: bool) -> FloatArray:
    """Return one row of z-scores, or a row of scaled indicators for each level. A missing value has zeros."""
    is_present = ~np.isnan(values)
    present = values[is_present]
    if len(present) == 0 or present.min() == present.max():
        return np.zeros((1, len(values)))
    if is_unordered:
        levels, counts = np.unique_counts(present)
        fractions = counts[:, None] / len(present)
        return np.where(is_present, ((values == levels[:, None]) - fractions) / np.sqrt(fractions), 0)
    # Scaling first keeps the squares finite.
    scaled = values / np.abs(present).max()
    return np.where(is_present, (scaled - scaled[is_present].mean()) / scaled[is_present].std(), 0)[None, :]
