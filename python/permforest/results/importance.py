"""The importance of each predictor, as a table, as text and as a plot."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, fields
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from permforest._typing import FloatArray
from permforest.results.fit_quality import FitQuality
from permforest.results.formatting import format_table_head

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DIAGNOSTIC_LINE_LENGTH = 64
MIN_PERMUTABLE_FRACTION = 0.25
REFIT_NOTE = "Values are this forest's gain from each variable. p_value is one-sided, and the 95% interval two-sided."


@dataclass(frozen=True, eq=False, repr=False)
class Importance:
    """The importance of every column, or feature group, by one method, in column order.

    Attributes
    ----------
    method : str
    names : tuple of str
    values : array
    monte_carlo_error : array
        The standard error over trees. It shows whether there are enough trees, and is not a confidence interval.
    n_splits, n_root_splits : array
        The number of splits on each of `names`, in all nodes and in root nodes.
    p_values, interval : array or None
        One-sided p-values and 95% intervals, where the method has them.
    by_class : mapping or None
        For each class, the values on its rows alone.
    loss : str or None
        The loss function. None for impurity.
    permutable_fraction : array or None
        For conditional importance: the fraction of rows in conditioning cells of at least two rows, averaged over the
        trees that split on the predictor.
    by_row : array or None
        A row for each row of X, and a column for each of `names`. The mean over the rows is `values`.
    average : str
        "all" if `values` are means over all trees, and "used" if over those that split on the predictor.
    oob_score : float or None
        The forest's out-of-bag R², accuracy or concordance.
    diagnostics : list of str
        The reasons to distrust the ranking, if any.
    """

    method: str
    names: tuple[str, ...]
    values: FloatArray
    monte_carlo_error: FloatArray
    n_splits: NDArray[np.integer]
    n_root_splits: NDArray[np.integer]
    p_values: FloatArray | None = None
    interval: FloatArray | None = None
    by_class: Mapping[Any, FloatArray] | None = None
    loss: str | None = None
    fit_quality: FitQuality | None = None
    permutable_fraction: FloatArray | None = None
    by_row: FloatArray | None = None
    average: str = "all"

    def __post_init__(self) -> None:
        for array in (*vars(self).values(), *(self.by_class or {}).values()):
            if isinstance(array, np.ndarray):
                array.flags.writeable = False
        if self.by_class is not None:
            object.__setattr__(self, "by_class", MappingProxyType(dict(self.by_class)))

    def __reduce__(self) -> tuple[Any, ...]:
        values = (getattr(self, field.name) for field in fields(self))
        # A MappingProxyType cannot be pickled.
        return Importance, tuple(dict(value) if isinstance(value, Mapping) else value for value in values)

    @property
    def oob_score(self) -> float | None:
        """The forest's out-of-bag R², accuracy or concordance, if it has one."""
        return self.fit_quality.oob_score if self.fit_quality else None

    @property
    def diagnostics(self) -> list[str]:
        """A sentence if the forest predicts no better than a constant, has too few trees, or could permute few rows."""
        sentences = self.fit_quality.diagnostics if self.fit_quality else []
        fractions = np.ones(0) if self.permutable_fraction is None else self.permutable_fraction
        if count := np.count_nonzero(fractions < MIN_PERMUTABLE_FRACTION):
            sentences.append(
                f"For {count:,} of the {len(self.names):,} variables, conditioning left under "
                f"{MIN_PERMUTABLE_FRACTION:.0%} of the rows to permute, which shrinks their importance toward 0: "
                "grow shallower trees, or condition on fewer columns."
            )
        return sentences

    @property
    def notes(self) -> list[str]:
        """The sentences that follow the printed table."""
        return ([] if self.p_values is None else [REFIT_NOTE]) + self.diagnostics

    @property
    def scaled(self) -> FloatArray:
        """`values` over their Monte Carlo error, as randomForest reports by default. It increases with more trees."""
        error = self.monte_carlo_error
        return np.divide(self.values, error, out=self.values.copy(), where=error > 0)

    def to_frame(self) -> pd.DataFrame:
        """A row for each variable, the most important first."""
        columns = {"variable": self.names, "importance": self.values, "monte_carlo_error": self.monte_carlo_error}
        if self.interval is not None:
            columns |= {"lower": self.interval[:, 0], "upper": self.interval[:, 1]}
        if self.p_values is not None:
            columns["p_value"] = self.p_values
        if self.permutable_fraction is not None:
            columns["permutable_fraction"] = self.permutable_fraction
        columns |= {f"class {label}": values for label, values in (self.by_class or {}).items()}
        columns |= {"scaled": self.scaled, "n_splits": self.n_splits, "n_root_splits": self.n_root_splits}
        return pd.DataFrame(columns).sort_values("importance", ascending=False, kind="stable", ignore_index=True)

    def plot(self, ax: "Axes | None" = None, top: int = 30, *, monte_carlo_error: bool = False) -> "Axes":
        """Draw the `top` variables as bars, with their 95% interval if the method has one, under the `diagnostics`.

        `monte_carlo_error=True` adds ± 2 standard errors over trees, which are not a confidence interval.
        """
        from permforest.reporting.plots import ACCENT, MUTED, WARNING, create_ranking_axes

        frame = self.to_frame().head(top)
        quality = self.fit_quality
        is_uninformative = quality is not None and quality.is_uninformative
        is_new_figure = ax is None
        ax = create_ranking_axes(frame["variable"], ax)
        ax.barh(frame.index, frame["importance"], color=MUTED if is_uninformative else ACCENT, height=0.7)
        notes = self._format_score()
        if self.interval is not None:
            ax.hlines(frame.index, frame["lower"], frame["upper"], color="black", linewidth=1)
            notes.append("95% interval")
        if monte_carlo_error:
            error = 2 * frame["monte_carlo_error"]
            offset = 0 if self.interval is None else 0.2
            ax.hlines(frame.index + offset, frame["importance"] - error, frame["importance"] + error, "black", "dotted")
            notes.append("dotted: ± 2 Monte Carlo errors")
        ax.set_xlabel(self._format_title(notes), wrap=True)
        if quality and is_uninformative and self.loss and (constant_loss := quality.constant_losses[self.loss]):
            # Without a reference, the axis would stretch noise to the full width.
            ax.axvline(constant_loss, color=MUTED, linestyle="dashed", linewidth=1)
            label, position = "loss of a constant\nprediction", (constant_loss, len(frame) - 0.5)
            ax.annotate(label, position, (-4, 0), textcoords="offset points", ha="right", va="bottom", fontsize=8)
        if lines := [line for text in self.diagnostics for line in textwrap.wrap(text, DIAGNOSTIC_LINE_LENGTH)]:
            ax.set_title("\n".join(lines), color=WARNING, fontsize=9)
            if is_new_figure and (figure := ax.get_figure(root=True)):
                figure.set_figheight(figure.get_figheight() + 0.16 * len(lines))
        return ax

    def _format_score(self) -> list[str]:
        quality = self.fit_quality
        return [f"out-of-bag {quality.metric} {self.oob_score:z.3f}"] if quality and self.oob_score is not None else []

    def _format_title(self, notes: list[str]) -> str:
        title = f"{self.method.replace('_', ' ').capitalize()} importance"
        if self.average == "used":
            title += " in the trees that use it"
        return f"{title} ({'; '.join(notes)})" if notes else title

    def __repr__(self) -> str:
        table = format_table_head(self.to_frame().drop(columns=["scaled", "n_root_splits"]))
        return "\n".join([self._format_title(self._format_score()), table, *self.notes])
