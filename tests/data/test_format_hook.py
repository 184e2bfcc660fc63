from dataclasses import dataclass

import pytest
from PIL import Image

import hsb_core
from hsb_core.errors import DataError
from hsb_core.plugins import registry
from hsb_core.scaffold.package import starter_source
from hsb_core.scaffold.starters.format import Circles
from hsb_core.testing import check_component
from hsb_core.toolkit import formats


@pytest.fixture
def circles(tmp_path):
    Image.new("RGB", (40, 30)).save(tmp_path / "a.png")
    (tmp_path / "circles.csv").write_text("image,class,x,y,radius\na.png,cell,20,15,10\n")
    return tmp_path


@pytest.mark.parametrize("from_file", [False, True])
def test_a_third_party_adds_a_format(circles, from_file):
    with pytest.raises(DataError, match="not a data set"):
        hsb_core.open_dataset(circles)
    (circles / "plugin.py").write_text(starter_source("format"))
    if from_file:
        registry.add_plugin_file(circles / "plugin.py")
    else:
        hsb_core.register("format", "circles", Circles)
    dataset = hsb_core.open_dataset(circles)
    assert dataset.classes == ["background", "cell"]
    assert dataset.samples[0].read()[1].sum() == pytest.approx(314, abs=5)


def made(read, priority=9):
    return dataclass(frozen=True)(type("Mine", (), {"read": read, "priority": priority}))


@pytest.mark.parametrize(
    ("component", "message"),
    [
        (made(lambda self, source: 1 / 0), "ZeroDivisionError"),
        (made(lambda self, source: []), "returned list"),
        (made(lambda self, source: open(source.folder / "absent")), "absent"),  # noqa: PTH123, SIM115
        (made(lambda self, source: None, "high"), "priority 'high'"),
    ],
)
def test_a_broken_format_breaks_no_other_and_is_named(discs, circles, component, message):
    hsb_core.register("format", "mine", component)
    assert len(hsb_core.open_dataset(discs).samples) == 12
    with pytest.raises(DataError, match=f"Note: .*'mine'.*{message}"):
        hsb_core.open_dataset(circles)
    assert message in check_component("format", "mine")[0]


def test_the_check_finds_a_format_that_takes_or_changes_other_files():
    def greedy(self, source):
        entries = [formats.Entry(path, path, []) for path in source.images]
        return formats.drawn_dataset(source, "mine", entries) if entries else None

    def untidy(self, source):
        (source.folder / "cache").write_text("x")

    for read, fault in ((greedy, "takes a folder of images for"), (untidy, "changes the files")):
        hsb_core.register("format", "mine", made(read))
        assert fault in check_component("format", "mine")[0]


def test_the_built_in_formats_pass_the_check():
    names = [offer.name for offer in registry.catalogue()[0] if offer.kind == "format"]
    assert "coco" in names
    assert [fault for name in names for fault in check_component("format", name)] == []


def test_prediction_loads_no_reader_and_leaves_the_host_alone(python, thesis_model, discs):
    script = """
import sys, hsb_core
from PIL import Image
limit = Image.MAX_IMAGE_PIXELS
hsb_core.load(sys.argv[1]).predict(sys.argv[2])
readers = ("hsb_plugins.formats.", "pillow_heif", "hsb_core.data.recognition")
print([name for name in sys.modules if name.startswith(readers)], Image.MAX_IMAGE_PIXELS == limit)
"""
    assert python("-c", script, thesis_model, discs / "images/s00.png").stdout == "[] True\n"
