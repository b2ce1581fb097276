"""The values of a TOML table, held to the declarations of the options that they name."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from itemlab.core.errors import InvalidOption, UnreadableFile, listing
from itemlab.core.options import Setting, alternatives
from itemlab.tables.files import split_sheet

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}


class _Mismatch(Exception):
    """A value is not of the type that was asked for."""


def require_known(table: Iterable[str], known: Collection[str], place: str, elsewhere: Mapping[str, str] = {}) -> None:
    """Refuse a name that this table does not take. `elsewhere` says where other names belong."""
    for name in table:
        if name in known:
            continue
        if name in elsewhere:
            raise InvalidOption(f"{place}: {name} {elsewhere[name]}.", code="unknown_setting", setting=name)
        similar = get_close_matches(name.lower().replace("-", "_"), [*known, *elsewhere], n=1)
        advice = f"Did you mean {similar[0]}?" if similar else f"It takes {listing(known, len(known))}."
        raise InvalidOption(f"{place} has no setting {name}. {advice}", code="unknown_setting", setting=name)


def checked_values(
    table: Mapping[str, Any], declared: Mapping[str, Setting], place: str, folder: Path
) -> dict[str, Any]:
    """The table's values for these options, as a Python caller would give them. Paths start from `folder`."""
    values = {}
    for name in [name for name in table if name in declared]:
        try:
            value = _conformed(table[name], declared[name].given_type, folder)
            declared[name].checked(value)
        except _Mismatch:
            expected = _described(declared[name].given_type)
            raise InvalidOption(f"{place}: {name} must be {expected}; got {table[name]!r}.", setting=name) from None
        except InvalidOption as error:
            raise InvalidOption(f"{place}: {error.template}", setting=name) from None
        for path in paths_in(value):
            require_file(path, f"{place}: {name}")
        values[name] = value
    return values


def paths_in(value: object) -> list[Path]:
    return [member for member in (value if isinstance(value, list) else [value]) if isinstance(member, Path)]


def require_file(path: Path, subject: str) -> None:
    if not os.path.exists(split_sheet(path)[0]):  # noqa: PTH110  (Path.exists raises on a name that is too long)
        raise UnreadableFile(
            f"{subject} names {path}, which does not exist. Paths start from the project file's folder."
        )


def _conformed(value: Any, annotation: Any, folder: Path) -> Any:
    """The value under the first of the annotation's types that fits it. Text is a path wherever a path may stand."""
    kinds = alternatives(annotation)
    if isinstance(value, str) and _takes_path(annotation):
        if not value.strip():
            raise _Mismatch
        return folder / value
    if type(value) in kinds:
        return value
    for kind in kinds:
        origin, arguments = get_origin(kind), get_args(kind)
        if origin in (Iterable, Sequence) and isinstance(value, list):
            return [_conformed(member, arguments[0], folder) for member in value]
        if origin is Mapping and isinstance(value, dict):
            return {name: _conformed(member, arguments[1], folder) for name, member in value.items()}
        if kind is float and type(value) is int:
            return float(value)
        if type(value) in _KINDS and (origin is Literal or kind is object):  # the declaration checks a choice
            return value
    raise _Mismatch


def _takes_path(annotation: Any) -> bool:
    return os.PathLike[str] in alternatives(annotation)


def _described(annotation: Any) -> str:
    """The types that a TOML file can give, in words."""
    words = list[str]()
    for kind in alternatives(annotation):
        if (origin := get_origin(kind)) is Literal:
            words += map(str, get_args(kind))
        elif origin in (Iterable, Sequence):
            words.append("a list of such")
        elif origin is Mapping:
            words.append("a table such as { name = value }")
        elif kind in _KINDS:
            words.append("a path in quotes" if kind is str and _takes_path(annotation) else _KINDS[kind])
    return " or ".join(words)
