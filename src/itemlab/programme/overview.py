"""What a run says of all its tests: its tables, its findings, its page and the terminal's text."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from msgspec import structs

from itemlab.core.commands import Printout
from itemlab.core.errors import counted, listing
from itemlab.core.findings import Finding
from itemlab.programme.doubts import Doubt
from itemlab.programme.folders import TECHNICAL_REPORT
from itemlab.programme.project import PlannedTest
from itemlab.programme.steps import Outcome
from itemlab.report.document import Report, Section, Span, Subheading
from itemlab.report.formats import number
from itemlab.report.layout import Part, build_report, bullets, note, paragraph, section
from itemlab.report.next_steps import steps_after
from itemlab.report.tabulation import Column, numbers, tabulate

Outcomes = Mapping[str, Outcome]

_FIGURES = {
    "n_persons": int,
    "reliability": float,
    "n_anchors": int,
    "linking_error": float,
    "mean": float,
    "sd": float,
    "earlier_mean": float,
    "change": float,
    "change_se": float,
}
_STEPS = {
    "test_waiting": "Decide each point under What is waiting, record the decision in the project file, and run again.",
    "test_refused": "Read in waiting.csv why a test was refused, correct its files, and run again.",
}
_WAITS_FOR = {
    "read": "a decision on raw scores that differ from the platform's totals",
    "analyze": "a decision on its keys",
    "fit": "a decision on its calibration",
    "link": "a decision on its link",
}


def tests_table(tests: Sequence[PlannedTest], outcomes: Outcomes) -> pl.DataFrame:
    rows = [
        {"test": test.name, "grade": test.grade, "subject": test.subject, "status": outcome.status}
        | {"steps": " ".join(outcome.steps), "calibration": outcome.calibration}
        | outcome.figures
        for test, outcome in zip(tests, outcomes.values(), strict=True)
    ]
    return pl.DataFrame(
        rows, dict.fromkeys(("test", "grade", "subject", "status", "steps", "calibration"), str) | _FIGURES
    )


def waiting_table(outcomes: Outcomes) -> pl.DataFrame:
    rows = [
        (
            name,
            outcome.status,
            doubt.step,
            doubt.proposal and doubt.proposal.item,
            doubt.finding.code,
            doubt.message,
            "\n".join(doubt.lines(name)) or None,
            doubt.in_words,
        )
        for name, outcome in outcomes.items()
        for doubt in outcome.doubts
    ]
    return pl.DataFrame(
        rows,
        dict.fromkeys(("test", "status", "step", "item", "code", "message", "lines", "in_words"), str),
        orient="row",
    )


def findings(outcomes: Outcomes) -> Iterator[Finding]:
    unfinished = [name for name, outcome in outcomes.items() if outcome.doubts]
    lead = f"Scored {len(outcomes) - len(unfinished)} of {counted(len(outcomes), 'test')}."
    yield Finding("tests_scored", f"{lead} There are no scores for {listing(unfinished)}." if unfinished else lead)
    for name in unfinished:
        step = outcomes[name].doubts[0].step
        if outcomes[name].status == "waiting":
            yield Finding("test_waiting", f"{name} waits for {_WAITS_FOR[step]}.", test=name, step=step)
        else:
            yield Finding("test_refused", f"{name} was refused at the step {step}.", test=name, step=step)
    for name, outcome in outcomes.items():
        yield from (finding.reworded(f"{name}: {finding.template}") for finding in outcome.notes)


def _instruction(summary: Mapping[str, Any]) -> str:
    return f"If you agree, paste these lines at the end of {summary['inputs']['project']['name']}, and run again."


def what_to_do(outcomes: Outcomes, summary: Mapping[str, Any]) -> Iterator[str]:
    """Lines of text on every doubt and refusal."""
    for name, outcome in outcomes.items():
        for doubt in outcome.doubts:
            yield from ("", f"{name}: {doubt.message}")
            if doubt.proposal:
                yield from (_instruction(summary), "", *doubt.lines(name))


def printout(tests: pl.DataFrame, outcomes: Outcomes, summary: Mapping[str, Any], folder: Path) -> Printout:
    rows = [
        (
            row["test"],
            row["status"],
            number(row["n_persons"], ","),
            number(row["reliability"]),
            number(row["mean"]),
            row["steps"],
        )
        for row in tests.iter_rows(named=True)
    ]
    closing = [*what_to_do(outcomes, summary), ""][1:]
    if "done" in tests["status"]:
        closing.append(f"Technical report: {folder / TECHNICAL_REPORT / 'report.html'}")
    return Printout(
        paragraphs=summary["findings"],
        table=[("Test", "Status", "Persons", "Reliability", "Mean", "Steps"), *rows],
        colours={"waiting": "yellow", "refused": "red"},
        closing=closing,
    )


def overview_report(tests: pl.DataFrame, outcomes: Outcomes, summary: Mapping[str, Any]) -> Report:
    waiting: list[Part] = [
        [Subheading(name), [_doubt_parts(name, doubt, summary) for doubt in outcome.doubts]]
        for name, outcome in outcomes.items()
        if outcome.doubts
    ]
    sections = [_tests_section(tests), section("waiting", "What is waiting", waiting) if waiting else None]
    steps = steps_after(
        [finding for finding in summary["findings"] if finding.code in _STEPS],  # a test's own page has its other steps
        _STEPS,
        "done" in tests["status"]
        and "Read the findings of each test that is done, by the links in the table, and then the technical report. "
        "Each test's scores are in its folder score.",
    )
    report = build_report("Results of the run", summary, sections, next_steps=steps)
    return structs.replace(report, test_name=summary["title"])


def _tests_section(tests: pl.DataFrame) -> Section:
    def reports(row: dict[str, Any]) -> list[Any]:
        links = [Span(step, href=f"{row['test']}/{step}/report.html") for step in row["steps"].split()]
        return [piece for link in links for piece in (link, " ")]

    status = Column("Status", cell=lambda row: Span(row["status"], None if row["status"] == "done" else "alarm"))
    table = tabulate(
        tests,
        {"test": "Test"},
        {name: name.capitalize() for name in ("grade", "subject") if tests[name].count()},
        {"status": status, "n_persons": ("Persons", ","), "steps": Column("Reports", cell=reports)},
        name="tests",
    )
    figures = tabulate(
        tests.drop_nulls("reliability"),
        {"test": "Test", **numbers(reliability="Reliability", mean="Mean", sd="SD")},
        tests["change"].count() > 0 and {"change": ("Change", "+.2f"), "change_se": ("Its error", ".2f")},
        tests["n_anchors"].count() > 0 and {"n_anchors": ("Anchors", "d"), "linking_error": ("Linking error", ".3f")},
    )
    technical = Span("technical report", href=f"{TECHNICAL_REPORT}/report.html")
    return section(
        "overview",
        "Tests",
        table,
        figures,
        figures
        and note(
            "Reliability is of the raw score, or of ability in a routed test. The mean, the SD and any change since "
            "the bank's earlier cohort are of the reported score. A linking error is in the bank's units of ability."
        ),
        "done" in tests["status"] and paragraph("The ", technical, " covers the tests that are done."),
    )


def _doubt_parts(test: str, doubt: Doubt, summary: Mapping[str, Any]) -> Part:
    if doubt.proposal is None:
        return paragraph(doubt.finding, " The cause is in waiting.csv, since it may name a person.")
    secret = doubt.finding.reveals_key
    return [
        paragraph(doubt.finding, Span(f" {_instruction(summary)}", reveals_key=secret)),
        bullets([Span(line, "code", reveals_key=secret) for line in doubt.lines(test)], marked=False),
    ]
