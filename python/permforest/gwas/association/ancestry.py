"""Principal components of ancestry, as covariates.

The kinship matrix without a chromosome measures ancestry with an error, which that chromosome's variants predict. So
it cannot absorb an environmental effect of ancestry. The components of the whole genome can.
"""

import numpy as np

from permforest._typing import FloatArray, NamedArrays
from permforest.gwas.association.covariance import RandomEffects
from permforest.gwas.association.numerics import (
    combine_rows,
    compute_log,
    compute_log_p,
    dot_rows,
    orthonormalize_rows,
    sum_products,
)

_MAX_COMPONENT_COUNT, _SAMPLES_PER_COMPONENT, _ITERATION_COUNT = 10, 20, 20
# An eigenvalue of ancestry exceeds the median in the subspace by this factor.
_MIN_EIGENVALUE_RATIO = 3
# Ancestry loads on each chromosome in proportion to its size. A component that is farther from that, in total
# variation, reflects long haplotypes such as an inversion, and would absorb their effect.
_MAX_LOADING_DISTANCE = 0.1
_SIGNIFICANCE_LEVEL = 0.05


def find_ancestry_components(effects: RandomEffects, summary: NamedArrays) -> NamedArrays:
    """Return the leading eigenvectors of the kinship matrix that stand out and involve the whole genome."""
    genotypes, basis, grams = effects.passes.genotypes, summary["basis"], summary["kinship_grams"]
    count = min(_MAX_COMPONENT_COUNT, effects.space.residual_df // _SAMPLES_PER_COMPONENT)
    if count == 0 or not effects.passes.group_weights.any():
        return {"components": basis[:0]}
    gram, vectors = grams.sum(axis=0), np.eye(len(basis))[:count]
    for _ in range(_ITERATION_COUNT):
        vectors = orthonormalize_rows(dot_rows(vectors, gram))
    loadings = np.array([sum_products(dot_rows(vectors, group_gram), vectors) for group_gram in grams])
    eigenvalues = loadings.sum(axis=0)
    sizes = np.bincount(genotypes.layout.groups, genotypes.kinship_weights * summary["squares"])
    distances = np.abs(loadings / eigenvalues - sizes[:, None] / sizes.sum()).sum(axis=0) / 2
    is_ancestry = eigenvalues > _MIN_EIGENVALUE_RATIO * np.median(gram.diagonal())
    is_ancestry &= distances < _MAX_LOADING_DISTANCE
    if not is_ancestry.any():
        return {"components": basis[:0]}
    components = combine_rows(vectors[is_ancestry], basis)
    return {"components": orthonormalize_rows(effects.multiply(components, 1, 0, effects.whole_genome))}


def is_associated(components: FloatArray, residual: FloatArray) -> bool:
    """Test the orthonormal `components` jointly against the covariate-adjusted trait."""
    if len(components) == 0:
        return False
    chi_square = np.square(dot_rows(residual[None], components)).sum(axis=1) / residual.var()
    return bool(compute_log_p(chi_square, len(components))[0] < compute_log(_SIGNIFICANCE_LEVEL))
