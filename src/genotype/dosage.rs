//! Conversions of the dosages and probabilities that the libraries of other file formats decode.
//!
//! A dosage is an expected allele count from 0 to 2. A negative value or NaN is missing.

use super::source::CALLS_PER_BYTE;
use crate::simd::dispatch_simd;

/// Dosages are rounded to the precision of a pgen file, so that their sums are exact and the same in every format.
pub const UNITS_PER_ALLELE: u32 = 1 << 14;

/// The dosage in units, or `None` if it is missing.
#[inline(always)]
fn quantize_dosage(dosage: f32) -> Option<u32> {
    (dosage >= 0.0).then_some((dosage.min(2.0) * UNITS_PER_ALLELE as f32 + 0.5) as u32)
}

/// Writes the nearest call to each of one variant's `dosages` in PLINK 1's encoding. A tie gives a heterozygote.
pub fn pack_calls(dosages: &[f32], output: &mut [u8]) {
    const TILE_CALLS: usize = 256;
    dispatch_simd!(_ => for (dosages, output) in dosages.chunks(TILE_CALLS).zip(output.chunks_mut(TILE_CALLS / CALLS_PER_BYTE)) {
        let mut codes = [0u32; TILE_CALLS / CALLS_PER_BYTE];
        for (code, &dosage) in bytemuck::cast_slice_mut::<_, u8>(&mut codes).iter_mut().zip(dosages) {
            let high_bit = u8::from(dosage >= 0.0) & u8::from(dosage <= 1.5);
            *code = high_bit << 1 | u8::from(dosage.is_nan() | (dosage < 0.5));
        }
        for (byte, codes) in output.iter_mut().zip(codes) {
            *byte = (codes | codes >> 6 | codes >> 12 | codes >> 18) as u8;
        }
    })
}

/// Converts each sample's `probabilities` of 2, 1 and 0 copies to its dosage and its likeliest count, or to NaN.
pub fn convert_probabilities(probabilities: &[[f32; 3]], dosages: &mut [f32], calls: &mut [f32]) {
    dispatch_simd!(_ => for ((&[two, one, zero], dosage), call) in probabilities.iter().zip(&mut *dosages).zip(&mut *calls) {
        *dosage = (2.0 * two + one) / (two + one + zero);
        let homozygous_count = if two > zero { 2.0 } else { 0.0 };
        let count = if one >= two.max(zero) { 1.0 } else { homozygous_count };
        *call = if dosage.is_nan() { f32::NAN } else { count };
    })
}

/// Over the called `samples`: the sum of the dosages in units, the sum of their squares, and the number of fractions.
pub fn summarize_dosages(dosages: &[f32], samples: &[u32]) -> [u64; 3] {
    samples.iter().fold([0; 3], |[sum, squares, n_fractions], &sample| {
        let units = quantize_dosage(dosages[sample as usize]).unwrap_or(0);
        let is_fraction = !units.is_multiple_of(UNITS_PER_ALLELE);
        [sum + u64::from(units), squares + u64::from(units * units), n_fractions + u64::from(is_fraction)]
    })
}

/// The rounded dosages of `samples`, with NaN for a missing one.
pub fn select_dosages(dosages: &[f32], samples: &[u32]) -> impl Iterator<Item = f64> {
    let convert_units = |units: u32| f64::from(units) / f64::from(UNITS_PER_ALLELE);
    samples.iter().map(move |&sample| quantize_dosage(dosages[sample as usize]).map_or(f64::NAN, convert_units))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::genotype::source::{COUNT_BY_CALL, get_call};

    #[test]
    fn dosages_are_packed_as_the_nearest_calls() {
        let cases = [(0.0, 0), (0.49, 0), (0.5, 1), (1.5, 1), (1.51, 2), (2.0, 2), (-9.0, 3), (f32::NAN, 3), (1.0, 1)];
        let (dosages, expected): (Vec<f32>, Vec<u8>) = cases.into_iter().cycle().take(601).unzip();
        let mut calls = [0; 151];
        pack_calls(&dosages, &mut calls);
        assert!((0..601).map(|sample| COUNT_BY_CALL[get_call(&calls, sample)]).eq(expected));
    }

    #[test]
    fn the_likeliest_call_can_differ_from_the_nearest() {
        let (mut dosages, mut calls) = ([0.0; 3], [0.0; 3]);
        convert_probabilities(&[[0.375, 0.0, 0.625], [0.25, 0.5, 0.25], [f32::NAN; 3]], &mut dosages, &mut calls);
        assert_eq!((&dosages[..2], &calls[..2]), (&[0.75, 1.0][..], &[0.0, 1.0][..]));
        assert!(dosages[2].is_nan() && calls[2].is_nan());
    }
}
