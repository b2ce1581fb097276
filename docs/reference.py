"""Rewrite the generated ends of commands.md, python.md and glossary.md from the code: `python docs/reference.py`."""

import inspect
import textwrap
from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

import itemlab
from itemlab.cli.parsing import flag_help, shown_default
from itemlab.core.commands import Command, Group, declared_commands, description
from itemlab.core.spelling import for_shell
from itemlab.report.glossary import glossary
from itemlab.responses.options import ReadingOptions

MARK = "<!-- What follows is written by docs/reference.py. -->"
READING = [declared for declared in ReadingOptions.settings if declared.kw_only]


def _cell(text):
    return " ".join(text.split()).replace("|", "\\|")


def _row(name, meaning, default):
    return f"| `{_cell(name)}` | {_cell(meaning)} | {default} |"


def _flag(declared):
    return declared.negative_flag if declared.default is True else declared.flag


def _reading_settings(command):
    """The command's settings that the table of reading options describes already."""
    described = set(map(_flag_row, READING))
    return [declared for declared in command.settings if declared.kw_only and _flag_row(declared) in described]


def _flag_row(declared):
    default = "required" if declared.required else shown_default(declared) or ""
    return _row(f"{_flag(declared)} {'|'.join(map(str, declared.choices))}", flag_help(declared), default)


def _table(rows):
    return ["| Option | Meaning | Default |", "|---|---|---|", *rows, ""]


def _in_group(group):
    return [command for command in declared_commands().values() if command.info.group == group]


def _command(command):
    about, shared, argument = description(command), [*Command.settings], command.argument()
    if issubclass(command, ReadingOptions):
        about += " It takes the options for [reading responses](#reading-responses)."
        shared += READING
    elif len(some := _reading_settings(command)) > 1:
        flags = ", ".join(f"`{_flag(declared)}`" for declared in some)
        about += f" Of the options for [reading responses](#reading-responses), it also takes {flags}."
        shared += some
    rows = [_row("--output", command.info.output_help, command.info.output)] if command.info.output else []
    if argument:
        rows.insert(
            0,
            _row(
                (argument.flag_name or argument.name).upper(),
                for_shell(argument.help),
                "required" if argument.required else "",
            ),
        )
    shared += [argument, *(declared for declared in command.settings if declared.name == "output")]
    rows += [_flag_row(declared) for declared in command.settings if declared not in shared]
    return [
        f"### `{command.info.name}`",
        "",
        textwrap.fill(_cell(about), 120, break_on_hyphens=False),
        "",
        *_table(rows),
    ]


def commands():
    lines = ["## Reading responses", "", *_table(map(_flag_row, READING))]
    for group in Group:
        lines += [f"## {group.value}", "", *(line for command in _in_group(group) for line in _command(command))]
    return lines


def _tables(result):
    """The public fields and properties of a result that are frames."""
    hints = {field.name: field.type for field in fields(result)} if is_dataclass(result) else {}
    for name, member in inspect.getmembers(result, lambda member: isinstance(member, property | cached_property)):
        hints[name] = inspect.signature(getattr(member, "func", None) or member.fget).return_annotation
    return [name for name, hint in hints.items() if hint in (pl.DataFrame, pl.DataFrame | None) and name[0] != "_"]


def _call(name, signature):
    """The call without annotations, and with `**reading` for the options that most functions share."""
    parameters = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    reading = {declared.name for declared in READING}
    if name != "read_responses" and reading <= signature.parameters.keys():
        parameters = [parameter for parameter in parameters if parameter.name not in reading]
        parameters.append(inspect.Parameter("reading", inspect.Parameter.VAR_KEYWORD))
    return textwrap.fill(f"itemlab.{name}{inspect.Signature(parameters)}", 112, subsequent_indent="    ")


def _function(name):
    function = getattr(itemlab, name)
    about, signature = inspect.getdoc(function).split("\n\n")[0], inspect.signature(function)
    result = signature.return_annotation
    if inspect.isclass(result) and (tables := _tables(result)):
        about += f" Tables of the `{result.__name__}`: {', '.join(f'`{table}`' for table in tables)}."
    return [f"### `{name}`", "", "```text", _call(name, signature), "```", "", textwrap.fill(about, 120), ""]


def functions():
    lines = ["## Read responses", "", *_function("read_responses")]
    for group in Group:
        names = [command.info.function_name for command in _in_group(group) if command.info.output]
        if group == Group.START:
            names.insert(1, "demo_project")
        if group == Group.EVIDENCE:
            names.append("chapter")
        lines += [f"## {group.value}", "", *(line for name in names for line in _function(name))]
    return lines


def terms():
    in_order = sorted(glossary().values(), key=lambda term: term.name.casefold())
    return ["| Term | Meaning |", "|---|---|", *(f"| {term.name} | {_cell(term.meaning)} |" for term in in_order), ""]


def pages():
    """Each page's path, and the text that it should have."""
    paths = {
        Path(__file__).with_name(name): lines
        for name, lines in (("commands.md", commands), ("python.md", functions), ("glossary.md", terms))
    }
    return {
        path: "\n".join([path.read_text(encoding="utf-8").partition(MARK)[0] + MARK, "", *lines()])
        for path, lines in paths.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
