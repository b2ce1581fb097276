"""Compiled loops of the Rasch model: P(category) is proportional to exp(step theta + beta).

A group is persons with the same items and score: row `item_set[g]` of (`start`, `items`). `solve` and `expect`
run at every step of a search, so they take `RaschCurves` unpacked, which numba checks faster.
"""

import math
from typing import NamedTuple

import numpy as np

from itemlab.core.arrays import Floats, Ints
from itemlab.core.jit import Array1D, Float1D, Float2D, Float3D, Int1D, UInt1D, helper, kernel, occasional_kernel

MAX_LOGITS = 30.0  # no measure goes beyond
_POWERS = 10  # up to this step, exp(step theta) is a power, which is faster and cannot overflow

# Columns of the sums that `fit` makes, for a person or an item, and for a category.
COUNT, SQUARES, VARIANCE, STANDARDISED, INFIT_SPREAD, OUTFIT_SPREAD, RESIDUAL, MATCHED, MATCH_EXPECTED = range(9)
N_SUMS, N_MEAN_SQUARE_SUMS = 9, 4
EXPECTED, EXPECTED_STANDARDISED, SPREAD, SPREAD_STANDARDISED, STEP_INFORMATION = range(5)


class RaschCurves(NamedTuple):
    """The items' category curves. Item i has the categories `first[i] : first[i + 1]`, and the weight `weight[i]`."""

    first: UInt1D
    step: UInt1D  # 0 in an item's lowest category, as is `beta`
    beta: Float1D
    odds: Float1D  # exp(beta)
    weight: Float1D


class Answers(NamedTuple):
    """What each value in the persons' rows stands for."""

    low: UInt1D  # its item has the categories `low : high`
    high: UInt1D
    step: UInt1D
    root_odds: Float1D  # the root of exp(beta) if the item is right or wrong, and otherwise 0


@helper
def _fill_powers(theta: float, power: Floats) -> None:
    power[0], base = 1.0, math.exp(theta)
    for k in range(1, len(power)):
        power[k] = power[k - 1] * base


@helper
def _category_terms(
    low: int, high: int, step: Ints, beta: Floats, odds: Floats, theta: float, power: Floats, p: Floats
) -> tuple[float, float, float, float]:
    """Fill `p` with one item's probabilities, not yet divided by their sum.

    Returns that sum, the logarithm that was taken out of it, and the mean and variance of the step.
    """
    top, direct = 0.0, step[high - 1] <= _POWERS
    for c in range(low, low if direct else high):
        top = max(top, step[c] * theta + beta[c])
    total = one = two = 0.0
    for c in range(low, high):
        k = float(step[c])
        p[c] = term = odds[c] * power[step[c]] if direct else math.exp(k * theta + beta[c] - top)
        total, one, two = total + term, one + k * term, two + k * k * term
    share = 1 / total
    return total, top, one * share, max(two * share - (one * share) ** 2, 1e-15)


@kernel
def solve(
    first: UInt1D,
    step: UInt1D,
    beta: Float1D,
    odds: Float1D,
    weight: Float1D,
    start: Int1D,
    items: UInt1D,
    item_set: Int1D,
    score: Float1D,
    free: Array1D[np.uint8],
    theta: Float1D,
    information: Float1D,
    last_step: float,
) -> None:
    """Move each free group's `theta` to where its expected score is its `score`, by Newton's method in a bracket.

    It stops after a step below `last_step`, which leaves an error well below the square of that step.
    """
    power, p = np.empty(_POWERS + 1), np.empty(len(step))
    for g in range(len(theta)):
        below, above = -MAX_LOGITS, MAX_LOGITS
        for _ in range(100):
            _fill_powers(theta[g], power)
            mean = variance = 0.0
            for at in range(np.uint64(start[item_set[g]]), np.uint64(start[item_set[g] + 1])):
                i = items[at]
                low, high = first[i], first[i + 1]
                if step[high - 1] == 1:
                    wrong = 1 / (1 + odds[high - 1] * power[1])
                    mean += weight[i] * (1 - wrong)
                    variance += weight[i] * wrong * (1 - wrong)
                    continue
                _, _, one, spread = _category_terms(low, high, step, beta, odds, theta[g], power, p)
                mean += weight[i] * one
                variance += weight[i] * spread
            information[g] = variance
            if not free[g]:
                break
            change = (score[g] - mean) / (variance + 1e-300)
            below, above = (theta[g], above) if change > 0 else (below, theta[g])
            theta[g] += min(max(change, -2.0), 2.0)
            if abs(change) < last_step:
                break
            if not below < theta[g] < above:
                theta[g] = (below + above) / 2


