//! Routing rows to the leaves of a tree.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i32x8};

use super::{Node, Tree};
use crate::counting_sort::{convert_counts_to_offsets, count_keys};
use crate::data::FeatureAccess;
use crate::simd::{PADDING_LENGTH, build_mask, dispatch_simd, partition_items, reserve_scratch};

/// The rows of a smaller tree are likely to be in the CPU cache.
const MIN_INTERLEAVED_NODES: usize = 2000;
const MIN_PARTITIONED_ROWS: usize = 128;

/// Whether there are so many rows per node that partitioning them at each node is faster than traversing row by row.
#[inline]
pub fn should_partition(tree: &Tree, n_rows: usize) -> bool {
    const MIN_ROWS_PER_NODE: usize = 4;
    n_rows >= MIN_ROWS_PER_NODE * tree.nodes.len()
}

/// Writes a bit for each of `rows`, set if it goes right at `node`.
#[inline(always)]
pub fn build_right_mask<F: FeatureAccess>(
    tree: &Tree,
    node: Node,
    features: F,
    rows: &[u32],
    right_mask: &mut Vec<u16>,
) {
    let get_value = features.column(node.column());
    build_mask(rows, |row| tree.goes_right::<F>(node, get_value(row)), right_mask);
}

/// Rows sorted by leaf, so that the rows of any node are contiguous.
#[derive(Default)]
pub struct LeafAssignment {
    pub rows: Vec<u32>,
    /// The leaf of each of `rows`.
    pub leaves: Vec<u32>,
    node_ranges: Vec<[u32; 2]>,
    pending_nodes: Vec<usize>,
    right_buffer: Vec<u32>,
    traversals: Vec<Traversal>,
}

impl LeafAssignment {
    /// Sorts `self.rows` stably by leaf, and fills `self.leaves`.
    pub fn assign_leaves(&mut self, tree: &Tree, features: impl FeatureAccess) {
        // Partitioning a few rows waits for each cache miss in turn, while interleaved traversals overlap them.
        let has_many_small_nodes =
            tree.nodes.len() >= MIN_INTERLEAVED_NODES && !should_partition(tree, self.rows.len());
        let min_partitioned_rows = if has_many_small_nodes { MIN_PARTITIONED_ROWS } else { 0 };
        dispatch_simd!(simd => self.partition_rows(simd, tree, features, min_partitioned_rows));
        if has_many_small_nodes {
            self.traversals.clear();
            let starts = self.rows.iter().zip(&self.leaves);
            self.traversals.extend(starts.map(|(&row, &node)| Traversal { node, row, ..Traversal::default() }));
            traverse_rows(tree, features, |_, _| false, &mut self.traversals);
            self.sort_traversals(tree);
        }
    }

    /// Partitions the rows down to the leaves, or to nodes of fewer than `min_rows`, and writes those to `self.leaves`.
    #[inline(always)]
    fn partition_rows<S: Simd, F: FeatureAccess>(&mut self, simd: S, tree: &Tree, features: F, min_rows: usize) {
        let node_ranges = reserve_scratch(&mut self.node_ranges, tree.nodes.len());
        node_ranges[0] = [0, self.rows.len() as u32];
        self.leaves.clear();
        self.leaves.resize(self.rows.len() + 1, 0);
        self.rows.extend([0; PADDING_LENGTH]);
        self.pending_nodes.push(0);
        while let Some(index) = self.pending_nodes.pop() {
            let node = tree.nodes[index];
            let [start, end] = node_ranges[index];
            let n_rows = (end - start) as usize;
            // The last node whose range starts at a position is that row's leaf. The running maximum below propagates
            // it to the leaf's other rows.
            self.leaves[start as usize] = index as u32;
            if node.is_leaf() || n_rows < min_rows {
                continue;
            }
            let get_value = features.column(node.column());
            let rows = &mut self.rows[start as usize..];
            let n_right = partition_items(
                simd,
                rows,
                n_rows,
                &mut self.right_buffer,
                #[inline(always)]
                |_, rows| {
                    if F::IS_COMPLETE_NUMERIC {
                        let values = f64x8::from_fn(simd, |lane| get_value(rows[lane]));
                        let (low, high) = values.split();
                        low.simd_gt(node.threshold()).narrow(high.simd_gt(node.threshold()))
                    } else {
                        i32x8::from_fn(simd, |lane| tree.sends_right(node, get_value(rows[lane])).into()).simd_gt(0)
                    }
                },
            );
            let middle = end - n_right as u32;
            node_ranges[index + 1] = [start, middle];
            node_ranges[node.right_child()] = [middle, end];
            self.pending_nodes.extend([node.right_child(), index + 1]);
        }
        self.leaves.pop();
        self.rows.truncate(self.leaves.len());
        let mut current_leaf = 0;
        for leaf in &mut self.leaves {
            current_leaf = current_leaf.max(*leaf);
            *leaf = current_leaf;
        }
    }

