"""Checks that the scoring rules can be meant for a file. They refuse it or add a note, and never change a score.

Each item's answers must fit its key, its scores and the codes. No record may be a heading, a row of points or another
version of the test. An analysis and `score` make the same checks.
"""

import re
from collections import Counter
from collections.abc import Collection
from itertools import permutations

import numpy as np

from itemlab.core.arrays import Flags, Ints, members
from itemlab.core.errors import InputError, counted, listing
from itemlab.core.findings import Finding
from itemlab.core.spelling import option
from itemlab.responses.cells import Cells
from itemlab.responses.item_map import KEY_COLUMNS, ItemMap, columns_named
from itemlab.responses.layouts.answers import RawAnswers, declared_codes
from itemlab.responses.layouts.other_rows import MAX_ROWS_SEARCHED
from itemlab.responses.layouts.unmapped import could_be_options
from itemlab.responses.persons import is_key_version_column, is_version_column
from itemlab.responses.scoring.blanks_and_codes import ABSENT, CODE_HINT, CODE_SUFFIX, CellKind, is_code_like, is_option
from itemlab.responses.scoring.keys import LETTERS, NUMBER
from itemlab.responses.scoring.marks import are_multiples, written_marks
from itemlab.responses.scoring.rules import ScoringRules, score_values
from itemlab.responses.scoring.scorer import AnswerCounts, ClassifiedAnswers
from itemlab.responses.scoring.spellings import was_typed
from itemlab.tables.labels import encode_labels, normalize_value

MANY_PERSONS = 20  # so many persons are not all wrong on an item whose key is right
_COMMON_CODE_SHARE, _COMMON_CODE_COUNT = 0.1, 5  # more of an item's answers than are usually omitted or spoiled
_KEY_SYNONYMS = ("answer", "correct", "correct_key", "right_answer", "solution", "scoring_key", "item_key")
_MAX_OPTIONS = 12  # an item with more different answers is not multiple choice
_MIN_IDS = 10  # so many ids show what an id looks like
_MAX_ODD_IDS = 2  # more ids that are unlike the others are a second kind of id
_MAX_VERSIONS = 12
_MIN_MEANS = 3
_MIN_VERSION_TAKERS = 5  # a version needs so many takers of an item to be compared on it
_MIN_SHARE_GAP = 0.25
_KEY_SHEET_ID = r"^(0{4,}|9{4,})$"  # what is bubbled on the key sheet for a scanner


def check_codes(tally: AnswerCounts, rules: ScoringRules) -> list[Finding]:
    """Refuse a named code that may be a real answer. Note those that are absent, also options, or declared missing.

    A code that a calibration stored is not checked again.
    """
    tokens, counts, codes, notes = tally.tokens, tally.counts, rules.blanks.codes, []
    value = np.array([int(word) if word.isdecimal() and word not in codes and len(word) < 4 else -1 for word in tokens])
    for code in sorted(rules.blanks.stated & set(tokens)):
        occurs = counts[:, [word in (code, code + CODE_SUFFIX) for word in tokens]].any(axis=1)
        is_item_option = np.array(is_option(rules.options, code))
        if (occurs & is_item_option).any():
            if is_item_option.all():
                raise InputError(
                    f"{code} is given as a code, but the keys in {rules.source} make it an option of every "
                    "item. Leave the code out. A multiple mark such as A,B is scored wrong without one.",
                    code="code_is_an_option",
                )
            items = counted(is_item_option.sum(), "keyed item")
            sentence = f"{code} is an option of {items}, and a code only on the rest."
            notes.append(Finding("code_is_also_an_option", sentence, reveals_key=True, answer=code))
        if code.isdecimal() and int(code) > 0 and len(code) < 4:
            below, above = (counts[:, scores].any(axis=1) for scores in (value == int(code) - 1, value > int(code)))
            possible = np.where(rules.max_score < 0, above, rules.max_marks >= int(code))
            if len(clash := np.flatnonzero(occurs & below & possible & rules.comes_scored)):
                raise InputError(
                    f"{code} is given as a code, but is also a possible score on "
                    f"{listing(rules.names[item] for item in clash)}. Use a code above every max_score.",
                    code="code_is_a_score",
                )
    if absent := sorted(rules.blanks.stated - set(tokens)):
        notes.append(Finding("code_does_not_occur", f"The code {listing(absent)} does not occur.", codes=absent))
    totals = dict(zip(tokens, counts.sum(axis=0).tolist(), strict=True))
    declared = [
        f"{code} ({counted(totals[word], 'time')})"
        for word, code in sorted(declared_codes(tokens).items())
        if totals[word] and code not in codes
    ]
    if declared:
        sentence = (
            f"Declared missing in the file, so left out: {listing(declared)}. Name one that means something else with "
            f"{option('omitted')}, {option('not_reached')} or {option('not_presented')}."
        )
        notes.append(Finding("declared_missing", sentence))
    return notes


