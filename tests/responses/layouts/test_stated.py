"""The options that say what a response file is. Each file holds the same scores, which `score` must find too."""

import gzip
import json

import numpy as np
import polars as pl
import pytest

import itemlab
from itemlab.cli.main import main
from itemlab.programme.project import read_project
from itemlab.responses.streaming import batches
from tests.responses.samples import scores, write_workbook
from tests.support.commands import refusal

ITEMS = ["Q1", "Q2", "Q3", "Q4", "Q5"]
MAP = pl.DataFrame({"item": ITEMS})
BANK = MAP.with_columns(b=pl.Series([-1.0, -0.5, 0, 0.5, 1]))
SCORES = np.random.default_rng(1).integers(0, 2, (14, 5)).tolist()
IDS = [f"P{k:02}" for k in range(14)]
NUMBERS = [str(k + 1) for k in range(14)]
ROWS = [[person, *row] for person, row in zip(IDS, SCORES, strict=True)]
WRONG = [[person, *(1 - score for score in row)] for person, *row in ROWS]


def text(*rows, between=","):
    return "".join(between.join(map(str, row)) + "\n" for row in rows)


def attempts(*marked):
    return text(["id", *ITEMS, "try"], *([*row, mark] for rows, mark in marked for row in rows))


FILES = {
    "id column": (text(["Surname", "id", "Login", *ITEMS], *(["Lee", 1, *r] for r in ROWS)), {"id_column": "login"}),
    "id column of a long file": (
        text(["Login", "item", "score"], *([r[0], q, x] for r in ROWS for q, x in zip(ITEMS, r[1:], strict=True))),
        {"id_column": "Login"},
    ),
    "skipped rows": (
        text(["id", "State", *ITEMS], ["x", "Text of", *"vwxyz"], *([r[0], "ok", *r[1:]] for r in ROWS), ["y", ""]),
        {"skip_rows": ["state=text*", "State="]},
    ),
    "first attempt by row": (attempts((ROWS, ""), (WRONG[:3], "")), {"attempt": "first"}),
    "last attempt by number": (attempts((ROWS, 10), (WRONG, 9)), {"attempt": "last", "attempt_column": "try"}),
    "first attempt by time": (
        attempts((WRONG[:4], "2 May 2026  1:05 PM"), (ROWS, "2 May 2026 11:50 AM"), (WRONG, "1 June 2026 9:00 AM")),
        {"attempt": "first", "attempt_column": "try"},
    ),
    "highest attempt": (
        attempts((WRONG, "9.5"), (ROWS, "10"), (WRONG, "10")),
        {"attempt": "highest", "attempt_column": "try"},
    ),
    "attempts of a long file": (
        text(
            ["id", "try", "item", "score"],
            *(
                [r[0], n, q, x]
                for n, rows in ((1, ROWS), (2, WRONG))
                for r in rows
                for q, x in zip(ITEMS, r[1:], strict=True)
            ),
        ),
        {"attempt": "first", "attempt_column": "try"},
    ),
    "items in rows": (
        "Quiz\n" + text(*zip(["", *ITEMS], [""] + ["MC"] * 5, *ROWS, strict=True)),
        {"items_in_rows": True},
    ),
    "named columns": (text(*ROWS, between=";"), {"column_names": "person"}),
    "named strings": (text(*([r[0], "".join(map(str, r[1:]))] for r in ROWS)), {"column_names": "id,responses"}),
    "fixed width": (
        "".join(f"{r[0]} Zoë {''.join(map(str, r[1:]))}\r\n" for r in ROWS),
        {"fixed_width": {"person": "1-3", "responses": "9-13"}},
    ),
    "row names": (text(ITEMS, *ROWS), {"row_names": True}),
    "R's default": (
        text([f'"{q}"' for q in ITEMS], *([f'"{r[0]}"', *r[1:]] for r in ROWS), between=" "),
        {"row_names": True, "separator": "space"},
    ),
    "UTF-16": (text(["id", *ITEMS], *ROWS, between="\t"), {"encoding": "utf-16"}),
    "Windows": (text(["id", "name", *ITEMS], *([r[0], "Zoë", *r[1:]] for r in ROWS)), {"encoding": "cp1252"}),
}
NUMBERED = {
    "no header": (text(*SCORES), {"header": False}),
    "spaces": (text(*(["", *row, ""] for row in SCORES), between="  "), {"header": False, "separator": "space"}),
    "numbered": (text(["person", *ITEMS], *(["Lee", *row] for row in SCORES)), {"number_rows": True}),
}


