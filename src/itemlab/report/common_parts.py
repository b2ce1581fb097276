"""What the reports of several subjects share: items' curves and options, what was left out, the model and its fit."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import polars as pl

from itemlab.core.errors import counted, listing
from itemlab.report.charts import BLUE, RED, Figure, axes
from itemlab.report.document import ItemOptions, Section
from itemlab.report.formats import number
from itemlab.report.layout import ItemDetails, Part, note, section
from itemlab.report.small_groups import published_options
from itemlab.report.tabulation import interval, numbers, tabulate

_COMMON_SLOPE = ("rasch", "1pno")
# The linear predictor under each kind of testlet effect.
PREDICTORS = {"scaled": "a(θ + γ) + d", "additive": "aθ + γ + d", "free": "aθ + s z + d", "none": "aθ + d"}  # noqa: RUF001
_TESTLET_EFFECTS = {
    "scaled": "testlet effects that are multiplied by each item's slope",
    "additive": "testlet effects that are the same for all of a testlet's items",
    "free": "a free slope for each item on its testlet's effect",
    "none": "no testlet effects",
}
_PASSAGE_SYMBOLS = {
    **dict.fromkeys(("scaled", "additive"), "γ is the passage's effect on that person"),  # noqa: RUF001
    "free": "z is the passage's effect on that person, s is the item's slope on that effect",
    "none": None,
}


def item_details(tables: Mapping[str, pl.DataFrame], summary: Mapping[str, Any], rare: Collection[str]) -> ItemDetails:
    """What opens under each item's row, from the tables `item_curves` and `options` if there are such.

    Few persons answered the `rare` items, so they have no curve.
    """
    curves, options = [], []
    if (points := tables.get("item_curves")) is not None:
        curves = _by_item(points.filter(~pl.col("item").is_in(list(rare))), "theta", "n", "observed", "fitted")
    if (answers := tables.get("options")) is not None:
        columns = pl.col("option", "score", "count", "share", "option_rest_r"), pl.col("partial").first()
        options = _by_item(published_options(answers, summary), *columns)
    return {curve["item"]: _item_curve(curve) for curve in curves}, [ItemOptions(**entry) for entry in options]


def _by_item(rows: pl.DataFrame, *columns: str | pl.Expr) -> list[dict[str, Any]]:
    return rows.with_columns(pl.col(pl.Float64).round(3)).group_by("item", maintain_order=True).agg(*columns).to_dicts()


def _item_curve(curve: Mapping[str, list[Any]]) -> Figure:
    """`curve` has theta, n, observed and fitted for each band of ability."""
    sizes = [round(4 + 9 * (n / max(curve["n"])) ** 0.5, 1) for n in curve["n"]]
    top = math.ceil(max(filter(None, [*curve["observed"], *curve["fitted"], 1])))
    fitted = {"y": curve["fitted"], "name": "fitted", "mode": "lines", "line": {"color": BLUE, "shape": "spline"}}
    observed = {
        "y": curve["observed"],
        "name": "observed, sized by persons",
        "mode": "markers",
        "marker": {"color": RED, "size": sizes, "opacity": 1, "line": {"width": 0}},
    }
    layout = {"height": 280, **axes("Ability", "Mean score", range=[-0.05, top + 0.05])}
    return {"data": [trace | {"x": curve["theta"]} for trace in (fitted, observed)], "layout": layout}


def left_out_section(left_out: pl.DataFrame, rare: Collection[str] = ()) -> Section:
    """The items and persons that were left out. The true reason for a `rare` item would tell how its takers did."""
    what = [
        f"Item {item}" if item else counted(count, "person") for item, count in left_out.select("item", "count").rows()
    ]
    why = pl.when(pl.col("item").is_in(list(rare))).then(pl.lit("too few persons answered it")).otherwise("reason")
    rows = left_out.select(what=pl.Series(what, dtype=pl.String), why=why)
    table = tabulate(rows, {"what": "What", "why": "Why"})
    return section("left-out", "Left out", table or "No item and no person was left out.")


def model_name(model: Mapping[str, Any]) -> str:
    """'2PL' or 'Rasch', from a summary's `model`."""
    return model["name"].upper() if model["name"][0].isdigit() else model["name"].capitalize()


