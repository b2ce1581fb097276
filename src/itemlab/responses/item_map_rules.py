"""Reading and checking an item map's scoring rules: `part_of`, `needs`, `scores`, `weight` and `mark_unit`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple, NoReturn

import numpy as np

from itemlab.core.errors import InputError, listing
from itemlab.responses.item_map import MAX_WEIGHT, ItemMap, at_cells
from itemlab.responses.scoring.marks import HIGHEST_SCORE, ROUNDING, are_multiples, common_unit, exact_unit
from itemlab.responses.scoring.parts import RowRules
from itemlab.responses.scoring.recoding import InvalidRecoding, Recoding
from itemlab.tables.columns import parse_number
from itemlab.tables.labels import normalize_label, normalize_value
from itemlab.tables.table import TextTable


class ItemProperties(NamedTuple):
    """What all the rows of one item must agree on. The fields are named as the map's columns are."""

    testlet: str | None
    role: str
    max_score: float | None
    key: bool  # whether it has one; the key itself may differ by form
    key_match: str | None
    part_of: str | None
    needs: str | None
    scores: Recoding | None
    weight: float | None
    mark_unit: float | None


def _invalid_rule(message: str, *items: str, **fields: Any) -> InputError:
    return InputError(message, code="invalid_scoring_rule", items=list(items), **fields)


def resolved_rules(source: str, rows: Mapping[str, ItemProperties]) -> tuple[RowRules, ...]:
    """Return the rules of the rows that are not excluded, with each `part_of` followed to the item that it ends in."""
    spelling = {normalize_label(row.testlet): row.testlet for row in rows.values() if row.testlet}
    spelling |= {normalize_label(name): name for name in rows}
    kept = {name: row for name, row in rows.items() if row.role != "excluded"}

    def spelled(name: str) -> str:
        return spelling.setdefault(normalize_label(name), name)

    needs = {name: spelled(row.needs) for name, row in kept.items() if row.needs}
    part_of = {name: whole for name, row in kept.items() if row.part_of and (whole := spelled(row.part_of)) != name}
    for column, links in ("needs", needs), ("part_of", part_of):
        try:
            TopologicalSorter({name: [other] for name, other in links.items()}).prepare()
        except CycleError as error:
            circle, verb = error.args[1][::-1], " needs " if column == "needs" else " is part of "
            message = f"{source}: {column} runs in a circle: {verb.join(circle)}. Leave it blank on one of them."
            raise _invalid_rule(message, *circle[1:], map_column=column) from None
        for name, other in links.items():
            if other in rows and other not in kept:
                message = f"{source}: {name} has {column} {other}, which is excluded. Exclude both, or change {column}."
                raise _invalid_rule(message, name, map_column=column)
    n_rows = Counter(spelled(row.part_of) for row in rows.values() if row.part_of)
    for name, whole in part_of.items():
        if n_rows[whole] == 1 and whole not in rows and whole != rows[name].testlet:
            message = f"{source}: {name} is part of {whole}, which is no row and has no other part. Check the spelling."
            raise _invalid_rule(message, name, map_column="part_of")

    def item_of(name: str) -> str:
        while name in part_of:
            name = part_of[name]
        return name

    wholes = set(map(item_of, part_of))
    return tuple(
        RowRules(item if (item := item_of(name)) in wholes else None, needs.get(name), row.scores)
        for name, row in kept.items()
    )


def check_parts(item_map: ItemMap) -> None:
    """Refuse parts that cannot be one item, and a row that needs one which its takers may not have."""
    if not any(rule.part_of or rule.needs for rule in item_map.rules):
        return
    source, names, every_form = item_map.origin.name, item_map.names, set(item_map.forms)
    number = {normalize_label(name): k for k, name in enumerate(names)}
    forms: list[set[str | None]] = [set() for _ in names]
    for row in item_map.placements:
        forms[row.item] |= {row.form} if row.form else every_form
    for k, (name, rule) in enumerate(zip(names, item_map.rules, strict=True)):
        if rule.needs is None:
            continue
        if (needed := number.get(normalize_label(rule.needs))) is None:
            raise _invalid_rule(
                f"{source}: {name} needs {rule.needs}, which has no row. Name one row.", name, map_column="needs"
            )
        if item_map.operational[k] > item_map.operational[needed]:
            cause = "is a field-test item, on which no score may depend. Give both one role"
        elif not forms[k] <= forms[needed]:
            cause = f"is not on form {listing(sorted(map(str, forms[k] - forms[needed])))}. Put both on it, or neither"
        else:
            continue
        raise _invalid_rule(f"{source}: {name} needs {rule.needs}, which {cause}.", name, map_column="needs")

    parts = item_map.parts
    for item, rows in zip(parts.names, parts.rows, strict=True):
        if not parts.is_part[rows[0]]:
            continue
        testlets, stated = set(item_map.testlet_of(rows)), rows[np.isfinite(item_map.stated_weight[rows])]
        weighted_as_whole = [names[row] for row in stated] == [item]
        if len(testlets) > 1:
            places = listing(sorted(testlet or "none" for testlet in testlets))
            cause = f"are in different passages ({places}). Give them one testlet"
        elif item in item_map.testlets and item not in testlets and item not in names:
            cause = f"are not in the passage {item}. Correct their testlet, or give the item another name"
        elif len(set(item_map.operational[rows])) > 1:
            cause = "are operational and field_test. Give them one role, or leave part_of blank on the field-test rows"
        elif any(forms[row] != forms[rows[0]] for row in rows):
            cause = "are not all on the same forms. Put every part on each form that has the item"
        elif len(set(item_map.weight_of_marks[rows])) > 1 and not weighted_as_whole:
            cause = "differ in weight. Give each the item's weight; to give one part more points, use its max_score"
        else:
            continue
        listed = [names[row] for row in rows]
        raise _invalid_rule(
            f"{source}: the parts of {item} ({listing(listed)}) {cause}.", *listed, map_column="part_of"
        )


