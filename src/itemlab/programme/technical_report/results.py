"""The tables of results by level: of everyone, of groups, and beside those of the bank's earlier cohort."""

from typing import Any

import polars as pl

from itemlab.core.errors import listing
from itemlab.programme.technical_report.folders import ReportedTest, Step
from itemlab.programme.technical_report.parts import Tests, across, names, table
from itemlab.report.formats import number
from itemlab.report.layout import Part
from itemlab.report.small_groups import joined_levels, withheld
from itemlab.report.tabulation import numbers


def published_levels(score: Step) -> pl.DataFrame:
    levels = joined_levels(score.table("levels"), score.summary)
    return levels.with_columns(hidden=withheld(levels, score.summary))


def shares_finding(test: ReportedTest) -> str | None:
    shown = published_levels(test.score).filter(hidden=False)["level", "share"].rows()
    return f"{test.name}: {listing((f'{share:.1%} {level}' for level, share in shown), 12)}." if shown else None


def change_finding(tests: Tests, style: str) -> str:
    """Empty if no test has an earlier cohort."""
    changes = [
        f"{number(test.figures['change'], f'+{style}')} in {test.name}"
        + (f" (standard error {number(error, style)})" if (error := test.figures["change_se"]) is not None else "")
        for test in tests
        if test.earlier_score
    ]
    return f" Since the earlier cohort, it has changed by {listing(changes, len(changes))}." if changes else ""


def shrinkage_finding(tests: Tests) -> str | None:
    if not (shrunk := [test for test in tests if test.earlier_score and test.scores_are_shrunk]):
        return None
    return (
        f"The scores of {names(shrunk)} are drawn toward the mean of their prior, so their change understates that in "
        "ability, by a part that its standard error does not include. The chapter on linking has the mean ability."
    )


def means_table(tests: Tests, style: str) -> Part:
    def row(test: ReportedTest) -> dict[str, Any]:
        return {name: test.score.summary[name] for name in ("n_scored", "mean", "sd")} | dict(test.figures)

    return table(
        "Scores",
        "The results are of all examinees who got a score",
        across(tests, row),
        numbers(",", n_scored="Examinees"),
        numbers(f",{style}", mean="Mean", sd="SD", earlier_mean="Earlier cohort's mean"),
        numbers(f"+{style}", change="Change"),
        numbers(style, change_se="Standard error of the change"),
        note="The earlier cohort is the one last scored with the bank. The error counts the link between the two, and "
        "treats each as a simple random sample."
        if any(test.earlier_score for test in tests)
        else None,
    )


def levels_table(tests: Tests) -> Part:
    def rows_of(test: ReportedTest) -> pl.DataFrame:
        levels = published_levels(test.score)
        if not test.earlier_score:
            return levels
        earlier = published_levels(test.earlier_score).filter(hidden=False).select("level", earlier_share="share")
        return levels.join(earlier, on="level", how="left", maintain_order="left")

    return table(
        "Examinees at each level",
        "Each examinee with a score is at one level",
        across(tests, rows_of),
        {"level": "Level", "n_persons": ("Examinees", ",")},
        numbers(".1%", share="Share", earlier_share="Earlier cohort's share"),
        note="A level of fewer than ten examinees is joined with its neighbour."
        if any(test.has_small_level for test in tests)
        else None,
        hide={"hidden": ["n_persons", "share"]},
    )


def groups_table(test: ReportedTest, style: str) -> Part:
    """Where a level is small in the whole test, the groups' shares would add up to it, and none is given."""
    if not len(rows := test.by_group("summaries", "n_persons")):
        return None
    levels = test.scaling["levels"] if test.scaling and test.scaling["cuts"] and not test.has_small_level else []
    shares = {f"share_{level}": level for level in levels}
    hide = {"small": ["n_persons", "mean", "sd", *shares]}
    rows = rows.with_columns(rows[name].is_null().alias(f"hide {name}") for name in shares)  # `score` left them blank
    hide |= {f"hide {name}": [name] for name in shares}
    return table(
        f"{test.name}: results by group",
        f"A difference between groups in {test.name} describes them, and does not by itself show bias",
        rows,
        {"variable": "Variable", "group": "Group", "n_persons": ("Examinees", ",")},
        numbers(f",{style}", mean="Mean", sd="SD"),
        numbers(".1%", **shares),
        hide=hide,
    )
