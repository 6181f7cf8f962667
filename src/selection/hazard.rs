//! Martingale residuals of a Cox model whose coefficients are piecewise constant in time.
//!
//! A residual's mean depends on the length of follow-up wherever the hazard model is wrong. A column that only affects
//! censoring would then appear to matter, so the model does not assume proportional hazards throughout.

use std::ops::Range;

use faer::linalg::solvers::Solve;

use super::basis::Basis;
use super::matrix::{Matrix, compute_dot_product, multiply_elements};
use super::sample::Sample;
use crate::error::Result;
use crate::parallel::ExecutionContext;

const MAX_INTERVALS: usize = 8;
const MIN_EVENTS_PER_COEFFICIENT: usize = 10;
const MAX_ITERATIONS: usize = 50;
/// Newton's method stops when a step would increase the log-likelihood by less than this.
const TOLERANCE: f64 = 1e-4;

/// A right-censored outcome, with a value per sample row.
pub struct SurvivalOutcome {
    pub times: Vec<f64>,
    pub is_event: Vec<bool>,
}

impl SurvivalOutcome {
    /// The martingale residuals at the end of follow-up and at the median event time, unweighted. The vectors of
    /// `basis` are the model's covariates, and the levels of its absorbed factor are the strata.
    pub fn compute_residuals(
        &self,
        sample: &Sample,
        basis: &Basis,
        context: &ExecutionContext,
    ) -> Result<[Vec<f64>; 2]> {
        let Self { times, is_event } = self;
        let (strata, vectors) = (basis.get_levels(), basis.stack_vectors());
        let mut order: Vec<usize> = (0..times.len()).collect();
        order.sort_by(|&left, &right| strata[left].cmp(&strata[right]).then(times[right].total_cmp(&times[left])));
        let mut event_times: Vec<f64> = order.iter().filter(|&&row| is_event[row]).map(|&row| times[row]).collect();
        event_times.sort_unstable_by(f64::total_cmp);
        let n_events = event_times.len();
        let n_intervals = (n_events / (MIN_EVENTS_PER_COEFFICIENT * vectors.ncols().max(1))).clamp(1, MAX_INTERVALS);

        let [mut final_residuals, mut early_residuals] = [vec![0.0; times.len()], vec![0.0; times.len()]];
        let mut start = f64::NEG_INFINITY;
        for interval in 1..=n_intervals {
            let end = event_times[interval * n_events / n_intervals - 1];
            let rows: Vec<usize> = order.iter().copied().filter(|&row| times[row] > start).collect();
            let scale = (times.len() as f64).sqrt();
            let covariates = Matrix::from_fn(rows.len(), vectors.ncols(), |index, term| {
                scale * vectors[(rows[index], term)] / sample.root_weights[rows[index]]
            });
            let risk_sets_until = |end: f64| RiskSets::new(self, sample, strata, &rows, end);
            let risk_sets = risk_sets_until(end);
            let log_hazards = risk_sets.fit_log_hazards(&covariates, context)?;
            let early_risk_sets = risk_sets_until(end.min(event_times[n_events / 2]));
            for (sums, risk_sets) in [(&mut final_residuals, risk_sets), (&mut early_residuals, early_risk_sets)] {
                let expected_counts = risk_sets.evaluate(&log_hazards).expected_counts;
                for (index, &row) in rows.iter().enumerate() {
                    sums[row] += (risk_sets.counts[index] - expected_counts[index]) / risk_sets.weights[index];
                }
            }
            start = end;
        }
        Ok([final_residuals, early_residuals])
    }
}

/// Rows in descending order of time within each stratum, so that a risk set is a prefix of a stratum.
struct RiskSets {
    strata: Vec<Range<usize>>,
    weights: Vec<f64>,
    /// The weight of each row that has an event, and otherwise 0.
    counts: Vec<f64>,
    /// At the last of the rows with the same time, the sum of their counts (Breslow's method). Otherwise 0.
    tied_counts: Vec<f64>,
}

struct Evaluation {
    log_likelihood: f64,
    /// Each row's weight times its relative hazard.
    risks: Vec<f64>,
    /// The sum of the risks up to each row.
    risk_sums: Vec<f64>,
    expected_counts: Vec<f64>,
}

