"""The tables of `analyze`, from its fits, the classical item statistics and the Rasch calibrations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from itemlab.classical.items import ItemStatistics, item_statistics, table_in_marks
from itemlab.classical.key_check import suggested_keys
from itemlab.classical.option_curves import option_curves
from itemlab.core.progress import announce
from itemlab.core.tables import labels, table
from itemlab.dependence import cost
from itemlab.dependence.analyze.item_flags import FlagRules, Thresholds, with_flags
from itemlab.dependence.analyze.proposed_map import proposed_map
from itemlab.dependence.fits import DependenceFits
from itemlab.dependence.subscores import subscore_table
from itemlab.rasch.design import Inestimable
from itemlab.rasch.measures import Measures
from itemlab.rasch.units import RaschUnits, units_of, without_incomplete_testlets
from itemlab.report.wright_map import histogram
from itemlab.responses.responses import Responses
from itemlab.responses.winsteps.run import RaschSettings

_Entries = dict[str, Any]


@dataclass(frozen=True, slots=True, eq=False)
class Descriptions:
    """What needs only the responses, and so can be worked out beside the fits."""

    statistics: ItemStatistics
    rasch: Measures | None  # of the single items

    @classmethod
    def of(cls, responses: Responses) -> "Descriptions":
        return cls(item_statistics(responses), _if_converged(units_of(responses)))


def analysis_tables(
    fits: DependenceFits,
    descriptions: Callable[[], Descriptions],
    verdicts: Callable[[], pl.DataFrame],
    cuts: list[float],
    flag_thresholds: Thresholds,
) -> tuple[_Entries, _Entries | None]:
    """Return the tables, and the Rasch figures with the dependent testlets summed.

    The `descriptions` and `verdicts` may still be under way, so they are asked for as late as possible.
    """
    checks, responses, parameters = fits.checks, fits.checks.given, fits.parameters()
    announce("Describing the items")
    item_fit, pairs, statistics = fits.for_verdicts.item_fit(), fits.pairs(), descriptions().statistics
    actual, independent, abilities = fits.actual_score, fits.independent_score, fits.assumptions.categories
    scored, weight = fits.scored_sample, responses.item_map.weight_of(fits.scored_sample.items)
    rules, scores = FlagRules(checks, flag_thresholds, statistics.options, fits.routed), fits.reported.scores()
    curves = option_curves(responses, scores["theta"].to_numpy() if fits.routed else None), fits.reported.item_curves()
    testlets = verdicts()
    to_sum = testlets.filter((pl.col("verdict") == "dependent") | (pl.col("action") == "sum"), role="operational")
    rasch_view = _rasch_view(responses, descriptions().rasch, to_sum["testlet"].to_list())
    rasch_items, rasch_persons, rescoring, rescoring_figures = rasch_view
    item_parts = [statistics.items, fits.alpha_if_deleted, rasch_items, item_fit]
    tables = {
        "testlets": testlets,
        "item_stats": table_in_marks(_item_table(rules, item_parts, parameters, pairs, testlets), responses),
        "pairs": pairs,
        "scores": scores,
        "forms": fits.form_table,
        "conditional_errors": cost.conditional_error_table(actual, independent, fits.forms),
        "classification": cost.classification_table(actual, independent, fits.forms, cuts, scored.cells, weight),
        "clusters": fits.causes.clusters,
        "options": table_in_marks(with_flags(statistics.options, rules.of_options()), responses.as_answered),
        "option_curves": curves[0],
        "key_checks": checks.keys,
        "parameters": parameters,
        "item_curves": curves[1],
        "rescoring": rescoring,
        "rasch_distribution": rasch_persons,
        "left_out": fits.reported.left_out(),
        "categories": subscore_table(responses.item_map, actual, [] if fits.routed else fits.item_sets),
        "category_correlations": abilities.correlations if abilities else None,
        "parts": _part_table(rules, statistics.rows),
        "proposed_items": proposed_map(fits, testlets),
    }
    return tables, rescoring_figures


def _part_table(rules: FlagRules, statistics: pl.DataFrame) -> pl.DataFrame | None:
    """Describe each part of an item as it was answered, before `needs` is applied."""
    responses = rules.checks.given.as_answered
    item_map = responses.item_map
    rows = table(
        item=list(item_map.names),
        part_of=[rule.part_of for rule in item_map.rules],
        needs=[rule.needs for rule in item_map.rules],
        max_score=responses.highest,
    )
    for more in statistics, suggested_keys(rules.checks.keys):
        rows = rows.join(more, on="item", how="left", maintain_order="left")
    rows = rows.drop_nulls("part_of")
    return table_in_marks(with_flags(rows, rules.of_parts(rows)), responses) if len(rows) else None


def _item_table(
    rules: FlagRules, parts: list[pl.DataFrame], parameters: pl.DataFrame, pairs: pl.DataFrame, testlets: pl.DataFrame
) -> pl.DataFrame:
    """Join tables that have a column `item`, in the map's order, and flag what needs a look."""
    checks, responses = rules.checks, rules.checks.given
    item_map, cells = responses.item_map, responses.cells
    rows = table(
        item=list(item_map.names),
        testlet=item_map.testlet_of(range(cells.n_items)),
        role=labels(["field_test", "operational"], item_map.operational.astype(int)),
        min_score=np.array([cells.scores_of(i).min(initial=100) * responses.varies[i] for i in range(cells.n_items)]),
        max_score=responses.highest,
    )
    by_row = responses.as_answered.item_map
    part_names = [name for name, rule in zip(by_row.names, by_row.rules, strict=True) if rule.part_of]
    parts = [*parts, suggested_keys(checks.keys.filter(~pl.col("item").is_in(part_names)))]
    for name in "slope", "difficulty", "guessing":
        if len(estimates := parameters.filter(pl.col("parameter") == name)):
            errors = {"slope_se": "se"} if name == "slope" else {}
            parts.append(estimates.select(item="unit", **{name: "estimate"}, **errors))
    for part in parts:
        rows = rows.join(part, on="item", how="left", maintain_order="left")
    rows = with_flags(rows, rules.of_items(rows, pairs, testlets)).drop("min_score", "slope_se", strict=False)
    return rows.with_columns(subset=pl.Series(checks.subset + 1).replace(0, None)) if checks.subsets else rows


