import os
import pickle
import re
import shutil
import subprocess
import sys

import bed_reader
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

import permforest as pf
from permforest import _core
from permforest.genotypes.bed import FILL_FROM_RANDOM_SAMPLE, BedVariants
from support.plink_files import MISSING, random_counts, write_set


@pytest.fixture
def prefix(tmp_path):
    return write_set(tmp_path / "set", random_counts(41, 30, missing=0.1))


def edit_file(prefix, suffix, change):
    path = prefix.with_suffix(suffix)
    path.write_bytes(change(path.read_bytes()))


def test_known_bytes_are_decoded(tmp_path):
    prefix = write_set(tmp_path / "set", random_counts(5, 2))
    edit_file(prefix, ".bed", lambda _: bytes.fromhex("6c1b01e400ff02"))
    assert pf.read_bed(prefix).to_numpy().T.tolist() == [[2, MISSING, 1, 0, 2], [0, 0, 0, 0, 1]]


@pytest.mark.parametrize("n_samples", [1, 2, 3, 4, 5, 31, 32, 33, 130, 259])
def test_decoding_agrees_with_bed_reader_for_any_padding_bits(tmp_path, n_samples):
    prefix = write_set(tmp_path / "set", random_counts(n_samples, 131))
    edit_file(prefix, ".bed", lambda old: old[:3] + np.random.default_rng(n_samples).bytes(len(old) - 3))
    expected, genotypes = bed_reader.open_bed(f"{prefix}.bed").read(dtype="int8"), pf.read_bed(prefix)
    np.testing.assert_array_equal(genotypes.to_numpy(), expected)
    np.testing.assert_array_equal(
        genotypes.count_genotypes().T, [(expected == call).sum(axis=0) for call in (0, 1, 2, MISSING)]
    )
    packed = genotypes.create_source(np.ones(131, np.uint8)).open(1)
    np.testing.assert_array_equal(packed.read_columns(list(range(131))), np.where(expected == MISSING, 1, expected))


def test_missing_call_in_an_array_is_never_a_value(tmp_path):
    genotypes = pf.read_bed(write_set(tmp_path / "set", random_counts(200, 20, missing=0.2)))
    calls, y = genotypes.to_numpy(), np.random.default_rng(0).normal(size=200)
    forest = pf.RandomForestRegressor(20, random_state=0).fit(genotypes, y)
    np.testing.assert_array_equal(forest.predict(calls), forest.predict(genotypes))
    with pytest.raises(ValueError, match="-127 marks a missing call"):
        forest.fit(calls, y)


def test_selections_across_files_follow_numpy(tmp_path):
    counts = random_counts(23, 40, missing=0.1)
    genotypes = pf.read_bed([write_set(tmp_path / "a", counts[:, :15]), write_set(tmp_path / "b.2", counts[:, 15:])])
    rows, columns = [5, 0, 5, -1], np.random.default_rng(0).permutation(40)[:25]
    selection = pickle.loads(pickle.dumps(genotypes[rows, columns]))
    np.testing.assert_array_equal(selection.to_numpy(), counts[rows][:, columns])
    np.testing.assert_array_equal(genotypes[counts[:, 0] > 0][::2, 3:].to_numpy(), counts[counts[:, 0] > 0][::2, 3:])
    assert selection.samples["IID"].tolist() == ["S5", "S0", "S5", "S22"]
    with pytest.raises(IndexError, match="only once"):
        genotypes[:, [1, 1]]


@pytest.mark.parametrize("method", ["permutation", "conditional", "impurity", "corrected_impurity"])
@pytest.mark.parametrize("name", ["RandomForest", "ConditionalForest"])
@pytest.mark.parametrize("kind", ["Regressor", "Classifier"])
def test_forest_equals_that_on_the_filled_array(tmp_path, name, kind, method):
    counts = random_counts(150, 40, missing=0.05)
    genotypes = pf.read_bed(write_set(tmp_path / "set", counts))
    array = (
        genotypes.create_source(np.full(40, FILL_FROM_RANDOM_SAMPLE, np.uint8)).open(1).read_columns(list(range(40)))
    )
    np.testing.assert_array_equal(array[counts != MISSING], counts[counts != MISSING])
    y = array[:, 3] + np.random.default_rng(1).normal(size=150)
    y = y > 1 if kind == "Classifier" else y
    actual, expected = (getattr(pf, name + kind)(10, random_state=0, n_jobs=1).fit(X, y) for X in (genotypes, array))
    np.testing.assert_array_equal(actual.apply(array), expected.apply(array))
    np.testing.assert_array_equal(
        pf.importance(actual, genotypes, y, method=method).values,
        pf.importance(expected, array, y, method=method).values,
    )


def test_cross_validation_equals_that_on_the_array(tmp_path):
    counts, forest = random_counts(90, 20), pf.RandomForestRegressor(5, random_state=0, n_jobs=1)
    genotypes, y = pf.read_bed(write_set(tmp_path / "set", counts)), counts[:, 0] + np.linspace(0, 1, 90)
    np.testing.assert_array_equal(cross_val_score(forest, genotypes, y), cross_val_score(forest, counts, y))


