"""Turning the options of `importance` and `null_test`, which name columns, into an `ImportanceMethod`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from permforest._validation import validate_number
from permforest.engine.data import Task
from permforest.engine.methods import (
    ConditionalMethod,
    CorrectedImpurityMethod,
    ImportanceMethod,
    ImpurityMethod,
    LossMethod,
    PermutationMethod,
)
from permforest.engine.refit import RefitMethod

METHODS: dict[str, type[ImportanceMethod]] = {
    method.name: method
    for method in (PermutationMethod, ConditionalMethod, ImpurityMethod, CorrectedImpurityMethod, RefitMethod)
}

# The first is the default.
_LOSSES = {"regression": ("squared",), "classification": ("brier", "error"), "survival": ("concordance",)}
_DEFAULT_THRESHOLD = 0.95
_INTEGER_LABEL = re.compile(r"-?\d+(\.0)?")


def get_method_class(method: str) -> type[ImportanceMethod]:
    if method not in tuple(METHODS):
        raise ValueError(f"method must be one of {tuple(METHODS)}, not {method!r}")
    return METHODS[method]


def parse_method(
    names: Sequence[str],
    task: Task,
    method: str = "permutation",
    *,
    loss: str | None = None,
    conditioning: Any = "tree",
    threshold: float = _DEFAULT_THRESHOLD,
    feature_groups: Mapping[Any, Any] | None = None,
    by_class: bool = False,
    by_row: bool = False,
    average: str = "all",
) -> ImportanceMethod:
    """`names` are those of the columns. An option that the method would ignore is an error."""
    losses = _LOSSES[task]
    method_class = get_method_class(method)
    if loss is not None and loss not in losses:
        raise ValueError(f"loss must be one of {losses} for this outcome, not {loss!r}")
    threshold = validate_number("threshold", threshold, 0, 1)
    is_explicit = isinstance(conditioning, Iterable) and not isinstance(conditioning, str)
    if not is_explicit and conditioning not in ("tree", "global"):
        raise ValueError(f'conditioning must be "tree", "global", or a list or mapping of names, not {conditioning!r}')
    if method_class is not ConditionalMethod and (
        is_explicit or conditioning != "tree" or threshold != _DEFAULT_THRESHOLD
    ):
        raise ValueError(f'conditioning and threshold apply to method="conditional" only, not to {method!r}')
    if average not in ("all", "used"):
        raise ValueError(f'average must be "all" or "used", not {average!r}')
    if average == "used" and not issubclass(method_class, PermutationMethod):
        raise ValueError(f'average="used" applies to the methods "permutation" and "conditional", not to {method!r}')
    if not issubclass(method_class, LossMethod):
        if loss or feature_groups is not None or by_class or by_row:
            raise ValueError(f"loss, feature_groups, by_class and by_row do not apply to method={method!r}")
        return method_class(tuple(names))
    if by_class and task != "classification":
        raise ValueError("by_class needs a classifier")

    groups, result_names = (None, tuple(names)) if feature_groups is None else resolve_groups(feature_groups, names)
    loss_options = (result_names, loss or losses[0], groups, by_class, by_row)
    if method_class is RefitMethod:
        return RefitMethod(*loss_options)
    if method_class is PermutationMethod:
        return PermutationMethod(*loss_options, average)
    if is_explicit:
        if threshold != _DEFAULT_THRESHOLD:
            raise ValueError("threshold does not apply when conditioning lists the columns")
        conditioning = _resolve_conditioning(conditioning, result_names, names)
    return ConditionalMethod(*loss_options, average, conditioning, threshold)


def resolve_groups(feature_groups: Any, names: Sequence[str]) -> tuple[list[list[int]], tuple[str, ...]]:
    """The given groups, then each column that is in none of them."""
    if not isinstance(feature_groups, Mapping) or not feature_groups:
        raise ValueError("feature_groups must map each group's name to its columns")
    indices = _index_names(names)
    allow_positions = not _has_integer_labels(names)
    groups = {
        str(name): _resolve_columns(columns, indices, "feature_groups", allow_positions)
        for name, columns in feature_groups.items()
    }
    if empty := [name for name, columns in groups.items() if not columns]:
        raise ValueError(f"feature_groups gives {empty[0]!r} no columns")
    grouped = {column for columns in groups.values() for column in columns}
    ungrouped = {name: [column] for name, column in indices.items() if column not in grouped}
    if conflicts := sorted(groups.keys() & ungrouped.keys()):
        raise ValueError(f"feature_groups names a group {conflicts[0]!r}, and so is a column outside it")
    return [*groups.values(), *ungrouped.values()], (*groups, *ungrouped)


def resolve_columns(columns: Any, names: Sequence[str], option: str) -> list[int]:
    """Return the sorted indices of `columns`, which are names or positions. `option` is named in errors."""
    return _resolve_columns(columns, _index_names(names), option, not _has_integer_labels(names))


def _resolve_conditioning(
    conditioning: Iterable[Any], result_names: Sequence[str], names: Sequence[str]
) -> list[list[int]]:
    if not isinstance(conditioning, Mapping):
        columns = _resolve_columns(conditioning, _index_names(names), "conditioning", not _has_integer_labels(names))
        return [columns] * len(result_names)
    result_indices, indices = _index_names(result_names), _index_names(names)
    column_sets: list[list[int]] = [[] for _ in result_names]
    allow_positions = not _has_integer_labels([*names, *result_names])
    for name, columns in conditioning.items():
        result_index = _resolve_column(name, result_indices, "conditioning", allow_positions)
        column_sets[result_index] = _resolve_columns(columns, indices, "conditioning", allow_positions)
    return column_sets


def _has_integer_labels(names: Sequence[str]) -> bool:
    return any(map(_INTEGER_LABEL.fullmatch, names))


def _index_names(names: Sequence[str]) -> dict[str, int]:
    return {name: index for index, name in enumerate(names)}


def _resolve_columns(columns: Any, indices: dict[str, int], option: str, allow_positions: bool) -> list[int]:
    listed = columns if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
    return sorted({_resolve_column(column, indices, option, allow_positions) for column in listed})


def _resolve_column(column: Any, indices: dict[str, int], option: str, allow_positions: bool) -> int:
    if str(column) in indices:
        return indices[str(column)]
    if isinstance(column, Integral) and not isinstance(column, bool) and 0 <= int(column) < len(indices):
        if allow_positions:
            return int(column)
        raise ValueError(
            f"{option} names {column}, which is not a label: some columns or groups have integer labels, "
            "so integers are not interpreted as positions"
        )
    raise ValueError(f"{option} names {column!r}, which is not a column or group")
