//! Linear splines of one or two covariates as controls, for structure such as seasons and spatial fields, which is
//! too detailed for polynomials and too weak in each region for forests.

use std::f64::consts::PI;

use faer::Side;
use faer::linalg::solvers::Solve;

use super::basis::Basis;
use super::covariates::Covariates;
use super::forward_selection::estimate_design_effect;
use super::matrix::{Matrix, MatrixView, compute_whitening, find_largest, iterate_columns};
use super::sample::Sample;
use super::terms::Axis;
use crate::chi_square::compute_log_survival;

const MAX_SPLINES: usize = 3;
/// The maximum number of knots of each covariate, in a spline of one and of two covariates.
const MAX_KNOTS: [usize; 2] = [48, 8];
const N_PAIRED_COVARIATES: usize = 10;
/// The probability of adding a spline if the residuals have no structure.
const LEVEL: f64 = 0.1;
/// With this many rows per term, the degrees of freedom are negligible and only a spline's fitted values are kept.
const MIN_ROWS_PER_TERM_TO_COMPRESS: usize = 50;
/// From this many rows, what a coarse grid misses would bias a test, so a detected spline is fitted on a finer grid.
const MIN_ROWS_TO_REFINE: usize = 5000;
const MAX_REFINED_TERMS: usize = 1024;
const MAX_REFINED_KNOTS: usize = 128;

/// A grid on the axes of one or two covariates.
struct Grid<'a>(Vec<GridAxis<'a>>);

#[derive(Clone, Copy)]
struct GridAxis<'a> {
    covariate: usize,
    positions: &'a [f32],
    n_knots: usize,
    spacing: Spacing,
}

#[derive(Clone, Copy, PartialEq)]
enum Spacing {
    Levels,
    Uniform,
    /// Denser toward both ends, where equal intervals of ranks span the widest ranges of values.
    Chebyshev,
}

impl<'a> GridAxis<'a> {
    /// A factor has a knot per level instead of `n_knots`.
    fn new((covariate, axis): (usize, &'a Axis), n_knots: usize) -> Self {
        let (n_knots, spacing) = axis.n_levels.map_or((n_knots, Spacing::Uniform), |count| (count, Spacing::Levels));
        Self { covariate, positions: &axis.positions, n_knots, spacing }
    }

    /// The position of `row` on a scale on which the knots are 0, 1, 2 and so on.
    fn locate_row(&self, row: usize) -> f64 {
        let position = f64::from(self.positions[row]);
        let warped = if self.spacing == Spacing::Chebyshev { libm::acos(1.0 - 2.0 * position) / PI } else { position };
        warped * (self.n_knots - 1) as f64
    }
}

/// Adds to `basis` the splines that predict `targets`, and sets `is_used` for their covariates.
pub fn add_splines(
    sample: &Sample,
    covariates: &Covariates,
    targets: MatrixView,
    is_excluded: &[bool],
    is_used: &mut [bool],
    basis: &mut Basis,
) {
    let n_rows = sample.n_rows();
    let get_axis = |covariate: usize| Some((covariate, covariates.axes[covariate].as_ref()?));
    let axes: Vec<_> = (0..is_used.len()).filter(|&covariate| !is_excluded[covariate]).filter_map(get_axis).collect();
    for _ in 0..MAX_SPLINES {
        let residuals = basis.compute_residuals(targets);
        let residuals = &residuals * compute_whitening(residuals.as_ref());
        let max_terms = basis.count_residual_dimensions() / 6;
        let n_knots = n_rows.isqrt().min(max_terms).min(MAX_KNOTS[0]);
        let n_paired_knots = (2 * n_rows.isqrt()).min(max_terms).isqrt().min(MAX_KNOTS[1]);
        if n_paired_knots < 3 || residuals.ncols() == 0 {
            return;
        }

        let mut grids: Vec<Grid> = axes.iter().map(|&axis| Grid(vec![GridAxis::new(axis, n_knots)])).collect();
        let mut tests: Vec<(f64, f64)> = grids.iter().map(|grid| grid.test_cell_means(sample, &residuals)).collect();
        let score_tests = |tests: &[(f64, f64)]| -> Vec<f64> {
            tests.iter().map(|&(statistic, df)| -compute_log_survival(statistic, df)).collect()
        };
        let mut priorities = score_tests(&tests);
        for (priority, &(covariate, _)) in priorities.iter_mut().zip(&axes) {
            *priority += if is_used[covariate] { n_rows as f64 } else { 0.0 };
        }
        let paired = find_largest(0..axes.len(), &priorities, N_PAIRED_COVARIATES);
        for (index, &first) in paired.iter().enumerate() {
            for &second in &paired[..index] {
                let pair = [axes[first], axes[second]];
                let has_factor = pair.iter().any(|(_, axis)| axis.n_levels.is_some());
                let n_knots = if has_factor { n_paired_knots.max(n_knots / 2) } else { n_paired_knots };
                let grid = Grid(pair.map(|axis| GridAxis::new(axis, n_knots)).into());
                if grid.count_terms() <= max_terms {
                    tests.push(grid.test_cell_means(sample, &residuals));
                    grids.push(grid);
                }
            }
        }

        let Some(&best) = find_largest(0..grids.len(), &score_tests(&tests), 1).first() else { return };
        let (statistic, df) = tests[best];
        let is_significant = |statistic| compute_log_survival(statistic, df) < (LEVEL / grids.len() as f64).ln();
        if !is_significant(statistic) {
            return;
        }
        let terms = if n_rows < MIN_ROWS_TO_REFINE {
            grids[best].build_terms(sample)
        } else {
            grids[best].refine(n_rows).fit_values(sample, &(&residuals * (n_rows as f64).sqrt()))
        };
        let vectors = basis.orthonormalize_terms(terms);
        let design_effects = iterate_columns(&vectors).map(|vector| estimate_design_effect(sample, vector, &residuals));
        if vectors.ncols() == 0 || !is_significant(statistic * vectors.ncols() as f64 / design_effects.sum::<f64>()) {
            return;
        }
        if n_rows > MIN_ROWS_PER_TERM_TO_COMPRESS * vectors.ncols() {
            basis.add_terms(&vectors * (vectors.transpose() * targets));
        } else {
            basis.push_vectors(vectors);
        }
        for axis in &grids[best].0 {
            is_used[axis.covariate] = true;
        }
    }
}

impl Grid<'_> {
    fn count_terms(&self) -> usize {
        self.0.iter().map(|axis| axis.n_knots).product()
    }

