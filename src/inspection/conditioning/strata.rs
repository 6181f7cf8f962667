//! The strata defined by some axes of a grid: the non-empty cells of their cross-classification.

use std::ops::{Add, Mul};

use super::grid::Axis;
use crate::counting_sort::count_keys;
use crate::random::{RandomStream, convert_to_index};
use crate::simd::{dispatch_simd, reserve_scratch};

#[derive(Default)]
pub struct Strata {
    /// Per row, its bins as the digits of a mixed-radix number below `key_bound`. Equal keys form a stratum.
    keys: Vec<u64>,
    key_bound: u64,
    /// An open-addressing hash table of the first position with each key.
    first_positions: Vec<u32>,
    /// Per stratum while shuffling: the range in `sorted_positions` of the positions added so far.
    ranges: Vec<[u32; 2]>,
    sizes: Vec<u32>,
    sorted_positions: Vec<u32>,
    /// The rows that share their stratum with another row.
    permutable_positions: Vec<u32>,
    n_permutable: usize,
    /// Per row.
    random_words: Vec<u64>,
    digits: Vec<u32>,
    new_keys: Vec<u32>,
}

impl Strata {
    pub fn build_strata<'a>(&mut self, n_rows: usize, axes: impl Iterator<Item = &'a Axis>) {
        self.keys.clear();
        self.keys.resize(n_rows, 0);
        self.key_bound = 1;
        let mut axes = axes.peekable();
        while axes.peek().is_some() {
            // Digits are first combined in 32 bits, where a vector multiplies faster.
            let digits = reserve_scratch(&mut self.digits, n_rows);
            digits.fill(0);
            let mut base = 1u32;
            while let Some(axis) = axes.next_if(|axis| base.checked_mul(axis.n_bins() as u32).is_some()) {
                dispatch_simd!(_ => append_digit(digits, axis.n_bins() as u32, &axis.bins));
                base *= axis.n_bins() as u32;
            }
            if self.key_bound.checked_mul(base.into()).is_none() && self.compress_keys() == n_rows {
                return;
            }
            dispatch_simd!(_ => append_digit(&mut self.keys, base, &self.digits));
            self.key_bound *= u64::from(base);
        }
        if self.key_bound > n_rows as u64 {
            self.compress_keys();
        }
    }

    /// Replaces each key by the first position that has it, and returns the number of strata.
    fn compress_keys(&mut self) -> usize {
        const EMPTY_SLOT: u32 = u32::MAX;
        const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
        let keys = &mut self.keys[..];
        let n_slots = (8 * keys.len()).next_power_of_two();
        let first_positions = reserve_scratch(&mut self.first_positions, n_slots);
        let new_keys = reserve_scratch(&mut self.new_keys, keys.len());
        first_positions.fill(EMPTY_SLOT);
        let mut n_strata = 0;
        for (row, (&key, new_key)) in (0..).zip(keys.iter().zip(&mut *new_keys)) {
            let mut slot = (key.wrapping_mul(HASH_MULTIPLIER) >> (64 - n_slots.ilog2())) as usize;
            while keys[first_positions[slot].min(row) as usize] != key {
                slot = (slot + 1) & (n_slots - 1);
            }
            *new_key = first_positions[slot].min(row);
            first_positions[slot] = *new_key;
            n_strata += usize::from(*new_key == row);
        }
        for (key, new_key) in keys.iter_mut().zip(new_keys) {
            *key = u64::from(*new_key);
        }
        self.key_bound = keys.len() as u64;
        n_strata
    }

    /// Writes to `source_positions` a uniformly random permutation of the positions within strata.
    pub fn shuffle_positions(&mut self, rng: &mut RandomStream, source_positions: &mut [u32]) {
        for (source_position, position) in source_positions.iter_mut().zip(0..) {
            *source_position = position;
        }
        let n_rows = self.keys.len();
        if self.key_bound == 1 {
            self.n_permutable = if n_rows > 1 { n_rows } else { 0 };
            // Below, every row takes a word of the stream, but `shuffle` takes none for the first.
            rng.draw_index(1);
            return rng.shuffle(source_positions);
        }
        let random_words = reserve_scratch(&mut self.random_words, n_rows);
        rng.fill_words(random_words);
        let sizes = reserve_scratch(&mut self.sizes, self.key_bound as usize);
        count_keys(self.keys.iter().map(|&key| key as usize), sizes);
        let permutable_positions = reserve_scratch(&mut self.permutable_positions, n_rows + 1);
        let mut n_permutable = 0;
        for (&key, position) in self.keys.iter().zip(0..) {
            permutable_positions[n_permutable] = position;
            n_permutable += usize::from(sizes[key as usize] > 1);
        }
        self.n_permutable = n_permutable;
        let ranges = reserve_scratch(&mut self.ranges, sizes.len());
        let mut start = 0;
        for (range, size) in ranges.iter_mut().zip(sizes) {
            *range = [start; 2];
            start += *size;
        }
        let sorted_positions = reserve_scratch(&mut self.sorted_positions, n_rows);
        // An inside-out Fisher-Yates shuffle of all strata at once: each row swaps with itself or with an earlier row
        // of its stratum.
        for &position in &permutable_positions[..n_permutable] {
            let [start, end] = &mut ranges[self.keys[position as usize] as usize];
            sorted_positions[*end as usize] = position;
            *end += 1;
            let offset = convert_to_index(random_words[position as usize], (*end - *start) as usize);
            source_positions.swap(position as usize, sorted_positions[*start as usize + offset] as usize);
        }
    }

    /// After `shuffle_positions`, the fraction of rows that share their stratum with another row.
    pub fn compute_permutable_fraction(&self) -> f64 {
        1.0 - (self.keys.len() - self.n_permutable) as f64 / self.keys.len() as f64
    }
}

