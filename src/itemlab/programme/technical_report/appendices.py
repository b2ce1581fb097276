"""The appendices: every item's statistics and parameters, and the raw-to-scale tables."""

from collections.abc import Iterator

import polars as pl

from itemlab.core.errors import counted
from itemlab.programme.technical_report.design import flag_words
from itemlab.programme.technical_report.folders import ReportedTest
from itemlab.programme.technical_report.parts import Tests, table
from itemlab.report.document import Section
from itemlab.report.formats import score_style
from itemlab.report.layout import Part, section
from itemlab.report.tabulation import Column, numbers

_MAX_FORMS = 12
_USE = {"role": Column("Use", cell=lambda row: "FT" if row["role"] == "field_test" else "OP")}
_USE_NOTE = "OP is operational, and FT field test."
_PARAMETERS = {"slope": "Slope", "specific_slope": "Passage slope", "difficulty": "Difficulty", "guessing": "Guessing"}


def appendices(tests: Tests) -> list[Section]:
    """The chapters name these by their letters, so their order is fixed."""
    sections = [
        section("item-statistics", "Statistics of each item", [_statistics(test) for test in tests]),
        section("item-parameters", "Parameters of each item", [_parameters(test) for test in tests]),
        section("conversions", "Raw scores and scale scores", [list(_conversions(test)) for test in tests]),
    ]
    return [entry for entry in sections if entry.blocks]


def _statistics(test: ReportedTest) -> Part:
    return table(
        f"{test.name}: item statistics",
        f"{test.name} has {counted(len(test.items), 'item')}",
        test.items,
        {"item": "Item", "testlet": "Passage", **_USE, "max_score": ("Points", "g"), "n": ("Examinees", ",")},
        numbers(p_value="p-value", item_rest_r="Item-rest r"),
        any(map(flag_words, test.items.filter(small=False).to_dicts())) and {"flags": Column("Flags", cell=flag_words)},
        note=_USE_NOTE,
        hide={"small": ["max_score", "n", "p_value", "item_rest_r", "flags"]},
    )


def _parameters(test: ReportedTest) -> Part:
    rows, columns = test.parameters, dict[str, str]()
    for name, heading in _PARAMETERS.items():
        columns |= {f"estimate_{name}": heading, f"se_{name}": "SE"}
    steps = [name for name in rows.columns if name.startswith("estimate_difficulty_")]
    columns |= {name: f"Step {name.rpartition('_')[2]}" for name in steps}
    columns["testlet_sd"] = "Passage SD"
    note = f"{_USE_NOTE} SE is the standard error of the estimate before it."
    if steps:
        note += " An item of several points has a step difficulty or threshold for each; its difficulty is their mean."
    if "link" in test.steps:
        note += " An anchor's parameters and errors are those in the bank."
        anchors = test.steps["link"].table("anchors").filter("used")["item"]
        rows = rows.with_columns(anchor=pl.col("item").is_in(anchors.implode()))
    return table(
        f"{test.name}: item parameters",
        f"{test.name} has parameters for {counted(len(rows), 'item')}",
        rows,
        {"item": "Item", **_USE, "anchor": "Anchor", **numbers(".3f", **columns)},
        note=note,
        hide={"small": columns},
    )


def _conversions(test: ReportedTest) -> Iterator[Part]:
    if not len(test.conversions) or not test.scaling:
        return
    forms = test.conversions.partition_by("form", maintain_order=True)
    if test.scaling["method"] != "raw":
        yield f"{test.name} is scored from the pattern of answers, so its tables are only a guide to its scores."
    for rows in forms[:_MAX_FORMS]:
        name = f"{test.name}, {rows['form'][0]}" if len(forms) > 1 else test.name
        yield table(
            f"{name}: raw to scale",
            f"Raw scores on {name} run to {rows.select(pl.col('raw_score').max()).item():g}",
            rows,
            {"raw_score": ("Raw score", "g"), "theta": ("Ability", ".2f"), "scale_score": ("Scale score", "g")},
            {"scale_se": ("Standard error", score_style(test.scaling["slope"])), "level": "Level"},
            note="Where a limit of the scale holds the score, or the usual error would be very large, the error is the "
            "root mean squared error of examinees with that raw score.",
        )
    if len(forms) > _MAX_FORMS:
        yield f"{test.name} has {len(forms) - _MAX_FORMS} more forms, whose tables are among the run's files."
