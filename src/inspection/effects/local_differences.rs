//! The finite differences that accumulated local effects average. A row is rerouted only from the first node where an
//! end of its step leaves its path.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::{EffectInputs, Term, add_weighted_leaf, mark_used_columns};
use crate::data::{FeatureAccess, with_features};
use crate::error::{Result, check_indices, check_length, ensure};
use crate::parallel::ExecutionContext;
use crate::tree::Tree;
use crate::tree::traversal::{LeafAssignment, RoutedRows};

/// A column, the steps over which it is changed, and the steps that each row takes.
pub struct StepAxis {
    pub column: u32,
    /// The start and end value of each step.
    pub steps: Vec<[f64; 2]>,
    /// Row `i` takes `step_indices[row_starts[i]..row_starts[i + 1]]`.
    pub row_starts: Vec<u32>,
    pub step_indices: Vec<u32>,
}

/// The divergence node of a step that changes no split on its row's path.
const NO_DIVERGENCE: u32 = u32::MAX;

impl StepAxis {
    fn check_indices(&self, n_rows: usize) -> Result<()> {
        check_length("row_starts", self.row_starts.len(), n_rows + 1)?;
        ensure!(self.row_starts.is_sorted(), "row_starts must be ascending");
        check_length("step_indices", self.step_indices.len(), self.row_starts[n_rows] as usize)?;
        check_indices("step_indices", &self.step_indices, self.steps.len())
    }

    /// The positions of a row's steps in `step_indices`.
    #[inline]
    fn get_entries(&self, row: u32) -> Range<usize> {
        self.row_starts[row as usize] as usize..self.row_starts[row as usize + 1] as usize
    }

    /// For each of `step_indices`, the first node on its row's path where an end of the step takes the other side.
    fn find_divergence_nodes(&self, tree: &Tree, assignment: &LeafAssignment) -> Vec<u32> {
        let mut divergence_nodes = vec![NO_DIVERGENCE; self.step_indices.len()];
        for (index, node) in tree.splits().filter(|(_, node)| node.column() == self.column) {
            for (child, is_right) in [(index + 1, false), (node.right_child(), true)] {
                for entry in assignment.rows[assignment.row_range(child)].iter().flat_map(|&row| self.get_entries(row))
                {
                    let [start, end] = self.steps[self.step_indices[entry] as usize];
                    let diverges =
                        (tree.sends_right(node, start) != is_right) | (tree.sends_right(node, end) != is_right);
                    // An ancestor has a smaller index than its descendants.
                    let first_node = &mut divergence_nodes[entry];
                    *first_node = select_unpredictable(diverges, index as u32, NO_DIVERGENCE).min(*first_node);
                }
            }
        }
        divergence_nodes
    }
}

/// For each term and each step, or pair of steps, sums over the weighted rows that take it the first, or mixed second,
/// difference of the prediction. The sums are row-major: first axis, second axis, output.
pub fn sum_local_differences(
    inputs: EffectInputs,
    axes: &[StepAxis],
    terms: &[Term],
    context: &ExecutionContext,
) -> Result<Vec<Vec<f64>>> {
    inputs.check_terms(&axes.iter().map(|axis| axis.column).collect::<Vec<_>>(), terms)?;
    axes.iter().try_for_each(|axis| axis.check_indices(inputs.table.n_rows()))?;
    let lengths: Vec<_> =
        terms.iter().map(|term| inputs.get_term_length(term, |axis| axes[axis].steps.len())).collect();
    inputs.average_over_trees(&lengths, context, |descent: &mut CornerDescent, tree, assignment| {
        let is_used = mark_used_columns(tree, inputs.forest.n_columns);
        let is_axis_used = |axis: &StepAxis| is_used[axis.column as usize];
        let divergence_nodes: Vec<_> = axes
            .iter()
            .map(|axis| if is_axis_used(axis) { axis.find_divergence_nodes(tree, assignment) } else { Vec::new() })
            .collect();
        let mut results = Vec::new();
        for (term_index, term) in terms.iter().enumerate() {
            if term.iter().all(|&axis| is_axis_used(&axes[axis as usize])) {
                context.check_cancellation()?;
                let get_axis = |axis: u32| (&axes[axis as usize], &divergence_nodes[axis as usize][..]);
                let (first, second) = (get_axis(term[0]), term.get(1).copied().map(get_axis));
                let mut sums = vec![0.0; lengths[term_index]];
                with_features!(inputs.table, features => {
                    descent.add_differences(inputs, RoutedRows { tree, features, assignment }, first, second, &mut sums);
                });
                results.push((term_index, sums));
            }
        }
        Ok(results)
    })
}

