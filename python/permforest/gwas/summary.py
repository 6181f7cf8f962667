"""The sentences that summarize a screen, in its log and its report."""

import math

from permforest._typing import FloatArray
from permforest.engine.forest import ForestParams
from permforest.gwas.adjustment import AdjustedTrait
from permforest.gwas.association import AssociationScan
from permforest.gwas.forest import ScreenForest
from permforest.gwas.results import SIGNIFICANCE_LEVEL
from permforest.gwas.samples import Cohort
from permforest.gwas.significance import MIN_PERMUTATIONS, PermutationTest

_TARGET_CORRELATION = 0.8
_MIN_EXTRAPOLATED_CORRELATION = 0.1


def describe_trait(cohort: Cohort, trait: AdjustedTrait) -> str:
    trait_type = f"{cohort.trait_name} is {cohort.trait_type}"
    if not trait.variance_fractions:
        return f"{trait_type}, and is not adjusted for covariates."
    fractions = ", ".join(f"{name} {fraction:.1%}" for name, fraction in trait.variance_fractions.items())
    return (
        f"{trait_type}. The covariates explain {sum(trait.variance_fractions.values()):.1%} of its variance "
        f"(each after those before it: {fractions})."
    )


def describe_forest(params: ForestParams) -> str:
    """A later run searches the stored log for this text."""
    return (
        f"Forest: {params.tree_count:,} trees on {params.sample_size:,} samples each, mtry {params.mtry:,}, "
        f"depth up to {params.max_depth}, at least {params.min_split:,} samples to split and "
        f"{params.min_leaf} in a leaf"
    )


def describe_mixed_model(trait_name: str, scan: AssociationScan) -> str:
    family = f", and a shared family environment explains {scan.family_variance:.2f}" if scan.family_variance else ""
    return (
        f"The heritability of {trait_name} after covariates is {scan.heritability:.2f}{family}. "
        f"The genomic inflation factor (lambda) is {scan.inflation:.2f}."
    )


def describe_significance(scan: AssociationScan, p_threshold: float) -> str:
    variant_count = (scan.variants["P"] <= p_threshold).sum()
    pair_count = (scan.pairs["P_FAMILY"] <= SIGNIFICANCE_LEVEL).sum()
    return (
        f"Significant at a family-wise error rate of {SIGNIFICANCE_LEVEL:.0%}: {variant_count:,} of "
        f"{len(scan.variants):,} variants (P <= {p_threshold:.2g}). Significant interacting pairs: {pair_count:,}."
    )


def describe_convergence(forest: ScreenForest, tree_count: int) -> str:
    correlation = forest.scores.correlation
    if correlation >= _TARGET_CORRELATION:
        conclusion = "The forest was large enough: more trees would change the ranking little."
    elif correlation > _MIN_EXTRAPOLATED_CORRELATION:
        # The Spearman-Brown formula.
        size_ratio = _TARGET_CORRELATION / (1 - _TARGET_CORRELATION) * (1 - correlation) / correlation
        required_count = 100 * math.ceil(tree_count * size_ratio / 100)
        conclusion = (
            f"The forest was too small for a stable ranking: about {required_count:,} trees would reach "
            f"{_TARGET_CORRELATION}."
        )
    else:
        conclusion = "The forest was far too small for a stable ranking, or the trait has no signal."
    return (
        f"The importances from the two halves of the forest have a correlation of {correlation:.2f}. {conclusion} "
        f"No tree split on {(forest.split_counts == 0).mean():.1%} of the variants. P does not depend on this forest."
    )


def describe_permutation_test(importance: FloatArray, test: PermutationTest) -> str:
    if test.threshold is None:
        conclusion = f"The importance has no family-wise threshold: it needs {MIN_PERMUTATIONS} permutations."
    else:
        count = (importance > test.threshold).sum()
        conclusion = f"Variants above the importance's family-wise 5% threshold of {test.threshold:.4g}: {count:,}."
    return (
        f"{conclusion} P_IMPORTANCE comes from {len(test.null_maxima)} refits on permutations of the adjusted trait, "
        f"pooled within bins of allele frequency ({len(test.min_p_values)} here). It cannot be below "
        f"{test.min_p_values.min():.2g}, and does not account for kinship."
    )
