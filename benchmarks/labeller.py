"""How fast strokes teach, with a scripted labeller in a person's place.

python labeller.py [SECTION...] [--sets horses,cracks] [--tune N]

accuracy  IoU after 5, 10 and 15 rounds of four dabs, and `hsb train` on the same strokes
peer      the same for the pixel forest
speed     from a stroke to that image's new labels, beside the pixel forest
savings   what clicking segments, and following the suggested images, save over dabs in order
browser   from lifting the pen to the new overlay, in Chromium

`--tune N` starts N images further along, and scores on training images that it does not label.
"""

import argparse
import itertools
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import dabbing
import numpy as np
from dabbing import UNLABELLED
from measuring import DATA, duration, heading, row

import hsb_core
from hsb_core.arrays import evenly
from hsb_core.imaging.shrinking import shrink_labels

SETS = ["horses", "dsb2018", "cracks"]
ROUNDS, LABELLED, SCORED, OFFERED = 15, 5, 12, 30


@dataclass
class Task:
    name: str
    classes: list
    paths: list
    truths: list
    scored: list
    """Pairs of a path and its true labels."""

    @classmethod
    def of(cls, name, tune, count=LABELLED):
        dataset = hsb_core.open_dataset(DATA / name)
        pool, tests = dataset.split("train"), dataset.split("test")
        if tune is not None:
            tests, pool = pool[2::3], [each for at, each in enumerate(pool) if at % 3 != 2]
        chosen = [pool[(at + (tune or 0)) % len(pool)] for at in evenly(len(pool), count)]
        scored = [tests[at] for at in evenly(len(tests), SCORED)]
        return cls(
            name,
            dataset.classes,
            [each.image for each in chosen],
            [each.read()[1] for each in chosen],
            [(each.image, each.read()[1]) for each in scored],
        )

    def iou(self, labels_of):
        """Pooled over the scored images' pixels; with several kinds of object, their mean."""
        count = len(self.classes)
        table = np.zeros((count, count))
        for path, truth in self.scored:
            known = truth != UNLABELLED
            cells = truth[known].astype(int) * count + labels_of(path)[known]
            table += np.bincount(cells, minlength=count**2).reshape(count, count)
        hits, true = table.diagonal(), table.sum(1)
        return float(np.mean((hits / np.maximum(true + table.sum(0) - hits, 1))[1:][true[1:] > 0]))


class Ours:
    def __init__(self, task):
        self.session = hsb_core.Session(task.paths, classes=task.classes)
        self.paint, self.added = self.session.paint, {}

    def labels(self, image):
        return self.session.predict(image).labels

    def quick_labels(self, path):
        """For an image that is scored every round: it joins the session, so its features stay."""
        if path not in self.added:
            self.labels(0)  # The intensities and the scale are settled before it joins.
            self.added[path] = self.session.add(path)
        return self.labels(self.added[path])


class Forest:
    """The pixel forest. It keeps each image's features, and refits after each round."""

    def __init__(self, task):
        self.paths, self.kept, self.strokes = task.paths, {}, {}

    def features(self, path):
        import pixel_forest

        if path not in self.kept:
            image = hsb_core.open_image(path).read()
            self.kept[path] = pixel_forest.features(image), image.shape[:2]
        return self.kept[path]

    def paint(self, index, strokes):
        from sklearn.ensemble import RandomForestClassifier

        places = np.flatnonzero(strokes != UNLABELLED)
        self.strokes[index] = self.features(self.paths[index])[0][places], strokes.flat[places]
        self.forest = RandomForestClassifier(50, min_samples_leaf=3, n_jobs=2, random_state=0)
        self.forest.fit(*map(np.concatenate, zip(*self.strokes.values())))

    def labels(self, image):
        features, shape = self.features(self.paths[image] if isinstance(image, int) else image)
        return self.forest.predict(features).reshape(shape)


def dab(learner, index, strokes, truth, point):
    dabbing.dab(strokes, truth, point)


def click(learner, index, strokes, truth, point):
    """The coarsest segment there that looks right in the preview; a dab if none does."""
    for level in learner.session.segments(index)[::-1]:
        segments = shrink_labels(level.astype(np.int32), truth.shape)
        inside = segments == segments[point]
        if (truth[inside] == truth[point]).mean() >= 0.95:
            strokes[inside] = truth[point]
            return
    dabbing.dab(strokes, truth, point)


