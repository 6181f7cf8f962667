"""Whether a forest's importances can be interpreted: its out-of-bag score against a constant, and its size."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FitQuality:
    """The summary of a fit that accompanies its importances."""

    metric: str  # "R²", "accuracy" or "concordance"
    oob_score: float | None
    # The mean loss of the best constant prediction, by the name of the loss. Empty without out-of-bag rows.
    constant_losses: dict[str, float]
    is_uninformative: bool  # no out-of-bag loss is significantly below the constant's
    column_count: int
    tree_count: int
    required_tree_count: int

    @property
    def diagnostics(self) -> list[str]:
        """One sentence for each reason to distrust the ranking."""
        sentences = []
        if self.is_uninformative:
            sentences.append(
                "The forest predicts no better than a constant, allowing for chance: "
                "these importances are no evidence of signal."
            )
        if self.tree_count < self.required_tree_count:
            sentences.append(
                f"The forest has too few trees for its {self.column_count:,} columns: "
                f"raise the number of trees from {self.tree_count:,} to at least {self.required_tree_count:,}."
            )
        return sentences
