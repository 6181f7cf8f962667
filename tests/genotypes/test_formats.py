"""Alleles, ploidy, missing values and dosages in pgen, VCF, BCF and BGEN files, and the errors of bad files."""

import gzip
import logging
import os
import pickle
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from bgen import BgenWriter

import permforest as pf
from permforest.genotypes.summary import summarize_variants
from permforest.runtime.executor import LocalExecutor
from support.genotype_formats import (
    export_formats,
    read_dosages,
    requires_programs,
    run_plink2,
    simulate_dosages,
    write_dosage_vcf,
    write_vcf,
)
from support.plink_files import MISSING, random_counts, write_set

SUFFIXES = ["pgen", "vcf.gz", "bcf", "bgen"]
NA = np.nan


def read_calls(genotypes):
    calls = genotypes.to_numpy().T
    return np.where(calls == MISSING, NA, calls)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A directory with the same dosages in each format, and those dosages."""
    directory, dosages = tmp_path_factory.mktemp("formats"), simulate_dosages(203, 70)[1]
    dosages[np.abs(dosages % 1 - 0.5) < 0.002] = NA  # Ties would depend on each format's precision.
    write_dosage_vcf(directory / "source.vcf", dosages, 2)
    export_formats(directory, "--vcf source.vcf dosage=DS")
    return directory, dosages


@pytest.fixture
def directory(exported, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(exported[0], tmp_path / "copy"))
    return tmp_path / "copy"


@requires_programs
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_dosages_and_likeliest_calls_count_alt(exported, suffix, monkeypatch):
    monkeypatch.setattr("permforest.genotypes.decoded._BATCH_CALLS", 1)
    monkeypatch.setattr("permforest.genotypes.decoded._BATCHES_PER_TASK", 2)
    genotypes, dosages = pf.read_genotypes(exported[0] / f"data.{suffix}"), exported[1]
    assert genotypes.variants.iloc[-1].tolist() == ["2", 70_000, "v69", "A", "G", "v69"]
    assert genotypes.samples["IID"].tolist() == [f"S{index}" for index in range(203)]
    rows, columns = [7, 3, 200], [60, 2, 3, 41]
    np.testing.assert_array_equal(read_calls(genotypes[rows, columns]), dosages[columns][:, rows].round())
    np.testing.assert_array_equal(genotypes.count_genotypes(2)[:, 3], np.isnan(dosages).sum(axis=1))
    np.testing.assert_array_equal(read_calls(genotypes), dosages.round())
    np.testing.assert_allclose(read_dosages(genotypes), dosages, atol=1e-4)
    summary = summarize_variants(genotypes[5:].calls, LocalExecutor(2))
    np.testing.assert_allclose(summary.frequencies, np.nanmean(dosages[:, 5:], axis=1) / 2, atol=1e-4)


@requires_programs
def test_another_process_decodes_pickled_genotypes(exported):
    selections = [pf.read_genotypes(exported[0] / f"data.{suffix}")[3:, 10:20] for suffix in SUFFIXES]
    code = "import pickle, sys; pickle.dump([g.to_numpy() for g in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)"
    output = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(selections))
    for calls, selection in zip(pickle.loads(output), selections, strict=True):
        np.testing.assert_array_equal(calls, selection.to_numpy())


@requires_programs
def test_a_forest_is_the_same_from_bed_and_pgen(tmp_path):
    counts = random_counts(90, 12, missing=0.02)
    write_set(tmp_path / "set", counts)
    run_plink2(tmp_path, "--bfile set --make-pgen vzs --out other")
    forests = [
        pf.RandomForestRegressor(10, random_state=0).fit(pf.read_genotypes(tmp_path / name), np.arange(90) % 7)
        for name in ("set", "other")
    ]
    np.testing.assert_array_equal(forests[0].importance_.values, forests[1].importance_.values)


@pytest.mark.parametrize(
    ("record", "calls", "dosages"),
    [
        ("1 5 a G A GT 0/0 1|0 1/1 ./. ./1", [[0, 1, 2, NA, NA]], None),
        ("X 5 a G A GT 0 1 . 0/1 1/1", [[0, 2, NA, 1, 2]], None),
        ("Y 5 a G A GT 0 1 . 1 0", [[0, 2, NA, 2, 0]], None),
        ("1 5 a G . GT 0/0 0/0 ./. 0 0/0", [[0, 0, NA, 0, 0]], None),
        ("1 5 a G A,T GT 1/2 2/2 0/1 2 ./2", [[1, 0, 1, 0, NA], [1, 2, 0, 2, NA]], None),
        ("1 5 a G A GT:DS 0/0:0.75 ./.:1.25 1/1 ./.:. .:0.25", [[0, 1, 2, NA, 0]], [[0.75, 1.25, 2, NA, 0.25]]),
        ("X 5 a G A GT:DS 1:0.75 .:0.625 .:0.375 0/1:0.75 1", [[2, 2, 0, 1, 2]], [[1.5, 1.25, 0.75, 0.75, 2]]),
        ("1 5 a G A GT:DS 1:0.75 0:0.25 0/1:1", [[2, 0, 1]], [[1.5, 0.5, 1]]),
        ("X 5 a G A GT:DS 1:1.75 0:0.25 0/1:1", [[2, 0, 1]], [[1.75, 0.25, 1]]),
        ("1 5 a G A,T GT:DS 1/2:0.75,1.25 0/2:. ./.:0,2", [[1, 0, 0], [1, 1, 2]], [[0.75, 0, 0], [1.25, 1, 2]]),
        ("1 5 a G A,T GT:DS 1/2:. 0/2:.", [[1, 0], [1, 1]], None),
        ("1 5 a G A GP 0.625,0,0.375 0,0.25,0.75 . 0,0,0", [[0, 2, NA, NA]], [[0.75, 1.75, NA, NA]]),
        ("X 5 a G A GT:GP 1:0.25,0.75 0/1:0.25,0.75,0", [[2, 1]], [[1.5, 0.75]]),
        ("1 5 a G A GT:GP 0/1:30,0,25 1/1:50,20,0", [[1, 2]], None),
        ("1 5 a G A,T GP 0,0,0,0.25,0.75,0", [[1], [1]], [[0.75], [1]]),
    ],
)
def test_vcf_record_is_decoded(tmp_path, record, calls, dosages):
    genotypes = pf.read_genotypes(write_vcf(tmp_path / "a.vcf", [record]))
    np.testing.assert_array_equal(read_calls(genotypes), calls)
    np.testing.assert_array_equal(read_dosages(genotypes), dosages or calls)
    assert genotypes.variants["A1"].tolist() == record.split()[4].split(",")


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("1 9 b G A GT:DS 0/0:2.5 0/1:1", "at 1:9: DS must be between 0 and 2, got 2.5"),
        ("1 9 b G A,T GT:DS 0/0:0 0/1:1", "at 1:9: DS must .* one value for each ALT"),
        ("1 9 b G A GT 0/0/1 0/1", "at 1:9: its ploidy is 3"),
        ("1 9 b G A GT 0/0", "at the record after 1:5"),
    ],
)
def test_invalid_vcf_record_is_named(tmp_path, record, message):
    with pytest.raises(ValueError, match=rf"a\.vcf is invalid {message}"):
        pf.read_genotypes(write_vcf(tmp_path / "a.vcf", ["1 5 a G A GT 0/0 0/1", record]))


@requires_programs
def test_pgen_has_each_alt_allele_and_haploid_calls(tmp_path):
    write_vcf(tmp_path / "a.vcf", ["1 5 a G A,T GT 1/2 2/2 0/1 ./.", "1 9 b G C GT 0/0 0/1 1/1 0/0"])
    run_plink2(tmp_path, "--vcf a.vcf --make-pgen --out a")
    genotypes = pf.read_genotypes(tmp_path / "a.pgen")
    assert genotypes.names == ("1:5:G:A", "1:5:G:T", "b")
    np.testing.assert_array_equal(read_calls(genotypes), [[1, 0, 1, NA], [1, 2, 0, NA], [0, 1, 2, 0]])

    write_vcf(tmp_path / "x.vcf", ["X 5 a G A GT:DS 1:1 .:0.625 .:0.375 ./.:0.75"])
    (tmp_path / "sex.psam").write_text("#IID SEX\nS0 1\nS1 1\nS2 1\nS3 2\n")
    run_plink2(tmp_path, "--vcf x.vcf dosage=DS --psam sex.psam --make-pgen --out x")
    run_plink2(tmp_path, "--pfile x --export vcf vcf-dosage=DS --out exported")
    for name in ("x.pgen", "exported.vcf"):
        genotypes = pf.read_genotypes(tmp_path / name)
        np.testing.assert_array_equal(read_calls(genotypes), [[2, 2, 0, 1]])
        np.testing.assert_array_equal(read_dosages(genotypes), [[2, 1.25, 0.75, 0.75]])


@pytest.mark.parametrize(
    ("alleles", "probabilities", "options", "calls", "dosages"),
    [
        ("AG", [[0.4, 0, 0.6], [0.2, 0.8, 0], [NA] * 3], {}, [[0, 1, NA]], [[0.8, 1.2, NA]]),
        ("AG", [[0.6, 0.4, NA], [0, 1, 0], [NA] * 3], {"ploidy": [1, 2, 1]}, [[2, 1, NA]], [[1.2, 1, NA]]),
        ("AG", [[0.6, 0.4], [0, 1], [NA] * 2], {"ploidy": 1}, [[2, 0, NA]], [[1.2, 0, NA]]),
        ("AG", [[1, 0, 0.2, 0.8], [0.8, 0.2, 1, 0], [NA] * 4], {"phased": True}, [[1, 2, NA]], [[1.2, 1.8, NA]]),
        (
            "AG",
            [[0.8, 0.2, NA, NA], [0, 1, 1, 0], [0, 1, 0, 1]],
            {"phased": True, "ploidy": [1, 2, 2]},
            [[2, 1, 0]],
            [[1.6, 1, 0]],
        ),
        (
            "AGT",
            [[0, 0, 0, 0, 1, 0], [0, 0, 0, 0.2, 0, 0.8], [NA] * 6],
            {},
            [[0, 0, NA], [1, 0, NA], [1, 2, NA]],
            [[0, 0.2, NA], [1, 0, NA], [1, 1.8, NA]],
        ),
    ],
)
def test_bgen_variant_is_decoded(tmp_path, alleles, probabilities, options, calls, dosages):
    if isinstance(options.get("ploidy"), list):
        options = options | {"ploidy": np.array(options["ploidy"], np.uint8)}
    with BgenWriter(tmp_path / "a.bgen", 3, samples=["a", "b", "c"]) as writer:
        writer.add_variant("id", "rs1", "X", 5, list(alleles), np.array(probabilities, float), **options)
    genotypes = pf.read_genotypes(tmp_path / "a.bgen")
    np.testing.assert_array_equal(read_calls(genotypes), calls)
    np.testing.assert_allclose(read_dosages(genotypes), dosages, atol=1e-6)
    assert genotypes.variants["A1"].tolist() == list(alleles[: len(calls)])
    assert genotypes.samples["IID"].tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("pattern", ["chr*.vcf", "chr*", "chr{9..11}.vcf", "chr{9:11}"])
def test_pattern_joins_files_in_numeric_order(tmp_path, pattern):
    for chromosome, cells in {10: "GT 0/1 ./.", 9: "GT:DS 0/0:0.25 1/1:2", 11: "GT 1/1 0/0"}.items():
        write_vcf(tmp_path / f"chr{chromosome}.vcf", [f"{chromosome} 5 v{chromosome} G A {cells}"])
    genotypes = pf.read_genotypes(tmp_path / pattern)
    assert genotypes.names == ("v9", "v10", "v11")
    np.testing.assert_array_equal(read_dosages(genotypes), [[0.25, 2], [1, NA], [2, 0]])


def test_files_are_checked_before_any_is_decoded(tmp_path):
    write_vcf(tmp_path / "chr1.vcf", ["1 5 a G A GT 0/0/1 0/1"])
    write_vcf(tmp_path / "chr2.vcf", ["2 5 b G A GT 0/0 0/1"], ["S1", "S0"])
    write_set(tmp_path / "set", random_counts(2, 2))
    for path, error, message in [
        (tmp_path / "chr*.vcf", ValueError, r"sample 1 is 0 S0 in .*chr1\.vcf but 0 S1 in .*chr2\.vcf"),
        (tmp_path / "chr{1..1}{2..3}.vcf", FileNotFoundError, r"chr12\.vcf does not exist"),
        (tmp_path / "other*.vcf", FileNotFoundError, r"no file matches .*other\*\.vcf"),
        ([tmp_path / "chr1.vcf", tmp_path / "set"], ValueError, "have different formats"),
        ([], ValueError, "at least one file"),
    ]:
        with pytest.raises(error, match=message):
            pf.read_genotypes(path)
    with pytest.raises(ValueError, match="`sample` applies only to BGEN"):
        pf.read_genotypes(tmp_path / "set", sample="a.sample")
    with pytest.raises(ValueError, match=r"no sample ID in pheno"):
        pf.gwas.screen(tmp_path / "chr1.vcf", pf.read_bed(tmp_path / "set").samples.assign(IID=["x", "y"]))


@requires_programs
@pytest.mark.parametrize("name", ["data.pgen", "data.vcf.gz", "data.bcf", "data.bgen", "source.vcf", "data.pvar"])
@pytest.mark.parametrize("end", [0, 20, -700, -28])  # The last is the length of bgzip's end-of-file block.
def test_truncated_file_is_named(directory, name, end):
    (directory / name).write_bytes((directory / name).read_bytes()[:end])
    with pytest.raises(ValueError, match=name):
        pf.read_genotypes(name)


@requires_programs
@pytest.mark.parametrize("name", ["source.vcf", "data.pvar", "data.psam"])
@pytest.mark.parametrize("ending", ["", "\n\n", "\r\n"])
def test_text_file_may_end_in_any_way(exported, directory, name, ending):
    (directory / name).write_text((directory / name).read_text().rstrip("\n") + ending)
    np.testing.assert_array_equal(read_calls(pf.read_genotypes(name)), exported[1].round())


@pytest.mark.parametrize(
    ("line", "message"),
    [("1 9 b G A", "not separated by tabs"), ("\n", "a blank line"), ("1\t9\tb\tG\tA\t.\t.\t.", "no genotypes")],
)
def test_incomplete_vcf_line_is_rejected(tmp_path, line, message):
    path = write_vcf(tmp_path / "a.vcf", ["1 5 a G A GT 0/0 0/1"])
    path.write_text(f"{path.read_text()}{line}\n")
    with pytest.raises(ValueError, match=message):
        pf.read_genotypes(path)


@requires_programs
def test_truncated_gzip_file_is_named(directory):
    (directory / "a.vcf.gz").write_bytes(gzip.compress((directory / "source.vcf").read_bytes())[:-900])
    with pytest.raises(ValueError, match=r"a\.vcf\.gz"):
        pf.read_genotypes("a.vcf.gz")


@requires_programs
@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("data.psam", lambda lines: lines[:-1], r"data\.pgen .* does not match data\.psam"),
        ("data.pvar", lambda lines: lines[:-1], r"data\.pgen .* does not match .* data\.pvar"),
        ("data.sample", lambda lines: lines[:-1], r"data\.sample lists 202 samples, but .*data\.bgen holds 203"),
        ("data.sample", lambda lines: lines[:2] + lines[:1:-1], r"sample 1 is S0 in .*data\.bgen but S202 in"),
        ("data.sample", lambda lines: lines[:1] + lines[2:], r"data\.sample must have .* a line of column types"),
        ("data.sample", lambda lines: [line.replace("S", "T") for line in lines], "sample 1 is S0 in .* but T0"),
    ],
)
def test_mismatched_file_is_named(directory, name, edit, message):
    (directory / name).write_text("".join(edit((directory / name).read_text().splitlines(keepends=True))))
    with pytest.raises(ValueError, match=message):
        pf.read_genotypes("data.bgen" if name == "data.sample" else "data.pgen")


@requires_programs
def test_explicit_sample_file_renames_samples(directory):
    (directory / "ids.txt").write_text((directory / "data.sample").read_text().replace("S", "T"))
    assert pf.read_genotypes("data.bgen", sample="ids.txt").samples["IID"][202] == "T202"


@requires_programs
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_changed_file_is_detected(directory, suffix):
    genotypes = pf.read_genotypes(f"data.{suffix}")
    os.utime(f"data.{suffix}", (0, 0))
    with pytest.raises(ValueError, match=f"data.{suffix} differs"):
        genotypes.to_numpy()


@requires_programs
@pytest.mark.parametrize(("library", "extra"), [("pgenlib", "pgen"), ("cyvcf2", "vcf"), ("bgen", "bgen")])
def test_missing_library_gives_the_install_command(exported, monkeypatch, library, extra):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ValueError, match=rf'needs {library}, .*pip install "\.\[{extra}\]" in a clone'):
        pf.read_genotypes(exported[0] / f"data.{extra.replace('vcf', 'bcf')}")


@requires_programs
def test_reading_bgen_does_not_configure_logging(exported, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    pf.read_genotypes(exported[0] / "data.bgen").to_numpy()
    assert logging.root.handlers == []


@requires_programs
def test_full_disk_is_reported_before_decoding(exported, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(OSError, match=r"calls of data\.pgen need .* set the environment variable TMPDIR"):
        summarize_variants(pf.read_genotypes(exported[0] / "data.pgen").calls, LocalExecutor(1))
