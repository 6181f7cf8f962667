//! Fitting a range of trees within a memory limit.

use super::aggregation::OutOfBagPredictions;
use super::evaluation::{EvaluationWorker, TreeEvaluator};
use super::sampling::{Bag, SamplingParams};
use super::{Forest, ForestParams, TrainingData};
use crate::data::with_features;
use crate::error::{Error, Result, check_range};
use crate::parallel::ExecutionContext;
use crate::random::{RandomStream, StreamKind};
use crate::split::{N_FOLDS, SplitterFactory};
use crate::tree::traversal::LeafAssignment;
use crate::tree::{Tree, TreeBuilder};

pub struct FitResult<A> {
    pub forest: Forest,
    /// Row-major, with NaN for a row that was never out of bag.
    pub out_of_bag_predictions: Vec<f64>,
    /// The accumulator of the evaluator, if there was one.
    pub evaluation: Option<A>,
}

/// Fits the trees in `params.tree_range`. `evaluator` is run on each tree's out-of-bag rows, with the same result
/// as `evaluate_forest` but without routing those rows a second time.
pub fn fit_forest<E: TreeEvaluator>(
    data: TrainingData,
    params: &ForestParams,
    evaluator: Option<&E>,
    context: &ExecutionContext,
) -> Result<FitResult<E::Accumulator>> {
    let TrainingData { table, outcome, .. } = data;
    let sampling = params.sampling;
    check_params(params, data)?;
    check_working_memory(params, data, context.n_threads())?;
    let mut evaluation = evaluator.map(|evaluator| evaluator.create_accumulator(data)).transpose()?;
    let splitter_factory =
        SplitterFactory::new(table, outcome, params.tree.split, params.column_conflicts.as_ref(), context)?;
    let needs_folds = splitter_factory.needs_folds();
    let row_major_copy = if evaluator.is_some() { table.get_row_major_copy(context)? } else { None };
    let create_worker = || FitWorker {
        data,
        sampling,
        needs_folds,
        bag: Bag::default(),
        assignment: LeafAssignment::default(),
        builder: TreeBuilder::new(
            &splitter_factory.ranks,
            outcome,
            params.tree,
            splitter_factory.create_splitter(),
            context,
        ),
        evaluation_worker: evaluator
            .map(|evaluator| EvaluationWorker::new(evaluator, data, row_major_copy, sampling.seed, context)),
    };

    let mut trees = Vec::new();
    let mut total_tree_bytes = 0;
    let mut out_of_bag = OutOfBagPredictions::new(outcome);
    context.reduce_results_in_order(params.tree_range.clone(), create_worker, FitWorker::fit_tree, |fitted| {
        out_of_bag.add_tree(&fitted.tree, &fitted.out_of_bag_rows, &fitted.out_of_bag_leaves);
        if let (Some(evaluator), Some(accumulator), Some(result)) = (evaluator, &mut evaluation, fitted.evaluation) {
            evaluator.merge_result(accumulator, result);
        }
        total_tree_bytes += fitted.tree.size_in_bytes();
        trees.push(fitted.tree);
        check_tree_memory(params, total_tree_bytes / trees.len())
    })?;

    let forest = Forest {
        trees,
        first_tree_index: params.tree_range.start,
        sampling,
        n_columns: table.n_columns(),
        outcome_kind: outcome.kind(),
        outcome_scale: outcome.scale(),
        event_times: outcome.get_survival_times().map_or(Vec::new(), |times| times.event_times.clone()),
    };
    Ok(FitResult { forest, out_of_bag_predictions: out_of_bag.into_predictions(), evaluation })
}

/// One thread's state for fitting trees.
struct FitWorker<'a, E: TreeEvaluator> {
    data: TrainingData<'a>,
    sampling: SamplingParams,
    needs_folds: bool,
    bag: Bag,
    assignment: LeafAssignment,
    builder: TreeBuilder<'a>,
    evaluation_worker: Option<EvaluationWorker<'a, E>>,
}

struct FittedTree<R> {
    tree: Tree,
    out_of_bag_rows: Vec<u32>,
    out_of_bag_leaves: Vec<u32>,
    evaluation: Option<R>,
}

