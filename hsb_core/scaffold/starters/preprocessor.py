from dataclasses import dataclass

import numpy as np

from hsb_core.toolkit import Array, hookimpl


@dataclass(frozen=True)
class Gamma:
    """Brightens the shadows.

    power: below 1 brightens, and above 1 darkens.
    """

    power: float = 0.5

    def process(self, image: Array) -> Array:
        return np.maximum(image, 0) ** self.power


@hookimpl
def hsb_preprocessors() -> dict[str, type]:
    return {"gamma": Gamma}
