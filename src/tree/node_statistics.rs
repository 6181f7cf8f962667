//! The values and impurity decreases of inner nodes, which are derived from the leaves and not stored.

use super::Tree;
use crate::data::{Observation, ResponseEncoding, RiskTable};

/// Calls `visit(node_index, value, impurity_decrease)` for each node, children before parents. `value` is the mean
/// or the class probabilities, and `impurity_decrease` is the decrease in weighted squared error, or 0 for a leaf.
pub fn visit_nodes_bottom_up(tree: &Tree, encoding: ResponseEncoding, mut visit: impl FnMut(usize, &[f64], f64)) {
    let n_outputs = encoding.n_outputs();
    // The values of the subtrees whose parent is not yet visited. A left child is on top of its sibling.
    let mut stack = Vec::new();
    for (index, node) in tree.nodes.iter().enumerate().rev() {
        let top = stack.len();
        let mut impurity_decrease = 0.0;
        if node.is_leaf() {
            stack.resize(top + n_outputs, 0.0);
            tree.add_leaf_value(index as u32, encoding, &mut stack[top..]);
        } else {
            let left_weight = tree.weight(index + 1);
            let right_weight = tree.weight(node.right_child());
            let left_fraction = left_weight / (left_weight + right_weight);
            let (right_value, left_value) = stack[top - 2 * n_outputs..].split_at_mut(n_outputs);
            // The parent's value overwrites the right child's.
            for (right, left) in right_value.iter_mut().zip(left_value) {
                let difference = *left - *right;
                impurity_decrease += left_fraction * right_weight * difference * difference;
                *right += left_fraction * difference;
            }
            stack.truncate(top - n_outputs);
        }
        visit(index, &stack[stack.len() - n_outputs..], impurity_decrease);
    }
}

/// Calls `visit(node_index, risk_table, statistic)` for each node of a survival tree, children before parents.
/// `statistic` is the chi-square of the log-rank test between the children, or 0 for a leaf.
pub fn visit_survival_nodes(tree: &Tree, mut visit: impl FnMut(usize, &RiskTable, f64)) {
    let mut risk_table = RiskTable::default();
    // The rows of the subtrees whose parent is not yet visited. A left child is on top of its sibling.
    let mut stack: Vec<Vec<Observation>> = Vec::new();
    for (index, node) in tree.nodes.iter().enumerate().rev() {
        let mut statistic = 0.0;
        if node.is_leaf() {
            risk_table.load_rows(tree.leaf_observations(index).iter().copied());
        } else {
            let children = stack.drain(stack.len() - 2..).zip([true, false]);
            let mut rows: Vec<_> =
                children.flat_map(|(rows, goes_right)| rows.into_iter().map(move |row| (row, goes_right))).collect();
            rows.sort_by_key(|(row, _)| row.key);
            let (observations, goes_right): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
            risk_table.load_rows(observations.into_iter());
            statistic = risk_table.compute_log_rank_statistic(&goes_right);
        }
        visit(index, &risk_table, statistic);
        stack.push(risk_table.observations.clone());
    }
}
