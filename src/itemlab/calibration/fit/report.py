"""The page of `fit`, with its charts."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from itemlab.calibration.fit.findings import FIT_STEPS, OUTSIDE_REPLICAS, fit_findings
from itemlab.calibration.model import IS_ITEM_PARAMETER, FittedModel
from itemlab.core.errors import counted
from itemlab.core.spelling import command
from itemlab.core.tables import table, to_jsonable
from itemlab.report.charts import BLUE, GREY, RED, Figure, axes, escaped_labels, interval_chart
from itemlab.report.common_parts import (
    effects_in_words,
    estimation_description,
    global_fit_parts,
    item_details,
    left_out_section,
    model_description,
    model_name,
)
from itemlab.report.document import Content, Report, Section, Span, Tile
from itemlab.report.feature_names import feature_label
from itemlab.report.formats import number
from itemlab.report.glossary import explain
from itemlab.report.labels import short_labels
from itemlab.report.layout import build_report, chart, paragraph, section
from itemlab.report.next_steps import steps_after
from itemlab.report.small_groups import rare_items, withheld
from itemlab.report.tabulation import ITEM, Column, headings, hidden_cells, numbers, tabulate

_Tables = Mapping[str, pl.DataFrame]
_Summary = Mapping[str, Any]
_ESTIMATE = {"se": "Error", "low": "95% low", "high": "95% high"}
_CHAIN_COLOURS = (BLUE, "#d98200", "#1b7a4b", "#a23b8c")
_MAX_TRACE_POINTS, _MAX_SCATTER_POINTS, _N_RANK_BINS = 500, 3000, 10


def fit_report(tables: _Tables, summary: _Summary, fitted: FittedModel, traces: pl.DataFrame | None = None) -> Report:
    """Build the page, which shows no figure of an item or a testlet that few persons answered.

    `traces` holds the draws to show for a Bayesian fit, as `_mixing_chart` takes them, with the `unit` of each.
    """
    item_map = fitted.responses.item_map
    rare = rare_items(item_map.names, fitted.responses.cells.item_counts, summary)
    testlet_of = dict(zip(item_map.names, item_map.testlet_of(range(len(item_map.names))), strict=True))
    rare_testlets = set(testlet_of.values()) - {testlet_of[name] for name in testlet_of.keys() - set(rare)} - {None}
    tables = {
        name: rows.filter(~pl.col("testlet").is_in(rare_testlets)) if name in ("testlets", "predictions") else rows
        for name, rows in tables.items()
    }
    if traces is not None:
        traces = traces.filter(~pl.col("unit").is_in([*rare, *rare_testlets]))
    fit_title = "Fit of the model" if traces is None else "Fit of the model, at the posterior means"
    sections = [
        "category_correlations" in tables and _abilities(tables, summary),
        _standard_deviations(tables["parameters"], summary, rare_testlets),
        "coefficients" in tables and _features(tables, summary),
        "ability_effects" in tables and _groups(tables["ability_effects"], summary["all_persons"]),
        "testlets" in tables and _threshold(tables["testlets"], summary["threshold"]),
        traces is not None and _sampler(traces, summary["sampler"]),
        "pair_checks" in tables and _predictive_checks(tables, summary),
        section("fit", fit_title, global_fit_parts(summary["global_fit"])),
        _items(tables, testlet_of, fitted.dimensions.of_item if fitted.dimensions else {}, rare),
        left_out_section(tables["left_out"], rare),
    ]
    testlet_sds = tables["parameters"].filter(~pl.col("unit").is_in(rare_testlets), parameter="testlet_sd")
    findings, bayes = list(fit_findings(tables, summary, testlet_sds)), "sampler" in summary
    return build_report(
        "Calibration",
        summary,
        sections,
        findings=findings,
        tiles=_tiles(summary),
        next_steps=steps_after(findings, FIT_STEPS, *_usual_steps(summary)),
        terms=["testlet_effect", "eap", *(["ess", "rhat", bool(summary["loo"]) and "elpd"] if bayes else ["aic"])],
        method={"Model": model_description(summary["model"]), "Estimation": estimation_description(summary)},
        items=item_details(tables, summary, rare),
    )


def _usual_steps(summary: _Summary) -> list[str]:
    on_a_scale = "" if "dimensions" in summary else f", or set a reported scale and cuts with {command('scale')}"
    flat = "" if summary["model"]["name"] in ("rasch", "1pno") else "a slope near or below 0, "
    return [
        f"Look over the table of items for {flat}an extreme difficulty or a very small p, and read those items.",
        f"Keep calibration.json. Score other persons from it with {command('score')}{on_a_scale}. scores.csv has this "
        "sample's scores.",
    ]


def _tiles(summary: _Summary) -> Iterator[Tile]:
    model = summary["model"]
    effect = effects_in_words(model) if summary["n_testlets"] else "no testlets"
    yield Tile(model_name(model), f"{model['link']} link", effect)
    if sampler := summary.get("sampler"):
        rhat = f"R-hat at most {number(sampler['largest_rhat'], '.3f')}, over the {sampler['judged_on']}"
        yield Tile(number(sampler["least_ess"], ",.0f"), "effective draws at least", rhat)
        if summary["loo"]:
            yield Tile(number(summary["loo"]["elpd_loo"], ",.1f"), "elpd", "leaving out one person at a time")
    else:
        criteria = f"AIC {number(summary['aic'], ',.0f')}, BIC {number(summary['bic'], ',.0f')}"
        yield Tile(number(summary["loglik"], ",.1f"), "log-likelihood", criteria)
    scores = "general ability's EAP scores" if "dimensions" in summary else "EAP scores"
    state = "converged" if summary["converged"] else "not converged"
    yield Tile(number(summary["eap_reliability"], ".3f"), f"reliability of the {scores}", state)


def _abilities(tables: _Tables, summary: _Summary) -> Section:
    return section(
        "abilities",
        "Abilities",
        f"Each item measures the ability that the item map's column {summary['dimensions']['column']} gives it. A "
        "person's score on one "
        "ability also draws on their answers to the others, so it is more reliable than a raw subscore, and less "
        "distinct. The general ability, theta in scores.csv, is a weighted mean of them all, stretched to their "
        "average SD; so it can lie outside a person's other scores.",
        tabulate(
            pl.DataFrame(summary["dimensions"]["abilities"]),
            {"ability": "Ability", "n_items": ("Items", ",")},
            numbers(".3f", eap_reliability="Reliability of its EAP scores"),
        ),
        paragraph(
            "The correlations are those of the abilities themselves, free of measurement error",
            summary["model"]["testlet_effect"] != "none" and " and of the fitted testlet effects",
            "ability_effects" in tables and ". They hold within the reference group",
            ".",
        ),
        tabulate(
            tables["category_correlations"],
            {"category_a": "Ability", "category_b": "With"},
            numbers(".3f", correlation="Correlation", low="95% low", high="95% high"),
            sortable=True,
        ),
    )


def _standard_deviations(parameters: pl.DataFrame, summary: _Summary, rare_testlets: set[str | None]) -> Section | None:
    """The testlet SDs, and the SD of ability where it is estimated."""
    rows = parameters.filter(~IS_ITEM_PARAMETER, (pl.col("parameter") != "ability_sd") | pl.col("note").is_null())
    if not len(rows):
        return None
    is_rare = rows["unit"].is_in(rare_testlets) & (rows["parameter"] == "testlet_sd")
    charted = rows.filter(~is_rare, parameter="testlet_sd").select("unit", "estimate", "low", "high", "parameter")
    bayes = "sampler" in summary
    return section(
        "testlets",
        "Standard deviations",
        paragraph(
            len(charted) > 0 and "The larger a testlet's SD, the more its items depend on one another. ",
            "ability_sd" in rows["parameter"] and "The SD of ability says how much the persons differ. ",
            bayes and "These are posterior means, with the middle 95% of the draws.",
            not bayes and "A testlet's interval is from the profile likelihood, so it need not be symmetric.",
        ),
        chart("spreads", interval_chart(charted, "Testlet SD"), "Testlet SDs with 95% intervals"),
        tabulate(
            rows,
            {"unit": "Of"},
            numbers(".3f", estimate="SD", **_ESTIMATE),
            bayes and {"ess": ("ESS", ",.0f"), "rhat": ("R-hat", ".3f")},
            {"note": "Note"},
            hidden=hidden_cells(rows, is_rare, labels=["unit"]),
            sortable=True,
        ),
    )


def _features(tables: _Tables, summary: _Summary) -> Section:
    regression, new = summary["covariates"], summary["covariates"]["new_testlet_sd"]
    return section(
        "features",
        "What the features explain",
        "Effects on the log of the testlet variance, per unit of a number or against the reference category, from "
        f"{regression['n_testlets']} testlets. A positive effect means more dependence, and lambda is the SD of "
        "what is left. The features explain "
        f"{number(regression['explained'], '.0%')} of the differences, after allowing for chance (p for all of them "
        f"together: {number(regression['p_value'], 'p')}). A new testlet like these can be expected to have an SD of "
        f"{number(new['estimate'])} (95%: {number(new['low'])} to {number(new['high'])}).",
        tabulate(
            tables["coefficients"].with_columns(
                term=pl.Series(list(map(feature_label, tables["coefficients"]["term"])))
            ),
            {"term": "Term", "reference": "Against"},
            numbers("#.3g", estimate="Effect", **_ESTIMATE),
            numbers(".3f", p_positive="P(effect > 0)"),
        ),
        "sampler" in summary
        and "The estimates are drawn towards the predictions, so they agree better here than a new testlet would.",
        chart("predictions", _prediction_chart(tables["predictions"]), "Estimated against predicted testlet SDs"),
    )


def _groups(effects: pl.DataFrame, all_persons: Mapping[str, float]) -> Section:
    kinds = {"mean_shift": "shift of the mean", "sd_ratio": "ratio of the SD"}
    return section(
        "groups",
        "Groups and covariates of the persons",
        "Ability has mean 0 in the reference categories and at the mean of each number. All persons together have mean "
        f"{number(all_persons['mean'])} and SD {number(all_persons['sd'])}. A person's score uses that one "
        "distribution, so the same answers earn the same score in every group.",
        tabulate(
            effects.with_columns(pl.col("parameter").replace(kinds)),
            {"term": "Term", "reference": "Against", "parameter": "Effect"},
            numbers("#.3g", estimate="Estimate", **_ESTIMATE),
        ),
    )


def _threshold(testlets: pl.DataFrame, threshold: float) -> Section | None:
    if not len(testlets):
        return None
    return section(
        "threshold",
        "Against the threshold",
        "Each testlet's variance as a share of ability variance: the posterior median, the middle 95%, and the "
        f"probability that it exceeds {threshold}.",
        tabulate(
            testlets,
            {"testlet": "Testlet", "n_items": ("Items", "d")},
            numbers(
                variance="Variance", variance_low="95% low", variance_high="95% high", p_above_threshold="Probability"
            ),
            sortable=True,
        ),
    )


def _sampler(traces: pl.DataFrame, sampler: Mapping[str, Any]) -> Section:
    divergences = counted(sampler["divergences"], "divergence") if sampler["divergences"] else "no divergences"
    return section(
        "sampler",
        "The draws",
        f"{sampler['chains']} chains of {sampler['draws']:,} draws, after {sampler['warm_up']} of warm-up, with "
        f"{divergences}. These are the {sampler['judged_on']} with the fewest effective draws. Where chains have "
        "mixed, their traces overlap and each has about a tenth of its draws in each tenth of the ranks.",
        chart("mixing", _mixing_chart(traces), "Traces and ranks by chain"),
        explain("divergence"),
    )


def _predictive_checks(tables: _Tables, summary: _Summary) -> Section:
    scores = tables["score_checks"]
    # A count of 0 is left out too, so that a missing point does not say that anyone had that score.
    hidden = withheld(scores.select(n_persons="observed"), summary) | (scores["observed"] == 0).to_numpy()
    shown = scores.with_columns(scores["observed"].set(pl.Series(hidden), None))
    return section(
        "checks",
        "The data against the model's replicas",
        "Each replica gives new persons the same items, under one draw of the parameters. A pair far above the line "
        "has more in common than the model allows.",
        chart("pairs", _pair_check_chart(tables["pair_checks"]), "Observed against replicated odds ratios"),
        chart("scores", _score_check_chart(shown), "Raw scores against their replicas"),
        explain("replica"),
    )


def _items(
    tables: _Tables, testlet_of: Mapping[str, str | None], ability_of: Mapping[str, str | None], rare: list[str]
) -> Section:
    items, parameters = tables["item_fit"]["item"], tables["parameters"]
    rows = tables["item_fit"].hstack(
        table(testlet=[testlet_of[item] for item in items], ability=[ability_of.get(item) for item in items])
    )
    shown = [name for name in ("slope", "specific_slope", "difficulty", "guessing") if name in parameters["parameter"]]
    for name in shown:
        estimates = parameters.filter(parameter=name).select(item="unit", **{name: "estimate", f"{name}_se": "se"})
        rows = rows.join(estimates, on="item", how="left", maintain_order="left")
    return section(
        "items",
        "Items",
        paragraph(
            "Standard errors are in brackets. parameters.csv adds intercepts, steps and intervals. ",
            Span("Choose a heading to sort, or an item to see its observed and fitted curve.", "screen"),
        ),
        tabulate(
            rows,
            ITEM,
            {"testlet": "Testlet"},
            bool(ability_of) and {"ability": "Ability"},
            {name: Column(heading, ".3f", partial(_with_error, name)) for name, heading in headings(shown).items()},
            {"s_x2": ("S-X²", ".1f"), "s_x2_df": ("df", "d"), "s_x2_p": ("S-X² p", "p")},
            hidden=hidden_cells(rows, items.is_in(rare), labels=["item", "testlet", "ability"]),
            sortable=True,
            name="item-table",
        ),
    )


def _with_error(parameter: str, row: dict[str, Any]) -> Content:
    if row[parameter] is None:
        return number(None)
    return [f"{number(row[parameter], '.3f')} ", Span(f"({number(row[f'{parameter}_se'], '.3f')})", "quiet")]


def _mixing_chart(draws: pl.DataFrame) -> Figure | None:
    """A trace plot and a rank plot for each name in `draws`, whose columns are chain, draw, name and value."""
    names = draws["name"].unique(maintain_order=True).to_list()
    if not names:
        return None
    traces: list[Figure] = []
    grid = {"rows": len(names), "columns": 2, "pattern": "independent", "xgap": 0.14, "ygap": 0.25}
    layout: dict[str, Any] = {"height": 90 + 140 * len(names), "grid": grid}
    rank_bin = (pl.col("value").rank("ordinal") - 1) * _N_RANK_BINS // pl.len()
    titles = escaped_labels(short_labels(names, 16))
    for row, name in enumerate(names):
        left, right = str(2 * row + 1) if row else "", str(2 * row + 2)  # Plotly's first axes have no number
        binned = draws.filter(name=name).with_columns(bin=rank_bin)
        for (chain,), values in binned.group_by("chain", maintain_order=True):
            colour = _CHAIN_COLOURS[(chain - 1) % len(_CHAIN_COLOURS)]
            shown = values.gather_every(-(-len(values) // _MAX_TRACE_POINTS))
            shares = np.bincount(values["bin"], minlength=_N_RANK_BINS) / len(values)
            legend = {"name": f"chain {chain}", "legendgroup": str(chain)}
            line = {"type": "scatter", "mode": "lines", "line": {"color": colour, "width": 0.7}, "showlegend": False}
            line |= {"x": shown["draw"].to_list(), "y": shown["value"].round(4).to_list()}
            bars = {"type": "bar", "x": np.arange(_N_RANK_BINS) + 1, "y": shares, "marker": {"color": colour}}
            traces.append(line | legend | {"xaxis": f"x{left}", "yaxis": f"y{left}"})
            traces.append(bars | legend | {"xaxis": f"x{right}", "yaxis": f"y{right}", "showlegend": row == 0})
        is_last = row == len(names) - 1
        layout |= {
            f"yaxis{left}": {"title": {"text": titles[row]}},
            f"yaxis{right}": {"tickformat": ".0%"},
            f"xaxis{left}": {"title": {"text": "Draw" if is_last else ""}},
            f"xaxis{right}": {"title": {"text": "Tenth of all draws, by rank" if is_last else ""}, "dtick": 1},
        }
    return to_jsonable({"data": traces, "layout": layout})


def _score_check_chart(checks: pl.DataFrame) -> Figure:
    x = checks["raw_score"].to_list()
    edge = {"type": "scatter", "mode": "lines", "x": x, "line": {"width": 0, "shape": "hvh"}}
    traces = [
        edge | {"y": checks["low"].to_list(), "showlegend": False, "name": "low"},
        edge | {"y": checks["high"].to_list(), "fill": "tonexty", "fillcolor": "#cfdcea", "name": "95% of replicas"},
        {"type": "scatter", "mode": "markers", "x": x, "y": checks["observed"].to_list(), "name": "observed"}
        | {"marker": {"color": BLUE}},
    ]
    return {"data": traces, "layout": {"height": 300, **axes("Raw score", "Persons", rangemode="tozero")}}


def _pair_check_chart(pairs: pl.DataFrame) -> Figure | None:
    label = pl.format("{} and {}", "item_a", "item_b")
    points = pairs.select("expected", label=label, observed="odds_ratio", outside=OUTSIDE_REPLICAS)
    titles = "Odds ratio in the replicas", "Observed odds ratio"
    return _observed_against_expected(points, titles, ("within 95% of replicas", "outside"), log=True)


def _prediction_chart(predictions: pl.DataFrame) -> Figure | None:
    outside = ~pl.col("testlet_sd").is_between("predicted_low", "predicted_high")
    points = predictions.select(label="testlet", expected="predicted", observed="testlet_sd", outside=outside)
    titles = "SD predicted from the features", "Estimated SD"
    return _observed_against_expected(points, titles, ("within the prediction's interval", "outside it"), log=False)


def _observed_against_expected(
    points: pl.DataFrame, titles: tuple[str, str], legend: tuple[str, str], *, log: bool
) -> Figure | None:
    """`points` has label, expected, observed and outside. `legend` names the points inside, and those outside."""
    if not len(points):
        return None
    expected, observed = points["expected"].to_list(), points["observed"].to_list()
    diagonal = [min(expected + observed), min(max(expected + observed), 1.5 * max(expected))]
    traces: list[Figure] = [
        {"type": "scatter", "mode": "lines", "x": diagonal, "y": diagonal, "showlegend": False, "hoverinfo": "skip"}
        | {"line": {"color": GREY, "dash": "dot", "width": 1}}
    ]
    for outside, name, colour, symbol in (False, legend[0], BLUE, "circle"), (True, legend[1], RED, "diamond"):
        shown = points.filter(outside=outside)
        shown = shown.gather_every(len(shown) // _MAX_SCATTER_POINTS + 1)
        traces.append(
            {"type": "scatter", "mode": "markers", "name": name, "text": escaped_labels(shown["label"])}
            | {"x": shown["expected"].round(3).to_list(), "y": shown["observed"].round(3).to_list()}
            | {"marker": {"color": colour, "size": 4 if len(points) > 300 else 7, "opacity": 0.7, "symbol": symbol}}
        )
    scale = {"type": "log", "dtick": "D2", "minorloglabels": "complete"} if log else {}
    return {"data": traces, "layout": {"height": 360} | {name: axis | scale for name, axis in axes(*titles).items()}}