def check_answers(tally: AnswerCounts, rules: ScoringRules, name: str, *, n_unanswered: int) -> list[Finding]:
    """Refuse keys and codes that cannot belong to the answers in the file `name`, and return notes."""
    given = {int(item): tally.answers_to(item) for item in np.flatnonzero(rules.keyed & rules.counted)}
    _refuse_foreign_keys(given, rules, name)
    _refuse_mistyped_keys(given, rules, name)
    notes = _check_unnamed_codes(given, rules, name)
    if n_unanswered:
        sentence = (
            f"No score for {counted(n_unanswered, 'record')} with nothing but a code, as for an absence or an attempt "
            "that was not begun."
        )
        notes.append(Finding("records_without_answers", sentence, n_persons=n_unanswered))
    return notes


def _letters_against_numbers(key: Collection[str], answers: Collection[str]) -> bool:
    """Whether the key is a letter and all answers are numbers, or the reverse."""
    kinds = permutations([str.isalpha, str.isdecimal])
    return any(all(map(one, key)) and all(map(other, answers)) for one, other in kinds)


def _refuse_foreign_keys(given: dict[int, dict[str, int]], rules: ScoringRules, name: str) -> None:
    """Refuse keys for a file that is already scored, or that writes its options in another way."""
    chosen = {normalize_value(word) or word for answers in given.values() for word in answers}
    right, n_answers = rules.right_options, sum(n for answers in given.values() for n in answers.values())
    digits = any(map(str.isdecimal, right))
    many = not rules.stored or n_answers >= MANY_PERSONS * len(given)  # one new examinee may have every answer wrong
    only_wrong_options = "0" in right or ("0" not in chosen and digits)
    look_scored = chosen <= {"0", "1"} and not right <= {"0", "1"} and (many or not only_wrong_options)
    unrelated = not chosen & right and (many or {word.isdecimal() for word in chosen} == {not digits})
    if chosen and (look_scored or unrelated):
        raise InputError(
            f"The keys in {rules.source} are {listing(sorted(right))}, but the answers in {name} are "
            f"{listing(sorted(chosen))}. If the file is already scored, give an item map without keys; if not, write "
            "the keys as the answers are written.",
            code="keys_do_not_fit",
        )
    for item, answers in given.items():
        options = rules.options[item]
        if len(answers) > 1 and _letters_against_numbers(options, answers) and all(map(normalize_value, options)):
            raise InputError(
                f"{rules.source}: the key of item {rules.names[item]} is {listing(sorted(options))}, but its answers "
                f"in {name} are {listing(sorted(answers))}. In the item map, write the key as they are written, or "
                "remove it if they are scores.",
                code="keys_do_not_fit",
                item=rules.names[item],
            )


