"""Connected areas, distances, seams and measurements, each against a plain oracle."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import measure

import hsb_core
from hsb_core.data.identities import true_objects
from hsb_core.data.pixel_size import PixelSize
from hsb_core.imaging.components import connected_areas
from hsb_core.imaging.distances import nearest
from hsb_core.objects.instances import Instances
from hsb_core.objects.measuring import intensities, shapes
from hsb_core.objects.overlaps import MATCHED, MERGED, SPLIT, UNMATCHED, Overlaps
from hsb_core.objects.seams import separate_in_tiles
from hsb_core.regions.prediction import Prediction, enlarged


def blobs(seed, shape=None, kinds=3):
    random = np.random.default_rng(seed)
    shape = shape or random.integers(1, 60, 2)
    planes = ndimage.gaussian_filter(random.random((kinds, *shape)), (0, *[seed % 3] * 2))
    return planes.argmax(0)


def instances_of(pixels):
    return Instances.of(pixels, np.ones(pixels.max() + 1, np.uint8))


@pytest.mark.parametrize("seed", range(24))
def test_connected_areas_equal_scikit_images(seed):
    values = blobs(seed)
    for corners in (False, True):
        expected = measure.label(values, connectivity=1 + corners)
        assert np.array_equal(connected_areas(values, corners), expected)


@pytest.mark.parametrize("seed", range(12))
def test_distances_equal_scipys_within_reach(seed):
    random = np.random.default_rng(seed)
    values = random.integers(1, 9, (31, 44)) * (random.random((31, 44)) < 0.01 * (1 + seed))
    distances, found = nearest(values, 7)
    assert np.allclose(distances, ndimage.distance_transform_edt(values == 0).clip(max=7))
    assert np.array_equal(found == 0, distances == 7)
    for value in np.unique(found[found > 0]):
        own = ndimage.distance_transform_edt(values != value)
        assert np.allclose(own[found == value], distances[found == value])


@pytest.mark.parametrize("seed", range(18))
def test_measurements_equal_regionprops(seed):
    # Some objects lie in several pieces.
    found = instances_of(connected_areas(blobs(seed)) % (7 if seed % 2 else 10_000))
    image = np.random.default_rng(seed).integers(60_000, size=(*found.shape, 2)).astype(np.uint16)
    columns = shapes(found, PixelSize(0.5, 0.5, "µm")) | intensities(found, image)
    regions = measure.regionprops(found.pixels, image)
    assert len(regions) == len(found)
    for at, region in enumerate(regions):
        top, left, bottom, right = region.bbox
        assert found.boxes[at].tolist() == [left, top, right - left, bottom - top]
        assert found.centroids[at] == pytest.approx(region.centroid[::-1])
        own = image[found.pixels == region.label]
        expected = {
            "perimeter": region.perimeter,
            "major_axis": region.axis_major_length,
            "minor_axis": region.axis_minor_length,
            "touches_border": min(top, left) == 0
            or bottom == len(image)
            or right == found.shape[1],
            "physical_area": region.area / 4,
            "physical_perimeter": region.perimeter / 2,
            "physical_major_axis": region.axis_major_length / 2,
            "mean_1": own[:, 0].mean(),
            "total_2": own[:, 1].sum(),
            "min_1": own[:, 0].min(),
            "max_2": own[:, 1].max(),
        }
        assert {key: columns[key][at] for key in expected} == pytest.approx(expected, abs=0.006)
        assert columns["solidity"][at] == pytest.approx(region.solidity, abs=1e-4)
        assert columns["eccentricity"][at] == pytest.approx(region.eccentricity, abs=1e-4)


def test_oblong_pixels_give_the_lengths_in_the_world():
    pixels = np.zeros((40, 40), np.int32)
    pixels[5:15, 5:35] = 1
    columns = shapes(instances_of(pixels), PixelSize(3, 1, "mm"))
    (region,) = measure.regionprops(pixels, spacing=(3, 1))
    assert columns["physical_area"] == [900]
    assert columns["physical_major_axis"] == pytest.approx([region.axis_major_length])
    assert columns["eccentricity"] == pytest.approx([region.eccentricity], abs=1e-4)
    assert columns["physical_perimeter"] == pytest.approx([2 * (27 + 29)], rel=0.03)


def test_an_image_without_objects_has_empty_columns():
    found = instances_of(np.zeros((4, 5), np.int32))
    columns = shapes(found, PixelSize(1, 1, "mm")) | intensities(found, np.ones((4, 5, 1)))
    assert {len(column) for column in columns.values()} == {0}


@pytest.mark.parametrize("seed", range(9))
def test_objects_are_whole_across_seams(seed):
    labels = blobs(seed, (70, 90))

    def separate(place):
        pixels = connected_areas(labels[place])
        classes = np.zeros(pixels.max() + 1, np.uint8)
        classes[pixels] = labels[place]
        return pixels, classes

    whole, tiled = (separate_in_tiles(labels.shape, side, 4, separate) for side in (100, 17))
    assert np.array_equal(whole.pixels, tiled.pixels)
    assert np.array_equal(np.append(0, tiled.labels)[tiled.pixels], labels)


def test_tiles_that_disagree_by_a_pixel_keep_touching_objects_apart():
    def separate(place):
        rows, columns = np.mgrid[place]
        return 1 + (rows >= 10 + (columns[0, 0] > 0)).astype(np.int32), np.ones(3, np.uint8)

    assert len(separate_in_tiles((20, 60), 30, 12, separate)) == 2


def test_identities_part_touching_objects_but_not_a_layer_of_many():
    labels = np.array([[1, 1, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 1]], np.uint8)
    identities = np.array([[4, 9, 9, 0, 9, 0, 5, 0, 5, 0, 5, 0, 0, 0]])
    assert true_objects(labels, identities).tolist() == [[1, 2, 2, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 6]]
    assert true_objects(labels, None).max() == 6


def test_an_object_that_others_cross_stays_one():
    identities = np.array([[1, 1, 2, 1, 1, 3, 1, 1]])
    assert np.array_equal(true_objects((identities > 0).view(np.uint8), identities), identities)


def test_arrays_of_crossing_objects_are_read_as_objects():
    mask = np.zeros((30, 30), np.uint8)
    mask[5:8], mask[12:15, :9], mask[:, 14:17], mask[20:25, 22:27] = 1, 2, 3, 4
    (sample,) = hsb_core.open_dataset(([mask * 50], [mask], ["background", "fibre"])).samples
    assert len(sample.read_boxes()[1].labels) == 4


def test_each_object_gets_its_verdict():
    true = np.array([[1, 1, 2, 2, 0, 3, 3, 3, 3, 0, 4, 4, 0, 0, 5, 5]], np.int32)
    found = np.array([[1, 1, 1, 1, 0, 2, 2, 3, 3, 0, 0, 0, 4, 0, 5, 5]], np.int32)
    own, theirs = Overlaps.of(instances_of(found), instances_of(true), true >= 0).verdicts()
    assert own.tolist() == [MERGED, SPLIT, SPLIT, UNMATCHED, MATCHED]
    assert theirs.tolist() == [MERGED, MERGED, SPLIT, UNMATCHED, MATCHED]


def test_a_filled_hole_lowers_its_objects_confidence():
    foreground = np.ones((10, 10), np.float32)
    foreground[3:8, 3:8] = 0
    whole = Instances.of(np.ones((10, 10), np.int32), np.array([0, 1], np.uint8))
    planes = np.array([1 - foreground, foreground])
    found = Prediction(
        ["background", "cell"],
        (10, 10),
        enlarged(planes, (10, 10)),
        np.ones(2, np.float32),
        separate=lambda *_: whole,
    )
    assert found.objects[0].confidence == pytest.approx(0.75, abs=0.001)
