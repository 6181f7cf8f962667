//! The tree construction loop, for every criterion, column type and outcome.

use std::ops::Range;

use super::traversal::build_right_mask;
use super::{Node, Tree};
use crate::data::{FeatureAccess, Outcome, RiskTable, Weights, with_features};
use crate::error::Result;
use crate::parallel::ExecutionContext;
use crate::random::RandomStream;
use crate::simd::{PADDING_LENGTH, partition_by_mask};
use crate::split::{
    BagResponse, Criterion, NodeContext, NodeResponse, NodeSplitter, RankTable, Split, SplitParams, SplitRule,
};

#[derive(Clone, Copy)]
pub struct TreeParams {
    pub split: SplitParams,
    pub min_samples_split: usize,
    pub min_samples_leaf: usize,
    /// The minimum weight of a leaf, as a fraction of the root's.
    pub min_weight_fraction: f64,
    pub max_depth: usize,
}

struct PendingNode {
    /// The node's part of `TreeBuilder::row_indices`.
    row_range: Range<usize>,
    depth: usize,
    /// The index of the parent, if this is a right child.
    parent_to_link: Option<usize>,
}

/// One thread's state for building trees. Its buffers are reused from tree to tree.
pub struct TreeBuilder<'a> {
    ranks: &'a RankTable<'a>,
    context: &'a ExecutionContext,
    params: TreeParams,
    splitter: NodeSplitter<'a>,
    bag: BagResponse,
    /// The response of the current node.
    response: NodeResponse<'a>,
    risk_table: RiskTable,
    tree: Tree,
    /// The in-bag rows, partitioned so that each node's rows are contiguous. Survival rows ascend by time.
    row_indices: Vec<u32>,
    partition_buffer: Vec<u32>,
}

impl<'a> TreeBuilder<'a> {
    pub fn new(
        ranks: &'a RankTable<'a>,
        outcome: &'a Outcome,
        params: TreeParams,
        splitter: NodeSplitter<'a>,
        context: &'a ExecutionContext,
    ) -> Self {
        Self {
            ranks,
            context,
            params,
            splitter,
            bag: BagResponse::default(),
            response: NodeResponse::new(outcome, matches!(params.split.criterion, Criterion::Conditional(_))),
            risk_table: RiskTable::default(),
            tree: Tree::default(),
            row_indices: Vec::new(),
            partition_buffer: Vec::new(),
        }
    }

    /// Builds a tree on the distinct in-bag `rows`. `in_bag_counts` and `folds` are indexed by table row.
    pub fn build_tree(
        &mut self,
        rows: &[u32],
        in_bag_counts: &[u32],
        folds: &[u8],
        rng: &mut RandomStream,
    ) -> Result<Tree> {
        self.start_tree(rows, in_bag_counts, folds);
        let mut stack = vec![PendingNode { row_range: 0..rows.len(), depth: 0, parent_to_link: None }];
        while let Some(PendingNode { row_range, depth, parent_to_link }) = stack.pop() {
            let node_index = self.tree.nodes.len();
            if let Some(parent_index) = parent_to_link {
                self.tree.nodes[parent_index].right_child = node_index as u32;
            }
            self.load_node(row_range.clone());
            if node_index == 0 {
                self.response.min_child_weight = self.params.min_weight_fraction * self.response.total_weight;
            }
            if self.is_terminal(depth) {
                self.push_leaf(row_range);
                continue;
            }

            self.response.compute_scores();
            let node = NodeContext {
                ranks: self.ranks,
                rows: &self.row_indices[row_range.clone()],
                response: &self.response,
                bag: &self.bag,
                min_child_size: self.params.min_samples_leaf as f64,
                context: self.context,
            };
            let decision = self.splitter.find_split(&node, rng)?;
            if let Some(test) = decision.test {
                self.tree.tests.push((node_index as u32, test));
            }
            let Some(split) = decision.split else {
                self.push_leaf(row_range);
                continue;
            };

            let n_left =
                with_features!(self.ranks.table, features => self.push_split(features, split, row_range.clone()));
            let Range { start, end } = row_range;
            let middle = start + n_left;
            let depth = depth + 1;
            stack.push(PendingNode { row_range: middle..end, depth, parent_to_link: Some(node_index) });
            stack.push(PendingNode { row_range: start..middle, depth, parent_to_link: None });
        }
        with_features!(self.ranks.table, features => self.resolve_thresholds(features));
        // The clone has no spare capacity.
        Ok(self.tree.clone())
    }

    fn start_tree(&mut self, rows: &[u32], in_bag_counts: &[u32], folds: &[u8]) {
        self.tree.clear();
        self.bag.load_counts(self.response.outcome, in_bag_counts);
        folds.clone_into(&mut self.bag.folds);
        self.splitter.start_tree();
        let outcome = self.response.outcome;
        match outcome.get_survival_times() {
            Some(times) => self.bag.load_survival(times, &outcome.weights, &mut self.risk_table, &mut self.row_indices),
            None => rows.clone_into(&mut self.row_indices),
        }
        self.row_indices.extend([0; PADDING_LENGTH]);
    }

    /// Loads the response of the next node, and records its count and weight.
    fn load_node(&mut self, row_range: Range<usize>) {
        let rows = &self.row_indices[row_range];
        self.response.load_rows(rows, &self.bag);
        if matches!(self.response.outcome.weights, Weights::Equal) {
            self.tree.counts.push(self.response.total_size as u32);
        } else {
            self.tree.counts.push(rows.iter().map(|&row| self.bag.in_bag_counts[row as usize]).sum());
            self.tree.weights.push(self.response.total_weight);
        }
    }