def _refuse_mistyped_keys(given: dict[int, dict[str, int]], rules: ScoringRules, name: str) -> None:
    """Refuse a text key that nobody gave, if the item has a few options or its commonest answer is nearly the key."""

    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", text.casefold())

    for item, answers in given.items():
        keys, n_answers = rules.items[item].keys.values(), sum(answers.values())
        if n_answers < MANY_PERSONS or any(key.credited(answers) for key in keys):
            continue
        right, commonest = [answer for key in keys for answer in key.answers], max(answers, key=answers.__getitem__)
        is_text = all(len(re.findall(r"[^\W\d_]", answer)) > 2 for answer in right)
        confirmed = any(key.match and not key.exact_by_answers for key in keys)
        if (is_text or any(key.exact_by_answers for key in keys)) and not was_typed(answers) and not confirmed:
            raise InputError(
                f"{rules.source}: the key of item {rules.names[item]} is {listing(right)}, which nobody in {name} "
                f"gave; the answers are {listing(sorted(answers))}. In the item map, write the key as the right option "
                "is written. If it is right as it stands, write exact beside it in a column key_match.",
                code="key_not_among_options",
                item=rules.names[item],
            )
        if len(letters(commonest)) > 1 and letters(commonest) in map(letters, right):
            raise InputError(
                f"{rules.source}: the key of item {rules.names[item]} is {listing(right)}, which nobody in {name} "
                f"gave, but the commonest answer is {commonest}. In the item map, write the key as the right answer is "
                "written. If it is right as it stands, nobody knew it: give the item the role excluded.",
                code="key_nearly_matches",
                item=rules.names[item],
            )


def _check_unnamed_codes(given: dict[int, dict[str, int]], rules: ScoringRules, name: str) -> list[Finding]:
    """Note the wrong answers that look like codes, and refuse one that may well mean something other than wrong."""
    totals: dict[str, int] = {}
    words = sorted({word for answers in given.values() for word in answers})
    codes = {word for word, like in zip(words, is_code_like(words, rules.options), strict=True) if like}
    may_be_answers = {"*"}  # a multiple mark
    if any(map(str.isdecimal, rules.right_options)):  # a digit may be an option that is never the key
        n_items = Counter(word for answers in given.values() for word in answers)
        digits = (word for word in codes if len(word) == 1 and word.isdecimal())
        may_be_answers |= {word for word in digits if word == "0" or n_items[word] < 2 or "6" in n_items}
    blanks_left_out = "missing" in (rules.blanks.blank, rules.blanks.not_reached_as)
    for item, answers in given.items():
        if not all(len(option) == 1 and option.isalnum() for option in rules.options[item]):
            continue
        strays = codes & answers.keys()
        n_answers = sum(answers.values())
        has_options = sum(n for word, n in answers.items() if len(word) > 1 and word not in strays) <= n_answers / 10
        if not has_options or len(strays) > 4:  # the answers are numbers that were typed
            continue
        for word in sorted(strays):
            totals[word] = totals.get(word, 0) + answers[word]
            common = answers[word] >= max(_COMMON_CODE_SHARE * n_answers, _COMMON_CODE_COUNT)
            if word not in may_be_answers and (common or blanks_left_out or re.fullmatch(ABSENT, word)):
                raise InputError(
                    f"{name}, item {rules.names[item]}: {word} occurs {counted(answers[word], 'time')}, is no item's "
                    f"key, and looks like a code. If it is to be scored wrong, name it with {option('omitted')}; if "
                    f"not, with {option('not_presented')}, {option('not_reached')} or {option('missing')}.",
                    code="unnamed_code",
                    item=rules.names[item],
                )
    if not totals:
        return []
    named = listing(f"{word} ({counted(totals[word], 'time')})" for word in sorted(totals, key=lambda w: -totals[w]))
    sentence = (
        f"Scored wrong, though no item has it as its key: {named}. If one is a code, name it with "
        f"{option('not_presented')}, {option('not_reached')} or {option('missing')}."
    )
    return [Finding("stray_answers", sentence, reveals_key=True, answers=sorted(totals))]


