"""A bank as one administration uses it: which items count, under which keys, on which forms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from itemlab.bank.bank import Bank
from itemlab.bank.stored_rules import require_calibrated_rules, stored_row_rules, stored_rows, with_stored_rules
from itemlab.calibration.saved.document import SavedForm, SavedRow
from itemlab.core.arrays import Flags, Floats, Ints
from itemlab.core.errors import UnknownName, counted, listing
from itemlab.responses.forms.forms import item_positions
from itemlab.responses.forms.inference import MIN_FORM_TAKERS
from itemlab.responses.item_map import ItemMap, Placement, has_roles
from itemlab.responses.persons import form_label
from itemlab.responses.scoring.blanks_and_codes import BlankRules
from itemlab.responses.scoring.keys import Key, key_without_answers
from itemlab.responses.scoring.parts import Parts
from itemlab.responses.scoring.rules import ItemRule, ScoringRules
from itemlab.responses.streaming.batch_scorer import BatchScorer, KnownForms
from itemlab.tables.labels import match_spelling

Keys = Mapping[str | None, Key]  # an item's key by form; under None, on any other form

# Without fixed forms, an item is usual in its testlet if it had this share of the takers of the commonest item there.
_USUAL_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class Administration:
    """Items are in the order of the item map, if there is one, and otherwise in that of the bank."""

    bank: Bank
    names: list[str]  # as the bank spells them
    weight: Floats  # 0 for an item that does not count
    max_score: Ints
    forms: KnownForms
    rows: tuple[ItemRule, ...]  # what persons answer: each item, or each of its parts
    row_forms: KnownForms
    positions: Ints  # [form, row]: the order of presentation

    @classmethod
    def of(cls, bank: Bank, item_map: ItemMap | None = None, read_with: ScoringRules | None = None) -> "Administration":
        """An item map chooses the items and gives their keys, and their roles and forms if it has those columns.

        Responses that are already read have settled what the map's keys mean, in the rules that they were `read_with`.
        """
        joined = None
        if item_map is not None:
            item_map = with_stored_rules(bank, item_map.by_row or item_map)
            require_calibrated_rules(bank, joined := item_map.joined())
        names = list(bank.records) if joined is None else match_spelling(joined.names, bank.records)
        weight = np.array([bank.weight(name) if name in bank.records else 0.0 for name in names])
        if joined is not None:
            weight = np.where(_promoted(bank, joined, names), 1.0 * joined.weight, weight * joined.operational)
        forms = _known_forms(bank, joined, names, weight > 0)
        rows = _stored_rows(bank) if item_map is None else mapped_rows(bank, item_map, read_with)
        parts = Parts.of([row.name for row in rows], [row.row for row in rows])
        row_forms = forms.by_row(parts)
        rows = [replace(row, counted=bool(counts)) for row, counts in zip(rows, row_forms.counted, strict=True)]
        max_score = parts.total(np.array([row.max_score for row in rows]))
        positions = _positions(bank, item_map, rows, row_forms)
        return cls(bank, names, weight, max_score, forms, tuple(rows), row_forms, positions)

    def on_forms(self, names: Sequence[str]) -> "Administration":
        """The same, if only these forms were given. Without any names, every form may have been."""
        if not names:
            return self
        known = [form_label(name) for name in self.forms.names]
        if unknown := [name for name in names if form_label(name) not in known]:
            advice = f"The forms are {listing(self.forms.names, 12)}." if known else "There are no fixed forms."
            raise UnknownName(f"There is no form named {listing(unknown)} to score with {self.bank.name}. {advice}")
        given = np.isin(known, [form_label(name) for name in names])
        return replace(self, forms=replace(self.forms, given=given), row_forms=replace(self.row_forms, given=given))

    def batch_scorer(self, rules: ScoringRules) -> BatchScorer:
        """A scorer of answers to the `rows` under these `scoring_rules`. Its scores are those of the items."""
        return BatchScorer(rules, self.row_forms, self.positions)

    @cached_property
    def possible_scores(self) -> list[Ints]:
        """Each item's possible scores, ascending."""
        possible: dict[str, list[Ints]] = {row.row.part_of or row.name: [np.zeros(1, np.int64)] for row in self.rows}
        for row in self.rows:
            possible[row.row.part_of or row.name].append(row.possible_scores)
        return [reduce(lambda sums, points: np.unique(sums[:, None] + points), scores) for scores in possible.values()]

    def scoring_rules(self, blanks: BlankRules) -> ScoringRules:
        """The rules by which to score answers, with these rules for blanks and codes."""
        return ScoringRules(self.bank.name, self.rows, blanks, stored=True)

    @property
    def counted_by_form(self) -> dict[str, Flags]:
        """Each form's items that count. Without fixed forms, the whole bank stands in."""
        forms = self.forms
        return dict(zip(forms.names, forms.items & forms.counted, strict=True)) or {"all items": forms.counted}


