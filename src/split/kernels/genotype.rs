//! The kernel for genotype tables, which finds the gains or tests of all of a node's candidates at once.

use std::num::Wrapping;
use std::ops::Add;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u64x8};

use super::genotype_sums::{CandidateLayout, GenotypeSums};
use crate::error::Result;
use crate::random::RandomStream;
use crate::simd::{self, LANES, dispatch_simd, reserve_scratch};
use crate::split::feature_sampler::Candidates;
use crate::split::gain::{GainCalculator, INVALID_GAIN};
use crate::split::independence_test::TestResult;
use crate::split::moments::Moments;
use crate::split::node::NodeContext;
use crate::split::tie_breaking::{RELATIVE_TOLERANCE, sample_maximal_pair};

/// What a row adds to a side, with weights or more than two classes.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
struct RowTerms {
    term: f64,
    weight: f64,
    size: f64,
    n_rows: f64,
}

impl Add for RowTerms {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self {
            term: self.term + other.term,
            weight: self.weight + other.weight,
            size: self.size + other.size,
            n_rows: self.n_rows + other.n_rows,
        }
    }
}

/// One variant's sums over all outputs, for its carriers and its homozygotes. The notation is that of `gain.rs`.
#[derive(Clone, Copy, Default)]
struct VariantSums {
    sides: [RowTerms; 2],
    /// Σ c·t² and Σ c·t·T.
    squares: [f64; 2],
    cross_products: [f64; 2],
    /// Σ c times both sides' t.
    side_products: f64,
}

#[derive(Default)]
pub struct GenotypeKernel {
    layout: CandidateLayout,
    packed_sums: GenotypeSums<Wrapping<u64>>,
    gains: Vec<f64>,
    // Without integer sums:
    output_sums: GenotypeSums<RowTerms>,
    variant_sums: Vec<VariantSums>,
    sorted_positions: Vec<usize>,
    rows: Vec<u32>,
    terms: Vec<RowTerms>,
}

impl GenotypeKernel {
    /// A random one of the candidates with the largest gain, unless none has a valid split.
    pub fn find_best_column(
        &mut self,
        node: &NodeContext,
        candidates: &Candidates,
        rng: &mut RandomStream,
    ) -> Result<Option<u32>> {
        self.sum_candidates(node, candidates)?;
        let calculator = node.create_gain_calculator();
        let gains = reserve_scratch(&mut self.gains, (2 * candidates.columns.len()).next_multiple_of(LANES));
        let cutoff = if node.response.has_integer_sums() {
            let sums = bytemuck::cast_slice(self.packed_sums.sums.as_flattened());
            dispatch_simd!(simd => compute_packed_gains(simd, sums, calculator, gains))
        } else {
            gains.fill(INVALID_GAIN);
            let (total_squares, mut max_gain) = (node.response.compute_total_squares(), INVALID_GAIN);
            for (gains, sums) in gains.as_chunks_mut::<2>().0.iter_mut().zip(&self.variant_sums) {
                for (side, gain) in gains.iter_mut().enumerate() {
                    let RowTerms { weight, size, .. } = sums.sides[side];
                    let numerator = calculator.expand_numerator(
                        sums.squares[side],
                        sums.cross_products[side],
                        weight,
                        total_squares,
                    );
                    *gain = calculator.compute_gain(simd::max(0.0, numerator), weight, size);
                    max_gain = simd::max(max_gain, *gain);
                }
            }
            max_gain * (1.0 - RELATIVE_TOLERANCE)
        };
        if cutoff < 0.0 {
            return Ok(None);
        }
        Ok(Some(self.layout.columns[dispatch_simd!(_ => sample_maximal_pair(gains.as_chunks().0, cutoff, rng))]))
    }

