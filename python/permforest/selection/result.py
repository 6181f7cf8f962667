"""The result of `select_features`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from permforest._typing import FloatArray
from permforest.io.text import escape_control_characters
from permforest.results.formatting import MAX_PRINTED_ROWS, format_table_head

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PRINTED_NAME_COUNT = 8
_DIRECTION_SYMBOLS = {1: "+", -1: "-", 0: ""}


class CorrelatedCluster(NamedTuple):
    """The joint test of strongly associated columns, none of which is selected by itself."""

    names: tuple[str, ...]
    p_value: float
    q_value: float
    partial_r2: float


@dataclass(frozen=True, eq=False, repr=False)
class FeatureSelection:
    """The test of each predictor. Arrays are in the order of `names`.

    Attributes
    ----------
    names : tuple of str
        The tested predictors, or groups of them. Columns named in `conditioning` are not tested.
    p_values : ndarray
        For the hypothesis that the mean of y does not depend on the predictor, given the conditioning columns.
    partial_r2 : ndarray
        The fraction of the otherwise unexplained variance of y that the predictor explains.
    direction : ndarray of int
        1 if y (or the probability of the second class) increases with the predictor, and -1 if it decreases. 0 if
        there is no linear trend at p ≤ 0.05, and for groups and more than two unordered levels or classes.
    fdr : float
        The false-discovery rate of `selected`.
    columns : tuple of tuple of int
        The indices of each test's columns in X.
    conditioning : tuple of str or None
        The columns that were conditioned on. None means all the others.
    clusters : tuple of CorrelatedCluster
        The clusters of strongly associated columns that have no selected member, the most significant first.
    classes : tuple or None
        The classes of y, or None if it has none.
    is_survival : bool
        Whether y is a censored time. The tests and `direction` are then those of the hazard, and `partial_r2` is that
        of the martingale residuals.
    """

    names: tuple[str, ...]
    p_values: FloatArray
    partial_r2: FloatArray
    direction: NDArray[np.int_]
    fdr: float
    columns: tuple[tuple[int, ...], ...]
    conditioning: tuple[str, ...] | None = None
    clusters: tuple[CorrelatedCluster, ...] = ()
    classes: tuple[Any, ...] | None = None
    is_survival: bool = False

    def __post_init__(self) -> None:
        for array in (self.p_values, self.partial_r2, self.direction):
            array.flags.writeable = False

    @property
    def p_adjusted(self) -> FloatArray:
        """Family-wise p-values, by Holm's method."""
        order = self.p_values.argsort(kind="stable")
        adjusted = np.maximum.accumulate(self.p_values[order] * np.arange(len(order), 0, -1))
        return adjusted.clip(max=1)[order.argsort()]

    @property
    def q_values(self) -> FloatArray:
        """Benjamini and Hochberg's false-discovery rates."""
        return stats.false_discovery_control(self.p_values)

    @property
    def selected(self) -> tuple[str, ...]:
        """The names whose q-value is at most `fdr`, in the order of `names`."""
        return tuple(self.names[index] for index in np.flatnonzero(self.q_values <= self.fdr))

    @property
    def selected_clusters(self) -> tuple[tuple[str, ...], ...]:
        """Sets of strongly associated columns of which at least one matters, though the data cannot tell which."""
        return tuple(cluster.names for cluster in self.clusters if cluster.q_value <= self.fdr)

    def to_frame(self) -> pd.DataFrame:
        """A row per predictor, the most significant first."""
        q_values = self.q_values
        columns = {
            "variable": self.names,
            "selected": q_values <= self.fdr,
            "partial_r2": self.partial_r2,
            "direction": self.direction,
            "p_value": self.p_values,
            "p_adjusted": self.p_adjusted,
            "q_value": q_values,
        }
        return pd.DataFrame(columns).sort_values(["p_value", "partial_r2"], ascending=[True, False], ignore_index=True)

    def plot(self, ax: "Axes | None" = None, top: int = 30) -> "Axes":
        """Draw the partial R² of the `top` most significant predictors, and of the selected clusters.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.
        top : int, default=30
            The number of predictors to show.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from permforest.reporting.plots import ACCENT, MUTED, create_ranking_axes

        selected_label, cluster_label = f"selected at FDR {self.fdr:g}", "one of these matters"
        frame = self.to_frame().head(top)
        rows = [
            (row.variable, row.partial_r2, row.direction, selected_label if row.selected else "not selected")
            for row in frame.itertuples()
        ]
        clusters = self.clusters[: min(top, len(self.selected_clusters))]
        rows += [(" | ".join(cluster.names), cluster.partial_r2, 0, cluster_label) for cluster in clusters]
        rows.sort(key=lambda row: (row[3] == "not selected", -row[1]))
        ax = create_ranking_axes([row[0] for row in rows], ax)
        styles: dict[str, dict[str, Any]] = {
            selected_label: {"color": ACCENT},
            cluster_label: {"facecolor": "white", "edgecolor": ACCENT, "hatch": "///"},
            "not selected": {"color": MUTED},
        }
        for label, style in styles.items():
            if indices := [index for index, row in enumerate(rows) if row[3] == label]:
                bars = ax.barh(indices, [rows[index][1] for index in indices], height=0.7, label=label, **style)
                ax.bar_label(bars, [("↓", "", "↑")[rows[index][2] + 1] for index in indices], padding=3)
        ax.set_xlim(left=0)
        ax.set_xlabel("partial R² (arrows: direction of the trend)")
        ax.legend(loc="lower right", frameon=False)
        return ax

    def __repr__(self) -> str:
        if self.conditioning is None:
            condition = "given all the others"
        else:
            condition = f"given {_format_names(self.conditioning)}" if self.conditioning else "alone"
        outcome = "a continuous outcome" if self.classes is None else f"{len(self.classes)} classes"
        outcome = "the hazard of an event" if self.is_survival else outcome
        frame = self.to_frame()
        frame["selected"] = frame["selected"].map({True: "yes", False: "no"})
        frame["direction"] = frame["direction"].map(_DIRECTION_SYMBOLS)
        lines = [
            f"FeatureSelection: {len(self.selected):,} of {len(self.names):,} selected at a false-discovery rate of "
            f"{self.fdr:g}",
            f"Each is tested {condition}, for {outcome}",
            format_table_head(frame),
        ]
        lines += [
            f"One of these matters: {_format_names(cluster.names)} (q = {cluster.q_value:.3g})"
            for cluster in self.clusters[: min(MAX_PRINTED_ROWS, len(self.selected_clusters))]
        ]
        return "\n".join(lines)


def _format_names(names: tuple[str, ...]) -> str:
    hidden_count = len(names) - _PRINTED_NAME_COUNT
    listed = escape_control_characters(", ".join(names[:_PRINTED_NAME_COUNT]))
    return f"{listed} and {hidden_count:,} more" if hidden_count > 0 else listed
