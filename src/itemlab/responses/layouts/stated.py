"""Obeying `LayoutOptions`: a table is turned, its columns get their usual names, and only its examinees are kept.

Nothing here guesses. What follows sees an ordinary table, with the ids in `person` and the forms in `form`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from itemlab.core.arrays import Flags
from itemlab.core.errors import InvalidOption, InvalidTable, MissingColumn, TooLittleData, counted
from itemlab.core.findings import Finding
from itemlab.core.options import Source
from itemlab.core.spelling import option
from itemlab.responses.layouts.answers import RawAnswers
from itemlab.responses.options import LayoutOptions
from itemlab.responses.persons import (
    PERSON_COLUMNS,
    YEAR_COLUMNS,
    join_persons_by_row,
    join_persons_file,
    read_persons_file,
)
from itemlab.tables.files import Origin
from itemlab.tables.labels import normalize_column_name, normalize_label
from itemlab.tables.raw_table import ExpectedColumns, TextFormat
from itemlab.tables.table import TextTable, read_expected

# Only those in which the day cannot be taken for the month. Anything after the time, such as its zone, is ignored.
_TIME_FORMATS = tuple(
    day + time
    for time in (" %I:%M:%S %p", " %I:%M %p", " %H:%M:%S", "T%H:%M:%S", " %H:%M", "")
    for day in ("%Y-%m-%d", "%Y/%m/%d", "%d %B %Y", "%B %d %Y")
)


def text_format(options: LayoutOptions) -> TextFormat:
    return TextFormat(options.encoding, options.separator_character, options.row_names, options.character_ranges())


def needs_whole_file(options: LayoutOptions) -> bool:
    """Whether the file cannot be read in batches of lines."""
    has_plain_line_ends = "\n".encode(options.encoding or "utf-8") == b"\n"
    selects_rows = options.skip_rows or options.attempt or options.number_rows
    return bool(selects_rows or options.items_in_rows or not has_plain_line_ends)


def recorded_layout(options: LayoutOptions) -> dict[str, Any]:
    """The options as a run's summary holds them. The value by which a row is skipped may be somebody's name."""
    recorded = {name: list(value) if isinstance(value, tuple) else value for name, value in options.layout().items()}
    if options.skip_rows:
        recorded["skip_rows"] = [rule.partition("=")[0].strip() for rule in options.skip_rows]
    return recorded


def usual_names(header: list[str], options: LayoutOptions) -> list[str]:
    """Rename the stated columns of ids and forms. Any other column that has such a name gives way."""
    if options.number_rows:
        header = _give_way(header, "person")
    for usual, stated in ("person", options.id_column), ("form", options.form_column):
        if stated is not None and (column := _position(header, stated)) is not None:
            header = _give_way(header, usual)
            header[column] = usual
    return header


def _give_way(header: list[str], usual: str) -> list[str]:
    return [f"{name} (column)" if normalize_column_name(name) == usual else name for name in header]


def _position(header: list[str], name: str) -> int | None:
    wanted = normalize_column_name(name)
    return next((k for k, heading in enumerate(header) if normalize_column_name(heading) == wanted), None)


def read_transposed(source: Source, expected: ExpectedColumns) -> TextTable:
    """Read a table whose first column names the items and whose header names the persons, and turn it.

    The header is the first line that reaches the last column. Columns without a heading that stand before the
    persons describe the items.
    """

    def reach(fields: list[str]) -> int:
        filled = [k for k, field in enumerate(fields) if field.strip()]
        return filled[-1] if len(filled) > 1 else 0

    def every_column(header: list[str]) -> range:
        return range(len(header))

    table = read_expected(
        source, "response file", ExpectedColumns(reach, every_column, None, text_format=expected.text_format)
    )
    first = next(k for k in range(len(table.header)) if table.text(k).count())
    persons = [k for k, name in enumerate(table.header) if name and k > first]
    if not persons:
        raise TooLittleData(f"{table.origin.name} has no column for any person. Check that its items are in rows.")
    if unnamed := [k for k in range(persons[0], len(table.header)) if not table.header[k] and table.text(k).count()]:
        raise InvalidTable(f"{table.origin.name}, column {unnamed[0] + 1}: the id is blank. Fill it in or remove it.")
    header = ["person", *table.text(first).fill_null("")]
    answers = table.frame.select(pl.nth(persons).cast(pl.String)).transpose()
    columns = [pl.Series([table.header[k] for k in persons]), *answers.iter_columns()]
    typed = zip(columns, expected.schema(header, table.origin.name).items(), strict=True)
    frame = pl.DataFrame([column.cast(dtype).alias(k) for column, (k, dtype) in typed])
    return TextTable(table.origin, header, frame, np.array(persons) + 1, is_transposed=True)


def as_stated(table: TextTable, options: LayoutOptions, *, is_long: bool = False) -> TextTable:
    """Return the rows that count, under the usual names of the columns."""
    if options.id_column is not None:
        table.require(options.id_column, f"Correct {option('id_column')}.")
    n_rows, header = table.frame.height, usual_names(table.header, options)
    if options.number_rows:
        numbers = pl.int_range(1, n_rows + 1, eager=True).cast(pl.String).alias("row number")
        table, header = replace(table, frame=table.frame.with_columns(numbers)), [*header, "person"]
    table = _without_skipped_rows(table, options)
    table = _attempts_that_count(table, header, options, is_long)
    if table.frame.height < n_rows:  # the texts of the other rows are no answers
        answers = pl.col(pl.Categorical).cast(pl.String).cast(pl.Categorical(pl.Categories.random()))
        table = replace(table, frame=table.frame.with_columns(answers))
    return replace(table, header=header)


def _parsed(rules: Iterable[str]) -> list[tuple[str, re.Pattern[str]]]:
    """Each rule's column, and the pattern of a folded value."""
    return [
        (column.strip(), re.compile(".*".join(map(re.escape, normalize_label(value).split("*")))))
        for column, _, value in (rule.partition("=") for rule in rules)
    ]