@pytest.mark.parametrize("name", FILES | NUMBERED)
def test_a_file_is_read_as_its_options_say(name, tmp_path, monkeypatch):
    content, options = (FILES | NUMBERED)[name]
    (path := tmp_path / "r.csv").write_bytes(content.encode(options.get("encoding", "utf-8")))
    ids = IDS if name in FILES else NUMBERS
    responses = itemlab.read_responses(path, MAP, **options)
    assert (responses.persons["person"].to_list(), scores(responses)) == (ids, SCORES)
    monkeypatch.setattr(batches, "BATCH_BYTES", 70)
    scored = itemlab.score(path, BANK, items=MAP, method="raw", person_fit=False, **options).scores
    assert scored.select("person", "raw_score").rows() == list(zip(ids, map(sum, SCORES), strict=True))


@pytest.mark.parametrize(
    ("name", "flag"),
    [("row names", "--row-names"), ("UTF-16", "--encoding"), ("Windows", "--encoding"), ("no header", "--no-header")],
)
def test_the_refusal_names_the_option(name, flag, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    content, options = (FILES | NUMBERED)[name]
    (tmp_path / "r.csv").write_bytes(content.encode(options.get("encoding", "utf-8")))
    MAP.write_csv("items.csv")
    assert flag in refusal(capsys, "analyze", "r.csv", "--items", "items.csv")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (text(*ROWS), {"header": False}, "6 columns and no header, but there are names for 5"),
        (text(*SCORES), {"column_names": "person"}, "5 columns and no header, but there are names for 6"),
        (attempts((ROWS, 1)), {"id_column": "Login"}, "no column named Login"),
        (attempts((ROWS, 1)), {"form_column": "Paper"}, "No column named Paper"),
        (attempts((ROWS, 1)), {"skip_rows": "try=1"}, "leaves no row"),
        (attempts((ROWS, 1), (WRONG, 1)), {"attempt": "last", "attempt_column": "try"}, "P00 is repeated"),
        (attempts((ROWS, "1/2/2026"), (WRONG, "2/1/2026")), {"attempt": "last", "attempt_column": "try"}, "in order"),
        ("", {"encoding": "klingon"}, "encoding must be"),
        ("", {"fixed_width": {"person": "4-1"}}, "first and last character"),
        ("", {"header": False, "row_names": True}, "do not go together"),
    ],
)
def test_options_that_do_not_fit_are_refused(read, content, options, message):
    with pytest.raises(itemlab.InputError, match=message):
        read(content, MAP.write_csv(), **options)


def test_a_workbook_and_a_frame_need_no_header(tmp_path):
    for source in write_workbook(tmp_path / "r.xlsx", Data=ROWS), pl.DataFrame(ROWS, orient="row"):
        assert scores(itemlab.read_responses(source, MAP, column_names="person")) == SCORES


def test_a_skipped_name_is_not_recorded(read):
    responses = read(text(["id", *ITEMS], *ROWS, ["Ann Lee", *SCORES[0]]), MAP.write_csv(), skip_rows="id=Ann Lee")
    assert "Left out as not examinees: 1 row." in responses.describe()
    assert "Ann" not in responses.describe() + json.dumps(responses.settings)


def test_the_form_column_may_be_in_either_file(read):
    items = "item,form,key\nQ1,x,A\nQ1,y,B\nQ2,,A\n"
    assert scores(read("id,form,Set,Q1,Q2\n1,9B,x,A,B\n2,9B,y,A,A\n", items, form_column="Set")) == [[1, 0], [0, 1]]
    responses = read(
        "Login,Q1,Q2\n1,A,B\n2,A,A\n", items, "Set,Login\ny,2\nx,1\n", form_column="Set", id_column="Login"
    )
    assert scores(responses) == [[1, 0], [0, 1]]


def test_persons_are_joined_by_row_only_when_asked(read):
    files = text(ITEMS, *SCORES), MAP.write_csv(), "gender\n" + "0\n1\n" * 7
    assert read(*files, persons_by_row=True).persons["gender"].to_list() == ["0", "1"] * 7
    with pytest.raises(itemlab.InputError, match=r"no column of ids.*persons_by_row"):
        read(*files)
    with pytest.raises(itemlab.InputError, match="cannot be joined by row"):
        read(*files[:2], files[2] + "1\n", persons_by_row=True)


@pytest.mark.parametrize("keys", ["Spring\nQ3,Q1,Q2\nC,A,B\n", "A,B,C\n", "ABC", "key\nA\nB\nC\n", "K1,K2,K3\nA,B,C\n"])
@pytest.mark.parametrize("items", [None, MAP.head(3)], ids=["no map", "map"])
def test_keys_are_joined_by_name_or_order(tmp_path, keys, items):
    (path := tmp_path / "key.csv").write_text(keys)
    answers = pl.DataFrame({"id": [1, 2], "Q1": ["A", "B"], "Q2": ["B", "B"], "Q3": ["A", "C"]})
    responses = itemlab.read_responses(answers, items, keys=path)
    assert dict(zip(responses.item_map.names, zip(*scores(responses), strict=True), strict=True)) == {
        "Q1": (1, 0),
        "Q2": (1, 1),
        "Q3": (0, 1),
    }
    path.write_text("A,B\n")
    with pytest.raises(itemlab.InputError, match="2 keys for 3 items"):
        itemlab.read_responses(answers, items, keys=path)


