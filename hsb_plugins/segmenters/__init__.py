from hsb_core.toolkit import hookimpl
from hsb_plugins.segmenters.felzenszwalb import Felzenszwalb
from hsb_plugins.segmenters.grid import Grid
from hsb_plugins.segmenters.label_images import LabelImages
from hsb_plugins.segmenters.scikit import Quickshift, Watershed
from hsb_plugins.segmenters.slic import Slic


@hookimpl
def hsb_segmenters() -> dict[str, type]:
    return {
        "felzenszwalb": Felzenszwalb,
        "grid": Grid,
        "label-images": LabelImages,
        "quickshift": Quickshift,
        "slic": Slic,
        "watershed": Watershed,
    }
