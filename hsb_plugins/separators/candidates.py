"""What is known of each node of a merge tree: its shape, its borders, and how it stands out."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hsb_core.toolkit import Array, shared_areas
from hsb_plugins.separators.merge_tree import Edges, MergeTree

_ANGLES = np.arange(16) * np.pi / 8
_DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])
_NO_PARENT = 99
_BORDER = 40  # Annotators often skip the objects this near to the border.
_SURROUND = 2  # How many pixels past an outline its surroundings are read.


class _Outlines(NamedTuple):
    """Each edge of each fragment. The pixels are flat positions, kept within the image."""

    inside: Array
    outside: Array
    beyond: Array
    own: Array
    other: Array
    """The fragment outside, or 0."""


def describe_nodes(tree: MergeTree, planes: Array) -> tuple[Array, Array]:
    """Nodes x features, and each node's area.

    `planes` is planes x height x width, and the first of them is the image's brightness.
    """
    planes, outlines = planes.reshape(len(planes), -1), _outlines(tree.fragments)
    areas, margins, ellipses, extents, means, spreads = _interiors(tree, planes)

    is_contact, is_frame = outlines.other > 0, outlines.outside == outlines.inside
    rim, surround = planes.take(outlines.inside, 1), planes.take(outlines.beyond, 1)
    readings = np.vstack([is_frame, is_contact, rim, surround, rim * is_contact])
    # An edge stops being outline at the node that holds both of its fragments.
    joins = tree.meetings(outlines.own[is_contact], outlines.other[is_contact])
    seams = _sums(tree, joins, readings[:, is_contact])
    outline = tree.totals(_sums(tree, outlines.own, readings) - seams)
    lengths = np.maximum(outline[:, 0], 1)
    rims, surrounds, _ = np.split(outline[:, 3:].T / lengths, 3)
    contacts = outline[:, -len(planes) :].T / np.maximum(outline[:, 2], 1)
    seam_means = seams[:, 3 : 3 + len(planes)].T / np.maximum(seams[:, 0], 1)

    hulls = _hull_areas(tree, outlines)
    shape = [
        np.log(areas),
        areas / hulls,
        areas / ellipses,
        ellipses / extents,
        lengths / np.sqrt(areas),
        lengths / np.sqrt(hulls),
    ]
    smaller = areas.copy()
    np.minimum.at(smaller, tree.parents, areas)
    merge = [
        tree.heights,
        smaller / areas,
        seams[:, 0] / np.sqrt(smaller),
        *(seam_means - means) * (seams[:, 0] > 0),
    ]
    own = np.array([*shape, *merge])
    parents = own[:, tree.parents]
    parents[: len(shape)] -= shape
    sizes, contrast = (
        np.array([shape[0], np.log(areas / lengths), means[0]]),
        means[0] - surrounds[0],
    )
    features: list[ArrayLike] = [
        own,
        np.where(tree.parents, parents, _NO_PARENT),
        _less_typical(sizes, np.append(0, (areas * shape[1] ** 8)[1:])),
        outline[:, 1:3].T / lengths,
        margins[None],
        means,
        spreads,
        rims - means,
        surrounds - means,
        contacts,
        [contrast / (spreads[0] + 0.05), merge[3] / (np.abs(contrast) + 0.05)],
    ]
    return np.vstack(features).T.astype(np.float32, order="C"), areas


def _sums(tree: MergeTree, nodes: Array, rows: Iterable[Array]) -> Array:
    """Nodes x columns: how often each node is named, and then its sum of each row."""
    return np.column_stack([np.bincount(nodes, each, len(tree)) for each in (None, *rows)])


def _interiors(tree: MergeTree, planes: Array) -> tuple[Array, ...]:
    """Each node's area, nearness to the image's border, ellipse's area and squared radius; and
    each plane's mean and deviation.
    """
    numbers = tree.fragments.ravel()
    pixels = np.flatnonzero(numbers)
    y, x = np.array(np.divmod(pixels, tree.fragments.shape[1]), float)
    values = planes.take(pixels, 1)
    rows = [x, y, x * x, y * y, x * y, *values, *values**2]
    totals = tree.totals(_sums(tree, numbers[pixels].astype(np.intp), rows))
    areas = np.maximum(totals[:, 0], 1)
    x, y, xx, yy, xy, *others = totals[:, 1:].T / areas
    means, squares = np.split(np.array(others), 2)
    xx, yy, xy = xx - x * x + 1 / 12, yy - y * y + 1 / 12, xy - x * y
    ellipses = 4 * np.pi * np.sqrt((xx * yy - xy * xy).clip(1 / 144))
    height, width = tree.fragments.shape
    margins = np.min([x, y, width - 1 - x, height - 1 - y], 0).clip(max=_BORDER)
    return areas, margins, ellipses, xx + yy, means, np.sqrt((squares - means**2).clip(0))


def _less_typical(rows: Array, weights: Array) -> Array:
    """Each row less its weighted median: images differ in the size and brightness of objects."""
    order = np.argsort(rows, 1)
    middle = (weights[order].cumsum(1) < weights.sum() / 2).sum(1, keepdims=True)
    return rows - np.take_along_axis(rows, np.take_along_axis(order, middle, 1), 1)


def _outlines(fragments: Array) -> _Outlines:
    height, width = fragments.shape
    padded = np.pad(fragments, 1)
    edges = Edges.of(padded)
    first, second = np.concatenate(edges), np.concatenate(edges[::-1])
    is_own = padded.ravel()[first] > 0
    first, second = first[is_own], second[is_own]

    def unpadded(y: Array, x: Array) -> Array:
        return (y - 1).clip(0, height - 1) * width + (x - 1).clip(0, width - 1)

    start, end = (np.array(np.divmod(each, width + 2)) for each in (first, second))
    beyond = unpadded(*(end + _SURROUND * (end - start)))
    return _Outlines(
        unpadded(*start), unpadded(*end), beyond, padded.ravel()[first], padded.ravel()[second]
    )


def _hull_areas(tree: MergeTree, outlines: _Outlines) -> Array:
    """Of the polygon of 16 directions around each node."""
    owners, points = (
        outlines.own,
        np.column_stack(np.divmod(outlines.inside, tree.fragments.shape[1])),
    )
    order = np.argsort(owners, kind="stable")
    firsts = np.flatnonzero(np.diff(owners[order], prepend=0))
    reaches = np.full((len(tree), len(_ANGLES)), -1e9)
    reaches[owners[order[firsts]]] = np.maximum.reduceat(points[order] @ _DIRECTIONS, firsts)
    reaches = tree.totals(reaches, most=True) + 0.5
    turn = _ANGLES[1]
    sides = (
        np.roll(reaches, 1, 1) + np.roll(reaches, -1, 1) - 2 * np.cos(turn) * reaches
    ) / np.sin(turn)
    return np.maximum((reaches * sides).sum(1) / 2, 1)


class NodeOverlaps(NamedTuple):
    """Of each node with the truth."""

    ious: Array
    """With the true object that suits it best."""
    right: Array
    """Its pixels that lie in any true object."""
    labelled: Array


def true_overlaps(tree: MergeTree, truth: Array) -> NodeOverlaps:
    is_counted = (tree.fragments > 0) & (truth >= 0)
    own, true = tree.fragments[is_counted], truth[is_counted]
    labelled, right = tree.totals(_sums(tree, own, [true > 0])).T
    true_areas = np.bincount(truth[truth > 0]).tolist()
    pairs = np.column_stack(shared_areas(own[true > 0], true[true > 0]))
    held = [Counter[int]() for _ in range(len(tree))]
    for fragment, number, pixels in pairs.tolist():
        held[fragment][number] = pixels
    ious = np.zeros(len(tree))
    for node, (parent, area) in enumerate(zip(tree.parents.tolist(), labelled.tolist())):
        if found := held[node]:
            ious[node] = max(n / (area + true_areas[each] - n) for each, n in found.items())
            if parent:  # Adding the smaller to the larger keeps this quick.
                smaller, held[parent] = sorted((found, held[parent]), key=len)
                held[parent].update(smaller)
    return NodeOverlaps(ious, right, labelled)