def test_the_map_says_where_an_item_is(read):
    responses = "id,Pick,1.0,Pick,Auto,Manual\n1,Standard deviation,1,0,0,2\n2,Mode,0,1,1,\n"
    items = "item,column\nQ1,Pick #1 +1\nQ2,pick #2\nQ3,Manual|Auto\n"
    assert scores(read(responses, items)) == [[1, 0, 2], [0, 1, 1]]
    with pytest.raises(itemlab.InputError, match="no such column, or several"):
        read(responses, items.replace("pick #2", "Pick"))


def test_shuffled_questions_are_found_by_form_or_by_stem(read):
    by_form = "item,form,column\nQ1,1,Stu1\nQ1,2,Stu2\nQ2,1,Stu2\nQ2,2,Stu1\n"
    assert scores(read("id,form,Stu1,Stu2\n1,1,1,0\n2,2,1,0\n", by_form)) == [[1, 0], [0, 1]]
    by_stem = "item,column,stem_column,stem\nQ1,Mark *,Text *,Why?\nQ2,Mark *,Text *,How?\n"
    shuffled = "id,Text 1,Mark 1,Text 2,Mark 2\n1,Why?,1,How?,0\n2,How?,1,Why?,0\n"
    assert scores(read(shuffled, by_stem)) == [[1, 0], [0, 1]]


def test_winsteps_labels_are_decoded_and_its_columns_stay_bytes(tmp_path):
    lines = "&INST\nNAME1=1\nNAMLEN=4\nITEM1=5\nNI=2\n&END\nÉté\nHiver\nEND NAMES\nZoë 10\nAnn 01\n"
    (path := tmp_path / "r.con").write_bytes(lines.encode("cp1252"))
    responses = itemlab.read_responses(path, encoding="cp1252")
    assert (responses.item_map.names, responses.persons["person"].to_list()) == (("Été", "Hiver"), ["Zoë", "Ann"])
    assert scores(responses) == [[1, 0], [0, 1]]
    assert "--encoding" in itemlab.read_responses(path).describe()


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b'{"id": "P1", "responses": {"Q1": 1}}\n{"id": "P2", "responses": {"Q1": 0}}\n', "JSON lines"),
        (b'[\n  {"id": "P1"}]', "a JSON file"),
        (b"<!DOCTYPE html><table>", "web page"),
        (b"%PDF-1.7", "PDF"),
        (gzip.compress(b"id,Q1"), "compressed"),
        (b"PK\x03\x04", "zip archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_kind_of_file_is_refused_as_that_kind(read, content, kind):
    with pytest.raises(itemlab.InputError, match=kind):
        read(content)


def test_the_command_line_and_the_project_file_take_the_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r.dat").write_text(FILES["fixed width"][0], encoding="cp1252", newline="")
    MAP.write_csv("items.csv")
    BANK.write_csv("bank.csv")
    layout = ["--fixed-width", "person=1-3", "--fixed-width", "responses=9-13", "--encoding", "cp1252"]
    main(["score", "r.dat", "--calibration", "bank.csv", "--items", "items.csv", "--method", "raw", *layout, "-o", "s"])
    assert pl.read_csv("s/scores.csv")["raw_score"].to_list() == list(map(sum, SCORES))
    (tmp_path / "itemlab.toml").write_text(
        'format_version = 1\n[tests.a]\nresponses = "r.dat"\nitems = "items.csv"\nencoding = "cp1252"\n'
        'fixed_width = { person = "1-3", responses = "9-13" }\nskip_rows = ["person=P00"]\n'
    )
    [test] = read_project(tmp_path / "itemlab.toml", 0).tests
    assert scores(itemlab.read_responses(**test.reading)) == SCORES[1:]


def test_the_keys_of_two_forms_are_not_taken_for_a_header_and_one_form(tmp_path):
    answers = pl.DataFrame({"id": [1, 2], "Q1": ["A", "B"], "Q2": ["B", "B"], "Q3": ["A", "C"]})
    (path := tmp_path / "key.csv").write_text("B,B,C\nA,B,A\n")
    with pytest.raises(itemlab.InputError, match="several rows and columns"):
        itemlab.read_responses(answers, keys=path)
    path.write_text("Key,Key,Key\nA,B,A\n")
    assert scores(itemlab.read_responses(answers, keys=path)) == [[1, 1, 1], [0, 1, 0]]
