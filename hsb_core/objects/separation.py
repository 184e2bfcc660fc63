"""Runs a separator on each class of a mask, at the size at which it learned."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from hsb_core.arrays import Array, State, read_only
from hsb_core.imaging.components import connected_areas, runs_of
from hsb_core.imaging.distances import nearest
from hsb_core.imaging.filters import blur, correlate
from hsb_core.imaging.shrinking import scaled_shape, shrink_labels
from hsb_core.objects.instances import Instances
from hsb_core.objects.seams import Numbered, Place, separate_in_tiles
from hsb_core.plugins.parts import Part
from hsb_core.plugins.protocols import Foreground

CERTAIN = 65535
"""A probability of 1, in a map of confidence."""
Seen = Callable[[Place, tuple[int, int]], Array]
"""Gives a part of an image as the model sees it, at a height and width."""

_TILE, _MARGIN = 1100, 96
_DROPPED = -1


@dataclass(frozen=True, eq=False)
class FittedSeparator:
    label: int
    state: State = field(default_factory=dict)


def confidence_in_class(is_chosen: Array, confidence: Array) -> Array:
    """`confidence` is in each pixel's chosen class, which leaves the rest for any other."""
    return np.where(is_chosen, confidence, CERTAIN - confidence)


def foreground_of(image: Array, mask: Array, confidence: Array) -> Foreground:
    probability = confidence_in_class(mask, confidence) * np.float32(1 / CERTAIN)
    return Foreground(*map(read_only, (image, mask, probability)))


@dataclass(frozen=True, eq=False)
class Separation:
    part: Part
    classes: range
    """Those that have objects."""
    fitted: Sequence[FittedSeparator]

    @cached_property
    def _states(self) -> dict[int, State]:
        return {
            each.label: {key: read_only(array) for key, array in each.state.items()}
            for each in self.fitted
        }

    def instances(self, seen: Seen, factor: float, labels: Array, confidence: Array) -> Instances:
        """`factor` brings the image to working size, which only a separator that learns needs."""
        factor = factor if self.fitted else 1
        separate = partial(self._in_tile, seen, factor, labels, confidence)
        side, margin = round(_TILE / factor), round(_MARGIN / factor)
        return separate_in_tiles(labels.shape, side, margin, separate)

    def _in_tile(
        self, seen: Seen, factor: float, labels: Array, confidence: Array, place: Place
    ) -> Numbered:
        labels = labels[place]
        shape, pixels = scaled_shape(labels.shape, factor), np.zeros(labels.shape, np.int32)
        present = [n for n in np.unique(runs_of(labels)[1]).tolist() if n in self.classes]
        if not present:
            return pixels, np.zeros(1, np.uint8)
        image, sureness, owners = seen(place, shape), shrink_labels(confidence[place], shape), [0]
        for label in present:
            mask = labels == label
            small = shrink_labels(mask, shape)
            if factor > 1:  # Steps along an outline would look like dents.
                small = blur(small, factor / 2) > 0.5
            found = self._separate(foreground_of(image, small, sureness), label)
            if shape != labels.shape:
                found = _at_full_size(found, small, mask)
            # A hole that one class fills may hold an object of another, which then keeps it.
            is_taken = (found > 0) & (mask | (pixels == 0))
            np.add(found, len(owners) - 1, out=pixels, where=is_taken)
            owners += [label] * int(found.max())
        return pixels, np.array(owners, np.uint8)

    def _separate(self, foreground: Foreground, label: int) -> Array:
        part, state = self.part, self._states.get(label)
        if state is None and part.has("fit"):  # It saw no object of this class.
            return connected_areas(foreground.mask)
        result = part.call("separate", foreground, state=state)
        found = part.checked(result, foreground.mask.shape, np.int32)
        if found.min() < 0 or found.max() > found.size:
            raise part.fault("must number the objects from 1, with 0 for the other pixels")
        return found


def _at_full_size(found: Array, small: Array, mask: Array) -> Array:
    """Objects follow the mask's own outline, but keep the holes that were filled."""
    verdicts = nearest(np.where(small & (found == 0), _DROPPED, found), 3)[1].clip(0)
    is_inside = correlate(found > 0, np.ones(3), np.ones(3)) == 9
    return shrink_labels(verdicts, mask.shape) * (mask | shrink_labels(is_inside, mask.shape))
