//! The response variable and the row weights.

use super::SurvivalTimes;
use crate::error::{Result, check_indices, check_length, ensure};

#[derive(Clone)]
pub enum Response {
    Regression {
        /// In multiples of `scale`.
        values: Vec<f64>,
        /// A power of two that brings the values near 1, so that fourth powers neither overflow nor underflow.
        scale: f64,
    },
    Classification {
        labels: Vec<u32>,
        n_classes: usize,
    },
    Survival(SurvivalTimes),
}

impl Response {
    pub fn from_values(mut values: Vec<f64>) -> Result<Self> {
        let mut max_magnitude: f64 = 0.0;
        for value in &values {
            ensure!(value.is_finite(), "the outcome must be finite, got {value}");
            max_magnitude = max_magnitude.max(value.abs());
        }
        let scale = if max_magnitude.is_normal() { libm::scalbn(1.0, libm::ilogb(max_magnitude)) } else { 1.0 };
        for value in &mut values {
            *value /= scale;
        }
        Ok(Self::Regression { values, scale })
    }

    pub fn from_labels(labels: Vec<u32>, n_classes: usize) -> Result<Self> {
        check_indices("labels", &labels, n_classes)?;
        Ok(Self::Classification { labels, n_classes })
    }
}

/// The type of a `Response` without its data, which is what a fitted forest keeps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OutcomeKind {
    Regression,
    Classification { n_classes: usize },
    Survival,
}

impl OutcomeKind {
    #[inline]
    pub fn encoding(self) -> ResponseEncoding {
        match self {
            Self::Classification { n_classes } if n_classes > 2 => ResponseEncoding::OneHot { n_classes },
            Self::Regression | Self::Classification { .. } | Self::Survival => ResponseEncoding::Scalar,
        }
    }
}

/// How splits sum a response, and what leaves store.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResponseEncoding {
    /// A continuous value, or the 0/1 indicator of the second of two classes. A leaf stores the mean.
    /// For a survival outcome, splits sum log-rank scores and a leaf stores its risk score.
    Scalar,
    /// One indicator per class. A leaf stores the probabilities of the classes present in it.
    OneHot { n_classes: usize },
}

impl ResponseEncoding {
    /// The length of one prediction.
    #[inline]
    pub fn n_outputs(self) -> usize {
        match self {
            Self::Scalar => 1,
            Self::OneHot { n_classes } => n_classes,
        }
    }
}

#[derive(Clone)]
pub enum Weights {
    Equal,
    /// Only the ratios matter: size limits count rows.
    Relative(Vec<f64>),
    /// Frequency weights: a weight of k is equivalent to k rows.
    Counts(Vec<f64>),
}

#[derive(Clone)]
pub struct Outcome {
    pub response: Response,
    pub weights: Weights,
}

impl Outcome {
    pub fn new(response: Response, weights: Weights) -> Result<Self> {
        let outcome = Self { response, weights };
        if let Weights::Relative(weights) | Weights::Counts(weights) = &outcome.weights {
            check_length("weights", weights.len(), outcome.n_rows())?;
            for &weight in weights {
                ensure!(weight >= 0.0 && weight.is_finite(), "weights must be finite and non-negative, got {weight}");
            }
            ensure!(weights.iter().any(|&weight| weight > 0.0), "weights must not all be zero");
        }
        Ok(outcome)
    }

    pub fn n_rows(&self) -> usize {
        match &self.response {
            Response::Regression { values, .. } => values.len(),
            Response::Classification { labels, .. } => labels.len(),
            Response::Survival(times) => times.keys.len(),
        }
    }

    #[inline]
    pub fn kind(&self) -> OutcomeKind {
        match self.response {
            Response::Regression { .. } => OutcomeKind::Regression,
            Response::Classification { n_classes, .. } => OutcomeKind::Classification { n_classes },
            Response::Survival(_) => OutcomeKind::Survival,
        }
    }

    #[inline]
    pub fn get_survival_times(&self) -> Option<&SurvivalTimes> {
        if let Response::Survival(times) = &self.response { Some(times) } else { None }
    }

    #[inline]
    pub fn encoding(&self) -> ResponseEncoding {
        self.kind().encoding()
    }

    /// The factor that converts leaf values to the outcome's original scale.
    pub fn scale(&self) -> f64 {
        match self.response {
            Response::Regression { scale, .. } => scale,
            Response::Classification { .. } | Response::Survival(_) => 1.0,
        }
    }

    /// Whether a row's response and its in-bag count can be packed into one integer and summed together.
    #[inline]
    pub fn has_integer_sums(&self) -> bool {
        self.encoding() == ResponseEncoding::Scalar && matches!(self.weights, Weights::Equal)
    }

    /// A copy whose continuous values are in multiples of `new_scale`.
    pub fn rescale_values(&self, new_scale: f64) -> Self {
        let mut outcome = self.clone();
        if let Response::Regression { values, scale } = &mut outcome.response {
            let factor = *scale / new_scale;
            for value in values {
                *value *= factor;
            }
            *scale = new_scale;
        }
        outcome
    }

    #[inline]
    pub fn weight(&self, row: u32) -> f64 {
        match &self.weights {
            Weights::Equal => 1.0,
            Weights::Relative(weights) | Weights::Counts(weights) => weights[row as usize],
        }
    }
}
