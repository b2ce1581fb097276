"""The observed information by Louis' identity, from the tables of the last evaluation.

It is the complete-data information, less the posterior variance of the complete-data score. That variance has a part
over each testlet's effect, which depends on the pattern alone, and a part over ability, which needs the persons.
"""

from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np
from scipy import sparse

from itemlab.core.arrays import Floats, Ints, members, slices, starts, sum_by
from itemlab.core.linalg import add_sparse
from itemlab.core.pool import n_workers, parallel_map, parallel_stream
from itemlab.core.rows import Rows
from itemlab.irt.kernels import information as kernels
from itemlab.irt.likelihood.block_information import BUFFER, BlockDerivatives
from itemlab.irt.likelihood.marginal import Likelihood
from itemlab.irt.model.structure import Structure

_MIN_TAKERS = 12  # of a booklet, for a matrix product of its own to pay
_MAX_SCORES = 1 << 25  # pattern scores held at a time
_NUDGE = 1e-6  # of a parameter, for a derivative by differences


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
            (takers, patterns), low = layout.takers(b), layout.patterns.part_start[b]
            if (scores := blocks.empty_scores(range(b, b + 1))).size:
                blocks.information(range(b, b + 1), scores)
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

    def scores_of(run: range) -> Floats:
        patterns = blocks.patterns_of(run)
        return scores[offset[patterns.start] : offset[patterns.stop]].reshape(
            patterns.stop - patterns.start, n_q, width[run.start]
        )

    within = parallel_map(lambda run: blocks.information(run, scores_of(run)), blocks.runs, when=blocks.large)
    for information, parameters in zip(chain.from_iterable(within), blocks.parameters, strict=True):
        kernels.add_submatrix(information, parameters, total)
    of_person, booklet = listed.of_row, booklets.of_row.values.astype(np.int64)
    weight = layout.cells.weight
    tabled = kernels.TabledScores(of_person.start, of_person.values, posterior, weight, offset, pattern_width, scores)
    common = booklets.counts >= _MIN_TAKERS
    groups = members(np.where(common, np.cumsum(common) - 1, -1)[booklet], int(common.sum()))
    _subtract_by_booklet(blocks, groups, tabled, total)
    if not common.all():
        _subtract_by_person(blocks, np.flatnonzero(~common[booklet]), tabled, total)
    return [scores_of(range(b, b + 1)) for b in range(layout.n_blocks)]


def _subtract_by_booklet(
    blocks: BlockDerivatives, groups: list[Ints], tabled: kernels.TabledScores, total: Floats
) -> None:
    """Subtract the variance of the score over ability, for groups of persons who took the same blocks."""
    booklets, n_q = blocks.likelihood.layout.booklets, len(blocks.likelihood.grid.theta)

    def variance_of(takers: Ints) -> tuple[Floats, Ints]:
        taken = booklets.contents[booklets.of_row.values[takers[0]]]
        parameters = np.concatenate([blocks.parameters[b] for b in taken])
        n_rows = min(max(BUFFER // max(len(parameters), 1), 512, n_q + 1), len(takers) * n_q + 1)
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
