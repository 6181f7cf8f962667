//! Per-row losses of predictions and of leaves.

use super::concordance::{PairLosses, compute_pseudo_losses};
use crate::data::{Outcome, Response, ResponseEncoding};
use crate::error::{Result, check_length};
use crate::tree::Tree;
use crate::tree::traversal::LeafAssignment;

/// A survival outcome has only one loss, that of `concordance.rs`, and ignores this.
#[derive(Clone, Copy)]
pub enum Loss {
    /// Squared error. For classes this is the Brier loss: half the squared error summed over classes.
    Squared,
    /// 1 if the most probable class is not the row's class. The first class wins a tie.
    Misclassification,
}

impl Loss {
    #[inline(always)]
    fn compute_scalar_loss(self, prediction: f64, observed: f64) -> f64 {
        match self {
            Self::Squared => (observed - prediction).powi(2),
            Self::Misclassification => (observed - f64::from(prediction > 0.5)).abs(),
        }
    }

    /// `distribution` yields ascending classes and their probabilities. It may omit those of probability 0.
    #[inline(always)]
    fn compute_distribution_loss(self, distribution: impl Iterator<Item = (u32, f64)>, label: f64) -> f64 {
        let is_label = |class: u32| f64::from(class) == label;
        match self {
            Self::Squared => {
                let terms = distribution
                    .map(|(class, probability)| probability * (probability / 2.0 - f64::from(is_label(class))));
                0.5 + terms.sum::<f64>()
            }
            Self::Misclassification => {
                // Unlike `max_by`, `min_by` returns the first of equal items.
                let mode = distribution.min_by(|a, b| b.1.total_cmp(&a.1));
                mode.is_none_or(|(class, _)| !is_label(class)).into()
            }
        }
    }

    #[inline(always)]
    fn compute_leaf_loss(self, tree: &Tree, leaf_index: u32, encoding: ResponseEncoding, observed: f64) -> f64 {
        match encoding {
            ResponseEncoding::Scalar => self.compute_scalar_loss(tree.leaf_mean(leaf_index), observed),
            ResponseEncoding::OneHot { .. } => {
                self.compute_distribution_loss(tree.leaf_distribution(leaf_index).iter().copied(), observed)
            }
        }
    }
}

/// The unweighted loss of each row, in multiples of `outcome.scale()` squared, like importance scores.
/// `predictions` is on the outcome's original scale: row-major, or one prediction for all rows.
/// A row whose prediction is NaN has loss NaN.
pub fn compute_row_losses(loss: Loss, outcome: &Outcome, predictions: &[f64]) -> Result<Vec<f64>> {
    let encoding = outcome.encoding();
    if predictions.len() != encoding.n_outputs() {
        check_length("predictions", predictions.len(), outcome.n_rows() * encoding.n_outputs())?;
    }
    let compute_loss = |(prediction, observed): (&[f64], f64)| match encoding {
        _ if prediction[0].is_nan() => f64::NAN,
        ResponseEncoding::Scalar => loss.compute_scalar_loss(prediction[0] / outcome.scale(), observed),
        // Summed directly: the expanded form in `compute_distribution_loss` has cancellation error near 0.
        ResponseEncoding::OneHot { .. } if matches!(loss, Loss::Squared) => {
            let errors =
                (0..).zip(prediction).map(|(class, probability)| probability - f64::from(f64::from(class) == observed));
            errors.map(|error| error * error).sum::<f64>() / 2.0
        }
        ResponseEncoding::OneHot { .. } => {
            loss.compute_distribution_loss((0..).zip(prediction.iter().copied()), observed)
        }
    };
    let rows = predictions.chunks(encoding.n_outputs()).cycle();
    Ok(match &outcome.response {
        Response::Regression { values, .. } => rows.zip(values.iter().copied()).map(compute_loss).collect(),
        Response::Classification { labels, .. } => {
            rows.zip(labels.iter().map(|&label| label.into())).map(compute_loss).collect()
        }
        Response::Survival(times) => compute_pseudo_losses(outcome, times, predictions),
    })
}

#[derive(Clone, Copy)]
struct RowLoss {
    /// The value or class label.
    observed: f64,
    weight: f64,
    loss: f64,
}

/// The losses of the rows in a `LeafAssignment` before any permutation.
/// Its sums have one score column for all rows, optionally followed by one per class.
pub struct BaselineLosses {
    loss: Loss,
    encoding: ResponseEncoding,
    rows: Vec<RowLoss>,
    /// In place of `rows`, for a survival outcome.
    pairs: Option<PairLosses>,
}

impl BaselineLosses {
    pub fn new(loss: Loss, encoding: ResponseEncoding) -> Self {
        Self { loss, encoding, rows: Vec::new(), pairs: None }
    }

    pub fn load_rows(&mut self, tree: &Tree, assignment: &LeafAssignment, outcome: &Outcome) {
        match &outcome.response {
            Response::Regression { values, .. } => self.load_observed(tree, assignment, outcome, values),
            Response::Classification { labels, .. } => self.load_observed(tree, assignment, outcome, labels),
            Response::Survival(times) => self.pairs.get_or_insert_default().load_rows(tree, assignment, outcome, times),
        }
    }

