//! The best partition of the levels of a categorical column.

use crate::simd::reserve_scratch;
use crate::split::gain::{GainCalculator, INVALID_GAIN};
use crate::split::response::NodeResponse;

/// Up to this many levels, all partitions are searched if sorting the levels could miss the best one. A column with
/// more levels is a high-cardinality factor.
pub const MAX_EXHAUSTIVE_LEVELS: usize = 10;
const POWER_ITERATIONS: usize = 8;

// The layout of one level's record in `LevelSums`. One total per output starts at `TOTALS`.
const SIZE: usize = 0;
const WEIGHT: usize = 1;
const TOTALS: usize = 2;

/// One record of sums for each level that is present in a node.
#[derive(Default)]
pub struct LevelSums {
    stride: usize,
    sums: Vec<f64>,
    /// Per level, the position in the node of one of its rows.
    pub representative_rows: Vec<u32>,
    level_by_bucket: Vec<u32>,
    /// Each level's sort key and index.
    sorted_levels: Vec<(f64, u32)>,
    /// The record of one side of the partition being evaluated.
    side_sums: Vec<f64>,
}

impl LevelSums {
    pub fn load_rows(&mut self, response: &NodeResponse, buckets: &[u32], n_buckets: usize) {
        const ABSENT: u32 = u32::MAX;
        let levels = reserve_scratch(&mut self.level_by_bucket, n_buckets);
        // Each entry is first the position of a row in the bucket, and then the bucket's level.
        levels.fill(ABSENT);
        for (&bucket, position) in buckets.iter().zip(0..) {
            levels[bucket as usize] = position;
        }
        self.representative_rows.clear();
        for level in levels.iter_mut().filter(|level| **level != ABSENT) {
            self.representative_rows.push(*level);
            *level = self.representative_rows.len() as u32 - 1;
        }
        self.stride = TOTALS + response.totals.len();
        self.sums.clear();
        self.sums.resize(self.representative_rows.len() * self.stride, 0.0);
        for (position, (&bucket, size)) in buckets.iter().zip(response.sizes()).enumerate() {
            let sums = &mut self.sums[levels[bucket as usize] as usize * self.stride..];
            let (output, term) = response.get_term(position);
            sums[SIZE] += size;
            sums[WEIGHT] += response.weights[position];
            sums[TOTALS + output] += term;
        }
    }

    /// The index of a loaded bucket among the levels present.
    #[inline]
    pub fn find_level(&self, bucket: u32) -> usize {
        self.level_by_bucket[bucket as usize] as usize
    }

    /// Replaces the levels' means by a linear function of `effects`, which has one row per level, so that the sum of
    /// squares between levels is `between_squares`. Returns false if all effects are equal.
    pub fn replace_means(&mut self, response: &NodeResponse, effects: &[f64], between_squares: f64) -> bool {
        let n_outputs = response.totals.len();
        let mut means = vec![0.0; n_outputs];
        for (level, effects) in self.sums.chunks(self.stride).zip(effects.chunks(n_outputs)) {
            for (mean, effect) in means.iter_mut().zip(effects) {
                *mean += level[WEIGHT] / response.total_weight * effect;
            }
        }
        let mut squares = 0.0;
        for (level, effects) in self.sums.chunks(self.stride).zip(effects.chunks(n_outputs)) {
            let outputs = effects.iter().zip(&means).zip(&response.class_coefficients);
            squares += level[WEIGHT]
                * outputs.map(|((effect, mean), coefficient)| coefficient * (effect - mean).powi(2)).sum::<f64>();
        }
        let slope = (between_squares / squares).sqrt();
        for (level, effects) in self.sums.chunks_mut(self.stride).zip(effects.chunks(n_outputs)) {
            for output in 0..n_outputs {
                let mean = response.totals[output] / response.total_weight + slope * (effects[output] - means[output]);
                level[TOTALS + output] = level[WEIGHT] * mean;
            }
        }
        slope.is_finite()
    }

    /// The weighted sum of squares between levels or, for a one-hot response, Pearson's X².
    pub fn compute_between_squares(&self, response: &NodeResponse) -> f64 {
        let levels = self.sums.chunks(self.stride);
        levels.map(|level| compute_numerator(response, level) / level[WEIGHT]).sum::<f64>()
            / (response.total_weight * response.total_weight)
    }

    /// Writes the best partition to `goes_right`, with the first level on the left, and returns its gain.
    pub fn find_best_partition(
        &mut self,
        response: &NodeResponse,
        min_child_size: f64,
        goes_right: &mut Vec<bool>,
    ) -> f64 {
        let n_levels = self.representative_rows.len();
        let calculator = GainCalculator::new(response, min_child_size);
        goes_right.clear();
        goes_right.resize(n_levels, false);
        let is_low_cardinality = n_levels <= MAX_EXHAUSTIVE_LEVELS;
        let n_classes = response.count_classes();
        let gain = if is_low_cardinality && n_classes > 2 {
            self.search_all_partitions(response, calculator, goes_right)
        } else {
            self.sort_levels(response);
            let (gain, n_left) = self.scan_sorted_levels(response, calculator);
            // Sorting is optimal only without limits on the children.
            let may_violate_limits = is_low_cardinality
                && n_levels > 2
                && self.sums.chunks(self.stride).any(|level| !calculator.is_valid_child(level[WEIGHT], level[SIZE]));
            if may_violate_limits && gain < self.scan_sorted_levels(response, calculator.remove_limits()).0 {
                self.search_all_partitions(response, calculator, goes_right)
            } else {
                for &(_, level) in &self.sorted_levels[n_left..] {
                    goes_right[level as usize] = true;
                }
                gain
            }
        };
        if goes_right[0] {
            for flag in goes_right.iter_mut() {
                *flag = !*flag;
            }
        }
        gain
    }

