//! Expanding a column into standardized regression terms.

use super::sample::Sample;

/// A factor with more levels is not expanded into indicators.
const MAX_EXPANDED_LEVELS: usize = 20;
const MAX_AXIS_LEVELS: usize = 4;
const MAX_DIRECTION_DEGREE: usize = 4;
const MAX_DEGREE: usize = 6;

pub enum Expansion {
    Terms(ColumnTerms),
    LargeFactor(Factor),
}

/// The terms of one column. Each count is the length of a prefix of `values`.
pub struct ColumnTerms {
    pub values: Vec<Vec<f64>>,
    /// The column itself, or its indicators.
    pub n_main_effects: usize,
    /// Also the indicator of missing values.
    pub n_linear: usize,
    /// Also the polynomials that the column is tested with.
    pub n_directions: usize,
    /// Absent for a constant column, and for a factor of more than `MAX_AXIS_LEVELS` levels.
    pub axis: Option<Axis>,
}

/// A column as an axis of a spline.
#[derive(Clone)]
pub struct Axis {
    /// In [0, 1]: the ranks, with 0.5 for a missing value, or the equally spaced levels.
    pub positions: Vec<f32>,
    /// Present for a factor, and for a numeric column with two values.
    pub n_levels: Option<usize>,
}

pub struct Factor {
    /// The level of each row. A missing value is a level.
    pub levels: Vec<usize>,
    pub n_levels: usize,
}

impl Factor {
    fn from_codes(codes: &[f64]) -> Self {
        let mut distinct = codes.to_vec();
        distinct.sort_unstable_by(f64::total_cmp);
        distinct.dedup_by_key(|code| code.to_bits());
        let levels = codes.iter().map(|code| distinct.partition_point(|other| other.total_cmp(code).is_lt())).collect();
        Self { levels, n_levels: distinct.len() }
    }

    fn build_axis(&self) -> Option<Axis> {
        let positions = self.levels.iter().map(|&level| level as f32 / (self.n_levels - 1) as f32);
        (2..=MAX_AXIS_LEVELS)
            .contains(&self.n_levels)
            .then(|| Axis { positions: positions.collect(), n_levels: Some(self.n_levels) })
    }

    /// The indicators of all levels but the first.
    pub fn build_indicators(&self, sample: &Sample) -> Vec<Vec<f64>> {
        let build_indicator = |level| self.levels.iter().map(|&other| f64::from(other == level)).collect::<Vec<_>>();
        (1..self.n_levels).filter_map(|level| sample.standardize_values(&build_indicator(level))).collect()
    }
}

pub fn expand_column(sample: &Sample, column: u32) -> Expansion {
    let mut values = Vec::new();
    sample.table.gather_column(column, sample.rows, &mut values);
    if !sample.table.is_categorical(column) {
        return Expansion::Terms(expand_numbers(sample, &values));
    }
    let factor = Factor::from_codes(&values);
    if factor.n_levels > MAX_EXPANDED_LEVELS {
        return Expansion::LargeFactor(factor);
    }
    let values = factor.build_indicators(sample);
    let count = values.len();
    Expansion::Terms(ColumnTerms {
        values,
        n_main_effects: count,
        n_linear: count,
        n_directions: count,
        axis: factor.build_axis(),
    })
}

fn expand_numbers(sample: &Sample, numbers: &[f64]) -> ColumnTerms {
    let standardize = |values: &[f64]| sample.standardize_values(&fill_with_mean(values));
    let (ranks, n_distinct) = compute_scaled_ranks(numbers);
    let polynomials = evaluate_legendre_polynomials(ranks, MAX_DEGREE.min(n_distinct.saturating_sub(1)));
    let expand_degrees = |first: usize, last: usize| {
        polynomials.iter().take(last + 1).skip(first).filter_map(|polynomial| standardize(polynomial))
    };

    let mut values = Vec::from_iter((n_distinct > 1).then(|| standardize(numbers)).flatten());
    let n_main_effects = values.len();
    values.extend(standardize(&numbers.iter().map(|number| f64::from(number.is_nan())).collect::<Vec<_>>()));
    let n_linear = values.len();
    values.extend(expand_degrees(2, MAX_DIRECTION_DEGREE));
    let n_directions = values.len();
    if n_distinct > 2 && n_main_effects == 1 {
        let squares: Vec<f64> = sample.remove_weights(&values[0]).iter().map(|value| value * value).collect();
        values.extend(standardize(&squares));
        values.extend(expand_degrees(1, 1).chain(expand_degrees(MAX_DIRECTION_DEGREE + 1, MAX_DEGREE)));
    }
    let rescale_rank = |&rank: &f64| if rank.is_nan() { 0.5 } else { 0.5 + 0.5 * rank as f32 };
    let axis = if n_distinct > 2 {
        Some(Axis { positions: polynomials[1].iter().map(rescale_rank).collect(), n_levels: None })
    } else {
        Factor::from_codes(numbers).build_axis()
    };
    ColumnTerms { values, n_main_effects, n_linear, n_directions, axis }
}

fn fill_with_mean(values: &[f64]) -> Vec<f64> {
    let present = || values.iter().filter(|value| !value.is_nan());
    let count = present().count();
    if count == values.len() {
        return values.to_vec();
    }
    let mean: f64 = present().map(|value| value / count as f64).sum();
    values.iter().map(|&value| if value.is_nan() { mean } else { value }).collect()
}

/// Midranks scaled to (-1, 1), with NaN for a missing value, and the number of distinct values.
fn compute_scaled_ranks(numbers: &[f64]) -> (Vec<f64>, usize) {
    let mut sorted: Vec<(f64, usize)> = numbers.iter().copied().zip(0..).filter(|pair| !pair.0.is_nan()).collect();
    sorted.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));
    let mut ranks = vec![f64::NAN; numbers.len()];
    let (mut n_lower, mut n_distinct) = (0, 0);
    for ties in sorted.chunk_by(|left, right| left.0 == right.0) {
        for &(_, row) in ties {
            ranks[row] = (2 * n_lower + ties.len()) as f64 / sorted.len() as f64 - 1.0;
        }
        n_lower += ties.len();
        n_distinct += 1;
    }
    (ranks, n_distinct)
}

/// The polynomials of degrees 0 to `max_degree`, and at least to 1, by Bonnet's recursion.
fn evaluate_legendre_polynomials(points: Vec<f64>, max_degree: usize) -> Vec<Vec<f64>> {
    let mut polynomials = vec![vec![1.0; points.len()], points];
    for degree in 2..=max_degree {
        let ratio = (degree - 1) as f64 / degree as f64;
        let factors = polynomials[1].iter().zip(&polynomials[degree - 1]).zip(&polynomials[degree - 2]);
        let next = factors.map(|((point, last), second_last)| (1.0 + ratio) * point * last - ratio * second_last);
        polynomials.push(next.collect());
    }
    polynomials
}
