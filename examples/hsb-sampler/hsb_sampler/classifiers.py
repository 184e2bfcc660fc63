"""Other libraries' classifiers. What they learn is stored as bytes, and never pickled."""

import json
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from hsb_core.toolkit import Array, State, safe_log

# Beside the estimators, skops builds only the types that it is told to. These hold plain arrays.
_TRUSTED = [
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
]


def drawn_labels(targets: Array, random: np.random.Generator) -> Array:
    """These libraries take one class a row, so it is drawn by the row's shares."""
    return (targets.cumsum(1)[:, :-1] <= random.random((len(targets), 1))).sum(1)


@dataclass(frozen=True)
class LightGbm:
    """LightGBM's boosted trees.

    rounds: trees for each class.
    leaves: the most leaves in a tree.
    """

    rounds: int = 60
    leaves: int = 31
    needs: ClassVar = ("lightgbm",)

    def fit(
        self, features: Array, targets: Array, weights: Array, random: np.random.Generator
    ) -> State:
        import lightgbm

        settings = {"objective": "multiclass", "num_class": targets.shape[1], "verbose": -1}
        settings |= {"num_leaves": self.leaves, "num_threads": 1, "force_col_wise": True}
        rows = lightgbm.Dataset(features, drawn_labels(targets, random), weight=weights)
        text = lightgbm.train(settings, rows, self.rounds).model_to_string()
        return {"text": np.frombuffer(text.encode(), np.uint8)}

    def restore(self, state: State) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=state["text"].tobytes().decode())

    def scores(self, features: Array, booster: Any) -> Array:
        return booster.predict(features, raw_score=True, num_threads=1)


@dataclass(frozen=True)
class ScikitLearn:
    """Any of scikit-learn's classifiers, stored with skops.

    estimator: the name of its class.
    settings: its parameters, as JSON in quotes.
    """

    estimator: str = "RandomForestClassifier"
    settings: str = "{}"
    needs: ClassVar = ("sklearn", "skops")

    def fit(
        self, features: Array, targets: Array, weights: Array, random: np.random.Generator
    ) -> State:
        from sklearn.utils import all_estimators
        from sklearn.utils.validation import has_fit_parameter
        from skops.io import dumps

        model = dict(all_estimators("classifier"))[self.estimator](**json.loads(self.settings))
        if "random_state" in model.get_params():
            model.set_params(random_state=int(random.integers(2**31)))
        weighted = {"sample_weight": weights} if has_fit_parameter(model, "sample_weight") else {}
        model.fit(features, drawn_labels(targets, random), **weighted)
        return {"archive": np.frombuffer(dumps(model), np.uint8), "classes": targets.shape[1]}

    def restore(self, state: State) -> Any:
        from skops.io import loads

        return loads(state["archive"].tobytes(), trusted=_TRUSTED), int(state["classes"])

    def scores(self, features: Array, restored: Any) -> Array:
        model, classes = restored
        shares = np.zeros((len(features), classes))
        if hasattr(model, "predict_proba"):
            shares[:, model.classes_] = model.predict_proba(features)
        else:
            shares[np.arange(len(features)), model.predict(features)] = 1
        return safe_log(shares + 0.01)
