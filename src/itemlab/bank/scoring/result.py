"""The result of `score`."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NotRequired

import numpy as np
import polars as pl

from itemlab.bank.bank import Bank, BankSummary, describe_bank
from itemlab.bank.cautions import bank_cautions
from itemlab.bank.decisions.agreement import Agreement
from itemlab.bank.decisions.cohort import forms_taken, weighted_likelihoods
from itemlab.bank.decisions.forms import ReportedForm
from itemlab.bank.decisions.result import ResultWithDecisions
from itemlab.bank.decisions.small_forms import record_small_forms
from itemlab.bank.scoring.accuracy import CohortAccuracy, ExactLikelihoods, Posteriors
from itemlab.bank.scoring.groups import ScoredGroups, summary_table
from itemlab.bank.scoring.persons import POSTERIOR, PersonScorer
from itemlab.bank.scoring.report import score_report
from itemlab.bank.scoring.run import ScoringRun
from itemlab.bank.scoring.subscores import CategoryScorer
from itemlab.calibration.left_out import left_out_table, tally
from itemlab.core.arrays import Ints
from itemlab.core.errors import counted, listing
from itemlab.core.findings import Finding
from itemlab.core.pool import workers
from itemlab.core.spelling import option
from itemlab.core.tables import table, to_jsonable
from itemlab.report.document import Report
from itemlab.report.formats import score_style
from itemlab.report.provenance import record
from itemlab.report.result import table_property
from itemlab.tables.files import Origin

MISFIT_LZ = -2.326  # an lz below this is in the lowest 1% of the normal distribution
_PRIOR_MISFIT = 0.1  # the share by which the cohort's real error may exceed its persons' stated ones


def _is_warning(note: Finding) -> bool:
    """Whether a note from reading belongs among the findings, because it says that some scores may be too high."""
    return note.code == "several_forms_fit" and "items" in note.fields


class ScoresSummary(BankSummary):
    """`mean`, `sd` and `sem` are of the reported score, and are None for fewer than two persons."""

    n_persons: int
    n_scored: int
    most_years: NotRequired[int]
    n_recurring: NotRequired[int]
    n_omitted: int
    n_not_reached: int
    mean: float | None
    sd: float | None
    sem: float | None
    n_misfitting: int | None
    small_forms: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Scores(ResultWithDecisions):
    """New examinees' scores. The tables are named like the files that `write` makes.

    Examples
    --------
    >>> import itemlab, polars as pl
    >>> parameters = pl.DataFrame({"item": ["Q1", "Q2"], "a": [1.5, 0.8], "b": [-1.0, 1.0]})
    >>> result = itemlab.score(pl.DataFrame({"person": ["Ann", "Bo"], "Q1": [1, 0], "Q2": [0, 1]}), parameters)
    >>> result.scores["person"].to_list(), result.summary["n_scored"]
    (['Ann', 'Bo'], 2)
    """

    scores: pl.DataFrame
    _run: ScoringRun
    _bank: Bank
    _scorer: PersonScorer
    _settings: dict[str, Any]
    _groups: ScoredGroups

    @cached_property
    def _level(self) -> Ints:
        """The level of each person who has a score, counted from 0."""
        scaling = self._bank.scaling
        return scaling.level_numbers(self.scores) if scaling else np.zeros(len(self._reported), np.int64)

    @cached_property
    def _reported(self) -> pl.DataFrame:
        """The scores that were given, with their posteriors."""
        score = pl.col("scale_score" if self._bank.scaling else "theta").alias("score")
        return self._run.scores.select(score, *POSTERIOR).drop_nulls("score")

    @cached_property
    def _accuracy(self) -> CohortAccuracy:
        return self._estimated_accuracy()

    def _estimated_accuracy(self, exact: ExactLikelihoods | None = None) -> CohortAccuracy:
        scaling = self._bank.scaling
        cuts = scaling.cut_abilities if scaling else np.zeros(0)
        if self._reported.is_empty():
            return CohortAccuracy(Agreement.unknown(1, len(cuts) + 1), np.nan, np.nan)
        score, mean, sd = (column.to_numpy() for column in self._reported)
        groupings = [breakdown.of_person for breakdown in self._groups.breakdowns[1:]]
        reported = scaling.ability(score) if scaling else score
        with workers(1):
            return self._scorer.accuracy(Posteriors(mean, sd), reported, self._level, groupings, exact)

    @table_property
    def summaries(self) -> pl.DataFrame | None:
        """With `by`, each group's mean score and shares by level, with their errors. Small groups are blank."""
        if "by" not in self._settings:
            return None
        scaling = self._bank.scaling
        columns = ["scale_score", "scale_se"] if scaling else ["theta", "se"]
        score, error = (
            column.to_numpy() for column in self.scores.select(columns).drop_nulls(columns[0]).cast(pl.Float64)
        )
        return summary_table(self._groups, score, error, self._level, scaling.levels if scaling else ())

    @cached_property
    def _agreement(self) -> tuple[pl.DataFrame, Agreement]:
        exact = weighted_likelihoods(self._forms, self.scores)
        accuracy = self._estimated_accuracy(exact) if exact else self._accuracy
        return self._groups.labels(), accuracy.agreement.without(self._groups.suppressed)

    @cached_property
    def _forms(self) -> list[ReportedForm]:
        return forms_taken(self._scorer.test, self.scores["form"])

    @table_property
    def true_by_observed(self) -> pl.DataFrame:
        """The share of the whole cohort with each true and observed level."""
        keys, agreement = self._agreement
        return agreement.levels_table(keys.head(1), self._bank.scaling).drop(keys.columns)

    @table_property
    def levels(self) -> pl.DataFrame:
        """Persons at each performance level, and the share of them whose true level it is."""
        scaling = self._bank.scaling
        names, cuts = (scaling.levels, scaling.cuts) if scaling else ((), ())
        n = np.bincount(self._level, minlength=len(names))[: len(names)]
        cut, accuracy = np.array([np.nan, *cuts][: len(names)]), self._accuracy.by_level[: len(names)]
        return table(level=list(names), cut=cut, n_persons=n, share=n / max(n.sum(), 1), accuracy=accuracy)

    @table_property
    def distribution(self) -> pl.DataFrame:
        """Persons in bands of the reported score. It is empty for fewer than five persons."""
        scaling = self._bank.scaling
        values = self.scores["scale_score" if scaling else "theta"].drop_nulls().to_numpy()
        if len(values) < 5 or not np.ptp(values):
            return table(low=np.zeros(0), high=np.zeros(0), n_persons=np.zeros(0, np.int64))
        rough = max(np.ptp(values) / 24, scaling.rounding if scaling else 0)
        width = next(w for k in (1, 2, 5, 10) if (w := k * 10.0 ** math.floor(math.log10(rough))) >= rough)
        band = np.floor(values / width + 1e-9).astype(np.int64)
        edges = np.round(width * np.arange(band.min(), band.max() + 2), 9)
        return table(low=edges[:-1], high=edges[1:], n_persons=np.bincount(band - band.min()))

    @table_property
    def left_out(self) -> pl.DataFrame:
        """What has no score: items and columns by name, and persons by their number for each reason."""
        absent = dict.fromkeys(self._run.absent, "it is not in the response file")
        return left_out_table(absent, tally(self.scores["reason"]), self._run.unknown)

    @table_property
    def subscores(self) -> pl.DataFrame | None:
        """With reporting categories, a row for each person and category: scores, errors and a band against the cut.

        Examples
        --------
        >>> import itemlab, polars as pl
        >>> parameters = pl.DataFrame({"item": ["Q1", "Q2", "Q3"], "b": [-1.0, 0.0, 1.0]})
        >>> items = parameters.select("item", reporting_category=pl.Series(["Words", "Words", "Ideas"]))
        >>> answers = pl.DataFrame({"person": ["Ann"], "Q1": [1], "Q2": [0], "Q3": [1]})
        >>> result = itemlab.score(answers, parameters, items=items, method="raw")
        >>> result.subscores.select("category", "raw_score", "max_score").rows()
        [('Words', 1, 2), ('Ideas', 1, 1)]
        """
        return self._scorer.subscores(self._run.scores) if isinstance(self._scorer, CategoryScorer) else None

    @table_property
    def categories(self) -> pl.DataFrame | None:
        """Each reporting category's reliability and added value, and whether it is too weak to report."""
        return self._scorer.categories.table if isinstance(self._scorer, CategoryScorer) else None

    @table_property
    def category_correlations(self) -> pl.DataFrame | None:
        """The correlations of the categories' true scores, if the calibration has them."""
        return self._scorer.categories.correlation_table if isinstance(self._scorer, CategoryScorer) else None

    @cached_property
    def summary(self) -> ScoresSummary:
        """The contents of `summary.json`."""
        run, scores, scaling = self._run, self.scores, self._bank.scaling
        score = self._reported["score"].to_numpy()
        figures = {
            "n_persons": len(scores),
            "n_scored": len(score),
            **run.years,
            "n_omitted": run.n_omitted,
            "n_not_reached": run.n_not_reached,
            "mean": score.mean() if len(score) > 1 else None,
            "sd": score.std(ddof=1) if len(score) > 1 else None,
            "sem": self._accuracy.error * (scaling.slope if scaling else 1) if len(score) > 1 else None,
            "n_misfitting": (scores["lz"] < MISFIT_LZ).sum() if "lz" in scores else None,
        }
        head = record("score", run.origins, list(self._what_was_read()), self._settings, [])
        head["converged"] = self._bank.saved.fit.converged
        summary = head | describe_bank(self._bank) | figures | {"findings": [*self._findings(figures)]}
        record_small_forms(summary, self._forms)
        return to_jsonable(summary)

    def _what_was_read(self) -> Iterator[Finding]:
        run = self._run
        read = f"Read {counted(len(self.scores), 'person')}, with {counted(run.n_omitted, 'omitted answer')}"
        not_reached = f" and {run.n_not_reached:,} not reached" if run.n_not_reached else ""
        yield Finding("read_summary", f"{read} (scored wrong){not_reached}.")
        yield Finding("calibration", repr(self._bank))
        yield from (note for note in run.notes if not _is_warning(note))
        if run.unknown:
            unknown = f"{len(run.unknown):,} of the file's columns or items, which left_out.csv names"
            yield Finding("columns_not_scored", f"Not items of the calibration, so not scored: {unknown}.")

    def _findings(self, figures: dict[str, Any]) -> Iterator[Finding]:
        method, n_scored = self._settings["method"], figures["n_scored"]
        lead = f"Scored {n_scored:,} of {counted(figures['n_persons'], 'person')}, by "
        lead += "raw score" if method == "raw" else method.upper()
        if figures["sem"] is not None:
            style = f"z{score_style(self._bank.scaling.slope if self._bank.scaling else None)}"
            mean, sd, sem = (format(figures[name], style) for name in ("mean", "sd", "sem"))
            lead += f": mean {mean}, SD {sd}, standard error {sem}"
        yield Finding("scored", f"{lead}.")
        yield from filter(_is_warning, self._run.notes)
        yield from bank_cautions(self._bank)
        if "prior_mean" in self._settings and n_scored >= 50:
            yield from self._prior_findings()
        if abilities := self._bank.abilities:
            yield Finding(
                "scored_on_several_abilities",
                f"These figures are of the general ability. scores.csv also has each person's score and error on "
                f"{listing(abilities.names)}. Person fit is not given with several abilities.",
                abilities=list(abilities.names),
            )
        if isinstance(self._scorer, CategoryScorer):
            yield from self._scorer.findings()
        if n_unseen := self.scores["note"].count():
            yield Finding(
                "unseen_scores",
                f"{counted(n_unseen, 'person')} earned a score that nobody got in the calibration, and "
                f"{'was' if n_unseen == 1 else 'were'} scored from the nearest ones that did occur. The column note of "
                "scores.csv says which.",
            )
        if absent := list(self._run.absent):
            items = f"{counted(len(absent), 'item')} of the calibration: {listing(absent)}"
            yield Finding("items_absent", f"The file has no answers to {items}.", items=absent)
        if (n_misfitting := figures["n_misfitting"]) is not None and n_scored >= 50:
            yield Finding(
                "misfitting_persons",
                f"{counted(n_misfitting, 'person')} ({n_misfitting / n_scored:.1%}) answered in an unlikely pattern, "
                f"with lz below {MISFIT_LZ:.2f}. About 1% to 2% do so by chance.",
            )

    def _prior_findings(self) -> Iterator[Finding]:
        """A prior that is far from the cohort draws its scores off, by more than each person's error shows."""
        accuracy, scaling = self._accuracy, self._bank.scaling
        stated = self.scores["scale_se"] / scaling.slope if scaling else self.scores["se"]
        if (excess := accuracy.error / np.sqrt(np.mean(stated.drop_nulls().to_numpy() ** 2)) - 1) >= _PRIOR_MISFIT:
            sentence = (
                f"This cohort's ability has mean {accuracy.mean:z.2f} and SD {accuracy.sd:.2f}, against the prior's "
                f"{self._settings['prior_mean']:z.2f} and {self._settings['prior_sd']:.2f}. Its scores are drawn "
                f"toward the prior, so their real error is {excess:.0%} above the persons' standard errors. "
                f"{option('prior_mean')} and {option('prior_sd')} set another prior, which changes the scores."
            )
            yield Finding("prior_far_from_cohort", sentence, mean=accuracy.mean, sd=accuracy.sd)

    @property
    def _origins(self) -> Mapping[str, Origin]:
        return self._run.origins

    def _report(self) -> Report:
        return score_report(self._published_tables(), self.summary, self._bank.scaling)

    def __repr__(self) -> str:
        lines: list[str] = [*self.summary["findings"], *(note for note in self._run.notes if not _is_warning(note))]
        if self._run.unknown:
            lines.append(f"Not items of the calibration, so not scored: {listing(self._run.unknown, 12)}.")
        return "\n".join(lines)
