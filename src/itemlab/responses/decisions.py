"""Decisions about items, from a project file or a review, and the item map as they amend it."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import numpy as np
import polars as pl

from itemlab.core.errors import InputsDisagree, UnknownName, listing
from itemlab.core.findings import Finding
from itemlab.responses.item_map import KEY_COLUMNS, ItemMap, columns_named
from itemlab.tables.labels import normalize_label, normalize_value


class Decision(msgspec.Struct, frozen=True):
    """To keep a key or accept a link overrules the one `doubt` that is named. The other actions amend the map."""

    action: Literal["rekey", "credit", "exclude", "keep", "accept"]
    item: str | None = None
    form: str | None = None
    key: str | None = None  # the one that was doubted
    new_key: str | None = None
    doubt: str | None = None
    reason: str = ""

    @property
    def amends_map(self) -> bool:
        return self.action not in ("keep", "accept")

    @property
    def subject(self) -> str:
        return f"{self.item}{f' on form {self.form}' if self.form else ''}"

    def findings(self) -> list[Finding]:
        """What was decided about an item. The key and the reason stand apart, so that a copy can leave them out."""
        what, detail = {
            "rekey": (
                f"The key of {self.subject} was corrected",
                f"The key of {self.subject} was {self.key}, and is {self.new_key}.",
            ),
            "credit": (f"{self.item} was credited to everyone", ""),
            "exclude": (f"{self.item} was excluded", ""),
            "keep": (f"The scoring of {self.subject} was kept", ""),
        }[self.action]
        detail = f"{detail} The reason for {self.item}: {self.reason}".strip() if self.reason else detail
        decided = Finding("item_decided", f"{what} after review.", item=self.item, action=self.action)
        return [decided, Finding("key_decided", detail, reveals_key=True, item=self.item)] if detail else [decided]

    def unused(self) -> Finding:
        about = f"on {self.subject}" if self.item else "to accept the totals, calibration or link"
        return Finding("decision_unused", f"The recorded decision {about} applies to nothing in this run.")


def amended_map(item_map: ItemMap, decisions: Sequence[Decision]) -> tuple[pl.DataFrame, list[Finding]]:
    """The map's table after these decisions, in order, and what was done. To exclude an item excludes its parts."""
    header, rows, notes = item_map.table.columns, item_map.table.to_dicts(), []
    key = _column(header, *KEY_COLUMNS)
    form, former_key = _column(header, "form"), _column(header, "former_key")
    rows_of: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        rows_of.setdefault(normalize_label(row[item_map.item_column]), []).append(row)
    parts_of: dict[str, list[str]] = {}
    for name, rule in zip(item_map.names, item_map.rules, strict=True):
        if rule.part_of:
            parts_of.setdefault(normalize_label(rule.part_of), []).append(name)
    full_marks = dict(zip(map(normalize_label, item_map.names), np.abs(item_map.max_marks), strict=True))
    for decision in decisions:
        name = normalize_label(decision.item or "")
        named, parts = rows_of.get(name, []), parts_of.get(name, [])
        if parts and decision.action == "exclude":
            named = [row for part in parts for row in rows_of[normalize_label(part)]]
        if parts and not named:
            raise InputsDisagree(
                f"{decision.item} is made of parts. To {decision.action} it, name one of them: {listing(parts)}."
            )
        if not named:
            raise UnknownName(f"A decision names {decision.item}, which {item_map.origin.name} lacks. Remove it.")
        is_rekey, on_form = decision.action == "rekey", named
        if (
            is_rekey
            and decision.form
            and not (on_form := [row for row in named if _same(row.get(form), decision.form)])
        ):
            raise InputsDisagree(
                f"To rekey {decision.subject}, {item_map.origin.name} must have a row for that item on each form."
            )
        # A blank key is one that comes from a row of keys in the responses, which is then held to `former_key`.
        doubted = [row for row in on_form if not normalize_value(row.get(key)) or _same(row[key], decision.key)]
        if is_rekey and not doubted and any(_same(row[key], decision.new_key) for row in on_form):
            notes.append(decision.unused())  # the map has been corrected
            continue
        if decision.key and not doubted:
            raise InputsDisagree(
                f"A decision is about the key {decision.key} of {decision.subject}, but that is not its key in "
                f"{item_map.origin.name}. Remove the decision, or correct the map."
            )
        if is_rekey:
            for row in doubted:
                row[key], row[former_key] = decision.new_key, row.get(former_key) or decision.key
        else:
            cells = {"credit": ("scores", f"all={full_marks.get(name, 1):.9g}"), "exclude": ("role", "excluded")}
            column, value = cells[decision.action]
            for row in named:
                row[_column(header, column)] = value
        notes += decision.findings()
    columns = dict.fromkeys([*header, *(name for row in rows for name in row)], pl.String)
    return pl.DataFrame(rows, columns), notes


def _column(header: Sequence[str], *names: str) -> str:
    """The map's own spelling of a column, if it has one."""
    return next(iter(columns_named(header, *names)), names[0])


def _same(one: str | None, other: str | None) -> bool:
    return normalize_label(one or "") == normalize_label(other or "")
