"""The channels of the survey's three detectors. All work on brightness, over its local contrast."""

from dataclasses import dataclass

import numpy as np

from hsb_core.toolkit import Array, blur, correlate, gaussian_taps, luminance

_ANGLES = np.arange(6) * np.pi / 6
_SMOOTH, _SLOPE = np.array([0.25, 0.5, 0.25]), np.array([-0.5, 0, 0.5])


def _normalised(image: Array, sigma: float = 8) -> Array:
    plane = luminance(image)
    detail = plane - blur(plane, sigma)
    return detail / (np.sqrt(blur(detail * detail, sigma)) + np.float32(0.03))


def _steered(plane: Array) -> list[Array]:
    """First derivatives of a Gaussian at steps of 30°: each is a blend of two."""
    down, across = correlate(plane, _SLOPE, _SMOOTH), correlate(plane, _SMOOTH, _SLOPE)
    return [np.float32(np.cos(a)) * across + np.float32(np.sin(a)) * down for a in _ANGLES]


@dataclass(frozen=True)
class SurveyMoments:
    """Channels: the squares, then the fourth powers, of 13 filters' responses (survey §4.1).

    They are a delta, six derivatives, a Laplacian, a 5 x 5 corner, and edges 5 and 9 pixels long
    in two directions.
    """

    def channels(self, image: Array) -> Array:
        plane = _normalised(image, sigma=2)  # Stumps cannot take ratios, so contrast must go.
        corner = np.array([-1, -1, 0, 1, 1]) / 4
        lengths = [np.full(length, 1 / length) for length in (5, 9)]
        responses = [
            plane,
            *_steered(plane),
            plane - correlate(plane, _SMOOTH, _SMOOTH),
            correlate(plane, corner, corner),
            *(
                correlate(plane, *taps)
                for along in lengths
                for taps in ((_SLOPE, along), (along, _SLOPE))
            ),
        ]
        out = np.empty((2, len(responses), *plane.shape), np.float32)
        for at, response in enumerate(responses):
            np.square(np.square(response, out=out[0, at]), out=out[1, at])
        return out.reshape(-1, *plane.shape)


@dataclass(frozen=True)
class Wavelets:
    """Channels: three levels of Haar wavelets at every pixel, and what is left (survey §3.1)."""

    def channels(self, image: Array) -> Array:
        plane, bands = _normalised(image), []
        for gap in (1, 2, 4):
            low, high = np.zeros((2, gap + 1))
            low[[0, -1]], high[[0, -1]] = (0.5, 0.5), (-0.5, 0.5)
            bands += [correlate(plane, *taps) for taps in ((low, high), (high, low), (high, high))]
            plane = correlate(plane, low, low)
        return np.stack([*bands, plane])


@dataclass(frozen=True)
class Steerable:
    """Channels: a pixel's parent vector in a steerable pyramid (survey §3.2).

    Its 26 values are the finest residue, six directions at each of four octaves, and what is left.
    """

    def channels(self, image: Array) -> Array:
        plane = _normalised(image)
        bands = [plane - correlate(plane, _SMOOTH, _SMOOTH)]
        for octave in range(4):
            bands += [band * np.float32(2**octave) for band in _steered(plane)]
            taps = gaussian_taps(0.85 * 2**octave)
            plane = correlate(plane, taps, taps)
        return np.stack([*bands, plane])
