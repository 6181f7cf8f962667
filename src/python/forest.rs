//! The `fit_forest` function and the `Forest` class.

use numpy::{IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyType};

use super::data::{PyOutcome, PyTable};
use super::inspection::{PyPermutationEvaluator, PyScoreSums, Vector};
use super::params::{PyForestParams, Resources};
use super::runner::run_detached;
use crate::data::{DenseMatrix, OutcomeKind, Table};
use crate::error::Error;
use crate::forest::{self, EvaluationRows, Forest, HazardEstimator, TrainingData, evaluate_forest};
use crate::inspection::{compute_impurity_importance, count_splits, get_impurity_factor};
use crate::parallel::ExecutionContext;
use crate::split::ColumnConflicts;
use crate::tree::Tree;
use crate::tree::node_statistics::{visit_nodes_bottom_up, visit_survival_nodes};

fn create_training_data<'a>(table: &'a PyTable, outcome: &'a PyOutcome) -> TrainingData<'a> {
    TrainingData { table: &table.0, outcome: &outcome.outcome, units: &outcome.units }
}

#[pyfunction]
pub fn fit_forest<'py>(
    py: Python<'py>,
    table: &PyTable,
    outcome: &PyOutcome,
    params: PyForestParams,
    column_conflicts: Option<PyReadonlyArray2<u8>>,
    evaluator: Option<&PyPermutationEvaluator>,
    resources: Resources,
) -> PyResult<(PyForest, Vector<'py, f64>, Option<PyScoreSums<'py>>)> {
    let column_conflicts = match column_conflicts {
        Some(bits) => Some(ColumnConflicts::new(bits.to_vec()?, table.0.n_columns())?),
        None => None,
    };
    let params = params.to_forest_params(column_conflicts, resources.available_bytes);
    let evaluator = evaluator.map(|evaluator| &evaluator.0);
    let work_estimate =
        table.0.n_rows().saturating_mul(params.tree_range.len()).saturating_mul(8 * params.tree.split.mtry);
    let fit = run_detached(py, resources.threads, work_estimate, resources.report_progress, |context| {
        forest::fit_forest(create_training_data(table, outcome), &params, evaluator, context)
    })?;
    let scores = fit.evaluation.map(|scores| PyScoreSums::new(py, scores));
    Ok((PyForest(fit.forest), fit.out_of_bag_predictions.into_pyarray(py), scores))
}

#[pyclass(name = "Forest", module = "permforest._core", frozen)]
pub struct PyForest(pub Forest);

impl PyForest {
    fn estimate_work(&self, table: &PyTable) -> usize {
        table.0.n_rows().saturating_mul(8 * self.0.trees.len())
    }
}

