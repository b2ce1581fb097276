"""The findings and the page of `link`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from itemlab.bank.bank import MAX_TABLE_ROWS
from itemlab.bank.decisions.report import classification_section, curves_section, cuts_section
from itemlab.bank.scale.reported_scale import Scaling
from itemlab.calibration.findings import drifted_anchors
from itemlab.core.errors import counted, listing
from itemlab.core.findings import Finding
from itemlab.core.spelling import command, option
from itemlab.core.tables import to_jsonable
from itemlab.report.charts import BLUE, RED, Figure, axes, escaped_labels, rule
from itemlab.report.common_parts import model_description, sampling_description
from itemlab.report.document import Report, Section, Span, Subheading, Tile
from itemlab.report.formats import number, score_style
from itemlab.report.glossary import explain
from itemlab.report.layout import build_report, chart, paragraph, section
from itemlab.report.next_steps import Steps, steps_after
from itemlab.report.small_groups import few
from itemlab.report.tabulation import Column, hidden_cells, numbers, tabulate

_FEW_DF = 5
_STEPS: Steps = {
    "drifted_but_kept": "Find out whether the drifted anchors have changed. If so, drop them by name and link again.",
    "dropped_for_drift": "Find out why the dropped anchors moved, such as a leak, an edit or a new place on the form.",
    "linking_error_unknown": "Do not report growth from this link. Put anchors from more passages on the next form.",
    "linking_error": "Report the cohort's mean with its interval, which includes the linking error.",
    "bank_enlarged": f"Score the new cohort with {command('score')} and this folder's calibration.json, which is the "
    "enlarged bank.",
}


def link_findings(
    summary: Mapping[str, Any],
    errors: pl.DataFrame,
    drops: pl.DataFrame,
    suspects: Sequence[Mapping[str, Any]],
    scaling: Scaling | None,
) -> Iterator[Finding]:
    """`suspects` are the anchors that drifted and were kept."""
    for problem in summary["problems"]:
        yield Finding("not_converged", f"Do not use this link. {problem}")
    yield Finding(
        "cohort_on_bank_scale",
        f"{_growth(summary, scaling)} On the bank's scale the new cohort has mean {summary['cohort_mean']:z.2f} and SD "
        f"{summary['cohort_sd']:.2f}{_baseline(summary)}, by {counted(summary['n_anchors'], 'anchor')}.",
    )
    if len(dropped := drops.filter(pl.col("round") > 0)):
        sentence = (
            f"Dropped for drift: {drifted_anchors(dropped.to_dicts())}. That moved the shift by "
            f"{dropped['shift'][-1] - summary['shift_unscreened']:+z.2f}."
        )
        yield Finding("dropped_for_drift", sentence, anchors=dropped["name"].to_list())
    if suspects:
        why = "too few anchors would remain" if summary["settings"]["screen"] else "the screen is off"
        sentence = (
            f"Drifted but kept, because {why}: {listing(summary['suspects'])}. Beside the other anchors: "
            f"{drifted_anchors(suspects)}. If you know which has changed, name it with {option('drop')}."
        )
        yield Finding("drifted_but_kept", sentence, anchors=summary["suspects"])
    yield _linking_error_finding(summary, *errors.filter(constant="shift").to_dicts())
    yield from _total_error_findings(summary)
    if (summary["linking_error_without_drops"] or math.inf) < 0.9 * (summary["linking_error"] or 0):
        yield Finding(
            "error_counts_drift",
            "The linking error still counts the dropped anchors, as a sign of how far anchors drift. If you know why "
            f"they moved, such as a leak or an edit, name them with {option('drop')}: the error is then "
            f"{summary['linking_error_without_drops']:.3f}.",
        )
    if len(unused := drops.filter(round=0)):
        yield _unused_anchors(unused)
    enlarged = f"The enlarged bank has new parameters for {counted(summary['n_calibrated'], 'item')}."
    yield Finding("bank_enlarged", enlarged if summary["n_calibrated"] else "No item in the bank has new parameters.")


def _growth(summary: Mapping[str, Any], scaling: Scaling | None) -> str:
    """The new cohort against the baseline, in scale points if the bank has a scale, and in the baseline's SDs."""
    if (growth := summary["growth"]) is None:
        return "The bank does not record the mean of its own cohort, so there is no baseline for growth."
    baseline, unit = summary["baseline_mean"], scaling.slope if scaling else 1 / summary["baseline_sd"]
    style = f"z{score_style(unit)}"
    in_sds = f"{abs(growth) / summary['baseline_sd']:.2f} SDs"
    amount = f"{abs(growth) * unit:{style}} scale points ({in_sds})" if scaling else in_sds
    text = f"The new cohort is {amount} {'above' if growth >= 0 else 'below'} the cohort that set the bank's scale"
    if scaling:
        now, then = (scaling.intercept + scaling.slope * mean for mean in (summary["cohort_mean"], baseline))
        text += f": {now:{style}} against {then:{style}}"
    if summary["cohort_mean_low"] is None:
        return f"{text}."
    low, high = ((summary[end] - baseline) * unit for end in ("cohort_mean_low", "cohort_mean_high"))
    doubt = ", so no change is shown" if low <= 0 <= high else ""
    interval = f"{low:{style}} to {high:{style}} {'points' if scaling else 'SDs'}"
    return f"{text}. The change has a 95% interval of {interval}{doubt}."


