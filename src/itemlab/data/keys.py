"""What a key means, and whether the keys fit the answers."""

import re
from collections.abc import Collection, Iterable
from itertools import permutations

import numpy as np

from itemlab.core.arrays import Ints
from itemlab.core.errors import InputError, counted, listing
from itemlab.data.answers import Answers
from itemlab.data.item_map import ItemMap, token

LIKE_CODE = r"-?\d{1,3}|\W|BLANK|OMIT(TED)?|ABS(ENT)?"
_NUMBER = r"-?\d*[./]?\d+"
_LETTERS = r"[A-H\W]+"  # options' letters, and marks between them
_COMMON = 0.05  # of an item's answers
_LIKE_KEYS = ("answer", "correct", "correct_key", "right_answer", "solution", "scoring_key", "item_key")
_MANY_PERSONS, _FEW_OPTIONS = 20, 12


def right_options(key: str, tokens: list[str], counts: Ints) -> tuple[str, ...]:
    """'A|C', 'a, c', 'A or C' and 'AC' name two right options.

    If answers that mark both are common, the item asks for both, and the key is every spelling of that answer.
    """
    whole, total = token(key), counts.sum()
    used = {word: n for word, n in zip(tokens, counts.tolist(), strict=True) if n}
    if len(whole) == 1 or (re.fullmatch(_NUMBER, whole) and whole in used):
        return (whole,)
    single = sum(n for word, n in used.items() if len(word) == 1) >= (1 - _COMMON) * total
    lettered = all(re.fullmatch(_LETTERS, word) for word, n in used.items() if n > _COMMON * total)
    spellings = [word for word in used if _parts(word, lettered) == _parts(whole, lettered)]
    is_text = (whole in used and _parts(whole, single).isdisjoint(used)) or (_is_phrase(whole) and _has_words(whole))
    if is_text and not lettered:
        if re.fullmatch(r"\w([\s,;|]+\w)+", whole):  # a list of options, in any order
            return tuple(sorted(spellings))
        return tuple(sorted({whole, *(word for word in used if word.replace(" ", "") == whole.replace(" ", ""))}))
    either = "|" in whole or (re.search(r"\sOR\s", whole) and not _has_words(whole))
    if either and not any("|" in word for word in spellings):
        spellings = []  # marking both is a multiple mark
    if sum(used[word] for word in spellings) > _COMMON * total:
        return tuple(sorted({whole, *spellings}))
    return tuple(sorted(_parts(whole, single)))


def possible_options(item_map: ItemMap) -> list[set[str]]:
    """For each item, whatever its keys may turn out to name."""
    options: list[set[str]] = [set() for _ in item_map.names]
    for placement in item_map.placements:
        if key := token(placement.key):
            options[placement.item] |= {key, *_parts(key, bool(re.fullmatch("[A-H]+", key)))}
    return options


def stated_options(key: str, item: str, source: str) -> tuple[str, ...]:
    """The right options of a key, where no answers may be consulted about what it means."""
    if re.fullmatch(r"[A-H]{2,}", whole := token(key)):
        raise InputError(
            f"{source}: the key of item {item} is {key}. If either option is right, write {'|'.join(whole)}; if all "
            "must be marked, score the item first."
        )
    if re.fullmatch(_NUMBER, whole) or _is_phrase(whole):
        return (whole,)
    parts = sorted(_parts(whole, False))
    may_be_text = _has_words(whole) or (re.search("[+/]", whole) and not re.fullmatch(_LETTERS, whole))
    if "|" in whole or not may_be_text:
        return tuple(parts)
    if len(parts) < 2 or any(" " in piece for piece in re.split(r"\s+OR\s+|\s*[,;/+]\s*", whole)):
        return (whole,)
    raise InputError(
        f"{source}: the key of item {item} is {key}. If each part is right on its own, write {'|'.join(parts)}; if it "
        f"is the text of one option, write {key}|."
    )


def was_read_as(key: str, options: Collection[str]) -> bool:
    """Whether `right_options` may have made these options of this key."""
    whole = token(key)
    if "|" in whole:
        return False
    if whole.isalpha():
        return len(whole) > 1 and set(filter(str.isalnum, "".join(options))) == set(whole)
    parts = _parts(whole, False)
    spelled = whole in options and all(parts in (_parts(own, False), _parts(own, True)) for own in options)
    return len(parts) > 1 and (spelled or parts == set(options))


def _has_words(key: str) -> bool:
    return any(word != "OR" for word in re.findall(r"[^\W\d]{2,}", key))


def _is_phrase(key: str) -> bool:
    return " " in key and not re.search(r"\sOR\s|[,;|/+]", key) and max(map(len, key.split())) > 1


def _parts(text: str, run_together: bool) -> set[str]:
    """The options that a text lists; with `run_together`, 'AC' lists two."""
    between = r"\s*\|\s*" if "|" in text and (_has_words(text) or text.endswith("|")) else r"\s+OR\s+|[\s,;|/+]+"
    parts = [token(part) for part in re.split(between, text) if part]
    return set(parts[0] if run_together and len(parts) == 1 and parts[0].isalnum() else parts)


