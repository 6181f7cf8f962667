//! The `Table` and `Outcome` classes.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use numpy::ndarray::{ArrayView2, Axis};
use numpy::{IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::inspection::{Vector, parse_loss};
use super::runner::run_detached;
use crate::data::{DenseMatrix, GenotypeMatrix, Outcome, Response, SurvivalTimes, Table, Weights};
use crate::error::{Error, Result, check_indices, check_length, ensure};
use crate::forest::SamplingUnits;
use crate::genotype::{Imputation, pack_genotypes};
use crate::inspection::{compute_row_losses, find_associated_columns};
use crate::parallel::ExecutionContext;

#[derive(FromPyObject)]
enum Matrix<'py> {
    Double(PyReadonlyArray2<'py, f64>),
    Single(PyReadonlyArray2<'py, f32>),
    Byte(PyReadonlyArray2<'py, i8>),
}

#[pyclass(name = "Table", module = "permforest._core", frozen)]
pub struct PyTable(pub Table);

/// Packs a numeric matrix that holds only 0, 1 and 2, and copies any other.
fn encode_table<T: Copy + Into<f64> + Sync>(
    matrix: ArrayView2<T>,
    is_unordered: Vec<bool>,
    context: &ExecutionContext,
) -> Result<Table> {
    let (n_rows, n_columns) = matrix.dim();
    check_length("is_unordered", is_unordered.len(), n_columns)?;
    ensure!(n_rows * n_columns > 0, "values must not be empty, got shape ({n_rows}, {n_columns})");
    let round_to_count = |value: f64| u8::from(value > 0.0) + u8::from(value > 1.0);
    // One predictable comparison, in place of three unpredictable ones.
    let is_count = |value: f64| f64::from(round_to_count(value)) == value;
    if !is_unordered.contains(&true)
        && matrix.row(0).iter().chain(matrix.column(0)).all(|&value| is_count(value.into()))
    {
        let mut genotypes = GenotypeMatrix::zeros(n_rows, n_columns)?;
        let has_only_counts = AtomicBool::new(true);
        let convert_value = |value: f64| {
            if !is_count(value) {
                has_only_counts.store(false, Relaxed);
            }
            round_to_count(value)
        };
        let get_counts = |column, rows: Range<usize>| {
            let column = matrix.index_axis_move(Axis(1), column);
            rows.map(move |row| convert_value(column[row].into()))
        };
        genotypes.fill_columns(0..n_columns, get_counts, context)?;
        if has_only_counts.into_inner() {
            return Ok(Table::Genotypes(genotypes));
        }
    }
    Ok(Table::Dense(DenseMatrix::from_fn(n_rows, is_unordered, |row, column| matrix[[row, column]].into(), context)?))
}

/// Python passes one code per variant: the imputed count itself, 3 for a random sample, or 4 to exclude the variant.
pub fn parse_imputations(codes: &[u8]) -> Result<Vec<Imputation>> {
    let parse_code = |&code: &u8| match code {
        0..=2 => Ok(Imputation::Constant(code)),
        3 => Ok(Imputation::RandomSample),
        4 => Ok(Imputation::Exclude),
        _ => Err(Error::InvalidArgument(format!("fills must contain only values from 0 to 4, got {code}"))),
    };
    codes.iter().map(parse_code).collect()
}

#[pymethods]
impl PyTable {
    #[new]
    fn new(py: Python, values: Matrix, is_unordered: PyReadonlyArray1<bool>, threads: usize) -> PyResult<Self> {
        fn create_table<T: Copy + Into<f64> + Sync>(
            py: Python,
            matrix: ArrayView2<T>,
            is_unordered: Vec<bool>,
            threads: usize,
        ) -> PyResult<Table> {
            run_detached(py, threads, matrix.len() / 4, None, |context| encode_table(matrix, is_unordered, context))
        }
        let is_unordered = is_unordered.as_array().to_vec();
        Ok(Self(match values {
            Matrix::Double(values) => create_table(py, values.as_array(), is_unordered, threads),
            Matrix::Single(values) => create_table(py, values.as_array(), is_unordered, threads),
            Matrix::Byte(values) => create_table(py, values.as_array(), is_unordered, threads),
        }?))
    }

    #[staticmethod]
    fn from_calls(
        py: Python,
        calls: PyReadonlyArray2<i8>,
        fills: PyReadonlyArray1<u8>,
        threads: usize,
    ) -> PyResult<Self> {
        let calls = calls.as_array();
        let imputations = parse_imputations(fills.as_slice()?)?;
        check_length("fills", imputations.len(), calls.ncols())?;
        let pack = |context: &ExecutionContext| {
            pack_genotypes(calls.nrows(), |row, column| calls[[row, column]], &imputations, context)
        };
        Ok(Self(Table::Genotypes(run_detached(py, threads, calls.len() / 4, None, pack)?)))
    }

    #[getter]
    fn shape(&self) -> (usize, usize) {
        (self.0.n_rows(), self.0.n_columns())
    }

    #[getter]
    fn is_unordered(&self) -> Vec<bool> {
        (0..self.0.n_columns() as u32).map(|column| self.0.is_categorical(column)).collect()
    }

    fn compute_fingerprint(&self, py: Python) -> u64 {
        py.detach(|| self.0.compute_fingerprint())
    }

    fn read_columns<'py>(&self, py: Python<'py>, columns: Vec<u32>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        check_indices("columns", &columns, self.0.n_columns())?;
        let rows = 0..self.0.n_rows() as u32;
        let values: Vec<f64> =
            rows.flat_map(|row| columns.iter().map(move |&column| self.0.get(row, column))).collect();
        values.into_pyarray(py).reshape([self.0.n_rows(), columns.len()])
    }

    fn copy_with_permuted_columns(
        &self,
        py: Python,
        source_columns: PyReadonlyArray1<u32>,
        is_permuted: PyReadonlyArray1<bool>,
        source_rows: PyReadonlyArray1<u32>,
        threads: usize,
    ) -> PyResult<Self> {
        let source_columns = source_columns.as_slice()?;
        let is_permuted = is_permuted.as_slice()?;
        let source_rows = source_rows.as_slice()?;
        run_detached(py, threads, source_rows.len() * source_columns.len(), None, |context| {
            self.0.copy_with_permuted_columns(source_columns, is_permuted, source_rows, context)
        })
        .map(Self)
    }

    fn find_associated_columns(
        &self,
        py: Python,
        outcome: &PyOutcome,
        columns: Vec<u32>,
        threshold: f64,
        threads: usize,
    ) -> PyResult<Vec<Vec<u32>>> {
        check_indices("columns", &columns, self.0.n_columns())?;
        check_length("outcome", outcome.outcome.n_rows(), self.0.n_rows())?;
        run_detached(py, threads, usize::MAX, None, |context| {
            find_associated_columns(&self.0, &outcome.units.rows, &columns, threshold, context)
        })
    }
}

#[pyclass(name = "Outcome", module = "permforest._core", frozen)]
pub struct PyOutcome {
    pub outcome: Outcome,
    pub units: SamplingUnits,
}

/// `n_classes` is `None` for a continuous outcome. Class labels arrive as floats.
fn create_response(values: Vec<f64>, n_classes: Option<usize>) -> Result<Response> {
    let Some(n_classes) = n_classes else { return Response::from_values(values) };
    let convert_label = |value: f64| {
        ensure!(f64::from(value as u32) == value, "labels must be non-negative integers, got {value}");
        Ok(value as u32)
    };
    Response::from_labels(values.into_iter().map(convert_label).collect::<Result<_>>()?, n_classes)
}

#[pymethods]
impl PyOutcome {
    #[new]
    #[pyo3(signature = (*, values, n_classes, events, weights, weights_are_counts, clusters))]
    fn new(
        values: PyReadonlyArray1<f64>,
        n_classes: Option<usize>,
        events: Option<PyReadonlyArray1<bool>>,
        weights: Option<PyReadonlyArray1<f64>>,
        weights_are_counts: bool,
        clusters: Option<PyReadonlyArray1<u32>>,
    ) -> PyResult<Self> {
        let kind = if weights_are_counts { Weights::Counts } else { Weights::Relative };
        let weights = weights.map_or(Weights::Equal, |weights| kind(weights.as_array().to_vec()));
        let values = values.as_array().to_vec();
        let response = match events {
            Some(events) => Response::Survival(SurvivalTimes::new(&values, events.as_slice()?)?),
            None => create_response(values, n_classes)?,
        };
        let outcome = Outcome::new(response, weights)?;
        let units = SamplingUnits::new(&outcome, clusters.map(|clusters| clusters.as_array().to_vec()).as_deref())?;
        Ok(Self { outcome, units })
    }

    #[getter]
    fn n_units(&self) -> usize {
        self.units.n_units
    }

    fn compute_row_losses<'py>(
        &self,
        py: Python<'py>,
        predictions: PyReadonlyArray2<f64>,
        loss: &str,
    ) -> PyResult<Vector<'py, f64>> {
        Ok(compute_row_losses(parse_loss(loss)?, &self.outcome, predictions.as_slice()?)?.into_pyarray(py))
    }
}
