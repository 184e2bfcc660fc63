"""A small network that tells objects' cores from the borders at which they touch."""

from collections.abc import Sequence

import numpy as np

from hsb_core.toolkit import (
    Array,
    Foreground,
    State,
    Table,
    luminance,
    map_threads,
    nearest,
    sample_pyramid,
    softmax,
)
from hsb_plugins.classifiers.mlp import Perceptron
from hsb_plugins.descriptors.scale_space import ScaleSpace
from hsb_plugins.separators.merge_tree import Edges

_NETWORK = Perceptron(hidden=(32, 16), steps=1500, decay=0.3, noise=0.1)
_ROWS = 200_000
_REACH = 40
_CHUNK = 4096
FOLDS = 2


def _channels(foreground: Foreground) -> list[Array]:
    """A pyramid of the local shapes of the image, the mask's depth and the probability."""
    depth = nearest(~foreground.mask, _REACH)[0]
    sources = [
        (ScaleSpace(5), luminance(foreground.image)),
        (ScaleSpace(4, relative=False), np.sqrt(depth) / 4),
        (ScaleSpace(3, relative=False), foreground.probability),
    ]
    pyramids = map_threads(lambda each: each[0].channel_pyramid(each[1][..., None]), sources)
    return [block for pyramid in pyramids for block in pyramid]


def targets_of(truth: Array) -> Array:
    """3 x height x width: how far each pixel is core, is where two objects touch, or is neither."""
    flat, edges = truth.ravel(), np.concatenate(Edges.of(truth))
    is_outline = truth <= 0  # Distances outside the objects would be slow, and are not needed.
    is_outline.flat[edges] = True
    depth = (nearest(is_outline, 4 * _REACH)[0] + 0.5) * (truth > 0)
    deepest = np.ones(max(truth.max(), 0) + 1, np.float32)
    np.maximum.at(deepest, flat.clip(0), depth.ravel())
    # Objects that a thin line parts are as hard to tell apart as those that touch.
    grown = nearest(truth.clip(0), 3)[1]
    pairs, is_contact = np.array(Edges.of(grown)), np.zeros(truth.shape, bool)
    is_contact.flat[pairs[:, grown.flat[pairs].all(0)]] = True
    contact = 1 - nearest(is_contact, 2)[0] / 2
    core = np.square(depth / deepest[truth.clip(0)]) * (1 - contact)
    return np.array([core, contact, 1 - core - contact])


def fit_cores(examples: Sequence[tuple[Foreground, Array]], folds: Array) -> State:
    share = _ROWS / sum(np.count_nonzero(foreground.mask) for foreground, _ in examples)

    def rows(at: int) -> tuple[Array, Array, Array]:
        (foreground, truth), mask = examples[at], examples[at][0].mask
        targets = targets_of(truth)[:, mask].T
        chances = share * (0.7 + 4 * targets[:, 1]) * (truth[mask] >= 0)
        kept = np.flatnonzero(np.random.default_rng(at).random(len(chances)) < chances)
        features = sample_pyramid(_channels(foreground), mask.shape, np.flatnonzero(mask)[kept])
        return features.T.copy(), targets[kept], np.full(len(kept), folds[at])

    features, targets, own = map(np.concatenate, zip(*map_threads(rows, range(len(examples)))))
    weights = np.ones(len(own), np.float32)
    return _NETWORK.fit_folds(Table(features, targets, weights, own, FOLDS, 0, [features.shape[1]]))


def find_cores(foreground: Foreground, state: State, fold: int | None = None) -> Array:
    """2 x height x width: core and contact. With a fold, from the network that left it out."""
    channels, shape = _channels(foreground), foreground.mask.shape
    planes = np.zeros((2, foreground.mask.size), np.float32)
    if fold is not None:
        state = {name: layer[fold : fold + 1] for name, layer in state.items()}

    def fill(pixels: Array) -> None:
        scores = _NETWORK.scores(sample_pyramid(channels, shape, pixels).T, state)
        planes[0, pixels], planes[1, pixels], _ = softmax(scores.T, 0)

    every = np.flatnonzero(foreground.mask)
    list(map_threads(fill, [every[at : at + _CHUNK] for at in range(0, len(every), _CHUNK)]))
    return planes.reshape(2, *shape)
