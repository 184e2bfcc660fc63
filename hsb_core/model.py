"""What a trained model of either pipeline holds, and can do."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, overload

import numpy as np

from hsb_core.arrays import Array, State
from hsb_core.data.decoding import Decoded
from hsb_core.data.digests import content_digest
from hsb_core.data.images import ImageSource, name_of
from hsb_core.data.lazy.image import LazyImage
from hsb_core.data.lazy.opening import is_streamed, open_image
from hsb_core.data.lazy.recognising import stack_for_model
from hsb_core.data.lazy.samples import StackSample
from hsb_core.data.normalisation import Normalisation
from hsb_core.data.pixel_size import PixelSize
from hsb_core.errors import DataError, HsbError
from hsb_core.execution.workers import map_threads, workers
from hsb_core.features.cache import States
from hsb_core.features.components import component_states
from hsb_core.learning.crossfit import CrossFit
from hsb_core.modelfile.archive import write_model
from hsb_core.modelfile.records import from_arrays, to_arrays
from hsb_core.outputs.findings import Display, Findings
from hsb_core.outputs.identities import ImageIds
from hsb_core.outputs.pictures import palette
from hsb_core.recipes.schema import Recipe


@dataclass(frozen=True, eq=False)
class Stacking:
    """What a model learned from stacks or large images, besides how to classify one plane."""

    axes: str
    """Those of its training stacks, which a new stack is taken to have if it names none."""
    level: float
    """Their usual brightness, as the engine saw them."""
    anisotropy: float
    """How many pixels sideways changed them as much as one plane down did."""
    knows_objects: bool
    """Their labels told touching objects apart."""
    decision: Array
    """Each class's weight, once the views and the neighbouring planes have been joined."""
    sides: dict[str, State] = field(default_factory=dict)
    """For cubic voxels, the arrays of the models of the planes across Y and across X."""
    fusion: CrossFit | None = None
    """The classifier that reads neighbouring planes, unless that did harm."""

    def __post_init__(self) -> None:
        if min(self.level, self.anisotropy, *self.decision.ravel()) <= 0 or self.sides.keys() - {
            *"YX"
        }:
            raise ValueError("what it knows of stacks is impossible")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model[Result: Findings](ABC):
    """Its fields after `classes` are what it learned; `modelfile.records` stores them."""

    recipe: Recipe
    classes: list[str]
    normalisation: Normalisation
    components: dict[str, State] = field(default_factory=dict)
    """What preprocessors, segmenters and descriptors learned, by their key paths in the recipe."""
    seen: Array | None = None
    """The `content_digest` of each training image. Files of format 1 do not have them."""
    colours: list[int] = field(default_factory=list)
    """The data set's colour for each class, as 0xRRGGBB, or -1 where it has none."""
    category_ids: list[int] = field(default_factory=list)
    """COCO's id for each class."""
    image_ids: ImageIds | None = None
    stacking: Stacking | None = None

    def __repr__(self) -> str:
        return f"<hsb {self.recipe.pipeline} model of {self.classes!r:.70}>"

    @classmethod
    def restore(cls, recipe: Recipe, classes: list[str], arrays: State) -> Self:
        """From a file's contents. Raises ValueError if they do not fit together."""
        model = from_arrays(cls, arrays, recipe=recipe, classes=classes)
        if {len(model.colours), len(model.category_ids)} - {0, len(classes)}:
            raise ValueError("its colours or its category ids do not match its classes")
        model.check()
        if model.stacking and model.stacking.decision.shape != (len(classes),):
            raise ValueError("what it knows of stacks does not match its classes")
        if any(name.count("stacking/") > 1 for name in arrays):
            raise ValueError("its side views have side views")
        _ = model.side_models  # They check themselves.
        return model

    @cached_property
    def side_models(self) -> dict[str, Self]:
        sides = self.stacking.sides if self.stacking else {}
        return {axis: self.restore(self.recipe, self.classes, own) for axis, own in sides.items()}

    @abstractmethod
    def check(self) -> None:
        """Raise ValueError unless what it learned suits its recipe and its classes."""

    @overload
    def predict(self, image: ImageSource, *, name: str | None = None, **options: Any) -> Result: ...

    @overload
    def predict(
        self,
        image: list[Any] | tuple[Any, ...],
        *,
        name: Sequence[str] | None = None,
        **options: Any,
    ) -> list[Result]: ...

    def predict(self, image: Any, *, name: Any = None, **options: Any) -> Result | list[Result]:
        """Find the classes in an image: a path, or an array, which may be given a `name`.

        `axes`, such as "ZYX", and `pixel_size`, such as "0.65 um", overrule what a file says.
        A list of images, with a list of names or none, is done in parallel and gives a list.
        """
        is_list = isinstance(image, list | tuple)
        if not is_list or (image and isinstance(image[0], list | tuple)):  # Rows of pixels.
            return self._predict(image, name or name_of(image), options)
        if name is None:
            name = [
                str(e) if isinstance(e, str | Path) else f"image {n}" for n, e in enumerate(image)
            ]
        if isinstance(name, str) or len(name) != len(image):
            raise HsbError(f"give a list of names, with one for each of the {len(image)} images")
        with workers():
            return [*map_threads(lambda pair: self._predict(*pair, options), [*zip(image, name)])]

    def _predict(self, source: ImageSource, name: str, options: dict[str, Any]) -> Result:
        options = dict(options)
        if type(source) is np.ndarray:  # Objects are measured later, and it may be reused.
            source = source.copy()
        image = self.opened(source, options.pop("axes", None), options.pop("pixel_size", None))
        if isinstance(image, LazyImage):
            return self.find_in_stack(
                image if image.source else replace(image, name=name), **options
            )
        found = self.find_in(image, name, **options)
        found.display = found.display.showing(image.pixels)
        return found

    def opened(
        self,
        source: ImageSource,
        axes: str | None = None,
        pixel_size: PixelSize | str | None = None,
    ) -> Decoded | LazyImage:
        """An ordinary image is read whole. A stack or a large image is read as it is needed."""
        usual, size = self.stacking.axes if self.stacking else None, PixelSize.parse(pixel_size)
        lazy = stack_for_model(source, axes, self.normalisation.channels, usual)
        if lazy and is_streamed(lazy):
            return open_image(lazy, pixel_size=size)
        decoded = self.normalisation.decode(lazy or source)
        return decoded._replace(pixel_size=size) if size else decoded

    def find_in(self, decoded: Decoded, name: str, **options: Any) -> Result:
        """`find`, for a model to override if it has a use for more than the pixels."""
        return self.find(decoded.pixels, name, **options)

    def find_in_stack(self, image: LazyImage, **options: Any) -> Any:
        """`predict`, for a stack, a time series or a large image."""
        raise refusal_of_stack(image)

    @abstractmethod
    def find(self, image: Array, name: str) -> Result:
        """`predict`, for an image (height x width x channels) that has been read."""

    @abstractmethod
    def descriptor_use(self) -> dict[str, dict[str, float]]:
        """For each classifier that can tell, the share of its tests that read each descriptor."""

    @cached_property
    def palette(self) -> Array:
        """256 x 3: each class's red, green and blue."""
        stated = {
            n: (c & 0xFFFFFF).to_bytes(3) for n, c in zip(self.classes, self.colours) if c >= 0
        }
        return palette(self.classes, stated)

    def display(self, name: str) -> Display:
        return Display(name, self.normalisation, self.palette)

    def has_seen(self, image: Array | StackSample) -> bool:
        """Whether it is known to have seen this image, or any labelled plane of this stack."""
        if self.seen is None:
            return False
        digests = (
            stack_digests(image) if isinstance(image, StackSample) else [content_digest(image)]
        )
        return any(np.uint64(digest) in self.seen for digest in digests)

    def arrays(self) -> State:
        learned = (each.name for each in fields(self) if each.name not in ("recipe", "classes"))
        return dict(to_arrays({name: getattr(self, name) for name in learned}))

    def save(self, path: str | Path) -> None:
        write_model(Path(path), self.recipe, self.classes, self.arrays())

    @cached_property
    def states(self) -> States:
        return component_states(self.recipe, self.components)

    def digest(self) -> str:
        """Equal for models that give equal results."""
        digest = hashlib.sha256(json.dumps([self.recipe.resolved(), self.classes]).encode())
        for name, array in self.arrays().items():
            digest.update(name.encode() + array.tobytes())
        return digest.hexdigest()

    @contextmanager
    def working_on(self, image: Array, name: str) -> Iterator[None]:
        self.normalisation.check(image, name)
        with workers():
            yield


def refusal_of_stack(image: LazyImage) -> DataError:
    kind = "a stack" if image.is_stack else "too large, or of a format that is read in parts"
    return DataError(f"{image}: is {kind} ({image.extent}), which only models of masks can take")


def stack_digests(sample: StackSample) -> Iterator[int]:
    """Of its labelled planes or tiles, but for blank ones, which any stack may have."""
    for region, _ in sample.labelled:
        if (pixels := sample.stack.read(region)).min() < pixels.max():
            yield content_digest(pixels)
