"""The settings and the results of an analysis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from permforest.analysis.accuracy import Accuracy
from permforest.analysis.correlation import Correlations
from permforest.analysis.pair_search import PairSearch
from permforest.engine.data import Outcome
from permforest.estimators.base_forest import Forest
from permforest.results import Importance
from permforest.results.effects import Effects
from permforest.results.tuning import Tuning
from permforest.selection.result import FeatureSelection

# Of any relation between the predictors and the outcome. "weak" is what pure noise gives in about one table of ten.
type Evidence = Literal["none", "weak", "clear"]

FOREST_MODEL = "Random forest"
LINEAR_MODELS = {
    "regression": "Linear regression",
    "classification": "Logistic regression",
    "survival": "Cox regression",
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None is a default that depends on the table."""

    forest: str = "cart"
    trees: int | None = None
    mtry: int | None = None
    min_leaf: int | None = None
    tune: bool = False
    conditioning: list[str] | None = None
    feature_groups: dict[str, list[str]] | None = None
    fdr: float = 0.1
    seed: int = 0
    n_jobs: int = -1


@dataclass(frozen=True, eq=False, kw_only=True)
class Analysis:
    """A part is None if it does not apply to the table, or if the evidence does not justify it."""

    settings: Settings
    outcome: Outcome
    is_wide: bool
    forest: Forest
    tuning: Tuning | None
    accuracy: Accuracy
    correlations: Correlations | None
    conditional_importance: Importance | None
    selection: FeatureSelection
    marginal_selection: FeatureSelection | None  # each predictor alone, if `selection` is conditional
    evidence: Evidence
    effects: Effects | None
    pair_search: PairSearch | None

    @property
    def selected_columns(self) -> list[str]:
        return list_selected_columns(self.selection, self.forest.importance_.names)

    @property
    def hidden_names(self) -> list[str]:
        """The tests that are selected alone, but not given other predictors."""
        if self.marginal_selection is None:
            return []
        unselected = set(self.selection.names) - set(self.selection.selected)
        return [name for name in self.marginal_selection.to_frame().query("selected")["variable"] if name in unselected]

    @property
    def linear_model(self) -> str:
        return LINEAR_MODELS[self.outcome.task]


def list_selected_columns(selection: FeatureSelection, names: Sequence[str]) -> list[str]:
    """Return the columns of the selected tests, of which a feature group has several. `names` has all columns."""
    indices = np.flatnonzero(selection.q_values <= selection.fdr)
    return [names[column] for index in indices for column in selection.columns[index]]
