"""A fitted tree as a table, as text and as a plot."""

import math
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from permforest._typing import FloatArray
from permforest._validation import validate_integer
from permforest.encoding.columns import CategoricalEncoder, ColumnEncoder
from permforest.encoding.outcome import expand_class_probabilities
from permforest.encoding.schema import Schema
from permforest.io.text import escape_control_characters

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Node = dict[str, Any]  # a row of `Tree.to_frame`

_POOLED_LEVEL = "(other)"  # the rare levels of an identifier column
_SPLIT_COLUMNS = ["variable", "threshold", "left_levels", "right_levels", "missing", "left", "right"]
_TEST_COLUMNS = ["tested", "statistic", "df", "p_value"]
_MAX_INDENT_DEPTH = 40
_PLOT_DIGITS = 5
_CURVE_HEIGHT = 1.1  # in tree levels
_LABEL_STYLE: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 8}


class Tree:
    """A fitted tree. Nodes are numbered from 0 in preorder: a node, its left subtree, then its right subtree."""

    # Per node of a survival tree: its event times, the fraction of the rows at risk that have the event at each, and
    # the last event time of the whole table at which it has a row at risk.
    _hazards: list[tuple[FloatArray, FloatArray, float]] | None = None

    def __init__(self, exported_tree: dict[str, Any], schema: Schema, classes: NDArray[Any] | None) -> None:
        # Pickled trees depend on the names and contents of these attributes.
        self._classes = classes
        self._nodes = _build_nodes(exported_tree, schema, classes)
        if curves := exported_tree.get("curves"):
            self._hazards = [curve[1:] for curve in curves]
            for node, (event_count, times, hazards, _) in zip(self._nodes, curves, strict=True):
                node |= {"n_events": round(event_count), "median_time": _find_median_time(times, hazards)}

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each node.

        `value` is the mean or the class probabilities, and `gain` the decrease in squared error or Gini impurity.
        Values up to `threshold`, or in `left_levels`, go to the node `left`; `missing` is the side of missing values.
        A conditional tree adds the test of the chosen predictor or, in a leaf, of the best one.
        In a survival tree, `value` is the risk score and `gain` the log-rank chi-square. It adds `n_events`,
        and `median_time`, which is NaN if the node's Kaplan-Meier curve stays above one half.
        """
        return pd.DataFrame(self._nodes).astype({"left": "Int64", "right": "Int64"})

    def compute_survival_curve(self, node: int) -> pd.DataFrame:
        """Return the Kaplan-Meier and Nelson-Aalen estimates of a survival tree's `node`, at its event times."""
        if self._hazards is None:
            raise ValueError("only a survival tree has survival curves")
        times, hazards, _ = self._hazards[validate_integer("node", node, 0, len(self._nodes) - 1)]
        return pd.DataFrame({"time": times, "survival": np.cumprod(1 - hazards), "cumulative_hazard": hazards.cumsum()})

    def __repr__(self) -> str:
        branches, lines = {0: "all rows"}, []
        for node in self._nodes:
            test = f", split {_format_p_value(node)}" if node["left"] and "p_value" in node else ""
            indent = "|  " * min(node["depth"], _MAX_INDENT_DEPTH)
            summary = self._format_summary(node, ", ")
            lines.append(f"{indent}[{node['node']}] {branches.pop(node['node'])}: {summary}{test}")
            if node["left"]:
                name = escape_control_characters(node["variable"])
                branches |= {node[side]: f"{name} {_format_branch(node, side)}" for side in ("left", "right")}
        return "\n".join(lines)

    def plot(self, ax: "Axes | None" = None, max_depth: int = 4) -> "Axes":
        """Draw the nodes down to `max_depth`. A survival tree has a Kaplan-Meier curve below each last node."""
        from permforest.reporting.plots import ACCENT, MUTED, create_axes, escape_mathtext, truncate_label

        visible_nodes = [node for node in self._nodes if node["depth"] <= max_depth]
        terminal_indices = [node["node"] for node in visible_nodes if not node["left"] or node["depth"] == max_depth]
        depth = max(node["depth"] for node in visible_nodes)
        curve_height = 0 if self._hazards is None else _CURVE_HEIGHT
        ax = ax or create_axes(max(4, 1.15 * len(terminal_indices)), 1.2 * (depth + 1 + curve_height))
        x_positions: dict[int, float] = {index: position for position, index in enumerate(terminal_indices)}
        # Children come first, since a parent is centred above them.
        for node in reversed(visible_nodes):
            index = node["node"]
            if index in x_positions:
                label = self._format_summary(node, "\n") + ("\n..." if node["left"] else "")
                colour = MUTED
            else:
                x_positions[index] = (x_positions[node["left"]] + x_positions[node["right"]]) / 2
                name = textwrap.fill(truncate_label(escape_control_characters(node["variable"])), 22)
                label = name + (f"\n{_format_p_value(node)}" if "p_value" in node else "")
                colour = ACCENT
                for side in ("left", "right"):
                    _draw_branch(ax, node, side, x_positions)
            box = {"boxstyle": "round", "fc": "white", "ec": colour}
            ax.text(x_positions[index], node["depth"], escape_mathtext(label), bbox=box, **_LABEL_STYLE)
        ax.set(xlim=(-0.6, len(terminal_indices) - 0.4), ylim=(depth + 0.4 + curve_height, -0.4))
        ax.set_axis_off()
        if self._hazards is not None:
            self._draw_curves(ax, terminal_indices, top=depth + 0.4)
        return ax

    def _draw_curves(self, ax: "Axes", node_indices: list[int], top: float) -> None:
        """Draw the nodes' Kaplan-Meier curves in one row, on common scales."""
        from permforest.reporting.plots import ACCENT, MUTED

        assert self._hazards is not None
        end_times = [end_time for *_, end_time in self._hazards]
        for position, index in enumerate(node_indices):
            ax.plot([position] * 2, [self._nodes[index]["depth"], top], color=MUTED, linewidth=1, linestyle="dotted")
            panel = ax.inset_axes((position - 0.4, top, 0.8, 0.75 * _CURVE_HEIGHT), transform=ax.transData)
            curve = self.compute_survival_curve(index)
            survival = [1, *curve["survival"]]
            panel.step(
                [0, *curve["time"], end_times[index]],
                [*survival, survival[-1]],
                where="post",
                color=ACCENT,
                linewidth=1,
            )
            panel.set(xlim=(0, end_times[0] or 1), ylim=(-0.02, 1.02), yticks=[0, 0.5, 1])
            panel.locator_params(axis="x", nbins=2)
            panel.tick_params(labelsize=6, length=2, pad=1, labelleft=position == 0)
            panel.set_xlabel("time", fontsize=7, labelpad=1)
            if position == 0:
                panel.set_ylabel("survival", fontsize=7, labelpad=1)

    def _format_summary(self, node: Node, separator: str) -> str:
        if self._hazards is not None:
            median = "not reached" if math.isnan(node["median_time"]) else f"{node['median_time']:.4g}"
            return f"n = {node['n_rows']}{separator}{node['n_events']} events{separator}median {median}"
        if self._classes is None:
            return f"n = {node['n_rows']}{separator}mean {node['value']:.4g}"
        class_index = int(np.argmax(node["value"]))
        label = escape_control_characters(self._classes[class_index])
        return f"n = {node['n_rows']}{separator}{label} ({node['value'][class_index]:.0%})"


