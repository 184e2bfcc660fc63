from hsb_core.toolkit import hookimpl
from hsb_plugins.preprocessors.equalise import Equalise
from hsb_plugins.preprocessors.lab import Lab


@hookimpl
def hsb_preprocessors() -> dict[str, type]:
    return {"equalise": Equalise, "lab": Lab}
