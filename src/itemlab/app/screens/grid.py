"""The item map in an AG Grid. The grid only asks for changes; it shows them once they are saved."""

from collections.abc import Callable, Mapping
from typing import Any

from nicegui import ui

from itemlab.app.widgets import box
from itemlab.responses.item_map import ROLES
from itemlab.responses.map_sheet import Cell, MapSheet
from itemlab.responses.preview import ItemAnswers
from itemlab.responses.scoring.keys import named_options
from itemlab.tables.labels import normalize_column_name, normalize_label

Mark = tuple[str, str]  # a cell's class in static/app.css, and the sentence that it shows

# The usual columns in plain words, each with what it holds.
COLUMNS = {
    "item": ("Item", "The item's name, as in the file of responses."),
    "testlet": ("Passage", "The passage that the item belongs to (its testlet). Blank if it stands alone."),
    "key": ("Key", "The right answer. A|C credits either. Blank if the file holds the item's scores."),
    "max_score": ("Max score", "The item's highest score. It is needed only if nobody may have reached it."),
    "role": (
        "Role",
        "Blank or operational if the item counts; field_test if it is on trial; excluded to leave it out.",
    ),
    "reporting_category": ("Reporting category", "The subscore that the item counts in."),
    "form": ("Form", "The form that this row is about, if forms differ in their items or keys."),
    "position": ("Position", "The item's place on its form."),
    "part_of": ("Part of", "The item that this row's points are added into."),
    "needs": ("Needs", "The row that must be right for this row's points to count."),
    "weight": ("Weight", "The item's weight in the raw score. Blank for 1."),
    "scores": ("Scores", "The points for each answer, as in A=2; B=1; else=0."),
    "key_match": ("Key match", "exact or loose: how closely an answer must match the key."),
    "stem": ("Stem", "The question's text, for the report's item cards."),
}
_ANSWERS = "answers"


def heading_of(name: str) -> str:
    return COLUMNS.get(normalize_column_name(name), (name,))[0]


class Grid:
    """Columns are known by their place in the sheet, so that no text of the user's becomes a property's name."""

    def __init__(
        self,
        on_edit: Callable[[Cell, str], Any],
        on_paste: Callable[[str, int, list[int]], Any],
        on_click: Callable[[int, bool], Any],
        on_undo: Callable[[], Any],
    ) -> None:
        self._columns: list[dict[str, Any]] = []
        self._rows: list[dict[str, Any]] = []
        self._is_ready = False
        with box("map") as frame:
            self._grid = ui.aggrid(_OPTIONS, auto_size_columns=False)
        detail = "(event) => emit(event.detail)"
        frame.on("map-paste", lambda e: on_paste(e.args["text"], e.args["row"], e.args["columns"]), js_handler=detail)
        frame.on("map-click", lambda e: on_click(e.args["row"], e.args["extend"]), js_handler=detail)
        frame.on("map-undo", on_undo, [])
        self._grid.on(
            "cellEditRequest",
            lambda e: on_edit((e.args["rowIndex"], int(e.args["colId"][1:])), e.args.get("newValue") or ""),
            ["rowIndex", "colId", "newValue"],
        )
        self._grid.on("gridReady", self._send_all, [])

    def show(
        self,
        sheet: MapSheet,
        answers: Mapping[str, ItemAnswers],
        marks: Mapping[Cell, Mark],
        new_keys: Mapping[int, str],
    ) -> None:
        """Send only the rows that have changed, so that an edit costs the same in a long map as in a short one.

        `new_keys` are by row: those that a decision has put in the place of the map's.
        """
        rows: list[dict[str, Any]] = [
            {"id": str(number), "marks": {}, "newKey": new_keys.get(number)}
            | {_ANSWERS: _answers(answers.get(normalize_label(item)), new_keys.get(number, key))}
            | {f"c{k}": text for k, text in enumerate(cells)}
            for number, (cells, item, key) in enumerate(
                zip(sheet.rows, sheet.column("item"), sheet.column("key"), strict=True)
            )
        ]
        for (row, column), mark in marks.items():
            rows[row]["marks"][f"c{column}"] = mark
        columns, former = _columns(sheet), self._rows
        is_same_shape = columns == self._columns and len(rows) == len(former)
        self._columns, self._rows = columns, rows
        if self._is_ready and not is_same_shape:
            self._send_all()
        elif self._is_ready and (changed := [new for new, old in zip(rows, former, strict=True) if new != old]):
            self._grid.run_grid_method("applyTransaction", {"update": changed})
            self._grid.run_grid_method("refreshCells", {"force": True, "suppressFlash": True})

    def _send_all(self) -> None:
        self._is_ready = True
        self._grid.run_grid_method("setGridOption", "columnDefs", self._columns)
        self._grid.run_grid_method("setGridOption", "rowData", self._rows)
        self._grid.run_grid_method("refreshCells", {"force": True, "suppressFlash": True})

    def highlight(self, rows: range) -> None:
        ui.run_javascript(f"itemlab.highlight({self._grid.id}, {rows.start}, {rows.stop})")

    def scroll_to(self, row: int) -> None:
        self._grid.run_grid_method("ensureIndexVisible", row)

    def focus(self, cell: Cell) -> None:
        self._grid.run_grid_method("ensureIndexVisible", cell[0], "middle")
        self._grid.run_grid_method("ensureColumnVisible", f"c{cell[1]}")
        self._grid.run_grid_method("setFocusedCell", cell[0], f"c{cell[1]}")


