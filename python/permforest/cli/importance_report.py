"""The work of `permforest importance`: read, fit, score and print. It is imported only when the command runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import click

from permforest.cli.dataset import Dataset, read_dataset, read_held_out
from permforest.cli.options import DatasetOptions
from permforest.cli.result_files import check_result_files, write_result_files
from permforest.engine.method_parsing import METHODS, parse_method
from permforest.estimators.base_forest import Forest
from permforest.estimators.forests import FOREST_CLASSES
from permforest.inspection.importance import importance
from permforest.io.table import find_column
from permforest.io.text import escape_control_characters
from permforest.results.formatting import format_table
from permforest.results.importance import Importance
from permforest.runtime.dask_executor import connect_client
from permforest.runtime.resources import get_thread_count
from permforest.significance import NullTest, null_test

if TYPE_CHECKING:
    from distributed import Client

_SCORE_NAMES = {"regression": "R-squared", "classification": "accuracy", "survival": "concordance"}
_DEFAULT_PERMUTATIONS = 199
# The exported table has these too. Without them, the printed one fits a terminal.
_UNPRINTED_COLUMNS = ["scaled", "n_root_splits", "null_mean"]


@dataclass(frozen=True, kw_only=True)
class ImportanceOptions:
    """The command's options, other than `DatasetOptions`."""

    out: Path | None
    plot: Path | None
    top: int
    method: str
    loss: str | None
    conditioning: str | None
    conditions: dict[str, list[str]]
    threshold: float
    feature_groups: dict[str, list[str]]
    average: str
    by_class: bool
    held_out: Path | None
    null_test: bool
    permutations: int | None
    strata: str | None
    class_weight: str | dict[str, float] | None
    forest: str
    trees: int
    mtry: int | None
    min_split: int | None
    min_leaf: int | None
    max_depth: int | None
    replace: bool
    sample_fraction: float | None
    max_correlation: float | None
    seed: int
    n_jobs: int
    scheduler: str | None

    @property
    def is_scored_during_fit(self) -> bool:
        """The fit computes the default method, which saves a second pass through the trees."""
        extras = (self.loss, self.feature_groups, self.by_class, self.held_out, self.null_test)
        return self.method == "permutation" and self.average == "all" and not any(extras)


class _MethodArguments(TypedDict):
    """The arguments that `importance` and `null_test` share."""

    method: str
    loss: str | None
    conditioning: str | dict[str, list[str]]
    threshold: float
    feature_groups: dict[str, list[str]] | None
    average: str


def report_importance(dataset_options: DatasetOptions, options: ImportanceOptions) -> None:
    _check_options(options, dataset_options.file)
    threads = get_thread_count(options.n_jobs)
    training = read_dataset(dataset_options, threads, options.strata)
    held_out = read_held_out(options.held_out, dataset_options, training, threads) if options.held_out else None
    for line in training.summary_lines + (held_out.summary_lines if held_out else []):
        click.echo(escape_control_characters(line))
    method_arguments = _resolve_method_arguments(options, training)

    with connect_client(options.scheduler) as client:
        forest = _create_forest(options, training)
        forest.fit(
            training.X, training.y, sample_weight=training.roles.get("weights"), groups=training.roles.get("groups")
        )
        _print_fit(options, forest, training)
        result = _compute_importance(options, forest, held_out or training, method_arguments, client)
    if held_out:  # after `_compute_importance`, which rejects held-out rows that were used in training
        score = forest.score(held_out.X, held_out.y, held_out.roles.get("weights"))
        click.echo(f"Held-out {_SCORE_NAMES[training.task]}: {score:.3f}")
    _print_ranking(options, result)
    fit_diagnostics = forest._fit_quality.diagnostics if forest._fit_quality else []
    for sentence in dict.fromkeys([*fit_diagnostics, *(result.notes if isinstance(result, Importance) else [])]):
        click.echo(sentence)
    write_result_files(result, options.out, options.plot, options.top)


def _check_options(options: ImportanceOptions, input_path: Path) -> None:
    """Reject, before any work, options that would be ignored and outputs that could not be written."""
    if (options.permutations or options.strata) and not options.null_test:
        raise ValueError("--permutations and --strata need --null-test")
    if options.null_test and (options.held_out or options.by_class):
        raise ValueError("--null-test cannot be combined with --held-out or --by-class")
    if options.held_out and not METHODS[options.method].supports_held_out:
        raise ValueError(f"--held-out needs --method permutation or conditional, got {options.method}")
    if options.mtry and options.method == "refit":
        raise ValueError("--mtry does not apply to --method refit, whose forests try every column at each split")
    if options.scheduler is not None and not (options.null_test or options.method == "refit"):
        raise ValueError("--scheduler needs --null-test or --method refit")
    if options.conditioning and options.conditions:
        raise ValueError("give --conditioning or --condition, not both")
    check_result_files(options.out, options.plot, [input_path, options.held_out])


