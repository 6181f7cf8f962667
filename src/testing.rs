//! Seeded random data and reference implementations for tests.

use crate::data::{DenseMatrix, GenotypeMatrix, Outcome, Response, SurvivalTimes, Table, Weights};
use crate::forest::{Bag, Forest, ForestParams, SamplingParams, SamplingUnits, TrainingData, fit_forest};
use crate::inspection::{Conditioning, Loss, PermutationEvaluator, PermutationParams};
use crate::parallel::ExecutionContext;
use crate::random::{RandomStream, StreamKind};
use crate::split::{ConditionalParams, Criterion, LevelAssignment, SplitParams};
use crate::tree::{Tree, TreeParams};

/// Conditional inference that never stops on a p-value.
pub const CONDITIONAL: Criterion =
    Criterion::Conditional(ConditionalParams { alpha: 1.0, adjust: false, min_child_fraction: 0.0 });

pub fn create_rng(seed: u64) -> RandomStream {
    RandomStream::new(seed, 0, StreamKind::Bag)
}

pub fn create_dense_table(columns: &[Vec<f64>], is_categorical: Vec<bool>) -> Table {
    let get_value = |row: usize, column: usize| columns[column][row];
    Table::Dense(
        DenseMatrix::from_fn(columns[0].len(), is_categorical, get_value, &ExecutionContext::default()).unwrap(),
    )
}

pub fn create_genotype_table(columns: &[Vec<f64>]) -> Table {
    let mut matrix = GenotypeMatrix::zeros(columns[0].len(), columns.len()).unwrap();
    let get_counts =
        |column: usize, rows: std::ops::Range<usize>| columns[column][rows].iter().map(|&count| count as u8);
    matrix.fill_columns(0..columns.len(), get_counts, &ExecutionContext::default()).unwrap();
    Table::Genotypes(matrix)
}

/// Integers in `0..n_distinct`, each replaced by NaN with probability `missing_eighths / 8`.
pub fn generate_column(rng: &mut RandomStream, n_rows: usize, n_distinct: usize, missing_eighths: usize) -> Vec<f64> {
    (0..n_rows)
        .map(|_| if rng.draw_index(8) < missing_eighths { f64::NAN } else { rng.draw_index(n_distinct) as f64 })
        .collect()
}

pub fn generate_continuous_response(rng: &mut RandomStream, n_rows: usize, n_distinct: usize) -> Response {
    Response::from_values(generate_column(rng, n_rows, n_distinct, 0)).unwrap()
}

pub fn create_class_response(labels: &[f64], n_classes: usize) -> Response {
    Response::from_labels(labels.iter().map(|&label| label as u32).collect(), n_classes).unwrap()
}

/// The row's scaled value or class label.
pub fn get_observed(outcome: &Outcome, row: u32) -> f64 {
    match &outcome.response {
        Response::Regression { values, .. } => values[row as usize],
        Response::Classification { labels, .. } => labels[row as usize].into(),
        Response::Survival(_) => unreachable!("a survival outcome has no single value"),
    }
}

/// Conditional importance for the five columns of `Dataset::generate`.
pub fn create_conditional_evaluator() -> PermutationEvaluator {
    let conditioning = Conditioning::PerTree { threshold: 0.5 };
    let params =
        PermutationParams { loss: Loss::Squared, conditioning, feature_groups: None, by_class: false, by_row: false };
    PermutationEvaluator::new(params, 5).unwrap()
}

pub fn serialize_forest(forest: &Forest) -> Vec<u8> {
    let mut bytes = vec![0; forest.serialized_size()];
    forest.write_bytes(&mut bytes);
    bytes
}

pub struct Dataset {
    pub table: Table,
    pub outcome: Outcome,
    pub units: SamplingUnits,
}

