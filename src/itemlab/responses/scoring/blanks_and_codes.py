"""Cells without an answer: which are omitted, not reached, missing or not presented, and which of them score 0.

`BlankRules` holds the options --blank, --not-reached-as, --omitted, --missing, --not-reached and --not-presented.
`classify_tokens` applies the codes, `MissingResponses.apply_rules` applies --blank and --not-reached-as, and
`BlankCounts` reports the outcome.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import combinations
from typing import Any

import numpy as np

from itemlab.core.arrays import Flags, Ints, slices, starts
from itemlab.core.errors import InputError, InvalidOption, listing
from itemlab.core.jit import Int1D, UInt1D, kernel
from itemlab.core.rows import Rows
from itemlab.core.spelling import option
from itemlab.responses.forms.forms import PresentedItems
from itemlab.responses.item_map import FORMULA_ERRORS, RECALCULATE_HINT
from itemlab.responses.layouts.answers import NO_ANSWER, RawAnswers, declared_codes, items_of
from itemlab.tables.labels import normalize_value

Codes = str | int | float | Iterable[str | int | float]
CODE_HINT = (
    f"If it is a code, name it with {option('omitted')} (scored 0), {option('missing')}, {option('not_reached')} or "
    f"{option('not_presented')}"
)
ABSENT = r"ABS(ENT)?|EXCUSED|EXEMPT|NOT[ _](PRESENTED|ADMINISTERED|TESTED)"
_SKIPPED = rf"[-\u2013\u2014_?]+|BLANK|OMIT(TED)?|SKIP(PED)?|MISSING|UNANSWERED|NO[ _]ANSWER|NOT[ _]ANSWERED|{ABSENT}"
CODE_SUFFIX = " (CODE)"  # follows a code that is an option on other items
_OPTION_RUNS = ("ABCDEFGH", "123456")
_PERSONS_AT_A_TIME = 50_000


class CellKind(IntEnum):
    """What stands in a cell."""

    ANSWER = 0
    BLANK = 1
    OMITTED = 2
    NOT_REACHED = 3
    MISSING = 4
    NOT_PRESENTED = 5


CODE_KINDS = {
    "omitted": CellKind.OMITTED,
    "missing": CellKind.MISSING,
    "not_reached": CellKind.NOT_REACHED,
    "not_presented": CellKind.NOT_PRESENTED,
}


@dataclass(frozen=True, slots=True)
class BlankRules:
    """The reading options that decide how blanks and codes count, as a calibration also stores them."""

    blank: str | None
    not_reached_as: str | None
    codes: Mapping[str, CellKind]  # by token
    stated: frozenset[str] = field(default=frozenset(), compare=False)  # the codes given in this run, not stored ones

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "BlankRules":
        """Read the rules among these settings. One that is absent or None has its default."""
        named = {name: _code_tokens(name, settings.get(name)) for name in CODE_KINDS}
        for one, other in combinations(CODE_KINDS, 2):
            if both := named[one] & named[other]:
                kinds = f"{one} and {other}".replace("_", " ")
                raise InvalidOption(f"The code {listing(sorted(both))} is given as both {kinds}. Choose one.")
        codes = {code: kind for name, kind in CODE_KINDS.items() for code in named[name]}
        return cls(settings.get("blank"), settings.get("not_reached_as"), codes, frozenset(codes))

    def over(self, stored: "BlankRules", *, keep_all: bool = False) -> "BlankRules":
        """Fill in these rules from `stored` ones. Codes replace the stored ones of their kind, unless `keep_all`."""
        kept = {code: kind for code, kind in stored.codes.items() if keep_all or kind not in self.codes.values()}
        blank, not_reached_as = self.blank or stored.blank, self.not_reached_as or stored.not_reached_as
        return BlankRules(blank, not_reached_as, {**kept, **self.codes}, self.stated)

    def wrong_if_blank(self, keyed: Flags) -> Flags:
        """Flag the items on which a presented blank scores 0: by default, the keyed ones."""
        return keyed if self.blank is None else np.full(len(keyed), self.blank == "wrong")

    def left_out(self, kinds: Ints) -> Flags:
        """Flag the kinds of code that leave a cell without a score."""
        return (kinds >= CellKind.MISSING) | ((kinds == CellKind.NOT_REACHED) & (self.not_reached_as == "missing"))

    @property
    def settings(self) -> dict[str, Any]:
        """The rules as `of` takes them. Those for not reached and not presented are listed only if they are set."""
        codes = {name: sorted(c for c in self.codes if self.codes[c] == kind) for name, kind in CODE_KINDS.items()}
        settings = {"blank": self.blank, **codes, "not_reached_as": self.not_reached_as}
        return {name: value for name, value in settings.items() if value or name in ("blank", "omitted", "missing")}


def _code_tokens(kind: str, codes: Codes | None) -> set[str]:
    """Return the codes of one kind as tokens. Each may be a list with commas."""
    listed = codes if isinstance(codes, Iterable) and not isinstance(codes, str) else [] if codes is None else [codes]
    words = {normalize_value(word) for code in listed for word in str(code).split(",")}
    if kind != "missing" and "" in words:
        step = {
            "omitted": f"To score blanks wrong, use {option('blank', 'wrong')}.",
            "not_reached": "Blanks at the end of a form count as not reached without a code.",
            "not_presented": f"To leave every blank out, use {option('blank', 'missing')}.",
        }
        raise InvalidOption(f"A blank, NA or a full stop is always read as a blank. {step[kind]}")
    return words - {""}


def classify_tokens(answers: RawAnswers, rules: BlankRules, keys: Sequence[Collection[str]]) -> tuple[RawAnswers, Ints]:
    """Return the answers with their codes told from options, and the kind of each token. `keys` are by item.

    A code such as B, for a blank essay, stays an option on the keyed items. Elsewhere it becomes a separate token.
    """
    codes, renamed = dict(rules.codes), dict[tuple[int, str], str]()
    for code in sorted(codes.keys() & set(answers.tokens)):
        if any(option := is_option(keys, code)):
            codes[code + CODE_SUFFIX] = codes.pop(code)
            renamed |= {(item, code): code + CODE_SUFFIX for item, kept in enumerate(option) if not kept}
    answers = answers.renamed(renamed, len(keys))
    codes |= {word: rules.codes.get(code, CellKind.MISSING) for word, code in declared_codes(answers.tokens).items()}
    codes |= {"": CellKind.BLANK, NO_ANSWER: CellKind.OMITTED}
    for k, word in enumerate(answers.tokens):
        is_error = word in FORMULA_ERRORS and word not in codes
        if is_error and len(entries := np.flatnonzero(answers.rows.values % len(answers.tokens) == k)):
            raise InputError(
                f"{answers.place(entries[0])}: an answer is {word}. {RECALCULATE_HINT}", code="formula_error"
            )
    return answers, np.array([codes.get(word, CellKind.ANSWER) for word in answers.tokens], np.int64)


def is_option(keys: Sequence[Collection[str]], code: str) -> list[bool]:
    """For each item, whether the code is its key or lies in the run of options (A to D) that the test's keys span."""
    run = next((set(run) for run in _OPTION_RUNS if code in set(run)), set())
    spanned = code <= max((option for key in keys for option in key if option in run), default="")
    return [code in key or (spanned and not run.isdisjoint(key)) for key in keys]


