"""The schema of recipes that draw boxes."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hsb_core.recipes.schema import Descriptors, Recipe, Section, WindowClassifier, require_channels

Width = Annotated[float, Field(ge=4)]


class Gist(Section):
    skip: float = Field(
        0.02,
        ge=0,
        lt=1,
        description="Do not scan for a class that is less likely than this to be there.",
    )
    weight: float = Field(
        0.5, ge=0, le=1, description="How far the prior moves each score's log odds."
    )


class WindowRecipe(Recipe):
    descriptors: Descriptors = Field(min_length=1, description="Descriptors that have `channels`.")
    classifier: WindowClassifier = Field(description="What scores a window.")
    cell: int = Field(
        4, ge=1, le=32, description="Channels are pooled in cells this wide; it is also the stride."
    )
    pooling: Literal["mean", "sample"] = Field(
        "mean", description="A cell's mean, or its middle pixel."
    )
    area: int = Field(
        2048, ge=64, le=65_536, description="An object's pixels, once scaled to fit the window."
    )
    margin: int = Field(
        1, ge=0, le=8, description="Cells of context around it, if the training images have room."
    )
    flip: bool = Field(True, description="Also learn from mirrored objects.")
    jitter: int = Field(
        2, ge=0, le=16, description="Slightly shifted and scaled copies of each object."
    )
    negatives: float = Field(
        20, gt=0, description="Random negatives for each object, and at most as many mined."
    )
    max_windows: int = Field(
        12_000, ge=100, le=200_000, description="The most positives, and the most negatives."
    )
    mining: int = Field(
        2, ge=0, le=16, description="Rounds of training again with the worst false alarms."
    )
    step: float = Field(1.1, ge=1.02, le=2, description="The ratio between neighbouring scales.")
    channel_step: float | None = Field(
        None,
        gt=1,
        le=2,
        description=(
            "Channels are computed at scales this far apart, and pooled for the scales between; "
            "`none` computes them at every scale."
        ),
    )
    widths: tuple[Width, Width] | None = Field(
        None,
        description=(
            "The narrowest and widest object sought; `none` is from a little under the "
            "training boxes up."
        ),
    )
    suppression: float = Field(
        0.5,
        gt=0,
        le=1,
        description="Drop a box if it and a better one share this much of the smaller.",
    )
    floor: float = Field(0.002, ge=0, lt=1, description="The lowest score that is reported.")
    gist: Gist | None = Field(None, description="A prior on each class from the whole image.")

    @model_validator(mode="after")
    def _usable(self) -> Self:
        require_channels(self.descriptors, "windows")
        if self.widths and self.widths[0] > self.widths[1]:
            raise ValueError("widths: give the narrowest first")
        return self