impl Dataset {
    /// Five columns. Any 18 consecutive seeds cover all combinations of:
    /// - a continuous, binary or multiclass outcome (`seed % 3`);
    /// - equal or relative weights (`seed / 3 % 2`);
    /// - a numeric, mixed or genotype table (`seed / 6 % 3`).
    pub fn generate(seed: u64, n_rows: usize) -> Self {
        let rng = &mut create_rng(seed);
        let table = match seed / 6 % 3 {
            0 => {
                let columns =
                    [1 << 20, 1 << 20, 40, 5, 2].map(|n_distinct| generate_column(rng, n_rows, n_distinct, 0));
                create_dense_table(&columns, vec![false; 5])
            }
            1 => {
                let columns = [(1 << 20, 0), (1 << 20, 2), (9, 1), (6, 0), (5, 2)]
                    .map(|(n_distinct, missing_eighths)| generate_column(rng, n_rows, n_distinct, missing_eighths));
                create_dense_table(&columns, vec![false, false, false, true, true])
            }
            _ => create_genotype_table(&[3; 5].map(|n_distinct| generate_column(rng, n_rows, n_distinct, 0))),
        };
        let response = match seed % 3 {
            0 => generate_continuous_response(rng, n_rows, 1 << 20),
            1 => create_class_response(&generate_column(rng, n_rows, 2, 0), 2),
            _ => create_class_response(&generate_column(rng, n_rows, 4, 0), 4),
        };
        let weights = (0..n_rows).map(|_| (1 + rng.draw_index(64)) as f64 / 64.0).collect();
        let weights = if seed / 3 % 2 == 1 { Weights::Relative(weights) } else { Weights::Equal };
        Self::new(table, Outcome::new(response, weights).unwrap())
    }

    /// The table and weights of `generate`. By `seed % 3`: many tied times, no ties, or heavy censoring.
    pub fn generate_survival(seed: u64, n_rows: usize) -> Self {
        let Self { table, outcome, .. } = Self::generate(seed, n_rows);
        let rng = &mut create_rng(seed + 1000);
        let (n_times, event_eighths) = [(6, 5), (1 << 20, 6), (50, 1)][seed as usize % 3];
        let events: Vec<_> = (0..n_rows).map(|_| rng.draw_index(8) < event_eighths).collect();
        let times = SurvivalTimes::new(&generate_column(rng, n_rows, n_times, 0), &events).unwrap();
        Self::new(table, Outcome::new(Response::Survival(times), outcome.weights).unwrap())
    }

    pub fn from_response(table: Table, response: Response) -> Self {
        Self::new(table, Outcome::new(response, Weights::Equal).unwrap())
    }

    pub fn new(table: Table, outcome: Outcome) -> Self {
        Self { table, units: SamplingUnits::new(&outcome, None).unwrap(), outcome }
    }

    pub fn as_training_data(&self) -> TrainingData<'_> {
        TrainingData { table: &self.table, outcome: &self.outcome, units: &self.units }
    }

    /// Fully grown trees on bootstrap samples, with every column as a candidate.
    pub fn create_params(&self, criterion: Criterion, n_trees: usize) -> ForestParams {
        ForestParams {
            tree: TreeParams {
                split: SplitParams { criterion, mtry: self.table.n_columns(), forced_kernel: None },
                min_samples_split: 2,
                min_samples_leaf: 1,
                min_weight_fraction: 0.0,
                max_depth: usize::MAX,
            },
            sampling: SamplingParams { seed: 7, replace: true, sample_size: self.table.n_rows() },
            column_conflicts: None,
            tree_range: 0..n_trees,
            available_bytes: usize::MAX,
        }
    }

    pub fn fit_forest(&self, params: &ForestParams) -> Forest {
        let context = ExecutionContext::default();
        fit_forest::<PermutationEvaluator>(self.as_training_data(), params, None, &context).unwrap().forest
    }

    pub fn fit_cart_tree(&self, min_samples_split: usize) -> Tree {
        let mut params = self.create_params(Criterion::Cart, 1);
        params.tree.min_samples_split = min_samples_split;
        self.fit_forest(&params).trees.remove(0)
    }

    /// Fits the first tree of `params`. Returns it and each node's in-bag rows, repeated by their in-bag counts.
    pub fn fit_tree_with_node_rows(&self, params: &ForestParams) -> (Tree, Vec<Vec<u32>>) {
        let tree = self.fit_forest(params).trees.remove(0);
        let mut bag = Bag::default();
        bag.draw_rows(&self.units, params.sampling, 0, &mut Vec::new());
        let mut node_rows = vec![Vec::new(); tree.nodes.len()];
        for &row in &bag.rows {
            for node_index in trace_path(&tree, 0, |column| self.table.get(row, column)) {
                node_rows[node_index].extend(std::iter::repeat_n(row, bag.in_bag_counts[row as usize] as usize));
            }
        }
        (tree, node_rows)
    }
}

