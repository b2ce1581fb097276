"""The chapters on the reported scores: their scales, their reliability, and the decisions at the cuts."""

from typing import Any

import polars as pl

from itemlab.core.errors import counted, listing
from itemlab.programme.technical_report import results, subscores
from itemlab.programme.technical_report.folders import ReportedTest
from itemlab.programme.technical_report.parts import (
    Chapter,
    Tests,
    across,
    by_setting,
    having,
    names,
    ranges,
    spread,
    table,
)
from itemlab.report.charts import Figure
from itemlab.report.document import Subheading
from itemlab.report.formats import number, score_style
from itemlab.report.layout import Part, numbered_chart
from itemlab.report.small_groups import JOINED_BARS_NOTE
from itemlab.report.subtotals import ALL
from itemlab.report.tabulation import Column, numbers, words

_MAX_FORMS = 12
_GROUP = {"variable": "Variable", "group": "Group"}
_SCORED_BY = {
    "raw": "An examinee's ability is that at which their raw score is the expected one, so on one form equal raw "
    "scores earn equal scale scores. The lowest and highest raw scores are first moved 0.3 points inward.",
    "eap": "An examinee's ability is the posterior mean, given their pattern of answers.",
    "map": "An examinee's ability is the posterior mode, given their pattern of answers.",
    "wle": "An examinee's ability is the weighted likelihood estimate from their pattern of answers.",
    "ml": "An examinee's ability is the maximum likelihood estimate from their pattern of answers.",
}
_AT_CUT = {
    "reach": "A level is reached by a rounded score at or above its cut.",
    "exceed": "A level is reached by a rounded score above its cut.",
    "unrounded": "A level is reached by an unrounded score at or above its cut.",
    "nearest": "A level is reached by the raw score that is nearest to its cut.",
}


def _has_cuts(test: ReportedTest) -> bool:
    return bool(test.scaling and test.scaling["cuts"])


def _error_style(tests: Tests) -> str:
    return score_style(min((test.scaling["slope"] for test in tests if test.scaling), default=None))


def scales(tests: Tests) -> Chapter:
    scaled, with_cuts = [test for test in tests if test.scaling], list(filter(_has_cuts, tests))
    unscaled = [test for test in tests if not test.scaling]
    style = ".2f" if unscaled or any(test.score.summary["sd"] < 5 for test in tests) else ".1f"
    means = (f"{number(test.score.summary['mean'], f',{style}')} in {test.name}" for test in tests)
    return Chapter(
        "scales",
        "Scales and results",
        [
            f"The mean score is {listing(means, len(tests))}.{results.change_finding(tests, style)}",
            results.shrinkage_finding(tests),
            *map(results.shares_finding, with_cuts),
            bool(unscaled) and f"Without a reported scale, and so in units of ability: {names(unscaled)}.",
        ],
        [
            by_setting(tests, lambda test: _SCORED_BY[test.score.settings["method"]]),
            bool(scaled)
            and "A scale score is intercept + slope \N{MULTIPLICATION SIGN} ability, with the rounding and any limits "
            "in the table below. ",
            by_setting(with_cuts, lambda test: _AT_CUT[test.score.summary["scaling"]["at_cut"]]),
            "Item parameters are taken as known. Scores on different tests do not compare unless the tests share a "
            "bank.",
        ],
        [
            table(
                "The reported scales",
                "The programme chose these constants",
                across(scaled, _constants),
                numbers("g", intercept="Intercept", slope="Slope", rounding="Rounded to"),
                numbers("g", lowest="Lowest score", highest="Highest score"),
            ),
            table(
                "Cuts",
                "Appendix C converts every raw score. Each level begins at a scale score, which takes a different raw "
                "score on a harder or easier form",
                across(with_cuts, _cuts),
                {"form": "Form", "level": "Level", "cut": ("Cut", "g"), "theta": ("Ability", ".2f")},
                numbers("g", raw_score="Lowest raw score"),
                numbers(_error_style(with_cuts), scale_se="Standard error there"),
                numbers("g", earlier="Lowest raw score on the bank's earlier form"),
            ),
            Subheading("Results"),
            results.means_table(tests, style),
            results.levels_table(with_cuts),
            [results.groups_table(test, style) for test in tests],
            [
                numbered_chart(
                    f"{test.name}: distribution of scores",
                    _lower(test.score.figure("distribution")),
                    f"{test.name} has {counted(test.score.summary['n_scored'], 'score')}",
                    ("Dotted lines mark the cuts. " if _has_cuts(test) else "") + JOINED_BARS_NOTE,
                )
                for test in tests
            ],
        ],
    )


def _lower(figure: Figure | None) -> Figure | None:
    """So that a page holds the figures of several tests."""
    return figure and {"data": figure["data"], "layout": figure["layout"] | {"height": 220}}


def _constants(test: ReportedTest) -> dict[str, Any]:
    scaling = test.score.summary["scaling"]
    return {name: scaling[name] for name in ("intercept", "slope", "lowest", "highest")} | {
        "rounding": scaling["rounding"] or None
    }


