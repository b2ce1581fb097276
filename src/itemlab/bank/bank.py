"""`Bank`: a saved calibration, checked once and ready for the engine."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from itemlab.bank.calibration import upgraded
from itemlab.bank.scaling import Scaling
from itemlab.core.arrays import Floats, starts
from itemlab.core.errors import InputError, counted, listing
from itemlab.data.item_map import HIGHEST_SCORE, MOST_ITEMS
from itemlab.irt.curves import Items
from itemlab.irt.kernels.curves import ADJACENT, LOGIT, PROBIT
from itemlab.irt.model import Model

_PARAMETER = re.compile(r"slope|specific_slope|guessing|(intercept|difficulty)(_[0-9]+)?")
_LARGEST = 1e6  # no parameter in logits comes near it


@dataclass(frozen=True, slots=True)
class Entry:
    """A calibrated item, or a testlet calibrated as its sum. Its predictor: `slope theta + specific z + intercept`."""

    name: str
    testlet: str | None
    operational: bool
    weight: float  # in the raw score
    scores: tuple[int, ...]
    steps: tuple[int, ...]
    family: int
    slope: float
    specific: float  # on the testlet's standard normal effect, whatever the model's form
    intercepts: tuple[float, ...]
    guessing: float
    parts: tuple[str, ...]  # the items that are summed, or this one
    extreme: str | None = None  # if all had its "lowest" or "highest" score, so that its parameters are a convention

    @property
    def difficulties(self) -> Floats:
        """Its steps or thresholds."""
        if self.family == ADJACENT:
            return -np.diff([0, *self.intercepts]) / np.diff(self.steps) / self.slope
        return -np.array(self.intercepts) / self.slope


@dataclass(frozen=True, eq=False, repr=False)
class Bank:
    """Items with their testlets, forms and parameters. Make one with `itemlab.read_calibration`."""

    document: dict[str, Any]  # the contents of `calibration.json`, in today's format
    name: str
    model: Model
    entries: dict[str, Entry]  # all that has parameters, by name
    forms: dict[str, tuple[str, ...]] | None  # empty if there are no fixed forms, and None if that is not known
    population: tuple[float, float] | None  # the mean and SD of ability, if they are known
    scaling: Scaling | None
    origins: Mapping[str, Any] = field(default_factory=dict)  # the files that it was read from

    @classmethod
    def of(cls, document: Any, name: str = "the calibration", origins: Mapping[str, Any] | None = None) -> "Bank":
        """Check the contents of a calibration file of any released version."""
        with _damage(name, "it"):
            document = upgraded(document, name)
        with _damage(name, "its model", wrap=True):
            stated = document["model"]
            model = Model(stated["name"], stated["testlet_effect"])
            _need(stated["link"] == ("probit" if model.probit else "logit"), "has the wrong link for its name")
            graded = "cumulative" if model.cumulative else "partial_credit"
            _need(stated["graded_items"] == graded, "has the wrong graded_items for its name")
            _need(stated["method"] in ("ml", "jml", "bayes", "imported"), "has an unknown method")
        with _damage(name, "it"):
            scale, scoring, items = document["scale"], document["scoring"], document["items"]
            mean, sd = scale["ability_mean"], scale["ability_sd"]["estimate"]
            _need(sd is None or _number(sd) >= 0, "has a negative ability SD")
            population = (_number(mean), float(sd)) if mean is not None and sd else None
            _need(_number(scale.get("units_per_logit", 1)) != 0, "has 0 units per logit")
            _number(scale.get("origin", 0))
            _need(scoring["blank"] in (None, "wrong", "missing"), "has an unknown rule for blanks")
            _need(scoring.get("not_reached_as") in (None, "wrong", "missing"), "has an unknown rule for not reached")
            codes = (
                scoring["omitted"],
                scoring["missing"],
                scoring.get("not_reached", []),
                scoring.get("not_presented", []),
            )
            _need(all(map(_texts, codes)), "has codes that are not text")
            _need(
                isinstance(document["fit"]["converged"], bool) and isinstance(document["links"], list),
                "has no record of its fit",
            )
            _need(len(items) <= 10 * MOST_ITEMS, f"has more than {10 * MOST_ITEMS:,} items")
            names = [item["item"] for item in items]
            _need(
                _texts(names) and len({item.casefold() for item in names}) == len(names),
                "repeats an item, or has one without a name",
            )
            entries = {entry.name: entry for entry in _entries(document, model, name)}
            _need(bool(entries), "has no item with parameters")
            forms = None if document["forms"] is None else {f["form"]: tuple(f["items"]) for f in document["forms"]}
            _need(_texts(list(forms or ())) and len(forms or ()) == len(document["forms"] or ()), "repeats a form")
            for form in document["forms"] or ():
                _need({*form["items"], *form.get("trials", ())} <= set(names), f"lacks an item of form {form['form']}")
                _number(form["n_persons"] or 0, math.inf)
        with _damage(name, "its scaling", wrap=True):
            rules = document["scaling"]
            scaling = (
                None if rules is None else Scaling(**rules | {key: tuple(rules[key]) for key in ("cuts", "levels")})
            )
        return cls(document, name, model, entries, forms, population, scaling, origins or {})

    @cached_property
    def items(self) -> dict[str, dict[str, Any]]:
        """Every item's record in the document, with or without parameters."""
        return {item["item"]: item for item in self.document["items"]}

    @cached_property
    def testlets(self) -> tuple[str, ...]:
        """`Items.testlet` numbers these."""
        return tuple(testlet["testlet"] for testlet in self.document["testlets"])

    @cached_property
    def testlet_sd(self) -> dict[str, float | None]:
        """In the model's own form; None where none was estimated."""
        return {t["testlet"]: (t["testlet_sd"] or {}).get("estimate") for t in self.document["testlets"]}

    @property
    def operational(self) -> list[str]:
        """The entries that count in a score."""
        return [name for name, entry in self.entries.items() if entry.operational and entry.weight > 0]

    def weight(self, item: str) -> float:
        """An item's weight in the raw score. One without parameters counts only if everyone scored the same on it."""
        record = self.items[item]
        summed = self.entries.get(record["testlet"]) if record["parameters"] is None else None
        if summed and item in summed.parts:
            return summed.weight
        known = item in self.entries or len(record["categories"]) == 1
        return float(record.get("weight", 1.0)) if known and record["role"] == "operational" else 0.0

    def curves(self, names: Iterable[str] | None = None, mean: float = 0.0, sd: float = 1.0) -> tuple[Items, Floats]:
        """The engine's items and slots for these entries (or all), in this order.

        The engine's ability is `(theta - mean) / sd`, so `curves(names, *population)` suits its standard normal grids.
        An entry without a testlet effect stands alone.
        """
        names = list(self.entries if names is None else names)
        if lacking := [name for name in names if name not in self.entries]:
            raise InputError(
                f"{self.name} has no parameters for {listing(lacking)}. Check the names, or link those items."
            )
        own, number = [self.entries[name] for name in names], {name: t for t, name in enumerate(self.testlets)}
        items = Items(
            starts([len(entry.scores) for entry in own]),
            np.array([score for entry in own for score in entry.scores], np.int64),
            np.array([entry.family for entry in own], np.int64),
            np.array([step for entry in own for step in entry.steps], float),
            np.array([number[entry.testlet] if entry.testlet and entry.specific else -1 for entry in own], np.int64),
        )
        slots = [
            value
            for entry in own
            for value in (
                entry.slope * sd,
                entry.specific,
                *(d + step * entry.slope * mean for d, step in zip(entry.intercepts, entry.steps[1:], strict=True)),
                math.log(entry.guessing / (1 - entry.guessing)) if entry.guessing else -math.inf,
            )
        ]
        return items, np.array(slots, float)

    @cached_property
    def parameters(self) -> pl.DataFrame:
        """As `fit` tables them: unit, parameter, estimate, se, low, high, note."""
        units = [(t["testlet"], {"testlet_sd": t["testlet_sd"]}) for t in self.document["testlets"] if t["testlet_sd"]]
        units += [(t["testlet"], t["summed"]["parameters"]) for t in self.document["testlets"] if "summed" in t]
        units += [(name, item["parameters"] or {}) for name, item in self.items.items()]
        numbers = ("estimate", "se", "low", "high")
        return pl.DataFrame(
            [(unit, name, *map(value.get, (*numbers, "note"))) for unit, own in units for name, value in own.items()],
            {"unit": pl.String, "parameter": pl.String, **dict.fromkeys(numbers, pl.Float64), "note": pl.String},
            orient="row",
        )

    def __repr__(self) -> str:
        n_items = sum(len(entry.parts) for entry in self.entries.values())
        return (
            f"{self.name} holds {counted(n_items, 'calibrated item')} and {counted(len(self.testlets), 'testlet')}: "
            f"{self.model.name} model, testlet effect {self.model.effect}."
        )


