//! The exact search of some bins of a column. Each run of other bins acts as a single row.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, u32x16};

use super::Threshold;
use super::bounds::BinnedColumn;
use super::histogram::Histogram;
use crate::data::MAX_BINS;
use crate::simd::{find_position, list_set_bits, reserve_scratch};
use crate::split::node::NodeContext;

#[derive(Default)]
pub struct BinSearch {
    /// The ranks to search, as each range's start and length.
    rank_ranges: Vec<[u32; 2]>,
    /// The last rank and packed sum of each run.
    runs: Vec<(u32, u64)>,
    /// Per row.
    ranks: Vec<u32>,
    selected_bitmap: Vec<u64>,
    selected_positions: Vec<u32>,
    // For the selected rows, and then the runs:
    selected_ranks: Vec<u32>,
    selected_sums: Vec<u64>,
    histogram: Histogram,
}

impl BinSearch {
    /// Selects the bins whose bound reaches `cutoff`. Each is `1 << shift` of the bins that `first_ranks` describes.
    #[inline(always)]
    pub fn select_bins<S: Simd>(
        &mut self,
        simd: S,
        binned: &BinnedColumn,
        cutoff: f32,
        first_ranks: &[u32],
        shift: u32,
    ) {
        let n_bins = (first_ranks.len() - 1) >> shift;
        let mut bitmap = [0u64; MAX_BINS / 64];
        for (byte, bounds) in
            bytemuck::cast_slice_mut(&mut bitmap).iter_mut().zip(binned.bounds[..n_bins].as_chunks().0)
        {
            *byte = f32x8::load_array_ref(simd, bounds).simd_ge(cutoff).to_bitmask() as u8;
        }
        // Missing values may change sides, so they must not join a run.
        bitmap[0] |= u64::from(first_ranks[0] == 0);
        self.rank_ranges.clear();
        self.runs.clear();
        let mut push_run = |start: usize, end: usize| {
            let sum = binned.prefix_sums[end].wrapping_sub(binned.prefix_sums[start]);
            if sum != 0 {
                self.runs.push((first_ranks[end << shift] - 1, sum));
            }
        };
        let mut run_start = 0;
        for (first_bin, mut word) in (0..n_bins).step_by(64).zip(bitmap) {
            while word != 0 {
                let bin = first_bin + word.trailing_zeros() as usize;
                word &= word - 1;
                push_run(run_start, bin);
                run_start = bin + 1;
                let [start, end] = [first_ranks[bin << shift], first_ranks[(bin + 1) << shift]];
                match self.rank_ranges.last_mut() {
                    // A bin of one value contains no threshold.
                    _ if end - start <= 1 => push_run(bin, bin + 1),
                    Some([previous_start, len]) if *previous_start + *len == start => *len += end - start,
                    _ => self.rank_ranges.push([start, end - start]),
                }
            }
        }
        push_run(run_start, n_bins);
    }

    #[inline(always)]
    pub fn find_threshold<S: Simd>(&mut self, simd: S, node: &NodeContext, column: u32) -> Threshold {
        let n_rows = node.rows.len();
        let ranks = reserve_scratch(&mut self.ranks, n_rows.next_multiple_of(64));
        *ranks.last_chunk_mut().expect("a node has rows") = [u32::MAX; 64];
        let n_ranks = node.ranks.gather_ranks(column, node.rows, ranks);
        let bitmap = reserve_scratch(&mut self.selected_bitmap, ranks.len() / 64);
        bitmap.fill(0);
        for &[start, len] in &self.rank_ranges {
            for (bits, ranks) in bytemuck::cast_slice_mut::<_, u16>(bitmap).iter_mut().zip(ranks.as_chunks().0) {
                *bits |= (u32x16::load_array_ref(simd, ranks) - start).simd_le(len - 1).to_bitmask() as u16;
            }
        }
        let n_selected = bitmap.iter().map(|word| word.count_ones() as usize).sum();
        list_set_bits(simd, bitmap, n_selected, &mut self.selected_positions);
        let positions = &self.selected_positions[..n_selected];

        let rows =
            positions.iter().map(|&position| (ranks[position as usize], node.response.packed[position as usize]));
        let selected_ranks = reserve_scratch(&mut self.selected_ranks, n_selected + self.runs.len());
        let selected_sums = reserve_scratch(&mut self.selected_sums, selected_ranks.len());
        rows.chain(self.runs.iter().copied()).enumerate().for_each(|(index, (rank, sum))| {
            (selected_ranks[index], selected_sums[index]) = (rank, sum);
        });
        let threshold =
            self.histogram.find_threshold(node.create_gain_calculator(), selected_ranks, n_ranks, selected_sums);
        let index = threshold.last_left_position as usize;
        // A run of several values may end in a rank that no row has, but then its gain is below the cutoff.
        let find_in_run = || find_position(simd, ranks, self.runs[index - n_selected].0).unwrap_or(0) as u32;
        Threshold { last_left_position: positions.get(index).copied().unwrap_or_else(find_in_run), ..threshold }
    }
}
