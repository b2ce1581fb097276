"""The draft map and reading settings for a platform's export.

A question gets a key only if that key gives every examinee the platform's own mark. Otherwise its marks are read.
"""

import os
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from itemlab.core.errors import InputError, TooLittleData, UnreadableFile, counted, listing
from itemlab.core.findings import Finding
from itemlab.core.options import Source
from itemlab.responses.drafting.platforms import UNMARKED, Platform
from itemlab.responses.drafting.proposals import assumed, choose_id, id_finding, settings_of
from itemlab.responses.drafting.questions import (
    Question,
    blocks,
    find_heading,
    find_questions,
    recognise,
    without_markup,
)
from itemlab.responses.drafting.totals import compare_with_totals
from itemlab.responses.layouts.other_rows import refuse_summaries
from itemlab.responses.layouts.stated import as_stated, attempt_order, skipped_rows, text_format
from itemlab.responses.layouts.table import may_exceed_limits
from itemlab.responses.layouts.unmapped import describes_persons
from itemlab.responses.options import LayoutOptions
from itemlab.responses.read import read_responses
from itemlab.tables.csv_files import guard_formulas
from itemlab.tables.labels import natural_sort_key
from itemlab.tables.raw_table import ExpectedColumns
from itemlab.tables.table import TextTable, read_expected, read_header

_MAX_OPTIONS = 10  # a question with more different answers was answered by typing
_MAX_TRIALS = 5  # readings of the file, each without one more key that was refused
_MIN_PERSONS_FOR_SLOPES = 200
_ALWAYS_DRAFTED = ("item", "testlet", "key", "max_score", "role", "answers_seen")

Keys = dict[str | None, str]  # by form


@dataclass(frozen=True, slots=True)
class ExportDraft:
    items: pl.DataFrame
    findings: list[Finding]


def platform_of(source: Source, stated: dict[str, Any]) -> Platform | None:
    """The platform whose export this is, judging by its header under the `stated` layout options."""
    if stated.keys() & {"header", "column_names", "fixed_width", "items_in_rows", "string_column"}:
        return None
    if not _could_be_export(source):
        return None
    return recognise(read_header(source, "response file", _expected_columns(stated)))


def _expected_columns(stated: dict[str, Any]) -> ExpectedColumns:
    return ExpectedColumns(_header_rating, text_format=text_format(LayoutOptions(**stated)))


def draft_export(source: Source, stated: dict[str, Any]) -> ExportDraft | None:
    """Draft the map of a known export, or return None. The `stated` layout options go before any proposal."""
    if (platform := platform_of(source, stated)) is None:
        return None
    whole = read_expected(source, "response file", _expected_columns(stated))
    if platform.advice:
        raise UnreadableFile(f"{whole.origin.name} is {platform.name}, which is not read. {platform.advice}")
    findings = [Finding("platform", f"{whole.origin.name} is read as {platform.name}.", platform=platform.name)]
    table = _examinees(platform, whole, stated, findings)
    form_name = (stated | settings_of(findings)).get("form_column")
    form = None if form_name is None else table.text(table.require(form_name, "Correct the column of forms."))
    questions, others = list[Question](), list[Question]()
    for question in find_questions(platform, whole, table, form):
        (questions if _is_item(question) else others).append(question)
    if not questions:
        return None
    if others:
        names = listing((question.stem or question.name)[:40] for question in others)
        sentence = f"Not taken as items, since they carry no marks and are not multiple choice: {names}."
        if platform.marks is not None:
            sentence = f"Not taken as items, since they are worth no points: {names}."
        findings.append(Finding("not_items", sentence, columns=[q.addresses.get("answer", q.name) for q in others]))

    questions = [q if q.has_number else replace(q, name=f"Q{k}") for k, q in enumerate(questions, 1)]
    if platform.stems_are_html:  # a stem by which a question is found must stay as the file has it
        questions = [
            q if q.is_found_by_stem else replace(q, stem=without_markup(q.stem or "") or None) for q in questions
        ]
    keys, refusal = _confirmed_keys(source, platform, questions, with_stated(settings_of(findings), stated))
    findings += [*_codes(platform, questions, keys), *_scoring_findings(questions, keys)]
    matches, about_totals = compare_with_totals(platform, table, questions, keys)
    findings += about_totals
    if refusal:
        sentence = f"As it stands, the draft is refused: {refusal.template}"
        findings.append(Finding("draft_refused", sentence, reveals_key=True, refusal=refusal.code))
    if table.frame.height < _MIN_PERSONS_FOR_SLOPES:
        sentence = (
            f"{counted(table.frame.height, 'examinee')} are too few to estimate each item's slope, so the project file "
            "asks for the Rasch model."
        )
        findings.append(Finding("assumed_model", sentence, model="rasch"))
    return ExportDraft(_item_map(questions, keys, matches), findings)


