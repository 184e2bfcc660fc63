"""How each kind of component is exercised on small made-up inputs, for `hsb_core.testing`.

Every trial starts from an image, so that one set of checks serves all kinds.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from hsb_core.arrays import Array, State, read_only, softmax
from hsb_core.features.cache import checked_pyramid, is_in_two_steps
from hsb_core.imaging.components import connected_areas
from hsb_core.imaging.filters import blur, resize
from hsb_core.imaging.levels import Levels
from hsb_core.learning.boosting.booster import checked_leaves
from hsb_core.learning.crossfit import CrossFit
from hsb_core.plugins.parts import Part
from hsb_core.plugins.protocols import REQUIRED_METHODS, Beliefs, Foreground, Table


def _picture() -> Array:
    noise = np.random.default_rng(0).random((3, 45, 62), np.float32)
    return np.moveaxis(np.clip(6 * blur(noise, 2.5) - 2.6 + 0.2 * noise, 0, 1), 0, 2).copy()


IMAGES = {
    "ordinary": _picture(),
    "one-pixel": _picture()[:1, :1].copy(),
    "tiny": _picture()[:2, :3].copy(),
    "one-row": _picture()[:1].copy(),
    "constant": np.full((20, 24, 3), 0.5, np.float32),
    "black": np.zeros((20, 24, 3), np.float32),
    "grey": _picture()[..., :1].copy(),
    "five-channel": np.dstack([_picture(), _picture()[::-1, :, :2]]),
}


@dataclass(frozen=True)
class Trial:
    part: Part
    fit: Callable[[Part, Array], State | None]
    run: Callable[[Part, Array, State | None], Array]
    width: Callable[[Array], int] = lambda _: 0
    """The size of a result that must not vary between images."""
    takes_images: bool = True


def _grid(image: Array, size: int) -> Array:
    rows, columns = np.indices(image.shape[:2]) // size
    return (rows * image.shape[1] + columns).astype(np.int32)


def _levels(image: Array) -> Levels:
    return Levels([_grid(image, 5), _grid(image, 12)], image.shape[:2])


def _fit_images(part: Part, image: Array) -> State | None:
    return part.fit([image, image[::-1]]) if part.has("fit") else None


def _process(part: Part, image: Array, state: State | None) -> Array:
    result = part.call("process", image, state=state)
    result = result[..., None] if getattr(result, "ndim", None) == 2 else result
    return part.checked(result, (*image.shape[:2], None), np.float32)


def _segment(part: Part, image: Array, state: State | None) -> Array:
    given = [_grid(image, 5)] * part.has("label_folder")
    labels = part.checked(
        part.call("segment", image, *given, state=state), image.shape[:2], np.int32
    )
    if part.has("segment_levels") and state is None:
        together = part.call("segment_levels", [part.instance], image)
        if not np.array_equal(together, [labels]):
            raise part.fault("gives other segments from segment_levels than from segment")
    return labels


def _describe(part: Part, image: Array, state: State | None) -> Array:
    levels = _levels(image)
    shape = (levels.total, None)
    rows = part.checked(part.call("describe", image, levels, state=state), shape, np.float32)
    if is_in_two_steps(part):
        pooled = part.call("pool", part.call("prepare", image, state=state), levels, state=state)
        pooled = part.checked(pooled, shape, np.float32)
        if pooled.shape != rows.shape or not np.allclose(pooled, rows, 1e-3, 1e-4):
            raise part.fault("gives other rows from prepare and pool than from describe")
    return rows


def _channels(part: Part, image: Array, state: State | None) -> Array:
    shape = image.shape[:2]
    planes = part.checked(part.call("channels", image, state=state), (None, *shape), np.float32)
    if part.has("channel_pyramid"):
        blocks = checked_pyramid(part, part.call("channel_pyramid", image, state=state))
        resized = np.concatenate([resize(block, shape) for block in blocks])
        if resized.shape != planes.shape or not np.allclose(resized, planes, 1e-3, 1e-4):
            raise part.fault("gives other planes from channel_pyramid than from channels")
    return planes


def _codes(image: Array) -> Array:
    return (image.reshape(-1, image.shape[2]).T * 63).astype(np.uint8)


def _fit_learner(part: Part, image: Array) -> State:
    codes = _codes(image)
    wanted = np.where(codes[0] > 31, np.float32(0.5), np.float32(-0.5))
    return part.fit(codes, np.array([-wanted, wanted]), np.abs(wanted), np.random.default_rng(0))


def _assign(part: Part, image: Array, state: State | None) -> Array:
    return checked_leaves(part, part.call("assign", _codes(image), state), (image[..., 0].size,))


def _table(image: Array) -> Table:
    """Pixels as rows, in three classes, of which the last never occurs."""
    features = np.pad(image, ((4, 4), (4, 4), (0, 0)), "wrap").reshape(-1, image.shape[2])[::5]
    shares = (features[:, 0] - 0.5).clip(-0.05, 0.05) * 10 + 0.5
    targets = np.column_stack([1 - shares, shares, 0 * shares])
    weights, folds = 1 + np.arange(len(features)) % 3, np.arange(len(features)) % 2
    return Table(features, targets, weights, folds, 2, 0, [features.shape[1]])


def _fit_classifier(part: Part, image: Array) -> State:
    table = _table(image)
    whole = Table.whole(table.features, table.targets, table.weights, np.random.default_rng(0))
    return part.fit(whole.features, whole.targets, whole.weights, np.random.default_rng(0))


def _score(part: Part, image: Array, state: State | None) -> Array:
    rows = image.reshape(-1, image.shape[2])
    restored = part.call("restore", state) if part.has("restore") else state
    return part.checked(part.call("scores", rows, restored), (len(rows), 3), np.float32)


def classifier_faults(part: Part) -> Iterator[str]:
    """Whether it learns, and whether each fold keeps clear of the rows that it must score."""
    table = _table(IMAGES["ordinary"])

    def held_out(targets: Array) -> Array:
        fit = CrossFit.fit(part, replace(table, targets=targets), ["pixels"])
        return fit.scores(part, table.features, 3, folds=table.folds)

    scores, own = held_out(table.targets), table.folds == 0
    if (scores[:, :2].argmax(1) == table.targets.argmax(1)).mean() < 0.8:
        yield "does not learn a threshold on one feature; give the likelier class the larger score"
    elif (scores.argmax(1) == 2).mean() > 0.1:
        yield "prefers a class that has no training rows; give such a class a low score"
    misled = held_out(np.where(own[:, None], table.targets[:, [1, 0, 2]], table.targets))
    if (misled.argmax(1) == scores.argmax(1))[own].mean() < 0.9:
        yield "learns from the rows that a fold holds out; leave them out in fit_folds"


def _beliefs(image: Array) -> tuple[Beliefs, Array]:
    levels = _levels(image)
    means = levels.moments(np.moveaxis(image, 2, 0))[0]
    probabilities = softmax(np.column_stack([means[:, 0], 1 - means[:, 0]]) * 4)
    counts = levels.counts(image[..., 0] < 0.5, 2)
    return Beliefs(levels, means, probabilities, np.array([0.6, 0.4], np.float32)), counts


def _fit_hierarchy(part: Part, image: Array) -> State | None:
    return part.fit([_beliefs(image)]) if part.has("fit") else None


def _infer(part: Part, image: Array, state: State | None) -> Array:
    beliefs = _beliefs(image)[0]
    result = part.checked(
        part.call("infer", beliefs, state=state), beliefs.probabilities.shape, np.float64
    )
    if not np.array_equal(beliefs.probabilities, _beliefs(image)[0].probabilities):
        raise part.fault("changes the probabilities that it is given")
    return result


def _foreground(image: Array) -> Foreground:
    mask = image[..., 0] >= min(0.5, image[..., 0].max())
    return Foreground(read_only(image), read_only(mask), read_only(image[..., 0].copy()))


def _fit_separator(part: Part, image: Array) -> State | None:
    foreground = _foreground(image)
    truth = connected_areas(foreground.mask * (_grid(image, 12) + 1))
    return part.fit([(foreground, read_only(truth))] * 2) if part.has("fit") else None


def _separate(part: Part, image: Array, state: State | None) -> Array:
    result = part.call("separate", _foreground(image), state=state)
    return part.checked(result, image.shape[:2], np.int32)


def _cells(image: Array) -> Array:
    return np.pad(np.moveaxis(image, 2, 0), ((0, 0), (4, 4), (4, 4)), mode="wrap")


def _fit_windows(part: Part, image: Array) -> State:
    windows = np.lib.stride_tricks.sliding_window_view(_cells(image), (4, 6), (1, 2))
    windows = np.moveaxis(windows.reshape(len(windows), -1, 4, 6), 0, 1)[:240]
    ordered = windows[np.argsort(windows[:, 0].mean((1, 2)), kind="stable")]
    return part.fit(*np.array_split(ordered, 2), np.random.default_rng(0))


def _scan(part: Part, image: Array, state: State | None) -> Array:
    cells = _cells(image)
    prepared = part.call("prepare", cells) if part.has("prepare") else cells
    return part.checked(
        part.call("scan", prepared, (4, 6), state),
        (cells.shape[1] - 3, cells.shape[2] - 5),
        np.float32,
    )


def trials_for(part: Part) -> list[Trial]:
    by_method = {
        "process": Trial(part, _fit_images, _process, lambda result: result.shape[2]),
        "segment": Trial(part, _fit_images, _segment),
        "describe": Trial(part, _fit_images, _describe, lambda result: result.shape[1]),
        "channels": Trial(part, _fit_images, _channels, len),
        "scores": Trial(part, _fit_classifier, _score, takes_images=False),
        "assign": Trial(part, _fit_learner, _assign, takes_images=False),
        "infer": Trial(part, _fit_hierarchy, _infer, takes_images=False),
        "separate": Trial(part, _fit_separator, _separate),
        "scan": Trial(part, _fit_windows, _scan, takes_images=False),
    }
    methods = {name for group in REQUIRED_METHODS[part.kind] for name in group}
    return [trial for method, trial in by_method.items() if method in methods and part.has(method)]
