"""Simulated tables. Each function gives predictors and a continuous outcome."""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from comparison.workloads import Workload

Table = tuple[np.ndarray, np.ndarray]


def simulate_correlated(rng: Generator, rows: int, columns: int) -> Table:
    """The design of Nicodemus et al. (2010): the first four predictors are correlated at 0.9."""
    X = rng.normal(size=(rows, columns))
    X[:, :4] = 0.1**0.5 * X[:, :4] + 0.9**0.5 * rng.normal(size=(rows, 1))
    return X, X[:, :7] @ [5, 5, 2, 0, -5, -5, -2] + rng.normal(0, 0.5, rows)


def simulate_blocks(rng: Generator, rows: int, columns: int) -> Table:
    """Blocks of ten predictors, correlated at 0.5."""
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, columns))[:, np.arange(columns) // 10]
    return X, X[:, :50:5].sum(axis=1) + rng.normal(size=rows)


def simulate_smooth(rng: Generator, rows: int, columns: int) -> Table:
    X = rng.normal(size=(rows, columns))
    a, b, c, d, e = X[:, :5].T
    return X, 10 * np.sin(a * b) + 5 * c**2 + 4 * d + 2 * e + rng.normal(0, 3, rows)


def simulate_sparse_signal(rng: Generator, rows: int, columns: int) -> Table:
    X = rng.normal(size=(rows, columns))
    return X, X[:, :10].sum(axis=1) + rng.normal(size=rows)


def simulate_genotypes(rng: Generator, rows: int, columns: int) -> Table:
    """Up to 20 causal variants, which explain 30% of the variance."""
    X = rng.binomial(2, rng.uniform(0.05, 0.5, columns), (rows, columns)).astype(np.uint8)
    score = X[:, :2000:100].sum(axis=1, dtype=float)
    return X, 0.55 * (score - score.mean()) / score.std() + rng.normal(0, 0.83, rows)


def simulate_rounded(rng: Generator, rows: int, columns: int) -> Table:
    X, y = simulate_smooth(rng, rows, columns)
    return X.round(1), y


def simulate_counts(rng: Generator, rows: int, columns: int) -> Table:
    X, y = simulate_smooth(rng, rows, columns)
    return X.round().clip(-2, 2), y


def simulate_skewed(rng: Generator, rows: int, columns: int) -> Table:
    """In turn, the columns are normal, log-normal, rounded to one decimal, and mostly zero."""
    X, y = simulate_smooth(rng, rows, columns)
    X[:, 1::4] = np.exp(2 * X[:, 1::4])
    X[:, 2::4] = X[:, 2::4].round(1)
    X[:, 3::4] = (X[:, 3::4] - 0.5).clip(0)
    return X, y


def simulate_categories(rng: Generator, rows: int, columns: int) -> Table:
    """The last two columns hold the codes of 1,000 levels, and the very last has an effect."""
    X, y = simulate_smooth(rng, rows, columns)
    codes = rng.integers(1000, size=(rows, 2))
    X[:, -2:] = codes
    return X, y + rng.normal(0, 3, 1000)[codes[:, 1]]


def simulate_incomplete(rng: Generator, rows: int, columns: int) -> Table:
    X, y = simulate_smooth(rng, rows, columns)
    return np.where(rng.random(X.shape) < 0.3, np.nan, X), y


def simulate_noise(rng: Generator, rows: int, columns: int) -> Table:
    return rng.normal(size=(rows, columns)), rng.normal(size=rows)


SIMULATORS = {
    "correlated": simulate_correlated,
    "blocks": simulate_blocks,
    "smooth": simulate_smooth,
    "sparse_signal": simulate_sparse_signal,
    "genotypes": simulate_genotypes,
    "rounded": simulate_rounded,
    "skewed": simulate_skewed,
    "counts": simulate_counts,
    "categories": simulate_categories,
    "incomplete": simulate_incomplete,
    "noise": simulate_noise,
}


def write_data(workload: Workload, directory: Path) -> np.ndarray:
    """Save the data as column-major doubles, which R and Python both read. Return the test rows' outcome."""
    rng, rows = np.random.default_rng(1), workload.rows
    X, y = SIMULATORS[workload.data](rng, rows + workload.test_rows, workload.columns)
    if workload.classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, workload.classes) / workload.classes))
    arrays = {"X": X[:rows], "y": y[:rows], "X_test": X[rows:], "weights": rng.uniform(0.5, 2, rows)}
    for name, array in arrays.items():
        np.ascontiguousarray(array.T, dtype=float).tofile(directory / name)
    return y[rows:]
