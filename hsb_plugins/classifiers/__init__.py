from hsb_core.toolkit import hookimpl
from hsb_plugins.classifiers.boost import Boosting
from hsb_plugins.classifiers.logistic import Logistic
from hsb_plugins.classifiers.mlp import Perceptron
from hsb_plugins.classifiers.ridge import NystroemRidge


@hookimpl
def hsb_classifiers() -> dict[str, type]:
    return {"boost": Boosting, "kernel": NystroemRidge, "logistic": Logistic, "mlp": Perceptron}
