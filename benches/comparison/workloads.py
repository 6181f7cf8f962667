"""The workloads: a table, a job and the settings that every implementation receives."""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Workload:
    name: str
    data: str  # a key of `tables.SIMULATORS`
    rows: int
    columns: int
    mtry: int
    trees: int
    job: str = "permutation"  # a key of `jobs.JOBS`
    classes: int = 0
    forest: str = "cart"  # or inference
    min_split: int = 5
    min_leaf: int = 1
    bootstrap: bool = True
    extra: str = ""  # weights, clusters, missing, categories, pandas, polars, or global (party's conditioning)
    test_rows: int = 2000
    target: float | None = None  # the required speed ratio
    closest_peers: tuple[str, ...] = ("ranger", "scikit-learn", "biosphere")  # the fastest peers
    allows_fit_only_peers: bool = False  # whether peers without permutation importance are timed on a fit alone
    exact_only: bool = False  # whether peers that bin numbers are excluded from the ratio

    @property
    def required_capabilities(self) -> set[str]:
        """The capabilities that a peer must have."""
        job = "fit" if self.allows_fit_only_peers else self.job
        special = {
            self.extra: bool(self.extra),
            "node size": self.min_split > 5,
            "classes": self.classes > 2,
            "conditioning by tree": self.job == "conditional" and self.extra != "global",
        }
        sampling = "bootstrap" if self.bootstrap else "subsample"
        return {self.forest, job, sampling, *(capability for capability, applies in special.items() if applies)}

    @property
    def grows_trees(self) -> bool:
        """Whether the time is a constant plus a cost per tree."""
        return self.job in ("fit", "permutation", "conditional")

    def scale_down(self, scale: float) -> Self:
        def scale_count(count: int, minimum: int) -> int:
            return min(count, max(minimum, round(count * scale)))

        return replace(
            self,
            rows=scale_count(self.rows, 200),
            columns=scale_count(self.columns, 50),
            mtry=scale_count(self.mtry, 16),
            trees=scale_count(self.trees, 10),
            test_rows=scale_count(self.test_rows, 200),
        )


_paper = Workload(
    "paper-cart", "correlated", 2000, 12, 3, 5000, min_split=21, bootstrap=False, closest_peers=("ranger",)
)
_inference = replace(_paper, forest="inference", min_split=20, min_leaf=7, closest_peers=("party",))
_tall_continuous = Workload("tall-real", "smooth", 100_000, 50, 16, 100, "fit", closest_peers=("intelex", "biosphere"))
_tall_classes = replace(_tall_continuous, name="tall-classes", classes=2, mtry=7, min_split=2)
_snps = Workload(
    "snps-real", "genotypes", 5000, 20_000, 2000, 100, test_rows=500, target=40, allows_fit_only_peers=True
)
_wide = Workload("wide", "sparse_signal", 200, 20_000, 141, 500, classes=2, min_split=2, test_rows=200)

HEADLINE = [
    replace(_paper, target=15),
    replace(_inference, name="paper-inference", target=200),
    replace(_inference, name="paper-conditional", job="conditional", extra="global", target=5000),
    replace(_tall_continuous, target=10),
    replace(_tall_continuous, name="tall-skewed", data="skewed", rows=70_000, columns=40, mtry=13, target=6),
    replace(_tall_classes, target=4),
    replace(_tall_continuous, name="tall-real-permutation", job="permutation", target=18, closest_peers=("pyfru",)),
    replace(_tall_classes, name="tall-classes-permutation", job="permutation", target=18, closest_peers=("pyfru",)),
    replace(_wide, target=10, allows_fit_only_peers=True, closest_peers=("intelex", "ranger", "pyfru")),
    replace(_snps, closest_peers=("scikit-learn", "ranger")),
    replace(_snps, name="snps-classes", classes=2, min_split=2, target=50, closest_peers=("intelex", "ranger")),
]

_baseline = Workload("bootstrap", "smooth", 20_000, 20, 6, 100, "fit", target=2, exact_only=True)
_wide_frame = replace(_baseline, data="sparse_signal", rows=200, columns=100_000, mtry=316, test_rows=200)
_importance = replace(_inference, job="conditional", trees=100)
_small_snps = replace(
    _baseline,
    data="genotypes",
    rows=2000,
    columns=5000,
    mtry=500,
    test_rows=500,
    closest_peers=("ranger", "scikit-learn"),
)
_command = replace(_baseline, target=None, trees=1, test_rows=0)

SWEEP = [
    _baseline,
    replace(_baseline, name="subsample", bootstrap=False),
    replace(_baseline, name="ties", data="rounded", closest_peers=(*_baseline.closest_peers, "pyfru")),
    replace(_baseline, name="few-values", data="counts", closest_peers=(*_baseline.closest_peers, "pyfru")),
    replace(_baseline, name="skewed", data="skewed", closest_peers=(*_baseline.closest_peers, "pyfru")),
    replace(_paper, name="short-skewed", data="skewed", rows=1500, columns=16, mtry=8, trees=1000, target=2),
    replace(_wide, name="wide-skewed", data="skewed", rows=400, columns=8000, mtry=89, target=2, exact_only=True),
    replace(_baseline, name="1000-levels", data="categories", extra="categories"),
    replace(_baseline, name="missing", data="incomplete", extra="missing", closest_peers=("scikit-learn",)),
    replace(_baseline, name="20-classes", classes=20, min_split=2),
    replace(_baseline, name="weights", extra="weights"),
    replace(_small_snps, name="snps-weights", extra="weights"),
    replace(_small_snps, name="snps-10-classes", classes=10, min_split=2),
    replace(_baseline, name="clusters", extra="clusters"),
    replace(_baseline, name="noise", data="noise"),
    replace(_baseline, name="million-rows", rows=1_000_000, trees=10, closest_peers=("scikit-learn", "biosphere")),
    replace(_baseline, name="predict-one", job="predict", rows=5000, test_rows=1),
    replace(_baseline, name="predict-each", job="predict_each", rows=5000, test_rows=200),
    replace(
        _baseline,
        name="predict-million",
        job="predict",
        rows=5000,
        test_rows=1_000_000,
        closest_peers=("scikit-learn",),
    ),
    replace(_baseline, name="pickle", job="store", rows=5000),
    replace(_wide_frame, name="pandas-columns", extra="pandas"),
    replace(_wide_frame, name="polars-columns", extra="polars"),
    replace(_importance, name="conditional-default", trees=5000),
    replace(_importance, name="conditional-rows", rows=100_000),
    replace(_importance, name="conditional-columns", data="blocks", columns=1000, mtry=32),
    replace(_baseline, name="grouped", job="grouped"),
    replace(_baseline, name="null-test", job="null_test", rows=200, trees=500),
    replace(_inference, name="tree-million", job="tree", data="smooth", rows=1_000_000, trees=1, target=2),
    replace(_command, name="import", job="import", rows=200),
    replace(_command, name="help", job="help", rows=200),
    replace(_command, name="gigabyte-csv", job="csv_command", rows=1_000_000, columns=50),
    replace(
        _command, name="million-variants", job="screen_command", data="genotypes", rows=100, columns=1_000_000, trees=20
    ),
]

SUITES = {"headline": HEADLINE, "sweep": SWEEP} | {workload.name: [workload] for workload in HEADLINE + SWEEP}
