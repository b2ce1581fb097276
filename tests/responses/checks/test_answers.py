"""Answers that do not fit the keys, the scores or the codes."""

import numpy as np
import polars as pl
import pytest

import itemlab
from tests.responses.samples import (
    CLASS_ANSWERS,
    CLASS_IDS,
    QUIZ,
    QUIZ_ITEMS,
    QUIZ_MAP,
    QUIZ_RIGHT,
    both_refuse,
    class_frame,
    class_scores,
    map_with_keys,
    score_strings,
    scores,
    typed_rows,
)
from tests.support.marked import marked_every_way, with_cells


def test_one_mistyped_2_in_a_right_or_wrong_test_is_refused_unless_declared(read):
    text = "person,Q1,Q2,Q3\n" + "".join(f"{k},{k % 2},{k % 3 % 2},{2 if k == 7 else k % 5 % 2}\n" for k in range(80))
    with pytest.raises(itemlab.InputError, match="line 9, item Q3: 2 stands among"):
        read(text)
    assert scores(read(text, "item,max_score\nQ1,\nQ2,\nQ3,2\n"))[7] == [1, 1, 2]


def test_an_item_scored_0_or_2_needs_a_max_score(read):
    text = "person,Q1,Q2\n" + "".join(f"{k},{k % 2},{k % 3 % 2 * 2}\n" for k in range(20))
    with pytest.raises(
        itemlab.InputError, match=r"Q2: there is no score between 0 and 2, so 2 may be a code.*max_score"
    ):
        read(text, "item\nQ1\nQ2\n")


def test_numbered_options_are_not_ratings_just_because_the_keys_have_another_name():
    items = map_with_keys("2 3").rename({"key": "Answer"})
    with pytest.raises(itemlab.InputError, match="its column Answer looks like them"):
        itemlab.read_responses(typed_rows("1 3", "2 2", "3 1"), items)
    assert score_strings(itemlab.read_responses(typed_rows("1 0", "0 1"), items)) == ["10", "01"]


def test_numbered_options_with_a_draft_that_was_not_filled_in():
    source = class_frame(np.searchsorted(list("ABCD"), CLASS_ANSWERS) + 1, id=CLASS_IDS)
    draft = itemlab.init(source).items
    with pytest.raises(itemlab.InputError, match=r"keys are blank.*give each item its max_score"):
        itemlab.read_responses(source, draft)
    for ratings in draft.with_columns(max_score=4), draft.drop("key"):
        assert class_scores(source, ratings) == source.drop("id").to_numpy().tolist()


def test_a_code_that_is_an_option_of_every_item_is_refused_by_both():
    both_refuse(QUIZ, "code_is_an_option", missing="B")


@pytest.mark.parametrize(("code", "rows"), [("7", range(20)), ("X", range(20)), ("ABS", [3])])
def test_an_unnamed_code_that_may_mean_not_presented_stops(code, rows):
    source = with_cells(QUIZ, rows, QUIZ_ITEMS[4:], code)
    assert "not_presented=" in both_refuse(source, "unnamed_code")
    assert marked_every_way(source, QUIZ_MAP, not_presented=code)[3] == QUIZ_RIGHT[3, :4].sum()


def test_a_few_unnamed_codes_are_wrong_answers():
    source = with_cells(QUIZ, [3, 9], QUIZ_ITEMS[4:], "9")
    assert marked_every_way(source, QUIZ_MAP)[3] == QUIZ_RIGHT[3, :4].sum()
    assert [note.code for note in itemlab.read_responses(source, QUIZ_MAP).notes] == ["stray_answers"]


@pytest.mark.parametrize("n_keys", [0, 2])
def test_numbered_options_with_keys_left_blank_stop(n_keys):
    numbers = dict(zip("ABCD", "1234", strict=True))
    items = QUIZ_MAP.with_columns(pl.col("key").replace(numbers)).pipe(with_cells, range(n_keys, 8), ["key"], None)
    source = QUIZ.with_columns(pl.col(QUIZ_ITEMS).replace(numbers))
    for variant in [source] if n_keys else [source, with_cells(source, [1], QUIZ_ITEMS, "0")]:
        with pytest.raises(itemlab.InputError, match="max_score") as refusal:
            itemlab.read_responses(variant, items)
        assert refusal.value.code == "keys_left_blank"
