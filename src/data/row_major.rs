//! A row-major, single-precision copy of a table, in which traversing a row touches few cache lines.

use super::FeatureAccess;
use super::buffer::ZeroedBuffer;
use super::strided::transpose_columns;
use crate::error::Result;
use crate::parallel::ExecutionContext;
use crate::simd::prefetch;

pub struct RowMajorF32 {
    values: ZeroedBuffer<f32>,
    n_columns: usize,
}

impl RowMajorF32 {
    /// From column-major values.
    pub fn new(columns: &[f64], n_rows: usize, context: &ExecutionContext) -> Result<Self> {
        Ok(Self {
            values: transpose_columns(columns, n_rows, |value| value as f32, context)?,
            n_columns: columns.len() / n_rows,
        })
    }

    /// A view that reads this copy where it can, and otherwise the original table `exact`.
    #[inline]
    pub fn create_view<F: FeatureAccess>(&self, exact: F) -> impl FeatureAccess {
        RowMajorView { exact, rounded_values: &self.values, n_columns: self.n_columns }
    }
}

#[derive(Clone, Copy)]
struct RowMajorView<'a, F> {
    exact: F,
    rounded_values: &'a [f32],
    n_columns: usize,
}

impl<F: FeatureAccess> FeatureAccess for RowMajorView<'_, F> {
    const IS_COMPLETE_NUMERIC: bool = F::IS_COMPLETE_NUMERIC;

    #[inline]
    fn get(self, row: u32, column: u32) -> f64 {
        self.exact.get(row, column)
    }

    #[inline]
    fn column(self, column: u32) -> impl Fn(u32) -> f64 {
        self.exact.column(column)
    }

    /// Rounding preserves the order of two numbers, unless it makes them equal.
    #[inline]
    fn get_comparable_value(self, row: u32, column: u32, threshold: f64) -> f64 {
        let value = self.rounded_values[row as usize * self.n_columns + column as usize];
        if value == threshold as f32 { self.get(row, column) } else { value.into() }
    }

    #[inline]
    fn prefetch(self, row: u32, column: u32) {
        prefetch(self.rounded_values.as_ptr().wrapping_add(row as usize * self.n_columns + column as usize));
    }

    #[inline]
    fn prefetch_row(self, row: u32) {
        const VALUES_PER_CACHE_LINE: usize = 16;
        let start = self.rounded_values.as_ptr().wrapping_add(row as usize * self.n_columns);
        for column in (0..self.n_columns).step_by(VALUES_PER_CACHE_LINE) {
            prefetch(start.wrapping_add(column));
        }
        prefetch(start.wrapping_add(self.n_columns - 1));
    }
}
