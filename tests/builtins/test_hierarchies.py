from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp

import hsb_core
from hsb_core.toolkit import Beliefs, Levels, softmax
from hsb_plugins.hierarchies.propagation import chi_squared, propagate


def enumerated(scores, edges):
    """Marginals, from the weight of every labelling."""
    states = np.array(list(product(range(scores.shape[1]), repeat=len(scores))))
    logs = scores[np.arange(len(scores)), states].sum(1)
    for a, b, strength in edges:
        logs += np.where(states[:, a] == states[:, b], strength, -strength)
    weights = np.exp(logs - logsumexp(logs))
    return np.array([np.bincount(column, weights) for column in states.T])


@pytest.mark.parametrize("gamma", [0, 0.7, 100, 1e4])
@pytest.mark.parametrize("seed", range(6))
def test_propagation_equals_enumeration_on_random_forests(gamma, seed):
    random = np.random.default_rng(seed)
    scores = random.normal(0, 4, (8, 2 + seed % 2))
    edges = [
        (n, random.integers(n + 1, 8), gamma * random.random())
        for n in range(7)
        if random.random() < 0.85
    ]
    assert softmax(propagate(scores, *zip(*edges))) == pytest.approx(
        enumerated(scores, edges), abs=1e-7
    )


@pytest.mark.parametrize(("gamma", "scale", "prior_once"), [(100, 1, False), (1.5, 3, True)])
def test_the_hierarchy_is_the_thesiss_model(gamma, scale, prior_once):
    random = np.random.default_rng(0)
    levels = Levels(
        [np.array([[0, 1, 2, 3, 4]]), np.array([[0, 0, 1, 1, 2]]), np.array([[0, 0, 0, 0, 1]])],
        (1, 5),
    )
    features, local = random.dirichlet([1] * 4, 11), random.dirichlet([1, 1], 11)
    prior = np.array([0.9, 0.1])
    edges = [
        (
            n,
            p,
            gamma
            * np.exp(
                -((features[n] - features[p]) ** 2 / (features[n] + features[p])).sum() / scale
            ),
        )
        for n, p in enumerate([5, 5, 6, 6, 7, 8, 8, 9])
    ]
    expected = enumerated(np.log(local / prior**prior_once), edges) * prior**prior_once
    hierarchy = hsb_core.component(
        "hierarchy", "tree-bp", gamma=gamma, scale=scale, evidence=1, prior_once=prior_once
    )
    beliefs = Beliefs(levels, features, local, prior)
    found = hierarchy.infer(beliefs, hierarchy.fit([(beliefs, local)]))
    assert found == pytest.approx(expected / expected.sum(1, keepdims=True), abs=1e-7)


def test_chi_squared_takes_empty_bins_as_zero():
    assert chi_squared(np.float32([[1, 0, 0], [0, 1, 0]]), [0, 0], [1, 0]).tolist() == [2, 0]
