"""Answers that look alike: are `Aa` and `AA` one answer typed in two ways, or two options?

An answer has three forms, from strict to lenient: its `exact_spelling`, its token, and its `loose_spelling`.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum

from itemlab.core.arrays import Ints
from itemlab.tables.labels import FORMULA_GUARD, normalize_value

Spellings = Mapping[str, int]  # how often an item got each answer, as it was written

COMMON_SHARE = 0.05  # an answer with more than this share of an item's answers is common
USUAL_BLANKS = frozenset({"", "NA", ".", "#N/A", "#NULL!", "<NA>"})  # what statistics programs write for a blank
THOUSANDS = r"[1-9]\d{0,2}(,\d{3})+"
_BLANK_WORDS = frozenset({"N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "Null"})
_RAISED_OR_LOWERED = "[\u00b2\u00b3\u00b9\u2070-\u209f]"
_TO_ASCII = {ord("\N{MINUS SIGN}"): ord("-")} | {0xFEE0 + code: code for code in range(0x21, 0x7F)}  # full width
_OPTION_WORDS = frozenset({"TRUE", "FALSE", "YES", "NO"})
_MAX_OPTIONS = 10  # an item with more different answers was answered by typing
_MAX_SINGLETONS = 2  # and so was one with more answers that only one person gave


class LookalikeVerdict(Enum):
    """What an item's answers show about some spellings that look alike."""

    ONE_ANSWER = "one answer"
    OPTIONS = "different options"
    UNCLEAR = "unclear"


@dataclass(frozen=True, slots=True)
class SpellingHabits:
    """How a file writes its answers, as all of its keyed items show."""

    single_character_options: bool = False  # on most items
    varied_spelling: bool = False  # several items have several answers that are each spelled in several ways
    multiple_marks: bool = False  # items with a single key have answers such as AC
    blanks: frozenset[str] = USUAL_BLANKS  # the words that stand for a blank in this file


def spelling_habits(
    tokens: list[str], counts: Ints, given: Mapping[int, Spellings], keys: Mapping[int, str]
) -> SpellingHabits:
    """Find a file's habits from its `counts` by item and token, some items' spellings, and a key of each item."""
    single = [item for item, key in keys.items() if len(normalize_value(key)) == 1]
    marks = [bool(re.fullmatch(r"\*|[A-H]([,; ]*[A-H])+|\d([,; ]+\d)+", word)) for word in tokens]
    n_items_with = Counter(text for spellings in given.values() for text in spellings if text in _BLANK_WORDS)
    return SpellingHabits(
        single_character_options=len(single) > 1 and 2 * len(single) > len(keys),
        varied_spelling=sum(len(lookalikes(spellings)) > 1 for spellings in given.values()) > 1,
        multiple_marks=bool(counts[single][:, marks].any()),
        blanks=USUAL_BLANKS | {text for text, n in n_items_with.items() if n > 1},
    )


def exact_spelling(text: object) -> str:
    """Return an answer or key as it is compared where every character counts.

    Only spacing, width and the apostrophe that guards against a formula are evened out.
    """
    written = "" if text is None else unicodedata.normalize("NFC", str(text))
    return re.sub(FORMULA_GUARD, "", " ".join(written.translate(_TO_ASCII).split()))


def loose_spelling(text: str) -> str:
    """Return what answers that look alike share: their token, without the spaces beside punctuation."""
    return re.sub(r"\s*([^\w\s])\s*", r"\1", " ".join(normalize_value(text).split()))


def lookalikes(given: Spellings) -> dict[str, list[str]]:
    """Group the answers that are spelled in several ways by their loose spelling, with the commonest first."""
    groups: dict[str, list[str]] = {}
    for text in sorted(given, key=lambda text: (-given[text], text)):
        groups.setdefault(loose_spelling(text), []).append(text)
    return {shared: texts for shared, texts in groups.items() if shared and len(texts) > 1}


def counts_by_token(given: Spellings) -> Counter[str]:
    """Count the answers with letter case and number format set aside, leaving out blanks."""
    counts: Counter[str] = Counter()
    for text, n in given.items():
        counts[normalize_value(text)] += n
    del counts[""]
    return counts


def is_rare_slip(n_persons: int, n_answers: int) -> bool:
    """Whether so few gave an answer that it cannot be told from a slip of the hand."""
    return n_persons <= max(1, 0.01 * n_answers)


