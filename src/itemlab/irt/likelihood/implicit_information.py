"""The observed information of a large bank, in a form whose size follows the responses.

Given ability, no two blocks of items share any information. What joins them is each person's posterior variance of the
score over ability. That score is a smooth function of ability, so its loadings on the first four orthogonal polynomials
of the person's posterior hold its variance. The information is then a sparse matrix less the loadings' cross-products.
Within a block of items, the sparse matrix also takes the little that the polynomials miss, so that the block is exact.
"""

from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np
from scipy import sparse

from itemlab.core.arrays import Floats, Ints, slices, spans, starts
from itemlab.core.lanes import LANES, whole_lanes
from itemlab.core.low_rank import N_PROBES, Blocks
from itemlab.core.pool import parallel_map, parallel_stream
from itemlab.core.rows import Rows
from itemlab.irt.kernels import information as kernels
from itemlab.irt.likelihood.block_information import BlockDerivatives
from itemlab.irt.likelihood.hessian import differenced_parameters, information_rows
from itemlab.irt.likelihood.marginal import Likelihood
from itemlab.irt.model.structure import Structure

SHARED = -1  # the label of the parameters that are not one block's alone
_MAX_SCORES = 1 << 24  # pattern scores held at a time


@dataclass(frozen=True, slots=True, eq=False)
class _Loadings:
    """Each person's parameters, and for each of them the score's loadings, as [entry, polynomial]."""

    parameters: Rows
    values: Floats
    derivatives: sparse.csr_array  # of those parameters, by the ones that the information is about

    def cross_products(self, vectors: Floats) -> Floats:
        """The sum of the persons' variances, times some columns."""
        rows, n_columns = self.parameters, vectors.shape[1]
        single = np.zeros((self.derivatives.shape[0], whole_lanes(n_columns)), np.float32)
        single[:, :n_columns] = self.derivatives @ vectors

        def multiply(slab: tuple[int, int]) -> Floats:
            out = np.zeros_like(single)
            kernels.multiply_loadings(rows.start[slab[0] : slab[1] + 1], rows.values, self.values, single, out)
            return out

        total = np.zeros(single.shape)
        for part in parallel_stream(multiply, rows.slabs(at_least=64 * len(single))):
            total += part
        return np.asarray(self.derivatives.T @ total[:, :n_columns])


@dataclass(frozen=True, slots=True, eq=False)
class ImplicitInformation:
    """The matrix `given_ability`, less the cross-products of the persons' `loadings` and of the rows of `means`."""

    given_ability: sparse.csr_array
    loadings: tuple[_Loadings, ...]
    in_blocks: sparse.csr_array  # the loadings' cross-products within each block of items
    means: Floats  # a row for each mean that a prior learns from the items

    def __matmul__(self, vectors: Floats) -> Floats:
        out: Floats = self.given_ability @ vectors - self.means.T @ (self.means @ vectors)
        for loadings in self.loadings:
            out -= loadings.cross_products(vectors)
        return out

    def __add__(self, other: "ImplicitInformation") -> "ImplicitInformation":
        sums = self.given_ability + other.given_ability, self.loadings + other.loadings
        return ImplicitInformation(*sums, self.in_blocks + other.in_blocks, np.vstack([self.means, other.means]))

    def plus(self, entries: sparse.sparray) -> "ImplicitInformation":
        """The sum with a sparse matrix."""
        return replace(self, given_ability=sparse.csr_array(self.given_ability + entries))

    def about(self, derivatives: sparse.csr_array) -> "ImplicitInformation":
        """The information about other parameters, of which these are a linear function that mixes no blocks."""
        loadings = tuple(replace(part, derivatives=part.derivatives @ derivatives) for part in self.loadings)
        given_ability, in_blocks = (derivatives.T @ m @ derivatives for m in (self.given_ability, self.in_blocks))
        return ImplicitInformation(given_ability.tocsr(), loadings, in_blocks.tocsr(), self.means @ derivatives)

    def within(self, blocks: Blocks) -> sparse.csr_array:
        """The diagonal blocks, which are those of `parameter_blocks`."""
        shared, n = np.flatnonzero(blocks.label == SHARED), len(blocks.label)
        out = blocks.matrix(blocks.of(self.given_ability - self.in_blocks)) - blocks.products(*[self.means.T] * 2)
        if not len(shared):
            return out
        units = sparse.eye_array(n, format="csc")[:, shared]
        exact = np.hstack([(self @ units[:, some].toarray())[shared] for some in slices(len(shared), N_PROBES)])
        return sparse.csr_array(
            out + units @ (sparse.csr_array((exact + exact.T) / 2) - units.T @ out @ units) @ units.T
        )