#[inline(always)]
fn append_digit<T: Copy + From<u32> + Add<Output = T> + Mul<Output = T>>(keys: &mut [T], base: u32, digits: &[u32]) {
    for (key, &digit) in keys.iter_mut().zip(digits) {
        *key = *key * base.into() + digit.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::with_features;
    use crate::inspection::conditioning::Grid;
    use crate::parallel::ExecutionContext;
    use crate::testing::*;

    #[test]
    fn source_rows_cover_exactly_the_stratum_of_each_row() {
        const N_ROWS: usize = 300;
        let context = ExecutionContext::default();
        let rows: Vec<u32> = (0..N_ROWS as u32).collect();
        for seed in 0..18 {
            let dataset = Dataset::generate(seed, 400);
            let tree = dataset.fit_cart_tree([2, 40][seed as usize % 2]);
            let mut grid = Grid::default();
            with_features!(&dataset.table, features => grid.build_axes(&tree, features, &rows, &context).unwrap());
            // Repeating the axes makes the keys overflow.
            let columns = [2, 3, 4].repeat(1 + seed as usize % 4 * 9);
            let mut strata = Strata::default();
            strata.build_strata(N_ROWS, columns.into_iter().filter_map(|column| grid.find_axis(column)));

            let mut rng = create_rng(seed);
            let mut source_rows = rows.clone();
            let mut was_drawn = vec![vec![false; N_ROWS]; N_ROWS];
            for _ in 0..3000 {
                strata.shuffle_positions(&mut rng, &mut source_rows);
                for (row, &source_row) in source_rows.iter().enumerate() {
                    was_drawn[row][source_row as usize] = true;
                }
            }
            let find_cell = |&row: &u32| [2, 3, 4].map(|column| find_split_sides(&dataset.table, &tree, column, row));
            let cells: Vec<_> = rows.iter().map(find_cell).collect();
            for (cell, was_drawn) in cells.iter().zip(was_drawn) {
                assert_eq!(was_drawn, cells.iter().map(|other| other == cell).collect::<Vec<_>>());
            }
            source_rows.sort_unstable();
            assert_eq!(source_rows, rows);
        }
    }
}
