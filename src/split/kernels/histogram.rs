//! The kernel that sums the rows of one column at a time into a histogram with a bucket per rank.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u64x8};

use super::{SplitKernel, Threshold};
use crate::error::Result;
use crate::simd::{LANES, dispatch_simd, find_position, for_each_unrolled, reserve_scratch};
use crate::split::gain::{GainCalculator, INVALID_GAIN};
use crate::split::node::NodeContext;
use crate::split::rank_compression::RankCompressor;

/// Requires a response with integer sums.
#[derive(Default)]
pub struct HistogramKernel {
    ranks: Vec<u32>,
    histogram: Histogram,
}

impl SplitKernel for HistogramKernel {
    fn find_thresholds(&mut self, node: &NodeContext, columns: &[u32], thresholds: &mut [Threshold]) -> Result<()> {
        let ranks = reserve_scratch(&mut self.ranks, node.rows.len());
        for (threshold, &column) in thresholds.iter_mut().zip(columns) {
            node.context.check_cancellation()?;
            let n_ranks = node.ranks.gather_ranks(column, node.rows, ranks);
            *threshold =
                self.histogram.find_threshold(node.create_gain_calculator(), ranks, n_ranks, &node.response.packed);
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Histogram {
    compressor: RankCompressor,
    /// Per bucket, the packed sum of its rows.
    sums: Vec<u64>,
}

impl Histogram {
    /// The best threshold of rows with these `ranks`, which it compresses, and these `packed` responses.
    pub fn find_threshold(
        &mut self,
        calculator: GainCalculator,
        ranks: &mut [u32],
        n_ranks: usize,
        packed: &[u64],
    ) -> Threshold {
        let n_buckets = self.compressor.compress_ranks(ranks, n_ranks);
        let sums = reserve_scratch(&mut self.sums, n_buckets.next_multiple_of(LANES));
        sums.fill(0);
        for_each_unrolled(packed, ranks, |&packed, bucket| {
            sums[bucket as usize] = sums[bucket as usize].wrapping_add(packed)
        });
        let threshold = dispatch_simd!(simd => scan_buckets(simd, calculator, sums, ranks));
        if std::mem::take(&mut sums[0]) == 0 {
            return threshold;
        }
        // With only missing values on the right, a split would mirror one that the first scan found.
        sums[*ranks.iter().max().expect("a node has rows") as usize] = 0;
        threshold.choose_missing_side(dispatch_simd!(simd => scan_buckets(simd, calculator, sums, ranks)))
    }
}

/// Computes the gain after each bucket, from the prefix sums of `sums`.
#[inline(always)]
fn scan_buckets<S: Simd>(simd: S, calculator: GainCalculator, sums: &[u64], buckets: &[u32]) -> Threshold {
    // The indices are floats, since AVX2 has no minimum of 64-bit integers.
    let mut next_buckets = f64x8::from_fn(simd, |lane| lane as f64);
    // Per lane: its largest gain, and the first bucket with that gain.
    let (mut best_gains, mut best_buckets) = (f64x8::splat(simd, INVALID_GAIN), next_buckets);
    let mut left_sum = u64x8::splat(simd, 0);
    for sums in sums.as_chunks::<LANES>().0 {
        let mut sums = u64x8::load_array_ref(simd, sums);
        sums += sums.shift_elements_right::<1>(0);
        sums += sums.shift_elements_right::<2>(0);
        sums += sums.shift_elements_right::<4>(0);
        let gains = calculator.compute_packed_gains(simd, left_sum + sums);
        best_buckets = gains.simd_gt(best_gains).select(next_buckets, best_buckets);
        best_gains = best_gains.max(gains);
        left_sum += sums[LANES - 1];
        next_buckets += LANES as f64;
    }
    let gain = best_gains.reduce_max();
    let bucket = best_gains.simd_eq(gain).select(best_buckets, next_buckets).reduce_min() as u32;
    Threshold::new(gain, find_position(simd, buckets, bucket).unwrap_or(0) as u32)
}
