"""Options that mean the same in every command."""

import csv
import functools
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Literal

import click

type Callback = Callable[..., None]
type Decorator = Callable[[Callback], Callback]
type Task = Literal["regression", "classification", "survival"]

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)

seed = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="The same seed gives the same result."
)
threads = click.option(
    "--threads",
    "n_jobs",
    type=click.IntRange(min=1),
    callback=lambda _context, _option, count: count or -1,
    metavar="N",
    help="Threads to use on this machine.  [default: all cores]",
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")


class ValueFlag(click.Option):
    """A flag that sets `parameter` to `value`. The parameter is None if none of its flags is given."""

    def __init__(self, declarations: list[str], parameter: str, value: object, help: str) -> None:
        super().__init__(declarations, is_flag=True, expose_value=False, callback=self._assign_value, help=help)
        self.parameter, self.value = parameter, value

    def _assign_value(self, context: click.Context, _option: click.Parameter, is_given: bool) -> None:
        context.params.setdefault(self.parameter, None)
        if is_given:
            if (other := context.meta.setdefault(f"{__name__}.{self.parameter}", self)) is not self:
                raise click.UsageError(f"{other.opts[0]} contradicts {self.opts[0]}")
            context.params[self.parameter] = self.value


def value_flag(flag: str, parameter: str, value: object, help: str) -> Decorator:
    return click.option(flag, cls=ValueFlag, parameter=parameter, value=value, help=help)


def split_items(text: str) -> list[str]:
    """Split at commas. An item that holds a comma is in double quotes."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True))]


def column_list(flag: str, help: str) -> Decorator:
    def parse_lists(_context: click.Context, _option: click.Parameter, lists: tuple[str, ...]) -> list[str]:
        return [name for text in lists for name in split_items(text)]

    return click.option(flag, multiple=True, metavar="A,B", callback=parse_lists, help=help)


def named_lists(flag: str, name: str, metavar: str, help: str) -> Decorator:
    def parse_pairs(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, list[str]]:
        lists = {key.strip(): split_items(items) for key, _, items in (pair.partition("=") for pair in pairs)}
        if len(lists) < len(pairs) or not all(lists.values()):
            raise click.BadParameter(f"write {metavar}, and give each name once")
        return lists

    help = f"{help} May be repeated."
    return click.option(flag, name, multiple=True, metavar=metavar, callback=parse_pairs, help=help)


@dataclass(frozen=True)
class DatasetOptions:
    """The file and column options of a command that reads a table, as `dataset_options` declares them."""

    file: Path
    target: str
    event: str | None = None
    task: Task | None = None
    groups: str | None = None
    weights: str | None = None
    drop: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    ordered: dict[str, list[str]] = field(default_factory=dict)
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    separator: str | None = None
    decimal: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    encoding: str | None = None
    sheet: str | None = None


def _parse_separator(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    separator = "\t" if text == r"\t" else text
    if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n'):
        raise click.BadParameter(f"expected one ASCII character other than a quote or a line end, got {text!r}")
    return separator


_DATASET_OPTIONS = [
    click.argument("file", type=INPUT_FILE),
    click.option("--target", required=True, metavar="COLUMN", help="The outcome or, with --event, the time."),
    click.option("--event", metavar="COLUMN", help="For survival: 1 where the time is an event's, 0 where censored."),
    click.option("--task", type=click.Choice(["regression", "classification"]), help="[default: from the target]"),
    click.option("--groups", metavar="COLUMN", help="The subject or cluster of each row. Trees sample whole groups."),
    click.option("--weights", metavar="COLUMN", help="The weight of each row."),
    column_list("--drop", "Leave these columns out."),
    column_list("--numeric", "Read these columns as numbers."),
    column_list("--categorical", "Read these columns as unordered categories."),
    named_lists("--ordered", "ordered", "COLUMN=LOW,HIGH", "Read a column as categories in this order."),
    click.option("--missing", multiple=True, metavar="WORD", help="Also read this as missing. May be repeated."),
    click.option("--not-missing", multiple=True, metavar="WORD", help="Read this, such as NA or -999, as a value."),
    click.option(
        "--separator",
        metavar="CHARACTER",
        callback=_parse_separator,
        help="The field separator; \\t is a tab.  [default: detected]",
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.  [default: detected]"),
    click.option(
        "--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="The order in 01/02/03.  [default: detected]"
    ),
    click.option("--encoding", metavar="CODEC", help="Any Python codec, such as cp1251.  [default: detected]"),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook.  [default: the one with the target]"),
]


def dataset_options(callback: Callback) -> Callback:
    """Declare FILE and the options for reading it, and pass them to the command as its first argument."""

    @functools.wraps(callback)
    def run_command(**values: object) -> None:
        dataset_values = {option.name: values.pop(option.name) for option in fields(DatasetOptions)}
        callback(DatasetOptions(**dataset_values), **values)  # type: ignore[arg-type]

    command: Callback = run_command
    for add_option in reversed(_DATASET_OPTIONS):
        command = add_option(command)
    return command
