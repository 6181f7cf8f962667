"""Measure the error rates and the power of `select_features`, and of other tests on the same data sets.

    python benches/selection_error_rates.py --replicates 200 B-linear C
    python benches/selection_error_rates.py --method permforest --method least-squares --method d0crt B-nonlinear

The methods d0crt, cfi and loco need hidimstat.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import click
import numpy as np
from scipy import stats
from selection_designs import DESIGNS, Dataset, simulate_dataset
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold

import permforest

FDR = 0.1


class Tests(NamedTuple):
    p_values: np.ndarray
    is_cause: np.ndarray
    # For each reported cluster of near-copies, whether it contains a cause.
    cluster_has_cause: tuple[bool, ...] = ()


def run_permforest(dataset: Dataset, seed: int) -> Tests:
    X = dataset.to_frame()
    result = permforest.select_features(X, dataset.y, fdr=FDR, n_jobs=1, random_state=seed, **dataset.options)
    causes = set(dataset.causes)
    is_cause = np.array([not causes.isdisjoint(columns) for columns in result.columns])
    clusters = tuple(not causes.isdisjoint(X.columns.get_indexer(names)) for names in result.selected_clusters)
    return Tests(result.p_values, is_cause, clusters)


def label_p_values(dataset: Dataset, p_values: np.ndarray) -> Tests:
    return Tests(np.nan_to_num(np.ravel(p_values), nan=1), np.isin(range(dataset.X.shape[1]), list(dataset.causes)))


def run_least_squares(dataset: Dataset, seed: int) -> Tests:
    X, y = dataset.X - dataset.X.mean(axis=0), dataset.y - dataset.y.mean()
    inverse, df = np.linalg.pinv(X), len(X) - X.shape[1] - 1
    coefficients = inverse @ y
    errors = np.linalg.norm(inverse, axis=1) * np.linalg.norm(y - X @ coefficients) / np.sqrt(df)
    return label_p_values(dataset, 2 * stats.t.sf(np.abs(coefficients) / errors, df))


def run_t_tests(dataset: Dataset, seed: int) -> Tests:
    return label_p_values(dataset, stats.pearsonr(dataset.X, 1.0 * dataset.y[:, None]).pvalue)


def run_hidimstat(name: str, dataset: Dataset, seed: int) -> Tests:
    import hidimstat

    forest = RandomForestRegressor(50, max_features=1 / 3, min_samples_leaf=3, random_state=seed)
    folds = KFold(3, shuffle=True, random_state=seed)
    match name:
        case "d0crt":
            test = hidimstat.D0CRT(LassoCV(random_state=seed), screening_threshold=None, random_state=seed)
        case "cfi":
            test = hidimstat.CFICV(forest, folds, n_permutations=10, random_state=seed)
        case _:
            test = hidimstat.LOCOCV(forest, folds)
    test.fit_importance(dataset.X, 1.0 * dataset.y)
    return label_p_values(dataset, test.pvalues_)


METHODS: dict[str, Callable[[Dataset, int], Tests]] = {
    "permforest": run_permforest,
    "least-squares": run_least_squares,
    "t-test": run_t_tests,
    **{name: partial(run_hidimstat, name) for name in ("d0crt", "cfi", "loco")},
}


def summarize_tests(replicates: list[Tests]) -> dict[str, str]:
    """Return percentages, with their standard errors over the replicates."""
    p_values, is_cause = np.array([tests.p_values for tests in replicates]), replicates[0].is_cause
    is_selected = stats.false_discovery_control(p_values, axis=1) <= FDR
    null_p_values = p_values[:, ~is_cause]
    rates = {
        "null ≤ .05": (null_p_values <= 0.05).mean(axis=1),
        "null ≤ .01": (null_p_values <= 0.01).mean(axis=1),
        "FDR": is_selected[:, ~is_cause].sum(axis=1) / is_selected.sum(axis=1).clip(min=1),
    }
    if is_cause.any():
        rates["power"] = is_selected[:, is_cause].mean(axis=1)
    clusters = [tests.cluster_has_cause for tests in replicates]
    if any(clusters):
        rates["cluster FDR"] = np.array([flags.count(False) / max(len(flags), 1) for flags in clusters])
    summary = {name: f"{100 * values.mean():.1f} ± {100 * stats.sem(values):.1f}" for name, values in rates.items()}
    summary["worst column"] = f"{100 * (null_p_values <= 0.05).mean(axis=0).max():.0f}"
    return summary | ({"clusters": f"{np.mean(list(map(len, clusters))):.2f}"} if any(clusters) else {})


@click.command()
@click.argument("designs", nargs=-1, type=click.Choice(list(DESIGNS)))
@click.option("--method", "methods", multiple=True, type=click.Choice(list(METHODS)), default=["permforest"])
@click.option("--replicates", default=200, show_default=True)
@click.option("--first-seed", default=30_000, show_default=True, help="Lower seeds were used to develop the method.")
def main(designs: tuple[str, ...], methods: tuple[str, ...], replicates: int, first_seed: int) -> None:
    seeds = range(first_seed, first_seed + replicates)
    for design in designs or DESIGNS:
        for method in methods:
            start = time.process_time()
            summary = summarize_tests([METHODS[method](simulate_dataset(design, seed), seed) for seed in seeds])
            summary["CPU s"] = f"{(time.process_time() - start) / replicates:.3f}"
            cells = "  ".join(f"{name}: {value:<10}" for name, value in summary.items())
            print(f"{design:<18}{method:<14}n: {replicates:<5}{cells}", flush=True)


if __name__ == "__main__":
    main()
