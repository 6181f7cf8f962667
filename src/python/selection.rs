//! The component tests of `select_features`.

use numpy::{IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray2};
use pyo3::prelude::*;

use super::data::{PyOutcome, PyTable};
use super::params::Resources;
use super::runner::run_detached;
use crate::selection::{ConditionalTester, Response, Sample, TestResult};

/// The fields of Python's `TestPlan`.
#[derive(FromPyObject)]
pub struct TestPlan<'py> {
    responses: PyReadonlyArray2<'py, f64>,
    is_survival: bool,
    covariate_columns: Vec<u32>,
    seed: u64,
}

/// The p-value of each component, the partial R² of each, the coefficient and the unrefined p-value.
const RESULT_LENGTH: usize = 10;

fn flatten_result(TestResult { components, coefficient, unrefined_p_value }: TestResult) -> impl Iterator<Item = f64> {
    let p_values = components.map(|test| test.map_or(f64::NAN, |test| test.p_value));
    let partial_r2 = components.map(|test| test.map_or(f64::NAN, |test| test.partial_r2));
    p_values.into_iter().chain(partial_r2).chain([coefficient, unrefined_p_value])
}

#[pyfunction]
pub fn run_conditional_tests<'py>(
    py: Python<'py>,
    table: &PyTable,
    outcome: &PyOutcome,
    plan: TestPlan,
    column_groups: Vec<Vec<u32>>,
    resources: Resources,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let TestPlan { responses, is_survival, covariate_columns, seed } = plan;
    let responses: Vec<Vec<f64>> = responses.as_array().columns().into_iter().map(|column| column.to_vec()).collect();
    let values = run_detached(py, resources.threads, usize::MAX, resources.report_progress, |context| {
        let sample = Sample::new(&table.0, &outcome.outcome, &outcome.units)?;
        let response = match &responses[..] {
            [times, events] if is_survival => Response::from_survival(&sample, times, events)?,
            columns => Response::from_values(&sample, columns)?,
        };
        let tester = ConditionalTester::new(sample, response, covariate_columns, seed, context)?;
        let mut values = Vec::new();
        context.reduce_results_in_order(
            column_groups.iter(),
            || (),
            |(), columns| tester.test_columns(columns),
            |result| {
                values.extend(flatten_result(result));
                Ok(())
            },
        )?;
        Ok(values)
    })?;
    values.into_pyarray(py).reshape([column_groups.len(), RESULT_LENGTH])
}
