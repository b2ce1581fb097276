"""The item map: which items there are, and their testlets, keys, roles, forms and scoring rules."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from itemlab.core.arrays import Flags, Floats, Ints
from itemlab.core.errors import BeyondLimit
from itemlab.responses.content import holds_content
from itemlab.responses.scoring.parts import Parts, RowRules
from itemlab.tables.files import Origin
from itemlab.tables.labels import normalize_column_name, normalize_label, normalize_value
from itemlab.tables.table import TextTable
from itemlab.tables.workbooks import UNCALCULATED

MAX_ITEMS = 20_000
MAX_ITEM_NAMES = 100_000  # of items in a file, counting those that are not analysed
ROLES = ("operational", "field_test", "excluded")
ITEM_COLUMNS = ("item", "item_id", "item_name")
FORMULA_ERRORS = frozenset({"#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!", UNCALCULATED})
RECALCULATE_HINT = "Correct the formula, or open the workbook in a spreadsheet program and save it."
KEY_COLUMNS = ("key", "keys", "answer_key", "correct_answer", "correct_option", "correct_response")
MAX_WEIGHT = 1_000


@dataclass(frozen=True, slots=True)
class Placement:
    """One row of the map: an item on one form, or on all if `form` is None."""

    item: int
    form: str | None
    key: str | None
    position: int | None
    key_match: str | None = None  # "exact" or "loose", if the map says how closely an answer must match the key
    blank_like_key: str | None = None  # a word such as NULL in the key's cell, which may be a blank or an option


@dataclass(frozen=True, eq=False)
class ItemMap:
    """The items to analyse, in the map's order. Excluded items are only named."""

    origin: Origin
    names: tuple[str, ...]
    testlets: tuple[str, ...]
    testlet: Ints  # -1 for a stand-alone item
    operational: Flags
    max_score: Ints  # in each item's `unit`; -1 where the map is silent
    placements: tuple[Placement, ...]
    excluded: tuple[str, ...]
    table: pl.DataFrame  # as it was read, with any further columns
    item_column: str
    rules: tuple[RowRules, ...]
    stated_weight: Floats  # NaN where the map is silent
    by_row: "ItemMap | None" = None  # the map as it was read, if this one has its parts `joined`

    @property
    def parts(self) -> Parts:
        return Parts.of(self.names, self.rules)

    @property
    def unit(self) -> Floats:
        """The marks that one step of each item's score is worth."""
        return np.array([rule.unit for rule in self.rules], float)

    @property
    def max_marks(self) -> Floats:
        """Each item's `max_score` in marks, as the map writes it, or -1."""
        return np.where(self.max_score < 0, -1.0, np.round(self.max_score * self.unit, 9))

    def stated_marks(self, item: int) -> set[float]:
        """The marks that the map says the item can earn."""
        rule, top = self.rules[item], int(self.max_score[item])
        marks = rule.recoding.values if rule.recoding else set()
        return marks | ({round(top * rule.unit, 9)} if top > 0 else {1.0} if self.keyed[item] else set())

    def with_units(self, unit: Floats, max_marks: Floats | None = None) -> "ItemMap":
        """The same map with its scores counted in these units."""
        marks = self.max_marks if max_marks is None else max_marks
        marks = np.where((marks < 0) & self.keyed & (unit != 1), 1, marks)
        return replace(
            self,
            max_score=np.where(marks < 0, -1, np.maximum(np.rint(marks / unit), 1)).astype(np.int64),
            rules=tuple(
                rule if rule.unit == value else replace(rule, unit=value)
                for rule, value in zip(self.rules, unit.tolist(), strict=True)
            ),
        )

    @property
    def weight_of_marks(self) -> Floats:
        """The column `weight`, with 1 for a blank."""
        return np.nan_to_num(self.stated_weight, nan=1.0)

    @property
    def weight(self) -> Ints | Floats:
        """What a step of each item's score adds to the raw score. They are integers unless one is fractional."""
        weight = self.weight_of_marks * self.unit
        return weight if (weight % 1).any() else weight.astype(np.int64)

    def weight_of(self, names: Iterable[str]) -> Ints | Floats:
        number = {name: k for k, name in enumerate(self.names)}
        return self.weight[[number[name] for name in names]]

    def joined(self) -> "ItemMap":
        """The map of what is calibrated, in which the parts of an item are one entry."""
        parts = self.parts
        if not parts.is_part.any():
            return self
        first, item_of = parts.first_rows, dict(zip(map(normalize_label, self.names), parts.item, strict=True))
        on_form: dict[tuple[int, str | None], list[Placement]] = {}
        for row in self.placements:
            on_form.setdefault((int(parts.item[row.item]), row.form), []).append(row)
        placements = tuple(
            replace(rows[0], item=item, key="/".join(dict.fromkeys(row.key for row in rows if row.key)) or None)
            for (item, _), rows in on_form.items()
        )
        listed = [(name, item_of.get(normalize_label(name))) for name in self.table[self.item_column]]
        items = pl.Series(self.item_column, [name if k is None else parts.names[k] for name, k in listed])
        max_score = np.where(self.keyed, np.maximum(self.max_score, 1), self.max_score)
        total = np.where(parts.total(max_score < 0), -1, parts.total(max_score))
        return replace(
            self,
            names=parts.names,
            testlet=self.testlet[first],
            operational=self.operational[first],
            max_score=np.where(parts.is_part[first], total, self.max_score[first]),
            placements=placements,
            table=self._without_mixed_categories(self.table.with_columns(items)),
            rules=tuple(self.rules[row].of_whole_item if parts.is_part[row] else self.rules[row] for row in first),
            stated_weight=np.array([np.fmax.reduce(self.stated_weight[rows]) for rows in parts.rows]),
            by_row=self,
        )

    def _without_mixed_categories(self, table: pl.DataFrame) -> pl.DataFrame:
        """An item whose parts are in several reporting categories counts in the total score alone."""
        for name in columns_named(table.columns, "reporting_category"):
            n_categories = pl.col(name).str.to_lowercase().drop_nulls().n_unique().over(self.item_column)
            table = table.with_columns(pl.when(n_categories == 1).then(name).alias(name))
        return table

    @property
    def forms(self) -> list[str]:
        return list(dict.fromkeys(p.form for p in self.placements if p.form))

    @property
    def keys(self) -> list[set[str]]:
        """Each item's keys on all its forms, as they are written."""
        keys: list[set[str]] = [set() for _ in self.names]
        for placement in self.placements:
            if placement.key:
                keys[placement.item].add(placement.key)
        return keys

    @cached_property
    def keyed(self) -> Flags:
        return np.array(list(map(bool, self.keys)))

    def column(self, name: str) -> pl.Series | None:
        """Return each item's value in a column, or None if it is absent. An item whose rows differ gives '3/4'."""
        found = next(iter(columns_named(self.table.columns, normalize_column_name(name))), None)
        if found is None:
            return None
        values: dict[str, dict[str, str]] = {}
        for item, value in zip(self.table[self.item_column], self.table[found], strict=True):
            if normalize_value(value):
                values.setdefault(normalize_label(item), {}).setdefault(normalize_label(value), value)
        joined = ["/".join(values.get(normalize_label(item), {}).values()) or None for item in self.names]
        return pl.Series(found, joined, pl.String)

    def labels(self, name: str) -> pl.Series | None:
        """Like `column`, but values that differ only in letter case or spacing take the first one's spelling."""
        if (values := self.column(name)) is None:
            return None
        spellings: dict[str, str] = {}
        respelled = [text and spellings.setdefault(normalize_label(text), text) for text in values]
        return pl.Series(values.name, respelled, pl.String)

    def testlet_of(self, items: Iterable[int]) -> list[str | None]:
        return [self.testlets[self.testlet[i]] if self.testlet[i] >= 0 else None for i in items]


