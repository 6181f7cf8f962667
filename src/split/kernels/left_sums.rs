//! The sums of the left side of a threshold, in four columns at once, as rows move to it one at a time.

use fearless_simd::prelude::*;
use fearless_simd::{f64x2, f64x4, f64x8};

use crate::simd::{LANES, reserve_scratch};
use crate::split::gain::GainCalculator;
use crate::split::node::NodeContext;
use crate::split::sorted_rows::QUAD_LANES;

pub trait LeftSums<S: Simd> {
    /// Empties the left side.
    fn reset(&mut self);

    /// Moves a row to the left side in each lane, and returns the gains. The position past the last row adds nothing.
    fn add_rows(&mut self, keys: &[u32; QUAD_LANES], position_mask: usize) -> f64x4<S>;
}

/// For a response with integer sums. Without `HAS_LIMITS`, any child with a row is valid.
pub struct IntegerSums<'a, S: Simd, const HAS_LIMITS: bool> {
    simd: S,
    calculator: GainCalculator,
    rows: &'a [[f64; 2]],
    /// The deviation and weight in lanes 0 and 2, and in lanes 1 and 3.
    sums: [f64x4<S>; 2],
}

impl<'a, S: Simd, const HAS_LIMITS: bool> IntegerSums<'a, S, HAS_LIMITS> {
    #[inline(always)]
    pub fn new(simd: S, node: &NodeContext, buffers: &'a mut TermBuffers) -> Self {
        let response = node.response;
        let calculator = node.create_gain_calculator();
        let padded_length = response.n_rows.next_multiple_of(LANES);
        let rows = reserve_scratch(&mut buffers.deviations, (padded_length + 1).next_power_of_two());
        let inputs = response.values[..padded_length].as_chunks().0.iter().zip(response.weights.as_chunks().0);
        for (rows, (values, weights)) in
            rows.as_flattened_mut().as_chunks_mut::<{ 2 * LANES }>().0.iter_mut().zip(inputs)
        {
            let weights = f64x8::load_array_ref(simd, weights);
            let (low, high) =
                calculator.compute_deviations(weights, f64x8::load_array_ref(simd, values)).interleave(weights);
            low.store_slice(&mut rows[..LANES]);
            high.store_slice(&mut rows[LANES..]);
        }
        rows[padded_length] = [0.0; 2];
        Self { simd, calculator, rows, sums: [f64x4::splat(simd, 0.0); 2] }
    }
}

impl<S: Simd, const HAS_LIMITS: bool> LeftSums<S> for IntegerSums<'_, S, HAS_LIMITS> {
    #[inline(always)]
    fn reset(&mut self) {
        self.sums = [f64x4::splat(self.simd, 0.0); 2];
    }

    #[inline(always)]
    fn add_rows(&mut self, keys: &[u32; QUAD_LANES], position_mask: usize) -> f64x4<S> {
        let Self { simd, calculator, rows, .. } = *self;
        // The compiler checks this bound once, outside the loop over rows.
        let rows = &rows[..position_mask + 1];
        let positions = keys.map(|key| key as usize & position_mask);
        for (lane, sums) in self.sums.iter_mut().enumerate() {
            let low = f64x2::load_array_ref(simd, &rows[positions[lane]]);
            *sums += low.combine(f64x2::load_array_ref(simd, &rows[positions[lane + 2]]));
        }
        let [even, odd] = self.sums;
        let deviations = f64x4::load_array(simd, [even[0], odd[0], even[2], odd[2]]);
        let weights = f64x4::load_array(simd, [even[1], odd[1], even[3], odd[3]]);
        let gains = calculator.compute_unlimited_gains(simd, weights, deviations);
        if HAS_LIMITS { calculator.apply_size_limit(simd, weights, gains) } else { gains }
    }
}

#[derive(Clone, Copy, Default)]
struct RowTerms {
    output: usize,
    term: f64,
    /// `term` times its class coefficient.
    scaled_term: f64,
    /// `scaled_term` times the node's total in `output`.
    cross_product: f64,
    weight: f64,
    size: f64,
}

#[derive(Default)]
pub struct TermBuffers {
    /// Per row, its deviation and its weight.
    deviations: Vec<[f64; 2]>,
    rows: Vec<RowTerms>,
    left_totals: Vec<[f64; QUAD_LANES]>,
}

/// For weights or more than two classes, at a cost per row that does not depend on the number of classes.
pub struct FloatSums<'a, S: Simd> {
    simd: S,
    calculator: GainCalculator,
    rows: &'a [RowTerms],
    total_squares: f64,
    /// Per output.
    left_totals: &'a mut [[f64; QUAD_LANES]],
    /// Σ c·t², Σ c·t·T, the weight and the size, in the notation of `gain.rs`.
    sums: [f64x4<S>; 4],
}

impl<'a, S: Simd> FloatSums<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, node: &NodeContext, buffers: &'a mut TermBuffers) -> Self {
        let response = node.response;
        let rows = reserve_scratch(&mut buffers.rows, response.n_rows + 1);
        for (position, (row, &size)) in rows.iter_mut().zip(response.sizes()).enumerate() {
            let (output, term) = response.get_term(position);
            let scaled_term = response.class_coefficients[output] * term;
            let cross_product = scaled_term * response.totals[output];
            *row = RowTerms { output, term, scaled_term, cross_product, weight: response.weights[position], size };
        }
        rows[response.n_rows] = RowTerms::default();
        Self {
            simd,
            calculator: node.create_gain_calculator(),
            rows,
            total_squares: response.compute_total_squares(),
            left_totals: reserve_scratch(&mut buffers.left_totals, response.totals.len()),
            sums: [f64x4::splat(simd, 0.0); 4],
        }
    }
}

impl<S: Simd> LeftSums<S> for FloatSums<'_, S> {
    #[inline(always)]
    fn reset(&mut self) {
        self.left_totals.fill([0.0; QUAD_LANES]);
        self.sums = [f64x4::splat(self.simd, 0.0); 4];
    }

    #[inline(always)]
    fn add_rows(&mut self, keys: &[u32; QUAD_LANES], position_mask: usize) -> f64x4<S> {
        let simd = self.simd;
        let rows = keys.map(|key| &self.rows[key as usize & position_mask]);
        let mut square_increases = [0.0; QUAD_LANES];
        for (lane, row) in rows.iter().enumerate() {
            let left_total = &mut self.left_totals[row.output][lane];
            square_increases[lane] = row.scaled_term * (2.0 * *left_total + row.term);
            *left_total += row.term;
        }
        self.sums[0] += f64x4::load_array(simd, square_increases);
        self.sums[1] += f64x4::from_fn(simd, |lane| rows[lane].cross_product);
        self.sums[2] += f64x4::from_fn(simd, |lane| rows[lane].weight);
        self.sums[3] += f64x4::from_fn(simd, |lane| rows[lane].size);
        let [squares, cross_products, weights, sizes] = self.sums;
        let numerators = self.calculator.expand_numerator(squares, cross_products, weights, self.total_squares);
        self.calculator.compute_lane_gains(simd, numerators, weights, sizes)
    }
}
