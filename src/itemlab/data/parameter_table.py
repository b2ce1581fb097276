"""Item parameters as other programs table them: a row per item, or the rows of a `parameters.csv`."""

import re
from dataclasses import dataclass, replace

import polars as pl

from itemlab.core.errors import InputError, listing
from itemlab.data.columns import number
from itemlab.data.item_map import ITEM_COLUMNS, ItemMap, read_item_map
from itemlab.data.names import refuse_totals
from itemlab.data.table import Origin, Source, Table, fold, fold_name, read_table

_NAMES = {
    "slope": "a a1 slope discrimination dscrmn",
    "difficulty": "b difficulty measure location dffclt",
    "intercept": "d intercept",
    "guessing": "c g guessing gussng",
    "upper": "u upper",
    "specific_slope": "specific_slope",
    "testlet_sd": "testlet_sd",
    "se": "se",
    "weight": "weight item_weight",
}
_MEANING = {alias: name for name, aliases in _NAMES.items() for alias in aliases.split()}
_NUMBERED = {
    "d": "intercept",
    "intercept": "intercept",
    "b": "difficulty",
    "difficulty": "difficulty",
    "step": "difficulty",
    "threshold": "difficulty",
    "tau": "difficulty",
}
_AFFIX = r"(?:irt|par|param|parm|parameter|est|estimate)"
_LIKE = {  # words of a heading that may name this parameter
    "slope": r"a|a1|alpha|slopes?|disc\w*",
    "guessing": r"c|g|guess\w*|pseudo\w*|asymptote",
}


class NoParameters(InputError):
    """The table is of something else."""


@dataclass(frozen=True, slots=True)
class Stated:
    """What a file says of one item."""

    place: str
    values: dict[str, float]  # slope, difficulty, difficulty_1, intercept, intercept_1, guessing, ...
    errors: dict[str, float]
    lowest: int = 0  # its lowest score
    weight: float = 1.0
    extreme: str | None = None  # "lowest" or "highest", if everyone had that score


@dataclass(frozen=True, slots=True, eq=False)
class Parameters:
    """What a file says of a test."""

    origins: dict[str, Origin]
    item_map: ItemMap
    items: dict[str, Stated]  # by their names in the map
    testlet_sd: dict[str, float]
    ability_sd: float | None = None


def map_of(names: list[str], origin: Origin) -> ItemMap:
    """A map that only names the items."""
    return replace(read_item_map(pl.DataFrame({"item": names})), origin=origin)


def _in_map(stated: dict[str, Stated], item_map: ItemMap) -> dict[str, Stated]:
    """The items under the map's spelling, less those that it excludes."""
    spelled, excluded = {fold(name): name for name in item_map.names}, set(map(fold, item_map.excluded))
    if unknown := [name for name in stated if fold(name) not in spelled and fold(name) not in excluded]:
        raise InputError(
            f"{stated[unknown[0]].place}: {item_map.origin.name} does not name {listing(unknown)}. Add them "
            "to it, or correct the names."
        )
    return {spelled[fold(name)]: own for name, own in stated.items() if fold(name) in spelled}


def _meaning(column: str) -> str | None:
    name = re.sub(rf"^{_AFFIX}[_.]|[_.]{_AFFIX}$", "", fold_name(column))
    if (found := re.fullmatch(r"([a-z]+)[_.]?([1-9]\d?)", name)) and found[1] in _NUMBERED:
        return f"{_NUMBERED[found[1]]}_{found[2]}"
    return _MEANING.get(name)


def read_parameter_table(source: Source, item_map: ItemMap | None) -> Parameters:
    """Without a map, the table's own columns `testlet`, `key`, `role` and so on are one."""
    table = read_table(
        source,
        "table of item parameters",
        lambda fields: sum(
            bool(_meaning(f)) or fold_name(f) in (*ITEM_COLUMNS, "parameter", "estimate") for f in fields
        ),
    )
    long = [k for k in map(table.find, ("unit", "parameter", "estimate")) if k is not None]
    stated, sds, ability_sd = _long(table, *long) if len(long) == 3 else (_wide(table), {}, None)
    origins = {"calibration": table.origin} | ({"item map": item_map.origin} if item_map else {})
    if item_map is None:
        named = len(long) < 3 and table.find(*ITEM_COLUMNS) is not None
        item_map = read_item_map(source) if named else map_of(list(stated), table.origin)
    stated, spelled = _in_map(stated, item_map), {fold(name): name for name in item_map.testlets}
    if lacking := [name for name in sds if fold(name) not in spelled]:
        raise InputError(
            f"{table.origin.name} has SDs for {listing(lacking)}, but nothing says which items those testlets hold. "
            "Give the item map, with --items."
        )
    sds = {spelled[fold(name)]: sd for name, sd in sds.items()}
    for name, testlet in zip(item_map.names, item_map.testlet_of(range(len(item_map.names))), strict=True):
        own = stated[name].values if name in stated else {}
        if testlet is None and (own.get("testlet_sd") or own.get("specific_slope")):
            raise InputError(
                f"{stated[name].place}: item {name} has a testlet effect but no testlet. Name its testlet."
            )
        if testlet and "testlet_sd" in own and sds.setdefault(testlet, own["testlet_sd"]) != own["testlet_sd"]:
            raise InputError(
                f"{stated[name].place}: the items of testlet {testlet} disagree on its SD. Make them agree."
            )
    if negative := [name for name, sd in sds.items() if sd < 0]:
        raise InputError(f"{table.origin.name}: testlet {listing(negative)} has a negative SD. Correct it.")
    return Parameters(origins, item_map, stated, sds, ability_sd)


