"""Trains a detector for each class and shape: gather windows, fit, mine, and calibrate."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hsb_core.arrays import Array, evenly, read_only
from hsb_core.data import Dataset, Sample
from hsb_core.data.dataset import shuffled
from hsb_core.data.normalisation import fit_normalisation
from hsb_core.data.sample import Boxes
from hsb_core.data.survey import survey_training
from hsb_core.errors import DataError
from hsb_core.execution.workers import map_images, map_threads
from hsb_core.features.components import component_states, fit_components, learning_parts
from hsb_core.learning.calibration import fit_log_odds
from hsb_core.recipes.windows import WindowRecipe
from hsb_core.windows import gathering
from hsb_core.windows.detections import Detections, suppress
from hsb_core.windows.finding import candidates
from hsb_core.windows.gist import GistFit
from hsb_core.windows.matching import match_boxes
from hsb_core.windows.model import WindowModel
from hsb_core.windows.scanning import Detector, score_windows
from hsb_core.windows.shapes import plan_detectors
from hsb_core.windows.sources import Loader, Source, arrange, find_patches

_HELD_OUT_SHARE = 0.15
_MIN_HELD_OUT = 5
_MIN_NEGATIVES = 3000
_SCANNED_PER_TURN = 50
_MAX_CALIBRATED = 1000


@dataclass(frozen=True)
class _Cutter:
    """The per-image work; it travels to workers."""

    loader: Loader
    detectors: list[Detector]

    @property
    def recipe(self) -> WindowRecipe:
        return self.loader.recipe

    def objects(
        self, copies: list[int], task: tuple[int, Sample, bool]
    ) -> list[tuple[Array | None, Array | None]]:
        """For each detector, its objects' windows; and the whole of a patch that has none."""
        index, sample, is_patch = task
        pyramid, boxes = self.loader.load(Source([sample]), mirrored_border=is_patch)
        random = np.random.default_rng([self.recipe.seed, index])
        found: list[tuple[Array | None, Array | None]] = []
        for at, detector in enumerate(self.detectors):
            own = gathering.boxes_for(self.detectors, at, boxes)
            is_negative = is_patch and detector.label not in boxes.labels
            cut = (
                np.outer([1 / 4, 1 / 2], pyramid.shape[::-1]).reshape(1, 4) if is_negative else own
            )
            count = 1 + self.recipe.flip if is_negative else copies[at]
            windows = (
                gathering.positives(pyramid, detector.window, cut, count, random)
                if len(cut)
                else None
            )
            found.append((None, windows) if is_negative else (windows, None))
        return found

    def negatives(
        self, counts: list[int], turn: int, task: tuple[int, Source]
    ) -> list[tuple[Array, Array]]:
        pyramid, boxes = self.loader.load(task[1])
        seed = [self.recipe.seed, turn, task[0]]
        return gathering.negatives(pyramid, boxes, self.detectors, counts, seed, mine=turn > 0)

    def outcomes(self, source: Source) -> list[tuple[Array, Array]]:
        """For each detector, its detections' log odds, and 1, 0 or -1 for hit, miss or neither."""
        pyramid, boxes = self.loader.load(source)
        results = []
        for found in candidates(pyramid, self.detectors, [-np.inf] * len(self.detectors)):
            weights = np.exp(found.scores - found.scores.max(initial=0))
            kept: Detections = suppress(found._replace(scores=weights), self.recipe.suppression)
            scores = np.log(kept.scores + 1e-300) + found.scores.max(initial=0)
            results.append((scores, match_boxes(kept, boxes, "iou")[0]))
        return results


def train(recipe: WindowRecipe, dataset: Dataset) -> WindowModel:
    found = survey_training(dataset, boxes=True)
    samples, boxes = found.samples, dict(zip(found.samples, found.boxes))
    is_patch = find_patches(found.shapes, found.boxes)
    patches = {
        sample: shape[:2] for sample, shape, patch in zip(samples, found.shapes, is_patch) if patch
    }
    normalisation, components = fit_normalisation(found), {}
    if learning_parts(recipe):
        some = (samples[at].read_boxes()[0] for at in evenly(len(samples), 32))
        components = fit_components(recipe, [*map(normalisation.apply, some)])
    loader = Loader(recipe, normalisation, component_states(recipe, components))

    held_out = _hold_out(samples, boxes, recipe.seed)
    kept = [sample for sample in samples if sample not in held_out]
    detectors = plan_detectors(
        recipe, found.shapes, found.boxes, [s not in held_out for s in samples]
    )
    cutter = _fit(_Cutter(loader, detectors), kept, boxes, patches, dataset.classes)
    if not held_out:
        logging.getLogger("hsb").warning(
            "Too few images to hold any out, so scores are calibrated on the training images."
        )
    checked = [sample for sample in samples if sample in held_out] or samples
    sources = arrange(checked, patches, np.random.default_rng(recipe.seed))
    sources = [sources[at] for at in evenly(len(sources), _MAX_CALIBRATED)]
    outcomes = zip(*map_images(cutter.outcomes, sources, "Calibrating"))
    scenes, classes = [sample for sample in samples if sample not in patches], dataset.classes
    return WindowModel(
        recipe=recipe,
        classes=classes,
        normalisation=normalisation,
        components=components,
        seen=found.digests,
        category_ids=[dataset.category_ids.get(name, n) for n, name in enumerate(classes)],
        detectors=[*map(_calibrated, cutter.detectors, outcomes, strict=False)],
        gist=GistFit.train(loader, scenes, len(classes)) if recipe.gist else None,
    )


