//! Doubly robust score tests of whether the mean of the outcome depends on some columns, given covariates.
//!
//! The outcome and the tested columns are both regressed on the covariates, and the products of their residuals are
//! summed. `docs/selection.md` gives the formulas. Every vector of rows here is multiplied by the square roots of the
//! row weights, which turns weighted least squares into ordinary least squares.

mod basis;
mod covariates;
mod directions;
mod forests;
mod forward_selection;
mod hazard;
mod interactions;
mod latent_factors;
mod matrix;
mod outcome_model;
mod sample;
mod score_test;
mod splines;
mod terms;
mod tester;

pub use outcome_model::Response;
pub use sample::Sample;
pub use score_test::ScoreTest;
pub use tester::{ConditionalTester, TestResult};
