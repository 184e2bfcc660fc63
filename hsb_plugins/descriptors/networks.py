"""Load a pretrained vision network, and run it on an image."""

import hashlib
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from threading import Lock
from typing import Any

import numpy as np

from hsb_core.toolkit import Array, HsbError, luminance
from hsb_plugins.descriptors.network_grid import Forward, Grid, NoGridError, find_grid

_IMAGENET_MEAN, _IMAGENET_DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
_loading = Lock()
_counting, _host_thread_counts = Lock(), list[int]()


@dataclass(frozen=True, eq=False)
class Network:
    """A network that is known to give a grid of features.

    digest: the SHA-256 of its weights.
    commit: its commit on the hub, which is empty for a folder.
    patch: the side of the patches that its first layer cuts, if it cuts any.
    mean, deviation: the three values that it states for red, green and blue from 0 to 1.
    """

    name: str
    digest: str
    commit: str
    patch: int | None
    mean: Array
    deviation: Array
    grid: Grid
    forward: Forward

    def features(self, image: Array, side: int, mean: Array, deviation: Array) -> Array:
        """Features x rows x columns, for an image of height x width x channels.

        The grid covers the whole image, which is scaled until its longer side is about `side`.
        """
        cell = self.grid.cell
        size = [
            cell * max(1, round(n * side / max(image.shape[:2]) / cell)) for n in image.shape[:2]
        ]
        return self.run(self.scaled(image, size, mean, deviation))

    def scaled(self, image: Array, size: list[int], mean: Array, deviation: Array) -> Array:
        """The network's input: 3 x height x width."""
        import torch

        rgb = image if image.shape[2] == 3 else luminance(image)[..., None]
        # Rounding gives back the stated decimals, which float32 holds only roughly.
        mean, deviation = np.array([mean, deviation], float).round(6)
        with _one_torch_thread():
            pixels = torch.tensor((rgb - mean) / deviation, dtype=torch.float32).permute(2, 0, 1)
            return torch.nn.functional.interpolate(
                pixels[None], size, mode="bicubic", antialias=True
            )[0].numpy()

    def run(self, pixels: Array) -> Array:
        try:
            with _one_torch_thread():
                return self.grid.features(self.forward, pixels)
        except NoGridError as problem:
            raise HsbError(
                f"'{self.name}' cannot describe an image scaled to {pixels.shape[2]} x "
                f"{pixels.shape[1]} pixels: {problem}. Try another value of `side`"
            ) from None


def load_network(name: str, commit: str = "") -> Network:
    """The network in a folder, or on the hub at `commit`, which is the latest one if empty."""
    try:
        import torch  # noqa: F401
        import transformers  # noqa: F401
    except ImportError:
        raise HsbError(
            'the deep descriptor needs hsb[deep]. In the hsb folder: pip install ".[deep]"'
        ) from None
    with _loading:
        return _load(name, commit or _latest_commit(name))


@cache
def _latest_commit(name: str) -> str:
    from transformers.utils.hub import cached_file, extract_commit_hash

    with _reading(name):
        return extract_commit_hash(cached_file(name, "config.json"), None) or ""


@cache
def _load(name: str, commit: str) -> Network:
    import torch
    from transformers import AutoModel
    from transformers.models.auto.image_processing_auto import get_image_processor_config

    revision = commit or None
    # Weights that a checkpoint lacks are drawn at random, which must not move the host's generator.
    with _reading(name), torch.random.fork_rng(devices=[]):
        # Safetensors and no remote code: a recipe names these weights, and must not run code.
        module, report = AutoModel.from_pretrained(
            name,
            revision=revision,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
        mean, deviation = _normalisation(get_image_processor_config(name, revision=revision))
    # The pooler is unused, and drawn at random where the checkpoint has none.
    weights = {key: value for key, value in module.state_dict().items() if "pooler" not in key}
    digest = hashlib.sha256()
    for key, tensor in sorted(weights.items()):
        if key in report["missing_keys"] and len(tensor.unique()) > 1:
            raise HsbError(f"the weights '{name}' are incomplete: they lack '{key}'")
        digest.update(tensor.float().numpy().tobytes())

    module = getattr(module, "vision_model", module)  # CLIP and its kin also hold a text model.
    if "pixel_values" not in inspect.signature(module.forward).parameters:
        raise HsbError(f"'{name}' cannot describe images: it does not take an image as its input")
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    patch = getattr(module.config, "patch_size", None)
    patch = int(np.ravel(patch)[0]) if patch else None
    forward = _forward(module.float().to(device).eval(), device, patch)
    try:
        with _quiet_transformers(), _one_torch_thread():
            grid = find_grid(forward, patch)
    except NoGridError as problem:
        raise HsbError(f"'{name}' cannot describe images: {problem}") from None
    return Network(name, digest.hexdigest(), commit, patch, mean, deviation, grid, forward)


def _normalisation(stated: dict[str, Any]) -> Array:
    """The mean and the deviation, 2 x 3, that a preprocessor states, for values from 0 to 1."""
    mean = stated.get("image_mean", _IMAGENET_MEAN)
    deviation = stated.get("image_std", _IMAGENET_DEVIATION)
    if not stated.get("do_normalize", True):
        mean, deviation = 0, 1
    white = 255 * stated.get("rescale_factor", 1 / 255) if stated.get("do_rescale", True) else 255
    both = np.array([np.broadcast_to(mean, 3), np.broadcast_to(deviation, 3)], float) / white
    if not (np.isfinite(both).all() and (both[1] > 0).all()):
        raise ValueError(f"its preprocessor states the mean {mean} and the deviation {deviation}")
    return both.astype(np.float32)


def _forward(module: Any, device: Any, patch: int | None) -> Forward:
    """The module as a function of pixels, set to take any size and to keep every patch in order."""
    import torch

    accepted = inspect.signature(module.forward).parameters
    options = {}
    if "interpolate_pos_encoding" in accepted:
        options["interpolate_pos_encoding"] = True
    if any("always_partition" in inspect.signature(m.forward).parameters for m in module.modules()):
        options["always_partition"] = True  # Or one small image shrinks Swin's windows for good.
    if hasattr(module.config, "mask_ratio"):
        module.config.mask_ratio = 0.0

    def forward(pixels: Array) -> Array:
        inputs = {"pixel_values": torch.from_numpy(pixels)[None].to(device)}
        if "noise" in accepted and patch:  # A masked autoencoder sorts its patches by this.
            inputs["noise"] = torch.arange(pixels[0].size // patch**2, device=device)[None]
        try:
            with torch.inference_mode():
                output = module(**inputs, **options, return_dict=True)
                return output.last_hidden_state[0].float().cpu().numpy()
        except Exception as problem:  # Each architecture objects with an error of its own.
            raise NoGridError(f"running it failed ({problem})") from None

    return forward


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        with _quiet_transformers():
            yield
    except Exception as problem:  # The hub, safetensors and transformers share no type of error.
        raise HsbError(f"the weights '{name}' cannot be loaded: {str(problem).strip()}") from None


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    from transformers.utils import logging

    logger = logging.get_logger()
    level = logger.level
    logger.setLevel(logging.ERROR)
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)
        logger.setLevel(level)


@contextmanager
def _one_torch_thread() -> Iterator[None]:
    """Images run side by side, and results must not depend on the number of jobs."""
    import torch

    with _counting:
        # A new thread copies the count that was set last, so overlapping calls trust the first.
        own = torch.get_num_threads()
        _host_thread_counts.append(_host_thread_counts[0] if _host_thread_counts else own)
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _counting:
            torch.set_num_threads(_host_thread_counts.pop())