def of_another_kind(key: Collection[str], answers: Collection[str]) -> bool:
    """Whether the key is a letter and all answers are numbers, or the reverse."""
    return any(
        all(map(one, key)) and all(map(other, answers)) for one, other in permutations([str.isalpha, str.isdecimal])
    )


def _check_unread_keys(item_map: ItemMap, tokens: list[str], counts: Ints) -> list[str]:
    """Options 1 to 4 would pass for ratings, if the keys are in a column of another name or were never filled in."""
    if item_map.keyed.any() or ("0" in tokens and np.mean(counts[:, tokens.index("0")] > 0) >= 0.5):
        return []
    for column in map(item_map.column, _LIKE_KEYS):
        if column is not None and np.mean([token(key) in tokens[1:] for key in column]) > 0.5:
            raise InputError(
                f"{item_map.origin.name} has no keys, but its column {column.name} looks like them. If it holds the "
                "keys, name it key; if not, remove it."
            )
    if item_map.column("key") is None or (item_map.max_score >= 0).any() or "FALSE" in tokens:
        return []
    return ["Warning: the map's keys are blank, so the answers were read as scores. If they are options, fill in key."]


def _refuse_other_rows(answers: Answers, counts: Ints) -> None:
    """A second header or a row of means would be scored as a person with every answer wrong."""
    n_persons = len(answers.rows)
    if answers.layout != "wide" or n_persons < _MANY_PERSONS:
        return
    # Only items with options can tell: one that asks for a number has answers of any kind. A mean may be 0 or 1.
    is_number = np.array([len(word) > 1 and bool(re.fullmatch(_NUMBER, word)) for word in answers.tokens])
    has_options = (np.count_nonzero(counts, axis=1) <= _FEW_OPTIONS) & ~is_number[counts.argmax(axis=1)]
    telling = (counts > 0) & has_options[:, None] & ~np.isin(answers.tokens, ["0", "1"])
    odd = (counts == 1) & [len(word) > 1 and not re.fullmatch(_LETTERS, word) for word in answers.tokens]
    for person in 0, 1, 2, n_persons - 3, n_persons - 2, n_persons - 1:
        own = (values := answers.rows[person])[telling.ravel()[values]]
        words = dict.fromkeys(answers.tokens[k][:30] for k in own % len(answers.tokens))
        are_codes = len(words) <= 2 and all(len(word) <= len("OMITTED") for word in words)
        if len(own) >= 5 and odd.ravel()[own].all() and not are_codes:
            raise InputError(
                f"{answers.place(answers.rows.start[person])}: nobody else has any of these answers "
                f"({listing(words, 3)}), so this looks like a heading or a summary. Remove the row."
            )


def check_keys(answers: Answers, item_map: ItemMap, counts: Ints, keys: list[tuple[str, ...]]) -> list[str]:
    """Refuse keys that cannot belong to these answers, and return notes on answers that look like codes."""
    keyed, tokens = item_map.keyed, answers.tokens
    by_token = counts[keyed].sum(axis=0)
    chosen, right = {tokens[k] for k in np.flatnonzero(by_token)}, {option for key in keys for option in key}
    if chosen and (not chosen & right or (chosen <= {"0", "1"} and not right <= chosen)):
        raise InputError(
            f"The keys in {item_map.origin.name} are {listing(sorted(right))}, but the answers in "
            f"{answers.table.origin.name} are {listing(sorted(chosen))}. If the file is already scored, remove the key "
            "column; if not, write the keys as the answers are written."
        )
    for name, options, own_counts in zip(item_map.names, possible_options(item_map), counts, strict=True):
        own = {tokens[k] for k in np.flatnonzero(own_counts)}
        if options and len(own) > 1 and of_another_kind(options, own):
            raise InputError(
                f"{item_map.origin.name}: the key of item {name} is {listing(sorted(options))}, but "
                f"its answers are {listing(sorted(own))}. Write the key as they are written, or remove it if they are "
                "scores."
            )
    notes = _check_unread_keys(item_map, tokens, counts)
    _refuse_other_rows(answers, counts * keyed[:, None])
    for item in np.flatnonzero(~keyed & (item_map.max_score < 0) & (keyed.mean() > 0.5)):
        own = {tokens[k] for k in np.flatnonzero(counts[item])}
        if len(own) > 2 and own <= chosen and "0" not in own:
            raise InputError(
                f"{item_map.origin.name}: item {item_map.names[item]} has no key, but its answers "
                f"({listing(sorted(own))}) "
                "are the keyed items' options. Give it a key, or a max_score if they are scores."
            )
    odd = [k for k in np.flatnonzero(by_token) if tokens[k] not in right and re.fullmatch(LIKE_CODE, tokens[k])]
    if not odd or keyed.sum() < 10:
        return notes
    return [stray_note((tokens[k], by_token[k]) for k in sorted(odd, key=lambda k: -by_token[k]))]


def stray_note(counts: Iterable[tuple[str, int]]) -> str:
    """For answers to keyed items that look like codes."""
    named = listing(f"{word} ({counted(n, 'time')})" for word, n in counts)
    return (
        f"Scored wrong, though no item has it as its key: {named}. If one is a code, name it with --not-presented, "
        "--not-reached or --missing."
    )
