"""The commands that train, predict and score. Each is a thin call to the Python API."""

import json
import logging
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import hsb_core
from hsb_core.cli import printing
from hsb_core.cli.options import (
    AsJson,
    Axes,
    Classes,
    DatasetPath,
    Jobs,
    Match,
    ModelPath,
    OutFolder,
    PixelSizeText,
    PluginFiles,
    RecipeName,
    Scheduler,
    Settings,
    assignments,
    new_app,
    working,
)

app = new_app(
    "Find things in images, taught by a folder of labelled examples.", no_args_is_help=True
)
say = logging.getLogger("hsb").info


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"hsb {version('hsb')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(out: OutFolder = Path("demo-out"), jobs: Jobs = None) -> None:
    """Train and report on built-in synthetic scenes, offline."""
    with working(None, jobs):
        figures = hsb_core.demo(out)
    printing.figures(figures)
    say("Look at %s and the pictures in %s", out / "report.html", out / "overlays")


@app.command()
def run(
    recipe: RecipeName,
    dataset: DatasetPath,
    out: OutFolder,
    settings: Settings = None,
    classes: Classes = None,
    match: Match = "iou",
    axes: Axes = None,
    pixel_size: PixelSizeText = None,
    plugins: PluginFiles = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Train, evaluate, and write a model, figures and a report."""
    with working(plugins, jobs, scheduler):
        figures = hsb_core.run(
            recipe,
            dataset,
            out,
            classes=classes,
            overrides=assignments(settings),
            match=match,
            axes=axes,
            pixel_size=pixel_size,
        )
    printing.figures(figures)
    say("Wrote model.hsb, metrics.json and report.html in %s", out)


@app.command()
def train(
    recipe: RecipeName,
    dataset: DatasetPath,
    out: Annotated[Path, Option("--out", "-o", metavar="MODEL", help="The file to write.")],
    settings: Settings = None,
    classes: Classes = None,
    axes: Axes = None,
    pixel_size: PixelSizeText = None,
    plugins: PluginFiles = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Learn from every labelled image that is not listed for testing."""
    from hsb_core.modelfile.archive import check_model_path

    check_model_path(out)
    with working(plugins, jobs, scheduler):
        model = hsb_core.train(
            recipe,
            dataset,
            classes=classes,
            overrides=assignments(settings),
            axes=axes,
            pixel_size=pixel_size,
        )
        model.save(out)
    say("Wrote %s, which knows: %s", out, ", ".join(model.classes))


@app.command()
def predict(
    model: ModelPath,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Image files or folders.")],
    out: OutFolder,
    outputs: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help=(
                "Of masks, overlays, instances, objects, images, probabilities, coco, detections, "
                "geojson, rois and a plugin's. Default: the first two."
            ),
        ),
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Keep what this model already finished.")
    ] = False,
    scale: Annotated[
        Literal["photo", "native"] | None,
        Option(help="Shrink large images, or work in tiles. Default: judge from each image."),
    ] = None,
    zoom: Annotated[
        float | None,
        Option(
            min=0.0625, max=256, metavar="F", help="Things look F times as large as in training."
        ),
    ] = None,
    video: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Take the images as frames; scan every Nth in full."),
    ] = None,
    ground_truth: Annotated[
        Path | None,
        Option(metavar="FILE", help="Take COCO's ids from this, and not from the training data."),
    ] = None,
    axes: Axes = None,
    pixel_size: PixelSizeText = None,
    plugins: PluginFiles = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Find the model's classes in images."""
    with working(plugins, jobs, scheduler):
        result = hsb_core.predict(
            model,
            paths,
            out,
            outputs=outputs,
            resume=resume,
            scale=scale,
            zoom=zoom,
            video=video,
            ground_truth=ground_truth,
            axes=axes,
            pixel_size=pixel_size,
        )
    counts = {"written": result.written, "kept from before": result.kept, "failed": result.failed}
    typer.echo(
        f"{out}: " + ", ".join(f"{len(each)} {what}" for what, each in counts.items() if each)
    )
    raise typer.Exit(bool(result.failed))


