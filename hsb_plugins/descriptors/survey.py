"""The channels of the survey's three detectors. All work on brightness, over its local contrast."""

from dataclasses import dataclass

import numpy as np

from hsb_core.toolkit import Array, blur, correlate, gaussian_taps, luminance

_ANGLES = np.arange(6) * np.pi / 6
_BLENDS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).astype(np.float32)
_SMOOTH, _SLOPE = np.array([0.25, 0.5, 0.25]), np.array([-0.5, 0, 0.5])


def _normalised(image: Array, sigma: float = 8) -> Array:
    plane = luminance(image)
    detail = plane - blur(plane, sigma)
    return detail / (np.sqrt(blur(detail * detail, sigma)) + np.float32(0.03))


def _steer(plane: Array, gain: int, out: Array) -> None:
    """First derivatives of a Gaussian at steps of 30°: each is a blend of two."""
    slopes = np.array([correlate(plane, _SMOOTH, _SLOPE), correlate(plane, _SLOPE, _SMOOTH)])
    np.matmul(gain * _BLENDS, slopes.reshape(2, -1), out=out.reshape(len(_BLENDS), -1))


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
        edges = [taps for along in lengths for taps in ((_SLOPE, along), (along, _SLOPE))]
        out = np.empty((26, *plane.shape), np.float32)
        out[0], out[7] = plane, plane - correlate(plane, _SMOOTH, _SMOOTH)
        _steer(plane, 1, out[1:7])
        for at, taps in enumerate([(corner, corner), *edges], 8):
            out[at] = correlate(plane, *taps)
        for response, fourth in zip(out[:13], out[13:]):
            np.square(np.square(response, out=response), out=fourth)
        return out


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
        out = np.empty((26, *plane.shape), np.float32)
        out[0] = plane - correlate(plane, _SMOOTH, _SMOOTH)
        for octave in range(4):
            _steer(plane, 2**octave, out[1 + 6 * octave : 7 + 6 * octave])
            taps = gaussian_taps(0.85 * 2**octave)
            plane = correlate(plane, taps, taps)
        out[-1] = plane
        return out