def _build_nodes(exported_tree: dict[str, Any], schema: Schema, classes: NDArray[Any] | None) -> list[Node]:
    """Convert the result of `_core.Forest.export_tree` to the column names and types of the training data."""
    means = np.array(exported_tree["values"])
    if classes is None:
        values = means[:, 0].tolist()
    else:
        values = [tuple(row) for row in expand_class_probabilities(means, len(classes)).tolist()]
    statistics = zip(exported_tree["counts"], exported_tree["weights"], values, exported_tree["gains"], strict=True)
    nodes: list[Node] = [
        {"node": index, "depth": 0, "n_rows": row_count, "weight": weight, "value": value}
        | dict.fromkeys(_SPLIT_COLUMNS)
        | {"gain": gain}
        for index, (row_count, weight, value, gain) in enumerate(statistics)
    ]
    for index, column, right, default_right, threshold, levels in exported_tree["splits"]:
        rule = _decode_split_rule(schema.get_encoder(column), threshold, levels, default_right)
        nodes[index] |= {"variable": schema.names[column], "left": index + 1, "right": right, **rule}
        nodes[index + 1]["depth"] = nodes[right]["depth"] = nodes[index]["depth"] + 1
    for index, column, *test in exported_tree["tests"]:
        nodes[index] |= dict(zip(_TEST_COLUMNS, [schema.names[column], *test], strict=True))
    return nodes


