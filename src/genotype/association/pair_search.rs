//! An exhaustive search for interacting pairs, which compares the correlation of carriers between two sets of samples.
//!
//! It takes one bit per call and only proposes candidates. They are tested on the full data afterwards.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::u64x8;

use super::packed::PackedGenotypes;
use crate::error::{Result, check_indices, check_range};
use crate::parallel::ExecutionContext;
use crate::simd::dispatch_simd;

/// Each SIMD lane searches every eighth partner, and keeps its best.
pub const PARTNERS_PER_VARIANT: usize = LANES;
const LANES: usize = 8;
const VARIANTS_PER_TASK: usize = 64;

/// The variants of one block, and its words.
type VariantBlock<'a> = (&'a [u32], &'a mut [[u64; LANES]]);

/// The carriers among one set of samples, for blocks of `LANES` variants.
struct CarrierBitmaps {
    words: Vec<[u64; LANES]>,
    words_per_block: usize,
    frequencies: Vec<[f32; LANES]>,
    inverse_size: f32,
}

impl CarrierBitmaps {
    fn new(genotypes: &PackedGenotypes, variants: &[u32], samples: &[u32], context: &ExecutionContext) -> Result<Self> {
        check_range("the number of samples", samples.len(), 1..=genotypes.n_samples)?;
        check_indices("samples", samples, genotypes.n_samples)?;
        let (n_blocks, words_per_block) = (variants.len().div_ceil(LANES), samples.len().div_ceil(64));
        let (mut words, mut frequencies) = (vec![[0; LANES]; n_blocks * words_per_block], vec![[0.0; LANES]; n_blocks]);
        let inverse_size = 1.0 / samples.len() as f32;
        let blocks = variants.chunks(LANES).zip(words.chunks_mut(words_per_block)).zip(&mut frequencies);
        let fill_block = |(): &mut (), ((variants, words), frequencies): (VariantBlock, &mut [f32; _])| {
            for (lane, &variant) in variants.iter().enumerate() {
                let codes = genotypes.get_words(variant as usize);
                // The two bits of a code differ for 1 and 2, the carriers.
                let get_bit = |sample: u32| {
                    let word = codes[sample as usize / 32];
                    (word ^ word >> 1) >> (2 * (sample % 32)) & 1
                };
                for (word, samples) in words.iter_mut().zip(samples.chunks(64)) {
                    word[lane] = samples.iter().fold(0, |bits, &sample| bits << 1 | get_bit(sample));
                }
                frequencies[lane] = words.iter().map(|word| word[lane].count_ones()).sum::<u32>() as f32 * inverse_size;
            }
            Ok(())
        };
        context.for_each_item(blocks, || (), fill_block)?;
        Ok(Self { words, words_per_block, frequencies, inverse_size })
    }

    #[inline(always)]
    fn get_block(&self, block: usize) -> &[[u64; LANES]] {
        &self.words[block * self.words_per_block..][..self.words_per_block]
    }

    /// The covariances of variant `first` with the variants of `block`.
    #[inline(always)]
    fn compute_covariances<S: Simd>(&self, simd: S, first: usize, block: usize) -> [f32; LANES] {
        let mut counts = u64x8::splat(simd, 0);
        for (first_words, words) in self.get_block(first / LANES).iter().zip(self.get_block(block)) {
            counts += (u64x8::from_slice(simd, words) & first_words[first % LANES]).count_ones();
        }
        let counts: [u64; LANES] = counts.into();
        let (first_frequency, mut covariances) = (self.frequencies[first / LANES][first % LANES], [0.0; LANES]);
        for lane in 0..LANES {
            let joint_frequency = counts[lane] as i32 as f32 * self.inverse_size;
            covariances[lane] = joint_frequency - first_frequency * self.frequencies[block][lane];
        }
        covariances
    }
}

impl PackedGenotypes {
    /// Searches the partners of `variants[i]` among `variants[partner_starts[i]..]`, for each entry of
    /// `partner_starts`. Returns their indices in `variants`, and scores that are 0 where there is no partner.
    #[allow(clippy::type_complexity)]
    pub fn search_pairs(
        &self,
        variants: &[u32],
        partner_starts: &[u32],
        sample_sets: [&[u32]; 2],
        context: &ExecutionContext,
    ) -> Result<(Vec<[u32; LANES]>, Vec<[f32; LANES]>)> {
        check_indices("variants", variants, self.n_variants)?;
        check_range("the length of partner_starts", partner_starts.len(), 0..=variants.len())?;
        let high = CarrierBitmaps::new(self, variants, sample_sets[0], context)?;
        let low = CarrierBitmaps::new(self, variants, sample_sets[1], context)?;
        let mut scales = high.frequencies.clone();
        for (scale, low_frequency) in scales.as_flattened_mut().iter_mut().zip(low.frequencies.as_flattened()) {
            let variance = *scale * (1.0 - *scale) + low_frequency * (1.0 - low_frequency);
            *scale = if variance > 0.0 { 1.0 / variance.sqrt() } else { 0.0 };
        }
        let mut best = vec![([0; LANES], [0.0; LANES]); partner_starts.len()];
        let tasks = best.chunks_mut(VARIANTS_PER_TASK).zip(partner_starts.chunks(VARIANTS_PER_TASK)).enumerate();
        let search = |(): &mut (), (task, (best, starts)): (usize, (&mut [([u32; _], [f32; _])], &[u32]))| {
            dispatch_simd!(simd => for (block, scales) in scales.iter().enumerate() {
                for (offset, ((partners, scores), &start)) in best.iter_mut().zip(starts).enumerate() {
                    if (block + 1) * LANES <= start as usize {
                        continue;
                    }
                    let first = task * VARIANTS_PER_TASK + offset;
                    let high_covariances = high.compute_covariances(simd, first, block);
                    let low_covariances = low.compute_covariances(simd, first, block);
                    for lane in 0..LANES {
                        let partner = (block * LANES + lane) as u32;
                        let score = (high_covariances[lane] - low_covariances[lane]).abs() * scales[lane];
                        let is_better = (score > scores[lane]) & (partner >= start);
                        partners[lane] = select_unpredictable(is_better, partner, partners[lane]);
                        scores[lane] = select_unpredictable(is_better, score, scores[lane]);
                    }
                }
            });
            Ok(())
        };
        context.for_each_item(tasks, || (), search)?;
        Ok(best.into_iter().unzip())
    }
}
