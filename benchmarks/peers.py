"""Whole jobs beside their peers, in the same run. Name sections to run only those."""

import pickle
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pixel_forest
from hot_loops import THESIS
from measuring import DATA, HSB, PHOTOS, heading, process, race, seconds, versus
from skimage.segmentation import felzenszwalb
from sklearn.svm import LinearSVC

import hsb_core
from hsb_core.data.images import read_image
from hsb_core.execution.workers import map_threads, workers

FOREST = [sys.executable, Path(pixel_forest.__file__)]
PEER = "pixel forest"


def train_both(name, folder):
    ours = process(*HSB, "train", "default", DATA / name, "-o", folder / "m.hsb")[0]
    versus(
        f"`hsb train default`, {name}",
        ours,
        PEER,
        process(*FOREST, "train", DATA / name, folder / "forest")[0],
    )
    return hsb_core.load(folder / "m.hsb"), pickle.loads((folder / "forest").read_bytes())


def warm(what, model, forest, paths):
    images = [read_image(path) for path in paths]

    def batch():
        with workers(2):
            list(map_threads(lambda image: model.predict(image).labels, images))

    times = race(
        batch,
        lambda: [model.predict(image).labels for image in images],
        lambda: [pixel_forest.predict(forest, image) for image in images],
        repeats=5,
    )
    together, singly, peer = np.array(times) / len(images)
    versus(f"`default`, warm, {what}, a batch", together, PEER, peer)
    versus(f"`default`, warm, {what}, one at a time", singly, PEER, peer)


def tested(name):
    return [sample.image for sample in hsb_core.open_dataset(DATA / name).split("test")]


def predict_both(name, folder):
    paths = tested(name)
    ours = process(*HSB, "predict", folder / "m.hsb", *paths, "-o", folder / "out")[0]
    peer = process(*FOREST, "predict", folder / "forest", folder / "peer", *paths)[0]
    versus(f"`hsb predict`, {name}, {len(paths)} images", ours, PEER, peer)


def commands(name, folder):
    train_both(name, folder)
    predict_both(name, folder)


def horses(folder):
    model, forest = train_both("horses", folder)
    paths = tested("horses")
    predict_both("horses", folder)
    warm("horses", model, forest, paths[::2])
    warm("500 x 375 photos", model, forest, sorted(PHOTOS.iterdir())[:60])

    photo = [*HSB, "predict", folder / "m.hsb", next(PHOTOS.iterdir()), "-o", folder / "one"]
    for what, ours, imports in (
        ("`hsb predict`, one photo", photo, "numba, scipy.ndimage"),
        ("`hsb --help`", [*HSB, "--help"], "numpy"),
    ):
        peer = [sys.executable, "-c", f"import {imports}"]
        runs = [[process(*command)[0] for command in (ours, peer)] for _ in range(5)]
        own_time, peer_time = np.min(runs, axis=0)
        versus(what, own_time, f"`import {imports}`", peer_time)
    cold = process(*photo, NUMBA_CACHE_DIR=str(folder / "cache"))[0]
    versus("`hsb predict`, first run, compiling", cold, "the second run", process(*photo)[0])


def thesis(folder):
    photos = [read_image(path) for path in sorted(PHOTOS.iterdir())]
    peer = seconds(lambda: [felzenszwalb(p, k, s, m) for p in photos for s, k, m in THESIS])
    model = hsb_core.train("thesis", DATA / "msrc", classes=["cow"])
    # The second copy takes these photos for typical ones, and so does not shrink them.
    unshrunk = replace(model, scale=replace(model.scale, typical=(375, 500)))
    for what, each in (("", model), (", not shrunk", unshrunk)):
        each.save(folder / "m.hsb")
        ours = process(*HSB, "predict", folder / "m.hsb", PHOTOS, "-o", folder / "out", repeats=2)[
            0
        ]
        versus(
            f"`hsb predict`, `thesis`, 100 photos{what}", ours, "scikit-image's segmentations", peer
        )


def windows(folder):
    cars = hsb_core.open_dataset(DATA / "uiuc-cars")
    hog = cv2.HOGDescriptor((96, 40), (16, 16), (8, 8), (8, 8), 9)
    patches = [sample.read_boxes() for sample in cars.training()]
    features = [hog.compute(np.ascontiguousarray(image[:, 2:98, 0])) for image, _ in patches]
    machine = LinearSVC(C=0.1).fit(features, [len(boxes.labels) for _, boxes in patches])
    hog.setSVMDetector(np.append(machine.coef_, machine.intercept_).astype(np.float32))
    scenes = [
        np.ascontiguousarray(read_image(sample.image)[..., 0])
        for sample in cars.split("test_multiscale")
    ]
    widths = 85 * 1.1 ** np.arange(11)
    model = hsb_core.train("windows", cars, overrides={"widths": widths[[0, -1]].tolist()})

    def peer_scan(scene):
        for level in (cv2.resize(scene, None, fx=100 / width, fy=100 / width) for width in widths):
            if level.shape[0] >= 40 and level.shape[1] >= 96:
                hog.detect(level, winStride=(4, 4))

    cv2.setNumThreads(1)
    with workers(1):
        times = race(lambda: [*map(model.predict, scenes)], lambda: [*map(peer_scan, scenes)])
        versus(
            "`windows`, a scene, 11 scales, one thread",
            times[0] / len(scenes),
            "OpenCV HOG",
            times[1] / len(scenes),
        )
        one = hsb_core.train("windows-survey", cars)
        copies = [replace(one.detectors[0], label=n + 1) for n in range(12)]
        dozen = replace(one, classes=[*map(str, range(13))], detectors=copies)
        frames = [cv2.resize(scene, (320, 240)) for scene in scenes[:20]]
        single, twelve = race(
            lambda: [*map(one.predict, frames)], lambda: [*map(dozen.predict, frames)]
        )
        versus("`windows-survey`, one detector, 320 x 240", single / 20, "a dozen", twelve / 20)


SECTIONS = {section.__name__: section for section in (horses, thesis, windows)} | {
    name: partial(commands, name)
    for name in ("cracks", "dsb2018", "chase", "monuseg", "magnetic-tiles", "msrc")
}

if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        hsb_core.demo(Path(scratch, "demo"))  # Compiles the kernels, which is timed on its own.
        heading("Job", "hsb", "Peer", "Peer's time", "Ratio")
        for name in sys.argv[1:] or SECTIONS:
            Path(scratch, name).mkdir()
            SECTIONS[name](Path(scratch, name))
