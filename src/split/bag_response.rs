//! The outcome and weights of one tree's bag.

use crate::data::{Observation, Outcome, Response, RiskTable, SurvivalTimes, Weights};

/// Each vector is indexed by table row.
#[derive(Default)]
pub struct BagResponse {
    /// `[value, class label or log-rank score, weight × in-bag count]`, interleaved so that one load reads both.
    pub observations: Vec<[f64; 2]>,
    /// Empty with equal weights, where `observations` has the counts.
    pub in_bag_counts: Vec<u32>,
    /// The cross-fitting folds. Empty if the table has no high-cardinality factor.
    pub folds: Vec<u8>,
    /// Empty unless the outcome is survival.
    survival_rows: Vec<Observation>,
}

impl BagResponse {
    pub fn load_counts(&mut self, outcome: &Outcome, in_bag_counts: &[u32]) {
        match &outcome.response {
            Response::Regression { values, .. } => self.interleave_counts(values.iter().copied(), in_bag_counts),
            Response::Classification { labels, .. } => {
                self.interleave_counts(labels.iter().copied().map(convert_to_float), in_bag_counts);
            }
            Response::Survival(_) => self.interleave_counts(std::iter::repeat(0.0), in_bag_counts),
        }
        if let Weights::Relative(weights) | Weights::Counts(weights) = &outcome.weights {
            for ([_, count], weight) in self.observations.iter_mut().zip(weights) {
                *count *= weight;
            }
            in_bag_counts.clone_into(&mut self.in_bag_counts);
        }
    }

    /// After `load_counts`, gives each row its log-rank score within the bag, and writes the in-bag rows to `rows` in
    /// order of time.
    pub fn load_survival(
        &mut self,
        times: &SurvivalTimes,
        weights: &Weights,
        risk_table: &mut RiskTable,
        rows: &mut Vec<u32>,
    ) {
        self.survival_rows.clear();
        self.survival_rows.extend(times.keys.iter().zip(&self.observations).enumerate().map(
            |(row, (&key, &[_, weight]))| {
                let size =
                    if let Weights::Relative(_) = weights { self.in_bag_counts[row] as f32 } else { weight as f32 };
                Observation { key, size, weight }
            },
        ));
        rows.clear();
        rows.extend(times.sorted_rows.iter().filter(|&&row| self.observations[row as usize][1] > 0.0));
        risk_table.load_rows(self.iterate_survival_rows(rows));
        for (&row, (observation, risk_set)) in rows.iter().zip(risk_table.iterate_rows()) {
            self.observations[row as usize][0] = risk_set.compute_residual(observation.key);
        }
    }

    #[inline]
    pub fn iterate_survival_rows(&self, rows: &[u32]) -> impl Iterator<Item = Observation> {
        rows.iter().map(|&row| self.survival_rows[row as usize])
    }

    fn interleave_counts(&mut self, values: impl Iterator<Item = f64>, in_bag_counts: &[u32]) {
        self.observations.clear();
        self.observations.extend(values.zip(in_bag_counts).map(|(value, &count)| [value, convert_to_float(count)]));
    }
}

/// Counts and labels are below 2^31, and only the signed conversion is one vector instruction.
#[inline]
fn convert_to_float(integer: u32) -> f64 {
    f64::from(integer as i32)
}