def mostly_one_character(given: Spellings) -> bool:
    """Whether nearly all answers are single characters, as the options of multiple choice are."""
    counts = counts_by_token(given)
    n_single = sum(n for word, n in counts.items() if len(word) == 1)
    return bool(counts) and n_single >= (1 - COMMON_SHARE) * counts.total()


def was_typed(given: Spellings) -> bool:
    """Whether the answers are too many, or too many of them unique, to be a list of options."""
    return len(counts_by_token(given)) > _MAX_OPTIONS or sum(n == 1 for n in given.values()) > _MAX_SINGLETONS


def is_blank_word(text: str) -> bool:
    """Whether programs write this for a blank. No program writes Na, which is sodium."""
    return text in USUAL_BLANKS or text in _BLANK_WORDS


def has_meaningful_symbols(text: str) -> bool:
    """Whether `normalize_value` would make another quantity of this, as 1 of 1,000, or two digits of a square."""
    return bool(re.fullmatch(THOUSANDS, text) and "," not in normalize_value(text)) or bool(
        re.search(_RAISED_OR_LOWERED, text)
    )


def is_symbol(text: str) -> bool:
    """Whether the letter case is that of a symbol, such as Aa, pH or mW, rather than of a word."""
    return (
        bool(re.search(r"(?<![a-z]{2})[a-z][A-Z]|^[A-Z][a-z]\d*$", text)) and normalize_value(text) not in _OPTION_WORDS
    )


def judge_lookalikes(texts: list[str], given: Spellings, habits: SpellingHabits) -> LookalikeVerdict:
    """Decide whether `texts`, a group of an item's lookalikes, are one answer or different options."""
    counts, n_varying = counts_by_token(given), len(lookalikes(given))
    if len({has_meaningful_symbols(text) for text in texts}) > 1 and not habits.varied_spelling:
        return LookalikeVerdict.OPTIONS  # 1,000 beside 1
    rare = is_rare_slip(sum(given[text] for text in texts[1:]), counts.total())
    common = [word for word, n in counts.items() if n > COMMON_SHARE * counts.total()]
    if any(map(is_symbol, texts)) and not _are_option_letters(counts, habits):  # Aa beside AA
        return LookalikeVerdict.UNCLEAR if was_typed(given) else LookalikeVerdict.OPTIONS
    if rare or was_typed(given) or (habits.varied_spelling and (n_varying > 1 or len(counts) == 1)):
        return LookalikeVerdict.ONE_ANSWER
    if set(common) <= _OPTION_WORDS and (len(counts) > 1 or len(texts) == 2):  # True beside TRUE
        return LookalikeVerdict.ONE_ANSWER
    if mostly_one_character(given) and len(counts) > 1:  # b beside B, in multiple choice
        letters, digits = all(re.fullmatch("[A-KTNY]", word) for word in common), all(map(str.isdecimal, common))
        usual = habits.single_character_options
        if (letters and (usual or n_varying > 1)) or (digits and (usual or n_varying > 2)):
            return LookalikeVerdict.ONE_ANSWER
    if _are_option_letters(counts, habits):
        return LookalikeVerdict.ONE_ANSWER
    if len({loose_spelling(word) for word in counts}) == 1:  # then these are all the options, or everyone was right
        if len(texts) > 2 and not texts[0].isalpha():
            return LookalikeVerdict.OPTIONS
        if habits.single_character_options and mostly_one_character(given):
            return LookalikeVerdict.ONE_ANSWER
    return LookalikeVerdict.UNCLEAR if _differ_as_typing_does(texts) else LookalikeVerdict.OPTIONS


def _are_option_letters(words: Iterable[str], habits: SpellingHabits) -> bool:
    """Whether the answers are the letters of options, some of them marked together, as in 'A, C'."""
    marks = [re.findall(r"\w", word) for word in words if re.fullmatch(r"[A-H]([\s,;|]*[A-H])*", word)]
    several = len({letter for letters in marks for letter in letters}) > 2
    return several and habits.single_character_options and all(len(set(letters)) == len(letters) for letters in marks)


def _differ_as_typing_does(texts: list[str]) -> bool:
    """Whether the texts differ only in number format, in spacing, or as lower, upper, title and sentence case do."""
    if not any(character.isalpha() for character in texts[0]):
        return True
    squeezed = {text.replace(" ", "") for text in texts}
    cases = str, str.lower, str.upper, str.title, str.capitalize
    return any(squeezed <= {case(text).replace(" ", "") for case in cases} for text in texts)
