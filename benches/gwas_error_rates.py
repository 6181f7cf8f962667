"""Family-wise error of the association scan at a nominal 5%, for variants and for named pairs.

    python benches/gwas_error_rates.py DIRECTORY --traits 200 --mice PREFIX

A variant is a false hit if its chromosome has no causal variant. No trait has an interaction, so every named pair is
false. With a polygenic background only half of the chromosomes are null, so the threshold is 5% over the null variants.
"""

import argparse
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from gwas_cohorts import MISSING, Cohort, read_cohort, simulate_outbred_cohort, simulate_structured_cohort, write_cohort
from gwas_traits import NO_LOCI, Architecture, TraitSimulator, standardize_values

from permforest.engine.cox import CoxModel
from permforest.gwas.association import compute_p_threshold, prepare_genotypes, scan_trait
from permforest.runtime.executor import create_executor

LEVEL = 0.05


@dataclass(frozen=True)
class Scenario:
    cohort: str
    background: float = 0.3
    architecture: Architecture = NO_LOCI
    prevalence: float | None = None
    event_rate: float | None = None  # of a time-to-event trait, whose log hazard is the simulated trait
    censoring_slope: float = 0  # of the log censoring hazard on a covariate that also affects the trait
    family_variance: float = 0
    families: str = "families"  # the attribute of the cohort that defines who shares `family_variance`
    has_family_ids: bool = True
    ancestry_variance: float = 0  # of an environmental effect
    is_skewed: bool = False
    has_missing_calls: bool = False


SCENARIOS = {
    "noise": Scenario("outbred", background=0),
    "rare_cases": Scenario("outbred", background=0, prevalence=0.02),
    "skewed": Scenario("outbred", architecture=Architecture(0.05, 3), is_skewed=True),
    "missing_in_cases": Scenario("small_outbred", background=0, prevalence=0.2, has_missing_calls=True),
    "inbred": Scenario("inbred", background=0.4, ancestry_variance=0.2),
    "inbred_strong_locus": Scenario("inbred", architecture=Architecture(0.3, 1), ancestry_variance=0.2),
    "admixed": Scenario("admixed", ancestry_variance=0.2),
    "admixed_cases": Scenario("admixed", ancestry_variance=0.2, prevalence=0.1),
    "mice": Scenario("mice", background=0.4),
    "mice_family": Scenario("mice", family_variance=0.2),
    "mice_family_without_ids": Scenario("mice", family_variance=0.2, has_family_ids=False),
    "mice_sibship": Scenario("mice", family_variance=0.2, families="sibships"),
    "rare_events": Scenario("outbred", event_rate=0.05),
    "dependent_censoring": Scenario("outbred", event_rate=0.05, censoring_slope=1),
    "uncensored": Scenario("outbred", architecture=Architecture(0.05, 3), event_rate=1),
}


def create_cohort(name: str, arguments: argparse.Namespace) -> Cohort:
    match name:
        case "outbred":
            return simulate_outbred_cohort(2000, 2000, arguments.seed, arguments.directory)
        case "small_outbred":
            cohort = create_cohort("outbred", arguments)
            return Cohort(cohort.calls[:, ::2], cohort.chromosomes)
        case "inbred":
            return simulate_structured_cohort(400, 3000, arguments.seed, is_inbred=True)
        case "admixed":
            return simulate_structured_cohort(1500, 2000, arguments.seed, is_inbred=False)
        case _:
            return read_cohort(arguments.mice, arguments.mice_step)


def simulate_environment(scenario: Scenario, cohort: Cohort, generator: np.random.Generator) -> np.ndarray | float:
    if scenario.family_variance:
        codes, families = pd.factorize(getattr(cohort, scenario.families))
        return scenario.family_variance**0.5 * standardize_values(generator.normal(size=len(families))[codes])
    if scenario.ancestry_variance:
        effects = generator.normal(size=cohort.ancestry.shape[1])
        return scenario.ancestry_variance**0.5 * standardize_values(cohort.ancestry @ effects)
    return 0


