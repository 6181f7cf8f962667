//! Sums and sums of squares of importance scores over trees.
//!
//! Each feature group has a score column for all rows, optionally followed by one per class.

/// One tree's increase in mean loss for the groups that it splits on. Other groups score 0.
pub struct TreeScores {
    /// Per score column, the total weight of the evaluated rows.
    pub weights: Vec<f64>,
    pub groups: Vec<u32>,
    /// Row-major, with a row for each of `groups`.
    pub loss_increases: Vec<f64>,
    /// For each of `groups`, the fraction of rows in strata of at least two rows. Empty without conditioning.
    pub permutable_fractions: Vec<f64>,
    /// If requested: a table row, a group, and that row's part of the group's first score.
    pub row_increases: Vec<(u32, u32, f64)>,
}

impl TreeScores {
    pub fn new(n_score_columns: usize) -> Self {
        Self {
            weights: vec![0.0; n_score_columns],
            groups: Vec::new(),
            loss_increases: Vec::new(),
            permutable_fractions: Vec::new(),
            row_increases: Vec::new(),
        }
    }

    /// Appends `group`, and returns its zeroed row of `loss_increases`.
    pub fn push_group(&mut self, group: u32) -> &mut [f64] {
        let start = self.loss_increases.len();
        self.groups.push(group);
        self.loss_increases.resize(start + self.weights.len(), 0.0);
        &mut self.loss_increases[start..]
    }

    /// Converts weighted sums to weighted means.
    pub fn divide_by_weights(&mut self) {
        for (_, _, increase) in &mut self.row_increases {
            *increase /= self.weights[0];
        }
        for increases in self.loss_increases.chunks_mut(self.weights.len()) {
            for (increase, &weight) in increases.iter_mut().zip(&self.weights) {
                if weight > 0.0 {
                    *increase /= weight;
                }
            }
        }
    }
}

/// In multiples of the outcome scale squared.
pub struct ScoreSums {
    /// Row-major, with a row per group.
    pub sums: Vec<f64>,
    pub sums_of_squares: Vec<f64>,
    /// Per score column, the number of trees that had a row to evaluate.
    pub tree_counts: Vec<u64>,
    /// Per group, the sum of the trees' permutable fractions, and the tree count. Empty without conditioning.
    pub permutable_sums: Vec<[f64; 2]>,
    /// Like `sums`: how many of the trees in `tree_counts` split on the group. Zero for impurity.
    pub used_tree_counts: Vec<u64>,
    /// If requested, each table row's part of the first score column. Row-major, with a column per group.
    pub row_sums: Vec<f64>,
}

impl ScoreSums {
    pub fn new(n_groups: usize, n_score_columns: usize) -> Self {
        let zeros = vec![0.0; n_groups * n_score_columns];
        Self {
            sums: zeros.clone(),
            sums_of_squares: zeros,
            tree_counts: vec![0; n_score_columns],
            permutable_sums: Vec::new(),
            used_tree_counts: vec![0; n_groups * n_score_columns],
            row_sums: Vec::new(),
        }
    }

    pub fn add_tree(&mut self, scores: &TreeScores) {
        let n_score_columns = self.tree_counts.len();
        for (tree_count, &weight) in self.tree_counts.iter_mut().zip(&scores.weights) {
            *tree_count += u64::from(weight > 0.0);
        }
        for (&group, increases) in scores.groups.iter().zip(scores.loss_increases.chunks(n_score_columns)) {
            for ((index, &increase), &weight) in
                (group as usize * n_score_columns..).zip(increases).zip(&scores.weights)
            {
                self.add_score(index, increase);
                self.used_tree_counts[index] += u64::from(weight > 0.0);
            }
        }
        let n_groups = self.sums.len() / n_score_columns;
        for &(row, group, increase) in &scores.row_increases {
            self.row_sums[row as usize * n_groups + group as usize] += increase;
        }
        for (&group, fraction) in scores.groups.iter().zip(&scores.permutable_fractions) {
            let [sum, count] = &mut self.permutable_sums[group as usize];
            *sum += fraction;
            *count += 1.0;
        }
    }

    /// Adds one tree's score to the entry at `index`.
    #[inline]
    pub(super) fn add_score(&mut self, index: usize, score: f64) {
        self.sums[index] += score;
        self.sums_of_squares[index] += score * score;
    }
}