#[pymethods]
impl PyForest {
    #[new]
    fn new(py: Python, bytes: &[u8]) -> PyResult<Self> {
        Ok(Self(py.detach(|| Forest::from_bytes(bytes))?))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, (Bound<'py, PyBytes>,))> {
        let write_bytes = |bytes: &mut [u8]| {
            py.detach(|| self.0.write_bytes(bytes));
            Ok(())
        };
        Ok((py.get_type::<Self>(), (PyBytes::new_with(py, self.0.serialized_size(), write_bytes)?,)))
    }

    #[getter]
    fn n_trees(&self) -> usize {
        self.0.trees.len()
    }

    #[getter]
    fn has_splits(&self) -> bool {
        self.0.trees.iter().any(|tree| tree.nodes.len() > 1)
    }

    #[getter]
    fn outcome_scale(&self) -> f64 {
        self.0.outcome_scale
    }

    #[getter]
    fn n_outputs(&self) -> usize {
        self.0.n_outputs()
    }

    fn predict(&self, py: Python, table: &PyTable, output: &Bound<PyArray2<f64>>, threads: usize) -> PyResult<()> {
        let mut output = output.readwrite();
        let output = output.as_slice_mut()?;
        run_detached(py, threads, self.estimate_work(table), None, |context| self.0.predict(&table.0, output, context))
    }

    #[getter]
    fn event_times<'py>(&self, py: Python<'py>) -> Vector<'py, f64> {
        self.0.event_times.clone().into_pyarray(py)
    }

    fn predict_cumulative_hazards(
        &self,
        py: Python,
        times: PyReadonlyArray1<f64>,
        uses_kaplan_meier: bool,
        table: &PyTable,
        output: &Bound<PyArray2<f64>>,
        threads: usize,
    ) -> PyResult<()> {
        let estimator = if uses_kaplan_meier { HazardEstimator::KaplanMeier } else { HazardEstimator::NelsonAalen };
        let times = times.as_slice()?;
        let mut output = output.readwrite();
        let output = output.as_slice_mut()?;
        run_detached(py, threads, self.estimate_work(table), None, |context| {
            self.0.predict_cumulative_hazards(&table.0, times, estimator, output, context)
        })
    }

    /// `None` if a value is infinite.
    fn predict_row<'py>(
        &self,
        py: Python<'py>,
        row: PyReadonlyArray2<f64>,
    ) -> PyResult<Option<Bound<'py, PyArray2<f64>>>> {
        let row = row.as_array();
        let context = ExecutionContext::default();
        let mut prediction = vec![0.0; self.0.n_outputs()];
        let Ok(row) = DenseMatrix::from_fn(1, vec![false; row.ncols()], |_, column| row[[0, column]], &context) else {
            return Ok(None);
        };
        self.0.predict(&Table::Dense(row), &mut prediction, &context)?;
        Ok(Some(PyArray2::from_vec2(py, &[prediction]).expect("one row is not ragged")))
    }

    fn apply(&self, py: Python, table: &PyTable, output: &Bound<PyArray2<u32>>, threads: usize) -> PyResult<()> {
        let mut output = output.readwrite();
        let output = output.as_slice_mut()?;
        run_detached(py, threads, self.estimate_work(table), None, |context| self.0.apply(&table.0, output, context))
    }

    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        table: &PyTable,
        outcome: &PyOutcome,
        evaluator: &PyPermutationEvaluator,
        held_out: bool,
        resources: Resources,
    ) -> PyResult<PyScoreSums<'py>> {
        let rows = if held_out { EvaluationRows::All } else { EvaluationRows::OutOfBag };
        let evaluate =
            |context: &_| evaluate_forest(&self.0, create_training_data(table, outcome), rows, &evaluator.0, context);
        Ok(PyScoreSums::new(
            py,
            run_detached(py, resources.threads, self.estimate_work(table), resources.report_progress, evaluate)?,
        ))
    }

    fn compute_impurity_importance<'py>(&self, py: Python<'py>, has_permuted_copies: bool) -> PyScoreSums<'py> {
        PyScoreSums::new(py, py.detach(|| compute_impurity_importance(&self.0, has_permuted_copies)))
    }

    fn count_splits<'py>(&self, py: Python<'py>) -> (Vector<'py, u64>, Vector<'py, u64>) {
        let counts = py.detach(|| count_splits(&self.0));
        (counts.all_nodes.into_pyarray(py), counts.roots.into_pyarray(py))
    }

    fn export_tree<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Bound<'py, PyDict>> {
        let forest = &self.0;
        let tree = forest.trees.get(index).ok_or_else(|| {
            Error::InvalidArgument(format!("index must be below {}, got {index}", forest.trees.len()))
        })?;
        let splits = tree.splits().map(|(index, node)| {
            let levels = node
                .is_categorical()
                .then(|| tree.levels(node).iter().map(|level| (level.key(), level.goes_right())).collect::<Vec<_>>());
            (index, node.column(), node.right_child(), node.default_right(), node.threshold(), levels)
        });
        let tests =
            tree.tests.iter().map(|(node, test)| (node, test.column, test.statistic, test.df, test.compute_p_value()));
        let fields = PyDict::new(py);
        fields.set_item("counts", &tree.counts)?;
        fields.set_item("weights", (0..tree.nodes.len()).map(|node| tree.weight(node)).collect::<Vec<_>>())?;
        match forest.outcome_kind {
            OutcomeKind::Survival => export_survival_statistics(forest, tree, &fields)?,
            _ => export_node_statistics(forest, tree, &fields)?,
        }
        fields.set_item("splits", splits.collect::<Vec<_>>())?;
        fields.set_item("tests", tests.collect::<Vec<_>>())?;
        Ok(fields)
    }
}

fn export_node_statistics(forest: &Forest, tree: &Tree, fields: &Bound<PyDict>) -> PyResult<()> {
    let mut values = vec![Vec::new(); tree.nodes.len()];
    let mut gains = vec![0.0; tree.nodes.len()];
    visit_nodes_bottom_up(tree, forest.outcome_kind.encoding(), |node, value, impurity_decrease| {
        values[node] = value.iter().map(|value| value * forest.outcome_scale).collect();
        gains[node] =
            impurity_decrease * get_impurity_factor(forest.outcome_kind) * forest.outcome_scale * forest.outcome_scale;
    });
    fields.set_item("values", values)?;
    fields.set_item("gains", gains)
}

fn export_survival_statistics(forest: &Forest, tree: &Tree, fields: &Bound<PyDict>) -> PyResult<()> {
    let mut values = vec![[0.0]; tree.nodes.len()];
    let mut gains = vec![0.0; tree.nodes.len()];
    let mut curves = Vec::new();
    visit_survival_nodes(tree, |node, risk_table, statistic| {
        values[node] = [risk_table.compute_risk_score(forest.event_times.len())];
        gains[node] = statistic;
        let sets = risk_table.get_event_sets().iter();
        let times: Vec<_> = sets.clone().map(|set| forest.event_times[set.time_rank - 1]).collect();
        let hazards: Vec<_> = sets.clone().map(|set| set.hazard).collect();
        let n_events = sets.fold(0.0, |sum, set| sum + set.event_size);
        let last_rank = risk_table.observations.last().map_or(0, |row| row.key.rank());
        let end_time = forest.event_times[..last_rank].last().copied().unwrap_or(0.0);
        curves.push((n_events, times.into_pyarray(fields.py()), hazards.into_pyarray(fields.py()), end_time));
    });
    curves.reverse();
    fields.set_item("values", values)?;
    fields.set_item("gains", gains)?;
    fields.set_item("curves", curves)
}
