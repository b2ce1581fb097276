"""Rater agreement, and the counts of what was received."""

import numpy as np
import polars as pl
import pytest

import itemlab
from tests.classical.test_agreement import FIRST, SECOND


def long(**raters):
    return pl.concat(
        pl.DataFrame({"sample": np.arange(len(ratings)), "rater": name, "rating": ratings})
        for name, ratings in raters.items()
    )


def test_agreement_matches_r_on_numbers_and_on_words():
    """R's psych, as in tests/classical/test_agreement.py."""
    words = np.array(["none", "some", "most", "all"])
    for rows, scale in (
        (long(a=FIRST / 2 + 1, b=SECOND / 2 + 1), None),
        (long(Teacher=words[FIRST], b=words[SECOND]), "none,some,most,all"),
    ):
        result = itemlab.agreement(rows, scale=scale, criterion={"kappa": 0.6, "icc": 0.7})
        assert result.agreement.select(
            "kappa", "kappa_low", "kappa_linear", "kappa_quadratic_high", "icc", "icc_low"
        ).row(0) == pytest.approx(
            (0.5471698113, 0.4101379133, 0.6729927007, 0.8809946090, 0.7866598124, 0.6893859796), abs=1e-9
        )
        assert result.agreement.select("n_agree", "kappa_band", "icc_band", "missed").row(0) == (
            56,
            "moderate",
            "excellent",
            "kappa",
        )
    assert itemlab.agreement(rows).agreement.select("kappa", "icc").row(0) == (pytest.approx(0.5471698113), None)


def test_the_teacher_is_paired_with_one_rater_drawn_by_seed():
    rows = long(teacher=np.arange(400) % 3, same=np.arange(400) % 3, other=(np.arange(400) + 1) % 3)
    shares = [
        itemlab.agreement(ordered, seed=seed).agreement["agreement"].item()
        for ordered, seed in ((rows, 0), (rows.reverse(), 0), (rows, 1))
    ]
    assert shares[0] == shares[1] != shares[2] and 42 < shares[0] < 58


def test_options_of_a_multi_select_item_are_items():
    row = itemlab.agreement(long(a=["A|B", "C", "none"] * 10, b=["b; a", "B|C", "none"] * 10)).agreement.row(
        0, named=True
    )
    assert (row["n_samples"], row["n_pairs"], row["n_agree"]) == (30, 90, 80)


def test_copies_of_an_item_do_not_narrow_the_interval():
    once = long(a=FIRST, b=SECOND)
    widths = [
        itemlab.agreement(rows).agreement.select(pl.col("kappa_high") - pl.col("kappa_low"))[0, 0]
        for rows in (once, pl.concat(once.with_columns(item=k) for k in range(9)))
    ]
    assert 0.6 < widths[1] / widths[0] < 1.5


def test_what_was_received_is_counted_by_reason_and_column():
    ratings = long(teacher=FIRST[:60], scorer=SECOND[:50]).filter(
        (pl.col("sample") != 0) | (pl.col("rater") != "teacher")
    )
    samples = pl.DataFrame({"sample": range(80), "student": range(80), "reason": [None] * 77 + ["illegible"] * 3})
    students = pl.DataFrame({"student": [k for k in range(80) if k not in (5, 70)]}).with_columns(
        state=pl.col("student") % 2
    )
    observations = pl.DataFrame({"student": [1, 2, 5, 3], "usable": ["yes", None, None, "No"]})
    result = itemlab.agreement(ratings, samples=samples, students=students, observations=observations, by="state")
    assert result.counts.filter(kind="samples", by="(all)").select(pl.coalesce("reason", "status"), "n").rows() == [
        ("received", 80),
        ("usable", 48),
        ("dropped", 32),
        ("illegible", 3),
        ("no matching student record", 2),
        ("no rating by teacher", 1),
        ("no second rating", 10),
        ("no task was rated", 16),
    ]
    assert result.agreement.select("value", "n_pairs").rows() == [("(all)", 48), ("0", 24), ("1", 24)]
    assert result.counts.filter(kind="observations", by="(all)")["n"].to_list() == [4, 2, 2, 1, 1]


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (long(a=["1", "2", "x"], b=["1", "2", "2"]), {}, "row 3: the rating x is not a number"),
        (long(a=[1, 2, 9], b=[1, 2, 2]), {"scale": "1,2,3"}, "rating 9 is not on the scale"),
        (pl.concat([long(a=[1, 2])] * 2), {}, "rows 1 and 3 are both for sample 0"),
        (long(a=[1, 2], b=[1, 2]), {"reference": "c"}, "no rater or role c"),
        (long(a=[1, 2], b=[1, 2]), {"criterion": {"agreement": 0.8}}, "a percentage"),
        (long(a=[1, 2], b=[1, 2]), {"by": "grade"}, "No column is named grade"),
    ],
)
def test_unusable_ratings_and_options_are_refused(rows, options, cause):
    with pytest.raises(itemlab.InputError, match=cause):
        itemlab.agreement(rows, **options)


def test_a_word_is_one_category_in_every_item():
    """Item y never gets the first word, which must not shift its other two."""
    words, first, second = np.array(["absent", "partial", "present"]), np.array(FIRST) % 3, np.array(SECOND) % 3
    rows = pl.concat(
        pl.DataFrame(
            {"sample": range(len(ratings)), "item": item, "rater": rater, "rating": words[np.maximum(ratings, least)]}
        )
        for item, least in (("x", 0), ("y", 1))
        for rater, ratings in (("a", first), ("b", second))
    )
    found, scaled = (itemlab.agreement(rows, scale=scale).agreement for scale in (None, list(words)))
    assert found["kappa"].to_list() == pytest.approx(scaled["kappa"].to_list())
    assert found["icc"].to_list() == [None, None, pytest.approx(scaled["icc"][2])]


def test_a_row_of_sums_is_not_a_sample():
    with pytest.raises(itemlab.InputError, match="row 3: Total looks like a row of sums"):
        itemlab.agreement(samples=pl.DataFrame({"sample": ["1", "2", "Total"]}))


def test_a_code_for_a_missing_rating_is_not_a_score():
    rows = pl.DataFrame({"sample": [1, 1, 2, 2, 3, 3], "rater": list("ababab"), "rating": [1, 1, 2, 3, 3, 99]})
    with pytest.raises(itemlab.InputError, match="row 6: the rating 99 is far from the others"):
        itemlab.agreement(rows)
    assert itemlab.agreement(rows, scale="1,2,3,99").agreement["n_pairs"][0] == 3


def test_an_item_named_only_in_the_first_of_merged_cells_is_refused():
    rows = pl.DataFrame({"sample": 1, "item": ["ideas", None], "rater": ["a", "b"], "rating": [1, 2]})
    with pytest.raises(itemlab.InputError, match="row 2: the item is blank"):
        itemlab.agreement(rows)


def test_the_bands_are_attributed_and_dropped_cases_are_advised_on_only_if_there_are_any(tmp_path):
    def page(rows, name):
        return (itemlab.agreement(rows).write(tmp_path / name) / "report.html").read_text(encoding="utf-8")

    complete = page(long(a=FIRST, b=SECOND), "complete")
    assert "moderate by the bands of Landis and Koch" in complete and "excellent by the bands of Cicchetti" in complete
    assert "cases were dropped" not in complete
    assert "cases were dropped" in page(long(a=FIRST, b=SECOND[:50]), "dropped")
