"""Testlet variances explained by features: `log variance ~ N(x' beta, lambda^2)`."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import msgspec
import numpy as np
import polars as pl
from scipy.special import chdtrc, log_ndtr, ndtr

from itemlab.core.arrays import Floats, slices
from itemlab.core.errors import DamagedFile, InputError
from itemlab.core.tables import table, to_jsonable
from itemlab.core.version import VERSION
from itemlab.irt.terms import Term, design, terms_of, unfamiliar

FORMAT, FORMAT_VERSION = "itemlab-covariate-model", 1
# The priors: normal for the intercept, and for a category or one SD of a number; half-normal for lambda.
INTERCEPT_MEAN, INTERCEPT_SD, EFFECT_SD, LAMBDA_SD = float(np.log(0.25)), 3.0, 2.0, 1.0
SPARE_TESTLETS = 3  # that a model needs beyond the number of its terms
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(21)
_POWERS = np.vander(_NODES, 3, increasing=True)
_CACHED = 1000  # log variances whose nodes are worked on at a time, so that they stay in the processor's cache
_LARGEST_SD = 1e6  # far from the testlets that it learned from, a model of the logarithm would overflow
_N_COMPONENTS, _TAILS = 20, np.array([0.025, 0.975])


def coefficient_prior(n_columns: int) -> tuple[Floats, Floats]:
    """The mean and precision of each coefficient."""
    first = np.arange(n_columns) == 0
    return INTERCEPT_MEAN * first, np.where(first, INTERCEPT_SD, EFFECT_SD) ** -2.0


@dataclass(frozen=True, slots=True, eq=False)
class CovariateModel:
    """The posterior of beta and lambda as a mixture: in component k, lambda is `spread[k]` and beta is normal."""

    terms: tuple[Term, ...]
    weight: Floats
    spread: Floats  # rising
    mean: Floats  # [component, column]
    covariance: Floats  # [component, column, column]
    n_testlets: int
    farthest: float  # the largest error of x' beta among those testlets

    @classmethod
    def of(
        cls, terms: tuple[Term, ...], x: Floats, weight: Floats, spread: Floats, mean: Floats, covariance: Floats
    ) -> "CovariateModel":
        model = cls(terms, weight, spread, mean, covariance, len(x), 0.0)
        return replace(model, farthest=float(model._error(x).max()))

    @classmethod
    def of_draws(cls, terms: tuple[Term, ...], x: Floats, beta: Floats, spread: Floats) -> "CovariateModel":
        parts = np.array_split(np.argsort(spread), max(min(_N_COMPONENTS, len(spread) // 10), 1))
        weight = np.array([len(part) / len(spread) for part in parts])
        spreads = np.array([np.sqrt(np.mean(spread[part] ** 2)) for part in parts])
        mean = np.array([beta[part].mean(axis=0) for part in parts])
        covariance = np.array([np.atleast_2d(np.cov(beta[part].T, ddof=0)) for part in parts])
        return cls.of(terms, x, weight, spreads, mean, covariance)

    def _linear_predictor(self, x: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of x' beta, as [component, row]."""
        return self.mean @ x.T, np.array([np.einsum("ij,ij->i", x @ one, x) for one in self.covariance])

    def _error(self, x: Floats) -> Floats:
        mean, variance = self._linear_predictor(x)
        return np.sqrt(self.weight @ (variance + (mean - self.weight @ mean) ** 2))

    def _cdf(self, mean: Floats, variance: Floats, value: Floats | float) -> Floats:
        return self.weight @ ndtr((value - mean) / np.sqrt(variance + 1e-300))

    def _limits(self, mean: Floats, variance: Floats) -> Floats:
        """The 2.5% and 97.5% points of each column's mixture."""
        reach = 3 * np.sqrt(variance)
        ends = (mean - reach).min(axis=0), (mean + reach).max(axis=0)
        return np.array([_bisect(lambda y: self._cdf(mean, variance, y), p, *ends) for p in _TAILS])

    def predict(self, features: pl.DataFrame, label: Callable[[str], str] = str) -> pl.DataFrame:
        """A new testlet's expected SD, its 95% interval, and how the testlet is `unlike` those learned from."""
        x = design(self.terms, features)
        mean, variance = self._linear_predictor(x)
        variance = variance + self.spread[:, None] ** 2
        low, high = _sd(self._limits(mean, variance))
        reasons = unfamiliar(self.terms, features, label)
        for row, far in zip(reasons, self._error(x) > 1.001 * self.farthest, strict=True):
            if far and not row:
                row.append("its features are combined in a new way")
        unlike = ["; ".join(row) or None for row in reasons]
        return table(sd=self.weight @ _sd(mean + variance / 4), sd_low=low, sd_high=high, unlike=unlike)

    def any_testlet(self, features: pl.DataFrame) -> Floats:
        """The expected SD and its 95% interval for a new testlet whose features are those of any of these rows."""
        mean, variance = self._linear_predictor(design(self.terms, features))
        variance = variance + self.spread[:, None] ** 2
        ends = np.full(2, (mean - 3 * variance**0.5).min()), np.full(2, (mean + 3 * variance**0.5).max())
        limits = _bisect(lambda y: np.array([self._cdf(mean, variance, one).mean() for one in y]), _TAILS, *ends)
        return np.append((self.weight @ _sd(mean + variance / 4)).mean(), _sd(limits))

    def coefficients(self) -> pl.DataFrame:
        """Each term's effect on the log variance, per unit of a number; then lambda."""
        per_unit = np.diag([1.0, *(1 / term.scale for term in self.terms)])
        mean, variance = self._linear_predictor(per_unit)
        low, high = self._limits(mean, variance)
        spread = self.weight @ self.spread
        limits = np.interp(_TAILS, np.cumsum(self.weight) - self.weight / 2, self.spread)
        return table(
            term=["intercept", *(term.name for term in self.terms), "lambda"],
            estimate=np.append(self.weight @ mean, spread),
            se=np.append(self._error(per_unit), np.sqrt(self.weight @ (self.spread - spread) ** 2)),
            low=np.append(low, limits[0]),
            high=np.append(high, limits[1]),
            p_positive=np.concatenate([[np.nan], 1 - self._cdf(mean, variance, 0.0)[1:], [np.nan]]),
            reference=[None, *(term.reference for term in self.terms), None],
        )

    def explained(self, features: pl.DataFrame) -> float:
        """The R squared of the log variance on the features, less the part that estimation error adds."""
        x = design(self.terms, features)
        x = x - x.mean(axis=0)
        signal = max(float(np.mean((x @ (self.weight @ self.mean)) ** 2 - self._error(x) ** 2)), 0.0)
        return signal / (signal + float(self.weight @ self.spread**2))

    def joint_p(self, features: pl.DataFrame) -> float:
        """The p-value of Wald's test that no feature matters, which is valid for collinear features too."""
        x = design(self.terms, features)
        _, size, directions = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
        directions = directions[size > 1e-8 * size[0]]
        mean = self.weight @ self.mean @ directions.T
        deviation = self.mean @ directions.T - mean
        covariance = directions @ np.tensordot(self.weight, self.covariance, 1) @ directions.T
        covariance += (self.weight * deviation.T) @ deviation
        return float(chdtrc(len(mean), mean @ np.linalg.pinv(covariance) @ mean))

    def document(self) -> dict[str, Any]:
        """The contents of `covariate_model.json`, but for the model that the SDs belong to."""
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "itemlab_version": VERSION}
        return to_jsonable(header | asdict(self))

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> "CovariateModel":
        try:
            if document["format"] != FORMAT:
                raise ValueError
            if document["format_version"] > FORMAT_VERSION:
                raise DamagedFile("This covariate model was saved by a newer itemlab. Upgrade to open it.")
            terms = msgspec.convert(document["terms"], tuple[Term, ...])
            n, p = len(document["weight"]), len(terms) + 1
            shapes = {"weight": (n,), "spread": (n,), "mean": (n, p), "covariance": (n, p, p)}
            arrays = (np.asarray_chkfinite(document[name], float).reshape(shape) for name, shape in shapes.items())
            weight, spread, mean, covariance = arrays
            sound = all(term.name and term.scale > 0 and term.low <= term.centre + 1e-9 for term in terms)
            if not sound or abs(weight.sum() - 1) > 1e-6 or (np.linalg.eigvalsh(covariance) < -1e-9).any():
                raise ValueError
            n_testlets, farthest = int(document["n_testlets"]), float(document["farthest"])
            return cls(terms, weight, spread, mean, covariance, n_testlets, farthest)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError):
            raise DamagedFile("This is not a covariate model, or it is damaged. Fit it again.") from None