def check_unkeyed_items(classified: ClassifiedAnswers, item_map: ItemMap, rules: ScoringRules) -> None:
    """Where the map gives an item neither a key nor a max_score, refuse answers that may not be its scores."""
    tally = classified.tally
    _refuse_stray_scores(classified, rules)
    _refuse_lists_of_options(classified, rules)
    unstated = np.flatnonzero(~rules.keyed & (rules.max_score < 0))
    given = {int(item): set(tally.answers_to(item)) for item in unstated}
    without_zero = [item for item, words in given.items() if could_be_options(words) and "/" not in min(words)]
    if rules.keyed.any():
        options = {tally.tokens[k] for k in np.flatnonzero(tally.counts[rules.keyed].any(axis=0))}
        for item in without_zero:
            if given[item] <= options and (len(given[item]) > 2 or 2 * len(without_zero) > len(rules.items)):
                raise InputError(
                    f"{rules.source}: item {rules.names[item]} has no key, but its answers "
                    f"({listing(sorted(given[item]))}) are the keyed items' options. Give it a key, or a max_score if "
                    "they are scores.",
                    code="keys_left_blank",
                    items=[rules.names[item]],
                )
        return
    has_zero = tally.counts[:, (score_values(tally.tokens) == 0) & (tally.kinds == CellKind.ANSWER)].any(axis=1)
    if has_zero.mean() >= 0.5 and not _zero_is_a_rare_code(tally, list(given)):
        return
    for column in map(item_map.column, _KEY_SYNONYMS):
        if column is not None and np.mean([normalize_value(key) in tally.tokens[1:] for key in column]) > 0.5:
            raise InputError(
                f"{rules.source} has no keys, but its column {column.name} looks like them. If it holds the "
                "keys, name it key; if not, remove it.",
                code="keys_in_another_column",
            )
    doubtful = [item for item, words in given.items() if len(words) > 1] if has_zero.mean() >= 0.5 else without_zero
    if columns_named(item_map.table.columns, *KEY_COLUMNS) and 2 * len(doubtful) >= len(rules.items):
        names = [rules.names[item] for item in doubtful]
        raise InputError(
            f"{rules.source}: the keys are blank, and the answers to {listing(names, 4)} "
            f"({listing(sorted(given[doubtful[0]]))}) may be options or ratings. If they are options, fill in key. If "
            "they are ratings, give each item its max_score, or remove the column key.",
            code="keys_left_blank",
            items=names,
        )


def _zero_is_a_rare_code(tally: AnswerCounts, items: list[int]) -> bool:
    """Whether the answers look like numbered options with 0 for an omission: 0 is rare, and the modes vary by item."""
    value = score_values(tally.tokens)
    counts = np.column_stack([tally.counts[items][:, value == score].sum(axis=1) for score in range(6)])
    if len(items) < 5 or counts.sum() < 50 * len(items) or counts[:, 0].sum() > 0.05 * counts.sum():
        return False
    return len(set(counts[:, 1:].argmax(axis=1).tolist())) >= 4


