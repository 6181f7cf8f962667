//! Comparing the splits of several columns and building the best one, which all selectors share.

use fearless_simd::prelude::*;
use fearless_simd::{i32x16, u32x16};

use super::factors::FactorSearch;
use super::kernels::{SplitKernel, Threshold};
use super::node::NodeContext;
use super::rule::{Split, SplitRule};
use super::tie_breaking::{RandomArgmax, find_argmax};
use crate::error::Result;
use crate::random::RandomStream;
use crate::simd::{dispatch_simd, find_position, reserve_scratch};

#[derive(Default)]
pub struct SplitWorkspace {
    pub factors: FactorSearch,
    /// After a threshold split is built: one bit per row position, set if the row goes right.
    pub right_mask: Vec<u16>,
    ordered_columns: Vec<u32>,
    thresholds: Vec<Threshold>,
    ranks: Vec<u32>,
}

impl SplitWorkspace {
    /// The split of largest gain among `columns`, if any is valid. `search_factor` returns a categorical column's gain.
    #[inline]
    pub fn search_columns(
        &mut self,
        node: &NodeContext,
        columns: &[u32],
        kernel: &mut impl SplitKernel,
        rng: &mut RandomStream,
        mut search_factor: impl FnMut(&mut FactorSearch, u32) -> f64,
    ) -> Result<Option<Split>> {
        let table = node.ranks.table;
        let mut argmax = RandomArgmax::default();
        let mut best = None;
        if table.is_complete_numeric() {
            let thresholds = reserve_scratch(&mut self.thresholds, columns.len());
            kernel.find_thresholds(node, columns, thresholds)?;
            let index = find_argmax(thresholds.iter().map(|threshold| threshold.gain), rng);
            return Ok(index.map(|index| self.build_split(node, columns[index], self.thresholds[index])));
        }
        self.ordered_columns.clear();
        self.ordered_columns.extend(columns.iter().filter(|&&column| !table.is_categorical(column)));
        let thresholds = reserve_scratch(&mut self.thresholds, self.ordered_columns.len());
        if !thresholds.is_empty() {
            kernel.find_thresholds(node, &self.ordered_columns, thresholds)?;
        }
        let mut thresholds = thresholds.iter().copied();
        for &column in columns {
            if table.is_categorical(column) {
                node.context.check_cancellation()?;
                if argmax.update_maximum(search_factor(&mut self.factors, column), rng) {
                    self.factors.save_partition();
                    best = Some((column, None));
                }
            } else if let Some(threshold) = thresholds.next()
                && argmax.update_maximum(threshold.gain, rng)
            {
                best = Some((column, Some(threshold)));
            }
        }
        Ok(best.map(|(column, threshold)| match threshold {
            Some(threshold) => self.build_split(node, column, threshold),
            None => self.factors.build_saved_split(node),
        }))
    }

    /// Also writes `right_mask`.
    pub fn build_split(&mut self, node: &NodeContext, column: u32, threshold: Threshold) -> Split {
        let n_chunks = node.rows.len().div_ceil(16);
        let ranks = reserve_scratch(&mut self.ranks, 16 * n_chunks);
        *ranks.last_chunk_mut().expect("a node has rows") = [0; 16];
        node.ranks.gather_ranks(column, node.rows, ranks);
        let low_position = threshold.last_left_position as usize;
        let right_mask = &mut self.right_mask;
        right_mask.resize(n_chunks, 0);
        let high_position =
            dispatch_simd!(simd => apply_threshold(simd, ranks.as_chunks().0, ranks[low_position], right_mask));
        let rows = [node.rows[low_position], node.rows[high_position]];
        Split { column, rule: SplitRule::Threshold { rows, missing_right: threshold.missing_right } }
    }
}

/// Sets the bits in `right_mask` of the rows whose rank is above `last_left_rank`, and returns the position of one with
/// the smallest such rank.
#[inline(always)]
fn apply_threshold<S: Simd>(simd: S, ranks: &[[u32; 16]], last_left_rank: u32, right_mask: &mut [u16]) -> usize {
    let mut min_distances = u32x16::splat(simd, u32::MAX);
    for (ranks, mask) in ranks.iter().zip(right_mask) {
        // On the left side the subtraction wraps around, and sets the sign bit.
        let distances = u32x16::load_array_ref(simd, ranks) - (last_left_rank + 1);
        *mask = !(distances.bitcast::<i32x16<S>>().simd_lt(0).to_bitmask() as u16);
        min_distances = min_distances.min(distances);
    }
    let first_right_rank = min_distances.reduce_min() + last_left_rank + 1;
    find_position(simd, ranks.as_flattened(), first_right_rank).expect("a valid threshold has a row on its right")
}
