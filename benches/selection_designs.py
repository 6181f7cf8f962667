"""Seeded simulation designs for `select_features`, in which the predictors that affect the mean of y are known."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import special
from sklearn import datasets


@dataclass(frozen=True)
class Dataset:
    X: np.ndarray
    y: np.ndarray | pd.DataFrame
    # The columns on which the mean or the hazard of y depends, given the others or given `options["conditioning"]`.
    causes: Iterable[int]
    categorical: tuple[int, ...] = ()
    # Arguments of `select_features`.
    options: dict[str, Any] = field(default_factory=dict)

    def to_frame(self) -> pd.DataFrame:
        frame = pd.DataFrame(self.X).add_prefix("x")
        return frame.astype({f"x{column}": "category" for column in self.categorical}) if self.categorical else frame


def draw_chain(rng: Generator, row_count: int, column_count: int, correlation: float = 0.7) -> np.ndarray:
    """Return standard normal columns, as rows, whose correlation decays geometrically with their distance."""
    x = rng.standard_normal((column_count, row_count))
    for column in range(1, column_count):
        x[column] = correlation * x[column - 1] + np.sqrt(1 - correlation**2) * x[column]
    return x


def draw_blocks(rng: Generator, row_count: int, block_count: int, width: int, correlation: float) -> np.ndarray:
    """Return standard normal columns, as rows, in independent blocks of equally correlated columns."""
    shared = rng.standard_normal((block_count, row_count)).repeat(width, axis=0)
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * rng.standard_normal(shared.shape)


def draw_labels(rng: Generator, logits: np.ndarray) -> np.ndarray:
    """Draw a class per column of `logits`, which has a row per class."""
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=0).astype(str)


def simulate_paper(rng: Generator, row_count: int) -> Dataset:
    x = np.vstack([draw_blocks(rng, row_count, 1, 4, 0.9), rng.standard_normal((8, row_count))])
    return Dataset(x.T, rng.normal([5, 5, 2, 0, -5, -5, -2] @ x[:7], 0.5), [0, 1, 2, 4, 5, 6])


def simulate_weak_linear(rng: Generator) -> Dataset:
    x = draw_chain(rng, 500, 50)
    return Dataset(x.T, rng.normal(0.25 * (x[2::10] - x[7::10]).sum(axis=0)), range(2, 50, 5))


def simulate_weak_nonlinear(rng: Generator, row_count: int = 500) -> Dataset:
    x = draw_chain(rng, row_count, 50)
    squares, sines = x[2] ** 2 - x[27] ** 2, np.sin(2 * x[7]) - np.sin(2 * x[32])
    steps, products = 1.0 * (x[12] > 0.5) - (x[37] > -0.5), x[17] * x[42] - x[22] * x[47]
    return Dataset(x.T, rng.normal(0.23 * squares + 0.47 * sines + 0.7 * steps + 0.33 * products), range(2, 50, 5))


def simulate_nonlinear_dependence(rng: Generator) -> Dataset:
    x = rng.standard_normal((16, 500))
    x[4], x[5], x[6] = rng.standard_t(3, 500), rng.normal(x[0]) > 0, rng.integers(5, size=500)
    level_effects = np.take([0, 1, -1, 1, -1], x[6].astype(int))
    x[7:10] = rng.normal([x[0] ** 2, x[1] * x[2], np.sin(2 * x[3])], 0.3)
    x[10] = rng.normal(np.abs(x[0]), 0.3) > 1
    x[11] = np.take([2, 0, 3, 1], np.digitize(rng.normal(x[3], 0.3), [-0.7, 0, 0.7]))
    x[12], x[13] = rng.normal(level_effects, 0.5), rng.lognormal(0.7 * x[1], 0.3)
    mean = x[0] ** 2 / 2 + 0.7 * (x[1] * x[2] + np.sin(2 * x[3])) + np.tanh(x[4]) / 4 + 0.4 * (x[5] + level_effects)
    return Dataset(x.T, rng.normal(mean, (1 + np.abs(x[1])) / 2), range(7), (6, 11))


def simulate_binary(rng: Generator) -> Dataset:
    x = draw_chain(rng, 500, 20)
    logit = 0.8 * (x[1] - x[4] + x[10] * x[19]) + 0.6 * x[7] ** 2 + 1.4 * (x[13] > 0) - 1.8
    return Dataset(x.T, rng.logistic(logit) > 0, [1, 4, 7, 10, 13, 19])


def simulate_wide(rng: Generator) -> Dataset:
    x = draw_blocks(rng, 300, 100, 10, 0.6)
    linear = 0.6 * (x[0:600:200] - x[100:600:200]).sum(axis=0)
    nonlinear = 0.45 * x[600] ** 2 + 0.85 * np.sin(2 * x[700]) + 1.3 * (x[800] > 0.5) + np.abs(x[900])
    return Dataset(x.T, rng.normal(linear + nonlinear), range(0, 1000, 100))


@cache
def load_standardized(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the standardized columns, as rows, and the outcome of one of scikit-learn's bundled data sets."""
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return ((X - X.mean(axis=0)) / X.std(axis=0)).T, y


