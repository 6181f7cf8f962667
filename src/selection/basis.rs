//! An orthonormal basis of control terms, and least-squares residuals on it.

use std::collections::BTreeMap;
use std::sync::Arc;

use faer::linalg::matmul::matmul;
use faer::{Accum, Par};

use super::matrix::{Matrix, MatrixView, compute_dot_product, compute_whitening, iterate_columns, stack_columns};
use super::sample::Sample;
use super::terms::Factor;

/// Vectors are appended to a block until it has this many, so that projections are products of matrices.
const MIN_BLOCK_WIDTH: usize = 16;

/// The span of the indicators of one factor, which are never stored, and of orthonormal vectors that are orthogonal to
/// them. Clones share their vectors, since copying them would dominate the cost of a test on many rows.
#[derive(Clone)]
pub struct Basis {
    absorbed: Arc<AbsorbedFactor>,
    blocks: Vec<Arc<Matrix>>,
    /// Orthonormal vectors in the span of `blocks` that are removed from it.
    removed: Matrix,
}

struct AbsorbedFactor {
    factor: Factor,
    /// Each row's entry in the normalized indicator of its level.
    loadings: Vec<f64>,
}

impl Basis {
    /// The span of the indicators of `factor`, or else of the intercept.
    pub fn new(sample: &Sample, factor: Option<&Factor>) -> Self {
        let n_rows = sample.n_rows();
        let (levels, n_levels) = factor.map_or((vec![0; n_rows], 1), |factor| (factor.levels.clone(), factor.n_levels));
        let mut level_weights = vec![0.0; n_levels];
        let rows = || levels.iter().zip(&sample.root_weights);
        for (&level, root_weight) in rows() {
            level_weights[level] += root_weight * root_weight;
        }
        let loadings = rows().map(|(&level, root_weight)| root_weight / level_weights[level].sqrt()).collect();
        let absorbed = Arc::new(AbsorbedFactor { factor: Factor { levels, n_levels }, loadings });
        Self { absorbed, blocks: Vec::new(), removed: Matrix::zeros(n_rows, 0) }
    }

    /// The level of the absorbed factor in each row.
    pub fn get_levels(&self) -> &[usize] {
        &self.absorbed.factor.levels
    }

    /// The dimension of the span, without the absorbed factor.
    pub fn count_vectors(&self) -> usize {
        self.blocks.iter().map(|block| block.ncols()).sum::<usize>() - self.removed.ncols()
    }

    pub fn count_residual_dimensions(&self) -> usize {
        self.get_levels().len().saturating_sub(self.absorbed.factor.n_levels + self.count_vectors())
    }

    /// A copy of the vectors of a basis from which none were removed.
    pub fn stack_vectors(&self) -> Matrix {
        assert_eq!(self.removed.ncols(), 0, "the basis has removed vectors");
        let vectors: Vec<&[f64]> = self.blocks.iter().flat_map(|block| iterate_columns(block)).collect();
        stack_columns(self.get_levels().len(), &vectors)
    }

    /// Pairs of a sign and a matrix B. The projection on the vectors is the signed sum of B Bᵀ.
    fn iterate_signed_blocks(&self) -> impl Iterator<Item = (f64, &Matrix)> {
        let blocks = self.blocks.iter().map(|block| (1.0, &**block)).chain([(-1.0, &self.removed)]);
        blocks.filter(|(_, block)| block.ncols() > 0)
    }

    /// Subtracts from each column its weighted mean in each level of the absorbed factor.
    pub fn subtract_level_means(&self, values: &mut Matrix) {
        let AbsorbedFactor { factor, loadings } = &*self.absorbed;
        if factor.n_levels == 1 {
            for index in 0..values.ncols() {
                let column = values.col_as_slice_mut(index);
                let coefficient = compute_dot_product(column, loadings);
                for (value, loading) in column.iter_mut().zip(loadings) {
                    *value -= coefficient * loading;
                }
            }
            return;
        }
        for index in 0..values.ncols() {
            let column = values.col_as_slice_mut(index);
            let mut coefficients = vec![0.0; factor.n_levels];
            for ((value, loading), &level) in column.iter().zip(loadings).zip(&factor.levels) {
                coefficients[level] += value * loading;
            }
            for ((value, loading), &level) in column.iter_mut().zip(loadings).zip(&factor.levels) {
                *value -= coefficients[level] * loading;
            }
        }
    }

