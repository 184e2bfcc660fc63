"""Accuracy on the test lists. Name some of SECTIONS to run only those."""

import sys
import time
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from itertools import chain

import numpy as np
import pixel_forest
import tifffile
from measuring import DATA, heading, row
from PIL import Image, ImageDraw

import hsb_core
from hsb_core.data.images import read_image
from hsb_core.evaluation.masks import class_ious

FOUR = ("dsb2018", "chase", "monuseg", "horses")
SETS = (*FOUR, "horses, first 10", "cracks", "vnc-mito", "magnetic-tiles", "msrc")
# The peers' figures that come with the data. The section `forest` measures the pixel forest here.
PUBLISHED = {
    "chase": "forest 0.562, U-Net 0.634",
    "cracks": "forest 0.369, U-Net 0.426",
    "monuseg": "forest 0.567, U-Net 0.618",
    "vnc-mito": "U-Net 0.687",
    "magnetic-tiles": "forest 0.004, U-Net 0.000",
    "horses": "forest 0.503",
    "msrc": "forest: 0.555 of pixels, recall 0.351",
    "dsb2018 objects": "matched, count error: forest 0.810, 0.088; U-Net 0.772, 0.126",
    "monuseg objects": "quality, count error: forest 0.340, 0.239; U-Net 0.414, 0.299",
}


def first_ten():
    horses = hsb_core.open_dataset(DATA / "horses")
    return replace(
        horses, splits={"train": horses.split("train")[:10], "test": horses.split("test")}
    )


def run(recipe, dataset, **options):
    return hsb_core.evaluate(hsb_core.train(recipe, dataset, **options), dataset)


def planes_as_images(name):
    """A data set of stacks, with each plane an image."""
    root, splits = DATA / name, {}
    for split in ("train", "test"):
        stem = (root / f"{split}.txt").read_text().strip()
        images, masks = (
            tifffile.imread(root / kind / f"{stem}.tif") for kind in ("images", "masks")
        )
        splits[split] = hsb_core.open_dataset(([*images], [*masks])).samples
    whole = hsb_core.open_dataset(([*images], [*masks]))
    return replace(
        whole, source=name, format="planes", samples=[*chain(*splits.values())], splits=splits
    )


@cache
def opened(name):
    if name == "horses, first 10":
        return first_ten()
    return planes_as_images(name) if name == "vnc-mito" else hsb_core.open_dataset(DATA / name)


@cache
def trained(recipe, name):
    return hsb_core.train(recipe, opened(name))


@cache
def scored(recipe, name):
    return hsb_core.evaluate(trained(recipe, name), opened(name))


def masks(recipe, names=SETS):
    heading(
        f"`{recipe}`",
        "IoU",
        "Pixels right",
        "Mean recall",
        "Calibration error",
        "Peers' IoU, as published",
    )
    for name in names:
        keys = ("iou", "accuracy", "class_accuracy", "calibration_error")
        row(name, *(scored(recipe, name)[key] for key in keys), PUBLISHED.get(name, ""))


def objects(recipe="default"):
    keys = ("matched", "panoptic_quality", "count_error", "mask_average_precision")
    heading(
        f"`{recipe}`",
        "Matched",
        "Panoptic quality",
        "Count error",
        "Mask AP",
        "Peers, as published",
    )
    for name in ("dsb2018", "monuseg"):
        row(name, *(scored(recipe, name)[key] for key in keys), PUBLISHED[f"{name} objects"])
    counts = [each["found_objects"] for each in scored(recipe, "horses")["per_image"]]
    *known, (image, truth) = hela_frames()
    found = hsb_core.train(recipe, tuple(zip(*known))).predict(image).instances.max()
    heading(f"`{recipe}`", "Count")
    row("test horses with exactly one object", f"{np.mean(np.equal(counts, 1)):.0%}")
    row("the third HeLa frame", f"{found} of {len(np.unique(truth)) - 1}")


def hela_frames():
    cells = DATA / "samples" / "hela-16bit"
    return [
        (read_image(cells / f"img/t{n}.tif"), read_image(cells / f"gt/tif/man_seg{n}.tif")[..., 0])
        for n in (52, 75, 79)
    ]


def forest():
    heading("The pixel forest", "IoU", "Pixels right", "Mean recall")
    for name in SETS:
        fitted, count = pixel_forest.train(opened(name).training()), len(opened(name).classes)
        confusion = np.zeros((256, count))
        for image, truth in (sample.read() for sample in opened(name).split("test")):
            np.add.at(confusion, (truth, pixel_forest.predict(fitted, image)), 1)
        confusion = confusion[:count]
        hits, mean_iou = confusion.diagonal(), np.nanmean(class_ious(confusion)[int(count == 2) :])
        row(name, mean_iou, hits.sum() / confusion.sum(), np.nanmean(hits / confusion.sum(1)))


def resized(array, factor, method):
    picture = Image.fromarray(array.squeeze())
    return np.asarray(picture.resize([round(factor * side) for side in picture.size], method))


def rescaled(factor, image, truth):
    methods = Image.Resampling
    return resized(image, factor, methods.BICUBIC), resized(truth, factor, methods.NEAREST)


def in_bytes(values):
    return values.round().clip(0, 255).astype(np.uint8)


def brighter(image, truth):
    return in_bytes(image * min(2, 255 / max(np.percentile(image, 99.9), 1))), truth


CHANGES = {
    "As it is": lambda image, truth: (image, truth),
    "Exposure x 0.3": lambda image, truth: (in_bytes(image * 0.3), truth),
    "Exposure x 2": brighter,
    "Noise of 5": lambda image, truth: (
        in_bytes(np.random.default_rng(0).normal(image, 5)),
        truth,
    ),
    "Half the size": partial(rescaled, 0.5),
    "Twice the size": partial(rescaled, 2),
}


