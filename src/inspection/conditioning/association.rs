//! Conditioning sets for a whole forest, from the conditional trees' independence test on all training rows.

use super::grid::{Axis, compute_pearson_statistic, is_associated};
use crate::chi_square::compute_log_survival;
use crate::data::{Outcome, Response, Table, Weights};
use crate::error::Result;
use crate::parallel::ExecutionContext;
use crate::split::{BagResponse, FactorSearch, IndependenceTest, NodeContext, NodeResponse, RankTable};

/// For each of `columns`, the others among them that are associated with it at `1 - p > threshold` in `rows`.
pub fn find_associated_columns(
    table: &Table,
    rows: &[u32],
    columns: &[u32],
    threshold: f64,
    context: &ExecutionContext,
) -> Result<Vec<Vec<u32>>> {
    let ranks = &RankTable::new(table, context)?;
    let mut column_sets: Vec<Vec<u32>> = Vec::new();
    context.reduce_results_in_order(
        columns.iter().enumerate(),
        FactorSearch::default,
        // The test is symmetric, so each column is tested only against the earlier ones.
        |factors, (index, &column)| test_against_column(ranks, rows, column, &columns[..index], factors, context),
        |log_p_values| {
            let column = columns[column_sets.len()];
            let mut column_set = Vec::new();
            for (other_index, log_p_value) in log_p_values.into_iter().enumerate() {
                if log_p_value.is_some_and(|log_p_value| is_associated(log_p_value, threshold)) {
                    column_sets[other_index].push(column);
                    column_set.push(columns[other_index]);
                }
            }
            column_sets.push(column_set);
            Ok(())
        },
    )?;
    Ok(column_sets)
}

/// The log p-value of each of `other_columns` with `column` as the response, or `None` if either is constant.
fn test_against_column(
    ranks: &RankTable,
    rows: &[u32],
    column: u32,
    other_columns: &[u32],
    factors: &mut FactorSearch,
    context: &ExecutionContext,
) -> Result<Vec<Option<f64>>> {
    let table = ranks.table;
    let mut log_p_values = vec![None; other_columns.len()];
    let complete_rows: Vec<u32> = rows.iter().copied().filter(|&row| !table.get(row, column).is_nan()).collect();
    if complete_rows.is_empty() {
        return Ok(log_p_values);
    }
    let outcome = convert_to_outcome(table, column, &complete_rows)?;
    let mut bag = BagResponse::default();
    bag.load_counts(&outcome, &vec![1; table.n_rows()]);
    let mut response = NodeResponse::new(&outcome, true);
    response.load_rows(&complete_rows, &bag);
    if response.is_pure() {
        return Ok(log_p_values);
    }
    response.compute_scores();
    let node =
        NodeContext { ranks, rows: &complete_rows, response: &response, bag: &bag, min_child_size: 1.0, context };
    let mut test = IndependenceTest::new(&outcome);
    for (log_p_value, &other_column) in log_p_values.iter_mut().zip(other_columns) {
        context.check_cancellation()?;
        *log_p_value = if table.is_categorical(column) && table.is_categorical(other_column) {
            test_factors([column, other_column], &complete_rows, ranks)
        } else {
            test.test_column(&node, other_column, factors).map(|result| result.compute_unadjusted_log_p_value())
        };
    }
    Ok(log_p_values)
}

/// An outcome with the values of `column` in `rows`, and 0 in all other rows.
fn convert_to_outcome(table: &Table, column: u32, rows: &[u32]) -> Result<Outcome> {
    let mut values = vec![0.0; table.n_rows()];
    for &row in rows {
        values[row as usize] = table.get(row, column);
    }
    let response = if table.is_categorical(column) {
        let labels: Vec<u32> = values.iter().map(|&level| level as u32).collect();
        let n_classes = labels.iter().max().map_or(0, |&label| label as usize + 1);
        Response::from_labels(labels, n_classes)?
    } else {
        Response::from_values(values)?
    };
    Outcome::new(response, Weights::Equal)
}

/// The log p-value of the same test for two factors, in memory linear in the rows instead of in the product of the
/// level counts. The first factor must not be missing in `rows`.
fn test_factors(columns: [u32; 2], rows: &[u32], rank_table: &RankTable) -> Option<f64> {
    let ranks = rank_table.get_factor_ranks(columns[1]).0;
    let complete_rows: Vec<u32> = rows.iter().copied().filter(|&row| ranks[row as usize] != 0).collect();
    let [mut first, second] = columns.map(|column| {
        let (ranks, n_ranks) = rank_table.get_factor_ranks(column);
        Axis::from_bins(complete_rows.iter().map(|&row| ranks[row as usize]).collect(), n_ranks)
    });
    let df = first.df() * second.df();
    if df == 0 {
        return None;
    }
    let n_rows = complete_rows.len() as f64;
    let statistic = (n_rows - 1.0) / n_rows * compute_pearson_statistic(&mut first, &second, &mut Vec::new());
    Some(compute_log_survival(statistic, df as f64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn factor_association_matches_the_tree_test() {
        let mut rng = create_rng(0);
        let context = ExecutionContext::default();
        let rows: Vec<u32> = (0..200).collect();
        for n_levels in 2..12 {
            let columns = [generate_column(&mut rng, 200, n_levels, 0), generate_column(&mut rng, 200, 5, 1)];
            let response = create_class_response(&columns[0], n_levels);
            let dataset = Dataset::from_response(create_dense_table(&columns[1..], vec![true]), response);
            let mut params = dataset.create_params(CONDITIONAL, 1);
            params.sampling.replace = false;
            let p_value = dataset.fit_forest(&params).trees[0].tests[0].1.compute_p_value();
            let table = create_dense_table(&columns, vec![true; 2]);
            for (threshold, n_expected) in [(1.0 - p_value - 1e-9, 1), (1.0 - p_value + 1e-9, 0)] {
                let column_sets = find_associated_columns(&table, &rows, &[0, 1], threshold, &context).unwrap();
                assert_eq!(column_sets[0].len(), n_expected);
            }
        }
    }
}
