"""The one scorer: `classify_answers` tells answers from codes, and `score_answers` gives each cell its score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from itemlab.core.arrays import Flags, Index, Ints
from itemlab.core.errors import InputError
from itemlab.core.rows import Rows
from itemlab.core.spelling import option
from itemlab.responses.cells import Cells
from itemlab.responses.forms.forms import PresentedItems
from itemlab.responses.forms.inference import ZeroIfPresented
from itemlab.responses.layouts.answers import NO_ANSWER, RawAnswers, items_of, sort_tokens
from itemlab.responses.scoring.blanks_and_codes import (
    CODE_HINT,
    BlankCounts,
    BlankRules,
    CellKind,
    MissingResponses,
    classify_tokens,
    count_presented,
    stands_for_no_answer,
)
from itemlab.responses.scoring.keys import Key
from itemlab.responses.scoring.marks import HIGHEST_SCORE, ROUNDING, whole_if_possible, written_marks
from itemlab.responses.scoring.rules import ScoringRules, score_values

_MIN_ITEMS = 3  # on a shorter test, such as one essay, a code is all that a person who took it may have


@dataclass(frozen=True, slots=True, eq=False)
class CellsByKind:
    """The filled cells of some persons, sorted by kind. A value is `item * len(tokens) + token`."""

    tokens: list[str]
    kinds: Ints  # of each token
    shown: Rows  # all that shows an item as presented: answers, codes that are scored, and a long file's blank rows
    listed_blanks: Rows | None  # those blank rows alone
    left_out: Rows | None  # the codes that leave a cell out


@dataclass(frozen=True, slots=True, eq=False)
class AnswerCounts:
    """How often each item has each token, in a file or in the batches so far."""

    tokens: list[str]
    kinds: Ints  # of each token
    counts: Ints  # [item, token]

    def __add__(self, other: "AnswerCounts") -> "AnswerCounts":
        tokens = sort_tokens({*self.tokens, *other.tokens})
        number = {word: k for k, word in enumerate(tokens)}
        kinds, counts = np.zeros(len(tokens), np.int64), np.zeros((len(self.counts), len(tokens)), np.int64)
        for part in self, other:
            columns = [number[word] for word in part.tokens]
            kinds[columns] = part.kinds
            counts[:, columns] += part.counts
        return AnswerCounts(tokens, kinds, counts)

    @property
    def answers(self) -> Ints:
        """The counts, with 0 for blanks and codes."""
        return self.counts * (self.kinds == CellKind.ANSWER)

    def answers_to(self, item: Index) -> dict[str, int]:
        """Count an item's answers, leaving out blanks and codes."""
        given = np.flatnonzero((self.counts[item] > 0) & (self.kinds == CellKind.ANSWER))
        return {self.tokens[k]: int(self.counts[item, k]) for k in given}


@dataclass(frozen=True, slots=True, eq=False)
class ClassifiedAnswers:
    """Answers that have been told from codes, and are ready to be scored."""

    answers: RawAnswers  # with a separate token for each code
    entries: CellsByKind
    tally: AnswerCounts
    n_unanswered: int  # persons who had nothing but codes for no answer


@dataclass(frozen=True, slots=True, eq=False)
class Presentation:
    """Who was presented with which items, and in which order."""

    rows: Rows  # those of the shown entries that are to be scored
    items: PresentedItems | None  # None if no score depends on it
    form_names: Sequence[str]
    form: Ints  # of each person, or -1
    positions: Ints  # see `item_positions`
    field_test_only: Flags | None = None  # [form, item]: items that the form has but does not count


@dataclass(frozen=True, slots=True, eq=False)
class ChosenOptions:
    """What each person chose. The value `version * len(tokens) + k` stands for `tokens[k]`, and token 0 for a blank.

    A version is an item under one key. An item has several only where its key differs by form.
    """

    rows: Rows
    tokens: list[str]
    kinds: Ints  # of each token
    item: Ints  # of each version
    key: list[tuple[str, ...]]  # the right answers of each version; empty if the item came scored
    score: Ints  # [version, token]
    omitted: list[int]  # the tokens that are scored 0 without being an answer
    listed_blanks: Rows | None  # as in `CellsByKind`
    left_out: Rows | None


