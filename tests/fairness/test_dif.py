"""Item-level DIF."""

import numpy as np
import polars as pl
import pytest

import itemlab
from itemlab.cli.main import main
from itemlab.fairness.dif import flag_rule
from itemlab.fairness.dif.item_tests import logistic
from itemlab.fairness.dif.item_tests.comparisons import p_value
from tests.support.group_simulation import read, study, two_groups


def shared(reference_data, name, **groups):
    folder = reference_data / name
    return itemlab.dif(
        itemlab.read_responses(folder / "responses.csv", folder / "items.csv"),
        groups=groups,
        exclusions="none",
        purify=False,
    )


@pytest.mark.parametrize(
    ("name", "column", "reference"),
    [("pisa2009-read", "female", 0), ("pisa2009-read", "migra", 0), ("verbal-aggression-binary", "gender", "male")],
)
def test_matches_r(reference_data, name, column, reference):
    """R's glm and mantelhaen.test, to the 1e-5 that the data's notes ask for."""
    expected = pl.read_csv(reference_data / name / "expected" / f"dif-{column}.csv")
    found = shared(reference_data, name, **{column: reference}).comparisons
    for column in expected.drop("^deviance.*$").iter_columns():
        if column.dtype.is_numeric():
            np.testing.assert_allclose(
                found[column.name].to_numpy(), column.to_numpy(), rtol=0, atol=1e-5, err_msg=column.name
            )
        else:
            assert found[column.name].to_list() == column.to_list()


def test_polytomous_items_match_r_and_the_formulas(reference_data):
    """The regressions are from MASS 7.3-66's polr, whose quasi-Newton search is good to about 1e-5."""
    found = shared(reference_data, "verbal-aggression", gender="male").comparisons
    data = pl.read_csv(reference_data / "verbal-aggression" / "responses.csv")
    total, focal = data.select(found["item"].to_list()).to_numpy().sum(axis=1), (data["gender"] == "female").to_numpy()
    for item, expected in {
        "S1WantCurse": (6.100200113, 8.210519187, 0.6655426107, 0.2709754669, 0.05243258176),
        "S2DoCurse": (15.72491403, 17.06650027, -1.098639038, 0.2821304492, -0.05015633776),
        "S3DoShout": (0.5834400292, 2.00236513, -0.3473844169, 0.447834626, -0.06137297182),
    }.items():
        row = found.filter(item=item)
        assert row.select("chi2_uniform", "chi2_combined", "m1_group", "m1_group_se", "m2_interaction").row(
            0
        ) == pytest.approx(expected, abs=1e-4)
        y = data[item].to_numpy()
        strata = [(y[at_score], focal[at_score]) for x in set(total) if 0 < focal[at_score := total == x].mean() < 1]
        excess = sum(y[g].sum() - g.sum() * y.mean() for y, g in strata)
        variance = sum(g.sum() * (~g).sum() * y.var() / (len(y) - 1) for y, g in strata)
        smd = np.average([y[g].mean() - y[~g].mean() for y, g in strata], weights=[g.sum() for _, g in strata])
        assert row.select("mh_chi2", "smd").row(0) == pytest.approx((excess**2 / variance, smd))
    assert found.filter(item="S2DoCurse").select("ets_class", "favours", "mh_delta").row(0) == ("C", "male", None)


def test_the_published_p_values_and_classes(reference_data):
    for row in pl.read_csv(reference_data.parent / "papers" / "dlm_dif_flagged.csv").iter_rows(named=True):
        p = p_value(np.array(row["chi2"]), row["df"])
        assert ("<0.001" if p < 0.001 else f"{p:.3f}") == row["p_printed"]
        for name, cuts in ("zumbo_thomas", flag_rule.ZUMBO_THOMAS), ("jodoin_gierl", flag_rule.JODOIN_GIERL):
            assert "ABC"[flag_rule.effect_class(np.array(row["delta_r2"]), cuts)] == row[name]


def test_large_dif_against_a_small_group_is_flagged_though_r2_misses_it():
    result = study(*two_groups(1, 6000, harder={5: 1.3}, n_focal=400))
    (row,) = result.comparisons.filter("flagged").iter_rows(named=True)
    assert (row["item"], row["ets_class"], row["jg_uniform"], row["direction"]) == (
        "I06",
        "C",
        "A",
        "favours reference",
    )
    points = result.curves.drop_nulls("observed")
    assert points["n"].min() >= 10
    for group, n in ("reference", 6000), ("focal", 400):
        observed, line = points.filter(group=group), result.curves.filter(group=group).drop_nulls("fitted")
        assert observed["n"].sum() == n
        fitted = np.interp(observed["matching_score"], line["matching_score"], line["fitted"])
        assert np.average(fitted, weights=observed["n"]) == pytest.approx(row[f"mean_{group}"], abs=0.01)


