//! Parameters that are extracted by field name from the classes of the same name in `engine/forest.py`.

use pyo3::prelude::*;

use crate::forest::{ForestParams, SamplingParams};
use crate::split::{ColumnConflicts, ConditionalParams, Criterion, SplitParams};
use crate::tree::TreeParams;

#[derive(FromPyObject)]
struct PyConditionalParams {
    alpha: f64,
    adjust: bool,
    min_child_fraction: f64,
}

#[derive(FromPyObject)]
pub struct PyForestParams {
    mtry: usize,
    min_split: usize,
    min_leaf: usize,
    min_weight_fraction: f64,
    max_depth: Option<usize>,
    conditional_params: Option<PyConditionalParams>,
    replace: bool,
    sample_size: usize,
    seed: u64,
    tree_range: (usize, usize),
}

impl PyForestParams {
    pub fn to_forest_params(&self, column_conflicts: Option<ColumnConflicts>, available_bytes: usize) -> ForestParams {
        let criterion = self.conditional_params.as_ref().map_or(Criterion::Cart, |params| {
            let &PyConditionalParams { alpha, adjust, min_child_fraction } = params;
            Criterion::Conditional(ConditionalParams { alpha, adjust, min_child_fraction })
        });
        ForestParams {
            tree: TreeParams {
                split: SplitParams { criterion, mtry: self.mtry, forced_kernel: None },
                min_samples_split: self.min_split,
                min_samples_leaf: self.min_leaf,
                min_weight_fraction: self.min_weight_fraction,
                max_depth: self.max_depth.unwrap_or(usize::MAX),
            },
            sampling: SamplingParams { seed: self.seed, replace: self.replace, sample_size: self.sample_size },
            column_conflicts,
            tree_range: self.tree_range.0..self.tree_range.1,
            available_bytes,
        }
    }
}

#[derive(FromPyObject)]
pub struct Resources {
    pub threads: usize,
    pub available_bytes: usize,
    pub report_progress: Option<Py<PyAny>>,
}
