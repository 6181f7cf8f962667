//! Genotype sources, and the passes over them.

use std::path::PathBuf;

use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::data::{PyTable, parse_imputations};
use super::runner::run_detached;
use crate::data::Table;
use crate::error::{check_indices, check_length, check_range};
use crate::genotype::{BedFile, BedReader, count_genotypes, decode_genotypes, dosage, load_genotypes};

/// The fields of `BedVariants` in `genotypes/bed.py`.
#[derive(FromPyObject)]
struct BedVariants<'py> {
    path: PathBuf,
    variants: PyReadonlyArray1<'py, u32>,
}

#[pyclass(name = "BedReader", module = "permforest._core", frozen)]
pub struct PyBedReader(pub(super) BedReader);

#[pymethods]
impl PyBedReader {
    #[new]
    fn new(files: Vec<BedVariants>, samples_in_file: usize, samples: PyReadonlyArray1<u32>) -> PyResult<Self> {
        let files =
            files.into_iter().map(|file| BedFile { path: file.path, variants: file.variants.as_array().to_vec() });
        Ok(Self(BedReader::new(files.collect(), samples_in_file, samples.as_array().to_vec())?))
    }

    fn count_genotypes<'py>(&self, py: Python<'py>, threads: usize) -> PyResult<Bound<'py, PyArray2<u32>>> {
        let counts = run_detached(py, threads, usize::MAX, None, |context| count_genotypes(&self.0, context))?;
        PyArray1::from_slice(py, counts.as_flattened()).reshape([counts.len(), 4])
    }

    fn compute_checksums<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<u64>>> {
        Ok(run_detached(py, 1, usize::MAX, None, |context| self.0.compute_checksums(context))?.into_pyarray(py))
    }

    fn decode_genotypes(&self, py: Python, missing: i8, output: &Bound<PyArray2<i8>>) -> PyResult<()> {
        let mut output = output.readwrite();
        let output = output.as_slice_mut()?;
        run_detached(py, 1, output.len() / 4, None, |context| decode_genotypes(&self.0, missing, output, context))
    }

    fn load_table(&self, py: Python, fills: PyReadonlyArray1<u8>, threads: usize) -> PyResult<PyTable> {
        let imputations = parse_imputations(fills.as_slice()?)?;
        let matrix =
            run_detached(py, threads, usize::MAX, None, |context| load_genotypes(&self.0, &imputations, context))?;
        Ok(PyTable(Table::Genotypes(matrix)))
    }
}

/// The rows of `dosages`, which has a row per variant and a column per stored sample.
fn split_variants<'a>(dosages: &'a PyReadonlyArray2<f32>, samples: &[u32]) -> PyResult<std::slice::Chunks<'a, f32>> {
    let n_samples = dosages.shape()[1];
    check_range("the row length of dosages", n_samples, 1..=u32::MAX as usize)?;
    check_indices("samples", samples, n_samples)?;
    let error = || crate::error::Error::InvalidArgument("dosages must be C-contiguous".into());
    Ok(dosages.as_array().to_slice().ok_or_else(error)?.chunks(n_samples))
}

#[pyfunction]
pub fn pack_calls<'py>(py: Python<'py>, dosages: PyReadonlyArray2<f32>) -> PyResult<Bound<'py, PyArray2<u8>>> {
    let variants = split_variants(&dosages, &[])?;
    let shape = [variants.len(), dosages.shape()[1].div_ceil(4)];
    let mut calls = vec![0; shape[0] * shape[1]];
    py.detach(|| variants.zip(calls.chunks_mut(shape[1])).for_each(|(row, calls)| dosage::pack_calls(row, calls)));
    calls.into_pyarray(py).reshape(shape)
}

#[pyfunction]
pub fn convert_probabilities(
    probabilities: PyReadonlyArray2<f32>,
    mut dosages: PyReadwriteArray1<f32>,
    mut calls: PyReadwriteArray1<f32>,
) -> PyResult<()> {
    check_length("each row of probabilities", probabilities.shape()[1], 3)?;
    check_length("dosages", dosages.len(), probabilities.shape()[0])?;
    check_length("calls", calls.len(), dosages.len())?;
    let entries = probabilities.as_array();
    let entries = entries.as_standard_layout();
    let rows = entries.as_slice().expect("the layout is standard").as_chunks().0;
    dosage::convert_probabilities(rows, dosages.as_slice_mut()?, calls.as_slice_mut()?);
    Ok(())
}

#[pyfunction]
pub fn summarize_dosages<'py>(
    py: Python<'py>,
    dosages: PyReadonlyArray2<f32>,
    samples: PyReadonlyArray1<u32>,
) -> PyResult<Bound<'py, PyArray2<u64>>> {
    let samples = samples.as_slice()?;
    let variants = split_variants(&dosages, samples)?;
    let sums: Vec<u64> = py.detach(|| variants.flat_map(|row| dosage::summarize_dosages(row, samples)).collect());
    sums.into_pyarray(py).reshape([dosages.shape()[0], 3])
}

#[pyfunction]
pub fn select_dosages<'py>(
    py: Python<'py>,
    dosages: PyReadonlyArray2<f32>,
    samples: PyReadonlyArray1<u32>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let samples = samples.as_slice()?;
    let variants = split_variants(&dosages, samples)?;
    let mut values = Vec::with_capacity(variants.len() * samples.len());
    py.detach(|| variants.for_each(|row| values.extend(dosage::select_dosages(row, samples))));
    values.into_pyarray(py).reshape([dosages.shape()[0], samples.len()])
}
