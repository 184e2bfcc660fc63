"""The schema of recipes that draw masks."""

from itertools import filterfalse
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from hsb_core.errors import suggest
from hsb_core.plugins.parts import InvalidAt, Part
from hsb_core.recipes.schema import (
    Classifying,
    Descriptors,
    Hierarchy,
    Label,
    Recipe,
    Segmenter,
    Separator,
    require_channels,
    without_none,
)
from hsb_core.recipes.strokes import Strokes

WHOLE_IMAGE = -1


def _level_number(level: Any) -> Any:
    return WHOLE_IMAGE if level == "image" else level


Level = Annotated[
    int,
    Field(ge=WHOLE_IMAGE),
    BeforeValidator(_level_number, json_schema_input_type=int | Literal["image"]),
    PlainSerializer(lambda level: "image" if level == WHOLE_IMAGE else level),
]
"""A position in `levels`, or `image` (-1) for the whole image."""


class Stage(Classifying):
    levels: list[Level] | None = Field(
        None, min_length=1, description="The levels that it classifies; `none` is all of `levels`."
    )
    descriptors: list[str] | None = Field(
        None, description="Labels of the descriptors that it reads; `none` is all of them."
    )
    without: list[str] = Field([], description="Labels of descriptors that it does not read.")
    ancestors: list[Level] = Field([], description="Levels whose enclosing segment it also reads.")
    context: bool = Field(
        False, description="Read the previous stage's probabilities around each segment."
    )
    folds: int = Field(4, ge=2, le=32, description="Models, each with other images held out.")
    max_rows: int = Field(100_000, ge=100, description="The most segments that it learns from.")
    min_rows: int = Field(
        1, ge=1, description="Skip the stage with fewer labelled segments than this."
    )
    balance: float = Field(
        0.5, ge=0, le=1, description="0 weighs classes as they occur; 1 weighs them equally."
    )
    area_weight: float = Field(
        0.5, ge=0, le=1, description="0 weighs segments equally; 1 by their labelled pixels."
    )


class Pixels(Classifying):
    descriptors: Descriptors = Field(description="Descriptors that have `channels`.")
    passes: int = Field(1, ge=1, le=8, description="Each pass refines the one before.")
    doubt: float = Field(
        0.02, ge=0, lt=0.5, description="Revisit pixels whose second class is at least this likely."
    )
    max_rows: int = Field(200_000, ge=100, description="The most pixels that a pass learns from.")

    @model_validator(mode="after")
    def _have_channels(self) -> Self:
        require_channels(self.descriptors, "pixels")
        return self


class Dense(Classifying):
    descriptors: Descriptors = Field(min_length=1, description="Descriptors that have `channels`.")
    also: list[str] = Field(
        [], description="Labels of the recipe's own `descriptors` whose channels it reads too."
    )
    context: Descriptors = Field(
        {}, description="The same, but of each class's earlier probability, for up to four classes."
    )
    passes: int = Field(1, ge=1, le=8, description="The most passes; each refines the one before.")
    folds: int = Field(2, ge=2, le=32, description="Models, each with other images held out.")
    max_rows: int = Field(
        200_000, ge=100, description="About the most pixels that a pass learns from."
    )
    max_megapixels: float = Field(
        12, gt=0, description="The most image area that they are drawn from."
    )
    balance: float = Field(
        0.25, ge=0, le=1, description="0 weighs classes as they occur; 1 weighs them equally."
    )

    @model_validator(mode="after")
    def _have_channels(self) -> Self:
        require_channels(self.descriptors | self.context, "pixels")
        return self


