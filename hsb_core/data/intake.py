"""How a model takes in images: its channels, and the intensities that it maps to 0 and 1."""

import numpy as np

from hsb_core.arrays import Array, State
from hsb_core.data.survey import Survey, full_scale, value_range
from hsb_core.errors import DataError
from hsb_core.imaging.planes import luminance


def fit_intake(found: Survey) -> State:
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
    return {"channels": counts.max(), "window": np.array(window), "type": found.types[0]}


def check_image(intake: State, image: Array, name: str) -> None:
    """Refuse an image that cannot safely be made like the training images."""
    has, wanted = image.shape[2], int(intake["channels"])
    if has != wanted and {has, wanted} != {1, 3}:
        raise DataError(f"{name}: has {has} channels, but the model was trained on {wanted}")
    if image.dtype.name != str(intake["type"]):
        _check_range(intake, image, name)


def _check_range(intake: State, image: Array, name: str) -> None:
    low, high = intake["window"]
    darkest, brightest = ((value - low) / (high - low) for value in value_range(image))
    # A camera's 10 to 14 bits, stored in 16, would pass for a very dark picture.
    row = image[len(image) // 2]
    few_bits = (
        image.dtype == np.uint16 and brightest < 0.26 and ((row % 257 > 0) & (row % 256 > 0)).any()
    )
    if darkest < -1 or brightest > 3 or 0 < brightest - darkest < 0.02 or few_bits:
        raise DataError(
            f"{name}: its {image.dtype} values span {darkest:.3g} to {brightest:.3g} on the scale "
            f"of 0 to 1 that the model learned from {intake['type']} images; convert it as "
            "those were"
        )


def convert_image(intake: State, image: Array) -> Array:
    """Float32 from 0 to 1, with the model's channels. Each pixel is converted on its own."""
    low, high = map(float, intake["window"])
    converted = np.divide(image, full_scale(image.dtype), dtype=np.float32)
    if (low, high) != (0, 1) or image.dtype.kind != "u" or image.itemsize > 2:
        converted -= low
        converted /= high - low
        converted = np.clip(np.nan_to_num(converted, copy=False), 0, 1, out=converted)
    if converted.shape[2] == intake["channels"]:
        return np.ascontiguousarray(converted)
    return (
        luminance(converted)[..., None] if intake["channels"] == 1 else converted.repeat(3, axis=2)
    )
