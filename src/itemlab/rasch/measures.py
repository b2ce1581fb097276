"""A Rasch calibration's measures with their errors, fit and separation, as tables on the user's scale."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from itemlab.core.arrays import Flags, Floats, Ints, correlation, members, ratio, slices, spans, sum_by
from itemlab.core.pool import parallel_map
from itemlab.core.rows import Rows
from itemlab.core.tables import labels, table
from itemlab.rasch import kernels as k
from itemlab.rasch.design import design_of
from itemlab.rasch.item_sets import ItemSets
from itemlab.rasch.jml import JmlSolution, calibrate, measure_scores
from itemlab.rasch.units import RaschUnits
from itemlab.responses.cells import Cells
from itemlab.responses.responses import Responses, operational_forms
from itemlab.responses.winsteps.run import RaschSettings

_PERSONS_PER_TASK = 8192
_MANY_SCORES, _LOGIT_STEP = 1000, 0.02

_FIT = ("infit_mnsq", "infit_zstd", "outfit_mnsq", "outfit_zstd")


@dataclass(frozen=True, slots=True, eq=False)
class ResidualSums:
    """Sums over the responses that are not extreme, in the columns that `kernels` names."""

    persons: Ints  # those who are not extreme, by rising measure
    by_person: Floats  # of those
    by_item: Floats
    by_chosen: Floats
    by_category: Floats  # empty unless asked for


def residual_sums(solution: JmlSolution, *, n_person_sums: int = k.N_SUMS, categories: bool = False) -> ResidualSums:
    scales, design, cells = solution.scales, solution.design, solution.design.cells
    persons, measured = np.flatnonzero(scales.persons), np.isfinite(solution.curves.measure)
    persons = persons[np.argsort(solution.theta[persons], kind="stable")]
    curves = solution.curves.for_kernels._replace(weight=design.weight * (measured & scales.items))
    chosen = np.where(measured[cells.category_item], scales.chosen, -1)
    responses = cells.rows.start, cells.rows.values, cells.category_item, chosen, cells.weight
    by_person, size = np.empty((len(persons), n_person_sums)), len(scales.step)

    def add_up(part: slice) -> tuple[Floats, Floats]:
        sums = np.zeros((size, k.N_SUMS)), np.zeros((size if categories else 0, 5))
        k.fit(curves, *responses, persons[part], solution.theta, by_person[part], *sums)
        return sums

    parts = parallel_map(add_up, slices(len(persons), _PERSONS_PER_TASK) or [slice(0)])
    by_chosen, by_category = (np.sum(values, axis=0) for values in zip(*parts, strict=True))
    by_item = np.zeros((len(scales.top), k.N_SUMS))
    np.add.at(by_item, scales.owner, by_chosen)
    return ResidualSums(persons, by_person, by_item, by_chosen, by_category)


def zstd(mean_square: Floats, variance: Floats) -> Floats:
    """Standardise a mean square by Wilson and Hilferty's cube root: 3 (MS^(1/3) - 1) / q + q / 3.

    q^2 is the mean square's variance, capped at 2 as in Winsteps.
    """
    q = np.sqrt(np.clip(variance, 0, 2))
    return ratio(3 * (np.cbrt(mean_square) - 1), q) + q / 3


def fit_statistics(sums: Floats, kish_design_effect: float = 1.0) -> dict[str, Floats]:
    """Errors and fit of persons or items, from their `ResidualSums`.

    Infit is the sum of squared residuals over the sum of their variances, and outfit is the mean squared standardised
    residual. `kish_design_effect` is the design effect of the weights in the sums.
    """
    count, variance = sums[:, k.COUNT], sums[:, k.VARIANCE]
    infit, outfit = ratio(sums[:, k.SQUARES], variance), ratio(sums[:, k.STANDARDISED], count)
    return {
        "se": np.sqrt(ratio(kish_design_effect, variance)),
        "infit_mnsq": infit,
        "infit_zstd": zstd(infit, kish_design_effect * ratio(sums[:, k.INFIT_SPREAD], variance**2)),
        "outfit_mnsq": outfit,
        "outfit_zstd": zstd(outfit, kish_design_effect * ratio(sums[:, k.OUTFIT_SPREAD] - count, count**2)),
        "displacement": ratio(sums[:, k.RESIDUAL], variance),
        "match_observed": ratio(sums[:, k.MATCHED], count),
        "match_expected": ratio(sums[:, k.MATCH_EXPECTED], count),
    }


def point_correlations(
    cells: Cells, of_person: Floats, of_item: Floats, *, exclude_self: bool = False, shares: Floats | None = None
) -> tuple[Floats, Floats]:
    """Each item's scores against `of_person`, and each person's against `of_item`, skipping NaN.

    With `exclude_self` the response itself is first taken off, as from a total. `shares` stand for the categories'
    scores in the persons' correlations.
    """
    x, y = cells.category_score.astype(float), of_item[cells.category_item] - exclude_self * cells.category_score
    known, y = np.isfinite(y), np.nan_to_num(y)
    u = x if shares is None else shares
    of_value = np.column_stack([np.ones(len(x)), u, y, u * u, y * y, u * y]) * known[:, None]
    values = np.nan_to_num(of_person)
    of_row, by_row = np.column_stack([np.isfinite(of_person), values, values**2]), np.empty((cells.n_persons, 6))
    of_row *= cells.weight[:, None]

    def add(slab: tuple[int, int]) -> Floats:
        persons, sums = slice(*slab), np.zeros((len(x), 3))
        start = cells.rows.start[persons.start : persons.stop + 1]
        k.cross_sums(start, cells.rows.values, of_value, of_row[persons], by_row[persons], sums)
        return sums

    n, total, squares = np.sum(parallel_map(add, cells.rows.slabs()), axis=0).T
    if exclude_self:
        total, squares = total - n * x, squares - 2 * x * total + n * x * x
    terms = n, n * x, total, n * x * x, squares, x * total
    by_item = (np.bincount(cells.category_item, term, cells.n_items) for term in terms)
    return correlation(*by_item), correlation(*by_row.T)


def separation_indices(true_sd: float, rmse: float) -> dict[str, float]:
    """Separation G = true SD / RMSE, reliability G^2 / (1 + G^2), and strata (4 G + 1) / 3."""
    separation = float(ratio(true_sd, rmse))
    reliability = separation**2 / (1 + separation**2)
    return {"separation": separation, "reliability": reliability, "strata": (4 * separation + 1) / 3}


def separation(measure: Floats, se: Floats, infit: Floats, weight: Floats | None = None) -> dict[str, float]:
    """Winsteps' summary block. A real error is the model error times the root of any infit above 1."""
    out: dict[str, float] = {"n": len(measure), "mean": np.nan, "sd": np.nan}
    weight = np.ones(len(measure)) if weight is None else weight
    if len(measure):
        mean = float(np.average(measure, weights=weight))
        out |= {"mean": mean, "sd": float(np.sqrt(np.average((measure - mean) ** 2, weights=weight)))}
    for kind, widening in ("model", 1.0), ("real", np.fmax(infit, 1)):
        rmse = float(np.sqrt(ratio(np.sum(weight * se**2 * widening), weight.sum())))
        true_sd = float(np.sqrt(np.maximum(out["sd"] ** 2 - rmse**2, 0)))
        figures = {"rmse": rmse, "true_sd": true_sd, **separation_indices(true_sd, rmse)}
        out |= {f"{kind}_{name}": value for name, value in figures.items()}
    return out


