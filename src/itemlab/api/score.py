"""`score` and its result."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from itemlab.api._bank import cautions, described, require_its_reading
from itemlab.api._provenance import record
from itemlab.api._result import Result
from itemlab.api.read_calibration import read_calibration
from itemlab.api.read_responses import read_responses
from itemlab.bank.administration import Administration
from itemlab.bank.bank import Bank
from itemlab.bank.scaling import METHODS
from itemlab.bank.scores import Instrument, Scoring
from itemlab.core.arrays import Flags
from itemlab.core.errors import InputError, counted, listing, one_of
from itemlab.core.pool import workers
from itemlab.core.progress import announce
from itemlab.core.tables import plain, table
from itemlab.data.batches import Batches, Indivisible
from itemlab.data.item_map import read_item_map
from itemlab.data.marking import Marker
from itemlab.data.names import resembling, respelled
from itemlab.data.responses import Responses
from itemlab.data.rules import Codes, Rules
from itemlab.data.strings import Strings
from itemlab.data.table import Origin, Source, fold
from itemlab.data.testlet_pattern import testlets_by
from itemlab.data.winsteps.control import is_control_file
from itemlab.report.bank_pages import score_page
from itemlab.report.folder import Output

MISFIT = -2.326  # an lz below this is in the lowest 1% of the normal distribution


@dataclass(frozen=True, eq=False)
class _Run:
    """What one pass over the responses found."""

    scores: pl.DataFrame
    origins: dict[str, Origin]
    notes: list[str]
    n_omitted: int
    n_not_reached: int
    absent: list[str]  # items that count, but that the file lacks
    unknown: list[str]  # its columns or items that the calibration lacks
    categories: dict[str, int]


@dataclass(frozen=True, eq=False, repr=False)
class Scores(Result):
    """New examinees' scores. The tables are named like the files that `write` makes."""

    scores: pl.DataFrame
    _run: _Run
    _bank: Bank
    _settings: dict[str, Any]

    @cached_property
    def levels(self) -> pl.DataFrame:
        """Persons at each performance level, and the mean chance that the level is their true one."""
        scaling = self._bank.scaling
        names, cuts = (scaling.levels, scaling.cuts) if scaling else ((), ())
        chances = [self.scores["level_probability"].filter(self.scores["level"] == name) for name in names]
        n = np.array([len(own) for own in chances], np.int64)
        accuracy = np.array([own.mean() for own in chances], float)
        return table(
            level=list(names),
            cut=np.array([np.nan, *cuts][: len(names)]),
            n_persons=n,
            share=n / max(n.sum(), 1),
            accuracy=accuracy,
        )

    @cached_property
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

    @cached_property
    def left_out(self) -> pl.DataFrame:
        """Items and columns by name, and persons by number."""
        reasons = self.scores["reason"].drop_nulls()
        rows: list[tuple[Any, ...]] = [
            ("persons", None, (reasons == text).sum(), text) for text in reasons.unique(maintain_order=True)
        ]
        rows += [("item", name, 1, "it is not in the response file") for name in self._run.absent]
        rows += [("unknown", name, 1, "it is not an item that is scored") for name in self._run.unknown]
        return pl.DataFrame(
            rows, {"kind": pl.String, "item": pl.String, "count": pl.Int64, "reason": pl.String}, orient="row"
        )

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`."""
        run, scores, scaling = self._run, self.scores, self._bank.scaling
        score, error = (
            scores[name].drop_nulls().to_numpy()
            for name in (("scale_score", "scale_se") if scaling else ("theta", "se"))
        )
        figures = {
            "n_persons": len(scores),
            "n_scored": len(score),
            "n_omitted": run.n_omitted,
            "n_not_reached": run.n_not_reached,
            "mean": score.mean() if len(score) > 1 else None,
            "sd": score.std(ddof=1) if len(score) > 1 else None,
            "sem": np.sqrt(np.mean(error**2)) if len(error) > 1 else None,
            "n_misfitting": (scores["lz"] < MISFIT).sum() if "lz" in scores else None,
        }
        read = [
            f"Read {counted(len(scores), 'person')}, with {counted(run.n_omitted, 'omitted answer')} (scored wrong)"
            + (f" and {run.n_not_reached:,} not reached." if run.n_not_reached else "."),
            repr(self._bank),
            *run.notes,
        ]
        if run.unknown:
            read.append(
                f"Not items of the calibration, so not scored: {len(run.unknown):,} of the file's columns or "
                "items, which left_out.csv names."
            )
        head = record("score", run.origins, read, self._settings, []) | {
            "converged": self._bank.document["fit"]["converged"]
        }
        return plain(head | described(self._bank) | figures | {"findings": self._findings(figures)})

    def _findings(self, figures: dict[str, Any]) -> list[str]:
        run, method = self._run, self._settings["method"]
        lead = (
            f"Scored {figures['n_scored']:,} of {counted(figures['n_persons'], 'person')}, by "
            f"{'raw score' if method == 'raw' else method.upper()}"
        )
        if figures["sem"] is not None:
            digits = 1 if self._bank.scaling and self._bank.scaling.slope >= 5 else 2
            lead += (
                f": mean {figures['mean']:z.{digits}f}, SD {figures['sd']:.{digits}f}, standard error "
                f"{figures['sem']:.{digits}f}"
            )
        findings = [f"{lead}.", *cautions(self._bank)]
        findings += [
            f"{counted(n, 'person')} got no score, because {text}." for text, n in list(run.categories.items())[:10]
        ]
        if run.absent:
            findings.append(
                f"The file has no answers to {counted(len(run.absent), 'item')} of the calibration: "
                f"{listing(run.absent)}."
            )
        if figures["n_misfitting"] is not None and figures["n_scored"] >= 50:
            findings.append(
                f"{counted(figures['n_misfitting'], 'person')} "
                f"({figures['n_misfitting'] / figures['n_scored']:.1%}) answered in an "
                f"unlikely pattern, with lz below {MISFIT:.2f}. About 1% to 2% do so by chance."
            )
        return findings

    def _output(self) -> Output:
        tables = {name: getattr(self, name) for name in ("levels", "distribution", "left_out")}
        return Output(
            {"scores": self.scores} | tables, self.summary, score_page(tables, self.summary), self._run.origins
        )

    def __repr__(self) -> str:
        unknown = [f"Not items of the calibration, so not scored: {listing(self._run.unknown, 12)}."] * bool(
            self._run.unknown
        )
        return "\n".join([*self.summary["findings"], *self._run.notes, *unknown])


def score(
    responses: Responses | Source,
    calibration: Any,
    *,
    items: Source | None = None,
    testlet_pattern: str | None = None,
    string_column: str | None = None,
    method: str | None = None,
    person_fit: bool = True,
    prior_mean: float | None = None,
    prior_sd: float | None = None,
    blank: str | None = None,
    omitted: Codes | None = None,
    missing: Codes | None = None,
    not_reached: Codes | None = None,
    not_presented: Codes | None = None,
    not_reached_as: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Scores:
    """Score new examinees from a calibration. A person's score is the same alone or in any batch.

    Parameters
    ----------
    responses
        A wide or long file or frame, whose items are matched by name; a Winsteps control file; or the result of
        `read_responses`. A large CSV file is read in parts.
    calibration
        Anything that `read_calibration` takes.
    items
        An item map, if this administration's items, keys, roles or forms are not the calibration's.
        Response strings need one.
    testlet_pattern
        As in `read_responses`, but only checked against the calibration, whose testlets are always used.
    string_column
        As in `read_responses`.
    method
        "eap", "map", "wle", "ml", or "raw" for the conversion of the raw score. By default that of the calibration's
        scale; without one, "raw" for a calibration by joint maximum likelihood and "eap" for any other.
    person_fit
        Add lz, infit and outfit.
    prior_mean, prior_sd
        Of ability, for "eap" and "map"; by default the calibration's.
    blank, omitted, missing, not_reached, not_presented, not_reached_as
        As in `read_responses`; by default as the calibration's responses were read.
    seed
        Recorded with the result. Scoring draws no random numbers.
    jobs
        Threads; all cores by default. The number changes no digit.
    """
    bank = read_calibration(calibration)
    method = _method(bank, method)
    population = _population(bank, method, prior_mean, prior_sd)
    if testlet_pattern is not None:
        _require_its_testlets(bank, testlet_pattern)
    codes = {"omitted": omitted, "missing": missing, "not_reached": not_reached, "not_presented": not_presented}
    stated = Rules.of({"blank": blank, "not_reached_as": not_reached_as, **codes})
    if isinstance(responses, Responses):
        if items is not None or string_column or any(stated.settings.values()):
            raise InputError(
                "These responses are already read. Give items, string_column and the rules for blanks and codes to "
                "read_responses."
            )
        require_its_reading(bank, responses)
    rules = stated.over(Rules.of(bank.document["scoring"]))
    if not isinstance(responses, Responses) and is_control_file(responses):
        responses = read_responses(Path(responses), items, string_column=string_column, **rules.settings)

    with workers(jobs):
        if isinstance(responses, Responses):
            rules = responses.rules
            use = Administration.of(bank, responses.item_map, keys_known=True)
            run = _score_read(responses, Scoring(Instrument(use, *population), method, fit=person_fit), rules)
        else:
            item_map = None if items is None else read_item_map(items, ignore_testlets=testlet_pattern is not None)
            instrument = Instrument(Administration.of(bank, item_map), *population)
            strings = Strings(string_column, item_map)
            try:
                run = _score_file(
                    responses, Scoring(instrument, method, fit=person_fit), rules, strings, blank, whole=False
                )
            except Indivisible:
                run = _score_file(
                    responses, Scoring(instrument, method, fit=person_fit), rules, strings, blank, whole=True
                )
            run.origins.update({"items": item_map.origin} if item_map else {})
    run.origins.update(bank.origins)
    prior = dict(zip(("prior_mean", "prior_sd"), population, strict=True)) if method in ("eap", "map") else {}
    return Scores(run.scores, run, bank, {"method": method, **prior, **rules.settings, "seed": seed})


def _require_its_testlets(bank: Bank, pattern: str) -> None:
    names = list(bank.items)

    def partners(testlets: list[str | None]) -> list[int]:
        """The first item of each item's testlet."""
        first: dict[str, int] = {}
        return [first.setdefault(fold(label), k) if label else k for k, label in enumerate(testlets)]

    own, stated = partners([bank.items[name].get("testlet") for name in names]), partners(testlets_by(pattern, names))
    if differing := [name for name, one, other in zip(names, own, stated, strict=True) if one != other]:
        raise InputError(
            f"The testlet pattern groups {listing(differing)} otherwise than {bank.name}, whose testlets scores must "
            "use. Leave out the pattern, or calibrate with it."
        )


def _method(bank: Bank, method: str | None) -> str:
    usual = bank.scaling.method if bank.scaling else "raw" if bank.document["model"]["method"] == "jml" else "eap"
    one_of("method", method := (method or usual).lower(), METHODS)
    if bank.scaling and method != usual:
        raise InputError(
            f"The scale in {bank.name} is defined on the method {usual}, so {method} would change scores and levels. "
            "Leave the method out, or use the calibration that the scale was added to."
        )
    return method


def _population(bank: Bank, method: str, mean: float | None, sd: float | None) -> tuple[float, float]:
    if method not in ("eap", "map"):
        if mean is not None or sd is not None:
            raise InputError(f"The method {method} has no prior. Leave out its mean and SD, or choose eap or map.")
        return bank.population or (0.0, 1.0)
    if bank.population is None and (mean is None or sd is None):
        raise InputError(
            f"{bank.name} does not say how ability is distributed. Give --prior-mean and --prior-sd, or "
            "choose the method raw, wle or ml."
        )
    known = bank.population or (0.0, 1.0)
    mean, sd = known[0] if mean is None else mean, known[1] if sd is None else sd
    if not (abs(mean) <= 20 and 0 < sd <= 10):
        raise InputError(
            f"The prior needs a mean within 20 of 0 and an SD above 0 and up to 10, in logits; got {mean:g} and {sd:g}."
        )
    return mean, sd


def _marker(use: Administration, rules: Rules) -> Marker:
    return Marker(use.bank.name, use.names, use.max_score, use.keys, use.forms, rules=rules, place=use.place)


def _score_read(responses: Responses, scoring: Scoring, rules: Rules) -> _Run:
    use, name = scoring.instrument.use, responses.origins["responses"].name
    marker = _marker(use, rules)
    cells, form = marker.remark(responses)
    item, points = cells.category_item, cells.category_score
    for k in np.flatnonzero((points > use.max_score[item]) & use.forms.counted[item])[:1]:
        raise InputError(
            f"{name}, item {use.names[item[k]]}: {points[k]} is not one of its scores in {use.bank.name}, "
            "which run from 0 "
            f"to {use.max_score[item[k]]}. If it is a code, name it as missing or omitted."
        )
    notes = marker.finish(name, insisted=rules.blank == "wrong")
    scores = responses.persons.select("person").hstack(scoring(cells, form))
    return _Run(
        scores,
        dict(responses.origins),
        [*responses.notes, *notes],
        marker.n_omitted,
        marker.n_not_reached,
        [],
        list(responses.ignored),
        scoring.unknown,
    )


def _score_file(
    source: Source,
    scoring: Scoring,
    rules: Rules,
    strings: Strings,
    blank: str | None,
    *,
    whole: bool,
) -> _Run:
    use, parts = scoring.instrument.use, []
    marker = _marker(use, rules)
    batches = Batches(source, use.names, marker.keyed, use.bank.name, strings, whole=whole)
    excluded = strings.item_map.excluded if strings.item_map else ()
    for answers in batches:
        cells, form = marker.mark(answers, None if batches.long else batches.present)
        parts.append(answers.persons.select("person").hstack(scoring(cells, form)))
        announce(f"Scored {sum(map(len, parts)):,} persons")
    scores, name = pl.concat(parts), batches.origin.name
    unknown = [
        column
        for column, same in zip(batches.unknown, respelled(batches.unknown, excluded), strict=True)
        if same not in excluded
    ]
    absent = _absent(use, batches.present)
    strangers = resembling(unknown, use.names) if batches.present.any() and not batches.long else unknown
    if strangers and (absent or not batches.present.any()):
        raise InputError(
            f"{name} has {listing(strangers)}, which {use.bank.name} lacks, and lacks its "
            f"{listing(absent or use.names)}. Correct the "
            "names; or give an item map with --items, in which new items have the role field_test or excluded."
        )
    notes = marker.finish(name, insisted=blank == "wrong")
    if batches.numbered and unknown:
        notes.append("Persons are numbered by row. If a column holds their ids, name it person.")
    return _Run(
        scores,
        {"responses": batches.origin},
        notes,
        marker.n_omitted,
        marker.n_not_reached,
        absent,
        unknown,
        scoring.unknown,
    )


def _absent(use: Administration, present: Flags) -> list[str]:
    """What the file lacks of the form that it comes nearest to holding."""
    forms = use.forms
    if forms.adaptive:
        return []
    due = (forms.items if forms.names else np.ones((1, len(present)), bool)) & forms.counted
    nearest = due[np.argmax((due & present).sum(axis=1) / np.maximum(due.sum(axis=1), 1))]
    return [use.names[i] for i in np.flatnonzero(nearest & ~present)]
