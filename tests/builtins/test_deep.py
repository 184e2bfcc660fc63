import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import hsb_core
from hsb_plugins.descriptors import networks
from hsb_plugins.descriptors.deep import Deep
from hsb_plugins.descriptors.network_grid import Grid, NoGridError, find_grid

SMALL = {"descriptors.deep.side": 112, "descriptors.deep-summary.side": 112}
LAYERS = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}
VIT = LAYERS | {"patch_size": 8, "image_size": 32}
SWIN = {"embed_dim": 8, "depths": [2, 2], "num_heads": [2, 2], "window_size": 4, "image_size": 64}
STAGES = {"hidden_sizes": [16, 32], "depths": [1, 1]}
TOWERS = {"vision_config": VIT, "text_config": LAYERS}
WORKING = {
    "beit": VIT | {"use_relative_position_bias": True},
    "clip": TOWERS,
    "clip_vision_model": VIT,
    "convnext": STAGES | {"num_stages": 2},
    "deit": VIT,
    "dinov2": VIT,
    "dinov2_with_registers": VIT,
    "dinov3_vit": VIT | {"num_register_tokens": 4},
    # With fewer channels, chance decides which of two neighbouring cells changes more.
    "resnet": STAGES | {"hidden_sizes": [128, 256]},
    "siglip": TOWERS,
    "swin": SWIN,
    # At its usual scale, random attention outweighs what a cell itself holds.
    "swinv2": SWIN | {"initializer_range": 0.002},
    "vit": VIT,
    "vit_mae": VIT,
}
IMAGE = np.random.default_rng(0).uniform(0.4, 0.6, (64, 96, 3)).astype(np.float32)
# These levels hand back the grid that they are asked to pool.
UNPOOLED = SimpleNamespace(moments=lambda planes: [planes])


def save(folder, kind="vit", settings=VIT, seed=0):
    transformers = pytest.importorskip("transformers")
    transformers.set_seed(seed)
    config = transformers.AutoConfig.for_model(kind, **settings)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return str(folder)


def features(network, image, side=96):
    return network.features(image, side, network.mean, network.deviation)


def assert_changes_stay_in_place(network, image):
    cell, side = network.grid.cell, max(image.shape)
    before = features(network, image, side)
    assert before.shape[1:] == (image.shape[0] // cell, image.shape[1] // cell)
    for row, column in (1, 5), (4, 2):
        changed = image.copy()
        changed[row * cell : (row + 1) * cell, column * cell : (column + 1) * cell] = 1, 0, 0
        change = np.linalg.norm(features(network, changed, side) - before, axis=0)
        assert np.unravel_index(change.argmax(), change.shape) == (row, column)


def test_without_the_extra_the_error_says_how_to_install_it(discs, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(hsb_core.HsbError, match=r'pip install ".\[deep\]"'):
        hsb_core.train("deep", discs)


def test_the_real_weights_find_the_objects(discs, tmp_path):
    pytest.importorskip("transformers")
    hsb_core.train("deep", discs, overrides=SMALL).save(tmp_path / "deep.hsb")
    assert hsb_core.evaluate(tmp_path / "deep.hsb", discs)["iou"] > 0.95


def test_the_real_weights_are_pinned_to_a_commit():
    pytest.importorskip("transformers")
    state = Deep().fit([IMAGE])
    assert re.fullmatch("[0-9a-f]{40}", str(state["commit"]))
    network = networks.load_network(Deep.model, str(state["commit"]))
    assert network is networks.load_network(Deep.model)
    assert_changes_stay_in_place(network, np.full((112, 168, 3), 0.5, np.float32))


def test_weights_come_from_a_folder_and_are_pinned(discs, tmp_path):
    model = hsb_core.train(
        "thesis", discs, overrides={"descriptors.deep": {"model": save(tmp_path), "side": 64}}
    )
    assert model.predict(np.zeros((30, 40, 3), np.uint8)).labels.shape == (30, 40)
    save(tmp_path, seed=1)
    networks._load.cache_clear()
    with pytest.raises(hsb_core.HsbError, match="not those that this model was trained with"):
        model.predict(np.zeros((30, 40, 3), np.uint8))


@pytest.mark.parametrize("kind", WORKING)
def test_each_architecture_gives_a_repeatable_grid_that_follows_the_image(kind, tmp_path):
    network = networks.load_network(save(tmp_path, kind, WORKING[kind]))
    first = features(network, IMAGE)
    assert features(network, IMAGE[:2]).shape[1] == 1
    assert np.array_equal(features(network, IMAGE), first)
    assert_changes_stay_in_place(network, IMAGE)
    assert_changes_stay_in_place(network, IMAGE.transpose(1, 0, 2))


@pytest.mark.parametrize(
    ("kind", "settings", "reason"),
    [
        ("bert", LAYERS, "does not take an image"),
        ("vit", VIT | {"num_channels": 1}, "running it failed"),
        ("yolos", VIT | {"image_size": [32, 32]}, "do not follow the positions"),
    ],
)
def test_other_networks_are_refused_by_name(kind, settings, reason, tmp_path):
    name = save(tmp_path, kind, settings)
    with pytest.raises(hsb_core.HsbError, match=f"{re.escape(name)}.*{reason}"):
        Deep(name).fit([IMAGE])


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda grid: grid.T.reshape(-1, 3), "do not follow the positions"),
        (lambda grid: grid + np.random.default_rng().random(), "different features each time"),
        (lambda grid: grid * np.nan, "not finite"),
        (lambda grid: grid.mean(1), "one feature vector for each part"),
    ],
)
def test_the_probe_notices_a_spoilt_grid(spoil, reason):
    with pytest.raises(NoGridError, match=reason):
        find_grid(lambda pixels: spoil(pixels[:, ::4, ::4]), 4)


