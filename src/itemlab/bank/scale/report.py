"""The findings and the page of `scale`."""

from collections.abc import Iterator, Mapping

import polars as pl

from itemlab.bank.bank import MAX_TABLE_ROWS, Bank, BankSummary
from itemlab.bank.cautions import bank_cautions
from itemlab.bank.decisions.report import MAX_FORMS_SHOWN, classification_section, curves_section, cuts_section
from itemlab.bank.scale.reported_scale import Scaling
from itemlab.core.errors import counted, listing
from itemlab.core.findings import Finding
from itemlab.core.spelling import command, option
from itemlab.report.charts import Figure, axes, escaped_label, precision_line, rule
from itemlab.report.common_parts import model_description
from itemlab.report.document import Report, Section
from itemlab.report.formats import score_style
from itemlab.report.layout import build_report, chart, paragraph, section
from itemlab.report.next_steps import steps_after
from itemlab.report.tabulation import numbers, tabulate

_RULES = {
    "reach": "A level takes a rounded score at or above its cut.",
    "exceed": "A level takes a rounded score above its cut.",
    "unrounded": "A level takes an unrounded score at or above its cut, and no score is rounded up to a cut.",
    "nearest": "The raw score that is nearest to a cut reaches it, and is reported as at least the cut.",
}


def scale_findings(bank: Bank, scaling: Scaling, conversions: pl.DataFrame, cuts: pl.DataFrame) -> Iterator[Finding]:
    scores, n_forms = conversions["scale_score"].to_numpy(), conversions["form"].n_unique()
    span = f" It runs from {scores.min():g} to {scores.max():g} on {counted(n_forms, 'form')}." if n_forms else ""
    yield Finding("scale_range", f"A scale score is {scaling.intercept:.6g} + {scaling.slope:.6g} x ability.{span}")
    yield from bank_cautions(bank)
    if scaling.cuts:
        yield Finding("rule_at_cut", _RULES[scaling.at_cut])
    inflation = (cuts["scale_se"] / cuts["scale_se_independent"]).drop_nulls().to_numpy()
    if len(inflation) and (excess := inflation.mean() - 1) > 0.005:
        sentence = f"At the cuts, errors are {excess:.0%} larger than they would be if the items were independent."
        yield Finding("error_inflation", sentence)
    if beyond := [f"{level} on {form}" for form, level, raw in cuts["form", "level", "raw_score"].rows() if not raw]:
        yield Finding("cut_out_of_range", f"Every raw score, or none, reaches {listing(beyond)}. Check the cuts.")
    if (method := scaling.method.upper()) != "RAW":
        sentence = f"Persons are scored by {method}, so the raw-to-scale tables are only a guide to their scores."
        yield Finding("tables_only_a_guide", sentence)
    if not bank.forms:
        sentence = "The calibration names no fixed forms, so the table is for all its items."
        yield Finding("no_fixed_forms", f"{sentence} Give forms with {option('items')}.")


def scale_report(tables: Mapping[str, pl.DataFrame], summary: BankSummary, scaling: Scaling) -> Report:
    forms = tables["conversions"].partition_by("form", maintain_order=True)[:MAX_FORMS_SHOWN]
    errors = section(
        "errors",
        "Conditional errors",
        paragraph(
            "The standard error at each scale score, with a pair of lines for each form: the actual error, and "
            "the one that takes the items as independent.",
            len(scaling.cuts) > 0 and " Dotted lines mark the cuts.",
        ),
        chart("errors", _error_chart(forms, scaling), "Standard error by scale score"),
    )
    method = {
        "Model": model_description(summary["model"]),
        "Tables": "A raw score gets the ability at which it is the expected one; a lowest or highest score is first "
        "moved 0.3 points inward. Where that makes the conventional error very large, or a limit holds the score, the "
        "error is the root mean squared error for persons of the calibration's population with that raw score. "
        "conversions.csv has every form.",
    }
    sections = [
        cuts_section(tables["cuts"], scaling),
        classification_section(tables, "the calibration's population, taken as normal"),
        curves_section(tables["curves"], scaling, with_error=False),
        errors if forms else None,
        *(_conversion(form, scaling) for form in forms),
    ]
    steps = steps_after(
        summary["findings"],
        {"cut_out_of_range": "Correct the cuts that every raw score, or none, reaches, and run again."},
        "Check the raw-to-scale tables below against your programme's policy before any score is reported.",
        f"Score persons with {command('score')} and this folder's calibration.json, which now holds the scale.",
    )
    return build_report("Reported scale", summary, sections, next_steps=steps, method=method)


def _conversion(form: pl.DataFrame, scaling: Scaling) -> Section:
    table = tabulate(
        form,
        {"raw_score": ("Raw score", "g"), "theta": ("Ability", ".2f"), "scale_score": ("Scale score", "g")},
        numbers(score_style(scaling.slope), scale_se="Error", scale_se_independent="Error if independent"),
        bool(scaling.cuts) and {"level": "Level", "level_probability": ("Chance that it is the true level", ".0%")},
        limit=MAX_TABLE_ROWS,
    )
    return section(None, f"Raw to scale: {form['form'][0]}", table)


def _error_chart(forms: list[pl.DataFrame], scaling: Scaling) -> Figure:
    """Each form's conditional errors between the limits of the scale, without the very large ones at its ends."""
    limits, traces = [limit for limit in (scaling.lowest, scaling.highest) if limit is not None], []
    for k, form in enumerate(forms):
        shown = form.filter(~pl.col("scale_score").cast(float).is_in(limits))
        shown = shown.filter(pl.col("scale_se") < 3 * pl.col("scale_se").median())
        traces += [
            precision_line(shown["scale_score"], shown[column], assuming_independence=column != "scale_se")
            | {"showlegend": k == 0, "hovertext": escaped_label(form["form"][0])}
            for column in ("scale_se", "scale_se_independent")
        ]
    layout = {"height": 340, "showlegend": True, "shapes": [rule("x", cut) for cut in scaling.cuts]}
    return {"data": traces, "layout": layout | axes("Scale score", "Standard error", rangemode="tozero")}
