"""Subsets of items that no chain of persons links."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from itemlab.core.arrays import Flags, Ints
from itemlab.data.cells import Cells


def find_subsets(cells: Cells, counting: Flags) -> Ints:
    """Each item's subset, numbered from 0 in the order of the items; -1 unless it is `counting`."""
    item, everyone = np.where(counting[cells.category_item], cells.category_item, -1), np.arange(cells.n_persons)
    for persons in everyone[:: max(len(everyone) // (10 * cells.n_items), 1)], everyone:  # a few usually settle it
        answered = cells.rows.take(persons, item).incidence(cells.n_items)
        graph = sparse.block_array([[None, answered.T], [answered, None]], format="csr")
        label = connected_components(graph, directed=False)[1][: cells.n_items][counting]
        _, first, inverse = np.unique(label, return_index=True, return_inverse=True)
        if len(first) < 2:
            break
    subset = np.full(cells.n_items, -1)
    subset[counting] = np.argsort(np.argsort(first))[inverse]
    return subset


def subset_of_persons(cells: Cells, subset: Ints) -> Ints:
    """Numbered from 1; 0 for a person with no item of any subset, or with items of several."""
    own = subset[cells.category_item] + 1
    n, total, squares = (cells.rows.totals(values) for values in (own > 0, own, own**2))
    return np.where(total**2 == n * squares, total // np.maximum(n, 1), 0)