def residual_variances(solution: JmlSolution) -> Floats:
    """The sampling variance of each item's weighted sum of residuals, over the persons who are not extreme."""
    cells, scales = solution.design.cells, solution.scales
    assert cells.survey
    persons, measured = np.flatnonzero(scales.persons), np.isfinite(solution.curves.measure)
    rows = cells.rows.take(persons, np.where(measured[cells.category_item], scales.chosen, -1))
    item, person, residual = scales.owner[rows.values], persons[rows.owners()], scales.step[rows.values].astype(float)
    for i, responses in enumerate(members(item, cells.n_items)):
        if len(responses):
            steps = scales.step[scales.categories(i)]
            residual[responses] -= steps @ solution.curves.probabilities(i, solution.theta[person[responses]])
    return cells.survey.variance_of_totals(person, item, residual, cells.n_items)


def _measure_every_score(solution: JmlSolution, items: Rows, form: Ints, steps: Ints) -> tuple[Floats, Floats]:
    """The measure and error of these scores, which run from 0 up on each form.

    A bank has as many scores as items. So only some are solved, and the others are interpolated, to within 1e-4 logits.
    """
    max_score = items.totals(solution.scales.top * solution.design.weight)[form]
    logit = np.log((steps + 0.5) / (max_score - steps + 0.5))
    is_solved = (max_score < _MANY_SCORES) | (np.diff(np.floor(logit / _LOGIT_STEP), prepend=np.inf) != 0)
    scores = ItemSets(items, form[is_solved]), 1.0 * steps[is_solved]
    figures = np.empty((2, len(steps)))
    figures[:, is_solved] = measure_scores(solution.curves, *scores, solution.design.extreme)
    for long_form in np.unique(form[~is_solved]):
        known, wanted = (form == long_form) & is_solved, (form == long_form) & ~is_solved
        for values in figures:
            values[wanted] = np.interp(logit[wanted], logit[known], values[known])
    return figures[0], figures[1]


