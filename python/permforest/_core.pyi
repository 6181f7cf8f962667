from collections.abc import Sequence
from typing import Any, Self, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "BedReader",
    "Forest",
    "InfiniteValueError",
    "Outcome",
    "PackedGenotypes",
    "PermutationEvaluator",
    "Table",
    "__version__",
    "combine_rows",
    "compute_chi_square_log_survival",
    "compute_chi_square_log_tails",
    "compute_exp",
    "compute_log",
    "compute_saddlepoint_log_p",
    "convert_probabilities",
    "dot_rows",
    "estimate_firth_effects",
    "fit_forest",
    "pack_calls",
    "run_conditional_tests",
    "select_dosages",
    "sum_local_differences",
    "sum_prediction_changes",
    "summarize_dosages",
]
__version__: str

@type_check_only
class _ScoreSums(TypedDict):
    """Sums over trees, in multiples of `outcome_scale` squared: per feature group, then per score column."""

    sums: NDArray[np.float64]
    sums_of_squares: NDArray[np.float64]
    tree_counts: NDArray[np.uint64]
    permutable_sums: NDArray[np.float64]
    used_tree_counts: NDArray[np.uint64]
    row_sums: NDArray[np.float64]

class InfiniteValueError(ValueError):
    """Its arguments are the row and the column."""

@final
class Table:
    """Encoded predictors. A matrix of only 0, 1 and 2 is packed at two bits; NaN is missing."""

    def __new__(cls, values: NDArray[Any], is_unordered: NDArray[np.bool_], threads: int) -> Self: ...
    @staticmethod
    def from_calls(calls: NDArray[np.int8], fills: NDArray[np.uint8], threads: int) -> Table:
        """As `BedReader.load_table`, for counts of A1 in memory. Any count but 0, 1 and 2 is a missing call."""

    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def is_unordered(self) -> list[bool]: ...
    def compute_fingerprint(self) -> int: ...
    def read_columns(self, columns: list[int]) -> NDArray[np.float64]: ...
    def copy_with_permuted_columns(
        self,
        source_columns: NDArray[np.uint32],
        is_permuted: NDArray[np.bool_],
        source_rows: NDArray[np.uint32],
        threads: int,
    ) -> Table:
        """Return the `source_columns`, of which those in `is_permuted` are read from `source_rows`."""

    def find_associated_columns(
        self, outcome: Outcome, columns: list[int], threshold: float, threads: int
    ) -> list[list[int]]:
        """For each of `columns`, return those among them that are associated with it at 1 - p > `threshold`."""

@final
class Outcome:
    """Continuous values, class indices (with `n_classes`) or times (with `events`), with weights and clusters."""

    def __new__(
        cls,
        *,
        values: NDArray[np.float64],
        n_classes: int | None,
        events: NDArray[np.bool_] | None,
        weights: NDArray[np.float64] | None,
        weights_are_counts: bool,
        clusters: NDArray[np.uint32] | None,
    ) -> Self: ...
    @property
    def n_units(self) -> int: ...
    def compute_row_losses(self, predictions: NDArray[np.float64], loss: str) -> NDArray[np.float64]:
        """In multiples of a forest's `outcome_scale` squared. `predictions` has one row, or one for each row.

        A survival row's loss is a pseudo-value of 1 - C.
        """

@final
class BedReader:
    """Some samples and variants of bed files. Each of `files` is a `BedVariants` of `genotypes/bed.py`."""

    def __new__(cls, files: Sequence[object], samples_in_file: int, samples: NDArray[np.uint32]) -> Self: ...
    def count_genotypes(self, threads: int) -> NDArray[np.uint32]:
        """Per variant, count the samples with 0, 1 and 2 copies of A1, and with no call."""

    def compute_checksums(self) -> NDArray[np.uint64]:
        """Per variant, a checksum of its bytes in the file, including those of unselected samples."""

    def decode_genotypes(self, missing: int, output: NDArray[np.int8]) -> None:
        """Write the counts of A1, with a row per variant."""

    def load_table(self, fills: NDArray[np.uint8], threads: int) -> Table:
        """A missing call becomes its variant's fill or, if that is 3, the call of a random other sample.

        A fill of 4 sets every call of its variant to 0.
        """

