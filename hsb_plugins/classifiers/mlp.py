from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import (
    Array,
    State,
    Table,
    evenly,
    kernel,
    map_threads,
    read_only,
    safe_log,
    softmax,
)
from hsb_plugins.classifiers.network import Goals, Network, mean_outputs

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
    continues: correct the scores of the stage before it, instead of replacing them.
    """

    hidden: tuple[Annotated[int, Field(ge=1, le=4096)], ...] = (64, 32)
    epochs: Annotated[int, Field(ge=1)] = 20
    steps: Annotated[int, Field(ge=1, le=1_000_000)] = 1000
    batch: Annotated[int, Field(ge=1)] = 512
    rate: Annotated[float, Field(gt=0, le=1)] = 0.005
    decay: Annotated[float, Field(ge=0, le=50)] = 1.0
    noise: Annotated[float, Field(ge=0, le=10)] = 0.3
    relax: Annotated[float, Field(ge=0, lt=1)] | None = None
    continues: bool = False

    def fit(
        self, features: Array, targets: Array, weights: Array, random: np.random.Generator
    ) -> State:
        return self.fit_folds(Table.whole(features, targets, weights, random))

    def fit_folds(self, table: Table) -> State:
        """Each layer is stored as folds x (inputs + 1) x outputs, with the biases last."""
        table = replace(table, features=read_only(np.ascontiguousarray(table.features, np.float32)))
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
            scores += 0 if table.start is None else table.start[checked]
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
        batch = min(self.batch, len(rows))
        network = Network([len(mean), *self.hidden, table.targets.shape[1]], batch, random)
        if table.start is None:
            shares = np.average(table.targets[sample], 0, table.weights[sample])
            network.layers[-1][-1] = np.log(shares + 1e-4)

        steps = min(self.steps, max(self.epochs * len(rows) // batch, 200))
        rates = self.rate * np.interp(np.arange(steps), [-1, steps / 10, steps], [0, 1, 0])
        goals = Goals.of(table, batch * table.weights[rows].mean())
        noise = self.noise * random.standard_normal((9 * batch, len(mean)), np.float32)
        shifts = random.integers(8 * batch, size=steps).tolist()
        for rate, shift, some in zip(rates.tolist(), shifts, _batches(rows, batch, random)):
            _standardise(table.features, some, mean, scale, noise[shift:], network.inputs)
            network.backpropagate(goals, some)
            network.descend(rate, self.decay)

        layers = network.layers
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


def _batches(rows: Array, size: int, random: np.random.Generator) -> Iterator[Array]:
    while True:  # Many are drawn at once, since other threads wait for each draw.
        yield from rows[random.integers(len(rows), size=(100, size))]


@kernel
def _standardise(
    features: Array, rows: Array, mean: Array, scale: Array, noise: Array, out: Array
) -> None:
    # The rows lie far apart. Touching them all first lets the processor fetch many at once.
    for at in range(len(rows)):
        for column in range(0, len(mean), 16):
            out[at, column] = features[rows[at], column]
    for at in range(len(rows)):
        row, added, target = features[rows[at]], noise[at], out[at]
        for column in range(len(mean)):
            target[column] = (row[column] - mean[column]) * scale[column] + added[column]
