"""Sources whose columns have types: SPSS, Stata, SAS and Parquet files, and pandas or polars frames."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from itemlab.core.errors import InvalidOption, RepeatedEntry, UnreadableFile
from itemlab.tables.files import TYPED_FORMATS
from itemlab.tables.raw_table import DECLARED_MISSING, ExpectedColumns, RawTable

_XPORT_RECORD = 80  # bytes
_HEAD_ROWS = 200


@dataclass(frozen=True, slots=True, eq=False)
class _TypedData:
    """A file's columns with their stored types, and what the file declares about them."""

    frame: pl.DataFrame
    n_rows: int  # of the whole file, or 0 if it does not say
    declared: dict[str, pl.Series]  # by column, which values are declared missing
    labels: dict[str, dict[Any, str]]  # by column, and then by stored value


def read_typed(content: bytes, name: str, expected: ExpectedColumns) -> RawTable:
    """Read a file's stored values as text. Value labels are returned beside the values, not in their place."""
    return _to_raw_table(_read(content, name), name, expected)


def read_typed_head(path: Path, expected: ExpectedColumns) -> tuple[RawTable, int]:
    """Return a file's first rows, and the number of rows that it says it has."""
    head = _read(path, path.name, _HEAD_ROWS)
    return _to_raw_table(head, path.name, expected), head.n_rows


def _to_raw_table(stored: _TypedData, name: str, expected: ExpectedColumns) -> RawTable:
    frame, declared, labels = stored.frame, stored.declared, stored.labels
    header, columns = expected.names(frame.columns), []
    for column, (k, dtype) in zip(frame.iter_columns(), expected.schema(header, name).items(), strict=True):
        text = _to_text(column)
        if column.name in declared:
            marked = None if dtype == pl.String else pl.when(text.str.contains(r"\S")).then(text + DECLARED_MISSING)
            text = pl.select(pl.when(declared[column.name]).then(marked).otherwise(text)).to_series()
        columns.append(text.cast(dtype).alias(k))
    labels_by_position = {
        k: {str(value).removesuffix(".0"): label for value, label in labels[column_name].items()}
        for k, column_name in enumerate(frame.columns)
        if column_name in labels
    }
    return RawTable(header, pl.DataFrame(columns), labels=labels_by_position)


def _read(file: bytes | Path, name: str, n_rows: int | None = None) -> _TypedData:
    kind = TYPED_FORMATS[Path(name).suffix.lower()]
    try:
        if kind == "Parquet":
            return _read_parquet(file, n_rows)
        with file.open("rb") if isinstance(file, Path) else io.BytesIO(file) as stream:
            return _read_statistical(kind, stream, n_rows)
    except (ValueError, OSError, OverflowError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UnreadableFile(
            f"{name} cannot be opened as {'an' if kind == 'SPSS' else 'a'} {kind} file ({cause}). Save it again, "
            "without a password, or as 'CSV UTF-8'."
        ) from None


def _read_parquet(file: bytes | Path, n_rows: int | None) -> _TypedData:
    """Read a Parquet file. pandas stores its index last; it is moved to the front, where ids are looked for."""
    indexes = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}")).get("index_columns", [])
    rows = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    frame = (rows if n_rows is None else rows.head(n_rows)).with_columns(pl.col(pl.Binary).cast(pl.String)).collect()
    index = [name for name in indexes if name in frame.columns]
    for stored in indexes:
        if isinstance(stored, dict):  # an evenly spaced index is stored as its start and step alone
            values = stored["start"] + stored["step"] * pl.int_range(pl.len())
            if stored["name"] and stored["name"] not in frame.columns:
                frame = frame.with_columns(values.alias(stored["name"]))
                index.append(stored["name"])
            elif (stored["start"], stored["step"]) != (0, 1) and "index" not in frame.columns:
                frame = frame.with_columns(index=values)
    frame = frame[[*index, *(name for name in frame.columns if name not in index)]]
    return _TypedData(frame, rows.select(pl.len()).collect().item(), {}, {})


