"""Pickled models round-trip, load from every released format, and are rejected if corrupt."""

import copy
import io
import pickle
from dataclasses import asdict, is_dataclass
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import permforest as pf
from stored.cases import RELEASE_DIRECTORY, load_cases
from support.estimators import (
    convert_outcome,
    each_estimator,
    each_forest,
    make_estimator,
    make_linear_data,
    make_mixed_data,
    predict_values,
)

# Never rewrite these: a new format gets a directory of its own.
FIXTURES_DIRECTORY = Path(__file__).parents[1] / "fixtures"


@each_estimator
def test_round_trip(estimator_class, tmp_path):
    X, y = make_mixed_data()
    model = make_estimator(estimator_class).fit(X, convert_outcome(estimator_class, y, 3))
    joblib.dump(model, tmp_path / "model")
    for restored in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), joblib.load(tmp_path / "model")):
        assert restored.get_params() == model.get_params()
        assert_array_equal(predict_values(restored, X), predict_values(model, X))


@each_forest
def test_a_stored_forest_still_gives_importance(estimator_class):
    X, y = make_mixed_data()
    y = convert_outcome(estimator_class, y)
    forest = make_estimator(estimator_class, random_state=None).fit(X, y)
    restored = pickle.loads(pickle.dumps(forest))
    assert repr(restored.importance_) == repr(forest.importance_)
    assert_array_equal(pf.importance(restored, X, y).values, forest.importance_.values)


def test_a_model_contains_no_copy_of_the_table():
    X, y = make_linear_data(effects=[1] * 50)
    stored = pickle.dumps(make_estimator(n_estimators=5).fit(X, y))
    assert not any(value.tobytes() in stored for value in X.ravel()[::7])


@pytest.mark.parametrize(
    "path",
    sorted(FIXTURES_DIRECTORY.glob("models-format-*/*.pickle")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_stored_models_predict_and_score_as_recorded(path):
    model = pickle.loads(path.read_bytes())
    table = pd.read_csv(path.with_name("table.csv"), parse_dates=["visit"])
    X, expected = table[model.feature_names_in_], np.load(path.with_suffix(".npy"))
    assert_array_equal(predict_values(model, X), expected)
    if hasattr(model, "importance_"):
        y = table["grade" if hasattr(model, "classes_") else "response"]
        y = table[["time", "event"]] if hasattr(model, "event_times_") else y
        assert_allclose(pf.importance(model, X, y).values, model.importance_.values, atol=1e-12)


def get_payloads(model):
    """Return the two byte strings in a pickle: the trees, and the other attributes."""
    state = model.__getstate__()
    return {"trees": state["forest"].__reduce__()[1][0], "attributes": state["payload"]}


@pytest.mark.parametrize("part", ["trees", "attributes"])
def test_every_altered_byte_is_rejected(part):
    model = make_estimator(n_estimators=2, max_depth=2).fit(*make_mixed_data(30))
    stored, payload = pickle.dumps(model), get_payloads(model)[part]
    start = stored.index(payload)
    for offset in range(start, start + len(payload)):
        altered = bytearray(stored)
        altered[offset] ^= 1 << offset % 8
        with pytest.raises(ValueError, match=r"altered|format|not a forest"):
            pickle.loads(altered)


def test_a_truncated_model_is_rejected():
    stored = pickle.dumps(make_estimator(n_estimators=2).fit(*make_mixed_data(30)))
    for length in range(0, len(stored), 5):
        with pytest.raises((pickle.UnpicklingError, EOFError)):
            pickle.loads(stored[:length])


def test_a_later_format_is_rejected_with_its_version():
    state = make_estimator().fit(*make_linear_data()).__getstate__()
    with pytest.raises(ValueError, match="format 99"):
        make_estimator().__setstate__(state | {"format": 99})


class GlobalsRecorder(pickle.Unpickler):
    """Records the top-level package of each class or function that a pickle refers to."""

    def __init__(self, payload):
        super().__init__(io.BytesIO(payload))
        self.packages = set()

    def find_class(self, module, name):
        self.packages.add(module.partition(".")[0])
        return super().find_class(module, name)


def get_attributes(model):
    attributes = {name: value for name, value in vars(model).items() if name != "_forest"}
    return {name: asdict(value) if is_dataclass(value) else value for name, value in attributes.items()}


@pytest.mark.parametrize(
    "path", sorted(FIXTURES_DIRECTORY.glob("models-format-*/*.pickle")), ids=lambda path: path.stem
)
def test_payload_refers_only_to_numpy(path):
    recorder = GlobalsRecorder(get_payloads(pickle.loads(path.read_bytes()))["attributes"])
    recorder.load()
    assert recorder.packages == {"numpy"}


@each_estimator
@pytest.mark.parametrize("case", ["factors", "clustered", "copied_rows", "genotypes"])
def test_round_trip_preserves_every_attribute(estimator_class, case):
    X = load_cases()[case]["X"]
    if case == "clustered":  # Adds the encoders of times and large integers.
        X = X.assign(time=pd.date_range("2020", periods=len(X), tz="UTC"), serial=2**60 + np.arange(len(X)))
    model = make_estimator(estimator_class).fit(X, convert_outcome(estimator_class, np.arange(len(X)) // 2 % 10))
    model.note = {"owner": "lab"}
    recorder = GlobalsRecorder(get_payloads(model)["attributes"])
    recorder.load()
    assert recorder.packages <= {"numpy"}
    assert_equal(get_attributes(pickle.loads(pickle.dumps(model))), get_attributes(model))


@pytest.mark.parametrize(
    "path", sorted(FIXTURES_DIRECTORY.glob("models-format-1/*.pickle")), ids=lambda path: path.stem
)
def test_migration_sets_the_attributes_of_a_new_fit(path):
    migrated = pickle.loads(path.read_bytes())
    X, y = make_mixed_data()
    assert (
        vars(migrated).keys() == vars(make_estimator(type(migrated)).fit(X, convert_outcome(type(migrated), y))).keys()
    )


def test_migrated_forest_scores_held_out_rows():
    forest, arguments = (
        pickle.loads((RELEASE_DIRECTORY / "model_copied_rows.pickle").read_bytes()),
        load_cases()["copied_rows"],
    )
    assert pf.importance(forest, arguments["X"] + 0.01, arguments["y"], held_out=True).values.max() > 0