def simulate_breast_cancer(rng: Generator) -> Dataset:
    x = load_standardized("breast_cancer")[0]
    mean = np.tanh(2 * x[0]) + (x[1] + np.abs(x[24])) / 2 + 0.8 * (x[8] > 0.3) + 0.4 * x[11] * np.tanh(x[27])
    return Dataset(x.T, rng.normal(mean), [0, 1, 8, 11, 24, 27])


def simulate_global_null(rng: Generator) -> Dataset:
    x = draw_chain(rng, 200, 20)
    indicators = x[14:18] > np.arange(4)[:, None] / 2
    x = np.vstack([x[:10], np.exp(x[10:14]), indicators, np.digitize(x[18:], [-1, -0.3, 0.3, 1])])
    return Dataset(x.T, rng.lognormal(0, 0.8, 200), [], (18, 19))


def simulate_rules(rng: Generator) -> Dataset:
    x = draw_chain(rng, 500, 24)
    rule = (x[1] > 0) & (x[10] < 0.5) & (x[19] > -0.5)
    mean = 3 * rule + np.maximum(x[4], x[13]) + np.sin(1.5 * (x[7] + x[16]))
    return Dataset(x.T, rng.normal(mean, 0.5), range(1, 20, 3))


def simulate_proxies(rng: Generator, row_count: int) -> Dataset:
    """Null columns 7 to 9 are noisy copies of the three non-smooth terms of the mean."""
    x = rng.standard_normal((12, row_count))
    terms = [2 * ((x[0] > 0) & (x[1] < 0.5) & (x[2] > -0.5)), np.maximum(x[3], x[4]), np.sin(x[5] * x[6])]
    x[7:10] = rng.normal(terms, 0.5)
    return Dataset(x.T, rng.normal(sum(terms)), range(7))


def simulate_dense(rng: Generator, row_count: int, column_count: int) -> Dataset:
    loadings = np.random.default_rng(0).normal(0.4, 0.5, (3, column_count))
    x = rng.normal(loadings.T @ rng.standard_normal((3, row_count)))
    return Dataset(x.T, rng.normal(0.15 * x[::2].sum(axis=0)), range(0, column_count, 2))


def simulate_small_sample(rng: Generator) -> Dataset:
    x = draw_chain(rng, 60, 8)
    return Dataset(x.T, x[1] + 0.7 * x[5] ** 2 + rng.standard_t(3, 60), [1, 5])


def simulate_triple_product(rng: Generator) -> Dataset:
    x = draw_chain(rng, 500, 10, 0.3)
    return Dataset(x.T, rng.normal(x[::4].prod(axis=0), 0.5), [0, 4, 8])


def simulate_diabetes(rng: Generator) -> Dataset:
    """The mean is a kernel regression of the real outcome on three real columns."""
    x, outcome = load_standardized("diabetes")
    weights = special.softmax(-sum(np.subtract.outer(column, column) ** 2 for column in x[[2, 3, 6]]), axis=1)
    mean = weights @ outcome
    return Dataset(x.T, mean + rng.permutation(outcome - mean), [2, 3, 6])


