from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, Levels, luminance, to_planes


@dataclass(frozen=True)
class ColourHistogram:
    """A joint histogram of hue and saturation, then one of intensity (thesis §4.4.1).

    An image without three channels counts as grey.

    bins: steps of each of the three.
    """

    bins: Annotated[int, Field(ge=1, le=32)] = 10

    def describe(self, image: Array, levels: Levels) -> Array:
        planes = to_planes(image) if image.shape[2] == 3 else [luminance(image)] * 3
        hue, saturation, intensity = (
            np.clip(plane * self.bins, 0, self.bins - 1).astype(np.int32) for plane in hsi(*planes)
        )
        joint = levels.histograms(hue * self.bins + saturation, self.bins**2)
        return np.hstack([joint, levels.histograms(intensity, self.bins)])


def hsi(red: Array, green: Array, blue: Array) -> tuple[Array, Array, Array]:
    """Thesis appendix A, each from 0 to 1. Grey has hue 0, and black has saturation 0."""
    total = red + green + blue
    hue = np.arctan2(np.float32(np.sqrt(3)) * (green - blue), (red - green) + (red - blue))
    hue *= np.float32(0.5 / np.pi)
    hue += hue < 0
    least = np.minimum(np.minimum(red, green), blue)
    return hue, (total - 3 * least) / np.maximum(total, np.float32(1e-6)), total / 3
