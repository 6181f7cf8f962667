//! The test of whether two sets of residuals are correlated, robust to unequal variances, skewness and clustering.

use super::basis::Basis;
use super::matrix::{
    Matrix, MatrixView, compute_dot_product, compute_whitening, decompose_gram_matrix, iterate_columns,
    multiply_elements, stack_columns,
};
use super::sample::Sample;
use crate::chi_square::compute_log_survival;

/// The sandwich variance is at least this fraction of the variance under independence. Without a bound it collapses
/// when a rare level has no row of a rare class.
const MIN_VARIANCE_RATIO: f64 = 0.8;
const MAX_LEVERAGE: f64 = 1.0 - 1e-6;
const MAX_NEWTON_STEPS: usize = 6;
const DEVIANCE_TOLERANCE: f64 = 1e-3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScoreTest {
    pub p_value: f64,
    /// The fraction of the outcome's residual variance that the directions explain, adjusted for their number.
    pub partial_r2: f64,
}

impl ScoreTest {
    /// The result for directions or outcomes that the controls determine.
    pub const DEGENERATE: Self = Self { p_value: 1.0, partial_r2: 0.0 };
}

/// The residuals of the tested directions and of the outcome on a common basis.
pub struct Residuals {
    pub directions: Matrix,
    pub outcome: Matrix,
}

pub struct ScoreTester<'a> {
    sample: &'a Sample<'a>,
    basis: &'a Basis,
    row_leverages: Vec<f64>,
    outcome_whitening: Matrix,
    whitened_outcome: Matrix,
}

impl<'a> ScoreTester<'a> {
    pub fn new(sample: &'a Sample, basis: &'a Basis, outcome_residuals: &Matrix) -> Self {
        let outcome_whitening = compute_whitening(outcome_residuals.as_ref());
        let row_leverages = basis.compute_row_leverages();
        // A large weight raises a row's leverage, which shrinks its residuals. That biases the score if the weights
        // depend on the data, so the row's share is restored.
        let restore_share = |row: usize| 1.0 + row_leverages[row] * (1.0 - sample.root_weights[row].powi(-2)).max(0.0);
        let whitened_outcome =
            faer::Col::from_fn(sample.n_rows(), restore_share).as_diagonal() * outcome_residuals * &outcome_whitening;
        Self { sample, basis, row_leverages, outcome_whitening, whitened_outcome }
    }

    /// Tests `directions`, which are residuals on the basis. The score is shrunk by the size of `bias`, which has a row
    /// per direction and a column per outcome.
    pub fn test_directions(&self, directions: MatrixView, bias: MatrixView) -> ScoreTest {
        let whitening = compute_whitening(directions);
        let n_dimensions = self.basis.count_residual_dimensions();
        let df = whitening.ncols() * self.whitened_outcome.ncols();
        if df == 0 || whitening.ncols() >= n_dimensions {
            return ScoreTest::DEGENERATE;
        }
        let directions = directions * &whitening;
        let correlations = directions.transpose() * &self.whitened_outcome;
        let unexplained = 1.0 - correlations.squared_norm_l2() / self.whitened_outcome.ncols() as f64;
        let partial_r2 = 1.0 - unexplained * n_dimensions as f64 / (n_dimensions - whitening.ncols()) as f64;

        let products = self.compute_unit_products(&directions);
        let (variances, axes) = decompose_gram_matrix(products.as_ref());
        let min_variance = MIN_VARIANCE_RATIO * self.compute_variance_under_independence(&directions);
        let scaling = Matrix::from_fn(df, df, |row, axis| axes[(row, axis)] / variances[axis].max(min_variance).sqrt());
        let standardize = |sums: Matrix| {
            scaling.transpose() * Matrix::from_fn(df, 1, |index, _| sums[(index / sums.ncols(), index % sums.ncols())])
        };
        let mut score = standardize(correlations);
        let bias = standardize(whitening.transpose() * bias * &self.outcome_whitening);
        score *= (1.0 - bias.norm_l2() / score.norm_l2()).max(0.0);
        let statistic = compute_saddlepoint_statistic(&(products * &scaling), &score);
        ScoreTest { p_value: compute_log_survival(statistic, df as f64).exp(), partial_r2: partial_r2.clamp(0.0, 1.0) }
    }

