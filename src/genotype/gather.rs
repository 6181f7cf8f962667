//! Copying the calls of selected samples, a run of consecutive samples at a time.

use super::source::CALLS_PER_BYTE;

const CALLS_PER_WORD: usize = 32;

/// Calls that move by the same distance from one stored word to one output word.
struct Run {
    source: u32,
    target: u32,
    rotation: u32,
    /// The bits of the output word.
    mask: u64,
}

pub struct SampleGather {
    n_samples: usize,
    /// Empty if the samples are the first stored ones, in order.
    runs: Vec<Run>,
}

impl SampleGather {
    pub fn new(samples: &[u32]) -> Self {
        let mut runs: Vec<Run> = Vec::new();
        if !samples.iter().copied().eq(0..samples.len() as u32) {
            for (row, &sample) in (0u32..).zip(samples) {
                let (source, target) = (sample / CALLS_PER_WORD as u32, row / CALLS_PER_WORD as u32);
                let rotation = 2 * (row.wrapping_sub(sample) % CALLS_PER_WORD as u32);
                let mask = 3 << (2 * (row % CALLS_PER_WORD as u32));
                match runs.last_mut() {
                    Some(run) if (run.source, run.target, run.rotation) == (source, target, rotation) => {
                        run.mask |= mask
                    }
                    _ => runs.push(Run { source, target, rotation, mask }),
                }
            }
        }
        Self { n_samples: samples.len(), runs }
    }

    /// Writes the selected `calls` of one variant to the zeroed `output`. Bits after the last call are unspecified.
    pub fn copy_calls(&self, calls: &[u8], buffer: &mut Vec<u64>, output: &mut [u64]) {
        if self.runs.is_empty() {
            let n_bytes = self.n_samples.div_ceil(CALLS_PER_BYTE);
            return bytemuck::cast_slice_mut(output)[..n_bytes].copy_from_slice(&calls[..n_bytes]);
        }
        buffer.resize(calls.len().div_ceil(size_of::<u64>()), 0);
        bytemuck::cast_slice_mut(buffer)[..calls.len()].copy_from_slice(calls);
        for run in &self.runs {
            output[run.target as usize] |= buffer[run.source as usize].rotate_left(run.rotation) & run.mask;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::genotype::source::get_call;
    use crate::testing::create_rng;

    #[test]
    fn any_selection_of_samples_is_copied() {
        let mut rng = create_rng(0);
        let calls: Vec<u8> = (0..75).map(|_| rng.draw_index(256) as u8).collect();
        let shuffled = (0..100).map(|_| rng.draw_index(300) as u32).collect();
        let thinned = (0..300).filter(|sample| sample % 11 != 3).collect();
        let selections: [Vec<u32>; 4] = [(0..70).collect(), (5..300).collect(), thinned, shuffled];
        for samples in selections {
            let mut output = [0; 10];
            SampleGather::new(&samples).copy_calls(&calls, &mut Vec::new(), &mut output);
            for (row, &sample) in (0..).zip(&samples) {
                assert_eq!(get_call(bytemuck::cast_slice(&output), row), get_call(&calls, sample));
            }
        }
    }
}
