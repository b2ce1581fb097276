"""Ragged rows of small integers, and the distinct patterns among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from itemlab.core.arrays import Flags, Floats, Index, Ints, starts
from itemlab.core.jit import Array1D, Array2D, Float1D, Int1D, Int2D, UInt1D, kernel
from itemlab.core.pool import parallel_map, parallel_stream

_SLAB = 1 << 18  # entries per task
_ONE, _TWO, _THREE, _FOUR = np.arange(1, 5, dtype=np.uint64)


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    """Row k holds `values[start[k] : start[k + 1]]`."""

    start: Ints  # int64
    values: Ints  # uint32

    @classmethod
    def of(cls, rows: Sequence[Ints]) -> "Rows":
        return cls(starts([len(row) for row in rows]), np.concatenate([[], *rows]).astype(np.uint32))

    @classmethod
    def stacked(cls, parts: Sequence["Rows"]) -> "Rows":
        """The rows of each part in turn."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            starts(np.concatenate([part.sizes for part in parts])), np.concatenate([part.values for part in parts])
        )

    def __len__(self) -> int:
        return len(self.start) - 1

    def __getitem__(self, row: Index) -> Ints:
        return self.values[self.start[row] : self.start[row + 1]]

    @property
    def sizes(self) -> Ints:
        return np.diff(self.start)

    def owners(self) -> Ints:
        """The row of each value."""
        return np.repeat(np.arange(len(self), dtype=np.uint32), self.sizes)

    def incidence(self, n_values: int) -> sparse.csr_array:
        """A rows-by-values matrix of ones."""
        index = np.int32 if len(self.values) < 2**31 else np.int64
        ones = np.ones(len(self.values), np.float32)
        return sparse.csr_array((ones, self.values.astype(index), self.start.astype(index)), (len(self), n_values))

    def slabs(self, size: int = _SLAB, *, at_least: int = 0) -> list[tuple[int, int]]:
        """Ranges of rows with about the same, fixed number of values. `at_least` is for a task with a large result."""
        size = max(size, at_least)
        edges = np.unique([0, *np.searchsorted(self.start, np.arange(0, len(self.values), size)), len(self)]).tolist()
        return list(pairwise(edges)) or [(0, 0)]

    def take(self, rows: Ints, recode: Ints | None = None) -> "Rows":
        """These rows, with each value v replaced by `recode[v]` and dropped if that is negative."""
        rows = np.ascontiguousarray(rows, np.int64)
        sizes = self.start[rows + 1] - self.start[rows]
        start, values = np.zeros(len(rows) + 1, np.int64), np.empty(sizes.sum(), np.uint32)
        table = np.empty(0, np.int64) if recode is None else recode.astype(np.int64)
        _copy_rows(self.start, self.values, rows, table, start, values)
        return Rows(start, values[: start[-1]])

    def recode(self, recode: Ints) -> "Rows":
        """All rows, recoded as in `take`."""
        if np.array_equal(recode, np.arange(len(recode))):
            return self
        return self.take(np.arange(len(self)), recode)

    def where(self, kept: Flags) -> "Rows":
        """All rows, with only the values that are marked."""
        return Rows(starts(kept)[self.start], self.values[kept])

    def furthest(self, place: Ints, form: Ints, counted: Flags) -> Ints:
        """How far each row gets on its form: its highest `place[form, item]`, or -1.

        A value stands for an item and a token, as `item * len(counted) + token`. Only the `counted` tokens count.
        """
        out, item = np.empty(len(self), np.int64), np.where(counted, np.arange(place.shape[1])[:, None], -1).ravel()
        _furthest(self.start, self.values, item, place, np.asarray(form % len(place), np.int64), out)
        return out

    def without_empty(self) -> tuple["Rows", Ints]:
        """The rows that hold something, and which they are."""
        kept = np.flatnonzero(self.sizes)
        return Rows(np.append(self.start[kept], self.start[-1]), self.values), kept

    def totals(self, weight: Ints | Flags | Floats) -> Any:
        """Each row's sum of `weight[value]`: whole numbers, unless the weights are floats."""
        if len(weight) and (weight == 1).all():
            return self.sizes.astype(float if weight.dtype.kind == "f" else np.int64)
        out, floats = np.zeros(len(self)), weight.astype(float)

        def total(slab: tuple[int, int]) -> None:
            _total(self.start[slab[0] : slab[1] + 1], self.values, floats, out[slab[0] : slab[1]])

        parallel_map(total, self.slabs())
        return out if weight.dtype.kind == "f" else out.astype(np.int64)

    def sums(self, of_row: Floats, n_values: int) -> Floats:
        """For each value, the sum of `of_row` over the rows that hold it."""
        out = np.zeros(n_values)
        _sum_by_value(self.start, self.values, np.ascontiguousarray(of_row, float), out)
        return out

    def counts(self, n_values: int) -> Ints:
        """How often each value occurs."""

        def count(slab: tuple[int, int]) -> Ints:
            found = np.zeros(n_values, np.int64)
            _count(self.values[self.start[slab[0]] : self.start[slab[1]]], found)
            return found

        return np.sum(parallel_map(count, self.slabs(at_least=16 * n_values)), axis=0)


