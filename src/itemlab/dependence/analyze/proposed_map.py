"""`proposed_items.csv`: the user's item map, changed as `analyze` advises."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from itemlab.core.arrays import Ints
from itemlab.core.tables import labels
from itemlab.dependence.fits import DependenceFits
from itemlab.responses.item_map import ItemMap, columns_named
from itemlab.responses.responses import Responses
from itemlab.responses.scoring.marks import MAX_CATEGORIES, common_unit
from itemlab.tables.labels import normalize_label

_MIN_SHARE_OF_TAKERS = 0.7  # without fixed forms, an item with fewer of its passage's takers was not always given


def proposed_map(fits: DependenceFits, testlets: pl.DataFrame) -> pl.DataFrame | None:
    """Return the map with `part_of` where that is advised; or with the clusters, if it declares no testlet."""
    responses = fits.checks.given
    item_map, by_row = responses.item_map, responses.as_answered.item_map
    if not fits.sample.testlets and fits.causes.regrouped:
        regrouped = fits.causes.regrouped.sample
        proposed = dict(zip(regrouped.items, labels(regrouped.testlets, regrouped.declared), strict=True))
        return _with_column(
            by_row.table.drop(columns_named(by_row.table.columns, "testlet")), by_row, "testlet", proposed
        )
    wholes: dict[str, Ints] = {}
    for name, action in testlets.select("testlet", "action").rows():
        items = np.flatnonzero((item_map.testlet == item_map.testlets.index(name)) & item_map.operational)
        if action == "sum" and len(items) > 1:
            wholes[name] = items
        elif action == "join_pair":
            wholes |= _linked_by_needs(by_row, items)
    named = _items_by_name(item_map, by_row)
    wholes = {
        name: items
        for name, items in wholes.items()
        if _can_be_joined(responses, items) and np.isin(named.get(normalize_label(name), []), items).all()
    }
    if not wholes:
        return None
    part_of = {item_map.names[i]: name for name, items in wholes.items() for i in items}
    rows = _with_column(by_row.table, by_row, "part_of", part_of)
    weights = {item_map.names[i]: f"{item_map.weight_of_marks[i]:.15g}" for items in wholes.values() for i in items}
    return _with_column(rows, by_row, "weight", weights) if set(weights.values()) != {"1"} else rows


def _linked_by_needs(by_row: ItemMap, items: Ints) -> dict[str, Ints]:
    """Group those of these items that need one another, under the name of the one that is needed first."""
    parts = by_row.parts
    group = np.arange(len(parts.names))
    for row in np.flatnonzero(parts.needs >= 0):
        item, needed = parts.item[[row, parts.needs[row]]]
        if item in items and needed in items:
            group[group == group[item]] = group[needed]
    return {parts.names[first]: np.flatnonzero(group == first) for first in np.flatnonzero(np.bincount(group) > 1)}


def _items_by_name(item_map: ItemMap, by_row: ItemMap) -> dict[str, list[int]]:
    """The items that bear each name, or have a part that does. An excluded row counts as item -1."""
    names = [*by_row.names, *item_map.names, *by_row.excluded]
    items = [*by_row.parts.item.tolist(), *range(len(item_map.names)), *[-1] * len(by_row.excluded)]
    named: dict[str, list[int]] = {}
    for name, item in zip(names, items, strict=True):
        named.setdefault(normalize_label(name), []).append(item)
    return named


def _can_be_joined(responses: Responses, items: Ints) -> bool:
    """Whether these items go to the same persons, have one weight, and add up to few enough points."""
    on_form, n_takers = responses.forms.items[:, items], responses.cells.item_counts[items]
    unit = responses.item_map.unit[items]
    full_marks = float(unit @ responses.highest[items])
    shared_unit = common_unit(unit.tolist(), full_marks)
    return bool(
        (on_form.all(axis=1) == on_form.any(axis=1)).all()
        and n_takers.min() >= _MIN_SHARE_OF_TAKERS * n_takers.max()
        and not np.ptp(responses.item_map.weight_of_marks[items])
        and shared_unit
        and round(full_marks / shared_unit) < MAX_CATEGORIES
    )


def _with_column(rows: pl.DataFrame, by_row: ItemMap, name: str, values: Mapping[str, str | None]) -> pl.DataFrame:
    """Set a column on all the rows of these items, adding it if the map lacks it."""
    parts = by_row.parts
    of_row = {normalize_label(row): values.get(parts.names[i]) for row, i in zip(by_row.names, parts.item, strict=True)}
    column = next(iter(columns_named(rows.columns, name)), name)
    new = pl.Series(column, [of_row.get(normalize_label(row)) for row in rows[by_row.item_column]], pl.String)
    return rows.with_columns(new.fill_null(rows[column]) if column in rows else new)
