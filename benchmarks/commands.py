"""Every command and the Python API, for each built-in recipe: seconds, and peak memory in MB.

The data are the demo's synthetic scenes and PASCAL photos, on which no setting was chosen.
Name recipes to time only those.
"""

import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import HSB, PHOTOS, cost, heading, process, race, row
from PIL import Image

import hsb_core
from hsb_core.data.images import read_image
from hsb_core.demonstration import write_scenes
from hsb_core.recipes.loading import builtin_recipes


def time_recipe(recipe, folder):
    model, out = folder / f"{recipe}.hsb", folder / f"{recipe}-out"
    small = folder / "usual" / "images" / "scene04.jpg"
    trained = hsb_core.train(recipe, folder / "usual")  # Compiles.
    # Different images, since `deep` remembers the last one.
    images = [read_image(path) for path in sorted(small.parent.iterdir())[:20]]
    commands = [
        ["train", recipe, folder / "tenfold", "-o", model],
        ["train", recipe, folder / "usual", "-o", model],
        ["evaluate", model, folder / "usual", "-o", out],
        *(["predict", model, source, "-o", out] for source in (small, PHOTOS, folder / "12mp.jpg")),
    ]
    costs = [cost(*process(*HSB, *command)) for command in commands]
    [api] = race(lambda: [trained.predict(image).labels for image in images], repeats=2)
    row(
        f"`{recipe}`",
        costs[1],
        costs[0],
        *costs[2:],
        f"{1000 * api / len(images):.0f} ms",
    )


def main(recipes):
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_scenes(folder / "usual", 40)
        write_scenes(folder / "tenfold", 400)
        Image.open(sorted(PHOTOS.iterdir())[1]).resize((4000, 3000)).save(folder / "12mp.jpg")
        heading(
            "Recipe",
            "train, 40",
            "train, 400",
            "evaluate, 8",
            "predict, 1",
            "predict, 100",
            "predict, 12 MP",
            "API, 1",
        )
        for recipe in recipes:
            time_recipe(recipe, folder)
        data, model = folder / "usual", folder / "demo" / "model.hsb"
        heading("Command", "Cost")
        for command in (
            ["demo", "-o", folder / "demo"],
            ["run", "default", data, "-o", folder / "run"],
            [
                "compare",
                "default",
                data,
                "--segmenters",
                "grid,felzenszwalb,slic",
                "-o",
                folder / "compared",
            ],
            ["explain", model, data / "images" / "scene04.jpg", "-o", folder / "explained.png"],
            ["inspect", folder / "tenfold"],
            ["recipes"],
            ["plugins"],
        ):
            row(f"`{command[0]}`", cost(*process(*HSB, *command)))


if __name__ == "__main__":
    main(
        sys.argv[1:] or [name for name in builtin_recipes() if name != "deep" or find_spec("torch")]
    )
