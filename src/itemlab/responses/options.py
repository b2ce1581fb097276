"""The options of `init` and `read_responses`, and the reading options that every command with responses shares.

`BlankOptions` act in scoring/blanks_and_codes.py, `LayoutOptions` in layouts/stated.py, and the others in read.py.
"""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import itemlab
from itemlab.core.commands import BaseCommand, Command, CommandInfo, Group, Printout
from itemlab.core.errors import InputError, InvalidOption, listing
from itemlab.core.options import FilePath, Names, Options, Setting, Several, Source, SourceOr, pairs, setting, several
from itemlab.core.progress import announce, echo
from itemlab.core.project_file import PROJECT_FILE
from itemlab.core.spelling import as_flag, command, either, for_shell, option, option_name

Code = str | int | float
Treatment = Literal["wrong", "missing"]

_RESPONSES_HELP = (
    f"A CSV, Excel, SPSS, Stata, SAS or Parquet file{either(python=' or a data frame', shell='')}, which usually "
    f"needs {option('items')}; or a Winsteps control file."
)
_ITEMS_HELP = (
    "The item map: a table with item and testlet, and optionally key, max_score, role, form, position, and the scoring "
    "rules part_of, needs, weight, scores and mark_unit."
)
_PATTERN_HELP = "A regular expression whose group takes the testlet from an item's name: ^(.+)_ takes R1 from R1_a."
_LAYOUT = "Layout of the response file"
_IN_ORDER = "the columns are the item map's rows in order"
_HEADER = f"Whether the file has a header. Without one, {_IN_ORDER}."
_SEPARATOR_NAMES = {"space": " ", "tab": "\t", "\\t": "\t"}
_MAX_LINE_LENGTH = 100_000


