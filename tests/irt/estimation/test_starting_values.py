"""The search finds the maximum from its own starting values."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import itemlab


def with_a_rarely_earned_item(n_partial, n_full):
    rng, n = np.random.default_rng(9), 20_000
    theta = rng.normal(size=n)
    scores = 1 * (rng.random((n, 11)) < expit(1.2 * theta[:, None] - rng.normal(size=11)))
    scores[:, 1] += scores[:, 2]
    scores[:, 2], scores[:, -1] = rng.random(n) < expit(theta), 0
    earners = rng.choice(n, n_partial + n_full, replace=False, p=np.exp(theta) / np.exp(theta).sum())
    scores[earners, -1] = [1] * n_partial + [2] * n_full
    names = [f"Q{k}" for k in range(11)]
    items = pl.DataFrame({"item": names, "testlet": [None] * 3 + ["a"] * 4 + [None] * 4, "max_score": scores.max(0)})
    return itemlab.read_responses(pl.DataFrame(scores, names).with_row_index("person"), items)


@pytest.mark.parametrize(
    ("earners", "options", "loglik"),
    [((3, 1), {"prior": "none"}, -129181.81), ((6, 2), {"model": "rasch"}, -129252.23)],
)
def test_an_item_on_which_almost_nobody_scores(earners, options, loglik):
    fit = itemlab.fit_irt(with_a_rarely_earned_item(*earners), **options)
    assert fit.converged
    assert fit.loglik == pytest.approx(loglik, abs=0.02)
