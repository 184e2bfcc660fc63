"""The schema of a recipe's `strokes`: what learns from a few strokes, fast enough to paint with."""

from typing import Self

from pydantic import Field, model_validator

from hsb_core.recipes.schema import Classifying, Descriptors, Section, Segmenter, require_channels


class StrokeStage(Classifying):
    descriptors: Descriptors = Field(min_length=1, description="What it reads.")
    gain: float = Field(
        1, gt=0, description="What the classifier's scores are multiplied by to be log odds."
    )


class Strokes(Section):
    levels: list[Segmenter] = Field(
        min_length=1,
        max_length=16,
        description="The segments that `hsb label` offers, finest first. The first is classified.",
    )
    pixels: StrokeStage = Field(description="For small and thin things; it reads `channels`.")
    segments: StrokeStage = Field(description="For large things, which no one pixel gives away.")

    @model_validator(mode="after")
    def _have_channels(self) -> Self:
        require_channels(self.pixels.descriptors, "pixels")
        return self