/// The indices of the nodes that a row visits, from `start` to its leaf.
pub fn trace_path(tree: &Tree, start: usize, get_value: impl Fn(u32) -> f64) -> Vec<usize> {
    let find_child = |&index: &usize| {
        let node = tree.nodes[index];
        let value = get_value(node.column());
        let goes_right = if node.is_categorical() {
            let key = if value.is_nan() { 0 } else { value as u32 + 1 };
            tree.levels(node).iter().find(|level| level.key() == key).map(|level| level.goes_right())
        } else {
            (!value.is_nan()).then_some(value > node.threshold())
        };
        let child = if goes_right.unwrap_or(node.default_right()) { node.right_child() } else { index + 1 };
        (!node.is_leaf()).then_some(child)
    };
    std::iter::successors(Some(start), find_child).collect()
}

pub fn find_leaf(tree: &Tree, get_value: impl Fn(u32) -> f64) -> usize {
    trace_path(tree, 0, get_value).pop().unwrap()
}

/// A row's side at each of the tree's splits on `column`, or `None` if its value is missing.
pub fn find_split_sides(table: &Table, tree: &Tree, column: u32, row: u32) -> Option<Vec<bool>> {
    let value = table.get(row, column);
    let splits = tree.splits().filter(|(_, node)| node.column() == column);
    let sides = splits.map(|(index, node)| trace_path(tree, index, |_| value)[1] == node.right_child());
    (!value.is_nan()).then(|| sides.collect())
}

/// Every split of one column, as a flag per row that is set if it goes right.
pub fn list_all_splits(values: &[f64], is_categorical: bool) -> Vec<Vec<bool>> {
    let mut splits = Vec::new();
    if is_categorical {
        for subset in 0..128 {
            splits.push(values.iter().map(|&value| subset >> LevelAssignment::encode_key(value) & 1 == 1).collect());
        }
    } else {
        for (threshold, missing_right) in values.iter().flat_map(|&value| [(value, false), (value, true)]) {
            splits.push(
                values.iter().map(|&value| if value.is_nan() { missing_right } else { value > threshold }).collect(),
            );
        }
    }
    splits
}

/// 1 − C, from all pairs of `rows`.
pub fn compute_naive_discordance(outcome: &Outcome, rows: &[u32], get_risk: impl Fn(u32) -> f64) -> f64 {
    let keys = &outcome.get_survival_times().unwrap().keys;
    let rows: Vec<_> = rows.iter().map(|&row| (keys[row as usize], get_risk(row), outcome.weight(row))).collect();
    let [mut loss, mut total_weight] = [0.0; 2];
    for &(key, risk, weight) in rows.iter().filter(|row| row.0.is_event()) {
        for &(_, later_risk, later_weight) in rows.iter().filter(|row| row.0 > key) {
            loss += weight * later_weight * if risk == later_risk { 0.5 } else { f64::from(risk < later_risk) };
            total_weight += weight * later_weight;
        }
    }
    loss / total_weight
}

#[track_caller]
pub fn assert_close(actual: f64, expected: f64) {
    assert!((actual - expected).abs() <= 1e-7 * expected.abs() + 1e-9, "expected {expected}, got {actual}");
}