@helper
def _profile_out(index: Ints, covariance: Floats, share: float, spread_out: Floats, hessian: Floats) -> None:
    """Subtract `share` times the outer product of a sparse vector. Of two mirrored entries, one gets both parts."""
    if 2 * len(index) > len(hessian):  # whole rows are then faster
        spread_out[:] = 0.0
        for j in range(len(index)):
            spread_out[index[j]] += covariance[j]
        for j in range(len(hessian)):
            scaled = share * spread_out[j]
            for k in range(j):
                hessian[j, k] -= 2 * scaled * spread_out[k]
            hessian[j, j] -= scaled * spread_out[j]
        return
    for j in range(len(index)):
        row, scaled = np.uint64(index[j]), share * covariance[j]
        for k in range(j):
            hessian[row, np.uint64(index[k])] -= 2 * scaled * covariance[k]
        hessian[row, row] -= scaled * covariance[j]


@kernel
def expect(
    first: UInt1D,
    step: UInt1D,
    beta: Float1D,
    odds: Float1D,
    weight: Float1D,
    start: Int1D,
    items: UInt1D,
    item_set: Int1D,
    count: Float1D,
    free: Array1D[np.uint8],
    theta: Float1D,
    information: Float1D,
    item_parameter: Int1D,
    category_parameter: Int1D,
    expected: Float1D,
    hessian: Float2D,
) -> float:
    """Add up the expected count of each category above the lowest, and return the sum of the log normalising constants.

    Unless it is empty, `hessian` gets the information of the item measures and thresholds, with free persons profiled
    out. Its last row takes the fixed ones. The caller must average it with its transpose.
    """
    power, p, logs = np.empty(_POWERS + 1), np.empty(len(step)), 0.0
    index, covariance, spread_out = np.empty(len(step), np.int64), np.empty(len(step)), np.empty(len(hessian))
    for g in range(len(theta)):
        _fill_powers(theta[g], power)
        product, log_product, n, persons = 1.0, 0.0, 0, count[g]
        for at in range(np.uint64(start[item_set[g]]), np.uint64(start[item_set[g] + 1])):
            i = items[at]
            low, high = first[i], first[i + 1]
            if step[high - 1] == 1:
                total, top = 1 + odds[high - 1] * power[1], 0.0
                mean = 1 - 1 / total
                variance = mean * (1 - mean)
                expected[high - 1] += persons * mean
            else:
                total, top, mean, variance = _category_terms(low, high, step, beta, odds, theta[g], power, p)
                share = persons / total
                for c in range(low + 1, high):
                    expected[c] += share * p[c]
            if weight[i] == 1 and product < 1e30 and top == 0:
                product *= total
            else:
                log_product += weight[i] * (math.log(total) + top) + math.log(product)
                product = 1.0
            if not len(hessian):
                continue
            for c in range(low + 1, high - 1):
                p[c] /= total
            parameter, size = item_parameter[i], persons * weight[i]
            index[n], covariance[n] = parameter, weight[i] * variance
            hessian[parameter, parameter] += size * variance
            n += 1
            for c in range(low + 1, high - 1):
                index[n], covariance[n] = category_parameter[c], weight[i] * p[c] * (step[c] - mean)
                hessian[parameter, index[n]] += persons * covariance[n]
                hessian[index[n], parameter] += persons * covariance[n]
                for other in range(low + 1, high - 1):
                    hessian[index[n], category_parameter[other]] += size * p[c] * ((other == c) - p[other])
                n += 1
        logs += persons * (log_product + math.log(product))
        if free[g] and n:
            _profile_out(index[:n], covariance, persons / (information[g] + 1e-300), spread_out, hessian)
    return logs


