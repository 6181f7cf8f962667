"""Percent of loci found at 5% family-wise error, in 4,000 unrelated samples x 5,000 variants.

    python benches/gwas_power.py DIRECTORY --traits 20

A locus is found if a variant within 12 of it is significant. The linear scan and the additive test use Bonferroni's
threshold. `--forest-traits` adds the permutation test of the random forest, which takes far longer. The second
table is the ablation: the points that `P` loses without each family of tests, at unchanged weights.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
from gwas_cohorts import simulate_outbred_cohort, write_cohort
from gwas_traits import ARCHITECTURES, EDGE_VARIANTS, Trait, TraitSimulator, simulate_covariates, standardize_values
from scipy import stats

from permforest.gwas.association import compute_p_threshold, nonadditive, prepare_genotypes, scan_trait
from permforest.gwas.association.combination import CombinedTest
from permforest.runtime.executor import create_executor

SAMPLE_COUNT, VARIANT_COUNT, LEVEL = 4000, 5000, 0.05


class RecordingTest(CombinedTest):
    """It also keeps the weighted log P of each family of tests, for the latest scan."""

    family_log_p: ClassVar[dict[str, np.ndarray]] = {}

    def add_tests(self, family: str, *arguments, **options) -> None:
        alone = CombinedTest(VARIANT_COUNT, SAMPLE_COUNT)
        alone.add_tests(family, *arguments, **options)
        self.family_log_p[family] = alone.log_p
        super().add_tests(family, *arguments, **options)


def adjust_rows(rows: np.ndarray, covariates: pd.DataFrame) -> np.ndarray:
    basis = np.linalg.qr(covariates.assign(INTERCEPT=1).to_numpy())[0]
    return standardize_values(rows - rows @ basis @ basis.T)


def count_found(is_significant: np.ndarray, trait: Trait) -> float:
    windows = [is_significant[locus - EDGE_VARIANTS : locus + EDGE_VARIANTS + 1] for locus in trait.loci]
    return 100 * np.mean([window.any() for window in windows])


def measure_ablation(threshold: float, trait: Trait) -> dict[str, float]:
    hits = pd.DataFrame(RecordingTest.family_log_p) <= np.log(threshold)
    found = count_found(hits.any(axis=1).to_numpy(), trait)
    return {family: found - count_found(hits.drop(columns=family).any(axis=1).to_numpy(), trait) for family in hits}


def count_named(pairs: pd.DataFrame, trait: Trait) -> float:
    named = np.sort(pairs.loc[pairs["P_FAMILY"] <= LEVEL, ["FIRST", "SECOND"]].to_numpy(), axis=1)
    expected = [sorted(members) for members in trait.interactions if len(members) == 2]
    is_named = [(np.abs(named - members) <= EDGE_VARIANTS).all(axis=1).any() for members in expected]
    return 100 * np.mean(is_named) if expected else np.nan


def run_forest(prefix: Path, trait: Trait, covariates: pd.DataFrame, package: Path, threads: int) -> np.ndarray:
    """Return the significant leads of the release in the directory `package`, whose P comes from permutations."""
    names = [f"S{index}" for index in range(SAMPLE_COUNT)]
    identifiers = pd.DataFrame({"FID": names, "IID": names})
    identifiers.assign(TRAIT=trait.values).to_csv(f"{prefix}.pheno", sep="\t", index=False)
    identifiers.join(covariates).to_csv(f"{prefix}.covar", sep="\t", index=False)
    output = f"{prefix}_forest_{np.abs(trait.values).sum():.0f}_{trait.loci[0]}"
    if not Path(f"{output}.regions.tsv").exists():
        options = ["--bfile", prefix, "--pheno", f"{prefix}.pheno", "--covar", f"{prefix}.covar", "--out", output]
        command = [sys.executable, "-c", "from permforest.cli import main; main()", "gwas", "--threads", str(threads)]
        subprocess.run([*command, *options], env={"PYTHONPATH": str(package)}, check=True, capture_output=True)
    leads = pd.read_csv(f"{output}.regions.tsv", sep="\t").query("P_GENOME <= @LEVEL")["LEAD"]
    return np.isin(np.arange(VARIANT_COUNT), [int(name.removeprefix("snp")) for name in leads])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="for the genotypes and the results")
    parser.add_argument("--traits", type=int, default=20)
    parser.add_argument("--seed", type=int, default=3, help="the method was tuned on seeds 1 and 2")
    parser.add_argument("--architectures", nargs="+", choices=ARCHITECTURES, default=list(ARCHITECTURES))
    parser.add_argument("--forest-traits", type=int, default=0)
    parser.add_argument("--forest-package", type=Path, help="a directory that holds permforest 0.1.0")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()

    arguments.directory.mkdir(parents=True, exist_ok=True)
    prefix, executor = arguments.directory / f"power_{arguments.seed}", create_executor(arguments.threads)
    cohort = simulate_outbred_cohort(SAMPLE_COUNT, VARIANT_COUNT, arguments.seed, arguments.directory)
    prepared, covariates = prepare_genotypes(write_cohort(cohort, prefix)), simulate_covariates(SAMPLE_COUNT)
    adjusted_calls, threshold = adjust_rows(cohort.calls, covariates), compute_p_threshold(LEVEL, VARIANT_COUNT)
    records, ablations, nonadditive.CombinedTest = [], [], RecordingTest
    for name in arguments.architectures:
        for index in range(arguments.traits):
            trait = TraitSimulator(cohort, name, 1000 * arguments.seed + index).simulate_trait(ARCHITECTURES[name])
            scan = scan_trait(prepared, trait.values, covariates, is_binary=False, executor=executor)
            correlations = adjusted_calls @ adjust_rows(trait.values, covariates) / SAMPLE_COUNT
            linear_p = stats.f.sf((SAMPLE_COUNT - 4) * correlations**2 / (1 - correlations**2), 1, SAMPLE_COUNT - 4)
            p_values = {"linear": linear_p, "additive": scan.variants["P_ADDITIVE"], "combined": scan.variants["P"]}
            record = {method: count_found(np.asarray(p) <= threshold, trait) for method, p in p_values.items()}
            if index < arguments.forest_traits:
                leads = run_forest(prefix, trait, covariates, arguments.forest_package, arguments.threads)
                record["forest"] = count_found(leads, trait)
            records.append({"architecture": name, **record, "named_pairs": count_named(scan.pairs, trait)})
            ablations.append({"architecture": name, **measure_ablation(threshold, trait)})
        for suffix, rows in [("tsv", records), ("ablation.tsv", ablations)]:
            pd.DataFrame(rows).to_csv(f"{prefix}.{suffix}", sep="\t", index=False)
    groups = pd.DataFrame(records).groupby("architecture", sort=False)
    print(groups.mean().assign(combined_se=groups["combined"].sem()).round(1).to_string())
    print(pd.DataFrame(ablations).groupby("architecture", sort=False).mean().round(1).to_string())


if __name__ == "__main__":
    main()
