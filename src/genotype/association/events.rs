//! A feature's association with cases or with events in time: the saddlepoint P value of its score, and Firth's
//! estimate of its effect.

use crate::chi_square::compute_log_survival;

const N_FEATURE_BINS: usize = 64;
const MAX_ITERATIONS: usize = 100;
/// A larger exponent of one sample's tilt is taken as the end of the score's support.
const MAX_EXPONENT: f64 = 500.0;
/// Below this many standard deviations the saddlepoint formula is unstable, and the normal tail is used.
const MIN_Z: f64 = 0.5;
/// The largest change of a sample's linear predictor in one iteration of Firth's regression.
const MAX_STEP: f64 = 2.0;

/// The distribution of one sample's event count.
#[derive(Clone, Copy, PartialEq)]
pub enum EventFamily {
    /// Cases and controls, with effects on the log odds.
    Bernoulli,
    /// Events whose means are cumulative hazards, with effects on the log hazard.
    Poisson,
}

impl EventFamily {
    /// The cumulant generating function at `shift`, and the mean after adding `shift` to the linear predictor.
    fn evaluate_cumulant(self, mean: f64, shift: f64) -> (f64, f64) {
        let mass = mean * libm::exp(shift.min(MAX_EXPONENT));
        match self {
            Self::Bernoulli => (libm::log(1.0 - mean + mass), mass / (1.0 - mean + mass)),
            Self::Poisson => (mass - mean, mass),
        }
    }

    fn compute_variance(self, mean: f64) -> f64 {
        match self {
            Self::Bernoulli => mean * (1.0 - mean),
            Self::Poisson => mean,
        }
    }

    /// The third cumulant over the variance.
    fn compute_skew(self, mean: f64) -> f64 {
        match self {
            Self::Bernoulli => 1.0 - 2.0 * mean,
            Self::Poisson => 1.0,
        }
    }
}

/// Independent samples without an effect of the feature. The slices have one entry per sample.
pub struct NullModel<'a> {
    pub family: EventFamily,
    pub means: &'a [f64],
    /// The observed counts minus `means`.
    pub residuals: &'a [f64],
    /// Samples in one stratum have similar `means`.
    pub strata: &'a [u8],
}

/// Samples with a similar feature value and a similar mean.
#[derive(Clone, Copy, Default)]
struct Cell {
    count: f64,
    feature: f64,
    mean: f64,
    residual: f64,
}

/// The null distribution of the score, which is the sum of a feature times the residuals.
pub struct ScoreDistribution {
    family: EventFamily,
    cells: Vec<Cell>,
    variance: f64,
    max_magnitude: f64,
}

impl ScoreDistribution {
    /// `feature` is centered at its weighted mean, as fitting an intercept does.
    pub fn new(feature: &[f64], null: &NullModel) -> Self {
        let (mut min, mut max, mut moments) = (f64::INFINITY, f64::NEG_INFINITY, WeightedMoments::default());
        for (&value, &mean) in feature.iter().zip(null.means) {
            (min, max) = (min.min(value), max.max(value));
            moments.add_value(value, null.family.compute_variance(mean));
        }
        let (center, bin_scale) = (moments.compute_center(), (N_FEATURE_BINS - 1) as f64 / (max - min));
        let n_strata = null.strata.iter().max().map_or(0, |&stratum| usize::from(stratum) + 1);
        let mut cells = vec![Cell::default(); n_strata * N_FEATURE_BINS];
        for (((&value, mean), residual), &stratum) in
            feature.iter().zip(null.means).zip(null.residuals).zip(null.strata)
        {
            let bin = (((value - min) * bin_scale) as usize).min(N_FEATURE_BINS - 1);
            let cell = &mut cells[usize::from(stratum) * N_FEATURE_BINS + bin];
            cell.count += 1.0;
            cell.feature += value - center;
            cell.mean += mean;
            cell.residual += residual;
        }
        cells.retain(|cell| cell.count > 0.0);
        for cell in &mut cells {
            [cell.feature, cell.mean, cell.residual] =
                [cell.feature, cell.mean, cell.residual].map(|sum| sum / cell.count);
        }
        let variance = moments.compute_squares();
        Self { family: null.family, cells, variance, max_magnitude: (max - center).max(center - min) }
    }

    /// The cumulant generating function and its first three derivatives.
    fn evaluate_cumulants(&self, argument: f64) -> [f64; 4] {
        let mut sums = [0.0; 4];
        for cell in &self.cells {
            let (cumulant, mean) = self.family.evaluate_cumulant(cell.mean, argument * cell.feature);
            let variance = cell.count * cell.feature * cell.feature * self.family.compute_variance(mean);
            sums[0] += cell.count * (cumulant - argument * cell.feature * cell.mean);
            sums[1] += cell.count * cell.feature * (mean - cell.mean);
            sums[2] += variance;
            sums[3] += variance * cell.feature * self.family.compute_skew(mean);
        }
        sums
    }

