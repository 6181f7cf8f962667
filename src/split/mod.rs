//! Choosing the split of a node.
//!
//! A `FeatureSampler` draws the candidate columns, and a `SplitSelector` chooses a split among them.
//! A `SplitKernel` finds the thresholds of ordered columns, and `FactorSearch` the partitions of categorical ones.

mod bag_response;
mod cart;
mod conditional;
mod factors;
mod feature_sampler;
mod gain;
mod independence_test;
mod kernels;
mod log_rank;
mod moments;
mod node;
mod params;
mod rank_compression;
mod rank_table;
mod response;
mod rule;
mod selector;
mod sorted_rows;
mod splitter;
mod tie_breaking;
mod workspace;

pub use bag_response::BagResponse;
pub use factors::{FactorSearch, N_FOLDS};
pub use feature_sampler::ColumnConflicts;
pub use independence_test::{IndependenceTest, TestResult};
pub use node::NodeContext;
pub use params::{ConditionalParams, Criterion, KernelKind, SplitParams};
pub use rank_table::RankTable;
pub use response::NodeResponse;
pub use rule::{LevelAssignment, Split, SplitRule};
pub use splitter::{NodeSplitter, SplitterFactory};
