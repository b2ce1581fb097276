"""Item response functions and their derivatives: the only place where the item models differ.

An item with categories 0..m has `eta = a theta + s z` and the entries (a, s, d_1, ..., d_m, logit c) in `params`. Those
of item i start at `first[i] + 2 i`. Tables have a row for each category of the `items` that a kernel is given, and a
column for each node: with Q ability nodes, node `r Q + q` is `(abilities[dimension[i], q], z[z_row[i], r])`.

    ADJACENT       P(k) proportional to exp(step_k eta + d_k)
    LOGIT, PROBIT  P(X >= k) = F(eta + d_k); with two categories, P(1) = c + (1 - c) F(eta + d_1)
"""

import math
from typing import Any, NamedTuple

import numpy as np

from itemlab.core.arrays import Floats
from itemlab.core.jit import Float1D, Float2D, Float3D, Float4D, Int1D, helper, kernel

ADJACENT, LOGIT, PROBIT = 0, 1, 2
FLOOR = 1e-35  # eight such factors stay above the smallest double
_ZERO: Any = np.int64(0)  # given a literal 0, numba would compile a helper a second time
_KNOTS, _REACH = 64, 13  # per unit; and where the normal tail is under the floor
_NORMAL = np.array(
    [
        (0.5 * math.erfc(y / math.sqrt(2)), math.exp(-0.5 * y * y) / math.sqrt(2 * math.pi))
        for y in np.arange(_KNOTS * _REACH + 1) / _KNOTS
    ]
)


class ItemsOnGrid(NamedTuple):
    """The fields of `Items` and of `QuadratureGrid` that the curves depend on, and the parameter values."""

    first: Int1D
    family: Int1D
    step: Float1D
    params: Float1D
    abilities: Float2D
    dimension: Int1D
    z: Float2D
    n_z: Int1D
    z_row: Int1D  # of each item: its testlet plus 1


@helper
def _normal(distance: float) -> tuple[float, float]:
    """The normal tail and density, by Taylor's series from the nearest knot.

    Within 5 SDs they are good to 1e-12 of their size, and beyond that to 1e-9.
    """
    distance = distance if distance < _REACH else _REACH
    knot = np.uint32(np.int32(distance * _KNOTS + 0.5))
    y = np.int32(knot) / _KNOTS
    h = distance - y
    u, v = -y * h, h * h
    c2 = (u * u - v) * (1 / 2)
    c3 = (u * c2 - v * u) * (1 / 3)
    c4 = (u * c3 - v * c2) * (1 / 4)
    c5 = (u * c4 - v * c3) * (1 / 5)
    c6 = (u * c5 - v * c4) * (1 / 6)
    area = h * (1 + u * (1 / 2) + c2 * (1 / 3) + c3 * (1 / 4) + c4 * (1 / 5) + c5 * (1 / 6))
    return _NORMAL[knot, 0] - _NORMAL[knot, 1] * area, _NORMAL[knot, 1] * (1 + u + c2 + c3 + c4 + c5 + c6)


