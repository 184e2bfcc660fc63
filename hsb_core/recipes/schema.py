"""What the recipes of both pipelines share."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    model_serializer,
    model_validator,
)
from pydantic_core import core_schema

from hsb_core.errors import suggest
from hsb_core.plugins import registry
from hsb_core.plugins.parts import InvalidAt, Part, refuse_unknown_keys


def _component(kind: str) -> GetPydanticSchema:
    validate = core_schema.no_info_plain_validator_function(
        partial(Part.parse, kind),
        serialization=core_schema.plain_serializer_function_ser_schema(Part.spec),
    )
    return GetPydanticSchema(lambda *_: validate, lambda *_: {"component": kind})


Segmenter = Annotated[Part, _component("segmenter")]
Descriptor = Annotated[Part, _component("descriptor")]
Classifier = Annotated[Part, _component("classifier")]
WeakLearner = Annotated[Part, _component("weak_learner"), Field(validate_default=True)]
"""The type of a parameter that names a weak learner."""
Hierarchy = Annotated[Part, _component("hierarchy")]
Separator = Annotated[Part, _component("separator")]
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
    """How `fit_booster` boosts. The classifier `boost` explains each key."""

    method: Literal["ada", "gentle", "gradient"] = "gradient"
    learner: WeakLearner = "tree"  # type: ignore[assignment]
    rounds: int = Field(200, ge=1, le=100_000)
    rate: float = Field(1.0, gt=0, le=1)
    l2: float = Field(1.0, ge=0)
    batch: int | None = Field(None, ge=100)
    patience: int | None = Field(None, ge=1)


class Classifying(Section):
    """A section with one classifier. Its name is a key, as in `boost: {rounds: 50}`."""

    classifier: Classifier = Field(
        description="The classifier. Its name can be the key instead, as in `boost: {rounds: 50}`."
    )

    @classmethod
    def classifier_keys(cls, given: dict[str, Any]) -> list[str]:
        return [key for key in given if key == "classifier" or key not in cls.model_fields]

    @model_validator(mode="wrap")
    @classmethod
    def _named_by_key(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        if not isinstance(given, dict):
            return validate(given)
        keys = cls.classifier_keys(given)
        for key in keys:
            if key != "classifier" and not registry.is_offered("classifier", key):
                known = suggest(str(key), [*cls.model_fields, *registry.names("classifier")])
                notes = registry.notes_on_broken("classifier")
                raise InvalidAt(str(key), ValueError(f"unknown key or classifier. {known}{notes}"))
        chosen = [key for key in keys if given[key] is not None]
        if len(chosen) != 1:
            named = " and ".join(chosen) or "none"
            raise ValueError(f"it needs one classifier, such as `boost: {{}}`, but has {named}")
        (key,), spec = chosen, given[chosen[0]]
        if key != "classifier" and (isinstance(spec, dict) or spec == ""):
            spec = {"name": key, **(spec or {})}
        try:
            classifier = Part.parse("classifier", spec)
        except ValueError as problem:
            raise InvalidAt(key, problem) from None
        others = {key: value for key, value in given.items() if key not in keys}
        return validate(others | {"classifier": classifier})

    @model_serializer(mode="wrap")
    def _keyed_by_name(self, serialise: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        plain = serialise(self)
        if self.classifier.name not in plain:
            parameters = plain.pop("classifier")
            plain[parameters.pop("name")] = parameters
        return plain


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
        yield from _parts_in(value.nested(), path)
    elif isinstance(value, BaseModel | dict | list):
        for key, item in enumerate(value) if isinstance(value, list) else dict(value).items():
            yield from _parts_in(item, f"{path}{key}.")
