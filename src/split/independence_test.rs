//! The asymptotic permutation test of one column against the response, with the quadratic statistic
//! (Hothorn, Hornik and Zeileis 2006).

use serde::{Deserialize, Serialize};

use super::factors::{FactorSearch, LevelSums};
use super::moments::{Moments, compute_moments, compute_rescaled_moments};
use super::node::NodeContext;
use super::response::NodeResponse;
use crate::chi_square::compute_log_survival;
use crate::data::{Outcome, Table};
use crate::simd::{self, dispatch_simd, reserve_scratch};

/// The order of the fields is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestResult {
    pub column: u32,
    pub statistic: f64,
    pub df: u32,
    /// The number of tests that the p-value is adjusted for.
    pub n_tests: u32,
}

impl TestResult {
    pub fn compute_unadjusted_log_p_value(&self) -> f64 {
        compute_log_survival(self.statistic, self.df.into())
    }

    /// With Šidák's adjustment for `n_tests`.
    pub fn compute_p_value(&self) -> f64 {
        -libm::expm1(f64::from(self.n_tests) * libm::log1p(-libm::exp(self.compute_unadjusted_log_p_value())))
    }

    /// `explained_fraction` is the fraction of the response's variance that the column explains.
    fn new(column: u32, response: &NodeResponse, explained_fraction: f64, column_df: usize) -> Self {
        let response_df = if response.is_scalar() { 1 } else { response.count_classes() - 1 };
        let statistic = simd::max(0.0, (response.effective_sample_size() - 1.0) * explained_fraction);
        Self { column, statistic, df: (column_df * response_df).try_into().unwrap_or(u32::MAX), n_tests: 1 }
    }

    /// The test of an ordered column against a scalar response, or `None` if the column is constant.
    pub(super) fn from_moments(column: u32, response: &NodeResponse, moments: Moments) -> Option<Self> {
        let weight = response.total_weight;
        // Both are multiplied by the squared total weight.
        let variance = moments.compute_scaled_variance(weight);
        let covariance = moments.sum_of_products * weight - moments.sum * response.totals[0];
        let squared_correlation = covariance * covariance / (variance * response.sum_of_squares * weight);
        (variance > 0.0).then(|| Self::new(column, response, squared_correlation, 1))
    }

    /// Like `from_moments`, for a one-hot response. `between_variance` is scaled as the variance of `moments` is.
    pub(super) fn from_class_means(
        column: u32,
        response: &NodeResponse,
        moments: Moments,
        between_variance: f64,
    ) -> Option<Self> {
        let variance = moments.compute_scaled_variance(response.total_weight);
        (variance > 0.0).then(|| Self::new(column, response, between_variance / variance, 1))
    }
}

/// Tests each column on its complete cases: the rows in which it is not missing.
pub struct IndependenceTest<'a> {
    complete_cases: CompleteCases<'a>,
    /// The column's values in the complete cases.
    values: Vec<f64>,
    class_sums: Vec<f64>,
}

impl<'a> IndependenceTest<'a> {
    pub fn new(outcome: &'a Outcome) -> Self {
        let response = NodeResponse::new(outcome, true);
        Self {
            complete_cases: CompleteCases { row_indices: Vec::new(), response },
            values: Vec::new(),
            class_sums: Vec::new(),
        }
    }

    /// Returns `None` if the column or the response is constant in the complete cases.
    pub fn test_column(&mut self, node: &NodeContext, column: u32, factors: &mut FactorSearch) -> Option<TestResult> {
        let table = node.ranks.table;
        if let Table::Dense(dense) = table
            && node.response.is_scalar()
            && !table.is_categorical(column)
        {
            let moments = dispatch_simd!(simd => compute_moments(simd, dense.column(column), node.rows, node.response));
            // Otherwise a value is missing, or the column is constant or of extreme magnitude.
            if (1e-100..1e100).contains(&moments.sum_of_squares) {
                return TestResult::from_moments(column, node.response, moments);
            }
        }

        let node = self.complete_cases.select_rows(node, column, &mut self.values)?;
        let response = node.response;
        if table.is_categorical(column) {
            return test_levels(column, response, factors.load_levels(&node, column));
        }
        let first_value = self.values[0];
        simd::pad_to_lanes(&mut self.values, first_value);
        let moments = dispatch_simd!(simd => compute_rescaled_moments(simd, self.values.as_chunks_mut().0, response))?;
        if response.is_scalar() {
            TestResult::from_moments(column, response, moments)
        } else {
            let class_sums = reserve_scratch(&mut self.class_sums, response.totals.len());
            test_class_means(column, response, &self.values, moments, class_sums)
        }
    }

    /// Restricts `node` to the complete cases of `column`. Returns `None` if their response is constant.
    pub(super) fn select_complete_cases<'s>(
        &'s mut self,
        node: &NodeContext<'s>,
        column: u32,
    ) -> Option<NodeContext<'s>> {
        self.complete_cases.select_rows(node, column, &mut self.values)
    }
}

/// The test of a categorical column.
fn test_levels(column: u32, response: &NodeResponse, level_sums: &LevelSums) -> Option<TestResult> {
    let total_squares = if response.is_scalar() { response.sum_of_squares } else { response.total_weight };
    let df = level_sums.representative_rows.len() - 1;
    (df > 0)
        .then(|| TestResult::new(column, response, level_sums.compute_between_squares(response) / total_squares, df))
}