/// An axis, and its divergence nodes in one tree.
type RoutedAxis<'a> = (&'a StepAxis, &'a [u32]);

/// A column, and the values of the ends of its step that reach a node. Until a split separates them, they are the start
/// and the end, whose contributions cancel. Afterwards both are the one that is left.
#[derive(Clone, Copy)]
struct StepEnds {
    column: u32,
    values: [f64; 2],
    /// 0 for both ends, -1 for the start and 1 for the end.
    sign: f64,
}

#[derive(Default)]
struct CornerDescent {
    pending_nodes: Vec<(u32, [StepEnds; 2])>,
}

impl CornerDescent {
    fn add_differences<F: FeatureAccess>(
        &mut self,
        inputs: EffectInputs,
        routed_rows: RoutedRows<F>,
        (first, first_nodes): RoutedAxis,
        second: Option<RoutedAxis>,
        sums: &mut [f64],
    ) {
        // A curve has a second step that matches no column, and leaves the sign unchanged.
        const NO_STEP: StepEnds = StepEnds { column: u32::MAX, values: [0.0; 2], sign: 1.0 };
        let n_outputs = inputs.forest.n_outputs();
        let get_ends =
            |axis: &StepAxis, step: usize| StepEnds { column: axis.column, values: axis.steps[step], sign: 0.0 };
        for (row, &weight) in (0..).zip(inputs.weights) {
            for first_entry in first.get_entries(row) {
                let first_step = first.step_indices[first_entry] as usize;
                let mut add_cell = |root: u32, cell: usize, second_ends: StepEnds| {
                    self.pending_nodes.push((root, [get_ends(first, first_step), second_ends]));
                    self.add_pending_leaves(routed_rows, row, weight, &mut sums[cell * n_outputs..][..n_outputs]);
                };
                let Some((second, second_nodes)) = second else {
                    if first_nodes[first_entry] != NO_DIVERGENCE {
                        add_cell(first_nodes[first_entry], first_step, NO_STEP);
                    }
                    continue;
                };
                for second_entry in second.get_entries(row) {
                    let root = first_nodes[first_entry].min(second_nodes[second_entry]);
                    if root != NO_DIVERGENCE {
                        let second_step = second.step_indices[second_entry] as usize;
                        add_cell(root, first_step * second.steps.len() + second_step, get_ends(second, second_step));
                    }
                }
            }
        }
    }

    /// Adds to `sums` the signed leaves that `row` reaches from `pending_nodes`.
    #[inline]
    fn add_pending_leaves<F: FeatureAccess>(
        &mut self,
        RoutedRows { tree, features, .. }: RoutedRows<F>,
        row: u32,
        weight: f64,
        sums: &mut [f64],
    ) {
        while let Some((mut index, mut steps)) = self.pending_nodes.pop() {
            while let node = tree.nodes[index as usize]
                && !node.is_leaf()
            {
                let get_child = |goes_right| select_unpredictable(goes_right, node.right_child() as u32, index + 1);
                let Some(axis) = steps.iter().position(|step| step.column == node.column()) else {
                    index = get_child(tree.goes_right::<F>(node, features.get(row, node.column())));
                    continue;
                };
                let StepEnds { column, values: [start, end], .. } = steps[axis];
                let [start_child, end_child] = [start, end].map(|value| get_child(tree.sends_right(node, value)));
                if start_child != end_child {
                    steps[axis] = StepEnds { column, values: [end; 2], sign: 1.0 };
                    self.pending_nodes.push((end_child, steps));
                    steps[axis] = StepEnds { column, values: [start; 2], sign: -1.0 };
                }
                index = start_child;
            }
            add_weighted_leaf(tree, index, weight * steps[0].sign * steps[1].sign, sums);
        }
    }
}