def _baseline(summary: Mapping[str, Any]) -> str:
    if summary["baseline_mean"] is None:
        return ""
    return f", against {summary['baseline_mean']:z.2f} and {summary['baseline_sd']:.2f}"


def _unused_anchors(unused: pl.DataFrame) -> Finding:
    """Those that were dropped by name have a displacement, and those that could not be compared have a reason."""
    by_name, unusable = unused.drop_nulls("displacement"), unused.filter(pl.col("displacement").is_null())
    sentences = []
    if len(by_name):
        sentences.append(f"Dropped by name, with their displacements: {drifted_anchors(by_name.to_dicts())}.")
    if len(unusable):
        reasons = (f"{name} ({reason})" for name, reason in unusable.select("name", "reason").rows())
        sentences.append(f"Not used as anchors: {listing(reasons)}.")
    return Finding("anchors_not_used", " ".join(sentences))


def _linking_error_finding(summary: Mapping[str, Any], by_passage: dict[str, Any], by_item: dict[str, Any]) -> Finding:
    if by_passage["se"] is None:
        return Finding(
            "linking_error_unknown",
            "All anchors are in one passage, so its drift cannot be told from a change in the cohort, and the linking "
            f"error is unknown. Assuming independent items, it would be {by_item['se']:.3f}.",
        )
    lead = f"The linking error is {by_passage['se']:.3f}"
    if summary["n_anchor_units"] == summary["n_anchors"]:
        return Finding("linking_error", f"{lead}. No two anchors share a passage, so each is a unit of its own.")
    degrees = "degree" if round(by_passage["df"], 2) == 1 else "degrees"
    sentence = (
        f"{lead}, and the shift's 95% interval {by_passage['low']:z.2f} to {by_passage['high']:z.2f}, from "
        f"{by_passage['n_units']} units (passages or stand-alone items) on {by_passage['df']:.3g} {degrees} of "
        f"freedom. Assuming independent items, they would be {by_item['se']:.3f}, and {by_item['low']:z.2f} to "
        f"{by_item['high']:z.2f}."
    )
    if by_passage["df"] < _FEW_DF and by_passage["se"] > 1.5 * by_item["se"]:
        sentence += " More anchor passages would narrow it most; more examinees would hardly help."
    return Finding("linking_error", sentence)


