"""Segmenters that scikit-image provides. It is slow to import, so each loads it on first use."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, as_image, blur, to_planes


@dataclass(frozen=True)
class Watershed:
    """Floods the colour gradient from a grid of seeds.

    size: the spacing of the seeds, in pixels.
    sigma: smoothing before the gradient is taken, in pixels.
    compactness: larger values give squarer segments.
    """

    size: Annotated[float, Field(ge=1)] = 16
    sigma: Annotated[float, Field(ge=0, le=50)] = 1.0
    compactness: Annotated[float, Field(ge=0)] = 0.001
    granularity: ClassVar[str] = "size"

    def segment(self, image: Array) -> Array:
        from skimage.filters import sobel
        from skimage.segmentation import watershed

        slope = np.linalg.norm(
            [sobel(plane) for plane in blur(to_planes(image), self.sigma)], axis=0
        )
        counts = [max(1, round(length / self.size)) for length in slope.shape]
        places = [
            ((np.arange(n) + 0.5) * length / n).astype(int)
            for n, length in zip(counts, slope.shape)
        ]
        seeds = np.zeros(slope.shape, np.int32)
        seeds[np.ix_(*places)] = np.arange(np.prod(counts)).reshape(counts) + 1
        return watershed(slope, seeds, compactness=self.compactness)


@dataclass(frozen=True)
class Quickshift:
    """Links each pixel to a denser one nearby, in colour and position (Vedaldi and Soatto 2008).

    kernel_size: the width of the density estimate, in pixels; time grows with its square.
    max_dist: the longest link; larger values give fewer segments.
    ratio: the weight of colour against position.
    """

    kernel_size: Annotated[float, Field(ge=1, le=32)] = 3
    max_dist: Annotated[float, Field(gt=0)] = 8
    ratio: Annotated[float, Field(ge=0, le=1)] = 0.5
    granularity: ClassVar[tuple[str, ...]] = ("kernel_size", "max_dist")

    def segment(self, image: Array) -> Array:
        from skimage.segmentation import quickshift

        image = as_image(image).astype(np.float64)
        rgb = image.shape[2] == 3
        scaled = image if rgb else 100 * image
        return quickshift(
            scaled, self.ratio, self.kernel_size, self.max_dist, convert2lab=rgb, rng=0
        )
