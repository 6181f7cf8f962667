"""Panels for effect curves and surfaces. Each shows where the rows lie."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
from matplotlib import colormaps, dates, pyplot
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from permforest._typing import FloatArray
from permforest.reporting.plots import ACCENT, MUTED, PAGE_WIDTH, escape_mathtext, truncate_label

_MAX_LEVELS = 12
_MAX_CLASSES = 8
_MAX_SURFACE_LEVELS = 25
_MAX_SURFACE_TICKS = 6
_MAX_NAME_LENGTH = 26
_MAX_LABEL_WIDTH = 28
_MAX_LEVEL_LENGTH = 14
# The characters of tick labels that fit side by side under a panel.
_MAX_UNROTATED_LENGTH = 32
# The fraction of a panel's height that is reserved for the distribution of the rows.
_STRIP_HEIGHT = 0.12
_HISTOGRAM_BIN_COUNT = 40
# A non-negative predictor gets a logarithmic axis if 90% of its rows are in this fraction of its range.
_SKEWED_FRACTION = 0.25
_STRIP_COLOR = "#d5dae0"
_FONT_SIZE = 8


class PlottedAxis(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def values(self) -> tuple[Any, ...]: ...
    @property
    def distribution(self) -> FloatArray | None: ...


class PlottedEffect(Protocol):
    @property
    def axes(self) -> Sequence[PlottedAxis]: ...
    @property
    def values(self) -> FloatArray: ...
    @property
    def n_rows(self) -> NDArray[np.int64]: ...


def draw_effects(
    terms: Sequence[PlottedEffect], label: str, classes: Sequence[Any] | None, *, is_centred: bool, ax: Axes | None
) -> list[Axes]:
    """Draw each of `terms` in a panel of a new figure, or the only one in `ax`. `label` names their values."""
    has_surface = any(len(term.axes) == 2 for term in terms)
    column_count = min(len(terms), 2 if has_surface or len(terms) == 4 else 3)
    panels = [ax] if ax else _create_panels(len(terms), column_count, 2.8 if has_surface else 2.1)
    label = _format_text(label, 2 * _MAX_NAME_LENGTH)
    curves = [(term, panel) for term, panel in zip(terms, panels, strict=True) if len(term.axes) == 1]
    for term, panel in zip(terms, panels, strict=True):
        panel.tick_params(labelsize=_FONT_SIZE)
        if len(term.axes) == 2:
            _draw_surface(panel, term, label, classes, is_centred)
    if not curves:
        return panels

    values = np.vstack([term.values[_select_points(term.axes[0], term.n_rows, _MAX_LEVELS)] for term, _ in curves])
    outputs = np.sort(np.argsort(-np.ptp(values, axis=0), kind="stable")[:_MAX_CLASSES]).tolist()
    low, high = values.min(), values.max()
    span = (high - low) or abs(high) or 1
    for term, panel in curves:
        _draw_curve(panel, term, outputs)
        panel.set_ylim(low - (2 * _STRIP_HEIGHT) * span, high + 0.07 * span)
        if is_centred:
            panel.axhline(0, color=MUTED, linewidth=0.6, zorder=1)
        if has_surface or panels.index(panel) % column_count == 0:
            panel.set_ylabel(textwrap.fill(label, _MAX_LABEL_WIDTH), fontsize=_FONT_SIZE + 1)
        else:
            panel.tick_params(labelleft=False)
    if classes and len(classes) > 1:
        handles = [pyplot.Line2D([], [], color=_get_color(index, outputs)) for index in range(len(outputs))]
        names = [_format_text(classes[output], _MAX_LEVEL_LENGTH) for output in outputs]
        if ax:
            ax.legend(handles, names, frameon=False, fontsize=_FONT_SIZE)
        else:
            panels[0].figure.legend(
                handles, names, frameon=False, fontsize=_FONT_SIZE, loc="outside upper center", ncols=4
            )
    return panels


def _create_panels(count: int, column_count: int, height: float) -> list[Axes]:
    row_count = math.ceil(count / column_count)
    size = (PAGE_WIDTH, height * row_count + 0.2) if count > 1 else (4.2, 3.0)
    figure = pyplot.figure(figsize=size, layout="constrained")
    return [figure.add_subplot(row_count, column_count, index + 1) for index in range(count)]


def _get_color(index: int, outputs: Sequence[int]) -> Any:
    return ACCENT if len(outputs) == 1 else colormaps["tab10"](index)


def _format_text(text: object, max_length: int) -> str:
    return escape_mathtext(truncate_label(text, max_length))


def _format_value(value: Any, digit_count: int) -> str:
    if value is None:
        return "missing"
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float):
        return f"{float(f'{value:.{digit_count}g}'):z.15g}"
    return _format_text(value, _MAX_LEVEL_LENGTH)


def _format_values(values: Sequence[Any]) -> list[str]:
    """Use the fewest significant digits, from 3, that keep the labels distinct."""
    candidates = ([_format_value(value, digit_count) for value in values] for digit_count in range(3, 16))
    return max(candidates, key=lambda labels: len(set(labels)))


def _select_points(axis: PlottedAxis, row_counts: NDArray[np.int64], max_levels: int) -> NDArray[np.intp]:
    """Return the indices of all points of a numeric axis, or of the `max_levels` most frequent levels."""
    return np.sort(np.argsort(-row_counts, kind="stable")[: max_levels if axis.distribution is None else None])


def _format_name(axis: PlottedAxis, shown_count: int) -> str:
    suffix = f"\n({shown_count} most frequent of {len(axis.values):,})" if shown_count < len(axis.values) else ""
    return _format_text(axis.name, _MAX_NAME_LENGTH) + suffix


def _set_level_ticks(ax: Axes, positions: Any, labels: list[str]) -> None:
    if len(labels) * (max(map(len, labels)) + 1) <= _MAX_UNROTATED_LENGTH:
        ax.set_xticks(positions, labels)
    else:
        ax.set_xticks(positions, labels, rotation=45, ha="right", rotation_mode="anchor")


def _draw_curve(ax: Axes, term: PlottedEffect, outputs: list[int]) -> None:
    (axis,) = term.axes
    points = _select_points(axis, term.n_rows, _MAX_LEVELS)
    ax.set_xlabel(_format_name(axis, len(points)), fontsize=_FONT_SIZE + 1)
    ax.spines[["top", "right"]].set_visible(False)
    if axis.distribution is not None:
        _draw_numeric_curve(ax, term, axis.distribution, outputs)
        return
    positions, counts = np.arange(len(points)), term.n_rows[points]
    heights = _STRIP_HEIGHT * counts / counts.max()
    ax.bar(positions, heights, 0.6, color=_STRIP_COLOR, transform=ax.get_xaxis_transform())
    for index, output in enumerate(outputs):
        offset = 0.5 * ((index + 0.5) / len(outputs) - 0.5)
        size = 5 if len(points) * len(outputs) <= _MAX_LEVELS else 3
        ax.plot(positions + offset, term.values[points, output], "o", color=_get_color(index, outputs), markersize=size)
    _set_level_ticks(ax, positions, _format_values([axis.values[point] for point in points]))
    ax.set_xlim(-0.6, len(points) - 0.4)


def _draw_numeric_curve(ax: Axes, term: PlottedEffect, distribution: FloatArray, outputs: list[int]) -> None:
    """The effect of missing values is a marker to the right of the curve."""
    positions = _set_numeric_axis(ax, [value for value in term.axes[0].values if value is not None], distribution)
    transform = ax.xaxis.get_transform()
    low, high = transform.transform(positions[[0, -1]])

    def convert_fractions(fractions: Any) -> FloatArray:
        return transform.inverted().transform(low + np.array(fractions) * (high - low))

    sample = transform.transform(positions[0] + distribution * (positions[-1] - positions[0]))
    counts = np.histogram((sample - low) / (high - low), _HISTOGRAM_BIN_COUNT)[0]
    heights = _STRIP_HEIGHT * np.where(counts > 0, 0.08 + 0.92 * counts / counts.max(), 0)  # A few rows stay visible.
    edges = convert_fractions(np.linspace(0, 1, _HISTOGRAM_BIN_COUNT + 1))
    ax.stairs(heights, edges, fill=True, color=_STRIP_COLOR, transform=ax.get_xaxis_transform())
    left, right, missing_position, missing_right = convert_fractions([-0.03, 1.03, 1.16, 1.3])
    has_missing = len(positions) < len(term.values)
    for index, output in enumerate(outputs):
        color = _get_color(index, outputs)
        ax.plot(positions, term.values[: len(positions), output], color=color, linewidth=1.6)
        if has_missing:
            ax.plot(missing_position, term.values[-1, output], "D", color=color, markersize=4)
    ax.set_xlim(left, right)
    if has_missing:
        text = f"missing\nn = {term.n_rows[-1]:,}"
        ax.text(missing_position, 0.02, text, fontsize=6, ha="center", transform=ax.get_xaxis_transform())
        ax.set_xticks([tick for tick in ax.get_xticks() if left <= tick <= right])
        ax.set_xlim(left, missing_right)


def _set_numeric_axis(ax: Axes, values: list[Any], distribution: FloatArray) -> FloatArray:
    """Choose the scale and the ticks for ascending numbers, timestamps or durations, and return their positions."""
    ax.xaxis.get_offset_text().set_fontsize(_FONT_SIZE)
    if isinstance(values[0], pd.Timestamp):
        locator = dates.AutoDateLocator(minticks=2, maxticks=5)
        ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
        return np.asarray(dates.date2num([value.to_datetime64() for value in values]))
    if isinstance(values[0], pd.Timedelta):
        unit = "days" if values[-1] - values[0] > pd.Timedelta(days=2) else "hours"
        values = [value / pd.Timedelta(**{unit: 1}) for value in values]
        ax.set_xlabel(f"{ax.get_xlabel()} ({unit})", fontsize=_FONT_SIZE + 1)
    positions = np.array(values, dtype=float)
    if positions[0] == positions[-1]:  # integers beyond the precision of floats
        positions = np.array([value - values[0] for value in values], dtype=float)
        ax.set_xlabel(f"{ax.get_xlabel()} - {values[0]}", fontsize=_FONT_SIZE + 1)
    is_skewed = positions[0] >= 0 and np.quantile(distribution, 0.9) < _SKEWED_FRACTION
    if is_skewed and positions[-1] > 30 * positions[1]:
        ax.set_xscale("symlog", linthresh=10 ** round(math.log10(positions[1])), linscale=0.5)
        ax.xaxis.get_major_locator().set_params(numticks=5)  # type: ignore[call-arg]
        ax.xaxis.set_major_formatter("{x:g}")
        ax.set_xlabel(f"{ax.get_xlabel()} (log scale)", fontsize=_FONT_SIZE + 1)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=bool((positions % 1 == 0).all())))
    return positions


def _draw_surface(ax: Axes, term: PlottedEffect, label: str, classes: Sequence[Any] | None, is_centred: bool) -> None:
    """Draw a cell per grid point, with a dot whose area is its row count. Of many classes, the most affected."""
    first_points, second_points = (
        _select_points(axis, term.n_rows.sum(axis=1 - index), _MAX_SURFACE_LEVELS)
        for index, axis in enumerate(term.axes)
    )
    cells = np.ix_(first_points, second_points)
    output = int(np.argmax(np.nan_to_num(np.nanvar(term.values, axis=(0, 1)))))
    if classes and len(classes) > 1:
        label = f"{label} of class {_format_text(classes[output], _MAX_LEVEL_LENGTH)}"
    norm, colormap = (CenteredNorm(), "RdBu_r") if is_centred else (Normalize(), "viridis")
    edges = [np.arange(len(points) + 1) - 0.5 for points in (first_points, second_points)]
    mesh = ax.pcolormesh(edges[0], edges[1], term.values[..., output][cells].T, norm=norm, cmap=colormap)
    colorbar = ax.figure.colorbar(mesh, ax=ax)
    colorbar.set_label(
        textwrap.fill(f"interaction {label}", _MAX_LABEL_WIDTH) if is_centred else label, fontsize=_FONT_SIZE
    )
    colorbar.ax.tick_params(labelsize=_FONT_SIZE)
    colorbar.outline.set_visible(False)
    counts = term.n_rows[cells]
    max_area = min(36, (80 / max(counts.shape)) ** 2)
    x, y = np.nonzero(counts)
    ax.scatter(x, y, s=max_area * counts[x, y] / counts.max(), c="white", edgecolors="#333333", linewidths=0.4)
    for index, (axis, points) in enumerate(zip(term.axes, (first_points, second_points), strict=True)):
        tick_count = len(points) if axis.distribution is None else _MAX_SURFACE_TICKS
        positions = np.unique(np.linspace(0, len(points) - 1, tick_count).round()).astype(np.intp)
        labels = _format_values([axis.values[point] for point in points[positions]])
        if index == 0:
            _set_level_ticks(ax, positions, labels)
        else:
            ax.set_yticks(positions, labels)
        (ax.set_xlabel, ax.set_ylabel)[index](_format_name(axis, len(points)), fontsize=_FONT_SIZE + 1)
