//! The stored format: magic bytes, a format version, a checksum, and the forest in postcard's encoding.
//! A survival forest, and no other, continues with its event times and each tree's `SurvivalLeaves`.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64;

use super::Forest;
use crate::data::{MAX_COLUMNS, MAX_ROWS, OutcomeKind};
use crate::error::{Error, Result};
use crate::tree::SurvivalLeaves;

const MAGIC_BYTES: &[u8] = b"permforest";
/// The encoding is positional. Adding or reordering a stored field needs a new version, and a reader for the old one.
const FORMAT_VERSION: u8 = 1;
const CHECKSUM_BYTES: usize = size_of::<u64>();
const HEADER_BYTES: usize = MAGIC_BYTES.len() + 1 + CHECKSUM_BYTES;
/// In place of the number of classes, which is always smaller.
const SURVIVAL_CODE: usize = u32::MAX as usize;

struct Body<'a>(&'a Forest);

impl Serialize for Body<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let Self(forest) = self;
        if forest.outcome_kind != OutcomeKind::Survival {
            return forest.serialize(serializer);
        }
        let leaves: Vec<_> = forest.trees.iter().map(|tree| &tree.survival_leaves).collect();
        (forest, &forest.event_times, leaves).serialize(serializer)
    }
}

impl Forest {
    pub fn serialized_size(&self) -> usize {
        HEADER_BYTES + postcard::serialized_size(&Body(self)).expect("counting bytes cannot fail")
    }

    /// `bytes` must have length `serialized_size()`.
    pub fn write_bytes(&self, bytes: &mut [u8]) {
        bytes[..MAGIC_BYTES.len()].copy_from_slice(MAGIC_BYTES);
        bytes[MAGIC_BYTES.len()] = FORMAT_VERSION;
        postcard::to_slice(&Body(self), &mut bytes[HEADER_BYTES..]).expect("bytes has length serialized_size()");
        write_checksum(bytes);
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let Some((&version, rest)) = bytes.strip_prefix(MAGIC_BYTES).and_then(<[u8]>::split_first) else {
            return Err(Error::Deserialization("it is not a forest".into()));
        };
        if version != FORMAT_VERSION {
            let reason = format!("it has format {version}, and this release reads format {FORMAT_VERSION}");
            return Err(Error::Deserialization(reason));
        }
        rest.split_first_chunk()
            .filter(|(checksum, body)| u64::from_le_bytes(**checksum) == xxh3_64(body))
            .and_then(|(_, body)| Self::read_body(body))
            .filter(Self::is_valid)
            .ok_or_else(|| Error::Deserialization("it is truncated or altered".into()))
    }

    fn read_body(body: &[u8]) -> Option<Self> {
        let (mut forest, remainder) = postcard::take_from_bytes::<Self>(body).ok()?;
        if forest.outcome_kind != OutcomeKind::Survival {
            return Some(forest);
        }
        let (event_times, leaves): (Vec<f64>, Vec<SurvivalLeaves>) = postcard::from_bytes(remainder).ok()?;
        for (tree, leaves) in forest.trees.iter_mut().zip(leaves) {
            tree.survival_leaves = leaves;
        }
        let is_valid =
            forest.trees.iter().all(|tree| tree.survival_leaves.is_valid(tree.nodes.len(), event_times.len()));
        is_valid.then_some(Self { event_times, ..forest })
    }

    fn is_valid(&self) -> bool {
        let encoding = self.outcome_kind.encoding();
        self.n_columns <= MAX_COLUMNS
            && encoding.n_outputs() <= MAX_ROWS
            && self.first_tree_index <= u32::MAX as usize
            && !self.trees.is_empty()
            && self.trees.iter().all(|tree| tree.is_valid(self.n_columns, encoding))
    }
}

fn write_checksum(bytes: &mut [u8]) {
    let (header, body) = bytes.split_at_mut(HEADER_BYTES);
    header[HEADER_BYTES - CHECKSUM_BYTES..].copy_from_slice(&xxh3_64(body).to_le_bytes());
}

/// Stored as the number of classes, with 0 for regression.
impl Serialize for OutcomeKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        match *self {
            Self::Regression => 0,
            Self::Classification { n_classes } => n_classes,
            Self::Survival => SURVIVAL_CODE,
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for OutcomeKind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        Ok(match usize::deserialize(deserializer)? {
            0 => Self::Regression,
            SURVIVAL_CODE => Self::Survival,
            n_classes => Self::Classification { n_classes },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forest::{EvaluationRows, HazardEstimator, evaluate_forest};
    use crate::parallel::ExecutionContext;
    use crate::testing::*;

    #[test]
    fn corrupted_bytes_are_rejected_or_cause_no_panic() {
        let mut rng = create_rng(0);
        let context = ExecutionContext::default();
        let evaluator = create_conditional_evaluator();
        let datasets = [0, 8, 11, 13].map(|seed| Dataset::generate(seed, 40));
        for dataset in datasets.into_iter().chain([Dataset::generate_survival(9, 40)]) {
            let forest = dataset.fit_forest(&dataset.create_params(CONDITIONAL, 2));
            let bytes = serialize_forest(&forest);
            assert_eq!(Forest::from_bytes(&bytes).unwrap(), forest);
            assert!((0..bytes.len()).all(|length| Forest::from_bytes(&bytes[..length]).is_err()));
            for _ in 0..5000 {
                let mut corrupted = bytes.clone();
                corrupted[rng.draw_index(bytes.len())] ^= 1 + rng.draw_index(255) as u8;
                assert!(Forest::from_bytes(&corrupted).is_err());
                // With a matching checksum, only structural validation can reject the bytes.
                write_checksum(&mut corrupted);
                let Ok(forest) = Forest::from_bytes(&corrupted) else { continue };
                forest.predict(&dataset.table, &mut vec![0.0; 40 * forest.n_outputs()], &context).ok();
                evaluate_forest(&forest, dataset.as_training_data(), EvaluationRows::OutOfBag, &evaluator, &context)
                    .ok();
                let estimator = HazardEstimator::KaplanMeier;
                forest
                    .predict_cumulative_hazards(&dataset.table, &[1.0, 4.0], estimator, &mut [0.0; 80], &context)
                    .ok();
                crate::inspection::compute_impurity_importance(&forest, false);
            }
        }
    }
}
