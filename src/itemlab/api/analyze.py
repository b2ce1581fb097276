"""`analyze` and its result."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from itemlab.api._calibration import by_stage, calibrate, with_field_test
from itemlab.api._forms import fixed_forms, personal_forms, with_classical
from itemlab.api._group_section import GroupSection, group_section
from itemlab.api._item_table import item_table
from itemlab.api._rasch import rasch_view
from itemlab.api._result import Result
from itemlab.api._survey import with_survey
from itemlab.classical.items import item_statistics
from itemlab.core.errors import InputError
from itemlab.core.pool import workers
from itemlab.core.progress import announce
from itemlab.core.tables import labels, plain, tables_of
from itemlab.data.item_map import ItemMap
from itemlab.data.responses import Responses
from itemlab.data.table import Origin, Source, fold, fold_name
from itemlab.dependence import consequences
from itemlab.dependence.causes import Causes, find_causes
from itemlab.dependence.consequences import Form, RawScore
from itemlab.dependence.pair_test import examine_pairs
from itemlab.dependence.pairs import PairStatistics
from itemlab.dependence.single_pair import find_culprits
from itemlab.dependence.verdicts import Diagnoses, judge_testlets
from itemlab.irt.estimate import Estimate
from itemlab.irt.item_fit import item_curves, item_fit
from itemlab.irt.model import Model, Sample
from itemlab.irt.priors import PriorChoice
from itemlab.irt.profile import profile_variances
from itemlab.report.findings import analysis_findings
from itemlab.report.folder import Output
from itemlab.report.pages import analysis_page

if TYPE_CHECKING:
    from itemlab.api._passage_rules import PassageRules

_CLUSTERS_MATTER = 1.01  # if they raise the standard error by this factor


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Analysis(Result):
    """The dependence in a test and its cost. The tables are named like the files that `write` makes."""

    testlets: pl.DataFrame
    item_stats: pl.DataFrame
    pairs: pl.DataFrame
    scores: pl.DataFrame
    forms: pl.DataFrame
    conditional_errors: pl.DataFrame
    classification: pl.DataFrame
    clusters: pl.DataFrame
    options: pl.DataFrame
    parameters: pl.DataFrame
    item_curves: pl.DataFrame
    rescoring: pl.DataFrame
    rasch_distribution: pl.DataFrame
    left_out: pl.DataFrame
    proposed_items: (
        pl.DataFrame | None
    )  # an item map, if none of the user's testlets was declared and clusters were found
    passages: "PassageRules | None"  # its `features` and `tree`, if the passages' texts were given
    summary: dict[str, Any]
    _origins: Mapping[str, Origin]
    _dif: GroupSection | None = field(default=None, kw_only=True)

    def tables(self) -> dict[str, pl.DataFrame]:
        """Every table, by name."""
        return (
            tables_of(self)
            | (self.passages.tables() if self.passages else {})
            | (self._dif.tables if self._dif else {})
        )

    def _output(self) -> Output:
        tables, passages = self.tables(), self.passages
        page = analysis_page(
            tables, self.summary | {"passages": passages and passages.view(), "dif_page": self._dif and self._dif.laid}
        )
        return Output(
            tables,
            self.summary,
            page,
            self._origins,
            passages.documents() if passages else None,
            others=self._dif.files if self._dif else None,
        )

    def __repr__(self) -> str:
        return "\n".join(self.summary["findings"])


def analyze(
    responses: Responses,
    *,
    cut: int | Iterable[int] = (),
    threshold: float = 0.25,
    model: str = "2pl",
    prior: str = "weak",
    passages: Source | None = None,
    weight: str | None = None,
    cluster: str | None = None,
    groups: Mapping[str, object] | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Analysis:
    """Find which testlets are dependent, by how much, what that costs the raw score, and what to do.

    Parameters
    ----------
    responses
        From `read_responses`.
    cut
        Lowest passing raw scores, at which to give classification accuracy and consistency.
    threshold
        The variance, as a share of ability's, from which a testlet is called dependent and not minor.
    model, prior
        As in `fit_irt`. The testlet effect is always the scaled one.
    passages
        The passages' texts, as for `features`, or its result. The testlet SDs are then explained as by `fit_tree`.
    weight, cluster
        Columns about the persons: their sampling weights, and the units that were sampled, such as schools.
    groups
        Columns of the persons with their reference groups, as in `dif`, to add a DIF study.
    seed
        For that tree's folds and shuffles. The rest of the analysis draws no random numbers.
    jobs
        Threads; all cores by default. The number changes no digit.
    """
    if not 0 < threshold < np.inf:
        raise InputError(f"threshold must be a positive variance, such as 0.25; got {threshold}.")
    responses = with_survey(responses, weight, cluster)
    cuts = sorted(set(cut)) if isinstance(cut, Iterable) else [cut]
    choice = PriorChoice.parse(prior, None, Model(model))
    if passages is not None:
        from itemlab.api._passage_rules import passage_features, with_passages  # loads a tagger and more kernels

        passages = passage_features(responses, passages)
    with workers(jobs):
        independent = calibrate(responses, Model(model, "none"), choice)
        sample, item_map = independent.operational.sample, responses.item_map
        forms, alphas, if_deleted = with_classical(sample, fixed_forms(responses, sample))
        cuts, item_sets = _checked_cuts(cuts, forms), forms or personal_forms(sample)
        announce("Fitting the testlet model")
        declared = independent.operational.refit(sample, Model(model)) if sample.testlets else independent.operational

        announce("Examining item pairs")
        usual = [PairStatistics(stage) for stage in independent.stages]
        causes = find_causes(declared, usual[0].seen, forms)
        announce("Working out the cost")
        claimed = RawScore(independent.operational)
        actual, precision, as_declared = _actual_score(declared, causes, claimed, item_sets)
        fitted = independent if actual is claimed else with_field_test(responses, actual.fit)
        stages = fitted.stages
        scores = [actual, *map(RawScore, stages[1:])]
        pairs = [causes.pairs, *(examine_pairs(stage, usual[1].seen) for stage in stages[1:])]

        announce("Profiling the testlet variances")
        variances = [profile_variances(stage, test=True) for stage in stages]
        diagnoses = [
            Diagnoses(find_culprits(stage, found, threshold), causes.timed_out, causes.last)
            for stage, found in zip(stages, pairs, strict=True)
        ]
        judged = [
            judge_testlets(score, len(sample.testlets), own, known, threshold)
            for score, own, known in zip(scores, variances, diagnoses, strict=True)
        ]

        announce("Describing the items")
        statistics, parameters = item_statistics(responses), fitted.parameters(variances)
        pair_table = by_stage(list(map(PairStatistics.table, usual, pairs)), "item_a", "item_b")
        testlets = _testlet_table(judged, item_map)
        worth_summing = (pl.col("verdict") == "dependent") | pl.col("advice").str.starts_with("Score")
        rasch_items, rasch_persons, rescoring, rescored = rasch_view(
            responses, testlets.filter(worth_summing, role="operational")["testlet"].to_list()
        )
        item_parts = [statistics.items, if_deleted, rasch_items, by_stage(list(map(item_fit, stages)), "item")]
        tables: dict[str, Any] = {
            "testlets": testlets,
            "item_stats": item_table(responses, item_parts, parameters, pair_table),
            "pairs": pair_table,
            "scores": fitted.scores(),
            "forms": precision.head(len(forms)).hstack(alphas),
            "conditional_errors": consequences.error_table(actual, claimed, forms),
            "classification": consequences.classification_table(actual, claimed, forms, cuts),
            "clusters": causes.clusters,
            "options": statistics.options,
            "parameters": parameters,
            "item_curves": by_stage(list(map(item_curves, stages)), "item"),
            "rescoring": rescoring,
            "rasch_distribution": rasch_persons,
            "left_out": fitted.left_out(),
        }
        summary = fitted.summary(
            "analyze", {"model": model, "prior": prior, "threshold": threshold, "cut": cuts, "seed": seed}
        )
    problems = list(dict.fromkeys(fitted.problems + independent.problems))
    summary |= consequences.overall(precision) | {
        "converged": not problems,
        "problems": problems,
        **{
            name: _mean_over_persons(tables["forms"], name) for name in ("alpha", "alpha_of_testlet_sums", "mean", "sd")
        },
        "without_clusters": as_declared,
        "loglik_independent": independent.operational.loglik,
        "rescoring": rescored,
        "mean_q3": usual[0].mean_q3,
        "empty_endings": [asdict(e) | {"items": [sample.items[i] for i in e.items]} for e in causes.endings],
    }
    summary = plain(summary)
    summary["findings"] = analysis_findings(tables, summary)
    if dif := group_section(responses, groups, model, jobs) if groups else None:
        summary |= {"dif": dif.summary, "findings": summary["findings"] + dif.findings}
    proposed = _proposed_map(item_map, causes.regrouped.sample) if causes.regrouped and not sample.testlets else None
    analysis = Analysis(
        **tables, proposed_items=proposed, passages=None, summary=summary, _origins=responses.origins, _dif=dif
    )
    return analysis if passages is None else with_passages(analysis, passages, seed, jobs)


def _actual_score(
    declared: Estimate, causes: Causes, claimed: RawScore, forms: list[Form]
) -> tuple[RawScore, pl.DataFrame, dict[str, float] | None]:
    """The raw score under the declared testlets, or with the undeclared clusters too if they matter.

    In that case the third result holds the figures without them.
    """
    score = claimed if declared is claimed.fit else RawScore(declared)
    precision = consequences.precision_table(score, claimed, forms)
    if causes.regrouped:
        fuller = RawScore(causes.regrouped)
        with_clusters, without = consequences.precision_table(fuller, claimed, forms), consequences.overall(precision)
        if consequences.overall(with_clusters)["sem"] > _CLUSTERS_MATTER * without["sem"]:
            return fuller, with_clusters, without
    return score, precision, None


def _checked_cuts(cuts: list[int], forms: list[Form]) -> list[int]:
    if cuts and not forms:
        raise InputError(
            "A raw-score cut needs fixed forms, and these persons took different sets of items. Drop --cut."
        )
    for cut in cuts:
        if cut not in range(1, (top := max(form.max_score for form in forms)) + 1):
            raise InputError(f"A cut is the lowest passing raw score, a whole number from 1 to {top}; got {cut}.")
    return list(map(int, cuts))


def _testlet_table(judged: list[pl.DataFrame], item_map: ItemMap) -> pl.DataFrame:
    """In the map's order. A testlet with fewer than two operational items is judged with its field-test items."""
    tables = [
        table.with_columns(role=pl.lit(role))
        for table, role in zip(judged, ("operational", "field_test"), strict=False)
    ]
    rows = pl.concat(tables).sort("n_items", descending=True, maintain_order=True).unique("testlet", keep="first")
    rows = pl.DataFrame({"testlet": item_map.testlets}, {"testlet": pl.String}).join(
        rows, on="testlet", maintain_order="left"
    )
    first = ["testlet", "n_items", "variance", "variance_low", "variance_high", "p_value", "q_value", "verdict"]
    first += ["information_loss", "worth_items", "advice", "diagnosis", "note"]
    return rows.select(*first, pl.exclude(first))


def _mean_over_persons(forms: pl.DataFrame, name: str) -> float | None:
    known = forms.drop_nulls(name)
    return float(np.average(known[name].to_numpy(), weights=consequences.sizes(known))) if len(known) else None


def _proposed_map(item_map: ItemMap, regrouped: Sample) -> pl.DataFrame:
    """The user's own map, with the clusters in its testlet column."""
    testlet = dict(zip(map(fold, regrouped.items), labels(regrouped.testlets, regrouped.declared), strict=True))
    kept = item_map.table.select(name for name in item_map.table.columns if fold_name(name) != "testlet")
    return kept.with_columns(
        testlet=pl.Series([testlet.get(fold(name)) for name in kept[item_map.item_column]], dtype=pl.String)
    )
