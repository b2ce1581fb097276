"""Decisions on doubtful keys and links. They are recorded in the project file, and the item map keeps its keys."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace
from nicegui import ui

from itemlab.app.widgets import box, button, heading, item_chooser, quiet, small_button
from itemlab.core.errors import InvalidOption
from itemlab.programme.editing import TestTable
from itemlab.programme.last_run import Waiting
from itemlab.responses.decisions import Decision


def decision_in_words(decision: Decision) -> str:
    return {
        "rekey": f"The key of {decision.subject} is changed from {decision.key} to {decision.new_key}.",
        "credit": f"Everyone gets credit for {decision.item}.",
        "exclude": f"{decision.item} is left out.",
        "keep": f"The scoring of {decision.subject} is kept as it is.",
        "accept": "The scoring, calibration or link is accepted as it is.",
    }[decision.action]


def undecided(waiting: Sequence[Waiting], test: TestTable) -> list[Waiting]:
    decided = {(decision.doubt, decision.item) for decision in test.decisions()}
    return [one for one in waiting if one.proposal and (one.proposal.doubt, one.proposal.item) not in decided]


def _choices(proposal: Decision) -> Iterator[tuple[str, Decision]]:
    if proposal.item is None:
        yield "Accept it as it is", proposal
        return
    if proposal.new_key:
        yield f"Change the key to {proposal.new_key}", proposal
        yield "Credit both", replace(proposal, new_key=f"{proposal.key}|{proposal.new_key}")
    yield f"Keep {proposal.key}" if proposal.key else "Keep it", replace(proposal, action="keep", new_key=None)
    yield "Leave the item out", Decision("exclude", proposal.item, doubt=proposal.doubt)
    yield "Credit everyone", Decision("credit", proposal.item, doubt=proposal.doubt)


def doubt_card(doubt: Waiting, test: TestTable, on_change: Callable[[], object]) -> None:
    def decide(decision: Decision) -> object:
        test.decide(replace(decision, reason=reason.value.strip()))
        return on_change()

    assert doubt.proposal
    with box("card"):
        heading(doubt.message, 3)
        reason = ui.input("Your reason, for the record (optional)").props("outlined dense stack-label")
        with box("line"):
            for text, decision in _choices(doubt.proposal):
                button(text, partial(decide, decision))


def recorded_decisions(test: TestTable, on_change: Callable[[], object]) -> None:
    def withdraw(decision: Decision) -> object:
        test.withdraw(decision)
        return on_change()

    for decision in test.decisions():
        with box("line"):
            ui.label(decision_in_words(decision))
            quiet(decision.reason)
            small_button("Undo", partial(withdraw, decision))


def item_dropper(items: Sequence[str], test: TestTable, on_change: Callable[[], object]) -> None:
    def drop() -> object:
        if item.value is None:
            raise InvalidOption("Choose the item to leave out.")
        test.decide(Decision("exclude", item.options[item.value], reason=reason.value.strip()))
        return on_change()

    with box("line"):
        item = item_chooser("Item", list(dict.fromkeys(items))).classes("short")
        reason = ui.input("Your reason (optional)").props("outlined dense stack-label").classes("short")
        button("Leave it out", drop)
