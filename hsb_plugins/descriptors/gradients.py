from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, blur, kernel, resize, to_planes


@dataclass(frozen=True)
class Gradients:
    """Channels: the first channel's gradient by direction, and its length, over local contrast.

    directions: equal steps over half a turn.
    """

    directions: Annotated[int, Field(ge=2, le=32)] = 8

    def channels(self, image: Array) -> Array:
        return oriented_gradients(to_planes(image[..., :1])[0], self.directions, signed=False)


@lru_cache
def _axes(directions: int, signed: bool) -> tuple[Array, np.float32]:
    step = np.pi * (1 + signed) / directions
    angles = np.arange(directions) * step
    return np.array([np.cos(angles), np.sin(angles)], np.float32), np.float32(np.cos(step))


def oriented_gradients(plane: Array, directions: int, signed: bool) -> Array:
    slopes = _slopes(np.array(plane, np.float32, order="C"))
    contrast = resize(blur(slopes[2], 1.0, halvings=2), plane.shape)
    out = np.empty((directions + 1, plane.size), np.float32)
    _share_out(slopes.reshape(3, -1), contrast.ravel(), *_axes(directions, signed), signed, out)
    return out.reshape(-1, *plane.shape)


@kernel
def _slopes(plane: Array) -> Array:
    """Differences across and down, and their length."""
    height, width = plane.shape
    out = np.empty((3, height, width), np.float32)
    for y in range(height):
        above, here, below = plane[max(y - 1, 0)], plane[y], plane[min(y + 1, height - 1)]
        dx, dy, length = out[0, y], out[1, y], out[2, y]
        for x in range(width - 2):
            dx[x + 1] = here[x + 2] - here[x]
        dx[0] = here[min(1, width - 1)] - here[0]
        dx[width - 1] = here[width - 1] - here[max(width - 2, 0)]
        for x in range(width):
            dy[x] = below[x] - above[x]
        for x in range(width):
            length[x] = np.sqrt(dx[x] * dx[x] + dy[x] * dy[x])
    return out


@kernel
def _share_out(
    slopes: Array, contrast: Array, axes: Array, cutoff: float, signed: bool, out: Array
) -> None:
    """A gradient goes to the directions within one step of its own, by the cosine between them."""
    dx, dy, length, strength, zero = slopes[0], slopes[1], slopes[2], out[-1], np.float32(0)
    for pixel in range(len(dx)):
        strength[pixel] = length[pixel] / (contrast[pixel] + np.float32(0.02))
    for pixel in range(len(dx)):
        inverse = np.float32(1) / (length[pixel] + np.float32(1e-12))
        dx[pixel] *= inverse
        dy[pixel] *= inverse
    gain = np.float32(1) / (np.float32(1) - cutoff)
    for direction in range(axes.shape[1]):
        own, cosine, sine = out[direction], axes[0, direction], axes[1, direction]
        for pixel in range(len(dx)):
            along = dx[pixel] * cosine + dy[pixel] * sine
            excess = (along if signed else abs(along)) - cutoff
            own[pixel] = (excess if excess > zero else zero) * gain * strength[pixel]
