import numpy as np
import pytest
from scipy import ndimage
from skimage import data

from hsb_core.imaging.filters import blur, correlate, halve, resample, resize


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
    assert np.array_equal(resize(plane, (30, 21), slice(7, 19)), resize(plane, (30, 21))[7:19])
