"""What a large bank gets without whole matrices agrees with what whole matrices give, within the stated tolerances."""

import numpy as np
import polars as pl
import pytest

import itemlab
from itemlab.classical import pair_sums
from itemlab.core.rows import Rows
from itemlab.dependence import fits
from itemlab.rasch import jml, measures, residuals


def bank(n_persons, n_items, length, *, chain=False, top=1, dependent=0.0):
    """Persons take runs of five items, at random or, in a `chain`, as booklets that overlap only their neighbours."""
    rng, n_runs, taken = np.random.default_rng(2), n_items // 5, length // 5
    runs = np.argsort(rng.random((n_persons, n_runs)))[:, :taken]
    if chain:
        runs = (taken - 1) * rng.integers((n_runs - 1) // (taken - 1), size=(n_persons, 1)) + np.arange(taken)
    item = (5 * runs[:, :, None] + np.arange(5)).ravel()
    ability = rng.normal(size=(n_persons, 1)) + dependent * rng.normal(size=runs.shape)
    logits = np.outer(np.repeat(ability, 5) - rng.normal(0, 0.7, n_items)[item], np.arange(top + 1))
    score = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    person, names = np.repeat(np.arange(n_persons), length), [f"I{k}" for k in item]
    items = pl.DataFrame({"item": [f"I{k}" for k in np.unique(item)], "testlet": np.unique(item) // 5})
    return itemlab.read_responses(pl.DataFrame({"person": person, "item": names, "score": score}), items)


@pytest.mark.parametrize("design", [{}, {"chain": True}, {"chain": True, "top": 2}])
def test_measures_without_the_hessian(design, monkeypatch):
    responses = bank(2500, 600, 30, **design)
    found = itemlab.fit_rasch(responses)
    monkeypatch.setattr(jml, "_MANY_PARAMETERS", 10**6)
    exact = itemlab.fit_rasch(responses)
    assert found.converged and exact.converged
    np.testing.assert_allclose(found.item_stats["measure"], exact.item_stats["measure"], atol=1e-4)
    np.testing.assert_allclose(found.steps["threshold"], exact.steps["threshold"], atol=1e-4)


def test_components_and_their_null(monkeypatch):
    responses = bank(1500, 300, 30, dependent=0.7)
    monkeypatch.setattr(residuals, "_SIMULATED_RESPONSES", 0)
    found = itemlab.fit_rasch(responses)
    contrasts, loadings = found.contrasts, found.loadings
    monkeypatch.setattr(residuals, "_FEW_ITEMS", 10**6)
    monkeypatch.setattr(jml, "_ROUGH_CHANGE", 1e-6)
    exact = itemlab.fit_rasch(responses)
    np.testing.assert_allclose(contrasts["eigenvalue"], exact.contrasts["eigenvalue"], atol=1e-6)
    np.testing.assert_allclose(loadings.drop("item"), exact.loadings.drop("item"), atol=1e-5)
    np.testing.assert_allclose(contrasts["null_mean", "null_95"], exact.contrasts["null_mean", "null_95"], atol=1e-3)


def test_a_banks_table_of_scores(monkeypatch):
    responses = bank(1500, 1200, 50)
    found = itemlab.fit_rasch(responses).score_table
    monkeypatch.setattr(measures, "_MANY_SCORES", 10**6)
    exact = itemlab.fit_rasch(responses).score_table
    assert 0 < (found["measure"] - exact["measure"]).abs().max() < 1e-4
    assert (found["se"] - exact["se"]).abs().max() < 1e-4


def test_rare_pairs_are_counted_and_still_centre_q3(monkeypatch):
    responses = bank(2000, 300, 30, dependent=0.7)
    found = itemlab.analyze(responses, model="rasch")
    monkeypatch.setattr(fits, "find_pairs", lambda cells: pair_sums.find_pairs(cells, min_persons=1))
    every = itemlab.analyze(responses, model="rasch")
    assert found.pairs["n"].min() >= 30
    assert len(found.pairs) + found.summary["n_unlisted_pairs"] == len(every.pairs) > 10 * len(found.pairs)
    # Correlations from ten persons are about a tenth too near 0, and the pooled one is not.
    assert found.summary["mean_q3"] == pytest.approx(every.summary["mean_q3"], abs=0.005)
    same = ["item_a", "item_b", "n", "q3", "z", "dependent"]
    assert found.pairs[same].equals(every.pairs.filter(pl.col("n") >= 30)[same])
    assert found.testlets.equals(every.testlets)


def test_simulated_answers_do_not_depend_on_how_the_persons_are_cut_into_slabs(monkeypatch):
    solution, drawn = itemlab.fit_rasch(bank(300, 40, 10))._measures.solution, []
    for size in 10**6, 200:
        monkeypatch.setattr(Rows, "slabs", lambda rows, *_, size=size, slabs=Rows.slabs, **__: slabs(rows, size))
        fitted = residuals.Residuals(solution)
        drawn.append(fitted.redrawn(fitted.theta, np.random.default_rng(0)).rows.values)
        monkeypatch.undo()
    assert np.array_equal(*drawn)
