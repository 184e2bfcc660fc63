"""Whole jobs in Chromium. Set HSB_SCREENSHOTS to a folder to keep pictures of them."""

import csv
import os
import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from playwright.sync_api import expect


class Tab:
    def __init__(self, page):
        self.page = page

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def shows(self, title):
        expect(self["#title"]).to_contain_text(title)
        expect(self["#count"]).not_to_be_empty()
        return self

    def on_screen(self, y, x):
        box = self["#view"].bounding_box()
        zoom, left, top = map(float, self["#view"].get_attribute("data-view").split())
        return box["x"] + left + zoom * (x + 0.5), box["y"] + top + zoom * (y + 0.5)

    def stroke(self, keys, *points):
        for key in keys:
            self.page.keyboard.press(key)
        self.page.mouse.move(*self.on_screen(*points[0]))
        self.page.mouse.down()
        for point in points[1:]:
            self.page.mouse.move(*self.on_screen(*point))
        self.page.mouse.up()

    def wait_for_colour(self, y, x, condition):
        """Until the canvas's `r`, `g` and `b` at a pixel of the image meet the condition."""
        self.page.evaluate(
            f"""async ([y, x]) => {{
              const view = document.querySelector("#view");
              for (let tries = 0; tries < 600; tries++) {{
                const [zoom, left, top] = view.dataset.view.split(" ").map(Number);
                const place = [left + zoom * (x + 0.5), top + zoom * (y + 0.5), 1, 1];
                const [r, g, b] = view.getContext("2d").getImageData(...place).data;
                if ({condition}) return;
                await new Promise((go) => setTimeout(go, 50));
              }}
              throw new Error("The colour never came.");
            }}""",
            [y, x],
        )

    def saved(self, folder, name):
        expect(self["#saved"]).to_have_text("All saved")
        return np.asarray(Image.open(folder / "hsb-labels" / "masks" / f"{name}.png"))

    def keep_picture(self, name):
        if folder := os.environ.get("HSB_SCREENSHOTS"):
            self.page.screenshot(path=Path(folder, f"{name}.png"))


ORANGE = "r > b + 30"


@pytest.fixture
def visit(browser):
    """Opens a tab. The page may raise no error, and ask nothing of any other server."""
    context, faults = browser.new_context(viewport={"width": 1200, "height": 720}), []
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("request", lambda asked: "//127.0.0.1:" in asked.url or faults.append(asked.url))

    def open_tab(server):
        page = context.new_page()
        page.goto(server.address)
        return Tab(page)

    yield open_tab
    context.close()
    assert not faults


def test_from_no_labels_to_a_table_of_objects(folder, serve, visit, hsb):
    (folder / "c2.png").rename(folder / "z<img src=x>'$.png")
    tab = visit(serve(folder)).shows("c0.png")
    expect(tab["#hint"]).to_contain_text("Paint a stroke")
    expect(tab["#images button"].last).to_contain_text("z<img src=x>'$.png")
    name = tab["#classes [type=text]"].nth(1)
    name.dblclick()
    name.fill("<i>cell</i>")
    name.press("Enter")

    tab.stroke("2", (24, 20), (24, 24))
    tab.stroke("1", (48, 10), (48, 60), (24, 38))
    tab.wait_for_colour(72, 106, ORANGE)
    expect(tab["#count"]).to_contain_text("6 <i>cell</i>")
    tab.keep_picture("overlay")
    tab.page.keyboard.press("l")
    tab.wait_for_colour(72, 106, "r === b")

    tab.stroke("e", (48, 30))
    assert tab.saved(folder, "c0.png")[48, [10, 30]].tolist() == [0, 255]
    for keys, label in (("Control+z", 0), ("Control+y", 255)):
        tab.page.keyboard.press(keys)
        assert tab.saved(folder, "c0.png")[48, 30] == label

    tab.stroke("b2o[[[[[", (72, 60))
    tab.stroke("", (72, 68))
    expect(tab["#count"]).to_contain_text("7 <i>cell</i>")
    tab.page.keyboard.press("Control+z")
    expect(tab["#count"]).to_contain_text("1 marked")

    expect(tab["#next"]).to_be_visible()
    tab["#images button"].nth(1).click()
    tab.shows("c1.png").page.keyboard.press("a")
    expect(tab["#progress"]).to_have_text("2 of 3 labelled")
    assert {*np.unique(tab.saved(folder, "c1.png"))} == {0, 1}

    tab["#train"].click()
    expect(tab["#training-title"]).to_have_text("The model is ready")
    tab.keep_picture("trained")
    with tab.page.context.expect_page() as report:
        tab["#report"].click()
    expect(report.value.locator("h1")).to_be_visible()
    status, _, said = hsb(*shlex.split(tab["#command"].inner_text())[1:])
    assert status == 0, said
    with (folder.parent / "my cells-results" / "images.csv").open() as table:
        assert [row["count"] for row in csv.DictReader(table)][1::2] == ["6"] * 3


