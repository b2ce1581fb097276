"""The sheets that coders fill in: the blank ones, and reading and checking the filled ones."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from itemlab.calibration.testlet_features import named_columns, read_by_testlet, testlet_names
from itemlab.core.errors import InvalidOption, InvalidTable, MissingColumn, TooLittleData, counted, listing
from itemlab.core.options import Source
from itemlab.core.spelling import option
from itemlab.passages.features.catalogue import CODED_FEATURES, CodedFeature
from itemlab.report.workbook import Sheet
from itemlab.tables.columns import label_column, remove_formula_guard
from itemlab.tables.files import Origin
from itemlab.tables.labels import match_key, normalize_column_name, normalize_value
from itemlab.tables.table import TextTable

Codes = dict[str, dict[str, str | None]]  # by testlet, then by feature
Decisions = dict[tuple[str, str], tuple[str | None, str | None]]  # the agreed value and a note, by testlet and feature

LEAVE_BLANK = "blank"  # entered under settled, it means that the feature has no value
_REMARK_COLUMNS = ("text", "note", "notes", "comment", "comments", "remarks", "coder")
_MAX_LISTED_FAULTS = 20
_SYNONYMS = {  # the published study's codes, and short forms
    "stimulus_type": {"1": "several_to_one", "2": "one_to_several", "3": "nested"},
    **{name: {"1": "one"} for name in ("entity_cardinality", "position_cardinality")},
    "ordered_positions": {"Y": "yes", "N": "no", "PARTIAL": "partially", "PARTLY": "partially"},
}


def coding_workbook(
    names: list[str], texts: list[str], scheme: Sequence[CodedFeature], codebook: pl.DataFrame
) -> list[Sheet]:
    blanks = [pl.lit(None, pl.String).alias(name) for name in (*(code.name for code in scheme), "note")]
    rows = pl.DataFrame({"testlet": names, "text": texts}).with_columns(blanks)
    note = "Code each passage on your own. The second sheet explains the columns."
    choices = {code.name: code.values for code in scheme}
    return [Sheet("Coding", rows, "Coding sheet", note, choices), Sheet("Codebook", codebook)]


def settling_workbook(still_open: pl.DataFrame, texts: Mapping[str, str], codebook: pl.DataFrame) -> list[Sheet]:
    rows = still_open.drop("status").with_columns(
        text=pl.Series([texts.get(name) for name in still_open["testlet"]], dtype=pl.String)
    )
    note = f"Enter the agreed value under settled, or '{LEAVE_BLANK}' for none, and the reason under note."
    return [Sheet("To settle", rows, "Where the coders differ", note), Sheet("Codebook", codebook)]


@dataclass(frozen=True, slots=True, eq=False)
class FilledSheet:
    codes: Codes
    features: tuple[CodedFeature, ...]
    origin: Origin


def read_sheet(source: Source, testlets: Sequence[str], scheme: Sequence[CodedFeature]) -> FilledSheet:
    """Read one coder's sheet, and list all its faults at once. A column outside the scheme may hold anything."""
    table, key = read_by_testlet(source, "coding sheet")
    known, spelled = {code.name: code for code in scheme}, {match_key(name): name for name in testlets}
    columns = {
        known.get(normalize_column_name(name)) or CodedFeature(name, "own", ""): k
        for name, k in named_columns(table).items()
        if k != key and normalize_column_name(name) not in _REMARK_COLUMNS
    }
    cells = {code: label_column(table, k).to_list() for code, k in columns.items()}
    codes: Codes = {}
    faults = []
    for row, name in enumerate(testlet_names(table, key)):
        if (testlet := spelled.get(match_key(name))) is None:
            faults.append((row, f"there is no passage {name}"))
            continue
        passage_codes = codes[testlet] = {}
        for code, values in cells.items():
            try:
                passage_codes[code.name] = checked_value(code, values[row])
            except ValueError as error:
                faults.append((row, str(error)))
        for feature, implied in implied_codes(passage_codes).items():
            if passage_codes.get(feature) not in (None, implied):
                cause = f"the counts make it {implied}" if implied else "n_features is 2, so it has none"
                faults.append((row, f"{feature} is {passage_codes[feature]}, but {cause}"))
            passage_codes[feature] = implied
    _refuse(table, faults)
    if not any(any(passage_codes.values()) for passage_codes in codes.values()):
        raise TooLittleData(f"{table.origin.name} holds no codes. Check that the filled sheet was saved.")
    coded = {name for passage_codes in codes.values() for name in passage_codes}  # the implied ones too
    return FilledSheet(codes, (*columns, *(code for code in scheme if code.name in coded)), table.origin)


