//! A tree's grid: each column that it splits on, binned by all of its splits on that column.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use crate::chi_square::{CriticalValueBounds, compute_log_survival};
use crate::counting_sort::count_keys;
use crate::data::FeatureAccess;
use crate::error::Result;
use crate::parallel::ExecutionContext;
use crate::simd::{LANES, dispatch_simd, for_each_unrolled, reserve_scratch};
use crate::split::LevelAssignment;
use crate::tree::{Node, SplitsByKey, Tree};

const MAX_LINEAR_SEARCH_THRESHOLDS: usize = 64;

/// One column's bins. Missing values have a separate bin.
#[derive(Default)]
pub struct Axis {
    column: u32,
    /// Per row.
    pub bins: Vec<u32>,
    /// Per bin.
    counts: Vec<u32>,
    inverse_counts: Vec<f64>,
    /// The number of bins that are not empty.
    n_nonempty_bins: usize,
    /// The row positions sorted by bin, computed on first use.
    sorted_positions: Vec<u32>,
    associated_columns: Vec<u32>,
}

#[derive(Default)]
pub struct Grid {
    /// The first `n_axes` are in use, sorted by column.
    axes: Vec<Axis>,
    n_axes: usize,
    splits_by_column: SplitsByKey,
    /// The nodes that split on the current column.
    node_indices: Vec<u32>,
    /// Per node that has a threshold: its axis, and the last bin on its left.
    split_locations: Vec<[u32; 2]>,
    thresholds: Vec<f64>,
    counts: Vec<u32>,
    /// Indexed by degrees of freedom.
    bounds: Vec<CriticalValueBounds>,
}

/// Whether `1 - p > threshold`.
pub fn is_associated(log_p_value: f64, threshold: f64) -> bool {
    log_p_value < libm::log1p(-threshold)
}

impl Grid {
    pub fn build_axes(
        &mut self,
        tree: &Tree,
        features: impl FeatureAccess,
        rows: &[u32],
        context: &ExecutionContext,
    ) -> Result<()> {
        self.splits_by_column.clear();
        for (index, node) in tree.splits() {
            self.splits_by_column.push_split(node.column(), index);
        }
        let split_locations = reserve_scratch(&mut self.split_locations, tree.nodes.len());
        self.n_axes = 0;
        for (column, node_indices) in self.splits_by_column.sort_into_groups() {
            context.check_cancellation()?;
            if self.axes.len() == self.n_axes {
                self.axes.push(Axis::default());
            }
            let axis = &mut self.axes[self.n_axes];
            self.node_indices.clear();
            self.node_indices.extend(node_indices);
            let nodes = self.node_indices.iter().map(|&index| tree.nodes[index as usize]);
            let get_value = features.column(column);
            axis.bins.resize(rows.len(), 0);
            let n_bins = if tree.nodes[self.node_indices[0] as usize].is_categorical() {
                bin_levels(tree, nodes, rows.iter().copied().map(get_value), &mut axis.bins)
            } else {
                let thresholds = &mut self.thresholds;
                thresholds.clear();
                thresholds.extend(nodes.map(Node::threshold));
                if thresholds.len() > MAX_LINEAR_SEARCH_THRESHOLDS {
                    thresholds.sort_unstable_by(f64::total_cmp);
                }
                let get_threshold = |index: u32| tree.nodes[index as usize].threshold();
                let split_bins = reserve_scratch(&mut self.counts, thresholds.len());
                dispatch_simd!(simd => {
                    bin_numbers(simd, thresholds, rows, get_value, &mut axis.bins);
                    bin_numbers(simd, thresholds, &self.node_indices, get_threshold, split_bins);
                });
                for (&index, &bin) in self.node_indices.iter().zip(&*split_bins) {
                    split_locations[index as usize] = [self.n_axes as u32, bin];
                }
                thresholds.len() + 2
            };
            axis.reset(column, n_bins);
            self.n_axes += 1;
        }
        Ok(())
    }

    /// Sorted by column.
    #[inline]
    pub fn axes(&self) -> &[Axis] {
        &self.axes[..self.n_axes]
    }

    /// The index of the axis of a split with a threshold, and the last bin on its left.
    #[inline]
    pub fn locate_split(&self, node_index: usize) -> [u32; 2] {
        self.split_locations[node_index]
    }

    /// `None` if the tree does not use the column.
    pub fn find_axis_index(&self, column: u32) -> Option<usize> {
        self.axes().binary_search_by_key(&column, |axis| axis.column).ok()
    }

    pub fn find_axis(&self, column: u32) -> Option<&Axis> {
        self.find_axis_index(column).map(|index| &self.axes[index])
    }

    pub fn get_associated_columns(&self, column: u32) -> &[u32] {
        self.find_axis(column).map_or(&[], |axis| &axis.associated_columns)
    }

