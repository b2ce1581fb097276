"""Joint maximum likelihood (JMLE, or UCON).

The score equations are those that Winsteps solves by alternating between persons and items. Here persons are
profiled out and the items take quasi-Newton steps, which reaches the same solution in a few passes.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import softmax

from itemlab.classical.cross_products import SparseProducts
from itemlab.core.arrays import Flags, Floats, Index, Ints, numbered, ratio, slices, starts, sum_by
from itemlab.core.linalg import Inverse
from itemlab.core.pool import parallel_map
from itemlab.core.rows import Rows
from itemlab.irt.estimation.optimise import SearchPoint, maximise
from itemlab.rasch import kernels
from itemlab.rasch.design import RaschDesign, Scales, find_scales, find_subsets
from itemlab.rasch.item_sets import ItemSets
from itemlab.rasch.sparse_hessian import RIDGE, SparseInverse

_MAX_CHANGE, _MAX_RESIDUAL = 1e-5, 1e-3
_ROUGH_CHANGE = 0.005  # where a simulation's search stops, far within its items' standard errors
_LAST_STEP = 0.01  # of a person during the search, whose own last steps are far smaller
_MAX_TILTS = 100  # rounds of refitting the thresholds of displaced anchors
_RUNAWAY_LOGITS = 1000.0  # where a parameter that runs off is left
# A threshold that runs off comes to rest where the likelihood is flat: beyond these logits, with over this variance.
_SUSPECT_LOGITS, _UNBOUNDED_VARIANCE = 8.0, 1e3
_MAX_SUSPECTS = 20  # thresholds whose variance is looked at
_MANY_PARAMETERS = 500  # from which the Hessian is not formed
_GROUPS_PER_TASK = 8192
_GROUPS_PER_ITEM = 1000  # enough for the Hessian, which only steers the search


@dataclass(frozen=True, eq=False)
class ItemCurves:
    """The item measures and, for each shared category, the sum of the Andrich thresholds up to it."""

    scales: Scales
    measure: Floats
    cumulative: Floats
    weight: Floats

    @cached_property
    def beta(self) -> Floats:
        """Each category's intercept: log P(category) = step * theta + beta + a constant."""
        measure = np.clip(np.nan_to_num(self.measure), -kernels.MAX_LOGITS, kernels.MAX_LOGITS)
        return -self.scales.step * measure[self.scales.owner] - self.cumulative[self.scales.shared]

    @cached_property
    def for_kernels(self) -> kernels.RaschCurves:
        first, step = self.scales.first.astype(np.uint32), self.scales.step.astype(np.uint32)
        return kernels.RaschCurves(first, step, self.beta, np.exp(np.minimum(self.beta, 350)), self.weight)

    def probabilities(self, item: Index, theta: Floats) -> Floats:
        """One item's category probabilities, as [category, theta]."""
        span = self.scales.categories(item)
        logits = self.scales.step[span, None] * theta + self.beta[span, None]
        odds = np.exp(logits - logits.max(axis=0))
        return odds / odds.sum(axis=0)


