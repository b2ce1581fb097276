"""Choosing a tree: cost-complexity pruning, block-by-block selection of predictors, and nested cross-validation.

Inside outer fold i, the inner folds are the other outer folds. The tree that leaves out folds i and j therefore
serves twice, and ten folds take 55 trees instead of 100.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import permutations

import numpy as np

from itemlab.core.arrays import Floats, Ints
from itemlab.passages.options import ChildRule, Pruning
from itemlab.passages.tree import kernels
from itemlab.passages.tree.kernels import COUNT, HELD_OUT, LEAVES, TRAINING
from itemlab.passages.tree.model import PredictorMatrix

Variables = frozenset[int]
_RISK_COLUMN = {"cv": HELD_OUT, "training": TRAINING, "none": -1}


@dataclass(frozen=True)
class GrowthRules:
    """When a tree stops growing, and how it is pruned."""

    prune: Pruning = "cv"
    min_node: int = 5
    min_child: int = 3
    max_depth: int = 10
    min_improvement: float = 0.0
    child_rule: ChildRule = "allowed"  # "stop" makes a leaf of a node whose best split has too small a child
    se_rule: float = 1.0

    @cached_property
    def packed(self) -> Floats:
        stop = self.child_rule == "stop"
        return np.array([self.min_node, self.min_child, self.max_depth, self.min_improvement, stop], float)

    def max_nodes(self, n_cases: int) -> int:
        return max(2, min(2 ** (self.max_depth + 1), 2 * (n_cases // self.min_child)))


@dataclass(frozen=True, slots=True, eq=False)
class PrunedTree:
    """The pruned tree on one set of variables."""

    variables: Variables
    used: Variables
    table: Floats  # one row per subtree, from the full tree to the root
    chosen: int
    predicted: Floats

    @property
    def rank(self) -> tuple[float, float, list[int]]:
        """The sort key among rival trees: the least cross-validated risk, and then the fewest leaves."""
        return self.table[self.chosen, HELD_OUT], self.table[self.chosen, LEAVES], sorted(self.variables)


class FoldTrees:
    """The trees on one set of variables that leave out given folds. Each is grown when it is first needed.

    A row of `left_out` has a repeat and the two folds that its tree leaves out, or -1 for none.
    """

    def __init__(
        self, procedure: "TreeProcedure", y: Floats, variables: Variables, left_out: Ints, kept_levels: int = 0
    ):
        self.procedure, self.y, self.variables, self.left_out = procedure, y, variables, left_out
        design, n_nodes = procedure.design, procedure.rules.max_nodes(len(y))
        self.trees, self.leaf_of = np.empty((len(left_out), n_nodes, 7)), np.empty((len(left_out), len(y)), np.uint32)
        self.trees[:, 0, COUNT] = 0
        shape = (n_nodes if kept_levels else 1, len(design.x))
        self.splits, self.sides = np.empty((*shape, 4)), np.empty((*shape, max(1, design.n_levels.max())), np.uint8)
        self._columns, self._kept_levels = np.array(sorted(variables), np.int64), kept_levels

    def grow(self, to_grow: Ints) -> None:
        design, rules, folds = self.procedure.design, self.procedure.rules, self.procedure.folds
        data = design.x, design.order, design.n_levels, self.y, self._columns, rules.packed, folds, self.left_out
        kernels.grow(*data, to_grow, self._kept_levels, self.trees, self.leaf_of, self.splits, self.sides)

    def candidate(self, family: Ints, held_out_folds: Ints) -> PrunedTree:
        """Prune the first tree of `family`, judging by how the others predict the folds that they held out."""
        self.grow(family)
        rules, y = self.procedure.rules, self.y
        table, predicted = np.empty((self.trees.shape[1], 6)), np.empty(len(y))
        used = np.zeros(self.splits.shape[1], np.uint8)
        data = self.trees, self.leaf_of, y, self.procedure.folds, self.left_out, family, held_out_folds
        n_rows, chosen = kernels.prune(*data, _RISK_COLUMN[rules.prune], rules.se_rule, table, used, predicted)
        return PrunedTree(self.variables, frozenset(used.nonzero()[0].tolist()), table[:n_rows], chosen, predicted)


@dataclass(frozen=True, eq=False)
class TreeProcedure:
    """All that choosing a tree needs except the outcome. `folds` has each case's fold, with a row for each repeat."""

    design: PredictorMatrix
    rules: GrowthRules
    blocks: tuple[Variables, ...]
    folds: Ints

    @cached_property
    def n_folds(self) -> int:
        return int(self.folds.max()) + 1

    def select(self, y: Floats) -> PrunedTree:
        """Choose a tree on all the cases."""
        return _best_order(self._candidates(y), self.blocks)

    def rivals(self, y: Floats) -> dict[tuple[int, ...], PrunedTree]:
        """Return the tree that each order of the blocks ends with."""
        candidate, found = self._candidates(y), {}
        for order in permutations(range(len(self.blocks))):
            kept: Variables = frozenset()
            for block in order:
                found[order] = candidate(kept | self.blocks[block])
                kept = found[order].used
        return found

    def held_out(self, y: Floats) -> Floats:
        """Predict each case, in each repeat, by a tree that was grown, pruned and selected without its fold."""
        predicted = np.empty(self.folds.shape)
        for repeat, left_out in enumerate(self._pairs):
            forest = cache(partial(FoldTrees, self, y, left_out=left_out))
            for (family, held_out_folds), cases in zip(self._families, self._members[repeat], strict=True):
                chosen = _best_order(partial(_pruned, forest, family, held_out_folds), self.blocks)
                predicted[repeat, cases] = chosen.predicted[cases]
        return predicted

    def least_held_out_error(self, y: Floats, enough: float = np.inf) -> float:
        """A floor under the mean squared error of `held_out`, if there is one block, from under a fifth of its trees.

        It prunes each fold's tree to suit that very fold, which no choice by the inner folds can better. It stops
        adding folds' errors once the floor is above `enough`.
        """
        (variables,), total = self.blocks, 0.0
        for repeat, members in enumerate(self._members):
            forest = FoldTrees(self, y, variables, np.array([(repeat, k, k) for k in range(self.n_folds)], np.int64))
            for k, cases in enumerate(members):
                itself = np.full(2, k, np.int64)
                total += len(cases) * forest.candidate(itself, itself).table[:, HELD_OUT].min()
                if total > enough * self.folds.size:
                    return total / self.folds.size
        return total / self.folds.size

    def full_tree(self, y: Floats, variables: Variables, kept_levels: int) -> FoldTrees:
        """Grow the unpruned tree on all the cases, keeping the splits and surrogates of its first levels."""
        forest = FoldTrees(self, y, variables, np.array([[0, -1, -1]], np.int64), kept_levels)
        forest.grow(np.zeros(1, np.int64))
        return forest

    def _candidates(self, y: Floats) -> Callable[[Variables], PrunedTree]:
        singles = [(repeat, k, k) for repeat in range(len(self.folds)) for k in range(self.n_folds)]
        left_out = np.array([(0, -1, -1), *singles], np.int64)
        family, held_out_folds = np.arange(len(left_out)), left_out[:, 1].copy()
        return cache(lambda variables: FoldTrees(self, y, variables, left_out).candidate(family, held_out_folds))

    @cached_property
    def _pairs(self) -> list[Ints]:
        first, second = np.triu_indices(self.n_folds)
        return [np.column_stack([np.full_like(first, repeat), first, second]) for repeat in range(len(self.folds))]

    @cached_property
    def _families(self) -> list[tuple[Ints, Ints]]:
        """For each outer fold, the trees that leave it out (alone, then with each inner fold), and those folds."""
        n, number = self.n_folds, np.zeros((self.n_folds,) * 2, np.int64)
        number[np.triu_indices(n)] = np.arange(n * (n + 1) // 2)
        number = np.maximum(number, number.T)
        inner = n if self.rules.prune == "cv" or len(self.blocks) > 1 else 1
        inner_folds = [(k + np.arange(inner)) % n for k in range(n)]
        return [(number[k, folds], folds) for k, folds in enumerate(inner_folds)]

    @cached_property
    def _members(self) -> list[list[Ints]]:
        return [[np.flatnonzero(fold == k) for k in range(self.n_folds)] for fold in self.folds]


def _pruned(
    forest: Callable[[Variables], FoldTrees], family: Ints, held_out_folds: Ints, variables: Variables
) -> PrunedTree:
    return forest(variables).candidate(family, held_out_folds)


def _best_order(candidate: Callable[[Variables], PrunedTree], blocks: tuple[Variables, ...]) -> PrunedTree:
    """Add the blocks one at a time, each time dropping the variables that the pruned tree does not use.

    Of the trees that the orders end with, the one of least cross-validated risk wins. Orders that reach the same
    variables with the same blocks to come are followed once.
    """
    if len(blocks) == 1:
        return candidate(blocks[0])
    fitted: dict[Variables, PrunedTree] = {}
    states: set[tuple[Variables, frozenset[Variables]]] = {(frozenset(), frozenset(blocks))}
    while True:
        steps = {(kept | block, left - {block}) for kept, left in states for block in left}
        fitted |= {variables: candidate(variables) for variables in {step[0] for step in steps} - fitted.keys()}
        states = {(fitted[variables].used, left) for variables, left in steps}
        if not any(left for _, left in states):
            return min((fitted[variables] for variables, _ in steps), key=lambda one: one.rank)


def random_folds(n_cases: int, n_folds: int, repeats: int, rng: np.random.Generator) -> Ints:
    return np.array([rng.permutation(n_cases) % min(n_folds, n_cases) for _ in range(repeats)], np.int64)
