"""`init` drafts an item map."""

import numpy as np
import polars as pl
import pytest

import itemlab
from itemlab.cli.main import main
from tests.responses.samples import (
    CLASS_ANSWERS,
    CLASS_ITEMS,
    EXAM_HEADER,
    EXAM_KEYS,
    EXAM_MAP,
    EXAM_ROWS,
    EXAM_SCORES,
    IRW,
    PASSAGE_MAP,
    PASSAGE_SCORES,
    PASSAGES,
    PASSAGES_WIDE,
    STRINGS,
    class_frame,
    item_testlets,
    scores,
    write_workbook,
)


def test_init_drafts_a_map_that_reads_the_file(tmp_path, capsys):
    frame = PASSAGES_WIDE.with_columns(gender=pl.int_range(60) % 2, lunch=pl.int_range(60) % 2, name=pl.lit("Ann Lee"))
    frame.write_excel(path := tmp_path / "r.xlsx", position="A3")
    command = ["init", str(path), "--testlet-pattern", "^(.+)_", "-o", str(items := tmp_path / "items.csv")]
    main(command)
    assert "Not taken as items: gender, lunch and name" in capsys.readouterr().out
    responses = itemlab.read_responses(path, items)
    assert (item_testlets(responses), scores(responses)) == (PASSAGES, PASSAGE_SCORES.tolist())
    items.write_text("edited")
    with pytest.raises(SystemExit):
        main(command)
    assert items.read_text() == "edited"


def test_init_makes_its_folder_and_does_not_offer_the_ids_as_an_item(tmp_path, capsys):
    frame = PASSAGES_WIDE.rename({"id": "Pupil no."}).with_columns(pl.lit("North").alias("Dept."))
    frame.write_csv(path := tmp_path / "r.csv")
    main(["init", str(path), "-o", str(items := tmp_path / "new" / "items.csv")])
    printed = capsys.readouterr().out
    assert "Not taken as items: Dept. Add any" in printed
    assert "no.." not in printed
    assert scores(itemlab.read_responses(path, items)) == PASSAGE_SCORES.tolist()
    with pytest.raises(itemlab.InputError, match="cannot be written"):
        itemlab.init(path).write(path / "items.csv")


def test_init_reads_long_files_and_strings():
    assert itemlab.init(IRW).items.select("item", "testlet").equals(PASSAGE_MAP.drop("key"))
    draft = itemlab.init(STRINGS)
    assert draft.items.row(0) == ("Q1", None, None, None, None, "A E")
    assert "Fill in key for Q1" in repr(draft)
    assert (
        scores(itemlab.read_responses(STRINGS, draft.items.with_columns(PASSAGE_MAP["key"]))) == PASSAGE_SCORES.tolist()
    )


def test_an_online_form_is_drafted():
    texts = np.vectorize({"A": "The whale", "B": "A storm, at sea", "C": "Ahab", "D": "None of these"}.get)(
        CLASS_ANSWERS
    )
    questions = {name: f"At what time did thing {name} happen?" for name in CLASS_ITEMS}
    source = class_frame(texts, Timestamp=[f"3/1/2026 9:{k:02}" for k in range(24)], Score=["7 / 10"] * 24).rename(
        questions
    )
    draft = itemlab.init(source).items
    assert draft["item"].to_list() == list(questions.values())
    assert "The whale" in draft["answers_seen"][0].split(" | ")


@pytest.mark.parametrize("title", ["Answers", "Responses"])
def test_a_title_is_not_a_column_of_strings(tmp_path, title):
    path = write_workbook(tmp_path / "r.xlsx", Data=[[title], ["Name", *EXAM_HEADER[1:]], *EXAM_ROWS])
    assert itemlab.init(path).items["item"].to_list() == EXAM_HEADER[1:]


def test_a_workbook_with_its_keys_in_the_first_row_becomes_a_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_workbook("r.xlsx", Cover=[["Spring"]], Data=[["Reading"], EXAM_HEADER, ["KEY", *EXAM_KEYS], *EXAM_ROWS])
    main(["init", "r.xlsx", "--testlet-pattern", "^(.+)_"])
    assert pl.read_csv("items.csv").select("item", "testlet", "key").equals(EXAM_MAP)
    main(["analyze", "r.xlsx", "--items", "items.csv", "-o", "out", "--jobs", "1"])
    assert "Taken as keys, not as a person: r.xlsx#Data, row 3" in capsys.readouterr().out
    assert pl.read_csv("out/scores.csv")["raw_score"].to_list() == list(map(sum, EXAM_SCORES))
