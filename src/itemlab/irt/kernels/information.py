"""The loops of the observed information: the variance of the score over a testlet's effect, and over ability."""

import math
from typing import Any, NamedTuple

import numpy as np

from itemlab.core.arrays import Floats, Ints
from itemlab.core.jit import (
    Array1D,
    Array2D,
    Array3D,
    Array4D,
    Float1D,
    Float2D,
    Float3D,
    Int1D,
    Int2D,
    UInt1D,
    helper,
    kernel,
    occasional_kernel,
)
from itemlab.core.lanes import LANES, lane_sum, load, prefetch, repeat, store

NEGLIGIBLE = 1e-7  # posterior weight below which an ability node adds nothing to a covariance
_NEGLIGIBLE_LOADING = 1e-10  # the same for a loading, whose polynomial is large in the tails
N_POLYNOMIALS = 4  # the kernels of the loadings are written out for this many
_ZERO: Any = np.int64(0)  # given a literal 0, numba would compile a helper a second time


class BlockTables(NamedTuple):
    """What the scores of the patterns of a run of similar blocks are made from."""

    first_block: int
    first_row: int  # of the run, in `place`
    block: Int1D  # of each pattern
    pattern_at: Int1D  # where each pattern begins in the next
    categories: UInt1D
    place: Int2D  # of each category: its row among all blocks', and the first index and count of its item's `params`
    column: Int1D  # of each entry of `params` among the block's free parameters; past the last for a constant
    z_weight: Float1D
    prob: Float2D
    score: Array4D[np.float32]  # from `curve_derivatives`, with `LANES` finite entries after its end
    mass: Float2D


class TabledScores(NamedTuple):
    """The persons' patterns and posteriors. Pattern x's score at node q starts at `scores[offset[x] + q width[x]]`."""

    start: Int1D  # where each person begins in the next
    patterns: UInt1D
    posterior: Float2D
    person_weight: Float1D
    offset: Int1D
    width: Int1D
    scores: Array1D[np.float32]


