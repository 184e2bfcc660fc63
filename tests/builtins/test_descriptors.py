import numpy as np
import pytest
from scipy import ndimage, signal
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist
from skimage import color, data, exposure

import hsb_core
from hsb_core.toolkit import Levels, as_image, blur, luminance, resize
from hsb_plugins.descriptors import contrast, gabor, lines, surroundings, words
from hsb_plugins.descriptors.colour import hsi
from hsb_plugins.descriptors.gradients import oriented_gradients

PHOTO = as_image(data.chelsea()[20:276, 100:356])


def build(name, kind="descriptor", **parameters):
    return hsb_core.component(kind, name, **parameters)


def test_lab_equals_scikit_images():
    expected = color.rgb2lab(PHOTO) / 100 + [0, 0.5, 0.5]
    np.testing.assert_allclose(build("lab", "preprocessor").process(PHOTO), expected, atol=3e-4)


def test_equalisation_equals_scikit_images():
    grey = data.moon()
    np.testing.assert_allclose(
        build("equalise", "preprocessor").process(grey)[..., 0],
        exposure.equalize_hist(grey),
        atol=1e-6,
    )


def test_hsi_follows_the_appendix():
    r, g, b = np.random.default_rng(0).random((3, 500), np.float32)
    angle = np.arccos(((r - g) + (r - b)) / 2 / np.sqrt((r - g) ** 2 + (r - b) * (g - b))) / (
        2 * np.pi
    )
    hue, saturation, _ = hsi(r, g, b)
    assert hue == pytest.approx(np.where(b > g, 1 - angle, angle), abs=1e-3)
    assert saturation == pytest.approx(1 - 3 * np.min([r, g, b], 0) / (r + g + b), abs=1e-5)
    assert np.array(hsi(*np.float32([[0, 0.5]] * 3))).tolist() == [[0, 0], [0, 0], [0, 0.5]]


def test_the_thesis_has_350_values_in_26_histograms():
    levels = Levels([build("grid", "segmenter", size=50).segment(PHOTO)], PHOTO.shape[:2])
    texture = build("gabor")
    rows = np.hstack(
        [
            build("colour").describe(PHOTO, levels),
            texture.describe(PHOTO, levels, texture.fit([PHOTO])),
        ]
    )
    assert rows.shape == (26, 350)
    np.testing.assert_allclose(
        np.add.reduceat(rows, [0, *range(100, 350, 10)], axis=1), np.ones((26, 26)), atol=1e-5
    )


def test_gabor_energies_match_direct_convolution():
    plane = luminance(PHOTO)
    for octave, energies in enumerate(build("gabor").energies(PHOTO)):
        sigma, radius = gabor.SIGMA * 2**octave, int(2.5 * gabor.SIGMA * 2**octave + 0.5)
        y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
        envelope = np.exp(-(x * x + y * y) / (2 * sigma**2))
        for step, energy in enumerate(energies):
            along = x * np.cos(step * np.pi / 6) + y * np.sin(step * np.pi / 6)
            wave = np.exp(2j * np.pi * gabor.FREQUENCY / 2**octave * along)
            taps = envelope * (wave - np.average(wave, weights=envelope))
            direct = np.abs(signal.fftconvolve(np.pad(plane, radius, "symmetric"), taps, "valid"))
            likeness = np.corrcoef(resize(energy, plane.shape).ravel(), direct.ravel())[0, 1]
            assert likeness > (0.96 if octave else 0.9999)


def test_filters_give_the_gradient_and_the_hessians_eigenvalues():
    _, smooth, down, across, length, larger, smaller, _ = build("filters", octaves=1).channels(
        PHOTO[..., :1]
    )
    inner = (slice(1, -1),) * 2
    dy, dx = np.gradient(smooth)
    np.testing.assert_allclose(
        np.array([down, across, length])[:, *inner],
        np.array([dy, dx, np.hypot(dy, dx)])[:, *inner],
        atol=1e-6,
    )
    yy, xx = (ndimage.correlate1d(smooth, [1, -2, 1], axis) for axis in (0, 1))
    xy = np.gradient(dy, axis=1)
    values = np.linalg.eigvalsh(np.moveaxis(np.array([[yy, xy], [xy, xx]]), (0, 1), (2, 3)))
    np.testing.assert_allclose(np.dstack([smaller, larger])[inner], values[inner], atol=1e-5)


@pytest.mark.parametrize("signed", [False, True])
def test_gradients_go_to_the_nearest_directions(signed):
    plane = blur(luminance(PHOTO), 1)
    *shares, strength = oriented_gradients(plane, 8, signed)[:, 1:-1, 1:-1]
    angle, step = np.arctan2(*np.gradient(plane))[1:-1, 1:-1], np.pi * (1 + signed) / 8
    for direction, share in enumerate(shares):
        cosine = np.cos(angle - direction * step)
        closeness = ((cosine if signed else np.abs(cosine)) - np.cos(step)).clip(0) / (
            1 - np.cos(step)
        )
        np.testing.assert_allclose(share, closeness * strength, atol=2e-3)


