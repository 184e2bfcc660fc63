import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import hsb_core
from hsb_core.arrays import softmax
from hsb_core.errors import PluginError
from hsb_core.learning.crossfit import CrossFit
from hsb_core.plugins.parts import Part
from hsb_core.scaffold.starters.classifier import Linear
from hsb_core.testing import check_component
from hsb_core.toolkit import Table
from hsb_plugins.classifiers.mlp import Perceptron
from hsb_plugins.classifiers.network import Goals, Network, mean_outputs
from hsb_plugins.classifiers.ridge import NystroemRidge, similarity


def problem(classes, count=600):
    random = np.random.default_rng(0)
    features = random.normal(size=(count, 6)).astype(np.float32)
    return features, (features[:, :classes] + 0.3 * random.normal(size=(count, classes))).argmax(1)


@pytest.mark.parametrize(
    "spec",
    [
        {"name": "boost", "rounds": 60, "learner": {"name": "tree", "depth": 6}},
        {"name": "kernel", "sharpness": 20},
        {"name": "mlp", "epochs": 1000, "steps": 600, "rate": 0.02, "decay": 0, "noise": 0},
    ],
    ids=lambda spec: spec["name"],
)
def test_held_out_scores_know_nothing_of_their_own_rows(spec):
    features, labels = problem(2)[0], np.random.default_rng(1).integers(2, size=600)
    part, folds = Part.parse("classifier", spec), np.arange(600) % 3
    table = Table(features, np.eye(2)[labels], np.ones(600), folds, 3, 0, [6])
    fit = pickle.loads(pickle.dumps(CrossFit.fit(part, table, ["noise"])))
    assert (fit.scores(part, features, 2).argmax(1) == labels).mean() > 0.85
    assert (fit.scores(part, features, 2, folds=folds).argmax(1) == labels).mean() < 0.58


def plain_outputs(layers, rows):
    for layer in layers[:-1]:
        rows = np.maximum(rows @ layer[:-1] + layer[-1], 0)
    return rows @ layers[-1][:-1] + layers[-1][-1]


@pytest.mark.parametrize("sizes", [[3, 5, 4, 3], [3, 3]])
def test_the_networks_gradients_equal_finite_differences(sizes):
    random = np.random.default_rng(0)
    network, rows = Network(sizes, 9, random), random.integers(20, size=9)
    for layer in network.layers:
        layer[:] = random.normal(size=layer.shape)
    network.inputs[:, :-1] = random.normal(size=(9, 3))
    goals = random.dirichlet([1, 1, 1], 20), random.normal(size=(20, 3)), random.random(20)
    network.backpropagate(Goals(*map(np.float32, goals)), rows)
    targets, start, weights = (each[rows] for each in goals)
    layers = [layer.astype(float) for layer in network.layers]

    def loss():
        scores = plain_outputs(layers, network.inputs[:, :-1]) + start
        return -weights @ (targets * np.log(softmax(scores))).sum(1)

    for layer, gradient in zip(layers, network.gradients):
        for place in np.ndindex(layer.shape):
            before = loss()
            layer[place] += 1e-7
            assert (loss() - before) / 1e-7 == pytest.approx(gradient[place], abs=1e-3)


def test_the_network_descends_as_adam_does():
    random = np.random.default_rng(0)
    network = Network([4, 2], 1, random)
    values, momentum, power = network.layers[0].astype(float), 0, 0
    for step in range(1, 6):
        network.gradients[0][:] = slopes = random.normal(size=(5, 2))
        network.descend(0.1, 2)
        momentum, power = 0.9 * momentum + 0.1 * slopes, 0.99 * power + 0.01 * slopes**2
        values = 0.8 * values - 0.1 * momentum / np.sqrt(power / (1 - 0.99**step))
    np.testing.assert_allclose(network.layers[0], values, atol=1e-5)


@pytest.mark.parametrize("shapes", [[(4, 5), (6, 4), (5, 2)], [(4, 2)]])
def test_the_folds_networks_are_averaged(shapes):
    random = np.random.default_rng(0)
    layers = [random.normal(size=(3, *shape)).astype(np.float32) for shape in shapes]
    rows = random.normal(size=(21, 3)).astype(np.float32)
    expected = np.mean([plain_outputs(fold, rows) for fold in zip(*layers)], 0)
    np.testing.assert_allclose(mean_outputs(layers, rows.T).T, expected, atol=1e-4)


def test_a_network_that_continues_learns_only_what_the_start_lacks():
    features, random = problem(2, 4000)[0], np.random.default_rng(1)
    start = np.outer(random.normal(0, 2, 4000), [0, 1])
    targets = softmax(start + np.outer(features[:, 0], [0, 1]))
    table = Table(features, targets, np.ones(4000), np.arange(4000) % 2, 2, 0, [6], start)
    network = Perceptron((8,), steps=400, rate=0.02, decay=0, noise=0, continues=True)
    added = np.diff(network.scores(features, network.fit_folds(table)))[:, 0]
    assert np.abs(added - features[:, 0]).mean() < 0.05


@pytest.mark.parametrize(
    "classifier", ["kernel", {"name": "boost", "rate": 0.1}, "mlp", Linear(l2=2)], ids=str
)
def test_every_stage_takes_any_classifier(classifier, discs, scene, tmp_path):
    stages = hsb_core.load_recipe("default").classifier_paths()
    overrides = {f"{stage}.classifier": classifier for stage in stages}
    model = hsb_core.train("default", discs, overrides=overrides)
    assert len({part.name for part in model.recipe.classifier_paths().values()}) == 1
    model.save(tmp_path / "m.hsb")
    image, truth = scene(99)
    found = hsb_core.load(tmp_path / "m.hsb").predict(image)
    assert np.array_equal(found.probabilities, model.predict(image).probabilities)
    scenes = [(image, truth), *map(scene, range(95, 99))]
    assert np.mean([model.predict(image).labels == truth for image, truth in scenes]) > 0.97


