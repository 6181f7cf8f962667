//! Choosing polynomial and product terms as controls, by screening and forward selection.

use super::basis::Basis;
use super::covariates::Covariates;
use super::matrix::{
    MIN_MEAN_SQUARE, Matrix, MatrixView, compute_dot_product, compute_whitening, find_largest, iterate_columns,
    multiply_elements, select_columns,
};
use super::sample::Sample;
use crate::chi_square::compute_log_survival;
use crate::error::Result;
use crate::parallel::ExecutionContext;

const N_ROUNDS: usize = 2;
const N_SCREENED: usize = 12;
const MAX_PRODUCT_FACTORS: usize = 24;
/// The numbers of indicators, and of their polynomial partners, that give each group a curve of its own.
const MAX_GROUP_INDICATORS: usize = 3;
const MAX_GROUP_POLYNOMIALS: usize = 28;
const MAX_SELECTED_TERMS: usize = 60;
/// The number of candidates whose products with all others are computed in one pass.
const BATCH_SIZE: usize = 8;

/// Adds to `basis` the terms that predict `targets`. Sets `is_used` for the covariates related to `targets`.
pub fn add_selected_terms(
    sample: &Sample,
    covariates: &Covariates,
    targets: MatrixView,
    is_excluded: &[bool],
    is_used: &mut [bool],
    basis: &mut Basis,
    context: &ExecutionContext,
) -> Result<()> {
    let n_covariates = is_excluded.len();
    let max_rank = basis.count_vectors() + (basis.count_residual_dimensions() / 6).min(MAX_SELECTED_TERMS);
    let mut scores = Vec::new();
    for _ in 0..N_ROUNDS {
        let residuals = basis.compute_residuals(targets);
        scores = covariates.score_covariates(build_screening_targets(sample, &residuals).as_ref());
        let mut screened: Vec<usize> = (0..n_covariates).filter(|&covariate| is_used[covariate]).collect();
        let unused = (0..n_covariates).filter(|&covariate| !is_used[covariate] && !is_excluded[covariate]);
        screened.extend(find_largest(unused, &scores, N_SCREENED));

        let (candidates, owners) = build_candidates(sample, covariates, &screened);
        // About one unrelated term passes this threshold.
        let n_products = owners.iter().filter(|[first, second]| first != second).count();
        let max_log_p = -((covariates.terms.ncols() + n_products) as f64).ln();
        let selected = select_forward(sample, candidates, &residuals, max_log_p, max_rank, basis, context)?;
        for &covariate in selected.iter().flat_map(|&candidate| &owners[candidate]) {
            is_used[covariate] = true;
        }
        if selected.is_empty() {
            break;
        }
    }
    let threshold = 2.0 * (covariates.terms.ncols().max(1) as f64).ln() + 6.0;
    for covariate in 0..n_covariates {
        is_used[covariate] |= !is_excluded[covariate] && scores[covariate] > threshold;
    }
    Ok(())
}

/// The residuals, and the magnitude of the first, which reveals the factors of a pure interaction.
fn build_screening_targets(sample: &Sample, residuals: &Matrix) -> Matrix {
    let mut targets: Vec<Vec<f64>> = iterate_columns(residuals).map(|column| sample.remove_weights(column)).collect();
    targets.extend(targets.first().map(|first| first.iter().map(|value| value.abs()).collect()));
    sample.standardize_columns(&targets)
}

/// The terms of the `screened` covariates, the products of their linear terms, and the products of their indicators
/// with their polynomials. Also returns the covariates of each candidate.
fn build_candidates(sample: &Sample, covariates: &Covariates, screened: &[usize]) -> (Matrix, Vec<[usize; 2]>) {
    let terms: Vec<(usize, usize)> = screened
        .iter()
        .flat_map(|&covariate| covariates.term_ranges[covariate].clone().map(move |term| (covariate, term)))
        .collect();
    // Every covariate's first linear term precedes any second one, so that one factor cannot displace the others.
    let linear_owners = &covariates.linear_owners;
    let find_start = |covariate: usize| linear_owners.partition_point(|&owner| owner < covariate);
    let mut factors: Vec<usize> = screened.iter().flat_map(|&index| find_start(index)..find_start(index + 1)).collect();
    factors.sort_by_key(|&term| term - find_start(linear_owners[term]));
    factors.truncate(MAX_PRODUCT_FACTORS);

    let find_polynomials = |covariate: usize| {
        let n_linear = find_start(covariate + 1) - find_start(covariate);
        covariates.term_ranges[covariate].clone().skip(n_linear).map(move |term| (covariate, term))
    };
    let is_indicator = |term: &usize| find_polynomials(linear_owners[*term]).len() == 0;
    let indicators: Vec<usize> = factors.iter().copied().filter(is_indicator).take(MAX_GROUP_INDICATORS).collect();
    let polynomials = screened.iter().flat_map(|&covariate| find_polynomials(covariate)).take(MAX_GROUP_POLYNOMIALS);

    let max_products = factors.len() * factors.len() / 2 + indicators.len() * MAX_GROUP_POLYNOMIALS;
    let mut candidates = Matrix::zeros(sample.n_rows(), terms.len() + max_products);
    let mut owners = Vec::new();
    for (covariate, term) in terms {
        candidates.col_as_slice_mut(owners.len()).copy_from_slice(covariates.terms.col_as_slice(term));
        owners.push([covariate; 2]);
    }
    for (index, &first) in factors.iter().enumerate() {
        let unweighted = sample.remove_weights(covariates.linear_terms.col_as_slice(first));
        for &second in factors[..index].iter().filter(|&&second| linear_owners[second] != linear_owners[first]) {
            write_products(
                candidates.col_as_slice_mut(owners.len()),
                &unweighted,
                covariates.linear_terms.col_as_slice(second),
            );
            owners.push([linear_owners[first], linear_owners[second]]);
        }
    }
    for indicator in indicators {
        let unweighted = sample.remove_weights(covariates.linear_terms.col_as_slice(indicator));
        for (covariate, term) in polynomials.clone() {
            write_products(candidates.col_as_slice_mut(owners.len()), &unweighted, covariates.terms.col_as_slice(term));
            owners.push([linear_owners[indicator], covariate]);
        }
    }
    candidates.truncate(sample.n_rows(), owners.len());
    (candidates, owners)
}

