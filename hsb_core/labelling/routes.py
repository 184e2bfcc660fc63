"""What the page may ask of the server. Pixels travel as compressed raw arrays, row by row."""

import gzip
import json
import os
import shlex
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from hsb_core.arrays import Array
from hsb_core.data.dataset import first_object
from hsb_core.errors import HsbError
from hsb_core.labelling.assistant import Assistant
from hsb_core.labelling.folder import Folder, Sheet, pixels_of
from hsb_core.labelling.trainer import Trainer

PAGE = Path(__file__).with_name("page")
_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Query(BaseModel):
    image: str = ""
    frame: int = 0
    plane: int = 0
    y: int = 0
    x: int = 0
    channel: int = 0
    doubt: bool = False


class ClassChange(BaseModel):
    position: int | None = None
    name: str
    colour: str | None = None


class Routes:
    """Each method answers one path, on a worker thread."""

    def __init__(self, open_folder: Callable[[], tuple[Assistant, Trainer]]) -> None:
        self._open, self._lock = open_folder, Lock()
        self._opened: tuple[Assistant, Trainer] | None = None
        self.is_compiling = False

    def app(self) -> Starlette:
        reading = (
            "folder state sheet channel overview labels prediction objects segments report model"
        )
        methods = dict.fromkeys(reading.split(), "GET")
        methods |= dict.fromkeys(["edit", "classes", "train", "stop"], "POST")
        routes = [
            Route(
                f"/api/{name}", _endpoint(getattr(self, f"{verb.lower()}_{name}")), methods=[verb]
            )
            for name, verb in methods.items()
        ]
        index = Route("/", lambda _: FileResponse(PAGE / "index.html"))
        return Starlette(routes=[index, *routes, Mount("/page", StaticFiles(directory=PAGE))])

    def close(self) -> None:
        if self._opened:
            self._opened[0].close()
            self._opened[1].stop()

    def _parts(self) -> tuple[Assistant, Trainer]:
        """The folder is read when it is first asked for, and again while it has no images."""
        with self._lock:
            if not (self._opened and self._opened[0].folder.images):
                self._opened = self._open()
            return self._opened

    @property
    def assistant(self) -> Assistant:
        return self._parts()[0]

    @property
    def trainer(self) -> Trainer:
        return self._parts()[1]

    @property
    def folder(self) -> Folder:
        return self.assistant.folder

    def _sheet(self, query: Query) -> Sheet:
        return self.folder.sheet(query.image, query.frame, query.plane, query.y, query.x)

    def _place(self, sheet: Sheet) -> dict[str, Any]:
        place = dict(zip(("frame", "plane", "y", "x"), sheet.corner or (0, 0, 0, 0)))
        return {"image": self.folder.id_of(sheet), **place}

    def get_folder(self, query: Query, body: bytes) -> Response:
        folder = self.folder
        images = [
            {"id": key, "name": image.name, "annotated": image.original is not None}
            for key, image in folder.images.items()
        ]
        path = folder.root
        left_out = [f"{why} ({count})" for why, count in folder.left_out.items() if count]
        return _json(name=path.name, path=str(path), images=images, leftOut=left_out)

    def get_state(self, query: Query, body: bytes) -> Response:
        """All that can change without this tab's doing."""
        folder, assistant, trainer = self.folder, self.assistant, self.trainer
        classes, painted = folder.classes(), folder.painted
        return _json(
            classes=[
                {"name": name, "colour": colour, "fixed": name in folder.fixed_classes}
                for name, colour in classes.items()
            ],
            firstObject=first_object([*classes]),
            revision=folder.revision,
            painted=[self._place(sheet) | {"revision": at} for sheet, at in painted.items()],
            suggested=[self._place(each) for each in assistant.suggested if each not in painted],
            unreadable=[folder.id_of(Sheet(image, None)) for image in assistant.unreadable],
            compiling=self.is_compiling,
            training=trainer.status | {"command": self._predict_command},
        )

    @cached_property
    def _predict_command(self) -> str:
        root = self.folder.root
        parents = [image.path.parent.resolve() for image in self.folder.images.values()]
        images, out = os.path.commonpath(parents or [root]), f"{root}-results"
        model = str(self.trainer.out.resolve() / "model.hsb")
        outputs = "masks,overlays,objects,images"
        return shlex.join(["hsb", "predict", model, images, "-o", out, "--outputs", outputs])

    def get_sheet(self, query: Query, body: bytes) -> Response:
        sheet = self._sheet(query)
        layout, (height, width) = sheet.image.layout, pixels_of(sheet).shape[:2]
        whole = {
            key: getattr(layout, key) for key in ("frames", "planes", "height", "width", "tile")
        }
        return _json(
            place=self._place(sheet),
            height=height,
            width=width,
            channels=layout.channels,
            isBytes=layout.dtype == np.uint8,
            whole=whole,
        )

    def get_channel(self, query: Query, body: bytes) -> Response:
        """Bytes as they are; any other values spread over 16 bits, from `low` to `high`."""
        pixels = pixels_of(self._sheet(query))
        plane = pixels[..., query.channel % pixels.shape[2]]
        if plane.dtype == np.uint8:
            return _arrays(plane, low=0, high=255)
        finite = plane[np.isfinite(plane)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
        shares = np.nan_to_num((plane - low) / (high - low or 1)).clip(0, 1)
        return _arrays((shares * 65535 + 0.5).astype("<u2"), low=low, high=high)

    def get_overview(self, query: Query, body: bytes) -> Response:
        """A small grey picture of a whole plane."""
        small = self._sheet(query).image.open().overview(256, query.frame, query.plane)
        grey = np.nan_to_num(small.mean(2))
        low, high = np.quantile(grey, [0.002, 0.998])
        shown = ((grey - low) / (high - low or 1) * 255).clip(0, 255).astype(np.uint8)
        return _arrays(shown, height=len(shown), width=shown.shape[1])

    def get_labels(self, query: Query, body: bytes) -> Response:
        sheet = self._sheet(query)
        revision = self.folder.painted.get(sheet, 0)
        labels, objects = self.folder.painting(sheet)
        return _arrays(objects.astype("<u2"), labels, revision=revision)

    def post_edit(self, query: Query, body: bytes) -> Response:
        if len(body) % 16:
            raise HsbError("a stroke is a list of runs, each of four 32-bit numbers")
        runs = np.frombuffer(body, "<u4").reshape(-1, 4)
        return _json(revision=self.folder.edit(self._sheet(query), runs))

    def post_classes(self, query: Query, body: bytes) -> Response:
        change = ClassChange.model_validate_json(body)
        self.folder.set_class(change.position, change.name, change.colour)
        return self.get_state(query, body)

    def get_prediction(self, query: Query, body: bytes) -> Response:
        """Labels, and if asked for then each pixel's doubt; nothing until there is a model."""
        try:
            prediction = self.assistant.predict(self._sheet(query))
        finally:
            self.is_compiling = False
        if prediction is None:
            return _arrays()
        bands = prediction.bands() if query.doubt else ()
        # Sixteen shades are plenty, and compress well.
        doubt = [((1 - band.max(0)) * 30).clip(0, 15).astype(np.uint8) * 17 for band in bands]
        return _arrays(prediction.labels, *doubt)

    def get_objects(self, query: Query, body: bytes) -> Response:
        marks, counts = self.assistant.count(self._sheet(query))
        return _arrays(marks.astype("<u2"), counts=counts)

    def get_segments(self, query: Query, body: bytes) -> Response:
        levels = self.assistant.segments(self._sheet(query))
        return _arrays(levels.astype("<i4"), height=levels.shape[1], width=levels.shape[2])

    def post_train(self, query: Query, body: bytes) -> Response:
        self.trainer.start()
        return self.get_state(query, body)

    def post_stop(self, query: Query, body: bytes) -> Response:
        self.trainer.stop()
        return self.get_state(query, body)

    def get_report(self, query: Query, body: bytes) -> Response:
        policy = {"Content-Security-Policy": _REPORT_POLICY}
        return FileResponse(self._result("report.html"), headers=policy)

    def get_model(self, query: Query, body: bytes) -> Response:
        return FileResponse(self._result("model.hsb"), filename="model.hsb")

    def _result(self, name: str) -> Path:
        if not ((path := self.trainer.out / name).is_file() and self.folder.holds(path)):
            raise HsbError(f"{path}: is not there; train a model first")
        return path


def _endpoint(answer: Callable[[Query, bytes], Response]) -> Callable[[Request], Any]:
    async def endpoint(request: Request) -> Response:
        try:
            query = Query.model_validate(dict(request.query_params))
            return await run_in_threadpool(answer, query, await request.body())
        except (HsbError, OSError, ValidationError) as problem:
            return _json(400, error=str(problem))
        except MemoryError:
            return _json(400, error="there is not enough memory for this image")

    return endpoint


def _json(status: int = 200, **content: Any) -> Response:
    """As ASCII, since a file's name need not be valid Unicode."""
    return Response(json.dumps(content), status, media_type="application/json")


def _arrays(*arrays: Array, **facts: Any) -> Response:
    body = gzip.compress(b"".join(array.tobytes() for array in arrays), 1)
    headers = {"Content-Encoding": "gzip", "X-Facts": json.dumps(facts)}
    return Response(body, headers=headers, media_type="application/octet-stream")
