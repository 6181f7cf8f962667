//! Random streams keyed by seed, tree index and kind, so that no result depends on scheduling.

use rand_core::Rng as _;
use rand_pcg::Pcg64Mcg;
use xxhash_rust::xxh3::xxh3_128;

/// The discriminants must never change: stored forests redraw their bags from them.
#[derive(Clone, Copy)]
pub enum StreamKind {
    Bag = 0,
    Splits = 1,
    Permutation = 2,
    Imputation = 3,
    Fold = 4,
    Selection = 16,
}

pub struct RandomStream(Pcg64Mcg);

impl RandomStream {
    pub fn new(seed: u64, tree_index: usize, kind: StreamKind) -> Self {
        let key = [seed, tree_index as u64, kind as u64].map(u64::to_le_bytes);
        Self(Pcg64Mcg::new(xxh3_128(key.as_flattened())))
    }

    /// Draws from `0..bound`.
    #[inline]
    pub fn draw_index(&mut self, bound: usize) -> usize {
        convert_to_index(self.0.next_u64(), bound)
    }

    /// Draws inputs for `convert_to_index`.
    pub fn fill_words(&mut self, words: &mut [u64]) {
        words.fill_with(|| self.0.next_u64());
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in 1..items.len() {
            items.swap(last, self.draw_index(last + 1));
        }
    }

    /// Samples `count` indices from `0..bound` without replacement, by Floyd's algorithm. Sets their bits in `bitmap`,
    /// which must be cleared, and passes each to `on_index`.
    #[inline]
    pub fn sample_indices(&mut self, count: usize, bound: usize, bitmap: &mut [u64], on_index: impl FnMut(u32)) {
        // Local copies stay in registers: always the generator state, and also a bitmap of one word.
        if let [word] = bitmap {
            let mut local = [*word];
            self.sample_by_floyd(count, bound, &mut local, on_index);
            *word = local[0];
        } else {
            self.sample_by_floyd(count, bound, bitmap, on_index);
        }
    }

    #[inline(always)]
    fn sample_by_floyd(&mut self, count: usize, bound: usize, bitmap: &mut [u64], mut on_index: impl FnMut(u32)) {
        let mut rng = Self(self.0.clone());
        for last in bound - count..bound {
            let drawn = rng.draw_index(last + 1);
            let is_taken = bitmap[drawn / 64] >> (drawn % 64) & 1;
            bitmap[drawn / 64] |= 1 << (drawn % 64);
            bitmap[last / 64] |= is_taken << (last % 64);
            on_index(std::hint::select_unpredictable(is_taken == 1, last, drawn) as u32);
        }
        *self = rng;
    }
}

/// Maps a random word to `0..bound`, uniformly to within `bound / 2^64`.
#[inline]
pub fn convert_to_index(word: u64, bound: usize) -> usize {
    ((u128::from(word) * bound as u128) >> 64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subsets_are_sampled_uniformly() {
        let mut rng = RandomStream::new(0, 0, StreamKind::Splits);
        let mut counts = [0u32; 32];
        for _ in 0..100_000 {
            let mut bitmap = [0];
            rng.sample_indices(2, 5, &mut bitmap, |_| ());
            counts[bitmap[0] as usize] += 1;
        }
        for (subset, count) in counts.into_iter().enumerate() {
            let expected = if subset.count_ones() == 2 { 10_000 } else { 0 };
            assert!(count.abs_diff(expected) <= expected / 25, "{subset:05b}: {count}");
        }
    }
}
