"""Running a correlation study, from its design to its report."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from permforest.runtime.executor import create_executor
from permforest.runtime.limits import NODE_BYTES, require_memory
from permforest.runtime.resources import get_thread_count
from permforest.study.claim_checks import evaluate_claims
from permforest.study.correlation import figures, restricted_forests
from permforest.study.correlation.claims import build_claims
from permforest.study.correlation.feature_selection import tabulate_feature_selection
from permforest.study.correlation.simulation import Simulation, simulate_replicate
from permforest.study.correlation.tables import TABLE_BUILDERS
from permforest.study.design import Design
from permforest.study.output import (
    DirectoryPath,
    Tables,
    open_checkpoints,
    require_result_memory,
    run_replicates,
    write_report,
)

if TYPE_CHECKING:
    from distributed import Client

_BYTES_PER_CELL = 34  # the drawn predictors, their correlated copy and the core's table
_BYTES_PER_ROW = 100
# These draw each replicate's data again.
_REDRAWN_TABLE_BUILDERS = {
    "feature_selection": tabulate_feature_selection,
    "restricted": restricted_forests.tabulate_restricted_forests,
}


def run(
    design: Design | None = None,
    out: DirectoryPath | None = None,
    *,
    n_jobs: int | None = -1,
    client: "Client | None" = None,
    **changes: Any,
) -> Tables:
    """Simulate a design under both hypotheses, and score both forests on every replicate.

    Parameters
    ----------
    design : Design, optional
        By default, that of Nicodemus et al. (2010).
    out : path, optional
        The directory for the tables, the figures and `report.html`. Finished replicates are saved there, so the same
        call resumes an interrupted run. A directory that holds another design's results is rejected.
    n_jobs : int
        Threads on this machine.
    client : dask.distributed.Client, optional
        Spreads the replicates over a cluster. The results are the same, bit for bit.
    **changes
        Parameters of `Design` to replace, such as ``replicates=100``.

    Returns
    -------
    dict of pandas.DataFrame
        `claims`, `importance`, `selection`, `scaled_growth`, `conditional`, `linear_models`, `slopes`,
        `feature_selection` and `restricted`.
    """
    if not isinstance(design, Design | None):
        raise TypeError(
            f"design must be a Design, not {design!r}: read a file with Design.read, or pass a directory as `out`"
        )
    design = replace(design or Design(), **changes)
    _check_feasibility(design, get_thread_count(n_jobs), is_local=client is None)
    executor = create_executor(n_jobs, client)
    with open_checkpoints(
        out, _build_checkpoint_key(design), [*TABLE_BUILDERS, *_REDRAWN_TABLE_BUILDERS]
    ) as checkpoints:
        replicate_arrays = run_replicates(
            simulate_replicate, Simulation(design), design.replicates, checkpoints, executor
        )
        tables = {"claims": evaluate_claims(build_claims(design, replicate_arrays))}
        tables |= {name: build_table(design, replicate_arrays) for name, build_table in TABLE_BUILDERS.items()}
        tables |= {name: build(design, replicate_arrays, executor) for name, build in _REDRAWN_TABLE_BUILDERS.items()}
        if out is not None:
            _write_output(out, design, tables)
    return tables


def _build_checkpoint_key(design: Design) -> dict[str, object]:
    """Return the job of `job.json`. Stored directories resume only while these keys and their values are unchanged."""
    return {
        "study": "correlation",
        "coefficients": design.coefficients,
        "correlation": design.correlation,
        "noise": design.noise,
        "outcome": design.outcome,
        "rows": design.rows,
        "replicates": design.replicates,
        "trees": design.trees,
        "mtry": design.mtry,
        "cart": design.cart,
        "conditional": design.conditional,
        "conditional_rows": design.conditional_rows,
        "conditional_trees": design.conditional_trees,
        "seed": design.seed,
    }


def _write_output(out: DirectoryPath, design: Design, tables: Tables) -> None:
    figure_factories = {name: partial(build, design, tables) for name, build in figures.FIGURE_BUILDERS.items()}
    correlations = pd.DataFrame(design.correlation, columns=design.names)
    model = pd.DataFrame({"predictor": design.names, "coefficient": design.coefficients}).join(correlations)
    linear_table = partial(_pivot_linear_models, tables["linear_models"])
    write_report(
        out,
        "correlation.html",
        tables,
        figure_factories,
        selection_table=partial(_pivot_feature_selection, design, tables["feature_selection"]),
        max_correlation=restricted_forests.MAX_CORRELATION,
        restricted_trees=min(design.trees, restricted_forests.MAX_TREE_COUNT),
        design=design,
        model=model,
        linear_table=linear_table,
    )


def _check_feasibility(design: Design, threads: int, is_local: bool) -> None:
    """Run a one-tree replicate, to detect invalid settings and measure the sizes of trees and results."""
    column_count = len(design.coefficients)
    data_bytes = design.rows * (_BYTES_PER_ROW + _BYTES_PER_CELL * column_count)
    require_memory(data_bytes, f"{design.rows:,} rows of {column_count:,} predictors")
    trial_arrays = simulate_replicate(Simulation(replace(design, trees=1)), 0, threads)
    require_result_memory(design.replicates, sum(array.nbytes for array in trial_arrays.values()))
    if is_local:
        split_count = max(
            int(trial_arrays[name].sum(axis=1).max()) for name in trial_arrays if name.endswith("/all_splits")
        )
        require_memory(design.trees * (2 * split_count + 1) * NODE_BYTES, f"{design.trees:,} trees")


def _pivot_linear_models(linear_models: pd.DataFrame, hypothesis: str, intercept: bool) -> pd.DataFrame:
    """Return the full and single-predictor models side by side, as in the paper's tables."""
    rows = linear_models.query("hypothesis == @hypothesis and intercept == @intercept")
    full, single = (rows[rows["model"] == model].reset_index() for model in ("full", "single"))
    table = full[["variable", "coefficient"]].assign(correlated=full["correlated"].map({True: "yes", False: "no"}))
    for model, part in [("full model", full), ("single model", single)]:
        table[[f"{model}: bias", f"{model}: coverage"]] = part[["bias", "coverage"]]
    return table


def _pivot_feature_selection(design: Design, selection: pd.DataFrame, hypothesis: str) -> pd.DataFrame:
    """Return a row per predictor, with its selection rate by each method."""
    table = pd.DataFrame({"variable": design.names, "coefficient": design.get_coefficients(hypothesis)})
    for method, label in {"select_features": "select_features", "linear_model": "linear model"}.items():
        is_shown = (selection["hypothesis"] == hypothesis) & (selection["method"] == method)
        table[f"{label}: % selected"] = selection.loc[is_shown, "selected"].to_numpy()
    return table
