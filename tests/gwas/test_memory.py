"""Screens in bounded memory, and by blocks on a cluster."""

import numpy as np
import pandas as pd
import pytest

import permforest as pf
from permforest.gwas import forest, memory
from permforest.gwas.association import genotypes as prepared_genotypes
from permforest.gwas.association import prepare_genotypes
from permforest.gwas.association.passes import GenotypePasses
from permforest.runtime.executor import LocalExecutor
from support.association import simulate_counts, write_genotypes
from support.genotype_formats import requires_programs, run_plink2, simulate_dosages, write_dosage_vcf
from support.plink_files import QUICK

SCAN_COLUMNS = ["SNP", "P", "BETA", "SE", "P_ADDITIVE", "TEST", "GIVEN"]


@pytest.mark.parametrize(
    ("text", "expected"), [(500, 5e8), ("500", 5e8), ("2GB", 2e9), ("1.5 g", 1.5e9), ("2GiB", 2**31), ("1T", 1e12)]
)
def test_size_is_parsed(text, expected):
    assert memory.parse_memory(text) == expected


@pytest.mark.parametrize("text", [0, -1, "", "2 GB of RAM", "1,5GB", True, float("nan")])
def test_invalid_size_is_rejected(text):
    with pytest.raises(ValueError, match="`memory` must be"):
        memory.parse_memory(text)


@pytest.fixture
def run_screen(tmp_path, monkeypatch):
    """With the fixed costs at 0, the limit is for the calls alone: 128 bytes a variant."""
    for name in ("_PROCESS_BYTES", "_THREAD_BYTES_PER_SAMPLE", "MAX_SEARCHED_VARIANTS"):
        monkeypatch.setattr(memory, name, 0)
    monkeypatch.setattr(memory, "_MIN_FOREST_VARIANTS", 8)
    monkeypatch.setattr(memory, "estimate_memory", lambda *_: 0)
    monkeypatch.setattr("permforest.gwas.planning.estimate_forest_bytes", lambda *_: 0)
    loci = pf.gwas.simulate(tmp_path / "sim", 500, 300, n_loci=2, heritability=0.3)

    def run(variant_count=None, **options):
        options = QUICK | {"memory": variant_count and 128 * variant_count / 1e6, "pheno_name": "HEIGHT"} | options
        return pf.gwas.screen(tmp_path / "sim", tmp_path / "sim.pheno", **options)

    run.loci = set(loci["SNP"])
    return run


def test_memory_changes_only_the_variants_of_the_forest(run_screen):
    expected = run_screen()
    with pytest.warns(UserWarning, match="the forest uses only the 32 variants with the smallest P"):
        actual = run_screen(40)
    pd.testing.assert_frame_equal(actual.variants[SCAN_COLUMNS], expected.variants[SCAN_COLUMNS], check_exact=True)
    pd.testing.assert_frame_equal(actual.regions[["LEAD", "P"]], expected.regions[["LEAD", "P"]], check_exact=True)
    is_used = actual.variants["IMPORTANCE"].notna()
    assert is_used.sum() == 32 and actual.variants["P"][is_used].max() <= actual.variants["P"][~is_used].min()
    assert set(actual.regions["FOREST_LEAD"][:2]) == run_screen.loci and actual.agreement > 0
    has_member = [
        is_used[actual.variants["SNP"].isin(members.split(","))].any() for members in actual.regions["MEMBERS"]
    ]
    assert actual.regions["IMPORTANCE"].notna().tolist() == has_member and not all(has_member)
    pd.testing.assert_series_equal(actual.regions["LEAD_CONDITIONAL"], expected.regions["LEAD_CONDITIONAL"])


def test_too_little_memory_is_rejected(run_screen):
    with pytest.raises(MemoryError, match=r"`memory` is .* 500 samples x 300 variants need at least"):
        run_screen(4)
    with pytest.warns(UserWarning), pytest.raises(MemoryError, match="`n_permutations` needs a forest on all variants"):
        run_screen(40, n_permutations=1)


@pytest.mark.filterwarnings("ignore:the forest uses only")
def test_interrupted_screen_resumes_with_other_memory(run_screen, tmp_path, monkeypatch):
    fit_range = forest.fit_observed_forest

    def interrupt_second_range(inputs, index, threads):
        if index == 1:
            raise KeyboardInterrupt
        return fit_range(inputs, index, threads)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(forest, "fit_observed_forest", interrupt_second_range)
        run_screen(40, out=tmp_path / "out")
    resumed = run_screen(20, out=tmp_path / "out", n_regions=2)
    pd.testing.assert_frame_equal(resumed.variants, run_screen(20, n_regions=0).variants, check_exact=True)
    assert not (tmp_path / "out.checkpoints").exists()


def test_kinship_comes_from_evenly_spaced_common_variants(tmp_path, monkeypatch):
    monkeypatch.setattr(prepared_genotypes, "MAX_KINSHIP_VARIANTS", 30)
    counts = simulate_counts(200, 120)
    counts[:, 1::2] = np.eye(200, 60)
    passes = GenotypePasses(prepare_genotypes(write_genotypes(tmp_path, counts), max_call_bytes=0), LocalExecutor(1))
    vectors, used = np.random.default_rng(0).normal(size=(2, 200)), counts[:, ::4]
    standardized = (used - used.mean(axis=0)) / used.std(axis=0)
    expected = [
        vector @ columns @ columns.T / columns.shape[1]
        for vector, columns in zip(vectors, [standardized[:, 8:], standardized], strict=True)
    ]
    np.testing.assert_allclose(passes.multiply_kinship(vectors, np.array([0, 4])), expected, atol=1e-4)


@requires_programs
def test_cluster_decodes_by_blocks_and_survives_a_killed_worker(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("permforest.genotypes.bed.BLOCK_VARIANTS", 40)
    counts, dosages = simulate_dosages(300, 160)
    write_dosage_vcf(tmp_path / "source.vcf", dosages, 2)
    run_plink2(tmp_path, "--vcf source.vcf dosage=DS --make-pgen --out data")
    trait = counts[5] + counts[100] + np.random.default_rng(0).normal(size=300)
    expected = pf.gwas.screen(tmp_path / "data", trait, n_regions=3, **QUICK)

    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    config = {"distributed.scheduler.work-stealing": False, "temporary-directory": str(tmp_path)}
    sum_by_group, decoded_counts = GenotypePasses.sum_by_group, []

    def kill_worker_once(passes, *arguments):
        if not decoded_counts:
            results = client.run(lambda: [int(file.get_stored_mask().sum()) for file in files], on_error="raise")
            decoded_counts.extend(count for [count] in results.values())
            cluster.workers[0].process.process._process.kill()
        return sum_by_group(passes, *arguments)

    genotypes = pf.read_genotypes(tmp_path / "data")
    files = genotypes.calls.files
    monkeypatch.setattr(GenotypePasses, "sum_by_group", kill_worker_once)
    with (
        pytest.importorskip("dask").config.set(config),
        distributed.LocalCluster(**settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        actual = pf.gwas.screen(genotypes, trait, n_regions=3, client=client, **QUICK)
    # One worker has also read every variant for the kinship matrix, which is a single block.
    assert min(decoded_counts) == 80
    for table in ("variants", "regions", "pairs"):
        pd.testing.assert_frame_equal(getattr(actual, table), getattr(expected, table), check_exact=True)