def simulate_derived_ratios(rng: Generator) -> Dataset:
    """Height, weight and surface area are null given a noisy body mass index."""
    sex, age = rng.integers(2, size=600), rng.uniform(20, 80, 600)
    height = rng.normal(1.63 + 0.13 * sex, 0.07)
    weight = height**2 * rng.lognormal(3.2 + 0.002 * age, 0.17)
    mass_index, area = rng.normal(weight / height**2), rng.normal(np.sqrt(height * weight) / 6, 0.02)
    others = [rng.normal(0, np.abs(age - 50)), rng.lognormal(0, age / 40), rng.standard_normal(600)]
    mean = 2 * special.expit(mass_index - 30) * (1 + (age > 55)) + (age - 50) ** 2 / 900 + 0.3 * sex
    X = np.column_stack([sex, age, mass_index, height, weight, area, *others])
    return Dataset(X, rng.normal(mean, 0.4 + age / 100), range(3))


def simulate_rare_class(rng: Generator) -> Dataset:
    x = draw_chain(rng, 400, 8)
    x[6:] = x[6:] > 1.5
    return Dataset(x.T, rng.logistic(1.2 * x[1] + 0.8 * x[4] - 3.8) > 0, [1, 4])


def simulate_variance_effect(rng: Generator) -> Dataset:
    """Column 1 scales skewed noise. It does not affect the mean, so it is null."""
    x = draw_chain(rng, 300, 6)
    return Dataset(x.T, x[0] + np.exp(x[1] / 2) * (rng.exponential(size=300) - 1), [0])


def simulate_large_factors(rng: Generator) -> Dataset:
    """Factor 0 has 150 levels, and confounds columns 3 and 4. Null factor 2 has 40 levels, and depends on cause 1."""
    x = rng.standard_normal((8, 600))
    x[0] = rng.integers(150, size=600)
    level_effects = rng.standard_normal(150)[x[0].astype(int)]
    x[2] = np.floor(40 * special.ndtr(rng.normal(x[1]) / np.sqrt(2)))
    x[3], x[4] = rng.normal(level_effects, 0.5), rng.normal(level_effects**2)
    x[5] = rng.zipf(1.8, 600).clip(max=15)
    return Dataset(x.T, rng.normal(level_effects + 0.5 * x[1] + 0.3 * x[6]), [0, 1, 6], (0, 2, 5))


def simulate_missing_values(rng: Generator) -> Dataset:
    """The mean depends on the recorded values. Null columns are missing at random, or depending on a cause."""
    x = draw_chain(rng, 400, 12)
    is_missing = rng.random(x.shape) < 0.2
    is_missing[[2, 9]] = rng.logistic(2 * x[[1, 5]] - 1) > 0
    x[11] = np.digitize(x[11], [-0.5, 0.5])
    x[is_missing] = np.nan
    mean = 0.5 * np.nan_to_num(x[1], nan=1) + 0.4 * np.nan_to_num(x[5]) ** 2 + 0.8 * is_missing[8]
    return Dataset(x.T, rng.normal(mean), [1, 5, 8], (11,))


def simulate_classes(rng: Generator, class_count: int) -> Dataset:
    """Some classes are rare, and so are indicator 8 and most levels of factor 9."""
    x = draw_chain(rng, 500, 10)
    x[8], x[9] = x[8] > 1.5, np.digitize(x[9], [-2, -1.5, 0, 1.5, 2])
    effects = np.random.default_rng(0).normal(0, 0.8, (class_count, 3)) @ [x[1], np.abs(x[4]), x[7]]
    return Dataset(x.T, draw_labels(rng, effects - np.linspace(0, 3, class_count)[:, None]), [1, 4, 7], (9,))