def _total_error_findings(summary: Mapping[str, Any]) -> Iterator[Finding]:
    if (bank_error := summary["bank_error"]) is None:
        yield Finding(
            "bank_error_unknown",
            "Some anchors were calibrated by an earlier link whose error is unknown, so the error of a comparison "
            "with the bank's first cohort is unknown too.",
        )
    elif summary["total_error"] is not None:
        links = f" and {counted(summary['n_earlier_links'], 'earlier link')}" if summary["n_earlier_links"] else ""
        inherited = f", {bank_error:.3f} that the bank carries from its first sample{links}," if bank_error else ""
        yield Finding(
            "total_error",
            f"In all, the cohort's mean has an error of {summary['total_error']:.3f} (95% interval "
            f"{summary['cohort_mean_low']:z.2f} to {summary['cohort_mean_high']:z.2f}). It combines "
            f"{summary['linking_error']:.3f} from linking{inherited} and {summary['sampling_error']:.3f} from "
            "sampling the cohort.",
        )


def link_report(tables: Mapping[str, pl.DataFrame], summary: Mapping[str, Any], scaling: Scaling | None) -> Report:
    if_independent = f"in units of ability; {number(summary['linking_error_items'], '.3f')} if independent"
    tiles = [
        _growth_tile(summary, scaling),
        Tile(number(summary["linking_error"], ".3f"), "linking error", if_independent),
        Tile(number(summary["total_error"], ".3f"), "total error", "with the bank's own error and sampling"),
        Tile(str(summary["n_anchors"]), "anchors", f"in {summary['n_anchor_units']} passages or stand-alone items"),
    ]
    if summary["method"] == "fixed":
        estimation = (
            "Marginal maximum likelihood with the anchors fixed and the cohort's mean and SD free. The screen and the "
            "jackknife use the Stocking-Lord link of a separate calibration."
        )
    else:
        estimation = f"A separate calibration, transformed by the {summary['method']} constants."
    method = {
        "Model": model_description(summary["model"]),
        "Link": f"{estimation} {sampling_description(summary)} equating.csv gives each raw score's equivalent on the "
        "reference form.",
    }
    sections = [
        _constants_section(tables, summary["method"]),
        cuts_section(tables["cuts"], scaling),
        curves_section(tables["curves"], scaling),
        classification_section(tables, "the new cohort, taken as normal, on each form"),
        _anchors_section(tables, summary),
    ]
    steps = steps_after(summary["findings"], _STEPS)
    return build_report("Link", summary, sections, tiles=tiles, next_steps=steps, method=method)


def _growth_tile(summary: Mapping[str, Any], scaling: Scaling | None) -> Tile:
    if summary["growth"] is None:
        return Tile(number(summary["cohort_mean"]), "mean ability", "of the new cohort, on the bank's scale")
    against = "against the cohort that set the scale"
    if scaling:
        points = number(summary["growth_in_scale_points"], f"+{score_style(scaling.slope)}")
        return Tile(points, "scale points", against)
    return Tile(number(summary["growth"] / summary["baseline_sd"], "+.2f"), "SDs of ability", against)


def _constants_section(tables: Mapping[str, pl.DataFrame], method: str) -> Section:
    return section(
        "constants",
        "Constants",
        "Each method of linking gives its own constants. Where they agree, the choice of method matters little.",
        tabulate(
            tables["constants"].with_columns(pl.col("method").replace(method, f"{method} (used)")),
            {"method": "Method"},
            numbers(".3f", slope="Slope", shift="Shift", cohort_mean="Cohort mean", cohort_sd="Cohort SD"),
        ),
        explain("link_constants", "link_methods"),
        Subheading("Linking error"),
        paragraph(
            "A passage's items drift together, so the jackknife over passages is the one to report.",
            (tables["drops"]["round"] > 0).any()
            and " It still counts the anchors that the screen dropped, since the rest would look too much alike "
            "without them. Only those that lie too far out to be ordinary drift are left out.",
        ),
        tabulate(
            tables["linking_errors"].with_columns(pl.col("unit") + "s"),
            {"constant": "Constant", "unit": "Jackknife over", "n_units": ("Units", "d"), "df": ("df", ".1f")},
            numbers(".3f", se="Error", low="95% low", high="95% high"),
        ),
        explain("jackknife"),
    )


