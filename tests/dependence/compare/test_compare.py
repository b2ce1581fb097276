"""`compare` on simulated forms."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import itemlab
from itemlab.cli.main import main
from itemlab.dependence.compare.study import reformed_testlets
from tests.dependence.helpers import codes, rng
from tests.support import paths, programmes
from tests.support.simulation import simulate


def verdicts(comparison):
    return dict(comparison.hypotheses.select("hypothesis", "verdict").iter_rows())


def test_the_published_procedure_matches_separate_calibrations():
    data = simulate(81, 800, [0.5] * 4, alone=30)
    comparison = itemlab.compare(data.read(), published=True, draws=5)
    drawn = comparison.regroupings.group_by("configuration").agg("items")
    drawn = {name: [items.split(", ") for items in listed] for name, listed in drawn.iter_rows()}
    assert drawn["reformed"] == [data.names[j:16:4] for j in range(4)]
    groupings = {"original": np.reshape(data.names[:16], (4, 4)).tolist(), **drawn}
    for row in comparison.configurations.iter_rows(named=True):
        name = {"testlet_items": "original", "independent_items": "random"}.get(
            row["configuration"], row["configuration"]
        )
        items = pl.DataFrame({"item": groupings[name]}).with_row_index("testlet").explode("item")
        fit = itemlab.fit_rasch(itemlab.read_responses(data.wide(), items), sum_testlets=name == row["configuration"])
        assert (row["separation"], row["reliability"]) == pytest.approx(
            (fit.summary["person_separation"], fit.summary["person_reliability"]), abs=1e-4
        )
    assert comparison.testlets["phi"][0] == pytest.approx((np.corrcoef(data.scores[:, :4].T).sum() - 4) / 12)
    assert set(verdicts(comparison).values()) == {"not tested"}


def test_dependence_shows_in_phi_q2_and_the_fair_contrast():
    dependent, independent = (
        itemlab.compare(simulate(82, 1000, [v] * 4, alone=20).read(), draws=15) for v in (1.0, 0.0)
    )
    for name in "1a", "3a", "fair":
        assert (verdicts(dependent)[name], verdicts(independent)[name]) == ("supported", "no difference shown")
    assert verdicts(independent)["2b"] in ("negligible difference", "no difference shown")
    assert dependent.testlets["q2_p"].median() < 0.01 < independent.testlets["q2_p"].min()
    assert dependent.testlets["verdict"].to_list() == ["dependent"] * 4
    assert dependent.configurations["reliability_low"].is_not_null().to_list() == [False, False, True, True, True]


def test_a_steep_independent_testlet_is_overfit_but_not_dependent():
    data = simulate(83, 1500, [0.0] * 4, slope=(np.repeat([2.0, 1, 1, 1], 4),) * 2)
    comparison = itemlab.compare(data.read(), draws=5)
    assert comparison.testlets.select("direction", "verdict").row(0) == ("overfit", "negligible")
    assert verdicts(comparison)["2c"] == "no evidence"


@pytest.mark.parametrize("sizes", [[2, 3, 7], [4] * 6, [6, 6]])
def test_reformed_testlets_keep_the_sizes_and_part_mates(sizes):
    testlets = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    groups, testlet_of = reformed_testlets(testlets), np.repeat(range(len(sizes)), sizes)
    assert list(map(len, groups)) == sizes
    assert sorted(np.concatenate(groups)) == list(range(sum(sizes)))
    assert max(np.bincount(testlet_of[group]).max() for group in groups) == {3: 3, 6: 1, 2: 3}[len(sizes)]


def test_the_command_takes_unequal_testlets_graded_items_and_blanks(tmp_path):
    data = simulate(84, 400, [0.6] * 3, size=[2, 3, 5], alone=12, graded=[0, 6, 15])
    data.scores[np.random.default_rng(0).random(data.scores.shape) < 0.03] = np.nan
    data.wide().with_columns(sex=pl.Series(["f", "m"] * 200)).write_csv(tmp_path / "r.csv")
    data.items().write_csv(tmp_path / "i.csv")
    for folder, jobs in ("one", "1"), ("two", "2"):
        main(
            [
                "compare",
                str(tmp_path / "r.csv"),
                "--items",
                str(tmp_path / "i.csv"),
                "--by",
                "sex",
                "--draws",
                "5",
                "--jobs",
                jobs,
                "-o",
                str(tmp_path / folder),
            ]
        )
    assert (tmp_path / "one" / "summary.json").read_bytes() == (tmp_path / "two" / "summary.json").read_bytes()
    assert (
        pl.read_csv(tmp_path / "one" / "configurations.csv")["reliability"].is_between(0.2, 0.9).to_list() == [True] * 5
    )
    assert pl.read_csv(tmp_path / "one" / "sample.csv").select("stratum", "n_persons").rows() == [
        ("all", 400),
        ("f", 200),
        ("m", 200),
    ]


def test_the_example_pools_yans_ten_forms(tmp_path):
    subprocess.run([sys.executable, paths.ROOT / "examples" / "yan_study.py", tmp_path, "5"], check=True)
    testlets = pl.read_csv(tmp_path / "testlets.csv")
    assert len(testlets) == 40
    assert testlets.group_by("number").agg(pl.col("phi").mean()).sort("number")["phi"][1:].is_sorted()
    assert len(pl.read_csv(tmp_path / "configurations.csv")) == 11 * 5


def test_only_the_key_check_says_that_an_option_beats_the_key():
    """On the hard item I01 most choose B, but the ablest choose the key. I02's key should be B."""
    data = simulate(7, 1500, [0.2] * 4, size=5)
    rng = np.random.default_rng(7)
    data.scores[:, 0] = rng.random(1500) < 1 / (1 + np.exp(1.5 - 1.2 * data.theta))
    chosen = np.where(data.scores == 1, "A", rng.choice(list("BCD"), data.scores.shape, p=[0.6, 0.2, 0.2]))
    chosen[:, 1] = np.where(data.scores[:, 1] == 1, "B", rng.choice(list("ACD"), 1500))
    wide = pl.DataFrame(chosen, data.names, orient="row")
    responses = itemlab.read_responses(wide, data.items(key="A"))
    named = itemlab.compare(responses, draws=5).item_fit.drop_nulls("beats_key")
    assert (chosen[:, 0] == "B").sum() > 1.5 * (chosen[:, 0] == "A").sum()
    assert named.select("item", "beats_key").rows() == [("I02", "B")]


def test_compare_says_when_its_gap_holds_a_second_ability():
    test = programmes.nested_abilities(rng(1), 600, 0.0, 0.6)
    assert codes(itemlab.compare(test.read(), draws=5))[1] == "gap_holds_abilities"


def test_the_advice_on_the_items_reliability_agrees_with_hypothesis_1d():
    comparison = itemlab.compare(simulate(82, 200, [1.0] * 3).read(), draws=5)
    for fair, of_1d, advice in (
        ("supported", "contradicted", ["Do not report"]),
        ("supported", "no difference shown", ["by the fair test"]),
        ("no difference shown", "contradicted", []),
    ):
        verdict = pl.col("hypothesis").replace_strict({"fair": fair, "1d": of_1d}, default=pl.col("verdict"))
        page = replace(comparison, hypotheses=comparison.hypotheses.with_columns(verdict=verdict))._repr_html_()
        assert [words for words in ("Do not report", "by the fair test") if words in page] == advice
