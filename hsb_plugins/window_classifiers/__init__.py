from hsb_core.toolkit import hookimpl
from hsb_plugins.window_classifiers.bayes import Bayes
from hsb_plugins.window_classifiers.boosted import Boosted
from hsb_plugins.window_classifiers.clusters import Clusters


@hookimpl
def hsb_window_classifiers() -> dict[str, type]:
    return {"bayes": Bayes, "boosted": Boosted, "clusters": Clusters}
