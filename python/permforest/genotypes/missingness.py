"""The test of differential missingness: whether a variant's missing calls are associated with the outcome."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import logsumexp

from permforest._typing import FloatArray
from permforest.engine.data import Outcome
from permforest.genotypes.bed import Calls, split_blocks
from permforest.genotypes.selection import MISSING, Genotypes
from permforest.runtime.executor import Executor, LocalExecutor

FAMILY_WISE_LEVEL = 0.05
# Fewer filled calls cannot support a split of their own, so excluding their variant would only lose power.
_MIN_MISSING_CALLS = 5
_BLOCK_CALLS = 2**24
_BLOCK_VARIANTS = 2**14
# The arguments of the cumulant generating function, for scores of unit variance. Each gives a valid bound.
_EXPONENTS = np.geomspace(1e-3, 1e2, 64)


def find_differential_missingness(
    genotypes: Genotypes | NDArray[np.int8],
    missing_counts: NDArray[np.uint32],
    outcome: Outcome,
    strata: NDArray[np.intp] | None = None,
    executor: Executor | None = None,
) -> NDArray[np.bool_]:
    """Return a mask of the variants whose missing calls are associated with `outcome` within `strata`.

    The statistic is the sum of the outcome, or of one class's indicator, over the samples with no call. Its
    permutation P value is bounded from above, so the level holds for any counts and any distribution of the outcome.
    """
    is_flagged = np.zeros(genotypes.shape[1], bool)
    candidates = np.flatnonzero((missing_counts >= _MIN_MISSING_CALLS) & (missing_counts < len(genotypes)))
    rows = np.arange(len(genotypes)) if outcome.weights is None else np.flatnonzero(outcome.weights)
    if isinstance(genotypes, Genotypes):
        # Repeats of a sample share its missing calls, so only the first is evidence.
        rows = rows[np.unique(genotypes.calls.rows[rows], return_index=True)[1]]
    values = outcome.values[rows]
    if len(candidates) == 0 or values.min() == values.max():
        return is_flagged
    strata = np.zeros(len(rows), np.intp) if strata is None else np.unique(strata[rows], return_inverse=True)[1]
    scores = ((values == label).astype(float) for label in np.unique(values)) if outcome.n_classes > 2 else [values]
    tests = [_SumTest(score, strata) for score in scores]
    log_level = np.log(FAMILY_WISE_LEVEL / (2 * len(tests) * len(candidates)))
    calls = genotypes.calls if isinstance(genotypes, Genotypes) else genotypes
    block_indices = calls.block_indices[candidates] if isinstance(calls, Calls) else np.zeros_like(candidates)
    blocks, affinities = split_blocks(block_indices)
    function, tasks = partial(_bound_log_p, tests, rows, strata), [candidates[block] for block in blocks]
    log_p = (executor or LocalExecutor(1)).map_tasks(function, calls, tasks, None, affinities)
    is_flagged[candidates] = np.concatenate(list(log_p)) < log_level
    return is_flagged


def _bound_log_p(
    tests: list[_SumTest],
    rows: NDArray[np.intp],
    strata: NDArray[np.intp],
    calls: Calls | NDArray[np.int8],
    columns: NDArray[np.intp],
    _threads: int,
) -> FloatArray:
    """Return the smallest bound among `tests` for each of `columns`."""
    membership, bounds = np.eye(strata.max() + 1)[strata], []
    step = int(np.clip(_BLOCK_CALLS // len(rows), 1, _BLOCK_VARIANTS))
    for start in range(0, len(columns), step):
        is_missing = _convert_to_sparse(_read_calls(calls, rows, columns[start : start + step]) == MISSING)
        counts = is_missing @ membership
        bounds.append(np.min([test.bound_log_p(is_missing, counts) for test in tests], axis=0))
    return np.concatenate(bounds)


def _read_calls(calls: Calls | NDArray[np.int8], rows: NDArray[np.intp], columns: NDArray[np.intp]) -> NDArray[np.int8]:
    """Return the calls with a row per variant."""
    return (
        calls.select(rows, columns).read_counts(MISSING) if isinstance(calls, Calls) else calls[np.ix_(rows, columns)].T
    )


def _convert_to_sparse(mask: NDArray[np.bool_]) -> csr_array:
    """Several times faster than `csr_array(mask)`, which searches in two dimensions."""
    indices = np.flatnonzero(mask)
    row_starts = np.searchsorted(indices, np.arange(len(mask) + 1) * mask.shape[1])
    return csr_array((np.ones(len(indices)), indices % mask.shape[1], row_starts), shape=mask.shape)


class _SumTest:
    """Chernoff's bound on a sum of scores drawn within strata. It also holds without replacement (Hoeffding 1963)."""

    def __init__(self, scores: FloatArray, strata: NDArray[np.intp]) -> None:
        self._sizes = np.bincount(strata)
        scaled = scores / float(np.abs(scores).max())
        scaled = scaled / scaled.std()
        self._scores = scaled - (np.bincount(strata, scaled) / self._sizes)[strata]
        groups = [np.unique(self._scores[strata == stratum], return_counts=True) for stratum in range(len(self._sizes))]
        # By sign, stratum and exponent.
        self._cumulants = np.array([[_compute_cumulants(sign * x, counts) for x, counts in groups] for sign in (1, -1)])

    def bound_log_p(self, is_missing: csr_array, counts: FloatArray) -> FloatArray:
        """Bound the log of each variant's one-sided P value. `counts` holds its missing calls in each stratum."""
        sums = is_missing @ self._scores
        # A stratum's scores sum to 0, so the called samples give the opposite sum. The smaller set bounds it closer.
        is_minority = 2 * counts <= self._sizes
        sizes = np.hstack([counts * is_minority, (self._sizes - counts) * ~is_minority])
        upper, lower = (sizes @ self._cumulants[::order].reshape(-1, len(_EXPONENTS)) for order in (1, -1))
        return (np.where(sums[:, None] > 0, upper, lower) - np.abs(sums)[:, None] * _EXPONENTS).min(axis=1)


def _compute_cumulants(values: FloatArray, counts: NDArray[np.intp]) -> FloatArray:
    """Evaluate the cumulant generating function of a discrete distribution at `_EXPONENTS`."""
    return logsumexp(_EXPONENTS[:, None] * values, axis=1, b=counts / counts.sum())