@pytest.mark.parametrize("match", ["total", "ability"])
def test_a_copied_item_is_named_and_changes_no_other_result(match):
    test, group = two_groups(4, 700, harder={5: 1.0})
    test.scores[:, -1] = test.scores[:, 0]
    copied = study(test, group, match=match)
    assert any(f"I01 and {test.names[-1]} all but repeat" in finding for finding in copied.summary["findings"])
    said = " ".join(copied.summary["findings"])
    assert "left out of this study's totals" in said and "raw scores count both" not in said
    assert copied.reliability["n_items"].to_list() == pytest.approx([31] * 3)
    test.scores[:, -1] = np.nan
    clean = study(test, group, match=match)
    for column in "mh_delta", "chi2_combined":
        np.testing.assert_allclose(copied.comparisons[column][:-1], clean.comparisons[column][:-1], atol=1e-6)
    np.testing.assert_allclose(copied.passages["shift"], clean.passages["shift"], atol=1e-6)


def test_crossing_curves_are_put_in_words():
    test, group = two_groups(2, 2000, gap=0)
    test.scores[:, 0] = np.random.default_rng(0).logistic(size=4000) < np.where(group == "focal", 2.5, 0.3) * test.theta
    direction = study(test, group).comparisons["direction"][0]
    assert direction.startswith("favours focal above a score of 1") and direction.endswith("and reference below")


def test_the_ledger_gives_the_first_reason_and_no_result():
    test, group = two_groups(3, 200, n_testlets=2)
    test.scores[299:, 0], test.scores[:299, 0] = np.nan, 1  # 99 focal responses, and too easy as well
    test.scores[:, 1] = np.arange(400) % 25 > 0  # .96
    test.scores[200:, 2] = np.arange(200) >= 5  # .975 in one group
    test.scores[:, 3] = np.arange(400) % 20 > 0  # .95 exactly
    options = {"persons": {"x": np.arange(400) % 7}, "match": "x"}
    rows = study(test, group, **options).comparisons
    assert [reason and reason.split()[0] for reason in rows["excluded"][:5]] == ["fewer", "overall", "a", None, None]
    assert rows.head(3).select("flagged", "ets_class", "chi2_uniform").null_count().row(0) == (3, 3, 3)
    assert study(test, group, exclusions="none", **options).comparisons["excluded"].drop_nulls().to_list() == [
        "all scores are equal"
    ]


def test_outlying_matching_scores_are_not_taken_for_separation():
    test, group = two_groups(4, 300, n_testlets=3)
    x = test.scores.sum(axis=1)
    outliers = [0, 1, 300]
    x[outliers], test.scores[outliers] = 100_000, 1
    rows = study(test, group, {"x": x}, match="x", exclusions="none").comparisons
    x[outliers] = 1_000  # where a right answer is just as certain
    expected = study(test, group, {"x": x}, match="x", exclusions="none").comparisons
    assert not rows["separation"].any()
    assert rows["m1_group"].to_list() == pytest.approx(expected["m1_group"].to_list(), abs=1e-5)


def test_the_regressions_series_are_as_exact_as_they_claim():
    for x in np.linspace(0, 1, 101):
        assert logistic._log1p_to_one.py_func(x) == pytest.approx(np.log1p(x), rel=1e-14, abs=0)
        assert logistic._exp_of_negative.py_func(64 * x) == pytest.approx(np.exp(-64 * x), rel=1e-12, abs=0)


def test_separation_is_reported_as_such():
    test, group = two_groups(4, 300, n_testlets=3)
    test.scores[300:, 0] = 0
    x = np.arange(600) % 10
    test.scores[:, 1] = x > 4
    test.scores[300:, 2] = x[300:] > 4
    rows = study(test, group, {"x": x}, match="x", exclusions="none").comparisons
    assert rows["separation"].to_list() == [True] * 3 + [False] * 9
    assert rows.select("m1_group", "mh_delta", "ets_class", "favours", "flagged").row(0) == (
        None,
        None,
        "C",
        "reference",
        True,
    )
    assert rows["chi2_uniform"][0] > 100 and rows["chi2_uniform"][1] == pytest.approx(0, abs=1e-6)
    assert rows["m1_group"][2] is not None and rows["m2_group"][2] is None


