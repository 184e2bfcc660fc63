from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import Field

from hsb_core.toolkit import Array, Splits, State, grow_tree, prune_edges, tree_leaves, tree_splits


@dataclass(frozen=True)
class Tree:
    """A shallow tree whose tests all classes share.

    depth: tests from the root to a leaf.
    feature_share: the share of the features, drawn anew each round, that it may test.
    min_weight: the least weight in a leaf; an average row starts with up to 1.
    """

    depth: Annotated[int, Field(ge=1, le=8)] = 4
    feature_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    min_weight: Annotated[float, Field(ge=0)] = 0.0

    @property
    def leaves(self) -> int:
        return 2**self.depth

    def fit(
        self, codes: Array, gradients: Array, weights: Array, random: np.random.Generator
    ) -> State:
        shape = (self.depth, self.feature_share, self.min_weight)
        return grow_tree(codes, gradients, weights, random, *shape)

    def assign(self, codes: Array, state: State) -> Array:
        return tree_leaves(codes, state)[0]

    def assign_all(self, codes: Array, states: State) -> Array:
        return tree_leaves(codes, states)

    def prune(self, edges: Array, states: State) -> tuple[Array, State]:
        return prune_edges(edges, states)

    def splits(self, edges: Array, states: State, votes: Array) -> Splits:
        return tree_splits(edges, states, votes)


@dataclass(frozen=True)
class Stump(Tree):
    """One threshold on one feature (thesis Eq. 4.17).

    feature_share: the share of the features, drawn anew each round, that it may test.
    """

    depth: int = field(default=1, init=False)
    min_weight: float = field(default=0.0, init=False)
