"""A control file's item labels and data records."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from itemlab.core.arrays import Ints
from itemlab.core.errors import InputError
from itemlab.data.size import require_few
from itemlab.data.table import Origin, fold
from itemlab.data.winsteps.control import Control, Line, readable

_LABEL = 30  # columns, where NAMLEN= and ITEM1= do not say


@dataclass(frozen=True, slots=True, eq=False)
class Records:
    origin: Origin
    lines: Ints
    codes: list[str]  # without the spaces around them
    code: Ints  # [person, item]; a code that is not in CODES= is len(codes)
    persons: pl.DataFrame  # person, label, and each @field
    item_labels: list[str]
    notes: list[str]


def pieces(text: str, width: int) -> list[str]:
    return [text[k : k + width].strip() for k in range(0, len(text), width)]


def read_records(control: Control, n_items: int, data: Path | None) -> Records:
    first, width = control.whole("ITEM1", None) - 1, control.whole("XWIDE", 1, 8)
    labels, lines = _labels_and_lines(control, n_items, data)
    separator = _separator(control)
    lines = [
        line
        for line in lines
        if line.text.strip() and (line.text[0] != ";" or (separator == ";" and line.text.count(";") >= n_items))
    ]
    if not lines:
        raise InputError(
            f"{control.path.name} has no data records after END NAMES, and no DATA= with any. Name the data "
            "file with --data."
        )
    require_few(lines[0].file, 0, len(lines) * n_items)
    codes = list(
        dict.fromkeys(pieces(control.values.get("CODES", "01" if width == 1 else "0 1 ".ljust(2 * width)), width))
    )
    name, length, notes = control.whole("NAME1", 1) - 1, control.whole("NAMLEN", 0, least=0), []
    if separator:
        texts = (line.text.strip() if separator == " " else line.text for line in lines)
        fields = [
            [field.strip(" '") for field in next(csv.reader([text], delimiter=separator, skipinitialspace=True))]
            for text in texts
        ]
        number = {code: k for k, code in enumerate(codes)}
        code = np.array(
            [
                [number.get(f, len(codes)) for f in (row[first : first + n_items] + [""] * n_items)[:n_items]]
                for row in fields
            ],
            np.uint16,
        )
        names = [row[name][: length or None] if name < len(row) else "" for row in fields]
        following, end = [row[first + n_items] if first + n_items < len(row) else "" for row in fields], first + n_items
        longest = max(map(len, fields))
    else:
        end = first + n_items * width
        cells = np.frombuffer(
            "".join(line.text[first:end].ljust(end - first) for line in lines).encode("latin-1"), f"S{width}"
        )
        code = np.full(len(cells), len(codes), np.uint16)
        cells = np.char.strip(cells) if width > 1 else cells
        for k, text in enumerate(codes):
            code[cells == (text or " " * (width == 1)).encode("latin-1")] = k
        code = code.reshape(len(lines), n_items)
        stop = name + (length or (first - name if name < first else _LABEL))
        names, following = (
            [line.text[name:stop].partition(";")[0] for line in lines],
            [line.text[end : end + width].strip() for line in lines],
        )
        longest = max(len(line.text.rstrip()) for line in lines)
    if (code == len(codes)).all():
        control.stop(
            "CODES", f"matches none of the responses in {lines[0].file}. Check it, with ITEM1=, XWIDE= and DELIMITER=."
        )
    if (longest < end - width + 1 and not separator) or (separator and longest < end):
        notes.append("No record reaches the last item. Check ITEM1=, NI= and XWIDE=.")
    if name != end and (beyond := sum(text in codes for text in following if text)) > len(lines) / 2:
        notes.append(
            f"Warning: {beyond:,} records have a response code just beyond the {n_items} items declared. "
            "Check NI=, ITEM1= and XWIDE=."
        )
    origin = control.origins.get("DATA", control.origins["responses"])
    return Records(
        origin, np.array([line.number for line in lines]), codes, code, _persons(control, names, lines), labels, notes
    )


def _separator(control: Control) -> str:
    written = control.values.get("DELIMITER", "")
    separator = {"TAB": "\t", "BLANK": " ", "SPACE": " ", "COMMA": ",", "SEMICOLON": ";"}.get(
        written.upper(), written.strip(" ")
    )
    if len(separator) > 1 or separator == '"':
        control.stop("DELIMITER", 'must be one character in quotes, such as ",", or TAB or BLANK.')
    return separator


def _labels_and_lines(control: Control, n_items: int, data: Path | None) -> tuple[list[str], list[Line]]:
    after = control.after
    end = next((k for k, line in enumerate(after) if re.match(r"END\s*(NAMES|LABELS)", line.content.upper())), None)
    elsewhere = data is not None or bool(control.values.get("DATA", "").strip())
    if end is not None:
        labels, lines = after[:end], after[end + 1 :]
    elif elsewhere or (control.letter("INUMB", "N") != "Y" and not any(line.content for line in after)):
        labels, lines = after, []
    elif control.letter("INUMB", "N") == "Y" or control.values.get("ILFILE"):
        labels, lines = [], after
    else:
        raise InputError(
            f"{control.path.name} has no END NAMES to part the item labels from the data. Add that line "
            "before the first record."
        )
    if data is None and elsewhere and (inline := next((line for line in lines if line.content), None)):
        control.stop(
            "DATA",
            f"names a file, but there are records after END NAMES too (line {inline.number}). Keep the data "
            "in one place.",
        )
    if data is not None:
        lines = control.read(data, "DATA")
    elif elsewhere:
        lines = control.lines("DATA")
    texts = [
        readable(line.content) for line in control.lines("ILFILE") or labels if not line.text.lstrip().startswith(";")
    ]
    return (texts + [""] * n_items)[:n_items], lines


def item_names(labels: list[str]) -> list[str]:
    """The labels; I0002 for a blank one, and with its entry number for a repeated one."""
    names = [label or f"I{k + 1:04d}" for k, label in enumerate(labels)]
    uses = Counter(map(fold, names))
    return [name if uses[fold(name)] == 1 else f"{name} #{k + 1}" for k, name in enumerate(names)]


def _persons(control: Control, names: list[str], lines: list[Line]) -> pl.DataFrame:
    """The label is the id if it tells everyone apart, and otherwise the entry number is."""
    labels = [readable(name).strip() for name in names]
    columns = {
        "person": labels if len({*labels, ""}) > len(labels) else [str(k + 1) for k in range(len(labels))],
        "label": labels,
    }
    for name, value in control.values.items():
        if name.startswith("@"):
            if not (span := re.fullmatch(r"\$?([SC]?)(\d{1,6})(?:([WE-])(\d{1,6}))?", value.upper().replace(" ", ""))):
                control.stop(name, "must be columns such as $S1W2, $S1E2 or $C10W2.")
            begin, size = int(span[2]) - 1, int(span[4] or 1)
            texts = [line.text for line in lines] if span[1] == "C" else names
            columns.setdefault(
                name[1:],
                [readable(text[begin : size if span[3] in ("E", "-") else begin + size]).strip() for text in texts],
            )
    return pl.DataFrame(columns).select(pl.all().replace("", None))
