"""The items that forms may be chosen from, by unit: a passage, or an item that stands alone."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from itemlab.bank.bank import Bank
from itemlab.bank.entry import Entry
from itemlab.classical.items import FEW_ANSWERS, rarely_answered
from itemlab.core.arrays import Ints, members
from itemlab.core.errors import TooLittleData, listing
from itemlab.core.tables import table
from itemlab.irt.scores.known_items import KnownItems
from itemlab.responses.scoring.marks import whole_if_possible
from itemlab.tables.labels import normalize_label


@dataclass(frozen=True, eq=False)
class Pool:
    """The usable entries of a bank. The passages are the first units, and the stand-alone items follow.

    A blueprint can count items or units, so both are "members" of the pool: first each item, then each unit.
    """

    bank: Bank
    entries: list[Entry]
    left_out: dict[str, str]  # the reason, by item

    @classmethod
    def of(cls, bank: Bank, unavailable: Mapping[str, str]) -> "Pool":
        """Every item with parameters that is fit for use."""
        entries, left_out = [], dict.fromkeys(bank.records, "it has no parameters")
        n_persons = {name: item.n_persons for name, item in bank.records.items() if item.n_persons is not None}
        rare = set(rarely_answered(n_persons))
        left_out |= {
            name: "it is credited to everyone" for name, item in bank.records.items() if item.credit is not None
        }
        for entry in bank.entries.values():
            reason = next((unavailable[part] for part in entry.parts if part in unavailable), None)
            if rare.intersection(entry.parts):
                reason = reason or f"under {FEW_ANSWERS} persons answered it, so its parameters are mostly chance"
            if entry.name in bank.copies:
                reason = reason or f"it repeats {bank.copies[entry.name]}"
            for needed in (row.needs for part in entry.parts for row in bank.records[part].rows if row.needs):
                if bank.rows[normalize_label(needed)][0].item not in entry.parts:
                    reason = reason or f"it needs {needed}, which a form might lack; give the two one part_of"
            if entry.slope <= 0:
                reason = reason or "abler persons score no higher on it; check its key"
            if entry.operational and not entry.weight:
                reason = reason or "its weight is 0"
            left_out |= dict.fromkeys(entry.parts, reason or "")
            if not reason:
                entries.append(entry)
        if not entries:
            raise TooLittleData(
                f"No item of {bank.name} can be used: {listing(dict.fromkeys(left_out.values()))}. Check the items."
            )
        return cls(bank, entries, {name: reason for name, reason in left_out.items() if reason})

    def as_bank(self) -> Bank:
        """The bank, with only this pool's entries."""
        return replace(self.bank, entries={entry.name: entry for entry in self.entries})

    @cached_property
    def entries_by_passage(self) -> dict[str, list[Entry]]:
        out: dict[str, list[Entry]] = {}
        for entry in self.entries:
            if entry.testlet:
                out.setdefault(entry.testlet, []).append(entry)
        return out

    @cached_property
    def passages(self) -> list[str]:
        return list(self.entries_by_passage)

    def testlet_sd(self, passage: str) -> float:
        """In units of ability, whatever the form of the model's testlet effect."""
        entries = self.entries_by_passage[passage]
        return float(np.linalg.norm([e.specific for e in entries]) / (np.linalg.norm([e.slope for e in entries]) or 1))

    @cached_property
    def names(self) -> list[str]:
        return [part for entry in self.entries for part in entry.parts]

    @cached_property
    def keys(self) -> list[set[str]]:
        """Each item's keys, on any of the bank's forms."""
        placements = (
            [place for row in self.bank.records[name].rows for place in row.placements] for name in self.names
        )
        return [{"|".join(placed.key) for placed in on_forms if placed.key} for on_forms in placements]

    @cached_property
    def entry(self) -> Ints:
        """Each item's entry. The items of a passage that was calibrated as their sum share one."""
        return np.repeat(np.arange(len(self.entries)), [len(entry.parts) for entry in self.entries])

    @cached_property
    def unit(self) -> Ints:
        """Each item's unit."""
        number = {name: t for t, name in enumerate(self.passages)}
        unit = np.array([number.get(entry.testlet or "", -1) for entry in self.entries])
        unit[unit < 0] = len(number) + np.arange((unit < 0).sum())
        return unit[self.entry]

    @cached_property
    def members(self) -> list[Ints]:
        """The items of each unit."""
        return members(self.unit, int(self.unit.max()) + 1)

    @cached_property
    def summed(self) -> Ints:
        """The passages that were calibrated as sums, which come whole or not at all."""
        return np.unique(self.unit[np.bincount(self.entry)[self.entry] > 1])

    @property
    def n_members(self) -> int:
        return len(self.names) + len(self.members)

    @cached_property
    def known(self) -> KnownItems:
        """The entries' curves. A passage is one testlet if any of its items has a testlet effect."""
        items, params = self.as_bank().curves(None, *self.bank.standard)
        unit = self.unit[np.unique(self.entry, return_index=True)[1]]
        dependent = np.isin(unit, unit[items.testlet >= 0])
        return KnownItems(replace(items, testlet=np.where(dependent, unit, -1)), params)

    def with_specifics(self, specific: Mapping[str, float]) -> "Pool":
        """The pool with other slopes on the testlet effect for these entries."""
        return replace(self, entries=[replace(e, specific=specific.get(e.name, e.specific)) for e in self.entries])

    def without_dependence(self) -> "Pool":
        return self.with_specifics({entry.name: 0.0 for entry in self.entries})

    def describe(self) -> pl.DataFrame:
        """The columns that a blueprint may use without any further table."""
        return table(
            item=self.names,
            points=whole_if_possible(
                np.array([item.marks(item.max_score) for item in map(self.bank.records.__getitem__, self.names)])
            ),
            slope=np.array([entry.slope for entry in self.entries])[self.entry],
            difficulty=np.array([entry.difficulties.mean() for entry in self.entries])[self.entry],
            **self.bank.category_column(self.names),
        )
