from dataclasses import dataclass

from hsb_core.toolkit import hookimpl, outputs


@dataclass(frozen=True)
class Brightness:
    """A table of the mean stored value in each object's box.

    channel: the channel to measure, counted from 0.
    """

    channel: int = 0
    takes = ("masks", "boxes")

    def rows(self, result: outputs.Result) -> list[outputs.Row]:
        rows = []
        for found in result.prediction.objects:
            x, y, width, height = map(round, found.box)
            values = result.image[max(y, 0) : y + height, max(x, 0) : x + width, self.channel]
            rows.append({"object": found.number, "mean": round(float(values.mean()), 3)})
        return rows


@hookimpl
def hsb_outputs() -> dict[str, type]:
    return {"brightness": Brightness}
