//! Coordinate compression: renumbering the ranks of a subset of rows into a small range.

use fearless_simd::i32x16;
use fearless_simd::prelude::*;

use super::node::NodeContext;
use crate::simd::{dispatch_simd, for_each_unrolled, reserve_scratch};

/// Up to this many ranks, comparing all pairs can be the fastest way to compress them.
pub const MAX_PAIRWISE_RANKS: usize = 128;

/// Scratch space for `compress_ranks`.
#[derive(Default)]
pub struct RankCompressor {
    words: Vec<[u32; 2]>,
    keys: Vec<u64>,
}

impl RankCompressor {
    /// Writes the compressed rank of each of the node's rows, and returns the number of buckets.
    #[inline]
    pub fn write_buckets(&mut self, node: &NodeContext, column: u32, buckets: &mut [u32]) -> usize {
        let n_ranks = node.ranks.gather_ranks(column, node.rows, buckets);
        self.compress_ranks(buckets, n_ranks)
    }

    /// Renumbers `ranks`, which are below `n_ranks`, into at most `2 * ranks.len() + 2` buckets, and returns the number
    /// of buckets. Preserves order, ties, and 0 as the missing value.
    #[inline]
    pub fn compress_ranks(&mut self, ranks: &mut [u32], n_ranks: usize) -> usize {
        match ranks.len() {
            len if n_ranks <= 2 * len + 2 => n_ranks,
            len @ ..=MAX_PAIRWISE_RANKS if len * len <= 2 * n_ranks => {
                dispatch_simd!(simd => compress_pairwise(simd, ranks))
            }
            len if n_ranks > 512 * len => compress_by_sorting(ranks, &mut self.keys),
            _ => dispatch_simd!(_ => compress_by_bitmap(ranks, reserve_scratch(&mut self.words, n_ranks.div_ceil(32)))),
        }
    }
}

/// A rank's bucket is the number of smaller ranks, plus 1 unless it is missing.
#[inline(always)]
fn compress_pairwise<S: Simd>(simd: S, ranks: &mut [u32]) -> usize {
    let mut keys = [0; MAX_PAIRWISE_RANKS];
    keys[..ranks.len()].copy_from_slice(bytemuck::cast_slice(ranks));
    let mut buckets = [0; MAX_PAIRWISE_RANKS];
    let chunks = keys[..ranks.len().next_multiple_of(32)].as_chunks::<32>().0;
    for (chunk, output) in chunks.iter().zip(buckets.as_chunks_mut::<32>().0) {
        let (low, high) = (i32x16::from_slice(simd, &chunk[..16]), i32x16::from_slice(simd, &chunk[16..]));
        let (mut low_counts, mut high_counts) = (low.min(1), high.min(1));
        for &key in &keys[..ranks.len()] {
            low_counts = low.simd_gt(key).select(low_counts + 1, low_counts);
            high_counts = high.simd_gt(key).select(high_counts + 1, high_counts);
        }
        low_counts.store_slice(&mut output[..16]);
        high_counts.store_slice(&mut output[16..]);
    }
    ranks.copy_from_slice(bytemuck::cast_slice(&buckets[..ranks.len()]));
    ranks.len() + 1
}

/// A rank's bucket is the number of set bits below its own in a bitmap of all ranks. Each of `words` has 32 bits of the
/// bitmap, and the number of set bits in the preceding words.
#[inline(always)]
fn compress_by_bitmap(ranks: &mut [u32], words: &mut [[u32; 2]]) -> usize {
    words.fill([0; 2]);
    words[0][0] = 1;
    for_each_unrolled(ranks, ranks, |_, rank| words[rank as usize / 32][0] |= 1 << (rank % 32));
    let mut n_distinct = 0;
    for [bits, n_preceding] in words.iter_mut() {
        *n_preceding = n_distinct;
        n_distinct += bits.count_ones();
    }
    let compress_rank = |rank: &mut u32| {
        let [bits, n_preceding] = words[*rank as usize / 32];
        *rank = n_preceding + (bits & ((1 << (*rank % 32)) - 1)).count_ones();
    };
    let (chunks, remainder) = ranks.as_chunks_mut::<4>();
    for chunk in chunks.iter_mut() {
        chunk.iter_mut().for_each(compress_rank);
    }
    remainder.iter_mut().for_each(compress_rank);
    n_distinct as usize
}

/// For a few rows with a large range of ranks, where scanning the bitmap's empty words would cost more than a sort.
fn compress_by_sorting(ranks: &mut [u32], keys: &mut Vec<u64>) -> usize {
    keys.clear();
    keys.extend(ranks.iter().zip(0..).map(|(&rank, index)| u64::from(rank) << 32 | index));
    keys.sort_unstable();
    let mut bucket = 0;
    let mut previous_rank = 0;
    for &key in &*keys {
        bucket += u32::from(key >> 32 != previous_rank);
        previous_rank = key >> 32;
        ranks[key as u32 as usize] = bucket;
    }
    bucket as usize + 1
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::create_rng;

    #[test]
    fn every_strategy_preserves_order_ties_and_missing_values() {
        let mut rng = create_rng(0);
        let mut compressor = RankCompressor::default();
        for _ in 0..3000 {
            let len = 1 + rng.draw_index(200);
            let n_ranks = 2 << rng.draw_index(19);
            let pool: Vec<_> =
                (0..1 + rng.draw_index(2 * len)).map(|_| rng.draw_index(n_ranks) as u32).chain([0]).collect();
            let ranks: Vec<_> = (0..len).map(|_| pool[rng.draw_index(pool.len())]).collect();
            let mut buckets = ranks.clone();
            let n_buckets = compressor.compress_ranks(&mut buckets, n_ranks);
            assert!(n_buckets <= 2 * len + 2);
            for (rank, bucket) in ranks.iter().zip(&buckets) {
                assert!((*bucket as usize) < n_buckets && (*rank == 0) == (*bucket == 0));
                assert!(ranks.iter().zip(&buckets).all(|other| rank.cmp(other.0) == bucket.cmp(other.1)));
            }
        }
    }
}
