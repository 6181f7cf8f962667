//! Stable partition of indices.

use fearless_simd::prelude::*;
use fearless_simd::{i32x8, mask32x8, u32x8};

use super::{LANES, dispatch_simd, reserve_scratch};

/// The number of items that must follow the partitioned ones, so that full vectors can be loaded and stored. Their
/// values are preserved.
pub const PADDING_LENGTH: usize = LANES;

/// Writes one bit per item to `right_mask`, in the layout that `partition_by_mask` reads.
#[inline(always)]
pub fn build_mask(items: &[u32], goes_right: impl Fn(u32) -> bool, right_mask: &mut Vec<u16>) {
    let push_bit = |bits: u32, &item: &u32| 2 * bits + u32::from(goes_right(item));
    let (chunks, remainder) = items.as_chunks::<16>();
    right_mask.clear();
    right_mask.extend(chunks.iter().map(|items| items.iter().rfold(0, push_bit) as u16));
    right_mask.push(remainder.iter().rfold(0, push_bit) as u16);
}

/// `partition_items`, where item `i` goes right if bit `i % 16` of `right_mask[i / 16]` is set.
#[inline]
pub fn partition_by_mask(items: &mut [u32], len: usize, right_mask: &[u16], right_buffer: &mut Vec<u32>) -> usize {
    let bytes: &[u8] = bytemuck::cast_slice(right_mask);
    dispatch_simd!(simd => partition_items(simd, items, len, right_buffer, #[inline(always)] |index, _| {
        mask32x8::from_bitmask(simd, bytes[index].into())
    }))
}

/// Among the first `len` of `items`, moves those that go left in front of those that go right, and returns the number
/// that go right. `goes_right` gets the index and the items of each vector, which may include padding.
#[inline(always)]
pub fn partition_items<S: Simd>(
    simd: S,
    items: &mut [u32],
    len: usize,
    right_buffer: &mut Vec<u32>,
    goes_right: impl Fn(usize, &[u32; LANES]) -> mask32x8<S>,
) -> usize {
    let right_buffer = reserve_scratch(right_buffer, len + 2 * PADDING_LENGTH);
    let items = &mut items[..len + PADDING_LENGTH];
    let padding = u32x8::from_slice(simd, &items[len..]);
    let mut positions = i32x8::from_fn(simd, |lane| lane as i32);
    let mut n_right = 0;
    for start in (0..len).step_by(LANES) {
        let chunk = items[start..].first_chunk().expect("the items are padded");
        let vector = u32x8::load_array_ref(simd, chunk);
        let mask = goes_right(start / LANES, chunk) & positions.simd_lt(len as i32);
        // The merging form, since the zeroing form has a false dependency on AMD processors.
        vector.compress_merge(!mask, vector).store_slice(&mut items[start - n_right..start - n_right + LANES]);
        vector.compress_merge(mask, vector).store_slice(&mut right_buffer[n_right..n_right + LANES]);
        n_right += mask.to_bitmask().count_ones() as usize;
        positions += LANES as i32;
    }
    let outputs = items[len - n_right..].as_chunks_mut::<LANES>().0.iter_mut();
    for (output, chunk) in outputs.zip(right_buffer.as_chunks().0) {
        u32x8::load_array_ref(simd, chunk).store_array(output);
        // Otherwise the compiler calls memcpy, which is slower for a few vectors.
        std::hint::black_box(());
    }
    padding.store_slice(&mut items[len..]);
    n_right
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::create_rng;

    #[test]
    fn partition_matches_a_stable_sort_by_side() {
        let mut rng = create_rng(0);
        for len in 0..200usize {
            let right_mask: Vec<_> =
                (0..len).step_by(16).map(|start| rng.draw_index(1 << 16.min(len - start)) as u16).collect();
            let mut items: Vec<u32> = (0..(len + PADDING_LENGTH) as u32).collect();
            let mut expected = items.clone();
            expected[..len].sort_by_key(|&item| right_mask[item as usize / 16] >> (item % 16) & 1);
            partition_by_mask(&mut items, len, &right_mask, &mut Vec::new());
            assert_eq!(items, expected);
        }
    }
}
