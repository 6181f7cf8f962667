import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, confusion_matrix, roc_auc_score

import permforest as pf

METRIC_NAMES = ["oob_auc_", "oob_brier_score_", "oob_confusion_matrix_"]


@pytest.mark.filterwarnings("ignore:.*rows are NaN")
@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("forest_class", [pf.RandomForestClassifier, pf.ConditionalForestClassifier])
def test_stored_metrics_match_scikit_learn_on_the_out_of_bag_rows(forest_class, class_count):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(300, 3)), rng.integers(4, size=300)
    y = np.array(list("dacb"))[pd.qcut(rng.normal(X[:, 0]), class_count).codes]
    forest = pickle.loads(pickle.dumps(forest_class(4, n_jobs=1, random_state=0).fit(X, y, weights)))
    is_scored = ~np.isnan(forest.oob_prediction_[:, 0])
    y, weights, probabilities = y[is_scored], weights[is_scored], forest.oob_prediction_[is_scored]
    scores = probabilities[:, 1] if class_count == 2 else probabilities
    assert forest.oob_auc_ == pytest.approx(roc_auc_score(y, scores, sample_weight=weights, multi_class="ovr"))
    expected = brier_score_loss(y, probabilities, sample_weight=weights, scale_by_half=True)
    assert forest.oob_brier_score_ == pytest.approx(expected)
    expected = confusion_matrix(y, forest.classes_[probabilities.argmax(axis=1)])
    np.testing.assert_array_equal(forest.oob_confusion_matrix_, expected)


@pytest.mark.filterwarnings("ignore:no tree has a split")
def test_undefined_metrics_are_unavailable():
    X, y = np.arange(40.0)[:, None], np.arange(40) // 20
    one_class = pf.RandomForestClassifier(20).fit(X, 0 * y)
    assert [hasattr(one_class, name) for name in METRIC_NAMES] == [False, True, True]
    in_bag_only = pf.RandomForestClassifier(2, max_samples=1.0, importance=None).fit(X, y)
    assert not any(hasattr(in_bag_only, name) for name in METRIC_NAMES)