def test_segments_zooming_and_a_pen(folder, serve, visit):
    tab = visit(serve(folder)).shows("c0.png")
    mouse, areas = tab.page.mouse, []
    tab.page.keyboard.press("s")
    mouse.move(*tab.on_screen(48, 40))
    tab.wait_for_colour(48, 40, "r > 100")  # The preview.
    for turn, level in ((100, "1 of 4"), (-100, "2 of 4")):
        mouse.wheel(0, turn)
        expect(tab["#level-value"]).to_have_text(level)
        tab.stroke("1", (48, 40))
        areas.append((tab.saved(folder, "c0.png") == 0).sum())
    assert 30 <= areas[0] < areas[1]

    before = tab["#zoom"].inner_text()
    for key in "b2+":
        tab.page.keyboard.press(key)
    expect(tab["#zoom"]).not_to_have_text(before)
    x, y = tab.on_screen(24, 64)
    pen = tab.page.context.new_cdp_session(tab.page)
    for kind in ("mousePressed", "mouseReleased"):
        event = {"type": kind, "x": x, "y": y, "button": "left", "pointerType": "pen"}
        pen.send("Input.dispatchMouseEvent", event | {"clickCount": 1})
    assert np.argwhere(tab.saved(folder, "c0.png") == 1).mean(0).round().tolist() == [24, 64]
    tab.page.keyboard.press("u")
    expect(tab["#accept"]).to_be_enabled()
    tab.keep_picture("unsure")


def test_no_stroke_is_lost_to_a_second_tab_a_reload_or_a_killed_server(folder, serve, visit):
    server = serve(folder)
    first, second = (visit(server).shows("c0.png") for _ in range(2))
    first.stroke("2", (10, 10))
    second.stroke("2", (10, 40))
    first.wait_for_colour(10, 40, ORANGE)
    first.page.keyboard.press("Control+z")
    assert first.saved(folder, "c0.png")[10, [10, 40]].tolist() == [255, 1]
    second.page.reload()
    second.shows("c0.png").wait_for_colour(10, 40, ORANGE)

    server.kill()
    first.stroke("2", (48, 90))
    expect(first["#saved"]).to_have_text("Not saved")
    expect(first["#alert"]).to_contain_text("1 stroke is not saved")
    first.keep_picture("unsaved")
    third = visit(serve(folder, server.port))
    assert first.saved(folder, "c0.png")[[10, 48], [40, 90]].tolist() == [1, 1]
    third.shows("c0.png").wait_for_colour(48, 90, ORANGE)


def test_an_empty_folder_a_bad_file_a_stack_and_a_large_image(tmp_path, serve, visit, cells):
    tab = visit(serve(tmp_path))
    expect(tab["#notice"]).to_contain_text("There are no images in this folder")
    tab.keep_picture("empty")
    (tmp_path / "a.png").write_text("not a picture")
    planes = np.array([[cells(4 * z + c)[0] for c in range(4)] for z in range(3)], np.uint16) * 9
    tifffile.imwrite(tmp_path / "b.tif", planes, imagej=True, metadata={"axes": "ZCYX"})
    large = np.tile(cells(0)[0], (22, 17))
    tifffile.imwrite(tmp_path / "c.tif", large, tile=(256, 256))
    tab["#retry"].click()
    expect(tab["#notice"]).to_contain_text("a.png: ")
    tab.keep_picture("unreadable")

    tab.page.keyboard.press("ArrowDown")
    tab.shows("b.tif")["#plane"].fill("2")
    expect(tab["#plane-value"]).to_have_text("3 of 3")
    tab.wait_for_colour(24, 22, "r > 150 && g > 150")
    for channel in (1, 2):
        tab["#channels [type=checkbox]"].nth(channel).uncheck()
    tab.wait_for_colour(24, 22, "r === 0 && g > 150")
    tab["#channels .high"].first.fill("0.07")
    tab.wait_for_colour(48, 40, "g > 150")
    tab.stroke("2", (24, 22))
    assert tab.saved(tmp_path, "b.tif/frame0-plane2-y0-x0")[24, 22] == 1
    tab.keep_picture("stack")

    tab["#images button"].last.click()
    expect(tab["#hint"]).to_contain_text("c.tif: has 1 channels")
    box = tab["#overview"].bounding_box()
    tab["#overview"].click(position={"x": 0.6 * box["width"], "y": 0.6 * box["height"]})
    tab.page.wait_for_url("**/1024/1024")
    tab.stroke("2", (500, 500))
    assert tab.saved(tmp_path, "c.tif/frame0-plane0-y1024-x1024")[500, 500] == 1
    tab.keep_picture("large")
