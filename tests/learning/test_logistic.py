import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from hsb_core.learning.logistic import fit_logistic


def test_with_a_weak_pull_it_equals_scikit_learn():
    random = np.random.default_rng(0)
    features, weights = random.normal(size=(500, 3)), random.uniform(1, 2, 500)
    truth = random.logistic(features @ [1, -2, 0] + 0.5) > 0
    peer = LogisticRegression(C=1e9, tol=1e-8).fit(features, truth, weights)
    found = fit_logistic(features, truth, weights, np.zeros(4), 1e-6)
    assert found == pytest.approx([*peer.coef_[0], *peer.intercept_], abs=2e-3)
    assert fit_logistic(features, truth, weights, np.ones(4), 1e9) == pytest.approx(1, abs=1e-3)
