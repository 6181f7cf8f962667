"""Seeded genotypes for the benchmarks of the genome-wide screen. `simulate_outbred_cohort` needs msprime."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from permforest.genotypes import Genotypes, read_bed

MISSING = 3
CHROMOSOME_COUNT = 20
_SPACING = 10_000  # base pairs per variant
_FOUNDER_COUNT, _SWITCH_PROBABILITY = 12, 0.03


@dataclass(frozen=True)
class Cohort:
    """`calls` is variants x samples, in minor allele counts, sorted by chromosome."""

    calls: np.ndarray
    chromosomes: np.ndarray
    haplotypes: np.ndarray | None = None  # variants x 2 x samples
    ancestry: np.ndarray | None = None  # samples x populations
    families: np.ndarray | None = None
    sibships: np.ndarray | None = None


def simulate_outbred_cohort(sample_count: int, variant_count: int, seed: int, cache_directory: Path) -> Cohort:
    """Unrelated samples from the coalescent. Variants have MAF >= 0.01, and are typed in proportion to their MAF."""
    path, size = (
        cache_directory / f"outbred_{sample_count}_{variant_count}_{seed}.npy",
        variant_count // CHROMOSOME_COUNT,
    )
    if not path.exists():
        generator = np.random.default_rng(seed)
        np.save(path, np.vstack([_simulate_chromosome(sample_count, size, generator) for _ in range(CHROMOSOME_COUNT)]))
    haplotypes = np.load(path).reshape(-1, sample_count, 2).transpose(0, 2, 1).copy()
    return Cohort(haplotypes.sum(axis=1, dtype=np.uint8), _number_chromosomes(variant_count), haplotypes)


def _simulate_chromosome(sample_count: int, variant_count: int, generator: np.random.Generator) -> np.ndarray:
    import msprime

    seeds = generator.integers(1, 2**31, 2)
    trees = msprime.sim_ancestry(
        sample_count,
        population_size=10_000,
        sequence_length=_SPACING * variant_count,
        recombination_rate=1e-8,
        random_seed=seeds[0],
    )
    alleles = msprime.sim_mutations(trees, 2e-9, model="binary", random_seed=seeds[1]).genotype_matrix() > 0
    alleles ^= alleles.mean(axis=1, keepdims=True) > 0.5
    maf = alleles.mean(axis=1)
    weights = np.where(maf >= 0.01, maf, 0)
    return alleles[np.sort(generator.choice(len(maf), variant_count, replace=False, p=weights / weights.sum()))]


def simulate_structured_cohort(sample_count: int, variant_count: int, seed: int, *, is_inbred: bool) -> Cohort:
    """Mosaics of founder haplotypes: inbred lines in 4 subpopulations (Fst 0.4), or a mixture of 3 (Fst 0.15)."""
    generator = np.random.default_rng(seed)
    if is_inbred:
        fst, ancestry = 0.4, np.eye(4)[generator.choice(4, sample_count, p=[0.45, 0.3, 0.17, 0.08])]
    else:
        fst, ancestry = 0.15, generator.dirichlet([0.6, 0.3, 0.15], sample_count)
    ancestral = generator.uniform(0.05, 0.5, (variant_count, 1, 1))
    shape = (variant_count, ancestry.shape[1], 1)
    frequencies = generator.beta(ancestral * (1 / fst - 1), (1 - ancestral) * (1 / fst - 1), shape)
    founders = generator.random((*shape[:2], _FOUNDER_COUNT if is_inbred else 200)) < frequencies
    chromosomes = _number_chromosomes(variant_count)
    bounds = np.repeat(ancestry.cumsum(axis=1)[None, :, :-1], 1 if is_inbred else 2, axis=0)
    calls, populations, indices = np.empty((variant_count, sample_count), np.uint8), 0, 0
    for variant in range(variant_count):
        is_first = variant == 0 or chromosomes[variant] != chromosomes[variant - 1]
        switches = generator.random(bounds.shape[:2]) < (1 if is_first else _SWITCH_PROBABILITY)
        drawn = (generator.random((*bounds.shape[:2], 1)) > bounds).sum(axis=2)
        populations = np.where(switches, drawn, populations)
        indices = np.where(switches, generator.integers(founders.shape[2], size=switches.shape), indices)
        calls[variant] = founders[variant, populations, indices].sum(axis=0) * (2 if is_inbred else 1)
    calls, is_kept = _count_minor_alleles(calls)
    return Cohort(calls, chromosomes[is_kept], ancestry=ancestry)


def read_cohort(prefix: Path, variant_step: int = 1) -> Cohort:
    """Read a file set with numbered chromosomes and no missing calls."""
    genotypes = read_bed(prefix)[:, ::variant_step]
    calls, is_kept = _count_minor_alleles(genotypes.to_numpy().T.astype(np.uint8))
    chromosomes = genotypes.variants["CHR"].to_numpy().astype(int)
    sibships = pd.read_csv(f"{prefix}.fam", sep=r"\s+", header=None).groupby([2, 3]).ngroup().to_numpy()
    return Cohort(calls, chromosomes[is_kept], families=genotypes.samples["FID"].to_numpy(), sibships=sibships)


def write_cohort(cohort: Cohort, prefix: Path) -> Genotypes:
    variant_count, sample_count = cohort.calls.shape
    codes = np.pad(np.array([3, 2, 0, 1], np.uint8)[cohort.calls], [(0, 0), (0, -sample_count % 4)])
    packed = codes[:, ::4] | codes[:, 1::4] << 2 | codes[:, 2::4] << 4 | codes[:, 3::4] << 6
    Path(f"{prefix}.bed").write_bytes(b"\x6c\x1b\x01" + packed.tobytes())
    indices, names = np.arange(variant_count), [f"S{index}" for index in range(sample_count)]
    positions = (indices - np.searchsorted(cohort.chromosomes, cohort.chromosomes) + 1) * _SPACING
    tables = {
        "bim": [cohort.chromosomes, [f"snp{index}" for index in indices], 0, positions, "A", "G"],
        "fam": [names if cohort.families is None else cohort.families, names, 0, 0, 0, -9],
    }
    for suffix, columns in tables.items():
        pd.DataFrame(dict(enumerate(columns))).to_csv(f"{prefix}.{suffix}", sep="\t", header=False, index=False)
    return read_bed(prefix)


def _count_minor_alleles(calls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the minor allele counts of the variants with MAF >= 0.01, and their mask."""
    calls = np.where(calls.mean(axis=1, keepdims=True) > 1, 2 - calls, calls)
    is_kept = calls.mean(axis=1) >= 0.02
    return calls[is_kept], is_kept


def _number_chromosomes(variant_count: int) -> np.ndarray:
    return np.arange(variant_count) * CHROMOSOME_COUNT // variant_count + 1
