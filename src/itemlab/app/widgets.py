"""The screens' common parts. Text goes into labels and never into HTML, so users' text stays text."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from nicegui import html, ui

from itemlab.app.uploads import Uploads
from itemlab.core.errors import InputError
from itemlab.core.findings import Finding
from itemlab.core.spelling import for_page
from itemlab.tables.files import MAX_TABLE_BYTES, require_size
from itemlab.tables.labels import normalize_label

Tone = Literal["good", "info", "warning", "error"]


def words(sentence: InputError | Finding | str) -> str:
    """A message of the library, with its options named as the fields of the forms are."""
    return for_page(sentence if type(sentence) is str else getattr(sentence, "template", str(sentence)))


def box(classes: str = "") -> ui.element:
    return ui.element("div").classes(classes)


def heading(text: str, level: int = 2) -> None:
    ui.label(text).classes(f"heading-{level}").props(f"role=heading aria-level={level}")


def quiet(text: str) -> ui.label:
    return ui.label(text).classes("quiet")


def bullets(sentences: Iterable[InputError | Finding | str]) -> None:
    with html.ul().classes("bullets"):
        for sentence in sentences:
            with html.li():
                ui.label(words(sentence))


def notice(tone: Tone, sentence: InputError | Finding | str) -> ui.element:
    """A coloured box, to which more may be added."""
    with box(f"notice {tone}").props(f"role={'alert' if tone == 'error' else 'status'}") as element:
        ui.label(words(sentence))
    return element


def busy(text: str) -> ui.element:
    with box("line").props("role=status") as element:
        ui.spinner(size="sm")
        ui.label(text)
    return element


def button(text: str, action: Callable[[], Any], *, main: bool = False) -> ui.button:
    """The `main` button is a screen's next step. A refusal of the action is shown, and the app carries on."""

    async def act() -> None:
        with ui.context.client, refusals_shown():  # the button itself may be gone by the end
            await finished(action())

    return ui.button(text, on_click=act).props(f"no-caps {'unelevated' if main else 'outline'}")


def small_button(text: str, action: Callable[[], Any]) -> ui.button:
    return button(text, action).props("dense").classes("padded")


async def finished(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


@contextmanager
def refusals_shown() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        show_refusal(error)


def show_refusal(error: InputError) -> None:
    ui.notify(words(error), type="negative", multi_line=True, timeout=20_000, close_button="Close", classes="refusal")


@contextmanager
def refilled(container: ui.element) -> Iterator[None]:
    """Replace what a container holds. A refusal on the way is shown in it."""
    with container.clear():
        try:
            yield
        except InputError as error:
            notice("error", error)


def folded(title: str, fill: Callable[[], object], *, is_open: bool = False) -> None:
    """A section that is only built when it is first opened."""
    expansion = ui.expansion(title, value=is_open).classes("folded").props("dense switch-toggle-side")

    def open_once() -> None:
        if expansion.value and not expansion.default_slot.children:
            with refilled(expansion):
                fill()

    expansion.on_value_change(open_once)
    open_once()


def item_chooser(label: str, names: Sequence[str] = (), on_change: Callable[[], Any] | None = None) -> ui.select:
    """A list of items, whose value is an item's place. A name that is typed in full counts as chosen."""
    typed: list[str] = []

    def choose_typed() -> None:
        if typed:
            name = normalize_label(typed[-1])
            places = (k for k in range(len(select.options)) if normalize_label(select.options[k]) == name)
            select.value = next(places, select.value)
            typed.clear()

    with box() as frame:
        select = ui.select(dict(enumerate(names)), label=label, with_input=True, on_change=on_change)
    select.props("outlined dense stack-label options-dense").on_value_change(typed.clear)
    frame.on("input.capture", lambda event: typed.append(event.args), js_handler="(event) => emit(event.target.value)")
    frame.on("focusout.capture", choose_typed, []).on("keydown.enter.capture", choose_typed, [])
    return select


def file_chooser(text: str, uploads: Uploads, on_file: Callable[[Path], Any], *, large: bool = False) -> None:
    """A place to drop or choose a file. static/app.js sends it, and reports with a ticket or an error."""

    async def report(event: Any) -> None:
        sent = event.args
        if not label.is_deleted:
            label.text = f"Copying {sent['name']}…" if sent.get("sending") else text
        with ui.context.client, refusals_shown():
            require_size(sent["name"], sent["size"])
            if "error" in sent:
                raise InputError(sent["error"], code="upload_failed")
            if "ticket" in sent:
                await finished(on_file(uploads.claim(sent["ticket"])))

    with box("chooser large" if large else "chooser"):
        ui.icon("upload_file")
        label = ui.label(text)
        chooser = html.input_(type="file")
        chooser.props["aria-label"] = text
        chooser.on("change", report, js_handler=f"(event) => itemlab.upload(event.target, {MAX_TABLE_BYTES}, emit)")
