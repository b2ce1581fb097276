"""What holds a test's scores back: a doubtful key or total, a calibration that did not converge, or a failed link."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from itemlab.bank.linking.result import Link
from itemlab.calibration.fit.result import Fit
from itemlab.core.errors import InputError, counted, listing
from itemlab.core.findings import Finding
from itemlab.core.project_file import table_of_test, toml_lines
from itemlab.core.spelling import for_page, for_python
from itemlab.programme.platform_totals import differing_totals
from itemlab.responses.decisions import Decision
from itemlab.responses.drafting.platforms import Platform
from itemlab.responses.responses import Responses
from itemlab.tables.labels import match_spelling

_MIN_ANCHOR_SHARE = 0.2  # of the test's points
_MAX_DRIFTED_SHARE = 0.2  # of the anchors that were offered


@dataclass(frozen=True, slots=True)
class Doubt:
    """One thing that is waiting. The `proposal` is a decision that would settle it; a refusal has none."""

    step: str
    finding: Finding
    proposal: Decision | None = None
    refusal: str | None = None  # its template, which may name a person or an answer and so stays off the page

    @classmethod
    def of_refusal(cls, step: str, error: InputError) -> "Doubt":
        if step == "link":
            advice = "Correct the item map or the settings of link; or, to start a new scale, write bank = false."
            return cls(step, Finding("link_refused", f"The link was refused. {advice}"), refusal=error.template)
        return cls(step, Finding(error.code, f"The step {step} refused its input."), refusal=error.template)

    @property
    def message(self) -> str:
        """With settings as the project file spells them."""
        return f"{self.finding} {for_python(self.refusal or '')}".strip()

    @property
    def in_words(self) -> str:
        """With settings as a page or the app names them."""
        return for_page(f"{self.finding.template} {self.refusal or ''}".strip())

    def lines(self, test: str) -> list[str]:
        """What to paste at the end of the project file."""
        if (proposal := self.proposal) is None:
            return []
        about = {name: getattr(proposal, name) for name in ("item", "form", "key", "doubt")}
        action = f'action = "{proposal.action}"'
        if proposal.item:
            action += '  # or "keep", "credit" or "exclude"' if proposal.new_key else '  # or "credit" or "exclude"'
        rest = toml_lines({"new_key": proposal.new_key, "reason": ""})
        return [f"[[{table_of_test(test)}.decisions]]", *toml_lines(about), action, *rest]


def _fingerprint(*facts: Any) -> str:
    """What ties a decision to its doubt: with any other facts, it is another doubt."""
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:10]


def undecided(
    doubts: Sequence[Doubt], decisions: Sequence[Decision]
) -> tuple[list[Doubt], dict[Decision, list[Finding]]]:
    """The doubts that still hold the scores back, and the decisions that overrule the others with what they say."""
    waiting, used = [], {}
    overruling = {(decision.doubt, decision.item): decision for decision in decisions if not decision.amends_map}
    for doubt in doubts:
        assert doubt.proposal
        if (decision := overruling.get((doubt.proposal.doubt, doubt.proposal.item))) is None:
            waiting.append(doubt)
        elif decision.item:
            used[decision] = decision.findings()
        else:
            reason = f" The reason: {decision.reason}" if decision.reason else ""
            used[decision] = [Finding("accepted", f"{doubt.finding} It was accepted after review.{reason}")]
    return waiting, used


def total_doubts(platform: Platform, responses: Responses) -> list[Doubt]:
    """One doubt if any raw score misses the platform's total. To accept it is to accept these differences."""
    if (totals := differing_totals(platform, responses)) is None:
        return []
    n_persons = len(totals.differences)
    sentence = (
        f"For {counted(n_persons, 'examinee')}, the raw score does not agree with {totals.heading} in {platform.name}. "
        "The platform may weight questions, give partial credit or accept other answers, or totals were adjusted."
    )
    fingerprint = _fingerprint(totals.heading, sorted(f"{difference:z.2f}" for difference in totals.differences))
    return [
        Doubt("read", Finding("totals_differ", sentence, n_persons=n_persons), Decision("accept", doubt=fingerprint))
    ]


def key_doubts(
    key_checks: pl.DataFrame, responses: Responses, bank_hash: str | None
) -> tuple[list[Doubt], list[Finding]]:
    """The doubts about items that count, and a note on those about field-test items, which change no score."""
    item_map = responses.item_map
    field_test = [name for name, counts in zip(item_map.names, item_map.operational, strict=True) if not counts]
    on_trial = pl.col("item").is_in(field_test)
    doubts = [_key_doubt(row, responses, bank_hash) for row in key_checks.filter(~on_trial).iter_rows(named=True)]
    if not (names := key_checks.filter(on_trial)["item"].unique(maintain_order=True).to_list()):
        return doubts, []
    sentence = f"Among the field-test items, which change no score, check the scoring of {listing(names)}."
    return doubts, [Finding("field_test_key_in_doubt", sentence, items=names)]


