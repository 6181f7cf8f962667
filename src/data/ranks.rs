//! Dense ranks of each column: 0 for a missing value, and 1, 2, ... for the distinct values in ascending order.

use std::sync::OnceLock;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i32x8, u32x8};

use super::buffer::ZeroedBuffer;
use super::dense::get_or_try_init;
use super::rank_bins::RankBins;
use super::strided::{StridedView, transpose_columns};
use crate::error::Result;
use crate::parallel::ExecutionContext;
use crate::simd::{BLOCK_LENGTH, LANES, MAX_NETWORK_LENGTH, dispatch_simd, reserve_scratch, sort_lanes};

/// Up to this many rows, a column spans few cache lines.
const MAX_COLUMN_MAJOR_ROWS: usize = 2048;
/// In a wider table, a node's candidates seldom share a cache line.
const MAX_ROW_MAJOR_COLUMNS: usize = 1024;

pub struct Ranks {
    pub n_rows: usize,
    /// Column-major.
    ranks: ZeroedBuffer<u32>,
    pub is_tall: bool,
    compact_copy: CompactCopy,
    n_ranks: Vec<u32>,
    bins: OnceLock<RankBins>,
}

/// A copy that keeps a small node's ranks in few cache lines. It is row-major for a tall table.
enum CompactCopy {
    Narrow(ZeroedBuffer<u16>),
    Wide(ZeroedBuffer<u32>),
    None,
}

/// Runs `$body` with the view of `$ranks` that is fastest for a small node.
macro_rules! with_compact_ranks {
    ($ranks:expr, $view:ident => $body:expr) => {
        match $ranks.get_narrow_view() {
            Some($view) => $body,
            None => {
                let $view = $ranks.get_wide_view();
                $body
            }
        }
    };
}
pub(crate) use with_compact_ranks;

impl Ranks {
    /// From column-major values.
    pub fn new(values: &[f64], n_rows: usize, context: &ExecutionContext) -> Result<Self> {
        let mut ranks = ZeroedBuffer::zeros(values.len())?;
        let mut n_ranks = vec![0; values.len() / n_rows];
        let uses_network = n_rows <= MAX_NETWORK_LENGTH;
        let group_columns = if uses_network { LANES } else { 1 };
        let group_size = group_columns * n_rows;
        let groups = values.chunks(group_size).zip(ranks.chunks_mut(group_size)).zip(n_ranks.chunks_mut(group_columns));
        context.for_each_batch(
            group_size,
            groups,
            <(Vec<_>, Vec<_>)>::default,
            |(lanes, keys), ((values, ranks), n_ranks)| {
                let keys = reserve_scratch(keys, n_rows);
                let row_mask = n_rows.next_power_of_two() as u64 - 1;
                if uses_network {
                    dispatch_simd!(simd => sort_columns(simd, values, n_rows, row_mask as u32, lanes));
                }
                for (lane, (values, ranks)) in values.chunks(n_rows).zip(ranks.chunks_mut(n_rows)).enumerate() {
                    if uses_network {
                        keys.iter_mut().zip(&*lanes).for_each(|(key, lanes)| *key = lanes[lane].into());
                    } else {
                        sort_column(values, row_mask, keys);
                    }
                    n_ranks[lane] = assign_ranks(values, row_mask, keys, ranks);
                }
                Ok(())
            },
        )?;
        let is_tall = n_rows > MAX_COLUMN_MAJOR_ROWS && n_ranks.len() <= MAX_ROW_MAJOR_COLUMNS;
        let is_narrow = n_ranks.iter().all(|&bound| bound <= u16::MAX.into());
        // Transposing a single column keeps its layout.
        let copied_rows = if is_tall { n_rows } else { ranks.len() };
        let compact_copy = match (is_narrow, is_tall) {
            (true, _) => CompactCopy::Narrow(transpose_columns(&ranks, copied_rows, |rank| rank as u16, context)?),
            (false, true) => CompactCopy::Wide(transpose_columns(&ranks, n_rows, |rank| rank, context)?),
            (false, false) => CompactCopy::None,
        };
        Ok(Self { n_rows, ranks, is_tall, compact_copy, n_ranks, bins: OnceLock::new() })
    }

    #[inline(always)]
    pub fn n_columns(&self) -> usize {
        self.n_ranks.len()
    }

