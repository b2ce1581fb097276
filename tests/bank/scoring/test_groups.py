"""`score`'s kept columns and its summaries by school, district and group."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from scipy.special import expit
from scipy.stats import binomtest

import itemlab
from itemlab.cli.main import main

ITEMS, DIFFICULTY = [f"Q{k}" for k in range(20)], np.linspace(-1.5, 1.5, 20)


@pytest.fixture(scope="module")
def bank():
    parameters = pl.DataFrame({"item": ITEMS, "b": DIFFICULTY})
    return itemlab.scale(parameters, slope=50, intercept=500, cuts=[480, 530], levels=["Low", "Mid", "High"])


def pupils(seed=0, theta=None, **columns):
    rng, n = np.random.default_rng(seed), len(next(iter(columns.values())))
    theta = rng.normal(size=n) if theta is None else theta
    answers = pl.DataFrame(1 * (rng.random((n, 20)) < expit(theta[:, None] - DIFFICULTY)), ITEMS)
    return pl.DataFrame({"person": [f"P{k}" for k in range(n)], **columns}).hstack(answers)


def in_schools(sizes, **columns):
    """`sizes` has the number of pupils by district and school."""
    district, school = np.repeat(list(sizes), list(sizes.values()), axis=0).T
    return pupils(district=district, school=school, **columns)


def suppressed(result):
    return set(result.summaries.filter(pl.col("n_persons").is_null())["group"])


@pytest.mark.parametrize("layout", ["wide", "long", "persons file", "read"])
def test_kept_columns_are_copied_as_text_from_any_layout(bank, layout, tmp_path, monkeypatch):
    monkeypatch.setattr("itemlab.responses.streaming.batches.BATCH_BYTES", 1500)
    frame, path = pupils(School=["007", None, "=x"] * 30, grade=["3"] * 90), tmp_path / "responses.csv"
    source, options = path, {}
    if layout == "long":
        frame.unpivot(ITEMS, index=frame.columns[:3], variable_name="item", value_name="score").sort(
            pl.col("person").str.slice(1).cast(int), maintain_order=True
        ).write_csv(path)
    elif layout == "persons file":
        source, options = frame.drop("School", "grade"), {"persons": frame[::-1, :3]}
    elif layout == "read":
        source = itemlab.read_responses(frame, items=pl.DataFrame({"item": ITEMS}))
    else:
        frame.write_csv(path)
    result = itemlab.score(source, bank, keep="school,grade", **options)
    assert result.scores[:, :3].equals(frame[:, :3])
    assert result.scores.drop("School", "grade").equals(itemlab.score(frame, bank).scores)
    assert result.summaries is None and result.left_out.is_empty()


def test_summaries_are_those_of_the_scores(bank):
    frame = in_schools({("N", "a"): 140, ("N", "b"): 125, ("S", "a"): 130}, gender=["F", "f ", "M", "m", None] * 79)
    result = itemlab.score(
        frame.with_columns(pl.when(pl.col("person") != "P3").then(pl.col(ITEMS))), bank, by="district/school,gender"
    )
    assert result.summaries["group"].to_list() == ["(all)", "N/a", "N/b", "S/a", "F", "M", "(blank)"]
    row = result.summaries.filter(group="N/a").row(0, named=True)
    school = result.scores.filter(district="N", school="a").drop_nulls("scale_score")
    score, n_high = school["scale_score"], (school["level"] == "High").sum()
    interval = binomtest(n_high, 139).proportion_ci(method="wilson")
    assert (row["n_persons"], row["mean"], row["sd"]) == pytest.approx((139, score.mean(), score.std()))
    assert (row["share_High"], row["low_High"], row["high_High"]) == pytest.approx((n_high / 139, *interval))
    assert result.summaries["mean"][0] == pytest.approx(result.summary["mean"])


def test_stated_errors_are_the_spread_over_like_schools_and_over_retests(bank):
    school = np.repeat(np.arange(400), 100).astype(str)
    rows = itemlab.score(pupils(school=school), bank, by="school", person_fit=False).summaries[1:]
    for figure, error in ("mean", "mean_se"), ("share_Mid", "se_Mid"):
        assert_allclose(rows[figure].std(), np.sqrt((rows[error] ** 2).mean()), rtol=0.1)
    same_pupils = np.tile(np.random.default_rng(1).normal(size=100), 400)
    rows = itemlab.score(pupils(theta=same_pupils, school=school), bank, by="school", person_fit=False).summaries[1:]
    assert_allclose(rows["mean"].std(), rows["mean_measurement_se"].mean(), rtol=0.1)


def test_a_small_school_takes_its_neighbour_with_it_and_not_another_districts_school(bank):
    frame = in_schools({("N", "a"): 4, ("N", "b"): 60, ("N", "c"): 80, ("S", "d"): 15, ("S", "e"): 20})
    assert suppressed(itemlab.score(frame, bank, by="district,school")) == {"a", "b"}


def test_columns_that_differ_for_a_few_persons_do_not_reveal_them(bank):
    frame = pupils(learner=["y"] * 40 + ["n"] * 60, ever=["ever"] * 42 + ["never"] * 58)
    shown = {"y", "n", "ever", "never"} - suppressed(itemlab.score(frame, bank, by="learner,ever"))
    assert shown <= {"y", "n"} or shown <= {"ever", "never"}


def revealed_sets(frame, rows):
    """By brute force, the number of sets of one to nine pupils whose total follows from the published rows."""
    labels = {by: pl.lit(by) if by == "(all)" else pl.concat_str(by.split("/"), separator="/") for by in rows["by"]}
    frame = frame.with_columns(**labels)
    member = [(frame[by] == group).to_numpy() for by, group in rows.drop_nulls("mean").select("by", "group").rows()]
    cells, sizes = np.unique(member, axis=1, return_counts=True)
    # Such a set's total is 0 in a random change of the scores that leaves every published total as it is.
    free = null_space(1.0 * cells)
    change = free @ np.random.default_rng(0).normal(size=free.shape[1])
    n_pupils, total = np.zeros((2, 1))
    for size, moved in zip(sizes, change, strict=True):
        fits = n_pupils + size < 10
        n_pupils, total = np.append(n_pupils, n_pupils[fits] + size), np.append(total, total[fits] + moved)
    return np.sum(np.abs(total[1:]) < 1e-10)


@pytest.mark.parametrize("by", ["district,school,gender,district/gender", "district/school,district/gender,grade"])
def test_no_few_pupils_can_be_worked_out_from_the_published_rows(bank, by):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        sizes = {(f"D{k % 4}", f"S{k}"): rng.choice([1, 2, 4, 12, 30, 60]) for k in range(11)}
        n_pupils = sum(sizes.values())
        grade = np.where(
            rng.random(n_pupils) < 0.02, "4", np.repeat(rng.choice(["3", "4", "5"], 11), [*sizes.values()])
        )
        frame = in_schools(sizes, gender=rng.choice(["F", "M", "X"], n_pupils, p=[0.49, 0.49, 0.02]), grade=grade)
        rows = itemlab.score(frame, bank, by=by, person_fit=False).summaries
        assert rows["mean"].count() > 1 and revealed_sets(frame, rows) == 0, seed


def test_the_files_hold_no_figure_or_name_of_a_small_group(bank, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bank.write("bank")
    in_schools({("N", "Home of Ann"): 1, ("N", "b"): 30, ("N", "<i>c"): 50}).write_csv("responses.csv")
    main(["score", "responses.csv", "--calibration", "bank", "--by", "district/school", "-o", "out"])
    assert "district/school,N/Home of Ann" + "," * 17 + "\n" in (tmp_path / "out/summaries.csv").read_text()
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "Home of Ann" not in page and "N/&lt;i&gt;c" in page


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"keep": "schol"}, "missing_column", "No column named schol"),
        ({"keep": "level"}, "repeated_entry", "Rename yours"),
        ({"by": "district,school"}, "ambiguous_input", 'by="district/school"'),
    ],
)
def test_refusals(bank, options, code, words):
    frame = in_schools({("N", "Lincoln"): 20, ("S", "Lincoln"): 20}, level=["x"] * 40)
    with pytest.raises(itemlab.InputError, match=words) as raised:
        itemlab.score(frame, bank, **options)
    assert raised.value.code == code


def at_levels(counts):
    """`counts` has the pupils at the three levels, by district and school."""
    n_right = np.concatenate([np.repeat([3, 11, 18], row) for row in counts.values()])
    frame = in_schools({school: sum(row) for school, row in counts.items()})
    return frame.with_columns(pl.Series(item, 1 * (n_right > k)) for k, item in enumerate(ITEMS))


@pytest.mark.parametrize("exposed", [(3, 20, 25), (0, 20, 25), (0, 0, 30)])
def test_a_small_or_empty_level_of_a_group_is_hidden_and_cannot_be_had_by_subtraction(bank, exposed):
    counts = {("N", "a"): exposed, ("N", "b"): (40, 41, 42), ("S", "c"): (11, 12, 13), ("S", "d"): (14, 15, 16)}
    result = itemlab.score(at_levels(counts), bank, by="district,school", person_fit=False)
    low = dict(result.summaries["group", "share_Low"].rows())
    assert [group for group, share in low.items() if share is None] == ["a", "b"]
    assert low["c"] == pytest.approx(11 / 36)
    blank = result.summaries.filter(group="a").select(pl.col("^(share|se|low|high)_.*$").is_null()).to_numpy()
    assert blank.sum() == (12 if exposed[1] == 0 else 8)
    assert "would reveal a cell" in repr(result.report) + str(result.report.sections)


def test_no_share_is_given_beside_a_small_level_of_the_whole_cohort(bank):
    result = itemlab.score(at_levels({("N", "a"): (4, 20, 20), ("N", "b"): (0, 30, 30)}), bank, by="school")
    assert result.summaries["share_High"].count() == 0 and result.summaries["mean"].count() == 3
