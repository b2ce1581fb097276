"""`simulate` and its result."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NotRequired, cast

import numpy as np
import polars as pl

from itemlab.bank.administration import Administration
from itemlab.bank.bank import Bank, BankSummary, describe_bank
from itemlab.bank.cautions import bank_cautions
from itemlab.bank.crediting import with_map_rules
from itemlab.bank.importing.command import read_calibration
from itemlab.core.arrays import Flags, Floats, Ints
from itemlab.core.commands import implements
from itemlab.core.errors import BeyondLimit, InvalidOption, RepeatedEntry, TooLittleData, UnknownName, listing
from itemlab.core.findings import Finding
from itemlab.core.pool import workers
from itemlab.core.progress import announce
from itemlab.core.spelling import option
from itemlab.core.tables import labels, table, to_jsonable
from itemlab.planning.options import MAX_CELLS, SimulateOptions
from itemlab.planning.pool import Pool
from itemlab.planning.simulate.design import parameter_rows, read_design
from itemlab.planning.simulate.power import power_study
from itemlab.planning.simulate.report import simulation_findings, simulation_report
from itemlab.planning.simulate.simulated_test import SimulatedTest, reliability_table
from itemlab.planning.testlet_sds import read_predictions, with_testlet_sds
from itemlab.report.document import Report
from itemlab.report.provenance import record
from itemlab.report.result import Result
from itemlab.responses.item_map_reading import read_item_map
from itemlab.responses.scoring.marks import in_marks
from itemlab.tables.files import Origin
from itemlab.tables.labels import match_spelling


class SimulationSummary(BankSummary):
    """The number of persons that a study needs, with its 95% interval, is there only with `detect`."""

    n_persons: int
    n_items: int
    n_testlets: int
    n_forms: int
    n_persons_needed: NotRequired[int | None]
    n_persons_needed_low: NotRequired[int | None]
    n_persons_needed_high: NotRequired[int | None]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Simulation(Result):
    """Simulated responses, and what the test can do. The tables are named like the files that `write` makes.

    `power` and `power_by_testlet` are None without `detect`.

    Examples
    --------
    >>> import itemlab
    >>> simulation = itemlab.simulate([{"passages": 2, "items": 2, "variance": 0.5}], n_persons=100)
    >>> simulation.responses.columns
    ['person', 'P1_1', 'P1_2', 'P2_1', 'P2_2']
    """

    responses: pl.DataFrame
    items: pl.DataFrame
    abilities: pl.DataFrame
    parameters: pl.DataFrame
    testlets: pl.DataFrame
    reliability: pl.DataFrame
    power: pl.DataFrame | None
    power_by_testlet: pl.DataFrame | None
    summary: SimulationSummary
    _origins: Mapping[str, Origin]

    def _report(self) -> Report:
        return simulation_report(self.tables(), self.summary)


@implements(SimulateOptions)
def simulate(options: SimulateOptions) -> Simulation:
    bank, detect = _bank(options.source), options.detect
    mean, sd = _population(bank, options.ability_mean, options.ability_sd)
    if not sd and (detect is not None or options.passage_length):
        raise InvalidOption("Reliability and power need persons who differ. Give an ability SD above 0.")
    item_map = None if options.items is None else read_item_map(options.items)
    bank = bank if item_map is None else with_map_rules(bank, item_map, rescales=True)[0]
    predicted = None if options.predictions is None else read_predictions(options.predictions)
    inputs = {"items": item_map, "predictions": predicted}
    origins = dict(bank.origins) | {role: given.origin for role, given in inputs.items() if given}
    read = [] if "design" in origins else [Finding("calibration", repr(bank))]
    sds = with_testlet_sds(Pool(bank, list(bank.entries.values()), {}), predicted, options.testlet_sd, needed=False)
    bank = sds.pool.as_bank()
    names, form_names, holds = _forms(Administration.of(bank, item_map), options.form)
    if (largest := max([options.n_persons, *options.sample_size])) * len(names) > MAX_CELLS:
        raise BeyondLimit(
            f"{largest:,} persons by {len(names):,} items is over the limit of {MAX_CELLS:,} cells. Simulate them in "
            "parts, each with its own seed."
        )
    power_figures: dict[str, Any] = {}
    with workers(options.jobs):
        test = SimulatedTest.of(bank, names, holds, mean, sd or 1.0)
        announce("Simulating the responses")
        rng = np.random.default_rng([options.seed, 0])
        z = rng.normal(size=int(options.n_persons)).round(2) * (1.0 if sd else 0.0)
        tables: dict[str, Any] = _data(test, form_names, test.respond(z, rng), mean + sd * z)
        tables |= _in_marks(tables, np.array([bank.entries[name].mark_unit for name in test.names]), test.names)
        tables["items"] = _with_rules(tables["items"], bank)
        tables["reliability"] = reliability_table(test, form_names, options.passage_length).filter(pl.lit(sd > 0))
        tables |= {"power": None, "power_by_testlet": None}
        if detect is not None:
            power_tables, power_figures = power_study(test, detect, options)
            tables |= power_tables
    tables["parameters"] = bank.parameters.filter(pl.col("unit").is_in([*names, *test.testlets]))
    tables["testlets"] = table(testlet=list(test.testlets), **sds.columns(list(test.testlets)))

    recorded = ["n_persons", "form", "ability_mean", "ability_sd", "testlet_sd", "passage_length"]
    if detect is not None:
        recorded += ["detect", "power", "sample_size", "replications", "model"]
    settings = {name: getattr(options, name) for name in [*recorded, "seed"]} | {"ability_mean": mean, "ability_sd": sd}
    summary = record("simulate", origins, read, settings, []) | describe_bank(bank) | power_figures
    summary |= {"n_persons": options.n_persons, "n_items": len(names), "n_testlets": len(test.testlets)}
    summary = to_jsonable(summary | {"n_forms": len(holds), "predictions_model": predicted and predicted.model})
    summary["findings"] = list(dict.fromkeys([*simulation_findings(tables, summary), *bank_cautions(bank)]))
    return Simulation(**tables, summary=cast(SimulationSummary, summary), _origins=origins)


def _bank(source: Any) -> Bank:
    saved = isinstance(source, str | os.PathLike) and (Path(source).is_dir() or Path(source).suffix.lower() == ".json")
    if saved or isinstance(source, Bank | dict) or hasattr(source, "calibration"):
        return read_calibration(source).require_one_ability("simulate")
    parts, origin = read_design(source)
    bank = read_calibration(
        parameter_rows(parts),
        model="3pl" if any(part.guessing for part in parts) else "2pl",
        testlet_effect="scaled" if any(part.passages for part in parts) else "none",
        ability_sd=1.0,
    )
    return replace(bank, name=origin.name, origins={"design": origin})


def _population(bank: Bank, mean: float | None, sd: float | None) -> tuple[float, float]:
    if mean is None or sd is None:
        if bank.population is None:
            raise InvalidOption(
                f"{bank.name} does not say how ability is distributed. Give {option('ability_mean')} and "
                f"{option('ability_sd')}."
            )
        mean, sd = bank.population[0] if mean is None else mean, bank.population[1] if sd is None else sd
    if not (abs(mean) <= 20 and 0 <= sd <= 10):
        raise InvalidOption(
            f"Give the ability mean and SD on the scale of theta, not of scores; got {mean:g} and {sd:g}."
        )
    return float(mean), float(sd)


def _forms(use: Administration, wanted: Sequence[str]) -> tuple[list[str], list[str], Flags]:
    """The entries that count, the forms' names, and which form has which. A copy is left off its twin's forms."""
    number = {name: i for i, name in enumerate(use.names)}
    entries = [entry for entry in use.bank.entries.values() if all(part in number for part in entry.parts)]
    listed = use.counted_by_form
    chosen = match_spelling(map(str, wanted), listed)
    if unknown := [name for name in chosen if name not in listed]:
        raise UnknownName(
            f"There is no form {listing(unknown)}; there {'is' if len(listed) == 1 else 'are'} {listing(listed)}."
        )
    forms = {}
    for name in chosen or listed:
        on_form = np.array([listed[name][[number[part] for part in entry.parts]].all() for entry in entries], bool)
        if on_form.any():
            forms[name] = on_form
    if not forms:
        raise TooLittleData(f"No item of {use.bank.name} that has parameters is on these forms. Check the roles.")
    holds, names = np.array(list(forms.values())), [entry.name for entry in entries]
    for copy, twin in use.bank.copies_among(names).items():
        holds[:, names.index(copy)] &= ~holds[:, names.index(twin)]
    used = np.flatnonzero(holds.any(axis=0))
    return [names[k] for k in used.tolist()], list(forms), holds[:, used]


def _data(test: SimulatedTest, form_names: list[str], scores: Ints, theta: Floats) -> dict[str, pl.DataFrame]:
    """Responses and an item map that `read_responses` takes, and the true abilities."""
    n, has_forms = len(scores), len(form_names) > 1
    if taken := {"person", "form"} & set(map(str.casefold, test.names)):
        raise RepeatedEntry(f"An item is named {listing(taken)}, like a column of the responses. Rename it.")
    persons = pl.select(person="S" + pl.int_range(1, n + 1).cast(pl.String).str.zfill(len(str(n))))
    if has_forms:
        persons = persons.with_columns(form=labels(form_names, np.arange(n) % len(form_names)))
    columns = pl.DataFrame([pl.Series(name, column) for name, column in zip(test.names, scores.T, strict=True)])
    form, item = np.nonzero(test.forms)
    items = table(
        item=labels(test.names, item),
        testlet=labels(test.testlets, test.items.testlet[item]),
        max_score=test.items.score[test.items.first[1:] - 1][item],
        **({"form": labels(form_names, form)} if has_forms else {}),
    )
    responses = persons.hstack(columns.select(pl.all().replace(-1, None)) if has_forms else columns)
    return {"responses": responses, "items": items, "abilities": persons.with_columns(theta=theta)}


def _in_marks(tables: Mapping[str, pl.DataFrame], unit: Floats, names: Sequence[str]) -> dict[str, pl.DataFrame]:
    """The responses and the map, with each item's scores multiplied by its unit of marks."""
    responses, items = tables["responses"], tables["items"]
    scaled = {name: value for name, value in zip(names, unit, strict=True) if value != 1}
    marks = [(responses[name].cast(pl.Float64) * value).round(4) for name, value in scaled.items()]
    if not marks:
        return {}
    unit_of_row = items["item"].cast(pl.String).replace_strict(names, unit).to_numpy()
    max_score = in_marks(items["max_score"].to_numpy(), unit_of_row)
    return {"responses": responses.with_columns(marks), "items": items.with_columns(max_score=max_score)}


def _with_rules(items: pl.DataFrame, bank: Bank) -> pl.DataFrame:
    """The map with the bank's categories and weights. A blank column `scores` says that no recoding is left to do."""
    items = items.hstack(table(**bank.category_column(items["item"])))
    if any(bank.records[name].scores for name in items["item"] if name in bank.records):
        items = items.with_columns(scores=pl.lit(None, pl.String))
    weights = [bank.entries[name].weight_of_marks if bank.entries[name].operational else 1.0 for name in items["item"]]
    return items if set(weights) == {1} else items.with_columns(weight=pl.Series(weights, dtype=pl.Float64))
