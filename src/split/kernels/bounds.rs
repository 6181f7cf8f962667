//! The kernel for large nodes: a coarse histogram bounds the gain in each bin, and only the bins that can contain the
//! node's best threshold are searched exactly.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, u64x2, u64x8};

use super::bin_search::BinSearch;
use super::gain_bounds::GainBounds;
use super::{SplitKernel, Threshold};
use crate::data::{MAX_BINS, MIN_BINS, RankBins, StridedView};
use crate::error::Result;
use crate::simd::{LANES, dispatch_simd, reserve_scratch};
use crate::split::gain::INVALID_GAIN;
use crate::split::node::NodeContext;
use crate::split::sorted_rows::QUAD_LANES;

/// Roughly. With more, the bounds are looser, and with fewer they cost more than the sums.
const ROWS_PER_BIN: usize = 6;
/// The bins of this many rows stay in the CPU cache from one group of columns to the next.
const TILE_ROWS: usize = 2048;
/// Bounds the memory of the histograms, however large mtry is.
const BATCH_COLUMNS: usize = 64;
/// Covers the rounding error of a bound, and the tolerance within which gains tie.
const CUTOFF_FACTOR: f32 = 1.0 - 1e-5;

/// The packed sum of some rows, and the sum of their positive responses.
type Cell = [u64; 2];

/// Requires a binned table and a response with integer sums. A column that cannot have the largest gain may get a lower
/// gain than its own.
#[derive(Default)]
pub struct BoundsKernel {
    /// Per row.
    terms: Vec<Cell>,
    /// Per column of a batch.
    binned_columns: Vec<BinnedColumn>,
    bin_search: BinSearch,
}

impl SplitKernel for BoundsKernel {
    fn find_thresholds(&mut self, node: &NodeContext, columns: &[u32], thresholds: &mut [Threshold]) -> Result<()> {
        let mut best_gain = 0.0;
        for (columns, thresholds) in columns.chunks(BATCH_COLUMNS).zip(thresholds.chunks_mut(BATCH_COLUMNS)) {
            best_gain = dispatch_simd!(simd => self.search_batch(simd, node, columns, thresholds, best_gain))?;
        }
        Ok(())
    }
}

impl BoundsKernel {
    /// `best_gain` is a lower bound on the node's largest gain, in the unit of `GainBounds`. Returns a closer one.
    #[inline(always)]
    fn search_batch<S: Simd>(
        &mut self,
        simd: S,
        node: &NodeContext,
        columns: &[u32],
        thresholds: &mut [Threshold],
        mut best_gain: f32,
    ) -> Result<f32> {
        let bins = node.ranks.bins.expect("choose_kernel returns the bounds kernel only for a binned table");
        let n_bins = (node.rows.len() / ROWS_PER_BIN).next_power_of_two().clamp(MIN_BINS, bins.n_bins);
        let shift = (bins.n_bins / n_bins).ilog2();
        self.sum_bins(simd, node, columns, bins, shift)?;
        let binned_columns = &mut self.binned_columns[..columns.len()];
        for binned in binned_columns.iter_mut() {
            binned.accumulate_bins(n_bins);
        }
        let calculator = GainBounds::new(node);
        let mut leader = 0;
        for (index, (binned, &column)) in binned_columns.iter_mut().zip(columns).enumerate() {
            let gain = binned.compute_bounds(simd, calculator, n_bins, bins.get_first_ranks(column)[0] == 0);
            (best_gain, leader) = select_unpredictable(gain > best_gain, (gain, index), (best_gain, leader));
        }
        // The likely winner goes first, since its gain raises the cutoff for the others.
        for index in (leader..columns.len()).chain(0..leader) {
            let (binned, cutoff) = (&binned_columns[index], best_gain * CUTOFF_FACTOR);
            thresholds[index] = Threshold::new(INVALID_GAIN, 0);
            if binned.max_bound >= cutoff {
                node.context.check_cancellation()?;
                self.bin_search.select_bins(simd, binned, cutoff, bins.get_first_ranks(columns[index]), shift);
                thresholds[index] = self.bin_search.find_threshold(simd, node, columns[index]);
                best_gain = best_gain.max((thresholds[index].gain / calculator.unit) as f32);
            }
        }
        Ok(best_gain)
    }

