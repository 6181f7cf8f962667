//! Cross-fitted level effects of a high-cardinality factor.
//!
//! The best partition of many levels has a large gain by chance alone. So each tree divides its sampling units into
//! folds, and a factor's gain is based on the decrease in squared error when each fold is predicted from the other
//! folds' level means. Those means come from the node's rows, which detects interactions, or from the whole bag, which
//! has more rows per level: whichever predicts better.

use std::collections::HashMap;

use super::level_sums::{LevelSums, MAX_EXHAUSTIVE_LEVELS};
use crate::split::node::NodeContext;
use crate::split::rank_table::RankTable;
use crate::split::response::NodeResponse;
use crate::split::rule::LevelAssignment;

pub const N_FOLDS: usize = 4;
/// A level's mean is shrunk as if this many more rows had the overall mean.
const PRIOR_ROWS: f64 = 1.0;
/// A factor is eligible in a node if its cross-validated decrease exceeds either of these multiples of
/// `RowVariance::max_output`: the first over the whole bag, or the second in the node.
const MIN_BAG_DECREASE: f64 = 2.0;
const MIN_NODE_DECREASE: f64 = 6.0;
/// The approximate decrease of the best threshold of a numeric noise column, in multiples of `RowVariance::total`. It
/// is added to an eligible factor's decrease, so that factors and numeric columns are comparable.
const CHANCE_DECREASE: f64 = 6.0;
/// A split on the bag's means lists every level. This limit per row of the node keeps the model size from growing
/// quadratically.
const MAX_LEVELS_PER_ROW: usize = 8;

/// Whether the column is a factor with so many levels that it is cross-fitted.
#[inline]
pub fn is_high_cardinality(ranks: &RankTable, column: u32) -> bool {
    ranks.table.is_categorical(column) && ranks.count_distinct_values(column) > MAX_EXHAUSTIVE_LEVELS
}

/// Per level, a record for each fold and one for all: the weight, then each output's weighted deviation from its mean.
#[derive(Default)]
struct FoldSums {
    stride: usize,
    sums: Vec<f64>,
    prior_weight: f64,
}

impl FoldSums {
    /// `levels_and_folds` yields each row's level and fold.
    fn load_rows(
        &mut self,
        response: &NodeResponse,
        n_levels: usize,
        levels_and_folds: impl Iterator<Item = (usize, u8)>,
    ) {
        self.stride = 1 + response.totals.len();
        self.prior_weight = PRIOR_ROWS * response.total_weight / response.n_rows as f64;
        self.sums.clear();
        self.sums.resize((N_FOLDS + 1) * n_levels * self.stride, 0.0);
        for (position, (level, fold)) in levels_and_folds.enumerate() {
            let (output, term) = response.get_term(position);
            for record in [usize::from(fold), N_FOLDS] {
                let sums = &mut self.sums[((N_FOLDS + 1) * level + record) * self.stride..];
                sums[0] += response.weights[position];
                sums[1 + output] += term;
            }
        }
        let means: Vec<f64> = response.totals.iter().map(|total| total / response.total_weight).collect();
        for sums in self.sums.chunks_mut(self.stride) {
            let weight = sums[0];
            for (sum, mean) in sums[1..].iter_mut().zip(&means) {
                *sum -= weight * mean;
            }
        }
    }

    #[inline]
    fn get_record(&self, level: usize, fold: usize) -> &[f64] {
        &self.sums[((N_FOLDS + 1) * level + fold) * self.stride..][..self.stride]
    }

    /// The level's shrunken deviation in each output, from all folds.
    fn iterate_effects(&self, level: usize) -> impl Iterator<Item = f64> {
        let all_folds = self.get_record(level, N_FOLDS);
        let scale = 1.0 / (all_folds[0] + self.prior_weight);
        all_folds[1..].iter().map(move |sum| sum * scale)
    }