    /// Each unit's contribution to each score, corrected for leverage (HC2).
    fn compute_unit_products(&self, directions: &Matrix) -> Matrix {
        let mut columns = Vec::new();
        for direction in iterate_columns(directions) {
            let cluster_leverages =
                self.sample.is_clustered().then(|| self.basis.compute_cluster_leverages(self.sample, direction));
            let leverages = cluster_leverages.as_ref().unwrap_or(&self.row_leverages);
            let factors: Vec<f64> =
                leverages.iter().map(|value| 1.0 / (1.0 - value.min(MAX_LEVERAGE)).sqrt()).collect();
            for outcome in iterate_columns(&self.whitened_outcome) {
                columns.push(multiply_elements(&self.sample.sum_products_by_unit(direction, outcome), &factors));
            }
        }
        stack_columns(self.sample.n_units, &columns)
    }

    /// The variance of a correlation if the residuals are independent, with a random intercept for each cluster.
    fn compute_variance_under_independence(&self, directions: &Matrix) -> f64 {
        let Sample { root_weights, n_units, .. } = self.sample;
        if !self.sample.is_clustered() {
            return 1.0 / self.basis.count_residual_dimensions() as f64;
        }
        let unit_weights = self.sample.sum_products_by_unit(root_weights, root_weights);
        let compute_between_fraction = |values: &Matrix| {
            let sums =
                iterate_columns(values).flat_map(|column| self.sample.sum_products_by_unit(column, root_weights));
            let squares = sums.zip(unit_weights.iter().cycle()).map(|(sum, weight)| sum * sum / weight);
            squares.sum::<f64>() / values.ncols() as f64
        };
        let [x, y] = [directions, &self.whitened_outcome].map(compute_between_fraction);
        let variance = x * y / *n_units as f64 + (1.0 - x) * (1.0 - y) / (self.sample.n_rows() - n_units) as f64;
        variance.max(f64::EPSILON)
    }
}

/// The chi-square statistic of a standardized `score`, by the saddlepoint approximation to its distribution under random
/// signs of the units' standardized `products`. The squared norm alone is conservative in the tail.
fn compute_saddlepoint_statistic(products: &Matrix, score: &Matrix) -> f64 {
    let mut leverages = vec![0.0; products.nrows()];
    for column in iterate_columns(products) {
        for (leverage, value) in leverages.iter_mut().zip(column) {
            *leverage += value * value;
        }
    }
    let bartlett_factor = 1.0 - compute_dot_product(&leverages, &leverages) / (2 * products.ncols()) as f64;
    bartlett_factor * compute_deviance((products * score).col_as_slice(0), score.squared_norm_l2())
}

/// The maximum over θ of 2θq − θ²q + Σ (θ²t² − 2 log cosh θt), with t in `terms`. This is twice the rate function at q of
/// a variable of variance q: the sum of `terms` with random signs, plus a normal variable for the remaining variance.
fn compute_deviance(terms: &[f64], q: f64) -> f64 {
    let (mut theta, mut deviance) = (1.0, 0.0);
    for _ in 0..MAX_NEWTON_STEPS {
        // The function, half of its derivative, and half of its negative second derivative.
        let (mut value, mut slope, mut curvature) = (theta * (2.0 - theta) * q, (1.0 - theta) * q, q);
        for term in terms {
            let x = theta * term;
            let (excess, tanh) = if x.abs() < 0.2 {
                (x.powi(4) / 6.0 - 2.0 * x.powi(6) / 45.0, x - x.powi(3) / 3.0 + 2.0 * x.powi(5) / 15.0)
            } else {
                (x * x - 2.0 * x.cosh().ln(), x.tanh())
            };
            value += excess;
            slope += term * (x - tanh);
            curvature -= (term * tanh).powi(2);
        }
        deviance = value.max(deviance);
        if curvature <= 0.0 || slope * slope < DEVIANCE_TOLERANCE * curvature {
            break;
        }
        theta += slope / curvature;
    }
    deviance
}
