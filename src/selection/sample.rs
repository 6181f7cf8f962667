//! The rows that enter the tests, with their weights and clusters.

use super::matrix::{Matrix, compute_dot_product, multiply_elements, stack_columns};
use crate::data::{Outcome, Table};
use crate::error::{Result, check_length};
use crate::forest::SamplingUnits;

pub struct Sample<'a> {
    pub(super) table: &'a Table,
    /// The table's rows of positive weight.
    pub(super) rows: &'a [u32],
    /// The square roots of the weights, with a mean square of 1. This is also the intercept.
    pub(super) root_weights: Vec<f64>,
    /// The independent unit of each row: its cluster, or its own index.
    pub(super) unit_indices: &'a [u32],
    pub(super) n_units: usize,
}

impl<'a> Sample<'a> {
    pub fn new(table: &'a Table, outcome: &Outcome, units: &'a SamplingUnits) -> Result<Self> {
        check_length("outcome", outcome.n_rows(), table.n_rows())?;
        let rows = &units.rows;
        let mean_weight = rows.iter().map(|&row| outcome.weight(row)).sum::<f64>() / rows.len() as f64;
        let root_weights = rows.iter().map(|&row| (outcome.weight(row) / mean_weight).sqrt()).collect();
        Ok(Self { table, rows, root_weights, unit_indices: &units.unit_indices, n_units: units.n_units })
    }

    pub(super) fn n_rows(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn is_clustered(&self) -> bool {
        self.n_units < self.n_rows()
    }

    /// Centers and weights raw `values`, and scales them to a mean square of 1. Constant values give None.
    pub(super) fn standardize_values(&self, values: &[f64]) -> Option<Vec<f64>> {
        // Halving, shifting and scaling first keeps differences and squares of extreme values in range.
        let shift = |value: f64| 0.5 * value - 0.5 * values[0];
        let range = values.iter().fold(0.0, |range, &value| crate::simd::max(range, shift(value).abs()));
        let pairs = values.iter().zip(&self.root_weights);
        let mut weighted: Vec<f64> = pairs.map(|(&value, root_weight)| shift(value) / range * root_weight).collect();
        let mean = compute_dot_product(&weighted, &self.root_weights) / self.n_rows() as f64;
        for (value, root_weight) in weighted.iter_mut().zip(&self.root_weights) {
            *value -= mean * root_weight;
        }
        let scale = (self.n_rows() as f64 / compute_dot_product(&weighted, &weighted)).sqrt();
        scale.is_finite().then(|| weighted.into_iter().map(|value| value * scale).collect())
    }

    /// Standardizes each of `columns`, and omits the constant ones.
    pub(super) fn standardize_columns(&self, columns: &[Vec<f64>]) -> Matrix {
        let standardized: Vec<_> = columns.iter().filter_map(|column| self.standardize_values(column)).collect();
        stack_columns(self.n_rows(), &standardized)
    }

    pub(super) fn apply_weights(&self, values: &[f64]) -> Vec<f64> {
        multiply_elements(values, &self.root_weights)
    }

    pub(super) fn remove_weights(&self, values: &[f64]) -> Vec<f64> {
        values.iter().zip(&self.root_weights).map(|(value, root_weight)| value / root_weight).collect()
    }

    /// The sum of the elementwise products in each unit.
    pub(super) fn sum_products_by_unit(&self, left: &[f64], right: &[f64]) -> Vec<f64> {
        if !self.is_clustered() {
            return multiply_elements(left, right);
        }
        let mut sums = vec![0.0; self.n_units];
        for ((left, right), &unit) in left.iter().zip(right).zip(self.unit_indices) {
            sums[unit as usize] += left * right;
        }
        sums
    }
}
