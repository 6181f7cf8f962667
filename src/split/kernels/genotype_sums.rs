//! Summing rows over the carriers and the homozygotes of many variants at once.
//!
//! Each group of eight rows is transposed, so that each of a variant's two bits becomes a byte with one bit per row.
//! That byte indexes a lookup table of the 256 subset sums of those rows.

use std::ops::Add;

use fearless_simd::prelude::*;
use fearless_simd::u64x4;

use crate::data::{BLOCK_WORDS, GenotypeMatrix, Table};
use crate::error::Result;
use crate::simd::{LANES, dispatch_simd, list_set_bits, prefetch, reserve_scratch};
use crate::split::feature_sampler::Candidates;
use crate::split::node::NodeContext;

type Block = [u64; BLOCK_WORDS];
const BLOCK_BITS: usize = 64 * BLOCK_WORDS;
/// The number of blocks transposed at a time: few enough to fit the L1 cache together with the lookup tables.
const TILE_BLOCKS: usize = 8;
const TILE_BYTES: usize = TILE_BLOCKS * BLOCK_BITS;
/// The number of groups of eight rows that are summed in one pass.
const MAX_GROUPS: usize = 4;
/// In a transposed tile, the distance from the byte of a variant's low bit to that of its high bit.
const HIGH_BIT_OFFSET: usize = 8 * BLOCK_WORDS;

/// Aligned, so that no vector straddles two cache lines.
#[derive(Default)]
#[repr(align(64))]
struct TransposedTiles([[[Block; 8]; TILE_BLOCKS]; MAX_GROUPS]);

#[derive(Default)]
pub struct CandidateLayout {
    /// The candidates in ascending order.
    pub columns: Vec<u32>,
    /// Per candidate, the offset of its low bit's byte in its transposed tile.
    offsets: Vec<u16>,
    /// Per tile: a mask of the blocks that contain a candidate, and the number of its candidates.
    tiles: Vec<(u8, usize)>,
    scratch: Box<TransposedTiles>,
}

impl CandidateLayout {
    pub fn locate_candidates(&mut self, candidates: &Candidates) {
        let mtry = candidates.columns.len();
        dispatch_simd!(simd => list_set_bits(simd, &candidates.bitmap, mtry, &mut self.columns));
        self.columns.truncate(mtry);
        dispatch_simd!(_ => locate_columns(&self.columns, &candidates.bitmap, &mut self.offsets, &mut self.tiles));
    }
}

#[derive(Default)]
pub struct GenotypeSums<T> {
    /// Per candidate, the sums of the carriers (at least one copy) and of the homozygotes (two copies). Padded with
    /// zeros to whole vectors.
    pub sums: Vec<[T; 2]>,
    /// A lookup table for each group of eight rows.
    tables: Vec<T>,
}

impl<T: Copy + Default + Add<Output = T>> GenotypeSums<T> {
    /// Sums the `terms` of `rows` in the node's table, which must have genotypes.
    pub fn sum_rows(
        &mut self,
        node: &NodeContext,
        layout: &mut CandidateLayout,
        rows: &[u32],
        terms: &[T],
    ) -> Result<()> {
        let Table::Genotypes(genotypes) = node.ranks.table else {
            unreachable!("the genotype kernel is chosen only for a genotype table")
        };
        self.sums.clear();
        self.sums.resize(layout.columns.len().next_multiple_of(LANES / 2), [T::default(); 2]);
        for (rows, terms) in rows.chunks(8 * MAX_GROUPS).zip(terms[..rows.len()].chunks(8 * MAX_GROUPS)) {
            node.context.check_cancellation()?;
            match rows.len().div_ceil(8) {
                1 => dispatch_simd!(simd => add_rows::<_, _, 1>(simd, self, layout, genotypes, rows, terms)),
                2 => dispatch_simd!(simd => add_rows::<_, _, 2>(simd, self, layout, genotypes, rows, terms)),
                3 => dispatch_simd!(simd => add_rows::<_, _, 3>(simd, self, layout, genotypes, rows, terms)),
                _ => dispatch_simd!(simd => add_rows::<_, _, MAX_GROUPS>(simd, self, layout, genotypes, rows, terms)),
            }
        }
        Ok(())
    }
}

