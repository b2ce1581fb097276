"""The log posterior in unbounded coordinates, and its normal approximation at the mode."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from itemlab.core.arrays import Floats, Ints
from itemlab.core.linalg import positive_inverse
from itemlab.irt import covariates, priors
from itemlab.irt.bayes.coordinates import Coordinates
from itemlab.irt.bayes.hierarchy import Hierarchy
from itemlab.irt.curves import Grid
from itemlab.irt.estimate import Estimate
from itemlab.irt.likelihood import Likelihood
from itemlab.irt.optimise import maximise, within
from itemlab.irt.search import Target
from itemlab.irt.structure import GUESSING, INTERCEPT, LOG_SD, MEAN, SLOPE, VARIANCE


@dataclass(frozen=True, slots=True, eq=False)
class Density:
    """The coordinates are the target's parameters, then each hierarchy's beta and log spread."""

    target: Target
    coordinates: Coordinates
    inverse_gamma: tuple[float, float] | None
    guessing: Hierarchy | None
    variances: Hierarchy | None
    learned: tuple[Hierarchy, ...]  # slopes and intercepts

    @classmethod
    def of(cls, fit: Estimate, design: Floats | None) -> tuple["Density", Floats]:
        """The posterior of a fit's model, and a point near its mode. `design` has a row for each variance."""
        prior, kind, family = fit.target.prior, fit.structure.kind, fit.choice.testlet
        inverse_gamma = family[1:] if family and family[0] == "inverse-gamma" else None
        coordinates, y = Coordinates.of(fit, log_variances=bool(inverse_gamma) or design is not None)
        guessing = variances = None
        if prior.spread:
            guessing, y = _extended(
                y,
                prior.guessing,
                np.ones((len(prior.guessing), 1)),
                (np.array([priors.GUESSING_MEAN]), np.array([priors.GUESSING_MEAN_SD**-2])),
                ("log-normal", np.log(priors.GUESSING_SPREAD), priors.GUESSING_SPREAD_SD),
                (np.array([prior.centre(fit.x)]), prior.spread),
            )
        learned = []
        for which, members in _to_learn(fit):
            hierarchy, y = _learned(fit, which, members, y)
            learned.append(hierarchy)
        if design is not None:
            own = np.flatnonzero(kind == VARIANCE)
            sd = np.sqrt(fit.x[own])
            error = np.sqrt(fit.covariance[own, own]) / (2 * sd)
            weight, spread, mean, _ = covariates.mixture(design, sd * ~fit.at_bound[own], error)
            start, beta_prior = (weight @ mean, float(weight @ spread)), covariates.coefficient_prior(design.shape[1])
            variances, y = _extended(y, own, design, beta_prior, ("half-normal", 0.0, covariates.LAMBDA_SD), start)
        # A mode in c becomes a density in logit c.
        beta = (prior.beta[0] + 1, prior.beta[1] + 1) if (fit.choice.guessing or [""])[0] == "beta" else prior.beta
        precision = np.where(
            np.isin(kind, (MEAN, LOG_SD)) & (prior.precision == 0), priors.VAGUE_SD**-2, prior.precision
        )
        for hierarchy in learned:
            precision[hierarchy.members] = 0.0
        pull = prior.pull * (not len(coordinates.logged))
        prior = replace(prior, precision=precision, spread=None, beta=beta, pull=pull, following=None)
        return cls(replace(fit.target, prior=prior), coordinates, inverse_gamma, guessing, variances, tuple(learned)), y

    @property
    def hierarchies(self) -> list[Hierarchy]:
        return [hierarchy for hierarchy in (self.guessing, self.variances, *self.learned) if hierarchy]

    def on(self, grid: Grid) -> "Density":
        """A copy with tables of its own, so that each thread can have one."""
        old = self.target.likelihood
        return replace(self, target=replace(self.target, likelihood=Likelihood(old.layout, old.items, grid)))

    def parameters(self, y: Floats) -> Floats:
        return self.coordinates.parameters(self.coordinates.parts(y[: len(self.target.structure)])[0])

    def __call__(self, y: Floats) -> tuple[float, Floats]:
        n, gradient = len(self.target.structure), np.zeros(len(y))
        parts, slope, log_jacobian, tilt = self.coordinates.parts(y[:n])
        value, by_parameter = self.target(self.coordinates.parameters(parts))
        gradient[:n] = self.coordinates.by_part(by_parameter) * slope + tilt
        if self.inverse_gamma:
            (shape, scale), own = self.inverse_gamma, self.coordinates.logged
            value -= float(shape * y[own].sum() + (scale / parts[own]).sum())
            gradient[own] += scale / parts[own] - shape
        return value + log_jacobian + sum(hierarchy.add(y, gradient) for hierarchy in self.hierarchies), gradient

    def approximate(self, y: Floats, information: Floats) -> tuple[Floats, Floats]:
        """The mode with the spreads held, and the covariance there. `information` is a rough one, by parameter."""
        spreads = [hierarchy.log_spread for hierarchy in self.hierarchies]

        def held(y: Floats) -> tuple[float, Floats]:
            value, gradient = self(y)
            gradient[spreads] = 0.0
            return value, gradient

        metric = self._covariance(y, information)
        y = maximise(held, y, metric, np.full(len(y), -np.inf), done=within(0.01), most=100).x
        return y, self._covariance(y, self.target.information(self.parameters(y)))

    def _covariance(self, y: Floats, by_parameter: Floats) -> Floats:
        n, coordinates, step = len(by_parameter), self.coordinates, 1e-5
        parts, slope, _, _ = coordinates.parts(y[:n])
        by_part = coordinates.by_part(self.target(coordinates.parameters(parts))[1])
        up, down = (coordinates.parts(y[:n] + shift) for shift in (step, -step))
        bend = (by_part * (down[1] - up[1]) + down[3] - up[3]) / (2 * step)
        if self.inverse_gamma:
            bend[coordinates.logged] += self.inverse_gamma[1] / parts[coordinates.logged]
        information = np.zeros((len(y), len(y)))
        information[:n, :n] = slope[:, None] * coordinates.by_part(coordinates.by_part(by_parameter).T) * slope
        information[np.arange(n), np.arange(n)] += np.maximum(bend, 0)
        for hierarchy in self.hierarchies:
            hierarchy.add_information(y, information)
            information[hierarchy.log_spread, hierarchy.log_spread] = 1.0
        damping = 1e-3 * (np.abs(np.diag(information)) + 1)
        while (covariance := positive_inverse(information)) is None:
            information[np.diag_indices(len(y))] += damping
            damping *= 4
        return covariance


