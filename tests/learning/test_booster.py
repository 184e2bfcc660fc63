import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from hsb_core.arrays import principal_axes, softmax
from hsb_core.learning.boosting.binning import fit_edges, to_codes
from hsb_core.learning.boosting.booster import Rows, booster_scores, fit_booster
from hsb_core.learning.boosting.trees import prune_edges, tree_leaves, tree_splits
from hsb_core.learning.calibration import calibrated, fit_calibration
from hsb_core.recipes.schema import Boost


def problem(classes, count=600, seed=0, noise=0.3):
    random = np.random.default_rng(seed)
    features = random.normal(size=(count, 6)).astype(np.float32)
    labels = (features[:, :classes] + noise * random.normal(size=(count, classes))).argmax(1)
    return features, labels


def as_rows(features, labels, classes, edges=None):
    codes = to_codes(features, fit_edges(features) if edges is None else edges)
    return Rows(
        codes, np.eye(classes, dtype=np.float32)[labels].T.copy(), np.ones(len(labels), np.float32)
    )


def boost(rows, held_out=None, **settings):
    settings = Boost(**settings)
    booster = fit_booster(settings, rows, np.random.default_rng(0), held_out)
    return booster, booster_scores(settings.learner, booster, rows.codes)


def test_adaboost_weighs_its_stumps_as_the_thesis_says():
    features, labels = problem(2)
    rows = as_rows(features, labels, 2)
    booster, scores = boost(rows, method="ada", learner="stump", rounds=15)
    truth, weights, total = 2 * labels - 1, np.full(len(labels), 1 / len(labels)), 0
    for votes, leaves in zip(booster["votes"], tree_leaves(rows.codes, booster["learners"])):
        guess = np.sign(votes[1, leaves])
        error = weights[guess != truth].sum()
        alpha = np.log((1 - error) / error)
        assert 2 * np.abs(votes).max() == pytest.approx(alpha, rel=1e-3)
        weights = weights * np.exp(alpha * (guess != truth))
        weights, total = weights / weights.sum(), total + alpha * guess
    assert scores[1] - scores[0] == pytest.approx(total, abs=1e-2)


def test_adaboost_is_finite_at_zero_error_and_stops_at_chance():
    labels = np.arange(100) % 2
    perfect = as_rows(labels[:, None].astype(np.float32), labels, 2)
    scores = boost(perfect, method="ada", learner="stump", rounds=50)[1]
    assert np.isfinite(scores).all()
    assert np.array_equal(scores.argmax(0), labels)
    useless = as_rows(np.zeros((100, 1), np.float32), labels, 2)
    assert len(boost(useless, method="ada", learner="stump", rounds=50)[0]["votes"]) == 1


@pytest.mark.parametrize("method", ["ada", "gentle", "gradient"])
@pytest.mark.parametrize("classes", [2, 5])
def test_every_method_learns_any_number_of_classes(method, classes):
    features, labels = problem(classes, 1500, noise=0)
    scores = boost(
        as_rows(features, labels, classes), method=method, rounds=60, rate=0.5, batch=800
    )[1]
    assert (scores.argmax(0) == labels).mean() > 0.93


def test_boosting_stops_early_on_noise():
    random = np.random.default_rng(0)
    learned, watched = (
        as_rows(problem(2, seed=s)[0], random.integers(2, size=600), 2) for s in (1, 2)
    )
    assert len(boost(learned, watched, rounds=300, patience=10)[0]["votes"]) < 20


def test_a_split_says_what_a_value_above_its_threshold_adds():
    features, labels = problem(3)
    edges = fit_edges(features)
    booster = boost(as_rows(features, labels, 3, edges), rounds=1, learner="stump")[0]
    scores = booster_scores(Boost(learner="stump").learner, booster, to_codes(features, edges))
    (feature,), (threshold,), (votes,) = tree_splits(edges, booster["learners"], booster["votes"])
    above = features[:, feature] > threshold
    assert scores[:, above].mean(1) - scores[:, ~above].mean(1) == pytest.approx(2 * votes, 1e-4)


def test_dropping_unused_edges_keeps_every_leaf():
    features, labels = problem(3)
    edges = fit_edges(features)
    trees = boost(as_rows(features, labels, 3, edges), rounds=5)[0]["learners"]
    before = tree_leaves(to_codes(features, edges), trees)
    fewer, trees = prune_edges(edges, trees)
    assert np.isfinite(fewer).sum() < np.isfinite(edges).sum() / 3
    assert np.array_equal(tree_leaves(to_codes(features, fewer), trees), before)


def test_calibration_equals_logistic_regression():
    random = np.random.default_rng(0)
    score = random.normal(size=3000)
    labels = (random.random(3000) < 1 / (1 + np.exp(2 - 3 * score))).astype(int)
    scores = np.column_stack([0 * score, score])
    ours = calibrated(fit_calibration(scores, np.eye(2)[labels]), scores)
    oracle = LogisticRegression(C=1e6).fit(score[:, None], labels).predict_proba(score[:, None])
    assert ours == pytest.approx(oracle, abs=2e-3)


def test_softmax_matches_its_definition():
    scores = np.random.default_rng(0).normal(size=(7, 3))
    assert softmax(scores) == pytest.approx(np.exp(scores) / np.exp(scores).sum(1, keepdims=True))


def test_calibrated_scores_are_a_softmax():
    scores, offsets = np.random.default_rng(0).normal(0, 40, (7, 3)), np.array([1, 0, -2.0])
    found = calibrated({"slope": np.asarray(2.5), "offsets": offsets}, scores)
    assert found == pytest.approx(softmax(2.5 * scores + offsets), abs=1e-5)


def test_principal_axes_span_the_widest_directions():
    points = np.random.default_rng(0).normal(3, [1, 9, 1, 20, 1, 1], (500, 6)).astype(np.float32)
    axes, exact = principal_axes(points, 2), np.linalg.eigh(np.cov(points.T))[1][:, -2:]
    assert axes @ axes.T == pytest.approx(exact @ exact.T, abs=1e-3)
