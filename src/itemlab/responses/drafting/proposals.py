"""Settings that `init` proposes for any file: its shape, from its first lines, and its column of ids."""

import csv
import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from itemlab.core.errors import counted, listing
from itemlab.core.findings import Finding
from itemlab.core.options import Source
from itemlab.responses.options import LayoutOptions
from itemlab.tables.files import is_binary
from itemlab.tables.labels import BLANKS, normalize_column_name
from itemlab.tables.table import TextTable

_SHAPE_OPTIONS = ("header", "column_names", "row_names", "fixed_width", "items_in_rows", "string_column")
_HEAD_BYTES, _HEAD_LINES = 1 << 20, 200
_MIN_LINES = 5
_MIN_STRING = 5  # characters
_MAX_ANSWERS = 12  # different ones in a column
# Headings of ids, the best first. A login comes after those, and only then an e-mail address or a name.
_ID_HEADINGS = (
    r"(person|student|examinee|candidate|pupil|zip_?grade|matric\w*|registration|roll)_?(id|no\.?|number|code)"
    r"|id_?number|sid|external_reference|person|student|examinee|candidate",
    r"id|sis_?(user_)?id|(custom|external|user)_?(id|ref)|response_?id",
    r"(sis_)?(user_?name|login(_id)?)",
)
_NAME_HEADING = r"(full_|student_|your_)?name"


def assumed(code: str, sentence: str, **settings: Any) -> Finding:
    """A finding whose field `settings` holds the reading options that follow from it."""
    return Finding(code, sentence, settings=settings)


def settings_of(findings: Iterable[Finding]) -> dict[str, Any]:
    """The options that these findings propose. Lists, such as those of rows to skip, are joined."""
    settings: dict[str, Any] = {}
    for finding in findings:
        for name, value in finding.fields.get("settings", {}).items():
            settings[name] = (
                list(dict.fromkeys([*settings.get(name, ()), *value])) if isinstance(value, list) else value
            )
    return settings


