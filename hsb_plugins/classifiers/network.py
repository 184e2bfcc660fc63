"""The arithmetic of `mlp`. Products go to BLAS, and all that lies between two is one kernel.

A layer is (inputs + 1) x outputs, with the biases in the last row.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from hsb_core.toolkit import Array, Table, kernel, read_only

_NEGLIGIBLE = np.float32(1e-15)  # Far smaller numbers are slow to multiply.


class Goals(NamedTuple):
    """What the rows of a table should score."""

    targets: Array
    start: Array
    """Rows x classes, to which the network's outputs are added."""
    weights: Array

    @classmethod
    def of(cls, table: Table, total: float) -> Self:
        """`total` is the weight of a usual batch."""
        start = np.zeros(table.targets.shape, np.float32) if table.start is None else table.start
        arrays = table.targets, start, table.weights / total
        return cls(*(read_only(np.ascontiguousarray(each, np.float32)) for each in arrays))


class Network:
    """Rectified linear layers in training, with the arrays that every step reuses."""

    def __init__(self, sizes: list[int], batch: int, random: np.random.Generator) -> None:
        ends = np.cumsum([(inputs + 1) * outputs for inputs, outputs in pairwise(sizes)])
        self._values, self._slopes, self._momentum, self._power = np.zeros((4, ends[-1]), "f")
        self.layers, self.gradients = (
            [part.reshape(-1, size) for part, size in zip(np.split(flat, ends), sizes[1:])]
            for flat in (self._values, self._slopes)
        )
        for layer in self.layers:
            layer[:-1] = random.normal(0, np.sqrt(1 / len(layer)), layer[:-1].shape)
        self.inputs = np.ones((batch, sizes[0] + 1), np.float32)
        """Rows x features, and a column of ones for the biases."""
        self._seen = [self.inputs.T, *(np.ones((size + 1, batch), "f") for size in sizes[1:-1])]
        self._errors = [np.empty((size, batch), np.float32) for size in sizes[1:]]
        self._steps = 0

    def backpropagate(self, goals: Goals, rows: Array) -> None:
        """Fill `gradients` with the slopes of the weighted log loss, for `inputs`."""
        layers, seen, errors = self.layers, self._seen, self._errors
        for layer, (inputs, outputs) in zip(layers, pairwise(seen)):
            np.matmul(layer[:-1].T, inputs[:-1], out=outputs[:-1])
            _add_and_rectify(outputs[:-1], layer[-1])
        np.matmul(layers[-1].T, seen[-1], out=errors[-1])
        _to_errors(errors[-1], rows, *goals)
        for at in reversed(range(len(layers))):
            np.matmul(seen[at], errors[at].T, out=self.gradients[at])
            if at:
                np.matmul(layers[at][:-1], errors[at], out=errors[at - 1])
                _zero_unless_positive(errors[at - 1], seen[at])

    def descend(self, rate: float, decay: float) -> None:
        """One step of Adam, with the weights' decay kept apart (Loshchilov and Hutter 2019)."""
        self._steps += 1
        stride = np.float32(rate * (1 - 0.99**self._steps) ** 0.5)
        kept = np.float32(1 - rate * decay)
        _adam(self._values, self._slopes, self._momentum, self._power, stride, kept)


def mean_outputs(layers: list[Array], inputs: Array) -> Array:
    """Classes x rows, for features x rows. Each layer is a stack with one for each fold.

    All folds' first layers are one product.
    """
    first = np.hstack([*layers[0]])
    values = (first[:-1].T @ inputs).reshape(len(layers[0]), -1, inputs.shape[1])
    for before, layer in pairwise(layers):
        biases = before[:, -1].astype(values.dtype).reshape(-1)
        _add_and_rectify(values.reshape(len(biases), inputs.shape[1]), biases)
        values = layer[:, :-1].mT @ values
    return (values.sum(0) + layers[-1][:, -1].sum(0)[:, None]) / len(values)


@kernel
def _add_and_rectify(values: Array, biases: Array) -> None:
    zero = np.float32(0)
    for unit in range(len(values)):
        own, bias = values[unit], biases[unit]
        for row in range(len(own)):
            total = own[row] + bias
            own[row] = total if total > zero else zero


@kernel
def _zero_unless_positive(values: Array, tested: Array) -> None:
    zero = np.float32(0)
    for unit in range(len(values)):
        own, test = values[unit], tested[unit]
        for row in range(len(own)):
            own[row] *= np.float32(test[row] > zero)


@kernel
def _to_errors(scores: Array, rows: Array, targets: Array, start: Array, weights: Array) -> None:
    """Classes x rows of scores become the slopes of the weighted log loss."""
    for at in range(len(rows)):  # Fetching has a loop of its own, so that many rows are under way.
        for label in range(len(scores)):
            scores[label, at] += start[rows[at], label]
    for at in range(len(rows)):
        top, total = np.float32(-np.inf), np.float32(0)
        for label in range(len(scores)):
            top = max(top, scores[label, at])
        for label in range(len(scores)):
            scores[label, at] = np.exp(scores[label, at] - top)
            total += scores[label, at]
        for label in range(len(scores)):
            scores[label, at] /= total
    for at in range(len(rows)):
        for label in range(len(scores)):
            scores[label, at] = (scores[label, at] - targets[rows[at], label]) * weights[rows[at]]


@kernel
def _adam(
    values: Array, slopes: Array, momentum: Array, power: Array, stride: float, kept: float
) -> None:
    zero = np.float32(0)
    for at in range(len(values)):
        slope = slopes[at]
        mean = momentum[at] + np.float32(0.1) * (slope - momentum[at])
        square = power[at] + np.float32(0.01) * (slope * slope - power[at])
        value = kept * values[at] - stride * mean / (np.sqrt(square) + np.float32(1e-8))
        momentum[at] = mean if abs(mean) > _NEGLIGIBLE else zero
        power[at] = square if square > _NEGLIGIBLE * _NEGLIGIBLE else zero
        values[at] = value if abs(value) > _NEGLIGIBLE else zero
