//! Assembling a feature sampler, a selector and their workspace for each thread.

use super::cart::CartSelector;
use super::conditional::ConditionalSelector;
use super::factors::is_high_cardinality;
use super::feature_sampler::{Candidates, ColumnConflicts, FeatureSampler, RestrictedSampler, UniformSampler};
use super::kernels::MIN_BOUNDS_ROWS;
use super::log_rank::LogRankSelector;
use super::node::NodeContext;
use super::params::{Criterion, SplitParams};
use super::rank_table::RankTable;
use super::selector::{SplitDecision, SplitSelector};
use super::workspace::SplitWorkspace;
use crate::data::{Outcome, OutcomeKind, Table};
use crate::error::Result;
use crate::parallel::ExecutionContext;
use crate::random::RandomStream;

/// The preprocessed table that all threads share.
pub struct SplitterFactory<'a> {
    pub ranks: RankTable<'a>,
    outcome: &'a Outcome,
    params: SplitParams,
    conflicts: Option<&'a ColumnConflicts>,
}

impl<'a> SplitterFactory<'a> {
    pub fn new(
        table: &'a Table,
        outcome: &'a Outcome,
        params: SplitParams,
        conflicts: Option<&'a ColumnConflicts>,
        context: &ExecutionContext,
    ) -> Result<Self> {
        let mut ranks = RankTable::new(table, context)?;
        let is_log_rank = matches!(params.criterion, Criterion::Cart) && outcome.kind() == OutcomeKind::Survival;
        if outcome.has_integer_sums() && !is_log_rank && table.n_rows() >= MIN_BOUNDS_ROWS {
            ranks.bins = ranks.ranks.map(|ranks| ranks.get_bins(context)).transpose()?;
        }
        Ok(Self { ranks, outcome, params, conflicts })
    }

    /// Whether bags need cross-fitting folds.
    pub fn needs_folds(&self) -> bool {
        let table = self.ranks.table;
        !table.is_complete_numeric()
            && (0..table.n_columns() as u32).any(|column| is_high_cardinality(&self.ranks, column))
    }

    pub fn create_splitter(&self) -> NodeSplitter<'_> {
        let selector: Box<dyn SplitSelector> = match self.params.criterion {
            Criterion::Cart if self.outcome.kind() == OutcomeKind::Survival => Box::new(LogRankSelector::default()),
            Criterion::Cart => Box::new(CartSelector::new(self.params)),
            Criterion::Conditional(params) => Box::new(ConditionalSelector::new(params, self.params, self.outcome)),
        };
        let sampler: Box<dyn FeatureSampler> = match self.conflicts {
            Some(conflicts) => Box::new(RestrictedSampler::new(conflicts, self.params.mtry)),
            None => Box::new(UniformSampler::new(self.ranks.table.n_columns(), self.params.mtry)),
        };
        NodeSplitter { sampler, selector, workspace: SplitWorkspace::default() }
    }
}

/// One thread's state for splitting nodes.
pub struct NodeSplitter<'a> {
    sampler: Box<dyn FeatureSampler + 'a>,
    selector: Box<dyn SplitSelector + 'a>,
    pub workspace: SplitWorkspace,
}

impl NodeSplitter<'_> {
    pub fn start_tree(&mut self) {
        self.sampler.start_tree();
        self.workspace.factors.start_tree();
    }

    /// The nodes of a tree must be passed in preorder.
    #[inline]
    pub fn find_split(&mut self, node: &NodeContext, rng: &mut RandomStream) -> Result<SplitDecision> {
        const MAX_DRAWS: usize = 8;
        let mut n_draws = 0;
        loop {
            let candidates = self.sampler.sample_candidates(rng);
            n_draws += 1;
            let decision = self.selector.select_split(node, candidates, &mut self.workspace, rng)?;
            node.context.check_cancellation()?;
            if let Some(split) = &decision.split {
                self.sampler.record_split(split.column);
                return Ok(decision);
            }
            if n_draws == MAX_DRAWS || !should_resample(candidates, node.ranks) {
                return Ok(decision);
            }
        }
    }
}

/// Whether each candidate is a high-cardinality factor or an identifier, which is encoded as a single level.
/// Such a column offers no split unless it is predictive, so the node would become a leaf where a numeric noise
/// column would have split it.
fn should_resample(candidates: &Candidates, ranks: &RankTable) -> bool {
    let table = ranks.table;
    let is_identifier = |column| table.is_categorical(column) && ranks.count_distinct_values(column) < 2;
    candidates.columns.len() < table.n_columns()
        && candidates.columns.iter().all(|&column| is_high_cardinality(ranks, column) || is_identifier(column))
}
