//! Predictors and outcomes, encoded once for any number of forests.

mod buffer;
mod dense;
mod genotypes;
mod outcome;
mod rank_bins;
mod ranks;
mod row_major;
mod strided;
mod survival;

pub use buffer::ZeroedBuffer;
pub use dense::DenseMatrix;
pub use genotypes::{BLOCK_WORDS, GenotypeMatrix};
pub use outcome::{Outcome, OutcomeKind, Response, ResponseEncoding, Weights};
pub use rank_bins::{MAX_BINS, MIN_BINS, RankBins};
pub use ranks::Ranks;
pub(crate) use ranks::with_compact_ranks;
pub use row_major::RowMajorF32;
pub use strided::StridedView;
pub use survival::{Observation, RiskSet, RiskTable, SurvivalTimes, TimeKey};

use crate::error::{Result, check_indices, check_length, check_range};
use crate::parallel::ExecutionContext;

/// Row counts are packed into one word with sums, and node indices are 32 bits wide.
pub const MAX_ROWS: usize = 1 << 28;
/// A node packs two flags with its column index, and permuted copies double the number of columns.
pub const MAX_COLUMNS: usize = 1 << 28;

/// Read access to predictor values. A categorical level is its index, and a missing value is NaN.
pub trait FeatureAccess: Copy {
    /// Whether the table has no categorical or missing values.
    const IS_COMPLETE_NUMERIC: bool;

    fn get(self, row: u32, column: u32) -> f64;

    /// The value, or an approximation on the same side of `threshold`.
    #[inline]
    fn get_comparable_value(self, row: u32, column: u32, _threshold: f64) -> f64 {
        self.get(row, column)
    }

    /// Prefetches a row, if its values are contiguous.
    #[inline]
    fn prefetch_row(self, _row: u32) {}

    /// Prefetches a value, if the table is too large for the cache.
    #[inline]
    fn prefetch(self, _row: u32, _column: u32) {}

    /// A function from a row index to its value in `column`.
    #[inline]
    fn column(self, column: u32) -> impl Fn(u32) -> f64 {
        move |row| self.get(row, column)
    }
}

pub enum Table {
    Dense(DenseMatrix),
    Genotypes(GenotypeMatrix),
}

/// Runs `$body` with the table's `FeatureAccess`, so that its loops do not match on the storage per row.
macro_rules! with_features {
    ($table:expr, $features:ident => $body:expr) => {
        match $table {
            $crate::data::Table::Dense(dense) if dense.is_complete_numeric() => {
                let $features = dense.features::<true>();
                $body
            }
            $crate::data::Table::Dense(dense) => {
                let $features = dense.features::<false>();
                $body
            }
            $crate::data::Table::Genotypes($features) => $body,
        }
    };
}
pub(crate) use with_features;

impl Table {
    pub fn n_rows(&self) -> usize {
        let (Self::Dense(DenseMatrix { n_rows, .. }) | Self::Genotypes(GenotypeMatrix { n_rows, .. })) = self;
        *n_rows
    }

    pub fn n_columns(&self) -> usize {
        let (Self::Dense(DenseMatrix { n_columns, .. }) | Self::Genotypes(GenotypeMatrix { n_columns, .. })) = self;
        *n_columns
    }

    /// The maximum number of levels in a categorical column.
    pub fn find_max_level_count(&self) -> usize {
        let Self::Dense(dense) = self else { return 0 };
        let columns = (0..dense.n_columns as u32).filter(|&column| self.is_categorical(column));
        columns.flat_map(|column| dense.column(column)).map(|&level| level as usize + 1).max().unwrap_or(0)
    }

    /// `None` for genotypes, whose values serve as their ranks.
    pub fn get_ranks(&self, context: &ExecutionContext) -> Result<Option<&Ranks>> {
        match self {
            Self::Dense(dense) => dense.get_ranks(context).map(Some),
            Self::Genotypes(_) => Ok(None),
        }
    }

    /// The copy for traversal, if the table is too large for the cache and a row spans few cache lines.
    pub fn get_row_major_copy(&self, context: &ExecutionContext) -> Result<Option<&RowMajorF32>> {
        let is_beneficial = self.n_rows() * self.n_columns() > 1 << 19 && self.n_columns() <= 256;
        match self {
            Self::Dense(dense) if is_beneficial && dense.is_complete_numeric() => {
                dense.get_row_major_copy(context).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Whether the table has no categorical or missing values.
    #[inline]
    pub fn is_complete_numeric(&self) -> bool {
        !matches!(self, Self::Dense(dense) if !dense.is_complete_numeric())
    }

    #[inline]
    pub fn is_categorical(&self, column: u32) -> bool {
        matches!(self, Self::Dense(dense) if dense.is_categorical[column as usize])
    }

    #[inline]
    pub fn get(&self, row: u32, column: u32) -> f64 {
        with_features!(self, features => features.get(row, column))
    }

    /// Replaces `output` with the column's values in `rows`.
    #[inline]
    pub fn gather_column(&self, column: u32, rows: &[u32], output: &mut Vec<f64>) {
        output.clear();
        with_features!(self, features => output.extend(rows.iter().copied().map(features.column(column))));
    }

    pub fn compute_fingerprint(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(match self {
            Self::Dense(dense) => dense.as_bytes(),
            Self::Genotypes(genotypes) => genotypes.as_bytes(),
        })
    }

    /// Copies `source_columns`. Where `is_permuted` is set, row `i` is read from `source_rows[i]`.
    pub fn copy_with_permuted_columns(
        &self,
        source_columns: &[u32],
        is_permuted: &[bool],
        source_rows: &[u32],
        context: &ExecutionContext,
    ) -> Result<Self> {
        let n_rows = self.n_rows();
        let n_columns = source_columns.len();
        check_length("source_rows", source_rows.len(), n_rows)?;
        check_length("is_permuted", is_permuted.len(), n_columns)?;
        check_indices("source_rows", source_rows, n_rows)?;
        check_indices("source_columns", source_columns, self.n_columns())?;
        let get_source_row =
            |row: usize, column: usize| if is_permuted[column] { source_rows[row] } else { row as u32 };
        Ok(match self {
            Self::Dense(dense) => {
                let is_categorical = source_columns.iter().map(|&column| self.is_categorical(column)).collect();
                let get_value =
                    |row, column| dense.column(source_columns[column])[get_source_row(row, column) as usize];
                Self::Dense(DenseMatrix::from_fn(n_rows, is_categorical, get_value, context)?)
            }
            Self::Genotypes(genotypes) => {
                let mut copy = GenotypeMatrix::zeros(n_rows, n_columns)?;
                let get_count = |row, column| genotypes.get_count(get_source_row(row, column), source_columns[column]);
                copy.fill_columns(0..n_columns, |column, rows| rows.map(move |row| get_count(row, column)), context)?;
                Self::Genotypes(copy)
            }
        })
    }
}

fn check_shape(n_rows: usize, n_columns: usize) -> Result<()> {
    check_range("n_rows", n_rows, 1..=MAX_ROWS)?;
    check_range("n_columns", n_columns, 1..=MAX_COLUMNS)
}
