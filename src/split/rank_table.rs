//! The ranks that the split search reads: 0 for a missing value, and otherwise ascending with the column's values.

use std::cell::Cell;

use crate::data::{RankBins, Ranks, Table, with_compact_ranks};
use crate::error::Result;
use crate::parallel::ExecutionContext;
use crate::simd::{for_each_unrolled, gather_items};

/// The distinct values of a genotype column, which is not ranked.
const N_GENOTYPE_VALUES: usize = 3;
/// The row-major ranks of this many rows stay in the CPU cache for the rest of their subtree.
const MAX_ROW_MAJOR_ROWS: usize = 1024;

pub struct RankTable<'a> {
    pub table: &'a Table,
    /// `None` for genotypes.
    pub ranks: Option<&'a Ranks>,
    /// `None` unless the bounds kernel can use them.
    pub bins: Option<&'a RankBins>,
}

impl<'a> RankTable<'a> {
    pub fn new(table: &'a Table, context: &ExecutionContext) -> Result<Self> {
        Ok(Self { table, ranks: table.get_ranks(context)?, bins: None })
    }

    /// Writes the column's rank in each of `rows`, and returns the ranks' exclusive upper bound.
    #[inline]
    pub fn gather_ranks(&self, column: u32, rows: &[u32], output: &mut [u32]) -> usize {
        let cells = Cell::from_mut(output).as_slice_of_cells();
        match self.ranks {
            Some(ranks) if ranks.is_tall && rows.len() <= MAX_ROW_MAJOR_ROWS => with_compact_ranks!(ranks, view => {
                let get_ranks = view.select_columns([column]);
                for_each_unrolled(cells, rows, |cell, row| cell.set(get_ranks(row).map(u32::from)[0]));
            }),
            Some(ranks) => gather_items(ranks.column(column).0, rows, output),
            None => for_each_unrolled(cells, rows, |cell, row| cell.set(self.table.get(row, column) as u32 + 1)),
        }
        self.count_distinct_values(column) + 1
    }

    /// The ranks of a categorical column in every row, and their exclusive upper bound.
    #[inline]
    pub fn get_factor_ranks(&self, column: u32) -> (&'a [u32], usize) {
        self.ranks.expect("a table with factors is ranked").column(column)
    }

    /// The number of distinct non-missing values of the column in the whole table.
    #[inline]
    pub fn count_distinct_values(&self, column: u32) -> usize {
        self.ranks.map_or(N_GENOTYPE_VALUES, |ranks| ranks.count_ranks(column) - 1)
    }
}
