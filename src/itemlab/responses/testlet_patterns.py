"""Testlets that a regular expression takes from the items' names."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from itemlab.core.errors import InvalidOption, listing
from itemlab.core.spelling import option
from itemlab.responses.item_map import ItemMap, columns_named
from itemlab.responses.item_map_reading import read_item_map
from itemlab.tables.labels import normalize_label


def match_pattern(pattern: str, names: Sequence[str]) -> list[str | None]:
    """Return what --testlet-pattern takes from each name, or None where it does not match.

    That is the group named `testlet`, or else the only group, or else the whole match.
    """
    try:
        compiled = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise InvalidOption(
            f"The testlet pattern {pattern} is not a regular expression: {error}. For R1_a, try '^(.+)_'."
        ) from None
    named = "testlet" in compiled.groupindex
    if compiled.groups > 1 and not named:
        raise InvalidOption(
            f"The testlet pattern {pattern} has several groups. Write the testlet's as (?P<testlet>...), or the others "
            "as (?:...)."
        )
    group = "testlet" if named else compiled.groups
    return [(found[group] or "") if (found := compiled.search(name)) else None for name in names]


def testlets_from_names(pattern: str, names: Sequence[str]) -> list[str | None]:
    """Return each item's testlet under the pattern. A pattern that puts no two items together is refused."""
    testlets = [(label or "").strip() or None for label in match_pattern(pattern, names)]
    grouped = [(name, label) for name, label in zip(names, testlets, strict=True) if label]
    groups = {(normalize_label(name), normalize_label(label)) for name, label in grouped}
    if len({label for _, label in groups}) == len(groups):
        raise InvalidOption(
            f"The testlet pattern {pattern} puts no two of {listing(names)} in one testlet. Put brackets round the "
            "part of a name that a testlet's items share: '^(.+)_' takes R1 from R1_a."
        )
    return testlets


def with_pattern_testlets(item_map: ItemMap, pattern: str | None) -> ItemMap:
    """Return the map with the pattern's testlets, if there is a pattern. The map must not name testlets itself."""
    if pattern is None:
        return item_map
    if item_map.testlets:
        raise InvalidOption(
            f"{item_map.origin.name} gives testlets, and so does {option('testlet_pattern')}. Leave out the pattern, "
            "or empty that column."
        )
    table = item_map.table.drop(columns_named(item_map.table.columns, "testlet"))
    testlets = testlets_from_names(pattern, table[item_map.item_column].to_list())
    table = table.with_columns(testlet=pl.Series(testlets, dtype=pl.String))
    grouped = read_item_map(table)
    return replace(item_map, testlets=grouped.testlets, testlet=grouped.testlet, table=table)
