//! Genotype counts, imputation, and transposition of a source into a sample-major matrix.

use std::ops::Range;

use super::source::{COUNT_BY_CALL, GenotypeSource, MISSING_COUNT, for_each_block, get_call};
use crate::data::GenotypeMatrix;
use crate::error::{Result, check_length};
use crate::parallel::ExecutionContext;
use crate::random::{RandomStream, StreamKind};
use crate::simd::dispatch_simd;

const CALLS_PER_WORD: usize = 32;

/// How the missing calls of one variant are replaced.
#[derive(Clone, Copy)]
pub enum Imputation {
    /// By this allele count: 0, 1 or 2.
    Constant(u8),
    /// By the call of a randomly drawn sample.
    RandomSample,
    /// All calls of the variant become 0, so that no tree can split on it.
    Exclude,
}

impl Imputation {
    /// Returns `MISSING_COUNT` where a sample must be drawn.
    #[inline]
    fn impute_count(self, count: u8) -> u8 {
        match self {
            Self::Exclude => 0,
            Self::Constant(imputed_count) if count == MISSING_COUNT => imputed_count,
            Self::Constant(_) | Self::RandomSample => count,
        }
    }
}

/// For each variant, the numbers of selected samples with 0, 1 and 2 copies of A1, and with a missing call.
pub fn count_genotypes(source: &dyn GenotypeSource, context: &ExecutionContext) -> Result<Vec<[u32; 4]>> {
    let n_words = source.n_stored_samples().div_ceil(CALLS_PER_WORD);
    let n_samples = source.selected_samples().len() as u32;
    let sample_masks = build_sample_masks(source, n_words);
    let mut counts = vec![[0; 4]; source.n_variants()];
    for_each_block(source, context, |block| {
        let variants = block.variants().zip(&mut counts[block.variants()]);
        let count_variant = |words: &mut Vec<u64>, (variant, counts): (usize, &mut [u32; 4])| {
            let calls = block.get_calls(variant);
            bytemuck::cast_slice_mut(words)[..calls.len()].copy_from_slice(calls);
            let [mut n_zero, mut n_one, mut n_missing] = [0; 3];
            dispatch_simd!(_ => for masks in &sample_masks {
                for (&word, mask) in words.iter().zip(masks) {
                    let low_bits = word & mask;
                    let high_bits = word >> 1 & mask;
                    n_zero += (high_bits & low_bits).count_ones();
                    n_one += (high_bits & !low_bits).count_ones();
                    n_missing += (!high_bits & low_bits).count_ones();
                }
            });
            *counts = [n_zero, n_one, n_samples - n_zero - n_one - n_missing, n_missing];
            Ok(())
        };
        context.for_each_item(variants, || vec![0; n_words], count_variant)
    })?;
    Ok(counts)
}

/// Masks of the low bit of each selected call. A sample that is selected k times is in k of the masks.
fn build_sample_masks(source: &dyn GenotypeSource, n_words: usize) -> Vec<Vec<u64>> {
    let mut masks = Vec::new();
    let mut occurrences = vec![0; source.n_stored_samples()];
    for &sample in source.selected_samples() {
        let sample = sample as usize;
        if occurrences[sample] == masks.len() {
            masks.push(vec![0; n_words]);
        }
        masks[occurrences[sample]][sample / CALLS_PER_WORD] |= 1 << (2 * (sample % CALLS_PER_WORD));
        occurrences[sample] += 1;
    }
    masks
}

/// Writes the A1 counts variant-major at one byte each, with `missing_value` for a missing call.
pub fn decode_genotypes(
    source: &dyn GenotypeSource,
    missing_value: i8,
    output: &mut [i8],
    context: &ExecutionContext,
) -> Result<()> {
    let samples = source.selected_samples();
    check_length("output", output.len(), source.n_variants() * samples.len())?;
    let value_by_call = COUNT_BY_CALL.map(|count| if count == MISSING_COUNT { missing_value } else { count as i8 });
    let mut variant_outputs = output.chunks_mut(samples.len().max(1));
    for_each_block(source, context, |block| {
        let decode_variant = |(): &mut (), (variant, values): (usize, &mut [i8])| {
            let calls = block.get_calls(variant);
            for (value, &sample) in values.iter_mut().zip(samples) {
                *value = value_by_call[get_call(calls, sample)];
            }
            Ok(())
        };
        context.for_each_item(block.variants().zip(&mut variant_outputs), || (), decode_variant)
    })
}

/// Loads the A1 counts, with one entry of `imputations` per variant.
pub fn load_genotypes(
    source: &dyn GenotypeSource,
    imputations: &[Imputation],
    context: &ExecutionContext,
) -> Result<GenotypeMatrix> {
    check_length("imputations", imputations.len(), source.n_variants())?;
    let samples = source.selected_samples();
    let mut matrix = GenotypeMatrix::zeros(samples.len(), imputations.len())?;
    for_each_block(source, context, |block| {
        let get_counts = |variant: usize, rows: Range<usize>| {
            let calls = block.get_calls(variant);
            // One byte per call, in a word so that the lookup table stays in a register.
            let lookup = u32::from_le_bytes(COUNT_BY_CALL.map(|count| imputations[variant].impute_count(count)));
            let get_count = move |sample: u32| (lookup >> (8 * get_call(calls, sample))) as u8;
            samples[rows.clone()].iter().zip(rows).map(move |(&sample, row)| match get_count(sample) {
                MISSING_COUNT => draw_count(row, variant, samples.len(), move |row| get_count(samples[row])),
                count => count,
            })
        };
        matrix.fill_columns(block.variants(), get_counts, context)
    })?;
    Ok(matrix)
}