class ScoreGroups:
    """Persons with the same items and score, who share one measure."""

    def __init__(self, sets: ItemSets, score: Floats, fixed: Floats, weight: Floats | None = None) -> None:
        """`score` and `weight` are by person; `fixed` is a measure to keep, or NaN."""
        self.sets, item_set = sets.items, sets.of_person
        free = np.isnan(fixed)
        values, value = numbered(np.where(free, score, fixed))
        keys = (item_set * len(values) + value) * 2 + free
        keys, self.of_person = numbered(keys)
        self.item_set, self.count = keys // (2 * len(values)), sum_by(self.of_person, weight)
        self.free = (keys % 2).astype(np.uint8)
        self.score, self.theta, self.information = np.zeros((3, len(keys)))
        self.score[self.of_person], self.theta[self.of_person] = np.where(free, score, 0.0), np.nan_to_num(fixed)
        self.tasks = slices(len(keys), _GROUPS_PER_TASK)

    def start(self, curves: ItemCurves) -> None:
        """Start each free measure from the logit of its proportion score."""
        points = curves.scales.top * curves.weight
        max_score = self.sets.totals(points)[self.item_set]
        located = self.sets.totals(points * np.nan_to_num(curves.measure))[self.item_set]
        share = np.clip(ratio(self.score, max_score), 0.01, 0.99)
        self.theta = np.where(self.free, ratio(located, max_score) + 1.2 * np.log(share / (1 - share)), self.theta)

    def sample(self, n: int) -> "ScoreGroups":
        """About n of the groups or fewer, that stand for all.

        Half of the draws follow the counts. The others do not, or an item that only lightly weighted persons took
        would get none.
        """
        if n >= len(self.count):
            return self
        due, few = n / 2 * (self.count / self.count.sum() + 1 / len(self.count)), copy(self)
        hits = np.diff(np.floor(np.cumsum(due) + 0.5), prepend=0)
        kept = np.flatnonzero(hits)
        few.count, few.tasks = (self.count * hits / due)[kept], slices(len(kept), _GROUPS_PER_TASK)
        for name in "item_set", "free", "score", "theta", "information":
            setattr(few, name, getattr(self, name)[kept])
        return few

    def solve(self, curves: ItemCurves, part: slice, last_step: float = 1e-7) -> None:
        of_part = self.item_set[part], self.score[part], self.free[part], self.theta[part], self.information[part]
        kernels.solve(*curves.for_kernels, self.sets.start, self.sets.values, *of_part, last_step)

    def expect(
        self, curves: ItemCurves, part: slice, parameters: tuple[Ints, Ints], hessian: Floats
    ) -> tuple[float, Floats]:
        """These groups' part of the log-likelihood, and each category's expected count."""
        by_group = self.item_set, self.count, self.free, self.theta, self.information
        of_part = [np.ascontiguousarray(values[part]) for values in by_group]
        expected, sets = np.zeros(len(curves.beta)), (self.sets.start, self.sets.values)
        logs = kernels.expect(*curves.for_kernels, *sets, *of_part, *parameters, expected, hessian)
        return float((self.count[part] * self.score[part]) @ self.theta[part]) - logs, expected

    def information_parts(self, curves: ItemCurves) -> tuple[sparse.csr_array, SparseProducts]:
        """The information about the categories' intercepts with the measures fixed, and what the free ones take."""
        scales, n_categories = curves.scales, np.diff(curves.scales.first)
        start = starts(self.sets.totals(n_categories - 1)[self.item_set])
        within_item, of_theta = np.zeros((len(scales.step), n_categories.max())), np.empty(len(self.theta))
        category, with_theta = np.empty(start[-1], np.uint32), np.empty(start[-1], np.float32)
        groups = self.sets.start, self.sets.values, self.item_set, self.count, self.theta
        kernels.information_parts(curves.for_kernels, *groups, within_item, category, with_theta, of_theta)
        row, place = np.nonzero(within_item)
        entries = within_item[row, place], (row, scales.first[scales.owner[row]] + place)
        taken = SparseProducts(Rows(start, category), with_theta, self.free * self.count / (of_theta + 1e-300))
        return sparse.csr_array(entries, (len(scales.step),) * 2), taken


def measure_scores(curves: ItemCurves, sets: ItemSets, score: Floats, extreme: float) -> tuple[Floats, Floats]:
    """The measure and error of each person's score, counted in steps. An extreme score is first moved inward."""
    if not len(score):
        return score, score
    max_score = sets.items.totals(curves.scales.top * curves.weight)[sets.of_person]
    inward = np.minimum(extreme, max_score / 2)
    adjusted = np.where(score <= 0, inward, np.where(score >= max_score - 1e-9, max_score - inward, score))
    groups = ScoreGroups(sets, adjusted, np.full(len(score), np.nan))
    groups.start(curves)
    parallel_map(lambda part: groups.solve(curves, part), groups.tasks)
    return groups.theta[groups.of_person], groups.information[groups.of_person] ** -0.5


