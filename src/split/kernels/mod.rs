//! The algorithms that find the best threshold of ordered columns, and the choice among them.
//!
//! They compute bitwise identical gains. The choice depends only on the data, never on the processor.

mod bin_search;
mod bounds;
mod gain_bounds;
mod genotype;
mod genotype_sums;
mod histogram;
mod left_sums;
mod sorting;

pub use genotype::GenotypeKernel;

use self::bounds::BoundsKernel;
use self::histogram::HistogramKernel;
use self::sorting::SortingKernel;
use super::gain::INVALID_GAIN;
use super::node::NodeContext;
use super::params::KernelKind;
use super::rank_compression::MAX_PAIRWISE_RANKS;
use super::sorted_rows::{QUAD_LANES, get_network_ranks};
use crate::error::Result;

/// Fewer candidates do not amortize transposing the rows.
const MIN_GENOTYPE_CANDIDATES: usize = 4;
/// The bounds kernel is never the fastest for fewer rows. Changing this changes a seed's trees: see `discard_losers`.
pub const MIN_BOUNDS_ROWS: usize = 256;

/// The lowest of a column's thresholds with the largest gain.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Threshold {
    /// Negative if the column has no valid split.
    pub gain: f64,
    /// The position of a row with the largest value on the left.
    pub last_left_position: u32,
    /// `None` if the node has no missing value.
    pub missing_right: Option<bool>,
}

impl Threshold {
    #[inline(always)]
    pub fn new(gain: f64, last_left_position: u32) -> Self {
        Self { gain, last_left_position, missing_right: None }
    }

    /// The better of this threshold, which has missing values on the left, and `other`, which has them on the right.
    #[inline(always)]
    pub fn choose_missing_side(self, other: Self) -> Self {
        let missing_right = other.gain > self.gain;
        Self { missing_right: Some(missing_right), ..if missing_right { other } else { self } }
    }
}

pub trait SplitKernel {
    /// Writes the best threshold of each of the ordered `columns`, with missing values on the better side.
    fn find_thresholds(&mut self, node: &NodeContext, columns: &[u32], thresholds: &mut [Threshold]) -> Result<()>;
}

/// Delegates each node to its fastest kernel.
#[derive(Default)]
pub struct AdaptiveKernel {
    forced_kernel: Option<KernelKind>,
    sorting: SortingKernel,
    histogram: HistogramKernel,
    bounds: BoundsKernel,
}

impl AdaptiveKernel {
    pub fn new(forced_kernel: Option<KernelKind>) -> Self {
        Self { forced_kernel, ..Self::default() }
    }

    #[inline]
    fn choose_kernel(&self, node: &NodeContext, columns: &[u32]) -> KernelKind {
        if !node.response.has_integer_sums() {
            return KernelKind::Sorting;
        }
        let n_rows = node.rows.len();
        let prefers_bounds = match columns.len() {
            1 => n_rows >= 2 * MIN_BOUNDS_ROWS,
            2..=QUAD_LANES => true,
            _ => n_rows >= 3 * MIN_BOUNDS_ROWS / 2,
        };
        // A single column would leave most lanes of the sorting kernel idle.
        let is_compressible =
            |column| n_rows <= MAX_PAIRWISE_RANKS || node.ranks.count_distinct_values(column) <= 64 * n_rows;
        let prefers_histogram = columns.len() == 1 && is_compressible(columns[0]);
        match self.forced_kernel {
            Some(KernelKind::Bounds) if supports_bounds(node) => KernelKind::Bounds,
            Some(KernelKind::Sorting) => KernelKind::Sorting,
            Some(_) => KernelKind::Histogram,
            None if supports_bounds(node) && prefers_bounds => KernelKind::Bounds,
            None if prefers_histogram || get_network_ranks(node).is_none() => KernelKind::Histogram,
            None => KernelKind::Sorting,
        }
    }

    /// Whether the genotype kernel should sum all of the node's `n_candidates` at once.
    #[inline]
    pub fn prefers_genotype_kernel(&self, node: &NodeContext, n_candidates: usize) -> bool {
        node.ranks.ranks.is_none()
            && self.forced_kernel.map_or(n_candidates >= MIN_GENOTYPE_CANDIDATES, |kind| kind == KernelKind::Genotype)
    }
}