def _hold_out(samples: list[Sample], boxes: dict[Sample, Boxes], seed: int) -> set[Sample]:
    """Images for calibration, chosen before any flipping. None holds a class that is scarce."""
    images_with = np.bincount(np.concatenate([np.unique(each.labels) for each in boxes.values()]))
    spare = [
        s
        for s in samples
        if (images_with[boxes[s].labels] * _HELD_OUT_SHARE >= _MIN_HELD_OUT).all()
    ]
    held_out = shuffled(spare, seed)[: int(_HELD_OUT_SHARE * len(spare))]
    return set(held_out) if any(len(boxes[sample].labels) for sample in held_out) else set()


def _fit(
    cutter: _Cutter,
    samples: list[Sample],
    boxes: dict[Sample, Boxes],
    patches: dict[Sample, Array],
    classes: list[str],
) -> _Cutter:
    recipe, detectors = cutter.recipe, cutter.detectors
    objects = [
        sum(len(gathering.boxes_for(detectors, at, boxes[s])) for s in samples)
        for at in range(len(detectors))
    ]
    most = max(recipe.max_windows // int(np.sqrt(len(detectors))), 100)
    wanted = [
        int(np.clip(recipe.negatives * count, min(_MIN_NEGATIVES, most), most)) for count in objects
    ]
    copies = [
        int(np.clip(most // max(n, 1), 1, (1 + recipe.flip) * (1 + recipe.jitter))) for n in objects
    ]
    tasks = [
        (at, s, s in patches)
        for at, s in enumerate(samples)
        if s in patches or len(boxes[s].labels)
    ]
    cut = list(zip(*map_images(partial(cutter.objects, copies), tasks, "Cutting objects")))
    positives, negatives = (
        [_stacked([pair[side] for pair in own], most) for own in cut] for side in (0, 1)
    )

    for turn in range(recipe.mining + 1):
        # Early detectors raise false alarms everywhere, so a few images supply enough of them.
        random = np.random.default_rng([recipe.seed, turn])
        every = arrange(samples, patches, random)
        chosen = random.permutation(len(every))[: _SCANNED_PER_TURN * (turn + 1)]
        sources = [every[at] for at in np.sort(chosen)]
        # No image may supply more than twice its share.
        counts = [(1 + bool(turn)) * count // len(sources) + 1 for count in wanted]
        pools: list[list[tuple[Array, Array]]] = [[] for _ in detectors]
        label = "Mining false alarms" if turn else "Cutting backgrounds"
        for found in map_images(
            partial(cutter.negatives, counts, turn), [*enumerate(sources)], label
        ):
            for pool, own in zip(pools, found):
                pool.append(own)

        def fit(
            at: int, turn: int = turn, pools: list[list[tuple[Array, Array]]] = pools
        ) -> Detector:
            new = gathering.keep_best(pools[at], wanted[at] // (1 + bool(turn)))[0]
            negatives[at] = _stacked(
                [_stacked([negatives[at]], most - min(len(new), most // 2)), new], most
            )
            if not len(negatives[at]):
                name = classes[detectors[at].label]
                raise DataError(
                    f"no window in the training images is free of '{name}'; add images without one"
                )
            random = np.random.default_rng([recipe.seed, turn, at])
            state = recipe.classifier.fit(
                read_only(positives[at]), read_only(negatives[at]), random
            )
            return _roughly_calibrated(
                recipe,
                replace(detectors[at], state=state),
                positives[at],
                negatives[at],
            )

        cutter = replace(cutter, detectors=list(map_threads(fit, range(len(detectors)), "Fitting")))
    return cutter


def _stacked(parts: Sequence[Array | None], most: int) -> Array:
    some = [part for part in parts if part is not None and len(part)] or [np.zeros(0)]
    windows = some[0] if len(some) == 1 else np.concatenate(some)
    return windows if len(windows) <= most else windows[evenly(len(windows), most)]


def _roughly_calibrated(recipe: WindowRecipe, detector: Detector, *windows: Array) -> Detector:
    """Put any classifier's scores on one scale: its positives average 4, and its negatives -4."""
    high, low = (
        score_windows(recipe.classifier, detector, w[evenly(len(w), 200)]).mean() for w in windows
    )
    slope = 8 / max(high - low, 1e-6)
    return replace(detector, calibration=(float(slope), float(4 - slope * high)))


def _calibrated(detector: Detector, outcomes: Sequence[tuple[Array, Array]]) -> Detector:
    scores, hits = map(np.concatenate, zip(*outcomes))
    if not ((hits == 1).any() and (hits == 0).any()):
        return detector
    # Platt's targets: a handful of detections cannot justify certainty.
    good, bad = (hits == 1).sum(), (hits == 0).sum()
    targets = np.where(hits == 1, (good + 1) / (good + 2), 1 / (bad + 2))[hits >= 0]
    slope, offset = fit_log_odds(scores[hits >= 0], targets)
    rough_slope, rough_offset = detector.calibration
    return replace(detector, calibration=(slope * rough_slope, slope * rough_offset + offset))
