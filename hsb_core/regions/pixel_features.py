"""Which pixels are in doubt, between which two classes, and the evidence for each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hsb_core.arrays import Array, read_only
from hsb_core.execution.kernels import kernel
from hsb_core.execution.workers import map_threads
from hsb_core.imaging.filters import blur, halve, resize
from hsb_core.imaging.planes import to_planes
from hsb_core.regions.scene import COLOUR_BINS, Scene

_MAX_CONTENDERS = 6
_REACHES = (3, 8)
_TURNS = np.arange(12) * np.pi * (3 - np.sqrt(5))
_DISC = np.sqrt(np.arange(1, 13) / 12)[:, None] * np.column_stack([np.sin(_TURNS), np.cos(_TURNS)])
_SPIRALS = np.round([radius * _DISC for radius in (3.5, 10, 28)]).astype(np.int64)
CUES = 9 + 4 * len(_REACHES) + len(_SPIRALS)
"""How many of the features, at the end, say how far some evidence favours the second class."""


@dataclass
class Doubts:
    """Pixels in doubt. Each is a contest between two of the image's contending classes."""

    contenders: Array
    """The classes' numbers, ascending."""
    own: Array
    """Their probabilities: contenders x height x width."""
    nearby: Array
    """The same, smoothed, so that doubt reaches across borders."""
    pixels: Array
    """Flat positions."""
    pairs: Array
    """2 x pixels: positions in `contenders`, the lower first."""

    def take(self, chosen: Array) -> "Doubts":
        pairs = self.pairs.take(chosen, 1)
        return Doubts(self.contenders, self.own, self.nearby, self.pixels[chosen], pairs)

    def at_pixels(self, maps: Array) -> Array:
        """2 x pixels, from a map for each contender."""
        return maps.reshape(-1).take(self.pairs.astype(np.intp) * maps[0].size + self.pixels)

    def lead(self) -> Array:
        """The log odds of each pixel's second class."""
        first, second = self.at_pixels(self.own) + self.at_pixels(self.nearby) + np.float32(1e-4)
        return np.log(second / first)


def find_doubts(probabilities: Array, doubt: float) -> Doubts:
    peaks = probabilities.max(axis=(1, 2))
    count = np.clip((peaks >= 0.25).sum(), 2, _MAX_CONTENDERS)
    contenders = np.sort(np.argsort(-peaks, kind="stable")[:count])
    own = probabilities[contenders]
    nearby = blur(own, 2.9)
    flat = (np.ascontiguousarray(each).reshape(len(own), -1) for each in (own, nearby))
    pixels, pairs = _contests(*flat, np.float32(doubt))
    return Doubts(contenders, own, nearby, pixels, np.ascontiguousarray(pairs))


def pixel_features(scene: Scene, channels: Sequence[Array], doubts: Doubts, needed: Array | None = None) -> Array:
    """Pixels x features: the channels, the two classes, and how far each cue favours the second.

    Channels that are not `needed` are left unset.
    """
    colours = to_planes(scene.image[..., :3])
    small_colours = halve(halve(colours))

    def cues_of(contender: int) -> Array:
        return _cues(scene, colours, small_colours, doubts.own[contender], doubts.nearby[contender])

    cues = np.stack(list(map_threads(cues_of, range(len(doubts.contenders)))))
    width = sum(map(len, channels)) + 2 + CUES
    features = np.empty((width, len(doubts.pixels)), np.float32)
    needed = np.ones(width, bool) if needed is None else needed.reshape(width)
    used = 0
    for planes in channels:
        _gather(read_only(planes.reshape(len(planes), -1)), doubts.pixels, needed[used:], features[used:])
        used += len(planes)
    features[used : used + 2] = doubts.contenders[doubts.pairs]
    _contrast(cues, doubts.pixels, doubts.pairs, np.array(_REACHES), features[used + 2 :])
    _like_neighbours(
        colours, cues, doubts.pixels, doubts.pairs, _SPIRALS, features[-len(_SPIRALS) :]
    )
    return features.T


def _cues(scene: Scene, colours: Array, small_colours: Array, own: Array, nearby: Array) -> Array:
    """Maps of the evidence for one class. The first is also read at offsets."""
    shape = own.shape
    small = halve(halve(own))
    vote = _colour_vote(scene.colour_codes.reshape(-1), own.reshape(-1), COLOUR_BINS).reshape(shape)
    cues = [
        blur(own, 1.2),
        own,
        np.log(own + np.float32(1e-4)),
        nearby,
        resize(blur(small, 1.5), shape),
        vote,
        blur(vote, 1.2),
    ]
    trusted = np.square(np.square(small)) + np.float32(1e-6)
    weighted = np.concatenate([trusted[None], trusted * small_colours])
    for sigma in (1.0, 2.9):
        # How far the pixel's colour lies from this class's colour in the neighbourhood.
        sums = blur(weighted, sigma)
        difference = resize(sums[1:] / sums[0], shape) - colours
        cues.append(np.log(np.einsum("cyx,cyx->yx", difference, difference) + np.float32(1e-4)))
    return np.stack(cues)