@kernel
def fill_curves(
    items: Int1D,
    first: Int1D,
    family: Int1D,
    step: Float1D,
    params: Float1D,
    abilities: Float2D,
    dimension: Int1D,
    z: Float2D,
    n_z: Int1D,
    z_row: Int1D,
    prob: Float2D,
    density: Float2D,
) -> None:
    """Fill `prob`, and for the cumulative families `density[k] = dP(X >= k) / d eta`."""
    n_q = abilities.shape[1]
    odds, end = np.empty(n_q), 0
    for i in items:
        theta = abilities[dimension[i]]
        low, n, at, steps = end, first[i + 1] - first[i], first[i] + 2 * i, step[first[i] :]
        end += n
        a, s, c = params[at], params[at + 1], 1 / (1 + math.exp(-params[at + n + 1]))
        if family[i] == LOGIT:  # the exponential factorises
            for k in range(1, n):
                for q in range(n_q):
                    odds[q] = math.exp(min(max(a * theta[q] + params[at + 1 + k], -300.0), 300.0))
                # P(k - 1) = P(X >= k - 1) P(X < k) (1 - exp(d_k - d_k-1)), which loses no digits in either tail.
                gap = (1 - c) * (max(-math.expm1(params[at + 1 + k] - params[at + k]), 0.0) if k > 1 else 1.0)
                for r in range(n_z[z_row[i]]):
                    shift, node = math.exp(min(max(s * z[z_row[i], r], -300.0), 300.0)), r * n_q
                    lower, upper, slope = prob[low + k - 1, node:], prob[low + k, node:], density[low + k, node:]
                    for q in range(n_q):
                        below = 1 / (1 + odds[q] * shift)
                        above = odds[q] * shift * below
                        lower[q] = (lower[q] if k > 1 else 1.0) * below * gap + FLOOR
                        upper[q] = above if k < n - 1 else c + (1 - c) * above + FLOOR
                        slope[q] = (1 - c) * above * below
            continue
        if family[i] == PROBIT and n == 2:
            for r in range(n_z[z_row[i]]):
                shift, node = s * z[z_row[i], r] + params[at + 2], r * n_q
                wrong, right, slope = prob[low, node:], prob[low + 1, node:], density[low + 1, node:]
                for q in range(n_q):
                    y = a * theta[q] + shift
                    tail, height = _normal(abs(y))
                    wrong[q] = (1 - c) * (tail if y > 0 else 1 - tail) + FLOOR
                    right[q] = c + (1 - c) * (1 - tail if y > 0 else tail) + FLOOR
                    slope[q] = (1 - c) * height
            continue
        for node in range(n_z[z_row[i]] * n_q):
            eta = a * theta[node % n_q] + s * z[z_row[i], node // n_q]
            if family[i] == ADJACENT:
                top = 0.0
                for k in range(1, n):
                    top = max(top, steps[k] * eta + params[at + 1 + k])
                total = 0.0
                for k in range(n):
                    prob[low + k, node] = math.exp(steps[k] * eta + (params[at + 1 + k] if k else 0.0) - top)
                    total += prob[low + k, node]
                for k in range(n):
                    prob[low + k, node] = prob[low + k, node] / total + FLOOR
                continue
            last_above, last_below = 1.0, 0.0
            for k in range(1, n):
                y = eta + params[at + 1 + k]
                tail, height = _normal(abs(y))
                above, below = (1 - tail, tail) if y > 0 else (tail, 1 - tail)
                between = below - last_below if y > 0 else last_above - above  # the smaller tails lose no digits
                prob[low + k - 1, node] = (1 - c) * max(between, 0.0) + FLOOR
                density[low + k, node] = (1 - c) * height
                last_above, last_below = above, below
            prob[low + n - 1, node] = c + (1 - c) * last_above + FLOOR


@helper
def _score(
    family: int,
    low: int,
    n: int,
    step: Floats,
    c: float,
    prob: Floats,
    density: Floats,
    counts: Floats,
    m: int,
    out: Floats,
) -> None:
    """Derivatives of `sum_k counts[k] log P(k)` at m nodes by eta (row 0), each d_k (row k) and logit c (row n)."""
    for node in range(m):
        out[0, node] = out[n, node] = 0.0
    if family == ADJACENT:
        for k in range(n):
            for node in range(m):
                out[n, node] += counts[k, node]
    for k in range(1, n):
        if family == ADJACENT:
            for node in range(m):
                out[k, node] = counts[k, node] - out[n, node] * prob[low + k, node]
        else:
            for node in range(m):
                here, before = prob[low + k, node], prob[low + k - 1, node]
                excess = counts[k, node] * before - counts[k - 1, node] * here
                out[k, node] = density[low + k, node] * excess / (here * before)
        for node in range(m):
            out[0, node] += step[k] * out[k, node]
    if c > 0:
        for node in range(m):
            out[n, node] = c * (counts[1, node] * prob[low, node] / prob[low + 1, node] - counts[0, node])


@kernel
def curve_gradient(
    items: Int1D,
    first: Int1D,
    family: Int1D,
    step: Float1D,
    params: Float1D,
    abilities: Float2D,
    dimension: Int1D,
    z: Float2D,
    n_z: Int1D,
    z_row: Int1D,
    prob: Float2D,
    density: Float2D,
    counts: Float2D,
    work: Float2D,
    out: Float1D,
    by_ability: Float2D,
) -> None:
    """Write the gradient by `params` to `out`, from the expected counts of each category at each node.

    Unless it is empty, `by_ability[i, q]` gets the derivative by the ability that item i reads at node q.
    """
    n_q, low = abilities.shape[1], _ZERO
    for i in items:
        theta = abilities[dimension[i]]
        n, at, m = first[i + 1] - first[i], first[i] + 2 * i, n_z[z_row[i]] * n_q
        c = 1 / (1 + math.exp(-params[at + n + 1]))
        _score(family[i], low, n, step[first[i] :], c, prob, density, counts[low : low + n], m, work)
        low += n
        by_a = by_s = 0.0
        for r in range(n_z[z_row[i]]):
            row, total = work[0, r * n_q :], 0.0
            for q in range(n_q):
                total += row[q]
                by_a += row[q] * theta[q]
            by_s += total * z[z_row[i], r]
            for q in range(n_q if len(by_ability) else 0):
                by_ability[i, q] = row[q] * params[at] + (by_ability[i, q] if r else 0.0)
        out[at], out[at + 1] = by_a, by_s
        for k in range(1, n + 1):
            total = 0.0
            for node in range(m):
                total += work[k, node]
            out[at + 1 + k] = total if k < n or c > 0 else 0.0


@kernel
def curve_derivatives(
    items: Int1D,
    on_grid: ItemsOnGrid,
    prob: Float2D,
    density: Float2D,
    counts: Float2D,
    work: Float2D,
    unit: Float2D,
    chain: Float2D,
    block: Int1D,
    column: Int1D,
    score: Float4D,
    information: Float3D,
) -> None:
    """Write the `score` of each category at each node, and add the complete-data `information` unless it is empty.

    Both are by free parameter: `chain` is `Structure.specific_slope_derivatives`, and `column` gives the row in
    `information` of each entry of `params`. `information` has a matrix for each `block`, from the first item's on.
    `score` is [q, category, entry, r].
    """
    first, family, step, params, abilities, dimension, z, n_z, z_row = on_grid
    n_q, low = abilities.shape[1], _ZERO
    info = np.empty((score.shape[2], score.shape[2]))  # an item's information, in the lower triangle
    for i in items:
        theta = abilities[dimension[i]]
        n, at, m = first[i + 1] - first[i], first[i] + 2 * i, n_z[z_row[i]] * n_q
        c, guess = 1 / (1 + math.exp(-params[at + n + 1])), n + 1
        info[:] = 0.0
        for k in range(n + (len(information) > 0)):  # each category alone, then the expected counts
            for j in range(n):
                for node in range(m):
                    unit[j, node] = counts[low + j, node] if k == n else 1.0 * (j == k)
            _score(family[i], low, n, step[first[i] :], c, prob, density, unit, m, work)
            for r in range(n_z[z_row[i]]):
                for q in range(n_q):
                    t, u, node = theta[q], z[z_row[i], r], r * n_q + q
                    by_a, by_s = t + chain[i, 0] * u, chain[i, 1] * u
                    if k < n:
                        score[q, low + k, 0, r], score[q, low + k, 1, r] = work[0, node] * by_a, work[0, node] * by_s
                        for j in range(1, n + 1):
                            score[q, low + k, 1 + j, r] = work[j, node] if j < n or c > 0 else 0.0
                        continue
                    total = 0.0
                    for j in range(n):
                        total += counts[low + j, node]
                    for j in range(n):
                        weight = total * prob[low + j, node] if family[i] == ADJACENT else counts[low + j, node]
                        for x in range(n + 1 + (c > 0)):
                            share = weight * score[q, low + j, x, r]
                            for y in range(x + 1):
                                info[x, y] += share * score[q, low + j, y, r]
                    if family[i] == ADJACENT:
                        continue
                    info[guess, guess] -= (1 - 2 * c) * work[n, node]
                    for j in range(1, n):  # the second derivatives of P are multiples of its first
                        height = params[at] * t + params[at + 1] * u + params[at + 1 + j]
                        bend = -height if family[i] == PROBIT else 2 / (1 + math.exp(height)) - 1
                        where, by = (0, 1, 1 + j), (by_a, by_s, 1.0)
                        for x in range(3):
                            info[guess, where[x]] += c * work[j, node] * by[x]
                            for y in range(x + 1):
                                info[where[x], where[y]] -= bend * work[j, node] * by[x] * by[y]
        for x in range(n + 2 if len(information) else 0):
            for y in range(n + 2):
                information[block[i] - block[items[0]], column[at + x], column[at + y]] += info[max(x, y), min(x, y)]
        low += n
