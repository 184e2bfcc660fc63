"""What the recipes of both pipelines share."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    model_validator,
)
from pydantic_core import core_schema

from hsb_core.plugins.parts import Part, refuse_unknown_keys


def _component(kind: str) -> GetPydanticSchema:
    validate = core_schema.no_info_plain_validator_function(
        partial(Part.parse, kind),
        serialization=core_schema.plain_serializer_function_ser_schema(Part.spec),
    )
    return GetPydanticSchema(lambda *_: validate, lambda *_: {"component": kind})


Segmenter = Annotated[Part, _component("segmenter")]
Descriptor = Annotated[Part, _component("descriptor")]
WeakLearner = Annotated[Part, _component("weak_learner")]
Hierarchy = Annotated[Part, _component("hierarchy")]
WindowClassifier = Annotated[Part, _component("window_classifier")]

Label = Annotated[str, Field(pattern=r"^\w[\w-]*$")]


def without_none(entries: Any) -> Any:
    """`none` removes an entry, so that one recipe can take away what another has."""
    if not isinstance(entries, dict):
        return entries
    return {label: entry for label, entry in entries.items() if entry is not None}


def _named_by_label(entries: Any) -> Any:
    if isinstance(entries, list) and all(isinstance(name, str) for name in entries):
        entries = dict.fromkeys(entries, "")
    if not isinstance(entries, dict):
        return entries
    return {
        label: {"name": label, **(spec or {})} if isinstance(spec, dict) or spec == "" else spec
        for label, spec in without_none(entries).items()
    }


Descriptors = Annotated[dict[Label, Descriptor], BeforeValidator(_named_by_label)]
"""Descriptors by label. The label is also the descriptor's name, unless `name` is given."""


def require_channels(descriptors: dict[str, Part], consumer: str) -> None:
    for label, part in descriptors.items():
        if not part.has("channels"):
            raise ValueError(f"descriptor '{label}' has no channels, so it cannot serve {consumer}")


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            refuse_unknown_keys(given, cls.model_fields)
        return given


class Boost(Section):
    method: Literal["ada", "gentle", "gradient"] = Field(
        "gradient", description="Discrete AdaBoost, GentleBoost, or Newton steps on the log loss."
    )
    learner: WeakLearner = Field("tree", description="The weak learner.")  # type: ignore[assignment]
    rounds: int = Field(200, ge=1, le=100_000, description="The most weak learners to fit.")
    rate: float = Field(1.0, gt=0, le=1, description="Shrinks each round's vote.")
    l2: float = Field(1.0, ge=0, description="Shrinks the votes of leaves that hold few rows.")
    batch: int | None = Field(
        None, ge=100, description="Rows that one round sees; `none` is all of them."
    )
    patience: int | None = Field(
        None, ge=1, description="Stop after this many rounds without a gain on held-out images."
    )


class Kernel(Section):
    landmarks: int = Field(1024, ge=1, le=8192, description="Training rows kept to compare with.")
    sharpness: float = Field(1.0, gt=0, description="Higher values favour the nearest landmarks.")
    focus: float = Field(
        0.0,
        ge=0,
        le=2,
        description="How strongly features that tell the classes apart are favoured.",
    )
    components: int | None = Field(
        None, ge=1, description="Compare only this many principal components; `none` is all."
    )
    l2: float = Field(0.1, gt=0, description="The ridge penalty.")


class Recipe(Section):
    pipeline: str = Field("regions", description="`regions` draws masks; `windows` draws boxes.")
    description: str = Field("", description="One line for `hsb recipes`.")
    seed: int = Field(0, ge=0, description="Fixes the split and every other random choice.")

    def resolved(self) -> dict[str, Any]:
        """The whole recipe as plain data, defaults included."""
        return self.model_dump(mode="json")

    def parts(self) -> dict[str, Part]:
        """Every component that the recipe uses, by its key path."""
        return dict(_parts_in(self, ""))


def _parts_in(value: Any, path: str) -> Iterator[tuple[str, Part]]:
    if isinstance(value, Part):
        yield from _parts_in(list(value.preprocess), f"{path}preprocess.")
        yield path.rstrip("."), value
    elif isinstance(value, BaseModel | dict | list):
        for key, item in enumerate(value) if isinstance(value, list) else dict(value).items():
            yield from _parts_in(item, f"{path}{key}.")
