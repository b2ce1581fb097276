"""The report of `predict`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from itemlab.core.errors import counted, listing
from itemlab.core.findings import Finding
from itemlab.core.spelling import command
from itemlab.passages.tree.report import format_like, model_of_sds
from itemlab.report.charts import interval_chart
from itemlab.report.document import Report
from itemlab.report.feature_names import feature_name
from itemlab.report.formats import number_style
from itemlab.report.layout import build_report, chart, section
from itemlab.report.next_steps import steps_after
from itemlab.report.tabulation import Column, numbers, tabulate

_MAX_ROWS = 500


def prediction_findings(rows: pl.DataFrame, summary: Mapping[str, Any]) -> Iterator[Finding]:
    familiar = rows.filter(pl.col("unlike").is_null())
    shown = familiar if len(familiar) and summary["predictor"] != "tree" else rows  # a regression may extrapolate far
    values, which = shown.to_series(1).to_numpy(), " like those it learned from" if len(shown) < len(rows) else ""
    low, high = (format_like(value, abs(values).max()) for value in (values.min(), values.max()))
    what = "the testlet SD" if summary["outcome"] == "testlet_sd" else summary["outcome"]
    highest = ""
    if summary["outcome"] == "testlet_sd" and low != high and summary["supported"] is not False:
        highest = f" It expects the most dependence in {listing(shown['testlet'].filter(values == values.max()))}."
    yield Finding(
        "predicted_range",
        f"For {counted(len(shown), 'passage')}{which}, the {summary['predictor']} expects {what} to be "
        f"{low if low == high else f'from {low} to {high}'}.{highest}",
    )
    yield from summary["notes"]
    if summary["model"]:
        yield Finding(
            "predictions_model",
            f"These SDs belong to {model_of_sds(summary['model'])}, and do not carry over to another.",
        )
    if not summary["variables"]:
        yield Finding(
            "no_predictor",
            f"No feature was found to predict it, so each passage gets the mean of the {summary['n_cases']}.",
        )
    elif summary["supported"] is False:
        yield Finding(
            "predictor_unsupported",
            f"This {summary['predictor']} was not shown to predict better than the plain mean. Do not rely on "
            "its differences.",
        )
    if summary["n_unlike"]:
        yield Finding(
            "unlike_passages",
            f"The interval may not hold for {counted(summary['n_unlike'], 'passage')} unlike the "
            f"{summary['n_cases']} that it learned from: {listing(rows.drop_nulls('unlike')['testlet'])}.",
        )


def prediction_report(rows: pl.DataFrame, summary: Mapping[str, Any]) -> Report:
    shown = rows.rename(dict(zip(rows.columns[1:4], ("estimate", "low", "high"), strict=True)))
    is_tree, figure = summary["predictor"] == "tree", None
    introduction = "Each interval should hold 95% of new passages with these features."
    if "testlet_sd" in rows:
        group = pl.when(pl.col("unlike").is_null()).then(pl.lit("like")).otherwise(pl.lit("minor"))  # drawn in amber
        figure = interval_chart(shown.select("testlet", "estimate", "low", "high", group), "Expected testlet SD")
    if figure and summary["n_unlike"]:
        introduction += " Amber marks a passage unlike those learned from."
    if is_tree:
        introduction += " The leaf is the number of the box at which a passage ends in the tree's diagram."
    table = tabulate(
        shown,
        {"testlet": "Testlet"},
        numbers(
            number_style(np.median(shown["high"].abs().to_numpy())), estimate="Expected", low="95% low", high="95% high"
        ),
        is_tree and numbers("d", leaf="Leaf"),
        {"unlike": Column("Unlike those learned from", look="alarm")},
        sortable=True,
        limit=_MAX_ROWS,
        if_cut="The table has the first {shown}; predictions.csv has them all.",
    )
    intervals = chart("predictions", figure, "Expected testlet SDs with 95% intervals")
    variables = f", on {', '.join(map(feature_name, summary['variables']))}" if summary["variables"] else ""
    interval = (
        "comes from its errors on cases that it had not seen, and so includes their estimation error"
        if is_tree
        else "is for the true SD"
    )
    predictor = (
        f"A {summary['predictor']} that learned from {summary['n_cases']} cases{variables}. Its interval {interval}."
    )
    sections = [section("predictions", "Passages", introduction, intervals, table)]
    terms = ["testlet_sd" in rows and "testlet_sd", "tree" if is_tree else "covariate_model"]
    title = "Predicted dependence" if "testlet_sd" in rows else "Predictions"
    return build_report(
        title, summary, sections, next_steps=_next_steps(rows, summary), terms=terms, method={"Predictor": predictor}
    )


def _next_steps(rows: pl.DataFrame, summary: Mapping[str, Any]) -> list[Finding]:
    use = "Judge each prediction with its interval, which says how far a single case may lie from it."
    if not summary["variables"] or summary["supported"] is False:
        use = "Do not choose between these passages by their predictions. Field-test them instead."
    elif "testlet_sd" in rows:
        use = (
            "Where the content allows, prefer the passages with a low expected SD, and confirm it in a field test. "
            f"{command('assemble')} and {command('simulate')} can take these predictions."
        )
    unlike = "Field-test the passages that are unlike those learned from before trusting their figures."
    return steps_after(summary["findings"], {"unlike_passages": unlike}, use)