@dataclass(frozen=True, slots=True, eq=False)
class ScoredAnswers:
    """The scores of some persons, and how their cells without an answer were counted."""

    cells: Cells
    options: ChosenOptions
    form: Ints  # of each person, or -1
    n_zeros: int  # scored 0 without an answer, whether they were reached or not
    n_not_reached_blanks: int
    n_not_reached_zeros: int  # those of these blanks that score 0


def classify_answers(answers: RawAnswers, rules: ScoringRules) -> ClassifiedAnswers:
    """Tell answers from codes, set aside the records that hold no answer, and refuse a score that cannot be."""
    n_items = len(rules.items)
    answers, kinds = classify_tokens(answers, rules.blanks, rules.options)
    counts = answers.counts(n_items)
    unanswered = _has_only_codes(answers, kinds, counts, rules)
    if unanswered.any():
        answers = answers.without_answers_of(unanswered)
        counts = answers.counts(n_items)
    _refuse_impossible_scores(answers, counts * (kinds == CellKind.ANSWER), rules)
    _refuse_unlisted_answers(answers, counts * (kinds == CellKind.ANSWER), rules)
    coded = counts[:, kinds >= CellKind.MISSING].any()
    shown = answers.only(kinds < CellKind.MISSING, n_items).rows if coded else answers.rows
    listed_blanks = _cells_of(answers, counts, kinds == CellKind.BLANK)
    left_out = _cells_of(answers, counts, rules.blanks.left_out(kinds))
    entries = CellsByKind(answers.tokens, kinds, shown, listed_blanks, left_out)
    return ClassifiedAnswers(answers, entries, AnswerCounts(answers.tokens, kinds, counts), int(unanswered.sum()))