def _to_learn(fit: Estimate) -> Iterator[tuple[int, Ints]]:
    """The slopes and intercepts of the items with a learned guessing prior; or else the slopes, if they are many.

    Under vague priors each item leaves more room at a steeper slope and a higher c. That adds up over the items, and
    would raise every slope: by about J / 2 N with J items and N persons, and more with guessing.
    """
    structure, prior = fit.structure, fit.target.prior
    if prior.spread:
        guessing = np.append(structure.kind, -1)[structure.source[fit.items.guessing_slot]] == GUESSING
        for kind, offset, named in (SLOPE, 0, fit.choice.slope), (INTERCEPT, 2, fit.choice.intercept):
            if not named:
                yield kind, structure.source[fit.items.slope_slot[guessing] + offset]
    elif prior.following and not fit.fixed:
        yield SLOPE, prior.following.slopes


def _learned(fit: Estimate, kind: int, members: Ints, y: Floats) -> tuple[Hierarchy, Floats]:
    mean, sd, spread = fit.model.logit * np.array(priors.LEARNED[kind])
    x, noise, variance = fit.x[members], fit.covariance[members, members], spread**2
    for _ in range(20):  # a start, by EM
        centre, trust = np.average(x, weights=1 / (variance + noise)), variance / (variance + noise)
        variance = (np.sum((trust * (x - centre)) ** 2 + trust * noise) + spread**2) / (len(x) + 1)
    beta_prior, spread_prior = (
        (np.array([mean]), np.array([sd**-2])),
        ("log-normal", np.log(spread), priors.GUESSING_SPREAD_SD),
    )
    return _extended(y, members, np.ones((len(x), 1)), beta_prior, spread_prior, (np.array([centre]), variance**0.5))


def _extended(
    y: Floats,
    members: Ints,
    design: Floats,
    beta_prior: tuple[Floats, Floats],
    spread_prior: tuple[str, float, float],
    start: tuple[Floats, float],
) -> tuple[Hierarchy, Floats]:
    """A hierarchy whose beta and log spread follow the coordinates so far, and `y` with their start."""
    beta = len(y) + np.arange(design.shape[1])
    hierarchy = Hierarchy(members, beta, int(beta[-1]) + 1, design, *beta_prior, spread_prior)
    return hierarchy, np.concatenate([y, start[0], [np.log(start[1])]])