@dataclass(frozen=True, eq=False)
class JmlSolution:
    """The measures in logits, without bias correction. They are NaN where there is none."""

    design: RaschDesign
    item_sets: ItemSets
    curves: ItemCurves
    theta: Floats
    person_se: Floats  # of the extreme persons only
    person_extreme: Ints  # -1 for the lowest possible score, 1 for the highest
    item_extreme: Ints
    subset: Ints
    loglik: float
    problem: str | None

    @property
    def scales(self) -> Scales:
        return self.curves.scales


def calibrate(
    design: RaschDesign, sets: ItemSets | None = None, *, start: ItemCurves | None = None, rough: bool = False
) -> JmlSolution:
    """Estimate the items and persons that are not extreme, then measure the others against them.

    A `rough` calibration is for the residuals of simulated data. It stops sooner, and looks for no unlinked subsets.
    `sets` are the cells' sets of items, if the caller has them. The search begins at `start` if that has the same
    categories, and it must then have a measure for every item that was answered.
    """
    cells, scales, sets = design.cells, find_scales(design), sets or ItemSets.of(design.cells)
    subset, is_finite = (scales.items - 1, True) if rough else find_subsets(design, scales)
    has_scale = np.diff(scales.first) > 0
    counts = cells.rows.sums(cells.weight * scales.persons, len(scales.counts)) if cells.survey else scales.counts
    observed = scales.from_cells(counts)
    points, n = (sum_by(scales.owner, observed * values, cells.n_items) for values in (scales.step, 1))
    item_extreme = np.where(has_scale & (n > 0), (points >= n * scales.top * (1 - 1e-13)) * 1 - (points <= 0), 0)
    anchored = np.isfinite(design.item_anchor) & has_scale

    curves, free_thresholds = _starting_values(design, scales, observed, points, n)
    if start and np.array_equal(start.scales.first, scales.first) and np.array_equal(start.scales.step, scales.step):
        curves = replace(curves, measure=start.measure, cumulative=start.cumulative)
    counted = design.weight * (scales.items | anchored)
    above = scales.steps_of_cells(counted)[0]
    score, theta, loglik, converged = cells.rows.totals(above), np.full(cells.n_persons, np.nan), 0.0, True
    persons = np.flatnonzero(scales.persons)

    def groups_on(items: Flags, fixed: Floats) -> ScoreGroups:
        taken, members = sets.among(items, persons)
        return ScoreGroups(taken, score[members], fixed[members], cells.weight[members])

    if len(persons):
        groups, in_estimation = groups_on(scales.items, design.person_anchor), scales.items[scales.owner]
        groups.start(curves)
        thresholds = free_thresholds & np.isin(np.arange(len(free_thresholds)), scales.shared[in_estimation])
        fitted = observed * in_estimation
        if rough:
            curves, loglik, converged = _estimate(curves, groups, fitted, scales.items, thresholds, rough=True)
        else:
            curves, loglik, converged = _estimate_jointly(curves, groups, fitted, thresholds, anchored)
        theta[persons] = groups.theta[groups.of_person]
        curves, theta = _centred(design, curves, theta, subset)
        free_thresholds &= ~thresholds

    # Extreme items, and those of weight 0, are measured with the persons held fixed.
    set_aside = has_scale & ~scales.items & ~anchored & (n > 0)
    if set_aside.any():
        for i in np.flatnonzero(set_aside & (item_extreme != 0)):
            end = scales.first[i] if item_extreme[i] < 0 else scales.first[i + 1] - 1
            moved = min(design.extreme / abs(scales.step[end - item_extreme[i]] - scales.step[end]), n[i] / 2)
            observed[[end, end - item_extreme[i]]] += -moved, moved
        observed = observed * set_aside[scales.owner]
        thresholds = free_thresholds & np.isin(np.arange(len(free_thresholds)), scales.shared[observed > 0])
        unweighted, groups = replace(curves, weight=np.ones(cells.n_items)), groups_on(set_aside, theta)
        found, _, also_converged = _estimate(unweighted, groups, observed, set_aside, thresholds)
        curves, converged = replace(found, weight=design.weight), converged and also_converged
    curves = replace(curves, measure=np.where(scales.items | anchored | set_aside, curves.measure, np.nan))

    # Extreme persons are measured with the items held fixed.
    unmeasured = np.flatnonzero(~scales.persons & np.isnan(design.person_anchor))
    taken, rest = sets.among(counted * scales.top > 0, unmeasured)
    person_se, person_extreme = np.full(cells.n_persons, np.nan), np.zeros(cells.n_persons, np.int64)
    theta[rest], person_se[rest] = measure_scores(curves, taken, score[rest], design.extreme)
    person_extreme[rest] = np.where(
        2 * score[rest] > taken.items.totals(scales.top * design.weight)[taken.of_person], 1, -1
    )
    theta = np.where(np.isfinite(design.person_anchor), design.person_anchor, theta)

    problem = None if converged else "The estimates did not settle. Look for rare categories or very few persons."
    if not is_finite:
        problem = (
            "Everyone did better on one subset of the items than on another, so no finite distance lies between them."
        )
    return JmlSolution(design, sets, curves, theta, person_se, person_extreme, item_extreme, subset, loglik, problem)


