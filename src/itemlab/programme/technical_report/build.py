"""Put the chapters in order, number them, and write the page and the Word document."""

from collections import Counter
from collections.abc import Sequence
from string import ascii_uppercase

from msgspec import structs

from itemlab.core.errors import counted
from itemlab.core.findings import Finding
from itemlab.programme.technical_report import design, fairness, models, scores
from itemlab.programme.technical_report.appendices import appendices
from itemlab.programme.technical_report.folders import ReportedTest, TestFolder
from itemlab.programme.technical_report.parts import Chapter, Tests, having, names, references
from itemlab.report.document import Block, Chart, Content, Section, Subheading, Table
from itemlab.report.folder import Output
from itemlab.report.layout import build_report
from itemlab.report.provenance import record
from itemlab.report.small_groups import MIN_PERSONS

WORD_DOCUMENT = "technical_report.docx"
_IN_DOUBT = {
    "totals_differ": "a difference from the platform's totals",
    "key_in_doubt": "the scoring of an item",
    "scoring_in_doubt": "the scoring of an item",
}


def technical_report(tests: Sequence[TestFolder], *, title: str) -> Output:
    """The report on a run's tests, ready to write. Nothing is read of a test that is not done."""
    from itemlab.report.word import word_document  # its libraries are slow to import

    done = [ReportedTest(test) for test in tests if test.status == "done"]
    reported = [test for test in done if not test.is_too_small]
    with_results = {test.name for test in reported}
    unreported = {test.name: _why_unreported(test) for test in tests if test.name not in with_results}
    chapters = _chapters(reported) if reported else []
    body = [
        design.introduction(tests, reported, unreported),
        *(chapter.section() for chapter in chapters),
        design.evidence_to_add(),
    ]
    sections = [
        *(_numbered(section, str(k + 1)) for k, section in enumerate(body)),
        references(body),
        *(_numbered(section, ascii_uppercase[k], "Appendix ") for k, section in enumerate(appendices(reported))),
    ]
    covered = f"This report covers {counted(len(reported), 'test')}" + (f": {names(reported)}." if reported else ".")
    findings = [
        Finding("tests_reported", covered),
        *(
            Finding("test_not_reported", f"{name} is {why}. None of its results appear.")
            for name, why in unreported.items()
        ),
        *(Finding("chapter_finding", f"{chapter.title}: {chapter.lead}", section=chapter.name) for chapter in chapters),
        *(
            Finding("decision_recorded", f"Decision on {test.name}: {note}", section="introduction")
            for test in reported
            for note in test.notes
            if note.code in ("accepted", "scale_changed", "review_not_applied")
        ),
    ]
    problems = [
        f"{test.name}: {name} did not converge."
        for test in reported
        for name, step in test.steps.items()
        if not step.summary["converged"]
    ]
    findings[1:1] = [Finding("not_converged", problem) for problem in problems]
    summary = record("technical_report", {}, [], {}, problems) | {"findings": findings}
    method: dict[str, Content | None] = {
        "Source": "Every figure comes from one run, which records its inputs' hashes. Each step's settings follow."
    }
    method |= _settings(reported)
    report = build_report(f"{title}: technical report", summary, [], method=method)
    report = structs.replace(report, sections=sections, in_chapters=True)
    return Output({}, summary, report, {}, files={WORD_DOCUMENT: word_document(report)})


def _settings(tests: Tests) -> dict[str, Content | None]:
    """Each step's settings, given once for the tests that share them."""
    found: dict[str, Content | None] = {}
    for step in dict.fromkeys(name for test in tests for name in test.steps):
        settings = {test: dict(test.steps[step].report.method).get("Settings") for test in having(tests, step)}
        for shared in settings.values():
            found[f"{step}, for {names([test for test in settings if settings[test] == shared])}"] = shared
    return found


def _why_unreported(test: TestFolder) -> str:
    """In words of its own, since a note on why a test waits may hold its results."""
    if test.status == "done":
        return f"not reported, because it has fewer than {MIN_PERSONS} examinees"
    if test.status == "refused":
        return "refused, because its input could not be used"
    in_doubt = next((_IN_DOUBT[note.code] for note in test.notes if note.code in _IN_DOUBT), "its calibration or link")
    return f"held back until {in_doubt} has been reviewed"


def _chapters(tests: Tests) -> list[Chapter]:
    chapters = [
        design.sample(tests),
        design.item_statistics(tests),
        models.dependence(tests),
        models.structure(tests),
        models.calibration(tests),
        models.linking(tests),
        scores.scales(tests),
        scores.reliability(tests),
        scores.classification(tests),
        fairness.differential_functioning(tests),
        fairness.validity_studies(tests),
    ]
    return [chapter for chapter in chapters if chapter]


def _numbered(section: Section, number: str, kind: str = "") -> Section:
    """The section with its number, which also starts those of its subheadings, tables and figures."""
    counts = Counter[str]()

    def labelled(block: Block) -> Block:
        if isinstance(block, Subheading):
            counts["Subheading"] += 1
            return Subheading(f"{number}.{counts['Subheading']}\N{EN SPACE}{block.text}")
        if isinstance(block, Table | Chart) and block.caption:
            noun = "Table" if isinstance(block, Table) else "Figure"
            counts[noun] += 1
            caption = structs.replace(block.caption, label=f"{noun} {number}.{counts[noun]}")
            return structs.replace(block, caption=caption, name=f"{noun.lower()}-{number}-{counts[noun]}")
        return block

    return structs.replace(section, number=kind + number, blocks=list(map(labelled, section.blocks)))
