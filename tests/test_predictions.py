"""A prediction in Python: pickled, drawn, tabulated, and made from a list."""

import csv
import io
import pickle

import numpy as np
import pytest
from PIL import Image

import hsb_core


@pytest.fixture(scope="module", params=["masks", "boxes"])
def model(request, discs, default_model):
    if request.param == "masks":
        return hsb_core.load(default_model)
    return hsb_core.train("windows", discs, overrides={"classifier.rounds": 40, "area": 600})


def test_it_gives_the_rows_of_the_tables_also_once_pickled(model, discs, tmp_path):
    path = discs / "images/s01.png"
    hsb_core.predict(model, path, tmp_path, outputs=["objects"])
    found = pickle.loads(pickle.dumps(model.predict(path)))
    for name, rows in (("objects", found.object_rows()), ("images", found.image_rows())):
        written = [*csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines())]
        assert written
        spelt = {None: "", True: "true", False: "false"}
        assert written == [
            {k: spelt[v] if isinstance(v, bool | None) else str(v) for k, v in row.items()}
            for row in rows
        ]


def test_a_notebook_shows_its_overlay(model, scene):
    image = scene(50)[0]
    found = model.predict(image)
    shown = np.asarray(Image.open(io.BytesIO(found._repr_png_())))
    assert np.array_equal(shown, found.overlay(image))
    assert (shown == model.palette[1]).all(2).any()
    assert (shown == image).all(2).any()
    again = np.asarray(pickle.loads(pickle.dumps(found)).overlay())
    assert np.abs(again.astype(int) - shown).mean() < 10


def test_a_list_gives_results_in_order(model, scene, discs):
    images = [scene(60)[0], discs / "images/s00.png", Image.fromarray(scene(61)[0])]
    for image, found in zip(images, model.predict(images), strict=True):
        assert np.array_equal(found.labels, model.predict(image).labels)
    assert model.predict([]) == []
    with pytest.raises(hsb_core.HsbError, match="one for each of the 3 images"):
        model.predict(images, name="one")


@pytest.mark.parametrize("scale", ["photo", "native"])
def test_a_large_mask_pickles_exactly_and_compactly(default_model, scene, scale):
    found = hsb_core.load(default_model).predict(np.tile(scene(3)[0], (6, 6, 1)), scale=scale)
    assert (found.segments is None) == (scale == "native")
    size = found.probabilities.nbytes
    packed = pickle.dumps(found)
    assert len(packed) < size
    assert np.array_equal(pickle.loads(packed).probabilities, found.probabilities)
    assert np.array_equal(pickle.loads(packed).labels, found.labels)
