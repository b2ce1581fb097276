"""The marginal likelihood and its exact gradient, on tables of distinct response patterns in each block of items.

L(person) = sum_q w_q prod_t f_t(pattern | q),    f_t(x | q) = sum_r v_r prod_i P_i(x_i | q, r)
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from itemlab.core.arrays import Floats, Ints, aligned, members, starts, sum_by
from itemlab.core.pool import n_workers, parallel_map
from itemlab.core.rows import Patterns, Rows, distinct_rows, find_patterns
from itemlab.irt.kernels.curves import ItemsOnGrid, curve_gradient, fill_curves
from itemlab.irt.kernels.likelihood import PatternIndex, PatternTables, PersonTables, person_posteriors, sweep_tables
from itemlab.irt.model.items import Items
from itemlab.irt.model.population import Population, QuadratureGrid
from itemlab.responses.cells import Cells

_PROBE_PERSONS = 2048  # persons who decide which stand-alone items are seen together

_NOT_WANTED: Floats = np.empty((0, 0))
_WORTH_A_THREAD = 100_000  # table entries touched
_BATCH = 1 << 16  # categories times nodes whose curves a thread holds at a time


class Layout:
    """Each testlet is a block, and stand-alone items that are taken together are bundled into further blocks.

    A block is cut into chunks of a few items. A pattern's part in one chunk is a piece, which many patterns share.
    """

    def __init__(
        self, cells: Cells, testlet: Ints, block: Ints | None = None, population: Population | None = None
    ) -> None:
        self.cells, self.testlet, self.population = cells, testlet, population
        self.block = _assign_blocks(cells, testlet) if block is None else block
        self.n_blocks = int(self.block.max()) + 1
        self.items = members(self.block, self.n_blocks)
        self.block_testlet = testlet[[items[0] for items in self.items]]
        self.patterns = find_patterns(cells.rows, self.block[cells.category_item], self.n_blocks)
        chunk, first_chunk = self._chunks()
        self.pieces = find_patterns(self.patterns.contents, chunk[cells.category_item], int(first_chunk[-1]))
        self.piece_start = self.pieces.part_start[first_chunk]

    def _chunks(self) -> tuple[Ints, Ints]:
        """The chunk of each item, and the first chunk of each block."""
        bits, n_patterns = np.log2(self.cells.n_categories), np.diff(self.patterns.part_start)
        chunk, first = np.empty(len(bits), np.int64), [0]
        for items, size in zip(self.items, n_patterns, strict=True):
            before = np.cumsum(bits[items]) - bits[items]
            total = before[-1] + bits[items[-1]]
            n = max(2, int(np.ceil(total / np.clip(np.log2(size + 1) - 4, 4, 7))))
            chunk[items] = first[-1] + (before * n / total + 1e-9).astype(np.int64)
            first.append(first[-1] + n)
        return chunk, np.array(first)

    @cached_property
    def category_row(self) -> Ints:
        """Each category's place among those of its block."""
        block = self.block[self.cells.category_item]
        order, row = np.argsort(block, kind="stable"), np.empty(len(block), np.int64)
        row[order] = np.arange(len(block)) - starts(self.n_categories)[block[order]]
        return row

    @cached_property
    def n_categories(self) -> Ints:
        """The number of categories in each block."""
        return np.bincount(self.block[self.cells.category_item])

    @cached_property
    def pattern_weights(self) -> Floats:
        """The summed weight of the persons with each pattern."""
        counts = self.patterns.counts
        return self.cells.weighted_counts(self.patterns.of_row, len(counts)) if self.cells.survey else 1.0 * counts

    @cached_property
    def booklets(self) -> Patterns:
        """The distinct sets of blocks that persons took."""
        of_person = self.patterns.of_row
        blocks = Rows(of_person.start, self.patterns.part.astype(np.uint32)[of_person.values])
        return distinct_rows(blocks, self.n_blocks)

    @cached_property
    def lanes(self) -> list[tuple[int, int]]:
        """Ranges of persons that are summed separately. They depend on the data alone, never on the threads."""
        entries, n_patterns = len(self.patterns.of_row.values), len(self.patterns.counts)
        n = 1 if entries < 50_000 else 2 ** int(np.clip(np.log2(entries / (16 * n_patterns + 20_000)), 1, 4))
        edges = np.linspace(0, self.cells.n_persons, n + 1).astype(int).tolist()
        return list(pairwise(edges))

    def takers(self, block: int) -> tuple[Ints, Ints]:
        """The persons who took a block, and their patterns in it."""
        entries = slice(*self._by_block.indptr[block : block + 2])
        return self._by_block.indices[entries].astype(np.int64), self._by_block.data[entries]

    @cached_property
    def _by_block(self) -> sparse.csc_array:
        """The patterns, as [person, block]."""
        of_person = self.patterns.of_row
        blocks = self.patterns.part.astype(np.int32)[of_person.values]
        shape = self.cells.n_persons, self.n_blocks
        return sparse.csr_array((of_person.values, blocks, of_person.start.astype(np.int32)), shape).tocsc()

    def for_persons(self, persons: Ints) -> "Layout":
        """The same blocks for some of the persons."""
        cells = replace(self.cells, rows=self.cells.rows.take(persons), survey=self.cells.survey_of(persons))
        return Layout(cells, self.testlet, self.block, self.population and self.population.take(persons))


