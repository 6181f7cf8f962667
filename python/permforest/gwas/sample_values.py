"""Converting trait and covariate columns, under PLINK's rules for missing values and case/control codes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from permforest._typing import FloatArray
from permforest.engine.survival import check_event_codes, check_times
from permforest.gwas.log import format_examples
from permforest.gwas.sample_tables import SampleTable, get_sample_labels, prefix_errors
from permforest.io.column_types import ColumnType, convert_column, get_column_type, has_mostly_unique_values
from permforest.io.table import Column
from permforest.io.value_checks import reject_missing_codes, reject_similar_levels

type TraitType = Literal["quantitative", "case_control"]
type _Check = Callable[[FloatArray, str, Callable[[int], str]], None]

_MIN_STANDARDIZED_VALUE = -5


def convert_trait(
    table: SampleTable,
    name: str,
    is_selected: NDArray[np.bool_],
    *,
    trait_type: TraitType | None,
    one: bool,
    minus_nine: bool | None,
) -> tuple[pd.Series, bool]:
    """Return the trait of each sample, NaN if missing or not selected, and whether it is case/control (1/0)."""
    trait, is_boolean = _convert_numbers(table, name, is_selected, minus_nine, "with 1 for a control and 2 for a case")
    subject, is_factor = f"{name} in {table.source}", isinstance(table.columns[name].values, pd.Categorical)
    codes, one = set(trait.dropna().unique()), one or is_boolean
    if trait_type == "quantitative":
        return trait, False
    if is_factor and trait_type is None and not (len(codes) <= 2 and codes <= {0, 1, 2}):
        raise ValueError(
            f"{subject} is categorical, with the levels {format_examples(f'{code:g}' for code in sorted(codes))}: "
            "code controls 1 and cases 2, or give `trait_type='quantitative'`"
        )
    is_binary = _is_case_control(codes, subject, trait_type, one)
    return trait.where(trait > 0) - 1 if is_binary and not one else trait, is_binary


def convert_survival(
    table: SampleTable,
    names: tuple[str, str],
    samples: pd.DataFrame,
    is_selected: NDArray[np.bool_],
    minus_nine: bool | None,
) -> tuple[pd.Series, pd.Series]:
    """Return the time and the 0/1 event code of each sample, from the columns `names`. NaN is as in `convert_trait`."""

    def convert_checked(name: str, coding: str, check_values: _Check) -> pd.Series:
        values, _ = _convert_numbers(table, name, is_selected, minus_nine, coding)
        labels = get_sample_labels(samples[values.notna().to_numpy()])
        check_values(values.dropna().to_numpy(), f"{name} in {table.source}", lambda row: f"sample {labels.iloc[row]}")
        return values

    times = convert_checked(names[0], "such as the days of follow-up", check_times)
    return times, convert_checked(names[1], "with 1 for an event and 0 for a censored time", check_event_codes)


def _convert_numbers(
    table: SampleTable, name: str, is_selected: NDArray[np.bool_], minus_nine: bool | None, coding: str
) -> tuple[pd.Series, bool]:
    """Return the numbers of a trait's column, and whether they were booleans. An error advises the `coding`."""
    column, subject = table.columns[name], f"{name} in {table.source}"
    cells = column.values.astype(object) if isinstance(column.values, pd.Categorical) else column.values
    values = _convert_values(table, replace(column, values=cells, value_labels={}), is_selected, minus_nine)
    if not values.count():
        raise ValueError(f"{subject} is missing for every sample: give a trait with `pheno` and `pheno_name`")
    if values.dtype.kind == "f":
        return values, False
    booleans = values.astype("str").str.lower().map({"false": 0.0, "true": 1.0})
    if booleans.count() < values.count():
        raise ValueError(f"{subject} is text, such as {str(values.dropna().iloc[0])!r}: give numbers, {coding}")
    return booleans, True


