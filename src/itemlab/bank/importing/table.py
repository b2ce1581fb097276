"""Item parameters as other programs table them: a row per item, or the rows of a `parameters.csv`."""

import math
import re
from dataclasses import dataclass, replace

import polars as pl

from itemlab.bank.importing import conventions
from itemlab.bank.importing.columns import (
    find_columns,
    meaning_of,
    refuse_ambiguous_headings,
    refuse_unread_parameters,
    stem_of,
)
from itemlab.bank.importing.conventions import CUMULATIVE, PARTIAL_CREDIT, StatedBank, StatedItem
from itemlab.bank.importing.options import ReadCalibrationOptions
from itemlab.bank.importing.tam import columns_added_to_tam_table, is_tam_heading, read_tam_table
from itemlab.core.errors import (
    InputError,
    InputsDisagree,
    InvalidTable,
    MissingColumn,
    RepeatedEntry,
    TooLittleData,
    listing,
)
from itemlab.core.options import Source
from itemlab.core.spelling import option
from itemlab.irt.model.specification import Model
from itemlab.responses.item_map import ITEM_COLUMNS, ItemMap
from itemlab.responses.item_map_reading import read_item_map
from itemlab.responses.scoring.marks import HIGHEST_SCORE
from itemlab.tables.columns import parse_number, refuse_totals_row
from itemlab.tables.files import Origin
from itemlab.tables.labels import normalize_column_name, normalize_label
from itemlab.tables.table import TextTable, read_table

_MAP_COLUMNS = ("testlet", "key", "role", "max_score")
_POPULATION = ("ability_mean", "ability_sd", "ability_variance")
_MODEL_HEADING = r"(item_?|irt_?)?(model|type|family|link|metric)(_?(name|type))?"
_FAMILIES = {
    CUMULATIVE: r"graded(response)?|gr|grm|sgr|samejima|cumulative",
    PARTIAL_CREDIT: r"(generali[sz]ed)?partialcredit|g?pcm?|2ppc|gpcmirt|rsm|ratingscale",
}
_PROBIT = r".*(probit|ogive|pno).*|normal"
_WITH_SLOPE = r"[234]plm?|gpcm?|2ppc|gr|grm|graded(response)?"
_UNSUPPORTED = r"nominal.*|sequential|tutz|ideal|ggum|grsm(irt)?|monopoly|spline|cll|ull|.*nrm|pc[23]pl|lca"


class NoParameters(InputError):
    """The table holds no item parameters, so it may be a table of responses."""


@dataclass(frozen=True, slots=True, eq=False)
class ImportedParameters:
    """The parameters of a test's items, testlets and population, as another program's file gives them."""

    origins: dict[str, Origin]
    item_map: ItemMap
    items: dict[str, StatedItem]  # by their names in the map
    testlet_sd: dict[str, float]
    ability_mean: float | None = None
    ability_sd: float | None = None
    unit_slopes: bool = True  # whether all are 1, so that they cannot have absorbed the SD of ability
    note: str | None = None  # what the file cannot show, for the user to check


def map_of_names(names: list[str], origin: Origin) -> ItemMap:
    """A map that only names the items."""
    return replace(read_item_map(pl.DataFrame({"item": names})), origin=origin)


def _under_map_names(stated: dict[str, StatedItem], item_map: ItemMap) -> dict[str, StatedItem]:
    """The items under the map's spelling, less those that it excludes."""
    spelled = {normalize_label(name): name for name in item_map.names}
    known = {*spelled, *map(normalize_label, item_map.excluded)}
    if unknown := [name for name in stated if normalize_label(name) not in known]:
        raise InputsDisagree(
            f"{stated[unknown[0]].place}: {item_map.origin.name} does not name {listing(unknown)}. Add them "
            "to it, or correct the names."
        )
    return {spelled[normalize_label(name)]: item for name, item in stated.items() if normalize_label(name) in spelled}