/// Like `load_genotypes`, for A1 counts in memory. `get_value(row, variant)` is a missing call unless it is 0, 1 or 2.
pub fn pack_genotypes(
    n_rows: usize,
    get_value: impl Fn(usize, usize) -> i8 + Sync,
    imputations: &[Imputation],
    context: &ExecutionContext,
) -> Result<GenotypeMatrix> {
    let mut matrix = GenotypeMatrix::zeros(n_rows, imputations.len())?;
    let get_value = &get_value;
    let get_counts = |variant: usize, rows: Range<usize>| {
        let is_excluded = matches!(imputations[variant], Imputation::Exclude);
        let imputed_count = imputations[variant].impute_count(MISSING_COUNT);
        let get_count = move |row| match get_value(row, variant) {
            count @ 0..=2 if !is_excluded => count as u8,
            _ => imputed_count,
        };
        rows.map(move |row| match get_count(row) {
            MISSING_COUNT => draw_count(row, variant, n_rows, get_count),
            count => count,
        })
    };
    matrix.fill_columns(0..imputations.len(), get_counts, context)?;
    Ok(matrix)
}

/// The count of a random sample whose call is not missing, or 0 if `MAX_ATTEMPTS` draws find none.
#[cold]
fn draw_count(row: usize, variant: usize, n_rows: usize, get_count: impl Fn(usize) -> u8) -> u8 {
    const MAX_ATTEMPTS: usize = 256;
    // Keyed by variant and row, in place of seed and tree index, so that all forests impute the same value.
    let mut rng = RandomStream::new(variant as u64, row, StreamKind::Imputation);
    (0..MAX_ATTEMPTS).map(|_| get_count(rng.draw_index(n_rows))).find(|&count| count != MISSING_COUNT).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::genotype::GenotypeBlock;
    use crate::testing::create_rng;

    /// So many samples that a block has only 3 variants.
    const N_STORED_SAMPLES: usize = 48 << 20;
    const SAMPLES: [u32; 7] = [5, 0, 5, 33, 34, 70, N_STORED_SAMPLES as u32 - 1];

    /// Per variant, the count of each of `SAMPLES`.
    struct MockSource(Vec<[u8; 7]>);

    impl GenotypeSource for MockSource {
        fn n_variants(&self) -> usize {
            self.0.len()
        }

        fn n_stored_samples(&self) -> usize {
            N_STORED_SAMPLES
        }

        fn selected_samples(&self) -> &[u32] {
            &SAMPLES
        }

        fn read_block(&self, block: &mut GenotypeBlock, _: &ExecutionContext) -> Result<()> {
            let variants = &self.0[block.variants()];
            for (counts, calls) in variants.iter().zip(block.as_bytes_mut().chunks_mut(N_STORED_SAMPLES / 4)) {
                for (&count, sample) in counts.iter().zip(SAMPLES) {
                    let byte = &mut calls[sample as usize / 4];
                    let shift = 2 * (sample % 4);
                    *byte = *byte & !(3 << shift) | [0b11, 0b10, 0b00, 0b01][usize::from(count)] << shift;
                }
            }
            Ok(())
        }
    }

    #[test]
    fn passes_over_several_blocks_match_the_source() {
        let mut rng = create_rng(0);
        let context = ExecutionContext::default();
        let mut source = MockSource(vec![[0; 7]; 8]);
        for counts in &mut source.0 {
            counts.fill_with(|| rng.draw_index(4) as u8);
            // Rows 0 and 2 select the same sample.
            counts[2] = counts[0];
        }

        let mut decoded = [0; 8 * 7];
        decode_genotypes(&source, 3, &mut decoded, &context).unwrap();
        assert_eq!(decoded.map(|count| count as u8), source.0.as_flattened());

        for (actual, counts) in count_genotypes(&source, &context).unwrap().iter().zip(&source.0) {
            assert_eq!(
                *actual,
                [0, 1, 2, 3].map(|value| counts.iter().filter(|&&count| count == value).count() as u32)
            );
        }

        let mut imputations = [Imputation::Constant(1); 8];
        imputations[3..6].fill(Imputation::RandomSample);
        imputations[6] = Imputation::Exclude;
        let loaded = load_genotypes(&source, &imputations, &context).unwrap();
        let packed = pack_genotypes(7, |row, variant| decoded[7 * variant + row], &imputations, &context).unwrap();
        for (variant, counts) in (0..).zip(&source.0) {
            for (row, &count) in (0..).zip(counts) {
                let actual = loaded.get_count(row, variant);
                assert_eq!(actual, packed.get_count(row, variant));
                match (imputations[variant as usize], count) {
                    (Imputation::Exclude, _) => assert_eq!(actual, 0),
                    (Imputation::Constant(expected), MISSING_COUNT) => assert_eq!(actual, expected),
                    (Imputation::RandomSample, MISSING_COUNT) => assert!(counts.contains(&actual)),
                    _ => assert_eq!(actual, count),
                }
            }
        }
    }
}
