"""Every built-in passes the checks, and each check catches a faulty component."""

import time
from dataclasses import dataclass, field

import numpy as np
import pytest

import hsb_core
from hsb_core.errors import PluginError
from hsb_core.features.cache import FeatureCache
from hsb_core.imaging.levels import Levels
from hsb_core.plugins.parts import Part
from hsb_core.plugins.registry import OWN_PACKAGE, catalogue
from hsb_core.recipes.loading import load_recipe
from hsb_core.testing import check_component
from hsb_core.windows.pyramid import Pyramid

BUILT_IN = [(o.kind, o.name) for o in catalogue()[0] if o.plugin.package == OWN_PACKAGE]
SCRATCH = {}


@pytest.mark.parametrize(("kind", "name"), BUILT_IN)
def test_built_ins_pass(kind, name):
    if name == "deep":
        pytest.importorskip("transformers")
    assert check_component(kind, {"name": name, "side": 56} if name == "deep" else name) == []


def with_channels(compute, frozen=True):
    return dataclass(frozen=frozen)(
        type("Faulty", (), {"channels": lambda _, image: compute(image)})
    )


def planes(image):
    return np.moveaxis(image, 2, 0).copy()


def racing(image):
    SCRATCH["planes"] = planes(image)
    time.sleep(0.005)
    return SCRATCH["planes"]


@dataclass(frozen=True)
class Forgetful:
    memory: list[float] = field(default_factory=list)

    def fit(self, images):
        self.memory[:] = [float(images[0].mean())]
        return {}

    def channels(self, image, state):
        return planes(image) * sum(self.memory)


@dataclass(frozen=True)
class Askew:
    def channels(self, image):
        return planes(image)

    def channel_pyramid(self, image):
        return [planes(image)[:, ::2, ::2]]


@dataclass(frozen=True)
class OfTwoMinds:
    def describe(self, image, levels):
        return levels.moments(planes(image))[0]

    def prepare(self, image):
        return planes(image)

    def pool(self, prepared, levels):
        return levels.moments(prepared)[1]


@pytest.mark.parametrize(
    ("component", "fault"),
    [
        (with_channels(planes, frozen=False), "is not frozen"),
        (
            with_channels(lambda image: planes(image) + np.random.default_rng().random()),
            "another result each time",
        ),
        (with_channels(racing), "under threads"),
        (with_channels(lambda image: planes(np.add(image, 1, out=image))), "changes its input"),
        (Forgetful, "once saved and loaded"),
        (OfTwoMinds, "other rows from prepare and pool"),
        (Askew, "other planes from channel_pyramid"),
        (
            with_channels(lambda image: planes(image.ravel("K").reshape(image.shape))),
            "non-contiguous",
        ),
        (with_channels(lambda image: planes(image) * image[3, 3, 0]), "on tiny input"),
        (
            with_channels(lambda image: planes(image) / np.ptp(image)),
            "on constant input.*NaN or infinite",
        ),
        (with_channels(lambda image: image[None, ..., 2]), "on grey input"),
        (
            with_channels(lambda image: planes(image)[: 1 + (len(image) > 30)]),
            "keep the number fixed",
        ),
        (
            with_channels(lambda image: image),
            r"returned shape \(45, 62, 3\); expected \(any, 45, 62\)",
        ),
        (dataclass(frozen=True)(type("Empty", (), {})), "has no 'describe or channels'"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_check_catches_a_fault(component, fault):
    import re

    assert re.search(fault, "\n".join(check_component("descriptor", component)))


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda image: image[:-1, :, 0].astype(int), r"returned shape \(47, 64\)"),
        (lambda image: image[..., 0], "returned float32 values; expected integers"),
        (lambda image: None, "returned NoneType"),
        (
            lambda image: image.fill(0),
            "failed in segment: ValueError.*read-only.*contracts.py, line",
        ),
    ],
)
def test_the_engine_names_a_plugin_that_breaks_its_contract(discs, result, message):
    component = dataclass(frozen=True)(
        type("Mine", (), {"segment": lambda _, image: result(image)})
    )
    with pytest.raises(PluginError, match=f"segmenter 'Mine' of plugin 'class Mine' {message}"):
        hsb_core.train("thesis", discs, overrides={"levels": [component]})


def test_the_engine_takes_a_descriptors_two_steps():
    image = np.random.default_rng(0).random((9, 8, 3), np.float32)
    levels = Levels([np.eye(9, 8, dtype=int)], (9, 8))
    rows = FeatureCache(image, {}).describe(Part.parse("descriptor", OfTwoMinds), levels)
    assert np.array_equal(rows, levels.moments(planes(image))[1])


@pytest.mark.parametrize("pooling", ["mean", "sample"])
def test_a_window_scan_refuses_channels_that_are_not_finite(pooling):
    faulty = with_channels(lambda image: planes(image) * np.nan)
    recipe = load_recipe("windows", {"descriptors.colour": faulty, "pooling": pooling})
    with pytest.raises(PluginError, match="returned NaN or infinite"):
        Pyramid(recipe, {}, np.ones((40, 40, 3), np.float32)).gist()


def test_component_validates_its_parameters():
    with pytest.raises(
        PluginError, match=r"felzenszwalb\.sigam: unknown key. Did you mean 'sigma'"
    ):
        hsb_core.component("segmenter", "felzenszwalb", sigam=1)