    /// The finest grid on the same axes whose degrees of freedom are negligible.
    fn refine(&self, n_rows: usize) -> Self {
        let (factors, numeric): (Vec<&GridAxis>, Vec<_>) =
            self.0.iter().partition(|axis| axis.spacing == Spacing::Levels);
        let n_groups: usize = factors.iter().map(|axis| axis.n_knots).product();
        let n_terms = (n_rows / MIN_ROWS_PER_TERM_TO_COMPRESS).min(MAX_REFINED_TERMS) / n_groups;
        let n_knots = if numeric.len() == 2 { n_terms.isqrt() } else { n_terms.min(MAX_REFINED_KNOTS) };
        let refined = numeric.into_iter().map(|&axis| GridAxis { n_knots, spacing: Spacing::Chebyshev, ..axis });
        Self(refined.chain(factors.into_iter().copied()).collect())
    }

    /// The chi-square statistic of the means of the orthonormal `residuals` in the cells, and its degrees of freedom.
    fn test_cell_means(&self, sample: &Sample, residuals: &Matrix) -> (f64, f64) {
        let mut cells = vec![0; sample.n_rows()];
        for axis in &self.0 {
            let n_bins = axis.n_knots as u32;
            for (cell, position) in cells.iter_mut().zip(axis.positions) {
                *cell = *cell * n_bins + ((position * n_bins as f32) as u32).min(n_bins - 1);
            }
        }
        let mut variances = vec![0.0; self.count_terms()];
        for (&cell, root_weight) in cells.iter().zip(&sample.root_weights) {
            variances[cell as usize] += root_weight.powi(4);
        }
        let mut statistic = 0.0;
        for residual in iterate_columns(residuals) {
            let mut sums = vec![0.0; variances.len()];
            for ((&cell, root_weight), value) in cells.iter().zip(&sample.root_weights).zip(residual) {
                sums[cell as usize] += root_weight * value;
            }
            let pairs = sums.iter().zip(&variances);
            statistic += pairs.map(|(sum, variance)| sum * sum / variance.max(f64::MIN_POSITIVE)).sum::<f64>();
        }
        let n_occupied = variances.iter().filter(|&&variance| variance > 0.0).count();
        (statistic * sample.n_rows() as f64, ((n_occupied.max(2) - 1) * residuals.ncols()) as f64)
    }

    /// The indices and the weighted values of the terms that are not 0 in `row`. A term is a tensor product of the hat
    /// functions at the knots.
    fn evaluate_terms(&self, sample: &Sample, row: usize, terms: &mut Vec<(usize, f64)>) {
        terms.clear();
        terms.push((0, sample.root_weights[row]));
        for axis in &self.0 {
            let position = axis.locate_row(row);
            let knot = (position as usize).min(axis.n_knots - 2);
            let fraction = position - knot as f64;
            for index in 0..terms.len() {
                let (term, value) = terms[index];
                terms[index] = (term * axis.n_knots + knot, value * (1.0 - fraction));
                terms.push((term * axis.n_knots + knot + 1, value * fraction));
            }
        }
    }

    /// Calls `visit` with each row and its terms.
    fn visit_rows(&self, sample: &Sample, mut visit: impl FnMut(usize, &[(usize, f64)])) {
        let mut terms = Vec::new();
        for row in 0..sample.n_rows() {
            self.evaluate_terms(sample, row, &mut terms);
            visit(row, &terms);
        }
    }

    fn build_terms(&self, sample: &Sample) -> Matrix {
        let mut values = Matrix::zeros(sample.n_rows(), self.count_terms());
        self.visit_rows(sample, |row, terms| terms.iter().for_each(|&(term, value)| values[(row, term)] = value));
        values
    }

    /// The least-squares fit of `targets`, by the normal equations, since the terms are too many to store.
    fn fit_values(&self, sample: &Sample, targets: &Matrix) -> Matrix {
        // The ridge determines the coefficients of knots without rows.
        const RIDGE: f64 = 1e-3;
        let mut gram = Matrix::identity(self.count_terms(), self.count_terms()) * RIDGE;
        let mut products = Matrix::zeros(self.count_terms(), targets.ncols());
        self.visit_rows(sample, |row, terms| {
            for &(term, value) in terms {
                terms.iter().for_each(|&(other, other_value)| gram[(other, term)] += value * other_value);
                (0..targets.ncols()).for_each(|target| products[(term, target)] += value * targets[(row, target)]);
            }
        });
        let coefficients = gram.llt(Side::Lower).expect("the ridge makes it positive definite").solve(products);
        let mut fitted = Matrix::zeros(targets.nrows(), targets.ncols());
        self.visit_rows(sample, |row, terms| {
            for target in 0..targets.ncols() {
                fitted[(row, target)] = terms.iter().map(|&(term, value)| value * coefficients[(term, target)]).sum();
            }
        });
        fitted
    }
}