@dataclass(frozen=True, slots=True, eq=False)
class Patterns:
    """Rows cut into parts, with each part's distinct contents listed once."""

    of_row: Rows  # the patterns of each input row, one for each part that it touches, ascending
    contents: Rows  # the values in each pattern
    part_start: Ints  # part p owns the patterns part_start[p] : part_start[p + 1]
    counts: Ints  # rows with each pattern

    @property
    def part(self) -> Ints:
        """The part of each pattern."""
        return np.repeat(np.arange(len(self.part_start) - 1), np.diff(self.part_start))


def find_patterns(rows: Rows, part_of_value: Ints, n_parts: int) -> Patterns:
    """List the distinct sets of values that the rows hold within each part. No row may hold a value twice.

    A set is known by the sum of a random 64-bit key for each of its values. Two of a million sets share a sum
    with a probability below 1e-7.
    """
    part_of_value = part_of_value.astype(np.uint32)
    value_key = np.random.default_rng(0).integers(1, 2**64, len(part_of_value), np.uint64)
    start = np.zeros(len(rows) + 1, np.int64)

    def hash_slab(slab: tuple[int, int]) -> tuple[Ints, Ints]:
        first, last = slab
        capacity = min(rows.start[last] - rows.start[first], (last - first) * n_parts)
        key, part = np.empty(capacity, np.uint64), np.empty(capacity, np.uint32)
        scratch = np.zeros(n_parts, np.uint64)
        n = _hash_parts(
            rows.start[first : last + 1], rows.values, value_key, part_of_value, scratch, key, part, start[first + 1 :]
        )
        return key[:n], part[:n]

    found = np.empty(np.minimum(rows.sizes, n_parts).sum(), np.uint32)
    table = np.zeros((4096, 2), np.uint64)  # a hash table of keys and their patterns' numbers
    patterns = np.empty((3, 1024), np.int64)  # each pattern's first entry, its part and its count
    n = done = 0
    for key, part in parallel_stream(hash_slab, rows.slabs(_SLAB // 4)):  # numbered while they are in the cache
        at = 0
        while at < len(key):
            at, n = _number_keys(key, part, at, done, n, table, found, patterns)
            if 4 * n >= len(table):
                kept, table = table[table[:, 0] > 0], np.zeros((8 * len(table), 2), np.uint64)
                _rehash(kept, table)
                patterns, before = np.empty((3, len(table) // 4), np.int64), patterns
                patterns[:, :n] = before[:, :n]
        done += len(key)
    start, found = np.cumsum(start), found[:done]
    first_entry, part, counts = patterns[:, :n]
    order = np.argsort(part, kind="stable")
    rank = np.empty(n, np.uint32)
    rank[order] = np.arange(n)
    example = np.searchsorted(start, first_entry[order], side="right") - 1
    largest = np.bincount(part_of_value, minlength=n_parts)[part[order]]
    contents = Rows(np.zeros(n + 1, np.int64), np.empty(np.minimum(largest, rows.sizes[example]).sum(), np.uint32))
    _copy_contents(
        rows.start, rows.values, example, part[order], part_of_value, contents.start, contents.values, rank, found
    )
    return Patterns(
        Rows(start, found),
        Rows(contents.start, contents.values[: contents.start[-1]]),
        starts(np.bincount(part, minlength=n_parts)),
        counts[order],
    )


def distinct_rows(rows: Rows, n_values: int) -> Patterns:
    """The distinct rows, as the patterns of a single part."""
    return find_patterns(rows, np.zeros(n_values, np.uint32), 1)


@kernel
def _copy_rows(start: Int1D, values: UInt1D, rows: Int1D, recode: Int1D, out_start: Int1D, out: UInt1D) -> None:
    n = np.uint64(0)
    for k in range(len(rows)):
        first, end = np.uint64(start[rows[k]]), np.uint64(start[rows[k] + 1])
        if len(recode):
            for at in range(first, end):
                out[n] = value = recode[values[at]]
                n += np.uint64(value >= 0)
        else:
            for j in range(end - first):
                out[n + j] = values[first + j]
            n += end - first
        out_start[k + 1] = n


@kernel
def _total(start: Int1D, values: UInt1D, weight: Float1D, out: Float1D) -> None:
    for row in range(len(out)):
        at, end, a, b = np.uint64(start[row]), np.uint64(start[row + 1]), 0.0, 0.0
        while at + _FOUR <= end:  # in two sums, so that neither waits for the other
            a += weight[values[at]] + weight[values[at + _ONE]]
            b += weight[values[at + _TWO]] + weight[values[at + _THREE]]
            at += _FOUR
        while at < end:
            a += weight[values[at]]
            at += _ONE
        out[row] = a + b


@kernel
def _furthest(start: Int1D, values: UInt1D, item: Int1D, place: Int2D, form: Int1D, out: Int1D) -> None:
    for row in range(len(out)):
        places, last = place[form[row]], -1
        for at in range(np.uint64(start[row]), np.uint64(start[row + 1])):
            if item[values[at]] >= 0:
                last = max(last, places[np.uint64(item[values[at]])])
        out[row] = last


@kernel
def _count(values: UInt1D, counts: Int1D) -> None:
    for at in range(len(values)):
        counts[values[at]] += 1


@kernel
def _sum_by_value(start: Int1D, values: UInt1D, of_row: Float1D, out: Float1D) -> None:
    for row in range(len(of_row)):
        addend = of_row[row]
        for at in range(np.uint64(start[row]), np.uint64(start[row + 1])):
            out[values[at]] += addend


@kernel
def _hash_parts(
    start: Int1D,
    values: UInt1D,
    value_key: Array1D[np.uint64],
    part_of: UInt1D,
    total: Array1D[np.uint64],
    key: Array1D[np.uint64],
    part: UInt1D,
    sizes: Int1D,
) -> int:
    """Write a key and a part for each part that each row touches, and return how many there are."""
    n = 0
    for row in range(len(start) - 1):
        first = n
        at, end = np.uint64(start[row]), np.uint64(start[row + 1])
        while at < end:
            p, run = part_of[values[at]], np.uint64(0)
            while at < end and part_of[values[at]] == p:
                run += value_key[values[at]]
                at += np.uint64(1)
            if total[p] == 0:
                position = n  # an insertion sort keeps the row's parts ascending
                while position > first and part[position - 1] > p:
                    part[position] = part[position - 1]
                    position -= 1
                part[position] = p
                n += 1
            total[p] += run
        for entry in range(first, n):
            key[entry] = total[part[entry]]
            total[part[entry]] = 0
        sizes[row] = n - first
    return n


@kernel
def _number_keys(
    key: Array1D[np.uint64],
    part: UInt1D,
    at: int,
    done: int,
    n: int,
    table: Array2D[np.uint64],
    found: UInt1D,
    patterns: Int2D,
) -> tuple[int, int]:
    """Number the keys from `at` on by first appearance, until they end or the hash table is a quarter full."""
    mask, out, counts = np.uint64(len(table) - 1), found[done:], patterns[2]
    for k in range(np.uint64(at), np.uint64(len(key))):
        wanted = key[k]
        bucket = wanted & mask
        while table[bucket, 0] != wanted:
            if table[bucket, 0] != 0:
                bucket = (bucket + np.uint64(1)) & mask
            elif 4 * n >= len(table):
                return int(np.int64(k)), n
            else:
                table[bucket, 0], table[bucket, 1] = wanted, n
                patterns[0, n], patterns[1, n], counts[n] = done + np.int64(k), part[k], 0
                n += 1
        number = table[bucket, 1]
        out[k] = number
        counts[number] += 1
    return len(key), n


@kernel
def _rehash(kept: Array2D[np.uint64], table: Array2D[np.uint64]) -> None:
    mask = np.uint64(len(table) - 1)
    for k in range(len(kept)):
        bucket = kept[k, 0] & mask
        while table[bucket, 0] != 0:
            bucket = (bucket + np.uint64(1)) & mask
        table[bucket, 0], table[bucket, 1] = kept[k, 0], kept[k, 1]


@kernel
def _copy_contents(
    start: Int1D,
    values: UInt1D,
    example: Int1D,
    part: Int1D,
    part_of: UInt1D,
    out_start: Int1D,
    out: UInt1D,
    rank: UInt1D,
    found: UInt1D,
) -> None:
    """Copy each pattern's values from a row that has it, and give the patterns their final numbers."""
    n = 0
    for k in range(len(example)):
        for at in range(start[example[k]], start[example[k] + 1]):
            if part_of[values[at]] == part[k]:
                out[n] = values[at]
                n += 1
        out_start[k + 1] = n
    for at in range(len(found)):
        found[at] = rank[found[at]]
