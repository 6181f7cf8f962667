"""`permforest importance`: its options. `importance_report` does the work."""

import click

from permforest.cli import options

_COUNT = click.IntRange(min=1)
_METHODS = ["permutation", "conditional", "impurity", "corrected_impurity", "refit"]


def _parse_class_weight(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> str | dict[str, float] | None:
    if text is None or text == "balanced":
        return text
    try:
        return {label: float(weight) for label, weight in (pair.rsplit("=", 1) for pair in options.split_items(text))}
    except ValueError:
        raise click.BadParameter(f"expected balanced, or weights such as yes=5,no=1, got {text!r}") from None


@click.command("importance")
@options.dataset_options
@click.option(
    "--out", type=options.OUTPUT_FILE, help="Write the whole ranking to this .csv, .tsv, .csv.gz or .parquet file."
)
@click.option("--plot", type=options.OUTPUT_FILE, help="Draw the ranking in this PNG, PDF or SVG file.")
@click.option("--top", type=_COUNT, default=30, metavar="N", help="The variables to print and draw.")
# The method
@click.option("--method", type=click.Choice(_METHODS), default="permutation", help="The importance method.")
@click.option(
    "--loss",
    type=click.Choice(["squared", "brier", "error", "concordance"]),
    help="[default: squared; brier for classes; concordance for survival]",
)
@click.option("--conditioning", type=click.Choice(["tree", "global"]), help="Where to find what to condition on.")
@options.named_lists("--condition", "conditions", "NAME=A,B", "Condition NAME on exactly these columns.")
@click.option("--threshold", type=float, default=0.95, help="Condition on columns associated at 1 - p above this.")
@options.named_lists("--feature-group", "feature_groups", "NAME=A,B", "Score these columns together.")
@click.option(
    "--average",
    type=click.Choice(["all", "used"]),
    default="all",
    help="Over all trees, or those that use the predictor.",
)
@click.option("--by-class", is_flag=True, help="Also score the rows of each class alone.")
@click.option("--held-out", type=options.INPUT_FILE, help="Score on the rows of this table.")
@click.option("--null-test", is_flag=True, help="Give p-values, from refits on shuffled outcomes.")
@click.option("--permutations", type=_COUNT, metavar="N", help="The null test's refits.  [default: 199]")
@click.option("--strata", metavar="COLUMN", help="The null test shuffles only within these.")
@click.option(
    "--class-weight", callback=_parse_class_weight, metavar="balanced|A=2,B=1", help="The weight of each class."
)
# The forest
@click.option("--forest", type=click.Choice(["cart", "conditional"]), default="cart", help="The type of tree.")
@click.option("--trees", type=_COUNT, default=500, metavar="N", help="The number of trees.")
@click.option("--mtry", type=_COUNT, metavar="N", help="The predictors drawn in each node.")
@click.option("--min-split", type=click.IntRange(min=2), metavar="N", help="The smallest node that is split.")
@click.option("--min-leaf", type=_COUNT, metavar="N", help="The smallest leaf.")
@click.option("--max-depth", type=_COUNT, metavar="N", help="The greatest depth of a tree.")
@click.option("--replace", is_flag=True, help="Draw rows with replacement.")
@click.option(
    "--sample-fraction", type=click.FloatRange(0, 1, min_open=True), help="The fraction of rows in each tree."
)
@click.option(
    "--max-correlation",
    type=click.FloatRange(0, 1, min_open=True),
    help="Keep predictors that are more correlated out of the same tree.",
)
# The run
@options.seed
@options.threads
@options.scheduler
def command(dataset_options: options.DatasetOptions, **values: object) -> None:
    """Rank the columns of a table by their importance for one of them.

    FILE is delimited text, a workbook, or a Parquet, Stata or SPSS file. It may be compressed.
    """
    from permforest.cli.importance_report import ImportanceOptions, report_importance

    report_importance(dataset_options, ImportanceOptions(**values))  # type: ignore[arg-type]
