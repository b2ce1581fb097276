"""Each block's information if ability were known, its patterns' scores, and the metric that is made of them."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from itemlab.core.arrays import Floats, Ints, starts
from itemlab.core.lanes import LANES, in_lanes
from itemlab.core.pool import parallel_map
from itemlab.irt.kernels import information as kernels
from itemlab.irt.kernels.curves import curve_derivatives
from itemlab.irt.likelihood.marginal import Likelihood
from itemlab.irt.model.structure import Structure

BUFFER = 1 << 17  # numbers in one matrix product: few enough to stay in cache and to round well in single precision
# A metric need not be exact: it takes some of a block's patterns, at the nodes where they have some persons.
_METRIC_PATTERNS, _METRIC_MASS = 1000, 1e-2
_USUAL_NODES = 64  # of one ability


class BlockDerivatives:
    """The free parameters of each block, numbered from 0 within it, and its patterns' scores by them."""

    def __init__(self, likelihood: Likelihood, structure: Structure, x: Floats) -> None:
        self.likelihood, layout, items = likelihood, likelihood.layout, likelihood.items
        params = structure.params(x)
        self.chain = structure.specific_slope_derivatives(x)
        self.grid, self.n_parameters = likelihood.grid_at(params), len(x)
        self.on_grid = items.on_grid(params, self.grid)
        block, past = np.repeat(layout.block, items.n_categories + 2), len(structure) + 1
        param_keys = block * past + structure.source[: items.n_params] % past  # a constant sorts last
        keys = np.unique(np.concatenate([param_keys, np.arange(1, layout.n_blocks + 1) * past - 1]))
        first = np.searchsorted(keys, np.arange(layout.n_blocks + 1) * past)
        self.column = np.searchsorted(keys, param_keys) - first[block]
        self.parameters = [keys[first[b] : first[b + 1] - 1] % past for b in range(layout.n_blocks)]
        of_item = items.slope_index[items.owner], items.n_categories[items.owner] + 2
        self._first_row, self._pattern_block = starts(layout.n_categories), layout.patterns.part
        self.place = np.column_stack([self._first_row[layout.block[items.owner]] + layout.category_row, *of_item])
        n_normal_terms = layout.population.n_normal_terms if layout.population else 0
        self.normal_source = structure.source[items.n_params :][:n_normal_terms]  # the parameters of those terms
        self.min_weight = float(layout.cells.weight.min(initial=1))
        self._steepest = np.zeros(layout.n_blocks)  # the squared derivative of a specific slope by its variance
        np.maximum.at(self._steepest, layout.block, self.chain[:, 1] ** 2)
        self._widest = np.zeros(layout.n_blocks, np.int64)  # the most categories of an item
        np.maximum.at(self._widest, layout.block, items.n_categories)
        self.large = likelihood.table.size * int(likelihood.n_z.max()) > 5_000 * len(self.runs)  # worth threads

    @cached_property
    def runs(self) -> list[range]:
        """Consecutive blocks of one shape, which are worked on together. A bank has thousands of small ones."""
        likelihood, layout = self.likelihood, self.likelihood.layout
        width, n_patterns = np.array(list(map(len, self.parameters))), np.diff(layout.patterns.part_start)
        n_scores = layout.n_categories * (self._widest + 2) * likelihood.n_z + n_patterns * width
        share = np.cumsum(n_scores) * len(likelihood.grid.theta) // BUFFER
        sampled = np.cumsum(n_patterns > _METRIC_PATTERNS)  # such a block is a run by itself
        shape = np.column_stack([width, self._widest, likelihood.n_z, np.log2(n_patterns + 1) // 2, share, sampled])
        ends = np.diff(shape, axis=0).any(axis=1) | (n_patterns[:-1] > _METRIC_PATTERNS)
        return [range(*edges) for edges in pairwise([0, *(np.flatnonzero(ends) + 1).tolist(), layout.n_blocks])]

    def patterns_of(self, run: range) -> slice:
        return slice(*self.likelihood.layout.patterns.part_start[[run.start, run.stop]].tolist())

    def empty_scores(self, run: range) -> Floats:
        """Room for the scores of a run's patterns, as [pattern, node, parameter]."""
        patterns, n_q = self.patterns_of(run), len(self.likelihood.grid.theta)
        return np.zeros((patterns.stop - patterns.start, n_q, len(self.parameters[run.start])), np.float32)

    def information(self, run: range, scores_out: Floats | None = None) -> Floats:
        """Each block's information given ability: by outer products, or the observed one if there are `scores_out`."""
        likelihood, b, outer = self.likelihood, run.start, scores_out is None
        n_q, n_z, width = len(likelihood.grid.theta), int(likelihood.n_z[b]), len(self.parameters[b])
        tables, complete = self._tables(run, outer=outer)
        counts, span = likelihood.layout.patterns.counts, self.patterns_of(run)
        patterns, share = np.arange(span.start, span.stop), 1.0
        if outer and len(run) == 1 and len(patterns) > (n_sampled := max(_METRIC_PATTERNS, 20 * (width + 1))):
            patterns = patterns[:: len(patterns) // n_sampled].copy()
            share = counts[patterns].sum() / counts[span].sum()
        negligible = kernels.NEGLIGIBLE * self.min_weight
        # The score of a variance near 0 is large, and its terms nearly cancel, so it needs more of the effect's nodes.
        min_node_mass = negligible / n_q / max(self._steepest[b : run.stop].max(), 1)
        min_mass = negligible / max(n_q / _USUAL_NODES, 1)  # several abilities have many more nodes to drop
        rules = _METRIC_MASS if outer else min_mass, min_node_mass, int(outer)
        means = np.empty((0, 0, 0), np.float32) if scores_out is None else scores_out
        n_vectors = min(BUFFER // max(width, 1), len(patterns) * n_q * (1 if outer else n_z)) // len(run)
        spare = n_z + LANES  # the most that one pattern at one node writes, so that the kernel always gets on
        room = (n_vectors + spare) | 1  # an odd length keeps the rows from competing for the same places in the cache
        vectors, total, done = np.zeros((len(run), width, room), np.float32), np.zeros((len(run), width, width)), 0
        while width and done < n_q * len(patterns):
            done, n = kernels.pattern_scores(done, patterns, tables, *rules, means, vectors)
            total += vectors[..., :n] @ vectors[..., :n].swapaxes(1, 2)
            if len(run) > 1:  # a block may get fewer vectors the next time
                vectors[:] = 0
        return total / share if outer else complete - total

    def _tables(self, run: range, *, outer: bool) -> tuple[kernels.BlockTables, Floats]:
        """What a run's scores are made from and, unless `outer`, its blocks' complete-data information."""
        likelihood, layout, b = self.likelihood, self.likelihood.layout, run.start
        n_q, n_z, width = len(likelihood.grid.theta), int(likelihood.n_z[b]), len(self.parameters[b])
        items, contents = np.concatenate(layout.items[b : run.stop]), layout.patterns.contents
        curves = likelihood.block_curves(run, self.on_grid, counted=not outer)
        score = np.zeros((n_q, len(curves[0]), self._widest[b] + 2, n_z))
        work = np.empty((2, self._widest[b] + 1, n_z * n_q))
        complete = np.zeros((0 if outer else len(run), width + 1, width + 1))  # the last column takes the constants
        curve_derivatives(items, self.on_grid, *curves, *work, self.chain, layout.block, self.column, score, complete)
        indices = b, self._first_row[b], self._pattern_block, contents.start, contents.values, self.place, self.column
        values = likelihood.z_weight[b, :n_z], curves[0], in_lanes(score), likelihood.mass
        return kernels.BlockTables(*indices, *values), complete[:, :-1, :-1]


def block_metric(likelihood: Likelihood, structure: Structure, x: Floats, curvature: Floats) -> Any:
    """A cheap, positive definite stand-in for the inverse information, block-diagonal and sparse.

    `curvature` is added to the diagonal. A parameter that several blocks share, or none has, is a block of its own.
    """
    blocks = BlockDerivatives(likelihood, structure, x)
    shared = np.bincount(np.concatenate(blocks.parameters), minlength=len(x)) != 1
    if population := likelihood.layout.population:
        by_param = np.append(np.zeros(likelihood.items.n_params), population.rough_information())
        curvature = curvature + structure.gradient(x, by_param)

    def invert(run: range) -> tuple[Floats, Ints, Ints, Floats]:
        """The diagonals, and the rows, columns and values of the inverses of the unshared parts."""
        information, parameters = blocks.information(run), np.array(blocks.parameters[run.start : run.stop])
        diagonal, identity = information.diagonal(axis1=1, axis2=2), np.eye(parameters.shape[1])
        ridge = (curvature[parameters] + 1e-3 * diagonal + 0.02)[:, None] * identity
        rows, columns = np.broadcast_arrays(parameters[:, :, None], parameters[:, None])
        unshared = ~(shared[rows] | shared[columns])
        inverse = np.linalg.inv(np.where(unshared, information + ridge, identity))
        return diagonal.ravel(), rows[unshared], columns[unshared], inverse[unshared]

    diagonals, rows, columns, values = map(
        np.concatenate, zip(*parallel_map(invert, blocks.runs, when=blocks.large), strict=True)
    )
    diagonal = np.bincount(np.concatenate(blocks.parameters), diagonals, len(x)) + curvature + 0.02
    rows, columns = (np.append(np.flatnonzero(shared), index) for index in (rows, columns))
    return sparse.csr_array((np.append(1 / diagonal[shared], values), (rows, columns)), (len(x), len(x)))
