"""From the item curves to each block's table of pattern likelihoods, from those to each person's posterior, and back.

A block is a testlet or a bundle of stand-alone items. Its pattern is a set of pieces, one for each chunk of its items,
and a piece is a set of categories. A person costs one row of the table for each block.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from itemlab.core.arrays import Floats, Ints
from itemlab.core.jit import Float1D, Float2D, Int1D, UInt1D, helper, kernel, occasional_kernel
from itemlab.core.lanes import prefetch

_TINY = 1e-290
_BEYOND_CACHE = 100_000  # entries of a table whose rows are asked for before they are needed
_ZERO: Any = np.int64(0)  # given a literal 0, numba would compile a helper a second time


class PatternIndex(NamedTuple):
    """What each block's patterns are made of. An array named `_start` or `_at` holds where each run begins."""

    pattern_start: Int1D  # by block
    pattern_at: Int1D  # by pattern, in the next
    pattern_pieces: UInt1D
    piece_at: Int1D  # by piece, in the next
    piece_categories: UInt1D  # counted within their block
    piece_start: Int1D  # by block
    n_categories: Int1D
    n_z: Int1D
    z_weight: Float2D


class PatternTables(NamedTuple):
    """The tables of one evaluation of the likelihood."""

    table: Float2D  # [pattern, q]: sum_r z_weight[r] prod P(category | q, r), scaled to a largest entry of 1
    mass: Float2D  # [pattern, q]: the expected number of persons
    scale: Float1D  # the last factor of that scaling
    log_scale: Float1D  # the log of all that a row was divided by


class PersonTables(NamedTuple):
    """What the persons' posteriors are made from."""

    start: Int1D  # where each person begins in the next
    patterns: UInt1D
    table: Float2D  # its last row is all ones, and pads a person's rows to a multiple of four
    prior: Float2D  # [kind, q]
    kind: Int1D  # of each person; empty if all have row 0
    theta: Float1D
    person_weight: Float1D


@helper
def _multiply_rows(
    source: Floats, rows: Ints, low: int, high: int, offset: int, out: Floats, into: int, m: int
) -> None:
    """`out[into]` becomes the product of the rows `rows[low:high] - offset` of `source`, at m nodes."""
    to, at = np.uint64(into), min(low + 4, high)  # up to four rows in one pass
    a, last = np.uint64(rows[low] - offset), np.uint64(rows[at - 1] - offset)
    b, c = np.uint64(rows[min(low + 1, at - 1)] - offset), np.uint64(rows[min(low + 2, at - 1)] - offset)
    if at - low == 1:
        for node in range(m):
            out[to, node] = source[a, node]
    elif at - low == 2:
        for node in range(m):
            out[to, node] = source[a, node] * source[b, node]
    elif at - low == 3:
        for node in range(m):
            out[to, node] = source[a, node] * source[b, node] * source[c, node]
    else:
        for node in range(m):
            out[to, node] = source[a, node] * source[b, node] * source[c, node] * source[last, node]
    for k in range(at, high):
        a = np.uint64(rows[k] - offset)
        for node in range(m):
            out[to, node] *= source[a, node]


@helper
def _add_to_rows(source: Floats, row: int, rows: Ints, low: int, high: int, offset: int, out: Floats, m: int) -> None:
    """Add `source[row]` to the rows `rows[low:high] - offset` of `out`, at m nodes."""
    a = np.uint64(row)
    for at in range(low, high - 1, 2):
        b, c = np.uint64(rows[at] - offset), np.uint64(rows[at + 1] - offset)
        for node in range(m):
            value = source[a, node]
            out[b, node] += value
            out[c, node] += value
    if (high - low) % 2:
        b = np.uint64(rows[high - 1] - offset)
        for node in range(m):
            out[b, node] += source[a, node]


