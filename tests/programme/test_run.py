"""`run`: its steps and folders, what holds scores back, and the decisions that release them."""

import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

import itemlab
from itemlab.cli.main import main
from itemlab.core.manifest import digest
from itemlab.programme.earlier_cohort import EarlierCohort
from tests.programme.projects import HEAD, ITEMS, SCALE, paste, tree, write_project, write_test

STUDIES = '[tests.a.dif]\ngroups = { sex = "m" }\n[tests.a.alignment]\nratings = "ratings.csv"\n[tests.a.review]\n'


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        Path("ratings.csv").write_text("unit,rating\nu1,near\nu2,far\nu3,no\n")
        write_project(SCALE, write_test("a"), STUDIES, write_test("b", 1))
        main(["run", "-o", "out", "--jobs", "1"])
    return folder


@pytest.fixture(autouse=True)
def copy(finished, tmp_path, monkeypatch):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def run(output="new"):
    return itemlab.run(output=output, jobs=1)


def refused_code(output="out"):
    before = tree(output)
    with pytest.raises(itemlab.InputError) as error:
        run(output)
    assert tree(output) == before
    return error.value.code


def files_with_persons(folder):
    return [name for name, content in tree(folder).items() if content and b"pupil1" in content]


def next_year(**changes):
    write_project(write_test("a", 5, **changes), head=HEAD + 'bank = "out"\n')


def n_right(keys):
    return pl.read_csv("a.csv").select(pl.sum_horizontal(pl.col(item) == key for item, key in keys.items())).to_series()


def test_each_step_has_the_files_of_the_command_on_its_own():
    read = "a.csv --items a-items.csv"
    commands = {
        "analyze": f"{read} --model rasch",
        "fit": f"{read} --model rasch",
        "scale": "alone/fit --mean 500 --sd 50 --cut 500",
        "score": f"{read} --calibration alone/scale",
        "dif": f"{read} --model rasch --group sex=m",
        "alignment": "ratings.csv",
        "review": "alone/dif --items a-items.csv",
    }
    for step, line in commands.items():
        main([step, *line.split(), "--title", "a", "-o", f"alone/{step}"])
    ours, alone = tree("out/a"), tree("alone")
    assert ours.keys() == alone.keys()
    assert [name for name in ours if ours[name] != alone[name]] == []
    inputs = json.loads(Path("out/summary.json").read_text())["inputs"]
    for role, name in ("project", "itemlab.toml"), ("b: items", "b-items.csv"), ("a: alignment ratings", "ratings.csv"):
        assert inputs[role] == {"name": name, "sha256": digest(Path(name))}


class Pickling(ThreadPoolExecutor):
    """Sends tasks and results as another process would."""

    def submit(self, *call):
        work, *arguments = pickle.loads(pickle.dumps(call))
        return super().submit(lambda: pickle.loads(pickle.dumps(work(*arguments))))


def test_a_run_repeats_to_the_byte_elsewhere_and_on_an_executor():
    with Pickling(2) as executor:
        result = itemlab.run(executor=executor)
    assert tree("itemlab-run") == tree("out") == tree(result.write("copy"))


def test_a_doubtful_key_holds_back_one_test_until_the_file_decides(capsys):
    write_project(SCALE, write_test("a", right={"Q2": "C"}), write_test("b", 1))
    with pytest.raises(SystemExit) as stop:
        main(["run", "-o", "out", "--jobs", "2"])
    assert stop.value.code == 3
    assert [path.name for path in Path("out/a").iterdir()] == ["analyze"]
    assert files_with_persons("out/a") == []
    assert Path("out/b/score/scores.csv").exists()
    itemlab.export("out").write("public")
    for words in b"abler persons choose C", b"new_key":
        assert words in Path("out/report.html").read_bytes()
        assert words not in Path("public/report.html").read_bytes()

    shown = capsys.readouterr().out
    write_project(write_test("a", right={"Q2": "C"}))
    paste(shown[shown.index("[[tests.a") : shown.index("Technical report")])
    assert run().finished
    assert pl.read_csv("new/a/score/scores.csv")["raw_score"].equals(n_right(dict.fromkeys(ITEMS, "A") | {"Q2": "C"}))
    assert pl.read_csv("new/a/item_map/items.csv").filter(item="Q2")["key"].item() == "C"

    write_test("a", key="B")
    assert "that is not its key" in run().waiting["message"].item()


