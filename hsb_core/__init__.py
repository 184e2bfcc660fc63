"""hsb finds things in images, taught by a folder of labelled examples.

>>> model = hsb_core.train("default", "data/horses")  # doctest: +SKIP
>>> model.predict("photo.jpg").labels  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hsb_core.errors import HsbError
from hsb_core.plugins.hooks import hookimpl

if TYPE_CHECKING:
    from hsb_core.api import evaluate, explain, inspect, load, predict, run, train
    from hsb_core.comparison.running import compare
    from hsb_core.data import Dataset, open_dataset
    from hsb_core.data.lazy.image import Region
    from hsb_core.data.lazy.opening import open_image
    from hsb_core.demonstration import demo
    from hsb_core.labelling.session import Session
    from hsb_core.plugins.parts import component
    from hsb_core.plugins.registry import register
    from hsb_core.recipes.loading import load_recipe

__all__ = [
    "Dataset",
    "HsbError",
    "Region",
    "Session",
    "compare",
    "component",
    "demo",
    "evaluate",
    "explain",
    "hookimpl",
    "inspect",
    "load",
    "load_recipe",
    "open_dataset",
    "open_image",
    "predict",
    "register",
    "run",
    "train",
]

# Names load on first use, so that `hsb --help` and a plugin's import stay quick.
_HOMES = {
    "compare": "comparison.running",
    "Session": "labelling.session",
    "demo": "demonstration",
    "Dataset": "data",
    "open_dataset": "data",
    "open_image": "data.lazy.opening",
    "Region": "data.lazy.image",
    "component": "plugins.parts",
    "register": "plugins.registry",
    "load_recipe": "recipes.loading",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"hsb_core.{_HOMES.get(name, 'api')}"), name)
