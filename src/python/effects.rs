//! Partial dependence and local differences.

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use super::data::PyTable;
use super::forest::PyForest;
use super::inspection::Vector;
use super::params::Resources;
use super::runner::run_detached;
use crate::error::Result;
use crate::inspection::effects::{self, EffectInputs, GridAxis, StepAxis, Term};
use crate::parallel::ExecutionContext;

#[derive(FromPyObject)]
pub struct PyEffectInputs<'py> {
    forest: PyRef<'py, PyForest>,
    table: PyRef<'py, PyTable>,
    weights: PyReadonlyArray1<'py, f64>,
}

impl<'py> PyEffectInputs<'py> {
    fn run(
        &self,
        resources: Resources,
        sum_terms: impl FnOnce(EffectInputs, &ExecutionContext) -> Result<Vec<Vec<f64>>> + Send,
    ) -> PyResult<Vec<Vector<'py, f64>>> {
        let py = self.forest.py();
        let inputs = EffectInputs { forest: &self.forest.0, table: &self.table.0, weights: self.weights.as_slice()? };
        // Even a few rows are costly on a large grid, so the work always runs in a pool, where it can be cancelled.
        let sums = run_detached(py, resources.threads, usize::MAX, resources.report_progress, |context| {
            sum_terms(inputs, context)
        })?;
        Ok(sums.into_iter().map(|sums| sums.into_pyarray(py)).collect())
    }
}

#[pyfunction]
pub fn sum_prediction_changes<'py>(
    inputs: PyEffectInputs<'py>,
    axes: Vec<(u32, Vec<f64>)>,
    terms: Vec<Term>,
    resources: Resources,
) -> PyResult<Vec<Vector<'py, f64>>> {
    let axes: Vec<_> = axes.into_iter().map(|(column, values)| GridAxis { column, values }).collect();
    inputs.run(resources, |inputs, context| effects::sum_prediction_changes(inputs, &axes, &terms, context))
}

#[derive(FromPyObject)]
pub struct PyStepAxis<'py>(u32, Vec<[f64; 2]>, PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, u32>);

#[pyfunction]
pub fn sum_local_differences<'py>(
    inputs: PyEffectInputs<'py>,
    axes: Vec<PyStepAxis<'py>>,
    terms: Vec<Term>,
    resources: Resources,
) -> PyResult<Vec<Vector<'py, f64>>> {
    let convert_axis = |PyStepAxis(column, steps, row_starts, step_indices)| StepAxis {
        column,
        steps,
        row_starts: row_starts.as_array().to_vec(),
        step_indices: step_indices.as_array().to_vec(),
    };
    let axes: Vec<_> = axes.into_iter().map(convert_axis).collect();
    inputs.run(resources, |inputs, context| effects::sum_local_differences(inputs, &axes, &terms, context))
}
