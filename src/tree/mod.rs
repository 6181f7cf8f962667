//! A tree as flat nodes in preorder: a left child follows its parent.

mod builder;
mod leaf;
pub mod node_statistics;
mod pod_serde;
mod splits_by_key;
pub mod traversal;

use std::hint::select_unpredictable;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

pub use builder::{TreeBuilder, TreeParams};
pub use leaf::SurvivalLeaves;
pub use splits_by_key::SplitsByKey;

use crate::data::{FeatureAccess, ResponseEncoding};
use crate::split::{LevelAssignment, TestResult};

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Node {
    /// The bits of a threshold or a leaf's mean, or a range of the tree's `levels` or `leaf_distributions`. During
    /// construction, a threshold may be stored as the two rows whose values it separates.
    payload: u64,
    /// 0 in a leaf.
    right_child: u32,
    /// `column << 2 | CATEGORICAL | DEFAULT_RIGHT`, and 0 in a leaf.
    column_and_flags: u32,
}

impl Node {
    const DEFAULT_RIGHT: u32 = 1;
    const CATEGORICAL: u32 = 2;

    /// A split with default direction left. The builder sets `right_child` when it reaches that child.
    #[inline]
    fn from_split(column: u32, payload: u64, is_categorical: bool) -> Self {
        Self {
            payload,
            right_child: 0,
            column_and_flags: column << 2 | if is_categorical { Self::CATEGORICAL } else { 0 },
        }
    }

    #[inline]
    fn with_default_right(self, default_right: bool) -> Self {
        let flag = if default_right { Self::DEFAULT_RIGHT } else { 0 };
        Self { column_and_flags: self.column_and_flags & !Self::DEFAULT_RIGHT | flag, ..self }
    }

    #[inline]
    pub fn is_leaf(self) -> bool {
        self.right_child == 0
    }

    #[inline]
    pub fn right_child(self) -> usize {
        self.right_child as usize
    }

    #[inline]
    pub fn column(self) -> u32 {
        self.column_and_flags >> 2
    }

    #[inline]
    pub fn is_categorical(self) -> bool {
        self.column_and_flags & Self::CATEGORICAL != 0
    }

    /// The direction of missing values at a threshold, and of levels that are not listed.
    #[inline]
    pub fn default_right(self) -> bool {
        self.column_and_flags & Self::DEFAULT_RIGHT != 0
    }

    /// Values above the threshold go right. Valid only for a split that is not categorical.
    #[inline]
    pub fn threshold(self) -> f64 {
        f64::from_bits(self.payload)
    }

    #[inline]
    fn item_range(self) -> std::ops::Range<usize> {
        (self.payload >> 32) as usize..self.payload as u32 as usize
    }

    /// Appends `items` to `list`, and returns the payload that encodes their range.
    fn append_items<T>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> u64 {
        let start = list.len() as u64;
        list.extend(items);
        start << 32 | list.len() as u64
    }
}

/// The order of the fields is part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tree {
    #[serde(with = "pod_serde")]
    pub nodes: Vec<Node>,
    levels: Vec<LevelAssignment>,
    /// With one-hot encoding: the classes present in each leaf, and their probabilities.
    leaf_distributions: Vec<(u32, f64)>,
    /// Per node, the number of in-bag rows, with multiplicity.
    #[serde(with = "pod_serde")]
    pub counts: Vec<u32>,
    /// Per node; empty if rows have no weights.
    #[serde(with = "pod_serde")]
    weights: Vec<f64>,
    /// For a conditional tree, the index and result of each node that was tested.
    pub tests: Vec<(u32, TestResult)>,
    /// Empty for other outcomes. It is stored after the forest.
    #[serde(skip)]
    pub survival_leaves: SurvivalLeaves,
}

impl Tree {
    #[inline]
    pub fn levels(&self, node: Node) -> &[LevelAssignment] {
        &self.levels[node.item_range()]
    }

