"""itemlab.toml, read into a plan for each test. All that can be known without the data is checked here."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from itemlab.bank.linking.options import LinkOptions
from itemlab.bank.scale.options import ScaleOptions
from itemlab.bank.scoring.options import ScoreOptions
from itemlab.calibration.options import FitOptions
from itemlab.core.commands import BaseCommand
from itemlab.core.errors import InputError, InvalidOption, RepeatedEntry, UnreadableFile, listing
from itemlab.core.options import Setting
from itemlab.core.project_file import FORMAT_VERSION, table_of_test
from itemlab.dependence.options import AnalyzeOptions
from itemlab.evidence.options import AgreementOptions, AlignmentOptions, MasteryOptions
from itemlab.fairness.dif.options import DifOptions
from itemlab.fairness.review.options import ReviewOptions
from itemlab.programme.decisions import read_decisions
from itemlab.programme.folders import TECHNICAL_REPORT, find_bank
from itemlab.programme.settings import checked_values, paths_in, require_file, require_known
from itemlab.responses.decisions import Decision
from itemlab.responses.options import ReadingOptions, SurveyOptions
from itemlab.tables.files import Origin, read_utf8

_ALWAYS = AnalyzeOptions, FitOptions, LinkOptions, ScoreOptions
IF_GIVEN = ScaleOptions, DifOptions, MasteryOptions, AlignmentOptions, AgreementOptions, ReviewOptions
STEPS: dict[str, type[BaseCommand]] = {command.info.name: command for command in (*_ALWAYS, *IF_GIVEN)}

READING = {declared.name: declared for declared in ReadingOptions.settings}
_SURVEY = {declared.name: declared for declared in SurveyOptions.settings}
# Written once for a test, and passed to each of its steps that has such an option.
FOR_ALL_STEPS = _SURVEY | {
    declared.name: declared for declared in FitOptions.settings if declared.name in ("model", "seed")
}
_FROM_EARLIER_STEPS = ("calibration", "dif")
_SUPPLIED = ("responses", *_FROM_EARLIER_STEPS)
_LABELS = ("grade", "subject")
_FOLDER_NAME = re.compile(r"\w([\w -]{0,80}\w)?")


@dataclass(frozen=True, slots=True)
class PlannedTest:
    """One test, with the shared settings filled in. `steps` has the settings of each step that may run."""

    name: str
    grade: str | None
    subject: str | None
    bank: Path | None
    reading: dict[str, Any]
    for_all_steps: dict[str, Any]
    steps: dict[str, dict[str, Any]]
    decisions: list[Decision]

    def options(self, step: str, **given: Any) -> dict[str, Any]:
        """The keywords of a step's function: those of `given` and of the whole test that it takes, and its own."""
        names = {declared.name for declared in STEPS[step].settings}
        inherited = {name: value for name, value in (self.for_all_steps | given).items() if name in names}
        return inherited | self.steps.get(step, {})

    def declared(self, step: str) -> BaseCommand:
        """A step's options before the work, with a bare path for whatever earlier steps will give."""
        return STEPS[step](**self.options(step, **dict.fromkeys(_SUPPLIED, Path())))

    @property
    def files(self) -> dict[str, Path]:
        """Every file or folder that it names, by its role."""
        values = self.reading | {"bank": self.bank}
        values |= {f"{step} {name}": value for step, table in self.steps.items() for name, value in table.items()}
        return {
            f"{role} {k}" if isinstance(value, list) else role: path
            for role, value in values.items()
            for k, path in enumerate(paths_in(value), 1)
        }


@dataclass(frozen=True, slots=True)
class Project:
    origin: Origin
    title: str
    tests: list[PlannedTest]


def read_toml(path: Path) -> tuple[dict[str, Any], Origin]:
    text, origin = read_utf8(path)
    try:
        return tomllib.loads(text), origin
    except tomllib.TOMLDecodeError as error:
        advice = " In a path, write / in place of \\." if "\\" in text else ""
        raise UnreadableFile(f"{path.name} is not valid TOML: {error}.{advice}") from None


def read_project(path: Path, seed: int) -> Project:
    """`seed` holds where the file gives none."""
    document, origin = read_toml(path)
    _require_version(document.get("format_version"), path.name)
    folder, title, tables = path.absolute().parent, document.get("title", "Assessment programme"), document.get("tests")
    shared = {"seed": seed} | _checked_table(document, path.name, None, folder)
    if not isinstance(title, str):
        raise InvalidOption(f"{path.name}: title must be text in quotes; got {title!r}.", setting="title")
    if not (isinstance(tables, dict) and tables and all(isinstance(table, dict) for table in tables.values())):
        raise InvalidOption(f"{path.name} must give each test a table such as [tests.reading-3], with its responses.")
    _require_folder_names(list(tables), path.name)
    tests = [
        _planned(name, _joined(shared, _checked_table(table, path.name, table_of_test(name), folder)), path.name)
        for name, table in tables.items()
    ]
    return Project(origin, title, tests)


def _require_version(version: object, file: str) -> None:
    if type(version) is int and version > FORMAT_VERSION:
        raise UnreadableFile(f"{file} has format_version {version}, which needs a later itemlab. Upgrade itemlab.")
    if type(version) is not int or version != FORMAT_VERSION:
        raise InvalidOption(
            f"{file} must begin with the line format_version = {FORMAT_VERSION}.", setting="format_version"
        )


def _require_folder_names(names: list[str], file: str) -> None:
    folded = [name.casefold() for name in names]
    for name in names:
        if not _FOLDER_NAME.fullmatch(name) or name.casefold() == TECHNICAL_REPORT:
            raise InvalidOption(
                f"{file}: {name!r} cannot name a test's folder. Choose another name, of letters, digits and hyphens."
            )
        if folded.count(name.casefold()) > 1:
            raise RepeatedEntry(f"{file}: the test {name} differs from another only in letter case. Rename one.")


