"""Item and option statistics, and coefficient alpha.

Where persons answered different items, raw totals do not compare. A person's standing is then their points above the
items' means as a share of the points on offer, which on complete data is the total in other units.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from itemlab.core.arrays import Floats, Ints, correlation, ratio, slices
from itemlab.core.jit import Float1D, Float2D, Float3D, Int1D, UInt1D, kernel
from itemlab.core.pool import parallel_map, parallel_stream
from itemlab.core.tables import labels, table
from itemlab.responses.cells import Cells
from itemlab.responses.responses import Responses
from itemlab.responses.scoring.marks import in_marks

FEW_ANSWERS = 30
BLANK = "(blank)"  # in place of an option


@dataclass(frozen=True, slots=True, eq=False)
class ItemStatistics:
    items: pl.DataFrame  # item, n, mean, sd, item_total_r, item_rest_r, item_rest_r_outside
    options: pl.DataFrame  # item, key, option, score, count, share, mean_total, option_total_r, option_rest_r
    rows: pl.DataFrame  # like `items`, for each part on its own and before `needs` is applied


@dataclass(frozen=True, slots=True, eq=False)
class ChosenAnswers:
    """The answers that someone gave, numbered by version and then by word. A version is an item under one key."""

    number: Ints  # of each value in `ChosenOptions.rows`
    value: Ints  # this and the next six are by answer
    version: Ints
    word: Ints
    score: Ints
    count: Ints
    above_mean: Floats  # what it adds to a person's points above the items' means
    span: Floats  # what it adds to the points on offer
    item_mean: Floats
    item_span: Floats  # 0 for an item that does not count in the total
    labels: list[str]  # of each word
    keys: list[str | None]  # of each version

    @classmethod
    def of(cls, responses: Responses) -> "ChosenAnswers":
        cells, options = responses.cells, responses.options
        counted = responses.item_map.operational & responses.varies
        points = np.bincount(cells.category_item, cells.category_weights * cells.category_score, cells.n_items)
        mean = ratio(points, cells.item_weights)
        span = np.array([np.ptp(cells.scores_of(i)) if counted[i] else 0.0 for i in range(cells.n_items)], float)
        counts = options.rows.counts(options.score.size)
        used = np.flatnonzero(counts)
        version, word = np.divmod(used, len(options.tokens))
        item, score = options.item[version], options.score.ravel()[used]
        number = np.zeros(options.score.size, np.int64)
        number[used] = np.arange(len(used))
        above = np.where(counted[item], score - mean[item], 0.0)
        words, keys = [BLANK, *options.tokens[1:]], ["|".join(key) or None for key in options.key]
        return cls(number, used, version, word, score, counts[used], above, span[item], mean, span, words, keys)


def rarely_answered(counts: Mapping[str, int]) -> list[str]:
    """The items that few persons answered, given each item's count. In a small sample, few is under half the most."""
    enough = min(FEW_ANSWERS, max(counts.values(), default=0) / 2)
    return [name for name, n in counts.items() if 0 < n < enough]


def item_statistics(responses: Responses) -> ItemStatistics:
    """Means, SDs and point-biserials of items and options. Totals are of the operational items that vary.

    An item of several parts has the options of each, under the part's name.
    """
    of_items = _statistics(responses)
    if (rows := responses.as_answered) is responses:
        return of_items
    of_rows = _statistics(rows)
    return ItemStatistics(of_items.items, of_rows.options, of_rows.items)


def table_in_marks(rows: pl.DataFrame, responses: Responses) -> pl.DataFrame:
    """Turn a table's scores from each item's units, in which the models and the flags work, into marks."""
    item_map = responses.item_map
    if (item_map.unit == 1).all():
        return rows
    unit = rows["item"].cast(pl.String).replace_strict(item_map.names, item_map.unit).to_numpy()
    scores = {name: in_marks(rows[name].to_numpy(), unit) for name in ("max_score", "score") if name in rows}
    return rows.with_columns(**scores, **{name: rows[name] * unit for name in ("mean", "sd") if name in rows})


