"""Self-contained HTML reports. Their size does not grow with the number of images."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import yaml
from PIL import Image

from hsb_core.execution.workers import map_threads
from hsb_core.outputs.pictures import draw_boxes, palette, thumbnail
from hsb_core.reports import summaries

if TYPE_CHECKING:
    from hsb_core.data import Sample
    from hsb_core.model import Model

_SHOWN, _SIDE = 4, 300


@dataclass
class Chart:
    title: str
    across: str
    up: str
    lines: dict[str, tuple[Sequence[float], Sequence[float]]] = field(default_factory=dict)
    logarithmic: bool = False
    """Across is a count, and up is fitted to the values; otherwise both run from 0 to 1."""

    def layout(self) -> dict[str, Any]:
        """Ticks and points, as shares of the plot."""
        lines = {name: np.array(line, float) for name, line in self.lines.items()}
        low, high = np.zeros(2), np.ones(2)
        if self.logarithmic:
            lines = {name: np.array([np.log(x), y]) for name, (x, y) in lines.items()}
            every = np.hstack([*lines.values()])
            low, high = every.min(1), every.max(1) + 1e-6
        across, up = np.linspace(low, high, 6).T
        return {
            "across": [f"{np.exp(v):.0f}" if self.logarithmic else f"{v:.1f}" for v in across],
            "up": [f"{v:.2f}" if self.logarithmic else f"{v:.1f}" for v in up],
            "lines": {
                name: ((line.T - low) / (high - low)).tolist() for name, line in lines.items()
            },
        }


def _render(template: str, charts: list[Chart], **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hsb_core.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shown"] = summaries.shown
    environment.filters["yaml"] = lambda value: yaml.safe_dump(
        value, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110
    )
    colours = [f"#{bytes(colour).hex()}" for colour in palette([""])[[4, 0, 2, 6, 1, 5, 7, 10]]]
    drawn = [chart for chart in charts if chart.lines]
    return environment.get_template(template).render(charts=drawn, colours=colours, **values)


def _curve_charts(curves: dict[str, dict[str, Any] | None], unit: str) -> list[Chart]:
    def lines(across: str, up: str) -> dict[str, Any]:
        return {
            name: (c[across], c[up]) for name, c in curves.items() if c and across in c and up in c
        }

    return [
        Chart(
            f"ROC, by {unit}",
            "False positive rate",
            "Recall",
            lines("false_positive_rate", "recall"),
        ),
        Chart(
            f"Precision and recall, by {unit}", "Recall", "Precision", lines("recall", "precision")
        ),
    ]


def evaluation_report(model: Model, samples: list[Sample], figures: dict[str, Any]) -> str:
    draws_masks = model.recipe.pipeline == "regions"
    if draws_masks:
        finest = figures["levels"][0]
        curves = {
            f"{moment} inference": finest[moment]["pixel_curve"] for moment in ("before", "after")
        }
        charts = _curve_charts(curves | {"final": figures["curve"]}, "pixel")
    else:
        charts = _curve_charts({"patches": figures["patch_curve"]}, "patch")[:1]
        charts += _curve_charts({"detections": figures["curve"]}, "object")
    reliability = {"ideal": ([0, 1], [0, 1]), "model": tuple(figures["calibration"].values())}
    charts.append(Chart("Calibration", "Stated probability", "Share right", reliability))  # type: ignore[arg-type]
    key, title = ("iou", "IoU") if draws_masks else ("f1", "F1")
    scored = [
        (each[key], sample)
        for each, sample in zip(figures["per_image"], samples)
        if each[key] is not None
    ]
    scored.sort(key=lambda pair: pair[0])
    galleries = {"Best images": scored[_SHOWN:][::-1][:_SHOWN], "Worst images": scored[:_SHOWN]}

    def card(pair: tuple[float, Sample]) -> dict[str, Any]:
        pictures = map(_data_uri, _truth_and_prediction(model, pair[1]))
        return {"name": pair[1].name, "score": f"{title} {pair[0]:.3f}", "pictures": [*pictures]}

    return _render(
        "evaluation.html",
        charts,
        figures=figures,
        headlines=summaries.headlines(figures),
        tables=summaries.tables(figures),
        galleries={name: list(map_threads(card, some)) for name, some in galleries.items() if some},
        use=model.descriptor_use(),
        recipe=model.recipe.resolved(),
    )


def _truth_and_prediction(model: Model, sample: Sample) -> list[Image.Image]:
    normalisation, classes = model.normalisation, model.classes
    if model.recipe.pipeline == "regions":
        image, truth = sample.read()
        found = model.find(image, str(sample)).labels
        return [
            thumbnail(normalisation, image, labels, classes, _SIDE) for labels in (truth, found)
        ]
    image, boxes = sample.read_boxes()
    sure = model.find(image, str(sample)).confident()
    pictures = []
    for corners, labels in ((boxes.corners, boxes.labels), (sure.boxes, sure.labels)):
        pictures.append(thumbnail(normalisation, image, None, classes, _SIDE))
        scaled = corners * pictures[-1].width / image.shape[1]
        draw_boxes(pictures[-1], zip(scaled, labels, (classes[n] for n in labels)), classes)
    return pictures


def _data_uri(picture: Image.Image) -> str:
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def comparison_report(dataset: str, method: str, rows: list[dict[str, Any]]) -> str:
    good = [row for row in rows if "error" not in row]
    charts = []
    for unit, key in (
        ("pixel", "curve"),
        ("pixel, before inference", "curve_before"),
        ("object", "box_curve"),
    ):
        charts += _curve_charts({row["variant"]: row.get(key) for row in good}, unit)
    for measure, title in summaries.MEASURES.items():
        charts.append(Chart(title, "Segments", title, logarithmic=True))
        for family in dict.fromkeys(row["family"] for row in good if "family" in row):
            points = sorted(
                (r["segments"], r[measure])
                for r in good
                if r.get("family") == family and r[measure] is not None
            )
            if points:
                charts[-1].lines[family] = tuple(zip(*points))  # type: ignore[assignment]
    tables = summaries.comparison_tables(rows)
    return _render(
        "comparison.html", charts, dataset=dataset, method=method, tables=tables, rows=good
    )
