"""Tests of every variant within subgroups: those of the covariates, and the nodes of greedy trees of depth 2.

A variant is not tested in a node that its own chromosome helped to define, so the greedy choice biases no test.
"""

from dataclasses import dataclass, field

import numpy as np

from permforest._typing import FloatArray, IndexArray
from permforest.gwas.association.combination import CombinedTest, compute_rank_weights
from permforest.gwas.association.mixed_model import MixedModel
from permforest.gwas.association.numerics import compute_log, compute_log_p, divide_or_zero, sum_products
from permforest.gwas.association.score_tests import center_features
from permforest.gwas.association.subgroups import Node, Split, find_peaks
from permforest.runtime.resources import create_progress_bar

_MIN_ALLELE_COUNT = 30  # expected, within a node and outside it
_CODING_WEIGHTS = (0.5, 0.25, 0.25)  # the allele count, and the indicators of at least one and of two minor alleles
_ROWS_PER_PASS = 16
_MIN_CONTROL_VARIANTS, _MAX_CONTROL_CHI_SQUARE = 500, 25
# An additive chi-square counts against a split beyond this value. Otherwise strong loci would take every split.
_MAIN_EFFECT_ALLOWANCE = 10
_PEAKS_PER_PASS = 64


@dataclass(eq=False)
class SubgroupScan:
    """Approximate tests of all variants in both nodes of each of `splits`."""

    model: MixedModel
    splits: list[Split]
    # Per node: the genomic control factor of the contrast with all other samples, and the node's fraction of variance.
    inflations: list[float] = field(default_factory=list)
    fractions: list[float] = field(default_factory=list)
    peaks: list[tuple[float, Node, int]] = field(default_factory=list)  # candidates for further splits, by gain

    def __post_init__(self) -> None:
        self.nodes = [node for split in self.splits for node in split]
        self.split_weights = compute_rank_weights(len(self.splits))
        self.best_nodes, self.best_splits = (_RunningBest(self.model.genotypes.variant_count) for _ in range(2))

    def scan_variants(self, residual: FloatArray, additive_z: FloatArray, is_root: bool) -> None:
        """If `is_root`, the splits are of all samples, and each variant's best interaction is kept too."""
        step = 2 if is_root else 1  # the second node of such a split is the complement of the first
        penalties = np.maximum(np.square(additive_z) - _MAIN_EFFECT_ALLOWANCE, 0)
        with create_progress_bar("subgroups", len(self.nodes)) as bar:
            for start in range(0, len(self.nodes), step * _ROWS_PER_PASS):
                nodes = self.nodes[start : start + step * _ROWS_PER_PASS]
                indices = start + np.arange(len(nodes))
                contrasts, fractions, inflations = self._compute_contrasts(nodes[::step], residual)
                if is_root:
                    splits = indices[::2] // 2
                    self.best_splits.update(splits, np.square(contrasts), self.split_weights[splits])
                    contrasts = np.stack([contrasts, -contrasts], axis=1).reshape(len(nodes), -1)
                    fractions, inflations = np.column_stack([fractions, 1 - fractions]).ravel(), inflations.repeat(2)
                z = np.sqrt(fractions)[:, None] * additive_z + np.sqrt(1 - fractions)[:, None] * contrasts
                chi_squares = np.square(z) * (contrasts != 0)
                self.best_nodes.update(indices, chi_squares, self.split_weights[indices // 2] / 2)
                self.inflations += inflations.tolist()
                self.fractions += fractions.tolist()
                if is_root:
                    gains = chi_squares - penalties
                    rows, variants = find_peaks(gains, _PEAKS_PER_PASS)
                    self.peaks += zip(gains[rows, variants], (nodes[row] for row in rows), variants, strict=True)
                bar.update(len(nodes))

    def _compute_contrasts(self, nodes: list[Node], residual: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the z of each variant's effect in each node against the other samples, or 0 if it is untested."""
        model, genotypes = self.model, self.model.genotypes
        masks, chromosomes = np.array([node.mask for node in nodes]), genotypes.layout.chromosomes
        squares = np.square(residual)
        fractions = divide_or_zero(sum_products(squares, masks), squares.sum()).clip(0, 1)
        weights = model.space.compute_residuals((masks - fractions[:, None]) * residual)
        weights = divide_or_zero(weights, np.sqrt(sum_products(weights, weights) / model.space.residual_df)[:, None])
        contrasts = model.passes.sum_genotypes(weights) * divide_or_zero(1, np.sqrt(model.squares))
        sizes = np.count_nonzero(masks, axis=1)
        contrasts *= np.minimum(sizes, len(residual) - sizes)[:, None] * genotypes.means >= _MIN_ALLELE_COUNT
        for row, node in zip(contrasts, nodes, strict=True):
            for chromosome in chromosomes[list(node.path)]:
                row[slice(*np.searchsorted(chromosomes, [chromosome, chromosome + 1]))] = 0
        counts = np.count_nonzero(contrasts, axis=1)
        totals = np.minimum(np.square(contrasts), _MAX_CONTROL_CHI_SQUARE).sum(axis=1)
        inflations = np.maximum(1, divide_or_zero(totals, counts) * (counts >= _MIN_CONTROL_VARIANTS))
        return contrasts / np.sqrt(inflations)[:, None], fractions, inflations

    def add_tests(self, combined: CombinedTest, family: str) -> None:
        model, best = self.model, self.best_nodes
        variants = np.flatnonzero(best.chi_squares)
        rows, fractions = best.rows[variants], np.array(self.fractions)
        inflations = fractions + (1 - fractions) * self.inflations

        def verify(indices: IndexArray) -> FloatArray:
            counts = model.genotypes.decode_counts(variants[indices])
            masks = np.array([self.nodes[row].mask for row in rows[indices]]) & ~np.isnan(counts)
            residuals, inflation = model.get_residuals(variants[indices]), inflations[rows[indices]]
            log_p = []
            for values in (counts, np.minimum(counts, 1), np.maximum(counts, 1)):
                features = np.where(masks, model.space.compute_residuals(center_features(values)), np.nan)
                z = model.score_test.compute_z(features, residuals, is_robust=True, inflation=inflation)
                log_p.append(compute_log_p(np.square(z)))
            carrier_counts = [np.count_nonzero(masks & (counts >= cutoff), axis=1) for cutoff in (1, 2)]
            minority_counts = np.minimum(carrier_counts, np.count_nonzero(masks, axis=1) - carrier_counts)
            is_tested = np.vstack([np.ones(len(indices), bool), minority_counts >= _MIN_ALLELE_COUNT])
            return (np.array(log_p) * is_tested - compute_log(_CODING_WEIGHTS)[:, None]).min(axis=0)

        labels = np.array([node.label for node in self.nodes], object)[rows]
        log_p, weights = compute_log_p(best.chi_squares[variants]), self.split_weights[rows // 2] / 2
        combined.add_tests(family, variants, log_p, "subgroup", labels, weights, verify)


class _RunningBest:
    """For each variant, the row whose P value over its weight is about the smallest."""

    def __init__(self, variant_count: int) -> None:
        self.rows, self.chi_squares = np.zeros(variant_count, np.intp), np.zeros(variant_count)
        self._scores = np.full(variant_count, -np.inf)

    def update(self, rows: IndexArray, chi_squares: FloatArray, weights: FloatArray) -> None:
        for row, values, log_weight in zip(rows, chi_squares, compute_log(weights), strict=True):
            scores = values + 2 * log_weight
            better = np.flatnonzero((scores > self._scores) & (values > 0))
            self.rows[better], self.chi_squares[better], self._scores[better] = row, values[better], scores[better]
