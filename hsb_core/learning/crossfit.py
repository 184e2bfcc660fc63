"""Cross-fitting: any classifier, fitted once for each fold, so that no row is scored by a fit that
learned from it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hsb_core.arrays import Array, State, read_only
from hsb_core.execution.workers import map_threads
from hsb_core.learning.calibration import UNCALIBRATED, Calibration
from hsb_core.plugins.parts import Part
from hsb_core.plugins.protocols import Splits, Table

NEVER_HELD_OUT = -1
_CHUNK = 4096


def folds_of(groups: Array, count: int) -> Array:
    return np.where(groups == NEVER_HELD_OUT, groups, groups % count)


def continues(classifier: Part) -> bool:
    """Whether it corrects the scores that it starts from, instead of replacing them."""
    return classifier.has("fit_folds") and getattr(classifier.instance, "continues", False)


@dataclass(frozen=True, eq=False)
class CrossFit:
    """What one classifier learned in all of its folds, and how its scores become probabilities."""

    classifier: State
    """From the classifier's `fit_folds`; or else each fold's `fit`, under `FOLD/NAME`."""
    names: list[str]
    """The blocks of features that it reads, in order."""
    widths: list[int]
    calibration: Calibration = UNCALIBRATED

    def __post_init__(self) -> None:
        if len(self.names) != len(self.widths) or min(self.widths, default=0) < 1:
            raise ValueError("a classifier's features do not match their names")

    @classmethod
    def fit(cls, part: Part, table: Table, names: list[str]) -> Self:
        """Fit the folds. The result is not yet calibrated."""
        table = replace(
            table,
            features=read_only(table.features),
            targets=read_only(np.asarray(table.targets, np.float32)),
            weights=read_only((table.weights / table.weights.mean()).astype(np.float32)),
            start=table.start if continues(part) else None,
        )
        if part.has("fit_folds"):
            return cls(part.fit(table, method="fit_folds"), names, table.widths)
        usable = (table.weights > 0) & table.targets.any(1)

        def fit(fold: int) -> State:
            kept = usable & (table.folds != fold)
            kept = kept if kept.any() else usable
            rows = (
                read_only(each[kept]) for each in (table.features, table.targets, table.weights)
            )
            return part.fit(*rows, np.random.default_rng([table.seed, fold]))

        states = enumerate(map_threads(fit, range(table.fold_count), f"Fitting {part.name}"))
        stored = {f"{fold}/{key}": array for fold, state in states for key, array in state.items()}
        return cls(stored | {"folds": np.asarray(table.fold_count)}, names, table.widths)

    def calibrated_on(self, held_out_scores: Array, counts: Array) -> Self:
        return replace(self, calibration=Calibration.fit(held_out_scores, counts))

    def held_out_scores(self, part: Part, table: Table, rows: Array, start: Array | None) -> Array:
        """Rows x classes for some of a table's rows. `start` has a row for each in the table."""

        def score(chunk: Array) -> Array:
            own = None if start is None else start[chunk]
            classes = table.targets.shape[1]
            return self.scores(part, table.features[chunk], classes, own, table.folds[chunk])

        return np.vstack([*map_threads(score, np.array_split(rows, -(-len(rows) // _CHUNK)))])

    def scores(
        self,
        part: Part,
        features: Array,
        classes: int,
        start: Array | None = None,
        folds: Array | None = None,
    ) -> Array:
        """Rows x classes, for rows x features: the folds' mean, or with `folds` held-out scores."""
        features = read_only(features)
        if folds is None:
            scores = self._mean_scores(part, features, classes)
        else:
            count = -(-len(folds) // _CHUNK)
            chunks = [*zip(np.array_split(features, count), np.array_split(folds, count))]
            scores = np.vstack([*map_threads(lambda c: self._held_out(part, classes, *c), chunks)])
        return scores + start if start is not None and continues(part) else scores

    def probabilities(
        self, part: Part, features: Array, start: Array | None = None, folds: Array | None = None
    ) -> Array:
        classes = len(self.calibration.offsets)
        return self.calibration.apply(self.scores(part, features, classes, start, folds))

    def splits(self, part: Part) -> Splits | None:
        """The threshold tests that it makes, if it can tell."""
        splits = part.call("splits", self._states(part)[0]) if part.has("splits") else None
        return splits if splits and len(splits.feature) else None

    def block_of(self, features: Array) -> Array:
        return np.searchsorted(np.cumsum(self.widths), features, side="right")

    def feature_use(self, part: Part) -> dict[str, float]:
        """The share of its tests that read each block of features, the largest first."""
        if not (splits := self.splits(part)):
            return {}
        shares = np.bincount(self.block_of(splits.feature)) / len(splits.feature)
        return {self.names[at]: float(shares[at]) for at in np.argsort(-shares) if shares[at]}

    def _mean_scores(self, part: Part, features: Array, classes: int) -> Array:
        first, *others = (
            _checked(part, part.call("scores", features, state), len(features), classes)
            for state in self._states(part)
        )
        return np.mean([first, *others], axis=0) if others else first

    def _held_out(self, part: Part, classes: int, features: Array, folds: Array) -> Array:
        states, folds = self._states(part), np.maximum(folds, 0)
        if part.has("fit_folds"):
            result = part.call("held_out_scores", features, folds, states[0])
            return _checked(part, result, len(features), classes)
        scores = np.empty((len(features), classes), np.float32)
        for fold in np.unique(folds):
            rows = read_only(features[folds == fold])
            result = part.call("scores", rows, states[fold])
            scores[folds == fold] = _checked(part, result, len(rows), classes)
        return scores

    @cached_property
    def _restored(self) -> dict[Part, list[Any]]:
        return {}

    def _states(self, part: Part) -> list[Any]:
        """What `scores` is given: one state for all folds, or one for each."""
        if part not in self._restored:
            states = [self.classifier] if part.has("fit_folds") else self._fold_states(part)
            states = [{key: read_only(array) for key, array in each.items()} for each in states]
            self._restored[part] = [
                part.call("restore", state) if part.has("restore") else state for state in states
            ]
        return self._restored[part]

    def _fold_states(self, part: Part) -> list[State]:
        count = self.classifier.get("folds", np.asarray(0)).tolist()
        if count not in range(1, 33):
            raise part.fault("cannot use this model, which does not hold a fit for each fold")
        stored = [(*key.partition("/")[::2], array) for key, array in self.classifier.items()]
        return [
            {key: array for own, key, array in stored if own == str(fold)} for fold in range(count)
        ]

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_restored"}


def _checked(part: Part, scores: Any, rows: int, classes: int) -> Array:
    return part.checked(scores, (rows, classes), np.float32, order="K")
