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
from hsb_core.boosting.binning import fit_edges, to_codes
from hsb_core.boosting.booster import Rows, fit_booster
from hsb_core.boosting.calibration import calibrated, fit_calibration
from hsb_core.boosting.splitting import grow_tree
from hsb_core.boosting.trees import tree_leaves
from hsb_core.errors import HsbError
from hsb_core.execution.kernels import kernel
from hsb_core.execution.workers import map_threads
from hsb_core.imaging.filters import blur, correlate, gaussian_taps, halve, resize
from hsb_core.imaging.levels import Levels
from hsb_core.imaging.planes import as_image, luminance, to_planes
from hsb_core.plugins.hooks import hookimpl
from hsb_core.plugins.protocols import Beliefs
from hsb_core.recipes.schema import Boost

__all__ = [
    "Array",
    "Beliefs",
    "Boost",
    "HsbError",
    "Levels",
    "Rows",
    "State",
    "as_image",
    "blur",
    "calibrated",
    "correlate",
    "evenly",
    "fit_booster",
    "fit_calibration",
    "fit_edges",
    "gaussian_taps",
    "grow_tree",
    "halve",
    "hookimpl",
    "kernel",
    "luminance",
    "map_threads",
    "normalised",
    "principal_axes",
    "read_only",
    "resize",
    "safe_log",
    "softmax",
    "to_codes",
    "to_planes",
    "tree_leaves",
]
