"""`permforest select`."""

from pathlib import Path

import click

from permforest.cli import options


@click.command("select")
@options.dataset_options
@options.column_list("--condition-on", "Test each other column given only these.  [default: all the others]")
@click.option("--marginal", is_flag=True, help="Test each column alone.")
@options.named_lists("--feature-group", "feature_groups", "NAME=A,B", "Test these columns together.")
@click.option(
    "--fdr", type=click.FloatRange(0, 1, min_open=True, max_open=True), default=0.1, help="The false discovery rate."
)
@click.option("--out", type=options.OUTPUT_FILE, help="Write every test to this .csv, .tsv, .csv.gz or .parquet file.")
@click.option("--plot", type=options.OUTPUT_FILE, help="Draw the effect sizes in this PNG, PDF or SVG file.")
@click.option("--top", type=click.IntRange(min=1), default=30, metavar="N", help="The variables to draw.")
@options.seed
@options.threads
@options.scheduler
def command(
    dataset_options: options.DatasetOptions,
    condition_on: list[str],
    marginal: bool,
    feature_groups: dict[str, list[str]],
    fdr: float,
    out: Path | None,
    plot: Path | None,
    top: int,
    seed: int,
    n_jobs: int,
    scheduler: str | None,
) -> None:
    """Select the columns that matter for one of them, given the others.

    FILE is delimited text, a workbook, or a Parquet, Stata or SPSS file. It may be compressed.
    """
    if marginal and condition_on:
        raise click.UsageError("--marginal contradicts --condition-on")
    from permforest.cli.dataset import read_dataset
    from permforest.cli.result_files import check_result_files, write_result_files
    from permforest.io.table import find_column
    from permforest.io.text import escape_control_characters
    from permforest.runtime.dask_executor import connect_client
    from permforest.runtime.resources import get_thread_count
    from permforest.selection.feature_selection import select_features

    check_result_files(out, plot, [dataset_options.file])
    dataset = read_dataset(dataset_options, get_thread_count(n_jobs))
    for line in dataset.summary_lines:
        click.echo(escape_control_characters(line))
    names = list(dataset.X)
    columns_by_group = {group: [find_column(name, names) for name in items] for group, items in feature_groups.items()}
    # The type of y tells the task.
    y = dataset.y
    if dataset.task != "survival":
        y = y.astype("category" if dataset.task == "classification" else float)
    with connect_client(scheduler) as client:
        result = select_features(
            dataset.X,
            y,
            conditioning=[] if marginal else [find_column(name, names) for name in condition_on] or None,
            feature_groups=columns_by_group or None,
            fdr=fdr,
            sample_weight=dataset.roles.get("weights"),
            groups=dataset.roles.get("groups"),
            n_jobs=n_jobs,
            random_state=seed,
            client=client,
        )
    click.echo(f"\n{result}")
    write_result_files(result, out, plot, top)
