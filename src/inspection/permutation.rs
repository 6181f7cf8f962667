//! Permutation importance. Its marginal, conditional and grouped forms differ only in how source rows are drawn.
//!
//! A *group* here is a feature group, and a *stratum* is a set of rows with equal bins in the conditioning columns.

use super::accumulator::{ScoreSums, TreeScores};
use super::conditioning::{Grid, Strata};
use super::loss::{BaselineLosses, Loss};
use super::rerouting::{PerGroupRerouter, PerRowRerouter, RerouterKind, VectorizedRerouter, choose_rerouter};
use crate::data::{FeatureAccess, Outcome, OutcomeKind};
use crate::error::{Result, check_indices, check_length, ensure};
use crate::forest::{TrainingData, TreeEvaluator};
use crate::parallel::ExecutionContext;
use crate::random::RandomStream;
use crate::simd::{gather_items, reserve_scratch};
use crate::tree::traversal::RoutedRows;
use crate::tree::{SplitsByKey, Tree};

/// The columns whose bins define the strata within which a group is permuted.
pub enum Conditioning {
    Marginal,
    /// The columns that are associated with the group at `1 - p > threshold` in each tree's own grid.
    PerTree {
        threshold: f64,
    },
    /// One set of columns per group.
    Fixed(Vec<Vec<u32>>),
}

pub struct PermutationParams {
    pub loss: Loss,
    pub conditioning: Conditioning,
    /// Sets of columns that are permuted together, and may overlap. With `None`, each column is its own group.
    pub feature_groups: Option<Vec<Vec<u32>>>,
    /// Whether to add a score column for each class.
    pub by_class: bool,
    /// Whether to also divide each score among the rows.
    pub by_row: bool,
}

pub struct PermutationEvaluator {
    params: PermutationParams,
    n_columns: usize,
    n_groups: usize,
    /// The inverse of `params.feature_groups`.
    groups_by_column: Option<Vec<Vec<u32>>>,
}

impl PermutationEvaluator {
    pub fn new(params: PermutationParams, n_columns: usize) -> Result<Self> {
        let n_groups = params.feature_groups.as_ref().map_or(n_columns, Vec::len);
        if let Conditioning::Fixed(column_sets) = &params.conditioning {
            check_length("conditioning", column_sets.len(), n_groups)?;
            for columns in column_sets {
                check_indices("conditioning", columns, n_columns)?;
            }
        }
        let groups_by_column =
            params.feature_groups.as_deref().map(|groups| invert_groups(groups, n_columns)).transpose()?;
        Ok(Self { params, n_columns, n_groups, groups_by_column })
    }

    fn get_feature_groups<'a>(&'a self, column: &'a u32) -> &'a [u32] {
        self.groups_by_column.as_ref().map_or(std::slice::from_ref(column), |groups| &groups[*column as usize])
    }

    /// Appends the scores of `group`. `moves` are the positions and new leaves of the rows that its permutation moves.
    #[inline(always)]
    fn score_moves(
        &self,
        routed_rows: RoutedRows<impl FeatureAccess>,
        group: u32,
        moves: impl Iterator<Item = (u32, u32)> + Clone,
        losses: &mut BaselineLosses,
        scores: &mut TreeScores,
    ) {
        let RoutedRows { tree, assignment, .. } = routed_rows;
        losses.add_loss_increases(tree, moves.clone(), scores.push_group(group));
        if self.params.by_row {
            losses.visit_row_increases(tree, moves, |position, increase| {
                if increase != 0.0 {
                    scores.row_increases.push((assignment.rows[position as usize], group, increase));
                }
            });
        }
    }

    fn count_score_columns(&self, outcome: &Outcome) -> usize {
        match outcome.kind() {
            OutcomeKind::Classification { n_classes } if self.params.by_class => 1 + n_classes,
            OutcomeKind::Classification { .. } | OutcomeKind::Regression | OutcomeKind::Survival => 1,
        }
    }
}

fn invert_groups(groups: &[Vec<u32>], n_columns: usize) -> Result<Vec<Vec<u32>>> {
    let mut groups_by_column = vec![Vec::new(); n_columns];
    for (group, columns) in (0..).zip(groups) {
        check_indices("feature_groups", columns, n_columns)?;
        for &column in columns {
            groups_by_column[column as usize].push(group);
        }
    }
    Ok(groups_by_column)
}

