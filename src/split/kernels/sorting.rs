//! The general kernel: it sorts the rows by each column, and scans the columns' thresholds in parallel lanes.

use fearless_simd::prelude::*;
use fearless_simd::{f64x4, u32x4, u32x8, u64x4};

use super::left_sums::{FloatSums, IntegerSums, LeftSums, TermBuffers};
use super::{SplitKernel, Threshold};
use crate::data::with_compact_ranks;
use crate::error::Result;
use crate::simd::{LANES, dispatch_simd};
use crate::split::gain::INVALID_GAIN;
use crate::split::node::NodeContext;
use crate::split::sorted_rows::{QUAD_LANES, RowSorter, SortedRows};

#[derive(Default)]
pub struct SortingKernel {
    sorter: RowSorter,
    buffers: TermBuffers,
}

impl SplitKernel for SortingKernel {
    fn find_thresholds(&mut self, node: &NodeContext, columns: &[u32], thresholds: &mut [Threshold]) -> Result<()> {
        let Self { sorter, buffers } = self;
        macro_rules! search_with {
            ($sums:ty) => {
                dispatch_simd!(simd => {
                    search_columns(simd, node, columns, sorter, <$sums>::new(simd, node, buffers), thresholds)
                })
            };
        }
        match node.response.has_integer_sums() {
            true if node.create_gain_calculator().is_valid_child(1.0, 1.0) => search_with!(IntegerSums<_, false>),
            true => search_with!(IntegerSums<_, true>),
            false => search_with!(FloatSums<_>),
        }
    }
}

#[inline(always)]
fn search_columns<S: Simd>(
    simd: S,
    node: &NodeContext,
    columns: &[u32],
    sorter: &mut RowSorter,
    mut sums: impl LeftSums<S>,
    thresholds: &mut [Threshold],
) -> Result<()> {
    for (start, thresholds) in (0..).step_by(LANES).zip(thresholds.chunks_mut(LANES)) {
        node.context.check_cancellation()?;
        let (columns, later_columns) = columns[start..].split_at(thresholds.len());
        if let Some(ranks) = node.ranks.ranks {
            let next_columns = &later_columns[..LANES.min(later_columns.len())];
            with_compact_ranks!(ranks, view => view.prefetch_columns(next_columns, node.rows));
        }
        let sorted = sorter.sort_rows(simd, node, columns);
        for (quad, thresholds) in thresholds.chunks_mut(QUAD_LANES).enumerate() {
            let (gains, positions) = scan_thresholds(simd, &sorted, quad, &mut sums);
            for (lane, threshold) in thresholds.iter_mut().enumerate() {
                *threshold = Threshold::new(gains[lane], positions[lane] as u32);
            }
        }

        let first_keys = sorted.keys[0];
        let has_missing = |lane: usize| first_keys[lane] <= sorted.position_mask;
        if node.ranks.table.is_complete_numeric() || !(0..columns.len()).any(has_missing) {
            continue;
        }
        // To send missing values right, replace them by the position past the last row, which adds nothing.
        let past_last_row = u32x8::splat(simd, node.rows.len() as u32);
        for keys in sorted.keys.iter_mut() {
            let vector = u32x8::load_array_ref(simd, keys);
            vector.simd_le(sorted.position_mask).select(past_last_row, vector).store_array(keys);
        }
        for (quad, thresholds) in thresholds.chunks_mut(QUAD_LANES).enumerate() {
            let (gains, positions) = scan_thresholds(simd, &sorted, quad, &mut sums);
            for (lane, threshold) in thresholds.iter_mut().enumerate() {
                if has_missing(QUAD_LANES * quad + lane) {
                    *threshold = threshold.choose_missing_side(Threshold::new(gains[lane], positions[lane] as u32));
                }
            }
        }
    }
    Ok(())
}

/// In each lane of one half of `sorted`: the largest gain, and the position of the last row on the left.
#[inline(always)]
fn scan_thresholds<S: Simd>(
    simd: S,
    sorted: &SortedRows,
    quad: usize,
    sums: &mut impl LeftSums<S>,
) -> ([f64; QUAD_LANES], [u64; QUAD_LANES]) {
    let position_mask = u64::from(sorted.position_mask);
    let mut best_gains = f64x4::splat(simd, INVALID_GAIN);
    let mut best_keys = u64x4::splat(simd, 0);
    let mut keys = &sorted.keys[0].as_chunks::<QUAD_LANES>().0[quad % 2];
    let mut key_vector = widen_keys(simd, keys);
    sums.reset();
    for next_keys in &sorted.keys[1..] {
        let next_keys = &next_keys.as_chunks().0[quad % 2];
        let next_vector = widen_keys(simd, next_keys);
        let gains = sums.add_rows(keys, position_mask as usize);
        let is_tied = ((key_vector ^ next_vector) & !position_mask).simd_eq(0);
        let gains = f64x4::from_bits(is_tied.select(u64x4::splat(simd, u64::MAX), gains.to_bits()));
        // A comparison with NaN is false.
        let is_better = gains.simd_gt(best_gains);
        best_gains = is_better.select(gains, best_gains);
        best_keys = is_better.select(key_vector, best_keys);
        (keys, key_vector) = (next_keys, next_vector);
    }
    (best_gains.to_array(), (best_keys & position_mask).to_array())
}

#[inline(always)]
fn widen_keys<S: Simd>(simd: S, keys: &[u32; QUAD_LANES]) -> u64x4<S> {
    let keys = u32x4::load_array_ref(simd, keys);
    keys.combine(keys).widen().0
}
