"""The free parameters of a model, `x`, and how they determine the full vector `params` that the likelihood takes.

Throughout the package `by_NAME` is a derivative with respect to NAME: `by_param` by the entries of `params`, and
`by_free` by those of `x`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from itemlab.core.arrays import Flags, Floats, Ints, spans, sum_by
from itemlab.irt.kernels.curves import ADJACENT
from itemlab.irt.model.items import Items
from itemlab.irt.model.population import Population
from itemlab.irt.model.specification import Model, Sample
from itemlab.responses.cells import Cells

SLOPE, SPECIFIC_SLOPE, VARIANCE, INTERCEPT, GUESSING, MEAN, LOG_SD, SHAPE, SPREAD = range(9)
ZERO_VARIANCE = 1e-8  # stands for 0, where the derivative by the variance is 0 / 0
MIN_GUESSING = -12.0  # logit
_FIRST_SLOPE = 1.1  # logits


class ParameterLabel(NamedTuple):
    """Identifies a parameter across fits of different samples or models."""

    kind: int  # SLOPE, VARIANCE and so on
    name: str  # of its item, testlet or term; "" for a common slope
    number: int = 0  # the score of an intercept's category, or the dimension of a common slope


@dataclass(frozen=True, slots=True, eq=False)
class Identification:
    """Which testlet variances the design identifies, by testlet."""

    identified: Flags  # whether its variance is identified by itself
    source: Ints  # whose variance it takes: its own, that of the first testlet that shares it, or -1 for none
    side: Ints  # 1 and -1 mark the two sides between which a shared variance could be split in any way


@dataclass(frozen=True, eq=False)
class Structure:
    """Entry k of `params` is the free parameter `source[k]`, or `constant[k]` where that is -1.

    For an item that `has_variance`, that value is its testlet's variance, and the specific slope is the square root,
    times the item's slope if `scaled`. The variance is estimated, not the SD, because the likelihood has a slope at
    variance 0. The population's coefficients, if there are any, follow the items' entries.
    """

    items: Items
    labels: tuple[ParameterLabel, ...]
    source: Ints
    constant: Floats
    has_variance: Flags
    scaled: bool

    @classmethod
    def of(cls, sample: Sample, testlet: Ints, model: Model, identification: Identification) -> "Structure":
        items = Items.of(sample.cells, testlet, model, sample.dimension)
        index: dict[ParameterLabel, int] = {}
        source, constant = np.full(items.n_params, -1), np.zeros(items.n_params)
        constant[items.guessing_index] = -np.inf
        has_variance = np.zeros(len(items), bool)
        for i, name in enumerate(sample.items):
            at, t, scores = int(items.slope_index[i]), testlet[i], sample.cells.scores_of(i).tolist()
            dimension = 0 if sample.dimension is None else int(sample.dimension[i])
            labels = {at: ParameterLabel(SLOPE, "", dimension) if model.common_slope else ParameterLabel(SLOPE, name)}
            if t >= 0 and identification.source[t] >= 0:
                # Of two free specific slopes only the product is identified, so a pair gets the additive form.
                has_variance[i] = model.effect != "free" or len(sample.members[t]) == 2
                variance = ParameterLabel(VARIANCE, sample.testlets[identification.source[t]])
                labels[at + 1] = variance if has_variance[i] else ParameterLabel(SPECIFIC_SLOPE, name)
            labels |= {at + 2 + k: ParameterLabel(INTERCEPT, name, score) for k, score in enumerate(scores[1:])}
            if model.guessing and len(scores) == 2:
                labels[at + 3] = ParameterLabel(GUESSING, name)
            for param, label in labels.items():
                source[param] = index.setdefault(label, len(index))
        structure = cls(items, tuple(index), source, constant, has_variance, model.effect == "scaled")
        return structure.with_population(sample.population) if sample.population else structure

    def with_population(self, population: Population) -> "Structure":
        """This structure of items alone, extended by the population's coefficients."""
        parts = {MEAN: population.mean_terms, LOG_SD: population.sd_terms}
        parts |= {SHAPE: population.shape_terms, SPREAD: population.spread_terms}
        terms = tuple(ParameterLabel(kind, term) for kind, part in parts.items() for term in part)
        source = np.append(self.source, len(self) + np.arange(len(terms)))
        constant = np.append(self.constant, np.zeros(len(terms)))
        return replace(self, labels=self.labels + terms, source=source, constant=constant)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def kind(self) -> Ints:
        return np.array([label.kind for label in self.labels], np.int64)

    @cached_property
    def param_kind(self) -> Ints:
        """The kind of each entry of `params`, or -1 for a constant."""
        return np.append(self.kind, -1)[self.source]

    @cached_property
    def lower(self) -> Floats:
        return np.select([self.kind == VARIANCE, self.kind == GUESSING], [ZERO_VARIANCE, MIN_GUESSING], -np.inf)

    @cached_property
    def _slope(self) -> Ints:
        return self.items.slope_index[self.has_variance]

    @cached_property
    def _specific(self) -> Ints:
        return self.items.specific_slope_index[self.has_variance]

    @cached_property
    def _index(self) -> Ints:
        return np.where(self.source >= 0, self.source, len(self) + np.arange(len(self.source)))

    @cached_property
    def ordered_intercepts(self) -> Ints:
        """The indices of the cumulative intercepts that must exceed the next one."""
        items = self.items
        owner = items.owner[items.upper]
        ordered: Flags = (owner[:-1] == owner[1:]) & (items.family[owner[1:]] != ADJACENT)
        return items.intercept_index[:-1][ordered]

    def values(self, x: Floats) -> Floats:
        """The same as `params`, but with each testlet's variance still in the place of the specific slopes."""
        return np.concatenate((x, self.constant))[self._index]

    def params(self, x: Floats) -> Floats:
        params = self.values(x)
        params[self._specific] = np.sqrt(params[self._specific]) * (params[self._slope] if self.scaled else 1)
        return params

    def allows(self, params: Floats) -> bool:
        """Whether the intercepts of every cumulative item are in descending order."""
        ordered = self.ordered_intercepts
        return not len(ordered) or bool((params[ordered] > params[ordered + 1]).all())

    def specific_slope_derivatives(self, x: Floats) -> Floats:
        """The derivatives of each item's specific slope by its first two `values`, as [item, 2]."""
        out = np.tile([0.0, 1.0], (len(self.items), 1))
        out[self.has_variance, 0], out[self.has_variance, 1] = self._variance_derivatives(x)
        return out

    def _variance_derivatives(self, x: Floats) -> tuple[Floats | float, Floats]:
        values = self.values(x)
        sd = np.sqrt(values[self._specific])
        return (sd, values[self._slope] / (2 * sd)) if self.scaled else (0.0, 0.5 / sd)

    def gradient(self, x: Floats, by_param: Floats) -> Floats:
        """Turn a gradient by `params` into one by the free parameters."""
        if len(self._slope):
            (by_a, by_v), by_param = self._variance_derivatives(x), by_param.copy()
            by_s = by_param[self._specific]
            by_param[self._slope] += by_a * by_s
            by_param[self._specific] = by_s * by_v
        return sum_by(self._index, by_param, len(x))[: len(x)]

    def jacobian(self, x: Floats) -> sparse.csr_array:
        """The derivatives of `params` by `x`, as [entry, free parameter]."""
        derivatives, items = self.specific_slope_derivatives(x), self.items
        index = np.append(np.arange(len(self.source)), items.specific_slope_index)
        parameter = np.append(self.source, self.source[items.slope_index])
        value = np.append(np.ones(len(self.source)), derivatives[:, 0])
        value[items.specific_slope_index] = derivatives[:, 1]
        free = parameter >= 0
        return sparse.csr_array((value[free], (index[free], parameter[free])), (len(self.source), len(x)))

    def curvature(self, x: Floats, by_param: Floats) -> sparse.coo_array:
        """The chain rule's second term in a Hessian, which arises because a specific slope is not linear in `x`."""
        a, v = self.source[self._slope], self.source[self._specific]
        variance, by_s = self.values(x)[self._specific], by_param[self._specific]
        by_v, mixed = by_s * self._variance_derivatives(x)[1], self.scaled * by_s / (2 * np.sqrt(variance))
        rows, columns = np.concatenate([v, a, v]), np.concatenate([v, v, a])
        values, free = np.concatenate([-by_v / (2 * variance), mixed, mixed]), (rows >= 0) & (columns >= 0)
        return sparse.coo_array((values[free], (rows[free], columns[free])), (len(x), len(x)))

    def rescalings(self, x: Floats) -> Floats:
        """The change in `x` under a shift (row 0) and a stretch (row 1) of ability. Zeros if a slope is fixed."""
        items, moves = self.items, np.zeros((2, len(x) + 1))
        if (slope := self.source[items.slope_index]).min() >= 0:
            moves[0, self.source[items.intercept_index]] = (x[slope][items.owner] * items.step)[items.upper]
            moves[1, :-1] = x * ((self.kind == SLOPE) - 2 * self.scaled * (self.kind == VARIANCE))
        return moves[:, :-1]

    def param_indices(self, items: Ints) -> Ints:
        return spans(self.items.slope_index[items], self.items.n_categories[items] + 2)

    def take(self, items: Ints) -> tuple["Structure", Ints]:
        """The structure of some items alone, and the indices of their free parameters in `x`."""
        indices, part = self.param_indices(items), self.items.take(items)
        used, source = np.unique(np.append(self.source[indices], -1), return_inverse=True)
        labels, constant = tuple(self.labels[k] for k in used[1:]), self.constant[indices]
        return Structure(part, labels, source[:-1] - 1, constant, self.has_variance[items], self.scaled), used[1:]

    def fixing(self, known: Mapping[ParameterLabel, float]) -> "Structure":
        """The same structure with these parameters held at their values."""
        free = np.array([label not in known for label in self.labels])
        constant = self.values(np.array([known.get(label, 0.0) for label in self.labels]))
        source = np.append(np.where(free, np.cumsum(free) - 1, -1), -1)[self.source]
        labels = tuple(label for label in self.labels if label not in known)
        return replace(self, labels=labels, source=source, constant=constant)

    def start(self, cells: Cells, model: Model, population: Population | None = None) -> Floats:
        """Starting values from the category counts, for slopes of about 1 and guessing of 0.18."""
        items, params = self.items, np.zeros(len(self.source))
        counts = cells.category_counts + 0.5
        owner, upper = items.owner[items.upper], items.upper
        before = np.cumsum(counts) - counts
        above = 1 - (before[upper] - before[items.first[owner]]) / items.by_item(counts)[owner]
        if model.guessing:
            above = np.where(items.n_categories[owner] == 2, np.maximum((above - 0.18) / 0.82, 0.05), above)
        variance = 0.3 if self.scaled else 0.3 * model.logit**2
        params[items.slope_index], params[items.intercept_index] = (
            _FIRST_SLOPE * model.logit,
            1.25 * logit(above) * model.logit,
        )
        if (adjacent := items.family == ADJACENT).any():
            slopes, intercepts = _partial_credit_start(items, cells, _FIRST_SLOPE if model.common_slope else None)
            params[items.slope_index[adjacent]] = slopes[adjacent]
            params[items.intercept_index[adjacent[owner]]] = intercepts[upper[adjacent[owner]]]
        params[items.specific_slope_index] = np.where(self.has_variance, variance, 0.5 * model.logit)
        params[items.guessing_index] = logit(0.18)
        if population:
            params[items.n_params :] = population.start()
        x = np.zeros(len(self) + 1)  # the last entry takes the constants, whose source is -1
        x[self.source] = params
        return x[:-1]


