"""The Word writer: its structure, users' text, and what LibreOffice makes of it."""

import re
import shutil
import subprocess
import zipfile
from io import BytesIO

import docx
import numpy as np
import polars as pl
import pytest
from msgspec import structs
from PIL import Image

from itemlab.report.charts import BLUE, RED, axes, escaped_label, forest, histograms, stacked_bars
from itemlab.report.document import DiagramNode, Span, Sparkline, Subheading, TreeDiagram
from itemlab.report.layout import build_report, numbered_chart, numbered_section, paragraph, side_by_side
from itemlab.report.provenance import record
from itemlab.report.tabulation import numbered_table, numbers, tabulate
from itemlab.report.word import word_document
from itemlab.report.word_figures import draw
from itemlab.report.word_markup import TEXT_WIDTH

NAME = '</w:t><w:br/> & "$x_{$"\x00\x1b\ufffe\tend'
PRINTED = '</w:t><w:br/> & "$x_{$"␀␛�\tend'


@pytest.fixture(scope="module")
def report():
    rows = pl.DataFrame({"item": [NAME, *(f"Q{k}" for k in range(99))], "mean": np.linspace(0, 1, 100)})
    wide = pl.DataFrame({"name": ["first"], **{f"c{k}": [1000.0 + k] for k in range(40)}})
    line = {"data": [{"x": [0, 1], "y": [0, None], "name": escaped_label(NAME)}], "layout": axes(NAME, "y")}
    sections = [
        numbered_section(
            "Items",
            paragraph(NAME, Span(" Click here.", "screen"), Sparkline("shape", [0, 1])),
            numbered_table("Means", rows, {"item": NAME, **numbers(mean="Mean")}, "Items differ"),
        ),
        numbered_section(
            "Charts",
            Subheading("A line"),
            side_by_side(numbered_chart(NAME, line, "It rises")),
            tabulate(wide, {"name": "Name"}, numbers(**{name: name for name in wide.columns[1:]})),
            TreeDiagram("tree", DiagramNode("Root", ["n 20"], children=[DiagramNode("Leaf", ["n 10"], "long")]), {}),
        ),
    ]
    summary = record("chapter", {}, [], {}, []) | {"findings": []}
    return structs.replace(build_report(NAME, summary, sections, chapter=9), in_chapters=True)


@pytest.fixture(scope="module")
def content(report):
    return word_document(report)


def texts(content, style):
    return [entry.text for entry in docx.Document(BytesIO(content)).paragraphs if entry.style.name == style]


def test_headings_are_styled_and_listed_in_the_contents(content):
    assert texts(content, "Heading 1") == ["9.1\N{EN SPACE}Items", "9.2\N{EN SPACE}Charts", "How this was made"]
    assert texts(content, "Heading 2") == ["A line"]
    assert [text.strip() for text in texts(content, "toc 1")] == texts(content, "Heading 1")


def test_captions_are_fields_that_the_text_cites(content):
    assert texts(content, "Caption") == ["Table 9.1\N{EN SPACE}Means", f"Figure 9.1\N{EN SPACE}{PRINTED}"]
    assert {"Items differ (Table 9.1).", "It rises (Figure 9.1)."} <= set(texts(content, "Body Text"))
    markup = zipfile.ZipFile(BytesIO(content)).read("word/document.xml").decode()
    assert re.findall(r"SEQ (\w+)", markup) == ["Table", "Figure"]
    assert set(re.findall(r"REF (\w+)", markup)) == set(re.findall(r'bookmarkStart w:id="\d+" w:name="(\w+)"', markup))


def test_users_text_stays_text(content):
    document = docx.Document(BytesIO(content))
    assert [cell.text for cell in document.tables[0].column_cells(0)[:2]] == [PRINTED, PRINTED]
    assert texts(content, "Title") == [PRINTED]
    assert f"{PRINTED}▁█" in texts(content, "Body Text")
    assert document.inline_shapes[0]._inline.docPr.get("descr") == PRINTED