impl TreeEvaluator for PermutationEvaluator {
    type Workspace = PermutationWorkspace;
    type TreeResult = TreeScores;
    type Accumulator = ScoreSums;

    fn create_accumulator(&self, data: TrainingData) -> Result<ScoreSums> {
        let expected = self.n_columns;
        let actual = data.table.n_columns();
        ensure!(actual == expected, "table must have the evaluator's {expected} columns, got {actual}");
        let mut sums = ScoreSums::new(self.n_groups, self.count_score_columns(data.outcome));
        if !matches!(self.params.conditioning, Conditioning::Marginal) {
            sums.permutable_sums.resize(self.n_groups, [0.0; 2]);
        }
        if self.params.by_row {
            sums.row_sums = vec![0.0; data.table.n_rows() * self.n_groups];
        }
        Ok(sums)
    }

    fn create_workspace(&self, data: TrainingData) -> PermutationWorkspace {
        PermutationWorkspace {
            losses: BaselineLosses::new(self.params.loss, data.outcome.encoding()),
            source_positions: Vec::new(),
            source_rows: Vec::new(),
            permuted: PermutedColumns { columns: Vec::new(), is_permuted: vec![false; self.n_columns] },
            score_row_by_column: Vec::new(),
            splits_by_group: SplitsByKey::default(),
            group_nodes: Vec::new(),
            conditioning_columns: Vec::new(),
            grid: Grid::default(),
            strata: Strata::default(),
            per_row: PerRowRerouter::default(),
            per_group: PerGroupRerouter::default(),
            vectorized: VectorizedRerouter::default(),
        }
    }

    fn evaluate_tree<F: FeatureAccess>(
        &self,
        routed_rows: RoutedRows<F>,
        outcome: &Outcome,
        workspace: &mut PermutationWorkspace,
        rng: &mut RandomStream,
        context: &ExecutionContext,
    ) -> Result<TreeScores> {
        let RoutedRows { tree, features, assignment } = routed_rows;
        let mut scores = TreeScores::new(self.count_score_columns(outcome));
        if assignment.rows.is_empty() {
            return Ok(scores);
        }
        workspace.losses.load_rows(tree, assignment, outcome);
        workspace.losses.add_weights(&mut scores.weights);
        let supports_per_row = matches!(self.params.conditioning, Conditioning::Marginal)
            && self.params.feature_groups.is_none()
            && !self.params.by_row
            && outcome.kind() != OutcomeKind::Survival;
        let rerouter = choose_rerouter(routed_rows, self.n_columns, supports_per_row);
        if rerouter == RerouterKind::Vectorized || !matches!(self.params.conditioning, Conditioning::Marginal) {
            workspace.grid.build_axes(tree, features, &assignment.rows, context)?;
        }
        workspace.source_positions.clear();
        workspace.source_positions.extend(0..assignment.rows.len() as u32);
        match self.params.conditioning {
            // All groups share one permutation.
            Conditioning::Marginal => {
                rng.shuffle(&mut workspace.source_positions);
                workspace.update_source_rows(&assignment.rows, rerouter);
            }
            Conditioning::PerTree { threshold } => workspace.grid.test_associations(threshold, context)?,
            Conditioning::Fixed(_) => {}
        }
        match rerouter {
            RerouterKind::PerRow => workspace.score_all_columns(routed_rows, &mut scores, context)?,
            rerouter => workspace.score_each_group(self, routed_rows, rerouter, &mut scores, rng, context)?,
        }
        scores.divide_by_weights();
        Ok(scores)
    }

    fn merge_result(&self, sums: &mut ScoreSums, scores: TreeScores) {
        sums.add_tree(&scores);
    }
}

pub struct PermutationWorkspace {
    losses: BaselineLosses,
    /// Per row of the assignment, the position and the row from which permuted columns are read.
    source_positions: Vec<u32>,
    source_rows: Vec<u32>,
    permuted: PermutedColumns,
    /// Per permuted column, its row in `TreeScores::loss_increases`.
    score_row_by_column: Vec<u32>,
    splits_by_group: SplitsByKey,
    /// The nodes that split on the current group.
    group_nodes: Vec<u32>,
    conditioning_columns: Vec<u32>,
    grid: Grid,
    strata: Strata,
    per_row: PerRowRerouter,
    per_group: PerGroupRerouter,
    vectorized: VectorizedRerouter,
}