def step_settings(step: str) -> dict[str, Setting]:
    """The options that a step's table takes. The responses are read once, so it takes none for reading them."""
    declared = {declared.name: declared for declared in STEPS[step].settings}
    supplied = {*_FROM_EARLIER_STEPS, "jobs", "title", *_SURVEY, *(READING if "responses" in declared else ())}
    return {name: setting for name, setting in declared.items() if name not in supplied}


def _checked_table(table: Mapping[str, Any], file: str, dotted: str | None, folder: Path) -> dict[str, Any]:
    """A test's table, whose name is `dotted`; or the top of the file, which takes the same settings."""
    place, prefix = (f"{file}, [{dotted}]", f"{dotted}.") if dotted else (file, "")
    declared = READING | FOR_ALL_STEPS
    in_steps = {
        name: [f"[{prefix}{step}]" for step in STEPS if name in step_settings(step)]
        for step in STEPS
        for name in step_settings(step)
    }
    elsewhere = {name: f"belongs under {' or '.join(tables)}" for name, tables in in_steps.items()}
    elsewhere |= dict.fromkeys(("jobs", "executor", "output"), "is an option of the run, and not of the file")
    elsewhere |= dict.fromkeys(("format_version", "title"), "belongs at the top of the file")
    further = ["decisions"] if dotted else ["format_version", "title", "tests"]
    require_known(table, [*declared, *_LABELS, "bank", *STEPS, *further], place, elsewhere)

    values = checked_values(table, declared, place, folder)
    for name in table.keys() & _LABELS:
        if type(table[name]) not in (str, int):
            raise InvalidOption(f"{place}: {name} must be text or a whole number; got {table[name]!r}.", setting=name)
        values[name] = str(table[name])
    if "bank" in table:
        values["bank"] = _bank_path(table["bank"], place, folder)
    if "decisions" in table:
        values["decisions"] = read_decisions(table["decisions"], f"{file}, [[{prefix}decisions]]")
    for step in [step for step in STEPS if step in table]:
        values[step] = _checked_step(step, table[step], f"{file}, [{prefix}{step}]", folder)
    return values


def _bank_path(value: object, place: str, folder: Path) -> Path | None:
    if value is False:
        return None
    if not (isinstance(value, str) and value):
        raise InvalidOption(f"{place}: bank must be a path in quotes, or false; got {value!r}.", setting="bank")
    require_file(folder / value, f"{place}: bank")
    return folder / value


def _checked_step(step: str, table: object, place: str, folder: Path) -> dict[str, Any] | None:
    """None turns off a step that the top of the file gives to all tests."""
    if table is False and STEPS[step] in IF_GIVEN:
        return None
    if not isinstance(table, dict):
        raise InvalidOption(f"{place} must be a table of that command's options; got {table!r}.", setting=step)
    declared = step_settings(step)
    of_test = [*READING, *_SURVEY, *_LABELS, "bank"]
    elsewhere = dict.fromkeys(
        of_test, "holds for all steps, so it belongs in the test's own table or above every table"
    )
    elsewhere |= dict.fromkeys((*_FROM_EARLIER_STEPS, "jobs", "title"), "is set by the run")
    require_known(table, declared, place, elsewhere)
    return checked_values(table, declared, place, folder)


def _joined(shared: Mapping[str, Any], of_test: Mapping[str, Any]) -> dict[str, Any]:
    """A test's settings take the place of the shared ones, one by one."""
    joined = {**shared, **of_test}
    for step in STEPS:
        if shared.get(step) and joined[step] is not None:
            # What a test says for all its steps also goes before what all tests say for one step.
            inherited = {
                name: value for name, value in shared[step].items() if name not in of_test.keys() & FOR_ALL_STEPS
            }
            joined[step] = inherited | of_test.get(step, {})
    return joined


def _planned(name: str, values: Mapping[str, Any], file: str) -> PlannedTest:
    place = f"{file}, [{table_of_test(name)}]"
    if "responses" not in values:
        raise InvalidOption(f"{place} needs responses, the file of this test's answers.", setting="responses")
    bank = find_bank(values["bank"], name, place) if values.get("bank") else None
    steps = {step: values.get(step, {} if STEPS[step] in _ALWAYS else None) for step in STEPS}
    steps["fit" if bank else "link"] = None
    test = PlannedTest(
        name,
        values.get("grade"),
        values.get("subject"),
        bank,
        {name: values[name] for name in READING if name in values},
        {name: values[name] for name in FOR_ALL_STEPS if name in values},
        {step: table for step, table in steps.items() if table is not None},
        values.get("decisions", []),
    )
    if "review" in test.steps and "dif" not in test.steps:
        raise InvalidOption(f"{place}: review is of the items that dif flags. Add [dif], or write review = false.")
    if not bank and (scale := test.steps.get("scale", {})).get("levels") and "cuts" not in scale:
        raise InvalidOption(f"{place}, scale: the levels need cuts. Give the scale score at which each begins.")
    for step in test.steps:
        _require_valid_options(test, step, place)
    return test


def _require_valid_options(test: PlannedTest, step: str, place: str) -> None:
    """Let the declaration check ranges and combinations."""
    given = {*test.options(step), *_SUPPLIED}
    if lacking := [
        declared.name for declared in STEPS[step].settings if declared.required and declared.name not in given
    ]:
        raise InvalidOption(
            f"{place}: {step} needs {listing(lacking)}. Give that, or write {step} = false.", setting=lacking[0]
        )
    try:
        test.declared(step)
    except InputError as error:
        raise InvalidOption(f"{place}, {step}: {error.template}", code=error.code) from None
