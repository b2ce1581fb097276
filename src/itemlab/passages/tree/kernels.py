"""Grow trees, and find the risk of each pruned subtree.

A tree is a block of rows, one per node in preorder, so a node's left child follows it and its branch is contiguous.
Held-out cases travel down with the others while a tree grows; a tree that only serves to cross-validate thus needs no
record of its splits. The left child is the one with the lower mean. A case that neither the split nor a surrogate can
place goes to the larger child, and if there is none it stays at the node, as in rpart.
"""

from typing import Any

import numpy as np

from itemlab.core.jit import Array1D, Array2D, Array3D, Float1D, Float2D, Float3D, Int1D, Int2D, helper, kernel

# The columns of a node. ALPHA is the cost-complexity parameter, in sums of squares, at which it becomes a leaf.
PARENT, END, VARIABLE, COUNT, MEAN, SS, ALPHA = range(7)
# The columns of a split, with one row per predictor. MERIT is the drop in SS for the primary split, and for a
# surrogate the number of cases that it sends the same way. ADJUSTED is a surrogate's association.
CUT, BELOW, MERIT, ADJUSTED = range(4)
LEFT, RIGHT, UNDECIDED = range(3)  # as in model.py; a kernel must not depend on another file
# The columns of the pruning table, with one row per subtree from the full tree to the root. PRICE is its alpha.
PRICE, LEAVES, TRAINING, TRAINING_SE, HELD_OUT, HELD_OUT_SE = range(6)
_TIE = 1e-10  # relative; of two splits this close, the earlier wins


@helper
def _best_cut(
    x: Any, v: int, y: Any, cases: Any, j: int, low: int, n: int, mean: float, min_size: int, inverse: Any, best: float
) -> tuple[float, int, float]:
    """Search the n cases from `cases[j, low]` on, which are sorted by `x[v]`, for a cut that gains more than `best`.

    Return the gain, the number of cases below the cut (0 if there is none) and their summed deviations. For speed,
    the indices are unsigned and no array is sliced.
    """
    deviation, below, found = 0.0, 0, 0.0
    for k in range(1, n - min_size + 1):
        case = cases[j, np.uint64(low + k - 1)]
        deviation += y[case] - mean
        gain = deviation * deviation * (inverse[np.uint64(k)] + inverse[np.uint64(n - k)])
        if gain > best and k >= min_size and x[v, case] < x[v, cases[j, np.uint64(low + k)]]:
            best, below, found = gain * (1 + _TIE), k, deviation
    return best, below, found


@helper
def _best_subset(
    x: Any, y: Any, cases: Any, mean: float, min_size: int, best: float, sides: Any, work: Any
) -> tuple[float, int]:
    """Search as `_best_cut` does, along the categories in the order of their means. A gain fills `sides`."""
    n, n_seen, first, total = len(cases), 0, 0, 0.0
    for k in range(n):
        total += y[cases[k]] - mean
        if k + 1 == n or x[cases[k + 1]] != x[cases[k]]:
            at, average = n_seen, total / (k + 1 - first)
            while at and work[at - 1, 0] > average:
                for j in range(3):
                    work[at, j] = work[at - 1, j]
                at -= 1
            work[at, 0], work[at, 1], work[at, 2] = average, k + 1 - first, x[cases[k]]
            n_seen, first, total = n_seen + 1, k + 1, 0.0
    deviation, count, n_left, n_levels = 0.0, 0, 0, 0
    for k in range(n_seen - 1):
        deviation += work[k, 0] * work[k, 1]
        count += int(work[k, 1])
        gain = deviation * deviation * n / (count * (n - count))
        if gain > best and min_size <= count <= n - min_size:
            best, n_left, n_levels = gain * (1 + _TIE), count, k + 1
    if n_left:
        sides[:] = UNDECIDED
        for k in range(n_seen):
            sides[int(work[k, 2])] = LEFT if k < n_levels else RIGHT
    return best, n_left


