"""OME-Zarr 0.4 and 0.5, and bare Zarr arrays."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hsb_core.toolkit.sources import DataError, LazyImage, PixelSize, Region, Stored, spans

_AXES = {"t": "T", "time": "T", "z": "Z", "y": "Y", "x": "X", "c": "C", "channel": "C"}
_TYPES = {"T": "time", "C": "channel"}
_UNITS = {
    "nm": "nanometer",
    "µm": "micrometer",
    "mm": "millimeter",
    "cm": "centimeter",
    "m": "meter",
}
_SECONDS = {"second": 1, "millisecond": 1e-3, "minute": 60, "hour": 3600}
_CHUNK, _BLOCK = 1024, 4096


class _Axis(NamedTuple):
    unit: str | None = None
    scale: float = 1.0
    offset: float = 0.0


class _Header(NamedTuple):
    zarr_format: int
    axes: dict[str, _Axis]
    is_bare: bool


@dataclass(frozen=True)
class OmeZarr:
    """OME-Zarr images, and bare Zarr arrays. Results are of the same kind and version."""

    suffixes = (".zarr",)

    def open(self, path: Path) -> Stored:
        import zarr

        node = zarr.open(zarr.storage.LocalStore(path, read_only=True), mode="r")
        if isinstance(node, zarr.Array):
            return Stored(
                node, _bare_axes(node), header=_Header(node.metadata.zarr_format, {}, True)
            )
        group = _image_group(path, node)
        image = _metadata(group)["multiscales"][0]
        array, *levels = (group[each["path"]] for each in image["datasets"])
        systems = image.get("coordinateSystems", [image])
        named = [a if isinstance(a, dict) else {"name": a} for a in systems[0].get("axes", "tczyx")]
        letters = "".join(
            _AXES.get(a["name"].lower()) or _AXES.get(a.get("type", ""), "Q") for a in named
        )
        steps = [
            *image["datasets"][0].get("coordinateTransformations", []),
            *image.get("coordinateTransformations", []),
        ]
        units = (axis.get("unit") for axis in named)
        axes = dict(zip(letters, map(_Axis, units, *_placement(steps, len(named)), strict=False)))
        height, width, depth, time = (axes.get(letter, _Axis()) for letter in "YXZT")
        return Stored(
            array,
            letters,
            PixelSize.stated(*((axis.scale, axis.unit) for axis in (height, width, depth))),
            _SECONDS.get(time.unit or "", 0) * time.scale or None,
            levels=levels,
            header=_Header(group.metadata.zarr_format, axes, False),
        )

    def write(self, path: Path, result: LazyImage) -> None:
        import zarr

        header: _Header = result.stored().header
        if header.is_bare:
            axes = result.axes + "C" * (result.channels > 1)
            _write_level(path, header.zarr_format, result, axes, 1)
            return
        axes = "".join(a for a in "TCZYX" if a in result.axes or (a == "C" and result.channels > 1))
        steps = [1]
        while max(result.height, result.width) > _BLOCK * steps[-1]:
            steps.append(2 * steps[-1])
        group = zarr.open_group(path, mode="w", zarr_format=header.zarr_format)
        for level, step in enumerate(steps):
            _write_level(path / str(level), header.zarr_format, result, axes, step)
        version = {"version": "0.4"} if header.zarr_format == 2 else {}
        metadata: dict[str, Any] = {"multiscales": [_multiscale(result, axes, steps) | version]}
        if result.dtype.kind == "u":
            metadata["image-label"] = version
        group.attrs.update(metadata if version else {"ome": metadata | {"version": "0.5"}})


def _metadata(group: Any) -> dict[str, Any]:
    attributes = dict(group.attrs)
    return attributes.get("ome", attributes)


def _image_group(path: Path, group: Any) -> Any:
    if "multiscales" in _metadata(group):
        return group
    # Bio-Formats puts each of a file's images in a numbered group.
    images = [each for _, each in group.groups() if "multiscales" in _metadata(each)]
    if len(images) != 1:
        count = f"{len(images)} images" if images else "no OME-Zarr image at its top"
        raise DataError(f"{path}: holds {count}; copy the one you want to a folder named NAME.zarr")
    return images[0]


def _bare_axes(array: Any) -> str:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    letters = "".join(_AXES.get(str(name).lower(), "Q") for name in names or [])
    if {*"YX"} <= {*letters}:
        return letters
    last = "YXC" if array.ndim > 2 and array.shape[-1] in (3, 4) else "YX"
    return last.rjust(array.ndim, "Q")


def _placement(steps: list[dict[str, Any]], count: int) -> tuple[list[float], list[float]]:
    """The scale and the offset of each axis after these transformations."""
    scale, offset = np.ones(count), np.zeros(count)
    for step in (inner for each in steps for inner in each.get("transformations", [each])):
        scale, offset = (values * step.get("scale", 1) for values in (scale, offset))
        offset += step.get("translation", 0)
    return scale.tolist(), offset.tolist()


def _multiscale(result: LazyImage, letters: str, steps: list[int]) -> dict[str, Any]:
    stored = result.stored()
    axes = {letter: stored.header.axes.get(letter, _Axis()) for letter in letters}
    if (size := result.pixel_size) and size != stored.pixel_size:  # The user stated it.
        sides = {"Z": size.depth, "Y": size.height, "X": size.width}
        axes |= {
            a: _Axis(_UNITS[size.unit], side) for a, side in sides.items() if side and a in axes
        }

    def dataset(level: int, step: int) -> dict[str, Any]:
        scale = [axis.scale * (step if letter in "YX" else 1) for letter, axis in axes.items()]
        transformations = [
            {"type": "scale", "scale": scale},
            {"type": "translation", "translation": [axis.offset for axis in axes.values()]},
        ]
        return {"path": str(level), "coordinateTransformations": transformations}

    return {
        "axes": [
            {"name": letter.lower(), "type": _TYPES.get(letter, "space")}
            | ({"unit": axis.unit} if axis.unit else {})
            for letter, axis in axes.items()
        ],
        "datasets": [dataset(level, step) for level, step in enumerate(steps)],
    }


def _write_level(path: Path, zarr_format: int, result: LazyImage, axes: str, step: int) -> None:
    import zarr

    height, width = -(-result.height // step), -(-result.width // step)
    lengths = dict(zip("TZYXC", (result.frames, result.planes, height, width, result.channels)))
    names = [axis.lower() for axis in axes]
    array = zarr.create_array(
        zarr.storage.LocalStore(path),
        shape=[lengths[axis] for axis in axes],
        chunks=[min(lengths[axis], _CHUNK) if axis in "YX" else 1 for axis in axes],
        dtype=result.dtype,
        zarr_format=zarr_format,
        fill_value=0,
        chunk_key_encoding={"name": "v2" if zarr_format == 2 else "default", "separator": "/"},
        dimension_names=names if zarr_format > 2 else None,
        attributes={"_ARRAY_DIMENSIONS": names} if zarr_format == 2 else None,
    )
    kept = [axis for axis in axes if axis in "YXC"]
    places = range(result.frames), range(result.planes), spans(height, _BLOCK), spans(width, _BLOCK)
    for frame, plane, rows, columns in product(*places):
        thinned = (slice(span.start * step, span.stop * step, step) for span in (rows, columns))
        block = result.values(Region(frame, plane, *thinned))
        block = block if "C" in axes else block[..., 0]
        at = {"T": frame, "Z": plane, "Y": rows, "X": columns, "C": slice(None)}
        array[tuple(at[axis] for axis in axes)] = block.transpose([*map("YXC".index, kept)])