    /// The log of the two-sided P value of `score`.
    pub fn compute_log_p(&self, score: f64) -> f64 {
        let z = score.abs() / self.variance.sqrt();
        if !z.is_finite() {
            return 0.0;
        }
        if z < MIN_Z {
            return compute_log_survival(z * z, 1.0);
        }
        // The cells have slightly less variance than the samples.
        let score = score * (self.evaluate_cumulants(0.0)[2] / self.variance).sqrt();
        let (first, second) = (self.compute_log_tail(score, true), self.compute_log_tail(-score, false));
        let max = first.max(second);
        (max + libm::log1p(libm::exp(first.min(second) - max))).min(0.0)
    }

    /// The log probability of exceeding `score` on its side of 0, by Barndorff-Nielsen's formula.
    fn compute_log_tail(&self, score: f64, is_observed: bool) -> f64 {
        let (sign, target) = (score.signum(), score.abs());
        let (mut lower, mut upper) = (0.0, MAX_EXPONENT / self.max_magnitude);
        let [cumulant, mean, ..] = self.evaluate_cumulants(sign * upper);
        if sign * mean <= target {
            // A mixed model's score can lie beyond the support. The tail of the observed side must not be 0.
            return cumulant - upper * if is_observed { sign * mean } else { target };
        }
        let mut argument = (target / self.variance).min(4.0 / self.max_magnitude);
        let mut cumulants = self.evaluate_cumulants(sign * argument);
        for _ in 0..MAX_ITERATIONS {
            let error = sign * cumulants[1] - target;
            if error.abs() <= 1e-7 * target {
                break;
            }
            *(if error < 0.0 { &mut lower } else { &mut upper }) = argument;
            // Newton's method returns slowly from far above the root of an exponential.
            let next = (argument - error / cumulants[2]).min(2.0 * argument);
            argument = if lower < next && next < upper { next } else { f64::midpoint(lower, upper) };
            cumulants = self.evaluate_cumulants(sign * argument);
        }
        let chernoff_bound = cumulants[0] - argument * target;
        let root = (-2.0 * chernoff_bound).sqrt();
        // k early events are as probable as a Poisson count of at least k, so the tail includes the observed count.
        // That is Daniels's continuity correction, for a lattice whose step is the ratio of the two cumulants.
        let step = sign * cumulants[3] / cumulants[2];
        let is_corrected = self.family == EventFamily::Poisson && step > 0.0;
        let corrected_argument = if is_corrected { -libm::expm1(-argument * step) / step } else { argument };
        let z = root + libm::log(corrected_argument * cumulants[2].sqrt() / root) / root;
        // Near the end of the support the curvature vanishes, and the formula fails.
        let log_tail = if z > 0.0 { compute_log_survival(z * z, 1.0) - std::f64::consts::LN_2 } else { 0.0 };
        log_tail.min(chernoff_bound)
    }

    /// Regresses the counts on the feature and an intercept, with Firth's penalty and the null model as the offset.
    /// Returns the slope, which is finite even under separation, and the larger of its information there and at 0.
    pub fn estimate_effect(&self) -> [f64; 2] {
        let (mut intercept, mut slope, mut information) = (0.0, 0.0, 0.0);
        let mut means = vec![0.0; self.cells.len()];
        for _ in 0..MAX_ITERATIONS {
            let mut fit = WeightedMoments::default();
            for (cell, mean) in self.cells.iter().zip(&mut means) {
                *mean = self.family.evaluate_cumulant(cell.mean, intercept + slope * cell.feature).1;
                fit.add_value(cell.feature, cell.count * self.family.compute_variance(*mean));
            }
            information = fit.compute_squares();
            // Firth's penalty adds pseudo-observations, in proportion to the leverages.
            let (mut penalized_fit, mut gradient) = (WeightedMoments::default(), [0.0; 2]);
            for (cell, &mean) in self.cells.iter().zip(&means) {
                let (variance, deviation) = (self.family.compute_variance(mean), cell.feature - fit.compute_center());
                let leverage = variance * (1.0 / fit.weight + deviation * deviation / information);
                let residual = cell.residual + cell.mean - mean + leverage * self.family.compute_skew(mean) / 2.0;
                gradient = [gradient[0] + cell.count * residual, gradient[1] + cell.count * residual * cell.feature];
                penalized_fit.add_value(cell.feature, cell.count * variance * (1.0 + leverage));
            }
            let center = penalized_fit.compute_center();
            let slope_step = (gradient[1] - center * gradient[0]) / penalized_fit.compute_squares();
            let intercept_step = gradient[0] / penalized_fit.weight - center * slope_step;
            let step_size = intercept_step.abs() + slope_step.abs() * self.max_magnitude;
            if !(1e-5..f64::INFINITY).contains(&step_size) {
                break;
            }
            let step_fraction = (MAX_STEP / step_size).min(1.0);
            intercept += step_fraction * intercept_step;
            slope += step_fraction * slope_step;
        }
        [slope, information.max(self.variance)]
    }
}

#[derive(Default)]
struct WeightedMoments {
    weight: f64,
    sum: f64,
    sum_of_squares: f64,
}

impl WeightedMoments {
    fn add_value(&mut self, value: f64, weight: f64) {
        self.weight += weight;
        self.sum += weight * value;
        self.sum_of_squares += weight * value * value;
    }

    fn compute_center(&self) -> f64 {
        self.sum / self.weight
    }

    /// The weighted sum of squares about the center.
    fn compute_squares(&self) -> f64 {
        self.sum_of_squares - self.compute_center() * self.sum
    }
}
