"""Passes over all variants, as tasks of an executor. A task covers a block of variants, and reads it in chunks.

Blocks and chunks depend only on the data, so sums depend on neither the executor nor the memory.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import iadd

import numpy as np
from numpy.typing import NDArray

from permforest import _core
from permforest._typing import FloatArray, IndexArray, NamedArrays
from permforest.genotypes.bed import split_blocks
from permforest.gwas.association.genotypes import PreparedGenotypes
from permforest.gwas.association.numerics import divide_or_zero
from permforest.gwas.association.store import count_chunk_variants
from permforest.runtime.executor import Executor

_BLOCK_VARIANTS = 1 << 14
# If a group leaves less of the genome than this, the rest is not scaled up to stand for all of it.
_MIN_KINSHIP_FRACTION = 0.25

type CodeValues = tuple[float, float]  # of 1 and 2 minor alleles
type ChunkFunction = Callable[[PreparedGenotypes, slice, int], FloatArray]  # the last argument is the thread count


@dataclass(frozen=True, eq=False)
class GenotypePasses:
    genotypes: PreparedGenotypes
    executor: Executor

    @cached_property
    def group_weights(self) -> FloatArray:
        """Row g scales each group in the kinship matrix without group g, to a mean diagonal of 1.

        The last row is for the whole genome.
        """
        genotypes, layout = self.genotypes, self.genotypes.layout
        traces = np.bincount(layout.groups, genotypes.kinship_weights * genotypes.squares) / genotypes.sample_count
        is_included = np.vstack([layout.is_included, layout.is_included.any(axis=0)])
        totals = np.maximum((is_included * traces).sum(axis=1, keepdims=True), _MIN_KINSHIP_FRACTION * traces.sum())
        return divide_or_zero(is_included, totals)

    def sum_genotypes(self, weights: FloatArray) -> FloatArray:
        """Multiply `weights` (rows x samples) by the centered genotypes, giving rows x variants."""
        return self.map_chunks(partial(_sum_centered_values, weights, (1.0, 2.0)))

    def sum_by_group(self, weights: FloatArray, code_values: CodeValues) -> FloatArray:
        """Multiply each variant's centered `code_values` by its group's row of `weights`."""
        return self.map_chunks(partial(_sum_group_values, weights, code_values), by_group=True)

    def sum_missing(self, weights: FloatArray) -> FloatArray:
        """Sum the vector `weights` over each variant's samples with no call."""
        return self.map_chunks(partial(_sum_missing, weights))

    def sum_squared_level_means(self, levels: IndexArray) -> FloatArray:
        """Return the sum of squares that the factor `levels` explains in each variant, including its mean."""
        return self.map_chunks(partial(_sum_squared_level_means, levels.astype(np.uint32)))

    def sum_pair_products(
        self, partners: IndexArray, code_values: FloatArray, weights: FloatArray, label: str | None = None
    ) -> FloatArray:
        """Return the weighted sum of each variant's product with each entry of its row of `partners`.

        `code_values` is variants x 3, and a missing call has the value 0. `weights` has one row, or one per group.
        """
        values = np.pad(code_values, [(0, 0), (0, 1)]).astype(np.float32)
        function = partial(_sum_pair_products, partners.astype(np.uint32), values, weights)
        return np.ascontiguousarray(self.map_chunks(function, by_group=len(weights) > 1, label=label).T)

    def multiply_kinship(self, vectors: FloatArray, excluded_groups: IndexArray) -> FloatArray:
        """Multiply each row of `vectors` by the kinship matrix without its entry of `excluded_groups`."""
        product, weights = np.zeros_like(vectors), self.group_weights[excluded_groups]
        if weights.any():
            blocks = _split_evenly(slice(0, len(self.genotypes.kinship_variants)), _BLOCK_VARIANTS)
            function = partial(_multiply_kinship, vectors, weights)
            for block_product in self.executor.map_tasks(function, self.genotypes, blocks, None, range(len(blocks))):
                product += block_product
        return product

    def map_chunks(self, function: ChunkFunction, *, by_group: bool = False, label: str | None = None) -> FloatArray:
        """Join the results of `function` for all chunks on their last axis. With `by_group`, a chunk has one group."""
        starts = [variants.start for variants in self.genotypes.layout.group_slices] if by_group else []
        blocks, affinities = split_blocks(self.genotypes.calls.block_indices, starts)
        results = self.executor.map_tasks(partial(_map_block, function), self.genotypes, blocks, label, affinities)
        return _join_results(results)

    def get_cached(self, name: str, digest: str, compute: Callable[[], NamedArrays]) -> NamedArrays:
        """Return `compute()`, or its result from an earlier trait with the same `digest`."""
        cache = self.genotypes.cache
        if name not in cache or cache[name][0] != digest:
            cache[name] = digest, compute()
        return cache[name][1]