    fn is_terminal(&self, depth: usize) -> bool {
        self.response.is_pure()
            || self.response.total_size < self.params.min_samples_split as f64
            || depth >= self.params.max_depth
    }

    fn push_leaf(&mut self, row_range: Range<usize>) {
        let Some(times) = self.response.outcome.get_survival_times() else {
            return self.tree.push_leaf(&self.response);
        };
        self.risk_table.load_rows(self.bag.iterate_survival_rows(&self.row_indices[row_range]));
        self.tree.push_survival_leaf(&self.risk_table, times.event_times.len());
    }

    /// Appends the node of `split`, moves the rows that go left to the front of `row_range`, and returns their number.
    fn push_split<F: FeatureAccess>(&mut self, features: F, split: Split, row_range: Range<usize>) -> usize {
        let Split { column, rule } = split;
        let (node, learned_default) = match rule {
            SplitRule::Threshold { rows, missing_right } => {
                let payload = if F::IS_COMPLETE_NUMERIC {
                    // `resolve_thresholds` replaces the rows by the threshold.
                    bytemuck::cast(rows)
                } else {
                    compute_threshold(self.params.split.criterion, features, column, rows).to_bits()
                };
                (Node::from_split(column, payload, false), missing_right)
            }
            SplitRule::Levels(levels) => {
                (Node::from_split(column, Node::append_items(&mut self.tree.levels, levels), true), None)
            }
        };
        // For a complete numeric table, the split search has already written the right mask.
        let default_right = (!F::IS_COMPLETE_NUMERIC)
            .then(|| self.route_with_default(features, node, learned_default, row_range.clone()));

        let n_rows = row_range.len();
        let right_mask = &self.splitter.workspace.right_mask;
        let buffer = &mut self.partition_buffer;
        let n_right = partition_by_mask(&mut self.row_indices[row_range.start..], n_rows, right_mask, buffer);
        let (left_rows, right_rows) = self.row_indices[row_range].split_at(n_rows - n_right);
        let weights = &self.response.outcome.weights;
        let default_right =
            default_right.unwrap_or_else(|| compute_size(weights, right_rows) >= compute_size(weights, left_rows));
        self.tree.nodes.push(node.with_default_right(default_right));
        left_rows.len()
    }

    /// Writes the right mask of a node whose rows may have missing values or unlisted levels, and returns the direction
    /// of those rows: `learned_default` if there is one, and otherwise that of the larger child.
    fn route_with_default(
        &mut self,
        features: impl FeatureAccess,
        node: Node,
        learned_default: Option<bool>,
        row_range: Range<usize>,
    ) -> bool {
        let rows = &self.row_indices[row_range];
        let weights = &self.response.outcome.weights;
        let right_mask = &mut self.splitter.workspace.right_mask;
        let write_mask = |default_right, right_mask: &mut Vec<u16>| {
            build_right_mask(&self.tree, node.with_default_right(default_right), features, rows, right_mask);
        };
        if let Some(default_right) = learned_default {
            write_mask(default_right, right_mask);
            return default_right;
        }
        write_mask(true, right_mask);
        let max_right_size = compute_masked_size(weights, rows, right_mask);
        write_mask(false, right_mask);
        let min_right_size = compute_masked_size(weights, rows, right_mask);
        let min_left_size = compute_size(weights, rows) - max_right_size;
        let default_right = min_right_size >= min_left_size;
        if default_right && min_right_size < max_right_size {
            write_mask(true, right_mask);
        }
        default_right
    }

    /// A complete numeric table is split by ranks alone. Reading all its values at the end overlaps their cache misses.
    fn resolve_thresholds<F: FeatureAccess>(&mut self, features: F) {
        if !F::IS_COMPLETE_NUMERIC {
            return;
        }
        for node in self.tree.nodes.iter_mut().filter(|node| !node.is_leaf()) {
            let rows = bytemuck::cast(node.payload);
            node.payload = compute_threshold(self.params.split.criterion, features, node.column(), rows).to_bits();
        }
    }
}

/// The threshold between the values of two `rows`.
#[inline]
fn compute_threshold(criterion: Criterion, features: impl FeatureAccess, column: u32, rows: [u32; 2]) -> f64 {
    let [low, high] = rows.map(features.column(column));
    criterion.compute_threshold(low, high)
}

/// The size by which children are compared: the number of distinct rows, or the sum of their frequency weights.
#[inline]
fn compute_size(weights: &Weights, rows: &[u32]) -> f64 {
    match weights {
        Weights::Counts(counts) => rows.iter().map(|&row| counts[row as usize]).sum(),
        Weights::Equal | Weights::Relative(_) => rows.len() as f64,
    }
}

/// Like `compute_size`, for the rows whose bit in `mask` is set.
#[inline]
fn compute_masked_size(weights: &Weights, rows: &[u32], mask: &[u16]) -> f64 {
    match weights {
        Weights::Counts(counts) => {
            let positions = (0..rows.len()).filter(|position| mask[position / 16] >> (position % 16) & 1 == 1);
            positions.map(|position| counts[rows[position] as usize]).sum()
        }
        Weights::Equal | Weights::Relative(_) => mask.iter().map(|bits| bits.count_ones()).sum::<u32>().into(),
    }
}
