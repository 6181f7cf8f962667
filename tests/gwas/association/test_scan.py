"""What a scan finds, what it must not find, and which inputs it accepts."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from permforest.gwas.association import compute_family_wise_p, compute_p_threshold, prepare_genotypes, scan_trait
from permforest.gwas.association.families import group_relatives
from permforest.gwas.association.passes import GenotypePasses
from permforest.runtime.executor import LocalExecutor
from support.association import assert_same_scan, run_scan, simulate_counts, simulate_siblings, write_genotypes
from support.plink_files import MISSING

SAMPLE_COUNT, VARIANT_COUNT = 2000, 200
COUNTS = np.random.default_rng(0).binomial(2, np.tile([0.45, 0.55], 100), (SAMPLE_COUNT, VARIANT_COUNT)).astype("i1")
CENTERED = COUNTS - COUNTS.mean(axis=0)
NOISE, SEX = np.random.default_rng(1).normal(size=SAMPLE_COUNT), np.arange(SAMPLE_COUNT) % 2 + 1.0


@pytest.fixture(scope="module")
def genotypes(tmp_path_factory):
    return write_genotypes(tmp_path_factory.mktemp("scan"), COUNTS)


def list_named_pairs(scan):
    return scan.pairs.query("P_FAMILY <= 0.05")[["FIRST", "SECOND", "COVARIATE"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("effect", "variants", "tests", "given"),
    [
        (0.4 * COUNTS[:, 20], [20], ["additive"], [""]),
        (0.7 * (COUNTS[:, 20] == 2), [20], ["recessive"], [""]),
        (0.7 * (COUNTS[:, 21] == 2), [21], ["recessive"], [""]),
        (0.7 * (COUNTS[:, 21] >= 1), [21], ["dominant"], [""]),
        (0.5 * (COUNTS[:, 20] == 1), [20], ["heterozygous"], [""]),
        (0.2 * COUNTS[:, 20:24].sum(axis=1), range(20, 24), ["window"], [""]),
        (0.6 * ((COUNTS[:, 20] > 0) ^ (COUNTS[:, 26] > 0)), [20, 26], ["local_pair"], ["v20", "v26"]),
        (0.6 * CENTERED[:, 20] * (SEX == 2), [20], ["subgroup"], ["SEX=2"]),
        ((0.8 * CENTERED[:, 20] + 0.5) * (COUNTS[:, 121] == 0), [20], ["subgroup", "pair"], ["v121=0", "v121"]),
        (0.5 * CENTERED[:, 20] * CENTERED[:, 121], [20, 121], ["pair"], ["v20", "v121"]),
    ],
)
def test_the_best_test_describes_the_effect(genotypes, effect, variants, tests, given):
    table = run_scan(genotypes, effect + NOISE, {"SEX": SEX}).variants
    best = table.loc[table.loc[variants, "P"].idxmin()]
    assert best["P"] < 5e-8 and best["TEST"] in tests and best["GIVEN"] in given
    assert table["P"][150:].min() > 1e-4


@pytest.mark.parametrize("is_binary", [False, True])
def test_interactions_are_named_with_their_sign_for_a1(genotypes, is_binary):
    trait = 0.7 * CENTERED[:, 20] * CENTERED[:, 121] - 0.9 * CENTERED[:, 61] * (SEX - 1.5) + NOISE
    scan = run_scan(genotypes, 1.0 * (trait > 0.5) if is_binary else trait, {"SEX": SEX}, is_binary=is_binary)
    pairs = scan.pairs.query("P_FAMILY <= 0.05").sort_values("COVARIATE")
    assert [sorted(pair) for pair in pairs[["FIRST", "SECOND"]].to_numpy().tolist()] == [[20, 121], [-1, 61]]
    assert np.sign(pairs["Z"]).tolist() == [1, -1]
    assert np.array_equal(scan.subgroups[pairs["COVARIATE"].iloc[1]], SEX == 2)


@pytest.mark.parametrize("scale", ["identity", "exponential", "logistic", "variance"])
def test_strong_additive_loci_are_no_pair(genotypes, scale):
    genetic = 1.5 * (COUNTS[:, 20] == 2) + COUNTS[:, 121] + 0.5 * SEX
    trait = {
        "identity": 3 * genetic + NOISE,
        "exponential": np.exp(genetic / 2 + NOISE),
        "logistic": 1.0 * (genetic + stats.logistic.ppf(stats.norm.cdf(NOISE)) > 4.5),
        "variance": NOISE * (1 + COUNTS[:, 20]) * (1 + COUNTS[:, 121]),
    }[scale]
    assert list_named_pairs(run_scan(genotypes, trait, {"SEX": SEX}, is_binary=scale == "logistic")) == []


@pytest.mark.parametrize("is_binary", [False, True])
def test_rare_variants_are_no_hits_for_a_trait_that_is_mostly_zero(tmp_path, is_binary):
    generator = np.random.default_rng(0)
    counts = generator.binomial(2, generator.uniform(0.001, 0.01, 1000), (1000, 1000)).astype("i1")
    trait = (generator.random(1000) < 0.02) * (1.0 if is_binary else generator.exponential(size=1000))
    genotypes = write_genotypes(tmp_path, counts[:, counts.any(axis=0)])
    assert stats.pearsonr(counts.T[counts.any(axis=0)], trait, axis=1).pvalue.min() < 1e-6
    assert run_scan(genotypes, trait, is_binary=is_binary).variants["P"].min() > 1e-5


@pytest.mark.parametrize("ids", ["families", "distinct", "pedigrees"])
def test_a_family_effect_is_no_hit(tmp_path, ids):
    counts, families = simulate_siblings(30, 20, 400)
    generator = np.random.default_rng(3)
    trait = generator.normal(size=30)[families] + generator.normal(size=600)
    family_ids = {"families": families, "distinct": np.arange(600), "pedigrees": families // 10}[ids]
    scan = run_scan(write_genotypes(tmp_path, counts), trait, family_ids=family_ids)
    assert stats.pearsonr(counts.T, trait, axis=1).pvalue.min() < 1e-10
    assert scan.variants["P"].min() > 1e-4 and 0.75 < scan.inflation < 1.25 and scan.family_variance > 0.3


def test_close_relatives_are_grouped_and_unrelated_samples_are_not(tmp_path):
    counts, families = simulate_siblings(50, 6, 1000)
    unrelated = np.random.default_rng(0).binomial(2, counts.mean(axis=0) / 2, (100, 1000)).astype("i1")
    prepared = prepare_genotypes(write_genotypes(tmp_path, np.vstack([counts, unrelated])))
    labels = group_relatives(GenotypePasses(prepared, LocalExecutor(1)), 0)["labels"]
    expected = np.r_[families, 50:150]
    is_grouped, is_related = labels == labels[:, None], expected == expected[:, None]
    assert is_related[is_grouped].all() and is_grouped[is_related].mean() > 0.95


def test_an_environmental_effect_of_ancestry_inflates_no_test(tmp_path):
    generator = np.random.default_rng(0)
    ancestry, differences = generator.random((2000, 1)), generator.normal(0, 0.1, 600).clip(-0.4, 0.4)
    genotypes = write_genotypes(tmp_path, generator.binomial(2, 0.5 + (ancestry - 0.5) * differences).astype("i1"))
    scan = run_scan(genotypes, 4 * ancestry[:, 0] + NOISE)
    assert "principal components (1)" in scan.notes[0] and scan.inflation < 1.15


def test_a_long_haplotype_is_taken_for_neither_ancestry_nor_a_family(tmp_path):
    counts, haplotype = simulate_counts(SAMPLE_COUNT, 1000), np.random.default_rng(1).binomial(2, 0.35, SAMPLE_COUNT)
    counts[:, :130] = haplotype[:, None]
    scan = run_scan(write_genotypes(tmp_path, counts), 0.7 * (haplotype == 2) + NOISE)
    assert scan.notes == () and scan.family_variance == 0 and scan.variants["P"][0] < 1e-15


@pytest.mark.parametrize("panel", ["rare variants", "rare haplotypes"])
def test_carriers_of_one_allele_are_no_family(tmp_path, panel):
    generator = np.random.default_rng(0)
    if panel == "rare variants":
        counts = generator.binomial(2, 0.01, (SAMPLE_COUNT, 60)).astype("i1")
    else:
        counts = simulate_counts(SAMPLE_COUNT, 1200)
        counts[:, :300] = generator.binomial(2, 0.03, (SAMPLE_COUNT, 6)).repeat(50, axis=1)
    passes = GenotypePasses(prepare_genotypes(write_genotypes(tmp_path, counts)), LocalExecutor(1))
    assert np.bincount(group_relatives(passes, 0)["labels"]).max() < 10


def test_calls_missing_in_cases_are_no_hit(tmp_path):
    counts, trait = np.repeat(COUNTS[:, :100], 2, axis=1), 1.0 * (NOISE > 0.8)
    counts[(trait[:, None] == 1) & (np.arange(200) < 100) & (SEX[:, None] == 1)] = MISSING
    scan = run_scan(write_genotypes(tmp_path, counts), trait, is_binary=True)
    assert scan.variants["P"].min() > 1e-4 and list_named_pairs(scan) == []


@pytest.mark.parametrize("layout", ["long chromosome", "scaffolds", "inbred", "sex chromosome"])
def test_a_locus_is_the_only_hit(tmp_path, layout):
    counts, options = simulate_counts(500, 600), {}
    match layout:
        case "long chromosome":
            options = {"chromosome_count": 1, "spacing": 100_000}
        case "scaffolds":
            options = {"chromosome_count": 300}
        case "inbred":
            counts = 2 * (counts > 0).astype("i1")
        case "sex chromosome":
            counts[::2, 300:] = 2 * (counts[::2, 300:] > 1)
            options = {"chromosome": ["1"] * 300 + ["X"] * 300}
    trait = stats.zscore(counts[:, 400]) / 2 + SEX[:500] + NOISE[:500]
    variants = run_scan(write_genotypes(tmp_path, counts, **options), trait, {"SEX": SEX[:500]}).variants
    assert np.flatnonzero(variants["P"] < 1e-5).tolist() == [400]
    assert variants["BETA"][400] == pytest.approx(0.5 / counts[:, 400].std(), abs=3 * variants["SE"][400])


@pytest.mark.parametrize("shape", [(4, 1), (5, 3), (8, 50), (40, 2), (300, 1)], ids=str)
@pytest.mark.parametrize("is_binary", [False, True])
def test_tiny_inputs_give_p_values_and_no_hit(tmp_path, shape, is_binary):
    genotypes = write_genotypes(tmp_path, simulate_counts(*shape), chromosome_count=2)
    trait = np.arange(shape[0]) % 2 if is_binary else NOISE[: shape[0]]
    scan = run_scan(genotypes, trait, is_binary=is_binary, variant_sets={"all": np.arange(shape[1])})
    assert scan.variants["P"].between(1e-3, 1).all() and 1e-3 < scan.sets["P"][0] <= 1


def test_results_follow_the_callers_order_of_variants(genotypes):
    order = np.r_[np.arange(4) * 50, np.random.default_rng(0).permutation(np.flatnonzero(np.arange(200) % 50))]
    trait = CENTERED[:, 20] * CENTERED[:, 121] / 2 + NOISE
    expected = run_scan(genotypes, trait, variant_sets={"gene": np.array([20, 21])})
    actual = run_scan(genotypes[:, order], trait, variant_sets={"gene": np.argsort(order)[[20, 21]]})
    pd.testing.assert_frame_equal(actual.variants, expected.variants.iloc[order].reset_index(drop=True))
    assert order[actual.pairs["FIRST"]].tolist() == expected.pairs["FIRST"].tolist()
    assert actual.sets.equals(expected.sets)


def test_sets_find_effects_that_no_single_variant_shows(genotypes):
    sets = {"burden": np.arange(0, 50, 2), "joint": np.arange(50, 100, 2), "null": np.arange(100, 200)}
    effects = np.r_[np.full(25, 0.05), np.resize([0.085, -0.085], 25)]
    scan = run_scan(genotypes, COUNTS[:, :100:2] @ effects + NOISE, variant_sets=sets)
    assert scan.variants["P_ADDITIVE"].min() > 1e-7 > scan.sets["P"][:2].max() and scan.sets["P"][2] > 0.05
    assert scan.sets["N_VARIANTS"].tolist() == [25, 25, 100]


def test_an_earlier_trait_does_not_change_a_result(genotypes):
    prepared, options = prepare_genotypes(genotypes), {"is_binary": False, "executor": LocalExecutor(1)}
    for covariates in ({}, {"SEX": SEX}, {"SEX": SEX}):
        trait = NOISE + CENTERED.mean(axis=1) * 10
        assert_same_scan(
            scan_trait(prepared, trait, pd.DataFrame(covariates), **options), run_scan(genotypes, trait, covariates)
        )
        prepared.release_calls()


@pytest.mark.parametrize(
    ("trait", "covariates", "options", "message"),
    [
        (NOISE[1:], None, {}, r"trait must have shape \(2000,\)"),
        (0 * NOISE, None, {}, "must not be constant"),
        (SEX, None, {"is_binary": True}, "must be 0 or 1"),
        (NOISE, {"COPY": 2 * NOISE}, {}, "the covariates determine the trait"),
        (SEX - 1, {"SEX": SEX}, {"is_binary": True}, "the covariates determine the trait"),
        (NOISE, {"AGE": NOISE * np.nan}, {}, "covariate AGE has a missing"),
        (NOISE, {"ID": np.arange(2000)}, {}, "leave 0 degrees of freedom"),
        (NOISE, None, {"family_ids": [1, 2]}, "family_ids must have length 2000"),
        (NOISE, None, {"variant_sets": {"gene": [200]}}, "variant set gene"),
    ],
)
def test_invalid_arguments_are_rejected(genotypes, trait, covariates, options, message):
    with pytest.raises(ValueError, match=message):
        run_scan(genotypes, trait, covariates, **options)


def test_family_wise_p_inverts_the_threshold():
    assert compute_family_wise_p([compute_p_threshold(0.05, 10**6), 0.5], 10**6) == pytest.approx([0.05, 1])
