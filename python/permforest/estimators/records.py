"""Converting an estimator's attributes to and from the records of model format 2.

A record contains built-in types and arrays, apart from values that the user supplied. Its keys are stored data: they
stay the same when a class or a field is renamed.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from permforest.encoding.columns import CategoricalEncoder, ColumnEncoder, NumericEncoder, TimeEncoder
from permforest.encoding.schema import Schema
from permforest.engine.forest import ForestParams
from permforest.estimators.class_metrics import ClassMetrics
from permforest.estimators.duplicates import CoincidenceModel, RowDigest
from permforest.results import Importance
from permforest.results.fit_quality import FitQuality

type Record = dict[str, Any]


def write_model(attributes: dict[str, Any]) -> Record:
    """Return the record of `attributes`. Those without a converter are public or the user's, and are stored as is."""
    other_attributes = dict(attributes)
    fit = {}
    for key, converter in _CONVERTERS.items():
        if converter.attribute in attributes:
            value = other_attributes.pop(converter.attribute)
            fit[key] = None if value is None else converter.write(value)
    return {"attributes": other_attributes, "fit": fit}


def read_model(record: Record) -> dict[str, Any]:
    """Return the attributes that `record` describes."""
    attributes = dict(record["attributes"])
    for key, value in record["fit"].items():
        converter = _CONVERTERS[key]
        attributes[converter.attribute] = None if value is None else converter.read(value)
    return attributes


def _write_encoder(encoder: ColumnEncoder) -> Record:
    match encoder:
        case NumericEncoder(origin):
            return {"type": "numeric", "origin": origin}
        case TimeEncoder(origin, is_duration, has_zone):
            return {"type": "time", "origin": origin, "is_duration": is_duration, "has_zone": has_zone}
        case CategoricalEncoder(levels, ordered):
            return {"type": "categorical", "levels": levels, "ordered": ordered}


def _read_encoder(record: Record) -> ColumnEncoder:
    if record["type"] == "numeric":
        return NumericEncoder(record["origin"])
    if record["type"] == "time":
        return TimeEncoder(record["origin"], record["is_duration"], record["has_zone"])
    return CategoricalEncoder(record["levels"], record["ordered"])


def _write_schema(schema: Schema) -> Record:
    return {
        "names": schema.names,
        "has_feature_names": schema.has_feature_names,
        "encoders": {column: _write_encoder(encoder) for column, encoder in schema.encoders.items()},
        "is_call_coded": schema.is_call_coded,
        "fills_missing_calls": schema.fills_missing_calls,
        "alleles": schema.alleles,
        "excluded_columns": schema.excluded_columns,
        "constant_fills": schema.constant_fills,
    }


def _read_schema(record: Record) -> Schema:
    return Schema(
        names=record["names"],
        has_feature_names=record["has_feature_names"],
        encoders={column: _read_encoder(encoder) for column, encoder in record["encoders"].items()},
        is_call_coded=record["is_call_coded"],
        fills_missing_calls=record["fills_missing_calls"],
        alleles=record["alleles"],
        excluded_columns=record["excluded_columns"],
        constant_fills=record["constant_fills"],
    )


def _write_fit_quality(quality: FitQuality) -> Record:
    return {
        "metric": quality.metric,
        "oob_score": quality.oob_score,
        "constant_losses": quality.constant_losses,
        "is_uninformative": quality.is_uninformative,
        "column_count": quality.column_count,
        "tree_count": quality.tree_count,
        "required_tree_count": quality.required_tree_count,
    }


def _read_fit_quality(record: Record) -> FitQuality:
    return FitQuality(
        metric=record["metric"],
        oob_score=record["oob_score"],
        constant_losses=record["constant_losses"],
        is_uninformative=record["is_uninformative"],
        column_count=record["column_count"],
        tree_count=record["tree_count"],
        required_tree_count=record["required_tree_count"],
    )


def write_importance(importance: Importance) -> Record:
    """The importance from a fit has no p-values, interval or values by class."""
    return {
        "method": importance.method,
        "names": importance.names,
        "values": importance.values,
        "monte_carlo_error": importance.monte_carlo_error,
        "n_splits": importance.n_splits,
        "n_root_splits": importance.n_root_splits,
        "loss": importance.loss,
        "fit_quality": importance.fit_quality and _write_fit_quality(importance.fit_quality),
    }


def _read_importance(record: Record) -> Importance:
    return Importance(
        method=record["method"],
        names=record["names"],
        values=record["values"],
        monte_carlo_error=record["monte_carlo_error"],
        n_splits=record["n_splits"],
        n_root_splits=record["n_root_splits"],
        loss=record["loss"],
        fit_quality=record["fit_quality"] and _read_fit_quality(record["fit_quality"]),
    )


def _write_row_digest(digest: RowDigest) -> Record:
    return {
        "column_count": digest.column_count,
        "hashes": digest.hashes,
        "counts": digest.counts,
        "partial_match_count": digest.coincidences.partial_match_count,
        "expected_match_count": digest.coincidences.expected_match_count,
    }


def _read_row_digest(record: Record) -> RowDigest:
    coincidences = CoincidenceModel(record["partial_match_count"], record["expected_match_count"])
    return RowDigest(record["column_count"], record["hashes"], record["counts"], coincidences)


def _write_class_metrics(metrics: ClassMetrics) -> Record:
    return {
        "auc": metrics.auc,
        "brier_score": metrics.brier_score,
        "confusion_indices": metrics.confusion_indices,
        "confusion_counts": metrics.confusion_counts,
    }


def _read_class_metrics(record: Record) -> ClassMetrics:
    return ClassMetrics(record["auc"], record["brier_score"], record["confusion_indices"], record["confusion_counts"])


class _Converter(NamedTuple):
    attribute: str
    write: Callable[[Any], Any] = lambda value: value
    read: Callable[[Any], Any] = lambda value: value


# By record key. Single trees have only the first two.
_CONVERTERS = {
    "schema": _Converter("_schema", _write_schema, _read_schema),
    "params": _Converter("_params", ForestParams.to_record, ForestParams.from_record),
    "importance": _Converter("_importance", write_importance, _read_importance),
    "fit_quality": _Converter("_fit_quality", _write_fit_quality, _read_fit_quality),
    "row_digest": _Converter("_row_digest", _write_row_digest, _read_row_digest),
    "oob_prediction": _Converter("_oob_prediction"),
    "oob_score": _Converter("_oob_score"),
    "class_metrics": _Converter("_class_metrics", _write_class_metrics, _read_class_metrics),
    "fingerprints": _Converter("_fingerprints"),
    "has_sample_weight": _Converter("_has_sample_weight"),
}
