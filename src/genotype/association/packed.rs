//! A variant-major genotype matrix at two bits per call, with missing calls kept.

use std::ops::Range;

use crate::data::ZeroedBuffer;
use crate::error::{Result, check_indices, check_length, check_range};
use crate::genotype::gather::SampleGather;
use crate::genotype::source::{GenotypeSource, for_each_block};
use crate::parallel::ExecutionContext;
use crate::simd::dispatch_simd;

pub(super) const CALLS_PER_WORD: usize = 32;
/// Each variant is padded with zeros to whole cache lines.
pub(super) const WORD_ALIGNMENT: usize = 8;
pub(super) const LOW_BITS: u64 = 0x5555_5555_5555_5555;

/// A code is an allele count, or 3 for a missing call.
pub struct PackedGenotypes {
    words: ZeroedBuffer<u64>,
    words_per_variant: usize,
    pub(super) n_samples: usize,
    pub(super) n_variants: usize,
}

impl PackedGenotypes {
    /// Counts A2 in the variants where `is_flipped`, and A1 in the others.
    pub fn load(source: &dyn GenotypeSource, is_flipped: &[bool], context: &ExecutionContext) -> Result<Self> {
        let (samples, n_variants) = (source.selected_samples(), source.n_variants());
        check_length("is_flipped", is_flipped.len(), n_variants)?;
        check_range("n_samples", samples.len(), 1..=u32::MAX as usize)?;
        let words_per_variant = samples.len().div_ceil(CALLS_PER_WORD).next_multiple_of(WORD_ALIGNMENT);
        let mut words = ZeroedBuffer::zeros(words_per_variant * n_variants)?;
        let gather = SampleGather::new(samples);
        let n_words = samples.len().div_ceil(CALLS_PER_WORD);
        let mut rows = words.chunks_mut(words_per_variant);
        for_each_block(source, context, |block| {
            let load_variant = |buffer: &mut Vec<u64>, (variant, row): (usize, &mut [u64])| {
                let (row, is_flipped) = (&mut row[..n_words], is_flipped[variant]);
                gather.copy_calls(block.get_calls(variant), buffer, row);
                dispatch_simd!(_ => row.iter_mut().for_each(|word| *word = convert_calls(*word, is_flipped)));
                row[n_words - 1] &= u64::MAX >> (2 * (n_words * CALLS_PER_WORD - samples.len()));
                Ok(())
            };
            context.for_each_batch(samples.len(), block.variants().zip(&mut rows), Vec::new, load_variant)
        })?;
        Ok(Self { words, words_per_variant, n_samples: samples.len(), n_variants })
    }

    pub fn n_samples(&self) -> usize {
        self.n_samples
    }

    #[inline(always)]
    pub(super) fn get_words(&self, variant: usize) -> &[u64] {
        &self.words[variant * self.words_per_variant..][..self.words_per_variant]
    }

    /// Returns a byte for each code of `variant`, stored in `buffer`.
    fn unpack_codes<'a>(&self, variant: usize, buffer: &'a mut Vec<u32>) -> &'a [u8] {
        let spread_codes = |&byte: &u8| {
            let nibbles = u32::from(byte) | u32::from(byte) << 12;
            (nibbles & 0x0003_0003) | (nibbles << 6 & 0x0300_0300)
        };
        buffer.clear();
        buffer.extend(bytemuck::cast_slice(self.get_words(variant)).iter().map(spread_codes));
        &bytemuck::cast_slice(buffer)[..self.n_samples]
    }

    pub(super) fn check_variant_range(&self, variants: &Range<usize>) -> Result<()> {
        check_range("the end of variants", variants.end, variants.start + 1..=self.n_variants)
    }

    /// The codes of `variants`, as a matrix of variants x samples.
    pub fn decode_variants(&self, variants: &[u32]) -> Result<Vec<u8>> {
        check_indices("variants", variants, self.n_variants)?;
        let (mut codes, mut buffer) = (Vec::with_capacity(variants.len() * self.n_samples), Vec::new());
        for &variant in variants {
            codes.extend_from_slice(self.unpack_codes(variant as usize, &mut buffer));
        }
        Ok(codes)
    }

    /// For each variant, the sum of squares of its projection on the indicators of `levels`. A missing call has the
    /// variant's entry of `missing_values`.
    pub fn sum_squared_level_means(
        &self,
        variants: Range<usize>,
        levels: &[u32],
        missing_values: &[f64],
        context: &ExecutionContext,
    ) -> Result<Vec<f64>> {
        self.check_variant_range(&variants)?;
        check_length("levels", levels.len(), self.n_samples)?;
        check_indices("levels", levels, self.n_samples)?;
        check_length("missing_values", missing_values.len(), variants.len())?;
        let mut sizes = vec![0u32; levels.iter().max().map_or(0, |&level| level as usize + 1)];
        levels.iter().for_each(|&level| sizes[level as usize] += 1);
        let mut output = vec![0.0; variants.len()];
        let items = variants.zip(missing_values).zip(&mut output);
        let create_scratch = || (vec![0.0; sizes.len()], Vec::new());
        context.for_each_batch(self.n_samples, items, create_scratch, |(sums, buffer), item| {
            let ((variant, &missing_value), total) = item;
            let values = [0.0, 1.0, 2.0, missing_value];
            sums.fill(0.0);
            for (&code, &level) in self.unpack_codes(variant, buffer).iter().zip(levels) {
                sums[level as usize] += values[usize::from(code)];
            }
            *total = sums.iter().zip(&sizes).map(|(sum, &size)| sum * sum / f64::from(size.max(1))).sum();
            Ok(())
        })?;
        Ok(output)
    }
}

/// Converts 32 calls from PLINK 1's encoding.
#[inline(always)]
fn convert_calls(calls: u64, is_flipped: bool) -> u64 {
    let low_bits = (calls ^ calls >> 1) & LOW_BITS;
    let high_bits = (if is_flipped { calls } else { !calls >> 1 }) & LOW_BITS;
    high_bits << 1 | low_bits
}
