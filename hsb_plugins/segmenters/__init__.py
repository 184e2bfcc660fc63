from hsb_core.toolkit import hookimpl
from hsb_plugins.segmenters.felzenszwalb import Felzenszwalb
from hsb_plugins.segmenters.grid import Grid


@hookimpl
def hsb_segmenters() -> dict[str, type]:
    return {"felzenszwalb": Felzenszwalb, "grid": Grid}
