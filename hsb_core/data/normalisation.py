"""How a model takes in images: its channels, and the intensities that it maps to 0 and 1."""

from dataclasses import dataclass

import numpy as np

from hsb_core.arrays import Array
from hsb_core.data.decoding import Decoded, stack_error
from hsb_core.data.images import ImageSource, decode, name_of
from hsb_core.data.intensities import full_scale, value_range
from hsb_core.data.lazy.axes import HOW_TO_STATE
from hsb_core.data.survey import Survey
from hsb_core.errors import DataError
from hsb_core.imaging.planes import luminance


@dataclass(frozen=True, eq=False)
class Normalisation:
    channels: int
    window: Array
    """The intensities that become 0 and 1, with an integer type's full range as 1."""
    type: str
    """The name of the training images' numeric type."""
    channel_axis: str = "unknown"
    """Where training TIFFs with unnamed axes had their channels: "first", "last" or "none"."""
    takes_any_scale: bool = False
    """Each image is brought to the training images' level by its gain, whatever its type."""

    def __post_init__(self) -> None:
        if self.channels < 1 or np.shape(self.window) != (2,) or self.window[0] >= self.window[1]:
            raise ValueError("its channels or its range of intensities are impossible")

    def read(self, source: ImageSource) -> Array:
        """Like `read_image`, but what a file leaves open is read as the training images were."""
        return self.decode(source).pixels

    def decode(self, source: ImageSource) -> Decoded:
        axis = {"first": 0, "last": 2}.get(self.channel_axis)
        decoded = decode(source, axis, self.channels)
        count = decoded.pixels.shape[2]
        # Three planes of a stack would otherwise pass for a colour image.
        if decoded.channel_axis == 0 and (count != self.channels or self.channel_axis == "none"):
            raise stack_error(name_of(source), f"{count} planes")
        return decoded

    def check(self, image: Array, name: str) -> None:
        """Refuse an image that cannot safely be made like the training images."""
        has, wanted = image.shape[2], self.channels
        if has != wanted and {has, wanted} != {1, 3}:
            raise DataError(
                f"{name}: has {has} channels, but the model was trained on {wanted}. If it is a "
                f"stack, name its axes, such as ZYX, {HOW_TO_STATE}"
            )
        if image.dtype.name != self.type and not self.takes_any_scale:
            self._check_range(image, name)

    def _check_range(self, image: Array, name: str) -> None:
        low, high = self.window
        darkest, brightest = ((value - low) / (high - low) for value in value_range(image))
        # A camera's 10 to 14 bits, stored in 16, would pass for a very dark picture.
        row = image[len(image) // 2]
        few_bits = (
            image.dtype == np.uint16
            and brightest < 0.26
            and ((row % 257 > 0) & (row % 256 > 0)).any()
        )
        if darkest < -1 or brightest > 3 or 0 < brightest - darkest < 0.02 or few_bits:
            raise DataError(
                f"{name}: is {image.dtype}, and its values do not fit the {self.type} images that "
                f"the model learned from: they span {darkest:.3g} to {brightest:.3g}, where those "
                "span 0 to 1. Convert it as those were, or train on images like this one"
            )

    def scaled(self, image: Array, gain: float = 1.0) -> Array:
        """Float32 from 0 to 1, with the image's own channels. Each pixel is scaled on its own."""
        low, high = map(float, self.window)
        scaled = np.divide(image, full_scale(image.dtype) / gain, dtype=np.float32)
        if (low, high, gain) != (0, 1, 1) or image.dtype.kind != "u" or image.itemsize > 2:
            scaled -= low
            scaled /= high - low
            scaled = np.clip(np.nan_to_num(scaled, copy=False), 0, 1, out=scaled)
        return scaled

    def apply(self, image: Array, gain: float = 1.0) -> Array:
        """`scaled`, with the model's channels."""
        scaled = self.scaled(image, gain)
        if scaled.shape[2] == self.channels:
            return np.ascontiguousarray(scaled)
        return luminance(scaled)[..., None] if self.channels == 1 else scaled.repeat(3, axis=2)


UNCHANGED = Normalisation(3, np.array([0.0, 1.0]), "uint8")
"""For pictures that already run from black to white."""


def fit_normalisation(found: Survey) -> Normalisation:
    counts = found.shapes[:, 2]
    if len(set(counts)) > 1 and set(counts) != {1, 3}:
        raise DataError(
            f"{found.samples[counts.argmax()]} has {counts.max()} channels, but "
            f"{found.samples[counts.argmin()]} has {counts.min()}"
        )
    peaks = {
        name: np.nanmax(found.ranges[found.types == name, 1]) for name in sorted(set(found.types))
    }
    if len(peaks) > 1 and max(peaks.values()) > 3.8 * min(peaks.values()):
        examples = (f"{found.samples[list(found.types).index(name)]} is {name}" for name in peaks)
        raise DataError(f"{', and '.join(examples)}, on another scale; convert them to one type")
    low, high = np.nanmin(found.ranges[:, 0]), np.nanmax(found.ranges[:, 1])
    # Ordinary pictures keep their values, so that a parameter means the same for all of them.
    ordinary = low >= 0 and high <= 1 and high - low > 0.5
    window = [0.0, 1.0] if ordinary or not high > low else [low, high]
    axis = "first" if 0 in found.channel_axes else "last" if found.channel_axes else "none"
    return Normalisation(int(counts.max()), np.array(window), str(found.types[0]), axis)
