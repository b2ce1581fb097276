"""The pages, in Chromium."""

import polars as pl
import pytest

import itemlab
from tests.support.simulation import simulate


@pytest.fixture
def show(page, tmp_path):
    def show_(result):
        result.write(tmp_path)
        page.goto((tmp_path / "report.html").as_uri())
        page.evaluate("for (const target of waiting.keys()) doWaitingWork(target)")
        return page

    return show_


@pytest.fixture(scope="module")
def demo():
    return itemlab.demo()


def test_the_first_screen_has_the_findings_and_the_blanks(show, demo):
    page = show(demo)
    box = page.locator("#findings > .quiet").bounding_box()  # what was read, after the findings and next steps
    assert box["y"] + box["height"] < 720
    assert f"reliability is {demo.summary['reliability']:.3f}" in page.locator(".lead").inner_text()
    assert f"{demo.summary['blanks']['omitted']:,} omitted" in page.locator("#findings").inner_text()
    assert page.locator("#chart-variances .point").count() == 5
    assert page.locator("#chart-errors .scatterlayer .js-line").count() == 2
    assert page.locator("#chart-pairs .hm image").count() == 1
    content = page.content()
    assert not any(person in content for person in demo.responses["person"].head(5))


@pytest.fixture(scope="module")
def fit(demo):
    return itemlab.fit_irt(demo.responses.head(300), items=demo.items, model="rasch")


def test_the_item_table_sorts(show, demo):
    page = show(demo)
    page.locator("#item-table th", has_text="Item-rest r").click()
    assert (
        page.locator("#item-table button.item").all_inner_texts()
        == demo.item_stats.sort("item_rest_r")["item"].to_list()
    )


def test_an_item_opens_its_curve_and_options(show, demo):
    rasch = itemlab.fit_rasch(demo.responses, items=demo.items)
    page = show(rasch)
    page.locator("#item-table button.item").first.click()
    page.wait_for_selector(".detail .js-line", state="attached")
    assert page.locator(".detail .point").count() == len(rasch.charts["item:Tides1"].data[1].x)
    assert page.locator(".detail table tr").count() == 6


@pytest.mark.parametrize("function", ["analyze", "fit_irt"])
def test_names_stay_text(show, function):
    data, markup = simulate(61, 400, [1.0] * 3), '</script><a href="x" class="mine">A</a> & B'
    data.testlet[:4] = [markup] * 4
    responses = itemlab.read_responses(
        data.wide().rename({"I01": markup}), data.items().with_columns(item=data.items()["item"].replace("I01", markup))
    )
    page = show(getattr(itemlab, function)(responses))
    page.locator("#item-table button.item").first.click()
    page.wait_for_selector(".detail .js-line, .card .fitted", state="attached")
    assert page.locator("#item-table button.item").first.inner_text() == markup
    assert f"{markup[:31]}\N{HORIZONTAL ELLIPSIS}" in page.locator("#testlets .ytick").all_text_contents()
    assert page.locator("a.mine").count() == 0


def test_the_rasch_page_and_the_comparison(show, demo):
    responses = itemlab.read_responses(demo.responses, demo.items)
    page = show(itemlab.fit_rasch(responses))
    assert page.locator("#chart-wright .scatterlayer .point").count() == 40
    assert "S0001" not in page.content()
    page = show(itemlab.compare(responses, draws=5))
    assert page.locator("#chart-infit .scatterlayer .point").count() == 5
    assert page.locator("#hypotheses tbody tr").count() == 10


def test_a_button_saves_each_chart_as_png(show, fit):
    page = show(fit)
    page.locator("#item-table button.item").first.click()
    for chart, name in ("[data-chart=spreads]", "spreads"), (".detail figure", "item-Tides1"):
        with page.expect_download() as download:
            page.locator(chart).get_by_text("Save as PNG").click()
        assert download.value.suggested_filename == f"{name}.png"
        assert download.value.path().read_bytes().startswith(b"\x89PNG")


def test_a_button_saves_the_tree(show):
    table = pl.DataFrame({"words": range(30), "sd": [0.2] * 15 + [0.9] * 15})
    page = show(itemlab.fit_tree(table, outcome="sd", permutations=0))
    with page.expect_download() as download:
        page.locator("#tree").get_by_text("Save as SVG").click()
    drawing = download.value.path().read_text(encoding="utf-8")
    assert all(text in drawing for text in ("mean 0.20", "mean 0.90", "words"))


def test_a_notebook_shows_the_tables_and_charts(page, demo):
    page.set_content(f"<h1>A notebook</h1>{demo._repr_html_()}")
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="Testlets").last.click()
    frame.locator("#chart-variances .point").first.wait_for()
    assert frame.locator("#chart-variances .point").count() == frame.locator("#testlets tbody tr").count() == 5
    assert page.locator("h1").all_inner_texts() == ["A notebook"]


def test_the_copy_without_keys_still_works(show, demo):
    page = show(itemlab.export(demo))
    page.locator("#item-table button.item").first.click()
    assert page.locator(".card .fitted").count() == 1
    assert page.locator(".card table").count() == 0
    assert "leaves out the stems, the options" in page.locator("#findings").inner_text()