def parameter_blocks(likelihood: Likelihood, structure: Structure) -> Ints:
    """The block of items to which each free parameter belongs, or `SHARED`."""
    items = likelihood.items
    block, source = np.repeat(likelihood.layout.block, items.n_categories + 2), structure.source[: items.n_params]
    label = np.full(len(structure) + 1, SHARED)  # the last entry takes the constants
    label[source] = block
    label[source[label[source] != block]] = SHARED
    return label[:-1]


def implicit_information(likelihood: Likelihood, structure: Structure, x: Floats) -> ImplicitInformation:
    """The negative Hessian of the log-likelihood at `x`. The model must have one ability."""
    layout, params, n = likelihood.layout, structure.params(x), len(x)
    given_ability = _differenced_information(likelihood, structure, x)
    posterior = likelihood.empty_posterior()
    given_ability -= structure.curvature(x, likelihood(params, posterior)[1])
    blocks = BlockDerivatives(likelihood, structure, x)
    terms = _free_terms(blocks)
    loadings, powers, within, in_blocks = _item_loadings(blocks, posterior, np.diff(terms.indptr))
    given_ability += within + in_blocks
    if population := layout.population if terms.nnz else None:
        coefficients, source = params[likelihood.items.n_params :], blocks.normal_source
        person, term = terms.tocoo().coords
        mean, sd = (values[population.kind[person], None] for values in population.moments(coefficients))
        linear, square = powers[person, 0], powers[person, 1]
        by_moment = np.where(population.term_moment[term, None], square - 2 * mean * linear, linear) / sd**2
        at = spans(loadings.parameters.start[1:] - np.diff(terms.indptr), np.diff(terms.indptr))
        loadings.parameters.values[at], loadings.values[at] = source[term], by_moment * terms.data[:, None]
        complete = population.complete_information(coefficients, blocks.grid, posterior, layout.cells.weight)
        free = np.flatnonzero(source >= 0)
        given_ability += _sparse_blocks([source[free]], complete[np.ix_(free, free)].ravel(), n)
    return ImplicitInformation(sparse.csr_array(given_ability), (loadings,), in_blocks, np.zeros((0, n)))


def _differenced_information(likelihood: Likelihood, structure: Structure, x: Floats) -> sparse.csr_array:
    """The whole rows and columns of the population's parameters that have no loadings."""
    if not len(differenced := differenced_parameters(likelihood, structure)):
        return sparse.csr_array((len(x), len(x)))
    rows = information_rows(likelihood, structure, x, differenced)
    rows[:, differenced] /= 2
    half = sparse.eye_array(len(x), format="csc")[:, differenced] @ sparse.csr_array(rows)
    return sparse.csr_array(half + half.T)


def _free_terms(blocks: BlockDerivatives) -> sparse.csr_array:
    """Each person's values on the normal population's terms whose coefficients are free, as [person, term]."""
    layout, source = blocks.likelihood.layout, blocks.normal_source
    if not layout.population or not len(source):
        return sparse.csr_array((layout.cells.n_persons, 0))
    return sparse.csr_array(layout.population.design * (source >= 0))[layout.population.kind]