def test_lines_are_the_extremes_of_means_along_each_direction():
    plane = np.random.default_rng(0).normal(size=(12, 415)).astype(np.float32)
    padded, out = np.pad(plane, 7), np.empty((4, 12, 415), np.float32)
    paths = np.outer([1, padded.shape[1] + 1], np.arange(1, 8))
    lines._line_extremes(padded, paths, np.array([2, 7]), out)
    for at, size in enumerate((5, 15)):
        means = [
            ndimage.correlate(plane, taps / size, mode="constant")
            for taps in (np.ones((1, size)), np.eye(size))
        ]
        np.testing.assert_allclose(
            out[2 * at : 2 * at + 2], [np.min(means, 0), np.max(means, 0)], atol=1e-5
        )


def test_lines_are_compared_with_the_extremes_nearby():
    planes = lines.Lines().channels(np.random.default_rng(0).random((12, 15, 1), np.float32))
    assert np.array_equal(planes[8], planes[10] - ndimage.minimum_filter(planes[10], 7))
    assert np.array_equal(planes[9], planes[11] - ndimage.maximum_filter(planes[11], 7))


def test_the_barrier_is_the_shortest_path_to_the_border():
    first, second = np.triu_indices(8, 1)
    first, second = first[second - first < 3], second[second - first < 3]
    colours, graph = np.random.default_rng(0).random((8, 3)), np.zeros((8, 8))
    graph[first, second] = np.linalg.norm(colours[first] - colours[second], axis=1) - 0.02
    expected = dijkstra(graph, directed=False, indices=[0, 1], min_only=True)
    assert contrast._barrier(first, second, colours, np.arange(8) < 2) == pytest.approx(expected)


def test_shapes_of_a_rectangle_and_of_a_diagonal():
    labels = np.eye(12, dtype=int) * 2
    labels[1:3, 5:11] = 1
    _, box, line, _ = build("shape").describe(PHOTO[:12, :12], Levels([labels], (12, 12)))
    sizes = np.log([12, 2**2 / 12, 6**2 / 12])
    assert box == pytest.approx([*sizes, 0.8, 0, 0.8, 1, 16 / 12**0.5, np.log(2)], abs=1e-5)
    assert line[3:6] == pytest.approx([0, 143 / 144, 143 / 144], abs=1e-5)


def test_the_position_of_a_corner():
    labels = np.zeros((10, 20), int)
    labels[:1, 15:] = 1
    corner = build("position").describe(PHOTO[:10, :20], Levels([labels], (10, 20)))[1]
    reach = 6**0.5 / 20
    sides = [-0.45, 0.375 - reach, -0.45, 0.375 + reach]
    assert corner == pytest.approx([-0.45, 0.375, *sides, np.hypot(0.45, 0.375), 0.375])


def test_surroundings_are_every_second_cell_about_the_centre():
    random = np.random.default_rng(0)
    cells, centres = random.random((3, 5, 7), np.float32), random.integers((20, 28), size=(9, 2))
    padded = np.pad(cells, ((0, 0), (2, 2), (2, 2))).transpose(1, 2, 0)
    expected = [padded[y : y + 5 : 2, x : x + 5 : 2] for y, x in centres // 4]
    assert np.array_equal(surroundings._around(cells, centres * 1.0, 20, 28, 1), expected)


def test_likeness_is_a_mean_over_the_pixels():
    colours, pixels = (np.random.default_rng(n).random((3, n), np.float32) / 4 for n in (9, 5))
    gaps = np.square(colours[:, :, None] - pixels[:, None]).sum(0)
    expected = [np.mean((1 + 150 * some) ** -2, 1) ** 0.5 for some in (gaps[:, :2], gaps[:, 2:])]
    found = contrast._likeness(colours, pixels, np.array([0, 2, 5]))
    assert found == pytest.approx(np.array(expected), rel=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (37, 50), (64, 33)])
def test_filters_prepare_every_second_pixel_of_their_channels(shape):
    image, filters = PHOTO[: shape[0], : shape[1]], build("filters")
    assert np.array_equal(filters.prepare(image), filters.channels(image)[:, ::2, ::2])


@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (5, 7)])
def test_patches_are_the_cells_around(shape):
    cells = np.random.default_rng(0).random((2, *shape), np.float32)
    padded = np.pad(cells, ((0, 0), (1, 1), (1, 1)), mode="edge")
    expected = np.lib.stride_tricks.sliding_window_view(padded, shape, (1, 2))
    assert np.array_equal(words._patches(cells), expected.reshape(-1, *shape))


@pytest.mark.parametrize(("values", "count"), [(1, 5), (3, 256), (8, 257), (27, 700)])
def test_each_point_gets_the_nearest_word(values, count):
    random = np.random.default_rng(values)
    points, centres = random.normal(size=(values, count)), random.normal(size=(19, values))
    assert np.array_equal(words._nearest(points, centres), cdist(points.T, centres).argmin(1))


def test_words_tell_colours_apart():
    image = np.zeros((30, 64, 3), np.float32)
    image[:, 32:, 0] = 1
    words, levels = (
        build("words", of="colour", words=8),
        Levels([(image[..., 0] > 0).astype(int)], (30, 64)),
    )
    left, right, whole = words.describe(image, levels, words.fit([image]))
    assert left @ right == 0
    assert sorted(whole**2)[-2:] == pytest.approx([0.5, 0.5])


def test_the_survey_has_13_filters_and_30_templates():
    from hsb_plugins.window_classifiers.templates import survey_templates

    assert (
        len(build("survey-moments").channels(PHOTO))
        * len(np.unique(survey_templates(7, 18), axis=0))
        == 780
    )
    assert (len(build("wavelets").channels(PHOTO)), len(build("steerable").channels(PHOTO))) == (
        10,
        26,
    )
