//! Finding the new leaves of rows whose permuted columns are read from source rows. All rerouters find the same leaves.

mod per_group;
mod per_row;
mod vectorized;

pub use per_group::PerGroupRerouter;
pub use per_row::PerRowRerouter;
pub use vectorized::VectorizedRerouter;

use crate::data::FeatureAccess;
use crate::tree::traversal::RoutedRows;

/// The tree sizes and row counts for which the vectorized rerouter is fastest.
const MIN_VECTORIZED_NODES_PER_COLUMN: usize = 4;
const MAX_COLUMNS_IN_ANY_TREE: usize = 12;
const VECTORIZED_NODE_BOUND: usize = 1500;
const MAX_VECTORIZED_ROWS: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq)]
pub enum RerouterKind {
    PerRow,
    PerGroup,
    Vectorized,
}

/// `supports_per_row` means that each column is permuted alone, and that all columns share one permutation.
pub fn choose_rerouter<F: FeatureAccess>(
    routed_rows: RoutedRows<F>,
    n_columns: usize,
    supports_per_row: bool,
) -> RerouterKind {
    // The vectorized cost grows with the numbers of splits and columns, and the others' with the depth.
    let n_nodes = routed_rows.tree.nodes.len();
    let has_few_columns = n_nodes.min(2 * n_columns) <= 2 * MAX_COLUMNS_IN_ANY_TREE
        || n_nodes >= MIN_VECTORIZED_NODES_PER_COLUMN * n_columns;
    let is_small_tree = has_few_columns && n_nodes < VECTORIZED_NODE_BOUND;
    if F::IS_COMPLETE_NUMERIC && is_small_tree && routed_rows.assignment.rows.len() <= MAX_VECTORIZED_ROWS {
        RerouterKind::Vectorized
    } else if supports_per_row {
        RerouterKind::PerRow
    } else {
        RerouterKind::PerGroup
    }
}
