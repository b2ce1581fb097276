"""Compiled logistic and cumulative logit regressions on the cells that `tabulation` counts."""

import math

import numpy as np

from itemlab.core.arrays import Floats
from itemlab.core.jit import Float1D, Float2D, Float4D, Int2D, UInt1D, helper, occasional_kernel

CONVERGED, SEPARATED, FAILED = range(3)
# The columns that `regress` fills.
LOGLIK, STATUS = 0, 4  # of the null model and of M0 to M2; how each of those three ended
M1_GROUP, M2_SLOPE, M2_GROUP, M2_INTERACTION = 7, 9, 10, 12  # each but the slope is followed by its error
LOWEST, HIGHEST, N_REGRESSED = 14, 15, 16  # the range of scores that both groups have; the number of columns
_MAX_STEPS = 100
# The library's exp and log take one number at a time. Series take several, and so the regressions are far faster.
_EXP_SERIES = np.array([1 / math.factorial(k) for k in range(16, -1, -1)])
_ATANH_SERIES = 2 / np.arange(29.0, 0, -2)


@helper
def _exp_of_negative(x: float) -> float:
    """exp(-x) for x >= 0, to 12 digits. Beyond 64 it gives the value there, which is 2e-28."""
    small, value = min(x, 64.0) * (-1 / 64), 0.0
    for k in range(17):
        value = value * small + _EXP_SERIES[k]
    for _ in range(6):
        value *= value
    return value


@helper
def _log1p_to_one(x: float) -> float:
    """log(1 + x) for x from 0 to 1, to 15 digits."""
    y, value = x / (2 + x), 0.0
    for k in range(15):
        value = value * (y * y) + _ATANH_SERIES[k]
    return value * y


@helper
def _binary_logit(
    design: Floats, n: Floats, size: int, n_slopes: int, beta: Floats, gradient: Floats, info: Floats
) -> float:
    """`_cumulative_logit` for two categories, where the sums by group give all three models' derivatives."""
    loglik = n_focal = 0.0
    for cell in range(size):
        n_focal += design[1, cell]
    edges = np.uint64(0), np.uint64(size - n_focal), np.uint64(size)
    for group in range(2):
        intercept = beta[0] + (beta[2] * group if n_slopes > 1 else 0.0)
        slope = beta[1] + (beta[3] * group if n_slopes > 2 else 0.0)
        r = rx = w = wx = wxx = 0.0
        for cell in range(edges[group], edges[group + 1]):
            x, wrong, right = design[0, cell], n[0, cell], n[1, cell]
            eta, both = intercept + slope * x, wrong + right
            odds = _exp_of_negative(abs(eta))
            likelier = 1 / (1 + odds)
            loglik -= both * _log1p_to_one(odds) + abs(eta) * (wrong if eta > 0 else right)
            residual = both * odds * likelier - wrong if eta > 0 else right - both * odds * likelier
            weight = both * odds * likelier * likelier
            r, rx, w, wx, wxx = r + residual, rx + residual * x, w + weight, wx + weight * x, wxx + weight * x * x
        for j in range(2 + 2 * group):
            gradient[j] += rx if j % 2 else r
            for k in range(j + 1):
                info[j, k] += wxx if j % 2 and k % 2 else wx if j % 2 or k % 2 else w
    return loglik