def _estimate_jointly(
    curves: ItemCurves, groups: ScoreGroups, observed: Floats, thresholds: Flags, anchored: Flags
) -> tuple[ItemCurves, float, bool]:
    """Estimate the persons and free items, repeating until the displaced anchors' thresholds have settled too."""
    free_items = curves.scales.items & ~anchored
    surplus: Floats = np.zeros(len(thresholds))
    for _ in range(_MAX_TILTS):
        curves, loglik, converged = _estimate(curves, groups, observed, free_items, thresholds, surplus)
        before, surplus = surplus, _displacement_surplus(curves, groups, observed, thresholds, anchored)
        if np.abs(surplus - before).max() < _MAX_RESIDUAL:
            return curves, loglik, converged
    return curves, loglik, False


def _starting_values(
    design: RaschDesign, scales: Scales, observed: Floats, points: Floats, n: Floats
) -> tuple[ItemCurves, Flags]:
    """First values, and which shared categories have a threshold to estimate."""
    n_shared, step, top = int(scales.shared.max(initial=0)) + 1, scales.step, scales.top[scales.owner]
    share = (points + 0.3) / (n * scales.top + 0.6)
    measure = 1.15 * np.log((1 - share) / share)
    anchored = np.isfinite(design.item_anchor)
    reference = np.mean((design.item_anchor - measure)[anchored]) if anchored.any() else -np.mean(measure[scales.items])
    pooled = np.log(sum_by(scales.shared, observed, n_shared) + 0.5)[scales.shared]
    ends = pooled[scales.first[scales.owner]], pooled[scales.first[scales.owner + 1] - 1]
    cumulative, is_open = np.zeros(n_shared), np.zeros(n_shared, bool)
    straight = ends[0] + (ends[1] - ends[0]) * step / top
    cumulative[scales.shared] = straight - pooled - 0.5 * step * (top - step) / np.sqrt(top)
    is_open[scales.shared] = (step > 0) & (step < top)
    for group, thresholds in design.threshold_anchor.items():
        categories = scales.shared[scales.owner == np.argmax(design.group == group)]
        cumulative[categories], is_open[categories] = np.cumsum([0.0, *list(thresholds.values())[1:]]), False
    measure = np.where(anchored, design.item_anchor, measure + reference)
    return ItemCurves(scales, measure, cumulative, design.weight), is_open