class RegionRecipe(Recipe):
    scale: Literal["auto", "photo", "native"] = Field(
        "auto",
        description="`photo` shrinks large images, `native` tiles them, and `auto` judges each.",
    )
    max_pixels: int = Field(
        400_000, ge=1024, le=16_000_000, description="The largest photo or tile that is trained on."
    )
    max_images: int = Field(
        1500, ge=1, description="The most images to learn from; rare classes' are kept first."
    )
    augment: list[
        Literal["mirror", "turn", "crop", "shift", "rescale", "dim", "restain", "noise", "sparse"]
    ] = Field(
        [], description="Also learn from copies, changed in those of these ways that suit the data."
    )
    augment_below: int = Field(
        100, ge=0, description="Make those copies only with fewer unrelated images than this."
    )
    levels: list[Segmenter] = Field(
        [], max_length=16, description="A segmenter for each level, finest first."
    )
    descriptors: Descriptors = Field({}, description="What is measured in each segment.")
    layout: list[str] = Field(
        [], description="Labels of descriptors that say where things are, such as `position`."
    )
    layout_from: int = Field(
        0,
        ge=0,
        description="With fewer unrelated images, skip `layout` and the ancestor `image`.",
    )
    overlap: float | None = Field(
        None,
        gt=0.5,
        le=1,
        description="The share that gives a segment a class's label; `none` learns the shares.",
    )
    stages: Annotated[dict[Label, Stage], BeforeValidator(without_none)] = Field(
        {}, description="Classifiers in order. Each reads the probabilities before it."
    )
    hierarchy: Hierarchy | None = Field(None, description="Inference between related segments.")
    pixels: Pixels | None = Field(None, description="Refines the pixels that are uncertain.")
    dense: Dense | None = Field(
        None, description="Classifies every pixel. It is used if held-out images gain by that."
    )
    strokes: Strokes | None = Field(
        None, description="What `hsb label` shows as you paint, and what learns from strokes."
    )
    objects: Separator = Field(
        "connected", description="The separator, which divides each class's pixels into objects."
    )  # type: ignore[assignment]
    decision: Literal["fitted", "most-likely"] = Field(
        "fitted", description="`fitted` chooses thresholds for the best held-out mean IoU."
    )

    @model_validator(mode="before")
    @classmethod
    def _forget_removed_descriptors(cls, given: Any) -> Any:
        """`without` may name a descriptor that has been taken away, but not an unknown one."""
        if not (isinstance(given, dict) and isinstance(given.get("stages"), dict)):
            return given
        entries, stages = given.get("descriptors"), dict(given["stages"])

        def is_removed(label: Any) -> bool:
            if isinstance(entries, dict):
                return entries.get(str(label), "") is None
            return isinstance(entries, list) and label not in entries

        for name, stage in stages.items():
            if isinstance(stage, dict) and isinstance(stage.get("without"), list):
                stages[name] = stage | {"without": [*filterfalse(is_removed, stage["without"])]}
        return given | {"stages": stages}

    @model_validator(mode="before")
    @classmethod
    def _segments_serve_stages(cls, given: Any) -> Any:
        """With no stages, there is nothing to segment for."""
        if not isinstance(given, dict) or without_none(given.get("stages")):
            return given
        return given | {"stages": {}, "levels": [], "descriptors": {}, "hierarchy": None}

    @model_validator(mode="after")
    def _stages_fit(self) -> Self:
        if not (self.dense_stage or self.stages or self.strokes):
            raise ValueError("a recipe needs `stages`, or else `dense` or `pixels`")
        if not self.stages:
            return self
        for key in ("levels", "descriptors"):
            if not getattr(self, key):
                raise InvalidAt(key, ValueError("this key is required"))
        for name, stage in self.stages.items():
            for level in (*(stage.levels or []), *stage.ancestors):
                if level >= len(self.levels):
                    raise ValueError(
                        f"stage '{name}' uses level {level}, but the last is {len(self.levels) - 1}"
                    )
            for label in (*(stage.descriptors or []), *stage.without):
                if label not in self.descriptors:
                    raise ValueError(
                        f"stage '{name}' names descriptor '{label}', which the recipe lacks. "
                        + suggest(label, self.descriptors)
                    )
        if not self.labels_read(next(iter(self.stages.values()))):
            raise ValueError("the first stage must read a descriptor")
        return self

    @property
    def dense_stage(self) -> Dense | None:
        """With no stage before it, `pixels` finds every pixel uncertain, and so is dense."""
        if self.dense:
            also = {
                label: self.descriptors[label]
                for label in self.dense.also
                if label in self.descriptors
            }
            require_channels(also, "pixels")
            return self.dense.model_copy(update={"descriptors": self.dense.descriptors | also})
        if self.stages or not self.pixels:
            return None
        return Dense(**{key: value for key, value in self.pixels if key != "doubt"})

    def without_layout(self) -> Self:
        """From a few scenes, where things are and what the whole image says are only memorised."""
        stages = {
            name: stage.model_copy(
                update={
                    "without": [
                        *stage.without,
                        *(n for n in self.layout if n in self.labels_read(stage)),
                    ],
                    "ancestors": [level for level in stage.ancestors if level != WHOLE_IMAGE],
                }
            )
            for name, stage in self.stages.items()
        }
        return self.model_copy(update={"stages": stages})

    def classifier_paths(self) -> dict[str, Part]:
        """Each stage's classifier, by the stage's key path."""
        parts = self.parts().items()
        return {
            at.removesuffix(".classifier"): part for at, part in parts if part.kind == "classifier"
        }

    def labels_read(self, stage: Stage) -> list[str]:
        labels = self.descriptors if stage.descriptors is None else stage.descriptors
        return [label for label in labels if label not in stage.without]

    def levels_classified(self, stage: Stage) -> list[int]:
        """Finest first; the whole image comes after the last of `levels`."""
        every = range(len(self.levels))
        return sorted({level % (len(every) + 1) for level in stage.levels or every})

    def ancestor_levels(self, stage: Stage) -> list[int]:
        return [level % (len(self.levels) + 1) for level in stage.ancestors]