def _anchors_section(tables: Mapping[str, pl.DataFrame], summary: Mapping[str, Any]) -> Section:
    anchors, limit = tables["anchors"], summary["settings"]["displacement"]
    rare = few(anchors["n_persons"].fill_null(0), summary)
    drift = {**numbers(displacement="Displacement", se="Error"), **numbers(".1f", robust_z="Robust z")}
    drops = tabulate(
        tables["drops"].with_columns(dropped=pl.format("{} {}", "kind", "name")),
        {"round": ("Round", "d"), "dropped": "Dropped", "reason": "Why"},
        drift,
        {"n_anchors": ("Anchors left", "d"), "slope": ("Slope after", ".3f"), "shift": ("Shift after", ".3f")},
        limit=MAX_TABLE_ROWS,
    )
    passages = tabulate(
        tables["passages"],
        {"testlet": "Passage", "n_items": ("Anchors", "d"), "n_used": ("Used", "d")},
        drift,
        sortable=True,
        limit=MAX_TABLE_ROWS,
    )
    used = Column("Used", cell=lambda row: "yes" if row["used"] else Span("no", "alarm"))
    items = tabulate(
        anchors,
        {"item": "Item", "testlet": "Passage", "used": used, "n_persons": ("Responses", ",")},
        numbers(difficulty_bank="Difficulty in bank", difficulty_new="Now"),
        drift,
        numbers(slope_bank="Slope in bank", slope_new="Now"),
        hidden=hidden_cells(anchors, rare, ["item", "testlet", "used", "difficulty_bank", "slope_bank"]),
        sortable=True,
        limit=MAX_TABLE_ROWS,
    )
    return section(
        "anchors",
        "Anchors",
        f"An item has drifted if it lies more than {limit:g} (dotted) from the anchors' median, and a passage, whether "
        f"summed or not, if it lies more than {limit / 2:g} from the other anchors. The drift must also be beyond its "
        f"sampling error, with a robust z beyond {summary['settings']['robust_z']:g}.",
        chart("anchors", _anchor_chart(anchors.filter(~rare), limit), "Each anchor's displacement, by passage"),
        explain("displacement", "robust_z"),
        drops and [Subheading("Drops, in order"), drops],
        passages and [Subheading("Passages"), passages],
        Subheading("Items"),
        items,
    )


def _anchor_chart(anchors: pl.DataFrame, limit: float) -> Figure:
    """Each anchor's displacement, passage by passage."""
    anchors = anchors.drop_nulls("displacement").with_columns(pl.col("testlet").fill_null("stand-alone"))
    groups = anchors["testlet"].unique(maintain_order=True).to_list()
    spread = (pl.int_range(pl.len()).over("testlet") + 0.5) / pl.len().over("testlet") - 0.5
    anchors = anchors.with_columns(x=pl.col("testlet").cast(pl.Enum(groups)).to_physical() + 0.5 * spread)
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": name,
            "x": shown["x"].to_list(),
            "y": shown["displacement"].round(3).to_list(),
            "hovertext": escaped_labels(shown["item"]),
            "hoverinfo": "text+y",
            "marker": {"color": colour, "size": 8, "symbol": symbol},
        }
        for name, used, colour, symbol in (("used", True, BLUE, "circle"), ("dropped", False, RED, "x"))
        for shown in [anchors.filter(pl.col("used") == used)]
    ]
    layout = axes("Passage", "Displacement: harder now if above 0", rangemode="tozero")
    layout["xaxis"] |= {
        "tickvals": np.arange(len(groups)),
        "ticktext": escaped_labels(groups),
        "showgrid": False,
        "zeroline": False,
        "showticklabels": len(groups) <= 30,
    }
    layout |= {"height": 340, "showlegend": True, "shapes": [rule("y", -limit), rule("y", limit)]}
    return to_jsonable({"data": traces, "layout": layout})
