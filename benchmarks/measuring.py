"""What every benchmark shares: the data, the clocks and the table."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

DATA = Path(os.environ.get("HSB_DATA", Path(__file__).parents[2] / "shared" / "data"))
PHOTOS = DATA / "samples" / "voc-boxes" / "images"
HSB = [sys.executable, "-m", "hsb_core"]


def seconds(work: Callable[[], object], repeats: int = 3, warm_up: bool = True) -> float:
    """The best of several runs, which is the least disturbed."""
    if warm_up:
        work()
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def process(*command: object, repeats: int = 1, **environment: str) -> tuple[float, float]:
    """A whole process's best seconds, and its peak memory in MB."""
    runs = []
    for _ in range(repeats):
        began = time.perf_counter()
        child = subprocess.Popen(
            [*map(str, command)],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | environment,
        )
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            raise SystemExit(f"failed: {' '.join(map(str, command))}")
        runs.append((time.perf_counter() - began, usage.ru_maxrss / 1024))
    return min(runs)


def heading(*columns: str) -> None:
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    shown = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def duration(time_taken: float) -> str:
    return f"{time_taken:.2f} s" if time_taken >= 0.5 else f"{time_taken * 1000:.1f} ms"


def versus(what: str, ours: float, peer_name: str, peer: float) -> None:
    row(what, duration(ours), peer_name, duration(peer), f"{peer / ours:.2f}x")
