import numpy as np
import pytest
from scipy import ndimage

from hsb_core.toolkit import local_maximum, resize, sample_pyramid


@pytest.mark.parametrize("seed", range(20))
def test_a_pyramid_is_sampled_as_if_it_were_resized(seed):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(1, 40, 2).tolist())
    sizes = [shape, (1, 1), *random.integers(1, 50, (3, 2))]
    blocks = [random.random((random.integers(1, 4), *size), np.float32) for size in sizes]
    pixels = random.integers(shape[0] * shape[1], size=random.choice([0, 7, 1300]))
    expected = np.concatenate([resize(block, shape) for block in blocks])
    expected = expected.reshape(len(expected), -1)[:, pixels]
    np.testing.assert_allclose(sample_pyramid(blocks, shape, pixels), expected, atol=1e-5)


@pytest.mark.parametrize("pixel", [-1, 12])
def test_a_pixel_outside_the_image_is_refused(pixel):
    with pytest.raises(ValueError, match="outside"):
        sample_pyramid([np.zeros((1, 3, 4))], (3, 4), np.array([0, pixel]))


@pytest.mark.parametrize("reach", [0, 1, 2, 3, 7])
@pytest.mark.parametrize("shape", [(1, 1), (3, 20), (23, 17)])
def test_the_local_maximum_is_that_of_a_square(shape, reach):
    plane = np.random.default_rng(reach).normal(size=shape).astype(np.float32)
    assert np.array_equal(local_maximum(plane, reach), ndimage.maximum_filter(plane, 2 * reach + 1))


def test_an_empty_block_is_refused():
    with pytest.raises(ValueError, match="not empty"):
        sample_pyramid([np.zeros((2, 0, 5))], (4, 10), np.arange(6))
