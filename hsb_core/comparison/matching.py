"""Tunes a segmenter's granularity until it gives a wanted number of segments."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hsb_core.arrays import Array
from hsb_core.execution.workers import map_threads
from hsb_core.features.cache import FeatureCache, States
from hsb_core.imaging.levels import Levels
from hsb_core.plugins.parts import Part
from hsb_core.recipes.regions import RegionRecipe
from hsb_core.regions.label_images import Given

_CLOSE = np.log(1.05)
_TRIES = 10


@dataclass(frozen=True)
class Preview:
    """A few training images at working size."""

    images: Sequence[Array]
    given: Sequence[Given]

    def states(self, part: Part) -> States:
        states: States = {}
        for step in (*part.preprocess, part):
            if step.has("fit"):
                states[step] = step.fit(
                    [FeatureCache(image, states).seen_by(step) for image in self.images]
                )
        return states

    def count(self, part: Part) -> float:
        states = self.states(part)

        def segments(at: int) -> int:
            cache = FeatureCache(self.images[at], states, self.given[at])
            return int(Levels(cache.segment([part]), cache.shape).sizes[0])

        return float(np.mean(list(map_threads(segments, range(len(self.images))))))

    def matched(self, part: Part, wanted: float) -> Part:
        """The same segmenter with about `wanted` segments an image, as far as it can be tuned."""
        names = getattr(part.instance, "granularity", ())
        names = [names] if isinstance(names, str) else names
        start = json.loads(part.parameters)
        if not set(names) <= start.keys():
            raise part.fault(f"has the granularity {names}, which is not among its parameters")

        def scaled(power: float) -> Part:
            values = {
                name: type(start[name])(
                    start[name] * np.exp(power) + 0.5 * isinstance(start[name], int)
                )
                for name in names
            }
            return Part.parse("segmenter", part.spec() | values)

        # Counts follow a power of the parameter, roughly, so the secant method works in logs.
        tried = {part: (0.0, np.log(self.count(part) / wanted))}
        power = 0.3
        for _ in range(_TRIES if names else 0):
            near, miss = min(tried.values(), key=lambda each: abs(each[1]))
            if abs(miss) < _CLOSE:
                break
            try:
                trial = scaled(power)
            except ValueError:  # Past the parameter's bounds.
                power = (power + near) / 2
                continue
            tried[trial] = (
                power,
                tried[trial][1] if trial in tried else np.log(self.count(trial) / wanted),
            )
            slope = (tried[trial][1] - miss) / (power - near) if power != near else 0
            best, off = min(tried.values(), key=lambda each: abs(each[1]))
            power = best - np.clip(off / slope, -2, 2) if slope else 2 * power - near + 0.01
        closest = min(tried, key=lambda each: abs(tried[each][1]))
        if abs(tried[closest][1]) > 5 * _CLOSE:
            count = wanted * np.exp(tried[closest][1])
            logging.getLogger("hsb").warning(
                "%s gives %.0f segments, not the %.0f wanted", part.name, count, wanted
            )
        return closest

    def match_levels(self, recipe: RegionRecipe, reference: RegionRecipe) -> RegionRecipe:
        levels = [
            own if own == other else self.matched(own, self.count(other))
            for own, other in zip(recipe.levels, reference.levels)
        ]
        return recipe.model_copy(update={"levels": levels})