def columns_named(header: Sequence[str], *wanted: str) -> list[str]:
    """Return the columns with any of these normalized names, in the order of `wanted`."""
    return [column for name in wanted for column in header if normalize_column_name(column) == name]


def at_cells(table: TextTable, column: str, *rows: int) -> dict[str, Any]:
    """The fields by which a refusal names cells of the map: their lines in its file, and their column's usual name."""
    return {"map_lines": [int(table.lines[row]) for row in rows], "map_column": column}


def require_at_most(count: float, limit: int, cause: str, next_step: str) -> None:
    """Refuse input that is beyond one of the documented limits."""
    if count > limit:
        raise BeyondLimit(f"{cause}, and the limit is {limit:,}. {next_step}")


def has_roles(item_map: ItemMap) -> bool:
    return bool(columns_named(item_map.table.columns, "role"))


def gives_away_keys(name: str, values: Sequence[str | None], keys: Sequence[Collection[str]]) -> bool:
    """Whether a column about the items reveals their keys, so that nothing tabulated by it may be exported.

    It does if it holds the keys, stems or options, repeats the keys, or sorts the keyed items just as they do (1-4 for
    A-D). `values` and `keys` are by item, and an item has a key for each of its forms.
    """
    keyed = [(value, item_keys) for value, item_keys in zip(values, keys, strict=True) if item_keys]
    pairs = {(normalize_label(value or ""), frozenset(map(normalize_label, item_keys))) for value, item_keys in keyed}
    repeats = bool(pairs) and all(value in item_keys for value, item_keys in pairs)
    sorts_alike = 1 < len(pairs) == len({value for value, _ in pairs}) == len({item_keys for _, item_keys in pairs})
    return normalize_column_name(name) in (*KEY_COLUMNS, "scores") or holds_content(name) or repeats or sorts_alike


def columns_with_keys(item_map: ItemMap, names: Collection[str]) -> list[str]:
    """Return those of the named columns of the map that give away its keys."""
    keys, columns = item_map.keys, ((name, item_map.column(name)) for name in names)
    return [name for name, column in columns if column is not None and gives_away_keys(name, column.to_list(), keys)]
