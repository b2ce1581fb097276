"""A file with nothing but keys, which are matched to the items by their names or by their order."""

from collections import Counter
from dataclasses import replace

import polars as pl

from itemlab.core.errors import InputsDisagree, InvalidOption, InvalidTable, counted, listing
from itemlab.core.options import Source
from itemlab.core.spelling import option
from itemlab.responses.item_map import KEY_COLUMNS, ItemMap, columns_named
from itemlab.responses.item_map_reading import read_item_map
from itemlab.responses.layouts.table import FileLayout
from itemlab.responses.layouts.unmapped import find_items
from itemlab.responses.options import LayoutOptions
from itemlab.responses.winsteps.control import is_control_file
from itemlab.tables.files import Origin
from itemlab.tables.labels import normalize_column_name, normalize_label, normalize_value, similar_names
from itemlab.tables.raw_table import ExpectedColumns
from itemlab.tables.table import TextTable, read_expected, read_header

_WHAT = "file of keys"


def read_key_file(source: Source, items: list[str]) -> tuple[dict[str, str | None], Origin]:
    """Return the key of each item that the file has one for. Without names, it must have one for all `items`."""
    spelling = {normalize_label(item): item for item in items}

    def n_items_named(fields: list[str]) -> int:
        """Items named 1, 2, 3 could be keys, but a header repeats no name."""
        named = [name for name in map(normalize_label, fields) if name in spelling]
        return len(named) if len(set(named)) == len(named) else 0

    headed = ExpectedColumns(n_items_named)
    if n_items_named(read_header(source, _WHAT, headed)):
        return _keys_by_name(read_expected(source, _WHAT, headed), spelling)
    table = read_expected(source, _WHAT, replace(headed, name_columns=lambda width: [""] * width))
    name, columns = table.origin.name, [text for k in range(len(table.header)) if (text := table.text(k)).count()]
    if len(columns) == 1:
        keys = columns[0].to_list()
        if len(keys) > 1 and normalize_column_name(keys[0]) in (*KEY_COLUMNS, "x", "answer", "answers"):  # R writes x
            keys = keys[1:]
        if len(keys) == 1 and len(items) > 1:
            keys = list(keys[0])
    elif table.frame.height > 2 or _has_two_rows_of_keys(columns):
        raise _too_many_rows(table)
    else:
        keys = [column[-1] for column in columns]
    if len(keys) != len(items):
        raise InputsDisagree(
            f"{name} has {counted(len(keys), 'key')} for {counted(len(items), 'item')} ({listing(items, 4)}). Give "
            "each item a key, with NA for one that is already scored, or put the items' names above the keys."
        )
    return dict(zip(items, keys, strict=True)), table.origin


def _has_two_rows_of_keys(columns: list[pl.Series]) -> bool:
    """Whether the upper of two rows holds keys too, as for another form: it repeats a value that is a key below."""
    upper = Counter(normalize_value(column[0]) for column in columns if len(column) == 2)
    return any(upper[key] > 1 for column in columns if (key := normalize_value(column[-1])))


def _keys_by_name(table: TextTable, spelling: dict[str, str]) -> tuple[dict[str, str | None], Origin]:
    if table.frame.height > 1:
        raise _too_many_rows(table)
    keys = {name: table.text(k)[0] for k, name in enumerate(table.header)}
    if unknown := similar_names((name for name in keys if normalize_label(name) not in spelling), spelling):
        raise InputsDisagree(f"{table.origin.name} has keys for {listing(unknown)}, which are not items. Correct them.")
    known = {spelling[folded]: key for name, key in keys.items() if (folded := normalize_label(name)) in spelling}
    return known, table.origin


def _too_many_rows(table: TextTable) -> InvalidTable:
    return InvalidTable(
        f"{table.origin.name} has several rows and columns of values, and a file of keys has one row or one column. "
        f"If it is an item map, give it with {option('items')}."
    )


def map_with_key_file(
    source: Source, item_map: ItemMap | None, responses: Source, options: LayoutOptions
) -> tuple[ItemMap, Origin]:
    """Return the map with the file's keys. Without a map, the items are the columns of answers that have a key."""
    if item_map is None:
        if is_control_file(responses):
            raise InvalidOption(f"Beside a Winsteps control file, {option('keys')} needs {option('items')}.")
        found = find_items(responses, None, FileLayout(options, numbers_columns=True), questions=True)
        keys, origin = read_key_file(source, list(found.answers))
        table = pl.DataFrame({"item": list(keys), "key": list(keys.values())})
        return replace(read_item_map(table), origin=origin), origin
    if item_map.keyed.any() or len(item_map.forms) > 1:
        raise InvalidOption(
            f"{item_map.origin.name} has keys or several forms. Put all the keys there, and leave out {option('keys')}."
        )
    table, names = item_map.table, item_map.table[item_map.item_column].to_list()
    keys, origin = read_key_file(source, names)
    testlets = dict(zip(item_map.names, item_map.testlet_of(range(len(item_map.names))), strict=True))
    table = table.drop(columns_named(table.columns, "testlet", *KEY_COLUMNS)).with_columns(
        key=pl.Series([keys.get(name) for name in names], dtype=pl.String),
        testlet=pl.Series([testlets.get(name) for name in names], dtype=pl.String),
    )
    return replace(read_item_map(table), origin=item_map.origin), origin
