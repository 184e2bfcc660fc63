"""The thesis's figures 5.2, 6.3 and 6.4, for one image: levels, chosen features, and beliefs."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from skimage.segmentation import mark_boundaries

from hsb_core.arrays import Array
from hsb_core.data.dataset import first_object
from hsb_core.data.images import ImageSource
from hsb_core.data.normalisation import UNCHANGED
from hsb_core.errors import HsbError
from hsb_core.execution.files import atomic_write
from hsb_core.features.scene import Scene
from hsb_core.imaging.shrinking import shrink_labels
from hsb_core.outputs.pictures import overlay
from hsb_core.regions.model import RegionModel
from hsb_core.regions.prediction import Segments
from hsb_core.regions.segment_stage import SegmentStage

_TESTS, _BRANCHES = 40, 4
_BLUE, _ORANGE = "#0072B2", "#E69F00"


def draw_explanation(model: RegionModel, image: ImageSource, out: Path) -> None:
    kind = out.suffix.lower().lstrip(".")
    if kind not in ("png", "jpg", "jpeg", "svg", "pdf"):
        raise HsbError(f"{out}: the explanation is a .png, .jpg, .svg or .pdf")
    if isinstance(image, str | Path) and Path(image).resolve() == out.resolve():
        raise HsbError(f"{out}: is the input, and would be overwritten")
    found = model.predict(image)
    if found.segments is None:  # It was done in tiles: show the whole, shrunk.
        found = model.predict(image, scale="photo")
    if (segments := found.segments) is None:
        raise HsbError("explain draws segments, and this model's recipe has no levels")
    scene, after = segments.scene, segments.probabilities
    first = first_object(model.classes)
    label = first + int((scene.levels.areas @ after)[first:].argmax())
    before, after = segments.before_inference(model.recipe)[:, label], after[:, label]
    count = len(model.recipe.levels)
    aspect = np.clip(scene.levels.shape[0] / scene.levels.shape[1], 0.4, 1.4)
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
        heights = [3 * (13 / (count + 1) * aspect + 0.3), 3.6, 2.8]
        figure = Figure((13, sum(heights)), layout="constrained")
        maps, features, tree = figure.subfigures(3, height_ratios=heights, squeeze=False)[:, 0]
        maps.suptitle(f"Levels, and belief in '{model.classes[label]}'", weight="bold")
        grid = maps.subplots(3, count + 1, squeeze=False, subplot_kw={"xticks": [], "yticks": []})
        photo = overlay(UNCHANGED, scene.image, None, model.classes)
        belief: dict[str, Any] = {"vmin": 0, "vmax": 1, "cmap": "cividis"}
        for level in range(count):
            grid[0, level].imshow(mark_boundaries(np.asarray(photo), scene.levels[level]))
            grid[0, level].set_title(f"Level {level}: {scene.levels.sizes[level]} segments")
            for axes, values, moment in zip(grid[1:, level], (before, after), ("before", "after")):
                shown = axes.imshow(
                    scene.levels.paint(values[scene.levels.span(level)], level), **belief
                )
                axes.set_title(f"Level {level}, {moment} inference")
        labels = shrink_labels(found.labels, scene.levels.shape)
        pixels = shrink_labels(
            np.vstack([band[label] for band in found.bands()]), scene.levels.shape
        )
        last = {
            "Image": photo,
            "Final belief": pixels,
            "Labels": overlay(UNCHANGED, np.asarray(photo), labels, model.classes, model.palette),
        }
        for axes, (title, picture) in zip(grid[:, -1], last.items()):
            axes.imshow(picture, **belief)
            axes.set_title(title)
        maps.colorbar(shown, ax=grid, shrink=0.5, pad=0.01)
        _draw_features(features, model, segments, before, label)
        _draw_tree(tree.subplots(), scene, before, after)
        tree.suptitle(
            "The likeliest tree: each segment's belief before, over its belief after", weight="bold"
        )
        with atomic_write(out) as file:
            figure.savefig(file, format=kind, dpi=100)


def _draw_features(
    figure: SubFigure, model: RegionModel, segments: Segments, belief: Array, label: int
) -> None:
    earlier = {}
    for name, fit in model.stages.items():
        if splits := fit.splits(model.recipe.stages[name].classifier):
            break
        earlier[name] = segments.stages[name]
    else:
        figure.suptitle("No stage of this model tests features against thresholds")
        return
    stage = SegmentStage(model.recipe, name)
    rows = stage.rows(segments.scene)
    chosen, thresholds, votes = (each[:_TESTS] for each in splits)
    values = np.hstack([*stage.blocks(segments.scene, earlier, rows).values()])[:, chosen]
    # Features have different units, so each is shown by its rank among this image's segments.
    likeliest, least, cuts = (
        (values <= each).mean(0)
        for each in (values[belief[rows].argmax()], values[belief[rows].argmin()], thresholds)
    )
    places = np.arange(len(chosen))
    figure.suptitle(f"The first tests of stage '{name}'", weight="bold")
    upper, lower = figure.subplots(2, sharex=True)
    upper.bar(places - 0.2, likeliest, 0.4, color=_ORANGE, label="likeliest segment")
    upper.bar(places + 0.2, least, 0.4, color=_BLUE, label="least likely segment")
    upper.plot(places, cuts, "k_", markersize=14, label="threshold")
    upper.set(ylabel="value, by rank", ylim=(0, 1.05))
    upper.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    lower.bar(places, votes[:, label], color="grey")
    lower.set_ylabel("vote if above")
    starts = np.cumsum([0, *fit.widths])
    names = [
        f"{fit.names[block]}, column {feature - starts[block]}"
        for block, feature in zip(fit.block_of(chosen), chosen)
    ]
    lower.set_xticks(places, names, rotation=90, fontsize=7)


def _draw_tree(axes: Axes, scene: Scene, before: Array, after: Array) -> None:
    levels = scene.levels
    top = len(levels) - 2
    span = levels.span(top)
    leaves = iter(range(levels.total))

    def place(node: int, level: int) -> float:
        children = np.flatnonzero(levels.parents == node)
        largest = children[np.argsort(-levels.areas[children])][: _BRANCHES if level <= 2 else 1]
        below = [place(child, level - 1) for child in largest]
        x = float(np.mean(below)) if below else next(leaves)
        for child in below:
            axes.plot([x, child], [level, level - 1], color="grey", zorder=0)
        box = {"boxstyle": "round", "facecolor": matplotlib.colormaps["cividis"](after[node])}
        ink = "black" if after[node] > 0.55 else "white"
        axes.text(
            x,
            level,
            f"{before[node]:.2f}\n{after[node]:.2f}",
            ha="center",
            va="center",
            bbox=box,
            color=ink,
        )
        return x

    place(span.start + int((after[span] * np.sqrt(levels.areas[span])).argmax()), top)
    axes.set(
        xlim=(-1, next(leaves)),
        ylim=(-0.5, top + 0.5),
        xticks=[],
        yticks=range(top + 1),
        ylabel="level",
    )
