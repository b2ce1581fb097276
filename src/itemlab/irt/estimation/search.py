"""Find the posterior mode and its information: of the whole likelihood, or else of the pairwise one."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import sparse

from itemlab.core.arrays import Flags, Floats, Ints
from itemlab.core.errors import listing
from itemlab.core.linalg import add_sparse
from itemlab.core.low_rank import Blocks, RankTooHigh, SparseLowRank
from itemlab.core.progress import announce
from itemlab.irt.estimation.curvature import (
    MAX_DENSE_PARAMETERS,
    Curvature,
    dense_curvature,
    low_rank_curvature,
    suits_low_rank,
)
from itemlab.irt.estimation.optimise import (
    LowRankUpdate,
    Metric,
    SearchPoint,
    clip_to_bounds,
    gain_below,
    maximise,
    plan_step,
)
from itemlab.irt.likelihood.block_information import block_metric
from itemlab.irt.likelihood.hessian import cluster_scores, observed_information
from itemlab.irt.likelihood.implicit_information import ImplicitInformation, implicit_information, parameter_blocks
from itemlab.irt.likelihood.marginal import Layout, Likelihood
from itemlab.irt.likelihood.quadrature import choose_grid
from itemlab.irt.model.population import Dimensions, Population, QuadratureGrid
from itemlab.irt.model.priors import Prior
from itemlab.irt.model.structure import Structure
from itemlab.responses.cells import Survey

# Log-likelihood still to gain. With 1e-4 left, every parameter is within 0.015 standard errors of the maximum.
CONVERGED_GAIN, _ROUGH_GAIN = 1e-4, 0.5
_MIN_FINAL_STEP = 2e-4  # a last step on the finer grid is taken if it moves a parameter this far
_GRID_ERROR = 0.05  # the most that a finer grid may change the log-likelihood, with 1e-6 more for each person
_STEEP_SLOPE, _RUNAWAY_SLOPE = 8.0, 25.0  # in logits; see `runaway_slopes`
_MAX_ROUNDS, _FINEST = 10, 3
_NEAR = 0.05  # a mean move of the parameters that leaves the metric as good as it was
# Such fine grids cost too much with several abilities. Their grid suffices if the finer one moves no parameter by more
# than this, or than half its standard error. That last step is then taken.
_STEP_WITH_CONTRASTS, _FINEST_WITH_CONTRASTS = 0.02, 1

# From each row's log-likelihood under the item model: the mixture's log-likelihood, at its best mixing proportions,
# and the weight with which each row then counts.
Mixing = Callable[[Floats], tuple[float, Floats]]

_NUDGE = 1e-6
_REGRID_GAIN = 0.05  # with more log-likelihood than this still to gain, the grids are chosen again


@dataclass(frozen=True, slots=True, eq=False)
class LogPosterior:
    """The log posterior as a function of the free parameters."""

    likelihood: Likelihood
    structure: Structure
    prior: Prior

    def __call__(self, x: Floats, posterior: Floats | None = None) -> tuple[float, Floats]:
        params = self.structure.params(x)
        if not self.structure.allows(params):
            return -np.inf, np.zeros(len(x))
        loglik, by_param = self.loglik(params, posterior)
        value, gradient = self.prior(x)
        if penalty := self.prior.penalty.at(self.structure, params):
            value, by_param = value + penalty[0], by_param + penalty[1]
        return loglik + value, self.structure.gradient(x, by_param) + gradient

    def loglik(self, params: Floats, posterior: Floats | None) -> tuple[float, Floats]:
        """The log-likelihood and its gradient by `params`."""
        return self.likelihood(params, posterior)

    def observed_information(self, x: Floats) -> Floats:
        return observed_information(self.likelihood, self.structure, x)

    def on(self, grid: QuadratureGrid) -> "LogPosterior":
        """The same function on another grid."""
        old = self.likelihood
        if np.array_equal(grid.coordinates, old.grid.coordinates) and np.array_equal(grid.n_z, old.grid.n_z):
            return self
        return replace(self, likelihood=old.on(grid))

    def grid_for(self, x: Floats, fineness: int) -> QuadratureGrid:
        return choose_grid(self.likelihood.layout, self.structure.items, self.structure.params(x), fineness)

    def is_coarser_than(self, needed: QuadratureGrid) -> bool:
        used = self.likelihood.grid
        return len(needed.theta) > len(used.theta) or bool((needed.n_z > used.n_z).any())

    def metric(self, x: Floats) -> Metric:
        """The block metric at `x`, which must be the last point evaluated."""
        return block_metric(self.likelihood, self.structure, x, self.prior.curvature(x))

    def widened(self, x: Floats, metric: Metric) -> Metric:
        """Improve a block metric, which takes ability as known and so overstates the precision of the scale.

        N persons determine its origin and unit with variances of 1 / N and 1 / 2N. These are added to the metric, as
        in parameter-expanded EM.
        """
        moves = self.structure.rescalings(x) / np.sqrt(self.likelihood.layout.cells.weight.sum() * np.array([[1], [2]]))
        return LowRankUpdate(metric, moves)

    def climb(
        self, x: Floats, metric: Metric, known: tuple[float, Floats], tolerance: float, max_iter: int
    ) -> SearchPoint:
        """Maximise from a block metric."""
        widened, done = self.widened(x, metric), gain_below(tolerance)
        return maximise(self, x, widened, self.structure.lower, done=done, max_iter=max_iter, known=known)

    def information(self, x: Floats) -> Floats:
        information = self.observed_information(x)
        self.prior.add_information(x, information)
        add_sparse(self.prior.penalty.information(self.structure, x), information)
        return information

    def implicit_information(self, x: Floats) -> ImplicitInformation:
        of_prior = sparse.diags_array(self.prior.curvature(x)) + self.prior.penalty.information(self.structure, x)
        information = implicit_information(self.likelihood, self.structure, x).plus(of_prior)
        return replace(information, means=self.prior.learned_means())


@dataclass(frozen=True, eq=False)
class Maximum:
    """The end point of a search. `target` and `posterior` are on the finer grid that confirmed it."""

    target: LogPosterior
    fineness: int  # of the grid that sufficed
    x: Floats
    loglik: float
    posterior: Floats  # empty with several abilities, whose nodes are too many
    information: Floats | SparseLowRank  # as in `Curvature`
    inverse: Metric  # of the information
    has_errors: bool  # if not, `inverse` is only a metric
    problem: str | None

    @cached_property
    def covariance(self) -> Floats | SparseLowRank:
        return self.inverse if isinstance(self.inverse, SparseLowRank) else self.inverse.toarray()


def find_maximum(target: LogPosterior, x: Floats, logit: float, *, errors: bool = True) -> Maximum:
    """Approach the mode on block metrics, finish with the Hessian as the metric, and confirm on a finer grid.

    If no `errors` are wanted, the block metric serves to the end.
    """
    target, point, metric = _approach(target, x, logit)
    structure, lower, fineness = target.structure, target.structure.lower, 0
    multidimensional = target.likelihood.grid.contrasts is not None
    finest = _FINEST_WITH_CONTRASTS if multidimensional else _FINEST
    for rounds_left in reversed(range(_MAX_ROUNDS)):
        if errors:
            information, inverse, has_errors = invertible_information(target, point.x, metric)
        else:
            information, inverse, has_errors = np.empty((0, 0)), target.widened(point.x, metric), True
        point = plan_step(inverse.__matmul__, point.x, point.value, point.gradient, lower)
        settled = point.gain < CONVERGED_GAIN
        diverged = runaway_slopes(target, point.x, logit, inverse if settled else None)
        if settled or diverged.any() or not rounds_left:
            x = clip_to_bounds(point.x + point.step, lower) if settled and has_errors else point.x
            finer = target.on(target.grid_for(x, fineness + 1))
            posterior = np.empty((0, 0)) if multidimensional else finer.likelihood.empty_posterior()
            check = plan_step(inverse.__matmul__, x, *finer(x, posterior), lower)
            change = abs(check.value - point.value)
            confirmed = check.gain < 2 * CONVERGED_GAIN and change < _GRID_ERROR + 1e-6 * len(posterior)
            if multidimensional:
                allowed = np.maximum(_STEP_WITH_CONTRASTS, 0.5 * np.sqrt(inverse.diagonal()))
                confirmed = bool((np.abs(check.step) < allowed).all())
            if confirmed or diverged.any() or not has_errors or not rounds_left or fineness == finest:
                break
            fineness += multidimensional or not target.is_coarser_than(target.grid_for(x, fineness))
            point = check
        target = target.on(target.grid_for(point.x, fineness))
        point = maximise(target, point.x, inverse, lower, done=gain_below(CONVERGED_GAIN / 100), max_iter=30)
        information, inverse = np.empty((0, 0)), None  # or a large bank would hold two of each

    if confirmed and has_errors and np.abs(check.step).max() > _MIN_FINAL_STEP:
        finer(x := clip_to_bounds(x + check.step, lower), posterior)
    problem = convergence_problem(structure, diverged, settled=settled, has_errors=has_errors)
    if not (problem or confirmed):
        advice = "Fit fewer abilities at a time" if multidimensional else "Look for nearly identical items"
        problem = f"The result still changed on the finest grid. {advice}."
    loglik = finer.likelihood.value
    return Maximum(finer, fineness, x, loglik, posterior, information, inverse, errors and has_errors, problem)


def convergence_problem(structure: Structure, diverged: Flags, *, settled: bool, has_errors: bool) -> str | None:
    """The sentence that says why a search did not converge, or None if it did."""
    names = listing(dict.fromkeys(structure.labels[k].name or "all items" for k in np.flatnonzero(diverged)))
    problems = [
        (diverged.any(), f"The slope of {names} ran off towards infinity. Use the weak prior or a simpler model."),
        (not settled, "The search stopped short of the maximum. Try a simpler model."),
        (not has_errors, "These data do not determine every parameter, so there are no errors. Try a simpler model."),
    ]
    return next((text for applies, text in problems if applies), None)


def _approach(target: LogPosterior, x: Floats, logit: float) -> tuple[LogPosterior, SearchPoint, Metric]:
    """Climb on the block metric, while the grid and the learned prior follow the estimates."""
    known = target(x)
    metric = target.metric(x)
    point = target.climb(x, metric, known, _ROUGH_GAIN, max_iter=4)
    share, started_near = None, point.gain < _ROUGH_GAIN and np.abs(point.x - x).mean() < _NEAR
    for round_number in range(12):
        target = target.on(target.grid_for(point.x, 0))
        known, spread, moving = target(point.x), target.prior.spread, False
        if round_number or not started_near:
            metric = target.metric(point.x)
        if spread and not (moving := point.gain > _ROUGH_GAIN / 10):
            share = share or _share_of_evidence(target, point.x, metric)
            prior = target.prior.with_learned_spread(point.x, share * target.prior.evidence(metric.diagonal()))
            if moving := abs((prior.spread or spread) / spread - 1) > 0.03:
                target = replace(target, prior=prior)
                known = target(point.x)
                metric = target.metric(point.x)
        tolerance = _ROUGH_GAIN / 20 if moving else CONVERGED_GAIN / 10
        point = target.climb(point.x, metric, known, tolerance, max_iter=40)
        if not moving and (point.gain < tolerance or len(x) < 500 or runaway_slopes(target, point.x, logit).any()):
            break
    if target.is_coarser_than(grid := target.grid_for(point.x, 0)):  # far cheaper to learn now than after a Hessian
        target = target.on(grid)
        point = target.climb(point.x, metric, target(point.x), CONVERGED_GAIN / 10, max_iter=20)
    return target, point, metric


def _share_of_evidence(target: LogPosterior, x: Floats, metric: Metric) -> float:
    """The ratio of the observed information about guessing to that of the block metric, which takes ability as known.

    It is about half. One ratio serves all items, because a single item's observed information is noisy.
    """
    known_mean = replace(target, prior=target.prior.take(x, np.arange(len(x))))
    inverse = invertible_information(known_mean, x, metric)[1]
    observed, by_metric = target.prior.evidence(inverse.diagonal()), target.prior.evidence(metric.diagonal())
    weight = 1 / (by_metric + 4)
    return float(np.clip(weight @ observed / (weight @ by_metric), 0.25, 1))


def invertible_information(target: LogPosterior, x: Floats, metric: Metric) -> Curvature:
    """The information and its inverse. A large bank's is of low rank off its blocks, unless dense is cheaper."""
    at_bound = x <= target.structure.lower
    dense_fits = len(x) <= MAX_DENSE_PARAMETERS
    learns_guessing = bool(target.prior.spread)  # its posterior magnifies any error in the variances
    if suits_low_rank(target.likelihood.layout, len(x)) and not (learns_guessing and dense_fits):
        announce("Working out the standard errors")
        blocks = Blocks(parameter_blocks(target.likelihood, target.structure))
        with suppress(RankTooHigh):
            return low_rank_curvature(
                target.implicit_information(x),
                blocks,
                at_bound,
                metric,
                may_give_up=dense_fits,
                first_mean_apart=learns_guessing,
            )
    return dense_curvature(target.information(x), at_bound, metric)


