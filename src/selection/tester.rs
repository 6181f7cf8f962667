//! Testing one column or group of columns: fitting the controls, and computing the component tests.

use super::basis::Basis;
use super::covariates::Covariates;
use super::directions::Directions;
use super::forests::add_forest_predictions;
use super::forward_selection::add_selected_terms;
use super::interactions::{Interaction, find_interactions};
use super::matrix::{Matrix, MatrixView, compute_whitening, iterate_columns, multiply_elements, stack_columns};
use super::outcome_model::{OutcomeModel, Response};
use super::sample::Sample;
use super::score_test::{Residuals, ScoreTest, ScoreTester};
use super::splines::add_splines;
use crate::error::{Result, check_indices, ensure};
use crate::parallel::ExecutionContext;
use crate::random::{RandomStream, StreamKind};

/// More controls can only be needed to prevent a false discovery, so they are not fitted above this p-value.
const MAX_REFINED_P_VALUE: f64 = 0.1;
/// The bias that forests leave in a score is assumed to be at most this multiple of the bias that they remove.
const BIAS_ALLOWANCE: f64 = 1.5;

#[derive(Clone, Debug, PartialEq)]
pub struct TestResult {
    /// The linear, smooth, two-way and three-way tests. An interaction is None if there are too few covariates.
    pub components: [Option<ScoreTest>; 4],
    /// The least-squares coefficient of the first main effect for the first outcome, both standardized.
    pub coefficient: f64,
    /// The p-value of the linear test before any nonlinear control of the tested columns.
    pub unrefined_p_value: f64,
}

impl TestResult {
    fn needs_refinement(&self) -> bool {
        self.components.iter().flatten().any(|test| test.p_value <= MAX_REFINED_P_VALUE)
    }
}

pub struct ConditionalTester<'a> {
    sample: Sample<'a>,
    covariates: Covariates,
    response: Response,
    /// The model with no covariate excluded. It serves every test whose columns it does not use.
    outcome_model: OutcomeModel,
    seed: u64,
    context: &'a ExecutionContext,
}

impl<'a> ConditionalTester<'a> {
    /// A test conditions on those of `covariate_columns` that it does not test.
    pub fn new(
        sample: Sample<'a>,
        response: Response,
        covariate_columns: Vec<u32>,
        seed: u64,
        context: &'a ExecutionContext,
    ) -> Result<Self> {
        check_indices("covariate_columns", &covariate_columns, sample.table.n_columns())?;
        let is_excluded = vec![false; covariate_columns.len()];
        let rng = &mut RandomStream::new(seed, 0, StreamKind::Selection);
        let covariates = Covariates::new(&sample, covariate_columns, rng, context)?;
        let outcome_model = OutcomeModel::fit(&sample, &covariates, &response, &is_excluded, Some(rng), context)?;
        Ok(Self { sample, covariates, response, outcome_model, seed, context })
    }

    /// The result depends on `columns` and the seed, and not on which other tests are run.
    pub fn test_columns(&self, columns: &[u32]) -> Result<TestResult> {
        let Self { sample, covariates, response, context, .. } = self;
        ensure!(!columns.is_empty(), "a test must have at least one column");
        check_indices("columns", columns, sample.table.n_columns())?;
        let rng = &mut RandomStream::new(self.seed, columns[0] as usize + 1, StreamKind::Selection);
        let is_excluded: Vec<bool> = covariates.columns.iter().map(|column| columns.contains(column)).collect();
        let needs_refit = is_excluded.iter().zip(&self.outcome_model.is_used).any(|(&left, &right)| left && right);
        // If forests found nothing beyond the smooth terms of all covariates, they are not tried again.
        let forest_rng = self.outcome_model.has_forests.then_some(&mut *rng);
        let refit = || OutcomeModel::fit(sample, covariates, response, &is_excluded, forest_rng, context);
        let refitted_model = needs_refit.then(refit).transpose()?;
        let outcome_model = refitted_model.as_ref().unwrap_or(&self.outcome_model);

        let directions = Directions::new(sample, columns, &outcome_model.residuals, rng);
        let main_effects = directions.values.subcols(0, directions.n_main_effects);
        let linear_terms = covariates.list_linear_terms(&is_excluded);
        let test_given = |basis: &Basis, baseline: Option<&Residuals>| {
            let union = basis.build_union(&outcome_model.basis);
            self.test_components(&directions, &outcome_model.residuals, &linear_terms, &union, baseline)
        };

        let mut basis = covariates.build_linear_controls(sample, main_effects, &is_excluded);
        let (mut result, mut residuals) = test_given(&basis, None);
        if !result.needs_refinement() {
            return Ok(result);
        }
        let unrefined_p_value = result.unrefined_p_value;
        let rank = basis.count_vectors();
        let (targets, mut is_used) = (directions.values.as_ref(), vec![false; is_excluded.len()]);
        // Splines come first: after polynomials, what remains of a steep curve biases the test but is too weak to detect.
        add_splines(sample, covariates, main_effects, &is_excluded, &mut is_used, &mut basis);
        add_selected_terms(sample, covariates, targets, &is_excluded, &mut is_used, &mut basis, context)?;
        if basis.count_vectors() > rank {
            (result, residuals) = test_given(&basis, None);
        }
        let forest_columns = covariates.list_columns(&is_used);
        if result.needs_refinement()
            && add_forest_predictions(sample, &forest_columns, main_effects, &mut basis, rng, context)?
        {
            result = test_given(&basis, Some(&residuals)).0;
        }
        Ok(TestResult { unrefined_p_value, ..result })
    }

