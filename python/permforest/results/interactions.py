"""The interaction strength of pairs of predictors, as a table, as text and as a plot."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from permforest._typing import FloatArray
from permforest.results.effects import Effects
from permforest.results.formatting import format_table_head

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_NAME_LENGTH = 20


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """The pairs of predictors, the strongest first.

    Attributes
    ----------
    surfaces : Effects
        The interaction surface of each pair.
    pairs : tuple of (str, str)
    strengths : array
        The standard deviation of each surface over the rows, minus its baseline, and at least 0. It is in the units
        of the prediction.
    baselines : tuple of float or None
        That standard deviation in a forest of an additive outcome.
    """

    surfaces: Effects
    baselines: tuple[float, ...] | None = None

    @property
    def pairs(self) -> tuple[tuple[str, ...], ...]:
        return tuple(term.names for term in self.surfaces.terms)

    @property
    def strengths(self) -> FloatArray:
        deviations = np.array([term.standard_deviation for term in self.surfaces.terms])
        return np.maximum(deviations - np.array(self.baselines or 0), 0)

    def to_frame(self) -> pd.DataFrame:
        """A row for each pair, the strongest first."""
        frame = pd.DataFrame(self.pairs, columns=["first", "second"]).assign(strength=self.strengths)
        return frame if self.baselines is None else frame.assign(baseline=self.baselines)

    def plot(self, ax: "Axes | None" = None, top: int = 15) -> "Axes":
        """Draw the `top` strongest pairs as bars. `surfaces.plot()` draws their shapes."""
        from permforest.reporting.plots import ACCENT, create_ranking_axes, truncate_label

        labels = [
            " \N{MULTIPLICATION SIGN} ".join(truncate_label(name, _MAX_NAME_LENGTH) for name in pair)
            for pair in self.pairs[:top]
        ]
        ax = create_ranking_axes(labels, ax)
        ax.barh(range(len(labels)), self.strengths[:top], color=ACCENT, height=0.7)
        ax.set_xlabel(f"interaction strength (SD of {self.surfaces.quantity})")
        return ax

    def __repr__(self) -> str:
        title = f"Interaction strength (standard deviation of {self.surfaces.quantity})"
        return f"{title}\n{format_table_head(self.to_frame())}"
