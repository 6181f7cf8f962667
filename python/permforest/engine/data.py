"""Encoded predictors and outcomes, in forms that can be sent to another process."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Lock
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from permforest import _core
from permforest._typing import FloatArray, TableSource

type Task = Literal["regression", "classification", "survival"]


@dataclass(frozen=True, eq=False)
class LazyTable:
    """A table that is loaded from `source` once in each process that uses it."""

    source: TableSource
    _cache: list[_core.Table] = field(default_factory=list, init=False)
    _lock: Lock = field(default_factory=Lock, init=False)

    def load_table(self, threads: int) -> _core.Table:
        with self._lock:
            if not self._cache:
                self._cache.append(self.source.open(threads))
            return self._cache[0]

    def unload_table(self) -> None:
        with self._lock:
            self._cache.clear()

    def __reduce__(self) -> tuple[type[Self], tuple[TableSource]]:
        return type(self), (self.source,)


@dataclass(frozen=True, eq=False)
class Outcome:
    """Continuous values, the indices of `n_classes` classes, or times with their `events`. Clusters start at 0."""

    values: FloatArray
    n_classes: int = 0
    weights: FloatArray | None = None
    clusters: NDArray[np.uint32] | None = None
    weights_are_counts: bool = False
    events: NDArray[np.bool_] | None = None  # False where a time is censored

    @property
    def is_classification(self) -> bool:
        return self.n_classes > 0

    @property
    def is_survival(self) -> bool:
        return self.events is not None

    @property
    def task(self) -> Task:
        return "survival" if self.is_survival else "classification" if self.is_classification else "regression"

    @property
    def row_keys(self) -> FloatArray:
        """One number per row, shared only by rows with the same outcome. A censored time is made negative."""
        if self.events is None:
            return self.values
        return np.where(self.events, self.values, np.nextafter(-self.values, -np.inf))

    def permute_values(self, source_rows: NDArray[np.uint32]) -> Self:
        """Return the outcome with each row's value read from its source row. Weights and clusters stay."""
        events = None if self.events is None else self.events[source_rows]
        return replace(self, values=self.values[source_rows], events=events)

    @cached_property
    def core(self) -> _core.Outcome:
        # A row of weight 0 must add no time to the sum that gives a risk score.
        events = self.events if self.events is None or self.weights is None else self.events & (self.weights > 0)
        return _core.Outcome(
            values=self.values,
            n_classes=self.n_classes if self.is_classification else None,
            events=events,
            weights=self.weights,
            weights_are_counts=self.weights_are_counts,
            clusters=self.clusters,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "core"}


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The data that trees are fitted to or evaluated on. `classes` holds the label of each class index."""

    predictors: LazyTable
    outcome: Outcome
    classes: NDArray[Any] | None = field(default=None, kw_only=True)
