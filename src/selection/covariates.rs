//! The expanded columns that a test may condition on.

use std::ops::Range;
use std::sync::Arc;

use super::basis::Basis;
use super::latent_factors::LatentFactors;
use super::matrix::{
    MIN_MEAN_SQUARE, Matrix, MatrixView, compute_whitening, decompose_gram_matrix, find_largest, iterate_columns,
    select_columns, stack_columns,
};
use super::sample::Sample;
use super::terms::{Axis, Expansion, Factor, expand_column};
use crate::error::Result;
use crate::parallel::ExecutionContext;
use crate::random::RandomStream;

/// Bounds the cost of a test, which is quadratic in the number of forced terms.
const MAX_FORCED_TERMS: usize = 256;
/// Modifiers are clipped at this many standard deviations, so that no outlier dominates an interaction.
const MODIFIER_LIMIT: f64 = 2.0;

/// Covariates are identified by their index in `columns`, and a mask of covariates is in that order.
pub struct Covariates {
    pub columns: Vec<u32>,
    pub terms: Matrix,
    /// The columns of `terms` that belong to each covariate. A large factor has none.
    pub term_ranges: Vec<Range<usize>>,
    /// `ColumnTerms::axis` of each covariate.
    pub axes: Vec<Option<Axis>>,
    pub linear_terms: Matrix,
    /// The covariate of each linear term.
    pub linear_owners: Vec<usize>,
    /// The linear terms, unweighted and clipped.
    pub modifiers: Matrix,
    pub squared_modifiers: Matrix,
    /// In descending order of the number of levels.
    large_factors: Vec<(usize, Factor)>,
    /// The span of all large factors.
    fixed_effects: Basis,
    linear_controls: LinearControls,
}

enum LinearControls {
    /// All linear terms: an orthonormal basis of their residuals on all fixed effects, and their coordinates in it.
    All { vectors: Arc<Matrix>, coordinates: Matrix },
    /// The linear terms are too many to force.
    Latent(LatentFactors),
}

impl Covariates {
    pub fn new(sample: &Sample, columns: Vec<u32>, rng: &mut RandomStream, context: &ExecutionContext) -> Result<Self> {
        let n_rows = sample.n_rows();
        let (mut terms, mut term_ranges, mut large_factors) = (Vec::new(), Vec::new(), Vec::new());
        let (mut linear_indices, mut linear_owners) = (Vec::new(), Vec::new());
        let mut axes = vec![None; columns.len()];
        for (covariate, &column) in columns.iter().enumerate() {
            context.check_cancellation()?;
            let start = terms.len();
            match expand_column(sample, column) {
                Expansion::LargeFactor(factor) => large_factors.push((covariate, factor)),
                Expansion::Terms(column_terms) => {
                    linear_indices.extend(start..start + column_terms.n_linear);
                    linear_owners.resize(linear_indices.len(), covariate);
                    terms.extend(column_terms.values);
                    axes[covariate] = column_terms.axis;
                }
            }
            term_ranges.push(start..terms.len());
        }
        large_factors.sort_by_key(|(_, factor)| std::cmp::Reverse(factor.n_levels));
        let terms = stack_columns(n_rows, &terms);
        let linear_terms = select_columns(&terms, &linear_indices);
        let modifiers = Matrix::from_fn(n_rows, linear_terms.ncols(), |row, term| {
            (linear_terms[(row, term)] / sample.root_weights[row]).clamp(-MODIFIER_LIMIT, MODIFIER_LIMIT)
        });
        let squared_modifiers = modifiers.map(|value| value * value);
        let fixed_effects = build_factor_basis(sample, large_factors.iter().map(|(_, factor)| factor));
        let linear_controls = if linear_terms.ncols() > compute_max_forced_count(n_rows) {
            LinearControls::Latent(LatentFactors::new(&linear_terms, rng))
        } else {
            let vectors = Arc::new(fixed_effects.orthonormalize_terms(linear_terms.clone()));
            LinearControls::All { coordinates: vectors.transpose() * &linear_terms, vectors }
        };
        Ok(Self {
            columns,
            terms,
            term_ranges,
            axes,
            linear_terms,
            linear_owners,
            modifiers,
            squared_modifiers,
            large_factors,
            fixed_effects,
            linear_controls,
        })
    }

