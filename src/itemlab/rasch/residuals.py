"""Analysis of the residuals: principal components, correlated pairs, and fit by ability or by any other grouping."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import count, pairwise
from typing import cast

import numpy as np
import polars as pl
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.special import stdtrit

from itemlab.classical.cross_products import SparseProducts, cross_products, is_dense
from itemlab.classical.pair_sums import ItemPairs, correlation_sums
from itemlab.core.arrays import Floats, Ints, correlation, ratio, slices, starts, sum_by
from itemlab.core.pool import parallel_map
from itemlab.core.progress import announce
from itemlab.core.rows import Rows
from itemlab.core.tables import labels, table
from itemlab.rasch import kernels
from itemlab.rasch.design import Inestimable
from itemlab.rasch.jml import JmlSolution, calibrate
from itemlab.rasch.measures import Measures, zstd
from itemlab.responses.cells import Cells

_N_CONTRASTS = 5
_SLAB = 1 << 15  # responses
_UNIFORMS_PER_CALL = 4096  # drawn for an item at a time, on average
_SIMULATING = "Simulating the residuals' principal components"
_MANY_ITEMS = 1000  # beyond, Lanczos's method finds the first components faster than a full reduction
_FEW_ITEMS = 200  # up to which the matrix of correlations is formed even for a sparse design
# Of an eigenvector's residual. Its eigenvalue, which is all that a simulation needs, errs by far less.
_TOLERANCE, _SIMULATION_TOLERANCE = 1e-7, 1e-3
_SIMULATED_RESPONSES = 5_000_000  # in all, over 5 to 100 data sets
_MAX_RESPONSES_IN_PARALLEL = 20_000_000  # larger data are simulated one set at a time, with all threads on it


class Residuals:
    """The residuals of the items and persons that are not extreme, which are numbered from 0 here."""

    def __init__(self, solution: JmlSolution) -> None:
        self.solution, self.items = solution, np.flatnonzero(solution.scales.items)
        self.cells, self.persons = solution.design.cells.select(self.items, np.flatnonzero(solution.scales.persons))
        self.theta, self._curves = solution.theta[self.persons], solution.curves.for_kernels
        first, step, _, odds, _ = self._curves
        owner, chosen = self.items[self.cells.category_item], solution.design.cells.categories_of(self.items)
        low, high = first[owner], first[owner + 1]
        root_odds = np.sqrt(odds[high - 1]) * (step[high - 1] == 1)
        self._answers = kernels.Answers(low, high, step[solution.scales.chosen[chosen]], root_odds)

    def _filled(self, first: int, last: int, *, standardised: bool) -> tuple[Floats, Floats]:
        start, values = self.cells.rows.start[first : last + 1], self.cells.rows.values
        out = np.empty(start[-1] - start[0]), np.empty(0 if standardised else start[-1] - start[0])
        kernels.residuals(self._curves, self._answers, start, values, self.theta[first:last], *out)
        return out

    def of(self, first: int, last: int) -> tuple[Floats, Floats]:
        """The residual and the variance of each response of these persons."""
        return self._filled(first, last, standardised=False)

    def _standardised(self, first: int, last: int) -> Floats:
        return self._filled(first, last, standardised=True)[0]

    def slabs(self) -> list[tuple[int, int]]:
        """Ranges of persons whose residuals fit in the processor's cache."""
        return self.cells.rows.slabs(_SLAB, at_least=16 * len(self._answers.step))

    @cached_property
    def _counts_by_slab(self) -> tuple[list[tuple[int, int]], Ints]:
        """Ranges of persons, and their numbers of responses as [range, item]."""
        rows, owner = self.cells.rows, self.cells.category_item
        slabs = rows.slabs(at_least=_UNIFORMS_PER_CALL * len(self.items))
        counts = [sum_by(owner, rows.take(np.arange(*slab)).counts(len(owner))) for slab in slabs]
        return slabs, np.array(counts, np.int64)

    def _uniforms(self, rng: np.random.Generator) -> Iterator[tuple[tuple[int, int], Floats, Ints]]:
        """For each range of persons, a uniform number for each response, and where each item's numbers start.

        The generator's numbers go to the items in turn, so it leaps to each item's share for these persons. The
        answers that a seed gives then depend on no range's size.
        """
        (slabs, counts), position = self._counts_by_slab, 0
        offsets = starts(counts.T.ravel())[:-1].reshape(-1, len(slabs)).T
        for slab, of_items, start in zip(slabs, offsets, map(starts, counts), strict=True):
            uniform = np.empty(start[-1])
            for offset, (low, high) in zip(of_items.tolist(), pairwise(start.tolist()), strict=True):
                if offset != position:
                    cast(np.random.PCG64, rng.bit_generator).advance(offset - position)
                rng.random(out=uniform[low:high])
                position = offset + high - low
            yield slab, uniform, start

    def redrawn(self, ability: Floats, rng: np.random.Generator) -> Cells:
        """New answers to the same items by the same persons, as the model makes them at these abilities."""
        rows, scales, drawn = self.cells.rows, self.solution.scales, np.empty_like(self.cells.rows.values)
        for (first, last), *uniforms in self._uniforms(rng):
            persons = rows.start[first : last + 1], rows.values, ability[first:last]
            kernels.draw(self._curves, self._answers, *persons, self.cells.category_item, *uniforms, drawn)
        return Cells.of(Rows(rows.start, drawn), scales.owner, scales.score, len(scales.top), self.cells.survey)

    def _correlation_matrix(self) -> Floats:
        n, (totals, matrix) = self.cells.weight.sum(), cross_products(self.cells, self._standardised)
        squares = np.diag(matrix).copy()
        for block in slices(len(self.items), 64):  # in place, since a long test's takes much memory
            sums = totals[block, None], totals, squares[block, None], squares
            matrix[block] = np.nan_to_num(correlation(n, *sums, matrix[block]))
        np.fill_diagonal(matrix, 1.0)
        return matrix

    def _correlation_operator(self) -> LinearOperator:
        """The same matrix, as a product with the residuals and their transpose."""
        rows, weight, n_items = self.cells.rows, self.cells.weight, len(self.items)
        items = Rows(rows.start, self.cells.category_item.astype(np.uint32)[rows.values])
        values, (totals, squares) = np.empty(len(rows.values), np.float32), np.zeros((2, n_items))
        for first, last in self.slabs():
            part, z = slice(rows.start[first], rows.start[last]), self._standardised(first, last)
            values[part], item = z, items.values[part].astype(np.int64)
            weighted = z * np.repeat(weight[first:last], rows.sizes[first:last]) if self.cells.survey else z
            totals, squares = totals + sum_by(item, weighted, n_items), squares + sum_by(item, weighted * z, n_items)
        mean, products = totals / weight.sum(), SparseProducts(items, values, weight)
        varies = squares - totals * mean > 1e-10 * squares
        scale = varies / np.sqrt(np.where(varies, squares - totals * mean, 1))

        def multiply(vector: Floats) -> Floats:
            scaled = scale * vector
            return np.where(varies, scale * (products @ scaled - totals * (mean @ scaled)), vector)

        return LinearOperator((n_items, n_items), multiply, dtype=float)

    def components(self, n_components: int, tolerance: float = _TOLERANCE) -> tuple[Floats, Floats]:
        """Eigenvalues, in items, and loadings of the standardised residuals' correlations. A blank counts as 0."""
        n_items = len(self.items)
        formed = n_items <= _FEW_ITEMS or is_dense(self.cells)
        matrix = self._correlation_matrix() if formed else self._correlation_operator()
        if formed and n_items <= _MANY_ITEMS:
            values, vectors = linalg.eigh(matrix, subset_by_index=(max(n_items - n_components, 0), n_items - 1))
        else:
            start = np.random.default_rng(0).normal(size=n_items)
            values, vectors = eigsh(matrix, n_components, which="LA", v0=start, ncv=40, tol=tolerance)
        values, vectors = np.maximum(values[::-1], 0), vectors[:, ::-1]
        largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))]  # its loading is made positive
        return values, vectors * np.sqrt(values) * np.sign(largest)

    def correlations(self, pairs: ItemPairs, *, standardised: bool) -> Floats:
        """The correlation of each pair's residuals."""
        values = self._standardised if standardised else lambda first, last: self.of(first, last)[0]
        return correlation(*correlation_sums(self.cells, pairs, values))

    def ability_groups(self, n_groups: int = 10) -> Ints:
        """Each person's group by measure. The groups are of about equal size, and equal measures stay together."""
        theta = self.theta.round(6)
        edges = np.quantile(theta, np.arange(1, n_groups) / n_groups, method="lower")
        return np.unique(np.searchsorted(edges, theta), return_inverse=True)[1]

    def by_group(self, group: Ints) -> Floats:
        """For groups of persons: count, measure, score, residual and variance summed, as [5, item, group]."""
        cells, group = self.cells, group.astype(np.int64)
        sums = np.zeros((group.max() + 1, len(cells.category_score), 4))
        for first, last in self.slabs():
            of_persons = group[first:last], cells.weight[first:last], self.theta[first:last]
            start = cells.rows.start[first : last + 1]
            kernels.add_by_group(start, cells.rows.values, *of_persons, *self.of(first, last), sums)
        n, theta, residual, variance = sums.T
        by_category = [n, theta, n * cells.category_score[:, None], residual, variance]
        return np.add.reduceat(by_category, cells.category_start[:-1], axis=1)

    def by_item_group(self, group: Ints) -> Floats:
        """For groups of items, skipping those numbered -1: residual and variance summed, as [2, person, group]."""
        rows, width, column = self.cells.rows, int(group.max()) + 2, group[self.cells.category_item] + 1
        out = np.zeros((2, len(self.persons) * width))
        for first, last in self.slabs():
            start, size = rows.start[first : last + 1], (last - first) * width
            cell = np.repeat(np.arange(0, size, width), np.diff(start)) + column[rows.values[start[0] : start[-1]]]
            out[:, first * width : last * width] = [sum_by(cell, part, size) for part in self.of(first, last)]
        return out.reshape(2, -1, width)[:, :, 1:]