@dataclass(slots=True)
class _Bundle:
    """A block of stand-alone items, while it is being filled."""

    block: int
    takers: int  # a bit for each of the probed persons
    n_patterns: int = 1


def _assign_blocks(cells: Cells, testlet: Ints) -> Ints:
    """Each item's block. A stand-alone item joins a recent bundle that has room and nearly the same takers."""
    block = np.full(len(testlet), -1)
    labels, block[testlet >= 0] = np.unique(testlet[testlet >= 0], return_inverse=True)
    alone, n_blocks = np.flatnonzero(testlet < 0), len(labels)
    if len(alone) == 0:
        return block
    probe = np.arange(0, cells.n_persons, -(-cells.n_persons // _PROBE_PERSONS))
    bundles: list[_Bundle] = []
    for item, answered in zip(alone.tolist(), np.packbits(cells.matrix(alone, probe).T >= 0, axis=1), strict=True):
        takers, size = int.from_bytes(answered.tobytes()), int(cells.n_categories[item])
        max_patterns = min(max(cells.item_counts[item] / 24, 16), 256)
        for bundle in (bundle for bundle in bundles[-31:] if bundle.n_patterns * size <= max_patterns):
            if (bundle.takers & takers).bit_count() >= 0.7 * max((bundle.takers | takers).bit_count(), 1):
                break
        else:
            bundles.append(bundle := _Bundle(n_blocks + len(bundles), takers))
        bundle.n_patterns *= size
        block[item] = bundle.block
    return block


class _Batch(NamedTuple):
    """Some blocks, their items, and scratch space for their curves, each as [category, node]."""

    blocks: Ints
    items: Ints
    prob: Floats
    density: Floats
    counts: Floats  # of the persons expected
    pieces: tuple[Floats, ...]
    work: Floats


class Likelihood:
    """The log-likelihood of one layout on one grid. It keeps the tables of its last evaluation.

    `prior` gives each person their own weights on the ability nodes, in place of the population's. The gradient counts
    each person by `person_weight`, which a caller may change between evaluations.
    """

    def __init__(self, layout: Layout, items: Items, grid: QuadratureGrid, prior: Floats | None = None) -> None:
        self.layout, self.items, self.grid, self.value = layout, items, grid, np.nan
        self.prior = grid.theta_weight[None] if prior is None else prior
        self.person_prior, self.person_weight, population = prior, layout.cells.weight, layout.population
        self._kind: Ints = population.kind if population else np.arange(0 if prior is None else len(prior))
        self._moments = np.empty((layout.cells.n_persons if population and population.n_normal_terms else 0, 3))
        self._by_ability = np.empty((len(items) if population and population.dimensions else 0, len(grid.theta)))
        n_kinds = len(population.design) if population and population.flexible else 0
        n_patterns, n_q = len(layout.patterns.counts), len(grid.theta)
        self.table = aligned(n_patterns + 1, n_q)
        self.table[:] = 1.0
        # One thread needs no table for each lane: it adds each to the first as it goes, in the same order.
        n_lane_tables = len(layout.lanes) if n_workers() > 1 else min(len(layout.lanes), 2)
        self._lanes = aligned(n_lane_tables, n_patterns + n_kinds, n_q)
        self.mass = self._lanes[0, :n_patterns]  # persons expected with each pattern at each ability node
        scale, self.log_scale = np.empty((2, n_patterns))
        self._tables = PatternTables(self.table, self.mass, scale, self.log_scale)
        self.n_z, self.z_weight = grid.n_z[layout.block_testlet + 1], grid.z_weight[layout.block_testlet + 1]
        of_pattern, of_piece = layout.pieces.of_row, layout.pieces.contents
        runs = (
            of_pattern.start,
            of_pattern.values,
            of_piece.start,
            layout.category_row[of_piece.values].astype(np.uint32),
        )
        by_block = layout.piece_start, layout.n_categories, self.n_z, self.z_weight
        self._index = PatternIndex(layout.patterns.part_start, *runs, *by_block)
        self._n_pieces, self._widest = np.diff(layout.piece_start), int(items.n_categories.max())
        cost = np.cumsum(self.n_z * n_q * (np.diff(layout.patterns.part_start) + 8 * np.bincount(layout.block)))
        n_tasks = min(4 * n_workers(), cost[-1] // _WORTH_A_THREAD) if n_workers() > 1 else 1
        edges = np.unique(np.searchsorted(cost, cost[-1] * np.arange(1, n_tasks) / max(n_tasks, 1)))
        self._tasks = [self._task(blocks) for blocks in np.split(np.arange(layout.n_blocks), edges) if len(blocks)]

    def _task(self, blocks: Ints) -> list[_Batch]:
        """One thread's blocks, in batches that share scratch space. A bank's curves are never all held at once."""
        layout, n_nodes = self.layout, self.n_z[blocks] * len(self.grid.theta)
        label = 2 * (np.cumsum(n_nodes * layout.n_categories[blocks]) // _BATCH)
        if label[-1]:
            label += self.n_z[blocks] == 1  # stand-alone items need far shorter rows
        parts = np.split(blocks, np.flatnonzero(np.diff(label)) + 1)
        shapes = list(map(self._scratch_shape, parts))
        space = aligned(max(sum(rows) * n_nodes for rows, n_nodes in shapes))
        return [self._batch(part, space) for part in parts]

    def _scratch_shape(self, blocks: Ints) -> tuple[list[int], int]:
        """The rows of each of a batch's tables, and their length."""
        n_categories, n_pieces = int(self.layout.n_categories[blocks].sum()), int(self._n_pieces[blocks].max()) + 2
        return [*[n_categories] * 3, n_pieces, n_pieces, self._widest + 1], int(self.n_z[blocks].max()) * len(
            self.grid.theta
        )

    def _batch(self, blocks: Ints, space: Floats | None = None) -> _Batch:
        rows, n_nodes = self._scratch_shape(blocks)
        tables = (np.empty(sum(rows) * n_nodes) if space is None else space[: sum(rows) * n_nodes]).reshape(-1, n_nodes)
        prob, density, counts, *pieces, work = (tables[a:b] for a, b in pairwise(accumulate(rows, initial=0)))
        items = np.concatenate([self.layout.items[b] for b in blocks])
        return _Batch(blocks, items, prob, density, counts, tuple(pieces), work)

    def _sweep(self, batch: _Batch, *, backward: bool) -> None:
        sweep_tables(int(backward), batch.blocks, *self._index, *self._tables, batch.prob, batch.counts, *batch.pieces)

    def block_curves(self, blocks: range, on_grid: ItemsOnGrid, *, counted: bool) -> tuple[Floats, Floats, Floats]:
        """Some blocks' probabilities, densities and, if `counted`, expected counts, at the last point evaluated."""
        batch = self._batch(np.array(blocks))
        fill_curves(batch.items, *on_grid, batch.prob, batch.density)
        if counted:
            self._sweep(batch, backward=True)
        return batch.prob, batch.density, batch.counts

    def on(self, grid: QuadratureGrid) -> "Likelihood":
        """The same likelihood on this grid, with new tables."""
        return Likelihood(self.layout, self.items, grid, self.person_prior)

    def grid_at(self, params: Floats) -> QuadratureGrid:
        """The grid, with the shape and the abilities that the population has at these parameter values."""
        population = self.layout.population
        return population.grid_at(params[self.items.n_params :], self.grid) if population else self.grid

    def forward(self, params: Floats, posterior: Floats | None = None) -> float:
        """The log-likelihood alone. `posterior`, if given, is filled for each person."""
        grid = self.grid_at(params)
        return self._forward(self.items.on_grid(params, grid), grid, posterior)

    def _forward(self, on_grid: ItemsOnGrid, grid: QuadratureGrid, posterior: Floats | None) -> float:
        layout = self.layout
        if layout.population:
            self.prior = layout.population.weights(on_grid.params[self.items.n_params :], grid)
        persons, kept = self._persons(0, layout.cells.n_persons), _NOT_WANTED if posterior is None else posterior

        def fill_tables(task: list[_Batch]) -> None:
            for batch in task:
                fill_curves(batch.items, *on_grid, batch.prob, batch.density)
                self._sweep(batch, backward=False)

        def sum_lane(lane: int) -> float:
            if lane >= len(self._lanes):
                self._lanes[0] += self._lanes[1]
            mass = self._lanes[min(lane, len(self._lanes) - 1)]
            return person_posteriors(*layout.lanes[lane], *persons, mass, kept, self._moments)

        parallel_map(fill_tables, self._tasks)
        loglik = sum(parallel_map(sum_lane, range(len(layout.lanes)), when=len(self._lanes) == len(layout.lanes)))
        for of_lane in self._lanes[1:]:
            self._lanes[0] += of_lane
        self.value = loglik + float(layout.pattern_weights @ self.log_scale)
        return self.value

    def __call__(self, params: Floats, posterior: Floats | None = None) -> tuple[float, Floats]:
        """The log-likelihood and its gradient by `params`."""
        gradient, grid = np.empty(len(params)), self.grid_at(params)
        on_grid = self.items.on_grid(params, grid)

        def backward(task: list[_Batch]) -> None:
            for batch in reversed(task):
                if batch is not task[-1]:  # whose curves are still in the scratch space
                    fill_curves(batch.items, *on_grid, batch.prob, batch.density)
                self._sweep(batch, backward=True)
                tables = batch.prob, batch.density, batch.counts
                curve_gradient(batch.items, *on_grid, *tables, batch.work, gradient, self._by_ability)

        self._forward(on_grid, grid, posterior)
        parallel_map(backward, self._tasks)
        if population := self.layout.population:
            gradient[self.items.n_params :] = self._population_gradient(population, params[self.items.n_params :], grid)
        return self.value, gradient

    def _population_gradient(self, population: Population, coefficients: Floats, grid: QuadratureGrid) -> Floats:
        weight, parts = self.person_weight, []
        sizes = population.sizes(weight)[:, None]
        if population.flexible:
            mass = self._lanes[0, len(self.mass) :]
            parts.append(population.flexible_gradient(coefficients, grid, mass - sizes * self.prior))
        elif population.n_normal_terms:
            sums = np.column_stack([sum_by(self._kind, weight * moment, len(sizes)) for moment in self._moments.T[:2]])
            expected = sizes * (self.prior @ grid.theta[:, None] ** [1, 2])
            parts.append(population.normal_gradient(coefficients, sums - expected))
        if dimensions := population.dimensions:
            measures = self.items.dimension == np.arange(len(dimensions))[:, None]
            by_loading = measures @ (self._by_ability @ grid.coordinates.T)
            parts.append(dimensions.gradient(population.split(coefficients).spread, by_loading))
        return np.concatenate(parts)

    def _persons(self, first: int, last: int) -> PersonTables:
        rows, kind, weight = self.layout.patterns.of_row, self._kind[first:last], self.person_weight[first:last]
        start = rows.start[first : last + 1]
        return PersonTables(start, rows.values, self.table, self.prior, kind, self.grid.theta, weight)

    def posterior_of(self, first: int, last: int) -> Floats:
        """The posteriors of a range of persons, from the tables of the last evaluation."""
        posterior = np.empty((last - first, len(self.grid.theta)))
        person_posteriors(0, last - first, *self._persons(first, last), _NOT_WANTED, posterior, _NOT_WANTED)
        return posterior

    def by_person(self, params: Floats) -> Floats:
        """Each person's posterior mean of theta and of its square, and log-likelihood, as [3, person]."""
        self._moments = np.empty((self.layout.cells.n_persons, 3))
        self.forward(params)
        self._moments[:, 2] += self.layout.patterns.of_row.totals(self.log_scale)
        return self._moments.T

    def empty_posterior(self) -> Floats:
        return np.empty((self.layout.cells.n_persons, len(self.grid.theta)))

    def category_mass(self) -> Floats:
        """Persons expected in each category at each ability node."""
        return np.asarray(self.layout.patterns.contents.incidence(len(self.items.owner)).T @ self.mass)
