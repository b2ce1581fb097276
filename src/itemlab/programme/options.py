"""The options of `run` and `demo`."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import itemlab
from itemlab.core.commands import ClusterCommand, CommandInfo, Group, Printout
from itemlab.core.errors import InvalidOption
from itemlab.core.options import FilePath, Options, Several, setting
from itemlab.core.project_file import PROJECT_FILE
from itemlab.core.spelling import command, for_shell, option_name
from itemlab.dependence.options import DEMO_FILES, DemoOptions

EXIT_WAITING = 3
_OUTPUT_HELP = "Folder for the results. The default is beside the project file."
_MIN_PERSONS = 200


class RunOptions(ClusterCommand):
    r"""Analyse, calibrate or link, scale and score every test of an itemlab.toml, and write the technical report.

    A doubtful key, raw scores that miss a platform's own totals, a calibration that did not converge or a failed link
    holds back that test's scores until it is corrected or the file records a decision. The other tests finish, and the
    command exits with 3.

    Examples
    --------
    >>> import itemlab, pathlib
    >>> demo = itemlab.demo()
    >>> demo.responses.head(400).write_csv("spring.csv")
    >>> demo.items.tail(14).write_csv("items.csv")
    >>> lines = ["format_version = 1", "[tests.reading]", 'responses = "spring.csv"', 'items = "items.csv"']
    >>> _ = pathlib.Path("itemlab.toml").write_text("\n".join(lines))
    >>> result = itemlab.run(output="results")
    >>> result.finished, result.waiting.select("test", "item", "code").rows()
    (False, [('reading', 'Vocabulary3', 'key_in_doubt')])
    """

    info = CommandInfo("run", Group.BANK, 6, output="itemlab-run", files="tests waiting", output_help=_OUTPUT_HELP)

    project: FilePath = setting("The project file, or the folder that holds it.", default=PROJECT_FILE, kw_only=False)
    output: FilePath | None = setting(_OUTPUT_HELP, default=None)

    @property
    def project_file(self) -> Path:
        path = Path(self.project)
        return path / PROJECT_FILE if path.is_dir() else path

    def default_output(self) -> Path:
        return self.project_file.parent / self.info.output

    def reserve(self, output: Path) -> AbstractContextManager[None]:
        """The function locks and checks its folder itself, since it writes as it works."""
        return nullcontext()

    def printout(self, result: "itemlab.Run", output: Path) -> Printout:
        return replace(result._printout(), exit_code=0 if result.finished else EXIT_WAITING)


class DemoProjectOptions(Options):
    """Simulate a reading programme over two years, as a project for `run` to start from.

    Each grade has passages with two-part items, an essay, embedded field tests, four reporting categories and four
    levels. Pupils are in schools and districts. In the first year, the first grade's map has a wrong key. In the
    second, one of the last grade's anchor passages has become easier.

    Examples
    --------
    >>> import itemlab
    >>> project = itemlab.demo_project(n_persons=300)
    >>> project.truth.group_by("year", "test").len().height
    6
    """

    n_persons: int = setting("The pupils in each grade and year.", default=3_000)
    grades: Several[int] = setting("The grades, each of which has one test.", default=(3, 4, 5))
    seed: int = setting("The seed of the simulation.", default=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_persons < _MIN_PERSONS or not self.grades or min(self.seed, *self.grades) < 0:
            raise InvalidOption(
                f"A project needs at least {_MIN_PERSONS} persons and one grade, and neither a grade nor the "
                f"{option_name('seed')} may be negative."
            )


class DemoCommand(DemoOptions):
    __doc__ = DemoOptions.__doc__

    info = CommandInfo("demo", Group.START, 1, output="itemlab-demo", files=DEMO_FILES, recorded_as="analyze")

    project: bool = setting(
        "Write a simulated programme instead, as a project to start from: three grades over two years, with an "
        f"{PROJECT_FILE} for each year.",
        default=False,
    )

    def reserve(self, output: Path) -> AbstractContextManager[None]:
        return nullcontext() if self.project else super().reserve(output)

    def run(self) -> Any:
        if self.project:
            return itemlab.demo_project(seed=self.seed)
        return itemlab.demo(title=self.title, seed=self.seed, jobs=self.jobs)

    def printout(self, result: Any, output: Path) -> Printout:
        if not self.project:
            return super().printout(result, output)
        first, second = (command("run", str(output / year)) for year in result.years)
        advice = f"Start with {first}, record the decision that it asks for, and run it again. Then try {second}."
        return Printout(
            closing=[f"Wrote a project for each of two years in {output}.", for_shell(advice)], names_report=False
        )
