"""The result of `tune_forest`, as a table, as text and as a plot."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from permforest._validation import validate_integer
from permforest.results.formatting import format_table_head
from permforest.results.importance import Importance

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LOSS_LABELS = {"squared": "mean squared error", "brier": "Brier score", "concordance": "1 - C"}
_MAX_NAME_LENGTH = 20


class Trial(NamedTuple):
    """The forest of one mtry and leaf size."""

    max_features: int
    min_samples_leaf: int
    oob_loss: float
    standard_error: float  # of the difference from the best trial, over the sampling units
    importance: Importance

    @property
    def params(self) -> dict[str, int]:
        return {"max_features": self.max_features, "min_samples_leaf": self.min_samples_leaf}


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """The out-of-bag loss and the permutation importance at each mtry and leaf size.

    Attributes
    ----------
    trials : tuple of Trial
    best_estimator : a forest
        Fitted with `best_params`. Its out-of-bag score is slightly optimistic, since it is the best of `trials`.
    best_params : dict
        The `max_features` and `min_samples_leaf` of the lowest loss.
    """

    trials: tuple[Trial, ...]
    best_estimator: Any

    @property
    def best_params(self) -> dict[str, int]:
        return self._best_trial.params

    @property
    def _best_trial(self) -> Trial:
        return min(self.trials, key=lambda trial: trial.oob_loss)

    @property
    def _loss_label(self) -> str:
        return f"out-of-bag {LOSS_LABELS[str(self.trials[0].importance.loss)]}"

    @property
    def importances(self) -> pd.DataFrame:
        """At the best leaf size: a row for each variable, the most important first, and a column for each mtry."""
        best = self._best_trial
        trials = [trial for trial in self.trials if trial.min_samples_leaf == best.min_samples_leaf]
        frame = pd.DataFrame({trial.max_features: trial.importance.values for trial in trials}, best.importance.names)
        frame = frame.rename_axis(index="variable", columns="max_features")
        return frame.sort_values(best.max_features, ascending=False, kind="stable")

    def to_frame(self) -> pd.DataFrame:
        """A row for each trial, the best first. `standard_error` is that of its difference from the best."""
        frame = pd.DataFrame([trial[:-1] for trial in self.trials], columns=Trial._fields[:-1])
        return frame.sort_values("oob_loss", kind="stable", ignore_index=True)

    def plot(self, top: int = 10) -> Any:
        """Draw the loss, and the importance of the `top` variables, against mtry. Returns the two axes."""
        from matplotlib import pyplot

        from permforest.reporting.plots import PAGE_WIDTH

        top = validate_integer("top", top, 1)
        axes = pyplot.subplots(1, 2, figsize=(PAGE_WIDTH, 3.2), layout="constrained")[1]
        self._draw_losses(axes[0])
        self._draw_importances(axes[1], top)
        mtrys = sorted({trial.max_features for trial in self.trials})
        for ax in axes:
            ax.set_xscale("log")
            ax.set_xticks(mtrys, map(str, mtrys))
            ax.minorticks_off()
            ax.tick_params(labelsize=8)
            ax.set_xlabel("mtry", fontsize=9)
            ax.spines[["top", "right"]].set_visible(False)
        return axes

    def _draw_losses(self, ax: "Axes") -> None:
        from matplotlib import colormaps

        by_leaf_size = self.to_frame().sort_values("max_features").groupby("min_samples_leaf")
        colors = colormaps["viridis"](np.linspace(0, 0.85, len(by_leaf_size)))
        for (leaf_size, frame), color in zip(by_leaf_size, colors, strict=True):
            ax.plot(frame["max_features"], frame["oob_loss"], ".-", color=color, label=str(leaf_size))
        best = self._best_trial
        ax.plot(best.max_features, best.oob_loss, "o", color="black", fillstyle="none", markersize=10)
        ax.set_ylabel(self._loss_label, fontsize=9)
        ax.legend(title="leaf size", frameon=False, fontsize=8, title_fontsize=8)

    def _draw_importances(self, ax: "Axes", top: int) -> None:
        from permforest.reporting.plots import MUTED, escape_mathtext, truncate_label

        frame = self.importances.head(top)
        ax.axhline(0, color=MUTED, linewidth=0.6)
        lines = ax.plot(frame.columns, frame.to_numpy().T, ".-")
        labels = [escape_mathtext(truncate_label(name, _MAX_NAME_LENGTH)) for name in frame.index]
        ax.legend(lines, labels, frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
        ax.set_ylabel(f"permutation importance, leaf size {self._best_trial.min_samples_leaf}", fontsize=9)

    def __repr__(self) -> str:
        params = ", ".join(f"{name}={value}" for name, value in self.best_params.items())
        return f"Lowest {self._loss_label} at {params}\n{format_table_head(self.to_frame())}"
