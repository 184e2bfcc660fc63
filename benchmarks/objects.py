"""What finding and measuring objects adds to a prediction, and how that grows with their number."""

import numpy as np
from measuring import DATA, duration, heading, race, row, seconds
from skimage.measure import regionprops_table

import hsb_core

PROPERTIES = (
    "area",
    "perimeter",
    "axis_major_length",
    "eccentricity",
    "solidity",
    "intensity_mean",
)


def added(name):
    dataset = hsb_core.open_dataset(DATA / name)
    model, images = (
        hsb_core.train("default", dataset),
        [s.read()[0] for s in dataset.split("test")[:40]],
    )
    masks, tables = race(
        lambda: [model.predict(image).labels for image in images],
        lambda: [model.predict(image).object_rows() for image in images],
        repeats=2,
    )
    row(
        name,
        duration(masks / len(images)),
        duration(tables / len(images)),
        f"{tables / masks - 1:.0%}",
    )


def spots(seed, count):
    """A square of about this many pairs of touching spots, and their numbers."""
    side, random = round(count**0.5), np.random.default_rng(seed)
    y, x = np.indices((24, 24))
    distances = np.array([np.hypot(y - 8, x - 8), np.hypot(y - 14, x - 14)])
    pair = (distances.argmin(0) + 1) * (distances.min(0) < 5)
    objects = np.kron(2 * np.arange(side**2).reshape(side, side), pair > 0) + np.tile(
        pair, (side, side)
    )
    image = np.tile(30 + (pair > 0) * (190 - 15 * distances.min(0)), (side, side))
    return random.normal(image, 8).clip(0, 255).astype(np.uint8), objects


def many(model, count):
    image, objects = spots(9, count)
    prediction = model.predict(image)
    finding, measuring = seconds(lambda: prediction.instances), seconds(prediction.object_rows)
    peer = seconds(lambda: regionprops_table(prediction.instances, image, PROPERTIES))
    costs = map(duration, (finding, measuring, peer))
    row(objects.max(), prediction.instances.max(), *costs, f"{peer / measuring:.0f}x")


if __name__ == "__main__":
    heading("Set", "Masks, an image", "With the table of objects", "Added")
    for name in ("horses", "dsb2018", "monuseg"):
        added(name)
    model = hsb_core.train("default", tuple(zip(*(spots(seed, 200) for seed in range(4)))))
    heading("True objects", "Found", "Finding them", "Measuring them", "`regionprops`", "Ratio")
    for count in (5000, 50_000):
        many(model, count)
