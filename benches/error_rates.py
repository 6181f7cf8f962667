"""Measure how often `null_test` and `importance(method="refit")` reject at the 5% level.

    python benches/error_rates.py                     # every setting, 500 data sets each
    python benches/error_rates.py null/paper --sets 50

Each data set and its forest are seeded by their number, so a run repeats exactly at any number of threads.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

import permforest as pf
from permforest.engine.refit import RefitMethod
from permforest.runtime.resources import get_thread_count

LEVEL = 0.05
PAPER_COEFFICIENTS = np.array([5, 5, 2, 0, -5, -5, -2, 0, 0, 0, 0, 0])


def build_frame(values):
    return pd.DataFrame(values, columns=[f"x{index}" for index in range(1, values.shape[1] + 1)])


def draw_normal_frame(rng, n_rows, n_columns, n_correlated=0):
    """Standard normal columns, of which the first `n_correlated` are correlated at 0.9."""
    values = rng.normal(size=(n_rows, n_columns))
    values[:, :n_correlated] = np.sqrt(0.1) * values[:, :n_correlated] + np.sqrt(0.9) * rng.normal(size=(n_rows, 1))
    return build_frame(values)


# A design returns the arguments of `fit`.


def simulate_paper(rng, n_rows=2000):
    """Nicodemus et al. (2010): x1 to x4 are correlated, and x4 and x8 to x12 have no effect."""
    X = draw_normal_frame(rng, n_rows, 12, n_correlated=4)
    return {"X": X, "y": X.to_numpy() @ PAPER_COEFFICIENTS + rng.normal(scale=0.5, size=n_rows)}


def simulate_noise(rng):
    return {"X": draw_normal_frame(rng, 100, 6), "y": rng.normal(size=100)}


def simulate_correlated_noise(rng):
    return {"X": draw_normal_frame(rng, 100, 6, n_correlated=4), "y": rng.normal(size=100)}


def simulate_mixed_noise(rng):
    """Two continuous columns, an even and a rare binary one, and factors with 4 and 20 levels."""
    X = draw_normal_frame(rng, 100, 2).assign(x3=rng.random(100) < 0.5, x4=rng.random(100) < 0.1)
    X = X.assign(x5=pd.Categorical(rng.integers(4, size=100)), x6=pd.Categorical(rng.integers(20, size=100)))
    return {"X": X, "y": rng.normal(size=100)}


def simulate_subjects(rng, n_subjects):
    """Three to five rows a subject. x1 to x4 are near-copies within a subject, and so is the random outcome."""
    groups = np.repeat(np.arange(n_subjects), rng.integers(3, 6, size=n_subjects))
    X = draw_normal_frame(rng, len(groups), 6)
    X.iloc[:, :4] = 0.1 * X.iloc[:, :4] + rng.normal(size=(n_subjects, 4))[groups]
    return {"X": X, "y": rng.normal(size=n_subjects)[groups] + 0.1 * rng.normal(size=len(groups)), "groups": groups}


def simulate_clustered_noise(rng):
    return simulate_subjects(rng, 30)


def simulate_clustered_signal(rng):
    data = simulate_subjects(rng, 60)
    return data | {"y": data["y"] + 1.5 * data["X"]["x1"]}


def simulate_unequal_sites(rng, autocorrelation=0.0, effect=0.0):
    """20 sites of 3 to about 100 rows. The outcome, and x1 to x4, have a site effect and AR(1) noise within sites."""
    sizes = 3 + rng.lognormal(2, 1, 20).astype(int)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    innovations = rng.normal(size=(len(groups), 5))
    series = innovations.copy()
    for row in np.flatnonzero(np.diff(groups) == 0) + 1:
        series[row] = autocorrelation * series[row - 1] + np.sqrt(1 - autocorrelation**2) * innovations[row]
    series += rng.normal(size=(len(sizes), 5))[groups]
    X = build_frame(np.hstack([series[:, :4], rng.normal(size=(len(groups), 2))]))
    return {"X": X, "y": series[:, 4] + effect * X["x1"], "groups": groups}


def simulate_unequal_sites_binary(rng):
    data = simulate_unequal_sites(rng, autocorrelation=0.9)
    return data | {"y": data["y"] > 0}


def simulate_noise_and_signal(rng):
    X = draw_normal_frame(rng, 100, 6)
    return {"X": X, "y": X["x1"] + 0.5 * X["x2"] + rng.normal(size=100)}


def simulate_nonlinear(rng):
    """An interaction and a sine. x4 is correlated with x3, and has no effect."""
    X = draw_normal_frame(rng, 300, 6)
    X["x4"] = 0.9 * X["x3"] + np.sqrt(1 - 0.9**2) * X["x4"]
    return {"X": X, "y": 2 * X["x1"] * X["x2"] + 2 * np.sin(2 * X["x3"]) + rng.normal(size=300)}


def simulate_binary(rng):
    """A logistic model in x1 and x3. x2 is correlated with x1, and has no effect."""
    X = draw_normal_frame(rng, 300, 6, n_correlated=2)
    return {"X": X, "y": 2 * X["x1"] - 1.5 * X["x3"] + rng.logistic(size=300) > 0}


def simulate_correlated_proxy(rng):
    """The hard case for a refit: x2 is correlated with the only cause, among ten columns of noise."""
    X = draw_normal_frame(rng, 200, 12, n_correlated=2)
    return {"X": X, "y": X["x1"] + rng.normal(scale=0.5, size=200)}


def simulate_survival(rng, effect=0.0, censoring_rate=0.5, censoring_effect=0.0, n_rows=150):
    """Proportional hazards with a log hazard ratio of `effect` for x1. Censoring has `censoring_effect` for x2."""
    X = draw_normal_frame(rng, n_rows, 6).assign(x6=rng.random(n_rows) < 0.3)
    event_times = rng.exponential(np.exp(-effect * X["x1"]))
    censoring_times = rng.exponential(np.exp(-censoring_effect * X["x2"]) / censoring_rate)
    y = pd.DataFrame({"time": np.minimum(event_times, censoring_times), "event": event_times <= censoring_times})
    return {"X": X, "y": y}


def simulate_late_site(rng, site_fraction=0.7):
    """No effect. The rows with x6 come from a site that joined late, and are all censored early."""
    X = draw_normal_frame(rng, 150, 6).assign(x6=rng.random(150) < site_fraction)
    event_times, censoring_times = rng.exponential(size=150), np.where(X["x6"], rng.uniform(0, 0.4, 150), 4)
    y = pd.DataFrame({"time": np.minimum(event_times, censoring_times), "event": event_times <= censoring_times})
    return {"X": X, "y": y}


@dataclass(frozen=True)
class Setting:
    design: Callable
    effects: tuple[str, ...] = ()  # the columns for which the null hypothesis is false
    n_trees: int = 500
    n_permutations: int | None = None  # None for the refit test
    tested_columns: tuple[str, ...] = ()  # the columns to refit for, if not all
    forest: str = "RandomForestRegressor"
    parameters: dict = field(default_factory=dict)

    def compute_p_values(self, seed):
        """A row for each kind of p-value, and a column per predictor."""
        data = self.design(np.random.default_rng(seed))
        forest = getattr(pf, self.forest)(self.n_trees, importance=None, random_state=seed, **self.parameters)
        if self.n_permutations:
            test = pf.null_test(forest, **data, n_permutations=self.n_permutations)
            return pd.DataFrame([test.p_values, test.p_adjusted], ["per predictor", "family-wise"], test.names)
        # What `importance(method="refit")` runs, without the user's own fit and the untested columns.
        names = self.tested_columns or tuple(data["X"])
        method = RefitMethod(names, feature_groups=[[data["X"].columns.get_loc(name)] for name in names])
        inputs = forest._encode_training_data(**data)
        result = method.fit_and_compute_importance(inputs.params, inputs, get_thread_count(-1))
        return pd.DataFrame([result.p_values], ["per predictor"], result.names)


PAPER_EFFECTS = ("x1", "x2", "x3", "x5", "x6", "x7")
SETTINGS = {
    "null/noise": Setting(simulate_noise, (), 25, 19),
    "null/correlated": Setting(simulate_correlated_noise, (), 25, 19),
    "null/mixed": Setting(simulate_mixed_noise, (), 25, 19),
    "null/clustered": Setting(simulate_clustered_noise, (), 25, 19),
    "null/unequal": Setting(simulate_unequal_sites, (), 25, 19),
    "null/autocorrelated": Setting(partial(simulate_unequal_sites, autocorrelation=0.9), (), 25, 19),
    "null/autocorrelated-binary": Setting(simulate_unequal_sites_binary, (), 25, 19, forest="RandomForestClassifier"),
    "null/unequal-signal": Setting(partial(simulate_unequal_sites, autocorrelation=0.5, effect=1), ("x1",), 25, 19),
    "null/signal": Setting(simulate_noise_and_signal, ("x1", "x2"), 25, 19),
    "null/paper": Setting(simulate_paper, (*PAPER_EFFECTS, "x4"), 25, 19, parameters={"min_samples_split": 100}),
    "refit/paper": Setting(simulate_paper, PAPER_EFFECTS, tested_columns=("x3", "x4")),
    "refit/paper-50-trees": Setting(simulate_paper, PAPER_EFFECTS, 50),
    "refit/nonlinear": Setting(simulate_nonlinear, ("x1", "x2", "x3"), 200),
    "refit/binary": Setting(simulate_binary, ("x1", "x3"), 200, forest="RandomForestClassifier"),
    "refit/noise": Setting(simulate_noise),
    "refit/clustered": Setting(simulate_clustered_signal, ("x1",), 200),
    "refit/proxy": Setting(simulate_correlated_proxy, ("x1",), tested_columns=("x2",)),
}
SURVIVAL_DESIGNS = {
    "censoring": simulate_survival,
    "heavy-censoring": partial(simulate_survival, censoring_rate=6),
    "dependent-censoring": partial(simulate_survival, censoring_rate=1, censoring_effect=1.5),
    "late-site": simulate_late_site,
    "late-sites": partial(simulate_late_site, site_fraction=0.85),
    "signal": partial(simulate_survival, effect=0.7, censoring_rate=1, censoring_effect=1.5),
}
for design_name, design in SURVIVAL_DESIGNS.items():
    effects = ("x1",) if design_name == "signal" else ()
    for prefix, forest in {"survival": "RandomSurvivalForest", "conditional": "ConditionalSurvivalForest"}.items():
        SETTINGS[f"null/{prefix}-{design_name}"] = Setting(design, effects, 25, 19, forest=forest)
    SETTINGS[f"refit/survival-{design_name}"] = Setting(design, effects, 100, forest="RandomSurvivalForest")


def print_rejection_rates(name, n_sets):
    setting = SETTINGS[name]
    rejected = pd.concat({seed: setting.compute_p_values(seed) for seed in range(n_sets)}) <= LEVEL
    null_rejections = rejected.drop(columns=list(setting.effects), errors="ignore")
    rates = rejected.assign(mean_null=null_rejections.mean(axis=1), any_null=null_rejections.any(axis=1))
    rates = 100 * rates.groupby(level=1, sort=False).mean()
    print(f"\n{name}: % of {n_sets} data sets\n{rates.round(1).to_string()}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("settings", nargs="*", metavar="SETTING", help=", ".join(SETTINGS))
    parser.add_argument("--sets", type=int, default=500, help="data sets per setting")
    arguments = parser.parse_args()
    if unknown := set(arguments.settings) - set(SETTINGS):
        parser.error(f"no such setting: {', '.join(sorted(unknown))}")
    for name in arguments.settings or SETTINGS:
        print_rejection_rates(name, arguments.sets)
