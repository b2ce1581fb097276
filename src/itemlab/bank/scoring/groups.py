"""The scored persons by school, district or any other group: who is in each, which may be shown, and their results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from itemlab.bank.scoring.options import NESTING
from itemlab.core.arrays import Flags, Floats, Ints, members, ratio, starts, sum_by
from itemlab.core.errors import AmbiguousInput
from itemlab.core.spelling import option
from itemlab.core.tables import table, wilson_interval
from itemlab.report.differencing import hide_revealing
from itemlab.report.small_groups import MIN_PERSONS, few, fewest_persons, hide_linked
from itemlab.report.subtotals import ALL, BLANK
from itemlab.responses.persons import find_column
from itemlab.tables.labels import encode_labels, normalize_column_name

_NEXT_TO_NOBODY = 1e-6  # a count that the small-group rule takes for small, where it would pass over a 0


@dataclass(frozen=True, slots=True, eq=False)
class Breakdown:
    """The groups of one column, or of several nested ones. Every scored person is in exactly one."""

    by: str
    groups: list[str]
    of_person: Ints

    @classmethod
    def of(cls, persons: pl.DataFrame, columns: Sequence[str]) -> "Breakdown":
        """Without any columns, everyone is in one group."""
        groups, of_person = [""], np.zeros(len(persons), np.int64)
        for column in columns:
            names, codes = encode_labels(persons[column])
            names = [*names, BLANK]
            used, of_person = np.unique(of_person * len(names) + codes % len(names), return_inverse=True)
            groups = [f"{groups[k // len(names)]}{NESTING}{names[k % len(names)]}" for k in used.tolist()]
        return cls(NESTING.join(columns) or ALL, [group.removeprefix(NESTING) or ALL for group in groups], of_person)

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.of_person, minlength=len(self.groups))


@dataclass(frozen=True, slots=True, eq=False)
class ScoredGroups:
    """The whole cohort, and then each breakdown that was asked for. A table by group has their rows in that order."""

    breakdowns: list[Breakdown]
    suppressed: Flags  # by row
    implied: list[Breakdown]  # those that have no rows, but follow from the others by addition
    years: Mapping[str, int]

    @classmethod
    def of(cls, persons: pl.DataFrame, by: Sequence[Sequence[str]], years: Mapping[str, int]) -> "ScoredGroups":
        """`persons` are those with a score. `years` says how often they recur, since small groups count persons."""
        named = (
            tuple(column.name for name in names if (column := find_column(persons, name)) is not None) for names in by
        )
        nestings = list(dict.fromkeys([(), *named]))
        # District/school also tells the districts' totals, by addition.
        implied = dict.fromkeys(columns[:k] for columns in nestings for k in range(len(columns)))
        breakdowns = [Breakdown.of(persons, columns) for columns in nestings]
        _refuse_schools_of_one_name(breakdowns)
        unlisted = [Breakdown.of(persons, columns) for columns in implied if columns not in nestings]
        n_rows = sum(len(breakdown.groups) for breakdown in breakdowns)
        suppressed = _hide_combined(breakdowns, _suppress([*breakdowns, *unlisted], years)[:n_rows], years)
        return cls(breakdowns, suppressed, unlisted, years)

    def labels(self) -> pl.DataFrame:
        """The columns `by` and `group`."""
        rows = [(breakdown.by, group) for breakdown in self.breakdowns for group in breakdown.groups]
        return pl.DataFrame(rows, {"by": pl.String, "group": pl.String}, orient="row")

    def total(self, values: Floats | Flags) -> Floats:
        """Each row's sum of one value for each person."""
        return np.concatenate([sum_by(each.of_person, 1.0 * values, len(each.groups)) for each in self.breakdowns])

    def hidden_shares(self, level: Ints, n_levels: int) -> Flags:
        """As [row, level]: the shares that stand for under ten persons, and enough others that no sum reveals one.

        A group's empty level counts as small, since it tells where none of its members is. The groups' sizes and the
        whole cohort's levels are published, so if one of those levels is small, no share is safe.
        """
        breakdowns, n_rows = [*self.breakdowns, *self.implied], len(self.suppressed)
        cells = np.vstack(
            [
                np.bincount(each.of_person * n_levels + level, minlength=len(each.groups) * n_levels).reshape(
                    -1, n_levels
                )
                for each in breakdowns
            ]
        )
        if self.suppressed.all() or few(cells[0], self.years).any():
            return np.ones((n_rows, n_levels), bool)
        suppressed, occupied = np.pad(self.suppressed, (0, len(cells) - n_rows)), cells[0] > 0
        counts = np.maximum(fewest_persons(cells, self.years), _NEXT_TO_NOBODY) * occupied
        counts[0] = 0  # which keeps the whole cohort's row from being hidden, like the one last cell for every size
        place, first = np.arange(cells.size).reshape(cells.shape), starts([len(each.groups) for each in breakdowns])
        sums = [(cells.size, row.tolist()) for row in place[~suppressed]]
        for inner, outer in permutations(range(len(breakdowns)), 2):
            for group, parts, _ in _sums(breakdowns[inner], breakdowns[outer]):
                sums += zip(place[first[outer] + group].tolist(), place[first[inner] + parts].T.tolist(), strict=True)
        worth = np.repeat([-len(each.groups) for each in breakdowns], np.diff(first) * n_levels)
        already = np.append(np.outer(suppressed, occupied), False)
        hidden = hide_linked(np.append(counts, 0), sums, np.append(worth, 0), already)
        return hidden[place[:n_rows]] | self.suppressed[:, None]

    def published(self, figures: pl.DataFrame) -> pl.DataFrame:
        """The labels, and these figures for each row that is not suppressed."""
        return self.labels().hstack(
            figures.select(pl.when(~pl.lit(pl.Series(self.suppressed))).then(pl.all()).name.keep())
        )


