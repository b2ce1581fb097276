"""Statistics of item pairs.

`residual_correlations` tests every pair that enough persons answered, and holds the chance of any false alarm to 5%.
`PairStatistics` has the usual descriptive statistics: phi, Yen's Q3, and Chen and Thissen's X2 and G2.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from scipy.special import chdtri, ndtri, xlogy

from itemlab.classical.cross_products import Values
from itemlab.classical.pair_sums import (
    MIN_PERSONS,
    WIDTH,
    ItemPairs,
    correlation_sums,
    count_unit,
    crosstabs,
    pair_products,
    pair_sums,
)
from itemlab.core.arrays import Flags, Floats, correlation, members, ratio, slices, sum_by
from itemlab.core.jit import Float1D, Float2D, Int1D, UInt1D, kernel
from itemlab.core.tables import labels, table
from itemlab.irt.estimation.estimate import Estimate
from itemlab.responses.cells import Cells

ALPHA = 0.05
_ITEMS_AT_A_TIME = 256  # whose curves are held on a fine grid
MIN_CORRELATION = 0.04  # a smaller residual correlation is not worth a user's time, however significant


@dataclass(frozen=True, slots=True, eq=False)
class ResidualCorrelations:
    """The test of each listed pair for dependence."""

    observed: ItemPairs
    r: Floats  # correlation given ability, centred on 0 under independence
    z: Floats  # NaN if untested
    level: float  # of each single test
    critical: Floats  # of r
    dependent: Flags


def residual_correlations(fit: Estimate, observed_pairs: ItemPairs) -> ResidualCorrelations:
    """Test each pair's correlation given ability, under a model that allows for the testlets.

    The posterior mean of `(x_i - E_i(theta)) (x_j - E_j(theta))` averages exactly 0 for independent items, so unlike
    Q3 it needs no centring. Its variance is the larger of the observed and the model's, since each alone is too
    small for some pairs of extreme items.
    """
    cells, items, start = fit.sample.cells, fit.items, fit.sample.cells.rows.start
    mean, variance = items.moments(fit.marginal)

    def features(first: int, last: int) -> tuple[Floats, Floats]:
        out = np.empty((start[last] - start[first], WIDTH))
        rows, posterior, theta = start[first : last + 1], fit.posterior_of(first, last), fit.grid.theta
        _posterior_residuals(rows, cells.rows.values, items.owner, items.score, theta, posterior, mean, variance, out)
        if cells.survey:  # a variance takes the square of a weight
            out[:, 4:] *= np.repeat(np.sqrt(cells.weight[first:last]), np.diff(rows))[:, None]
        return out, out

    sums = pair_sums(cells, observed_pairs, features)
    if fit.grid.contrasts is not None:
        sums[:, 0] += _shared_through_contrasts(fit, observed_pairs, fit.grid.contrasts, mean)
    mass = items.by_item(fit.target.likelihood.category_mass())
    sd = np.sqrt((mass * variance).sum(axis=1) / mass.sum(axis=1))
    scale = pair_products(cells, observed_pairs, None) * sd[observed_pairs.first] * sd[observed_pairs.second]
    r = np.clip(sums[:, :4].sum(axis=1) / scale, -1, 1)
    se = np.where(observed_pairs.n >= MIN_PERSONS, np.sqrt(sums[:, 4:].max(axis=1)) / scale, np.nan)
    level = ALPHA / max(np.isfinite(se).sum(), 1)
    critical = np.maximum(-ndtri(level) * se, MIN_CORRELATION)
    return ResidualCorrelations(observed_pairs, r, r / se, level, critical, r > critical)


def responsiveness(fit: Estimate) -> Floats:
    """Return each item's loading: the slope of its mean score on ability, in SDs of the item's residual."""
    mean, variance = fit.items.moments(fit.marginal)
    takers = fit.items.by_item(fit.target.likelihood.category_mass())
    takers /= takers.sum(axis=1, keepdims=True)
    ability = fit.grid.theta - (takers @ fit.grid.theta)[:, None]
    slope = (takers * mean * ability).sum(axis=1) / (takers * ability**2).sum(axis=1)
    return np.abs(slope) / np.sqrt((takers * variance).sum(axis=1))


def _shared_through_contrasts(fit: Estimate, pairs: ItemPairs, contrasts: Floats, mean: Floats) -> Floats:
    """Return what the contrasts between several abilities add to the posterior covariance of each pair's curves.

    Within a person's posterior the curves are nearly linear in the contrasts. The general ability's part is taken out
    first, since `_posterior_residuals` has it.
    """
    cells, coordinates = fit.sample.cells, np.vstack([np.ones(contrasts.shape[1]), fit.grid.coordinates])
    n = len(coordinates)
    products = (coordinates[:, None] * coordinates).reshape(n * n, -1)
    with_curves = (coordinates[:, None] * mean).reshape(n * len(mean), -1)

    def features(low: int, first: int, last: int) -> tuple[Floats, Floats]:
        posterior, rows = fit.posterior_of(first, last), cells.rows.take(np.arange(first, last))
        root = np.linalg.cholesky((posterior @ products.T).reshape(-1, n, n) + 1e-12 * np.eye(n))
        coefficients = np.linalg.inv(root)[:, low : low + WIDTH] @ (posterior @ with_curves.T).reshape(-1, n, len(mean))
        out = np.zeros((len(rows.values), WIDTH))
        out[:, : coefficients.shape[1]] = coefficients[rows.owners(), :, cells.category_item[rows.values]]
        return out, out

    parts = [pair_sums(cells, pairs, partial(features, low)).sum(axis=1) for low in range(2, n, WIDTH)]
    return np.sum(parts, axis=0)


@kernel
def _posterior_residuals(
    start: Int1D,
    categories: UInt1D,
    owner: Int1D,
    score: Int1D,
    theta: Float1D,
    posterior: Float2D,
    mean: Float2D,
    variance: Float2D,
    out: Float2D,
) -> None:
    """Fill a row of `out` for each response.

    Column 0 is the residual from the posterior mean of the item's curve. Columns 1 to 3 are the curve's coefficients on
    polynomials that are orthonormal under the person's posterior. Column 4 is the squared residual, and column 5 is its
    expectation under the model.
    """
    n_q = len(theta)
    basis, weighted = np.empty((4, n_q)), np.empty((4, n_q))
    for person in range(len(start) - 1):
        weight, low, high = posterior[person], 0, n_q
        while low < high and weight[low] < 1e-9:
            low += 1
        while low < high and weight[high - 1] < 1e-9:
            high -= 1
        nodes = range(np.uint64(low), np.uint64(high))
        for k in range(4):
            for q in nodes:
                basis[k, q] = theta[q] * basis[k - 1, q] if k else 1.0
            for j in range(k + 1):
                product = 0.0
                for q in nodes:
                    product += weight[q] * basis[k, q] * basis[j, q]
                for q in nodes:
                    basis[k, q] = (
                        basis[k, q] - product * basis[j, q] if j < k else basis[k, q] / math.sqrt(product + 1e-20)
                    )
            for q in nodes:
                weighted[k, q] = weight[q] * basis[k, q]
        for at in range(start[person], start[person + 1]):
            item = np.uint64(owner[categories[at]])
            c0 = c1 = c2 = c3 = spread = 0.0
            for q in nodes:
                c0 += weighted[0, q] * mean[item, q]
                c1 += weighted[1, q] * mean[item, q]
                c2 += weighted[2, q] * mean[item, q]
                c3 += weighted[3, q] * mean[item, q]
                spread += weighted[0, q] * variance[item, q]
            residual, cell = score[categories[at]] - c0, at - start[0]
            out[cell, 0], out[cell, 1], out[cell, 2], out[cell, 3] = residual, c1, c2, c3
            out[cell, 4], out[cell, 5] = residual * residual, max(spread - c1 * c1 - c2 * c2 - c3 * c3, 0.25 * spread)


class PairStatistics:
    """Phi, Q3, X2 and G2 of every listed pair, under the model without testlets."""

    def __init__(self, independent: Estimate, pairs: ItemPairs) -> None:
        self.sample, cells, residuals = independent.sample, independent.sample.cells, _raw_residuals(independent)
        self.observed_pairs = pairs
        sums = correlation_sums(cells, pairs, residuals)
        self.q3 = correlation(*sums)
        known = self.q3[np.isfinite(self.q3)]
        unlisted = pairs.n_unlisted and pairs.n_unlisted * _pooled_q3(cells, pairs, residuals, sums)
        self.mean_q3 = float(ratio(known.sum() + unlisted, len(known) + pairs.n_unlisted))
        self.phi, self.x2, self.g2, self.df = _crosstab_statistics(independent, pairs)

    def table(self, test: ResidualCorrelations) -> pl.DataFrame:
        """Tabulate the pairs. The critical value of adjusted Q3 is that at which the pair would be dependent."""
        sample, first, second = self.sample, self.observed_pairs.first, self.observed_pairs.second
        testlet = np.where(sample.declared[first] == sample.declared[second], sample.declared[first], -1)
        adjusted = self.q3 - self.mean_q3
        dfs, which = np.unique(self.df, return_inverse=True)
        return table(
            item_a=labels(sample.items, first),
            item_b=labels(sample.items, second),
            testlet=labels(sample.testlets, testlet),
            n=self.observed_pairs.n.astype(np.int64),
            phi=self.phi,
            q3=self.q3,
            q3_adjusted=adjusted,
            q3_critical=adjusted - test.r + test.critical,
            x2=self.x2,
            g2=self.g2,
            x2_critical=chdtri(dfs, test.level)[which],
            residual_r=test.r,
            z=test.z,
            dependent=test.dependent,
        )


def _raw_residuals(fit: Estimate) -> Values:
    """Each response less its expectation at the person's EAP."""
    cells, items, eap = fit.sample.cells, fit.items, fit.eap[0]
    theta = (grid := fit.grid.evenly(1025)).theta
    expected = np.empty(len(items) * len(theta))
    for some in slices(len(items), _ITEMS_AT_A_TIME):
        part = items.take(chosen := np.arange(some.start, some.stop))
        chances = part.marginal(fit.params[fit.structure.param_indices(chosen)], grid)
        expected[some.start * len(theta) : some.stop * len(theta)] = part.by_item(chances * part.score[:, None]).ravel()
    node, fraction = np.divmod((eap - theta[0]) / (theta[1] - theta[0]), 1)
    node, sizes = node.astype(np.int64), cells.rows.sizes

    def residuals(first: int, last: int) -> Floats:
        categories = cells.rows.values[cells.rows.start[first] : cells.rows.start[last]]
        at = items.owner[categories] * len(theta) + np.repeat(node[first:last], sizes[first:last])
        below = expected[at]
        rise = np.repeat(fraction[first:last], sizes[first:last]) * (expected[at + 1] - below)
        return items.score[categories] - below - rise

    return residuals