def _key_doubt(row: dict[str, Any], responses: Responses, bank_hash: str | None) -> Doubt:
    item, form, rival, item_map = row["item"], row["form"], row["suggested_key"], responses.item_map
    places = [place for place in item_map.placements if item_map.names[place.item] == item]
    written = {place.key for place in places if form is None or place.form in (None, form)}
    key = written.pop() if len(written) == 1 else row["key"]
    fingerprint = _fingerprint(item, form, row["problem"], row["key"], rival, bank_hash)
    proposal = Decision("keep", item, form, key, doubt=fingerprint)
    if rival is None:
        how = "no better" if row["problem"] == "flat" else "worse"
        sentence = f"Abler persons do {how} on {proposal.subject} (item-rest correlation {row['item_rest_r']:z.2f})."
        return Doubt("analyze", Finding("scoring_in_doubt", sentence, reveals_key=True), proposal)
    sentence = f"The key of {proposal.subject} is {key}, but abler persons choose {rival}."
    if "items" in responses.origins and (form is None or any(place.form == form for place in places)):
        proposal = Decision("rekey", item, form, key, rival, fingerprint)
    else:
        where = "its own row in the item map" if form else "that key where the keys are given"
        sentence += f" If they are right, give the item {where}."
    return Doubt("analyze", Finding("key_in_doubt", sentence, reveals_key=True), proposal)


def fit_doubts(fit: Fit, responses: Responses) -> list[Doubt]:
    if fit.converged:
        return []
    problems = fit.summary["problems"]
    proposal = Decision("accept", doubt=_fingerprint(problems, responses.origins["responses"].sha256))
    finding = Finding("not_converged", " ".join(["The calibration did not converge.", *problems]))
    return [Doubt("fit", finding, proposal)]


def link_doubts(link: Link, responses: Responses, bank_hash: str | None) -> list[Doubt]:
    """One doubt with every reason, if there is any. To accept it is to accept these anchors and these constants."""
    if not (faults := list(_link_faults(link, responses))):
        return []
    constants = [f"{value:z.2f}" for value in (link.summary["slope"], link.summary["shift"])]
    anchors, codes = sorted(link.anchors.filter("used")["item"]), [fault.code for fault in faults]
    proposal = Decision("accept", doubt=_fingerprint(codes, anchors, constants, bank_hash))
    return [Doubt("link", faults[0].reworded(" ".join(fault.template for fault in faults)), proposal)]


def _link_faults(link: Link, responses: Responses) -> Iterator[Finding]:
    summary, item_map = link.summary, responses.item_map
    if not summary["converged"]:
        yield Finding("not_converged", " ".join(["The link did not converge.", *summary["problems"]]))
    if not summary["connected"]:
        yield Finding(
            "link_not_connected", "Some items share no person with the others, so the link does not reach all."
        )
    anchors = link.anchors.filter("used")["item"].to_list()
    # The points that were on offer, so that many forms or an adaptive test are judged as one fixed form is.
    points = responses.cells.item_counts * responses.highest * item_map.operational
    if (
        share := points[np.isin(match_spelling(item_map.names, anchors), anchors)].sum() / points.sum()
    ) < _MIN_ANCHOR_SHARE:
        yield Finding(
            "few_anchors",
            f"The link's anchors carry {share:.1%} of the test's points, which is under {_MIN_ANCHOR_SHARE:.0%}.",
        )
    if summary["linking_error"] is None:
        yield Finding("one_anchor_passage", "The link rests on one passage, whose drift cannot be told from growth.")
    drifted = link.drops.filter(pl.col("round") > 0)["name"]
    n_offered = len(link.anchors) - len(
        link.drops.filter(pl.col("name").is_in(link.anchors["item"].implode()), round=0)
    )
    if (n_drifted := n_offered - len(anchors)) > _MAX_DRIFTED_SHARE * n_offered:
        yield Finding(
            "many_anchors_drifted",
            f"The link dropped {n_drifted} of its {n_offered} anchors for drift ({listing(drifted)}), which is over "
            f"{_MAX_DRIFTED_SHARE:.0%}.",
        )
    if summary["suspects"]:
        yield Finding("drifted_but_kept", f"The link kept anchors that drifted: {listing(summary['suspects'])}.")
