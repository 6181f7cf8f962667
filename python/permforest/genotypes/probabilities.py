"""Converting genotype probabilities, in the order that BGEN and VCF share."""

from functools import cache
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray


def collapse_probabilities(
    probabilities: NDArray[np.float32], is_haploid: NDArray[np.bool_], allele_count: int, allele: int, is_phased: bool
) -> NDArray[np.float32]:
    """Return each sample's probabilities of 2, 1 and 0 copies of `allele`. A haploid sample has 2 or 0.

    A row of `probabilities` has an entry for each genotype or, if `is_phased`, for each allele of each haplotype.
    """
    first = probabilities[:, allele]
    if is_haploid.all():
        return np.column_stack([first, 0 * first, 1 - first])
    if is_phased:
        second = probabilities[:, allele_count + allele]
        collapsed = np.column_stack([first * second, first + second - 2 * first * second, (1 - first) * (1 - second)])
    else:
        copies = (_list_genotypes(allele_count) == allele).sum(axis=1)
        collapsed = np.column_stack(
            [probabilities[:, np.flatnonzero(copies == count)].sum(axis=1) for count in (2, 1, 0)]
        )
    first = first[is_haploid]
    collapsed[is_haploid] = np.column_stack([first, 0 * first, 1 - first])
    return collapsed


@cache
def _list_genotypes(allele_count: int) -> NDArray[np.intp]:
    """Return the diploid genotypes in colexicographic order: 0/0, 0/1, 1/1, 0/2 and so on."""
    return np.array(sorted(combinations_with_replacement(range(allele_count), 2), key=lambda pair: pair[::-1]))