impl SplitKernel for AdaptiveKernel {
    #[inline]
    fn find_thresholds(&mut self, node: &NodeContext, columns: &[u32], thresholds: &mut [Threshold]) -> Result<()> {
        match self.choose_kernel(node, columns) {
            KernelKind::Sorting => self.sorting.find_thresholds(node, columns, thresholds),
            KernelKind::Bounds => self.bounds.find_thresholds(node, columns, thresholds),
            KernelKind::Histogram | KernelKind::Genotype => self.histogram.find_thresholds(node, columns, thresholds),
        }?;
        if supports_bounds(node) {
            discard_losers(thresholds);
        }
        Ok(())
    }
}

#[inline]
fn supports_bounds(node: &NodeContext) -> bool {
    node.rows.len() >= MIN_BOUNDS_ROWS && node.ranks.bins.is_some()
}

/// The bounds kernel underestimates losing columns. Ties among those must then not draw random numbers, or the tree
/// would depend on the kernel.
fn discard_losers(thresholds: &mut [Threshold]) {
    let cutoff = thresholds.iter().map(|threshold| threshold.gain).fold(0.0, f64::max) * (1.0 - 1e-9);
    for threshold in thresholds.iter_mut().filter(|threshold| threshold.gain < cutoff) {
        threshold.gain = INVALID_GAIN;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Outcome, Response, Weights};
    use crate::split::{BagResponse, Criterion, NodeResponse, RankTable};
    use crate::testing::*;
    use crate::tree::Tree;

    fn fit_trees(dataset: &Dataset, mtry: usize, min_samples_leaf: usize, kernel: Option<KernelKind>) -> Vec<Tree> {
        let mut params = dataset.create_params(Criterion::Cart, 3);
        params.tree.split.mtry = mtry;
        params.tree.split.forced_kernel = kernel;
        params.tree.min_samples_leaf = min_samples_leaf;
        dataset.fit_forest(&params).trees
    }

    fn assert_ranked_kernels_agree(dataset: &Dataset, mtry: usize, min_samples_leaf: usize) {
        let expected = fit_trees(dataset, mtry, min_samples_leaf, Some(KernelKind::Histogram));
        assert!(expected[0].nodes.len() > 5);
        for kernel in [Some(KernelKind::Sorting), Some(KernelKind::Bounds), None] {
            assert!(fit_trees(dataset, mtry, min_samples_leaf, kernel) == expected, "{kernel:?}, mtry {mtry}");
        }
    }

    #[test]
    fn forced_kernel_is_chosen_where_it_is_supported() {
        let context = &crate::parallel::ExecutionContext::default();
        for (seed, n_rows, forced_kernel, expected) in [
            (0, 8, KernelKind::Histogram, KernelKind::Histogram),
            (0, 3000, KernelKind::Sorting, KernelKind::Sorting),
            (0, 256, KernelKind::Bounds, KernelKind::Bounds),
            (0, 255, KernelKind::Bounds, KernelKind::Histogram),
            // Weights.
            (3, 300, KernelKind::Bounds, KernelKind::Sorting),
            // Genotypes.
            (12, 300, KernelKind::Bounds, KernelKind::Histogram),
        ] {
            let Dataset { table, outcome, units } = &Dataset::generate(seed, n_rows);
            let mut ranks = RankTable::new(table, context).unwrap();
            ranks.bins = ranks.ranks.map(|ranks| ranks.get_bins(context).unwrap());
            let (response, bag) = (&NodeResponse::new(outcome, false), &BagResponse::default());
            let node = NodeContext { ranks: &ranks, rows: &units.rows, response, bag, min_child_size: 1.0, context };
            assert_eq!(AdaptiveKernel::new(Some(forced_kernel)).choose_kernel(&node, &[0, 1]), expected);
        }
    }

    #[test]
    fn ranked_kernels_build_identical_trees() {
        // Continuous and binary outcomes, on numeric and mixed tables. The longest are stored row-major.
        for seed in [0, 1, 6, 7] {
            for (n_rows, mtry, min_samples_leaf) in
                [(600, 1, 1), (600, 5, 1), (2047, 3, 4), (5000, 2, 1), (5000, 4, 300)]
            {
                assert_ranked_kernels_agree(&Dataset::generate(seed, n_rows), mtry, min_samples_leaf);
            }
        }
    }

    #[test]
    fn ranked_kernels_build_identical_trees_on_skewed_tied_and_duplicate_columns() {
        const N_ROWS: usize = 1500;
        for seed in 0..12 {
            let mut rng = create_rng(seed);
            let missing_eighths = [0, 1, 7][seed as usize % 3];
            let mut columns: Vec<_> =
                (0..10).map(|column| generate_column(&mut rng, N_ROWS, 1 << (2 * column), missing_eighths)).collect();
            columns.push(columns[9].clone());
            columns.push(columns[8].iter().map(|value| if *value < 60_000.0 { 0.0 } else { *value }).collect());
            // A signal, a dependence on missingness, and noise that has outliers or is rounded to two values.
            let noise = generate_column(&mut rng, N_ROWS, 1000, 0);
            let compute_value = |row: usize| {
                let signal = f64::from(columns[9][row] > 1e5) + f64::from(columns[3][row].is_nan());
                if seed % 2 == 0 {
                    signal + (1.0 / (0.1 + noise[row])).powi(3)
                } else {
                    f64::from(signal * 300.0 > noise[row])
                }
            };
            let response = Response::from_values((0..N_ROWS).map(compute_value).collect()).unwrap();
            let dataset = Dataset::from_response(create_dense_table(&columns, vec![false; 12]), response);
            assert_ranked_kernels_agree(&dataset, 12 - seed as usize / 2, 1 + seed as usize / 6 * 9);
        }
    }

    #[test]
    fn ranked_kernels_build_identical_trees_on_a_wide_table() {
        let mut rng = create_rng(0);
        let columns: Vec<_> = (0..1000).map(|column| generate_column(&mut rng, 700, 2 << (column % 20), 0)).collect();
        let response = generate_continuous_response(&mut rng, 700, 1 << 20);
        assert_ranked_kernels_agree(
            &Dataset::from_response(create_dense_table(&columns, vec![false; 1000]), response),
            150,
            1,
        );
    }

    #[test]
    fn genotype_kernel_builds_the_trees_of_the_other_kernels() {
        // These kernels use the random stream differently, so the test avoids what depends on it: every column is a
        // candidate, and large leaves have no tied gains unless classes have equal weights.
        let mut rng = create_rng(0);
        let columns: Vec<_> = (0..150).map(|_| generate_column(&mut rng, 1500, 3, 0)).collect();
        let continuous = generate_continuous_response(&mut rng, 1500, 1 << 20);
        let classes = create_class_response(&generate_column(&mut rng, 1500, 7, 0), 7);
        let weights = Weights::Relative(
            generate_column(&mut rng, 1500, 1 << 20, 0).iter().map(|value| 0.1 + value / 1e6).collect(),
        );
        for (response, weights) in [(&continuous, &Weights::Equal), (&continuous, &weights), (&classes, &weights)] {
            let outcome = Outcome::new(response.clone(), weights.clone()).unwrap();
            let dataset = Dataset::new(create_genotype_table(&columns), outcome);
            for criterion in [Criterion::Cart, CONDITIONAL] {
                let [expected, actual] = [KernelKind::Histogram, KernelKind::Genotype].map(|kernel| {
                    let mut params = dataset.create_params(criterion, 1);
                    params.tree.split.forced_kernel = Some(kernel);
                    params.tree.min_samples_leaf = 25;
                    dataset.fit_forest(&params).trees.remove(0)
                });
                assert!(expected.nodes.len() > 20);
                assert_eq!(actual.nodes, expected.nodes);
                for ((_, actual), (_, expected)) in actual.tests.iter().zip(&expected.tests) {
                    assert_close(actual.statistic, expected.statistic);
                }
            }
        }
    }
}