@kernel
def pattern_scores(
    done: int,
    patterns: Int1D,
    run: BlockTables,
    min_mass: float,
    min_node_mass: float,
    outer: int,
    mean_out: Array3D[np.float32],
    vectors: Array3D[np.float32],
) -> tuple[int, int]:
    """Work out each pattern's score at each ability node with over `min_mass`, with the testlet effect integrated out.

    `vectors` is [block, parameter, vector]. If `outer`, their outer products sum those of the scores. Otherwise the
    scores go to `mean_out`, and the outer products sum the variance of the score over the testlet effect, whose outer
    nodes are dropped where they have less than `min_node_mass`. Skip the first `done` pairs of node and pattern, stop
    when a block's vectors are full, and return the pairs done and the most vectors that a block got.
    """
    first_block, first_row, block, pattern_at, categories, place, column, z_weight, prob, score, mass = run
    n_q, n_r, width, most = mass.shape[1], len(z_weight), vectors.shape[1], 0
    filled = np.zeros(len(vectors), np.int64)
    posterior, work = np.empty(n_r), np.empty(width * (n_r + LANES), np.float32)
    share, root = np.empty(n_r + LANES, np.float32), np.empty(n_r + LANES, np.float32)
    n_rows, n_entries, room = score.shape[1], score.shape[2], vectors.shape[2]
    chance, known_at = np.empty((n_rows, n_r)), np.full(n_rows, -1)  # `prob` at one ability node
    for pair in range(done, n_q * len(patterns)):
        q, k = divmod(pair, len(patterns))
        x = patterns[k]
        if not mass[x, q] > min_mass:
            continue
        b = block[x] - first_block
        n = filled[b]
        if n + n_r + LANES > room:
            return pair, most
        for r in range(n_r):
            posterior[r] = z_weight[r]
        for at in range(pattern_at[x], pattern_at[x + 1] if n_r > 1 else 0):
            row = np.uint64(place[categories[at], 0] - first_row)
            if known_at[row] != q:
                known_at[row] = q
                for r in range(n_r):
                    chance[row, r] = prob[row, r * n_q + q]
            for r in range(n_r):
                posterior[r] *= chance[row, r]
            if (pattern_at[x + 1] - at) % 8 == 1:
                total = 0.0
                for r in range(n_r):
                    total += posterior[r]
                for r in range(n_r):
                    posterior[r] /= total
        first, last, least = 0, n_r, min(min_node_mass / mass[x, q], 0.01)
        while first < last and not posterior[first] >= least:
            first += 1
        while first < last and not posterior[last - 1] >= least:
            last -= 1
        size, total = last - first, 0.0
        padded = -(-size // LANES) * LANES
        for r in range(first, last):
            total += posterior[r]
        for r in range(padded):
            share[r] = posterior[min(first + r, last - 1)] / total * (r < size)
            root[r] = math.sqrt(np.float32(mass[x, q]) * share[r])

        for at in range(0, width * padded, LANES):
            store(work, at, repeat(0))
        for r in range(0, padded, LANES):
            for at in range(np.uint64(pattern_at[x]), np.uint64(pattern_at[x + 1])):
                category = categories[at]
                source = ((q * n_rows + place[category, 0] - first_row) * n_entries) * n_r + first + r
                for entry in range(np.uint64(place[category, 1]), np.uint64(place[category, 1] + place[category, 2])):
                    if column[entry] < width:
                        into = column[entry] * padded + r
                        store(work, into, load(work, into) + load(score, source))
                    source += n_r
        for j in range(np.uint64(width)):
            weighted, source = repeat(0), np.int64(j) * padded
            for r in range(0, padded, LANES):
                weighted = weighted + load(share, r) * load(work, source + r)
            mean = lane_sum(weighted)
            if outer:
                vectors[b, j, n] = math.sqrt(mass[x, q]) * mean
                continue
            mean_out[k, q, j] = mean
            for r in range(0, padded, LANES):
                deviation = load(root, r) * (load(work, source + r) - repeat(mean))
                store(vectors, (b * width + np.int64(j)) * room + n + r, deviation)
        filled[b] += 1 if outer else size if n_r > 1 else 0
        most = max(most, filled[b])
    return n_q * len(patterns), most


@helper
def _deviations(
    patterns: Ints, posterior: Floats, weight: float, offset: Ints, width: Ints, scores: Floats, rows: Floats, n: int
) -> int:
    """From row n on, write rows whose cross-products are one person's posterior variance of the score over ability.

    Return the number of those rows. The row after them is scratch.
    """
    low, high = 0, len(posterior)
    while low < high and not posterior[low] > NEGLIGIBLE:
        low += 1
    while low < high and not posterior[high - 1] > NEGLIGIBLE:
        high -= 1
    n_columns, mean = np.uint64(0), np.uint64(n + high - low)
    for x in patterns:
        size, source = np.uint64(width[x]), np.uint64(offset[x] + low * width[x])
        for row in range(np.uint64(n), mean):
            for j in range(size):
                rows[row, n_columns + j] = scores[source + j]
            source += size
        n_columns += size
    for j in range(n_columns):
        rows[mean, j] = 0.0
    for q in range(high - low):
        at, share = np.uint64(n + q), np.float32(posterior[low + q])
        for j in range(n_columns):
            rows[mean, j] += share * rows[at, j]
    for q in range(high - low):
        at, root = np.uint64(n + q), np.float32(math.sqrt(posterior[low + q] * weight))
        for j in range(n_columns):
            rows[at, j] = root * (rows[at, j] - rows[mean, j])
    return high - low


@kernel
def score_deviations(persons: Int1D, tabled: TabledScores, rows: Array2D[np.float32]) -> tuple[int, int]:
    """Write the rows of `_deviations` for persons who all took the same blocks.

    Stops when `rows` is full, and returns the numbers of persons done and of rows written.
    """
    start, patterns, posterior, person_weight, offset, width, scores = tabled
    n = _ZERO
    for k, person in enumerate(persons):
        if n + posterior.shape[1] >= len(rows):
            return k, n
        taken = patterns[start[person] : start[person + 1]]
        n += _deviations(taken, posterior[person], person_weight[person], offset, width, scores, rows, n)
    return len(persons), n


@occasional_kernel
def subtract_variances(
    low: int,
    high: int,
    persons: Int1D,
    tabled: TabledScores,
    parameter_at: Int1D,
    parameters: UInt1D,
    rows: Array2D[np.float32],
    total: Float2D,
) -> None:
    """Take these persons' variances of the score from the rows `low:high` of `total`, one person at a time.

    Pattern x's parameters start at `parameters[parameter_at[x]]`. Of two mirrored entries one gets both parts, so
    `symmetrise` must follow. `rows` is scratch, with 4 more rows than there are nodes and 32 spare columns.
    """
    start, patterns, posterior, person_weight, offset, width, scores = tabled
    index, product = np.empty(rows.shape[1], np.uint32), np.empty(rows.shape[1], np.float32)
    for person in persons:
        taken, size = patterns[start[person] : start[person + 1]], 0
        for x in taken:
            for j in range(width[x]):
                index[size + j] = parameters[parameter_at[x] + j]
            size += width[x]
        n = _deviations(taken, posterior[person], person_weight[person], offset, width, scores, rows, _ZERO)
        rows[n : n + 3] = 0.0
        for j in range(size):
            if not low <= index[j] < high:
                continue
            reach = np.uint64(j // 32 * 32 + 32)  # whole vectors
            for k in range(reach):
                product[k] = 0.0
            for q in range(0, n, 4):
                q0, q1, q2, q3 = np.uint64(q), np.uint64(q + 1), np.uint64(q + 2), np.uint64(q + 3)
                a, b, c, d = rows[q0, j], rows[q1, j], rows[q2, j], rows[q3, j]
                for k in range(reach):
                    product[k] += a * rows[q0, k] + b * rows[q1, k] + c * rows[q2, k] + d * rows[q3, k]
            into = index[j]
            for k in range(j):
                total[into, index[k]] -= 2.0 * product[k]
            total[into, into] -= product[j]


@occasional_kernel
def score_loadings(
    first: int,
    last: int,
    low: int,
    high: int,
    tabled: TabledScores,
    theta: Float1D,
    parameter_at: Int1D,
    parameters: UInt1D,
    product_at: Int1D,
    filled: Int1D,
    columns: UInt1D,
    loadings: Array2D[np.float32],
    powers: Float3D,
    products: Array2D[np.float32],
) -> None:
    """For persons `first:last`, write the loadings of their scores in the patterns `low:high`, from `filled` on.

    A pattern's scores are here laid out as [parameter, node]. `powers` gets the loadings of ability and of its square,
    and `products`, from `product_at[pattern]` on, a block's cross-products: of the loadings (row 0), and of the
    posterior mean scores (row 1). Each row of a block's products is padded to a multiple of `LANES`.
    """
    start, patterns, posterior, person_weight, offset, width, scores = tabled
    n_q, room = posterior.shape[1], width.max() + LANES
    polynomial = np.empty((N_POLYNOMIALS + 1, n_q))
    weighted = np.zeros((N_POLYNOMIALS + 1, n_q + LANES), np.float32)  # the polynomials, and then 1
    found = np.zeros((N_POLYNOMIALS + 1, room), np.float32)  # a pattern's loadings, and then its mean scores
    stride = weighted.shape[1]
    for person in range(first, last):
        share, node, right = posterior[person], 0, n_q
        while node + 1 < right and not share[node] > _NEGLIGIBLE_LOADING:
            node += 1
        while node + 1 < right and not share[right - 1] > _NEGLIGIBLE_LOADING:
            right -= 1
        n, norm, root = right - node, 0.0, math.sqrt(person_weight[person])
        share, ability = share[node:], theta[node:]
        for k in range(N_POLYNOMIALS + 1):
            store(weighted, k * stride + n, repeat(0))
        for q in range(n):
            polynomial[0, q], weighted[N_POLYNOMIALS, q] = 1.0, root * share[q]
        for k in range(N_POLYNOMIALS):  # Stieltjes' recurrence
            centre = square = linear = quadratic = 0.0
            for q in range(n):
                centre += share[q] * ability[q] * polynomial[k, q] ** 2
            for q in range(n):
                value = (ability[q] - centre) * polynomial[k, q] - norm * polynomial[max(k - 1, 0), q]
                polynomial[k + 1, q] = value
                square += share[q] * value * value
            norm = math.sqrt(square)
            factor = 1 / norm if norm > 1e-6 else 0.0
            for q in range(n):
                polynomial[k + 1, q] *= factor
                value = root * share[q] * polynomial[k + 1, q]
                weighted[k, q] = value
                linear += value * ability[q]
                quadratic += value * ability[q] ** 2
            powers[person, 0, k], powers[person, 1, k] = linear, quadratic
        at = np.uint64(filled[person])
        for entry in range(start[person], start[person + 1]):
            x, following = patterns[entry], patterns[min(entry + 2, len(patterns) - 1)]
            if not low <= x < high:
                continue
            for j in range(width[following]):
                prefetch(scores, offset[following] + j * n_q + node)
                prefetch(scores, offset[following] + j * n_q + right - 1)
            for j in range(np.uint64(width[x])):
                source = offset[x] + np.int64(j) * n_q + node
                a = b = c = d = mean = repeat(0)
                for q in range(0, n, LANES):
                    score = load(scores, source + q)
                    a, b = a + score * load(weighted, q), b + score * load(weighted, stride + q)
                    c, d = c + score * load(weighted, 2 * stride + q), d + score * load(weighted, 3 * stride + q)
                    mean = mean + score * load(weighted, 4 * stride + q)
                for k, lanes in enumerate((a, b, c, d)):
                    found[k, j] = loadings[at + j, k] = lane_sum(lanes)
                found[N_POLYNOMIALS, j], columns[at + j] = lane_sum(mean), parameters[np.uint64(parameter_at[x]) + j]
            padded = -(-width[x] // LANES) * LANES
            for i in range(0, padded, LANES):
                a, b, c = load(found, i), load(found, room + i), load(found, 2 * room + i)
                d, mean, into = load(found, 3 * room + i), load(found, 4 * room + i), product_at[x] + i
                for j in range(np.uint64(width[x])):
                    row = load(products, into) + repeat(found[0, j]) * a + repeat(found[1, j]) * b
                    store(products, into, row + repeat(found[2, j]) * c + repeat(found[3, j]) * d)
                    of_means = into + products.shape[1]
                    store(products, of_means, load(products, of_means) + repeat(found[4, j]) * mean)
                    into += padded
            at += np.uint64(width[x])
        filled[person] = at


@occasional_kernel
def multiply_loadings(
    start: Int1D,
    columns: UInt1D,
    loadings: Array2D[np.float32],
    vectors: Array2D[np.float32],
    out: Array2D[np.float32],
) -> None:
    """Add these persons' cross-products of their loadings, times `vectors`, to `out`. Their rows are whole `Lanes`."""
    n = vectors.shape[1]
    for person in range(len(start) - 1):
        entries = range(np.uint64(start[person]), np.uint64(start[person + 1]))
        for k in range(0, n, LANES):
            a = b = c = d = repeat(0)
            for at in entries:
                value = load(vectors, columns[at] * n + k)
                a, b = a + repeat(loadings[at, 0]) * value, b + repeat(loadings[at, 1]) * value
                c, d = c + repeat(loadings[at, 2]) * value, d + repeat(loadings[at, 3]) * value
            for at in entries:
                value = load(out, columns[at] * n + k) + repeat(loadings[at, 0]) * a + repeat(loadings[at, 1]) * b
                store(out, columns[at] * n + k, value + repeat(loadings[at, 2]) * c + repeat(loadings[at, 3]) * d)


@occasional_kernel
def add_weighted(mass: Float2D, scores: Array3D[np.float32], out: Float1D) -> None:
    """Add `scores[pattern, node]` times `mass[pattern, node]`, without a copy of the scores in double precision."""
    for x in range(len(mass)):
        for q in range(mass.shape[1]):
            weight = mass[x, q]
            for j in range(len(out) if weight else 0):
                out[j] += weight * scores[x, q, j]


@occasional_kernel
def symmetrise(total: Float2D) -> None:
    """Replace mirrored entries by their mean, in tiles that stay in the cache."""
    for top in range(0, len(total), 32):
        for left in range(0, top + 1, 32):
            for j in range(top, min(top + 32, len(total))):
                for k in range(left, min(left + 32, j)):
                    total[j, k] = total[k, j] = 0.5 * (total[j, k] + total[k, j])


@kernel
def add_submatrix(part: Float2D, index: Int1D, total: Float2D) -> None:
    """`total[index, index] += part`, where `index` may repeat."""
    for j in range(len(index)):
        for k in range(len(index)):
            total[np.uint64(index[j]), np.uint64(index[k])] += part[j, k]
