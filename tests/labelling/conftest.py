import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage


def cell_scene(seed, size=(96, 128)):
    """Six bright cells that do not touch, on a noisy ground; and each pixel's label."""
    random = np.random.default_rng(seed)
    rows, columns = np.indices(size)
    labels = np.zeros(size, np.uint8)
    for y, x in ((24, 22), (24, 64), (24, 106), (72, 22), (72, 64), (72, 106)):
        labels[np.hypot(rows - y, columns - x) < random.uniform(7, 10)] = 1
    image = 30 + 140 * ndimage.gaussian_filter(labels.astype(float), 0.6)
    return (image + random.normal(0, 4, size)).clip(0, 255).astype(np.uint8), labels


@pytest.fixture(scope="session")
def cells():
    return cell_scene


@pytest.fixture
def folder(tmp_path):
    """Three images with no labels."""
    (root := tmp_path / "my cells").mkdir()
    for at in range(3):
        Image.fromarray(cell_scene(at)[0]).save(root / f"c{at}.png")
    return root


class Server:
    def __init__(self, folder, port=0):
        command = [sys.executable, "-m", "hsb_core", "label", folder, "--no-browser"]
        self.process = subprocess.Popen(
            [*command, "--port", str(port)], stdout=subprocess.PIPE, text=True
        )
        self.address = self.process.stdout.readline().strip()
        self.port = urlsplit(self.address).port

    def kill(self):
        with self.process:
            self.process.kill()


@pytest.fixture
def serve():
    """Runs `hsb label` in a process of its own."""
    servers = []

    def start(folder, port=0):
        servers.append(Server(folder, port))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    expect.set_options(timeout=120_000)  # The first run compiles.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
