"""From files or frames to `Responses`."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from itemlab.core.errors import InputError
from itemlab.data.answers import read_answers
from itemlab.data.cells import Cells
from itemlab.data.codes import check_codes, sort_codes
from itemlab.data.item_map import read_item_map
from itemlab.data.key_rows import with_keys
from itemlab.data.keys import possible_options
from itemlab.data.persons import n_recurring, year_column
from itemlab.data.persons_file import read_persons, with_persons
from itemlab.data.responses import Responses
from itemlab.data.rules import Rules
from itemlab.data.scoring import score_answers
from itemlab.data.strings import Strings
from itemlab.data.table import Source
from itemlab.data.testlet_pattern import with_testlets
from itemlab.data.unmapped import find_items, implied_map
from itemlab.data.value_labels import with_labels
from itemlab.data.winsteps.control import is_control_file
from itemlab.data.winsteps.read import read_control

_NUMBERED = "Persons are numbered by their rows. If a column holds their ids, name it person."


def read(
    responses: Source,
    items: Source | None,
    persons: Source | None,
    data: str | os.PathLike[str] | None,
    testlet_column: str | None,
    testlet_pattern: str | None,
    string_column: str | None,
    rules: Rules,
) -> Responses:
    """See `itemlab.read_responses`."""
    if testlet_column is not None and testlet_pattern is not None:
        raise InputError("Testlets come from --testlet-column or from --testlet-pattern. Give one of them.")
    item_map = (
        None if items is None else read_item_map(items, testlet_column, ignore_testlets=testlet_pattern is not None)
    )
    run, ignored, origins = None, tuple[str, ...](), {} if item_map is None else {"items": item_map.origin}
    if is_control_file(responses):
        if string_column is not None:
            raise InputError("A Winsteps control file says where its responses stand. Leave out --string-column.")
        item_map, answers, run, files, notes = read_control(
            Path(responses), item_map, None if data is None else Path(data)
        )
        origins, rules = files | origins, replace(rules, blank=rules.blank or "missing")
        item_map = item_map if testlet_pattern is None else with_testlets(item_map, testlet_pattern)
    elif data is not None:
        if isinstance(responses, str | os.PathLike) and not Path(responses).is_file():
            raise InputError(f"{responses} cannot be read: there is no such file. Check the path.")
        raise InputError("These responses are not a Winsteps control file, so they take no --data.")
    else:
        if item_map is None:
            found = find_items(responses, testlet_column, Strings(string_column))
            item_map, responses = (
                implied_map(found, testlet_pattern),
                found.table if found.layout == "long" else responses,
            )
            del found
        elif testlet_pattern is not None:
            item_map = with_testlets(item_map, testlet_pattern)
        answers = read_answers(responses, item_map, string_column)
        notes = [_NUMBERED] if answers.id_name is None and answers.persons.width > 1 else []
        origins = {"responses": answers.table.origin} | origins
        ignored = answers.unmapped if answers.layout == "long" else tuple(answers.persons.columns[1:])
    if persons is not None:
        table = read_persons(persons, item_map.names)
        answers, origins["persons"] = with_persons(answers, table), table.origin

    if n_recurring(answers.persons):
        notes.append(
            f"Persons recur in several values of {year_column(answers.persons.columns)}, and count once in each."
        )

    if answers.keys:
        item_map, more = with_keys(item_map, answers.keys, answers.seen(len(item_map.names)), answers.keys_place)
        notes += more
    keys = possible_options(item_map)
    answers, more = with_labels(answers, item_map.names, keys, rules.codes)
    notes += more
    notes += check_codes(answers, item_map, rules, keys)
    answers, kinds = sort_codes(answers, rules, keys)
    options, forms, blanks = score_answers(answers, kinds, item_map, rules)
    cells = Cells.of(options.rows, np.repeat(options.item, len(options.tokens)), options.score.ravel(), len(keys))
    settings = {"testlet_column": testlet_column, **rules.settings}
    further = {"testlet_pattern": testlet_pattern, "string_column": string_column}
    settings |= {name: value for name, value in further.items() if value is not None}
    ignored = tuple(name for name in ignored if name != forms.column)
    return Responses(
        cells,
        options,
        item_map,
        answers.persons,
        forms,
        blanks,
        origins,
        settings,
        ignored,
        (*notes, *options.notes),
        answers.layout,
        run,
    )
