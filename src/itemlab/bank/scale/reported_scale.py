"""The reported scale: from ability to scale scores and performance levels."""

from decimal import Decimal
from itertools import pairwise

import numpy as np
import polars as pl

from itemlab.bank.scale.options import require_level_names
from itemlab.bank.scoring.accuracy import Posteriors
from itemlab.calibration.saved.document import SavedScaling
from itemlab.core.arrays import Floats, Ints
from itemlab.core.errors import InvalidOption, listing
from itemlab.core.tables import labels, table

_TOLERANCE = 1e-9  # so that binary fractions do not decide which side of a half, or of a cut, a score is on


class Scaling(SavedScaling):
    """A stored scale whose constants, limits and cuts agree with one another, and its conversion of abilities."""

    def __post_init__(self) -> None:
        marks = [mark for mark in (self.lowest, *self.cuts, self.highest) if mark is not None]
        if not np.isfinite([self.slope, self.intercept, self.rounding, *marks]).all():
            raise InvalidOption("The scale's constants, limits and cuts must be finite numbers.")
        if self.slope <= 0 or self.rounding < 0:
            raise InvalidOption(
                f"The scale's slope must be positive and its rounding not negative; got {self.slope:g} and "
                f"{self.rounding:g}."
            )
        if any(low >= high for low, high in pairwise(marks)):
            raise InvalidOption(
                "The lowest score, the cuts and the highest score must rise in that order; got "
                f"{listing((f'{mark:g}' for mark in marks), 12)}."
            )
        if odd := [f"{mark:g}" for mark in marks if abs(self.rounded(np.array(mark)) - mark) > _TOLERANCE]:
            raise InvalidOption(
                f"Scores are rounded to multiples of {self.rounding:g}, so none can be {listing(odd)}. "
                "Change that limit or cut, or the rounding."
            )
        require_level_names(len(self.cuts), self.levels)
        if self.at_cut == "nearest" and self.method != "raw":
            raise InvalidOption("The rule `nearest` picks a raw score for each cut, so it needs the method raw.")

    @property
    def decimals(self) -> int:
        return max(-int(Decimal(repr(float(self.rounding))).normalize().as_tuple().exponent), 0)

    @property
    def cut_abilities(self) -> Floats:
        return self.ability(np.array(self.cuts))

    def ability(self, scores: Floats) -> Floats:
        return (scores - self.intercept) / self.slope

    def level_numbers(self, scores: pl.DataFrame) -> Ints:
        """The level of each row of `scale_scores` that has a score, counted from 0."""
        if not self.cuts:
            return np.zeros(scores["scale_score"].count(), np.int64)
        return scores["level"].drop_nulls().cast(pl.Enum(self.levels)).to_physical().cast(pl.Int64).to_numpy()

    def rounded(self, scores: Floats) -> Floats:
        if not self.rounding:
            return scores
        return np.round(np.floor(scores / self.rounding + 0.5 + _TOLERANCE) * self.rounding, self.decimals)

    def scale_scores(
        self, theta: Floats, se: Floats, end: Ints, next_theta: Floats, posteriors: Posteriors
    ) -> pl.DataFrame:
        """Scale scores with their errors, and levels with the chance that true ability lies in them.

        `end` is -1 or 1 for an infinite estimate, which gets that limit of the scale if there is one. `next_theta` is
        the ability of the next higher raw score, for the rule `nearest`.
        """
        exact, cuts = self.intercept + self.slope * theta, np.array(self.cuts)
        score = self.rounded(exact)
        for cut in self.cuts:
            if self.at_cut == "unrounded":  # no score is rounded up to a cut that it has not reached
                below_cut = self.rounded(np.array(cut - self.rounding))
                score = np.where(exact < cut - _TOLERANCE, np.minimum(score, below_cut), score)
            elif self.at_cut == "nearest":
                is_nearer = cut - exact <= self.intercept + self.slope * next_theta - cut
                score = np.where(is_nearer, np.maximum(score, cut), score)
        unlimited = score
        if self.lowest is not None:
            score = np.where(end < 0, self.lowest, np.maximum(score, self.lowest))
        if self.highest is not None:
            score = np.where(end > 0, self.highest, np.minimum(score, self.highest))
        step = self.rounding / self.slope  # rounding to steps finer than the error adds under 4% to it
        with_rounding = np.where(step > se, np.sqrt(se**2 + step**2 / 12), se)
        error = posteriors.error_of(self.ability(score), with_rounding, held=score != unlimited)
        scores = table(scale_score=score, scale_se=self.slope * error)
        if self.rounding and not self.decimals:
            scores = scores.cast({"scale_score": pl.Int64})
        if not self.cuts:
            return scores
        level = np.searchsorted(cuts + (_TOLERANCE if self.at_cut == "exceed" else -_TOLERANCE), score)
        bounds = np.array([-np.inf, *self.cut_abilities, np.inf])
        chance = posteriors.chance_between(bounds[level], bounds[level + 1])
        level[np.isnan(score)], chance[np.isnan(score)] = -1, np.nan
        return scores.hstack(table(level=labels(self.levels, level), level_probability=chance))
