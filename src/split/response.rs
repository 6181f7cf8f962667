//! The outcome within one node, as scores that kernels and tests can sum.

use fearless_simd::prelude::*;
use fearless_simd::{f64x2, f64x8, u64x8};

use super::bag_response::BagResponse;
use crate::data::{Outcome, ResponseEncoding, Weights};
use crate::simd::{LANES, Lanes, ROUNDING_BIAS, dispatch_simd, load_padded_indices, reserve_scratch};

/// A scalar response is centred and rounded to integers in each node. Sums are then exact in any order, so all
/// kernels give bitwise identical gains, and an outlier reduces precision only in the nodes that contain it.
pub struct NodeResponse<'a> {
    pub outcome: &'a Outcome,
    pub encoding: ResponseEncoding,
    has_integer_sums: bool,
    uses_pearson_weights: bool,
    pub n_rows: usize,
    /// Per row, padded with zeros to a multiple of `LANES`: weight × in-bag count.
    pub weights: Vec<f64>,
    /// Per row: the value or class label. `compute_scores` replaces a scalar value by weight × centred value.
    pub values: Vec<f64>,
    /// Per row: its contribution to size limits. Empty if that equals its weight.
    sizes: Vec<f64>,
    /// Per row, valid if `has_integer_sums`: `value << count_bits | weight`, in two's complement, so that
    /// one wrapping addition sums both.
    pub packed: Vec<u64>,
    pub count_bits: u32,
    pub total_size: f64,
    pub total_weight: f64,
    /// Set by the caller; `load_rows` does not change it.
    pub min_child_weight: f64,
    /// Per output: the sum of `values` for a scalar response, and otherwise the weight of the class.
    pub totals: Vec<f64>,
    /// Per output, the coefficient of its squared deviation: 1 for Gini, and 1 / probability for Pearson's X².
    pub class_coefficients: Vec<f64>,
    /// The weighted sum of squares of a scalar response, after `compute_scores`.
    pub sum_of_squares: f64,
    pub mean: f64,
    range: f64,
}

impl<'a> NodeResponse<'a> {
    pub fn new(outcome: &'a Outcome, uses_pearson_weights: bool) -> Self {
        let encoding = outcome.encoding();
        Self {
            outcome,
            encoding,
            has_integer_sums: outcome.has_integer_sums(),
            uses_pearson_weights,
            n_rows: 0,
            weights: Vec::new(),
            values: Vec::new(),
            sizes: Vec::new(),
            packed: Vec::new(),
            count_bits: 0,
            total_size: 0.0,
            total_weight: 0.0,
            min_child_weight: 0.0,
            totals: vec![0.0; encoding.n_outputs()],
            class_coefficients: vec![1.0; encoding.n_outputs()],
            sum_of_squares: 0.0,
            mean: 0.0,
            range: 0.0,
        }
    }

    /// Loads the weights, mean and class totals of `rows`. A split search also requires `compute_scores`.
    pub fn load_rows(&mut self, rows: &[u32], bag: &BagResponse) {
        self.n_rows = rows.len();
        let padded_length = rows.len().next_multiple_of(LANES);
        let values = reserve_scratch(&mut self.values, padded_length);
        let weights = reserve_scratch(&mut self.weights, padded_length);
        let value_chunks = values.as_chunks_mut().0;
        let weight_chunks = weights.as_chunks_mut().0;
        let summary = dispatch_simd!(simd => gather_rows(simd, &bag.observations, rows, value_chunks, weight_chunks));
        self.total_weight = summary.total_weight;
        self.mean = summary.mean;
        self.range = summary.range;
        self.sizes.clear();
        if let Weights::Relative(_) = self.outcome.weights {
            self.sizes.extend(rows.iter().map(|&row| f64::from(bag.in_bag_counts[row as usize])));
        }
        self.total_size = if self.sizes.is_empty() { self.total_weight } else { self.sizes.iter().sum() };
        if let ResponseEncoding::OneHot { .. } = self.encoding {
            let totals = &mut self.totals[..];
            totals.fill(0.0);
            for (&label, weight) in values.iter().zip(weights) {
                totals[label as u32 as usize] += *weight;
            }
        }
    }

    /// Prepares the loaded rows, which must not be pure, for kernels and tests.
    pub fn compute_scores(&mut self) {
        match self.encoding {
            ResponseEncoding::Scalar => self.quantize_values(),
            ResponseEncoding::OneHot { .. } if self.uses_pearson_weights => {
                for (coefficient, &total) in self.class_coefficients.iter_mut().zip(&self.totals) {
                    *coefficient = if total > 0.0 { self.total_weight / total } else { 0.0 };
                }
            }
            ResponseEncoding::OneHot { .. } => {}
        }
    }

    #[inline]
    fn quantize_values(&mut self) {
        let count = if self.has_integer_sums { self.total_size } else { self.n_rows as f64 };
        self.count_bits = (count as u64).ilog2() + 1;
        let scale = ((1u64 << self.count_sum_bits()) as f64 / (count * self.range)).min(1e300);
        let padded_length = self.n_rows.next_multiple_of(LANES);
        let values = self.values[..padded_length].as_chunks_mut().0;
        let weights = self.weights[..padded_length].as_chunks().0;
        let packed = reserve_scratch(&mut self.packed, padded_length).as_chunks_mut().0;
        (self.totals[0], self.sum_of_squares) =
            dispatch_simd!(simd => centre_and_pack(simd, values, weights, packed, self.mean, scale, self.count_bits));
    }

    /// The bits of a sum of scores. Up to 1,023 rows, a 42-bit sum times a count is still exact in a float.
    #[inline]
    pub fn count_sum_bits(&self) -> u32 {
        42.min(62 - self.count_bits)
    }