@kernel
def sweep_tables(
    backward: int,
    blocks: Int1D,
    pattern_start: Int1D,
    pattern_at: Int1D,
    pattern_pieces: UInt1D,
    piece_at: Int1D,
    piece_categories: UInt1D,
    piece_start: Int1D,
    n_categories: Int1D,
    n_z: Int1D,
    z_weight: Float2D,
    table: Float2D,
    mass: Float2D,
    scale: Float1D,
    log_scale: Float1D,
    prob: Float2D,
    counts: Float2D,
    pieces: Float2D,
    piece_counts: Float2D,
) -> None:
    """Forward, fill `table`, `scale` and `log_scale` for these blocks of a `PatternIndex` and its `PatternTables`.

    Backward, share out each pattern's `mass` as `counts` of each category at each node. `prob` and `counts` have the
    categories of these blocks. `pieces` and `piece_counts` are scratch, with two rows more than any block has pieces.
    """
    n_q, ones, product, first_row = table.shape[1], len(pieces) - 2, len(pieces) - 1, _ZERO
    piece_log, share = np.empty(len(pieces)), np.empty(n_q)
    for node in range(pieces.shape[1]):
        pieces[ones, node] = 1.0
    for b in blocks:
        m, offset = n_z[b] * n_q, piece_start[b]
        for p in range(offset, piece_start[b + 1]):
            _multiply_rows(prob, piece_categories, piece_at[p], piece_at[p + 1], -first_row, pieces, p - offset, m)
            row, total = pieces[p - offset], _TINY
            for node in range(m):
                total += row[node]
            piece_log[p - offset], factor = math.log(total / m), m / total  # keeps long products in range
            for node in range(m):
                row[node] *= factor
            for node in range(m if backward else 0):
                piece_counts[p - offset, node] = 0.0
        for x in range(pattern_start[b], pattern_start[b + 1]):
            low, high = pattern_at[x], pattern_at[x + 1]
            head = ones if high - low == 1 else pattern_pieces[low] - offset
            if high - low > 2:
                head = product
                _multiply_rows(pieces, pattern_pieces, low, high - 1, offset, pieces, head, m)
            left, right = np.uint64(head), np.uint64(pattern_pieces[high - 1] - offset)
            if backward:
                for q in range(n_q):
                    share[q] = mass[x, q] / table[x, q] * scale[x]
                for r in range(n_z[b]):
                    weight, base, out = z_weight[b, r], np.uint64(r * n_q), np.uint64(product)
                    for q in range(np.uint64(n_q)):
                        both = pieces[left, base + q] * pieces[right, base + q]
                        piece_counts[out, base + q] = both * weight * share[q]
                _add_to_rows(piece_counts, product, pattern_pieces, low, high, offset, piece_counts, m)
                continue
            for q in range(n_q):
                table[x, q] = 0.0
            for r in range(n_z[b]):
                weight, base = z_weight[b, r], np.uint64(r * n_q)
                for q in range(np.uint64(n_q)):
                    table[x, q] += pieces[left, base + q] * pieces[right, base + q] * weight
            top = _TINY
            for q in range(n_q):
                top = max(top, table[x, q])
            factor = 1 / top
            scale[x], log_scale[x] = factor, math.log(top)
            for q in range(n_q):
                table[x, q] = table[x, q] * factor + 1e-60
            for at in range(low, high):
                log_scale[x] += piece_log[pattern_pieces[at] - offset]
        if backward:
            for category in range(first_row, first_row + n_categories[b]):
                for node in range(m):
                    counts[category, node] = 0.0
            for p in range(offset, piece_start[b + 1]):
                low, high = piece_at[p], piece_at[p + 1]
                _add_to_rows(piece_counts, p - offset, piece_categories, low, high, -first_row, counts, m)
        first_row += n_categories[b]


@kernel
def person_posteriors(
    first: int,
    last: int,
    start: Int1D,
    patterns: UInt1D,
    table: Float2D,
    prior: Float2D,
    kind: Int1D,
    theta: Float1D,
    person_weight: Float1D,
    mass: Float2D,
    posterior: Float2D,
    moments: Float2D,
) -> float:
    """Return the log-likelihood of persons `first:last`, and sum their posteriors by pattern, then kind, into `mass`.

    `posterior` gets each person's, and `moments` the posterior means of theta and of its square and the log-likelihood
    on the table's scale. An output that is empty is skipped, and so are the kinds if `mass` has no rows for them.
    """
    n_q, pad, loglik = table.shape[1], np.uint32(len(table) - 1), 0.0
    weight = np.empty(n_q)
    for x in range(len(mass)):
        for q in range(n_q):
            mass[x, q] = 0.0
    for person in range(first, last):
        low, high, its_kind = start[person], start[person + 1], kind[person] if len(kind) else 0
        for q in range(n_q):
            weight[q] = prior[its_kind, q]
        total, person_loglik = 1.0, 0.0
        for at in range(low, high, 4):
            a = patterns[at]
            b = patterns[at + 1] if at + 1 < high else pad
            c = patterns[at + 2] if at + 2 < high else pad
            d = patterns[at + 3] if at + 3 < high else pad
            for ahead in range(at + 8, min(at + 12, len(patterns)) if table.size > _BEYOND_CACHE else 0):
                for q in range(0, n_q, 8):  # a line of the cache holds eight
                    prefetch(table, patterns[ahead] * n_q + q)
                    prefetch(mass, patterns[ahead] * n_q + q)
            if total < 1e-40:  # a long test would underflow
                person_loglik += math.log(total)
                for q in range(n_q):
                    weight[q] /= total
            total = 0.0
            for q in range(n_q):
                weight[q] *= table[a, q] * table[b, q] * table[c, q] * table[d, q]
                total += weight[q]
        person_loglik += math.log(total)
        loglik += person_weight[person] * person_loglik
        factor = 1 / total
        share = person_weight[person] * factor
        for at in range(low, high if len(mass) else low):
            a = patterns[at]
            for q in range(n_q):
                mass[a, q] += weight[q] * share
        if len(mass) > pad:
            for q in range(n_q):
                mass[pad + its_kind, q] += weight[q] * share
        if len(posterior):
            for q in range(n_q):
                posterior[person, q] = weight[q] * factor
        if len(moments):
            mean = square = 0.0
            for q in range(n_q):
                mean += weight[q] * theta[q]
                square += weight[q] * theta[q] * theta[q]
            moments[person, 0], moments[person, 1], moments[person, 2] = mean * factor, square * factor, person_loglik
    return loglik


@occasional_kernel
def merge_means(posterior: Float2D, values: Float2D, new_log_mass: Float1D, means: Float2D, log_mass: Float1D) -> None:
    """Update each person's posterior means of some functions with further nodes.

    `posterior` sums to 1 over the new nodes, at which the functions have `values`. `log_mass` is the log of the prior
    times the likelihood, summed over the nodes so far.
    """
    for person in range(len(posterior)):
        old, new = log_mass[person], new_log_mass[person]
        if new < old - 40:  # below the last digit
            continue
        log_mass[person] = max(old, new) + math.log1p(math.exp(-abs(old - new)))
        share = math.exp(new - log_mass[person])
        for k in range(len(values)):
            mean = 0.0
            for q in range(values.shape[1]):
                mean += posterior[person, q] * values[k, q]
            means[person, k] += share * (mean - means[person, k])
