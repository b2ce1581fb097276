"""Which items each person took. Persons with the same items and score share a measure."""

from dataclasses import dataclass

import numpy as np

from itemlab.core.arrays import Flags, Ints, numbered
from itemlab.core.rows import Rows, distinct_rows
from itemlab.responses.cells import Cells


@dataclass(frozen=True, slots=True, eq=False)
class ItemSets:
    """The distinct sets of items, and each person's."""

    items: Rows
    of_person: Ints

    @classmethod
    def of(cls, cells: Cells) -> "ItemSets":
        if len(cells.rows.values) == cells.n_persons * cells.n_items:
            return cls(Rows.of([np.arange(cells.n_items)]), np.zeros(cells.n_persons, np.int64))
        return cls.of_rows(cells.rows.recode(cells.category_item), cells.n_items)

    @classmethod
    def of_rows(cls, items: Rows, n_items: int) -> "ItemSets":
        """From a row of items for each person. Set 0 is the empty one."""
        found, of_person = distinct_rows(items, n_items), np.zeros(len(items), np.int64)
        of_person[items.sizes > 0] = found.of_row.values + 1
        return cls(Rows(np.append(0, found.contents.start), found.contents.values), of_person)

    def among(self, items: Flags, persons: Ints) -> tuple["ItemSets", Ints]:
        """The sets of these persons, cut down to the marked items; and the persons who took any of those."""
        sets, of_person = self.items, self.of_person[persons]
        if not items.all():
            used, of_person = numbered(of_person)
            fewer = self.of_rows(sets.take(used, np.where(items, np.arange(len(items)), -1)), len(items))
            sets, of_person = fewer.items, fewer.of_person[of_person]
        took_any = sets.sizes[of_person] > 0
        return ItemSets(sets, of_person[took_any]), persons[took_any]