def _refuse_stray_scores(classified: ClassifiedAnswers, rules: ScoringRules) -> None:
    """Refuse a score that looks like a code, on an item whose highest score nothing states."""
    answers = classified.answers
    counts = classified.tally.counts * (classified.entries.kinds == CellKind.ANSWER) * rules.comes_scored[:, None]
    value, occurs = score_values(answers.tokens), counts > 0
    is_out_of = np.isfinite(written_marks(answers.tokens)[1])
    highest = np.where(occurs, value, -1).max(axis=1)
    any_binary, mostly_binary = (highest == 1).any(), 2 * np.isin(highest, (0, 1)).sum() > (highest >= 0).sum()
    for item in np.flatnonzero(highest > 1):
        scores, name = np.unique(value[occurs[item]]), rules.names[item]
        if rules.max_score[item] >= 0 or (occurs[item] & is_out_of).any():
            continue
        # A score far above the others, a usual code after a gap, or a rare 2 in a test that is otherwise 0/1.
        gap, n_answers = np.diff(scores), counts[item].sum()
        if scores[0] == 0 and not (scores % 5).any() and scores[-1] != 95:  # marks such as 0 or 10 go up in fives
            gap /= np.gcd.reduce(scores.astype(np.int64))
        strays = scores[1:][(gap > 2) | ((gap == 2) & ((scores[1:] >= 7) | (scores[:-1] <= 1) & any_binary))]
        strays = strays[strays % 1 == 0]  # no code is fractional
        rare = n_answers >= 50 and counts[item, value > 1].sum() <= max(2, n_answers / 1000)
        if not len(strays) and rare and mostly_binary and scores[0] <= 1:
            strays = scores[scores > 1]
        if len(strays):
            k = int(np.argmax(occurs[item] & (value == strays[0])))
            lower = [f"{score:g}" for score in scores[scores < strays[0]]]
            token = answers.tokens[k]
            doubt = f"{token} stands among scores of {listing(lower, 10)}"
            if len(lower) == 1 and strays[0] - scores[0] > 1:
                doubt = f"there is no score between {lower[0]} and {token}, so {token} may be a code and not a score"
            raise InputError(
                f"{answers.place_of(item, k)}, item {name}: {doubt}. {CODE_HINT}; if it is a real score, give the item "
                f"a max_score in {rules.source}.",
                code="stray_score",
                item=name,
            )


def _refuse_lists_of_options(classified: ClassifiedAnswers, rules: ScoringRules) -> None:
    """Refuse `1,3` beside 1 and 3 but no 0: it may be two options, and not a mark with a decimal comma."""
    answers, tokens = classified.answers, classified.tally.tokens
    for item in np.flatnonzero(rules.comes_scored & (rules.max_score < 0)) if "," in "".join(tokens) else ():
        given = classified.tally.answers_to(item)
        lists = [word for word in given if re.fullmatch("[1-9],[1-46-9]", word) and set(word[::2]) <= given.keys()]
        if lists and "0" not in given:
            raise InputError(
                f"{answers.place_of(item, tokens.index(lists[0]))}, item {rules.names[item]}: {lists[0]} may be two "
                f"options, or a mark with a decimal comma. In {rules.source}, give the item a key or a max_score.",
                code="keys_left_blank",
                items=[rules.names[item]],
            )


def refuse_rows_of_means(classified: ClassifiedAnswers, rules: ScoringRules) -> None:
    """Refuse a row of the items' mean marks: most of its marks are fractions that are odd, and that nobody else has."""
    answers, counts = classified.answers, classified.tally.answers * rules.comes_scored[:, None]
    marks = score_values(answers.tokens)
    is_odd = (counts == 1) & (marks > 0) & ~are_multiples(marks, 0.25, 0)
    if answers.layout != "wide" or is_odd.sum() < _MIN_MEANS or not (rules.stored or len(answers.rows) >= _MIN_IDS):
        return
    if rules.stored:  # a few new examinees may each have marks of their own
        full_marks = rules.max_marks[:, None]
        is_odd &= ~are_multiples(marks, rules.unit[:, None])
        is_odd &= ~are_multiples(marks, full_marks / 3) & ~are_multiples(marks, full_marks / 4)
        is_odd &= ~np.array([item.row.rounds for item in rules.items])[:, None]
    is_odd &= (is_odd.sum(axis=1) <= _MAX_ODD_IDS)[:, None]
    n_odd, n_marks = (answers.rows.totals(cells.ravel()) for cells in (is_odd, counts > 0))
    if len(persons := np.flatnonzero((n_odd >= _MIN_MEANS) & (2 * n_odd >= n_marks))):
        values = answers.rows[persons[0]]
        words = [answers.tokens[k] for k in values[is_odd.ravel()[values]] % len(marks)]
        raise InputError(
            f"{answers.place_of_person(int(persons[0]))}: nobody else has such marks ({listing(words, 3)}), so this "
            "looks like a row of the items' means. Remove the row.",
            code="row_about_items",
        )