def pack_calls(dosages: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Return the nearest calls as rows of a bed file. A row of `dosages` is a variant; NaN or negative is missing."""

def convert_probabilities(
    probabilities: NDArray[np.float32], dosages: NDArray[np.float32], calls: NDArray[np.float32]
) -> None:
    """Write each sample's dosage and likeliest count, from its `probabilities` of 2, 1 and 0 copies."""

def summarize_dosages(dosages: NDArray[np.float32], samples: NDArray[np.uint32]) -> NDArray[np.uint64]:
    """Per variant: the sum of the dosages in units of 2**-14, the sum of their squares, and the non-integer count."""

def select_dosages(dosages: NDArray[np.float32], samples: NDArray[np.uint32]) -> NDArray[np.float64]:
    """Return the columns `samples`, rounded to multiples of 2**-14, with NaN for a missing value."""

@final
class PermutationEvaluator:
    """Conditions on `conditioning_columns`, a list per feature group, or else on associations at `threshold`."""

    def __new__(
        cls,
        *,
        n_columns: int,
        loss: str,
        feature_groups: list[list[int]] | None,
        by_class: bool,
        by_row: bool,
        threshold: float | None = None,
        conditioning_columns: list[list[int]] | None = None,
    ) -> Self: ...

@final
class Forest:
    def __new__(cls, bytes: bytes) -> Self: ...
    @property
    def n_trees(self) -> int: ...
    @property
    def has_splits(self) -> bool: ...
    @property
    def outcome_scale(self) -> float: ...
    @property
    def n_outputs(self) -> int: ...
    def predict(self, table: Table, output: NDArray[np.float64], threads: int) -> None: ...
    @property
    def event_times(self) -> NDArray[np.float64]: ...
    def predict_cumulative_hazards(
        self,
        times: NDArray[np.float64],
        uses_kaplan_meier: bool,
        table: Table,
        output: NDArray[np.float64],
        threads: int,
    ) -> None: ...
    def predict_row(self, row: NDArray[np.float64]) -> NDArray[np.float64] | None: ...
    def apply(self, table: Table, output: NDArray[np.uint32], threads: int) -> None: ...
    def evaluate(
        self, table: Table, outcome: Outcome, evaluator: PermutationEvaluator, held_out: bool, resources: object
    ) -> _ScoreSums: ...
    def compute_impurity_importance(self, has_permuted_copies: bool) -> _ScoreSums: ...
    def count_splits(self) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
        """Per column, the splits in all nodes and in root nodes."""

    def export_tree(self, index: int) -> dict[str, Any]: ...

def fit_forest(
    table: Table,
    outcome: Outcome,
    params: object,
    column_conflicts: NDArray[np.uint8] | None,
    evaluator: PermutationEvaluator | None,
    resources: object,
) -> tuple[Forest, NDArray[np.float64], _ScoreSums | None]:
    """Return the forest, its out-of-bag predictions and scores. `engine/forest.py` defines `params` and `resources`."""

def sum_prediction_changes(
    inputs: object, axes: list[tuple[int, list[float]]], terms: list[list[int]], resources: object
) -> list[NDArray[np.float64]]:
    """Per term and grid point, the weighted sum over rows of the prediction there, minus the row's own prediction.

    An axis is a column and its values, and a term lists one or two axes. `inspection/effect_sums.py` defines `inputs`.
    """

def sum_local_differences(
    inputs: object,
    axes: list[tuple[int, list[list[float]], NDArray[np.uint32], NDArray[np.uint32]]],
    terms: list[list[int]],
    resources: object,
) -> list[NDArray[np.float64]]:
    """Per term and step, or pair of steps, the weighted sum over its rows of the prediction's finite difference.

    An axis is a column, the start and end value of each step, and the rows' steps as a CSR matrix's index arrays.
    """

def compute_chi_square_log_survival(statistic: float, df: float) -> float: ...

@final
class PackedGenotypes:
    """Allele counts at two bits per call, with 3 for a missing call. They count A2 where `is_flipped`.

    A method with `start` covers one variant from there for each of `missing_values`, the values of missing calls.
    """

    def __new__(cls, reader: BedReader, is_flipped: list[bool], threads: int) -> Self: ...
    def decode_variants(self, variants: NDArray[np.uint32]) -> NDArray[np.uint8]: ...
    def sum_over_samples(
        self,
        start: int,
        weights: NDArray[np.float64],
        code_values: tuple[float, float],
        missing_values: NDArray[np.float64],
        threads: int,
    ) -> NDArray[np.float64]:
        """Multiply `weights` (rows x samples) by the transposed genotypes, with `code_values` for counts 1 and 2."""

    def sum_over_variants(
        self, start: int, weights: NDArray[np.float64], missing_values: NDArray[np.float64], threads: int
    ) -> NDArray[np.float64]:
        """Multiply `weights` (rows x variants) by the genotypes."""

    def sum_squared_level_means(
        self, start: int, levels: NDArray[np.uint32], missing_values: NDArray[np.float64], threads: int
    ) -> NDArray[np.float64]:
        """Per variant, the sum over the samples of the squared mean count in the sample's level."""

    def sum_pair_products(
        self, pairs: NDArray[np.uint32], code_values: NDArray[np.float32], weights: NDArray[np.float64], threads: int
    ) -> NDArray[np.float64]:
        """Per row of `pairs`, the weighted sum of the product of its variants' `code_values` (variants x 4)."""

    def search_pairs(
        self, variants: list[int], partner_starts: list[int], sample_sets: list[list[int]], threads: int
    ) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
        """Find partners whose correlation with each variant differs between two `sample_sets`.

        The partners of `variants[i]` are in `variants[partner_starts[i]:]`. Return their indices and scores.
        """

def dot_rows(left: NDArray[np.float64], right: NDArray[np.float64]) -> NDArray[np.float64]: ...
def combine_rows(coefficients: NDArray[np.float64], rows: NDArray[np.float64]) -> NDArray[np.float64]: ...
def compute_saddlepoint_log_p(
    features: NDArray[np.float64],
    scores: NDArray[np.float64],
    null: tuple[bool, NDArray[np.float64], NDArray[np.float64], NDArray[np.uint8]],
) -> NDArray[np.float64]:
    """`null` holds whether counts are Poisson and not Bernoulli, and each sample's mean, residual and stratum."""

def estimate_firth_effects(
    features: NDArray[np.float64], null: tuple[bool, NDArray[np.float64], NDArray[np.float64], NDArray[np.uint8]]
) -> NDArray[np.float64]:
    """Per feature, Firth's slope, and the larger of its information there and at 0."""

def run_conditional_tests(
    table: Table, outcome: Outcome, plan: object, column_groups: list[list[int]], resources: object
) -> NDArray[np.float64]:
    """Per group: the p-values of the four components, their partial R², and the first coefficient."""

def compute_exp(values: NDArray[np.float64]) -> NDArray[np.float64]: ...
def compute_log(values: NDArray[np.float64]) -> NDArray[np.float64]: ...
def compute_chi_square_log_tails(statistics: NDArray[np.float64], df: NDArray[np.float64]) -> NDArray[np.float64]: ...
