"""Which pixels are in doubt, between which two classes, and the evidence for each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hsb_core.arrays import Array, read_only
from hsb_core.execution.kernels import kernel
from hsb_core.imaging.filters import blur, halve, resize
from hsb_core.imaging.planes import to_planes
from hsb_core.regions.scene import COLOUR_BINS, Scene

_MAX_CONTENDERS = 6
_HERE = np.zeros((1, 2), np.int64)
_OFFSETS = np.array([(r * y, r * x) for r in (3, 8) for y, x in ((-1, 0), (1, 0), (0, -1), (0, 1))])
_TURNS = np.arange(12) * np.pi * (3 - np.sqrt(5))
_DISC = np.sqrt(np.arange(1, 13) / 12)[:, None] * np.column_stack([np.sin(_TURNS), np.cos(_TURNS)])
_SPIRALS = np.round([radius * _DISC for radius in (3.5, 10, 28)]).astype(np.int64)
CUES = 10 + len(_OFFSETS) + len(_SPIRALS)
SMOOTHED_ODDS = 7
"""The cue that is the log odds of the pixel and its surroundings."""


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


def find_doubts(probabilities: Array, doubt: float) -> Doubts:
    peaks = probabilities.max(axis=(1, 2))
    count = np.clip((peaks >= 0.25).sum(), 2, _MAX_CONTENDERS)
    contenders = np.sort(np.argsort(-peaks, kind="stable")[:count])
    own = probabilities[contenders]
    nearby = blur(own, 2.9)
    flat = (np.ascontiguousarray(each).reshape(len(own), -1) for each in (own, nearby))
    pixels, pairs = _contests(*flat, np.float32(doubt))
    return Doubts(contenders, own, nearby, pixels, np.ascontiguousarray(pairs))


def pixel_channels(channels: Sequence[Array], doubts: Doubts, cues: Array) -> Array:
    """Pixels x features, for trees: the channels, the two classes, and the cues."""
    features = np.empty((sum(map(len, channels)) + 2 + CUES, len(doubts.pixels)), np.float32)
    used = 0
    for planes in channels:
        _gather(read_only(planes.reshape(len(planes), -1)), doubts.pixels, features[used:])
        used += len(planes)
    features[used : used + 2] = doubts.contenders[doubts.pairs]
    features[used + 2 :] = cues.T
    return features.T


def pixel_cues(scene: Scene, doubts: Doubts) -> Array:
    """Pixels x cues: how far each kind of evidence favours the second class."""
    own, pixels, pairs = doubts.own, doubts.pixels, doubts.pairs
    colours = np.array(to_planes(scene.image[..., :3]))
    small = halve(halve(own))
    votes = _colour_votes(
        scene.colour_codes.reshape(-1), own.reshape(len(own), -1), COLOUR_BINS
    ).reshape(own.shape)
    close = blur(own, 1.2)
    maps = (
        own,
        close,
        doubts.nearby,
        resize(blur(small, 1.5), own.shape[1:]),
        votes,
        blur(votes, 1.2),
    )
    cues = np.empty((CUES, len(pixels)), np.float32)
    rows = iter(cues)
    for each in maps:
        _lead(np.require(each, requirements=["C", "W"]), pixels, pairs, _HERE, next(rows)[None])
    for planes in (own, own + doubts.nearby):
        first, second = doubts.at_pixels(planes) + np.float32(1e-4)
        np.log(second / first, out=next(rows))
    # Each class's own colour in the neighbourhood, judged where that class is sure.
    trusted = (np.square(np.square(small)) + np.float32(1e-6))[:, None]
    weighted = np.concatenate([trusted, trusted * halve(halve(colours))], axis=1)
    for sigma in (1.0, 2.9):
        sums = blur(weighted, sigma)
        np.log(_colour_gaps(colours, sums[:, 1:] / sums[:, :1], pixels, pairs), out=next(rows))
    _lead(close, pixels, pairs, _OFFSETS, cues[-len(_SPIRALS) - len(_OFFSETS) :])
    _like_neighbours(colours, own, pixels, pairs, _SPIRALS, cues[-len(_SPIRALS) :])
    return cues.T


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
def _colour_votes(codes: Array, probabilities: Array, bins: int) -> Array:
    """Each class's mean probability among this image's pixels of the same colour."""
    sums = np.zeros((len(probabilities) + 1, bins), np.float32)
    for pixel in range(len(codes)):
        code = np.uint16(codes[pixel])
        sums[-1, code] += 1
        for label in range(len(probabilities)):
            sums[label, code] += probabilities[label, pixel]
    votes = np.empty(probabilities.shape, np.float32)
    for label in range(len(probabilities)):
        for colour in range(bins):
            sums[label, colour] /= sums[-1, colour] + 1
        for pixel in range(len(codes)):
            votes[label, pixel] = sums[label, np.uint16(codes[pixel])]
    return votes


@kernel
def _gather(planes: Array, pixels: Array, out: Array) -> None:
    for plane in range(len(planes)):
        for at in range(len(pixels)):
            out[plane, at] = planes[plane, pixels[at]]


@kernel
def _moved(y: int, x: int, offset: Array, height: int, width: int) -> np.uint64:
    return np.uint64(
        min(max(y + offset[0], 0), height - 1) * width + min(max(x + offset[1], 0), width - 1)
    )


@kernel
def _lead(maps: Array, pixels: Array, pairs: Array, offsets: Array, out: Array) -> None:
    """The second class's value less the first's, at each offset from the pixel."""
    _, height, width = maps.shape
    flat = maps.reshape(len(maps), -1)
    for at in range(len(pixels)):
        y, x = divmod(pixels[at], np.uint32(width))
        for probe in range(len(offsets)):
            other = _moved(y, x, offsets[probe], height, width)
            out[probe, at] = flat[pairs[1, at], other] - flat[pairs[0, at], other]


@kernel
def _colour_gaps(colours: Array, typical: Array, pixels: Array, pairs: Array) -> Array:
    """How much further the pixel's colour is from the second class's than from the first's."""
    ratios = np.empty(len(pixels), np.float32)
    for at in range(len(pixels)):
        y, x = divmod(pixels[at], np.uint32(colours.shape[2]))
        first = second = np.float32(1e-4)
        for channel in range(len(colours)):
            a = typical[pairs[0, at], channel, y >> 2, x >> 2] - colours[channel, y, x]
            b = typical[pairs[1, at], channel, y >> 2, x >> 2] - colours[channel, y, x]
            first, second = first + a * a, second + b * b
        ratios[at] = second / first
    return ratios


@kernel
def _like_neighbours(
    colours: Array, maps: Array, pixels: Array, pairs: Array, spirals: Array, out: Array
) -> None:
    """The lead of the second class among nearby pixels, weighted by likeness of colour."""
    _, height, width = colours.shape
    red = colours[0].reshape(-1)
    green, blue = colours[len(colours) // 2].reshape(-1), colours[-1].reshape(-1)
    flat = maps.reshape(len(maps), -1)
    for at in range(len(pixels)):
        pixel, first, second = pixels[at], pairs[0, at], pairs[1, at]
        y, x = divmod(pixel, np.uint32(width))
        own_red, own_green, own_blue = red[pixel], green[pixel], blue[pixel]
        for spiral in range(len(spirals)):
            total, lead = np.float32(1e-4), np.float32(0)
            for point in range(spirals.shape[1]):
                other = _moved(y, x, spirals[spiral, point], height, width)
                r, g, b = red[other] - own_red, green[other] - own_green, blue[other] - own_blue
                unlike = np.float32(1) + np.float32(100) * (r * r + g * g + b * b)
                weight = np.float32(1) / (unlike * unlike)
                total += weight
                lead += weight * (flat[second, other] - flat[first, other])
            out[spiral, at] = lead / total
