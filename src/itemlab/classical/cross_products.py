"""Sums of products of one value for each response, with 0 for a blank, in time that follows the pairs seen.

A bank's matrix of products is never held whole. It comes some rows at a time, or only multiplies a vector.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from itemlab.core.arrays import Floats, slices
from itemlab.core.jit import Array1D, Float1D, Float2D, Int1D, UInt1D, kernel, occasional_kernel
from itemlab.core.pool import parallel_map, parallel_stream
from itemlab.core.rows import Rows
from itemlab.responses.cells import Cells

Values = Callable[[int, int], Floats]  # from a first and a last person to the value of each of their responses
Digest = TypeVar("Digest")

_DENSE = 0.2  # the share of cells filled from which a matrix product is faster than a loop over pairs
_BLOCK = 1 << 16  # products held at a time, by each thread
_ENTRIES_PER_TASK = 1 << 20
_ONE, _TWO, _THREE, _FOUR = np.arange(1, 5, dtype=np.uint64)


class ByItem(NamedTuple):
    """Some persons' responses, indexed by item. Those to item i are `response[start[i] : start[i + 1]]`, in order."""

    start: Int1D
    response: UInt1D
    person: UInt1D  # of each of those
    person_start: Int1D  # where each person's responses start
    item: UInt1D  # of each response, in the persons' order

    @classmethod
    def of(cls, cells: Cells, first: int, last: int) -> "ByItem":
        start = cells.rows.start[first : last + 1]
        item = cells.category_item.astype(np.uint32)[cells.rows.values[start[0] : start[-1]]]
        response, person = np.empty((2, len(item)), np.uint32)
        index = cls(np.zeros(cells.n_items + 1, np.int64), response, person, start - start[0], item)
        _index_by_item(index)
        return index


def is_dense(cells: Cells) -> bool:
    """Whether so many cells are filled that nearly every pair of items was seen, and matrix products pay."""
    return len(cells.rows.values) >= _DENSE * cells.n_items * cells.n_persons


def by_category(cells: Cells, value: Floats) -> Values:
    """Give each response the `value` of its category."""
    rows = cells.rows
    return lambda first, last: value[rows.values[rows.start[first] : rows.start[last]]]


def as_matrix(cells: Cells, first: int, last: int, values: Floats, factor: Floats) -> Floats:
    """These persons' values as [person, item], each times the person's `factor`."""
    matrix = np.zeros((last - first, cells.n_items))
    _spread(cells.rows.start[first : last + 1], cells.rows.values, cells.category_item, values, factor, matrix)
    return matrix


def cross_products(cells: Cells, values: Values) -> tuple[Floats, Floats]:
    """The sum for each item, and the whole matrix of products, where that is small. Persons are weighted."""
    rows, n_items = cells.rows, cells.n_items
    totals, products = np.zeros(n_items), np.zeros((n_items, n_items))

    def multiply(slab: tuple[int, int]) -> tuple[Floats, Floats]:
        root = np.sqrt(cells.weight[slice(*slab)])
        matrix = as_matrix(cells, *slab, values(*slab), root)
        return root @ matrix, matrix.T @ matrix

    for slab_totals, slab_products in parallel_stream(
        multiply, rows.slabs(_BLOCK // 2, at_least=n_items * max(n_items, 256))
    ):
        totals += slab_totals
        products += slab_products
    return totals, products


def product_blocks(cells: Cells, values: Values | None, digest: Callable[[slice, Floats], Digest]) -> Iterator[Digest]:
    """Apply `digest` to the products above the diagonal, some items at a time. Without `values` each is 1.

    It gets those items, and their products with the items from the first of them on, as [item, other item].
    """
    n_items, start = cells.n_items, cells.rows.start
    if values is None and start[-1] == n_items * cells.n_persons:
        yield digest(slice(0, n_items), np.triu(np.full((n_items, n_items), cells.weight.sum()), 1))
    elif is_dense(cells):
        products = cross_products(cells, values or (lambda first, last: np.ones(start[last] - start[first])))[1]
        yield digest(slice(0, n_items), np.triu(products, 1))
    else:
        index = ByItem.of(cells, 0, cells.n_persons)
        everyones = values(0, cells.n_persons) if values else np.empty(0)

        def block(items: slice) -> Digest:
            products = np.zeros((items.stop - items.start, n_items - items.start))
            _add_by_item(index, items.start, everyones, cells.weight, products)
            return digest(items, products)

        yield from parallel_stream(block, slices(n_items, max(_BLOCK // n_items, 8)))


@dataclass(frozen=True, slots=True, eq=False)
class SparseProducts:
    """The matrix `Z.T @ diag(weight) @ Z`, where row k of Z has `values` in the columns `columns[k]`."""

    columns: Rows
    values: Floats  # float32
    weight: Floats

    def __matmul__(self, vector: Floats) -> Floats:
        rows, vector = self.columns, np.ascontiguousarray(vector)

        def multiply(slab: tuple[int, int]) -> Floats:
            (first, last), out = slab, np.zeros(len(vector))
            _multiply(rows.start[first : last + 1], rows.values, self.values, self.weight[first:last], vector, out)
            return out

        return np.sum(parallel_map(multiply, rows.slabs(_ENTRIES_PER_TASK)), axis=0)


@kernel
def _index_by_item(index: ByItem) -> None:
    start, response, person, person_start, item = index
    for at in range(len(item)):
        start[item[at]] += 1
    for i in range(1, len(start)):
        start[i] += start[i - 1]
    for k in range(len(person_start) - 2, -1, -1):  # backwards, which moves each item's end to its start
        for at in range(np.uint64(person_start[k]), np.uint64(person_start[k + 1])):
            start[item[at]] -= 1
            place = np.uint64(start[item[at]])
            response[place], person[place] = at, k


@occasional_kernel
def _add_by_item(index: ByItem, first: int, values: Float1D, weight: Float1D, out: Float2D) -> None:
    start, response, person, person_start, item = index
    offset = np.uint64(first)
    for i in range(len(out)):
        for k in range(start[first + i], start[first + i + 1]):
            later, end = np.uint64(response[k] + 1), np.uint64(person_start[person[k] + 1])
            if len(values):
                share = weight[person[k]] * values[response[k]]
                for at in range(later, end):
                    out[i, item[at] - offset] += share * values[at]
            else:
                share = weight[person[k]]
                for at in range(later, end):
                    out[i, item[at] - offset] += share


@kernel
def _spread(start: Int1D, categories: UInt1D, owner: Int1D, values: Float1D, factor: Float1D, out: Float2D) -> None:
    first = np.uint64(start[0])
    for person in range(len(factor)):
        for at in range(np.uint64(start[person]), np.uint64(start[person + 1])):
            out[person, np.uint64(owner[categories[at]])] = factor[person] * values[at - first]


@occasional_kernel
def _multiply(
    start: Int1D, columns: UInt1D, values: Array1D[np.float32], weight: Float1D, vector: Float1D, out: Float1D
) -> None:
    for row in range(len(weight)):
        first, end = np.uint64(start[row]), np.uint64(start[row + 1])
        at, a, b = first, 0.0, 0.0
        while at + _FOUR <= end:  # in two sums, so that neither waits for the other
            a += values[at] * vector[columns[at]] + values[at + _ONE] * vector[columns[at + _ONE]]
            b += values[at + _TWO] * vector[columns[at + _TWO]] + values[at + _THREE] * vector[columns[at + _THREE]]
            at += _FOUR
        while at < end:
            a += values[at] * vector[columns[at]]
            at += _ONE
        total = (a + b) * weight[row]
        for k in range(first, end):
            out[columns[k]] += total * values[k]
