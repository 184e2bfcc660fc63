from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, State, Table, map_threads, principal_axes

_CHUNK = 4096
_ROWS_A_COLUMN = 2
_FEW_CLASSES = 4
_APART = 6  # The kernel's width, in typical distances between two rows of one class.
_LANDMARKS_A_CLASS = 8


@dataclass(frozen=True)
class NystroemRidge:
    """Kernel ridge regression on landmarks, for long descriptors of which each value says little.

    This is Nyström's approximation of a Gaussian kernel. It is linear in its weights, so all folds
    come from one pass over the rows.

    landmarks: training rows kept to compare with; at least eight for each class.
    sharpness: higher values favour the nearest landmarks.
    focus: how strongly features that tell the classes apart are favoured.
    components: compare only this many principal components; `none` is all.
    l2: the ridge penalty.
    """

    landmarks: Annotated[int, Field(ge=1, le=8192)] = 1024
    sharpness: Annotated[float, Field(gt=0)] = 1.0
    focus: Annotated[float, Field(ge=0, le=2)] = 0.0
    components: Annotated[int, Field(ge=1)] | None = None
    l2: Annotated[float, Field(gt=0)] = 0.1

    def fit(
        self, features: Array, targets: Array, weights: Array, random: np.random.Generator
    ) -> State:
        return self.fit_folds(Table.whole(features, targets, weights, random))

    def fit_folds(self, table: Table) -> State:
        """`weights` is folds x (landmarks + 1) x classes."""
        state, between = self._choose_landmarks(table)
        size = len(between) + 1

        def normal_equations(fold: int) -> tuple[Array, Array]:
            gram, moments = np.zeros((size, size)), np.zeros((size, table.targets.shape[1]))
            rows = np.flatnonzero(table.folds == fold)
            for start in range(0, len(rows), _CHUNK):
                chunk = rows[start : start + _CHUNK]
                root = np.sqrt(table.weights[chunk, None])
                # In single precision, rounding can leave the equations singular.
                basis = np.empty((len(chunk), size))
                np.multiply(similarity(state, table.features[chunk]), root, out=basis[:, :-1])
                basis[:, -1:] = root
                gram += basis.T @ basis
                moments += basis.T @ (table.targets[chunk] * root)
            return gram, moments

        parts = list(map_threads(normal_equations, range(-1, table.fold_count), "Ridge regression"))
        gram, moments = sum(part[0] for part in parts), sum(part[1] for part in parts)
        penalty = self.l2 * np.pad(between, (0, 1)) + 1e-3 * np.eye(size)

        def solve(left_out: tuple[Array, Array]) -> Array:
            return np.linalg.solve(gram - left_out[0] + penalty, moments - left_out[1])

        return state | {"weights": np.array(list(map_threads(solve, parts[1:])), np.float32)}

    def _choose_landmarks(self, table: Table) -> tuple[State, Array]:
        """How rows are compared, and the landmarks' similarity to each other."""
        chances = table.weights.astype(np.float64) / table.weights.sum(dtype=np.float64)
        wanted = max(self.landmarks, _LANDMARKS_A_CLASS * table.targets.shape[1])
        count = min(_CHUNK + wanted, int(np.count_nonzero(chances)))
        drawn = np.random.default_rng(table.seed).choice(len(chances), count, False, chances)
        sample = table.features[drawn]
        landmarks = sample[:wanted]
        scales = _scales(sample, table.widths, table.targets[drawn], self.focus)
        scales = _magnified(scales, sample, table.targets[drawn]) if self.focus else scales
        scales *= np.float32(np.sqrt(self.sharpness))
        state = {
            "mean": landmarks.mean(0),
            "scales": scales,
            "range": np.array([sample.min(0), sample.max(0)]),
        }
        if self.components:
            axes = principal_axes(sample * scales, self.components)
            state |= {"axes": scales[:, None] * axes, "scales": np.ones_like(axes[0])}
        # With its last two values swapped, a product gives minus half the squared distance.
        *point, one, length = _placed(state, landmarks).T
        state["landmarks"] = np.array([*point, length, one])
        return state, similarity(state, landmarks)

    def scores(self, features: Array, state: State) -> Array:
        weights = state["weights"].sum(0) / len(state["weights"])

        def score(rows: Array) -> Array:
            return similarity(state, rows) @ weights[:-1] + weights[-1]

        return np.concatenate([*map_threads(score, _pieces(features))])

    def held_out_scores(self, features: Array, folds: Array, state: State) -> Array:
        near = similarity(state, features)
        scores = np.empty((len(folds), state["weights"].shape[2]), np.float32)
        for fold in np.unique(folds):
            weights = state["weights"][fold]
            scores[folds == fold] = near[folds == fold] @ weights[:-1] + weights[-1]
        return scores


