"""Reading any file or data frame as a table of text that knows where each row came from."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from itemlab.core.arrays import Flags, Ints
from itemlab.core.errors import MissingColumn, RepeatedEntry, TooLittleData, listing
from itemlab.core.findings import Finding
from itemlab.core.forks import require_usable_process
from itemlab.core.options import Source
from itemlab.tables.csv_files import read_csv
from itemlab.tables.files import TYPED_FORMATS, WORKBOOK_SUFFIXES, Origin, is_binary, read_bytes, split_sheet
from itemlab.tables.labels import normalize_column_name
from itemlab.tables.raw_table import ExpectedColumns, RawTable
from itemlab.tables.typed_files import read_frame, read_typed
from itemlab.tables.workbooks import is_workbook, read_workbook


@dataclass(frozen=True, slots=True, eq=False)
class TextTable:
    """The non-empty rows of a table, as text.

    Columns are addressed by position, because `header` may repeat a name or leave one blank.
    """

    origin: Origin
    header: list[str]
    frame: pl.DataFrame
    lines: Ints  # the number of each row in its source
    labels: Mapping[int, Mapping[str, str]] = field(default_factory=dict)  # by column, and then by stored value
    notes: tuple[Finding, ...] = ()  # on rows that were left out
    is_transposed: bool = False  # then `lines` are the source's columns

    def place(self, *rows: int) -> str:
        """Name these rows for a message, as in 'items.csv, lines 3 and 7'."""
        unit = "line" if self.origin.path and not is_binary(self.origin.path) else "row"
        if self.is_transposed:
            unit = "column"
        plural = "s" if len(rows) > 1 else ""
        return f"{self.origin.name}, {unit}{plural} {' and '.join(str(self.lines[row]) for row in rows)}"

    def find(self, *names: str) -> int | None:
        """Return the position of the first of these columns that the table has, in any letter case."""
        folded = [normalize_column_name(name) for name in self.header]
        for name in map(normalize_column_name, names):
            if folded.count(name) > 1:
                raise RepeatedEntry(f"{self.origin.name} has two columns named {name}. Remove or rename one.")
            if name in folded:
                return folded.index(name)
        return None

    def require(self, names: str | Iterable[str], step: str) -> int:
        """Find a column that must be there. If it is not, `step` tells the user what to do."""
        first, *others = [names] if isinstance(names, str) else names
        if (column := self.find(first, *others)) is None:
            raise MissingColumn(
                f"{self.origin.name} has no column named {first}; its columns are "
                f"{listing(filter(None, self.header), 12)}. {step}"
            )
        return column

    def filter(self, kept: Flags) -> "TextTable":
        return self if kept.all() else replace(self, frame=self.frame.filter(kept), lines=self.lines[kept])

    def text(self, column: int) -> pl.Series:
        """Return a column without the spaces around its values, and with null for a blank."""
        return self.frame.to_series(column).cast(pl.String).str.strip_chars().replace("", None)


def read_table(source: Source, what: str, rate_header: Callable[[list[str]], int]) -> TextTable:
    """Read a file or a data frame. `what` names the table in messages, as in 'item map'.

    The header is the first line that `rate_header` rates highest, under any separator and on any sheet.
    """
    return read_expected(source, what, ExpectedColumns(rate_header))


def read_expected(source: Source, what: str, expected: ExpectedColumns) -> TextTable:
    """As `read_table`, for a caller that has more to say of the table."""
    return _without_empty_rows(*_read_raw(source, what, expected), what)


def read_header(source: Source, what: str, expected: ExpectedColumns) -> list[str]:
    return _read_raw(source, what, replace(expected, header_only=True))[1].header


def _read_raw(source: Source, what: str, expected: ExpectedColumns) -> tuple[Origin, RawTable]:
    require_usable_process()
    if not isinstance(source, str | os.PathLike):
        return Origin(f"the {what} given as a table"), read_frame(source, what, expected)
    path, sheet = split_sheet(Path(source))
    origin, content = read_bytes(path)
    if path.suffix.lower() in WORKBOOK_SUFFIXES and (is_workbook(content) or not _may_be_text(content, expected)):
        raw = read_workbook(content, path.name, sheet, expected, what)
        origin = replace(origin, name=f"{path.name}#{raw.sheet}") if raw.sheet else origin
    else:
        read = read_typed if path.suffix.lower() in TYPED_FORMATS else read_csv
        raw = read(content, path.name, expected)
    return origin, raw


def _may_be_text(content: bytes, expected: ExpectedColumns) -> bool:
    """Whether a file with a workbook's ending is worth reading as text, as some platforms' downloads are."""
    return expected.text_format is not None and any(mark in content[: 1 << 16] for mark in (b"\t", b"<"))


def _without_empty_rows(origin: Origin, raw: RawTable, what: str) -> TextTable:
    """Drop the empty rows, and any repetition of the header that was left by joining files."""
    frame, header = raw.frame, raw.header
    filled = np.zeros(frame.height, bool)
    for column in frame.iter_columns():
        if not filled.all() and column.null_count() < frame.height:
            rest = column.filter(~filled) if filled.any() else column
            filled[~filled] = _is_filled(rest.cast(pl.String))
    if len(named := [k for k, name in enumerate(header) if name]) > 1:
        first = frame.to_series(named[0]).cast(pl.String)
        for row in (first == header[named[0]]).arg_true().head(10_000):
            filled[row] = [(cell or "").strip() for cell in frame.row(row)] != header
    if not filled.any():
        raise TooLittleData(f"{origin.name} has no rows under its header. Check that it is the {what}.")
    return TextTable(origin, header, frame, raw.first_line + np.arange(frame.height), raw.labels).filter(filled)


def _is_filled(text: pl.Series) -> Flags:
    """Flag the cells with more than spaces. Usually all begin with a visible ASCII character, which is quick to see."""
    visible = ((text >= "!") & (text < "\x7f")).fill_null(False)
    return (visible if visible.all() else text.str.contains(r"\S").fill_null(False)).to_numpy()