def runaway_slopes(target: LogPosterior, x: Floats, logit: float, inverse: Metric | None = None) -> Flags:
    """Flag the slopes without a finite estimate: the very large, and the steep ones whose error exceeds them."""
    structure, out = target.structure, np.zeros(len(x) + 1, bool)
    if not target.prior.penalty.stiffness:
        loadings = structure.items.loading_index
        source, size = structure.source[loadings], np.abs(structure.params(x))[loadings]
        vague = np.zeros(len(source), bool) if inverse is None else (inverse.diagonal() > x**2)[source]
        out[source[(size > _RUNAWAY_SLOPE * logit) | (vague & (size > _STEEP_SLOPE * logit))]] = True
    return out[:-1]


def maximise_mixture(target: LogPosterior, x: Floats, metric: Metric, mixing: Mixing) -> tuple[Floats, float]:
    """Fit items whose model describes each row of responses only with some probability.

    Returns the parameters and the log posterior at the maximum, where the last call of `mixing` is made. By Fisher's
    identity the mixture's gradient is that of the rows under the weights that `mixing` gives.
    """
    structure, likelihood = target.structure, target.likelihood

    def objective(at: Floats) -> tuple[float, Floats]:
        if not structure.allows(params := structure.params(at)):
            return -np.inf, np.zeros(len(at))
        loglik, likelihood.person_weight = mixing(likelihood.by_person(params)[2].copy())
        value, gradient = target(at)
        return value - likelihood.value + loglik, gradient

    x = maximise(objective, x, metric, structure.lower, done=gain_below(0.01), max_iter=60).x
    return x, objective(x)[0]


