//! Matrices that are read a few columns at a time, in either layout.

use bytemuck::Pod;

use super::buffer::ZeroedBuffer;
use crate::error::Result;
use crate::parallel::ExecutionContext;
use crate::simd::prefetch;

#[derive(Clone, Copy)]
pub struct StridedView<'a, T> {
    values: &'a [T],
    n_rows: usize,
    row_stride: usize,
    column_stride: usize,
}

impl<'a, T: Copy> StridedView<'a, T> {
    #[inline(always)]
    pub fn new(values: &'a [T], n_rows: usize, n_columns: usize, is_row_major: bool) -> Self {
        let (row_stride, column_stride) = if is_row_major { (n_columns, 1) } else { (1, n_rows) };
        Self { values, n_rows, row_stride, column_stride }
    }

    /// Prefetches `columns` in `rows`, if the matrix is column-major and too large for the CPU cache.
    #[inline(always)]
    pub fn prefetch_columns(self, columns: &[u32], rows: &[u32]) {
        const MAX_CACHED_BYTES: usize = 1 << 19;
        let values_per_cache_line = 64 / size_of::<T>();
        if self.row_stride > 1 || size_of_val(self.values) <= MAX_CACHED_BYTES {
            return;
        }
        for &column in columns {
            let start = self.values.as_ptr().wrapping_add(column as usize * self.column_stride);
            if 2 * rows.len() * values_per_cache_line < self.n_rows {
                rows.iter().for_each(|&row| prefetch(start.wrapping_add(row as usize)));
            } else {
                (0..self.n_rows.div_ceil(values_per_cache_line) + 1)
                    .for_each(|line| prefetch(start.wrapping_add(line * values_per_cache_line)));
            }
        }
    }

    /// A function from a row index to its values in `columns`.
    #[inline(always)]
    pub fn select_columns<const N: usize>(self, columns: [u32; N]) -> impl Fn(u32) -> [T; N] {
        // With slices of equal length, one bounds check covers all columns.
        let len = (self.n_rows - 1) * self.row_stride + 1;
        let mut slices = [&self.values[..len]; N];
        for (slice, column) in slices.iter_mut().zip(columns) {
            *slice = &self.values[column as usize * self.column_stride..][..len];
        }
        #[inline(always)]
        move |row| std::array::from_fn(|index| slices[index][row as usize * self.row_stride])
    }
}

/// Converts column-major values, and returns them in row-major order.
pub fn transpose_columns<T: Copy + Sync, U: Pod + Send>(
    columns: &[T],
    n_rows: usize,
    convert: impl Fn(T) -> U + Sync,
    context: &ExecutionContext,
) -> Result<ZeroedBuffer<U>> {
    const TILE_VALUES: usize = 1 << 13;
    let mut values = ZeroedBuffer::zeros(columns.len())?;
    let n_columns = columns.len() / n_rows;
    let tile_rows = (TILE_VALUES / n_columns).max(32);
    let copy_tile = |(): &mut (), (tile, rows): (usize, &mut [U])| {
        for (index, column) in columns.chunks(n_rows).enumerate() {
            for (target, &value) in rows[index..].iter_mut().step_by(n_columns).zip(&column[tile * tile_rows..]) {
                *target = convert(value);
            }
        }
        Ok(())
    };
    let tile_size = tile_rows * n_columns;
    context.for_each_batch(tile_size, values.chunks_mut(tile_size).enumerate(), || (), copy_tile)?;
    Ok(values)
}