def refuse_headings(classified: ClassifiedAnswers, rules: ScoringRules) -> None:
    """Refuse a second header, or a row of means or points, which would score as a person with every answer wrong."""
    answers, n_persons = classified.answers, len(classified.answers.rows)
    if answers.layout != "wide" or n_persons < MANY_PERSONS or not rules.keyed.any():
        return
    tokens = answers.tokens
    counts = classified.tally.counts * (classified.entries.kinds == CellKind.ANSWER) * rules.keyed[:, None]
    # Only items with options can tell: one that asks for a number has answers of any kind. A mean may be 0 or 1.
    is_number = np.array([bool(re.fullmatch(NUMBER, word)) for word in tokens])
    is_long = np.array([len(word) > 1 for word in tokens])
    has_options = (np.count_nonzero(counts, axis=1) <= _MAX_OPTIONS) & ~(is_number & is_long)[counts.argmax(axis=1)]
    is_option_answer = (counts > 0) & has_options[:, None]
    only_number = is_number & (counts[:, is_number].sum(axis=1) == 1)[:, None]
    unique_text = (counts == 1) & is_long & [not re.fullmatch(LETTERS, word) for word in tokens]
    for person in 0, 1, 2, n_persons - 3, n_persons - 2, n_persons - 1, *_persons_with_odd_ids(answers):
        values = answers.rows[person][is_option_answer.ravel()[answers.rows[person]]]
        are_points = len(values) >= 5 and only_number.ravel()[values].all()
        if not are_points:
            values = values[~np.isin(tokens, ["0", "1"])[values % len(tokens)]]
        words = dict.fromkeys(tokens[k][:30] for k in values % len(tokens))
        are_codes = len(words) <= 2 and all(len(word) <= len("OMITTED") for word in words)
        if are_points or (len(values) >= 5 and unique_text.ravel()[values].all() and not are_codes):
            raise InputError(
                f"{answers.place(answers.rows.start[person])}: nobody else has any of these answers "
                f"({listing(words, 3)}), so this looks like a heading or a summary, such as the points possible. "
                "Remove the row.",
                code="row_about_items",
            )


def refuse_full_score_rows(answers: RawAnswers, cells: Cells) -> None:
    """Refuse a row of points or keys under any label: it has the full score, and an id unlike the others."""
    ids = answers.persons["person"]
    for person in _persons_with_odd_ids(answers) if cells.n_items >= 5 else ():
        if np.array_equal(cells.rows[person], cells.category_start[1:] - 1):
            raise InputError(
                f"{answers.place_of_person(person)}: {ids[person]} has every point and an id unlike the others, so "
                "this looks like a row of keys or of the points possible. Remove the row. If it is a person, give "
                "them an id like the others'.",
                code="row_about_items",
            )


