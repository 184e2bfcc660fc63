"""Kernel ridge regression on landmarks, for long descriptors of which each value says little.

It is linear in its weights, so all folds come from one pass over the rows.
"""

import numpy as np

from hsb_core.arrays import Array, Learned, principal_axes
from hsb_core.boosting.folds import NEVER_HELD_OUT
from hsb_core.execution.workers import map_threads
from hsb_core.recipes.schema import Kernel

_CHUNK = 4096


def _scales(features: Array, widths: list[int], targets: Array, focus: float) -> Array:
    """Give each block of columns the same say, and then more to columns that tell classes apart."""
    centred = features - features.mean(0)
    spread = np.square(centred).sum(0)
    blocks = []
    for deviations in np.split(np.sqrt(spread / len(features)), np.cumsum(widths)[:-1]):
        scale = 1 / (deviations + 0.3 * np.median(deviations) + 1e-4)  # Quiet columns stay quiet.
        blocks.append(scale / (np.linalg.norm(scale * deviations) + 1e-3))
    between = (np.square(targets.T @ centred) / (targets.sum(0)[:, None] + 1e-6)).sum(0)
    explained = between / (spread + 1e-12)
    scales = np.concatenate(blocks) * (explained + 0.3 * explained.mean() + 1e-6) ** focus
    return (scales / np.sqrt(np.square(scales) @ spread / len(features) + 1e-9)).astype(np.float32)


def _placed(learned: Learned, features: Array) -> Array:
    """Rows as points, each followed by a one and by minus half its squared length."""
    points = features - learned["mean"]
    if "axes" in learned:
        points = points @ learned["axes"]
    placed = np.empty((len(points), points.shape[1] + 2), np.float32)
    points = np.multiply(points, learned["scales"], out=placed[:, :-2])
    placed[:, -2], placed[:, -1] = 1, -0.5 * np.vecdot(points, points)
    return placed


def _similarity(learned: Learned, features: Array) -> Array:
    closeness = _placed(learned, features) @ learned["landmarks"]
    return np.exp(closeness, out=closeness)


def fit_kernel(
    settings: Kernel,
    features: Array,
    widths: list[int],
    targets: Array,
    weights: Array,
    folds: Array,
    fold_count: int,
    seed: int,
) -> Learned:
    random = np.random.default_rng(seed)
    weights = (weights / weights.mean()).astype(np.float32)
    count = min(settings.landmarks, len(features))
    drawn = random.choice(
        len(features), min(_CHUNK + count, len(features)), False, _chances(weights)
    )
    chosen = features[drawn[:count]]
    mean, scales = chosen.mean(0), _scales(features[drawn], widths, targets[drawn], settings.focus)
    scales *= np.float32(np.sqrt(settings.sharpness))
    learned = {"mean": mean, "scales": scales}
    if settings.components:
        axes = principal_axes(features[drawn] * scales, settings.components)
        learned |= {"axes": scales[:, None] * axes, "scales": np.ones_like(axes[0])}
    # With its last two values swapped, a product gives minus half the squared distance.
    *point, one, length = _placed(learned, chosen).T
    learned["landmarks"] = np.array([*point, length, one])
    between = _similarity(learned, chosen)

    def normal_equations(fold: int) -> tuple[Array, Array]:
        gram, moments = np.zeros((count + 1, count + 1)), np.zeros((count + 1, targets.shape[1]))
        rows = np.flatnonzero(folds == fold)
        for start in range(0, len(rows), _CHUNK):
            chunk = rows[start : start + _CHUNK]
            root = np.sqrt(weights[chunk, None])
            # In single precision, rounding can leave the equations singular.
            basis = np.empty((len(chunk), count + 1))
            np.multiply(_similarity(learned, features[chunk]), root, out=basis[:, :-1])
            basis[:, -1:] = root
            gram += basis.T @ basis
            moments += basis.T @ (targets[chunk] * root)
        return gram, moments

    parts = list(
        map_threads(normal_equations, range(NEVER_HELD_OUT, fold_count), "Fitting kernels")
    )
    gram, moments = sum(part[0] for part in parts), sum(part[1] for part in parts)
    penalty = settings.l2 * np.pad(between, (0, 1)) + 1e-3 * np.eye(count + 1)

    def solve(left_out: tuple[Array, Array]) -> Array:
        return np.linalg.solve(gram - left_out[0] + penalty, moments - left_out[1])

    return learned | {"weights": np.array(list(map_threads(solve, parts[1:])), np.float32)}


def _chances(weights: Array) -> Array:
    return weights.astype(np.float64) / weights.sum(dtype=np.float64)


def _pieces(rows: Array) -> list[Array]:
    """Pieces of 150 to 1,000 rows; an even number of them, so that two cores finish together."""
    count = 1 if len(rows) < 300 else 2 * -(-len(rows) // 2000)
    return [rows[at * len(rows) // count : (at + 1) * len(rows) // count] for at in range(count)]


def kernel_scores(learned: Learned, features: Array, folds: Array | None) -> Array:
    """Rows x classes: from the fit that left out each row's fold, or else the mean of all."""

    def score(weights: Array, similarity: Array) -> Array:
        return similarity @ weights[:-1] + weights[-1]

    if folds is None:
        mean = learned["weights"].sum(0) / len(learned["weights"])
        pieces = map_threads(
            lambda rows: score(mean, _similarity(learned, rows)), _pieces(features)
        )
        return np.concatenate([*pieces])
    similarity = _similarity(learned, features)
    scores = np.empty((len(folds), learned["weights"].shape[2]), np.float32)
    for fold in np.unique(folds):
        scores[folds == fold] = score(learned["weights"][fold], similarity[folds == fold])
    return scores
