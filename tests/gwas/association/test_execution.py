"""Results are bitwise identical on any threads, instruction set or cluster, and after an interruption."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from permforest.gwas.association import passes
from permforest.runtime.executor import LocalExecutor, create_executor
from support.association import assert_same_scan, run_scan, simulate_siblings, write_genotypes
from support.plink_files import MISSING


@pytest.fixture(scope="module", params=[False, True], ids=["quantitative", "binary"])
def job(request, tmp_path_factory):
    """The arguments of a scan that is large enough to use threads, and its result."""
    counts, families = simulate_siblings(150, 6, 1200)
    generator = np.random.default_rng(0)
    age, centered = generator.normal(size=900), counts - counts.mean(axis=0)
    trait = (
        centered[:, 0] * centered[:, 700] + centered[:, 400] + centered.mean(axis=1) * 30 + generator.normal(size=900)
    )
    counts[generator.random(counts.shape) < 0.01] = MISSING
    arguments = {
        "genotypes": write_genotypes(tmp_path_factory.mktemp("execution"), counts, 2),
        "trait": 1.0 * (trait > 0.5) if request.param else trait,
        "covariates": {"AGE": age, "SITE": families % 3},
        "is_binary": request.param,
        "family_ids": families,
        "variant_sets": {"gene": np.arange(10)},
    }
    return arguments, run_scan(**arguments)


def test_threads_do_not_change_the_result(job):
    assert_same_scan(run_scan(**job[0], executor=LocalExecutor(3)), job[1])


@pytest.mark.parametrize("max_call_bytes", [0, 200_000])
def test_memory_does_not_change_the_result(job, monkeypatch, max_call_bytes):
    """With chunks of 300 variants, 200,000 bytes retain half of them."""
    monkeypatch.setattr(passes, "count_chunk_variants", lambda _: 300)
    expected = run_scan(**job[0])
    assert_same_scan(run_scan(**job[0], max_call_bytes=max_call_bytes), expected)
    assert np.allclose(expected.variants["BETA"], job[1].variants["BETA"], atol=0.01)


def test_the_instruction_set_does_not_change_the_result(job):
    code = (
        "import pickle, sys; from support.association import run_scan; "
        "pickle.dump(run_scan(**pickle.load(sys.stdin.buffer)), sys.stdout.buffer)"
    )
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *sys.path]),
        "PERMFOREST_SIMD": "baseline",
        "NPY_DISABLE_CPU_FEATURES": " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", [])),
        "OPENBLAS_CORETYPE": "Nehalem",
    }
    output = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(job[0]), env=environment)
    assert_same_scan(pickle.loads(output), job[1])


def test_a_cluster_does_not_change_the_result(job, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(passes, "_BLOCK_VARIANTS", 700)
    settings = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "processes": False}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        actual = run_scan(**job[0], executor=create_executor(1, client))
    assert_same_scan(actual, run_scan(**job[0]))
    assert np.allclose(actual.variants["BETA"], job[1].variants["BETA"], atol=0.01)


class CountingExecutor(LocalExecutor):
    """It raises `KeyboardInterrupt` when its iterator of `calls` is exhausted."""

    def __init__(self, max_call_count):
        super().__init__(1)
        vars(self)["calls"] = iter(range(max_call_count))

    def map_tasks(self, *arguments):
        if next(self.calls, None) is None:
            raise KeyboardInterrupt
        return super().map_tasks(*arguments)


def test_an_interrupted_scan_resumes_from_its_checkpoints(job, tmp_path):
    arguments = job[0] | {"checkpoint_directory": tmp_path / "checkpoints" / "association"}
    with pytest.raises(KeyboardInterrupt):
        run_scan(**arguments, executor=CountingExecutor(55))
    assert 0 < len(list(tmp_path.rglob("*.task"))) < 8
    assert_same_scan(run_scan(**arguments), job[1])
    assert_same_scan(run_scan(**arguments, executor=CountingExecutor(0)), job[1])
    with pytest.raises(ValueError, match="differs in trait"):
        run_scan(**arguments | {"trait": job[0]["trait"][::-1]})