@dataclass(frozen=True, slots=True, eq=False)
class _AbilityPair:
    """The items of two abilities. Their parameters are some of the whole test's, and then their population's."""

    likelihood: Likelihood
    structure: Structure
    param_indices: Ints  # of those items, in the whole test's `params`
    parameters: Ints  # and in its `x`

    def on_grid_for(self, params: Floats, coefficients: Floats) -> "_AbilityPair":
        layout, items = self.likelihood.layout, self.structure.items
        grid = choose_grid(layout, items, np.append(params[self.param_indices], coefficients), 1)
        return replace(self, likelihood=Likelihood(layout, items, grid))


@dataclass(frozen=True, slots=True, eq=False)
class PairwiseLogPosterior(LogPosterior):
    """The log posterior with the pairwise likelihood. The whole test's `likelihood` takes no part in it.

    It is the sum, over each two abilities, of the log-likelihood of their items alone, divided by the number of pairs
    that an ability is in. Each term is an integral in two dimensions, which is cheap and exact. The estimates are
    consistent, and lose little where they are needed: one grid for all fails when abilities are weakly correlated or
    well measured, and then a third says little of two others. Errors are sandwich estimates.

    It is not valid where answers on one ability chose the items of another, as in an adaptive test.
    """

    pairs: tuple[_AbilityPair, ...]
    survey: Survey  # for a simple random sample, each person is a cluster

    @classmethod
    def of(cls, whole: LogPosterior) -> "PairwiseLogPosterior":
        """Split the test into pairs of abilities. Their grids are still to be chosen, by `at`."""
        layout, structure, dimension = whole.likelihood.layout, whole.structure, whole.structure.items.dimension
        population, n_persons = layout.population, layout.cells.n_persons
        assert population and population.dimensions and dimension is not None
        survey = layout.cells.survey or Survey(np.ones(n_persons), np.arange(n_persons))
        pairs = []
        for (first, first_name), (second, second_name) in combinations(enumerate(population.dimensions.names), 2):
            items = np.flatnonzero((dimension == first) | (dimension == second))
            cells, persons = replace(layout.cells, survey=survey).select(items)
            pair_population = replace(population.take(persons), dimensions=Dimensions((first_name, second_name)))
            part, parameters = structure.take(items)
            part = replace(part, items=replace(part.items, dimension=1 * (dimension[items] == second)))
            no_nodes = QuadratureGrid(np.zeros(1), np.ones_like(whole.likelihood.grid.n_z), 0.0)
            likelihood = Likelihood(Layout(cells, part.items.testlet, population=pair_population), part.items, no_nodes)
            part = part.with_population(pair_population)
            pairs.append(_AbilityPair(likelihood, part, structure.param_indices(items), parameters))
        return cls(whole.likelihood, structure, whole.prior, tuple(pairs), survey)

    def at(self, x: Floats) -> "PairwiseLogPosterior":
        """The same function with each pair on a grid that suits these parameters."""
        params = self.structure.params(x)
        pairs = zip(self.pairs, self._coefficients(params)[0], strict=True)
        return replace(self, pairs=tuple(pair.on_grid_for(params, coefficients) for pair, coefficients in pairs))

    def on(self, grid: QuadratureGrid) -> LogPosterior:
        """Ignore the grid, because the pairs' grids are fine enough for a profile."""
        return self

    @property
    def _weight(self) -> float:
        """The weight of each pair's log-likelihood."""
        population = self.likelihood.layout.population
        assert population and population.dimensions
        return 1 / (len(population.dimensions) - 1)

    def _coefficients(self, params: Floats) -> tuple[Floats, Floats]:
        """The coefficients of each pair's population, and their derivatives as [pair, its own, the whole test's]."""
        population, whole = self.likelihood.layout.population, params[self.structure.items.n_params :]
        assert population
        changes = [
            _pair_coefficients(population, whole + step) - _pair_coefficients(population, whole - step)
            for step in _NUDGE * np.eye(len(whole))
        ]
        return _pair_coefficients(population, whole), np.stack(changes, axis=-1) / (2 * _NUDGE)

    def loglik(self, params: Floats, posterior: Floats | None) -> tuple[float, Floats]:
        value, by_param = 0.0, np.zeros(len(params))
        for pair, coefficients, derivatives in zip(self.pairs, *self._coefficients(params), strict=True):
            loglik, gradient = pair.likelihood(np.append(params[pair.param_indices], coefficients))
            value += loglik
            by_param[pair.param_indices] += gradient[: len(pair.param_indices)]
            by_param[self.structure.items.n_params :] += gradient[len(pair.param_indices) :] @ derivatives
        return self._weight * value, self._weight * by_param

    def _pair_parameters(self, x: Floats) -> list[tuple[_AbilityPair, Floats, sparse.csr_array]]:
        """Each pair with its parameters, and their derivatives by the whole test's."""
        identity = sparse.eye_array(len(x), format="csr")
        source = self.structure.source[self.structure.items.n_params :]
        placed = []
        for pair, coefficients, by_param in zip(self.pairs, *self._coefficients(self.structure.params(x)), strict=True):
            of_population = sparse.csr_array(by_param[:, source >= 0]) @ identity[source[source >= 0]]
            derivatives = sparse.vstack([identity[pair.parameters], of_population], format="csr")
            placed.append((pair, np.append(x[pair.parameters], coefficients), derivatives))
        return placed

    def observed_information(self, x: Floats) -> Floats:
        total = np.zeros((len(x), len(x)))
        for pair, pair_x, derivatives in self._pair_parameters(x):
            total += derivatives.T @ observed_information(pair.likelihood, pair.structure, pair_x) @ derivatives
        return self._weight * total

    def gradient_covariance(self, x: Floats) -> Floats:
        totals = sparse.csr_array((int(self.survey.cluster.max()) + 1, len(x)))
        for pair, pair_x, derivatives in self._pair_parameters(x):
            by_cluster = cluster_scores(pair.likelihood, pair.structure, pair_x) @ derivatives
            by_cluster.resize(totals.shape)  # the last clusters may have answered none of this pair's items
            totals += by_cluster
        return self.survey.covariance(self._weight * totals)