def _persons_with_odd_ids(answers: RawAnswers) -> list[int]:
    """Find the persons with a word among numbered ids, or with an id of zeros or nines that continues no numbering."""
    ids = answers.persons["person"]
    if answers.layout != "wide" or answers.id_name is None or len(ids) < _MIN_IDS:
        return []
    rows = np.arange(len(ids))
    if len(ids) > MAX_ROWS_SEARCHED:
        rows = np.concatenate([rows[: MAX_ROWS_SEARCHED // 2], rows[-MAX_ROWS_SEARCHED // 2 :]])
    ids = ids.gather(rows)
    words = (~ids.str.contains(r"[\d@]")).arg_true().to_list()
    sheets = [k for k in ids.str.contains(_KEY_SHEET_ID).arg_true() if ids.str.starts_with(ids[k][:-1]).sum() == 1]
    return [int(rows[k]) for k in (words if len(words) <= _MAX_ODD_IDS else []) + sheets]


def refuse_other_versions(
    classified: ClassifiedAnswers, rules: ScoringRules, form_name: str | None, *, forms_known: bool
) -> None:
    """Refuse a file in which a column tells versions of the test apart, if one key would be used for them all.

    A column such as Key Version says so by its name. For one such as Version, the answers must show it. The column
    `form_name` is checked likewise, unless its forms are known, so that the rules have a key for each.
    """
    answers = classified.answers
    if not rules.keyed.any() or (forms_known and rules.keys_differ):
        return
    if rekeyed := [rules.names[item] for item in answers.items_with_several_keys if rules.keyed[item]]:
        raise InputError(
            f"{answers.table.origin.name}: its column of keys has different keys in different rows of "
            f"{listing(rekeyed)}, but {rules.source} has one key for each item. Give each person a form, and the item "
            "map a row for each item and form. If the map's keys are right for everyone, remove that column.",
            code="second_key_version",
            items=rekeyed,
        )
    for name in answers.persons.columns[1:]:
        suspect = not forms_known if name == form_name else is_version_column(name)
        if not suspect or answers.persons[name].n_unique() > _MAX_VERSIONS:
            continue
        names, version = encode_labels(answers.persons[name])
        if len(names) < 2:
            continue
        takers = members(version, len(names))
        if is_key_version_column(name) or _favour_other_keys(
            classified, rules, takers, equivalent_groups=name != form_name
        ):
            raise InputError(
                f"{answers.table.origin.name}: {name} has the values {listing(names)}, which look like forms with "
                f"different keys, but {rules.source} has one key for each item. In the item map, give each item a row "
                "for each version, with the version in a column form and its key. If they do share their keys, write "
                "the same key in each row, or give that column another name.",
                code="second_key_version",
                column=name,
            )


def _favour_other_keys(
    classified: ClassifiedAnswers, rules: ScoringRules, versions: list[Ints], *, equivalent_groups: bool
) -> bool:
    """Whether, on many items, one version's takers choose a wrong option far more and the key far less than others.

    Unless the takers are `equivalent_groups`, they may just be weaker, as in a lower grade or on the easy path of a
    multistage test. That option must then be their commonest answer, and a far larger share of their wrong answers too.
    """
    entries, shape = classified.entries, classified.tally.counts.shape
    usable = (entries.kinds == CellKind.ANSWER) & rules.keyed[:, None]
    right = np.array([np.isin(entries.tokens, list(options)) for options in rules.options])
    for takers in versions:
        inside = entries.shown.take(takers).counts(usable.size).reshape(shape) * usable
        outside = classified.tally.counts * usable - inside
        shared = np.minimum(inside.sum(axis=1), outside.sum(axis=1)) >= _MIN_VERSION_TAKERS
        if not shared.any():
            continue
        inside, outside, wrong = inside[shared], outside[shared], ~right[shared]
        rivals = _far_commoner(inside, outside) & wrong
        if not equivalent_groups:
            rivals &= _far_commoner(inside * wrong, outside * wrong, n_errors=2)
            rivals &= inside == inside.max(axis=1, keepdims=True)
        rekeyed = rivals.any(axis=1) & (_far_commoner(outside, inside) & ~wrong).any(axis=1)
        if rekeyed.sum() >= max(2, 0.1 * len(rekeyed)):
            return True
    return False


def _far_commoner(counts: Ints, others: Ints, *, n_errors: float = 3) -> Flags:
    """Flag the answers whose share of `counts` exceeds that of `others` widely, and by `n_errors` standard errors."""
    n, n_others = (np.maximum(part.sum(axis=1, keepdims=True), 1) for part in (counts, others))
    pooled = (counts + others) / (n + n_others)
    error = np.sqrt(pooled * (1 - pooled) * (1 / n + 1 / n_others))
    return counts / n - others / n_others > np.maximum(_MIN_SHARE_GAP, n_errors * error)