def _partial_credit_start(items: Items, cells: Cells, common_slope: float | None) -> tuple[Floats, Floats]:
    """Each item's slope and each category's intercept, by linear discriminant analysis.

    The model holds exactly if ability is normal in each category, with one variance and means that rise evenly. The
    correlation of an item with a person's mean standardised score stands for that with ability.
    """
    counts, owner, rows = cells.category_counts + 0.5, items.owner, cells.rows
    share = counts / items.by_item(counts)[owner]
    deviation = items.step - items.by_item(share * items.step)[owner]
    sd = np.sqrt(items.by_item(share * deviation**2))
    standardised = deviation / sd[owner]
    if common_slope:
        r = (np.hypot(1, 2 * common_slope * sd) - 1) / (2 * common_slope * sd)  # the correlation that gives that slope
    else:
        overall = rows.totals(standardised) / np.maximum(rows.sizes, 1)
        covariance = items.by_item(standardised * rows.sums(overall, len(owner))) / items.by_item(counts)
        # An item on which nearly everyone has one score cannot correlate highly, whatever its slope.
        r = np.minimum(np.clip(covariance / max(overall.std(), 1e-9), 0.3, 0.8), 1.2 * sd)
    log_odds = np.log(share) - (r[owner] * standardised) ** 2 / (2 * (1 - r[owner] ** 2))
    return r / sd / (1 - r**2), log_odds - log_odds[items.first[owner]]
