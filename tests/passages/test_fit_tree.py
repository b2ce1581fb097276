"""What `fit_tree` finds in noise and in planted rules, and what it refuses."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import polars as pl
import pytest

import itemlab
from itemlab import InputError
from itemlab.passages.tree.selection import TreeProcedure
from tests.support.puzzles import planted

QUICK = {"permutations": 19, "repeats": 1, "jobs": 1}


def grown(frame, **settings):
    return itemlab.fit_tree(frame, **{"outcome": "y", "prune": "none", "permutations": 0, "repeats": 1} | settings)


def test_noise_gives_the_root_and_flatters_the_published_procedure():
    tables = [planted(seed, step=0).with_columns(-pl.col("y")) for seed in range(40)]
    fits = [itemlab.fit_tree(frame, outcome="y", **QUICK) for frame in tables]
    assert sum(fit.summary["n_leaves"] > 1 for fit in fits) <= 2
    assert all(fit.summary["p_value"] == 1 for fit in fits if fit.summary["r2_cv"] <= 0)
    assert repr(fits[0]).startswith("No feature predicts y")
    published = itemlab.fit_tree(tables[0], outcome="y", prune="training", child_rule="allowed", **QUICK)
    assert published.summary["r2_training"] > 0.4 > 0 > published.summary["r2_cv"]
    assert published.permutations["r2_training"].median() > 0.4
    assert "optimistic" in repr(published)


def test_a_planted_rule_is_found_in_its_block_and_survives_the_error():
    frame = planted(1).with_columns(error=0.03)
    blocks = {"a": ["z"], "b": ["x", "count"], "c": ["theme"]}
    fit = itemlab.fit_tree(frame, outcome="y", se="error", blocks=blocks, draws=20, **QUICK)
    assert (fit.summary["variables"], fit.summary["p_value"], len(fit.rivals)) == (["x"], 0.05, 6)
    assert abs(fit.splits["cut"][0]) < 0.1
    assert fit.nodes["split_survives"][0] == 1
    assert fit.nodes["colour"].to_list()[1:] == ["blue" if fit.nodes["mean"][1] < 0.5 else "yellow", "red"]
    tree, linear, mean = fit.errors["rmse"]
    assert 0.08 < tree < linear < mean
    noisy = itemlab.fit_tree(frame.with_columns(error=2.0), outcome="y", se="error", draws=20, **QUICK)
    assert noisy.nodes["split_survives"][0] < 0.3


@pytest.mark.parametrize("n", [3, 7])
@pytest.mark.parametrize("prune", ["cv", "training"])
def test_a_handful_of_cases_gives_a_report_and_no_claim(tmp_path, n, prune):
    fit = itemlab.fit_tree(planted(1, n), outcome="y", prune=prune, **QUICK)
    fit.write(tmp_path)
    assert (fit.summary["supported"], fit.summary["p_value"]) == (False, 1)


def test_a_covariate_model_needs_more_cases_than_terms():
    noise = {f"v{k}": np.random.default_rng(k).normal(size=14) for k in range(10)}
    fit = itemlab.fit_tree(planted(1, 14).with_columns(**noise), outcome="y", **QUICK)
    assert (fit.covariate_model, fit.errors["method"].to_list()) == (None, ["tree", "mean"])
    assert "15 terms, and these cases allow 9" in fit.summary["read"][-1]


def test_sds_of_zero_without_errors_do_not_upset_the_covariate_model():
    frame = planted(1, 60).with_columns(y=pl.when(pl.int_range(60) > 2).then("y").otherwise(0.0))
    _, linear, mean = itemlab.fit_tree(frame, outcome="y", **QUICK).errors["rmse"]
    assert linear < mean


def test_the_headline_doubts_a_feature_that_the_error_removes():
    frame = planted(1, step=1, noise=0.01).with_columns(y=pl.col("y") + 0.04 * (pl.col("z") > 0), error=0.15)
    frame = frame.with_columns(pl.col("x", "z").sign())
    fit = itemlab.fit_tree(frame, outcome="y", se="error", draws=20, **QUICK)
    assert fit.summary["variables"] == ["x", "z"]
    assert "A tree on x predicts" in repr(fit) and "Its use of z may be chance." in repr(fit)


def test_a_row_of_totals_is_refused():
    with pytest.raises(InputError, match="row 100: the row Total is not a case"):
        grown(planted(1).with_columns(pl.col("testlet").replace("T100", "Total")))


def test_a_feature_that_splits_alike_is_named():
    fit = itemlab.fit_tree(planted(1).with_columns(-pl.col("y"), twin=pl.col("x") ** 3), outcome="y", **QUICK)
    assert fit.summary["variables"] == ["x"]
    assert "could almost as well be on twin" in repr(fit)


def test_jobs_and_units_change_nothing():
    frame = planted(2).with_columns(error=0.05)
    one, two = (itemlab.fit_tree(frame, outcome="y", se="error", draws=10, **QUICK | {"jobs": k}) for k in (1, 2))
    assert one.summary == two.summary
    assert all(table.equals(two.tables()[name]) for name, table in one.tables().items())
    moved = itemlab.fit_tree(frame.with_columns(pl.col("y") * 1e-5 - 1), outcome="y", **QUICK)
    assert moved.fitted["leaf"].equals(one.fitted["leaf"])
    assert moved.summary["r2_cv"] == pytest.approx(one.summary["r2_cv"])


def test_names_and_restated_outcomes_are_no_predictors():
    frame = planted(3).with_columns(title="On " + pl.col("testlet"), y_low=pl.col("y") - 0.1, variance=pl.col("y") ** 2)
    fit = grown(frame.with_columns(y=pl.when(pl.int_range(100) > 0).then(-pl.col("y"))))
    assert fit.summary["blocks"] == {"other": ["x", "z", "count"], "theme": ["theme"]}
    assert "title, y_low and variance" in fit.summary["read"][1]
    assert (len(fit.fitted), fit.summary["n_cases"], fit.fitted["reason"][0]) == (100, 99, "the outcome is blank")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"outcome": "sd"}, "no column named sd"),
        ({"outcome": "theme"}, "row 1: theme should be a number"),
        ({"predictors": "x,y"}, "y is the outcome"),
        ({"predictors": "x,w"}, "no column named w"),
        ({"blocks": {"a": ["x"], "b": ["X"]}}, "x is in the blocks a and b"),
        ({"ordinal": {"theme": ["Media", "Health"]}}, "theme is Nature, which its order lacks"),
        ({"folds": 2}, "folds must be a whole number from 3"),
        ({"folds": "x"}, "x has 100 folds"),
        ({"permutations": 5}, "permutations must be 0 or"),
        ({"prune": "all"}, "prune must be one of"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(InputError, match=message):
        grown(planted(1), **settings)


def test_permutations_give_the_same_digits_in_another_process():
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    frame = pl.DataFrame({"x": x, "kind": rng.choice(["a", "b", "c"], 60), "y": (x > 0) + rng.normal(size=60)})
    options = {"outcome": "y", "predictors": ["x", "kind"], "permutations": 39, "prune": "training"}
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as executor:
        assert (
            itemlab.fit_tree(frame, executor=executor, **options).summary == itemlab.fit_tree(frame, **options).summary
        )


def test_shuffles_that_are_only_bounded_leave_the_p_value_as_it_is(monkeypatch):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(500, 2))
    frame = pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": rng.normal(5 + (x[:, 0] > 0))})
    options = {"outcome": "y", "permutations": 59, "repeats": 1}
    bounded = itemlab.fit_tree(frame, **options)
    floors = []

    def checked(procedure, y, held_out=TreeProcedure.held_out):
        predicted = held_out(procedure, y)
        floor = procedure.least_held_out_error(y)
        floors.append(floor <= np.mean((predicted - y) ** 2) + 1e-12)
        if len(floors) == 1:
            assert floor / 2 < procedure.least_held_out_error(y, enough=floor / 2) < floor
        return predicted

    monkeypatch.setattr("itemlab.passages.tree.validation._MANY_CASES", 10**6)
    monkeypatch.setattr(TreeProcedure, "held_out", checked)
    whole = itemlab.fit_tree(frame, **options)
    assert len(floors) == 60 and all(floors)
    assert bounded.summary["p_value"] == whole.summary["p_value"] == 1 / 60
    assert bounded.permutations.equals(whole.permutations.head(39))
