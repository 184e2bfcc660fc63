"""What an output must keep to, tried on made-up masks and boxes."""

import io
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hsb_core.arrays import Array, read_only
from hsb_core.errors import HsbError
from hsb_core.outputs.findings import Display
from hsb_core.outputs.protocol import Batch, Entry, Output, Result, chosen_outputs
from hsb_core.plugins.parts import Part
from hsb_core.regions.prediction import Prediction, enlarged
from hsb_core.windows.detections import BoxPrediction, Detections

_CLASSES = ["background", "cell", "débris, “fine”"]
_SCENES: dict[str, tuple[tuple[int, int, int], type, list[tuple[int, ...]]]] = {
    "an ordinary image": ((45, 62, 3), np.uint8, [(0, 0, 20, 12, 1), (30, 25, 32, 20, 2)]),
    "an image with no objects": ((45, 62, 3), np.uint8, []),
    "a grey 16-bit image": ((30, 20, 1), np.uint16, [(5, 5, 8, 8, 1)]),
    "a five-channel image": ((30, 20, 5), np.uint8, [(5, 5, 1, 1, 2)]),
    "an image of one pixel": ((1, 1, 3), np.uint8, [(0, 0, 1, 1, 1)]),
}
"""Each image's shape and type, and its objects: x, y, width, height and class."""


def _mask(shape: tuple[int, int], objects: Array) -> Prediction:
    labels = np.zeros(shape, np.uint8)
    for x, y, width, height, label in objects:
        labels[y : y + height, x : x + width] = label
    probabilities = np.array([0.1 + 0.7 * (labels == n) for n in range(3)], np.float32)
    return Prediction(_CLASSES, shape, enlarged(probabilities, shape), np.ones(3))


def _boxes(shape: tuple[int, int], objects: Array) -> BoxPrediction:
    found = Detections(objects[:, :4].astype(float), np.full(len(objects), 0.8), objects[:, 4])
    return BoxPrediction.of(found, _CLASSES, shape, Display())


_PREDICTIONS = {"masks": _mask, "boxes": _boxes}


def _written(output: Output, finds: str, scene: str) -> tuple[bytes, bool]:
    """All that it writes for one scene, and whether it left the prediction as it was."""
    shape, dtype, objects = _SCENES[scene]
    image: Array = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
    prediction: Any = _PREDICTIONS[finds](shape[:2], np.array(objects, int).reshape(-1, 5))
    result, before = Result(prediction, read_only(image)), prediction.labels.copy()
    files = [_Buffer(), _Buffer()]
    if output.suffix:
        output.write(result, files[0])
    if output.table:
        entries = [Entry(Path("a.png"), "a", shape[:2], 1, output.rows(result))]
        output.gather(Batch(_CLASSES, {1: 1, 2: 2}, partial(iter, entries)), files[1])
    return b"".join(map(_Buffer.getvalue, files)), np.array_equal(before, prediction.labels)


class _Buffer(io.BytesIO):
    def close(self) -> None:
        """An output may close its file, and the contents are needed afterwards."""


def output_faults(part: Part) -> list[str]:
    """Each fault says what to fix."""
    try:
        output = Output.named(part)
        if not output.takes or not {*output.takes} <= _PREDICTIONS.keys():
            return [f'takes {output.takes!r}; give "masks", "boxes" or both']
        for finds in output.takes:
            chosen_outputs([part], finds)
    except HsbError as problem:
        return [str(problem)]
    return list(dict.fromkeys(f for finds in output.takes for f in _faults(output, finds)))


def _faults(output: Output, finds: str) -> list[str]:
    write, alone = partial(_written, output, finds), []
    for scene in _SCENES:
        try:
            alone.append(write(scene))
        except HsbError as problem:
            return [f"with {finds} on {scene}, {problem}; handle that case"]
    if not alone[0][0]:
        return ["writes nothing; write to the file that it is given"]
    if not all(is_unchanged for _, is_unchanged in alone):
        return ["changes the prediction, which other outputs use too; work on a copy"]
    with ThreadPoolExecutor(4) as pool:
        if [*pool.map(write, [*_SCENES] * 3)] != alone * 3:
            return ["gives another result each time; keep nothing between calls, and write no date"]
    return []
