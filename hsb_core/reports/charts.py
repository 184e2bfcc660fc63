"""Line charts, which the page draws as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class Chart:
    title: str
    across: str
    up: str
    lines: dict[str, tuple[Sequence[float], Sequence[float]]] = field(default_factory=dict)
    logarithmic: bool = False
    """Across is a count, and up is fitted to the values; otherwise both run from 0 to 1."""
    dots: bool = False
    """Both are counts, on one scale from 0. The last line is drawn as a dot for each point."""

    def layout(self) -> dict[str, Any]:
        """Ticks and points, as shares of the plot."""
        lines = {name: np.array(line, float) for name, line in self.lines.items()}
        low, high = np.zeros(2), np.ones(2)
        if self.logarithmic:
            lines = {name: np.array([np.log(x), y]) for name, (x, y) in lines.items()}
            every = np.hstack([*lines.values()])
            low, high = every.min(1), every.max(1) + 1e-6
        if self.dots:
            most = max(max(line.max() for line in lines.values()), 5)
            unit = 10 ** np.floor(np.log10(most / 5))
            high *= 5 * unit * np.ceil(most / 5 / unit)
        across, up = np.linspace(low, high, 6).T
        digits = 0 if self.dots else 1
        return {
            "across": [
                f"{np.exp(v):.0f}" if self.logarithmic else f"{v:.{digits}f}" for v in across
            ],
            "up": [f"{v:.{digits + self.logarithmic}f}" for v in up],
            "lines": {
                name: ((line.T - low) / (high - low)).tolist() for name, line in lines.items()
            },
        }


def curve_charts(curves: dict[str, dict[str, Any] | None], unit: str) -> list[Chart]:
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
