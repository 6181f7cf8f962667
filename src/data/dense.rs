//! A matrix of numeric, ordinal and categorical columns.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::buffer::ZeroedBuffer;
use super::{FeatureAccess, Ranks, RowMajorF32, check_shape};
use crate::error::{Error, Result};
use crate::parallel::ExecutionContext;
use crate::simd::prefetch;

/// Column-major values. Ranks and the row-major copy are computed on first use.
pub struct DenseMatrix {
    pub(super) n_rows: usize,
    pub(super) n_columns: usize,
    pub(super) is_categorical: Vec<bool>,
    is_complete_numeric: bool,
    values: ZeroedBuffer<f64>,
    ranks: OnceLock<Box<Ranks>>,
    row_major_copy: OnceLock<RowMajorF32>,
}

impl DenseMatrix {
    pub fn from_fn(
        n_rows: usize,
        is_categorical: Vec<bool>,
        get_value: impl Fn(usize, usize) -> f64 + Sync,
        context: &ExecutionContext,
    ) -> Result<Self> {
        // Copying in tiles keeps the source in cache, whether it is row-major or column-major.
        const TILE_ROWS: usize = 256;
        const TILE_COLUMNS: usize = 8;
        let n_columns = is_categorical.len();
        check_shape(n_rows, n_columns)?;
        let mut values = ZeroedBuffer::zeros(n_rows * n_columns)?;
        let is_complete_numeric = AtomicBool::new(!is_categorical.contains(&true));
        let copy_columns = |(): &mut (), (tile, values): (usize, &mut [f64])| {
            for start in (0..n_rows).step_by(TILE_ROWS) {
                context.check_cancellation()?;
                for (column, values) in (tile * TILE_COLUMNS..).zip(values.chunks_mut(n_rows)) {
                    let values = &mut values[start..n_rows.min(start + TILE_ROWS)];
                    // Canonicalize -0.0 here and NaN below, so that equal tables have equal bytes.
                    for (row, value) in (start..).zip(&mut *values) {
                        *value = get_value(row, column) + 0.0;
                    }
                    if values.iter().fold(true, |is_finite, value| is_finite & (value.abs() < f64::INFINITY)) {
                        continue;
                    }
                    if let Some(offset) = values.iter().position(|value| value.is_infinite()) {
                        return Err(Error::InfiniteValue { row: start + offset, column });
                    }
                    for value in values.iter_mut() {
                        *value = if value.is_nan() { f64::NAN } else { *value };
                    }
                    is_complete_numeric.store(false, Relaxed);
                }
            }
            Ok(())
        };
        context.for_each_batch(
            TILE_COLUMNS * n_rows,
            values.chunks_mut(TILE_COLUMNS * n_rows).enumerate(),
            || (),
            copy_columns,
        )?;
        Ok(Self {
            n_rows,
            n_columns,
            is_categorical,
            is_complete_numeric: is_complete_numeric.into_inner(),
            values,
            ranks: OnceLock::new(),
            row_major_copy: OnceLock::new(),
        })
    }

    #[inline]
    pub fn column(&self, column: u32) -> &[f64] {
        &self.values[column as usize * self.n_rows..][..self.n_rows]
    }

    #[inline]
    pub fn is_complete_numeric(&self) -> bool {
        self.is_complete_numeric
    }

    /// `IS_COMPLETE_NUMERIC` may be true only if `is_complete_numeric()` is.
    #[inline]
    pub fn features<const IS_COMPLETE_NUMERIC: bool>(&self) -> impl FeatureAccess {
        DenseView::<IS_COMPLETE_NUMERIC> { values: &self.values, n_rows: self.n_rows }
    }

    pub fn get_ranks(&self, context: &ExecutionContext) -> Result<&Ranks> {
        get_or_try_init(&self.ranks, || Ranks::new(&self.values, self.n_rows, context).map(Box::new)).map(Box::as_ref)
    }

    pub(super) fn get_row_major_copy(&self, context: &ExecutionContext) -> Result<&RowMajorF32> {
        get_or_try_init(&self.row_major_copy, || RowMajorF32::new(&self.values, self.n_rows, context))
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.values)
    }
}

#[derive(Clone, Copy)]
struct DenseView<'a, const IS_COMPLETE_NUMERIC: bool> {
    values: &'a [f64],
    n_rows: usize,
}

impl<const IS_COMPLETE_NUMERIC: bool> FeatureAccess for DenseView<'_, IS_COMPLETE_NUMERIC> {
    const IS_COMPLETE_NUMERIC: bool = IS_COMPLETE_NUMERIC;

    #[inline]
    fn get(self, row: u32, column: u32) -> f64 {
        self.values[column as usize * self.n_rows + row as usize]
    }

    #[inline]
    fn prefetch(self, row: u32, column: u32) {
        const MAX_CACHED_VALUES: usize = 1 << 18;
        if self.values.len() > MAX_CACHED_VALUES {
            prefetch(self.values.as_ptr().wrapping_add(column as usize * self.n_rows + row as usize));
        }
    }

    #[inline]
    fn column(self, column: u32) -> impl Fn(u32) -> f64 {
        let values = &self.values[column as usize * self.n_rows..];
        move |row| values[row as usize]
    }
}

pub(super) fn get_or_try_init<T>(cell: &OnceLock<T>, create: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get().map_or_else(|| create().map(|value| cell.get_or_init(|| value)), Ok)
}
