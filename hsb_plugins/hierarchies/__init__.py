from hsb_core.toolkit import hookimpl
from hsb_plugins.hierarchies.tree_bp import TreeBeliefPropagation


@hookimpl
def hsb_hierarchies() -> dict[str, type]:
    return {"tree-bp": TreeBeliefPropagation}
