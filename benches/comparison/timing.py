"""Timing one implementation on one workload, in a process of its own."""

import os
import re
import shutil
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from threading import TIMEOUT_MAX, Timer
from time import monotonic

import numpy as np

from comparison.implementations import Implementation
from comparison.workloads import Workload

PACKAGE_DIRECTORY = Path(__file__).parent
MAX_REPEATS = 5


class WorkerError(Exception):
    """The implementation failed or timed out."""


@dataclass(frozen=True)
class Timing:
    seconds: float  # for all of the workload's trees
    trees: int  # the trees actually grown, to which the memory and the error refer
    memory: int | None
    error: float | None


def get_interpreter(implementation: Implementation, options: Namespace) -> str:
    if implementation.is_permforest:
        return sys.executable
    return options.rscript if implementation.in_r else options.peer_python


def get_version(implementation: Implementation, options: Namespace) -> str | None:
    """None if the implementation is not installed."""
    program, package = get_interpreter(implementation, options), implementation.package
    if shutil.which(program) is None:
        return None
    in_python = f"from importlib.metadata import *; print(version(packages_distributions()['{package}'][0]))"
    code = ["-e", f"cat(format(packageVersion('{package}')))"] if implementation.in_r else ["-c", in_python]
    if implementation.is_permforest:
        code = ["-c", "import permforest; print(permforest.__version__)"]
    return subprocess.run([program, *code], capture_output=True, text=True).stdout.strip() or None


@dataclass(frozen=True)
class Worker:
    process: subprocess.Popen
    workload: Workload
    directory: Path
    timeout: float
    options: Namespace

    def send_request(self, request: str) -> float:
        start_time, kill_timer = monotonic(), Timer(self.timeout, self.process.kill)
        kill_timer.start()
        try:
            print(request, file=self.process.stdin, flush=True)
            output = []
            for line in self.process.stdout:
                if line.startswith("reply "):
                    return float(line.split()[1])
                output.append(line)
        finally:
            kill_timer.cancel()
        sys.stderr.writelines(output)
        raise WorkerError(f"no answer in {self.timeout:g} s" if monotonic() - start_time >= self.timeout else "failed")

    def time_once(self, trees: int) -> float:
        return self.send_request(f"run {trees}")

    def time_fastest(self, trees: int) -> float:
        """Short runs are repeated, so that the first call's imports and cold caches do not count."""
        times = [self.time_once(trees)]
        while len(times) < MAX_REPEATS and sum(times) < self.options.seconds / 2:
            times.append(self.time_once(trees))
        return min(times)

    def extrapolate_seconds(self, initial_seconds: float, latest_seconds: float, trees: int) -> float:
        """Extrapolate linearly from the times of one tree per thread and of `trees`, so set-up is counted once."""
        target_trees, initial_trees = self.workload.trees, self.options.threads
        if trees == target_trees:
            return latest_seconds
        seconds_per_tree = (latest_seconds - initial_seconds) / (trees - initial_trees)
        return initial_seconds + seconds_per_tree * (target_trees - initial_trees)

    def time_workload(self, trees: int) -> float:
        """The seconds of the whole workload, from a new run of `trees`."""
        initial_seconds = self.time_fastest(self.options.threads) if trees < self.workload.trees else 0
        return self.extrapolate_seconds(initial_seconds, self.time_fastest(trees), trees)

    def time_within_budget(self) -> tuple[float, int]:
        """Grow as many trees as `options.seconds` allows. Return the extrapolated seconds, and the tree count."""
        target_trees, threads = self.workload.trees, self.options.threads
        initial_trees = trees = min(threads, target_trees)
        initial_seconds = latest_seconds = self.time_fastest(initial_trees)
        # The time spent on trees must also exceed the timing noise of a long set-up.
        budget = max(self.options.seconds, initial_seconds)
        while trees < target_trees and latest_seconds - initial_seconds < budget / 2:
            if trees == initial_trees:
                growth = budget / initial_seconds
            else:
                growth = min(8, budget / max(latest_seconds - initial_seconds, 1e-9))
            trees = min(target_trees, int(trees / threads * max(3, growth)) * threads)
            latest_seconds = self.time_fastest(trees)
        return self.extrapolate_seconds(initial_seconds, latest_seconds, trees), trees

    def read_peak_memory(self) -> int | None:
        """Linux only. The usage that `wait4` reports would start from this process's own peak."""
        status = Path(f"/proc/{self.process.pid}/status")
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) if status.exists() else None

    def compute_test_error(self, y_test: np.ndarray) -> float:
        """The latest forest's error rate, or mean squared error, on the test rows."""
        self.send_request("predict")
        residuals = np.fromfile(self.directory / "predictions") - y_test
        return float(np.mean(residuals != 0 if self.workload.classes else residuals**2))

    def measure_workload(self, y_test: np.ndarray, *, grow_all_trees: bool) -> Timing:
        trees = self.workload.trees
        seconds, trees = (
            (self.time_fastest(trees), trees)
            if grow_all_trees or not self.workload.grows_trees
            else self.time_within_budget()
        )
        # A workload without test rows times a command, whose memory is not the worker's.
        memory, error = (self.read_peak_memory(), self.compute_test_error(y_test)) if len(y_test) else (None, None)
        return Timing(seconds, trees, memory, error)


@contextmanager
def start_worker(
    implementation: Implementation, workload: Workload, directory: Path, options: Namespace
) -> Iterator[Worker]:
    task = asdict(workload) | {"package": implementation.package, "directory": directory, "threads": options.threads}
    task["bootstrap"] = int(workload.bootstrap)
    script = [PACKAGE_DIRECTORY / "worker.R"] if implementation.in_r else ["-m", "comparison.worker"]
    command = [get_interpreter(implementation, options), *script, *(f"{name}={value}" for name, value in task.items())]
    limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], str(options.threads))
    environment = os.environ | limits | {"PYTHONPATH": str(PACKAGE_DIRECTORY.parent)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        try:
            yield Worker(
                process, workload, directory, TIMEOUT_MAX if implementation.is_permforest else options.timeout, options
            )
        finally:
            process.kill()