def _scales(features: Array, widths: list[int], targets: Array, focus: float) -> Array:
    """Give each block of columns the same say, and then more to columns that tell classes apart."""
    variances, blocks = features.var(0), []
    for deviations in np.split(np.sqrt(variances), np.cumsum(widths)[:-1]):
        scale = 1 / (deviations + 0.3 * np.median(deviations) + 1e-4)  # Quiet columns stay quiet.
        blocks.append(scale / (np.linalg.norm(scale * deviations) + 1e-3))
    scales = np.concatenate(blocks)
    # All folds share the scales. With few rows for each column, chance would flatter their scores.
    if len(features) >= _ROWS_A_COLUMN * len(scales):
        explained = _explained(features, targets)
        scales *= (explained + 0.3 * explained.mean() + 1e-6) ** focus
    scales /= np.sqrt(np.square(scales) @ variances + 1e-9)
    return scales.astype(np.float32)


def _magnified(scales: Array, features: Array, targets: Array) -> Array:
    """Many classes lie close together, so a column that all but settles the class is magnified."""
    is_pure = targets.max(1) > 0.95
    classes = np.count_nonzero(targets[is_pure].any(0))
    if not _FEW_CLASSES < classes < is_pure.sum() / 2:
        return scales
    # Medians, since slivers along the borders between classes are like neither.
    labels, features = targets[is_pure].argmax(1), features[is_pure]
    groups = [features[labels == label] for label in np.unique(labels)]
    within = np.median(np.vstack([np.abs(np.diff(each, axis=0)) for each in groups]), axis=0)
    overall = np.median(np.abs(np.diff(features, axis=0)), axis=0)
    ratios = overall / (within + 0.01 * features.std(0) + 1e-12)
    if ratios.max() < 10:
        return scales
    magnified = scales * np.maximum(ratios / 4, 1) ** 3
    # Rows of one class must stay near each other.
    return magnified / max(1, _APART * np.linalg.norm(magnified * within))


def _explained(features: Array, targets: Array) -> Array:
    """The share of each column's variance that lies between the classes."""
    centred = features - features.mean(0)
    between = (np.square(targets.T @ centred) / (targets.sum(0)[:, None] + 1e-6)).sum(0)
    return between / (np.square(centred).sum(0) + 1e-12)


def _placed(state: State, features: Array) -> Array:
    """Rows as points, each followed by a one and by minus half its squared length."""
    # A feature that hardly varied in training could otherwise put a row far from every landmark.
    points = features.clip(*state["range"])
    points -= state["mean"]
    if "axes" in state:
        points = points @ state["axes"]
    placed = np.empty((len(points), points.shape[1] + 2), np.float32)
    points = np.multiply(points, state["scales"], out=placed[:, :-2])
    placed[:, -2], placed[:, -1] = 1, -0.5 * np.vecdot(points, points)
    return placed


def similarity(state: State, features: Array) -> Array:
    """Rows x landmarks, from 0 to 1."""
    closeness = _placed(state, features) @ state["landmarks"]
    return np.exp(closeness, out=closeness)


def _pieces(rows: Array) -> list[Array]:
    """Pieces of 150 to 1,000 rows; an even number of them, so that two cores finish together."""
    count = 1 if len(rows) < 300 else 2 * -(-len(rows) // 2000)
    return [rows[at * len(rows) // count : (at + 1) * len(rows) // count] for at in range(count)]
