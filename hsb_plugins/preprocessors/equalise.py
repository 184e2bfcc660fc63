from dataclasses import dataclass

import numpy as np

from hsb_core.toolkit import Array, luminance


@dataclass(frozen=True)
class Equalise:
    """Luminance, mapped through its own cumulative histogram (thesis §4.2)."""

    def process(self, image: Array) -> Array:
        steps = np.clip(luminance(image) * 255 + 0.5, 0, 255).astype(np.intp)
        cumulative = np.bincount(steps.ravel()).cumsum() / steps.size
        return cumulative.astype(np.float32)[steps][..., None]