def _pair_coefficients(population: Population, coefficients: Floats) -> Floats:
    """For each two abilities, the coefficients of a population that has them alone, as [pair, coefficient].

    Their correlation is as in the whole, and so are each term's effects on the mean and the variance of their sum.
    """
    assert population.dimensions
    parts, (first, second) = population.split(coefficients), np.triu_indices(len(population.dimensions), 1)
    loadings = population.dimensions.loadings(parts.spread)
    total, difference = loadings[first] + loadings[second], loadings[first] - loadings[second]
    length = np.linalg.norm(total, axis=1, keepdims=True)
    on_general = total[:, :1] / length
    log_sd = 0.5 * np.log1p(on_general**2 * np.expm1(2 * parts.log_sd))
    spread = np.sqrt(2) * np.linalg.norm(difference, axis=1, keepdims=True) / length
    return np.hstack([on_general * parts.mean, log_sd, spread])


def find_pairwise_maximum(whole: LogPosterior, x: Floats, logit: float) -> tuple[Maximum, PairwiseLogPosterior]:
    """Maximise the pairwise likelihood. The log-likelihood that is returned is the whole test's, on a rough grid."""
    lower, target = whole.structure.lower, PairwiseLogPosterior.of(whole).at(x)
    whole(x)
    metric = whole.metric(x)
    point = target.climb(x, metric, target(x), _REGRID_GAIN, max_iter=60)
    for rounds_left in reversed(range(_MAX_ROUNDS)):
        if rounds_left == _MAX_ROUNDS - 1 or point.gain > _REGRID_GAIN:
            target = target.at(point.x)
        information, inverse, has_errors = invertible_information(target, point.x, metric)
        prior = target.prior
        learned = prior.with_learned_spread(point.x, prior.evidence(inverse.diagonal())) if prior.spread else prior
        if rounds_left > _MAX_ROUNDS / 2 and abs((learned.spread or 1) / (prior.spread or 1) - 1) > 0.03:
            target = replace(target, prior=learned)
        point = plan_step(inverse.__matmul__, point.x, *target(point.x), lower)
        if (settled := point.gain < CONVERGED_GAIN) or not rounds_left:
            break
        reached = maximise(target, point.x, inverse, lower, done=gain_below(CONVERGED_GAIN / 100), max_iter=30)
        point = replace(reached, gain=point.gain)
    x = clip_to_bounds(point.x + point.step, lower) if settled and has_errors else point.x
    whole = replace(whole, prior=target.prior).on(whole.grid_for(x, 1))
    whole(x)
    diverged = runaway_slopes(target, x, logit, inverse)
    problem = convergence_problem(whole.structure, diverged, settled=settled, has_errors=has_errors)
    posterior = np.empty((0, 0))
    return Maximum(whole, 0, x, whole.likelihood.value, posterior, information, inverse, has_errors, problem), target
