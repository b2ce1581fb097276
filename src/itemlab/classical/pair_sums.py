"""The pairs of items that enough persons answered, and sums over those persons.

In a pool nearly every pair was seen by a handful of persons. Such pairs are counted, and nothing is kept for them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from itemlab.classical.cross_products import ByItem, Values, as_matrix, is_dense, product_blocks
from itemlab.core.arrays import Flags, Floats, Ints, starts
from itemlab.core.jit import Array1D, Float1D, Float2D, Int1D, UInt1D, kernel, occasional_kernel
from itemlab.core.pool import n_workers, parallel_map, parallel_stream
from itemlab.responses.cells import Cells

MIN_PERSONS = 30  # for a pair to be listed; or half as many as any pair has, if that is fewer
WIDTH = 6
_SLAB = 1 << 15  # responses whose features are held at a time, by each thread
_DENSE = 0.45  # the share of cells filled from which matrix products are faster than a loop over pairs
Features = Callable[[int, int], tuple[Floats, Floats]]


@dataclass(frozen=True, eq=False)
class ItemPairs:
    """The listed pairs, in the order (0, 1), (0, 2), ..., (1, 2), ..."""

    n_items: int
    first: Ints
    second: Ints
    n: Floats  # the persons who answered both items
    n_unlisted: int  # further pairs that someone answered

    def __len__(self) -> int:
        return len(self.first)

    @cached_property
    def start(self) -> Ints:
        """The pairs whose first item is i are `start[i] : start[i + 1]`."""
        return starts(np.bincount(self.first, minlength=self.n_items))

    def where(self, kept: Flags) -> "ItemPairs":
        n_unlisted = self.n_unlisted + int(np.count_nonzero(~kept))
        return ItemPairs(self.n_items, self.first[kept], self.second[kept], self.n[kept], n_unlisted)


def find_pairs(cells: Cells, min_persons: int = MIN_PERSONS) -> ItemPairs:
    """List the pairs that `min_persons` answered. In a small sample, half as many as any pair has are enough."""
    most = 2.0  # a count that some pair has reached, by which the others are sifted as they come

    def listed(items: slice, n: Floats) -> tuple[Ints, Ints, Floats, int]:
        nonlocal most
        if most < 2 * min_persons:
            most = max(most, n.max(initial=0))
        first, second = np.divmod(np.flatnonzero(n >= min(min_persons, most / 2)), n.shape[1])
        return items.start + first, items.start + second, n[first, second], int(np.count_nonzero(n > 0))

    *columns, n_seen = zip(*product_blocks(replace(cells, survey=None), None, listed), strict=True)
    first, second, n = map(np.concatenate, columns)
    sifted = ItemPairs(cells.n_items, first, second, n, sum(n_seen) - len(n))
    return sifted.where(n >= min(min_persons, n.max(initial=0) / 2))


def pair_products(cells: Cells, pairs: ItemPairs, values: Values | None) -> Floats:
    """For each pair, the weighted sum of the products of its two values. Without `values`, the sum of the weights."""
    if values is None and not cells.survey:
        return pairs.n
    if not is_dense(cells):

        def features(first: int, last: int) -> tuple[Floats, Floats]:
            out = np.zeros((cells.rows.start[last] - cells.rows.start[first], WIDTH))
            out[:, 0] = values(first, last) if values else 1.0
            return out, out

        return _by_loops(cells, pairs, features)[:, 0]
    return next(product_blocks(cells, values, lambda _, products: products[pairs.first, pairs.second]))


def correlation_sums(cells: Cells, pairs: ItemPairs, values: Values) -> Floats:
    """For each pair, the arguments of `core.arrays.correlation`, as [argument, pair]."""

    def features(first: int, last: int) -> tuple[Floats, Floats]:
        x = np.ascontiguousarray(values(first, last))
        left, right = np.empty((2, len(x), WIDTH))
        _powers(x, left, right)
        return left, right

    if not _is_mostly_filled(cells):
        return _by_loops(cells, pairs, features).T
    complete = len(cells.rows.values) == cells.n_items * cells.n_persons

    def products(slab: tuple[int, int]) -> Floats:
        root, x = np.sqrt(cells.weight[slice(*slab)]), values(*slab)
        matrix = as_matrix(cells, *slab, x, root)
        answered = root[:, None] if complete else as_matrix(cells, *slab, np.ones(len(x)), root)
        squares = as_matrix(cells, *slab, x * x, root)
        n = answered.T @ answered if cells.survey else np.zeros(1)  # without weights, the pairs have their counts
        terms = n, matrix.T @ answered, squares.T @ answered, matrix.T @ matrix
        return np.array(np.broadcast_arrays(*terms))

    slabs = cells.rows.slabs(_SLAB, at_least=256 * cells.n_items)
    n, x, xx, xy = sum(parallel_stream(products, slabs, ahead=1), np.zeros((4, cells.n_items, cells.n_items)))
    counts, *others = (sums[pairs.first, pairs.second] for sums in (n, x, x.T, xx, xx.T, xy))
    return np.array([counts if cells.survey else pairs.n, *others])


def pair_sums(cells: Cells, pairs: ItemPairs, features: Features) -> Floats:
    """For each pair, the sums of `left[its first response] * right[its second]`, as [pair, WIDTH].

    `features(first, last)` gives `left` and `right` for the responses of those persons. Persons count by their
    weights. Each sum is added up in order by one thread.
    """
    return (_by_products if _is_mostly_filled(cells) else _by_loops)(cells, pairs, features)


def count_unit(cells: Cells) -> float:
    """Weighted counts are kept as whole numbers of a unit so small that their total just fits in 32 bits."""
    return float(cells.weight.sum()) / 4e9 if cells.survey else 1.0


def crosstabs(cells: Cells, pairs: ItemPairs) -> tuple[Ints, Ints]:
    """Where each pair's table starts; and the tables, as [second item's score, first's], in units of `count_unit`."""
    table_start = starts(cells.n_categories[pairs.first] * cells.n_categories[pairs.second])
    counts, units = np.zeros(table_start[-1], np.uint32), np.rint(cells.weight / count_unit(cells)).astype(np.uint32)

    def add(ready: list[tuple[tuple[int, int], ByItem]], share: tuple[int, int]) -> None:
        for (first, last), index in ready:
            categories = cells.rows.values[cells.rows.start[first] :]
            tables = cells.category_start, table_start, counts
            _count(*share, index, pairs.start, pairs.second, categories, units[first:last], *tables)

    for batch in _batches(cells, max(_SLAB, len(pairs) // 2)):
        ready = parallel_map(lambda slab: (slab, ByItem.of(cells, *slab)), batch)
        parallel_map(partial(add, ready), _shares(cells))
    return table_start, counts


def _is_mostly_filled(cells: Cells) -> bool:
    return len(cells.rows.values) > _DENSE * cells.n_items * cells.n_persons


def _shares(cells: Cells) -> list[tuple[int, int]]:
    """For each thread a range of first items, with about the same number of pairs."""
    work, n = np.cumsum(cells.item_counts * np.arange(cells.n_items, 0, -1)), n_workers()
    return list(pairwise(np.searchsorted(work, work[-1] * np.arange(n + 1) / n, side="right").tolist()))


def _batches(cells: Cells, size: int) -> list[list[tuple[int, int]]]:
    """Slabs of persons, one for each thread at a time."""
    slabs, n = cells.rows.slabs(size), n_workers()
    return [slabs[k : k + n] for k in range(0, len(slabs), n)]


def _by_loops(cells: Cells, pairs: ItemPairs, features: Features) -> Floats:
    sums, shares = np.zeros((len(pairs), WIDTH)), _shares(cells)

    def prepare(slab: tuple[int, int]) -> tuple[ByItem, Floats, Floats, Floats]:
        return ByItem.of(cells, *slab), cells.weight[slice(*slab)], *features(*slab)

    def add(ready: list[tuple[ByItem, Floats, Floats, Floats]], share: tuple[int, int]) -> None:
        for slab in ready:
            _add(*share, pairs.start, pairs.second, *slab, sums)

    for batch in _batches(cells, max(_SLAB, len(pairs) // 8)) if len(pairs) else ():
        parallel_map(partial(add, parallel_map(prepare, batch)), shares)
    return sums


def _by_products(cells: Cells, pairs: ItemPairs, features: Features) -> Floats:
    products = np.zeros((WIDTH, cells.n_items, cells.n_items))

    def matrices(slab: tuple[int, int]) -> list[list[Floats]]:
        """For each feature its left matrix and then, if that differs, its right one."""
        (left, right), root = features(*slab), np.sqrt(cells.weight[slice(*slab)])
        sides = [np.ascontiguousarray(side.T) for side in ((left,) if left is right else (left, right))]
        return [[as_matrix(cells, *slab, side[k], root) for side in sides] for k in range(WIDTH)]

    def add(ready: list[list[list[Floats]]], k: int) -> None:
        for slab in ready:
            products[k] += slab[k][0].T @ slab[k][-1]

    for batch in _batches(cells, max(_SLAB, 128 * cells.n_items)):
        parallel_map(partial(add, parallel_map(matrices, batch)), range(WIDTH))
    return products[:, pairs.first, pairs.second].T


@occasional_kernel
def _powers(values: Float1D, left: Float2D, right: Float2D) -> None:
    for k, x in enumerate(values):
        left[k, 0], left[k, 1], left[k, 2], left[k, 3], left[k, 4], left[k, 5] = 1.0, x, 1.0, x * x, 1.0, x
        right[k, 0], right[k, 1], right[k, 2], right[k, 3], right[k, 4], right[k, 5] = 1.0, 1.0, x, 1.0, x * x, x


@kernel
def _count(
    low: int,
    high: int,
    index: ByItem,
    pair_start: Int1D,
    second: Int1D,
    categories: UInt1D,
    units: UInt1D,
    category_start: Int1D,
    table_start: Int1D,
    counts: Array1D[np.uint32],
) -> None:
    start, response, person, person_start, item = index
    row_of = np.zeros(category_start[-1], np.int64)  # one more than where a category's row starts in the tables
    for i in range(low, high):
        if start[i] == start[i + 1] or pair_start[i] == pair_start[i + 1]:
            continue
        width, last_partner = category_start[i + 1] - category_start[i], second[pair_start[i + 1] - 1]
        for pair in range(pair_start[i], pair_start[i + 1]):
            for category in range(category_start[second[pair]], category_start[second[pair] + 1]):
                row_of[category] = 1 + table_start[pair] + width * (category - category_start[second[pair]])
        for k in range(start[i], start[i + 1]):
            column, unit = categories[response[k]] - category_start[i] - 1, units[person[k]]
            for at in range(np.uint64(response[k] + 1), np.uint64(person_start[person[k] + 1])):
                if row_of[categories[at]]:
                    counts[np.uint64(row_of[categories[at]] + column)] += unit
                elif item[at] > last_partner:
                    break
        for pair in range(pair_start[i], pair_start[i + 1]):
            for category in range(category_start[second[pair]], category_start[second[pair] + 1]):
                row_of[category] = 0


@occasional_kernel
def _add(
    low: int,
    high: int,
    pair_start: Int1D,
    second: Int1D,
    index: ByItem,
    weight: Float1D,
    left: Float2D,
    right: Float2D,
    sums: Float2D,
) -> None:
    start, response, person, person_start, item = index
    pair_with = np.zeros(len(start), np.int64)  # one more than the latest pair that has each item as its second
    for i in range(low, high):
        first_pair = pair_start[i]
        if start[i] == start[i + 1] or first_pair == pair_start[i + 1]:
            continue
        last_partner = second[pair_start[i + 1] - 1]
        for pair in range(first_pair, pair_start[i + 1]):
            pair_with[second[pair]] = pair + 1
        for k in range(start[i], start[i + 1]):
            a, w = response[k], weight[person[k]]
            l0, l1, l2 = w * left[a, 0], w * left[a, 1], w * left[a, 2]
            l3, l4, l5 = w * left[a, 3], w * left[a, 4], w * left[a, 5]
            for b in range(np.uint64(a + 1), np.uint64(person_start[person[k] + 1])):
                if pair_with[item[b]] > first_pair:
                    p = np.uint64(pair_with[item[b]] - 1)
                    r0, r1, r2 = right[b, 0], right[b, 1], right[b, 2]
                    r3, r4, r5 = right[b, 3], right[b, 4], right[b, 5]
                    sums[p, 0] += l0 * r0
                    sums[p, 1] += l1 * r1
                    sums[p, 2] += l2 * r2
                    sums[p, 3] += l3 * r3
                    sums[p, 4] += l4 * r4
                    sums[p, 5] += l5 * r5
                elif item[b] > last_partner:
                    break
