"""The statistics of items and options."""

import numpy as np
import polars as pl
import pytest

import itemlab
from itemlab.classical.items import item_statistics


def test_an_options_mean_total_is_its_choosers_mean_raw_score():
    marks = np.random.default_rng(0).integers(0, 2, (60, 4)) * [2.5, 10, 1, 1]
    names, weights = ["Q1", "Q2", "Q3", "Q4"], [1, 1, 3, 1]
    responses = itemlab.read_responses(pl.DataFrame(marks, names), pl.DataFrame({"item": names, "weight": weights}))
    expected = [(marks @ weights)[column == mark].mean() for column in marks.T for mark in np.unique(column)]
    assert item_statistics(responses).options["mean_total"].to_list() == pytest.approx(expected)
