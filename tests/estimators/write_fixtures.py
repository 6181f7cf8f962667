"""Store each class of model that the current format lacks. Run from `tests`: `python -m estimators.write_fixtures`."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from permforest.estimators.base_forest import Forest
from permforest.estimators.serialization import FORMAT_VERSION
from support.estimators import FORESTS, SURVIVAL_ESTIMATORS, TREES, make_estimator, make_mixed_data, predict_values

if __name__ == "__main__":
    directory = Path(__file__).parents[1] / f"fixtures/models-format-{FORMAT_VERSION}"
    directory.mkdir(exist_ok=True)
    X, y = make_mixed_data(120)
    days = np.arange(120) * 37 % 120
    X = X.assign(visit=pd.Timestamp("2020-01-01") + pd.to_timedelta(days, unit="D"), serial=2**60 + days // 7)
    table = X.assign(response=y + days / 30, grade=pd.qcut(y, 3, labels=["c", "b", "a"]).astype(str))
    table = table.round({"dose": 2, "noise": 2, "response": 2})
    table = table.assign(time=(20 - table["response"]).round(), event=(days % 4 > 0).astype(int))
    table.to_csv(directory / "table.csv", index=False)
    for estimator_class in FORESTS + TREES + SURVIVAL_ESTIMATORS:
        if (path := directory / f"{estimator_class.__name__}.pickle").exists():
            continue
        model = make_estimator(estimator_class, **({"n_estimators": 5} if issubclass(estimator_class, Forest) else {}))
        target = "grade" if is_classifier(model) else "response"
        model.fit(table[X.columns], table[["time", "event"] if estimator_class in SURVIVAL_ESTIMATORS else target])
        path.write_bytes(pickle.dumps(model))
        np.save(path.with_suffix(".npy"), predict_values(model, table[X.columns]))