    /// Appends the independence test of each candidate that is not constant, in ascending order.
    pub fn test_candidates(
        &mut self,
        node: &NodeContext,
        candidates: &Candidates,
        results: &mut Vec<TestResult>,
    ) -> Result<()> {
        self.sum_candidates(node, candidates)?;
        let (response, calculator) = (node.response, node.create_gain_calculator());
        let columns = self.layout.columns.iter().copied();
        if response.has_integer_sums() {
            results.extend(columns.zip(&self.packed_sums.sums).filter_map(|(column, sums)| {
                let [(carrier_weight, carrier_sum), (homozygote_weight, homozygote_sum)] =
                    sums.map(|sum| calculator.unpack_sum(sum.0));
                let moments = compute_count_moments([carrier_weight, homozygote_weight], carrier_sum + homozygote_sum);
                TestResult::from_moments(column, response, moments)
            }));
            return Ok(());
        }
        let total_squares = response.compute_total_squares();
        // Rounding may give a constant variant a positive variance, so its rows are counted.
        let is_divided = |side: &RowTerms| 0.0 < side.n_rows && side.n_rows < node.rows.len() as f64;
        let variants = columns.zip(&self.variant_sums).filter(|(_, sums)| sums.sides.iter().any(is_divided));
        results.extend(variants.filter_map(|(column, sums)| {
            let moments =
                compute_count_moments(sums.sides.map(|side| side.weight), sums.sides[0].term + sums.sides[1].term);
            if response.is_scalar() {
                return TestResult::from_moments(column, response, moments);
            }
            let squares = sums.squares[0] + 2.0 * sums.side_products + sums.squares[1];
            let cross_products = sums.cross_products[0] + sums.cross_products[1];
            let numerator = calculator.expand_numerator(squares, cross_products, moments.sum, total_squares);
            TestResult::from_class_means(column, response, moments, numerator / response.total_weight.powi(2))
        }));
        Ok(())
    }

    fn sum_candidates(&mut self, node: &NodeContext, candidates: &Candidates) -> Result<()> {
        self.layout.locate_candidates(candidates);
        let response = node.response;
        if response.has_integer_sums() {
            return self.packed_sums.sum_rows(
                node,
                &mut self.layout,
                node.rows,
                bytemuck::cast_slice(&response.packed),
            );
        }
        self.variant_sums.clear();
        self.variant_sums.resize(candidates.columns.len(), VariantSums::default());
        // A row adds to one output, so the rows are summed class by class.
        let get_output = |&position: &usize| response.get_term(position).0;
        self.sorted_positions.clear();
        self.sorted_positions.extend(0..node.rows.len());
        self.sorted_positions.sort_by_key(get_output);
        for positions in self.sorted_positions.chunk_by(|a, b| get_output(a) == get_output(b)) {
            self.rows.clear();
            self.rows.extend(positions.iter().map(|&position| node.rows[position]));
            self.terms.clear();
            self.terms.extend(positions.iter().map(|&position| {
                let (term, weight) = (response.get_term(position).1, response.weights[position]);
                RowTerms { term, weight, size: response.sizes()[position], n_rows: 1.0 }
            }));
            self.output_sums.sum_rows(node, &mut self.layout, &self.rows, &self.terms)?;
            let output = get_output(&positions[0]);
            let (coefficient, total) = (response.class_coefficients[output], response.totals[output]);
            dispatch_simd!(_ => for (sums, sides) in self.variant_sums.iter_mut().zip(&self.output_sums.sums) {
                for (side, terms) in sides.iter().enumerate() {
                    sums.sides[side] = sums.sides[side] + *terms;
                    sums.squares[side] += coefficient * terms.term * terms.term;
                    sums.cross_products[side] += coefficient * terms.term * total;
                }
                sums.side_products += coefficient * sides[0].term * sides[1].term;
            });
        }
        Ok(())
    }
}

/// A homozygote is also a carrier: its count is 1 + 1, and its squared count is 1 + 3.
#[inline]
fn compute_count_moments([carrier_weight, homozygote_weight]: [f64; 2], sum_of_products: f64) -> Moments {
    let sum_of_squares = carrier_weight + 3.0 * homozygote_weight;
    Moments { sum: carrier_weight + homozygote_weight, sum_of_squares, sum_of_products }
}

/// Writes the gain of each packed sum, and returns the maximum.
#[inline(always)]
fn compute_packed_gains<S: Simd>(simd: S, packed_sums: &[u64], calculator: GainCalculator, gains: &mut [f64]) -> f64 {
    let mut max_gains = f64x8::splat(simd, INVALID_GAIN);
    for (packed_sums, gains) in packed_sums.as_chunks().0.iter().zip(gains.as_chunks_mut().0) {
        let chunk_gains = calculator.compute_packed_gains(simd, u64x8::load_array_ref(simd, packed_sums));
        chunk_gains.store_array(gains);
        max_gains = max_gains.max(chunk_gains);
    }
    max_gains.reduce_max()
}