    /// `baseline` holds the residuals before forests of the tested columns joined `basis`.
    fn test_components(
        &self,
        directions: &Directions,
        outcome: &Matrix,
        linear_terms: &[usize],
        basis: &Basis,
        baseline: Option<&Residuals>,
    ) -> (TestResult, Residuals) {
        let mut residuals = Residuals {
            directions: basis.compute_residuals(directions.values.as_ref()),
            outcome: basis.compute_residuals(outcome.as_ref()),
        };
        if let Some(mask) = &directions.held_out_mask {
            residuals.directions = multiply_rows(&residuals.directions, 0..directions.values.ncols(), mask);
        }
        let tester = ScoreTester::new(&self.sample, basis, &residuals.outcome);
        let test = |select_directions: &dyn Fn(&Matrix) -> Matrix| {
            let selected = select_directions(&residuals.directions);
            let bias = baseline.map_or(Matrix::zeros(selected.ncols(), outcome.ncols()), |baseline| {
                // The score that the baseline's coefficients predict. A true effect leaves them unchanged.
                let coefficients = solve_least_squares(&select_directions(&baseline.directions), &baseline.outcome);
                selected.transpose() * (&selected * coefficients - &residuals.outcome)
            });
            tester
                .test_directions(basis.compute_residuals(selected.as_ref()).as_ref(), (bias * BIAS_ALLOWANCE).as_ref())
        };
        let test_interaction = |Interaction { main_effect, modifier, n_candidates }| {
            let result = test(&|values| multiply_rows(values, main_effect..main_effect + 1, &modifier));
            ScoreTest { p_value: (result.p_value * n_candidates as f64).min(1.0), ..result }
        };
        let n_main_effects = directions.n_main_effects;
        let linear = test(&|values| values.subcols(0, n_main_effects).to_owned());
        let smooth = if n_main_effects < directions.values.ncols() { test(&Matrix::clone) } else { linear };
        let [two_way, three_way] = find_interactions(&self.covariates, linear_terms, &residuals, n_main_effects)
            .map(|interaction| interaction.map(test_interaction));
        let coefficient = if linear == ScoreTest::DEGENERATE {
            0.0
        } else {
            compute_coefficient(residuals.directions.as_ref(), residuals.outcome.as_ref())
        };
        (
            TestResult {
                components: [Some(linear), Some(smooth), two_way, three_way],
                coefficient,
                unrefined_p_value: linear.p_value,
            },
            residuals,
        )
    }
}

/// The `columns` of `values`, with each row multiplied by its entry in `factors`.
fn multiply_rows(values: &Matrix, columns: std::ops::Range<usize>, factors: &[f64]) -> Matrix {
    let selected = iterate_columns(values).take(columns.end).skip(columns.start);
    stack_columns(values.nrows(), &selected.map(|column| multiply_elements(column, factors)).collect::<Vec<_>>())
}

fn solve_least_squares(predictors: &Matrix, outcomes: &Matrix) -> Matrix {
    let whitening = compute_whitening(predictors.as_ref());
    &whitening * (whitening.transpose() * (predictors.transpose() * outcomes))
}

fn compute_coefficient(predictors: MatrixView, outcomes: MatrixView) -> f64 {
    predictors.col(0).transpose() * outcomes.col(0) / predictors.col(0).squared_norm_l2()
}
