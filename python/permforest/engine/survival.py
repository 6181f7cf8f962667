"""Right-censored outcomes: checking their times and event codes, and scoring risks."""

from collections.abc import Callable

import numpy as np

from permforest._typing import FloatArray
from permforest.engine.data import Outcome

NO_COMPARABLE_PAIR = "concordance is undefined, because no row outlives an event"


def check_times(times: FloatArray, name: str, describe_row: Callable[[int], str]) -> None:
    """Raise if one of the non-missing `times` is negative. `describe_row` turns an index into "row 3"."""
    if (negative := np.flatnonzero(times < 0)).size:
        row = int(negative[0])
        raise ValueError(f"{name} is negative in {describe_row(row)} ({times[row]:g}): a time must be at least 0")


def check_event_codes(codes: FloatArray, name: str, describe_row: Callable[[int], str]) -> None:
    """Raise unless the non-missing `codes` are 0 and 1, and at least one is 1."""
    if (invalid := np.flatnonzero((codes != 0) & (codes != 1))).size:
        row = int(invalid[0])
        message = f"{name} is {codes[row]:g} in {describe_row(row)}: write 1 for an event and 0 for a censored time"
        if np.isin(codes, [1, 2]).all():
            message += ". In R's coding, and PLINK's, 1 is censored and 2 is an event: if that is so here, subtract 1"
        raise ValueError(message)
    if not codes.any():
        raise ValueError(f"{name} is 0 in every row: there is no event, so nothing can be estimated")


def compute_concordance(outcome: Outcome, risks: FloatArray) -> float | None:
    """Return Harrell's C over the rows whose risk is not NaN, or None if no two of them are comparable."""
    losses = outcome.core.compute_row_losses(np.ascontiguousarray(risks).reshape(-1, 1), "concordance")
    if not (is_scored := ~np.isnan(losses)).any():
        return None
    weights = None if outcome.weights is None else outcome.weights[is_scored]
    return float(np.clip(1 - np.average(losses[is_scored], weights=weights), 0, 1))


def has_comparable_pair(outcome: Outcome) -> bool:
    """Whether some row of positive weight outlives an event."""
    return compute_concordance(outcome, np.zeros(1)) is not None
