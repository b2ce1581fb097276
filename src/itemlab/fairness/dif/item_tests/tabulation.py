"""Responses counted by item, group and matching score, which is all that the item-level tests need.

A cell is an item's responses from one group at one value of the matching score. An item's cells lie together, by
group and then by score, and each has a count for every category of the item. In a survey sample a count is a sum of
weights.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from itemlab.core.arrays import Floats, Ints, starts
from itemlab.core.jit import Float1D, Float2D, Float3D, Int1D, Int2D, UInt1D, occasional_kernel
from itemlab.responses.cells import Cells
from itemlab.responses.persons import Grouping

_MAX_STRATA = 200  # a matching score with more values is cut into bands
_N_BANDS = 64
N_STRATIFIED = 11  # the columns that `stratify` fills


@dataclass(frozen=True, slots=True, eq=False)
class MatchingScore:
    """The score on which persons are matched for some items."""

    items: Ints
    persons: Ints  # those who have one
    score: Floats

    @classmethod
    def of(cls, items: Ints, score: Floats) -> "MatchingScore":
        """From every person's score, or NaN."""
        persons = np.flatnonzero(~np.isnan(score))
        return cls(items, persons, score[persons])


def categories_by_item(cells: Cells, items: Ints, persons: Ints) -> sparse.csc_array:
    """[one of `persons`, item]: the category of each response to `items`, counted from 1."""
    wanted = np.isin(cells.category_item, items)
    rows = cells.rows.take(persons, np.where(wanted, np.arange(len(wanted)), -1))
    entries = rows.values.astype(np.int32) + 1, cells.category_item[rows.values], rows.start
    return sparse.csr_array(entries, (len(persons), cells.n_items)).tocsc()


@dataclass(frozen=True, slots=True, eq=False)
class Tabulation:
    """The responses to the items of one matching score, counted in cells.

    A `key` here is the number of a combination of a group and a value of the matching score.
    """

    items: Ints
    layout: Ints  # [item, 4]: its first cell, count and category, and its number of categories
    edges: Ints  # [item, group + 1]: which of the item's cells belong to each group
    sums: Floats  # [power, item, group] of the item scores, weighted
    unweighted_sums: Floats  # with each person counted once
    cell_key: Ints
    counts: Floats
    unweighted_counts: Floats
    persons: Ints
    key: Ints  # of each of those
    group: Ints  # of each key
    value: Floats  # of each key
    stratum: Ints  # of each key
    category_score: Floats

    @classmethod
    def of(cls, cells: Cells, grouping: Grouping, match: MatchingScore) -> "Tabulation":
        grouped = grouping.of_person[match.persons] >= 0
        persons = match.persons[grouped]
        values, level = np.unique(match.score[grouped], return_inverse=True)
        stratum = np.arange(len(values))
        if len(values) > _MAX_STRATA:
            below = np.cumsum(np.append(0, np.bincount(level, cells.weight[persons])))
            stratum = (below[:-1] * _N_BANDS / below[-1] + 1e-9).astype(np.int64)
        n_groups, n_values = len(grouping.names), max(len(values), 1)
        key = grouping.of_person[persons] * n_values + level
        order = np.argsort(key.astype(np.min_scalar_type(n_groups * n_values)), kind="stable")
        new = np.diff(key[order], prepend=-1) > 0
        group, level = np.divmod(key[order][new], n_values)
        persons, key = persons[order], np.cumsum(new) - 1

        width = np.zeros(cells.n_items, np.int64)
        width[match.items] = cells.n_categories[match.items]
        max_cells = np.minimum(cells.item_counts, len(group)) * (width > 0)
        first_cell, first_count = starts(max_cells), starts(max_cells * width)
        layout = np.column_stack([first_cell[:-1], first_count[:-1], cells.category_start[:-1], width])[match.items]
        cell_key = np.zeros(max_cells.sum(), np.uint32)
        item_of, score = cells.category_item.astype(np.uint32), cells.category_score.astype(float)
        rank_of = (np.arange(len(item_of)) - cells.category_start[item_of]).astype(np.uint32)

        def count(weights: Floats) -> tuple[Floats, Floats, Ints]:
            counts, n_cells = np.zeros(first_count[-1]), np.zeros(cells.n_items, np.int64)
            responses = cells.rows.start, cells.rows.values, persons, weights, key, item_of, rank_of
            _count_cells(*responses, width, first_cell, first_count, cell_key, counts, n_cells)
            edges = np.zeros((len(match.items), n_groups + 1), np.int64)
            sums = np.zeros((3, len(match.items), n_groups))
            _describe(layout, n_cells[match.items], score, cell_key, counts, group, edges, sums)
            return counts, sums, edges.cumsum(axis=1)

        unweighted = count(np.ones(len(persons)))
        counts, sums, edges = count(cells.weight[persons]) if cells.survey else unweighted
        return cls(
            items=match.items,
            layout=layout,
            edges=edges,
            sums=sums,
            unweighted_sums=unweighted[1],
            cell_key=cell_key,
            counts=counts,
            unweighted_counts=unweighted[0],
            persons=persons,
            key=key,
            group=group,
            value=values[level],
            stratum=stratum[level],
            category_score=score,
        )

    def pairs(self, rows: Ints, focal: Ints) -> Ints:
        """Comparisons as the kernels take them. `rows` index `items`."""
        return np.column_stack(
            [self.layout[rows], self.edges[rows, :2], self.edges[rows, focal], self.edges[rows, focal + 1]]
        )

    def scores(self, row: int) -> Floats:
        """The scores that occur on an item."""
        return self.category_score[self.layout[row, 2] :][: self.layout[row, 3]]

    def cells(self, row: int, group: int) -> tuple[Floats, Floats, Ints]:
        """One group's matching scores on an item, rising; and the counts by category, and the persons, at each."""
        (first_cell, first_count, _, width), (low, high) = self.layout[row], self.edges[row, group : group + 2]
        span = slice(first_count + low * width, first_count + high * width)
        counts, unweighted = (values[span].reshape(-1, width) for values in (self.counts, self.unweighted_counts))
        keys = self.cell_key[first_cell + low : first_cell + high]
        return self.value[keys], counts, unweighted.sum(axis=1).astype(int)