def _is_case_control(codes: set[float], subject: str, trait_type: TraitType | None, one: bool) -> bool:
    if one:
        if other_codes := codes - {0, 1}:
            raise ValueError(
                f"{subject} holds {max(other_codes):g}, but `one=True` means 0 for a control, 1 for a case"
            )
        return True
    if codes == {0, 1}:
        raise ValueError(
            f"{subject} holds only 0 and 1, so it has no cases in PLINK's coding (1 control, 2 case, 0 missing): "
            "give `one=True` if 1 is a case, or `trait_type='quantitative'`"
        )
    if codes == {0, 1, 2} and trait_type is None:
        raise ValueError(
            f"{subject} holds 0, 1 and 2: give `trait_type='quantitative'` if it is a count or a score, or "
            "`trait_type='case_control'` if 0 is missing, 1 a control and 2 a case"
        )
    if (other_codes := codes - {0, 1, 2}) and trait_type == "case_control":
        raise ValueError(
            f"{subject} holds {max(other_codes):g}, but `trait_type='case_control'` means 0 for missing, 1 for a "
            "control and 2 for a case"
        )
    return not other_codes


def convert_covariate(
    table: SampleTable, name: str, is_selected: NDArray[np.bool_], *, is_categorical: bool, minus_nine: bool | None
) -> pd.Series:
    """Return floats or text for each sample, NaN if missing or not selected."""
    column = table.columns[name]
    values = _convert_values(table, column, is_selected, minus_nine, "categorical" if is_categorical else None)
    n_levels = values.nunique()
    if values.dtype.kind == "f":
        if column.is_declared_text and n_levels > 2 and _has_only_integers(values):
            raise ValueError(
                f"{name!r} in {table.source} holds integers as text, which could be levels or quantities: "
                "give it to `covar_categorical`, or convert it to numbers"
            )
        return values
    # Few distinct dates are batches, and their indicators also absorb any trend.
    if values.dtype.kind in "mM" and has_mostly_unique_values(n_levels, values.count()):
        return (values - values.min()) / pd.Timedelta(days=1)
    if n_levels > max(2, values.count() // 2) and values.dtype.kind not in "mM":
        raise ValueError(
            f"{name} in {table.source} is categorical with {n_levels:,} values among {values.count():,} samples, "
            f"such as {values.dropna().iloc[0]!r}: leave it out with `covar_name`"
        )
    return values.astype("str")


def _convert_values(
    table: SampleTable,
    column: Column,
    is_selected: NDArray[np.bool_],
    minus_nine: bool | None,
    column_type: ColumnType | None = None,
) -> pd.Series:
    """Convert only the rows of the selected samples, so that other rows can hold anything."""
    sample_indices = np.flatnonzero(is_selected)
    sample_indices = sample_indices[np.argsort(table.rows[sample_indices])]  # An error names the file's first such row.
    column = replace(column.select_rows(table.rows[sample_indices]), is_declared_text=False)
    is_factor = isinstance(column.values, pd.Categorical)
    na_values = frozenset([""]) if is_factor else table.value_format.na_values  # A declared level may be named NA.
    plink_na_values = na_values if minus_nine is False else na_values | {"-9", "-9.0"}
    with prefix_errors(table.source):
        converted = convert_column(column, replace(table.value_format, na_values=plink_na_values), column_type)
        if get_column_type(converted) == "numeric":
            converted = replace(converted, values=converted.to_series().to_numpy(float, na_value=np.nan))
        if converted.is_float and minus_nine is None and _could_contain_minus_nine(converted.to_series()):
            _reject_minus_nine(convert_column(column, table.value_format, "numeric"), converted.to_series().min())
        if minus_nine is not False:
            reject_missing_codes(converted)
        if column_type is None and not is_factor:
            reject_similar_levels(converted)
    return converted.to_series().set_axis(sample_indices).reindex(range(len(is_selected)))


def _reject_minus_nine(column: Column, lowest_value: float) -> None:
    if (is_minus_nine := np.asarray(column.values == -9)).any():
        column.raise_cell_error(
            is_minus_nine,
            f"could be missing or a value, since other values go down to {lowest_value:g}: if it is missing, write NA "
            "or give `minus_nine=True`; if it is a value, give `minus_nine=False`",
        )


def _could_contain_minus_nine(values: pd.Series) -> bool:
    """Exactly -9 is no plausible value among z-scores or principal components, which are fractional and small."""
    return bool(values.min() < 0 and (values.min() <= _MIN_STANDARDIZED_VALUE or _has_only_integers(values)))


def _has_only_integers(values: pd.Series) -> bool:
    return bool((values.dropna() % 1 == 0).all())
