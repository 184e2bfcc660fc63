from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, State, Table, evenly, map_threads, safe_log, softmax

_CHUNK = 2048
_CHECKED_ROWS = 50_000


@dataclass(frozen=True)
class Perceptron:
    """A small neural network of rectified linear layers, trained by Adam on the log loss.

    hidden: the width of each hidden layer.
    epochs: the most passes over the rows.
    steps: the most batches to learn from.
    batch: rows in each step.
    rate: the highest learning rate; it rises, and then falls to zero.
    decay: how strongly weights are drawn towards zero.
    noise: added to the standardised features in training, so that no one of them is relied on.
    relax: also try this share of `decay` and `noise`, and keep it if held-out images gain.
    """

    hidden: tuple[Annotated[int, Field(ge=1, le=4096)], ...] = (64, 32)
    epochs: Annotated[int, Field(ge=1)] = 20
    steps: Annotated[int, Field(ge=1, le=1_000_000)] = 1000
    batch: Annotated[int, Field(ge=1)] = 512
    rate: Annotated[float, Field(gt=0, le=1)] = 0.005
    decay: Annotated[float, Field(ge=0, le=50)] = 1.0
    noise: Annotated[float, Field(ge=0, le=10)] = 0.3
    relax: Annotated[float, Field(ge=0, lt=1)] | None = None

    def fit(
        self, features: Array, targets: Array, weights: Array, random: np.random.Generator
    ) -> State:
        return self.fit_folds(Table.whole(features, targets, weights, random))

    def fit_folds(self, table: Table) -> State:
        """Each layer is stored as folds x (inputs + 1) x outputs, with the biases last."""
        checked = np.flatnonzero(table.folds >= 0)
        checked = checked[evenly(len(checked), _CHECKED_ROWS)]
        choices = [self]
        if self.relax is not None and len(checked):
            choices.append(
                replace(self, decay=self.relax * self.decay, noise=self.relax * self.noise)
            )
        count = table.fold_count
        jobs = [*product(choices, range(count))]
        fits = [*map_threads(lambda job: job[0]._train(table, job[1]), jobs, "Training networks")]
        states = [
            {
                f"layer{at}": np.array(each)
                for at, each in enumerate(zip(*fits[first : first + count]))
            }
            for first in range(0, len(fits), count)
        ]

        def loss(state: State) -> float:
            scores = self.held_out_scores(table.features[checked], table.folds[checked], state)
            return -table.weights[checked] @ np.vecdot(
                table.targets[checked], safe_log(softmax(scores))
            )

        return min(states, key=loss) if len(states) > 1 else states[0]

    def _train(self, table: Table, fold: int) -> list[Array]:
        random = np.random.default_rng([table.seed, fold])
        usable = table.weights > 0
        kept = usable & (table.folds != fold)
        rows = np.flatnonzero(kept if kept.any() else usable)
        sample = rows[evenly(len(rows), 10_000)]
        mean, spread = table.features[sample].mean(0), table.features[sample].std(0)
        # Quiet columns stay quiet: on a new image they may swing by many times their spread.
        scale = (spread > 0) / (spread + 0.1 * np.median(spread) + np.float32(1e-4))
        sizes = [len(mean), *self.hidden, table.targets.shape[1]]
        count = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
        values, slopes, momentum, power = np.zeros((4, count), np.float32)
        layers, gradients = _layers(values, sizes), _layers(slopes, sizes)
        for layer in layers:
            layer[:-1] = random.normal(0, np.sqrt(1 / len(layer)), layer[:-1].shape)
        shares = np.average(table.targets[sample], 0, table.weights[sample])
        layers[-1][-1] = np.log(shares + 1e-4)

        batch = min(self.batch, len(rows))
        steps = min(self.steps, max(self.epochs * len(rows) // batch, 200))
        rates = self.rate * np.interp(np.arange(steps), [-1, steps / 10, steps], [0, 1, 0])
        weights = table.weights / (batch * table.weights[rows].mean())
        noise = self.noise * random.standard_normal((9 * batch, len(mean)), np.float32)
        for step, rate in enumerate(rates.tolist(), 1):
            some = rows[random.integers(len(rows), size=batch)]
            inputs = table.features[some]
            inputs -= mean
            inputs *= scale
            inputs += noise[random.integers(8 * batch) :][:batch]
            backpropagate(layers, inputs, table.targets[some], weights[some], gradients)
            momentum += 0.1 * (slopes - momentum)
            power += 0.01 * (slopes * slopes - power)
            values *= 1 - rate * self.decay
            values -= rate * (1 - 0.99**step) ** 0.5 * momentum / (np.sqrt(power) + 1e-8)

        layers[0][:-1] *= scale[:, None]  # So that scoring need not standardise.
        layers[0][-1] -= mean @ layers[0][:-1]
        return layers

    def scores(self, features: Array, state: State) -> Array:
        layers = [state[f"layer{at}"] for at in range(len(state))]
        chunks = [features[at : at + _CHUNK].T for at in range(0, len(features), _CHUNK)]
        return np.hstack([*map_threads(partial(mean_outputs, layers), chunks)]).T

    def held_out_scores(self, features: Array, folds: Array, state: State) -> Array:
        scores = np.empty((len(folds), state[f"layer{len(state) - 1}"].shape[2]), np.float32)
        for fold in range(len(state["layer0"])):
            if (own := folds == fold).any():
                one = {name: layer[fold : fold + 1] for name, layer in state.items()}
                scores[own] = self.scores(features if own.all() else features[own], one)
        return scores


def mean_outputs(layers: list[Array], inputs: Array) -> Array:
    """Classes x rows, for features x rows. All folds' first layers are one matrix product."""
    first = np.hstack([*layers[0]])
    values = first[:-1].T @ inputs
    values += first[-1, :, None]
    values = values.reshape(len(layers[0]), -1, inputs.shape[1])
    for layer in layers[1:]:
        values = layer[:, :-1].mT @ np.maximum(values, 0, out=values)
        values += layer[:, -1, :, None]
    return values.sum(0) / len(values)


def _layers(flat: Array, sizes: list[int]) -> list[Array]:
    """Views of one flat array, each (inputs + 1) x outputs, with the biases in the last row."""
    ends = np.cumsum([(inputs + 1) * outputs for inputs, outputs in pairwise(sizes)])
    return [part.reshape(-1, size) for part, size in zip(np.split(flat, ends), sizes[1:])]


def activations(layers: list[Array], inputs: Array) -> list[Array]:
    """The inputs and each layer's outputs, all rows x values."""
    found = [inputs]
    for layer in layers:
        outputs = found[-1] @ layer[:-1]
        outputs += layer[-1]
        found.append(outputs if layer is layers[-1] else np.maximum(outputs, 0, out=outputs))
    return found


def backpropagate(
    layers: list[Array], inputs: Array, targets: Array, weights: Array, gradients: list[Array]
) -> None:
    """Fill `gradients` with the slopes of the weighted log loss."""
    *seen, scores = activations(layers, inputs)
    errors = (softmax(scores) - targets) * weights[:, None]
    for at in reversed(range(len(layers))):
        np.matmul(seen[at].T, errors, out=gradients[at][:-1])
        errors.sum(0, out=gradients[at][-1])
        if at:
            errors = errors @ layers[at][:-1].T
            errors *= seen[at] > 0