def is_skipped(options: LayoutOptions, header: list[str], row: list[str]) -> bool:
    """Whether the options leave out this row of fields, which may be shorter than the header."""
    columns = ((_position(header[: len(row)], column), pattern) for column, pattern in _parsed(options.skip_rows))
    return any(k is not None and _matches(pattern, row[k]) for k, pattern in columns)


def _matches(pattern: re.Pattern[str], text: str) -> bool:
    """A blank matches only the empty value, and not a *."""
    folded = normalize_label(text)
    return bool(pattern.fullmatch(folded)) and bool(folded or not pattern.pattern)


def skipped_rows(table: TextTable, rules: Iterable[str]) -> Flags:
    """Flag the rows that match any of these rules, such as Status=Preview."""
    skipped = np.zeros(table.frame.height, bool)
    for column, pattern in _parsed(rules):
        text = table.text(table.require(column, f"Correct {option('skip_rows')}.")).fill_null("")
        skipped |= text.is_in([value for value in text.unique() if _matches(pattern, value)]).to_numpy()
    return skipped


def _without_skipped_rows(table: TextTable, options: LayoutOptions) -> TextTable:
    if not (skipped := skipped_rows(table, options.skip_rows)).any():
        return table
    if skipped.all():
        raise TooLittleData(f"{option('skip_rows')} leaves no row of {table.origin.name}. Correct it.")
    n_rows = int(skipped.sum())
    note = Finding("rows_skipped", f"Left out as not examinees: {counted(n_rows, 'row')}.", n_rows=n_rows)
    return replace(table.filter(~skipped), notes=(*table.notes, note))


