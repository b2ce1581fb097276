"""`Bank`: a saved calibration, checked once and ready for the engine."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NotRequired

import msgspec
import numpy as np
import polars as pl

from itemlab.bank.checking import InconsistentCalibration, check_consistency, checked_abilities, checked_scaling
from itemlab.bank.entry import Entry, checked_entries
from itemlab.bank.scale.reported_scale import Scaling
from itemlab.calibration.saved.document import SavedCalibration, SavedItem, SavedRow
from itemlab.calibration.saved.reading import damaged, read_document, with_unknown_fields
from itemlab.core.arrays import Floats, starts
from itemlab.core.errors import InputError, UnknownName, counted, listing
from itemlab.core.spelling import option
from itemlab.irt.estimation.parameter_table import ability_unit
from itemlab.irt.model.items import Items
from itemlab.irt.model.specification import Model
from itemlab.irt.scores.scorer import CorrelatedAbilities
from itemlab.report.common_parts import model_in_words, model_name
from itemlab.report.folder import FileContent
from itemlab.report.provenance import Summary
from itemlab.report.result import Result
from itemlab.tables.files import Origin
from itemlab.tables.labels import normalize_label

MAX_TABLE_ROWS = 600  # on a page about a bank
_WIDE_SD = 2.0  # few populations are wider, in logits


@dataclass(frozen=True, eq=False, repr=False)
class Bank:
    """Items with their testlets, forms and parameters. Make one with `itemlab.read_calibration`.

    `document` is the contents of `calibration.json`, `parameters` is a table like that of a fit, and `entries` has
    each calibrated item's slope, intercepts and testlet.

    Examples
    --------
    >>> import itemlab, polars as pl
    >>> bank = itemlab.read_calibration(pl.DataFrame({"item": ["Q1", "Q2"], "a": [2.0, 1.0], "b": [0.5, -1.0]}))
    >>> bank.entries["Q1"].slope, bank.entries["Q1"].intercepts
    (2.0, (-1.0,))
    """

    document: dict[str, Any]  # in today's format
    saved: SavedCalibration  # the same as types, which is what the code reads
    name: str
    model: Model
    entries: dict[str, Entry]  # all that has parameters, by name
    scaling: Scaling | None
    abilities: CorrelatedAbilities | None  # if there are several; `population` is then the general ability's
    origins: Mapping[str, Origin]  # the files that it was read from
    import_note: str | None = None  # what another program's file could not show, for the user to check

    @classmethod
    def of(cls, contents: Any, name: str = "the calibration", origins: Mapping[str, Origin] | None = None) -> "Bank":
        """Check a `SavedCalibration`, or the parsed JSON of a file of any released version."""
        parsed = contents.to_json() if isinstance(contents, SavedCalibration) else contents
        saved, document = read_document(parsed, name)
        model = Model(saved.model.name, saved.model.testlet_effect)
        try:
            check_consistency(saved, model)
            entries, scaling = checked_entries(saved, model), checked_scaling(saved)
            return cls(document, saved, name, model, entries, scaling, checked_abilities(saved, model), origins or {})
        except InconsistentCalibration as fault:
            raise damaged(name, str(fault)) from None

    def editable(self) -> SavedCalibration:
        """A copy of the document to change, which shares nothing with this bank."""
        return msgspec.convert(msgspec.to_builtins(self.saved), SavedCalibration)

    def edited(self, saved: SavedCalibration) -> "Bank":
        """This bank with its `editable` copy as the document. Fields that its file added are kept."""
        return Bank.of(with_unknown_fields(saved, self.document), self.name, self.origins)

    @cached_property
    def records(self) -> dict[str, SavedItem]:
        """Every item, with or without parameters, by name."""
        return {item.item: item for item in self.saved.items}

    @cached_property
    def rows(self) -> dict[str, tuple[SavedItem, SavedRow]]:
        """What persons answer, by its normalized name: each item, or each of its parts. Each comes with its item."""
        return {normalize_label(row.item): (item, row) for item in self.saved.items for row in item.rows}

    @cached_property
    def testlets(self) -> tuple[str, ...]:
        """The testlets' names, in the order in which `curves` numbers them."""
        return tuple(testlet.testlet for testlet in self.saved.testlets)

    @cached_property
    def testlet_sd(self) -> dict[str, float | None]:
        """Each testlet's SD under the model's form of the effect, or None if it was not estimated."""
        return {t.testlet: t.testlet_sd.estimate if t.testlet_sd else None for t in self.saved.testlets}

    @cached_property
    def forms(self) -> dict[str, tuple[str, ...]] | None:
        """The items that count on each form. It is empty without fixed forms, and None if they are not known."""
        return None if self.saved.forms is None else {form.form: tuple(form.items) for form in self.saved.forms}

    @property
    def population(self) -> tuple[float, float] | None:
        """The mean and SD of ability, if they are known."""
        return self.saved.scale.population

    @property
    def standard(self) -> tuple[float, float]:
        """The mean and SD by which the engine's ability is standardised."""
        return self.population or (0.0, 1.0)

    @cached_property
    def likely_population(self) -> tuple[float, float]:
        """The population; or where that is not known, a wide one about the items' median difficulty."""
        if self.population:
            return self.population
        difficulties = [entry.difficulties for entry in self.entries.values() if entry.slope > 0]
        return float(np.median(np.concatenate(difficulties or [np.zeros(1)]))), _WIDE_SD

    @property
    def problems(self) -> list[str]:
        return [] if self.saved.fit.converged else [f"The fit that made {self.name} did not converge."]

    @property
    def subsets(self) -> list[list[str]]:
        """The items of each subset that no person linked; none if all are on one scale, or that is not known."""
        return self.saved.fit.subsets

    @property
    def copies(self) -> dict[str, str]:
        """The items that have another's parameters because they repeated it, with that item."""
        return self.saved.fit.copies

    def copies_among(self, names: Collection[str]) -> dict[str, str]:
        """Those of `copies` for which both the copy and the item that it repeats are among these items."""
        return {copy: twin for copy, twin in self.copies.items() if copy in names and twin in names}

    @property
    def operational(self) -> list[str]:
        """The entries that count in a score."""
        return [name for name, entry in self.entries.items() if entry.operational and entry.weight > 0]

    def category_column(self, items: Iterable[str]) -> dict[str, list[str | None]]:
        """The column `reporting_category` of an item map of these items, if any of them has one."""
        stated = [self.records[name].reporting_category if name in self.records else None for name in items]
        return {"reporting_category": stated} if any(stated) else {}

    def require_one_ability(self, task: str) -> "Bank":
        """This bank, unless it has several abilities. `task` is what the user asked for, such as "link"."""
        if self.abilities:
            raise InputError(
                f"{self.name} has {len(self.abilities.names)} abilities ({listing(self.abilities.names)}), and {task} "
                f"needs a calibration with one. Fit all the items, or one ability's, without {option('dimensions')}. "
                "This calibration can be used only to score, by the method eap.",
                code="several_abilities",
                abilities=list(self.abilities.names),
            )
        return self

    def weight(self, item: str) -> float:
        """An item's weight in the raw score. One without parameters counts only if everyone scored the same on it."""
        record = self.records[item]
        summed = self.entries.get(record.testlet) if record.testlet and record.parameters is None else None
        if summed and item in summed.parts:
            return summed.weight
        known = item in self.entries or len(record.categories) == 1 or record.credit is not None
        return record.raw_score_weight if known and record.operational else 0.0

    def curves(self, names: Iterable[str] | None = None, mean: float = 0.0, sd: float = 1.0) -> tuple[Items, Floats]:
        """The engine's items and their parameters for these entries (or all), in this order.

        The engine's ability is `(theta - mean) / sd`, so `curves(names, *population)` suits its standard normal grids.
        An entry without a testlet effect stands alone.
        """
        names = list(self.entries if names is None else names)
        if lacking := [name for name in names if name not in self.entries]:
            raise UnknownName(
                f"{self.name} has no parameters for {listing(lacking)}. Check the names, or link those items."
            )
        entries, number = [self.entries[name] for name in names], {name: t for t, name in enumerate(self.testlets)}
        testlet = [number[entry.testlet] if entry.testlet and entry.specific else -1 for entry in entries]
        items = Items(
            starts([len(entry.scores) for entry in entries]),
            np.array([score for entry in entries for score in entry.scores], np.int64),
            np.array([entry.family for entry in entries], np.int64),
            np.array([step for entry in entries for step in entry.steps], float),
            np.array(testlet, np.int64),
        )
        params: list[float] = []
        for entry in entries:
            steps = zip(entry.intercepts, entry.steps[1:], strict=True)
            intercepts = [intercept + step * entry.slope * mean for intercept, step in steps]
            params += [entry.slope * sd, entry.specific, *intercepts, entry.guessing_logit]
        return items, np.array(params, float)

    def curves_by_ability(self, names: Sequence[str]) -> tuple[Items, Floats]:
        """As `curves`, for several abilities. Each item measures one, and its slope is per SD of that ability."""
        assert self.abilities
        items, params = self.curves(names)
        dimension = np.array([self.abilities.names.index(str(self.records[name].ability)) for name in names])
        params[items.slope_index] *= self.abilities.sds[dimension]
        return replace(items, dimension=dimension), params

    @cached_property
    def parameters(self) -> pl.DataFrame:
        """The table of parameters, as `fit` gives it: unit, parameter, estimate, se, low, high, note."""
        abilities, testlets = self.saved.dimensions.abilities if self.saved.dimensions else [], self.saved.testlets
        units = [(ability_unit(ability.ability), {"ability_sd": ability.ability_sd}) for ability in abilities]
        units += [(testlet.testlet, {"testlet_sd": testlet.testlet_sd}) for testlet in testlets if testlet.testlet_sd]
        units += [(testlet.testlet, testlet.summed.parameters) for testlet in testlets if testlet.summed]
        units += [(item.item, item.parameters or {}) for item in self.saved.items]
        rows = [
            (unit, name, value.estimate, value.se, value.low, value.high, value.note or None)
            for unit, parameters in units
            for name, value in parameters.items()
        ]
        numbers = dict.fromkeys(("estimate", "se", "low", "high"), float)
        return pl.DataFrame(rows, {"unit": str, "parameter": str, **numbers, "note": str}, orient="row")

    def __repr__(self) -> str:
        n_items = sum(len(entry.parts) for entry in self.entries.values())
        model = self.saved.model.to_json()
        abilities = f" Its abilities are {listing(self.abilities.names)}." if self.abilities else ""
        return (
            f"{self.name} holds {counted(n_items, 'calibrated item')} and {counted(len(self.testlets), 'testlet')}, "
            f"under {model_in_words(model) if self.testlets else f'the {model_name(model)} model'}.{abilities}"
        )


class BankSummary(Summary):
    """The keys of every summary of work from a calibration. `dimensions` is there only with several abilities."""

    model: dict[str, Any]
    scaling: dict[str, Any] | None
    dimensions: NotRequired[dict[str, Any]]


def describe_bank(bank: Bank) -> dict[str, Any]:
    """The keys that `BankSummary` adds."""
    saved = bank.saved
    dimensions = {"dimensions": saved.dimensions.to_json()} if saved.dimensions else {}
    return {"model": saved.model.to_json(), "scaling": saved.scaling.to_json() if saved.scaling else None} | dimensions


class ResultWithBank(Result):
    """A result that writes a calibration. A subclass has `_bank` as a field."""

    _bank: Bank

    @property
    def calibration(self) -> dict[str, Any]:
        """The contents of the new `calibration.json`."""
        return self._bank.document

    @property
    def _origins(self) -> Mapping[str, Origin]:
        return self._bank.origins

    def _files(self) -> dict[str, FileContent]:
        return {"calibration.json": self.calibration}