    pub fn list_columns(&self, mask: &[bool]) -> Vec<u32> {
        self.columns.iter().zip(mask).filter_map(|(&column, &is_set)| is_set.then_some(column)).collect()
    }

    pub fn is_large_factor(&self, covariate: usize) -> bool {
        self.large_factors.iter().any(|&(other, _)| other == covariate)
    }

    fn excludes_large_factor(&self, is_excluded: &[bool]) -> bool {
        self.large_factors.iter().any(|&(covariate, _)| is_excluded[covariate])
    }

    /// The intercept and a fixed effect for each level of each large factor.
    pub fn build_fixed_effects(&self, sample: &Sample, is_excluded: &[bool]) -> Basis {
        if !self.excludes_large_factor(is_excluded) {
            return self.fixed_effects.clone();
        }
        build_factor_basis(sample, self.large_factors.iter().filter(|pair| !is_excluded[pair.0]).map(|pair| &pair.1))
    }

    pub fn list_linear_terms(&self, is_excluded: &[bool]) -> Vec<usize> {
        (0..self.linear_owners.len()).filter(|&term| !is_excluded[self.linear_owners[term]]).collect()
    }

    /// The controls that need no selection: the fixed effects, and all linear terms if they are few, or else the latent
    /// factors and the linear terms most correlated with the remainder of `main_effects`.
    pub fn build_linear_controls(&self, sample: &Sample, main_effects: MatrixView, is_excluded: &[bool]) -> Basis {
        let mut terms = self.list_linear_terms(is_excluded);
        let max_count = compute_max_forced_count(sample.n_rows());
        let mut basis = self.build_fixed_effects(sample, is_excluded);
        match &self.linear_controls {
            LinearControls::All { vectors, coordinates } if !self.excludes_large_factor(is_excluded) => {
                // The axes that only the excluded terms span are removed from the shared vectors.
                let (variances, axes) = decompose_gram_matrix(select_columns(coordinates, &terms).transpose());
                let rank = variances.partition_point(|&variance| variance > MIN_MEAN_SQUARE * sample.n_rows() as f64);
                return basis.join_block(vectors, axes.get(.., rank..));
            }
            LinearControls::Latent(factors) if terms.len() > max_count => {
                let excluded_terms =
                    (0..self.linear_owners.len()).filter(|&term| is_excluded[self.linear_owners[term]]);
                basis.add_terms(factors.compute_scores(&self.linear_terms, excluded_terms));
                let residuals = basis.compute_residuals(main_effects);
                let whitening = compute_whitening(residuals.as_ref()) * (residuals.nrows() as f64).sqrt();
                let scores = compute_marginal_scores(&self.linear_terms, (residuals * whitening).as_ref());
                let threshold = 2.0 * (terms.len() as f64).ln();
                terms = find_largest(terms.into_iter().filter(|&term| scores[term] > threshold), &scores, max_count);
            }
            _ => {}
        }
        basis.add_terms(select_columns(&self.linear_terms, &terms));
        basis
    }

    /// The largest marginal chi-square statistic of each covariate's terms with any of the standardized `targets`.
    pub fn score_covariates(&self, targets: MatrixView) -> Vec<f64> {
        let scores = compute_marginal_scores(&self.terms, targets);
        self.term_ranges.iter().map(|range| scores[range.clone()].iter().copied().fold(0.0, f64::max)).collect()
    }
}

fn build_factor_basis<'a>(sample: &Sample, mut factors: impl Iterator<Item = &'a Factor>) -> Basis {
    let mut basis = Basis::new(sample, factors.next());
    for factor in factors {
        basis.add_terms(stack_columns(sample.n_rows(), &factor.build_indicators(sample)));
    }
    basis
}

fn compute_max_forced_count(n_rows: usize) -> usize {
    (n_rows / 3).min(MAX_FORCED_TERMS)
}

fn compute_marginal_scores(terms: &Matrix, targets: MatrixView) -> Vec<f64> {
    let products = targets.transpose() * terms;
    let find_max_square = |column: &[f64]| column.iter().map(|product| product * product).fold(0.0, f64::max);
    iterate_columns(&products).map(|column| find_max_square(column) / terms.nrows() as f64).collect()
}
