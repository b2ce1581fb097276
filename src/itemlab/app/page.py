"""The frame of the one page: the project's name, the four steps, and the screen of the step that is open."""

import json
from functools import cache, partial
from importlib.resources import files
from urllib.parse import urlencode

from nicegui import background_tasks, html, ui

from itemlab.app.screens.items import ItemsScreen
from itemlab.app.screens.responses import ResponsesScreen
from itemlab.app.screens.results import ResultsScreen
from itemlab.app.screens.screen import Screen
from itemlab.app.screens.settings import SettingsScreen
from itemlab.app.widgets import box, button, notice, quiet, refilled, show_refusal, small_button
from itemlab.app.worker import program_fault
from itemlab.app.workspace import Shared, Workspace
from itemlab.core.errors import InputError

_STEPS: dict[str, type[Screen]] = {
    "responses": ResponsesScreen,
    "items": ItemsScreen,
    "settings": SettingsScreen,
    "results": ResultsScreen,
}


@cache
def _static(name: str) -> str:
    return (files("itemlab.app") / "static" / name).read_text(encoding="utf-8")


class Page:
    def __init__(self, shared: Shared, step: str | None, test: str | None, *, demo: bool) -> None:
        ui.colors(primary="#1f4e79", negative="#b3261e")
        ui.add_head_html(f"<style>{_static('app.css')}</style><script>{_static('app.js')}</script>")
        ui.on_exception(lambda error: show_refusal(program_fault(error)))
        self._top, self._body = html.header().classes("top"), box("screen")
        self.workspace = Workspace(shared, demo=demo, test=test)
        self.open(step if step in _STEPS else None)

    def open(self, step: str | None, workspace: Workspace | None = None) -> None:
        """Show a step; or, without one, that at which the work stands."""
        self.workspace = workspace = workspace or self.workspace
        with refilled(self._top), box("line"):
            ui.label("itemlab").classes("brand")
            quiet(f"Saved as you work, in {workspace.folder}").classes("folder")
        with refilled(self._body):
            try:
                has_responses = workspace.has("responses")
            except InputError as error:
                with notice("error", error):
                    button("I have corrected the file", partial(self.open, step))
                return
            step = (step or self._furthest_step()) if has_responses else "responses"
            with self._top:
                self._steps(step, enabled=has_responses)
            place = {"step": step} | ({"test": workspace.wanted_test} if workspace.wanted_test else {})
            query = "?" + urlencode(place | ({"demo": "1"} if workspace.is_demo else {}))
            ui.run_javascript(f"history.replaceState(null, '', {json.dumps(query)}); scrollTo(0, 0)")
            screen = _STEPS[step](workspace, self.open, box("stack"))
            with refilled(screen.container):
                screen.build()
                background_tasks.create(screen.refresh())

    def _furthest_step(self) -> str:
        workspace = self.workspace
        if workspace.running or (workspace.run_folder / workspace.test.name).is_dir():
            return "results"
        return "items" if workspace.has_map() else "responses"

    def _steps(self, current: str, *, enabled: bool) -> None:
        with html.nav().classes("steps"):
            for number, (step, screen) in enumerate(_STEPS.items(), 1):
                tab = ui.button(f"{number}. {screen.title}", on_click=partial(self.open, step, None))
                tab.props("flat no-caps" + (" aria-current=step" if step == current else ""))
                tab.set_enabled(enabled or step == current)
            ui.space()
            self._other_tests(current)

    def _other_tests(self, step: str) -> None:
        workspace, names = self.workspace, self.workspace.test_names()

        def choose(name: str) -> None:
            self.open(step, Workspace(workspace.shared, demo=workspace.is_demo, test=name))

        def set_adding(is_adding: bool) -> None:
            workspace.is_new_test, workspace.assumed = is_adding, []
            self.open(None)

        if workspace.is_new_test:
            small_button(f"Back to {workspace.test.name}", partial(set_adding, False))
            return
        if len(names) > 1:
            chooser = ui.select(names, label="Test", value=workspace.test.name, on_change=lambda e: choose(e.value))
            chooser.props("outlined dense options-dense")
        if workspace.is_demo:
            small_button("Leave the demo", lambda: self.open(None, Workspace(workspace.shared)))
        elif names:
            small_button("Add a test", partial(set_adding, True))
