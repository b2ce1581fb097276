"""Which answers are codes: those that the user names, and those that their file declares missing."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from itemlab.core.arrays import Ints
from itemlab.core.errors import InputError, counted, listing
from itemlab.data.answers import NO_ANSWER, Answers, declared_codes
from itemlab.data.item_map import ERRORS, RECALCULATE, ItemMap
from itemlab.data.rules import Kind, Rules

_AS_CODE = " (CODE)"  # follows a code that is an option on other items
_OPTIONS = ("ABCDEFGH", "123456")


def is_option(keys: Sequence[Collection[str]], code: str) -> list[bool]:
    """For each item, whether the code is its key, or is in the run of options that the test's keys span."""
    run = next((set(run) for run in _OPTIONS if code in set(run)), set())
    spanned = code <= max((option for key in keys for option in key if option in run), default="")
    return [code in key or (spanned and not run.isdisjoint(key)) for key in keys]


def sort_codes(answers: Answers, rules: Rules, keys: Sequence[Collection[str]]) -> tuple[Answers, Ints]:
    """The kind of each token. `keys` are by item.

    A code such as B, for a blank essay, stays an option on the keyed items: elsewhere it becomes a token of its own.
    """
    codes, renamed = dict(rules.codes), dict[tuple[int, str], str]()
    for code in sorted(codes.keys() & set(answers.tokens)):
        if any(option := is_option(keys, code)):
            codes[code + _AS_CODE] = codes.pop(code)
            renamed |= {(item, code): code + _AS_CODE for item, kept in enumerate(option) if not kept}
    answers = answers.renamed(renamed, len(keys))
    codes |= {word: rules.codes.get(code, Kind.MISSING) for word, code in declared_codes(answers.tokens).items()}
    codes |= {"": Kind.BLANK, NO_ANSWER: Kind.OMITTED}
    for k in (k for k, word in enumerate(answers.tokens) if word in ERRORS and word not in codes):
        for entry in np.flatnonzero(answers.rows.values % len(answers.tokens) == k)[:1]:
            raise InputError(f"{answers.place(entry)}: an answer is {answers.tokens[k]}. {RECALCULATE}")
    return answers, np.array([codes.get(word, Kind.ANSWER) for word in answers.tokens], np.int64)


def check_codes(answers: Answers, item_map: ItemMap, rules: Rules, keys: Sequence[Collection[str]]) -> list[str]:
    """Refuse a code that may be a real answer, and return notes on those that are absent, options or declared."""
    tokens, codes, notes = answers.tokens, set(rules.codes), []
    if not codes and not declared_codes(tokens):
        return []
    counts = answers.counts(len(keys))
    value = np.array([int(word) if word.isdecimal() and word not in codes and len(word) < 4 else -1 for word in tokens])
    for code in sorted(codes & set(tokens)):
        seen, option = counts[:, tokens.index(code)] > 0, np.array(is_option(keys, code))
        if (seen & option).any():
            if not (seen & ~option).any() and option.all():
                raise InputError(
                    f"{code} is given as a code, but the keys in {item_map.origin.name} make it an option of every "
                    "item. Leave the code out. A multiple mark such as A,B is scored wrong without one."
                )
            notes.append(f"{code} is an option of {counted(option.sum(), 'keyed item')}, and a code only on the rest.")
        if code.isdecimal() and int(code) > 0 and len(code) < 4:
            below, above = (counts[:, own].any(axis=1) for own in (value == int(code) - 1, value > int(code)))
            possible = np.where(item_map.max_score < 0, above, item_map.max_score >= int(code))
            if len(clash := np.flatnonzero(seen & below & possible & ~item_map.keyed)):
                raise InputError(
                    f"{code} is given as a code, but is also a possible score on "
                    f"{listing(item_map.names[i] for i in clash)}. Use a code above every max_score."
                )
    if absent := codes - set(tokens):
        notes.append(f"The code {listing(sorted(absent))} does not occur.")
    return notes + declared_note(dict(zip(tokens, counts.sum(axis=0).tolist(), strict=True)), codes)


def declared_note(counts: Mapping[str, int], named: Iterable[str]) -> list[str]:
    """`counts` are by token. Nothing is said of the codes that the user `named`."""
    found = [
        f"{code} ({counted(counts[word], 'time')})"
        for word, code in sorted(declared_codes(counts).items())
        if counts[word] and code not in named
    ]
    return [
        f"Declared missing in the file, so left out: {listing(found)}. Name one that means something else with "
        "--omitted, --not-reached or --not-presented."
    ] * bool(found)