def _status(n_responses: Ints, measure: Floats, anchored: Flags, extreme: Ints) -> pl.Series:
    """Each item's or person's status, which is the first of these that applies."""
    applies = {
        "no responses": n_responses == 0,
        "inestimable": ~np.isfinite(measure),
        "anchored": anchored,
        "lowest score": extreme < 0,
        "highest score": extreme > 0,
    }
    return labels([*applies, "estimated"], np.select(list(applies.values()), range(len(applies)), len(applies)))


class Measures:
    """A calibration on the user's scale, where a measure is `origin + unit * logits`.

    Fit statistics are always those of the estimates before any bias correction.
    """

    def __init__(self, units: RaschUnits, settings: RaschSettings) -> None:
        self.units, self.unit, self.solution = units, settings.unit, calibrate(design_of(units, settings))
        solution, scales = self.solution, self.solution.scales
        self.anchored = bool(np.isfinite(solution.design.item_anchor).any() or settings.person_anchors)
        self.corrected = settings.correct_bias and not self.anchored and not settings.threshold_anchors
        # The bias correction is (L - 1) / L for items and (N - 1) / N for persons, with both counted in steps.
        steps = scales.top[scales.items].min(initial=1_000) * (np.array([scales.items.sum(), scales.persons.sum()]) - 1)
        self.item_factor, self.person_factor = map(float, steps / (steps + 1) if self.corrected else (1, 1))
        self.origin = settings.mean
        if settings.centre == "persons" and not self.anchored:
            mean = np.average(solution.theta[scales.persons], weights=units.cells.weight[scales.persons])
            self.origin -= self.unit * self.person_factor * float(mean)
        self.item_measure = self.origin + self.unit * self.item_factor * solution.curves.measure
        self.person_measure = self.origin + self.unit * self.person_factor * solution.theta
        self.sums = residual_sums(solution)
        above, below = scales.steps_of_cells(np.ones(len(units.names)))
        shares = np.nan_to_num(ratio(above, above + below))  # Winsteps puts each item's scores on the range 0 to 1
        easiness = -solution.curves.measure
        self._item_r, self._person_r = point_correlations(units.cells, solution.theta, easiness, shares=shares)

    @cached_property
    def _design_effect(self) -> Floats:
        """Each item measure's sandwich variance over its model variance. An extreme item gets that of the weights."""
        cells, variance = self.units.cells, self.sums.by_item[:, k.VARIANCE]
        if not cells.survey:
            return np.ones(len(variance))
        sandwich = ratio(residual_variances(self.solution), variance)
        return np.where(self.solution.item_extreme == 0, sandwich, cells.kish_design_effect)

    def _columns(self, measure: Floats, sums: Floats, fitted: Flags, sign: int) -> dict[str, Floats]:
        """The columns that items and persons share. `sign` is -1 for items, whose measure falls as scores rise."""
        of_items = sign < 0
        statistics = fit_statistics(sums, self.units.cells.kish_design_effect if of_items else 1.0)
        se_in_logits = np.sqrt(ratio(self._design_effect, sums[:, k.VARIANCE])) if of_items else statistics["se"]
        se = se_in_logits * abs(self.unit)
        return {
            "measure": measure,
            "se": se,
            **{name: np.where(fitted, statistics[name], np.nan) for name in _FIT},
            "real_se": se * np.sqrt(np.fmax(np.where(fitted, statistics["infit_mnsq"], 1), 1)),
            "displacement": np.where(fitted, sign * self.unit * statistics["displacement"], np.nan),
            "match_observed": np.where(fitted, statistics["match_observed"], np.nan),
            "match_expected": np.where(fitted, statistics["match_expected"], np.nan),
        }

    @cached_property
    def items(self) -> pl.DataFrame:
        units, solution, design, scales = self.units, self.solution, self.solution.design, self.solution.scales
        cells, anchored, measured = units.cells, np.isfinite(design.item_anchor), np.isfinite(self.item_measure)
        extreme = measured & ~anchored & (solution.item_extreme != 0)
        columns = self._columns(self.item_measure, self.sums.by_item, measured & ~extreme, -1)
        return table(
            item=list(units.names),
            testlet=units.testlet,
            status=_status(cells.item_counts, self.item_measure, anchored, solution.item_extreme),
            **columns,
            displacement_t=np.where(anchored, ratio(columns["displacement"], columns["se"]), np.nan),
            point_measure_r=self._item_r,
            count=cells.item_counts,
            score=self._sum_by_item(cells.category_counts * cells.category_score),
            count_not_extreme=self._sum_by_item(scales.counts),
            score_not_extreme=self._sum_by_item(scales.counts * cells.category_score),
            weight=design.weight,
            subset=np.where(solution.subset >= 0, solution.subset + 1, np.nan),
        ).cast({"subset": pl.Int64})

    @cached_property
    def persons(self) -> pl.DataFrame:
        """The table of persons. Counts and scores use the items' weights, and leave out field-test items."""
        solution, cells, scales = self.solution, self.units.cells, self.solution.scales
        sums = np.zeros((cells.n_persons, k.N_SUMS))
        sums[self.sums.persons] = self.sums.by_person
        columns = self._columns(self.person_measure, sums, scales.persons, 1)
        for name in "se", "real_se":
            columns[name] = np.where(scales.persons, columns[name], solution.person_se * abs(self.unit))
        anchored = np.isfinite(solution.design.person_anchor)
        weight = solution.design.weight[cells.category_item]
        weight = weight if (weight % 1).any() else weight.astype(np.int64)
        count, score = cells.rows.totals(weight), cells.rows.totals(weight * cells.category_score)
        none_extreme = (scales.items == (solution.design.weight > 0)).all()
        inner = weight * scales.items[cells.category_item]
        return table(
            status=_status(cells.rows.sizes, solution.theta, anchored, solution.person_extreme),
            **columns,
            point_measure_r=self._person_r,
            count=count,
            score=score,
            count_not_extreme=count if none_extreme else cells.rows.totals(inner),
            score_not_extreme=score if none_extreme else cells.rows.totals(inner * cells.category_score),
        )

    @cached_property
    def separation(self) -> list[dict[str, Any]]:
        """The summary blocks of the persons and then the items, each without and then with the extreme scores."""
        rows: list[dict[str, Any]] = []
        scales, counting = self.solution.scales, self.solution.design.weight > 0
        for facet, frame, inner, whole, weight in (
            ("person", self.persons, scales.persons, True, self.units.cells.weight),
            ("item", self.items, scales.items, counting, np.ones(len(counting))),
        ):
            measure, se, infit = (frame[name].to_numpy() for name in ("measure", "se", "infit_mnsq"))
            for extremes, kept in ("excluded", inner), ("included", np.isfinite(se) & whole):
                block = separation(measure[kept], se[kept], infit[kept], weight[kept])
                rows.append({"facet": facet, "extremes": extremes, **block})
        return rows

    @cached_property
    def _category_sums(self) -> tuple[Floats, Floats]:
        """What was observed and expected in each category, pooled over the items that share it."""
        scales, sums = self.solution.scales, residual_sums(self.solution, n_person_sums=0, categories=True)
        fitted = self.items["infit_mnsq"].is_not_null().to_numpy()[scales.owner]
        alone = (self.solution.design.group == 0)[scales.owner] | ~fitted
        pool = np.where(alone, len(fitted) + np.arange(len(fitted)), scales.shared)

        def pooled(values: Floats) -> Floats:
            return np.column_stack([sum_by(pool, column)[pool] for column in values.T])

        return pooled(sums.by_chosen), pooled(sums.by_category)

    @cached_property
    def steps(self) -> pl.DataFrame:
        """A row for each step up to a score that occurs. After a null category it is the sum of the steps skipped."""
        scales, curves = self.solution.scales, self.solution.curves
        upper = np.flatnonzero((scales.step > 0) & np.isfinite(curves.measure)[scales.owner])
        owner, n_steps = scales.owner[upper], scales.step[upper] - scales.step[upper - 1]
        threshold = (curves.cumulative[scales.shared[upper]] - curves.cumulative[scales.shared[upper - 1]]) * self.unit
        information = self._category_sums[1][upper, k.STEP_INFORMATION]
        return table(
            item=labels(self.units.names, owner),
            step=scales.step[upper],
            score=scales.score[upper],
            step_difficulty=self.item_measure[owner] + threshold / n_steps,
            threshold=threshold / n_steps,
            se=abs(self.unit) * np.sqrt(ratio(self._design_effect[owner], information)),
            n_steps=n_steps,
        )

    @cached_property
    def categories(self) -> pl.DataFrame:
        """On a shared rating scale the figures are the scale's, and the average is of person less item measure."""
        solution, scales, cells = self.solution, self.solution.scales, self.units.cells
        observed, expected = self._category_sums
        weight, n_values = cells.weight * scales.persons, len(scales.chosen)
        n = scales.from_cells(cells.rows.sums(weight, n_values))
        total = scales.from_cells(cells.rows.sums(weight * np.nan_to_num(solution.theta), n_values))
        group = solution.design.group
        shared = ((np.bincount(group)[group] > 1) & (group > 0) & scales.items)[scales.owner]
        above_item = total - n * np.nan_to_num(solution.curves.measure)[scales.owner]
        relative = sum_by(scales.shared, shared * above_item)[scales.shared]
        logits = np.where(shared, ratio(relative, observed[:, k.COUNT]), self.person_factor * ratio(total, n))
        average = self.unit * logits + self.origin * ~shared

        def fit(name: str, squares: int, mean: int, spread: int) -> dict[str, Floats]:
            """A mean square and its ZSTD, from the columns of the observed sum, its expectation and its variance."""
            mean_square = ratio(observed[:, squares], expected[:, mean])
            variance = ratio(cells.kish_design_effect * expected[:, spread], expected[:, mean] ** 2)
            return {f"{name}_mnsq": mean_square, f"{name}_zstd": zstd(mean_square, variance)}

        return table(
            item=labels(self.units.names, scales.owner),
            score=scales.score,
            shared=shared,
            count=np.rint(observed[:, k.COUNT]).astype(np.int64),
            average_measure=average,
            disordered=(scales.step > 0) & (np.diff(average, prepend=np.nan) * self.unit <= 0),
            **fit("infit", k.SQUARES, k.EXPECTED, k.SPREAD),
            **fit("outfit", k.STANDARDISED, k.EXPECTED_STANDARDISED, k.SPREAD_STANDARDISED),
        ).filter(self.items["infit_mnsq"].is_not_null().gather(scales.owner))

    def by_option(self, responses: Responses) -> pl.DataFrame:
        """The mean measure of the persons who chose each option, in the rows of `item_statistics`' option table."""
        options, weight = responses.as_answered.options, responses.cells.weight
        rows, n_options = options.rows, options.score.size
        total = rows.sums(weight * np.nan_to_num(self.person_measure), n_options)
        n_measured = rows.sums(weight * np.isfinite(self.person_measure), n_options)
        return table(mean_measure=ratio(total, n_measured)[rows.counts(n_options) > 0])

    def _forms(self, responses: Responses) -> tuple[list[str], Flags]:
        """The forms' names, and which units they hold whole, as [form, unit]. Without forms, the bank stands in."""
        forms = {form.name: form.items for form in operational_forms(responses)}
        forms = forms or {"all items": np.flatnonzero(responses.item_map.operational)}
        unit, sizes = self.units.of_item, np.bincount(self.units.of_item)
        whole = [np.bincount(unit[items], minlength=len(sizes)) == sizes for items in forms.values()]
        return list(forms), np.array(whole)

    def _sum_by_item(self, by_category: Ints) -> Ints:
        cells = self.units.cells
        return sum_by(cells.category_item, by_category, cells.n_items).astype(np.int64)

    def score_table(self, responses: Responses) -> pl.DataFrame:
        """The measure of each raw score on each whole form."""
        names, on_form = self._forms(responses)
        solution, scales, weight = self.solution, self.solution.scales, self.solution.design.weight
        counted = (scales.items | np.isfinite(solution.design.item_anchor)) & (weight > 0) & (scales.top > 0)
        # An item outside the estimation adds what everyone in it scored there.
        points = self._sum_by_item(scales.counts * self.units.cells.category_score)
        usual = np.rint(np.nan_to_num(ratio(points, self._sum_by_item(scales.counts))))
        base = on_form @ (weight * np.where(counted, np.append(scales.score, 0)[scales.first[:-1]], usual))
        items = Rows.of([np.flatnonzero(row & counted) for row in on_form])
        sizes = np.where(items.sizes > 0, np.floor(items.totals(scales.top * weight) + 1e-9).astype(np.int64) + 1, 0)
        form, steps = np.repeat(np.arange(len(names)), sizes), spans(np.zeros_like(sizes), sizes)
        theta, se = _measure_every_score(solution, items, form, steps)
        return table(
            form=labels(names, form),
            score=base[form] + steps if (base % 1).any() else (base[form] + steps).astype(np.int64),
            measure=self.origin + self.unit * self.person_factor * theta,
            se=abs(self.unit) * se,
            extreme=(steps == 0) | (steps >= items.totals(scales.top * weight)[form] - 1e-9),
        )
