"""A response file before it is scored, to look at while its item map is being filled in."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from itemlab.responses.map_sheet import MapSheet
from itemlab.responses.options import ReadResponsesOptions
from itemlab.responses.read import read_input
from itemlab.responses.scoring.rules import score_values
from itemlab.tables.labels import encode_labels, natural_sort_key, normalize_label

_N_ROWS = 5
_MAX_ANSWERS = 12  # of an item: the commonest
_MAX_GROUPS = 30  # a column with more values does not sort persons into groups


@dataclass(frozen=True, slots=True)
class ItemAnswers:
    """How often an item has each of its commonest answers, as they are compared with a key."""

    counts: dict[str, int]
    n_answers: int  # all but the blanks
    needs_key: bool  # its commonest answer is no score, and the file has no key for it

    def nobody_chose(self, key: str) -> bool:
        """Whether all of the item's answers are counted here, and the key is a letter that is not among them."""
        if len(key := key.strip()) != 1 or not key.isalpha():
            return False
        are_all_counted = 0 < self.n_answers == sum(self.counts.values())
        return are_all_counted and key.casefold() not in map(str.casefold, self.counts)


@dataclass(frozen=True, slots=True)
class Preview:
    n_persons: int
    header: list[str]
    first_rows: list[list[str]]
    answers: dict[str, ItemAnswers]  # by the item's name, as `normalize_label` gives it
    person_columns: list[str]
    groups: dict[str, dict[str, int]]  # by each column about the persons that has few values: their counts


def preview(sheet: MapSheet, reading: Mapping[str, Any]) -> Preview:
    """Read the answers to the sheet's items under these reading options, whatever its keys and scoring rules are."""
    names = sheet.names_only()
    items = pl.DataFrame([[cell or None for cell in row] for row in names.rows], names.header, orient="row")
    options = replace(
        ReadResponsesOptions(**reading), items=items, keys=None, testlet_column=None, testlet_pattern=None
    )
    source = read_input(options)
    raw, keyed, answers = source.answers, source.item_map.keyed, {}
    is_score = score_values(raw.tokens) >= 0
    for item, (name, counts) in enumerate(zip(source.item_map.names, raw.counts(len(keyed)), strict=True)):
        counts[0] = 0
        commonest = [k for k in np.argsort(-counts, kind="stable")[:_MAX_ANSWERS] if counts[k]]
        shown = {
            raw.tokens[k]: int(counts[k]) for k in sorted(commonest, key=lambda k: natural_sort_key(raw.tokens[k]))
        }
        needs_key = bool(commonest) and not (is_score[commonest[0]] or keyed[item] or item in raw.keys)
        answers[normalize_label(name)] = ItemAnswers(shown, int(counts.sum()), needs_key)
    top = raw.table.frame.head(_N_ROWS).cast(pl.String).fill_null("")
    columns = raw.persons.columns[1:]
    groups = {name: sizes for name in columns if len(sizes := _group_sizes(raw.persons[name])) > 1}
    return Preview(raw.persons.height, raw.table.header, list(map(list, top.rows())), answers, columns, groups)


def _group_sizes(column: pl.Series) -> dict[str, int]:
    if column.n_unique() > _MAX_GROUPS:
        return {}
    names, group = encode_labels(column.cast(pl.String))
    return dict(zip(names, np.bincount(group[group >= 0], minlength=len(names)).tolist(), strict=True))