_OPTIONS = {
    "columnDefs": [],
    "defaultColDef": {
        "sortable": False,  # the order of the rows has a meaning
        "suppressMovable": True,
        "cellDataType": False,
        "cellClassRules": {
            f":{kind}": f"(cell) => itemlab.mark(cell)[0] === '{kind}'"
            for kind in ("wrong", "due", "decided", "rekeyed")
        },
        ":tooltipValueGetter": "(cell) => itemlab.mark(cell)[1]",
    },
    ":getRowId": "(row) => row.data.id",
    ":onCellClicked": "itemlab.clicked",
    "readOnlyEdit": True,
    "enterNavigatesVerticallyAfterEdit": True,
    "stopEditingWhenCellsLoseFocus": True,
    "rowSelection": {"mode": "multiRow", "checkboxes": False, "headerCheckbox": False},
    "rowHeight": 30,
    "headerHeight": 34,
    "tooltipShowDelay": 300,
    "animateRows": False,
}


def _columns(sheet: MapSheet) -> list[dict[str, Any]]:
    """The item comes first, and its answers stand beside its key. They take the place of the draft's list."""
    item, key = sheet.find("item"), sheet.find("key")
    columns: dict[int, dict[str, Any]] = {}
    for k, name in enumerate(sheet.header):
        usual = "item" if k == item else "key" if k == key else normalize_column_name(name)
        title, meaning = COLUMNS.get(usual, (name, None))
        width = {"item": 140, "testlet": 140, "key": 90, "max_score": 110, "role": 115}.get(usual, 160)
        columns[k] = {"field": f"c{k}", "headerName": title, "headerTooltip": meaning, "editable": True, "width": width}
        if usual == "role":
            columns[k] |= {"cellEditor": "agSelectCellEditor", "cellEditorParams": {"values": ["", *ROLES]}}
        elif usual == "key":
            columns[k] |= {":valueFormatter": "itemlab.key"}
        elif usual == "answers_seen":
            del columns[k]
    first = columns.pop(item or 0) | {"pinned": "left"}
    answers = {"field": _ANSWERS, "headerName": "Answers given", "minWidth": 290, "flex": 1}
    answers |= {":cellRenderer": "itemlab.answers", ":valueFormatter": "itemlab.answersAsText"}
    answers |= {":tooltipValueGetter": "itemlab.answersAsText"}
    before = [column for k, column in columns.items() if key is None or k <= key]
    return [first, *before, answers, *list(columns.values())[len(before) :]]


def _answers(answers: ItemAnswers | None, key: str) -> list[tuple[str, str, bool]]:
    """Each answer with its share, and whether the key names it."""
    if answers is None:
        return []
    named = named_options(key) if key else set()
    return [(text, f"{count / answers.n_answers:.0%}", text in named) for text, count in answers.counts.items()]
