"""Answers to scores: keys, omissions, and the checks that stop a stray code."""

import re
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from itemlab.core.arrays import Index, Ints
from itemlab.core.errors import InputError, listing
from itemlab.data.answers import Answers
from itemlab.data.blanks import Blanks, Sittings
from itemlab.data.forms import Forms, find_forms, places
from itemlab.data.item_map import HIGHEST_SCORE, ItemMap
from itemlab.data.keys import check_keys, right_options
from itemlab.data.rows import Rows
from itemlab.data.rules import Kind, Rules

MOST_CATEGORIES = 32
NAME_THE_CODE = "If it is a code, name it with --omitted (scored 0), --missing, --not-reached or --not-presented"


@dataclass(frozen=True, slots=True, eq=False)
class Options:
    """What each person chose. The value `version * len(tokens) + k` stands for `tokens[k]`, and token 0 for a blank.

    A version is an item under one key. An item has several only where its key differs by form.
    """

    rows: Rows
    tokens: list[str]
    item: Ints  # of each version
    key: list[tuple[str, ...]]  # of each version; empty if the item came scored
    score: Ints  # [version, token]
    omitted: list[int]  # the tokens that are scored 0 without being an answer
    version: list[int]  # of each row of the item map
    notes: list[str]
    kinds: Ints  # of each token
    blanks: Rows | None  # those that a long file lists, as item * len(tokens)
    missing: Rows | None  # the answers with a code that is left out, numbered likewise


def score_answers(answers: Answers, kinds: Ints, item_map: ItemMap, rules: Rules) -> tuple[Options, Forms, Blanks]:
    """Find the forms, score every answer, and add a 0 for each blank that counts as wrong. `kinds` are by token."""
    tokens, n_items, keyed = answers.tokens, len(item_map.names), item_map.keyed
    counts = answers.counts(n_items)

    def cells_of(*wanted: Kind) -> Rows | None:
        own = np.isin(kinds, wanted)
        return answers.only(own, n_items).rows if counts[:, own].any() else None

    listed, unpresented = cells_of(Kind.BLANK), cells_of(Kind.NOT_PRESENTED)
    unreached_codes = [Kind.NOT_REACHED] * (rules.not_reached_as == "missing")
    coded = cells_of(Kind.MISSING, Kind.NOT_PRESENTED, *unreached_codes)
    shown = answers.only(kinds < Kind.MISSING, n_items)
    if not len(shown.rows.values):
        raise InputError(
            f"{answers.table.origin.name} holds no answers to the items of {item_map.origin.name}. Check the file."
        )
    forms, given = find_forms(shown, item_map, skips_are_omissions=rules.blank == "wrong")
    n_coded_unreached = int(counts[:, kinds == Kind.NOT_REACHED].sum())
    counts = counts * (kinds == Kind.ANSWER)
    score = np.zeros(counts.shape, np.int64)
    score[~keyed] = _Scores(answers, item_map, counts).checked()[~keyed]

    placed = [(p.item, right_options(p.key, tokens, counts[p.item]) if p.key else ()) for p in item_map.placements]
    versions = {keyed_as: k for k, keyed_as in enumerate(sorted(set(placed)))}
    version_of = np.zeros((max(len(forms.names), 1), n_items), np.uint32)
    for placement, keyed_as in zip(item_map.placements, placed, strict=True):
        where = slice(None) if placement.form is None else forms.names.index(placement.form)
        version_of[where, placement.item] = versions[keyed_as]
    item, keys = np.array([i for i, _ in versions]), [key for _, key in versions]
    notes = check_keys(answers, item_map, counts, keys)
    score = score[item]
    for version, key in enumerate(keys):
        score[version, [k for k, word in enumerate(tokens) if word in key]] = max(item_map.max_score[item[version]], 1)
    score[:, kinds != Kind.ANSWER] = 0

    place = places(item_map.placements, forms.names, forms.items) if forms.names else np.full((1, n_items), -1)
    if rules.not_reached_as and not forms.names:
        notes.append("Without fixed forms there is no last item, so only a code marks an item as not reached.")
    sittings = Sittings(given, forms.of_person, place, coded, tokens, kinds)
    rows, n_unreached, n_wrong = sittings.settle(shown.rows, rules.wrong_if_blank(keyed), rules.not_reached_as)
    skips = np.flatnonzero(np.isin(kinds, (Kind.BLANK, Kind.OMITTED, Kind.NOT_REACHED))).tolist()
    n_zeros = int(rows.counts(counts.size).reshape(counts.shape)[:, skips].sum())
    n_unreached, n_wrong = n_unreached + n_coded_unreached, n_wrong + n_coded_unreached * (not unreached_codes)
    n_given = max(sittings.n_given(shown.rows, unpresented), len(shown.rows.values))
    n_left_out = max(n_given - len(rows.values), n_unreached - n_wrong)
    n_cells = np.count_nonzero(shown.rows.sizes) * n_items
    blanks = Blanks(
        n_zeros - n_wrong,
        n_left_out - (n_unreached - n_wrong),
        int(n_cells - len(rows.values) - n_left_out),
        n_unreached,
        n_wrong,
    )
    if len(versions) > n_items:
        of_item, word = np.divmod(rows.values, np.uint32(len(tokens)))
        rows = Rows(rows.start, version_of[forms.of_person[rows.owners()], of_item] * np.uint32(len(tokens)) + word)
    of_row = [versions[keyed_as] for keyed_as in placed]
    return Options(rows, tokens, item, keys, score, skips, of_row, notes, kinds, listed, coded), forms, blanks


