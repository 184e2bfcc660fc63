"""Stacks' accuracy, and the time and memory of images larger than memory.

    python benchmarks/stacks.py accuracy [RECIPE [DATA SET...]]
    python benchmarks/stacks.py large [RECIPE [SHARE]]

SHARE is how much of each large image shows something, from 0 to 1; the rest is blank. The files
take up to 4 GB in the temporary folder.
"""

import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
import zarr
from measuring import DATA, HSB, heading, process, row

import hsb_core

SETS = ("isbi2012", "isbi2012-fifth", "vnc-mito", "hippocampus")
SIDE = 512


def every_fifth_plane(folder):
    """isbi2012, with its other training planes unlabelled."""
    shutil.copytree(DATA / "isbi2012", folder, copy_function=shutil.copyfile)
    mask = tifffile.imread(file := folder / "masks/z00-19.tif")
    mask[np.arange(len(mask)) % 5 != 0] = 255
    tifffile.imwrite(file, mask, metadata={"axes": "ZYX"})
    return folder


def accuracy(folder, recipe="default", *names):
    heading("Test list", "Recipe", "IoU", "With the background", "Training, CPU s", "Testing")
    for name in names or SETS:
        data = every_fifth_plane(folder / name) if name.endswith("fifth") else DATA / name
        began = time.process_time()
        model = hsb_core.train(recipe, data)
        trained = time.process_time()
        figures = hsb_core.evaluate(model, data)
        costs = round(trained - began), round(time.process_time() - trained)
        row(name, recipe, figures["iou"], figures["mean_iou"], *costs)


def balls(seed, planes):
    """A noisy stack of bright balls, whose planes are four pixels apart, and its mask."""
    random = np.random.default_rng(seed)
    z, y, x = np.ogrid[:planes, :SIDE, :SIDE]
    mask = np.zeros((planes, SIDE, SIDE), np.uint8)
    for plane, down, across in random.random((5 * planes, 3)) * mask.shape:
        mask[(4 * (z - plane)) ** 2 + (y - down) ** 2 + (x - across) ** 2 < 256] = 1
    return (70 + 50 * mask + random.normal(0, 30, mask.shape)).clip(0, 255).astype(np.uint8), mask


def write_slide(path, count, share):
    """`count` tiles a side. Those that show something lie together, as tissue does."""
    tiles, blank = balls(1, 8)[0], np.full((SIDE, SIDE), 70, np.uint8)
    busy = round(count * share**0.5)
    content = (
        tiles[(y + x) % 8] if max(y, x) < busy else blank for y, x in np.ndindex(count, count)
    )
    shape = (count * SIDE, count * SIDE)
    tifffile.imwrite(
        path, content, shape=shape, dtype="u1", tile=blank.shape, compression="zstd", bigtiff=True
    )
    return shape


def write_volume(path, planes, share):
    tiles, shape = np.tile(balls(1, 10)[0], (1, 2, 2)), (planes, 2 * SIDE, 2 * SIDE)
    array = zarr.create_array(
        path,
        shape=shape,
        chunks=(10, 256, 256),
        dtype="u1",
        fill_value=70,
        dimension_names=[*"zyx"],
    )
    for start in range(0, round(planes * share), 10):
        end = min(start + 10, round(planes * share))
        array[start:end] = tiles[:: -1 if start % 20 else 1][: end - start]
    return shape


def predict(model, image, out, *options):
    """Seconds on the clock, seconds of CPU, and peak memory in MB."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    taken, peak = process(*HSB, "predict", model, image, "-o", out, *options)
    return taken, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, peak


def resumes_alike(model, image, whole, out, after):
    """Kills a run after that many seconds, resumes it, and compares the masks."""
    with subprocess.Popen(
        [*HSB, "predict", model, image, "-o", out], stderr=subprocess.DEVNULL
    ) as run:
        time.sleep(after)
        run.kill()
    _, cpu, _ = predict(model, image, out, "--resume")
    first, second = (hsb_core.open_image(each / "masks" / image.name) for each in (whole, out))
    is_same = all(np.array_equal(first.read(at), second.read(at)) for at in first.regions(4096))
    return f"{'the same' if is_same else 'DIFFERENT'}, after {cpu:.0f} CPU s more"


def large(folder, recipe="default", share="1"):
    image, mask = balls(0, 8)
    hsb_core.train(recipe, ([image], [mask])).save(model := folder / "m.hsb")
    hsb_core.load(model).predict(image).overlay()  # Compiles.
    heading("Input", "Seconds", "CPU s", "CPU s a gigapixel", "Peak MB", "Killed half way")
    for suffix, write, sizes in (
        (".tif", write_slide, (28, 88)),
        (".zarr", write_volume, (50, 500)),
    ):
        for size in sizes:
            path, out = folder / f"{size}{suffix}", folder / f"out{size}"
            shape = write(path, size, float(share))
            taken, cpu, peak = predict(model, path, out)
            is_last = size == sizes[-1]
            resumed = (
                resumes_alike(model, path, out, folder / "again", taken / 2) if is_last else ""
            )
            name = f"{' x '.join(map(str, shape))} {suffix[1:]}"
            row(
                name,
                round(taken),
                round(cpu),
                round(cpu / np.prod(shape) * 1e9),
                round(peak),
                resumed,
            )


if __name__ == "__main__":
    parts = {"accuracy": accuracy, "large": large}
    for part in sys.argv[1:2] or parts:
        with TemporaryDirectory() as scratch:
            parts[part](Path(scratch), *sys.argv[2:])
