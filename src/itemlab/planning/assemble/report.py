"""The findings and the report of `assemble`."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from itemlab.core.errors import counted, listing
from itemlab.core.findings import Finding
from itemlab.core.spelling import option
from itemlab.planning.assemble.limits import ENEMIES, KEYS
from itemlab.planning.testlet_sds import sd_findings
from itemlab.report.charts import VERDICT_COLOURS, Figure, axes, precision_line, rule
from itemlab.report.common_parts import model_description
from itemlab.report.document import Content, Report, Section, Span, Table
from itemlab.report.formats import number
from itemlab.report.glossary import explain
from itemlab.report.layout import build_report, chart, section
from itemlab.report.next_steps import steps_after
from itemlab.report.tabulation import MAX_ROWS, Column, Columns, numbers, tabulate


def _range(values: pl.Series, style: str) -> str:
    return " to ".join(dict.fromkeys(format(value, style) for value in (values.min(), values.max())))


def assembly_findings(tables: Mapping[str, pl.DataFrame], summary: Mapping[str, Any]) -> Iterator[Finding]:
    targets = tables["targets"]
    yield from summary["problems"]
    # The count of shared items always comes second.
    outcome = [_missed(targets, summary)] if summary["targets_met"] is False else []
    outcome.append(_assembled(tables["form_items"], targets, summary))
    if n := summary["most_shared_items"]:
        outcome.insert(1, Finding("shared_items", f"Two forms have up to {counted(n, 'item')} in common."))
    yield from outcome
    yield Finding("search_ended", _how_it_ended(summary), status=summary["status"])
    if (excess := targets["se"] / targets["se_independent"] - 1).to_numpy().max() >= 0.005:
        sentence = f"The errors are {_range(excess, '.0%')} larger than adding up the items' information would promise."
        yield Finding("error_inflation", sentence)
    if summary["settings"]["ignore_dependence"]:
        sentence = "The choice and its bound took the items as independent. The errors shown allow for dependence."
        yield Finding("dependence_ignored", sentence)
    rise = (targets["se_high"] / targets["se"]).to_numpy().max() - 1
    at_top = f" With each at the top of its interval, errors are up to {rise:.0%} larger." if rise >= 0.005 else ""
    yield from sd_findings(tables["form_passages"], summary, at_top)
    if (rise := (targets["se_raw"] / targets["se"]).to_numpy().max() - 1) >= 0.005:
        sentence = f"These errors are for scores from the pattern of answers. A raw score's is up to {rise:.0%} larger."
        yield Finding("raw_score_error", sentence)
    if long := summary["shortlisted"]:
        yield Finding(
            "shortlisted_passages",
            f"{listing(long)} {'has' if len(long) == 1 else 'have'} too many sets of items to list, so the search "
            "and its bound cover a shortlist of them.",
        )
    if tried := summary["field_test_items"]:
        yield Finding(
            "field_test_items_used",
            f"The forms use {counted(len(tried), 'field-test item')}: {listing(tried)}. Give any that failed review "
            f"the role excluded in the item map, or leave all out with {option('operational_only', True)}.",
        )
    if n := len(tables["left_out"]):
        yield Finding("items_left_out", f"{counted(n, 'item')} could not be used; left_out.csv says why.")


def _assembled(items: pl.DataFrame, targets: pl.DataFrame, summary: Mapping[str, Any]) -> Finding:
    item = pl.coalesce("part_of", "item") if "part_of" in items else pl.col("item")
    sizes = items.group_by("form").agg(item=item.n_unique(), passage=pl.col("testlet").drop_nulls().n_unique())
    size = [
        f"{_range(sizes[noun], 'd')} {noun}{'' if set(sizes[noun]) == {1} else 's'}" for noun in ("item", "passage")
    ]
    by_theta = targets.group_by("theta", maintain_order=True)
    errors = listing((f"{_range(rows['se'], '.3f')} at ability {theta:.3g}" for (theta,), rows in by_theta), 15)
    forms = "One form" if summary["n_forms"] == 1 else f"{summary['n_forms']} forms"
    met = " Every target is met." if summary["targets_met"] else ""
    sentence = f"{forms} of {' on '.join(size)}. The standard error is {errors}.{met}"
    return Finding("forms_assembled", sentence)


def _missed(targets: pl.DataFrame, summary: Mapping[str, Any]) -> Finding:
    off = pl.max_horizontal(
        1 - pl.col("information") / pl.col("target_low"), pl.col("information") / pl.col("target_high") - 1
    )
    row = targets.filter(~pl.col("met")).sort(off, descending=True).row(0, named=True)
    wanted = row["target_low"] if row["information"] < row["target_low"] else row["target_high"]
    hopeless = summary["bound"] < (0.99 if row["target_high"] else 1) and not summary["shortlisted"]
    advice = f"A longer search, with a larger {option('time_limit')}, might meet it."
    if summary["settings"]["ignore_dependence"]:
        advice = "The forms were chosen as if items were independent."
    elif hopeless:
        advice = "No forms under this blueprint meet all the targets: change its length or its rules, or the targets."
    return Finding(
        "target_missed",
        f"The target is missed: at an ability of {row['theta']:.3g}, form {row['form']} has an "
        f"information of {row['information']:.2f} where {wanted:.2f} is wanted. {advice}",
    )


def _how_it_ended(summary: Mapping[str, Any]) -> str:
    limit = f"{summary['time_limit']:g} s"
    if summary["status"] == "optimal":
        among = " among the shortlisted sets" if summary["shortlisted"] else ""
        return f"No better choice exists{among} under this blueprint. The time limit of {limit} was not reached."
    near = f"The weakest form is within {summary['gap']:.2%} of the solver's bound on the best possible"
    if summary["status"] == "within_gap":
        return f"{near}. The time limit of {limit} was not reached."
    return f"{near}. The search stopped at its time limit of {limit}, so another run may choose other forms."


_MAX_CHECKS = 300  # rules of one form that the page lists
_YES_OR_NO: dict[bool | None, Content] = {True: "yes", False: Span("no", "alarm"), None: number(None)}
_MET = Column("Met", cell=lambda row: _YES_OR_NO[row["met"]])


def assembly_report(tables: Mapping[str, pl.DataFrame], summary: Mapping[str, Any]) -> Report:
    targets = tables["targets"]
    wanted = pl.concat([targets["target_low"], targets["target_high"]]).drop_nulls()
    top = max(*tables["curves"]["information_independent"], *wanted)  # all the forms' charts share one axis
    forms = [_form_section(form, tables, top) for form in targets["form"].unique(maintain_order=True)]
    method = {
        "Model": model_description(summary["model"]),
        "Information": "Fisher information in the pattern of answers, with each passage's effect integrated out and "
        "the item parameters taken as known. A passage's information is its mean over the targets, and its SD is in "
        "units of ability.",
        "Search": f"Mixed-integer programming (HiGHS) over {summary['n_candidates']:,} sets of items, to raise the "
        f"least ratio of any form's information to its target: {number(summary['objective'], '.4f')} against a bound "
        f"of {number(summary['bound'], '.4f')}.",
    }
    sections = [_targets_section(targets), *forms, _left_out_section(tables["left_out"])]
    steps = steps_after(
        summary["findings"],
        {
            "target_missed": "Decide whether the missed target matters. If it does, change what is suggested above and "
            "assemble again.",
            "field_test_items_used": "Make sure that the field-test items on these forms have passed review.",
        },
        "Have a content specialist read each form for balance, and for items that give one another away. "
        "form_items.csv lists the items.",
    )
    terms = ["information", "dependence", summary["status"] != "optimal" and "bound"]
    return build_report("Assembled forms", summary, sections, next_steps=steps, terms=terms, method=method)


def _limits(low: str, high: str, heading: str) -> Columns:
    """Two columns in one cell, of which either may be null."""

    def in_words(row: dict[str, Any]) -> str:
        lowest, highest = number(row[low], ",.6g"), number(row[high], ",.6g")
        if row[low] == row[high]:
            return lowest
        if row[low] is None:
            return f"at most {highest}"
        return f"at least {lowest}" if row[high] is None else f"{lowest} to {highest}"

    return {low: Column(heading, ",.6g", in_words)}


def _targets_section(targets: pl.DataFrame) -> Section:
    table = tabulate(
        targets.with_columns(pl.col("target_low", "target_high").round(2)),
        {"form": "Form", "theta": ("Ability", ".2f")},
        _limits("target_low", "target_high", "Information wanted"),
        {"information": ("Information", ".2f"), "met": _MET},
        numbers(".3f", se="Error", se_independent="Error if independent"),
        {"raw_score": ("Expected raw score", ".1f"), "se_raw": ("Error from the raw score", ".3f")},
    )
    return section("targets", "Targets", "Each form's precision at the abilities for which it was built.", table)


def _form_section(form: str, tables: Mapping[str, pl.DataFrame], top: float) -> Section:
    items = tables["form_items"].filter(form=form)
    chosen = items.group_by("testlet").agg(chosen=pl.col("item").str.join(", "))
    n_items = Column("Items", "d", lambda row: f"{row['n_items']} of {row['n_available']}")
    passages = tabulate(
        tables["form_passages"].filter(form=form).join(chosen, on="testlet", maintain_order="left"),
        {"testlet": "Passage", "n_items": n_items},
        {"testlet_sd": ("Testlet SD", ".2f"), "sd_source": "That SD is", "information": ("Information", ".2f")},
        {"information_loss": ("Lost to dependence", ".0%"), "chosen": "Chosen"},
    )
    stand_alone = ", ".join(items.filter(pl.col("testlet").is_null())["item"])
    figure = _information_chart(tables["curves"].filter(form=form), tables["targets"].filter(form=form), top)
    return section(
        f"form-{form}",
        f"Form {form}",
        chart(form, figure, f"Information of form {form} by ability, against its targets"),
        _checks_table(checks := tables["checks"].filter(form=form)),
        explain(ENEMIES in checks["about"] and "enemies"),
        passages,
        stand_alone and f"Stand-alone items: {stand_alone}.",
    )


def _checks_table(checks: pl.DataFrame) -> Table | None:
    """The sets of enemies that were kept apart are counted in one row."""
    kept_apart = pl.col("about").eq_missing(ENEMIES) & pl.col("met")
    rows = checks.filter(~kept_apart).head(_MAX_CHECKS)
    if n_sets := len(checks.filter(kept_apart)):
        counts = dict.fromkeys(("min", "max", "least", "most"), float(n_sets))
        tally = pl.DataFrame({"rule": "sets of enemies kept apart", **counts, "met": True})
        rows = pl.concat([rows, tally], how="diagonal")
    return tabulate(
        rows,
        {"rule": "Rule"},
        _limits("min", "max", "Wanted"),
        _limits("least", "most", "On this form"),
        {"met": _MET},
        key_rows=rows["about"].eq_missing(KEYS),
    )


def _left_out_section(left_out: pl.DataFrame) -> Section | None:
    def names(row: dict[str, Any]) -> str:
        return ", ".join(row["item"][:MAX_ROWS]) + (", …" if row["n_items"] > MAX_ROWS else "")

    by_reason = left_out.group_by("reason", maintain_order=True).agg("item", n_items=pl.len())
    table = tabulate(by_reason, {"reason": "Why", "n_items": ("Items", ","), "item": Column("Which", cell=names)})
    return section("left-out", "Items that could not be used", table) if table else None


def _information_chart(curves: pl.DataFrame, targets: pl.DataFrame, top: float) -> Figure:
    traces = [
        precision_line(curves["theta"], curves[column], assuming_independence=column != "information")
        for column in ("information", "information_independent")
    ]
    for column, name, symbol in (
        ("target_low", "target, at least", "triangle-up"),
        ("target_high", "at most", "triangle-down"),
    ):
        if len(limited := targets.drop_nulls(column)):
            marker = {"color": VERDICT_COLOURS["minor"], "size": 11, "symbol": symbol}
            points = {"x": limited["theta"].to_list(), "y": limited[column].to_list()}
            traces.append({"type": "scatter", "mode": "markers", "name": name, "marker": marker, **points})
    layout = axes("Ability", "Information", range=[0, 1.05 * top])
    layout |= {"height": 320, "showlegend": True, "shapes": [rule("x", theta) for theta in targets["theta"]]}
    return {"data": traces, "layout": layout}
