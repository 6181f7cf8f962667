//! Importance options and score sums.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::error::{Error, Result};
use crate::inspection::{Conditioning, Loss, PermutationEvaluator, PermutationParams, ScoreSums};

pub type Vector<'py, T> = Bound<'py, PyArray1<T>>;

#[pyclass(name = "PermutationEvaluator", module = "permforest._core", frozen)]
pub struct PyPermutationEvaluator(pub PermutationEvaluator);

#[pymethods]
impl PyPermutationEvaluator {
    #[new]
    #[pyo3(signature = (*, n_columns, loss, feature_groups, by_class, by_row, threshold = None, conditioning_columns = None))]
    fn new(
        n_columns: usize,
        loss: &str,
        feature_groups: Option<Vec<Vec<u32>>>,
        by_class: bool,
        by_row: bool,
        threshold: Option<f64>,
        conditioning_columns: Option<Vec<Vec<u32>>>,
    ) -> PyResult<Self> {
        let conditioning = match (conditioning_columns, threshold) {
            (Some(column_sets), _) => Conditioning::Fixed(column_sets),
            (None, Some(threshold)) => Conditioning::PerTree { threshold },
            (None, None) => Conditioning::Marginal,
        };
        let params = PermutationParams { loss: parse_loss(loss)?, conditioning, feature_groups, by_class, by_row };
        Ok(Self(PermutationEvaluator::new(params, n_columns)?))
    }
}

pub fn parse_loss(name: &str) -> Result<Loss> {
    match name {
        "squared" | "brier" | "concordance" => Ok(Loss::Squared),
        "error" => Ok(Loss::Misclassification),
        _ => Err(Error::InvalidArgument(format!("loss must be squared, brier, error or concordance, got {name}"))),
    }
}

/// Becomes a dict with these keys.
#[derive(IntoPyObject)]
pub struct PyScoreSums<'py> {
    sums: Vector<'py, f64>,
    sums_of_squares: Vector<'py, f64>,
    tree_counts: Vector<'py, u64>,
    permutable_sums: Vector<'py, f64>,
    used_tree_counts: Vector<'py, u64>,
    row_sums: Vector<'py, f64>,
}

impl<'py> PyScoreSums<'py> {
    pub fn new(py: Python<'py>, scores: ScoreSums) -> Self {
        Self {
            sums: scores.sums.into_pyarray(py),
            sums_of_squares: scores.sums_of_squares.into_pyarray(py),
            tree_counts: scores.tree_counts.into_pyarray(py),
            permutable_sums: scores.permutable_sums.into_flattened().into_pyarray(py),
            used_tree_counts: scores.used_tree_counts.into_pyarray(py),
            row_sums: scores.row_sums.into_pyarray(py),
        }
    }
}
