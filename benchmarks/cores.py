"""What more cores give `default`, as whole commands: one thread's time over that of all cores."""

import os
import shutil
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import DATA, HSB, duration, heading, process, row

import hsb_core

CORES = os.process_cpu_count() or 1


def measure(what, command):
    one, every = (process(*HSB, *command(jobs), "--jobs", jobs)[0] for jobs in (1, CORES))
    # Amdahl's law, solved for the share that no second core helps with.
    serial = (CORES * every / one - 1) / (CORES - 1)
    row(what, duration(one), duration(every), f"{one / every:.2f}x", f"{serial:.0%}")


def main(folder):
    horses, model = hsb_core.open_dataset(DATA / "horses"), folder / "m.hsb"
    hsb_core.train("default", horses).predict(horses.samples[0].image).overlay()  # Compiles.
    heading("Job", "One core", f"{CORES} cores", "Ratio", "Serial share")
    measure("Training on 164 horses", lambda _: ["train", "default", DATA / "horses", "-o", model])
    for count in (200, 2000):
        (images := folder / str(count)).mkdir()
        for at, sample in zip(range(count), cycle(horses.samples)):
            shutil.copy(sample.image, images / f"{at}{sample.image.suffix}")
        measure(
            f"Predicting {count:,} horses",
            lambda jobs, images=images: ["predict", model, images, "-o", f"{images}-on-{jobs}"],
        )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
