//! The loss of risk scores: 1 minus Harrell's C.
//!
//! An event and a row that outlives it are a comparable pair, whose weight is the product of theirs. The pair's loss is
//! 1 if the event has the lower risk, and ½ if the risks are equal.

use fearless_simd::Simd;

use crate::data::{Outcome, SurvivalTimes, TimeKey};
use crate::simd::{PrefixSums, dispatch_simd, reserve_scratch};
use crate::tree::Tree;
use crate::tree::traversal::LeafAssignment;

#[derive(Clone, Copy)]
struct RankedRow {
    key: TimeKey,
    risk_rank: u32,
    /// The index by which callers know the row.
    position: u32,
    weight: f64,
}

/// Weighted sums over some comparable pairs.
#[derive(Clone, Copy, Default)]
struct PairSums {
    loss: f64,
    weight: f64,
}

/// The weights of the rows seen so far, by risk rank.
#[derive(Default)]
struct RiskDistribution {
    prefix_sums: PrefixSums<1>,
    weights: Vec<f64>,
    total_weight: f64,
}

impl RiskDistribution {
    #[inline(always)]
    fn reset(&mut self, n_ranks: usize) {
        self.prefix_sums.reset(n_ranks);
        self.weights.clear();
        self.weights.resize(n_ranks, 0.0);
        self.total_weight = 0.0;
    }

    #[inline(always)]
    fn add_rows<S: Simd>(&mut self, simd: S, rows: &[RankedRow]) {
        for row in rows {
            self.prefix_sums.add_at(simd, row.risk_rank as usize, [row.weight]);
            self.weights[row.risk_rank as usize] += row.weight;
            self.total_weight += row.weight;
        }
    }

    /// The weight of lower risks, plus half that of equal ones.
    #[inline(always)]
    fn sum_lower_risks(&self, row: &RankedRow) -> f64 {
        self.prefix_sums.sum_before(row.risk_rank as usize)[0] + self.weights[row.risk_rank as usize] / 2.0
    }
}

/// Rows by ascending time, with their risks.
#[derive(Default)]
struct RankedRows {
    rows: Vec<RankedRow>,
    n_ranks: usize,
    distribution: RiskDistribution,
}

impl RankedRows {
    /// Calls `visit` with each event's position, and the sums over its pairs with the rows that outlive it.
    #[inline(always)]
    fn visit_events(&mut self, mut visit: impl FnMut(u32, PairSums)) {
        let later_rows = &mut self.distribution;
        later_rows.reset(self.n_ranks);
        dispatch_simd!(simd => for tied_rows in self.rows.chunk_by(|a, b| a.key == b.key).rev() {
            for row in tied_rows.iter().take_while(|row| row.key.is_event()) {
                let loss = row.weight * (later_rows.total_weight - later_rows.sum_lower_risks(row));
                visit(row.position, PairSums { loss, weight: row.weight * later_rows.total_weight });
            }
            later_rows.add_rows(simd, tied_rows);
        });
    }

    fn sum_all_pairs(&mut self) -> PairSums {
        let mut total = PairSums::default();
        self.visit_events(|_, sums| {
            total = PairSums { loss: total.loss + sums.loss, weight: total.weight + sums.weight }
        });
        total
    }

    /// Per position, the sums over the pairs that contain the row. Each pair occurs twice.
    fn sum_pairs_by_row(&mut self, n_positions: usize) -> Vec<PairSums> {
        let mut row_sums = vec![PairSums::default(); n_positions];
        self.visit_events(|position, sums| row_sums[position as usize] = sums);
        let earlier_events = &mut self.distribution;
        earlier_events.reset(self.n_ranks);
        dispatch_simd!(simd => for tied_rows in self.rows.chunk_by(|a, b| a.key == b.key) {
            for row in tied_rows {
                let sums = &mut row_sums[row.position as usize];
                sums.loss += row.weight * earlier_events.sum_lower_risks(row);
                sums.weight += row.weight * earlier_events.total_weight;
            }
            if tied_rows[0].key.is_event() {
                earlier_events.add_rows(simd, tied_rows);
            }
        });
        row_sums
    }
}

/// Writes the dense rank of each of `risks` to `ranks`, at the index that it comes with. Returns the number of ranks.
fn rank_risks(risks: impl Iterator<Item = (u32, f64)>, ranks: &mut [u32]) -> usize {
    let mut risks: Vec<_> = risks.collect();
    risks.sort_unstable_by(|a, b| a.1.total_cmp(&b.1));
    let mut n_ranks = 0;
    for ties in risks.chunk_by(|a, b| a.1 == b.1) {
        for &(index, _) in ties {
            ranks[index as usize] = n_ranks;
        }
        n_ranks += 1;
    }
    n_ranks as usize
}