def read_parameter_table(
    source: Source, item_map: ItemMap | None, options: ReadCalibrationOptions
) -> ImportedParameters:
    """Read a wide or a long table. Without an item map, its columns `testlet`, `key`, `role` and so on serve as one."""
    table = read_table(source, "table of item parameters", lambda fields: sum(map(_is_heading, fields)))
    if from_tam := read_tam_table(table):
        return from_known_format(from_tam, table.origin, item_map, options)
    origins = {"calibration": table.origin} | ({"item map": item_map.origin} if item_map else {})
    long = [k for k in map(table.find, ("unit", "parameter", "estimate")) if k is not None]
    if len(long) == 3:
        stated, sds, population = _read_long(table, *long)
        headings = table.text(long[1]).to_list()
        item_map = item_map or map_of_names(list(stated), table.origin)
    else:
        columns, unread = find_columns(table, options.ignore_columns)
        (stated, population), sds = _read_wide(table, columns, unread, options), {}
        headings = [table.header[k] for k in columns.values()]
        item_map = _map_for(table, source, item_map)
    stated = _under_map_names(stated, item_map)
    as_stated, stated = stated, _in_one_convention(stated, item_map, headings, options)
    unit_slopes = _has_unit_slopes(as_stated) or _has_unit_slopes(stated)
    stated, item_map = conventions.as_bifactor(stated, item_map, confirmed=options.testlet_effect == "free")
    sds = _testlet_sds(stated, sds, item_map, table.origin.name)
    spread = population.get("ability_sd", population.get("ability_variance"))
    if spread is not None and spread <= 0:
        raise InputError(f"{table.origin.name}: the SD of ability is not above 0. Correct it.", code="invalid_sd")
    sd = math.sqrt(spread) if spread and "ability_sd" not in population else spread
    return ImportedParameters(origins, item_map, stated, sds, population.get("ability_mean"), sd, unit_slopes)


def from_known_format(
    bank: StatedBank, origin: Origin, item_map: ItemMap | None, options: ReadCalibrationOptions
) -> ImportedParameters:
    """Join a file of TAM, flexMIRT, BILOG or PARSCALE to the item map and the user's options."""
    options.refuse_for("a file whose layout is known", ["steps", "ignore_columns"])
    if not bank.items:
        raise TooLittleData(f"{origin.name} gives no item any parameters. Check the file.")
    origins = {"calibration": origin} | ({"item map": item_map.origin} if item_map else {})
    item_map = item_map or map_of_names(list(bank.items), origin)
    stated = _with_constant_and_lowest_score(_under_map_names(bank.items, item_map), options)
    unit_slopes = _has_unit_slopes(stated)
    stated, item_map = conventions.as_bifactor(stated, item_map, confirmed=options.testlet_effect == "free")
    sds = _testlet_sds(stated, {}, item_map, origin.name)
    return ImportedParameters(
        origins, item_map, stated, sds, bank.ability_mean, bank.ability_sd, unit_slopes, bank.note
    )


def _is_heading(field: str) -> bool:
    return (
        bool(meaning_of(field))
        or is_tam_heading(field)
        or normalize_column_name(field) in (*ITEM_COLUMNS, "parameter", "estimate")
    )


def _has_unit_slopes(items: dict[str, StatedItem]) -> bool:
    """To two decimals, since a Rasch item is also written as 1.7 times 0.588."""
    return all(round(item.values.get("slope", 1), 2) == 1 for item in items.values())


def _map_for(table: TextTable, source: Source, item_map: ItemMap | None) -> ItemMap:
    """The user's map, which must not leave out what the table says of the items; or else the table as one."""
    if item_map is not None:
        for name in _MAP_COLUMNS:
            if (k := table.find(name)) is not None and table.text(k).count() and item_map.column(name) is None:
                raise InputError(
                    f"{table.origin.name} has the column {name}, but {item_map.origin.name}, which takes its place as "
                    "the item map, does not. Move the column there.",
                    code="column_not_in_map",
                )
        return item_map
    if table.find(*ITEM_COLUMNS) is not None:
        return read_item_map(source).joined()
    columns = {name: table.text(k) for k, name in enumerate(table.header) if k and name}
    return replace(read_item_map(pl.DataFrame({"item": table.text(0)} | columns)), origin=table.origin)


def _in_one_convention(
    stated: dict[str, StatedItem], item_map: ItemMap, headings: list[str], options: ReadCalibrationOptions
) -> dict[str, StatedItem]:
    stems = {stem_of(name) for name in headings if re.fullmatch(r"(difficulty|intercept)_\d+", meaning_of(name) or "")}
    max_scores = dict(zip(item_map.names, item_map.max_score.tolist(), strict=True))
    as_itemlab_writes = stems <= {"difficulty", "intercept"}
    stated = {
        name: conventions.without_placeholders(name, item, max_scores[name], may_skip_scores=as_itemlab_writes)
        for name, item in stated.items()
    }
    conventions.refuse_padding(stated, max_scores)
    stated = conventions.with_absolute_steps(
        stated, stems, options.steps, cumulative=Model(options.model or "2pl").cumulative
    )
    return _with_constant_and_lowest_score(stated, options)


def _with_constant_and_lowest_score(
    stated: dict[str, StatedItem], options: ReadCalibrationOptions
) -> dict[str, StatedItem]:
    lacking = [name for name, item in stated.items() if "constant" not in item.values]
    has_constants = any(item.values.get("constant", 1) != 1 for item in stated.values())
    if options.constant is None and lacking and has_constants:
        raise stated[lacking[0]].refusal(
            lacking[0], "has no scaling constant, as others do. Fill it in, with 1 for none", "no_parameter"
        )
    for name, item in stated.items():
        if item.lowest is None and item.n_steps > 1 and options.lowest_score is not None:
            item = replace(item, lowest=int(options.lowest_score))
        stated[name] = conventions.with_constant_applied(name, item, options.constant)
    return stated


