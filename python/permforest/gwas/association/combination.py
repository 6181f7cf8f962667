"""One P value per variant from several tests, by a weighted Bonferroni correction."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from permforest._typing import FloatArray, IndexArray
from permforest.gwas.association.numerics import compute_log, iterate_batches

# The fraction of the significance level that each family of tests receives.
_FAMILY_WEIGHTS = {
    "additive": 0.75,
    "genotypic": 0.03,
    "window": 0.02,
    "local_pair": 0.02,
    "covariate": 0.02,
    "depth_1": 0.08,
    "depth_2": 0.02,
    "pair": 0.06,
}
_MAX_VERIFIED_P = 0.01
_RANK_OFFSET = 8

type Verifier = Callable[[IndexArray], FloatArray]


def compute_rank_weights(count: int) -> FloatArray:
    """Return decreasing weights that sum to 1."""
    weights = 1 / (np.arange(count) + _RANK_OFFSET)
    return weights / weights.sum()


class CombinedTest:
    """The smallest P value over its weight so far, for each variant, with the name and the condition of its test."""

    def __init__(self, variant_count: int, sample_count: int) -> None:
        self.log_p = np.zeros(variant_count)
        self.tests = np.full(variant_count, "additive", object)
        self.conditions = np.full(variant_count, "", object)
        self._sample_count = sample_count

    def add_tests(
        self,
        family: str,
        variants: IndexArray,
        log_p: FloatArray,
        tests: ArrayLike,
        conditions: ArrayLike = "",
        weights: FloatArray | float = 1,
        verify: Verifier | None = None,
    ) -> None:
        """Add a test of each of `variants`, which may repeat. `weights` are fractions of the weight of `family`.

        With `verify`, `log_p` is approximate. It is replaced by ``verify(indices)`` where it could be significant.
        """
        log_weights = np.broadcast_to(compute_log(_FAMILY_WEIGHTS[family] * weights), log_p.shape)
        log_p = log_p - log_weights
        if verify is not None:
            max_log_p = np.minimum(self.log_p[variants], compute_log(max(_MAX_VERIFIED_P, 1 / len(self.log_p))))
            selected = np.flatnonzero(log_p < max_log_p)
            for batch in iterate_batches(len(selected), 4 * self._sample_count):
                log_p[selected[batch]] = verify(selected[batch]) - log_weights[selected[batch]]
        order = np.argsort(log_p, kind="stable")
        best = order[np.unique(variants[order], return_index=True)[1]]
        best = best[log_p[best] < self.log_p[variants[best]]]
        for target, values in ((self.log_p, log_p), (self.tests, tests), (self.conditions, conditions)):
            target[variants[best]] = np.broadcast_to(np.asarray(values, target.dtype), log_p.shape)[best]