@helper
def _between(low: float, high: float) -> float:
    middle = 0.5 * low + 0.5 * high
    return middle if middle < high else low


@helper
def _side(value: float, nominal: bool, cut: float, below: int, sides: Any) -> int:
    if np.isnan(value):
        return UNDECIDED
    if nominal:
        return int(sides[int(value)])
    return below if value <= cut else 1 - below


@helper
def _best_surrogate(x: Any, cases: Any, side: Any, nominal: bool, split: Any, sides: Any, work: Any) -> None:
    """Find the split on x that agrees with `side` most often.

    As in rpart, a cut must send at least two cases each way, and a grouping of categories must disagree on at least
    two.
    """
    n_left = n_right = 0
    for case in cases:
        n_left += side[case] == LEFT
        n_right += side[case] == RIGHT
    if nominal:
        work[:] = 0
        for case in cases:
            work[int(x[case]), side[case]] += 1
        for level in range(len(sides)):
            left, right = work[level, LEFT], work[level, RIGHT]
            leftward = left > right or (left == right and n_left > n_right)
            sides[level] = UNDECIDED if left + right == 0 else LEFT if leftward else RIGHT
            split[MERIT] += max(left, right)
        if n_left + n_right - split[MERIT] < 2:
            split[MERIT] = 0
        return
    left = right = 0
    for k in range(len(cases) - 1):
        left += side[cases[k]] == LEFT
        right += side[cases[k]] == RIGHT
        if 2 <= left + right <= n_left + n_right - 2 and x[cases[k]] < x[cases[k + 1]]:
            same, opposite = left + n_right - right, right + n_left - left
            if max(same, opposite) > max(split[MERIT], n_left, n_right):
                split[CUT] = _between(x[cases[k]], x[cases[k + 1]])
                split[BELOW], split[MERIT] = LEFT if same >= opposite else RIGHT, max(same, opposite)


@helper
def _n_known(x: Any, v: int, cases: Any, j: int, low: int, high: int) -> int:
    """Count the cases that have a value of variable v. Blanks sort last."""
    while high > low and np.isnan(x[v, cases[j, high - 1]]):
        high -= 1
    return high - low


@helper
def _partition(cases: Any, j: int, low: int, high: int, side: Any, spare: Any) -> int:
    """Move the cases that go left to the front, keeping the order on each side. Returns where the others start."""
    middle, n_right = low, 0
    for k in range(low, high):
        case = cases[j, np.uint64(k)]
        cases[j, np.uint64(middle)] = spare[np.uint64(n_right)] = case
        right = side[case]
        n_right += right
        middle += 1 - right
    for k in range(n_right):
        cases[j, np.uint64(middle + k)] = spare[np.uint64(k)]
    return middle


@helper
def _keep_decided(cases: Any, side: Any) -> int:
    n = 0
    for case in cases:
        cases[n] = case
        n += side[case] != UNDECIDED
    return n


@helper
def _price_nodes(tree: Any, n_nodes: int, gain: Any) -> None:
    """Fill END and ALPHA by weakest-link pruning: a branch goes when alpha reaches the mean gain of its splits."""
    for node in range(n_nodes - 1, -1, -1):
        tree[node, END], tree[node, ALPHA] = node + 1, 0.0
        if tree[node, VARIABLE] < 0:
            continue
        right = int(tree[node + 1, END])
        tree[node, END] = end = tree[right, END]
        price = gain[node] = max(tree[node, SS] - tree[node + 1, SS] - tree[right, SS], 0.0)
        while True:
            total, count, k = gain[node], 1, node + 1
            while k < end:
                if tree[k, ALPHA] > price:
                    total, count, k = total + gain[k], count + 1, k + 1
                else:
                    k = int(tree[k, END])
            if total / count <= price:
                break
            price = total / count
        tree[node, ALPHA] = price
    for node in range(1, n_nodes):
        tree[node, ALPHA] = min(tree[node, ALPHA], tree[int(tree[node, PARENT]), ALPHA])


