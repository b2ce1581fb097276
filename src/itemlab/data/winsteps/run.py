"""What a control file says beyond the responses: the calibration to make, and the files to write."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath

from itemlab.core.errors import InputError
from itemlab.data.item_map import HIGHEST_SCORE
from itemlab.data.rasch_settings import RaschSettings
from itemlab.data.winsteps.control import Control, decimal, entries, joined_ranges, readable
from itemlab.data.winsteps.records import pieces


@dataclass(frozen=True, slots=True)
class FileStyle:
    """How IFILE, PFILE and SFILE are written."""

    title: str = ""
    names: tuple[str, str, str] = ("ifile.txt", "pfile.txt", "sfile.txt")
    nouns: tuple[str, str] = ("ITEM", "PERSON")
    separator: str = ""  # fixed columns if empty
    headings: bool = True
    decimals: int = 2
    total_score: bool = True  # whether counts and scores include the extreme persons and items
    correlation: str = "measure"  # or with the raw score "including" or "excluding" the response
    item_in_sfile: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Run:
    settings: RaschSettings
    style: FileStyle
    labels: Sequence[str]  # of all NI= items
    entry: Sequence[int]  # of each item of the map, from 0
    deleted_items: frozenset[int]  # entries
    deleted_persons: frozenset[int]


def deleted(control: Control, file: str, inline: str, size: int) -> frozenset[int]:
    """A plus sign brings entries back; if the list starts with one, all others are deleted."""
    words = [
        (line.place, "-".join(fields[:2]) if len(fields) > 1 and fields[1].isdecimal() else fields[0])
        for line, fields in control.rows(file)
    ]
    words += [
        (control.places[inline], word)
        for word in re.split(r"[\s,]+", joined_ranges(control.values.get(inline, "")))
        if word
    ]
    out = set(range(size)) if words and words[0][1].startswith("+") else set()
    for place, word in words:
        (out.difference_update if word.startswith("+") else out.update)(entries(word.lstrip("+-"), size, place))
    return frozenset(out)


def by_item(control: Control, name: str, n_items: int, default: str) -> list[str]:
    """A code for each item, from a string of them or from a list of 'entries code'."""
    if control.is_list(name):
        codes = [default] * n_items
        for line, fields in control.rows(name):
            if len(fields) < 2:
                raise InputError(f"{line.place}: expected entry numbers and then a code. Correct the line.")
            for k in entries(fields[0], n_items, line.place):
                codes[k] = fields[1]
        return codes
    text = control.values.get(name, "")
    for codes in (
        [text.strip() or default] * n_items * (len(text.strip()) <= 1),
        list(text),
        pieces(text, control.whole("XWIDE", 1)),
        list("".join(text.split())),
    ):
        if len(codes) == n_items:
            return codes
    control.stop(name, f"has {len(text)} characters, but there are {n_items} items. Give one code for each.")


def _numbers(control: Control, name: str, size: int) -> dict[int, float]:
    return {
        k: decimal(fields, 1, line) for line, fields in control.rows(name) for k in entries(fields[0], size, line.place)
    }


def rasch_settings(control: Control, names: dict[int, str], n_items: int, n_persons: int) -> RaschSettings:
    """`names` holds the items in use, by entry."""
    if set(by_item(control, "MODELS", n_items, "R")) - {"R", "r"}:
        control.stop("MODELS", "other than R (rating scale and partial credit) is not supported.")
    codes = by_item(control, "ISGROUPS", n_items, "1")
    several = len(set(codes)) > 1 or codes[0] == "0" or control.letter("SAITEM", "N") == "Y"
    in_group = {codes[k]: name for k, name in reversed(names.items()) if codes[k] != "0"}  # its first item in use
    thresholds: dict[tuple[str, int], float] = {}
    for line, fields in control.rows("SAFILE"):
        score, value = decimal(fields, several, line), decimal(fields, several + 1, line)
        if (
            not 0 <= score <= HIGHEST_SCORE
            or score % 1
            or (not several and len(fields) > 2 and re.fullmatch(r"[+-]?[\d.]+", fields[2]))
        ):
            raise InputError(
                f"{line.place}: expected {'an item, ' * several}a category and its threshold. With item "
                "numbers and one group, add SAITEM=Y."
            )
        for k in entries(fields[0], n_items, line.place) if several else [0]:
            if name := names.get(k) or in_group.get(codes[k]):
                thresholds[name, int(score)] = value
    weights = _numbers(control, "IWEIGHT", n_items)
    if min(weights.values(), default=0) < 0:
        control.stop("IWEIGHT", "has a negative weight. Correct it.")
    by_persons = bool(control.values.get("UPMEAN", "").strip())
    return RaschSettings(
        groups={name: codes[k] for k, name in names.items() if codes[k] != "0"},
        weights={names[k]: value for k, value in weights.items() if k in names},
        item_anchors={names[k]: value for k, value in _numbers(control, "IAFILE", n_items).items() if k in names},
        threshold_anchors=thresholds,
        person_anchors=_numbers(control, "PAFILE", n_persons),
        extreme=control.number("EXTRSCORE", 0.3),
        close_gaps=control.letter("STKEEP", "Y") == "N",
        correct_bias=control.letter("STBIAS", "N") == "Y",
        mean=control.number("UPMEAN" if by_persons else "UIMEAN", 0.0),
        centre="persons" if by_persons else "items",
        unit=control.number("USCALE", 1.0),
    )


def file_style(control: Control) -> FileStyle:
    def text(name: str, default: str) -> str:
        return readable(control.values.get(name, "")).strip() or default

    def file(name: str) -> str:
        """Only its last part, so that it stays in the output folder; and as text, whatever its suffix says."""
        plain = re.sub(r"[^\w.\- ]", "_", PureWindowsPath(text(name, "")).name).strip(". _") or f"{name.lower()}.txt"
        return re.sub(r"(?i)\.(xlsx?|sav|dta|rda|rdata|html?)$", ".txt", plain)

    kinds = {
        "N": "measure",
        "M": "measure",
        "Y": "excluding",
        "X": "excluding",
        "E": "excluding",
        "A": "including",
        "I": "including",
    }
    if (kind := control.letter("PTBISERIAL", "N")) not in kinds:
        control.stop("PTBISERIAL", "must be No, Measure, Yes, Exclude, All or Include.")
    return FileStyle(
        title=text("TITLE", control.path.name),
        names=(file("IFILE"), file("PFILE"), file("SFILE")),
        nouns=(text("ITEM", "ITEM"), text("PERSON", "PERSON")),
        separator={"N": "", "T": "\t", "E": "\t", "S": "\t"}.get(control.letter("CSV", "N"), ","),
        headings=control.letter("HLINES", "Y") == "Y",
        decimals=control.whole("UDECIMALS", 2, 4, least=0),
        total_score=control.letter("TOTALSCORE", "Y") == "Y",
        correlation=kinds[kind],
        item_in_sfile=control.letter("SAITEM", "N") == "Y",
    )
