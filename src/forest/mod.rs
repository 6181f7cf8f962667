//! Fitting, evaluating, predicting with and storing forests.

mod aggregation;
mod curves;
mod evaluation;
mod fit;
mod prediction;
mod sampling;
mod serialization;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use aggregation::LeafAggregator;
pub use curves::HazardEstimator;
pub use evaluation::{EvaluationRows, TreeEvaluator, evaluate_forest};
pub use fit::{FitResult, fit_forest};
pub use sampling::{Bag, SamplingParams, SamplingUnits};

use crate::data::{Outcome, OutcomeKind, Table};
use crate::error::{Result, check_length, ensure};
use crate::split::ColumnConflicts;
use crate::tree::{Tree, TreeParams};

/// The data that trees are fitted to or evaluated on.
#[derive(Clone, Copy)]
pub struct TrainingData<'a> {
    pub table: &'a Table,
    pub outcome: &'a Outcome,
    pub units: &'a SamplingUnits,
}

impl TrainingData<'_> {
    fn check_row_counts(&self) -> Result<()> {
        check_length("outcome", self.outcome.n_rows(), self.table.n_rows())
    }
}

pub struct ForestParams {
    pub tree: TreeParams,
    pub sampling: SamplingParams,
    pub column_conflicts: Option<ColumnConflicts>,
    /// The indices of the trees to fit. A tree depends on its index, and not on this range.
    pub tree_range: Range<usize>,
    /// The limit on the estimated size of the trees, and separately on that of the working memory.
    pub available_bytes: usize,
}

/// The order of the fields is part of the stored format.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Forest {
    pub trees: Vec<Tree>,
    /// The start of `ForestParams::tree_range`.
    first_tree_index: usize,
    sampling: SamplingParams,
    pub n_columns: usize,
    pub outcome_kind: OutcomeKind,
    /// The factor that converts leaf values to the outcome's original scale.
    pub outcome_scale: f64,
    /// The distinct event times of a survival outcome, ascending. They are stored after the other fields.
    #[serde(skip)]
    pub event_times: Vec<f64>,
}

impl Forest {
    /// The length of one row's prediction.
    pub fn n_outputs(&self) -> usize {
        self.outcome_kind.encoding().n_outputs()
    }

    fn check_table(&self, table: &Table) -> Result<()> {
        let expected = self.n_columns;
        let actual = table.n_columns();
        ensure!(actual == expected, "table must have the forest's {expected} columns, got {actual}");
        Ok(())
    }
}
