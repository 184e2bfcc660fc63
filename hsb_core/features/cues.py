"""The cues: kinds of evidence for which of its two classes an uncertain pixel has."""

from collections.abc import Sequence
from itertools import accumulate, pairwise, starmap

import numpy as np

from hsb_core.arrays import Array
from hsb_core.execution.kernels import kernel
from hsb_core.execution.workers import together
from hsb_core.features.scene import COLOUR_BINS, Scene
from hsb_core.features.uncertain import UncertainPixels
from hsb_core.imaging.filters import blur, halve, resize
from hsb_core.imaging.pyramids import sample_pyramid

_BLOCK = 1024
_OFFSETS = np.array([(r * y, r * x) for r in (3, 8) for y, x in ((-1, 0), (1, 0), (0, -1), (0, 1))])
_TURNS = np.arange(12) * np.pi * (3 - np.sqrt(5))
_DISC = np.sqrt(np.arange(1, 13) / 12)[:, None] * np.column_stack([np.sin(_TURNS), np.cos(_TURNS)])
_SPIRALS = np.round([radius * _DISC for radius in (3.5, 10, 28)]).astype(np.int64)

# A lead is the second class's probability less the first's. Models store a weight for each cue.
_LEADS = ("lead", "lead at sigma 1.2", "lead at sigma 2.9", "lead at sigma 6")
_COLOUR_VOTES = ("lead of this colour", "smoothed lead of this colour")
_ODDS = ("log odds", "smoothed log odds")
_COLOUR_GAPS = ("colour gap at sigma 4", "colour gap at sigma 12")
_AROUND = tuple(f"lead {r} {side}" for r in (3, 8) for side in ("above", "below", "left", "right"))
_ALIKE = ("like colours within 3.5", "like colours within 10", "like colours within 28")
_GROUPS = (_LEADS + _COLOUR_VOTES, _ODDS, _COLOUR_GAPS, _AROUND, _ALIKE)
CUES = tuple(name for group in _GROUPS for name in group)
_ROWS = [*starmap(slice, pairwise(accumulate(map(len, _GROUPS), initial=0)))]


def pixel_features(channels: Sequence[Array], uncertain: UncertainPixels, cues: Array) -> Array:
    """Pixels x features, for the classifier: a pyramid's planes, the two classes, the cues."""
    values = sample_pyramid(channels, uncertain.own.shape[1:], uncertain.pixels, 2 + len(CUES))
    values[-2 - len(CUES) : -len(CUES)] = uncertain.classes[uncertain.pairs]
    values[-len(CUES) :] = cues.T
    return values.T


def pixel_cues(scene: Scene, uncertain: UncertainPixels) -> Array:
    """Pixels x cues: how far each kind of evidence favours the second class."""
    own, starts, coordinates = uncertain.own, uncertain.starts, uncertain.coordinates
    cues = np.empty((len(CUES), len(uncertain.pixels)), np.float32)
    leads, odds, gaps, around, alike = (cues[rows] for rows in _ROWS)
    small = halve(own, 2)

    def from_beliefs() -> None:
        codes = scene.colour_codes.reshape(-1)
        votes = _colour_votes(codes, own.reshape(len(own), -1), COLOUR_BINS).reshape(own.shape)
        close, far = blur(own, 1.2), resize(blur(small, 1.5), own.shape[1:])
        for maps, row in zip((own, close, uncertain.nearby, far, votes, blur(votes, 1.2)), leads):
            _lead(maps.reshape(-1), starts, uncertain.pixels, row)
        for maps, row in zip((own, own + uncertain.nearby), odds):
            np.log(_odds(maps.reshape(-1), starts, uncertain.pixels), out=row)
        _leads_around(close, starts, coordinates, _OFFSETS, around)

    def from_colours() -> None:
        colours = np.array(scene.image[..., :3].transpose(2, 0, 1), order="C")
        _like_neighbours(colours, own, starts, coordinates, _SPIRALS, alike)
        # Each class's own colour in the neighbourhood, judged where that class is sure.
        trusted = (np.square(np.square(small)) + np.float32(1e-6))[:, None]
        weighted = np.concatenate([trusted, trusted * halve(colours, 2)], axis=1)
        for sigma, row in zip((1.0, 2.9), gaps):
            sums = blur(weighted, sigma)
            typical = sums[:, 1:] / sums[:, :1]
            np.log(_colour_gaps(colours, typical, coordinates, uncertain.pairs), out=row)

    together(from_colours, from_beliefs)
    return cues.T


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
def _lead(maps: Array, starts: Array, pixels: Array, out: Array) -> None:
    """The second class's value less the first's."""
    for at in range(len(pixels)):
        out[at] = maps[starts[1, at] + pixels[at]] - maps[starts[0, at] + pixels[at]]


