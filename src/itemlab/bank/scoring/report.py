"""The page of `score`, which has no table of persons."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from itemlab.bank.bank import MAX_TABLE_ROWS, BankSummary
from itemlab.bank.decisions.report import classification_section, curves_section, cuts_section
from itemlab.bank.scale.reported_scale import Scaling
from itemlab.core.errors import counted
from itemlab.core.tables import to_jsonable
from itemlab.report.charts import BLUE, Figure, axes, rule
from itemlab.report.common_parts import left_out_section, model_description
from itemlab.report.document import Report, Section
from itemlab.report.formats import score_style
from itemlab.report.layout import build_report, chart, note, section
from itemlab.report.next_steps import steps_after
from itemlab.report.small_groups import JOINED_BARS_NOTE, MIN_PERSONS, few, joined_levels, published_bands, withheld
from itemlab.report.tabulation import MAX_ROWS, Column, hidden_cells, numbers, tabulate, unrepeated

_METHODS = {
    "eap": "Posterior means and SDs",
    "map": "Posterior modes",
    "wle": "Warm's weighted likelihood estimates",
    "ml": "Maximum likelihood estimates",
    "raw": "The ability at which the expected raw score is the person's",
}


def score_report(tables: Mapping[str, pl.DataFrame], summary: BankSummary, scaling: Scaling | None) -> Report:
    levels, distribution, left_out = tables["levels"], tables["distribution"], tables["left_out"]
    has_small_level = bool(few(levels["n_persons"], summary).any())
    joined = joined_levels(levels, summary)
    bands = published_bands(distribution, summary, joined["n_persons"].cum_sum()[:-1].to_list())
    figure = _distribution_chart(bands, summary["scaling"]) if len(bands) else None
    histogram = chart("distribution", figure, "The number of persons in each band of scores", note=JOINED_BARS_NOTE)
    sections = [
        section("distribution", "Distribution", histogram) if histogram else None,
        _levels_section(joined, summary, are_joined=len(joined) < len(levels)) if len(joined) else None,
        _groups_section(tables["summaries"], levels, summary) if "summaries" in tables else None,
        _categories_section(tables) if "categories" in tables else None,
        cuts_section(tables["cuts"], scaling),
        classification_section(tables, "this cohort's own distribution of ability", has_small_level=has_small_level),
        curves_section(tables["curves"], scaling),
        left_out_section(left_out.filter(pl.col("kind") != "unknown").head(MAX_TABLE_ROWS)),
    ]
    method = {
        "Model": model_description(summary["model"]),
        "Scores": f"{_METHODS[summary['settings']['method']]}. Item parameters are taken as known.",
    }
    steps = steps_after(
        summary["findings"],
        {
            "items_absent": "Check that the items without answers were really not given, and are not misnamed.",
            "prior_far_from_cohort": "Decide whether the prior suits this cohort before its scores are reported.",
            "misfitting_persons": "Before acting on one person's score, look at their lz. A low one is a reason to "
            "ask, and no proof of anything.",
        },
        "Take each person's score from scores.csv, and report it with its standard error.",
    )
    terms = [summary["settings"]["method"] != "raw" and "scoring_methods", "scale_score" if scaling else "ability"]
    return build_report("Scores", summary, sections, next_steps=steps, terms=terms, method=method)


def _levels_section(levels: pl.DataFrame, summary: BankSummary, *, are_joined: bool) -> Section:
    table = tabulate(
        levels,
        {"level": "Level", "cut": ("Cut", "g"), "n_persons": ("Persons", ",")},
        {"share": ("Share", ".1%"), "accuracy": ("Accuracy", ".0%")},
        hidden=hidden_cells(levels, withheld(levels, summary), ["level", "cut"]),
    )
    return section(
        "levels",
        "Performance levels",
        "Here, accuracy is the share of a level's persons whose true score lies in it, under this cohort's own "
        "distribution of ability.",
        table,
        are_joined
        and note(
            "A level of fewer than ten persons is joined with its neighbours. Their accuracy is that of each person's "
            "own level. levels.csv has every level."
        ),
    )


def _groups_section(summaries: pl.DataFrame, levels: pl.DataFrame, summary: BankSummary) -> Section:
    """Suppressed groups are only counted, since a label might name a person. Shares must not undo joined levels."""
    shown = summaries.drop_nulls("n_persons")
    style = score_style(summary["scaling"]["slope"] if summary["scaling"] else None)
    names = [] if few(levels["n_persons"], summary).any() else levels["level"].to_list()
    first_of_each = shown.filter(pl.int_range(pl.len()).over("by") < MAX_ROWS)
    n_suppressed = len(summaries) - len(shown)
    return section(
        "groups",
        "Results by group",
        "The standard error of a mean treats the group's persons as a sample of those it could have had, and includes "
        "measurement error. summaries.csv has the error and 95% interval of each share that is shown.",
        tabulate(
            first_of_each.with_columns(unrepeated("by")),
            {"by": "By", "group": "Group", "n_persons": ("Persons", ",")},
            numbers(style, mean="Mean", sd="SD", mean_se="Error of the mean"),
            {f"share_{name}": (name, ".0%") for name in names},
            hidden={f"share_{name}": first_of_each[f"share_{name}"].is_null().to_numpy() for name in names},
            name="summaries",
        ),
        len(first_of_each) < len(shown)
        and note(f"The first {MAX_ROWS} groups of each kind; summaries.csv has them all."),
        n_suppressed
        and note(
            f"The figures of {counted(n_suppressed, 'group')} are suppressed, here and in summaries.csv. Each has "
            f"fewer than {MIN_PERSONS} persons, or would reveal such a group by subtraction."
        ),
    )


def _categories_section(tables: Mapping[str, pl.DataFrame]) -> Section:
    answers = pl.col("added_value", "too_weak").replace_strict({True: "yes", False: "no"}, return_dtype=pl.String)
    categories, correlations = tables["categories"].with_columns(answers), tables.get("category_correlations")
    return section(
        "categories",
        "Reporting categories",
        "Reliability is that of a category's raw score over new passages, in the calibration's population. A subscore "
        "adds value if it explains more of its true score than the total does (Haberman, 2008). subscores.csv has each "
        "person's scores.",
        tabulate(
            categories,
            {"category": "Category", "n_items": ("Items", ",")},
            numbers(reliability="Reliability", prmse_total="PRMSE of total", prmse_both="PRMSE of both"),
            {"added_value": "Adds value", "too_weak": "Too weak to report"},
            bool(categories["note"].count()) and {"note": Column("Note", wide=True)},
            name="categories",
        ),
        correlations is not None
        and tabulate(
            correlations,
            {"category_a": "Category", "category_b": "With"},
            numbers(correlation="True correlation"),
            limit=MAX_ROWS,
            if_cut="The first {shown} of {total} pairs; category_correlations.csv has them all.",
            name="category_correlations",
        ),
    )


def _distribution_chart(bands: pl.DataFrame, scaling: Mapping[str, Any] | None) -> Figure:
    low, high = bands["low"].to_numpy(), bands["high"].to_numpy()
    bars = {
        "type": "bar",
        "x": (low + high) / 2,
        "width": high - low - 0.06 * (high - low).min(),
        "y": bands["height"].to_list(),
        "customdata": bands["n_persons"].to_list(),
        "hovertemplate": "%{customdata} persons<extra></extra>",
        "marker": {"color": BLUE},
    }
    title, cuts = ("Scale score", scaling["cuts"]) if scaling else ("Ability", [])
    layout = {"height": 340, "showlegend": False, "shapes": [rule("x", cut) for cut in cuts]}
    return to_jsonable({"data": [bars], "layout": layout | axes(title, "Persons", rangemode="tozero")})