def _attempts_that_count(table: TextTable, header: list[str], options: LayoutOptions, is_long: bool) -> TextTable:
    """Keep one attempt of each person in each year. `header` has the usual names."""
    if options.attempt is None:
        return table
    renamed = replace(table, header=header)
    if (id_column := renamed.find(*PERSON_COLUMNS)) is None:
        raise MissingColumn(f"To tell a person's attempts apart, name the column of ids with {option('id_column')}.")
    if is_long and (options.attempt_column is None or options.attempt == "highest"):
        raise InvalidOption(
            f"In a long file the first or last attempt can count. Name the column that numbers the attempts with "
            f"{option('attempt_column')}."
        )
    year = table.find(*YEAR_COLUMNS)
    rows = pl.DataFrame({"id": table.text(id_column)}).with_columns(year=None if year is None else table.text(year))
    rows = rows.with_row_index().with_columns(order="index")
    if options.attempt_column is not None:
        column = table.require(options.attempt_column, f"Correct {option('attempt_column')}.")
        rows = rows.with_columns(order=attempt_order(table.text(column)))
        is_repeated = pl.len().over("id", "year") > 1
        unread = rows.filter(pl.col("order").is_null(), pl.col("id").is_not_null(), is_repeated)["index"]
        if len(unread):
            raise InvalidTable(
                f"{table.place(unread[0])}: {table.header[column]} is neither a number nor a time such as 2026-05-01 "
                f"09:30, so the attempts cannot be put in order. Correct it, or leave the row out with "
                f"{option('skip_rows')}."
            )
    order = pl.col("order")
    counts = order.eq_missing(order.min() if options.attempt == "first" else order.max())
    if options.attempt == "highest":  # of equal totals, the earlier row
        counts &= counts.cum_sum() == 1
    kept = rows.select(counts.over("id", "year") | pl.col("id").is_null()).to_series()
    if kept.all():
        return table
    n_attempts = len(rows.filter(~kept).unique(["id", "year", "order" if is_long else "index"]))
    sentence = f"Each person's {options.attempt} attempt counts, which leaves out {counted(n_attempts, 'other')}."
    note = Finding("attempts_left_out", sentence, n_attempts=n_attempts)
    return replace(table.filter(kept.to_numpy()), notes=(*table.notes, note))


def attempt_order(text: pl.Series) -> pl.Series:
    """Read a column as numbers, such as 2, 7,50 or 7.00 / 8, or else as times. What is neither is null."""
    numbers = text.str.extract(r"^(-?[0-9]+(?:[.,][0-9]+)?)(?: / [\d.,]+)?$").str.replace(",", ".").cast(pl.Float64)
    if numbers.count():
        return numbers
    spaced = text.str.replace_all(r"[\s,]+", " ")
    spaced = spaced.set(~spaced.str.contains(r"^\d{4}|[A-Za-z]{3} .*\d{4}").fill_null(False), None)
    times = (pl.lit(spaced).str.to_datetime(form, strict=False, exact=False, time_unit="ms") for form in _TIME_FORMATS)
    return pl.select(pl.coalesce(times).dt.epoch("s")).to_series()


@dataclass(frozen=True, slots=True, eq=False)
class PersonsFile:
    """The persons file, if there is one, and how it is joined to the responses."""

    table: TextTable | None
    options: LayoutOptions
    by_row: bool

    @classmethod
    def read(
        cls, source: Source | None, items: Iterable[str], options: LayoutOptions, *, by_row: bool
    ) -> "PersonsFile":
        if source is None:
            if by_row:
                raise InvalidOption(f"{option('persons_by_row', True)} needs a file, given with {option('persons')}.")
            return cls(None, options, by_row)
        table = read_persons_file(source, items, options.id_column)
        if not options.number_rows:
            table = replace(table, header=usual_names(table.header, options))
        return cls(table, options, by_row)

    @property
    def origins(self) -> dict[str, Origin]:
        return {"persons": self.table.origin} if self.table else {}

    def joined(self, answers: RawAnswers) -> RawAnswers:
        """Add its columns to the persons of these answers. By then, one of the two must have given a stated form."""
        persons, name, form = answers.persons, answers.table.origin.name, self.options.form_column
        if form is not None and "form" not in answers.table.header:  # a field of a Winsteps file's labels
            persons = persons.rename(
                dict(zip(persons.columns, usual_names(persons.columns, self.options), strict=True))
            )
        if self.table and self.by_row:
            persons = join_persons_by_row(persons, self.table, name)
        elif self.table:
            persons = join_persons_file(persons, self.table, answers.id_name, name)
        if form is not None and "form" not in persons:
            raise MissingColumn(f"No column named {form} gives each person one form. Correct {option('form_column')}.")
        return replace(answers, persons=persons)