def simulate_weights(rng: Generator) -> Dataset:
    """Rows are sampled depending on y and on null column 4, and weighted by the inverse of that probability."""
    x = draw_chain(rng, 1200, 10)
    y = rng.normal(0.5 * x[1] + 0.4 * x[7] ** 2)
    probabilities = 0.15 + 0.85 * special.expit(2 * y * x[4] - 1)
    rows = rng.random(1200) < probabilities
    return Dataset(x.T[rows], y[rows], [1, 7], options={"sample_weight": 1 / probabilities[rows]})


def simulate_clusters(rng: Generator, cluster_count: int) -> Dataset:
    """Clusters of unequal size. Columns 0 to 3 are constant in a cluster, and null column 9 has a random slope."""
    groups = np.arange(cluster_count).repeat(rng.integers(2, 800 // cluster_count, cluster_count))
    x = draw_chain(rng, cluster_count, 10, 0.5)[:, groups]
    x[4:] = 0.6 * x[4:] + 0.8 * draw_chain(rng, len(groups), 6, 0.5)
    intercepts, slopes = rng.standard_normal((2, cluster_count))[:, groups]
    mean = x[0] + 0.6 * x[4] + 0.4 * x[6] ** 2 + intercepts + 0.3 * slopes * x[9]
    return Dataset(x.T, rng.normal(mean), [0, 4, 6], options={"groups": groups})


def simulate_copied_rows(rng: Generator) -> Dataset:
    x = draw_chain(rng, 200, 10)
    y, rows = rng.normal(0.6 * x[1] + 0.4 * x[6] ** 2), np.arange(200).repeat(rng.integers(1, 5, 200))
    return Dataset(x.T[rows], y[rows], [1, 6])


def simulate_column_groups(rng: Generator) -> Dataset:
    x = draw_chain(rng, 400, 40)
    x[12:14] = rng.normal([x[1] ** 2, np.abs(x[21])], 0.5)
    groups = {f"group{start}": range(start, stop) for start, stop in pairwise([0, 3, 10, 14, 20, 22, 34, 36])}
    mean = 0.3 * (x[0] + x[1] ** 2 + x[38]) + np.abs(x[21])
    return Dataset(x.T, rng.normal(mean), [0, 1, 21, 38], options={"feature_groups": groups})


def simulate_near_copies(rng: Generator) -> Dataset:
    x = draw_blocks(rng, 300, 8, 3, 0.99)
    return Dataset(x.T, rng.normal(0.4 * (x[0] + x[3] ** 2)), [0, 3])


def simulate_genotypes(rng: Generator) -> Dataset:
    """Allele counts in linkage disequilibrium, with frequencies from 0.5% to 50%, and 15% of cases."""
    thresholds = special.ndtri(np.resize([0.3, 0.005, 0.5, 0.02, 0.1], 40))[:, None]
    x = sum(1.0 * (draw_chain(rng, 600, 40, 0.8) < thresholds) for _ in range(2))
    return Dataset(x.T, rng.logistic(0.9 * (x[0] + x[12]) + 1.4 * (x[27] == 2) - 4) > 0, [0, 12, 27])


def simulate_confounded_omics(rng: Generator, column_count: int = 200) -> Dataset:
    """Every column depends on age, nonlinearly, and on batch. A third of the columns are skewed."""
    age, batch = rng.standard_normal(200), rng.integers(4, size=200)
    confounding = np.array([age, age**2, age > 0.5, batch == 1, batch == 2])
    x = rng.normal(rng.normal(0, 0.6, (column_count, 5)) @ confounding)
    is_case = rng.logistic([0.5, 0.4, 1, 1, -1] @ confounding - 0.7) > 0
    x[:10] += 0.8 * is_case
    x[::3] = np.exp(x[::3] / 2)
    X = np.vstack([x, age, batch]).T
    return Dataset(X, is_case, range(10), (column_count + 1,), {"conditioning": [column_count, column_count + 1]})


def simulate_wide_linear(rng: Generator, has_classes: bool) -> Dataset:
    """20 of 5,000 columns are linear in y, with correlations near 0.4."""
    y = np.arange(120) % 2 == 0 if has_classes else rng.standard_normal(120)
    x = rng.standard_normal((5000, 120))
    x[:20] += 0.45 * y / y.std()
    return Dataset(x.T, y, range(20), options={"conditioning": []})


def censor_times(event_times: np.ndarray, censoring_times: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"time": np.minimum(event_times, censoring_times), "event": event_times <= censoring_times})


def simulate_survival(rng: Generator, censoring_effect: float, follow_up: float = 2) -> Dataset:
    """Censoring depends on cause 1 and on null columns 2 and 9, if `censoring_effect` is not 0."""
    x = draw_chain(rng, 500, 10, 0.5)
    x[9] = x[9] > 0
    log_hazard = 0.8 * x[1] + 0.3 * x[4] ** 2 - 0.3 * x[7]
    censoring_scale = follow_up * np.exp(censoring_effect * (x[2] + 2 * x[9] - 1 - 0.5 * x[1]))
    return Dataset(x.T, censor_times(rng.exponential(np.exp(-log_hazard)), rng.exponential(censoring_scale)), [1, 4, 7])


def simulate_crossing_hazards(rng: Generator) -> Dataset:
    """The hazards of the two arms of column 0 cross, and null columns 2 and 3 set the length of follow-up."""
    x = draw_chain(rng, 800, 6, 0.3)
    x[0] = x[0] > 0
    event_times = np.exp(-0.5 * x[5]) * rng.weibull(np.where(x[0], 0.7, 2))
    return Dataset(x.T, censor_times(event_times, rng.lognormal(0.8 * x[2] - 0.8 * (x[3] > 0) + 0.4, 0.5)), [0, 5])


def simulate_tied_times(rng: Generator) -> Dataset:
    """Log-normal times, rounded up to yearly visits. The 30 sites of factor 0 differ in hazard and in follow-up."""
    x = draw_chain(rng, 600, 8, 0.5)
    x[0] = rng.integers(30, size=600)
    site_effects = rng.normal(0, 0.5, (2, 30))[:, x[0].astype(int)]
    x[6] = rng.normal(np.abs(x[2]) + site_effects[0], 0.5)
    event_times = rng.lognormal(1 + site_effects[0] + 0.8 * np.abs(x[2]) - 0.3 * x[4], 0.8)
    censoring_times = rng.lognormal(1.8 + site_effects[1] + 0.6 * x[6] - 0.6 * x[7], 0.5)
    return Dataset(x.T, censor_times(np.ceil(event_times), np.ceil(censoring_times)), [0, 2, 4], (0,))


def simulate_abundances(rng: Generator) -> Dataset:
    """Sparse, skewed counts that share a sequencing depth, and an overdispersed count outcome."""
    depth = rng.lognormal(0, 0.5, 300)
    x = np.vstack([rng.poisson(depth * np.exp(1.2 * draw_chain(rng, 300, 20, 0.5))), depth])
    mean = np.exp(1 + 0.5 * np.log1p(x[2]) - 0.6 * (x[9] > 0) + 0.4 * np.log1p(x[15]) - 0.5 * np.log(depth))
    return Dataset(x.T, 1.0 * rng.poisson(rng.gamma(3, mean / 3)), [2, 9, 15, 20])


def simulate_spatial_field(rng: Generator) -> Dataset:
    """Two coordinates determine a field of five peaks, which affects y and the null columns 2 and 3."""
    x = rng.standard_normal((8, 800))
    x[:2], centers = rng.random((2, 800)), rng.random((2, 5, 1))
    field = np.exp(-((x[:2, None] - centers) ** 2).sum(axis=0) / 0.03).sum(axis=0)
    x[2], x[3] = rng.normal(field, 0.6), rng.lognormal(-field, 0.6)
    return Dataset(x.T, rng.normal(1.5 * field + 0.3 * x[4]), [0, 1, 4])


def simulate_questionnaire(rng: Generator) -> Dataset:
    """Five-point items on three scales. The outcome depends on a cutoff for the sum of three items."""
    x = 1.0 * np.digitize(draw_blocks(rng, 700, 3, 6, 0.5), [-0.5, 0.2, 0.9, 1.6])
    logit = 2 * (x[:3].sum(axis=0) >= 6) + 0.5 * x[6] - 0.8 * (x[12] == 0) - 1.5
    return Dataset(x.T, rng.logistic(logit) > 0, [0, 1, 2, 6, 12])


def simulate_seasons(rng: Generator) -> Dataset:
    """Four years of a seasonal cycle, which y shares with the null columns 2 and 3. Column 1 is the weekday."""
    x = rng.standard_normal((7, 730))
    x[0] = 2 * np.arange(730)
    x[1], season = x[0] % 7, np.cos(2 * np.pi * x[0] / 365)
    x[2], x[3], x[4] = rng.normal([season, season > 0.5, -season], 0.5)
    return Dataset(x.T, rng.normal(season + 0.6 * (x[1] >= 5) + 0.5 * x[4]), [0, 1, 4], (1,))


def simulate_heavy_tails(rng: Generator) -> Dataset:
    """Student's t columns and noise. Null columns 4 and 5 are proxies of a parity and of a distance."""
    x = rng.standard_t(2.5, (10, 600))
    parity, is_near = (x[0] > 0) ^ (x[1] > 0), np.hypot(x[2], x[3]) < 1.3
    x[4], x[5] = parity ^ (rng.random(600) < 0.2), rng.normal(np.hypot(x[2], x[3]))
    return Dataset(x.T, 1.5 * (1.0 * parity + is_near) + rng.standard_t(2.5, 600), range(4))


def simulate_growth_curves(rng: Generator) -> Dataset:
    """A growth spurt, whose age depends on sex, affects y and the null columns 2 and 3."""
    x = rng.standard_normal((8, 500))
    x[0], x[1] = rng.uniform(2, 20, 500), rng.integers(2, size=500)
    maturity = special.expit(1.5 * (x[0] - 11 - 2 * x[1]))
    x[2], x[3] = rng.normal(2 * maturity + x[0] / 10, 0.5), rng.lognormal(maturity, 0.4)
    return Dataset(x.T, rng.normal(2 * maturity + 0.3 * x[4]), [0, 1, 4])


def simulate_gene_network(rng: Generator) -> Dataset:
    """Each column is a saturating function of two earlier ones, plus noise."""
    x = rng.standard_normal((15, 400))
    for column in range(2, 15):
        x[column] = 0.7 * x[column] + np.tanh(2 * x[column - 1]) - 0.8 * np.maximum(x[column // 2 - 1], 0)
    return Dataset(x.T, rng.normal(np.tanh(2 * x[3]) + 0.6 * np.maximum(x[6], 0) + 0.3 * x[11]), [3, 6, 11])


def simulate_triage(rng: Generator) -> Dataset:
    """Null column 4 is a treatment, given mostly to the patients with at least two abnormal signs."""
    x = draw_chain(rng, 900, 9, 0.3)
    abnormal_count = np.sum([x[0] > 0.8, x[1] < -0.6, np.abs(x[2]) > 1.2], axis=0)
    x[4] = rng.logistic(3 * (abnormal_count >= 2) - 1.5) > 0
    return Dataset(x.T, rng.logistic(1.1 * abnormal_count + 0.5 * x[7] - 2) > 0, [0, 1, 2, 7])


def simulate_prices(rng: Generator) -> Dataset:
    """A skewed price is the product of an area and a rate by district. Null column 2 is a noisy assessment."""
    x = rng.standard_normal((8, 600))
    x[0], x[1] = rng.lognormal(0, 0.5, 600), rng.integers(8, size=600)
    value = x[0] * np.take([1, 2, 1.4, 0.7, 3, 1.1, 1.8, 0.9], x[1].astype(int))
    x[2], x[3] = value * rng.lognormal(0, 0.3, 600), rng.poisson(3 * x[0])
    return Dataset(x.T, value * rng.lognormal(0.1 * x[4], 0.3), [0, 1, 4], (1,))


def simulate_spectra(rng: Generator) -> Dataset:
    """60 channels mix six overlapping peaks, and y depends on three channels."""
    peaks = np.exp(-(np.subtract.outer(np.arange(60), np.arange(5, 60, 10)) ** 2) / 60)
    x = rng.normal(peaks @ rng.gamma(2, size=(6, 150)), 0.6)
    return Dataset(x.T, rng.normal(x[8] - x[30] + 2 * np.tanh(x[51] - 2)), [8, 30, 51])


def simulate_dose_response(rng: Generator) -> Dataset:
    """Exposure saturates in one arm and peaks in the other. Null columns 2 and 3 are markers of it."""
    x = rng.standard_normal((8, 600))
    x[0], x[1] = rng.gamma(2, size=600), rng.random(600) < 0.4
    exposure = np.where(x[1], 3 * x[0] * np.exp(-x[0] / 2), 3 * x[0] / (1.5 + x[0]))
    x[2], x[3] = rng.normal(exposure, 0.5), rng.poisson(3 * exposure)
    return Dataset(x.T, rng.normal(1.5 * exposure + 0.3 * x[4]), [0, 1, 4], (1,))


def simulate_clearance(rng: Generator) -> Dataset:
    """A drug level decays at a rate set by a genotype of three levels. Null columns 3 and 4 measure the level."""
    x = rng.standard_normal((9, 500))
    x[0], x[1], x[2] = rng.uniform(0, 24, 500), rng.binomial(2, 0.35, 500), rng.choice([1, 2, 4], 500)
    level = x[2] * np.exp(-x[0] * (0.05 + 0.08 * x[1]))
    x[3], x[4] = rng.normal(level, 0.5), rng.normal(level, 0.6) > 1
    return Dataset(x.T, rng.normal(level + 0.25 * x[5]), [0, 1, 2, 5], (1,))


def simulate_crop_yield(rng: Generator) -> Dataset:
    """The scarcest of three nutrients limits the yield. Null column 3 is the greenness of the leaves."""
    x = np.exp(0.5 * draw_chain(rng, 450, 12, 0.4))
    supply = x[:3].min(axis=0)
    x[3] = rng.normal(supply, 0.4)
    return Dataset(x.T, rng.gamma(8, (3 * supply + np.exp(-((x[8] - 1) ** 2) / 0.3)) / 8), [0, 1, 2, 8])


def simulate_credit_default(rng: Generator) -> Dataset:
    """Default depends on the ratio of debt to income. Null column 3 is a grade, and null column 4 a credit limit."""
    x = draw_chain(rng, 1000, 10, 0.4)
    x[:2], x[2] = np.exp(0.6 * x[:2]), rng.poisson(0.4, 1000)
    risk = 2 * np.tanh(x[0] / x[1] - 1) + 0.9 * (x[2] > 0)
    x[3], x[4] = np.digitize(rng.normal(risk), [-1, 0, 1, 2]), np.round(x[1] * rng.lognormal(1, 0.4, 1000))
    return Dataset(x.T, rng.logistic(risk - 0.3 * x[7] - 2) > 0, [0, 1, 2, 7], (3,))


def simulate_air_quality(rng: Generator) -> Dataset:
    """A plume arrives from one wind direction, and is diluted by the wind speed. Null column 2 is another gas."""
    x = draw_chain(rng, 700, 8, 0.5)
    x[0], x[1] = rng.uniform(0, 360, 700), rng.weibull(2, 700)
    plume = 3 * np.exp(3 * (np.cos(np.radians(x[0] - 340)) - 1)) / (0.7 + x[1])
    x[2] = rng.gamma(3, (0.5 + plume) / 3)
    x[6, rng.random(700) < 0.15] = np.nan
    return Dataset(x.T, rng.normal(plume + 0.4 * np.maximum(x[4], 0), 0.6 + 0.2 * plume), [0, 1, 4])


def simulate_relapse(rng: Generator) -> Dataset:
    """A treatment delays relapse if a marker is high. Null column 3 is a score, and null column 6 causes dropout."""
    x = draw_chain(rng, 600, 9, 0.4)
    x[0] = rng.integers(2, size=600)
    log_hazard = -1.2 * x[0] * (x[1] > 0) + 0.6 * np.abs(x[2]) + 0.3 * x[8]
    x[3] = rng.normal(log_hazard, 0.7)
    event_times = rng.weibull(1.5, 600) * np.exp(-log_hazard / 1.5) / rng.gamma(4, 0.25, 600)
    dropout_times = rng.exponential(3 * np.exp(-0.7 * x[6] - 0.4 * x[3]))
    return Dataset(x.T, censor_times(event_times, dropout_times.clip(max=2)), [0, 1, 2, 8])


type Design = Callable[[Generator], Dataset]

BASIC_DESIGNS: dict[str, Design] = {
    "A200": partial(simulate_paper, row_count=200),
    "A500": partial(simulate_paper, row_count=500),
    "B-linear": simulate_weak_linear,
    "B-nonlinear": simulate_weak_nonlinear,
    "C": simulate_nonlinear_dependence,
    "D": simulate_binary,
    "E": simulate_wide,
    "F": simulate_breast_cancer,
    "G": simulate_global_null,
    "H": simulate_rules,
    "I500": partial(simulate_proxies, row_count=500),
    "I4000": partial(simulate_proxies, row_count=4000),
    "J40": partial(simulate_dense, row_count=400, column_count=40),
    "J200": partial(simulate_dense, row_count=200, column_count=200),
    "K": simulate_small_sample,
    "L": simulate_triple_product,
    "M": simulate_diabetes,
    "N": simulate_derived_ratios,
    "O": simulate_rare_class,
    "P": simulate_variance_effect,
}
EXTENSION_DESIGNS: dict[str, Design] = {
    "I50000": partial(simulate_proxies, row_count=50_000),
    "large-factors": simulate_large_factors,
    "missing-values": simulate_missing_values,
    "5-classes": partial(simulate_classes, class_count=5),
    "25-classes": partial(simulate_classes, class_count=25),
    "weights": simulate_weights,
    "20-clusters": partial(simulate_clusters, cluster_count=20),
    "80-clusters": partial(simulate_clusters, cluster_count=80),
    "copied-rows": simulate_copied_rows,
    "column-groups": simulate_column_groups,
    "near-copies": simulate_near_copies,
    "genotypes": simulate_genotypes,
    "confounded-omics": simulate_confounded_omics,
    "wide-classes": partial(simulate_wide_linear, has_classes=True),
    "wide-continuous": partial(simulate_wide_linear, has_classes=False),
    "survival": partial(simulate_survival, censoring_effect=0),
    "dependent-censoring": partial(simulate_survival, censoring_effect=1),
    "rare-events": partial(simulate_survival, censoring_effect=1, follow_up=0.02),
    "crossing-hazards": simulate_crossing_hazards,
    "tied-times": simulate_tied_times,
}
STRESS_DESIGNS: dict[str, Design] = {
    "abundances": simulate_abundances,
    "spatial-field": simulate_spatial_field,
    "questionnaire": simulate_questionnaire,
    "seasons": simulate_seasons,
    "heavy-tails": simulate_heavy_tails,
    "growth-curves": simulate_growth_curves,
    "dose-response": simulate_dose_response,
    "gene-network": simulate_gene_network,
    "triage": simulate_triage,
    "prices": simulate_prices,
    "spectra": simulate_spectra,
}
# These were written after the method was fixed.
HELD_OUT_DESIGNS: dict[str, Design] = {
    "clearance": simulate_clearance,
    "crop-yield": simulate_crop_yield,
    "credit-default": simulate_credit_default,
    "air-quality": simulate_air_quality,
    "relapse": simulate_relapse,
}
DESIGNS = BASIC_DESIGNS | EXTENSION_DESIGNS | STRESS_DESIGNS | HELD_OUT_DESIGNS


def simulate_dataset(name: str, seed: int) -> Dataset:
    return DESIGNS[name](np.random.default_rng([seed, *name.encode()]))