def _sd(log_variance: Floats) -> Floats:
    return np.exp(np.minimum(log_variance / 2, np.log(_LARGEST_SD)))


def _bisect(rising: Callable[[Floats], Floats], value: Floats | float, low: Floats, high: Floats) -> Floats:
    for _ in range(40):
        middle = (low + high) / 2
        under = rising(middle) < value
        low, high = np.where(under, middle, low), np.where(under, high, middle)
    return (low + high) / 2


def regress_variances(sd: Floats, se: Floats, features: pl.DataFrame, high: Floats | None = None) -> CovariateModel:
    """Fit the model to estimated SDs, each of which counts by its precision. The true variances are integrated out."""
    terms = terms_of(features)
    x = design(terms, features)
    return CovariateModel.of(terms, x, *mixture(x, np.asarray(sd, float), np.asarray(se, float), high))


def mixture(x: Floats, sd: Floats, se: Floats, high: Floats | None = None) -> tuple[Floats, Floats, Floats, Floats]:
    """The weight, lambda, and the mean and covariance of beta, in each component of the posterior.

    An estimate's likelihood is normal on the scale log(1 + variance), censored at 0. An estimate of 0 has no standard
    error, so one is taken from its upper limit `high`, or else the others' median, or else the least positive estimate.
    """
    observed = np.log1p(sd**2)
    error = np.where(sd > 0, (2 * sd * se) / (1 + sd**2), np.nan)
    if high is not None:
        error = np.where(sd > 0, error, np.log1p(high**2) / 1.452)  # where the likelihood has lost 1.92
    usable = np.isfinite(error) & (error > 0)
    typical = np.median(error[usable]) if usable.any() else (sd == 0) * min(observed[sd > 0], default=0.0)
    error = np.maximum(np.where(usable, error, typical), 1e-4 * (observed + 0.01))

    coarse = np.geomspace(0.005, 4.0, 16)
    evidence = _given_spread(x, observed, error, coarse, scouting=True)[0] + np.log(coarse)
    likely = np.flatnonzero(evidence > evidence.max() - 7)
    ends = coarse[likely[0] - 1] * (likely[0] > 0), coarse[min(likely[-1] + 1, len(coarse) - 1)]
    spread = np.linspace(ends[0] ** 0.5, ends[1] ** 0.5, 4 * _N_COMPONENTS + 1)[1::2] ** 2
    evidence, mean, covariance = _given_spread(x, observed, error, spread)
    weight = np.exp(evidence - evidence.max()) * np.sqrt(spread)
    return weight / weight.sum(), spread, mean, covariance


