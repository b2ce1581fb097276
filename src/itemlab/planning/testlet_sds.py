"""Each passage's testlet SD in a pool: as calibrated, as predicted or stated, or else like the other passages'."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from itemlab.bank.bank import Bank
from itemlab.bank.entry import Entry
from itemlab.calibration.testlet_features import read_by_testlet, testlet_names
from itemlab.core.errors import InputsDisagree, InvalidOption, InvalidTable, listing
from itemlab.core.findings import Finding
from itemlab.core.spelling import option
from itemlab.irt.model.specification import Model
from itemlab.planning.pool import Pool
from itemlab.tables.columns import typed_column
from itemlab.tables.files import Origin, summary_beside
from itemlab.tables.labels import match_key


@dataclass(frozen=True, slots=True)
class PredictedSds:
    sds: dict[str, tuple[float, float]]  # the SD and the top of its interval, by the testlet's matching key
    model: Mapping[str, Any] | None  # name, link and testlet_effect of the model that they belong to
    origin: Origin


def read_predictions(source: Any) -> PredictedSds:
    """From the result or folder of `predict`, or any table with the columns testlet and testlet_sd."""
    summary = None
    if hasattr(source, "predictions") and hasattr(source, "summary"):
        source, summary = source.predictions, source.summary
    elif isinstance(source, str | os.PathLike) and Path(source).is_dir():
        source = Path(source, "predictions.csv")
    sheet, key = read_by_testlet(source, "table of predictions")
    column = sheet.require("testlet_sd", "Give what predict wrote for a model of testlet SDs.")
    sds, high_column = typed_column(sheet, column, numeric=True).to_list(), sheet.find("testlet_sd_high")
    highs = sds if high_column is None else typed_column(sheet, high_column, numeric=True).to_list()
    found = {}
    for row, (name, sd, high) in enumerate(zip(testlet_names(sheet, key), sds, highs, strict=True)):
        if sd is not None and not 0 <= sd <= 10:
            raise InvalidTable(f"{sheet.place(row)}: the testlet_sd of {name} is {sd:g}. Give one from 0 to 10.")
        if sd is not None:
            found[match_key(name)] = sd, min(max(sd, high or 0.0), 10.0)
    model = (summary or summary_beside(sheet.origin)).get("model")
    is_described = isinstance(model, dict) and {"name", "link", "testlet_effect"} <= model.keys()
    return PredictedSds(found, model if is_described else None, sheet.origin)


CALIBRATED, PREDICTED, STATED, TYPICAL, UNKNOWN = "calibrated", "predicted", "stated", "the bank's typical", "unknown"


@dataclass(frozen=True, slots=True, eq=False)
class TestletSds:
    """A pool in which every passage has a testlet SD."""

    pool: Pool
    at_upper_limit: Pool  # with each predicted SD at the top of its interval
    source: dict[str, str]  # where each passage's SD came from

    def columns(self, passages: list[str]) -> dict[str, Any]:
        """The columns of a table that gives these passages' SDs and their sources."""
        sds = np.array([self.pool.testlet_sd(name) for name in passages])
        return {"testlet_sd": sds, "sd_source": [self.source[name] for name in passages]}


def _specifics(entries: list[Entry], sd: float, sd_model: Model, bank: Bank) -> Mapping[str, float]:
    """The entries' slopes on a testlet effect of this SD.

    A scaled effect's SD is in SDs of ability. Any other is on the scale of its model's link.
    """
    if sd_model.effect == "scaled" and not sd_model.common_slope:
        ability_sd = 1.0 if sd_model is bank.model else bank.standard[1]
        return {entry.name: sd * entry.slope * ability_sd for entry in entries}
    return {entry.name: sd * bank.model.logit / sd_model.logit for entry in entries}