    #[inline]
    pub fn weight(&self, node: usize) -> f64 {
        self.weights.get(node).copied().unwrap_or(self.counts[node].into())
    }

    /// The inner nodes and their indices.
    pub fn splits(&self) -> impl Iterator<Item = (usize, Node)> {
        self.nodes.iter().copied().enumerate().filter(|(_, node)| !node.is_leaf())
    }

    /// Divides the ascending indices `nodes` into groups, each a node followed by its descendants among them.
    #[inline]
    pub fn group_nodes_by_subtree<'a>(&self, mut nodes: &'a [u32]) -> impl Iterator<Item = &'a [u32]> {
        std::iter::from_fn(move || {
            let mut last_descendant = *nodes.first()?;
            while !self.nodes[last_descendant as usize].is_leaf() {
                last_descendant = self.nodes[last_descendant as usize].right_child;
            }
            nodes.split_off(..nodes.iter().take_while(|&&node| node <= last_descendant).count())
        })
    }

    #[inline]
    pub fn goes_right<F: FeatureAccess>(&self, node: Node, value: f64) -> bool {
        if F::IS_COMPLETE_NUMERIC { value > node.threshold() } else { self.sends_right(node, value) }
    }

    /// `goes_right` for a value that is not from a table, and so may be missing or a level.
    #[inline]
    pub fn sends_right(&self, node: Node, value: f64) -> bool {
        if node.is_categorical() {
            LevelAssignment::find_side(self.levels(node), value).unwrap_or(node.default_right())
        } else {
            (value > node.threshold()) | (value.is_nan() & node.default_right())
        }
    }

    /// Removes all nodes, and keeps the capacity.
    fn clear(&mut self) {
        let Self { nodes, levels, leaf_distributions, counts, weights, tests, survival_leaves } = self;
        nodes.clear();
        levels.clear();
        leaf_distributions.clear();
        counts.clear();
        weights.clear();
        tests.clear();
        survival_leaves.clear();
    }

    pub fn size_in_bytes(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&*self.nodes)
            + size_of_val(&*self.levels)
            + size_of_val(&*self.leaf_distributions)
            + size_of_val(&*self.counts)
            + size_of_val(&*self.weights)
            + size_of_val(&*self.tests)
            + self.survival_leaves.size_in_bytes()
    }

    /// Whether the nodes form a tree in preorder and every index is in range. Deserialized trees must be checked.
    pub fn is_valid(&self, n_columns: usize, encoding: ResponseEncoding) -> bool {
        let n_nodes = self.nodes.len();
        let mut categorical_splits = self.nodes.iter().filter(|node| node.is_categorical());
        self.has_valid_nodes(n_columns)
            && self.has_valid_leaves(encoding)
            && categorical_splits.all(|node| self.levels.get(node.item_range()).is_some())
            && self.counts.len() == n_nodes
            && self.tests.iter().all(|(node, test)| (*node as usize) < n_nodes && (test.column as usize) < n_columns)
    }

    /// Branch-free, since `is_leaf` is unpredictable.
    fn has_valid_nodes(&self, n_columns: usize) -> bool {
        let n_nodes = self.nodes.len();
        let mut subtree_ends = vec![0; n_nodes + 1];
        let mut is_valid = true;
        for (index, node) in self.nodes.iter().enumerate().rev() {
            let right_end = subtree_ends[node.right_child().min(n_nodes)];
            subtree_ends[index] = select_unpredictable(node.is_leaf(), index as u32 + 1, right_end);
            let is_valid_leaf = node.column_and_flags == 0;
            // A right child must start where the subtree of its sibling ends.
            let is_valid_split = (subtree_ends[index + 1] == node.right_child) & (right_end != 0);
            is_valid &= select_unpredictable(node.is_leaf(), is_valid_leaf, is_valid_split);
            is_valid &= (node.column() as usize) < n_columns;
        }
        is_valid && n_nodes > 0 && subtree_ends[0] as usize == n_nodes
    }
}