    /// Adds a level to `side_sums` (`sign` 1) or removes it (`sign` -1), and returns the resulting gain.
    fn move_level(&mut self, level: usize, sign: f64, response: &NodeResponse, calculator: GainCalculator) -> f64 {
        for (side_sum, sum) in self.side_sums.iter_mut().zip(&self.sums[level * self.stride..]) {
            *side_sum += sign * sum;
        }
        calculator.compute_gain(
            compute_numerator(response, &self.side_sums),
            self.side_sums[WEIGHT],
            self.side_sums[SIZE],
        )
    }

    fn clear_side_sums(&mut self) {
        self.side_sums.clear();
        self.side_sums.resize(self.stride, 0.0);
    }

    /// Visits partitions in Gray-code order, so that each step moves one level.
    fn search_all_partitions(
        &mut self,
        response: &NodeResponse,
        calculator: GainCalculator,
        goes_right: &mut [bool],
    ) -> f64 {
        self.clear_side_sums();
        let mut best_gain = INVALID_GAIN;
        let mut best_subset = 0;
        for step in 1..1usize << (goes_right.len() - 1) {
            let subset = step ^ step >> 1;
            let level = step.trailing_zeros() as usize;
            let sign = if subset >> level & 1 == 1 { 1.0 } else { -1.0 };
            let gain = self.move_level(level, sign, response, calculator);
            if gain > best_gain {
                best_gain = gain;
                best_subset = subset;
            }
        }
        for (level, goes_right) in goes_right.iter_mut().enumerate() {
            *goes_right = best_subset >> level & 1 == 1;
        }
        best_gain
    }

    /// Returns the largest gain of a prefix of `sorted_levels`, and the length of that prefix.
    fn scan_sorted_levels(&mut self, response: &NodeResponse, calculator: GainCalculator) -> (f64, usize) {
        self.clear_side_sums();
        let mut best = (INVALID_GAIN, 0);
        for n_left in 1..self.sorted_levels.len() {
            let gain = self.move_level(self.sorted_levels[n_left - 1].1 as usize, 1.0, response, calculator);
            if gain > best.0 {
                best = (gain, n_left);
            }
        }
        best
    }

    /// Sorts levels by their mean or, for a one-hot response, along the first principal axis of their class
    /// probabilities (Coppersmith, Hong and Hosking 1999). With two classes present, that is by probability.
    fn sort_levels(&mut self, response: &NodeResponse) {
        self.sorted_levels.clear();
        if response.is_scalar() {
            self.sorted_levels
                .extend(self.sums.chunks(self.stride).map(|level| level[TOTALS] / level[WEIGHT]).zip(0..));
        } else {
            let scores = self.compute_principal_scores(response);
            self.sorted_levels.extend(scores.into_iter().zip(0..));
        }
        self.sorted_levels.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    }

    /// The projection of each level's class probabilities on their first principal axis, by power iteration.
    fn compute_principal_scores(&self, response: &NodeResponse) -> Vec<f64> {
        let n_classes = response.totals.len();
        // Per level, its class probabilities minus those of the node.
        let mut deviations = Vec::with_capacity(self.representative_rows.len() * n_classes);
        for level in self.sums.chunks(self.stride) {
            let totals = level[TOTALS..].iter().zip(&response.totals);
            deviations.extend(totals.map(|(sum, total)| sum / level[WEIGHT] - total / response.total_weight));
        }
        let iterate_levels =
            || deviations.chunks(n_classes).zip(self.sums.chunks(self.stride).map(|level| level[WEIGHT]));
        let project = |deviation: &[f64], axis: &[f64]| -> f64 {
            let terms = deviation.iter().zip(axis).zip(&response.class_coefficients);
            terms.map(|((deviation, axis), coefficient)| deviation * axis * coefficient).sum()
        };
        let compute_inertia = |&(deviation, weight): &(&[f64], f64)| weight * project(deviation, deviation);
        let initial_level = iterate_levels().max_by(|a, b| compute_inertia(a).total_cmp(&compute_inertia(b)));
        let mut axis = initial_level.expect("a node has at least one level").0.to_vec();
        for _ in 0..POWER_ITERATIONS {
            let mut next_axis = vec![0.0; n_classes];
            for (deviation, weight) in iterate_levels() {
                let score = weight / response.total_weight * project(deviation, &axis);
                for (component, deviation) in next_axis.iter_mut().zip(deviation) {
                    *component += score * deviation;
                }
            }
            axis = next_axis;
        }
        deviations.chunks(n_classes).map(|deviation| project(deviation, &axis)).collect()
    }
}

/// The numerator of the gain, for one record of sums.
#[inline]
fn compute_numerator(response: &NodeResponse, sums: &[f64]) -> f64 {
    let outputs = sums[TOTALS..].iter().zip(&response.totals).zip(&response.class_coefficients);
    outputs
        .map(|((sum, total), coefficient)| coefficient * (sum * response.total_weight - total * sums[WEIGHT]).powi(2))
        .sum()
}
