//! Right-censored times, and the risk sets of any subset of rows.

use bytemuck::{Pod, Zeroable};

use crate::error::{Result, check_length, ensure};

/// All that rank statistics need of a row's time: `rank << 1 | is_censored`, where the rank is the number of distinct
/// event times up to it. A row outlives an event if and only if its key is larger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct TimeKey(u32);

impl TimeKey {
    #[inline]
    pub fn is_event(self) -> bool {
        self.0 & 1 == 0
    }

    #[inline]
    pub fn rank(self) -> usize {
        self.0 as usize >> 1
    }
}

#[derive(Clone)]
pub struct SurvivalTimes {
    /// Per row.
    pub keys: Vec<TimeKey>,
    /// Distinct and ascending.
    pub event_times: Vec<f64>,
    /// All rows, by ascending key.
    pub sorted_rows: Vec<u32>,
}

impl SurvivalTimes {
    pub fn new(times: &[f64], events: &[bool]) -> Result<Self> {
        check_length("events", events.len(), times.len())?;
        for time in times {
            ensure!(time.is_finite(), "times must be finite, got {time}");
        }
        let mut sorted_rows: Vec<u32> = (0..times.len() as u32).collect();
        // Adding 0 makes the two zeros equal.
        let get_time = |row: u32| times[row as usize] + 0.0;
        sorted_rows
            .sort_by(|&a, &b| get_time(a).total_cmp(&get_time(b)).then(events[b as usize].cmp(&events[a as usize])));
        let mut keys = vec![TimeKey::default(); times.len()];
        let mut event_times = Vec::new();
        for &row in &sorted_rows {
            let is_event = events[row as usize];
            if is_event && event_times.last() != Some(&get_time(row)) {
                event_times.push(get_time(row));
            }
            keys[row as usize] = TimeKey((event_times.len() as u32) << 1 | u32::from(!is_event));
        }
        Ok(Self { keys, event_times, sorted_rows })
    }
}

/// One in-bag row. The layout is part of the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Observation {
    pub key: TimeKey,
    /// The number of rows that it stands for.
    pub size: f32,
    pub weight: f64,
}

/// The rows at risk at one event time.
///
/// With weight Y at risk and weight d of events, a side with weight L at risk adds w·L·(Y − L) to the variance of the
/// log-rank score. Here w = d / Y², times the correction for tied events.
#[derive(Clone, Copy, Default)]
pub struct RiskSet {
    /// The time's rank in the whole table.
    pub time_rank: usize,
    /// d / Y.
    pub hazard: f64,
    pub event_size: f64,
    event_weight: f64,
    size: f64,
    weight: f64,
    // Sums up to this time:
    /// The Nelson-Aalen estimate.
    pub cumulative_hazard: f64,
    /// Of w. Two rows on opposite sides add the smaller of their values, times both weights, to the variance.
    pub pair_variance: f64,
    /// Of w·Y.
    pub row_variance: f64,
}

/// The risk sets of some rows.
#[derive(Default)]
pub struct RiskTable {
    pub observations: Vec<Observation>,
    /// Per observation, the index of the last risk set that contains it.
    pub set_indices: Vec<u32>,
    /// By ascending time. The first has no event, and stands for the time before any.
    pub risk_sets: Vec<RiskSet>,
}

impl RiskTable {
    /// `observations` must ascend by key.
    pub fn load_rows(&mut self, observations: impl Iterator<Item = Observation>) {
        self.observations.clear();
        self.observations.extend(observations);
        self.set_indices.clear();
        self.risk_sets.clear();
        let mut current = RiskSet::default();
        for &Observation { key, size, weight } in &self.observations {
            if key.is_event() {
                if key.rank() != current.time_rank {
                    self.risk_sets.push(current);
                    current = RiskSet { time_rank: key.rank(), ..RiskSet::default() };
                }
                current.event_size += f64::from(size);
                current.event_weight += weight;
            }
            current.size += f64::from(size);
            current.weight += weight;
            self.set_indices.push(self.risk_sets.len() as u32);
        }
        self.risk_sets.push(current);
        self.accumulate_sets();
    }

