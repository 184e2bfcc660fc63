"""Figures as tables. The terminal and the HTML report show the same ones."""

from typing import Any

from hsb_core.evaluation.wording import images

Table = tuple[list[str], list[list[Any]]]

_HEADLINES = {
    "iou": "IoU",
    "accuracy": "Pixels right",
    "class_accuracy": "Mean recall",
    "pixel_auc": "Pixel AUC",
    "calibration_error": "Calibration error",
    "matched": "Objects matched",
    "panoptic_quality": "Panoptic quality",
    "count_error": "Count error",
    "average_precision": "Average precision",
    "coco_average_precision": "AP, IoU 0.5 to 0.95",
    "mask_average_precision": "Mask AP, IoU 0.5 to 0.95",
    "recall_at_equal_error": "Recall at equal error",
    "false_positives_per_image": "False positives an image",
    "patch_auc": "Patch AUC",
    "patch_recall": "Patch recall at 0.5% false",
}
_DETAILS = ("class_accuracy", "calibration_error")
_OUTCOMES = {
    "true": "True",
    "found": "Found",
    "merged": "Merged",
    "split": "Split",
    "missed": "Missed",
    "false": "False",
}
_OF_OBJECTS = (
    "matched",
    "panoptic_quality",
    "count_error",
    "coco_average_precision",
    "mask_average_precision",
)
_BY_CLASS = {
    "recall": "Recall",
    "precision": "Precision",
    "pixels": "Pixels",
    "objects": "Objects",
    "images": "Images",
}
_COMPARED = {
    "iou_difference": "IoU less the best's",
    "pixel_auc_difference": "AUC less the best's",
    "panoptic_quality_difference": "Quality less the best's",
    "average_precision_difference": "AP less the best's",
    "seconds_per_image": "Seconds an image",
    "training_seconds": "Training seconds",
}
_BASES = {
    "training": "Not a test: {images} that the model learned from",
    "partly training": "Not a test: {images}, of which the model learned from {training_images}",
    "cross-validation": "Cross-validation on {images}",
    "unknown": "Split '{split}': {images}, which may be training images",
    "test": "Split '{split}': {images} that the model did not learn from",
}
MEASURES = {
    "achievable_accuracy": "Achievable accuracy",
    "undersegmentation_error": "Undersegmentation",
    "boundary_recall": "Boundary recall",
    "compactness": "Compactness",
    "explained_variation": "Explained variation",
}


def shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 20 else f"{value:.3f}"
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def heading(figures: dict[str, Any]) -> str:
    """What the figures are of."""
    text = _BASES[figures["basis"]]
    if figures["basis"] == "test" and figures["training_images"] is None:
        text = "Split '{split}': {images}"
    return text.format_map(figures | {"images": images(figures["images"])})


def _interval(row: dict[str, Any], key: str) -> str:
    low, high = row.get(f"{key}_low"), row.get(f"{key}_high")
    return "" if low is None else f"[{low:.3f}, {high:.3f}]"


def headlines(figures: dict[str, Any]) -> list[tuple[str, Any, str]]:
    """Each one's title, value and interval. The weakest of several classes comes second."""
    keys = [key for key in _HEADLINES if key in figures]
    lines = [(_HEADLINES[key], figures[key], _interval(figures, key)) for key in keys]
    if len(figures["averaged_classes"]) > 1:
        own, first = figures["per_class"][name := figures["weakest_class"]], keys[0]
        title = f"{_HEADLINES[first]} of the weakest class, {name}"
        lines.insert(1, (title, own[first], _interval(own, first)))
    return lines


def _table(first: str, rows: dict[str, dict[str, Any]], titles: dict[str, str]) -> Table:
    keys = [key for key in titles if any(key in row for row in rows.values())]

    def cell(row: dict[str, Any], key: str) -> Any:
        interval = _interval(row, key)
        return f"{shown(row[key])} {interval}" if interval else row.get(key)

    cells = [[name, *(cell(row, key) for key in keys)] for name, row in rows.items()]
    return [first, *(titles[key] for key in keys)], cells


def tables(figures: dict[str, Any]) -> dict[str, Table]:
    found = {"Classes": _table("Class", figures["per_class"], _HEADLINES | _BY_CLASS)}
    if "object_counts" in figures:
        found["Objects"] = _table("", {"Objects": figures["object_counts"]}, _OUTCOMES)
    if any(level["segments"] for level in figures.get("levels", [])):
        areas = [(unit, moment) for unit in ("segment", "pixel") for moment in ("before", "after")]
        heading = ["Level", "Segments", *(f"{unit.title()} AUC {moment}" for unit, moment in areas)]
        rows = [
            [str(number), round(level["segments"]), *(level[m][f"{unit}_auc"] for unit, m in areas)]
            for number, level in enumerate(figures["levels"])
        ]
        found["Levels, before and after inference"] = heading, rows
    return found


def comparison_notes(rows: list[dict[str, Any]]) -> list[str]:
    """Each variant's notes. One that only some variants have names them."""
    noted, owners = [row for row in rows if "notes" in row], dict[str, list[str]]()
    for row in noted:
        for note in row["notes"]:
            owners.setdefault(note, []).append(row["variant"])
    return [
        note if len(names) == len(noted) else f"{', '.join(names)}: {note}"
        for note, names in owners.items()
    ]


def comparison_tables(rows: list[dict[str, Any]]) -> dict[str, Table]:
    good = {row["variant"]: row for row in rows if "error" not in row}
    found = {}
    if any("training_seconds" in row for row in good.values()):
        scores = {
            key: title for key, title in _HEADLINES.items() if key not in _DETAILS + _OF_OBJECTS
        }
        if any(len(row["averaged_classes"]) > 1 for row in good.values()):
            scores["weakest_class"] = "Weakest class"
        found["Scores, with 95% intervals"] = _table("Variant", good, scores)
        if any("matched" in row for row in good.values()):
            found["Objects"] = _table(
                "Variant", good, {key: _HEADLINES[key] for key in _OF_OBJECTS}
            )
        found["Differences and time"] = _table("Variant", good, _COMPARED)
    if any(MEASURES.keys() & row.keys() for row in good.values()):
        found["Segments"] = _table("Variant", good, {"segments": "Segments"} | MEASURES)
    if failed := [[row["variant"], row["error"]] for row in rows if "error" in row]:
        found["Failed"] = ["Failed variant", "Cause"], failed
    return found