def _pooled_q3(cells: Cells, pairs: ItemPairs, residuals: Values, listed_sums: Floats) -> float:
    """One Q3 for all the unlisted pairs together: the mean product of their standardised residuals.

    A person's products over all pairs follow from the sum of the residuals and that of their squares.
    """
    rows, item = cells.rows, cells.category_item[cells.rows.values]
    values = np.concatenate([residuals(*slab) for slab in rows.slabs()])
    weighted = values * np.repeat(cells.weight, rows.sizes)
    mean = ratio(sum_by(item, weighted, cells.n_items), cells.item_weights)
    variance = ratio(sum_by(item, weighted * values, cells.n_items), cells.item_weights) - mean**2
    scale = np.nan_to_num(ratio(1, np.sqrt(np.maximum(variance, 0))))
    values = (values - mean[item]) * scale[item]
    total, squares = (np.add.reduceat(terms, rows.start[:-1]) for terms in (values, values**2))
    n, x, y, _, _, xy = listed_sums
    first, second = pairs.first, pairs.second
    listed = (xy - mean[first] * y - mean[second] * x + n * mean[first] * mean[second]) @ (scale[first] * scale[second])
    n_products = cells.weight @ (rows.sizes * (rows.sizes - 1.0)) / 2 - n.sum()
    return float(np.clip((cells.weight @ (total**2 - squares) / 2 - listed) / max(n_products, 1e-12), -1, 1))


