//! Each column's ranks, grouped into at most 256 ordered bins.

use std::f64::consts::FRAC_PI_2;

use super::buffer::ZeroedBuffer;
use super::ranks::Ranks;
use super::strided::{StridedView, transpose_columns};
use crate::counting_sort::count_keys;
use crate::error::Result;
use crate::parallel::ExecutionContext;
use crate::simd::reserve_scratch;

pub const MAX_BINS: usize = 256;
/// Adjacent bins may be merged by powers of two, down to this many. Missing values then still have a bin to themselves.
pub const MIN_BINS: usize = 16;

/// If a node's rows are further apart than this, a column's cache lines contain few of them.
const MAX_COLUMN_MAJOR_SPACING: usize = 16;

pub struct RankBins {
    /// A power of two.
    pub n_bins: usize,
    n_rows: usize,
    n_columns: usize,
    /// Column-major.
    bins: ZeroedBuffer<u8>,
    /// For a tall table.
    row_major_copy: Option<ZeroedBuffer<u8>>,
    /// Per column: the smallest rank that each bin may have, and then the ranks' exclusive upper bound.
    first_ranks: Vec<u32>,
}

impl RankBins {
    pub fn new(ranks: &Ranks, context: &ExecutionContext) -> Result<Self> {
        let (n_rows, n_columns) = (ranks.n_rows, ranks.n_columns());
        let n_bins = (n_rows / 8).next_power_of_two().clamp(MIN_BINS, MAX_BINS);
        let quantiles = [n_bins, n_bins - n_bins / MIN_BINS].map(compute_quantiles);
        let mut bins = ZeroedBuffer::zeros(n_rows * n_columns)?;
        let mut first_ranks = vec![0; (n_bins + 1) * n_columns];
        let columns = (0..).zip(bins.chunks_mut(n_rows)).zip(first_ranks.chunks_mut(n_bins + 1));
        context.for_each_batch(n_rows, columns, Vec::new, |counts, ((column, bins), first_ranks)| {
            let (ranks, n_ranks) = ranks.column(column);
            let counts = reserve_scratch(counts, n_ranks);
            count_keys(ranks.iter().map(|&rank| rank as usize), counts);
            let has_missing = counts[0] > 0;
            assign_bins(counts, &quantiles[usize::from(has_missing)], first_ranks);
            for (bin, &rank) in bins.iter_mut().zip(ranks) {
                *bin = counts[rank as usize] as u8;
            }
            Ok(())
        })?;
        let row_major_copy = ranks.is_tall.then(|| transpose_columns(&bins, n_rows, |bin| bin, context)).transpose()?;
        Ok(Self { n_bins, n_rows, n_columns, bins, row_major_copy, first_ranks })
    }

    /// The layout that is faster for a node of `n_node_rows`.
    #[inline(always)]
    pub fn get_view(&self, n_node_rows: usize) -> StridedView<'_, u8> {
        let row_major_copy =
            self.row_major_copy.as_ref().filter(|_| n_node_rows * MAX_COLUMN_MAJOR_SPACING < self.n_rows);
        StridedView::new(row_major_copy.unwrap_or(&self.bins), self.n_rows, self.n_columns, row_major_copy.is_some())
    }

    /// Bin `i` has the ranks from entry `i` up to entry `i + 1`. The first entry is 0 only if a value is missing.
    #[inline(always)]
    pub fn get_first_ranks(&self, column: u32) -> &[u32] {
        &self.first_ranks[column as usize * (self.n_bins + 1)..][..=self.n_bins]
    }
}

/// The fraction of rows below each bin. Bins are narrow in the tails, where a few rows change a split's gain most.
fn compute_quantiles(n_bins: usize) -> Vec<f64> {
    (0..n_bins).map(|bin| libm::sin(FRAC_PI_2 * bin as f64 / n_bins as f64).powi(2)).collect()
}

/// Replaces each rank's count by its bin, and writes `first_ranks`. Non-missing values take the last bins, one for each
/// of `quantiles`. A rank is placed by its middle row, so a frequent value is alone in its bin.
fn assign_bins(counts: &mut [u32], quantiles: &[f64], first_ranks: &mut [u32]) {
    let first_bin = first_ranks.len() - 1 - quantiles.len();
    let n_present = f64::from(counts[1..].iter().sum::<u32>());
    first_ranks.fill(counts.len() as u32);
    first_ranks[..=first_bin].fill(1);
    first_ranks[0] = u32::from(std::mem::take(&mut counts[0]) == 0);
    let (mut bin, mut n_below) = (first_bin, 0);
    for (rank, count) in (1..).zip(&mut counts[1..]) {
        let middle = f64::from(n_below + *count / 2);
        while quantiles.get(bin + 1 - first_bin).is_some_and(|quantile| quantile * n_present <= middle) {
            bin += 1;
            first_ranks[bin] = rank;
        }
        n_below += std::mem::replace(count, bin as u32);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn each_rank_lies_in_its_bin_and_missing_values_are_apart() {
        let mut rng = create_rng(0);
        let context = ExecutionContext::default();
        for n_rows in [1, 2, 100, 700, 3000] {
            let columns = [(1, 0), (1, 8), (3, 0), (40, 3), (1 << 20, 0), (1 << 20, 1)]
                .map(|(n_distinct, missing_eighths)| generate_column(&mut rng, n_rows, n_distinct, missing_eighths));
            let ranks = Ranks::new(&columns.concat(), n_rows, &context).unwrap();
            let bins = RankBins::new(&ranks, &context).unwrap();
            for column in 0..columns.len() as u32 {
                let first_ranks = bins.get_first_ranks(column);
                assert!(first_ranks.is_sorted());
                for (row, rank) in (0..).zip(ranks.column(column).0) {
                    let bin = usize::from(bins.get_view(row as usize).select_columns([column])(row)[0]);
                    assert!((first_ranks[bin]..first_ranks[bin + 1]).contains(rank));
                    assert_eq!(*rank == 0, first_ranks[0] == 0 && bin < bins.n_bins / MIN_BINS);
                }
            }
        }
    }
}
