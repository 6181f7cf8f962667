"""The tables of a report: in full for its CSV files, and abridged for its page."""

import math
from itertools import combinations

import numpy as np
import pandas as pd

from permforest.analysis.accuracy import CONSTANT_MODEL
from permforest.analysis.correlation import Correlations
from permforest.analysis.pair_search import PairSearch
from permforest.analysis.result import Analysis

MAX_SELECTION_ROWS, MIN_SELECTION_ROWS = 50, 12
MAX_CLUSTER_ROWS = 10
_MAX_LISTED_NAMES = 12
_DIRECTIONS = {1: "increases", -1: "decreases", 0: ""}


def build_file_tables(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """Return the tables by the stem of their file name."""
    tables = {
        "accuracy": analysis.accuracy.metrics,
        "importance": build_importance_table(analysis),
        "selection": build_selection_table(analysis),
    }
    if analysis.tuning:
        tables["tuning"] = analysis.tuning.to_frame()
    if analysis.correlations:
        matrix = analysis.correlations.matrix
        cells = [(*matrix.index[list(pair)], matrix.iat[pair]) for pair in combinations(range(len(matrix)), 2)]
        tables["correlations"] = pd.DataFrame(cells, columns=["first", "second", "correlation"])
        members = [(number, name) for number, names in enumerate(analysis.correlations.clusters, 1) for name in names]
        if members:
            tables["clusters"] = pd.DataFrame(members, columns=["cluster", "variable"])
    if analysis.effects:
        tables["effects"] = analysis.effects.to_frame()
    if search := analysis.pair_search:
        tables["interactions"] = search.interactions.to_frame().assign(p_adjusted=search.p_adjusted)
        tables["interaction_surfaces"] = search.interactions.surfaces.to_frame()
    return tables


def build_importance_table(analysis: Analysis) -> pd.DataFrame:
    results = {"permutation": analysis.forest.importance_, "conditional": analysis.conditional_importance}
    frame = pd.DataFrame({"variable": analysis.forest.importance_.names})
    for method, result in results.items():
        if result:
            frame[method], frame[f"{method}_monte_carlo_error"] = result.values, result.monte_carlo_error
    return frame.sort_values("permutation", ascending=False, kind="stable", ignore_index=True)


def build_selection_table(analysis: Analysis) -> pd.DataFrame:
    frame, marginal = analysis.selection.to_frame(), analysis.marginal_selection
    if marginal:
        frame["q_value_alone"] = frame["variable"].map(dict(zip(marginal.names, marginal.q_values, strict=True)))
    return frame


def format_accuracy(metrics: pd.DataFrame) -> pd.DataFrame:
    """A row for each model, and a column for each metric."""
    cells: dict[str, dict[str, str]] = {}
    for row in metrics.itertuples():
        digits = "z.3f" if row.metric != "RMSE" else "#.3g" if row.value < 100 else ",.0f" if row.value < 1e9 else ".3g"
        interval = "" if row.model == CONSTANT_MODEL else f" ({row.lower:{digits}} to {row.upper:{digits}})"
        cells.setdefault(row.model, {"Model": row.model})[row.metric] = f"{row.value:{digits}}{interval}"
    return pd.DataFrame(cells.values())


def format_selection(analysis: Analysis) -> pd.DataFrame:
    row_count = min(MAX_SELECTION_ROWS, max(MIN_SELECTION_ROWS, len(analysis.selection.selected) + 3))
    frame = build_selection_table(analysis).head(row_count)
    cells = {
        "Predictor": frame["variable"],
        "Selected": frame["selected"].map({True: "yes", False: "no"}),
        "Trend": frame["direction"].where(frame["selected"], 0).map(_DIRECTIONS),
        "Partial R²": frame["partial_r2"].map("{:z.3f}".format),
        "p": frame["p_value"].map(format_p_value),
        "q": frame["q_value"].map(format_p_value),
    }
    if analysis.marginal_selection:
        cells["q alone"] = frame["q_value_alone"].map(format_p_value)
    return pd.DataFrame({name: column for name, column in cells.items() if (column != "").any()})


def format_clusters(correlations: Correlations) -> pd.DataFrame:
    rows = []
    for number, names in enumerate(correlations.clusters[:MAX_CLUSTER_ROWS], 1):
        mean = np.nanmean(correlations.matrix.loc[names, names].abs().to_numpy()[np.triu_indices(len(names), 1)])
        rows.append((str(number), list_names(names), str(len(names)), f"{mean:.2f}"))
    return pd.DataFrame(rows, columns=["Cluster", "Predictors", "Size", "Mean |r|"])


def format_pairs(search: PairSearch) -> pd.DataFrame:
    frame = search.interactions.to_frame().assign(p=search.p_adjusted)
    decimals = max(0, 2 - math.floor(math.log10(frame["strength"].max() or 1)))
    return pd.DataFrame(
        {
            "First": frame["first"],
            "Second": frame["second"],
            "Significant": np.where(frame.index < search.significant_count, "yes", "no"),
            "Strength": frame["strength"].map(f"{{:.{decimals}f}}".format if decimals < 7 else "{:.2e}".format),
            "Adjusted p": frame["p"].map(format_p_value),
        }
    )


def format_p_value(value: float) -> str:
    """The tests are approximate, so the digits of a far smaller p-value would mean nothing."""
    if value < 1e-15:
        return "< 1e-15"
    return f"{value:.1e}" if value < 0.001 else f"{value:#.2g}"


def list_names(names: list[str] | tuple[str, ...]) -> str:
    hidden_count = len(names) - _MAX_LISTED_NAMES
    items = [*names[:_MAX_LISTED_NAMES], *([f"{hidden_count:,} more"] if hidden_count > 0 else [])]
    separator = "; " if any("," in name for name in names[:_MAX_LISTED_NAMES]) else ", "
    return " and ".join(filter(None, [separator.join(items[:-1]), items[-1]]))
