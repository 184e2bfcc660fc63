"""What a second core gives `default`, warm; and how far it is from only decoding and writing."""

from itertools import count
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measuring import DATA, PHOTOS, duration, heading, race, row
from PIL import Image

import hsb_core
from hsb_core.data.images import read_image
from hsb_core.execution.workers import map_threads, workers

_IN_MEMORY = []
"""The model and the images, where forked processes find them."""


def batch(jobs):
    model, images = _IN_MEMORY
    with workers(jobs):
        return list(map_threads(lambda image: model.predict(image).labels, images))


def alone(_):
    batch(1)


def measure(what, model, paths, folder):
    _IN_MEMORY[:] = model, [read_image(path) for path in paths]
    masks, runs = batch(1), (folder / f"{what} {number}" for number in count())

    def only_files():
        (out := next(runs)).mkdir()
        for path, mask in zip(paths, masks):
            picture = Image.fromarray(np.asarray(Image.open(path)))
            Image.fromarray(mask).save(out / f"{path.stem}.png", compress_level=2)
            picture.save(out / f"{path.stem}.jpg", quality=88)

    with get_context("fork").Pool(2) as processes:
        times = race(
            lambda: batch(1),
            lambda: batch(2),
            lambda: processes.map(alone, range(2), chunksize=1),  # Each does all the images.
            lambda: hsb_core.predict(model, paths, next(runs), jobs=1),
            lambda: hsb_core.predict(model, paths, next(runs), jobs=2),
            only_files,
            repeats=7,
        )
    one, two, apart, files_one, files_two, floor = np.array(times) / len(paths)
    gains = (f"{gain:.2f}x" for gain in (one / two, 2 * one / apart, files_one / files_two))
    row(what, duration(one), *gains, duration(files_one), duration(floor))


def main():
    heading(
        "Images",
        "Arrays, one core",
        "Two threads",
        "Two processes",
        "Files, two threads",
        "Files, one core",
        "Only decoding and writing",
    )
    with TemporaryDirectory() as scratch:
        for name in ("horses", "cracks"):
            dataset = hsb_core.open_dataset(DATA / name)
            model = hsb_core.train("default", dataset)
            paths = [sample.image for sample in dataset.split("test")]
            measure(name, model, paths[::2], Path(scratch))
            if name == "horses":
                measure("500 x 375 photos", model, sorted(PHOTOS.iterdir())[:60], Path(scratch))


if __name__ == "__main__":
    main()