@dataclass(frozen=True)
class Contrary(Linear):
    def scores(self, features, state):
        return -super().scores(features, state)


@dataclass(frozen=True)
class Peeking(Linear):
    def fit_folds(self, table):
        return {"features": table.features, "targets": table.targets}

    def held_out_scores(self, features, folds, state):
        gaps = np.square(features[:, None] - state["features"]).sum(2)
        return state["targets"][gaps.argmin(1)]


@dataclass(frozen=True)
class Narrow(Linear):
    def scores(self, features, state):
        return super().scores(features, state)[:, :1]


@dataclass(frozen=True)
class Credulous(Linear):
    def scores(self, features, state):
        return super().scores(features, state) + np.array([0, 0, 9])


@pytest.mark.parametrize(
    ("component", "fault"),
    [
        (Contrary, "does not learn"),
        (Credulous, "no training rows"),
        (Peeking, "a fold holds out"),
        (Narrow, "returned shape"),
    ],
)
def test_the_checks_catch_a_faulty_classifier(component, fault):
    assert fault in "".join(check_component("classifier", component))


def test_training_names_a_classifier_that_breaks_its_contract(discs):
    with pytest.raises(PluginError, match=r"classifier 'Narrow'.*returned shape"):
        hsb_core.train("thesis", discs, overrides={"stages.segments.classifier": Narrow})


@pytest.mark.parametrize(
    "spec",
    [
        {"name": "LightGbm", "rounds": 10},
        {"name": "ScikitLearn", "settings": '{"n_estimators": 5}'},
        {"name": "ScikitLearn", "estimator": "KNeighborsClassifier"},
        {"name": "ScikitLearn", "estimator": "RidgeClassifier"},
    ],
    ids=str,
)
def test_the_example_stores_other_libraries_classifiers_as_data(spec, discs, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples" / "hsb-sampler")
    from hsb_sampler import classifiers

    hsb_core.register("classifier", spec["name"], getattr(classifiers, spec["name"]))
    model = hsb_core.train(
        "thesis-grid", discs, overrides={"stages.segments.classifier": spec, "levels.*.size": 4}
    )
    model.save(tmp_path / "m.hsb")
    assert hsb_core.evaluate(tmp_path / "m.hsb", discs)["iou"] > 0.6


def test_a_kernel_on_every_component_equals_one_on_the_features():
    features, labels = problem(3, 300)
    job = Table(features, np.eye(3)[labels], np.ones(300), labels * 0, 2, 0, [2, 4])
    plain, projected = (NystroemRidge(20, components=n).fit_folds(job) for n in (None, 99))
    assert similarity(projected, features) == pytest.approx(similarity(plain, features), abs=1e-4)


def test_each_kernel_fold_equals_a_ridge_fit_without_it():
    features, labels = problem(3, 300)
    targets, folds = np.eye(3, dtype=np.float32)[labels], np.arange(300) % 3
    ridge = NystroemRidge(landmarks=30, l2=0.5)
    state = ridge.fit_folds(Table(features, targets, np.ones(300), folds, 3, 0, [2, 4]))
    basis = np.column_stack([similarity(state, features), np.ones(300)]).astype(float)
    points, landmarks = (
        (features - state["mean"]) * state["scales"],
        state["landmarks"][:-2].T,
    )
    distances = np.square(points[:, None] - landmarks).sum(2)
    assert basis[:, :-1] == pytest.approx(np.exp(-distances / 2), abs=1e-4)
    gaps = np.square(landmarks[:, None] - landmarks).sum(2)
    penalty = 0.5 * np.pad(np.exp(-gaps / 2), (0, 1)) + 1e-3 * np.eye(31)
    kept = folds != 1
    weights = np.linalg.solve(basis[kept].T @ basis[kept] + penalty, basis[kept].T @ targets[kept])
    assert ridge.held_out_scores(features, folds, state)[~kept] == pytest.approx(
        basis[~kept] @ weights, abs=5e-3
    )
    for rows in (np.arange(count) % 300 for count in (1, 299, 301, 2001)):
        mean = basis[rows] @ state["weights"].mean(0)
        assert ridge.scores(features[rows], state) == pytest.approx(mean, abs=1e-4)


def test_the_kernel_fit_is_exact_where_landmarks_nearly_repeat():
    random, folds = np.random.default_rng(1), np.arange(20_000) % 2
    features = random.standard_t(3, (20_000, 3)).astype(np.float32)
    targets = np.eye(2, dtype=np.float32)[(features[:, 0] > random.normal(size=20_000)) * 1]
    weights = (folds + np.float32(1)).astype(np.float32) / np.float32(1.5)
    state = NystroemRidge(300).fit_folds(Table(features, targets, weights, folds, 2, 0, [3]))
    basis = np.column_stack([similarity(state, features), np.ones(20_000)])
    landmarks = state["landmarks"][:-2].T / state["scales"] + state["mean"]
    penalty = 0.1 * np.pad(similarity(state, landmarks), (0, 1)) + 1e-3 * np.eye(301)
    kept = basis[folds == 1] * (2 / 1.5) ** 0.5
    moments = kept.T @ targets[folds == 1] * (2 / 1.5) ** 0.5
    expected = np.linalg.solve(kept.T @ kept + penalty, moments)
    assert state["weights"][0] == pytest.approx(expected, abs=0.02)