def read_settled(source: Source, testlets: Sequence[str], features: Sequence[CodedFeature]) -> tuple[Decisions, Origin]:
    """Rows that are still open are skipped."""
    table, key = read_by_testlet(source, "sheet of settled differences")
    feature, value, note = map(table.find, ("feature", "settled", "note"))
    if feature is None or value is None:
        raise MissingColumn(
            f"{table.origin.name} needs the columns testlet, feature and settled, as to_settle.xlsx has."
        )
    known = {normalize_column_name(code.name): code for code in features}
    spelled = {match_key(name): name for name in testlets}
    columns = [remove_formula_guard(table.text(k)).to_list() for k in (key, feature, value)]
    notes = remove_formula_guard(table.text(note)).to_list() if note is not None else [None] * table.frame.height
    settled: Decisions = {}
    faults = []
    for row, (name, label, text) in enumerate(zip(*columns, strict=True)):
        if text is None:
            continue
        testlet, code = spelled.get(match_key(name or "")), known.get(normalize_column_name(label or ""))
        try:
            if testlet is None or code is None:
                raise ValueError(f"the sheets have no passage {name or '(blank)'} with a feature {label or '(blank)'}")
            agreed = None if text.lower() == LEAVE_BLANK else checked_value(code, text)
            if settled.setdefault((testlet, code.name), (agreed, notes[row]))[0] != agreed:
                raise ValueError(f"{code.name} of {testlet} was settled otherwise in an earlier row")
        except ValueError as error:
            faults.append((row, str(error)))
    _refuse(table, faults)
    return settled, table.origin


def checked_value(code: CodedFeature, text: str | None) -> str | None:
    """Return a value as the scheme spells it, or raise ValueError if the scheme does not allow it."""
    if text is None or not (word := normalize_value(text)):
        return None
    if code.values:
        spelled = {_loose(value): value for value in code.values}
        if value := spelled.get(_loose(word)) or _SYNONYMS.get(code.name, {}).get(word):
            return value
        advice = f"; or name your own with {option('themes')}" if code.name == "theme" else ""
        raise ValueError(f"{code.name} is {text[:40]!r}, and must be one of {', '.join(code.values)}{advice}")
    if code.numeric and not (word.isdecimal() and int(word) > 0):
        raise ValueError(f"{code.name} is {text[:40]!r}, and must be a whole number from 1")
    return word if word.isdecimal() else text


def implied_codes(passage_codes: dict[str, str | None]) -> dict[str, str | None]:
    """Return the codes that follow from a passage's other codes."""
    follows: dict[str, str | None] = {"stimulus_type": None} if passage_codes.get("n_features") == "2" else {}
    if (entities := passage_codes.get("n_entities")) and (positions := passage_codes.get("n_positions")):
        gap = int(entities) - int(positions)
        follows["entities_vs_positions"] = "smaller" if gap < 0 else "larger" if gap else "equal"
    return follows


def scheme_with(themes: Sequence[str]) -> tuple[CodedFeature, ...]:
    """Return the published scheme, with other themes if any are given."""
    if len(set(map(_loose, themes))) < len(themes):
        raise InvalidOption(f"The themes {listing(themes, 12)} name one twice. Keep one spelling.")
    return tuple(
        CodedFeature(code.name, code.block, code.meaning, tuple(themes)) if themes and code.name == "theme" else code
        for code in CODED_FEATURES
    )


def _loose(value: str) -> str:
    return re.sub(r"[\s_\-]", "", match_key(value))


def _refuse(table: TextTable, faults: list[tuple[int, str]]) -> None:
    if faults:
        lines = [f"  {table.place(row)}: {fault}." for row, fault in faults[:_MAX_LISTED_FAULTS]]
        if len(faults) > _MAX_LISTED_FAULTS:
            lines.append(f"  And {len(faults) - _MAX_LISTED_FAULTS:,} more.")
        head = f"{table.origin.name} has {counted(len(faults), 'fault')}. Correct the sheet and run this again."
        raise InvalidTable("\n".join([head, *lines]))