    /// The decrease in squared error of the rows summed here, in a regression on the other folds' effects in `source`.
    /// `source_levels` gives each level's index there. The result is 0 unless the slope is positive.
    fn cross_validate(
        &self,
        source: &Self,
        source_levels: impl Iterator<Item = usize>,
        response: &NodeResponse,
    ) -> f64 {
        let mut covariance = 0.0;
        let mut variance = 0.0;
        let mut totals = vec![0.0; response.totals.len()];
        for (level, source_level) in source_levels.enumerate() {
            let all_folds = source.get_record(source_level, N_FOLDS);
            for fold in (0..N_FOLDS).filter(|&fold| self.get_record(level, fold)[0] > 0.0) {
                let held_out = self.get_record(level, fold);
                let excluded = source.get_record(source_level, fold);
                let scale = 1.0 / (all_folds[0] - excluded[0] + source.prior_weight);
                for (output, (total, coefficient)) in (1..).zip(totals.iter_mut().zip(&response.class_coefficients)) {
                    let effect = (all_folds[output] - excluded[output]) * scale;
                    covariance += coefficient * effect * held_out[output];
                    variance += coefficient * effect * effect * held_out[0];
                    *total += effect * held_out[0];
                }
            }
        }
        variance -= compute_squared_norm(totals.into_iter(), response) / response.total_weight;
        if covariance > 0.0 && variance > 0.0 { covariance * covariance / variance } else { 0.0 }
    }
}

/// One column's sums over a tree's bag, indexed by the column's ranks.
struct BagSums {
    sums: FoldSums,
    /// Per rank, an in-bag row that has it.
    representative_rows: Vec<Option<u32>>,
    is_predictive: bool,
}

impl BagSums {
    fn new(node: &NodeContext, column: u32) -> Self {
        let in_bag_rows: Vec<u32> =
            (0..).zip(&node.bag.observations).filter(|(_, [_, weight])| *weight > 0.0).map(|(row, _)| row).collect();
        let mut response = NodeResponse::new(node.response.outcome, false);
        response.load_rows(&in_bag_rows, node.bag);
        response.compute_scores();
        let (ranks, n_ranks) = node.ranks.get_factor_ranks(column);
        let mut sums = FoldSums::default();
        let mut representative_rows = vec![None; n_ranks];
        let levels_and_folds =
            in_bag_rows.iter().map(|&row| (ranks[row as usize] as usize, node.bag.folds[row as usize]));
        sums.load_rows(&response, n_ranks, levels_and_folds);
        for &row in &in_bag_rows {
            representative_rows[ranks[row as usize] as usize] = Some(row);
        }
        let decrease = sums.cross_validate(&sums, 0..n_ranks, &response);
        let is_predictive = decrease > MIN_BAG_DECREASE * RowVariance::new(&response).max_output;
        Self { sums, representative_rows, is_predictive }
    }
}

#[derive(Default)]
pub struct CrossFitter {
    node_sums: FoldSums,
    /// By column, computed on first use in each tree.
    bag_sums: HashMap<u32, BagSums>,
    effects: Vec<f64>,
}

/// The rows from which level effects were estimated.
#[derive(Clone, Copy, PartialEq)]
pub enum EffectSource {
    Node,
    Bag,
}

impl CrossFitter {
    pub fn start_tree(&mut self) {
        self.bag_sums.clear();
    }