fn write_products(products: &mut [f64], left: &[f64], right: &[f64]) {
    for ((product, left), right) in products.iter_mut().zip(left).zip(right) {
        *product = left * right;
    }
}

/// Adds the candidate with the largest multivariate partial correlation with `residuals` to `basis`, while its log
/// p-value is below `max_log_p`. Returns the indices of the added candidates.
fn select_forward(
    sample: &Sample,
    mut candidates: Matrix,
    residuals: &Matrix,
    max_log_p: f64,
    max_rank: usize,
    basis: &mut Basis,
    context: &ExecutionContext,
) -> Result<Vec<usize>> {
    // The ridge keeps the precision finite once a target is fitted exactly.
    const RIDGE: f64 = 1e-6;
    let min_norm = 100.0 * MIN_MEAN_SQUARE * sample.n_rows() as f64;
    let mut targets = residuals * compute_whitening(residuals.as_ref());
    let n_targets = targets.ncols();
    basis.subtract_level_means(&mut candidates);
    // The squared norm of each candidate's residual on the basis, and the residual's products with the targets.
    let mut norms = basis.compute_residual_norms(&candidates);
    let mut products = candidates.transpose() * &targets;
    let mut precision = Matrix::identity(n_targets, n_targets) / (1.0 + RIDGE);

    // The likeliest next candidates, and the products of their residuals with all candidates.
    let (mut batch, mut batch_products) = (Vec::new(), Matrix::new());

    let mut selected = Vec::new();
    while n_targets > 0 && basis.count_vectors() < max_rank {
        context.check_cancellation()?;
        let weighted_products = &products * &precision;
        let compute_gain = |index| weighted_products.row(index) * products.row(index).transpose() / norms[index];
        let gains: Vec<f64> = (0..norms.len()).map(compute_gain).collect();
        let leaders = find_largest((0..norms.len()).filter(|&index| norms[index] > min_norm), &gains, BATCH_SIZE);
        let Some(&best) = leaders.first() else { break };
        let statistic = gains[best] * basis.count_residual_dimensions() as f64;
        let is_significant = |statistic| compute_log_survival(statistic, n_targets as f64) < max_log_p;
        if !is_significant(statistic) {
            break;
        }
        norms[best] = 0.0;
        let residual = basis.compute_residuals(candidates.subcols(best, 1));
        let vector = &residual / residual.norm_l2();
        let loadings = targets.transpose() * &vector;
        let remaining_targets = &targets - &vector * loadings.transpose();
        if !is_significant(statistic / estimate_design_effect(sample, vector.col_as_slice(0), &remaining_targets)) {
            continue;
        }
        let batch_index = batch.iter().position(|&index| index == best).unwrap_or_else(|| {
            batch_products =
                candidates.transpose() * basis.compute_residuals(select_columns(&candidates, &leaders).as_ref());
            batch = leaders;
            0
        });
        let overlaps = batch_products.subcols(batch_index, 1) / residual.norm_l2();
        batch_products -= &overlaps * Matrix::from_fn(1, batch.len(), |_, index| overlaps[(batch[index], 0)]);
        for (norm, overlap) in norms.iter_mut().zip(overlaps.col_as_slice(0)) {
            *norm -= overlap * overlap;
        }
        products -= overlaps * loadings.transpose();
        // Sherman-Morrison: the covariance of the targets decreases by the outer product of `loadings`.
        let update = &precision * &loadings;
        let denominator = 1.0 - compute_dot_product(update.col_as_slice(0), loadings.col_as_slice(0));
        precision += &update * update.transpose() / denominator.max(RIDGE / 2.0);
        targets = remaining_targets;
        basis.push_vectors(vector);
        selected.push(best);
    }
    Ok(selected)
}

/// The factor, at least 1, by which clustering inflates the variance of the products of `vector` and `targets`.
pub fn estimate_design_effect(sample: &Sample, vector: &[f64], targets: &Matrix) -> f64 {
    if !sample.is_clustered() {
        return 1.0;
    }
    let sum_squares = |values: Vec<f64>| compute_dot_product(&values, &values);
    let by_unit: f64 = iterate_columns(targets).map(|y| sum_squares(sample.sum_products_by_unit(vector, y))).sum();
    let by_row: f64 = iterate_columns(targets).map(|y| sum_squares(multiply_elements(vector, y))).sum();
    (by_unit / by_row).max(1.0)
}
