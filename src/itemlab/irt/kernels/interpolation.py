"""Interpolate smooth functions of ability that are known on evenly spaced nodes.

A position `x` counts nodes from 0. The eight nodes around it give a polynomial, and with it the derivatives.
"""

import math

import numpy as np

from itemlab.core.arrays import Floats
from itemlab.core.jit import Array3D, Float1D, Float2D, Int1D, UInt1D, helper, occasional_kernel

N_FIT_TERMS = 16


@helper
def _polynomial(values: Floats, row: int, x: float, work: Floats) -> tuple[float, float, float]:
    first = min(max(math.floor(x) - 3, 0), values.shape[1] - 8)
    for k in range(8):
        work[k] = values[row, first + k]
    for order in range(1, 8):
        for k in range(7, order - 1, -1):
            work[k] = (work[k] - work[k - 1]) * (1 / order)
    value, slope, curvature = work[7], 0.0, 0.0
    for k in range(6, -1, -1):
        gap = x - first - k
        value, slope, curvature = value * gap + work[k], slope * gap + value, curvature * gap + 2 * slope
    return value, slope, curvature


@occasional_kernel
def interpolate_rows(values: Float2D, row: Int1D, x: Float1D, out: Float2D) -> None:
    """The value (`out[0]`) and the derivative (`out[1]`) of each row at its position."""
    work = np.empty(8)
    for k in range(len(x)):
        out[0, k], out[1, k], _ = _polynomial(values, row[k], x[k], work)


@occasional_kernel
def find_peaks(values: Float2D, correction: Float2D, row: Int1D, x: Float1D, curvature: Float1D) -> None:
    """Move each `x[k]` uphill until the derivative of `values[k]`, plus any `correction[row[k]]`, is 0."""
    work = np.empty(8)
    for k in range(len(x)):
        low, high = 0.0, values.shape[1] - 1.0
        for _ in range(100):
            _, slope, curvature[k] = _polynomial(values, k, x[k], work)
            if len(correction):
                more, change, _ = _polynomial(correction, row[k], x[k], work)
                slope, curvature[k] = slope + more, curvature[k] + change
            low, high = (x[k], high) if slope > 0 else (low, x[k])
            step = min(max(slope / max(-curvature[k], 1e-300), -2.0), 2.0)
            step = step if low <= x[k] + step <= high else (low + high) / 2 - x[k]
            x[k] += step
            if abs(step) < 1e-6:
                break


@occasional_kernel
def person_fit_sums(
    start: Int1D,
    patterns: UInt1D,
    pattern_at: Int1D,
    categories: UInt1D,
    features: Array3D[np.float32],
    x: Float1D,
    out: Float2D,
) -> None:
    """Sum `features[node, category]` over each person's responses, by a parabola through three nodes.

    The last six are loadings on a testlet's effect, three of w and three of u. They are summed within each pattern,
    and the products ww, wu and uu of those sums are added to the three features before them.
    """
    in_pattern = np.empty(N_FIT_TERMS, np.float32)
    for person in range(len(x)):
        node = min(max(math.floor(x[person] + 0.5), 1), len(features) - 2)
        t = x[person] - node
        a, b, c = np.float32(t * (t - 1) / 2), np.float32(1 - t * t), np.float32(t * (t + 1) / 2)
        below, here, above, total = features[node - 1], features[node], features[node + 1], out[person]
        for j in range(10):
            total[j] = 0.0
        for at in range(start[person], start[person + 1]):
            for j in range(N_FIT_TERMS):
                in_pattern[j] = 0.0
            for entry in range(np.uint64(pattern_at[patterns[at]]), np.uint64(pattern_at[patterns[at] + 1])):
                k = categories[entry]
                for j in range(features.shape[2]):
                    in_pattern[j] += a * below[k, j] + b * here[k, j] + c * above[k, j]
            for j in range(10):
                total[j] += in_pattern[j]
            for j in range(10, 13):
                total[7] += in_pattern[j] * in_pattern[j]
                total[8] += in_pattern[j] * in_pattern[j + 3]
                total[9] += in_pattern[j + 3] * in_pattern[j + 3]