def _statistics(responses: Responses) -> ItemStatistics:
    cells, options, item_map = responses.cells, responses.options, responses.item_map
    answers, counted = ChosenAnswers.of(responses), item_map.operational & responses.varies
    mean, span, version, score = answers.item_mean, answers.item_span, answers.version, answers.score
    item, owner = options.item[version], cells.category_item
    squares = np.bincount(owner, cells.category_weights * (cells.category_score - mean[owner]) ** 2, cells.n_items)
    unit = np.where(item_map.testlet < 0, len(item_map.testlets) + np.arange(cells.n_items), item_map.testlet)

    def add_up(worth: Floats, slab: tuple[int, int]) -> Floats:
        sums = np.zeros((len(item), 3, 3))
        start = options.rows.start[slab[0] : slab[1] + 1]
        weight, in_unit = cells.weight[slab[0] :], np.zeros((unit.max() + 1, 2))
        of_answers = unit[item], worth[item] * answers.above_mean, worth[item] * answers.span
        _standing(start, options.rows.values, weight, answers.number, *of_answers, in_unit, sums)
        return sums

    def moments(worth: Floats) -> Floats:
        """As [option, total | rest | outside, n | y | y^2], where a step on each item has this `worth`."""
        return np.sum(parallel_map(partial(add_up, worth), options.rows.slabs()), axis=0)

    # The correlations count steps, as the models do. The mean total counts marks and weights, as the raw score does.
    sums = moments(np.ones(cells.n_items))
    worth = item_map.unit * item_map.joined().weight_of_marks[item_map.parts.item]
    of_total = (sums if (worth == 1).all() else moments(worth))[:, 0]

    def over(group: Ints, values: Floats) -> Floats:
        out = np.zeros((len(options.item), *values.shape[1:]))
        np.add.at(out, group, values)
        return out

    by_score_power = (np.moveaxis(over(item, sums * score[:, None, None] ** k), 2, 0) for k in range(3))
    (n, y, yy), (x, xy, _), (xx, _, _) = by_score_power
    item_r = correlation(n, x, y, xx, yy, xy)[: cells.n_items]
    n, y, yy = np.moveaxis(over(version, sums)[version], 2, 0)
    option_r = correlation(n, sums[:, :, 0], y, sums[:, :, 0], yy, sums[:, :, 1])
    count = answers.count
    weighted = cells.weighted_counts(options.rows, options.score.size)[answers.value] if cells.survey else count
    share = weighted / np.bincount(version, weighted)[version]

    persons = max(int(np.count_nonzero(cells.rows.sizes)), 1)
    typical_total = np.nansum(worth * mean * cells.item_weights * counted) / persons
    typical_span = (worth * span) @ cells.item_weights / persons
    item_table = table(
        item=list(item_map.names),
        n=cells.item_counts,
        mean=mean,
        sd=np.sqrt(ratio(squares, cells.item_weights * (1 - ratio(1, cells.item_counts)))),
        item_total_r=item_r[:, 0],
        item_rest_r=item_r[:, 1],
        item_rest_r_outside=item_r[:, 2],
    )
    option_table = table(
        item=labels(item_map.names, item),
        key=labels(answers.keys, version),
        option=labels(answers.labels, answers.word),
        score=score,
        count=count,
        share=share,
        mean_total=typical_total + typical_span * ratio(of_total[:, 1], of_total[:, 0]),
        option_total_r=option_r[:, 0],
        option_rest_r=option_r[:, 1],
    )
    return ItemStatistics(item_table, option_table, item_table)


@kernel
def _standing(
    start: Int1D,
    values: UInt1D,
    weight: Float1D,
    code: Int1D,
    unit: Int1D,
    above: Float1D,
    span: Float1D,
    in_unit: Float2D,
    sums: Float3D,
) -> None:
    """By option, the moments of its choosers' standing: on the test, without the item, and without its testlet."""
    for person in range(len(start) - 1):
        points = offered = 0.0
        for at in range(start[person], start[person + 1]):
            k = code[values[at]]
            points += above[k]
            offered += span[k]
            in_unit[unit[k], 0] += above[k]
            in_unit[unit[k], 1] += span[k]
        for at in range(start[person], start[person + 1]):
            k = code[values[at]]
            less_points, less_offered = (0.0, above[k], in_unit[unit[k], 0]), (0.0, span[k], in_unit[unit[k], 1])
            for j in range(3):
                if offered > less_offered[j]:
                    y = (points - less_points[j]) / (offered - less_offered[j])
                    sums[k, j, 0] += weight[person]
                    sums[k, j, 1] += weight[person] * y
                    sums[k, j, 2] += weight[person] * y * y
        for at in range(start[person], start[person + 1]):
            in_unit[unit[code[values[at]]], 0] = in_unit[unit[code[values[at]]], 1] = 0.0


@dataclass(frozen=True, slots=True, eq=False)
class Alpha:
    """One form's alpha over its items, over its testlet sums, and with each item deleted."""

    mean: float  # of the raw score
    sd: float
    items: float
    testlet_sums: float
    if_deleted: Floats


def item_covariance(cells: Cells, items: Ints, persons: Ints) -> tuple[Floats, Floats]:
    """The items' means and covariances. Each covariance is over the persons who answered both items."""
    score = np.append(cells.category_score, 0).astype(float)

    def products(part: slice) -> Floats:
        categories = cells.matrix(items, persons[part])
        x, answered = score[categories], (categories >= 0).astype(float)
        weight = cells.weight[persons[part], None]
        x_weighted = x * weight
        return np.stack([(answered * weight).T @ answered, x_weighted.T @ answered, x_weighted.T @ x])

    n, x, xy = sum(parallel_stream(products, slices(len(persons), 4096)), np.zeros((3, len(items), len(items))))
    weight = cells.weight[persons]
    one_person = float(weight @ weight / weight.sum())  # what one weighs, for the n - 1 of a variance
    return ratio(np.diag(x), np.diag(n)), ratio(xy - ratio(x * x.T, n), n - one_person)


def coefficient_alpha(cells: Cells, items: Ints, persons: Ints, testlet: Ints, weight: Floats | Ints) -> Alpha:
    """Alpha = k / (k - 1) * (1 - the sum of the k parts' variances / the variance of the total), on one form."""
    mean, covariance = item_covariance(cells, items, persons)
    mean, covariance = mean * weight[items], covariance * np.outer(weight[items], weight[items])
    total, diagonal = covariance.sum(), np.diag(covariance)
    item_testlet = testlet[items]
    same_unit = ((item_testlet[:, None] == item_testlet) & (item_testlet >= 0)) | np.eye(len(items), dtype=bool)
    n_units = len(np.unique(item_testlet[item_testlet >= 0])) + int((item_testlet < 0).sum())
    return Alpha(
        float(mean.sum()),
        float(np.sqrt(total)) if total >= 0 else np.nan,
        float(_alpha(len(items), diagonal.sum(), total)),
        float(_alpha(n_units, covariance[same_unit].sum(), total)),
        _alpha(len(items) - 1, diagonal.sum() - diagonal, total - 2 * covariance.sum(axis=1) + diagonal),
    )


def _alpha(n_parts: int, within: Floats | float, total: Floats | float) -> Floats:
    return ratio(n_parts, n_parts - 1) * (1 - ratio(within, total))
