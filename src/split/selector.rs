//! The interface of a split criterion.

use super::feature_sampler::Candidates;
use super::independence_test::TestResult;
use super::node::NodeContext;
use super::rule::Split;
use super::workspace::SplitWorkspace;
use crate::error::Result;
use crate::random::RandomStream;

#[derive(Default)]
pub struct SplitDecision {
    /// `None` makes the node a leaf.
    pub split: Option<Split>,
    /// In a conditional tree, the test of the split column or, in a leaf, of the best candidate.
    pub test: Option<TestResult>,
}

pub trait SplitSelector {
    /// For a split of a complete numeric table, this must also write `workspace.right_mask`.
    fn select_split(
        &mut self,
        node: &NodeContext,
        candidates: &Candidates,
        workspace: &mut SplitWorkspace,
        rng: &mut RandomStream,
    ) -> Result<SplitDecision>;
}
