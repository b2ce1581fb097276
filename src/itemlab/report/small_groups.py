"""The small-group rule: publish no figure about fewer than ten persons, and none that would reveal one."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import lsqr

from itemlab.core.arrays import Flags, Floats, Ints, starts
from itemlab.core.findings import Finding

MIN_PERSONS = 10
HIDDEN = "*"
HIDDEN_NOTE = f"{HIDDEN} Suppressed: it describes fewer than {MIN_PERSONS} persons, or would reveal a cell that does."
# Under a histogram from `published_bands`.
JOINED_BARS_NOTE = (
    "Each bar holds at least ten persons. A wide bar joins several bands and shows their mean count, and each end bar "
    "is centred on its persons, some of whom may lie beyond it."
)


def small(counts: NDArray[Any]) -> Flags:
    """Whether each count is from 1 to 9. A count of 0 describes nobody."""
    return (counts > 0) & (counts < MIN_PERSONS)


def hide_in_rows(counts: NDArray[Any]) -> Flags:
    """Complementary suppression in rows whose totals are known.

    The small cells are hidden, and then the next smallest, until at least two are hidden and together hold ten persons.
    """
    order = np.argsort(counts, axis=-1, kind="stable")
    rising = np.take_along_axis(counts, order, axis=-1)
    persons_before, cells_before = np.cumsum(rising, axis=-1) - rising, np.cumsum(rising > 0, axis=-1) - 1
    needed = (rising > 0) & ((persons_before < MIN_PERSONS) | (cells_before < 2))
    hidden = np.zeros(counts.shape, bool)
    np.put_along_axis(hidden, order, small(rising) | (needed & small(rising).any(axis=-1, keepdims=True)), axis=-1)
    return hidden


def joined_bands(counts: Floats, known_below: Floats) -> Ints:
    """The first band of each bar, when a histogram's bands are joined until every bar holds ten persons.

    `known_below` has the persons under each boundary of a table of the same persons. No bar ends within ten persons
    of one, since the difference would be a small group; or on one, if the table hides a count.
    """
    below, firsts = np.concatenate([[0], np.cumsum(counts)]), [0]
    table_hides = small(np.diff([0, *known_below, below[-1]])).any()
    for k in range(1, len(counts)):
        gaps = np.abs(known_below - below[k])
        telling = small(gaps).any() or (table_hides and (gaps < 1e-9).any())
        if min(below[k] - below[firsts[-1]], below[-1] - below[k]) >= MIN_PERSONS and not telling:
            firsts.append(k)
    return np.array(firsts)


def hide_linked(
    counts: NDArray[Any],
    sums: Sequence[tuple[int, Sequence[int]]],
    worth: Ints | None = None,
    already: Flags | None = None,
) -> Flags:
    """Complementary suppression of cells tied by several `sums` of a total and its parts, as in a two-way table.

    Cells are hidden, smallest first, until no sum shows that its hidden parts hold fewer than ten persons, and no
    combination of the sums gives the value of a hidden cell. A sum gives up its cells of least `worth` first, and
    never one whose count is 0. The cells that are hidden `already` stay so.
    """
    hidden = small(counts) if already is None else small(counts) | already
    lines = [np.array([total, *parts]) for total, parts in sums]
    if not hidden.any():
        return hidden
    signs = np.concatenate([[-1.0] + [1.0] * (len(line) - 1) for line in lines])
    equations = sparse.csr_array(
        (signs, np.concatenate(lines), starts(list(map(len, lines)))), (len(lines), len(counts))
    )
    members, n_hidden = abs(equations), 0
    worth = np.zeros_like(counts) if worth is None else worth
    while n_hidden < (n_hidden := hidden.sum()):
        in_line, has_room = members @ hidden, members @ (~hidden & (counts > 0)) > 0
        leaking = (small(np.abs(equations @ (counts * hidden))) | (in_line == 1)) & has_room
        if not leaking.any():
            leaking = (members @ _solvable(equations, hidden) > 0) & has_room
        helps, added = members.T @ leaking + 0.5 * (members.T @ (in_line > 0)), np.zeros(len(counts), bool)
        for row in np.flatnonzero(leaking):  # a cell in two leaking sums mends both
            if not added[lines[row]].any():
                cells = lines[row][~hidden[lines[row]] & (counts[lines[row]] > 0)]
                added[cells[np.lexsort((counts[cells], -helps[cells], worth[cells]))[0]]] = True
        hidden |= added
    return hidden


def _solvable(equations: sparse.csr_array, hidden: Flags) -> Flags:
    """The hidden cells that no change can move while every sum holds: those where a random such change is 0."""
    unknown, out = equations[:, np.flatnonzero(hidden)], np.zeros(len(hidden), bool)
    change = np.random.default_rng(0).normal(size=unknown.shape[1])
    change -= lsqr(unknown, unknown @ change, atol=1e-14, btol=1e-14, iter_lim=10 * len(hidden))[0]
    out[hidden] = np.abs(change) < 1e-8
    return out


def fewest_persons(counts: Any, summary: Mapping[str, Any]) -> Floats:
    """Counts, scaled so that one under ten may stand for fewer than ten persons.

    Where years are pooled a person is counted once for each. Ten persons then fill at most ten times the most years
    that anyone has, and at most ten rows besides all those that are someone's further year.
    """
    max_rows = min(MIN_PERSONS * summary.get("most_years", 1), MIN_PERSONS + summary.get("n_recurring", 0))
    return np.asarray(counts) * MIN_PERSONS / max_rows


def few(counts: Any, summary: Mapping[str, Any]) -> Flags:
    """Whether each count may stand for one to nine persons."""
    return small(fewest_persons(counts, summary))


def withheld(rows: pl.DataFrame, summary: Mapping[str, Any], within: Sequence[str] = ()) -> Flags:
    """Mark the small groups of a known whole, and the groups from which they could be had by subtraction."""
    n, hidden = fewest_persons(rows["n_persons"], summary), np.zeros(len(rows), bool)
    for members in rows.with_row_index().group_by(pl.lit(0), *within).agg("index")["index"].to_list():
        hidden[members] = hide_in_rows(n[members])
    return hidden


def rare_items(names: Sequence[str] | pl.Series, counts: Any, summary: Mapping[str, Any]) -> list[str]:
    """The items that few persons answered. An item's mean, measure or flag would be their answers."""
    return pl.Series(names, dtype=pl.String).filter(few(counts, summary)).to_list()


