"""The options of `score`."""

from pathlib import Path
from typing import Any

import itemlab
from itemlab.bank.importing.options import CALIBRATION_HELP, CalibrationSource
from itemlab.bank.scale.options import DECISION_FILES
from itemlab.calibration.saved.options import ScoringMethod
from itemlab.core.commands import Command, CommandInfo, Group, Printout
from itemlab.core.options import FilePath, Names, Several, Source, SourceOr, setting
from itemlab.core.spelling import either, option
from itemlab.responses.options import BlankOptions, JoiningOptions, LayoutOptions

NESTING = "/"  # between the columns of a nested group, as in district/school


class ScoreOptions(BlankOptions, JoiningOptions, LayoutOptions, Command):
    """Score new examinees from a calibration.

    A person's score is the same alone or in any batch. The calibration's rules for blanks and codes are the defaults.

    Examples
    --------
    >>> import itemlab, polars as pl
    >>> parameters = pl.DataFrame({"item": ["Q1", "Q2"], "b": [-1.0, 1.0]})
    >>> answers = pl.DataFrame({"person": ["Ann", "Bo"], "Q1": [1, 1], "Q2": [0, 1]})
    >>> itemlab.score(answers, parameters, method="raw").scores["raw_score"].to_list()
    [1, 2]
    """

    info = CommandInfo(
        "score", Group.BANK, 2, output="itemlab-score", files=f"distribution left_out levels scores {DECISION_FILES}"
    )

    responses: SourceOr["itemlab.Responses"] = setting(
        "A wide or long table, whose items are matched by name, or a Winsteps control file. A large CSV file is read "
        "in parts." + either(python=" Or the result of `read_responses`.", shell=""),
        kw_only=False,
    )
    calibration: CalibrationSource = setting(CALIBRATION_HELP, kw_only=False)
    items: Source | None = setting(
        "An item map, if this administration's items, keys, roles or forms are not the calibration's. Response strings "
        "need one.",
        default=None,
        panel="Reading",
    )
    forms: Several[str] = setting(
        "The forms that were given this time, if the calibration also holds others, such as last year's. A person "
        "without a form label is matched to these alone.",
        default=(),
        flag="form",
        panel="Reading",
    )
    persons: Source | None = setting(
        "A table with more columns about the persons, such as their form or school.",
        default=None,
        panel="Reading",
    )
    data: FilePath | None = setting(
        "The data file of a Winsteps control file, in place of its DATA=.", default=None, panel="Reading"
    )
    testlet_pattern: str | None = setting(
        "A pattern that takes the testlet from an item's name. It is only checked against the calibration, whose "
        "testlets are always used.",
        default=None,
        panel="Reading",
    )
    method: ScoringMethod | None = setting(
        "The estimator, or raw for the conversion of the raw score. The default is the method of the calibration's "
        "scale; without a scale, raw for a Rasch calibration by joint maximum likelihood, and otherwise eap. Several "
        "abilities allow only eap.",
        default=None,
    )
    person_fit: bool = setting(
        f"Add lz, infit and outfit, unless there are several abilities. {option('person_fit', False)} leaves them out.",
        default=True,
    )
    prior_mean: float | None = setting(
        "The prior mean of ability, for eap and map; by default the calibration's.", default=None
    )
    prior_sd: float | None = setting(
        "The prior SD of ability, for eap and map; by default the calibration's.", default=None
    )
    subscore_cut: str | float | None = setting(
        "The score that subscores are banded against, or the level that begins at it. The default is the scale's "
        "middle cut, or the lower of two middle ones.",
        default=None,
        cli_type=str,
    )
    band_width: float = setting(
        "The standard errors by which a subscore must differ from that cut to be below or above it.", default=1.5
    )

    keep: Names = setting("Columns about the persons to copy into the scores, as school,grade.", default=())
    by: Names = setting(
        "Columns about the persons by which to summarise the scores, as district,gender. They are kept too. "
        "district/school gives each school within its district.",
        default=(),
    )

    @property
    def nestings(self) -> list[list[str]]:
        """The columns of each breakdown in `by`."""
        return [[column.strip() for column in name.split(NESTING)] for name in self.by]

    def extra_files(self) -> str:
        return "summaries" if self.by else ""

    def printout(self, result: Any, output: Path) -> Printout:
        return Printout(paragraphs=str(result).splitlines())
