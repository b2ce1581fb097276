"""The last step: run, decide what the run waits for, read the reports and download the results."""

import time
from functools import partial
from pathlib import Path

from nicegui import html, ui

from itemlab.app.screens.decisions import doubt_card, item_dropper, recorded_decisions, undecided
from itemlab.app.screens.screen import Screen
from itemlab.app.widgets import box, button, folded, heading, notice, quiet, refilled
from itemlab.app.workspace import Running
from itemlab.core.errors import InputError, counted
from itemlab.programme.folders import TECHNICAL_REPORT
from itemlab.programme.last_run import LastRun

_POLL_SECONDS = 0.3
# Each step's report, and what is said while it runs.
_STEPS = {
    "reading": ("", "Reading the responses"),
    "analyze": ("Passages and items", "Checking the keys, the items and the passages"),
    "fit": ("Calibration", "Calibrating the items"),
    "link": ("Link", "Linking to the bank"),
    "scale": ("Scale", "Making the scale"),
    "score": ("Scores", "Scoring the examinees"),
    "dif": ("Groups", "Comparing the groups"),
    "review": ("Review", "Writing the workbook for the review"),
}
_DOWNLOADS = {
    "score/scores.csv": "Scores",
    "score/subscores.csv": "Subscores",
    "score/summaries.csv": "Results by group",
    "analyze/proposed_items.csv": "Proposed item map (proposed_items.csv)",
    "review/review.xlsx": "Workbook for the review",
}


class ResultsScreen(Screen):
    title = "Results"

    def build(self) -> None:
        self.top, self.reports = box("stack"), box("stack")
        if running := self.workspace.running:
            with self.top:
                self._progress(running)

    def _progress(self, running: Running) -> None:
        def update() -> None:
            if running.job.done():
                self.open("results")
                return
            test, _, step = running.step.rpartition(": ")
            sentence = _STEPS[step][1] if step in _STEPS else running.step or "Starting"
            label.text = f"{test}: {sentence}…" if step in _STEPS and is_one_of_several else f"{sentence}…"
            clock.text = f"{counted(round(time.monotonic() - running.began), 'second')} so far."

        def cancel() -> None:
            self.workspace.worker.cancel(running.job)
            stop.disable()

        is_one_of_several = len(self.workspace.test_names()) > 1
        heading("The analysis is running", 1)
        with box("card"):
            label = ui.label("Starting…").props("role=status")
            ui.linear_progress(show_value=False).props("indeterminate aria-label=Progress")
            clock = quiet("")
            quiet("The first run on a computer takes up to a minute longer. You may close this page and come back.")
            stop = button("Cancel", cancel)
        ui.timer(_POLL_SECONDS, update)

    async def fill(self) -> None:
        workspace = self.workspace
        if workspace.running:
            return
        refusal, run = await self.answer(workspace.run_refusal()), workspace.last_run()
        is_current = run is not None and await self.answer(workspace.is_current(run)) is True
        with refilled(self.top):
            self._state(run, refusal, is_current=is_current)
        if run and not self.reports.default_slot.children:
            with refilled(self.reports):
                self._reports(run)

    def _state(self, run: LastRun | None, refusal: InputError | None, *, is_current: bool) -> None:
        test = self.workspace.test
        doubts = undecided(run.waiting, test) if run else []
        refusals = [one for one in run.waiting if one.proposal is None] if run else []
        with box("line spread"):
            heading(_headline(run, len(doubts), is_current=is_current), 1)
            button("Run again" if run else "Run the analysis", self.run, main=not (is_current or doubts))
        if refusal:
            notice("info" if refusal.code == "cancelled" else "error", refusal)
        if run is None:
            ui.label("The analysis checks the keys, looks at every item and passage, and scores the examinees.")
            return
        if not is_current:
            notice("warning", "What you see below is from before your last changes. Run again to bring it up to date.")
        for one in refusals:
            with notice("error", one.message), box("line"):
                step = "items" if one.step in ("read", "analyze") else "settings"
                button(f"Go to the {step}", partial(self.open, step))
                button("Change how the file is read", partial(self.open, "responses"))  # every step reads it
        if doubts:
            ui.label("Scores are held back until you decide. The report below has the evidence on each item.")
        for doubt in doubts:
            doubt_card(doubt, test, self.refresh)
        if test.decisions():
            heading("Your decisions")
            recorded_decisions(test, self.refresh)
        if run.status == "done":
            self._downloads(run)
        if run.steps and self.workspace.has("items"):
            folded("Leave an item out", lambda: item_dropper(self.workspace.sheet().column("item"), test, self.refresh))

    def _downloads(self, run: LastRun) -> None:
        from itemlab.programme.technical_report.build import WORD_DOCUMENT

        folder = self.workspace.run_folder
        files = {folder / run.test / name: text for name, text in _DOWNLOADS.items()}
        files[folder / TECHNICAL_REPORT / WORD_DOCUMENT] = "Technical report (Word)"
        if run.calibration:
            files[folder / run.calibration] = "Bank for next year"
        heading("Download")
        with box("line"):
            for path, text in files.items():
                if path.is_file():
                    button(text, partial(self._download, path, f"{run.test}-{path.name}")).props("icon=download")

    def _download(self, path: Path, name: str) -> None:
        ui.download.from_url(self.workspace.url(path, name))

    def _reports(self, run: LastRun) -> None:
        workspace = self.workspace
        folders = {step: workspace.run_folder / run.test / step for step in run.steps}
        titles = {step: _STEPS.get(step, (step.capitalize(),))[0] for step in run.steps}
        if run.status == "done":
            folders[TECHNICAL_REPORT] = workspace.run_folder / TECHNICAL_REPORT
            titles[TECHNICAL_REPORT] = "Technical report"
        if not folders:
            return

        def show() -> None:
            address = workspace.url(folders[tabs.value] / "report.html")
            frame.props["src"] = separately.props["href"] = address

        def save() -> None:
            self._download(folders[tabs.value] / "report.html", f"{run.test}-{tabs.value}.html")

        async def save_without_keys() -> None:
            step = tabs.value
            self._download(await workspace.export(folders[step]), f"{run.test}-{step}-without-keys.html")

        heading("Reports")
        tabs = ui.toggle(titles, value=run.steps[0], on_change=show).props("no-caps unelevated").classes("reports")
        with box("line"):
            button("Save this report", save).props("icon=download")
            button("Save a copy without keys", save_without_keys).props("icon=download")
            separately = ui.link("Open in a new tab", "#", new_tab=True)
        frame = html.iframe(title="Report", sandbox="allow-scripts allow-downloads allow-modals").classes("report")
        show()


def _headline(run: LastRun | None, n_doubts: int, *, is_current: bool) -> str:
    if run is None:
        return "There are no results yet"
    if n_doubts:
        return f"{counted(n_doubts, 'question')} for you before the scores"
    if not is_current:
        return "Run again to apply your changes"
    return "Your results are ready" if run.status == "done" else "The run could not finish"
