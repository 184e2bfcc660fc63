from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, State, evenly, softmax

_CHUNK = 2048


@dataclass(frozen=True)
class Perceptron:
    """A small neural network of rectified linear layers, trained by Adam on the log loss.

    hidden: the width of each hidden layer.
    epochs: the most passes over the rows.
    steps: the most batches to learn from.
    batch: rows in each step.
    rate: the highest learning rate; it rises, and then falls to zero.
    decay: how strongly weights are drawn towards zero.
    """

    hidden: tuple[Annotated[int, Field(ge=1, le=4096)], ...] = (64, 32)
    epochs: Annotated[int, Field(ge=1)] = 20
    steps: Annotated[int, Field(ge=1, le=1_000_000)] = 2000
    batch: Annotated[int, Field(ge=1)] = 512
    rate: Annotated[float, Field(gt=0, le=1)] = 0.005
    decay: Annotated[float, Field(ge=0, le=10)] = 0.1

    def fit(
        self, features: Array, targets: Array, weights: Array, random: np.random.Generator
    ) -> State:
        sample = features[evenly(len(features), 20_000)]
        mean, spread = sample.mean(0), sample.std(0)
        scale = np.where(spread > 1e-6, 1 / np.maximum(spread, 1e-6), 0).astype(np.float32)
        sizes = [features.shape[1], *self.hidden, targets.shape[1]]
        count = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
        values, slopes, momentum, power = np.zeros((4, count), np.float32)
        layers, gradients = _layers(values, sizes), _layers(slopes, sizes)
        for layer in layers:
            layer[:-1] = random.normal(0, np.sqrt(1 / len(layer)), layer[:-1].shape)
        layers[-1][-1] = np.log(weights @ targets / weights.sum() + 1e-4)

        batch = min(self.batch, len(features))
        steps = min(self.steps, max(self.epochs * len(features) // batch, 200))
        rates = self.rate * np.interp(np.arange(steps), [-1, steps / 10, steps], [0, 1, 0])
        weights = (weights / (batch * weights.mean())).astype(np.float32)
        for step, rate in enumerate(rates.tolist(), 1):
            rows = random.integers(len(features), size=batch)
            inputs = features[rows]
            inputs -= mean
            inputs *= scale
            backpropagate(layers, inputs, targets[rows], weights[rows], gradients)
            momentum += 0.1 * (slopes - momentum)
            power += 0.01 * (slopes * slopes - power)
            values *= 1 - rate * self.decay
            values -= rate * (1 - 0.99**step) ** 0.5 * momentum / (np.sqrt(power) + 1e-8)

        layers[0][:-1] *= scale[:, None]  # So that scoring need not standardise.
        layers[0][-1] -= mean @ layers[0][:-1]
        return {f"layer{at}": layer.copy() for at, layer in enumerate(layers)}

    def scores(self, features: Array, state: State) -> Array:
        layers = [state[f"layer{at}"] for at in range(len(state))]
        chunks = (features[at : at + _CHUNK] for at in range(0, len(features), _CHUNK))
        return np.concatenate([activations(layers, chunk)[-1] for chunk in chunks])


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
