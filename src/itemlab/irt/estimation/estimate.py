"""Fit a model by marginal maximum likelihood, as far as the design identifies it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from itemlab.core.arrays import Flags, Floats, Ints, slices
from itemlab.core.errors import BeyondLimit, NoSolution
from itemlab.core.low_rank import SparseLowRank
from itemlab.core.pool import parallel_map
from itemlab.irt.estimation.curvature import MAX_DENSE_PARAMETERS, needs_dense_information
from itemlab.irt.estimation.search import (
    LogPosterior,
    Maximum,
    PairwiseLogPosterior,
    find_maximum,
    find_pairwise_maximum,
)
from itemlab.irt.likelihood.hessian import cluster_scores
from itemlab.irt.likelihood.marginal import Layout, Likelihood
from itemlab.irt.likelihood.quadrature import choose_grid
from itemlab.irt.model.items import Items
from itemlab.irt.model.population import GENERAL, QuadratureGrid
from itemlab.irt.model.priors import GuessingPosterior, Prior, PriorChoice
from itemlab.irt.model.specification import Model, Sample
from itemlab.irt.model.structure import (
    SPECIFIC_SLOPE,
    VARIANCE,
    ZERO_VARIANCE,
    Identification,
    ParameterLabel,
    Structure,
)

MAX_TESTLET_ITEMS = 200
_MAX_POSTERIOR_ENTRIES = 1 << 20  # persons times nodes at a time


@dataclass(frozen=True, eq=False)
class Estimate(Maximum):
    """A fitted model: the maximum, with the sample, model and priors that it belongs to."""

    sample: Sample
    model: Model
    choice: PriorChoice
    fixed: Mapping[ParameterLabel, float]
    identification: Identification
    pairwise: PairwiseLogPosterior | None = None  # what was maximised, if that was not `target`

    @property
    def converged(self) -> bool:
        return self.problem is None

    @property
    def structure(self) -> Structure:
        return self.target.structure

    @property
    def items(self) -> Items:
        return self.structure.items

    @cached_property
    def grid(self) -> QuadratureGrid:
        return self.target.likelihood.grid_at(self.params)

    @cached_property
    def params(self) -> Floats:
        return self.structure.params(self.x)

    @property
    def at_bound(self) -> Flags:
        return self.x <= self.structure.lower

    @cached_property
    def guessing_posterior(self) -> GuessingPosterior | None:
        """The marginal posterior of each guessing parameter, if their prior is learned."""
        if self.target.prior.spread and self.has_errors:
            return GuessingPosterior(self.target.prior, self.x, self._sampling_covariance)
        return None

    @cached_property
    def error_covariance(self) -> Floats | SparseLowRank:
        """The covariance of the estimates from which every reported error comes."""
        posterior = self.guessing_posterior
        return posterior.widened(self._sampling_covariance, self.structure) if posterior else self._sampling_covariance

    @cached_property
    def _sampling_covariance(self) -> Floats | SparseLowRank:
        """The inverse information, or the sandwich for a survey or a fit by pairs, with the prior as a cluster."""
        if self.has_errors and self.pairwise:
            meat = self.pairwise.gradient_covariance(self.x)
        elif self.has_errors and (survey := self.sample.cells.survey):
            meat = survey.covariance(cluster_scores(self.target.likelihood, self.structure, self.x))
        else:
            return self.covariance
        assert isinstance(self.covariance, np.ndarray)
        self.target.prior.add_information(self.x, meat)
        meat[self.at_bound], meat[:, self.at_bound] = 0.0, 0.0
        bound = np.flatnonzero(self.at_bound)
        meat[bound, bound] = self.sample.cells.kish_design_effect / self.covariance[bound, bound]
        return self.covariance @ meat @ self.covariance

    @property
    def widening(self) -> float:
        """The factor by which a 95% interval is wider than the normal one, where a survey has few clusters."""
        return self.sample.cells.survey.widening if self.sample.cells.survey else 1.0

    @cached_property
    def se(self) -> Floats:
        return np.where(self.has_errors & ~self.at_bound, np.sqrt(self.error_covariance.diagonal()), np.nan)

    @cached_property
    def values(self) -> dict[ParameterLabel, float]:
        return dict(zip(self.structure.labels, self.x.tolist(), strict=True))

    def refit(self, sample: Sample, model: Model | None = None) -> "Estimate":
        """Fit a related sample or model, with these estimates as starting values."""
        return estimate(sample, model or self.model, self.choice, start=self.values, fixed=self.fixed)

    @cached_property
    def marginal(self) -> Floats:
        """P(category | theta) on the grid."""
        return self.items.marginal(self.params, self.grid)

    @cached_property
    def unit_index(self) -> Ints:
        """For each ability, the index of its first item's slope. Under a common slope that is the ability's SD."""
        if (dimension := self.sample.dimension) is None:
            return np.zeros(1, np.int64)
        dimensions, first = np.unique(dimension, return_index=True)
        return self.items.slope_index[first[dimensions != GENERAL]]

    @cached_property
    def ability_sds(self) -> Floats:
        """The unit of each ability's reported scale, and then the general ability's, which is their mean."""
        sds = np.abs(self.params[self.unit_index]) if self.model.common_slope else np.ones(len(self.unit_index))
        return np.append(sds, sds.mean())

    @property
    def ability_sd(self) -> float:
        """The unit of the reported scale of the only, or the general, ability."""
        return float(self.ability_sds[GENERAL])

    @property
    def coefficients(self) -> Floats:
        """The coefficients of the population."""
        return self.params[self.items.n_params :]

    @property
    def correlations(self) -> Floats:
        """The correlation matrix of several abilities."""
        population = self.sample.population
        assert population and population.dimensions
        return population.dimensions.correlations(population.split(self.coefficients).spread)

    def ability_weights(self, persons: Ints | None = None, grid: QuadratureGrid | None = None) -> Floats:
        """The distribution of some or all persons' ability, before their answers are seen.

        It is on the fit's grid, or on another that was made from it.
        """
        grid = grid or self.grid
        if not (population := self.sample.population):
            return grid.theta_weight
        persons = np.arange(len(population.kind)) if persons is None else persons
        subset = population.take(persons)
        sizes = subset.sizes(self.sample.cells.weight[persons])
        return np.average(subset.weights(self.coefficients, grid), axis=0, weights=sizes)

    def posterior_of(self, first: int, last: int) -> Floats:
        """The posteriors of a range of persons, whether or not the fit keeps them all."""
        return self.posterior[first:last] if len(self.posterior) else self.target.likelihood.posterior_of(first, last)

    def posterior_means(self, values: Floats) -> Floats:
        """Each person's posterior mean of functions that are given as [function, node], as [function, person]."""
        return np.hstack(self._by_range(lambda posterior: values @ posterior.T))

    @cached_property
    def general_posterior(self) -> Floats:
        """Each person's posterior on the distinct values of `grid.theta`, with any contrasts integrated out."""
        if len(self.posterior):
            return self.posterior
        first = np.unique(self.grid.theta, return_index=True)[1]
        return np.vstack(self._by_range(lambda posterior: np.add.reduceat(posterior, first, axis=1)))

    def _by_range(self, summarise: Callable[[Floats], Floats]) -> list[Floats]:
        ranges = slices(self.sample.cells.n_persons, max(_MAX_POSTERIOR_ENTRIES // len(self.grid.theta), 1))
        return parallel_map(lambda persons: summarise(self.posterior_of(persons.start, persons.stop)), ranges)

    @cached_property
    def eap(self) -> tuple[Floats, Floats]:
        """Each person's posterior mean and SD of standardised ability, testlet effects integrated out."""
        mean, square = self.posterior_means(np.array([self.grid.theta, self.grid.theta**2]))
        return mean, np.sqrt(square - mean**2)


def require_within_limit(n_parameters: int, advice: str) -> None:
    if n_parameters > MAX_DENSE_PARAMETERS:
        raise BeyondLimit(
            f"This model has {n_parameters:,} parameters, and the limit is {MAX_DENSE_PARAMETERS:,}. {advice}"
        )


def estimate(
    sample: Sample,
    model: Model,
    choice: PriorChoice,
    *,
    start: Mapping[ParameterLabel, float] | None = None,
    fixed: Mapping[ParameterLabel, float] | None = None,
    by_pairs: bool = False,
    errors: bool = True,
) -> Estimate:
    """Fit a model. `start` gives some parameters their first values, and `fixed` holds others at theirs.

    `by_pairs` maximises the pairwise likelihood of several abilities. A fit without `errors` skips the information.
    """
    testlet = np.full(len(sample.items), -1) if model.effect == "none" else sample.testlet
    if (sizes := np.bincount(testlet + 1)[1:]).max(initial=0) > MAX_TESTLET_ITEMS:
        name = sample.testlets[sizes.argmax()]
        raise BeyondLimit(f"Testlet {name} has {sizes.max():,} items, and the limit is {MAX_TESTLET_ITEMS}. Split it.")
    layout = Layout(sample.cells, testlet, population=sample.population)
    identification = identify(layout, model, len(sample.testlets), sample.dimension)
    structure = Structure.of(sample, testlet, model, identification)
    if fixed:
        structure = structure.fixing(fixed)
    else:
        require_identified_population(layout)
    if needs_dense_information(layout):
        require_within_limit(len(structure), "With survey weights or several abilities, calibrate a bank in parts.")
    x = structure.start(sample.cells, model, sample.population)
    if start:
        x = np.array([start.get(label, value) for label, value in zip(structure.labels, x, strict=True)])
    grid = choose_grid(layout, structure.items, structure.params(x))
    prior = Prior.of(structure, model, choice, sample.cells.n_persons)
    target = LogPosterior(Likelihood(layout, structure.items, grid), structure, prior)
    if by_pairs:
        maximum, pairwise = find_pairwise_maximum(target, x, model.logit)
    else:
        maximum, pairwise = find_maximum(target, x, model.logit, errors=errors), None
    return Estimate(
        **vars(maximum),
        sample=sample,
        model=model,
        choice=choice,
        fixed=fixed or {},
        identification=identification,
        pairwise=pairwise,
    )


def calibrate_field_test(operational: Estimate, whole: Sample) -> Estimate:
    """Fit the field-test items that `whole` adds, with every operational parameter held fixed."""
    fixed, sample, items = dict(operational.values), operational.sample, operational.items
    values = operational.structure.values(operational.x)[items.specific_slope_index]
    for i in np.flatnonzero(items.testlet >= 0):
        fixed[ParameterLabel(VARIANCE, sample.testlets[items.testlet[i]])] = max(values[i], ZERO_VARIANCE)
        fixed[ParameterLabel(SPECIFIC_SLOPE, sample.items[i])] = operational.params[items.specific_slope_index[i]]
    choice, prior = operational.choice, operational.target.prior
    if prior.spread:
        choice = replace(choice, guessing=("logit-normal", prior.centre(operational.x), prior.spread))
    return estimate(whole, operational.model, choice, fixed=fixed, by_pairs=operational.pairwise is not None)


def _sides(layout: Layout) -> tuple[Ints, Ints]:
    """Label each block, and then a copy of it, by its component in a graph that joins blocks to copies.

    A block is joined to the copies of those that a person took with it, so it reaches its own copy only along a cycle
    of odd length. The next two blocks of each booklet give all the paths and such cycles that there are. A bundle of
    which two items were seen together forms a triangle with any neighbour, and is joined to its own copy.
    """
    booklets, n, side = layout.booklets.contents, layout.n_blocks, np.arange(2 * layout.n_blocks)

    def join(first: Ints, second: Ints) -> None:
        ends = side[np.append(first, second)], side[n + np.append(second, first)]
        if (new := ends[0] != ends[1]).any():
            graph = sparse.csr_array((np.ones(new.sum(), bool), (ends[0][new], ends[1][new])), (2 * n, 2 * n))
            side[:] = connected_components(graph, directed=False)[1][side]

    has_two_items = np.maximum.reduceat(layout.patterns.contents.sizes, layout.patterns.part_start[:-1]) > 1
    bundles = np.flatnonzero(has_two_items & (layout.block_testlet < 0))
    join(bundles, bundles)
    for slab in booklets.slabs(1 << 16):
        if side.max() == side.min():  # nothing is left to join
            break
        some = booklets.take(np.arange(*slab))
        booklet, block = some.owners(), some.values.astype(np.int64)
        for gap in 1, 2:
            together = booklet[gap:] == booklet[:-gap]
            join(block[:-gap][together], block[gap:][together])
    return side[:n], side[n:]


def identify(layout: Layout, model: Model, n_testlets: int, dimension: Ints | None = None) -> Identification:
    """Test identification by rank, and let the testlets that fail it share a variance where that helps.

    Given ability, nothing links two different units (testlets or stand-alone items), so their covariance fixes the
    product of their slopes' scales. With free slopes and the scaled effect, a testlet's variance is known exactly when
    its scale is: when the equations `log scale_t + log scale_u = known`, one for each two units seen together, have
    full rank. On a connected set of units they do if it holds a cycle of odd length, and otherwise lack one rank.
    """
    identified, source, sides = np.zeros(n_testlets, bool), np.full(n_testlets, -1), np.zeros(n_testlets, np.int64)
    testlet = layout.block_testlet
    if (testlet < 0).all():
        return Identification(identified, source, sides)
    side, opposite = _sides(layout)
    has_neighbour = np.isin(side, opposite)
    for b in np.flatnonzero(testlet >= 0):
        if is_whole_ability(dimension, layout.items[b]):
            continue
        if model.common_slope and model.effect != "free":
            known = bool(has_neighbour.any())
        else:
            known = side[b] == opposite[b] or (model.effect != "scaled" and has_neighbour[b])
        if known:
            identified[testlet[b]], source[testlet[b]] = True, testlet[b]
        elif len(facing := testlet[(side == opposite[b]) & (testlet >= 0)]):
            source[testlet[b]] = min(facing.min(), testlet[(side == side[b]) & (testlet >= 0)].min())
            sides[testlet[b]] = 1 if side[b] < opposite[b] else -1
    return Identification(identified, source, sides)


def is_whole_ability(dimension: Ints | None, items: Ints) -> bool:
    """Whether no other item measures what these do, so that their testlet's effect is part of their ability."""
    if dimension is None:
        return False
    theirs = dimension[items]
    return GENERAL not in theirs and np.isin(dimension, theirs).sum() == len(items)


def require_identified_population(layout: Layout) -> None:
    """Refuse an effect on the mean that is confounded with the origin of a set of items that no person links."""
    if not (population := layout.population) or not population.mean_terms:
        return
    of_person = layout.patterns.of_row
    first_block = layout.patterns.part[of_person.values[of_person.start[:-1]]]
    linked_set = np.minimum(*_sides(layout))
    estimable = population.anchored(linked_set[first_block].astype(np.int64)).mean_terms
    if confounded := [term for term in population.mean_terms if term not in estimable]:
        raise NoSolution(
            f"The effect of {confounded[0]} on ability cannot be estimated: those persons "
            "share no item with the others, or another column says the same of them. Leave it out."
        )
