//! Rerouting in a small tree, where applying every split to a vector of rows is faster than traversing the rows.
//!
//! A row's state is the leftmost leaf below the node that it has reached. Splits are applied in preorder. Each takes
//! the rows whose state is its own leftmost leaf and that go right, and sets their state to the leftmost leaf of its
//! right child. Values are replaced by their bins in the tree's grid, which take 16 bits.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{i16x32, i32x16};

use crate::inspection::conditioning::Grid;
use crate::simd::{dispatch_simd, gather_items, list_set_bits, reserve_scratch};
use crate::tree::Tree;
use crate::tree::traversal::LeafAssignment;

/// Two vectors, so that their instructions overlap.
const BLOCK_ROWS: usize = 64;
type Block = [[i16; BLOCK_ROWS / 2]; 2];

#[derive(Clone, Copy, Default)]
struct Subtree {
    leftmost_leaf: i16,
    /// The range of the subtree's splits among all splits in preorder.
    first_split: u16,
    end_split: u16,
}

#[derive(Clone, Copy, Default)]
struct BinnedSplit {
    /// The index in `bins` of the first block of the split's column.
    first_block: u32,
    // Each is repeated, since AVX2 loads a 32-bit value into every lane faster than a 16-bit one.
    last_left_bin: [i16; 2],
    left_leaf: [i16; 2],
    right_leaf: [i16; 2],
}

#[derive(Default)]
pub struct VectorizedRerouter {
    /// Per node.
    subtrees: Vec<Subtree>,
    /// In preorder.
    splits: Vec<BinnedSplit>,
    /// Per axis of the grid, the rows' bins: before and after the permutation.
    original_bins: Vec<Block>,
    bins: Vec<Block>,
    /// Per row, its leaf before and after the permutation.
    leaves: Vec<Block>,
    new_leaves: Vec<Block>,
    changed_bitmap: Vec<u64>,
    changed_positions: Vec<u32>,
}

impl VectorizedRerouter {
    /// `grid` must have the axes of `tree` for the rows of `assignment`.
    pub fn load_tree(&mut self, tree: &Tree, assignment: &LeafAssignment, grid: &Grid) {
        let n_blocks = assignment.rows.len().div_ceil(BLOCK_ROWS);
        let subtrees = reserve_scratch(&mut self.subtrees, tree.nodes.len());
        let splits = reserve_scratch(&mut self.splits, tree.nodes.len() / 2);
        let mut first_split = splits.len() as u16;
        for (index, node) in tree.nodes.iter().enumerate().rev() {
            subtrees[index] = Subtree { leftmost_leaf: index as i16, first_split, end_split: first_split };
            if !node.is_leaf() {
                let (left, right) = (subtrees[index + 1], subtrees[node.right_child()]);
                first_split -= 1;
                subtrees[index] =
                    Subtree { leftmost_leaf: left.leftmost_leaf, first_split, end_split: right.end_split };
                let [axis_index, last_left_bin] = grid.locate_split(index);
                splits[usize::from(first_split)] = BinnedSplit {
                    first_block: axis_index * n_blocks as u32,
                    last_left_bin: [last_left_bin as i16; 2],
                    left_leaf: [left.leftmost_leaf; 2],
                    right_leaf: [right.leftmost_leaf; 2],
                };
            }
        }
        self.original_bins.resize(grid.axes().len() * n_blocks, Block::default());
        // No split has leaf -1, so the padding never changes.
        self.leaves.clear();
        self.leaves.resize(n_blocks, [[-1; _]; _]);
        dispatch_simd!(_ => {
            for (bins, axis) in self.original_bins.chunks_mut(n_blocks).zip(grid.axes()) {
                narrow_values(&axis.bins, bins);
            }
            narrow_values(&assignment.leaves, &mut self.leaves);
        });
        self.bins.clone_from(&self.original_bins);
    }