def test_a_kept_key_covers_no_other_doubt():
    write_project(write_test("a", right={"Q2": "C"}))
    paste(run().waiting["lines"].item().replace('action = "rekey"', 'action = "keep"'))
    write_test("a", right={"Q2": "C", "R1": "B"})
    assert run().waiting["item"].to_list() == ["R1"]
    write_test("a", right={"Q2": "D"})
    assert run().waiting["item"].to_list() == ["Q2"]


def test_items_can_be_excluded_or_credited_and_a_field_test_item_holds_nothing_back():
    wrong = {"P1": "B", "Q2": "C", "S3": "D"}
    write_project(write_test("a", right=wrong, role=["operational"] * 11 + ["field_test"]))
    paste('[[tests.a.decisions]]\nitem = "P1"\naction = "exclude"')
    paste('[[tests.a.decisions]]\nitem = "Q2"\naction = "credit"')
    assert run().summary["findings"][-1].code == "field_test_key_in_doubt"
    sound = {item: "A" for item in ITEMS if item not in wrong}
    assert pl.read_csv("new/a/score/scores.csv")["raw_score"].equals(n_right(sound) + 1)


def test_a_credit_gives_full_marks_and_two_keys_both_earn_the_point():
    write_project(write_test("a", max_score=[3] + [1] * 11))
    paste('[[tests.a.decisions]]\nitem = "P1"\naction = "credit"')
    paste('[[tests.a.decisions]]\nitem = "Q2"\naction = "rekey"\nkey = "A"\nnew_key = "A|C"')
    assert run().finished
    expected = 3 + n_right(dict.fromkeys(ITEMS[1:], "A")) + n_right({"Q2": "C"})
    assert pl.read_csv("new/a/score/scores.csv")["raw_score"].equals(expected)


def test_a_failed_link_waits_and_its_acceptance_covers_no_other_link():
    next_year(easier={"P": 1.2})
    result = run()
    assert result.waiting.select("status", "code").row(0) == ("waiting", "many_anchors_drifted")
    assert result.tests["steps"].item() == "analyze link"
    assert files_with_persons("new") == []
    paste(result.waiting["lines"].item())
    assert run().tests["steps"].item() == "analyze link scale score"
    write_test("a", 5, easier={"Q": 1.2})
    assert not run().finished
    assert not Path("new/a/score").exists()

    write_project(write_test("a", 6), head=HEAD + 'bank = "new"\n')
    assert refused_code("third") == "bank_not_finished"


@pytest.mark.parametrize(("n_common", "code"), [(2, "link_refused"), (3, "few_anchors")])
def test_a_link_with_too_few_anchors_waits(n_common, code):
    next_year(items=[*ITEMS[::3][:n_common], *(f"{passage}{k}" for passage in "TUVW" for k in range(4))])
    assert run().waiting.select("status", "code").row(0) == ("waiting", code)
    assert files_with_persons("new") == []


def test_a_test_that_last_year_lacks_is_not_silently_given_a_new_scale():
    write_project(write_test("c"), head=HEAD + 'bank = "out"\n')
    assert refused_code("new") == "unknown_name"
    paste('bank = "out/b"')
    assert run().tests["steps"].item() == "analyze link scale score"


def test_a_refusal_at_the_last_step_leaves_no_scores_and_no_stale_folder():
    Path("out/a/score/notes.txt").write_text("mine")
    write_project(write_test("a"), '[tests.a.dif]\ngroups = { gender = "m" }', write_test("b", 1))
    Path("b.csv").write_text(Path("b.csv").read_text().replace("pupil2,", "pupil1,"))
    assert run("out").waiting.select("status", "step").rows() == [("refused", "dif"), ("refused", "read")]
    assert files_with_persons("out") == ["waiting.csv"]
    assert {name for name, content in tree("out").items() if content is None} == {"a", "a/analyze", "a/score"}
    assert tree("out/a/score") == {"notes.txt": b"mine"}


