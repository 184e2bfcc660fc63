import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data

from hsb_core.imaging.filters import blur, correlate, halve, resample, resize
from hsb_core.imaging.shrinking import shrink_image


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (31, 17)])
@pytest.mark.parametrize("taps", [(1, 3), (5, 7), (11, 9)])
def test_correlation_equals_scipys(shape, taps):
    random = np.random.default_rng(0)
    plane, down, across = random.random(shape), random.random(taps[0]), random.random(taps[1])
    expected = ndimage.correlate1d(ndimage.correlate1d(plane, down, 0), across, 1)
    assert correlate(plane, down, across) == pytest.approx(expected)
    assert correlate(plane, down, across, step=2) == pytest.approx(expected[::2, ::2])


@pytest.mark.parametrize("sigma", [0.6, 2, 5, 12])
def test_blur_is_close_to_a_gaussian(sigma):
    plane = data.camera()[:256, :256] / np.float32(255)
    assert np.abs(blur(plane, sigma) - ndimage.gaussian_filter(plane, sigma)).mean() < 0.003


@pytest.mark.parametrize("shape", [(1, 1), (2, 3, 9), (2, 45, 38)])
@pytest.mark.parametrize("sigma", [0.8, 7])
def test_halvings_in_one_call_equal_those_in_turn(shape, sigma):
    small = planes = np.random.default_rng(0).random(shape, np.float32)
    for times in range(4):
        assert np.array_equal(halve(planes, times), small)
        assert np.array_equal(blur(planes, sigma, times), blur(small, sigma))
        small = correlate(small, *[np.array([1, 3, 3, 1]) / 8] * 2, step=2)


@pytest.mark.parametrize("seed", range(12))
def test_shrinking_equals_pillows(seed):
    random = np.random.default_rng(seed)
    height, width = random.integers(1, 1300 if seed % 3 else 30, 2).tolist()
    factor = 2 ** random.uniform(0.1, 4)
    shape = (max(1, round(height / factor)), max(1, round(width / factor)))
    image = random.random((height, width, 1 + seed % 4), np.float32)
    block = max(1, min(height // shape[0], width // shape[1]) // 2)
    box = (0, 0, width / block, height / block)
    planes = (Image.fromarray(plane).reduce(block) for plane in np.moveaxis(image, 2, 0))
    expected = np.dstack([each.resize(shape[::-1], Image.LANCZOS, box) for each in planes])
    np.testing.assert_allclose(shrink_image(image, shape), expected.clip(0, 1), atol=1e-4)


def test_halving_keeps_a_ramp_centred():
    ramp = np.tile(np.arange(20, dtype=np.float32), (6, 1))
    assert halve(ramp)[1, 1:-1] == pytest.approx(np.arange(2.5, 18, 2))


@pytest.mark.parametrize("seed", range(4))
def test_resampling_equals_scipys(seed):
    random = np.random.default_rng(seed)
    plane = random.random(random.integers(1, 12, 2))
    rows, columns = (np.sort(random.uniform(-3, 15, 9)) for _ in range(2))
    expected = ndimage.map_coordinates(
        plane, np.meshgrid(rows, columns, indexing="ij"), order=1, mode="nearest"
    )
    assert resample(plane, rows, columns) == pytest.approx(expected, abs=1e-6)
    some = np.s_[7:19, 1::2]
    assert np.array_equal(resize(plane, (30, 21), *some), resize(plane, (30, 21))[some])
