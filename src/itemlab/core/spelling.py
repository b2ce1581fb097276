"""Name an option or a command in a sentence as its reader would write it.

`option("model", "rasch")` is `model="rasch"` to a Python caller and `--model rasch` on the command line. A page's
reader may use neither, and gets it in words. The function returns all three spellings between marks, so that a
sentence can be built anywhere: in a constant, a thread or another process.
`InputError` and `Finding` take such a sentence and choose the spelling. The marks are noncharacters, which Unicode
reserves for a program's internal use, so users' text is never mistaken for them.
"""

import json
import re
from collections.abc import Mapping

_OPEN, _BETWEEN, _CLOSE = "\ufdd0", "\ufdd1", "\ufdd2"
_SPELLING = f"([^{_OPEN}]*?)"
_SPELLINGS = re.compile(f"{_OPEN}{_SPELLING}{_BETWEEN}{_SPELLING}{_BETWEEN}{_SPELLING}{_CLOSE}")


def _with_single_stops(text: str) -> str:
    """A sentence that ends in a name such as "Pupil no." needs no second full stop."""
    return re.sub(r"(?<=[^\W\d]\.)\.(?= [A-Z]|$)", "", text) if ".." in text else text


def for_python(sentence: str) -> str:
    """The sentence with keywords and functions."""
    return _with_single_stops(_SPELLINGS.sub(r"\1", sentence))


def for_shell(sentence: str) -> str:
    """The sentence with flags and commands."""
    return _with_single_stops(_SPELLINGS.sub(r"\2", sentence))


def for_page(sentence: str) -> str:
    """The sentence with settings and commands in words.

    >>> print(for_page(f"{command('dif', option('match', 'ability'))} allows for it. Give {option('max_iter')}."))
    The “dif” command with the setting “match = ability” allows for it. Give the setting “max iter”.
    """

    def in_place(spellings: re.Match[str]) -> str:
        words, before = spellings[3], sentence[: spellings.start()]
        return words[:1].upper() + words[1:] if not before or before.endswith(". ") else words

    return _with_single_stops(_SPELLINGS.sub(in_place, sentence))


def either(*, python: str, shell: str, page: str | None = None) -> str:
    """Words that differ between Python and the command line, where `option` and `command` do not fit."""
    in_words = _SPELLINGS.sub(r"\3", shell if page is None else page)
    return f"{_OPEN}{for_python(python)}{_BETWEEN}{for_shell(shell)}{_BETWEEN}{in_words}{_CLOSE}"


def setting_in_words(keyword: str, value: object = None) -> str:
    """A setting as a page gives it, such as "sum testlets = yes"."""
    name = keyword.replace("_", " ")
    return name if value is None else f"{name} = {_value_in_words(value)}"


def _value_in_words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Mapping):
        return ", ".join(f"{name}: {_value_in_words(member)}" for name, member in value.items())
    return ", ".join(map(_value_in_words, value)) if isinstance(value, list | tuple) else str(value)


def as_flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def option(keyword: str, value: object = None, *, flag: str | None = None) -> str:
    """An option, with or without a value. `flag` is needed where the declaration gives one.

    >>> advice = f"Give {option('cut')}, {option('screen', False)} or {option('groups', {'sex': 'F'}, flag='group')}."
    >>> print(for_python(advice))
    Give cut=, screen=False or groups={"sex": "F"}.
    >>> print(for_shell(advice))
    Give --cut, --no-screen or --group sex=F.
    """
    name = flag or keyword
    page = f"the setting “{setting_in_words(name, value)}”"
    if value is None:
        return either(python=f"{keyword}=", shell=as_flag(name), page=page)
    if isinstance(value, bool):
        return either(python=f"{keyword}={value}", shell=as_flag(name if value else f"no_{name}"), page=page)
    python = f"{keyword}={json.dumps(value, ensure_ascii=False, default=str)}"
    return either(python=python, shell=f"{as_flag(name)} {_as_typed(value)}", page=page)


def _as_typed(value: object) -> str:
    if isinstance(value, Mapping):
        return " ".join(f"{name}={_as_typed(member)}" for name, member in value.items())
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def option_name(keyword: str, *, flag: str | None = None) -> str:
    """An option as the subject of a sentence: "max_draws must be ..." or "--max-draws must be ..."."""
    return either(python=keyword, shell=as_flag(flag or keyword), page=option(keyword, flag=flag))


def command(name: str, *options: str, function: str | None = None) -> str:
    """A command, with any results of `option`. `function` is needed where the declaration gives one.

    >>> call = command("fit", option("method", "bayes"), function="fit_irt")
    >>> print(for_python(call), for_shell(call))
    `itemlab.fit_irt(method="bayes")` `itemlab fit --method bayes`
    """
    arguments = f"({', '.join(options)})" if options else ""
    return either(
        python=f"`itemlab.{function or name.replace('-', '_')}{arguments}`",
        shell=f"`{' '.join(['itemlab', name, *options])}`",
        page=f"the “{name}” command" + (f" with {' and '.join(options)}" if options else ""),
    )