    /// Records the pairs of columns whose bins have `1 - p > threshold` in Pearson's test. `threshold` must be the same
    /// in every call, since `bounds` depends on it.
    pub fn test_associations(&mut self, threshold: f64, context: &ExecutionContext) -> Result<()> {
        const MAX_CACHED_DF: usize = 1 << 16;
        self.axes[..self.n_axes].iter_mut().for_each(Axis::count_bins);
        for second_index in 1..self.n_axes {
            let (earlier, later) = self.axes.split_at_mut(second_index);
            let b = &mut later[0];
            for a in earlier {
                context.check_cancellation()?;
                let df = a.df() * b.df();
                if df == 0 {
                    continue;
                }
                let statistic = compute_pearson_statistic(a, b, &mut self.counts);
                let mut uncached_bounds = CriticalValueBounds::UNKNOWN;
                self.bounds.resize(self.bounds.len().max(MAX_CACHED_DF.min(df + 1)), CriticalValueBounds::UNKNOWN);
                let bounds = self.bounds.get_mut(df).unwrap_or(&mut uncached_bounds);
                if bounds
                    .is_significant(statistic, || is_associated(compute_log_survival(statistic, df as f64), threshold))
                {
                    a.associated_columns.push(b.column);
                    b.associated_columns.push(a.column);
                }
            }
        }
        Ok(())
    }
}

impl Axis {
    pub fn from_bins(bins: Vec<u32>, n_bins: usize) -> Self {
        let mut axis = Self { bins, ..Self::default() };
        axis.reset(0, n_bins);
        axis.count_bins();
        axis
    }

    pub fn df(&self) -> usize {
        self.n_nonempty_bins.saturating_sub(1)
    }

    pub fn n_bins(&self) -> usize {
        self.counts.len()
    }

    fn reset(&mut self, column: u32, n_bins: usize) {
        self.column = column;
        self.associated_columns.clear();
        self.sorted_positions.clear();
        self.counts.resize(n_bins, 0);
    }

    /// Prepares the axis for tests of association.
    fn count_bins(&mut self) {
        let counts = &mut self.counts[..];
        count_keys(self.bins.iter().map(|&bin| bin as usize), counts);
        self.n_nonempty_bins = counts.iter().filter(|&&count| count > 0).count();
        self.inverse_counts.clear();
        self.inverse_counts.extend(counts.iter().map(|&count| 1.0 / f64::from(count.max(1))));
    }

    fn sort_rows(&mut self) {
        if self.sorted_positions.is_empty() {
            self.sorted_positions.extend(0..self.bins.len() as u32);
            self.sorted_positions.sort_unstable_by_key(|&index| self.bins[index as usize]);
        }
    }
}

/// Writes the bin of each of `items`: 0 for a missing value, and otherwise 1 plus the number of smaller `thresholds`.
/// Those must be sorted if there are more than `MAX_LINEAR_SEARCH_THRESHOLDS`.
#[inline(always)]
fn bin_numbers<S: Simd>(simd: S, thresholds: &[f64], items: &[u32], get_value: impl Fn(u32) -> f64, bins: &mut [u32]) {
    let mut n_done = 0;
    if thresholds.len() <= MAX_LINEAR_SEARCH_THRESHOLDS {
        for (items, bins) in items.as_chunks::<{ 2 * LANES }>().0.iter().zip(bins.as_chunks_mut().0) {
            let low = f64x8::from_fn(simd, |lane| get_value(items[lane]));
            let high = f64x8::from_fn(simd, |lane| get_value(items[LANES + lane]));
            // A true comparison is -1.
            let mut low_counts = low.simd_eq(low).to_vector();
            let mut high_counts = high.simd_eq(high).to_vector();
            for &threshold in thresholds {
                low_counts += low.simd_gt(threshold).to_vector();
                high_counts += high.simd_gt(threshold).to_vector();
            }
            (-low_counts.narrow(high_counts)).store_array(bytemuck::cast_mut::<[u32; 2 * LANES], _>(bins));
            n_done += 2 * LANES;
        }
    }
    for (bin, &item) in bins.iter_mut().zip(items).skip(n_done) {
        let value = get_value(item);
        let n_smaller = match thresholds.len() {
            ..=MAX_LINEAR_SEARCH_THRESHOLDS => thresholds.iter().filter(|&&threshold| value > threshold).count(),
            _ => thresholds.partition_point(|&threshold| value > threshold),
        };
        *bin = u32::from(!value.is_nan()) + n_smaller as u32;
    }
}

