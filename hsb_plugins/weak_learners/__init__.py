from hsb_core.toolkit import hookimpl
from hsb_plugins.weak_learners.tree import Stump, Tree


@hookimpl
def hsb_weak_learners() -> dict[str, type]:
    return {"stump": Stump, "tree": Tree}
