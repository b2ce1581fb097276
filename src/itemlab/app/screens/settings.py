"""The third step, which may be skipped: groups to compare, a scale with cuts, last year's bank, and all else."""

from functools import partial
from pathlib import Path

from nicegui import ui

from itemlab.app.forms import Form
from itemlab.app.screens.screen import Screen
from itemlab.app.widgets import (
    box,
    busy,
    button,
    file_chooser,
    folded,
    heading,
    notice,
    quiet,
    refilled,
    refusals_shown,
)
from itemlab.core.commands import description
from itemlab.core.errors import InputError
from itemlab.core.spelling import for_page
from itemlab.programme.project import FOR_ALL_STEPS, STEPS, step_settings
from itemlab.responses.preview import Preview

_OF_SCALE = ("mean", "sd", "cuts", "levels")
_FURTHER = {
    "analyze": "The analysis of passages and items",
    "fit": "The calibration",
    "link": "The link to the bank",
    "score": "The scores, and results by school or group",
}


class SettingsScreen(Screen):
    title = "Settings"

    def build(self) -> None:
        self.columns: dict[str, list[str]] = {}  # the persons', for the settings that name one
        with box("line spread"):
            heading("Add what you need. All of this is optional", 1)
            button("Run the analysis", self.run, main=True)
        self.problem = box("stack")
        with box("card"):
            heading("Compare groups")
            ui.label("Find items and passages that favour one group among examinees of equal ability (DIF).")
            self.groups = box("stack")
            with self.groups:
                busy("Looking for columns that describe the examinees…")
        with box("card"):
            heading("Report on a scale, with levels")
            ui.label("For example: mean 500, SD 50, cuts 470, 530, and levels Below, Meets, Exceeds.")
            scale = step_settings("scale")
            self._form("scale").fields(scale[name] for name in _OF_SCALE)
            folded("More about the scale", partial(self._further, "scale", *_OF_SCALE))
        with box("card"):
            heading("Keep last year's scale")
            self.bank = box("stack")
            self._bank()
        with box("card"):
            heading("For the psychometrician")
            folded("The item model, and sampling weights", lambda: self._form(None).fields(FOR_ALL_STEPS.values()))
            for step, title in _FURTHER.items():
                if step != ("fit" if self.workspace.has("bank") else "link"):
                    folded(title, partial(self._further, step))
        self._check()

    def _form(self, step: str | None) -> Form:
        return Form(self.workspace, step, self._check, {} if step == "dif" else self.columns)

    def _further(self, step: str, *shown: str) -> None:
        quiet(for_page(description(STEPS[step])).partition("\n\n")[0])
        left_out = {*shown, *FOR_ALL_STEPS, "groups"}
        self._form(step).fields(declared for name, declared in step_settings(step).items() if name not in left_out)

    def _check(self) -> None:
        with refilled(self.problem):
            if refusal := self.workspace.settings_refusal():
                notice("error", refusal)

    async def fill(self) -> None:
        preview = await self.answer(self.workspace.preview())
        with refilled(self.groups):
            if isinstance(preview, InputError):
                raise preview
            self.columns |= dict.fromkeys(("by", "keep", "weight", "cluster"), preview.person_columns)
            self._groups(preview)

    def _groups(self, preview: Preview) -> None:
        test = self.workspace.test
        chosen = stated if isinstance(stated := test.settings("dif").get("groups"), dict) else {}
        if not (columns := list(dict.fromkeys([*preview.groups, *chosen]))):
            quiet("Your file has no column that sorts the examinees into groups, such as gender or language.")
        else:
            quiet("For each column to compare by, choose the reference group. The others are compared with it.")
        with box("fields"):
            for column in columns:
                groups = {name: f"{name} ({count:,})" for name, count in preview.groups.get(column, {}).items()}
                reference = str(chosen[column]) if column in chosen else None
                groups |= {reference: reference} if reference and reference not in groups else {}
                select = ui.select(groups, label=column, value=reference, clearable=True)
                select.props("outlined dense stack-label options-dense")
                select.on_value_change(lambda event, column=column: self._set_group(column, event.value))
        if chosen:
            review = ui.checkbox("Write a workbook of the flagged items for a review panel", value=test.runs("review"))
            review.props("dense").on_value_change(lambda event: self._set_review(on=bool(event.value)))
            folded("More about the comparison", partial(self._further, "dif"))
        if persons := test.settings().get("persons"):
            quiet(f"The file about the examinees is {persons}. You can change that under Responses.")
        else:
            quiet("If the groups are in another file, add it. It needs the same ids as the responses.")
            file_chooser("A file about the examinees", self.workspace.shared.uploads, self._set_persons)

    async def _set_group(self, column: str, reference: str | None) -> None:
        with refusals_shown():
            test = self.workspace.test
            groups = dict(test.settings("dif").get("groups", {})) | {column: reference}
            if groups := {name: group for name, group in groups.items() if group is not None}:
                test.update({"groups": groups}, "dif")
            else:
                test.switch("review", on=False)
                test.switch("dif", on=False)
            self._check()
        await self.refresh()

    def _set_review(self, *, on: bool) -> None:
        with refusals_shown():
            self.workspace.test.switch("review", on=on)

    async def _set_persons(self, upload: Path) -> None:
        await self.workspace.set_persons(upload)
        await self.refresh()

    def _bank(self) -> None:
        async def use(upload: Path) -> None:
            await self.workspace.set_bank(upload)
            self.open("settings")

        def remove() -> None:
            test = self.workspace.test
            test.update({"bank": False if "bank" in test.shared_settings() else None})
            self.open("settings")

        with refilled(self.bank):
            if bank := self.workspace.test.settings().get("bank"):
                ui.label(
                    f"This test is linked to {bank} through the items that they share, and keeps its scale and cuts."
                )
                button("Stop using this bank", remove)
            else:
                ui.label(
                    "If this test shares items with an earlier one, add that test's bank, so that their scores "
                    "compare. It is the file calibration.json, which Results offers as the bank for next year."
                )
                file_chooser("Drop the bank here, or click to choose it", self.workspace.shared.uploads, use)