/// Writes `bins`, with 0 for a missing value, and returns the number of bins. Two levels have the same bin if every
/// split sends them to the same side.
fn bin_levels(
    tree: &Tree,
    splits: impl Iterator<Item = Node>,
    values: impl Iterator<Item = f64>,
    bins: &mut [u32],
) -> usize {
    for (key, value) in bins.iter_mut().zip(values) {
        *key = LevelAssignment::encode_key(value);
    }
    let n_keys = bins.iter().max().map_or(1, |&key| key as usize + 1);
    let mut bin_by_key = vec![1; n_keys];
    bin_by_key[0] = 0;
    // Per bin: the last split that moved levels out of it, and the bin that they moved to.
    let mut bin_moves = vec![(usize::MAX, 0); 2];
    for (split_index, node) in splits.enumerate().filter(|(_, node)| node.is_categorical()) {
        for level in tree.levels(node).iter().filter(|level| level.goes_right() != node.default_right()) {
            let Some(bin) = bin_by_key.get_mut(level.key() as usize) else { continue };
            if bin_moves[*bin].0 != split_index {
                bin_moves[*bin] = (split_index, bin_moves.len());
                bin_moves.push((usize::MAX, 0));
            }
            *bin = bin_moves[*bin].1;
        }
    }
    for bin in bins {
        *bin = bin_by_key[*bin as usize] as u32;
    }
    bin_moves.len()
}

/// X² = n · (Σ count² / (row total · column total) − 1), in time linear in the number of rows, however many cells the
/// contingency table has.
pub fn compute_pearson_statistic(a: &mut Axis, b: &Axis, counts: &mut Vec<u32>) -> f64 {
    let n_rows = a.bins.len();
    let n_b_bins = b.n_bins();
    let mut sum = 0.0;
    if a.n_bins() * n_b_bins <= 4 * n_rows {
        let counts = reserve_scratch(counts, a.n_bins() * n_b_bins);
        counts.fill(0);
        for_each_unrolled(&a.bins, &b.bins, |&a, b| counts[a as usize * n_b_bins + b as usize] += 1);
        for (counts, inverse_count) in counts.chunks(n_b_bins).zip(&a.inverse_counts) {
            let cells = counts.iter().zip(&b.inverse_counts);
            sum += inverse_count
                * cells.map(|(&count, inverse_count)| f64::from(count).powi(2) * inverse_count).sum::<f64>();
        }
    } else {
        let counts = reserve_scratch(counts, n_b_bins);
        counts.fill(0);
        a.sort_rows();
        let mut remaining_positions = &a.sorted_positions[..];
        for (&count, inverse_count) in a.counts.iter().zip(&a.inverse_counts) {
            let positions =
                remaining_positions.split_off(..count as usize).expect("the counts sum to the number of rows");
            let bins = positions.iter().map(|&index| b.bins[index as usize] as usize);
            for bin in bins.clone() {
                counts[bin] += 1;
            }
            // Clearing a count on first use adds each cell once, and resets the buffer.
            let mut bin_sum = 0.0;
            for bin in bins {
                bin_sum += f64::from(std::mem::take(&mut counts[bin])).powi(2) * b.inverse_counts[bin];
            }
            sum += inverse_count * bin_sum;
        }
    }
    n_rows as f64 * (sum - 1.0)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::hash::Hash;

    use super::*;
    use crate::data::with_features;
    use crate::testing::*;

    fn count_items<T: Hash + Eq>(items: impl Iterator<Item = T>) -> HashMap<T, f64> {
        let mut counts = HashMap::new();
        for item in items {
            *counts.entry(item).or_default() += 1.0;
        }
        counts
    }

    #[test]
    fn associations_match_pearson_test_on_split_sides() {
        let context = ExecutionContext::default();
        let rows: Vec<u32> = (0..300).collect();
        for seed in 0..18 {
            let dataset = Dataset::generate(seed, 400);
            let tree = dataset.fit_cart_tree([2, 40][seed as usize % 2]);
            let mut grid = Grid::default();
            with_features!(&dataset.table, features => grid.build_axes(&tree, features, &rows, &context).unwrap());
            grid.test_associations(0.5, &context).unwrap();
            let bins = [0, 1, 2, 3, 4].map(|column| {
                rows.iter().map(|&row| find_split_sides(&dataset.table, &tree, column, row)).collect::<Vec<_>>()
            });
            for (a, b) in (0..5).flat_map(|a| (0..a).map(move |b| (a, b))) {
                let a_counts = count_items(bins[a].iter());
                let b_counts = count_items(bins[b].iter());
                let joint_counts = count_items(bins[a].iter().zip(&bins[b]));
                let mut statistic = 0.0;
                for (&a_bin, a_count) in &a_counts {
                    for (&b_bin, b_count) in &b_counts {
                        let expected = a_count * b_count / 300.0;
                        statistic += (joint_counts.get(&(a_bin, b_bin)).unwrap_or(&0.0) - expected).powi(2) / expected;
                    }
                }
                let df = ((a_counts.len() - 1) * (b_counts.len() - 1)) as f64;
                let expected = df > 0.0 && compute_log_survival(statistic, df).exp() < 0.5;
                assert_eq!(grid.get_associated_columns(a as u32).contains(&(b as u32)), expected);
            }
        }
    }
}