@helper
def _cumulative_logit(
    design: Floats, n: Floats, size: int, n_cuts: int, n_slopes: int, beta: Floats, gradient: Floats, info: Floats
) -> float:
    """The log-likelihood of logit P(Y >= k) = beta[k - 1] + design . slopes, its gradient and lower information."""
    loglik = 0.0
    for cell in range(size):
        eta = 0.0
        for j in range(n_slopes):
            eta += beta[n_cuts + j] * design[j, cell]
        above, not_above, by_eta, curvature = 1.0, 0.0, 0.0, 0.0
        for k in range(n_cuts + 1):
            odds = np.exp(min(max(beta[k] + eta, -300.0), 300.0)) if k < n_cuts else 0.0
            not_beyond = 1 / (1 + odds)
            beyond = odds * not_beyond
            count = n[k, cell]
            if count > 0:
                p = above - beyond if above < 0.5 else not_beyond - not_above
                if not p > 0:
                    return -np.inf
                loglik += count * np.log(p)
                upper, lower = above * not_above, beyond * not_beyond  # the densities at the category's two thresholds
                by_eta += count * (not_above - beyond)
                curvature += count * (upper + lower)
                if k > 0:
                    gradient[k - 1] += count * upper / p
                    info[k - 1, k - 1] += count * upper / p * (upper / p - (not_above - above))
                if k < n_cuts:
                    gradient[k] -= count * lower / p
                    info[k, k] += count * lower / p * (lower / p + (not_beyond - beyond))
                if 0 < k < n_cuts:
                    info[k, k - 1] -= count * (upper / p) * (lower / p)
                for j in range(n_slopes):
                    info[n_cuts + j, max(k - 1, 0)] += count * upper * design[j, cell]
                    info[n_cuts + j, min(k, n_cuts - 1)] += count * lower * design[j, cell]
            above, not_above = beyond, not_beyond
        for j in range(n_slopes):
            gradient[n_cuts + j] += by_eta * design[j, cell]
            for k in range(j + 1):
                info[n_cuts + j, n_cuts + k] += curvature * design[j, cell] * design[k, cell]
    return loglik


@helper
def _factorise(info: Floats, size: int) -> bool:
    """Replace the lower triangle by its Cholesky factor. Returns False if the matrix is not positive definite."""
    for j in range(size):
        for k in range(j + 1):
            rest = info[j, k]
            for m in range(k):
                rest -= info[j, m] * info[k, m]
            if k == j and not rest > 1e-14 * info[j, j]:
                return False
            info[j, k] = np.sqrt(rest) if k == j else rest / info[k, k]
    return True


@helper
def _forward(factor: Floats, size: int, vector: Floats) -> float:
    """Solve L u = vector in place. Returns u'u, which is the quadratic form in the inverse information."""
    squares = 0.0
    for j in range(size):
        for k in range(j):
            vector[j] -= factor[j, k] * vector[k]
        vector[j] /= factor[j, j]
        squares += vector[j] ** 2
    return squares


@helper
def _newton(
    design: Floats, n: Floats, size: int, n_cuts: int, n_slopes: int, beta: Floats, work: Floats, info: Floats
) -> tuple[float, int]:
    """Maximise from `beta`, leaving the information's factor in `info`.

    Separation shows as a likelihood that nears its bound while the steps stay long.
    """
    free, best, gradient, step, gain = n_cuts + n_slopes, -np.inf, work[0], work[1], np.inf
    step[:] = 0.0
    for _ in range(_MAX_STEPS):
        for j in range(n_cuts + 3):
            gradient[j] = 0.0
            for k in range(j + 1):
                info[j, k] = 0.0
        if n_cuts == 1:
            loglik = _binary_logit(design, n, size, n_slopes, beta, gradient, info)
        else:
            loglik = _cumulative_logit(design, n, size, n_cuts, n_slopes, beta, gradient, info)
        if not loglik >= best - 1e-11 * (1 - best):
            for j in range(free):
                step[j] /= 2
                beta[j] -= step[j]
            continue
        best = loglik
        if not _factorise(info, free):
            return best, SEPARATED if gain < 1e-3 else FAILED
        gain, longest, relative = _forward(info, free, gradient), 0.0, 0.0
        for j in range(free - 1, -1, -1):
            step[j] = gradient[j]
            for k in range(j + 1, free):
                step[j] -= info[k, j] * step[k]
            step[j] /= info[j, j]
            longest = max(longest, abs(step[j]))
            relative = max(relative, abs(step[j]) / max(abs(beta[j]), 1.0))  # an outlying score makes every slope large
        if gain < 1e-9 and relative > 1e-3:
            return best, SEPARATED
        for j in range(free):
            beta[j] += step[j]
        if longest < (2e-6 if n_slopes > 1 else 3e-4):  # M0 gives no errors, so it may stop sooner
            return best + gain / 2, CONVERGED
    return best, FAILED