def _testlet_sds(
    stated: dict[str, StatedItem], sds: dict[str, float], item_map: ItemMap, source: str
) -> dict[str, float]:
    """From a long table's `sds`, or from the items' rows."""
    spelled = {normalize_label(name): name for name in item_map.testlets}
    if lacking := [name for name in sds if normalize_label(name) not in spelled]:
        raise MissingColumn(
            f"{source} has SDs for {listing(lacking)}, but nothing says which items those testlets hold. "
            f"Give the item map, with {option('items')}."
        )
    sds = {spelled[normalize_label(name)]: sd for name, sd in sds.items()}
    for name, testlet in zip(item_map.names, item_map.testlet_of(range(len(item_map.names))), strict=True):
        values = stated[name].values if name in stated else {}
        if testlet is None and (values.get("testlet_sd") or values.get("specific_slope")):
            raise stated[name].refusal(name, "has a testlet effect but no testlet. Name its testlet", "no_testlet")
        if testlet and "testlet_sd" in values and sds.setdefault(testlet, values["testlet_sd"]) != values["testlet_sd"]:
            raise InvalidTable(
                f"{stated[name].place}: the items of testlet {testlet} disagree on its SD. Make them agree."
            )
    if negative := [name for name, sd in sds.items() if sd < 0]:
        raise InvalidTable(f"{source}: testlet {listing(negative)} has a negative SD. Correct it.")
    return sds


def _read_wide(
    table: TextTable, columns: dict[str, int], unread: list[int], options: ReadCalibrationOptions
) -> tuple[dict[str, StatedItem], dict[str, float]]:
    """The items, and what their rows say of the population."""
    item_column = table.find(*ITEM_COLUMNS)
    if not any(name.startswith(("difficulty", "intercept")) for name in columns) or (
        item_column is None and meaning_of(table.header[0])
    ):
        if added := columns_added_to_tam_table(table):
            raise NoParameters(
                f"{table.origin.name} has the columns of a table from TAM, and also {listing(added)}. If it is TAM's, "
                f"remove what was added, and give any testlets or keys with {option('items')}. If it is not, name its "
                "columns item, slope, and difficulty or intercept.",
                code="no_parameters",
                columns=added,
            )
        raise NoParameters(
            f"{table.origin.name} is neither a calibration nor a table of item parameters, which needs the columns "
            f"item, and difficulty or intercept. It has {listing(filter(None, table.header), 12)}.",
            code="no_parameters",
        )
    refuse_totals_row(table, item_column or 0)
    refuse_unread_parameters(table, columns, [k for k in unread if k != (item_column or 0)])
    refuse_ambiguous_headings(table, columns)
    cells = {name: table.text(k).to_list() for name, k in columns.items()}
    ignored = set(map(normalize_column_name, options.ignore_columns))
    labels = [
        table.text(k).to_list()
        for k, name in enumerate(map(normalize_column_name, table.header))
        if re.fullmatch(_MODEL_HEADING, name) and name not in ignored
    ]
    headings = {name: normalize_column_name(table.header[k]).removeprefix("items.") for name, k in columns.items()}
    from_mirt = (headings.get("slope"), headings.get("intercept_1")) == ("a1", "d1") and (
        not table.header[0] or "upper" in headings or "category_score_0" in headings
    )
    probit = Model(options.model or "2pl").probit
    stated, population, spelled = dict[str, StatedItem](), dict[str, float](), dict[str, str]()
    for row, name in enumerate(table.text(item_column or 0)):
        place = table.place(row)
        if name is None:
            raise InvalidTable(f"{place}: the item has no name. Fill it in or remove the row.")
        read = {key: parse_number(texts[row], place, f"the {key} of item {name}") for key, texts in cells.items()}
        values = {key: value for key, value in read.items() if value is not None}
        for key in values.keys() & _POPULATION:
            if population.setdefault(key, values[key]) != values.pop(key):
                raise InputError(
                    f"{place}: the {key} is not that of the rows above. Make them agree.", code="two_groups"
                )
        name = spelled.setdefault(normalize_label(name), name)
        item = replace(_stated_item(name, place, values), as_mirt_graded=from_mirt)
        item = _with_model_labels(name, item, [column[row] for column in labels], probit=probit)
        if replace(stated.setdefault(name, item), place=place, errors=item.errors) != item:
            raise RepeatedEntry(f"{place}: item {name} is listed again with other parameters. Keep one set.")
    return {name: item for name, item in stated.items() if item.values.keys() - {"testlet_sd", "constant"}}, population