def test_nothing_that_could_be_lost_is_replaced(monkeypatch):
    monkeypatch.setattr("itemlab.programme.command.run_tasks", lambda *_: pytest.fail("The work began."))
    write_project(write_test("a"), write_test("b"), head=HEAD + 'bank = "out"\n')
    assert refused_code() == "output_is_input"
    write_project(write_test("a"))
    assert refused_code() == "output_of_other_command"
    write_project(write_test("a"), write_test("b"))
    Path("out/a/dif/dif.csv").write_text("edited")
    assert refused_code() == "output_edited"
    Path("new/a/score").mkdir(parents=True)
    Path("new/a/score/scores.csv").write_text("mine")
    assert refused_code("new") == "output_not_ours"


@pytest.mark.parametrize("failing", ["itemlab.score", "pathlib.Path.replace"])
def test_an_interrupted_run_leaves_the_earlier_one(failing, monkeypatch):
    write_project(write_test("a", 7, n=100), write_test("b", 8, n=100))
    before, replace = tree("out"), Path.replace

    def interrupt(*paths, **_):
        if not paths or (Path(paths[1]) == Path("out/b/fit/scores.csv") and "-earlier" not in str(paths[0])):
            raise KeyboardInterrupt
        return replace(*paths)

    monkeypatch.setattr(failing, interrupt)
    with pytest.raises(KeyboardInterrupt):
        itemlab.run(output="out", jobs=2)
    assert tree("out") == before


def test_the_overview_names_items_that_count_in_no_subscore():
    categories, part_of = ["Ideas", "Words", "Words"] * 4, ["P"] * 3 + [None] * 9
    write_project(write_test("a", reporting_category=categories, part_of=part_of))
    assert "a: In the total score but in no subscore: P." in repr(run())
    assert "a: In the total score but in no subscore: P." in Path("new/technical_report/report.html").read_text()


def test_a_skipped_item_that_last_years_form_lacked_counts_as_wrong():
    write_project(write_test("a", items=ITEMS[:-1]))
    assert run("first").finished
    write_project(write_test("a", 5), head=HEAD + 'bank = "first"\n')
    answers = pl.read_csv("a.csv")
    answers.with_columns(pl.when(pl.int_range(pl.len()) >= 4).then(ITEMS[-1])).write_csv("a.csv")
    assert run().finished
    scores = pl.read_csv("new/a/score/scores.csv")
    assert scores["n_items"].unique().to_list() == [len(ITEMS)]

    with pytest.raises(itemlab.InputError, match="name those with forms="):
        itemlab.score("a.csv", "new/a/link")
    named = itemlab.score("a.csv", "new/a/link", forms=[scores["form"][0]])
    assert named.scores["theta"].to_list() == pytest.approx(scores["theta"].to_list(), abs=1e-4)
    findings = itemlab.score("a.csv", "new/a/link", blank="wrong").summary["findings"]
    assert [one.fields["items"] for one in findings if one.code == "several_forms_fit"] == [[ITEMS[-1]]]
    with pytest.raises(itemlab.InputError, match="no form named Z"):
        itemlab.score("a.csv", "new/a/link", forms=["Z"])


def test_cohorts_with_different_priors_are_not_compared():
    before = {"command": "score", "scaling": None, "mean": 0.0, "sd": 1.0, "n_scored": 100}
    before["settings"] = {"method": "eap", "prior_mean": 0.0, "prior_sd": 1.0}
    earlier = EarlierCohort(Path(), before)
    assert earlier.change(before, 0.0)["change"] == 0
    for prior in "prior_mean", "prior_sd":
        assert earlier.change(before | {"settings": before["settings"] | {prior: 0.5}}, 0.0) == {}


@pytest.mark.parametrize("lines", ['cuts = [500]\nlevels = ["Low", "Mid", "High"]', 'levels = ["Low", "High"]'])
def test_levels_that_do_not_fit_the_cuts_are_refused_before_any_work(lines):
    write_project(f"[scale]\nmean = 500\nsd = 50\n{lines}\n", write_test("a"))
    assert refused_code() == "invalid_option"


def test_a_run_without_keys_asks_for_them_first_and_names_settings_in_words_too():
    write_project(write_test("a", key=None))
    message, in_words = run().waiting["message", "in_words"].row(0)
    assert message.index("Give the item a key") < message.index("omitted=")
    assert "the setting “omitted”" in in_words