impl PermutationWorkspace {
    /// Scores all of the tree's columns in one pass over the rows.
    fn score_all_columns(
        &mut self,
        routed_rows: RoutedRows<impl FeatureAccess>,
        scores: &mut TreeScores,
        context: &ExecutionContext,
    ) -> Result<()> {
        let tree = routed_rows.tree;
        let n_columns = self.permuted.is_permuted.len();
        let n_score_columns = scores.weights.len();
        self.permuted.set_columns(tree.splits().map(|(_, node)| node.column()));
        let score_row_by_column = reserve_scratch(&mut self.score_row_by_column, n_columns);
        for (score_row, &column) in (0..).zip(&self.permuted.columns) {
            score_row_by_column[column as usize] = score_row;
        }
        scores.groups.clone_from(&self.permuted.columns);
        scores.loss_increases.resize(scores.groups.len() * n_score_columns, 0.0);
        self.per_row.reroute_rows(routed_rows, n_columns, &self.source_rows, |traversals| {
            for traversal in traversals {
                let start = score_row_by_column[traversal.column as usize] as usize * n_score_columns;
                let moves = std::iter::once((traversal.row_position, traversal.node));
                self.losses.add_row_increases(tree, moves, &mut scores.loss_increases[start..][..n_score_columns]);
            }
            context.check_cancellation()
        })
    }

    /// Scores the tree's groups one at a time.
    fn score_each_group(
        &mut self,
        evaluator: &PermutationEvaluator,
        routed_rows: RoutedRows<impl FeatureAccess>,
        rerouter: RerouterKind,
        scores: &mut TreeScores,
        rng: &mut RandomStream,
        context: &ExecutionContext,
    ) -> Result<()> {
        let RoutedRows { tree, assignment, .. } = routed_rows;
        if rerouter == RerouterKind::Vectorized {
            self.vectorized.load_tree(tree, assignment, &self.grid);
        }
        let mut splits_by_group = std::mem::take(&mut self.splits_by_group);
        splits_by_group.clear();
        for (node_index, node) in tree.splits() {
            for &group in evaluator.get_feature_groups(&node.column()) {
                splits_by_group.push_split(group, node_index);
            }
        }
        for (group, node_indices) in splits_by_group.sort_into_groups() {
            context.check_cancellation()?;
            self.select_nodes(tree, node_indices);
            if !matches!(evaluator.params.conditioning, Conditioning::Marginal) {
                self.permute_within_strata(&evaluator.params.conditioning, group, rng);
                self.update_source_rows(&assignment.rows, rerouter);
                scores.permutable_fractions.push(self.strata.compute_permutable_fraction());
            }
            let Self { permuted, source_positions, source_rows, group_nodes, grid, .. } = self;
            if rerouter == RerouterKind::Vectorized {
                let axis_indices = permuted.columns.iter().filter_map(|&column| grid.find_axis_index(column));
                let moves = self.vectorized.reroute_rows(tree, assignment, axis_indices, source_positions, group_nodes);
                evaluator.score_moves(routed_rows, group, moves, &mut self.losses, scores);
            } else {
                let moves = self.per_group.reroute_rows(routed_rows, &permuted.is_permuted, source_rows, group_nodes);
                evaluator.score_moves(routed_rows, group, moves, &mut self.losses, scores);
            }
        }
        self.splits_by_group = splits_by_group;
        Ok(())
    }

    /// Makes `node_indices` the current group's nodes, and their columns the permuted ones.
    fn select_nodes(&mut self, tree: &Tree, node_indices: impl Iterator<Item = u32>) {
        self.group_nodes.clear();
        self.group_nodes.extend(node_indices);
        self.permuted.set_columns(self.group_nodes.iter().map(|&index| tree.nodes[index as usize].column()));
    }

    /// The vectorized rerouter needs only the positions.
    fn update_source_rows(&mut self, rows: &[u32], rerouter: RerouterKind) {
        if rerouter != RerouterKind::Vectorized {
            self.source_rows.resize(rows.len(), 0);
            gather_items(rows, &self.source_positions, &mut self.source_rows);
        }
    }

