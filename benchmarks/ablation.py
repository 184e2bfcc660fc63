"""What each part of `default` adds, on a held-out third of the training images."""

from dataclasses import replace

from measuring import DATA, heading, row

import hsb_core
from hsb_core.execution.sharing import work_sharer


def without(section, *names):
    return {f"{section}.{name}": None for name in names}


WHOLE_IMAGE = {
    "levels": ["image"],
    "descriptors": ["filters", "colours", "patches"],
    "kernel": {"l2": 0.3},
    "folds": 8,
}
VARIANTS = {
    "`default`": {},
    "without the dense stage": {"dense": None},
    "without the dense and the pixel stage": {"dense": None, "pixels": None},
    "without changed copies": {"augment": []},
    "without the boosted auto-context stage": without("stages", "context"),
    "without the finest level's kernel stage": without("stages", "segments"),
    "without the middle level's stage": without("stages", "regions"),
    "without ancestors' features": {"stages.regions.ancestors": []},
    "without visual words": without("descriptors", "colours", "patches"),
    "without lines, for segments": without("descriptors", "lines"),
    "without surroundings": without("descriptors", "near", "far"),
    "without shape, position and contrast": without("descriptors", "shape", "position", "contrast"),
    "without fitted thresholds": {"decision": "most-likely"},
    "with a whole-image stage": {"stages.scene": WHOLE_IMAGE},
    "with tree, neighbour and root edges": {
        "hierarchy": {"name": "tree-bp", "neighbours": "fit", "root": "fit"}
    },
}


def column(name, describe):
    dataset = hsb_core.open_dataset(DATA / name)
    samples = dataset.training()
    dataset = replace(
        dataset, splits={"train": [*{*samples} - {*samples[::3]}], "test": samples[::3]}
    )
    with work_sharer()():
        models = (hsb_core.train("default", dataset, overrides=each) for each in VARIANTS.values())
        return [describe(hsb_core.evaluate(model, dataset)) for model in models]


def main():
    horses, cracks = (column(name, lambda figures: figures["iou"]) for name in ("horses", "cracks"))
    msrc = column(
        "msrc", lambda it: f"{100 * it['accuracy']:.1f} / {100 * it['class_accuracy']:.1f}"
    )
    heading("Variant", "Horses, IoU", "Cracks, IoU", "MSRC-21, % of pixels / per class")
    for cells in zip(VARIANTS, horses, cracks, msrc):
        row(*cells)


if __name__ == "__main__":
    main()