@occasional_kernel
def information_parts(
    curves: RaschCurves,
    start: Int1D,
    items: UInt1D,
    item_set: Int1D,
    count: Float1D,
    theta: Float1D,
    within_item: Float2D,
    category: UInt1D,
    with_theta: Array1D[np.float32],
    of_theta: Float1D,
) -> None:
    """The information about the intercepts of the categories above the lowest, and about the groups' measures.

    `within_item[c, k]` gets that between category c and the k-th of its item. `category` and `with_theta` list, group
    by group, that between a category and one person's measure. `of_theta` gets that of the measure.
    """
    first, step, beta, odds, weight = curves
    power, p, n = np.empty(_POWERS + 1), np.empty(len(step)), np.uint64(0)
    for g in range(len(theta)):
        _fill_powers(theta[g], power)
        information = 0.0
        for at in range(np.uint64(start[item_set[g]]), np.uint64(start[item_set[g] + 1])):
            i = items[at]
            low, high = first[i], first[i + 1]
            if step[high - 1] == 1:
                wrong = 1 / (1 + odds[high - 1] * power[1])
                variance = weight[i] * wrong * (1 - wrong)
                within_item[high - 1, 1] += count[g] * variance
                category[n], with_theta[n] = high - 1, variance
                information, n = information + variance, n + np.uint64(1)
                continue
            total, _, mean, variance = _category_terms(low, high, step, beta, odds, theta[g], power, p)
            information += weight[i] * variance
            for c in range(low + 1, high):
                share = weight[i] * p[c] / total
                category[n], with_theta[n] = c, share * (step[c] - mean)
                n += np.uint64(1)
                for other in range(low + 1, high):
                    within_item[c, other - low] += count[g] * share * ((other == c) - p[other] / total)
        of_theta[g] = information