def _item_loadings(
    blocks: BlockDerivatives, posterior: Floats, n_spare: Ints
) -> tuple[_Loadings, Floats, sparse.csr_array, sparse.csr_array]:
    """The persons' loadings, with `n_spare` entries left at the end of each, and those of ability and its square.

    Also returns the blocks' information, and the loadings' cross-products within them.
    """
    layout, n_q, n = blocks.likelihood.layout, posterior.shape[1], blocks.n_parameters
    listed, parameters = layout.patterns, Rows.of(blocks.parameters)
    width, part = parameters.sizes[listed.part], listed.part
    start = starts(listed.of_row.totals(width) + n_spare)
    columns, values = np.empty(start[-1], np.uint32), np.empty((start[-1], kernels.N_POLYNOMIALS), np.float32)
    filled, powers = start[:-1].copy(), np.empty((len(posterior), 2, kernels.N_POLYNOMIALS))
    offset, block_at = starts(width * n_q), starts(parameters.sizes**2)
    row_length = np.repeat(parameters.sizes, parameters.sizes)  # of the blocks' rows, which are padded in `products`
    row_at = starts(whole_lanes(row_length))
    within, products = np.empty(block_at[-1]), np.zeros((2, row_at[-1]))
    places = parameters.start[part], parameters.values, row_at[parameters.start[part]]

    def fill(runs: list[range]) -> None:
        """Fill in these blocks."""
        low, high = listed.part_start[[runs[0].start, runs[-1].stop]].tolist()
        scores, offsets = np.zeros(offset[high] - offset[low] + LANES, np.float32), offset - offset[low]

        def tabulate(run: range) -> None:
            patterns, by_node = blocks.patterns_of(run), blocks.empty_scores(run)
            information = blocks.information(run, by_node)
            weighted = by_node * np.sqrt(blocks.likelihood.mass[patterns, :, None])
            weighted = weighted.reshape(len(by_node) * n_q, by_node.shape[2])
            edges = (listed.part_start[run.start : run.stop + 1] - patterns.start) * n_q
            for of_block, (begin, end) in zip(information, pairwise(edges.tolist()), strict=True):
                of_block -= weighted[begin:end].T @ weighted[begin:end]
            within[block_at[run.start] : block_at[run.stop]] = information.ravel()
            scores[offsets[patterns.start] : offsets[patterns.stop]] = by_node.transpose(0, 2, 1).ravel()

        parallel_map(tabulate, runs, when=blocks.large)
        persons = listed.of_row.start, listed.of_row.values, posterior, layout.cells.weight
        tabled, theta = kernels.TabledScores(*persons, offsets, width, scores), blocks.grid.theta

        def project(slab: tuple[int, int]) -> Floats:
            out = np.zeros(products.shape, np.float32)
            kernels.score_loadings(*slab, low, high, tabled, theta, *places, filled, columns, values, powers, out)
            return out

        for of_slab in parallel_stream(project, listed.of_row.slabs(1 << 16, at_least=products.size)):
            products[:] += of_slab

    for _, runs in groupby(blocks.runs, lambda run: offset[listed.part_start[run.start]] // _MAX_SCORES):
        fill(list(runs))
    in_blocks, of_means = (
        _sparse_blocks(blocks.parameters, row[spans(row_at[:-1], row_length)], n) for row in products
    )
    loadings = _Loadings(Rows(start, columns), values, sparse.eye_array(n, format="csr"))
    return loadings, powers, _sparse_blocks(blocks.parameters, within, n) + of_means, in_blocks


def _sparse_blocks(parameters: list[Ints], entries: Floats, n: int) -> sparse.csr_array:
    """The sum of square blocks on these sets of parameters. Their entries come one block after another."""
    listed = Rows.of(parameters)
    first, size = np.repeat(listed.start[:-1], listed.sizes), np.repeat(listed.sizes, listed.sizes)
    index = listed.values.astype(np.int64)
    return sparse.csr_array((entries, (np.repeat(index, size), index[spans(first, size)])), (n, n))
