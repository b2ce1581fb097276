"""What the reader of each file format is given, and what it returns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import polars as pl

from itemlab.core.errors import BeyondLimit

HEADER_SEARCH_LINES = 100
MAX_COLUMNS = 25_000
# In a coded column, this follows a value that the file declares missing. In any other column, such a value is blank.
DECLARED_MISSING = " (DECLARED MISSING)"


@dataclass(frozen=True, slots=True)
class TextFormat:
    """What the user has said of a text file. Only a response file has options for that, and other tables have none."""

    encoding: str | None = None
    separator: str | None = None  # a space stands for any number of them
    row_names: bool = False  # the header has no field for the first column, as R writes it
    fixed_width: Mapping[str, range] = field(default_factory=dict)  # the characters of each column, counted from 0


@dataclass(frozen=True, slots=True)
class ExpectedColumns:
    """How a caller recognises the header of its table, and which columns to store as categories."""

    rate_header: Callable[[list[str]], int]  # the header is the first line with the highest rating
    coded_columns: Callable[[list[str]], Iterable[int]] = lambda _header: ()  # those with few distinct values
    name_columns: Callable[[int], list[str]] | None = None  # for a table without a header, given its width
    is_skipped: Callable[[list[str], list[str]], bool] = lambda _header, _row: False  # such a row may have any width
    text_format: TextFormat | None = None
    header_only: bool = False  # a reader may then leave out the rows

    def names(self, stored: list[str]) -> list[str]:
        """Return the header of a frame or typed file, whose columns always have names of some kind."""
        return self.name_columns(len(stored)) if self.name_columns else [name.strip() for name in stored]

    def schema(self, header: list[str], name: str) -> dict[str, pl.DataType]:
        """Return the columns' types. Columns are named by position, and the coded ones share one categorical type."""
        check_width(len(header), name)
        categorical, coded = pl.Categorical(pl.Categories.random()), set(self.coded_columns(header))
        return {str(k): categorical if k in coded else pl.String() for k in range(len(header))}


@dataclass(frozen=True, slots=True, eq=False)
class RawTable:
    """A header and the columns of text under it, before empty rows are removed."""

    header: list[str]
    frame: pl.DataFrame
    first_line: int = 1
    labels: Mapping[int, Mapping[str, str]] = field(default_factory=dict)  # by column, and then by stored value
    sheet: str | None = None  # set if messages should name the workbook's sheet


def check_width(n_columns: int, name: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise BeyondLimit(
            f"{name} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. If persons are in its columns, "
            "put them in its rows."
        )
