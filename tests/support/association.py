"""Small cohorts and scans for the tests of the association scan."""

import numpy as np
import pandas as pd

import permforest as pf
from permforest.gwas.association import prepare_genotypes, scan_trait
from permforest.runtime.executor import LocalExecutor
from support.plink_files import write_set


def simulate_counts(sample_count, variant_count, seed=0):
    generator = np.random.default_rng(seed)
    return generator.binomial(2, generator.uniform(0.2, 0.8, variant_count), (sample_count, variant_count)).astype("i1")


def simulate_siblings(family_count, family_size, variant_count, seed=0):
    """Return the allele counts of full siblings at unlinked variants, and their families."""
    generator, families = np.random.default_rng(seed), np.repeat(np.arange(family_count), family_size)
    parents = simulate_counts(2 * family_count, variant_count, seed + 1).reshape(2, family_count, variant_count)
    return generator.binomial(1, parents[:, families] / 2).sum(axis=0).astype("i1"), families


def write_genotypes(directory, counts, chromosome_count=4, spacing=1000, **properties):
    indices = np.arange(counts.shape[1])
    chromosomes = (indices * chromosome_count // len(indices) + 1).astype(str)
    defaults = {"chromosome": chromosomes, "bp_position": (indices + 1) * spacing, "sid": [f"v{i}" for i in indices]}
    write_set(directory / "cohort", counts, **defaults | properties)
    return pf.read_bed(directory / "cohort")


def run_scan(genotypes, trait, covariates=None, max_call_bytes=1 << 30, **options):
    options = {"is_binary": False, "executor": LocalExecutor(1)} | options
    prepared = prepare_genotypes(genotypes, max_call_bytes=max_call_bytes)
    return scan_trait(prepared, trait, pd.DataFrame(covariates), **options)


def assert_same_scan(actual, expected):
    for table in ("variants", "pairs", "sets"):
        pd.testing.assert_frame_equal(getattr(actual, table), getattr(expected, table), check_exact=True)
    assert (actual.heritability, actual.family_variance) == (expected.heritability, expected.family_variance)