def score_values(tokens: list[str]) -> Ints:
    """The score that each answer spells, or -1."""
    words = [{"TRUE": "1", "FALSE": "0"}.get(word, word) for word in tokens]
    return np.array([int(word) if re.fullmatch(r"\d{1,9}", word) else -1 for word in words])


class _Scores:
    """The items that came scored."""

    def __init__(self, answers: Answers, item_map: ItemMap, counts: Ints) -> None:
        self.answers, self.item_map, self.counts = answers, item_map, counts * ~item_map.keyed[:, None]
        self.value = score_values(answers.tokens)

    def _stop(self, item: Index, k: int, cause: str) -> NoReturn:
        entry = int(np.argmax(self.answers.rows.values == item * len(self.value) + k))
        raise InputError(
            f"{self.answers.place(entry)}, item {self.item_map.names[item]}: {self.answers.tokens[k]} {cause}"
        )

    def checked(self) -> Ints:
        """The score of each item and token."""
        value, seen, map_name = self.value, self.counts > 0, self.item_map.origin.name
        for item, k in np.argwhere(seen & (value < 0))[:1]:
            word = self.answers.tokens[k]
            if re.fullmatch(r"\d*[.,]\d+", word):
                self._stop(
                    item,
                    k,
                    "is a fractional score. Scores must be whole: double those of an item with half points.",
                )
            self._stop(
                item, k, f"is not a score. {NAME_THE_CODE}; if it is an option, give the item a key in {map_name}."
            )
        top = self.item_map.max_score
        for item, k in np.argwhere(seen & (value > np.where(top < 0, HIGHEST_SCORE, top)[:, None]))[:1]:
            limit = f"its max_score of {top[item]}" if top[item] > 0 else f"the highest score allowed, {HIGHEST_SCORE}"
            self._stop(item, k, f"is above {limit}. {NAME_THE_CODE}.")
        highest = np.where(seen, value, -1).max(axis=1)
        for item in np.flatnonzero(highest > 1):
            scores = np.unique(value[seen[item]])
            if len(scores) > MOST_CATEGORIES:
                raise InputError(
                    f"{self.answers.table.origin.name}, item {self.item_map.names[item]}: {len(scores)} different "
                    f"scores, and the limit is {MOST_CATEGORIES}. Group its scores, or exclude it."
                )
            if top[item] < 0 and (stray := self._stray(item, scores, highest)) is not None:
                self._stop(
                    item,
                    int(np.argmax(seen[item] & (value == stray))),
                    f"stands among scores of {listing(scores[scores < stray], 10)}. {NAME_THE_CODE}; if it is a real "
                    f"score, give the item a max_score in {map_name}.",
                )
        return np.where(seen, value, 0)

    def _stray(self, item: Index, scores: Ints, highest: Ints) -> int | None:
        """A score far above the others, a usual code after a gap, or a rare 2 in a test that is otherwise 0/1."""
        gap = np.diff(scores)
        apart = (gap > 2) | (
            (gap == 2) & ((scores[1:] >= 7) | (scores[:-1] <= 1) & (np.count_nonzero(highest == 1) > 0))
        )
        if apart.any():
            return int(scores[1:][apart][0])
        above_one, total = self.counts[item, self.value > 1].sum(), self.counts[item].sum()
        if total >= 50 and above_one <= max(2, total / 1000) and np.mean(highest[highest >= 0] <= 1) > 0.5:
            return int(scores[scores > 1][0]) if scores[0] <= 1 else None
        return None
