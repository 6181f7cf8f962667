//! The best partition of a categorical column.

mod cross_fitting;
mod level_sums;

pub use cross_fitting::{N_FOLDS, is_high_cardinality};
pub use level_sums::LevelSums;

use self::cross_fitting::{CrossFitter, EffectSource};
use super::gain::INVALID_GAIN;
use super::node::NodeContext;
use super::rank_compression::RankCompressor;
use super::rule::{LevelAssignment, Split, SplitRule};
use crate::simd::reserve_scratch;

/// The result of searching one column. It is converted to a `SplitRule` only if the column is chosen.
#[derive(Default)]
struct Partition {
    column: u32,
    // Per level present in the node:
    representative_rows: Vec<u32>,
    goes_right: Vec<bool>,
    /// `None` if the levels' observed means were used.
    effect_source: Option<EffectSource>,
}

#[derive(Default)]
pub struct FactorSearch {
    latest: Partition,
    saved: Partition,
    /// Per row.
    buckets: Vec<u32>,
    compressor: RankCompressor,
    level_sums: LevelSums,
    cross_fitter: CrossFitter,
}

impl FactorSearch {
    /// Discards what was cached for the previous tree's bag.
    pub fn start_tree(&mut self) {
        self.cross_fitter.start_tree();
    }

    /// Returns the column's largest gain, which is negative if it has no valid split.
    pub fn search_partitions(&mut self, node: &NodeContext, column: u32, is_cross_fitted: bool) -> f64 {
        self.load_levels(node, column);
        if is_cross_fitted {
            let buckets = &self.buckets[..node.rows.len()];
            self.latest.effect_source = self.cross_fitter.shrink_levels(node, column, &mut self.level_sums, buckets);
            if self.latest.effect_source.is_none() {
                return INVALID_GAIN;
            }
        }
        self.level_sums.find_best_partition(node.response, node.min_child_size, &mut self.latest.goes_right)
    }

    /// Like `search_partitions`, for another criterion. From the levels and each row's bucket, `find_best_partition`
    /// writes each level's side and returns the gain.
    pub fn search_levels(
        &mut self,
        node: &NodeContext,
        column: u32,
        find_best_partition: impl FnOnce(&LevelSums, &[u32], &mut Vec<bool>) -> f64,
    ) -> f64 {
        self.load_levels(node, column);
        find_best_partition(&self.level_sums, &self.buckets[..node.rows.len()], &mut self.latest.goes_right)
    }

    pub fn load_levels(&mut self, node: &NodeContext, column: u32) -> &LevelSums {
        let buckets = reserve_scratch(&mut self.buckets, node.rows.len());
        let n_buckets = self.compressor.write_buckets(node, column, buckets);
        self.level_sums.load_rows(node.response, buckets, n_buckets);
        self.latest.column = column;
        self.latest.effect_source = None;
        self.latest.representative_rows.clone_from(&self.level_sums.representative_rows);
        &self.level_sums
    }

    /// Saves the result of the latest search.
    pub fn save_partition(&mut self) {
        std::mem::swap(&mut self.latest, &mut self.saved);
    }

    pub fn build_saved_split(&self, node: &NodeContext) -> Split {
        let Partition { column, representative_rows, goes_right, effect_source } = &self.saved;
        let values =
            representative_rows.iter().map(|&position| node.ranks.table.get(node.rows[position as usize], *column));
        let mut levels =
            values.zip(goes_right).map(|(value, &goes_right)| LevelAssignment::new(value, goes_right)).collect();
        if *effect_source == Some(EffectSource::Bag) {
            self.cross_fitter.add_absent_levels(node, *column, &mut levels);
        }
        Split { column: *column, rule: SplitRule::Levels(levels) }
    }
}
