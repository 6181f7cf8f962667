"""Per-tree importance, summed over trees."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from permforest import _core
from permforest._typing import FloatArray

NO_OUT_OF_BAG_ROWS = "no tree has out-of-bag rows, which this result requires: decrease max_samples"


@dataclass(frozen=True, eq=False)
class ScoreSums:
    """Sums in multiples of `outcome_scale` squared: a row per feature group; a column for all rows, then each class."""

    sums: FloatArray
    sums_of_squares: FloatArray
    tree_counts: NDArray[np.uint64]  # per column or, after `exclude_unused_trees`, per cell
    outcome_scale: float
    # Per feature group, over the trees that use it: the sum of the permutable fractions of rows, and the tree count.
    permutable_sums: FloatArray  # empty without conditioning
    # These two are not kept when sums are added.
    used_tree_counts: NDArray[np.uint64] | None = None  # per cell, the trees that split on the feature group
    row_sums: FloatArray | None = None  # a row per table row, if requested, and a column per feature group

    @classmethod
    def from_core(cls, arrays: "_core._ScoreSums", forest: _core.Forest) -> Self:
        tree_counts = arrays["tree_counts"]
        if tree_counts[0] == 0:
            raise ValueError(NO_OUT_OF_BAG_ROWS)
        shape = (-1, len(tree_counts))
        group_count = len(arrays["sums"]) // len(tree_counts)
        return cls(
            arrays["sums"].reshape(shape),
            arrays["sums_of_squares"].reshape(shape),
            tree_counts,
            forest.outcome_scale,
            arrays["permutable_sums"].reshape(-1, 2),
            arrays["used_tree_counts"].reshape(shape),
            arrays["row_sums"].reshape(-1, group_count),
        )

    def __add__(self, other: Self) -> Self:
        """Add the sums of two disjoint ranges of trees."""
        return type(self)(
            self.sums + other.sums,
            self.sums_of_squares + other.sums_of_squares,
            self.tree_counts + other.tree_counts,
            self.outcome_scale,
            self.permutable_sums + other.permutable_sums,
        )

    def exclude_unused_trees(self) -> Self:
        """Return sums whose means are over the trees that use a feature group, and 0 if none does."""
        assert self.used_tree_counts is not None
        return replace(self, tree_counts=np.maximum(self.used_tree_counts, self.tree_counts > 0))

    @property
    def values(self) -> FloatArray:
        return self._rescale(self.sums[:, 0] / self.tree_counts[..., 0])

    @property
    def standard_errors(self) -> FloatArray:
        """The standard error of `values` over trees."""
        tree_count = self.tree_counts[..., 0]
        variance = np.maximum(self.sums_of_squares[:, 0] / tree_count - (self.sums[:, 0] / tree_count) ** 2, 0)
        return self._rescale(np.sqrt(variance / tree_count))

    @property
    def by_class(self) -> FloatArray:
        """NaN for a class of which no tree evaluated a row."""
        with np.errstate(invalid="ignore"):
            return self._rescale(self.sums[:, 1:] / self.tree_counts[..., 1:])

    @property
    def by_row(self) -> FloatArray:
        """Each row's part of `values`, times the number of rows."""
        assert self.row_sums is not None
        return self._rescale(self.row_sums * (len(self.row_sums) / self.tree_counts[..., 0]))

    @property
    def permutable_fractions(self) -> FloatArray:
        """NaN for a feature group that no tree uses."""
        with np.errstate(invalid="ignore"):
            return self.permutable_sums[:, 0] / self.permutable_sums[:, 1]

    def _rescale(self, values: FloatArray) -> FloatArray:
        return values * self.outcome_scale * self.outcome_scale  # The squared scale alone could overflow.