def _stated_item(name: str, place: str, values: dict[str, float]) -> StatedItem:
    errors = {"difficulty": values.pop("se")} if "se" in values else {}
    weight, lowest = values.pop("weight", 1.0), values.pop("lowest_score", None)
    item = StatedItem(place, values, errors, None if lowest is None else int(lowest), weight)
    if weight < 0:
        raise item.refusal(name, "has a negative weight. Correct it", "invalid_weight")
    if lowest is not None and lowest not in range(HIGHEST_SCORE):
        raise item.refusal(name, "needs a whole number from 0 as its lowest_score. Correct it", "invalid_lowest_score")
    return item


def _with_model_labels(name: str, item: StatedItem, labels: list[str | None], *, probit: bool) -> StatedItem:
    """With the family that a column such as `model` or `itemtype` names. A label such as MC says nothing."""
    if not item.values:
        return item
    for label in filter(None, labels):
        word = re.sub(r"[\W_]|model$", "", normalize_label(label))
        if re.fullmatch(_UNSUPPORTED, word):
            raise item.refusal(name, f"follows the model {label}, which itemlab lacks. Remove it", "unsupported_model")
        if re.fullmatch(_PROBIT, word) and not probit:
            raise item.refusal(
                name,
                f"is marked {label}. For the normal ogive, give {option('model', '1pno')}, 2pno or 3pno; for a "
                f"logistic curve in the normal metric, give {option('constant', 1.7)} and name that column with "
                f"{option('ignore_columns')}",
                "ambiguous_link",
            )
        for parameter, pattern in ("slope", _WITH_SLOPE), ("guessing", r"[34]plm?|3pno"), ("upper", r"4plm?"):
            if re.fullmatch(pattern, word) and parameter not in item.values and item.n_steps == 1:
                raise item.refusal(
                    name, f"is marked {label}, but has no {parameter}. Give it in a column of that name", "no_parameter"
                )
        family = next((family for family, pattern in _FAMILIES.items() if re.fullmatch(pattern, word)), item.family)
        item = replace(item, family=family)
    return item


def _read_long(table: TextTable, *columns: int) -> tuple[dict[str, StatedItem], dict[str, float], dict[str, float]]:
    """The items, the testlets' SDs, and the population's mean and SD."""
    stated, sds, population, se = dict[str, StatedItem](), dict[str, float](), dict[str, float](), table.find("se")
    errors = [None] * table.frame.height if se is None else table.text(se)
    ability: dict[str, str] = {}  # the unit that gave each of the population's parameters
    for row, (unit, parameter, text, error) in enumerate(zip(*map(table.text, columns), errors, strict=True)):
        place = table.place(row)
        if not unit or not parameter:
            raise InvalidTable(
                f"{place}: the {'parameter' if unit else 'unit'} is blank. Fill it in or remove the row."
            )
        if (name := meaning_of(parameter)) in (None, "weight", "se", "lowest_score"):
            raise InvalidTable(
                f"{place}: {parameter} of {unit} is not a parameter of an item or testlet. Correct or remove the row."
            )
        if (value := parse_number(text, place, f"the {name} of {unit}")) is None:
            continue
        if name in _POPULATION:
            if (first := ability.setdefault(name, unit)) != unit:
                raise InputError(
                    f"{place}: {first} and {unit} each have an {name}, so the table is of several abilities, and "
                    "lacks their correlations. Give the calibration.json of that fit.",
                    code="several_abilities",
                )
            earlier = population.setdefault(name, value)
        elif name == "testlet_sd":
            earlier = sds.setdefault(unit, value)
        else:
            item = stated.setdefault(unit, StatedItem(place, {}, {}))
            earlier = item.values.setdefault(name, value)
            if (spread := parse_number(error, place, "the se")) is not None:
                item.errors[name] = spread
        if earlier != value:
            raise RepeatedEntry(f"{place}: the {name} of {unit} is given twice. Keep one row.")
    return stated, sds, population


def read_weights(source: Source) -> tuple[dict[str, float], Origin]:
    """A table with the columns item and weight. A blank weight is left as it is."""
    headings = (*ITEM_COLUMNS, "weight")
    table = read_table(source, "table of weights", lambda row: sum(normalize_column_name(f) in headings for f in row))
    step, weights = "A table of weights has the columns item and weight.", dict[str, float]()
    item, weight = table.require(ITEM_COLUMNS, step), table.require(("weight", "item_weight"), step)
    refuse_totals_row(table, item)
    for row, (name, text) in enumerate(zip(table.text(item), table.text(weight), strict=True)):
        value = parse_number(text, table.place(row), f"the weight of item {name}" if name else "the weight")
        if value is not None and (name is None or weights.setdefault(name, value) != value):
            raise InvalidTable(
                f"{table.place(row)}: this weight has no item, or its item has another already. Correct it."
            )
    return weights, table.origin
