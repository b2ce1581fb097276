"""Choose a grid from the test's information.

On evenly spaced nodes h apart, the integral of a normal curve of SD sigma errs by about `2 exp(-2 pi^2 sigma^2 / h^2)`
and that of a logistic curve of slope a by `exp(-2 pi^2 / (a h))`. The spacing holds both near 1e-5. The ability nodes
spread out smoothly towards the ends, where a test has little information.
"""

from dataclasses import replace

import numpy as np

from itemlab.core.arrays import Floats
from itemlab.irt.curves import Grid, Items
from itemlab.irt.kernels.curves import PROBIT
from itemlab.irt.layout import Layout
from itemlab.irt.model import LOGITS_PER_PROBIT

_PROBE = np.linspace(-5, 5, 21)
_MOST_THETA, _MOST_Z = 256, 121


def choose_grid(layout: Layout, items: Items, slots: Floats, fineness: int = 0) -> Grid:
    """The grid for these parameter values. Each step of `fineness` makes it closer and wider."""
    middle, stretch, narrowest = _reach(layout, slots[items.n_slots :])
    information = items.information(slots, middle + stretch * _PROBE)
    a, s = slots[items.slope_slot], slots[items.slope_slot + 1]
    aa, as_, ss = np.zeros((3, layout.n_blocks, len(_PROBE)))
    for total, product in (aa, a * a), (as_, a * s), (ss, s * s):
        np.add.at(total, layout.block, product[:, None] * information)
    by_booklet = layout.booklets.contents.incidence(layout.n_blocks) @ (aa - as_**2 / (1 + ss))
    precision = narrowest**-2 + by_booklet.max(axis=0)
    logits = np.where(items.family == PROBIT, LOGITS_PER_PROBIT, 1.0)
    # A steep item needs close nodes only near its own location, where its information is not far below its peak.
    near = (information / np.maximum(information.max(axis=1, keepdims=True), 1e-12)) ** 0.15
    steepest = np.max((np.abs(a) * logits / np.sqrt(1 + (s * logits / LOGITS_PER_PROBIT) ** 2))[:, None] * near, axis=0)
    theta, width = _stretched(stretch * _density(precision, steepest, fineness), 6.0 + 0.5 * fineness)

    z_limit = 5.0 + 0.5 * fineness
    z_precision, z_steepest = np.ones(items.testlet.max() + 2), np.zeros(items.testlet.max() + 2)
    z_precision[layout.block_testlet + 1] += ss.max(axis=1)
    np.maximum.at(z_steepest, items.testlet + 1, np.abs(s) * logits)
    n_z = np.minimum(np.ceil(2 * z_limit * _density(z_precision, z_steepest, fineness)).astype(np.int64) + 1, _MOST_Z)
    n_z[0] = 1
    return Grid(middle + stretch * theta, n_z, z_limit, width)


def _reach(layout: Layout, coefficients: Floats) -> tuple[float, float, float]:
    """How to move and stretch a standard normal's range to hold every kind of person, and the least SD."""
    if not layout.population:
        return 0.0, 1.0, 1.0
    mean, sd = layout.population.moments(coefficients)
    low, high = float(np.min(mean - 6 * sd)), float(np.max(mean + 6 * sd))
    return (low + high) / 2, (high - low) / 12, float(sd.min())


def _density(precision: Floats, steepest: Floats, fineness: int) -> Floats:
    """The nodes needed per unit."""
    return np.maximum(np.maximum(np.sqrt(precision) / 1.25, steepest / 1.7), 1.0) * 1.3**fineness


def _stretched(density: Floats, limit: float) -> tuple[Floats, Floats]:
    """The fewest nodes `centre + scale sinh(u)`, with u evenly spaced, that are this dense at each probe."""
    centre, scale = (values.reshape(-1, 1) for values in np.meshgrid(np.linspace(-2, 2, 9), [2.0, 3.0, 5.0, 20.0]))
    ends = np.arcsinh((np.array([-limit, limit]) - centre) / scale)
    needed = np.diff(ends).ravel() * np.max(density * np.hypot(scale, _PROBE - centre), axis=1) + 1
    best = np.argmin(needed)
    u = np.linspace(ends[best, 0], ends[best, 1], min(int(np.ceil(needed[best] / 8)) * 8, _MOST_THETA))
    return centre[best] + scale[best] * np.sinh(u), np.cosh(u)


def covering(first: Grid, second: Grid) -> Grid:
    """The first grid, with more nodes for the testlets where the second has more."""
    return replace(first, n_z=np.maximum(first.n_z, second.n_z))
