"""The speed of `permforest report`, and how often it claims what is not there. See docs/report.md."""

import resource
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from effects import COEFFICIENTS, NOISE, simulate_predictors
from scipy import special

from permforest.analysis.pair_search import search_pairs
from permforest.analysis.pipeline import Sample, analyze_table
from permforest.analysis.result import Settings
from permforest.estimators.forests import FOREST_CLASSES

TASKS = ["regression", "classification", "survival"]
SHAPES = {"narrow": (2000, 20), "wide": (200, 20_000)}


def draw_outcome(rng: np.random.Generator, signal: np.ndarray, task: str) -> Any:
    """`signal` is the mean, the log odds or the log hazard."""
    if task == "regression":
        return pd.Series(rng.normal(signal))
    if task == "classification":
        return pd.Series((rng.uniform(size=len(signal)) < special.expit(signal)).astype(int))
    times, limits = rng.exponential(np.exp(-signal)), rng.exponential(2, len(signal))
    return pd.DataFrame({"time": np.minimum(times, limits), "event": (times <= limits).astype(int)})


def simulate_table(rng: np.random.Generator, row_count: int, column_count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return predictors in blocks of four with a correlation of 0.8, and an additive signal with a curve and a step."""
    shared = rng.standard_normal((row_count, -(-column_count // 4))).repeat(4, axis=1)[:, :column_count]
    values = np.sqrt(0.8) * shared + np.sqrt(0.2) * rng.standard_normal((row_count, column_count))
    signal = values[:, 0] + np.sin(2 * values[:, 4]) + 1.5 * (values[:, 8] > 0.3) - 0.5
    return pd.DataFrame(values).add_prefix("x"), signal


@click.group()
def main() -> None:
    pass


@main.command("speed")
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
@click.option("--shape", "shapes", type=click.Choice(list(SHAPES)), multiple=True, default=list(SHAPES))
@click.option("--task", "tasks", type=click.Choice(TASKS), multiple=True, default=TASKS)
@click.option("--threads", default=2)
def measure_speed(directory: Path, shapes: list[str], tasks: list[str], threads: int) -> None:
    """Time the whole command, on CSV files that are written to DIRECTORY unless they are there."""
    directory.mkdir(exist_ok=True)
    for shape in shapes:
        for task in tasks:
            if not (path := directory / f"{shape}_{task}.csv").exists():
                rng = np.random.default_rng(0)
                X, signal = simulate_table(rng, *SHAPES[shape])
                y = draw_outcome(rng, 1.5 * signal + 0.7 * X["x0"].to_numpy() * X["x12"].to_numpy(), task)
                X.round(4).join(y if task == "survival" else y.rename("y")).to_csv(path, index=False)
            target = ["--target", "time", "--event", "event"] if task == "survival" else ["--target", "y"]
            arguments = [str(path), *target, "--out", str(path.with_suffix(".html")), "--threads", str(threads)]
            start, cpu_start = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run(
                [sys.executable, "-m", "permforest.cli", "report", *arguments], check=True, stdout=subprocess.PIPE
            )
            cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_start
            print(f"{path.stem}: {time.perf_counter() - start:.1f} s, {cpu_seconds:.1f} CPU s", flush=True)


@main.command("noise")
@click.option("--replicates", default=100)
@click.option("--threads", default=2)
def count_noise_verdicts(replicates: int, threads: int) -> None:
    """The report's verdicts on pure noise, with 200 rows and 12 predictors."""
    for task in TASKS:
        verdicts: Counter[str] = Counter()
        for seed in range(replicates):
            rng = np.random.default_rng(seed)
            sample = Sample(simulate_table(rng, 200, 12)[0], draw_outcome(rng, np.zeros(200), task), task)
            verdicts[analyze_table(sample, Settings(trees=200, seed=seed, n_jobs=threads)).evidence] += 1
        print(task, dict(verdicts), flush=True)


@main.command("pairs")
@click.option("--replicates", default=100)
@click.option("--threads", default=2)
def count_significant_pairs(replicates: int, threads: int) -> None:
    """How often an additive outcome has a significant pair, and a pair without main effects is found."""

    def search(X: pd.DataFrame, y: Any, task: str) -> Any:
        inputs = FOREST_CLASSES["cart", task](n_jobs=threads, random_state=0)._encode_training_data(X, y)
        return search_pairs(inputs, list(range(12)), np.arange(len(X)), 66, threads)

    counts: Counter[str] = Counter()
    for seed in range(replicates):
        rng = np.random.default_rng(seed)
        X, signal = simulate_table(rng, 500, 12)
        for task in TASKS:
            counts[f"additive, {task}"] += search(X, draw_outcome(rng, signal, task), task).p_adjusted.min() <= 0.05
        values = simulate_predictors(rng, 500)
        y = rng.normal(values @ COEFFICIENTS + 5 * values[:, 7] * values[:, 8], NOISE)
        result = search(pd.DataFrame(values).add_prefix("x"), y, "regression")
        is_first = set(result.interactions.pairs[0]) == {"x7", "x8"}
        counts["planted pair first and significant"] += is_first and result.p_adjusted[0] <= 0.05
    for name, count in counts.items():
        print(f"{name}: {count} of {replicates}")


if __name__ == "__main__":
    main()
