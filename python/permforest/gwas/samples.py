"""Selecting the samples of a screen: those that pass the sample lists and have the trait and every covariate."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from permforest._typing import FloatArray
from permforest.engine.cox import CoxModel
from permforest.genotypes import Genotypes
from permforest.gwas.log import FilterCount, format_examples
from permforest.gwas.sample_tables import SampleTable, TableLike, get_sample_labels, load_sample_table, select_columns
from permforest.gwas.sample_values import TraitType, convert_covariate, convert_survival, convert_trait
from permforest.io.table import Column

_MIN_SAMPLES = 10


@dataclass(frozen=True, eq=False)
class Cohort:
    """The samples of one trait. A case/control trait is 1 for a case and 0 for a control.

    A time-to-event trait has its times and events in `survival`, and its log-rank scores in `trait`.
    `counts` gives the samples that were read, removed by each filter and kept. `notes` are lines for the log.
    """

    genotypes: Genotypes
    trait_name: str
    trait: FloatArray
    is_binary: bool
    covariates: pd.DataFrame
    counts: tuple[FilterCount, ...] = ()
    notes: tuple[str, ...] = ()
    survival: CoxModel | None = None

    @property
    def trait_type(self) -> str:
        return "time-to-event" if self.survival else "case/control" if self.is_binary else "quantitative"

    @cached_property
    def expected_events(self) -> FloatArray:
        """Each sample's cumulative hazard at its own time, without covariates."""
        assert self.survival
        return self.survival.compute_expected_events(np.zeros(len(self.trait)))

    @property
    def family_ids(self) -> NDArray[np.str_]:
        return self.genotypes.samples["FID"].to_numpy(str)


def select_samples(
    genotypes: Genotypes,
    *,
    pheno: TableLike | None = None,
    pheno_name: str | Sequence[str] | None = None,
    event: str | Sequence[str] | None = None,
    covar: TableLike | None = None,
    covar_name: str | Sequence[str] | None = None,
    covar_categorical: str | Sequence[str] | None = None,
    keep: TableLike | None = None,
    remove: TableLike | None = None,
    trait_type: TraitType | None = None,
    one: bool = False,
    minus_nine: bool | None = None,
) -> list[Cohort]:
    """Return a cohort for each trait in `pheno_name`. Each table is read once. `screen` documents the parameters."""
    file = genotypes.calls.files[0]
    if pheno is None and file.sample_path == file.path:
        raise ValueError(f"{file.path} holds no trait: give `pheno`")
    if pheno is None and file.sample_path.suffix != ".fam":
        pheno = file.sample_path
    if pheno is None and not (pheno_name is None and event is None):
        raise ValueError(f"`{'event' if pheno_name is None else 'pheno_name'}` needs `pheno`")
    if event is not None and trait_type is not None:
        raise ValueError(f"`event` makes the trait a time, which contradicts `trait_type={trait_type!r}`")
    if covar is None and not (covar_name is None and covar_categorical is None):
        raise ValueError(f"`{'covar_categorical' if covar_name is None else 'covar_name'}` needs `covar`")
    if trait_type not in (None, "quantitative", "case_control"):
        raise ValueError(f"`trait_type` must be 'quantitative', 'case_control' or None, got {trait_type!r}")
    if one and trait_type == "quantitative":
        raise ValueError("`one=True` contradicts `trait_type='quantitative'`")

    samples = genotypes.samples
    fam_path = file.sample_path
    shared_filter = _SampleFilter(genotypes, np.ones(len(samples), bool))
    shared_filter.counts.append(FilterCount(f"read from {fam_path.name}", len(samples)))
    if keep is not None:
        shared_filter.keep_listed(load_sample_table(keep, "keep", samples, fam_path))
    if remove is not None:
        shared_filter.remove_listed(load_sample_table(remove, "remove", samples, fam_path))
    trait_table = (
        _get_fam_trait(genotypes, fam_path) if pheno is None else load_sample_table(pheno, "pheno", samples, fam_path)
    )
    event_names = _select_trait_names(trait_table, pheno_name, event)
    shared_filter.keep_listed(trait_table)
    if trait_table.family_ids is not None:
        shared_filter.genotypes = replace(genotypes, samples=samples.assign(FID=trait_table.family_ids.array))
        shared_filter.notes.append(f"{fam_path.name} has no family IDs, so those of {trait_table.source} are used")
    covariate_table = None if covar is None else load_sample_table(covar, "covar", samples, fam_path)
    is_categorical = _select_covariate_names(covariate_table, covar_name, covar_categorical) if covariate_table else {}

    cohorts = []
    for name, event_name in event_names.items():
        sample_filter, events, is_binary = shared_filter.copy(), None, False
        if event_name is None:
            trait, is_binary = convert_trait(
                trait_table, name, sample_filter.is_kept, trait_type=trait_type, one=one, minus_nine=minus_nine
            )
        else:
            trait, events = convert_survival(
                trait_table, (name, event_name), samples, sample_filter.is_kept, minus_nine
            )
        suffix = " (0 is missing)" if trait_type == "case_control" and not one else ""
        sample_filter.remove_samples(trait.isna().to_numpy(), f"no {name} in {trait_table.source}{suffix}")
        if events is not None:
            sample_filter.remove_samples(events.isna().to_numpy(), f"no {event_name} in {trait_table.source}")
        covariates = pd.DataFrame(index=trait.index)
        if covariate_table:
            covariates = _load_covariates(covariate_table, is_categorical, sample_filter, minus_nine)
        cohort = sample_filter.build_cohort(name, trait, is_binary, events, covariates)
        _check_trait_variation(cohort, f"{name} in {trait_table.source}")
        cohorts.append(cohort)
    return cohorts