def another_day():
    pairs = {name: [sample.read() for sample in opened(name).split("test")] for name in FOUR}
    heading("`default`, IoU", *CHANGES)
    for name in FOUR:
        scores = []
        for change in CHANGES.values():
            images, truths = zip(*(change(*pair) for pair in pairs[name]))
            found = trained("default", name).predict([*images])
            scores.append(iou(zip(truths, (each.labels for each in found))))
        row(name, *scores)
    heading("Marked unfamiliar by the model of", *FOUR)
    for name in FOUR:
        model = trained("default", name)
        shares = (
            np.mean(
                [each.unfamiliar for each in model.predict([image for image, _ in pairs[other]])]
            )
            for other in FOUR
        )
        row(name, *(f"{share:.0%}" for share in shares))


def thesis():
    heading("`thesis` on MSRC", "Pixel AUC, no inference", "Pixel AUC", "IoU")
    for name in ("cow", "cat", "car"):
        figures = run("thesis", DATA / "msrc", classes=[name])
        row(name, figures["levels"][0]["before"]["pixel_auc"], figures["pixel_auc"], figures["iou"])


def iou(pairs):
    cells = sum(
        np.bincount(2 * truth.ravel() + labels.ravel(), minlength=4) for truth, labels in pairs
    )
    return float(class_ious(cells.reshape(2, 2))[1])


def strokes(truth, random):
    """Short straight strokes, each within one class, on 1% of the pixels."""
    drawn = np.full_like(truth, 255)
    while (drawn != 255).mean() < 0.01:
        label = int((drawn == 1).sum() < (drawn == 0).sum() / 2)
        start, angle = (
            random.choice(np.argwhere(truth == label))[::-1],
            random.uniform(0, 2 * np.pi),
        )
        canvas = Image.new("1", truth.shape[::-1])
        ImageDraw.Draw(canvas).line(
            [*start, *(start + 40 * np.array([np.cos(angle), np.sin(angle)]))], 1
        )
        drawn[np.asarray(canvas) & (truth == label)] = label
    return drawn


def robust():
    heading("`default`", "IoU")
    random, horses = np.random.default_rng(0), first_ten()
    tested = [sample.read() for sample in horses.split("test")]
    model = trained("default", "horses")

    def score(pairs, predict=lambda image: model.predict(image).labels):
        return iou((truth, predict(image)) for image, truth in pairs)

    def cropped(array):
        return array[: array.shape[0] * 4 // 5, array.shape[1] // 4 :]

    def shifted(array):
        # The top and right edges are stretched, so the horse sits low and left in a larger picture.
        height, width = array.shape[:2]
        rows = np.append(np.linspace(0, height // 12, height // 3), np.arange(height // 12, height))
        columns = np.append(
            np.arange(width - width // 12), np.linspace(width - width // 12, width - 1, width // 2)
        )
        return array[rows.astype(int)][:, columns.astype(int)]

    row("horses", score(tested))
    for name, change in (("cropped", cropped), ("shifted", shifted), ("mirrored", np.fliplr)):
        row(f"horses, {name}", score([(change(image), change(truth)) for image, truth in tested]))
    agreement = []
    for image, _ in tested[::4]:
        large = Image.fromarray(image).resize(
            (8 * image.shape[1], 8 * image.shape[0]), Image.Resampling.BICUBIC
        )
        agreement.append(
            iou([(model.predict(image).labels, model.predict(large).labels[4::8, 4::8])])
        )
    row(
        "enlarged 8x, against the original's mask: mean; share at 0.9 or more",
        f"{np.mean(agreement):.3f}; {np.mean(np.array(agreement) >= 0.9):.2f}",
    )

    images, truths = zip(*(sample.read() for sample in horses.split("train")))
    sparse = hsb_core.open_dataset((images, [strokes(truth, random) for truth in truths]))
    model, forest = hsb_core.train("default", sparse), pixel_forest.train(sparse.samples)
    row("strokes on 1% of 10 horses", score(tested))
    row(
        "the pixel forest, on the same strokes",
        score(tested, lambda image: pixel_forest.predict(forest, image)),
    )

    frames = [(image, truth > 0) for image, truth in hela_frames()]
    model = hsb_core.train("default", tuple(zip(*frames[:2])))
    row("HeLa nuclei: two frames train, the third tests", score(frames[2:]))


def windows():
    heading(
        "Recipe",
        "Data",
        "Recall at equal error",
        "Average precision",
        "Patch AUC",
        "Patch recall at 0.5%",
        "Training",
    )
    keys = ("recall_at_equal_error", "average_precision", "patch_auc", "patch_recall")
    jobs = [(f"windows{kind}", "uiuc-cars") for kind in ("", "-survey", "-bayes", "-clusters")]
    for recipe, data in [*jobs, ("windows", "horses")]:
        began = time.perf_counter()
        model = hsb_core.train(recipe, DATA / data)
        took = f"{time.perf_counter() - began:.0f} s"
        for split in ("test", "test_multiscale")[: 1 + (data == "uiuc-cars")]:
            figures = hsb_core.evaluate(
                model, DATA / data, split, match="iou" if data == "horses" else "uiuc"
            )
            row(f"`{recipe}`", f"{data} {split}", *(figures[key] for key in keys), took)


SECTIONS = {
    "thesis": thesis,
    "default": lambda: masks("default"),
    "objects": objects,
    "another-day": another_day,
    "robust": robust,
    "forest": forest,
    "windows": windows,
    "deep": lambda: (masks("deep"), objects("deep")),
}

if __name__ == "__main__":
    for section in sys.argv[1:] or [
        name for name in SECTIONS if name != "deep" or find_spec("torch")
    ]:
        SECTIONS[section]()
