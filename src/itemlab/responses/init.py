"""The command `init`, which drafts an item map from a response file."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from itemlab.core.commands import implements
from itemlab.core.errors import InputError, InvalidOption, counted, listing
from itemlab.core.findings import Finding
from itemlab.core.forks import require_usable_process
from itemlab.core.project_file import FORMAT_VERSION, PROJECT_FILE, name_of_test, table_of_test, toml_lines
from itemlab.core.spelling import option
from itemlab.responses.drafting.exports import draft_export, with_stated
from itemlab.responses.drafting.proposals import assumed, choose_id, id_finding, propose_shape, settings_of
from itemlab.responses.key_file import read_key_file
from itemlab.responses.layouts.table import FileLayout
from itemlab.responses.layouts.unmapped import ItemsInFile, could_be_options, find_items
from itemlab.responses.options import InitOptions, LayoutOptions, require_new_csv
from itemlab.responses.persons import PERSON_COLUMNS, find_id_column
from itemlab.responses.scoring.rules import may_be_highest_score
from itemlab.responses.scoring.spellings import exact_spelling, lookalikes
from itemlab.responses.testlet_patterns import match_pattern, testlets_from_names
from itemlab.responses.winsteps.control import is_control_file
from itemlab.tables.csv_files import guard_formulas
from itemlab.tables.labels import natural_sort_key, normalize_label, normalize_value

_MIN_SHARE_NAMED_AS_ITEMS = 0.8  # if so many of the likely columns are named as items are, the rest are not items
_ITEM_NAME = re.compile(r"[\d?]|essay|writing|prompt|task|item|question|^cr$", re.IGNORECASE)


@dataclass(frozen=True, eq=False, repr=False)
class Draft:
    """A draft item map, the options for reading the responses, and notes on what was assumed or is left to fill in.

    Each note has a `code`. One that proposes options has them in `fields["settings"]`. `settings` has them all, as
    keywords of `read_responses`.

    Examples
    --------
    >>> import itemlab
    >>> itemlab.init(itemlab.demo().responses.head(100)).items.columns
    ['item', 'testlet', 'key', 'max_score', 'role', 'answers_seen']
    """

    items: pl.DataFrame
    notes: tuple[Finding, ...]
    settings: dict[str, Any]
    _responses: Path | None = None

    def tables(self) -> dict[str, pl.DataFrame]:
        return {"items": self.items}

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the map as CSV, and itemlab.toml beside it if the responses are a file. No file is ever replaced."""
        require_usable_process()
        path = Path(path)
        require_new_csv(path)
        files = {path: self.items.select(guard_formulas(pl.all()).name.keep()).write_csv().encode("utf-8-sig")}
        if self._responses and not os.path.lexists(path.with_name(PROJECT_FILE)):
            files[path.with_name(PROJECT_FILE)] = self._project_file(path)
        created, target = [], path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            for target, content in files.items():
                with target.open("xb") as file:
                    created.append(target)
                    file.write(content)
        except BaseException as error:
            for written in created:
                written.unlink()
            if not isinstance(error, OSError):
                raise
            require_new_csv(path)  # another program may have made it meanwhile
            raise InputError(
                f"{target} cannot be written: {error.strerror}. Choose another place.", code="output_unwritable"
            ) from None

    def _project_file(self, item_map: Path) -> bytes:
        assert self._responses
        responses = self._responses.parent.resolve() / self._responses.name
        with suppress(ValueError):  # on Windows, no relative path leads to another drive
            responses = Path(os.path.relpath(responses, item_map.parent.resolve()))
        name = name_of_test(responses.stem)
        settings = {"responses": responses.as_posix(), "items": item_map.name, **self.settings}
        settings["model"] = next((note.fields["model"] for note in self.notes if note.code == "assumed_model"), None)
        lines = [f"format_version = {FORMAT_VERSION}", "", f"[{table_of_test(name)}]", *toml_lines(settings), ""]
        return "\n".join(lines).encode(errors="replace")

    def __repr__(self) -> str:
        return "\n".join(self.notes)


