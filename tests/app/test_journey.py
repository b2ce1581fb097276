"""From a workbook of raw options to the scores in a browser, with the program stopped half way."""

from contextlib import contextmanager

import numpy as np
import polars as pl
from playwright.sync_api import expect

import itemlab
from tests.app.server import started
from tests.support.simulation import simulate

KEYS = list("ABCDBADCCDAB")
MARKUP = "<img src=x onerror=alert(1)>"
PASSAGES = ["Owls", "=Tides", MARKUP]
PATIENCE = 60_000  # milliseconds, for a busy machine that has yet to compile the kernels


def write_workbook(path):
    data, rng = simulate(3, 400, [0.0, 0.8, 0.3], slope=(1.3, 1.8)), np.random.default_rng(0)
    right = np.array(["ABCD".index(key) for key in KEYS])
    chosen = np.where(data.scores == 1, right, (right + rng.integers(1, 4, data.scores.shape)) % 4)
    answers = pl.DataFrame(np.array(list("ABCD"))[chosen], data.names, orient="row")
    persons = data.wide().select(pupil_no="person", school=pl.Series(rng.choice(["North", MARKUP], 400)))
    persons.hstack(answers).write_excel(path)


@contextmanager
def opened(browser, folder):
    """A page of a newly started app. A script error, a dialog or a request to anywhere else fails the test."""
    trouble = []
    with started(folder) as address, browser.new_page(permissions=["clipboard-read", "clipboard-write"]) as page:
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("request", lambda sent: sent.url.startswith((address, "data:", "blob:")) or trouble.append(sent.url))
        page.goto(address)
        page.add_style_tag(content="* { animation: none !important; transition: none !important }")  # which cost CPU
        yield page
        assert trouble == []


def see(page, text):
    page.get_by_text(text).first.wait_for()


def click(page, name):
    page.get_by_role("button", name=name).first.click()


def cell(page, row, column):
    return page.locator(f'.ag-row[row-index="{row}"] [col-id="c{column}"]')


def downloaded(page, name):
    with page.expect_download() as download:
        click(page, name)
    return download.value.path().read_bytes()


def test_a_workbook_of_raw_options_becomes_a_report_and_scores(browser, tmp_path):
    folder = tmp_path / "project"
    write_workbook(tmp_path / "spring.xlsx")
    (tmp_path / "notes.pdf").write_bytes(b"%PDF-1.4\n\0")
    typed_keys = ["D", *KEYS[1:]]  # the first is wrong

    with opened(browser, folder) as page:
        page.set_input_files("input[type=file]", tmp_path / "notes.pdf")
        see(page, "notes.pdf is a PDF document, and cannot be read as a table.")
        page.set_input_files("input[type=file]", tmp_path / "spring.xlsx")
        see(page, "Found 400 examinees and 12 items.")
        see(page, MARKUP)
        expect(page.locator(".first-rows th").first).to_have_text("pupil_no")

        click(page, "Next: the items")
        see(page, "Fill in the key of 12 items")
        cell(page, 0, 2).click()
        page.evaluate("text => navigator.clipboard.writeText(text)", "\r\n".join(["Key", *typed_keys, ""]))
        page.keyboard.press("ControlOrMeta+v")
        cell(page, 2, 2).click(modifiers=["Shift"])
        expect(last := page.get_by_role("combobox", name="To item")).to_have_value("I03", timeout=PATIENCE)
        last.fill("i04")  # typed, and not picked from the list
        last.press("Tab")
        name = page.get_by_label("Passage of these items")
        for passage in PASSAGES:
            name.fill(passage)
            name.press("Enter")
            expect(name).to_have_value("", timeout=PATIENCE)
        cell(page, 9, 3).click()
        page.keyboard.type("x\n")
        see(page, "item I10 has max_score X")

    with opened(browser, folder) as page:
        see(page, "item I10 has max_score X")
        expect(page.locator(".map .wrong")).to_have_text(["x"], timeout=PATIENCE)
        expect(cell(page, 8, 1)).to_have_text(MARKUP)
        cell(page, 9, 3).click()
        page.keyboard.press("Delete")
        cell(page, 1, 2).click()
        page.keyboard.type("E\n")
        see(page, "Nobody chose the key of I02.")
        click(page, "Undo")
        see(page, "Ready to run.")

        click(page, "Run the analysis")
        see(page, "The key of I01 is D, but abler persons choose A.")
        click(page, "Change the key to A")
        see(page, "Run again to apply your changes")
        click(page, "2. Items")
        see(page, "D → A")
        expect(page.locator('.ag-row[row-index="0"] .keyed b')).to_have_text("A", timeout=PATIENCE)
        click(page, "3. Settings")
        for label, text in {"Mean": "500", "SD": "50", "Cuts": "470, 530"}.items():
            page.get_by_label(label, exact=True).fill(text)
        click(page, "Run the analysis")  # at once: what was last typed must not be lost
        see(page, "Your results are ready")
        see(page.frame_locator("iframe"), "actual reliability")
        scores, report = downloaded(page, "Scores"), downloaded(page, "Save this report")
        without_keys = downloaded(page, "Save a copy without keys")

    assert without_keys == (folder / "itemlab-export" / "report.html").read_bytes() != report
    items = pl.read_csv(folder / "items.csv")
    assert items["key"].to_list() == typed_keys  # a decision is recorded beside the map, and not in it
    assert items["testlet"].to_list() == np.repeat(["Owls", "'=Tides", MARKUP], 4).tolist()
    assert pl.read_csv(scores)["level"].n_unique() == 3
    assert itemlab.run(folder / "itemlab.toml", output=tmp_path / "again").finished
    assert (tmp_path / "again" / "spring" / "score" / "scores.csv").read_bytes() == scores
