"""The speed of partial dependence, and the accuracy of local effects and interactions. See docs/effects.md."""

import time
from itertools import combinations

import click
import numpy as np
from sklearn.inspection import partial_dependence

import permforest as pf

# The design of Nicodemus et al. (2010): x1 to x4 have a correlation of 0.9.
COEFFICIENTS = np.array([5, 5, 2, 0, -5, -5, -2, 0, 0, 0, 0, 0])
NOISE = 0.5
# By name: the columns of a product whose variance is that of the largest main effect, 25.
PLANTED_PAIRS = {"with main effects": (4, 5), "one correlated": (0, 4), "without main effects": (7, 8)}


def simulate_predictors(rng: np.random.Generator, row_count: int) -> np.ndarray:
    X = rng.standard_normal((row_count, len(COEFFICIENTS)))
    X[:, :4] = np.sqrt(0.9) * rng.standard_normal((row_count, 1)) + np.sqrt(0.1) * X[:, :4]
    return X


def measure_strengths(X: np.ndarray, y: np.ndarray, trees: int, threads: int) -> dict[tuple[int, ...], float]:
    forest = pf.RandomForestRegressor(trees, n_jobs=threads, random_state=0).fit(X, y)
    result = pf.compute_interactions(forest, X)
    pairs = [tuple(sorted(int(name[1:]) for name in pair)) for pair in result.pairs]
    return dict(zip(pairs, result.strengths, strict=True))


@click.group()
def main() -> None:
    pass


@main.command("speed")
@click.option("--trees", default=100)
@click.option("--threads", default=2)
def compare_speed(trees: int, threads: int) -> None:
    """Partial dependence of all predictors of a 10,000 x 20 table at 100 points, beside scikit-learn's brute force."""
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(10_000, 20))
    y = rng.normal(10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4])
    forest = pf.RandomForestRegressor(trees, n_jobs=threads, random_state=0).fit(X, y)
    pf.compute_effects(forest, X[:10], "x0")  # imports the modules
    start = np.array([time.perf_counter(), time.process_time()])
    effects = pf.compute_effects(forest, X, method="partial_dependence")
    middle = np.array([time.perf_counter(), time.process_time()])
    max_difference = 0.0
    for term in effects.terms:
        column = int(term.names[0][1:])
        grid = {column: np.array(term.axes[0].values)}
        expected = partial_dependence(forest, X, [column], custom_values=grid, method="brute")["average"][0]
        max_difference = max(max_difference, np.abs(term.values[:, 0] - expected).max())
    end = np.array([time.perf_counter(), time.process_time()])
    for clock, ours, theirs in zip(("wall", "CPU"), middle - start, end - middle, strict=True):
        print(f"{clock}: permforest {ours:.2f} s, scikit-learn {theirs:.2f} s, ratio {theirs / ours:.1f}")
    print(f"largest difference: {max_difference:.1e}")


@main.command("curve")
@click.option("--replicates", default=20)
@click.option("--threads", default=2)
def measure_curve_error(replicates: int, threads: int) -> None:
    """The error of both methods for y = sin(2 x0) + x1² + noise, with a correlation of 0.9, from 5% to 95% of x0."""
    errors: dict[str, list[float]] = {"ale": [], "partial_dependence": []}
    for seed in range(replicates):
        rng = np.random.default_rng(seed)
        X = simulate_predictors(rng, 2000)[:, :2]
        y = rng.normal(np.sin(2 * X[:, 0]) + X[:, 1] ** 2, 0.3)
        forest = pf.RandomForestRegressor(100, max_features=None, n_jobs=threads, random_state=0).fit(X, y)
        for method, method_errors in errors.items():
            (term,) = pf.compute_effects(forest, X, "x0", method, grid_size=21).terms
            residuals = term.values[:, 0] - np.sin(2 * np.array(term.axes[0].values))
            method_errors.append(np.std(residuals[1:-1]))
    for method, method_errors in errors.items():
        print(f"{method}: root mean squared error {np.mean(method_errors):.3f}, at most {np.max(method_errors):.3f}")


@main.command("interactions")
@click.option("--replicates", default=100)
@click.option("--rows", default=2000)
@click.option("--trees", default=30)
@click.option("--pair", "names", type=click.Choice(list(PLANTED_PAIRS)), multiple=True, default=list(PLANTED_PAIRS))
@click.option("--threads", default=2)
def measure_interactions(replicates: int, rows: int, trees: int, names: list[str], threads: int) -> None:
    """How often a planted pair ranks first, and how close the additive x1 to x4 come to it."""
    first_counts = dict.fromkeys(names, 0)
    ratios: dict[str, list[float]] = {name: [] for name in names}
    for seed in range(1000, 1000 + replicates):
        rng = np.random.default_rng(seed)
        X = simulate_predictors(rng, rows)
        y = rng.normal(X @ COEFFICIENTS, NOISE)
        additive = measure_strengths(X, y, trees, threads)
        for name in names:
            pair = PLANTED_PAIRS[name]
            planted = measure_strengths(X, y + 5 * X[:, pair[0]] * X[:, pair[1]], trees, threads)
            first_counts[name] += next(iter(planted)) == pair
            # The largest in either forest. A pair outside the ten most important predictors is not measured.
            correlated = [result.get(other, 0) for result in (additive, planted) for other in combinations(range(4), 2)]
            ratios[name].append(max(correlated) / planted[pair] if planted.get(pair) else np.inf)
    for name, values in ratios.items():
        print(
            f"{name}: first in {first_counts[name]} of {replicates}; strongest pair of x1 to x4 over the planted pair: "
            f"median {np.median(values):.3f}, at most {np.max(values):.3f}"
        )


@main.command("pure-pair")
@click.option("--replicates", default=100)
@click.option("--threads", default=2)
def count_pure_pairs(replicates: int, threads: int) -> None:
    """How often the product in y = x0 + x4 + x7 x8 + noise ranks first, with 1,000 rows and 100 trees."""
    first_count = 0
    for seed in range(1000, 1000 + replicates):
        rng = np.random.default_rng(seed)
        X = simulate_predictors(rng, 1000)
        y = rng.normal(X[:, 0] + X[:, 4] + X[:, 7] * X[:, 8], NOISE)
        first_count += next(iter(measure_strengths(X, y, 100, threads))) == (7, 8)
    print(f"first in {first_count} of {replicates}")


if __name__ == "__main__":
    main()
