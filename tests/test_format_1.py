"""Models that commit 54c2885 saved, and what that commit found with them.

The scenes are synthetic, and hard enough that every learned part changes the result. `options`
has a whole-image stage, a hierarchy, 16-bit input and tiles; `fern` has a plugin's weak learner.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hsb_core
from hsb_core.features import cues
from hsb_core.features.cache import FeatureCache
from hsb_core.modelfile.archive import FORMAT
from hsb_core.regions import pixel_stage

KEPT = Path(__file__).with_name("format-1")
EXPECTED = np.load(KEPT / "expected.npz")
MASK_MODELS = ["default", "options", "thesis", "fern"]
DETECTORS = ["windows", "windows-survey", "windows-bayes", "windows-clusters"]
# Another processor rounds differently, which now and then moves a value across a tree's threshold.
LARGEST_ERROR, MEAN_ERROR, CHANGED_LABELS = 0.02, 1e-4, 0.001


@pytest.fixture(autouse=True)
def fern(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples" / "hsb-sampler")
    from hsb_sampler.components import Fern

    hsb_core.register("weak_learner", "fern", Fern)


def check(model, name="default"):
    found = model.predict(EXPECTED.get(f"{name}_image", EXPECTED["image"]))
    if name in DETECTORS:
        np.testing.assert_allclose(found.boxes, EXPECTED[f"{name}_boxes"], atol=0.05)
        np.testing.assert_allclose(found.scores, EXPECTED[f"{name}_scores"], atol=1e-3)
        np.testing.assert_array_equal(found.labels, EXPECTED[f"{name}_labels"])
        return
    errors = np.abs(found.probabilities - EXPECTED[f"{name}_probabilities"] / 2**12)
    assert errors.max() < LARGEST_ERROR
    assert errors.mean() < MEAN_ERROR
    assert (found.labels != EXPECTED[f"{name}_labels"]).mean() < CHANGED_LABELS


@pytest.mark.parametrize("name", MASK_MODELS + DETECTORS)
def test_a_released_model_gives_its_results_and_can_be_saved_again(name, tmp_path):
    model = hsb_core.load(KEPT / f"{name}.hsb")
    check(model, name)
    model.save(tmp_path / "again.hsb")
    assert hsb_core.inspect(tmp_path / "again.hsb")["format"] == FORMAT
    assert hsb_core.load(tmp_path / "again.hsb").digest() == model.digest()


@pytest.fixture
def default():
    return hsb_core.load(KEPT / "default.hsb")


def test_the_check_fails_without_the_pixel_trees(default):
    first, second = default.pixels
    regression = replace(first, fit=None, cue_calibration=first.fit.calibration)
    with pytest.raises(AssertionError):
        check(replace(default, pixels=[regression, second]))


def test_the_check_fails_without_the_decision_weights(default):
    with pytest.raises(AssertionError):
        check(replace(default, decision=np.ones(4)))


@pytest.mark.parametrize("block", ["filters", "lines", "gradients"])
def test_the_check_fails_without_any_of_the_pixel_channels(default, block, monkeypatch):
    removed, pyramid = default.recipe.pixels.descriptors[block], FeatureCache.pyramid

    def without(cache, part):
        return [each * (part != removed) for each in pyramid(cache, part)]

    monkeypatch.setattr(FeatureCache, "pyramid", without)
    with pytest.raises(AssertionError):
        check(default)


@pytest.mark.parametrize("cue", cues.CUES)
def test_the_check_fails_without_any_one_cue(default, cue, monkeypatch):
    kept = np.array(cues.CUES) != cue
    monkeypatch.setattr(pixel_stage, "pixel_cues", lambda *given: cues.pixel_cues(*given) * kept)
    with pytest.raises(AssertionError):
        check(default)


def test_the_check_fails_without_the_gist():
    model = hsb_core.load(KEPT / "windows.hsb")
    with pytest.raises(AssertionError):
        check(replace(model, gist=None), "windows")
