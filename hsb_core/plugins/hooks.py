"""The hooks. Each returns `{name: class}`; `protocols` says what the classes must do."""

import pluggy

hookspec = pluggy.HookspecMarker("hsb")
hookimpl = pluggy.HookimplMarker("hsb")

HOOKS = {
    "preprocessor": "hsb_preprocessors",
    "segmenter": "hsb_segmenters",
    "descriptor": "hsb_descriptors",
    "classifier": "hsb_classifiers",
    "weak_learner": "hsb_weak_learners",
    "hierarchy": "hsb_hierarchies",
    "separator": "hsb_separators",
    "window_classifier": "hsb_window_classifiers",
    "source": "hsb_sources",
    "format": "hsb_formats",
    "output": "hsb_outputs",
}
"""The hook that offers each kind of component."""


@hookspec
def hsb_preprocessors() -> dict[str, type] | None:
    """Components that change the image that one segmenter or descriptor sees."""


@hookspec
def hsb_segmenters() -> dict[str, type] | None:
    """Components that cut an image into segments."""


@hookspec
def hsb_descriptors() -> dict[str, type] | None:
    """Components that turn segments or pixels into numbers."""


@hookspec
def hsb_classifiers() -> dict[str, type] | None:
    """Components that learn the classes of segments or pixels from their features."""


@hookspec
def hsb_weak_learners() -> dict[str, type] | None:
    """Components that sort rows into a few leaves, once per round of boosting."""


@hookspec
def hsb_hierarchies() -> dict[str, type] | None:
    """Components that reconcile the beliefs of related segments."""


@hookspec
def hsb_separators() -> dict[str, type] | None:
    """Components that divide the pixels of one class into objects."""


@hookspec
def hsb_window_classifiers() -> dict[str, type] | None:
    """Components that score every window of an image's channels."""


@hookspec
def hsb_sources() -> dict[str, type] | None:
    """Components that read a kind of image file, a region at a time."""


@hookspec
def hsb_formats() -> dict[str, type] | None:
    """Components that read a labelling tool's files as a data set."""


@hookspec
def hsb_outputs() -> dict[str, type] | None:
    """Components that write what `hsb predict` found."""