def _could_be_export(source: Source) -> bool:
    """Rule out, without reading them, other frames, the files of statistics programs, and files too large for one."""
    if not isinstance(source, str | os.PathLike):
        return hasattr(source, "shape") and recognise(list(map(str, source.columns))) is not None
    return not may_exceed_limits(Path(source))


def _confirmed_keys(
    source: Source, platform: Platform, questions: list[Question], layout: dict[str, Any]
) -> tuple[dict[str, Keys], InputError | None]:
    """Read the file under the draft, and give up each key that is refused or credits other answers than it should.

    Return the keys that remain, and any refusal that giving up keys does not cure.
    """
    keys = found = {question.name: by_form for question in questions if (by_form := _keys(question))}
    if any(map(_needs_key, questions)):
        return keys, None
    for trial in count():
        settings = layout | settings_of(_codes(platform, questions, keys))
        revocable = [question for question in questions if question.name in keys and question.marks is not None]
        try:
            faulty = _misread(source, _item_map(questions, keys, key_matches={}), settings, revocable)
        except InputError as error:
            if not revocable:
                return found, error
            named = [question for question in revocable if question.name == error.fields.get("item")]
            faulty = named if named and trial < _MAX_TRIALS else revocable
        if not faulty:
            break
        keys = {name: by_form for name, by_form in keys.items() if name not in {question.name for question in faulty}}
    return keys, None


def with_stated(proposed: dict[str, Any], stated: dict[str, Any]) -> dict[str, Any]:
    """What the user stated replaces a proposal, but rows to skip are added."""
    skipped = list(dict.fromkeys([*proposed.get("skip_rows", ()), *stated.get("skip_rows", ())]))
    return proposed | stated | ({"skip_rows": skipped} if skipped else {})


def _header_rating(fields: list[str]) -> int:
    return len(fields) if len(fields) > 2 and recognise(fields) else 0


def _examinees(platform: Platform, whole: TextTable, stated: dict[str, Any], findings: list[Finding]) -> TextTable:
    """Propose which rows count and which columns hold ids and forms. Return those rows, under the file's header."""
    for skip in platform.skip:
        if (found := find_heading(whole.header, skip.heading)) and (column := found[0] + skip.offset) >= 0:
            top = whole.text(column).head(1).drop_nulls() if skip.first_row else ()
            headings = [text for text in top if not re.search(r"[\d{]", text)]
            rules = [f"{whole.header[column]}={value}" for value in (*headings, *skip.values)]
            if rules := [rule for rule in rules if skipped_rows(whole, [rule]).any()]:
                if skip.at_end and skipped_rows(whole, rules)[:-2].any():
                    continue
                n_rows = int(skipped_rows(whole, rules).sum())
                values = (rule.partition("=")[2] or "nothing" for rule in rules)
                where = f"{' or '.join(values)} in {whole.header[column]}"
                sentence = f"Left out as {skip.what}: {counted(n_rows, 'row')} with {where}."
                findings.append(assumed("assumed_not_examinees", sentence, skip_rows=rules))
    table = whole.filter(~skipped_rows(whole, with_stated(settings_of(findings), stated).get("skip_rows", ())))
    if not table.frame.height:
        raise TooLittleData(f"{whole.origin.name} has no finished attempt. Check the export.")
    n_leading = min(max(next(blocks(platform, table.header))[0], 1), 3)  # where names and labels stand
    refuse_summaries(replace(table, header=table.header[:n_leading], frame=table.frame[:, :n_leading]), 0)
    if not stated.keys() & {"id_column", "number_rows"}:
        choice = choose_id(table, (), attempts=platform.attempts)
        findings.append(id_finding(table, choice))
    id_name = (stated | settings_of(findings)).get("id_column")
    ids = None if id_name is None else table.text(table.require(id_name, "Correct the column of ids."))
    if ids is not None and ids.is_duplicated().any() and "attempt" not in stated:
        findings.append(_attempt_finding(platform, table, ids))
    if (found := find_heading(table.header, platform.form)) and "form_column" not in stated:
        name, forms = table.header[found[0]], table.text(found[0])
        if forms.n_unique() > 1 and not forms.has_nulls():
            sentence = (
                f"{name} gives the forms {listing(forms.unique().sort())}, which are taken to have the same questions "
                "in the same order. If they were shuffled, correct each form's column in the map."
            )
            findings.append(assumed("assumed_forms", sentence, form_column=name))
    settings = with_stated(settings_of(findings), stated)
    return whole.filter(np.isin(whole.lines, as_stated(whole, LayoutOptions(**settings)).lines))


