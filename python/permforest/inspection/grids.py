"""The values of a predictor at which its effect is evaluated."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from permforest._typing import FloatArray, IndexArray
from permforest.encoding.columns import CategoricalEncoder, ColumnEncoder
from permforest.inspection.effect_sums import EffectInputs
from permforest.results.effects import EffectAxis

_MAX_DISTRIBUTION_SIZE = 1000
# An unseen level, or the rare levels of an identifier.
_OTHER_LEVEL = "(other)"


@dataclass(frozen=True, eq=False)
class Grid:
    """Ascending encoded values of one column, all of which occur in rows of positive weight."""

    column: int
    encoder: ColumnEncoder
    values: FloatArray  # of each row
    points: FloatArray  # ends with NaN if a value is missing
    nearest_points: IndexArray  # for each row, an index into `points`
    has_every_value: bool  # False if `points` are quantiles

    @classmethod
    def from_column(cls, inputs: EffectInputs, column: int, max_size: int, includes_extremes: bool) -> Self:
        """Take every level of a factor, and up to `max_size` quantiles of any other column.

        Without `includes_extremes`, these are the medians of equal groups of rows.
        """
        encoder, values = inputs.schema.get_encoder(column), inputs.read_column(column)
        weighted_values = values[inputs.weights > 0]
        observed = weighted_values[~np.isnan(weighted_values)]
        points = np.unique(observed)
        has_every_value = isinstance(encoder, CategoricalEncoder) or len(points) <= max_size
        if not has_every_value:
            margin = 0 if includes_extremes else 0.5 / max_size
            points = np.unique(np.quantile(observed, np.linspace(margin, 1 - margin, max_size), method="inverted_cdf"))
            if len(points) == 1:  # One value fills nearly all rows.
                return cls.from_column(inputs, column, max_size, includes_extremes=True)
        nearest_points = np.searchsorted(points[:-1] / 2 + points[1:] / 2, values)
        if len(observed) < len(weighted_values):
            nearest_points[np.isnan(values)] = len(points)
            points = np.append(points, np.nan)
        return cls(column, encoder, values, points, nearest_points, has_every_value)

    @property
    def is_unordered(self) -> bool:
        return isinstance(self.encoder, CategoricalEncoder) and not self.encoder.ordered

    def interpolate(self, curve: FloatArray) -> FloatArray:
        """Return each row's value of `curve`, which has a row per point."""
        values = curve[self.nearest_points]
        if not self.has_every_value:
            rows, count = ~np.isnan(self.values), np.count_nonzero(~np.isnan(self.points))
            for output, heights in enumerate(curve[:count].T):
                values[rows, output] = np.interp(self.values[rows], self.points[:count], heights)
        return values

    def describe_axis(self, inputs: EffectInputs) -> EffectAxis:
        name, labels = inputs.schema.names[self.column], tuple(map(self._decode_point, self.points.tolist()))
        observed = self.values[(inputs.weights > 0) & ~np.isnan(self.values)]
        if isinstance(self.encoder, CategoricalEncoder) or len(np.unique(observed)) <= 2:
            return EffectAxis(name, labels, None)
        indices = np.linspace(0, len(observed) - 1, min(len(observed), _MAX_DISTRIBUTION_SIZE)).round().astype(np.intp)
        return EffectAxis(name, labels, (np.sort(observed)[indices] - observed.min()) / np.ptp(observed))

    def _decode_point(self, point: float) -> Any:
        if math.isnan(point):
            return None
        if isinstance(self.encoder, CategoricalEncoder):
            return self.encoder.levels[int(point)] if point < len(self.encoder.levels) else _OTHER_LEVEL
        return self.encoder.decode(point)


def sum_by_point(grids: Sequence[Grid], row_values: NDArray[Any]) -> FloatArray:
    """Return an array with an axis per grid, in which each of `row_values` is added to its row's nearest point."""
    shape = [len(grid.points) for grid in grids]
    indices = np.ravel_multi_index([grid.nearest_points for grid in grids], shape)
    return np.bincount(indices, row_values, math.prod(shape)).reshape(shape).astype(float)
