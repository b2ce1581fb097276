"""Workbooks: finding the sheet that holds the table, and reading its cells as the user sees them.

fastexcel reads error cells, uncalculated formulas and merged cells as blanks, and allocates a whole sheet however few
of its cells are filled. No workbook library tells an uncalculated formula from a blank at that speed, and an XML parser
would double the time to read an .xlsx file, so its sheets are searched for the few patterns that matter.
"""

import io
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from xml.etree import ElementTree

import numpy as np
import polars as pl

from itemlab.core.errors import (
    AmbiguousInput,
    BeyondLimit,
    InputError,
    TooLittleData,
    UnknownName,
    UnreadableFile,
    listing,
)
from itemlab.core.spelling import either
from itemlab.tables.raw_table import HEADER_SEARCH_LINES, ExpectedColumns, RawTable

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
MAX_SHEET_CELLS = 30_000_000  # from A1 to the last row and column that hold something
UNCALCULATED = "#UNCALCULATED!"  # stands for a formula whose result is not stored
_MAX_UNPACKED_BYTES = 100 * MAX_SHEET_CELLS
_MAX_SEARCHED_BYTES = 100_000_000  # a larger sheet is judged by the size that it states
_CHUNK_BYTES = 1 << 22

# Patterns in the XML of an .xlsx sheet. The first two groups of each are the column and the row of a cell.
_CELL = rb'<c r="([A-Z]{1,3})(\d{1,7})"'
_STATED_EXTENT = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,7})"')
_FILLED = re.compile(_CELL + rb"[^>/]*>(?:<f[^>]*>(?:[^<]*</f>)?)?(?:<v>[^<]|<is>)")
_ERROR = re.compile(_CELL + rb'[^>/]* t="e"[^>/]*>(?:<f[^>]*>(?:[^<]*</f>)?)?<v>([^<]+)')
_FORMULA_WITHOUT_RESULT = re.compile(_CELL + rb'(?![^>]* t="str")[^>/]*><f[^>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>')
_MERGED = re.compile(rb'<mergeCell ref="([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})"')


@dataclass(slots=True)
class _SheetMarks:
    """A sheet's error cells and vertically merged cells, by column. Rows and columns count from 0."""

    errors: dict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    merged: dict[int, list[tuple[int, int]]] = field(default_factory=lambda: defaultdict(list))  # first and last rows