@app.command()
def evaluate(
    model: ModelPath,
    dataset: DatasetPath,
    split: Annotated[str, Option(metavar="NAME", help="A list's name, or all.")] = "test",
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="DIR", help="Write metrics.json and report.html here."),
    ] = None,
    as_json: AsJson = False,
    match: Match = "iou",
    axes: Axes = None,
    pixel_size: PixelSizeText = None,
    plugins: PluginFiles = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Score a model on labelled images."""
    with working(plugins, jobs, scheduler):
        figures = hsb_core.evaluate(
            model, dataset, split, out=out, match=match, axes=axes, pixel_size=pixel_size
        )
    if as_json:
        typer.echo(json.dumps(figures, indent=1))
    else:
        printing.figures(figures)
    say(f"Wrote metrics.json and report.html in {out}" if out else "Add -o DIR for a report.")


@app.command()
def compare(
    recipes: Annotated[list[str], Argument(metavar="RECIPE...", help="Names or YAML files.")],
    dataset: DatasetPath,
    out: OutFolder,
    segmenters: Annotated[
        str | None, Option(metavar="A,B", help="Use each of these at every level.")
    ] = None,
    classifiers: Annotated[
        str | None, Option(metavar="A,B", help="Use each of these in every stage.")
    ] = None,
    vary: Annotated[
        list[str] | None, Option(metavar="KEY=A,B", help="Try each value of a recipe key.")
    ] = None,
    folds: Annotated[
        int | None, Option(min=2, metavar="K", help="Cross-validate on the training images.")
    ] = None,
    split: Annotated[
        str, Option(metavar="NAME", help="The list to score on; val is then not trained on.")
    ] = "test",
    match_counts: Annotated[
        bool, Option(help="Give each segmenter the recipe's number of segments.")
    ] = True,
    train: Annotated[
        bool, Option(help="Without training, measure segments against their number.")
    ] = True,
    settings: Settings = None,
    classes: Classes = None,
    match: Match = "iou",
    plugins: PluginFiles = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Score segmenters, classifiers, settings or recipes on the same split."""
    with working(plugins, jobs, scheduler):
        rows = hsb_core.compare(
            recipes,
            dataset,
            out,
            segmenters=segmenters,
            classifiers=classifiers,
            vary=assignments(vary, "--vary"),
            folds=folds,
            split=split,
            match_counts=match_counts,
            train=train,
            classes=classes,
            overrides=assignments(settings),
            match=match,
        )
    printing.comparison(rows)
    say("Wrote comparison.csv, comparison.json and report.html in %s", out)
    failed = sum("error" in row for row in rows)
    raise typer.Exit(2 if failed == len(rows) else bool(failed))


@app.command()
def explain(
    model: ModelPath,
    image: Annotated[Path, Argument(metavar="IMAGE")],
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="A .png, .jpg, .svg or .pdf.")],
    plugins: PluginFiles = None,
    jobs: Jobs = None,
) -> None:
    """Draw an image's levels, chosen features and beliefs."""
    with working(plugins, jobs):
        hsb_core.explain(model, image, out)
    say("Wrote %s", out)


@app.command()
def inspect(
    source: Annotated[Path, Argument(metavar="DATASET|MODEL")],
    as_json: AsJson = False,
    sheet: Annotated[
        Path | None, Option(metavar="FILE", help="Write a contact sheet of the labels.")
    ] = None,
    classes: Classes = None,
    axes: Axes = None,
    pixel_size: PixelSizeText = None,
    plugins: PluginFiles = None,
    jobs: Jobs = None,
) -> None:
    """Show what was understood of a data set, or a model's recipe."""
    with working(plugins, jobs):
        found = hsb_core.inspect(
            source, classes=classes, sheet=sheet, axes=axes, pixel_size=pixel_size
        )
    if as_json:
        typer.echo(json.dumps(found, indent=1))
    else:
        printing.inspection(found)
