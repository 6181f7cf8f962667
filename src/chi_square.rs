//! The chi-square survival function, on the log scale so that it never underflows.

/// An interval that contains the critical value of one test. It narrows with each p-value, so that few are computed.
#[derive(Clone, Copy)]
pub struct CriticalValueBounds {
    max_insignificant: f64,
    min_significant: f64,
}

impl CriticalValueBounds {
    pub const UNKNOWN: Self = Self { max_insignificant: 0.0, min_significant: f64::INFINITY };

    /// Calls `run_test` only if the interval contains `statistic`.
    #[inline]
    pub fn is_significant(&mut self, statistic: f64, run_test: impl FnOnce() -> bool) -> bool {
        if self.max_insignificant < statistic && statistic < self.min_significant {
            *if run_test() { &mut self.min_significant } else { &mut self.max_insignificant } = statistic;
        }
        statistic >= self.min_significant
    }
}

/// The natural log of P(χ² > `statistic`) with `df` degrees of freedom.
pub fn compute_log_survival(statistic: f64, df: f64) -> f64 {
    const PRECISION: f64 = 1e-15;
    if statistic <= 0.0 {
        return 0.0;
    }
    let a = df / 2.0;
    let x = statistic / 2.0;
    let log_density = a * libm::log(x) - x - libm::lgamma(a);
    if x < a + 1.0 {
        // The series of the lower tail.
        let mut term = 1.0 / a;
        let mut sum = 1.0 / a;
        let mut divisor = a + 1.0;
        while term > sum * PRECISION {
            term *= x / divisor;
            sum += term;
            divisor += 1.0;
        }
        return libm::log1p(-sum * libm::exp(log_density));
    }
    // Legendre's continued fraction, by the ratios of successive numerators and denominators.
    let mut partial_denominator = x + 1.0 - a;
    let mut fraction = partial_denominator;
    let mut numerator_ratio = partial_denominator;
    let mut denominator_ratio = 0.0;
    for step in (1..1_000_000).map(f64::from) {
        let partial_numerator = step * (a - step);
        partial_denominator += 2.0;
        denominator_ratio = 1.0 / (partial_denominator + partial_numerator * denominator_ratio);
        numerator_ratio = partial_denominator + partial_numerator / numerator_ratio;
        fraction *= numerator_ratio * denominator_ratio;
        if (numerator_ratio * denominator_ratio - 1.0).abs() < PRECISION {
            break;
        }
    }
    log_density - libm::log(fraction)
}