def propose_shape(source: Source, options: LayoutOptions) -> list[Finding]:
    """Propose how a text file is cut into columns and whether it has a header, unless the options say so."""
    if not isinstance(source, str | os.PathLike) or is_binary(Path(source)) or options.layout().keys() & _SHAPE_OPTIONS:
        return []
    if len(lines := _first_lines(Path(source), options.encoding)) < _MIN_LINES:
        return []
    separator = options.separator_character or max(" ,;\t|", key=lambda mark: _n_separators(lines, mark))
    try:
        rows = list(csv.reader([line.strip(" ") for line in lines], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []
    spaced = []
    if separator == " " and options.separator is None:
        if columns := _fixed_columns(lines):
            where = listing(f"{name} in characters {span}" for name, span in columns.items())
            return [assumed("assumed_fixed_width", f"Read as a fixed-width file, with {where}.", fixed_width=columns)]
        spaced = [assumed("assumed_separator", "Spaces are taken to separate the fields.", separator="space")]
    while all(len(row) > 1 and not row[-1] for row in rows):
        rows = [row[:-1] for row in rows]
    first, *rest = rows
    if len(widths := set(map(len, rest))) > 1 or (width := widths.pop()) < 2:
        return []
    is_short = 1 < len(first) == width - 1 and any(row[-1] for row in rest)
    if is_short and _is_data(rest[0], rest[1:]) and _are_ids([row[0] for row in rest]):
        sentence = "The header is one field short, as R writes it, so the first column is taken as the rows' names."
        return [*spaced, assumed("assumed_row_names", sentence, row_names=True)]
    if len(first) != width:
        return []
    columns_of = list(zip(*rows, strict=True))
    n_leading = next((k for k, column in enumerate(columns_of[:-1]) if not _are_ids(column)), width - 1)
    names = ["person", *(f"column_{k + 1}" for k in range(1, n_leading))][:n_leading]
    if n_leading == width - 1 and _are_strings(columns_of[-1]):
        names.append("responses")
    elif not _is_data(first, rest):
        return spaced if width > 2 else []
    sentence = "The first row looks like answers, so the file is taken to have no header, and the items are numbered."
    no_header: dict[str, Any] = {"column_names": names} if names else {"header": False}
    return [*spaced, assumed("assumed_no_header", sentence, **no_header)]


def _first_lines(path: Path, encoding: str | None) -> list[str]:
    """The first lines that are not empty. A file that cannot be read has none, and the reader will report it."""
    try:
        with path.open(encoding=encoding or "utf-8") as file:
            text = file.read(_HEAD_BYTES)
    except (OSError, UnicodeError):
        return []
    lines = text.removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}").split("\n")
    return [line for line in lines[: -1 if len(text) == _HEAD_BYTES else None] if line.strip(" ,;\t|\x1a")][
        :_HEAD_LINES
    ]


def _n_separators(lines: list[str], mark: str) -> float:
    """The number in a typical line. Spaces separate fields only where nothing else does."""
    return 0.5 if mark == " " else sorted(line.count(mark) for line in lines)[len(lines) // 2]


def _are_ids(column: Sequence[str]) -> bool:
    return len(set(column)) == len(column)


def _is_data(row: list[str], others: list[list[str]]) -> bool:
    """Whether a row is like the others where they hold answers. A header such as 1, 2, 3, 4 repeats no value."""
    columns = {k: values for k in range(len(row)) if len(values := {other[k] for other in others}) <= _MAX_ANSWERS}
    columns = {k: values for k, values in columns.items() if len(values) < len(others)}
    answers, cells = set[str]().union(*columns.values()), [row[k] for k in columns if row[k].upper() not in BLANKS]
    are_answers = sum(cell in answers for cell in cells) >= 0.9 * len(cells)
    return len(cells) >= 3 and are_answers and len(set(cells)) < len(cells)


def _are_strings(column: Sequence[str]) -> bool:
    """Whether these are response strings. An id that runs into them shows by its own characters."""
    if len(set(map(len, column))) > 1 or len(column[0]) < _MIN_STRING:
        return False
    half = len(column[0]) // 2
    early, late = ({mark for text in column for mark in text[part]} for part in (slice(half), slice(half, None)))
    varies = all(len(set(marks)) > 1 for marks in list(zip(*column, strict=True))[:2]) or early <= late
    return varies and len(late) <= _MAX_ANSWERS and len(early - late) <= 1


def _fixed_columns(lines: list[str]) -> dict[str, str]:
    """Cut where every line has a space. The last part must be response strings, and the first may be ids."""
    width = max(map(len, lines))
    lines = [line.ljust(width) for line in lines]
    outline = "".join("x" if "".join(marks).strip() else " " for marks in zip(*lines, strict=True))
    *before, last = [slice(*found.span()) for found in re.finditer("x+", outline)]
    if not _are_strings([line[last] for line in lines]) or any(part.stop - part.start == 1 for part in before[3:]):
        return {}
    names = [f"column_{k + 1}" for k in range(len(before))]
    if before and _are_ids([line[before[0]] for line in lines]):
        names[0] = "person"
    parts = zip([*names, "responses"], [*before, last], strict=True)
    return {name: f"{part.start + 1}-{part.stop}" for name, part in parts}


@dataclass(frozen=True, slots=True)
class IdChoice:
    """A column that can identify the persons."""

    column: int
    is_personal: bool  # it holds e-mail addresses or names
    n_repeats: int


def choose_id(table: TextTable, items: Collection[int], *, attempts: bool) -> IdChoice | None:
    """Choose among the columns that are filled in for everyone. With `attempts`, an id may be repeated."""
    ranked, names = [], list(map(normalize_column_name, table.header))
    for k, name in enumerate(names):
        if k in items or not name or names.count(name) > 1:
            continue
        rank = next((rank for rank, pattern in enumerate(_ID_HEADINGS) if re.fullmatch(pattern, name)), None)
        top = table.frame.to_series(k).head(_HEAD_LINES).cast(str).fill_null("")
        has_names = rank is not None and 2 * top.str.contains(r"^\D+[ ,]\D+$").sum() > len(top)
        if top.str.contains(r"^\s*\S+@\S+\s*$").all():
            rank = len(_ID_HEADINGS)
        elif has_names or re.fullmatch(_NAME_HEADING, name):
            rank = len(_ID_HEADINGS) + 1
        if rank is None or (text := table.text(k)).str.to_uppercase().fill_null("").is_in(BLANKS).any():
            continue
        n_repeats = len(text) - text.n_unique()
        # Two persons may share a name, and a placeholder such as 0 is shared by many.
        may_repeat = attempts and rank <= len(_ID_HEADINGS) and 5 * text.n_unique() > len(text)
        is_login = rank >= len(_ID_HEADINGS) - 1  # which nobody mistypes
        if not n_repeats or (may_repeat and (is_login or not _repeats_are_other_persons(table, k, names))):
            ranked.append((rank, k, IdChoice(k, rank >= len(_ID_HEADINGS), n_repeats)))
    return min(ranked)[2] if ranked else None


def _repeats_are_other_persons(table: TextTable, column: int, names: list[str]) -> bool:
    """Whether rows with one id have different names or addresses, and so are not one person's attempts."""
    about = [k for k, name in enumerate(names) if k != column and re.fullmatch(r"\w{0,8}name|e_?mail\w*", name)]
    rows = {
        tuple(map(str.casefold, row))
        for row in zip(*(table.text(k).fill_null("") for k in (column, *about)), strict=True)
    }
    return len(rows) > len({row[0] for row in rows})


def id_finding(table: TextTable, choice: IdChoice | None) -> Finding:
    if choice is None:
        sentence = (
            f"No column identifies all {counted(table.frame.height, 'examinee')}, so each is known by the number of "
            "their row under the header."
        )
        for k, name in enumerate(table.header):
            if re.fullmatch(_ID_HEADINGS[0], normalize_column_name(name)) and (ids := table.text(k)).count():
                row = (ids.is_null() | ids.is_duplicated()).arg_max() or 0
                sentence += f" To use {name}, correct its blank or repeated ids, starting at {table.place(row)}."
        return assumed("assumed_row_numbers", sentence, number_rows=True)
    name = table.header[choice.column]
    sentence = f"The ids are taken from {name}."
    if choice.is_personal:
        sentence += " No other id is there for everyone. They go into the tables of persons, and into no report."
    return assumed("assumed_id", sentence, id_column=name)
