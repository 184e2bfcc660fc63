import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import hsb_core
from hsb_core.errors import HsbError, ModelError

KEPT = Path(__file__).with_name("format-1")


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def written(path, contents):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return path


def as_npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_a_model_names_no_place_on_disk(thesis_model, discs):
    assert discs.parent.name.encode() not in thesis_model.read_bytes().replace(b"data", b"")
    assert hsb_core.inspect(thesis_model)["format"] == 2


@pytest.mark.parametrize("keep", [0, 10, 0.5, 0.99])
def test_a_truncated_model_is_named(thesis_model, tmp_path, keep):
    content = thesis_model.read_bytes()
    (tmp_path / "cut.hsb").write_bytes(
        content[: keep if isinstance(keep, int) else int(keep * len(content))]
    )
    with pytest.raises(ModelError, match=r"cut\.hsb: is truncated"):
        hsb_core.load(tmp_path / "cut.hsb")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "has format 3.*upgrade hsb"),
        ({"recipe": {"extends": "thesis"}}, "not whole"),
        (
            {
                "components": [
                    {"kind": "segmenter", "name": "grid", "revision": "0", "install": "install x"}
                ]
            },
            "revision 0.*install x",
        ),
        (
            {
                "components": [
                    {"kind": "segmenter", "name": "gone", "revision": "1", "install": "install x"}
                ]
            },
            "'gone'; install x",
        ),
    ],
)
def test_a_model_that_this_install_cannot_use_says_what_to_do(
    thesis_model, tmp_path, change, message
):
    contents = members(thesis_model)
    contents["manifest.json"] = json.dumps(json.loads(contents["manifest.json"]) | change)
    with pytest.raises(ModelError, match=message):
        hsb_core.load(written(tmp_path / "m.hsb", contents))


def test_pickles_and_oversized_arrays_are_refused(thesis_model, tmp_path):
    claim = as_npy(np.zeros(3)).replace(b"(3,), }" + b" " * 12, b"(1000000000000,), }")
    for content in (as_npy(np.array([print], object)), claim):
        with pytest.raises(ModelError, match="damaged"):
            hsb_core.load(
                written(tmp_path / "m.hsb", members(thesis_model) | {"prior.npy": content})
            )


def test_flipped_bytes_are_noticed(thesis_model, tmp_path):
    random, digest = np.random.default_rng(0), hsb_core.load(thesis_model).digest()
    for _ in range(150):
        content = bytearray(thesis_model.read_bytes())
        content[-1 - int(random.integers(len(content) if random.random() < 0.5 else 3000))] ^= (
            1 << int(random.integers(8))
        )
        (tmp_path / "m.hsb").write_bytes(content)
        try:
            assert hsb_core.load(tmp_path / "m.hsb").digest() == digest
        except ModelError as problem:
            assert "m.hsb" in str(problem)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["thesis", "default", "windows"])
def test_no_array_in_a_model_can_crash_a_kernel(name, tmp_path):
    hsb_core.load(KEPT / f"{name}.hsb").save(tmp_path / "current.hsb")
    contents, image = members(tmp_path / "current.hsb"), np.load(KEPT / "expected.npz")["image"]
    refused = 0
    for member in (each for each in contents if each.endswith(".npy")):
        array = np.load(io.BytesIO(contents[member]))
        shapes = [array.ravel()[:1], np.zeros(0), np.asarray("x"), np.atleast_1d(array)[..., :-1]]
        for hostile in [
            *shapes,
            *(np.full(array.shape, value) for value in (-1, 2**31 - 1, np.nan)),
        ]:
            path = written(tmp_path / "m.hsb", contents | {member: as_npy(hostile)})
            try:
                found = hsb_core.load(path).predict(image)
                assert np.isfinite(found.scores if name == "windows" else found.probabilities).all()
            except HsbError:
                refused += 1
    assert refused > 20


@pytest.mark.parametrize("released", [True, False])
def test_a_model_with_values_that_are_not_numbers_is_damaged(released, default_model, tmp_path):
    contents = members(KEPT / "default.hsb" if released else default_model)
    member = "stages/segments/classifier/weights.npy"
    spoilt = as_npy(np.load(io.BytesIO(contents[member])) * np.nan)
    with pytest.raises(ModelError, match=r"m\.hsb: .*damaged.*segments/classifier/weights"):
        hsb_core.load(written(tmp_path / "m.hsb", contents | {member: spoilt}))


def test_a_fault_of_the_engine_is_not_blamed_on_the_file(thesis_model, scene, monkeypatch):
    monkeypatch.setattr("hsb_core.regions.model.describe_scene", lambda *_: {}["bug"])
    with pytest.raises(KeyError, match="bug"):
        hsb_core.load(thesis_model).predict(scene(0)[0])


def test_a_failed_save_leaves_the_old_model_whole(thesis_model, tmp_path, monkeypatch):
    model, path = hsb_core.load(thesis_model), tmp_path / "m.hsb"
    model.save(path)
    for failure, raised in (
        (OSError(28, "No space left on device"), HsbError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ):

        def fail(*_, problem=failure, **__):
            raise problem

        monkeypatch.setattr(np.lib.format, "write_array", fail)
        with pytest.raises(raised):
            model.save(path)
        assert [*tmp_path.iterdir()] == [path]
        assert path.read_bytes() == thesis_model.read_bytes()


def test_saving_replaces_a_model_but_no_other_archive(thesis_model, tmp_path):
    model, other = hsb_core.load(thesis_model), written(tmp_path / "a.zip", {"manifest.json": "{}"})
    with pytest.raises(ModelError, match="is not a model"):
        model.save(other)
    assert members(other) == {"manifest.json": b"{}"}
    for _ in range(2):
        model.save(tmp_path / "model.zip")
    assert members(tmp_path / "model.zip") == members(thesis_model)