def _crosstab_statistics(fit: Estimate, listed: ItemPairs) -> Floats:
    """Return phi, X2, G2 and the degrees of freedom, which are NaN if a cell expects fewer than five persons.

    If only some persons answered both items, the expected table is raked to their margins.
    """
    items, cells, first, second = fit.items, fit.sample.cells, listed.first, listed.second
    (table_start, counts), out = crosstabs(cells, listed), np.empty((4, len(listed)))
    # Counts are effective ones, after the design effect of any weights.
    unit, everyone = count_unit(cells) / cells.kish_design_effect, cells.weight.sum() / cells.kish_design_effect
    rounding = cells.n_persons * unit if cells.survey else 0  # weights are counted in whole units
    weighted = fit.marginal * fit.ability_weights()
    shapes, shape = np.unique(items.n_categories[first] * 1000 + items.n_categories[second], return_inverse=True)
    for pairs, height, width in zip(members(shape, len(shapes)), *np.divmod(shapes, 1000), strict=True):
        for part in (pairs[k] for k in slices(len(pairs), max(4096 // (height + width), 1))):
            rows = items.first[first[part]] + np.arange(height)[:, None, None]
            columns = items.first[second[part]] + np.arange(width)[None, :, None]
            places = table_start[part] + np.arange(height * width).reshape(width, height, 1).swapaxes(0, 1)
            observed, x, y = counts[places] * unit, items.score[rows], items.score[columns]
            n, *moments = ((observed * term).sum(axis=(0, 1)) for term in (1, x, y, x * x, y * y, x * y))
            expected = raked = n * np.vecdot(weighted[rows], fit.marginal[columns])
            margins = [observed.sum(axis=axis, keepdims=True) for axis in (0, 1)]
            for axis in (0, 1) * 12:
                raked = raked * (margins[axis] / (raked.sum(axis=axis, keepdims=True) + 1e-300))
            expected = np.where(n < everyone * (1 - 1e-7) - rounding, raked, expected) + 1e-300
            out[0, part] = correlation(n, *moments)
            out[1, part] = ((observed - expected) ** 2 / expected).sum(axis=(0, 1))
            out[2, part] = np.maximum(2 * xlogy(observed, observed / expected).sum(axis=(0, 1)), 0)
            out[3, part] = np.where(expected.min(axis=(0, 1)) >= 5, (height - 1) * (width - 1), np.nan)
    return out
