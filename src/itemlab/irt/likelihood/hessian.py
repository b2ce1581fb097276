"""The observed information by Louis' identity, from the tables of the last evaluation.

It is the complete-data information, less the posterior variance of the complete-data score. That variance has a part
over each testlet's effect, which depends on the pattern alone, and a part over ability, which needs the persons.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from itemlab.core.arrays import Floats, Ints, members, slices, starts, sum_by
from itemlab.core.lanes import LANES, in_lanes
from itemlab.core.linalg import add_sparse
from itemlab.core.pool import n_workers, parallel_map, parallel_stream
from itemlab.core.rows import Rows
from itemlab.irt.kernels import information as kernels
from itemlab.irt.kernels.curves import curve_derivatives
from itemlab.irt.likelihood.marginal import Likelihood
from itemlab.irt.model.structure import Structure

_BUFFER = 1 << 17  # numbers in one matrix product: few enough to stay in cache and to round well in single precision
_MIN_TAKERS = 12  # of a booklet, for a matrix product of its own to pay
_MAX_SCORES = 1 << 25  # pattern scores held at a time
# A metric need not be exact: it takes some of a block's patterns, at the nodes where they have some persons.
_METRIC_PATTERNS, _METRIC_MASS = 1000, 1e-2
_NUDGE = 1e-6  # of a parameter, for a derivative by differences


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
        self.place = np.column_stack([layout.category_row, *of_item])
        n_normal_terms = layout.population.n_normal_terms if layout.population else 0
        self.normal_source = structure.source[items.n_params :][:n_normal_terms]  # the parameters of those terms
        self.min_weight = float(layout.cells.weight.min(initial=1))
        self._steepest = np.zeros(layout.n_blocks)  # the squared derivative of a specific slope by its variance
        np.maximum.at(self._steepest, layout.block, self.chain[:, 1] ** 2)
        self.large = likelihood.table.size * int(likelihood.n_z.max()) > 5_000 * layout.n_blocks  # worth threads

    def information(self, b: int, scores_out: Floats | None = None) -> Floats:
        """Block b's information given ability: by outer products, or the observed one if `scores_out` is to be set."""
        likelihood, items, outer = self.likelihood, self.likelihood.layout.items[b], scores_out is None
        n_q, n_z, width = len(likelihood.grid.theta), int(likelihood.n_z[b]), len(self.parameters[b])
        sizes = likelihood.items.n_categories[items]
        score, work = np.zeros((n_q, sizes.sum(), sizes.max() + 2, n_z)), np.empty((2, sizes.max() + 1, n_z * n_q))
        complete = np.zeros((0, 0) if outer else (width + 1, width + 1))  # the last column takes the constants
        tables = likelihood.block_curves(b, self.on_grid, counted=not outer)
        curve_derivatives(items, self.on_grid, *tables, *work, self.chain, self.column, score, complete)

        listed = likelihood.layout.patterns
        patterns, share = np.arange(listed.part_start[b], listed.part_start[b + 1]), 1.0
        if outer and len(patterns) > (n_sampled := max(_METRIC_PATTERNS, 20 * (width + 1))):
            share, patterns = 1 / listed.counts[patterns].sum(), patterns[:: len(patterns) // n_sampled].copy()
            share *= listed.counts[patterns].sum()
        indices = listed.contents.start, listed.contents.values, self.place, self.column
        block = kernels.BlockTables(*indices, likelihood.z_weight[b, :n_z], tables[0], in_lanes(score), likelihood.mass)
        min_mass = _METRIC_MASS if outer else kernels.NEGLIGIBLE * self.min_weight
        # The score of a variance near 0 is large, and its terms nearly cancel, so it needs more of the effect's nodes.
        min_node_mass = kernels.NEGLIGIBLE * self.min_weight / n_q / max(float(self._steepest[b]), 1)
        means = np.empty((0, 0, 0), np.float32) if scores_out is None else scores_out
        # An odd length keeps the rows from competing for the same places in the cache.
        room = min(_BUFFER // max(width, 1), len(patterns) * n_q * (1 if outer else n_z)) + n_z + LANES | 1
        vectors, total, done = np.empty((width, room), np.float32), np.zeros((width, width)), 0
        while width and done < n_q * len(patterns):
            done, n = kernels.pattern_scores(done, patterns, block, min_mass, min_node_mass, int(outer), means, vectors)
            total += vectors[:, :n] @ vectors[:, :n].T
        return total / share if outer else complete[:-1, :-1] - total


def block_metric(likelihood: Likelihood, structure: Structure, x: Floats, curvature: Floats) -> Any:
    """A cheap, positive definite stand-in for the inverse information, block-diagonal and sparse.

    `curvature` is added to the diagonal. A parameter that several blocks share, or none has, is a block of its own.
    """
    blocks = BlockDerivatives(likelihood, structure, x)
    shared = np.bincount(np.concatenate(blocks.parameters), minlength=len(x)) != 1
    if population := likelihood.layout.population:
        by_param = np.append(np.zeros(likelihood.items.n_params), population.rough_information())
        curvature = curvature + structure.gradient(x, by_param)

    def invert(b: int) -> tuple[Floats, Ints, Floats]:
        information, parameters = blocks.information(b), blocks.parameters[b]
        unshared, diagonal = ~shared[parameters], np.diag(information)
        ridge = np.diag(curvature[parameters] + 1e-3 * diagonal + 0.02)
        return diagonal, parameters[unshared], np.linalg.inv((information + ridge)[unshared][:, unshared])

    inverted = parallel_map(invert, range(len(blocks.parameters)), when=blocks.large)
    diagonals, unshared_by_block, inverses = zip(*inverted, strict=True)
    diagonal = np.bincount(np.concatenate(blocks.parameters), np.concatenate(diagonals), len(x)) + curvature + 0.02
    rows = np.concatenate([np.flatnonzero(shared), *(np.repeat(free, len(free)) for free in unshared_by_block)])
    columns = np.concatenate([np.flatnonzero(shared), *(np.tile(free, len(free)) for free in unshared_by_block)])
    values = np.concatenate([1 / diagonal[shared], *(inverse.ravel() for inverse in inverses)])
    return sparse.csr_array((values, (rows, columns)), (len(x), len(x)))


def _slabs(likelihood: Likelihood) -> Iterator[tuple[Ints, Likelihood]]:
    """Yield a few persons at a time with their likelihood, so that their patterns' scores fit in memory."""
    layout = likelihood.layout
    params_per_block = np.bincount(layout.block, likelihood.items.n_categories + 1)
    size = np.diff(layout.patterns.part_start) @ params_per_block * len(likelihood.grid.theta)
    if layout.population:
        size += (8 if layout.population.n_normal_terms else 2) * layout.cells.n_persons * len(likelihood.grid.theta)
    slabs = np.array_split(np.arange(layout.cells.n_persons), -(-size // _MAX_SCORES))
    if len(slabs) == 1:
        yield slabs[0], likelihood
        return
    for slab in slabs:
        yield slab, Likelihood(layout.for_persons(slab), likelihood.items, likelihood.grid)


def observed_information(
    likelihood: Likelihood, structure: Structure, x: Floats, total: Floats | None = None
) -> Floats:
    """The negative Hessian of the log-likelihood at `x`. It is added to `total`, if that symmetric matrix is given."""
    total = np.zeros((len(x), len(x))) if total is None else total
    params, n = structure.params(x), likelihood.items.n_params
    if len(differenced := differenced_parameters(likelihood, structure)):
        kept, rows = total[differenced], information_rows(likelihood, structure, x, differenced)
    for _, part in _slabs(likelihood):
        posterior = part.empty_posterior()
        add_sparse(-structure.curvature(x, part(params, posterior)[1]), total)
        blocks = BlockDerivatives(part, structure, x)
        scores = _add_information(blocks, posterior, total)
        if len(blocks.normal_source):
            _add_population(blocks, scores, posterior, params[n:], total)
    if len(differenced):
        total[differenced] = kept + rows
        total[:, differenced] = total[differenced].T
    return total


def differenced_parameters(likelihood: Likelihood, structure: Structure) -> Ints:
    """The few parameters of the population whose second derivatives are differences of the exact gradient."""
    population = likelihood.layout.population
    source = structure.source[likelihood.items.n_params + (population.n_normal_terms if population else 0) :]
    return source[source >= 0]


def information_rows(likelihood: Likelihood, structure: Structure, x: Floats, parameters: Ints) -> Floats:
    """Some rows of the information, by differences of the gradient. The likelihood is left evaluated at `x`."""

    def gradient(at: Floats) -> Floats:
        return structure.gradient(at, likelihood(structure.params(at))[1])

    nudged = np.array([gradient(x + _NUDGE * (np.arange(len(x)) == k)) for k in parameters])
    rows = (gradient(x) - nudged) / _NUDGE
    rows[:, parameters] = (rows[:, parameters] + rows[:, parameters].T) / 2
    return rows


def cluster_scores(likelihood: Likelihood, structure: Structure, x: Floats) -> sparse.csr_array:
    """Each cluster's contribution to the gradient at `x` in a survey sample, as [cluster, free parameter]."""
    survey, params, n = likelihood.layout.cells.survey, structure.params(x), likelihood.items.n_params
    assert survey
    parts = []

    def add(persons: Ints, parameters: Ints, values: Floats) -> None:
        entries = np.repeat(persons, len(parameters)), np.tile(parameters, len(persons)), values.ravel()
        parts.append(survey.cluster_totals(*entries, len(x)).tocoo())

    for slab, part in _slabs(likelihood):
        layout, posterior = part.layout, part.empty_posterior()
        part(params, posterior)
        blocks = BlockDerivatives(part, structure, x)
        for b, parameters in enumerate(blocks.parameters):
            (takers, patterns), (low, high) = layout.takers(b), layout.patterns.part_start[b : b + 2]
            scores = np.zeros((high - low, posterior.shape[1], len(parameters)), np.float32)
            if scores.size:
                blocks.information(b, scores)
                by_person = [posterior[takers[k], None] @ scores[patterns[k] - low] for k in slices(len(takers), 2048)]
                add(slab[takers], parameters, np.concatenate(by_person))
        if (population := layout.population) and len(source := blocks.normal_source):
            score = population.scores(params[n:], part.grid, posterior, layout.cells.weight)[1]
            by_term = score[population.term_moment].T * population.design[population.kind]
            add(slab, source[source >= 0], by_term[:, source >= 0])
    if len(differenced := differenced_parameters(likelihood, structure)):
        moved = [x + _NUDGE * (np.arange(len(x)) == k) for k in differenced]
        *nudged, base = (likelihood.by_person(structure.params(at))[2] for at in [*moved, x])
        add(np.arange(len(base)), differenced, (np.array(nudged) - base).T / _NUDGE)
    data, row, column = (np.concatenate([getattr(part, name) for part in parts]) for name in ("data", "row", "col"))
    return sparse.csr_array((data, (row, column)), parts[0].shape)


def _add_information(blocks: BlockDerivatives, posterior: Floats, total: Floats) -> list[Floats]:
    """Add the items' part, and return each block's scores as [pattern, node, parameter]."""
    layout, n_q = blocks.likelihood.layout, posterior.shape[1]
    listed, booklets = layout.patterns, layout.booklets
    width = np.array([len(parameters) for parameters in blocks.parameters])
    pattern_width = width[listed.part]
    offset = starts(pattern_width * n_q)
    scores = np.zeros(offset[-1], np.float32)
    by_block: list[Floats] = [
        scores[offset[low] : offset[high]].reshape(high - low, n_q, size)
        for (low, high), size in zip(pairwise(listed.part_start), width, strict=True)
    ]
    within = parallel_map(lambda b: blocks.information(b, by_block[b]), range(layout.n_blocks), when=blocks.large)
    for information, parameters in zip(within, blocks.parameters, strict=True):
        kernels.add_submatrix(information, parameters, total)
    of_person, booklet = listed.of_row, booklets.of_row.values.astype(np.int64)
    weight = layout.cells.weight
    tabled = kernels.TabledScores(of_person.start, of_person.values, posterior, weight, offset, pattern_width, scores)
    common = booklets.counts >= _MIN_TAKERS
    groups = members(np.where(common, np.cumsum(common) - 1, -1)[booklet], int(common.sum()))
    _subtract_by_booklet(blocks, groups, tabled, total)
    if not common.all():
        _subtract_by_person(blocks, np.flatnonzero(~common[booklet]), tabled, total)
    return by_block


def _subtract_by_booklet(
    blocks: BlockDerivatives, groups: list[Ints], tabled: kernels.TabledScores, total: Floats
) -> None:
    """Subtract the variance of the score over ability, for groups of persons who took the same blocks."""
    booklets, n_q = blocks.likelihood.layout.booklets, len(blocks.likelihood.grid.theta)

    def variance_of(takers: Ints) -> tuple[Floats, Ints]:
        taken = booklets.contents[booklets.of_row.values[takers[0]]]
        parameters = np.concatenate([blocks.parameters[b] for b in taken])
        n_rows = min(max(_BUFFER // max(len(parameters), 1), 512, n_q + 1), len(takers) * n_q + 1)
        rows, variance = np.empty((n_rows, len(parameters)), np.float32), np.zeros((len(parameters), len(parameters)))
        while len(takers):
            done, n = kernels.score_deviations(takers, tabled, rows)
            variance -= rows[:n].T @ rows[:n]
            takers = takers[done:]
        return variance, parameters

    tasks = [takers[part] for takers in groups for part in slices(len(takers), 2048)]
    for variance, parameters in parallel_stream(variance_of, tasks):
        kernels.add_submatrix(variance, parameters, total)


def _subtract_by_person(blocks: BlockDerivatives, persons: Ints, tabled: kernels.TabledScores, total: Floats) -> None:
    """Subtract it for persons whose set of blocks is rare, as in an adaptive test. Threads share out the rows."""
    listed, parameters = blocks.likelihood.layout.patterns, Rows.of(blocks.parameters)
    sizes, n_q = listed.of_row.totals(parameters.sizes[listed.part])[persons], len(blocks.likelihood.grid.theta)
    takers = np.bincount(listed.part, listed.counts, len(parameters))
    work = np.cumsum(sum_by(parameters.values, np.repeat(takers * np.cumsum(takers), parameters.sizes), len(total)))
    n = n_workers() if sizes @ sizes > 1e6 else 1
    edges = [0, *np.searchsorted(work, work[-1] * np.arange(1, n) / n).tolist(), len(total)]
    parameter_at = parameters.start[listed.part]

    def subtract(share: tuple[int, int]) -> None:
        rows = np.zeros((n_q + 4, sizes.max() + 32), np.float32)
        kernels.subtract_variances(*share, persons, tabled, parameter_at, parameters.values, rows, total)

    parallel_map(subtract, list(pairwise(edges)))
    kernels.symmetrise(total)


def _add_population(
    blocks: BlockDerivatives, scores: list[Floats], posterior: Floats, coefficients: Floats, total: Floats
) -> None:
    """Add the rows and columns of the population's coefficients."""
    layout, population, source = blocks.likelihood.layout, blocks.likelihood.layout.population, blocks.normal_source
    assert population
    information, _, deviation = population.scores(coefficients, blocks.likelihood.grid, posterior, layout.cells.weight)
    deviation *= posterior * layout.cells.weight[:, None]
    takers, free = layout.patterns.of_row.incidence(len(layout.patterns.counts)), np.flatnonzero(source >= 0)
    total[np.ix_(source[free], source[free])] += information[np.ix_(free, free)]
    parameters = Rows.of(blocks.parameters)
    spans = list(zip(pairwise(layout.patterns.part_start.tolist()), pairwise(parameters.start.tolist()), strict=True))
    for term in free:
        value = population.design[population.kind, term]
        moved = np.flatnonzero(value)
        mass = takers[moved].T @ (deviation[population.term_moment[term], moved] * value[moved, None])
        by_block = np.zeros(len(parameters.values))
        for block_scores, (patterns, columns) in zip(scores, spans, strict=True):
            kernels.add_weighted(mass[slice(*patterns)], block_scores, by_block[slice(*columns)])
        covariance = sum_by(parameters.values, by_block, len(total))
        total[source[term]] -= covariance
        total[:, source[term]] -= covariance
