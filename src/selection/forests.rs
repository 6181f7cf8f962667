//! Out-of-bag predictions of small forests as controls, for structure that polynomials and products miss.

use super::basis::Basis;
use super::matrix::{MIN_MEAN_SQUARE, Matrix, MatrixView, compute_dot_product, stack_columns};
use super::sample::Sample;
use crate::data::{DenseMatrix, Outcome, Response, Table, Weights};
use crate::error::Result;
use crate::forest::{ForestParams, SamplingParams, SamplingUnits, TrainingData, fit_forest};
use crate::inspection::PermutationEvaluator;
use crate::parallel::ExecutionContext;
use crate::random::RandomStream;
use crate::split::{Criterion, SplitParams};
use crate::tree::TreeParams;

const N_TREES: usize = 30;
/// In a large sample, most rows are out of bag in every tree, so fewer trees give each row as many predictions.
const N_TREES_LARGE_SAMPLE: usize = 18;
const MIN_LARGE_SAMPLE: usize = 3000;
const MIN_SAMPLES_LEAF: usize = 3;
/// A tree is fitted to half of the rows, and to at most this multiple of the square root of their number.
const SAMPLE_SIZE_FACTOR: f64 = 18.0;
/// A prediction becomes a control if its partial correlation with the target has at least this z-score.
const MIN_Z_SCORE: f64 = 1.5;

/// Adds to `basis` the predictions of each of `targets` from `columns` that improve on it. Returns whether any did.
pub fn add_forest_predictions(
    sample: &Sample,
    columns: &[u32],
    targets: MatrixView,
    basis: &mut Basis,
    rng: &mut RandomStream,
    context: &ExecutionContext,
) -> Result<bool> {
    if columns.is_empty() {
        return Ok(false);
    }
    let initial_rank = basis.count_vectors();
    let fitted_values = targets - basis.compute_residuals(targets);
    for index in 0..targets.ncols() {
        let target = targets.subcols(index, 1);
        let table = build_table(sample, columns, Some(&sample.remove_weights(fitted_values.col_as_slice(index))))?;
        let mut add_prediction = |table: &Table, response: &Matrix, basis: &mut Basis| {
            context.check_cancellation()?;
            let prediction = predict_out_of_bag(sample, table, response.col_as_slice(0), rng)?;
            Ok::<_, crate::error::Error>(add_if_predictive(prediction, target, basis))
        };
        // The first forest detects structure. The second fits steps that the smooth terms have blurred in the residuals.
        if add_prediction(&table, &basis.compute_residuals(target), basis)? {
            add_prediction(&build_table(sample, columns, None)?, &target.to_owned(), basis)?;
            add_prediction(&table, &basis.compute_residuals(target), basis)?;
        }
    }
    Ok(basis.count_vectors() > initial_rank)
}

fn add_if_predictive(prediction: Matrix, target: MatrixView, basis: &mut Basis) -> bool {
    let n_rows = target.nrows() as f64;
    let (prediction, residual) = (basis.compute_residuals(prediction.as_ref()), basis.compute_residuals(target));
    let [prediction_norm, residual_norm] = [prediction.norm_l2(), residual.norm_l2()];
    let product = compute_dot_product(prediction.col_as_slice(0), residual.col_as_slice(0));
    let is_predictive = prediction_norm.min(residual_norm).powi(2) > MIN_MEAN_SQUARE * n_rows
        && product * n_rows.sqrt() > MIN_Z_SCORE * prediction_norm * residual_norm;
    if is_predictive {
        basis.push_vectors(prediction / prediction_norm);
    }
    is_predictive
}

/// The sample's rows of `columns`, followed by `extra_column`.
fn build_table(sample: &Sample, columns: &[u32], extra_column: Option<&[f64]>) -> Result<Table> {
    let mut is_categorical: Vec<bool> = columns.iter().map(|&column| sample.table.is_categorical(column)).collect();
    is_categorical.extend(extra_column.map(|_| false));
    let get_value = |row: usize, index: usize| match extra_column {
        Some(values) if index == columns.len() => values[row],
        _ => sample.table.get(sample.rows[row], columns[index]),
    };
    Ok(Table::Dense(DenseMatrix::from_fn(sample.n_rows(), is_categorical, get_value, &ExecutionContext::default())?))
}

fn predict_out_of_bag(sample: &Sample, table: &Table, response: &[f64], rng: &mut RandomStream) -> Result<Matrix> {
    let weights: Vec<f64> = sample.root_weights.iter().map(|root_weight| root_weight * root_weight).collect();
    let has_equal_weights = weights.iter().all(|&weight| weight == weights[0]);
    let weights = if has_equal_weights { Weights::Equal } else { Weights::Relative(weights) };
    let outcome = Outcome::new(Response::from_values(sample.remove_weights(response))?, weights)?;
    let units = SamplingUnits::new(&outcome, Some(sample.unit_indices))?;
    let sample_fraction = (SAMPLE_SIZE_FACTOR / (sample.n_rows() as f64).sqrt()).min(0.5);
    let params = ForestParams {
        tree: TreeParams {
            split: SplitParams {
                criterion: Criterion::Cart,
                mtry: (2 * table.n_columns() / 3).max(1),
                forced_kernel: None,
            },
            min_samples_split: 2 * MIN_SAMPLES_LEAF,
            min_samples_leaf: MIN_SAMPLES_LEAF,
            min_weight_fraction: 0.0,
            max_depth: usize::MAX,
        },
        sampling: SamplingParams {
            seed: rng.draw_index(usize::MAX) as u64,
            replace: false,
            sample_size: (sample_fraction * units.n_units as f64).ceil() as usize,
        },
        column_conflicts: None,
        tree_range: 0..if sample.n_rows() < MIN_LARGE_SAMPLE { N_TREES } else { N_TREES_LARGE_SAMPLE },
        available_bytes: usize::MAX,
    };
    let data = TrainingData { table, outcome: &outcome, units: &units };
    let fit = fit_forest(data, &params, None::<&PermutationEvaluator>, &ExecutionContext::default())?;
    let predictions = fit.out_of_bag_predictions.into_iter().map(|value| if value.is_nan() { 0.0 } else { value });
    Ok(stack_columns(sample.n_rows(), &[sample.apply_weights(&predictions.collect::<Vec<_>>())]))
}
