//! The kernels of the association scan.

use numpy::{
    Element, IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::genotype::PyBedReader;
use super::runner::run_detached;
use crate::chi_square::compute_log_survival;
use crate::error::{Result, check_length, check_range};
use crate::genotype::association::{
    self, EventFamily, NullModel, PARTNERS_PER_VARIANT, PackedGenotypes, ScoreDistribution,
};
use crate::parallel::ExecutionContext;

type Vector<'py, T = f64> = Bound<'py, PyArray1<T>>;
type Matrix<'py, T = f64> = Bound<'py, PyArray2<T>>;

/// Below this many calls, a pass over the genotypes takes less time than starting threads.
const MIN_PARALLEL_CALLS: usize = 1 << 20;

fn create_matrix<T: Element>(py: Python, values: Vec<T>, shape: [usize; 2]) -> PyResult<Matrix<T>> {
    values.into_pyarray(py).reshape(shape)
}

/// The entries of `matrix` in row-major order, after checking its column count.
fn get_entries<'a, T: Element>(name: &str, matrix: &'a PyReadonlyArray2<T>, n_columns: usize) -> PyResult<&'a [T]> {
    check_length(&format!("each row of {name}"), matrix.shape()[1], n_columns)?;
    let error = || crate::error::Error::InvalidArgument(format!("{name} must be C-contiguous")).into();
    matrix.as_array().to_slice().ok_or_else(error)
}

#[pyclass(name = "PackedGenotypes", module = "permforest._core", frozen)]
pub struct PyPackedGenotypes(PackedGenotypes);

impl PyPackedGenotypes {
    fn run<R: Send>(
        &self,
        py: Python,
        threads: usize,
        n_variants: usize,
        work: impl FnOnce(&PackedGenotypes, &ExecutionContext) -> Result<R> + Send,
    ) -> PyResult<R> {
        // One thread works in place. Each call covers one block, so signals are still handled between calls.
        let n_calls = n_variants * self.0.n_samples();
        let work_estimate = if threads == 1 || n_calls < MIN_PARALLEL_CALLS { 0 } else { n_calls };
        run_detached(py, threads, work_estimate, None, |context| work(&self.0, context))
    }
}

#[pymethods]
impl PyPackedGenotypes {
    #[new]
    fn new(py: Python, reader: &PyBedReader, is_flipped: Vec<bool>, threads: usize) -> PyResult<Self> {
        run_detached(py, threads, usize::MAX, None, |context| PackedGenotypes::load(&reader.0, &is_flipped, context))
            .map(Self)
    }

    fn decode_variants<'py>(&self, py: Python<'py>, variants: PyReadonlyArray1<u32>) -> PyResult<Matrix<'py, u8>> {
        create_matrix(py, self.0.decode_variants(variants.as_slice()?)?, [variants.len(), self.0.n_samples()])
    }

    fn sum_over_samples<'py>(
        &self,
        py: Python<'py>,
        start: usize,
        weights: PyReadonlyArray2<f64>,
        code_values: [f32; 2],
        missing_values: PyReadonlyArray1<f64>,
        threads: usize,
    ) -> PyResult<Matrix<'py>> {
        let (entries, missing_values) =
            (get_entries("weights", &weights, self.0.n_samples())?, missing_values.as_slice()?);
        let length = missing_values.len();
        let sums = self.run(py, threads, length, |genotypes, context| {
            genotypes.sum_over_samples(start..start + length, entries, code_values, missing_values, context)
        })?;
        create_matrix(py, sums, [weights.shape()[0], length])
    }

    fn sum_over_variants<'py>(
        &self,
        py: Python<'py>,
        start: usize,
        weights: PyReadonlyArray2<f64>,
        missing_values: PyReadonlyArray1<f64>,
        threads: usize,
    ) -> PyResult<Matrix<'py>> {
        let (length, missing_values) = (missing_values.len(), missing_values.as_slice()?);
        let entries = get_entries("weights", &weights, length)?;
        let sums = self.run(py, threads, length, |genotypes, context| {
            genotypes.sum_over_variants(start..start + length, entries, missing_values, context)
        })?;
        create_matrix(py, sums, [weights.shape()[0], self.0.n_samples()])
    }

    fn sum_squared_level_means<'py>(
        &self,
        py: Python<'py>,
        start: usize,
        levels: PyReadonlyArray1<u32>,
        missing_values: PyReadonlyArray1<f64>,
        threads: usize,
    ) -> PyResult<Vector<'py>> {
        let (levels, missing_values) = (levels.as_slice()?, missing_values.as_slice()?);
        let sums = self.run(py, threads, missing_values.len(), |genotypes, context| {
            genotypes.sum_squared_level_means(start..start + missing_values.len(), levels, missing_values, context)
        })?;
        Ok(sums.into_pyarray(py))
    }

    fn sum_pair_products<'py>(
        &self,
        py: Python<'py>,
        pairs: PyReadonlyArray2<u32>,
        code_values: PyReadonlyArray2<f32>,
        weights: PyReadonlyArray1<f64>,
        threads: usize,
    ) -> PyResult<Vector<'py>> {
        let pairs = get_entries("pairs", &pairs, 2)?.as_chunks().0;
        let (code_values, weights) = (get_entries("code_values", &code_values, 4)?.as_chunks().0, weights.as_slice()?);
        let sums = self.run(py, threads, pairs.len(), |genotypes, context| {
            genotypes.sum_pair_products(pairs, code_values, weights, context)
        })?;
        Ok(sums.into_pyarray(py))
    }

    fn search_pairs<'py>(
        &self,
        py: Python<'py>,
        variants: Vec<u32>,
        partner_starts: Vec<u32>,
        sample_sets: [Vec<u32>; 2],
        threads: usize,
    ) -> PyResult<(Matrix<'py, u32>, Matrix<'py, f32>)> {
        let (partners, scores) = self.run(py, threads, variants.len(), |genotypes, context| {
            genotypes.search_pairs(&variants, &partner_starts, [&sample_sets[0], &sample_sets[1]], context)
        })?;
        let shape = [partner_starts.len(), PARTNERS_PER_VARIANT];
        Ok((create_matrix(py, partners.into_flattened(), shape)?, create_matrix(py, scores.into_flattened(), shape)?))
    }
}

