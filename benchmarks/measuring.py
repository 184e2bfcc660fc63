"""What every benchmark shares: the data, the clocks and the table."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

DATA = Path(os.environ.get("HSB_DATA", Path(__file__).parents[2] / "shared" / "data"))
PHOTOS = DATA / "samples" / "voc-boxes" / "images"
HSB = [sys.executable, "-m", "hsb_core"]


def race(*works: Callable[[], object], repeats: int = 3) -> list[float]:
    """Each one's best seconds. They take turns, so that a busy spell slows them all."""
    times = [[seconds(work) for work in works] for _ in range(repeats)]
    return [min(own) for own in zip(*times)]


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def process(*command: object, repeats: int = 1, **environment: str) -> tuple[float, float]:
    """A whole process's best seconds, and its peak memory in MB."""
    # A child inherits its parent's peak memory, so this file runs again as a small go-between.
    measure = [sys.executable, "-S", __file__, *map(str, command)]
    runs = (subprocess.check_output(measure, env=os.environ | environment) for _ in range(repeats))
    return min((float(taken), float(peak)) for taken, peak in map(bytes.split, runs))


def heading(*columns: str) -> None:
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    shown = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def duration(time_taken: float) -> str:
    return f"{time_taken:.2f} s" if time_taken >= 0.5 else f"{time_taken * 1000:.1f} ms"


def cost(time_taken: float, megabytes: float) -> str:
    return f"{time_taken:.1f} s, {megabytes:,.0f} MB"


def versus(what: str, ours: float, peer_name: str, peer: float) -> None:
    row(what, duration(ours), peer_name, duration(peer), f"{peer / ours:.2f}x")


if __name__ == "__main__":
    began, done = time.perf_counter(), subprocess.run(sys.argv[1:], capture_output=True, text=True)
    taken = time.perf_counter() - began
    if done.returncode:
        sys.exit(done.stderr)
    print(taken, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