def _resolve_method_arguments(options: ImportanceOptions, dataset: Dataset) -> _MethodArguments:
    """Resolve the column names in the method's options, and validate them before a forest is fitted."""
    names = list(dataset.X)
    groups = {name: [find_column(item, names) for item in items] for name, items in options.feature_groups.items()}
    conditions = {
        name if name in groups else find_column(name, names): [find_column(item, names) for item in items]
        for name, items in options.conditions.items()
    }
    arguments = _MethodArguments(
        method=options.method,
        loss=options.loss,
        conditioning=conditions or options.conditioning or "tree",
        threshold=options.threshold,
        feature_groups=groups or None,
        average=options.average,
    )
    parse_method(names, dataset.task, **arguments, by_class=options.by_class)
    return arguments


def _create_forest(options: ImportanceOptions, dataset: Dataset) -> Forest:
    if options.mtry and options.mtry > dataset.X.shape[1]:
        raise ValueError(f"--mtry is {options.mtry}, but there are only {dataset.X.shape[1]} predictors")
    parameters = {
        "n_estimators": options.trees,
        "max_features": options.mtry,
        "min_samples_split": options.min_split,
        "min_samples_leaf": options.min_leaf,
        "max_depth": options.max_depth,
        "replace": options.replace,
        "max_samples": options.sample_fraction,
        "max_correlation": options.max_correlation,
        "class_weight": _resolve_class_weight(options.class_weight, dataset),
        "n_jobs": options.n_jobs,
        "random_state": options.seed,
    }
    given_parameters = {name: value for name, value in parameters.items() if value is not None}
    forest_class = FOREST_CLASSES[options.forest, dataset.task]
    return forest_class(importance="permutation" if options.is_scored_during_fit else None, **given_parameters)


def _resolve_class_weight(
    class_weight: str | dict[str, float] | None, dataset: Dataset
) -> str | dict[str | int, float] | None:
    """The option's labels are text, and the classes may be integers."""
    if class_weight and dataset.task != "classification":
        raise ValueError("--class-weight needs classes: give --task classification")
    if not isinstance(class_weight, dict):
        return class_weight
    classes = {str(label): label for label in dataset.y.unique().tolist()}
    if unknown_labels := [label for label in class_weight if label not in classes]:
        raise ValueError(f"--class-weight names {unknown_labels[0]!r}, which is not a class of the target")
    return {classes[label]: weight for label, weight in class_weight.items()}


def _compute_importance(
    options: ImportanceOptions, forest: Forest, dataset: Dataset, arguments: _MethodArguments, client: "Client | None"
) -> Importance | NullTest:
    if options.is_scored_during_fit:
        return forest.importance_
    weights, groups = dataset.roles.get("weights"), dataset.roles.get("groups")
    if options.null_test:
        return null_test(
            forest,
            dataset.X,
            dataset.y,
            options.permutations or _DEFAULT_PERMUTATIONS,
            strata=dataset.roles.get("strata"),
            sample_weight=weights,
            groups=groups,
            client=client,
            **arguments,
        )
    return importance(
        forest,
        dataset.X,
        dataset.y,
        by_class=options.by_class,
        held_out=options.held_out is not None,
        sample_weight=weights,
        groups=groups,
        client=client,
        **arguments,
    )


def _print_fit(options: ImportanceOptions, forest: Forest, dataset: Dataset) -> None:
    click.echo(f"\n{type(forest).__name__}: {options.trees} trees, mtry {forest._params.mtry}, seed {options.seed}")
    if hasattr(forest, "oob_score_"):
        suffix = ", with the class weights" if options.class_weight else ""
        click.echo(f"Out-of-bag {_SCORE_NAMES[dataset.task]}{suffix}: {forest.oob_score_:.3f}")


def _print_ranking(options: ImportanceOptions, result: Importance | NullTest) -> None:
    suffix = " in the trees that use it" if options.average == "used" else ""
    suffix += " on the held-out rows" if options.held_out else ""
    click.echo(f"\n{options.method.replace('_', ' ').capitalize()} importance{suffix}")
    if isinstance(result, NullTest):
        click.echo(f"Null hypothesis: {escape_control_characters(result.null_hypothesis)}")
        click.echo(f"{result.n_permutations} permutations, so no p-value can be below {result.smallest_p:.3g}")
    frame = result.to_frame().drop(columns=_UNPRINTED_COLUMNS, errors="ignore")
    click.echo(format_table(frame.head(options.top)))
    if len(frame) > options.top:
        click.echo(f"... and {len(frame) - options.top:,} more: see --top and --out")
