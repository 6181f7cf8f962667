//! Predictions and leaf indices of new rows.

use std::ops::Range;

use super::Forest;
use super::aggregation::{LeafAggregator, with_aggregator};
use crate::data::{Table, with_features};
use crate::error::{Result, check_length};
use crate::parallel::ExecutionContext;
use crate::tree::Tree;
use crate::tree::traversal::{LeafAssignment, Traversal, should_partition, traverse_rows, traverse_trees};

/// Enough rows to amortize loading a large tree, and few enough for one column of them to stay in cache.
const MAX_BLOCK_ROWS: usize = 1 << 15;
/// Up to this many rows, traversals are interleaved across trees instead of across rows.
const MAX_ROWS_FOR_TREE_INTERLEAVING: usize = 4;

impl Forest {
    /// Writes each row's mean or class probabilities to the row-major `output`, which must be zeroed.
    pub fn predict(&self, table: &Table, output: &mut [f64], context: &ExecutionContext) -> Result<()> {
        with_aggregator!(self.outcome_kind.encoding(), self.outcome_scale, aggregator => {
            self.aggregate_leaves(table, aggregator, output, context)
        })
    }

    /// Writes the leaf index of each row in each tree to the row-major `output`.
    pub fn apply(&self, table: &Table, output: &mut [u32], context: &ExecutionContext) -> Result<()> {
        check_length("output", output.len(), table.n_rows() * self.trees.len())?;
        self.visit_leaves(table, output, context, |tree_index, leaf_index, leaves| leaves[tree_index] = leaf_index)
    }

    fn aggregate_leaves(
        &self,
        table: &Table,
        aggregator: &impl LeafAggregator,
        output: &mut [f64],
        context: &ExecutionContext,
    ) -> Result<()> {
        check_length("output", output.len(), table.n_rows() * aggregator.n_outputs())?;
        self.visit_leaves(table, output, context, |tree_index, leaf_index, accumulator| {
            aggregator.add_leaf(&self.trees[tree_index], leaf_index, accumulator);
        })?;
        for accumulator in output.chunks_mut(aggregator.n_outputs()) {
            aggregator.finish_prediction(accumulator, self.trees.len());
        }
        Ok(())
    }

    /// Calls `on_leaf(tree_index, leaf_index, row_output)` for each row in tree order, with that row of `output`.
    fn visit_leaves<T: Send>(
        &self,
        table: &Table,
        output: &mut [T],
        context: &ExecutionContext,
        on_leaf: impl Fn(usize, u32, &mut [T]) + Sync,
    ) -> Result<()> {
        self.check_table(table)?;
        let n_rows = table.n_rows();
        let row_length = output.len() / n_rows;
        if n_rows <= MAX_ROWS_FOR_TREE_INTERLEAVING {
            for (row, row_output) in (0..).zip(output.chunks_mut(row_length)) {
                let on_leaf = |tree_index, leaf_index| on_leaf(tree_index, leaf_index, row_output);
                with_features!(table, features => traverse_trees(&self.trees, features, row, on_leaf));
            }
            return Ok(());
        }
        let n_blocks = n_rows.div_ceil(MAX_BLOCK_ROWS).next_multiple_of(context.n_threads());
        let block_rows = n_rows.div_ceil(n_blocks);
        let visit_block = |router: &mut BlockRouter, (block_index, output): (usize, &mut [T])| {
            let first_row = block_index * block_rows;
            let rows = first_row as u32..(first_row + output.len() / row_length) as u32;
            for (tree_index, tree) in self.trees.iter().enumerate() {
                context.check_cancellation()?;
                router.route_rows(tree, table, rows.clone(), |row, leaf_index| {
                    on_leaf(
                        tree_index,
                        leaf_index,
                        &mut output[(row as usize - first_row) * row_length..][..row_length],
                    );
                });
            }
            Ok(())
        };
        context.for_each_item(output.chunks_mut(block_rows * row_length).enumerate(), BlockRouter::default, visit_block)
    }
}

/// One thread's buffers for routing a block of rows.
#[derive(Default)]
struct BlockRouter {
    assignment: LeafAssignment,
    traversals: Vec<Traversal>,
}

impl BlockRouter {
    /// Calls `on_leaf(row, leaf_index)` for each of `rows`, in an unspecified order.
    #[inline]
    fn route_rows(&mut self, tree: &Tree, table: &Table, rows: Range<u32>, mut on_leaf: impl FnMut(u32, u32)) {
        if should_partition(tree, rows.len()) {
            self.assignment.rows.clear();
            self.assignment.rows.extend(rows);
            with_features!(table, features => self.assignment.assign_leaves(tree, features));
            for (&row, &leaf_index) in self.assignment.rows.iter().zip(&self.assignment.leaves) {
                on_leaf(row, leaf_index);
            }
        } else {
            self.traversals.clear();
            self.traversals.extend(rows.map(|row| Traversal { row, ..Traversal::default() }));
            with_features!(table, features => traverse_rows(tree, features, |_, _| false, &mut self.traversals));
            for traversal in &self.traversals {
                on_leaf(traversal.row, traversal.node);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::split::Criterion;
    use crate::testing::*;

    fn assert_leaves_match_reference(forest: &Forest, table: &Table) {
        let mut leaves = vec![0; table.n_rows() * forest.trees.len()];
        forest.apply(table, &mut leaves, &ExecutionContext::default()).unwrap();
        for (row, leaves) in (0..).zip(leaves.chunks(forest.trees.len())) {
            for (tree, &leaf_index) in forest.trees.iter().zip(leaves) {
                assert_eq!(leaf_index as usize, find_leaf(tree, |column| table.get(row, column)));
            }
        }
    }

    #[test]
    fn every_traversal_strategy_finds_the_correct_leaf() {
        // Large trees are traversed row by row, and small ones by partitioning.
        for (seed, min_samples_split) in (0..18).flat_map(|seed| [(seed, 2), (seed, 100)]) {
            let dataset = Dataset::generate(seed, 600);
            let mut params = dataset.create_params(Criterion::Cart, 1);
            params.tree.min_samples_split = min_samples_split;
            assert_leaves_match_reference(&dataset.fit_forest(&params), &Dataset::generate(seed + 18, 600).table);
            // Three rows are traversed by interleaving trees.
            let forest = dataset.fit_forest(&dataset.create_params(Criterion::Cart, 11));
            assert_leaves_match_reference(&forest, &Dataset::generate(seed, 3).table);
        }
    }
}