def _attempt_finding(platform: Platform, table: TextTable, ids: pl.Series) -> Finding:
    settings, order = {"attempt": "first"}, "the order of the rows"
    for pattern in (platform.attempt_order or "").split("|"):
        if found := find_heading(table.header, pattern):
            rows = pl.DataFrame({"id": ids, "order": attempt_order(table.text(found[0]))})
            if not rows["order"].has_nulls() and not rows.is_duplicated().any():
                settings["attempt_column"] = order = table.header[found[0]]
                break
    sentence = (
        f"{counted(ids.filter(ids.is_duplicated()).n_unique(), 'examinee')} made several attempts. The first is taken "
        f"to count, by {order}. The last or the highest can count instead."
    )
    return assumed("assumed_attempt", sentence, **settings)


def _is_item(question: Question) -> bool:
    if question.marks is not None:
        return bool(question.max_score)
    if "key" in question.cells:
        return True
    n_options, n_answers = len(question.answers), question.cells["answer"].count()
    is_about_persons = describes_persons(text := question.stem or question.name) and len(text.split()) < 5
    return 0 < n_options <= min(_MAX_OPTIONS, n_answers / 2) and not is_about_persons


def _needs_key(question: Question) -> bool:
    """Whether the export has only its answers, which are not scores."""
    is_bare = question.marks is None and "key" not in question.cells
    return is_bare and not ("0" in question.answers and all(map(str.isdecimal, question.answers)))


def _keys(question: Question) -> Keys:
    """The key on each form: the export's, or else the one answer that earned the full marks."""
    cells, marks, keys = question.cells, question.marks, Keys()
    if "answer" not in cells or question.is_mixed or (marks is None and "key" not in cells):
        return {}
    if marks is None:
        cells = cells.drop_nulls("key")
    else:
        is_marked = not cells["marks"].has_nulls() and question.words["is_blank"].all()
        if not is_marked or ("key" not in cells and len(question.answers) > _MAX_OPTIONS):
            return {}
        cells = cells.with_columns(marks=marks.fill_null(0))
    for (form,), rows in cells.group_by("form", maintain_order=True):
        right = rows["key"] if "key" in rows else rows["answer"].filter(rows["marks"] == question.max_score)
        if right.n_unique() != 1 or right[0] in (None, "-"):
            return {}
        keys[form] = right[0]
        if marks is not None and (rows["answer"].eq_missing(right[0]) * question.max_score != rows["marks"]).any():
            return {}
    return keys


def _n_right(question: Question) -> int:
    assert question.marks is not None
    return int((question.marks > 0).sum())


def _misread(source: Source, items: pl.DataFrame, settings: dict[str, Any], keyed: list[Question]) -> list[Question]:
    """Read the file under the draft as it will be written, and return the questions whose key credits other answers."""
    responses = read_responses(source, items.select(guard_formulas(pl.all()).name.keep()), **settings)
    cells = responses.cells
    n_right = np.bincount(cells.category_item, cells.category_counts * (cells.category_score > 0), responses.n_items)
    found = dict(zip(responses.item_map.names, n_right, strict=True))
    return [question for question in keyed if found[question.name] != _n_right(question)]


