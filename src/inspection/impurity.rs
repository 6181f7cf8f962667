//! Impurity importance and split counts, which need no data.

use super::accumulator::ScoreSums;
use crate::data::OutcomeKind;
use crate::forest::Forest;
use crate::tree::node_statistics::{visit_nodes_bottom_up, visit_survival_nodes};

/// The factor that converts a decrease in the squared error of leaf values to one in squared error or Gini impurity.
pub fn get_impurity_factor(kind: OutcomeKind) -> f64 {
    match kind {
        // Leaves store only one of the two class probabilities.
        OutcomeKind::Classification { n_classes: 2 } => 2.0,
        OutcomeKind::Classification { .. } | OutcomeKind::Regression | OutcomeKind::Survival => 1.0,
    }
}

/// Sums each column's impurity decrease, or log-rank statistic, over trees.
/// With `has_permuted_copies`, the second half of the columns are permuted copies of the first,
/// and their decreases are subtracted from those of their originals.
pub fn compute_impurity_importance(forest: &Forest, has_permuted_copies: bool) -> ScoreSums {
    let n_originals = if has_permuted_copies { forest.n_columns.div_ceil(2) } else { forest.n_columns };
    let impurity_factor = get_impurity_factor(forest.outcome_kind);
    let mut scores = ScoreSums::new(n_originals, 1);
    scores.tree_counts[0] = forest.trees.len() as u64;
    let mut decreases = vec![0.0; n_originals];
    for tree in &forest.trees {
        let mut add_decrease = |node_index: usize, decrease: f64| {
            let column = tree.nodes[node_index].column() as usize;
            decreases[column % n_originals] += if column < n_originals { decrease } else { -decrease };
        };
        match forest.outcome_kind {
            OutcomeKind::Survival => visit_survival_nodes(tree, |index, _, statistic| add_decrease(index, statistic)),
            kind => visit_nodes_bottom_up(tree, kind.encoding(), |index, _, decrease| add_decrease(index, decrease)),
        }
        // Visiting only the split columns keeps the cost independent of the table's width.
        for (_, node) in tree.splits() {
            let column = node.column() as usize % n_originals;
            scores.add_score(column, impurity_factor * std::mem::take(&mut decreases[column]));
        }
    }
    scores
}

/// Per column.
pub struct SplitCounts {
    pub all_nodes: Vec<u64>,
    pub roots: Vec<u64>,
}

pub fn count_splits(forest: &Forest) -> SplitCounts {
    let mut all_nodes = vec![0; forest.n_columns];
    let mut roots = vec![0; forest.n_columns];
    for tree in &forest.trees {
        // Adding 0 for a leaf avoids an unpredictable branch on `is_leaf`.
        for node in &tree.nodes {
            all_nodes[node.column() as usize] += u64::from(!node.is_leaf());
        }
        let root = tree.nodes[0];
        roots[root.column() as usize] += u64::from(!root.is_leaf());
    }
    SplitCounts { all_nodes, roots }
}
