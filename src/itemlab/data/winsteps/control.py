"""The syntax of a control file: variables, lists, item labels and the records after them."""

import os
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import NoReturn

from itemlab.core.errors import InputError
from itemlab.data.table import Origin, Source, is_binary, read_bytes
from itemlab.data.winsteps.keywords import CONVERGENCE, DISPLAY, UNSUPPORTED, keyword

_DECIMAL = re.compile(r"[+-]?(\d{1,9}\.?\d*|\.\d+)")


@dataclass(frozen=True, slots=True)
class Line:
    file: str
    number: int
    text: str  # one character per byte, since Winsteps counts columns in bytes

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.number}"

    @property
    def content(self) -> str:
        """Without its comment."""
        return self.text.partition(";")[0].strip()


def readable(text: str) -> str:
    return text.encode("latin-1").decode(errors="replace")


def is_control_file(source: Source) -> bool:
    try:
        if is_binary(Path(source)):
            return False
        with Path(source).open("rb") as file:
            return bool(re.search(rb"(?im)^(\xef\xbb\xbf)?[ \t]*(&INST|&END|(ITEM1|NI)[ \t]*=)", file.read(1 << 16)))
    except (OSError, TypeError):
        return False


class Control:
    """A parsed control file. `origins` lists every file read for it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.origins: dict[str, Origin] = {}
        self.values: dict[str, str] = {}
        self.places: dict[str, str] = {}
        self._lists: dict[str, list[Line]] = {}
        lines = deque(self.read(self.path, "responses"))
        while lines:
            line = lines.popleft()
            if (bare := line.content.upper()).startswith("&END"):
                break
            if bare.removeprefix("&INST"):
                self._assign(line, lines)
        else:
            raise InputError(f"{self.path.name} has no &END after its control variables. Add that line.")
        self.after = list(lines)
        for name, allowed in UNSUPPORTED.items():
            if name in self.values and (self.values[name].strip().upper() not in allowed or name in self._lists):
                self.stop(
                    name,
                    "would change the results, and itemlab does not support it. Remove it, or prepare the "
                    "data so that it is not needed.",
                )

    def _assign(self, line: Line, lines: deque[Line]) -> None:
        text = re.sub(r"(?i)^&INST", "", line.text.strip()).strip()
        while joined := re.fullmatch(r"""((?:[^;"']|"[^"]*"|'[^']*')*(?:["'][^"']*)?)\+\s*(?:;.*)?""", text):
            while lines and not lines[0].content:
                lines.popleft()
            if not lines or not lines[0].content.startswith("+"):
                break
            text = joined[1] + lines.popleft().text.strip()[1:]
        if not (parts := re.fullmatch(r"""([@\w#]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^;]*))\s*,?\s*(?:;.*)?""", text)):
            raise InputError(f"{line.place}: this is not KEYWORD = value. Correct it, or start it with a semicolon.")
        name = keyword(parts[1], line.place)
        value = re.sub(r"(?<=.),$", "", parts[4].strip()) if parts[4] is not None else parts[2] or parts[3] or ""
        self.values[name], self.places[name] = value, line.place
        if name != "TITLE" and (second := re.search(r"[\s,](\w+)\s*=", parts[4] or "")):
            self.stop(name, f"is followed by {second[1]}= on the same line. Give each its own line.")
        self._lists.pop(name, None)
        if parts[4] is not None and value == "*" and not name.endswith("SELECT"):
            self._lists[name] = []
            while lines:
                if (entry := lines.popleft()).content == "*":
                    return
                self._lists[name].append(entry)
            self.stop(name, "opens a list that no line with * closes. Add one.")

    @property
    def ignored(self) -> list[str]:
        return [name for name in self.values if name in DISPLAY | CONVERGENCE]

    def stop(self, name: str, cause: str) -> NoReturn:
        raise InputError(f"{self.places.get(name, self.path.name)}: {name}= {cause}")

    def read(self, path: Path, role: str) -> list[Line]:
        origin, content = read_bytes(path)
        if b"\0" in content:
            raise InputError(f"{path.name} is not plain text, or is UTF-16. Save it as ANSI or UTF-8 text.")
        self.origins[role] = origin
        lines = content.removeprefix(b"\xef\xbb\xbf").partition(b"\x1a")[0].splitlines()
        return [Line(path.name, number, line.decode("latin-1")) for number, line in enumerate(lines, 1)]

    def lines(self, name: str) -> list[Line]:
        """The list that a variable holds, or the file that it names."""
        if name in self._lists or not (written := readable(self.values.get(name, "")).strip()):
            return self._lists.get(name, [])
        if written[0] in "$@?":
            self.stop(name, "must be a file or a * list here. Write the values as one of those.")
        if name == "DATA" and "+" in written and not (self.path.parent / written).is_file():
            return [
                line
                for k, part in enumerate(written.split("+"))
                for line in self._file(name, part.strip(), f"DATA {k + 1}" if k else name)
            ]
        return self._file(name, written.removeprefix("*"), name)

    def _file(self, name: str, written: str, role: str) -> list[Line]:
        windows, folder = PureWindowsPath(written), self.path.parent
        beside = (path for path in sorted(folder.iterdir()) if path.name.casefold() == windows.name.casefold())
        for path in (folder / windows.as_posix(), *beside):
            if path.is_file():
                return self.read(path, role)
        self.stop(
            name,
            f"names {written}, which is not there or beside the control file. Put {windows.name} in "
            f"{folder.resolve().name}.",
        )

    def is_list(self, name: str) -> bool:
        return name in self._lists or bool(re.fullmatch(r"\*.+\.\w+", self.values.get(name, "")))

    def number(self, name: str, default: float) -> float:
        if not (text := self.values.get(name, "").strip()):
            return default
        if not _DECIMAL.fullmatch(text):
            self.stop(name, f"must be a number; got {readable(text)}.")
        return float(text)

    def whole(self, name: str, default: int | None, most: int = 1_000_000, least: int = 1) -> int:
        if default is None and not self.values.get(name):
            self.stop(name, "is required. Add it.")
        if (value := self.number(name, default or 0)) != default and (value % 1 or not least <= value <= most):
            self.stop(name, f"must be a whole number from {least} to {most:,}; got {value:g}.")
        return int(value)

    def letter(self, name: str, default: str) -> str:
        """The first letter of a value such as Yes."""
        return (self.values.get(name, "").strip() or default)[0].upper().translate({49: "Y", 48: "N"})

    def rows(self, name: str) -> Iterator[tuple[Line, list[str]]]:
        """The fields of each line of a list. The headings that Winsteps writes above its own files are skipped."""
        lines = self.lines(name)
        headings = [k for k, line in enumerate(lines[:4]) if re.match(r'[;\s"]*ENTRY[\s,"]+MEASURE', line.text)]
        for line in lines[max(headings, default=-1) + 1 :]:
            if text := joined_ranges(line.content.replace('"', "")).strip():
                spaced = re.match(r"[^\s,]+\s+[^\s,]", text)  # then a comma is a decimal mark
                yield (
                    line,
                    re.sub(r"(?<=\d),(?=\d)", ".", text).replace(",", " ").split()
                    if spaced
                    else re.split(r"[\s,]+", text),
                )


def joined_ranges(text: str) -> str:
    """'2 - 4' is '2-4'; '2 -4' is left, since it may be an entry and a negative value."""
    return re.sub(r"(?<=\d)\s*-\s+(?=\d)", "-", text)


def entries(text: str, size: int, place: str) -> range:
    """Entry '3' or entries '3-7', counted from 0."""
    found = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", text)
    if not found or not 1 <= int(found[1]) <= min(int(found[2] or found[1]), size):
        raise InputError(
            f"{place}: {readable(text)} is not an entry number from 1 to {size:,}, or a range of them. Correct it."
        )
    return range(int(found[1]) - 1, min(int(found[2] or found[1]), size))


def decimal(fields: list[str], k: int, line: Line) -> float:
    if len(fields) <= k or not _DECIMAL.fullmatch(fields[k]):
        raise InputError(f"{line.place}: expected a number in field {k + 1}. Correct the line.")
    return float(fields[k])
