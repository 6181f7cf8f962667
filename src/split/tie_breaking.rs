//! Argmax with uniformly random tie-breaking, so that a column's index does not affect how often it is chosen.

use crate::random::RandomStream;

/// Equal scores that were summed in different orders must still tie.
pub const RELATIVE_TOLERANCE: f64 = 1e-12;

/// A running maximum that uses reservoir sampling among ties. It ignores negative scores.
#[derive(Default)]
pub struct RandomArgmax {
    maximum: f64,
    n_ties: usize,
}

impl RandomArgmax {
    /// Returns whether `score` replaces the current argmax.
    #[inline]
    pub fn update_maximum(&mut self, score: f64, rng: &mut RandomStream) -> bool {
        if score < self.maximum * (1.0 - RELATIVE_TOLERANCE) {
            return false;
        }
        if score > self.maximum * (1.0 + RELATIVE_TOLERANCE) {
            self.maximum = score;
            self.n_ties = 0;
        }
        self.n_ties += 1;
        self.n_ties == 1 || rng.draw_index(self.n_ties) == 0
    }
}

/// The index of the maximum score, or `None` if all are negative.
pub fn find_argmax(scores: impl Iterator<Item = f64>, rng: &mut RandomStream) -> Option<usize> {
    let mut argmax = RandomArgmax::default();
    let mut best_index = None;
    for (index, score) in scores.enumerate() {
        if argmax.update_maximum(score, rng) {
            best_index = Some(index);
        }
    }
    best_index
}

/// The index of a random pair that has a score of at least `cutoff`, which must occur.
/// With thousands of scores, counting the ties in vectors and drawing once is faster than `find_argmax`.
#[inline(always)]
pub fn sample_maximal_pair(pairs: &[[f64; 2]], cutoff: f64, rng: &mut RandomStream) -> usize {
    const CHUNK_LENGTH: usize = 64;
    let is_maximal = |pair: &[f64; 2]| (pair[0] >= cutoff) | (pair[1] >= cutoff);
    let count_ties = |pairs: &[[f64; 2]]| pairs.iter().map(|pair| usize::from(is_maximal(pair))).sum::<usize>();
    let mut n_to_skip = rng.draw_index(count_ties(pairs));
    let mut start = 0;
    for chunk in pairs.chunks(CHUNK_LENGTH) {
        let Some(n_remaining) = n_to_skip.checked_sub(count_ties(chunk)) else { break };
        n_to_skip = n_remaining;
        start += CHUNK_LENGTH;
    }
    (start..pairs.len()).filter(|&index| is_maximal(&pairs[index])).nth(n_to_skip).expect("a score reaches cutoff")
}