def published_bands(bands: pl.DataFrame, summary: Mapping[str, Any], known_below: Sequence[int] = ()) -> pl.DataFrame:
    """A histogram's bars, each of at least ten persons. `height` is a bar's persons for each of the bands it spans.

    `bands` has low, high and n_persons. `known_below` has the numbers of persons under each cut that the same page
    tabulates.
    """
    bands = bands.filter(pl.col("n_persons") > 0)
    n, low, high = (bands[name].to_numpy() for name in ("n_persons", "low", "high"))
    first = joined_bands(fewest_persons(n, summary), fewest_persons(known_below, summary))
    if len(first) < 2:
        return bands.clear().with_columns(height=0.0)
    last = np.append(first[1:], len(n)) - 1
    total, width = np.add.reduceat(n, first), high[0] - low[0]
    bar_low, bar_high, mean = low[first], high[last], np.add.reduceat(n * (low + high) / 2, first) / total
    # The true ends are the lowest and highest scores, so each end bar is centred on its persons' mean instead.
    bar_low[0] = bar_high[0] - width * np.rint(2 * (bar_high[0] - mean[0]) / width)
    bar_high[-1] = bar_low[-1] + width * np.rint(2 * (mean[-1] - bar_low[-1]) / width)
    spanned = np.rint((bar_high - bar_low) / width)
    return pl.DataFrame({"low": bar_low, "high": bar_high, "n_persons": total, "height": total / spanned})