@kernel
def fit(
    curves: RaschCurves,
    start: Int1D,
    values: UInt1D,
    owner: Int1D,
    chosen: Int1D,
    person_weight: Float1D,
    persons: Int1D,
    theta: Float1D,
    by_person: Float2D,
    by_chosen: Float2D,
    by_category: Float2D,
) -> None:
    """Residual sums over the responses of `persons`, by person with item weights, and by category with theirs.

    `chosen` maps a value of the rows to its category here, or to -1 to skip it. `by_category` gets what the model
    expects of each category, unless it is empty. `by_person` may have only the columns of the mean squares, or none.
    Neighbours in `persons` who have the same measure share their terms.
    """
    first, step, beta, odds, weight = curves
    power, p, terms = np.empty(_POWERS + 1), np.empty(len(step)), np.zeros((len(chosen), 9))
    tally, met, latest = np.zeros(len(chosen)), np.empty(len(chosen) + 1, np.uint32), np.zeros(len(chosen), np.int64)
    end = 0
    while end < len(persons):
        begin, measure, n_met = end, theta[persons[end]], 0
        while end == begin or (end < len(persons) and theta[persons[end]] == measure):
            v = person_weight[persons[end]]
            for at in range(np.uint64(start[persons[end]]), np.uint64(start[persons[end] + 1])):
                value = values[at]
                if latest[value] <= begin:
                    latest[value], tally[value], met[n_met] = begin + 1, 0.0, value
                    n_met += chosen[value] >= 0
                tally[value] += v
            end += 1

        _fill_powers(measure, power)
        for m in range(n_met):
            value = met[m]
            category, i, v = np.uint64(chosen[value]), np.uint64(owner[value]), tally[value]
            low, high = first[i], first[i + 1]
            if step[high - 1] == 1:
                p[low] = 1 / (1 + odds[high - 1] * power[1])
                mean = p[high - 1] = odds[high - 1] * power[1] * p[low]
                variance = max(mean * p[low], 1e-15)
                fourth, likeliest = variance * (1 - 3 * variance), max(mean, p[low])
            else:
                total, _, mean, variance = _category_terms(low, high, step, beta, odds, measure, power, p)
                fourth, likeliest, share = 0.0, 0.0, 1 / total
                for c in range(low, high):
                    p[c] *= share
                    square = (step[c] - mean) ** 2
                    fourth += p[c] * square * square
                    likeliest += p[c] * (square <= 0.25)
            residual, precision = step[category] - mean, 1 / (variance + 1e-300)
            square, infit_spread = residual * residual, fourth - variance * variance
            outfit_spread = fourth * min(precision * precision, 1e5)  # Winsteps floors the squared variance
            matched, standardised, w = 1.0 * (square <= 0.25), square * precision, weight[i]
            found = 1.0, square, variance, standardised, infit_spread, outfit_spread, residual, matched, likeliest
            for j in range(9):
                by_chosen[category, j] += v * found[j]
                terms[value, j] = w * found[j]
            if len(by_category):
                at_least = 1.0
                for c in range(low, high):
                    square = (step[c] - mean) ** 2
                    by_category[c, 0] += v * p[c] * square
                    by_category[c, 1] += v * p[c] * square * precision
                    by_category[c, 2] += v * p[c] * (1 - p[c]) * square * square
                    by_category[c, 3] += v * p[c] * (1 - p[c]) * square * square * min(precision * precision, 1e5)
                    by_category[c, 4] += v * at_least * (1 - at_least)
                    at_least -= p[c]

        for k in range(begin, end if by_person.size else begin):
            responses = range(np.uint64(start[persons[k]]), np.uint64(start[persons[k] + 1]))
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = 0.0
            for at in responses:
                value = values[at]
                s0, s1, s2, s3 = s0 + terms[value, 0], s1 + terms[value, 1], s2 + terms[value, 2], s3 + terms[value, 3]
            by_person[k, 0], by_person[k, 1], by_person[k, 2], by_person[k, 3] = s0, s1, s2, s3
            if by_person.shape[1] == N_MEAN_SQUARE_SUMS:
                continue
            for at in responses:
                value = values[at]
                s4, s5, s6 = s4 + terms[value, 4], s5 + terms[value, 5], s6 + terms[value, 6]
                s7, s8 = s7 + terms[value, 7], s8 + terms[value, 8]
            by_person[k, 4], by_person[k, 5], by_person[k, 6], by_person[k, 7], by_person[k, 8] = s4, s5, s6, s7, s8


@occasional_kernel
def residuals(
    curves: RaschCurves,
    answers: Answers,
    start: Int1D,
    values: UInt1D,
    theta: Float1D,
    residual: Float1D,
    variance: Float1D,
) -> None:
    """Fill in the residual and variance of each response of persons with these measures.

    If `variance` is empty, the residuals are standardised. A right answer's is then 1 / sqrt(odds), and a wrong one's
    is -sqrt(odds).
    """
    (_, step, beta, odds, _), (low, high, taken, root_odds) = curves, answers
    power, p, first, root_power = np.empty(_POWERS + 1), np.empty(len(step)), np.uint64(start[0]), np.empty(2)
    of_item = np.empty(len(taken))
    for value in range(len(taken)):
        of_item[value] = 1 / root_odds[value] if taken[value] else -root_odds[value]
    for person in range(len(theta)):
        _fill_powers(theta[person], power)
        root_power[0] = math.sqrt(power[1])
        root_power[1] = 1 / root_power[0]
        for at in range(np.uint64(start[person]), np.uint64(start[person + 1])):
            value, n = values[at], at - first
            if not root_odds[value]:
                terms = _category_terms(low[value], high[value], step, beta, odds, theta[person], power, p)
                if len(variance):
                    residual[n], variance[n] = taken[value] - terms[2], terms[3]
                else:
                    residual[n] = (taken[value] - terms[2]) / math.sqrt(terms[3])
            elif len(variance):
                right = root_odds[value] * root_odds[value] * power[1]
                wrong = 1 / (1 + right)
                residual[n], variance[n] = taken[value] - right * wrong, max(right * wrong * wrong, 1e-15)
            else:
                residual[n] = of_item[value] * root_power[taken[value]]