def codes_that_are_not_options(rules: BlankRules, keys: Sequence[Collection[str]]) -> set[str]:
    return {code for code in rules.codes if not any(is_option(keys, code))}


def is_code_like(words: Sequence[str], keys: Sequence[Collection[str]]) -> Flags:
    """Flag the answers that look like codes beside these keys (by item), such as 9 among A to D, or ABSENT."""
    right = {option for key in keys for option in key}
    patterns = [_SKIPPED, r"\W"]
    single = {option for option in right if len(option) == 1}
    if not any(re.fullmatch(r"[07-9]|-?[\d.,/]{2,}", option) for option in right):
        patterns.append(r"[7-9]|9[6-9]|999|88|77|-[1-9]|-9[6-9]")
        patterns.append("0|[7-9]" if any(map(str.isdecimal, single)) else r"-?\d{1,3}")
    if all(option <= "H" for option in single):
        patterns.append("[L-Z]|N[PR]")
    pattern = re.compile("|".join(patterns))
    return np.array([word not in right and bool(pattern.fullmatch(word)) for word in words], bool)


def stands_for_no_answer(words: Sequence[str], keys: Sequence[Collection[str]]) -> Flags:
    """Flag the unnamed codes that can only mean "no answer" in a record that holds nothing else.

    A multiple mark is an attempt to answer, and a digit may be one where the keys are not letters.
    """
    lettered = any(keys) and all(option.isalpha() and len(option) == 1 for key in keys for option in key)
    numbered = any(keys) and all(re.fullmatch("[A-Z1-6]", option) for key in keys for option in key)
    pattern = re.compile(_SKIPPED + (r"|-\d+|[7-9]|9[6-9]|999" if numbered else "") + ("|0|X" if lettered else ""))
    return is_code_like(words, keys) & [bool(pattern.fullmatch(word)) for word in words]