@kernel
def _odds(maps: Array, starts: Array, pixels: Array) -> Array:
    odds, least = np.empty(len(pixels), np.float32), np.float32(1e-4)
    for at in range(len(pixels)):
        first, second = maps[starts[0, at] + pixels[at]], maps[starts[1, at] + pixels[at]]
        odds[at] = (second + least) / (first + least)
    return odds


@kernel
def _move(rows: Array, columns: Array, offset: Array, height: int, width: int, out: Array) -> None:
    """Flat positions after a step, which stops at the border."""
    down, across, zero = np.int32(offset[0]), np.int32(offset[1]), np.int32(0)
    bottom, right = np.int32(height - 1), np.int32(width - 1)
    for at in range(len(rows)):
        y = min(max(np.int32(rows[at] + down), zero), bottom)
        out[at] = y * np.int32(width) + min(max(np.int32(columns[at] + across), zero), right)


@kernel
def _leads_around(maps: Array, starts: Array, places: Array, offsets: Array, out: Array) -> None:
    moved, flat = np.empty(starts.shape[1], np.uint32), maps.reshape(-1)
    for probe in range(len(offsets)):
        _move(places[0], places[1], offsets[probe], maps.shape[1], maps.shape[2], moved)
        _lead(flat, starts, moved, out[probe])


@kernel
def _colour_gaps(colours: Array, typical: Array, places: Array, pairs: Array) -> Array:
    """How much further the pixel's colour is from the second class's than from the first's."""
    ratios = np.empty(places.shape[1], np.float32)
    for at in range(len(ratios)):
        y, x = np.uint32(places[0, at]), np.uint32(places[1, at])
        row, column = np.uint32(y >> 2), np.uint32(x >> 2)
        first = second = np.float32(1e-4)
        for channel in range(len(colours)):
            a = typical[pairs[0, at], channel, row, column] - colours[channel, y, x]
            b = typical[pairs[1, at], channel, row, column] - colours[channel, y, x]
            first, second = first + a * a, second + b * b
        ratios[at] = second / first
    return ratios


@kernel
def _like_neighbours(
    colours: Array, maps: Array, starts: Array, places: Array, spirals: Array, out: Array
) -> None:
    """The lead of the second class among nearby pixels, weighted by likeness of colour."""
    _, height, width = colours.shape
    flat, packed = maps.reshape(-1), np.zeros(height * width, np.int32)
    for channel in (0, len(colours) // 2, len(colours) - 1):  # Ten bits each: one fetch, not three.
        plane = colours[channel].reshape(-1)
        for pixel in range(len(packed)):
            packed[pixel] = packed[pixel] << 10 | np.int32(plane[pixel] * np.float32(1023))
    moved, own, other = (
        np.empty(_BLOCK, np.uint32),
        np.empty(_BLOCK, np.int32),
        np.empty(_BLOCK, np.int32),
    )
    leads, totals = np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.float32)
    for start in range(0, places.shape[1], _BLOCK):
        rows, columns = places[0, start : start + _BLOCK], places[1, start : start + _BLOCK]
        first, second = starts[0, start:], starts[1, start:]
        for at in range(len(rows)):
            own[at] = packed[np.uint32(rows[at] * width + columns[at])]
        for spiral in range(len(spirals)):
            sums = out[spiral, start:]
            for at in range(len(rows)):
                sums[at], totals[at] = 0, 1e-4
            # Fetching has a loop of its own, so that the others vectorise.
            for point in range(spirals.shape[1]):
                _move(rows, columns, spirals[spiral, point], height, width, moved)
                for at in range(len(rows)):
                    pixel = moved[at]
                    other[at] = packed[pixel]
                    leads[at] = flat[second[at] + pixel] - flat[first[at] + pixel]
                for at in range(len(rows)):
                    a, b = own[at], other[at]
                    red = np.float32(np.int32((a >> 20) - (b >> 20)))
                    green = np.float32(np.int32((a >> 10 & 1023) - (b >> 10 & 1023)))
                    blue = np.float32(np.int32((a & 1023) - (b & 1023)))
                    gap = np.float32(100 / 1023**2) * (red * red + green * green + blue * blue)
                    weight = np.float32(1) / ((np.float32(1) + gap) * (np.float32(1) + gap))
                    totals[at] += weight
                    sums[at] += weight * leads[at]
            for at in range(len(rows)):
                sums[at] /= totals[at]
