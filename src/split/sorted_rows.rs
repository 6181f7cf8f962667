//! Sorting a node's rows by up to `LANES` columns at once.

use fearless_simd::prelude::*;
use fearless_simd::{u16x8, u32x4};

use super::node::NodeContext;
use super::rank_compression::RankCompressor;
use crate::counting_sort::{convert_counts_to_offsets, count_keys, scatter_items};
use crate::data::{Ranks, with_compact_ranks};
use crate::simd::{BLOCK_LENGTH, LANES, MAX_NETWORK_LENGTH, reserve_scratch, sort_lanes};

/// Lanes are filled and scanned four at a time, so that four or fewer columns cost half as much as eight.
pub const QUAD_LANES: usize = 4;

/// Each lane lists the rows in the stable order of one column, with missing values first.
pub struct SortedRows<'a> {
    /// `tag << position_bits | position`. A missing value has tag 0, and adjacent rows have equal tags only if tied.
    pub keys: &'a mut [[u32; LANES]],
    /// The bits of a position. They can also hold the number of rows.
    pub position_mask: u32,
}

#[derive(Default)]
pub struct RowSorter {
    keys: Vec<[u32; LANES]>,
    // For the counting sort:
    buckets: Vec<u32>,
    compressor: RankCompressor,
    offsets: Vec<u32>,
    sorted_rows: Vec<[u32; 2]>,
}

impl RowSorter {
    /// Lanes past `columns` are valid up to a multiple of `QUAD_LANES`.
    #[inline(always)]
    pub fn sort_rows<S: Simd>(&mut self, simd: S, node: &NodeContext, columns: &[u32]) -> SortedRows<'_> {
        let n_rows = node.rows.len();
        let position_bits = n_rows.ilog2() + 1;
        if let Some(ranks) = get_network_ranks(node) {
            let keys = reserve_scratch(&mut self.keys, n_rows.next_multiple_of(BLOCK_LENGTH));
            *keys.last_chunk_mut().expect("a node has rows") = [[u32::MAX; LANES]; BLOCK_LENGTH];
            for (quad, columns) in columns.chunks(QUAD_LANES).enumerate() {
                let columns = std::array::from_fn(|lane| columns[lane.min(columns.len() - 1)]);
                with_compact_ranks!(ranks, view => {
                    let get_ranks = view.select_columns::<QUAD_LANES>(columns);
                    let mut positions = u32x4::splat(simd, 0);
                    for (keys, &row) in keys.iter_mut().zip(node.rows) {
                        (get_ranks(row).widen_ranks(simd) << position_bits | positions)
                            .store_array(&mut keys.as_chunks_mut().0[quad % 2]);
                        positions += 1;
                    }
                });
            }
            sort_lanes(simd, keys);
        } else {
            self.sort_by_counting(node, columns, position_bits);
        }
        SortedRows { keys: &mut self.keys[..n_rows], position_mask: (1 << position_bits) - 1 }
    }

    /// A rank may not fit above the position, so the tag alternates between 1 and 2.
    #[inline(never)]
    fn sort_by_counting(&mut self, node: &NodeContext, columns: &[u32], position_bits: u32) {
        let n_rows = node.rows.len();
        let keys = reserve_scratch(&mut self.keys, n_rows);
        let buckets = reserve_scratch(&mut self.buckets, n_rows);
        let sorted_rows = reserve_scratch(&mut self.sorted_rows, n_rows);
        keys.fill([0; LANES]);
        for (lane, &column) in columns.iter().enumerate() {
            let offsets = reserve_scratch(&mut self.offsets, self.compressor.write_buckets(node, column, buckets));
            count_keys(buckets.iter().map(|&bucket| bucket as usize), offsets);
            convert_counts_to_offsets(offsets);
            let rows = buckets.iter().zip(0..).map(|(&bucket, position)| [bucket, position]);
            scatter_items(rows, buckets, offsets, sorted_rows);
            let (mut previous_bucket, mut parity) = (0, 0);
            for (keys, &[bucket, position]) in keys.iter_mut().zip(&*sorted_rows) {
                parity ^= u32::from(bucket != previous_bucket);
                previous_bucket = bucket;
                keys[lane] = bucket.min(1) << (position_bits + parity) | position;
            }
        }
    }
}

/// The ranks, if the node is small enough for the sorting network and a rank fits above a position.
#[inline(always)]
pub fn get_network_ranks<'a>(node: &NodeContext<'a>) -> Option<&'a Ranks> {
    let n_rows = node.rows.len();
    node.ranks
        .ranks
        .filter(|ranks| n_rows <= MAX_NETWORK_LENGTH && ranks.n_rows.ilog2() + n_rows.ilog2() + 2 <= u32::BITS)
}

/// Four ranks of either width.
trait RankQuad {
    fn widen_ranks<S: Simd>(self, simd: S) -> u32x4<S>;
}

impl RankQuad for [u32; QUAD_LANES] {
    #[inline(always)]
    fn widen_ranks<S: Simd>(self, simd: S) -> u32x4<S> {
        u32x4::load_array(simd, self)
    }
}

impl RankQuad for [u16; QUAD_LANES] {
    #[inline(always)]
    fn widen_ranks<S: Simd>(self, simd: S) -> u32x4<S> {
        // Inserting halves of words is faster than converting each rank.
        u16x8::load_array(simd, [self[0], 0, self[1], 0, self[2], 0, self[3], 0]).bitcast()
    }
}