@kernel
def grow(
    x: Float2D,
    order: Array2D[np.uint32],
    n_levels: Int1D,
    y: Float1D,
    variables: Int1D,
    rules: Float1D,
    folds: Int2D,
    left_out: Int2D,
    to_grow: Int1D,
    kept_levels: int,
    trees: Float3D,
    leaf_of: Array2D[np.uint32],
    splits: Float3D,
    sides: Array3D[np.uint8],
) -> None:
    """Grow those trees of `to_grow` that have not been grown, and record the leaf of every case.

    Tree t learns from the cases whose fold in the repeat `left_out[t, 0]` is neither `left_out[t, 1]` nor
    `left_out[t, 2]`. `splits` and `sides` keep the splits of the nodes in the first `kept_levels` levels.
    """
    min_node, min_child, max_depth, min_gain, stop_at_small = int(rules[0]), int(rules[1]), rules[2], rules[3], rules[4]
    n, p, min_size = len(y), len(variables), 1 if stop_at_small else min_child
    learning, spare = np.empty((p + 1, n + 1), np.uint32), np.empty(n, np.uint32)  # by each variable; then every case
    everyone = learning[p]
    learns, side, inverse = np.empty(n, np.uint8), np.empty(n, np.uint8), np.empty(n + 1)
    work, gains = np.empty((sides.shape[2], 3)), np.empty(trees.shape[1])
    waiting = np.empty((int(max_depth) + 2, 6), np.int64)  # a stack of the nodes still to be grown
    for k in range(n + 1):
        inverse[k] = 1 / max(k, 1)
    for t in to_grow:
        tree, fold = trees[t], folds[left_out[t, 0]]
        if tree[0, COUNT] > 0:
            continue
        for case in range(n):
            everyone[case], learns[case] = case, (fold[case] != left_out[t, 1]) & (fold[case] != left_out[t, 2])
        n_learning = 0
        for j in range(p):
            n_learning = 0
            for case in order[variables[j]]:
                learning[j, n_learning] = case
                n_learning += learns[case]
        waiting[0] = 0, n_learning, 0, n, 0, -1
        n_waiting, n_nodes = 1, 0
        while n_waiting:
            n_waiting, node, n_nodes = n_waiting - 1, n_nodes, n_nodes + 1
            low, high, first, last, depth, parent = waiting[n_waiting]
            count, mean, ss, start = high - low, 0.0, 0.0, y[learning[0, low]]
            for k in range(low, high):
                mean += y[learning[0, k]] - start
            mean = start + mean / count  # exact where all are equal
            for k in range(low, high):
                ss += (y[learning[0, k]] - mean) ** 2
            tree[node, PARENT], tree[node, COUNT], tree[node, MEAN], tree[node, SS] = parent, count, mean, ss

            # Find the best split of this node over all the variables.
            record = node if kept_levels else 0
            best, primary, n_known, n_left = max(min_gain * n_learning, _TIE * ss), -1, 0, 0
            cut, below = 0.0, LEFT
            for j in range(p if count >= max(min_node, 2 * min_child) and depth < max_depth and ss > 0 else 0):
                v = variables[j]
                known, centre = _n_known(x, v, learning, j, low, high), mean
                if known < count:
                    centre = 0.0
                    for k in range(low, low + known):
                        centre += y[learning[j, k]] / known
                if n_levels[v]:
                    cases = learning[j, low : low + known]
                    best, found = _best_subset(x[v], y, cases, centre, min_size, best, sides[record, v], work)
                    if found:
                        primary, n_known, n_left = v, known, found
                else:
                    best, found, deviation = _best_cut(
                        x, v, y, learning, j, low, known, centre, min_size, inverse, best
                    )
                    if found:
                        cut = _between(x[v, learning[j, low + found - 1]], x[v, learning[j, low + found]])
                        primary, n_known, below = v, known, int(deviation > 0)
                        n_left = known - found if below else found
            if min(n_left, n_known - n_left) < min_child:
                tree[node, VARIABLE] = -1
                for k in range(first, last):
                    leaf_of[t, everyone[k]] = node
                continue

            # Send each case left or right: by the split, else by a surrogate, else with the majority.
            tree[node, VARIABLE], n_undecided, here = primary, 0, everyone[first:last]
            values, nominal, levels = x[primary], n_levels[primary] > 0, sides[record, primary]
            for case in here:
                side[case] = _side(values[case], nominal, cut, below, levels)
                n_undecided += side[case] == UNDECIDED
            if n_undecided or depth < kept_levels:
                split, larger = splits[record], max(n_left, n_known - n_left)
                split[:] = 0
                for j in range(p):
                    v = variables[j]
                    if v != primary:
                        cases = learning[j, low : low + _n_known(x, v, learning, j, low, high)]
                        _best_surrogate(x[v], cases, side, n_levels[v] > 0, split[v], sides[record, v], work)
                        split[v, ADJUSTED] = (split[v, MERIT] - larger) / (n_known - larger)
                split[primary, CUT], split[primary, BELOW], split[primary, MERIT] = cut, below, best / (1 + _TIE)
                majority = UNDECIDED if 2 * larger == n_known else LEFT if n_left == larger else RIGHT
                for case in here:
                    if side[case] == UNDECIDED:
                        side[case], leaf_of[t, case], merit = majority, node, 0.0
                        for v in variables:
                            if split[v, ADJUSTED] > merit:
                                way = _side(
                                    x[v, case], n_levels[v] > 0, split[v, CUT], int(split[v, BELOW]), sides[record, v]
                                )
                                if way != UNDECIDED:
                                    side[case], merit = way, split[v, ADJUSTED]
                if majority == UNDECIDED:
                    for j in range(p):
                        count = _keep_decided(learning[j, low:high], side)
                    high, last = low + count, first + _keep_decided(here, side)

            # Reorder the cases so that those of each child are contiguous, and queue the children.
            middle = _partition(learning, 0, low, high, side, spare)
            if max(middle - low, high - middle) >= max(min_node, 2 * min_child) and depth + 1 < max_depth:
                for j in range(1, p):
                    _partition(learning, j, low, high, side, spare)
            border = _partition(learning, p, first, last, side, spare)
            waiting[n_waiting] = middle, high, border, last, depth + 1, node
            waiting[n_waiting + 1] = low, middle, first, border, depth + 1, node
            n_waiting += 2
        _price_nodes(tree, n_nodes, gains)


