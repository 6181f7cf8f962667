//! Prefix sums under point updates: the job of a Fenwick tree, with one vector per node and no unpredictable branch.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::{LANES, Lanes, prefetch};

/// Per lane, a factor of 1 for the lanes above it.
static LANES_ABOVE: [Lanes; LANES] = {
    let mut factors = [[0.0; LANES]; LANES];
    let mut index = 0;
    while index < LANES * LANES {
        factors[index / LANES][index % LANES] = (index % LANES > index / LANES) as u8 as f64;
        index += 1;
    }
    factors
};

/// Per child, the sum over the children before it.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Node<const N: usize>([Lanes; N]);

/// `N` arrays of numbers with a common index.
#[derive(Default)]
pub struct PrefixSums<const N: usize> {
    nodes: Vec<Node<N>>,
    /// The index of each level's first node, from the leaves up.
    level_starts: Vec<usize>,
}

impl<const N: usize> PrefixSums<N> {
    /// Makes the arrays `length` zeros.
    #[inline(always)]
    pub fn reset(&mut self, mut length: usize) {
        self.level_starts.clear();
        let mut n_nodes = 0;
        while length > 1 {
            length = length.div_ceil(LANES);
            self.level_starts.push(n_nodes);
            n_nodes += length;
        }
        self.nodes.clear();
        self.nodes.resize(n_nodes, Node([[0.0; LANES]; N]));
    }

    /// The sums of the entries before `index`.
    #[inline(always)]
    pub fn sum_before(&self, mut index: usize) -> [f64; N] {
        let mut sums = [0.0; N];
        for start in &self.level_starts {
            for (sum, lanes) in sums.iter_mut().zip(&self.nodes[start + index / LANES].0) {
                *sum += lanes[index % LANES];
            }
            index /= LANES;
        }
        sums
    }

    /// Prefetches the lowest node of `index`. The few nodes above it stay in cache.
    #[inline(always)]
    pub fn prefetch_entry(&self, index: usize) {
        for array in 0..N {
            prefetch(self.nodes.as_ptr().wrapping_add(index / LANES).cast::<Lanes>().wrapping_add(array));
        }
    }

    #[inline(always)]
    pub fn add_at<S: Simd>(&mut self, simd: S, mut index: usize, values: [f64; N]) {
        for start in &self.level_starts {
            let factors = f64x8::load_array_ref(simd, &LANES_ABOVE[index % LANES]);
            for (lanes, value) in self.nodes[start + index / LANES].0.iter_mut().zip(values) {
                (f64x8::load_array_ref(simd, lanes) + factors * value).store_array(lanes);
            }
            index /= LANES;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::dispatch_simd;
    use crate::testing::create_rng;

    #[test]
    fn sums_match_those_of_a_plain_array() {
        let mut rng = create_rng(0);
        let mut sums = PrefixSums::<1>::default();
        for length in [600, 1, 2, 8, 9, 64, 65] {
            let mut values = vec![0.0; length];
            sums.reset(length);
            for value in 0..300 {
                let [updated, queried] = [(); 2].map(|()| rng.draw_index(length));
                values[updated] += f64::from(value);
                dispatch_simd!(simd => sums.add_at(simd, updated, [value.into()]));
                assert_eq!(sums.sum_before(queried), [values[..queried].iter().sum::<f64>()]);
            }
        }
    }
}
