//! Exact partial dependence. Rows and grid values descend a tree together: a split on a column of the term partitions
//! the grid values and sends every row to both children, and any other split partitions the rows.

use std::ops::Range;

use super::{EffectInputs, Term, add_weighted_leaf, mark_used_columns};
use crate::data::{FeatureAccess, with_features};
use crate::error::Result;
use crate::parallel::ExecutionContext;
use crate::simd::{PADDING_LENGTH, build_mask, partition_by_mask};
use crate::tree::traversal::{RoutedRows, build_right_mask};

/// A column, and the values that it is set to.
pub struct GridAxis {
    pub column: u32,
    pub values: Vec<f64>,
}

/// For each term and each point of its grid, sums over the weighted rows the change in the prediction when the term's
/// columns are set to that point. The sums are row-major: first axis, second axis, output.
pub fn sum_prediction_changes(
    inputs: EffectInputs,
    axes: &[GridAxis],
    terms: &[Term],
    context: &ExecutionContext,
) -> Result<Vec<Vec<f64>>> {
    inputs.check_terms(&axes.iter().map(|axis| axis.column).collect::<Vec<_>>(), terms)?;
    let lengths: Vec<_> =
        terms.iter().map(|term| inputs.get_term_length(term, |axis| axes[axis].values.len())).collect();
    inputs.average_over_trees(&lengths, context, |descent: &mut GridDescent, tree, assignment| {
        let is_used = mark_used_columns(tree, inputs.forest.n_columns);
        let mut results = Vec::new();
        for (term_index, term) in terms.iter().enumerate() {
            if term.iter().any(|&axis| is_used[axes[axis as usize].column as usize]) {
                context.check_cancellation()?;
                let term_axes: Vec<_> = term.iter().map(|&axis| &axes[axis as usize]).collect();
                let mut sums = vec![0.0; lengths[term_index]];
                with_features!(inputs.table, features => {
                    descent.add_changes(inputs, RoutedRows { tree, features, assignment }, &term_axes, &mut sums);
                });
                results.push((term_index, sums));
            }
        }
        Ok(results)
    })
}

/// The index of the rows in `GridDescent::items`, after the two axes.
const ROWS: usize = 2;

#[derive(Default)]
struct GridDescent {
    /// The indices of the first axis's values, of the second's, and of rows. Each list is partitioned in place, which
    /// keeps the set of items in every pending range.
    items: [Vec<u32>; 3],
    /// Nodes, each with the range of each list of `items` that reaches it.
    pending_nodes: Vec<(usize, [Range<usize>; 3])>,
    right_mask: Vec<u16>,
    right_buffer: Vec<u32>,
}

impl GridDescent {
    /// Only the rows that reach a split on one of `axes` can change their leaf, so the descent starts at those splits.
    fn add_changes<F: FeatureAccess>(
        &mut self,
        inputs: EffectInputs,
        routed_rows: RoutedRows<F>,
        axes: &[&GridAxis],
        sums: &mut [f64],
    ) {
        let RoutedRows { tree, assignment, .. } = routed_rows;
        // A curve has a second axis of one value.
        let [n_first, n_second] = [0, 1].map(|index| axes.get(index).map_or(1, |axis| axis.values.len()));
        self.items = [n_first, n_second, 0].map(|length| (0..length as u32).collect());
        self.items[ROWS].extend(&assignment.rows);
        for items in &mut self.items {
            items.extend([0; PADDING_LENGTH]);
        }
        let term_splits = tree.splits().filter(|(_, node)| axes.iter().any(|axis| axis.column == node.column()));
        let term_splits: Vec<_> = term_splits.map(|(index, _)| index as u32).collect();
        let mut original_sums = vec![0.0; inputs.forest.n_outputs()];
        for subtree_splits in tree.group_nodes_by_subtree(&term_splits) {
            let root = subtree_splits[0] as usize;
            let rows = assignment.row_range(root);
            for (&row, &leaf_index) in assignment.rows[rows.clone()].iter().zip(&assignment.leaves[rows.clone()]) {
                add_weighted_leaf(tree, leaf_index, inputs.weights[row as usize], &mut original_sums);
            }
            self.pending_nodes.push((root, [0..n_first, 0..n_second, rows]));
        }
        self.add_pending_leaves(inputs, routed_rows, axes, n_second, sums);
        for (sum, original_sum) in sums.iter_mut().zip(original_sums.iter().cycle()) {
            *sum -= original_sum;
        }
    }

    /// Adds each leaf below `pending_nodes`, times the weight of its rows, to the grid points that reach it.
    fn add_pending_leaves<F: FeatureAccess>(
        &mut self,
        inputs: EffectInputs,
        RoutedRows { tree, features, .. }: RoutedRows<F>,
        axes: &[&GridAxis],
        n_second: usize,
        sums: &mut [f64],
    ) {
        let n_outputs = inputs.forest.n_outputs();
        while let Some((index, ranges)) = self.pending_nodes.pop() {
            let node = tree.nodes[index];
            if node.is_leaf() {
                let [first_indices, second_indices, rows] =
                    [0, 1, ROWS].map(|list| &self.items[list][ranges[list].clone()]);
                let weight: f64 = rows.iter().map(|&row| inputs.weights[row as usize]).sum();
                for &second in second_indices {
                    for &first in first_indices {
                        let point = first as usize * n_second + second as usize;
                        add_weighted_leaf(tree, index as u32, weight, &mut sums[point * n_outputs..][..n_outputs]);
                    }
                }
                continue;
            }
            let list = axes.iter().position(|axis| axis.column == node.column()).unwrap_or(ROWS);
            let Range { start, end } = ranges[list];
            let items = &mut self.items[list][start..];
            if let Some(axis) = axes.get(list) {
                let goes_right = |item| tree.sends_right(node, axis.values[item as usize]);
                build_mask(&items[..end - start], goes_right, &mut self.right_mask);
            } else {
                build_right_mask(tree, node, features, &items[..end - start], &mut self.right_mask);
            }
            let middle = end - partition_by_mask(items, end - start, &self.right_mask, &mut self.right_buffer);
            for (child, range) in [(node.right_child(), middle..end), (index + 1, start..middle)] {
                if !range.is_empty() {
                    let mut child_ranges = ranges.clone();
                    child_ranges[list] = range;
                    self.pending_nodes.push((child, child_ranges));
                }
            }
        }
    }
}
