//! How a forest's prediction changes when one or two columns are set to other values.

mod local_differences;
mod partial_dependence;

pub use local_differences::{StepAxis, sum_local_differences};
pub use partial_dependence::{GridAxis, sum_prediction_changes};

use crate::data::{Table, with_features};
use crate::error::{Result, check_indices, check_length, check_range, ensure};
use crate::forest::Forest;
use crate::parallel::ExecutionContext;
use crate::tree::Tree;
use crate::tree::traversal::LeafAssignment;

/// A forest, and the weighted rows over which its effects are summed.
#[derive(Clone, Copy)]
pub struct EffectInputs<'a> {
    pub forest: &'a Forest,
    pub table: &'a Table,
    pub weights: &'a [f64],
}

/// The indices of one axis, for a curve, or of two, for a surface.
pub type Term = Vec<u32>;

/// A tree's sums for the term with this index. A term that the tree does not affect has none.
type TermSums = (usize, Vec<f64>);

impl EffectInputs<'_> {
    /// `columns` has the column of each axis.
    fn check_terms(&self, columns: &[u32], terms: &[Term]) -> Result<()> {
        check_length("a row of table", self.table.n_columns(), self.forest.n_columns)?;
        check_length("weights", self.weights.len(), self.table.n_rows())?;
        check_indices("columns", columns, self.table.n_columns())?;
        for term in terms {
            check_range("the length of a term", term.len(), 1..=2)?;
            check_indices("terms", term, columns.len())?;
            if let [first, second] = term[..] {
                let column = columns[first as usize];
                ensure!(column != columns[second as usize], "a term must not repeat a column, got {column} twice");
            }
        }
        Ok(())
    }

    /// The length of a term's sums: `n_outputs` values for each combination of its axes' items.
    fn get_term_length(&self, term: &Term, count_items: impl Fn(usize) -> usize) -> usize {
        term.iter().map(|&axis| count_items(axis as usize)).product::<usize>() * self.forest.n_outputs()
    }

    /// Averages the results of `evaluate_tree` in tree order, and converts them to the outcome's scale.
    fn average_over_trees<S: Default>(
        &self,
        term_lengths: &[usize],
        context: &ExecutionContext,
        evaluate_tree: impl Fn(&mut S, &Tree, &LeafAssignment) -> Result<Vec<TermSums>> + Sync,
    ) -> Result<Vec<Vec<f64>>> {
        let mut totals: Vec<_> = term_lengths.iter().map(|&length| vec![0.0; length]).collect();
        context.reduce_results_in_order(
            self.forest.trees.iter(),
            <(S, LeafAssignment)>::default,
            |(scratch, assignment), tree| {
                assignment.rows.clear();
                assignment.rows.extend(0..self.table.n_rows() as u32);
                with_features!(self.table, features => assignment.assign_leaves(tree, features));
                evaluate_tree(scratch, tree, assignment)
            },
            |results| {
                for (term_index, sums) in results {
                    totals[term_index].iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
                }
                Ok(())
            },
        )?;
        for total in totals.iter_mut().flatten() {
            *total = *total / self.forest.trees.len() as f64 * self.forest.outcome_scale;
        }
        Ok(totals)
    }
}

/// Adds `weight` times the value of a leaf to `sums`, which has one entry per output.
#[inline(always)]
fn add_weighted_leaf(tree: &Tree, leaf_index: u32, weight: f64, sums: &mut [f64]) {
    if let [sum] = sums {
        *sum += weight * tree.leaf_mean(leaf_index);
    } else {
        for &(class, probability) in tree.leaf_distribution(leaf_index) {
            sums[class as usize] += weight * probability;
        }
    }
}

