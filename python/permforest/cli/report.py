"""`permforest report`."""

import shlex
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from permforest.cli import options

_COUNT = click.IntRange(min=1)


@click.command("report")
@options.dataset_options
@click.option(
    "--out",
    type=options.OUTPUT_FILE,
    default="report.html",
    help="The page. Its tables and figures go to the directory NAME_files beside it.",
)
@options.column_list("--condition-on", "Test each other column given only these.")
@click.option("--marginal", is_flag=True, help="Test each column alone.  [default: only in a wide table]")
@options.named_lists("--feature-group", "feature_groups", "NAME=A,B", "Test these columns together.")
@click.option(
    "--fdr", type=click.FloatRange(0, 1, min_open=True, max_open=True), default=0.1, help="The false discovery rate."
)
@click.option("--forest", type=click.Choice(["cart", "conditional"]), default="cart", help="The kind of tree.")
@click.option("--trees", type=_COUNT, metavar="N", help="[default: 500, or more for a wide table]")
@click.option("--mtry", type=_COUNT, metavar="N", help="The candidate predictors per node.")
@click.option("--min-leaf", type=_COUNT, metavar="N", help="The minimum rows in a leaf.  [default: 5; conditional: 7]")
@click.option("--tune", is_flag=True, help="Choose --mtry and --min-leaf by out-of-bag loss, among about 30 forests.")
@options.seed
@options.threads
def command(
    dataset_options: options.DatasetOptions, out: Path, condition_on: list[str], marginal: bool, **settings: Any
) -> None:
    """Write the whole analysis of one table as a self-contained HTML page.

    FILE is delimited text, a workbook, or a Parquet, Stata or SPSS file. It may be compressed.
    """
    if marginal and condition_on:
        raise click.UsageError("--marginal contradicts --condition-on")
    if settings["tune"] and (settings["mtry"] or settings["min_leaf"]):
        raise click.UsageError("--tune contradicts --mtry and --min-leaf")
    from matplotlib import pyplot
    from threadpoolctl import threadpool_limits

    from permforest.analysis.page import Source, check_report_paths, get_files_directory, write_report
    from permforest.analysis.pipeline import Sample, analyze_table
    from permforest.analysis.result import Settings
    from permforest.cli.dataset import read_dataset
    from permforest.io.table import find_column
    from permforest.io.text import escape_control_characters
    from permforest.runtime.resources import get_thread_count

    check_report_paths(out, dataset_options.file)
    dataset = read_dataset(dataset_options, get_thread_count(settings["n_jobs"]))
    for line in dataset.summary_lines:
        click.echo(escape_control_characters(line))
    if (settings["mtry"] or 0) > dataset.X.shape[1]:
        raise ValueError(f"--mtry is {settings['mtry']}, but there are only {dataset.X.shape[1]} predictors")
    names = list(dataset.X)
    conditioning = [] if marginal else [find_column(name, names) for name in condition_on] or None
    settings["feature_groups"] = {
        group: [find_column(name, names) for name in items] for group, items in settings["feature_groups"].items()
    } or None
    sample = Sample(dataset.X, dataset.y, dataset.task, dataset.roles.get("weights"), dataset.roles.get("groups"))
    # The matrices are small, and sums on one thread do not depend on the machine's core count.
    with threadpool_limits(1, "blas"):
        analysis = analyze_table(sample, Settings(conditioning=conditioning, **settings))
    pyplot.switch_backend("agg")
    # The page is shared, so it names the file without its directory.
    file_name = dataset_options.file.name
    lines = [line.replace(str(dataset_options.file), file_name) for line in dataset.summary_lines]
    write_report(analysis, Source(file_name, str(dataset.target.name), lines, _format_command(file_name)), out)
    click.echo(
        "\n" + escape_control_characters(f"Wrote {out}, and its tables and figures to {get_files_directory(out)}")
    )


def _format_command(file_name: str) -> str:
    """Return the running command with the given options that affect its results."""
    context, words = click.get_current_context(), ["permforest", "report", file_name]
    for option in context.command.params:
        is_given = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if isinstance(option, click.Option) and is_given and option.name not in ("out", "n_jobs"):
            for argument in _format_arguments(context.params[option.name or ""]):
                words += [option.opts[0]] if option.is_flag else [option.opts[0], argument]
    return shlex.join(words)


def _format_arguments(value: object) -> list[str]:
    """Return the argument of each occurrence of an option, as `options.py` parses it."""
    match value:
        case dict():
            return [f"{name}={_format_arguments(items)[0]}" for name, items in value.items()]
        case list():
            return [",".join('"' + item.replace('"', '""') + '"' if {",", '"'} & set(item) else item for item in value)]
        case tuple():
            return list(value)
    return [r"\t" if value == "\t" else str(value)]
