"""Paints in the real page, in Chromium, and times it by the page's own clock."""

import shutil
import subprocess

import numpy as np
from measuring import HSB
from playwright.sync_api import expect, sync_playwright

STROKES_AN_IMAGE = 4
_NOTE_LIFTS = "addEventListener('pointerup', () => performance.mark('pen lifted'), true)"
_WAIT = """async () => {
  const last = (name) => performance.getEntriesByName(name).at(-1)?.startTime ?? 0;
  while (last("prediction shown") < last("pen lifted")) {
    if (performance.now() > last("pen lifted") + 60_000) throw new Error("no prediction came");
    await new Promise((go) => setTimeout(go, 50));
  }
  return (last("prediction shown") - last("pen lifted")) / 1000;
}"""


def pen_to_overlay(folder, task):
    """Seconds from lifting the pen to drawing the new overlay, for dabs on each image in turn."""
    for at, path in enumerate(task.paths):
        shutil.copy(path, folder / f"{at}{path.suffix}")
    command = [*HSB, "label", folder, "--no-browser", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as server, sync_playwright() as playwright:
        try:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.add_init_script(_NOTE_LIFTS)
            page.goto(server.stdout.readline())
            times = [
                each for at, truth in enumerate(task.truths) for each in _dabs(page, at, truth)
            ]
        finally:
            server.kill()
    return times[1:]  # After the first there is no model yet.


def _dabs(page, index, truth):
    page.locator("#images button").nth(index).click()
    expect(page.locator("#title")).to_contain_text(f"/ {index}.", timeout=60_000)
    expect(page.locator("#count")).not_to_be_empty(timeout=120_000)
    box = page.locator("#view").bounding_box()
    zoom, left, top = map(float, page.locator("#view").get_attribute("data-view").split())
    for number in range(STROKES_AN_IMAGE):
        places = np.argwhere(truth == number % 2)
        y, x = (places[len(places) * (number + 1) // (STROKES_AN_IMAGE + 1)] + 0.5).tolist()
        page.keyboard.press(str(number % 2 + 1))
        page.mouse.click(box["x"] + left + zoom * x, box["y"] + top + zoom * y)
        yield page.evaluate(_WAIT)
        page.wait_for_timeout(300)
