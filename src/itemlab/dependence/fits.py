"""The fits behind every verdict: without testlets, with the declared ones, and with undeclared groups."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from itemlab.calibration.checks.data import DataChecks
from itemlab.calibration.forms import as_scored, fixed_forms, in_fit, personal_forms, with_classical
from itemlab.calibration.model import FittedModel, field_test_stages, fit_model, join_stages
from itemlab.calibration.populations import form_populations, with_form_terms
from itemlab.classical.pair_sums import find_pairs
from itemlab.classical.subscores import reporting_categories
from itemlab.core.arrays import Floats, Ints
from itemlab.core.pool import meanwhile
from itemlab.core.progress import announce
from itemlab.dependence import cost
from itemlab.dependence.assumptions.checks import add_field_test_items, check_assumptions
from itemlab.dependence.causes import find_undeclared_causes
from itemlab.dependence.pairs import PairStatistics, ResidualCorrelations, residual_correlations
from itemlab.dependence.verdicts import Diagnoses, DominantPair, find_dominant_pairs, judge_testlets
from itemlab.irt.estimation.estimate import Estimate
from itemlab.irt.estimation.profile import VarianceEstimate, profile_variances
from itemlab.irt.model.priors import PriorChoice
from itemlab.irt.model.specification import Model
from itemlab.irt.scores.raw_scores import RawScore

DominantPairs = Sequence[Callable[[], dict[int, DominantPair]]]  # for each stage, a function that waits for them

_MIN_CLUSTER_INFLATION = 1.01  # clusters enter the model if they raise the standard error by more than this factor
_UNDER_ONE_ABILITY = "under one normal ability for everyone, which these data reject; see the table of testlets"
_LEADING_COLUMNS = ["testlet", "n_items", "variance", "variance_low", "variance_high", "p_value", "q_value", "verdict"]
_LEADING_COLUMNS += ["information_loss", "worth_items", "advice", "diagnosis", "note"]


class DependenceFits:
    """The models that are fitted to one test, and the precision of its score under them.

    Attributes
    ----------
    independent
        The calibration without testlet effects.
    reported
        The calibration that `fit` would give, with any undeclared clusters as testlets. Scores come from it.
    for_verdicts
        The calibration behind the verdicts. It is `reported`, unless the `assumptions` called for a richer model.
    actual_score, independent_score
        The raw score under the model of `for_verdicts`, and under the same assumptions with independent items.
    observed_pairs, pair_statistics
        For each stage, the pairs that are tested; and a function that waits for their descriptive statistics, which
        are worked out only with `describe_pairs`.
    scored_sample
        The sample with every item that counts in the raw score, including copies that the fits leave out.
    forms, item_sets
        The fixed forms, of which a `routed` test has none; and the same or, without any, some persons' sets of items.
    precision, overall, without_clusters
        Reliability and error by item set and for the whole test; and the latter under the declared testlets alone, if
        clusters had to be added.
    """

    def __init__(self, checks: DataChecks, model: Model, choice: PriorChoice, *, describe_pairs: bool = True) -> None:
        self.checks = checks
        population = terms.population if (terms := with_form_terms(checks)) else None
        self.independent = fit_model(checks, replace(model, effect="none"), choice, population)
        self.routed = self.independent.routed
        self.sample = sample = self.independent.operational.sample
        originals = [checks.copies[name] for name in checks.uncalibrated]
        self.scored_sample, times = as_scored(checks.given, sample, originals)
        self._raw_score = partial(RawScore, times=times, weight=self._item_weights(times))
        stages = self.independent.stages
        self.observed_pairs = [find_pairs(stage.sample.cells) for stage in stages]
        self.pair_statistics: Callable[[], list[PairStatistics]] = lambda: []
        if describe_pairs:
            _ = [(stage.eap, stage.marginal) for stage in stages]  # so that only this thread uses their likelihoods
            self.pair_statistics = meanwhile(lambda: list(map(PairStatistics, stages, self.observed_pairs)))
        announce("Fitting the testlet model")
        declared = self.independent.operational
        if sample.testlets:
            declared = declared.refit(sample, model)

        announce("Checking the model's assumptions")
        observed_pairs = self.observed_pairs[0]
        as_presented = in_fit(fixed_forms(checks.given, self.scored_sample), self.scored_sample, sample)
        categories = reporting_categories(checks.given.item_map, sample.items)
        self.assumptions = check_assumptions(declared, observed_pairs, as_presented, categories, routed=self.routed)
        announce("Examining item pairs")
        self.causes = find_undeclared_causes(self.assumptions, as_presented, routed=self.routed)

        announce("Working out the cost")
        self._describe_forms()
        self._model_raw_scores(declared)
        assumptions_hold = self.assumptions.fit is declared
        reported = self.actual_score.fit if assumptions_hold else declared
        self.reported = self.independent
        if reported is not self.independent.operational:
            self.reported = FittedModel(checks, field_test_stages(checks, reported, population))
        self.for_verdicts = self.reported if assumptions_hold else FittedModel(checks, self._verdict_stages())

    def _item_weights(self, times: Ints | None) -> Floats:
        """Each fitted item's weight in the raw score. With its copies, it is their mean weight."""
        checks, items = self.checks, self.sample.items
        weight = 1.0 * checks.given.item_map.weight_of(items)
        for copy in checks.uncalibrated:
            weight[items.index(checks.copies[copy])] += checks.given.item_map.weight_of([copy])[0]
        return weight if times is None else weight / times

    def _describe_forms(self) -> None:
        """Find the forms and their alphas. Their raw-score variances describe the persons who tried."""
        scored = self.scored_sample
        forms = [] if self.routed else fixed_forms(self.checks.given, scored, any_order=True)
        forms, self.alphas, self.alpha_if_deleted = with_classical(scored, forms, self.checks.given.item_map)
        if effort := self.assumptions.effort:
            forms = with_classical(
                replace(scored, cells=effort.weighted(scored.cells)), forms, self.checks.given.item_map
            )[0]
        self.forms = in_fit(forms, scored, self.sample)
        self.item_sets = self.forms or personal_forms(self.sample)

    def _model_raw_scores(self, declared: Estimate) -> None:
        """Model the raw score with and without testlet effects, so that the two differ by dependence alone."""
        fit, baseline = self.assumptions.fit, self.assumptions.unidimensional
        if baseline is declared:
            baseline = self.independent.operational
        elif self.sample.testlets:
            baseline = baseline.refit(baseline.sample, replace(baseline.model, effect="none"))
        self.actual_score = self.independent_score = self._raw_score(baseline, independent=True)
        if fit is not baseline or self.checks.uncalibrated:
            self.actual_score = self._raw_score(fit)
        self.precision, self.overall = self._precision(self.actual_score)
        self.without_clusters: dict[str, float] | None = None
        if self.causes.regrouped:
            with_clusters = self._raw_score(self.causes.regrouped)
            precision, overall = self._precision(with_clusters)
            if overall["sem"] > _MIN_CLUSTER_INFLATION * self.overall["sem"]:
                self.without_clusters = self.overall
                self.actual_score, self.precision, self.overall = with_clusters, precision, overall

    def _precision(self, score: RawScore) -> tuple[pl.DataFrame, dict[str, float]]:
        """Return the precision of each form's raw score, and that of the test's score as a whole."""
        by_form = cost.precision_table(score, self.independent_score, self.item_sets)
        if self.routed:
            return by_form, cost.ability_precision(score, self.independent_score)
        return by_form, cost.raw_score_precision(by_form)

    def _verdict_stages(self) -> tuple[Estimate, ...]:
        fit, all_items = self.actual_score.fit, self.reported.stages[-1]
        if all_items is self.reported.operational:
            return (fit,)
        categories = reporting_categories(self.checks.given.item_map, all_items.sample.items)
        return fit, add_field_test_items(fit, self.assumptions, all_items, self.observed_pairs[1], categories)

    @property
    def problems(self) -> list[str]:
        """The reasons why any of the fits did not converge."""
        return list(dict.fromkeys(self.for_verdicts.problems + self.reported.problems + self.independent.problems))

    @property
    def form_table(self) -> pl.DataFrame:
        """Each fixed form's precision and alphas."""
        return self.precision.head(len(self.forms)).hstack(self.alphas)

    def assumptions_record(self) -> dict[str, Any]:
        """Describe for a summary what was found that one normal ability for everyone does not explain."""
        forms = form_populations(self.checks, self.assumptions.fit)
        return {"routed": self.routed, "forms": forms, **self.assumptions.record()}

    def precision_intervals(self) -> dict[str, float]:
        """Return the 95% intervals of the overall reliability and error inflation."""
        actual, independent = self.actual_score.fit, self.independent_score.fit
        if self.routed:
            return cost.ability_intervals(self.overall, actual, independent)
        return cost.raw_score_intervals(self.overall, actual, independent, self.item_sets, self.actual_score)

    @cached_property
    def _variances(self) -> list[dict[str, VarianceEstimate]]:
        """The testlet variances of each stage of `for_verdicts`."""
        announce("Profiling the testlet variances")
        return [profile_variances(stage, test=True) for stage in self.for_verdicts.stages]

    def parameters(self) -> pl.DataFrame:
        """Tabulate the `reported` parameters. Their testlet SDs get a note if the verdicts rest on another model."""
        if self.for_verdicts is self.reported:
            return self.reported.parameters(self._variances)
        rows = self.reported.parameters([profile_variances(stage, test=False) for stage in self.reported.stages])
        of_testlet = (pl.col("parameter") == "testlet_sd") & pl.col("note").is_null()
        return rows.with_columns(note=pl.when(of_testlet).then(pl.lit(_UNDER_ONE_ABILITY)).otherwise("note"))

    @cached_property
    def _pair_tests(self) -> list[ResidualCorrelations]:
        later, observed_pairs = self.for_verdicts.stages[1:], self.observed_pairs[-1]
        return [self.causes.pairs, *(residual_correlations(fit, observed_pairs) for fit in later)]

    def pairs(self) -> pl.DataFrame:
        """Tabulate every observed pair, those of two operational items first."""
        stages = map(PairStatistics.table, self.pair_statistics(), self._pair_tests)
        return join_stages(list(stages), "item_a", "item_b")

    def dominant_pairs(self, threshold: float) -> DominantPairs:
        """Begin to look for the pairs that explain a testlet's dependence."""
        stages = zip(self.for_verdicts.stages, self._pair_tests, strict=True)
        return [find_dominant_pairs(fit, pairs, threshold) for fit, pairs in stages]

    def testlets(self, threshold: float, dominant_pairs: DominantPairs = ()) -> pl.DataFrame:
        """Tabulate the verdicts in the map's order.

        A testlet with fewer than two operational items is judged with its field-test items. Leaving out the
        `dominant_pairs` saves a fit and changes only the advice.
        """
        stages = []
        for k, (fit, variances) in enumerate(zip(self.for_verdicts.stages, self._variances, strict=True)):
            pairs = self._copied_pairs() | dominant_pairs[k]() if dominant_pairs else {}
            diagnoses = Diagnoses(
                pairs, self.causes.timed_out_testlets, self.causes.last_testlets, self._pairs_by_needs()
            )
            score, role = (RawScore(fit), "field_test") if k else (self.actual_score, "operational")
            rows = judge_testlets(score, len(self.sample.testlets), variances, diagnoses, threshold)
            stages.append(rows.with_columns(role=pl.lit(role)))
        rows = pl.concat(stages).sort("n_items", descending=True, maintain_order=True).unique("testlet", keep="first")
        names = pl.DataFrame({"testlet": self.sample.testlets}, {"testlet": pl.String})
        rows = names.join(rows, on="testlet", maintain_order="left")
        return rows.select(*_LEADING_COLUMNS, pl.exclude(*_LEADING_COLUMNS, "action"), "action")

    def _pairs_by_needs(self) -> list[set[str]]:
        """The pairs of items of which the map says that one needs the other."""
        by_row = self.checks.given.as_answered.item_map
        parts = by_row.parts
        rows = np.flatnonzero(parts.needs >= 0)
        return [{parts.names[parts.item[k]] for k in (row, parts.needs[row])} for row in rows]

    def _copied_pairs(self) -> dict[int, DominantPair]:
        """Find the testlets in which one item was kept out of the fit for repeating another."""
        copies, item_map = self.checks.copies, self.checks.responses.item_map
        testlet = dict(zip(item_map.names, item_map.testlet.tolist(), strict=True))
        return {
            testlet[copy]: DominantPair(copies[copy], copy, np.nan, explains=True)
            for copy in self.checks.uncalibrated
            if testlet[copy] == testlet[copies[copy]] >= 0
        }