impl RiskSets {
    /// Events after `end` are censored.
    fn new(outcome: &SurvivalOutcome, sample: &Sample, levels: &[usize], rows: &[usize], end: f64) -> Self {
        let SurvivalOutcome { times, is_event } = outcome;
        let weights: Vec<f64> = rows.iter().map(|&row| sample.root_weights[row].powi(2)).collect();
        let indicators: Vec<f64> = rows.iter().map(|&row| f64::from(is_event[row] && times[row] <= end)).collect();
        let counts = multiply_elements(&indicators, &weights);
        let (mut strata, mut tied_counts, mut index) = (Vec::new(), vec![0.0; rows.len()], 0);
        for stratum in rows.chunk_by(|&left, &right| levels[left] == levels[right]) {
            strata.push(index..index + stratum.len());
            for ties in stratum.chunk_by(|&left, &right| times[left] == times[right]) {
                tied_counts[index + ties.len() - 1] = counts[index..index + ties.len()].iter().sum();
                index += ties.len();
            }
        }
        Self { strata, weights, counts, tied_counts }
    }

    /// The cumulative sums of `values` within each stratum.
    fn accumulate(&self, mut values: Vec<f64>) -> Vec<f64> {
        for index in self.strata.iter().flat_map(|stratum| stratum.clone().skip(1)) {
            values[index] += values[index - 1];
        }
        values
    }

    fn evaluate(&self, log_hazards: &[f64]) -> Evaluation {
        let risks: Vec<f64> = log_hazards.iter().zip(&self.weights).map(|(log, weight)| weight * log.exp()).collect();
        let risk_sums = self.accumulate(risks.clone());
        let mut log_likelihood = compute_dot_product(&self.counts, log_hazards);
        let mut expected_counts = vec![0.0; risks.len()];
        for stratum in &self.strata {
            let mut cumulative_hazard = 0.0;
            for index in stratum.clone().rev() {
                if self.tied_counts[index] > 0.0 {
                    cumulative_hazard += self.tied_counts[index] / risk_sums[index];
                    log_likelihood -= self.tied_counts[index] * risk_sums[index].ln();
                }
                expected_counts[index] = risks[index] * cumulative_hazard;
            }
        }
        Evaluation { log_likelihood, risks, risk_sums, expected_counts }
    }

    /// Maximizes the partial likelihood. A standard normal prior keeps each coefficient finite.
    fn fit_log_hazards(&self, covariates: &Matrix, context: &ExecutionContext) -> Result<Vec<f64>> {
        let evaluate = |coefficients: &Matrix| {
            let evaluation = self.evaluate((covariates * coefficients).col_as_slice(0));
            (evaluation.log_likelihood - 0.5 * coefficients.squared_norm_l2(), evaluation)
        };
        let mut coefficients = Matrix::zeros(covariates.ncols(), 1);
        let (mut objective, mut evaluation) = evaluate(&coefficients);
        for _ in 0..MAX_ITERATIONS {
            context.check_cancellation()?;
            let residuals =
                Matrix::from_fn(covariates.nrows(), 1, |row, _| self.counts[row] - evaluation.expected_counts[row]);
            let gradient = covariates.transpose() * residuals - &coefficients;
            let mut step = self.compute_information(covariates, &evaluation).partial_piv_lu().solve(&gradient);
            loop {
                let predicted_gain = 0.5 * compute_dot_product(gradient.col_as_slice(0), step.col_as_slice(0));
                if !predicted_gain.is_finite() || predicted_gain < TOLERANCE {
                    return Ok((covariates * coefficients).col_as_slice(0).to_vec());
                }
                let (new_objective, new_evaluation) = evaluate(&(&coefficients + &step));
                if new_objective.is_finite() && new_objective > objective {
                    (coefficients, objective, evaluation) = (coefficients + step, new_objective, new_evaluation);
                    break;
                }
                step *= 0.5;
            }
        }
        Ok((covariates * coefficients).col_as_slice(0).to_vec())
    }

    /// The negative Hessian of the penalized log-likelihood.
    fn compute_information(&self, covariates: &Matrix, evaluation: &Evaluation) -> Matrix {
        let Evaluation { risks, risk_sums, expected_counts, .. } = evaluation;
        let (n_rows, n_terms) = covariates.shape();
        let event_rows: Vec<usize> = (0..n_rows).filter(|&row| self.tied_counts[row] > 0.0).collect();
        let mut means = Matrix::zeros(event_rows.len(), n_terms);
        for term in 0..n_terms {
            let sums = self.accumulate(multiply_elements(covariates.col_as_slice(term), risks));
            for (mean, &row) in means.col_as_slice_mut(term).iter_mut().zip(&event_rows) {
                *mean = self.tied_counts[row].sqrt() * sums[row] / risk_sums[row];
            }
        }
        let weighted = Matrix::from_fn(n_rows, n_terms, |row, term| expected_counts[row] * covariates[(row, term)]);
        covariates.transpose() * weighted - means.transpose() * &means + Matrix::identity(n_terms, n_terms)
    }
}