/// Writes the `offsets` and `tiles` of `CandidateLayout`, for ascending `columns` and their `bitmap`.
#[inline(always)]
fn locate_columns(columns: &[u32], bitmap: &[u64], offsets: &mut Vec<u16>, tiles: &mut Vec<(u8, usize)>) {
    const BITMAP_WORDS_PER_BLOCK: usize = BLOCK_BITS / 2 / 64;
    offsets.clear();
    offsets.extend(columns.iter().map(|&column| {
        let bit = (2 * column) as u16 % TILE_BYTES as u16;
        let block = bit - bit % BLOCK_BITS as u16;
        let bit = bit % BLOCK_BITS as u16;
        block + bit % 8 * HIGH_BIT_OFFSET as u16 + bit / 8
    }));
    tiles.clear();
    for tile_bitmap in bitmap.chunks(TILE_BLOCKS * BITMAP_WORDS_PER_BLOCK) {
        let mut block_mask = 0;
        let mut n_candidates = 0;
        for (index, word) in tile_bitmap.iter().enumerate() {
            block_mask |= u8::from(*word != 0) << (index / BITMAP_WORDS_PER_BLOCK);
            n_candidates += word.count_ones() as usize;
        }
        tiles.push((block_mask, n_candidates));
    }
}

/// Adds up to `8 * GROUPS` rows to `output.sums`.
#[inline(always)]
fn add_rows<S: Simd, T: Copy + Default + Add<Output = T>, const GROUPS: usize>(
    simd: S,
    output: &mut GenotypeSums<T>,
    layout: &mut CandidateLayout,
    genotypes: &GenotypeMatrix,
    rows: &[u32],
    terms: &[T],
) {
    // A group of fewer than eight rows is padded with the first row, with a term of 0.
    let group_rows: [[&[Block]; 8]; GROUPS] = std::array::from_fn(|group| {
        std::array::from_fn(|bit| genotypes.row(*rows.get(8 * group + bit).unwrap_or(&rows[0])).as_chunks().0)
    });
    let tables = &mut reserve_scratch(&mut output.tables, 256 * GROUPS).as_chunks_mut::<256>().0[..GROUPS];
    for (table, terms) in tables.iter_mut().zip(terms.chunks(8)) {
        for bit in 0..8 {
            let (sums_without_row, sums_with_row) = table.split_at_mut(1 << bit);
            let value = terms.get(bit).copied().unwrap_or_default();
            for (sums_with_row, sums_without_row) in sums_with_row.iter_mut().zip(sums_without_row) {
                *sums_with_row = *sums_without_row + value;
            }
        }
    }
    let tiles = &mut layout.scratch.0[..GROUPS];
    let mut candidate_range = 0..0;
    for (first_block, &(mut remaining_blocks, n_candidates)) in (0..).step_by(TILE_BLOCKS).zip(&layout.tiles) {
        candidate_range = candidate_range.end..candidate_range.end + n_candidates;
        while remaining_blocks != 0 {
            let block = remaining_blocks.trailing_zeros() as usize;
            remaining_blocks &= remaining_blocks - 1;
            for (tile, group_rows) in tiles.iter_mut().zip(&group_rows) {
                let mut rows = [u64x4::splat(simd, 0); 8];
                for (vector, row) in rows.iter_mut().zip(group_rows) {
                    prefetch(row.as_ptr().wrapping_add(first_block + block + TILE_BLOCKS));
                    *vector = u64x4::load_array_ref(simd, &row[first_block + block]);
                }
                transpose_bits(&mut rows);
                for (row, words) in rows.iter().zip(&mut tile[block]) {
                    row.store_array(words);
                }
            }
        }
        let bytes: &[[u8; TILE_BYTES]] = bytemuck::cast_slice::<_, u8>(&tiles[..]).as_chunks().0;
        for (&offset, sums) in
            layout.offsets[candidate_range.clone()].iter().zip(&mut output.sums[candidate_range.clone()])
        {
            // The mask changes no offset. It lets the compiler remove the bounds checks.
            let low_offset = usize::from(offset) & (TILE_BYTES - 1 - HIGH_BIT_OFFSET);
            let [mut carriers, mut homozygotes] = *sums;
            for group in 0..GROUPS {
                carriers = carriers + tables[group][usize::from(bytes[group][low_offset])];
                homozygotes = homozygotes + tables[group][usize::from(bytes[group][low_offset + HIGH_BIT_OFFSET])];
            }
            *sums = [carriers, homozygotes];
        }
    }
}