@kernel
def _contests(own: Array, nearby: Array, doubt: float) -> tuple[Array, Array]:
    pixels = np.empty(own.shape[1], np.uint32)
    pairs = np.empty((2, own.shape[1]), np.uint8)
    count = 0
    for pixel in range(own.shape[1]):
        best = second = np.float32(-1)
        winner = runner_up = 0
        for contender in range(len(own)):
            support = own[contender, pixel] + nearby[contender, pixel]
            if support > best:
                best, winner, second, runner_up = support, contender, best, winner
            elif support > second:
                second, runner_up = support, contender
        if second >= 2 * doubt:
            pixels[count] = pixel
            pairs[0, count], pairs[1, count] = min(winner, runner_up), max(winner, runner_up)
            count += 1
    return pixels[:count], pairs[:, :count]


@kernel
def _colour_vote(codes: Array, probability: Array, bins: int) -> Array:
    """The class's mean probability among this image's pixels of the same colour."""
    sums, counts = np.zeros(bins, np.float32), np.ones(bins, np.float32)
    for pixel in range(len(codes)):
        sums[np.uint16(codes[pixel])] += probability[pixel]
        counts[np.uint16(codes[pixel])] += 1
    for code in range(bins):
        sums[code] /= counts[code]
    vote = np.empty(len(codes), np.float32)
    for pixel in range(len(codes)):
        vote[pixel] = sums[np.uint16(codes[pixel])]
    return vote


@kernel
def _gather(planes: Array, pixels: Array, needed: Array, out: Array) -> None:
    for plane in range(len(planes)):
        for at in range(len(pixels) * needed[plane]):
            out[plane, at] = planes[plane, pixels[at]]


@kernel
def _contrast(cues: Array, pixels: Array, pairs: Array, reaches: Array, out: Array) -> None:
    contenders, count, height, width = cues.shape
    flat = cues.reshape(contenders, count, height * width)
    for cue in range(count):
        for at in range(len(pixels)):
            out[cue, at] = flat[pairs[1, at], cue, pixels[at]] - flat[pairs[0, at], cue, pixels[at]]
    for at in range(len(pixels)):
        y, x = divmod(np.int64(pixels[at]), width)
        first, second = cues[pairs[0, at], 0], cues[pairs[1, at], 0]
        for step in range(len(reaches)):
            reach, row = reaches[step], count + 4 * step
            up, down = max(y - reach, 0), min(y + reach, height - 1)
            left, right = max(x - reach, 0), min(x + reach, width - 1)
            out[row, at] = second[up, x] - first[up, x]
            out[row + 1, at] = second[down, x] - first[down, x]
            out[row + 2, at] = second[y, left] - first[y, left]
            out[row + 3, at] = second[y, right] - first[y, right]


@kernel
def _like_neighbours(
    colours: Array, cues: Array, pixels: Array, pairs: Array, spirals: Array, out: Array
) -> None:
    """The lead of the second class among nearby pixels, weighted by likeness of colour."""
    _, height, width = colours.shape
    red = colours[0].reshape(-1)
    green, blue = colours[len(colours) // 2].reshape(-1), colours[-1].reshape(-1)
    own = cues.reshape(len(cues), cues.shape[1], -1)
    for at in range(len(pixels)):
        pixel, first, second = pixels[at], pairs[0, at], pairs[1, at]
        y, x = divmod(np.int64(pixel), width)
        for spiral in range(len(spirals)):
            total, lead = np.float32(1e-4), np.float32(0)
            for point in range(spirals.shape[1]):
                row = min(max(y + spirals[spiral, point, 0], 0), height - 1)
                other = np.uint64(
                    row * width + min(max(x + spirals[spiral, point, 1], 0), width - 1)
                )
                r, g, b = (
                    red[other] - red[pixel],
                    green[other] - green[pixel],
                    blue[other] - blue[pixel],
                )
                unlike = np.float32(1) + np.float32(100) * (r * r + g * g + b * b)
                weight = np.float32(1) / (unlike * unlike)
                total += weight
                lead += weight * (own[second, 1, other] - own[first, 1, other])
            out[spiral, at] = lead / total
