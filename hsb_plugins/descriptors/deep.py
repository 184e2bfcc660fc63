import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from threading import local
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, HsbError, Levels, State, evenly, principal_axes, resize
from hsb_plugins.descriptors.networks import Network, load_network

_thread = local()


@dataclass(frozen=True)
class Deep:
    """The features that a pretrained vision network gives: as channels, or by segment.

    It needs the `deep` extra, and uses a GPU where there is one. A network is refused if its
    features cannot be laid over the image. The model file keeps a digest of the weights, and
    refuses others.

    model: a name on the Hugging Face hub, or a folder, with safetensors weights.
    side: the image's longer side, in pixels, as the network sees it.
    components: principal components to keep; `none` keeps all, which is slow for channels.
    """

    model: str = "facebook/dinov2-small"
    side: Annotated[int, Field(ge=32, le=2048)] = 448
    components: Annotated[int, Field(ge=1)] | None = None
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
        grid = self._features(image, network, state)
        return np.tensordot(state["axes"], grid, (0, 0)) if self.components else grid

    def _features(self, image: Array, network: Network, state: State) -> Array:
        """Features x rows x columns. Descriptors that differ only in `components` share a run."""
        mean, deviation = state["mean"], state["deviation"]
        pixels = hashlib.sha1(image.tobytes()).digest()
        key = (network, self.side, mean.tolist(), deviation.tolist(), image.shape, pixels)
        if getattr(_thread, "key", None) != key:
            _thread.key, _thread.grid = key, network.features(image, self.side, mean, deviation)
        return _thread.grid
