//! Helpers for inner loops. Kernels are written once and compiled for each instruction set, with bitwise identical
//! results.

mod bitmap;
mod partition;
mod prefix_sums;
mod sorting_network;

use std::cell::Cell;
use std::sync::LazyLock;

use fearless_simd::prelude::*;
use fearless_simd::{Level, u32x16};

pub use bitmap::list_set_bits;
pub use partition::{PADDING_LENGTH, build_mask, partition_by_mask, partition_items};
pub use prefix_sums::PrefixSums;
pub use sorting_network::{BLOCK_LENGTH, MAX_NETWORK_LENGTH, sort_lanes};

/// Float sums always have this many lanes, since their rounding depends on it.
pub const LANES: usize = 8;
pub type Lanes = [f64; LANES];

/// The CPU's best instruction set, unless `PERMFOREST_SIMD` is `avx2` or `baseline`.
pub static LEVEL: LazyLock<Level> = LazyLock::new(|| match std::env::var("PERMFOREST_SIMD").as_deref() {
    Ok("baseline") => Level::baseline(),
    #[cfg(target_arch = "x86_64")]
    Ok("avx2") => Level::new().as_avx2().map_or(Level::baseline(), Level::Avx2),
    _ => Level::new(),
});

/// Runs `$kernel` on that instruction set. What it calls must be `#[inline(always)]` to be compiled for it.
macro_rules! dispatch_simd {
    ($simd:pat => $kernel:expr) => {
        fearless_simd::dispatch!(*$crate::simd::LEVEL, $simd => $kernel)
    };
}
pub(crate) use dispatch_simd;

/// 1.5 × 2^52. Adding it rounds a float below 2^51 to an integer in the low mantissa bits. AVX2 has no instruction for
/// that conversion.
pub const ROUNDING_BIAS: f64 = (3u64 << 51) as f64;

/// Compiles to one instruction, unlike `f64::max`. Returns `current` if `value` is NaN.
#[inline(always)]
pub fn max(current: f64, value: f64) -> f64 {
    if value > current { value } else { current }
}

/// Visits each pair of `items` and `indices`. Unrolled by hand, since the compiler does not unroll a loop with bounds
/// checks.
#[inline(always)]
pub fn for_each_unrolled<T>(items: &[T], indices: &[u32], mut visit: impl FnMut(&T, u32)) {
    let (items, remaining_items) = items[..indices.len()].as_chunks::<4>();
    let (indices, remaining_indices) = indices.as_chunks::<4>();
    for (items, &indices) in items.iter().zip(indices) {
        items.iter().zip(indices).for_each(|(item, index)| visit(item, index));
    }
    remaining_items.iter().zip(remaining_indices).for_each(|(item, &index)| visit(item, index));
}

/// Writes the entry of `items` at each of `indices` to the start of `output`.
#[inline(always)]
pub fn gather_items<T: Copy>(items: &[T], indices: &[u32], output: &mut [T]) {
    let output = Cell::from_mut(output).as_slice_of_cells();
    for_each_unrolled(output, indices, |output, index| output.set(items[index as usize]));
}

/// The index of the first of `items` that equals `target`.
#[inline(always)]
pub fn find_position<S: Simd>(simd: S, items: &[u32], target: u32) -> Option<usize> {
    let (chunks, remainder) = items.as_chunks::<16>();
    for (index, chunk) in chunks.iter().enumerate() {
        let matches = u32x16::load_array_ref(simd, chunk).simd_eq(target).to_bitmask();
        if matches != 0 {
            return Some(16 * index + matches.trailing_zeros() as usize);
        }
    }
    remainder.iter().position(|&item| item == target).map(|index| 16 * chunks.len() + index)
}

/// Returns `LANES` entries of `rows` from `start`, padded with the last entry.
#[inline(always)]
pub fn load_padded_indices(rows: &[u32], start: usize) -> [u32; LANES] {
    std::array::from_fn(|lane| rows[(rows.len() - 1).min(start + lane)])
}

/// Pads `values` to a multiple of `LANES`.
#[inline(always)]
pub fn pad_to_lanes<T: Copy>(values: &mut Vec<T>, padding: T) {
    let padded = values.len().next_multiple_of(LANES);
    values.extend_from_slice(&[padding; LANES]);
    values.truncate(padded);
}

/// Returns the first `len` items of `buffer`, growing it if needed. Their values are unspecified.
#[inline(always)]
pub fn reserve_scratch<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    if buffer.len() < len {
        grow_buffer(buffer, len);
    }
    &mut buffer[..len]
}

#[cold]
#[inline(never)]
fn grow_buffer<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) {
    buffer.resize(len, T::default());
}

/// Prefetches the cache line at `address`, which need not be valid.
#[inline(always)]
#[allow(unused_variables)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch reads nothing and never faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
}
