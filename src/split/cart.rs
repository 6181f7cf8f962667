//! CART: the split with the largest gain among all candidates.

use super::factors::{FactorSearch, is_high_cardinality};
use super::feature_sampler::Candidates;
use super::kernels::{AdaptiveKernel, GenotypeKernel};
use super::node::NodeContext;
use super::params::SplitParams;
use super::selector::{SplitDecision, SplitSelector};
use super::workspace::SplitWorkspace;
use crate::error::Result;
use crate::random::RandomStream;

pub struct CartSelector {
    kernel: AdaptiveKernel,
    genotype: GenotypeKernel,
}

impl CartSelector {
    pub fn new(params: SplitParams) -> Self {
        Self { kernel: AdaptiveKernel::new(params.forced_kernel), genotype: GenotypeKernel::default() }
    }
}

impl SplitSelector for CartSelector {
    fn select_split(
        &mut self,
        node: &NodeContext,
        candidates: &Candidates,
        workspace: &mut SplitWorkspace,
        rng: &mut RandomStream,
    ) -> Result<SplitDecision> {
        let best_variant;
        let mut columns = &candidates.columns[..];
        if self.kernel.prefers_genotype_kernel(node, columns.len()) {
            best_variant = self.genotype.find_best_column(node, candidates, rng)?;
            columns = best_variant.as_slice();
        }
        let search_factor = |factors: &mut FactorSearch, column| {
            factors.search_partitions(node, column, is_high_cardinality(node.ranks, column))
        };
        Ok(SplitDecision {
            split: workspace.search_columns(node, columns, &mut self.kernel, rng, search_factor)?,
            test: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::data::{Outcome, ResponseEncoding};
    use crate::split::Criterion;
    use crate::testing::*;
    use crate::tree::node_statistics::visit_nodes_bottom_up;

    struct Observation {
        weight: f64,
        outputs: Vec<f64>,
    }

    fn create_observation(outcome: &Outcome, row: u32) -> Observation {
        let observed = get_observed(outcome, row);
        let outputs = match outcome.encoding() {
            ResponseEncoding::Scalar => vec![observed],
            ResponseEncoding::OneHot { n_classes } => {
                (0..n_classes).map(|class| f64::from(class as f64 == observed)).collect()
            }
        };
        Observation { weight: outcome.weight(row), outputs }
    }

    fn compute_squared_error(observations: &[&Observation]) -> f64 {
        let total_weight: f64 = observations.iter().map(|row| row.weight).sum();
        let compute_for_output = |output: usize| -> f64 {
            let mean = observations.iter().map(|row| row.weight * row.outputs[output]).sum::<f64>() / total_weight;
            observations.iter().map(|row| row.weight * (row.outputs[output] - mean).powi(2)).sum()
        };
        (0..observations[0].outputs.len()).map(compute_for_output).sum()
    }

    fn find_max_decrease(dataset: &Dataset, rows: &[u32], min_samples_leaf: usize) -> f64 {
        let observations: Vec<_> = rows.iter().map(|&row| create_observation(&dataset.outcome, row)).collect();
        let parent_error = compute_squared_error(&observations.iter().collect::<Vec<_>>());
        let mut max_decrease: f64 = 0.0;
        for column in 0..dataset.table.n_columns() as u32 {
            let values: Vec<_> = rows.iter().map(|&row| dataset.table.get(row, column)).collect();
            for goes_right in list_all_splits(&values, dataset.table.is_categorical(column)) {
                let mut children = [Vec::new(), Vec::new()];
                for (observation, goes_right) in observations.iter().zip(goes_right) {
                    children[usize::from(goes_right)].push(observation);
                }
                if children.iter().all(|child| child.len() >= min_samples_leaf) {
                    let [left_error, right_error] = children.map(|child| compute_squared_error(&child));
                    max_decrease = max_decrease.max(parent_error - left_error - right_error);
                }
            }
        }
        max_decrease
    }

    /// Compares each node of up to `max_node_rows` rows with a brute-force search.
    fn assert_splits_are_optimal(dataset: &Dataset, min_samples_leaf: usize, max_node_rows: usize) {
        let mut params = dataset.create_params(Criterion::Cart, 1);
        params.tree.min_samples_leaf = min_samples_leaf;
        let (tree, node_rows) = dataset.fit_tree_with_node_rows(&params);
        visit_nodes_bottom_up(&tree, dataset.outcome.encoding(), |node_index, _, decrease| {
            let rows = &node_rows[node_index];
            if rows.len() <= max_node_rows {
                assert_eq!(tree.counts[node_index] as usize, rows.len());
                assert_close(decrease, find_max_decrease(dataset, rows, min_samples_leaf));
            }
        });
    }

    #[test]
    fn splits_match_brute_force_search() {
        for seed in 0..36 {
            assert_splits_are_optimal(&Dataset::generate(seed, 130), if seed < 18 { 1 } else { 5 }, usize::MAX);
        }
    }

    #[test]
    fn splits_of_large_nodes_match_brute_force_search() {
        // A continuous, a binary and a weighted outcome. The last has a node that is too large for the sorting network.
        for (seed, n_rows, min_samples_leaf) in [(6, 900, 30), (7, 900, 1), (9, 3400, 700)] {
            assert_splits_are_optimal(&Dataset::generate(seed, n_rows), min_samples_leaf, usize::MAX);
        }
    }

    #[test]
    fn splits_on_ranks_of_over_16_bits_match_brute_force_search() {
        assert_splits_are_optimal(&Dataset::generate(0, 70_000), 8, 24);
    }
}
