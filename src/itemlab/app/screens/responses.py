"""The first step: choose the file of responses, see what was read and assumed, and correct it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from nicegui import ui

from itemlab.app.forms import Form
from itemlab.app.screens.screen import Screen
from itemlab.app.tasks import Drafted
from itemlab.app.widgets import box, bullets, busy, button, file_chooser, folded, heading, notice, quiet, refilled
from itemlab.app.workspace import Workspace, unmatched
from itemlab.core.errors import InputError, counted, listing
from itemlab.core.findings import Finding
from itemlab.programme.project import READING
from itemlab.responses.options import BlankOptions, LayoutOptions
from itemlab.responses.preview import Preview
from itemlab.responses.winsteps.control import is_control_file
from itemlab.tables.files import split_sheet

_MAX_COLUMNS = 30  # of the first rows
_RENAMED = {"person": "id_column", "form": "form_column"}
_FOR_THE_MAP = {"items_found", "keys_needed", "testlets_needed"}  # notes that the next step takes up


class ResponsesScreen(Screen):
    title = "Responses"

    def build(self) -> None:
        self.has_forms = False
        if self.workspace.has("responses"):
            self._file()
        else:
            self._welcome()

    def _welcome(self) -> None:
        heading("Start with your examinees' answers", 1)
        ui.label(
            "itemlab checks a test's items and keys, finds the passages whose items hang together too closely, and "
            "scores everyone. Your files stay on this computer."
        )
        file_chooser(
            "Drop the file here, or click to choose it", self.workspace.shared.uploads, self._adopt, large=True
        )
        self.arrival = box("stack")
        quiet(
            "An Excel workbook or a CSV file, with a row for each examinee and a column for each item. The answers may "
            "be options such as A to D, or scores. Downloads from Moodle, Canvas, Google Forms and others work as they "
            "are, and so do SPSS, Stata, SAS and Winsteps files."
        )
        with box("line"):
            ui.label("No file at hand?")
            button("Try the demo", self._demo)

    async def _demo(self) -> None:
        demo = Workspace(self.workspace.shared, demo=True)
        with refilled(self.arrival):
            busy("Simulating a reading test…")
        try:
            await demo.create_demo()
        finally:
            self.arrival.clear()
        self.open(None, demo)

    def _file(self) -> None:
        with box("line spread"):
            heading(f"What was read from {self._file_name()}", 1)
            button("Next: the items", partial(self.open, "items"), main=True).set_enabled(self.workspace.has_map())
        self.findings, self.rows, self.forms = box("stack"), box("stack"), box("stack")
        heading("Another file")
        quiet("For a corrected or fuller file of the same test. Your item map and the present file are kept.")
        file_chooser("Drop another file here, or click to choose it", self.workspace.shared.uploads, self._adopt)
        self.arrival = box("stack")
        run = self.workspace.last_run()
        if len(self.workspace.test_names()) > 1 and not (run and run.calibration):  # a bank is never given up here
            button("Remove this test from the project", self._remove_test)

    def _remove_test(self) -> None:
        ui.notify(f"The test's files are still in the folder, and its settings in {self.workspace.remove_test()}.")
        self.open(None)

    def _file_name(self) -> str:
        return split_sheet(Path(str(self.workspace.test.settings()["responses"])))[0].name

    async def _adopt(self, upload: Path) -> None:
        with refilled(self.arrival):
            busy(f"Reading {upload.name}…")
        try:
            notes = await self.workspace.adopt(upload)
        except InputError as error:
            if not self.container.is_deleted:
                self._refuse(upload, error)
        else:
            await self._show_new_file(notes)

    def _refuse(self, upload: Path, error: InputError) -> None:
        async def keep() -> None:
            self.workspace.adopt_unread(upload)
            await self._show_new_file(())

        with refilled(self.arrival), notice("error", error):
            if "kind" not in error.fields and error.code != "beyond_limit":  # no setting would help with those
                button("Use this file, and say how to read it", keep)

    async def _show_new_file(self, notes: Sequence[Finding]) -> None:
        if not self.container.is_deleted:
            self.workspace.assumed = [note for note in notes if "settings" in note.fields or "model" in note.fields]
            self.open("responses")

    async def fill(self) -> None:
        workspace = self.workspace
        if not workspace.has("responses"):
            return
        with refilled(self.findings):
            busy("Reading the file…")
        drafted = await self.answer(workspace.draft())
        if self.has_forms and not workspace.has_map() and not isinstance(drafted, InputError):
            self._start_map(drafted)  # the user's settings have made the file readable
            return
        preview = await self.answer(workspace.preview()) if workspace.has_map() else None
        with refilled(self.findings):
            self._findings(drafted, preview)
        with refilled(self.rows):
            if isinstance(preview, Preview):
                self._first_rows(preview)
        if not self.has_forms:
            sheets = await self.answer(workspace.sheet_names())
            with refilled(self.forms):
                self._forms([] if isinstance(sheets, InputError) else sheets, preview)
            self.has_forms = True

    def _start_map(self, drafted: Drafted) -> None:
        self.workspace.start_map(drafted)
        self.open("responses")

    def _findings(self, drafted: Drafted | InputError, preview: Preview | InputError | None) -> None:
        if isinstance(preview, Preview):
            counts = f"{counted(preview.n_persons, 'examinee')} and {counted(len(preview.answers), 'item')}"
            notice("good", f"Found {counts}. Next come the items, where you can also add or remove one.")
        elif refusal := next((one for one in (drafted, preview) if isinstance(one, InputError)), None):
            notice("error", refusal)
        if isinstance(drafted, InputError):  # with a map of the user's own, the file may be read all the same
            return
        stated = self.workspace.test.settings()
        assumed = [note for note in self.workspace.assumed if _still_holds(note, stated)]
        notes = [note for note in drafted.notes if note.code not in _FOR_THE_MAP and _still_holds(note, stated)]
        bullets(dict.fromkeys([*assumed, *notes]))
        if preview is None:
            button("Draft the item map", partial(self._start_map, drafted))
        else:
            with suppress(InputError):
                self._unmatched(drafted)

    def _unmatched(self, drafted: Drafted) -> None:
        def match() -> None:
            copy = self.workspace.match_map(drafted)
            ui.notify(f"The item map now has this file's items. The former one is kept as {copy}.")
            self.open("responses")

        only_mapped, only_found = unmatched(self.workspace.sheet(), drafted.sheet)
        sentences = [
            f"Your item map has {listing(only_mapped)}, which were not found as items." if only_mapped else "",
            f"The file also seems to hold {listing(only_found)}, which your item map leaves out." if only_found else "",
        ]
        if only_mapped or only_found:
            with notice("warning", " ".join(sentences).strip()):
                button("Match the map to this file", match)
                quiet("What you filled in stays for the items that both have, and a copy of the map is kept.")

    def _header(self, preview: Preview) -> list[str]:
        """The reader renames the stated columns of ids and forms. The user knows them by the file's names."""
        stated = self.workspace.test.settings()
        own = {usual: str(stated[name]) for usual, name in _RENAMED.items() if name in stated}
        return [own.get(name, name) for name in preview.header]

    def _first_rows(self, preview: Preview) -> None:
        if not (header := self._header(preview)[:_MAX_COLUMNS]):
            return
        columns = [{"name": f"c{k}", "field": f"c{k}", "label": name, "align": "left"} for k, name in enumerate(header)]
        rows = [
            {"id": number} | {f"c{k}": cell for k, cell in enumerate(row[:_MAX_COLUMNS])}
            for number, row in enumerate(preview.first_rows)
        ]
        ui.table(columns=columns, rows=rows).props("dense flat bordered").classes("first-rows")
        n_columns = len(preview.header)
        quiet(
            "The first rows."
            if len(header) == n_columns
            else f"The first rows, in {len(header)} of {n_columns:,} columns."
        )

    def _forms(self, sheets: list[str], preview: Preview | InputError | None) -> None:
        workspace, stated = self.workspace, self.workspace.test.settings()
        header = self._header(preview) if isinstance(preview, Preview) else []
        columns = [name for name in dict.fromkeys(header) if name]
        form = Form(workspace, None, self.refresh, dict.fromkeys(("id_column", "attempt_column"), columns))
        heading("If something was misread")
        if len(sheets) > 1:
            self._sheet_chooser(sheets)
        form.fields(declared for name, declared in READING.items() if name in stated.keys() - {"responses", "items"})
        left = {name: declared for name, declared in READING.items() if name not in (*stated, "responses", "items")}
        layout, blanks = ([left.pop(one.name) for one in kind.settings if one.name in left] for kind in _SECTIONS)
        is_unread = not isinstance(preview, Preview)
        needs_files = is_unread and is_control_file(workspace.folder / str(stated["responses"]))
        folded("Ids, rows and columns", partial(form.fields, layout), is_open=is_unread and not needs_files)
        folded("Blanks and special codes", partial(form.fields, blanks))
        folded(
            "Further files, and passages from the items' names",
            partial(form.fields, left.values()),
            is_open=needs_files,
        )

    def _sheet_chooser(self, sheets: list[str]) -> None:
        file, sheet = split_sheet(Path(self.workspace.test.settings()["responses"]))

        async def choose(name: str | None) -> None:
            self.workspace.test.update({"responses": file.as_posix() + (f"#{name}" if name else "")})
            await self.refresh()

        chooser = ui.select(sheets, label="Sheet", value=sheet if sheet in sheets else None, clearable=True)
        chooser.on_value_change(lambda event: choose(event.value)).props("outlined dense stack-label").classes("short")
        quiet("The workbook's sheet with the answers. By default it is the one whose headings fit.")


_SECTIONS = LayoutOptions, BlankOptions


def _still_holds(note: Finding, stated: dict[str, object]) -> bool:
    """Whether the settings that a note proposed are those of the project file."""
    proposed = note.fields.get("settings", {}) | ({"model": note.fields["model"]} if "model" in note.fields else {})
    return all(
        name in stated and (isinstance(value, list) or stated[name] == value) for name, value in proposed.items()
    )
