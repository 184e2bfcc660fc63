"""All of the engine that a plugin may use. The built-in plugins use nothing else."""

from hsb_core.arrays import (
    Array,
    State,
    evenly,
    normalised,
    principal_axes,
    read_only,
    safe_log,
    softmax,
)
from hsb_core.errors import HsbError
from hsb_core.execution.kernels import kernel
from hsb_core.execution.workers import map_threads
from hsb_core.imaging.components import connected_areas, runs_of
from hsb_core.imaging.distances import nearest
from hsb_core.imaging.filters import blur, correlate, gaussian_taps, halve, local_maximum, resize
from hsb_core.imaging.levels import Levels
from hsb_core.imaging.planes import as_image, luminance, to_planes
from hsb_core.imaging.pyramids import sample_pyramid
from hsb_core.learning.boosting.binning import fit_edges, to_codes
from hsb_core.learning.boosting.booster import (
    Rows,
    boost_rounds,
    booster_scores,
    first_rounds,
    fit_booster,
)
from hsb_core.learning.boosting.splitting import grow_tree
from hsb_core.learning.boosting.trees import prune_edges, tree_leaves, tree_splits
from hsb_core.learning.calibration import calibrated, fit_calibration
from hsb_core.objects.areas import shared_areas, speck_area, typical_area
from hsb_core.plugins.hooks import hookimpl
from hsb_core.plugins.parts import component
from hsb_core.plugins.protocols import Beliefs, Foreground, Splits, Table
from hsb_core.recipes.schema import Boost, WeakLearner

__all__ = [
    "Array",
    "Beliefs",
    "Boost",
    "Foreground",
    "HsbError",
    "Levels",
    "Rows",
    "Splits",
    "State",
    "Table",
    "WeakLearner",
    "as_image",
    "blur",
    "boost_rounds",
    "booster_scores",
    "calibrated",
    "component",
    "connected_areas",
    "correlate",
    "evenly",
    "first_rounds",
    "fit_booster",
    "fit_calibration",
    "fit_edges",
    "gaussian_taps",
    "grow_tree",
    "halve",
    "hookimpl",
    "kernel",
    "local_maximum",
    "luminance",
    "map_threads",
    "nearest",
    "normalised",
    "principal_axes",
    "prune_edges",
    "read_only",
    "resize",
    "runs_of",
    "safe_log",
    "sample_pyramid",
    "shared_areas",
    "softmax",
    "speck_area",
    "to_codes",
    "to_planes",
    "tree_leaves",
    "tree_splits",
    "typical_area",
]