def test_tables_fit_the_page_and_repeat_their_header(content):
    _, *parts = tables = docx.Document(BytesIO(content)).tables
    for table in tables:
        assert sum(column.width.twips for column in table.columns) <= TEXT_WIDTH
        assert len(table._tbl.xpath("w:tr[1]//w:tblHeader")) == len(table._tbl.xpath(".//w:tblHeader")) == 1
    assert len(parts) > 1 and {part.cell(1, 0).text for part in parts} == {"first"}
    assert [cell.text for part in parts for cell in part.row_cells(1)[1:]] == [f"{1000 + k}.00" for k in range(40)]


def test_the_same_report_gives_the_same_bytes(report, content):
    import matplotlib

    with matplotlib.rc_context({"font.size": 30, "savefig.facecolor": "red"}):
        assert word_document(report) == content
    assert {entry.date_time[0] for entry in zipfile.ZipFile(BytesIO(content)).infolist()} == {1980}


def centre_of(colour, figure):
    """Where this colour lies in the picture, as shares of its width and height from the top left."""
    pixels = np.array(Image.open(BytesIO(draw(figure, 4))).convert("RGB"))
    down, across = np.nonzero((pixels == list(bytes.fromhex(colour[1:]))).all(axis=2))
    return across.mean() / pixels.shape[1], down.mean() / pixels.shape[0]


def test_a_figure_keeps_its_values_and_the_order_of_its_rows():
    rows = pl.DataFrame({"shift": [-1.0, 1.0], "low": [-1.2, 0.8], "high": [-0.8, 1.2], "marked": [True, False]})
    figure = forest(["first", "second"], rows, "Shift")
    (red_x, red_y), (blue_x, blue_y) = centre_of(RED, figure), centre_of(BLUE, figure)
    assert red_x < 0.4 < 0.7 < blue_x and red_y < blue_y


def test_names_on_an_axis_and_a_heat_map_keep_their_places():
    cells = {"type": "heatmap", "x": ["a", "b"], "y": ["a", "b"], "z": [[None, 0], [1, None]], "zmin": 0, "zmax": 1}
    cells |= {"colorscale": [[0, "#ffffff"], [1, BLUE]], "colorbar": {"title": {"text": "Q3"}}}
    mark = {"mode": "markers", "x": ["b"], "y": ["a"], "marker": {"color": RED, "size": 20}}
    figure = {"data": [cells, mark], "layout": {"yaxis": {"range": [1.5, -0.5]}}}
    (red_x, red_y), (blue_x, blue_y) = centre_of(RED, figure), centre_of(BLUE, figure)
    assert blue_x < red_x and red_y < blue_y


def test_stacked_bars_start_where_the_last_ended():
    figure = stacked_bars(["all"], {"low": pl.Series([80.0]), "high": pl.Series([20.0])})
    figure["data"][1]["marker"]["color"], figure["layout"]["showlegend"] = RED, False
    assert centre_of(RED, figure)[0] > 0.8
    assert draw(histograms({"one value": pl.Series([1.0])}, "x", "n", [1]), 4).startswith(b"\x89PNG")


@pytest.mark.skipif(not (shutil.which("soffice") and shutil.which("pdftotext")), reason="needs LibreOffice and Poppler")
def test_libreoffice_shows_the_right_page_numbers_in_the_contents(content, tmp_path):
    (tmp_path / "report.docx").write_bytes(content)
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(["soffice", profile, "--headless", "--convert-to", "pdf", "report.docx"], cwd=tmp_path, check=True)
    pages = subprocess.check_output(["pdftotext", "-layout", tmp_path / "report.pdf", "-"]).decode().split("\f")
    page = int(re.search(r"9\.2\s+Charts\.+ ?(\d+)", pages[1])[1])
    assert page > 4 and re.match(r"\s*9\.2\s+Charts", pages[page - 1])