/// The test of an ordered column against a one-hot response. `class_sums` is scratch space.
fn test_class_means(
    column: u32,
    response: &NodeResponse,
    values: &[f64],
    moments: Moments,
    class_sums: &mut [f64],
) -> Option<TestResult> {
    class_sums.fill(0.0);
    let mean = moments.sum / response.total_weight;
    for (position, value) in values[..response.n_rows].iter().enumerate() {
        let (class, weight) = response.get_term(position);
        class_sums[class] += weight * (value - mean);
    }
    let terms = class_sums.iter().zip(&response.class_coefficients).map(|(sum, coefficient)| sum * sum * coefficient);
    TestResult::from_class_means(column, response, moments, terms.sum())
}

/// Storage for the rows of a node in which some column is not missing.
struct CompleteCases<'a> {
    row_indices: Vec<u32>,
    response: NodeResponse<'a>,
}

impl CompleteCases<'_> {
    /// Restricts `node` to the complete cases of `column`, and writes their `values`.
    /// Returns `None` if there are none, or if their response is constant.
    fn select_rows<'s>(
        &'s mut self,
        node: &NodeContext<'s>,
        column: u32,
        values: &mut Vec<f64>,
    ) -> Option<NodeContext<'s>> {
        node.ranks.table.gather_column(column, node.rows, values);
        // Unlike `any`, a fold has no early exit, so it is vectorized.
        if !dispatch_simd!(_ => values.iter().fold(false, |has_missing, value| has_missing | value.is_nan())) {
            return Some(*node);
        }
        let n_rows = values.len();
        let row_indices = reserve_scratch(&mut self.row_indices, n_rows);
        let mut n_complete = 0;
        for position in 0..n_rows {
            let value = values[position];
            row_indices[n_complete] = node.rows[position];
            values[n_complete] = value;
            n_complete += usize::from(!value.is_nan());
        }
        values.truncate(n_complete);
        if n_complete == 0 {
            return None;
        }
        let rows = &row_indices[..n_complete];
        self.response.load_rows(rows, node.bag);
        if self.response.is_pure() {
            return None;
        }
        self.response.compute_scores();
        self.response.min_child_weight = node.response.min_child_weight;
        Some(NodeContext { rows, response: &self.response, ..*node })
    }
}

#[cfg(test)]
mod tests {
    use crate::data::ResponseEncoding;
    use crate::testing::*;

    fn centre_values(values: &[f64]) -> Vec<f64> {
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        values.iter().map(|value| value - mean).collect()
    }

    fn compute_dot_product(a: &[f64], b: &[f64]) -> f64 {
        a.iter().zip(b).map(|(a, b)| a * b).sum()
    }

    fn compute_squared_correlation(x: &[f64], y: &[f64]) -> f64 {
        let [x, y] = [x, y].map(centre_values);
        compute_dot_product(&x, &y).powi(2) / (compute_dot_product(&x, &x) * compute_dot_product(&y, &y))
    }

    /// The fraction of the variance of `values` that lies between `groups`.
    fn compute_eta_squared(groups: &[f64], values: &[f64]) -> f64 {
        let values = centre_values(values);
        let compute_group_mean = |group: &f64| {
            let indicators: Vec<_> = groups.iter().map(|other| f64::from(other == group)).collect();
            compute_dot_product(&indicators, &values) / indicators.iter().sum::<f64>()
        };
        groups.iter().map(|group| compute_group_mean(group).powi(2)).sum::<f64>()
            / compute_dot_product(&values, &values)
    }

    /// Pearson's X² divided by the number of rows.
    fn compute_phi_squared(x: &[f64], y: &[f64]) -> f64 {
        let count_rows = |matches: &dyn Fn(usize) -> bool| (0..x.len()).filter(|&row| matches(row)).count() as f64;
        let compute_term = |i: usize| {
            count_rows(&|j| x[j] == x[i] && y[j] == y[i])
                / (count_rows(&|j| x[j] == x[i]) * count_rows(&|j| y[j] == y[i]))
        };
        (0..x.len()).map(compute_term).sum::<f64>() - 1.0
    }

    #[test]
    fn statistics_match_their_closed_forms() {
        // These seeds have equal weights.
        for seed in [0, 1, 2, 6, 7, 8, 12, 13, 14] {
            let dataset = Dataset::generate(seed, 200);
            let (tree, node_rows) = dataset.fit_tree_with_node_rows(&dataset.create_params(CONDITIONAL, 1));
            assert!(tree.tests.len() > 10);
            for &(node_index, test) in &tree.tests {
                let (x, y): (Vec<_>, Vec<_>) = node_rows[node_index as usize]
                    .iter()
                    .map(|&row| (dataset.table.get(row, test.column), get_observed(&dataset.outcome, row)))
                    .filter(|(x, _)| !x.is_nan())
                    .unzip();
                let explained_fraction = match (dataset.table.is_categorical(test.column), dataset.outcome.encoding()) {
                    (false, ResponseEncoding::Scalar) => compute_squared_correlation(&x, &y),
                    (true, ResponseEncoding::Scalar) => compute_eta_squared(&x, &y),
                    (false, ResponseEncoding::OneHot { .. }) => compute_eta_squared(&y, &x),
                    (true, ResponseEncoding::OneHot { .. }) => compute_phi_squared(&x, &y),
                };
                assert_close(test.statistic, (x.len() - 1) as f64 * explained_fraction);
            }
        }
    }
}