def _estimate(
    curves: ItemCurves,
    groups: ScoreGroups,
    observed: Floats,
    items: Flags,
    categories: Flags,
    surplus: Floats | None = None,
    *,
    rough: bool = False,
) -> tuple[ItemCurves, float, bool]:
    """Solve the score equations of these item measures and shared categories, and of the groups that are free.

    A shared category is expected to fall short of its observed count by its `surplus`.
    """
    scales, n_items, size = curves.scales, int(items.sum()), int(items.sum() + categories.sum())
    item_parameter = np.where(items, np.cumsum(items) - 1, size)
    index = item_parameter, np.where(categories, n_items + np.cumsum(categories) - 1, size)[scales.shared]
    weight, no_hessian = curves.weight[scales.owner], np.empty((0, 0))
    pull = np.zeros(size) if surplus is None else np.append(np.zeros(n_items), surplus[categories])

    def at(x: Floats) -> ItemCurves:
        measure, cumulative = curves.measure.copy(), curves.cumulative.copy()
        measure[items], cumulative[categories] = x[:n_items], x[n_items:]
        return replace(curves, measure=measure, cumulative=cumulative)

    def objective(x: Floats) -> tuple[float, Floats]:
        here = at(x)

        def evaluate(part: slice) -> tuple[float, Floats]:
            groups.solve(here, part, _LAST_STEP if size else 1e-7)
            return groups.expect(here, part, index, no_hessian)

        values, expected = zip(*parallel_map(evaluate, groups.tasks), strict=True)
        excess = weight * (sum(expected) - observed)
        gradient = sum_by(index[0][scales.owner], excess * scales.step, size + 1) + sum_by(index[1], excess, size + 1)
        return sum(values) + float((weight * observed) @ here.beta + pull @ x), gradient[:-1] + pull

    def metric(x: Floats) -> Inverse | SparseInverse:
        in_use = np.bincount(groups.item_set, minlength=len(groups.sets)) > 0
        share_taking = groups.sets.sums(in_use / in_use.sum(), len(items))
        few, here = groups.sample(int(_GROUPS_PER_ITEM / max(share_taking[items].min(initial=1), 1e-9))), at(x)
        origin_is_free = groups.free.all() and not share_taking[~items].any()  # it is held, or rounding moves it about
        if size >= _MANY_PARAMETERS:
            origin = 1.0 * (np.arange(size) < n_items) * origin_is_free
            return SparseInverse(*few.information_parts(here), _jacobian(scales, index, size), origin)
        n = 2 if len(groups.tasks) > 1 else 1  # each part needs a Hessian of its own
        parts = np.zeros((n, size + 1, size + 1))
        parallel_map(lambda k: few.expect(here, slice(k, None, n), index, parts[k]), range(n))
        hessian = parts[:, :-1, :-1].sum(axis=0)
        hessian = (hessian + hessian.T) / 2
        if origin_is_free:
            hessian[:n_items, :n_items] += np.diag(hessian)[:n_items].mean() / n_items
        ridge = RIDGE
        while (inverse := Inverse.of(hessian + np.diag(ridge * (np.diag(hessian) + 1)))) is None:
            ridge *= 100
        return inverse

    def done(point: SearchPoint) -> bool:
        if rough:
            return bool(np.abs(point.step).max() < _ROUGH_CHANGE)
        return bool(np.abs(point.step).max() < _MAX_CHANGE and np.abs(point.gradient).max() < _MAX_RESIDUAL)

    x = np.concatenate([curves.measure[items], curves.cumulative[categories]])
    known, converged = objective(x), size == 0
    for steps in (2 if size < _MANY_PARAMETERS else 12, 12, 20, 30, 30) if size else ():
        point = maximise(objective, x, metric(x), np.full(size, -np.inf), done=done, max_iter=steps, known=known)
        x, known = point.x, (point.value, point.gradient)
        if converged := done(point):
            break
    found = at(np.clip(x, -_RUNAWAY_LOGITS, _RUNAWAY_LOGITS))
    converged = converged and bool((np.abs(x[:n_items]) < kernels.MAX_LOGITS).all())
    thresholds = np.abs(np.diff(found.cumulative, prepend=0, append=0))
    if converged and not rough and size > n_items and thresholds[1:-1].max() > _SUSPECT_LOGITS:
        suspects = n_items + np.argsort(-np.maximum(thresholds[:-1], thresholds[1:])[categories])[:_MAX_SUSPECTS]
        units = 1.0 * (np.arange(size)[:, None] == suspects)
        converged = bool((units * (metric(x) @ units)).max() < _UNBOUNDED_VARIANCE)
    return found, known[0] - float(pull @ x), converged