class LayoutOptions(Options):
    """What the response file is: how it is written, which column is which, and which rows count."""

    id_column: str | None = setting("The column of the persons' ids.", default=None, panel=_LAYOUT)
    number_rows: bool = setting(
        "No column holds ids, so each person is known by the number of their row.", default=False, panel=_LAYOUT
    )
    form_column: str | None = setting(
        "The column that says which form each person took, in the responses or the persons file.",
        default=None,
        panel=_LAYOUT,
    )
    string_column: str | None = setting(
        "The column of response strings such as ABDC.A, if it is not named responses or answers.",
        default=None,
        panel=_LAYOUT,
    )
    skip_rows: Several[str] = setting(
        "Rows that are not examinees, as COLUMN=VALUE. A * stands for any text, and an empty value for a blank.",
        default=(),
        panel=_LAYOUT,
    )
    attempt: Literal["first", "last", "highest"] | None = setting(
        "Which attempt counts where a person has several. By default a repeated id is refused.",
        default=None,
        panel=_LAYOUT,
    )
    attempt_column: str | None = setting(
        "The column of attempt numbers or times; or, for the highest attempt, of total scores. By default attempts are "
        "in the order of their rows.",
        default=None,
        panel=_LAYOUT,
    )
    items_in_rows: bool = setting("Each row is an item, and each column a person.", default=False, panel=_LAYOUT)
    header: bool = setting(
        either(python=_HEADER, shell=f"The file has no header, so {_IN_ORDER}.", page=_HEADER),
        default=True,
        panel=_LAYOUT,
    )
    column_names: Names = setting(
        "Names for the first columns of a file without a header, as person,gender. The rest are the item map's rows.",
        default=(),
        panel=_LAYOUT,
    )
    row_names: bool = setting(
        "The header has no field for the first column, as R's write.table leaves it.", default=False, panel=_LAYOUT
    )
    fixed_width: Mapping[str, str] | None = setting(
        "The characters of each column of a fixed-width file without a header, as person=1-4 and responses=7-46.",
        default=None,
        parse=pairs("person=1-4"),
        panel=_LAYOUT,
    )
    separator: str | None = setting(
        "The character between fields, or space, if it is not a comma, semicolon, tab or bar.",
        default=None,
        panel=_LAYOUT,
    )
    encoding: str | None = setting(
        "The encoding of a text file of responses or of Winsteps files, such as utf-16 or cp1252, if it is not UTF-8.",
        default=None,
        panel=_LAYOUT,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InvalidOption(
                f"{option_name('encoding')} must be one such as utf-16, cp1252 or shift_jis; got {self.encoding!r}."
            ) from None
        if (between := self.separator_character) is not None and not re.fullmatch(r"[\t !#-~]", between):
            raise InvalidOption(f"{option_name('separator')} must be one character, space or tab; got {between!r}.")
        if malformed := [rule for rule in self.skip_rows if "=" not in str(rule)]:
            raise InvalidOption(
                f"{option_name('skip_rows')} takes a column and a value, as in Status=Preview; got {malformed[0]!r}."
            )
        if self.attempt_column is not None and self.attempt is None:
            raise InvalidOption(f"Say which attempt counts, as with {option('attempt', 'first')}.")
        if self.attempt == "highest" and self.attempt_column is None:
            raise InvalidOption(f"For the highest attempt, name the column of totals with {option('attempt_column')}.")
        clashes: list[tuple[str, ...]] = [
            ("number_rows", "id_column"),
            ("number_rows", "attempt"),
            ("fixed_width", "separator"),
            ("fixed_width", "column_names", "row_names", "items_in_rows"),
            ("header", "row_names", "items_in_rows"),
        ]
        for names in clashes:
            given = [option(name, False if name == "header" else None) for name in names if name in self.layout()]
            if len(given) > 1:
                raise InvalidOption(f"{listing(given)} do not go together. Give one of them.")
        self.character_ranges()

    def layout(self) -> dict[str, Any]:
        """Those of these options that were given."""
        return given_values(self, LayoutOptions.settings)

    @property
    def separator_character(self) -> str | None:
        return self.separator and _SEPARATOR_NAMES.get(self.separator.lower(), self.separator)

    def character_ranges(self) -> dict[str, range]:
        """The characters of each fixed-width column, counted from 0."""
        ranges = {}
        for name, written in (self.fixed_width or {}).items():
            ends = re.fullmatch(r"(\d+)(?:\s*-\s*(\d+))?", str(written).strip())
            if not ends or not 1 <= int(ends[1]) <= int(ends[2] or ends[1]) <= _MAX_LINE_LENGTH:
                raise InvalidOption(
                    f"{option_name('fixed_width')} takes a column's first and last character, counted from 1, as in "
                    f"person=1-4; got {name}={written}."
                )
            ranges[name] = range(int(ends[1]) - 1, int(ends[2] or ends[1]))
        return ranges


class KeyFileOptions(Options):
    """Keys that come apart from the item map."""

    keys: Source | None = setting(
        "A file with nothing but the keys: a row under the items' names, or a row or column in the items' order.",
        default=None,
        panel="Reading",
    )


class JoiningOptions(KeyFileOptions):
    """Other files that are joined to the responses by their order."""

    persons_by_row: bool = setting(
        "The persons file has no ids, and its rows are in the order of the examinees.", default=False, panel="Reading"
    )


def given_values(options: Options, settings: Iterable[Setting]) -> dict[str, Any]:
    """The values of these settings that are not their defaults."""
    values = ((declared, getattr(options, declared.name)) for declared in settings)
    return {
        declared.name: value
        for declared, value in values
        if value is not declared.default and not (isinstance(value, tuple) and not value)
    }


class BlankOptions(Options):
    """How blanks and codes count."""

    blank: Treatment | None = setting(
        "How a blank on a presented item counts. By default it is wrong on a keyed item and missing on a scored one.",
        default=None,
        panel="Reading",
    )
    omitted: Several[Code] = setting(
        "Codes that are scored wrong, such as B for a blank essay.", default=(), panel="Reading"
    )
    missing: Several[Code] = setting("Codes that are left out.", default=(), panel="Reading")
    not_reached: Several[Code] = setting(
        "Codes for an item that the person did not get to. Blanks after the last answer on a form need no code.",
        default=(),
        panel="Reading",
    )
    not_presented: Several[Code] = setting(
        "Codes for an item that the person was not given, which is never scored.", default=(), panel="Reading"
    )
    not_reached_as: Treatment | None = setting(
        "How items that were not reached count. By default a code is wrong, and a blank counts as any other blank.",
        default=None,
        panel="Reading",
    )


class _FileOptions(BlankOptions, JoiningOptions, LayoutOptions):
    """Where to find what the file of responses does not say."""

    persons: Source | None = setting(
        "A table with more columns about the persons, joined on their id.", default=None, panel="Reading"
    )
    data: FilePath | None = setting(
        "The data file of a Winsteps control file, in place of its DATA=.", default=None, panel="Reading"
    )
    testlet_column: str | None = setting(
        "The item map's column of testlets, if it is not named testlet. Without a map, a long file's column, if it is "
        "not named item_family.",
        default=None,
        panel="Reading",
    )
    testlet_pattern: str | None = setting(_PATTERN_HELP, default=None, panel="Reading")


class ReadResponsesOptions(_FileOptions):
    """Read, check and score responses.

    The responses may be wide (an id, then a column for each item), long (person, item, score) or response strings.
    A Winsteps control file needs no item map, nor do scores in the Item Response Warehouse's layout or with a
    `testlet_pattern`.

    Raises
    ------
    InputError
        Naming the place and the cause, if the input cannot be used as it is.

    Examples
    --------
    >>> import itemlab
    >>> demo = itemlab.demo()
    >>> responses = itemlab.read_responses(demo.responses, demo.items, blank="wrong")
    >>> responses.persons.columns
    ['person', 'language']
    """

    responses: Source = setting(_RESPONSES_HELP, kw_only=False)
    items: Source | None = setting(_ITEMS_HELP, default=None, kw_only=False)


class ReadingOptions(_FileOptions):
    """Responses that are ready, or a file or frame with the options for reading it."""

    responses: SourceOr["itemlab.Responses"] = setting(
        _RESPONSES_HELP + either(python=" Or the result of `read_responses`.", shell=""), kw_only=False
    )
    items: Source | None = setting(_ITEMS_HELP, default=None, panel="Reading")

    def reading_options(self) -> dict[str, Any]:
        """The keywords of `read_responses` that were given."""
        return given_values(self, (declared for declared in ReadingOptions.settings if declared.kw_only))

    def read(self, stored_rules: Mapping[str, Any] | None = None) -> "itemlab.Responses":
        """The responses, read now if need be. A calibration's `stored_rules` apply where these options are silent."""
        from itemlab.core.output import require_not_reserved
        from itemlab.responses.scoring.blanks_and_codes import BlankRules

        given = self.reading_options()
        if isinstance(self.responses, itemlab.Responses):
            if given:
                raise InvalidOption(
                    f"These responses are already read. Give {listing(map(option, given))} to read_responses."
                )
            return self.responses
        if stored_rules is not None:
            given |= BlankRules.of(given).over(BlankRules.of(stored_rules)).settings
        announce("Reading")
        responses = itemlab.read_responses(self.responses, **given)
        require_not_reserved(origin.path for origin in responses.origins.values() if origin.path)
        echo(responses.describe())
        return responses


class ReadingCommand(ReadingOptions, Command):
    """The options of a command that starts from responses."""

    def printout(self, result: Any, output: Path) -> Printout:
        """Without the lines on what was read, which `read` has shown already."""
        return replace(super().printout(result, output), read=())


class SurveyOptions(Options):
    """The design of a sample survey."""

    weight: str | None = setting("The column of the persons' sampling weights.", default=None)
    cluster: str | None = setting("The column of the units that were sampled, such as schools.", default=None)


class InitOptions(KeyFileOptions, LayoutOptions, BaseCommand):
    """Draft an item map from responses, for you to fill in with testlets and keys.

    Exports of Moodle, Canvas, Blackboard, Google Forms, Qualtrics, Gradescope and ZipGrade are recognised. Keys come
    from the export's marks, a row named KEY or a file of keys, and never from what most persons chose. An itemlab.toml
    for `run` is written beside the map, with the settings for reading the file, unless there is one already.

    Examples
    --------
    >>> import itemlab
    >>> draft = itemlab.init(itemlab.demo().responses.head(100))
    >>> draft.items.height
    40
    >>> draft.write("items.csv")
    """

    info = CommandInfo("init", Group.START, 2, output="items.csv", output_help="A new CSV file.")

    responses: Source = setting("Responses that are wide, long, or strings such as ABDC.A.", kw_only=False)
    testlet_column: str | None = setting(
        "A long file's column of testlets, if it is not named item_family or testlet.", default=None
    )
    testlet_pattern: str | None = setting(_PATTERN_HELP, default=None)

    def reserve(self, output: Path) -> AbstractContextManager[None]:
        require_new_csv(output)
        return nullcontext()

    def printout(self, result: Any, output: Path) -> Printout:
        flags = shlex.join([as_flag("items"), str(output), *_as_flags(result.settings)])
        written = f"Wrote {output}. Check it, and then give any command {flags}"
        project = output.with_name(PROJECT_FILE)
        if project.is_file() and project.read_bytes() == result._project_file(output):
            run = for_shell(command("run", str(project)))
            about_project = f"{project} names both files, so that {run} analyses, calibrates and scores the test."
        else:
            about_project = f"{project} exists, and was left as it is."
        return Printout(closing=[*result.notes, written, about_project], names_report=False)


def _as_flags(settings: Mapping[str, Any]) -> Iterator[str]:
    """Reading options as they are typed."""
    for name, value in settings.items():
        if isinstance(value, bool):
            yield as_flag(name if value else f"no_{name}")
            continue
        if isinstance(value, Mapping):
            value = [f"{column}={span}" for column, span in value.items()]
        for member in several(value):
            yield from (as_flag(name), str(member))


def require_new_csv(path: Path) -> None:
    """Refuse to write the draft over a file, or under a name that is not a CSV file's."""
    if path.suffix.lower() != ".csv":
        raise InvalidOption(f"The draft is a CSV file, so give a name that ends in .csv, not {path}.")
    if path.exists() or path.is_symlink():
        raise InputError(
            f"{path} exists, and may hold your work. Remove it, or choose another name.", code="output_not_ours"
        )