def test_a_continuous_score_gives_the_same_tests_on_any_scale():
    test, group = two_groups(5, 400, n_testlets=2)
    first, second = (study(test, group, {"x": x}, match="x").comparisons for x in (test.theta, 5000 + 100 * test.theta))
    for name in "chi2_combined", "mh_delta", "m1_group":
        np.testing.assert_allclose(first[name], second[name], atol=1e-6)


def test_booklets_are_matched_on_ability_and_totals_refused():
    """Most of the focal group took the booklet with the easier passages, so that their totals mislead."""
    test, group = two_groups(6, 2500, gap=0.8, harder={0: 1.0})
    second = np.random.default_rng(0).random(5000) < np.where(group == "focal", 0.8, 0.2)
    test.scores[second, 16:20], test.scores[~second, 20:] = np.nan, np.nan
    result = study(test, group, columns={"role": ["operational"] * 12 + ["field_test"] * 4 + ["operational"] * 16})
    rows = result.comparisons
    assert result.summary["settings"]["match"] == "ability"
    assert rows.filter("flagged")["item"].to_list() == ["I01"]
    assert abs(rows["mh_delta"][1:12].mean()) < 0.25 and abs(rows["mh_delta"][12:16].mean()) < 0.35
    assert result.ability.filter(group="focal")["mean"].item() == pytest.approx(-0.8, abs=0.15)
    with pytest.raises(itemlab.InputError, match="not comparable"):
        study(test, group, match="total")


def test_purification_is_the_default_wherever_it_applies(tmp_path):
    biased = range(0, 40, 4)
    test, group = two_groups(11, 2000, harder=dict.fromkeys(biased, 0.6), n_testlets=10)
    responses, groups = read(test, group, {"score": test.scores.sum(axis=1)}), {"group": "reference"}
    found = itemlab.dif(responses, groups=groups)
    assert found.comparisons["flagged"].sum() == found.comparisons["flagged"][list(biased)].sum() >= 8
    assert itemlab.analyze(responses, groups=groups).summary["dif"]["purified"] == found.summary["purified"]
    published = itemlab.dif(responses, groups=groups, purify=False, items_only=True)
    on_column = itemlab.dif(responses, groups=groups, match="score", items_only=True)
    assert published.comparisons["flagged"].sum() <= 5 and on_column.summary["settings"]["purify"] is False
    np.testing.assert_allclose(on_column.comparisons["mh_delta"], published.comparisons["mh_delta"])

    test.wide().with_columns(group=group).write_csv(tmp_path / "responses.csv")
    test.items().write_csv(tmp_path / "items.csv")
    files = [str(tmp_path / "responses.csv"), "--items", str(tmp_path / "items.csv"), "-o", str(tmp_path / "dif")]
    main(["dif", *files, "--group", "group=reference", "--items-only", "--no-purify"])
    assert pl.read_csv(tmp_path / "dif" / "dif.csv")["flagged"].equals(published.comparisons["flagged"])


def test_chance_flags_in_many_small_groups_do_not_empty_the_matching_score():
    test, group = two_groups(12, 2000, n_focal=2400)
    group[2000:] = [f"small {k % 20}" for k in range(2400)]
    result = study(test, group, items_only=True)
    assert result.comparisons.filter("flagged")["item"].n_unique() > 12
    assert len(result.summary["purified"]["group"]) <= 4


def test_purification_keeps_half_of_the_items_and_says_so():
    harder = {k: 1.2 * (-1) ** k for k in range(10)}
    result = study(*two_groups(13, 2000, harder=harder, n_testlets=4), items_only=True)
    assert len(result.summary["purified"]["group"]) == 8
    assert [note.code for note in result.summary["notes"]] == ["purification_stopped"]


@pytest.mark.parametrize("match", ["total", "ability"])
def test_purification_clears_the_other_items(match):
    test, group = two_groups(7, 2500, gap=0, harder=dict.fromkeys([0, 4, 8, 12, 16], 1.5), n_testlets=5)
    unpurified, pure = (study(test, group, match=match, purify=purify, items_only=True) for purify in (False, True))
    clean = ~np.isin(np.arange(20), [0, 4, 8, 12, 16])
    assert unpurified.comparisons["mh_delta"].filter(clean).mean() > 0.5
    assert abs(pure.comparisons["mh_delta"].filter(clean).mean()) < 0.15
    assert pure.summary["purified"] == {"group": ["I01", "I05", "I09", "I13", "I17"]}