@implements(InitOptions)
def init(options: InitOptions) -> Draft:
    responses, stated = options.responses, options.layout()
    if is_control_file(responses):
        raise InvalidOption(f"{responses} is a Winsteps control file, which needs no item map. Use it as it is.")
    if options.testlet_column is None and (export := draft_export(responses, stated)):
        items, findings = export.items, export.findings
        if options.testlet_pattern is not None:
            items = items.with_columns(testlet=_testlets(options.testlet_pattern, items["item"].to_list()))
        if options.keys is not None:
            keys = read_key_file(options.keys, items["item"].unique(maintain_order=True).to_list())[0]
            items = items.with_columns(key=pl.coalesce("key", pl.col("item").replace_strict(keys, default=None)))
            findings = [finding for finding in findings if finding.code != "keys_needed"]
    else:
        items, findings = _draft_table(options)
    names, n_testlets = (
        items["item"].unique(maintain_order=True),
        len(set(map(normalize_label, items["testlet"].drop_nulls()))),
    )
    sentence = f"Found {counted(len(names), 'item')} and {counted(n_testlets, 'testlet')}: {listing(names)}."
    findings = [Finding("items_found", sentence, n_items=len(names), n_testlets=n_testlets), *findings]
    if not n_testlets:
        findings.append(Finding("testlets_needed", "Fill in testlet for the items that share a passage."))
    file = Path(responses) if isinstance(responses, str | os.PathLike) else None
    return Draft(items, tuple(findings), with_stated(settings_of(findings), stated), file)


def _testlets(pattern: str, names: list[str]) -> pl.Series:
    return pl.Series(testlets_from_names(pattern, names), dtype=pl.String)


def _draft_table(options: InitOptions) -> tuple[pl.DataFrame, list[Finding]]:
    """Draft the map of a file that is no known export."""
    found, findings = _find_items(options)
    testlet_pattern, names = options.testlet_pattern, _likely_items(found, options.testlet_pattern)
    if not options.header or options.column_names or "assumed_no_header" in {note.code for note in findings}:
        while len(names) > 1 and not found.answers[names[-1]]:  # each row ends in a separator
            names.pop()
    if testlet_pattern is None:
        testlets = [(found.testlets or {}).get(name) for name in names]
    elif found.testlets:
        raise InvalidOption(
            f"{found.table.origin.name} gives testlets, and so does {option('testlet_pattern')}. Leave out the pattern."
        )
    else:
        testlets = testlets_from_names(testlet_pattern, names)
    row_keys = _keys_from_row(found, names)
    keys = row_keys if options.keys is None else read_key_file(options.keys, names)[0]
    blank = [None] * len(names)
    columns = {
        "item": names,
        "testlet": testlets,
        "key": [keys.get(name) for name in names],
        "max_score": blank,
        "role": blank,
        "answers_seen": [_answers_seen(found, name) for name in names],
    }
    if found.layout != "long" and not options.layout().keys() & {"id_column", "number_rows"}:
        findings += _propose_id(found, names)
    findings += _not_items(found, names, settings_of(findings).get("id_column"))
    findings += _notes(found, names, row_keys, keyed=[name for name in names if keys.get(name)])
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String)), findings


def _find_items(options: InitOptions) -> tuple[ItemsInFile, list[Finding]]:
    """Find the items, under whatever must be assumed of the file's shape."""

    def under(findings: list[Finding]) -> tuple[ItemsInFile, list[Finding]]:
        layout = FileLayout(LayoutOptions(**settings_of(findings) | options.layout()), numbers_columns=True)
        return find_items(options.responses, options.testlet_column, layout, questions=True), findings

    try:
        return under(propose_shape(options.responses, options))
    except InputError as error:
        if error.code != "items_in_rows" or options.layout().keys() - {"encoding", "separator"}:
            raise
    sentence = "The first column seems to name items, so each row is taken as an item and each column as a person."
    return under([assumed("assumed_items_in_rows", sentence, items_in_rows=True)])


def _propose_id(found: ItemsInFile, names: list[str]) -> list[Finding]:
    """Name the column of ids, unless its heading says so already. A real id goes before a name in the first column."""
    table = found.table
    items = [k for k, name in enumerate(table.header) if name in set(names)]
    choice, named = choose_id(table, items, attempts=False), table.find(*PERSON_COLUMNS)
    if choice is None or choice.column == named or (named is not None and choice.is_personal):
        return []
    usual = find_id_column(table, range(min(items)))
    if usual not in (None, choice.column) and table.text(usual or 0).str.contains(r"^[^@]*\d[^@]*$").all():
        return []  # the reader's own choice holds neither names nor addresses
    return [id_finding(table, choice)]


