"""What a subset of the variants costs, for kinship and for the forest: python benches/gwas_subsets.py [--traits N]

Each trait has 8 loci and a polygenic background, in families of four siblings with LD in blocks of five variants.
"""

import argparse
import tempfile
import warnings
from pathlib import Path
from unittest.mock import patch

import bed_reader
import numpy as np
import pandas as pd

import permforest as pf
from permforest.gwas.memory import MemoryBudget, MemoryPlan

FAMILY_COUNT, FAMILY_SIZE, BLOCK_COUNT, BLOCK_SIZE, LOCUS_COUNT = 250, 4, 400, 5, 8
LOCUS_VARIANCE, POLYGENIC_VARIANCE, SUBSET_DIVISOR = 0.025, 0.3, 8


def simulate_counts(generator):
    blocks = generator.random((2, 2, FAMILY_COUNT, BLOCK_COUNT, 1)) < generator.uniform(0.1, 0.5, (BLOCK_COUNT, 1))
    haplotypes = blocks ^ (generator.random((*blocks.shape[:-1], BLOCK_SIZE)) < 0.04)
    haplotypes = haplotypes.repeat(FAMILY_SIZE, axis=2)
    transmitted = np.where(generator.random((*haplotypes.shape[1:-1], 1)) < 0.5, *haplotypes)
    return transmitted.sum(axis=0, dtype=np.int8).reshape(FAMILY_COUNT * FAMILY_SIZE, -1)


def simulate_trait(counts, generator):
    standardized = (counts - counts.mean(axis=0)) / counts.std(axis=0)
    loci = generator.choice(BLOCK_COUNT, LOCUS_COUNT, replace=False) * BLOCK_SIZE + generator.integers(BLOCK_SIZE)
    background = standardized @ generator.normal(size=counts.shape[1])
    noise = generator.normal(0, np.sqrt(1 - POLYGENIC_VARIANCE - LOCUS_COUNT * LOCUS_VARIANCE), len(counts))
    effects = np.sqrt(LOCUS_VARIANCE) * standardized[:, loci].sum(axis=1)
    return effects + np.sqrt(POLYGENIC_VARIANCE) * background / background.std() + noise, loci


def measure_screen(genotypes, trait, loci, kinship_count, forest_count):
    with (
        patch("permforest.gwas.association.genotypes.MAX_KINSHIP_VARIANTS", kinship_count),
        patch.object(MemoryBudget, "divide", lambda *_: MemoryPlan(1 << 30, forest_count, 0)),
        warnings.catch_warnings(action="ignore"),
    ):
        result = pf.gwas.screen(genotypes, trait, n_estimators=200, n_regions=0, n_jobs=1)
    variants = result.variants
    blocks = np.nan_to_num(variants["IMPORTANCE"].to_numpy(), nan=-np.inf).reshape(-1, BLOCK_SIZE)
    top_blocks = np.argsort(-blocks.max(axis=1))[: 2 * LOCUS_COUNT]
    return {
        "loci found by P, %": 100 * (variants["P"][loci] <= result.p_threshold).mean(),
        "mean -log10 P of loci": variants["LOG10_P"][loci].mean(),
        "lambda": result.inflation,
        "loci in the forest's top 16 blocks, %": 100 * np.isin(loci // BLOCK_SIZE, top_blocks).mean(),
        "loci first in their block by importance, %": 100
        * (blocks[loci // BLOCK_SIZE].argmax(axis=1) == loci % BLOCK_SIZE).mean(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traits", type=int, default=12)
    generator, rows = np.random.default_rng(0), []
    counts = simulate_counts(generator)
    total, indices = counts.shape[1], np.arange(counts.shape[1])
    settings = {
        "all variants": (total, total),
        "kinship from 1/8": (total // SUBSET_DIVISOR, total),
        "forest on 1/8": (total, total // SUBSET_DIVISOR),
    }
    with tempfile.TemporaryDirectory() as directory:
        properties = {"chromosome": (indices * 10 // total + 1).astype(str), "bp_position": 1000 * (indices + 1)}
        bed_reader.to_bed(Path(directory, "cohort.bed"), counts, properties)
        genotypes = pf.read_bed(Path(directory, "cohort"))
        for _ in range(parser.parse_args().traits):
            trait, loci = simulate_trait(counts, generator)
            rows += [
                {"setting": name, **measure_screen(genotypes, trait, loci, *sizes)} for name, sizes in settings.items()
            ]
    print(pd.DataFrame(rows).groupby("setting").agg(["mean", "sem"]).T.round(2).to_string())
