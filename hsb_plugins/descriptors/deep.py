import hashlib
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from threading import Lock, local
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from hsb_core.toolkit import (
    Array,
    HsbError,
    Levels,
    State,
    evenly,
    luminance,
    principal_axes,
    resize,
)

_MEAN, _DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
_loading = Lock()
_thread = local()


@dataclass(frozen=True)
class Deep:
    """The mean, over a segment, of a pretrained vision transformer's patch features.

    It needs the `deep` extra, and uses a GPU where there is one. The model file keeps a digest of
    the weights, and refuses others.

    model: a name on the Hugging Face hub, or a folder, with safetensors weights.
    side: the image's longer side, in pixels, as the network sees it.
    components: principal components of the features to keep; `none` keeps them all.
    """

    model: str = "facebook/dinov2-small"
    side: Annotated[int, Field(ge=32, le=2048)] = 448
    components: Annotated[int, Field(ge=1)] | None = None
    needs: ClassVar = ("torch", "transformers")

    def fit(self, images: Sequence[Array]) -> State:
        network = _network(self.model)
        state = {"digest": np.asarray(network.digest), "commit": np.asarray(network.commit)}
        if self.components:
            grids = [self._patches(images[at], network) for at in evenly(len(images), 16)]
            patches = np.hstack([grid.reshape(len(grid), -1) for grid in grids])
            state["axes"] = principal_axes(patches.T, self.components)
        return state

    def describe(self, image: Array, levels: Levels, state: State) -> Array:
        network = _network(self.model)
        if network.digest != state["digest"] and state["commit"]:
            network = _network(self.model, str(state["commit"]))
        if network.digest != state["digest"]:
            raise HsbError(
                f"the weights of '{self.model}' are not those that this model was trained with "
                f"(SHA-256 {state['digest']}); restore them, or train again"
            )
        patches = self._patches(image, network)
        if self.components:
            patches = np.tensordot(state["axes"], patches, (0, 0))
        return levels.moments(resize(patches, (2 * patches.shape[1], 2 * patches.shape[2])))[0]

    def _patches(self, image: Array, network: _Network) -> Array:
        """Features x rows x columns. Descriptors that differ only in `components` share a run."""
        import torch

        key = (network.digest, self.side, image.shape, hashlib.sha1(image.tobytes()).digest())
        if getattr(_thread, "key", None) == key:
            return _thread.patches
        torch.set_num_threads(1)  # Images run side by side, and results must not depend on jobs.
        patch = network.module.config.patch_size
        rows, columns = (
            max(1, round(n * self.side / max(image.shape[:2]) / patch)) for n in image.shape[:2]
        )
        rgb = image if image.shape[2] == 3 else luminance(image)[..., None]
        pixels = torch.tensor((rgb - _MEAN) / _DEVIATION, dtype=torch.float32).permute(2, 0, 1)[
            None
        ]
        with torch.inference_mode():
            size = (rows * patch, columns * patch)
            pixels = torch.nn.functional.interpolate(pixels, size, mode="bicubic", antialias=True)
            tokens = network.module(
                pixels.to(network.module.device), **network.options
            ).last_hidden_state
        grid = tokens[0, -rows * columns :].T.reshape(-1, rows, columns)
        _thread.key, _thread.patches = key, grid.float().cpu().numpy()
        return _thread.patches


class _Network(NamedTuple):
    module: Any
    options: dict[str, bool]
    digest: str
    commit: str


def _network(name: str, commit: str | None = None) -> _Network:
    with _loading:
        return _load(name, commit)


@cache
def _load(name: str, commit: str | None) -> _Network:
    try:
        import torch
        import transformers
    except ImportError:
        raise HsbError(
            'the deep descriptor needs hsb[deep]. In the hsb folder: pip install ".[deep]"'
        ) from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        # Safetensors and no remote code: a recipe names these weights, and must not run code.
        module = transformers.AutoModel.from_pretrained(
            name, revision=commit or "main", use_safetensors=True, trust_remote_code=False
        )
    except (OSError, ValueError) as problem:
        raise HsbError(f"the weights '{name}' cannot be loaded: {problem}") from None
    if not hasattr(module.config, "patch_size"):
        raise HsbError(f"'{name}' is not a vision transformer: it has no patch size")
    digest = hashlib.sha256()
    for key, tensor in sorted(module.state_dict().items()):
        if "pooler" not in key:  # Unused, and drawn at random where the checkpoint has none.
            digest.update(tensor.float().numpy().tobytes())
    any_size = "interpolate_pos_encoding" in inspect.signature(module.forward).parameters
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    options = {"interpolate_pos_encoding": True} if any_size else {}
    commit = getattr(module.config, "_commit_hash", None) or ""
    return _Network(module.float().to(device).eval(), options, digest.hexdigest(), commit)