def _answers_seen(found: ItemsInFile, name: str) -> str | None:
    """List the answers that occur on an item, with any value labels, as in 1=A."""
    labels = found.table.labels.get(found.table.header.index(name), {}) if found.layout == "wide" else {}
    words = found.answers[name]
    if found.layout == "wide":  # options such as Aa and AA are shown apart
        alike = lookalikes(Counter(map(exact_spelling, found.table.text(found.table.header.index(name)).unique())))
        texts = {text for shared, group in alike.items() if len(shared) > 1 or "," in "".join(group) for text in group}
        words = words - set(map(normalize_value, texts)) | texts
    between = " | " if any(" " in word for word in words) else " "
    ordered = sorted(sorted(words), key=natural_sort_key)
    return between.join(f"{word}={labels[word]}" if word in labels else word for word in ordered) or None


def _keys_from_row(found: ItemsInFile, names: list[str]) -> dict[str, str]:
    """Return the keys in a row of keys that is for every form, except those that may be highest scores."""
    keys = {name: key for name in names if (key := found.keys.get(name, {}).get(None))}
    unclear = {name for name, key in keys.items() if may_be_highest_score(key, found.answers[name], keys.values())}
    return {name: key for name, key in keys.items() if name not in unclear}


def _likely_items(found: ItemsInFile, pattern: str | None) -> list[str]:
    names = list(found.answers)
    labels = [None] * len(names) if pattern is None else match_pattern(pattern, names)
    numbered = [name for name, label in zip(names, labels, strict=True) if label or _ITEM_NAME.search(name)]
    return numbered if found.layout == "wide" and len(numbered) >= _MIN_SHARE_NAMED_AS_ITEMS * len(names) else names


def _not_items(found: ItemsInFile, names: list[str], proposed_id: str | None) -> Iterator[Finding]:
    """List a wide file's columns that are neither items nor known to hold the ids."""
    table, known = found.table, {*names, "", proposed_id}
    id_column = None if proposed_id else table.find(*PERSON_COLUMNS)
    others = [name for k, name in enumerate(table.header) if name not in known and k != id_column]
    if others and found.layout == "wide":
        sentence = f"Not taken as items: {listing(others, 30)}. Add any that is one, and remove any row that is not."
        yield Finding("not_items", sentence, columns=others)


def _notes(found: ItemsInFile, names: list[str], row_keys: dict[str, str], keyed: list[str]) -> Iterator[Finding]:
    unkeyed = [name for name in names if not found.keys.get(name) and name not in keyed]
    unscored = [name for name in unkeyed if could_be_options(found.answers[name])]
    lettered = [name for name in unscored if not any(map(str.isdecimal, found.answers[name]))]
    if found.layout == "strings":
        sentence = "The rows are the strings' characters. Rename them if you like, but keep their order."
        yield Finding("items_are_characters", sentence)
    if row_keys:
        sentence = f"The keys of {counted(len(row_keys), 'item')} are from the row of keys, which can stay in the file."
        yield Finding("row_of_keys", sentence, items=list(row_keys))
    if any(form_keys and None not in form_keys for form_keys in found.keys.values()):
        yield Finding("row_of_keys", "Each form's keys will be read from its row of keys, so key can stay blank.")
    if doubtful := [name for name in names if None in found.keys.get(name, {}) and name not in keyed]:
        sentence = f"For {listing(doubtful)}, that row may hold a key or a highest score. Fill in key or max_score."
        yield Finding("key_or_max_score", sentence, items=doubtful)
    if lettered:
        yield Finding("keys_needed", f"Fill in key for {listing(lettered)}.", items=lettered)
    if numeric := [name for name in unscored if name not in lettered]:
        sentence = (
            f"The answers to {listing(numeric)} include no 0. If they are options, fill in key, or they will be read "
            "as scores."
        )
        yield Finding("keys_may_be_needed", sentence, items=numeric)
