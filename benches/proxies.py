"""Measure how a causal variant's permutation importance falls as variants in linkage disequilibrium with it are added.

    python benches/proxies.py

Each data set has 1,000 samples, one variant that explains 10% of the variance, and 100 independent null variants.
"""

import argparse

import numpy as np
import pandas as pd

import permforest as pf

SAMPLE_COUNT, NULL_COUNT, ALLELE_FREQUENCY = 1000, 100, 0.3
PROXY_COUNTS = [0, 1, 2, 5, 10, 20]
PROXY_CORRELATION = 0.9
VARIANCE_EXPLAINED = 0.1


def simulate_variants(rng):
    """Return genotypes, with the cause first and its proxies last, and a trait."""
    alleles = rng.random((2, SAMPLE_COUNT, 1 + NULL_COUNT + max(PROXY_COUNTS))) < ALLELE_FREQUENCY
    proxies = alleles[..., 1 + NULL_COUNT :]
    proxies[:] = np.where(rng.random(proxies.shape) < PROXY_CORRELATION, alleles[..., :1], proxies)
    X = alleles.sum(axis=0)
    noise = rng.normal(0, np.sqrt(1 - VARIANCE_EXPLAINED), SAMPLE_COUNT)
    return X, np.sqrt(VARIANCE_EXPLAINED) * X[:, 0] / X[:, 0].std() + noise


def score_cause(X, y, seed):
    plain = pf.RandomForestRegressor(200, random_state=seed).fit(X, y)
    restricted = pf.RandomForestRegressor(200, max_correlation=0.5, random_state=seed).fit(X, y)
    results = {
        "unrestricted": plain.importance_,
        "restricted": restricted.importance_,
        "restricted, used": pf.importance(restricted, X, y, average="used"),
    }
    return {name: result.values[0] for name, result in results.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", type=int, default=50)
    rows = []
    for seed in range(parser.parse_args().sets):
        X, y = simulate_variants(np.random.default_rng(seed))
        rows += [{"proxies": count, **score_cause(X[:, : 1 + NULL_COUNT + count], y, seed)} for count in PROXY_COUNTS]
    print(pd.DataFrame(rows).groupby("proxies").agg(["mean", "sem"]).round(3).to_string())