def _promoted(bank: Bank, item_map: ItemMap, names: list[str]) -> Flags:
    """The bank's field-test items that the map makes operational. An operational item must have been calibrated."""
    field_test = np.isin(names, [item.item for item in bank.saved.items if not item.operational])
    promoted = item_map.operational & has_roles(item_map) & field_test
    usable = [name for name, item in bank.records.items() if name in bank.entries or item.credit is not None]
    unknown = item_map.operational & ~np.isin(names, list(bank.records))
    if (lacking := unknown | (promoted & ~np.isin(names, usable))).any():
        raise UnknownName(
            f"{bank.name} has no parameters for {counted(lacking.sum(), 'operational item')} of "
            f"{item_map.origin.name}: {listing(np.array(names)[lacking])}. Correct the names, link those items first, "
            "or give them the role field_test."
        )
    return promoted


def _known_forms(bank: Bank, item_map: ItemMap | None, names: list[str], counts: Flags) -> KnownForms:
    """The forms that the item map declares, or else the bank's."""
    forms = bank.saved.forms or []
    if item_map is not None and item_map.forms:
        forms = [
            SavedForm(form, None, [names[place.item] for place in item_map.placements if place.form in (None, form)])
            for form in item_map.forms
        ]
    items = np.array([np.isin(names, form.items) for form in forms], bool).reshape(-1, len(names))
    trials = np.array([np.isin(names, form.trials) for form in forms], bool).reshape(-1, len(names))
    complete = np.ones(len(forms), bool)  # the map names every item that counts on the form
    if item_map is not None and not item_map.forms:
        stated_operational = item_map.operational & has_roles(item_map)
        items, trials = items | (trials & stated_operational), trials & ~stated_operational
        mapped = {*names, *match_spelling(item_map.excluded, bank.records)}
        complete = np.array([not any(map(bank.weight, set(form.items) - mapped)) for form in forms], bool)
    records = [bank.records.get(name) for name in names]
    testlet_number = {name: t for t, name in enumerate(bank.testlets)}
    testlet = np.array([testlet_number[record.testlet] if record and record.testlet else -1 for record in records])
    n_takers = np.array([(record.n_persons or 0) if record else 0 for record in records])
    max_takers = np.zeros(len(testlet_number) + 1)
    np.maximum.at(max_takers, testlet, n_takers)
    return KnownForms(
        tuple(form.form for form in forms),
        items,
        trials & counts,
        complete,
        np.ones(len(forms), bool),
        np.array([form.n_persons or 1 for form in forms], np.int64),
        np.array([not form.n_persons or form.n_persons >= MIN_FORM_TAKERS for form in forms], bool),
        bank.forms == {} and not forms,
        testlet,
        n_takers >= _USUAL_SHARE * max_takers[testlet],
        counts,
    )


def _positions(bank: Bank, item_map: ItemMap | None, rows: list[ItemRule], forms: KnownForms) -> Ints:
    """The order in the map, or else in the bank. A linked form without positions has the order of its list of items."""
    shown, listed = forms.items | forms.field_test_only, bank.saved.forms or []
    if item_map is not None:
        return item_positions(item_map.placements, forms.names, shown)
    number = {row.name: k for k, row in enumerate(rows)}
    placements = [
        Placement(number[row.item], form.form, None, place.position)
        for form in listed
        for name in ([*form.trials, *form.items] if bank.saved.links else bank.records)
        for row in bank.records[name].rows
        for place in row.placements
        if place.form in (None, form.form)
    ]
    return item_positions(placements, forms.names, shown)


def _stored_keys(row: SavedRow) -> Keys:
    return {place.form: key for place in row.placements if (key := place.scoring_key)}


def _stored_rows(bank: Bank) -> list[ItemRule]:
    return [
        ItemRule(row.item, row.max_score, _stored_keys(row), row=stored_row_rules(item, row))
        for item in bank.saved.items
        for row in item.rows
    ]


def mapped_rows(bank: Bank, item_map: ItemMap, read_with: ScoringRules | None) -> list[ItemRule]:
    """The map's rows with its keys and rules, under the bank's spellings and highest scores."""
    stored = [found and found[1] for found in stored_rows(bank, item_map)]
    keys = _keys(item_map, stored) if read_with is None else [row.keys for row in read_with.items]
    return [
        ItemRule(row.item if row else name, row.max_score if row else max(int(top), 1), row_keys, row=rules)
        for row, name, top, row_keys, rules in zip(
            stored, item_map.names, item_map.max_score, keys, item_map.rules, strict=True
        )
    ]


def _keys(item_map: ItemMap, stored: list[SavedRow | None]) -> list[Keys]:
    """The item map's keys. One that is also stored in the bank keeps the meaning that it has there."""
    keys: list[dict[str | None, Key]] = [{} for _ in item_map.names]
    stored_keys = [list(_stored_keys(row).values()) if row else [] for row in stored]
    for place in item_map.placements:
        known = stored_keys[place.item]
        is_option = any(place.blank_like_key in key.answers for key in known)  # such as NULL
        if written := place.blank_like_key if is_option else place.key:
            name, source = item_map.names[place.item], item_map.origin.name
            keys[place.item][place.form] = key_without_answers(replace(place, key=written), name, source, known)
    return list(keys)
