"""The tests beyond the additive one, in order, combined into one P value per variant."""

import numpy as np

from permforest._typing import FloatArray, NamedArrays
from permforest.gwas.association.combination import CombinedTest
from permforest.gwas.association.interaction_null import InteractionNull
from permforest.gwas.association.local_tests import (
    add_genotype_tests,
    add_local_pair_tests,
    add_window_tests,
    scan_genotypes,
)
from permforest.gwas.association.mixed_model import MixedModel
from permforest.gwas.association.numerics import compute_log, compute_log_p
from permforest.gwas.association.pairs import find_pairs
from permforest.gwas.association.subgroup_tests import SubgroupScan
from permforest.gwas.association.subgroups import Node, Split, find_peaks, split_nodes

_ROOT_COUNT, _CHILD_COUNT = 128, 32
_LEAD_LEVEL = 0.05
_CANDIDATES_PER_ROOT = 8  # rare variants cannot be split on


def combine_tests(model: MixedModel, covariate_splits: list[Split], additive_z: FloatArray) -> NamedArrays:
    """Return `log_p`, `test` and `given` for each variant, and the arrays of `find_pairs`."""
    genotypes, variant_count = model.genotypes, model.genotypes.variant_count
    combined, additive_log_p = CombinedTest(variant_count, genotypes.sample_count), compute_log_p(np.square(additive_z))
    combined.add_tests("additive", np.arange(variant_count), additive_log_p, "additive")
    genotype_z, count_z = scan_genotypes(model)
    add_genotype_tests(combined, model, genotype_z)

    marginal = -np.minimum(combined.log_p, additive_log_p)
    peaks = find_peaks(marginal[None], _CANDIDATES_PER_ROOT * _ROOT_COUNT)[1]
    null = InteractionNull.from_leads(model, peaks[marginal[peaks] > compute_log(variant_count / _LEAD_LEVEL)])
    add_window_tests(combined, model, count_z, additive_z)
    add_local_pair_tests(combined, model, additive_z)

    root = Node(np.ones(genotypes.sample_count, bool))
    has_partners = genotypes.layout.chromosomes[-1] > 0
    root_splits = split_nodes(genotypes, model.adjusted, ((root, peak) for peak in peaks), _ROOT_COUNT * has_partners)
    scans = {"covariate": SubgroupScan(model, covariate_splits), "depth_1": SubgroupScan(model, root_splits)}
    for scan in scans.values():
        scan.scan_variants(null.residuals[0], additive_z, is_root=True)
    gains = sorted((peak for scan in scans.values() for peak in scan.peaks), key=lambda peak: -peak[0])
    child_splits = split_nodes(genotypes, model.adjusted, (peak[1:] for peak in gains), _CHILD_COUNT * has_partners)
    scans["depth_2"] = SubgroupScan(model, child_splits)
    scans["depth_2"].scan_variants(null.residuals[0], additive_z, is_root=False)
    for name, scan in scans.items():
        scan.add_tests(combined, name)

    pairs = find_pairs(model, null, scans["covariate"], scans["depth_1"])
    members = np.r_[pairs["pair_first"], pairs["pair_second"]]
    partners = np.roll(members, len(members) // 2)
    labels = np.where(partners >= 0, genotypes.names[partners], np.tile(pairs["pair_covariate"], 2))
    # A family-wise P over the variant count has the scale of one variant's P.
    log_p, is_variant = np.tile(pairs["pair_log_family_p"], 2) - compute_log(variant_count), members >= 0
    combined.add_tests("pair", members[is_variant], log_p[is_variant], "pair", labels[is_variant])
    return {
        "log_p": combined.log_p,
        "test": combined.tests.astype(str),
        "given": combined.conditions.astype(str),
    } | pairs
