"""A stage classifies the segments of some levels, from descriptors and from earlier stages."""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np

from hsb_core.arrays import Array, Learned, evenly, safe_log
from hsb_core.boosting.calibration import calibrated, fit_calibration
from hsb_core.boosting.folds import fit_folds, fold_scores, folds_of
from hsb_core.boosting.kernel_ridge import fit_kernel, kernel_scores
from hsb_core.errors import DataError
from hsb_core.execution.workers import map_threads
from hsb_core.recipes.regions import RegionRecipe, Stage
from hsb_core.regions.context import context_features
from hsb_core.regions.scene import Scene, Selection
from hsb_core.regions.shelf import Shelf

_MAX_CALIBRATION_ROWS = 30_000


@dataclass(frozen=True)
class SegmentStage:
    recipe: RegionRecipe
    name: str

    @cached_property
    def settings(self) -> Stage:
        return self.recipe.stages[self.name]

    @cached_property
    def _levels(self) -> list[int]:
        return self.recipe.levels_classified(self.settings)

    @cached_property
    def _labels(self) -> list[str]:
        return self.recipe.labels_read(self.settings)

    @cached_property
    def _ancestors(self) -> dict[int, list[str]]:
        """For each level of ancestors, the names of its blocks."""
        names = {}
        for level in self.recipe.ancestor_levels(self.settings):
            place = "image" if level == len(self.recipe.levels) else f"level {level}"
            names[level] = [f"{label} ({place})" for label in self._labels]
        return names

    def rows(self, scene: Scene) -> Array:
        spans = map(scene.levels.span, self._levels)
        return np.concatenate([np.arange(span.start, span.stop) for span in spans])

    def _earlier(self, scene: Scene) -> dict[str, Array]:
        return dict(takewhile(lambda each: each[0] != self.name, scene.probabilities.items()))

    def blocks(self, scene: Scene, rows: Selection) -> dict[str, Array]:
        """The stage's features for some segments, by where they come from."""
        blocks = dict(zip(self._labels, scene.described(self._labels, rows)))
        for level, names in self._ancestors.items():
            blocks |= zip(names, scene.described(self._labels, scene.levels.enclosing(level)[rows]))
        earlier = self._earlier(scene)
        blocks |= {f"stage {name}": each[rows] for name, each in earlier.items()}
        if self.settings.context and earlier:
            blocks["beliefs around"] = context_features(scene, [*earlier.values()][-1], rows)
        return blocks

    def _start(self, scene: Scene, rows: Selection) -> Array | None:
        """Gradient boosting corrects the previous stage, and so needs far fewer rounds."""
        boost = self.settings.boost
        if not (boost and boost.method == "gradient" and (earlier := self._earlier(scene))):
            return None
        return safe_log([*earlier.values()][-1][rows] + np.float32(1e-3))

    def _scores(
        self, learned: Learned, features: Array, start: Array | None, groups: Array | None
    ) -> Array:
        folds = None if groups is None else folds_of(groups, self.settings.folds)
        if not self.settings.boost:
            return kernel_scores(learned["classifier"], features, folds)
        scores = fold_scores(self.settings.boost, learned["classifier"], features, folds)
        return scores if start is None else scores + start

    def apply(self, learned: Learned, scene: Scene, groups: Array | None = None) -> None:
        """Add this stage's probabilities to the scene; with `groups`, the held-out ones."""
        finest = self._levels[0]
        rows = scene.levels.span(finest) if len(self._levels) == 1 else self.rows(scene)
        blocks = self.blocks(scene, rows)
        self._check_widths(blocks, learned["widths"].tolist())
        features = np.concatenate([*blocks.values()], 1)
        own_groups = None if groups is None else groups[rows]
        scores = self._scores(learned, features, self._start(scene, rows), own_groups)
        own = calibrated(learned["calibration"], scores)
        everywhere = scene.levels.spread(own[: scene.levels.sizes[finest]], finest)
        everywhere[rows] = own
        scene.probabilities[self.name] = everywhere

    def _check_widths(self, blocks: dict[str, Array], widths: list[int]) -> None:
        for (label, block), width in zip(blocks.items(), widths):
            if block.shape[1] != width and label in self.recipe.descriptors:
                raise self.recipe.descriptors[label].fault(
                    f"returned {block.shape[1]} values a segment, and {width} for an earlier "
                    "image; the number must be fixed"
                )

    def fit(self, examples: Shelf, has_background: bool) -> Learned:
        settings = self.settings
        seed = self.recipe.seed * 1000 + list(self.recipe.stages).index(self.name)
        quota = -(-settings.max_rows // len(examples))
        rarity = np.maximum(examples.class_pixels.astype(np.float32), 1) ** -settings.balance

        def sample(index: int) -> tuple[dict[str, Array], Array | None, Array, Array, Array]:
            example = examples[index]
            rows = self.rows(example.scene)
            counts = example.counts[rows]
            weights = counts @ rarity * np.maximum(counts.sum(1), 1) ** (settings.area_weight - 1)
            kept, chance = _thin(weights, quota, np.random.default_rng([seed, index]))
            rows = rows[kept]
            blocks, start = self.blocks(example.scene, rows), self._start(example.scene, rows)
            return blocks, start, counts[kept], chance, example.groups[rows]

        table = _Table(quota * len(examples))
        first: dict[str, Array] = {}
        starts, labelled = [], []
        for blocks, start, *rest in map_threads(sample, range(len(examples)), "Sampling segments"):
            first = first or blocks
            widths = [block.shape[1] for block in first.values()]
            self._check_widths(blocks, widths)
            table.add([*blocks.values()])
            starts.append(start)
            labelled.append(rest)
        features = table.filled()
        counts, chance, groups = map(np.concatenate, zip(*labelled))
        start = None if starts[0] is None else np.concatenate(starts)  # type: ignore[arg-type]

        targets = segment_targets(counts, self.recipe.overlap, has_background)
        weights = counts.sum(1) ** settings.area_weight / chance * targets.any(1)
        if not weights.any():
            raise DataError(f"stage '{self.name}': no segment has a label; lower `overlap`")
        class_weights = np.maximum(weights @ targets, weights.mean()) ** -settings.balance
        targets = targets * class_weights.astype(np.float32)
        weights = weights * targets.sum(1)
        targets /= np.maximum(targets.sum(1, keepdims=True), 1e-30)
        job = (
            targets,
            weights + 1e-9 * weights.mean(),
            folds_of(groups, settings.folds),
            settings.folds,
            seed,
        )
        if settings.kernel:
            classifier = fit_kernel(settings.kernel, features, widths, *job)
        elif settings.boost:
            shifted = None if start is None else start + np.log(class_weights / class_weights.max())
            classifier = fit_folds(settings.boost, features, *job, start=shifted)
        learned = {
            "classifier": classifier,
            "widths": np.array(widths),
            "names": np.array([*first]),
        }

        def held_out(rows: Array) -> Array:
            own_start = None if start is None else start[rows]
            return self._scores(learned, features[rows], own_start, groups[rows])

        checked = evenly(len(features), _MAX_CALIBRATION_ROWS)
        chunks = np.array_split(checked, -(-len(checked) // 4096))
        scores = np.vstack(list(map_threads(held_out, chunks)))
        return learned | {
            "calibration": fit_calibration(scores, (counts / chance[:, None])[checked])
        }


def segment_targets(counts: Array, overlap: float | None, has_background: bool = True) -> Array:
    """Each segment's class shares, or with `overlap` its one label; a mixed one is background."""
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    if overlap is None:
        return shares
    targets = (shares >= np.float32(overlap)).astype(np.float32)
    if has_background:
        targets[:, 0] = ~targets[:, 1:].any(1) & counts.any(1)
    return targets


def _thin(weights: Array, quota: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Priority sampling: at most `quota` rows, favouring heavy ones, and each one's chance."""
    rows = np.flatnonzero(weights)
    if len(rows) <= quota:
        return rows, np.ones(len(rows))
    priority = weights[rows] / (1 - random.random(len(rows)))
    order = np.argsort(-priority)
    kept = rows[np.sort(order[:quota])]
    return kept, np.minimum(weights[kept] / priority[order[quota]], 1)


class _Table:
    """Feature rows, written once into their final place."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._used = capacity, 0
        self._rows: Array | None = None

    def add(self, blocks: list[Array]) -> None:
        if self._rows is None:
            width = sum(block.shape[1] for block in blocks)
            self._rows = np.empty((self._capacity, width), np.float32)
        start, self._used = self._used, self._used + len(blocks[0])
        np.concatenate(blocks, axis=1, out=self._rows[start : self._used])

    def filled(self) -> Array:
        assert self._rows is not None
        return self._rows[: self._used]