@helper
def _count_below(values: Any, limit: float) -> int:
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] < limit else (low, middle)
    return low


@helper
def _add_errors(tree: Any, leaf_of: Any, y: Any, scored: Any, prices: Any, scale: float, sums: Any) -> None:
    """Add the scored cases' squared errors, and the squares of those, as steps along the rising `prices`."""
    step = np.empty(int(tree[0, END]), np.int64)  # at which each node becomes a leaf
    for node in range(len(step)):
        step[node] = _count_below(prices, tree[node, ALPHA] * scale) if tree[node, VARIABLE] >= 0 else 0
    for case in range(len(y)):
        if scored[case]:
            node, before, at = int(leaf_of[case]), 0.0, 0
            sums[0, 2] += 1
            while node >= 0:
                error = (y[case] - tree[node, MEAN]) ** 2
                sums[at, 0] += error - before
                sums[at, 1] += error * error - before * before
                node, before = int(tree[node, PARENT]), error
                at = step[max(node, 0)]


@helper
def _fill_risks(sums: Any, n_cases: float, table: Any, column: int) -> None:
    squares = fourths = 0.0
    for k in range(len(table)):
        squares, fourths = squares + sums[k, 0], fourths + sums[k, 1]
        risk = table[k, column] = max(squares / sums[0, 2], 0.0)
        table[k, column + 1] = np.sqrt(max(fourths / sums[0, 2] - risk * risk, 0.0) / n_cases)


