//! CART for a survival outcome: the split with the largest log-rank statistic U² / V among all candidates.
//!
//! U is the sum of one side's residuals. V is a sum over the pairs of rows on opposite sides (see `RiskSet`), so moving
//! one row changes it by a prefix sum over time. A column then takes O(n log n), and every cut is evaluated exactly.

use fearless_simd::Simd;

use super::factors::{FactorSearch, LevelSums, is_high_cardinality};
use super::feature_sampler::Candidates;
use super::gain::{GainCalculator, INVALID_GAIN};
use super::kernels::{SplitKernel, Threshold};
use super::node::NodeContext;
use super::selector::{SplitDecision, SplitSelector};
use super::sorted_rows::{RowSorter, SortedRows};
use super::workspace::SplitWorkspace;
use crate::data::RiskTable;
use crate::error::Result;
use crate::random::RandomStream;
use crate::simd::{LANES, PrefixSums, dispatch_simd, prefetch};

/// A variance below this fraction of the sum of the rows' own variances is indistinguishable from rounding error.
const MIN_VARIANCE_FRACTION: f64 = 1e-12;
/// The terms of more rows than this exceed the second cache level.
const MAX_CACHED_ROWS: usize = 4096;
/// In rows.
const PREFETCH_DISTANCE: usize = 8;

/// What a row, or a set of rows, contributes when it is alone on one side.
#[derive(Clone, Copy, Default)]
struct SideSums {
    size: f64,
    weight: f64,
    score: f64,
    variance: f64,
}

impl SideSums {
    #[inline(always)]
    fn add_scaled(&mut self, other: &Self, factor: f64) {
        self.size += factor * other.size;
        self.weight += factor * other.weight;
        self.score += factor * other.score;
        self.variance += factor * other.variance;
    }
}

#[derive(Clone, Copy)]
struct RowTerms {
    sums: SideSums,
    pair_variance: f64,
    set_index: u32,
}

#[derive(Default)]
pub struct LogRankSelector {
    terms: NodeTerms,
    sorter: RowSorter,
    left_sums: PrefixSums<2>,
}

impl SplitSelector for LogRankSelector {
    fn select_split(
        &mut self,
        node: &NodeContext,
        candidates: &Candidates,
        workspace: &mut SplitWorkspace,
        rng: &mut RandomStream,
    ) -> Result<SplitDecision> {
        let Self { terms, sorter, left_sums } = self;
        terms.load_node(node);
        if terms.min_variance == 0.0 {
            return Ok(SplitDecision::default());
        }
        let search_factor = |factors: &mut FactorSearch, column| {
            if is_high_cardinality(node.ranks, column) {
                // Cross-fitting works on the bag's residuals. The division gives their chi-square statistic.
                factors.search_partitions(node, column, true) / node.response.sum_of_squares
            } else {
                factors.search_levels(node, column, |levels, buckets, goes_right| {
                    terms.find_best_partition(levels, buckets, node.create_gain_calculator(), goes_right)
                })
            }
        };
        let kernel = &mut LogRankKernel { terms, sorter, left_sums };
        Ok(SplitDecision {
            split: workspace.search_columns(node, &candidates.columns, kernel, rng, search_factor)?,
            test: None,
        })
    }
}

struct LogRankKernel<'a> {
    terms: &'a NodeTerms,
    sorter: &'a mut RowSorter,
    left_sums: &'a mut PrefixSums<2>,
}

impl SplitKernel for LogRankKernel<'_> {
    fn find_thresholds(&mut self, node: &NodeContext, columns: &[u32], thresholds: &mut [Threshold]) -> Result<()> {
        let limits = node.create_gain_calculator();
        dispatch_simd!(simd => {
            for (columns, thresholds) in columns.chunks(LANES).zip(thresholds.chunks_mut(LANES)) {
                let SortedRows { keys, position_mask: mask } = self.sorter.sort_rows(simd, node, columns);
                for (lane, threshold) in thresholds.iter_mut().enumerate() {
                    node.context.check_cancellation()?;
                    *threshold = self.terms.sweep_rows(simd, keys, lane, mask, self.left_sums, limits);
                    if keys[0][lane] <= mask {
                        let present_keys = &keys[keys.partition_point(|keys| keys[lane] <= mask)..];
                        let other = self.terms.sweep_rows(simd, present_keys, lane, mask, self.left_sums, limits);
                        *threshold = threshold.choose_missing_side(other);
                    }
                }
            }
            Ok(())
        })
    }
}

#[derive(Default)]
struct NodeTerms {
    risk_table: RiskTable,
    /// Per row position. A node's rows ascend by time.
    rows: Vec<RowTerms>,
    min_variance: f64,
}

