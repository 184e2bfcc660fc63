"""Runs the preprocessors, segmenters and descriptors of one image, each once."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, partial
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np

from hsb_core.arrays import Array, State, read_only
from hsb_core.execution.sharing import fingerprint, shared
from hsb_core.plugins.parts import Part

if TYPE_CHECKING:
    from hsb_core.imaging.levels import Levels

States = dict[Part, State]


def is_in_two_steps(descriptor: Part) -> bool:
    return descriptor.has("prepare") and descriptor.has("pool")


def checked_pyramid(descriptor: Part, blocks: Any) -> list[Array]:
    if not (isinstance(blocks, list | tuple) and blocks):
        raise descriptor.fault("must return from channel_pyramid a list of stacks of planes")
    return [descriptor.checked(each, (None, None, None), np.float32) for each in blocks]


class FeatureCache:
    """One image. Preprocessing and channels that several consumers share are computed once."""

    def __init__(
        self, image: Array, states: States, given: dict[Part, Array] | None = None
    ) -> None:
        self._given = given or {}
        self.image = read_only(image)
        self.shape: tuple[int, int] = image.shape[:2]
        self._states = states
        self._results: dict[tuple[Part, str], Any] = {}
        self._locks: dict[tuple[Part, str], Lock] = {}

    @cached_property
    def identity(self) -> bytes:
        return fingerprint([self.image])

    def _inputs(self, parts: Iterable[Part]) -> Hashable:
        """All that these parts' results depend on."""
        steps = tuple(step for part in parts for step in (*part.preprocess, part))
        learned = (array for step in steps for array in self._states.get(step, {}).values())
        return self.identity, steps, fingerprint([*learned, *self._given.values()])

    def _once(self, part: Part, method: str, check: Callable[[Any], Any]) -> Any:
        key = part, method
        with self._locks.setdefault(key, Lock()):
            if key not in self._results:
                self._results[key] = check(self._call(part, method))
            return self._results[key]

    def _call(self, part: Part, method: str, *arguments: object) -> Array:
        return part.call(method, self.seen_by(part), *arguments, state=self._states.get(part))

    def seen_by(self, part: Part) -> Array:
        if not part.preprocess:
            return self.image
        step = part.preprocess[-1]

        def check(result: Any) -> Array:
            if getattr(result, "ndim", None) == 2:
                result = result[..., None]
            return read_only(step.checked(result, (*self.shape, None), np.float32, order="K"))

        return self._once(step, "process", check)

    def channels(self, part: Part) -> Array:
        def check(result: Any) -> Array:
            return read_only(part.checked(result, (None, *self.shape), np.float32))

        return self._once(part, "channels", check)

    def pyramid(self, part: Part) -> list[Array]:
        """The same channels in blocks, each of which may be smaller than the image."""
        if not part.has("channel_pyramid"):
            return [self.channels(part)]
        return self._once(part, "channel_pyramid", partial(checked_pyramid, part))

    def unchecked_channels(self, part: Part) -> Array:
        """For a caller that pools them, and checks their values once they are few."""
        return read_only(part.shaped(self._call(part, "channels"), (None, *self.shape), np.float32))

    def prepared(self, part: Part) -> Any:
        """The part of a descriptor's work that needs no segments."""
        if is_in_two_steps(part):
            return self._once(part, "prepare", lambda result: result)
        return None if part.has("describe") else self.channels(part)

    def describe(self, part: Part, levels: Levels) -> Array:
        return shared(
            lambda: (self._inputs([part]), levels.identity), lambda: self._describe(part, levels)
        )

    def _describe(self, part: Part, levels: Levels) -> Array:
        if is_in_two_steps(part):
            rows = part.call("pool", self.prepared(part), levels, state=self._states.get(part))
        elif part.has("describe"):
            rows = self._call(part, "describe", levels)
        else:
            # Every second row and column is plenty for a mean, at a quarter of the cost.
            return np.hstack(levels.moments(self.channels(part)[:, ::2, ::2]))
        return part.checked(rows, (levels.total, None), np.float32)

    def segment(self, parts: Sequence[Part]) -> list[Array]:
        """A label map for each segmenter. Those of one class and view may share their work."""
        return shared(lambda: self._inputs(parts), lambda: self._segment(parts))

    def _segment(self, parts: Sequence[Part]) -> list[Array]:
        families: dict[object, list[Part]] = {}
        for part in parts:
            shares = part.has("segment_levels") and part not in self._states
            families.setdefault((part.name, part.preprocess) if shares else part, []).append(part)
        maps = {}
        for key, family in families.items():
            first = family[0]
            if isinstance(key, Part):
                given = [read_only(self._given[first])] if first in self._given else []
                results = [self._call(first, "segment", *given)] * len(family)
            else:
                instances = [part.instance for part in family]
                results = first.call("segment_levels", instances, self.seen_by(first))
                if not isinstance(results, list | tuple) or len(results) != len(family):
                    raise first.fault("must return from segment_levels a list with one map each")
            for part, labels in zip(family, results):
                maps[part] = part.checked(labels, self.shape, np.int32)
        return [maps[part] for part in parts]