def score_answers(entries: CellsByKind, presented: Presentation, rules: ScoringRules) -> ScoredAnswers:
    """Score every answer, and add a 0 for each blank that counts as wrong.

    Every command scores with this. They differ only in how they know what was `presented`: an analysis finds the forms
    in the whole file, and `score` takes them from a calibration.
    """
    tokens, kinds, n_items, n_tokens = entries.tokens, entries.kinds, len(rules.items), np.uint32(len(entries.tokens))
    rows, form, n_not_reached, n_not_reached_zeros = presented.rows, presented.form, 0, 0
    if presented.items is not None:
        missing = MissingResponses(presented.items, form, presented.positions, entries.left_out, tokens, kinds)
        rows, n_not_reached, n_not_reached_zeros = missing.apply_rules(rows, rules.wrong_if_blank, rules.blanks)
        if rules.credits_everyone.any():
            rows = missing.add_credited(rows, rules.credits_everyone & rules.counted)
    if presented.field_test_only is not None and presented.field_test_only.any():
        form_of_entry = form[rows.owners()]
        rows = rows.where(~presented.field_test_only[form_of_entry, rows.values // n_tokens] | (form_of_entry < 0))

    versions = _key_versions(rules)
    if len(versions) > n_items:
        item, word = np.divmod(rows.values, n_tokens)
        version = versions_by_form(rules, presented.form_names)[form[rows.owners()], item]
        rows = Rows(rows.start, version * n_tokens + word)
    values, item_of = score_values(tokens), np.array([item for item, _ in versions])
    score = np.array([rules.items[item].points(key, tokens, values) for item, key in versions])
    credited = rules.credits_everyone[item_of]
    score[np.ix_(~credited, kinds != CellKind.ANSWER)] = 0
    counts = rows.counts(score.size).reshape(score.shape)
    score[(counts == 0) & ~rules.keyed[item_of, None]] = 0
    score = whole_if_possible(score)  # which it is, unless a mark falls between the units of a calibration
    zeros = np.flatnonzero(np.isin(kinds, (CellKind.BLANK, CellKind.OMITTED, CellKind.NOT_REACHED))).tolist()
    keys = [key.answers if key else () for _, key in versions]
    options = ChosenOptions(rows, tokens, kinds, item_of, keys, score, zeros, entries.listed_blanks, entries.left_out)
    cells = Cells.of(rows, np.repeat(options.item, len(tokens)), score.ravel(), n_items, counts=counts.ravel())
    return ScoredAnswers(
        cells, options, form, int(counts[~credited][:, zeros].sum()), n_not_reached, n_not_reached_zeros
    )


def form_dependent_cells(entries: CellsByKind, rules: ScoringRules, counted: Flags) -> ZeroIfPresented:
    """Return the cells whose score depends on the form. `counted` flags the items that enter a score."""
    rule = rules.blanks.not_reached_as
    coded = None if entries.left_out is None else items_of(entries.left_out, len(entries.tokens))
    return ZeroIfPresented((rules.wrong_if_blank | (rule == "wrong")) & counted, rule == "missing", coded)


def count_blanks(
    classified: ClassifiedAnswers, scored: ScoredAnswers, presented: PresentedItems, rules: BlankRules
) -> BlankCounts:
    """Count the cells without an answer in a file that was scored whole."""
    entries, counts, n_scored = classified.entries, classified.tally.counts, len(scored.options.rows.values)
    n_coded_not_reached = int(counts[:, entries.kinds == CellKind.NOT_REACHED].sum())
    n_not_reached = scored.n_not_reached_blanks + n_coded_not_reached
    n_not_reached_zeros = scored.n_not_reached_zeros + (0 if rules.not_reached_as == "missing" else n_coded_not_reached)
    n_not_reached_left_out = n_not_reached - n_not_reached_zeros
    not_presented = _cells_of(classified.answers, counts, entries.kinds == CellKind.NOT_PRESENTED)
    n_presented = count_presented(presented, entries.shown, not_presented, len(entries.tokens))
    n_left_out = max(max(n_presented, len(entries.shown.values)) - n_scored, n_not_reached_left_out)
    n_cells = np.count_nonzero(entries.shown.sizes) * len(counts)
    return BlankCounts(
        omitted=scored.n_zeros - n_not_reached_zeros,
        missing=n_left_out - n_not_reached_left_out,
        not_presented=int(n_cells - n_scored - n_left_out),
        not_reached=n_not_reached,
        not_reached_wrong=n_not_reached_zeros,
    )


def cells_by_kind(options: ChosenOptions) -> CellsByKind:
    """Undo the scoring of responses with one key for each item, dropping the zeros that were added for blanks."""
    values = np.arange(options.score.size)
    shown = options.rows.recode(np.where(values % len(options.tokens), values, -1))
    return CellsByKind(options.tokens, options.kinds, shown, options.listed_blanks, options.left_out)


def _key_versions(rules: ScoringRules) -> list[tuple[int, Key | None]]:
    """List each item under each of its keys."""
    keys = [dict.fromkeys(item.keys.values() if item.keys else [None]) for item in rules.items]
    return [(item, key) for item, distinct in enumerate(keys) for key in distinct]


def versions_by_form(rules: ScoringRules, forms: Sequence[str]) -> Ints:
    """Return each item's key version on each form. The last row is for persons of no known form."""
    number = {version: k for k, version in enumerate(_key_versions(rules))}
    versions = [[number[k, item.key_on(form)] for k, item in enumerate(rules.items)] for form in (*forms, None)]
    return np.array(versions, np.uint32)


def _cells_of(answers: RawAnswers, counts: Ints, tokens: Flags) -> Rows | None:
    return answers.only(tokens, len(counts)).rows if counts[:, tokens].any() else None


def _has_only_codes(answers: RawAnswers, kinds: Ints, counts: Ints, rules: ScoringRules) -> Flags:
    """Flag the persons who have a code that would score 0 and no answer, as in an attempt that was never begun."""
    zero_code = np.isin(kinds, (CellKind.OMITTED, CellKind.NOT_REACHED)) & (np.array(answers.tokens) != NO_ANSWER)
    zero_code |= (kinds == CellKind.ANSWER) & stands_for_no_answer(answers.tokens, rules.options)
    if len(rules.items) < _MIN_ITEMS or not counts[:, zero_code].any():
        return np.zeros(len(answers.rows), bool)
    is_code = np.tile(zero_code, (len(rules.items), 1))
    is_code[~rules.keyed] &= (kinds != CellKind.ANSWER) | (score_values(answers.tokens) < 0)
    is_answer = ~is_code & np.isin(kinds, (CellKind.ANSWER, CellKind.OMITTED))
    unanswered: Flags = answers.rows.totals(is_answer.ravel()) == 0
    return unanswered & (answers.rows.totals(is_code.ravel()) > 0) if unanswered.any() else unanswered


def _refuse_unlisted_answers(answers: RawAnswers, counts: Ints, rules: ScoringRules) -> None:
    """Refuse an answer that an item's recoding does not list, unless the item has a key to judge it by."""
    for number in np.flatnonzero(rules.counted & ~rules.keyed & ~rules.comes_scored):
        item = rules.items[number]
        for k in np.flatnonzero(counts[number]):
            if item.row.recoding and not item.row.recoding.covers(answers.tokens[k]):
                raise InputError(
                    f"{answers.place_of(number, k)}, item {item.name}: {answers.tokens[k]} is not among its scores in "
                    f"{rules.source} ({item.row.recoding.text}). {CODE_HINT}; if not, add it there, or add else=0.",
                    code="answer_not_recoded",
                    item=item.name,
                )


def _refuse_impossible_scores(answers: RawAnswers, counts: Ints, rules: ScoringRules) -> None:
    (marks, out_of), stated = written_marks(answers.tokens), rules.max_marks
    occurs = (counts > 0) & (rules.counted & rules.comes_scored)[:, None]
    worth = np.where(stated < 0, np.where(occurs & np.isfinite(out_of), out_of, -1).max(axis=1), stated)
    # `1/2` is one mark out of two only if the item is worth two. Beside a plain 1, it might be half a mark.
    is_mixed = (stated < 0) & (occurs & np.isnan(out_of) & (marks <= worth[:, None])).any(axis=1)
    limit = np.where(worth > 0, np.minimum(worth, HIGHEST_SCORE), HIGHEST_SCORE)
    faults = {
        "not_a_score": np.isnan(marks),
        "negative_mark": marks < 0,
        "marks_out_of_differ": (np.isfinite(out_of) & is_mixed[:, None]) | (np.abs(out_of - worth[:, None]) > ROUNDING),
        "score_too_high": marks > limit[:, None] + ROUNDING,
    }
    code = next((code for code, is_faulty in faults.items() if (occurs & is_faulty).any()), None)
    if code is None:
        return
    item, k = np.argwhere(occurs & faults[code])[0]
    if code == "negative_mark":
        cause = (
            f"is negative, and marks run from 0 up. {CODE_HINT}. If it is a penalty, replace it by 0, or give the "
            "answers and their key; either way, raw scores are then without the penalty."
        )
    elif code == "marks_out_of_differ":
        others = f"its max_score in {rules.source} is {stated[item]:g}" if stated[item] > 0 else "other marks are not"
        cause = f"reads as a mark out of {out_of[k]:g}, but {others}. Make them agree; write a fraction as in 0.5."
    elif rules.stored:
        cause = (
            f"is not one of its scores in {rules.source}, which run from 0 to {stated[item]:g}. {CODE_HINT}; if it is "
            f"an option, give the keys with {option('items')}."
        )
    elif code == "not_a_score" and faults[code][occurs[item]].all():
        cause = f"is not a score, and nor is any other answer to it. Give the item a key in the item map. {CODE_HINT}."
    elif code == "not_a_score":
        cause = f"is not a score. {CODE_HINT}; if it is an option, give the item a key in the item map."
    elif 0 < worth[item] <= HIGHEST_SCORE:
        cause = f"is above its max_score of {worth[item]:g}. {CODE_HINT}."
    else:
        cause = f"is above the highest score allowed, {HIGHEST_SCORE}. {CODE_HINT}."
    name = rules.names[item]
    raise InputError(f"{answers.place_of(item, k)}, item {name}: {answers.tokens[k]} {cause}", code=code, item=name)
