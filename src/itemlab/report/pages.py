"""The HTML reports. A template gets no table of persons, so it cannot show one."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from itemlab.report import charts, item_charts
from itemlab.report.render import MOST_ROWS, render

_LEAST_CHOOSERS = 5  # a rarer option may be one examinee's own words


def _by_item(table: pl.DataFrame, *columns: str) -> list[dict[str, Any]]:
    return (
        table.with_columns(pl.col(pl.Float64).round(3)).group_by("item", maintain_order=True).agg(*columns).to_dicts()
    )


def item_page(
    template: str,
    tables: Mapping[str, pl.DataFrame],
    figures: dict[str, charts.Figure | None],
    on_demand: Mapping[str, charts.Figure] | None = None,
    /,
    **context: Any,
) -> str:
    """A page whose items open to show their curves and options."""
    curves = _by_item(tables["item_curves"], "theta", "n", "observed", "fitted") if "item_curves" in tables else []
    on_demand = {f"item:{curve['item']}": item_charts.item_chart(curve) for curve in curves} | dict(on_demand or {})
    if "options" in tables:
        common = tables["options"].filter(pl.col("count") >= _LEAST_CHOOSERS)
        context["options"] = _by_item(common, "option", "score", "count", "share", "option_rest_r")
    return render(template, figures, on_demand, left_out=tables["left_out"].to_dicts(), **context)


def analysis_page(tables: Mapping[str, pl.DataFrame], summary: Mapping[str, Any]) -> str:
    testlets, pairs, settings = tables["testlets"], tables["pairs"], summary["settings"]
    variances = testlets.select("testlet", "variance", "variance_low", "variance_high", "verdict")
    both = summary["reliability"] is not None and bool((testlets["n_items"] > 1).any() or summary["without_clusters"])
    flagged = pairs.filter("dependent").sort(pl.col("testlet").is_not_null(), -pl.col("residual_r"))
    figures = {
        "variances": charts.interval_chart(
            variances, "Testlet variance, as a share of ability variance", settings["threshold"]
        ),
        "errors": item_charts.error_chart(tables["conditional_errors"], tables["forms"], settings["cut"], both),
        "pairs": item_charts.pair_chart(pairs, tables["item_stats"], tables["clusters"]),
        "wright": item_charts.wright_map(
            tables["rasch_distribution"], tables["item_stats"].select("item", "rasch_measure")
        )
        if "rasch_measure" in tables["item_stats"]
        else None,
        "rescoring": item_charts.rescoring_chart(tables["rescoring"]),
    }
    figures |= laid.figures if (laid := summary.get("dif_page")) else {}
    return item_page(
        "analysis.html",
        tables,
        figures,
        {"tree": tree["chart"]} if (tree := (summary.get("passages") or {}).get("tree")) else None,
        summary=summary,
        findings=summary["findings"],
        both=both,
        n_pairs=len(pairs),
        n_flagged=len(flagged),
        n_flagged_outside=flagged["testlet"].null_count(),
        flagged=flagged.head(MOST_ROWS // 2).to_dicts(),
        **{name: tables[name].to_dicts() for name in ("testlets", "forms", "classification", "clusters", "item_stats")},
    )


def rasch_page(tables: Mapping[str, pl.DataFrame], summary: Mapping[str, Any]) -> str:
    items, persons = tables["item_stats"], item_charts.histogram(tables["scores"]["measure"].to_numpy())
    graded = tables["categories"].filter(pl.len().over("item") > 2)
    graded = graded.join(
        tables["steps"].select("item", "score", "threshold"), on=["item", "score"], how="left", maintain_order="left"
    )
    graded = graded.filter(~pl.col("shared") | pl.struct("score", "count", "threshold").is_first_distinct())
    loadings = tables["loadings"].sort("contrast_1", descending=True)["item"]
    return item_page(
        "rasch.html",
        tables,
        {"wright": item_charts.wright_map(persons, items.select("item", "measure"))},
        summary=summary,
        findings=summary["findings"],
        items=items.to_dicts(),
        categories=graded.head(10 * MOST_ROWS).to_dicts(),
        poles=[
            loadings.head(min(5, len(loadings) // 2)).to_list(),
            loadings.reverse().head(min(5, len(loadings) // 2)).to_list(),
        ],
        pairs=tables["residual_pairs"]
        .filter(pl.col("n") >= 20)
        .drop_nulls()
        .top_k(10, by="standardized_residual_r")
        .sort("standardized_residual_r", descending=True)
        .to_dicts(),
        score_table=tables["score_table"].filter(pl.col("form") == pl.col("form").first()).to_dicts(),
        **{name: tables[name].to_dicts() for name in ("separation", "contrasts")},
    )


def comparison_page(tables: Mapping[str, pl.DataFrame], summary: Mapping[str, Any]) -> str:
    testlets = tables["testlets"]
    name = pl.format("{}, {}", "testlet", "form") if len(summary["forms"]) > 1 else pl.col("testlet")
    infit = testlets.select(name, "ln_infit_mean", "ln_infit_low", "ln_infit_high", "verdict")
    figures = {"infit": charts.interval_chart(infit, "Mean ln(infit), coloured by the model's verdict", 0.0)}
    figures["means"] = figures["infit"] and charts.histograms(
        {"means": testlets["ln_infit_mean"]}, "Mean ln(infit)", "Testlets"
    )
    shown = ("hypotheses", "configurations", "phi_bins", "fit_classes", "testlets", "anova", "sample")
    return item_page(
        "compare.html",
        tables,
        figures,
        summary=summary,
        findings=summary["findings"],
        flagged=tables["item_fit"].drop_nulls("flag").sort(pl.col("infit_zstd").abs(), descending=True).to_dicts(),
        **{name: tables[name].to_dicts() for name in shown},
    )