def with_testlet_sds(pool: Pool, predictions: PredictedSds | None, stated: float | None, *, needed: bool) -> TestletSds:
    """Give each passage its calibrated SD, or else its predicted one, or else the `stated` one, in units of ability.

    Without a stated SD, it takes the root mean square of the others. If there are none and SDs are `needed`, refuse.
    """
    bank, entries, source = pool.bank, pool.entries_by_passage, {}
    model = bank.model if bank.model.effect in ("scaled", "additive") else Model(bank.model.name)
    if predictions and predictions.model:
        model = Model(predictions.model["name"], predictions.model["testlet_effect"])
    expected: dict[str, float] = {}
    at_upper_limit: dict[str, float] = {}
    for name, in_passage in entries.items():
        has_fitted_sd = bank.model.effect != "none" and bank.testlet_sd[name] is not None
        has_free_slopes = any(
            "specific_slope" in (bank.records[e.name].parameters or ())
            for e in in_passage
            if len(e.parts) == 1 and e.name in bank.records
        )
        if has_fitted_sd or has_free_slopes or len(in_passage) == 1:
            source[name] = CALIBRATED
        elif predictions and (sds := predictions.sds.get(match_key(name))):
            source[name] = PREDICTED
            expected |= _specifics(in_passage, sds[0], model, bank)
            at_upper_limit |= _specifics(in_passage, sds[1], model, bank)
    if predictions and not predictions.sds.keys() & set(map(match_key, bank.testlets)):
        raise InputsDisagree(
            f"{predictions.origin.name} has an SD for no passage of {bank.name}. Check the names, and add the new "
            "passages' item parameters to the calibration."
        )
    if lacking := [name for name in entries if name not in source]:
        with_predicted = pool.with_specifics(expected)
        known = [with_predicted.testlet_sd(name) for name in source if len(entries[name]) > 1]
        if stated is None and not known and needed:
            if_unidentified = "" if bank.model.effect == "none" else " and more passages or stand-alone items"
            raise InvalidOption(
                f"{bank.name} has no testlet SDs, so the forms' errors would be understated. Calibrate it with a "
                f"testlet effect{if_unidentified}, or give "
                f"{option('predictions')}, or state an SD for all passages with {option('testlet_sd')}."
            )
        sd = stated if stated is not None else float(np.sqrt(np.mean(np.square(known or [0.0]))))
        source |= dict.fromkeys(lacking, STATED if stated is not None else TYPICAL if known else UNKNOWN)
        expected |= {entry.name: sd * entry.slope for name in lacking for entry in entries[name]}
    return TestletSds(pool.with_specifics(expected), pool.with_specifics(expected | at_upper_limit), source)


def sd_findings(passages: pl.DataFrame, summary: Mapping[str, Any], at_top: str = "") -> Iterator[Finding]:
    """Say where each SD came from that the calibration lacks. `at_top` is a further sentence about predicted SDs."""
    for (source,), rows in passages.group_by("sd_source", maintain_order=True):
        names = listing(rows["testlet"].unique(maintain_order=True))
        if source == PREDICTED:
            yield Finding("testlet_sd_predicted", f"The SD is predicted for {names}.{at_top}")
            if not (model := summary["predictions_model"]):
                sentence = "The predictions name no model, so their SDs were taken to be in the calibration's."
                yield Finding("predictions_without_model", sentence)
            elif model["name"].startswith("3") != summary["model"]["name"].startswith("3"):
                yield Finding(
                    "predictions_of_other_model",
                    f"The predictions are for the {model['name']} model and the bank is {summary['model']['name']}. "
                    "A model with guessing finds larger SDs in the same data, so predict from the bank's model.",
                )
        elif source == UNKNOWN:
            sentence = f"Nothing is known of the dependence in {names}, so the errors may be too small."
            yield Finding("dependence_unknown", sentence)
        elif source != CALIBRATED:
            whose = "the stated one" if source == STATED else "that of the bank's other passages"
            yield Finding("testlet_sd_borrowed", f"With no SD estimated or predicted, {names} took {whose}.")
