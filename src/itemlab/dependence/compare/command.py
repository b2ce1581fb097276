"""`compare` and its result."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from itemlab.calibration.checks.data import DataChecks
from itemlab.calibration.left_out import left_out_table
from itemlab.classical.items import item_statistics
from itemlab.core.arrays import Ints
from itemlab.core.commands import implements
from itemlab.core.errors import BeyondLimit, InvalidOption, TooLittleData
from itemlab.core.pool import workers
from itemlab.core.spelling import command
from itemlab.core.tables import labels, to_jsonable
from itemlab.dependence.compare.report import comparison_cautions, comparison_findings, comparison_report
from itemlab.dependence.compare.tables import (
    FormData,
    compare_forms,
    options_in_words,
    person_fit,
    pooled_tables,
    sample_table,
)
from itemlab.dependence.fits import DependenceFits
from itemlab.dependence.options import THRESHOLD, CompareOptions
from itemlab.irt.model.priors import PriorChoice
from itemlab.irt.model.specification import Model
from itemlab.report.document import Report
from itemlab.report.provenance import ResponsesRecord, Summary, provenance
from itemlab.report.result import Result
from itemlab.report.small_groups import rare_items
from itemlab.responses.responses import Responses, operational_forms
from itemlab.tables.files import Origin

_MAX_STRATA = 50
_MIN_PERSONS = 30  # on a form


class ComparisonSummary(Summary, ResponsesRecord):
    """The figures that are in no table of a comparison."""

    n_persons: int
    n_items: int
    forms: dict[str, dict[str, float | None] | None]  # each form's mean Q3 and person fit
    original_phi_above: dict[str, dict[str, int]]  # how many real testlets have a higher phi than their counterparts


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Comparison(Result):
    """Items against testlets. The tables are named like the files that `write` makes.

    Examples
    --------
    >>> import itemlab
    >>> demo = itemlab.demo()
    >>> comparison = itemlab.compare(demo.responses.head(200), items=demo.items.head(13), draws=5, published=True)
    >>> comparison.configurations["configuration"].to_list()
    ['testlet_items', 'original', 'reformed', 'independent_items', 'random']
    """

    configurations: pl.DataFrame
    testlets: pl.DataFrame
    hypotheses: pl.DataFrame
    phi_means: pl.DataFrame
    phi_bins: pl.DataFrame
    fit_classes: pl.DataFrame
    anova: pl.DataFrame
    categories: pl.DataFrame
    item_fit: pl.DataFrame
    pairs: pl.DataFrame
    regroupings: pl.DataFrame
    sample: pl.DataFrame
    scores: pl.DataFrame
    left_out: pl.DataFrame
    summary: ComparisonSummary
    _origins: Mapping[str, Origin]
    _rare_items: list[str]

    def _report(self) -> Report:
        return comparison_report(self.tables(), self.summary, self._rare_items)


@implements(CompareOptions)
def compare(options: CompareOptions) -> Comparison:
    responses = options.read()
    with workers(options.jobs):
        checks = DataChecks.for_model(responses, Model(), PriorChoice())
    stratum_names, strata = _strata(responses, options.by)
    forms, skipped = _forms(responses, strata)
    with workers(options.jobs):
        fits = DependenceFits(checks, Model(), PriorChoice(), describe_pairs=False)
        verdicts = fits.testlets(THRESHOLD).select("testlet", "variance", "verdict")
        item_options = options_in_words(item_statistics(responses).options, checks.keys)
        scores = fits.reported.scores()
        compared = compare_forms(list(forms.values()), options.draws, options.published, options.seed, options.executor)
    results = dict(zip(forms, compared, strict=True))

    tables = pooled_tables(results)
    testlets = tables["testlets"].join(verdicts, on="testlet", how="left", maintain_order="left")
    stratum = labels(stratum_names, np.full(len(scores), -1) if strata is None else strata)
    tables |= {
        "testlets": testlets,
        "item_fit": tables["item_fit"].join(item_options, on="item", how="left", maintain_order="left"),
        "sample": sample_table(responses, scores, stratum),
        "scores": scores.hstack(person_fit(responses.n_persons, forms, results)),
        "left_out": pl.concat([fits.reported.left_out(), left_out_table({}, skipped)]),
    }
    settings = {"draws": options.draws, "published": options.published, "by": options.by, "seed": options.seed}
    figures = {
        "n_persons": sum(len(form.persons) for form in forms.values()),
        "n_items": len(fits.scored_sample.items),
        "forms": {name: result.checks.form if result.checks else None for name, result in results.items()},
        "original_phi_above": {
            other: {"n": (testlets["phi"] > testlets[f"phi_{other}"]).sum(), "of": testlets[f"phi_{other}"].count()}
            for other in ("reformed", "random")
        },
    }
    summary = to_jsonable(provenance("compare", responses, settings, fits.problems) | figures)
    first, *others = comparison_findings(tables, summary)
    summary["findings"] = [first, *comparison_cautions(fits.assumptions_record()), *others, *fits.reported.cautions()]
    rare = rare_items(responses.item_map.names, responses.cells.item_counts, summary)
    return Comparison(**tables, summary=summary, _origins=responses.origins, _rare_items=rare)


def _strata(responses: Responses, column: str | None) -> tuple[list[str], Ints | None]:
    """Return the names of the strata, and each person's index in them."""
    if column is None:
        return [], None
    persons, found = responses.person_column(column)
    values = persons.frame.to_series(found).fill_null("(blank)")
    if len(names := values.unique().sort().to_list()) > min(_MAX_STRATA, len(values) / 5):
        raise BeyondLimit(
            f"{column} has {len(names):,} different values, too many for strata of these persons. Group them first."
        )
    return names, values.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)


def _forms(responses: Responses, strata: Ints | None) -> tuple[dict[str, FormData], dict[str, int]]:
    """Return the forms that can be compared, and the number of persons who are left out for each reason."""
    if not responses.forms.names:
        raise InvalidOption(
            f"The comparison needs fixed forms, and the persons of {responses.origins['responses'].name} took "
            f"different sets of items. {command('analyze')} needs none."
        )
    cells, item_map, forms, skipped = responses.cells, responses.item_map, {}, {}
    for form in operational_forms(responses):
        items = form.items[responses.varies[form.items]]
        persons = form.persons[cells.rows.sizes[form.persons] > 0]
        testlet = item_map.testlet[items]
        testlets: dict[str, Ints] = {
            item_map.testlets[t]: np.flatnonzero(testlet == t)
            for t in dict.fromkeys(testlet[testlet >= 0].tolist())
            if np.sum(testlet == t) > 1
        }
        if len(testlets) > 1 and len(persons) >= _MIN_PERSONS:
            scores = np.append(cells.category_score, -1).astype(np.int8)[cells.matrix(items, persons)]
            names = [item_map.names[i] for i in items]
            forms[form.name] = FormData(persons, scores, names, testlets, None if strata is None else strata[persons])
        elif len(persons):
            skipped[f"their form ({form.name}) has under two testlets or {_MIN_PERSONS} persons"] = len(persons)
    if not forms:
        raise TooLittleData(
            f"The comparison needs a fixed form with two testlets and {_MIN_PERSONS} persons. Check the testlets in "
            f"{item_map.origin.name}, or use {command('analyze')}, which needs neither."
        )
    return forms, skipped
