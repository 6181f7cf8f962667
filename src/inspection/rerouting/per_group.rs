//! Rerouting for one feature group. A row is traversed again only from the first node where its path changes.

use std::hint::select_unpredictable;

use crate::data::FeatureAccess;
use crate::simd::reserve_scratch;
use crate::tree::traversal::{RoutedRows, Traversal, traverse_rows};

#[derive(Default)]
pub struct PerGroupRerouter {
    /// Per row of the assignment, the first node on its new path that is not on its old one, or 0.
    divergence_nodes: Vec<u32>,
    traversals: Vec<Traversal>,
}

impl PerGroupRerouter {
    /// Yields the position and new leaf of each row whose path changes at one of `nodes` when the columns in
    /// `is_permuted` are read from `source_rows`.
    #[inline(never)]
    pub fn reroute_rows<F: FeatureAccess>(
        &mut self,
        routed_rows: RoutedRows<F>,
        is_permuted: &[bool],
        source_rows: &[u32],
        nodes: &[u32],
    ) -> impl Iterator<Item = (u32, u32)> + Clone {
        let RoutedRows { tree, features, assignment } = routed_rows;
        let divergence_nodes = reserve_scratch(&mut self.divergence_nodes, assignment.rows.len());
        let traversals = reserve_scratch(&mut self.traversals, assignment.rows.len() + 1);
        let mut n_traversals = 0;
        for subtree_nodes in tree.group_nodes_by_subtree(nodes) {
            let subtree_rows = assignment.row_range(subtree_nodes[0] as usize);
            divergence_nodes[subtree_rows.clone()].fill(0);
            for &index in subtree_nodes {
                let node = tree.nodes[index as usize];
                let node_rows = assignment.row_range(index as usize);
                let get_value = features.column(node.column());
                let n_left = assignment.row_range(index as usize + 1).len();
                for (offset, (&source_row, divergence_node)) in
                    source_rows[node_rows.clone()].iter().zip(&mut divergence_nodes[node_rows]).enumerate()
                {
                    let goes_right = tree.goes_right::<F>(node, get_value(source_row));
                    let child = select_unpredictable(goes_right, node.right_child() as u32, index + 1);
                    let was_left = offset < n_left;
                    *divergence_node = select_unpredictable(
                        (goes_right == was_left) & (*divergence_node == 0),
                        child,
                        *divergence_node,
                    );
                }
            }
            let rows = assignment.rows[subtree_rows.clone()]
                .iter()
                .zip(&source_rows[subtree_rows.clone()])
                .zip(&divergence_nodes[subtree_rows.clone()]);
            for (row_position, ((&row, &source_row), &node)) in (subtree_rows.start as u32..).zip(rows) {
                traversals[n_traversals] = Traversal { node, row, source_row, row_position, column: 0 };
                n_traversals += usize::from(node != 0);
            }
        }
        traverse_rows(tree, features, |_, column| is_permuted[column as usize], &mut traversals[..n_traversals]);
        traversals[..n_traversals].iter().map(|traversal| (traversal.row_position, traversal.node))
    }
}