def _given_spread(
    x: Floats, observed: Floats, error: Floats, spread: Floats, *, scouting: bool = False
) -> tuple[Floats, Floats, Floats]:
    """For each lambda: its log posterior, and beta's mode and covariance. Each log variance has adaptive nodes.

    All are refined until the last has settled. In `scouting` for the likely lambdas, each stops when it has settled.
    """
    prior_mean, prior_precision = coefficient_prior(x.shape[1])
    columns = np.ascontiguousarray(x.T)
    tau = spread[:, None] ** -2.0  # the precision of a log variance about its regression
    # Each step approximates a testlet's likelihood in its log variance by a normal one, with `centre` and `precision`.
    start = np.expm1(np.maximum(observed, error / 2))
    centre = np.log(start) + 0 * tau
    precision = (start / (1 + start) / error) ** 2 + 0 * tau
    beta, covariance = np.empty((len(spread), x.shape[1])), np.empty((len(spread), x.shape[1], x.shape[1]))
    evidence, going = np.empty(len(spread)), np.arange(len(spread))  # the lambdas that are being refined
    for _ in range(50):
        weight = precision * tau / (precision + tau)
        covariance[going] = np.linalg.inv([(columns * row) @ x + np.diag(prior_precision) for row in weight])
        beta[going] = (covariance[going] @ ((weight * centre) @ x + prior_precision * prior_mean)[..., None])[..., 0]
        fitted, width = beta[going] @ columns, (precision + tau) ** -0.5
        middle = (precision * centre + tau * fitted) * width**2
        log_total, shift, square = _over_nodes(middle, width, middle - fitted, tau, observed, error)
        evidence[going] = (log_total + np.log(width * np.sqrt(tau))).sum(axis=1)
        variance = np.clip(square - shift**2, 0.3, 3) * width**2
        precision = np.sqrt(precision * np.maximum(1 / variance - tau, 0.1 * np.minimum(precision, tau)))
        mean = middle + width * shift
        centre = mean + (mean - fitted) * tau / precision
        if not (moves := np.abs(shift).max(axis=1) >= 2e-3).any():
            break
        if scouting:
            going, tau, centre, precision = going[moves], tau[moves], centre[moves], precision[moves]
    evidence += 0.5 * np.linalg.slogdet(covariance)[1]
    evidence -= 0.5 * ((beta - prior_mean) ** 2 @ prior_precision + (spread / LAMBDA_SD) ** 2)
    return evidence, beta, covariance


def _over_nodes(middle: Floats, width: Floats, off: Floats, tau: Floats, observed: Floats, error: Floats) -> Floats:
    """Integrate over each log variance `middle + width z`, whose `middle` is `off` the regression.

    Return the log of the integral, and the posterior means of z and of its square, each as [lambda, testlet].
    """
    out, at_zero = np.empty((3, *middle.shape)), np.flatnonzero(observed == 0)
    line = np.stack([middle, width], axis=1)
    prior = np.stack([-0.5 * tau * off**2, -tau * off * width, 0.5 - 0.5 * tau * width**2], axis=1)  # by power of z
    for some in slices(len(middle), max(_CACHED // len(observed), 1)):
        nodes = _POWERS[:, :2] @ line[some]  # [lambda, node, testlet]
        misfit = (np.log1p(np.exp(np.minimum(nodes, 700))) - observed) / error
        log_mass = -0.5 * misfit**2
        log_mass[..., at_zero] = log_ndtr(-misfit[..., at_zero])
        log_mass += _POWERS @ prior[some]
        top = log_mass.max(axis=1)
        log_mass -= top[:, None]
        total, first, second = ((_POWERS.T * _WEIGHTS) @ np.exp(np.maximum(log_mass, -200))).swapaxes(0, 1)
        out[:, some] = top + np.log(total), first / total, second / total
    return out
