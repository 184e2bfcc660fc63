"""Tells classes from strokes and from object ids, by looking at the images under the masks.

An example is an image, height x width x channels, with its mask as positions 0, 1, 2, ...
"""

from collections import defaultdict
from math import lgamma, log
from typing import Literal

import numpy as np

from hsb_core.arrays import Array

Example = tuple[Array, Array]

_MAX_STROKE_SHARE = 0.4
_MIN_STROKE_PIXELS = 12
_MAX_SIDE = 1024


def background_stroke(
    examples: list[Example], most_painted: float = _MAX_STROKE_SHARE
) -> int | None:
    """The value that was painted on the background, if the masks are strokes with 0 unlabelled.

    An object differs from what lies around it. A stroke on the background does not, and yet it
    differs from the other strokes.
    """
    from scipy import ndimage

    if not examples or np.mean([(mask > 0).mean() for _, mask in examples]) > most_painted:
        return None
    from_around, from_others, from_rest = (defaultdict[int, list[float]](list) for _ in range(3))
    for image, mask in examples:
        step = max(mask.shape) // _MAX_SIDE + 1
        features, mask = _appearance(image[::step, ::step]), mask[::step, ::step]
        values = [n for n in np.unique(mask) if n and (mask == n).sum() >= _MIN_STROKE_PIXELS]
        inside = {int(value): features[mask == value] for value in values}
        rest = features[::2, ::2][mask[::2, ::2] == 0]
        for value, own in inside.items():
            around = features[ndimage.maximum_filter(mask == value, 7) & (mask == 0)]
            if len(around) and len(rest):
                from_around[value].append(_effect_size(own, around))
                from_rest[value].append(float(np.abs(_middle(own) - _middle(rest)).sum()))
            if others := [each for other, each in inside.items() if other != value]:
                from_others[value].append(max(_effect_size(own, each) for each in others))
    if not any(
        np.median(sizes) < 0.15 and np.median(from_others[value] or 0) > 0.35
        for value, sizes in from_around.items()
    ):
        return None
    return min(from_rest, key=lambda value: np.median(from_rest[value]))


def _appearance(image: Array) -> Array:
    """Each pixel's channels, and the strength of the texture around it."""
    from scipy import ndimage

    planes = np.nan_to_num(image.astype(np.float32))
    return np.dstack([planes, ndimage.morphological_gradient(planes.mean(2), 3)])


def _effect_size(first: Array, second: Array) -> float:
    """The largest gap between typical values, in standard deviations, beyond chance."""
    spread = np.sqrt((first.var(0, np.float64) + second.var(0, np.float64)) / 2)
    difference = np.abs(_middle(first) - _middle(second))
    chance = 2 * np.sqrt(1 / len(first) + 1 / len(second))
    return float(np.max(difference / np.maximum(spread, 1e-12)) - chance)


def _middle(rows: Array) -> Array:
    """The mean of each column's middle half: unlike the median, it does not move in whole steps."""
    quarter = len(rows) // 4
    return np.sort(rows, axis=0)[quarter : len(rows) - quarter].mean(0, np.float64)


def are_single_objects(examples: list[Example]) -> bool:
    """Whether most masks have several values, each in one piece, or in a few where others cross."""
    from scipy import ndimage

    counts, pieces = [], []
    for _, mask in examples:
        places = [(n, box) for n, box in enumerate(ndimage.find_objects(mask), 1) if box]
        pieces += [ndimage.label(mask[box] == n, np.ones((3, 3)))[1] for n, box in places]
        counts += [len(places)] * bool(places)
    return bool(
        counts and np.median(counts) >= 2 and (np.quantile(pieces, [0.6, 0.9]) <= [1, 3]).all()
    )


def kind_of_values(examples: list[Example]) -> Literal["classes", "instances", "unclear"]:
    """Object ids count up from 1 in each mask, and say nothing of an object's look or place."""
    examples = [example for example in examples if example[1].any()]
    if not are_single_objects(examples):
        return "classes"
    found = [np.unique(mask, return_index=True) for _, mask in examples]
    ids = [values[values > 0] for values, _ in found]
    counts = [len(each) for each in ids]
    if any(each[-1] != len(each) for each in ids):
        return "classes"
    in_scan_order = all((np.diff(starts[values > 0]) > 0).all() for values, starts in found)
    is_numbered = in_scan_order and sum(lgamma(count + 1) for count in counts) > log(100)
    if len(examples) < 3:
        return "unclear" if is_numbered and max(counts) > 5 else "classes"
    table = np.array([row for example in examples for row in _measure_objects(*example)])
    explained = _explained_by(np.concatenate(ids), table)
    count_varies = len(set(counts)) > 1
    has_own_place = explained[:2].max() > 0.9 and not (is_numbered and count_varies)
    if has_own_place or explained[2:].max() > 0.5:
        return "classes"
    if is_numbered or len(set(counts)) > 2:
        return "instances"
    return "unclear" if max(counts) > 2 else "classes"


def _measure_objects(image: Array, mask: Array) -> list[list[float]]:
    """Each object's place (two columns), then its size, compactness and appearance."""
    from scipy import ndimage

    rows = []
    for value, box in enumerate(ndimage.find_objects(mask), 1):
        inside = mask[box] == value
        place = [(span.start + span.stop) / size for span, size in zip(box, mask.shape)]
        pixels = np.nan_to_num(image[box][inside].astype(float))
        rows.append([*place, log(len(pixels)), inside.mean(), *pixels.mean(0), *pixels.std(0)])
    return rows


def _explained_by(groups: Array, table: Array) -> Array:
    """The share of each column's variance that the groups explain, adjusted for their number."""
    names = np.unique(groups)
    within = sum(table[groups == name].var(0) * (groups == name).sum() for name in names)
    total = table.var(0, ddof=1)
    share = 1 - within / (len(table) - len(names)) / np.maximum(total, 1e-12)
    return np.where(total > 1e-12, share, 0)
