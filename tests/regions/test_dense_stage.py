"""Classifying every pixel, with segments before it or without."""

import numpy as np
import pytest
from scipy import ndimage

import hsb_core
from hsb_core.regions.lattice import score_adaptively
from hsb_plugins.descriptors.scale_space import ScaleSpace

SMALL = {"dense.mlp.steps": 250, "augment": [], "objects": "connected"}


def threads(seed):
    """Faint lines, too thin for any segment."""
    random = np.random.default_rng(seed)
    truth = np.abs(ndimage.gaussian_filter(random.normal(0, 1, (64, 64)), 5)) < 0.006
    return random.normal(120 - 25 * truth, 8).astype(np.uint8), truth.astype(np.uint8)


@pytest.mark.parametrize(
    "overrides",
    [
        {"levels.*": {"name": "grid", "size": 16}, "pixels": None},
        {"stages": None},
        {"stages": None, "dense": None},
    ],
)
def test_it_finds_what_segments_miss_and_survives_saving(overrides, tmp_path):
    dataset = tuple(zip(*map(threads, range(8))))
    model = hsb_core.train("default", dataset, overrides=SMALL | overrides)
    assert model.dense and not model.pixels
    model.save(tmp_path / "m.hsb")
    image, truth = threads(50)
    found = hsb_core.load(tmp_path / "m.hsb").predict(image)
    assert np.array_equal(found.probabilities, model.predict(image).probabilities)
    assert (found.labels & truth).sum() / (found.labels | truth).sum() > 0.5


def test_photos_do_without_it(default_model):
    assert not hsb_core.load(default_model).dense


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (2, 2), (61, 80), (80, 61)])
def test_the_lattice_scores_few_pixels_and_keeps_thin_lines(shape):
    rows, columns = np.indices(shape)
    line = np.exp(-np.square(rows - 0.37 * columns - 21) / 0.6)
    truth = np.float32(0.9 * line + 0.0005 * columns)
    truth, asked = np.array([1 - truth, truth]), []

    def score(pixels):
        asked.extend(pixels)
        return truth.reshape(2, -1).T[pixels]

    before, is_wanted = np.full_like(truth, 0.5), columns < 50
    found = score_adaptively(score, before, is_wanted)
    assert np.abs(found - truth)[:, is_wanted].max() < 0.03
    assert (found[:, ~is_wanted] == 0.5).all() and (before == 0.5).all()
    assert len(set(asked)) == len(asked) <= 0.6 * is_wanted.sum() + 1


def squashed(values):
    return values / np.sqrt(1 + np.abs(values))


def test_scale_space_gives_the_slope_and_the_curvatures():
    plane = np.random.default_rng(0).random((30, 41)).astype(np.float32)
    smooth = 16 * ndimage.gaussian_filter(plane.astype(float), 0.7, truncate=3, mode="reflect")

    def filtered(down, across):
        return ndimage.correlate(smooth, np.outer(down, across), mode="nearest")

    same, slope, bend = [0, 1, 0], [-0.5, 0, 0.5], [1, -2, 1]
    y, x = filtered(slope, same), filtered(same, slope)
    yy, xx, xy = filtered(bend, same), filtered(same, bend), filtered(slope, slope)
    low, high = np.moveaxis(
        np.linalg.eigvalsh(np.moveaxis([[yy, xy], [xy, xx]], (0, 1), (2, 3))), 2, 0
    )
    along = (xx * x * x + yy * y * y + 2 * xy * x * y) / (x * x + y * y)
    expected = squashed(np.array([smooth, np.hypot(x, y), high, low, along]))
    found = ScaleSpace(3, relative=False).channels(plane[..., None])[:5]
    np.testing.assert_allclose(found[:, 3:-3, 3:-3], expected[:, 3:-3, 3:-3], atol=2e-3)


def test_relative_channels_ignore_brightness_and_contrast():
    image = ndimage.gaussian_filter(
        np.random.default_rng(0).random((64, 64, 1), np.float32), (3, 3, 0)
    )
    image = (image - image.min()) / np.ptp(image)
    first, second = (ScaleSpace().channels(each) for each in (image, 0.2 + 0.6 * image))
    assert np.abs(first - second).mean() < 0.03 * np.abs(first).mean()
    smooth = ndimage.gaussian_filter(image[..., 0], 0.7, truncate=3)
    for plane, size in zip(first[30:34:2], (5, 15)):
        gaps = (ndimage.maximum_filter(smooth, size) - smooth)[9:-9, 9:-9]
        unsquashed = (plane**2 + plane * np.sqrt(plane**2 + 4))[9:-9, 9:-9] / 2
        assert np.corrcoef(gaps.ravel(), unsquashed.ravel())[0, 1] > 0.9999
