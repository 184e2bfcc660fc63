"""Trains the full recipe in a process of its own, so that painting goes on and it can be stopped.

That process is this file run as a program. It reports on standard output, a JSON object a line.
"""

import json
import logging
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from threading import Lock, Thread
from typing import Any

from hsb_core.errors import HsbError

Status = dict[str, Any]
"""`phase` is idle, running, done or failed. It may have a `step`, a `share` or a `message`."""


class Trainer:
    def __init__(self, dataset: Path, out: Path, recipe: str, plugins: Sequence[Path]) -> None:
        self.out, self._arguments = out, [dataset, out, recipe, *plugins]
        self.status: Status = {"phase": "done" if (out / "report.html").is_file() else "idle"}
        self._process: subprocess.Popen[str] | None = None
        self._lock = Lock()

    def start(self) -> None:
        with self._lock:
            if self.status["phase"] != "running":
                self.status = {"phase": "running", "step": "Starting"}
                command = [sys.executable, "-P", "-m", __name__, *map(str, self._arguments)]
                self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
                Thread(target=self._follow, args=[self._process], daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            if process := self._process:
                self._process, self.status = None, {"phase": "idle"}
                process.kill()

    def _follow(self, process: subprocess.Popen[str]) -> None:
        with process:
            for line in process.stdout or ():
                self._note(process, json.loads(line))
        if self.status["phase"] == "running":
            message = "Training ended early, perhaps for lack of memory. The terminal may say more."
            self._note(process, {"phase": "failed", "message": message})

    def _note(self, process: subprocess.Popen[str], status: Status) -> None:
        with self._lock:
            if process is self._process and self.status["phase"] == "running":
                self.status = status


def _train(dataset: str, out: str, recipe: str, *plugins: str) -> None:
    from rich.progress import Progress

    from hsb_core.api import run
    from hsb_core.execution.progress import showing_on
    from hsb_core.plugins.registry import add_plugin_file

    # A plugin's own printing must not land among the reports.
    channel, sys.stdout = sys.stdout, sys.stderr
    display, began = Progress(disable=True), time.monotonic()

    def report(**status: Any) -> None:
        try:
            channel.write(json.dumps(status) + "\n")
            channel.flush()
        except OSError:  # The page's server has gone.
            os._exit(1)

    def keep_reporting() -> None:
        step, share = "Reading the labels", None
        while True:
            if tasks := display.tasks:
                step, share = tasks[0].description, tasks[0].percentage / 100
            seconds = round(time.monotonic() - began)
            report(phase="running", step=step, share=share if tasks else None, seconds=seconds)
            time.sleep(0.2)

    logging.getLogger("hsb").addHandler(logging.NullHandler())  # The report has the warnings.
    Thread(target=keep_reporting, daemon=True).start()
    try:
        for file in plugins:
            add_plugin_file(Path(file))
        with showing_on(display):
            run(recipe, dataset, out)
        report(phase="done")
    except (HsbError, OSError) as problem:
        report(phase="failed", message=str(problem))


if __name__ == "__main__":
    _train(*sys.argv[1:])