def _find_median_time(times: FloatArray, hazards: FloatArray) -> float:
    """Return the first time at which the Kaplan-Meier curve is at most one half, allowing for rounding, or NaN."""
    later_times = times[np.cumprod(1 - hazards) <= 0.5 + 1e-12]
    return float(later_times[0]) if len(later_times) else math.nan


def _decode_split_rule(
    encoder: ColumnEncoder, threshold: float, levels: list[tuple[int, bool]] | None, default_right: bool
) -> Node:
    # The key of a level is its index plus 1. Key 0 is the missing value.
    goes_right = dict(levels or ())
    rule: Node = {"missing": "right" if goes_right.pop(0, default_right) else "left"}
    if not isinstance(encoder, CategoricalEncoder):
        return rule | {"threshold": encoder.decode(threshold) if math.isfinite(threshold) else threshold}
    if not encoder.levels:  # an identifier, which is split only into missing and present
        return rule | {"left_levels": (), "right_levels": ()}
    if encoder.ordered:
        goes_right = {index + 1: index > threshold for index in range(len(encoder.levels))}
    labels = (*encoder.levels, _POOLED_LEVEL)
    return rule | {
        "left_levels": tuple(labels[key - 1] for key, is_right in goes_right.items() if not is_right),
        "right_levels": tuple(labels[key - 1] for key, is_right in goes_right.items() if is_right),
    }


def _draw_branch(ax: "Axes", node: Node, side: str, x_positions: dict[int, float]) -> None:
    from permforest.reporting.plots import MUTED, escape_mathtext

    parent_x, child_x, y = x_positions[node["node"]], x_positions[node[side]], node["depth"]
    ax.plot([parent_x, child_x], [y, y + 1], color=MUTED, linewidth=1)
    label = escape_mathtext(
        textwrap.fill(_format_branch(node, side, _PLOT_DIGITS), 14, max_lines=3, placeholder=" ...")
    )
    ax.text(0.4 * parent_x + 0.6 * child_x, y + 0.55, label, bbox={"fc": "white", "lw": 0, "pad": 1}, **_LABEL_STYLE)


def _format_p_value(node: Node) -> str:
    return f"p = {node['p_value']:.2g}" if node["p_value"] >= 1e-300 else "p < 1e-300"


def _format_branch(node: Node, side: str, digits: int = 15) -> str:
    threshold = node["threshold"]
    if threshold == -math.inf or node["left_levels"] == ():
        return "missing" if side == "left" else "present"
    if threshold is None:
        return f"in {{{', '.join(map(escape_control_characters, node[f'{side}_levels']))}}}"
    if isinstance(threshold, float):
        # Large thresholds are often close together, as years and timestamps are.
        threshold = format(threshold, f".{digits if abs(threshold) < 1000 else 15}g")
    return f"{'<=' if side == 'left' else '>'} {threshold}"
