"""Rewrite the generated ends of commands.md and python.md from the code: `python docs/reference.py`."""

import inspect
import textwrap
from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

import itemlab
from itemlab.cli.main import COMMANDS, app

MARK = "<!-- What follows is written by docs/reference.py. -->"
FUNCTIONS = {"fit": "fit_irt", "rasch": "fit_rasch", "tree": "fit_tree"}


def _cell(text):
    return " ".join(str(text).split()).replace("|", "\\|")


def _row(argument):
    name = (argument.parameter.negative or [None])[0] if argument.field_info.default is True else None
    name = name or argument.names[0]
    value = "|".join(argument.get_choices() or ())
    default = argument.field_info.default
    shown = "required" if argument.required else "" if default in (None, (), inspect.Parameter.empty) else default
    if argument.is_flag():
        shown = ""
    elif isinstance(shown, tuple):
        shown = " ".join(map(str, shown))
    return f"| `{_cell(f'{name} {value}')}` | {_cell(argument.parameter.help or '')} | {shown} |"


def _table(arguments):
    return ["| Option | Meaning | Default |", "|---|---|---|", *map(_row, arguments), ""] if arguments else []


def _arguments(name):
    own = app[name.replace("_", "-")].assemble_argument_collection(parse_docstring=True)
    return [argument for argument in own if argument.show]


def _is_reading(argument):
    return any(group.name == "Reading" for group in argument.parameter.group)


def commands():
    reading = [argument for argument in _arguments("analyze") if _is_reading(argument)]
    lines = ["## Reading responses", "", *_table(reading)]
    for job, names in COMMANDS.items():
        lines += [f"## {job}", ""]
        for name in names:
            own = _arguments(name)
            shared = sum(map(_is_reading, own)) == len(reading)
            about = inspect.getdoc(app[name.replace("_", "-")].default_command).split("\n\n")[0]
            about += " It takes the options for [reading responses](#reading-responses)." * shared
            own = [a for a in own if a.names[0] not in ("--seed", "--jobs") and not (shared and _is_reading(a))]
            lines += [f"### `{name.replace('_', '-')}`", "", _cell(about), "", *_table(own)]
    return lines


def _tables(result):
    hints = {field.name: field.type for field in fields(result)} if is_dataclass(result) else {}
    for name, member in inspect.getmembers(result, lambda member: isinstance(member, property | cached_property)):
        hints[name] = inspect.signature(getattr(member, "func", None) or member.fget).return_annotation
    return [name for name, hint in hints.items() if hint in (pl.DataFrame, pl.DataFrame | None) and name[0] != "_"]


def _call(name, function):
    signature = inspect.signature(function)
    bare = [parameter.replace(annotation=inspect.Parameter.empty) for parameter in signature.parameters.values()]
    text = str(signature.replace(parameters=bare, return_annotation=inspect.Signature.empty))
    lines = [f"itemlab.{name}"]
    for k, part in enumerate(text.split(", ")):
        if len(lines[-1] + part) > 110:
            lines[-1] += ","
            lines.append(f"    {part}")
        else:
            lines[-1] += ", " * bool(k) + part
    return lines


def functions():
    lines = []
    jobs = {"Read responses": ["read_responses"]} | {job: list(names) for job, names in COMMANDS.items()}
    jobs["Give validity evidence"].append("chapter")
    for job, names in jobs.items():
        lines += [f"## {job}", ""]
        for name in (FUNCTIONS.get(name, name) for name in names):
            function = getattr(itemlab, name)
            about, result = inspect.getdoc(function).split("\n\n")[0], inspect.signature(function).return_annotation
            if inspect.isclass(result):
                tables = ", ".join(f"`{table}`" for table in _tables(result))
                about += f" Tables of the `{result.__name__}`: {tables}." * bool(tables)
            lines += [f"### `{name}`", "", "```text", *_call(name, function), "```", "", textwrap.fill(about, 120), ""]
    return lines


def pages():
    """Each page's path, and the text that it should have."""
    paths = {Path(__file__).with_name("commands.md"): commands, Path(__file__).with_name("python.md"): functions}
    return {
        path: "\n".join([path.read_text(encoding="utf-8").partition(MARK)[0] + MARK, "", *lines()])
        for path, lines in paths.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