/// Afterwards, bit r of byte b of `rows[k]` is what bit k of byte b of `rows[r]` was.
#[inline(always)]
fn transpose_bits<S: Simd>(rows: &mut [u64x4<S>; 8]) {
    swap_bits(rows, 1, [0, 2, 4, 6], 0x5555_5555_5555_5555);
    swap_bits(rows, 2, [0, 1, 4, 5], 0x3333_3333_3333_3333);
    swap_bits(rows, 4, [0, 1, 2, 3], 0x0f0f_0f0f_0f0f_0f0f);
}

/// Swaps the unmasked bits of each of `first_indices` with the masked bits of the row `step` further on.
#[inline(always)]
fn swap_bits<S: Simd>(rows: &mut [u64x4<S>; 8], step: u32, first_indices: [usize; 4], mask: u64) {
    for first_index in first_indices {
        let second_index = first_index + step as usize;
        let swapped = (rows[first_index] >> step ^ rows[second_index]) & mask;
        rows[first_index] ^= swapped << step;
        rows[second_index] ^= swapped;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::split::feature_sampler::{FeatureSampler, UniformSampler};
    use crate::split::{BagResponse, NodeResponse, RankTable};
    use crate::testing::*;

    #[test]
    fn sums_match_a_scalar_loop() {
        let mut rng = create_rng(0);
        let (mut layout, mut output) = (CandidateLayout::default(), GenotypeSums::default());
        let context = &crate::parallel::ExecutionContext::default();
        for _ in 0..60 {
            let n_rows = 1 + rng.draw_index(90);
            let n_columns = 1 + rng.draw_index(3000);
            let columns: Vec<_> = (0..n_columns).map(|_| generate_column(&mut rng, n_rows, 3, 0)).collect();
            let Dataset { table, outcome, .. } = &Dataset::from_response(
                create_genotype_table(&columns),
                generate_continuous_response(&mut rng, n_rows, 2),
            );
            let mut sampler = UniformSampler::new(n_columns, 1 + rng.draw_index(n_columns) / (1 + rng.draw_index(40)));
            let candidates = sampler.sample_candidates(&mut rng);
            let rows: Vec<_> = (0..1 + rng.draw_index(n_rows)).map(|_| rng.draw_index(n_rows) as u32).collect();
            let packed: Vec<_> = rows.iter().map(|_| rng.draw_index(1 << 50) as u64).collect();
            let ranks = &RankTable::new(table, context).unwrap();
            let (response, bag) = (&NodeResponse::new(outcome, false), &BagResponse::default());
            let node = NodeContext { ranks, rows: &rows, response, bag, min_child_size: 1.0, context };
            layout.locate_candidates(candidates);
            output.sum_rows(&node, &mut layout, &rows, &packed).unwrap();

            let mut sorted_columns = candidates.columns.clone();
            sorted_columns.sort_unstable();
            assert_eq!(layout.columns, sorted_columns);
            for (&column, sums) in sorted_columns.iter().zip(&output.sums) {
                let expected = [0.0, 1.0].map(|threshold| {
                    let right_rows = rows
                        .iter()
                        .zip(&packed)
                        .filter(|(row, _)| columns[column as usize][**row as usize] > threshold);
                    right_rows.map(|(_, packed)| packed).sum::<u64>()
                });
                assert_eq!(*sums, expected);
            }
        }
    }
}