class _Flaw(ValueError):
    pass


def _need(holds: object, otherwise: str) -> None:
    if not holds:
        raise _Flaw(otherwise)


def _number(value: Any, largest: float = _LARGEST) -> float:
    _need(
        isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < largest,
        f"has {value!r:.40} in place of a number",
    )
    return float(value)


def _texts(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(value, str) and value for value in values)


@contextmanager
def _damage(name: str, part: str, *, wrap: bool = False) -> Iterator[None]:
    """Turn whatever goes wrong while reading a part of the file into a refusal."""
    try:
        yield
    except (KeyError, IndexError, TypeError, AttributeError, ValueError, OverflowError) as error:
        if isinstance(error, InputError) and not wrap:
            raise
        cause = f"lacks {error}" if isinstance(error, KeyError) else f"is malformed ({str(error).rstrip('.')})"
        raise InputError(
            f"{name} is damaged: {part} {error if isinstance(error, _Flaw) else cause}. Restore the file from "
            "a copy, or make it again."
        ) from None


def _entries(document: dict[str, Any], model: Model, name: str) -> Iterator[Entry]:
    testlets = {testlet["testlet"]: testlet for testlet in document["testlets"]}
    _need(_texts(list(testlets)) and len(testlets) == len(document["testlets"]), "repeats a testlet")
    counting: dict[str | None, list[dict[str, Any]]] = {}
    for item in document["items"]:
        with _damage(name, f"item {item['item']}"):
            _check_item(item, testlets)
            if item["role"] == "operational" and item["categories"]:
                counting.setdefault(item["testlet"], []).append(item)
    tried = {item["testlet"] for item in document["items"] if item["role"] == "field_test" and item["parameters"]}
    sds: dict[str | None, float] = {None: 0.0}
    for label, testlet in testlets.items():
        with _damage(name, f"testlet {label}"):
            sd = None if testlet["testlet_sd"] is None else _estimate(testlet["testlet_sd"], optional=True)
            sds[label] = (sd or 0.0) * (model.effect != "none")
            _need(sds[label] >= 0, "has a negative SD")
            if "summed" in testlet:
                parts = tuple(item["item"] for item in counting[label])
                yield _entry(label, label, True, testlet["summed"], model, 0.0, parts)
    for item in document["items"]:
        with _damage(name, f"item {item['item']}"):
            if item["parameters"] is not None:
                label, operational = item["testlet"], item["role"] == "operational"
                # A testlet's only operational item is calibrated as a stand-alone one, before its field-test mates.
                alone = operational and label in tried and sum(bool(i["parameters"]) for i in counting[label]) == 1
                yield _entry(
                    item["item"], label, operational, item, model, 0.0 if alone else sds[label], (item["item"],)
                )


