//! Conditional inference: the candidate with the smallest p-value is chosen first, and then its best split.

use super::factors::is_high_cardinality;
use super::feature_sampler::Candidates;
use super::independence_test::{IndependenceTest, TestResult};
use super::kernels::{AdaptiveKernel, GenotypeKernel, SplitKernel, Threshold};
use super::node::NodeContext;
use super::params::{ConditionalParams, SplitParams};
use super::rule::Split;
use super::selector::{SplitDecision, SplitSelector};
use super::tie_breaking::find_argmax;
use super::workspace::SplitWorkspace;
use crate::chi_square::CriticalValueBounds;
use crate::data::Outcome;
use crate::error::Result;
use crate::random::RandomStream;

/// If none of this many best columns has a valid split, the node is a leaf.
const MAX_COLUMNS_TRIED: usize = 2;
/// A factor is not cross-fitted if it has at most this many levels, which is partykit's limit, and its unadjusted
/// p-value is below `MAX_P_VALUE_WITHOUT_CROSS_FITTING`.
const MAX_LEVELS_WITHOUT_CROSS_FITTING: usize = 30;
const MAX_P_VALUE_WITHOUT_CROSS_FITTING: f64 = 0.05;

pub struct ConditionalSelector<'a> {
    params: ConditionalParams,
    kernel: AdaptiveKernel,
    independence_test: IndependenceTest<'a>,
    genotype: GenotypeKernel,
    /// The results of the candidates that could be tested.
    results: Vec<TestResult>,
    /// The `df` and `n_tests` of the latest test, and the bounds for those.
    critical_value: ([u32; 2], CriticalValueBounds),
}

impl<'a> ConditionalSelector<'a> {
    pub fn new(params: ConditionalParams, split_params: SplitParams, outcome: &'a Outcome) -> Self {
        Self {
            params,
            kernel: AdaptiveKernel::new(split_params.forced_kernel),
            independence_test: IndependenceTest::new(outcome),
            genotype: GenotypeKernel::default(),
            results: Vec::new(),
            critical_value: ([0; 2], CriticalValueBounds::UNKNOWN),
        }
    }

    fn test_candidates(
        &mut self,
        node: &NodeContext,
        candidates: &Candidates,
        workspace: &mut SplitWorkspace,
    ) -> Result<()> {
        self.results.clear();
        if self.kernel.prefers_genotype_kernel(node, candidates.columns.len()) {
            self.genotype.test_candidates(node, candidates, &mut self.results)?;
        } else {
            for &column in &candidates.columns {
                node.context.check_cancellation()?;
                self.results.extend(self.independence_test.test_column(node, column, &mut workspace.factors));
            }
        }
        Ok(())
    }

    fn is_significant(&mut self, test: TestResult) -> bool {
        if self.critical_value.0 != [test.df, test.n_tests] {
            self.critical_value = ([test.df, test.n_tests], CriticalValueBounds::UNKNOWN);
        }
        self.critical_value.1.is_significant(test.statistic, || test.compute_p_value() < self.params.alpha)
    }

    /// The best split of the tested column, among the rows in which it is not missing.
    fn split_column(
        &mut self,
        node: &NodeContext,
        test: TestResult,
        workspace: &mut SplitWorkspace,
    ) -> Result<Option<Split>> {
        let table = node.ranks.table;
        let column = test.column;
        let node = if table.is_complete_numeric() {
            node
        } else {
            &self.independence_test.select_complete_cases(node, column).expect("the column has a test result")
        };
        if !table.is_categorical(column) {
            let mut thresholds = [Threshold::default()];
            self.kernel.find_thresholds(node, &[column], &mut thresholds)?;
            return Ok((thresholds[0].gain > 0.0).then(|| workspace.build_split(node, column, thresholds[0])));
        }
        let skips_cross_fitting = node.ranks.count_distinct_values(column) <= MAX_LEVELS_WITHOUT_CROSS_FITTING
            && test.compute_unadjusted_log_p_value() < libm::log(MAX_P_VALUE_WITHOUT_CROSS_FITTING);
        let is_cross_fitted = is_high_cardinality(node.ranks, column) && !skips_cross_fitting;
        let gain = workspace.factors.search_partitions(node, column, is_cross_fitted);
        workspace.factors.save_partition();
        Ok((gain > 0.0).then(|| workspace.factors.build_saved_split(node)))
    }
}

impl SplitSelector for ConditionalSelector<'_> {
    fn select_split(
        &mut self,
        node: &NodeContext,
        candidates: &Candidates,
        workspace: &mut SplitWorkspace,
        rng: &mut RandomStream,
    ) -> Result<SplitDecision> {
        let ConditionalParams { alpha, adjust, min_child_fraction } = self.params;
        self.test_candidates(node, candidates, workspace)?;
        let n_tests = if adjust { self.results.len() as u32 } else { 1 };
        // With equal degrees of freedom, the statistics rank the columns as their p-values do, at less cost.
        let has_equal_df = self.results.windows(2).all(|pair| pair[0].df == pair[1].df);
        let compute_score =
            |test: &TestResult| if has_equal_df { test.statistic } else { -test.compute_unadjusted_log_p_value() };
        let min_child_size = node.min_child_size.max((min_child_fraction * node.response.total_size).ceil());
        let node = &NodeContext { min_child_size, ..*node };

        let mut best_test = None;
        for _ in 0..MAX_COLUMNS_TRIED {
            let Some(index) = find_argmax(self.results.iter().map(compute_score), rng) else { break };
            let test = TestResult { n_tests, ..self.results.swap_remove(index) };
            best_test.get_or_insert(test);
            if alpha < 1.0 && !self.is_significant(test) {
                break;
            }
            if let Some(split) = self.split_column(node, test, workspace)? {
                return Ok(SplitDecision { split: Some(split), test: Some(test) });
            }
        }
        Ok(SplitDecision { split: None, test: best_test })
    }
}