@occasional_kernel
def regress(
    pairs: Int2D,
    cell_key: UInt1D,
    counts: Float1D,
    value_of: Float1D,
    out: Float2D,
    intercepts: Float2D,
    models: Float4D,
) -> None:
    """Fit M0 (X), M1 (X + G) and M2 (X + G + XG) for each row of `pairs`, as logistic or cumulative logit models.

    `intercepts` gets M2's, by the category that each starts. They stay NaN for categories that neither group used.
    `models`, unless it is empty, gets M1's and M2's factor of the information, and then a row of coefficients, for X
    standardised.
    """
    max_cells, widest = (pairs[:, 5] - pairs[:, 4] + pairs[:, 7] - pairs[:, 6]).max(), pairs[:, 3].max()
    design, n = np.empty((3, max_cells)), np.empty((widest, max_cells))
    totals, used = np.empty(widest), np.empty(widest, np.int64)
    beta, start, work = np.empty(widest + 2), np.empty(widest + 2), np.empty((2, widest + 2))
    info = np.empty((widest + 2, widest + 2))
    for row in range(len(pairs)):
        first_cell, first_count, width = pairs[row, 0], pairs[row, 1], pairs[row, 3]
        size, persons, centre, spread = 0, 0.0, 0.0, 0.0
        totals[:] = 0.0
        for group in range(2):
            for cell in range(pairs[row, 4 + 2 * group], pairs[row, 5 + 2 * group]):
                design[0, size], design[1, size], design[2, size] = value_of[cell_key[first_cell + cell]], group, 0.0
                for k in range(width):
                    n[k, size] = counts[first_count + cell * width + k]
                    totals[k] += n[k, size]
                    design[2, size] += n[k, size]
                persons, centre = persons + design[2, size], centre + design[2, size] * design[0, size]
                size += 1
        centre /= persons
        second = pairs[row, 5] - pairs[row, 4]
        out[row, LOWEST] = max(design[0, 0], design[0, second])
        out[row, HIGHEST] = min(design[0, second - 1], design[0, size - 1])
        for cell in range(size):
            spread += design[2, cell] * (design[0, cell] - centre) ** 2
        spread = np.sqrt(spread / persons)
        n_models = 3 if 1 < second < size - 1 else 2 if size > 2 else 0  # a group at one score has no slope
        n_cuts, below, null = -1, 0.0, 0.0
        for k in range(width):
            if totals[k] > 0:
                if n_cuts >= 0:
                    start[n_cuts] = np.log((persons - below) / below)
                n_cuts, below, null = n_cuts + 1, below + totals[k], null + totals[k] * np.log(totals[k] / persons)
                used[n_cuts] = k
        for cell in range(size):
            design[0, cell] = (design[0, cell] - centre) / spread
            design[2, cell] = design[0, cell] * design[1, cell]
            for k in range(n_cuts + 1):
                n[k, cell] = n[used[k], cell]
        start[n_cuts:] = 0.0
        for cell in range(size if n_cuts == 1 else 0):  # the difference between the means of X is near the slope
            start[1] += design[0, cell] * (n[1, cell] / totals[used[1]] - n[0, cell] / totals[used[0]])
        stretch = 1 + 0.2 * min(start[1] ** 2, 2.0) * (n_cuts == 1)
        start[0], start[1] = stretch * start[0], stretch * start[1]
        out[row, LOGLIK] = null
        for model in range(n_models):
            for j in range(n_cuts + 3):
                beta[j] = start[j]
            out[row, LOGLIK + 1 + model], status = _newton(design, n, size, n_cuts, model + 1, beta, work, info)
            out[row, STATUS + model] = status
            if status != CONVERGED:
                continue
            for j in range(n_cuts + 3):
                start[j] = beta[j]
            for j in range(n_cuts + 1 + model if model and len(models) else 0):
                models[row, model - 1, -1, j] = beta[j]
                for k in range(j + 1):
                    models[row, model - 1, j, k] = info[j, k]
            for which in range(model):  # the group's coefficient, then the interaction, on the scale of X itself
                contrast, column = work[0], M1_GROUP if model == 1 else M2_GROUP + 2 * which
                contrast[:] = 0.0
                contrast[n_cuts + 1], contrast[n_cuts + 2] = (
                    (1.0, -centre / spread) if which == 0 else (0.0, 1 / spread)
                )
                out[row, column] = contrast[n_cuts + 1] * beta[n_cuts + 1] + contrast[n_cuts + 2] * beta[n_cuts + 2]
                out[row, column + 1] = np.sqrt(_forward(info, n_cuts + 1 + model, contrast))
            if model == 2:
                out[row, M2_SLOPE] = beta[n_cuts] / spread
                for k in range(n_cuts):
                    intercepts[row, used[k + 1]] = beta[k] - beta[n_cuts] * centre / spread