@dataclass
class _SampleFilter:
    """The samples that are still kept, and a count of those that each step removed."""

    genotypes: Genotypes
    is_kept: NDArray[np.bool_]
    counts: list[FilterCount] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def copy(self) -> Self:
        return replace(self, is_kept=self.is_kept.copy(), counts=self.counts.copy(), notes=self.notes.copy())

    def keep_listed(self, table: SampleTable) -> None:
        self.notes += table.notes
        self.remove_samples(table.rows < 0, f"not in {table.source}")

    def remove_listed(self, table: SampleTable) -> None:
        self.notes += table.notes
        self.remove_samples(table.rows >= 0, f"in {table.source}")

    def remove_samples(self, is_excluded: NDArray[np.bool_], reason: str) -> None:
        is_removed = is_excluded & self.is_kept
        if n_removed := int(is_removed.sum()):
            examples = format_examples(get_sample_labels(self.genotypes.samples[is_removed]))
            self.counts.append(FilterCount(f"removed: {reason}", n_removed, examples))
            self.is_kept &= ~is_removed
        if not self.is_kept.any():
            raise ValueError(f"no samples are left after removing the last {n_removed:,}: {reason}")

    def build_cohort(
        self, name: str, trait: pd.Series, is_binary: bool, events: pd.Series | None, covariates: pd.DataFrame
    ) -> Cohort:
        """With `events`, `trait` holds their times."""
        values, survival, classes = trait.to_numpy()[self.is_kept], None, ""
        if events is not None:
            survival = CoxModel(values, events.to_numpy()[self.is_kept])
            values, event_count = survival.compute_residuals(), int(survival.events.sum())
            classes = f" ({event_count:,} events, {len(values) - event_count:,} censored)"
        elif is_binary:
            classes = f" ({int(values.sum()):,} cases, {int((values == 0).sum()):,} controls)"
        counts = (*self.counts, FilterCount(f"screened{classes}", len(values)))
        genotypes = self.genotypes[self.is_kept]
        return Cohort(genotypes, name, values, is_binary, covariates[self.is_kept], counts, tuple(self.notes), survival)