def _check_item(item: dict[str, Any], testlets: Mapping[str, Any]) -> None:
    _need(
        item["testlet"] is None or item["testlet"] in testlets, f"is in testlet {item['testlet']}, which is not listed"
    )
    _need(item["role"] in ("operational", "field_test"), "has an unknown role")
    _need(type(item["max_score"]) is int and 1 <= item["max_score"] <= HIGHEST_SCORE, "has an impossible max_score")
    _need(_rising(item["categories"]), "has categories that are not rising scores")
    _need(
        _number(item.get("weight", 1)) >= 0 and _number(item.get("n_persons", 0), math.inf) >= 0,
        "has a negative weight or count",
    )
    _need(item["placements"], "has no placement")
    for place in item["placements"]:
        _need(
            place["key"] is None or (place["key"] and _texts(place["key"])), "has a key that is not a list of options"
        )
        _need(
            isinstance(place["form"], str | None) and isinstance(place["position"], int | None),
            "has a malformed placement",
        )


def _rising(scores: Any) -> bool:
    whole = isinstance(scores, list) and all(type(score) is int and 0 <= score < 10**5 for score in scores)
    return whole and all(low < high for low, high in pairwise(scores))


def _estimate(record: dict[str, Any], *, optional: bool = False) -> float:
    for key in "se", "low", "high":
        _number(record[key] or 0, math.inf)
    _need(isinstance(record.get("note", ""), str), "has a note that is not text")
    return _number(record["estimate"] or 0 if optional else record["estimate"])


def _entry(
    name: str,
    testlet: str | None,
    operational: bool,
    record: dict[str, Any],
    model: Model,
    sd: float,
    parts: tuple[str, ...],
) -> Entry:
    scores = record["categories"]
    _need(_rising(scores) and len(scores) > 1, "needs two or more rising categories")
    for key in record["parameters"]:
        _need(_PARAMETER.fullmatch(key), f"has the unknown parameter {key}")
    values = {
        key: _estimate(value, optional=key.startswith("difficulty")) for key, value in record["parameters"].items()
    }
    above, two = [score - scores[0] for score in scores], len(scores) == 2
    steps = record.get("steps", [0] + [1] * (len(scores) - 1) if two or model.cumulative else above)
    family = ADJACENT if steps[-1] > 1 else PROBIT if model.probit else LOGIT
    _need(
        "steps" not in record or (_rising(steps) and len(steps) == len(scores) and steps[0] == 0), "has malformed steps"
    )
    keys = ["intercept"] if two and "intercept" in values else [f"intercept_{k}" for k in above[1:]]
    _need(
        sum(key.startswith("intercept") for key in values) == len(keys),
        "does not have one intercept for each category above its lowest",
    )
    intercepts = tuple(values[key] for key in keys)
    _need(family == ADJACENT or all(a > b for a, b in pairwise(intercepts)), "has thresholds that are out of order")
    slope = values.get("slope", 1.0) if model.common_slope else values["slope"]
    guessing = values["guessing"] if model.guessing and two else values.get("guessing", 0.0)
    _need(0 <= guessing < 1 and (not guessing or (two and family != ADJACENT)), "has an impossible guessing parameter")
    specific = values.get("specific_slope", sd * slope if model.effect == "scaled" else sd)
    _need(testlet or not specific, "has a specific slope but no testlet")
    weight = _number(record.get("weight", 1))
    _need(record.get("extreme") in (None, "lowest", "highest"), "is extreme at neither end")
    return Entry(
        name,
        testlet,
        operational,
        weight,
        tuple(scores),
        tuple(steps),
        family,
        slope,
        specific,
        intercepts,
        guessing,
        parts,
        record.get("extreme"),
    )