    fn load_observed<T: Copy + Into<f64>>(
        &mut self,
        tree: &Tree,
        assignment: &LeafAssignment,
        outcome: &Outcome,
        responses: &[T],
    ) {
        let Self { loss, encoding, .. } = *self;
        self.rows.clear();
        self.rows.extend(assignment.rows.iter().zip(&assignment.leaves).map(|(&row, &leaf_index)| {
            let observed = responses[row as usize].into();
            let loss = loss.compute_leaf_loss(tree, leaf_index, encoding, observed);
            RowLoss { observed, weight: outcome.weight(row), loss }
        }));
    }

    pub fn add_weights(&self, sums: &mut [f64]) {
        match &self.pairs {
            Some(pairs) => sums[0] += pairs.get_weight(),
            None => add_to_score_columns(self.rows.iter().map(|row| (row.observed, row.weight)), sums),
        }
    }

    /// Like `add_row_increases`, for any outcome. `moves` must be all those of one permutation.
    #[inline(always)]
    pub fn add_loss_increases(&mut self, tree: &Tree, moves: impl Iterator<Item = (u32, u32)>, sums: &mut [f64]) {
        match &mut self.pairs {
            Some(pairs) => sums[0] += pairs.compute_loss_increase(moves),
            None => self.add_row_increases(tree, moves, sums),
        }
    }

    /// Calls `visit` with each position's part of what `add_loss_increases` adds for all rows.
    pub fn visit_row_increases(
        &mut self,
        tree: &Tree,
        moves: impl Iterator<Item = (u32, u32)>,
        mut visit: impl FnMut(u32, f64),
    ) {
        if let Some(pairs) = &mut self.pairs {
            return pairs.visit_row_increases(moves, visit);
        }
        for (position, leaf_index) in moves {
            let mut increase = [0.0];
            self.add_row_increases(tree, std::iter::once((position, leaf_index)), &mut increase);
            visit(position, increase[0]);
        }
    }

    /// Adds the increase in weighted loss of `moves`, each a row's position in the assignment and its new leaf.
    /// The outcome must not be survival.
    #[inline(always)]
    pub fn add_row_increases(&self, tree: &Tree, moves: impl Iterator<Item = (u32, u32)>, sums: &mut [f64]) {
        let compute_increase = |loss: Loss, encoding, (position, leaf_index): (u32, u32)| {
            let row = self.rows[position as usize];
            (row.observed, (loss.compute_leaf_loss(tree, leaf_index, encoding, row.observed) - row.loss) * row.weight)
        };
        match (self.loss, self.encoding, sums) {
            // Constant arguments give the common case a loop without branches.
            (Loss::Squared, ResponseEncoding::Scalar, sums @ [_]) => {
                let increases = moves.map(|moved| compute_increase(Loss::Squared, ResponseEncoding::Scalar, moved));
                add_to_score_columns(increases, sums);
            }
            (loss, encoding, sums) => {
                add_to_score_columns(moves.map(|moved| compute_increase(loss, encoding, moved)), sums);
            }
        }
    }
}

/// `amounts` yields each row's class label, which is ignored if `sums` has no class columns, and its amount.
#[inline(always)]
fn add_to_score_columns(amounts: impl Iterator<Item = (f64, f64)>, sums: &mut [f64]) {
    let (overall_sum, class_sums) = sums.split_first_mut().expect("the first score column is for all rows");
    let mut sum = *overall_sum;
    for (label, amount) in amounts {
        if !class_sums.is_empty() {
            class_sums[label as usize] += amount;
        }
        sum += amount;
    }
    *overall_sum = sum;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Weights;

    fn compute_losses(loss: Loss, response: Result<Response>, predictions: &[f64]) -> Vec<f64> {
        let outcome = Outcome::new(response.unwrap(), Weights::Equal).unwrap();
        let losses = compute_row_losses(loss, &outcome, predictions).unwrap();
        losses.iter().map(|loss| loss * outcome.scale().powi(2)).collect()
    }

    #[test]
    fn row_losses_match_hand_computed_values() {
        assert_eq!(compute_losses(Loss::Squared, Response::from_values(vec![10.0, -2.0]), &[7.0, 2.0]), [9.0, 16.0]);

        let create_binary = || Response::from_labels(vec![1, 0, 1], 2);
        assert_eq!(compute_losses(Loss::Squared, create_binary(), &[0.75, 0.5, 0.5]), [0.0625, 0.25, 0.25]);
        assert_eq!(compute_losses(Loss::Misclassification, create_binary(), &[0.75, 0.5, 0.5]), [0.0, 0.0, 1.0]);

        let create_multiclass = || Response::from_labels(vec![2, 1], 3);
        let probabilities = [0.25, 0.25, 0.5, 0.5, 0.5, 0.0];
        assert_eq!(compute_losses(Loss::Squared, create_multiclass(), &probabilities), [0.1875, 0.25]);
        assert_eq!(compute_losses(Loss::Misclassification, create_multiclass(), &probabilities), [0.0, 1.0]);
    }

    #[test]
    fn missing_prediction_has_nan_loss() {
        assert!(compute_losses(Loss::Misclassification, Response::from_labels(vec![0], 2), &[f64::NAN])[0].is_nan());
    }
}