def _get_fam_trait(genotypes: Genotypes, fam_path: Path) -> SampleTable:
    column = Column("PHENOTYPE", genotypes.samples["PHENOTYPE"].array, genotypes.calls.rows.astype(np.intp) + 1)
    return SampleTable(str(fam_path), {column.name: column}, np.arange(len(genotypes)))


def _select_trait_names(
    table: SampleTable, pheno_name: str | Sequence[str] | None, event: str | Sequence[str] | None
) -> dict[str, str | None]:
    """Return the column of each trait, with the column of its event codes if it is a time."""
    names = select_columns(list(table.columns), pheno_name, table.source)
    event_names = [] if event is None else select_columns(list(table.columns), event, table.source)
    if pheno_name is None:
        names = [
            name for name in (names if table.trait_names is None else table.trait_names) if name not in event_names
        ]
    if not names or (pheno_name is None and len(names) > 1):
        available = format_examples(table.columns, 30) or "none"
        raise ValueError(f"name a trait of {table.source} with `pheno_name`: it has {available}")
    if event is None:
        return dict.fromkeys(names)
    if len(event_names) != len(names) or set(names) & set(event_names):
        raise ValueError(
            f"`event` must name one other column for each time in `pheno_name`, got {format_examples(event_names)} "
            f"for {format_examples(names)}"
        )
    return dict(zip(names, event_names, strict=True))


def _select_covariate_names(
    table: SampleTable, covar_name: str | Sequence[str] | None, covar_categorical: str | Sequence[str] | None
) -> dict[str, bool]:
    """Return, for each selected covariate, whether it is declared categorical."""
    names = select_columns(list(table.columns), covar_name, table.source)
    if not names:
        raise ValueError(f"{table.source} gives no covariates")
    categorical_names = select_columns(list(table.columns), covar_categorical or [], table.source)
    if unselected := [name for name in categorical_names if name not in names]:
        raise ValueError(f"`covar_categorical` names {unselected[0]!r}, which `covar_name` leaves out")
    return {name: name in categorical_names for name in names}


def _load_covariates(
    table: SampleTable, is_categorical: dict[str, bool], sample_filter: _SampleFilter, minus_nine: bool | None
) -> pd.DataFrame:
    """Return the covariates of every sample, and remove the samples that lack one from `sample_filter`."""
    sample_filter.keep_listed(table)
    is_selected = sample_filter.is_kept.copy()
    covariates = {}
    for name, is_declared in is_categorical.items():
        values = convert_covariate(table, name, is_selected, is_categorical=is_declared, minus_nine=minus_nine)
        sample_filter.remove_samples(values.isna().to_numpy(), f"no {name} in {table.source}")
        if values.dtype.kind != "f":
            levels = sorted(values.dropna().unique())
            sample_filter.notes.append(
                f"{name} is categorical, with {len(levels):,} levels: {format_examples(levels, 12)}"
            )
        covariates[name] = values
    return pd.DataFrame(covariates)


def _check_trait_variation(cohort: Cohort, subject: str) -> None:
    values = cohort.trait
    is_constant = values.min() == values.max()
    if cohort.is_binary and is_constant:
        raise ValueError(
            f"{subject} has no {'controls' if values[0] else 'cases'} among the {len(values):,} samples left"
        )
    if cohort.survival and not cohort.survival.events.any():
        raise ValueError(f"{subject} has no events among the {len(values):,} samples left")
    if len(values) < _MIN_SAMPLES:
        raise ValueError(f"{subject} leaves {len(values)} samples, and a screen needs at least {_MIN_SAMPLES}")
    if cohort.survival and np.allclose(values, 0):
        raise ValueError(f"{subject} cannot be compared between samples: no sample is at risk after an event")
    if is_constant:
        raise ValueError(f"{subject} is {values[0]:g} in all {len(values):,} samples left")
