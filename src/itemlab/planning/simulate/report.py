"""The findings and the report of `simulate`."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from itemlab.core.errors import counted, listing
from itemlab.core.findings import Finding
from itemlab.core.spelling import command
from itemlab.planning.testlet_sds import UNKNOWN, sd_findings
from itemlab.report.charts import BLUE, GREY, Figure, axes, rule
from itemlab.report.common_parts import model_description
from itemlab.report.document import Report, Section
from itemlab.report.glossary import explain
from itemlab.report.layout import build_report, chart, section
from itemlab.report.next_steps import steps_after
from itemlab.report.tabulation import MAX_ROWS, Column, numbers, tabulate

_MAX_FORMS = 6  # whose reliability the page shows


def simulation_findings(tables: Mapping[str, pl.DataFrame], summary: Mapping[str, Any]) -> Iterator[Finding]:
    if "studied" in summary:
        yield from _power_findings(tables["power"], summary)
    on_forms = f", on {summary['n_forms']} forms" if summary["n_forms"] > 1 else ""
    yield Finding(
        "simulated",
        f"Simulated {counted(summary['n_persons'], 'person')} answering {counted(summary['n_items'], 'item')} with "
        f"{counted(summary['n_testlets'], 'passage')}{on_forms}.",
    )
    if len(tables["reliability"]):
        yield _reliability_finding(tables, summary)
    testlets = tables["testlets"]
    if summary["model"]["testlet_effect"] == "none":  # the bank's cautions already say that dependence is unknown
        testlets = testlets.filter(pl.col("sd_source") != UNKNOWN)
    yield from sd_findings(testlets, summary)


def _reliability_finding(tables: Mapping[str, pl.DataFrame], summary: Mapping[str, Any]) -> Finding:
    """For the first form. Unless lengths were asked for, it is set against about twice as many passages."""
    rows = tables["reliability"]
    now, *others = rows.filter(form=rows["form"][0]).to_dicts()
    on_form = f" on form {now['form']}" if summary["n_forms"] > 1 else ""
    text = f"The raw score's reliability is {now['reliability']:.3f}{on_form}."
    if others and not summary["settings"]["passage_length"]:
        nearest = min(others, key=lambda row: abs(row["n_passages"] - 2 * now["n_passages"]))
        others = [nearest] if tables["testlets"]["testlet_sd"].sum() else []
    if changes := [f"{row['reliability']:.3f} with {counted(row['n_passages'], 'passage')}" for row in others]:
        text += f" With the same items, it would be {listing(changes)}."
    return Finding("planned_reliability", text)


def _power_findings(power: pl.DataFrame, summary: Mapping[str, Any]) -> Iterator[Finding]:
    settings, studied = summary["settings"], summary["studied"]
    what = f"a variance of {settings['detect']:g} in {'each of ' if len(studied) > 1 else ''}{listing(studied)}"
    measured = listing((f"{row['power']:.0%} with {row['n_persons']:,}" for row in power.to_dicts()), 8)
    if settings["sample_size"] or summary["n_persons_needed"] is None:
        yield Finding("power", f"The chance that an analysis finds {what} is {measured} examinees.")
    if needed := summary["n_persons_needed"]:
        yield Finding(
            "sample_size_needed",
            f"About {needed:,} examinees give an analysis a chance of {settings['power']:.0%} to find {what} (95% "
            f"interval {summary['n_persons_needed_low']:,} to {summary['n_persons_needed_high']:,}, from "
            f"{summary['n_replications']:,} simulated samples).",
        )
    if n := summary["n_without_test"]:
        sentence = f"In {counted(n, 'sample')} the fit gave no test, which counts as not finding it."
        yield Finding("samples_without_test", sentence)


def _power_chart(power: pl.DataFrame, wanted: float) -> Figure:
    x = power["n_persons"].to_list()
    above, below = power["power_high"] - power["power"], power["power"] - power["power_low"]
    bars = {"array": above.to_list(), "arrayminus": below.to_list(), "width": 0, "thickness": 1.5, "color": BLUE}
    points = {"mode": "markers", "name": "simulated, with 95% interval", "marker": {"color": BLUE, "size": 8}}
    line = {"mode": "lines", "name": "fitted", "line": {"color": GREY, "shape": "spline"}}
    traces = [
        {"type": "scatter", "x": x, "y": power["power_fitted"].to_list(), **line},
        {"type": "scatter", "x": x, "y": power["power"].to_list(), "error_y": bars, **points},
    ]
    layout = axes("Examinees", "Power", range=[0, 1.02], tickformat=".0%")
    return {"data": traces, "layout": {"height": 340, "showlegend": True, "shapes": [rule("y", wanted)], **layout}}


def _reliability_chart(rows: pl.DataFrame) -> Figure | None:
    if len(rows) == rows["form"].n_unique():
        return None
    traces = [
        {
            "type": "scatter",
            "mode": "lines+markers",
            "x": form["n_passages"].to_list(),
            "y": form["reliability"].round(4).to_list(),
            "line": {"color": BLUE},
            "marker": {"size": [11 if label == "as it is" else 6 for label in form["design"]]},
        }
        for form in rows.sort("n_passages", maintain_order=True).partition_by("form", maintain_order=True)
    ]
    return {"data": traces, "layout": {"height": 320, "showlegend": False, **axes("Passages", "Reliability")}}


def simulation_report(tables: Mapping[str, pl.DataFrame], summary: Mapping[str, Any]) -> Report:
    has_power = "power" in tables
    sections = _power_sections(tables, summary["settings"]["power"]) if has_power else []
    if len(tables["reliability"]):
        sections.append(_reliability_section(tables["reliability"], summary["n_forms"]))
    method = {
        "Model": model_description(summary["model"]),
        "Reliability": "Of the unweighted raw score, worked out from the model. A passage's effect counts as error.",
        "Power": has_power
        and f"Each sample is fitted and tested as {command('analyze')} does, with a false discovery rate of 5% over "
        "the passages. The curve is a probit regression on the root of the sample size.",
    }
    steps = steps_after(
        summary["findings"],
        {
            "sample_size_needed": "Plan for the upper end of that interval, plus any who will drop out.",
            "power": None if summary.get("n_persons_needed") else "If that chance is too low, try larger samples.",
        },
        len(tables["reliability"]) > summary["n_forms"]
        and "Weigh the reliability of each design against the reading time that more passages take.",
        f"To rehearse an analysis, give this folder's responses.csv and items.csv to {command('analyze')}.",
    )
    return build_report("Simulation", summary, sections, next_steps=steps, terms=["dependence"], method=method)


def _power_sections(tables: Mapping[str, pl.DataFrame], wanted: float) -> list[Section]:
    power = tables["power"]
    by_size = section(
        "power",
        "Examinees needed",
        "A passage counts as found when its verdict is dependent or minor. The dotted line is the power that was asked "
        "for.",
        chart("power", _power_chart(power, wanted), "Power by number of examinees"),
        tabulate(
            power,
            numbers(",", n_persons="Examinees", replications="Samples"),
            numbers(".0%", power="Found", power_low="95% low", power_high="95% high", power_fitted="Fitted"),
        ),
        explain("verdict"),
    )
    n_persons = power.sort("replications", "n_persons")["n_persons"][-1]  # the size with the most samples
    name = Column("Passage", cell=lambda row: f"{row['testlet']} (studied)" if row["studied"] else row["testlet"])
    by_passage = tabulate(
        tables["power_by_testlet"].filter(n_persons=n_persons).sort("studied", descending=True, maintain_order=True),
        {"testlet": name, "n_items": ("Items", ",")},
        {"variance": ("True variance", ".2f"), "detected": ("Found", ".0%")},
        numbers(estimate_mean="Mean estimate", estimate_sd="Its SD"),
        limit=MAX_ROWS,
    )
    return [by_size, section("passages", f"Each passage, with {n_persons:,} examinees", by_passage)]


def _reliability_section(rows: pl.DataFrame, n_forms: int) -> Section:
    rows = rows.filter(pl.col("form").is_in(rows["form"].unique(maintain_order=True).head(_MAX_FORMS).to_list()))
    table = tabulate(
        rows.with_columns(longer=pl.col("worth_lengths") - 1),
        n_forms > 1 and {"form": "Form"},
        {"design": "Design", "n_passages": ("Passages", ","), "items_per_passage": ("Items in each", ".3g")},
        {"reliability": ("Reliability", ".3f"), "sem": ("Error in points", ".2f")},
        {"longer": ("Like a test this much longer", ".0%")},
    )
    if not (figure := _reliability_chart(rows)):
        return section("reliability", "Reliability", table, explain("worth_lengths"))
    return section(
        "reliability",
        "Reliability with other lengths of passage",
        "The items and their variances stay the same. More passages also take longer to read, which is not counted "
        "here. The large dot is the test as it is.",
        chart("reliability", figure, "Reliability by number of passages"),
        table,
        explain("worth_lengths"),
    )
