"""Figures as tables. The terminal and the HTML report show the same ones."""

from typing import Any

Table = tuple[list[str], list[list[Any]]]

_HEADLINES = {
    "iou": "IoU",
    "accuracy": "Pixels right",
    "class_accuracy": "Mean recall",
    "pixel_auc": "Pixel AUC",
    "calibration_error": "Calibration error",
    "average_precision": "Average precision",
    "coco_average_precision": "AP, IoU 0.5 to 0.95",
    "recall_at_equal_error": "Recall at equal error",
    "false_positives_per_image": "False positives an image",
    "patch_auc": "Patch AUC",
    "patch_recall": "Patch recall at 0.5% false",
}
_DETAILS = ("class_accuracy", "calibration_error", "coco_average_precision")
_BY_CLASS = {"recall": "Recall", "precision": "Precision", "pixels": "Pixels", "objects": "Objects"}
_COMPARED = {
    "iou_difference": "IoU less the best's",
    "pixel_auc_difference": "AUC less the best's",
    "seconds_per_image": "Seconds an image",
    "training_seconds": "Training seconds",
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


def headlines(figures: dict[str, Any]) -> dict[str, Any]:
    return {title: figures[key] for key, title in _HEADLINES.items() if key in figures}


def _table(first: str, rows: dict[str, dict[str, Any]], titles: dict[str, str]) -> Table:
    keys = [key for key in titles if any(key in row for row in rows.values())]

    def cell(row: dict[str, Any], key: str) -> Any:
        if row.get(f"{key}_low") is None:
            return row.get(key)
        return f"{shown(row[key])} [{row[f'{key}_low']:.3f}, {row[f'{key}_high']:.3f}]"

    cells = [[name, *(cell(row, key) for key in keys)] for name, row in rows.items()]
    return [first, *(titles[key] for key in keys)], cells


def tables(figures: dict[str, Any]) -> dict[str, Table]:
    found = {"Classes": _table("Class", figures["per_class"], _HEADLINES | _BY_CLASS)}
    if any(level["segments"] for level in figures.get("levels", [])):
        areas = [(unit, moment) for unit in ("segment", "pixel") for moment in ("before", "after")]
        heading = ["Level", "Segments", *(f"{unit.title()} AUC {moment}" for unit, moment in areas)]
        rows = [
            [str(number), round(level["segments"]), *(level[m][f"{unit}_auc"] for unit, m in areas)]
            for number, level in enumerate(figures["levels"])
        ]
        found["Levels, before and after inference"] = heading, rows
    return found


def comparison_tables(rows: list[dict[str, Any]]) -> dict[str, Table]:
    good = {row["variant"]: row for row in rows if "error" not in row}
    found = {}
    if any("training_seconds" in row for row in good.values()):
        scores = {key: title for key, title in _HEADLINES.items() if key not in _DETAILS}
        found["Scores, with 95% intervals"] = _table("Variant", good, scores)
        found["Differences and time"] = _table("Variant", good, _COMPARED)
    if any(MEASURES.keys() & row.keys() for row in good.values()):
        found["Segments"] = _table("Variant", good, {"segments": "Segments"} | MEASURES)
    if failed := [[row["variant"], row["error"]] for row in rows if "error" in row]:
        found["Failed"] = ["Failed variant", "Cause"], failed
    return found