def _overlaps(inner: Breakdown, outer: Breakdown) -> tuple[Ints, Ints, Ints]:
    """Each pair of an inner and an outer group that have persons in common, and their number."""
    pairs, counts = np.unique(inner.of_person * len(outer.groups) + outer.of_person, return_counts=True)
    return pairs // len(outer.groups), pairs % len(outer.groups), counts


def _refuse_schools_of_one_name(breakdowns: Sequence[Breakdown]) -> None:
    """Schools' names and numbers are often distinct only within their district."""
    plain = [(normalize_column_name(each.by), each) for each in breakdowns if NESTING not in each.by]
    for (inner_name, schools), (outer_name, districts) in permutations(plain, 2):
        if inner_name.startswith("school") and outer_name.startswith("district"):
            school, district, _ = _overlaps(schools, districts)
            named = (np.array(schools.groups)[school] != BLANK) & (np.array(districts.groups)[district] != BLANK)
            if len(repeated := np.flatnonzero(np.bincount(school[named]) > 1)):
                raise AmbiguousInput(
                    f"{schools.by} {schools.groups[repeated[0]]} occurs in more than one {districts.by}. If those are "
                    f"different schools, give {option('by', districts.by + NESTING + schools.by)} in place of "
                    f"{schools.by}. If it is one school, leave out {districts.by} or correct its pupils' records."
                )


def _sums(inner: Breakdown, outer: Breakdown) -> Iterator[tuple[int, Ints, int]]:
    """Each outer group that is the sum of some inner ones, apart from a few persons: it, they, and that number."""
    inner_group, outer_group, shared = _overlaps(inner, outer)
    outside = inner.sizes[inner_group] - shared
    apart = sum_by(outer_group, 1.0 * np.minimum(shared, outside), len(outer.groups))
    for group, pairs in enumerate(members(outer_group, len(outer.groups))):
        if apart[group] < MIN_PERSONS and len(parts := inner_group[pairs[shared[pairs] > outside[pairs]]]):
            yield group, parts, int(apart[group])


def _suppress(breakdowns: Sequence[Breakdown], years: Mapping[str, int]) -> Flags:
    """Mark the small groups, and enough others that no subtraction between any two breakdowns reveals one.

    The few persons by whom a group differs from a sum of others are a small group too, which is never shown.
    """
    counts = [int(size) for breakdown in breakdowns for size in breakdown.sizes]
    first = starts([len(breakdown.groups) for breakdown in breakdowns])
    sums: list[tuple[int, Sequence[int]]] = []
    for inner, outer in permutations(range(len(breakdowns)), 2):
        for group, parts, n_apart in _sums(breakdowns[inner], breakdowns[outer]):
            sums.append((first[outer] + group, [*(first[inner] + parts), len(counts)]))
            counts.append(n_apart)
    # A school is given up before a district, and the whole cohort last.
    worth = np.repeat([-len(breakdown.groups) for breakdown in breakdowns], np.diff(first))
    worth = np.append(worth, np.zeros(len(counts) - len(worth), np.int64))
    return hide_linked(fewest_persons(counts, years), sums or [(0, [0])], worth)


def _hide_combined(breakdowns: Sequence[Breakdown], hidden: Flags, years: Mapping[str, int]) -> Flags:
    """Hide further groups while any sum and difference of the shown ones, across all breakdowns, is a few persons."""
    if len(breakdowns) < 3 or hidden.all():  # `_suppress` has dealt with the whole cohort and one breakdown
        return hidden
    persons = pl.DataFrame([each.of_person for each in breakdowns])
    cells = persons.group_by(pl.all(), maintain_order=True).len().to_numpy()
    row, size = cells[:, :-1] + starts([len(each.groups) for each in breakdowns])[:-1], cells[:, -1]
    member = sparse.csc_array((np.ones(row.size), row.ravel(), np.arange(0, row.size + 1, row.shape[1]))).tocsr()
    return hide_revealing(member, size, hidden, max_persons=int(few(np.arange(len(persons) + 1), years).sum()))


def summary_table(
    groups: ScoredGroups, score: Floats, error: Floats, level: Ints, levels: Sequence[str]
) -> pl.DataFrame:
    """Each group's mean and SD of the reported score, and its share at each level.

    The errors treat a group's persons as a sample of those it could have had: SD / sqrt(n) for a mean, and
    sqrt(p (1 - p) / n) for a share. They include measurement error, whose part in the mean is sqrt(sum(se^2)) / n.
    """
    n, centre = groups.total(np.ones(len(score))), score.mean() if len(score) else 0.0
    deviation = ratio(groups.total(score - centre), n)
    variance = np.maximum(ratio(groups.total((score - centre) ** 2) - n * deviation**2, n - 1), 0)
    figures: dict[str, Any] = {
        "n_persons": n.astype(np.int64),
        "mean": centre + deviation,
        "sd": np.sqrt(variance),
        "mean_se": np.sqrt(ratio(variance, n)),
        "mean_measurement_se": ratio(np.sqrt(groups.total(error**2)), n),
    }
    for k, (name, hidden) in enumerate(
        zip(levels, groups.hidden_shares(level, len(levels)).T if levels else (), strict=True)
    ):
        share = ratio(groups.total(level == k), n)
        low, high = wilson_interval(share, np.maximum(n, 1))
        of_level = {"share": share, "se": np.sqrt(ratio(share * (1 - share), n)), "low": low, "high": high}
        figures |= {f"{figure}_{name}": np.where(hidden, np.nan, values) for figure, values in of_level.items()}
    return groups.published(table(**figures))