def _cuts(test: ReportedTest) -> pl.DataFrame:
    cuts = test.score.table("cuts")
    cuts = cuts.filter(pl.col("form").is_in(cuts["form"].unique(maintain_order=True).head(_MAX_FORMS).implode()))
    if not test.keeps_scale or not len(cuts):
        return cuts
    earlier = test.steps["link"].table("cuts").filter(side="reference").select("level", earlier="raw_score")
    return cuts.join(earlier, on="level", how="left", maintain_order="left")


def reliability(tests: Tests) -> Chapter:
    overall, raw_by_group = across(tests, _overall), across(having(tests, "dif"), _raw_by_group)
    by_group = across(tests, lambda test: test.by_group("reliability", "sem"))
    categories = across(tests, subscores.categories)

    kinds = overall["of"].unique(maintain_order=True)
    kind = " or ".join(kinds)
    lead = (
        f"The reliability of the reported score {ranges(overall['marginal'])}, and that of the {kind} "
        f"{ranges(overall['reliability'])}."
    )
    on_subscores = [*subscores.findings(categories), *subscores.items_left_out(tests)]
    groups = by_group if len(by_group) else raw_by_group
    return Chapter(
        "reliability",
        "Reliability",
        [lead, *on_subscores, len(groups) > 0 and _weakest_group(groups)],
        [
            "Reliability is the share of the scores' variance that is not error. That of the raw score counts a "
            "passage's effect as error; coefficient alpha does not, and is given for comparison. ",
            "The marginal reliability of the reported score is its squared correlation with true ability, under "
            "the model that scored it and this cohort's own distribution of ability. ",
            by_setting(tests, _passages_in_errors),
            "The two reliabilities can differ: a scale stretches the highest and lowest raw scores, where errors are "
            "largest, and only the raw score's counts a real difference between categories as true score. ",
            "A group whose abilities vary less has a lower reliability at the same standard error, so the two should "
            "be read together. Disagreement among raters is not estimated apart from other error.",
        ],
        [
            table(
                "Reliability and standard error",
                "The standard error is the typical distance of a score from the true one",
                overall,
                len(kinds) > 1 and {"of": "Score"},
                numbers(".3f", reliability=f"{kind.capitalize()}: reliability", alpha="Alpha"),
                numbers(sem=f"{kind.capitalize()}: standard error"),
                numbers(".3f", marginal="Reported score: reliability"),
                numbers(reported_sem="Reported score: standard error"),
                note="Each standard error is in its score's own units, and is the root mean square over all examinees.",
            ),
            [_curves(test) for test in tests],
            (len(by_group) > 0 or len(raw_by_group) > 0) and Subheading("By group"),
            table(
                "Reliability of the reported score by group",
                "Each group's figures rest on its own distribution of ability",
                by_group,
                {**_GROUP, "reliability": ("Reliability", ".3f"), "sem": ("Standard error", ".2f")},
                hide={"small": ["reliability", "sem"]},
            ),
            table(
                "Reliability of the raw score by group",
                "Where examinees took different forms, the figures are averages over them",
                raw_by_group,
                "scale" in raw_by_group and raw_by_group["scale"].n_unique() > 1 and {"scale": "Items"},
                {
                    **_GROUP,
                    **numbers(".3f", reliability="Reliability", alpha="Alpha"),
                    "sem": ("Standard error", ".2f"),
                },
                hide={"small": ["reliability", "alpha", "sem"]},
            ),
            len(categories) > 0 and subscores.section(tests, categories),
        ],
        n_leading=1 + len(on_subscores),
    )


def _overall(test: ReportedTest) -> dict[str, Any]:
    summary = test.analysis.summary
    row = {"of": words(summary["reliability_of"])} | {name: summary[name] for name in ("reliability", "alpha", "sem")}
    cohort = test.score.table("reliability").row(0, named=True)
    return row | {"marginal": cohort["reliability"], "reported_sem": cohort["sem"]}


def _passages_in_errors(test: ReportedTest) -> str:
    if not len(test.passages.filter(role="operational")):
        return ""
    if test.score.summary["model"]["testlet_effect"] == "none":
        return "That model takes a passage's items as independent, so any dependence makes its figures too favourable."
    return "That model also counts passages' effects as error."


def _raw_by_group(test: ReportedTest) -> pl.DataFrame:
    """Without sizes or means, which would give away a small group's by subtraction."""
    if not len(rows := test.steps["dif"].table("reliability")):
        return rows
    rows = rows.filter(pl.col("group") != ALL, category=ALL)
    return rows.select("scale", *_GROUP, "reliability", "alpha", "sem", small=test.few(rows["n_persons"]))


def _weakest_group(groups: pl.DataFrame) -> str | None:
    if not len(known := groups.filter(small=False).drop_nulls("reliability").sort("reliability", maintain_order=True)):
        return None
    lowest = known.row(0, named=True)
    return (
        f"By group, reliability {ranges(known['reliability'])}. It is lowest in {lowest['test']}, for "
        f"{lowest['variable']} = {lowest['group']}."
    )


