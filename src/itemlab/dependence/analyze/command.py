"""`analyze` and its result."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NotRequired, cast

import numpy as np
import polars as pl

import itemlab
from itemlab.calibration.checks.data import DataChecks
from itemlab.calibration.model import ModelRecord
from itemlab.calibration.survey import with_survey
from itemlab.core.commands import Printout, implements
from itemlab.core.errors import InvalidOption
from itemlab.core.pool import meanwhile, workers
from itemlab.core.spelling import option
from itemlab.core.tables import tables_of, to_jsonable
from itemlab.dependence import cost
from itemlab.dependence.analyze.findings import analysis_findings
from itemlab.dependence.analyze.item_flags import Thresholds, with_flags
from itemlab.dependence.analyze.report import analysis_printout, analysis_report
from itemlab.dependence.analyze.tables import Descriptions, analysis_tables
from itemlab.dependence.fits import DependenceFits
from itemlab.dependence.options import AnalyzeOptions
from itemlab.irt.fit.global_fit import global_fit
from itemlab.irt.model.priors import PriorChoice
from itemlab.irt.model.specification import Model
from itemlab.report.document import Report
from itemlab.report.folder import FileContent
from itemlab.report.provenance import Summary
from itemlab.report.result import Result
from itemlab.responses.item_map import ItemMap
from itemlab.responses.responses import Responses
from itemlab.tables.files import Origin

if TYPE_CHECKING:  # most analyses need neither, and they are slow to load
    from itemlab.dependence.analyze.passage_rules import PassageRules
    from itemlab.fairness.dif.command import Dif


class AnalysisSummary(Summary, ModelRecord):
    """The figures for the whole test. Those that end in `_independent` assume independent items."""

    reliability_of: str  # "raw_score", or "ability_estimate" in a routed test
    reliability: float | None
    reliability_low: float | None
    reliability_high: float | None
    reliability_least: float | None
    reliability_most: float | None
    reliability_independent: float
    sem: float | None
    sem_independent: float
    error_inflation: float | None
    error_inflation_low: float | None
    error_inflation_high: float | None
    alpha: float | None
    alpha_of_testlet_sums: float | None
    mean: float | None
    sd: float | None
    mean_q3: float | None
    n_unlisted_pairs: int  # those that too few persons answered to be in `pairs`
    global_fit: dict[str, Any]
    assumptions: dict[str, Any]
    cluster_items: dict[str, list[str]]
    without_clusters: dict[str, float] | None
    empty_endings: list[dict[str, Any]]
    rescoring: dict[str, Any] | None
    loglik_independent: float
    dif: NotRequired[Mapping[str, Any]]
    passages: NotRequired[dict[str, Any]]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Analysis(Result):
    """The dependence in a test and its cost. The tables are named like the files that `write` makes.

    Examples
    --------
    >>> import itemlab
    >>> analysis = itemlab.demo()
    >>> analysis.testlets.filter(verdict="dependent")["testlet"].to_list()
    ['Beekeeping', 'Railway', 'Volcano']
    >>> round(analysis.summary["reliability"], 2), round(analysis.summary["reliability_independent"], 2)
    (0.87, 0.9)
    """

    testlets: pl.DataFrame
    item_stats: pl.DataFrame
    pairs: pl.DataFrame
    scores: pl.DataFrame
    forms: pl.DataFrame
    conditional_errors: pl.DataFrame
    classification: pl.DataFrame
    clusters: pl.DataFrame
    options: pl.DataFrame
    option_curves: pl.DataFrame
    key_checks: pl.DataFrame
    parameters: pl.DataFrame
    item_curves: pl.DataFrame
    rescoring: pl.DataFrame
    rasch_distribution: pl.DataFrame
    left_out: pl.DataFrame
    categories: pl.DataFrame | None  # if the map has `reporting_category`
    category_correlations: pl.DataFrame | None  # if the map has two or more values of `reporting_category`
    parts: pl.DataFrame | None  # if the map has `part_of`
    proposed_items: pl.DataFrame | None  # the item map that follows the advice, if that changes it
    passages: "PassageRules | None"  # its `features` and `tree`, if the passages' texts were given
    summary: AnalysisSummary
    _origins: Mapping[str, Origin]
    _item_map: ItemMap
    _dif: "Dif | None"

    def tables(self) -> dict[str, pl.DataFrame]:
        """Every table, under the name of the CSV file that `write` makes of it."""
        tables = tables_of(self)
        if self.passages:
            tables |= self.passages.tables()
        if self._dif:
            tables |= {name if name == "dif" else f"dif_{name}": rows for name, rows in self._dif.tables().items()}
        return tables

    def _files(self) -> Mapping[str, FileContent]:
        documents = self.passages.tree.documents() if self.passages and self.passages.tree else {}
        return {f"{name}.json": document for name, document in documents.items()}

    def _report(self) -> Report:
        passages = self.passages.section() if self.passages else None
        return analysis_report(
            self.tables(), self.summary, self._item_map, passages, self._dif.sections() if self._dif else []
        )

    def _printout(self) -> Printout:
        return analysis_printout(self.testlets, self.summary)


@implements(AnalyzeOptions)
def analyze(options: AnalyzeOptions) -> Analysis:
    model = Model(options.model)
    priors = PriorChoice.parse(options.prior, None, model)
    with workers(options.jobs):
        checks = DataChecks.for_model(with_survey(options.read(), options.weight, options.cluster), model, priors)
    if options.passages is None:
        return _with_dif(_analysis(checks, model, priors, options), checks.given, options)

    from itemlab.dependence.analyze.passage_rules import grow_tree, passage_features  # this loads a tagger

    features = passage_features(checks.given, options.passages)  # first, so that a fault in them costs no wait
    analysis = _with_dif(_analysis(checks, model, priors, options), checks.given, options)
    rules = grow_tree(features, analysis, options.seed, options.jobs)
    summary = analysis.summary.copy()
    # The summary takes the tree's first finding; and the next too if the first only warns that the fit failed.
    summary["findings"] = summary["findings"] + rules.findings[: 1 if summary["converged"] else 2]
    summary["inputs"] = summary["inputs"] | features.summary["inputs"]
    summary["passages"] = rules.summary()
    return replace(analysis, passages=rules, summary=summary, _origins={**analysis._origins, **features._origins})


def _analysis(checks: DataChecks, model: Model, priors: PriorChoice, options: AnalyzeOptions) -> Analysis:
    with workers(options.jobs):
        descriptions = meanwhile(partial(Descriptions.of, checks.given))
        fits = DependenceFits(checks, model, priors)
        cuts = _checked_cuts(sorted(set(options.cut)), fits)
        flag_thresholds = Thresholds.of(vars(options))
        verdicts = partial(fits.testlets, options.threshold, fits.dominant_pairs(options.threshold))
        figures = _figures(fits)
        tables, rescoring = analysis_tables(fits, descriptions, verdicts, cuts, flag_thresholds)
        settings = {"model": options.model, "prior": options.prior, "threshold": options.threshold}
        settings |= asdict(flag_thresholds)
        summary = fits.reported.summary("analyze", settings | {"cut": cuts, "seed": options.seed})
        summary = to_jsonable(summary | figures | {"rescoring": rescoring})
    summary["findings"] = analysis_findings(tables, summary, checks.findings())
    return Analysis(
        **tables,
        passages=None,
        summary=cast(AnalysisSummary, summary),
        _origins=checks.given.origins,
        _item_map=checks.given.item_map,
        _dif=None,
    )


def _with_dif(analysis: Analysis, responses: Responses, options: AnalyzeOptions) -> Analysis:
    """Add a DIF study, with the defaults of `dif`, if there are groups."""
    if not options.groups:
        return analysis
    dif = itemlab.dif(responses, groups=options.groups, model=options.model, jobs=options.jobs)
    findings = [
        finding.reworded(f"DIF: {finding.template}")
        for finding in dif.summary["findings"]
        if finding not in dif.summary["data_findings"]  # the analysis has those already
    ]
    summary = analysis.summary.copy()
    summary["dif"], summary["findings"] = dif.summary, list(dict.fromkeys(summary["findings"] + findings))
    has_dif = pl.col("item").is_in(dif.comparisons.filter("flagged")["item"].implode())
    return replace(analysis, item_stats=with_flags(analysis.item_stats, {"dif": has_dif}), summary=summary, _dif=dif)


def _checked_cuts(cuts: list[float], fits: DependenceFits) -> list[float]:
    if cuts and not fits.forms:
        reason = (
            "here earlier answers chose each person's items, so raw scores do not compare"
            if fits.routed
            else "these persons took different sets of items"
        )
        raise InvalidOption(f"A raw-score cut needs fixed forms, and {reason}. Drop {option('cut')}.")
    highest = max((form.max_score for form in fits.forms), default=0)
    is_whole = not (fits.checks.given.item_map.weight % 1).any()
    allowed = f"a whole number from 1 to {highest:g}" if is_whole else f"a number above 0 and up to {highest:g}"
    for cut in cuts:
        if not 0 < cut <= highest or (is_whole and cut % 1):
            raise InvalidOption(f"A cut is the lowest passing raw score, {allowed}; got {cut:g}.")
    return [cut if cut % 1 else int(cut) for cut in cuts]


def _figures(fits: DependenceFits) -> dict[str, Any]:
    """Return what the summary holds beyond that of a calibration."""
    forms = fits.form_table
    return {
        **fits.overall,
        **fits.precision_intervals(),
        "global_fit": global_fit(fits.actual_score.fit, routed=fits.routed).record(),
        "reliability_of": "ability_estimate" if fits.routed else "raw_score",
        "assumptions": fits.assumptions_record(),
        "converged": not fits.problems,
        "problems": fits.problems,
        **{name: _mean_over_persons(forms, name) for name in ("alpha", "alpha_of_testlet_sums", "mean", "sd")},
        "cluster_items": fits.causes.cluster_items,
        "without_clusters": fits.without_clusters,
        "loglik_independent": fits.independent.operational.loglik,
        "mean_q3": fits.pair_statistics()[0].mean_q3,
        "n_unlisted_pairs": fits.observed_pairs[-1].n_unlisted,
        "empty_endings": [ending.record(fits.sample.items) for ending in fits.causes.endings],
    }


def _mean_over_persons(forms: pl.DataFrame, name: str) -> float | None:
    known = forms.drop_nulls(name)
    return float(np.average(known[name].to_numpy(), weights=cost.form_weights(known))) if len(known) else None