#[pyfunction]
pub fn dot_rows<'py>(
    py: Python<'py>,
    left: PyReadonlyArray2<f64>,
    right: PyReadonlyArray2<f64>,
) -> PyResult<Matrix<'py>> {
    let n_columns = left.shape()[1];
    let entries = [get_entries("left", &left, n_columns)?, get_entries("right", &right, n_columns)?];
    let product = py.detach(|| association::dot_rows(entries[0], entries[1], n_columns))?;
    create_matrix(py, product, [left.shape()[0], right.shape()[0]])
}

#[pyfunction]
pub fn combine_rows<'py>(
    py: Python<'py>,
    coefficients: PyReadonlyArray2<f64>,
    rows: PyReadonlyArray2<f64>,
) -> PyResult<Matrix<'py>> {
    let [n_rows, n_columns] = [rows.shape()[0], rows.shape()[1]];
    let entries = [get_entries("coefficients", &coefficients, n_rows)?, get_entries("rows", &rows, n_columns)?];
    let product = py.detach(|| association::combine_rows(entries[0], entries[1], n_columns))?;
    create_matrix(py, product, [coefficients.shape()[0], n_columns])
}

/// Whether the family is Poisson's, and the means, residuals and strata of a `NullModel`.
type NullArrays<'py> = (bool, PyReadonlyArray1<'py, f64>, PyReadonlyArray1<'py, f64>, PyReadonlyArray1<'py, u8>);

/// Applies `evaluate` to the index and the score distribution of each row of `features`.
fn map_score_distributions<R: Send>(
    features: &PyReadonlyArray2<f64>,
    (is_poisson, means, residuals, strata): &NullArrays,
    evaluate: impl Fn(usize, ScoreDistribution) -> R + Sync,
) -> PyResult<Vec<R>> {
    let family = if *is_poisson { EventFamily::Poisson } else { EventFamily::Bernoulli };
    let null =
        NullModel { family, means: means.as_slice()?, residuals: residuals.as_slice()?, strata: strata.as_slice()? };
    check_range("the length of means", means.len(), 1..=usize::MAX)?;
    check_length("residuals", residuals.len(), means.len())?;
    check_length("strata", strata.len(), means.len())?;
    let rows = get_entries("features", features, means.len())?.chunks_exact(means.len()).enumerate();
    Ok(features.py().detach(|| rows.map(|(index, row)| evaluate(index, ScoreDistribution::new(row, &null))).collect()))
}

#[pyfunction]
pub fn compute_saddlepoint_log_p<'py>(
    features: PyReadonlyArray2<'py, f64>,
    scores: PyReadonlyArray1<f64>,
    null: NullArrays,
) -> PyResult<Vector<'py>> {
    let scores = scores.as_slice()?;
    check_length("scores", scores.len(), features.shape()[0])?;
    let log_p =
        map_score_distributions(&features, &null, |index, distribution| distribution.compute_log_p(scores[index]))?;
    Ok(log_p.into_pyarray(features.py()))
}

#[pyfunction]
pub fn estimate_firth_effects<'py>(features: PyReadonlyArray2<'py, f64>, null: NullArrays) -> PyResult<Matrix<'py>> {
    let effects = map_score_distributions(&features, &null, |_, distribution| distribution.estimate_effect())?;
    create_matrix(features.py(), effects.into_flattened(), [features.shape()[0], 2])
}

#[pyfunction]
pub fn compute_exp<'py>(py: Python<'py>, values: PyReadonlyArray1<f64>) -> Vector<'py> {
    values.as_array().mapv(libm::exp).into_pyarray(py)
}

#[pyfunction]
pub fn compute_log<'py>(py: Python<'py>, values: PyReadonlyArray1<f64>) -> Vector<'py> {
    values.as_array().mapv(libm::log).into_pyarray(py)
}

#[pyfunction]
pub fn compute_chi_square_log_tails<'py>(
    py: Python<'py>,
    statistics: PyReadonlyArray1<f64>,
    df: PyReadonlyArray1<f64>,
) -> PyResult<Vector<'py>> {
    check_length("df", df.len(), statistics.len())?;
    let pairs = statistics.as_array().into_iter().zip(df.as_array());
    Ok(PyArray1::from_iter(py, pairs.map(|(&statistic, &df)| compute_log_survival(statistic, df))))
}
