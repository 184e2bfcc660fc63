"""What preprocessors, segmenters and descriptors learn from the training images alone."""

from collections.abc import Sequence

from hsb_core.arrays import Array, State
from hsb_core.execution.sharing import shared
from hsb_core.execution.workers import map_threads
from hsb_core.features.cache import FeatureCache, States
from hsb_core.plugins.parts import Part
from hsb_core.recipes.schema import Recipe

_IMAGE_KINDS = ("preprocessor", "segmenter", "descriptor")


def learning_parts(recipe: Recipe) -> dict[str, Part]:
    parts = recipe.parts().items()
    return {path: part for path, part in parts if part.kind in _IMAGE_KINDS and part.has("fit")}


def fit_components(recipe: Recipe, images: Sequence[Array]) -> dict[str, State]:
    """What each component learns from a sample of the training images, by its key path."""
    parts = learning_parts(recipe)
    states: States = {}
    caches = [FeatureCache(image, states) for image in images]

    def fit(part: Part) -> None:
        def learn() -> State:
            return part.fit([cache.seen_by(part) for cache in caches])

        states[part] = shared(lambda: (part, *(cache.identity for cache in caches)), learn)

    unique = list(dict.fromkeys(parts.values()))
    for part in unique:
        if part.kind == "preprocessor":
            fit(part)
    list(map_threads(fit, [part for part in unique if part not in states], "Learning descriptors"))
    return {path: states[part] for path, part in parts.items()}


def component_states(recipe: Recipe, stored: dict[str, State]) -> States:
    return {part: stored.get(path, {}) for path, part in learning_parts(recipe).items()}