def simulate_survival(scenario: Scenario, log_hazards: np.ndarray, simulator: TraitSimulator) -> CoxModel:
    """The censoring times are scaled to give the scenario's fraction of events."""
    age = simulator.covariates["AGE"].to_numpy()
    times, limits = simulator.generator.exponential(np.exp([-log_hazards - age / 2, -scenario.censoring_slope * age]))
    limits *= np.quantile(times / limits, scenario.event_rate)
    return CoxModel(np.minimum(times, limits), times <= limits)


def remove_calls(cohort: Cohort, is_case: np.ndarray, generator: np.random.Generator) -> Cohort:
    """Remove 1% of all calls. A tenth of the variants lose up to 50% more in cases, and a tenth in controls."""
    rates = np.full((len(cohort.calls), 2), 0.01)
    rates += generator.uniform(0, 0.5, rates.shape) * (generator.random(rates.shape) < 0.1)
    is_missing = generator.random(cohort.calls.shape, np.float32) < rates[:, is_case.astype(int)]
    return replace(cohort, calls=np.where(is_missing, MISSING, cohort.calls))


def run_scenario(name: str, arguments: argparse.Namespace) -> pd.DataFrame:
    scenario, prefix = SCENARIOS[name], arguments.directory / f"errors_{name}_{arguments.seed}"
    cohort, executor = create_cohort(scenario.cohort, arguments), create_executor(arguments.threads)
    prepared, records = prepare_genotypes(write_cohort(cohort, prefix)), []
    family_ids = cohort.families if scenario.has_family_ids else None
    for index in range(arguments.traits):
        simulator = TraitSimulator(cohort, name, 1000 * arguments.seed + index)
        shared = simulate_environment(scenario, cohort, simulator.generator)
        trait = simulator.simulate_trait(scenario.architecture, scenario.background, shared)
        values = np.exp(trait.values) if scenario.is_skewed else trait.values
        if is_binary := scenario.prevalence is not None:
            values = 1.0 * (values > np.quantile(values, 1 - scenario.prevalence))
        if scenario.event_rate:
            values = simulate_survival(scenario, values, simulator)
        if scenario.has_missing_calls:
            prepared = prepare_genotypes(write_cohort(remove_calls(cohort, values, simulator.generator), prefix))
        scan = scan_trait(
            prepared, values, simulator.covariates, is_binary=is_binary, family_ids=family_ids, executor=executor
        )
        is_null = ~np.isin(cohort.chromosomes, cohort.chromosomes[trait.loci])
        is_null &= (cohort.chromosomes % 2 == 0) | (scenario.background == 0)
        variants, threshold = scan.variants[is_null], compute_p_threshold(LEVEL, is_null.sum())
        records.append(
            {
                "variants": variants["P"].min() <= threshold,
                "additive": variants["P_ADDITIVE"].min() <= threshold,
                "pairs": (scan.pairs["P_FAMILY"] <= LEVEL).any(),
                "heritability": scan.heritability,
                "family_variance": scan.family_variance,
                "best_test": variants["TEST"].iloc[variants["P"].argmin()],
                "best_p": variants["P"].min(),
                "best_pair_p": scan.pairs["P_FAMILY"].min(),
            }
        )
        pd.DataFrame(records).to_csv(f"{prefix}.tsv", sep="\t", index=False)
    return pd.DataFrame(records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="for the genotypes and the results")
    parser.add_argument("--traits", type=int, default=200)
    parser.add_argument("--seed", type=int, default=3, help="the method was tuned on seeds 1 and 2")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--mice", type=Path, help="the prefix of the heterogeneous-stock mice's file set")
    parser.add_argument("--mice-step", type=int, default=1, help="use every nth variant of the mice")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.mice is None and any(SCENARIOS[name].cohort == "mice" for name in arguments.scenarios):
        parser.error("the scenarios on the mice need --mice")
    arguments.directory.mkdir(parents=True, exist_ok=True)
    for name in arguments.scenarios:
        start = time.process_time()
        means = run_scenario(name, arguments).mean(numeric_only=True)
        rates = "  ".join(f"{column} {means[column]:.1%}" for column in means.index[:5])
        print(f"{name:24} {rates}  ({time.process_time() - start:.0f} CPU s)", flush=True)


if __name__ == "__main__":
    main()