def test_bim_and_fam_as_plink_allows_them(tmp_path):
    prefix = write_set(tmp_path / "set", random_counts(2, 6))
    bim = "chr1  . 5 A G\r\nX\trs1\t-7\tA\tG\r\n\r\n0 twin 1e+05 AT 0\r\n2 twin 9 C C\r\n2 twin 9 C C\r\n2 NA 10 C T"
    edit_file(prefix, ".bim", lambda _: bim.encode())
    edit_file(prefix, ".fam", lambda _: "\ufeff0 001 0 0 1 -9 x\n0 1 0 0 2 -9 y".encode())
    genotypes = pf.read_bed(f"{prefix}.bed")
    assert genotypes.names == ("chr1:5:G:A", "0:100000:0:AT", "2:9:C:C (4)", "2:9:C:C (5)", "NA")
    assert (genotypes.n_excluded, genotypes.samples["IID"].tolist()) == (1, ["001", "1"])
    np.testing.assert_array_equal(genotypes.to_numpy(), random_counts(2, 6)[:, [0, 2, 3, 4, 5]])


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        (".bed", lambda old: old[:-1], "set.bed has 332 bytes.*truncated"),
        (".bed", lambda old: old + b"\0", "set.bed has 334 bytes"),
        (".bed", lambda old: b"", "set.bed is not a PLINK bed file"),
        (".bed", lambda old: b"\x6c\x1b\x00" + old[3:], "sample-major.*--make-bed"),
        (".bim", lambda old: old.split(b"\n", 1)[1], "29 variants of set.bim"),
        (".bim", lambda old: old.replace(b"\t2000\t", b"\t2k\t"), "set.bim, line 2: the position '2k'"),
        (".bim", lambda old: old.replace(b"\tv2\t", b"\t"), "set.bim, line 3: found 5 fields and expected 6"),
        (".fam", lambda old: old.split(b"\n", 1)[1], "40 samples of set.fam"),
        (".fam", lambda old: b"\n", "set.fam lists no samples"),
        (".fam", lambda old: b"\x81" + old, "set.fam: cannot decode the text"),
    ],
)
def test_corrupt_file_is_named_in_the_error(prefix, suffix, change, message):
    edit_file(prefix, suffix, change)
    with pytest.raises(ValueError, match=message):
        pf.read_bed(prefix)


def test_sets_must_share_their_samples_and_differ(prefix, tmp_path):
    other = write_set(tmp_path / "other", random_counts(41, 3))
    edit_file(other, ".fam", lambda old: old.replace(b"S7", b"X7"))
    with pytest.raises(ValueError, match=r"sample 8 is F7 S7 in .*set\.fam but F7 X7 in .*other\.fam"):
        pf.read_bed([prefix, other])
    with pytest.raises(ValueError, match="given twice"):
        pf.read_bed([prefix, prefix])


@pytest.mark.parametrize(
    ("file", "given", "flags"),
    [("a.vcf.gz", "a.vcf.gz", "--vcf"), ("a.pgen", "a", "--pfile"), ("a.bgen", "a.bgen", "--bgen")],
)
def test_read_bed_names_the_reader_of_other_formats(tmp_path, monkeypatch, file, given, flags):
    monkeypatch.chdir(tmp_path)
    (tmp_path / file).touch()
    with pytest.raises(ValueError, match=f"{re.escape(file)} is not a bed file: .*read_genotypes.* {flags}$"):
        pf.read_bed(given)


def test_source_rejects_changed_absent_or_oversized_files(prefix, monkeypatch):
    genotypes = pf.read_bed(prefix)
    source = pickle.loads(pickle.dumps(genotypes.create_source(np.zeros(30, np.uint8))))
    with monkeypatch.context() as patch, pytest.raises(MemoryError, match="41 samples x 30 variants"):
        patch.setattr("permforest.genotypes.bed.get_available_memory", lambda: 300)
        source.open(1)
    edit_file(prefix, ".bed", lambda old: old[:99] + bytes([old[99] ^ 1]) + old[100:])
    with pytest.raises(ValueError, match="differs from the file"):
        source.open(1)
    prefix.with_suffix(".bed").unlink()
    with pytest.raises(FileNotFoundError, match="every worker"):
        source.open(1)


def test_changed_bed_file_is_detected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pf.gwas.simulate("demo", 600, 40, n_loci=1)
    genotypes = pf.read_bed("demo")
    data = (tmp_path / "demo.bed").read_bytes()
    (tmp_path / "demo.bed").write_bytes(data[:3] + data[:2:-1])
    with pytest.raises((OSError, ValueError), match=r"demo.bed"):
        genotypes.to_numpy()


READERS = [
    pf.Genotypes.to_numpy,
    pf.Genotypes.count_genotypes,
    lambda genotypes: genotypes.create_source(np.zeros(genotypes.shape[1], np.uint8)).open(2),
]


