"""Conditional analysis: whether a region is a proxy of a stronger one, and whether it holds a second signal."""

from typing import NamedTuple

import numpy as np

from permforest._typing import FloatArray, IndexArray
from permforest.gwas.clumping import Region
from permforest.gwas.forest import ScreenInputs

_MAX_GIVEN_COUNT = 3
_MAX_CANDIDATE_COUNT = 50


class ConditionalSignals(NamedTuple):
    given: list[int]  # stronger leads nearby
    lead_importance: float  # conditional on `given`
    second: int | None  # the best other member, conditional on `given` and the lead
    second_importance: float


def run_conditional_analysis(inputs: ScreenInputs, region: Region, threads: int) -> ConditionalSignals:
    given, members = region.nearby_leads[:_MAX_GIVEN_COUNT], region.members[: _MAX_CANDIDATE_COUNT + 1]
    trait, lead_column = inputs.trait.outcome.values, len(given)
    calls = inputs.read_calls(given + members, threads)
    lead_importance = compute_conditional_importance(trait, calls[:, [lead_column]], calls[:, :lead_column])[0]
    if len(members) == 1:
        return ConditionalSignals(given, lead_importance, None, np.nan)
    scores = compute_conditional_importance(trait, calls[:, lead_column + 1 :], calls[:, : lead_column + 1])
    return ConditionalSignals(given, lead_importance, members[1 + scores.argmax()], scores.max())


def compute_conditional_importance(trait: FloatArray, candidates: FloatArray, given: FloatArray) -> FloatArray:
    """Return the importance of each candidate when it is permuted among samples with equal `given` genotypes.

    The forest cannot estimate this: a tree that splits on a proxy of a given variant has no split to condition
    on, and credits the proxy. So the model is the tree that splits on all given variants and the candidate. Its
    expected error on new samples increases by twice the variance that the candidate explains, which an analysis
    of variance estimates without bias.
    """
    cells = (given * 3 ** np.arange(given.shape[1])).sum(axis=1).astype(np.intp)
    null_variance, null_df = _compute_within_variance(trait, cells)
    variances, dfs = np.transpose(
        [_compute_within_variance(trait, 3 * cells + calls.astype(np.intp)) for calls in candidates.T]
    )
    return 2 * (null_variance - variances * null_df / np.maximum(dfs, 1))


def _compute_within_variance(values: FloatArray, groups: IndexArray) -> tuple[float, int]:
    """Return the mean squared deviation from the group means, and its degrees of freedom."""
    sizes = np.bincount(groups)
    means = np.bincount(groups, values) / np.maximum(sizes, 1)
    return (np.square(values - means[groups]) / len(values)).sum(), len(values) - int(np.count_nonzero(sizes))