@occasional_kernel
def _count_cells(
    row_start: Int1D,
    values: UInt1D,
    persons: Int1D,
    weights: Float1D,
    keys: Int1D,
    item_of: UInt1D,
    rank_of: UInt1D,
    width: Int1D,
    first_cell: Int1D,
    first_count: Int1D,
    cell_key: UInt1D,
    counts: Float1D,
    n_cells: Int1D,
) -> None:
    """Count the persons' responses into cells, filling `cell_key`, `counts` and `n_cells`.

    The persons must be sorted by their `keys`. `item_of` and `rank_of` give each category's item and its place there,
    and `width` each item's number of categories. Items of width 0 are skipped.
    """
    last, place = np.full(len(width), -1), first_count[:-1] - width
    for k in range(len(persons)):
        key, weight = keys[k], weights[k]
        for at in range(np.uint64(row_start[persons[k]]), np.uint64(row_start[persons[k] + 1])):
            item = item_of[values[at]]
            if last[item] != key:
                if width[item] == 0:
                    continue
                last[item] = key
                cell_key[first_cell[item] + n_cells[item]] = key
                n_cells[item] += 1
                place[item] += width[item]
            counts[np.uint64(place[item] + rank_of[values[at]])] += weight


@occasional_kernel
def _describe(
    layout: Int2D,
    n_cells: Int1D,
    score: Float1D,
    cell_key: UInt1D,
    counts: Float1D,
    group_of: Int1D,
    edges: Int2D,
    sums: Float3D,
) -> None:
    """For each item and group: its number of cells (in the next group's `edges`), and its scores' sums of powers."""
    for row in range(len(layout)):
        first_cell, first_count, first_category, width = layout[row, 0], layout[row, 1], layout[row, 2], layout[row, 3]
        for cell in range(n_cells[row]):
            group = group_of[cell_key[first_cell + cell]]
            edges[row, group + 1] += 1
            for k in range(width):
                n, y = counts[first_count + cell * width + k], score[first_category + k]
                sums[0, row, group] += n
                sums[1, row, group] += n * y
                sums[2, row, group] += n * y * y


@occasional_kernel
def stratify(pairs: Int2D, score: Float1D, cell_key: UInt1D, counts: Float1D, stratum_of: Int1D, out: Float2D) -> None:
    """The sums over strata behind Mantel's test, the standardised difference and the Mantel-Haenszel odds ratio.

    A row of `pairs` has an item's first cell, count and category, its width, and the cell ranges of the two groups.
    A row of `out` gets the focal group's points less their expectation, the variance of that, the standardised
    difference times the focal n, that n, and then the sums of R, S, PR, PS, QR, QS and (R + S) / n in the notation of
    Robins, Breslow and Greenland (1986).
    """
    table = np.zeros((stratum_of.max() + 1, 2, 4))  # [stratum, group]: persons, points, squares, right answers
    for row in range(len(pairs)):
        first_cell, first_count, first_category, width = pairs[row, 0], pairs[row, 1], pairs[row, 2], pairs[row, 3]
        table[:] = 0.0
        for group in range(2):
            for cell in range(pairs[row, 4 + 2 * group], pairs[row, 5 + 2 * group]):
                stratum = stratum_of[cell_key[first_cell + cell]]
                for k in range(width):
                    n, y = counts[first_count + cell * width + k], score[first_category + k]
                    table[stratum, group, 0] += n
                    table[stratum, group, 1] += n * y
                    table[stratum, group, 2] += n * y * y
                table[stratum, group, 3] += counts[first_count + cell * width + width - 1]
        for j in range(len(table)):
            n_reference, n_focal = table[j, 0, 0], table[j, 1, 0]
            if n_reference == 0 or n_focal == 0:
                continue
            n, total, squares = n_reference + n_focal, table[j, 0, 1] + table[j, 1, 1], table[j, 0, 2] + table[j, 1, 2]
            out[row, 0] += table[j, 1, 1] - n_focal * total / n
            out[row, 1] += n_reference * n_focal * (n * squares - total * total) / (n * n * (n - 1))
            out[row, 2] += table[j, 1, 1] - n_focal * table[j, 0, 1] / n_reference
            out[row, 3] += n_focal
            a, c = table[j, 0, 3], table[j, 1, 3]  # right answers; b and d are the wrong ones
            b, d = n_reference - a, n_focal - c
            r, s, p, q = a * d / n, b * c / n, (a + d) / n, (b + c) / n
            for column, value in enumerate((r, s, p * r, p * s, q * r, q * s, (r + s) / n)):
                out[row, 4 + column] += value