def test_subjects_and_years_have_separate_scores():
    """The same persons in two years. The score may come in the long file, in a long persons file or in columns."""
    test, group = two_groups(8, 300, n_testlets=4)
    group, subject = np.tile(group[150:450], 2), ["ela"] * 8 + ["Math"] * 8
    totals = {"ela": test.scores[:, :8].sum(axis=1), "math": test.scores[:, 8:].sum(axis=1)}
    expected = study(test, group, columns={"subject": subject}).comparisons
    wide = test.wide().with_columns(person=np.tile(np.arange(300), 2), year=np.repeat([2019, 2020], 300))
    persons = wide.select("person", "year", group=pl.Series(group))
    by_subject = pl.concat(persons.with_columns(subject=pl.lit(name), x=total) for name, total in totals.items())
    long = wide.unpivot(index=["person", "year"], variable_name="item", value_name="score")
    named = long.with_columns(subject=pl.when(pl.col("item") < "I09").then(pl.lit("ela")).otherwise(pl.lit("math")))
    for responses, more in (
        (long, by_subject),
        (wide, persons.with_columns(x_ELA=totals["ela"], x_math=totals["math"])),
        (named.join(by_subject.drop("group"), on=["person", "year", "subject"]), persons.drop("year").head(300)),
    ):
        read_in = itemlab.read_responses(responses, test.items(subject=subject), persons=more)
        assert read_in.n_persons == 600 and "0 (2020)" in read_in.persons["person"]
        found = itemlab.dif(read_in, groups={"group": "reference"}, match="x").comparisons
        np.testing.assert_allclose(found["chi2_combined"], expected["chi2_combined"], atol=1e-9)


def test_several_variables_and_the_tables_by_grade():
    test, group = two_groups(9, 600, harder={1: 1.5}, n_testlets=4)
    region = np.array(["North", "south ", "SOUTH", "north", "east", "NA"] * 200)
    region[region == "east"] = ["east"] * 60 + ["North"] * 140
    responses = read(test, group, {"region": region}, grade=[10] * 8 + [9] * 8)
    result = itemlab.dif(responses, groups={"group": "Reference", "Region": "north"}, by="grade", items_only=True)
    assert result.groups.filter(variable="region").select("group", "n_persons").rows() == [
        ("North", 540),
        ("east", 60),
        ("south", 400),
        ("(blank)", 200),
    ]
    assert result.flag_summary.select("grade", "n_tested", "n_excluded", "n_ets_c", "focal_least").rows() == [
        ("9", 8, 0, 0, 600),
        ("10", 8, 0, 1, 600),
        ("(all)", 16, 0, 1, 600),
        ("9", 8, 8, 0, 400),
        ("10", 8, 8, 0, 400),
        ("(all)", 16, 16, 0, 400),
    ]
    assert result.groups_compared.filter(grade="(all)").select("n_groups", "n_items").rows() == [(1, 16), (1, 16)]
    assert result.exclusion_summary["percent"].to_list() == [50, 50, None]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"groups": {"sex": "m"}}, "No column named sex"),
        ({"groups": {"group": "m"}}, "its values are focal and reference"),
        ({"groups": {"x": 1}}, "Put its values into bands"),
        ({"match": "group"}, "must be a plain number"),
        ({"match": "x", "purify": True}, "Drop purify=True"),
        ({"by": "grade"}, "no column named grade"),
    ],
)
def test_refusals(options, cause):
    test, group = two_groups(10, 100, n_testlets=2)
    with pytest.raises(itemlab.InputError, match=cause):
        itemlab.dif(read(test, group, {"x": test.theta}), **{"groups": {"group": "reference"}} | options)


def test_a_field_test_item_counts_in_the_total_it_is_matched_on():
    test, group = two_groups(11, 3000, gap=1, harder={31: 1.0})
    result = study(test, group, columns={"role": ["operational"] * 24 + ["field_test"] * 8}, items_only=True)
    rows = result.comparisons
    assert result.summary["settings"]["match"] == "total"
    assert abs(rows["mh_delta"][24:31].mean()) < 0.2 and rows.filter("flagged")["item"].to_list() == ["I32"]
    by_column = study(test, group, {"x": test.scores[:, :25].sum(axis=1)}, match="x", items_only=True).comparisons
    assert rows.drop("^.*q(_.*)?$").row(24) == by_column.drop("^.*q(_.*)?$").row(24)