/// Per row, a pseudo-value of 1 − C. Their weighted mean is 1 − C, and the standard error of that mean is its standard
/// error. A row of weight 0 or with a risk of NaN is left out and gets NaN, as all do if no pair is comparable.
pub fn compute_pseudo_losses(outcome: &Outcome, times: &SurvivalTimes, risks: &[f64]) -> Vec<f64> {
    let get_risk = |row: u32| risks[row as usize % risks.len()];
    let rows = times.sorted_rows.iter().copied().filter(|&row| outcome.weight(row) > 0.0 && !get_risk(row).is_nan());
    let mut ranks = vec![0; outcome.n_rows()];
    let n_ranks = rank_risks(rows.clone().map(|row| (row, get_risk(row))), &mut ranks);
    let create_row = |row: u32| RankedRow {
        key: times.keys[row as usize],
        risk_rank: ranks[row as usize],
        position: row,
        weight: outcome.weight(row),
    };
    let mut ranked = RankedRows { rows: rows.map(create_row).collect(), n_ranks, ..RankedRows::default() };
    let total = ranked.sum_all_pairs();
    let row_sums = ranked.sum_pairs_by_row(outcome.n_rows());
    let total_row_weight: f64 = ranked.rows.iter().map(|row| row.weight).sum();
    let mut losses = vec![f64::NAN; outcome.n_rows()];
    for row in ranked.rows.iter().filter(|_| total.weight > 0.0) {
        let sums = row_sums[row.position as usize];
        let mean_loss = total.loss / total.weight;
        let influence = (sums.loss - mean_loss * sums.weight) / total.weight;
        losses[row.position as usize] = mean_loss + influence * total_row_weight / row.weight;
    }
    losses
}

/// The loss of the pairs of rows in a `LeafAssignment` before any permutation.
#[derive(Default)]
pub struct PairLosses {
    ranked: RankedRows,
    /// Per position in the assignment, the row's index in `ranked`.
    row_indices: Vec<u32>,
    rank_by_leaf: Vec<u32>,
    baseline: PairSums,
    /// Per position, computed on first use.
    baseline_by_row: Option<Vec<PairSums>>,
    /// The rows that have moved, by index in `ranked`, and their original ranks.
    undo_log: Vec<(u32, u32)>,
}

impl PairLosses {
    pub fn load_rows(&mut self, tree: &Tree, assignment: &LeafAssignment, outcome: &Outcome, times: &SurvivalTimes) {
        let rank_by_leaf = reserve_scratch(&mut self.rank_by_leaf, tree.nodes.len());
        let leaves = (0..).zip(&tree.nodes).filter(|(_, node)| node.is_leaf());
        self.ranked.n_ranks = rank_risks(leaves.map(|(index, _)| (index, tree.leaf_mean(index))), rank_by_leaf);
        let rows = &mut self.ranked.rows;
        rows.clear();
        rows.extend((0..).zip(&assignment.rows).zip(&assignment.leaves).map(|((position, &row), &leaf_index)| {
            let risk_rank = rank_by_leaf[leaf_index as usize];
            RankedRow { key: times.keys[row as usize], risk_rank, position, weight: outcome.weight(row) }
        }));
        rows.sort_by_key(|row| row.key);
        let row_indices = reserve_scratch(&mut self.row_indices, rows.len());
        for (index, row) in (0..).zip(&*rows) {
            row_indices[row.position as usize] = index;
        }
        self.baseline = self.ranked.sum_all_pairs();
        self.baseline_by_row = None;
    }

    /// The total weight of the comparable pairs.
    pub fn get_weight(&self) -> f64 {
        self.baseline.weight
    }

    /// The increase in weighted loss from `moves`, each a row's position in the assignment and its new leaf.
    pub fn compute_loss_increase(&mut self, moves: impl Iterator<Item = (u32, u32)>) -> f64 {
        self.evaluate_moves(moves, RankedRows::sum_all_pairs).map_or(0.0, |sums| sums.loss - self.baseline.loss)
    }

    /// Like `compute_loss_increase`, divided among the positions: each row has half of each of its pairs.
    pub fn visit_row_increases(&mut self, moves: impl Iterator<Item = (u32, u32)>, mut visit: impl FnMut(u32, f64)) {
        let n_rows = self.ranked.rows.len();
        let Some(row_sums) = self.evaluate_moves(moves, |ranked| ranked.sum_pairs_by_row(n_rows)) else { return };
        let baseline = self.baseline_by_row.get_or_insert_with(|| self.ranked.sum_pairs_by_row(n_rows));
        for (position, (sums, baseline)) in (0..).zip(row_sums.iter().zip(baseline)) {
            visit(position, (sums.loss - baseline.loss) / 2.0);
        }
    }

    /// Runs `evaluate` with `moves` applied. Returns `None` if there is no move.
    fn evaluate_moves<T>(
        &mut self,
        moves: impl Iterator<Item = (u32, u32)>,
        evaluate: impl FnOnce(&mut RankedRows) -> T,
    ) -> Option<T> {
        for (position, leaf_index) in moves {
            let index = self.row_indices[position as usize];
            let rank = &mut self.ranked.rows[index as usize].risk_rank;
            self.undo_log.push((index, std::mem::replace(rank, self.rank_by_leaf[leaf_index as usize])));
        }
        let result = (!self.undo_log.is_empty()).then(|| evaluate(&mut self.ranked));
        for (index, rank) in self.undo_log.drain(..) {
            self.ranked.rows[index as usize].risk_rank = rank;
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn mean_pseudo_loss_matches_comparison_of_all_pairs() {
        for seed in 0..12 {
            let outcome = &Dataset::generate_survival(seed, 200).outcome;
            let risks = generate_column(&mut create_rng(seed), 200, 3 << seed, 1);
            let rows: Vec<u32> = (0..200).filter(|&row| !risks[row as usize].is_nan()).collect();
            let losses = compute_pseudo_losses(outcome, outcome.get_survival_times().unwrap(), &risks);
            let total_loss: f64 = rows.iter().map(|&row| outcome.weight(row) * losses[row as usize]).sum();
            let total_weight: f64 = rows.iter().map(|&row| outcome.weight(row)).sum();
            assert_close(
                total_loss / total_weight,
                compute_naive_discordance(outcome, &rows, |row| risks[row as usize]),
            );
        }
    }
}
