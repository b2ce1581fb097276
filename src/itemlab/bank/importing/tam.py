"""The tables of a model from R's TAM: `$item`, `$item_irt` and `$xsi`.

TAM gives score k the predictor `B_k theta - AXsi_k`. Only `$item` holds all of that for every model.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from itemlab.bank.importing.columns import ROUNDING_TOLERANCE
from itemlab.bank.importing.conventions import PARTIAL_CREDIT, StatedBank, StatedItem
from itemlab.core.errors import InputError, InvalidTable, RepeatedEntry
from itemlab.tables.columns import parse_number, refuse_totals_row
from itemlab.tables.labels import natural_sort_key, normalize_column_name
from itemlab.tables.table import TextTable

_HEADING = re.compile(r"(se.)?xsi|axsi_?.cat\d+|b.cat\d+.dim\d+|alpha|beta|tau.cat\d+")
_STEP_NAME = re.compile(r"(?:(?P<item>.+)[_:])?(?P<kind>Cat|step)(?P<score>\d+)")


@dataclass(frozen=True, slots=True)
class _Row:
    place: str
    name: str
    values: dict[str, float]  # by heading, in lower case

    def numbered(self, pattern: str) -> list[float]:
        """The values of the columns such as tau.Cat1, tau.Cat2, ..., in the order of their numbers."""
        headings = sorted((heading for heading in self.values if re.fullmatch(pattern, heading)), key=natural_sort_key)
        return [self.values[heading] for heading in headings]

    def refusal(self, cause: str, code: str) -> InputError:
        return InputError(f"{self.place}: item {self.name} {cause}.", code=code, item=self.name)

    def value(self, heading: str) -> float:
        if heading not in self.values:
            raise InvalidTable(f"{self.place}: {self.name} has no {heading}. Fill it in, or remove the row.")
        return self.values[heading]


def is_tam_heading(heading: str) -> bool:
    return bool(_HEADING.fullmatch(normalize_column_name(heading)))


def _further_columns(table: TextTable) -> list[str]:
    names = "", "item", "parameter"
    return [
        heading for heading in table.header if not (is_tam_heading(heading) or normalize_column_name(heading) in names)
    ]


def columns_added_to_tam_table(table: TextTable) -> list[str]:
    """The columns without which this table would be read as TAM's `$item_irt` or `$xsi`."""
    headings = set(map(normalize_column_name, table.header))
    return _further_columns(table) if "xsi" in headings or {"alpha", "beta"} <= headings else []


def read_tam_table(table: TextTable) -> StatedBank | None:
    """The parameters, or None if the table does not have just the headings of one of TAM's."""
    headings, others = set(map(normalize_column_name, table.header)), _further_columns(table)
    read: Callable[[list[_Row]], Iterator[tuple[str, StatedItem]]]
    if any(heading.startswith("axsi") for heading in headings):
        read, caveat = _from_item, None
    elif {"alpha", "beta"} <= headings and not others:
        read, caveat = _from_item_irt, "guessing, nor a slope for each category of a polytomous 2PL item"
    elif "xsi" in headings and not others:
        read, caveat = _from_xsi, "slopes, guessing or facets, so it is read as a Rasch model"
    else:
        return None
    rows = _rows(table)
    if len({row.name for row in rows}) < len(rows):
        raise RepeatedEntry(f"{table.origin.name} lists an item twice. Keep one set of its parameters.")
    note = caveat and f"This table of TAM's holds no {caveat}. If the model has them, import its $item instead."
    return StatedBank(dict(read(rows)), note=note)


