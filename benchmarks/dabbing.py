"""A scripted labeller: where it would put the brush, given the truth and a prediction."""

import numpy as np
from scipy import ndimage

UNLABELLED = 255
RADIUS = 4


def largest_areas(mask, truth, count):
    """The largest connected areas of one true class within `mask`, each as a mask."""
    found = []
    for label in np.unique(truth[mask & (truth != UNLABELLED)]):
        areas = ndimage.label(mask & (truth == label))[0]
        sizes = np.bincount(areas.ravel())[1:]
        found += [(sizes[at], areas, at + 1) for at in np.argsort(-sizes, kind="stable")[:count]]
    found.sort(key=lambda each: -each[0])
    return [areas == number for _, areas, number in found[:count]]


def deepest_point(area):
    rows, columns = ndimage.find_objects(area.view(np.uint8))[0]
    depth = ndimage.distance_transform_edt(np.pad(area[rows, columns], 1))
    y, x = np.unravel_index(depth.argmax(), depth.shape)
    return rows.start + y - 1, columns.start + x - 1


def dab(strokes, truth, point):
    """Paint a disc, clipped to the true class of its centre."""
    y, x = np.ogrid[: truth.shape[0], : truth.shape[1]]
    disc = (y - point[0]) ** 2 + (x - point[1]) ** 2 <= RADIUS**2
    strokes[disc & (truth == truth[point])] = truth[point]


def first_dabs(strokes, truth):
    """Two for each class: in its two largest areas, or both in its only one."""
    for label in np.unique(truth[truth != UNLABELLED]):
        areas = largest_areas(truth == label, truth, 2)
        for area in (areas[0], areas[-1]):
            if (free := area & (strokes == UNLABELLED)).any():
                dab(strokes, truth, deepest_point(free))


def largest_errors(truth, predicted, count=4):
    """The deepest point of each of the largest wrong areas."""
    return [deepest_point(area) for area in largest_areas(predicted != truth, truth, count)]
