"""How time and memory grow with images, pixels and rounds, as whole processes."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from measuring import DATA, HSB, cost, heading, process, row

import hsb_core
from hsb_core.data.images import read_image
from hsb_core.demonstration import write_scenes


def tenfold(what, small, large):
    first, second = process(*HSB, *small), process(*HSB, *large)
    row(what, cost(*first), cost(*second), f"{second[0] / first[0]:.1f}x")


def main(folder):
    heading("Job", "Small", "Ten times as much", "Time")
    model, out = folder / "m.hsb", folder / "out"
    sizes = [folder / "500", folder / "5000"]
    for data in sizes:
        write_scenes(data, int(data.name))
        (data / "train.txt").write_text(
            "".join(f"{path.stem}\n" for path in (data / "images").iterdir())
        )
        (data / "test.txt").unlink()
    hsb_core.demo(folder / "demo")  # Compiles.
    tenfold(
        "train `default`, 500 images", *(["train", "default", data, "-o", model] for data in sizes)
    )
    images = sorted((sizes[1] / "images").iterdir())
    tenfold(
        "predict, 100 images",
        *(["predict", model, *images[:n], "-o", out / str(n)] for n in (100, 1000)),
    )
    for count in (100, 1000):
        (sizes[1] / f"test_{count}.txt").write_text(
            "".join(f"{path.stem}\n" for path in images[-count:])
        )
    (sizes[1] / "train.txt").unlink()
    fresh = folder / "demo" / "model.hsb"  # The other has learned from these images.
    tenfold(
        "evaluate, 100 images",
        *(["evaluate", fresh, sizes[1], "--split", f"test_{n}"] for n in (100, 1000)),
    )
    thesis = ["train", "thesis", folder / "demo" / "scenes", "-o", model, "--set"]
    tenfold(
        "train `thesis`, 1,000 rounds",
        *([*thesis, f"stages.segments.boost.rounds={n}"] for n in (1000, 10_000)),
    )

    cells = DATA / "samples" / "hela-16bit"
    image, mask = (
        read_image(cells / name)[..., 0] for name in ("img/t75.tif", "gt/tif/man_seg75.tif")
    )
    hsb_core.train("default", ([image], [mask > 0])).save(model)
    for side in (3162, 10_000):
        tifffile.imwrite(
            folder / f"{side}.tif", np.pad(image, [(0, side - n) for n in image.shape], "symmetric")
        )
    everything = ["--outputs", "masks,overlays,objects", "-o", out]
    tenfold(
        "predict, 10 megapixels in tiles",
        *(["predict", model, folder / f"{n}.tif", *everything] for n in (3162, 10_000)),
    )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