def _read_statistical(kind: str, file: BinaryIO, n_rows: int | None) -> _TypedData:
    import pyreadstat

    read: Any = {
        "SPSS": partial(pyreadstat.read_sav, user_missing=True),
        "Stata": partial(pyreadstat.read_dta, user_missing=True),
        "SAS": partial(pyreadstat.read_sas7bdat, user_missing=True),
        "SAS transport": pyreadstat.read_xport,
    }[kind]
    if kind == "SAS transport" and file.seek(0, io.SEEK_END) % _XPORT_RECORD:  # the format does not count its rows
        raise ValueError("it is cut short, or of another kind")
    try:
        file.seek(0)
        total = read(file, metadataonly=True, output_format="dict")[1].number_rows or 0
        file.seek(0)
        values, metadata = read(file, output_format="dict", row_limit=n_rows or 0)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(error) from None
    columns, declared = [], {}
    for name in list(values):
        stored = values.pop(name)
        if name in metadata.missing_user_values:
            column, declared[name] = _split_lettered_missing(stored)
        else:
            column = pl.Series(stored, strict=False)
            if ranges := metadata.missing_ranges.get(name):
                declared[name] = _in_missing_ranges(column, ranges)
        columns.append(column.alias(name))
    return _TypedData(pl.DataFrame(columns), total, declared, metadata.variable_value_labels)


def _split_lettered_missing(values: Sequence[Any]) -> tuple[pl.Series, pl.Series]:
    """Return a column as text, and which of its values are Stata's or SAS's missing values .a to .z."""
    spelled = {
        value: f".{value}" if isinstance(value, str) else str(value).removesuffix(".0")
        for value in set(values) - {None}
    }
    column = pl.Series([spelled.get(value) for value in values], dtype=pl.String)
    return column, column.str.starts_with(".").fill_null(False)


def _in_missing_ranges(column: pl.Series, ranges: list[dict[str, Any]]) -> pl.Series:
    """Return which values SPSS declares missing, either singly or by a range."""
    inside = pl.repeat(False, len(column), eager=True)
    if column.dtype == pl.String or column.dtype.is_numeric():
        for ends in ranges:
            inside |= ((column >= ends["lo"]) & (column <= ends["hi"])).fill_null(False)
    return inside


def read_frame(source: Any, what: str, expected: ExpectedColumns) -> RawTable:
    """Read a data frame as text. A pandas index that may hold ids becomes a column."""
    import narwhals as nw  # no command needs it

    index = getattr(source, "index", None)  # pandas keeps ids there
    if hasattr(index, "names") and (any(index.names) or type(index).__name__ != "RangeIndex"):  # type: ignore[union-attr]
        source = source.reset_index(drop=set(index.names) <= set(source.columns))  # type: ignore[union-attr]
    try:
        frame = nw.from_native(source.collect() if isinstance(source, pl.LazyFrame) else source, eager_only=True)
    except TypeError:
        raise InvalidOption(f"The {what} must be a path or a data frame; got {type(source).__name__}.") from None
    except nw.exceptions.DuplicateError as error:
        raise RepeatedEntry(f"The {what} frame repeats a column name. Remove or rename one. {error}") from None
    header = expected.names(list(map(str, frame.columns)))
    schema = expected.schema(header, f"The {what} frame")
    texts = (_to_text(_to_polars(column)) for column in frame.iter_columns())
    return RawTable(header, pl.DataFrame({k: text.cast(schema[k]) for k, text in zip(schema, texts, strict=True)}))


def _to_polars(column: Any) -> pl.Series:
    """Convert a narwhals series."""
    if isinstance(native := column.to_native(), pl.Series):
        return native
    if (values := column.to_numpy()).dtype.kind in "biuf":
        return pl.Series(values)
    blank = column.is_null().to_numpy()
    texts = [None if absent else str(value) for value, absent in zip(values, blank, strict=True)]
    return pl.Series(texts, dtype=pl.String)


def _to_text(column: pl.Series) -> pl.Series:
    """Cast a column to text. Whole numbers lose the '.0' that pandas adds in any column with a blank."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
        whole = column.cast(pl.Int64, strict=False)
        column = whole if whole.eq_missing(column).all() else column
    if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Object, pl.Binary):
        return pl.Series([None if value is None else str(value) for value in column.to_list()], dtype=pl.String)
    return column.cast(pl.String)
