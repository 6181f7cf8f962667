//! Sorting several sequences at once, one in each lane, with no shuffles and no data-dependent branches.

use std::sync::OnceLock;

use fearless_simd::prelude::*;
use fearless_simd::u32x8;

use super::LANES;

/// Keys are sorted in blocks of this many vectors, so that two blocks fit the registers.
pub const BLOCK_LENGTH: usize = 8;
/// A block's index fits a byte.
pub const MAX_NETWORK_LENGTH: usize = 256 * BLOCK_LENGTH;

macro_rules! compare_exchange {
    ($vectors:ident: $($low:literal-$high:literal)*) => {$(
        ($vectors[$low], $vectors[$high]) = ($vectors[$low].min($vectors[$high]), $vectors[$low].max($vectors[$high]));
    )*};
}

/// Sorts each lane of `keys`, whose length must be a multiple of `BLOCK_LENGTH`, up to `MAX_NETWORK_LENGTH`.
#[inline(always)]
pub fn sort_lanes<S: Simd>(simd: S, keys: &mut [[u32; LANES]]) {
    let blocks = keys.as_chunks_mut::<BLOCK_LENGTH>().0;
    let mut vectors = [u32x8::splat(simd, 0); 2 * BLOCK_LENGTH];
    for block in blocks.iter_mut() {
        load_block(simd, block, &mut vectors[..BLOCK_LENGTH]);
        compare_exchange!(vectors: 0-1 2-3 0-2 1-3 1-2 4-5 6-7 4-6 5-7 5-6 0-4 2-6 2-4 1-5 3-7 3-5 1-2 3-4 5-6);
        store_block(&vectors[..BLOCK_LENGTH], block);
    }
    if blocks.len() == 1 {
        return;
    }
    // A network that sorts items also sorts sorted blocks, if each comparison is replaced by a merge.
    for &[low, high] in get_network(blocks.len()) {
        load_block(simd, &blocks[usize::from(low)], &mut vectors[..BLOCK_LENGTH]);
        load_block(simd, &blocks[usize::from(high)], &mut vectors[BLOCK_LENGTH..]);
        compare_exchange!(vectors: 0-8 4-12 4-8 2-10 6-14 6-10 2-4 6-8 10-12);
        compare_exchange!(vectors: 1-9 5-13 5-9 3-11 7-15 7-11 3-5 7-9 11-13);
        compare_exchange!(vectors: 1-2 3-4 5-6 7-8 9-10 11-12 13-14);
        store_block(&vectors[..BLOCK_LENGTH], &mut blocks[usize::from(low)]);
        store_block(&vectors[BLOCK_LENGTH..], &mut blocks[usize::from(high)]);
    }
}

#[inline(always)]
fn load_block<S: Simd>(simd: S, block: &[[u32; LANES]; BLOCK_LENGTH], vectors: &mut [u32x8<S>]) {
    for (vector, keys) in vectors.iter_mut().zip(block) {
        *vector = u32x8::load_array_ref(simd, keys);
    }
}

#[inline(always)]
fn store_block<S: Simd>(vectors: &[u32x8<S>], block: &mut [[u32; LANES]; BLOCK_LENGTH]) {
    for (vector, keys) in vectors.iter().zip(block) {
        vector.store_array(keys);
    }
}

#[inline(always)]
fn get_network(n_items: usize) -> &'static [[u8; 2]] {
    static NETWORKS: [OnceLock<Vec<[u8; 2]>>; 256] = [const { OnceLock::new() }; 256];
    NETWORKS[n_items - 1].get_or_init(|| build_network(n_items))
}

/// The comparisons of Batcher's merge exchange (Knuth, The Art of Computer Programming, algorithm 5.2.2M).
fn build_network(n_items: usize) -> Vec<[u8; 2]> {
    let n_bits = n_items.next_power_of_two().ilog2();
    let mut pairs = Vec::new();
    for bit in (0..n_bits).rev() {
        let later_passes = (bit + 1..n_bits).rev().map(|high_bit| ((1 << high_bit) - (1 << bit), 1));
        for (distance, bit_value) in std::iter::once((1 << bit, 0)).chain(later_passes) {
            let lows = (0..n_items - distance).filter(|low| low >> bit & 1 == bit_value);
            pairs.extend(lows.map(|low| [low as u8, (low + distance) as u8]));
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::dispatch_simd;
    use crate::testing::create_rng;

    #[test]
    fn each_lane_is_sorted_at_every_length() {
        let mut rng = create_rng(0);
        for len in (BLOCK_LENGTH..=MAX_NETWORK_LENGTH).step_by(BLOCK_LENGTH) {
            let mut keys: Vec<[u32; LANES]> =
                (0..len).map(|_| std::array::from_fn(|lane| rng.draw_index(16 << (4 * lane)) as u32)).collect();
            let mut expected: [Vec<u32>; LANES] =
                std::array::from_fn(|lane| keys.iter().map(|keys| keys[lane]).collect());
            dispatch_simd!(simd => sort_lanes(simd, &mut keys));
            for (lane, expected) in expected.iter_mut().enumerate() {
                expected.sort_unstable();
                assert!(keys.iter().map(|keys| &keys[lane]).eq(&*expected));
            }
        }
    }
}
