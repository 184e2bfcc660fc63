"""The thesis's tables 6.1, 6.2 and 6.4 on MSRC: AUC by segment, at the finest level."""

from measuring import DATA, heading, row

import hsb_core
from hsb_core.execution.sharing import work_sharer

RECIPES = ("thesis-colour", "thesis-texture", "thesis")
COLUMNS = ("Colour", "Texture", "Combined")
PRINTED = {
    "6.1": {"cow": (0.818, 0.809, 0.894), "cat": (0.734, 0.792, 0.816), "car": (None, None, 0.736)},
    "6.2": {
        "before": (0.818, 0.809, 0.894),
        "after": (0.877, 0.853, 0.916),
        "gain": (0.059, 0.044, 0.022),
    },
    "6.4": {"cat": (0.799, 0.819, 0.020), "car": (0.736, 0.744, 0.008)},
}


def areas(recipe, name):
    figures = hsb_core.evaluate(
        hsb_core.train(recipe, DATA / "msrc", classes=[name]), DATA / "msrc"
    )
    before, after = (figures["levels"][0][moment]["segment_auc"] for moment in ("before", "after"))
    return {"before": before, "after": after, "gain": after - before}


def table(number, columns, measured):
    heading(f"Table {number}", *columns)
    for name, printed in PRINTED[number].items():
        row(
            name,
            *(
                f"{ours:.3f} ({'-' if theirs is None else f'{theirs:.3f}'})"
                for ours, theirs in zip(measured(name), printed)
            ),
        )


def main():
    with work_sharer()():
        found = {
            (recipe, name): areas(recipe, name) for recipe in RECIPES for name in PRINTED["6.1"]
        }
    table("6.1", COLUMNS, lambda name: [found[recipe, name]["before"] for recipe in RECIPES])
    table("6.2", COLUMNS, lambda moment: [found[recipe, "cow"][moment] for recipe in RECIPES])
    table("6.4", ("Before", "After", "Gain"), lambda name: found["thesis", name].values())


if __name__ == "__main__":
    main()
