"""The second step: fill in the item map."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from nicegui import background_tasks, ui

from itemlab.app.screens.decisions import decision_in_words
from itemlab.app.screens.grid import COLUMNS, Grid, Mark, heading_of
from itemlab.app.screens.screen import Screen
from itemlab.app.widgets import (
    box,
    busy,
    button,
    file_chooser,
    folded,
    heading,
    item_chooser,
    notice,
    quiet,
    refilled,
    refusals_shown,
    small_button,
    words,
)
from itemlab.core.errors import InputError, InvalidOption, counted, listing
from itemlab.core.findings import Finding
from itemlab.responses.decisions import Decision
from itemlab.responses.map_sheet import Cell, MapSheet, Mistake
from itemlab.responses.preview import ItemAnswers
from itemlab.tables.labels import normalize_label

_POLL_SECONDS = 1
_MAX_UNDO = 100


class ItemsScreen(Screen):
    title = "Items"

    def build(self) -> None:
        self.sheet: MapSheet | None = None
        self.earlier: list[MapSheet] = []
        self.answers: dict[str, ItemAnswers] = {}
        self.mistakes: list[Mistake] = []
        with box("line spread"):
            heading("Give each item its passage and its key", 1)
            with box("line"):
                button("Add groups, a scale or a bank", partial(self.open, "settings"))
                button("Run the analysis", self.run, main=True)
        try:
            self.sheet = self.workspace.sheet()
        except InputError as error:
            with notice("error", error):
                button("Back to the responses", partial(self.open, "responses"))
        else:
            self._editor()
        folded("I already have an item map", self._own_map, is_open=self.sheet is None)

    @property
    def map(self) -> MapSheet:
        assert self.sheet is not None
        return self.sheet

    def _editor(self) -> None:
        self.status = box("status")
        self._run_tool()
        self.grid = Grid(self._edit_cell, self._paste, self._click, self._undo)
        with box("line spread unwrapped"):
            quiet("Click a cell and type, or paste a column from Excel with Ctrl+V. Shift+click marks a run of items.")
            self.undo = small_button("Undo", self._undo)
        folded("Add or remove items and columns", self._rows_and_columns)
        self._show_sheet()

    # A run of items

    def _run_tool(self) -> None:
        with box("run-tool"):
            self.first = item_chooser("From item", on_change=self._highlight)
            self.last = item_chooser("To item", on_change=self._highlight)
            self.column = ui.select({}, label="Column", on_change=self._label_text)
            self.column.props("outlined dense stack-label options-dense")
            self.text = ui.input().props("outlined dense stack-label").on("keydown.enter", self._fill_run)
            button("Fill in", self._fill_run)

    def _label_text(self) -> None:
        self.text.set_label(f"{self.column.options[self.column.value]} of these items")

    def _chosen_rows(self) -> range:
        if not (ends := [row for row in (self.first.value, self.last.value) if row is not None]):
            raise InvalidOption("Choose the first and the last item.")
        return range(min(ends), max(ends) + 1)

    def _highlight(self) -> None:
        with suppress(InputError):
            self.grid.highlight(self._chosen_rows())

    def _click(self, row: int, extend: bool) -> None:
        if not extend:
            self.first.value = row
        self.last.value = row

    def _fill_run(self) -> None:
        """Then offer the next run, of the same length, so that a test's passages can be named one after another."""
        with refusals_shown():
            rows, n_rows = self._chosen_rows(), len(self.map.rows)
            if self._change(lambda sheet: sheet.filled(rows, self.column.value, self.text.value or "")):
                self.text.value = ""
                if rows.stop < n_rows:
                    self.first.value, self.last.value = rows.stop, min(rows.stop + len(rows), n_rows) - 1
                    self.grid.scroll_to(self.last.value)

    def _offer_choices(self) -> None:
        items, forms = self.map.column("item"), self.map.column("form")
        names = {
            k: f"{item} ({form})" if form else item for k, (item, form) in enumerate(zip(items, forms, strict=True))
        }
        for select in self.first, self.last:
            if select.options != names:
                select.set_options(
                    names, value=select.value if select.value in names else 0 if select is self.first else None
                )
        testlet = self.workspace.test.settings().get("testlet_column", "testlet")
        skipped = {self.map.find(name) for name in ("item", "answers_seen", testlet)}
        others = {name: heading_of(name) for k, name in enumerate(self.map.header) if name and k not in skipped}
        if self.column.options != (columns := {testlet: "Passage"} | others):
            self.column.set_options(columns, value=self.column.value if self.column.value in columns else testlet)

    # Edits

    def _edit_cell(self, cell: Cell, text: str) -> None:
        self._change(lambda sheet: sheet.with_cells({cell: text}))

    def _paste(self, text: str, row: int, columns: list[int]) -> None:
        self._change(lambda sheet: sheet.pasted(text, row, columns))

    def _undo(self) -> None:
        if self.earlier and self._change(lambda _: self.earlier[-1]):
            del self.earlier[-2:]
            self.undo.set_enabled(bool(self.earlier))

    def _change(self, edit: Callable[[MapSheet], MapSheet]) -> bool:
        """Save an edit, and show the map as it is on disk. Return whether the edit was made."""
        before, is_saved = self.map, False
        with refusals_shown():
            if (after := edit(before)) != before:
                self.workspace.save_sheet(after, edited_from=before)
                self.earlier = [*self.earlier[-_MAX_UNDO:], before]
            is_saved = True
        with refusals_shown():
            self.sheet = self.workspace.sheet()
            if not is_saved and self.sheet != before:  # another program's work is not this page's to undo
                self.earlier = []
            self._show_sheet()
            background_tasks.create(self.refresh())
        return is_saved

    def _rows_and_columns(self) -> None:
        def add_item() -> None:
            if name.value.strip() and self._change(lambda sheet: sheet.with_item(name.value)):
                name.value = ""
                self.grid.scroll_to(len(self.map.rows) - 1)

        def add_column() -> None:
            if column.value:
                self._change(lambda sheet: sheet.with_column(column.value))

        with box("line"):
            name = ui.input("An item that was missed").props("outlined dense stack-label").classes("short")
            button("Add the item", add_item)
            button("Remove the marked items", lambda: self._change(lambda old: old.without_rows(self._chosen_rows())))
        with box("line"):
            column = ui.select(
                {name: title for name, (title, _) in COLUMNS.items() if name != "item"}, label="A column"
            )
            column.props("outlined dense stack-label options-dense").classes("short")
            button("Add the column", add_column)
            meaning = quiet("")
            column.on_value_change(lambda event: meaning.set_text(COLUMNS[event.value][1]))

    def _own_map(self) -> None:
        def use(upload: Path) -> None:
            if copy := self.workspace.replace_map(MapSheet.read(upload)):
                ui.notify(f"The former item map is kept as {copy}.")
            self.open("items")

        quiet("A table with a column item, and usually testlet and key. It replaces this map, of which a copy is kept.")
        file_chooser("Drop the item map here, or click to choose it", self.workspace.shared.uploads, use)

    # What is shown

    def _show_sheet(self) -> None:
        self.mistakes = self.workspace.mistakes()
        self._offer_choices()
        self.undo.set_enabled(bool(self.earlier))
        self._show(None)

    async def fill(self) -> None:
        if self.sheet is None:
            return
        if not isinstance(preview := await self.answer(self.workspace.preview()), InputError):
            self.answers = preview.answers
        self._show(None)
        if not self.mistakes:
            read = await self.answer(self.workspace.description())
            self._show(read)

    def _show(self, read: list[Finding] | InputError | None) -> None:
        """`read` is None while the responses are being read under the map."""
        sheet, unkeyed = self.map, self._unkeyed_cells()
        mistakes = self.mistakes
        if not mistakes and isinstance(read, InputError) and not (unkeyed and read.code == "not_a_score"):
            mistakes = [Mistake(read, sheet.cells_of(read))]
        decided, key_column = self._decided_rows(), sheet.find("key") or sheet.find("item") or 0
        unchosen = [(row, key_column) for row in self._rows_with_unchosen_keys() if row not in decided]
        marks: dict[Cell, Mark] = {
            (row, key_column): (
                "rekeyed" if decision.new_key else "decided",
                f"{decision_in_words(decision)} You decided that under Results.",
            )
            for row, decision in decided.items()
        }
        marks |= dict.fromkeys(unkeyed, ("due", "These answers are not scores. Fill in the key."))
        marks |= dict.fromkeys(unchosen, ("due", "Nobody chose this option."))
        marks |= {cell: ("wrong", words(mistake.error)) for mistake in mistakes for cell in mistake.cells}
        self.grid.show(sheet, self.answers, marks, {row: one.new_key for row, one in decided.items() if one.new_key})
        with refilled(self.status):
            if mistakes:
                self._mistakes(mistakes)
            elif unkeyed:
                names = [sheet.column("item")[row] for row, _ in unkeyed]
                due = f"Fill in the key of {counted(len(names), 'item')}: {listing(names, 4)}."
                with notice("warning", f"{due} Type in the yellow cells, or click the first and paste from Excel."):
                    small_button("Go to the first", partial(self.grid.focus, unkeyed[0]))
            elif unchosen:
                names = [sheet.column("item")[row] for row, _ in unchosen]
                with notice("warning", f"Nobody chose the key of {listing(names, 4)}. Check it before you run."):
                    small_button("Go to the cell", partial(self.grid.focus, unchosen[0]))
            elif isinstance(read, list) and not self.workspace.running:
                self._ready(read)
            elif self.workspace.running:
                notice("info", "The analysis is running. Your changes are saved, and will be checked when it ends.")
                ui.timer(_POLL_SECONDS, self._refresh_after_run)
            else:
                with box("notice info"):
                    busy("Checking the map against the answers…")

    def _mistakes(self, mistakes: list[Mistake]) -> None:
        first, more = mistakes[0], len(mistakes) - 1
        with notice(
            "error", words(first.error) + (f" There {'is' if more == 1 else 'are'} {more} more." if more else "")
        ):
            if first.cells:
                small_button("Go to the cell", partial(self.grid.focus, first.cells[0]))
            if "setting" in first.error.fields or first.error.template != str(first.error):  # it names a setting
                small_button("Change how the file is read", partial(self.open, "responses"))

    def _ready(self, read: list[Finding]) -> None:
        stated = self.workspace.test.settings()
        passages = set(map(normalize_label, self.map.column(stated.get("testlet_column", "testlet")))) - {""}
        if passages or "testlet_pattern" in stated:
            ready = notice("good", f"Ready to run. {words(read[0])}")
        else:
            ready = notice("info", "You can run now. If some items share a passage, first give them its name below.")
        with ready, ui.button("Details").props("flat dense no-caps"), ui.menu(), box("details"):
            for line in read:
                ui.label(words(line))

    def _refresh_after_run(self) -> None:
        if not self.workspace.running:
            background_tasks.create(self.refresh())

    def _unkeyed_cells(self) -> list[Cell]:
        sheet = self.map
        if (column := sheet.find("key")) is None or self.workspace.has("keys"):
            return []
        cells = zip(*map(sheet.column, ("item", "key", "scores", "role")), strict=True)
        return [
            (row, column)
            for row, (item, key, scores, role) in enumerate(cells)
            if not (key or scores or normalize_label(role) == "excluded")
            and (answers := self.answers.get(normalize_label(item)))
            and answers.needs_key
        ]

    def _rows_with_unchosen_keys(self) -> list[int]:
        cells = zip(*map(self.map.column, ("item", "key", "role")), strict=True)
        return [
            row
            for row, (item, key, role) in enumerate(cells)
            if normalize_label(role) != "excluded"
            and (given := self.answers.get(normalize_label(item)))
            and given.nobody_chose(key)
        ]

    def _decided_rows(self) -> dict[int, Decision]:
        """The last decision that amends each row. One on a key is about that key, and perhaps about one form."""
        columns = (map(normalize_label, self.map.column(name)) for name in ("item", "form", "key"))
        rows, decided = list(zip(*columns, strict=True)), {}
        with suppress(InputError):
            for decision in (one for one in self.workspace.test.decisions() if one.amends_map):
                item, form, key = (normalize_label(text or "") for text in (decision.item, decision.form, decision.key))
                for row, (its_item, its_form, its_key) in enumerate(rows):
                    is_about_row = form in ("", its_form) and its_key in ("", key)
                    if its_item == item and (decision.action != "rekey" or is_about_row):
                        decided[row] = decision
        return decided
