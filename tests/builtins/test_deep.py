import sys

import numpy as np
import pytest

import hsb_core
from hsb_plugins.descriptors import deep

SMALL = {"descriptors.deep.side": 112, "descriptors.deep-summary.side": 112}


def test_without_the_extra_the_error_says_how_to_install_it(discs, monkeypatch):
    deep._load.cache_clear()
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(hsb_core.HsbError, match=r'pip install ".\[deep\]"'):
        hsb_core.train("deep", discs)


def test_the_real_weights_find_the_objects(discs, tmp_path):
    pytest.importorskip("transformers")
    hsb_core.train("deep", discs, overrides=SMALL).save(tmp_path / "deep.hsb")
    assert hsb_core.evaluate(tmp_path / "deep.hsb", discs)["iou"] > 0.95


def test_weights_come_from_a_folder_and_are_pinned(discs, tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.ViTConfig(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16
    )
    transformers.ViTModel(config).save_pretrained(tmp_path)
    model = hsb_core.train(
        "thesis", discs, overrides={"descriptors.deep": {"model": str(tmp_path), "side": 64}}
    )
    assert model.predict(np.zeros((30, 40, 3), np.uint8)).labels.shape == (30, 40)
    transformers.ViTModel(config).save_pretrained(tmp_path)
    deep._load.cache_clear()
    with pytest.raises(hsb_core.HsbError, match="not those that this model was trained with"):
        model.predict(np.zeros((30, 40, 3), np.uint8))
