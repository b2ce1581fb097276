"""The technical report: its figures are the step folders', it may be published, and its Word file holds together."""

import re
import runpy
import sys
import zipfile

import docx
import numpy as np
import polars as pl
import pytest

import itemlab
from tests.programme.projects import HEAD, SCALE, paste, summary_of, write_project, write_test
from tests.support.paths import ROOT

TEST = "reading-3"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["programme.py", str(tmp_path_factory.mktemp("example")), "1500", "3"])
        return runpy.run_path(str(ROOT / "examples" / "programme.py"), run_name="__main__")


class Printed:
    """What a run's Word document prints."""

    def __init__(self, run):
        self.folder = run.folder / "technical_report"
        self.document = docx.Document(self.folder / "technical_report.docx")
        with zipfile.ZipFile(self.folder / "technical_report.docx") as archive:
            self.markup = archive.read("word/document.xml").decode()
        self.text = " ".join(re.findall(r"<w:t [^>]*>([^<]*)", self.markup))

    def rows(self, title):
        """The table with this title, without its headings."""
        blocks = list(self.document.iter_inner_content())
        (at,) = (k for k, block in enumerate(blocks) if block.style and block.style.name == "Caption"
                 and block.text.split("\N{EN SPACE}")[1] == title)  # fmt: skip
        return [[cell.text.replace("\N{MINUS SIGN}", "-") for cell in row.cells] for row in blocks[at + 1].rows[1:]]

    def everything(self):
        return " ".join([self.text, *(path.read_text() for path in self.folder.iterdir() if path.suffix != ".docx")])


def test_the_example_agrees_with_the_truth(example):
    assert all(result.finished for result in example["runs"].values())
    gap = (pl.col("reported") - pl.col("true")).abs().max()
    assert example["growth"].select(gap).item() < 3  # the change has an error of about 2 scale points
    assert example["shares"].select(gap).item() < 0.04
    assert example["accuracy"].select(gap).item() < 0.035  # three binomial errors
    assert example["subscore_errors"].select((pl.col("reported") / pl.col("true") - 1).abs().max()).item() < 0.15


def test_the_results_are_those_of_the_pupils_scores(example):
    before, now = (pl.read_csv(run.folder / TEST / "score" / "scores.csv") for run in example["runs"].values())
    printed, old, new = Printed(example["runs"][2]), before["scale_score"], now["scale_score"]
    link = summary_of(example["runs"][2].folder / TEST / "link")
    error = np.sqrt((old.var() + new.var()) / 1500 + (link["scaling"]["slope"] * link["linking_error"]) ** 2)
    figures = [f"{value:.1f}" for value in (new.mean(), new.std(), old.mean())]
    assert printed.rows("Scores") == [[TEST, "1,500", *figures, f"{new.mean() - old.mean():+.1f}", f"{error:.1f}"]]

    levels = link["scaling"]["levels"]
    assert [row[3:] for row in printed.rows("Examinees at each level")] == [
        [f"{(scores['level'] == level).mean():.1%}" for scores in (now, before)] for level in levels
    ]
    girls = now.filter(gender="female")
    assert [
        *("gender", "female", f"{len(girls)}", f"{girls['scale_score'].mean():.1f}"),
        f"{girls['scale_score'].std():.1f}",
        *(f"{(girls['level'] == level).mean():.1%}" for level in levels),
    ] in printed.rows(f"{TEST}: results by group")
    converted = {(row[0], row[2], row[4]) for row in printed.rows(f"{TEST}: raw to scale")}
    assert set(now.select(pl.col("raw_score", "scale_score", "level").cast(str)).rows()) <= converted