    fn subtract_projection(&self, values: &mut Matrix) {
        self.subtract_level_means(values);
        let coefficients: Vec<_> =
            self.iterate_signed_blocks().map(|(_, block)| block.transpose() * &*values).collect();
        for ((sign, block), coefficients) in self.iterate_signed_blocks().zip(coefficients) {
            matmul(&mut *values, Accum::Add, block, coefficients, -sign, Par::Seq);
        }
    }

    pub fn compute_residuals(&self, values: MatrixView) -> Matrix {
        let mut residuals = values.to_owned();
        self.subtract_projection(&mut residuals);
        residuals
    }

    /// The squared norm of the residual of each column of `values`, whose level means must be 0.
    pub fn compute_residual_norms(&self, values: &Matrix) -> Vec<f64> {
        let mut norms: Vec<f64> = iterate_columns(values).map(|column| compute_dot_product(column, column)).collect();
        for (sign, block) in self.iterate_signed_blocks() {
            for (norm, projection) in norms.iter_mut().zip(iterate_columns(&(block.transpose() * values))) {
                *norm -= sign * compute_dot_product(projection, projection);
            }
        }
        norms
    }

    /// An orthonormal basis of the residuals of `terms`, whose columns have a mean square near 1.
    pub fn orthonormalize_terms(&self, mut terms: Matrix) -> Matrix {
        self.subtract_projection(&mut terms);
        &terms * compute_whitening(terms.as_ref())
    }

    /// Extends the span by `terms`, whose columns have a mean square near 1.
    pub fn add_terms(&mut self, terms: Matrix) {
        self.push_vectors(self.orthonormalize_terms(terms));
    }

    /// Appends `vectors`, which must be orthonormal and orthogonal to the span.
    pub fn push_vectors(&mut self, vectors: Matrix) {
        match self.blocks.last_mut().and_then(Arc::get_mut) {
            Some(block) if block.ncols() + vectors.ncols() <= MIN_BLOCK_WIDTH => {
                let (n_rows, width) = block.shape();
                block.reserve(n_rows, MIN_BLOCK_WIDTH);
                block.resize_with(n_rows, width + vectors.ncols(), |row, column| vectors[(row, column - width)]);
            }
            _ => self.blocks.push(Arc::new(vectors)),
        }
    }

    /// The span of this basis, which must have no removed vectors, and of `block` without its orthonormal combinations
    /// `removed_axes`. The vectors of `block` must be orthonormal and orthogonal to the span.
    pub fn join_block(mut self, block: &Arc<Matrix>, removed_axes: MatrixView) -> Self {
        self.removed = &**block * removed_axes;
        self.blocks.push(Arc::clone(block));
        self
    }

    /// The joint span with `other`, which must absorb the same factor.
    pub fn build_union(&self, other: &Self) -> Self {
        let mut terms = other.stack_vectors();
        terms *= (terms.nrows() as f64).sqrt();
        let mut union = self.clone();
        union.add_terms(terms);
        union
    }

    /// The diagonal of the projection matrix.
    pub fn compute_row_leverages(&self) -> Vec<f64> {
        let mut leverages: Vec<f64> = self.absorbed.loadings.iter().map(|loading| loading * loading).collect();
        for (sign, block) in self.iterate_signed_blocks() {
            for vector in iterate_columns(block) {
                for (leverage, value) in leverages.iter_mut().zip(vector) {
                    *leverage += sign * value * value;
                }
            }
        }
        leverages
    }

    /// For each cluster, the fraction of the squared norm of its part of `direction` that lies in the span.
    pub fn compute_cluster_leverages(&self, sample: &Sample, direction: &[f64]) -> Vec<f64> {
        let AbsorbedFactor { factor, loadings } = &*self.absorbed;
        let mut projections = vec![0.0; sample.n_units];
        let mut add_squares = |sign: f64, vector| {
            for (projection, sum) in projections.iter_mut().zip(sample.sum_products_by_unit(vector, direction)) {
                *projection += sign * sum * sum;
            }
        };
        for (sign, block) in self.iterate_signed_blocks() {
            iterate_columns(block).for_each(|vector| add_squares(sign, vector));
        }
        if factor.n_levels == 1 {
            add_squares(1.0, loadings);
        } else {
            let mut cell_sums = BTreeMap::new();
            for (row, &unit) in sample.unit_indices.iter().enumerate() {
                *cell_sums.entry((unit, factor.levels[row])).or_insert(0.0) += loadings[row] * direction[row];
            }
            for ((unit, _), sum) in cell_sums {
                projections[unit as usize] += sum * sum;
            }
        }
        let norms = sample.sum_products_by_unit(direction, direction);
        projections.iter().zip(norms).map(|(projection, norm)| projection / norm.max(f64::MIN_POSITIVE)).collect()
    }
}
