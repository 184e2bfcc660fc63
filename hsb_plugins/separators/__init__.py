from hsb_core.toolkit import hookimpl
from hsb_plugins.separators.connected import Connected


@hookimpl
def hsb_separators() -> dict[str, type]:
    return {"connected": Connected}