@dataclass(frozen=True, slots=True, eq=False)
class MissingResponses:
    """Finds the presented items that persons did not answer, and scores them 0 or leaves them out.

    Rows hold `item * n_tokens + token`, where token 0 is a blank that scores 0. Within a batch of persons, a cell is
    numbered `person * n_items + item`.
    """

    presented: PresentedItems
    form: Ints  # of each person, or -1
    positions: Ints  # see `item_positions`
    left_out: Rows | None  # the cells whose code leaves them out, whatever the form says
    tokens: list[str]
    kinds: Ints  # of each token

    def apply_rules(self, rows: Rows, wrong_if_blank: Flags, rules: BlankRules) -> tuple[Rows, int, int]:
        """Return the cells that get a score, the number of blanks not reached, and how many of those score 0.

        `rows` holds everything that shows an item as presented.
        """
        not_reached = self._find_not_reached(rows)
        rows = self._add_omissions(rows, wrong_if_blank)
        unscored = (np.outer(~wrong_if_blank, self.kinds == CellKind.BLANK) | rules.left_out(self.kinds)).ravel()
        if rows.counts(unscored.size)[unscored].any():
            rows = rows.recode(np.where(unscored, -1, np.arange(unscored.size)))
        rows, n_zeros = self._apply_not_reached_rule(rows, not_reached, rules.not_reached_as)
        return rows, len(not_reached.values), n_zeros

    def add_credited(self, rows: Rows, credited: Flags) -> Rows:
        """Add a blank wherever an item that is `credited` to everyone was presented, and was then left out."""
        coded = self.left_out
        if coded is not None:
            coded = coded.where(self.kinds[coded.values % len(self.tokens)] == CellKind.NOT_PRESENTED)
        return replace(self, left_out=coded)._add_omissions(rows, credited)

    def _add_omissions(self, rows: Rows, wrong_if_blank: Flags) -> Rows:
        """Add a 0 wherever such an item was presented and not answered. A person with no answers gets none."""
        if not wrong_if_blank.any():
            return rows
        due = self.presented.sets.multiply(wrong_if_blank).tocsr()
        due.eliminate_zeros()
        due.sort_indices()
        items = Rows(due.indptr.astype(np.int64), due.indices.astype(np.uint32))
        return self._with_zeros(rows, items, np.where(rows.sizes > 0, self.presented.of_person, -1))

    def _find_not_reached(self, rows: Rows) -> Rows:
        """Return each person's blank items after the last one on their form that they answered or are coded to omit."""
        blank = np.isin(self.tokens, ("", NO_ANSWER))
        attempted = np.isin(self.kinds, (CellKind.ANSWER, CellKind.OMITTED)) & ~blank
        other_codes = ~attempted & ~blank
        last = rows.furthest(self.positions, self.form, attempted)
        stopped = np.flatnonzero((last < self.positions.max(axis=1)[self.form]) & (rows.sizes > 0))
        sizes, items = np.zeros(len(rows), np.int64), [np.zeros(0, np.uint32)]
        for persons in _in_batches(stopped):
            person, item = self.presented.sets[self.presented.of_person[persons]].nonzero()
            later = self.positions[self.form[persons][person], item] > last[persons][person]
            cells = self._without_left_out(persons, np.sort(self._cells(person[later], item[later])))
            if other_codes.any():
                batch = rows.take(persons)
                cells = cells[~np.isin(cells, self._cells_in(batch)[other_codes[batch.values % len(self.tokens)]])]
            sizes[persons] = np.bincount(cells // self._n_items, minlength=len(persons))
            items.append((cells % self._n_items).astype(np.uint32))
        return Rows(starts(sizes), np.concatenate(items))

    def _apply_not_reached_rule(self, rows: Rows, not_reached: Rows, not_reached_as: str | None) -> tuple[Rows, int]:
        """Score the blanks that were not reached 0, or leave them out. Also return how many of them score 0."""

        def cells_not_reached(persons: Ints) -> Ints:
            items = not_reached.take(persons)
            return self._cells(items.owners(), items.values)

        if not_reached_as is None:  # they stay as any other blank, and are only counted
            return rows, sum(
                int(np.isin(cells_not_reached(persons), self._cells_in(rows.take(persons))).sum())
                for persons in _in_batches(np.flatnonzero(not_reached.sizes))
            )
        if not_reached_as == "wrong":
            return self._with_zeros(rows, not_reached, np.arange(len(rows))), len(not_reached.values)
        parts = []
        for persons in _in_batches(np.arange(len(rows))):
            batch = rows.take(persons)
            parts.append(batch.where(~np.isin(self._cells_in(batch), cells_not_reached(persons))))
        return Rows.stacked(parts), 0

    @property
    def _n_items(self) -> int:
        return int(self.positions.shape[1])

    def _cells(self, person: Ints, item: Ints) -> Ints:
        return person.astype(np.int64) * self._n_items + item

    def _cells_in(self, rows: Rows) -> Ints:
        return self._cells(rows.owners(), rows.values // len(self.tokens))

    def _without_left_out(self, persons: Ints, cells: Ints) -> Ints:
        return cells if self.left_out is None else cells[~np.isin(cells, self._cells_in(self.left_out.take(persons)))]

    def _with_zeros(self, rows: Rows, due: Rows, due_row: Ints) -> Rows:
        """Add a blank for each item of a person's row of `due` (none for -1) that has neither an answer nor a code."""
        spared = self.left_out or Rows(np.zeros(len(rows) + 1, np.int64), np.zeros(0, np.uint32))
        item_of = np.repeat(np.arange(self._n_items), len(self.tokens))
        given = rows.start, rows.values, due.start, due.values, due_row.astype(np.int64), spared.start, spared.values
        start = np.zeros(len(rows) + 1, np.int64)
        _merge_blanks(*given, item_of, len(self.tokens), start, np.empty(0, np.uint32))
        if start[-1] == len(rows.values):
            return rows
        _merge_blanks(*given, item_of, len(self.tokens), start, values := np.empty(start[-1], np.uint32))
        return Rows(start, values)


@kernel
def _merge_blanks(
    start: Int1D,
    values: UInt1D,
    due_start: Int1D,
    due: UInt1D,
    due_row: Int1D,
    spared_start: Int1D,
    spared: UInt1D,
    item_of: Int1D,
    n_tokens: int,
    out_start: Int1D,
    out: UInt1D,
) -> None:
    """Fill `out_start` and, unless it is empty, `out`. The rows of `values` and of `due` are ascending."""
    taken_by, n = np.full(len(item_of) // n_tokens, -1), 0
    for person in range(len(due_row)):
        at, end, row = start[person], start[person + 1], due_row[person]
        for k in range(at, end):
            taken_by[item_of[values[k]]] = person
        for k in range(spared_start[person], spared_start[person + 1]):
            taken_by[item_of[spared[k]]] = person
        for k in range(due_start[row], due_start[row + 1] if row >= 0 else 0):
            if taken_by[due[k]] == person:
                continue
            blank = due[k] * n_tokens
            while len(out) and at < end and values[at] < blank:
                out[n] = values[at]
                at, n = at + 1, n + 1
            if len(out):
                out[n] = blank
            n += 1
        for k in range(end - at if len(out) else 0):
            out[n + k] = values[at + k]
        n += end - at
        out_start[person + 1] = n


def _in_batches(persons: Ints) -> Iterator[Ints]:
    return (persons[part] for part in slices(len(persons), _PERSONS_AT_A_TIME))


@dataclass(frozen=True, slots=True)
class BlankCounts:
    """The number of cells without an answer, by kind, among persons who answered something. No cell counts twice."""

    omitted: int  # scored wrong
    missing: int  # on the person's form, and left out
    not_presented: int
    not_reached: int
    not_reached_wrong: int  # how many of those not reached are scored wrong; the rest are left out

    @property
    def wrong(self) -> int:
        """The number that score 0."""
        return self.omitted + self.not_reached_wrong

    @property
    def left_out(self) -> int:
        """The number that were presented and have no score."""
        return self.missing + self.not_reached - self.not_reached_wrong

    def describe(self) -> str:
        wrong, rest = self.not_reached_wrong, self.not_reached - self.not_reached_wrong
        rule = "left out" if rest else "scored wrong"
        if wrong and rest:
            rule = f"{wrong:,} scored wrong, {rest:,} left out"
        unreached = f"{self.not_reached:,} not reached ({rule}), " if self.not_reached else ""
        return (
            f"Blanks: {self.omitted:,} omitted (scored wrong), {unreached}{self.missing:,} missing (left out), "
            f"{self.not_presented:,} not presented."
        )


def count_presented(presented: PresentedItems, rows: Rows, not_presented: Rows | None, n_tokens: int) -> int:
    """Count the cells that were presented to the persons with something in `rows`, less those coded `not_presented`."""
    sets, answering = presented.sets, np.flatnonzero(rows.sizes)
    n_cells = sets.count_nonzero(axis=1)[presented.of_person[answering]].sum()
    if not_presented is not None:
        for persons in _in_batches(answering):
            coded = items_of(not_presented.take(persons), n_tokens).incidence(sets.shape[1])
            n_cells -= sets[presented.of_person[persons]].multiply(coded).count_nonzero()
    return int(n_cells)
