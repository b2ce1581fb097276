"""The reports of `score`, `scale`, `link` and `read-calibration`. None gets a table of persons."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from itemlab.report import bank_charts as charts
from itemlab.report.render import render

_MOST_ROWS = 600


def score_page(tables: Mapping[str, pl.DataFrame], summary: Mapping[str, Any]) -> str:
    scaling = summary["scaling"]
    chart = charts.distribution_chart(
        tables["distribution"], "Scale score" if scaling else "Ability", scaling["cuts"] if scaling else ()
    )
    return render(
        "score.html",
        {"distribution": chart},
        summary=summary,
        findings=summary["findings"],
        levels=tables["levels"].to_dicts(),
        left_out=tables["left_out"].filter(pl.col("kind") != "unknown").head(_MOST_ROWS).to_dicts(),
    )


def scale_page(tables: Mapping[str, pl.DataFrame], summary: Mapping[str, Any]) -> str:
    scaling, conversions = summary["scaling"], tables["conversions"]
    forms = conversions.partition_by("form", as_dict=True, maintain_order=True)
    return render(
        "scale.html",
        {"errors": charts.conversion_chart(conversions, scaling["cuts"], (scaling["lowest"], scaling["highest"]))},
        summary=summary,
        findings=summary["findings"],
        cuts=tables["cuts"].head(_MOST_ROWS).to_dicts(),
        forms={name: rows.head(_MOST_ROWS).to_dicts() for (name,), rows in list(forms.items())[: charts.MOST_FORMS]},
    )


def link_page(tables: Mapping[str, pl.DataFrame], summary: Mapping[str, Any]) -> str:
    return render(
        "link.html",
        {"anchors": charts.anchor_chart(tables["anchors"], summary["settings"]["displacement"])},
        summary=summary,
        findings=summary["findings"],
        **{
            name: tables[name].head(_MOST_ROWS).to_dicts()
            for name in ("constants", "linking_errors", "anchors", "passages", "drops")
        },
    )


def bank_page(parameters: pl.DataFrame, summary: Mapping[str, Any]) -> str:
    rows = parameters.filter(~pl.col("parameter").str.contains("intercept|testlet_sd")).pivot(
        "parameter", index="unit", values="estimate"
    )
    return render(
        "bank.html",
        {},
        summary=summary,
        findings=summary["findings"],
        columns=rows.columns[1:],
        rows=rows.head(_MOST_ROWS).rows(),
        sds=parameters.filter(parameter="testlet_sd").to_dicts(),
    )