@pytest.mark.parametrize(("year", "calibration"), [(1, "fit"), (2, "link")])
def test_the_figures_are_those_of_the_steps(example, year, calibration):
    folder, printed = example["runs"][year].folder / TEST, Printed(example["runs"][year])

    def column(name, figure, style, **where):
        rows = pl.read_csv(folder / f"{name}.csv").filter(True, **where)
        return [format(value, style) for value in rows[figure]]

    def cells(title, k):
        return [row[k] for row in printed.rows(title)]

    assert cells(f"{TEST}: item statistics", 6) == column("analyze/item_stats", "item_rest_r", ".2f")
    assert cells("Operational passages", 3) == column("analyze/testlets", "variance", ".2f", role="operational")
    assert cells("Reliability of subscores", 3) == column("score/categories", "reliability", ".3f")
    assert cells("Accuracy and consistency", 2) == column("score/classification", "accuracy", ".3f", by="(all)")
    assert cells("Cuts", 5) == column("score/cuts", "raw_score", "g")
    parameters = pl.read_csv(folder / calibration / "parameters.csv")
    slopes = dict(parameters.filter(parameter="slope")["unit", "estimate"].rows())
    for row in printed.rows(f"{TEST}: item parameters"):
        assert row[1 + year] == f"{slopes[row[0]]:.3f}"
    # The four categories differ, so the analysis has a model that fits better than the one which scores.
    scoring, richer = (summary_of(folder / step)["global_fit"]["m2"] for step in (calibration, "analyze"))
    assert cells("Fit of the model", 2) == [f"{scoring:,.1f}"]
    assert scoring > 1.3 * richer
    assert "Several parts were added to give the score on 6 operational items." in printed.text
    assert f"for an r under {summary_of(folder / 'analyze')['settings']['min_discrimination']:g};" in printed.text


def test_the_share_omitted_counts_each_part_of_an_item(example):
    run = example["runs"][1]
    answers = pl.read_csv(run.folder.parent / f"{TEST}.csv").select(pl.col("^G3-.*$"))
    n_not_shown, n_blank = 7 * len(answers), sum(answers.null_count().row(0))  # each form lacks one passage
    share = (n_blank - n_not_shown) / (answers.width * len(answers) - n_not_shown)
    assert Printed(run).rows("Examinees and items")[0][-1] == f"{share:.1%}"


def test_a_decision_is_named_without_its_key_and_no_pupil_is(example):
    everything = Printed(example["runs"][1]).everything()
    assert "The key of G3-Bees-2 was corrected after review." in everything
    assert not re.search(r"Y1G3-\d|G3-Bees-2 was [A-D],|abler persons choose", everything)


def test_the_word_file_is_numbered_and_all_its_references_lead_somewhere(example):
    printed = Printed(example["runs"][2])
    texts = [(entry.style.name, entry.text) for entry in printed.document.paragraphs]
    chapters = [text.split("\N{EN SPACE}")[0] for style, text in texts if style == "Heading 1"]
    assert chapters[1:13] == [str(k) for k in range(1, 13)]
    labels = [text.split("\N{EN SPACE}")[0] for style, text in texts if style == "Caption"]
    assert len(set(labels)) == len(labels) == len(printed.document.tables) + len(printed.document.inline_shapes)
    assert all(any(f"({label})" in text for _, text in texts) for label in labels)
    bookmarks = re.findall(r'bookmarkStart w:id="\d+" w:name="(\w+)"', printed.markup)
    assert sorted(set(re.findall(r"REF (_\w+)", printed.markup))) == sorted(bookmarks)
    assert not re.search(r"\b(nan|inf|null)\b|\bNone[,.]", printed.text)


def test_small_groups_and_unfinished_tests_show_no_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    by = '[score]\nby = ["sex", "home", "stream"]\n[dif]\ngroups = { home = "town" }\n'
    write_project(SCALE, by, write_test("a"), write_test("held", 1, n=1234, right={"Q2": "C"}))
    answers = pl.read_csv("a.csv")
    rank = pl.sum_horizontal(pl.exclude("person", "sex") == "A").rank("ordinal")
    answers.with_columns(
        home=pl.Series(["island"] * 3 + ["farm"] * 97 + ["town"] * 400),
        stream=pl.when((rank > 400) | (rank < 3)).then(pl.lit("top")).otherwise(pl.lit("other")),
    ).write_csv("a.csv")
    printed = Printed(itemlab.run(jobs=1))
    rows = {row[1]: row[2:] for row in printed.rows("a: results by group")}
    assert rows["island"] == rows["farm"] == ["*"] * 5
    assert "*" not in [*rows["town"], *rows["f"], *rows["m"]]
    # Two pupils of the top stream are at the lower level, which any of these four shares would show.
    assert (rows["top"][0], rows["top"][3:], rows["other"][3:]) == ("102", ["*"] * 2, ["*"] * 2)
    assert {row[2]: row[3] for row in printed.rows("Examinees by group")}["farm"] == "*"

    assert printed.rows("The tests")[1] == ["held", "Held back until the scoring of an item has been reviewed"]
    assert sum(cell.text == "held" for table in printed.document.tables for cell in table.columns[0].cells) == 1
    assert not re.search(r"pupil\d|abler persons|1,234", printed.text)


