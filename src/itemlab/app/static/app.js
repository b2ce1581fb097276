// What must happen in the browser: sending a file, and the grid's clipboard and cells. Text is only ever set as text.
const itemlab = {
  // A file over the limit is only reported, and the server words the refusal.
  async upload(input, limit, report) {
    const [file] = input.files;
    if (!file) return;
    const about = { name: file.name, size: file.size };
    report({ ...about, sending: file.size <= limit });
    try {
      if (file.size > limit) return;
      const answer = await fetch(`upload?name=${encodeURIComponent(file.name)}`, { method: "PUT", body: file });
      report({ ...about, ...(await answer.json()) });
    } catch {
      report({ ...about, error: `${file.name} could not be copied. Check that it is a file, and choose it again.` });
    } finally {
      input.value = "";
    }
  },

  mark: (cell) => cell.data?.marks[cell.colDef.field] ?? [],

  key: (cell) => (cell.data?.newKey ? `${cell.value} → ${cell.data.newKey}` : cell.value),

  answers(cell) {
    const list = document.createElement("span");
    for (const [text, share, isKey] of cell.value ?? []) {
      const answer = list.appendChild(document.createElement("span"));
      answer.className = isKey ? "answer keyed" : "answer";
      answer.append(Object.assign(document.createElement("b"), { textContent: text }), ` ${share}`);
    }
    return list;
  },

  answersAsText: (cell) => (cell.value ?? []).map(([text, share]) => `${text} ${share}`).join(", "),

  tell: (name, detail) => document.querySelector(".map").dispatchEvent(new CustomEvent(name, { detail })),

  clicked: (cell) => itemlab.tell("map-click", { row: cell.rowIndex, extend: cell.event.shiftKey }),

  highlight(id, start, stop) {
    const api = getElement(id)?.api;
    if (!api) return;
    const nodes = [];
    api.forEachNode((node) => node.rowIndex >= start && node.rowIndex < stop && nodes.push(node));
    api.deselectAll();
    api.setNodesSelected({ nodes, newValue: true });
  },

  focusedGrid() {
    const grid = document.activeElement?.closest(".map .nicegui-aggrid");
    const api = grid && getElement(grid).api;
    return api?.getFocusedCell() ? api : null;
  },
};

// The free edition of AG Grid has no clipboard. One value that is pasted into an open cell is left to that cell.
document.addEventListener("paste", (event) => {
  const api = itemlab.focusedGrid();
  const text = event.clipboardData.getData("text/plain");
  if (!api || !text || (api.getEditingCells().length && !/[\t\n]/.test(text.trim()))) return;
  event.preventDefault();
  const { rowIndex, column } = api.getFocusedCell();
  if (!column.getColDef().editable) return;
  api.stopEditing(true);
  const shown = api.getAllDisplayedColumns().filter((one) => one.getColDef().editable);
  const columns = shown.slice(shown.indexOf(column)).map((one) => Number(one.getColId().slice(1)));
  itemlab.tell("map-paste", { text, row: rowIndex, columns });
});

document.addEventListener("keydown", (event) => {
  const api = (event.ctrlKey || event.metaKey) && event.key === "z" && itemlab.focusedGrid();
  if (api && !api.getEditingCells().length) itemlab.tell("map-undo");
}, true);

// A file that misses its place would otherwise take the place of the app.
for (const kind of ["dragover", "drop"]) {
  document.addEventListener(kind, (event) => event.target.type === "file" || event.preventDefault());
}