def _jacobian(scales: Scales, index: tuple[Ints, Ints], size: int) -> sparse.csr_array:
    """How far each category's intercept falls with each parameter. `index` is `size` for what is fixed."""
    n, parameters = len(scales.step), np.append(index[0][scales.owner], index[1])
    entries = np.append(scales.step, np.ones(n)), (np.tile(np.arange(n), 2), parameters)
    return sparse.csr_array(entries, (n, size + 1))[:, :size]


def _displacement_surplus(
    curves: ItemCurves, groups: ScoreGroups, observed: Floats, categories: Flags, anchored: Flags
) -> Floats:
    """What an anchored item's displacement adds to the count of each category whose threshold is free.

    Plain likelihood would bend the thresholds to make up for the displacement. Winsteps matches the ratios of adjacent
    counts and then centres the thresholds, which fits them to the counts tilted to the expected mean score.
    """
    scales, surplus = curves.scales, np.zeros(len(categories))
    items = np.unique(scales.owner[categories[scales.shared] & anchored[scales.owner]])
    if len(items):
        no_parameters = np.zeros(len(anchored), np.int64), np.zeros(len(observed), np.int64)
        expected = sum(groups.expect(curves, part, no_parameters, np.empty((0, 0)))[1] for part in groups.tasks)
        weight = curves.weight[scales.owner]
        counts, expected_counts = (sum_by(scales.shared, values * weight) for values in (observed, expected))
    for span in map(scales.categories, items):
        shared, step, tilt = scales.shared[span], scales.step[span], 0.0
        for _ in range(30):
            share = softmax(np.log(counts[shared] + 1e-300) + tilt * step)
            shortfall = expected_counts[shared] @ step / counts[shared].sum() - share @ step
            tilt += np.clip(shortfall / (share @ (step - share @ step) ** 2 + 1e-12), -1, 1)
        surplus[shared] = counts[shared] - share * counts[shared].sum()
    return surplus * categories


def _centred(design: RaschDesign, curves: ItemCurves, theta: Floats, subset: Ints) -> tuple[ItemCurves, Floats]:
    """Give each subset without an anchor a mean item measure of 0."""
    cells, n = design.cells, subset.max() + 1
    of_person = np.zeros(len(theta), np.int64)
    if n > 1:
        inside = (subset >= 0)[cells.category_item]
        total = cells.rows.totals(subset[cells.category_item] * inside)
        of_person = np.rint(total / np.maximum(cells.rows.totals(inside), 1)).astype(np.int64)
    weight = np.where(subset >= 0, design.weight, 0.0)
    shift = sum_by(subset + 1, weight * np.nan_to_num(curves.measure))[1:] / sum_by(subset + 1, weight)[1:]
    shift[subset[np.isfinite(design.item_anchor) & (subset >= 0)]] = 0.0
    shift[of_person[np.isfinite(design.person_anchor) & np.isfinite(theta)]] = 0.0
    return replace(curves, measure=curves.measure - np.append(shift, 0.0)[subset]), theta - shift[of_person]