@occasional_kernel
def draw(
    curves: RaschCurves,
    answers: Answers,
    start: Int1D,
    values: UInt1D,
    theta: Float1D,
    owner: Int1D,
    uniform: Float1D,
    cursor: Int1D,
    drawn: UInt1D,
) -> None:
    """A new category for each response of persons with these abilities. Item i reads `uniform` from `cursor[i]` on."""
    (_, step, beta, odds, _), (low, high, _, root_odds) = curves, answers
    power, p = np.empty(_POWERS + 1), np.empty(len(step))
    for person in range(len(theta)):
        _fill_powers(theta[person], power)
        base = power[1]
        for at in range(np.uint64(start[person]), np.uint64(start[person + 1])):
            value = values[at]
            i = np.uint64(owner[value])
            left = uniform[np.uint64(cursor[i])]
            cursor[i] += 1
            if root_odds[value]:
                drawn[at] = low[value] + (left * (1 + root_odds[value] * root_odds[value] * base) > 1)
                continue
            left *= _category_terms(low[value], high[value], step, beta, odds, theta[person], power, p)[0]
            passed = 0
            for c in range(low[value], high[value]):
                left -= p[c]
                passed += left > 0
            drawn[at] = min(low[value] + passed, high[value] - 1)


@occasional_kernel
def add_by_group(
    start: Int1D,
    values: UInt1D,
    group: Int1D,
    weight: Float1D,
    theta: Float1D,
    residual: Float1D,
    variance: Float1D,
    out: Float3D,
) -> None:
    """Add up the weighted count, measure, residual and variance of the responses, as [group, value, 4]."""
    first = np.uint64(start[0])
    for person in range(len(theta)):
        sums, w, measure = out[group[person]], weight[person], theta[person]
        for at in range(np.uint64(start[person]), np.uint64(start[person + 1])):
            value = values[at]
            sums[value, 0] += w
            sums[value, 1] += w * measure
            sums[value, 2] += w * residual[at - first]
            sums[value, 3] += w * variance[at - first]


@kernel
def cross_sums(
    start: Int1D, values: UInt1D, of_value: Float2D, of_row: Float2D, by_row: Float2D, by_value: Float2D
) -> None:
    """Sum the six columns of `of_value` over each row, and the three of `of_row` over each value."""
    for row in range(len(start) - 1):
        s0 = s1 = s2 = s3 = s4 = s5 = 0.0
        r0, r1, r2 = of_row[row, 0], of_row[row, 1], of_row[row, 2]
        for at in range(np.uint64(start[row]), np.uint64(start[row + 1])):
            v = values[at]
            s0, s1, s2 = s0 + of_value[v, 0], s1 + of_value[v, 1], s2 + of_value[v, 2]
            s3, s4, s5 = s3 + of_value[v, 3], s4 + of_value[v, 4], s5 + of_value[v, 5]
            by_value[v, 0] += r0
            by_value[v, 1] += r1
            by_value[v, 2] += r2
        by_row[row, 0], by_row[row, 1], by_row[row, 2] = s0, s1, s2
        by_row[row, 3], by_row[row, 4], by_row[row, 5] = s3, s4, s5
