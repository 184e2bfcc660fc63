from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, blur, halve, kernel, resize, to_planes


@dataclass(frozen=True)
class Gradients:
    """Channels: the first channel's gradient by direction, and its length, over local contrast.

    directions: equal steps over a whole turn if `signed`, or else over half a turn.
    signed: tell dark-to-light from light-to-dark.
    """

    directions: Annotated[int, Field(ge=2, le=32)] = 8
    signed: bool = False

    def channels(self, image: Array) -> Array:
        return oriented_gradients(to_planes(image[..., :1])[0], self.directions, self.signed)


def oriented_gradients(plane: Array, directions: int, signed: bool) -> Array:
    padded = np.pad(plane, 1, mode="edge")
    dx, dy = padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]
    out = np.empty((directions + 1, *plane.shape), np.float32)
    length = np.sqrt(dx * dx + dy * dy)
    contrast = resize(blur(halve(halve(length)), 1.0), plane.shape)
    np.divide(length, contrast + np.float32(0.02), out=out[-1])
    step = np.pi * (1 + signed) / directions
    angles = np.arange(directions) * step
    axes = np.array([np.cos(angles), np.sin(angles)], np.float32)
    flat = (each.reshape(-1) for each in (dx, dy, length))
    _share_out(*flat, axes, np.float32(np.cos(step)), signed, out.reshape(len(out), -1))
    return out


@kernel
def _share_out(
    dx: Array, dy: Array, length: Array, axes: Array, cutoff: float, signed: bool, out: Array
) -> None:
    """A gradient goes to the directions within one step of its own, by the cosine between them."""
    strength, zero = out[-1], np.float32(0)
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