def _item_map(questions: list[Question], keys: dict[str, Keys], key_matches: dict[str, str]) -> pl.DataFrame:
    forms = sorted(questions[0].cells["form"].drop_nulls().unique(), key=natural_sort_key)
    testlets = [question.testlet for question in questions]
    rows = []
    for form in forms or [None]:
        for question in questions:
            key, marks, top = keys.get(question.name, {}).get(form), question.marks, question.max_score
            part = "marks" if marks is not None and key is None else "answer"
            seen = sorted(question.cells[part].drop_nulls().unique(), key=natural_sort_key)
            has_options = len(question.answers) <= _MAX_OPTIONS and not question.is_mixed
            are_texts = any(not re.fullmatch(r"[A-Z]{1,5}|\W|\d", answer) for answer in question.answers)
            is_unscorable = marks is None and key is None and "key" in question.cells
            is_exact = key and len(key) > 1 and (marks is not None or has_options)
            row = {
                "item": question.name,
                "testlet": question.testlet if testlets.count(question.testlet) > 1 else None,
                "key": key,
                "max_score": top and f"{top:.10g}",
                "role": "excluded" if is_unscorable else None,
                "answers_seen": " | ".join(seen) if part == "marks" or has_options else None,
                "form": form,
                "key_match": key_matches.get(question.name, "exact" if is_exact else None),
                "column": None if question.addresses[part] == question.name else question.addresses[part],
                "stem_column": question.addresses["stem"] if question.is_found_by_stem else None,
                "stem": question.stem,
            }
            if has_options and are_texts and part == "answer":
                row |= {f"option_{letter}": text for letter, text in zip(string.ascii_uppercase, seen, strict=False)}
            rows.append(row)
    names = dict.fromkeys(name for row in rows for name in row)
    drafted = [name for name in names if name in _ALWAYS_DRAFTED or any(row.get(name) for row in rows)]
    return pl.DataFrame({name: [row.get(name) for row in rows] for name in drafted}, dict.fromkeys(drafted, pl.String))


def _codes(platform: Platform, questions: list[Question], keys: dict[str, Keys]) -> Iterator[Finding]:
    """Propose what blanks, and the words that stand among the answers and marks, mean."""
    unanswered, unmarked = set[str](), set[str]()
    for question in questions:
        if question.marks is None or question.name in keys:
            unanswered |= set(question.cells["written_answer"].unique()) & set(platform.unanswered)
            continue
        for word, is_blank in question.words.unique().rows():
            if word in platform.unanswered:
                unanswered.add(word)
            elif re.fullmatch(UNMARKED, word, re.IGNORECASE):
                (unanswered if is_blank else unmarked).add(word)
    if omitted := sorted(unanswered - unmarked):
        sentence = f"A cell with {' or '.join(omitted)} is taken as a question left unanswered, and scores 0."
        yield assumed("assumed_omitted", sentence, omitted=omitted)
    if missing := sorted(unmarked):
        sentence = (
            f"Some answers have no mark yet ({listing(missing)}). They are left out, and add nothing to the raw score, "
            "so mark them and export again before you report scores."
        )
        yield assumed("assumed_unmarked", sentence, missing=missing)
    everyone_had_all = all(
        "marks" in question.cells and not question.cells["marks"].has_nulls() for question in questions
    )
    if everyone_had_all and any(q.cells["written_answer"].has_nulls() for q in questions if q.name in keys):
        yield assumed("assumed_blank_wrong", "A blank answer scores 0, as it did on the platform.", blank="wrong")


def _scoring_findings(questions: list[Question], keys: dict[str, Keys]) -> Iterator[Finding]:
    keyed, unkeyed = [q for q in questions if q.name in keys], [q for q in questions if q.name not in keys]
    for code, items, sentence in (
        (
            "keys_from_marks",
            [q for q in keyed if q.marks is not None],
            "The keys of {} give every examinee the platform's own marks.",
        ),
        ("keys_from_export", [q for q in keyed if q.marks is None], "The keys of {} are the export's right answers."),
        ("marks_as_given", [q for q in unkeyed if q.marks is not None], "The platform's marks are used for {}."),
        (
            "cannot_be_scored",
            [q for q in unkeyed if q.marks is None and "key" in q.cells],
            "The export has neither marks nor one right answer for {}, which the draft therefore excludes. An export "
            "of the grades has their marks.",
        ),
        (
            "extra_credit",
            [q for q in questions if q.worth is not None and q.max_score != q.worth],
            "Some marks on {} are above what the question is worth. They are kept, and the highest is its max_score.",
        ),
        ("keys_needed", [q for q in unkeyed if _needs_key(q)], "Fill in key for {}."),
        (
            "found_by_stem",
            [q for q in questions if q.is_found_by_stem],
            "Examinees had different questions in the same place, so {} are told apart by their stems.",
        ),
        (
            "mixed_questions",
            [q for q in questions if q.is_mixed],
            "Examinees had different questions as {}. The raw scores are right, but those items' statistics describe "
            "a place in the test and no one question.",
        ),
    ):
        if names := [question.name for question in items]:
            yield Finding(code, sentence.format(listing(names)), items=names)
