"""The raw scores of a platform's export, beside the totals that the platform gave."""

from dataclasses import dataclass

import numpy as np

from itemlab.core.arrays import Floats, sum_by
from itemlab.responses.drafting.platforms import Platform
from itemlab.responses.drafting.questions import HALF_A_HUNDREDTH, as_numbers, find_heading, stated_total
from itemlab.responses.responses import Responses


@dataclass(frozen=True, slots=True, eq=False)
class DifferingTotals:
    """The `heading` of the export's totals, and by how much each total that differs exceeds the raw score."""

    heading: str
    differences: Floats


def differing_totals(platform: Platform, responses: Responses) -> DifferingTotals | None:
    """None if the export has no totals, or if all agree with the raw scores to within their rounding.

    Field-test items count here, as they did on the platform.
    """
    header, cells, weight = responses.persons.columns, responses.cells, responses.item_map.weight
    if (found := find_heading(header, platform.total)) is None:
        return None
    totals = as_numbers(responses.persons.to_series(found[0])).to_numpy()
    person, item = cells.rows.owners(), cells.category_item[cells.rows.values]
    score, highest = cells.category_score[cells.rows.values], responses.highest[item]
    raw = sum_by(person, score * weight[item], cells.n_persons)
    n_rounded = 1 + sum_by(person, 1.0 * ((score > 0) & (score < highest)), cells.n_persons)  # partial credit is too
    as_totals = [raw]
    if out_of := stated_total(platform, header):
        # The platform scales to the whole quiz or, where questions were drawn, to those that the examinee had.
        on_offer = responses.highest @ weight, sum_by(person, highest * weight[item], cells.n_persons)
        as_totals = [raw * out_of / np.where(points > 0, points, 1) for points in on_offer]
    differs = (np.abs(totals - np.array(as_totals)) > HALF_A_HUNDREDTH * n_rounded).all(axis=0)
    return DifferingTotals(header[found[0]], (totals - as_totals[0])[differs]) if differs.any() else None
