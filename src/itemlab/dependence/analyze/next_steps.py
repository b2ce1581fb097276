"""What to do after `analyze`, and the reason for each testlet's advice."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from itemlab.core.errors import listing
from itemlab.core.findings import Finding
from itemlab.core.spelling import command
from itemlab.dependence.analyze.findings import counted_testlets
from itemlab.dependence.verdicts import LOSS_WORTH_ACTING_ON
from itemlab.fairness.dif.report import dif_steps
from itemlab.report.next_steps import steps_after

_BY_ACTION = {
    "check_scoring": "Check the scoring in {}, and run again.",
    "repair_pair": "Read the pair of items that is named for {}, and rewrite or drop one of the two.",
    "join_pair": "Score the pair of items that is named for {} as one item.",
    "sum": "Score from a calibration whose testlet model allows for {}. The app and a project's run make one. "
    f"Otherwise use {command('fit', function='fit_irt')}.",
    "add_units": "To measure the dependence in {}, add passages or stand-alone items to the form.",
    "add_persons": "Run this again for {} when more persons have taken the test.",
}
_BY_FINDING = {
    "undeclared_groups": "Read the groups of items that the map does not declare. If they share a passage, give them "
    "a testlet in the item map and run again.",
    "precision_overstated": "Report the actual reliability and standard error, not those for independent items.",
    "reliability_range": "Report the lower end of the reliability's range, not the figure for independent items.",
}


def analysis_steps(tables: Mapping[str, pl.DataFrame], summary: Mapping[str, Any]) -> list[Finding]:
    """The steps that the findings and the testlets' advice call for."""
    testlets = counted_testlets(tables, summary)
    advised = [
        step.format(listing(names))
        for action, step in _BY_ACTION.items()
        if (names := testlets.filter(action=action)["testlet"].to_list())
    ]
    needs_nothing = not advised and not any(finding.code in _BY_FINDING for finding in summary["findings"])
    return steps_after(
        summary["findings"],
        _BY_FINDING | dict(dif_steps(summary["findings"])),
        *advised,
        needs_nothing and "Nothing here calls for a change to the scoring on account of dependence.",
        "Have a content specialist read any flagged items, in the section Item review.",
    )


def reason_for_advice(testlet: Mapping[str, Any]) -> str:
    """Why a row of the table `testlets` has its advice. Its note gives the reasons that are particular to it."""
    reason, loss = None, testlet["information_loss"]
    if testlet["action"] == "sum":
        reason = f"It loses {loss:.0%} of its information, and {LOSS_WORTH_ACTING_ON:.0%} is worth acting on."
        if testlet["verdict"] == "minor":
            reason += " Even a minor variance costs that much when the items are many or steep."
    elif testlet["action"] == "leave" and testlet["verdict"] in ("dependent", "minor"):
        reason = f"It loses under {LOSS_WORTH_ACTING_ON:.0%} of its information."
    elif testlet["action"] == "leave" and testlet["verdict"] == "negligible":
        reason = "Any dependence is surely under the threshold."
    elif testlet["action"] == "add_persons":
        reason = "These data can neither show a dependence nor rule one out."
    return " ".join(filter(None, [reason, testlet["note"]]))
