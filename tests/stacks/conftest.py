import numpy as np
import pytest
import tifffile

import hsb_core

# Only the dense stage, which is quick and is what the fusion takes its classifier from.
CHEAP = {
    "dense.passes": 1,
    "dense.max_rows": 20000,
    "dense.mlp": {"hidden": [8], "steps": 200, "decay": 1, "noise": 0.1, "relax": None},
    "dense.descriptors.lines": None,
    **{f"stages.{name}": None for name in ("regions", "segments", "context")},
    "pixels": None,
    "augment": [],
    "objects": "connected",
}


def balls(seed, shape=(10, 64, 80), thickness=3, noise=10, count=4):
    """A noisy stack of bright balls, and its mask."""
    random = np.random.default_rng(seed)
    z, y, x = np.ogrid[tuple(map(slice, shape))]
    mask = np.zeros(shape, np.uint8)
    for plane, row, column in random.random((count, 3)) * shape:
        mask[(thickness * (z - plane)) ** 2 + (y - row) ** 2 + (x - column) ** 2 < 100] = 1
    return (70 + 80 * mask + random.normal(0, noise, shape)).clip(0, 255).astype(np.uint8), mask


@pytest.fixture(scope="session")
def stack():
    return balls


@pytest.fixture(scope="session")
def train():
    return lambda data, **options: hsb_core.train("default", data, overrides=CHEAP, **options)


@pytest.fixture(scope="session")
def cheap():
    return CHEAP


@pytest.fixture(scope="session")
def flat_model(train):
    """It learned from ordinary images."""
    image, mask = balls(0, count=8)
    return train(([*image], [*mask]))


@pytest.fixture(scope="session")
def deep_model(train):
    """Its planes are so noisy that their neighbours help."""
    image, mask = balls(0, (12, 64, 80), 2, 150, 8)
    opened = hsb_core.open_image(image, "ZYX", "1 x 1 x 2 um")
    return train(([opened], [mask]))


@pytest.fixture(scope="session")
def iou():
    return lambda found, true: (
        ((found == 1) & (true == 1)).sum() / ((found == 1) | (true == 1)).sum()
    )


@pytest.fixture(scope="session")
def save():
    def write(path, array, axes="ZYX", **options):
        path.parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(path, array, photometric="minisblack", metadata={"axes": axes}, **options)
        return path

    return write


@pytest.fixture
def small_tiles(monkeypatch):
    """Makes an image of a few hundred pixels go the way of a slide."""
    for name, value in {
        "data.lazy.image.MAX_PIXELS": 200_000,
        "data.lazy.recognising.MAX_PIXELS": 200_000,
        "data.lazy.painted.MAX_PIXELS": 200_000,
        "data.lazy.labels._WHOLE_PLANE": 200_000,
        "data.lazy.labels._TILE": 256,
        "stacks.blocks.TILE": 256,
        "batch._LONG": 200_000,
    }.items():
        monkeypatch.setattr(f"hsb_core.{name}", value)