    /// Yields the position and new leaf of each row whose leaf changes when some axes are read from the rows at
    /// `source_positions`. `nodes` are the splits on those axes.
    pub fn reroute_rows(
        &mut self,
        tree: &Tree,
        assignment: &LeafAssignment,
        axis_indices: impl Iterator<Item = usize> + Clone,
        source_positions: &[u32],
        nodes: &[u32],
    ) -> impl Iterator<Item = (u32, u32)> + Clone {
        let n_blocks = self.leaves.len();
        let get_blocks = |axis_index: usize| axis_index * n_blocks..(axis_index + 1) * n_blocks;
        self.new_leaves.clone_from(&self.leaves);
        for subtree_nodes in tree.group_nodes_by_subtree(nodes) {
            let subtree = self.subtrees[subtree_nodes[0] as usize];
            let rows = assignment.row_range(subtree_nodes[0] as usize);
            for blocks in axis_indices.clone().map(get_blocks) {
                let original_bins: &[i16] = bytemuck::cast_slice(&self.original_bins[blocks.clone()]);
                let bins = &mut bytemuck::cast_slice_mut(&mut self.bins[blocks])[rows.clone()];
                gather_items(original_bins, &source_positions[rows.clone()], bins);
            }
            bytemuck::cast_slice_mut(&mut self.new_leaves)[rows.clone()].fill(subtree.leftmost_leaf);
            dispatch_simd!(simd => self.apply_splits(simd, subtree.first_split.into()..subtree.end_split.into(), rows));
        }
        for blocks in axis_indices.map(get_blocks) {
            self.bins[blocks.clone()].copy_from_slice(&self.original_bins[blocks]);
        }
        let n_changed = dispatch_simd!(simd => self.list_changed_rows(simd));
        let new_leaves: &[u16] = bytemuck::cast_slice(&self.new_leaves);
        self.changed_positions[..n_changed].iter().map(|&position| (position, new_leaves[position as usize].into()))
    }

    /// Positions outside `rows` have the leaves of other subtrees, so these splits do not change them.
    #[inline(always)]
    fn apply_splits<S: Simd>(&mut self, simd: S, splits: Range<usize>, rows: Range<usize>) {
        for block in rows.start / BLOCK_ROWS..rows.end.div_ceil(BLOCK_ROWS) {
            let (new_leaves, bins) = (&mut self.new_leaves[block], &self.bins[block..]);
            let mut states = [i16x32::load_array(simd, new_leaves[0]), i16x32::load_array(simd, new_leaves[1])];
            for split in &self.splits[splits.clone()] {
                for (states, bins) in states.iter_mut().zip(&bins[split.first_block as usize]) {
                    let goes_right = i16x32::load_array_ref(simd, bins).simd_gt(repeat_pair(simd, split.last_left_bin));
                    let is_moving = states.simd_eq(repeat_pair(simd, split.left_leaf)) & goes_right;
                    *states = is_moving.select(repeat_pair(simd, split.right_leaf), *states);
                }
            }
            *new_leaves = [states[0].to_array(), states[1].to_array()];
        }
    }

    #[inline(always)]
    fn list_changed_rows<S: Simd>(&mut self, simd: S) -> usize {
        let changed_bitmap = reserve_scratch(&mut self.changed_bitmap, self.leaves.len());
        let rows = self.leaves.as_flattened().iter().zip(self.new_leaves.as_flattened());
        for (bits, (old_leaves, &new_leaves)) in
            bytemuck::cast_slice_mut::<u64, u32>(changed_bitmap).iter_mut().zip(rows)
        {
            *bits = !i16x32::load_array_ref(simd, old_leaves).simd_eq(new_leaves).to_bitmask() as u32;
        }
        list_set_bits(simd, changed_bitmap, BLOCK_ROWS * self.leaves.len(), &mut self.changed_positions)
    }
}

#[inline(always)]
fn repeat_pair<S: Simd>(simd: S, pair: [i16; 2]) -> i16x32<S> {
    i32x16::splat(simd, bytemuck::cast(pair)).bitcast()
}

#[inline(always)]
fn narrow_values(values: &[u32], blocks: &mut [Block]) {
    for (output, &value) in bytemuck::cast_slice_mut(blocks).iter_mut().zip(values) {
        *output = value as i16;
    }
}
