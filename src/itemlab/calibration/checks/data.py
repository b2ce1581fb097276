"""The checks that every command makes first: wrong keys, copied items, unlinked subsets, and rarely answered items."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from itemlab.calibration.checks.assignment import AssignmentToForms, find_assignment
from itemlab.calibration.findings import EQUALLY_ABLE, copy_findings, few_answer_findings, key_findings, subset_findings
from itemlab.calibration.forms import fixed_forms
from itemlab.classical.copies import find_copies, recoded, same_way
from itemlab.classical.items import FEW_ANSWERS, rarely_answered
from itemlab.classical.key_check import check_keys
from itemlab.classical.subsets import linked_sets
from itemlab.core.arrays import Flags, Ints, members
from itemlab.core.errors import RepeatedEntry, TooLittleData, listing
from itemlab.core.findings import Finding
from itemlab.core.pool import n_workers, workers
from itemlab.core.spelling import command
from itemlab.irt.model.priors import PriorChoice
from itemlab.irt.model.specification import Model, Sample
from itemlab.report.small_groups import MIN_PERSONS
from itemlab.responses.persons import ids_across_years
from itemlab.responses.responses import Responses


@dataclass(frozen=True, eq=False)
class DataChecks:
    """The responses as `given`, with the checks of them. Each check is made on first use."""

    given: Responses
    uncalibrated: tuple[str, ...] = ()  # the copies that are kept out of the fit, though their points count
    _copies: dict[int, int] | None = None  # if they have been looked for

    @classmethod
    def for_model(cls, responses: Responses, model: Model, choice: PriorChoice) -> "DataChecks":
        """Set aside the copied items that would distort this model.

        Under free slopes a copy and its original would define the ability between them. So the copy is kept out of the
        fit and takes the original's parameters, unless the pure likelihood is asked for. A recoded copy cannot take
        them, and is refused, since only the user knows which of the two is right.
        """
        require_persons(responses)
        if model.common_slope or not choice.weak:
            return cls(responses)
        with workers(n_workers()):
            item_map, copies = responses.item_map, find_copies(responses)
            names, operational = item_map.names, [i for i in sorted(copies) if item_map.operational[i]]
            exact = [i for i in operational if same_way(responses.cells, copies[i], i)]
            recodings = [i for i in operational if i not in exact and recoded(responses.cells, copies[i], i)]
        if recodings:
            raise RepeatedEntry(
                f"{responses.origins['responses'].name} has the same answers twice, reversed or with other points: "
                f"{listing(f'{names[i]} repeats {names[copies[i]]}' for i in recodings)}. That would distort every "
                f"estimate. In {item_map.origin.name}, give one of each pair the role excluded."
            )
        return cls(responses, tuple(names[i] for i in exact), copies)

    @cached_property
    def responses(self) -> Responses:
        """The responses to fit, in which the `uncalibrated` copies are field-test items."""
        item_map = self.given.item_map
        if not self.uncalibrated:
            return self.given
        operational = item_map.operational & ~np.isin(item_map.names, self.uncalibrated)
        return replace(self.given, item_map=replace(item_map, operational=operational))

    @property
    def is_fitted(self) -> Flags:
        """Whether each item is operational and varies, and so takes part in scoring the persons."""
        return self.responses.item_map.operational & self.responses.varies

    def with_copies(self, rows: pl.DataFrame, column: str) -> pl.DataFrame:
        """Give each `uncalibrated` copy its original's rows. `column` holds the items' names."""
        copies = [
            rows.filter(pl.col(column) == self.copies[name]).with_columns(pl.lit(name).alias(column))
            for name in self.uncalibrated
        ]
        return pl.concat([rows.filter(~pl.col(column).is_in(self.uncalibrated)), *copies]) if copies else rows

    @cached_property
    def keys(self) -> pl.DataFrame:
        """The doubtful keys, as `check_keys` lists them."""
        with workers(n_workers()):
            return check_keys(self.responses)

    @cached_property
    def copies(self) -> dict[str, str]:
        """The item that each copy repeats."""
        names = self.responses.item_map.names
        with workers(n_workers()):
            found = find_copies(self.given) if self._copies is None else self._copies
        return {names[copy]: names[first] for copy, first in sorted(found.items())}

    @cached_property
    def subset(self) -> Ints:
        """The number of each item's linked subset, or -1 unless the item is operational and varies."""
        return linked_sets(self.responses.cells, self.is_fitted)

    @cached_property
    def subsets(self) -> list[list[str]]:
        return named_subsets(self.responses.item_map.names, self.subset)

    @cached_property
    def sample(self) -> Sample:
        """The operational items that vary, for the persons who answered any of them."""
        return Sample.of(self.responses).select(np.flatnonzero(self.is_fitted))

    @cached_property
    def assignment(self) -> AssignmentToForms:
        """How persons came to their forms. The forms number their persons as in `sample`."""
        if len(self.responses.forms.names) < 2:
            return AssignmentToForms()
        with workers(n_workers()):
            found = find_assignment(self.sample, fixed_forms(self.responses, self.sample, any_order=True))
        if not found.reference:
            return found
        # A form's mean is published, and its takers over several years may be the same few persons.
        person = ids_across_years(self.responses.persons).gather(self.sample.persons)
        reference = {
            form: origin
            for form, origin in found.reference.items()
            if min(person.gather(each.persons).n_unique() for each in (form, origin)) >= MIN_PERSONS
        }
        return replace(found, reference=reference or None)

    @cached_property
    def few_answers(self) -> list[str]:
        counts, names = self.responses.cells.item_counts, self.responses.item_map.names
        return rarely_answered(dict(zip(names, counts.tolist(), strict=True)))

    def findings(self, assumed: str | None = EQUALLY_ABLE) -> list[Finding]:
        """`assumed` is what the command assumes about unlinked subsets, or None if it reports them itself."""
        return [
            *key_findings(self.keys),
            *copy_findings(self.copies, self.uncalibrated),
            *(subset_findings(self.subsets, assumed) if assumed else ()),
            *few_answer_findings(self.few_answers, FEW_ANSWERS),
        ]


def named_subsets(names: tuple[str, ...], subset: Ints) -> list[list[str]]:
    """The items of each subset by name, or an empty list if all are on one scale."""
    return [[names[i] for i in items] for items in members(subset, subset.max() + 1)] if subset.max() > 0 else []


def require_persons(responses: Responses) -> None:
    """Refuse to calibrate on one person."""
    if np.count_nonzero(responses.cells.rows.sizes) < 2:
        raise TooLittleData(
            f"{responses.origins['responses'].name} has the answers of only one person, and items can be studied only "
            f"in a group. To score this person from an earlier calibration, use {command('score')}."
        )
