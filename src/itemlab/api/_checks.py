"""The checks of the data that every command makes, whatever it then does with them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from itemlab.classical.copies import find_copies
from itemlab.classical.items import FEW_ANSWERS, rarely_answered
from itemlab.classical.key_check import check_keys
from itemlab.classical.subsets import linked_sets
from itemlab.core.arrays import Ints, members
from itemlab.core.errors import InputError
from itemlab.core.pool import workers
from itemlab.data.responses import Responses
from itemlab.irt.model import Model
from itemlab.irt.priors import PriorChoice
from itemlab.report import data_findings


@dataclass(frozen=True, eq=False)
class Checks:
    """Each is made on first use. A command goes on with `responses`, in which the copies `set_aside` do not count."""

    responses: Responses
    set_aside: tuple[str, ...] = ()
    _copies: dict[int, int] | None = None  # if they have been looked for

    @classmethod
    def for_model(cls, responses: Responses, model: Model, choice: PriorChoice) -> "Checks":
        """Under free slopes a copied item and its twin would become the ability, and distort every other estimate.

        So a copy is treated as a field-test item, unless the pure likelihood is asked for.
        """
        require_persons(responses)
        if model.common_slope or not choice.weak:
            return cls(responses)
        with workers(1):
            item_map, copies = responses.item_map, find_copies(responses)
        if not (counting := [i for i in sorted(copies) if item_map.operational[i]]):
            return cls(responses, (), copies)
        operational = item_map.operational & ~np.isin(np.arange(responses.n_items), counting)
        fewer = replace(responses, item_map=replace(item_map, operational=operational))
        return cls(fewer, tuple(item_map.names[i] for i in counting), copies)

    @cached_property
    def keys(self) -> pl.DataFrame:
        with workers(1):
            return check_keys(self.responses)

    @cached_property
    def copies(self) -> dict[str, str]:
        """The item that each copy repeats."""
        names = self.responses.item_map.names
        with workers(1):
            found = find_copies(self.responses) if self._copies is None else self._copies
        return {names[copy]: names[first] for copy, first in sorted(found.items())}

    @property
    def uncalibrated(self) -> list[str]:
        """The copies that do not count. Their estimates would only describe their twins, and are not reported."""
        item_map = self.responses.item_map
        if item_map.operational.all():
            return []
        return [name for name in self.copies if not item_map.operational[item_map.names.index(name)]]

    @cached_property
    def subset(self) -> Ints:
        """Of each operational item that varies."""
        return linked_sets(self.responses.cells, self.responses.item_map.operational & self.responses.varies)

    @cached_property
    def subsets(self) -> list[list[str]]:
        return named_subsets(self.responses.item_map.names, self.subset)

    @cached_property
    def few_answers(self) -> list[str]:
        counts, names = self.responses.cells.item_counts, self.responses.item_map.names
        return rarely_answered(dict(zip(names, counts.tolist(), strict=True)))

    def findings(self, assumed: str | None = data_findings.EQUALLY_ABLE) -> list[str]:
        """`assumed` is what the command took for granted about unlinked subsets; None if it speaks of them itself."""
        return [
            *data_findings.key_findings(self.keys),
            *data_findings.copy_findings(self.copies, self.set_aside, self.uncalibrated),
            *(data_findings.subset_findings(self.subsets, assumed) if assumed else ()),
            *data_findings.few_answer_findings(self.few_answers, FEW_ANSWERS),
        ]


def named_subsets(names: tuple[str, ...], subset: Ints) -> list[list[str]]:
    """None at all if the items are on one scale."""
    return [[names[i] for i in own] for own in members(subset, subset.max() + 1)] if subset.max() > 0 else []


def require_persons(responses: Responses) -> None:
    """Refuse to calibrate on one person."""
    if np.count_nonzero(responses.cells.rows.sizes) < 2:
        raise InputError(
            f"{responses.origins['responses'].name} has the answers of only one person, and items can be studied only "
            "in a group. To score this person from an earlier calibration, use `itemlab score`."
        )