def with_stated_units(item_map: ItemMap, rows: Sequence[ItemProperties]) -> ItemMap:
    """Give the map its highest scores, in units that fit the marks that it states. The answers may show finer ones."""
    max_marks = np.array([row.max_score or (max(1, *row.scores.values) if row.scores else -1) for row in rows], float)
    unit, rules, parts, source = np.ones(len(rows)), list(item_map.rules), item_map.parts, item_map.origin.name
    for item, numbers in zip(parts.names, parts.rows, strict=True):
        tops = np.array([abs(max_marks[k]) for k in numbers if max_marks[k] > 0 or rows[k].key])
        marks = {*tops.tolist(), *(mark for k in numbers if (scores := rows[k].scores) for mark in scores.values)}
        if stated := {value for k in numbers if (value := rows[k].mark_unit)}:
            if len(stated) > 1:
                raise _invalid_rule(
                    f"{source}: the parts of {item} differ in mark_unit. Give them the same.",
                    item,
                    map_column="mark_unit",
                )
            unit[numbers] = _rounding_unit(stated.pop(), float(tops.sum()), marks, item, source)
            for k in numbers:
                rules[k] = replace(rules[k], rounds=True)
        elif any(mark % 1 for mark in marks):
            if (found := common_unit(marks, float(tops.sum()))) is None:
                listed = listing(f"{mark:g}" for mark in sorted(marks))
                raise _invalid_rule(
                    f"{source}: the marks of {item} ({listed}) have no common unit. Round them.",
                    item,
                    map_column="scores",
                )
            unit[numbers] = found
    return replace(item_map, rules=tuple(rules)).with_units(unit, max_marks)


def _rounding_unit(stated: float, full_marks: float, marks: set[float], item: str, source: str) -> float:
    """The exact value of a `mark_unit`: 0.33 is a third of one mark, and 0.335 of 0.67."""
    if not full_marks:
        raise _invalid_rule(
            f"{source}: {item} has a mark_unit, but no max_score. Fill that in.", item, map_column="max_score"
        )
    n_steps = max(round(full_marks / stated), 1)
    unit = exact_unit(full_marks / n_steps)
    if (
        n_steps > HIGHEST_SCORE
        or abs(unit - stated) > ROUNDING / 2
        or not are_multiples(np.array([*marks]), unit).all()
    ):
        raise _invalid_rule(
            f"{source}: the mark_unit of {item}, {stated:g}, must go into its max_score and any scores a whole number "
            f"of times, up to {HIGHEST_SCORE}. Correct it.",
            item,
            map_column="mark_unit",
        )
    return unit


def recoding_and_weight(
    table: TextTable, row: int, name: str, filled: Mapping[str, str], max_marks: float | None
) -> tuple[Recoding | None, float | None]:
    def refuse(cause: str, column: str = "scores") -> NoReturn:
        raise _invalid_rule(
            f"{table.place(row)}: item {name} has {cause}", name, **at_cells(table, column, row)
        ) from None

    if filled.keys().isdisjoint({"weight", "scores"}):
        return None, None
    try:
        weight = parse_number(filled.get("weight"), table.place(row), f"the weight of item {name}")
    except InputError as error:
        error.fields |= at_cells(table, "weight", row)
        raise
    if weight is not None and not 0 <= weight <= MAX_WEIGHT:
        refuse(f"the weight {filled['weight']}. Use a number from 0 to {MAX_WEIGHT:,}, or a blank for 1.", "weight")
    if "scores" not in filled:
        return None, weight
    try:
        recoding = Recoding.parse(filled["scores"])
    except InvalidRecoding as fault:
        refuse(f"scores {filled['scores']}, but {fault}. Write it as in 70-79=0; 10-19=1; 20-29=2.")
    if max(recoding.values) > (top := max_marks or HIGHEST_SCORE):
        refuse(f"scores up to {max(recoding.values):g}, and its max_score can be only {top:g}. Correct one of them.")
    if normalize_value(filled.get("key"))[:1].isalpha() and any(map(str.isdecimal, recoding.points)):
        refuse(
            f"the key {filled['key']} and scores {filled['scores']}, which must list answers and not points. To credit "
            "everyone, write all=1."
        )
    return recoding, weight
