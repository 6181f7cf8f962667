//! Bounds on the gains within histogram bins, in single precision.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, i32x8, u64x8};

use crate::split::node::NodeContext;
use crate::split::response::NodeResponse;

#[derive(Clone, Copy)]
pub struct GainBounds {
    count_bits: u32,
    total_weight: i32,
    min_child_size: i32,
    /// Covers the truncation of sums, and the response's total, which is only rounding error.
    sum_error: f32,
    /// The bits that are dropped from a sum, so that it fits 31 bits.
    shift: u32,
    /// Converts a bound to a gain.
    pub unit: f64,
}

impl GainBounds {
    pub fn new(node: &NodeContext) -> Self {
        let NodeResponse { count_bits, total_weight, .. } = *node.response;
        let shift = node.response.count_sum_bits() - 30;
        let sum_unit = f64::from(1 << shift);
        Self {
            count_bits,
            total_weight: total_weight as i32,
            min_child_size: (node.create_gain_calculator().min_child_size.ceil() as i32).min(total_weight as i32 - 1),
            sum_error: (node.response.totals[0].abs() / sum_unit + 3.0) as f32,
            shift,
            unit: (sum_unit * total_weight).powi(2),
        }
    }

    /// The weights and truncated sums of packed sums.
    #[inline(always)]
    pub fn narrow_sums<S: Simd>(&self, packed_sums: u64x8<S>) -> (i32x8<S>, i32x8<S>) {
        let (low, high) = packed_sums.split();
        let shift = self.count_bits + self.shift;
        let weights = low.narrow(high) & ((1 << self.count_bits) - 1);
        (weights.bitcast(), (low >> shift).narrow(high >> shift).bitcast())
    }

    /// In each lane, for a bin over which the left side's weight and sum go from `start` to `end`, and whose positive
    /// responses add up to `positive_sums`: a lower bound on the gain after the bin, and an upper bound on the gain
    /// inside or after it.
    #[inline(always)]
    pub fn compute_bounds<S: Simd>(
        &self,
        simd: S,
        (start_weights, start_sums): (i32x8<S>, i32x8<S>),
        (end_weights, end_sums): (i32x8<S>, i32x8<S>),
        positive_sums: i32x8<S>,
    ) -> (f32x8<S>, f32x8<S>) {
        // The left sum is highest if the positive responses come first, and lowest if they come last.
        let max_sums = f32x8::float_from(positive_sums + start_sums.max(-end_sums)) + self.sum_error;
        let end_sizes = end_weights.min(self.total_weight - end_weights);
        // The denominator is concave, so it is smallest at an end of the valid weights.
        let min_sizes = end_sizes.min(start_weights + 1).max(self.min_child_size);
        let upper_bounds = max_sums * max_sums / self.compute_denominators(min_sizes);
        let min_sums = (f32x8::float_from(end_sums.abs()) - self.sum_error).max(0.0);
        let lower_bounds = min_sums * min_sums / self.compute_denominators(end_sizes);
        (end_sizes.simd_lt(self.min_child_size).select(f32x8::splat(simd, 0.0), lower_bounds), upper_bounds)
    }

    #[inline(always)]
    fn compute_denominators<S: Simd>(&self, sizes: i32x8<S>) -> f32x8<S> {
        f32x8::float_from(sizes) * f32x8::float_from(self.total_weight - sizes)
    }
}
