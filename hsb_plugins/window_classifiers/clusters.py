from dataclasses import dataclass
from functools import reduce
from itertools import pairwise, product
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, State, kernel
from hsb_plugins.window_classifiers.integrals import integrate

_ESTIMATED_FROM = 60_000
_CHUNK = 384


@dataclass(frozen=True)
class Clusters:
    """The mean over a window's cells of P(object), by a mixture of Gaussians (survey §3.2).

    vectors: how many from each of objects and background are clustered.
    clusters: how many are left of each after merging, and before pruning.
    purity: keep a cluster if at least this share of the held-out vectors in it is of its own kind.
    zones: the mixture has its own weights in each of zones x zones parts; the survey's is 1.
    """

    vectors: Annotated[int, Field(ge=16, le=10_000)] = 2500
    clusters: Annotated[int, Field(ge=1, le=2000)] = 200
    purity: Annotated[float, Field(ge=0, lt=1)] = 0.5
    zones: Annotated[int, Field(ge=1, le=8)] = 4

    def _zones(self, window: tuple[int, ...]) -> list[tuple[slice, ...]]:
        cuts = (
            np.unique(np.arange(self.zones + 1) * size // self.zones).tolist() for size in window
        )
        return list(product(*([slice(*pair) for pair in pairwise(each)] for each in cuts)))

    def fit(self, positives: Array, negatives: Array, random: np.random.Generator) -> State:
        def draw(windows: Array, held_out: bool, count: int) -> Array:
            own = np.flatnonzero(
                (np.arange(len(windows)) * 20 // len(windows) % 4 == 3) == held_out
            )
            rows, columns = (random.integers(size, size=count) for size in windows.shape[2:])
            return windows[
                random.choice(own if len(own) else len(windows), count), :, rows, columns
            ]

        def shares(windows: Array, held_out: bool) -> Array:
            powers = _powers(draw(windows, held_out, _ESTIMATED_FROM // 4))
            densities = _densities(powers, terms)
            return densities @ (1 / densities.sum(0)) / len(powers)

        kinds = (negatives, positives)
        centres = (agglomerate(draw(each, False, self.vectors), self.clusters) for each in kinds)
        mixtures = [
            _mixture(c, draw(each, False, _ESTIMATED_FROM)) for c, each in zip(centres, kinds)
        ]
        terms = np.hstack(mixtures)
        is_object = np.arange(terms.shape[1]) >= mixtures[0].shape[1]
        background, objects = (shares(each, held_out=True) for each in kinds)
        purity = np.where(is_object, objects, background) / (objects + background + 1e-9)
        terms = terms[:, purity >= min(self.purity, purity.max())]
        by_zone = np.array(
            [
                [shares(each[:, :, *zone], False) for zone in self._zones(each.shape[2:])]
                for each in kinds
            ]
        )
        by_zone += 0.1 / terms.shape[1]
        return {"terms": terms, "object_shares": by_zone[1] / by_zone.sum(0)}

    def scan(self, cells: Array, window: tuple[int, int], state: State) -> Array:
        powers = _powers(cells.reshape(len(cells), -1).T)
        # A last row of ones gives the sum that turns densities into responsibilities.
        shares = np.vstack([state["object_shares"], np.ones_like(state["terms"][0])])
        likely = np.empty((len(shares), len(powers)), np.float32)
        for at in range(0, len(powers), _CHUNK):
            some = slice(at, at + _CHUNK)
            likely[:, some] = shares @ _densities(powers[some], state["terms"])
        integrals = integrate((likely[:-1] / likely[-1]).reshape(-1, *cells.shape[1:]))
        corners = np.lib.stride_tricks.sliding_window_view(
            integrals, (window[0] + 1, window[1] + 1), (1, 2)
        )
        sums = (
            own[..., rows.stop, columns.stop]
            - own[..., rows.start, columns.stop]
            - own[..., rows.stop, columns.start]
            + own[..., rows.start, columns.start]
            for own, (rows, columns) in zip(corners, self._zones(window), strict=True)
        )
        return reduce(np.add, sums) / (window[0] * window[1])


def distances(first: Array, second: Array) -> Array:
    """Eq. 2: distance over the sum of the lengths and one."""
    a, b = np.linalg.norm(first, axis=1)[:, None], np.linalg.norm(second, axis=1)
    return np.sqrt(np.maximum(a * a + b * b - 2 * first @ second.T, 0)) / (a + b + 1)


def agglomerate(vectors: Array, count: int) -> Array:
    """The means of `count` clusters. Each pass merges the closest pairs, no cluster twice."""
    means, counts = np.unique(vectors, axis=0, return_counts=True)
    sizes = counts.astype(np.float32)
    while len(means) > count:
        # Merging large clusters is dearer, or one in the middle would swallow the rest.
        apart = distances(means, means) * np.sqrt(sizes[:, None] * sizes / (sizes[:, None] + sizes))
        np.fill_diagonal(apart, np.inf)
        nearest = apart.argmin(1)
        merged, kept = np.zeros(len(means), bool), np.ones(len(means), bool)
        for a in np.argsort(apart.min(1), kind="stable")[
            : min(len(means) // 2, len(means) - count)
        ]:
            if not (merged[a] or merged[b := nearest[a]]):
                means[a] = (sizes[a] * means[a] + sizes[b] * means[b]) / (sizes[a] + sizes[b])
                sizes[a] += sizes[b]
                merged[[a, b]], kept[b] = True, False
        means, sizes = means[kept], sizes[kept]
    return means


def _powers(vectors: Array) -> Array:
    return np.hstack([np.ones((len(vectors), 1), np.float32), vectors, vectors * vectors])


def _densities(powers: Array, terms: Array) -> Array:
    """Clusters x vectors, over each vector's highest."""
    logs = terms.T @ powers.T
    _below_highest(logs)
    return np.exp(logs, out=logs)


@kernel
def _below_highest(logs: Array) -> None:
    highest = np.full(logs.shape[1], -np.inf, np.float32)
    for row in range(len(logs)):
        for at in range(len(highest)):
            highest[at] = max(highest[at], logs[row, at])
    for row in range(len(logs)):
        for at in range(len(highest)):  # Smaller densities are very slow floats.
            logs[row, at] = max(logs[row, at] - highest[at], np.float32(-40))


def _mixture(centres: Array, vectors: Array) -> Array:
    """Each cluster's weighted log density, as coefficients of `_powers`."""
    members = np.eye(len(centres), dtype=np.float32)[distances(vectors, centres).argmin(1)]
    sums = members.T @ _powers(vectors)
    sizes, (firsts, seconds) = sums[:, :1] + 1e-3, np.hsplit(sums[:, 1:], 2)
    means = firsts / sizes
    variances = (np.maximum(seconds - firsts * means, 0) + 2 * vectors.var(0)) / (sizes + 2) + 1e-5
    constant = np.log(sizes / len(vectors)) - 0.5 * (np.log(variances) + means**2 / variances).sum(
        1, keepdims=True
    )
    return np.hstack([constant, means / variances, -0.5 / variances]).T.astype(np.float32)