def _split_evenly(variants: slice, max_size: int) -> list[slice]:
    start, stop = variants.start, variants.stop
    size = -((start - stop) // -((start - stop) // max_size))  # equal parts, by two ceiling divisions
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def _join_results(results: Iterable[FloatArray]) -> FloatArray:
    return np.concatenate(list(results), axis=-1)


def _map_block(function: ChunkFunction, genotypes: PreparedGenotypes, block: slice, threads: int) -> FloatArray:
    chunks = _split_evenly(block, count_chunk_variants(genotypes.sample_count))
    return _join_results(function(genotypes, chunk, threads) for chunk in chunks)


def _load_chunk(genotypes: PreparedGenotypes, chunk: slice, threads: int) -> tuple[_core.PackedGenotypes, int]:
    """Return packed calls, and the index in them of the first variant of `chunk`."""
    loaded = genotypes.store.load_chunk(chunk, threads)
    return loaded.packed, int(loaded.find_indices(chunk.start))


def _sum_centered_values(
    weights: FloatArray, code_values: CodeValues, genotypes: PreparedGenotypes, chunk: slice, threads: int
) -> FloatArray:
    counts, weights = genotypes.counts[chunk], np.ascontiguousarray(weights)
    means = divide_or_zero(counts[:, 1] * code_values[0] + counts[:, 2] * code_values[1], counts.sum(axis=1))
    packed, start = _load_chunk(genotypes, chunk, threads)
    sums = packed.sum_over_samples(start, weights, code_values, means, threads)
    return sums - weights.sum(axis=1, keepdims=True) * means


def _sum_group_values(
    weights: FloatArray, code_values: CodeValues, genotypes: PreparedGenotypes, chunk: slice, threads: int
) -> FloatArray:
    group = genotypes.layout.groups[chunk.start]
    return _sum_centered_values(weights[group, None], code_values, genotypes, chunk, threads)[0]


def _sum_missing(weights: FloatArray, genotypes: PreparedGenotypes, chunk: slice, threads: int) -> FloatArray:
    packed, start = _load_chunk(genotypes, chunk, threads)
    return packed.sum_over_samples(start, weights[None], (0, 0), np.ones(chunk.stop - chunk.start), threads)[0]


def _sum_squared_level_means(
    levels: NDArray[np.uint32], genotypes: PreparedGenotypes, chunk: slice, threads: int
) -> FloatArray:
    packed, start = _load_chunk(genotypes, chunk, threads)
    return packed.sum_squared_level_means(start, levels, genotypes.means[chunk], threads)


def _sum_pair_products(
    partners: NDArray[np.uint32],
    code_values: NDArray[np.float32],
    weights: FloatArray,
    genotypes: PreparedGenotypes,
    chunk: slice,
    threads: int,
) -> FloatArray:
    """Return partners x variants."""
    firsts = np.repeat(np.arange(chunk.start, chunk.stop), partners.shape[1])
    pairs = np.column_stack([firsts, partners[chunk].ravel()])
    loaded = genotypes.store.load_variants(pairs, threads)
    row = weights[genotypes.layout.groups[chunk.start] if len(weights) > 1 else 0]
    values = code_values if len(loaded.variants) == len(code_values) else code_values[loaded.variants]
    sums = loaded.packed.sum_pair_products(loaded.find_indices(pairs), values, row, threads)
    return sums.reshape(-1, partners.shape[1]).T


def _multiply_kinship(
    vectors: FloatArray, group_weights: FloatArray, genotypes: PreparedGenotypes, block: slice, threads: int
) -> FloatArray:
    """`block` is a range of `genotypes.kinship_variants`."""
    vectors = np.ascontiguousarray(vectors)
    vector_sums = vectors.sum(axis=1, keepdims=True)

    def multiply_chunk(chunk: slice) -> FloatArray:
        loaded, variants = (
            genotypes.kinship_store.load_chunk(chunk, threads, retain=True),
            genotypes.kinship_variants[chunk],
        )
        start, means = int(loaded.find_indices(chunk.start)), genotypes.means[variants]
        loadings = loaded.packed.sum_over_samples(start, vectors, (1, 2), means, threads) - vector_sums * means
        loadings *= group_weights[:, genotypes.layout.groups[variants]] * genotypes.kinship_weights[variants]
        product = loaded.packed.sum_over_variants(start, loadings, means, threads)
        product -= (loadings * means).sum(axis=1, keepdims=True)
        return product

    return reduce(iadd, map(multiply_chunk, _split_evenly(block, count_chunk_variants(genotypes.sample_count))))