@pytest.mark.parametrize("damage", ["truncated", "pickled", "incomplete", "own code"])
def test_unusable_files_are_refused_by_name(damage, tmp_path):
    name = save(tmp_path)
    import torch
    from safetensors.torch import load_file

    weights, config = tmp_path / "model.safetensors", tmp_path / "config.json"
    settings = json.loads(config.read_text())
    if damage == "truncated":
        weights.write_bytes(weights.read_bytes()[:100])
    elif damage == "pickled":
        torch.save(load_file(weights), tmp_path / "pytorch_model.bin")
        weights.unlink()
    elif damage == "incomplete":
        settings["num_hidden_layers"] = 2
    else:
        (tmp_path / "own.py").write_text("raise SystemExit('this must not run')")
        settings |= {"model_type": "own", "auto_map": {"AutoConfig": "own.A", "AutoModel": "own.B"}}
    config.write_text(json.dumps(settings))
    with pytest.raises(hsb_core.HsbError, match=re.escape(name)):
        Deep(name).fit([IMAGE])


@pytest.mark.parametrize(
    ("stated", "mean", "deviation"),
    [
        ({}, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ({"image_mean": [0.1, 0.2, 0.3], "image_std": 0.5}, [0.1, 0.2, 0.3], 0.5),
        ({"image_mean": 127.5, "image_std": 51, "do_rescale": False}, 0.5, 0.2),
        ({"image_mean": 0.5, "image_std": 0.5, "do_normalize": False}, 0, 1),
    ],
)
def test_the_stated_normalisation_is_stored(stated, mean, deviation, tmp_path):
    deep = Deep(save(tmp_path))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(stated))
    state = deep.fit([IMAGE])
    assert np.allclose(state["mean"], mean) and np.allclose(state["deviation"], deviation)


def test_the_stored_normalisation_is_the_one_applied(tmp_path):
    deep = Deep(save(tmp_path), side=96)
    state = deep.fit([IMAGE])
    usual = deep.describe(IMAGE, UNPOOLED, state)
    other = state | {"mean": state["mean"] / 2, "deviation": state["deviation"] / 2}
    assert not np.allclose(deep.describe(IMAGE, UNPOOLED, other), usual, atol=1e-3)
    assert np.allclose(deep.describe(IMAGE / 2, UNPOOLED, other), usual, atol=1e-3)


def test_a_state_without_a_cell_serves_unless_its_features_were_scrambled(tmp_path):
    vit, swin = Deep(save(tmp_path / "vit"), 96), Deep(save(tmp_path / "swin", "swin", SWIN), 96)
    states = [deep.fit([IMAGE]) for deep in (vit, swin)]
    for state in states:
        del state["cell"]
        state["commit"] = np.asarray("")
    assert vit.describe(IMAGE, UNPOOLED, states[0]).shape == (16, 16, 24)
    with pytest.raises(hsb_core.HsbError, match="misread"):
        swin.describe(IMAGE, UNPOOLED, states[1])


def test_the_host_keeps_its_settings(tmp_path):
    name = save(tmp_path)
    import torch
    from transformers import logging

    def settings():
        with ThreadPoolExecutor(1) as fresh:
            counts = torch.get_num_threads(), fresh.submit(torch.get_num_threads).result()
        random = torch.get_rng_state().tolist()
        return counts, random, logging.get_verbosity(), logging.is_progress_bar_enabled()

    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        before = settings()
        network = networks.load_network(name)
        with ThreadPoolExecutor(4) as pool:
            grids = list(pool.map(features, [network] * 16, [IMAGE] * 16))
        assert settings() == before
    finally:
        torch.set_num_threads(threads)
    assert all(np.array_equal(grid, grids[0]) for grid in grids)


@pytest.mark.parametrize(("centre", "shift"), [(0, 4), (4, 0), (7, -4)])
def test_features_that_sit_on_a_corner_of_their_cell_are_centred(centre, shift):
    def forward(pixels):
        return gaussian_filter(pixels, (0, 4, 4))[:, centre::8, centre::8]

    assert find_grid(forward, None) == Grid(cell=8, shift=shift)


def test_tiles_give_the_channels_of_the_whole_image(tmp_path):
    # A convolutional network sees only nearby, so the tiles' margins hide the seams.
    folder = save(tmp_path, "convnext", WORKING["convnext"])
    tiled, whole = Deep(folder, 96, 4, tiled=True), Deep(folder, 384, 4)
    state, large = tiled.fit([IMAGE]), np.random.default_rng(1).random((256, 384, 3), np.float32)
    found, expected = tiled.channels(large, state), whole.channels(large, state)
    assert found.shape == (4, 256, 384)
    assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] > 0.99


@pytest.mark.parametrize(
    ("recipe", "key"), [("default", "pixels.descriptors"), ("windows", "descriptors")]
)
def test_pixels_and_windows_read_its_channels(recipe, key, discs, tmp_path):
    spec = {"model": save(tmp_path), "side": 64, "components": 4, "tiled": True}
    quick = (
        {"classifier.rounds": 20, "area": 400, "mining": 0}
        if recipe == "windows"
        else {"augment": []}
    )
    model = hsb_core.train(recipe, discs, overrides={f"{key}.deep": spec} | quick)
    assert hsb_core.evaluate(model, discs)["average_precision"] > 0.5
