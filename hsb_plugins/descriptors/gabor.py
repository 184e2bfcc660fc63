from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import (
    Array,
    Levels,
    State,
    correlate,
    fit_edges,
    gaussian_taps,
    halve,
    kernel,
    luminance,
    to_codes,
)

FREQUENCY = 0.25
"""Cycles a pixel at the finest scale; each further scale is an octave lower."""
SIGMA = 0.4 / FREQUENCY


@dataclass(frozen=True)
class GaborHistogram:
    """A histogram of Gabor energy for each scale and orientation (thesis §4.4.2).

    The bins' edges are quantiles of the training images' energies.

    scales: octaves, from a wavelength of 4 pixels.
    orientations: equal steps over half a turn.
    bins: steps of energy.
    """

    scales: Annotated[int, Field(ge=1, le=8)] = 4
    orientations: Annotated[int, Field(ge=1, le=16)] = 6
    bins: Annotated[int, Field(ge=2, le=64)] = 10

    def energies(self, image: Array) -> list[Array]:
        """For each scale, orientations x height x width, at half the size of the one before."""
        plane, found = luminance(image), []
        for scale in range(self.scales):
            plane = halve(plane) if scale else plane
            found.append(self._octave(plane))
        return found

    def _octave(self, plane: Array) -> Array:
        envelope = gaussian_taps(SIGMA, reach=2.5)
        phase = 2 * np.pi * FREQUENCY * (np.arange(len(envelope)) - len(envelope) // 2)
        mean = correlate(plane, envelope, envelope)
        energy = np.empty((self.orientations, *plane.shape), np.float32)
        nothing = np.zeros_like(plane)
        # A kernel is a sum of four separable ones, and its mirror image is the same four.
        for step in range(self.orientations // 2 + 1):
            angle = np.pi * step / self.orientations
            down, across = (envelope * np.exp(1j * phase * f(angle)) for f in (np.sin, np.cos))
            products = [
                correlate(plane, a, b) if min(np.abs(a).max(), np.abs(b).max()) > 1e-9 else nothing
                for a in (down.real, down.imag)
                for b in (across.real, across.imag)
            ]
            leak = np.float32(down.real.sum() * across.real.sum())
            for index, sign in {-step % self.orientations: -1, step: 1}.items():
                _energy(*products, mean, leak, np.float32(sign), energy[index])
        return energy

    def fit(self, images: Sequence[Array]) -> State:
        random = np.random.default_rng(0)
        samples = [
            [
                random.choice(_as_rows(octave), 4096 // len(images) + 1)
                for octave in self.energies(image)
            ]
            for image in images
        ]
        return {
            "edges": np.stack([fit_edges(np.vstack(rows), self.bins) for rows in zip(*samples)])
        }

    def describe(self, image: Array, levels: Levels, state: State) -> Array:
        return self.pool(self.prepare(image, state), levels, state)

    def prepare(self, image: Array, state: State) -> list[Array]:
        return [
            to_codes(_as_rows(octave), edges).reshape(octave.shape)
            for octave, edges in zip(self.energies(image), state["edges"])
        ]

    def pool(self, codes: list[Array], levels: Levels, state: State) -> Array:
        return np.hstack([levels.histograms(each, self.bins) for each in codes])


def _as_rows(planes: Array) -> Array:
    return planes.reshape(len(planes), -1).T


@kernel
def _energy(
    even_even: Array,
    even_odd: Array,
    odd_even: Array,
    odd_odd: Array,
    mean: Array,
    leak: float,
    sign: float,
    out: Array,
) -> None:
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            symmetric = even_even[y, x] - sign * odd_odd[y, x] - leak * mean[y, x]
            antisymmetric = odd_even[y, x] + sign * even_odd[y, x]
            out[y, x] = np.sqrt(symmetric * symmetric + antisymmetric * antisymmetric)
