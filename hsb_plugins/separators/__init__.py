from hsb_core.toolkit import hookimpl
from hsb_plugins.separators.connected import Connected
from hsb_plugins.separators.learned import Learned
from hsb_plugins.separators.shape import ByShape


@hookimpl
def hsb_separators() -> dict[str, type]:
    return {"connected": Connected, "learned": Learned, "shape": ByShape}
