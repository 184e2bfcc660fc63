import hashlib
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from threading import Lock
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from hsb_core.toolkit import (
    Array,
    HsbError,
    Levels,
    State,
    evenly,
    principal_axes,
    read_only,
    resize,
)
from hsb_plugins.descriptors.networks import Network, load_network

_MOST_ZOOM = 2
_MARGIN = 2  # Cells that a tile sees beyond those that it gives.


class _Recent:
    """The latest results. Threads that want the same one wait for the first."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, Lock()
        self._entries: dict[Hashable, tuple[Lock, list[Array]]] = {}

    def get(self, key: Hashable, compute: Callable[[], Array]) -> Array:
        with self._lock:
            lock, held = self._entries[key] = self._entries.pop(key, (Lock(), []))
            if len(self._entries) > self._size:
                del self._entries[next(iter(self._entries))]
        with lock:
            if not held:
                held.append(read_only(compute()))
            return held[0]


# Descriptors that differ only in `components` share a run, and training visits an image often.
_features, _components = _Recent(16), _Recent(800)


@dataclass(frozen=True)
class Deep:
    """The features that a pretrained vision network gives: as channels, or by segment.

    It needs the `deep` extra, and uses a GPU where there is one. A network is refused if its
    features cannot be laid over the image. The model file keeps a digest of the weights, and
    refuses others.

    model: a name on the Hugging Face hub, or a folder, with safetensors weights.
    side: the image's longer side, in pixels, as the network sees it.
    components: principal components to keep; `none` keeps all, which is slow for channels.
    tiled: scale every image as `side` scales a typical training image, at most twofold, and cut
        large ones into tiles. Use it where images of different sizes share one pixel size.
    """

    model: str = "facebook/dinov2-small"
    side: Annotated[int, Field(ge=32, le=2048)] = 448
    components: Annotated[int, Field(ge=1)] | None = None
    tiled: bool = False
    needs: ClassVar = ("torch", "transformers")

    def fit(self, images: Sequence[Array]) -> State:
        network = load_network(self.model)
        state = {
            "digest": np.asarray(network.digest),
            "commit": np.asarray(network.commit),
            "cell": np.asarray(network.grid.cell),
            "mean": network.mean.copy(),
            "deviation": network.deviation.copy(),
        }
        if self.tiled:
            typical = np.median([max(image.shape[:2]) for image in images])
            state["zoom"] = np.asarray(min(self.side / typical, _MOST_ZOOM))
        if self.components:
            grids = [self._features(images[at], network, state) for at in evenly(len(images), 16)]
            cells = np.hstack([grid.reshape(len(grid), -1) for grid in grids])
            state["axes"] = principal_axes(cells.T, self.components)
        return state

    def describe(self, image: Array, levels: Levels, state: State) -> Array:
        grid = self._grid(image, state)
        return levels.moments(resize(grid, (2 * grid.shape[1], 2 * grid.shape[2])))[0]

    def channels(self, image: Array, state: State) -> Array:
        return resize(self._grid(image, state), image.shape[:2])

    def _grid(self, image: Array, state: State) -> Array:
        network = load_network(self.model, str(state["commit"]))
        if network.digest != state["digest"]:
            raise HsbError(
                f"the weights of '{self.model}' are not those that this model was trained with "
                f"(SHA-256 {state['digest']}); restore them, or train again"
            )
        # Version 0.1 stored no cell and took it to be one patch, which scrambled Swin's features.
        if state.get("cell", network.patch) != network.grid.cell:
            raise HsbError(
                f"this model learned from misread features of '{self.model}'; train again"
            )
        if not self.components:
            return self._features(image, network, state)
        key = self._key(image, network, state), hashlib.sha1(state["axes"].tobytes()).digest()
        return _components.get(
            key, lambda: np.tensordot(state["axes"], self._features(image, network, state), (0, 0))
        )

    def _key(self, image: Array, network: Network, state: State) -> Hashable:
        settings = (
            state.get(name, np.zeros(0)).tobytes() for name in ("mean", "deviation", "zoom")
        )
        return network, self.side, *settings, image.shape, hashlib.sha1(image.tobytes()).digest()

    def _features(self, image: Array, network: Network, state: State) -> Array:
        """Features x rows x columns."""
        return _features.get(
            self._key(image, network, state), lambda: self._run(image, network, state)
        )

    def _run(self, image: Array, network: Network, state: State) -> Array:
        if not self.tiled:
            return network.features(image, self.side, state["mean"], state["deviation"])
        cell = network.grid.cell
        counts = [max(1, round(size * float(state["zoom"]) / cell)) for size in image.shape[:2]]
        pixels = network.scaled(
            image, [cell * n for n in counts], state["mean"], state["deviation"]
        )

        def spans(count: int) -> list[tuple[int, ...]]:
            tiles = math.ceil(count * cell / (1.3 * self.side))
            return [*pairwise(at * count // tiles for at in range(tiles + 1))]

        def tile(rows: tuple[int, ...], columns: tuple[int, ...]) -> Array:
            top, left = max(rows[0] - _MARGIN, 0), max(columns[0] - _MARGIN, 0)
            seen = pixels[
                :,
                top * cell : (rows[1] + _MARGIN) * cell,
                left * cell : (columns[1] + _MARGIN) * cell,
            ]
            return network.run(seen)[
                :, rows[0] - top : rows[1] - top, columns[0] - left : columns[1] - left
            ]

        return np.block(
            [[tile(rows, columns) for columns in spans(counts[1])] for rows in spans(counts[0])]
        )