    /// Permutes the positions within the strata of the group's conditioning columns.
    fn permute_within_strata(&mut self, conditioning: &Conditioning, group: u32, rng: &mut RandomStream) {
        self.conditioning_columns.clear();
        match conditioning {
            Conditioning::Marginal => {}
            Conditioning::PerTree { .. } => {
                for &column in &self.permuted.columns {
                    self.conditioning_columns.extend(self.grid.get_associated_columns(column));
                }
            }
            Conditioning::Fixed(column_sets) => self.conditioning_columns.extend(&column_sets[group as usize]),
        }
        let columns = self.conditioning_columns.iter().filter(|&&column| !self.permuted.is_permuted[column as usize]);
        self.strata
            .build_strata(self.source_positions.len(), columns.filter_map(|&column| self.grid.find_axis(column)));
        self.strata.shuffle_positions(rng, &mut self.source_positions);
    }
}

/// A set of columns, both as a list in order of first occurrence and as a flag per table column.
struct PermutedColumns {
    columns: Vec<u32>,
    is_permuted: Vec<bool>,
}

impl PermutedColumns {
    fn set_columns(&mut self, columns: impl Iterator<Item = u32>) {
        for column in self.columns.drain(..) {
            self.is_permuted[column as usize] = false;
        }
        for column in columns {
            if !self.is_permuted[column as usize] {
                self.is_permuted[column as usize] = true;
                self.columns.push(column);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{RowMajorF32, Table, with_features};
    use crate::testing::*;
    use crate::tree::traversal::LeafAssignment;

    fn create_marginal_evaluator(loss: Loss, groups: Option<Vec<Vec<u32>>>, n_columns: usize) -> PermutationEvaluator {
        let params = PermutationParams {
            loss,
            conditioning: Conditioning::Marginal,
            feature_groups: groups,
            by_class: false,
            by_row: false,
        };
        PermutationEvaluator::new(params, n_columns).unwrap()
    }

    /// The loss of one row in one leaf, from the definitions.
    fn compute_expected_loss(loss: Loss, tree: &Tree, leaf_index: usize, outcome: &Outcome, row: u32) -> f64 {
        let observed = get_observed(outcome, row);
        let mut prediction = vec![0.0; outcome.encoding().n_outputs()];
        tree.add_leaf_value(leaf_index as u32, outcome.encoding(), &mut prediction);
        let OutcomeKind::Classification { n_classes } = outcome.kind() else {
            return (observed - prediction[0]).powi(2);
        };
        if n_classes == 2 {
            prediction.insert(0, 1.0 - prediction[0]);
        }
        match loss {
            Loss::Squared => {
                let errors = (0..n_classes).map(|class| prediction[class] - f64::from(class as f64 == observed));
                errors.map(|error| error * error / 2.0).sum()
            }
            Loss::Misclassification => {
                let mode = (0..n_classes)
                    .fold(0, |mode, class| if prediction[class] > prediction[mode] { class } else { mode });
                f64::from(mode as f64 != observed)
            }
        }
    }

    #[test]
    fn scores_match_predictions_on_permuted_rows() {
        let context = ExecutionContext::default();
        for (seed, is_grouped) in (0..36).flat_map(|seed| [(seed, false), (seed, true)]) {
            // The short tables use the vectorized rerouter if they are complete and numeric.
            // The others use the per-group rerouter if there are groups, and otherwise the per-row one.
            let (n_rows, row_step) = if seed < 18 { (700, 1 + seed as usize % 5) } else { (17_000, 1) };
            let dataset = Dataset::generate(seed, n_rows);
            let Dataset { table, outcome, .. } = &dataset;
            let groups = is_grouped.then(|| vec![vec![0], vec![1, 3], vec![3, 4, 2], vec![4]]);
            let is_classification = outcome.kind() != OutcomeKind::Regression;
            let loss = if seed % 5 < 2 && is_classification { Loss::Misclassification } else { Loss::Squared };
            let evaluator = create_marginal_evaluator(loss, groups.clone(), 5);
            let mut workspace = evaluator.create_workspace(dataset.as_training_data());
            let mut assignment = LeafAssignment::default();
            assignment.rows = (0..n_rows as u32).step_by(row_step).collect();
            let tree = dataset.fit_cart_tree(6);
            // Evaluating another tree first leaves stale data in the workspace.
            let [_, scores] = [&dataset.fit_cart_tree(30), &tree].map(|tree| {
                with_features!(table, features => {
                    assignment.assign_leaves(tree, features);
                    let routed_rows = RoutedRows { tree, features, assignment: &assignment };
                    let mut rng = create_rng(seed);
                    evaluator.evaluate_tree(routed_rows, outcome, &mut workspace, &mut rng, &context).unwrap()
                })
            });

            let compute_mean_loss = |permuted_columns: &[u32]| {
                let mut total_loss = 0.0;
                let mut total_weight = 0.0;
                for (&row, &position) in assignment.rows.iter().zip(&workspace.source_positions) {
                    let source_row = assignment.rows[position as usize];
                    let get_value =
                        |column| table.get(if permuted_columns.contains(&column) { source_row } else { row }, column);
                    total_loss += outcome.weight(row)
                        * compute_expected_loss(loss, &tree, find_leaf(&tree, get_value), outcome, row);
                    total_weight += outcome.weight(row);
                }
                total_loss / total_weight
            };
            let groups = groups.unwrap_or((0..5).map(|column| vec![column]).collect());
            assert_eq!(scores.groups.len(), groups.len());
            for (&group, &increase) in scores.groups.iter().zip(&scores.loss_increases) {
                assert_close(increase, compute_mean_loss(&groups[group as usize]) - compute_mean_loss(&[]));
            }
        }
    }

    #[test]
    fn survival_scores_match_concordance_of_permuted_rows() {
        for seed in 0..18 {
            let dataset = Dataset::generate_survival(seed, 300);
            let Dataset { table, outcome, .. } = &dataset;
            let evaluator = create_marginal_evaluator(Loss::Squared, None, 5);
            let mut workspace = evaluator.create_workspace(dataset.as_training_data());
            let mut assignment = LeafAssignment::default();
            assignment.rows = (0..300).step_by(2).collect();
            let tree = &dataset.fit_cart_tree(6);
            let scores = with_features!(table, features => {
                assignment.assign_leaves(tree, features);
                let routed_rows = RoutedRows { tree, features, assignment: &assignment };
                let context = ExecutionContext::default();
                evaluator.evaluate_tree(routed_rows, outcome, &mut workspace, &mut create_rng(seed), &context).unwrap()
            });

            let compute_loss = |permuted_column: Option<u32>| {
                compute_naive_discordance(outcome, &assignment.rows, |row| {
                    let position = assignment.rows.iter().position(|&other| other == row).unwrap();
                    let source_row = assignment.rows[workspace.source_positions[position] as usize];
                    let get_value =
                        |column| table.get(if Some(column) == permuted_column { source_row } else { row }, column);
                    tree.leaf_mean(find_leaf(tree, get_value) as u32)
                })
            };
            assert!(scores.groups.len() > 2);
            for (&column, &increase) in scores.groups.iter().zip(&scores.loss_increases) {
                assert_close(increase, compute_loss(Some(column)) - compute_loss(None));
            }
        }
    }

    #[test]
    fn single_precision_copy_changes_no_score() {
        const N_ROWS: usize = 5000;
        let mut rng = create_rng(0);
        let context = ExecutionContext::default();
        // Most adjacent values in these columns are equal in single precision, or outside its range.
        let columns = [(0.0, 1.0), (1.0, 1e-9), (0.0, 1e36), (-1e-44, 1e-47)].map(|(origin, step)| {
            generate_column(&mut rng, N_ROWS, 1 << 12, 0).iter().map(|value| origin + step * value).collect()
        });
        let response = generate_continuous_response(&mut rng, N_ROWS, 100);
        let dataset = Dataset::from_response(create_dense_table(&columns, vec![false; 4]), response);
        let tree = &dataset.fit_cart_tree(2);
        let Table::Dense(dense) = &dataset.table else { unreachable!() };
        let features = dense.features::<true>();
        let copy = RowMajorF32::new(&columns.concat(), N_ROWS, &context).unwrap();
        let evaluator = create_marginal_evaluator(Loss::Squared, None, 4);
        let workspace = &mut evaluator.create_workspace(dataset.as_training_data());
        let assignment = &mut LeafAssignment::default();
        assignment.rows = (0..N_ROWS as u32).collect();
        assignment.assign_leaves(tree, features);

        let exact_rows = RoutedRows { tree, features, assignment };
        let rounded_rows = RoutedRows { tree, features: copy.create_view(features), assignment };
        let expected = evaluator.evaluate_tree(exact_rows, &dataset.outcome, workspace, &mut create_rng(1), &context);
        let actual = evaluator.evaluate_tree(rounded_rows, &dataset.outcome, workspace, &mut create_rng(1), &context);
        assert_eq!(actual.unwrap().loss_increases, expected.unwrap().loss_increases);
    }
}
