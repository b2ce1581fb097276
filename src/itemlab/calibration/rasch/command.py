"""The command `rasch` and its result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import polars as pl

from itemlab.calibration.checks.data import DataChecks, named_subsets, require_persons
from itemlab.calibration.left_out import left_out_table, tally
from itemlab.calibration.options import RaschOptions
from itemlab.calibration.rasch.anchors import anchor_drift, with_anchors
from itemlab.calibration.rasch.report import rasch_findings, rasch_report
from itemlab.calibration.rasch.winsteps_files import winsteps_files
from itemlab.calibration.saved.building import build_calibration
from itemlab.calibration.saved.document import SavedEstimate, SavedFit, SavedModel, SavedScale
from itemlab.calibration.survey import with_survey
from itemlab.classical.items import item_statistics, table_in_marks
from itemlab.classical.pair_sums import ItemPairs, find_pairs
from itemlab.classical.subsets import with_subsets
from itemlab.core.arrays import members
from itemlab.core.commands import implements
from itemlab.core.errors import InvalidOption, TooLittleData, listing
from itemlab.core.findings import Finding
from itemlab.core.pool import meanwhile, workers
from itemlab.core.progress import announce
from itemlab.core.spelling import option, option_name
from itemlab.core.tables import Z_95, to_jsonable
from itemlab.rasch.measures import Measures
from itemlab.rasch.residuals import Residuals, contrast_tables, curve_table, pair_table
from itemlab.rasch.units import RaschUnits, units_of
from itemlab.report.document import Report
from itemlab.report.folder import FileContent, Output
from itemlab.report.provenance import ResponsesRecord, provenance
from itemlab.report.result import Result, table_property
from itemlab.responses.item_map import ItemMap
from itemlab.responses.joining import join_parts
from itemlab.responses.mark_units import with_shared_units
from itemlab.responses.responses import Responses, operational_forms
from itemlab.responses.winsteps.run import RaschSettings
from itemlab.tables.files import Origin
from itemlab.tables.labels import normalize_label

_EXTREME_ENDS = {"lowest score": "lowest", "highest score": "highest"}  # by an item's status
_MODEL = SavedModel("rasch", "logit", "partial_credit", "none", method="jml", prior="none", guessing_prior=None)


class RaschSummary(ResponsesRecord):
    """The summary of `rasch`; `summary.json` adds `n_unlisted_pairs` and the `findings`.

    Separation, reliability and strata are from the real errors, without extreme scores.
    """

    n_persons: int
    n_items: int
    n_extreme_persons: int
    n_extreme_items: int
    loglik: float
    person_separation: float | None
    person_reliability: float | None
    person_strata: float | None
    item_separation: float | None
    item_reliability: float | None
    item_strata: float | None
    subsets: list[list[str]]
    anchor_drift: dict[str, Any] | None
    model: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class RaschFit(Result):
    """A Rasch calibration. Its tables are named like the files that `write` makes; most are made on first use.

    Examples
    --------
    >>> import itemlab
    >>> demo = itemlab.demo()
    >>> fit = itemlab.fit_rasch(demo.responses.head(300), items=demo.items)
    >>> fit.separation["facet", "extremes"].rows()
    [('person', 'excluded'), ('person', 'included'), ('item', 'excluded'), ('item', 'included')]
    """

    item_stats: pl.DataFrame
    scores: pl.DataFrame
    summary: RaschSummary
    _measures: Measures
    _responses: Responses
    _jobs: int | None

    @property
    def converged(self) -> bool:
        return bool(self.summary["converged"])

    @table_property
    def steps(self) -> pl.DataFrame:
        """Step difficulties and Andrich thresholds."""
        return self._measures.steps

    @table_property
    def categories(self) -> pl.DataFrame:
        """Counts, average measures and fit of each score category."""
        return self._measures.categories

    @table_property
    def separation(self) -> pl.DataFrame:
        """Separation, reliability and strata of the persons and the items, with and without extreme scores."""
        return pl.DataFrame(self._measures.separation).fill_nan(None)

    @table_property
    def options(self) -> pl.DataFrame:
        """Each option's count and correlations, and the mean measure of those who chose it."""
        with workers(self._jobs):
            options = table_in_marks(item_statistics(self._responses).options, self._responses.as_answered)
            return options.hstack(self._measures.by_option(self._responses))

    @table_property
    def score_table(self) -> pl.DataFrame:
        """The measure of each raw score on each whole form."""
        return self._measures.score_table(self._responses)

    @table_property
    def contrasts(self) -> pl.DataFrame:
        """The eigenvalues of the residuals' principal components, beside those of data that fit the model."""
        return self._components[0]

    @table_property
    def loadings(self) -> pl.DataFrame:
        """The items' loadings on those components."""
        return self._components[1]

    @table_property
    def residual_pairs(self) -> pl.DataFrame:
        """The correlations of the raw and standardised residuals of each pair of items that enough persons answered."""
        with workers(self._jobs):
            return pair_table(self._measures, self._residuals, self._pairs)

    @table_property
    def item_curves(self) -> pl.DataFrame:
        """Observed and expected mean scores in ten groups by measure."""
        return curve_table(self._measures, self._residuals)

    @table_property
    def left_out(self) -> pl.DataFrame:
        """The items without a measure, and the numbers of persons without one."""
        items, persons = (rows.filter(pl.col("measure").is_null()) for rows in (self.item_stats, self.scores))
        return left_out_table(dict(items.select("item", "status").iter_rows()), tally(persons["status"]))

    @cached_property
    def findings(self) -> list[Finding]:
        """The report's findings, each with its code. They need the residuals, so they are made on first use."""
        tables = {"item_stats": self.item_stats, "steps": self.steps, "contrasts": self.contrasts}
        return list(rasch_findings(tables, self.summary, self._cautions))

    @cached_property
    def calibration(self) -> dict[str, Any]:
        """The contents of `calibration.json`."""
        measures, persons, summary = self._measures, self._measures.separation[0], self.summary
        parameters, units = _saved_parameters(measures)
        subsets = named_subsets(self._responses.item_map.names, measures.solution.subset[measures.units.of_item])
        fit = SavedFit(summary["n_persons"], summary["loglik"], self.converged, subsets)
        mean, sd = (persons["mean"] - measures.origin) / measures.unit, persons["model_true_sd"] / abs(measures.unit)
        scale = SavedScale(mean, SavedEstimate.without_error(sd), measures.origin, measures.unit)
        saved = build_calibration(
            self._responses,
            parameters,
            summary["model"],
            fit,
            is_routed=self._may_be_routed,
            scale=scale,
            rasch_units=units,
        )
        return saved.to_json()

    def _may_be_routed(self) -> bool:
        return not self._responses.forms.names or DataChecks(self._responses).assignment.routed

    @cached_property
    def _cautions(self) -> list[Finding]:
        return DataChecks(self._responses).findings(None)

    @cached_property
    def _residuals(self) -> Residuals:
        return Residuals(self._measures.solution)

    @cached_property
    def _pairs(self) -> ItemPairs:
        with workers(self._jobs):
            return find_pairs(self._residuals.cells)

    @cached_property
    def _components(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        with workers(self._jobs):
            return contrast_tables(self._measures, self._residuals, self.summary["settings"]["seed"])

    @property
    def _origins(self) -> Mapping[str, Origin]:
        return self._responses.origins

    def _written_summary(self) -> Mapping[str, Any]:
        return {**self.summary, "n_unlisted_pairs": self._pairs.n_unlisted, "findings": self.findings}

    def _files(self) -> Mapping[str, FileContent]:
        taken = [f"{name}.csv" for name in self.tables()]
        taken += ["summary.json", "calibration.json", "report.html", "report.json"]
        return {"calibration.json": self.calibration, **winsteps_files(self._measures, self._responses, taken)}

    def _output(self) -> Output:
        """The simulations take longest, so the rest is worked out beside them."""

        def the_rest() -> object:
            return (
                self.residual_pairs,
                self.options,
                self.categories,
                self.item_curves,
                self._cautions,
                self.calibration,
            )

        with workers(self._jobs):
            _, wait = self._residuals, meanwhile(the_rest)
            _ = self._components
            announce("Describing the items")
            wait()
        return super()._output()

    def _report(self) -> Report:
        form_sizes = {form.name: len(form.persons) for form in operational_forms(self._responses)}
        return rasch_report(self.tables(), self._written_summary(), form_sizes)

    def __repr__(self) -> str:
        return "\n".join(rasch_findings({"item_stats": self.item_stats}, self.summary, self._cautions))


def _saved_parameters(measures: Measures) -> tuple[pl.DataFrame, dict[str, dict[str, Any]]]:
    """The parameters in logits, laid out as those of `fit`; and each item's categories and weight."""
    scales, curves, logits = measures.solution.scales, measures.solution.curves, abs(measures.unit)
    z = Z_95 * (survey.widening if (survey := measures.units.cells.survey) else 1)
    steps, rows, categories = measures.steps.rows_by_key("item", named=True), [], {}
    for i, (name, status, item_se) in enumerate(measures.items.select("item", "status", pl.col("se") / logits).rows()):
        if np.isnan(measure := measures.item_factor * curves.measure[i]):
            continue
        span = scales.categories(i)
        categories[name] = {"categories": scales.score[span], "steps": scales.step[span], "weight": curves.weight[i]}
        if status in _EXTREME_ENDS:
            categories[name]["extreme"] = _EXTREME_ENDS[status]
        intercepts = -scales.step[span] * measure - curves.cumulative[scales.shared[span]]
        estimates = [("difficulty", measure, item_se)]
        if len(intercepts) == 2 and scales.top[i] == 1:
            estimates.append(("intercept", intercepts[1], item_se))
        else:
            for intercept, step in zip(intercepts[1:], steps[name], strict=True):
                k, step_se = step["score"] - scales.score[span][0], step["se"] and step["se"] / logits
                difficulty = measure + step["threshold"] / measures.unit
                estimates += [(f"intercept_{k}", intercept, None), (f"difficulty_{k}", difficulty, step_se)]
        rows += [
            (name, parameter, value, se, se and value - z * se, se and value + z * se, None)
            for parameter, value, se in estimates
        ]
    numbers = dict.fromkeys(["estimate", "se", "low", "high"], pl.Float64)
    schema = {"unit": pl.String, "parameter": pl.String, **numbers, "note": pl.String}
    return pl.DataFrame(dict(zip(schema, zip(*rows, strict=True), strict=False)), schema), categories


@implements(RaschOptions)
def fit_rasch(options: RaschOptions) -> RaschFit:
    responses = with_survey(_with_comparable_scores(options.read(), options), options.weight, options.cluster)
    item_map = responses.item_map
    if options.sum_testlets and not item_map.testlets:
        raise InvalidOption(
            f"{item_map.origin.name} declares no testlets to sum. Give an item map with a testlet column."
        )
    units = units_of(responses, range(len(item_map.testlets)) if options.sum_testlets else ())
    chosen: dict[str, Any] = {
        "correct_bias": options.bias_correction,
        "extreme": options.extreme,
        "groups": _rating_scales(item_map, options.rating_scale),
        "close_gaps": options.null_categories and options.null_categories == "close",
    }
    settings = responses.run.settings if responses.run else RaschSettings()
    settings = replace(settings, **{name: value for name, value in chosen.items() if value is not None})
    settings, notes = settings.rescaled(options.mean, options.unit), []
    _require_no_anchor_lost(settings, units)
    settings = replace(settings, weights={**settings.weights, **_stated_weights(item_map, units)})
    for k, source in enumerate(options.anchors, 1):
        settings, origin, what_was_read = with_anchors(settings, source, units.names, responses.persons["person"])
        responses = replace(responses, origins=responses.origins | {f"anchors {k}": origin})
        notes.append(what_was_read)
    if not settings.item_anchors:
        require_persons(responses)
        if options.sum_testlets and np.count_nonzero(units.operational) < 2:
            raise TooLittleData(
                f"The whole test is the one testlet {units.names[units.operational.argmax()]}, so its sum is the only "
                f"item, and that cannot be calibrated. Leave out {option('sum_testlets', True)}."
            )

    announce("Calibrating")
    with workers(options.jobs):
        measures = Measures(units, settings)
    if settings.correct_bias and not measures.corrected:
        notes.append(Finding("no_bias_correction", "The bias correction is not applied, because there are anchors."))
    used = {
        "sum_testlets": options.sum_testlets,
        "rating_scale": options.rating_scale,
        "bias_correction": measures.corrected,
        "extreme": settings.extreme,
        "null_categories": "close" if settings.close_gaps else "keep",
        "mean": settings.mean,
        "centre": settings.centre,
        "unit": settings.unit,
        "seed": options.seed,
    }
    items, scores = _labelled(measures, responses)
    summary = _summary(responses, measures, items, settings, used)
    summary["read"] += notes
    return RaschFit(items, scores, summary, measures, responses, options.jobs)


def _with_comparable_scores(responses: Responses, options: RaschOptions) -> Responses:
    """Give one unit of marks to the items of each testlet that is summed, and to those of each rating scale."""
    item_map = responses.item_map
    testlets = zip(item_map.names, item_map.testlet_of(range(responses.n_items)), strict=True)
    sums = {name: testlet for name, testlet in testlets if testlet and options.sum_testlets}
    for shared in filter(None, [sums, _rating_scales(item_map, options.rating_scale)]):
        rows = responses.as_answered
        groups = [f"group {shared[name]}" if shared.get(name) else f"item {name}" for name in item_map.names]
        group = np.unique(groups, return_inverse=True)[1][rows.item_map.parts.item]
        if (changed := with_shared_units(rows, group)) is not rows:
            responses = join_parts(changed)
    return responses


def _rating_scales(item_map: ItemMap, column: str | None) -> dict[str, str] | None:
    """The label of each item's rating scale. Items with the same label share their thresholds."""
    if column is None:
        return None
    if column == "all":
        return dict.fromkeys([*item_map.names, *item_map.testlets], column)
    if (scales := item_map.column(column)) is None:
        raise InvalidOption(
            f"{option_name('rating_scale')} must be all, or a column of {item_map.origin.name}: "
            f"{listing(item_map.table.columns, 12)}; got {column}."
        )
    return {name: normalize_label(scale) for name, scale in zip(item_map.names, scales, strict=True) if scale}


def _stated_weights(item_map: ItemMap, units: RaschUnits) -> dict[str, float]:
    """The weights that the map states, by unit. The items of a summed testlet must have one."""
    weights, of_items = {}, item_map.weight_of_marks
    for name, items in zip(units.names, members(units.of_item, len(units.names)), strict=True):
        if np.ptp(of_items[items]):
            raise InvalidOption(
                f"The items of {name} differ in weight, so they cannot be summed as one. Give them the same weight."
            )
        if np.isfinite(item_map.stated_weight[items]).any():
            weights[name] = float(of_items[items[0]])
    return weights


def _require_no_anchor_lost(settings: RaschSettings, units: RaschUnits) -> None:
    named = {*settings.item_anchors, *settings.weights, *(name for name, _ in settings.threshold_anchors)}
    if lost := sorted(named - set(units.names)):
        raise InvalidOption(
            f"The control file anchors or weights {listing(lost)}, which summing the testlets would drop. "
            "Remove those lines."
        )


def _labelled(measures: Measures, responses: Responses) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The tables of items and of persons, with the status `deleted` for those that a control file deletes."""
    items, persons = measures.items, responses.persons.select("person").hstack(measures.persons)
    item_map, cells = responses.item_map, responses.cells
    if (item_map.unit != 1).any():  # `score` counts the model's steps
        marks = (item_map.weight * item_map.operational)[cells.category_item] * cells.category_score
        raw_score = np.where(cells.rows.sizes > 0, np.round(cells.rows.totals(marks), 9), np.nan)
        persons = persons.with_columns(raw_score=pl.Series(raw_score, nan_to_null=True))
    if run := responses.run:
        deleted = [responses.item_map.names[i] for i, entry in enumerate(run.entry) if entry in run.deleted_items]
        items = items.with_columns(items["status"].set(items["item"].is_in(deleted), "deleted"))
        if run.deleted_persons:
            persons = persons.with_columns(persons["status"].clone().scatter(sorted(run.deleted_persons), "deleted"))
    return items, with_subsets(persons, measures.units.cells, measures.solution.subset)


def _summary(
    responses: Responses, measures: Measures, items: pl.DataFrame, settings: RaschSettings, used: dict[str, Any]
) -> RaschSummary:
    solution = measures.solution
    summary = {
        **provenance("rasch", responses, used, [solution.problem] if solution.problem else []),
        "n_persons": np.isfinite(solution.theta).sum(),
        "n_items": np.isfinite(solution.curves.measure).sum(),
        "n_extreme_persons": np.count_nonzero(solution.person_extreme),
        "n_extreme_items": items["status"].is_in(list(_EXTREME_ENDS)).sum(),
        "loglik": solution.loglik,
        **{
            f"{block['facet']}_{name}": block[f"real_{name}"]
            for block in measures.separation
            if block["extremes"] == "excluded"
            for name in ("separation", "reliability", "strata")
        },
        "subsets": named_subsets(measures.units.names, solution.subset),
        "anchor_drift": anchor_drift(measures, settings),
        "model": _MODEL.to_json(),
    }
    return cast(RaschSummary, to_jsonable(summary))
