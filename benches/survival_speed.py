"""Time log-rank forests beside ranger and randomForestSRC, on one thread, and compare their concordance on test rows.

    python benches/survival_speed.py --rscript Rscript
    python benches/survival_speed.py --large    # 100,000 x 50 with 500 trees, on all cores, without peers

Every forest has 20 columns, mtry 5, 63.2% of the rows per tree and no importance. The trees of ranger and permforest
split nodes of over 15 rows into children of at least 3, and randomForestSRC has `nodesize = 15`.
"""

import argparse
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import permforest as pf
from permforest.engine.data import Outcome
from permforest.engine.survival import compute_concordance

# By row count. The peers' exact search is quadratic, so ranger gets few trees, and is compared with as many of ours.
TREE_COUNTS = {2000: {"ranger": 40, "randomForestSRC": 200}, 10_000: {"ranger": 2, "randomForestSRC": 40}}
PEER_SCRIPT = """
arguments <- commandArgs(TRUE)
suppressMessages({library(survival); library(arguments[1], character.only = TRUE)})
training <- read.csv("training.csv"); test <- read.csv("test.csv"); trees <- as.integer(arguments[2])
if (arguments[1] == "ranger") {
  seconds <- system.time(fit <- ranger(Surv(time, event) ~ ., training, num.trees = trees, mtry = 5, seed = 1,
    min.node.size = 15, min.bucket = 3, replace = FALSE, oob.error = FALSE, num.threads = 1, verbose = FALSE))
  risks <- rowSums(predict(fit, test, num.threads = 1)$chf)
} else {
  options(rf.cores = 1)
  seconds <- system.time(fit <- rfsrc(Surv(time, event) ~ ., training, ntree = trees, mtry = 5, nodesize = 15,
    perf.type = "none", seed = -1))
  risks <- predict(fit, test, perf.type = "none")$predicted
}
cat(seconds[["elapsed"]], risks)
"""


def simulate_cohort(rng, row_count, column_count):
    """Return predictors with linear, curved and joint effects, and distinct times of which 35% are censored."""
    X = pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix("x")
    log_hazards = 0.7 * X["x0"] - 0.5 * X["x1"] + 0.5 * np.abs(X["x2"]) + 0.5 * X["x3"] * X["x4"]
    event_times, censoring_times = rng.exponential(np.exp(-log_hazards)), rng.exponential(1.5, row_count)
    events = (event_times <= censoring_times).astype(int)
    return X, pd.DataFrame({"time": np.minimum(event_times, censoring_times), "event": events})


def compare_with_peers(rscript, directory):
    for row_count, tree_counts in TREE_COUNTS.items():
        rng = np.random.default_rng(row_count)
        (X, y), (test_X, test_y) = simulate_cohort(rng, row_count, 20), simulate_cohort(rng, 5000, 20)
        X.join(y).to_csv(directory / "training.csv", index=False)
        test_X.to_csv(directory / "test.csv", index=False)
        test_outcome = Outcome(test_y["time"].to_numpy(), events=test_y["event"].to_numpy(bool))
        for peer, tree_count in tree_counts.items():
            command = [rscript, "peer.R", peer, str(tree_count)]
            (directory / "peer.R").write_text(PEER_SCRIPT)
            peer_seconds, *risks = map(float, subprocess.check_output(command, cwd=directory).split())
            forest = pf.RandomSurvivalForest(tree_count, max_features=5, importance=None, n_jobs=1, random_state=1)
            seconds = np.median([time_fit(forest, X, y) for _ in range(3)])
            print(
                f"{row_count} rows, {tree_count} trees: {peer} {1000 * peer_seconds / tree_count:.1f} ms a tree, "
                f"C {compute_concordance(test_outcome, np.array(risks)):.4f}; permforest "
                f"{1000 * seconds / tree_count:.2f} ms, C {forest.score(test_X, test_y):.4f}: "
                f"{peer_seconds / seconds:.1f}x",
                flush=True,
            )


def time_fit(forest, X, y):
    start = time.perf_counter()
    forest.fit(X, y)
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--large", action="store_true")
    arguments = parser.parse_args()
    if arguments.large:
        forest = pf.RandomSurvivalForest(random_state=0)
        seconds = time_fit(forest, *simulate_cohort(np.random.default_rng(0), 100_000, 50))
        peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{seconds:.0f} s with importance, {peak_gigabytes:.2f} GB, out-of-bag C {forest.oob_score_:.4f}")
    else:
        with tempfile.TemporaryDirectory() as directory:
            compare_with_peers(arguments.rscript, Path(directory))
