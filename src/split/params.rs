//! The parameters of the split search.

#[derive(Clone, Copy)]
pub struct SplitParams {
    pub criterion: Criterion,
    /// The number of candidate columns per node.
    pub mtry: usize,
    /// For tests and benchmarks: use this kernel in every node that it supports.
    pub forced_kernel: Option<KernelKind>,
}

#[derive(Clone, Copy)]
pub enum Criterion {
    Cart,
    Conditional(ConditionalParams),
}

impl Criterion {
    /// The threshold between two adjacent values. `low` is NaN if only missing values go left.
    #[inline]
    pub fn compute_threshold(self, low: f64, high: f64) -> f64 {
        match self {
            _ if low.is_nan() => f64::NEG_INFINITY,
            Self::Conditional(_) => low,
            // The midpoint of consecutive floats can round to `high`.
            Self::Cart => Some(low.midpoint(high)).filter(|&midpoint| midpoint < high).unwrap_or(low),
        }
    }
}

#[derive(Clone, Copy)]
pub struct ConditionalParams {
    /// A node is split only if its p-value is below this. With 1, every node may be split.
    pub alpha: f64,
    /// Whether to apply Šidák's adjustment for the number of columns tested.
    pub adjust: bool,
    /// The minimum size of a child, as a fraction of its parent's.
    pub min_child_fraction: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KernelKind {
    Sorting,
    Histogram,
    Bounds,
    Genotype,
}
