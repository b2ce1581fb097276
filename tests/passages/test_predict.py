"""Predictions from a saved tree or covariate model: their intervals, their flags, and what is refused."""

import json
import re

import numpy as np
import polars as pl
import pytest

import itemlab
from itemlab import InputError
from itemlab.cli.main import main
from tests.support.puzzles import planted, puzzles
from tests.support.simulation import simulate

QUICK = {"permutations": 19, "repeats": 1, "draws": 10}
# As format version 1 is written. Every later release must open it.
STORED = {
    "format": "itemlab-tree",
    "format_version": 1,
    "outcome": {"name": "testlet_sd", "is_sd": True},
    "model": {"name": "2pno", "link": "probit", "testlet_effect": "additive"},
    "predictors": [
        {"name": "x", "kind": "numeric", "low": 0, "high": 10},
        {"name": "theme", "kind": "nominal", "levels": ["Health", "Media"]},
    ],
    "nodes": [
        {
            **{"node": 1, "n": 30, "mean": 0.5, "sd": 0.3, "margin": 0.4, "otherwise": "left"},
            "splits": [
                {"predictor": "x", "improvement": 1, "association": 1, "cut": 5, "at_most_goes": "left"},
                {"predictor": "theme", "improvement": 1, "association": 0.5, "left": ["Health"], "right": ["Media"]},
            ],
        },
        {"node": 2, "n": 20, "mean": 0.25, "sd": 0.1, "margin": 0.5, "splits": []},
        {"node": 3, "n": 10, "mean": 1.0, "sd": 0.1, "margin": 0.25, "splits": []},
    ],
}


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """Forty passages, of which those with an 'if' are dependent."""
    folder = tmp_path_factory.mktemp("chain")
    data = simulate(5, 500, [0.1, 1.6] * 20)
    data.wide().write_csv(folder / "responses.csv")
    data.items().write_csv(folder / "items.csv")
    puzzles(5, 40).write_csv(folder / "passages.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        reading = ["responses.csv", "--items", "items.csv"]
        main(["analyze", *reading, "--model", "rasch", "--passages", "passages.csv", "-o", "analysis"])
        main(["features", "passages.csv", "-o", "features"])
        main(["fit", *reading, "--model", "1pno", "-o", "fit"])
    return folder


@pytest.mark.parametrize("model", ["tree", "covariate_model"])
def test_intervals_hold_new_passages(model):
    covered = []
    for seed in range(6):
        fit = itemlab.fit_tree(planted(seed), outcome="y", permutations=0, repeats=1, folds=5)
        new = planted(100 + seed, 300)
        predicted = itemlab.predict(new.drop("y"), model=getattr(fit, model)).predictions
        covered.append(new["y"].is_between(predicted["predicted_low"], predicted["predicted_high"]).mean())
    assert 0.92 < np.mean(covered) < 0.98


def test_a_stored_tree_routes_and_flags():
    new = pl.DataFrame(
        {
            "testlet": list("ABCDE"),
            "X": [5, 12, None, None, 6],
            "theme": ["Media", "media", "MEDIA", "Sport", None],
        }
    )
    assert itemlab.predict(new, model=STORED).predictions.rows() == [
        ("A", 0.25, 0.0, 0.75, None, 2),
        ("B", 1.0, 0.75, 1.25, "x is 12, outside 0 to 10", 3),
        ("C", 1.0, 0.75, 1.25, "x is blank", 3),
        ("D", 0.25, 0.0, 0.75, "theme Sport is new; x is blank", 2),
        ("E", 1.0, 0.75, 1.25, None, 3),
    ]
    with pytest.raises(InputError, match="needs x"):
        itemlab.predict(new.drop("X"), model=STORED)
    with pytest.raises(InputError, match="a number for x, but testlet A"):
        itemlab.predict(new.with_columns(X=pl.lit("few")), model=STORED)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "Upgrade itemlab"),
        ("itemlab-tree", "other", "not a tree or a covariate model"),
        ('"node": 3', '"node": 4', "node 3 is missing"),
        ('"cut": 5', '"cut": "5"', "a cut is '5'"),
        ('"mean": 1.0', '"mean": NaN', "a mean is nan"),
        ('"predictor": "x"', '"predictor": "w"', "'w' is missing or unknown"),
        ('"right": ["Media"]', '"right": ["Health"]', "does not match its levels"),
        ('"link"', '"lnk"', "its model is not whole"),
        ("[]}]}", "[", "cut short"),
    ],
)
def test_a_newer_or_damaged_tree_is_refused(tmp_path, old, new, message):
    (tmp_path / "tree.json").write_text(json.dumps(STORED).replace(old, new))
    with pytest.raises(InputError, match=message):
        itemlab.predict(planted(1), model=tmp_path)


def test_popularity_needs_the_same_counts():
    counts = pl.DataFrame({"word": ["speak", "follow"], "count": [50, 3]})
    found = itemlab.features(puzzles(1, 30), word_counts=counts, columns=planted(1, 30).select("testlet", "y"))
    fit = itemlab.fit_tree(found, outcome="y", predictors="popularity", prune="none", **QUICK)
    with pytest.raises(InputError, match="word_counts="):
        itemlab.predict(puzzles(1, 30), model=fit)
    again = itemlab.predict(puzzles(1, 30), model=fit, word_counts=counts).predictions
    assert again["predicted"].to_list() == fit.fitted["fitted"].to_list()


@pytest.mark.parametrize(("name", "column"), [("SD", "testlet_sd"), ("rating", "predicted"), ("variance", "predicted")])
def test_only_an_sd_is_called_one(name, column):
    fit = itemlab.fit_tree(planted(1, 40).rename({"y": name}), outcome=name, **QUICK)
    assert (fit.covariate_model is None) == (fit.nodes["colour"][0] is None) == (name == "variance")
    for model in filter(None, [fit.tree, fit.covariate_model]):
        assert itemlab.predict(planted(2, 3), model=model).predictions.columns[1] == column


def test_a_covariate_model_of_noise_says_so_and_never_overflows():
    model = itemlab.fit_tree(planted(1, 40, step=0), outcome="y", **QUICK).covariate_model
    far = itemlab.predict(planted(2, 2).with_columns(z=pl.Series([1e9, -1e9])), model=model)
    assert "This covariate model was not shown to predict" in repr(far)
    assert np.isfinite(far.predictions[:, 1:4].to_numpy()).all() and far.summary["n_unlike"] == 2


def test_codes_with_leading_zeros_are_known_again():
    frame = planted(1, 40).with_columns(x=pl.when(pl.col("x") > 0).then(pl.lit("01")).otherwise(pl.lit("02")))
    fit = itemlab.fit_tree(frame, outcome="y", nominal="x", **QUICK)
    assert itemlab.predict(frame, model=fit).predictions["leaf"].equals(fit.fitted["leaf"])
    assert itemlab.predict(frame, model=fit.covariate_model).summary["n_unlike"] == 0


def test_the_diagram_has_the_leaves_that_predictions_name(tmp_path):
    table = pl.DataFrame({"words": range(100, 400, 10), "sd": [0.3] * 15 + [0.9] * 15})
    tree = itemlab.fit_tree(table, outcome="sd", permutations=0, repeats=1)
    page = (tree.write(tmp_path) / "report.html").read_text(encoding="utf-8")
    new = pl.DataFrame({"testlet": ["Short", "Long"], "words": [120, 350]})
    for leaf, sd in itemlab.predict(new, model=tree).predictions["leaf", "testlet_sd"].rows():
        assert f"leaf {leaf} mean {sd:.2f}" in " ".join(re.sub("<[^>]*>", " ", page).split())
