//! The regression of the outcome on the covariates.

use super::basis::Basis;
use super::covariates::Covariates;
use super::forests::add_forest_predictions;
use super::forward_selection::add_selected_terms;
use super::hazard::SurvivalOutcome;
use super::matrix::Matrix;
use super::sample::Sample;
use super::splines::add_splines;
use crate::error::{Result, check_length, ensure};
use crate::parallel::ExecutionContext;
use crate::random::RandomStream;

/// The outcome of the sample's rows.
pub struct Response(ResponseKind);

enum ResponseKind {
    /// Standardized columns.
    Values(Matrix),
    Survival(SurvivalOutcome),
}

impl Response {
    /// Each of `columns` has a value per table row: the outcome itself, or the indicator of a class.
    pub fn from_values(sample: &Sample, columns: &[Vec<f64>]) -> Result<Self> {
        let columns = columns.iter().map(|values| gather_rows(sample, values)).collect::<Result<Vec<_>>>()?;
        Ok(Self(ResponseKind::Values(sample.standardize_columns(&columns))))
    }

    /// `times` and `events` have a value per table row. An event is 1, and a censored time is 0.
    pub fn from_survival(sample: &Sample, times: &[f64], events: &[f64]) -> Result<Self> {
        let is_event: Vec<bool> = gather_rows(sample, events)?.iter().map(|&event| event != 0.0).collect();
        ensure!(is_event.contains(&true), "y has no event in a row of positive sample_weight");
        Ok(Self(ResponseKind::Survival(SurvivalOutcome { times: gather_rows(sample, times)?, is_event })))
    }

    /// The standardized values, or the martingale residuals of the hazard model on `basis`.
    fn compute_targets(&self, sample: &Sample, basis: &Basis, context: &ExecutionContext) -> Result<Matrix> {
        Ok(match &self.0 {
            ResponseKind::Values(values) => values.clone(),
            ResponseKind::Survival(outcome) => {
                sample.standardize_columns(&outcome.compute_residuals(sample, basis, context)?[..1])
            }
        })
    }
}

fn gather_rows(sample: &Sample, values: &[f64]) -> Result<Vec<f64>> {
    check_length("responses", values.len(), sample.table.n_rows())?;
    ensure!(values.iter().all(|value| value.is_finite()), "responses must be finite");
    Ok(sample.rows.iter().map(|&row| values[row as usize]).collect())
}

pub struct OutcomeModel {
    pub basis: Basis,
    /// The residuals on `basis` of the values, or of the martingale residuals.
    pub residuals: Matrix,
    /// The mask of the covariates that the model depends on.
    pub is_used: Vec<bool>,
    pub has_forests: bool,
}

impl OutcomeModel {
    /// Fits `response` on all covariates but the excluded ones. Forests are tried if `forest_rng` is given.
    pub fn fit(
        sample: &Sample,
        covariates: &Covariates,
        response: &Response,
        is_excluded: &[bool],
        forest_rng: Option<&mut RandomStream>,
        context: &ExecutionContext,
    ) -> Result<Self> {
        let mut basis = covariates.build_fixed_effects(sample, is_excluded);
        let mut is_used = vec![false; is_excluded.len()];
        let compute_targets = |basis: &Basis| response.compute_targets(sample, basis, context);
        let mut select_terms = |targets: Matrix, basis: &mut Basis| {
            add_selected_terms(sample, covariates, targets.as_ref(), is_excluded, &mut is_used, basis, context)
        };
        select_terms(compute_targets(&basis)?, &mut basis)?;
        if let ResponseKind::Survival(outcome) = &response.0 {
            // The residuals at the median time reveal effects that reverse over time.
            select_terms(sample.standardize_columns(&outcome.compute_residuals(sample, &basis, context)?), &mut basis)?;
        }
        add_splines(sample, covariates, compute_targets(&basis)?.as_ref(), is_excluded, &mut is_used, &mut basis);
        let mut has_forests = false;
        if let Some(rng) = forest_rng {
            let (columns, targets) = (covariates.list_columns(&is_used), compute_targets(&basis)?);
            has_forests = add_forest_predictions(sample, &columns, targets.as_ref(), &mut basis, rng, context)?;
        }
        for (covariate, is_used) in is_used.iter_mut().enumerate() {
            *is_used |= covariates.is_large_factor(covariate);
        }
        let residuals = basis.compute_residuals(compute_targets(&basis)?.as_ref());
        Ok(Self { basis, residuals, is_used, has_forests })
    }
}