    /// Replaces the observed means in `levels` by predicted ones. Returns `None` if the factor is not eligible.
    pub fn shrink_levels(
        &mut self,
        node: &NodeContext,
        column: u32,
        levels: &mut LevelSums,
        buckets: &[u32],
    ) -> Option<EffectSource> {
        let NodeContext { rows, response, .. } = *node;
        let n_levels = levels.representative_rows.len();
        let folds = rows.iter().map(|&row| node.bag.folds[row as usize]);
        self.node_sums.load_rows(
            response,
            n_levels,
            buckets.iter().map(|&bucket| levels.find_level(bucket)).zip(folds),
        );
        let node_decrease = self.node_sums.cross_validate(&self.node_sums, 0..n_levels, response);

        let uses_bag = node.ranks.count_distinct_values(column) <= MAX_LEVELS_PER_ROW * rows.len();
        let bag = self.bag_sums.entry(column).or_insert_with(|| BagSums::new(node, column));
        let ranks = node.ranks.get_factor_ranks(column).0;
        let bag_levels =
            || levels.representative_rows.iter().map(|&position| ranks[rows[position as usize] as usize] as usize);
        let bag_decrease =
            if uses_bag { self.node_sums.cross_validate(&bag.sums, bag_levels(), response) } else { 0.0 };

        let decrease = node_decrease.max(bag_decrease);
        let variance = RowVariance::new(response);
        if decrease <= if bag.is_predictive { 0.0 } else { MIN_NODE_DECREASE * variance.max_output } {
            return None;
        }
        self.effects.clear();
        let source = if bag_decrease > node_decrease {
            self.effects.extend(bag_levels().flat_map(|level| bag.sums.iterate_effects(level)));
            EffectSource::Bag
        } else {
            self.effects.extend((0..n_levels).flat_map(|level| self.node_sums.iterate_effects(level)));
            EffectSource::Node
        };
        let between_squares = levels.compute_between_squares(response).min(decrease + CHANCE_DECREASE * variance.total);
        levels.replace_means(response, &self.effects, between_squares).then_some(source)
    }

    /// Adds the bag's other levels to the ascending `assignments` of a node's levels. Each goes to the side whose mean
    /// effect is nearer to its own.
    pub fn add_absent_levels(&self, node: &NodeContext, column: u32, assignments: &mut Vec<LevelAssignment>) {
        let NodeContext { rows, response, .. } = *node;
        let bag = &self.bag_sums[&column];
        let table = node.ranks.table;
        let ranks = node.ranks.get_factor_ranks(column).0;
        let mut centroids = [(); 2].map(|()| vec![0.0; response.totals.len()]);
        let mut weights = [0.0; 2];
        for (&row, weight) in rows.iter().zip(&response.weights) {
            let side = usize::from(LevelAssignment::find_side(assignments, table.get(row, column)) == Some(true));
            let effects = bag.sums.iterate_effects(ranks[row as usize] as usize);
            for (sum, effect) in centroids[side].iter_mut().zip(effects) {
                *sum += weight * effect;
            }
            weights[side] += weight;
        }
        let compute_distance = |rank: usize, side: usize| {
            let offsets =
                bag.sums.iterate_effects(rank).zip(&centroids[side]).map(|(effect, sum)| effect - sum / weights[side]);
            compute_squared_norm(offsets, response)
        };
        let n_present = assignments.len();
        // Rank 0 is the missing value, which follows the larger child.
        for (rank, row) in bag.representative_rows.iter().enumerate().skip(1) {
            let Some(value) = row.map(|row| table.get(row, column)) else { continue };
            if LevelAssignment::find_side(&assignments[..n_present], value).is_none() {
                assignments.push(LevelAssignment::new(value, compute_distance(rank, 1) < compute_distance(rank, 0)));
            }
        }
        assignments.sort();
    }
}

fn compute_squared_norm(outputs: impl Iterator<Item = f64>, response: &NodeResponse) -> f64 {
    outputs.zip(&response.class_coefficients).map(|(value, coefficient)| coefficient * value * value).sum()
}

/// One row's expected contribution to a sum of squares under independence: the maximum and the sum over outputs.
struct RowVariance {
    max_output: f64,
    total: f64,
}

impl RowVariance {
    fn new(response: &NodeResponse) -> Self {
        let row_weight = response.weights[..response.n_rows].iter().map(|weight| weight * weight).sum::<f64>()
            / response.total_weight;
        let variances = response.totals.iter().zip(&response.class_coefficients).map(|(total, coefficient)| {
            let squares = if response.is_scalar() {
                response.sum_of_squares
            } else {
                total * (1.0 - total / response.total_weight)
            };
            row_weight * coefficient * squares / response.total_weight
        });
        Self { max_output: variances.clone().fold(0.0, f64::max), total: variances.sum() }
    }
}