    /// `shift` merges adjacent bins.
    #[inline(always)]
    fn sum_bins<S: Simd>(
        &mut self,
        simd: S,
        node: &NodeContext,
        columns: &[u32],
        bins: &RankBins,
        shift: u32,
    ) -> Result<()> {
        let count_mask = (1 << node.response.count_bits) - 1;
        let terms = reserve_scratch(&mut self.terms, node.rows.len());
        for (term, &packed) in terms.iter_mut().zip(&node.response.packed) {
            *term = [packed, (packed as i64).max(0) as u64 & !count_mask];
        }
        let binned_columns = reserve_scratch(&mut self.binned_columns, columns.len());
        for (rows, terms) in node.rows.chunks(TILE_ROWS).zip(terms.chunks(TILE_ROWS)) {
            node.context.check_cancellation()?;
            for (binned, columns) in binned_columns.chunks_mut(QUAD_LANES).zip(columns.chunks(QUAD_LANES)) {
                let tile = Tile { rows, terms, bins: bins.get_view(node.rows.len()), shift };
                match columns.len() {
                    1 => tile.add_rows::<S, 1>(simd, columns, binned),
                    2 => tile.add_rows::<S, 2>(simd, columns, binned),
                    3 => tile.add_rows::<S, 3>(simd, columns, binned),
                    _ => tile.add_rows::<S, QUAD_LANES>(simd, columns, binned),
                }
            }
        }
        Ok(())
    }
}

struct Tile<'a> {
    rows: &'a [u32],
    terms: &'a [Cell],
    bins: StridedView<'a, u8>,
    shift: u32,
}

impl Tile<'_> {
    #[inline(always)]
    fn add_rows<S: Simd, const N: usize>(self, simd: S, columns: &[u32], binned_columns: &mut [BinnedColumn]) {
        let get_bins = self.bins.select_columns::<N>(std::array::from_fn(|lane| columns[lane]));
        let binned_columns = &mut binned_columns[..N];
        for (&row, term) in self.rows.iter().zip(self.terms) {
            let term = u64x2::load_array_ref(simd, term);
            for (binned, bin) in binned_columns.iter_mut().zip(get_bins(row)) {
                let cell = &mut binned.cells[usize::from(bin) >> self.shift];
                (u64x2::load_array_ref(simd, cell) + term).store_array(cell);
            }
        }
    }
}

/// One column's sums and bounds.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct BinnedColumn {
    /// All zero between nodes.
    cells: [Cell; MAX_BINS],
    pub bounds: [f32; MAX_BINS],
    /// The packed sum of the bins before each bin, and then of all bins.
    pub prefix_sums: [u64; MAX_BINS + 1],
    max_bound: f32,
}

impl Default for BinnedColumn {
    fn default() -> Self {
        Self { cells: [[0; 2]; MAX_BINS], bounds: [0.0; MAX_BINS], prefix_sums: [0; MAX_BINS + 1], max_bound: 0.0 }
    }
}

impl BinnedColumn {
    #[inline(always)]
    fn accumulate_bins(&mut self, n_bins: usize) {
        let mut sum = 0;
        let chunks = self.prefix_sums[1..]
            .as_chunks_mut::<LANES>()
            .0
            .iter_mut()
            .zip(self.cells[..n_bins].as_chunks::<LANES>().0);
        for (prefix_sums, cells) in chunks {
            for (prefix_sum, [packed, _]) in prefix_sums.iter_mut().zip(cells) {
                sum = packed.wrapping_add(sum);
                *prefix_sum = sum;
            }
        }
    }

    /// Returns a lower bound on the column's largest gain.
    #[inline(always)]
    fn compute_bounds<S: Simd>(&mut self, simd: S, calculator: GainBounds, n_bins: usize, has_missing: bool) -> f32 {
        let missing_sum = if has_missing { self.prefix_sums[1] } else { 0 };
        let [mut max_lower_bounds, mut max_upper_bounds] = [f32x8::splat(simd, 0.0); 2];
        let chunks = self.cells[..n_bins].as_chunks_mut::<LANES>().0.iter_mut().zip(self.bounds.as_chunks_mut().0);
        let sums = self.prefix_sums.as_chunks().0.iter().zip(self.prefix_sums[1..].as_chunks().0);
        for ((cells, bounds), (start_sums, end_sums)) in chunks.zip(sums) {
            let positive_sums = u64x8::from_fn(simd, |lane| cells[lane][1]);
            let positive_sums = calculator.narrow_sums(positive_sums).1;
            *cells = [[0; 2]; LANES];
            let (start_sums, end_sums) =
                (u64x8::load_array_ref(simd, start_sums), u64x8::load_array_ref(simd, end_sums));
            let (start, end) = (calculator.narrow_sums(start_sums), calculator.narrow_sums(end_sums));
            let (lower_bounds, mut upper_bounds) = calculator.compute_bounds(simd, start, end, positive_sums);
            if missing_sum != 0 {
                // The missing values' own bin then starts below 0, but it contains no threshold.
                let start = calculator.narrow_sums(start_sums - missing_sum);
                let end = calculator.narrow_sums(end_sums - missing_sum);
                upper_bounds = upper_bounds.max(calculator.compute_bounds(simd, start, end, positive_sums).1);
            }
            upper_bounds.store_array(bounds);
            max_lower_bounds = max_lower_bounds.max(lower_bounds);
            max_upper_bounds = max_upper_bounds.max(upper_bounds);
        }
        self.max_bound = max_upper_bounds.reduce_max();
        max_lower_bounds.reduce_max()
    }
}
