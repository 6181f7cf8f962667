"""Validating the estimators' constructor parameters, and resolving those that depend on the data."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from permforest.runtime.limits import MAX_DIMENSION, MAX_TREES

type RandomStateLike = int | np.random.RandomState | np.random.Generator | None

MAX_NODE_SIZE = 2**62
DEFAULT_SAMPLE_FRACTION = 0.632  # without replacement


class Constraint(NamedTuple):
    description: str
    accepts: Callable[[object], bool]


def _build_integer_constraint(minimum: int, maximum: float = math.inf) -> Constraint:
    limits = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
    return Constraint(
        f"an integer {limits}", lambda value: isinstance(value, Integral) and minimum <= int(value) <= maximum
    )


def _build_type_constraint(description: str, *types: type) -> Constraint:
    return Constraint(description, lambda value: isinstance(value, types))


def _build_string_constraint(option: str) -> Constraint:
    return Constraint(repr(option), lambda value: isinstance(value, str) and value == option)


_NONE = Constraint("None", lambda value: value is None)
_BOOLEAN = _build_type_constraint("a boolean", bool, np.bool_)
_FRACTION = Constraint("a number in (0, 1]", lambda value: isinstance(value, Real) and 0 < float(value) <= 1)
_AT_MOST_HALF = Constraint("a number in [0, 0.5]", lambda value: isinstance(value, Real) and 0 <= float(value) <= 0.5)

# A value must satisfy one of its parameter's constraints.
_CONSTRAINTS = {
    "n_estimators": [_build_integer_constraint(1, MAX_TREES)],
    "max_features": [_build_integer_constraint(1), _FRACTION, *map(_build_string_constraint, ["sqrt", "log2"]), _NONE],
    "min_samples_split": [_build_integer_constraint(2, MAX_NODE_SIZE)],
    "min_samples_leaf": [_build_integer_constraint(1, MAX_NODE_SIZE)],
    "min_weight_fraction_leaf": [_AT_MOST_HALF],
    "max_depth": [_build_integer_constraint(1, MAX_NODE_SIZE), _NONE],
    "alpha": [_FRACTION],
    "adjust": [_BOOLEAN],
    "min_child_fraction": [_AT_MOST_HALF],
    "replace": [_BOOLEAN],
    "max_samples": [_build_integer_constraint(1, MAX_DIMENSION), _FRACTION, _NONE],
    "max_correlation": [_FRACTION, _NONE],
    "class_weight": [_build_string_constraint("balanced"), _build_type_constraint("a dict", dict), _NONE],
    "importance": [_build_string_constraint("permutation"), _build_string_constraint("impurity"), _NONE],
    "n_jobs": [_build_type_constraint("an integer", Integral), _NONE],
    "random_state": [
        _build_integer_constraint(0, 2**32 - 1),
        _build_type_constraint("a NumPy RandomState or Generator", np.random.RandomState, np.random.Generator),
        _NONE,
    ],
}


def validate_parameters(estimator: object) -> None:
    """Raise a ValueError that names the first invalid parameter of `estimator` and its value."""
    for name, value in vars(estimator).items():
        constraints = _CONSTRAINTS.get(name)
        if constraints and not any(constraint.accepts(value) for constraint in constraints):
            expected = " or ".join(constraint.description for constraint in constraints)
            raise ValueError(f"{name} of {type(estimator).__name__} must be {expected}, not {value!r}")


def resolve_seed(random_state: RandomStateLike) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**32, dtype=np.int64))


def resolve_mtry(max_features: float | str | None, n_columns: int) -> int:
    """Return the number of candidate columns per node."""
    if max_features is None:
        return n_columns
    if isinstance(max_features, str):
        return max(1, int(math.sqrt(n_columns) if max_features == "sqrt" else math.log2(n_columns)))
    if isinstance(max_features, Integral):
        return min(int(max_features), n_columns)
    return max(1, int(float(max_features) * n_columns + 1e-9))


def resolve_sample_size(max_samples: float | None, replace: bool, n_units: int, needs_out_of_bag: bool = False) -> int:
    """Return the number of sampling units that each tree draws from `n_units`."""
    if isinstance(max_samples, Integral):
        if replace or int(max_samples) <= (n_units - 1 if needs_out_of_bag else n_units):
            return int(max_samples)
        # The count was chosen for a larger table. Capping it would leave too few out-of-bag rows to permute.
        max_samples = None
    fraction = max_samples or (1.0 if replace else DEFAULT_SAMPLE_FRACTION)
    size = round(fraction * n_units)
    # Rounding up to `n_units` would leave no out-of-bag rows.
    return max(1, min(size, n_units - 1) if fraction < 1 and not replace else size)