impl NodeTerms {
    fn load_node(&mut self, node: &NodeContext) {
        self.risk_table.load_rows(node.bag.iterate_survival_rows(node.rows));
        self.rows.clear();
        let rows = self.risk_table.iterate_rows().zip(&self.risk_table.set_indices);
        self.rows.extend(rows.map(|((row, set), &set_index)| {
            let sums = SideSums {
                size: row.size.into(),
                weight: row.weight,
                score: row.weight * set.compute_residual(row.key),
                variance: row.weight * (set.row_variance - row.weight * set.pair_variance),
            };
            RowTerms { sums, pair_variance: set.pair_variance, set_index }
        }));
        let variances = self.risk_table.iterate_rows().map(|(row, set)| row.weight * set.row_variance);
        self.min_variance = MIN_VARIANCE_FRACTION * variances.sum::<f64>();
    }

    /// The statistic of a split with one `side`, if the split is valid and the statistic exceeds `best_statistic`.
    #[inline(always)]
    fn improve_statistic(&self, best_statistic: f64, side: &SideSums, limits: GainCalculator) -> Option<f64> {
        let squared_score = side.score * side.score;
        let is_better = squared_score > best_statistic * side.variance
            && (side.variance > self.min_variance) & limits.is_valid_split(side.weight, side.size);
        is_better.then(|| squared_score / side.variance).filter(|&statistic| statistic > best_statistic)
    }

    /// Moves the rows in one lane of `keys` to the left side one at a time. `left_sums` holds, by risk set, their
    /// weights and their weights times their pair variances.
    #[inline(always)]
    fn sweep_rows<S: Simd>(
        &self,
        simd: S,
        keys: &[[u32; LANES]],
        lane: usize,
        position_mask: u32,
        left_sums: &mut PrefixSums<2>,
        limits: GainCalculator,
    ) -> Threshold {
        let mut best = Threshold::new(INVALID_GAIN, 0);
        let mut left = SideSums::default();
        left_sums.reset(self.risk_table.risk_sets.len());
        let get_row = |index: usize| &self.rows[(keys[index][lane] & position_mask) as usize];
        let n_prefetched = if keys.len() > MAX_CACHED_ROWS { keys.len() - 2 * PREFETCH_DISTANCE } else { 0 };
        for (index, [key, next_key]) in keys.array_windows().enumerate() {
            if index < n_prefetched {
                let distant_row = get_row(index + 2 * PREFETCH_DISTANCE);
                prefetch(&distant_row.sums);
                prefetch(&distant_row.set_index);
                left_sums.prefetch_entry(get_row(index + PREFETCH_DISTANCE).set_index as usize);
            }
            let RowTerms { sums, pair_variance, set_index } = *get_row(index);
            // The row's pairs with the left rows were counted, and now are not. Each has the earlier row's variance.
            let [earlier_weight, earlier_variance] = left_sums.sum_before(set_index as usize);
            let shared_variance = earlier_variance + (left.weight - earlier_weight) * pair_variance;
            left.add_scaled(&SideSums { variance: sums.variance - 2.0 * sums.weight * shared_variance, ..sums }, 1.0);
            left_sums.add_at(simd, set_index as usize, [sums.weight, sums.weight * pair_variance]);
            if let Some(gain) = self.improve_statistic(best.gain, &left, limits)
                && key[lane] ^ next_key[lane] > position_mask
            {
                best = Threshold::new(gain, key[lane] & position_mask);
            }
        }
        best
    }

    /// Tries every partition of the levels, in Gray-code order, with the first level on the left.
    fn find_best_partition(
        &self,
        levels: &LevelSums,
        buckets: &[u32],
        limits: GainCalculator,
        goes_right: &mut Vec<bool>,
    ) -> f64 {
        let n_levels = levels.representative_rows.len();
        let mut level_sums = vec![SideSums::default(); n_levels];
        // For each two levels, the variance of the pairs whose earlier row has the first and later row the second.
        let mut pair_variances = vec![0.0; n_levels * n_levels];
        for (row, &bucket) in self.rows.iter().zip(buckets).rev() {
            let level = levels.find_level(bucket);
            for (variance, later_rows) in pair_variances[level * n_levels..].iter_mut().zip(&level_sums) {
                *variance += row.sums.weight * row.pair_variance * later_rows.weight;
            }
            level_sums[level].add_scaled(&SideSums { variance: 0.0, ..row.sums }, 1.0);
        }

        let mut right = SideSums::default();
        let (mut best_statistic, mut best_subset) = (INVALID_GAIN, 0);
        for step in 1..1usize << (n_levels - 1) {
            let subset = (step ^ step >> 1) << 1;
            let level = step.trailing_zeros() as usize + 1;
            let get_sign = |level: usize| if subset >> level & 1 == 1 { 1.0 } else { -1.0 };
            right.add_scaled(&level_sums[level], get_sign(level));
            for other in (0..n_levels).filter(|&other| other != level) {
                let variance = pair_variances[level * n_levels + other] + pair_variances[other * n_levels + level];
                right.variance -= get_sign(level) * get_sign(other) * variance;
            }
            if let Some(statistic) = self.improve_statistic(best_statistic, &right, limits) {
                (best_statistic, best_subset) = (statistic, subset);
            }
        }
        goes_right.clear();
        goes_right.extend((0..n_levels).map(|level| best_subset >> level & 1 == 1));
        best_statistic
    }
}