def _joined(counts: pl.Series, summary: Mapping[str, Any]) -> Ints:
    """A number for each row, which neighbours share until they hold ten persons."""
    first = joined_bands(fewest_persons(counts, summary), np.zeros(0))
    return np.searchsorted(first, np.arange(len(counts)), side="right")


def _weighted_mean(name: str, weight: str) -> pl.Expr:
    return (pl.col(name) * pl.col(weight)).sum() / pl.col(weight).sum()


def joined_levels(levels: pl.DataFrame, summary: Mapping[str, Any]) -> pl.DataFrame:
    """Performance levels, with each small one joined to its neighbours, unless that would leave a single row."""
    if not few(levels["n_persons"], summary).any() or (row := _joined(levels["n_persons"], summary))[-1] == 1:
        return levels
    level = pl.col("level")
    joined = levels.group_by(pl.Series("row", row), maintain_order=True).agg(
        level=pl.when(pl.len() > 1).then(level.first() + " to " + level.last()).otherwise(level.first()),
        cut=pl.col("cut").first(),
        n_persons=pl.col("n_persons").sum(),
        share=pl.col("share").sum(),
        accuracy=_weighted_mean("accuracy", "n_persons"),
    )
    return joined.drop("row")


def joined_points(curves: pl.DataFrame, summary: Mapping[str, Any]) -> pl.DataFrame:
    """Item curves whose points are bands of whole persons, with neighbours joined until each point holds ten."""
    point = np.arange(len(curves))
    with_small = curves.with_row_index().filter(pl.col("item").is_in(rare_items(curves["item"], curves["n"], summary)))
    for points in with_small.partition_by("item"):
        point[points["index"]] = points["index"][0] + _joined(points["n"], summary) - 1
    joined = curves.group_by("item", pl.Series("point", point), maintain_order=True).agg(
        pl.col("n").sum(), *(_weighted_mean(name, "n") for name in ("theta", "observed", "fitted"))
    )
    return joined.filter(~few(joined["n"], summary))


def published_options(
    options: pl.DataFrame, summary: Mapping[str, Any], declared: Collection[str] = ()
) -> pl.DataFrame:
    """The rows of an option table that a page may show. `partial` marks the items that lost anything.

    A rare answer may be an examinee's own words, so it stays only if it is the key, or a label such as B that is common
    on another item or that the item map has `declared`. Its count describes all who took the item; its correlation
    would describe its few choosers.
    """
    takers = options.select(pl.col("count").sum().over("item", "key"))["count"]
    rare = pl.Series(few(options["count"].clip(1), summary))
    is_label = pl.col("option").is_in(options["option"].filter(~rare).unique().implode())
    is_label |= pl.col("option").is_in(pl.Series(list(declared), dtype=pl.String).implode())
    is_key = pl.col("key").str.split("|").list.contains(pl.col("option"))
    # Where a small form has a key of its own, the item's mean less the other forms' counts is that form's result.
    shown = ~pl.col("small_key").any().over("item") & (
        ~pl.col("rare") | (pl.col("key").is_not_null() & (is_label | is_key))
    )
    return (
        options.with_columns(rare=rare, small_key=few(takers, summary))
        .with_columns(partial=pl.col("rare").any().over("item"), option_rest_r=pl.when(~rare).then("option_rest_r"))
        .filter(shown)
    )


def too_few_to_report(summary: Mapping[str, Any]) -> bool:
    """Whether the whole run is one small group. Simulated persons need no protection."""
    n_persons = summary.get("n_scored", summary.get("n_persons")) or 0
    return summary["command"] != "simulate" and bool(few(n_persons, summary))


def in_place_of_results(findings: Sequence[Finding]) -> list[Finding]:
    """The only findings on the page of a run with too few persons."""
    notice = Finding(
        "too_few_persons",
        f"This run has fewer than {MIN_PERSONS} persons, so its report shows no results, which could be traced to "
        "them. The results are in the run's CSV files and summary.json.",
    )
    return [*(finding for finding in findings if finding.code == "not_converged"), notice]
