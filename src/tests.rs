//! Properties of the whole pipeline, from fitting to importance.

use xxhash_rust::xxh3::xxh3_64;

use crate::forest::{EvaluationRows, Forest, ForestParams, evaluate_forest, fit_forest};
use crate::inspection::compute_impurity_importance;
use crate::parallel::ExecutionContext;
use crate::split::Criterion;
use crate::testing::*;

/// A hash of the trees, out-of-bag predictions and scores of every kind of dataset from `generate_dataset`.
fn compute_digest(generate_dataset: fn(u64, usize) -> Dataset, n_threads: usize) -> u64 {
    let context = ExecutionContext::new(n_threads).unwrap();
    let evaluator = create_conditional_evaluator();
    let mut bytes = Vec::new();
    for (seed, criterion) in (0..18).flat_map(|seed| [(seed, Criterion::Cart), (seed, CONDITIONAL)]) {
        // The long tables use the bounds kernel and the row-major ranks.
        let (n_rows, n_trees) = if seed % 4 == 0 { (3000, 3) } else { (300, 24) };
        let dataset = generate_dataset(seed, n_rows);
        let mut params = dataset.create_params(criterion, n_trees);
        params.tree.split.mtry -= seed as usize % 3;
        let fit = fit_forest(dataset.as_training_data(), &params, Some(&evaluator), &context).unwrap();
        let scores = fit.evaluation.unwrap().sums;
        bytes.extend(serialize_forest(&fit.forest));
        bytes.extend(fit.out_of_bag_predictions.iter().chain(&scores).flat_map(|value| value.to_le_bytes()));
    }
    xxh3_64(&bytes)
}

/// Each instruction set is tested in a separate run, so the constant is what compares them.
#[test]
fn results_are_bitwise_identical_across_threads_and_instruction_sets() {
    for n_threads in [1, 2, 7] {
        assert_eq!(compute_digest(Dataset::generate, n_threads), 5_982_194_555_854_523_588);
        assert_eq!(compute_digest(Dataset::generate_survival, n_threads), 10_346_798_715_785_672_073);
    }
}

#[test]
fn tree_range_and_later_evaluation_change_no_result() {
    let dataset = Dataset::generate(6, 200);
    let data = dataset.as_training_data();
    let context = ExecutionContext::default();
    let evaluator = create_conditional_evaluator();
    let params = dataset.create_params(CONDITIONAL, 8);
    let full_forest = dataset.fit_forest(&params);
    let fit = fit_forest(data, &ForestParams { tree_range: 5..8, ..params }, Some(&evaluator), &context).unwrap();
    assert_eq!(fit.forest.trees, full_forest.trees[5..]);
    let scores = evaluate_forest(&fit.forest, data, EvaluationRows::OutOfBag, &evaluator, &context).unwrap();
    assert_eq!(scores.sums, fit.evaluation.unwrap().sums);
}

#[test]
fn stack_use_is_independent_of_tree_depth() {
    // With alternating classes, each split separates one row. A 64 kB stack has only 16 bytes per tree level.
    const N_ROWS: usize = 4001;
    let run_pipeline = || {
        let table = create_dense_table(&[(0..N_ROWS).map(|row| row as f64).collect()], vec![false]);
        let labels: Vec<_> = (0..N_ROWS).map(|row| (row % 2) as f64).collect();
        let dataset = Dataset::from_response(table, create_class_response(&labels, 2));
        let mut params = dataset.create_params(Criterion::Cart, 1);
        params.sampling.replace = false;
        let forest = Forest::from_bytes(&serialize_forest(&dataset.fit_forest(&params))).unwrap();
        assert_eq!(trace_path(&forest.trees[0], 0, |_| N_ROWS as f64).len(), N_ROWS);
        let mut probabilities = vec![0.0; N_ROWS];
        forest.predict(&dataset.table, &mut probabilities, &ExecutionContext::default()).unwrap();
        assert_eq!(probabilities, labels);
        assert_close(compute_impurity_importance(&forest, false).sums[0], 2.0 * 2000.0 * 2001.0 / 4001.0);
    };
    std::thread::Builder::new().stack_size(64 << 10).spawn(run_pipeline).unwrap().join().unwrap();
}