def model_in_words(model: Mapping[str, Any]) -> str:
    """As in 'the 2PL model with no testlet effects'."""
    return f"the {model_name(model)} model with {effects_in_words(model)}"


def effects_in_words(model: Mapping[str, Any]) -> str:
    """As in 'no testlet effects'. Under a common slope the scaled effect is the additive one."""
    effect = model["testlet_effect"]
    if effect == "scaled" and model["name"] in _COMMON_SLOPE:
        effect = "additive"
    return _TESTLET_EFFECTS[effect]


def polytomous_model(model: Mapping[str, Any]) -> str:
    """The name of the model that polytomous items follow."""
    if model["graded_items"] != "partial_credit":
        return "graded response"
    return "partial credit" if model["name"] in _COMMON_SLOPE else "generalised partial credit"


def model_description(model: Mapping[str, Any]) -> str:
    """The entry "Model" under "How this was made"."""
    common_slope, effect = model["name"] in _COMMON_SLOPE, model["testlet_effect"]
    symbols = [
        "θ is the person's ability",
        _PASSAGE_SYMBOLS[effect],
        "a = 1" if common_slope else "a is the item's slope",
        "d is the item's intercept",
    ]
    return (
        f"{model_name(model)} with the {model['link']} link and the predictor {PREDICTORS[effect]}, where "
        f"{listing(filter(None, symbols))}. Polytomous items, if any, follow the {polytomous_model(model)} model."
    )


def estimation_description(summary: Mapping[str, Any]) -> str:
    """The entry "Estimation" of a model that was fitted by marginal maximum likelihood or sampled."""
    model = summary["model"]
    if model["method"] == "bayes":
        method, no_priors = (
            "The posterior, sampled by the No-U-Turn sampler (NUTS) with persons integrated out,",
            "vague priors",
        )
        criteria = " at the posterior means"
    else:
        method, no_priors = "Marginal maximum likelihood", "no priors"
        criteria = f", AIC {number(summary['aic'], ',.1f')}, BIC {number(summary['bic'], ',.1f')}"
    priors = {"weak": "weak priors", "none": no_priors, "custom": "the priors in the settings"}[model["prior"]]
    if guessing := model["guessing_prior"]:
        priors += f", and guessing {guessing['family']} ({', '.join(map(number, guessing['parameters']))})"
        priors += " as learned from the items" if guessing["learned"] else ""
    return (
        f"{method} with {priors}. {'Converged' if summary['converged'] else 'Not converged'}; "
        f"{summary['n_persons']:,} persons, {summary['n_items']:,} operational items, {summary['n_parameters']:,} "
        f"parameters. Log-likelihood {number(summary['loglik'], ',.2f')}{criteria}. {sampling_description(summary)}"
    )


def sampling_description(summary: Mapping[str, Any]) -> str:
    """What the standard errors assume about the sample."""
    allowed_for = [f"the {name}s" for name in ("weight", "cluster") if summary["settings"].get(name)]
    if not allowed_for:
        return "Errors assume a simple random sample."
    return f"Errors are sandwich estimates that allow for {' and '.join(allowed_for)}."


def global_fit_parts(fit: Mapping[str, Any]) -> Part:
    """M2, RMSEA and SRMSR, from a summary's `global_fit`."""
    if fit["srmsr"] is None:
        return f"There are no figures of global fit. {fit['reason']}"
    on_some_pairs = fit["m2"] is not None and fit["share_of_pairs_in_m2"] < 1
    return [
        tabulate(
            pl.DataFrame([dict(fit)]),
            {"m2": ("M2", ",.1f"), "df": ("df", ","), "p_value": ("p", "p"), "rmsea": ("RMSEA", ".3f")},
            interval("rmsea_low", "rmsea_high", "90% interval", ".3f"),
            numbers(".3f", srmsr="SRMSR", srmsr_by_chance="SRMSR by chance"),
            name="global-fit",
        ),
        note(
            on_some_pairs and f"M2 is computed on {fit['share_of_pairs_in_m2']:.0%} of the pairs. ",
            f"The SRMSR is over the {fit['n_pairs']:,} pairs of items that enough persons answered. Sampling alone "
            "gives up to about the SRMSR by chance. ",
            fit["reason"],
        ),
    ]
