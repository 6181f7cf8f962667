//! Times one tree on data that exercises each kernel in turn: `cargo bench`.

use criterion::{Criterion, criterion_group, criterion_main};
use permforest::data::{DenseMatrix, GenotypeMatrix, Outcome, Response, Table, Weights};
use permforest::forest::{
    EvaluationRows, ForestParams, SamplingParams, SamplingUnits, TrainingData, evaluate_forest, fit_forest,
};
use permforest::inspection::{Conditioning, Loss, PermutationEvaluator, PermutationParams};
use permforest::parallel::ExecutionContext;
use permforest::random::{RandomStream, StreamKind};
use permforest::split::{self, ConditionalParams, KernelKind, SplitParams};
use permforest::tree::TreeParams;

const N_ROWS: usize = 4000;
const N_CLASSES: usize = 20;
const N_VARIANTS: usize = 4096;

/// An integer in `0..n_distinct` that depends only on `row` and `column`.
fn generate_value(n_distinct: usize, row: usize, column: usize) -> u32 {
    RandomStream::new(column as u64, row, StreamKind::Bag).draw_index(n_distinct) as u32
}

fn benchmark_kernels(criterion: &mut Criterion) {
    let context = &ExecutionContext::default();
    let generate_table = |n_distinct, is_categorical| {
        let get_value = |row, column| generate_value(n_distinct, row, column).into();
        Table::Dense(DenseMatrix::from_fn(N_ROWS, vec![is_categorical; 16], get_value, context).unwrap())
    };
    let numeric = generate_table(1 << 30, false);
    let mut genotypes = GenotypeMatrix::zeros(N_ROWS, N_VARIANTS).unwrap();
    let get_counts = |column, rows: std::ops::Range<usize>| rows.map(move |row| generate_value(3, row, column) as u8);
    genotypes.fill_columns(0..N_VARIANTS, get_counts, context).unwrap();

    let labels = (0..N_ROWS).map(|row| generate_value(N_CLASSES, row, usize::MAX));
    let [continuous, multiclass] = [
        Response::from_values(labels.clone().map(f64::from).collect()),
        Response::from_labels(labels.collect(), N_CLASSES),
    ]
    .map(|response| Outcome::new(response.unwrap(), Weights::Equal).unwrap());
    let cart = split::Criterion::Cart;
    let conditional =
        split::Criterion::Conditional(ConditionalParams { alpha: 1.0, adjust: false, min_child_fraction: 0.01 });

    for (name, table, outcome, split_criterion, forced_kernel) in [
        ("numeric", &numeric, &continuous, cart, None),
        ("numeric_histogram", &numeric, &continuous, cart, Some(KernelKind::Histogram)),
        ("numeric_sorting", &numeric, &continuous, cart, Some(KernelKind::Sorting)),
        ("tied", &generate_table(10, false), &continuous, cart, None),
        ("categorical", &generate_table(50, true), &continuous, cart, None),
        ("multiclass", &numeric, &multiclass, cart, None),
        ("conditional", &numeric, &continuous, conditional, None),
        ("genotypes", &Table::Genotypes(genotypes), &continuous, cart, None),
    ] {
        let data = TrainingData { table, outcome, units: &SamplingUnits::new(outcome, None).unwrap() };
        let params = ForestParams {
            tree: TreeParams {
                split: SplitParams { criterion: split_criterion, mtry: table.n_columns() / 4, forced_kernel },
                min_samples_split: 20,
                min_samples_leaf: 7,
                min_weight_fraction: 0.0,
                max_depth: 30,
            },
            sampling: SamplingParams { seed: 0, replace: true, sample_size: N_ROWS },
            column_conflicts: None,
            tree_range: 0..1,
            available_bytes: usize::MAX,
        };
        let fit = || fit_forest::<PermutationEvaluator>(data, &params, None, context).unwrap();
        criterion.bench_function(&format!("fit/{name}"), |bencher| bencher.iter(fit));
        let forest = fit().forest;
        for (method, conditioning) in [
            ("marginal_importance", Conditioning::Marginal),
            ("conditional_importance", Conditioning::PerTree { threshold: 0.95 }),
        ] {
            let params = PermutationParams {
                loss: Loss::Squared,
                conditioning,
                feature_groups: None,
                by_class: false,
                by_row: false,
            };
            let evaluator = PermutationEvaluator::new(params, table.n_columns()).unwrap();
            criterion.bench_function(&format!("{method}/{name}"), |bencher| {
                bencher.iter(|| evaluate_forest(&forest, data, EvaluationRows::OutOfBag, &evaluator, context));
            });
        }
    }
}

criterion_group!(benches, benchmark_kernels);
criterion_main!(benches);
