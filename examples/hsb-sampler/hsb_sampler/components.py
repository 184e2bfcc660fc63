from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field
from scipy import ndimage

from hsb_core.toolkit import Array, Beliefs, Levels, State, luminance, safe_log, softmax, to_planes


@dataclass(frozen=True)
class Median:
    """Removes speckle, and keeps edges.

    size: the side of the neighbourhood, in pixels.
    """

    size: Annotated[int, Field(ge=1)] = 3

    def process(self, image: Array) -> Array:
        return ndimage.median_filter(image, (self.size, self.size, 1))


@dataclass(frozen=True)
class Quadtree:
    """Squares of 4 to 64 pixels: the largest around each pixel that is even in colour.

    tolerance: the standard deviation that a square may have.
    """

    tolerance: Annotated[float, Field(gt=0)] = 0.05
    granularity: ClassVar[str] = "tolerance"

    def segment(self, image: Array) -> Array:
        rows, columns = np.indices(image.shape[:2])
        grids = [rows // side * image.shape[1] + columns // side for side in (4, 8, 16, 32, 64)]
        levels = Levels(grids, image.shape[:2])
        uneven = levels.moments(to_planes(image))[1].max(1) > self.tolerance
        labels = levels[0]
        for level in range(1, len(grids)):
            squares = levels[level] + levels.starts[level]
            labels = np.where(uneven[squares], labels, squares)
        return labels


@dataclass(frozen=True)
class BinaryPatterns:
    """A histogram of which of its four neighbours each pixel is brighter than."""

    def describe(self, image: Array, levels: Levels) -> Array:
        padded = np.pad(luminance(image), 1, "edge")
        sides = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
        patterns = sum((padded[1:-1, 1:-1] > side) << bit for bit, side in enumerate(sides))
        return levels.histograms(np.asarray(patterns), 16)


@dataclass(frozen=True)
class Fern:
    """Random tests that every row takes; their answers number its leaf.

    tests: how many.
    """

    tests: Annotated[int, Field(ge=1, le=8)] = 6

    @property
    def leaves(self) -> int:
        return 2**self.tests

    def fit(
        self, codes: Array, gradients: Array, weights: Array, random: np.random.Generator
    ) -> State:
        # Features that go with the gradient are drawn more often.
        promise = np.abs((codes - codes.mean(1, keepdims=True)) @ gradients.T).sum(1) + 1e-9
        features = random.choice(len(codes), self.tests, p=promise / promise.sum())
        return {"features": features, "cuts": codes[features, random.integers(codes.shape[1])]}

    def assign(self, codes: Array, state: State) -> Array:
        return 2 ** np.arange(self.tests) @ (codes[state["features"]] > state["cuts"][:, None])


@dataclass(frozen=True)
class FamilyVote:
    """Each segment takes the geometric mean of every level's belief about its pixels."""

    def infer(self, beliefs: Beliefs) -> Array:
        levels, logs = beliefs.levels, safe_log(beliefs.probabilities)
        votes = [levels.spread(logs[levels.span(level)], level) for level in range(len(levels) - 1)]
        return softmax(np.mean(votes, axis=0))