impl<E: TreeEvaluator> FitWorker<'_, E> {
    fn fit_tree(&mut self, tree_index: usize) -> Result<FittedTree<E::TreeResult>> {
        let Self { data, sampling, bag, assignment, .. } = self;
        bag.draw_rows(data.units, *sampling, tree_index, &mut assignment.rows);
        if self.needs_folds {
            bag.draw_folds(data.units, sampling.seed, tree_index);
        }
        let mut rng = RandomStream::new(sampling.seed, tree_index, StreamKind::Splits);
        let tree = self.builder.build_tree(&bag.rows, &bag.in_bag_counts, &bag.folds, &mut rng)?;
        let evaluation = if let Some(worker) = &mut self.evaluation_worker {
            Some(worker.evaluate_tree(&tree, tree_index, assignment)?)
        } else {
            with_features!(data.table, features => assignment.assign_leaves(&tree, features));
            None
        };
        let out_of_bag_rows = assignment.rows.clone();
        let out_of_bag_leaves = assignment.leaves.clone();
        Ok(FittedTree { tree, out_of_bag_rows, out_of_bag_leaves, evaluation })
    }
}

fn check_params(params: &ForestParams, data: TrainingData) -> Result<()> {
    data.check_row_counts()?;
    params.sampling.check_sample_size(data.units)?;
    check_range("mtry", params.tree.split.mtry, 1..=data.table.n_columns())?;
    check_range("min_samples_leaf", params.tree.min_samples_leaf, 1..=usize::MAX)?;
    check_range("n_estimators", params.tree_range.len(), 1..=usize::MAX)
}

/// Checks a rough upper bound on the memory that fitting needs in addition to the table and the trees.
fn check_working_memory(params: &ForestParams, data: TrainingData, n_threads: usize) -> Result<()> {
    const SCRATCH_BYTES_PER_ROW: usize = 250;
    const SURVIVAL_BYTES_PER_ROW: usize = 300;
    // Cross-fitting keeps sums per fold, for the node and for the bag.
    const SCRATCH_BYTES_PER_LEVEL_SUM: usize = 32 + 2 * (N_FOLDS + 1) * size_of::<f64>();
    let n_rows = data.table.n_rows();
    let n_outputs = data.outcome.encoding().n_outputs();
    // A level has a size, a weight and one sum per output.
    let n_level_sums = data.table.find_max_level_count().min(n_rows) * (n_outputs + 2);
    let survival_bytes = data.outcome.get_survival_times().map_or(0, |_| n_rows * SURVIVAL_BYTES_PER_ROW);
    let bytes_per_thread = n_rows * SCRATCH_BYTES_PER_ROW + survival_bytes + n_level_sums * SCRATCH_BYTES_PER_LEVEL_SUM;
    let scratch_bytes = bytes_per_thread.saturating_mul(n_threads.min(params.tree_range.len()));
    let required_bytes = scratch_bytes.saturating_add(n_rows * n_outputs * size_of::<f64>());
    if required_bytes <= params.available_bytes {
        return Ok(());
    }
    let advice = "use fewer rows, classes, levels or threads";
    Err(create_memory_error(&format!("fitting trees to {n_rows} rows"), required_bytes, params.available_bytes, advice))
}

/// Extrapolates from the trees fitted so far, so that a forest that is too large fails early.
fn check_tree_memory(params: &ForestParams, mean_tree_bytes: usize) -> Result<()> {
    let n_trees = params.tree_range.len();
    let required_bytes = mean_tree_bytes.saturating_mul(n_trees);
    if required_bytes <= params.available_bytes {
        return Ok(());
    }
    let advice = "grow fewer trees, or raise min_samples_split";
    Err(create_memory_error(&format!("{n_trees} trees"), required_bytes, params.available_bytes, advice))
}

fn create_memory_error(description: &str, required_bytes: usize, available_bytes: usize, advice: &str) -> Error {
    let [required, available] = [required_bytes, available_bytes].map(|bytes| bytes as f64 / 1e9);
    Error::OutOfMemory(format!(
        "{description} would require about {required:.1} GB, and {available:.1} GB are available: {advice}"
    ))
}
