"""What each kind of component must do. A component is a frozen dataclass with no base class.

An image is a read-only float32 array, height x width x channels, with values from 0 to 1.

A preprocessor, segmenter or descriptor that learns has `fit(images) -> State`, and a hierarchy or
a separator `fit(examples) -> State`; its other methods then take that state as their last argument.
A class may set `revision`, and raises it when its output changes, so that old models are refused;
and `needs`, the optional modules without which `hsb plugins check` passes it over.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from hsb_core.arrays import Array, State

if TYPE_CHECKING:
    from hsb_core.imaging.levels import Levels


class Preprocessor(Protocol):
    def process(self, image: Array) -> Array:
        """An image of the same height and width, with any number of channels."""


class Segmenter(Protocol):
    """May also have a static `segment_levels(segmenters, image)` that shares work between levels.

    With a `label_folder`, `segment` is also given the label image of the same name in that folder.
    """

    granularity: ClassVar[str | tuple[str, ...]]
    """The parameter, or parameters scaled together, that set how many segments there are."""

    def segment(self, image: Array) -> Array:
        """A height x width array of integers, one value for each segment."""


class Descriptor(Protocol):
    """May also have `prepare(image)` and `pool(prepared, levels)`: `describe` in two steps.

    The engine then calls those, and the first runs while the image is being segmented.
    """

    def describe(self, image: Array, levels: Levels) -> Array:
        """One row of fixed width for each segment, level after level."""


class ChannelDescriptor(Protocol):
    """The engine pools channels: by segment, by pixel or by window.

    May also have `channel_pyramid(image)`: the same planes as a list of stacks, each at a size of
    its own. The dense stage then enlarges them only at the pixels that it needs.
    """

    def channels(self, image: Array) -> Array:
        """A fixed number of planes: planes x height x width."""


@dataclass(frozen=True, eq=False)
class Table:
    """The rows that a stage learns from, for a classifier that fits all folds in one pass."""

    features: Array
    """Rows x features, float32."""
    targets: Array
    """Rows x classes: each row's share of each class."""
    weights: Array
    """One for each row; their mean is 1."""
    folds: Array
    """The fold that must not learn from each row; -1 for a row that all may learn from."""
    fold_count: int
    seed: int
    widths: list[int]
    """The number of features in each block, such as one descriptor's."""
    start: Array | None = None
    """Rows x classes: the scores to correct, if the classifier `continues`."""

    @classmethod
    def whole(
        cls, features: Array, targets: Array, weights: Array, random: np.random.Generator
    ) -> Self:
        """One fold, which learns from every row."""
        folds, seed = np.full(len(features), -1), int(random.integers(2**31))
        weights = (weights / weights.mean()).astype(np.float32)
        return cls(features, targets, weights, folds, 1, seed, [features.shape[1]])


class Splits(NamedTuple):
    """A classifier's threshold tests, the most telling first."""

    feature: Array
    threshold: Array
    votes: Array
    """Tests x classes: what a value above the threshold adds to each score."""


class Classifier(Protocol):
    """The engine fits it once for each fold, stores the states, and calibrates the scores.

    It may also have `restore(state)`, whose result replaces the state in later calls;
    `fit_folds(table)` with `held_out_scores(features, folds, state)`, and then `continues`; and
    `splits(state)`.
    """

    def fit(
        self, features: Array, targets: Array, weights: Array, random: np.random.Generator
    ) -> State:
        """Learn from rows x features, rows x classes of shares, and a weight for each row."""

    def scores(self, features: Array, state: State) -> Array:
        """Rows x classes; larger is likelier."""


class WeakLearner(Protocol):
    """May also have `assign_all`, `prune` and `splits`, for the states of all rounds stacked."""

    @property
    def leaves(self) -> int:
        """How many leaves there are, at most 256."""

    def fit(
        self, codes: Array, gradients: Array, weights: Array, random: np.random.Generator
    ) -> State:
        """Choose leaves whose rows want the same correction, `gradients / weights`.

        `codes` is features x rows, bytes below 64; `gradients` is classes x rows; `weights` has
        one value a row. The state's arrays have the same shapes in every round.
        """

    def assign(self, codes: Array, state: State) -> Array:
        """The leaf of each row. The booster chooses each leaf's vote."""


@dataclass(frozen=True)
class Beliefs:
    """One image's segments, and what the classifiers made of each."""

    levels: Levels
    features: Array
    """Segments x features, from the descriptors that are computed for the finest level."""
    probabilities: Array
    """Segments x classes. Segments of a level that no stage classifies hold the prior."""
    prior: Array
    """Each class's share of the labelled training pixels."""


class Hierarchy(Protocol):
    """`fit` gets pairs of held-out `Beliefs` and labelled pixel counts (segments x classes)."""

    def infer(self, beliefs: Beliefs) -> Array:
        """New probabilities: segments x classes."""


@dataclass(frozen=True, eq=False)
class Foreground:
    """What a model found of one class in one image, or in one tile of it."""

    image: Array
    mask: Array
    """Height x width: true where the class was chosen."""
    probability: Array
    """Height x width: the class's probability."""


class Separator(Protocol):
    """`fit` gets pairs of a held-out `Foreground` and its true objects, once for each class.

    The true objects are height x width: numbers from 1, with 0 outside and -1 where unlabelled.
    """

    def separate(self, foreground: Foreground) -> Array:
        """Height x width integers: a positive number for each object, and 0 elsewhere."""


class WindowClassifier(Protocol):
    """May also have `prepare(cells)`: what it returns goes to `scan`, once for all classes."""

    def fit(self, positives: Array, negatives: Array, random: np.random.Generator) -> State:
        """Learn from windows: count x channels x rows x columns of cells.

        Windows from one image are neighbours, so hold out runs of them rather than random ones.
        """

    def scan(self, cells: Array, window: tuple[int, int], state: State) -> Array:
        """A score for every place where a window of this many rows and columns fits in `cells`."""


REQUIRED_METHODS: dict[str, list[tuple[str, ...]]] = {
    "preprocessor": [("process",)],
    "segmenter": [("segment",)],
    "descriptor": [("describe", "channels")],
    "classifier": [("fit",), ("scores",)],
    "weak_learner": [("fit",), ("assign",), ("leaves",)],
    "hierarchy": [("infer",)],
    "separator": [("separate",)],
    "window_classifier": [("fit",), ("scan",)],
    "source": [("open",), ("suffixes",)],
    "format": [("read",)],
    "output": [("write", "rows")],
}
"""For each kind, groups of names: a class needs one from each group."""