    fn sort_traversals(&mut self, tree: &Tree) {
        let offsets = reserve_scratch(&mut self.right_buffer, tree.nodes.len() + 1);
        count_keys(self.traversals.iter().map(|traversal| traversal.node as usize), offsets);
        convert_counts_to_offsets(offsets);
        for (index, node) in tree.nodes.iter().enumerate().rev() {
            let end = select_unpredictable(node.is_leaf(), offsets[index + 1], self.node_ranges[node.right_child()][1]);
            self.node_ranges[index] = [offsets[index], end];
        }
        for &Traversal { node, row, .. } in &self.traversals {
            let position = &mut offsets[node as usize];
            (self.rows[*position as usize], self.leaves[*position as usize]) = (row, node);
            *position += 1;
        }
    }

    /// The positions in `rows` of the rows that pass through `node`.
    #[inline]
    pub fn row_range(&self, node: usize) -> std::ops::Range<usize> {
        self.node_ranges[node][0] as usize..self.node_ranges[node][1] as usize
    }
}

/// A tree, some rows assigned to its leaves, and the rows' predictor values.
#[derive(Clone, Copy)]
pub struct RoutedRows<'a, F> {
    pub tree: &'a Tree,
    pub features: F,
    pub assignment: &'a LeafAssignment,
}

/// The state of one row's traversal, which is at `node`. Permuted columns are read from `source_row`.
#[derive(Clone, Copy, Default)]
pub struct Traversal {
    pub node: u32,
    pub row: u32,
    pub source_row: u32,
    /// The position of `row` in the caller's `LeafAssignment`.
    pub row_position: u32,
    /// The permuted column, for a caller that permutes a different column in each traversal.
    pub column: u32,
}

/// The number of interleaved traversals.
pub const BATCH_SIZE: usize = 256;

/// Advances all `traversals` to their leaves, interleaved so that their memory loads overlap.
/// `is_permuted(traversal, column)` tells whether the column is read from `source_row`.
#[inline(never)]
pub fn traverse_rows<F: FeatureAccess>(
    tree: &Tree,
    features: F,
    is_permuted: impl Fn(&Traversal, u32) -> bool,
    traversals: &mut [Traversal],
) {
    let nodes = &tree.nodes[..];
    let mut active_indices = [0u8; BATCH_SIZE];
    let mut is_active = [false; BATCH_SIZE];
    for traversals in traversals.chunks_mut(BATCH_SIZE) {
        let mut n_active = traversals.len();
        for (index, traversal) in traversals.iter().enumerate() {
            active_indices[index] = index as u8;
            is_active[index] = !nodes[traversal.node as usize].is_leaf();
        }
        while n_active > 0 {
            // A separate loop, since a store whose address depends on one step would delay the loads of the next.
            let n_previous = n_active.min(BATCH_SIZE);
            n_active = 0;
            for position in 0..n_previous {
                active_indices[n_active % BATCH_SIZE] = active_indices[position];
                n_active += usize::from(is_active[position]);
            }
            for (&index, is_active) in active_indices[..n_active].iter().zip(&mut is_active) {
                let traversal = &mut traversals[usize::from(index)];
                let node = nodes[traversal.node as usize];
                let row =
                    select_unpredictable(is_permuted(traversal, node.column()), traversal.source_row, traversal.row);
                let goes_right =
                    tree.goes_right::<F>(node, features.get_comparable_value(row, node.column(), node.threshold()));
                traversal.node = select_unpredictable(goes_right, node.right_child, traversal.node + 1);
                let next_node = nodes[traversal.node as usize];
                *is_active = !next_node.is_leaf();
                features.prefetch(traversal.row, next_node.column());
            }
        }
    }
}

/// Calls `on_leaf(tree_index, leaf_index)` for `row` in each tree, in order. The trees' traversals are interleaved.
pub fn traverse_trees<F: FeatureAccess>(trees: &[Tree], features: F, row: u32, mut on_leaf: impl FnMut(usize, u32)) {
    const N_INTERLEAVED_TREES: usize = 64;
    for (first_tree_index, trees) in (0..).step_by(N_INTERLEAVED_TREES).zip(trees.chunks(N_INTERLEAVED_TREES)) {
        let mut node_indices = [0; N_INTERLEAVED_TREES];
        let mut active_mask = u64::MAX >> (N_INTERLEAVED_TREES - trees.len());
        while active_mask != 0 {
            let mut remaining_mask = active_mask;
            while remaining_mask != 0 {
                let index = remaining_mask.trailing_zeros() as usize;
                let tree = &trees[index];
                let node_index = &mut node_indices[index];
                let node = tree.nodes[*node_index as usize];
                let goes_right = tree.goes_right::<F>(node, features.get(row, node.column()));
                *node_index = select_unpredictable(
                    node.is_leaf(),
                    *node_index,
                    select_unpredictable(goes_right, node.right_child, *node_index + 1),
                );
                active_mask ^= u64::from(node.is_leaf()) << index;
                remaining_mask &= remaining_mask - 1;
            }
        }
        for (tree_index, leaf_index) in (first_tree_index..first_tree_index + trees.len()).zip(node_indices) {
            on_leaf(tree_index, leaf_index);
        }
    }
}
