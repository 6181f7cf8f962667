//! Drawing the candidate columns of a node.

use crate::error::{Result, check_length};
use crate::random::RandomStream;

/// `mtry` distinct columns, or all that are eligible.
pub struct Candidates {
    /// In the order drawn.
    pub columns: Vec<u32>,
    /// One bit per table column, set for each of `columns`.
    pub bitmap: Vec<u64>,
}

pub trait FeatureSampler {
    fn start_tree(&mut self) {}

    /// Called at least once per node that may be split.
    fn sample_candidates(&mut self, rng: &mut RandomStream) -> &Candidates;

    /// Called with the column of each split, in preorder.
    fn record_split(&mut self, _column: u32) {}
}

/// Samples columns uniformly without replacement.
pub struct UniformSampler {
    n_columns: usize,
    candidates: Candidates,
}

impl UniformSampler {
    pub fn new(n_columns: usize, mtry: usize) -> Self {
        Self { n_columns, candidates: Candidates { columns: vec![0; mtry], bitmap: vec![0; n_columns.div_ceil(64)] } }
    }
}

impl FeatureSampler for UniformSampler {
    fn sample_candidates(&mut self, rng: &mut RandomStream) -> &Candidates {
        let Candidates { columns, bitmap } = &mut self.candidates;
        // In a very wide table, it is faster to clear only the words that were set.
        if bitmap.len() <= 8 * columns.len() {
            bitmap.fill(0);
        } else {
            for &column in columns.iter() {
                bitmap[column as usize / 64] = 0;
            }
        }
        let mut slots = columns.iter_mut();
        rng.sample_indices(slots.len(), self.n_columns, bitmap, |column| {
            *slots.next().expect("exactly mtry columns are drawn") = column;
        });
        &self.candidates
    }
}

/// The pairs of columns that may not occur in one tree, as a symmetric matrix of bits.
pub struct ColumnConflicts {
    n_columns: usize,
    /// Row-major, with each row padded to whole bytes, and the first column in the lowest bit.
    bits: Vec<u8>,
}

impl ColumnConflicts {
    pub fn new(bits: Vec<u8>, n_columns: usize) -> Result<Self> {
        check_length("column_conflicts", bits.len(), n_columns * n_columns.div_ceil(8))?;
        Ok(Self { n_columns, bits })
    }

    fn has_conflict(&self, column: u32, other: u32) -> bool {
        let byte = self.bits[column as usize * self.n_columns.div_ceil(8) + other as usize / 8];
        column != other && byte >> (other % 8) & 1 == 1
    }
}

/// Samples uniformly among the columns that conflict with none that the tree has split on so far.
pub struct RestrictedSampler<'a> {
    conflicts: &'a ColumnConflicts,
    mtry: usize,
    eligible_columns: Vec<u32>,
    is_used: Vec<bool>,
    candidates: Candidates,
}

impl<'a> RestrictedSampler<'a> {
    pub fn new(conflicts: &'a ColumnConflicts, mtry: usize) -> Self {
        let n_columns = conflicts.n_columns;
        let candidates = Candidates { columns: Vec::new(), bitmap: vec![0; n_columns.div_ceil(64)] };
        Self { conflicts, mtry, eligible_columns: Vec::new(), is_used: vec![false; n_columns], candidates }
    }
}

impl FeatureSampler for RestrictedSampler<'_> {
    fn start_tree(&mut self) {
        self.eligible_columns = (0..self.conflicts.n_columns as u32).collect();
        self.is_used.fill(false);
    }

    fn sample_candidates(&mut self, rng: &mut RandomStream) -> &Candidates {
        let Candidates { columns, bitmap } = &mut self.candidates;
        let eligible = &self.eligible_columns;
        columns.clear();
        bitmap.fill(0);
        rng.sample_indices(self.mtry.min(eligible.len()), eligible.len(), bitmap, |index| {
            columns.push(eligible[index as usize]);
        });
        // The bitmap has indices into `eligible`, and kernels need columns.
        bitmap.fill(0);
        for &column in columns.iter() {
            bitmap[column as usize / 64] |= 1 << (column % 64);
        }
        &self.candidates
    }

    fn record_split(&mut self, column: u32) {
        if !std::mem::replace(&mut self.is_used[column as usize], true) {
            self.eligible_columns.retain(|&other| !self.conflicts.has_conflict(column, other));
        }
    }
}
