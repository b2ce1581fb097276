"""The options of `scale`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from itemlab.bank.importing.options import CALIBRATION_HELP, CalibrationSource
from itemlab.calibration.saved.options import RuleAtCut, ScoringMethod
from itemlab.core.commands import Command, CommandInfo, Group, Printout
from itemlab.core.errors import InvalidOption, listing
from itemlab.core.options import SeveralOrNone, Source, setting
from itemlab.core.spelling import either, option

DECISION_FILES = "classification curves cuts reliability true_by_observed"  # `link` and `score` write them too


def require_level_names(n_cuts: int, levels: Sequence[str]) -> None:
    n_levels = n_cuts + bool(n_cuts)
    if len(levels) != n_levels or len(set(filter(None, levels))) != n_levels:
        raise InvalidOption(
            f"These cuts make {n_levels} levels, so give that many different names, lowest first; "
            f"got {listing(levels) or 'none'}."
        )


class ScaleOptions(Command):
    """Give a calibration a reported scale, and table it for each form.

    An option that is left out stays as the calibration stores it.

    Examples
    --------
    >>> import itemlab, polars as pl
    >>> parameters = pl.DataFrame({"item": ["Q1", "Q2", "Q3"], "b": [-1.0, 0.0, 1.0]})
    >>> result = itemlab.scale(parameters, slope=50, intercept=500, cuts=[520], levels=["Below", "Meets"])
    >>> result.cuts.select("level", "raw_score").rows()
    [('Meets', 2)]
    """

    info = CommandInfo(
        "scale", Group.BANK, 3, output="itemlab-scale", files=f"calibration.json conversions {DECISION_FILES}"
    )

    calibration: CalibrationSource = setting(CALIBRATION_HELP + " It is not changed.", kw_only=False)
    slope: float | None = setting("A scale score is intercept + slope * theta.", default=None)
    intercept: float | None = setting("The scale score at theta = 0.", default=None)
    mean: float | None = setting(
        f"The scale's mean in the calibration's population. With {option('sd')}, it replaces the slope and intercept.",
        default=None,
    )
    sd: float | None = setting("The SD of true scale scores in the calibration's population.", default=None)
    rounding: float | None = setting(
        "Scores are rounded half up to a multiple of this: 1 by default, and 0 for no rounding.", default=None
    )
    lowest: float | None = setting("The lowest scale score.", default=None)
    highest: float | None = setting("The highest scale score.", default=None)
    cuts: SeveralOrNone[float] = setting(
        "The scale score at which each level begins, lowest first.", default=None, flag="cut"
    )
    levels: SeveralOrNone[str] = setting(
        "Each level's name, lowest first: one more than there are cuts.", default=None, flag="level"
    )
    at_cut: RuleAtCut | None = setting(
        "What attains a level. With reach, the default, a rounded score at or above the cut; with exceed, one above "
        "it; with unrounded, an unrounded score at or above it; with nearest, the raw score nearest to it.",
        default=None,
    )
    method: ScoringMethod | None = setting(
        "What is converted to a scale score: the raw score by default, or an estimate from the pattern of answers.",
        default=None,
    )
    weights: Source | Mapping[str, float] | None = setting(
        "Each item's weight in the raw score, as a table with the columns item and weight."
        + either(python=" Or a mapping from item to weight.", shell=""),
        default=None,
    )
    items: Source | None = setting(
        "An item map of further forms, or with new weights or credits, to store and to table.", default=None
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cuts is not None and self.levels is not None:
            require_level_names(len(list(self.cuts)), list(self.levels))

    def printout(self, result: Any, output: Path) -> Printout:
        return Printout(paragraphs=str(result).splitlines())
