"""`Bank`: the curves that it gives the engine, from a sound file or a damaged one."""

import copy

import numpy as np
import polars as pl
import pytest

import itemlab
from tests.bank.stored_files import RELEASED, stored


def test_a_bank_gives_the_engine_the_parameters_of_its_fit():
    responses = itemlab.read_responses(RELEASED / "responses.csv", RELEASED / "items.csv")
    for options in {}, {"model": "rasch"}, {"model": "3pno", "testlet_effect": "additive"}, {"model": "graded"}:
        fit = itemlab.fit_irt(responses, jobs=1, **options)
        bank, engine = itemlab.read_calibration(fit), fit._fitted.operational
        items, params = bank.curves(bank.operational, *bank.population)
        np.testing.assert_allclose(params, engine.params, atol=1e-3)  # a variance of 0 is 1e-8 there
        assert (items.family == engine.items.family).all() and (items.step == engine.items.step).all()


def field_paths(node, path=()):
    for key in node if isinstance(node, dict) else range(min(len(node), 3)) if isinstance(node, list) else ():
        yield (*path, key)
        yield from field_paths(node[key], (*path, key))


@pytest.mark.parametrize("run", ["fit", "rasch-summed"])
def test_damage_anywhere_is_refused_or_changes_no_curve(run):
    whole = stored(run)
    params = itemlab.read_calibration(whole).curves()[1]
    for *parents, last in field_paths(whole):
        for damage in "gone", float("nan"), "text":
            node = document = copy.deepcopy(whole)
            for key in parents:
                node = node[key]
            if damage != "gone":
                node[last] = damage
            elif isinstance(node, dict) and last != "summed":
                del node[last]
            try:
                bank = itemlab.read_calibration(document)
            except itemlab.InputError:
                continue
            assert np.array_equal(bank.curves()[1], params), (parents, last, damage)


def test_a_field_that_a_user_added_outlives_scale_and_link():
    old = stored("v3-linked")
    old["links"][0]["approved_by"] = "the board"
    scaled = itemlab.scale(old, slope=10, intercept=500)
    linked = itemlab.link(RELEASED / "responses.csv", scaled, items=RELEASED / "items.csv", jobs=1)
    assert linked.calibration["links"][0]["approved_by"] == "the board"


def test_a_bank_names_its_model_in_words():
    table = pl.DataFrame({"item": ["Q1", "Q2"], "a": [2.0, 1.0], "b": [0.5, -1.0]})
    assert repr(itemlab.read_calibration(table)).endswith("under the 2PL model.")
    bank = itemlab.read_calibration(table.with_columns(testlet=pl.lit("T"), testlet_sd=0.5), testlet_effect="scaled")
    assert repr(bank).endswith("the 2PL model with testlet effects that are multiplied by each item's slope.")