def _rows(table: TextTable) -> list[_Row]:
    name_column = table.find("item", "parameter") or 0
    refuse_totals_row(table, name_column)
    names = table.text(name_column)
    columns = {
        normalize_column_name(heading): table.text(k)
        for k, heading in enumerate(table.header)
        if is_tam_heading(heading) or normalize_column_name(heading) == "guess"
    }
    if not table.find("item", "parameter") and is_tam_heading(table.header[0]):
        raise InvalidTable(f"{table.origin.name} does not name its items. Save it with its row names.")
    rows = []
    for k, name in enumerate(names):
        if name is None:
            raise InvalidTable(f"{table.place(k)}: the item has no name. Fill it in or remove the row.")
        read = {key: parse_number(cells[k], table.place(k), f"the {key} of {name}") for key, cells in columns.items()}
        rows.append(_Row(table.place(k), name, {key: value for key, value in read.items() if value is not None}))
    return rows


def _partial_credit(place: str, values: dict[str, float], steps: list[float], kind: str = "difficulty") -> StatedItem:
    numbered = {f"{kind}_{k}": step for k, step in enumerate(steps, 1)}
    return StatedItem(place, values | numbered, {}, lowest=0, family=PARTIAL_CREDIT if len(steps) > 1 else None)


def _from_item(rows: list[_Row]) -> Iterator[tuple[str, StatedItem]]:
    for row in rows:
        intercepts = [-value for value in row.numbered(r"axsi_?.cat\d+")]
        loadings = np.array(row.numbered(r"b.cat\d+.dim0*1")[: len(intercepts)])
        if any(row.numbered(r"b.cat\d+.dim(?!0*1$)\d+")):
            raise row.refusal("loads on a second dimension, and itemlab imports one", "several_dimensions")
        if not intercepts or len(loadings) < len(intercepts):
            raise row.refusal("lacks an AXsi_ or a B for some category. Save the table again", "no_parameter")
        slope = float(loadings[-1] / len(loadings))
        if np.abs(loadings - slope * np.arange(1, len(loadings) + 1)).max() > ROUNDING_TOLERANCE:
            cause = 'has a slope for each category, as in the nominal model. Fit it with irtmodel = "GPCM"'
            raise row.refusal(cause, "unsupported_model")
        values = {"slope": slope, "guessing": row.values.get("guess", 0.0)}
        yield row.name, _partial_credit(row.place, values, intercepts, "intercept")


def _from_item_irt(rows: list[_Row]) -> Iterator[tuple[str, StatedItem]]:
    for row in rows:
        steps = [row.value("beta") + tau for tau in row.numbered(r"tau.cat\d+") or [0.0]]
        yield row.name, _partial_credit(row.place, {"slope": row.value("alpha")}, steps)


def _from_xsi(rows: list[_Row]) -> Iterator[tuple[str, StatedItem]]:
    """A row is an item's difficulty, its step (Q1_Cat1), its threshold (Q1_step1), or all items' threshold (Cat1).

    Thresholds are added to the difficulty, and the last is left out because they sum to 0.
    """
    located: dict[str, _Row] = {}
    steps: dict[str | None, list[_Row]] = {}
    for row in rows:
        if found := _STEP_NAME.fullmatch(row.name):
            steps.setdefault(found["item"], []).append(row)
            if int(found["score"]) != len(steps[found["item"]]):
                raise InvalidTable(f"{row.place}: the step before {row.name} is missing. Import the model's $item.")
        elif ":" in row.name:
            raise InputError(
                f"{row.place}: {row.name} is of a model with facets, which itemlab lacks.", code="unsupported_model"
            )
        else:
            located[row.name] = row
    for name, row in located.items():
        thresholds = [step.value("xsi") for step in steps.get(name) or steps.get(None, [])]
        difficulties = [row.value("xsi") + threshold for threshold in [*thresholds, -sum(thresholds)]]
        errors = {"difficulty": row.values["se.xsi"]} if "se.xsi" in row.values else {}
        yield name, replace(_partial_credit(row.place, {}, difficulties), errors=errors)
    for item_name, item_steps in steps.items():
        if item_name is not None and item_name not in located:
            yield item_name, _partial_credit(item_steps[0].place, {}, [step.value("xsi") for step in item_steps])