@pytest.fixture
def sampled_prefix(prefix, monkeypatch):
    """A file set that is treated as large: its digest skips bytes 8 to 82, among others."""
    for name, value in {"files._DIGEST_BLOCKS": 4, "files._BLOCK_BYTES": 8, "bed._ALWAYS_HASHED_BYTES": 0}.items():
        monkeypatch.setattr(f"permforest.genotypes.{name}", value)
    return prefix


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("is_pickled", [False, True])
def test_change_in_bytes_that_the_digest_skips_is_detected(sampled_prefix, read, is_pickled):
    genotypes, path = pf.read_bed(sampled_prefix), sampled_prefix.with_suffix(".bed")
    genotypes = pickle.loads(pickle.dumps(genotypes)) if is_pickled else genotypes
    replacement = shutil.copy2(path, sampled_prefix.with_suffix(".new"))
    edit_file(sampled_prefix, ".new", lambda old: old[:40] + bytes([old[40] ^ 1]) + old[41:])
    shutil.copystat(path, replacement)
    replacement.replace(path)
    assert pf.read_bed(sampled_prefix).calls.files[0].digest == genotypes.calls.files[0].digest
    with pytest.raises(ValueError, match=r"set\.bed differs"):
        read(genotypes[5:, 2:])


def test_pickle_accepts_an_identical_copy_of_a_large_file(sampled_prefix):
    genotypes, path = pf.read_bed(sampled_prefix), sampled_prefix.with_suffix(".bed")
    expected, stored = genotypes.to_numpy(), pickle.dumps(genotypes)
    shutil.copy(path, sampled_prefix.with_suffix(".new")).replace(path)
    np.testing.assert_array_equal(pickle.loads(stored)[3:, [9, 2]].to_numpy(), expected[3:, [9, 2]])


@pytest.mark.parametrize(
    ("change", "message"), [(lambda old: old[:50], "is truncated"), (lambda old: old[:3] + old[:2:-1], "differs")]
)
def test_change_during_a_read_is_detected(prefix, change, message):
    os.utime(prefix.with_suffix(".bed"), (0, 0))
    with pytest.raises(ValueError, match=rf"set\.bed {message}"), pf.read_bed(prefix).calls.open_bed() as bed:
        edit_file(prefix, ".bed", change)
        bed.count_genotypes(2)


def test_only_the_selected_samples_and_variants_are_read(tmp_path):
    counts = random_counts(20_000, 6, missing=0.1)
    path = write_set(tmp_path / "set", counts).with_suffix(".bed")
    os.truncate(path, 3 + 3 * 5000 + 300)
    rows, columns = np.arange(1001, 1199, dtype=np.uint32), np.array([0, 2, 3], np.uint32)
    bed, actual = _core.BedReader([BedVariants(path, columns)], 20_000, rows), np.empty((3, len(rows)), np.int8)
    bed.decode_genotypes(MISSING, actual)
    np.testing.assert_array_equal(actual.T, counts[rows][:, columns])
    np.testing.assert_array_equal(
        bed.count_genotypes(2).T, [(actual == call).sum(axis=1) for call in (0, 1, 2, MISSING)]
    )


@pytest.mark.parametrize("convert", [np.int64, np.float32, lambda calls: pd.DataFrame(calls).astype("category")])
def test_missing_code_is_rejected_in_training_data_of_any_type(convert):
    with pytest.raises(ValueError, match="-127 marks a missing call"):
        pf.RandomForestRegressor(5).fit(convert(random_counts(50, 4, missing=0.1)), np.arange(50.0))


def test_array_with_missing_calls_is_scored_as_its_genotypes(prefix):
    genotypes, y = pf.read_bed(prefix), np.random.default_rng(0).normal(size=41)
    forest, calls = pf.RandomForestRegressor(10, random_state=0).fit(genotypes, y), genotypes.to_numpy()
    for X in (genotypes, calls, np.where(calls == MISSING, np.nan, calls)):
        np.testing.assert_array_equal(pf.importance(forest, X, y).values, forest.importance_.values)


def test_fuzzed_files_are_read_or_rejected_by_name(prefix):
    generator, outcomes = np.random.default_rng(0), set()
    originals = {suffix: prefix.with_suffix(suffix).read_bytes() for suffix in (".bed", ".bim", ".fam")}
    for suffix, original in list(originals.items()) * 100:
        at, cut = generator.integers(len(original)), generator.choice([0, 1, 1, 1, 7, 10_000])
        insert = bytes(generator.choice(list(b"\0\t\n\r -.9e\xc3\xff"), generator.integers(3)).tolist())
        prefix.with_suffix(suffix).write_bytes(original[:at] + insert + original[at + cut :])
        try:
            genotypes = pf.read_bed(prefix)
        except ValueError as error:
            assert f"set{suffix}" in str(error)
            outcomes.add((suffix, "rejected"))
        else:
            assert np.isin(genotypes.to_numpy(), [0, 1, 2, MISSING]).all()
            assert (genotypes.count_genotypes().sum(axis=1) == len(genotypes)).all()
            outcomes.add((suffix, "read"))
        prefix.with_suffix(suffix).write_bytes(original)
    assert len(outcomes) == 6


def test_screening_does_not_import_scikit_learn():
    code = "import sys, permforest.gwas; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
