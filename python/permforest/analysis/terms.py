"""Expanding encoded predictors into the terms of regression models."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from permforest._typing import FloatArray
from permforest.encoding.columns import CategoricalEncoder
from permforest.encoding.schema import Schema

_MAX_LEVEL_COUNT = 50
_MAX_CONTRAST_COUNT = 3


def is_unordered(schema: Schema, column: int) -> bool:
    encoder = schema.get_encoder(column)
    return isinstance(encoder, CategoricalEncoder) and not encoder.ordered


def build_design(
    values: FloatArray, schema: Schema, columns: Sequence[int], expand_numbers: Callable[[FloatArray], FloatArray]
) -> FloatArray:
    """Return the centred terms of `columns`, whose `values` are given, with indicators of missing values."""
    blocks = []
    for column, column_values in zip(columns, values.T, strict=True):
        is_missing = np.isnan(column_values)
        if is_missing.all():
            continue
        if is_unordered(schema, column):
            blocks.append(build_indicators(column_values, _MAX_LEVEL_COUNT))
        else:
            observed_terms = expand_numbers(column_values[~is_missing])
            blocks.append(np.zeros((len(is_missing), observed_terms.shape[1])))
            blocks[-1][~is_missing] = standardize_columns(observed_terms)
        if is_missing.any():
            blocks.append(is_missing[:, None].astype(float))
    design = np.hstack([np.zeros((len(values), 0)), *blocks])
    design -= design.mean(axis=0)
    return design


def expand_linear(values: FloatArray) -> FloatArray:
    return values[:, None]


def expand_spline(values: FloatArray, knot_count: int) -> FloatArray:
    """Return the values, their squares and the hat functions on `knot_count` quantiles."""
    scaled = standardize_columns(values[:, None])[:, 0]
    knots = np.unique(np.quantile(scaled, np.linspace(0, 1, knot_count), method="inverted_cdf"))
    hats = [np.interp(scaled, knots, heights) for heights in np.eye(len(knots))[1:]]
    return np.column_stack([scaled, scaled**2, *hats] if len(knots) > 2 else [scaled, *hats])


def build_contrasts(values: FloatArray, is_factor: bool) -> FloatArray:
    """Return a few centred terms: a factor's frequent levels, or the linear and quadratic trends of the ranks."""
    if is_factor:
        terms = build_indicators(values, _MAX_CONTRAST_COUNT)
    else:
        ranks = pd.Series(values).rank(pct=True).fillna(0.5).to_numpy() - 0.5
        terms = np.column_stack([ranks, ranks**2])
    return terms - terms.mean(axis=0)


def multiply_terms(first: FloatArray, second: FloatArray) -> FloatArray:
    return (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)


def build_indicators(codes: FloatArray, max_count: int) -> FloatArray:
    """Return the indicators of the `max_count` most frequent levels."""
    return np.equal.outer(codes, pd.Series(codes).value_counts().index[:max_count].to_numpy()).astype(float)


def standardize_columns(values: FloatArray) -> FloatArray:
    """Scale each column to mean 0 and variance 1, without overflow. A constant column becomes 0."""
    shifted = values / 2 - values.min(axis=0) / 2
    shifted /= shifted.max(axis=0).clip(min=np.finfo(float).tiny)
    return (shifted - shifted.mean(axis=0)) / shifted.std(axis=0).clip(min=np.finfo(float).tiny)


def compute_orthonormal_basis(matrix: FloatArray, tolerance: float = 1e-6) -> FloatArray:
    """Return a basis of the directions in which `matrix` has a root mean square above `tolerance`."""
    vectors, singular_values, _ = np.linalg.svd(matrix, full_matrices=False)
    return vectors[:, singular_values > tolerance * np.sqrt(len(matrix))]
