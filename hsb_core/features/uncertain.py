"""Which pixels are uncertain, and between which two classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hsb_core.arrays import Array
from hsb_core.execution.kernels import kernel
from hsb_core.imaging.filters import blur

_MAX_CLASSES = 6
_BLOCK = 1024


@dataclass(frozen=True, eq=False)
class UncertainPixels:
    """Each lies between two of the image's likeliest classes."""

    classes: Array
    """The classes' numbers, ascending."""
    own: Array
    """Their probabilities: classes x height x width."""
    nearby: Array
    """The same, smoothed, so that uncertainty reaches across borders."""
    pixels: Array
    """Flat positions."""
    pairs: Array
    """2 x pixels: positions in `classes`, the lower first."""

    def take(self, chosen: Array) -> UncertainPixels:
        pairs = self.pairs.take(chosen, 1)
        return UncertainPixels(self.classes, self.own, self.nearby, self.pixels[chosen], pairs)

    @cached_property
    def starts(self) -> Array:
        """2 x pixels: where each class's map starts, in a flat stack of the classes' maps."""
        return self.pairs * np.uint32(self.own[0].size)

    @cached_property
    def coordinates(self) -> Array:
        """2 x pixels: rows and columns."""
        rows = self.pixels // np.uint32(self.own.shape[2])
        return np.array([rows, self.pixels - rows * np.uint32(self.own.shape[2])], np.int32)


def find_uncertain(probabilities: Array, doubt: float) -> UncertainPixels:
    """In classes x height x width, the pixels whose second class is at least `doubt` likely."""
    peaks = probabilities.reshape(len(probabilities), -1).max(1).tolist()
    count = min(max(sum(peak >= 0.25 for peak in peaks), 2), _MAX_CLASSES)
    classes = np.array(sorted(sorted(range(len(peaks)), key=lambda at: -peaks[at])[:count]))
    own = probabilities.take(classes, 0)
    nearby = blur(own, 2.9)
    pixels, pairs = _two_likeliest(
        own.reshape(len(own), -1), nearby.reshape(len(own), -1), np.float32(doubt)
    )
    return UncertainPixels(classes, own, nearby, pixels, np.ascontiguousarray(pairs))


@kernel
def _two_likeliest(own: Array, nearby: Array, doubt: float) -> tuple[Array, Array]:
    """The pixels whose second class has enough support. Ranking a block at a time vectorises."""
    pixels = np.empty(own.shape[1], np.uint32)
    pairs = np.empty((2, own.shape[1]), np.uint8)
    best, second = np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.float32)
    winner, runner_up = np.empty(_BLOCK, np.int32), np.empty(_BLOCK, np.int32)
    count = np.uint64(0)
    for start in range(0, own.shape[1], _BLOCK):
        for at in range(_BLOCK):
            best[at], second[at], winner[at], runner_up[at] = -1, -1, 0, 0
        for label in range(len(own)):
            here, around = own[label, start : start + _BLOCK], nearby[label, start:]
            for at in range(len(here)):
                support, top, next_best = here[at] + around[at], best[at], second[at]
                leader, follower = winner[at], runner_up[at]
                follower = label if support > next_best else follower
                winner[at] = label if support > top else leader
                runner_up[at] = leader if support > top else follower
                best[at], second[at] = max(support, top), max(next_best, min(support, top))
        for at in range(_BLOCK):
            if second[at] >= 2 * doubt:
                pixels[count] = start + at
                pairs[0, count] = min(winner[at], runner_up[at])
                pairs[1, count] = max(winner[at], runner_up[at])
                count += np.uint64(1)
    return pixels[:count], pairs[:, :count]
