"""How far a tree can be trusted: out of sample, against permuted outcomes, and across the outcome's error."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtrit

from itemlab.core.arrays import Floats, Ints, correlation
from itemlab.core.pool import parallel_map, run_tasks
from itemlab.core.progress import announce
from itemlab.core.tables import table
from itemlab.irt.covariates import regress_variances
from itemlab.passages.tree.kernels import ADJUSTED, ALPHA, BELOW, CUT, END, LEAVES, MERIT, PRICE, VARIABLE
from itemlab.passages.tree.model import LEFT, RIGHT, UNDECIDED, RegressionTree, Split, TreeNode
from itemlab.passages.tree.selection import FoldTrees, PrunedTree, TreeProcedure

SIGNIFICANCE_LEVEL = 0.05
SAME_SPLIT = 0.8  # a refitted split counts as the same if it sends this share of each side's cases the same way
_MANY_CASES, _FIRST_SHUFFLES, _CLEAR_LEAD = 500, 39, 0.05
_POOLED_CASES = 10  # a leaf's error is shrunk to the whole tree's, as if that came from this many more cases


@dataclass(frozen=True, slots=True, eq=False)
class ValidatedTree:
    """The chosen tree, with its out-of-sample predictions and its permutation test."""

    tree: RegressionTree
    candidate: PrunedTree
    chosen: int  # the tree's row in the candidate's pruning table
    rivals: dict[tuple[int, ...], PrunedTree]
    held_out: Floats  # repeats by cases
    held_out_mean: Floats  # the same, predicted by the other folds' mean
    r2_cv: float
    null_r2: Floats  # `r2_cv` of each shuffled outcome; NaN where it is only known to be below the real one
    null_r2_training: Floats  # its R2 in training; NaN under cross-validated pruning
    p_value: float | None
    supported: bool  # whether the procedure predicts better than the mean, and than it does by chance


def r_squared(y: Floats, predicted: Floats) -> float:
    return float(1 - np.mean((predicted - y) ** 2) / y.var())


def validate_tree(
    procedure: TreeProcedure, y: Floats, n_permutations: int, seed: int, executor: Executor | None
) -> ValidatedTree:
    """Choose a tree, cross-validate the whole procedure, and test its R2 against permuted outcomes.

    p = (1 + the number of permutations with an R2 at least as high) / (1 + the number of permutations). An R2 below
    0 counts as 0, so its p-value is 1 without any permutation. Under cross-validated pruning, a tree that is not
    `supported` is cut back to its root.
    """
    announce("Growing and pruning the trees")
    rivals, held_out = procedure.rivals(y), procedure.held_out(y)
    candidate, r2_cv = min(rivals.values(), key=lambda one: one.rank), r_squared(y, held_out)

    n_needed = n_permutations if r2_cv > 0 or procedure.rules.prune != "cv" else 0
    null, null_training = _shuffles(procedure, y, r2_cv, n_needed, seed, executor).T
    n_as_good = int(np.sum(np.maximum(null, 0) >= r2_cv - 1e-12))
    p_value = (1 + n_as_good) / (1 + len(null)) if n_permutations else None
    supported = r2_cv > 0 and (p_value is None or p_value <= SIGNIFICANCE_LEVEL)
    chosen = candidate.chosen if supported or procedure.rules.prune != "cv" else len(candidate.table) - 1
    tree, mean_held_out = subtree(procedure, y, candidate, chosen), _other_folds_mean(y, procedure.folds)
    errors = (mean_held_out if len(tree.nodes) == 1 else held_out) - y
    tree = _with_margins(tree, procedure.design.x, np.mean(errors**2, axis=0))
    return ValidatedTree(
        tree, candidate, chosen, rivals, held_out, mean_held_out, r2_cv, null, null_training, p_value, supported
    )


def _shuffles(
    procedure: TreeProcedure, y: Floats, r2_cv: float, n: int, seed: int, executor: Executor | None
) -> Floats:
    """Return `_permuted_r_squared` of n permutations, as rows.

    With many cases and an R2 far above the first permutations', it is enough to prove of the others that they fall
    short. The p-value is the same.
    """
    can_bound = len(y) >= _MANY_CASES and len(procedure.blocks) == 1 and procedure.rules.prune == "cv"
    n_first, work = min(n, _FIRST_SHUFFLES) if can_bound else n, partial(_permuted_r_squared, procedure, y, seed)
    first = run_tasks(work, range(n_first), executor, "Shuffling the outcome")
    to_reach = r2_cv if all(null + _CLEAR_LEAD < r2_cv for null, _ in first) else None
    others = run_tasks(partial(work, to_reach=to_reach), range(n_first, n), executor, "Shuffling the outcome further")
    return np.reshape(first + others, (-1, 2))


def _permuted_r_squared(
    procedure: TreeProcedure, y: Floats, seed: int, k: int, to_reach: float | None = None
) -> tuple[float, float]:
    """Return the R2 out of sample and in training for the k-th permutation; or NaN if the first is under `to_reach`."""
    noise = np.random.default_rng([seed, 1, k]).permutation(y)
    if to_reach and procedure.least_held_out_error(noise, enough := (1 - to_reach + 1e-6) * y.var()) > enough:
        return np.nan, np.nan
    training = np.nan if procedure.rules.prune == "cv" else r_squared(noise, procedure.select(noise).predicted)
    return r_squared(noise, procedure.held_out(noise)), training


def split_survival(procedure: TreeProcedure, tree: RegressionTree, outcomes: Floats) -> dict[int, tuple[float, float]]:
    """Refit the tree to each row of `outcomes`.

    Return, for each node that is split, the share of refits that have the same split and the share that use its
    predictor.
    """
    x, primaries = procedure.design.x, tree.primaries
    places = {k: x[:, cases] for k, cases in tree.visits(x) if k in primaries}
    sides = {k: split.side(places[k]) for k, split in primaries.items()}

    def refit(draw: int) -> list[tuple[bool, bool]]:
        candidate = procedure.select(outcomes[draw])
        others = subtree(procedure, outcomes[draw], candidate, candidate.chosen).primaries.values()
        alike = {k: [one for one in others if one.variable == split.variable] for k, split in primaries.items()}
        return [
            (any(_same_split(sides[k], one.side(places[k])) for one in alike[k]), bool(alike[k])) for k in primaries
        ]

    shares = np.mean(run_tasks(refit, range(len(outcomes)), None, "Refitting across the outcome's error"), axis=0)
    return {k: (same, used) for k, (same, used) in zip(primaries, shares.tolist(), strict=True)}


def look_alikes(procedure: TreeProcedure, y: Floats, tree: RegressionTree) -> list[str]:
    """Return the predictors, of any block, that divide the cases almost as the first split does."""
    if not (first := tree.primaries.get(1)):
        return []
    splits = _splits(procedure.full_tree(y, frozenset(range(len(tree.predictors))), 1), 0)
    alike = [split.variable for split in splits if split.association >= SAME_SPLIT]
    return [tree.predictors[v].name for v in alike if v != first.variable and first.variable in alike]


def subtree(procedure: TreeProcedure, y: Floats, candidate: PrunedTree, row: int) -> RegressionTree:
    """Build the tree that one row of a pruning table describes."""
    n_leaves = int(candidate.table[row, LEAVES])  # it has no more levels than that
    forest, design = procedure.full_tree(y, candidate.variables, n_leaves), procedure.design
    grown, nodes = forest.trees[0], {}
    waiting = [(1, 0, np.arange(len(y)))]
    while waiting:
        k, at, cases = waiting.pop()
        nodes[k] = TreeNode(len(cases), float(y[cases].mean()), float(y[cases].std(ddof=1)) if len(cases) > 1 else None)
        if grown[at, ALPHA] > candidate.table[row, PRICE]:
            splits, x = _splits(forest, at), design.x[:, cases]
            left, right, _ = np.bincount(splits[0].side(x), minlength=3)
            majority = UNDECIDED if left == right else LEFT if left > right else RIGHT
            nodes[k] = replace(nodes[k], splits=splits, majority=majority)
            side = nodes[k].side(x)
            waiting.append((2 * k + 1, int(grown[at + 1, END]), cases[side == RIGHT]))
            waiting.append((2 * k, at + 1, cases[side == LEFT]))
    return RegressionTree(design.predictors, nodes)


def _splits(forest: FoldTrees, at: int) -> tuple[Split, ...]:
    primary, rows, n_levels = int(forest.trees[0, at, VARIABLE]), forest.splits[at], forest.procedure.design.n_levels
    if primary < 0:
        return ()
    ranked = [v for v in np.argsort(-rows[:, ADJUSTED], kind="stable").tolist() if rows[v, ADJUSTED] > 0]
    return tuple(
        Split(
            v,
            float(rows[primary, MERIT]),
            1.0 if v == primary else float(rows[v, ADJUSTED]),
            float(rows[v, CUT]),
            int(rows[v, BELOW]),
            tuple(forest.sides[at, v, : n_levels[v]].tolist()),
        )
        for v in (primary, *ranked)
    )


def _same_split(side: Ints, other: Ints) -> bool:
    return bool(np.mean([np.mean(other[side == way] == way) for way in (LEFT, RIGHT)]) >= SAME_SPLIT)


def _other_folds_mean(y: Floats, folds: Ints) -> Floats:
    return np.array([((y.sum() - np.bincount(fold, y)) / (len(y) - np.bincount(fold)))[fold] for fold in folds])


def _with_margins(tree: RegressionTree, x: Floats, squared_errors: Floats) -> RegressionTree:
    """Give each node the half-width of a 95% prediction interval, from the held-out errors of its cases."""
    nodes, pooled = {}, squared_errors.mean()
    for k, cases in tree.visits(x):
        variance = (squared_errors[cases].sum() + _POOLED_CASES * pooled) / (len(cases) + _POOLED_CASES)
        df = min(len(cases) + _POOLED_CASES, len(squared_errors)) - 1
        nodes[k] = replace(tree.nodes[k], margin=float(stdtrit(df, 0.975) * np.sqrt(variance)))
    return RegressionTree(tree.predictors, nodes)


def covariate_held_out(sd: Floats, se: Floats, high: Floats, features: pl.DataFrame, fold: Ints) -> Floats:
    """Predict each SD by the covariate model of the other folds. Unlike a tree, it is stable without repeats."""
    announce("Cross-validating the covariate model")
    predicted = np.empty((1, len(sd)))

    def fill(k: int) -> None:
        out = fold == k
        model = regress_variances(sd[~out], se[~out], features.filter(~out), high[~out])
        predicted[0, out] = model.predict(features.filter(out))["sd"].to_numpy()

    parallel_map(fill, range(int(fold.max()) + 1))
    return predicted


def error_table(y: Floats, held_out: Mapping[str, Floats]) -> pl.DataFrame:
    """List each method's errors on held-out cases. `gain_se` is the standard error of its gain in R2 over the mean."""
    squares = np.array([np.mean((predicted - y) ** 2, axis=0) for predicted in held_out.values()])
    gains = (squares[list(held_out).index("mean")] - squares) / y.var()
    return table(
        method=list(held_out),
        rmse=np.sqrt(squares.mean(axis=1)),
        mean_absolute_error=np.array([np.abs(predicted - y).mean() for predicted in held_out.values()]),
        r2_cv=1 - squares.mean(axis=1) / y.var(),
        gain_se=np.where(gains.any(axis=1), gains.std(axis=1, ddof=1) / np.sqrt(len(y)), np.nan),
    )


def beats_mean(row: Mapping[str, Any]) -> bool:
    """Return whether a row of the error table has an R2 of more than twice the standard error of its gain."""
    return bool(row["r2_cv"] > 2 * (row["gain_se"] or 0))


def training_diagnostics(y: Floats, se: Floats, fitted: Floats) -> dict[str, float]:
    """Return the diagnostics of Paap, He and Veldkamp (2015), and the share of the variance that is error."""
    error, known = np.abs(y - fitted), np.isfinite(se)

    def r(a: Floats, b: Floats) -> float:
        a, b = a[known], b[known]
        return float(correlation(len(a), a.sum(), b.sum(), a @ a, b @ b, a @ b))

    return {
        "absolute_error_mean": float(error.mean()),
        "absolute_error_sd": float(error.std(ddof=1)),
        "r_outcome_se": r(y, se),
        "r_se_error": r(se, error),
        "error_share": float(np.mean(se[known] ** 2) / y.var()) if known.any() else np.nan,
    }
