"""The figures of a report."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy import stats

from permforest.analysis.correlation import Correlations
from permforest.analysis.result import Analysis
from permforest.analysis.tables import build_importance_table
from permforest.reporting.plots import (
    ACCENT,
    MUTED,
    PAGE_WIDTH,
    create_axes,
    create_ranking_axes,
    escape_mathtext,
    truncate_label,
)
from permforest.results.effects import Effects
from permforest.results.tuning import LOSS_LABELS
from permforest.selection.result import FeatureSelection

MAX_BAR_COUNT = 20
MAX_HEATMAP_COLUMNS = 25
MAX_SURFACE_COUNT = 4
_MAX_NAME_LENGTH = 24
_QUANTILE_POINT_COUNT = 400


def draw_figures(analysis: Analysis, target: str) -> Iterator[tuple[str, Figure]]:
    """Yield each figure with the stem of its file name."""
    axes: dict[str, Any] = {"importance": _draw_importance(analysis)}
    if analysis.tuning:
        axes["tuning"] = analysis.tuning.plot()
    if analysis.correlations:
        axes["correlations"] = _draw_correlations(analysis.correlations)
    if analysis.is_wide:
        axes["selection"] = _draw_p_values(analysis.selection)
    if analysis.effects:
        axes["effects"] = _name_outcome(analysis.effects, target).plot()
        _mark_unselected_curves(np.ravel(axes["effects"]), analysis)
    if (search := analysis.pair_search) and search.significant_count:
        surfaces = _name_outcome(search.interactions.surfaces, target)
        axes["interaction_surfaces"] = surfaces.plot(top=min(MAX_SURFACE_COUNT, search.significant_count))
    for name, figure_axes in axes.items():
        yield name, np.ravel(figure_axes)[0].figure


def is_importance_meaningful(analysis: Analysis) -> bool:
    quality = analysis.forest.importance_.fit_quality
    return analysis.evidence == "clear" and quality is not None and not quality.is_uninformative


def _draw_importance(analysis: Analysis) -> Axes:
    """Unless importance is meaningful, the bars are grey and the axis extends to the loss of a constant."""
    result, frame = analysis.forest.importance_, build_importance_table(analysis).head(MAX_BAR_COUNT)
    methods = [method for method in ("permutation", "conditional") if method in frame]
    size = (PAGE_WIDTH if len(methods) > 1 else 5, 1.0 + 0.2 * len(frame))
    figure, axes = pyplot.subplots(1, len(methods), figsize=size, layout="constrained", squeeze=False)
    is_meaningful = is_importance_meaningful(analysis)
    is_highlighted = frame["variable"].isin(analysis.selected_columns) & is_meaningful
    for index, (ax, method) in enumerate(zip(axes[0], methods, strict=True)):
        create_ranking_axes([truncate_label(name, _MAX_NAME_LENGTH) for name in frame["variable"]], ax)
        ax.barh(frame.index, frame[method], color=np.where(is_highlighted, ACCENT, MUTED), height=0.7)
        ax.set_title(f"{method.capitalize()} importance")
        ax.set_xlabel(f"increase in {LOSS_LABELS[str(result.loss)]}")
        ax.locator_params(axis="x", nbins=5)
        if index:
            ax.set_yticks([])
        if (
            not is_meaningful
            and result.fit_quality
            and (loss := result.fit_quality.constant_losses.get(str(result.loss)))
        ):
            ax.axvline(loss, color=MUTED, linestyle="dashed", linewidth=1)
            label, position = "loss of a\nconstant", (loss, len(frame) - 0.5)
            ax.annotate(label, position, (-4, 0), textcoords="offset points", ha="right", va="bottom", fontsize=8)
    if is_highlighted.any():
        handles = [Patch(color=ACCENT, label="selected"), Patch(color=MUTED, label="not selected")]
        figure.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False)
    return axes[0, 0]


def _draw_correlations(correlations: Correlations) -> Axes:
    is_shown = correlations.matrix.index.isin(correlations.names[:MAX_HEATMAP_COLUMNS])
    matrix = correlations.matrix.loc[is_shown, is_shown]
    labels = [escape_mathtext(truncate_label(name, _MAX_NAME_LENGTH)) for name in matrix.index]
    side = 1.9 + 0.11 * len(labels) + 0.06 * max(map(len, labels))
    ax = create_axes(side + 0.9, side)
    edges = np.arange(len(labels) + 1) - 0.5
    values = np.where(np.eye(len(labels)), np.nan, matrix)
    mesh = ax.pcolormesh(edges, edges, values, cmap="RdBu_r", vmin=-1, vmax=1, edgecolors="white", linewidth=0.4)
    ax.set_xticks(range(len(labels)), labels, rotation=90)
    ax.set_yticks(range(len(labels)), labels)
    ax.tick_params(length=0)
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(mesh, ax=ax, label="correlation", ticks=[-1, -0.5, 0, 0.5, 1]).outline.set_visible(False)
    return ax


def _draw_p_values(selection: FeatureSelection) -> Axes:
    """A quantile plot. Its dense end is thinned."""
    p_values, ax = np.sort(selection.p_values), create_axes(4.2, 3.4)
    count = len(p_values)
    ranks = np.unique(np.geomspace(1, count, _QUANTILE_POINT_COUNT).round().astype(int))
    expected, observed = -np.log10(ranks / (count + 1)), -np.log10(p_values[ranks - 1].clip(min=1e-300))
    lower, upper = -np.log10(stats.beta.interval(0.95, ranks, count + 1 - ranks))
    ax.fill_between(expected, lower, upper, color="#e6e9ed", linewidth=0)
    ax.plot(expected, expected, color=MUTED, linewidth=0.8)
    ax.scatter(expected, observed, s=10, c=np.where(ranks <= len(selection.selected), ACCENT, "#6b7580"), linewidths=0)
    ax.set(xlabel="expected -log10 p", ylabel="observed -log10 p")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _name_outcome(effects: Effects, target: str) -> Effects:
    if effects.quantity in ("prediction", "outcome"):
        return replace(effects, quantity=truncate_label(target, _MAX_NAME_LENGTH))
    return effects


def _mark_unselected_curves(axes: np.ndarray, analysis: Analysis) -> None:
    assert analysis.effects is not None
    selection = analysis.selection
    statuses = dict.fromkeys(selection.conditioning or (), "not tested")
    statuses |= dict.fromkeys(chain(*selection.selected_clusters), "in a selected cluster")
    for ax, term in zip(axes, analysis.effects.terms, strict=True):
        if (name := term.names[0]) not in analysis.selected_columns:
            ax.set_xlabel(f"{ax.get_xlabel()}\n({statuses.get(name, 'not selected')})")
            for line in ax.lines[:-1]:  # The last is the zero line.
                line.set_alpha(0.45)