def _curves(test: ReportedTest) -> Part:
    """The three curves of `link`, which has the bank's earlier form too, or else of `score`, as one figure."""
    step = test.steps["link"] if test.keeps_scale else test.score
    panels = list(filter(None, map(step.figure, ("characteristic", "information", "error"))))
    data: list[Figure] = []
    grid = {"rows": 1, "columns": len(panels), "pattern": "independent", "xgap": 0.25}
    layout: Figure = {"height": 250, "showlegend": True, "shapes": [], "grid": grid}
    for k, panel in enumerate(panels):
        at = str(k + 1) if k else ""  # Plotly's first axes have no number
        data += [trace | {"xaxis": f"x{at}", "yaxis": f"y{at}", "showlegend": not k} for trace in panel["data"]]
        layout |= {f"{axis}axis{at}": panel["layout"][f"{axis}axis"] for axis in "xy"}
        layout["shapes"] += [cut | {"xref": f"x{at}"} for cut in panel["layout"]["shapes"]]
    return numbered_chart(
        f"{test.name}: expected raw score, information and standard error",
        {"data": data, "layout": layout} if panels else None,
        f"The precision of {test.name} varies along its scale",
        ("Dotted lines mark the cuts. " if _has_cuts(test) else "")
        + ("The reference is the bank's earlier form." if test.keeps_scale else "")
        or None,
    )


def classification(all_tests: Tests) -> Chapter:
    tests, title = list(filter(_has_cuts, all_tests)), "Classification"
    if not tests:
        return Chapter("classification", title, ["No test has cuts, so no examinee was classified."])
    rows = across(tests, _decisions)
    overall, at_cuts = rows.filter(level=ALL), rows.filter(pl.col("level") != ALL)
    by_group = across(tests, _decisions_by_group)
    decision = Column("Decision", cell=lambda row: "All levels" if row["level"] == ALL else f"{row['level']} or above")
    indices = numbers(".3f", accuracy="Accuracy", consistency="Consistency", kappa="Kappa")
    others = [test for test in all_tests if test not in tests]
    return Chapter(
        "classification",
        title,
        [
            f"The share of examinees who are placed at their true level {ranges(overall['accuracy'], '.0%')}, and "
            f"the share who would be placed alike on a second form {ranges(overall['consistency'], '.0%')}.",
            f"At a single cut, accuracy {ranges(at_cuts['accuracy'], '.0%')}, and consistency "
            f"{spread(at_cuts['consistency'], '.0%')}.",
            len(by_group) > 0 and f"By group, accuracy over all levels {ranges(by_group['accuracy'], '.0%')}.",
            bool(others) and f"Without levels: {names(others)}.",
        ],
        [
            "Accuracy is the share of examinees whose reported level is that of their true ability. Consistency is the "
            "share who would get the same level on a parallel form with new passages, and kappa is that agreement "
            "beyond chance. Nobody was tested twice: the figures follow from the model that scored the test and from "
            "the cohort's own distribution of ability, and take the item parameters and the cuts as known. A decision "
            "among all levels can go wrong at any cut, so it is less accurate than one at a single cut."
        ],
        [
            table(
                "Accuracy and consistency",
                "The table gives each test's figures over all levels, and at each cut",
                rows,
                {"level": decision, **indices},
                numbers(".3f", false_positive="Placed too high", false_negative="Placed too low"),
                hide={"hidden": ["kappa", "false_positive", "false_negative"]},
            ),
            table(
                "Accuracy and consistency by group",
                "A group with more examinees near a cut is classified less surely",
                by_group,
                {**_GROUP, **indices},
                note="The figures are over all levels.",
                hide={"small": indices, "hidden": ["kappa"]},
            ),
            [_true_by_observed(test) for test in tests if not test.has_small_level],
        ],
    )


def _decisions(test: ReportedTest) -> pl.DataFrame:
    """Kappa, and how many were placed too high or too low, would give away the size of a small level."""
    return test.score.table("classification").filter(by=ALL).with_columns(hidden=test.has_small_level)


def _decisions_by_group(test: ReportedTest) -> pl.DataFrame:
    rows = test.by_group("classification", "accuracy").filter(level=ALL)
    return rows.with_columns(hidden=test.has_small_level)


def _true_by_observed(test: ReportedTest) -> Part:
    shares = test.score.table("true_by_observed")
    levels = shares["observed_level"].unique(maintain_order=True)
    columns = {f"observed {k}": level for k, level in enumerate(levels)}  # a level may be named like a column
    cells = {name: shares.filter(observed_level=level)["share"] for name, level in columns.items()}
    cells["all"], columns["all"] = pl.DataFrame(cells).sum_horizontal(), "All"
    return table(
        f"{test.name}: true level against reported level",
        f"In {test.name}, the diagonal holds the examinees who are placed correctly",
        pl.DataFrame({"true_level": levels, **cells}),
        {"true_level": "True level", **numbers(".1%", **columns)},
        note="Columns are the reported levels, and each cell is a share of all examinees. The last column "
        "estimates the share who are truly at each level. "
        + (
            "The scores are drawn toward the mean, so the reported shares of the outer levels tend to be smaller."
            if test.scores_are_shrunk
            else "Error spreads the scores, so the reported shares of the outer levels tend to be larger."
        ),
    )
