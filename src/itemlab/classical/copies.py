"""Items whose scores repeat another's, as when a column was pasted twice."""

from dataclasses import replace

import numpy as np

from itemlab.classical.cross_products import cross_products
from itemlab.core.arrays import Floats, Ints, ratio, sum_by
from itemlab.data.cells import Cells
from itemlab.data.responses import Responses

_COPY, _GRADED_COPY = 0.95, 0.99  # correlations; two long rubrics can honestly pass the first
_SUSPECT = 0.8  # among the persons of the first look
_FIRST_LOOK = 150  # persons to an item
_LEAST_PERSONS, _LEAST_SQUARES = 30, 5  # two items that three persons failed can agree by chance


def find_copies(responses: Responses) -> dict[int, int]:
    """The item that each copy repeats or mirrors: an operational one if there is one, and otherwise the first."""
    cells = responses.cells
    owner, counts = cells.category_item, cells.category_counts
    mean = ratio(sum_by(owner, counts * cells.category_score, cells.n_items), cells.item_counts)
    deviation = cells.category_score - mean[owner]
    squares = sum_by(owner, counts * deviation**2, cells.n_items)
    items = np.flatnonzero((cells.item_counts >= _LEAST_PERSONS) & (squares >= _LEAST_SQUARES))
    if len(items) < 2:
        return {}
    step = max(int(min(cells.item_counts[items].min() / _FIRST_LOOK, squares[items].min() / 10)), 1)
    first_look = np.random.default_rng(0).permutation(cells.n_persons)[::step]
    alike = _likeness(cells, deviation, items, first_look)
    if not len(items := items[(alike > _SUSPECT).any(axis=1)]):
        return {}
    items = items[np.argsort(~responses.item_map.operational[items], kind="stable")]
    alike, copies = _likeness(cells, deviation, items, np.arange(cells.n_persons)), dict[int, int]()
    copied = alike > np.where(cells.n_categories[items] > 2, _GRADED_COPY, _COPY)
    for first, second in items[np.argwhere(np.triu(copied))].tolist():
        copies.setdefault(second, copies.get(first, first))
    return copies


def same_way(cells: Cells, first: int, copy: int) -> bool:
    """Whether the copy has the first item's scores, and not their mirror image or a recoding."""
    scores = np.append(cells.category_score, -1)[cells.matrix(np.array([first, copy]), np.arange(cells.n_persons))]
    scores = scores[(scores >= 0).all(axis=1)]
    return np.array_equal(cells.scores_of(first), cells.scores_of(copy)) and np.mean(scores[:, 0] == scores[:, 1]) > 0.5


def _likeness(cells: Cells, deviation: Floats, items: Ints, persons: Ints) -> Floats:
    """The size of two items' correlation, where a blank stands at its item's mean. So a copy has the same takers."""
    ascending = np.sort(items)
    own, value = (
        replace(cells, survey=None).select(ascending, np.sort(persons))[0],
        deviation[cells.categories_of(ascending)],
    )
    products = cross_products(own, lambda a, b: value[own.rows.values[own.rows.start[a] : own.rows.start[b]]])[1]
    if (items != ascending).any():
        products = products[np.ix_(*[np.searchsorted(ascending, items)] * 2)]
    length = np.sqrt(np.diag(products)) + 1e-12
    np.fill_diagonal(products, 0)
    products /= length
    products /= length[:, None]
    return np.abs(products, out=products)
