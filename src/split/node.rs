//! The inputs of one node's split search.

use super::bag_response::BagResponse;
use super::gain::GainCalculator;
use super::rank_table::RankTable;
use super::response::NodeResponse;
use crate::parallel::ExecutionContext;

#[derive(Clone, Copy)]
pub struct NodeContext<'a> {
    pub ranks: &'a RankTable<'a>,
    /// The distinct in-bag rows. A row's *position* is its index here.
    pub rows: &'a [u32],
    /// The response of `rows`, after `compute_scores`.
    pub response: &'a NodeResponse<'a>,
    pub bag: &'a BagResponse,
    pub min_child_size: f64,
    pub context: &'a ExecutionContext,
}

impl NodeContext<'_> {
    #[inline]
    pub fn create_gain_calculator(&self) -> GainCalculator {
        GainCalculator::new(self.response, self.min_child_size)
    }
}
