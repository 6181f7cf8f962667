"""Cox's model, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm

from permforest.engine.cox import CoxModel


def fit_log_hazards(model, covariates):
    design = sm.add_constant(covariates)
    return model.fit_log_hazards(lambda response, weights: sm.WLS(response, design, weights).fit().predict())


@pytest.mark.parametrize("decimals", [0, 9], ids=["tied", "distinct"])
@pytest.mark.parametrize("censoring_scale", [0.1, 100])
def test_log_hazards_match_efrons_partial_likelihood(decimals, censoring_scale):
    generator = np.random.default_rng(0)
    covariates = generator.normal(size=(400, 2))
    latent = generator.exponential([np.exp(covariates @ [-1.5, 0.5]), np.full(400, censoring_scale)])
    times, events = np.round(5 * latent.min(axis=0), decimals), 1.0 * (latent[0] < latent[1])
    model = CoxModel(times, events)
    log_hazards = fit_log_hazards(model, covariates)
    expected = covariates @ sm.PHReg(times, covariates, events, ties="efron").fit().params
    assert np.allclose(log_hazards - log_hazards.mean(), expected - expected.mean(), atol=2e-3)
    assert model.compute_expected_events(log_hazards).sum() == pytest.approx(events.sum())


def test_expected_events_without_covariates_are_the_nelson_aalen_estimate():
    model = CoxModel(np.array([3.0, 1, 2, 0.5]), np.array([1.0, 1, 0, 0]))
    assert np.allclose(model.compute_expected_events(np.zeros(4)), [4 / 3, 1 / 3, 1 / 3, 0])


def test_a_level_without_events_has_no_expected_events():
    times, is_exposed = np.arange(100.0), np.arange(100) % 2
    model = CoxModel(times, is_exposed * (times % 3 > 0))
    assert model.compute_expected_events(fit_log_hazards(model, is_exposed))[::2].sum() < 1e-5