#[cfg(test)]
mod tests {
    use crate::data::Outcome;
    use crate::split::Criterion;
    use crate::testing::*;
    use crate::tree::node_statistics::visit_survival_nodes;

    /// The textbook formula, with a pass over the rows for each event time. `None` if the variance is 0.
    fn compute_naive_statistic(outcome: &Outcome, rows: &[u32], goes_right: &[bool]) -> Option<f64> {
        let keys = &outcome.get_survival_times().unwrap().keys;
        let mut event_keys: Vec<_> = rows.iter().map(|&row| keys[row as usize]).filter(|key| key.is_event()).collect();
        event_keys.sort();
        event_keys.dedup();
        let [mut score, mut variance] = [0.0; 2];
        for event_key in event_keys {
            let [mut at_risk, mut events] = [[0.0; 2]; 2];
            let [mut n_at_risk, mut n_events] = [0.0; 2];
            for (&row, &goes_right) in rows.iter().zip(goes_right).filter(|(row, _)| keys[**row as usize] >= event_key)
            {
                let is_event = f64::from(keys[row as usize] == event_key);
                at_risk[usize::from(goes_right)] += outcome.weight(row);
                events[usize::from(goes_right)] += is_event * outcome.weight(row);
                n_at_risk += 1.0;
                n_events += is_event;
            }
            let total_at_risk = at_risk[0] + at_risk[1];
            let hazard = (events[0] + events[1]) / total_at_risk;
            score += events[0] - hazard * at_risk[0];
            if n_at_risk > 1.0 {
                variance +=
                    hazard * at_risk[0] * at_risk[1] / total_at_risk * (n_at_risk - n_events) / (n_at_risk - 1.0);
            }
        }
        (variance > 0.0).then(|| score * score / variance)
    }

    fn find_max_statistic(dataset: &Dataset, rows: &[u32], min_samples_leaf: usize) -> Option<f64> {
        let splits = (0..dataset.table.n_columns() as u32).flat_map(|column| {
            let values: Vec<_> = rows.iter().map(|&row| dataset.table.get(row, column)).collect();
            list_all_splits(&values, dataset.table.is_categorical(column))
        });
        let has_valid_sizes = |goes_right: &Vec<bool>| {
            let n_right = goes_right.iter().filter(|&&goes_right| goes_right).count();
            n_right.min(rows.len() - n_right) >= min_samples_leaf
        };
        let splits = splits.filter(has_valid_sizes);
        splits.filter_map(|goes_right| compute_naive_statistic(&dataset.outcome, rows, &goes_right)).reduce(f64::max)
    }

    #[test]
    fn splits_match_brute_force_search() {
        for seed in 0..36 {
            let dataset = Dataset::generate_survival(seed, 90);
            let mut params = dataset.create_params(Criterion::Cart, 1);
            params.tree.min_samples_leaf = if seed < 18 { 1 } else { 4 };
            let (tree, node_rows) = dataset.fit_tree_with_node_rows(&params);
            assert!(tree.nodes.len() > 1);
            visit_survival_nodes(&tree, |node_index, _, statistic| {
                let expected = find_max_statistic(&dataset, &node_rows[node_index], params.tree.min_samples_leaf);
                assert_eq!(expected.is_none(), tree.nodes[node_index].is_leaf());
                assert_close(statistic, expected.unwrap_or(0.0));
            });
        }
    }

    #[test]
    fn splits_on_cached_ranks_match_brute_force_search() {
        let dataset = Dataset::generate_survival(7, 3000);
        let mut params = dataset.create_params(Criterion::Cart, 1);
        params.tree.min_samples_leaf = 8;
        let (tree, node_rows) = dataset.fit_tree_with_node_rows(&params);
        visit_survival_nodes(&tree, |node_index, _, statistic| {
            if node_rows[node_index].len() <= 40 {
                assert_close(statistic, find_max_statistic(&dataset, &node_rows[node_index], 8).unwrap_or(0.0));
            }
        });
    }
}