def test_a_cohort_is_compared_only_with_one_that_was_scored_alike(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_project(SCALE, write_test("a"))
    itemlab.run(output="first", jobs=1)
    write_project(write_test("a", 1), head=HEAD.replace('model = "rasch"', 'bank = "first"'))
    run = itemlab.run(jobs=1)
    assert run.tests["earlier_mean"].item() == summary_of("first/a/score")["mean"]
    assert summary_of("itemlab-run/a/analyze")["model"]["name"] == "rasch"
    unlinked = itemlab.fit_irt("a.csv", items="a-items.csv", model="rasch", jobs=1)
    assert summary_of("itemlab-run/a/link")["global_fit"] == pytest.approx(unlinked.summary["global_fit"])
    assert pl.read_csv("itemlab-run/a/link/item_fit.csv")["s_x2"].to_list() == pytest.approx(
        unlinked.item_fit["s_x2"].to_list()
    )

    paste("[scale]\nslope = 10\nintercept = 500")
    run = itemlab.run(jobs=1)
    assert run.tests["change"].item() is None
    assert "may not compare with last year's" in Printed(run).text


def test_a_missed_criterion_an_unapplied_review_and_shrunken_scores_are_said(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    by_posterior = SCALE + 'method = "eap"\n'
    write_project(by_posterior, write_test("a"))
    itemlab.run(output="first", jobs=1)
    studies = '[alignment]\nratings = "ratings.csv"\n[dif]\ngroups = { sex = "m" }\n[review]\nfilled = "panel.csv"\n'
    write_project(studies, write_test("a", 1), head=HEAD + 'bank = "first"\n')
    is_misled = (pl.col("sex") == "f") & (pl.int_range(pl.len()) % 3 == 0)
    pl.read_csv("a.csv").with_columns(Q1=pl.when(is_misled).then(pl.lit("B")).otherwise("Q1")).write_csv("a.csv")
    pl.DataFrame({"unit": ["u1", "u2"], "rating": ["near", "no"]}).write_csv("ratings.csv")
    flagged = itemlab.review(itemlab.dif("a.csv", items="a-items.csv", model="rasch", groups={"sex": "m"})).reviewed
    flagged.select("item", decision=pl.when(item="Q1").then(3).otherwise(1)).write_csv("panel.csv")
    summary, chapters = Printed(itemlab.run(jobs=1)).text.split("This report gives the statistical evidence")
    assert "A criterion was missed for alignment in a." in summary
    assert "The reviewers' decisions on Q1 are not applied in these scores." in summary
    assert "their change understates that in ability" in chapters and "outer levels tend to be smaller" in chapters
    assert "revised_items.csv" not in chapters


def test_kappa_is_withheld_where_it_would_give_the_size_of_a_small_level(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = write_test("a", n=150)
    answers = pl.read_csv("a.csv")
    is_perfect = pl.all_horizontal(pl.exclude("person", "sex") == "A")
    answers.filter(~is_perfect | (is_perfect.cum_sum() <= 3)).write_csv("a.csv")
    scale = "[scale]\nslope = 50\nintercept = 500\ncuts = [500, 670]\n"  # only a perfect score reaches 670
    write_project(scale, '[score]\nby = ["sex"]\n', table)
    printed = Printed(itemlab.run(jobs=1))
    assert [row[4:] for row in printed.rows("Accuracy and consistency")] == [["*"] * 3] * 3
    assert [row[-1] for row in printed.rows("Accuracy and consistency by group")] == ["*"] * 2
