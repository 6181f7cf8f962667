//! The leaf value of each response encoding.

use serde::{Deserialize, Serialize};

use super::{Node, Tree, pod_serde};
use crate::data::{Observation, ResponseEncoding, RiskTable};
use crate::split::NodeResponse;

/// The in-bag rows of a survival tree's leaves. The order of the fields is part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SurvivalLeaves {
    /// By leaf, and within a leaf by time.
    #[serde(with = "pod_serde")]
    observations: Vec<Observation>,
    /// Per node, and then for the end of the tree: the number of observations in the leaves before it.
    #[serde(with = "pod_serde")]
    offsets: Vec<u32>,
}

impl SurvivalLeaves {
    pub(super) fn clear(&mut self) {
        self.observations.clear();
        self.offsets.clear();
    }

    pub(super) fn size_in_bytes(&self) -> usize {
        size_of_val(&*self.observations) + size_of_val(&*self.offsets)
    }

    /// Whether every range and time rank exists.
    pub fn is_valid(&self, n_nodes: usize, n_event_times: usize) -> bool {
        self.offsets.len() == n_nodes + 1
            && self.offsets.is_sorted()
            && self.offsets[n_nodes] as usize == self.observations.len()
            && self.observations.iter().all(|observation| observation.key.rank() <= n_event_times)
    }
}

impl Tree {
    pub(super) fn push_leaf(&mut self, response: &NodeResponse) {
        let payload = match response.encoding {
            ResponseEncoding::Scalar => response.mean.to_bits(),
            ResponseEncoding::OneHot { .. } => {
                let present_classes = (0..).zip(&response.totals).filter(|(_, total)| **total > 0.0);
                let distribution = present_classes.map(|(class, total)| (class, total / response.total_weight));
                Node::append_items(&mut self.leaf_distributions, distribution)
            }
        };
        self.nodes.push(Node { payload, right_child: 0, column_and_flags: 0 });
    }

    pub(super) fn push_survival_leaf(&mut self, risk_table: &RiskTable, n_event_times: usize) {
        let payload = risk_table.compute_risk_score(n_event_times).to_bits();
        self.nodes.push(Node { payload, right_child: 0, column_and_flags: 0 });
        let SurvivalLeaves { observations, offsets } = &mut self.survival_leaves;
        offsets.resize(self.nodes.len(), observations.len() as u32);
        observations.extend(&risk_table.observations);
        offsets.push(observations.len() as u32);
    }

    /// The rows of a survival tree's leaf, by time.
    #[inline]
    pub fn leaf_observations(&self, leaf_index: usize) -> &[Observation] {
        let SurvivalLeaves { observations, offsets } = &self.survival_leaves;
        &observations[offsets[leaf_index] as usize..offsets[leaf_index + 1] as usize]
    }

    /// The value of a leaf with scalar encoding.
    #[inline]
    pub fn leaf_mean(&self, leaf_index: u32) -> f64 {
        f64::from_bits(self.nodes[leaf_index as usize].payload)
    }

    /// The value of a leaf with one-hot encoding: the ascending classes present in it, and their probabilities.
    #[inline]
    pub fn leaf_distribution(&self, leaf_index: u32) -> &[(u32, f64)] {
        &self.leaf_distributions[self.nodes[leaf_index as usize].item_range()]
    }

    /// Adds the value of a leaf to `sums`, which has one entry per output.
    #[inline(always)]
    pub fn add_leaf_value(&self, leaf_index: u32, encoding: ResponseEncoding, sums: &mut [f64]) {
        match encoding {
            ResponseEncoding::Scalar => sums[0] += self.leaf_mean(leaf_index),
            ResponseEncoding::OneHot { .. } => {
                for &(class, probability) in self.leaf_distribution(leaf_index) {
                    sums[class as usize] += probability;
                }
            }
        }
    }

    /// Whether every range and class that the leaves refer to exists.
    pub(super) fn has_valid_leaves(&self, encoding: ResponseEncoding) -> bool {
        match encoding {
            ResponseEncoding::Scalar => self.leaf_distributions.is_empty(),
            ResponseEncoding::OneHot { n_classes } => {
                let mut leaves = self.nodes.iter().filter(|node| node.is_leaf());
                leaves.all(|leaf| self.leaf_distributions.get(leaf.item_range()).is_some())
                    && self.leaf_distributions.iter().all(|&(class, _)| (class as usize) < n_classes)
            }
        }
    }
}