def _wide(table: Table) -> dict[str, Stated]:
    columns: dict[str, int] = {}
    for k, heading in enumerate(table.header):
        if (name := _meaning(heading)) and columns.setdefault(name, k) != k:
            raise InputError(
                f"{table.origin.name}: both {table.header[columns[name]]} and {heading} give the {name}. Keep one."
            )
        if re.fullmatch(r"a([2-9]|\d\d)|a_specific", fold_name(heading)):
            raise InputError(
                f"{table.origin.name} has a second slope, {heading}. If it is on the item's testlet, put all such "
                "slopes in one column named specific_slope."
            )
    item = table.find(*ITEM_COLUMNS)
    if not any(name.startswith(("difficulty", "intercept")) for name in columns) or (
        item is None and _meaning(table.header[0])
    ):
        raise NoParameters(
            f"{table.origin.name} is neither a calibration nor a table of item parameters, which needs the columns "
            f"item, and difficulty or intercept. It has {listing(table.header, 12)}."
        )
    refuse_totals(table, item or 0)
    for name, like in _LIKE.items():
        for heading in table.header * (name not in columns):
            words = re.findall(r"[a-z0-9]+", fold_name(heading))
            if not _meaning(heading) and any(re.fullmatch(like, word) for word in words):
                raise InputError(
                    f"{table.origin.name} has no column {name}, but {heading} may be one. If it is, name it {name}; "
                    "if not, remove it."
                )
    cells, stated = {name: table.text(k).to_list() for name, k in columns.items()}, dict[str, Stated]()
    spelled: dict[str, str] = {}
    for row, name in enumerate(table.text(item or 0)):
        place = table.place(row)
        if name is None:
            raise InputError(f"{place}: the item has no name. Fill it in or remove the row.")
        read = {key: number(texts[row], place, f"the {key} of item {name}") for key, texts in cells.items()}
        values = {key: value for key, value in read.items() if value is not None}
        errors = {"difficulty": values.pop("se")} if "se" in values else {}
        if (weight := values.pop("weight", 1.0)) < 0:
            raise InputError(f"{place}: item {name} has a negative weight. Correct it.")
        name = spelled.setdefault(fold(name), name)
        if stated.setdefault(name, Stated(place, values, errors, weight=weight)).values != values:
            raise InputError(f"{place}: item {name} is listed again with other parameters. Keep one set.")
    return {name: own for name, own in stated.items() if own.values.keys() - {"testlet_sd"}}


def _long(table: Table, *columns: int) -> tuple[dict[str, Stated], dict[str, float], float | None]:
    stated, sds, ability_sd, se = dict[str, Stated](), dict[str, float](), None, table.find("se")
    errors = [None] * table.frame.height if se is None else table.text(se)
    for row, (unit, parameter, text, error) in enumerate(zip(*map(table.text, columns), errors, strict=True)):
        place, name = table.place(row), _meaning(parameter or "") or fold_name(parameter or "")
        if not unit or not parameter:
            raise InputError(f"{place}: the {'parameter' if unit else 'unit'} is blank. Fill it in or remove the row.")
        if name == "weight" or not (_meaning(name) or name == "ability_sd"):
            raise InputError(
                f"{place}: {parameter} of {unit} is not a parameter of an item or testlet. Correct or remove the row."
            )
        if (value := number(text, place, f"the {name} of {unit}")) is None:
            continue
        if name == "ability_sd":
            ability_sd = value
            continue
        own = None if name == "testlet_sd" else stated.setdefault(unit, Stated(place, {}, {}))
        if (own.values.setdefault(name, value) if own else sds.setdefault(unit, value)) != value:
            raise InputError(f"{place}: the {name} of {unit} is given twice. Keep one row.")
        if own and (spread := number(error, place, "the se")) is not None:
            own.errors[name] = spread
    return stated, sds, ability_sd


def read_weights(source: Source) -> tuple[dict[str, float], Origin]:
    """A table with the columns item and weight. A blank weight is left as it is."""
    table = read_table(
        source, "table of weights", lambda fields: sum(fold_name(f) in (*ITEM_COLUMNS, "weight") for f in fields)
    )
    step, weights = "A table of weights has the columns item and weight.", dict[str, float]()
    item, weight = table.require(ITEM_COLUMNS, step), table.require(("weight", "item_weight"), step)
    refuse_totals(table, item)
    for row, (name, text) in enumerate(zip(table.text(item), table.text(weight), strict=True)):
        value = number(text, table.place(row), f"the weight of item {name}" if name else "the weight")
        if value is not None and (name is None or weights.setdefault(name, value) != value):
            raise InputError(
                f"{table.place(row)}: this weight has no item, or its item has another already. Correct it."
            )
    return weights, table.origin
