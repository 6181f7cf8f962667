//! The cumulative hazard of new rows at given times.

use super::Forest;
use crate::data::{RiskTable, Table, with_features};
use crate::error::{Result, check_length, ensure};
use crate::parallel::ExecutionContext;
use crate::tree::traversal::LeafAssignment;

#[derive(Clone, Copy, PartialEq)]
pub enum HazardEstimator {
    NelsonAalen,
    /// Minus the logarithm of the Kaplan-Meier curve.
    KaplanMeier,
}

impl Forest {
    /// Writes the mean of the leaves' cumulative hazards at the ascending `times` to the row-major `output`, which must
    /// be zeroed.
    pub fn predict_cumulative_hazards(
        &self,
        table: &Table,
        times: &[f64],
        estimator: HazardEstimator,
        output: &mut [f64],
        context: &ExecutionContext,
    ) -> Result<()> {
        self.check_table(table)?;
        ensure!(!self.event_times.is_empty(), "the forest must be fitted to a survival outcome with an event");
        ensure!(!times.is_empty() && times.is_sorted(), "times must be ascending and not empty");
        check_length("output", output.len(), table.n_rows() * times.len())?;
        // By time rank, the first of `times` that an event counts for.
        let event_times = std::iter::once(&f64::NEG_INFINITY).chain(&self.event_times);
        let first_indices: Vec<_> =
            event_times.map(|event_time| times.partition_point(|time| time < event_time)).collect();
        let block_rows = table.n_rows().div_ceil(context.n_threads());
        let predict_block = |buffers: &mut Buffers, (block_index, output): (usize, &mut [f64])| {
            let first_row = block_index * block_rows;
            for tree in &self.trees {
                context.check_cancellation()?;
                let Buffers { assignment, risk_table, increments } = buffers;
                assignment.rows.clear();
                assignment.rows.extend(first_row as u32..(first_row + output.len() / times.len()) as u32);
                with_features!(table, features => assignment.assign_leaves(tree, features));
                for leaves in assignment.leaves.chunk_by(PartialEq::eq) {
                    risk_table.load_rows(tree.leaf_observations(leaves[0] as usize).iter().copied());
                    list_increments(risk_table, estimator, &first_indices, times.len(), increments);
                    for &row in &assignment.rows[assignment.row_range(leaves[0] as usize)] {
                        for &(index, increment) in &*increments {
                            output[(row as usize - first_row) * times.len() + index] += increment;
                        }
                    }
                }
            }
            for row_output in output.chunks_mut(times.len()) {
                let mut sum = 0.0;
                for value in row_output {
                    sum += *value;
                    *value = sum / self.trees.len() as f64;
                }
            }
            Ok(())
        };
        context.for_each_item(output.chunks_mut(block_rows * times.len()).enumerate(), Buffers::default, predict_block)
    }
}

#[derive(Default)]
struct Buffers {
    assignment: LeafAssignment,
    risk_table: RiskTable,
    increments: Vec<(usize, f64)>,
}

/// Writes the indices of the requested times at which a leaf's cumulative hazard increases, and by how much.
fn list_increments(
    risk_table: &RiskTable,
    estimator: HazardEstimator,
    first_indices: &[usize],
    n_times: usize,
    increments: &mut Vec<(usize, f64)>,
) {
    increments.clear();
    for set in risk_table.get_event_sets() {
        let index = first_indices[set.time_rank];
        let increment = match estimator {
            HazardEstimator::NelsonAalen => set.hazard,
            HazardEstimator::KaplanMeier => -libm::log1p(-set.hazard),
        };
        match increments.last_mut() {
            Some((last_index, sum)) if *last_index == index => *sum += increment,
            _ if index < n_times => increments.push((index, increment)),
            _ => {}
        }
    }
}