/// Per column, whether `tree` splits on it.
fn mark_used_columns(tree: &Tree, n_columns: usize) -> Vec<bool> {
    let mut is_used = vec![false; n_columns];
    for (_, node) in tree.splits() {
        is_used[node.column() as usize] = true;
    }
    is_used
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::split::Criterion;
    use crate::testing::*;

    const N_ROWS: usize = 60;

    /// The weighted prediction of one row, with each column of `replacements` set to its value.
    fn predict_naively(inputs: EffectInputs, row: u32, replacements: &[(u32, f64)], output_index: usize) -> f64 {
        let EffectInputs { forest, table, weights } = inputs;
        let get_value =
            |column| replacements.iter().find(|item| item.0 == column).map_or(table.get(row, column), |item| item.1);
        let mut sums = vec![0.0; forest.n_outputs()];
        for tree in &forest.trees {
            tree.add_leaf_value(find_leaf(tree, get_value) as u32, forest.outcome_kind.encoding(), &mut sums);
        }
        weights[row as usize] * sums[output_index] / forest.trees.len() as f64 * forest.outcome_scale
    }

    /// Calls `check` for each kind of table and outcome, with four values of each column: three observed and NaN.
    fn for_each_case(check: impl Fn(EffectInputs, Vec<Vec<f64>>, &[Term])) {
        for seed in 0..18 {
            let dataset = Dataset::generate(seed, N_ROWS);
            let forest = dataset.fit_forest(&dataset.create_params(Criterion::Cart, 3));
            let weights: Vec<_> = (0..N_ROWS).map(|row| (row % 3) as f64).collect();
            let get_values = |column| (0..3).map(|row| dataset.table.get(row, column)).chain([f64::NAN]).collect();
            let terms = [vec![0], vec![1], vec![3], vec![4], vec![0, 1], vec![3, 1], vec![2, 4]];
            let inputs = EffectInputs { forest: &forest, table: &dataset.table, weights: &weights };
            check(inputs, (0..5).map(get_values).collect(), &terms);
        }
    }

    /// The index on each axis of `term` of an entry of its sums, where every axis has `n_items` items.
    fn split_index(term: &Term, index: usize, n_items: usize) -> Vec<(u32, usize)> {
        match term[..] {
            [first, second] => vec![(first, index / n_items), (second, index % n_items)],
            _ => vec![(term[0], index)],
        }
    }

    #[test]
    fn prediction_changes_match_brute_force() {
        for_each_case(|inputs, values, terms| {
            let axes: Vec<_> = (0..).zip(values.clone()).map(|(column, values)| GridAxis { column, values }).collect();
            let sums = sum_prediction_changes(inputs, &axes, terms, &ExecutionContext::default()).unwrap();
            let n_outputs = inputs.forest.n_outputs();
            for (term, sums) in terms.iter().zip(&sums) {
                for (index, &actual) in sums.iter().enumerate() {
                    let point = split_index(term, index / n_outputs, 4);
                    let point: Vec<_> = point.iter().map(|&(axis, item)| (axis, values[axis as usize][item])).collect();
                    let predict = |row, replacements| predict_naively(inputs, row, replacements, index % n_outputs);
                    let expected: f64 = (0..N_ROWS as u32).map(|row| predict(row, &point) - predict(row, &[])).sum();
                    assert_close(actual / inputs.forest.outcome_scale, expected / inputs.forest.outcome_scale);
                }
            }
            assert_eq!(sums, sum_prediction_changes(inputs, &axes, terms, &ExecutionContext::new(3).unwrap()).unwrap());
        });
    }

    #[test]
    fn local_differences_match_brute_force() {
        for_each_case(|inputs, values, terms| {
            // A row is in no step, in one, or in several.
            let is_member = |row: u32, column: u32, step: usize| (row + column) >> step & 1 == 1;
            let create_axis = |(column, values): (u32, &Vec<f64>)| {
                let (mut row_starts, mut step_indices) = (vec![0], Vec::new());
                for row in 0..N_ROWS as u32 {
                    step_indices.extend((0..3).filter(|&step| is_member(row, column, step as usize)));
                    row_starts.push(step_indices.len() as u32);
                }
                StepAxis { column, steps: values.array_windows().copied().collect(), row_starts, step_indices }
            };
            let axes: Vec<_> = (0..).zip(&values).map(create_axis).collect();
            let sums = sum_local_differences(inputs, &axes, terms, &ExecutionContext::default()).unwrap();
            let n_outputs = inputs.forest.n_outputs();
            for (term, sums) in terms.iter().zip(&sums) {
                for (index, &actual) in sums.iter().enumerate() {
                    let cell = split_index(term, index / n_outputs, 3);
                    let mut expected = 0.0;
                    for corner in 0..1usize << cell.len() {
                        let get_replacement = |(bit, &(axis, step)): (usize, &(u32, usize))| {
                            (axis, values[axis as usize][step + 1 - (corner >> bit & 1)])
                        };
                        let point: Vec<_> = cell.iter().enumerate().map(get_replacement).collect();
                        let rows = (0..N_ROWS as u32)
                            .filter(|&row| cell.iter().all(|&(axis, step)| is_member(row, axis, step)));
                        let sum: f64 = rows.map(|row| predict_naively(inputs, row, &point, index % n_outputs)).sum();
                        expected += if corner.count_ones() == 1 { -sum } else { sum };
                    }
                    assert_close(actual / inputs.forest.outcome_scale, expected / inputs.forest.outcome_scale);
                }
            }
            assert_eq!(sums, sum_local_differences(inputs, &axes, terms, &ExecutionContext::new(3).unwrap()).unwrap());
        });
    }
}
