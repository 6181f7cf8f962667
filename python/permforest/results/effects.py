"""Effect curves and surfaces, as a table, as text and as a plot."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from permforest._typing import FloatArray
from permforest._validation import validate_integer
from permforest.results.formatting import format_table_head

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METHOD_TITLES = {"ale": "Accumulated local effects", "partial_dependence": "Partial dependence"}


class EffectAxis(NamedTuple):
    """A predictor, and the values at which its effect was evaluated."""

    name: str
    values: tuple[Any, ...]  # ends with None if the predictor has missing values
    # Evenly spaced order statistics, as fractions of the range. None for a factor, and for at most two values.
    distribution: FloatArray | None


@dataclass(frozen=True, eq=False)
class Effect:
    """A curve or a surface. Its arrays have a dimension for each of `axes`."""

    axes: tuple[EffectAxis, ...]
    values: FloatArray  # with a last dimension for the outputs
    n_rows: NDArray[np.int64]  # the rows nearest to each point
    weights: FloatArray  # their fraction of the total weight

    def __post_init__(self) -> None:
        for array in (self.values, self.n_rows, self.weights):
            array.flags.writeable = False

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    @property
    def standard_deviation(self) -> float:
        """The standard deviation over the rows. The variances of several classes are added."""
        weights, values = self.weights[self.weights > 0, None], self.values[self.weights > 0]
        return float(np.sqrt(np.sum(weights * (values - np.sum(weights * values, axis=0)) ** 2)))


@dataclass(frozen=True, eq=False, repr=False)
class Effects:
    """The effects of predictors, and of pairs of them, on a forest's prediction.

    Attributes
    ----------
    method : str
    terms : tuple of Effect
        A curve or a surface for each of `features`, in their order.
    quantity : "prediction", "probability" or "risk score"
    classes : tuple or None
        The classes whose probability is given: all, or the second of two.
    """

    method: str
    terms: tuple[Effect, ...]
    quantity: str
    classes: tuple[Any, ...] | None

    def to_frame(self) -> pd.DataFrame:
        """A row for each point of each term, and for each class. A missing `value` is the effect of missing values."""
        has_pairs = any(len(term.axes) == 2 for term in self.terms)
        axis_columns = [("variable", "value"), ("second_variable", "second_value")][: 1 + has_pairs]
        class_columns = [] if self.classes is None else ["class"]
        rows = []
        for term in self.terms:
            padding = [None, None] * (len(axis_columns) - len(term.axes))
            for point in np.ndindex(term.n_rows.shape):
                cells = [cell for axis, i in zip(term.axes, point, strict=True) for cell in (axis.name, axis.values[i])]
                for output, effect in enumerate(term.values[point].tolist()):
                    labels = [] if self.classes is None else [self.classes[output]]
                    rows.append([*cells, *padding, *labels, effect, int(term.n_rows[point])])
        columns = [name for names in axis_columns for name in names] + class_columns + ["effect", "n_rows"]
        return pd.DataFrame(rows, columns=columns, dtype=object).infer_objects()

    def plot(self, ax: "Axes | None" = None, top: int = 12) -> Any:
        """Draw a panel for each of the first `top` terms. Curves share one scale, and show where the rows lie.

        Returns the matplotlib axes of a single term, which may be given as `ax`, or else an array of axes.
        """
        from permforest.reporting.effect_plots import draw_effects

        terms = self.terms[: validate_integer("top", top, 1)]
        if ax is not None and len(terms) > 1:
            raise ValueError(f"ax holds one term, got {len(terms)}: pass top=1, or compute one feature")
        axes = draw_effects(terms, self.format_label(), self.classes, is_centred=self.method == "ale", ax=ax)
        return axes[0] if len(axes) == 1 else np.array(axes)

    def format_label(self) -> str:
        """Return what the values are, for the axis of a plot."""
        label = self.quantity
        if self.classes and len(self.classes) == 1:
            label += f" of class {self.classes[0]}"
        return f"effect on {label}" if self.method == "ale" else f"mean {label}"

    def __repr__(self) -> str:
        summary = {
            "variable": [" x ".join(term.names) for term in self.terms],
            "minimum": [np.nanmin(term.values) for term in self.terms],
            "maximum": [np.nanmax(term.values) for term in self.terms],
            "standard_deviation": [term.standard_deviation for term in self.terms],
        }
        return f"{METHOD_TITLES[self.method]} ({self.quantity})\n{format_table_head(pd.DataFrame(summary))}"
