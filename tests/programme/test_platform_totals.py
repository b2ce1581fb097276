"""Raw scores that miss the totals in a platform's export wait for a decision."""

from pathlib import Path

import polars as pl
import pytest

import itemlab
from itemlab.programme.platform_totals import differing_totals
from itemlab.responses.drafting.exports import platform_of
from tests.programme.projects import paste
from tests.support import exports

GRADE = 7  # the column of totals in Moodle's reports


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def differences(rows, **map_columns):
    draft = itemlab.init(path := exports.write("quiz.csv", rows))
    responses = itemlab.read_responses(path, draft.items.with_columns(**map_columns), **draft.settings)
    platform = platform_of(path, {})
    assert any(pl.Series(responses.persons.columns).str.contains(f"(?i)^{platform.total}$"))
    found = differing_totals(platform, responses)
    return found.differences.tolist() if found else []


@pytest.mark.parametrize("export", ["moodle_grades", "canvas_classic", "google_quiz", "gradescope", "zipgrade"])
def test_an_export_agrees_with_its_own_totals(export):
    assert differences(getattr(exports, export)()) == []


def test_totals_are_scaled_and_rounded_and_the_map_s_weights_count():
    rows = exports.moodle_responses()
    rows[0][GRADE] = "Grade/10.00"
    for row, right in zip(rows[1:], exports.RIGHT, strict=True):
        row[GRADE] = f"{(right.sum() + right[0]) * 10 / 13:.2f}"
    assert differences(rows) != []
    assert differences(rows, weight=pl.Series([2] + [1] * 11)) == []


def test_a_total_that_differs_waits_and_a_decision_on_an_item_is_no_difference():
    rows = exports.moodle_responses()
    rows[1][GRADE] = f"{float(rows[1][GRADE]) + 1:.2f}"
    assert differences(rows) == [1]
    itemlab.init("quiz.csv").write("items.csv")
    paste('[[tests.quiz.decisions]]\nitem = "Q1"\naction = "exclude"')
    waiting = itemlab.run(jobs=1).waiting
    assert waiting["code"].to_list() == ["totals_differ"] and waiting["message"][0].startswith("For 1 examinee,")
    assert not Path("itemlab-run/quiz/score").exists()
    paste(waiting["lines"][0])
    assert itemlab.run(jobs=1).finished
