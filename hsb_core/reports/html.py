"""Self-contained HTML reports. Their size does not grow with the number of images."""

import base64
import io
from pkgutil import resolve_name
from typing import Any, Protocol

import jinja2
import yaml
from PIL import Image

from hsb_core.data import Sample
from hsb_core.evaluation.scoring import Evaluation
from hsb_core.execution.workers import map_threads
from hsb_core.model import Model
from hsb_core.outputs.pictures import palette
from hsb_core.pipelines import pipeline_of
from hsb_core.reports import summaries
from hsb_core.reports.charts import Chart, curve_charts

_SHOWN = 4


class Illustration(Protocol):
    """What a report shows of one pipeline."""

    score: str
    """The figure of `per_image` that ranks the images."""
    title: str
    legends: dict[str, dict[str, tuple[int, int, int]]]
    """For each picture of errors, by its title, what each colour means."""

    def __init__(self, figures: dict[str, Any]) -> None: ...

    def charts(self) -> list[Chart]: ...

    def pictures(self, model: Model, sample: Sample) -> list[Image.Image]:
        """The truth, the prediction and each picture of errors."""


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


def evaluation_report(model: Model, evaluation: Evaluation) -> str:
    figures = evaluation.figures
    own: Illustration = resolve_name(pipeline_of(model.recipe).illustration)(figures)
    reliability = {"ideal": ([0, 1], [0, 1]), "model": tuple(figures["calibration"].values())}
    calibration = Chart("Calibration", "Stated probability", "Share right", reliability)  # type: ignore[arg-type]
    scores = (each[own.score] for each in figures["per_image"])
    scored = [pair for pair in zip(scores, evaluation.cases) if pair[0] is not None]
    scored.sort(key=lambda pair: pair[0])
    galleries = {"Worst images": scored[:_SHOWN], "Best images": scored[_SHOWN:][::-1][:_SHOWN]}

    def card(pair: tuple[float, tuple[Model, Sample]]) -> dict[str, Any]:
        score, case = pair
        pictures = zip(("Truth", "Prediction", *own.legends), map(_data_uri, own.pictures(*case)))
        return {
            "name": case[1].caption,
            "score": f"{own.title} {score:.3f}",
            "pictures": [*pictures],
        }

    return _render(
        "evaluation.html",
        [*own.charts(), calibration],
        figures=figures,
        heading=summaries.heading(figures),
        notes=figures["notes"],
        warnings=figures["warnings"],
        headlines=summaries.headlines(figures),
        tables=summaries.tables(figures),
        colours_of=dict(zip(model.classes, model.palette.tolist())),
        legends=own.legends,
        galleries={name: list(map_threads(card, some)) for name, some in galleries.items() if some},
        use=model.descriptor_use(),
        recipe=model.recipe.resolved(),
    )


def _data_uri(picture: Image.Image) -> str:
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=85, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def comparison_report(comparison: dict[str, Any]) -> str:
    rows = comparison["variants"]
    good = [row for row in rows if "error" not in row]
    charts = []
    for unit, key in (
        ("pixel", "curve"),
        ("pixel, before inference", "curve_before"),
        ("object", "box_curve"),
    ):
        charts += curve_charts({row["variant"]: row.get(key) for row in good}, unit)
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
    return _render(
        "comparison.html",
        charts,
        dataset=comparison["dataset"],
        notes=[comparison["method"], *summaries.comparison_notes(rows)],
        warnings=comparison["warnings"],
        tables=summaries.comparison_tables(rows),
        rows=good,
    )