def rounds(task, learner, mark=dab, order=None):
    """Yields each round's number, all strokes so far, and the seconds and CPU seconds taken."""
    strokes = [np.full(truth.shape, UNLABELLED, np.uint8) for truth in task.truths]
    dabbing.first_dabs(strokes[0], task.truths[0])
    learner.paint(0, strokes[0])
    order = order or itertools.islice(itertools.cycle(range(len(strokes))), 1, None)
    for number, index in zip(range(1, ROUNDS + 1), order):
        own, truth = strokes[index], task.truths[index]
        shown = np.where(own == UNLABELLED, learner.labels(index), own)
        for point in dabbing.largest_errors(truth, shown):
            mark(learner, index, own, truth, point)
        began = np.array([time.perf_counter(), time.process_time()])
        learner.paint(index, own)
        learner.labels(index)
        yield number, strokes, [time.perf_counter(), time.process_time()] - began


def curve(task, learner, every=5, **how):
    scores, labels_of = [], learner.labels if every >= 5 else learner.quick_labels
    for number, strokes, _ in rounds(task, learner, **how):  # noqa: B007
        scores += [task.iou(labels_of)] if number % every == 0 else []
    return scores, strokes


def listed(scores):
    return ", ".join(f"{score:.3f}" for score in scores)


def accuracy(names, tune):
    heading("Set", "Session after 5, 10, 15", "`hsb train` after 15", "Every round", "Largest fall")
    for task in (Task.of(name, tune) for name in names or SETS):
        scores, strokes = curve(task, Ours(task))
        model = hsb_core.train("default", (task.paths, strokes, task.classes))
        trained = task.iou(lambda path: model.predict(path).labels)  # noqa: B023
        each = curve(task, Ours(task), every=1)[0]
        fall = max(0.0, *np.subtract(each[:-5], each[5:]).tolist())
        row(task.name, listed(scores), trained, " ".join(f"{iou:.2f}"[1:] for iou in each), fall)


def peer(names, tune):
    heading("Set", "Pixel forest after 5, 10, 15")
    for task in (Task.of(name, tune) for name in names or SETS):
        row(task.name, listed(curve(task, Forest(task))[0]))


def speed(names, tune):
    heading("Set", "Session", "Pixel forest", "Ratio", "Ratio of CPU time")
    for task in (Task.of(name, tune) for name in names or [*SETS, "monuseg"]):
        # They take turns, so that a busy spell slows both.
        both = zip(rounds(task, Ours(task)), rounds(task, Forest(task)))
        ours, theirs = np.median([(first[2], second[2]) for first, second in both], axis=0)
        row(
            task.name, duration(ours[0]), duration(theirs[0]), *(f"{n:.1f}x" for n in theirs / ours)
        )


def savings(names, tune):
    heading("Set", "Way", "IoU after 3, 6, 9, 12, 15", "Mean", "Rounds to reach the dabs' mean")
    for name in names or SETS:
        task, offered = Task.of(name, tune), Task.of(name, tune, OFFERED)
        following = Ours(offered)
        suggested = (following.session.suggest(range(OFFERED))[0] for _ in range(ROUNDS))
        curves = {
            "dabs on 5 images": curve(task, Ours(task), 1)[0],
            "clicks on 5 images": curve(task, Ours(task), 1, mark=click)[0],
            f"dabs on {OFFERED} images, in order": curve(offered, Ours(offered), 1)[0],
            f"dabs on {OFFERED} images, as suggested": curve(
                offered, following, 1, order=suggested
            )[0],
        }
        target = statistics.mean(curves["dabs on 5 images"][-5:])
        for way, scores in curves.items():
            needed = next((at for at, score in enumerate(scores, 1) if score >= target), "over 15")
            row(name, way, listed(scores[2::3]), statistics.mean(scores), needed)


def browser(names, tune):
    from page_timing import pen_to_overlay

    heading("Set", "Median", "Slowest")
    for task in (Task.of(name, tune) for name in names or [*SETS, "monuseg"]):
        with tempfile.TemporaryDirectory() as folder:
            times = pen_to_overlay(Path(folder), task)
        row(task.name, duration(statistics.median(times)), duration(max(times)))


SECTIONS = {each.__name__: each for each in (accuracy, peer, speed, savings, browser)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sections", nargs="*", choices=[*SECTIONS])
    parser.add_argument("--sets", type=lambda names: names.split(","))
    parser.add_argument("--tune", type=int)
    given = parser.parse_args()
    for section in given.sections or SECTIONS:
        SECTIONS[section](given.sets, given.tune)
