//! Statistics computed from fitted trees.

mod accumulator;
mod concordance;
mod conditioning;
pub mod effects;
mod impurity;
mod loss;
mod permutation;
mod rerouting;

pub use accumulator::ScoreSums;
pub use conditioning::find_associated_columns;
pub use impurity::{SplitCounts, compute_impurity_importance, count_splits, get_impurity_factor};
pub use loss::{Loss, compute_row_losses};
pub use permutation::{Conditioning, PermutationEvaluator, PermutationParams};