    #[inline(always)]
    pub fn get_narrow_view(&self) -> Option<StridedView<'_, u16>> {
        let CompactCopy::Narrow(ranks) = &self.compact_copy else { return None };
        Some(StridedView::new(ranks, self.n_rows, self.n_columns(), self.is_tall))
    }

    #[inline(always)]
    pub fn get_wide_view(&self) -> StridedView<'_, u32> {
        match &self.compact_copy {
            CompactCopy::Wide(ranks) => StridedView::new(ranks, self.n_rows, self.n_columns(), true),
            _ => StridedView::new(&self.ranks, self.n_rows, self.n_columns(), false),
        }
    }

    /// Computed on first use.
    pub fn get_bins(&self, context: &ExecutionContext) -> Result<&RankBins> {
        get_or_try_init(&self.bins, || RankBins::new(self, context))
    }

    /// The exclusive upper bound of the column's ranks.
    #[inline]
    pub fn count_ranks(&self, column: u32) -> usize {
        self.n_ranks[column as usize] as usize
    }

    /// The column's ranks, and their exclusive upper bound.
    #[inline]
    pub fn column(&self, column: u32) -> (&[u32], usize) {
        (&self.ranks[column as usize * self.n_rows..][..self.n_rows], self.count_ranks(column))
    }
}

/// Each sort key is one word, with a value's leading bits above its row index, which is twice as fast as sorting pairs.
fn sort_column(values: &[f64], row_mask: u64, keys: &mut [u64]) {
    for (row, (key, &value)) in (0..).zip(keys.iter_mut().zip(values)) {
        *key = to_sortable_bits(value) & !row_mask | row;
    }
    keys.sort_unstable();
}

/// Like `sort_column`, for up to `LANES` short columns, with keys of 32 bits.
#[inline(always)]
fn sort_columns<S: Simd>(simd: S, values: &[f64], n_rows: usize, row_mask: u32, keys: &mut Vec<[u32; LANES]>) {
    keys.resize(n_rows.next_multiple_of(BLOCK_LENGTH), [u32::MAX; LANES]);
    let view = StridedView::new(values, n_rows, values.len() / n_rows, false);
    let get_values =
        view.select_columns::<LANES>(std::array::from_fn(|lane| lane.min(values.len() / n_rows - 1) as u32));
    for (keys, row) in keys.iter_mut().zip(0..n_rows as u32) {
        let (low, high) = f64x8::load_array(simd, get_values(row)).split();
        let bits: i32x8<S> = low.narrow(high).bitcast();
        ((bits ^ (bits >> 31 | i32::MIN)).bitcast::<u32x8<S>>() & !row_mask | row).store_array(keys);
    }
    sort_lanes(simd, keys);
}

/// Writes `ranks` from the sorted `keys`, and returns their exclusive upper bound.
fn assign_ranks(values: &[f64], row_mask: u64, keys: &mut [u64], ranks: &mut [u32]) -> u32 {
    let get_value = |key: &u64| values[(key & row_mask) as usize];
    // The canonical NaN is positive, so it sorts last.
    let n_missing = keys.iter().rev().take_while(|key| get_value(key).is_nan()).count();
    let mut rank = 0;
    for run in keys[..values.len() - n_missing].chunk_by_mut(|a, b| (a ^ b) & !row_mask == 0) {
        if let [key] = run {
            rank += 1;
            ranks[(*key & row_mask) as usize] = rank;
            continue;
        }
        run.sort_unstable_by_key(|key| to_sortable_bits(get_value(key)));
        for ties in run.chunk_by(|a, b| get_value(a) == get_value(b)) {
            rank += 1;
            for key in ties {
                ranks[(key & row_mask) as usize] = rank;
            }
        }
    }
    rank + 1
}

/// Maps floats to integers in the same order.
#[inline(always)]
fn to_sortable_bits(value: f64) -> u64 {
    value.to_bits() ^ ((value.to_bits() as i64 >> 63) as u64 | 1 << 63)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::create_rng;

    #[test]
    fn rank_counts_distinct_values_up_to_its_own() {
        let pool =
            [1f64.next_up(), f64::NAN, 1.0, f64::MIN, 0.0, f64::MAX, 1e300, -1e-320, 1e-320, -1.0, -1.00001, 7.0];
        let mut rng = create_rng(0);
        for len in (1..20).chain([63, 64, 65, 200, 256, 257, 600, 2048, 2049]) {
            let mut draw = |_| pool.get(rng.draw_index(20)).copied().unwrap_or(rng.draw_index(2000) as f64 - 1000.5);
            let values: Vec<_> = (0..len).map(&mut draw).collect();
            let mut distinct: Vec<_> = values.iter().copied().filter(|value| !value.is_nan()).collect();
            distinct.sort_by(f64::total_cmp);
            distinct.dedup();
            let count = |value: &f64| distinct.iter().filter(|other| *other <= value).count() as u32;
            let expected: Vec<_> = values.iter().map(count).collect();
            assert_eq!(
                Ranks::new(&values, len, &ExecutionContext::default()).unwrap().column(0),
                (&expected[..], distinct.len() + 1)
            );
        }
    }
}