    fn accumulate_sets(&mut self) {
        let [mut size, mut weight] = [0.0; 2];
        for set in self.risk_sets.iter_mut().rev() {
            size += set.size;
            weight += set.weight;
            (set.size, set.weight) = (size, weight);
        }
        let [mut cumulative_hazard, mut pair_variance, mut row_variance] = [0.0; 3];
        for set in &mut self.risk_sets[1..] {
            let survivor_size = set.size - set.event_size;
            let tie_correction =
                if survivor_size > 0.0 { survivor_size / survivor_size.max(set.size - 1.0) } else { 0.0 };
            set.hazard = set.event_weight / set.weight;
            cumulative_hazard += set.hazard;
            pair_variance += set.hazard * tie_correction / set.weight;
            row_variance += set.hazard * tie_correction;
            (set.cumulative_hazard, set.pair_variance, set.row_variance) =
                (cumulative_hazard, pair_variance, row_variance);
        }
    }

    /// The risk sets that have an event.
    pub fn get_event_sets(&self) -> &[RiskSet] {
        &self.risk_sets[1..]
    }

    /// Each observation, with the last risk set that contains it.
    #[inline]
    pub fn iterate_rows(&self) -> impl DoubleEndedIterator<Item = (Observation, &RiskSet)> + ExactSizeIterator {
        self.observations.iter().zip(&self.set_indices).map(|(&row, &index)| (row, &self.risk_sets[index as usize]))
    }

    /// The sum of the cumulative hazard over all `n_event_times` of the table.
    pub fn compute_risk_score(&self, n_event_times: usize) -> f64 {
        let terms = self.get_event_sets().iter().map(|set| set.hazard * (n_event_times + 1 - set.time_rank) as f64);
        // Unlike `sum`, this gives a positive zero.
        terms.fold(0.0, |sum, term| sum + term)
    }

    /// The chi-square statistic of the log-rank test between the observations flagged in `goes_right` and the others.
    pub fn compute_log_rank_statistic(&self, goes_right: &[bool]) -> f64 {
        let [mut score, mut variance] = [0.0; 2];
        let mut later_weights = [0.0; 2];
        for ((row, set), &goes_right) in self.iterate_rows().zip(goes_right).rev() {
            score += if goes_right { row.weight * set.compute_residual(row.key) } else { 0.0 };
            variance += row.weight * set.pair_variance * later_weights[usize::from(!goes_right)];
            later_weights[usize::from(goes_right)] += row.weight;
        }
        if variance > 0.0 { score * score / variance } else { 0.0 }
    }
}

impl RiskSet {
    /// The log-rank score, or martingale residual, of a row whose last risk set this is.
    #[inline]
    pub fn compute_residual(&self, key: TimeKey) -> f64 {
        f64::from(key.is_event()) - self.cumulative_hazard
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn censored_row_is_not_at_risk_at_a_later_event() {
        let times = SurvivalTimes::new(&[4.0, 2.0, 3.0, 1.0, 3.0], &[true, false, true, true, false]).unwrap();
        assert_eq!((&times.sorted_rows[..], &times.event_times[..]), (&[3, 1, 2, 4, 0][..], &[1.0, 3.0, 4.0][..]));
        let mut table = RiskTable::default();
        let keys = times.sorted_rows.iter().map(|&row| times.keys[row as usize]);
        table.load_rows(keys.map(|key| Observation { key, size: 1.0, weight: 1.0 }));
        let hazards: Vec<_> = table.get_event_sets().iter().map(|set| set.hazard).collect();
        assert_eq!(hazards, [1.0 / 5.0, 1.0 / 3.0, 1.0]);
    }
}