@kernel
def prune(
    trees: Float3D,
    leaf_of: Array2D[np.uint32],
    y: Float1D,
    folds: Int2D,
    left_out: Int2D,
    family: Int1D,
    held_out_folds: Int1D,
    risk_column: int,
    n_se: float,
    table: Float2D,
    used: Array1D[np.uint8],
    predicted: Float1D,
) -> tuple[int, int]:
    """Fill the pruning table of tree `family[0]`, scoring each later tree `family[k]` on `held_out_folds[k]`.

    Choose the smallest subtree within `n_se` standard errors of the least risk in `risk_column`, or the full tree if
    that is negative. Under cross-validation the root is chosen only if it has the least risk, because a permutation
    test will judge the first split. Mark the variables that the subtree uses, and predict every case. Return the
    number of rows filled and the row chosen.
    """
    main = family[0]
    tree, n_rows = trees[main], 1
    n_nodes = int(tree[0, END])
    table[0, PRICE] = 0.0
    for node in range(n_nodes):  # the distinct prices, rising
        price = tree[node, ALPHA]
        at = _count_below(table[:n_rows, PRICE], price * (1 - _TIE))
        if at < n_rows and table[at, PRICE] <= price * (1 + _TIE):
            table[at, PRICE] = max(price, table[at, PRICE])
            continue
        for k in range(n_rows, at, -1):
            table[k, PRICE] = table[k - 1, PRICE]
        table[at, PRICE] = price
        n_rows += 1
    table = table[:n_rows]
    typical = np.empty(n_rows)  # a price in the middle of each subtree's range
    for k in range(n_rows):
        typical[k] = np.sqrt(table[k, PRICE]) * np.sqrt(table[k + 1, PRICE]) if k + 1 < n_rows else np.inf
        n_leaves = 1
        for node in range(n_nodes):
            n_leaves += tree[node, ALPHA] > typical[k]
        table[k, LEAVES] = n_leaves

    sums, scored = np.zeros((n_rows, 3)), np.empty(len(y), np.uint8)
    if risk_column == TRAINING or left_out[main, 1] < 0:
        for case in range(len(y)):
            scored[case] = folds[left_out[main, 0], case] != left_out[main, 1]
        _add_errors(tree, leaf_of[main], y, scored, typical, 1.0, sums)
        _fill_risks(sums, tree[0, COUNT], table, TRAINING)
        sums[:] = 0
    for k in range(1, len(family)):
        t = family[k]
        for case in range(len(y)):
            scored[case] = folds[left_out[t, 0], case] == held_out_folds[k]
        _add_errors(trees[t], leaf_of[t], y, scored, typical, tree[0, COUNT] / trees[t, 0, COUNT], sums)
    _fill_risks(sums, tree[0, COUNT], table, HELD_OUT)

    chosen = 0
    if risk_column >= 0:
        best = 0
        for k in range(n_rows):
            if table[k, risk_column] <= table[best, risk_column]:
                best = k
        for k in range(n_rows):
            if table[k, risk_column] <= table[best, risk_column] + n_se * table[best, risk_column + 1]:
                chosen = k
        if risk_column == HELD_OUT:
            chosen = min(chosen, max(best, n_rows - 2))
    fitted = np.empty(n_nodes)  # for the cases that end in each node
    for node in range(n_nodes):
        if tree[node, ALPHA] > typical[chosen]:
            used[int(tree[node, VARIABLE])] = 1
        parent = int(tree[node, PARENT])
        fitted[node] = fitted[parent] if node and tree[parent, ALPHA] <= typical[chosen] else tree[node, MEAN]
    for case in range(len(y)):
        predicted[case] = fitted[leaf_of[main, case]]
    return n_rows, chosen