    #[inline]
    pub fn is_pure(&self) -> bool {
        self.range == 0.0
    }

    #[inline]
    pub fn is_scalar(&self) -> bool {
        self.encoding == ResponseEncoding::Scalar
    }

    #[inline]
    pub fn has_integer_sums(&self) -> bool {
        self.has_integer_sums
    }

    /// Per row, its contribution to size limits.
    pub fn sizes(&self) -> &[f64] {
        if self.sizes.is_empty() { &self.weights[..self.n_rows] } else { &self.sizes }
    }

    /// The index in `totals` that the row at `position` adds to, and the amount that it adds.
    #[inline]
    pub fn get_term(&self, position: usize) -> (usize, f64) {
        match self.encoding {
            ResponseEncoding::Scalar => (0, self.values[position]),
            ResponseEncoding::OneHot { .. } => (self.values[position] as u32 as usize, self.weights[position]),
        }
    }

    /// The sum over outputs of the class coefficient times the squared total.
    #[inline]
    pub fn compute_total_squares(&self) -> f64 {
        self.totals.iter().zip(&self.class_coefficients).map(|(total, coefficient)| coefficient * total * total).sum()
    }

    /// The number of positive `totals`: with one-hot encoding, the classes present in the node.
    #[inline]
    pub fn count_classes(&self) -> usize {
        self.totals.iter().filter(|&&total| total > 0.0).count()
    }

    /// The sample size of a test: Kish's effective size with relative weights, and otherwise the total weight.
    pub fn effective_sample_size(&self) -> f64 {
        if self.sizes.is_empty() {
            return self.total_weight;
        }
        let squares: f64 = self.weights.iter().zip(&self.sizes).map(|(weight, size)| weight * weight / size).sum();
        self.total_weight * self.total_weight / squares
    }
}

struct ValueSummary {
    total_weight: f64,
    mean: f64,
    range: f64,
}

/// Writes the values and weights of `rows`.
#[inline(always)]
fn gather_rows<S: Simd>(
    simd: S,
    observations: &[[f64; 2]],
    rows: &[u32],
    value_chunks: &mut [Lanes],
    weight_chunks: &mut [Lanes],
) -> ValueSummary {
    let origin = observations[rows[0] as usize][0];
    let last = (rows.len() - 1) / LANES;
    // The padding repeats the last row with weight 0.
    let (last_values, last_weights) = load_observations(simd, observations, load_padded_indices(rows, LANES * last));
    let is_row = f64x8::from_fn(simd, |lane| lane as f64).simd_lt(f64::from((rows.len() - LANES * last) as i32));
    let last_weights = is_row.select(last_weights, f64x8::splat(simd, 0.0));
    last_values.store_array(&mut value_chunks[last]);
    last_weights.store_array(&mut weight_chunks[last]);

    let [mut weight_sums, mut value_sums] = [f64x8::splat(simd, 0.0); 2];
    let [mut min, mut max] = [last_values; 2];
    for ((&rows, value_chunk), weight_chunk) in rows.as_chunks().0[..last].iter().zip(value_chunks).zip(weight_chunks) {
        let (values, weights) = load_observations(simd, observations, rows);
        values.store_array(value_chunk);
        weights.store_array(weight_chunk);
        weight_sums += weights;
        value_sums += weights * (values - origin);
        min = min.min(values);
        max = max.max(values);
    }
    let total_weight = (weight_sums + last_weights).reduce_sum();
    let sum = (value_sums + last_weights * (last_values - origin)).reduce_sum();
    ValueSummary { total_weight, mean: origin + sum / total_weight, range: max.reduce_max() - min.reduce_min() }
}

/// Returns the values and the weights of `rows`.
#[inline(always)]
fn load_observations<S: Simd>(simd: S, observations: &[[f64; 2]], rows: [u32; LANES]) -> (f64x8<S>, f64x8<S>) {
    let mut pairs = [f64x2::splat(simd, 0.0); LANES];
    for (pair, row) in pairs.iter_mut().zip(rows) {
        *pair = f64x2::load_array_ref(simd, &observations[row as usize]);
    }
    let [a, b, c, d, e, f, g, h] = pairs;
    a.combine(b).combine(c.combine(d)).deinterleave(e.combine(f).combine(g.combine(h)))
}

/// Replaces each value by `weight × round((value − mean) × scale)`. Returns their sum and the weighted sum of squares.
#[inline(always)]
fn centre_and_pack<S: Simd>(
    simd: S,
    values: &mut [Lanes],
    weights: &[Lanes],
    packed: &mut [[u64; LANES]],
    mean: f64,
    scale: f64,
    count_bits: u32,
) -> (f64, f64) {
    let [mut sums, mut squares] = [f64x8::splat(simd, 0.0); 2];
    for ((values, weights), packed) in values.iter_mut().zip(weights).zip(packed) {
        let weights = f64x8::load_array_ref(simd, weights);
        let centred = (f64x8::load_array_ref(simd, values) - mean) * scale + ROUNDING_BIAS - ROUNDING_BIAS;
        let terms = weights * centred;
        terms.store_array(values);
        (convert_to_integers(terms) << count_bits | convert_to_integers(weights)).store_array(packed);
        sums += terms;
        squares += terms * centred;
    }
    (sums.reduce_sum(), squares.reduce_sum())
}

#[inline(always)]
fn convert_to_integers<S: Simd>(values: f64x8<S>) -> u64x8<S> {
    (values + ROUNDING_BIAS).to_bits() - ROUNDING_BIAS.to_bits()
}