def read_workbook(content: bytes, name: str, sheet: str | None, expected: ExpectedColumns, what: str) -> RawTable:
    """Read the named sheet, or else the visible sheet whose header rates at least twice as high as any other's."""
    import fastexcel

    try:
        marks_of, book = _marks_reader(content, name), fastexcel.read_excel(content)
        names = [
            title for title in book.sheet_names if sheet is None or title.strip().casefold() == sheet.strip().casefold()
        ]
        if not names:
            raise UnknownName(f"{name} has no sheet named {sheet}; its sheets are {listing(book.sheet_names, 12)}.")
        found = {}
        for title in names:
            if (marks := marks_of(title)) is not None:
                loaded = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
                if sheet is not None or loaded.visible == "visible":
                    offset = min((column.absolute_index for column in loaded.selected_columns), default=0)
                    found[title] = _find_header(_as_shown(loaded.to_polars(), marks, offset), expected)
    except fastexcel.FastExcelError:
        raise _cannot_open(name) from None
    ratings = {title: rating for title, (rating, _) in found.items() if rating >= 0}
    if not ratings:
        raise TooLittleData(f"{name if sheet is None else f'{name}#{sheet}'} is empty. Check that it is the {what}.")
    best = max(ratings.values())
    chosen, *rivals = [title for title, rating in ratings.items() if 2 * rating > best] or list(ratings)[:1]
    if rivals:
        typed = f'Name one, as "{name}#{chosen}"'
        advice = either(python=typed, shell=typed, page="Choose one, or save it as a file of its own")
        raise AmbiguousInput(
            f"Any of the sheets {listing([chosen, *rivals])} of {name} could be the {what}. {advice}; or, if each "
            "holds a part, put all their rows on one sheet and use that."
        )
    raw = found[chosen][1]
    frame = raw.frame.cast(expected.schema(raw.header, name))  # type: ignore[arg-type]
    frame = frame.with_columns(pl.col(pl.String).str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1"))
    is_obvious = chosen == book.sheet_names[0] and (best or len(ratings) == 1)
    return replace(raw, frame=frame, sheet=None if is_obvious else chosen)


def sheet_names(content: bytes) -> list[str]:
    """The names of a workbook's sheets; none if it cannot be opened, which its reader will report."""
    import fastexcel

    try:
        return fastexcel.read_excel(content).sheet_names
    except fastexcel.FastExcelError:
        return []


def is_workbook(content: bytes) -> bool:
    """Whether a file begins as workbooks do. Blackboard gives its text files the ending .xls."""
    return content.startswith((b"PK", b"\xd0\xcf\x11\xe0"))


def _marks_reader(content: bytes, name: str) -> Callable[[str], _SheetMarks | None]:
    """Return a function that gives a sheet's marks from its name, or None if the sheet is a chart."""
    import xlrd

    xml = _XlsxScanner(content, name)  # limits the unpacked size of an .ods file too
    try:
        if (kind := xlrd.inspect_format(content=content)) in ("xls", "ods"):
            return (_xls_marks if kind == "xls" else _ods_marks)(content).get
    except Exception:  # a damaged file fails in xlrd with errors of any type
        raise _cannot_open(name) from None
    if kind == "xlsb":
        raise UnreadableFile(
            f"{name} is a binary workbook, whose errors and merged cells cannot be read. Save it as .xlsx."
        )
    return xml.marks


def _cannot_open(name: str) -> InputError:
    return UnreadableFile(
        f"{name} cannot be opened as a workbook. Save it again as .xlsx, without a password, or as 'CSV UTF-8'."
    )


def _find_header(cells: pl.DataFrame, expected: ExpectedColumns) -> tuple[int, RawTable]:
    """Return the rating of a sheet's header (-1 if the sheet is empty), and the table under it."""
    top = [[(cell or "").strip() for cell in row] for row in cells.head(HEADER_SEARCH_LINES).iter_rows()]
    if expected.name_columns and any(map(any, top)):
        return 0, RawTable(expected.name_columns(cells.width), cells)
    ratings = [int(expected.rate_header(row)) if any(row) else -1 for row in top] or [-1]
    at = ratings.index(max(ratings))
    return ratings[at], RawTable(top[at] if top else [], cells.slice(at + 1), at + 2)


def _as_shown(cells: pl.DataFrame, marks: _SheetMarks, offset: int) -> pl.DataFrame:
    """Spell out errors such as #REF!, and repeat a vertically merged cell in each of its rows.

    `offset` is the number of empty columns at the sheet's left, which `cells` lacks.
    """
    columns = [column.cast(pl.String) for column in cells.iter_columns()]
    for k, errors in marks.errors.items():
        while k - offset >= len(columns):
            columns.append(pl.repeat(None, cells.height, dtype=pl.String, eager=True))
        if k >= offset and (rows := [row for row in errors if row < cells.height]):
            columns[k - offset].scatter(rows, [errors[row] for row in rows])
    for k, spans in marks.merged.items():
        if 0 <= k - offset < len(columns):
            source = np.arange(cells.height)
            for first, last in spans:
                source[first : last + 1] = first
            columns[k - offset] = columns[k - offset].gather(source)
    return pl.DataFrame([column.alias(str(k)) for k, column in enumerate(columns)])


def _xls_marks(content: bytes) -> dict[str, _SheetMarks]:
    """Return the marks of each sheet of an .xls workbook."""
    import xlrd

    found = {}
    for sheet in xlrd.open_workbook(file_contents=content, formatting_info=True, logfile=io.StringIO()):
        marks = found[sheet.name] = _SheetMarks()
        for row in range(sheet.nrows):
            for k in (k for k, kind in enumerate(sheet.row_types(row)) if kind == xlrd.XL_CELL_ERROR):
                marks.errors[k][row] = xlrd.error_text_from_code[sheet.cell_value(row, k)]
        for first, end, k, _ in sheet.merged_cells:
            marks.merged[k].append((first, end - 1))
    return found


def _ods_marks(content: bytes) -> dict[str, _SheetMarks]:
    """Return the marks of each sheet of an .ods workbook. Errors such as LibreOffice's Err:502 become #VALUE!."""
    found, marks, row = {}, _SheetMarks(), 0
    with zipfile.ZipFile(io.BytesIO(content)).open("content.xml") as file:
        for _, element in ElementTree.iterparse(file):
            if element.tag == f"{_TABLE}table":
                found[element.get(f"{_TABLE}name", "")], marks, row = marks, _SheetMarks(), 0
            elif element.tag == f"{_TABLE}table-row":
                rows, k = range(row, row + _ods_count(element, "rows-repeated")), 0
                for cell in element:
                    columns = range(k, k + _ods_count(cell, "columns-repeated"))
                    if cell.get(_VALUE_TYPE) == "error":
                        text = cell.findtext("{*}p", "")
                        for column, error_row in product(columns, rows):
                            marks.errors[column][error_row] = text if text.startswith("#") else "#VALUE!"
                    if (n_rows := _ods_count(cell, "rows-spanned")) > 1:
                        for column in columns:
                            marks.merged[column].append((row, row + n_rows - 1))
                    k = columns.stop
                row = rows.stop
                element.clear()
    return found


def _ods_count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


class _XlsxScanner:
    """Scans the sheets of an .xlsx workbook before they are loaded.

    It finds no sheets in a workbook that is damaged or of another format, which is left for fastexcel to judge.
    """

    def __init__(self, content: bytes, name: str) -> None:
        self.name, self.parts = name, dict[str, zipfile.ZipInfo]()
        try:
            self.archive = zipfile.ZipFile(io.BytesIO(content))
            if sum(part.file_size for part in self.archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise _too_large(name)
            book, links = (
                ElementTree.fromstring(self.archive.read(f"xl/{part}"))
                for part in ("workbook.xml", "_rels/workbook.xml.rels")
            )
            targets = {link.get("Id"): link.get("Target", "").removeprefix("/xl/") for link in links}
            for sheet in book.iterfind("{*}sheets/{*}sheet"):
                link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
                self.parts[sheet.get("name", "")] = self.archive.getinfo(f"xl/{targets[link]}")
        except (zipfile.BadZipFile, zlib.error, KeyError, ElementTree.ParseError):
            pass

    def marks(self, sheet: str) -> _SheetMarks | None:
        """Return a sheet's marks, or None if it is a chart. Refuse a sheet that is too large to load."""
        if (part := self.parts.get(sheet)) is None:
            return _SheetMarks()
        if "chartsheets" in part.filename:
            return None
        marks, stated_cells = _SheetMarks(), None
        for text in self._rows(part):
            if stated_cells is None and (extent := _STATED_EXTENT.search(text)):
                stated_cells = _n_cells_up_to(extent[1], extent[2])
                if stated_cells > MAX_SHEET_CELLS and part.file_size > _MAX_SEARCHED_BYTES:
                    raise _too_large(f"{self.name}#{sheet}")
            for found in _ERROR.finditer(text) if b't="e"' in text else ():
                marks.errors[_column_index(found[1])][int(found[2]) - 1] = found[3].decode(errors="replace")
            for found in _FORMULA_WITHOUT_RESULT.finditer(text) if b"<f" in text else ():
                marks.errors[_column_index(found[1])][int(found[2]) - 1] = UNCALCULATED
            for column, first, last in _MERGED.findall(text):
                if first != last:
                    marks.merged[_column_index(column)].append((int(first) - 1, int(last) - 1))
        if stated_cells is None or stated_cells > MAX_SHEET_CELLS:
            self._require_small(part, sheet)
        return marks

    def _require_small(self, part: zipfile.ZipInfo, sheet: str) -> None:
        """Measure a sheet by its filled cells, because its stated size includes cells that are only formatted."""
        columns = set[bytes]()
        for text in self._rows(part):
            if cells := _FILLED.findall(text):
                columns.update(column for column, _ in cells)
                if _n_cells_up_to(last := max(columns, key=_column_index), cells[-1][1]) > MAX_SHEET_CELLS:
                    raise _too_large(f"{self.name}#{sheet}, up to {(last + cells[-1][1]).decode()},")

    def _rows(self, part: zipfile.ZipInfo) -> Iterator[bytes]:
        """Yield the sheet's XML in chunks of whole rows."""
        rest = b""
        try:
            with self.archive.open(part) as file:
                while more := file.read(_CHUNK_BYTES):
                    text, _, rest = (rest + more).rpartition(b"row>")
                    yield text
        except (zipfile.BadZipFile, zlib.error):
            raise UnreadableFile(f"{self.name} is damaged. Save it again, or restore it from a copy.") from None
        yield rest


def _too_large(name: str) -> InputError:
    return BeyondLimit(
        f"{name} spans more than {MAX_SHEET_CELLS:,} cells, which is the limit for a sheet. Delete any stray cells "
        "far from the table, or save it as 'CSV UTF-8'."
    )


def _column_index(letters: bytes) -> int:
    return sum((letter - 64) * 26**k for k, letter in enumerate(reversed(letters))) - 1


def _n_cells_up_to(column: bytes, row: bytes) -> int:
    return (_column_index(column) + 1) * int(row)