def between_fit(residual: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Smith's between-group mean square and its ZSTD, from sums by group along the last axis."""
    df = (variance > 0).sum(axis=-1) - 1
    mean_square = ratio(np.nansum(ratio(residual**2, variance), axis=-1), df)
    return mean_square, zstd(mean_square, ratio(2, df))


def simulated(
    residuals: Residuals, statistic: Callable[[Residuals], Floats], n_runs: int, seed: np.random.SeedSequence
) -> list[Floats]:
    """A statistic on data that the model makes for the same persons and items, each calibrated afresh.

    Abilities are drawn from each person's posterior, because the estimates themselves spread too widely.
    """
    design, theta, rows = residuals.solution.design, residuals.theta, residuals.cells.rows
    sets, slabs = (
        residuals.solution.item_sets.among(residuals.solution.scales.items, residuals.persons)[0],
        residuals.slabs(),
    )
    information = [np.add.reduceat(residuals.of(a, b)[1], rows.start[a:b] - rows.start[a]) for a, b in slabs]
    error = np.mean(1 / np.concatenate(information))
    reliability = float(np.clip(1 - error / max(theta.var(), 1e-9), 0.05, 1))
    expected = theta.mean() + reliability * (theta - theta.mean())

    def run(run_seed: np.random.SeedSequence) -> Floats | None:
        rng = np.random.default_rng(run_seed)
        made = residuals.redrawn(rng.normal(expected, np.sqrt(reliability * error)), rng)
        item_anchor, person_anchor = np.full(made.n_items, np.nan), np.full(made.n_persons, np.nan)
        free = replace(design, cells=made, item_anchor=item_anchor, person_anchor=person_anchor)
        try:
            return statistic(Residuals(calibrate(free, sets, start=residuals.solution.curves, rough=True)))
        except Inestimable:
            return None

    found = parallel_map(run, seed.spawn(n_runs), when=len(rows.values) < _MAX_RESPONSES_IN_PARALLEL)
    return [values for values in found if values is not None]


def upper_limit(draws: Floats) -> Floats:
    """The one-sided 95% prediction limit for one more draw, if the draws (rows) are about normal."""
    n = len(draws)
    return draws.mean(axis=0) + stdtrit(n - 1, 0.95) * draws.std(axis=0, ddof=1) * np.sqrt(1 + 1 / n)


def contrast_tables(measures: Measures, residuals: Residuals, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The table of eigenvalues, beside those of data that fit the model, and the table of the items' loadings."""
    values, loadings = residuals.components(_N_CONTRASTS)
    n_runs = int(np.clip(_SIMULATED_RESPONSES / len(residuals.cells.rows.values), 5, 100))
    finished = count(1)

    def eigenvalues_of(run: Residuals) -> Floats:
        found = run.components(_N_CONTRASTS, _SIMULATION_TOLERANCE)[0]
        announce(f"{_SIMULATING}: {next(finished) / n_runs:.0%}")
        return found

    announce(_SIMULATING)
    draws = simulated(residuals, eigenvalues_of, n_runs, np.random.SeedSequence(seed))
    null = [draw for draw in draws if len(draw) == len(values)]
    unknown = np.full(len(values), np.nan)
    eigenvalues = table(
        contrast=np.arange(1, len(values) + 1),
        eigenvalue=values,
        null_mean=np.mean(null, axis=0) if null else unknown,
        null_95=upper_limit(np.array(null)) if len(null) > 2 else unknown,
        n_simulations=np.full(len(values), len(null)),
    )
    by_contrast = {f"contrast_{k + 1}": column for k, column in enumerate(loadings.T)}
    return eigenvalues, table(item=labels(measures.units.names, residuals.items), **by_contrast)


def pair_table(measures: Measures, residuals: Residuals, pairs: ItemPairs) -> pl.DataFrame:
    """The residual correlations of the listed pairs of items."""
    return table(
        item_a=labels(measures.units.names, residuals.items[pairs.first]),
        item_b=labels(measures.units.names, residuals.items[pairs.second]),
        n=pairs.n.astype(np.int64),
        raw_residual_r=residuals.correlations(pairs, standardised=False),
        standardized_residual_r=residuals.correlations(pairs, standardised=True),
    )


def curve_table(measures: Measures, residuals: Residuals) -> pl.DataFrame:
    """Observed and expected mean scores in ten groups by measure."""
    n, theta, score, residual, _ = residuals.by_group(residuals.ability_groups())
    kept = n > 0
    return table(
        item=labels(measures.units.names, residuals.items[np.nonzero(kept)[0]]),
        theta=measures.origin + measures.unit * measures.person_factor * ratio(theta, n)[kept],
        n=n[kept],
        observed=ratio(score, n)[kept],
        fitted=ratio(score - residual, n)[kept],
    )
