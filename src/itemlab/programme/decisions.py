"""The decisions that a project file records."""

from typing import Any

import msgspec

from itemlab.core.errors import InvalidOption
from itemlab.programme.settings import require_known
from itemlab.responses.decisions import Decision

_NEEDED = {
    "rekey": ("item", "key", "new_key"),
    "credit": ("item",),
    "exclude": ("item",),
    "keep": ("item", "doubt"),
    "accept": ("doubt",),
}


def read_decisions(tables: Any, place: str) -> list[Decision]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InvalidOption(f"{place}: each decision is a table under that heading, with its double brackets.")
    decisions = []
    for number, table in enumerate(tables, 1):
        require_known(table, Decision.__struct_fields__, f"{place} {number}")
        try:
            decision = msgspec.convert(
                {name: str(value) if type(value) is int else value for name, value in table.items()}, Decision
            )
        except msgspec.ValidationError as error:
            raise InvalidOption(
                f"{place} {number}: {error}. Each value is text in quotes, and action is one of {', '.join(_NEEDED)}."
            ) from None
        for name in _NEEDED[decision.action]:
            if not (getattr(decision, name) or "").strip():
                raise InvalidOption(f"{place} {number}: to {decision.action} needs {name}.", setting=name)
        if decision.action == "accept" and decision.item:
            raise InvalidOption(f"{place} {number}: accept is for a doubt about a whole test. For an item, write keep.")
        decisions.append(decision)
    return decisions