def _rasch_view(
    responses: Responses, single: Measures | None, summed: Sequence[str]
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame, _Entries | None]:
    """Compare the `single` items with a calibration in which each `summed` testlet is one partial credit item.

    It returns the Rasch columns of the item table, the histogram of the persons' measures, each raw score's measure
    both ways, and the reliability and separation both ways. The two calibrations use the same responses and share an
    origin, which is the mean measure of the persons who are extreme in neither.
    """
    item_map = responses.item_map
    testlets = [item_map.testlets.index(name) for name in summed if name not in item_map.names]
    sums = _if_converged(units_of(responses, testlets)) if single and testlets else None
    fit = pl.col("infit_mnsq", "infit_zstd", "outfit_mnsq", "outfit_zstd")
    items = table(item=[])
    if single:
        items = single.items.select("item", pl.col("measure", "se").name.prefix("rasch_"), fit)
    persons = histogram(single.person_measure if single else np.zeros(0))
    if single and sums and (fewer := without_incomplete_testlets(single.units, sums.units)) is not single.units:
        single = _if_converged(fewer)
    if not (single and sums):
        return items, persons, table(form=[], score=np.zeros(0, int)), None
    in_both = single.solution.scales.persons & sums.solution.scales.persons
    sums.origin = float(np.mean((single.person_measure - sums.person_measure)[in_both]))
    before, after = single.score_table(responses), sums.score_table(responses).drop("extreme")
    rescoring = before.join(after, on=["form", "score"], suffix="_graded", maintain_order="left")
    figures = {
        f"{name}{suffix}": measures.separation[0][f"model_{name}"]
        for suffix, measures in (("", single), ("_graded", sums))
        for name in ("reliability", "separation")
    }
    return items, persons, rescoring, {"testlets": [item_map.testlets[t] for t in testlets], **figures}


def _if_converged(units: RaschUnits) -> Measures | None:
    try:
        measures = Measures(units, RaschSettings())
    except Inestimable:
        return None
    return None if measures.solution.problem else measures
