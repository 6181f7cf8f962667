//! The gain of a split.
//!
//! Let W be the node's weight and T its total in each output, and let w and t be those of the left side. With the class
//! coefficients c, the gain is Σ c · (t·W − T·w)² / (w · (W − w)). That is W times the decrease in squared error or
//! Gini impurity, or proportional to Pearson's X².

use std::ops::{Add, Mul, Sub};

use fearless_simd::prelude::*;
use fearless_simd::{f64x4, f64x8, u64x8};

use super::response::NodeResponse;
use crate::simd::ROUNDING_BIAS;

/// The gain of a split that violates a limit on the children.
pub const INVALID_GAIN: f64 = -1.0;
/// A smaller fraction of the node's weight is indistinguishable from rounding error.
const MIN_CHILD_WEIGHT_FRACTION: f64 = 1e-12;

/// Converts the sums of one side of a split to its gain.
#[derive(Clone, Copy)]
pub struct GainCalculator {
    total_weight: f64,
    total_size: f64,
    response_total: f64,
    pub min_child_size: f64,
    min_child_weight: f64,
    count_bits: u32,
    /// Adding this makes any packed sum non-negative.
    sign_bias: u64,
}

impl GainCalculator {
    pub fn new(response: &NodeResponse, min_child_size: f64) -> Self {
        // With integer sums a child's size equals its weight, so one limit covers both.
        let min_child_size =
            if response.has_integer_sums() { min_child_size.max(response.min_child_weight) } else { min_child_size };
        let min_child_weight = response.min_child_weight.max(MIN_CHILD_WEIGHT_FRACTION * response.total_weight);
        let count_bits = response.count_bits;
        let sign_bias = 1 << 44.min(63 - response.count_bits);
        Self {
            total_weight: response.total_weight,
            total_size: response.total_size,
            response_total: response.totals[0],
            min_child_size,
            min_child_weight,
            count_bits,
            sign_bias,
        }
    }

    /// A copy without limits on the children.
    pub fn remove_limits(self) -> Self {
        Self {
            min_child_size: f64::MIN_POSITIVE,
            min_child_weight: MIN_CHILD_WEIGHT_FRACTION * self.total_weight,
            ..self
        }
    }

    /// Whether a child of this weight and size satisfies the limits.
    #[inline(always)]
    pub fn is_valid_child(&self, side_weight: f64, side_size: f64) -> bool {
        (side_size >= self.min_child_size) & (side_weight >= self.min_child_weight)
    }

    /// Whether a child of this weight and size, and its sibling, satisfy the limits.
    #[inline(always)]
    pub fn is_valid_split(&self, side_weight: f64, side_size: f64) -> bool {
        self.is_valid_child(side_weight, side_size)
            & self.is_valid_child(self.total_weight - side_weight, self.total_size - side_size)
    }

    /// `numerator` is that of the gain formula.
    #[inline(always)]
    pub fn compute_gain(&self, numerator: f64, side_weight: f64, side_size: f64) -> f64 {
        let gain = numerator / (side_weight * (self.total_weight - side_weight));
        if self.is_valid_split(side_weight, side_size) { gain } else { INVALID_GAIN }
    }

    /// The numerator from Σ c·t², Σ c·t·T and Σ c·T², whose updates do not depend on the number of classes:
    /// W²·Σ c·t² − 2·W·w·Σ c·t·T + w²·Σ c·T².
    #[inline(always)]
    pub fn expand_numerator<T>(&self, squares: T, cross_products: T, weight: T, total_squares: f64) -> T
    where
        T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T> + Mul<f64, Output = T>,
    {
        squares * (self.total_weight * self.total_weight)
            + weight * (weight * total_squares - cross_products * (2.0 * self.total_weight))
    }

    /// `compute_gain` in each lane. A numerator that rounding made negative counts as 0.
    #[inline(always)]
    pub fn compute_lane_gains<S: Simd>(
        &self,
        simd: S,
        numerators: f64x4<S>,
        weights: f64x4<S>,
        sizes: f64x4<S>,
    ) -> f64x4<S> {
        let other_weights = self.total_weight - weights;
        let gains = numerators.simd_gt(0.0).select(numerators, f64x4::splat(simd, 0.0)) / (weights * other_weights);
        let is_valid = weights.min(other_weights).simd_ge(self.min_child_weight);
        self.apply_size_limit(simd, sizes, is_valid.select(gains, f64x4::splat(simd, INVALID_GAIN)))
    }

    /// Splits a sum of `NodeResponse::packed` into its weight and its response sum.
    #[inline(always)]
    pub fn unpack_sum(&self, packed: u64) -> (f64, f64) {
        ((packed & ((1 << self.count_bits) - 1)) as f64, (packed as i64 >> self.count_bits) as f64)
    }

    /// `unpack_sum` in each lane.
    #[inline(always)]
    fn unpack_sums<S: Simd>(&self, packed_sums: u64x8<S>) -> (f64x8<S>, f64x8<S>) {
        // AVX2 can neither shift nor convert signed 64-bit integers. So bias the sum to be non-negative, and convert
        // both fields by placing them in the mantissa of `ROUNDING_BIAS`.
        let biased_sums = (packed_sums + (self.sign_bias << self.count_bits)) >> self.count_bits;
        let sums = f64x8::from_bits(biased_sums | ROUNDING_BIAS.to_bits()) - (ROUNDING_BIAS + self.sign_bias as f64);
        (f64x8::from_bits(packed_sums & ((1 << self.count_bits) - 1) | ROUNDING_BIAS.to_bits()) - ROUNDING_BIAS, sums)
    }

    /// The gain in each lane, from the sum of `NodeResponse::packed` over one side.
    #[inline(always)]
    pub fn compute_packed_gains<S: Simd>(&self, simd: S, packed_sums: u64x8<S>) -> f64x8<S> {
        let (weights, sums) = self.unpack_sums(packed_sums);
        self.apply_size_limit(
            simd,
            weights,
            self.compute_unlimited_gains(simd, weights, self.compute_deviations(weights, sums)),
        )
    }

    /// t·W − T·w in each lane, for a scalar response.
    #[inline(always)]
    pub fn compute_deviations<S: Simd, F: SimdFloat<S, Element = f64>>(&self, weights: F, sums: F) -> F {
        sums * self.total_weight - weights * self.response_total
    }

    #[inline(always)]
    pub fn compute_unlimited_gains<S: Simd, F: SimdFloat<S, Element = f64>>(
        &self,
        simd: S,
        weights: F,
        deviations: F,
    ) -> F {
        deviations * deviations / (weights * (F::splat(simd, self.total_weight) - weights))
    }

    /// Invalidates the gains of splits with a child that is too small.
    #[inline(always)]
    pub fn apply_size_limit<S: Simd, F: SimdFloat<S, Element = f64>>(&self, simd: S, sizes: F, gains: F) -> F {
        let is_valid = sizes.min(F::splat(simd, self.total_size) - sizes).simd_ge(self.min_child_size);
        is_valid.select(gains, F::splat(simd, INVALID_GAIN))
    }
}
